//! `on trigger ...`: select from, change or merge into a store, set variables, or split a stream.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, MergeAction};
use wayside_event::{Row, Schema};

use super::mutation::{Matcher, Mutation};
use super::{Assignments, Body, Effects};
use crate::data::persist::{Loaded, Reader, Writer};
use crate::expr::{Binder, BoolFn, Checked, Frame, Scope, StreamName};
use crate::inspect::Explainer;
use crate::select::{Contained, Destination, Feed, Input, Projection, ResultPlan, SourcePlan, SourceState};
use crate::store::Edit;

struct Branch {
    contained: Option<Contained>,
    condition: BoolFn,
    projection: Projection,
    destination: Destination,
}

enum Action {
    Select {
        matcher: Matcher,
        result: Box<ResultPlan>,
        destination: Option<Destination>,
        deletes: bool,
    },
    /// `delete` reports the deleted rows as its new ones.
    Mutate {
        mutation: Mutation,
        is_delete: bool,
    },
    /// With the type of the row that reports the variables.
    Set(Assignments, Rc<Schema>),
    /// With whether an event goes to all branches that take it, rather than to the first.
    Split(Vec<Branch>, bool),
}

pub struct Trigger {
    pub(super) source: SourcePlan,
    action: Action,
}

impl Trigger {
    fn act(&self, trigger: &Row, scope: &Scope, effects: &mut Effects) {
        match &self.action {
            Action::Select { matcher, result, destination, deletes } => {
                let matches = matcher.matches(trigger, scope);
                let tuples: Vec<Row> = matches.iter().flat_map(|row| [row.clone(), trigger.clone()]).collect();
                let rows = result.once(&tuples, scope);
                if let Some(destination) = destination {
                    rows.iter().for_each(|row| destination.insert(row.clone(), scope, effects));
                }
                effects.report(rows.into_iter(), false);
                if *deletes && !scope.world().has_failed() {
                    matcher.store.edit(
                        &matches.into_iter().map(|row| Edit::new(Some(row), None)).collect::<Vec<_>>(),
                        scope,
                        effects,
                    );
                }
            }
            Action::Mutate { mutation, is_delete } => {
                let edits = mutation.apply(trigger, scope, effects);
                effects.report(edits.iter().filter_map(|edit| edit.new.clone()), false);
                effects.report(edits.into_iter().filter_map(|edit| edit.old), !is_delete);
            }
            Action::Set(assignments, schema) => {
                assignments.set_variables(&scope.of(trigger));
                effects.report(std::iter::once_with(|| variables(assignments, schema, scope)), false);
            }
            Action::Split(branches, all) => {
                let mut is_taken = false;
                for branch in branches {
                    if *all || !is_taken {
                        is_taken |= branch.take(trigger, scope, effects);
                    }
                }
                if !is_taken {
                    scope.of(trigger).trace("no branch took", Default::default());
                }
                effects.report((!is_taken).then(|| trigger.clone()).into_iter(), false);
            }
        }
    }
}

fn variables(assignments: &Assignments, schema: &Rc<Schema>, scope: &Scope) -> Row {
    scope.world().build(|row| {
        row.start(schema);
        assignments.variables.iter().enumerate().for_each(|(at, (.., slot))| row.set(at, slot.get(scope.env)));
        row.finish()
    })
}

impl Branch {
    fn take(&self, trigger: &Row, scope: &Scope, effects: &mut Effects) -> bool {
        let trigger = std::slice::from_ref(trigger);
        let unpacked = self.contained.as_ref().map(|contained| contained.unpack(trigger, scope));
        let events = unpacked.as_deref().unwrap_or(trigger).iter().map(|event| scope.of(event));
        let rows = events.filter(|event| self.condition.holds(event)).filter_map(|event| self.projection.row(&event));
        rows.map(|row| self.destination.insert(row, scope, effects)).count() > 0
    }
}

impl Body for Trigger {
    type State = SourceState;

    fn start(&self, scope: &Scope, effects: &mut Effects) -> SourceState {
        let mut state = self.source.start(scope);
        self.handle(&mut state, &Input::Start, scope, effects);
        state
    }

    fn handle(&self, state: &mut SourceState, input: &Input, scope: &Scope, effects: &mut Effects) {
        let mut scratch = effects.scratch.take().unwrap_or_default();
        let triggers = &mut scratch.0;
        self.source.feed(state, input, scope, triggers);
        triggers.new.iter().for_each(|trigger| self.act(trigger, scope, effects));
        triggers.clear();
        effects.scratch = Some(scratch);
    }

    fn explain(&self, out: &mut Explainer) {
        self.source.explain("is triggered by", out);
        match &self.action {
            Action::Select { matcher, result, destination, deletes } => {
                matcher.explain(out);
                result.explain(out);
                destination.iter().for_each(|destination| destination.explain(out));
                out.explanation.writes.extend(deletes.then(|| matcher.store.schema.name.clone()));
            }
            Action::Mutate { mutation, .. } => mutation.explain(out),
            Action::Set(assignments, _) => {
                assignments.variables.iter().for_each(|(name, ..)| out.step(format!("sets {name}")))
            }
            Action::Split(branches, _) => branches.iter().for_each(|branch| branch.destination.explain(out)),
        }
    }

    fn due(&self, state: &SourceState, _: &Scope) -> i64 {
        state.due()
    }

    fn peek(&self, _: &SourceState, scope: &Scope) -> Vec<Row> {
        if let Action::Set(assignments, schema) = &self.action {
            vec![variables(assignments, schema, scope)]
        } else {
            Vec::new()
        }
    }

    fn size(&self, state: &SourceState, _: &Scope) -> usize {
        self.source.size(state)
    }

    fn save(&self, state: &SourceState, _: &Scope, out: &mut Writer) {
        self.source.save(state, out);
    }

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<SourceState> {
        self.source.load(input, scope)
    }
}

impl Binder<'_> {
    /// The statement, and the type of the rows that it reports.
    pub(super) fn trigger(&mut self, stream: &ast::Stream, action: &ast::Action) -> Checked<(Trigger, Rc<Schema>)> {
        if let ast::Source::Filter(filter) = &stream.source {
            self.event_type(&filter.name)?;
        }
        let source = self.source(stream, Vec::new(), true)?;
        let trigger = StreamName::new(stream.alias.as_ref(), &source.schema);
        *self.frame() = Frame::new(vec![trigger.clone()]);
        let mutate =
            |mutation: Mutation, is_delete| (mutation.store.schema.clone(), Action::Mutate { mutation, is_delete });
        let (schema, action) = match action {
            ast::Action::Select { select, delete } => self.on_select(select, *delete, &trigger)?,
            ast::Action::Delete(target) => {
                mutate(self.change_matches(target, MergeAction::Delete(None), &trigger)?, true)
            }
            ast::Action::Update(target, set) => {
                mutate(self.change_matches(target, MergeAction::Update(set.clone(), None), &trigger)?, false)
            }
            ast::Action::Merge { target, insert: Some(insert), .. } => {
                mutate(self.always_insert(target, vec![insert.clone()], &trigger)?, false)
            }
            ast::Action::Merge { target, clauses, .. } => mutate(self.merge(target, clauses, &trigger)?, false),
            ast::Action::Set(set) => {
                let assignments = self.assignments(set, None)?;
                let schema = Schema::new("", assignments.variables.iter().map(|(name, ty, _)| (name, ty.clone())));
                (schema.clone(), Action::Set(assignments, schema))
            }
            ast::Action::Split { branches, all } => {
                let branches = branches.iter().map(|branch| self.branch(branch, stream.alias.as_ref(), &source.schema));
                (source.schema.clone(), Action::Split(branches.collect::<Checked<_>>()?, *all))
            }
        };
        Ok((Trigger { source, action }, schema))
    }

    fn on_select(
        &mut self,
        select: &ast::Select,
        deletes: bool,
        trigger: &StreamName,
    ) -> Checked<(Rc<Schema>, Action)> {
        let [ast::Stream { source: ast::Source::Filter(filter), alias, .. }] = &select.from[..] else {
            return Err(Diagnostic::new("misplaced", select.span, "`on ... select` reads one named window or table"));
        };
        let conditions: Vec<&ast::Expr> = filter.conditions.iter().chain(&select.condition).collect();
        let matcher = self.matcher(&filter.name, alias.as_ref(), &conditions, trigger)?;
        let bound = self.result(select, Feed::once(None))?;
        Ok((
            bound.plan.schema.clone(),
            Action::Select { matcher, result: Box::new(bound.plan), destination: bound.destination, deletes },
        ))
    }

    fn branch(&mut self, branch: &ast::Branch, alias: Option<&ast::Name>, trigger: &Rc<Schema>) -> Checked<Branch> {
        let contained =
            (!branch.contained.is_empty()).then(|| self.contained(&branch.contained, alias, trigger)).transpose()?;
        *self.frame() = match &contained {
            Some(contained) => Frame::single(branch.alias.as_ref(), &contained.schema),
            None => Frame::single(alias, trigger),
        };
        let Some(insert) = &branch.select.insert else {
            return Err(Diagnostic::new(
                "misplaced",
                branch.select.span,
                "each branch of a split needs an `insert into`",
            ));
        };
        let (condition, columns) = (
            self.optional(branch.select.condition.as_ref())?.bool(),
            self.columns_for(&branch.select.items, Some(0), Some(insert))?,
        );
        let (projection, _, destination) = self.insert_into(insert, columns)?;
        Ok(Branch { contained, condition, projection, destination })
    }
}
