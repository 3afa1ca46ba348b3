//! The clock, and the timers of all statements.
//!
//! An operator keeps its own timers in the way that suits it and only tells when the first is due. So there is one
//! entry here for each statement and partition, not one for each row or partial match.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Engine, StatementSlot};
use crate::select::Input;
use crate::time::NEVER;
use crate::world::PartitionId;

/// In the order of firing: by time, then by the statement's rank, then by the age of the partition.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub due: i64,
    pub rank: u64,
    pub age: u64,
    pub statement: StatementSlot,
    pub partition: PartitionId,
}

/// An entry is live if its time is its instance's `scheduled`. It may be earlier than the instance is due, which
/// costs one idle wake-up and saves moving it with every event. Dead entries are swept out when they are many.
pub struct Timers {
    /// Kept out of the heap, so that a timer that is set again and again, and is always first, costs little.
    first: Timer,
    others: BinaryHeap<Reverse<Timer>>,
    pub dead: usize,
}

/// Stands for no timer.
const LAST: Timer = Timer { due: NEVER, rank: 0, age: 0, statement: 0, partition: PartitionId::GLOBAL };

impl Default for Timers {
    fn default() -> Timers {
        Timers { first: LAST, others: BinaryHeap::new(), dead: 0 }
    }
}

impl Timers {
    #[inline(always)]
    pub fn push(&mut self, timer: Timer) {
        if self.first.due == NEVER { self.first = timer } else { self.push_among_others(timer) }
    }

    #[inline(never)]
    fn push_among_others(&mut self, timer: Timer) {
        let later = if timer < self.first { std::mem::replace(&mut self.first, timer) } else { timer };
        if later.due != NEVER {
            self.others.push(Reverse(later));
        }
    }

    #[inline(always)]
    fn drop_first(&mut self) {
        if self.others.is_empty() { self.first.due = NEVER } else { self.promote() }
    }

    #[inline(never)]
    fn promote(&mut self) {
        self.first = self.others.pop().map_or(LAST, |Reverse(timer)| timer);
    }

    #[inline]
    fn first(&self) -> i64 {
        self.first.due
    }

    /// Forgets those of all other statements.
    pub fn keep(&mut self, is_kept: impl Fn(StatementSlot) -> bool) {
        let Timers { first, others, .. } = std::mem::take(self);
        let all = others.into_iter().map(|Reverse(timer)| timer).chain([first]);
        all.filter(|timer| timer.due != NEVER && is_kept(timer.statement)).for_each(|timer| self.push(timer));
    }
}

impl Engine {
    /// No timer fires before this time; `None` if none is set.
    #[inline]
    pub fn next_timer(&self) -> Option<i64> {
        Some(self.timers.first()).filter(|due| *due != NEVER)
    }

    /// Moves the clock forward, firing each timer on the way at its own time. An earlier time changes nothing.
    #[inline]
    pub fn advance_to(&mut self, time_ms: i64) {
        let time_ms = time_ms.min(NEVER - 1);
        if self.timers.first() <= time_ms {
            self.fire_until(time_ms);
        }
        self.world.now = self.world.now.max(time_ms);
    }

    #[inline(never)]
    fn fire_until(&mut self, time_ms: i64) {
        while self.timers.first() <= time_ms {
            self.fire_round();
        }
    }

    /// All timers of one instant fire before the events that they insert are handled.
    #[inline(always)]
    pub(super) fn fire_round(&mut self) {
        self.world.now = self.world.now.max(self.timers.first());
        (self.world.event, self.effects.depth) = (self.world.event + 1, 0);
        while self.timers.first() <= self.world.now {
            let timer = Timer { ..self.timers.first };
            self.timers.drop_first();
            let statement =
                self.statements.get_mut(timer.statement as usize).filter(|statement| statement.rank == timer.rank);
            match statement.and_then(|statement| statement.instances.get_mut(timer.partition)) {
                Some(instance) if instance.scheduled == timer.due => {
                    instance.scheduled = NEVER;
                    self.run_inline(timer.statement, timer.partition, &Input::Timer);
                }
                _ => self.timers.dead = self.timers.dead.saturating_sub(1),
            }
        }
        self.settle();
    }

    pub(super) fn sweep_timers(&mut self) {
        if self.timers.dead > 64 && self.timers.dead * 2 > self.timers.others.len() {
            self.timers.others.retain(|Reverse(timer)| {
                let statement =
                    self.statements.get(timer.statement as usize).filter(|statement| statement.rank == timer.rank);
                statement
                    .and_then(|statement| statement.instances.get(timer.partition))
                    .is_some_and(|instance| instance.scheduled == timer.due)
            });
            self.timers.dead = 0;
        }
    }
}
