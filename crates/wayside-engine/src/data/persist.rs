//! The encoding of state in a snapshot.
//!
//! Integers are variable-length, doubles keep their bits, and a collection is a count and its items. A row or a type
//! is written out once and referred to by number afterwards, so that rows which were shared are shared again. Nothing
//! here depends on how a row or a container is laid out in memory.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;
use wayside_event::{Decimal, Field, Row, RowBuilder, Schema, Text, Type, Value};

use super::share::Share;

/// The bytes do not hold what they should.
#[derive(Debug)]
pub struct Damaged;

pub type Loaded<T> = Result<T, Damaged>;

/// State that can be saved and loaded without its plan.
pub trait Persist: Sized {
    fn save(&self, out: &mut Writer);
    fn load(input: &mut Reader) -> Loaded<Self>;

    /// As an entry of a map: the rows that tell which shard it belongs to. Without any, the first part of its key does.
    fn keyed_rows(&self) -> &[Row] {
        &[]
    }
}

/// Saves the listed fields of a struct, in the listed order, which is thereby part of the snapshot format. Fields
/// after a semicolon are derived or scratch data, and start from their default. A closure gives its `keyed_rows`.
macro_rules! record {
    ($name:ident { $($field:ident),* $(; $($derived:ident),*)? } $(, |$own:ident| $rows:expr)?) => {
        impl $crate::data::persist::Persist for $name {
            $(fn keyed_rows(&self) -> &[wayside_event::Row] {
                let $own = self;
                $rows
            })?

            fn save(&self, out: &mut $crate::data::persist::Writer) {
                $($crate::data::persist::Persist::save(&self.$field, out);)*
            }

            fn load(input: &mut $crate::data::persist::Reader) -> $crate::data::persist::Loaded<Self> {
                Ok($name {
                    $($field: $crate::data::persist::Persist::load(input)?,)*
                    $($($derived: Default::default(),)*)?
                })
            }
        }
    };
}

pub(crate) use record;

#[derive(Default)]
pub struct Writer {
    pub data: Vec<u8>,
    /// By address. Each is kept alive, so that its address is not used again.
    rows: HashMap<usize, (u64, Row)>,
    rows_written: u64,
    /// Whether the next row lies where nothing else reaches it. If it has no other clone, it need not be remembered.
    pub is_exclusive: bool,
    schemas: HashMap<*const Schema, (u64, Rc<Schema>)>,
    /// If this is set, rows are not written out but listed here, for [`Reader::with_rows`].
    pub lent: Option<Vec<Row>>,
    /// Whether the numbers that order the state of different shards are written too.
    pub has_stamps: bool,
    /// If this is set, the outermost containers leave out what belongs to other shards.
    pub share: Option<Rc<Share>>,
}

impl Writer {
    /// Writes rows in full that have been written before, so that they get stamps of their own.
    pub fn apart(&mut self, save: impl FnOnce(&mut Writer)) {
        let rows = std::mem::take(&mut self.rows);
        save(self);
        self.rows = rows;
    }

    /// Writes the inside of a container, where nothing is left out.
    pub fn whole(&mut self, save: impl FnOnce(&mut Writer, Option<&Share>)) {
        let share = self.share.take();
        save(self, share.as_deref());
        self.share = share;
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        bytes.len().save(self);
        self.data.extend_from_slice(bytes);
    }

    pub fn all<'a, T: Persist + 'a>(&mut self, items: impl ExactSizeIterator<Item = &'a T>) {
        items.len().save(self);
        items.for_each(|item| item.save(self));
    }
}

pub struct Reader<'a> {
    data: &'a [u8],
    rows: Vec<Row>,
    schemas: Vec<Rc<Schema>>,
    /// The declared types by name. A saved type that equals one of them becomes that very one.
    pub declared: HashMap<String, Rc<Schema>>,
    pub has_stamps: bool,
    depth: usize,
}

impl<'a> Reader<'a> {
    const MAX_DEPTH: usize = 500;

    pub fn new(data: &'a [u8]) -> Reader<'a> {
        let (rows, schemas, declared) = Default::default();
        Reader { data, rows, schemas, declared, has_stamps: false, depth: 0 }
    }

    /// Reads what a writer has written that has [`lent`](Writer::lent) these rows.
    pub fn with_rows(data: &'a [u8], rows: Vec<Row>) -> Reader<'a> {
        Reader { rows, ..Reader::new(data) }
    }

    pub fn is_at_end(&self) -> bool {
        self.data.is_empty()
    }

    fn array<const N: usize>(&mut self) -> Loaded<[u8; N]> {
        let (head, rest) = self.data.split_first_chunk().ok_or(Damaged)?;
        self.data = rest;
        Ok(*head)
    }

    /// The length of a collection whose items take at least a byte each.
    pub fn count(&mut self) -> Loaded<usize> {
        usize::load(self).and_then(|count| if count <= self.data.len() { Ok(count) } else { Err(Damaged) })
    }

    pub fn bytes(&mut self) -> Loaded<&'a [u8]> {
        let count = self.count()?;
        self.data.split_off(..count).ok_or(Damaged)
    }

    fn text(&mut self) -> Loaded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Damaged)
    }

    pub fn all<T: Persist, C: FromIterator<T>>(&mut self) -> Loaded<C> {
        (0..self.count()?).map(|_| T::load(self)).collect()
    }

    fn nested<T>(&mut self, load: impl FnOnce(&mut Self) -> Loaded<T>) -> Loaded<T> {
        self.depth += 1;
        let loaded = if self.depth > Self::MAX_DEPTH { Err(Damaged) } else { load(self) };
        self.depth -= 1;
        loaded
    }
}

impl Persist for u64 {
    fn save(&self, out: &mut Writer) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.data.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.data.push(rest as u8);
    }

    fn load(input: &mut Reader) -> Loaded<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = input.array()?;
            value |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Damaged)
    }
}

/// Saves a type as another one: `type as other: to, from`.
macro_rules! by_way_of {
    ($($ty:ty as $other:ty: $to:expr, $from:expr;)*) => {$(
        impl Persist for $ty {
            fn save(&self, out: &mut Writer) {
                let to: fn(&$ty) -> $other = $to;
                to(self).save(out);
            }

            fn load(input: &mut Reader) -> Loaded<Self> {
                let from: fn($other) -> Option<$ty> = $from;
                from(<$other>::load(input)?).ok_or(Damaged)
            }
        }
    )*};
}

by_way_of! {
    u8 as u64: |n| (*n).into(), |n| n.try_into().ok();
    u32 as u64: |n| (*n).into(), |n| n.try_into().ok();
    usize as u64: |n| *n as u64, |n| n.try_into().ok();
    bool as u64: |b| (*b).into(), |n| (n < 2).then_some(n == 1);
    i64 as u64: |n| (n << 1 ^ n >> 63) as u64, |n| Some((n >> 1) as i64 ^ -((n & 1) as i64));
    i32 as i64: |n| (*n).into(), |n| n.try_into().ok();
    f64 as u64: |n| n.to_bits().swap_bytes(), |n| Some(f64::from_bits(n.swap_bytes()));
    Decimal as String: |n| n.to_string(), |text| text.parse().ok();
    Text as String: |text| text.to_string(), |text| Some(text.into());
}

impl Persist for () {
    fn save(&self, _: &mut Writer) {}

    fn load(_: &mut Reader) -> Loaded<()> {
        Ok(())
    }
}

impl Persist for String {
    fn save(&self, out: &mut Writer) {
        out.bytes(self.as_bytes());
    }

    fn load(input: &mut Reader) -> Loaded<String> {
        input.text().map(String::from)
    }
}

impl<A: Persist, B: Persist> Persist for (A, B) {
    fn save(&self, out: &mut Writer) {
        self.0.save(out);
        self.1.save(out);
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        Ok((A::load(input)?, B::load(input)?))
    }
}

impl<T: Persist> Persist for Option<T> {
    fn save(&self, out: &mut Writer) {
        out.all(self.iter());
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        bool::load(input)?.then(|| T::load(input)).transpose()
    }
}

impl<T: Persist> Persist for Box<T> {
    fn save(&self, out: &mut Writer) {
        T::save(self, out);
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        input.nested(T::load).map(Box::new)
    }
}

macro_rules! sequences {
    ($($ty:ty),*) => {$(
        impl<T: Persist> Persist for $ty {
            fn save(&self, out: &mut Writer) {
                out.all(self.iter());
            }

            fn load(input: &mut Reader) -> Loaded<Self> {
                input.all()
            }
        }
    )*};
}

sequences!(Vec<T>, VecDeque<T>, smallvec::SmallVec<[T; 2]>);

impl<K: Persist + Ord, V: Persist> Persist for BTreeMap<K, V> {
    fn save(&self, out: &mut Writer) {
        self.len().save(out);
        for (key, value) in self {
            key.save(out);
            value.save(out);
        }
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        input.all::<(K, V), _>()
    }
}

fn tagged(out: &mut Writer, tag: u8, content: &impl Persist) {
    tag.save(out);
    content.save(out);
}

fn save_text(text: &[u8], out: &mut Writer) {
    7u8.save(out);
    out.bytes(text);
}

impl Persist for Value {
    fn save(&self, out: &mut Writer) {
        match self {
            Value::Bool(value) => tagged(out, 1, value),
            Value::Int(value) => tagged(out, 2, value),
            Value::Long(value) => tagged(out, 3, value),
            Value::Float(value) => tagged(out, 4, &value.to_bits()),
            Value::Double(value) => tagged(out, 5, value),
            Value::Decimal(value) => tagged(out, 6, value),
            Value::String(text) => save_text(text.as_bytes(), out),
            Value::Timestamp(value) => tagged(out, 8, value),
            Value::Row(row) => tagged(out, 9, row),
            Value::Array(items) => {
                10u8.save(out);
                out.all(items.iter());
            }
            Value::Map(map) => tagged(out, 11, &**map),
            _ => 0u8.save(out),
        }
    }

    fn load(input: &mut Reader) -> Loaded<Value> {
        Ok(match u8::load(input)? {
            0 => Value::Null,
            1 => Value::Bool(Persist::load(input)?),
            2 => Value::Int(Persist::load(input)?),
            3 => Value::Long(Persist::load(input)?),
            4 => Value::Float(f32::from_bits(Persist::load(input)?)),
            5 => Value::Double(Persist::load(input)?),
            6 => Value::Decimal(Persist::load(input)?),
            7 => input.text()?.into(),
            8 => Value::Timestamp(Persist::load(input)?),
            9 => Value::Row(Persist::load(input)?),
            10 => input.nested(Reader::all::<Value, _>)?,
            11 => Value::Map(Rc::new(input.nested(Persist::load)?)),
            _ => return Err(Damaged),
        })
    }
}

/// The types without parts. A type's position here is its tag.
const SIMPLE_TYPES: [Type; 13] = {
    use Type::*;
    [Null, Bool, Byte, Short, Int, Long, Float, Double, Decimal, String, Timestamp, Map, Any]
};

impl Persist for Type {
    fn save(&self, out: &mut Writer) {
        match self {
            Type::Row(schema) => tagged(out, 64, schema),
            Type::Array(item) => tagged(out, 65, item),
            simple => SIMPLE_TYPES.iter().position(|ty| ty == simple).unwrap_or_default().save(out),
        }
    }

    fn load(input: &mut Reader) -> Loaded<Type> {
        match usize::load(input)? {
            64 => Persist::load(input).map(Type::Row),
            65 => Persist::load(input).map(Type::Array),
            tag => SIMPLE_TYPES.get(tag).cloned().ok_or(Damaged),
        }
    }
}

record!(Field { name, ty });

/// 0 and the type's name and properties, or the number of a type that was written before, counted from 1.
impl Persist for Rc<Schema> {
    fn save(&self, out: &mut Writer) {
        if let Some(&(number, _)) = out.schemas.get(&Rc::as_ptr(self)) {
            return number.save(out);
        }
        tagged(out, 0, &self.name);
        self.fields.save(out);
        out.schemas.insert(Rc::as_ptr(self), (out.schemas.len() as u64 + 1, self.clone()));
    }

    fn load(input: &mut Reader) -> Loaded<Self> {
        if let Some(index) = usize::load(input)?.checked_sub(1) {
            return input.schemas.get(index).cloned().ok_or(Damaged);
        }
        let (name, fields): (String, Vec<Field>) = input.nested(Persist::load)?;
        if fields.len() > Schema::MAX_FIELDS + 1 {
            return Err(Damaged);
        }
        let declared = input.declared.get(&name).filter(|declared| declared.fields == fields).cloned();
        let schema = declared.unwrap_or_else(|| Schema::new(name, fields));
        input.schemas.push(schema.clone());
        Ok(schema)
    }
}

/// 0 for no row; 1 and the row's type, values and origin; or the number of a row written before, counted from 2.
impl Persist for Row {
    fn keyed_rows(&self) -> &[Row] {
        std::slice::from_ref(self)
    }

    fn save(&self, out: &mut Writer) {
        let may_recur = !(std::mem::take(&mut out.is_exclusive) && self.is_unique());
        if self.is_absent() {
            return 0u8.save(out);
        }
        if may_recur && let Some(&(number, _)) = out.rows.get(&self.identity()) {
            return number.save(out);
        }
        if let Some(lent) = &mut out.lent {
            let number = lent.len() as u64 + 2;
            lent.push(self.clone());
            out.rows.insert(self.identity(), (number, self.clone()));
            return number.save(out);
        }
        tagged(out, 1, self.schema());
        for (slot, field) in self.schema().fields.iter().enumerate() {
            match field.ty {
                Type::String if let Some(text) = self.bytes(slot) => save_text(text, out),
                Type::Double if let Some(value) = self.double(slot) => tagged(out, 5, &value),
                _ => self.value(slot).save(out),
            }
        }
        Some(self.origin()).filter(|origin| origin.identity() != self.identity()).cloned().save(out);
        if out.has_stamps {
            self.stamp().get().save(out);
        }
        if may_recur {
            out.rows.insert(self.identity(), (out.rows_written + 2, self.clone()));
        }
        out.rows_written += 1;
    }

    fn load(input: &mut Reader) -> Loaded<Row> {
        match usize::load(input)? {
            0 => Ok(Row::absent()),
            1 => input.nested(|input| {
                let schema = Rc::<Schema>::load(input)?;
                let mut builder = RowBuilder::new();
                builder.start(&schema);
                for slot in 0..schema.fields.len() {
                    builder.set(slot, Value::load(input)?);
                }
                let row = match Option::<Row>::load(input)? {
                    Some(origin) => builder.finish_for(&origin),
                    None => builder.finish(),
                };
                if input.has_stamps {
                    row.stamp().set(u64::load(input)?);
                }
                input.rows.push(row.clone());
                Ok(row)
            }),
            number => input.rows.get(number - 2).cloned().ok_or(Damaged),
        }
    }
}
