//! The list of connectors, a source's position, and a sink's subscription.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::subscriptions::{Delivery, Subscription};
use crate::connect::definition::{Definition, Direction};
use crate::problem::{Problem, Result, to_json};
use crate::units::Time;

/// The kinds of document that a source leaves under its id.
pub const POSITION: &str = "position";
pub const PICTURE: &str = "picture";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Connector {
    pub name: String,
    /// A UUID, which it keeps through edits.
    pub id: String,
    /// Without its secrets if it is `from_file`.
    pub definition: Definition,
    pub from_file: bool,
    /// The id of a sink's subscription.
    pub subscription: String,
    /// Why that has not been made yet.
    pub trouble: Option<String>,
}

/// How far a source has come with a batch.
#[derive(Serialize, Deserialize)]
pub struct Mark {
    /// The connector, or empty for a segment.
    pub source: String,
    pub id: String,
    pub position: Option<String>,
    /// The hashes of the records of the last picture.
    pub picture: Option<String>,
}

impl Mark {
    pub(super) fn check(&self, machine: &Machine) -> Result<()> {
        let found = machine.state.connectors.get(&self.source).filter(|connector| connector.id == self.id);
        found
            .map(drop)
            .or(self.source.is_empty().then_some(()))
            .ok_or_else(|| Problem::not_found("connector", &self.source))
    }

    pub(super) fn store(&self, turn: &mut Turn) {
        for (kind, body) in [(POSITION, &self.position), (PICTURE, &self.picture)] {
            body.iter().for_each(|body| _ = turn.db(|db| db.put(kind, &self.id, body)));
        }
    }
}

impl Machine {
    fn subscribe_sink(&mut self, sink: &Connector, turn: &mut Turn) -> Result<()> {
        let subscription = Subscription {
            id: sink.subscription.clone(),
            user: sink.definition.account().into(),
            name: Some(sink.name.clone()),
            statement: sink.definition.statement.clone(),
            epl: sink.definition.epl.clone(),
            delivery: Delivery::Connector { name: sink.name.clone() },
            created: Time(turn.wall_ms),
            created_by: turn.actor.into(),
            ..Subscription::default()
        };
        self.subscribe(subscription, turn).map(drop)
    }

    /// A sink of the settings file may come before its statement. It subscribes in the input that deploys that.
    pub(super) fn subscribe_sinks(&mut self, turn: &mut Turn) {
        let sinks = self.state.connectors.values().filter(|one| one.definition.direction == Direction::Sink);
        for mut sink in sinks.cloned().collect::<Vec<_>>() {
            if !self.state.subscriptions.contains_key(&sink.subscription) {
                Arc::make_mut(&mut sink).trouble = self.subscribe_sink(&sink, turn).err().map(|problem| problem.detail);
                self.state.connectors.insert(sink.name.clone(), sink);
            }
        }
    }

    fn remove_connector(&mut self, connector: &Connector, turn: &mut Turn) {
        self.state.connectors.remove(&connector.name);
        if let Some(subscription) = self.state.subscriptions.get(&connector.subscription).cloned() {
            self.unsubscribe(&subscription, turn);
        }
        turn.db(|db| db.remove(POSITION, &connector.id).and(db.remove(PICTURE, &connector.id)));
        turn.db(|db| db.drop_queue(&connector.subscription));
    }
}

/// Creates a connector or changes it. A source keeps its position, and a sink its queue.
#[derive(Serialize, Deserialize)]
pub struct PutConnector {
    pub name: String,
    pub definition: Definition,
    pub from_file: bool,
    /// For what needs a new id.
    pub id: String,
}

impl Input for PutConnector {
    const KIND: &str = "put-connector";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = Arc<Connector>;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Arc<Connector>> {
        let PutConnector { name, definition, from_file, id } = self;
        let old = machine.state.connectors.get(name).cloned();
        if let Some(old) = old.as_ref().filter(|old| (&old.definition, old.from_file) == (definition, *from_file)) {
            turn.is_change = false;
            return Ok(old.clone());
        }
        let is_source = definition.direction == Direction::Source;
        if let Some(Definition { direction, kind, .. }) = old.as_ref().map(|old| &old.definition)
            && (*direction != definition.direction || (is_source && *kind != definition.kind))
        {
            return Err(Problem::conflict(format_args!(
                "`{name}` cannot change its direction, nor as a source its kind; choose another name, and DELETE /connectors/{name}"
            )));
        }
        if !from_file {
            machine.account(definition.account())?;
        }
        let rows = |of: &Definition| (of.account().to_owned(), of.statement.clone(), of.epl.clone());
        let keeps = old.as_ref().filter(|old| rows(&old.definition) == rows(definition));
        let mut new = Connector {
            name: name.clone(),
            id: old.as_ref().map_or(id, |old| &old.id).clone(),
            definition: definition.clone(),
            from_file: *from_file,
            subscription: keeps.map_or(id, |old| &old.subscription).clone(),
            trouble: keeps.and_then(|old| old.trouble.clone()),
        };
        if !is_source && keeps.is_none() {
            match machine.subscribe_sink(&new, turn) {
                Err(problem) if *from_file => new.trouble = Some(problem.detail),
                subscribed => subscribed?,
            }
            if let Some(old) = &old {
                turn.db(|db| db.rename_queue(&old.subscription, id));
                let subscription = machine.state.subscriptions.get(&old.subscription).cloned();
                subscription.iter().for_each(|subscription| machine.unsubscribe(subscription, turn));
            }
        }
        let new = Arc::new(new);
        machine.state.connectors.insert(name.clone(), new.clone());
        machine.has_news = true;
        turn.audit("connector.put", name, &to_json(&definition.shown()));
        Ok(new)
    }
}

/// Removes a connector with its position or its queue.
#[derive(Serialize, Deserialize)]
pub struct RemoveConnector {
    pub name: String,
}

impl Input for RemoveConnector {
    const KIND: &str = "remove-connector";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let connector = machine.state.connectors.get(&self.name).cloned();
        machine.remove_connector(&*connector.ok_or_else(|| Problem::not_found("connector", &self.name))?, turn);
        machine.has_news = true;
        turn.audit("connector.remove", &self.name, "");
        Ok(())
    }
}
