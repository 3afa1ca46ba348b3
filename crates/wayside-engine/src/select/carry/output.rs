//! The output clause across an edit: its clock and counts go on, and what it holds back stays if it still fits.

use std::mem::discriminant;

use foldhash::HashMap;
use wayside_epl::ast;
use wayside_event::Row;

use crate::data::Delta;
use crate::data::persist::Persist;
use crate::edit::{Comparison, Mover};
use crate::expr::Scope;
use crate::select::SelectPlan;
use crate::select::output::{Keeps, OutputPlan, OutputState};
use crate::time::NEVER;

/// What is the same in two versions of a select.
pub struct Likeness {
    /// Old tuples can be read as new ones.
    pub tuples: bool,
    /// The same tuples pass, or else the streams show which of the old ones still do.
    pub feed: bool,
    pub group_by: bool,
    /// Old results can be read as new ones.
    pub results: bool,
}

pub struct OutputRecipe {
    /// Whether it keeps what is held back.
    pub holds: bool,
    /// Whether that includes finished rows.
    pub holds_results: bool,
    reschedules: bool,
    rewarms: bool,
}

impl OutputRecipe {
    pub fn new(
        (old, new): ((&SelectPlan, &ast::Select), (&SelectPlan, &ast::Select)),
        same: &Likeness,
        edit: &mut Comparison,
    ) -> Option<OutputRecipe> {
        let (was, plan) = (old.0.output.as_ref()?.keeps, new.0.output.as_ref());
        let (old_syntax, syntax) = (old.1.output.as_ref()?, new.1.output.as_ref());
        let has_results = matches!(was, Keeps::Rows | Keeps::LastRows | Keeps::RowsAndGroups)
            || (matches!(was, Keeps::Groups { .. }) && (old.0.result.wants_old || old.0.is_unidirectional()));
        let has_groups = same.tuples && same.group_by;
        let holds = plan.is_some_and(|plan| plan.keeps == was)
            && (same.results || !has_results)
            && match was {
                Keeps::Snapshot | Keeps::First | Keeps::Rows => true,
                // These changes have yet to reach the aggregates.
                Keeps::Changes => same.tuples && (same.feed || new.0.result.aggregation.levels.is_empty()),
                Keeps::FirstByGroup => {
                    let kind = |syntax: &ast::Output| syntax.rate.as_ref().map(discriminant);
                    has_groups && Some(kind(old_syntax)) == syntax.map(|syntax| kind(syntax))
                }
                _ => has_groups,
            };
        match (was, holds) {
            (Keeps::Snapshot, _) => {}
            (Keeps::First | Keeps::FirstByGroup, true) => {
                edit.account.keep("Its `output first` stays quiet where it was.")
            }
            (Keeps::First | Keeps::FirstByGroup, false) => {
                edit.account.lose("Its `output first` forgets what it has given.")
            }
            (_, true) => edit.account.keep("Its output clause keeps the rows that it holds back."),
            (_, false) => edit.account.lose("The rows that its output clause holds back are dropped."),
        }
        let syntax = syntax.filter(|_| holds || plan.is_some_and(|plan| plan.keeps != Keeps::FirstByGroup))?;
        Some(OutputRecipe {
            holds,
            holds_results: holds && has_results,
            reschedules: !edit.same(&old_syntax.rate, &syntax.rate),
            rewarms: !edit.same(&old_syntax.after, &syntax.after),
        })
    }

    pub fn carry(&self, old: &OutputState, new: &OutputPlan, mover: &mut Mover, scope: &Scope) -> Option<OutputState> {
        let fresh = new.start(scope);
        let warming = old.warming.and_then(|warming| if self.rewarms { fresh.warming } else { Some(warming) });
        let mut state = if self.holds { mover.copy(|out| old.save(out), OutputState::load)? } else { fresh };
        (state.warming, state.meter) = (warming, old.meter.clone());
        if self.reschedules {
            let is_under_way = std::mem::replace(&mut state.meter.due, NEVER) != NEVER || state.meter.has_counted();
            new.rate.iter().filter(|_| is_under_way).for_each(|rate| rate.schedule(&mut state.meter, scope));
        }
        Some(state)
    }
}

/// Tuples by identity, each with how often it is there.
#[derive(Default)]
struct Bag(HashMap<Vec<usize>, usize>);

impl Bag {
    fn of<'a>(tuples: impl Iterator<Item = &'a [Row]>) -> Bag {
        let mut bag = Bag::default();
        tuples.for_each(|tuple| *bag.0.entry(tuple.iter().map(Row::identity).collect()).or_default() += 1);
        bag
    }

    fn take(&mut self, tuple: &[Row]) -> bool {
        let left = self.0.get_mut(&tuple.iter().map(Row::identity).collect::<Vec<_>>());
        left.filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

/// The tuples that have left in these changes, then those that are there now.
fn seen<'a>(changes: &'a [Delta], present: &'a [Row], width: usize) -> impl Iterator<Item = &'a [Row]> {
    changes.iter().flat_map(move |change| change.old.chunks(width)).chain(present.chunks(width))
}

/// The tuples as they were before these changes.
pub fn before(changes: &[Delta], present: &[Row], width: usize) -> Vec<Row> {
    let mut later = Bag::of(changes.iter().flat_map(|change| change.new.chunks(width)));
    seen(changes, present, width).filter(|tuple| !later.take(tuple)).flatten().cloned().collect()
}

/// Takes the tuples that the new version would not have passed out of the changes that are held back.
pub fn sift(changes: &mut Vec<Delta>, present: &[Row], new: &SelectPlan, scope: &Scope) {
    changes.iter_mut().for_each(|change| new.result.retain(&mut change.old, &new.condition, scope, true));
    let width = new.result.width;
    let mut passed = Bag::of(seen(changes, present, width));
    changes.retain_mut(|change| {
        change.new = change.new.chunks(width).filter(|tuple| passed.take(tuple)).flatten().cloned().collect();
        !change.is_empty()
    });
}
