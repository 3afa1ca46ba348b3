//! Rows as bytes, on their way between engines that have the same modules.
//!
//! A packed row is a byte for its form, then the fingerprint of its type unless it is whole, then its contents.

use std::rc::Rc;

use foldhash::HashMap;
use wayside_event::{Flat, Row, RowBuilder, Schema, Value};

use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::data::share::hash;
use crate::{Engine, Error};

const FLAT: u8 = 0;
const VALUES: u8 = 1;
/// As in a snapshot, with its type spelt out.
const WHOLE: u8 = 2;

const RECENT: usize = 32;

/// How many types are remembered by their addresses.
const MOST_SEEN: usize = 4096;

pub(super) fn fingerprint(schema: &Rc<Schema>) -> u64 {
    let mut out = Writer::default();
    schema.save(&mut out);
    hash(&out.data)
}

/// What comes before the contents of a packed row that is flat.
pub type Head = [u8; 9];

#[inline]
pub(super) fn head(fingerprint: u64) -> Head {
    let mut head = [FLAT; 9];
    head[1..].copy_from_slice(&fingerprint.to_le_bytes());
    head
}

/// The fingerprint and the contents of a packed row that is flat.
#[inline]
pub(super) fn flat(packed: &[u8]) -> Option<(u64, &[u8])> {
    let (fingerprint, contents) = packed.strip_prefix(&[FLAT])?.split_first_chunk()?;
    Some((u64::from_le_bytes(*fingerprint), contents))
}

/// Event types on their way to another thread, with all that reading and writing their rows needs.
#[derive(Clone)]
pub struct Types(Vec<u8>);

impl Types {
    /// Of these.
    pub fn pack(schemas: &[Rc<Schema>]) -> Types {
        let mut out = Writer::default();
        Vec::from_iter(schemas.iter().map(|schema| (schema.clone(), schema.start_slot))).save(&mut out);
        Types(out.data)
    }

    /// Copies of them, in their order.
    pub fn unpack(&self) -> Vec<Rc<Schema>> {
        let all: Vec<(Rc<Schema>, Option<usize>)> = Persist::load(&mut Reader::new(&self.0)).unwrap_or_default();
        let timed = |(mut schema, start_slot)| {
            Rc::<Schema>::make_mut(&mut schema).start_slot = start_slot;
            schema
        };
        all.into_iter().map(timed).collect()
    }
}

/// Packs and unpacks rows. A row is unpacked as the engine's type that has the same name and properties.
#[derive(Default)]
pub struct Packer {
    by_fingerprint: HashMap<u64, Rc<Schema>>,
    /// Some of those, each at the remainder of its fingerprint.
    recent: [Option<(u64, Rc<Schema>)>; RECENT],
    by_name: HashMap<String, Rc<Schema>>,
    /// Each with its fingerprint if the other end knows it.
    seen: HashMap<*const Schema, (Option<u64>, Rc<Schema>)>,
    builder: RowBuilder,
}

impl Packer {
    /// For the event types of an engine, and the rows of its statements.
    pub fn new(engine: &Engine) -> Packer {
        let rows = engine.statements.iter().filter_map(|(_, statement)| statement.info.schema.as_ref());
        let distinct: HashMap<_, _> =
            rows.filter(|row| row.name.is_empty()).map(|row| (Rc::as_ptr(row), row)).collect();
        let mut packer = Packer::of(engine.schemas());
        packer.by_fingerprint.extend(distinct.into_values().map(|schema| (fingerprint(schema), schema.clone())));
        packer
    }

    /// For these event types.
    pub fn of<'a>(schemas: impl IntoIterator<Item = &'a Rc<Schema>>) -> Packer {
        let by_name: HashMap<_, _> = schemas.into_iter().map(|schema| (schema.name.clone(), schema.clone())).collect();
        let by_fingerprint = by_name.values().map(|schema| (fingerprint(schema), schema.clone())).collect();
        Packer { by_fingerprint, by_name, ..Packer::default() }
    }

    /// Appends a row.
    #[inline]
    pub fn pack(&mut self, row: &Row, out: &mut Vec<u8>) {
        match self.known(row.schema()) {
            Some(fingerprint) if row.is_flat() => {
                out.extend_from_slice(&head(fingerprint));
                Flat::write(row, out);
            }
            known => pack_by_value(row, known, out),
        }
    }

    /// The same for a row that is given as [bytes](Flat). False, and nothing is appended, if the other end lacks its type.
    #[inline]
    pub fn pack_flat(&mut self, schema: &Rc<Schema>, flat: &[u8], out: &mut Vec<u8>) -> bool {
        let Some(fingerprint) = self.known(schema) else { return false };
        out.extend_from_slice(&head(fingerprint));
        out.extend_from_slice(flat);
        true
    }

    #[inline]
    fn known(&mut self, schema: &Rc<Schema>) -> Option<u64> {
        self.seen.get(&Rc::as_ptr(schema)).map(|(known, _)| *known).unwrap_or_else(|| self.meet(schema))
    }

    #[cold]
    fn meet(&mut self, schema: &Rc<Schema>) -> Option<u64> {
        if self.seen.len() >= MOST_SEEN.max(2 * self.by_fingerprint.len()) {
            self.seen.clear();
        }
        let known = Some(fingerprint(schema)).filter(|known| self.by_fingerprint.contains_key(known));
        self.seen.insert(Rc::as_ptr(schema), (known, schema.clone()));
        known
    }

    /// The row that is all of these bytes.
    #[inline]
    pub fn unpack(&mut self, packed: &[u8]) -> Result<Row, Error> {
        let row = match flat(packed) {
            Some((known, contents)) => {
                let recent = &mut self.recent[known as usize % RECENT];
                if recent.as_ref().is_none_or(|(its, _)| *its != known) {
                    *recent = self.by_fingerprint.get(&known).map(|schema| (known, schema.clone()));
                }
                recent.as_ref().and_then(|(_, schema)| Row::of_flat(schema, contents))
            }
            None => self.unpack_by_value(packed).ok(),
        };
        row.ok_or_else(|| Error::Invalid("an event is damaged, or its type has changed while it was on its way".into()))
    }

    #[inline(never)]
    fn unpack_by_value(&mut self, packed: &[u8]) -> Loaded<Row> {
        let (schema, contents) = match packed {
            [WHOLE, contents @ ..] => (None, contents),
            [VALUES, rest @ ..] if let Some((known, contents)) = rest.split_first_chunk() => {
                (Some(self.by_fingerprint.get(&u64::from_le_bytes(*known)).ok_or(Damaged)?), contents)
            }
            _ => return Err(Damaged),
        };
        let mut input = Reader::new(contents);
        input.declared = std::mem::take(&mut self.by_name);
        let row = match schema {
            None => Row::load(&mut input),
            Some(schema) => {
                self.builder.start(schema);
                let set = |slot| Value::load(&mut input).map(|value| self.builder.set(slot, value));
                (0..schema.fields.len()).try_for_each(set).map(|()| self.builder.finish())
            }
        };
        self.by_name = input.declared;
        row
    }
}

#[inline(never)]
fn pack_by_value(row: &Row, known: Option<u64>, out: &mut Vec<u8>) {
    let mut writer = Writer::default();
    writer.data = std::mem::take(out);
    match known.filter(|_| row.origin().identity() == row.identity()) {
        Some(fingerprint) => {
            writer.data.extend([VALUES].into_iter().chain(fingerprint.to_le_bytes()));
            row.values().for_each(|value| value.save(&mut writer));
        }
        None => (WHOLE, row.clone()).save(&mut writer),
    }
    *out = writer.data;
}
