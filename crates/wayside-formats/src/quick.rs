//! The commonest spellings of numbers, times and strings, read eight bytes at a time.
//!
//! Nothing here refuses anything: `None` means that the general reader must look, and every `Some` is what it would
//! have found. The tests below hold the two together. Each function takes a whole record and a position in it, so that
//! it can load a word that reaches past the value.

use jiff::civil::Date;

const POWERS: [i64; 19] = {
    let (mut powers, mut index) = ([1; 19], 1);
    while index < powers.len() {
        powers[index] = powers[index - 1] * 10;
        index += 1;
    }
    powers
};

const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// The eight bytes from `at`, the first in the lowest place, with zeros past the end.
#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    let rest = bytes.get(at..).unwrap_or_default();
    match (rest.first_chunk(), bytes.last_chunk()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        (None, Some(&last)) => u64::from_le_bytes(last).unbounded_shr(64 - 8 * rest.len() as u32),
        (None, None) => rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// A number as JSON writes it, with at most 18 digits and no exponent.
#[derive(Clone, Copy)]
pub(crate) struct Number {
    digits: i64,
    is_negative: bool,
    /// How many of the digits follow the point.
    pub scale: usize,
    /// The position after it.
    pub end: usize,
}

impl Number {
    #[inline(always)]
    pub fn at(bytes: &[u8], at: usize) -> Option<Number> {
        let is_negative = *bytes.get(at)? == b'-';
        let start = at + usize::from(is_negative);
        let (mut digits, point) = take_few_digits(bytes, start);
        if point == start || (bytes[start] == b'0' && point > start + 1) {
            return None;
        }
        let (mut end, mut scale) = (point, 0);
        if bytes.get(point) == Some(&b'.') {
            (digits, end) = take_digits(bytes, point + 1, digits);
            scale = Some(end - point - 1).filter(|&scale| scale > 0)?;
        }
        let is_whole_value = point - start + scale < POWERS.len() && !matches!(bytes.get(end), Some(b'e' | b'E'));
        is_whole_value.then_some(Number { digits, is_negative, scale, end })
    }

    /// The same at the start of `bytes`, if it has under eight digits on either side of its point and an exponent does not matter.
    #[inline(always)]
    pub fn short(bytes: &[u8]) -> Option<Number> {
        let bytes: &[u8; 24] = bytes.first_chunk()?;
        let (is_negative, word) = (bytes[0] == b'-', |at: usize| word(bytes, at & 15));
        let start = usize::from(is_negative);
        let (whole, count) = leading_digits(word(start));
        if !(1..8).contains(&count) || ((bytes[start] == b'0') & (count > 1)) {
            return None;
        }
        let point = start + count;
        if bytes[point] != b'.' {
            return Some(Number { digits: whole, is_negative, scale: 0, end: point });
        }
        let (fraction, scale) = leading_digits(word(point + 1));
        let end = point + 1 + scale;
        (1..8).contains(&scale).then(|| Number { digits: whole * POWERS[scale] + fraction, is_negative, scale, end })
    }

    /// The same for under sixteen digits without a sign, if a point after them does not matter either.
    #[inline(always)]
    pub fn whole(bytes: &[u8]) -> Option<Number> {
        let bytes: &[u8; 16] = bytes.first_chunk()?;
        let (mut digits, mut end) = leading_digits(word(bytes, 0));
        if end == 8 {
            let (rest, count) = leading_digits(word(bytes, 8));
            (digits, end) = (digits * POWERS[count] + rest, 8 + count);
        }
        let is_valid = (1..16).contains(&end) & ((bytes[0] != b'0') | (end == 1));
        is_valid.then_some(Number { digits, is_negative: false, scale: 0, end })
    }

    #[inline(always)]
    pub fn long(self) -> Option<i64> {
        (self.scale == 0).then_some(if self.is_negative { -self.digits } else { self.digits })
    }

    /// The digits and the power of ten are both exact doubles, so their quotient is correctly rounded.
    #[inline(always)]
    pub fn double(self) -> Option<f64> {
        let size = self.digits as f64 / POWERS[self.scale] as f64;
        (self.digits <= 1 << 53).then_some(if self.is_negative { -size } else { size })
    }
}

/// Before its point, a measurement has too few digits to repay a word's arithmetic.
#[inline(always)]
fn take_few_digits(bytes: &[u8], at: usize) -> (i64, usize) {
    match bytes.get(at..).and_then(<[u8]>::first_chunk).map(|four: &[u8; 4]| four.map(|byte| i64::from(byte ^ b'0'))) {
        Some([a @ ..10, (10..), ..]) => (a, at + 1),
        Some([a @ ..10, b @ ..10, (10..), _]) => (a * 10 + b, at + 2),
        Some([a @ ..10, b @ ..10, c @ ..10, (10..)]) => (a * 100 + b * 10 + c, at + 3),
        _ => take_digits(bytes, at, 0),
    }
}

/// The number that the digits at the start of a word make, and how many they are.
#[inline(always)]
fn leading_digits(word: u64) -> (i64, usize) {
    let values = word ^ each(b'0');
    // A carry can only spoil the bytes after the first that is no digit.
    let count = ((values.wrapping_add(each(0x76)) | values) & each(0x80)).trailing_zeros() / 8;
    // Neighbouring digits are joined into pairs, then fours, then all eight.
    let values = values.unbounded_shl(64 - 8 * count);
    let pairs = (values.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    ((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as i64, count as usize)
}

/// Appends the digits from `at` to `number`, which wraps if they are too many, and returns the position after them.
#[inline(always)]
fn take_digits(bytes: &[u8], mut at: usize, mut number: i64) -> (i64, usize) {
    loop {
        let (digits, count) = leading_digits(word(bytes, at));
        number = number.wrapping_mul(POWERS[count]).wrapping_add(digits);
        at += count;
        if count < 8 {
            return (number, at);
        }
    }
}

/// The position of the quote that ends a JSON string whose text starts at `at`, if the text needs no decoding.
#[inline(always)]
pub(crate) fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // A borrow can only spoil the bytes after the first that is below the limit.
    let below = |word: u64, limit: u8| word.wrapping_sub(each(limit)) & !word & each(0x80);
    loop {
        let word = word(bytes, at);
        let special = below(word ^ each(b'"'), 1) | below(word ^ each(b'\\'), 1) | below(word, b' ');
        at += special.trailing_zeros() as usize / 8;
        if special != 0 {
            return (bytes.get(at) == Some(&b'"')).then_some(at);
        }
    }
}

/// The epoch milliseconds of `2026-03-02T08:00:00`, perhaps with `.250`, then `Z` or an offset such as `+01:00`.
#[inline]
pub(crate) fn rfc3339(text: &[u8]) -> Option<i64> {
    let two = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + (ones - b'0')) as i8)
    };
    let (&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2, b'T' | b' ', h1, h2, b':', n1, n2, b':', s1, s2], rest) =
        text.split_first_chunk()?
    else {
        return None;
    };
    let (fraction_ms, rest) = match *rest {
        [b'.', f1, f2, f3, ref rest @ ..] => (i64::from(two(f1, f2)?) * 10 + i64::from(two(b'0', f3)?), rest),
        _ => (0, rest),
    };
    let offset_minutes = match *rest {
        [b'Z'] => 0,
        [sign @ (b'+' | b'-'), h1 @ (b'0' | b'1'), h2, b':', m1 @ b'0'..=b'5', m2] => {
            (i64::from(two(h1, h2)?) * 60 + i64::from(two(m1, m2)?)) * if sign == b'-' { -1 } else { 1 }
        }
        _ => return None,
    };
    let year = i16::from(two(c1, c2).filter(|&century| century < 99)?) * 100 + i16::from(two(y1, y2)?);
    let (month, day) = (two(m1, m2)?, two(d1, d2)?);
    let (hour, minute, second) = (two(h1, h2)?, two(n1, n2)?, two(s1, s2)?);
    if Date::new(year, month, day).is_err() || hour > 23 || minute > 59 || second > 59 {
        return None;
    }
    // Counted from a March 400 years before the year 0, so that a leap day ends its year.
    let (years, months) = (year as u32 + 400 - u32::from(month < 3), (month as u32 + 9) % 12);
    let days = years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day as u32;
    let minutes = ((i64::from(days) - 865_566) * 24 + i64::from(hour)) * 60 + i64::from(minute) - offset_minutes;
    Some((minutes * 60 + i64::from(second)) * 1000 + fraction_ms)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(pieces: &[&str], most: usize) -> impl Iterator<Item = String> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..100_000).map(move |_| (0..random.usize(..most)).map(|_| *random.choice(pieces).unwrap()).collect())
    }

    #[test]
    fn numbers_are_valid_json_and_what_the_standard_library_reads() {
        let mut taken = 0;
        for text in texts(&["0", "1", "9", "27", "90071992", "4503", ".", "-", "e", "/", ":", "é"], 9) {
            let Some(number) = Number::at(format!("[{text}").as_bytes(), 1) else { continue };
            let (text, rest) = text.split_at(number.end - 1);
            assert!(serde_json::from_str::<f64>(text).is_ok() && !rest.starts_with(|c: char| c.is_ascii_digit()));
            assert_eq!(number.long(), text.parse().ok(), "{text}");
            if let Some(double) = number.double() {
                assert_eq!(Ok(double.to_bits()), text.parse::<f64>().map(f64::to_bits), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 20_000, "{taken}");
    }

    #[test]
    fn strings_end_at_the_first_quote() {
        for text in texts(&["a", "bus-1234", "é", "站", " ", "!", "#", "]", "\u{7f}", "\"", "\"", "\\", "\u{1f}"], 9)
        {
            let special = text.find(|c| c == '"' || c == '\\' || c < ' ');
            assert_eq!(string_end(text.as_bytes(), 0), special.filter(|&at| text.as_bytes()[at] == b'"'), "{text}");
        }
    }

    #[test]
    fn times_are_what_jiff_reads() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut taken = 0;
        for _ in 0..100_000 {
            let mut text =
                random.choice([&b"2024-02-28T23:50:50.250-06:30"[..], b"1969-12-31 00:00:00Z"]).unwrap().to_vec();
            for _ in 0..3 {
                let at = random.usize(..text.len());
                text[at] = *random.choice(b"01234567890123456789+:x").unwrap();
            }
            if let Some(time_ms) = rfc3339(&text) {
                let text = str::from_utf8(&text).unwrap();
                assert_eq!(time_ms, text.parse::<jiff::Timestamp>().unwrap().as_millisecond(), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 5000, "{taken}");
    }
}
