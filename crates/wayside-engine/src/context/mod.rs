//! Contexts: they decide which partitions exist, and which of them an event concerns.
//!
//! A context is a tree with one [`Level`] for each nesting. A node's children are the live partitions of the next
//! level, and the leaves are the partitions in which statements run. Whatever starts or ends a partition is a pattern.
//! The context runs as a statement of its own, before those that use it, and tells the engine what began and ended.

mod bind;
mod persist;
mod run;
mod shares;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use slab::Slab;
use wayside_event::{Row, Schema};

use crate::data::Keyed;
use crate::data::key::KeyBuf;
use crate::data::persist::{Loaded, Reader, Writer};
use crate::expr::{BoolFn, KeyFn, LongFn, Scope, ValueFn};
use crate::inspect::Explainer;
use crate::pattern::{NodeId, PatternPlan, PatternState, Tags};
use crate::select::{Hit, Input, PortId};
use crate::statement::{Body, Effects};
use crate::time::NEVER;
use crate::world::PartitionId;

pub enum Lifecycle {
    /// With the events that it must see first, for a start that is `@inclusive`.
    Started {
        partition: PartitionId,
        properties: Row,
        replay: Vec<Row>,
    },
    Ended {
        partition: PartitionId,
        properties: Row,
    },
}

/// An event type that a level sorts into its partitions.
struct Route {
    port: PortId,
    filter: BoolFn,
    key: KeyFn,
    /// The values of `key1`, `key2`, ...
    values: Vec<ValueFn>,
    /// The property that each is, if it is one.
    properties: Vec<Option<crate::data::Path>>,
    /// For a hash context, the number that picks the partition.
    hash: Option<LongFn>,
    /// Which of these events may start a partition, each with the tag that it then gets.
    starts: Vec<(BoolFn, Option<usize>)>,
}

struct Boundary {
    pattern: PatternPlan,
    /// Whether it is a period or a crontab, so that its time is known beforehand.
    is_timed: bool,
    /// Whether the event that completes it belongs to the new partition, or, with `replays`, all events of the match.
    is_filter: bool,
    replays: bool,
}

enum Kind {
    Keyed,
    Hash {
        granularity: u32,
        preallocate: bool,
    },
    /// The label and condition of each category.
    Category(Vec<(String, BoolFn)>),
    Span {
        overlapping: bool,
        now: bool,
        distinct: Option<KeyFn>,
        start: Option<Boundary>,
    },
}

struct Level {
    name: String,
    kind: Kind,
    routes: Vec<Route>,
    end: Option<Boundary>,
    /// `name`, `id`, what the kind adds, and then the tags of the start and the end.
    properties: Rc<Schema>,
    first_tag: usize,
    /// Whether both its start and its end are crontabs.
    is_daily: bool,
}

pub struct ContextPlan {
    name: String,
    levels: Vec<Level>,
    /// For a nested context: `name`, `id`, and the properties of each level under its name.
    nested: Option<Rc<Schema>>,
    /// Whether any level sorts events into partitions.
    routes: bool,
}

/// A partition of some level, or the root.
struct Node {
    parent: Option<usize>,
    /// How many levels are above its children; all of them, in a leaf.
    depth: usize,
    /// Its entry among its parent's children.
    entry: u32,
    /// Rises with each node made.
    number: u64,
    properties: Row,
    /// In a leaf, the value of `context`: that has the properties of all levels.
    context: Row,
    /// The event that started it, if its statements must not see that one.
    skips: u64,
    /// Its `distinct` key.
    distinct: Option<u32>,
    /// What ends a partition that has a key, which sees that key's events only.
    own_end: Option<Box<PatternState>>,
    /// Otherwise, the root of its pattern among the parent's `ends`.
    end_root: Option<NodeId>,
    controller: Option<Box<Controller>>,
    scheduled: i64,
}

/// What a node needs to manage its children.
#[derive(Default)]
struct Controller {
    /// By key, category or hash; in a span, by a number that rises.
    children: Keyed<usize>,
    started: u32,
    distinct: Keyed<()>,
    start: PatternState,
    ends: PatternState,
}

#[derive(Default)]
pub struct ContextState {
    /// Empty while no statement uses the context. A leaf's index is its [`PartitionId`].
    nodes: Slab<Node>,
    root: Option<usize>,
    made: u64,
    /// The next value of `context.id`.
    next_id: i32,
    /// The leaves, by their number.
    leaves: BTreeMap<u64, PartitionId>,
    timers: BTreeSet<(i64, u64, usize)>,
    /// Nodes that have ended. Their ids stay taken until no queued event can name them.
    retired: Vec<usize>,
    /// The last event that a level has sorted, and the partitions that it concerns.
    routed: (u64, Vec<PartitionId>),
    last_skipped: u64,
    /// The last event that has started partitions, and how many nodes had been made before it.
    last_start: (u64, u64),
}

impl ContextState {
    /// All partitions, the oldest first.
    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.leaves.values().copied()
    }

    /// The partitions that the event with this number concerns; `None` if it concerns all.
    #[inline]
    pub fn routed(&self, event: u64) -> Option<&[PartitionId]> {
        (self.routed.0 == event).then_some(&self.routed.1)
    }

    /// Whether any partition [`skips`](ContextState::skips) this event.
    #[inline]
    pub fn may_skip(&self, event: u64) -> bool {
        self.last_skipped == event
    }

    /// The value of `context` in a partition.
    pub fn properties(&self, partition: PartitionId) -> Row {
        self.nodes[partition.0 as usize].context.clone()
    }

    /// Whether a partition was started by this event, and must not see it.
    pub fn skips(&self, partition: PartitionId, event: u64) -> bool {
        self.nodes.get(partition.0 as usize).is_none_or(|node| node.skips == event)
    }

    /// As in Esper, the partitions that an event starts see it before the others do.
    #[inline]
    pub fn newcomers_first(&self, partitions: &mut [PartitionId], event: u64) {
        if self.last_start.0 == event {
            partitions.sort_by_key(|partition| self.age(*partition) <= self.last_start.1);
        }
    }

    /// Orders partitions by age.
    pub fn age(&self, partition: PartitionId) -> u64 {
        self.nodes.get(partition.0 as usize).map_or(0, |node| node.number)
    }

    /// Lets the ids of ended partitions be used again.
    pub fn forget_retired(&mut self) {
        self.retired.drain(..).for_each(|node| _ = self.nodes.try_remove(node));
    }
}

impl ContextPlan {
    /// If the context has just keys, and the event's has a partition: that.
    #[inline(always)]
    fn known_partition(&self, state: &ContextState, hit: &Hit, scope: &Scope) -> Option<PartitionId> {
        let [Level { kind: Kind::Keyed, routes, end: None, .. }] = &self.levels[..] else { return None };
        let route = routes.iter().find(|route| route.port == hit.port);
        let key = &route.filter(|route| route.filter.is_true() && !scope.world().plain)?.key;
        let children = &state.nodes[state.root?].controller.as_ref()?.children;
        children.get(key.get(&scope.of(&hit.row), &mut KeyBuf::new())).map(|leaf| PartitionId(*leaf as u32))
    }
}

/// The `create context` statement. It starts with the first statement that uses it, and ends with the last.
pub struct CreateContext(pub Rc<ContextPlan>);

impl Body for CreateContext {
    type State = ContextState;

    fn start(&self, _: &Scope, _: &mut Effects) -> ContextState {
        ContextState::default()
    }

    #[inline(never)]
    fn handle(&self, state: &mut ContextState, input: &Input, scope: &Scope, effects: &mut Effects) {
        let mut run =
            run::Run { plan: &self.0, state, scope, is_wanted: effects.is_wanted, lifecycle: &mut effects.lifecycle };
        match input {
            Input::Start => run.activate(),
            Input::End => *state = ContextState::default(),
            Input::Event(hits) => run.event(hits),
            Input::Timer => run.timer(),
            _ => {}
        }
    }

    #[inline(always)]
    fn react(&self, state: &mut ContextState, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        if let Input::Event([hit]) = input
            && let Some(partition) = self.0.known_partition(state, hit, scope)
        {
            state.routed.0 = scope.world().event;
            state.routed.1.clear();
            state.routed.1.push(partition);
            return NEVER;
        }
        self.handle(state, input, scope, effects);
        self.due(state, scope)
    }

    fn explain(&self, out: &mut Explainer) {
        for level in &self.0.levels {
            for route in &level.routes {
                let port = out.port(route.port);
                out.step(format!("sorts {port} into the partitions of {}", level.name));
            }
            let start = if let Kind::Span { start, .. } = &level.kind { start.as_ref() } else { None };
            for (verb, boundary) in [("starts", start), ("ends", level.end.as_ref())] {
                if let Some(boundary) = boundary {
                    out.step(format!(
                        "{verb} a partition of {} {}",
                        level.name,
                        if boundary.is_timed { "by the clock" } else { "on a match of:" }
                    ));
                    boundary.pattern.explain(out);
                }
            }
        }
    }

    fn due(&self, state: &ContextState, _: &Scope) -> i64 {
        state.timers.first().map_or(NEVER, |(due, ..)| *due)
    }

    fn size(&self, state: &ContextState, _: &Scope) -> usize {
        state.nodes.len()
    }

    fn merge(&self, shares: Vec<ContextState>, scope: &Scope) -> ContextState {
        ContextState::merge(shares, scope)
    }

    fn catch_up(&self, state: &mut ContextState, stamp: u64) {
        state.made = state.made.max(stamp);
    }

    fn save(&self, state: &ContextState, _: &Scope, out: &mut Writer) {
        state.save(out);
    }

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<ContextState> {
        ContextState::load(&self.0, input, scope)
    }
}

impl Boundary {
    /// When it would fire if it were started now, if that is known.
    fn time(&self, tags: &Tags, scope: &Scope) -> Option<i64> {
        let mut trial = PatternState::default();
        self.is_timed.then(|| self.pattern.start(&mut trial, 0, tags.clone(), scope, &mut Vec::new()))?;
        Some(trial.due()).filter(|due| *due != NEVER)
    }
}
