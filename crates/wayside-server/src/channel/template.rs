//! Consumers whose filters differ only in their constants share one template, and so one compiled plan.

use wayside_epl::ast::{Among, BinaryOp, Expr, ExprKind, Literal};
use wayside_event::Value;

use crate::machine::channels::any_of;
use crate::problem::{Problem, Result};
use crate::shape::quoted;

/// The operands of the comparisons that a condition is made of, in the order of its text.
fn operands(condition: &Expr) -> Vec<&Expr> {
    match &condition.kind {
        ExprKind::And(parts) | ExprKind::Or(parts) => parts.iter().flat_map(operands).collect(),
        ExprKind::Binary(BinaryOp::Compare(_), left, right) => vec![left, right],
        ExprKind::Range(range) => vec![&range.low, &range.high],
        ExprKind::Quantified(list) if let Among::List(items) = &list.among => items.iter().collect(),
        ExprKind::Like { pattern, .. } => vec![pattern],
        _ => Vec::new(),
    }
}

/// The template's text, and the values of its parameters.
pub fn of(channel: &str, filters: &[String]) -> Result<(String, Vec<Value>)> {
    let (written, mut text, mut values, mut done) = (any_of(filters), String::new(), Vec::new(), 0);
    let condition = wayside_epl::parse_expression(&written).map_err(|error| Problem::epl(error, &written))?;
    for Expr { kind, span } in operands(&condition) {
        let value = match kind {
            ExprKind::Literal(Literal::Int(number)) => Value::Int(*number),
            ExprKind::Literal(Literal::Long(number)) => Value::Long(*number),
            ExprKind::Literal(Literal::Double(number)) => Value::Double(*number),
            ExprKind::Literal(Literal::String(text)) => text.as_str().into(),
            _ => continue,
        };
        text += &format!("{} ?:p{}:{} ", &written[done..span.start as usize], values.len(), value.ty());
        done = span.end as usize;
        values.push(value);
    }
    Ok((format!("select * from {}({text}{})", quoted(channel), &written[done..]), values))
}
