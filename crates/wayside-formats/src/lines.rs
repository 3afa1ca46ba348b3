//! Text, line by line, whatever its line ends.
//!
//! The input is only read when no whole line is at hand, so the last line of a live stream never waits for the next.

use std::io::{self, Read};

use memchr::memchr2;

use crate::bytes::Stream;
use crate::{Error, MAX_RECORD_BYTES};

const CHUNK_BYTES: usize = 128 << 10;

/// Holds one record, which is a line unless it was extended, and up to a chunk of what follows.
pub(crate) struct Lines {
    input: Stream,
    /// Whether a record counts as one line however many it has, as a row of a sheet does.
    pub counts_rows: bool,
    ended: bool,
    buffer: Vec<u8>,
    filled: usize,
    /// How many bytes were dropped from the front of the buffer.
    dropped: usize,
    /// Whether nothing may be dropped, because the reader will go back.
    pub keeping: bool,
    /// The record is `buffer[start..end]`, and begins on line `first_line`.
    start: usize,
    end: usize,
    first_line: u64,
    next: Place,
    /// Nothing is [ahead](Lines::ahead) beyond this offset until it has been reached.
    fence: usize,
}

/// The start of a line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// Counted from the start of the text.
    pub offset: usize,
    lines_before: u64,
    /// The line before ended in CR, so an LF here belongs to it.
    after_cr: bool,
    /// The line before was refused as too long, and its rest is still to come.
    in_long_line: bool,
}

impl Lines {
    pub fn new(input: Stream) -> Lines {
        Lines {
            input,
            counts_rows: false,
            ended: false,
            buffer: Vec::new(),
            filled: 0,
            dropped: 0,
            keeping: false,
            start: 0,
            end: 0,
            first_line: 0,
            next: Place::default(),
            fence: 0,
        }
    }

    /// Where the next line starts, and how many are before it. It will stand there for once when it comes to `fence`.
    pub fn position(&mut self, fence: usize) -> Option<(usize, u64)> {
        self.fence = fence;
        self.ahead();
        (!self.next.in_long_line && !self.keeping).then_some((self.next.offset, self.next.lines_before))
    }

    /// Goes on with another stream, which starts with the line at this position.
    pub fn jump(&mut self, input: Stream, (offset, lines_before): (usize, u64)) {
        let (buffer, next) = (std::mem::take(&mut self.buffer), Place { offset, lines_before, ..Place::default() });
        *self = Lines { buffer, dropped: offset, next, ..Lines::new(input) };
    }

    /// The record, without its last line end.
    #[inline]
    pub fn record(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The line on which the record begins.
    #[inline]
    pub fn number(&self) -> u64 {
        self.first_line
    }

    /// Where the line after the record starts.
    pub fn place(&self) -> Place {
        self.next
    }

    /// Goes back to a place within the record, or to any place passed while `keeping`.
    pub fn return_to(&mut self, place: Place) {
        self.next = place;
    }

    /// Whether a further line that is not blank has arrived whole.
    pub fn has_line(&self) -> bool {
        memchr2(b'\n', b'\r', self.buffer[self.at()..self.filled].trim_ascii_start()).is_some()
    }

    /// What has arrived after the record, and the number of its first line.
    pub fn ahead(&mut self) -> (&[u8], u64) {
        if self.next.after_cr && self.at() < self.filled {
            self.next.offset += usize::from(self.buffer[self.at()] == b'\n');
            self.next.after_cr = false;
        }
        let end = if self.fence > self.next.offset { self.filled.min(self.fence - self.dropped) } else { self.filled };
        (if self.next.in_long_line { &[] } else { &self.buffer[self.at()..end] }, self.next.lines_before + 1)
    }

    /// Goes past whole lines of what is [ahead](Lines::ahead).
    pub fn pass(&mut self, bytes: usize, lines: u64) {
        self.next.offset += bytes;
        self.next.lines_before += lines;
    }

    /// Whether only blank lines and separators follow the record.
    pub fn is_last(&mut self, separator: u8) -> Result<bool, Error> {
        while self.buffer[self.at()..self.filled].iter().all(|&byte| byte == separator || byte.is_ascii_whitespace()) {
            if self.filled - self.at() > MAX_RECORD_BYTES || !self.fill()? {
                return Ok(self.ended);
            }
        }
        Ok(false)
    }

    /// Makes the next line that is not blank the record. False at the end of the text.
    #[inline]
    pub fn advance(&mut self) -> Result<bool, Error> {
        if self.next.in_long_line {
            self.skip_long_line()?;
        }
        loop {
            self.first_line = self.next.lines_before + 1;
            if !self.take_line(false)? {
                return Ok(false);
            }
            if !self.record().trim_ascii_start().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Adds the next line to the record. False at the end of the text.
    pub fn extend(&mut self) -> Result<bool, Error> {
        self.take_line(true)
    }

    #[inline]
    fn at(&self) -> usize {
        self.next.offset - self.dropped
    }

    #[inline]
    fn take_line(&mut self, extending: bool) -> Result<bool, Error> {
        let mut searched = 0;
        let (end, next) = loop {
            if self.next.after_cr && self.at() < self.filled {
                self.next.offset += usize::from(self.buffer[self.at()] == b'\n');
                self.next.after_cr = false;
            }
            if !extending {
                self.start = self.at();
            }
            let from = self.at() + searched;
            if let Some(length) = memchr2(b'\n', b'\r', &self.buffer[from..self.filled]) {
                self.next.after_cr = self.buffer[from + length] == b'\r';
                break (from + length, from + length + 1);
            }
            searched = self.filled - self.at();
            self.next.in_long_line = self.filled - self.start > MAX_RECORD_BYTES;
            if self.next.in_long_line || !self.fill()? {
                if searched == 0 {
                    return Ok(false);
                }
                break (self.filled, self.filled);
            }
        };
        self.end = end;
        self.next.offset = self.dropped + next;
        self.next.lines_before += u64::from(!(extending && self.counts_rows));
        if end - self.start > MAX_RECORD_BYTES {
            return Err(Error::too_long().on_line(self.first_line));
        }
        Ok(true)
    }

    #[cold]
    fn skip_long_line(&mut self) -> Result<(), Error> {
        self.next.in_long_line = false;
        loop {
            if let Some(length) = memchr2(b'\n', b'\r', &self.buffer[self.at()..self.filled]) {
                self.next.after_cr = self.buffer[self.at() + length] == b'\r';
                self.next.offset += length + 1;
                return Ok(());
            }
            (self.start, self.next.offset) = (self.filled, self.dropped + self.filled);
            if !self.fill()? {
                return Ok(());
            }
        }
    }

    /// Reads once. False at the end of the text.
    #[inline(never)]
    fn fill(&mut self) -> Result<bool, Error> {
        if !self.keeping && self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            self.dropped += self.start;
            self.filled -= self.start;
            (self.start, self.end) = (0, self.end.saturating_sub(self.start));
        }
        if self.buffer.len() < self.filled + CHUNK_BYTES {
            self.buffer.resize(self.filled + CHUNK_BYTES, 0);
        }
        while !self.ended {
            match self.input.read(&mut self.buffer[self.filled..][..CHUNK_BYTES]) {
                Ok(0) => self.ended = true,
                Ok(length) => {
                    self.filled += length;
                    return Ok(true);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(false)
    }
}
