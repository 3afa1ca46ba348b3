//! Puts a record's values together into an event.

use wayside_event::{RowBuilder, Schema, Type};

use std::rc::Rc;

use crate::quick::Number;
use crate::scalar::{Notation, Spelling};
use crate::text::composed;
use crate::{Binding, Error, Event, Setting};

/// A value that a record's event needs.
pub(crate) struct Column {
    /// Its position in the record.
    pub index: usize,
    pub name: String,
    pub property: Option<(usize, Type)>,
    pub time: TimePart,
    shortcut: Shortcut,
}

/// How much of the event's time a column holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TimePart {
    None,
    Whole,
    /// The date, which is half 0, or the time of day.
    Half(usize),
}

/// The usual cases of `property` and `time`, so that one jump tells them apart.
#[derive(Clone, Copy)]
enum Shortcut {
    Text(usize),
    Double(usize),
    Long(usize),
    Int(usize),
    /// The time, which may be a `long` property too.
    Time(Option<usize>),
    None,
}

impl Column {
    pub fn new(index: usize, name: &str, property: Option<(usize, Type)>) -> Column {
        Column { index, name: name.to_owned(), property, time: TimePart::None, shortcut: Shortcut::None }
    }

    /// To be called once `time` is known.
    pub fn prepare(&mut self) {
        self.shortcut = match (&self.property, self.time) {
            (Some((slot, Type::String)), TimePart::None) => Shortcut::Text(*slot),
            (Some((slot, Type::Double)), TimePart::None) => Shortcut::Double(*slot),
            (Some((slot, Type::Long)), TimePart::None) => Shortcut::Long(*slot),
            (Some((slot, Type::Int)), TimePart::None) => Shortcut::Int(*slot),
            (Some((slot, Type::Long)), TimePart::Whole) => Shortcut::Time(Some(*slot)),
            (None, TimePart::Whole) => Shortcut::Time(None),
            _ => Shortcut::None,
        };
    }

    /// Whether [`EventBuilder::put_number`] is worth a try.
    #[inline]
    pub fn takes_numbers(&self) -> bool {
        !matches!(self.shortcut, Shortcut::Text(_) | Shortcut::None)
    }
}

/// Makes one event after another.
pub(crate) struct EventBuilder {
    pub row: RowBuilder,
    pub notation: Notation,
    /// See [`Spelling::is_literal`].
    pub is_literal: bool,
    pub doubts_points: bool,
    time_ms: i64,
    pub absent_time_ms: i64,
    time_is_number: bool,
    /// The half of the time that came first.
    half: Option<String>,
}

impl EventBuilder {
    pub fn new(notation: Notation, binding: &Binding) -> EventBuilder {
        EventBuilder {
            row: RowBuilder::new(),
            is_literal: false,
            doubts_points: notation.doubts_points || notation.decimal == Some(','),
            notation,
            time_ms: 0,
            absent_time_ms: binding.absent_time_ms.unwrap_or(0),
            time_is_number: false,
            half: None,
        }
    }

    #[inline]
    pub fn start(&mut self, schema: &Rc<Schema>) {
        self.row.start(schema);
        (self.time_ms, self.half) = (self.absent_time_ms, None);
    }

    /// Takes a column's value if that is quickly done. If not, its text must be [`put`](EventBuilder::put).
    #[inline(always)]
    pub fn put_number(&mut self, column: &Column, number: Number) -> bool {
        match column.shortcut {
            _ if number.scale == 3 && self.doubts_points => return false,
            Shortcut::Double(slot) if let Some(value) = number.double() => self.row.set_double(slot, value),
            Shortcut::Long(slot) if let Some(value) = number.long() => self.row.set_long(slot, value),
            Shortcut::Int(slot) if let Some(value @ -0x8000_0000..0x8000_0000) = number.long() => {
                self.row.set_long(slot, value);
            }
            Shortcut::Time(slot)
                if let Some(value) = number.long()
                    && let Some(time_ms) = self.notation.times.whole_epoch(value) =>
            {
                (self.time_ms, self.time_is_number) = (time_ms, true);
                slot.into_iter().for_each(|slot| self.row.set_long(slot, value));
            }
            _ => return false,
        }
        true
    }

    /// Takes a column's value; `None` is null. A caller that knows the text to be ASCII saves a look at it.
    #[inline(always)]
    pub fn put(&mut self, column: &Column, text: Option<&str>, is_ascii: bool) -> Result<(), Error> {
        match (column.shortcut, text) {
            (Shortcut::Text(slot), Some(text)) if is_ascii => self.row.set_text(slot, text),
            (Shortcut::Time(slot), Some(text)) if let Some(time_ms) = self.notation.times.usual(text.as_bytes()) => {
                (self.time_ms, self.time_is_number) = (time_ms, false);
                slot.into_iter().for_each(|slot| self.row.set_long(slot, time_ms));
            }
            _ => self.put_any(column, text).map_err(|error| error.within(&column.name))?,
        }
        Ok(())
    }

    #[inline(never)]
    fn put_any(&mut self, column: &Column, text: Option<&str>) -> Result<(), Error> {
        let spelling = Spelling { is_literal: self.is_literal, ..self.notation.of(&column.name) };
        match (column.time, text.unwrap_or_default().trim_ascii()) {
            (TimePart::None, _) => {}
            (_, "") => return Err(Error::new("the time is missing")),
            (TimePart::Whole, text) => (self.time_ms, self.time_is_number) = spelling.time(text)?,
            (TimePart::Half(half), text) => match self.half.take() {
                None => self.half = Some(text.to_owned()),
                Some(other) => {
                    let whole = if half == 0 { format!("{text} {other}") } else { format!("{other} {text}") };
                    (self.time_ms, self.time_is_number) = spelling.time(&whole)?;
                }
            },
        }
        match (&column.property, text) {
            (Some((slot, Type::Long)), _) if column.time == TimePart::Whole && !self.time_is_number => {
                self.row.set_long(*slot, self.time_ms);
            }
            (Some((slot, Type::Timestamp)), _) if column.time == TimePart::Whole => {
                self.row.set_long(*slot, self.time_ms);
            }
            (Some((slot, Type::String)), Some(text)) => self.row.set_text(*slot, &composed(text)),
            (Some((slot, ty)), Some(text)) => self.row.set(*slot, spelling.value(ty, text)?),
            _ => {}
        }
        Ok(())
    }

    #[inline]
    pub fn finish(&mut self, line: u64) -> Event {
        Event { row: self.row.finish(), time_ms: self.time_ms, line }
    }

    /// Speaks up if the last time was a number from the 1970s. Such a number is hardly ever an epoch time.
    pub fn doubt(&self, time_ms: i64) -> Option<Error> {
        const TOO_SMALL: &str =
            "the time is too small a number to tell its unit; numbers below 10^10 are read as seconds";
        const LIKE_A_DATE: &str = "the time looks like a date without punctuation, but is read as an epoch number";
        let (message, likely) = match time_ms {
            _ if !self.time_is_number || !self.notation.times.guesses_unit() => return None,
            30_000_000..60_000_000 if self.notation.is_sheet => {
                let error = Error::new("the time is a plain number, and looks like a date that has lost its format");
                return Some(error.suggests(Setting::TimeFormat, "excel").fatal());
            }
            30_000_000..60_000_000 => (TOO_SMALL, "excel"),
            19_700_101_000..21_000_000_000 => (LIKE_A_DATE, "%Y%m%d"),
            197_001_010_000..210_000_000_000 => (LIKE_A_DATE, "%Y%m%d%H%M"),
            -99_999_999_999..100_000_000_000 => (TOO_SMALL, "seconds"),
            _ => return None,
        };
        Some(Error::new(message).suggests(Setting::TimeFormat, likely))
    }
}
