//! Rows as JSON, and JSON as rows.
//!
//! A `double` always has a point or an exponent, so `3.0` stays `3.0`. NaN and the infinities are the strings `"NaN"`,
//! `"Infinity"` and `"-Infinity"`. A `timestamp` is RFC 3339 text, and a nested event is an object.

mod document;
mod plain;
mod records;
mod shapes;
mod template;
mod value;
mod write;

pub(crate) use self::document::{Document, Outline};
pub(crate) use self::records::{Feed, Records};
pub(crate) use self::shapes::note_next;
pub use self::value::read_row;
pub(crate) use self::value::{items, members, read_nested};
pub(crate) use self::write::{write_key, write_property, write_text, write_time};
pub use self::write::{write_line, write_row, write_value};
