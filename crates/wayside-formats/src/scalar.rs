//! From the text of a value to a property's type. A value that does not fit is refused, never rounded or cut.

use std::borrow::Cow;
use std::rc::Rc;

use wayside_event::{Decimal, Type, Value};

use crate::error::Notes;
use crate::habits::{DAY_OR_MONTH_FIRST, Habits, POINT_OR_COMMA, Verdict};
use crate::numbers::{self, Reading, is_missing};
use crate::text::composed;
use crate::time::{Order, Written, is_local_date};
use crate::{Error, Setting, Times, json};

/// How an input spells its values.
#[derive(Clone, Default)]
pub(crate) struct Notation {
    pub times: Times,
    /// The decimal mark, as the user gave it.
    pub decimal: Option<char>,
    /// Whether `1.234` may be a thousand and more.
    pub doubts_points: bool,
    /// Whether strings say nothing about their type, as in a table or XML.
    pub is_untyped: bool,
    /// Whether only the type can tell a list of one from its item, and a value from an element that holds it.
    pub is_xml: bool,
    /// Whether it is a sheet, on which only text cells stand in quotes.
    pub is_sheet: bool,
    /// Whether `25:10:00` is a number of seconds, as in GTFS.
    pub counts_seconds: bool,
    pub habits: Rc<Habits>,
    pub notes: Notes,
}

impl Notation {
    pub fn new(times: &Times) -> Notation {
        Notation { times: times.clone(), ..Notation::default() }
    }

    #[inline]
    pub fn of<'a>(&'a self, column: &'a str) -> Spelling<'a> {
        Spelling { notation: self, column, is_literal: false }
    }
}

/// How one column spells its values.
#[derive(Clone, Copy)]
pub(crate) struct Spelling<'a> {
    pub notation: &'a Notation,
    pub column: &'a str,
    /// Whether the value is a JSON number or a number cell, whose point is beyond doubt.
    pub is_literal: bool,
}

impl Spelling<'_> {
    /// Blank text is null, unless text is what the type holds. Nested values are written as JSON.
    pub fn value(self, ty: &Type, padded: &str) -> Result<Value, Error> {
        let text = padded.trim();
        Ok(match ty {
            Type::String | Type::Any => composed(padded).as_ref().into(),
            _ if text.is_empty() || is_missing(text) => Value::Null,
            Type::Bool => boolean(text).ok_or_else(|| Error::value(text, "is not `true` or `false`"))?.into(),
            Type::Byte => Value::Int(self.integer::<i8>(ty, text)?.into()),
            Type::Short => Value::Int(self.integer::<i16>(ty, text)?.into()),
            Type::Int => Value::Int(self.integer(ty, text)?),
            // A pattern such as `%Y%m%d` must not turn ordinary numbers into dates.
            Type::Long if let Ok(whole) = text.parse() => Value::Long(whole),
            Type::Long => Value::Long(match self.date(text) {
                Some(written) => self.notation.times.resolve(text, written?)?,
                None if is_local_date(text) => return Err(self.notation.times.unreadable(text)),
                None => self.integer(ty, text)?,
            }),
            Type::Float => Value::Float(self.floating(ty, text)?),
            Type::Double => Value::Double(self.floating(ty, text)?),
            Type::Decimal => Value::Decimal(self.decimal(ty, text)?),
            Type::Timestamp => Value::Timestamp(self.time(text)?.0),
            Type::Null => Value::Null,
            _ => json::read_nested(ty, text, self)?,
        })
    }

    /// Epoch milliseconds, and whether the text was a number.
    #[inline]
    pub fn time(self, text: &str) -> Result<(i64, bool), Error> {
        let times = &self.notation.times;
        if let Some(time_ms) = times.usual(text.as_bytes()) {
            return Ok((time_ms, false));
        }
        match self.date(text) {
            Some(written) => Ok((times.resolve(text, written?)?, false)),
            None => Ok((times.of_number(&self.plain(&Type::Double, text)?)?, true)),
        }
    }

    /// The date, if it is one, with the order of day and month settled.
    pub fn date(self, text: &str) -> Option<Result<Written, Error>> {
        let (mut written, habits) = (self.notation.times.written(text)?, &self.notation.habits);
        match written.order {
            Order::Plain => {}
            Order::DayFirst | Order::MonthFirst => {
                habits.note(self.column, DAY_OR_MONTH_FIRST, written.order == Order::DayFirst);
            }
            Order::Either { has_points, .. } => {
                let reason = match habits.verdict(self.column, DAY_OR_MONTH_FIRST) {
                    Verdict::Unknown if !has_points => "no other date shows whether the day or the month comes first",
                    Verdict::Both => "some other dates have the day first, and some the month",
                    verdict => {
                        written.settle(verdict != Verdict::Second);
                        return Some(Ok(written));
                    }
                };
                return Some(Err(written.doubt(text, reason).fatal_if(habits.is_final)));
            }
        }
        Some(Ok(written))
    }

    /// Takes `3.0` and `1e3` too, which is how tools that know only doubles write whole numbers.
    fn integer<T: TryFrom<i128>>(self, ty: &Type, text: &str) -> Result<T, Error> {
        let whole = text.parse::<i64>().ok().or_else(|| seconds(text).filter(|_| self.notation.counts_seconds));
        let number = whole.map_or_else(|| self.decimal(ty, text), |whole| Ok(Decimal::from(whole)))?.normalize();
        if number.scale() > 0 {
            return Err(Error::value(text, format_args!("is not a whole number, which the type {ty} needs")));
        }
        T::try_from(number.mantissa()).map_err(|_| out_of_range(ty, text))
    }

    fn floating<T: std::str::FromStr + Into<f64> + Copy>(self, ty: &Type, text: &str) -> Result<T, Error> {
        let number: T = self.plain(ty, text)?.parse().map_err(|_| Error::value(text, "is not a number"))?;
        if number.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit()) {
            return Err(out_of_range(ty, text));
        }
        Ok(number)
    }

    fn decimal(self, ty: &Type, text: &str) -> Result<Decimal, Error> {
        let plain = self.plain(ty, text)?;
        if plain.parse::<f64>().is_err() || !plain.contains(|c: char| c.is_ascii_digit()) {
            return Err(Error::value(text, "is not a number"));
        }
        let exact = if plain.contains(['e', 'E']) { Decimal::from_scientific } else { Decimal::from_str_exact };
        exact(&plain).map_err(|_| out_of_range(ty, text))
    }

    /// A number as Rust reads it. Any other text stays as it is.
    pub fn plain<'a>(self, ty: &Type, text: &'a str) -> Result<Cow<'a, str>, Error> {
        let Notation { decimal, doubts_points, habits, .. } = self.notation;
        let takes_points = !doubts_points && *decimal != Some(',') && !habits.is_searching.get();
        if self.is_literal || (takes_points && text.parse::<f64>().is_ok()) {
            return Ok(text.into());
        }
        let (point, comma) = match numbers::read(text) {
            None => return Ok(text.into()),
            Some(Reading::Unmarked(plain)) => return Ok(plain.into()),
            Some(Reading::Either(point, comma)) => (point, comma),
            Some(Reading::Marked { plain, by_point }) => {
                habits.note(self.column, POINT_OR_COMMA, by_point);
                return Ok(plain.into());
            }
        };
        let verdict = match decimal {
            Some(',') => Verdict::Second,
            None if *doubts_points || text.contains(',') => habits.verdict(self.column, POINT_OR_COMMA),
            _ => Verdict::First,
        };
        match verdict {
            Verdict::First => Ok(point.into()),
            Verdict::Second => Ok(comma.into()),
            Verdict::Unknown if ty.is_integer() && !doubts_points => Ok(point.into()),
            _ => {
                let (small, large) = if text.contains(',') { (comma, point) } else { (point, comma) };
                let error = Error::value(text, format_args!("may mean {small} or {large}"));
                Err(error.needs(Setting::Decimal).fatal_if(habits.is_final))
            }
        }
    }
}

fn out_of_range(ty: &Type, text: &str) -> Error {
    Error::value(text, format_args!("does not fit the type {ty}"))
}

fn boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let yes = among(["true", "t", "yes", "y", "1"]);
    (yes || among(["false", "f", "no", "n", "0"])).then_some(yes)
}

/// Of `8:05`, `08:05:00` or `25:10:00`.
fn seconds(text: &str) -> Option<i64> {
    let (hours, rest) = text.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':').unwrap_or((rest, "0"));
    let [hours, minutes, seconds] = [hours, minutes, seconds].map(|part| part.parse::<u16>().ok().map(i64::from));
    Some((hours? * 60 + minutes.filter(|&n| n < 60)?) * 60 + seconds.filter(|&n| n < 60)?)
}
