//! `match_recognize`: regular expressions over the consecutive rows of each partition.
//!
//! The pattern becomes an [`automaton`]. Each row is offered to the partial matches of its partition ([`track`],
//! [`matcher`]); of the matches that it completes some are chosen ([`rank`]) and, perhaps after an [`interval`],
//! reported. A row costs one look-up of its partition and O(1) for each partial match there, and allocates nothing
//! unless it completes a match or a buffer grows. A data window adds the work in [`held`].

mod automaton;
mod bind;
mod held;
mod interval;
mod matcher;
mod narrow;
mod rank;
mod state;
mod track;

use std::cell::Cell;
use std::mem;

pub use bind::Clause;
use smallvec::SmallVec;
use wayside_event::Row;

use self::matcher::{Matcher, Offer, Work};
use self::rank::Ranking;
use self::state::{Arrival, Held, Partition, Partitions};
use crate::data::key::KeyBuf;
use crate::data::persist::{Loaded, Reader, Writer};
use crate::data::{Delta, Rows};
use crate::expr::{KeyFn, Scope};
use crate::time::{NEVER, PeriodFn};
use crate::window::{Removal, Traits, Window};

struct Recognize {
    key: KeyFn,
    matcher: Matcher,
    ranking: Ranking,
    interval: Option<PeriodFn>,
    /// How far back each `prev` looks, and the furthest of those.
    distances: Vec<usize>,
    depth: usize,
    /// How rows leave the data window, if there is one.
    window: Option<Removal>,
    /// Whether rows are matched as they arrive, and not only for `peek`.
    is_continuous: bool,
    /// Whether a row can take the way of [`advance`](Recognize::advance).
    is_simple: bool,
    narrow: Option<narrow::Narrow>,
    /// Shared by all context partitions. It carries nothing from one input to the next.
    work: Cell<Option<Box<Work>>>,
}

impl Recognize {
    #[inline(always)]
    fn with_work<T>(&self, scope: &Scope, act: impl FnOnce(&mut Work) -> T) -> T {
        let mut work = self.work.take().unwrap_or_else(|| Box::new(self.matcher.work(self.distances.len(), scope)));
        let result = act(&mut work);
        self.matcher.release(&mut work, scope);
        self.work.set(Some(work));
        result
    }

    /// How many more partial matches there may be.
    #[inline]
    fn room(&self, state: &Partitions, scope: &Scope) -> usize {
        scope.world().limits.partial_matches.saturating_sub(state.partial + state.timers.len())
    }

    /// All that one row does where there is no window and no interval, if its partition is there. Tells whether it is.
    #[inline(always)]
    fn advance(&self, state: &mut Partitions, row: &Row, work: &mut Work, scope: &Scope, out: &mut Delta) -> bool {
        let Some(id) = state.all.find(self.key.get(&scope.of(row), &mut KeyBuf::new())) else { return false };
        let room = self.room(state, scope);
        let Partition { track, recent, .. } = &mut state.all[id];
        self.matcher.present(work, row, self.before(recent, scope));
        state.arrived += 1;
        let count = track.partial.len();
        let offer = Offer { partition: id, number: state.arrived, due: NEVER, room: room.saturating_add(count) };
        if !self.narrow.as_ref().is_some_and(|narrow| narrow.step(&self.matcher, track, offer, work, scope)) {
            self.matcher.step(track, offer, work, scope);
        }
        state.partial = state.partial - count + track.partial.len();
        if !scope.world().has_failed() {
            self.remember(recent, row);
        }
        if work.found.is_empty() && !recent.is_empty() {
            track.trim(None);
        } else {
            work.touched.push(id);
            self.ranking.choose(&mut work.found, &self.matcher.automaton);
            self.finish(state, work, scope, out);
        }
        true
    }

    /// The row at each distance of `prev`.
    #[inline(always)]
    fn before<'a>(&self, recent: &'a [Row], scope: &Scope<'a>) -> impl Iterator<Item = &'a Row> + Clone {
        let absent = &scope.world().absent;
        self.distances.iter().map(move |&distance| recent.len().checked_sub(distance).map_or(absent, |at| &recent[at]))
    }

    #[inline(always)]
    fn remember(&self, recent: &mut SmallVec<[Row; 2]>, row: &Row) {
        match &mut recent[..] {
            all if all.len() < self.depth => recent.push(row.clone()),
            [] => {}
            [only] => std::mem::replace(only, row.clone()).prefetch_followers(),
            all => {
                all[0] = row.clone();
                all.rotate_left(1);
            }
        }
    }

    #[inline(never)]
    fn change(
        &self,
        state: &mut Partitions,
        (new, old): (&[Row], &[Row]),
        work: &mut Work,
        scope: &Scope,
        out: &mut Delta,
    ) {
        let unknown = (!old.is_empty()).then(|| self.withdraw(state, old, work, scope));
        new.iter().for_each(|row| self.enter(state, row, work, scope));
        // A sorted window can drop a row in the very change that adds it.
        if let Some(unknown) = unknown {
            self.withdraw(state, &unknown, work, scope);
        }
        self.ranking.choose(&mut work.found, &self.matcher.automaton);
        if self.interval.is_some() {
            self.defer(state, work, scope.now());
        }
        self.finish(state, work, scope, out);
    }

    /// Offers a new row to its partition.
    fn enter(&self, state: &mut Partitions, row: &Row, work: &mut Work, scope: &Scope) {
        let mut buffer = KeyBuf::new();
        let key = self.key.get(&scope.of(row), &mut buffer);
        let known = state.all.find(key);
        if let Some(id) = known {
            self.catch_up(state, id, work, scope);
        }
        let before = self.before(known.map_or(&[][..], |id| &state.all[id].recent), scope);
        self.matcher.present(work, row, before.clone());
        if scope.world().is_tracing() {
            let idle = Default::default();
            self.matcher.trace(known.map_or(&idle, |id| &state.all[id].track), work, scope);
        }
        state.arrived += 1;
        let (number, due) =
            (state.arrived, self.interval.as_ref().map_or(NEVER, |interval| interval.after(scope.now(), scope)));
        let arrival = self.window.map(|_| Arrival { number, due, before: before.cloned().collect() });
        let id = match known {
            Some(id) => id,
            None if self.depth == 0 && arrival.is_none() && !self.matcher.can_begin(work, scope) => return,
            None => state.all.insert(key, Partition::default()),
        };
        work.touched.push(id);
        if self.is_continuous {
            let room = self.room(state, scope);
            let track = &mut state.all[id].track;
            let count = track.partial.len();
            let is_taken = self.matcher.step(
                track,
                Offer { partition: id, number, due, room: room.saturating_add(count) },
                work,
                scope,
            );
            state.partial = state.partial - count + track.partial.len();
            if is_taken {
                self.note_taken(state, number);
            }
        }
        if scope.world().has_failed() {
            return;
        }
        let Partition { recent, held, .. } = &mut state.all[id];
        self.remember(recent, row);
        if let Some(arrival) = arrival {
            let start = || Box::new(Held { restarts: state.restarts, ..Held::default() });
            held.get_or_insert_with(start).rows.push_with(row.clone(), arrival);
        }
    }

    /// Reports the matches in `work.found`, and tidies the partitions that were touched.
    #[inline(never)]
    fn finish(&self, state: &mut Partitions, work: &mut Work, scope: &Scope, out: &mut Delta) {
        if !work.found.is_empty() {
            let mut all = mem::take(&mut work.found);
            for found in all.drain(..) {
                out.new.extend(self.matcher.measure(&state.all[found.partition].track, &found.path, work, scope));
                // As in Esper, an interval lets partial matches go on (`match-recognize-interval-waits-for-longest`).
                if self.interval.is_none() {
                    state.drop_until(found.partition, self.ranking.skips_to(&found));
                }
            }
            work.found = all;
        }
        while let Some(id) = work.touched.pop() {
            if state.all.contains(id) {
                state.settle(id);
            }
        }
    }
}

impl Window for Recognize {
    type State = Partitions;

    fn traits(&self) -> Traits {
        Traits { removal: Removal::Never, derives: true, ..Traits::SLIDING }
    }

    fn start(&self, _: &Scope) -> Partitions {
        Partitions::default()
    }

    #[inline]
    fn update(&self, state: &mut Partitions, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        self.with_work(scope, |work| {
            let is_simple = self.is_simple && !scope.world().is_tracing();
            if !matches!((new, old), ([row], []) if is_simple && self.advance(state, row, work, scope, out)) {
                self.change(state, (new, old), work, scope, out);
            }
        });
    }

    fn due(&self, state: &Partitions) -> i64 {
        state.timers.first().map_or(NEVER, |timer| timer.due)
    }

    fn expire(&self, state: &mut Partitions, scope: &Scope, out: &mut Delta) {
        self.with_work(scope, |work| {
            self.take_due(state, work, scope.now());
            self.finish(state, work, scope, out);
        });
    }

    /// A match is not kept once it is reported.
    fn rows<'a>(&self, _: &'a Partitions) -> Rows<'a> {
        Box::new(std::iter::empty())
    }

    fn contents(&self, state: &Partitions, input: &dyn Fn() -> Vec<Row>, scope: &Scope) -> Vec<Row> {
        self.with_work(scope, |work| self.scan(state, &input(), work, scope))
    }

    fn size(&self, state: &Partitions) -> usize {
        state.size()
    }

    fn is_idle(&self, state: &Partitions) -> bool {
        state.all.is_empty()
    }

    fn merge(&self, shares: Vec<Partitions>) -> Partitions {
        Partitions {
            arrived: shares.iter().map(|share| share.arrived).fold(0, u64::max),
            partial: shares.iter().map(|share| share.partial).sum(),
            all: crate::data::Keyed::merge(shares.into_iter().map(|share| share.all).collect(), |_, _, own| own),
            ..Partitions::default()
        }
    }

    fn save(&self, state: &Partitions, out: &mut Writer) {
        state.save(out);
    }

    fn load(&self, input: &mut Reader) -> Loaded<Partitions> {
        Partitions::load(input, self.matcher.automaton.states.len())
    }
}
