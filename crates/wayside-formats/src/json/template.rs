//! Reading a JSON record by the text between its values.
//!
//! The lines of a file differ in their values and hardly ever in what lies between them. So a line is parsed in full
//! only when it is the first of its kind, and leaves a [`Template`]: the text between its values, and where each value
//! goes. A later line that has the same text around valid values is valid JSON with the same keys, and reading it
//! takes one comparison a key. A line that fails in any way is parsed in full, which also words the error.

use std::cell::Cell;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::value::RawValue;
use wayside_event::{Schema, Type};

use super::plain::Plain;
use super::value::{find, members, unquote, value};
use crate::Error;
use crate::event::{Column, EventBuilder, TimePart};
use crate::quick::{Number, string_end};

pub(super) struct Template {
    pub schema: Rc<Schema>,
    /// `@type` and `@removed` count as text, values and all.
    pub steps: Vec<Step>,
    pub end: Box<[u8]>,
    /// For each property, whether any record had it.
    pub found: Rc<[Cell<bool>]>,
    pub plain: Option<Plain>,
}

/// The text before a value, and the value's uses.
pub(super) struct Step {
    pub before: Literal,
    pub column: Option<Column>,
    /// The values that are picked from within it, each with its folded path.
    pub picks: Vec<(String, Column)>,
}

pub(super) struct Literal {
    bytes: Box<[u8]>,
    /// Its first sixteen bytes, and which of them there are.
    head: u128,
    mask: u128,
}

impl From<&[u8]> for Literal {
    fn from(bytes: &[u8]) -> Literal {
        let head = bytes.iter().take(16).rev().fold(0, |head, &byte| head << 8 | u128::from(byte));
        Literal { bytes: bytes.into(), head, mask: !u128::MAX.unbounded_shl(8 * bytes.len().min(16) as u32) }
    }
}

impl Literal {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        match text.first_chunk() {
            Some(&head) if u128::from_le_bytes(head) & self.mask != self.head => false,
            Some(_) if self.bytes.len() <= 16 => true,
            _ => text.starts_with(&self.bytes),
        }
    }
}

impl Template {
    /// Reads a line into the builder. False if the line is of another kind.
    #[inline]
    pub fn read(&self, line: &str, builder: &mut EventBuilder) -> Result<bool, Error> {
        let (bytes, is_ascii) = (line.as_bytes(), line.is_ascii());
        let mut at = 0;
        for Step { before, column, picks } in &self.steps {
            if !before.starts(&bytes[at..]) {
                return Ok(false);
            }
            if at == 0 {
                builder.start(&self.schema);
            }
            at += before.bytes.len();
            if bytes.get(at) == Some(&b'"') {
                if let Some(end) = string_end(bytes, at + 1).filter(|_| picks.is_empty() && !builder.notation.is_xml) {
                    if let Some(column) = column {
                        builder.put(column, Some(&line[at + 1..end]), is_ascii)?;
                    }
                    at = end + 1;
                    continue;
                }
            } else if let Some(number) = Number::at(bytes, at).filter(|_| picks.is_empty()) {
                if let Some(column) = column.as_ref().filter(|column| !builder.put_number(column, number)) {
                    put_json(builder, column, &line[at..number.end])?;
                }
                at = number.end;
                continue;
            }
            let Some(raw) = first_value(&line[at..]) else { return Ok(false) };
            column.iter().try_for_each(|column| put_json(builder, column, raw))?;
            for (path, column) in picks {
                let picked = find(raw, path).map_err(|error| error.within(&column.name))?;
                column.property.iter().filter(|_| picked.is_some()).for_each(|(slot, _)| self.found[*slot].set(true));
                put_json(builder, column, picked.unwrap_or("null"))?;
            }
            at += raw.len();
        }
        Ok(bytes[at..].iter().eq(&self.end))
    }
}

/// The valid value that `json` starts with.
#[inline(never)]
fn first_value(json: &str) -> Option<&str> {
    if let Some(word) = ["null", "true", "false"].into_iter().find(|word| json.starts_with(word)) {
        return Some(word);
    }
    let raw = <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(json)).ok()?.get();
    // The parser skips spaces, but here they belong to the text between values.
    (raw.as_ptr() == json.as_ptr()).then_some(raw)
}

#[inline(never)]
fn put_json(builder: &mut EventBuilder, column: &Column, raw: &str) -> Result<(), Error> {
    let within = |error: Error| error.within(&column.name);
    if column.time != TimePart::None {
        let mut time = raw;
        if builder.notation.is_xml && raw.starts_with('{') {
            time = members(raw)?.into_iter().find(|(key, _)| key == "value").map_or(raw, |(_, text)| text);
        }
        let text = if time.starts_with('"') { unquote(time).map_err(within)? } else { time.into() };
        if !matches!(column.property, Some((_, Type::Any | Type::Row(_)))) {
            return builder.put(column, (time != "null").then_some(&text), false);
        }
        let mut only_time = Column::new(column.index, &column.name, None);
        only_time.time = column.time;
        builder.put(&only_time, (time != "null").then_some(&text), false)?;
    }
    if let Some((slot, ty)) = &column.property {
        builder.row.set(*slot, value(ty, raw, builder.notation.of(&column.name), 1).map_err(within)?);
    }
    Ok(())
}
