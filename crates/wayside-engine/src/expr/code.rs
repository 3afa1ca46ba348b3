//! Expressions in the form that runs: typed operands and closures.
//!
//! Constants and properties, the leaves of nearly every expression, are not closures but cases of [`Operand`], which
//! the closure of the operator above them reads inline. So `speed > 70` is one call, with no tagged value on the way.

use std::cmp::Ordering;
use std::rc::Rc;

use wayside_event::{Row, Type, Value};

use super::{Expr, Scope};
use crate::data::key::{self, KeyBuf};
use crate::data::{self, Ordered, Path, SortKey};

/// The row that a property is read from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Root {
    Stream(usize),
    /// A stream of the scope this many levels further out.
    Outer(usize, usize),
    Context,
    Parameters,
}

impl Root {
    #[inline(always)]
    pub fn row<'a>(&self, scope: &Scope<'a>) -> Option<&'a Row> {
        match *self {
            Root::Stream(stream) => scope.rows.get(stream),
            Root::Outer(1, stream) => scope.outer?.rows.get(stream),
            Root::Outer(depth, stream) => (1..depth).try_fold(scope.outer?, |scope, _| scope.outer)?.rows.get(stream),
            Root::Context => Some(scope.env.context),
            Root::Parameters => Some(scope.env.parameters),
        }
    }
}

/// A property, by position.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub root: Root,
    pub path: Path,
}

impl Place {
    /// Whether `other` is this property, or one inside it.
    pub fn covers(&self, other: &Place) -> bool {
        let Path { through, slot } = &self.path;
        let inside =
            other.path.through.strip_prefix(&through[..]).is_some_and(|rest| rest.first() == Some(&(*slot as u16)));
        self.root == other.root && (inside || self.path == other.path)
    }

    /// The event that has the property. Inline, this would double the size of every operator.
    #[inline(never)]
    pub fn holder<'a>(&self, scope: &Scope<'a>) -> Option<&'a Row> {
        self.path.holder(self.root.row(scope)?)
    }
}

/// A type that an operand can give without a tag.
pub trait Native: Clone + 'static {
    fn read(row: &Row, slot: usize) -> Option<Self>;

    fn of(value: &Value) -> Option<Self>;

    fn compile(expr: &Expr) -> Operand<Self>;

    /// The order of [`data::compare`].
    fn order(&self, other: &Self) -> Ordering;
}

/// Implements [`Native`]. A row is `Type: compile, read, of, order;`.
macro_rules! natives {
    ($($ty:ty: $compile:expr, $read:expr, $of:expr, $order:expr;)*) => {$(
        impl Native for $ty {
            #[inline]
            fn read(row: &Row, slot: usize) -> Option<$ty> {
                $read(row, slot)
            }

            #[inline]
            fn of(value: &Value) -> Option<$ty> {
                $of(value)
            }

            fn compile(expr: &Expr) -> Operand<$ty> {
                $compile(expr)
            }

            #[inline]
            fn order(&self, other: &$ty) -> Ordering {
                $order(self, other)
            }
        }
    )*};
}

natives! {
    bool: Expr::bool, Row::bool, Value::as_bool, Ord::cmp;
    i64: Expr::long, Row::long, Value::as_long, Ord::cmp;
    f64: Expr::double, Row::double, Value::as_double,
        |a: &f64, b: &f64| a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()));
    Value: Expr::value, |row: &Row, slot| Some(row.value(slot)).filter(|value| !value.is_null()),
        |value: &Value| (!value.is_null()).then(|| value.clone()), data::compare;
}

/// An [`Expr`] of some type, whose operand is written once for whichever [`Native`] type suits that.
macro_rules! natively {
    ($ty:expr, $operand:expr) => {{
        use $crate::expr::{Code, Expr, Shape, types};
        let ty: wayside_event::Type = $ty;
        let code = match &ty {
            wayside_event::Type::Bool => Code::Bool($operand),
            ty if types::is_long_like(ty) => Code::Long($operand),
            ty if ty.is_floating() => Code::Double($operand),
            _ => Code::Value($operand),
        };
        Expr::new(ty, Shape::Code(code))
    }};
}
pub(crate) use natively;

pub type Closure<T> = Rc<dyn Fn(&Scope) -> Option<T>>;

/// A compiled expression. It gives `None` for null.
#[derive(Clone)]
pub enum Operand<T> {
    Constant(Option<T>),
    /// A slot of a stream's own row: the commonest kind of place.
    Column {
        stream: u16,
        slot: u16,
    },
    /// A slot of an event that is in a slot of a stream's row, as the tags of a pattern are.
    Nested {
        stream: u16,
        event: u16,
        slot: u16,
    },
    Place(Rc<Place>),
    Closure(Closure<T>),
}

#[inline]
fn nested<'a>(scope: &Scope<'a>, stream: u16, event: u16) -> Option<&'a Row> {
    scope.rows.get(usize::from(stream))?.object(event.into())?.as_row()
}

#[inline(never)]
fn read_nested<T: Native>(scope: &Scope, stream: u16, event: u16, slot: u16) -> Option<T> {
    T::read(nested(scope, stream, event)?, slot.into())
}

pub type BoolFn = Operand<bool>;
pub type LongFn = Operand<i64>;
pub type DoubleFn = Operand<f64>;
pub type ValueFn = Operand<Value>;

impl<T: Native> Operand<T> {
    pub fn new(evaluate: impl Fn(&Scope) -> Option<T> + 'static) -> Self {
        Operand::Closure(Rc::new(evaluate))
    }

    pub fn at(place: &Place) -> Self {
        match place.root {
            Root::Stream(stream) if place.path.through.is_empty() => {
                Operand::Column { stream: stream as u16, slot: place.path.slot as u16 }
            }
            Root::Stream(stream) if let [event] = place.path.through[..] => {
                Operand::Nested { stream: stream as u16, event, slot: place.path.slot as u16 }
            }
            _ => Operand::Place(Rc::new(place.clone())),
        }
    }

    #[inline(always)]
    pub fn get(&self, scope: &Scope) -> Option<T> {
        match self {
            Operand::Constant(value) => value.clone(),
            Operand::Column { stream, slot } => T::read(scope.rows.get(usize::from(*stream))?, usize::from(*slot)),
            &Operand::Nested { stream, event, slot } => read_nested(scope, stream, event, slot),
            Operand::Place(place) => T::read(place.holder(scope)?, place.path.slot),
            Operand::Closure(evaluate) => evaluate(scope),
        }
    }

    pub fn map<U: Native>(self, convert: impl Fn(T) -> Option<U> + 'static) -> Operand<U> {
        match self {
            Operand::Constant(value) => Operand::Constant(value.and_then(convert)),
            operand => Operand::new(move |scope| convert(operand.get(scope)?)),
        }
    }
}

impl BoolFn {
    pub const TRUE: BoolFn = Operand::Constant(Some(true));

    /// Whether the condition is true, rather than false or null.
    #[inline(always)]
    pub fn holds(&self, scope: &Scope) -> bool {
        self.get(scope) == Some(true)
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Operand::Constant(Some(true)))
    }
}

impl ValueFn {
    /// The value, with null as a value.
    #[inline]
    pub fn value(&self, scope: &Scope) -> Value {
        self.get(scope).unwrap_or_default()
    }

    /// The bytes of a string that is a constant or a property; `None` for null, and for a computed one.
    #[inline(always)]
    pub fn stored_bytes<'a>(&'a self, scope: &Scope<'a>) -> Option<&'a [u8]> {
        match self {
            Operand::Constant(value) => value.as_ref()?.as_str().map(str::as_bytes),
            Operand::Column { stream, slot } => scope.rows.get(usize::from(*stream))?.bytes(usize::from(*slot)),
            &Operand::Nested { stream, event, slot } => nested(scope, stream, event)?.bytes(slot.into()),
            Operand::Place(place) => place.holder(scope)?.bytes(place.path.slot),
            Operand::Closure(_) => None,
        }
    }

    /// The text of a string expression, borrowed where it lies. A computed one is put in `spare`.
    #[inline(always)]
    pub fn text<'a>(&'a self, scope: &Scope<'a>, spare: &'a mut Option<Value>) -> Option<&'a str> {
        match self {
            Operand::Constant(value) => value.as_ref()?.as_str(),
            Operand::Column { stream, slot } => scope.rows.get(usize::from(*stream))?.text(usize::from(*slot)),
            &Operand::Nested { stream, event, slot } => nested(scope, stream, event)?.text(slot.into()),
            Operand::Place(place) => place.holder(scope)?.text(place.path.slot),
            Operand::Closure(evaluate) => spare.insert(evaluate(scope)?).as_str(),
        }
    }
}

/// A compiled expression in the form that suits its type.
#[derive(Clone)]
pub enum Code {
    Bool(BoolFn),
    Long(LongFn),
    Double(DoubleFn),
    Text(ValueFn),
    Value(ValueFn),
}

impl Code {
    /// Writes the value into a slot of its own type.
    #[inline(always)]
    pub fn write(&self, scope: &Scope, row: &mut wayside_event::RowBuilder, slot: usize) -> Option<()> {
        match self {
            Code::Bool(code) => row.set_bool(slot, code.get(scope)?),
            Code::Long(code) => row.set_long(slot, code.get(scope)?),
            Code::Double(code) => row.set_double(slot, code.get(scope)?),
            Code::Text(code) => row.set_text(slot, code.text(scope, &mut None)?),
            Code::Value(code) => row.set(slot, code.get(scope)?),
        }
        Some(())
    }

    pub fn push_key(&self, scope: &Scope, key: &mut KeyBuf) -> Option<()> {
        match self {
            Code::Bool(code) => key::push(key, &code.get(scope)?.into()),
            Code::Long(code) => key::push_long(key, code.get(scope)?),
            Code::Double(code) => key::push_double(key, code.get(scope)?),
            Code::Text(code) => key.extend_from_slice(code.text(scope, &mut None)?.as_bytes()),
            Code::Value(code) => key::push(key, &code.get(scope)?),
        }
        Some(())
    }

    /// The value, as one of type `ty`.
    pub fn into_value(self, ty: &Type) -> ValueFn {
        match (self, ty) {
            (Code::Bool(code), _) => code.map(|value| Some(Value::Bool(value))),
            (Code::Long(code), Type::Long) => code.map(|value| Some(Value::Long(value))),
            (Code::Long(code), Type::Timestamp) => code.map(|value| Some(Value::Timestamp(value))),
            (Code::Long(code), _) => code.map(|value| Some(Value::Int(value as i32))),
            (Code::Double(code), Type::Float) => code.map(|value| Some(Value::Float(value as f32))),
            (Code::Double(code), _) => code.map(|value| Some(Value::Double(value))),
            (Code::Text(code) | Code::Value(code), _) => code,
        }
    }
}

/// Computes the key of a list of expressions.
#[derive(Clone, Default)]
pub struct KeyFn {
    parts: Vec<Code>,
    /// The slot of the commonest key: one text among the first 64 properties of the first stream.
    text: Option<u8>,
}

impl KeyFn {
    pub fn new<'a>(parts: impl IntoIterator<Item = &'a Expr>) -> KeyFn {
        let parts: Vec<Code> = parts.into_iter().map(Expr::code).collect();
        let text = if let [Code::Text(Operand::Column { stream: 0, slot: slot @ ..64 })] = parts[..] {
            Some(slot as u8)
        } else {
            None
        };
        KeyFn { parts, text }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    #[inline(always)]
    pub fn get<'a>(&self, scope: &Scope<'a>, buffer: &'a mut KeyBuf) -> &'a [u8] {
        match self.text {
            Some(slot) => scope.rows.first().and_then(|row| row.bytes(usize::from(slot & 63))).unwrap_or(key::NULL),
            None => self.build(scope, buffer),
        }
    }

    #[inline(never)]
    fn build<'a>(&self, scope: &Scope<'a>, buffer: &'a mut KeyBuf) -> &'a [u8] {
        let stored = |row: Option<&'a Row>, slot: usize| row.and_then(|row| row.bytes(slot)).unwrap_or(key::NULL);
        match &self.parts[..] {
            &[Code::Text(Operand::Column { stream, slot })] => {
                return stored(scope.rows.get(usize::from(stream)), slot.into());
            }
            &[Code::Text(Operand::Nested { stream, event, slot })] => {
                return stored(nested(scope, stream, event), slot.into());
            }
            [Code::Text(Operand::Place(place))] => return stored(place.holder(scope), place.path.slot),
            _ => {}
        }
        buffer.clear();
        for (index, part) in self.parts.iter().enumerate() {
            if index > 0 {
                buffer.push(key::SEPARATOR);
            }
            if part.push_key(scope, buffer).is_none() {
                buffer.extend_from_slice(key::NULL);
            }
        }
        buffer
    }
}

/// Computes the sort key of a list of expressions, each ascending or, with `true`, descending.
#[derive(Clone, Default)]
pub struct SortFn(pub Vec<(ValueFn, bool)>);

impl SortFn {
    #[inline]
    pub fn get(&self, scope: &Scope) -> SortKey {
        if self.0.is_empty() {
            return Vec::new();
        }
        self.0.iter().map(|(key, descending)| Ordered { value: key.value(scope), descending: *descending }).collect()
    }
}
