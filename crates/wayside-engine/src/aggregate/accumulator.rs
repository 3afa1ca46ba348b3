//! The state of one aggregate function in one group.
//!
//! A row that leaves is evaluated again and taken out. Where that gives another value than it gave on the way in (a
//! variable has changed, say), the result is off, as it is in Esper; but no accumulator may panic over it.

use std::collections::{BTreeMap, VecDeque};

use wayside_event::{Decimal, Row, Value};

use super::AggregatePlan;
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::data::{self, Keyed, Ordered, RowList, SortKey};
use crate::expr::{Code, Scope};

/// What is accumulated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// With `ever`, rows that leave stay counted.
    Count {
        ever: bool,
    },
    SumLong,
    SumDouble,
    SumDecimal,
    Moments,
    /// All values in order, for `median`, `avedev`, and the extremes of a window that rows leave in any order.
    Values,
    /// The extreme of numbers that leave in the order they came.
    SlidingExtreme {
        highest: bool,
    },
    ExtremeEver {
        highest: bool,
    },
    FirstEver,
    LastEver,
    /// The last `n + 1` values.
    Nth(usize),
    Rows,
    Ranked,
    /// The row with the lowest or highest key so far.
    BestEver {
        highest: bool,
        /// Whether any row beats one whose only sort value is null, as in Esper's `minbyever` but not its `minby`.
        null_yields: bool,
    },
    /// Arrivals within this many milliseconds.
    RateOver(i64),
    RateBetween,
    Leaving,
}

#[expect(clippy::box_collection, reason = "the rare variants are boxed to keep all small")]
pub enum Accumulator {
    Count(i64),
    /// The number of values and their sum. 128 bits keep `avg` from overflowing.
    SumLong(i64, [u64; 2]),
    SumDouble(i64, f64),
    SumDecimal(i64, Decimal),
    /// The count, the mean, and the sum of squared distances from it (Welford).
    Moments(i64, f64, f64),
    Values(BTreeMap<Ordered, u64>),
    /// The values that can still become the extreme, the present one first, as numbers whose highest is best.
    Candidates(VecDeque<i64>),
    /// A value, once there has been one; it may be null.
    Kept(Option<Value>),
    /// How many values have entered and not left, and the latest of those.
    Recent(usize, Box<VecDeque<Value>>),
    Rows(RowList),
    Ranked(BTreeMap<SortKey, RowList>),
    Best(Option<(SortKey, Row)>),
    /// Whether one has aged out yet, and the times of arrival.
    Arrivals(bool, Box<VecDeque<i64>>),
    /// The time of the last row to leave, that of the last to enter, and the quantity between them.
    Between(Option<i64>, i64, f64),
    /// How often each value is present, and the function over the different ones.
    Distinct(Box<(Keyed<u64>, Accumulator)>),
}

impl Function {
    pub fn keeps_rows(self) -> bool {
        matches!(self, Function::Rows | Function::Ranked | Function::BestEver { .. })
    }

    pub fn start(self) -> Accumulator {
        match self {
            Function::Count { .. } | Function::Leaving => Accumulator::Count(0),
            Function::SumLong => Accumulator::SumLong(0, [0; 2]),
            Function::SumDouble => Accumulator::SumDouble(0, 0.0),
            Function::SumDecimal => Accumulator::SumDecimal(0, Decimal::ZERO),
            Function::Moments => Accumulator::Moments(0, 0.0, 0.0),
            Function::Values => Accumulator::Values(BTreeMap::new()),
            Function::SlidingExtreme { .. } => Accumulator::Candidates(VecDeque::new()),
            Function::ExtremeEver { .. } | Function::FirstEver | Function::LastEver => Accumulator::Kept(None),
            Function::Nth(_) => Accumulator::Recent(0, Box::default()),
            Function::Rows => Accumulator::Rows(RowList::default()),
            Function::Ranked => Accumulator::Ranked(BTreeMap::new()),
            Function::BestEver { .. } => Accumulator::Best(None),
            Function::RateOver(_) => Accumulator::Arrivals(false, Box::default()),
            Function::RateBetween => Accumulator::Between(None, 0, 0.0),
        }
    }
}

/// The sum is kept in halves, so that an accumulator needs no 16-byte alignment.
pub fn wide([low, high]: [u64; 2]) -> i128 {
    (u128::from(high) << 64 | u128::from(low)) as i128
}

/// Maps the bits of doubles to integers of the same order, and back.
#[inline]
pub fn ordered_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// An integer that has this double's place in the order.
#[inline(always)]
pub(super) fn rank_of(value: f64) -> i64 {
    ordered_bits(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

#[inline(always)]
pub(super) fn add_double(count: &mut i64, sum: &mut f64, value: f64, entering: bool) {
    let (after, total) = if entering { (*count + 1, *sum + value) } else { (*count - 1, *sum - value) };
    (*count, *sum) = if after > 0 { (after, total) } else { (0, 0.0) };
}

#[inline(always)]
pub(super) fn add_long(count: &mut i64, sum: &mut [u64; 2], value: i64, entering: bool) {
    let (after, value) = if entering { (*count + 1, i128::from(value)) } else { (*count - 1, -i128::from(value)) };
    let total = wide(*sum).wrapping_add(value);
    (*count, *sum) = if after > 0 { (after, [total as u64, (total >> 64) as u64]) } else { (0, [0; 2]) };
}

#[inline(always)]
pub(super) fn slide(candidates: &mut VecDeque<i64>, number: i64, highest: bool, entering: bool) {
    let number = if highest { number } else { !number };
    if entering {
        while candidates.pop_back_if(|last| *last < number).is_some() {}
        candidates.push_back(number);
    } else {
        candidates.pop_front_if(|first| *first == number);
    }
}

#[inline(always)]
pub(super) fn keep(rows: &mut RowList, row: &Row, entering: bool) {
    match entering {
        _ if row.is_absent() => {}
        true => rows.push(row.clone()),
        false => _ = rows.remove(row),
    }
}

impl Accumulator {
    /// How many values or events it keeps, if that can grow without bound.
    pub fn size(&self) -> usize {
        match self {
            Accumulator::Values(values) => values.len(),
            Accumulator::Rows(rows) => rows.len(),
            Accumulator::Ranked(ranked) => ranked.values().map(RowList::len).sum(),
            Accumulator::Distinct(distinct) => distinct.0.len(),
            _ => 0,
        }
    }

    /// The accumulator that results are read from.
    #[inline]
    pub fn inner(&self) -> &Accumulator {
        if let Accumulator::Distinct(distinct) = self { &distinct.1 } else { self }
    }

    /// Counts and sums are inline. A null argument changes nothing.
    #[inline(always)]
    pub(super) fn apply(&mut self, plan: &AggregatePlan, scope: &Scope, entering: bool) -> Option<()> {
        let sign = if entering { 1 } else { -1 };
        match (&mut *self, &plan.argument) {
            (Accumulator::SumDouble(count, sum), Code::Double(value)) => {
                add_double(count, sum, value.get(scope)?, entering)
            }
            (Accumulator::SumLong(count, sum), Code::Long(value)) => add_long(count, sum, value.get(scope)?, entering),
            (Accumulator::Count(count), Code::Bool(counts)) => {
                counts.get(scope)?;
                if entering || plan.function == (Function::Count { ever: false }) {
                    *count = (*count + sign).max(0);
                }
            }
            _ => return self.apply_rare(plan, scope, entering),
        }
        Some(())
    }

    #[inline(never)]
    fn apply_rare(&mut self, plan: &AggregatePlan, scope: &Scope, entering: bool) -> Option<()> {
        let value = || if let Code::Value(value) = &plan.argument { value.get(scope) } else { None };
        let row = || scope.rows.get(plan.stream).filter(|row| !row.is_absent());
        let sign = if entering { 1 } else { -1 };
        match (self, plan.function) {
            (Accumulator::Candidates(candidates), Function::SlidingExtreme { highest }) => match &plan.argument {
                Code::Double(value) => slide(candidates, rank_of(value.get(scope)?), highest, entering),
                Code::Long(value) => slide(candidates, value.get(scope)?, highest, entering),
                _ => {}
            },
            (Accumulator::Rows(rows), _) => keep(rows, scope.rows.get(plan.stream)?, entering),
            (Accumulator::Distinct(distinct), _) => {
                let (counts, inner) = &mut **distinct;
                plan.changes_distinct(counts, scope, entering).then(|| inner.apply(plan, scope, entering));
            }
            (Accumulator::Count(left), Function::Leaving) => *left |= i64::from(!entering),
            (Accumulator::Count(count), Function::Count { ever }) => {
                plan.argument.push_key(scope, &mut Default::default())?;
                *count = (*count + if ever { entering.into() } else { sign }).max(0);
            }
            (Accumulator::SumDecimal(count, sum), _) => {
                let value = value()?.as_decimal()?;
                let total = sum.checked_add(if entering { value } else { -value });
                let total = total.or_else(|| scope.fail("a sum of decimals has more than 28 digits"))?;
                (*count, *sum) = if *count + sign > 0 { (*count + sign, total) } else { (0, Decimal::ZERO) };
            }
            (Accumulator::Moments(count, mean, squares), _) => {
                let value = value()?.as_double()?;
                let before = value - *mean;
                *count = (*count + sign).max(0);
                *mean = if *count > 0 { *mean + before * sign as f64 / *count as f64 } else { 0.0 };
                *squares = if *count > 0 { *squares + before * (value - *mean) * sign as f64 } else { 0.0 };
            }
            (Accumulator::Values(counts), _) => {
                let value = Ordered::from(value()?);
                let count = counts.entry(value.clone()).or_default();
                *count = count.saturating_add_signed(sign);
                if *count == 0 {
                    counts.remove(&value);
                }
            }
            (Accumulator::Kept(best), Function::ExtremeEver { highest }) if entering => {
                let value = value()?;
                let order = best.as_ref().map(|best| data::compare(&value, best));
                if order.is_none_or(|order| if highest { order.is_gt() } else { order.is_lt() }) {
                    *best = Some(value);
                }
            }
            (Accumulator::Kept(kept), function)
                if entering && (kept.as_ref().is_none_or(Value::is_null) || function == Function::LastEver) =>
            {
                *kept = Some(value()?);
            }
            (Accumulator::Recent(count, recent), Function::Nth(n)) => {
                let value = value()?;
                if entering {
                    recent.push_front(value);
                }
                *count = count.saturating_add_signed(sign as isize);
                recent.truncate((n + 1).min(*count));
            }
            (Accumulator::Ranked(ranked), _) => {
                let (row, key) = (row()?, plan.order.get(scope));
                if entering {
                    ranked.entry(key).or_default().push(row.clone());
                } else if ranked.get_mut(&key).is_some_and(|rows| rows.remove(row) && rows.is_empty()) {
                    ranked.remove(&key);
                }
            }
            (Accumulator::Best(best), Function::BestEver { highest, null_yields }) if entering => {
                let key = plan.order.get(scope);
                let beats = |best: &SortKey| {
                    matches!(&best[..], [only] if null_yields && only.value.is_null())
                        || if highest { key > *best } else { key < *best }
                };
                if best.as_ref().is_none_or(|(best, _)| beats(best)) {
                    *best = Some((key, row()?.clone()));
                }
            }
            (Accumulator::Arrivals(is_warm, times), Function::RateOver(period_ms)) if entering => {
                times.push_back(scope.now());
                while times.pop_front_if(|time| scope.now() - *time >= period_ms).is_some() {
                    *is_warm = true;
                }
            }
            (Accumulator::Between(left, entered, total), _) => {
                let time = value()?.as_double()? as i64;
                *total += plan.quantity.as_ref().map_or(Some(1.0), |quantity| quantity.get(scope))? * sign as f64;
                if entering { *entered = time } else { *left = Some(time) }
            }
            _ => {}
        }
        Some(())
    }
}

/// A tag, then the parts in order.
macro_rules! persist_variants {
    ($($tag:literal $variant:ident($($part:ident),*)),*) => {
        impl Persist for Accumulator {
            fn save(&self, out: &mut Writer) {
                match self {$(
                    Accumulator::$variant($($part),*) => {
                        u8::save(&$tag, out);
                        $($part.save(out);)*
                    }
                )*}
            }

            fn load(input: &mut Reader) -> Loaded<Accumulator> {
                match u8::load(input)? {
                    $($tag => {
                        $(let $part = Persist::load(input)?;)*
                        Ok(Accumulator::$variant($($part),*))
                    })*
                    _ => Err(Damaged),
                }
            }
        }
    };
}

persist_variants!(
    0 Count(count), 1 SumLong(count, sum), 2 SumDouble(count, sum), 3 SumDecimal(count, sum),
    4 Moments(count, mean, squares), 5 Values(counts), 6 Candidates(numbers), 7 Kept(value), 8 Recent(count, values),
    9 Rows(rows), 10 Ranked(rows), 11 Best(best), 12 Arrivals(is_warm, times), 13 Between(left, entered, total),
    14 Distinct(parts)
);

impl Persist for [u64; 2] {
    fn save(&self, out: &mut Writer) {
        (self[0], self[1]).save(out);
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        Ok([u64::load(input)?, u64::load(input)?])
    }
}
