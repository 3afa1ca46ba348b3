//! The filters on one event type, arranged so that an event costs what its candidates cost, however many there are.
//!
//! A filter's equalities pick a bucket by hash; there is one hash table for each set of properties in use. A prefix is
//! an equality of a text's first bytes, so each length in use has a table too. Within a bucket that has grown, [`ranges`]
//! are indexed. Filters with a spatial condition are in its [`areas`].

mod areas;
mod filter;
mod list;
mod ranges;

use wayside_event::{Row, Value};

use self::areas::Areas;
use self::filter::{Filter, Numbers};
use self::list::List;
use self::ranges::Ranges;
use crate::data::key::{self, KeyBuf};
use crate::data::{Keyed, Path};
use crate::expr::Scope;
use crate::select::{AccessPath, Hit, Number, PortId, Residual};

/// Up to this many filters, checking each is cheaper than an index of their ranges.
const FEW: usize = 8;

/// Up to this many, it is worth trying whether few admit an event, though they are judged again if more do.
const GLANCE: usize = 4;

/// The most bytes of a prefix that are hashed, which bounds the number of tables.
const LONGEST_PREFIX: usize = 128;

/// A port of a statement. The order is that in which they see an event.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub rank: u64,
    pub statement: u32,
    pub port: PortId,
}

impl Target {
    #[inline(always)]
    pub fn hit(&self, event: &Row) -> Hit {
        Hit { rank: self.rank, statement: self.statement, port: self.port, row: event.clone() }
    }
}

/// The filters that admit an event, where a glance tells them.
pub enum Few<'a> {
    None,
    One(&'a Filter),
    Two(&'a Filter, &'a Filter),
    Unknown,
}

#[derive(Default)]
struct Bucket {
    plain: List,
    ranges: Option<Box<Ranges>>,
    areas: Option<Box<Areas>>,
}

/// What the keys of one table are made of: whole properties, and then perhaps the first so many bytes of a text.
#[derive(Clone, PartialEq)]
struct Hashed {
    properties: Vec<Path>,
    prefix: Option<(Path, usize)>,
}

impl Hashed {
    #[inline(never)]
    fn bucket<'a>(&self, buckets: &'a Keyed<Bucket>, event: &Row) -> Option<&'a Bucket> {
        match &self.prefix {
            None => buckets.get(Path::key(&self.properties, event, &mut KeyBuf::new())),
            Some((text, length)) => {
                self.prefixed(buckets, event, text.holder(event)?.bytes(text.slot)?.get(..*length)?)
            }
        }
    }

    #[inline(never)]
    fn prefixed<'a>(&self, buckets: &'a Keyed<Bucket>, event: &Row, start: &[u8]) -> Option<&'a Bucket> {
        let mut key = KeyBuf::from_slice(Path::key(&self.properties, event, &mut KeyBuf::new()));
        key.extend_from_slice(start);
        buckets.get(&key)
    }
}

#[derive(Default)]
pub struct FilterIndex {
    unhashed: Bucket,
    hashed: Vec<(Hashed, Keyed<Bucket>)>,
    /// The numbers that filters have compared.
    properties: Vec<Number>,
}

/// The entry of a key in a short list, which is made if there is none.
fn entry<'a, K: PartialEq + Clone, V: Default>(list: &'a mut Vec<(K, V)>, key: &K) -> &'a mut V {
    let at = list.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
        list.push((key.clone(), V::default()));
        list.len() - 1
    });
    &mut list[at].1
}

impl Bucket {
    #[inline(always)]
    fn is_indexed(&self) -> bool {
        self.ranges.is_some() || self.areas.is_some()
    }

    #[inline(never)]
    fn indexed_candidates(&self, numbers: Numbers, each: &mut impl FnMut(Target, Option<&Residual>)) {
        if let Some(ranges) = &self.ranges {
            ranges.candidates(numbers, &mut |filters| judge_all(filters, numbers, each));
        }
        if let Some(areas) = &self.areas {
            areas.candidates(numbers.event, &mut |filters| judge_all(filters, numbers, each));
        }
    }

    fn insert(&mut self, filter: &Filter) {
        if self.plain.all().len() < FEW || filter.bounds().is_empty() {
            self.plain.push(filter);
        } else {
            self.ranges.get_or_insert_default().insert(filter);
        }
    }

    fn remove(&mut self, filter: &Filter) {
        if !self.plain.remove(filter) {
            self.ranges.iter_mut().for_each(|ranges| ranges.remove(filter));
        }
        self.ranges.take_if(|ranges| ranges.is_empty());
    }
}

/// Every key that a path's equalities allow. Nothing equals null.
fn keys(path: &AccessPath, scope: &Scope) -> Vec<KeyBuf> {
    let mut combinations: Vec<Vec<Value>> = vec![Vec::new()];
    for (_, values) in &path.hashed {
        let values: Vec<Value> = values.iter().filter_map(|value| value.get(scope)).collect();
        let longer = |start: &Vec<Value>| {
            values.iter().map(|value| start.iter().chain([value]).cloned().collect()).collect::<Vec<_>>()
        };
        combinations = combinations.iter().flat_map(longer).collect();
    }
    let mut keys: Vec<KeyBuf> = combinations.iter().map(key::of).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// The text whose start is known furthest, and that start.
fn longest_prefix<'a>(path: &'a AccessPath, scope: &Scope) -> Option<(&'a Path, Vec<u8>)> {
    let bytes = |start: Value| Some(start.as_str()?.bytes().take(LONGEST_PREFIX).collect::<Vec<_>>());
    let known = path.prefixes.iter().filter_map(|(text, start)| Some((text, bytes(start.get(scope)?)?)));
    known.max_by_key(|(_, start)| start.len())
}

impl FilterIndex {
    /// Adds the filter of a target, given with whether it [is global](Filter::is_global), or takes it out.
    /// `scope` has the statement's parameters.
    pub fn change(&mut self, path: &AccessPath, target: (Target, bool), adds: bool, scope: &Scope) {
        let filter = &Filter::new(path, target, &mut self.properties, scope);
        let near = path.near.as_deref().and_then(|(location, sought)| Some((location, sought.area(scope)?)));
        let (text, start) = longest_prefix(path, scope).map_or((None, Vec::new()), |(text, start)| (Some(text), start));
        // A parameter that is no shape or no text is an error of the events that meet it, and not of what runs next.
        if path.near.is_some() || !path.prefixes.is_empty() {
            scope.world().take_failure();
        }
        let change = |bucket: &mut Bucket| match near {
            Some((location, area)) => {
                bucket.areas.get_or_insert_default().change(location, area, filter, adds);
                bucket.areas.take_if(|areas| areas.is_empty());
            }
            None if adds => bucket.insert(filter),
            None => bucket.remove(filter),
        };
        if path.hashed.is_empty() && text.is_none() {
            return change(&mut self.unhashed);
        }
        let properties = path.hashed.iter().map(|(property, _)| property.clone()).collect();
        let buckets =
            entry(&mut self.hashed, &Hashed { properties, prefix: text.map(|text| (text.clone(), start.len())) });
        for mut key in keys(path, scope) {
            key.extend_from_slice(&start);
            let id = buckets.find_or_insert(&key, Bucket::default);
            change(&mut buckets[id]);
            if buckets[id].plain.all().is_empty() && !buckets[id].is_indexed() {
                buckets.remove(id);
            }
        }
        self.hashed.retain(|(_, buckets)| !buckets.is_empty());
    }

    /// The shortcut for an event that meets few filters, and mostly passes two at most.
    #[inline(always)]
    pub fn judge_few(&self, event: &Row) -> Few<'_> {
        let bucket = match &self.hashed[..] {
            [] => &self.unhashed,
            [(hashed, buckets)] if self.unhashed.plain.all().is_empty() && !self.unhashed.is_indexed() => {
                let Some(bucket) = hashed.bucket(buckets, event) else { return Few::None };
                bucket
            }
            _ => return Few::Unknown,
        };
        let (filters, mut passed) = (bucket.plain.all(), Few::None);
        if filters.len() > GLANCE || bucket.is_indexed() {
            return Few::Unknown;
        }
        for filter in filters {
            passed = match (filter.judge(Numbers { properties: &self.properties, event }), passed) {
                (None, passed) => passed,
                (Some(None), Few::None) => Few::One(filter),
                (Some(None), Few::One(first)) => Few::Two(first, filter),
                _ => return Few::Unknown,
            };
        }
        passed
    }

    /// Shows each target that may admit an event, in no particular order, with what is still to be checked.
    #[inline(always)]
    pub fn candidates(&self, event: &Row, mut each: impl FnMut(Target, Option<&Residual>)) {
        judge_all(self.unhashed.plain.all(), Numbers { properties: &self.properties, event }, &mut each);
        if !self.hashed.is_empty() || self.unhashed.is_indexed() {
            self.indexed_candidates(event, each);
        }
    }

    #[inline(never)]
    fn indexed_candidates(&self, event: &Row, mut each: impl FnMut(Target, Option<&Residual>)) {
        let numbers = Numbers { properties: &self.properties, event };
        if self.unhashed.is_indexed() {
            self.unhashed.indexed_candidates(numbers, &mut each);
        }
        for (hashed, buckets) in &self.hashed {
            let Some(bucket) = hashed.bucket(buckets, event) else { continue };
            judge_all(bucket.plain.all(), numbers, &mut each);
            if bucket.is_indexed() {
                bucket.indexed_candidates(numbers, &mut each);
            }
        }
    }
}

#[inline(always)]
fn judge_all(filters: &[Filter], event: Numbers, each: &mut impl FnMut(Target, Option<&Residual>)) {
    for filter in filters {
        if let Some(residual) = filter.judge(event) {
            each(filter.target, residual);
        }
    }
}
