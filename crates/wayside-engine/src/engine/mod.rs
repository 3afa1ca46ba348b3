//! The engine: it holds the deployed statements, and takes each input to those that it concerns.

mod declared;
mod deploy;
mod dispatch;
mod filter_index;
mod inspect;
mod load;
mod partitions;
mod query;
mod replace;
mod revise;
mod run;
pub mod shard;
mod snapshot;
mod template;
mod timers;
mod watch;

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;
use wayside_event::{Row, Schema};

pub use self::declared::{Declared, Kind};
use self::filter_index::{FilterIndex, Target};
use self::timers::Timers;
pub use self::watch::{Inserted, Usage};
use crate::catalog::{Catalog, Symbol};
use crate::data::Keyed;
use crate::select::{Hit, SubqueryState};
use crate::statement::{BodyState, Effects, Plan, Routed};
use crate::world::{Failure, PartitionId, PerPartition, World};
use crate::{Error, Fault, Options, Output, Statement, StatementId};

/// A statement's index in [`Engine::statements`].
type StatementSlot = u32;

/// A statement in one context partition.
struct Instance {
    state: BodyState,
    subqueries: Box<[SubqueryState]>,
    context: Row,
    /// The time of its live entry among the timers.
    scheduled: i64,
}

struct Deployed {
    plan: Rc<Plan>,
    instances: PerPartition<Instance>,
    info: Rc<Statement>,
    parameters: Row,
    /// Its place in the order in which statements see an input.
    rank: u64,
    /// Greater than that of any statement whose declarations it uses.
    sequence: u64,
    listened: bool,
    suspended: bool,
    /// How many more runs until its size is next held against the limit.
    runs_to_check: usize,
    /// For each port that has a correlation, the partitions by their key.
    correlated: Box<[Keyed<Vec<PartitionId>>]>,
}

/// What is filed under the number of a declaration.
#[derive(Default)]
struct Filed {
    /// For an event type: itself, its filters, and the numbers of all its supertypes.
    schema: Option<Rc<Schema>>,
    /// The last type that was sent in its place and found to be the same, as that of an engine with the same modules is.
    twin: Option<Rc<Schema>>,
    filters: FilterIndex,
    ancestors: Vec<usize>,
    /// The statement that declares it.
    owner: StatementSlot,
    /// For a named window its consumers, for a context the statements that run in it; in the order of their ranks.
    users: Vec<StatementSlot>,
}

enum Source {
    Text(Rc<str>),
    /// The name of a template, and the values of its parameters.
    Instance(Rc<str>, Row),
}

struct Module {
    source: Source,
    /// The order of compiling: greater than that of any module whose declarations it uses.
    sequence: u64,
    /// The places of its statements in the order of deployment, and some to spare for those that an edit adds.
    places: Range<u64>,
    statements: SmallVec<[StatementSlot; 2]>,
}

/// Runs EPL statements over events. See the [crate's documentation](crate) for an example.
///
/// An engine stays on the thread that made it. To use more cores, run an engine on each.
pub struct Engine {
    world: World,
    catalog: Catalog,
    statements: Slab<Deployed>,
    slots: HashMap<StatementId, StatementSlot>,
    next_id: u64,
    next_place: u64,
    sequence: u64,
    /// Boxed, since a table of a million can be half empty.
    modules: HashMap<String, Box<Module>>,
    templates: HashMap<Rc<str>, template::Defined>,
    /// For each declaration, how many statements use it.
    use_counts: HashMap<Symbol, usize>,
    filed: Vec<Filed>,
    /// The statements whose output clause reads a variable.
    watchers: Vec<StatementSlot>,
    timers: Timers,
    effects: Effects,
    /// Inserted events that wait their turn. Those for named windows go first.
    to_windows: VecDeque<Routed>,
    to_streams: VecDeque<Routed>,
    /// Contexts in which a partition has ended since the queues were last empty.
    retiring: Vec<usize>,
    /// The depth at which too many inserted events were waiting, while their chain goes on.
    flooded_at: Option<usize>,
    outputs: VecDeque<Output>,
    faults: VecDeque<Fault>,
    tracer: Option<Box<crate::inspect::Tracer>>,
    watch: Option<Box<watch::Watch>>,
    /// Set while it is a [`Shard`](shard::Shard).
    shard: Option<Box<shard::Order>>,
    /// Buffers for one event: the ports that it has passed, the filters that have failed on it, and its partitions.
    matched: Vec<Hit>,
    failed: Vec<(Target, Failure)>,
    partitions: Vec<PartitionId>,
}

/// Drains a queue. After most events that is empty, which costs two comparisons here.
struct Taken<'a, T>(&'a mut VecDeque<T>);

impl<T> Iterator for Taken<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.0.pop_front()
    }
}

impl<T> Drop for Taken<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
        }
    }
}

impl Engine {
    /// An engine with nothing deployed.
    pub fn new(options: Options) -> Engine {
        Engine {
            world: World::new(options),
            catalog: Catalog::default(),
            statements: Slab::new(),
            slots: HashMap::default(),
            next_id: 0,
            next_place: 0,
            sequence: 0,
            modules: HashMap::default(),
            templates: HashMap::default(),
            use_counts: HashMap::default(),
            filed: Vec::new(),
            watchers: Vec::new(),
            timers: Timers::default(),
            effects: Effects::default(),
            to_windows: VecDeque::new(),
            to_streams: VecDeque::new(),
            retiring: Vec::new(),
            flooded_at: None,
            outputs: VecDeque::new(),
            faults: VecDeque::new(),
            tracer: None,
            watch: None,
            shard: None,
            matched: Vec::new(),
            failed: Vec::new(),
            partitions: Vec::new(),
        }
    }

    /// The engine's time, in epoch milliseconds.
    #[inline]
    pub fn now(&self) -> i64 {
        self.world.now
    }

    /// The event type of this name: a schema, a stream that `insert into` has made, a named window or a table.
    pub fn schema(&self, name: &str) -> Option<Rc<Schema>> {
        self.catalog.types.get(name).map(|ty| ty.schema.clone())
    }

    /// All event types, by name.
    pub fn schemas(&self) -> impl Iterator<Item = &Rc<Schema>> {
        let mut schemas: Vec<_> = self.catalog.types.values().map(|ty| &ty.schema).collect();
        schemas.sort_by_key(|schema| &schema.name);
        schemas.into_iter()
    }

    /// All statements, in the order in which they were deployed.
    pub fn statements(&self) -> impl Iterator<Item = &Rc<Statement>> {
        let mut statements: Vec<_> = self.statements.iter().map(|(_, statement)| statement).collect();
        statements.sort_by_key(|statement| statement.place());
        statements.into_iter().map(|statement| &statement.info)
    }

    /// Sets whether a statement's rows appear among the [`outputs`](Engine::outputs). At first, those of statements
    /// with a `@name` do.
    pub fn listen(&mut self, statement: StatementId, on: bool) {
        if let Ok(slot) = self.slot(statement) {
            self.statements[slot as usize].listened = on;
        }
    }

    /// Takes the rows that have been given since the last call, in order.
    #[inline]
    pub fn outputs(&mut self) -> impl Iterator<Item = Output> + '_ {
        Taken(&mut self.outputs)
    }

    /// Takes the run-time errors since the last call, in order.
    #[inline]
    pub fn faults(&mut self) -> impl Iterator<Item = Fault> + '_ {
        Taken(&mut self.faults)
    }

    /// Whether there may be any outputs, faults or traces to take.
    #[doc(hidden)]
    #[inline]
    pub fn has_news(&self) -> bool {
        self.outputs.len() | self.faults.len() != 0 || self.tracer.is_some()
    }

    fn slot(&self, statement: StatementId) -> Result<StatementSlot, Error> {
        self.slots.get(&statement).copied().ok_or_else(|| Error::NotFound("that statement is not deployed".into()))
    }
}
