//! Infers event types from records. Each column gets the narrowest type that holds all its values unchanged.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use wayside_event::{Schema, Type};

use crate::Error;
use crate::layout::fold;
use crate::numbers::is_missing;
use crate::scalar::Spelling;
use crate::text::composed;

const MAX_TYPES: usize = 10_000;

/// The columns that an input's records have, by the `@type` that they name.
#[derive(Default)]
pub struct Survey {
    types: IndexMap<Option<String>, Columns>,
    /// Whether the records without a name are the named ones over again, because a name can be given to them.
    has_copies: bool,
    pub(crate) warnings: Vec<Error>,
}

impl Survey {
    /// Whether there are records that name this type, or with `None`, records that name none.
    pub fn has(&self, named: Option<&str>) -> bool {
        self.types.contains_key(&named.map(str::to_owned))
    }

    /// The type that fits the records of this name in all these surveys, if there are any. Each survey comes with
    /// whether its records without a name count too. A nested object's type is called after its place: `Gps_position`.
    pub fn infer<'a>(name: &str, surveys: impl IntoIterator<Item = (&'a Survey, bool)>) -> Option<Rc<Schema>> {
        let parts = surveys.into_iter().flat_map(|(survey, with_unnamed)| {
            [survey.types.get(&Some(name.to_owned())), survey.types.get(&None).filter(|_| with_unnamed)]
        });
        Some(parts.flatten().cloned().reduce(Columns::merge)?.schema(name))
    }

    /// The names that records give their types, and `None` for records that give none.
    pub fn names(&self) -> impl Iterator<Item = Option<&str>> {
        self.types.keys().map(Option::as_deref).filter(|name| name.is_some() || !self.has_copies)
    }

    /// What was guessed or skipped.
    pub fn warnings(&self) -> &[Error] {
        &self.warnings
    }

    pub(crate) fn columns(&mut self, named: Option<String>) -> Option<&mut Columns> {
        (self.types.len() < MAX_TYPES || self.types.contains_key(&named)).then(|| self.types.entry(named).or_default())
    }

    /// Gives the records of this name, if there are any, exactly this type.
    pub(crate) fn know(&mut self, schema: &Schema) {
        if let Some(columns) = self.types.get_mut(&Some(schema.name.clone())) {
            columns.0 =
                schema.fields.iter().map(|field| (field.name.clone(), Shape::Known(field.ty.clone()))).collect();
        }
    }

    /// Lets the records of the only named type count as unnamed too.
    pub(crate) fn allow_renaming(&mut self) {
        if let (1, Some((Some(_), columns))) = (self.types.len(), self.types.first()) {
            self.types.insert(None, columns.clone());
            self.has_copies = true;
        }
    }
}

/// In the order in which they first appeared.
#[derive(Clone, Default)]
pub(crate) struct Columns(IndexMap<String, Shape>);

impl Columns {
    /// Adds a value. Its column is most likely at the same `index` as in its record.
    pub fn note(&mut self, index: usize, name: &str, shape: Shape) {
        let in_place = self.0.get_index(index).is_some_and(|(known, _)| known == name);
        match if in_place { Some(index) } else { self.0.get_index_of(name) } {
            Some(index) => self.0[index].widen(shape),
            None if self.0.len() < Schema::MAX_FIELDS => drop(self.0.insert(name.to_owned(), shape)),
            None => {}
        }
    }

    fn merge(mut self, other: Columns) -> Columns {
        other.0.into_iter().enumerate().for_each(|(index, (name, shape))| self.note(index, &name, shape));
        self
    }

    /// A column such as `Bus ID` or `position.lat` gives a property that rules can name, `Bus_ID` or `position_lat`,
    /// unless that could be taken for another column.
    pub fn schema(&self, name: &str) -> Rc<Schema> {
        let mut alike: HashMap<String, usize> = HashMap::new();
        self.0.keys().for_each(|column| *alike.entry(fold(column)).or_default() += 1);
        let fields = self.0.iter().enumerate().filter_map(|(index, (column, shape))| {
            let tidy = tidy(column);
            let folded = fold(column);
            let is_clear = alike[&folded] == 1 && !folded.is_empty() && fold(&tidy) == folded;
            // Two nested types must not share a name.
            let place = if is_clear { tidy.clone() } else { format!("{tidy}{index}") };
            let ty = shape.ty(&format!("{name}_{place}"));
            let property = if is_clear { tidy } else { column.clone() };
            (!property.is_empty() && !property.contains('`')).then_some((property, ty))
        });
        Schema::new(name, fields)
    }
}

/// A name with `_` in place of all that is not a letter or a digit.
pub(crate) fn tidy(name: &str) -> String {
    let name = composed(name);
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

/// What some values have in common.
#[derive(Clone, Default)]
pub(crate) enum Shape {
    /// All are null.
    #[default]
    Unknown,
    Bool,
    Long,
    Double,
    /// Such as `NaN`: a `double` among numbers, and otherwise text.
    MaybeDouble,
    /// Such as `555 123` or `(12)`: a number among numbers, and otherwise text.
    MaybeLong,
    /// Such as `?` or `NA`: null among values of another kind, and otherwise text.
    Missing,
    Time,
    Text,
    Array(Box<Shape>),
    Object(Box<Columns>),
    /// An XML element with others in it. Elsewhere the same element may hold only text.
    Element(Box<Columns>),
    /// An XML element that is repeated. Elsewhere it may stand alone.
    Repeated(Box<Shape>),
    /// The format says so.
    Known(Type),
    Any,
}

impl Shape {
    /// Of text that says nothing about its type. Identifiers such as `007` and `+4930123` stay text.
    pub fn of_text(text: &str, spelling: Spelling) -> Shape {
        let text = text.trim();
        match text.strip_prefix('-').unwrap_or(text).as_bytes() {
            _ if text.is_empty() => Shape::Unknown,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Shape::Bool,
            _ if is_missing(text) => Shape::Missing,
            [b'0', b'0'..=b'9', ..] | [b'+', ..] if !text.contains(['.', ',']) => Shape::of_string(text, spelling),
            [b'0', b'0'..=b'9', ..] => Shape::of_string(text, spelling),
            digits if digits.iter().all(u8::is_ascii_digit) => Shape::of_number(text),
            [b'A'..=b'Z' | b'a'..=b'z', ..] => Shape::of_string(text, spelling),
            _ => match spelling.plain(&Type::Double, text) {
                Ok(plain) if !plain.parse::<f64>().is_ok_and(f64::is_finite) => Shape::of_string(text, spelling),
                // Telephone numbers, network addresses, footnotes and codes such as `12E3` look like these.
                Ok(plain) => match Shape::of_number(&plain) {
                    Shape::Long if text.contains([' ', '(', '.']) && text.len() > 7 => Shape::MaybeLong,
                    Shape::Long if text.ends_with([')', '-']) => Shape::MaybeLong,
                    Shape::Double if !plain.contains(['.', '+', '-']) => Shape::MaybeDouble,
                    shape => shape,
                },
                // Reading it will ask which is meant.
                Err(_) => Shape::Double,
            },
        }
    }

    /// A whole number too long for a `long` is an identifier, which a `double` would round.
    pub fn of_number(text: &str) -> Shape {
        match text.parse::<i64>() {
            Ok(_) => Shape::Long,
            Err(_) if text.contains(['.', 'e', 'E']) => Shape::Double,
            Err(_) => Shape::Text,
        }
    }

    /// A date with no time, or in no known zone, stays text.
    pub fn of_string(text: &str, spelling: Spelling) -> Shape {
        let times = &spelling.notation.times;
        if times.usual(text.as_bytes()).is_some() {
            return Shape::Time;
        }
        let is_instant =
            times.written(text).map(|date| date.has_time && (date.offset.is_some() || times.zone.is_some()));
        if is_instant.is_some() && spelling.notation.habits.is_searching.get() {
            spelling.date(text);
        }
        let is_any =
            |words: [&str; 3]| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim_start_matches('-')));
        match is_instant {
            Some(true) => Shape::Time,
            _ if is_any(["nan", "inf", "infinity"]) => Shape::MaybeDouble,
            _ => Shape::Text,
        }
    }

    pub fn widen(&mut self, other: Shape) {
        use Shape::*;
        let widened = |mut item: Box<Shape>, other| {
            item.widen(other);
            item
        };
        *self = match (std::mem::take(self), other) {
            (shape, Unknown) | (Unknown, shape) => shape,
            (Known(ty), _) | (_, Known(ty)) => Known(ty),
            (Array(item), Array(other)) => Array(widened(item, *other)),
            (Repeated(item), Repeated(other)) => Repeated(widened(item, *other)),
            (Repeated(item), one) | (one, Repeated(item)) => Repeated(widened(item, one)),
            (Object(columns), Object(other)) => Object(Box::new(columns.merge(*other))),
            (Element(columns), Element(other)) => Element(Box::new(columns.merge(*other))),
            (Element(mut columns), text) | (text, Element(mut columns)) => {
                columns.note(0, "value", text);
                Element(columns)
            }
            (Array(_) | Object(_) | Any, _) | (_, Array(_) | Object(_) | Any) => Any,
            (shape, Missing) | (Missing, shape) => shape,
            (shape, other) if std::mem::discriminant(&shape) == std::mem::discriminant(&other) => shape,
            (Long | MaybeLong, Long | MaybeLong) => Long,
            (Long | Double | MaybeLong | MaybeDouble, Long | Double | MaybeLong | MaybeDouble) => Double,
            _ => Text,
        };
    }

    fn ty(&self, name: &str) -> Type {
        match self {
            Shape::Bool => Type::Bool,
            Shape::Long => Type::Long,
            Shape::Double => Type::Double,
            Shape::Time => Type::Timestamp,
            Shape::Unknown | Shape::MaybeDouble | Shape::MaybeLong | Shape::Missing | Shape::Text => Type::String,
            Shape::Known(ty) => ty.clone(),
            Shape::Array(item) | Shape::Repeated(item) => item.ty(name).array(),
            Shape::Object(columns) | Shape::Element(columns) if (1..Schema::MAX_FIELDS).contains(&columns.0.len()) => {
                Type::Row(columns.schema(name))
            }
            Shape::Object(_) | Shape::Element(_) => Type::Map,
            Shape::Any => Type::Any,
        }
    }
}
