//! A shorter [`Matcher::step`], for when no partial match becomes several.
//!
//! It needs conditions that read no other variable, and that only the earliest match in a state be kept. The conditions are then
//! asked first, all that are left is to look up bits, and the partial matches close ranks where they are.

use super::automaton::{Automaton, StateId, Variables};
use super::matcher::{Matcher, Offer, Work};
use super::track::{Found, Path, Track};
use crate::expr::Scope;

/// Where a match can go from a state, or from its start.
struct Exits {
    variables: Variables,
    /// By variable.
    states: Vec<StateId>,
}

pub struct Narrow {
    first: Exits,
    next: Vec<Exits>,
}

impl Exits {
    fn of(automaton: &Automaton, ids: &[StateId]) -> Option<Exits> {
        let mut states = vec![0; automaton.names.len()];
        ids.iter().for_each(|id| states[automaton.state(*id).variable] = *id);
        Some(Exits { variables: automaton.variables_of(ids)?, states })
    }

    #[inline(always)]
    fn taken(&self, holds: Variables) -> Option<StateId> {
        self.states.get((self.variables & holds).trailing_zeros() as usize).copied()
    }

    #[inline(always)]
    fn forks(&self, holds: Variables) -> bool {
        let open = self.variables & holds;
        open & open.wrapping_sub(1) != 0
    }
}

impl Narrow {
    /// `None` if there are many states, or a variable leads from one to several.
    pub fn of(automaton: &Automaton) -> Option<Narrow> {
        let states = Some(&automaton.states).filter(|states| states.len() <= 64)?;
        let next = states.iter().map(|state| Exits::of(automaton, &state.next)).collect::<Option<_>>()?;
        Some(Narrow { first: Exits::of(automaton, &automaton.first)?, next })
    }

    #[inline(always)]
    fn exits(&self, path: &Path) -> &Exits {
        path.state().map_or(&self.first, |state| &self.next[usize::from(state)])
    }

    /// False, and the track is as it was, if this is not such a step.
    #[inline(always)]
    pub fn step(&self, matcher: &Matcher, track: &mut Track, offer: Offer, work: &mut Work, scope: &Scope) -> bool {
        let (start, paths, frame) = (track.end(), &mut track.partial[..], &scope.with(&work.frame));
        let wanted = paths.iter().fold(self.first.variables, |all, path| all | self.exits(path).variables);
        let (mut open, mut holds) = (wanted, 0);
        while let Some(define) = matcher.defines.get(open.trailing_zeros() as usize) {
            holds |= Variables::from(define.condition.holds(frame)) << open.trailing_zeros();
            open &= open - 1;
        }
        (work.known, work.holds) = (wanted, holds);
        // Two matches of one beginning come from a fork, and may both be kept in one state.
        let is_wide = self.first.forks(holds)
            || paths.iter().any(|path| self.exits(path).forks(holds))
            || paths.windows(2).any(|pair| pair[0].begin == pair[1].begin);
        if is_wide || paths.len() >= offer.room || scope.world().has_failed() {
            return false;
        }
        let (mut entered, mut kept) = (0u64, 0);
        let mut enter = |exits: &Exits| {
            let id = exits.taken(holds).filter(|id| entered >> id & 1 == 0)?;
            entered |= 1 << id;
            Some((id, matcher.automaton.state(id)))
        };
        let found = |path: &Path| Found { partition: offer.partition, end: offer.number, path: path.clone() };
        for at in 0..paths.len() {
            let Some((id, state)) = enter(self.exits(&paths[at])) else { continue };
            paths[at].push(id);
            if state.accepts {
                work.found.push(found(&paths[at]));
            }
            if !state.next.is_empty() {
                paths.swap(kept, at);
                kept += 1;
            }
        }
        track.partial.truncate(kept);
        if let Some((id, state)) = enter(&self.first) {
            let mut fresh = Path { begin: offer.number, start, due: offer.due, ..Path::default() };
            fresh.push(id);
            if state.accepts {
                work.found.push(found(&fresh));
            }
            if !state.next.is_empty() {
                track.partial.push(fresh);
            }
        }
        if entered != 0 {
            track.push(work.frame[matcher.defines.len()].clone());
        }
        true
    }
}
