//! Noticing what has not come: by the sequence numbers, and by the clock.

/// A frame that is no further behind than this is taken to be late or doubled, and not from a node that has restarted.
const STALE: u8 = 8;

/// What a frame's number shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It is to be used.
    New {
        /// How many before it have not come.
        omitted: u8,
    },
    /// It or a later one has come already.
    Stale,
}

/// Follows the numbers of one node's events of one subject. A gap of over 127 passes for a restart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sequence(Option<u8>);

impl Sequence {
    /// Notes a frame. A node that restarts begins at 0.
    pub fn note(&mut self, number: u8) -> Arrival {
        let omitted = match self.0.map(|last| (number.wrapping_sub(last), last.wrapping_sub(number))) {
            Some((ahead @ 1..=128, _)) => ahead - 1,
            Some((_, behind)) if behind == 0 || (behind <= STALE && number != 0) => return Arrival::Stale,
            _ => 0,
        };
        self.0 = Some(number);
        Arrival::New { omitted }
    }
}

/// Notices that a periodic publisher has fallen silent. Times are milliseconds of any steady clock.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    patience_ms: u64,
    due_ms: Option<u64>,
}

impl Watch {
    /// For how long a publisher may be silent: the omissions that are tolerated, one more period, and half for jitter.
    pub const fn patience_ms(period_ms: u64, omissions: u32) -> u64 {
        period_ms.saturating_mul(omissions as u64 + 1).saturating_add(period_ms / 2)
    }

    /// It waits for the first event.
    pub const fn new(period_ms: u64, omissions: u32) -> Watch {
        Watch { patience_ms: Watch::patience_ms(period_ms, omissions), due_ms: None }
    }

    /// An event has come.
    pub fn heard(&mut self, now_ms: u64) {
        self.due_ms = Some(now_ms.saturating_add(self.patience_ms));
    }

    /// True once for each silence.
    pub fn has_missed(&mut self, now_ms: u64) -> bool {
        self.due_ms.take_if(|due_ms| *due_ms <= now_ms).is_some()
    }
}
