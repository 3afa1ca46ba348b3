//! Hash, range and spatial indexes over rows that are kept elsewhere.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;

use smallvec::SmallVec;
use wayside_event::{Row, Value};

use super::key::{self, KeyBuf};
use super::{Keyed, Ordered, RowList, Rows};
use crate::space::{Area, Closest, Location, Tree};

/// A property of a row: the slots of the nested events on the way to it, then its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path {
    pub through: SmallVec<[u16; 4]>,
    pub slot: usize,
}

impl Path {
    pub fn slot(slot: usize) -> Path {
        Path { through: SmallVec::new(), slot }
    }

    /// The nested event that has the property.
    #[inline(always)]
    pub fn holder<'a>(&self, row: &'a Row) -> Option<&'a Row> {
        if self.through.is_empty() { Some(row) } else { self.descend(row) }
    }

    #[inline(never)]
    fn descend<'a>(&self, row: &'a Row) -> Option<&'a Row> {
        self.through.iter().try_fold(row, |row, &slot| row.object(slot.into())?.as_row())
    }

    pub fn value(&self, row: &Row) -> Value {
        self.holder(row).map_or(Value::Null, |row| row.value(self.slot))
    }

    /// The key that these properties have in a row.
    #[inline(always)]
    pub fn key<'a>(paths: &[Path], row: &'a Row, buffer: &'a mut KeyBuf) -> &'a [u8] {
        if let [Path { through, slot }] = paths
            && through.is_empty()
            && row.schema().fields.get(*slot).is_some_and(|field| matches!(field.ty, wayside_event::Type::String))
        {
            return row.bytes(*slot).unwrap_or(key::NULL);
        }
        Path::build_key(paths, row, buffer)
    }

    fn build_key<'a>(paths: &[Path], row: &Row, buffer: &'a mut KeyBuf) -> &'a [u8] {
        buffer.clear();
        for (part, path) in paths.iter().enumerate() {
            if part > 0 {
                buffer.push(key::SEPARATOR);
            }
            match path.holder(row) {
                Some(row) => key::push_slot(buffer, row, path.slot),
                None => buffer.extend_from_slice(key::NULL),
            }
        }
        buffer
    }
}

/// An index hashes some properties and, among the rows that agree on those, may sort by one more or keep an R-tree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IndexPlan {
    pub hashed: Vec<Path>,
    pub sorted: Option<Path>,
    pub located: Option<Location>,
}

/// What to find in an index. Both ends of the range are included; a null end is open.
pub struct Probe<'a> {
    pub key: &'a [u8],
    pub low: &'a Value,
    pub high: &'a Value,
    /// What the rows must be near, and whether just the closest are wanted.
    pub near: Option<(Area, Option<&'a Closest>)>,
}

impl<'a> Probe<'a> {
    #[inline]
    pub fn key(key: &'a [u8]) -> Probe<'a> {
        Probe { key, low: &Value::Null, high: &Value::Null, near: None }
    }
}

/// Up to this many rows of one key are kept in a plain list, whatever the index sorts by.
const FEW: usize = 16;

/// The rows of one key.
enum Bucket {
    Few(SmallVec<[Row; 2]>),
    Many(Box<RowList>),
    /// Each with a number that rises, so that what a range finds can be put back in order of arrival.
    Sorted(u64, Box<Ranked>),
    /// Without the rows that are nowhere.
    Located(Box<Tree<Row>>),
}

type Ranked = BTreeMap<Ordered, RowList<u64>>;

impl Bucket {
    #[inline]
    fn insert(&mut self, row: &Row, plan: &IndexPlan) {
        match self {
            Bucket::Few(rows) if rows.len() < FEW => rows.push(row.clone()),
            _ => self.insert_among_many(row, plan),
        }
    }

    fn insert_among_many(&mut self, row: &Row, plan: &IndexPlan) {
        match self {
            Bucket::Few(rows) => {
                let rows = std::mem::take(rows);
                *self = match (&plan.located, &plan.sorted) {
                    (Some(_), _) => Bucket::Located(Box::default()),
                    (_, Some(_)) => Bucket::Sorted(0, Box::default()),
                    _ => Bucket::Many(Box::default()),
                };
                rows.iter().chain([row]).for_each(|row| self.insert_among_many(row, plan));
            }
            Bucket::Many(rows) => rows.push(row.clone()),
            Bucket::Sorted(inserted, ranked) => {
                *inserted += 1;
                ranked.entry(rank(row, plan)).or_default().push_with(row.clone(), *inserted);
            }
            Bucket::Located(tree) => area(row, plan).into_iter().for_each(|area| tree.insert(area, row.clone())),
        }
    }

    /// Tells whether that leaves it empty.
    #[inline]
    fn remove(&mut self, row: &Row, plan: &IndexPlan) -> bool {
        match self {
            Bucket::Few(rows) => {
                rows.iter().position(|other| other.identity() == row.identity()).map(|at| rows.remove(at));
                rows.is_empty()
            }
            Bucket::Many(rows) => rows.remove(row) && rows.is_empty(),
            Bucket::Sorted(_, ranked) => {
                let rank = rank(row, plan);
                if ranked.get_mut(&rank).is_some_and(|rows| rows.remove(row) && rows.is_empty()) {
                    ranked.remove(&rank);
                }
                ranked.is_empty()
            }
            Bucket::Located(tree) => {
                if let Some(area) = area(row, plan) {
                    tree.remove(area, |other| other.identity() == row.identity());
                }
                tree.is_empty()
            }
        }
    }

    #[inline]
    fn find(&mut self, probe: &Probe, found: &mut impl FnMut(&Row)) {
        match self {
            Bucket::Few(rows) => rows.iter().for_each(found),
            Bucket::Many(rows) => rows.iter().for_each(found),
            Bucket::Sorted(_, ranked) => in_range(ranked, probe).into_iter().for_each(|(row, _)| found(row)),
            Bucket::Located(tree) => locate(tree, probe, found),
        }
    }
}

fn area(row: &Row, plan: &IndexPlan) -> Option<Area> {
    plan.located.as_ref()?.area(row)
}

fn locate(tree: &mut Tree<Row>, probe: &Probe, found: &mut dyn FnMut(&Row)) {
    match probe.near {
        Some((area, Some(Closest { count, beyond_m }))) => {
            beyond_m.set(beyond_m.get().min(tree.nearest(area, count.get(), found)));
        }
        near => tree.meeting(near.map_or(Area::WORLD, |(area, _)| area), found),
    }
}

fn rank(row: &Row, plan: &IndexPlan) -> Ordered {
    plan.sorted.as_ref().map_or(Value::Null, |path| path.value(row)).into()
}

fn in_range<'a>(ranked: &'a Ranked, probe: &Probe) -> Vec<&'a (Row, u64)> {
    let (low, high) = (Ordered::from(probe.low.clone()), Ordered::from(probe.high.clone()));
    let high = match high.value.is_null() {
        true => Bound::Unbounded,
        false if high < low => return Vec::new(),
        false => Bound::Included(&high),
    };
    let mut rows: Vec<_> = ranked.range((Bound::Included(&low), high)).flat_map(|(_, rows)| rows.entries()).collect();
    rows.sort_unstable_by_key(|(_, number)| *number);
    rows
}

struct Index {
    plan: Rc<IndexPlan>,
    buckets: Keyed<Bucket>,
}

impl Index {
    fn insert(&mut self, row: &Row) {
        let (hashed, mut buffer) = (&self.plan.hashed, KeyBuf::new());
        let id = self.buckets.find_or_insert(Path::key(hashed, row, &mut buffer), || Bucket::Few(SmallVec::new()));
        self.buckets[id].insert(row, &self.plan);
    }

    fn remove(&mut self, row: &Row) {
        let Some(id) = self.buckets.find(Path::key(&self.plan.hashed, row, &mut KeyBuf::new())) else { return };
        if self.buckets[id].remove(row, &self.plan) {
            self.buckets.remove(id);
        }
    }
}

/// The indexes of one collection. Each is built when it is first asked, and kept up from then on; so none needs to be
/// declared, saved, or made for a context partition that never looks anything up.
#[derive(Default)]
pub struct Indexes(RefCell<Vec<Index>>);

impl Indexes {
    /// Follows a change of the collection. A row may be among both the new and the old ones.
    #[inline]
    pub fn update(&mut self, new: &[Row], old: &[Row]) {
        for index in self.0.get_mut() {
            new.iter().for_each(|row| index.insert(row));
            old.iter().for_each(|row| index.remove(row));
        }
    }

    pub fn clear(&mut self) {
        self.0.get_mut().clear();
    }

    /// The position of an index, which is built from `all` if it is not there.
    #[inline]
    pub fn build<'a>(&self, plan: &Rc<IndexPlan>, all: impl FnOnce() -> Rows<'a>) -> usize {
        let mut indexes = self.0.borrow_mut();
        indexes.iter().position(|index| index.plan == *plan).unwrap_or_else(|| {
            let mut index = Index { plan: plan.clone(), buckets: Keyed::default() };
            all().for_each(|row| index.insert(row));
            indexes.push(index);
            indexes.len() - 1
        })
    }

    /// Shows the rows that the probe finds, the oldest first, and perhaps a few that are outside its range or area. `all` gives
    /// the whole collection. `found` must not ask these indexes again.
    #[inline]
    pub fn find<'a>(
        &self,
        plan: &Rc<IndexPlan>,
        probe: &Probe,
        all: impl FnOnce() -> Rows<'a>,
        found: &mut impl FnMut(&Row),
    ) {
        let at = self.build(plan, all);
        let buckets = &mut self.0.borrow_mut()[at].buckets;
        if let Some(id) = buckets.find(probe.key) {
            buckets[id].find(probe, found);
        }
    }
}
