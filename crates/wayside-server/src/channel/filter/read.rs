//! From a condition in EPL to a [`Filter`] that lets at least as much pass.

use wayside_epl::ast::Comparison::{self, *};
use wayside_epl::ast::{Among, BinaryOp, Expr, ExprKind, Literal};
use wayside_event::{Schema, Type};

use super::Filter;
use super::test::{Number, Test, opposite};
use crate::shape::quoted;

pub struct Reader<'a> {
    pub schema: &'a Schema,
    /// The name of the stream itself, if it has one.
    pub alias: Option<&'a str>,
    /// Names that may stand for other events.
    pub hidden: &'a [&'a str],
}

fn literal(expression: &Expr) -> Option<&Literal> {
    if let ExprKind::Literal(literal) = &expression.kind { Some(literal) } else { None }
}

fn text(expression: &Expr) -> Option<&str> {
    if let Literal::String(text) = literal(expression)? { Some(text) } else { None }
}

/// Only where the comparison is exact, whichever of the two the engine converts.
fn number(ty: &Type, literal: &Literal) -> Option<Number> {
    let whole = match *literal {
        Literal::Int(whole) => i64::from(whole),
        Literal::Long(whole) => whole,
        Literal::Double(real) if ty.is_floating() && real.is_finite() => return Some(Number::Real(real)),
        Literal::Double(real) if real.fract() == 0.0 && real.abs() < 1e15 => real as i64,
        _ => return None,
    };
    match ty {
        Type::Double | Type::Float => (whole.unsigned_abs() < 1 << 24).then_some(Number::Real(whole as f64)),
        _ => (ty.is_integer() || *ty == Type::Timestamp).then_some(Number::Whole(whole)),
    }
}

/// The tests that a text must pass to be like the pattern.
fn like(pattern: &str, escape: Option<char>) -> Vec<Test> {
    let (mut parts, mut characters) = (vec![String::new()], pattern.chars());
    while let Some(character) = characters.next() {
        match character {
            _ if Some(character) == escape => match characters.next() {
                Some(next) if "%_".contains(next) || next == character => {
                    parts.last_mut().into_iter().for_each(|part| part.push(next))
                }
                _ => return vec![Test::NotNull],
            },
            '%' | '_' => parts.push(String::new()),
            _ => parts.last_mut().into_iter().for_each(|part| part.push(character)),
        }
    }
    let last = parts.len() - 1;
    let test = |(at, part): (usize, String)| match at {
        _ if last == 0 => Test::Equals(part),
        _ if part.is_empty() => Test::NotNull,
        0 => Test::Starts(part),
        _ if at == last => Test::Ends(part),
        _ => Test::Contains(part),
    };
    parts.into_iter().enumerate().map(test).collect()
}

impl Reader<'_> {
    /// The attribute that an expression names, as EPL spells it, and its type.
    fn attribute(&self, expression: &Expr) -> Option<(String, Type)> {
        let field = |schema: &Schema, name: &str| schema.slot(name).map(|slot| schema.fields[slot].ty.clone());
        let own = |name: &str| Some((quoted(name), field(self.schema, name)?));
        match &expression.kind {
            ExprKind::Name(name) if !self.hidden.contains(&&**name) => own(name),
            ExprKind::Member(target, name) if matches!(&target.kind, ExprKind::Name(stream) if Some(&**stream) == self.alias) => {
                own(&name.text).filter(|_| self.alias.is_some_and(|alias| self.schema.slot(alias).is_none()))
            }
            ExprKind::Member(target, name) => match self.attribute(target)? {
                (path, Type::Row(inner)) => {
                    Some((format!("{path}.{}", quoted(&name.text)), field(&inner, &name.text)?))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn compare(&self, value: &Expr, comparison: Comparison, constant: &Expr) -> Option<Filter> {
        let ((name, ty), constant) = (self.attribute(value)?, literal(constant)?);
        let test = match (comparison, &ty, constant) {
            (Is, _, Literal::Null) => Test::Null,
            (IsNot, _, Literal::Null) => Test::NotNull,
            (IsNot, ..) => return None,
            (Equal | Is, Type::String, Literal::String(text)) => Test::Equals(text.clone()),
            (NotEqual, Type::String, Literal::String(text)) => Test::Differs(text.clone()),
            (Equal | Is | NotEqual, Type::Bool, Literal::Bool(value)) => Test::Bool(*value == (comparison != NotEqual)),
            (Less | LessOrEqual | Greater | GreaterOrEqual, _, Literal::Double(real))
                if ty.is_integer() && real.fract() != 0.0 =>
            {
                let is_upper = matches!(comparison, Less | LessOrEqual);
                Test::Number(if is_upper { LessOrEqual } else { Greater }, number(&ty, &Literal::Double(real.floor()))?)
            }
            _ => Test::Number(if comparison == Is { Equal } else { comparison }, number(&ty, constant)?),
        };
        Some(Filter::of(name, vec![test]))
    }

    /// What passes where the condition has the value `is`, which is never so where it is null.
    pub fn read(&self, condition: &Expr, is: bool) -> Filter {
        self.known(condition, is).unwrap_or_else(Filter::everything)
    }

    fn known(&self, condition: &Expr, is: bool) -> Option<Filter> {
        let join = |parts: &mut dyn Iterator<Item = Filter>, needs_all: bool| match needs_all {
            true => parts.fold(Filter::everything(), |all, part| all.and(&part)),
            false => parts.collect(),
        };
        let or_all = |filter: Option<Filter>| filter.unwrap_or_else(Filter::everything);
        Some(match &condition.kind {
            ExprKind::Not(inner) => self.read(inner, !is),
            ExprKind::And(parts) => join(&mut parts.iter().map(|part| self.read(part, is)), is),
            ExprKind::Or(parts) => join(&mut parts.iter().map(|part| self.read(part, is)), !is),
            ExprKind::Literal(Literal::Bool(value)) if *value != is => Filter::default(),
            ExprKind::Binary(BinaryOp::Compare(comparison), left, right) => {
                let mirrored =
                    [(Less, Greater), (Greater, Less), (LessOrEqual, GreaterOrEqual), (GreaterOrEqual, LessOrEqual)];
                let mirror = mirrored.iter().find(|(known, _)| known == comparison).map(|(_, mirror)| *mirror);
                let (value, comparison, constant) = if literal(left).is_some() {
                    (right, mirror.unwrap_or(*comparison), left)
                } else {
                    (left, *comparison, right)
                };
                // NaN fails both a comparison and its opposite.
                if !is && mirror.is_some() && self.attribute(value)?.1.is_floating() {
                    return None;
                }
                self.compare(value, if is { comparison } else { opposite(comparison) }, constant)?
            }
            // As in Esper, `not between` is false for null and for NaN, so its negation lets those pass.
            ExprKind::Range(range) if is && !range.negated => {
                let ty = self.attribute(&range.value)?.1;
                let [low, high] = [&range.low, &range.high].map(|end| number(&ty, literal(end)?));
                // The engine puts the ends in order.
                let (low, high) = if low? <= high? { (&range.low, &range.high) } else { (&range.high, &range.low) };
                let above =
                    self.compare(&range.value, if range.includes_low { GreaterOrEqual } else { Greater }, low)?;
                above.and(&self.compare(&range.value, if range.includes_high { LessOrEqual } else { Less }, high)?)
            }
            ExprKind::Quantified(list) if let (Among::List(items), true) = (&list.among, list.is_membership) => {
                let comparison = if is { list.comparison } else { opposite(list.comparison) };
                join(&mut items.iter().map(|item| or_all(self.compare(&list.value, comparison, item))), list.all == is)
            }
            ExprKind::Like { value, pattern, escape, negated } if is != *negated => {
                let (name, _) = self.attribute(value).filter(|(_, ty)| *ty == Type::String)?;
                let escape = escape.as_ref().map_or(Some("\\"), |escape| text(escape))?;
                Filter::of(name, like(text(pattern)?, escape.chars().next()))
            }
            ExprKind::Call(call) if let ([argument], true) = (&call.args[..], is) => {
                let (name, _) = self.attribute(call.target.as_ref()?).filter(|(_, ty)| *ty == Type::String)?;
                let tests = [Test::Starts, Test::Ends, Test::Contains, Test::Equals];
                let at =
                    ["startsWith", "endsWith", "contains", "equals"].iter().position(|name| *name == call.name.text)?;
                Filter::of(name, vec![tests[at](text(&argument.value)?.into())])
            }
            _ => Filter::of(self.attribute(condition).filter(|(_, ty)| *ty == Type::Bool)?.0, vec![Test::Bool(is)]),
        })
    }
}
