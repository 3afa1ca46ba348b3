//! The frames of a multicast segment.
//!
//! | Bytes | |
//! |---|---|
//! | 1 | `W` |
//! | 1 | The kind: 1 is an event, 2 a question and 3 its answer |
//! | 8 | The subject |
//! | 2, 1, the rest | Of an event: the node, its sequence number and the payload |
//! | 4, 2 | Of an answer: the group's address, as it is written, and the port |

use core::net::SocketAddrV4;

use crate::{Error, PayloadReader, PayloadWriter, Subject};

const MAGIC: u8 = b'W';

/// What one UDP datagram says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants tell of their fields")]
pub enum Datagram<'a> {
    /// Sent to the subject's group. Each node numbers its events of each subject, and goes on from 255 to 0.
    Event { subject: Subject, node: u16, sequence: u8, payload: &'a [u8] },
    /// Sent to the segment's own group, to learn that of a subject.
    Ask { subject: Subject },
    /// The server's answer, which goes back to where the question came from.
    Bound { subject: Subject, group: SocketAddrV4 },
}

impl<'a> Datagram<'a> {
    /// With a payload of at most this size, a datagram is one packet on any usual link.
    pub const MOST_PAYLOAD: usize = 1200;

    /// Reads a datagram.
    pub fn read(bytes: &'a [u8]) -> Result<Datagram<'a>, Error> {
        let input = &mut PayloadReader::new(bytes.strip_prefix(&[MAGIC]).ok_or(Error::Foreign)?);
        let (kind, subject) = (input.get::<u8>()?, Subject(input.get()?));
        Ok(match kind {
            1 => Datagram::Event { subject, node: input.get()?, sequence: input.get()?, payload: input.rest() },
            2 => Datagram::Ask { subject },
            3 => Datagram::Bound {
                subject,
                group: SocketAddrV4::new(input.get::<u32>()?.to_le_bytes().into(), input.get()?),
            },
            _ => return Err(Error::Foreign),
        })
    }

    /// Gives the part of the buffer to send.
    pub fn write<'b>(&self, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        let out = PayloadWriter::new(buffer).put(MAGIC)?;
        let out = match *self {
            Datagram::Event { payload, .. } if payload.len() > Self::MOST_PAYLOAD => Err(Error::Long),
            Datagram::Event { subject, node, sequence, payload } => {
                out.put(1u8)?.put(subject.0)?.put(node)?.put(sequence)?.bytes(payload)
            }
            Datagram::Ask { subject } => out.put(2u8)?.put(subject.0),
            Datagram::Bound { subject, group } => {
                out.put(3u8)?.put(subject.0)?.bytes(&group.ip().octets())?.put(group.port())
            }
        };
        out.map(PayloadWriter::finish)
    }
}
