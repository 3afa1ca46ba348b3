//! `pattern [...]`.
//!
//! The plan is a tree of [`Step`]s. The state is a tree of nodes, one for each running instance of a step. An atom has
//! one static filter, in the engine's filter index, for what does not depend on earlier events; its waiting nodes are
//! then found by the hash of what it must equal in those events. So the cost of an event follows the nodes that it
//! concerns, not the number that wait.

mod bind;
mod inspect;
mod nodes;
mod renewal;
mod run;

use std::rc::Rc;

pub use nodes::{NodeId, PatternState};
use smallvec::SmallVec;
use wayside_event::{Row, Schema, Value};

use crate::expr::{BoolFn, Expr, KeyFn, LongFn, Scope, SortFn, StreamName};
use crate::select::PortId;
use crate::time::{CrontabFn, PeriodFn, SchedulePlan};

/// The event of each tag so far. A repeated tag holds a row whose only slot is the array of its events.
pub type Tags = SmallVec<[Row; 2]>;

type StepId = u16;

struct Atom {
    /// With contained events, the tag is the array of those: its type, and how to unpack them.
    contained: Option<(std::rc::Rc<Schema>, std::rc::Rc<crate::select::Contained>)>,
    port: PortId,
    tag: Option<usize>,
    /// What must be equal in the event and in the tags. Both are evaluated with the tags as the outer scope.
    event_key: KeyFn,
    tags_key: KeyFn,
    /// All conditions that read tags. Waiting nodes are found by hash alone, so this has the equalities too.
    residual: BoolFn,
    residual_checked: Expr,
    /// Whether an event, as the first tag, has the key that it has as itself.
    is_symmetric: bool,
    consume: u32,
    /// An event reaches its waiting nodes in the order that Esper's filter index gives them. That is: atoms in the
    /// order in which their kind of filter first starts, those with none last; then by these values, which are the
    /// bounds of ranges and the first branch of an `or` that holds; then the oldest first.
    precedence: u32,
    bounds: SortFn,
    /// Which properties its filter compares, and how.
    kind: String,
}

enum Timer {
    Interval(PeriodFn),
    At(CrontabFn),
    Schedule(SchedulePlan),
}

enum Kind {
    /// The parent of a whole pattern, which lives until it is stopped.
    Root,
    Atom(Atom),
    Timer(Timer),
    /// `timer:interval(period) and not atom`, as one node in place of four.
    Absence(PeriodFn, Atom),
    /// With the key and the expiry of `every-distinct`.
    Every(Option<(KeyFn, Option<PeriodFn>)>),
    Not,
    /// With the number of children that are not `not`.
    And(u32),
    Or,
    /// With the most nodes that may wait at each step after the first.
    FollowedBy(Vec<Option<LongFn>>),
    /// The children are the body and perhaps the `until`. `collects` has the body's tags, each with its array's type.
    Repeat {
        low: Option<LongFn>,
        high: Option<LongFn>,
        exact: bool,
        collects: Vec<(usize, Rc<Schema>)>,
    },
    Within(PeriodFn, Option<LongFn>),
    While(BoolFn),
}

struct Step {
    kind: Kind,
    children: Vec<StepId>,
    /// Its place among its parent's children.
    position: usize,
    span: wayside_epl::Span,
}

impl Step {
    fn atom(&self) -> Option<&Atom> {
        if let Kind::Atom(atom) | Kind::Absence(_, atom) = &self.kind { Some(atom) } else { None }
    }
}

pub struct PatternPlan {
    /// Children come before their parents, so the root is last.
    steps: Vec<Step>,
    /// The steps that wait for events, by port.
    atoms: Vec<(PortId, StepId)>,
    pub tags: Vec<StreamName>,
    consumes: bool,
    discard_partials: bool,
    suppress_overlapping: bool,
    renewal: Option<renewal::Renewal>,
}

/// A completed match of the pattern that was started for `owner`.
pub struct Match {
    pub owner: u32,
    pub tags: Tags,
}

impl PatternPlan {
    /// Whether the matches of one input are judged, and so passed on, together.
    pub fn gives_batches(&self) -> bool {
        self.discard_partials || self.suppress_overlapping
    }
    /// The name and type of each tag, as properties of a match.
    pub fn fields(&self) -> impl Iterator<Item = (String, wayside_event::Type)> {
        self.tags.iter().map(StreamName::as_field)
    }

    /// The value of each tag, as properties of a match.
    pub fn values<'a>(&'a self, tags: &'a [Row]) -> impl Iterator<Item = Value> {
        self.tags.iter().enumerate().map(|(at, tag)| match tags.get(at).filter(|row| !row.is_absent()) {
            Some(row) if tag.unwraps => row.value(0),
            row => row.cloned().into(),
        })
    }

    /// A match as a row of the type that has [`fields`](PatternPlan::fields).
    pub fn row(&self, schema: &Rc<Schema>, tags: &[Row], scope: &Scope) -> Row {
        scope.world().build(|row| {
            row.start(schema);
            self.values(tags).enumerate().for_each(|(slot, value)| row.set(slot, value));
            row.finish()
        })
    }

    /// The events of a match, in the order of their tags.
    pub fn events(&self, tags: &[Row]) -> Vec<Row> {
        let rows = |value: Value| match value {
            Value::Row(row) => vec![row],
            value => value.as_array().unwrap_or_default().iter().filter_map(|item| item.as_row().cloned()).collect(),
        };
        self.values(tags).flat_map(rows).collect()
    }
}
