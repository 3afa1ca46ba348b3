//! Times as text: the patterns of Java's `SimpleDateFormat`, in English, and ISO 8601.

use std::fmt::Write;

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use wayside_epl::Span;
use wayside_event::Type;

use super::calendar::{Fields, Local, Unit};
use super::number::quoted;
use super::signature::{Fallible, Notation, Parsed};
use crate::expr::{Checked, Expr};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const DAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const LETTERS: &str = "GyYMLwWDdFEuaHkKhmsSzZX";

enum Part {
    Literal(char),
    /// A letter of the pattern, and how often it is repeated.
    Field(char, usize),
}

impl Part {
    fn is_number(&self) -> bool {
        !matches!(
            self,
            Part::Literal(_) | Part::Field('G' | 'E' | 'a' | 'z' | 'Z' | 'X', _) | Part::Field('M' | 'L', 3..)
        )
    }
}

pub struct DateFormat {
    parts: Vec<Part>,
    /// The pattern `iso`, which reads more forms than the one that it prints.
    is_iso: bool,
}

impl Notation for DateFormat {
    fn parse(pattern: &str) -> Fallible<DateFormat> {
        if pattern.eq_ignore_ascii_case("iso") {
            return Ok(DateFormat { is_iso: true, ..DateFormat::parse("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")? });
        }
        let (mut letters, mut parts, mut in_quotes) = (pattern.chars().peekable(), Vec::new(), false);
        while let Some(letter) = letters.next() {
            match letter {
                '\'' if letters.next_if_eq(&'\'').is_none() => in_quotes = !in_quotes,
                _ if in_quotes || !letter.is_ascii_alphabetic() => parts.push(Part::Literal(letter)),
                _ if LETTERS.contains(letter) => {
                    parts.push(Part::Field(letter, 1 + std::iter::from_fn(|| letters.next_if_eq(&letter)).count()));
                }
                _ => {
                    let advice = format!("put text in single quotes, or choose from {LETTERS}");
                    return Err(format!("`{letter}` means nothing in the date pattern {}; {advice}", quoted(pattern)));
                }
            }
        }
        if in_quotes {
            return Err(format!("a quote in the date pattern {} is not closed", quoted(pattern)));
        }
        Ok(DateFormat { parts, is_iso: false })
    }
}

impl DateFormat {
    pub fn print(&self, ms: i64, zone: &TimeZone) -> Fallible<String> {
        let (time, mut out) = (Local::new(ms, zone)?, String::new());
        for part in &self.parts {
            match *part {
                Part::Literal(letter) => out.push(letter),
                Part::Field(letter, count) if part.is_number() => {
                    let number = number(time, letter, count);
                    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
                    out.extend(std::iter::repeat_n('0', count.saturating_sub(digits)));
                    write!(out, "{number}").expect("a String takes any text");
                }
                Part::Field(letter, count) => out += &word(time, letter, count),
            }
        }
        Ok(out)
    }

    /// Reads leniently, as Java does: 31 February is in March, and text after the pattern is ignored.
    pub fn read(&self, text: &str, zone: &TimeZone) -> Option<i64> {
        if self.is_iso {
            let pieces = Pieces::parse(text.trim()).ok()?;
            let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            let zone = pieces.to_numeric_offset().map_or_else(|| zone.clone(), TimeZone::fixed);
            return Some(zone.to_timestamp(civil).ok()?.as_millisecond());
        }
        let (mut reader, mut fields, mut zone) = (Reader(text), [1970, 0, 1, 0, 0, 0, 0], zone.clone());
        let (mut is_afternoon, mut is_full_hour, mut is_bc) = (false, false, false);
        for (index, part) in self.parts.iter().enumerate() {
            let (letter, count) = match *part {
                Part::Literal(letter) => {
                    reader.0 = reader.0.strip_prefix(letter)?;
                    continue;
                }
                Part::Field(letter, count) => (letter, count),
            };
            reader.0 = reader.0.trim_start_matches([' ', '\t']);
            if !part.is_number() {
                match letter {
                    'M' | 'L' => fields[Unit::Month as usize] = reader.name(&MONTHS)? as i64,
                    'E' => _ = reader.name(&DAYS)?,
                    'a' => is_afternoon = reader.name(&["AM", "PM"])? == 1,
                    'G' => is_bc = reader.name(&["AD", "BC"])? == 1,
                    _ => zone = TimeZone::fixed(reader.offset()?),
                }
                continue;
            }
            // Only the pattern can say where a number ends that touches the next.
            let touches = self.parts.get(index + 1).is_some_and(Part::is_number);
            let (value, digits) = reader.number(if touches { count } else { usize::MAX })?;
            is_full_hour |= matches!(letter, 'H' | 'k');
            let (unit, value) = match letter {
                // Java goes by today's date here; a result must not depend on when it is computed.
                'y' | 'Y' if count <= 2 && digits == 2 => (Unit::Year, 1950 + (value + 50) % 100),
                'y' | 'Y' => (Unit::Year, value),
                'M' | 'L' => (Unit::Month, value - 1),
                'd' | 'D' => (Unit::Day, value),
                'k' if value == 24 => (Unit::Hour, 0),
                'h' if value == 12 => (Unit::Hour, 0),
                'H' | 'k' | 'K' | 'h' => (Unit::Hour, value),
                'm' => (Unit::Minute, value),
                's' => (Unit::Second, value),
                'S' => (Unit::Millisecond, value),
                _ => continue,
            };
            fields[unit as usize] = value;
        }
        fields[Unit::Hour as usize] += if is_afternoon && !is_full_hour { 12 } else { 0 };
        if is_bc {
            fields[Unit::Year as usize] = 1 - fields[Unit::Year as usize];
        }
        Fields(fields).in_zone(&zone, None).ok()
    }
}

fn number(time: Local, letter: char, count: usize) -> i32 {
    let (day, hour) = (time.get(Unit::Day), time.get(Unit::Hour));
    match letter {
        'y' | 'Y' => {
            let year = if letter == 'y' { time.get(Unit::Year) } else { time.week().0 };
            let of_era = if year > 0 { year } else { 1 - year };
            if count == 2 { of_era % 100 } else { of_era }
        }
        'M' | 'L' => time.get(Unit::Month) + 1,
        'w' => time.get(Unit::Week),
        'W' => (day + 12 - time.weekday()) / 7,
        'D' => time.civil.day_of_year().into(),
        'd' => day,
        'F' => (day + 6) / 7,
        'u' => (time.weekday() + 6) % 7 + 1,
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'm' => time.get(Unit::Minute),
        's' => time.get(Unit::Second),
        _ => time.get(Unit::Millisecond),
    }
}

fn word(time: Local, letter: char, count: usize) -> String {
    let shortened = |name: &str| name[..if count > 3 { name.len() } else { 3 }].into();
    let (sign, minutes) = (if time.offset.is_negative() { '-' } else { '+' }, time.offset.seconds().abs() / 60);
    let (hours, minutes) = (minutes / 60, minutes % 60);
    match (letter, count) {
        ('M' | 'L', _) => shortened(MONTHS[time.get(Unit::Month) as usize]),
        ('E', _) => shortened(DAYS[time.weekday() as usize]),
        ('a', _) => if time.get(Unit::Hour) < 12 { "AM" } else { "PM" }.into(),
        ('G', _) => if time.get(Unit::Year) > 0 { "AD" } else { "BC" }.into(),
        ('z', _) => time.zone.to_offset_info(time.instant).abbreviation().into(),
        ('X', _) if time.offset == Offset::UTC => "Z".into(),
        ('X', 1) => format!("{sign}{hours:02}"),
        ('X', 3..) => format!("{sign}{hours:02}:{minutes:02}"),
        _ => format!("{sign}{hours:02}{minutes:02}"),
    }
}

/// The text that is still to be read.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let rest = self.0.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
        rest.map(|(_, rest)| self.0 = rest).is_some()
    }

    /// The position of the name that comes next, whole or as its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        names.iter().position(|name| self.eat(name) || name.get(..3).is_some_and(|short| self.eat(short)))
    }

    /// A number of at most `most` digits, and how many it has.
    fn number(&mut self, most: usize) -> Option<(i64, usize)> {
        let digits;
        (digits, self.0) = self.0.split_at(self.0.bytes().take(most).take_while(u8::is_ascii_digit).count());
        Some((digits.parse::<u32>().ok()?.into(), digits.len()))
    }

    /// `Z`, `UTC`, `GMT`, `+02`, `-0330` or `GMT+2:00`.
    fn offset(&mut self) -> Option<Offset> {
        let is_named = self.name(&["UTC", "GMT", "Z"]).is_some();
        let Some(sign) = self.name(&["+", "-"]) else { return is_named.then_some(Offset::UTC) };
        let hours = self.number(2)?.0;
        self.eat(":");
        let seconds = hours * 3600 + self.number(2).map_or(0, |(minutes, _)| minutes * 60);
        Offset::from_seconds(if sign == 0 { seconds } else { -seconds } as i32).ok()
    }
}

/// `cast(text, ty, dateformat: pattern)`, where `span` is that of the pattern.
pub fn read_time(text: Expr, pattern: Expr, ty: Type, span: Span) -> Checked<Expr> {
    let (text, written) = (text.value(), pattern.value());
    let format = Parsed::new(pattern, span, DateFormat::parse)?;
    Ok(Expr::of_long(ty, move |scope| {
        let mut spare = None;
        let text = text.text(scope, &mut spare)?;
        format.get(scope, DateFormat::parse)?.read(text, &scope.world().time_zone).or_else(|| {
            scope.fail(format!("{} is no time in the format {}", quoted(text), quoted(written.text(scope, &mut None)?)))
        })
    }))
}
