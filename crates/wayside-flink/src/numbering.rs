//! Numbers the events of a stage in the order of one engine, although each shard sees only some of them.
//!
//! A shard needs that to order the rows that timers of one instant give. Outside events come numbered, and an inserted
//! event can do with the number of the one that caused it, if it is the only one. The places of all other inserts, the
//! *extras*, are broadcast. An event's number is then how many outside events and extras there are up to its place.

use wayside_engine::shard::Place;

use crate::Result;
use crate::epoch::{Control, read_place};
use crate::wire::Take;

/// A shard takes numbers below this. Starting again only disturbs the order of rows within an instant.
const NUMBERS: u64 = 1 << 44;

#[derive(Default)]
pub struct Numbering {
    /// How many extras the earlier epochs had. It is the same in all subtasks, and is saved with each key group.
    pub earlier: u64,
    /// Those of the epoch at hand, in order.
    extras: Vec<Place>,
}

/// Whether an insert is an extra. `last` is the number of its shard's insert before it.
pub fn is_extra(place: &Place, last: &mut Option<u64>) -> bool {
    let before = std::mem::replace(last, place.number());
    last.is_none() || *last == before
}

impl Numbering {
    pub fn begin_epoch<'a>(&mut self, parcels: impl Iterator<Item = Take<'a>>) -> Result<()> {
        self.earlier += self.extras.drain(..).len() as u64;
        for mut parcel in parcels {
            while parcel.has_more() {
                self.extras.push(read_place(&mut parcel)?);
            }
        }
        self.extras.sort();
        Ok(())
    }

    /// How many extras there have been.
    pub fn total(&self) -> u64 {
        self.earlier + self.extras.len() as u64
    }

    pub fn number(&self, place: &Place, control: &Control) -> u64 {
        let outside = place.number().map_or_else(|| control.events_before(place.time_ms()), |number| number + 1);
        (outside + self.earlier + self.extras.partition_point(|extra| extra <= place) as u64) % NUMBERS
    }
}
