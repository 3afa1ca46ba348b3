//! Aggregate functions: their plans, their accumulators, and the groups that hold those.

mod accumulator;
mod bind;
mod carry;
mod feed;
mod groups;
mod shown;

pub use accumulator::{Accumulator, Function, ordered_bits};
pub use bind::{Aggregates, Bound, NAMES, Reader, is_aggregate};
pub use carry::AggregationRecipe;
pub use feed::Feed;
pub use groups::{Aggregation, AggregationPlan, GroupId, Level, Member};

use crate::data::Keyed;
use crate::data::key::{self, KeyBuf};
use crate::expr::{BoolFn, Code, DoubleFn, Scope, SortFn};

/// How rows change one accumulator. Several functions may read it: `first(x)` and `window(y)` share theirs.
#[derive(Clone)]
pub struct AggregatePlan {
    pub function: Function,
    pub argument: Code,
    pub feed: Feed,
    pub filter: BoolFn,
    pub distinct: bool,
    /// The stream whose rows are kept, for the functions that keep rows, and their order.
    pub stream: usize,
    pub order: SortFn,
    /// The quantity of `rate(timestamp, quantity)`.
    pub quantity: Option<DoubleFn>,
    /// What it accumulates, as text; empty inside a declared expression, where one text can mean several things.
    pub signature: std::rc::Rc<str>,
}

impl AggregatePlan {
    pub fn start(&self) -> Accumulator {
        let accumulator = self.function.start();
        if self.distinct { Accumulator::Distinct(Box::new((Keyed::default(), accumulator))) } else { accumulator }
    }

    /// Counts the tuple in `scope` in or out.
    #[inline(always)]
    pub fn apply(&self, accumulator: &mut Accumulator, scope: &Scope, entering: bool) {
        if self.filter.is_true() || self.filter.holds(scope) {
            accumulator.apply(self, scope, entering);
        }
    }

    #[inline(always)]
    pub fn apply_all(plans: &[AggregatePlan], accumulators: &mut [Accumulator], scope: &Scope, entering: bool) {
        for (plan, accumulator) in plans.iter().zip(accumulators) {
            plan.apply(accumulator, scope, entering);
        }
    }

    /// Tells whether the tuple is the first to enter, or the last to leave, with its value.
    fn changes_distinct(&self, counts: &mut Keyed<u64>, scope: &Scope, entering: bool) -> bool {
        let mut key = KeyBuf::new();
        if self.argument.push_key(scope, &mut key).is_none() {
            key.extend_from_slice(key::NULL);
        }
        if entering {
            let count = counts.entry(&key);
            *count += 1;
            return *count == 1;
        }
        let Some(id) = counts.find(&key) else { return false };
        counts[id] -= 1;
        counts[id] == 0 && counts.remove(id) == 0
    }
}
