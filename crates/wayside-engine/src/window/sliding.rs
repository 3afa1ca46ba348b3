//! Windows that keep rows in arrival order: `keepall`, `length`, `lastevent`, `time`, `ext_timed`, `time_accum`, and
//! those that keep only the first ones.

use std::collections::VecDeque;

use wayside_event::Row;

use super::{Outline, Traits, Window, WindowState, delete, period_of, plain_state, postponed, size_of, time_of};
use crate::data::persist::record;
use crate::data::{Delta, Hidden, RowList, Rows};
use crate::expr::{LongFn, Scope};
use crate::time::{NEVER, Period, PeriodFn};

/// The last `size` rows or, with `keeps_first`, the first.
pub struct Length {
    pub size: LongFn,
    pub keeps_first: bool,
}

pub struct Counted {
    size: usize,
    rows: RowList,
}

record!(Counted { size, rows });

impl Window for Length {
    type State = Counted;
    plain_state!();

    fn traits(&self) -> Traits {
        Traits { refuses: self.keeps_first, ..Traits::SLIDING }
    }

    fn outline(&self) -> Outline {
        if self.keeps_first { Outline::Other } else { Outline::Length }
    }

    fn start(&self, scope: &Scope) -> Counted {
        Counted { size: size_of(&self.size, scope), rows: RowList::default() }
    }

    fn update(&self, state: &mut Counted, new: &[Row], old: &[Row], _: &Scope, out: &mut Delta) {
        delete(&mut state.rows, old, out);
        for row in new {
            if self.keeps_first && state.rows.len() >= state.size {
                break;
            }
            while state.rows.len() >= state.size {
                state.rows.pop().into_iter().for_each(|row| out.old.push(row));
            }
            state.rows.push(row.clone());
            out.new.push(row.clone());
        }
    }

    fn rows<'a>(&self, state: &'a Counted) -> Rows<'a> {
        Box::new(state.rows.iter())
    }

    fn resize(&self, state: &mut Counted, scope: &Scope) {
        state.size = size_of(&self.size, scope);
    }

    fn merge(&self, shares: Vec<Counted>) -> Counted {
        Counted { size: shares[0].size, rows: RowList::merge(shares.into_iter().map(|share| share.rows)) }
    }

    fn size(&self, state: &Counted) -> usize {
        state.rows.len()
    }
}

/// Keeps each row for a period, and needs one timer: that of its oldest row.
pub struct Time {
    pub period: PeriodFn,
    pub kind: TimeKind,
}

pub enum TimeKind {
    /// `time`: by the engine's clock.
    Clock,
    /// `ext_timed`: by the time in the rows, so that rows only leave when another arrives.
    External(LongFn),
    /// `time_accum`: all rows stay until none has arrived for the period.
    Silence,
}

pub struct Timed {
    period: Period,
    /// Each with the time at which it has been here for the period.
    rows: RowList<i64>,
    /// The groups of its newest rows, as far as they were noted. It saves looking for them when they leave.
    groups: VecDeque<u32>,
}

record!(Timed { period, rows; groups });

const NO_GROUP: u32 = u32::MAX;

/// One row at a time, for the outlines [`Time`](Outline::Time) and [`Length`](Outline::Length).
impl WindowState {
    /// Takes in a row, and gives the one that makes room for it. `None`, and nothing is done, if several must leave.
    #[inline(always)]
    pub fn admit(&mut self, row: &Row, scope: &Scope) -> Option<Option<Row>> {
        match &mut self.state {
            Hidden::First(timed) => {
                let expiry = timed.period.after(scope.now(), &scope.world().time_zone);
                self.due = if timed.rows.is_empty() { expiry } else { self.due };
                timed.rows.push_with(row.clone(), expiry);
                Some(None)
            }
            Hidden::Second(counted) if counted.rows.len() <= counted.size => {
                let left = if counted.rows.len() == counted.size { counted.rows.pop() } else { None };
                counted.rows.push(row.clone());
                left.iter().chain(counted.rows.front().map(|(first, _)| first)).for_each(Row::prefetch_followers);
                Some(left)
            }
            _ => None,
        }
    }

    /// Notes the group of the row that was just admitted.
    #[inline(always)]
    pub fn note_group(&mut self, group: Option<u32>) {
        if let Hidden::First(timed) = &mut self.state {
            timed.groups.push_back(group.unwrap_or(NO_GROUP));
        }
    }

    /// If just one row is due: takes it out, and gives its group, if known, and when the next is due.
    #[inline(always)]
    pub fn release(&mut self, now: i64) -> Option<(Row, Option<u32>, i64)> {
        let Hidden::First(timed) = &mut self.state else { return None };
        let next = timed.rows.second().map_or(NEVER, |(_, expiry)| *expiry);
        if self.due > now || next <= now {
            return None;
        }
        let group = if timed.groups.len() == timed.rows.len() { timed.groups.pop_front() } else { None };
        self.due = next;
        timed.rows.prefetch();
        Some((timed.rows.pop()?, group.filter(|group| *group != NO_GROUP), next))
    }
}

impl Timed {
    #[inline]
    fn expire_until(&mut self, now: i64, out: &mut Delta) {
        while self.rows.front().is_some_and(|(_, expiry)| *expiry <= now) {
            self.rows.prefetch();
            self.rows.pop().into_iter().for_each(|row| out.old.push(row));
        }
        while self.groups.len() > self.rows.len() {
            self.groups.pop_front();
        }
    }
}

impl Window for Time {
    type State = Timed;
    plain_state!();

    fn traits(&self) -> Traits {
        Traits::SLIDING
    }

    fn outline(&self) -> Outline {
        if matches!(self.kind, TimeKind::Clock) { Outline::Time } else { Outline::Other }
    }

    fn start(&self, scope: &Scope) -> Timed {
        Timed { period: period_of(&self.period, scope), rows: RowList::default(), groups: VecDeque::new() }
    }

    fn update(&self, state: &mut Timed, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        delete(&mut state.rows, old, out);
        state.groups.clear();
        let mut latest = None;
        for row in new {
            let time = match &self.kind {
                TimeKind::External(time) => time_of(time, row, scope).inspect(|time| latest = Some(*time)),
                _ => Some(scope.now()),
            };
            if let Some(time) = time {
                state.rows.push_with(row.clone(), state.period.after(time, &scope.world().time_zone));
                out.new.push(row.clone());
            }
        }
        if let Some(latest) = latest {
            state.expire_until(latest, out);
        }
    }

    fn due(&self, state: &Timed) -> i64 {
        let deciding = match self.kind {
            TimeKind::Clock => state.rows.front(),
            TimeKind::Silence => state.rows.back(),
            TimeKind::External(_) => None,
        };
        deciding.map_or(NEVER, |(_, expiry)| *expiry)
    }

    fn expire(&self, state: &mut Timed, scope: &Scope, out: &mut Delta) {
        state.expire_until(if matches!(self.kind, TimeKind::Silence) { NEVER } else { scope.now() }, out);
    }

    fn rows<'a>(&self, state: &'a Timed) -> Rows<'a> {
        Box::new(state.rows.iter())
    }

    fn resize(&self, state: &mut Timed, scope: &Scope) {
        let periods = (state.period, period_of(&self.period, scope));
        state.rows.attachments_mut().for_each(|expiry| *expiry = postponed(*expiry, periods, scope));
        state.period = periods.1;
    }

    fn merge(&self, shares: Vec<Timed>) -> Timed {
        let period = shares[0].period;
        Timed { period, rows: RowList::merge(shares.into_iter().map(|share| share.rows)), groups: VecDeque::new() }
    }

    fn size(&self, state: &Timed) -> usize {
        state.rows.len()
    }
}

/// `firsttime`: keeps the rows that arrive within a period of its start.
pub struct FirstTime(pub PeriodFn);

impl Window for FirstTime {
    /// When it closes, and its rows.
    type State = (i64, RowList);
    plain_state!();

    fn traits(&self) -> Traits {
        Traits { refuses: true, ..Traits::SLIDING }
    }

    fn start(&self, scope: &Scope) -> Self::State {
        (self.0.after(scope.now(), scope), RowList::default())
    }

    fn update(&self, (closes, rows): &mut Self::State, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        delete(rows, old, out);
        if scope.now() < *closes {
            new.iter().for_each(|row| rows.push(row.clone()));
            out.new.extend_from_slice(new);
        }
    }

    fn rows<'a>(&self, (_, rows): &'a Self::State) -> Rows<'a> {
        Box::new(rows.iter())
    }

    fn size(&self, (_, rows): &Self::State) -> usize {
        rows.len()
    }

    fn is_idle(&self, _: &Self::State) -> bool {
        false
    }
}
