//! Changing a named window or a table: `merge`, of which `update` and `delete` are simple cases.
//!
//! The expressions see three streams: the stored row, the trigger, and, as `initial`, the stored row before any change.

use std::rc::Rc;

use wayside_epl::ast::{self, MergeAction, Name};
use wayside_event::{Row, Schema};

use super::assign::Subject;
use super::{Assignments, Effects};
use crate::data::Found;
use crate::expr::{Binder, BoolFn, Checked, Frame, Scope, StreamName};
use crate::inspect::Explainer;
use crate::select::{Destination, Lookup, Projection};
use crate::store::{Edit, StorePlan};

type Edits = smallvec::SmallVec<[Edit; 1]>;

/// Finds the stored rows for which a `where` clause holds.
pub struct Matcher {
    pub store: Rc<StorePlan>,
    lookup: Lookup,
    condition: BoolFn,
}

impl Matcher {
    pub fn explain(&self, out: &mut Explainer) {
        out.explanation.reads.insert(self.store.schema.name.clone());
        out.step(format!("finds rows of {} by {}", self.store.schema.name, self.lookup.explain(&self.store.schema)));
    }
    pub fn matches(&self, trigger: &Row, scope: &Scope) -> Found {
        let (mut tuple, mut rows) = ([scope.world().absent.clone(), trigger.clone()], Found::new());
        self.store.find(&self.lookup, &scope.with(&tuple), &mut rows);
        rows.retain(|row| {
            tuple[0] = row.clone();
            self.condition.holds(&scope.with(&tuple))
        });
        if scope.world().is_tracing() {
            let found = format!("found {} of the rows of {} for", rows.len(), self.store.schema.name);
            scope.of(trigger).trace(&found, Default::default());
        }
        rows
    }
}

enum Step {
    /// Into the store itself, if there is no other destination.
    Insert(Projection, Option<Destination>),
    Update(Assignments),
    Delete,
}

struct Clause {
    matched: bool,
    condition: BoolFn,
    steps: Vec<(BoolFn, Step)>,
}

pub struct Mutation {
    /// Without one, every trigger counts as not matched.
    matcher: Option<Matcher>,
    pub store: Rc<StorePlan>,
    clauses: Vec<Clause>,
}

impl Mutation {
    pub fn explain(&self, out: &mut Explainer) {
        self.matcher.iter().for_each(|matcher| matcher.explain(out));
        out.explanation.reads.remove(&self.store.schema.name);
        out.explanation.writes.insert(self.store.schema.name.clone());
        for (_, step) in self.clauses.iter().flat_map(|clause| &clause.steps) {
            match step {
                Step::Insert(_, Some(destination)) => destination.explain(out),
                Step::Insert(_, None) => out.step(format!("inserts into {}", self.store.schema.name)),
                Step::Update(_) => out.step("updates them"),
                Step::Delete => out.step("deletes them"),
            }
        }
    }
    /// Makes the changes that one trigger asks for, and tells what they were.
    pub fn apply(&self, trigger: &Row, scope: &Scope, effects: &mut Effects) -> Edits {
        let rows = self.matcher.as_ref().map(|matcher| matcher.matches(trigger, scope)).unwrap_or_default();
        let mut edits = Edits::new();
        if rows.is_empty() {
            self.run_clause(None, trigger, scope, effects, &mut edits);
        }
        rows.iter().for_each(|row| self.run_clause(Some(row), trigger, scope, effects, &mut edits));
        if !scope.world().has_failed() {
            self.store.edit(&edits, scope, effects);
        }
        edits
    }

    fn run_clause(&self, stored: Option<&Row>, trigger: &Row, scope: &Scope, effects: &mut Effects, edits: &mut Edits) {
        let initial = stored.unwrap_or(&scope.world().absent);
        let mut tuple = [initial.clone(), trigger.clone(), initial.clone()];
        let applies =
            |clause: &&Clause| clause.matched == stored.is_some() && clause.condition.holds(&scope.with(&tuple));
        let Some(clause) = self.clauses.iter().find(applies) else { return };
        let mut own: Option<Edit> = None;
        for (condition, step) in &clause.steps {
            if !condition.holds(&scope.with(&tuple)) {
                continue;
            }
            match step {
                Step::Insert(projection, destination) => match (projection.row(&scope.with(&tuple)), destination) {
                    (Some(row), Some(destination)) => destination.insert(row, scope, effects),
                    (row, _) => edits.push(Edit::new(None, row)),
                },
                Step::Update(_) if own.as_ref().is_some_and(|edit| edit.new.is_none()) => {}
                Step::Update(assignments) => {
                    assignments.apply(&mut tuple, scope);
                    let edit = own.get_or_insert_with(|| Edit::new(stored.cloned(), None));
                    edit.new = Some(tuple[0].clone());
                    edit.resets.extend(&assignments.resets);
                }
                Step::Delete => own = Some(Edit::new(stored.cloned(), None)),
            }
        }
        own.into_iter().for_each(|edit| edits.push(edit));
    }
}

impl Binder<'_> {
    /// Makes the stored row and the trigger the streams of the present frame.
    pub(super) fn matcher(
        &mut self,
        name: &Name,
        alias: Option<&Name>,
        conditions: &[&ast::Expr],
        trigger: &StreamName,
    ) -> Checked<Matcher> {
        let store = self.store(name)?;
        *self.frame() = Frame::new(vec![StreamName::new(alias, &store.schema), trigger.clone()]);
        let condition = crate::expr::Expr::all(self.conditions(conditions.iter().copied())?);
        let lookup = self.lookup(&condition, 0, |reads| reads.streams & 1 == 0, Some(&store));
        Ok(Matcher { store, lookup, condition: condition.bool() })
    }

    /// A mutation whose only clause is `when matched then action`.
    pub(super) fn change_matches(
        &mut self,
        target: &ast::Target,
        action: MergeAction,
        trigger: &StreamName,
    ) -> Checked<Mutation> {
        let clause = ast::MergeClause { matched: true, condition: None, actions: vec![action], span: target.name.span };
        self.merge(target, &[clause], trigger)
    }

    /// A mutation that inserts whatever the store holds.
    pub(super) fn always_insert(
        &mut self,
        target: &ast::Target,
        actions: Vec<MergeAction>,
        trigger: &StreamName,
    ) -> Checked<Mutation> {
        let clause = ast::MergeClause { matched: false, condition: None, actions, span: target.name.span };
        Ok(Mutation { matcher: None, ..self.merge(target, &[clause], trigger)? })
    }

    pub(super) fn merge(
        &mut self,
        target: &ast::Target,
        clauses: &[ast::MergeClause],
        trigger: &StreamName,
    ) -> Checked<Mutation> {
        let matcher = self.matcher(&target.name, target.alias.as_ref(), &Vec::from_iter(&target.condition), trigger)?;
        let (store, stored) = (matcher.store.clone(), self.frame().streams[0].clone());
        let mut bound = Vec::new();
        for clause in clauses {
            *self.frame() = Frame::new(match clause.matched {
                true => vec![stored.clone(), trigger.clone(), StreamName::tag("initial", &store.schema)],
                false => vec![nothing(), trigger.clone()],
            });
            let condition = self.optional(clause.condition.as_ref())?.bool();
            let steps =
                clause.actions.iter().map(|action| self.merge_step(action, target, &store)).collect::<Checked<_>>()?;
            bound.push(Clause { matched: clause.matched, condition, steps });
        }
        Ok(Mutation { matcher: Some(matcher), store, clauses: bound })
    }

    fn merge_step(&mut self, action: &MergeAction, target: &ast::Target, store: &StorePlan) -> Checked<(BoolFn, Step)> {
        let (condition, step) = match action {
            MergeAction::Delete(condition) => (condition, Step::Delete),
            MergeAction::Update(set, condition) => {
                let subject =
                    Subject { alias: target.alias.as_ref(), schema: &store.schema, table: store.table.as_ref() };
                (condition, Step::Update(self.assignments(set, Some(subject))?))
            }
            MergeAction::Insert(select) => {
                let own = ast::InsertInto {
                    streams: Default::default(),
                    target: target.name.clone(),
                    columns: Vec::new(),
                    precedence: None,
                };
                let insert = select.insert.as_ref().unwrap_or(&own);
                let columns = self.columns_for(&select.items, Some(1), Some(insert))?;
                let (projection, _, destination) = self.insert_into(insert, columns)?;
                (
                    &select.condition,
                    Step::Insert(projection, (insert.target.text != target.name.text).then_some(destination)),
                )
            }
        };
        Ok((self.optional(condition.as_ref())?.bool(), step))
    }
}

/// A stream that holds a place and has no names.
pub fn nothing() -> StreamName {
    StreamName { open: false, ..StreamName::new(None, &Rc::new(Schema::default())) }
}
