//! Windows that hold rows back and release them together: `length_batch`, `time_batch`, `time_length_batch`,
//! `ext_timed_batch` and `session`. A batch leaves when the next one is released.

use wayside_event::Row;

use super::{Traits, Window, period_of, plain_state, postponed, size_of, time_of};
use crate::data::persist::record;
use crate::data::{Delta, RowList, Rows};
use crate::expr::{LongFn, Scope};
use crate::time::{NEVER, Period, PeriodFn};
use crate::world::Tie;

/// The batch being collected and the one that was released last.
#[derive(Default)]
pub struct Batches {
    pub open: RowList,
    pub released: RowList,
}

record!(Batches { open, released });

impl Batches {
    /// Closes the open batch. Tells whether anything entered or left.
    pub fn release(&mut self, out: &mut Delta) -> bool {
        let changes = !self.open.is_empty() || !self.released.is_empty();
        out.old.extend(self.released.drain());
        std::mem::swap(&mut self.open, &mut self.released);
        out.new.extend(self.released.iter().cloned());
        changes
    }

    /// Only the open batch can be deleted from, and nobody has heard of its rows yet.
    pub fn delete(&mut self, old: &[Row]) {
        old.iter().for_each(|row| _ = self.open.remove(row));
    }

    pub fn size(&self) -> usize {
        self.open.len() + self.released.len()
    }
}

/// What closes a batch, apart from its size.
pub enum Clock {
    None,
    /// Each multiple of the period from a reference point, which is the first row's arrival unless it is given.
    Grid(Option<LongFn>),
    /// The same, by the time in the rows.
    External(LongFn, Option<LongFn>),
    /// The period since the last batch closed.
    Restarting,
    /// The period since the last row arrived. The session leaves at once, so that an idle key holds nothing.
    Session,
}

pub struct Batch {
    pub size: Option<LongFn>,
    pub period: Option<PeriodFn>,
    pub clock: Clock,
    /// Reports a batch even when it and the one before are empty.
    pub force_update: bool,
    /// Starts the clock at once rather than with the first row.
    pub start_eager: bool,
}

pub struct BatchState {
    batches: Batches,
    size: usize,
    period: Period,
    reference: Option<i64>,
    /// When the open batch closes.
    closes: i64,
}

record!(BatchState { batches, size, period, reference, closes });

impl Batch {
    fn schedule(&self, state: &mut BatchState, now: i64, scope: &Scope) {
        let zone = &scope.world().time_zone;
        state.closes = match self.clock {
            Clock::None => NEVER,
            Clock::Grid(_) | Clock::External(..) => {
                state.period.next_from(*state.reference.get_or_insert(now), now, zone)
            }
            Clock::Restarting | Clock::Session => state.period.after(now, zone),
        };
    }

    fn close(&self, state: &mut BatchState, scope: &Scope, out: &mut Delta) {
        let had_rows = !state.batches.open.is_empty();
        out.forced |= self.force_update;
        scope
            .world()
            .note_tie(|| Tie::Change(state.batches.open.front().map_or(u64::MAX, |(row, ())| row.stamp().get())));
        let changed = state.batches.release(out);
        match self.clock {
            Clock::Session if had_rows => state.closes = scope.now(),
            Clock::Grid(_) | Clock::Restarting if changed || self.force_update => {
                self.schedule(state, scope.now(), scope)
            }
            _ => state.closes = NEVER,
        }
    }
}

impl Window for Batch {
    type State = BatchState;
    plain_state!();

    fn traits(&self) -> Traits {
        Traits::BATCH
    }

    fn start(&self, scope: &Scope) -> BatchState {
        let mut state = BatchState {
            batches: Batches::default(),
            size: self.size.as_ref().map_or(usize::MAX, |size| size_of(size, scope)),
            period: self.period.as_ref().map(|period| period_of(period, scope)).unwrap_or_default(),
            reference: match &self.clock {
                Clock::Grid(Some(reference)) | Clock::External(_, Some(reference)) => reference.get(scope),
                _ => None,
            },
            closes: NEVER,
        };
        if self.start_eager {
            self.schedule(&mut state, scope.now(), scope);
        }
        state
    }

    fn update(&self, state: &mut BatchState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        state.batches.delete(old);
        for row in new {
            let time =
                if let Clock::External(time, _) = &self.clock { time_of(time, row, scope) } else { Some(scope.now()) };
            let Some(time) = time else { continue };
            if matches!(self.clock, Clock::External(..)) && time >= state.closes {
                self.close(state, scope, out);
            }
            if state.closes == NEVER || matches!(self.clock, Clock::Session) {
                self.schedule(state, time, scope);
            }
            state.batches.open.push(row.clone());
        }
        if state.batches.open.len() >= state.size && !new.is_empty() {
            self.close(state, scope, out);
        }
    }

    fn due(&self, state: &BatchState) -> i64 {
        if matches!(self.clock, Clock::External(..)) { NEVER } else { state.closes }
    }

    fn expire(&self, state: &mut BatchState, scope: &Scope, out: &mut Delta) {
        self.close(state, scope, out);
    }

    fn rows<'a>(&self, state: &'a BatchState) -> Rows<'a> {
        Box::new(state.batches.open.iter())
    }

    fn history<'a>(&self, state: &'a BatchState, _: &Scope) -> Rows<'a> {
        Box::new(state.batches.released.iter())
    }

    fn given<'a>(&self, state: &'a BatchState) -> Rows<'a> {
        Box::new(state.batches.released.iter())
    }

    /// A batch by the time in the rows closes when it would have.
    fn resize(&self, state: &mut BatchState, scope: &Scope) {
        let BatchState { size, period, reference, .. } = self.start(scope);
        let periods = (std::mem::replace(&mut state.period, period), period);
        (state.size, state.reference) = (size, reference.or(state.reference));
        match (&self.clock, state.closes) {
            (Clock::External(..), _) => {}
            (_, NEVER) if !self.start_eager => {}
            (Clock::Grid(_), _) | (_, NEVER) => self.schedule(state, scope.now(), scope),
            (_, closes) => state.closes = postponed(closes, periods, scope),
        }
    }

    fn merge(&self, shares: Vec<BatchState>) -> BatchState {
        let BatchState { size, period, reference, .. } = shares[0];
        let closes = shares.iter().map(|share| share.closes).fold(NEVER, i64::min);
        let (open, released): (Vec<_>, Vec<_>) =
            shares.into_iter().map(|BatchState { batches, .. }| (batches.open, batches.released)).unzip();
        let batches = Batches { open: RowList::merge(open), released: RowList::merge(released) };
        BatchState { batches, size, period, reference, closes }
    }

    fn is_primed(&self, state: &BatchState) -> bool {
        state.reference.is_some()
    }

    fn size(&self, state: &BatchState) -> usize {
        state.batches.size()
    }

    /// A grid that the first row has fixed must be remembered.
    fn is_idle(&self, state: &BatchState) -> bool {
        let remembers = matches!(self.clock, Clock::Grid(None) | Clock::External(_, None)) && state.reference.is_some();
        state.batches.size() == 0 && state.closes == NEVER && !remembers
    }
}
