//! Times as people write them.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimePrinter, Pieces};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned};

use crate::error::Quoted;
use crate::{Error, Setting, dates, quick};

/// How to read times.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Times {
    /// The zone of times that have no offset. Without one, they are refused.
    pub zone: Option<TimeZone>,
    /// How they are spelled. RFC 3339 is always understood.
    pub format: TimeFormat,
}

/// A spelling of times. Parses from a pattern, or from a name such as `seconds` or `day-first`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// Numbers below 10<sup>10</sup> are epoch seconds, and those from there to 10<sup>13</sup> epoch milliseconds.
    /// Either way that reaches the year 2286.
    #[default]
    Auto,
    /// Numbers are epoch seconds.
    Seconds,
    /// Numbers are epoch milliseconds.
    Milliseconds,
    /// A `strptime` pattern, such as `%d/%m/%Y %H:%M`.
    Pattern(String),
    /// `02/03/2026` is in March.
    DayFirst,
    /// `02/03/2026` is in February.
    MonthFirst,
    /// Numbers are epoch microseconds.
    Microseconds,
    /// Numbers are epoch nanoseconds.
    Nanoseconds,
    /// Numbers are days since 30 December 1899 in local time, as spreadsheets count them.
    Excel,
}

impl FromStr for TimeFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<TimeFormat, Error> {
        match text {
            "seconds" => Ok(TimeFormat::Seconds),
            "milliseconds" => Ok(TimeFormat::Milliseconds),
            "microseconds" => Ok(TimeFormat::Microseconds),
            "nanoseconds" => Ok(TimeFormat::Nanoseconds),
            "excel" => Ok(TimeFormat::Excel),
            "day-first" => Ok(TimeFormat::DayFirst),
            "month-first" => Ok(TimeFormat::MonthFirst),
            _ if text.contains('%') => match strtime::format(text, &Zoned::default()) {
                Ok(_) => Ok(TimeFormat::Pattern(text.to_owned())),
                Err(error) => Err(Error::value(text, format_args!("is not a valid pattern: {error}"))),
            },
            _ => Err(Error::value(
                text,
                "is not day-first, month-first, seconds, milliseconds, microseconds, nanoseconds, excel \
                 or a pattern such as `%d/%m/%Y %H:%M`",
            )),
        }
    }
}

/// A date as it was written.
pub(crate) struct Written {
    pub civil: DateTime,
    pub has_time: bool,
    pub offset: Option<Offset>,
    pub order: Order,
}

/// What a date shows about the order of day and month.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// Nothing: it starts with the year, names its month, or is the same either way.
    Plain,
    DayFirst,
    MonthFirst,
    /// It was read with the day first, and could also be this one. With points between its parts, that is rare.
    Either {
        month_first: Date,
        has_points: bool,
    },
}

impl Written {
    #[cold]
    pub fn doubt(&self, text: &str, reason: &str) -> Error {
        let (day, month) = (self.civil.day(), self.civil.month());
        let [one, other] = [(month, day), (day, month)].map(|(month, day)| date(2000, month, day).strftime("%-d %B"));
        let error = Error::value(text, format_args!("may be {one} or {other}: {reason}"));
        error.suggests(Setting::TimeFormat, "day-first")
    }

    pub fn settle(&mut self, is_day_first: bool) {
        if let Order::Either { month_first, .. } = self.order {
            self.civil = if is_day_first { self.civil } else { month_first.to_datetime(self.civil.time()) };
            self.order = Order::Plain;
        }
    }
}

impl Times {
    /// Reads date text or an epoch number, and gives epoch milliseconds.
    pub fn parse(&self, text: &str) -> Result<i64, Error> {
        match self.written(text) {
            Some(written) => self.resolve(text, written),
            None => self.of_number(text),
        }
    }

    /// What [`Times::parse`] makes of the usual RFC 3339 times.
    #[inline]
    pub(crate) fn usual(&self, text: &[u8]) -> Option<i64> {
        quick::rfc3339(text).filter(|_| !matches!(self.format, TimeFormat::Pattern(_)))
    }

    pub(crate) fn of_number(&self, text: &str) -> Result<i64, Error> {
        // A double is exact for every whole number of milliseconds in range.
        let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) else {
            return Err(self.unreadable(text));
        };
        let divided = |by: i64| text.parse::<i64>().map_or((number / by as f64).floor(), |n| n.div_euclid(by) as f64);
        let out_of_range = || Error::value(text, "is not a time between the years -9999 and 9999");
        let time_ms = match self.format {
            TimeFormat::Seconds => number * 1000.0,
            TimeFormat::Milliseconds => number,
            TimeFormat::Microseconds => divided(1000),
            TimeFormat::Nanoseconds => divided(1_000_000),
            TimeFormat::Excel => {
                let since = SignedDuration::from_millis((number * 86_400_000.0).round() as i64);
                let civil = date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since).map_err(|_| out_of_range())?;
                return self.resolve(text, Written { civil, has_time: true, offset: None, order: Order::Plain });
            }
            _ if number.abs() < 1e10 => number * 1000.0,
            _ if number.abs() < 1e13 => number,
            _ => {
                let likely = match text.len() {
                    ..=14 => "%Y%m%d%H%M%S",
                    15..=17 => "microseconds",
                    _ => "nanoseconds",
                };
                let error = Error::value(text, "is too large for epoch seconds or milliseconds");
                return Err(error.suggests(Setting::TimeFormat, likely));
            }
        };
        let time = Timestamp::from_millisecond((time_ms + 0.5f64.copysign(time_ms)) as i64);
        time.map(Timestamp::as_millisecond).map_err(|_| out_of_range())
    }

    /// Whether the unit of a number is judged by its size.
    pub(crate) fn guesses_unit(&self) -> bool {
        matches!(self.format, TimeFormat::Auto | TimeFormat::DayFirst | TimeFormat::MonthFirst)
    }

    /// What [`Times::parse`] makes of the usual epoch numbers.
    #[inline(always)]
    pub(crate) fn whole_epoch(&self, number: i64) -> Option<i64> {
        match (&self.format, number) {
            (TimeFormat::Auto | TimeFormat::Seconds, 0..10_000_000_000) => Some(number * 1000),
            (TimeFormat::Auto | TimeFormat::Milliseconds, 0..10_000_000_000_000) => Some(number),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn written(&self, text: &str) -> Option<Written> {
        let pattern = if let TimeFormat::Pattern(pattern) = &self.format { Some(pattern) } else { None };
        if let Some(Ok(parsed)) = pattern.map(|pattern| strtime::parse(pattern, text))
            && let Ok(civil) = parsed.to_datetime()
        {
            let (has_time, offset) = (parsed.hour().is_some(), parsed.offset());
            return Some(Written { civil, has_time, offset, order: Order::Plain });
        }
        let standard = match text.as_bytes() {
            [_, _, _, _, b'-' | b'/', _, _, b'-' | b'/', ..] => iso(text).or_else(|| iso(&respell(text))),
            [_, _, _, _, _, _, _, _, b'T', ..] => iso(text),
            _ => None,
        };
        if standard.is_some() || pattern.is_some() {
            return standard;
        }
        let mut written = dates::read(text)?;
        match (&self.format, written.order) {
            (TimeFormat::DayFirst, Order::MonthFirst) | (TimeFormat::MonthFirst, Order::DayFirst) => return None,
            (TimeFormat::DayFirst | TimeFormat::MonthFirst, _) => written.settle(self.format == TimeFormat::DayFirst),
            _ => {}
        }
        Some(written)
    }

    #[inline]
    pub(crate) fn resolve(&self, text: &str, written: Written) -> Result<i64, Error> {
        if let Order::Either { has_points: false, .. } = written.order {
            return Err(written.doubt(text, "nothing shows whether the day or the month comes first"));
        }
        let offset = match (written.offset, &self.zone) {
            (Some(offset), _) => offset,
            (None, None) => return Err(Error::value(text, "has no offset from UTC").needs(Setting::TimeZone)),
            (None, Some(zone)) => match zone.to_ambiguous_timestamp(written.civil).offset() {
                AmbiguousOffset::Unambiguous { offset } => offset,
                AmbiguousOffset::Gap { .. } => {
                    return Err(Error::value(text, "never happened in this time zone: the clocks went forward"));
                }
                AmbiguousOffset::Fold { .. } => {
                    return Err(Error::value(text, "happened twice in this time zone, so it needs an offset"));
                }
            },
        };
        match offset.to_timestamp(written.civil) {
            Ok(time) => Ok(time.as_millisecond()),
            Err(_) => Err(Error::value(text, "is not a time between the years -9999 and 9999")),
        }
    }

    #[cold]
    pub(crate) fn unreadable(&self, text: &str) -> Error {
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
        match &self.format {
            TimeFormat::Pattern(pattern) => Error::value(text, format_args!("is not a time like {}", Quoted(pattern))),
            TimeFormat::DayFirst if is_local_date(text) => Error::value(text, "is not a time with the day first"),
            TimeFormat::MonthFirst if is_local_date(text) => Error::value(text, "is not a time with the month first"),
            _ if text.contains([':', '/']) || numbers.count() >= 3 => {
                Error::value(text, "is not a date and time in a spelling that is known").needs(Setting::TimeFormat)
            }
            _ => Error::value(text, "is not a time (RFC 3339, epoch seconds or epoch milliseconds)"),
        }
    }
}

#[inline]
fn iso(text: &str) -> Option<Written> {
    let pieces = Pieces::parse(text).ok()?;
    Some(Written {
        civil: pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight())),
        has_time: pieces.time().is_some(),
        offset: pieces.to_numeric_offset(),
        order: Order::Plain,
    })
}

/// Mends what databases and logs change in RFC 3339: `2026/03/02 08:00:00 +0100`, `2026-03-02 08:00:00 UTC`.
#[cold]
fn respell(text: &str) -> String {
    text.replacen('/', "-", 2).replace(" UTC", "Z").replace(" GMT", "Z").replace(" +", "+").replace(" -", "-")
}

/// Whether the text starts like `02/03/2026` or `2.3.26`.
pub(crate) fn is_local_date(text: &str) -> bool {
    let date = text.split([' ', 'T', ',']).next().unwrap_or_default();
    let digits = |part: &str| if part.bytes().all(|byte| byte.is_ascii_digit()) { part.len() } else { 0 };
    matches!(date.split(['/', '.', '-']).map(digits).collect::<Vec<_>>()[..], [1 | 2, 1 | 2, 2 | 4])
}

/// Prints epoch milliseconds as `2026-03-02T07:00:00Z`, or as the number if they are beyond the year 9999.
#[derive(Clone, Copy, Debug)]
pub struct Rfc3339(pub i64);

impl Rfc3339 {
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        // The last minute that was written, and its text up to the seconds. The next time is mostly in it too.
        thread_local!(static LAST: Cell<(i64, [u8; 17])> = const { Cell::new((-1, [0; 17])) });
        let (minute, within, start) = (self.0 / 60_000, self.0 % 60_000, out.len());
        if let (last, text) = LAST.get()
            && (minute, self.0 > 0) == (last, true)
        {
            let digit = |unit: i64| b'0' + (within / unit % 10) as u8;
            out.extend_from_slice(&text);
            return match within % 1000 {
                0 => out.extend_from_slice(&[digit(10_000), digit(1000), b'Z']),
                _ => out.extend_from_slice(&[digit(10_000), digit(1000), b'.', digit(100), digit(10), digit(1), b'Z']),
            };
        }
        self.print(out);
        // The last minute of the calendar is not whole.
        if let (Some(text), 1..4_000_000_000) = (out[start..].first_chunk(), minute) {
            LAST.set((minute, *text));
        }
    }

    fn print(self, out: &mut Vec<u8>) {
        const PRINTER: DateTimePrinter = DateTimePrinter::new();
        match Timestamp::from_millisecond(self.0) {
            Ok(time) => {
                let printer = PRINTER.precision(Some(if self.0 % 1000 == 0 { 0 } else { 3 }));
                printer.print_timestamp(&time, out).expect("a vector takes any bytes");
            }
            Err(_) => out.extend_from_slice(itoa::Buffer::new().format(self.0).as_bytes()),
        }
    }
}

impl fmt::Display for Rfc3339 {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        self.write(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}
