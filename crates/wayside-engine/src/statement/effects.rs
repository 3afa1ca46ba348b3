//! What a statement's run leaves for the engine to carry out.

use std::collections::VecDeque;

use wayside_event::Row;

use crate::context::Lifecycle;
use crate::data::Delta;
use crate::select::Batch;
use crate::world::{PartitionId, Slot, Tie, World};

/// An event that `insert into` has made.
pub struct Routed {
    pub row: Row,
    /// For a named window in a context: that context's index, and the partition whose window it is.
    pub partition: Option<(usize, PartitionId)>,
    pub precedence: i64,
    /// The length of the chain of events that led to it.
    pub depth: usize,
}

/// A change of a named window that its consumers have yet to hear of.
pub struct Change {
    pub slot: Slot,
    pub partition: PartitionId,
    pub delta: Delta,
    pub depth: usize,
}

#[derive(Default)]
pub struct Effects {
    /// Whether anyone listens to the running statement.
    pub listened: bool,
    /// The depth of the event being handled.
    pub depth: usize,
    /// The running statement's rows, each with whether it is removed, and its inserts, each with whether it goes to a
    /// named window. They only count if the run ends without an error.
    pub reported: Vec<(Row, bool)>,
    pub routed: Vec<(Routed, bool)>,
    /// Where each of those stands among the rows of other shards, as far as that has been noted.
    pub ties: [Vec<[u64; 2]>; 2],
    /// The event as `update istream` has left it.
    pub replacement: Option<Row>,
    pub changes: VecDeque<Change>,
    pub lifecycle: Vec<Lifecycle>,
    /// For a running context: whether one of its statements takes the event too.
    pub is_wanted: bool,
    /// How many rows the run has taken in, if that was many at once.
    pub taken_in: usize,
    /// Buffers that any statement may borrow.
    pub scratch: Option<Box<(Delta, Batch)>>,
}

impl Effects {
    #[inline]
    pub fn is_listened(&self) -> bool {
        self.listened
    }

    #[inline]
    pub fn report(&mut self, rows: impl Iterator<Item = Row>, removed: bool) {
        if self.listened {
            self.reported.extend(rows.map(|row| (row, removed)));
        }
    }

    /// A statement's size is looked at every so many runs, for which a run that takes in many rows counts as many.
    #[inline(always)]
    pub fn note_rows(&mut self, count: usize) {
        if count > 4 {
            self.taken_in += count;
        }
    }

    /// Notes the ties of the rows that the last step of a timer has given.
    #[inline(always)]
    pub fn note_ties(&mut self, world: &World) {
        if let Some(tie) = world.tie.get().filter(|_| self.reported.len() | self.routed.len() != 0) {
            self.note_tie(tie);
        }
    }

    #[inline(never)]
    fn note_tie(&mut self, tie: Tie) {
        let of = |row: &Row, removed: bool| match (tie, row.stamp().get()) {
            (Tie::Change(entering), stamp) => [2 * u64::from(removed) + u64::from(stamp < entering), stamp],
            (Tie::Age(age), _) => [age, 0],
            (Tie::Output, stamp) => [u64::MAX, stamp],
        };
        let [reported, routed] = &mut self.ties;
        reported.extend(self.reported.iter().skip(reported.len()).map(|(row, removed)| of(row, *removed)));
        routed.extend(self.routed.iter().skip(routed.len()).map(|(event, _)| of(&event.row, false)));
    }

    pub fn route(&mut self, event: Routed, to_window: bool) {
        self.routed.push((Routed { depth: self.depth + 1, ..event }, to_window));
    }

    /// The next change to announce. Those of one window that wait together reach its consumers as one.
    #[inline]
    pub fn next_change(&mut self) -> Option<Change> {
        let mut change = self.changes.pop_front()?;
        while let Some(next) =
            self.changes.pop_front_if(|next| (next.slot, next.partition) == (change.slot, change.partition))
        {
            change.depth = change.depth.max(next.depth);
            change.delta.append(next.delta);
        }
        Some(change)
    }

    /// Also an empty change is announced, since the window's timer may have moved.
    pub fn announce(&mut self, slot: Slot, partition: PartitionId, delta: Delta) {
        self.changes.push_back(Change { slot, partition, delta, depth: self.depth + 1 });
    }
}
