//! Rows in arrival order, any of which can be taken out.

use std::collections::VecDeque;

use foldhash::HashMap;
use smallvec::SmallVec;
use wayside_event::Row;

use super::persist::{Loaded, Persist, Reader, Writer};

/// Up to this length, a search is cheaper than a map.
const SHORT: usize = 32;

/// A queue of rows, each with an attachment such as its time of expiry. All changes cost O(1), amortised.
///
/// Used first in, first out, it is a plain ring buffer. Only the first removal from the middle of a long list builds
/// the map of positions; such removals leave holes, which are closed once they outnumber the rows. There is never a
/// hole at either end.
pub struct RowList<T = ()> {
    items: VecDeque<Option<(Row, T)>>,
    positions: Option<Box<Positions>>,
}

#[derive(Default)]
struct Positions {
    /// The position of `items[0]`.
    first: usize,
    holes: usize,
    /// By identity. One row can be in the list several times.
    of_row: HashMap<usize, SmallVec<[usize; 1]>>,
}

impl Positions {
    /// Notes a row at this index in the list.
    #[inline(never)]
    fn add(&mut self, row: &Row, index: usize) {
        self.of_row.entry(row.identity()).or_default().push(self.first + index);
    }

    /// Forgets the row's earliest position, and returns its index in the list.
    fn take(&mut self, row: &Row) -> Option<usize> {
        let std::collections::hash_map::Entry::Occupied(mut all) = self.of_row.entry(row.identity()) else {
            return None;
        };
        let position = if all.get().len() == 1 { all.remove()[0] } else { all.get_mut().remove(0) };
        Some(position - self.first)
    }
}

impl<T> Default for RowList<T> {
    fn default() -> Self {
        RowList { items: VecDeque::new(), positions: None }
    }
}

impl RowList {
    #[inline]
    pub fn push(&mut self, row: Row) {
        self.push_with(row, ());
    }
}

impl<T> RowList<T> {
    #[inline]
    pub fn len(&self) -> usize {
        self.items.len() - self.positions.as_ref().map_or(0, |positions| positions.holes)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    #[inline(always)]
    pub fn push_with(&mut self, row: Row, attachment: T) {
        if let Some(positions) = &mut self.positions {
            positions.add(&row, self.items.len());
        }
        self.items.push_back(Some((row, attachment)));
    }

    #[inline]
    pub fn front(&self) -> Option<&(Row, T)> {
        self.items.front()?.as_ref()
    }

    /// The entry after the first, in a list that is used first in, first out.
    #[inline]
    pub fn second(&self) -> Option<&(Row, T)> {
        self.items.get(1)?.as_ref()
    }

    #[inline]
    pub fn back(&self) -> Option<&(Row, T)> {
        self.items.back()?.as_ref()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Row> {
        if self.positions.is_some() {
            let row = self.front()?.0.clone();
            self.remove_far(&row);
            return Some(row);
        }
        self.items.pop_front()?.map(|(row, _)| row)
    }

    /// Takes out this very row, not an equal one. Tells whether it was there.
    #[inline]
    pub fn remove(&mut self, row: &Row) -> bool {
        self.take(row).is_some()
    }

    /// Takes out this very row, and gives its attachment.
    #[inline(always)]
    pub fn take(&mut self, row: &Row) -> Option<T> {
        if self.positions.is_none() && self.front().is_some_and(|(first, _)| first.identity() == row.identity()) {
            return Some(self.items.pop_front()??.1);
        }
        self.remove_far(row)
    }

    #[inline(never)]
    fn remove_far(&mut self, row: &Row) -> Option<T> {
        if self.positions.is_none() && self.items.len() <= SHORT {
            let index = self.iter().position(|other| other.identity() == row.identity());
            return Some(self.items.remove(index?)??.1);
        }
        let items = &mut self.items;
        let positions = self.positions.get_or_insert_with(|| {
            let mut positions = Box::<Positions>::default();
            positions.of_row.reserve(items.len());
            items.iter().flatten().enumerate().for_each(|(index, (row, _))| positions.add(row, index));
            positions
        });
        let (_, attachment) = items[positions.take(row)?].take()?;
        positions.holes += 1;
        while items.pop_front_if(|item| item.is_none()).is_some() {
            positions.first += 1;
            positions.holes -= 1;
        }
        while items.pop_back_if(|item| item.is_none()).is_some() {
            positions.holes -= 1;
        }
        if positions.holes * 2 >= items.len() {
            items.retain(Option::is_some);
            self.positions = None;
        }
        Some(attachment)
    }

    /// The rows with their attachments, the oldest first.
    pub fn entries(&self) -> impl Iterator<Item = &(Row, T)> {
        self.items.iter().flatten()
    }

    /// The rows, the oldest first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.items.iter().flatten().map(|(row, _)| row)
    }

    pub fn attachments_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.iter_mut().flatten().map(|(_, attachment)| attachment)
    }

    /// Has the row fetched that will leave soon, if they leave in order.
    #[inline(always)]
    pub fn prefetch(&self) {
        if let Some(Some((row, _))) = self.items.get(5) {
            row.prefetch();
        }
    }

    /// The row that has `index` older ones.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&Row> {
        if self.positions.is_some() {
            return self.iter().nth(index);
        }
        self.items.get(index)?.as_ref().map(|(row, _)| row)
    }

    /// One list of those of several shards, by the stamps of their rows.
    pub fn merge(shares: impl IntoIterator<Item = RowList<T>>) -> RowList<T> {
        let mut all: Vec<(Row, T)> = shares.into_iter().flat_map(|share| share.items).flatten().collect();
        all.sort_by_key(|(row, _)| row.stamp().get());
        RowList { items: all.into_iter().map(Some).collect(), positions: None }
    }

    /// Takes out all rows, the oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = Row> {
        self.positions = None;
        self.items.drain(..).flatten().map(|(row, _)| row)
    }
}

impl<T: Persist> Persist for RowList<T> {
    fn save(&self, out: &mut Writer) {
        let share = out.share.clone();
        let own = || self.entries().filter(|(row, _)| share.as_ref().is_none_or(|share| share.has(row)));
        if share.is_some() { own().count() } else { self.len() }.save(out);
        for item in own() {
            out.is_exclusive = true;
            item.save(out);
        }
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        Ok(RowList { items: Vec::load(input)?.into_iter().map(Some).collect(), positions: None })
    }
}

#[cfg(test)]
mod tests {
    use wayside_event::{Schema, Type};

    use super::*;

    #[test]
    fn agrees_with_a_vector() {
        let schema = Schema::new("T", [("n", Type::Int)]);
        let pool: Vec<Row> = (0..300).map(|n| Row::new(&schema, [("n", n.into())]).unwrap()).collect();
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut list, mut twin) = (RowList::default(), Vec::<Row>::new());
            for step in 0..3000 {
                let row = &pool[random.usize(..pool.len())];
                match random.u8(..10) {
                    0 => assert_eq!(list.pop(), (!twin.is_empty()).then(|| twin.remove(0))),
                    choice if choice < 3 + (step / 500 % 2 * 3) as u8 => {
                        list.push(row.clone());
                        twin.push(row.clone());
                    }
                    _ => {
                        let at = twin.iter().position(|other| other == row);
                        assert_eq!(list.remove(row), at.map(|at| twin.remove(at)).is_some());
                    }
                }
                assert_eq!(list.len(), twin.len());
                assert_eq!(list.get(3), twin.get(3));
                assert_eq!(list.back().map(|(row, ())| row), twin.last());
            }
            assert!(list.iter().eq(&twin));
        }
    }
}
