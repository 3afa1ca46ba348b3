//! How far a file has been read, and reading on from there.

use std::fs::File;
use std::io::{Read, Result, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use super::records::Layout;
use crate::{BATCH_BYTES, Incoming, digest};

/// A file is known by so many bytes at its start, and so many before the offset.
const PRINT_BYTES: u64 = 1024;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Mark {
    /// The bytes and the line ends that have been read.
    pub offset: u64,
    #[serde(skip_serializing_if = "is_default")]
    lines: u64,
    /// A digest that only a file with the same bytes before `offset` has, as far as we look.
    print: String,
    /// The bytes and lines that go before each further part, once they are known.
    #[serde(skip_serializing_if = "is_default")]
    header: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "is_default")]
    tail: Tail,
}

/// Why the offset is within a line.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
enum Tail {
    #[default]
    None,
    /// The line was the last, and had long been without its end.
    Taken,
    TooLong,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Whole,
    Lines,
    /// With the number of lines up to and including the header, if that is set.
    Csv(Option<u64>),
}

/// A file as it is at one look.
pub struct Open {
    pub file: File,
    pub name: String,
    pub size: u64,
    pub manner: Manner,
    pub most_bytes: usize,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Open {
    fn bytes(&self, from: u64, most: u64) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        file.seek(SeekFrom::Start(from))?;
        file.take(most.min(self.size.saturating_sub(from))).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn print(&self, offset: u64) -> Result<String> {
        if self.manner == Manner::Whole {
            return Ok(digest(&self.bytes(0, self.most_bytes as u64)?));
        }
        let length = offset.min(PRINT_BYTES);
        Ok(digest(&[self.bytes(0, length)?, self.bytes(offset - length, length)?].concat()))
    }

    /// Whether the mark was made in this file, under whatever name.
    pub fn fits(&self, mark: &Mark) -> Result<bool> {
        let has_size = if self.manner == Manner::Whole { self.size == mark.offset } else { self.size >= mark.offset };
        Ok(has_size && (mark.offset == 0 || self.print(mark.offset)? == mark.print))
    }

    /// The next part, if there is one, and the mark after it. With `is_final`, the file is thought to be complete.
    pub fn read(&self, mark: &Mark, is_final: bool) -> Result<(Option<Incoming>, Mark)> {
        let mut next = mark.clone();
        if self.manner != Manner::Whole {
            let part = self.part(&mut next, is_final)?;
            next.print = self.print(next.offset)?;
            return Ok((part, next));
        }
        let body = self.bytes(0, self.most_bytes as u64)?;
        (next.offset, next.print) = (self.size, digest(&body));
        let is_whole = self.size <= self.most_bytes as u64;
        Ok((Some(if is_whole { self.incoming(body, 0) } else { self.too_large(self.name.clone()) }), next))
    }

    fn part(&self, mark: &mut Mark, is_final: bool) -> Result<Option<Incoming>> {
        let layout = Layout::new(&self.bytes(0, 3)?, self.manner != Manner::Lines);
        let (header_bytes, header_lines) = mark.header.unwrap_or_default();
        let room = self.most_bytes.saturating_sub(header_bytes as usize).max(2);
        // The header stays in the first part, so the offset is 0 until it is whole.
        let mut bytes = self.bytes(mark.offset, room.min(BATCH_BYTES) as u64)?;
        if bytes.len() == BATCH_BYTES && layout.record(&bytes, false).is_none() {
            bytes = self.bytes(mark.offset, room as u64)?;
        }
        let is_last = mark.offset + bytes.len() as u64 >= self.size;
        let (is_final, whole_units) = (is_final && is_last, bytes.len() - bytes.len() % layout.width);
        let origin = format!("{} line {}", self.name, mark.lines + 1);

        if mark.tail != Tail::None {
            let line = layout.line(&bytes, is_final);
            if line.is_none() && is_last && !is_final {
                return Ok(None);
            }
            let (length, tail) = (line.as_ref().map_or(whole_units, |line| line.bytes), mark.tail);
            mark.offset += length as u64;
            if line.is_some() {
                (mark.lines, mark.tail) = (mark.lines + 1, Tail::None);
            }
            let rest = layout.text(&bytes[..length]);
            let fault =
                format!("the line was read without its end, and goes on with \"{rest}\"; raise `last_line_after`");
            return Ok((tail == Tail::Taken && !rest.is_empty()).then(|| Incoming::faulty(origin, fault)));
        }

        let mut end = if mark.offset == 0 { layout.mark.min(bytes.len()) } else { 0 };
        let (mut lines, mut is_broken) = (0, false);
        if mark.header.is_none() && matches!(self.manner, Manner::Lines | Manner::Csv(Some(0))) && self.size >= 3 {
            mark.header = Some((layout.mark as u64, 0));
        }
        while !is_broken && let Some(record) = layout.record(&bytes[end..], is_final) {
            let start = end;
            (end, lines, is_broken) = (end + record.bytes, lines + record.lines, record.is_broken);
            if mark.header.is_none() && self.ends_header(&layout.text(&bytes[start..end]), lines) {
                mark.header = Some((end as u64, lines));
            }
        }
        if lines == 0 && !is_last {
            (mark.offset, mark.tail) = (mark.offset + whole_units as u64, Tail::TooLong);
            mark.header.get_or_insert((layout.mark as u64, 0));
            return Ok(Some(self.too_large(origin)));
        }
        if mark.header.is_none() && is_last {
            return Ok(None);
        }
        mark.header.get_or_insert((layout.mark as u64, 0));
        if is_final && !is_broken && end < whole_units {
            (end, mark.tail) = (whole_units, Tail::Taken);
        } else if lines == 0 {
            return Ok(None);
        }
        let is_first = mark.offset == 0;
        let mut body = if is_first { Vec::new() } else { self.bytes(0, header_bytes)? };
        body.extend(&bytes[..end]);
        let has_rows = body.len() as u64 > mark.header.unwrap_or_default().0;
        let part = has_rows.then(|| self.incoming(body, mark.lines.saturating_sub(header_lines)));
        (mark.offset, mark.lines) = (mark.offset + end as u64, mark.lines + lines);
        Ok(part)
    }

    fn ends_header(&self, record: &str, lines: u64) -> bool {
        match self.manner {
            Manner::Csv(Some(header_lines)) => lines >= header_lines,
            _ => !record.is_empty() && !record.trim_start_matches('"').to_ascii_lowercase().starts_with("sep="),
        }
    }

    fn incoming(&self, body: Vec<u8>, lines_before: u64) -> Incoming {
        let media_type = match self.manner {
            Manner::Whole => None,
            Manner::Lines => Some("application/x-ndjson".into()),
            Manner::Csv(_) => Some("text/csv".into()),
        };
        Incoming { body: body.into(), origin: self.name.clone(), media_type, lines_before, fault: None }
    }

    fn too_large(&self, origin: String) -> Incoming {
        Incoming::too_large(origin, self.most_bytes)
    }
}
