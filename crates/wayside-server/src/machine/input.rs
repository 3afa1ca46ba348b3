//! The inputs of the machine, and the entries that they are in the log.
//!
//! An entry is the input's kind, the wall clock, the account, the input as JSON, and a payload of bytes. All of that is
//! stored format: a kind and its fields are never renamed, and a new field has a default.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use wayside_event::Row;
use wayside_store::wire::{Put, Take};
use wayside_store::{Db, Terms};

use super::accounts::Role;
use super::subscriptions::Subscription;
use super::{
    Machine, accounts, channels, clock, connectors, consumers, links, modules, publish, queues, stores, subscriptions,
    templates, types,
};
use crate::history::{OpenChunk, Origin};
use crate::problem::{Problem, Result, from_stored, to_json};
use crate::units::Time;

/// A chunk of history is closed at this size, so that a search need not read much to find a little.
const CHUNK_BYTES: usize = 128 << 10;

/// So many messages are gathered before they are written.
const GATHERED: usize = 4096;

/// Something that changes the machine.
pub trait Input: Serialize + DeserializeOwned + Send + 'static {
    const KIND: &str;
    /// The account needs one of these roles; if there are none, any account will do.
    const ROLES: &[Role];
    /// Whether it deploys in an engine or changes what one holds, other than by events and time.
    const SHAPES_ENGINES: bool = false;
    /// Whether it is refused while the disk is nearly full.
    const NEEDS_ROOM: bool = true;
    /// Whether the time since the last input passes first.
    const PASSES_TIME: bool = true;

    type Answer: Send + 'static;

    /// On an error the machine must be as it was, and nothing written.
    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Self::Answer>;
}

macro_rules! kinds {
    ($($input:ty),* $(,)?) => {
        fn replay_kind(kind: &str, json: &str, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
            $(if kind == <$input>::KIND {
                let input: $input = from_stored(json)?;
                if <$input>::PASSES_TIME {
                    machine.pass_time(turn);
                }
                let _ = input.apply(machine, turn)?;
                machine.end_turn(&input, turn);
                return Ok(());
            })*
            Err(Problem::internal(format_args!("the log has an entry of the unknown kind `{kind}`; upgrade Wayside")))
        }
    };
}

kinds!(
    clock::Start,
    clock::Tick,
    clock::Advance,
    publish::Publish,
    modules::Deploy,
    modules::Undeploy,
    modules::Pause,
    templates::Define,
    templates::Undefine,
    templates::Instantiate,
    types::Advertise,
    types::Unadvertise,
    types::Configure,
    types::KeepXsd,
    types::Forget,
    stores::Mutate,
    stores::Load,
    stores::RemoveTable,
    subscriptions::Subscribe,
    subscriptions::Unsubscribe,
    queues::Settle,
    queues::Sent,
    channels::PutChannel,
    channels::RemoveChannel,
    channels::PutOffer,
    consumers::Enforce,
    consumers::Take,
    consumers::Refilter,
    links::PutLink,
    links::Hear,
    links::Tally,
    connectors::PutConnector,
    connectors::RemoveConnector,
    accounts::PutAccount,
    accounts::RemoveAccount,
    accounts::SetPassword,
    accounts::IssueToken,
    accounts::RevokeToken,
    accounts::Audit,
    super::succession::Succeed,
);

/// One input's circumstances, and what it writes.
pub struct Turn<'a> {
    pub wall_ms: i64,
    /// The account; empty for the server itself.
    pub actor: &'a str,
    pub payload: &'a [u8],
    /// Whether the input must be logged. One that changes nothing, such as a dry run, turns this off.
    pub is_change: bool,
    /// `None` in a replay.
    db: Option<&'a Db>,
    /// The first write that failed. The machine is then ahead of the disk, and must be loaded again.
    pub failure: Option<Problem>,
    /// The time spent in the database, which a replay does not spend again.
    pub db_time: Duration,
    /// The queues that have news.
    pub woken: Vec<Rc<str>>,
    /// The subscriptions that have been made, and the ids of those that have been removed.
    pub begun: Vec<Arc<Subscription>>,
    pub ended: Vec<String>,
    chunks: Vec<OpenChunk>,
    messages: BTreeMap<Rc<str>, Vec<String>>,
    messages_on_terms: BTreeMap<Rc<str>, Vec<(String, Terms)>>,
    gathered: usize,
    /// The queues that may have become too long.
    pub caps: Vec<consumers::Cap>,
    /// While there are channels: the event that the rules are being given.
    pub event: Option<Row>,
}

/// An entry of the audit trail.
#[derive(Serialize, utoipa::ToSchema)]
pub struct Audited {
    time: Time,
    /// Empty for the server itself.
    user: String,
    action: String,
    subject: String,
    detail: String,
}

impl<'a> Turn<'a> {
    pub fn new(db: Option<&'a Db>, wall_ms: i64, actor: &'a str, payload: &'a [u8]) -> Turn<'a> {
        let (failure, db_time, woken, begun, ended, chunks, messages, gathered) = Default::default();
        Turn {
            wall_ms,
            actor,
            payload,
            is_change: true,
            db,
            failure,
            db_time,
            woken,
            begun,
            ended,
            chunks,
            messages,
            messages_on_terms: BTreeMap::new(),
            gathered,
            caps: Vec::new(),
            event: None,
        }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.db.is_some()
    }

    /// Uses the database, unless this is a replay. So the machine's state must not depend on the result.
    pub fn db<T>(&mut self, work: impl FnOnce(&Db) -> wayside_store::Result<T>) -> Option<T> {
        let (db, started) = (self.db.filter(|_| self.failure.is_none())?, Instant::now());
        let done = work(db);
        self.db_time += started.elapsed();
        done.map_err(|error| self.failure = Some(error.into())).ok()
    }

    /// For a step that cannot fail, and that comes after the machine has begun to change.
    pub fn must<T>(&mut self, step: std::result::Result<T, impl Into<Problem>>) {
        if let Err(problem) = step {
            self.failure.get_or_insert(problem.into());
        }
    }

    pub fn audit(&mut self, action: &str, subject: &str, detail: &str) {
        let (user, now_ms) = (self.actor, self.wall_ms);
        let note = Audited {
            time: Time(now_ms),
            user: user.into(),
            action: action.into(),
            subject: subject.into(),
            detail: detail.into(),
        };
        self.db(|db| db.note("audit", user, action, now_ms, &to_json(&note)));
    }

    /// Adds an event to the history.
    #[inline]
    pub fn keep(&mut self, space: &str, origin: Origin, time_ms: i64, row: &Row, values: Option<&[u8]>) {
        if !self.is_live() {
            return;
        }
        self.is_change = true;
        let at = self.chunks.iter().position(|chunk| Rc::ptr_eq(&chunk.schema, row.schema())).unwrap_or_else(|| {
            self.chunks.push(OpenChunk::new(space, row.schema()));
            self.chunks.len() - 1
        });
        self.chunks[at].add(origin, time_ms, row, values);
        if self.chunks[at].data.len() >= CHUNK_BYTES {
            let (chunk, now_ms) = (self.chunks.remove(at), self.wall_ms);
            self.db(|db| chunk.store(db, now_ms));
        }
    }

    /// Adds a message, a JSON object without its id, to a queue.
    pub fn post(&mut self, queue: &Rc<str>, body: String) {
        self.messages.entry(queue.clone()).or_default().push(body);
        self.count_message();
    }

    pub fn post_on(&mut self, queue: &Rc<str>, body: String, terms: Terms) {
        self.messages_on_terms.entry(queue.clone()).or_default().push((body, terms));
        self.count_message();
    }

    fn count_message(&mut self) {
        (self.is_change, self.gathered) = (true, self.gathered + 1);
        if self.gathered >= GATHERED {
            self.write_messages();
        }
    }

    fn write_messages(&mut self) {
        let now_ms = self.wall_ms;
        for (queue, bodies) in std::mem::take(&mut self.messages) {
            self.db(|db| db.push(&queue, now_ms, &bodies));
            self.woken.push(queue);
        }
        for (queue, messages) in std::mem::take(&mut self.messages_on_terms) {
            self.db(|db| db.push_on(&queue, now_ms, &messages));
            self.woken.push(queue);
        }
        self.gathered = 0;
    }

    fn write_all(&mut self) {
        let now_ms = self.wall_ms;
        for chunk in std::mem::take(&mut self.chunks) {
            self.db(|db| chunk.store(db, now_ms));
        }
        self.write_messages();
    }

    fn entry<I: Input>(&self, input: &I) -> Vec<u8> {
        let mut entry = Vec::with_capacity(self.payload.len() + 512);
        entry.bytes(I::KIND.as_bytes());
        entry.signed(self.wall_ms);
        entry.bytes(self.actor.as_bytes());
        entry.bytes(to_json(input).as_bytes());
        entry.extend_from_slice(self.payload);
        entry
    }
}

impl Machine {
    /// Applies an input and logs it. The time that has passed is an entry of its own, since the input may be refused.
    pub fn submit<I: Input>(&mut self, input: &I, turn: &mut Turn) -> Result<I::Answer> {
        if I::PASSES_TIME {
            self.tick(turn);
        }
        turn.is_change = true;
        if !turn.actor.is_empty() {
            self.account(turn.actor)?.require(I::ROLES)?;
        }
        let answer = input.apply(self, turn)?;
        self.end_turn(input, turn);
        self.police(turn);
        Ok(answer)
    }

    /// Applies and logs an input of the machine's own, after another.
    pub(super) fn submit_own(&mut self, input: &impl Input, turn: &mut Turn) {
        let (actor, payload) = (std::mem::take(&mut turn.actor), std::mem::take(&mut turn.payload));
        turn.is_change = true;
        let applied = input.apply(self, turn);
        turn.must(applied);
        self.end_turn(input, turn);
        (turn.actor, turn.payload) = (actor, payload);
    }

    /// Lets time pass. That is logged only if something came of it: otherwise the next entry has the same effect.
    pub fn tick(&mut self, turn: &mut Turn) {
        let (actor, payload) = (std::mem::take(&mut turn.actor), std::mem::take(&mut turn.payload));
        turn.is_change = false;
        self.pass_time(turn);
        self.end_turn(&clock::Tick {}, turn);
        self.police(turn);
        (turn.actor, turn.payload) = (actor, payload);
    }

    fn end_turn<I: Input>(&mut self, input: &I, turn: &mut Turn) {
        self.flush(turn);
        turn.write_all();
        if turn.is_change {
            self.state.seq += 1;
            if turn.is_live() {
                let (seq, entry) = (self.state.seq, turn.entry(input));
                turn.db(|db| db.append(seq, &entry));
            }
            if I::SHAPES_ENGINES {
                (self.revision, self.markets) = (self.revision + 1, None);
                self.has_news |= !self.state.channels.is_empty();
            }
            if I::SHAPES_ENGINES && !self.state.progress.is_set {
                self.prelude.push(turn.entry(input));
            }
        }
    }

    /// Applies an entry of the log again. With a database, that of a standby, it also writes what it wrote at first.
    pub fn replay<'a>(&mut self, entry: &'a [u8], db: Option<&'a Db>) -> Result<Turn<'a>> {
        let (input, seq) = (&mut Take(entry), self.state.seq + 1);
        let (kind, wall_ms, actor, json) = (input.text()?, input.signed()?, input.text()?, input.text()?);
        let mut turn = Turn::new(db, wall_ms, actor, input.0);
        replay_kind(kind, json, self, &mut turn)?;
        if std::mem::replace(&mut self.state.seq, seq) != seq {
            turn.db(|db| db.append(seq, entry));
        }
        turn.failure.take().map_or(Ok(turn), Err)
    }
}
