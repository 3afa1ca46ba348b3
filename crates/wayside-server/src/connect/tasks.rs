//! Keeps a task running for each connector, each link that calls, and each segment, as those come, change and go.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use tokio::task::JoinHandle;

use super::health::{Health, Monitor, State};
use crate::channel::segment::{self, Bound};
use crate::channel::socket;
use crate::machine::connectors::Connector;
use crate::machine::links::{HIDDEN, Settings, queue_of};
use crate::problem::{Problem, Result};
use crate::service::Service;

/// All that a task goes by. When that changes, the task starts afresh.
#[derive(Clone, PartialEq)]
enum Task {
    Connector(Arc<Connector>),
    /// With its name and its epoch.
    Link(String, String, Settings),
    Segment(String, Vec<Bound>),
}

/// By a connector's name, or the queue of a link or a segment.
#[derive(Default)]
pub struct Monitors(Mutex<BTreeMap<String, Monitor>>);

impl Monitors {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Monitor>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A new one, in the place of any other of this name.
    pub fn begin(&self, name: &str) -> Monitor {
        self.lock()
            .entry(name.into())
            .and_modify(|old| *old = Monitor::new(name))
            .or_insert_with(|| Monitor::new(name))
            .clone()
    }

    pub fn health(&self, name: &str) -> Health {
        self.lock().get(name).cloned().unwrap_or_else(|| Monitor::new(name)).lock().clone()
    }
}

impl Task {
    fn all(service: &Service) -> BTreeMap<String, Task> {
        let view = service.view();
        let connectors =
            view.connectors.iter().map(|(name, connector)| (name.clone(), Task::Connector(connector.clone())));
        let links = view.links.iter().filter(|(_, (_, settings))| settings.url.is_some());
        let links = links.map(|(name, (epoch, settings))| {
            (queue_of(name), Task::Link(name.clone(), epoch.clone(), settings.clone()))
        });
        let segment = |name: &String| {
            (format!("segment:{name}"), Task::Segment(name.clone(), view.bound.get(name).cloned().unwrap_or_default()))
        };
        connectors.chain(links).chain(service.config.segments.keys().map(segment)).collect()
    }

    async fn work(&self, service: &Service, monitor: &Monitor) -> Result<Infallible> {
        match self {
            Task::Connector(connector) if connector.definition.paused => {
                monitor.set(State::Paused, None);
                std::future::pending().await
            }
            Task::Connector(connector) => super::work(service, connector, monitor).await,
            Task::Link(name, _, settings) => {
                let settings = if settings.token.as_deref() == Some(HIDDEN) {
                    service.config.links.get(name)
                } else {
                    Some(settings)
                };
                let gone = || Problem::conflict("it is no longer in the settings file; put it back, or remove it");
                socket::dial(service, name, settings.ok_or_else(gone)?, monitor).await
            }
            Task::Segment(name, channels) => segment::run(service, name, channels, monitor).await,
        }
    }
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

pub async fn supervise(service: Service) {
    let (mut views, mut running) = (service.view.subscribe(), BTreeMap::<String, (Task, JoinHandle<()>)>::new());
    loop {
        views.mark_unchanged();
        let wanted = Task::all(&service);
        let ended: Vec<_> = running.extract_if(.., |name, (old, _)| wanted.get(name) != Some(old)).collect();
        for (name, (_, handle)) in ended {
            service.monitors.lock().remove(&name);
            handle.abort();
            let _ = handle.await;
        }
        for (name, task) in wanted {
            running.entry(name).or_insert_with_key(|name| {
                let (service, own, monitor) = (service.clone(), task.clone(), service.monitors.begin(name));
                (
                    task,
                    tokio::spawn(async move {
                        persevere(&service, &monitor, || true, || own.work(&service, &monitor)).await
                    }),
                )
            });
        }
        tokio::select! {
            _ = views.changed() => {}
            () = service.stopped() => return running.values().for_each(|(_, handle)| handle.abort()),
        }
    }
}
