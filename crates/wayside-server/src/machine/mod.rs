//! Everything that the server knows, as a function of its log.
//!
//! The [`Machine`] changes only through an [`Input`], and reads no clock and no randomness: those come with the input.
//! What an input brings about (history, messages, notes) is written in the transaction that logs it. Recovery loads a
//! snapshot and applies the later entries again with that writing turned off. So after a crash at any moment, state,
//! history and queues are those of one prefix of the inputs, and that prefix has every input that was answered.

pub mod accounts;
mod bursts;
pub mod channels;
pub mod clock;
pub mod connectors;
pub mod consumers;
mod flow;
pub mod input;
pub mod intake;
pub mod links;
pub mod modules;
pub mod publish;
pub mod queues;
mod snapshot;
pub mod space;
pub mod statements;
pub mod stores;
pub mod subscriptions;
pub mod succession;
pub mod templates;
pub mod types;
pub mod view;
mod waiting;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use wayside_engine::Options;

use self::accounts::{Account, Token};
use self::clock::{Order, Progress};
use self::connectors::Connector;
use self::space::Space;
use self::subscriptions::{Link, Subscription};
use crate::config::{EngineLimits, Timing};
use crate::problem::{Problem, Result};

/// The part of the state that a snapshot holds as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// The number of the last entry of the log.
    pub seq: i64,
    /// The wall clock at the last input. It never goes back.
    pub wall_ms: i64,
    pub timing: Timing,
    pub limits: EngineLimits,
    /// Whether the server has a rules folder.
    pub has_folder: bool,
    pub progress: Progress,
    pub accounts: BTreeMap<String, Arc<Account>>,
    /// By their hashes.
    pub tokens: BTreeMap<String, Arc<Token>>,
    pub subscriptions: BTreeMap<String, Arc<Subscription>>,
    pub connectors: BTreeMap<String, Arc<Connector>>,
    /// A UUID, by which linked servers know this one.
    pub id: String,
    pub channels: BTreeMap<String, Arc<channels::Channel>>,
    /// By segment: the subjects in the order in which they have been bound.
    pub bindings: BTreeMap<String, Vec<u64>>,
    pub links: BTreeMap<String, links::Link>,
    pub succession: succession::Succession,
}

pub struct Machine {
    pub state: State,
    /// Where all accounts but the confined ones work.
    shared: Space,
    /// The space of each confined account.
    own: BTreeMap<String, Space>,
    order: Order,
    /// Until the clock is set, the entries that have shaped the engines. See [`Machine::set_clock`].
    prelude: Vec<Vec<u8>>,
    /// By subscription.
    links: HashMap<String, Link>,
    /// Over how many threads the shared engine may be spread. That changes nothing of what it does.
    pub workers: usize,
    /// Whether the [`View`](view::View) is out of date.
    pub has_news: bool,
    /// It grows with each input that may change what is offered or wanted in a channel, and `markets` is then dropped.
    pub revision: u64,
    markets: Option<Rc<BTreeMap<String, channels::Market>>>,
    /// By link: the number of its present connection.
    pub sessions: HashMap<String, u64>,
    /// When a queued message next expires or misses its deadline, as of the last look.
    next_breach_ms: Option<i64>,
}

impl Default for Machine {
    fn default() -> Machine {
        Machine {
            state: State::default(),
            shared: Space::new("", Options::default()),
            own: BTreeMap::new(),
            order: Order::default(),
            prelude: Vec::new(),
            links: HashMap::default(),
            workers: 1,
            has_news: true,
            revision: 0,
            markets: None,
            sessions: HashMap::default(),
            next_breach_ms: None,
        }
    }
}

impl Machine {
    pub fn options(&self) -> Options {
        self.state.limits.options(&self.state.timing)
    }

    /// The rules' time.
    pub fn now_ms(&self) -> i64 {
        self.shared.engine.now()
    }

    pub fn account(&self, name: &str) -> Result<Arc<Account>> {
        self.state.accounts.get(name).cloned().ok_or_else(|| Problem::not_found("user", name))
    }

    /// Where an account works. The empty name is that of the shared space.
    pub fn space(&self, account: &str) -> &Space {
        self.own.get(account).unwrap_or(&self.shared)
    }

    fn space_mut(&mut self, account: &str) -> &mut Space {
        self.own.get_mut(account).unwrap_or(&mut self.shared)
    }

    pub fn spaces(&self) -> impl Iterator<Item = &Space> {
        std::iter::once(&self.shared).chain(self.own.values())
    }

    fn spaces_mut(&mut self) -> impl Iterator<Item = &mut Space> {
        std::iter::once(&mut self.shared).chain(self.own.values_mut())
    }
}
