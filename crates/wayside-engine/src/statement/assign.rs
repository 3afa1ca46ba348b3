//! `set target = value, ...`, for variables and for the properties of a row.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, ExprKind};
use wayside_event::{Row, Schema, Type, Value};

use crate::data::Found;
use crate::expr::{Binder, Checked, Code, Expr, Fill, Reads, Root, Scope, ValueFn, types, unknown_property};
use crate::store::TablePlan;
use crate::world::Slot;

#[derive(Clone, Copy)]
enum Target {
    Variable(Slot),
    /// A slot of stream 0.
    Property(usize),
}

struct Assignment {
    target: Target,
    /// For `array[index] = value` and `map('key') = value`.
    index: Option<ValueFn>,
    value: ValueFn,
}

/// Assignments of whole properties that are made in one copy of the row, since none sees the effect of another.
#[derive(Default)]
struct Run {
    fill: Fill,
    /// By slot.
    is_set: Vec<bool>,
}

enum Step {
    /// The assignment at this position.
    One(usize),
    Run(Run),
}

/// Each assignment sees the effect of those before it.
#[derive(Default)]
pub struct Assignments {
    list: Vec<Assignment>,
    /// The same, as they are carried out.
    steps: Vec<Step>,
    /// The aggregate columns to `reset()`.
    pub resets: Vec<usize>,
    /// The name and type of each variable that is set, and where it is.
    pub variables: Vec<(String, Type, Slot)>,
}

/// The row that assignments may change, which is stream 0.
pub struct Subject<'a> {
    pub alias: Option<&'a ast::Name>,
    pub schema: &'a Rc<Schema>,
    pub table: Option<&'a TablePlan>,
}

impl Assignment {
    /// The target's new value; `None` leaves it as it is.
    fn evaluate(&self, present: impl FnOnce() -> Value, scope: &Scope) -> Option<Value> {
        let value = self.value.value(scope);
        let Some(index) = &self.index else { return (!scope.world().has_failed()).then_some(value) };
        let (index, present) = (index.get(scope)?, present());
        if let (Value::String(key), Value::Map(map)) = (&index, &present) {
            let mut map = (**map).clone();
            map.insert(key.clone(), value);
            return Some(Value::Map(Rc::new(map)));
        }
        let (index, mut items) = (index.as_long()?, present.as_array()?.to_vec());
        match usize::try_from(index).ok().filter(|at| *at < items.len()) {
            Some(at) => items[at] = value,
            None => return scope.fail(format!("an array of {} items has no index {index}", items.len())),
        }
        Some(items.into())
    }
}

impl Assignments {
    pub fn set_variables(&self, scope: &Scope) {
        self.apply(&mut Found::from(scope.rows), scope);
    }

    /// The changed copy of a row, where every assignment sees the row as it was.
    pub fn apply_together(&self, row: &Row, scope: &Scope) -> Row {
        let (tuple, mut changed) = ([row.clone(), row.clone()], row.clone());
        let scope = &scope.with(&tuple);
        for assignment in &self.list {
            match assignment.target {
                Target::Variable(slot) => assignment
                    .evaluate(|| slot.get(scope.env), scope)
                    .into_iter()
                    .for_each(|value| slot.set(scope.env, value)),
                Target::Property(slot) => {
                    if let Some(value) = assignment.evaluate(|| changed.value(slot), scope) {
                        changed = with_values(&changed, |at, old| if at == slot { value.clone() } else { old }, scope);
                    }
                }
            }
        }
        changed
    }

    /// Replaces the first row of the tuple by its changed copy.
    pub fn apply(&self, tuple: &mut [Row], scope: &Scope) {
        for step in &self.steps {
            let assignment = match step {
                Step::One(at) => &self.list[*at],
                Step::Run(run) => {
                    let changed = run.apply(&tuple[0], &scope.with(tuple));
                    if !scope.world().has_failed() {
                        tuple[0] = changed;
                    }
                    continue;
                }
            };
            match assignment.target {
                Target::Variable(slot) => {
                    if let Some(value) = assignment.evaluate(|| slot.get(scope.env), &scope.with(tuple)) {
                        slot.set(scope.env, value);
                    }
                }
                Target::Property(slot) => {
                    if let Some(value) = assignment.evaluate(|| tuple[0].value(slot), &scope.with(tuple)) {
                        tuple[0] =
                            with_values(&tuple[0], |at, old| if at == slot { value.clone() } else { old }, scope);
                    }
                }
            }
        }
    }
}

impl Run {
    fn sets(&self, slot: usize) -> bool {
        self.is_set.get(slot) == Some(&true)
    }

    fn add(&mut self, slot: usize, code: Code) {
        self.is_set.resize(self.is_set.len().max(slot + 1), false);
        self.is_set[slot] = true;
        self.fill.add(slot, code);
    }

    /// Sets all other properties to what they were.
    fn keep_others(&mut self, schema: &Schema) {
        for (slot, field) in schema.fields.iter().enumerate() {
            if !self.sets(slot) {
                self.add(slot, Expr::column(Root::Stream(0), slot, field.ty.clone()).code());
            }
        }
    }

    /// The row must be stream 0 of the scope.
    fn apply(&self, row: &Row, scope: &Scope) -> Row {
        scope.world().build(|copy| {
            copy.start(row.schema());
            self.fill.write(scope, copy);
            // A row may be of a subtype.
            (self.is_set.len()..row.schema().fields.len()).for_each(|slot| copy.copy(slot, row));
            copy.finish()
        })
    }
}

/// A copy of a row with each value passed through `change`.
pub fn with_values(row: &Row, change: impl Fn(usize, Value) -> Value, scope: &Scope) -> Row {
    scope.world().build(|copy| {
        copy.start(row.schema());
        row.values().enumerate().for_each(|(slot, value)| copy.set(slot, change(slot, value)));
        copy.finish()
    })
}

impl Binder<'_> {
    pub fn assignments(&mut self, syntax: &[ast::Assignment], subject: Option<Subject>) -> Checked<Assignments> {
        let mut assignments = Assignments::default();
        for ast::Assignment { target, value } in syntax {
            let Some(value) = value else {
                assignments.resets.extend(resets(target, subject.as_ref())?);
                continue;
            };
            let mut map = target.clone();
            let (whole, index) = match &target.kind {
                ExprKind::Index(array, index) if index.len() == 1 => (&**array, Some(self.integer(&index[0])?.value())),
                ExprKind::Call(call) if let [key] = &call.args[..] => {
                    map.kind = match &call.target {
                        Some(owner) => ExprKind::Member(Box::new(owner.clone()), call.name.clone()),
                        None => ExprKind::Name(call.name.text.clone()),
                    };
                    (&map, Some(self.text(&key.value)?.value()))
                }
                _ => (target, None),
            };
            let (place, ty) = self.target(whole, subject.as_ref())?;
            if let Target::Variable(slot) = place
                && assignments.variables.iter().all(|(.., known)| *known != slot)
            {
                self.footprint.assigned.push(slot.index);
                assignments.variables.push((whole.to_string(), ty.clone(), slot));
            }
            let ty = match (ty, &index) {
                (Type::Array(item), Some(_)) if matches!(target.kind, ExprKind::Index(..)) => *item,
                (Type::Map, Some(_)) if matches!(target.kind, ExprKind::Call(_)) => Type::Any,
                (ty, None) => ty,
                (ty, _) => {
                    return Err(Diagnostic::new(
                        "type-mismatch",
                        target.span,
                        format!("`{whole}` is of type {ty}; an array takes [index], and a map ('key')"),
                    ));
                }
            };
            let bound = self.bind(value)?;
            let sees_row = bound.reads.streams & 1 == 1 || bound.reads.has(Reads::STATE);
            let value = types::assign(bound, &ty, &target.to_string(), value.span)?;
            match (place, assignments.steps.last_mut()) {
                (Target::Property(slot), Some(Step::Run(run))) if index.is_none() && !sees_row && !run.sets(slot) => {
                    run.add(slot, value.code());
                }
                (Target::Property(slot), _) if index.is_none() && !self.world.plain => {
                    let mut run = Run::default();
                    run.add(slot, value.code());
                    assignments.steps.push(Step::Run(run));
                }
                _ => assignments.steps.push(Step::One(assignments.list.len())),
            }
            assignments.list.push(Assignment { target: place, index, value: value.value() });
        }
        for step in &mut assignments.steps {
            if let (Step::Run(run), Some(subject)) = (step, &subject) {
                run.keep_others(subject.schema);
            }
        }
        Ok(assignments)
    }

    fn target(&mut self, syntax: &ast::Expr, subject: Option<&Subject>) -> Checked<(Target, Type)> {
        let error = |message: String| Diagnostic::new("misplaced", syntax.span, message);
        let name = property_name(syntax, subject)
            .ok_or_else(|| error(format!("`{syntax}` cannot be set")).help("name a property or a variable"))?;
        if let Some((subject, slot)) = subject.and_then(|subject| Some((subject, subject.schema.slot(name)?))) {
            if subject.table.is_some_and(|table| table.is_aggregate(slot)) {
                return Err(error(format!("`{name}` is an aggregate, which only `into table` changes"))
                    .help(format!("{name}.reset() clears it")));
            }
            return Ok((Target::Property(slot), subject.schema.fields[slot].ty.clone()));
        }
        match (self.variable(name, syntax.span)?, subject) {
            (Some(variable), _) if variable.constant.is_some() => {
                Err(error(format!("`{name}` is a constant")).help("declare it without `constant`"))
            }
            (Some(variable), _) => Ok((Target::Variable(variable.slot), variable.ty.clone())),
            (None, Some(subject)) => Err(unknown_property(name, syntax.span, subject.schema)),
            (None, None) => {
                let error = Diagnostic::new("unknown-variable", syntax.span, format!("no variable `{name}`"));
                Err(error.help("declare it first with `create variable`").suggest(name, self.catalog.variables.keys()))
            }
        }
    }
}

fn is_subject(syntax: &ast::Expr, subject: &Subject) -> bool {
    matches!(&syntax.kind, ExprKind::Name(name) if *name == subject.schema.name || subject.alias.is_some_and(|alias| alias.text == *name))
}

/// `name` or `alias.name`
fn property_name<'a>(syntax: &'a ast::Expr, subject: Option<&Subject>) -> Option<&'a str> {
    match &syntax.kind {
        ExprKind::Name(name) => Some(name),
        ExprKind::Member(owner, name) if is_subject(owner, subject?) => Some(&name.text),
        _ => None,
    }
}

/// The slots that `column.reset()` or `alias.reset()` clears.
fn resets(syntax: &ast::Expr, subject: Option<&Subject>) -> Checked<Vec<usize>> {
    let slots = || {
        let (ExprKind::Call(call), subject) = (&syntax.kind, subject?) else { return None };
        let (target, table) = (call.target.as_ref().filter(|_| call.name.text == "reset")?, subject.table?);
        if is_subject(target, subject) {
            return Some(table.aggregates.iter().map(|column| column.slot).collect());
        }
        subject
            .schema
            .slot(property_name(target, Some(subject))?)
            .filter(|slot| table.is_aggregate(*slot))
            .map(|slot| vec![slot])
    };
    slots().ok_or_else(|| {
        Diagnostic::new("misplaced", syntax.span, "expected `name = value`")
            .help("the only call allowed here is reset(), on a table's aggregate")
    })
}
