//! `cast`, `instanceof` and `typeof`, and values as text.

use std::fmt::{Display, LowerExp};

use wayside_epl::{Diagnostic, Span, ast};
use wayside_event::{Type, Value};

use super::library::{self, parse_bool, parse_decimal, parse_double, parse_integer};
use super::{Binder, Checked, Expr, types};

/// A value as Java prints it, except that a timestamp is in ISO 8601.
pub fn text_of(value: &Value) -> String {
    fn entries<'a>(entries: impl Iterator<Item = (&'a str, Value)>) -> String {
        let entries: Vec<String> = entries.map(|(name, value)| format!("{name}={}", text_of(&value))).collect();
        format!("{{{}}}", entries.join(", "))
    }
    match value {
        Value::Bool(value) => value.to_string(),
        Value::Int(value) => value.to_string(),
        Value::Long(value) => value.to_string(),
        Value::Float(value) => floating_text(*value),
        Value::Double(value) => floating_text(*value),
        Value::Decimal(value) => value.to_string(),
        Value::String(text) => text.to_string(),
        Value::Timestamp(ms) => jiff::Timestamp::from_millisecond(*ms)
            .map_or(ms.to_string(), |time| format!("{time:.*}", if ms % 1000 == 0 { 0 } else { 3 })),
        Value::Row(row) => {
            let names = row.origin().schema().fields.iter().map(|field| field.name.as_str());
            entries(names.zip(row.origin().values()))
        }
        Value::Array(items) => format!("[{}]", items.iter().map(text_of).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => entries(map.iter().map(|(name, value)| (name.as_str(), value.clone()))),
        _ => "null".into(),
    }
}

/// The shortest digits that read back as the number: always with a fraction, and with an exponent outside 1e-3..1e7.
fn floating_text<T: Copy + Display + LowerExp + Into<f64>>(number: T) -> String {
    let size = number.into().abs();
    if !size.is_finite() {
        return number.to_string().replace("inf", "Infinity");
    }
    let is_plain = size == 0.0 || (1e-3..1e7).contains(&size);
    let mut text = if is_plain { number.to_string() } else { format!("{number:e}").replace('e', "E") };
    if !text.contains('.') {
        text.insert_str(text.find('E').unwrap_or(text.len()), ".0");
    }
    text
}

/// A value does not tell a `short` from an `int`, nor what its items are; its expression's type may.
fn exact_type(value: &Value, static_type: &Type) -> Type {
    if matches!(static_type, Type::Byte | Type::Short | Type::Array(_)) { static_type.clone() } else { value.ty() }
}

/// What `typeof` gives: the name of an event's type, or else that of Java's class for the value.
pub fn type_name(value: &Value, static_type: &Type) -> String {
    match value {
        Value::Row(row) => class_of(&Type::Row(row.origin().schema().clone())),
        _ => class_of(&exact_type(value, static_type)),
    }
}

fn class_of(ty: &Type) -> String {
    match ty {
        Type::Bool => "Boolean",
        Type::Byte => "Byte",
        Type::Short => "Short",
        Type::Int => "Integer",
        Type::Long => "Long",
        Type::Float => "Float",
        Type::Double => "Double",
        Type::Decimal => "BigDecimal",
        Type::String => "String",
        Type::Timestamp => "Date",
        Type::Row(schema) if !schema.name.is_empty() => &schema.name,
        Type::Row(_) | Type::Map => "Map",
        Type::Array(item) => return class_of(item) + "[]",
        _ => "Object",
    }
    .into()
}

fn is_instance(value: &Value, static_type: &Type, ty: &Type) -> bool {
    match (value, ty) {
        (_, Type::Any) | (Value::Row(_), Type::Map) => true,
        (Value::Row(row), Type::Row(schema)) => row.origin().schema().is_a(&schema.name),
        (Value::Array(items), Type::Array(item)) => {
            static_type == ty || items.iter().all(|value| value.is_null() || is_instance(value, &Type::Any, item))
        }
        _ => exact_type(value, static_type) == *ty,
    }
}

/// Reads a text as a number or a boolean. Spaces around it, and the suffix of a literal, are allowed.
fn parse(text: &str, ty: &Type) -> Result<Value, String> {
    let text = text.trim();
    let integer = |bits| match text.strip_prefix("0x") {
        Some(digits) => parse_integer(digits, 16, bits),
        None => parse_integer(text, 10, bits),
    };
    Ok(match ty {
        Type::Bool => parse_bool(text)?.into(),
        Type::Byte => Value::Int(integer(8)? as i32),
        Type::Short => Value::Int(integer(16)? as i32),
        Type::Int => Value::Int(integer(32)? as i32),
        Type::Long => {
            text.strip_suffix(['L', 'l']).map_or_else(|| integer(64), |text| parse_integer(text, 10, 64))?.into()
        }
        Type::Float => Value::Float(parse_double(text)? as f32),
        Type::Decimal => parse_decimal(text)?.into(),
        _ => parse_double(text)?.into(),
    })
}

fn simple_name(ty: &ast::TypeName) -> &str {
    if ty.dimensions > 0 { "" } else { ty.name.text.rsplit('.').next().unwrap_or_default() }
}

/// `cast(expr, ty)`
pub fn cast_to(expr: Expr, ty: Type, span: Span) -> Checked<Expr> {
    let is_number = |ty: &Type| ty.is_numeric() || *ty == Type::Timestamp;
    let (value, reads) = (expr.value(), expr.reads);
    let text_span = if expr.span == Span::default() { span } else { expr.span };
    let cast = match (&expr.ty, &ty) {
        (from, to) if from == to || *to == Type::Any => types::convert(expr, &ty),
        (_, Type::String) => Expr::of_value(ty, move |scope| scope.world().bounded_text(text_of(&value.get(scope)?))),
        (Type::String, Type::Timestamp) => library::read_time(expr, Expr::constant("iso"), ty, span)?,
        (Type::String, to) if to.is_numeric() || *to == Type::Bool => {
            if let Some(Err(message)) = expr.as_constant().and_then(Value::as_str).map(|text| parse(text, &ty)) {
                return Err(Diagnostic::new("bad-argument", text_span, message));
            }
            Expr::of_value(ty.clone(), move |scope| {
                parse(value.text(scope, &mut None)?, &ty).map_or_else(|message| scope.fail(message), Some)
            })
        }
        (from, Type::Int) if from.is_floating() => {
            let number = expr.double();
            Expr::of_long(ty, move |scope| Some((number.get(scope)? as i32).into()))
        }
        (from, to) if is_number(from) && is_number(to) => types::convert(expr, &ty),
        (from @ (Type::Bool | Type::Row(_) | Type::Array(_) | Type::Map), to) if is_number(to) => {
            let error = Diagnostic::new("type-mismatch", span, format!("cannot cast {from} to {to}"));
            return Err(if *from == Type::Bool { error.help("write case when ... then 1 else 0 end") } else { error });
        }
        // As in Esper, a value of another kind is null and no error, even if it is a text that spells a number.
        _ => Expr::of_value(ty.clone(), move |scope| types::coerce(value.get(scope)?, &ty)),
    };
    Ok(Expr { reads, ..cast })
}

impl Binder<'_> {
    pub(super) fn cast(
        &mut self,
        syntax: &ast::Expr,
        name: &ast::TypeName,
        format: Option<&ast::Expr>,
        span: Span,
    ) -> Checked<Expr> {
        let is_named = |wanted: &str| simple_name(name).eq_ignore_ascii_case(wanted);
        if simple_name(name) == "Number" {
            let value = self.bind(syntax)?;
            let ty = if value.ty.is_numeric() { value.ty.clone() } else { Type::Any };
            let value = value.value();
            return Ok(Expr::of_value(ty, move |scope| value.get(scope).filter(|value| value.ty().is_numeric())));
        }
        let ty = self.type_named(name)?;
        if let Some(format) = format {
            if !matches!(ty, Type::Long | Type::Timestamp) {
                let message = format!("`dateformat` reads a text as a long or a timestamp, not as {ty}");
                return Err(Diagnostic::new("type-mismatch", span, message));
            }
            return library::read_time(self.text(syntax)?, self.text(format)?, ty, format.span);
        }
        let expr = self.bind(syntax)?;
        if ty == Type::String && (is_named("char") || is_named("character")) {
            let value = expr.value();
            return Ok(Expr::of_value(ty, move |scope| {
                Some(text_of(&value.get(scope)?).chars().next()?.to_string().into())
            }));
        }
        let cast = cast_to(expr, ty, span)?;
        if is_named("biginteger") {
            let number = cast.value();
            return Ok(Expr::of_value(cast.ty, move |scope| Some(number.get(scope)?.as_decimal()?.trunc().into())));
        }
        Ok(cast)
    }

    pub(super) fn instance_of(&mut self, syntax: &ast::Expr, names: &[ast::TypeName]) -> Checked<Expr> {
        let mut wanted = Vec::new();
        for name in names {
            use Type::*;
            match simple_name(name) {
                "Number" => wanted.extend([Byte, Short, Int, Long, Float, Double, Decimal]),
                "CharSequence" => wanted.push(String),
                _ => wanted.push(self.type_named(name)?),
            }
        }
        let expr = self.bind(syntax)?;
        let (value, ty) = (expr.value(), expr.ty);
        Ok(Expr::of_bool(move |scope| {
            Some(value.get(scope).is_some_and(|value| wanted.iter().any(|wanted| is_instance(&value, &ty, wanted))))
        }))
    }
}
