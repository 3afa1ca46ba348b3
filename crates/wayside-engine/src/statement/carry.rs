//! A whole statement across an edit: which recipe its kind needs, and following that.

use std::any::Any;

use wayside_epl::ast::{self, StatementKind};
use wayside_event::Type;

use super::create::CreateVariable;
use super::trigger::Trigger;
use super::{Body, BodyState, Erased, Plan};
use crate::catalog::Declaration;
use crate::edit::{Comparison, Mover, Version, shape};
use crate::expr::Scope;
use crate::select::{SelectPlan, SelectRecipe, SourceRecipe, SourceState, Stream, SubqueryRecipe};
use crate::store::{CreateStore, StorePlan, StoreRecipe};

enum BodyRecipe {
    Select(SelectRecipe),
    Trigger(SourceRecipe),
    Store(StoreRecipe),
    /// With whether it has another initial value.
    Variable(bool),
    Context,
}

/// How to make a statement's state from that of its old version. What has no recipe starts afresh.
#[derive(Default)]
pub struct Recipe {
    pub subqueries: Vec<Option<SubqueryRecipe>>,
    body: Option<BodyRecipe>,
}

impl Plan {
    pub fn body<B: Body>(&self) -> Option<&B> {
        (&*self.body as &dyn Any).downcast_ref::<Erased<B>>().map(|erased| &erased.0)
    }

    pub fn store(&self) -> Option<&StorePlan> {
        self.body::<CreateStore>().map(|create| &*create.store)
    }

    /// The type of the variable, or of the `context`, that it declares.
    fn declared_type(&self) -> Option<Type> {
        match self.declares.first()? {
            Declaration::Variable(_, variable) => Some(variable.ty.clone()),
            Declaration::Context(context) => Some(Type::Row(context.properties.clone())),
            _ => None,
        }
    }

    /// Whether it declares a named window, a table or a variable.
    pub fn holds_data(&self) -> bool {
        self.store().is_some() || self.body::<CreateVariable>().is_some()
    }
}

impl<'a> Version<'a> {
    fn trigger(self, syntax: &'a ast::Stream) -> Option<Stream<'a>> {
        Some(Stream { plan: &self.plan.body::<Trigger>()?.source, syntax, recognize: None })
    }
}

impl Recipe {
    pub fn new(edit: &mut Comparison) -> Recipe {
        Recipe { body: BodyRecipe::new(edit), subqueries: SubqueryRecipe::all(edit) }
    }

    /// Settles the affairs of the old version, before any state has moved.
    pub fn leave(&self, old: &Plan, state: &mut BodyState, scope: &Scope) {
        if let (Some(BodyRecipe::Select(recipe)), Some(old)) = (&self.body, old.body()) {
            recipe.leave(old, state.own_mut(), scope);
        }
    }

    /// The state of the new body; `None` if that starts afresh.
    pub fn carry(
        &self,
        (old, state, old_scope): (&Plan, &BodyState, &Scope),
        new: &Plan,
        mover: &mut Mover,
        scope: &Scope,
    ) -> Option<BodyState> {
        mover.expect([]);
        Some(match self.body.as_ref()? {
            BodyRecipe::Select(recipe) => {
                BodyState::new(recipe.carry((old.body()?, state.own()), new.body()?, mover, scope)?)
            }
            BodyRecipe::Trigger(recipe) => {
                let (old, new) = (std::slice::from_ref(&old.body::<Trigger>()?.source), &new.body::<Trigger>()?.source);
                mover.expect(recipe.types(old, new));
                BodyState::new(recipe.carry(
                    (old, std::slice::from_ref(state.own::<SourceState>())),
                    new,
                    mover,
                    scope,
                )?)
            }
            BodyRecipe::Store(recipe) => {
                BodyState::new(recipe.carry((old.store()?, old_scope), new.store()?, mover, scope)?)
            }
            BodyRecipe::Variable(has_new_initial) => {
                let (was, variable) = (old.body::<CreateVariable>()?, new.body::<CreateVariable>()?);
                let value = Some(was.slot.get(old_scope.env));
                let value = value.filter(|value| !has_new_initial || *value != was.initial.value(old_scope))?;
                variable.slot.initialize(scope.env, mover.value(value, &new.declared_type()?));
                BodyState::new(())
            }
            BodyRecipe::Context => {
                if let (Type::Row(old), Type::Row(new)) = (old.declared_type()?, new.declared_type()?) {
                    mover.expect([(&old, &new)]);
                }
                mover.copy(|out| old.body.save(state, old_scope, out), |input| new.body.load(input, scope))?
            }
        })
    }
}

/// Whether a type has the properties of another, under the same names and in the same order.
fn has_same_names(old: &Type, new: &Type) -> bool {
    let (Type::Row(old), Type::Row(new)) = (old, new) else { return true };
    let mut pairs = old.fields.iter().zip(&new.fields);
    !old.name.is_empty() || pairs.all(|(old, new)| old.name == new.name && has_same_names(&old.ty, &new.ty))
}

impl BodyRecipe {
    fn new(edit: &mut Comparison) -> Option<BodyRecipe> {
        use StatementKind::*;
        let (old, new) = (edit.old, edit.new);
        let fits = || old.plan.declared_type().zip(new.plan.declared_type()).filter(|(old, new)| Mover::fits(old, new));
        match (&old.syntax.kind, &new.syntax.kind) {
            (Select(was), Select(select)) => {
                let plans = (old.plan.body::<SelectPlan>()?, new.plan.body::<SelectPlan>()?);
                Some(BodyRecipe::Select(SelectRecipe::new((plans.0, was), (plans.1, select), edit)))
            }
            (On(was, _), On(stream, _)) => {
                Some(BodyRecipe::Trigger(SourceRecipe::new(Some((0, old.trigger(was)?)), new.trigger(stream)?, edit)))
            }
            (CreateWindow(was), CreateWindow(window)) => Some(BodyRecipe::Store(StoreRecipe::window(
                (old.plan.store()?, was),
                (new.plan.store()?, window),
                edit,
            ))),
            (CreateTable { columns: was, .. }, CreateTable { columns, .. }) => {
                StoreRecipe::table((old.plan.store()?, was), (new.plan.store()?, columns), edit).map(BodyRecipe::Store)
            }
            (CreateVariable { constant: false, initial: was, .. }, CreateVariable { constant: false, initial, .. }) => {
                let (has_new_initial, obstacle) = (!edit.same(was, initial), "its value does not fit the new type");
                let unless = if has_new_initial { ", unless that is the old initial value" } else { "" };
                edit.account.tell("It", &format!("keeps its value{unless}"), fits().is_none().then_some(obstacle));
                fits().map(|_| BodyRecipe::Variable(has_new_initial))
            }
            (CreateVariable { constant, .. }, CreateVariable { .. }) => {
                if !constant {
                    edit.account.lose("It takes its constant value.");
                }
                None
            }
            (CreateContext { levels: was, .. }, CreateContext { name, levels }) => {
                let is_same = edit.same(shape::context(was), shape::context(levels))
                    && fits().is_some_and(|(old, new)| has_same_names(&old, &new));
                let obstacle = (!is_same).then(|| edit.cause(levels, "it partitions in another way"));
                edit.account.tell("It", "keeps its partitions", obstacle.as_deref());
                is_same.then(|| edit.upheaval.restarted.remove(&name.text)).map(|_| BodyRecipe::Context)
            }
            (was, kind) => {
                if std::mem::discriminant(was) != std::mem::discriminant(kind) {
                    edit.account.lose("It starts empty: it is another kind of statement.");
                }
                None
            }
        }
    }
}
