//! What a host that runs for months needs to know of its statements: their work, and the events that they insert.
//!
//! None of it is part of a snapshot, and an engine that is not watched pays one branch a run for it.

use foldhash::HashSet;
use wayside_event::Row;

use super::{Engine, StatementSlot};
use crate::select::Input;
use crate::{Error, StatementId};

/// One run in so many is timed, since reading a clock costs as much as a simple statement.
const TIMED_EVERY: u64 = 61;

/// The work that a statement has done since the engine began to [`watch`](Engine::watch).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Usage {
    /// The events that have passed its filters, and the changes of named windows that it has heard of.
    pub events_in: u64,
    /// The rows that it has given to a listener or inserted.
    pub rows_out: u64,
    /// The time that it has run for, estimated from a sample of its runs.
    pub time_ns: u64,
    /// The rows, groups and partial matches that it holds now.
    pub state_rows: usize,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.events_in += other.events_in;
        self.rows_out += other.rows_out;
        self.time_ns += other.time_ns;
        self.state_rows += other.state_rows;
    }
}

/// An event that a statement has inserted into a stream or a named window.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inserted {
    /// The engine's time when it was inserted.
    pub time_ms: i64,
    /// The event.
    pub row: Row,
}

impl Inserted {
    #[doc(hidden)]
    pub fn new(time_ms: i64, row: Row) -> Inserted {
        Inserted { time_ms, row }
    }
}

#[derive(Clone, Default)]
struct Meter {
    /// A slot may pass to another statement.
    statement: Option<StatementId>,
    runs: u64,
    usage: Usage,
}

pub struct Watch {
    pub clock_ns: fn() -> u64,
    /// By slot.
    meters: Vec<Meter>,
    /// When the running statement began, if it is being timed, and how many runs it stands for.
    timed: Option<(u64, u64)>,
    pub muted: HashSet<StatementId>,
    pub inserted: Vec<Inserted>,
}

impl Watch {
    /// Counts work that a shard has done.
    pub fn credit(&mut self, slot: StatementSlot, statement: StatementId, usage: Usage) {
        self.meter(slot, statement).usage += usage;
    }

    fn meter(&mut self, slot: StatementSlot, statement: StatementId) -> &mut Meter {
        self.meters.resize(self.meters.len().max(slot as usize + 1), Meter::default());
        let meter = &mut self.meters[slot as usize];
        if meter.statement != Some(statement) {
            *meter = Meter { statement: Some(statement), ..Meter::default() };
        }
        meter
    }
}

impl Engine {
    /// From now on, measures each statement's [`usage`](Engine::usage) and keeps the [`inserted`](Engine::inserted)
    /// events, which the host must take. `clock_ns` is a steady clock; it has no effect on any row.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Row};
    /// let mut engine = Engine::new(Options::default());
    /// engine.watch(|| 0);
    /// let rules = engine.deploy("rules", "
    ///     create schema Tap();
    ///     insert into Taps select count(*) as n from Tap#length(5)")?;
    /// let (tap, rule) = (Row::new(&engine.schema("Tap").unwrap(), [])?, rules.statements[1].id);
    /// engine.send(&tap)?;
    /// engine.mute([rule]);
    /// engine.send(&tap)?;
    /// engine.mute([]);
    /// engine.send(&tap)?;
    /// let counts: Vec<_> = engine.inserted().map(|event| event.row.long(0)).collect();
    /// assert_eq!(counts, [Some(1), Some(3)]);
    /// let usage = engine.usage(rule)?;
    /// assert_eq!((usage.events_in, usage.rows_out), (3, 2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn watch(&mut self, clock_ns: fn() -> u64) {
        let (meters, muted, inserted) = Default::default();
        self.watch = Some(Box::new(Watch { clock_ns, meters, timed: None, muted, inserted }));
    }

    #[doc(hidden)]
    pub fn is_watched(&self) -> bool {
        self.watch.is_some()
    }

    /// In a watched engine, makes these statements, and no others, give no rows and insert no events. They go on
    /// keeping their state, so their first row afterwards is right.
    pub fn mute(&mut self, statements: impl IntoIterator<Item = StatementId>) {
        if let Some(watch) = &mut self.watch {
            watch.muted = statements.into_iter().collect();
        }
    }

    /// Takes the events that have been inserted since the last call, in order.
    #[inline]
    pub fn inserted(&mut self) -> impl Iterator<Item = Inserted> + '_ {
        self.watch.iter_mut().flat_map(|watch| watch.inserted.drain(..))
    }

    /// What a statement has done and holds. It costs a visit to each of its partitions.
    pub fn usage(&self, statement: StatementId) -> Result<Usage, Error> {
        let slot = self.slot(statement)? as usize;
        let meter = self.watch.as_ref().and_then(|watch| watch.meters.get(slot));
        let usage = meter.filter(|meter| meter.statement == Some(statement)).map(|meter| meter.usage);
        Ok(Usage { state_rows: self.statements[slot].size(&self.world), ..usage.unwrap_or_default() })
    }

    #[inline(never)]
    pub(super) fn begin_watch(&mut self, slot: StatementSlot, input: &Input) {
        let (Some(watch), statement) = (&mut self.watch, &self.statements[slot as usize]) else { return };
        let meter = watch.meter(slot, statement.info.id);
        meter.usage.events_in +=
            u64::from(!statement.suspended && matches!(input, Input::Event(_) | Input::Change(..)));
        meter.runs += 1;
        let stands_for = match meter.runs {
            ..=TIMED_EVERY => Some(1),
            runs => runs.is_multiple_of(TIMED_EVERY).then_some(TIMED_EVERY),
        };
        watch.timed = stands_for.filter(|_| !statement.suspended).map(|runs| ((watch.clock_ns)(), runs));
    }

    #[inline(never)]
    pub(super) fn end_watch(&mut self, slot: StatementSlot) {
        let (Some(watch), effects) = (&mut self.watch, &mut self.effects) else { return };
        if watch.timed.is_none() && effects.reported.is_empty() && effects.routed.is_empty() {
            return;
        }
        let statement = self.statements[slot as usize].info.id;
        if watch.muted.contains(&statement) {
            effects.reported.clear();
            effects.routed.clear();
        }
        let time_ms = self.world.now;
        watch.inserted.extend(effects.routed.iter().map(|(event, _)| Inserted { time_ms, row: event.row.clone() }));
        let spent_ns = watch.timed.take().map(|(began, runs)| (watch.clock_ns)().saturating_sub(began) * runs);
        let usage = &mut watch.meter(slot, statement).usage;
        usage.time_ns += spent_ns.unwrap_or(0);
        // A statement that inserts and is listened to has each row in both lists.
        usage.rows_out += effects.reported.len().max(effects.routed.len()) as u64;
    }
}
