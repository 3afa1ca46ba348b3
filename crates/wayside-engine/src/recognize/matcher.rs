//! Offering one row to the partial matches of a partition, and making the row that a match gives.
//!
//! Conditions and measures read one stream for each variable, then the row at hand, then the rows that `prev` names.
//! Most conditions read no variable but their own, and are evaluated once for a row, however many matches ask.

use std::mem;
use std::rc::Rc;

use wayside_event::{Row, Schema, Value};

use super::automaton::{Automaton, StateId, Variables};
use super::track::{Found, Path, Track};
use crate::aggregate::{Accumulator, AggregatePlan};
use crate::expr::{BoolFn, Expr, Group, Scope};
use crate::select::Projection;

pub struct Define {
    pub condition: BoolFn,
    /// The same, to trace.
    pub checked: Expr,
    /// The other variables that it reads.
    pub reads: Variables,
}

pub struct Measures {
    pub projection: Projection,
    pub reads: Variables,
    /// Each with the variable over whose rows it runs; `None` for all rows of the match.
    pub aggregates: Vec<(AggregatePlan, Option<usize>)>,
}

pub struct Matcher {
    pub automaton: Automaton,
    /// One for each variable.
    pub defines: Vec<Define>,
    pub measures: Measures,
    /// The type of the row whose only slot has the rows of a group variable.
    pub group: Rc<Schema>,
    /// Whether to report the partial matches that a row breaks off, for `or terminated`.
    pub terminates: bool,
    /// Whether, of the partial matches that enter a state together, only those that began first can ever be reported.
    pub keeps_earliest: bool,
    /// Whether, of those, only the first can.
    pub keeps_one: bool,
}

/// The row at hand.
#[derive(Clone, Copy)]
pub struct Offer {
    pub partition: u32,
    pub number: u64,
    /// When the interval ends for a match that it begins.
    pub due: i64,
    /// How many partial matches the partition may have.
    pub room: usize,
}

/// Buffers that are used again from row to row. Between two inputs they hold only the last row, and those before it.
#[derive(Default)]
pub struct Work {
    /// What expressions read.
    pub frame: Vec<Row>,
    /// Whether a variable's stream in `frame` holds a row.
    is_filled: bool,
    /// The conditions that have been evaluated once for the row at hand, and those of them that hold.
    pub known: Variables,
    pub holds: Variables,
    /// Which partial match enters which state. The one past the last is the match that the row begins.
    moves: Vec<(usize, StateId)>,
    next: Vec<Path>,
    /// For each state, the step in which it was last entered, and the `begin` of the first match to do so.
    entered: Vec<(u64, u64)>,
    steps: u64,
    accumulators: Vec<Accumulator>,
    pub found: Vec<Found>,
    /// The partial matches that failed in a state where they might have ended.
    pub broken: Vec<Found>,
    /// The partitions that the input has touched, perhaps more than once.
    pub touched: Vec<u32>,
}

impl Matcher {
    fn variables(&self) -> usize {
        self.defines.len()
    }

    /// For so many distances of `prev`.
    pub fn work(&self, distances: usize, scope: &Scope) -> Work {
        let frame = vec![scope.world().absent.clone(); self.variables() + 1 + distances];
        Work { frame, entered: vec![(0, 0); self.automaton.states.len()], ..Work::default() }
    }

    /// Lets go of the matches that `work` holds.
    #[inline(always)]
    pub fn release(&self, work: &mut Work, scope: &Scope) {
        if mem::take(&mut work.is_filled) {
            work.frame.fill(scope.world().absent.clone());
            work.accumulators.clear();
        }
    }

    /// Makes `row` the row at hand. `before` has a row for each distance of `prev`.
    #[inline(always)]
    pub fn present<'a>(&self, work: &mut Work, row: &Row, before: impl Iterator<Item = &'a Row>) {
        if let [at_hand, earlier @ ..] = &mut work.frame[self.variables()..] {
            *at_hand = row.clone();
            earlier.iter_mut().zip(before).for_each(|(slot, row)| *slot = row.clone());
        }
        (work.known, work.holds) = (0, 0);
    }

    /// Whether the row at hand can begin a match.
    #[inline]
    pub fn can_begin(&self, work: &mut Work, scope: &Scope) -> bool {
        self.automaton.first.iter().any(|&state| self.admits(state, &Track::default(), &Path::default(), work, scope))
    }

    #[inline(always)]
    fn admits(&self, state: StateId, track: &Track, path: &Path, work: &mut Work, scope: &Scope) -> bool {
        let variable = self.automaton.state(state).variable;
        if work.known >> variable & 1 == 1 {
            return work.holds >> variable & 1 == 1;
        }
        let Define { condition, reads, .. } = &self.defines[variable];
        if *reads != 0 {
            self.fill(*reads, track, path, work, scope);
            return condition.holds(&scope.with(&work.frame));
        }
        let holds = condition.holds(&scope.with(&work.frame));
        work.known |= 1 << variable;
        work.holds |= Variables::from(holds) << variable;
        holds
    }

    /// Offers the row at hand, appends the matches that it completes to `work.found`, and tells whether any match took
    /// it. After a run-time error the track is as it was, so that the row is skipped.
    pub fn step(&self, track: &mut Track, offer: Offer, work: &mut Work, scope: &Scope) -> bool {
        let mut fresh = Path { begin: offer.number, start: track.end(), due: offer.due, ..Path::default() };
        work.moves.clear();
        work.steps += 1;
        for (from, path) in track.partial.iter().enumerate() {
            self.explore(from, path, track, offer, work, scope);
            if work.moves.len() > offer.room {
                break;
            }
        }
        self.explore(track.partial.len(), &fresh, track, offer, work, scope);
        if work.moves.len() + work.found.len() > offer.room {
            let world = scope.world();
            world.exceed(format!("its match_recognize has more than {} partial matches", world.limits.partial_matches));
        }
        if scope.world().has_failed() {
            return false;
        }
        if work.moves.is_empty() {
            track.partial.clear();
            return false;
        }
        for (at, &(from, id)) in work.moves.iter().enumerate() {
            let source = track.partial.get_mut(from).unwrap_or(&mut fresh);
            let forks = work.moves.get(at + 1).is_some_and(|&(next, _)| next == from);
            let mut path = if forks { source.clone() } else { mem::take(source) };
            path.push(id);
            let state = self.automaton.state(id);
            if state.accepts {
                work.found.push(Found { partition: offer.partition, end: offer.number, path: path.clone() });
            }
            if !state.next.is_empty() {
                work.next.push(path);
            }
        }
        track.partial.clear();
        work.next.drain(..).for_each(|path| track.partial.push(path));
        track.push(work.frame[self.variables()].clone());
        true
    }

    /// Tells what the row at hand is about to do to each partial match, and whether it starts one.
    #[cold]
    pub fn trace(&self, track: &Track, work: &mut Work, scope: &Scope) {
        let row = work.frame[self.variables()].clone();
        for path in track.partial.iter().chain([&Path::default()]) {
            let next = path.state().map_or(&self.automaton.first, |state| &self.automaton.state(state).next);
            let name = |id: StateId| self.automaton.names[self.automaton.state(id).variable].as_str();
            let mut taken: Vec<&str> =
                next.iter().filter(|id| self.admits(**id, track, path, work, scope)).map(|id| name(*id)).collect();
            taken.dedup();
            let (verb, refusal) = match path.state() {
                Some(last) => ("advanced to", format!("a partial match ended after {}", name(last))),
                None => ("started at", "no match started".into()),
            };
            if !taken.is_empty() {
                scope.of(&row).trace(&format!("a partial match {verb} {}", taken.join(" and ")), Default::default());
                continue;
            }
            for &id in next {
                let Define { checked, reads, .. } = &self.defines[self.automaton.state(id).variable];
                work.frame[..self.variables()].fill(scope.world().absent.clone());
                self.fill(*reads, track, path, work, scope);
                scope.with(&work.frame).trace_refusal(&format!("{refusal}, as for {}", name(id)), checked);
            }
        }
    }

    /// Notes the states that one partial match can enter.
    #[inline(always)]
    fn explore(&self, from: usize, path: &Path, track: &Track, offer: Offer, work: &mut Work, scope: &Scope) {
        for &id in path.state().map_or(&self.automaton.first, |state| &self.automaton.state(state).next) {
            if !self.admits(id, track, path, work, scope) {
                if self.terminates && self.automaton.state(id).accepts && !path.runs.is_empty() {
                    work.broken.push(Found { partition: offer.partition, end: offer.number, path: path.clone() });
                }
                continue;
            }
            if self.keeps_earliest {
                let (step, begin) = &mut work.entered[usize::from(id)];
                if *step == work.steps && (self.keeps_one || *begin != path.begin) {
                    continue;
                }
                (*step, *begin) = (work.steps, path.begin);
            }
            work.moves.push((from, id));
        }
    }

    /// The rows that a variable has taken in a match; with `None`, all its rows.
    fn rows_of<'a>(
        &'a self,
        variable: Option<usize>,
        track: &'a Track,
        path: &'a Path,
    ) -> impl Iterator<Item = &'a [Row]> {
        let is_own = move |state| variable.is_none_or(|variable| self.automaton.state(state).variable == variable);
        track.runs(path).filter(move |(state, _)| is_own(*state)).map(|(_, rows)| rows)
    }

    fn last_of<'a>(&'a self, variable: Option<usize>, track: &'a Track, path: &'a Path) -> Option<&'a Row> {
        self.rows_of(variable, track, path).last()?.last()
    }

    /// Puts what these variables stand for in the frame. A group variable costs an array of its rows.
    #[inline(never)]
    fn fill(&self, mut variables: Variables, track: &Track, path: &Path, work: &mut Work, scope: &Scope) {
        work.is_filled = true;
        while variables != 0 {
            let variable = variables.trailing_zeros() as usize;
            variables &= variables - 1;
            work.frame[variable] = match self.last_of(Some(variable), track, path) {
                None => scope.world().absent.clone(),
                Some(row) if self.automaton.groups >> variable & 1 == 0 => row.clone(),
                Some(_) => scope.world().build(|group| {
                    group.start(&self.group);
                    group
                        .set(0, self.rows_of(Some(variable), track, path).flatten().cloned().map(Value::Row).collect());
                    group.finish()
                }),
            };
        }
    }

    /// The row that a match gives.
    pub fn measure(&self, track: &Track, path: &Path, work: &mut Work, scope: &Scope) -> Option<Row> {
        let (Measures { projection, reads, aggregates }, at_hand) = (&self.measures, self.variables());
        let last = self.last_of(None, track, path)?;
        self.present(work, last, std::iter::empty());
        self.fill(*reads, track, path, work, scope);
        work.accumulators.clear();
        for (plan, variable) in aggregates {
            let (mut accumulator, own) = (plan.start(), variable.unwrap_or(at_hand));
            let outside = work.frame[own].clone();
            for row in self.rows_of(*variable, track, path).flatten() {
                (work.frame[own], work.frame[at_hand]) = (row.clone(), row.clone());
                plan.apply(&mut accumulator, &scope.with(&work.frame), true);
            }
            (work.frame[own], work.frame[at_hand]) = (outside, last.clone());
            work.accumulators.push(accumulator);
        }
        let group = Group { accumulators: &work.accumulators, ..Group::default() };
        projection.row(&Scope { rows: &work.frame, group: Some(&group), ..*scope })
    }
}
