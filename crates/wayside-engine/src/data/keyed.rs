//! A map from key bytes to state, with small stable ids and an order that does not depend on hashing.

use std::hash::{BuildHasher, Hasher};
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use slab::Slab;
use smallvec::SmallVec;
use wayside_event::Row;

use super::key::same;
use super::persist::{Loaded, Persist, Reader, Writer};

struct Entry<T> {
    key: SmallVec<[u8; 16]>,
    /// Rises with each insertion.
    sequence: u64,
    value: T,
}

/// Look-up, insertion and removal cost O(1). An entry keeps its id until it is removed; ids are then used again, and
/// they do not survive a snapshot.
pub struct Keyed<T> {
    table: HashTable<u32>,
    entries: Slab<Entry<T>>,
    hasher: RandomState,
    inserted: u64,
}

impl<T> Default for Keyed<T> {
    fn default() -> Self {
        Keyed { table: HashTable::new(), entries: Slab::new(), hasher: RandomState::default(), inserted: 0 }
    }
}

#[inline(always)]
fn hash(hasher: &RandomState, key: &[u8]) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write(key);
    hasher.finish()
}

impl<T> Keyed<T> {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// For a key of a usual length it calls nothing, and so has few registers to save.
    #[inline(never)]
    pub fn find(&self, key: &[u8]) -> Option<u32> {
        if !(4..=16).contains(&key.len()) {
            return self.find_unusual(key);
        }
        let is_it = |&id: &u32| self.entries.get(id as usize).is_some_and(|entry| same(key, &entry.key));
        self.table.find(hash(&self.hasher, key), is_it).copied()
    }

    #[inline(never)]
    fn find_unusual(&self, key: &[u8]) -> Option<u32> {
        self.table.find(hash(&self.hasher, key), |&id| *self.entries[id as usize].key == *key).copied()
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<&T> {
        self.find(key).map(|id| &self[id])
    }

    #[inline]
    pub fn find_or_insert(&mut self, key: &[u8], make: impl FnOnce() -> T) -> u32 {
        match self.find(key) {
            Some(id) => id,
            None => self.insert(key, make()),
        }
    }

    /// The entry of this key, made if there is none.
    #[inline]
    pub fn entry(&mut self, key: &[u8]) -> &mut T
    where
        T: Default,
    {
        let id = self.find_or_insert(key, T::default);
        &mut self[id]
    }

    /// Adds a key that is not there.
    pub fn insert(&mut self, key: &[u8], value: T) -> u32 {
        self.inserted += 1;
        let id = self.entries.insert(Entry { key: SmallVec::from_slice(key), sequence: self.inserted, value }) as u32;
        let rehash = |&id: &u32| hash(&self.hasher, &self.entries[id as usize].key);
        self.table.insert_unique(rehash(&id), id, rehash);
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        let entry = self.entries.remove(id as usize);
        if let Ok(found) = self.table.find_entry(hash(&self.hasher, &entry.key), |&other| other == id) {
            found.remove();
        }
        entry.value
    }

    /// Makes an entry the newest, and gives its value.
    #[inline]
    pub fn renew(&mut self, id: u32) -> &mut T {
        self.inserted += 1;
        let entry = &mut self.entries[id as usize];
        entry.sequence = self.inserted;
        &mut entry.value
    }

    pub fn take(&mut self, key: &[u8]) -> Option<T> {
        self.find(key).map(|id| self.remove(id))
    }

    pub fn contains(&self, id: u32) -> bool {
        self.entries.contains(id as usize)
    }

    pub fn key(&self, id: u32) -> &[u8] {
        &self.entries[id as usize].key
    }

    /// A number that orders entries by when they were added.
    pub fn sequence(&self, id: u32) -> u64 {
        self.entries[id as usize].sequence
    }

    /// All ids, the oldest entry first. Costs a sort.
    pub fn ids(&self) -> Vec<u32> {
        let mut ids: Vec<(u64, u32)> = self.entries.iter().map(|(id, entry)| (entry.sequence, id as u32)).collect();
        ids.sort_unstable_by_key(|(sequence, _)| *sequence);
        ids.into_iter().map(|(_, id)| id).collect()
    }

    /// All values, the oldest first.
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.ids().into_iter().map(|id| &self[id])
    }

    /// All entries, in an order that must not reach output.
    pub fn unordered(&self) -> impl Iterator<Item = (u32, &T)> {
        self.entries.iter().map(|(id, entry)| (id as u32, &entry.value))
    }

    /// Makes the entries that are added from now on younger than all with a sequence up to this one.
    #[inline]
    pub fn catch_up(&mut self, stamp: u64) {
        self.inserted = self.inserted.max(stamp);
    }

    /// One map of those of several shards. `convert` sees the entries oldest first, each with the position of its map
    /// and its id there; they get the ids 0, 1, 2, ...
    pub fn merge<U>(shares: Vec<Keyed<U>>, mut convert: impl FnMut(usize, u32, U) -> T) -> Keyed<T> {
        let entries = |(at, share): (usize, Keyed<U>)| share.entries.into_iter().map(move |entry| (at, entry));
        let (mut all, mut merged) =
            (Vec::from_iter(shares.into_iter().enumerate().flat_map(entries)), Keyed::default());
        all.sort_by_key(|(_, (_, entry))| entry.sequence);
        for (at, (id, Entry { key, sequence, value })) in all {
            merged.inserted = sequence.saturating_sub(1);
            merged.insert(&key, convert(at, id as u32, value));
        }
        merged
    }

    pub fn save_with(&self, out: &mut Writer, save: impl FnMut(u32, &mut Writer)) {
        self.save_by(out, |_| &[], save);
    }

    /// `keyed_rows` is as in [`Persist`].
    pub fn save_by(&self, out: &mut Writer, keyed_rows: fn(&T) -> &[Row], mut save: impl FnMut(u32, &mut Writer)) {
        out.whole(|out, share| {
            let mut ids: Vec<(u32, u64)> = self.ids().into_iter().zip(1..).collect();
            ids.retain(|&(id, _)| share.is_none_or(|share| share.has_entry(self.key(id), keyed_rows(&self[id]))));
            ids.len().save(out);
            for (id, position) in ids {
                out.bytes(self.key(id));
                // Counted afresh when it is shared out, so that every stamp to come is greater.
                if out.has_stamps {
                    if share.is_some() { position } else { self.sequence(id) }.save(out);
                }
                save(id, out);
            }
        });
    }

    /// The entries get the ids 0, 1, 2, ... in the order they were saved.
    pub fn load_with(input: &mut Reader, mut load: impl FnMut(&mut Reader) -> Loaded<T>) -> Loaded<Self> {
        let mut keyed = Keyed::default();
        for _ in 0..input.count()? {
            let key = input.bytes()?;
            if input.has_stamps {
                keyed.inserted = u64::load(input)?.saturating_sub(1);
            }
            keyed.insert(key, load(input)?);
        }
        Ok(keyed)
    }
}

impl<T> Index<u32> for Keyed<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.entries[id as usize].value
    }
}

impl<T> IndexMut<u32> for Keyed<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.entries[id as usize].value
    }
}

impl<T: Persist> Persist for Keyed<T> {
    fn save(&self, out: &mut Writer) {
        self.save_by(out, T::keyed_rows, |id, out| self[id].save(out));
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        Keyed::load_with(input, T::load)
    }
}
