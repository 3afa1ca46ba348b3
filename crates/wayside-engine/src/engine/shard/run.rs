//! One shard of a stage: an engine that runs only some statements, and tells the place of all that they give.

use std::collections::BTreeMap;

use foldhash::HashSet;
use wayside_event::Row;

use super::place::Turn;
use super::{Place, Stage};
use crate::data::persist::Persist;
use crate::engine::StatementSlot;
use crate::engine::dispatch::Reach;
use crate::select::Input;
use crate::world::{PartitionId, Tie};
use crate::{Engine, Error, Fault, Options, Output, StatementId};

/// A stamp is an event's number times 2 to this. The room is for the partial matches and groups that one event makes.
const STAMP_SHIFT: u32 = 20;

/// Above the rank of any statement: the work of named windows, which follows that of the event itself.
const WINDOWS: u64 = 3 << 62;

/// What a shard gives.
pub enum Given {
    /// A row of a statement that is listened to.
    Output(Output),
    /// A run-time error.
    Fault(Fault),
    /// An event that a later stage reads; in a watched engine, any that is inserted.
    Inserted(Row),
}

/// What an engine needs to know as a shard.
pub(in crate::engine) struct Order {
    is_spread: bool,
    /// By route: the types that this stage reads, and that later ones do.
    read_here: HashSet<u32>,
    read_later: HashSet<u32>,
    /// The indexes of the tables that are split by key.
    tables: Vec<usize>,
    /// That of the event or the round of timers at hand.
    place: Place,
    stamp: u64,
    /// That of the last statement to give something there, and the age of the partition whose timer fires.
    rank: u64,
    age: u64,
    /// Above zero while a context starts or ends statements, whose rows count as its own.
    pub nested: u32,
    count: u64,
    /// Inserted events that wait their turn, each with its stamp and its depth.
    waiting: BTreeMap<Place, (Row, u64, usize)>,
    given: Vec<(Place, Given)>,
}

impl Order {
    /// A place grows with its generation, so that counts towards the limit.
    pub fn waiting(&self) -> usize {
        self.waiting.len() * self.place.generation().max(1)
    }

    /// Tells whether one engine would only now begin to work off its queues.
    pub fn turn_to_windows(&mut self) -> bool {
        self.rank = WINDOWS;
        self.place.generation() == 0
    }

    fn turn(&mut self, tie: Option<&[u64; 2]>) -> Turn {
        let [major, minor] = tie.copied().unwrap_or([self.age, 0]);
        self.count += 1;
        [self.rank, major, minor, self.count]
    }
}

impl Engine {
    #[inline(never)]
    pub(in crate::engine) fn begin_in_shard(&mut self, slot: StatementSlot, partition: PartitionId, input: &Input) {
        let Some(order) = self.shard.as_deref().filter(|order| order.is_spread && order.nested == 0) else { return };
        let (stamp, statement) = (order.stamp, &mut self.statements[slot as usize]);
        let (age, has_ties) = match (input, &statement.plan.context, statement.instances.get_mut(partition)) {
            (Input::Event(hits), None, Some(instance)) => {
                hits.iter().for_each(|hit| hit.row.stamp().set(stamp));
                statement.plan.body.catch_up(&mut instance.state, stamp);
                (0, false)
            }
            (Input::Timer, None, Some(_)) => (0, !statement.suspended),
            (Input::Timer, Some(context), _) => {
                let context = context.index;
                (self.context_state(context).age(partition), false)
            }
            _ => (0, false),
        };
        self.world.tie.set(has_ties.then_some(Tie::Change(0)));
        self.shard.iter_mut().for_each(|order| order.age = age);
    }

    /// Takes the rows of a run, and the events that it inserts into streams.
    #[inline(never)]
    pub(in crate::engine) fn conclude_in_shard(&mut self, slot: StatementSlot) {
        let (Some(order), statement) = (&mut self.shard, &self.statements[slot as usize]) else { return };
        if order.nested == 0 {
            order.rank = order.rank.max(statement.rank);
        }
        let ([reported_ties, routed_ties], time_ms) = (&mut self.effects.ties, self.world.now);
        for (at, (row, removed)) in self.effects.reported.drain(..).enumerate() {
            let output = Output { statement: statement.info.clone(), time_ms, removed, row: row.origin().clone() };
            let turn = order.turn(reported_ties.get(at));
            order.given.push((order.place.of_row(turn), Given::Output(output)));
        }
        for (at, (event, to_window)) in self.effects.routed.iter().enumerate() {
            let (turn, route) = (order.turn(routed_ties.get(at)), event.row.schema().route);
            if self.watch.is_some() || order.read_later.contains(&route) {
                order.given.push((order.place.of_insert(turn), Given::Inserted(event.row.clone())));
            }
            if !to_window && order.read_here.contains(&route) {
                order.waiting.insert(order.place.of_insert(turn), (event.row.clone(), order.stamp, event.depth));
            }
        }
        self.effects.routed.retain(|(_, to_window)| *to_window);
        self.effects.ties.iter_mut().for_each(Vec::clear);
        self.watch.iter_mut().for_each(|watch| watch.inserted.clear());
    }
}

/// Runs the statements of one stage on some of its keys.
pub struct Shard {
    pub(super) engine: Engine,
    pub(super) stage: Stage,
    /// The statements that it does not run, and the replicas that were listened to.
    unwired: Vec<StatementSlot>,
    silenced: Vec<StatementId>,
}

impl Shard {
    /// `stages` must be those of this engine, which must have no state of the keys of other shards.
    pub fn new(mut engine: Engine, stages: &[Stage], index: usize) -> Shard {
        let stage = stages[index].clone();
        let own: HashSet<StatementSlot> =
            stage.statements.iter().chain(&stage.replicas).filter_map(|id| engine.slot(*id).ok()).collect();
        let all = engine.statements.iter().map(|(slot, _)| slot as StatementSlot);
        let unwired: Vec<StatementSlot> = all.filter(|slot| !own.contains(slot)).collect();
        unwired.iter().for_each(|slot| engine.wire(*slot, false));
        engine.timers.keep(|slot| own.contains(&slot));
        let is_listened =
            |id: &&StatementId| engine.slot(**id).is_ok_and(|slot| engine.statements[slot as usize].listened);
        let silenced: Vec<StatementId> = stage.replicas.iter().filter(is_listened).copied().collect();
        silenced.iter().for_each(|id| engine.listen(*id, false));

        let routes = |stages: &[Stage]| {
            stages
                .iter()
                .flat_map(|stage| stage.inputs.keys())
                .filter_map(|name| Some(engine.schema(name)?.route))
                .collect()
        };
        let tables =
            stage.statements.iter().filter_map(|id| engine.statements[engine.slot(*id).ok()? as usize].plan.store());
        engine.shard = Some(Box::new(Order {
            is_spread: !stage.is_single(),
            read_here: routes(&stages[index..=index]),
            read_later: routes(&stages[index + 1..]),
            tables: tables
                .filter(|store| !store.slot.scoped && !stage.is_single())
                .map(|store| store.slot.index)
                .collect(),
            place: Place::before_events(engine.now()),
            stamp: 0,
            rank: 0,
            age: 0,
            nested: 0,
            count: 0,
            waiting: BTreeMap::new(),
            given: Vec::new(),
        }));
        Shard { engine, stage, unwired, silenced }
    }

    /// For its types and statements.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// An engine whose modules can be changed. It is only good for making a shard of again.
    pub fn into_engine(mut self) -> Engine {
        self.unwired.iter().for_each(|slot| self.engine.wire(*slot, true));
        self.silenced.iter().for_each(|id| self.engine.listen(*id, true));
        self.engine.shard = None;
        self.engine
    }

    /// Its modules and state, once all that it has [given](Shard::given) is taken.
    pub fn save(&self) -> Vec<u8> {
        self.engine.save_with(true, &|slot, out| {
            true.save(out);
            self.engine.save_state(slot, out);
        })
    }

    /// The shard that was [saved](Shard::save).
    pub fn restore(saved: &[u8], options: Options, stages: &[Stage], index: usize) -> Result<Shard, Error> {
        Ok(Shard::new(Engine::restore_with(true, saved, options)?, stages, index))
    }

    #[inline]
    fn order(&mut self) -> &mut Order {
        self.engine.shard.as_mut().expect("it is set for as long as the engine is a shard")
    }

    /// Handles an event, after all that comes before it. Places must not go back, and `number` should rise with them over
    /// all shards of the stage. A row that the engine would refuse is ignored.
    #[inline]
    pub fn take(&mut self, place: &Place, number: u64, row: &Row) {
        self.work_until(place);
        let stamp = number.saturating_mul(1 << STAMP_SHIFT).min(u64::MAX / 2);
        self.handle(place, row, stamp, place.generation());
    }

    /// Fires the timers up to this time, and works off what has been inserted.
    pub fn advance_to(&mut self, time_ms: i64) {
        let end = Place::before_events(time_ms.min(crate::time::NEVER - 1));
        self.work_until(&end);
        if self.order().place < end {
            self.engine.world.now = self.engine.world.now.max(end.time_ms());
            self.order().place = end;
        }
        self.work_off();
    }

    /// Takes what it has given since the last call. Those of all shards, sorted, are in the order of one engine.
    pub fn given(&mut self) -> impl Iterator<Item = (Place, Given)> {
        self.work_off();
        self.order().given.drain(..)
    }

    fn work_off(&mut self) {
        while !self.order().waiting.is_empty() {
            self.handle_next();
        }
    }

    #[inline(never)]
    fn handle_next(&mut self) {
        if let Some((place, (row, stamp, depth))) = self.order().waiting.pop_first() {
            self.handle(&place, &row, stamp, depth);
        }
    }

    #[inline]
    fn work_until(&mut self, end: &Place) {
        if self.engine.next_timer().is_some_and(|due_ms| due_ms <= end.time_ms()) || !self.order().waiting.is_empty() {
            self.catch_up(end);
        }
    }

    #[inline(never)]
    fn catch_up(&mut self, end: &Place) {
        loop {
            let round = self.engine.next_timer().map(|due_ms| self.order().place.round(due_ms));
            let round = round.filter(|round| end.follows(*round));
            let is_next = |next: &Place| round.map_or_else(|| next < end, |round| next.precedes(round));
            let waiting = &mut self.order().waiting;
            if waiting.first_key_value().is_some_and(|(next, _)| is_next(next)) {
                self.handle_next();
            } else if let Some(round) = round {
                self.order().place.move_to_round(round);
                self.begin();
                self.engine.fire_round();
                self.take_faults();
            } else {
                return;
            }
        }
    }

    /// Starts on the place that it has been moved to.
    #[inline]
    fn begin(&mut self) {
        let order = self.order();
        (order.rank, order.age) = (0, 0);
        self.engine.world.now = order.place.time_ms().max(self.engine.world.now);
    }

    #[inline]
    fn handle(&mut self, place: &Place, row: &Row, stamp: u64, depth: usize) {
        self.order().place.move_to(place);
        self.begin();
        self.order().stamp = stamp;
        let engine = &mut self.engine;
        for index in engine.shard.iter().flat_map(|order| &order.tables) {
            let table = engine.world.stores[*index].get_mut(PartitionId::GLOBAL);
            table.into_iter().for_each(|table| table.get_mut().catch_up(stamp));
        }
        engine.effects.depth = depth;
        if let Ok(row) = engine.as_own(row)
            && engine.dispatch(&row, Reach::All)
        {
            engine.settle();
        }
        self.take_faults();
    }

    #[inline(always)]
    fn take_faults(&mut self) {
        if !self.engine.faults.is_empty() {
            self.place_faults();
        }
    }

    #[cold]
    fn place_faults(&mut self) {
        for fault in std::mem::take(&mut self.engine.faults) {
            let rank =
                self.engine.slot(fault.statement.id).map_or(0, |slot| self.engine.statements[slot as usize].rank);
            if !self.stage.replicas.contains(&fault.statement.id) {
                let order = self.order();
                order.count += 1;
                order.given.push((order.place.of_fault([rank, 0, 0, order.count]), Given::Fault(fault)));
            }
        }
    }
}
