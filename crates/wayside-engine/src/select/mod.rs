//! `select`: sources, then a join, `where`, aggregates, the select list and the output clause.

mod bind;
mod carry;
mod contained;
mod explain;
mod join;
mod lookup;
mod output;
mod port;
mod projection;
mod rate;
mod reclaim;
mod result;
mod result_bind;
mod shares;
mod shortcut;
mod source;
mod subquery;
mod trace;

use std::rc::Rc;

pub use carry::{SelectRecipe, SourceRecipe, Stream, SubqueryRecipe};
pub use contained::Contained;
pub use lookup::Lookup;
pub use port::{AccessPath, Hit, Number, Port, PortId, Range, Residual};
pub use projection::{Destination, Projection};
pub use reclaim::{Reclaim, Sweep};
pub use result::{Batch, ResultPlan};
pub use result_bind::{BoundResult, Feed};
pub use source::{Input, Origin, SourcePlan, SourceState};
pub use subquery::{SubqueryPlan, SubqueryState};
use wayside_epl::ast::Streams;
use wayside_event::Row;

use self::join::{JoinPlan, Side};
use self::output::{OutputPlan, OutputState};
use self::shortcut::Shortcut;
use crate::aggregate::{Aggregation, AggregationPlan, Level};
use crate::data::Delta;
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::expr::{BoolFn, Expr, Scope};
use crate::statement::{Body, Effects};
use crate::store::IntoTable;
use crate::time::NEVER;

/// Where the rows of a statement go.
pub struct Delivery {
    /// Which rows listeners get. With `rstream`, they get the leaving ones as new rows.
    pub streams: Streams,
    pub insert: Option<(Destination, Streams)>,
}

impl Delivery {
    /// Hands the rows on, and leaves the batch empty.
    #[inline]
    pub fn deliver(&self, batch: &mut Batch, scope: &Scope, effects: &mut Effects) {
        if let Some((destination, streams)) = &self.insert {
            let new = batch.new.iter().filter(|_| *streams != Streams::Remove);
            let old = batch.old.iter().filter(|_| *streams != Streams::Insert);
            new.chain(old).for_each(|item| destination.insert(item.row.clone(), scope, effects));
        }
        match self.streams {
            Streams::Remove => effects.report(batch.old.drain(..).map(|item| item.row), false),
            _ => effects.report(batch.new.drain(..).map(|item| item.row), false),
        }
        if self.streams == Streams::Both {
            effects.report(batch.old.drain(..).map(|item| item.row), true);
        }
        batch.clear();
    }
}

pub struct SelectPlan {
    pub sources: Vec<SourcePlan>,
    join: Option<Box<JoinPlan>>,
    condition: BoolFn,
    /// The same, to explain and trace.
    condition_checked: Box<Expr>,
    into_table: Option<Box<IntoTable>>,
    pub result: Rc<ResultPlan>,
    output: Option<Box<OutputPlan>>,
    reclaim: Option<Box<Reclaim>>,
    delivery: Delivery,
    shortcut: Shortcut,
}

pub struct SelectState {
    sources: Box<[SourceState]>,
    sides: Box<[Side]>,
    aggregation: Aggregation,
    output: Option<Box<OutputState>>,
    reclaim: Option<Box<reclaim::ReclaimState>>,
}

impl SelectPlan {
    /// Lets the sources take an input. Leaves the tuples that pass `where` in `delta`, and tells whether the rest of
    /// the statement has anything to look at.
    #[inline(always)]
    fn absorb(&self, state: &mut SelectState, input: &Input, scope: &Scope, delta: &mut Delta) -> bool {
        match &self.join {
            None => self.sources[0].feed(&mut state.sources[0], input, scope, delta),
            Some(join) => join.feed(&self.sources, &mut state.sources, &mut state.sides, input, scope, delta),
        }
        if scope.world().is_tracing() {
            self.trace(&state.sources, input, delta, scope);
        }
        self.sift(&state.sources, delta, scope)
    }

    /// Applies `where`, and tells whether anything is left.
    #[inline(always)]
    fn sift(&self, sources: &[SourceState], delta: &mut Delta, scope: &Scope) -> bool {
        if !self.condition.is_true() && !delta.is_empty() {
            delta.forced = false;
            let scope = Scope { sources, ..*scope };
            let condition = self.join.as_ref().map_or(&self.condition, |join| &join.unchecked);
            self.result.retain(&mut delta.new, condition, &scope, false);
            self.result.retain(&mut delta.old, condition, &scope, true);
        }
        !delta.is_empty()
    }

    /// The tuples that the sources hold and `where` passes; `None` if they hold on to nothing.
    fn contents(&self, sources: &[SourceState], sides: &[Side], scope: &Scope) -> Option<Vec<Row>> {
        let mut tuples = match &self.join {
            Some(join) => join.contents(sources, sides, scope)?,
            None => self.sources[0].contents(&sources[0], scope)?,
        };
        self.result.retain(&mut tuples, &self.condition, scope, false);
        Some(tuples)
    }

    #[inline(always)]
    fn process(&self, state: &mut SelectState, delta: &Delta, scope: &Scope, effects: &mut Effects, batch: &mut Batch) {
        let SelectState { sources, sides, aggregation, output, .. } = state;
        let scope = &Scope { sources, ..*scope };
        effects.note_rows(delta.new.len());
        if let Some(into_table) = &self.into_table {
            into_table.apply(delta, self.sources.len(), scope);
        }
        if self.is_unidirectional() {
            *aggregation = self.result.aggregation.start();
        }
        match (&self.output, output) {
            (Some(plan), Some(output)) => {
                let mut flow = output::Flow { select: self, sources, sides, aggregation, scope, effects, batch };
                plan.on_change(output, delta, &mut flow);
            }
            _ if self.delivery.insert.is_none() && !effects.is_listened() && !scope.world().is_tracing() => {
                self.only_count(aggregation, delta, scope)
            }
            // With nothing to hold back, sort or insert, rows need no batch.
            _ if self.delivery.insert.is_none()
                && effects.is_listened()
                && !self.result.wants_old
                && !self.result.arranges() =>
            {
                self.result.visit(
                    aggregation,
                    delta,
                    scope,
                    #[inline(always)]
                    |candidate| {
                        if !candidate.leaving
                            && let Some(row) = self.result.row(candidate.scope)
                        {
                            effects.reported.push((row, false));
                        }
                    },
                );
            }
            _ => {
                self.result.produce(aggregation, delta, scope, batch);
                if !batch.is_empty() {
                    self.result.finish(batch, scope);
                    self.delivery.deliver(batch, scope, effects);
                }
            }
        }
    }

    /// Applies a change whose rows nobody wants.
    #[inline(never)]
    fn only_count(&self, aggregation: &mut Aggregation, delta: &Delta, scope: &Scope) {
        // With its aggregates in a table and its tuples in a window, there is nothing to learn from the groups.
        let AggregationPlan { levels, locals } = &self.result.aggregation;
        let has_no_use = |level: &Level| level.aggregates.is_empty() && !self.result.lists_groups;
        if self.into_table.is_none() || !locals.is_empty() || !levels.iter().all(has_no_use) {
            self.result.visit(aggregation, delta, scope, |_| {});
        }
    }

    /// The general way. Tells when the next timer is due.
    #[inline(never)]
    fn in_full(&self, state: &mut SelectState, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        self.take_input(state, input, scope, effects);
        self.due(state, scope)
    }

    #[inline(always)]
    fn take_input(&self, state: &mut SelectState, input: &Input, scope: &Scope, effects: &mut Effects) {
        match input {
            // At one instant, rows leave a window before the output goes out. As in Esper, the timers of a join, a
            // `#groupwin` or a pattern fire after it.
            Input::Timer
                if state.output.as_ref().is_some_and(|output| output.due() <= scope.now())
                    && !self.expires_first(state, scope) =>
            {
                return self.with_flow(state, scope, effects, OutputPlan::on_timer);
            }
            Input::Timer
                if self.sorts_changes()
                    && state.sources[0].pattern.as_ref().is_none_or(|pattern| pattern.due() > scope.now()) =>
            {
                return self.expire_all(state, scope, effects);
            }
            Input::Variables => {
                self.step(state, input, scope, effects);
                return self.with_flow(state, scope, effects, OutputPlan::on_variables);
            }
            Input::End => return self.with_flow(state, scope, effects, OutputPlan::on_end),
            _ => {}
        }
        if self.join.is_some() || !matches!(self.sources[0].origin, Origin::Pattern(..)) {
            return self.step(state, input, scope, effects);
        }
        // Outside a join, each match of a pattern is a change of its own.
        let source = &self.sources[0];
        match source.matches(&mut state.sources[0], input, scope) {
            Some(matches) => self.take_matches(state, source.rows_of(matches, scope), scope, effects),
            None => self.step(state, input, scope, effects),
        }
    }

    /// `together` of them make one change.
    #[inline(never)]
    fn take_matches(
        &self,
        state: &mut SelectState,
        (rows, together): (Vec<Row>, usize),
        scope: &Scope,
        effects: &mut Effects,
    ) {
        effects.note_rows(rows.len());
        let together = if self.sorts_changes() { usize::MAX } else { together };
        rows.chunks(together).for_each(|rows| self.step(state, &Input::Matches(rows), scope, effects))
    }

    fn step(&self, state: &mut SelectState, input: &Input, scope: &Scope, effects: &mut Effects) {
        let mut scratch = effects.scratch.take().unwrap_or_default();
        let (delta, batch) = &mut *scratch;
        if let Some(reclaim) = &self.reclaim {
            self.reclaim_window(reclaim, state, input, scope);
        }
        if self.absorb(state, input, scope, delta) {
            if let Some(reclaim) = &self.reclaim {
                self.reclaim_groups(reclaim, state, delta, scope);
            }
            self.process(state, delta, scope, effects, batch);
            delta.clear();
        }
        effects.scratch = Some(scratch);
    }

    #[inline]
    fn is_unidirectional(&self) -> bool {
        self.join.as_ref().is_some_and(|join| join.is_unidirectional())
    }

    fn is_mirrored(&self, stream: usize) -> bool {
        self.join.as_ref().is_some_and(|join| join.is_mirrored(stream))
    }

    /// Whether a window is due whose timer fires before the statement's others.
    fn expires_first(&self, state: &SelectState, scope: &Scope) -> bool {
        let is_due = state.sources[0].window.as_ref().is_some_and(|window| window.due() <= scope.now());
        is_due && self.join.is_none() && !self.sources[0].has_late_timers
    }

    /// Whether `order by` sorts all that one event or instant brings about, which is then a single change.
    fn sorts_changes(&self) -> bool {
        !self.result.order.0.is_empty() && self.output.is_none() && self.join.is_none()
    }

    #[inline(never)]
    fn expire_all(&self, state: &mut SelectState, scope: &Scope, effects: &mut Effects) {
        let mut all = Delta::default();
        while self.sources_due(state) <= scope.now() && !scope.world().has_failed() {
            let mut delta = Delta::default();
            self.absorb(state, &Input::Timer, scope, &mut delta);
            // A session must be seen to enter before it leaves.
            if delta.old.last().zip(all.new.last()).is_some_and(|(old, new)| old.identity() == new.identity()) {
                self.process_apart(state, &std::mem::take(&mut all), scope, effects);
            }
            all.append(delta);
        }
        if !all.is_empty() {
            self.process_apart(state, &all, scope, effects);
        }
    }

    #[inline(never)]
    fn process_apart(&self, state: &mut SelectState, delta: &Delta, scope: &Scope, effects: &mut Effects) {
        let mut scratch = effects.scratch.take().unwrap_or_default();
        self.process(state, delta, scope, effects, &mut scratch.1);
        effects.scratch = Some(scratch);
    }

    #[inline(never)]
    fn with_flow(
        &self,
        state: &mut SelectState,
        scope: &Scope,
        effects: &mut Effects,
        act: fn(&OutputPlan, &mut OutputState, &mut output::Flow),
    ) {
        let SelectState { sources, sides, aggregation, output, .. } = state;
        if let (Some(plan), Some(output)) = (&self.output, output) {
            let (scope, batch) = (&Scope { sources, ..*scope }, &mut Batch::default());
            act(plan, output, &mut output::Flow { select: self, sources, sides, aggregation, scope, effects, batch });
        }
    }

    #[inline(always)]
    fn output_due(state: &SelectState) -> i64 {
        state.output.as_ref().map_or(NEVER, |output| output.due())
    }

    #[inline(always)]
    fn sources_due(&self, state: &SelectState) -> i64 {
        match &state.sources[..] {
            [source] => source.due(),
            sources => sources.iter().map(SourceState::due).fold(NEVER, i64::min),
        }
    }
}

impl Body for SelectPlan {
    type State = SelectState;

    fn start(&self, scope: &Scope, effects: &mut Effects) -> SelectState {
        let mut state = SelectState {
            sources: self.sources.iter().map(|source| source.start(scope)).collect(),
            sides: self.join.iter().flat_map(|_| &self.sources).map(|_| Side::default()).collect(),
            aggregation: self.result.aggregation.start(),
            output: self.output.as_ref().map(|output| Box::new(output.start(scope))),
            reclaim: None,
        };
        // What a named window holds already is a change like any other to a new partition and to an output clause.
        // Otherwise it only counts towards the state.
        let (mut delta, is_partition) = (Delta::default(), !scope.env.context.is_absent());
        let is_table = |source: &SourcePlan| source.store().is_some_and(|store| store.table.is_some());
        delta.forced = self.output.is_some() && self.sources.iter().all(is_table);
        let is_loaded = self.absorb(&mut state, &Input::Preload, scope, &mut delta);
        if is_loaded && (is_partition || self.output.is_some()) && (self.join.is_none() || delta.forced) {
            let listened = effects.listened;
            effects.listened &= is_partition;
            self.process(&mut state, &delta, scope, effects, &mut Batch::default());
            effects.listened = listened;
        } else if is_loaded {
            let scope = &Scope { sources: &state.sources, ..*scope };
            self.into_table.iter().for_each(|into_table| into_table.apply(&delta, self.sources.len(), scope));
            self.result.visit(&mut state.aggregation, &delta, scope, |_| {});
        }
        self.handle(&mut state, &Input::Start, scope, effects);
        state
    }

    fn handle(&self, state: &mut SelectState, input: &Input, scope: &Scope, effects: &mut Effects) {
        self.react(state, input, scope, effects);
    }

    #[inline(always)]
    fn react(&self, state: &mut SelectState, input: &Input, scope: &Scope, effects: &mut Effects) -> i64 {
        self.by_shortcut(state, input, scope, effects)
    }

    fn explain(&self, out: &mut crate::inspect::Explainer) {
        self.explain_steps(out);
    }

    #[inline(always)]
    fn due(&self, state: &SelectState, _: &Scope) -> i64 {
        self.sources_due(state).min(Self::output_due(state))
    }

    /// As in Esper, a row that leaves its window still sees what leaves a subquery at that instant.
    fn precedes_subqueries(&self, state: &SelectState, scope: &Scope) -> bool {
        self.expires_first(state, scope)
    }

    fn watches_variables(&self) -> bool {
        self.output.as_ref().is_some_and(|output| output.watches_variables())
            || self.sources.iter().any(|source| source.watches_variables)
    }

    fn peek(&self, state: &SelectState, scope: &Scope) -> Vec<Row> {
        let (scope, mut batch) = (&Scope { sources: &state.sources, ..*scope }, Batch::default());
        self.result.snapshot(
            &state.aggregation,
            || self.contents(&state.sources, &state.sides, scope),
            scope,
            &mut batch,
        );
        self.result.finish(&mut batch, scope);
        batch.into_rows()
    }

    fn size(&self, state: &SelectState, scope: &Scope) -> usize {
        let sources: usize = self.sources.iter().zip(&state.sources).map(|(plan, source)| plan.size(source)).sum();
        // What aggregates keep of a window's rows is bounded by the window.
        let is_unbounded = self.sources.iter().any(|source| source.removal() == crate::window::Removal::Never);
        let kept = if is_unbounded { state.aggregation.values_kept() } else { 0 };
        // A table's own statement never runs, so those that feed it answer for its size, unless partitions share it.
        let is_own = |store: &crate::store::StorePlan| store.slot.scoped || scope.env.context.is_absent();
        let table =
            self.into_table.as_ref().filter(|into| is_own(&into.store)).map_or(0, |into| into.store.table_size(scope));
        sources + kept + table + state.aggregation.size() + state.output.as_ref().map_or(0, |output| output.size())
    }

    fn merge(&self, shares: Vec<SelectState>, scope: &Scope) -> SelectState {
        self.merge_shares(shares, scope)
    }

    fn catch_up(&self, state: &mut SelectState, stamp: u64) {
        self.sources.iter().zip(&mut state.sources).for_each(|(plan, source)| plan.catch_up(source, stamp));
        state.aggregation.catch_up(stamp);
    }

    fn is_primed(&self, state: &SelectState) -> bool {
        self.has_grids(state)
    }

    fn save(&self, state: &SelectState, _: &Scope, out: &mut Writer) {
        // Made first, since a row that has no clone is saved as one that nothing else refers to.
        let mirrors: Vec<_> = self.join.iter().flat_map(|join| join.mirror_images(&state.sources)).collect();
        self.sources.iter().zip(&state.sources).for_each(|(plan, source)| plan.save(source, out));
        out.all(state.sides.iter().zip(&mirrors).map(|(side, mirror)| mirror.as_ref().unwrap_or(side)));
        state.aggregation.save(out);
        state.output.save(out);
        if self.reclaim.is_some() {
            state.reclaim.save(out);
        }
    }

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<SelectState> {
        let sources = self.sources.iter().map(|source| source.load(input, scope)).collect::<Loaded<_>>()?;
        let sides: Vec<Side> = input.all::<Side, _>()?;
        if sides.len() != self.join.as_ref().map_or(0, |_| self.sources.len()) {
            return Err(Damaged);
        }
        Ok(SelectState {
            sources,
            sides: (sides.into_iter().enumerate())
                .map(|(stream, side)| if self.is_mirrored(stream) { Side::default() } else { side })
                .collect(),
            aggregation: self.result.aggregation.load(input)?,
            output: Persist::load(input)?,
            reclaim: if self.reclaim.is_some() { Persist::load(input)? } else { None },
        })
    }
}
