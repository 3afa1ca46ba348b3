//! Finds where the records of CSV and JSON Lines end, in bytes of UTF-8, UTF-16 or a one-byte encoding.

/// A quoted field with more line breaks than this is taken for a stray quote, so that it blocks nothing.
const MOST_QUOTED_BREAKS: usize = 100;

#[derive(Clone, Copy)]
pub struct Layout {
    is_csv: bool,
    /// The bytes in a code unit, and which of them is the low one.
    pub width: usize,
    low: usize,
    /// The bytes in the byte-order mark.
    pub mark: usize,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    /// With its line end.
    pub bytes: usize,
    pub lines: u64,
    /// It has a quote that nothing closes, so a reader would take what follows for a part of it.
    pub is_broken: bool,
}

impl Layout {
    /// From the first bytes of a file.
    pub fn new(first: &[u8], is_csv: bool) -> Layout {
        let (width, low, mark) = match first {
            [0xEF, 0xBB, 0xBF, ..] => (1, 0, 3),
            [0xFF, 0xFE, ..] => (2, 0, 2),
            [0xFE, 0xFF, ..] => (2, 1, 2),
            [1..=255, 0, ..] => (2, 0, 0),
            [0, 1..=255, ..] => (2, 1, 0),
            _ => (1, 0, 0),
        };
        Layout { is_csv, width, low, mark }
    }

    /// One byte for each code unit, which is exact for ASCII.
    pub fn units(self, bytes: &[u8]) -> impl Iterator<Item = u8> {
        let narrow = move |unit: &[u8]| if self.width == 2 && unit[1 - self.low] != 0 { 0xFF } else { unit[self.low] };
        bytes.chunks_exact(self.width).map(narrow)
    }

    /// For a person to read.
    pub fn text(self, bytes: &[u8]) -> String {
        String::from_utf8_lossy(&self.units(bytes).take(1000).collect::<Vec<_>>()).trim().into()
    }

    /// The first line, whatever quotes it has.
    pub fn line(self, bytes: &[u8], is_final: bool) -> Option<Record> {
        Layout { is_csv: false, ..self }.record(bytes, is_final)
    }

    /// The first record, if it has its line end. With `is_final`, more bytes are not waited for to close a quote, or to
    /// tell CR from CRLF.
    pub fn record(self, bytes: &[u8], is_final: bool) -> Option<Record> {
        let mut units = self.units(bytes).enumerate().peekable();
        let (mut is_quoted, mut can_open, mut lines) = (false, true, 0);
        while let Some((at, unit)) = units.next() {
            match unit {
                b'\r' if units.peek().map_or(!is_final, |next| next.1 == b'\n') => {}
                b'\r' | b'\n' if is_quoted && lines < MOST_QUOTED_BREAKS => lines += 1,
                b'\r' | b'\n' if is_quoted => break,
                b'\r' | b'\n' => {
                    return Some(Record { bytes: (at + 1) * self.width, lines: lines as u64 + 1, is_broken: false });
                }
                // A quote opens a field only at its start, or straight after a closing one.
                b'"' if self.is_csv && (is_quoted || can_open) => (is_quoted, can_open) = (!is_quoted, true),
                b' ' => {}
                _ => can_open = matches!(unit, b',' | b';' | b'\t' | b'|'),
            }
        }
        let is_broken = is_quoted && (is_final || lines == MOST_QUOTED_BREAKS);
        is_broken.then(|| self.line(bytes, is_final)).flatten().map(|line| Record { is_broken, ..line })
    }
}
