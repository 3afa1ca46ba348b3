//! The usual lines of JSON Lines, read straight from the input into the bytes of a row.
//!
//! A plain line fits a [`Template`] whose values are all numbers, booleans, nulls, or texts without escapes. Reading it also
//! finds its end and shows that it is UTF-8. Nothing here refuses anything: any other line is left to the template, and a
//! test holds the two together.

use std::borrow::Cow;

use wayside_event::Type;
use wide::i8x16;

use super::template::{Step, Template};
use crate::Times;
use crate::event::TimePart;
use crate::quick::{Number, string_end};
use crate::text::composed;

/// Room for a [`Flat`](wayside_event::Flat) row.
pub(super) type Scratch = [u8; 2048];

/// Up to sixteen bytes of the text between values, and what follows them.
struct Piece {
    literal: i8x16,
    /// A bit for each of its bytes.
    mask: u16,
    len: u8,
    value: Kind,
    /// Where the value's word goes in the row, and its not-null bit. One that has no slot goes where those bits will.
    offset: u16,
    bit: u64,
}

#[derive(Clone, Copy)]
enum Kind {
    /// More of that text, or the end of the line.
    None,
    Text,
    Double,
    Long,
    Int,
    Bool,
    /// With whether its slot takes a number as it is written.
    Time(bool),
    Unused,
}

pub(super) struct Plain {
    pieces: Vec<Piece>,
    /// Where the row's text starts.
    text: usize,
}

fn chunk(bytes: &[u8; 16]) -> i8x16 {
    i8x16::from_array(bytes.map(u8::cast_signed))
}

impl Plain {
    /// `None` if the template needs more than this can do.
    pub fn of(Template { schema, steps, end, .. }: &Template) -> Option<Plain> {
        let (mut plain, mut taken) = (Plain { pieces: Vec::new(), text: 8 + 8 * schema.fields.len() }, 0);
        for Step { before, column, picks } in steps {
            let (property, time) = column.as_ref().map_or((&None, TimePart::None), |it| (&it.property, it.time));
            let value = match (property.as_ref().map(|(_, ty)| ty), time) {
                _ if !picks.is_empty() || schema.fields.len() > 64 => return None,
                (None, TimePart::None) => Kind::Unused,
                (Some(Type::String), TimePart::None) => Kind::Text,
                (Some(Type::Double), TimePart::None) => Kind::Double,
                (Some(Type::Long), TimePart::None) => Kind::Long,
                (Some(Type::Int), TimePart::None) => Kind::Int,
                (Some(Type::Bool), TimePart::None) => Kind::Bool,
                (ty @ (None | Some(Type::Long | Type::Timestamp)), TimePart::Whole) => {
                    Kind::Time(ty == Some(&Type::Long))
                }
                _ => return None,
            };
            let (offset, bit) = property.as_ref().map_or((0, 0), |(slot, _)| (8 + 8 * *slot as u16, 1 << slot));
            taken = Some(taken | bit).filter(|_| taken & bit == 0)?;
            let last = plain.expect(before.bytes())?;
            (last.value, last.offset, last.bit) = (value, offset, bit);
        }
        plain.expect(end)?;
        Some(plain)
    }

    fn expect(&mut self, text: &[u8]) -> Option<&mut Piece> {
        for part in text.chunks(16) {
            let mut literal = [0; 16];
            literal[..part.len()].copy_from_slice(part);
            let (mask, len) = (u16::MAX >> (16 - part.len()), part.len() as u8);
            self.pieces.push(Piece { literal: chunk(&literal), mask, len, value: Kind::None, offset: 0, bit: 0 });
        }
        self.pieces.last_mut().filter(|_| !text.is_empty())
    }

    /// Reads the line that `input` starts with, and its time if it has one. Gives the lengths of the line and of the row.
    #[inline(always)]
    pub fn read(&self, input: &[u8], row: &mut Scratch, times: &Times, time_ms: &mut i64) -> Option<(usize, usize)> {
        let (mut rest, mut present, mut end) = (input, 0, self.text);
        for piece in &self.pieces {
            let same = chunk(rest.first_chunk()?).simd_eq(piece.literal).to_bitmask() as u16;
            if !same & piece.mask != 0 {
                return None;
            }
            rest = rest.get(usize::from(piece.len)..)?;
            let value = match piece.value {
                Kind::None => continue,
                Kind::Text => text(rest, row, end).map(|len| {
                    end += len;
                    (((end - len - self.text) as u64) << 32 | len as u64, len + 2)
                }),
                Kind::Double => double(rest).map(|(value, len)| (value.to_bits(), len)),
                Kind::Long => long(rest).map(|(value, len)| (value as u64, len)),
                Kind::Int => long(rest).and_then(|(value, len)| Some((i32::try_from(value).ok()? as u64, len))),
                Kind::Bool => boolean(rest),
                Kind::Time(is_as_written) => {
                    let number = long(rest).and_then(|(number, len)| Some((number, times.whole_epoch(number)?, len)));
                    let (written, time, len) = number.or_else(|| written_time(rest, times))?;
                    *time_ms = time;
                    Some((if is_as_written { written } else { time } as u64, len))
                }
                Kind::Unused => unused(rest, row, end).map(|len| (0, len)),
            };
            let Some((word, len)) = value else {
                rest = rest.strip_prefix(b"null")?;
                continue;
            };
            row[usize::from(piece.offset & 1023)..][..8].copy_from_slice(&word.to_le_bytes());
            (rest, present) = (rest.get(len..)?, present | piece.bit);
        }
        row[..8].copy_from_slice(&present.to_le_bytes());
        let ([b'\n', after @ ..] | [b'\r', b'\n', after @ ..]) = rest else { return None };
        Some((input.len() - after.len(), end))
    }
}

/// Copies a string to `row` at `at`, and gives its length.
#[inline(always)]
fn text(input: &[u8], row: &mut Scratch, at: usize) -> Option<usize> {
    let (input, mut len) = (input.strip_prefix(b"\"")?, 0);
    loop {
        let bytes = input.get(len..)?.first_chunk()?;
        *row.get_mut(at + len..)?.first_chunk_mut()? = *bytes;
        let (all, splat) = (chunk(bytes), |byte: u8| i8x16::splat(byte.cast_signed()));
        // As signed numbers, the bytes that are not ASCII are below a space too.
        let odd = (all.simd_eq(splat(b'\\')) | all.simd_lt(splat(b' '))).to_bitmask();
        let quotes = all.simd_eq(splat(b'"')).to_bitmask();
        if odd & quotes.wrapping_sub(1) & !quotes != 0 {
            return foreign_text(input, &mut row[at..]);
        }
        if quotes != 0 {
            return Some(len + quotes.trailing_zeros() as usize);
        }
        len += 16;
    }
}

#[inline(never)]
fn foreign_text(input: &[u8], out: &mut [u8]) -> Option<usize> {
    let bytes = &input[..string_end(input, 0)?];
    out.get_mut(..bytes.len())?.copy_from_slice(bytes);
    matches!(composed(str::from_utf8(bytes).ok()?), Cow::Borrowed(_)).then_some(bytes.len())
}

/// Whatever follows a number must be the next literal, so an exponent needs no look here.
#[inline(always)]
fn double(input: &[u8]) -> Option<(f64, usize)> {
    Number::short(input).or_else(|| any_number(input)).and_then(|number| Some((number.double()?, number.end)))
}

#[inline(always)]
fn long(input: &[u8]) -> Option<(i64, usize)> {
    Number::whole(input).or_else(|| any_number(input)).and_then(|number| Some((number.long()?, number.end)))
}

#[inline(never)]
fn any_number(input: &[u8]) -> Option<Number> {
    Number::at(input, 0)
}

fn boolean(input: &[u8]) -> Option<(u64, usize)> {
    if input.starts_with(b"true") { Some((1, 4)) } else { input.starts_with(b"false").then_some((0, 5)) }
}

#[inline(never)]
fn written_time(input: &[u8], times: &Times) -> Option<(i64, i64, usize)> {
    let end = string_end(input, 1).filter(|_| input.starts_with(b"\""))?;
    times.usual(&input[1..end]).map(|time_ms| (time_ms, time_ms, end + 1))
}

#[inline(never)]
fn unused(input: &[u8], row: &mut Scratch, at: usize) -> Option<usize> {
    let other = || any_number(input).map(|number| number.end).or_else(|| boolean(input).map(|(_, len)| len));
    text(input, row, at).map(|len| len + 2).or_else(other)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use wayside_event::Schema;

    use super::*;
    use crate::{Binding, Format, Input};

    /// A line that ends in a lone CR is never plain.
    #[test]
    fn plain_lines_are_read_as_any_other() {
        let fields = [
            ("ts", Type::Long),
            ("name_of_more_than_sixteen", Type::String),
            ("x", Type::Double),
            ("n", Type::Int),
            ("big", Type::Long),
            ("on", Type::Bool),
        ];
        let mut binding = Binding::to(&Schema::new("T", fields));
        binding.time_columns.push((None, "ts".into()));
        let times = ["1700000000123", "1700000000", "\"2026-03-02T08:00:00Z\"", "1700000000.5", "-5", "null"];
        let long_text = format!("\"{}\"", "y".repeat(3000));
        let texts = ["\"\"", "\"bus-1\"", "\"0123456789abcdef\"", "\"Köln 站 and then some more\"", "\"e\u{301}\""];
        let odd = ["null", "true", "\"a\\\"b\"", "\"\t\"", "\"7\"", "01", "1.", "-", "1e3", "[1]", "nul", &long_text];
        let numbers =
            ["0", "-0", "7", "-27", "1234567", "12345678", "2147483648", "1234567890123456", "-90071992547409931"];
        let fractions = ["0.5", "-0.0", "116.260165", "1234567.1234567", "0.12345678", "9007199254740993.0"];
        let (mut random, mut lines) = (fastrand::Rng::with_seed(1), Vec::new());
        lines.push(r#"{"ts":1700000000000,"name_of_more_than_sixteen":"","x":1,"n":1,"big":1,"on":true,"z":0}"#.into());
        for _ in 0..20_000 {
            let usual: [&[&str]; 7] =
                [&times, &texts, &[&numbers[..], &fractions].concat(), &numbers, &numbers, &["true", "false"], &texts];
            let [ts, name, x, n, big, on, z] = usual.map(|usual| {
                if random.u8(..20) == 0 { random.choice(odd) } else { random.choice(usual).copied() }.unwrap()
            });
            lines.push(format!(
                r#"{{"ts":{ts},"name_of_more_than_sixteen":{name},"x":{x},"n":{n},"big":{big},"on":{on},"z":{z}}}"#
            ));
        }
        let open = |end: &str| {
            let input = Input::open(Cursor::new(lines.join(end)), Some(Format::JsonLines));
            input.unwrap().bind(binding.clone()).unwrap()
        };
        let general: Vec<String> = open("\r").map(|read| format!("{read:?}")).collect();
        for end in ["\n", "\r\n"] {
            assert_eq!(open(end).map(|read| format!("{read:?}")).collect::<Vec<_>>(), general);
        }
        let (mut reader, mut plain) = (open("\n"), 0);
        while reader.next().is_some() {
            plain += reader.take_plain(&mut |_, _, _| true);
        }
        assert!(plain > 1000, "{plain}");
    }
}
