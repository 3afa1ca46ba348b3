//! What a small device needs to publish and subscribe on a channel without a broker. It allocates nothing.
//!
//! A device asks the server once what a [`Subject`] is bound to: a multicast group, or a part of a CAN identifier. From
//! then on the devices talk directly, and the network does the filtering.
//!
//! ```
//! use wayside_frame::{Arrival, Datagram, PayloadReader, PayloadWriter, Sequence, Subject};
//!
//! const REEFER: Subject = Subject::of("Reefer");
//!
//! let (mut values, mut bytes) = ([0; 16], [0; 64]);
//! let payload = PayloadWriter::new(&mut values).put(-18.5f32)?.put(true)?.finish();
//! let sent = Datagram::Event { subject: REEFER, node: 7, sequence: 3, payload }.write(&mut bytes)?;
//!
//! let Ok(Datagram::Event { subject: REEFER, sequence, payload, .. }) = Datagram::read(sent) else { panic!() };
//! assert_eq!(PayloadReader::new(payload).get::<f32>()?, -18.5);
//! let mut of_node = Sequence::default();
//! of_node.note(0);
//! assert_eq!(of_node.note(sequence), Arrival::New { omitted: 2 });
//! # Ok::<(), wayside_frame::Error>(())
//! ```
#![no_std]

mod can;
mod datagram;
mod payload;
mod watch;

use core::fmt;

pub use self::can::{Can, CanFrame};
pub use self::datagram::Datagram;
pub use self::payload::{PayloadReader, PayloadWriter, Scalar};
pub use self::watch::{Arrival, Sequence, Watch};

/// Names a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject(pub u64);

impl Subject {
    /// The 64-bit FNV-1a hash of a channel's name.
    pub const fn of(name: &str) -> Subject {
        let (mut hash, mut rest) = (0xcbf2_9ce4_8422_2325, name.as_bytes());
        while let [first, others @ ..] = rest {
            (hash, rest) = ((hash ^ *first as u64).wrapping_mul(0x100_0000_01b3), others);
        }
        Subject(hash)
    }
}

/// Why something cannot be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The bytes end early.
    Short,
    /// It does not fit its buffer or its field.
    Long,
    /// It is of another protocol, or of a later version.
    Foreign,
    /// A text is not UTF-8.
    Text,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Error::Short => "it ends early",
            Error::Long => "it does not fit",
            Error::Foreign => "it is not one of Wayside's frames",
            Error::Text => "a text in it is not UTF-8",
        })
    }
}

impl core::error::Error for Error {}
