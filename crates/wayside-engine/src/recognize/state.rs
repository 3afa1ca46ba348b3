//! What `match_recognize` remembers, and how that is saved.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;
use wayside_event::Row;

use super::track::{Found, Track};
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer, record};
use crate::data::{Keyed, RowList};

/// What is needed to offer a row again.
pub struct Arrival {
    pub number: u64,
    pub due: i64,
    /// The row that `prev` gave at each distance.
    pub before: SmallVec<[Row; 2]>,
}

record!(Arrival { number, due, before });

/// The rows of a partition that are still in the data window.
#[derive(Default)]
pub struct Held {
    pub rows: RowList<Arrival>,
    /// The partial matches are out of date unless this is [`Partitions::restarts`].
    pub restarts: u64,
}

record!(Held { rows, restarts });

/// The matches that wait for the end of their interval, by their start in the log and their ticket.
pub type Waiting = BTreeMap<(u64, u64), Found>;

/// The parts that most statements do not need are boxed, which keeps this small.
#[derive(Default)]
pub struct Partition {
    pub track: Track,
    /// The last rows, the oldest first, as far back as `prev` looks.
    pub recent: SmallVec<[Row; 2]>,
    pub held: Option<Box<Held>>,
    pub waiting: Option<Box<Waiting>>,
}

record!(Partition { track, recent, held, waiting });

impl Partition {
    fn waiting(&self) -> impl Iterator<Item = &Found> {
        self.waiting.iter().flat_map(|waiting| waiting.values())
    }

    fn size(&self) -> usize {
        let held = self.held.as_ref().map_or(0, |held| held.rows.len());
        self.track.rows().max(self.recent.len()).max(held)
    }
}

/// The end of one match's interval. Tickets rise as matches complete, and so order those that are due together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub due: i64,
    pub ticket: u64,
    pub partition: u32,
    pub start: u64,
}

#[derive(Default)]
pub struct Partitions {
    pub all: Keyed<Partition>,
    /// The number of the last row; the first has 1.
    pub arrived: u64,
    /// How many partial matches there are in all partitions.
    pub partial: usize,
    /// One for each waiting match.
    pub timers: BTreeSet<Timer>,
    pub tickets: u64,
    /// The numbers of the held rows that some match has taken, if rows can leave out of order.
    pub taken: BTreeSet<u64>,
    /// How often matching has had to start again from the held rows.
    pub restarts: u64,
}

impl Partitions {
    /// Drops what a partition no longer needs, and the partition itself if that is everything.
    #[inline]
    pub fn settle(&mut self, id: u32) {
        let Partition { track, recent, held, waiting } = &mut self.all[id];
        held.take_if(|held| held.rows.is_empty());
        waiting.take_if(|waiting| waiting.is_empty());
        track.trim(waiting.as_ref().and_then(|waiting| waiting.keys().next()).map(|(start, _)| *start));
        if track.partial.is_empty() && recent.is_empty() && held.is_none() && waiting.is_none() {
            self.all.remove(id);
        }
    }

    /// Drops the partial matches of a partition that began with the row of this number or before it.
    #[inline]
    pub fn drop_until(&mut self, id: u32, number: u64) {
        let partial = &mut self.all[id].track.partial;
        let count = partial.partition_point(|path| path.begin <= number);
        if count > 0 {
            partial.drain(..count);
            self.partial -= count;
        }
    }

    pub fn size(&self) -> usize {
        self.partial + self.timers.len() + self.all.unordered().map(|(_, partition)| partition.size()).sum::<usize>()
    }

    pub fn save(&self, out: &mut Writer) {
        self.all.save(out);
        ((self.arrived, self.tickets), self.restarts).save(out);
        out.all(self.taken.iter());
    }

    /// Loads the state of an automaton with so many states.
    pub fn load(input: &mut Reader, states: usize) -> Loaded<Partitions> {
        let (all, ((arrived, tickets), restarts)) = Persist::load(input)?;
        let mut state =
            Partitions { all, arrived, tickets, restarts, taken: input.all::<u64, _>()?, ..Partitions::default() };
        for id in state.all.ids() {
            let partition = &mut state.all[id];
            let track = &partition.track;
            let paths = || track.partial.iter().chain(partition.waiting().map(|found| &found.path));
            if !paths().all(|path| track.holds(path, states)) || !track.partial.is_sorted_by_key(|path| path.start) {
                return Err(Damaged);
            }
            state.partial += track.partial.len();
            for (&(start, ticket), found) in partition.waiting.iter_mut().flat_map(|waiting| waiting.iter_mut()) {
                if start != found.path.start {
                    return Err(Damaged);
                }
                found.partition = id;
                state.timers.insert(Timer { due: found.path.due, ticket, partition: id, start });
            }
        }
        Ok(state)
    }
}
