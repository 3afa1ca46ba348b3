//! Expressions: from syntax, through a typed form, to closures.
//!
//! The [`Binder`] resolves names and checks types, and gives an [`Expr`]. An `Expr` keeps the structure that planners
//! look for (properties, constants, comparisons, `and`, `or`); any other operator is compiled where it is checked.

mod binder;
mod call;
mod cast;
mod code;
mod compare;
mod fill;
mod library;
mod membership;
mod name;
mod operator;
mod previous;
mod scope;
mod sorted;
pub mod types;

use std::rc::Rc;

pub use binder::{Binder, Frame, StreamName};
pub use call::arity;
pub use cast::{cast_to, text_of};
pub(crate) use code::natively;
pub use code::{BoolFn, Code, DoubleFn, KeyFn, LongFn, Native, Operand, Place, Root, SortFn, ValueFn};
pub use fill::Fill;
pub use library::{Function, hash_code};
pub use name::unknown_property;
pub use scope::{Env, Group, Scope};
use wayside_epl::ast::Comparison;
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Type, Value};

use crate::data::Path;
use crate::time::PeriodFn;

/// The result of checking a piece of EPL.
pub type Checked<T> = Result<T, Diagnostic>;

/// What an expression depends on. The binder fills it in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reads {
    /// A bit for each stream of its own scope.
    pub streams: u64,
    /// A bit for each stream of the scope around that.
    pub outer: u64,
    pub flags: u8,
}

impl Reads {
    /// A scope further out than `outer`.
    pub const BEYOND: u8 = 1;
    /// Something that differs between context partitions.
    pub const PARTITION: u8 = 2;
    /// Something that changes between events: the clock, a variable, a table.
    pub const VOLATILE: u8 = 4;
    /// The statement's own state: a subquery, an aggregate, `prev`.
    pub const STATE: u8 = 8;
    pub const PARAMETER: u8 = 16;
    pub const LOCAL: u8 = 32;

    pub fn has(self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    pub fn join(self, other: Reads) -> Reads {
        Reads {
            streams: self.streams | other.streams,
            outer: self.outer | other.outer,
            flags: self.flags | other.flags,
        }
    }

    /// Whether the value is known once the statement is deployed.
    pub fn is_fixed(self) -> bool {
        self.streams == 0 && self.outer == 0 && !self.has(!Reads::PARAMETER)
    }

    pub fn is_correlated(self) -> bool {
        self.outer != 0 || self.has(Reads::BEYOND | Reads::LOCAL)
    }
}

#[derive(Clone)]
pub enum Shape {
    Constant(Value),
    Place(Place),
    /// The whole event of a stream.
    Row(Root),
    Compare(Comparison, Rc<[Expr; 2]>),
    /// A value and two bounds, in either order; and whether it is enough to lie strictly between them.
    Between(Rc<[Expr; 3]>, BoolFn, bool),
    /// A value, then the values that it may equal.
    In(Rc<[Expr]>, BoolFn),
    /// A condition that can only hold if the first text starts with the second.
    Prefix(Rc<[Expr; 2]>, BoolFn),
    And(Rc<[Expr]>),
    Or(Rc<[Expr]>),
    /// The distance between two sites, or whether they touch.
    Spatial(Rc<[crate::space::Site; 2]>, Code),
    /// A time period. As a number it counts seconds.
    Period(PeriodFn),
    Code(Code),
}

/// An expression whose names are resolved and whose types are checked.
#[derive(Clone)]
pub struct Expr {
    pub ty: Type,
    pub shape: Shape,
    pub reads: Reads,
    /// Where it stands in its module; empty if it stands in another, or nowhere.
    pub span: Span,
}

impl Expr {
    pub fn new(ty: Type, shape: Shape) -> Expr {
        Expr { ty, shape, reads: Reads::default(), span: Span::default() }
    }

    pub fn constant(value: impl Into<Value>) -> Expr {
        let value = value.into();
        Expr::new(value.ty(), Shape::Constant(value))
    }

    /// A slot of a row.
    pub fn column(root: Root, slot: usize, ty: Type) -> Expr {
        Expr::new(ty, Shape::Place(Place { root, path: Path::slot(slot) }))
    }

    pub fn of_bool(evaluate: impl Fn(&Scope) -> Option<bool> + 'static) -> Expr {
        Expr::new(Type::Bool, Shape::Code(Code::Bool(Operand::new(evaluate))))
    }

    /// An expression of an integer type or `timestamp`, whose value is in that type's range.
    pub fn of_long(ty: Type, evaluate: impl Fn(&Scope) -> Option<i64> + 'static) -> Expr {
        Expr::new(ty, Shape::Code(Code::Long(Operand::new(evaluate))))
    }

    /// An expression of type `double`, or `float` if it rounds its value so.
    pub fn of_double(ty: Type, evaluate: impl Fn(&Scope) -> Option<f64> + 'static) -> Expr {
        Expr::new(ty, Shape::Code(Code::Double(Operand::new(evaluate))))
    }

    /// An expression of any type. Null may be given as `None` or as a value.
    pub fn of_value(ty: Type, evaluate: impl Fn(&Scope) -> Option<Value> + 'static) -> Expr {
        let code = Operand::new(move |scope| evaluate(scope).filter(|value| !value.is_null()));
        Expr::new(ty, Shape::Code(Code::Value(code)))
    }

    /// The conjunction of conditions; `true` if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        let mut conditions: Vec<Expr> = conditions.into_iter().collect();
        if conditions.len() < 2 {
            return conditions.pop().unwrap_or_else(|| Expr::constant(true));
        }
        let reads = conditions.iter().fold(Reads::default(), |reads, condition| reads.join(condition.reads));
        Expr { reads, ..Expr::new(Type::Bool, Shape::And(conditions.into())) }
    }

    /// The conditions that must all hold for this one to hold.
    pub fn conjuncts(&self) -> Vec<Expr> {
        match &self.shape {
            Shape::And(parts) => parts.iter().flat_map(Expr::conjuncts).collect(),
            Shape::Constant(Value::Bool(true)) => Vec::new(),
            _ => vec![self.clone()],
        }
    }

    /// A comparison, read both ways round: `a < b` gives `(a, <, b)` and `(b, >, a)`.
    pub fn comparisons(&self) -> Vec<(&Expr, Comparison, &Expr)> {
        let Shape::Compare(comparison, sides) = &self.shape else { return Vec::new() };
        vec![(&sides[0], *comparison, &sides[1]), (&sides[1], compare::mirror(*comparison), &sides[0])]
    }

    pub fn as_constant(&self) -> Option<&Value> {
        if let Shape::Constant(value) = &self.shape { Some(value) } else { None }
    }

    /// The property, if this is just a property of that stream.
    pub fn path_in(&self, stream: usize) -> Option<&Path> {
        match &self.shape {
            Shape::Place(place) if place.root == Root::Stream(stream) => Some(&place.path),
            _ => None,
        }
    }

    /// Compiles to the form that suits the type.
    pub fn code(&self) -> Code {
        match self.ty {
            Type::Bool => Code::Bool(self.bool()),
            Type::Byte | Type::Short | Type::Int | Type::Long | Type::Timestamp => Code::Long(self.long()),
            Type::Float | Type::Double => Code::Double(self.double()),
            Type::String => Code::Text(self.value()),
            _ => Code::Value(self.value()),
        }
    }

    pub fn bool(&self) -> BoolFn {
        match &self.shape {
            Shape::Place(place) if self.ty == Type::Bool => Operand::at(place),
            Shape::Compare(comparison, sides) => compare::compile(*comparison, &sides[0], &sides[1]),
            Shape::And(parts) => operator::logic(parts, false),
            Shape::Or(parts) => operator::logic(parts, true),
            Shape::Between(_, code, _) | Shape::In(_, code) | Shape::Code(Code::Bool(code)) => code.clone(),
            Shape::Prefix(_, code) | Shape::Spatial(_, Code::Bool(code)) => code.clone(),
            _ => self.value().map(|value| value.as_bool()),
        }
    }

    /// Compiles any number to a `long`, dropping its fraction.
    pub fn long(&self) -> LongFn {
        match &self.shape {
            Shape::Place(place) if types::is_long_like(&self.ty) => Operand::at(place),
            Shape::Code(Code::Long(code)) => code.clone(),
            _ if self.ty.is_floating() => self.double().map(|value| Some(value as i64)),
            _ => self.value().map(|value| types::truncate(&value)),
        }
    }

    /// Compiles any number to a `double`.
    pub fn double(&self) -> DoubleFn {
        match &self.shape {
            Shape::Place(place) if self.ty.is_floating() => Operand::at(place),
            Shape::Code(Code::Double(code)) | Shape::Spatial(_, Code::Double(code)) => code.clone(),
            Shape::Period(period) => period.seconds(),
            _ if types::is_long_like(&self.ty) => self.long().map(|value| Some(value as f64)),
            _ => self.value().map(|value| value.as_double()),
        }
    }

    pub fn value(&self) -> ValueFn {
        match &self.shape {
            Shape::Constant(value) => Operand::Constant(Some(value.clone()).filter(|value| !value.is_null())),
            Shape::Place(place) => Operand::at(place),
            &Shape::Row(root) => {
                Operand::new(move |scope| root.row(scope).filter(|row| !row.is_absent()).cloned().map(Value::Row))
            }
            Shape::Code(code) | Shape::Spatial(_, code) => code.clone().into_value(&self.ty),
            Shape::Period(period) => Code::Double(period.seconds()).into_value(&self.ty),
            _ => Code::Bool(self.bool()).into_value(&self.ty),
        }
    }
}
