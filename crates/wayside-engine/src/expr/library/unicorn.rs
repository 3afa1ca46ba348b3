//! The functions that UNICORN adds to EPL, with its names and orders of arguments.
//!
//! `distance` is among the spatial functions, and `currentDate`, `formatDate` and `parseDate` among those of times.

use wayside_epl::ast::{self, Comparison, ExprKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Schema, Type, Value};

use super::number::parse_double;
use super::signature::{Fallible, builtins};
use crate::catalog::{EventType, TypeKind};
use crate::data;
use crate::expr::name::look_up;
use crate::expr::{Binder, Checked, Expr, Root, Shape, cast, compare, types, unknown_property};

builtins! {
    "inBetween" (lat1: f64, lon1: f64, lat2: f64, lon2: f64, lat: f64, lon: f64) -> bool {
        is_between([lat1, lat, lat2]) || is_between([lon1, lon, lon2])
    }
    "inBetween" (lat1: &str, lon1: &str, lat2: &str, lon2: &str, lat: &str, lon: &str) -> bool {
        let read = |[a, b, c]: [&str; 3]| Fallible::Ok([parse_double(a)?, parse_double(b)?, parse_double(c)?]);
        is_between(read([lat1, lat, lat2])?) | is_between(read([lon1, lon, lon2])?)
    }
    "isSubstringOf" (part: &str, whole: &str) -> bool { whole.contains(part) }
    "getIntersection" (lists: Vec<Value>) -> Vec<Value> { intersection(&lists)? }
    "isIntersectionNotEmpty" (lists: Vec<Value>) -> bool { !intersection(&lists)?.is_empty() }
    "sumFromEventList" (events: Value, attribute: &str) -> i64 {
        let whole = |value: Value| value.as_long().or_else(|| value.as_str()?.parse().ok());
        items(&events)?.iter().filter_map(|event| whole(look_up(event, attribute)?)).fold(0, i64::wrapping_add)
    }
}

fn is_between([one_end, value, other_end]: [f64; 3]) -> bool {
    (one_end < value && value < other_end) || (other_end < value && value < one_end)
}

/// Null has none.
fn items(list: &Value) -> Fallible<&[Value]> {
    list.as_array()
        .or(list.is_null().then_some(&[]))
        .ok_or_else(|| format!("{} is not an array", types::describe(list)))
}

/// Each once, in the order of the first list.
fn intersection(lists: &[Value]) -> Fallible<Vec<Value>> {
    let (lists, mut common) = (lists.iter().map(items).collect::<Fallible<Vec<_>>>()?, Vec::new());
    for item in lists.first().copied().unwrap_or_default() {
        let has_it = |list: &[Value]| list.iter().any(|other| data::equal(item, other));
        if !item.is_null() && !has_it(&common) && lists[1..].iter().all(|list| has_it(list)) {
            common.push(item.clone());
        }
    }
    Ok(common)
}

/// The functions that look an event up, each with the type of its result.
pub const LOOKUPS: [(&str, Type); 4] = [
    ("integerValueFromEvent", Type::Long),
    ("doubleValueFromEvent", Type::Double),
    ("stringValueFromEvent", Type::String),
    ("dateValueFromEvent", Type::Timestamp),
];

/// Compiles a call, if this is the name of one of the [`LOOKUPS`].
pub fn call(binder: &mut Binder, name: &str, arguments: &[&ast::Expr], span: Span) -> Checked<Option<Expr>> {
    let Some((name, ty)) = LOOKUPS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        return Ok(None);
    };
    let (type_name, attribute, pairs) = match arguments {
        [type_name, attribute, ast::Expr { kind: ExprKind::Array(pairs), .. }] if pairs.len() % 2 == 0 => {
            (constant_name(binder, type_name)?, constant_name(binder, attribute)?, pairs)
        }
        _ => {
            let message = format!("`{name}` takes a type, an attribute, and names and values in turn");
            return Err(Diagnostic::new("bad-argument", span, message)
                .help(format!("write {name}('Type', 'attribute', {{'name', value, ...}})")));
        }
    };
    let store = binder.store(&store_of(binder, &type_name)?)?;
    let mut conditions = Vec::new();
    for [name, syntax] in pairs.as_chunks().0 {
        let (column, mut value) = (column(&store.schema, &constant_name(binder, name)?)?, binder.bind(syntax)?);
        if types::common(&column.ty, &value.ty).is_none() {
            value = cast::cast_to(value, column.ty.clone(), syntax.span)?;
        }
        // The condition's own stream is the stored row.
        let (ty, value) = (value.ty.clone(), value.value());
        let sought = Expr::of_value(ty, move |scope| value.get(scope.outer?));
        conditions.push(compare::check(Comparison::Equal, column, sought, syntax.span)?);
    }
    let result = cast::cast_to(column(&store.schema, &attribute)?, ty.clone(), attribute.span)?.value();
    let condition = Expr::all(conditions);
    let (lookup, condition) = (binder.lookup(&condition, 0, |_| true, Some(&store)), condition.bool());
    binder.note_lookup(&store, &lookup.explain(&store.schema));
    Ok(Some(Expr::of_value(ty, move |scope| {
        let (scope, mut rows) = (&scope.inner(&[]), Vec::new());
        store.find(&lookup, scope, &mut rows);
        result.get(&scope.of(rows.iter().rfind(|row| condition.holds(&scope.of(row)))?))
    })))
}

fn constant_name(binder: &mut Binder, syntax: &ast::Expr) -> Checked<ast::Name> {
    match binder.bind(syntax)?.shape {
        Shape::Constant(Value::String(text)) => Ok(ast::Name { text: text.to_string(), span: syntax.span }),
        _ => Err(Diagnostic::new(
            "bad-argument",
            syntax.span,
            format!("expected a name in quotes, but found `{syntax}`"),
        )),
    }
}

/// The named window or table that keeps the events of a type.
fn store_of(binder: &Binder, ast::Name { text: ty, span }: &ast::Name) -> Checked<ast::Name> {
    let window = format!("{ty}Window");
    let is_store =
        |name: &&String| matches!(binder.catalog.types.get(*name), Some(EventType { kind: TypeKind::Store(_), .. }));
    let store = [&window, ty].into_iter().find(is_store).ok_or_else(|| {
        Diagnostic::new("unknown-type", *span, format!("no named window or table `{window}` keeps the events of {ty}"))
            .help(format!("write create window {window}#keepall as {ty}; insert into {window} select * from {ty}"))
    })?;
    Ok(ast::Name { text: store.clone(), span: *span })
}

/// A property of stream 0. A dot that is no part of its name leads into a nested event.
fn column(schema: &Schema, name: &ast::Name) -> Checked<Expr> {
    let own = schema.slot(&name.text).map(|slot| Expr::column(Root::Stream(0), slot, schema.fields[slot].ty.clone()));
    let nested = || {
        let (outer, inner) = name.text.rsplit_once('.')?;
        let outer = column(schema, &ast::Name { text: outer.into(), span: name.span }).ok()?;
        let Type::Row(schema) = &outer.ty else { return None };
        schema.slot(inner).map(|slot| outer.field(slot, schema.fields[slot].ty.clone()))
    };
    own.or_else(nested).ok_or_else(|| unknown_property(&name.text, name.span, schema))
}
