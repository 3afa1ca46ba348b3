//! Filters that an event meets one after the other.

use hashbrown::HashTable;
use smallvec::SmallVec;

use super::filter::Filter;

/// Up to this length, a search is cheaper than a table of positions.
const SHORT: usize = 32;

/// Filters in no particular order. A change costs O(1), amortised: the first removal from a long list builds `positions`.
#[derive(Default)]
pub struct List {
    filters: SmallVec<[Filter; 1]>,
    positions: Option<Box<HashTable<u32>>>,
}

fn hash(filter: &Filter) -> u64 {
    u64::from(filter.target.statement).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

fn note(positions: &mut HashTable<u32>, filters: &[Filter], at: usize) {
    positions.insert_unique(hash(&filters[at]), at as u32, |&at| hash(&filters[at as usize]));
}

impl List {
    #[inline(always)]
    pub fn all(&self) -> &[Filter] {
        &self.filters
    }

    pub fn push(&mut self, filter: &Filter) {
        self.filters.push(filter.clone());
        if let Some(positions) = &mut self.positions {
            note(positions, &self.filters, self.filters.len() - 1);
        }
    }

    /// Takes out a filter that has the same target and bounds. Tells whether there was one.
    pub fn remove(&mut self, filter: &Filter) -> bool {
        self.forget(filter).map(|at| self.filters.swap_remove(at)).is_some()
    }

    /// Finds a filter, and notes that the last one takes its position.
    fn forget(&mut self, filter: &Filter) -> Option<usize> {
        let filters = &self.filters[..];
        let is_it = |other: &Filter| other.target == filter.target && other.bounds() == filter.bounds();
        if filters.len() <= SHORT {
            self.positions = None;
            return filters.iter().position(is_it);
        }
        let positions = self.positions.get_or_insert_with(|| {
            let mut positions = Box::new(HashTable::with_capacity(filters.len()));
            (0..filters.len()).for_each(|at| note(&mut positions, filters, at));
            positions
        });
        let (at, _) = positions.find_entry(hash(filter), |&at| is_it(&filters[at as usize])).ok()?.remove();
        let last = filters.len() - 1;
        if let Some(moved) = positions.find_mut(hash(&filters[last]), |&at| at as usize == last) {
            *moved = at;
        }
        Some(at as usize)
    }
}
