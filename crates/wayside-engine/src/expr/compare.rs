//! `=`, `!=`, `<`, `<=`, `>`, `>=`, `is` and `is not`.

use std::rc::Rc;

use wayside_epl::ast::Comparison::{self, *};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Type, Value};

use super::code::Native;
use super::{BoolFn, Checked, Code, Expr, Operand, Shape, types};
use crate::data;

/// The comparison that holds with the sides swapped.
pub fn mirror(comparison: Comparison) -> Comparison {
    match comparison {
        Less => Greater,
        LessOrEqual => GreaterOrEqual,
        Greater => Less,
        GreaterOrEqual => LessOrEqual,
        symmetric => symmetric,
    }
}

/// Checks that values of these types can be compared in this way.
pub fn comparable(comparison: Comparison, left: &Type, right: &Type, span: Span) -> Checked<()> {
    let ordering = matches!(comparison, Less | LessOrEqual | Greater | GreaterOrEqual);
    match types::common(left, right) {
        None => Err(Diagnostic::new("type-mismatch", span, format!("cannot compare {left} with {right}")).help(
            if *left == Type::String || *right == Type::String {
                "put quotes around a text, none around a number, or convert one side with cast(value, type)"
            } else {
                "convert one side with cast(value, type)"
            },
        )),
        Some(ty @ (Type::Bool | Type::Row(_) | Type::Array(_) | Type::Map)) if ordering => {
            Err(Diagnostic::new("type-mismatch", span, format!("values of type {ty} have no order"))
                .help("use = or !="))
        }
        Some(_) => Ok(()),
    }
}

pub fn check(comparison: Comparison, left: Expr, right: Expr, span: Span) -> Checked<Expr> {
    comparable(comparison, &left.ty, &right.ty, span)?;
    let reads = left.reads.join(right.reads);
    Ok(Expr { reads, ..Expr::new(Type::Bool, Shape::Compare(comparison, Rc::new([left, right]))) })
}

/// Compares values whose types were not known beforehand.
pub fn values(comparison: Comparison, a: &Value, b: &Value) -> Option<bool> {
    let nan = |value: &Value| value.as_double().is_some_and(f64::is_nan);
    Some(match comparison {
        Is => data::equal(a, b),
        IsNot => !data::equal(a, b),
        _ if a.is_null() || b.is_null() => return None,
        Equal => data::equal(a, b),
        NotEqual => !data::equal(a, b),
        _ if nan(a) || nan(b) => false,
        _ if a.as_str().is_some() != b.as_str().is_some() => return None,
        Less => data::compare(a, b).is_lt(),
        LessOrEqual => data::compare(a, b).is_le(),
        Greater => data::compare(a, b).is_gt(),
        GreaterOrEqual => data::compare(a, b).is_ge(),
    })
}

pub fn compile(comparison: Comparison, left: &Expr, right: &Expr) -> BoolFn {
    let known = |ty: &Type| !matches!(ty, Type::Any | Type::Null | Type::Decimal);
    match (left.code(), right.code()) {
        (value, _) if matches!(comparison, Is | IsNot) && right.as_constant().is_some_and(Value::is_null) => {
            let wanted = comparison == Is;
            match value {
                Code::Bool(value) => Operand::new(move |scope| Some(value.get(scope).is_none() == wanted)),
                Code::Long(value) => Operand::new(move |scope| Some(value.get(scope).is_none() == wanted)),
                Code::Double(value) => Operand::new(move |scope| Some(value.get(scope).is_none() == wanted)),
                Code::Text(text) => Operand::new(move |scope| Some(text.text(scope, &mut None).is_none() == wanted)),
                Code::Value(value) => Operand::new(move |scope| Some(value.value(scope).is_null() == wanted)),
            }
        }
        (Code::Text(a), Code::Text(b)) if matches!(comparison, Is | IsNot) => {
            let wanted = comparison == Is;
            Operand::new(move |scope| Some((a.text(scope, &mut None) == b.text(scope, &mut None)) == wanted))
        }
        _ if matches!(comparison, Is | IsNot) || !known(&left.ty) || !known(&right.ty) => {
            general(comparison, left, right)
        }
        (Code::Long(a), Code::Long(b)) => numbers(comparison, a, b, |a, b| a == b),
        // Unlike in IEEE 754, and as in Java's boxed numbers, NaN equals itself.
        (Code::Long(_) | Code::Double(_), Code::Long(_) | Code::Double(_)) => {
            numbers(comparison, left.double(), right.double(), |a, b| a == b || (a.is_nan() && b.is_nan()))
        }
        (Code::Text(a), Code::Text(b)) if matches!(comparison, Equal | NotEqual) => {
            let wanted = comparison == Equal;
            if matches!(a, Operand::Closure(_)) || matches!(b, Operand::Closure(_)) {
                return Operand::new(move |scope| {
                    Some((a.text(scope, &mut None)? == b.text(scope, &mut None)?) == wanted)
                });
            }
            Operand::new(move |scope| Some(data::key::same(a.stored_bytes(scope)?, b.stored_bytes(scope)?) == wanted))
        }
        _ => general(comparison, left, right),
    }
}

fn general(comparison: Comparison, left: &Expr, right: &Expr) -> BoolFn {
    let (a, b) = (left.value(), right.value());
    Operand::new(move |scope| values(comparison, &a.value(scope), &b.value(scope)))
}

fn numbers<T: Native + Copy + PartialOrd>(
    comparison: Comparison,
    a: Operand<T>,
    b: Operand<T>,
    equal: impl Fn(T, T) -> bool + 'static,
) -> BoolFn {
    match comparison {
        Less => fused(a, b, |a, b| a < b),
        LessOrEqual => fused(a, b, |a, b| a <= b),
        Greater => fused(a, b, |a, b| a > b),
        GreaterOrEqual => fused(a, b, |a, b| a >= b),
        Equal | Is => fused(a, b, equal),
        NotEqual | IsNot => fused(a, b, move |a, b| !equal(a, b)),
    }
}

/// The commonest conditions get a closure with no dispatch at all.
fn fused<T: Native + Copy>(a: Operand<T>, b: Operand<T>, test: impl Fn(T, T) -> bool + 'static) -> BoolFn {
    match (a, b) {
        (Operand::Column { stream, slot }, Operand::Constant(Some(b))) => {
            Operand::new(move |scope| Some(test(T::read(scope.rows.get(usize::from(stream))?, slot.into())?, b)))
        }
        (Operand::Closure(a), Operand::Constant(Some(b))) => Operand::new(move |scope| Some(test(a(scope)?, b))),
        (Operand::Column { stream, slot }, Operand::Column { stream: other, slot: its }) => {
            Operand::new(move |scope| {
                let read = |stream: u16, slot: u16| T::read(scope.rows.get(usize::from(stream))?, slot.into());
                Some(test(read(stream, slot)?, read(other, its)?))
            })
        }
        (a, b) => Operand::new(move |scope| Some(test(a.get(scope)?, b.get(scope)?))),
    }
}
