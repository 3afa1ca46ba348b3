//! Times, periods and sizes, as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::openapi::{KnownFormat, ObjectBuilder, RefOr, Schema, SchemaFormat, Type};
use utoipa::{PartialSchema, ToSchema};
use wayside_formats::{Rfc3339, Times};

/// An instant, in epoch milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub i64);

/// A length of time, such as `500ms`, `30s`, `5min`, `2h` or `7d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period(pub i64);

/// A number of bytes, such as `16MB` or `2GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

pub fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn time_zone(text: &str) -> Result<TimeZone, String> {
    DateTimeParser::new().parse_time_zone(text).map_err(|_| {
        format!("`{text}` is no time zone; write a name such as Europe/Berlin or an offset such as -06:00")
    })
}

impl Period {
    /// A period of so many seconds.
    pub const fn seconds(seconds: i64) -> Period {
        Period(seconds * 1000)
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::from_millis(self.0 as u64)
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Time, String> {
        // In a query string, the plus of an offset arrives as a space.
        let times = Times::default();
        let mended = || times.parse(&text.replace(' ', "+")).or_else(|_| times.parse(&format!("{text}T00:00:00Z")));
        let time_ms = times.parse(text).or_else(|_| mended());
        time_ms.map(Time).map_err(|_| format!("`{text}` is no time; write it as 2026-03-02T08:00:00Z"))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Period, String> {
        let span: Option<Span> = if text == "0" { Some(Span::new()) } else { text.parse().ok() };
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .filter(|duration| !duration.is_negative() && duration.as_hours() < 1_000_000)
            .map(|duration| Period(duration.as_millis() as i64))
            .ok_or_else(|| format!("`{text}` is no period; write 0, or a number and a unit: 500ms, 30s, 5min, 2h, 7d"))
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let unit = unit.trim().to_ascii_lowercase();
        let power = ["", "k", "m", "g", "t"].iter().position(|prefix| unit.trim_end_matches(['i', 'b']) == *prefix);
        let base: u64 = if unit.contains('i') { 1024 } else { 1000 };
        let bytes = power.and_then(|power| number.parse::<u64>().ok()?.checked_mul(base.pow(power as u32)));
        let bytes = bytes.filter(|bytes| i64::try_from(*bytes).is_ok());
        bytes.map(Size).ok_or_else(|| format!("`{text}` is no size; write a whole number and a unit: 16MB, 2GiB"))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Rfc3339(self.0).fmt(f)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{:#}", SignedDuration::from_millis(self.0)).replace(' ', ""))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.0)
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "text or a whole number")]
enum Written {
    Text(String),
    Number(i64),
}

macro_rules! as_text {
    ($($unit:ty),*) => {$(
        impl Serialize for $unit {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $unit {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parsed = match Written::deserialize(deserializer)? {
                    Written::Text(text) => text.parse(),
                    Written::Number(number) => number.to_string().parse(),
                };
                parsed.map_err(serde::de::Error::custom)
            }
        }
    )*};
}

as_text!(Time, Period, Size);

/// What `Written` takes.
fn text_or_number(description: &str) -> ObjectBuilder {
    let types: utoipa::openapi::schema::SchemaType = [Type::String, Type::Number].into_iter().collect();
    ObjectBuilder::new().schema_type(types).description(Some(description))
}

impl PartialSchema for Time {
    fn schema() -> RefOr<Schema> {
        let schema = text_or_number("An instant: RFC 3339 text, or, in requests, also an epoch number.");
        schema.format(Some(SchemaFormat::KnownFormat(KnownFormat::DateTime))).into()
    }
}

impl PartialSchema for Period {
    fn schema() -> RefOr<Schema> {
        let schema = text_or_number("A length of time, such as `500ms`, `30s`, `5min`, `2h` or `7d`, or the number 0.");
        schema.minimum(Some(0)).maximum(Some(0)).examples(["30s"]).into()
    }
}

impl ToSchema for Time {}
impl ToSchema for Period {}
