//! Which server is the primary, and whether it has a standby.

use serde::{Deserialize, Serialize};

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use crate::problem::Result;

/// A standby that is further behind than so many starts of its primary needs a new copy.
const MOST_RUNS: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Succession {
    /// How many promotions there have been.
    pub term: u64,
    /// Whether there is a standby, for which the log is kept, and whether answers wait for it.
    pub has_standby: bool,
    pub is_synchronous: bool,
    /// Whether another server has taken this one's place.
    pub is_fenced: bool,
    /// The entry of each start, and its id. Two copies of a folder can only come to differ from a start or a promotion on.
    runs: Vec<(i64, String)>,
}

impl Succession {
    pub(super) fn start(&mut self, seq: i64, id: &str) {
        self.runs.drain(..self.runs.len().saturating_sub(MOST_RUNS));
        self.runs.push((seq, id.into()));
    }

    /// The run in which an entry has been made.
    pub fn run_of(&self, seq: i64) -> &str {
        self.runs.iter().rfind(|(first, _)| *first <= seq).map_or("", |(_, id)| id)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Succeed {
    Attach { is_synchronous: bool },
    Detach,
    Promote,
    Fence,
}

impl Input for Succeed {
    const KIND: &str = "succeed";
    const ROLES: &[Role] = &[Role::Admin];
    const NEEDS_ROOM: bool = false;
    const PASSES_TIME: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let succession = &mut machine.state.succession;
        let before = (succession.has_standby, succession.is_synchronous);
        let (action, after) = match *self {
            Succeed::Attach { is_synchronous } => ("standby.attach", (true, is_synchronous)),
            Succeed::Detach => ("standby.detach", (false, false)),
            Succeed::Promote => ("standby.promote", (false, false)),
            Succeed::Fence => ("standby.fence", before),
        };
        turn.is_change = before != after || matches!(self, Succeed::Promote | Succeed::Fence);
        (succession.has_standby, succession.is_synchronous) = after;
        if let Succeed::Promote = self {
            succession.term += 1;
            succession.start(machine.state.seq + 1, &format!("promotion-{}-{}", succession.term, turn.wall_ms));
        }
        succession.is_fenced |= matches!(self, Succeed::Fence);
        if turn.is_change {
            machine.has_news = true;
            turn.audit(action, "", if after.1 { "synchronous" } else { "" });
        }
        Ok(())
    }
}
