//! Where something stands in the order in which one engine would do it.

use smallvec::SmallVec;

/// Ticks below this are the rounds of timers that fire when the clock reaches a time. Its events follow.
const EVENTS: u64 = 1 << 32;

/// From here on: the rounds of timers that those events have set for the same time, which fire when the clock moves on.
const LATE: u64 = u64::MAX - EVENTS;

/// The rank of a statement, the two numbers of a [`Tie`](crate::world::Tie), and a count within the shard.
pub(super) type Turn = [u64; 4];

/// The time and the tick of a round of timers.
type Round = (i64, u64);

/// The place of an event, or of something that it has brought about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    time_ms: i64,
    tick: u64,
    /// How many inserts lie between the event at hand and an outside event or a timer.
    generation: u32,
    /// The turn in which each of those was made, and then that of the row itself.
    turns: SmallVec<[Turn; 1]>,
}

impl Place {
    #[inline]
    fn at(time_ms: i64, tick: u64) -> Place {
        Place { time_ms, tick, generation: 0, turns: SmallVec::new() }
    }

    /// That of an event from outside. Among those of one time, `number` decides.
    #[inline]
    pub fn of_event(time_ms: i64, number: u64) -> Place {
        Place::at(time_ms, EVENTS + 1 + number.min(LATE - EVENTS - 2))
    }

    /// After the timers of this time, and before its events.
    pub(super) fn before_events(time_ms: i64) -> Place {
        Place::at(time_ms, EVENTS)
    }

    /// The engine's time.
    #[inline]
    pub fn time_ms(&self) -> i64 {
        self.time_ms
    }

    /// That of the outside event that it descends from; `None` if it descends from a timer.
    pub fn number(&self) -> Option<u64> {
        (EVENTS + 1..LATE).contains(&self.tick).then(|| self.tick - EVENTS - 1)
    }

    #[inline]
    pub(super) fn generation(&self) -> usize {
        self.generation as usize
    }

    /// The round in which a timer fires that is due at this time, if it was set here at the latest.
    #[inline]
    pub(super) fn round(&self, due_ms: i64) -> Round {
        match self.tick {
            _ if due_ms > self.time_ms => (due_ms, 0),
            EVENTS..LATE => (self.time_ms, LATE),
            tick => (self.time_ms, tick.saturating_add(1)),
        }
    }

    #[inline]
    pub(super) fn precedes(&self, round: Round) -> bool {
        (self.time_ms, self.tick) < round
    }

    #[inline]
    pub(super) fn follows(&self, round: Round) -> bool {
        (round, false) < ((self.time_ms, self.tick), self.generation > 0 || !self.turns.is_empty())
    }

    #[inline]
    pub(super) fn move_to_round(&mut self, round: Round) {
        ((self.time_ms, self.tick), self.generation) = (round, 0);
        self.turns.clear();
    }

    /// Costs less than a clone.
    #[inline]
    pub(super) fn move_to(&mut self, other: &Place) {
        self.move_to_round((other.time_ms, other.tick));
        self.generation = other.generation;
        if !other.turns.is_empty() {
            self.turns.extend_from_slice(&other.turns);
        }
    }

    /// That of a row which is given here.
    #[inline]
    pub(super) fn of_row(&self, turn: Turn) -> Place {
        let mut turns = SmallVec::from_slice(&self.turns);
        turns.push(turn);
        Place { turns, ..*self }
    }

    pub(super) fn of_insert(&self, turn: Turn) -> Place {
        Place { generation: self.generation + 1, ..self.of_row(turn) }
    }

    /// Faults come after all rows of their event or round.
    pub(super) fn of_fault(&self, turn: Turn) -> Place {
        Place { generation: self.generation | 1 << 31, ..self.of_row(turn) }
    }

    /// Appends its bytes.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let head = [self.time_ms as u64, self.tick, u64::from(self.generation) << 32 | self.turns.len() as u64];
        head.iter().chain(self.turns.as_flattened()).for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
    }

    /// Takes one from the front of `input`.
    #[inline]
    pub fn read(input: &mut &[u8]) -> Option<Place> {
        let mut word = || Some(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?));
        let (time_ms, tick, counts) = (word()? as i64, word()?, word()?);
        let mut turns = SmallVec::new();
        for _ in 0..counts as u32 {
            turns.push([word()?, word()?, word()?, word()?]);
        }
        Some(Place { time_ms, tick, generation: (counts >> 32) as u32, turns })
    }
}
