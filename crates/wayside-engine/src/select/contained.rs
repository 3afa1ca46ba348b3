//! Contained events: `Booking[items]` gives one event for each item of each booking.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast;
use wayside_event::{Row, Schema, Type, Value};

use super::Projection;
use crate::data::Found;
use crate::expr::{Binder, BoolFn, Checked, Expr, Frame, Scope, StreamName, ValueFn, types};

/// The expressions see the innermost event as stream 0, and those that contain it as the further streams.
pub struct Contained {
    /// For each pair of brackets, the events and the condition on each.
    levels: Vec<(ValueFn, BoolFn)>,
    /// The select list of each level, if any has one.
    select: Option<Vec<Projection>>,
    pub schema: Rc<Schema>,
}

impl Contained {
    pub fn unpack(&self, rows: &[Row], scope: &Scope) -> Vec<Row> {
        let mut out = Vec::new();
        rows.iter().for_each(|row| self.descend(&mut Found::from(std::slice::from_ref(row)), scope, &mut out));
        out
    }

    /// A row of the type `array`, whose one slot has the events in `event`.
    #[cold]
    pub fn as_array(&self, array: &Rc<Schema>, event: &Row, scope: &Scope) -> Row {
        let events = self.unpack(std::slice::from_ref(event), scope).into_iter().map(Value::Row).collect();
        scope.world().build(|row| {
            row.start(array);
            row.set(0, events);
            row.finish()
        })
    }

    fn descend(&self, tuple: &mut Found, scope: &Scope, out: &mut Vec<Row>) {
        let Some((events, condition)) = self.levels.get(tuple.len() - 1) else {
            return out.push(
                self.select.as_ref().map_or_else(|| tuple[0].clone(), |select| self.project(select, tuple, scope)),
            );
        };
        let events = events.value(&scope.with(tuple));
        for event in events.as_array().unwrap_or(std::slice::from_ref(&events)).iter().filter_map(Value::as_row) {
            tuple.insert(0, event.clone());
            if condition.holds(&scope.with(tuple)) {
                self.descend(tuple, scope, out);
            }
            tuple.remove(0);
        }
    }

    fn project(&self, select: &[Projection], tuple: &[Row], scope: &Scope) -> Row {
        let parts = select
            .iter()
            .enumerate()
            .filter_map(|(level, part)| part.row(&scope.with(&tuple[select.len() - 1 - level..])));
        let parts: Found = parts.collect();
        scope.world().build(|row| {
            row.start(&self.schema);
            let values = parts.iter().flat_map(Row::values).take(self.schema.fields.len());
            values.enumerate().for_each(|(slot, value)| row.set(slot, value));
            row.finish()
        })
    }
}

impl Binder<'_> {
    pub fn contained(
        &mut self,
        syntax: &[ast::Contained],
        alias: Option<&ast::Name>,
        parent: &Rc<Schema>,
    ) -> Checked<Contained> {
        let mut frame = Frame::single(alias, parent);
        frame.first_wins = true;
        self.apart(frame, |binder| {
            let (mut levels, mut parts, mut fields, mut schema) = (Vec::new(), Vec::new(), Vec::new(), parent.clone());
            for level in syntax.iter().take(Binder::MAX_STREAMS - 1) {
                let mut events = binder.bind(&level.value)?;
                if let Some(name) = &level.type_name {
                    let schema = binder.event_type(name)?;
                    if let (Type::Array(item), [only]) = (&events.ty, &schema.fields[..])
                        && !matches!(**item, Type::Row(_) | Type::Map | Type::Any)
                    {
                        let values =
                            types::assign(events.clone(), &only.ty.clone().array(), &only.name, level.value.span)?;
                        events = wrapped(&values, schema.clone());
                    }
                    let event = Type::Row(schema);
                    let ty = if matches!(events.ty, Type::Row(_) | Type::Map) { event } else { event.array() };
                    events = types::assign(events, &ty, &name.text, level.value.span)?;
                }
                schema = match if let Type::Array(item) = &events.ty { item } else { &events.ty } {
                    Type::Row(schema) => schema.clone(),
                    _ => {
                        let message = format!("`{}` is of type {}, and holds no events", level.value, events.ty);
                        return Err(Diagnostic::new("type-mismatch", level.value.span, message)
                            .help("declare it as an array of an event type"));
                    }
                };
                binder.frame().streams.insert(0, StreamName::new(level.alias.as_ref(), &schema));
                levels.push((events.value(), binder.optional(level.condition.as_ref())?.bool()));
                let columns = binder.columns(&level.select, Some(0))?.flat();
                let part = Schema::new("", columns.iter().map(|(name, column)| (&name.text, column.ty.clone())));
                parts.push(Projection::columns(&part, columns.iter().map(|(_, column)| column).enumerate()));
                fields.extend(columns);
            }
            if fields.is_empty() {
                return Ok(Contained { levels, select: None, schema });
            }
            crate::catalog::check_names(fields.iter().map(|(name, _)| name))?;
            let schema = Schema::new("", fields.into_iter().map(|(name, column)| (name.text, column.ty)));
            Ok(Contained { levels, select: Some(parts), schema })
        })
    }
}

/// An event for each plain value, which is its only property.
fn wrapped(values: &Expr, schema: Rc<Schema>) -> Expr {
    let values = values.value();
    Expr::of_value(Type::Row(schema.clone()).array(), move |scope| {
        let wrap = |value: &Value| {
            scope.world().build(|row| {
                row.start(&schema);
                row.set(0, value.clone());
                row.finish()
            })
        };
        Some(values.get(scope)?.as_array()?.iter().map(wrap).map(Value::Row).collect())
    })
}
