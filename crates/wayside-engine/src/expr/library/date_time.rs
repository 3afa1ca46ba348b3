//! Date-time methods, on milliseconds, timestamps and the start of an event.

use std::rc::Rc;

use jiff::tz::TimeZone;
use wayside_event::Type;

use super::calendar::Unit::{self, *};
use super::calendar::{Local, has_time, start_and_end};
use super::date_format::DateFormat;
use super::number::quoted;
use super::signature::{Kind, Notation, builtins, outcomes, parameters};
use crate::expr::{Expr, LongFn, Reads, Scope, Shape};
use crate::time::{Period, PeriodFn};

/// Epoch milliseconds. As a result, it is a `timestamp` if the first argument is one, and otherwise a `long`.
struct Time(i64);

/// Epoch milliseconds as a `timestamp`.
struct Timestamp(i64);

/// The engine's clock.
struct Now(i64);

/// A period, or a number of milliseconds.
pub enum Length {
    Period(PeriodFn),
    Millis(LongFn),
}

impl Length {
    pub fn new(expr: Expr) -> Length {
        if let Shape::Period(period) = expr.shape { Length::Period(period) } else { Length::Millis(expr.long()) }
    }

    #[inline]
    pub fn get(&self, scope: &Scope) -> Option<Period> {
        match self {
            Length::Period(period) => period.get(scope),
            Length::Millis(ms) => Some(Period { months: 0, ms: ms.get(scope)? }),
        }
    }
}

const TIME: Kind = Kind::One("long, timestamp, or event with a starttimestamp", has_time);

fn start_of(expr: &Expr) -> LongFn {
    start_and_end(expr)[0].long()
}

fn time_type(first: &Type) -> Type {
    match first {
        Type::Row(schema) if let Some(slot) = schema.start_slot => time_type(&schema.fields[slot].ty),
        Type::Timestamp => Type::Timestamp,
        _ => Type::Long,
    }
}

parameters! {
    Time, Time: TIME, |arguments| -> LongFn { start_of(&arguments.take()) }, |code, scope, _| code.get(scope).map(Time);
    Local<'_>, Local<'a>: TIME, |arguments| -> LongFn { start_of(&arguments.take()) }, |code, scope, _| {
        Local::new(code.get(scope)?, &scope.world().time_zone).map_or_else(|message| scope.fail(message), Some)
    };
    Period, Period: Kind::One("period or milliseconds", Type::is_numeric),
        |arguments| -> Length { Length::new(arguments.take_as(Type::Long)) }, |code, scope, _| code.get(scope);
    Now, Now: Kind::Implied, |arguments| -> () { arguments.depends |= Reads::VOLATILE },
        |_, scope, _| Some(Now(scope.now()));
}

outcomes! {
    Time: |first| of_long(time_type(first)), |Time(ms), scope| Some(ms);
    Timestamp: |_| of_long(Type::Timestamp), |Timestamp(ms), scope| Some(ms);
}

/// The methods that move a time. On an event they move its end with its start.
pub const MOVES: [&str; 10] =
    ["plus", "minus", "set", "withDate", "withTime", "withMin", "withMax", "roundFloor", "roundCeiling", "roundHalf"];

builtins! {
    ".get" (time: Local, field: Rc<Unit>) -> i32 { time.get(*field) }
    ".getYear" (time: Local) -> i32 { time.get(Year) }
    ".getMonthOfYear" | ".getMonth" (time: Local) -> i32 { time.get(Month) }
    ".getWeekyear" (time: Local) -> i32 { time.get(Week) }
    ".getDayOfMonth" | ".getDate" (time: Local) -> i32 { time.get(Day) }
    ".getDayOfYear" (time: Local) -> i32 { time.civil.day_of_year().into() }
    ".getDayOfWeek" (time: Local) -> i32 { time.weekday() + 1 }
    ".getDay" (time: Local) -> i32 { time.weekday() }
    ".getHourOfDay" | ".getHours" (time: Local) -> i32 { time.get(Hour) }
    ".getMinuteOfHour" | ".getMinutes" (time: Local) -> i32 { time.get(Minute) }
    ".getSecondOfMinute" | ".getSeconds" (time: Local) -> i32 { time.get(Second) }
    ".getMillisOfSecond" (time: Local) -> i32 { time.get(Millisecond) }
    ".getEra" (time: Local) -> i32 { (time.get(Year) > 0).into() }

    ".plus" (time: Time, length: Period, zone: &TimeZone) -> Time { Time(length.after(time.0, zone)) }
    ".minus" (time: Time, length: Period, zone: &TimeZone) -> Time { Time(length.before(time.0, zone)) }
    ".set" (time: Local, field: Rc<Unit>, value: Option<i64>) -> Time { Time(time.with(&[(*field, value)])?) }
    ".withDate" (time: Local, year: Option<i64>, month: Option<i64>, day: Option<i64>) -> Time {
        Time(time.with(&[(Year, year), (Month, month), (Day, day)])?)
    }
    ".withTime" (time: Local, hour: Option<i64>, minute: Option<i64>, second: Option<i64>, msec: Option<i64>) -> Time {
        Time(time.with(&[(Hour, hour), (Minute, minute), (Second, second), (Millisecond, msec)])?)
    }
    ".withMin" (time: Local, field: Rc<Unit>) -> Time { Time(time.with(&[(*field, Some(field.least()))])?) }
    ".withMax" (time: Local, field: Rc<Unit>) -> Time { Time(time.with(&[(*field, Some(time.most(*field)))])?) }
    ".roundFloor" (time: Local, field: Rc<Unit>) -> Time { Time(time.start(*field, 0)?) }
    // As in Esper, a time that is round already goes up too.
    ".roundCeiling" (time: Local, field: Rc<Unit>) -> Time { Time(time.start(*field, 1)?) }
    ".roundHalf" (time: Local, field: Rc<Unit>) -> Time { Time(time.start(*field, time.is_past_half(*field).into())?) }

    ".between" (time: Time, from: Time, to: Time) -> bool { (from.0.min(to.0)..=from.0.max(to.0)).contains(&time.0) }
    ".between" (time: Time, from: Time, to: Time, includes_from: bool, includes_to: bool) -> bool {
        // As in Esper, only a closed range may be given backwards.
        match (includes_from, includes_to) {
            (true, true) => (from.0.min(to.0)..=from.0.max(to.0)).contains(&time.0),
            (true, false) => from.0 <= time.0 && time.0 < to.0,
            (false, true) => from.0 < time.0 && time.0 <= to.0,
            (false, false) => from.0 < time.0 && time.0 < to.0,
        }
    }

    ".format" (time: Time, zone: &TimeZone) -> String { DateFormat::parse("M/d/yy, h:mm a")?.print(time.0, zone)? }
    ".format" | "formatDate" (time: Time, pattern: Rc<DateFormat>, zone: &TimeZone) -> String { pattern.print(time.0, zone)? }
    "parseDate" (text: &str, pattern: Rc<DateFormat>, zone: &TimeZone) -> Timestamp {
        Timestamp(pattern.read(text, zone).ok_or_else(|| format!("{} does not match the pattern", quoted(text)))?)
    }
    ".toMillisec" | ".getTime" | ".getTimeInMillis" | ".toEpochMilli" (time: Time) -> i64 { time.0 }
    ".toDate" | ".toCalendar" | ".toInstant" | "new Date" (time: Time) -> Timestamp { Timestamp(time.0) }
    "new Date" | "now" | "currentDate" (now: Now) -> Timestamp { Timestamp(now.0) }
    "System.currentTimeMillis" (now: Now) -> i64 { now.0 }
}
