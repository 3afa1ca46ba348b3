//! The state that statements share: the clock, variables, named windows and tables.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use jiff::tz::TimeZone;
use wayside_event::{Row, RowBuilder, Value};

use crate::expr::{Env, Native};
use crate::store::Store;
use crate::{Function, Limits, Options};

/// A partition of a context. It is unique within its context, and used again once the partition has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId(pub u32);

impl PartitionId {
    /// The one partition of whatever has no context.
    pub const GLOBAL: PartitionId = PartitionId(0);
}

/// One value for each live partition.
pub struct PerPartition<T>(Vec<Option<T>>);

impl<T> Default for PerPartition<T> {
    fn default() -> Self {
        PerPartition(Vec::new())
    }
}

impl<T> PerPartition<T> {
    #[inline]
    pub fn get(&self, partition: PartitionId) -> Option<&T> {
        self.0.get(partition.0 as usize)?.as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, partition: PartitionId) -> Option<&mut T> {
        self.0.get_mut(partition.0 as usize)?.as_mut()
    }

    pub fn insert(&mut self, partition: PartitionId, value: T) -> &mut T {
        let at = partition.0 as usize;
        if self.0.is_empty() {
            self.0.reserve_exact(at + 1);
        }
        self.0.resize_with(self.0.len().max(at + 1), || None);
        self.0[at].insert(value)
    }

    pub fn remove(&mut self, partition: PartitionId) -> Option<T> {
        self.0.get_mut(partition.0 as usize)?.take()
    }

    pub fn iter(&self) -> impl Iterator<Item = (PartitionId, &T)> {
        (0..).zip(&self.0).filter_map(|(at, value)| Some((PartitionId(at), value.as_ref()?)))
    }
}

/// Where a variable, named window or table is kept, and whether each context partition has one of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot {
    pub index: usize,
    pub scoped: bool,
}

impl Slot {
    #[inline]
    pub fn partition(self, env: &Env) -> PartitionId {
        if self.scoped { env.partition } else { PartitionId::GLOBAL }
    }

    /// The value of the variable in this slot.
    pub fn get(self, env: &Env) -> Value {
        self.read(env).unwrap_or_default()
    }

    /// The same without a tag.
    #[inline]
    pub fn read<T: Native>(self, env: &Env) -> Option<T> {
        T::of(&env.world.variables.get(self.index)?.get(self.partition(env))?.borrow())
    }

    /// Gives the variable in this slot its first value, and gives back what it had.
    pub fn initialize(self, env: &Env, value: Value) -> Option<Value> {
        Some(env.world.variables.get(self.index)?.get(self.partition(env))?.replace(value))
    }

    /// Sets the variable in this slot.
    pub fn set(self, env: &Env, new: Value) {
        if let Some(old) = self.initialize(env, new.clone()) {
            env.world.assigned.borrow_mut().push_back((self.index, self.partition(env), new, old));
        }
    }

    /// The named window or table in this slot.
    #[inline]
    pub fn store<'a>(self, env: &Env<'a>) -> Option<&'a RefCell<Store>> {
        env.world.stores.get(self.index)?.get(self.partition(env))
    }
}

/// What went wrong while a statement handled an input.
pub struct Failure {
    pub message: String,
    /// A limit was passed, so the statement must not go on.
    pub suspends: bool,
}

/// What orders the rows of one step of a timer among those that other shards give for the same statement and instant.
#[derive(Clone, Copy)]
pub enum Tie {
    /// Rows enter and leave a window: their stamps do. Those that enter go first, and have at least this stamp.
    Change(u64),
    /// The age of the key or the partial match whose timer it is.
    Age(u64),
    /// An output clause lets rows out: their stamps do, after all else.
    Output,
}

pub struct World {
    pub now: i64,
    /// Set only while a timer fires in one of several shards.
    pub tie: Cell<Option<Tie>>,
    /// Rises with each event and each round of timers.
    pub event: u64,
    pub time_zone: TimeZone,
    pub limits: Limits,
    pub functions: Vec<Function>,
    /// Whether plans avoid their fast paths, so that tests can compare the two.
    pub plain: bool,
    /// Variables and stores are at the index of their slot.
    pub variables: Vec<PerPartition<RefCell<Value>>>,
    /// Assignments that have yet to be announced: the variable's index, its partition, the new value and the old.
    pub assigned: RefCell<VecDeque<(usize, PartitionId, Value, Value)>>,
    pub stores: Vec<PerPartition<RefCell<Store>>>,
    pub absent: Row,
    pub shapes: std::rc::Rc<RefCell<crate::space::RecentShapes>>,
    /// What the traced statement has noted in its present run.
    pub notes: RefCell<Vec<crate::inspect::Note>>,
    /// Set when a stream or a waiting pattern takes an event, for `@drop`.
    pub is_taken: Cell<bool>,
    tracing: Cell<bool>,
    failed: Cell<bool>,
    failure: RefCell<Option<Failure>>,
    builder: Cell<Option<Box<RowBuilder>>>,
    /// For a row that is made while another is.
    inner_builder: Cell<Option<Box<RowBuilder>>>,
}

impl World {
    pub fn new(options: Options) -> World {
        World {
            now: options.start_ms,
            tie: Cell::new(None),
            event: 1,
            time_zone: options.time_zone,
            limits: options.limits,
            functions: options.functions,
            plain: options.plain,
            variables: Vec::new(),
            assigned: RefCell::default(),
            stores: Vec::new(),
            absent: Row::absent(),
            shapes: crate::space::RecentShapes::shared(),
            notes: RefCell::default(),
            is_taken: Cell::new(false),
            tracing: Cell::new(false),
            failed: Cell::new(false),
            failure: RefCell::new(None),
            builder: Cell::new(None),
            inner_builder: Cell::new(None),
        }
    }

    #[inline]
    pub fn note_tie(&self, tie: impl FnOnce() -> Tie) {
        if self.tie.get().is_some() {
            self.tie.set(Some(tie()));
        }
    }

    /// Whether the running statement is being traced.
    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.tracing.get()
    }

    pub fn set_tracing(&self, on: bool) {
        self.tracing.set(on);
    }

    /// Notes a run-time error. The first one stands.
    #[cold]
    pub fn fail(&self, message: String) {
        self.failed.set(true);
        self.failure.borrow_mut().get_or_insert(Failure { message, suspends: false });
    }

    /// Notes that the running statement has passed a limit.
    #[cold]
    pub fn exceed(&self, message: String) {
        self.failed.set(true);
        self.failure.replace(Some(Failure { message, suspends: true }));
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.failed.get()
    }

    /// Whether the running statement has passed a limit.
    #[inline]
    pub fn has_exceeded(&self) -> bool {
        self.has_failed() && self.failure.borrow().as_ref().is_some_and(|failure| failure.suspends)
    }

    #[inline]
    pub fn take_failure(&self) -> Option<Failure> {
        if self.failed.replace(false) { self.failure.take() } else { None }
    }

    /// A computed string, or an error if it is longer than the limit.
    pub fn bounded_text(&self, text: String) -> Option<Value> {
        if text.len() > self.limits.value_size {
            self.fail(format!(
                "a string of {} bytes is longer than the limit of {}",
                text.len(),
                self.limits.value_size
            ));
            return None;
        }
        Some(text.into())
    }

    /// Lends a row builder whose buffers are warm. `build` may ask for another.
    #[inline]
    pub fn build(&self, build: impl FnOnce(&mut RowBuilder) -> Row) -> Row {
        let mut builder = self.builder.take().or_else(|| self.inner_builder.take()).unwrap_or_default();
        let row = build(&mut builder);
        if let Some(inner) = self.builder.replace(Some(builder)) {
            self.inner_builder.set(Some(inner));
        }
        row
    }
}
