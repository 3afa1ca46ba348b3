//! Arithmetic, logic, bits, `||`, `case`, and the literals of arrays and events.

use wayside_epl::ast::{self, Arithmetic, BinaryOp, Comparison};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Schema, Type, Value};

use super::cast::text_of;
use super::{Binder, BoolFn, Checked, Code, Expr, Operand, Scope, Shape, compare, natively, types};
use crate::select::Projection;

/// `and` (when `decisive` is false) or `or` (when true), in three-valued logic.
pub fn logic(parts: &[Expr], decisive: bool) -> BoolFn {
    let parts: Box<[BoolFn]> = parts.iter().map(Expr::bool).collect();
    if let [Operand::Closure(a), Operand::Closure(b)] = &parts[..] {
        let (a, b) = (a.clone(), b.clone());
        return Operand::new(move |scope| match a(scope) {
            Some(first) if first == decisive => Some(decisive),
            Some(_) => b(scope),
            None => b(scope).filter(|second| *second == decisive),
        });
    }
    Operand::new(move |scope| {
        let mut result = Some(!decisive);
        for part in &parts {
            match part.get(scope) {
                Some(value) if value == decisive => return Some(decisive),
                Some(_) => {}
                None => result = None,
            }
        }
        result
    })
}

fn both<T: super::code::Native>(a: Operand<T>, b: Operand<T>, apply: impl Fn(T, T) -> T + 'static) -> Operand<T> {
    Operand::new(move |scope| Some(apply(a.get(scope)?, b.get(scope)?)))
}

/// Arithmetic as in Java, except that `/` never truncates.
pub fn arithmetic(operator: Arithmetic, left: &Expr, right: &Expr) -> Expr {
    let mut ty = types::of_arithmetic(&left.ty, &right.ty);
    if ty != Type::Decimal && (operator == Arithmetic::Divide || left.ty == Type::Any || right.ty == Type::Any) {
        ty = Type::Double;
    }
    let code = match ty {
        Type::Decimal => return decimal_arithmetic(operator, left, right),
        Type::Int | Type::Long => {
            let (a, b) = (left.long(), right.long());
            let unused_bits = if ty == Type::Int { 32 } else { 0 };
            let wrap = move |value: i64| value << unused_bits >> unused_bits;
            Code::Long(match operator {
                Arithmetic::Add => both(a, b, move |a, b| wrap(a.wrapping_add(b))),
                Arithmetic::Subtract => both(a, b, move |a, b| wrap(a.wrapping_sub(b))),
                Arithmetic::Multiply => both(a, b, move |a, b| wrap(a.wrapping_mul(b))),
                Arithmetic::Divide | Arithmetic::Modulo => {
                    Operand::new(move |scope| match (a.get(scope)?, b.get(scope)?) {
                        (a, 0) => scope.fail(format!("{a} % 0 has no value")),
                        (a, b) => Some(a.wrapping_rem(b)),
                    })
                }
            })
        }
        _ => {
            let side = |side: &Expr| types::convert(side.clone(), &ty).double();
            let (a, b) = (side(left), side(right));
            let code = match operator {
                Arithmetic::Add => both(a, b, |a, b| a + b),
                Arithmetic::Subtract => both(a, b, |a, b| a - b),
                Arithmetic::Multiply => both(a, b, |a, b| a * b),
                Arithmetic::Divide => both(a, b, |a, b| a / b),
                Arithmetic::Modulo => both(a, b, |a, b| a % b),
            };
            Code::Double(if ty == Type::Float { code.map(|value| Some((value as f32).into())) } else { code })
        }
    };
    Expr::new(ty, Shape::Code(code))
}

fn decimal_arithmetic(operator: Arithmetic, left: &Expr, right: &Expr) -> Expr {
    let (a, b) = (left.value(), right.value());
    Expr::of_value(Type::Decimal, move |scope| {
        let (a, b) = (a.get(scope)?.as_decimal()?, b.get(scope)?.as_decimal()?);
        let result = match operator {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::Divide => a.checked_div(b).map(|quotient| quotient.normalize()),
            Arithmetic::Modulo => a.checked_rem(b),
        };
        result
            .map(Value::Decimal)
            .or_else(|| scope.fail(format!("arithmetic on {a} and {b} divides by zero or passes 28 digits")))
    })
}

/// The value of the first branch whose condition holds.
fn choose<T: super::code::Native>(conditions: Vec<BoolFn>, results: &[Expr]) -> Operand<T> {
    let results: Box<[_]> = results.iter().map(T::compile).collect();
    Operand::new(move |scope| {
        let branch = conditions.iter().position(|condition| condition.holds(scope)).unwrap_or(conditions.len());
        results.get(branch)?.get(scope)
    })
}

impl Binder<'_> {
    pub(super) fn negate(&mut self, operand: &ast::Expr) -> Checked<Expr> {
        Ok(arithmetic(Arithmetic::Multiply, &Expr::constant(-1), &self.number(operand)?))
    }

    pub(super) fn binary(
        &mut self,
        operator: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        span: Span,
    ) -> Checked<Expr> {
        match operator {
            BinaryOp::Arithmetic(operator) => {
                let mut number = |side| match self.number(side) {
                    Err(error) if operator == Arithmetic::Add && error.message.ends_with("type string") => {
                        Err(error.help("strings are joined with ||"))
                    }
                    other => other,
                };
                Ok(arithmetic(operator, &number(left)?, &number(right)?))
            }
            BinaryOp::Compare(comparison) => compare::check(comparison, self.bind(left)?, self.bind(right)?, span),
            BinaryOp::Concat => {
                let (a, b) = (self.bind(left)?.value(), self.bind(right)?.value());
                Ok(Expr::of_value(Type::String, move |scope| {
                    let (a, b) = (a.get(scope)?, b.get(scope)?);
                    scope.world().bounded_text([text_of(&a), text_of(&b)].concat())
                }))
            }
            BinaryOp::BitAnd => self.bits(left, right, span, |a, b| a & b),
            BinaryOp::BitOr => self.bits(left, right, span, |a, b| a | b),
            BinaryOp::BitXor => self.bits(left, right, span, |a, b| a ^ b),
        }
    }

    fn bits(&mut self, left: &ast::Expr, right: &ast::Expr, span: Span, apply: fn(i64, i64) -> i64) -> Checked<Expr> {
        let mut side =
            |side| self.typed(side, "a whole number or a boolean", |ty| ty.is_integer() || *ty == Type::Bool);
        let (ty, sides) = types::unify(vec![side(left)?, side(right)?], span, "the operands")?;
        let code = match ty {
            Type::Bool => {
                Code::Bool(both(sides[0].bool(), sides[1].bool(), move |a, b| apply(a.into(), b.into()) != 0))
            }
            _ => Code::Long(both(sides[0].long(), sides[1].long(), apply)),
        };
        Ok(Expr::new(if ty == Type::Any { Type::Long } else { ty }, Shape::Code(code)))
    }

    pub(super) fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        span: Span,
    ) -> Checked<Expr> {
        let subject = subject.map(|subject| self.bind(subject)).transpose()?;
        let mut conditions = Vec::new();
        for (when, _) in branches {
            conditions.push(match &subject {
                Some(subject) => compare::check(Comparison::Is, subject.clone(), self.bind(when)?, when.span)?.bool(),
                None => self.condition(when)?.bool(),
            });
        }
        let results = self.bind_all(branches.iter().map(|(_, then)| then).chain(otherwise))?;
        let (ty, results) = types::unify(results, span, "the results of `case`")?;
        Ok(natively!(ty, choose(conditions, &results)))
    }

    pub(super) fn array(&mut self, items: &[ast::Expr]) -> Checked<Expr> {
        let items = self.bind_all(items)?;
        let ty = items.iter().try_fold(Type::Null, |ty, item| types::common(&ty, &item.ty));
        Ok(array_of(items, ty.filter(|ty| *ty != Type::Null).unwrap_or(Type::Any)))
    }

    pub(super) fn new_array(
        &mut self,
        ty: &ast::TypeName,
        sizes: &[ast::Expr],
        items: Option<&[ast::Expr]>,
    ) -> Checked<Expr> {
        let array = self.type_named(ty)?;
        let Type::Array(item) = array.clone() else {
            return Err(Diagnostic::new("type-mismatch", ty.name.span, "expected the type of an array"));
        };
        if let Some(items) = items {
            let items = items.iter().map(|syntax| types::assign(self.bind(syntax)?, &item, "the item", syntax.span));
            return Ok(array_of(items.collect::<Checked<_>>()?, *item));
        }
        let sizes = sizes.iter().map(|size| Ok(self.integer(size)?.long())).collect::<Checked<Vec<_>>>()?;
        // As in Java, an array of a primitive type, which is spelt in lower case, starts with zeros.
        let innermost = sizes.iter().fold(&array, |ty, _| if let Type::Array(item) = ty { item } else { ty });
        let zero = if *innermost == Type::Bool { Some(false.into()) } else { types::coerce(Value::Int(0), innermost) };
        let fill = zero.filter(|_| ty.name.text.starts_with(char::is_lowercase)).unwrap_or_default();
        Ok(Expr::of_value(array, move |scope: &Scope| {
            let mut total = 1usize;
            sizes.iter().rev().try_fold(fill.clone(), |item, size| {
                let size = size.get(scope)?;
                total = total.saturating_mul(usize::try_from(size).unwrap_or(usize::MAX));
                if total > scope.world().limits.value_size {
                    return scope.fail(format!("an array cannot have {size} items"));
                }
                Some(std::iter::repeat_n(item, size as usize).collect())
            })
        }))
    }

    /// `new {name = value, ...}`
    pub(super) fn structure(&mut self, fields: &[(ast::Name, ast::Expr)]) -> Checked<Expr> {
        crate::catalog::check_names(fields.iter().map(|(name, _)| name))?;
        let values = self.bind_all(fields.iter().map(|(_, value)| value))?;
        let schema =
            Schema::new("", fields.iter().zip(&values).map(|((name, _), value)| (&name.text, value.ty.clone())));
        let projection = Projection::columns(&schema, values.iter().enumerate());
        Ok(Expr::of_value(Type::Row(schema), move |scope| projection.row(scope).map(Value::Row)))
    }
}

fn array_of(items: Vec<Expr>, ty: Type) -> Expr {
    let items: Vec<_> = items.into_iter().map(|item| types::convert(item, &ty).value()).collect();
    Expr::of_value(ty.array(), move |scope| Some(items.iter().map(|item| item.value(scope)).collect()))
}
