//! Bytes as they pass between Rust and Java, and between operators. Numbers are big-endian, as Java writes them.

use crate::Result;

/// The format of checkpoints and savepoints, apart from the engines' snapshots in them, which have their own.
const STATE_VERSION: i32 = 1;

/// What a frame is. `Native.java` has the same numbers.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A parcel for the stage of this index.
    Stage(usize),
    /// A parcel for a router.
    Events,
    /// A parcel for the merger.
    Results,
    /// A parcel for everyone, which ends the epoch that is its number.
    Control,
    /// A parcel for every subtask of the later stages, with the places of [extras](crate::numbering).
    Extras,
    /// A line of output. Its number is its time.
    Row,
    /// Its number is the clock's time.
    Clock,
    /// Its number is the key group.
    State,
    BadRecord,
    Late,
    Fault,
    /// Text about a change of rules that has taken effect.
    Changed,
    /// Text about one that has not.
    Refused,
    /// What the job needs, as JSON.
    Plan,
}

impl Kind {
    pub fn code(self) -> i32 {
        match self {
            Kind::Stage(index) => index as i32,
            Kind::Events => -1,
            Kind::Results => -2,
            Kind::Control => -3,
            Kind::Row => -4,
            Kind::Clock => -5,
            Kind::State => -6,
            Kind::BadRecord => -7,
            Kind::Late => -8,
            Kind::Fault => -9,
            Kind::Changed => -10,
            Kind::Refused => -11,
            Kind::Plan => -12,
            Kind::Extras => -13,
        }
    }
}

/// An operator's answer: each frame is a kind, a number and bytes.
#[derive(Default)]
pub struct Frames(pub Vec<u8>);

impl Frames {
    pub fn add(&mut self, kind: Kind, number: i64, write: impl FnOnce(&mut Vec<u8>)) {
        self.0.int(kind.code()).long(number).sized(write);
    }

    pub fn tell(&mut self, kind: Kind, text: &str) {
        self.add(kind, 0, |out| out.extend_from_slice(text.as_bytes()));
    }

    pub fn state(&mut self, group: usize, write: impl FnOnce(&mut Vec<u8>)) {
        self.add(Kind::State, group as i64, |out| write(out.int(STATE_VERSION)));
    }
}

pub trait Put {
    fn int(&mut self, value: i32) -> &mut Self;
    fn long(&mut self, value: i64) -> &mut Self;
    /// What `write` appends, after its length.
    fn sized(&mut self, write: impl FnOnce(&mut Self)) -> &mut Self;
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;
}

impl Put for Vec<u8> {
    fn int(&mut self, value: i32) -> &mut Self {
        self.extend_from_slice(&value.to_be_bytes());
        self
    }

    fn long(&mut self, value: i64) -> &mut Self {
        self.extend_from_slice(&value.to_be_bytes());
        self
    }

    fn sized(&mut self, write: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.int(0).len();
        write(self);
        let length = i32::try_from(self.len() - start).expect("a Java array holds less than 2 GiB");
        self[start - 4..start].copy_from_slice(&length.to_be_bytes());
        self
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.sized(|out| out.extend_from_slice(bytes))
    }
}

/// The bytes that are left to read.
pub struct Take<'a>(pub &'a [u8]);

const CUT_SHORT: &str = "a record or the saved state is cut short; restore an earlier savepoint";

impl<'a> Take<'a> {
    /// What [`Frames::state`] has written.
    pub fn state(bytes: &'a [u8]) -> Result<Take<'a>> {
        let mut input = Take(bytes);
        match input.int()? {
            STATE_VERSION => Ok(input),
            other => {
                let text = format!("the savepoint has format {other}, and this release reads {STATE_VERSION}");
                Err(format!("{text}; upgrade Wayside").into())
            }
        }
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn long(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.int()? as usize;
        Ok(self.0.split_off(..length).ok_or(CUT_SHORT)?)
    }

    pub fn has_more(&self) -> bool {
        !self.0.is_empty()
    }
}
