//! Keys: values as bytes that are equal exactly when the values are.
//!
//! A string is its own UTF-8, so the commonest key can be borrowed from its row. Everything else starts with a byte
//! that UTF-8 never has, and so does the separator between the parts of a key. Numbers of equal value get the same
//! bytes whatever their types. Snapshots hold these bytes: the encoding must not change.

use smallvec::SmallVec;
use wayside_event::{Row, Type, Value};

/// Room for a key; short ones need no allocation.
pub type KeyBuf = SmallVec<[u8; 48]>;

const INTEGER: u8 = 0xF8;
const FLOATING: u8 = 0xF9;
const DECIMAL: u8 = 0xFA;
const FALSE: u8 = 0xFB;
const TRUE: u8 = 0xFC;
const SEQUENCE: u8 = 0xFD;
pub const SEPARATOR: u8 = 0xFE;
pub const NULL: &[u8] = &[0xFF];

/// Compares keys of 4 to 16 bytes, the usual ones, without a call.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        len if len != b.len() => false,
        8..=16 => a.first_chunk::<8>() == b.first_chunk::<8>() && a.last_chunk::<8>() == b.last_chunk::<8>(),
        4..8 => a.first_chunk::<4>() == b.first_chunk::<4>() && a.last_chunk::<4>() == b.last_chunk::<4>(),
        _ => a == b,
    }
}

#[inline]
pub fn push_long(key: &mut KeyBuf, value: i64) {
    let mut bytes = [INTEGER; 9];
    bytes[1..].copy_from_slice(&value.to_le_bytes());
    key.extend_from_slice(&bytes);
}

pub fn push_double(key: &mut KeyBuf, value: f64) {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return push_long(key, value as i64);
    }
    key.push(FLOATING);
    key.extend_from_slice(&(if value.is_nan() { f64::NAN } else { value }).to_le_bytes());
}

pub fn push(key: &mut KeyBuf, value: &Value) {
    match value {
        Value::String(text) => key.extend_from_slice(text.as_bytes()),
        Value::Bool(value) => key.push(if *value { TRUE } else { FALSE }),
        Value::Int(value) => push_long(key, (*value).into()),
        Value::Long(value) | Value::Timestamp(value) => push_long(key, *value),
        Value::Float(value) => push_double(key, (*value).into()),
        Value::Double(value) => push_double(key, *value),
        Value::Decimal(decimal) => match (i64::try_from(*decimal), value.as_double()) {
            (Ok(whole), _) if decimal.is_integer() => push_long(key, whole),
            (_, Some(double)) if Value::Double(double).as_decimal() == Some(*decimal) => push_double(key, double),
            _ => {
                key.push(DECIMAL);
                key.extend_from_slice(&decimal.normalize().serialize());
            }
        },
        Value::Row(row) => push_all(key, row.origin().values()),
        Value::Array(items) => push_all(key, items.iter().cloned()),
        Value::Map(map) => push_all(key, map.iter().flat_map(|(name, value)| [name.clone().into(), value.clone()])),
        _ => key.extend_from_slice(NULL),
    }
}

/// The count keeps `{{1}, 2}` apart from `{{1, 2}}`.
fn push_all(key: &mut KeyBuf, values: impl Iterator<Item = Value>) {
    key.push(SEQUENCE);
    let count_at = key.len();
    key.extend_from_slice(&[0; 4]);
    let mut count = 0u32;
    for value in values {
        push(key, &value);
        key.push(SEPARATOR);
        count += 1;
    }
    key[count_at..count_at + 4].copy_from_slice(&count.to_le_bytes());
}

/// The key of these values, one part each.
pub fn of<'a>(values: impl IntoIterator<Item = &'a Value>) -> KeyBuf {
    let mut key = KeyBuf::new();
    for (part, value) in values.into_iter().enumerate() {
        if part > 0 {
            key.push(SEPARATOR);
        }
        push(&mut key, value);
    }
    key
}

/// The first part of a key, if that is a text, an integer, a boolean or null.
pub fn first_part(key: &[u8]) -> &[u8] {
    match key.split_at_checked(9) {
        Some((integer @ [INTEGER, ..], _)) => integer,
        _ => key.split(|byte| *byte == SEPARATOR).next().unwrap_or_default(),
    }
}

/// The key of a whole row.
pub fn of_row(row: &Row) -> KeyBuf {
    of([&Value::Row(row.clone())])
}

/// Appends one slot of a row.
#[inline]
pub fn push_slot(key: &mut KeyBuf, row: &Row, slot: usize) {
    match row.schema().fields.get(slot).map(|field| &field.ty) {
        Some(Type::String) => key.extend_from_slice(row.bytes(slot).unwrap_or(NULL)),
        _ => push(key, &row.value(slot)),
    }
}
