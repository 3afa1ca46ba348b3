//! The usual ways in which a row changes an accumulator, which evaluate no expression.

use wayside_event::Row;

use super::accumulator::{add_double, add_long, keep, rank_of, slide};
use super::{Accumulator, AggregatePlan, Function};
use crate::expr::{Code, Operand, Scope};

/// What an accumulator takes from the row of the first stream, with the slot that has it.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    Any,
    CountAll,
    SumLong(u8),
    SumDouble(u8),
    /// With whether the highest is wanted.
    ExtremeLong(u8, bool),
    ExtremeDouble(u8, bool),
    Rows,
}

fn slot<T>(operand: &Operand<T>) -> Option<u8> {
    if let &Operand::Column { stream: 0, slot: slot @ ..64 } = operand { Some(slot as u8) } else { None }
}

impl Feed {
    pub fn of(plan: &AggregatePlan) -> Feed {
        match (plan.function, &plan.argument) {
            _ if plan.distinct || !plan.filter.is_true() => None,
            (Function::Count { ever: false }, Code::Bool(counts)) if counts.is_true() => Some(Feed::CountAll),
            (Function::SumLong, Code::Long(value)) => slot(value).map(Feed::SumLong),
            (Function::SumDouble, Code::Double(value)) => slot(value).map(Feed::SumDouble),
            (Function::SlidingExtreme { highest }, Code::Long(value)) => {
                slot(value).map(|slot| Feed::ExtremeLong(slot, highest))
            }
            (Function::SlidingExtreme { highest }, Code::Double(value)) => {
                slot(value).map(|slot| Feed::ExtremeDouble(slot, highest))
            }
            (Function::Rows, _) if plan.stream == 0 => Some(Feed::Rows),
            _ => None,
        }
        .unwrap_or(Feed::Any)
    }
}

impl AggregatePlan {
    /// As [`apply`](AggregatePlan::apply), for a tuple of one row.
    #[inline(always)]
    pub fn apply_row(&self, accumulator: &mut Accumulator, row: &Row, scope: &Scope, entering: bool) -> Option<()> {
        // The mask tells the compiler that this is no slot of a wide row.
        let at = |slot: u8| usize::from(slot & 63);
        match (self.feed, &mut *accumulator) {
            (Feed::CountAll, Accumulator::Count(count)) => *count = (*count + if entering { 1 } else { -1 }).max(0),
            (Feed::SumLong(slot), Accumulator::SumLong(count, sum)) => {
                add_long(count, sum, row.long(at(slot))?, entering)
            }
            (Feed::SumDouble(slot), Accumulator::SumDouble(count, sum)) => {
                add_double(count, sum, row.double(at(slot))?, entering)
            }
            (Feed::ExtremeLong(slot, highest), Accumulator::Candidates(all)) => {
                slide(all, row.long(at(slot))?, highest, entering)
            }
            (Feed::ExtremeDouble(slot, highest), Accumulator::Candidates(all)) => {
                slide(all, rank_of(row.double(at(slot))?), highest, entering)
            }
            (Feed::Rows, Accumulator::Rows(rows)) => keep(rows, row, entering),
            _ => self.apply_apart(accumulator, row, scope, entering),
        }
        Some(())
    }

    #[inline(never)]
    fn apply_apart(&self, accumulator: &mut Accumulator, row: &Row, scope: &Scope, entering: bool) {
        self.apply(accumulator, &scope.of(row), entering);
    }
}
