//! A select across an edit. Each stream keeps what it can; the join and the aggregates are kept if the same tuples
//! reach them as before, and are otherwise rebuilt from the streams, without giving rows.

mod output;
mod source;
mod subquery;

pub use source::{SourceRecipe, Stream};
pub use subquery::SubqueryRecipe;
use wayside_epl::ast;
use wayside_event::{Row, Type};

use self::output::{Likeness, OutputRecipe, before, sift};
use super::join::Side;
use super::{ResultPlan, SelectPlan, SelectState, SourcePlan, SourceState};
use crate::aggregate::{Aggregation, AggregationRecipe};
use crate::data::Delta;
use crate::data::persist::Persist;
use crate::edit::{Comparison, Mover, recode};
use crate::expr::{Binder, Scope};
use crate::window::Removal;

pub struct SelectRecipe {
    sources: Vec<SourceRecipe>,
    /// Whether each stream stands where it stood, with the same rows.
    keeps_sides: bool,
    /// Whether the same tuples pass `where`, too.
    same_feed: bool,
    /// For each stream of a join, whether others look for its rows.
    has_side: Vec<bool>,
    aggregation: AggregationRecipe,
    output: Option<OutputRecipe>,
    /// Whether it still reclaims idle keys, and they are the same.
    keeps_ages: bool,
    /// Whether the tuples must be taken out of the table that they went `into`, and put in again.
    refeeds: bool,
}

/// For each new stream, the old one of whose state it can use most; of equals, the one in its own place.
fn pair(old: &[Stream], new: &[Stream], edit: &Comparison) -> Vec<Option<usize>> {
    let near = |own: usize| own.saturating_sub(Binder::MAX_STREAMS)..old.len().min(own + Binder::MAX_STREAMS);
    let all = (0..new.len()).flat_map(|own| near(own).map(move |at| (own, at)));
    let mut all: Vec<_> = all.map(|(own, at)| (new[own].affinity(old[at], edit), own, at)).collect();
    all.sort_by_key(|&(affinity, own, at)| (u8::MAX - affinity, own.abs_diff(at)));
    let mut partners = vec![None; new.len()];
    for (_, own, at) in all {
        if partners[own].is_none() && !partners.contains(&Some(at)) {
            partners[own] = Some(at);
        }
    }
    partners
}

/// Whether the aliases of the select list that this text names stand for the same in both versions.
fn aliases_agree((old, new): (&ast::Select, &ast::Select), text: &str, edit: &Comparison) -> bool {
    let is_property = |name: &str| edit.new.plan.ports.iter().any(|port| port.schema.slot(name).is_some());
    let is_named = |item: &&ast::SelectItem| {
        item.alias
            .as_ref()
            .is_some_and(|alias| crate::edit::words(text).any(|word| word == alias.text) && !is_property(&alias.text))
    };
    edit.same(old.items.iter().filter(is_named).collect::<Vec<_>>(), new.items.iter().filter(is_named).collect())
}

fn same_group_by((old, new): (&ast::Select, &ast::Select), edit: &Comparison) -> bool {
    edit.same(&old.group_by, &new.group_by) && aliases_agree((old, new), &format!("{:?}", new.group_by), edit)
}

/// With `has_tuples`, the streams hold the tuples from which aggregates can be rebuilt.
fn aggregation_recipe(
    ((old_plan, old), (plan, new)): ((&ResultPlan, &ast::Select), (&ResultPlan, &ast::Select)),
    (same_feed, has_tuples): (bool, bool),
    edit: &mut Comparison,
) -> AggregationRecipe {
    let same_groups = same_feed && same_group_by((old, new), edit);
    let same_calls = edit.same((&old.items, &old.having), (&new.items, &new.having));
    let agrees = |call: &str| edit.same_text(call) && aliases_agree((old, new), call, edit);
    let recipe = AggregationRecipe::new((&old_plan.aggregation, &plan.aggregation), (same_groups, same_calls), agrees);
    let (keeps, lacks) = recipe.keeps_and_lacks();
    if keeps {
        edit.account.keep(if lacks { "It keeps the aggregates that it had." } else { "It keeps its aggregates." });
    }
    // Groups with no aggregates only serve to list them.
    let lacks = lacks && (plan.per_group || plan.aggregation.has_aggregates());
    match (lacks, if keeps { "The new ones" } else { "Its aggregates" }) {
        (true, which) if has_tuples => edit.account.keep(format!("{which} are rebuilt from the rows that it has.")),
        (true, which) => edit.account.lose(format!("{which} start empty: it has no rows to rebuild them from.")),
        (false, _) => {}
    }
    recipe
}

fn rebuild(result: &ResultPlan, tuples: Vec<Row>, scope: &Scope) -> Aggregation {
    let mut state = result.aggregation.start();
    if !tuples.is_empty() {
        result.visit(&mut state, &Delta { new: tuples, ..Delta::default() }, scope, |_| {});
    }
    state
}

fn is_table(source: &SourcePlan) -> bool {
    source.store().is_some_and(|store| store.table.is_some())
}

impl SelectPlan {
    fn streams<'a>(&'a self, syntax: &'a ast::Select) -> Vec<Stream<'a>> {
        let recognize = syntax.match_recognize.as_deref();
        self.sources.iter().zip(&syntax.from).map(|(plan, syntax)| Stream { plan, syntax, recognize }).collect()
    }

    /// Whether its streams hold every tuple until it leaves.
    fn holds_tuples(&self) -> bool {
        !self.is_unidirectional() && self.sources.iter().all(|source| source.removal() != Removal::Never)
    }

    /// The tuples that have passed `where` and not yet left.
    fn given(&self, sources: &[SourceState], sides: &[Side], scope: &Scope) -> Vec<Row> {
        let mut tuples = match &self.join {
            _ if !self.holds_tuples() => Vec::new(),
            Some(join) => join.contents(sources, sides, scope).unwrap_or_default(),
            None => self.sources[0].given(&sources[0], scope),
        };
        self.result.retain(&mut tuples, &self.condition, scope, false);
        tuples
    }
}

impl SelectRecipe {
    pub fn new(
        old: (&SelectPlan, &ast::Select),
        new: (&SelectPlan, &ast::Select),
        edit: &mut Comparison,
    ) -> SelectRecipe {
        let (old_streams, streams) = (old.0.streams(old.1), new.0.streams(new.1));
        let partners = pair(&old_streams, &streams, edit).into_iter().map(|at| at.map(|at| (at, old_streams[at])));
        let sources: Vec<_> = partners.zip(&streams).map(|(old, new)| SourceRecipe::new(old, *new, edit)).collect();
        let tuples = sources.len() == old_streams.len()
            && sources.iter().enumerate().all(|(at, source)| source.from == at && source.keeps_rows);
        let keeps_sides = tuples && sources.iter().all(|source| source.is_exact);
        let feed = keeps_sides && edit.same(&old.1.condition, &new.1.condition);

        let has_rows = |(recipe, plan): (&SourceRecipe, &SourcePlan)| recipe.keeps_rows || plan.store().is_some();
        let has_tuples = new.0.holds_tuples() && sources.iter().zip(&new.0.sources).all(has_rows);
        let account = new.0.is_unidirectional().then(|| std::mem::take(&mut edit.account));
        let aggregation =
            aggregation_recipe(((&old.0.result, old.1), (&new.0.result, new.1)), (feed, has_tuples), edit);
        // A unidirectional join starts its aggregates afresh for each event anyway.
        account.into_iter().for_each(|account| edit.account = account);

        let (old_type, ty) = (&old.0.result.schema, &new.0.result.schema);
        let mut types = sources.iter().zip(&new.0.sources).flat_map(|(recipe, new)| recipe.types(&old.0.sources, new));
        let results = Mover::fits(&Type::Row(old_type.clone()), &Type::Row(ty.clone()))
            && edit.same(&old.1.order_by, &new.1.order_by)
            && types.all(|(old, new)| old != old_type || new == ty);
        let same =
            Likeness { tuples, feed: feed || has_tuples, group_by: same_group_by((old.1, new.1), edit), results };
        let output = OutputRecipe::new((old, new), &same, edit);

        let is_undisturbed = new.1.into_table.iter().all(|table| !edit.upheaval.disturbed.contains(&table.text));
        let feeds_same = edit.same((&old.1.into_table, &old.1.items), (&new.1.into_table, &new.1.items));
        let has_side = |stream: &Stream| {
            !stream.syntax.unidirectional && stream.plan.removal() != Removal::Never && !is_table(stream.plan)
        };
        SelectRecipe {
            has_side: streams.iter().filter(|_| new.0.join.is_some()).map(has_side).collect(),
            refeeds: !(feed && same.group_by && feeds_same && is_undisturbed),
            sources,
            keeps_sides,
            same_feed: feed,
            keeps_ages: tuples && same.group_by && new.0.reclaim.is_some(),
            aggregation,
            output,
        }
    }

    /// Settles the old version's affairs, while the stores that it knows are still in place.
    pub fn leave(&self, old: &SelectPlan, state: &mut SelectState, scope: &Scope) {
        let scope = &Scope { sources: &state.sources, ..*scope };
        if let Some(table) = old.into_table.as_ref().filter(|_| self.refeeds) {
            let tuples = old.given(&state.sources, &state.sides, scope);
            table.apply(&Delta { old: tuples, ..Delta::default() }, old.sources.len(), scope);
        }
        if let Some(output) = state.output.as_mut().filter(|_| self.output.as_ref().is_none_or(|output| !output.holds))
        {
            output
                .changes
                .drain(..)
                .for_each(|change| old.result.visit(&mut state.aggregation, &change, scope, |_| {}));
        }
    }

    pub fn carry(
        &self,
        (plan, old): (&SelectPlan, &SelectState),
        new: &SelectPlan,
        mover: &mut Mover,
        scope: &Scope,
    ) -> Option<SelectState> {
        let recipes = || self.sources.iter().zip(&new.sources);
        let results = self.output.iter().filter(|output| output.holds_results);
        let types = recipes().flat_map(|(recipe, new)| recipe.types(&plan.sources, new));
        mover.expect(types.chain(results.map(|_| (&plan.result.schema, &new.result.schema))));

        let sources = recipes().map(|(recipe, new)| recipe.carry((&plan.sources, &old.sources), new, mover, scope));
        let sources: Box<[SourceState]> = sources.collect::<Option<_>>()?;
        let side = |(at, has_side): (usize, &bool)| match self.keeps_sides && !plan.is_mirrored(at) {
            _ if new.is_mirrored(at) => Some(Side::default()),
            true => mover.copy(|out| old.sides[at].save(out), Side::load),
            false if *has_side => recode(|out| new.sources[at].given(&sources[at], scope).save(out), Side::load),
            false => Some(Side::default()),
        };
        let sides: Box<[Side]> = self.has_side.iter().enumerate().map(side).collect::<Option<_>>()?;
        let scope = &Scope { sources: &sources, ..*scope };

        let mut output = match (&new.output, &self.output, &old.output) {
            (Some(plan), Some(recipe), Some(old)) => Some(Box::new(recipe.carry(old, plan, mover, scope)?)),
            (plan, ..) => plan.as_ref().map(|plan| Box::new(plan.start(scope))),
        };
        if let Some(table) = new.into_table.as_ref().filter(|_| self.refeeds) {
            let tuples = new.given(&sources, &sides, scope);
            table.apply(&Delta { new: tuples, ..Delta::default() }, new.sources.len(), scope);
        }
        let mut tuples = Vec::new();
        if self.aggregation.needs_tuples {
            tuples = new.given(&sources, &sides, scope);
            if let Some(changes) = output.as_mut().map(|output| &mut output.changes) {
                if !self.same_feed {
                    sift(changes, &tuples, new, scope);
                }
                tuples = before(changes, &tuples, new.result.width);
            }
        }
        let states = (&old.aggregation, rebuild(&new.result, tuples, scope));
        let aggregation = self.aggregation.carry((&plan.result.aggregation, &new.result.aggregation), states, mover)?;
        let reclaim = if self.keeps_ages { mover.copy(|out| old.reclaim.save(out), Persist::load)? } else { None };
        Some(SelectState { sources, sides, aggregation, output, reclaim })
    }
}
