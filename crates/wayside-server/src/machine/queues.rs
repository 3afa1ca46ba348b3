//! What becomes of messages. It is all in the store; it is logged so that a follower's queues can do the same.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::subscriptions::inbox;
use crate::problem::Result;

/// Some messages of a queue.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ids {
    pub ids: Vec<i64>,
    /// All up to this id, as well.
    pub through: i64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Acknowledge(Ids),
    MarkRead(Ids),
    /// A push has failed, perhaps for the last time.
    Fail {
        id: i64,
        error: String,
        is_last: bool,
    },
    /// The dead letters are tried again.
    Revive,
}

#[derive(Serialize, Deserialize)]
pub struct Settle {
    /// `None` for the acting account's inbox.
    pub subscription: Option<String>,
    pub action: Action,
}

impl Input for Settle {
    const KIND: &str = "settle";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    /// How many messages it has changed.
    type Answer = i64;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<i64> {
        let account = machine.account(turn.actor)?;
        let subscription = self.subscription.as_ref().map(|id| machine.subscription(&account, id)).transpose()?;
        subscription
            .filter(|_| !matches!(self.action, Action::Revive))
            .map_or(Ok(()), |one| one.check_reader(&account))?;
        let queue = &subscription.map_or_else(|| inbox(turn.actor), |one| one.queue().into());
        let holder = subscription.and_then(|one| one.holder());
        let count = turn.db(|db| match &self.action {
            Action::Acknowledge(Ids { ids, through }) => db.acknowledge((queue, holder), ids, *through),
            Action::MarkRead(Ids { ids, through }) => db.mark_read(queue, ids, *through),
            Action::Fail { id, error, is_last } => db.note_failure(queue, *id, error, *is_last).map(|()| 1),
            Action::Revive => db.revive(queue),
        });
        if matches!(self.action, Action::Revive) {
            turn.woken.push(queue.as_str().into());
        }
        turn.is_change = count != Some(0);
        Ok(count.unwrap_or(0))
    }
}

/// The server has put these messages of a segment's queue on the wire.
#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub queue: String,
    pub ids: Vec<i64>,
}

impl Input for Sent {
    const KIND: &str = "sent";
    const ROLES: &[Role] = &[Role::Admin];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, _: &mut Machine, turn: &mut Turn) -> Result<()> {
        turn.db(|db| db.acknowledge((&self.queue, Some(&self.queue)), &self.ids, 0));
        Ok(())
    }
}
