//! One stream across an edit: its pattern, its window, and what `match_recognize` and `prior` remember.

use std::rc::Rc;

use wayside_epl::ast::{self, Source};
use wayside_event::{Row, Schema};

use crate::data::Delta;
use crate::data::persist::Persist;
use crate::edit::{Comparison, Mover, rows_in, shape};
use crate::expr::{BoolFn, Expr, Reads, Scope};
use crate::pattern::PatternState;
use crate::select::{Input, Origin, SourcePlan, SourceState};
use crate::window::is_derived;

/// One version of a stream.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub plan: &'a SourcePlan,
    pub syntax: &'a ast::Stream,
    pub recognize: Option<&'a ast::MatchRecognize>,
}

#[derive(Default)]
pub struct SourceRecipe {
    /// The position of its old version.
    pub from: usize,
    keeps_pattern: bool,
    /// Whether it keeps all that comes after its filter or pattern.
    pub keeps_rows: bool,
    resizes: bool,
    /// The new filter, if the window's rows have passed another.
    filter: Option<BoolFn>,
    /// Whether it holds the same rows as before, and they mean the same.
    pub is_exact: bool,
}

impl Stream<'_> {
    /// Why its rows are not those of the old version.
    fn other_origin(self, old: Stream, edit: &Comparison) -> Option<String> {
        match (&old.syntax.source, &self.syntax.source) {
            (Source::Pattern(old), Source::Pattern(new)) => (!edit.same(shape::pattern(old), shape::pattern(new)))
                .then(|| edit.cause(new, "the pattern has another shape")),
            (Source::Filter(was), Source::Filter(new))
                if was.name.text == new.name.text && old.plan.store().is_some() == self.plan.store().is_some() =>
            {
                let is_same = match self.plan.store() {
                    Some(store) if store.table.is_some() => true,
                    Some(_) => !edit.upheaval.disturbed.contains(&new.name.text) && edit.same(was, new),
                    None => edit.same((&was.name, &was.contained), (&new.name, &new.contained)),
                };
                (!is_same).then(|| edit.cause(new, "it takes other events"))
            }
            _ => Some("it reads another stream".into()),
        }
    }

    /// Why the old version's window is of no use, given that the same events come in.
    fn other_window(self, old: Stream, edit: &Comparison) -> Option<&'static str> {
        let tags = |stream: Stream| match &stream.plan.origin {
            Origin::Pattern(pattern, _) => pattern.fields().map(|(name, _)| name).collect(),
            _ => Vec::new(),
        };
        let (was, new) = (old.syntax, self.syntax);
        let first = new.windows.iter().find(|window| !window.name.text.eq_ignore_ascii_case("groupwin"));
        let looks_back = |stream: Stream| stream.recognize.filter(|_| !new.windows.is_empty()).map(shape::prev_calls);
        if !edit.same((shape::windows(&was.windows), was.union), (shape::windows(&new.windows), new.union)) {
            Some("the window is of another kind, or has other keys")
        } else if !edit.same(old.recognize.map(shape::recognize), self.recognize.map(shape::recognize))
            || looks_back(old) != looks_back(self)
        {
            Some("`match_recognize` has another shape")
        } else if self.holds_rows() && tags(old) != tags(self) {
            Some("the pattern's tags have other names")
        } else if first.is_some_and(|first| is_derived(&first.name.text)) && !edit.same(&was.source, &new.source) {
            Some("its statistics are of other events")
        } else {
            None
        }
    }

    fn holds_rows(self) -> bool {
        self.plan.window.is_some() || self.plan.prior.is_some()
    }

    /// How much of an old stream's state it can use.
    pub fn affinity(self, old: Stream, edit: &Comparison) -> u8 {
        if self.other_origin(old, edit).is_some() {
            return 0;
        }
        let is_same = edit.same(&old.syntax.source, &self.syntax.source);
        1 + 2 * u8::from(self.other_window(old, edit).is_none()) + u8::from(is_same)
    }
}

impl SourceRecipe {
    pub fn new(old: Option<(usize, Stream)>, new: Stream, edit: &mut Comparison) -> SourceRecipe {
        let mut recipe = SourceRecipe::default();
        let other_origin = old.map_or(Some("it is new".into()), |(_, old)| new.other_origin(old, edit));
        let obstacle = other_origin.clone().or_else(|| new.other_window(old?.1, edit).map(String::from));
        (recipe.keeps_pattern, recipe.keeps_rows) = (other_origin.is_none(), obstacle.is_none());
        if let Some((from, old)) = old {
            let meaning = |Stream { syntax, recognize, .. }: Stream<'_>| {
                (
                    syntax.source.clone(),
                    syntax.alias.clone(),
                    syntax.join.clone(),
                    syntax.unidirectional,
                    recognize.cloned(),
                )
            };
            // Rows that are given their predecessors after the window are copies, and leave as such.
            let are_copied = new.plan.store().is_some() || new.plan.carries_late();
            let has_same_rows = !are_copied || old.plan.prior.is_some() == new.plan.prior.is_some();
            recipe.from = from;
            recipe.is_exact = recipe.keeps_rows && has_same_rows && edit.same(meaning(old), meaning(new));
            recipe.resizes = edit.resizes(&old.syntax.windows, &new.syntax.windows);
            if let (Origin::Events(port), None, false) =
                (&new.plan.origin, &new.plan.contained, new.syntax.windows.is_empty())
                && !edit.same(&old.syntax.source, &new.syntax.source)
            {
                // What reads the clock or other state held for the moment of arrival, and cannot be asked again.
                let conditions = edit.new.plan.ports[*port as usize].condition.conjuncts().into_iter();
                let timeless = conditions.filter(|part| !part.reads.has(Reads::STATE | Reads::VOLATILE));
                recipe.filter = Some(Expr::all(timeless).bool());
            }
        }
        let recalls = old.is_some_and(|(_, old)| old.plan.prior.is_some());
        recipe.tell(new, (other_origin, obstacle), recalls, edit);
        recipe
    }

    fn tell(&self, new: Stream, obstacles: (Option<String>, Option<String>), recalls: bool, edit: &mut Comparison) {
        let ((other_origin, obstacle), account) = (obstacles, &mut edit.account);
        let window = match &new.syntax.source {
            Source::Filter(filter) => format!("Its window on `{}`", filter.name.text),
            Source::Pattern(_) => {
                account.tell("Its pattern", "keeps its partial matches and their timers", other_origin.as_deref());
                "Its window of matches".into()
            }
        };
        if let Some(store) = new.plan.store().filter(|_| obstacle.is_some()) {
            return account.keep(format!("It reads `{}` afresh.", store.schema.name));
        }
        if !new.syntax.windows.is_empty() {
            let rows = if self.filter.is_some() { "the rows that pass the new filter" } else { "its rows" };
            let size = if self.resizes { ", and takes its new size" } else { "" };
            account.tell(&window, &format!("keeps {rows}{size}"), obstacle.as_deref());
        }
        if new.recognize.is_some() {
            account.tell("Its `match_recognize`", "keeps its partial matches", obstacle.as_deref());
        }
        if new.plan.prior.is_some() {
            account.tell("Its `prior`", "keeps its rows", obstacle.as_deref().or((!recalls).then_some("it is new")));
        }
    }

    /// The old and the new version of each type that its rows have on their way.
    pub fn types<'a>(&self, old: &'a [SourcePlan], new: &'a SourcePlan) -> Vec<(&'a Rc<Schema>, &'a Rc<Schema>)> {
        let types = |plan: &'a SourcePlan| {
            let matches = if let Origin::Pattern(_, schema) = &plan.origin { Some(schema) } else { None };
            matches.into_iter().chain(plan.contained.iter().map(|contained| &contained.schema)).chain([&plan.schema])
        };
        old.get(self.from).filter(|_| self.keeps_rows).into_iter().flat_map(types).zip(types(new)).collect()
    }

    /// What is not kept starts as it does when it is deployed, but gives no rows.
    pub fn carry(
        &self,
        (plans, states): (&[SourcePlan], &[SourceState]),
        new: &SourcePlan,
        mover: &mut Mover,
        scope: &Scope,
    ) -> Option<SourceState> {
        let (mut state, ignored) = (new.start(scope), &mut Delta::default());
        if self.keeps_rows {
            let (plan, old) = (&plans[self.from], &states[self.from]);
            if let (Some(was), Some(rows), Some(window)) = (&plan.window, &old.window, &new.window) {
                let rows = state.window.insert(mover.copy(|out| was.save(rows, out), |input| window.load(input))?);
                if self.resizes {
                    window.resize(rows, scope);
                }
                if let (Some(filter), Origin::Events(_)) = (&self.filter, &new.origin) {
                    let mut refused = rows_in(|out| window.save(rows, out));
                    refused.retain(|row| !row.schema().name.is_empty() && !filter.holds(&scope.of(row)));
                    refused.chunks(1).for_each(|row| window.update(rows, &[], row, scope, ignored));
                }
            }
            if let (Some(old), Some(priors)) = (&old.priors, &mut state.priors) {
                *priors = mover.copy(|out| old.save(out), Persist::load)?;
            }
        } else {
            new.feed(&mut state, &Input::Preload, scope, ignored);
        }
        match (&new.origin, states.get(self.from).and_then(|old| old.pattern.as_ref())) {
            (Origin::Pattern(plan, _), Some(old)) if self.keeps_pattern => {
                let pattern = mover.copy(|out| old.save(out), |input| PatternState::load(plan, input, scope))?;
                state.pattern = Some(Box::new(pattern));
            }
            _ => new.feed(&mut state, &Input::Start, scope, ignored),
        }
        Some(state)
    }
}

impl SourcePlan {
    /// The rows that it has passed on and not yet taken back, as it passed them on.
    pub(super) fn given(&self, state: &SourceState, scope: &Scope) -> Vec<Row> {
        let rows = match (&self.window, &state.window, &self.origin) {
            (Some(window), Some(state), _) => window.given(state).cloned().collect(),
            (.., Origin::Store(store, filter)) => {
                let mut rows = store.given(scope);
                rows.retain(|row| filter.holds(&scope.of(row)));
                self.contained.as_ref().map(|contained| contained.unpack(&rows, scope)).unwrap_or(rows)
            }
            _ => Vec::new(),
        };
        let copy = |row: &Row| Some(state.priors.as_ref()?.copies.get(&row.identity())?.1.clone());
        rows.into_iter().map(|row| copy(&row).unwrap_or(row)).collect()
    }
}
