//! The host of the connectors of `wayside-connect`.

pub mod definition;
pub mod health;
pub mod sink;
mod source;
pub mod tasks;

use std::convert::Infallible;
use std::sync::Arc;

use self::definition::{Definition, Direction, context};
use self::health::Monitor;
use self::sink::Form;
use crate::machine::connectors::{Connector, PutConnector};
use crate::problem::{Problem, Result, check_name};
use crate::secret::uuid;
use crate::service::Service;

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
        definition.keep_secrets(old.as_ref())?;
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
    let unsubscribed = || Problem::conflict(trouble.as_deref().unwrap_or("it has no subscription"));
    let subscription = service.queues.subscription(subscription).ok_or_else(unsubscribed)?;
    let form =
        Form { prefix: id.clone(), name: name.clone(), format: definition.export()?, envelope: definition.envelope };
    let sink = definition.sink(&context(name, id, &service.config))?;
    sink::run(service, &*sink, &subscription, &form, monitor).await
}

/// Enters the connectors of the settings file.
pub async fn enter(service: &Service) -> Result<()> {
    for (name, definition) in service.config.connectors() {
        let put = PutConnector { name: name.clone(), definition: definition.shown(), from_file: true, id: uuid() };
        let entered = service.submit("", put).await;
        entered.map_err(|problem| Problem::invalid(format_args!("the connector `{name}`: {problem}")))?;
    }
    Ok(())
}
