//! The host of the connectors of `wayside-connect`: it keeps a task running for each that the machine lists.

pub mod definition;
pub mod health;
pub mod sink;
mod source;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use self::definition::{Definition, Direction, context};
use self::health::{Health, Monitor, State};
use self::sink::Form;
use crate::machine::connectors::{Connector, PutConnector};
use crate::problem::{Problem, Result, check_name};
use crate::secret::uuid;
use crate::service::Service;

/// The monitors of the connectors' tasks, by name.
#[derive(Default)]
pub struct Monitors(Mutex<BTreeMap<String, (Arc<Connector>, Monitor)>>);

impl Monitors {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, (Arc<Connector>, Monitor)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self, connector: &Connector) -> Health {
        let found = self.lock().get(&connector.name).filter(|(known, _)| **known == *connector).cloned();
        found.map_or_else(|| Monitor::new(""), |(_, monitor)| monitor).lock().clone()
    }
}

impl From<wayside_connect::Failure> for Problem {
    fn from(failure: wayside_connect::Failure) -> Problem {
        Problem::new(502, "unreachable", failure)
    }
}

impl Service {
    /// With its secrets. Those of the settings file are never stored.
    fn definition(&self, connector: &Connector) -> Result<Definition> {
        let gone = "it is no longer in the settings file; put it back, or remove it to drop its position or its queue";
        match connector.from_file {
            true => self.config.connectors().remove(&connector.name).ok_or_else(|| Problem::conflict(gone)),
            false => Ok(connector.definition.clone()),
        }
    }

    /// A definition from the API, checked and with the secrets that it leaves as they were.
    fn completed(&self, name: &str, mut definition: Definition) -> Result<Definition> {
        check_name("a connector", name)?;
        let old = self.view().connectors.get(name).and_then(|old| self.definition(old).ok());
        old.iter().for_each(|old| definition.keep_secrets(old));
        definition.check(name, &self.config).map(|()| definition)
    }

    pub fn check_not_in_file(&self, name: &str) -> Result<()> {
        match self.config.connectors().contains_key(name) {
            true => Err(Problem::conflict(format_args!("`{name}` comes from the settings file; change it there"))),
            false => Ok(()),
        }
    }

    pub async fn put_connector(&self, actor: &str, name: String, definition: Definition) -> Result<Arc<Connector>> {
        self.check_not_in_file(&name)?;
        let definition = self.completed(&name, definition)?;
        self.submit(actor, PutConnector { name, definition, from_file: false, id: uuid() }).await
    }

    /// Tries a definition, or the present one, and tells what it has found.
    pub async fn test_connector(&self, name: &str, definition: Option<Definition>) -> Result<String> {
        let definition = match (definition, self.view().connectors.get(name)) {
            (Some(definition), _) => self.completed(name, definition)?,
            (None, known) => self.definition(known.ok_or_else(|| Problem::not_found("connector", name))?)?,
        };
        let context = &context(name, &uuid(), &self.config);
        Ok(match definition.direction {
            Direction::Source => definition.source(context)?.test().await?,
            Direction::Sink => definition.sink(context)?.test().await?,
        })
    }
}

async fn work(service: &Service, connector: &Connector, monitor: &Monitor) -> Result<Infallible> {
    let (Connector { name, id, subscription, trouble, .. }, definition) = (connector, service.definition(connector)?);
    if definition.direction == Direction::Source {
        return source::run(service, name, id, &Arc::new(definition), monitor).await;
    }
    // The view that lists a new sink comes out just before its queue does.
    service.ask(|_| Ok(())).await?;
    let unsubscribed = || Problem::conflict(trouble.as_deref().unwrap_or("it has no subscription"));
    let subscription = service.queues.subscription(subscription).ok_or_else(unsubscribed)?;
    let form =
        Form { prefix: id.clone(), name: name.clone(), format: definition.export()?, envelope: definition.envelope };
    let sink = definition.sink(&context(name, id, &service.config))?;
    sink::run(service, &*sink, &subscription, &form, monitor).await
}

/// Runs `work` again whenever it fails, for as long as it `is_wanted`.
pub async fn persevere<F: Future<Output = Result<Infallible>>>(
    service: &Service,
    monitor: &Monitor,
    is_wanted: impl Fn() -> bool,
    work: impl Fn() -> F,
) {
    loop {
        let Err(problem) = AssertUnwindSafe(work()).catch_unwind().await.unwrap_or_else(|_| Err(Problem::bug()));
        if !is_wanted() || *service.stopping.borrow() {
            return;
        }
        monitor.back_off(problem).await;
    }
}

/// Enters the connectors of the settings file, and starts the task that looks after all.
pub async fn start(service: &Service) -> Result<()> {
    for (name, definition) in service.config.connectors() {
        let put = PutConnector { name: name.clone(), definition: definition.shown(), from_file: true, id: uuid() };
        let entered = service.submit("", put).await;
        entered.map_err(|problem| Problem::invalid(format_args!("the connector `{name}`: {problem}")))?;
    }
    tokio::spawn(supervise(service.clone()));
    Ok(())
}

async fn supervise(service: Service) {
    let (mut views, mut tasks) =
        (service.view.subscribe(), BTreeMap::<String, (Arc<Connector>, JoinHandle<()>)>::new());
    loop {
        let view = views.borrow_and_update().clone();
        let ended: Vec<_> = tasks.extract_if(.., |name, (old, _)| view.connectors.get(name) != Some(old)).collect();
        for (name, (_, task)) in ended {
            task.abort();
            let _ = task.await;
            service.connectors.lock().remove(&name);
        }
        for (name, connector) in &view.connectors {
            tasks.entry(name.clone()).or_insert_with(|| {
                let (service, own, monitor) = (service.clone(), connector.clone(), Monitor::new(name));
                service.connectors.lock().insert(name.clone(), (own.clone(), monitor.clone()));
                let task = tokio::spawn(async move {
                    match own.definition.paused {
                        true => monitor.set(State::Paused, None),
                        false => persevere(&service, &monitor, || true, || work(&service, &own, &monitor)).await,
                    }
                });
                (connector.clone(), task)
            });
        }
        tokio::select! {
            _ = views.changed() => {}
            () = service.stopped() => return tasks.values().for_each(|(_, task)| task.abort()),
        }
    }
}
