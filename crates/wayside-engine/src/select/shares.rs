//! The state of a select that is split by key: what it consists of, and how the shares of several shards become one.

use super::join::Side;
use super::output::{Keeps, OutputState};
use super::rate::Rate;
use super::{Origin, Projection, SelectPlan, SelectState, SourceState};
use crate::data::share::by_position;
use crate::expr::Scope;
use crate::pattern::PatternState;
use crate::time::{NEVER, PeriodFn};

/// What a select keeps, beside its windows, patterns and groups.
pub struct Holds {
    /// Whether its output clause is `snapshot` by the clock, or else `first` by group.
    pub is_polled: bool,
    pub passes_event_on: bool,
}

impl SelectPlan {
    /// Fails with the reason if some of it is about all keys together.
    pub fn holds(&self) -> Result<Holds, &'static str> {
        let is_polled = match self.output.as_ref().map(|output| (output.keeps, &output.rate)) {
            None | Some((Keeps::FirstByGroup, Some(Rate::Period(_) | Rate::Crontab(_) | Rate::Events(_)))) => false,
            Some((Keeps::Snapshot, Some(Rate::Period(PeriodFn::Fixed(_)) | Rate::Crontab(_)))) => true,
            Some(_) => return Err("its output clause holds back the rows of all keys together"),
        };
        if self.sources.iter().any(|source| source.prior.is_some()) {
            return Err("`prior` looks back on the events of all keys");
        }
        if self.reclaim.is_some() {
            return Err("its hint reclaims groups when an event of any key comes");
        }
        if self.result.aggregation.levels.len() > 1 || !self.result.aggregation.locals.is_empty() {
            return Err("it groups in more than one way");
        }
        Ok(Holds { is_polled, passes_event_on: matches!(self.result.projection, Projection::Event(_)) })
    }

    /// Whether the times are settled at which its batches close and its snapshots go out.
    pub(super) fn has_grids(&self, state: &SelectState) -> bool {
        let mut windows =
            self.sources.iter().zip(&state.sources).flat_map(|(plan, own)| plan.window.iter().zip(&own.window));
        let mut output = self.output.iter().zip(&state.output);
        windows.all(|(window, state)| window.is_primed(state))
            && output.all(|(plan, state)| plan.keeps != Keeps::Snapshot || state.due() != NEVER)
    }

    /// Numbers the rows that it holds in the order in which they came, before they are shared out.
    pub fn stamp_rows(&self, state: &SelectState) {
        let windows =
            self.sources.iter().zip(&state.sources).flat_map(|(plan, own)| plan.window.iter().zip(&own.window));
        let held = windows.flat_map(|(window, state)| window.given(state).chain(window.rows(state)));
        let all = held.chain(state.sides.iter().flat_map(|side| side.rows.iter()));
        all.zip(1..).for_each(|(row, stamp)| row.stamp().set(stamp));
    }

    pub(super) fn merge_shares(&self, shares: Vec<SelectState>, scope: &Scope) -> SelectState {
        let (mut sources, mut sides, mut aggregations, mut outputs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for share in shares {
            sources.push(share.sources);
            sides.push(share.sides);
            aggregations.push(share.aggregation);
            outputs.extend(share.output.map(|output| *output));
        }
        let source = |(plan, shares): (&super::SourcePlan, Vec<SourceState>)| {
            let (patterns, windows): (Vec<_>, Vec<_>) = shares.into_iter().map(|own| (own.pattern, own.window)).unzip();
            let patterns = patterns.into_iter().flatten().map(|pattern| *pattern).collect();
            SourceState {
                pattern: match &plan.origin {
                    Origin::Pattern(pattern, _) => Some(Box::new(PatternState::merge(pattern, patterns, scope))),
                    _ => None,
                },
                window: plan.window.as_ref().map(|window| window.merge(windows.into_iter().flatten().collect())),
                priors: None,
            }
        };
        SelectState {
            sources: self.sources.iter().zip(by_position(sources)).map(source).collect(),
            sides: by_position(sides).map(Side::merge).collect(),
            aggregation: self.result.aggregation.merge(aggregations),
            output: self.output.as_ref().map(|_| Box::new(OutputState::merge(outputs))),
            reclaim: None,
        }
    }
}
