//! The frames of a CAN segment.
//!
//! The 29 bits of an identifier are, from the highest: 8 for 255 less the priority, since the lowest identifier wins the
//! bus; 7 for the node; and 14 for the short subject. The short subjects 0 and 1 are the question and its answer.

use core::fmt;

use crate::{Error, PayloadReader, PayloadWriter, Subject};

/// A data frame with an extended identifier. It prints and parses as `candump -L` writes one: `1F334455#1122`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CanFrame {
    id: u32,
    length: usize,
    data: [u8; 8],
}

/// What a frame says. A node is from 0 to 127, and no two on a bus are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants tell of their fields")]
pub enum Can<'a> {
    /// Its data is the sequence number, then the payload. A higher priority goes first.
    Event { priority: u8, node: u8, short: u16, sequence: u8, payload: &'a [u8] },
    /// Asks for a subject's short form.
    Ask { node: u8, subject: Subject },
    /// The server's answer. It has room for the [`tail`](Can::tail) of the subject.
    Bound { node: u8, tail: u64, short: u16 },
}

impl CanFrame {
    /// Fails if the identifier has over 29 bits, or the data over 8 bytes.
    pub fn new(id: u32, bytes: &[u8]) -> Result<CanFrame, Error> {
        let mut data = [0; 8];
        data.get_mut(..bytes.len()).filter(|_| id >> 29 == 0).ok_or(Error::Long)?.copy_from_slice(bytes);
        Ok(CanFrame { id, length: bytes.len(), data })
    }

    /// Its identifier.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its data.
    pub fn data(&self) -> &[u8] {
        &self.data[..self.length]
    }
}

impl fmt::Display for CanFrame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:08X}#", self.id)?;
        self.data().iter().try_for_each(|byte| write!(f, "{byte:02X}"))
    }
}

impl core::str::FromStr for CanFrame {
    type Err = Error;

    /// Frames with a short identifier, remote and error frames, and CAN FD are [foreign](Error::Foreign).
    fn from_str(text: &str) -> Result<CanFrame, Error> {
        let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit()) && part.len().is_multiple_of(2);
        let parts =
            text.split_once('#').filter(|(id, data)| id.len() == 8 && data.len() <= 16 && is_hex(id) && is_hex(data));
        let ((id, digits), mut data) = (parts.ok_or(Error::Foreign)?, [0; 8]);
        for (at, byte) in data[..digits.len() / 2].iter_mut().enumerate() {
            *byte = u8::from_str_radix(&digits[2 * at..][..2], 16).map_err(|_| Error::Foreign)?;
        }
        let id = u32::from_str_radix(id, 16).map_err(|_| Error::Foreign)?;
        CanFrame::new(id, &data[..digits.len() / 2]).map_err(|_| Error::Foreign)
    }
}

impl<'a> Can<'a> {
    /// One byte of a frame's eight is the sequence number.
    pub const MOST_PAYLOAD: usize = 7;

    /// The bits of an identifier that are the short subject, for a controller's acceptance filter.
    pub const SHORT_MASK: u32 = 0x3FFF;

    /// The lowest 48 bits of a subject.
    pub const fn tail(subject: Subject) -> u64 {
        subject.0 << 16 >> 16
    }

    /// Reads a frame.
    pub fn read(frame: &'a CanFrame) -> Result<Can<'a>, Error> {
        let (input, node) = (&mut PayloadReader::new(frame.data()), (frame.id >> 14) as u8 & 0x7F);
        Ok(match (frame.id & Self::SHORT_MASK) as u16 {
            0 => Can::Ask { node, subject: Subject(input.get()?) },
            1 => input.get().map(|both: u64| Can::Bound {
                node,
                tail: Self::tail(Subject(both)),
                short: (both >> 48) as u16,
            })?,
            short => Can::Event {
                priority: !(frame.id >> 21) as u8,
                node,
                short,
                sequence: input.get()?,
                payload: input.rest(),
            },
        })
    }

    /// Makes the frame. Questions and answers have the lowest priority.
    pub fn write(&self) -> Result<CanFrame, Error> {
        let mut data = [0; 8];
        let out = PayloadWriter::new(&mut data);
        let (priority, node, short, out) = match *self {
            Can::Event { short: 0 | 1, .. } => return Err(Error::Foreign),
            Can::Event { priority, node, short, sequence, payload } => {
                (priority, node, short, out.put(sequence)?.bytes(payload)?)
            }
            Can::Ask { node, subject } => (0, node, 0, out.put(subject.0)?),
            Can::Bound { node, tail, short } => {
                (0, node, 1, out.put(Self::tail(Subject(tail)) | u64::from(short) << 48)?)
            }
        };
        if node > 0x7F || u32::from(short) > Self::SHORT_MASK {
            return Err(Error::Long);
        }
        CanFrame::new(u32::from(!priority) << 21 | u32::from(node) << 14 | u32::from(short), out.finish())
    }
}
