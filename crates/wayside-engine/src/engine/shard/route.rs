//! Which shard of a stage gets an event.

use std::rc::Rc;

use foldhash::HashMap;
use wayside_event::{Flat, Row, Schema, Type};

use super::needs::path_of;
use super::pack::{Head, fingerprint, flat, head};
use super::{Packer, Route, Spread, Stage};
use crate::Engine;
use crate::data::share::{hash, hash_of};
use crate::data::{Path, key};

/// The shards of a stage that get an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The stage does not read it.
    None,
    /// Any one.
    Any,
    /// The one that has this hash. In a single stage it is always 0.
    Key(u64),
    /// Each of them.
    All,
}

#[derive(Clone)]
enum Way {
    Fixed(Target),
    /// With whether it is a text that a flat row shows without being unpacked.
    Key(Path, bool),
}

impl Way {
    /// `None` if the row must be unpacked to tell.
    #[inline(always)]
    fn target(&self, flat: &[u8], slots: usize) -> Option<Target> {
        match self {
            Way::Fixed(target) => Some(*target),
            Way::Key(path, true) => {
                Some(Target::Key(hash(Flat::new(flat, slots)?.bytes(path.slot).unwrap_or(key::NULL))))
            }
            Way::Key(_, false) => None,
        }
    }
}

/// The ways of one type, for those who have many of its rows as [bytes](Flat).
#[derive(Clone)]
pub struct Course {
    /// Those bytes after these are the packed row.
    pub head: Head,
    slots: usize,
    ways: Vec<Way>,
}

impl Course {
    /// For such a row.
    #[inline(always)]
    pub fn target(&self, stage: usize, flat: &[u8]) -> Target {
        self.ways[stage].target(flat, self.slots).expect("the bytes are a row of this type")
    }
}

/// Knows the way of each type of event to each stage.
pub struct Router {
    by_name: HashMap<String, Vec<Way>>,
    by_fingerprint: HashMap<u64, Course>,
}

impl Router {
    /// For the stages of this engine.
    pub fn new(engine: &Engine, stages: &[Stage]) -> Router {
        let (mut by_name, mut by_fingerprint) = (HashMap::default(), HashMap::default());
        for schema in engine.schemas() {
            let way = |stage: &Stage| match (stage.inputs.get(&schema.name), &stage.spread) {
                (None, _) => Way::Fixed(Target::None),
                (Some(Route::Key(name)), _) if let Some((path, ty)) = path_of(schema, name) => {
                    let is_shown = *ty == Type::String && path.through.is_empty() && path.slot < 64;
                    Way::Key(path, is_shown)
                }
                (_, Spread::Single(_)) => Way::Fixed(Target::Key(0)),
                (Some(Route::All), _) => Way::Fixed(Target::All),
                _ => Way::Fixed(Target::Any),
            };
            let ways: Vec<Way> = stages.iter().map(way).collect();
            let known = fingerprint(schema);
            by_fingerprint.insert(known, Course { head: head(known), slots: schema.fields.len(), ways: ways.clone() });
            by_name.insert(schema.name.clone(), ways);
        }
        Router { by_name, by_fingerprint }
    }

    #[inline(never)]
    fn target(&self, stage: usize, row: &Row) -> Target {
        match self.by_name.get(&row.schema().name).and_then(|ways| ways.get(stage)) {
            None => Target::None,
            Some(Way::Fixed(target)) => *target,
            Some(Way::Key(path, _)) => Target::Key(hash_of(row, path)),
        }
    }

    /// For a packed row of one of the engine's types. A key that is not plain is read from `row`, unpacked if need be.
    #[inline]
    pub fn target_of_packed(&self, stage: usize, packed: &[u8], row: &mut Option<Row>, packer: &mut Packer) -> Target {
        self.target_of_flat(stage, packed).unwrap_or_else(|| {
            let unpack = || packer.unpack(packed).expect("a row is routed by the types that it was packed with");
            self.target(stage, row.get_or_insert_with(unpack))
        })
    }

    #[inline]
    fn target_of_flat(&self, stage: usize, packed: &[u8]) -> Option<Target> {
        let (fingerprint, contents) = flat(packed)?;
        let Course { slots, ways, .. } = self.by_fingerprint.get(&fingerprint)?;
        ways.get(stage)?.target(contents, *slots)
    }

    /// `None` if the engine lacks this type, or one of its keys is not plain.
    pub fn course(&self, schema: &Rc<Schema>) -> Option<Course> {
        let course = self.by_fingerprint.get(&fingerprint(schema))?;
        course.ways.iter().all(|way| !matches!(way, Way::Key(_, false))).then(|| course.clone())
    }
}
