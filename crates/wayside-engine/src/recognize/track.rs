//! The partial matches of one partition, and the rows that they hold.
//!
//! A match takes consecutive rows of its partition. So the partition keeps each row once, in a log, and a match is
//! only a position in that log and the states that it has passed through. To copy or extend one touches no row.

use std::ops::Range;

use smallvec::SmallVec;
use wayside_event::Row;

use super::automaton::StateId;
use crate::data::persist::{Loaded, Persist, Reader, Writer, record};

/// Consecutive rows that were taken in one state.
#[derive(Clone, Copy)]
pub struct Run {
    pub state: StateId,
    pub rows: u16,
}

/// A match, partial or complete.
#[derive(Clone, Default)]
pub struct Path {
    /// The number of its first row among all that the statement has seen.
    pub begin: u64,
    /// The position of that row in the log.
    pub start: u64,
    /// When its interval ends.
    pub due: i64,
    pub runs: SmallVec<[Run; 4]>,
}

impl Path {
    #[inline]
    pub fn state(&self) -> Option<StateId> {
        self.runs.last().map(|run| run.state)
    }

    #[inline]
    pub fn push(&mut self, state: StateId) {
        match self.runs.last_mut() {
            Some(run) if run.state == state && run.rows < u16::MAX => run.rows += 1,
            _ => self.runs.push(Run { state, rows: 1 }),
        }
    }

    /// The state that took each row.
    pub fn states(&self) -> impl Iterator<Item = StateId> {
        self.runs.iter().flat_map(|run| std::iter::repeat_n(run.state, run.rows.into()))
    }

    fn positions(&self) -> Option<Range<u64>> {
        Some(self.start..self.start.checked_add(self.runs.iter().map(|run| u64::from(run.rows)).sum())?)
    }
}

/// A complete match.
pub struct Found {
    /// Its partition's id.
    pub partition: u32,
    /// The number of its last row.
    pub end: u64,
    pub path: Path,
}

record!(Found { end, path; partition });

#[derive(Default)]
pub struct Track {
    /// Ordered by their first rows. Each ends with the last row of the log.
    pub partial: SmallVec<[Path; 2]>,
    /// The position of `log[0]`.
    base: u64,
    log: SmallVec<[Row; 2]>,
}

impl Track {
    /// The position that the next row gets.
    #[inline]
    pub fn end(&self) -> u64 {
        self.base + self.log.len() as u64
    }

    #[inline]
    pub fn push(&mut self, row: Row) {
        self.log.push(row);
    }

    /// The rows of a match, run by run.
    #[inline]
    pub fn runs<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (StateId, &'a [Row])> {
        let mut rest = if path.runs.is_empty() { &[] } else { &self.log[(path.start - self.base) as usize..] };
        path.runs.iter().map_while(move |run| Some((run.state, rest.split_off(..usize::from(run.rows))?)))
    }

    /// Drops the rows that no partial match holds, but none from the position `kept` on. They go once they are half of
    /// the log, so that a row costs O(1).
    #[inline(always)]
    pub fn trim(&mut self, kept: Option<u64>) {
        let needed = self.partial.first().map_or(self.end(), |oldest| oldest.start).min(kept.unwrap_or(u64::MAX));
        let spare = (needed - self.base) as usize;
        if spare != 0 && spare * 2 >= self.log.len() {
            self.drop_rows(spare);
        }
    }

    fn drop_rows(&mut self, spare: usize) {
        if spare == self.log.len() {
            self.log.clear();
        } else {
            self.log.drain(..spare);
        }
        self.base += spare as u64;
        if self.log.capacity() > 4 * self.log.len() + 64 {
            self.log.shrink_to_fit();
            self.partial.shrink_to_fit();
        }
    }

    pub fn rows(&self) -> usize {
        self.log.len()
    }

    /// Whether a loaded match fits this log and an automaton of so many states.
    pub fn holds(&self, path: &Path, states: usize) -> bool {
        let end = self.base.checked_add(self.log.len() as u64);
        path.runs.iter().all(|run| usize::from(run.state) < states && run.rows > 0)
            && path
                .positions()
                .zip(end)
                .is_some_and(|(own, end)| self.base <= own.start && !own.is_empty() && own.end <= end)
    }
}

impl Persist for Run {
    fn save(&self, out: &mut Writer) {
        (u32::from(self.rows) << 16 | u32::from(self.state)).save(out);
    }

    fn load(input: &mut Reader) -> Loaded<Run> {
        u32::load(input).map(|both| Run { state: both as StateId, rows: (both >> 16) as u16 })
    }
}

impl Persist for Path {
    fn save(&self, out: &mut Writer) {
        ((self.begin, self.start), self.due).save(out);
        out.all(self.runs.iter());
    }

    fn load(input: &mut Reader) -> Loaded<Path> {
        let ((begin, start), due) = Persist::load(input)?;
        Ok(Path { begin, start, due, runs: input.all::<Run, _>()? })
    }
}

impl Persist for Track {
    fn save(&self, out: &mut Writer) {
        out.all(self.partial.iter());
        self.base.save(out);
        out.all(self.log.iter());
    }

    fn load(input: &mut Reader) -> Loaded<Track> {
        Ok(Track { partial: input.all::<Path, _>()?, base: u64::load(input)?, log: input.all::<Row, _>()? })
    }
}
