//! Which of several shards a piece of state belongs to.

use foldhash::HashMap;
use wayside_event::{Row, Value};

use super::Path;
use super::key::{self, KeyBuf};

/// The keys of one shard.
pub struct Share {
    /// By type: the property that is the key.
    pub keys: HashMap<String, Path>,
    pub index: usize,
    pub count: usize,
}

/// FNV-1a, mixed so that every bit counts in a remainder. A cluster's saved state is filed by it: it must not change.
#[inline]
pub fn hash(bytes: &[u8]) -> u64 {
    let sum =
        bytes.iter().fold(0xCBF2_9CE4_8422_2325u64, |sum, byte| (sum ^ u64::from(*byte)).wrapping_mul(0x100_0000_01B3));
    let mixed = (sum ^ sum >> 33).wrapping_mul(0xFF51_AFD7_ED55_8CCD);
    mixed ^ mixed >> 33
}

#[inline]
pub fn hash_of(row: &Row, key: &Path) -> u64 {
    hash(Path::key(std::slice::from_ref(key), row, &mut KeyBuf::new()))
}

/// Which of so many shards has the key with this hash.
#[inline]
pub fn owner(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}

impl Share {
    /// A match of a pattern goes with its first event.
    fn hash(&self, row: &Row) -> Option<u64> {
        match self.keys.get(&row.schema().name) {
            Some(key) => Some(hash_of(row, key)),
            None if row.schema().name.is_empty() => self.hash(row.object(0).and_then(Value::as_row)?),
            None => None,
        }
    }

    pub fn has(&self, row: &Row) -> bool {
        self.has_entry(&[], std::slice::from_ref(row))
    }

    /// By its rows or, if it has none, by the first part of its key.
    pub fn has_entry(&self, key: &[u8], rows: &[Row]) -> bool {
        let hash = rows.iter().find_map(|row| self.hash(row)).unwrap_or_else(|| hash(key::first_part(key)));
        owner(hash, self.count) == self.index
    }
}

/// The first items of all these lists, then the second ones, and so on.
pub fn by_position<T>(lists: impl IntoIterator<Item = impl IntoIterator<Item = T>>) -> impl Iterator<Item = Vec<T>> {
    let mut lists: Vec<_> = lists.into_iter().map(IntoIterator::into_iter).collect();
    std::iter::from_fn(move || lists.iter_mut().map(Iterator::next).collect())
}
