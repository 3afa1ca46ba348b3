//! The shortcut for `every a=Report -> (timer:interval(...) and not Report(key = a.key))`.
//!
//! Nearly every event of such a pattern ends one partial match and starts another for the same key. That is one node with
//! a new event and a later time.

use super::nodes::NONE;
use super::{Atom, Kind, PatternPlan, PatternState, StepId};
use crate::expr::Scope;
use crate::select::Hit;
use crate::time::PeriodFn;

pub struct Renewal {
    absence: StepId,
    period_ms: i64,
}

impl PatternPlan {
    pub(super) fn find_renewal(&self) -> Option<Renewal> {
        let kinds: Vec<&Kind> = self.steps.iter().map(|step| &step.kind).collect();
        let [
            Kind::Atom(first @ Atom { tag: Some(0), contained: None, .. }),
            Kind::Every(None),
            Kind::Absence(PeriodFn::Fixed(period), Atom { is_symmetric: true, .. }),
            Kind::FollowedBy(limits),
            Kind::Root,
        ] = kinds[..]
        else {
            return None;
        };
        let is_plain = first.residual.is_true() && limits.iter().all(Option::is_none) && !self.consumes;
        (is_plain && !self.gives_batches() && period.months == 0 && period.ms > 0)
            .then_some(Renewal { absence: 2, period_ms: period.ms })
    }

    /// Takes an event if all that it does is such a renewal. The state must be of one instance of the pattern.
    #[inline(always)]
    pub fn renew(&self, state: &mut PatternState, hits: &[Hit], scope: &Scope) -> bool {
        let (Some(Renewal { absence, period_ms }), [starts, ends]) = (&self.renewal, hits) else { return false };
        let Kind::Absence(_, atom) = &self.steps[usize::from(*absence)].kind else { return false };
        if ends.port != atom.port || starts.port != self.atoms[0].0 || starts.row.identity() != ends.row.identity() {
            return false;
        }
        let (id, due) = (state.first_waiting(*absence, atom, &ends.row, scope), scope.now().saturating_add(*period_ms));
        if id == NONE || !state.waits_alone(id) || !atom.admits(&state[id].tags, &ends.row, scope) {
            return false;
        }
        scope.world().is_taken.set(true);
        state.renew(id, &starts.row, due)
    }
}
