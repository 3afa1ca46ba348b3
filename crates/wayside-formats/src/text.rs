//! Bytes as UTF-8, whatever they were saved as.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use crate::bytes::{Pass, Stream};
use crate::error::Quoted;
use crate::input::Origin;
use crate::{Error, Setting};

/// How far an input is searched for lines that show its encoding, and how much of them is enough.
const SEARCHED_BYTES: u64 = 64 << 20;
const SAMPLE_BYTES: usize = 64 << 10;

impl Origin {
    /// A byte-order mark decides, else the option, else the first text that is not ASCII.
    pub fn text(self: &Rc<Origin>, pass: Pass) -> Result<Stream, Error> {
        let mut input = self.bytes.read(pass)?;
        let mut head = Vec::new();
        input.by_ref().take(4).read_to_end(&mut head)?;
        let (mark_len, encoding) = match head[..] {
            [0xff, 0xfe, 0, 0] | [0, 0, ..] => {
                return Err(Error::new("this is UTF-32 or not text at all; save it as UTF-8").fatal());
            }
            [0xef, 0xbb, 0xbf, ..] => {
                self.encoding.set(Some(UTF_8));
                (3, Some(UTF_8))
            }
            [0xff, 0xfe, ..] => (2, Some(UTF_16LE)),
            [0xfe, 0xff, ..] => (2, Some(UTF_16BE)),
            [_, 0, _, 0] => (0, Some(UTF_16LE)),
            [0, _, 0, _] => (0, Some(UTF_16BE)),
            _ => (0, self.options.encoding.or(self.encoding.get())),
        };
        let input = Box::new(Cursor::new(head.split_off(mark_len)).chain(input));
        Ok(match encoding {
            Some(encoding) => decoded(input, encoding),
            None => Box::new(Undecided { input, origin: Some(self.clone()) }),
        })
    }

    /// Whether its text is still just its bytes.
    pub fn is_utf8_so_far(&self) -> bool {
        self.options.encoding.or(self.encoding.get()).is_none_or(|encoding| encoding == UTF_8)
    }

    /// The text of some later part of the bytes, while it [is UTF-8 so far](Origin::is_utf8_so_far).
    pub fn rest(self: &Rc<Origin>, input: Stream) -> Stream {
        match self.options.encoding.or(self.encoding.get()) {
            Some(_) => input,
            None => Box::new(Undecided { input, origin: Some(self.clone()) }),
        }
    }

    /// The encoding of an input that has this text, which is not UTF-8. One damaged line does not make it another.
    fn guess(&self, at_hand: &[u8]) -> io::Result<&'static Encoding> {
        let mut input = BufReader::new(self.bytes.read(Pass::Arrived)?.take(SEARCHED_BYTES));
        let declared = declared_encoding(input.fill_buf()?);
        let (mut sample, mut line) = (Vec::new(), Vec::new());
        while sample.len() < SAMPLE_BYTES && input.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
            if !line.is_ascii() {
                sample.extend_from_slice(&line);
            }
            line.clear();
        }
        let sample = if str::from_utf8(&sample).is_ok() { at_hand } else { &sample };
        let pieces = sample.split(|byte| b"\r\n<".contains(byte)).filter(|piece| !piece.is_ascii());
        if pieces.map(|piece| if str::from_utf8(piece).is_ok() { 1 } else { -1 }).sum::<i64>() >= 0 {
            return Ok(UTF_8);
        }
        Ok(declared.unwrap_or_else(|| {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&sample[..sample.len().min(16 * SAMPLE_BYTES)], false);
            let encoding = detector.guess(None, Utf8Detection::Deny);
            let first = sample.iter().position(|byte| !byte.is_ascii()).unwrap_or(0);
            let start = sample[..first].iter().rposition(|byte| b"\r\n\t,;\">".contains(byte)).map_or(0, |at| at + 1);
            let rest = encoding.decode_without_bom_handling(&sample[start..sample.len().min(first + 60)]).0;
            let example = Quoted(rest.split(['\r', '\n', '\t', ',', ';', '"', '<']).next().unwrap_or_default());
            let message = format!("this is not UTF-8, and is read as {}, which gives {example}", encoding.name());
            self.notes.add(Error::new(message).needs(Setting::Encoding));
            encoding
        }))
    }
}

/// Passes ASCII on, which is the same in all the encodings in question, until it has to decide.
struct Undecided {
    input: Stream,
    /// `None` once it has.
    origin: Option<Rc<Origin>>,
}

impl Read for Undecided {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        let Some(origin) = self.origin.take_if(|_| !buffer[..length].is_ascii()) else { return Ok(length) };
        let mut held = buffer[..length].to_vec();
        let first = held.iter().position(|byte| !byte.is_ascii()).unwrap_or(0);
        let mut more = [0; 256];
        while held.len() < first + 4096 && !held[first..].iter().any(|byte| b"\r\n".contains(byte)) {
            match self.input.read(&mut more)? {
                0 => break,
                length => held.extend_from_slice(&more[..length]),
            }
        }
        let encoding = match origin.encoding.get() {
            Some(known) => known,
            None if is_utf8(&held) && (held.len() > first + 3 || str::from_utf8(&held).is_ok()) => UTF_8,
            None => origin.guess(&held)?,
        };
        origin.encoding.set(Some(encoding));
        let rest = std::mem::replace(&mut self.input, Box::new(io::empty()));
        self.input = decoded(Box::new(Cursor::new(held).chain(rest)), encoding);
        self.input.read(buffer)
    }
}

/// UTF-8 is left as it is, so that a bad byte costs one record and is not replaced in silence.
fn decoded(input: Stream, encoding: &'static Encoding) -> Stream {
    if encoding == UTF_8 {
        return input;
    }
    Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_sniffing(false).build(input))
}

/// The last character may be cut off.
fn is_utf8(bytes: &[u8]) -> bool {
    simdutf8::compat::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}

/// What `<?xml version="1.0" encoding="ISO-8859-1"?>` says, unless the bytes have just shown that to be wrong.
fn declared_encoding(head: &[u8]) -> Option<&'static Encoding> {
    let declaration = head.trim_ascii_start().strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    let rest = &declaration[memchr::memmem::find(declaration, b"encoding")?..];
    let encoding = Encoding::for_label_no_replacement(rest.split(|byte| b"\"'".contains(byte)).nth(1)?)?;
    (encoding.output_encoding() != UTF_8).then_some(encoding)
}

/// The bytes as text.
#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, Error> {
    simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes)).map_err(|error| {
        let at = error.valid_up_to();
        let near = String::from_utf8_lossy(&bytes[at.saturating_sub(15)..bytes.len().min(at + 15)]);
        Error::new(format!("byte {:#04X} in {} is not UTF-8; save the file as UTF-8", bytes[at], Quoted(&near)))
    })
}

/// Joins accents to their letters, which macOS keeps apart, so that equal names compare equal.
#[inline]
pub(crate) fn composed(text: &str) -> Cow<'_, str> {
    // Only such accents give `Maybe`. Other text that Unicode would respell, such as a rare form of a Han name, stays.
    if text.is_ascii() || is_nfc_quick(text.chars()) != IsNormalized::Maybe {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.nfc().collect())
}
