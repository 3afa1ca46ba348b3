//! The plain data that operators keep their state in.

mod hidden;
mod index;
pub mod key;
mod keyed;
mod order;
pub mod persist;
mod row_list;
pub mod share;

pub use hidden::Hidden;
pub use index::{IndexPlan, Indexes, Path, Probe};
pub use keyed::Keyed;
pub use order::{Ordered, SortKey, compare, equal};
pub use row_list::RowList;

use wayside_event::Row;

/// Rows that enter and rows that leave, at one instant. In a join, each run of as many rows as there are streams is
/// one tuple.
#[derive(Clone, Default)]
pub struct Delta {
    pub new: Vec<Row>,
    pub old: Vec<Row>,
    /// A batch has closed that must be reported even if it is empty.
    pub forced: bool,
}

persist::record!(Delta { new, old, forced });

impl Delta {
    pub fn append(&mut self, mut later: Delta) {
        self.new.append(&mut later.new);
        self.old.append(&mut later.old);
        self.forced |= later.forced;
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.new.is_empty() && self.old.is_empty() && !self.forced
    }

    /// Shows each tuple of so many rows, with whether it leaves; those that enter come first.
    #[inline(always)]
    pub fn each<'a>(&'a self, width: usize, mut each: impl FnMut(&'a [Row], bool)) {
        let (mut rest, mut leaving) = (&self.new[..], false);
        loop {
            match rest.split_off(..width) {
                Some(rows) => each(rows, leaving),
                None if leaving => break,
                None => (rest, leaving) = (&self.old, true),
            }
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        // There is mostly one row or none, for which this is less code than `clear`.
        while self.new.pop().is_some() {}
        while self.old.pop().is_some() {}
        self.forced = false;
    }
}

/// The rows that a search has found, which are mostly few.
pub type Found = smallvec::SmallVec<[Row; 4]>;

/// Rows in a stated order, from any kind of container.
pub type Rows<'a> = Box<dyn DoubleEndedIterator<Item = &'a Row> + 'a>;
