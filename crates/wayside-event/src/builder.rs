//! Making rows.

use std::fmt;
use std::rc::Rc;

use crate::{Row, Schema, Type, Value};

/// Makes one row after another, slot by slot and in any order, with one allocation a row. Unset slots are null.
///
/// The typed setters trust their caller to pick the one that fits the slot. All setters panic if the slot does not
/// exist. [`Row::new`] is the checked way to make a row.
#[derive(Default)]
pub struct RowBuilder {
    schema: Option<Rc<Schema>>,
    slots: usize,
    present: u64,
    /// The word of a null slot is whatever an earlier row left there.
    words: Vec<u64>,
    objects: Vec<Value>,
    text: String,
}

impl RowBuilder {
    /// A builder with no row begun.
    pub fn new() -> RowBuilder {
        RowBuilder::default()
    }

    /// Begins a row of this type, dropping any unfinished one.
    #[inline(always)]
    pub fn start(&mut self, schema: &Rc<Schema>) {
        self.slots = schema.fields.len();
        self.schema = Some(schema.clone());
        self.present = 0;
        if self.slots > self.words.len().min(64) {
            self.words.clear();
            self.words.resize(self.word_count(), 0);
        }
        if !self.objects.is_empty() {
            self.objects.clear();
        }
        self.text.clear();
    }

    #[inline]
    fn word_count(&self) -> usize {
        self.slots + self.slots.saturating_sub(1) / 64
    }

    #[inline(always)]
    fn set_word(&mut self, slot: usize, word: u64) {
        self.words[..self.slots][slot] = word;
        *self.presence(slot) |= 1 << (slot % 64);
    }

    #[inline]
    fn presence(&mut self, slot: usize) -> &mut u64 {
        if slot < 64 { &mut self.present } else { &mut self.words[self.slots + slot / 64 - 1] }
    }

    /// Makes a slot null again.
    #[inline]
    pub fn set_null(&mut self, slot: usize) {
        *self.presence(slot) &= !(1 << (slot % 64));
    }

    /// Sets a `boolean` slot.
    #[inline]
    pub fn set_bool(&mut self, slot: usize, value: bool) {
        self.set_word(slot, value.into());
    }

    /// Sets a `byte`, `short`, `int`, `long` or `timestamp` slot.
    #[inline]
    pub fn set_long(&mut self, slot: usize, value: i64) {
        self.set_word(slot, value as u64);
    }

    /// Sets a `float` or `double` slot.
    #[inline]
    pub fn set_double(&mut self, slot: usize, value: f64) {
        self.set_word(slot, value.to_bits());
    }

    /// Sets a `string` slot.
    #[inline]
    pub fn set_text(&mut self, slot: usize, value: &str) {
        self.set_word(slot, (self.text.len() as u64) << 32 | value.len() as u64);
        self.text.push_str(value);
    }

    /// Sets a slot of any type, widening a number where needed. A plain slot given another kind of value is null.
    pub fn set(&mut self, slot: usize, value: Value) {
        let word = match (&self.schema.as_ref().expect("a row was started").fields[slot].ty, value) {
            (_, Value::Null) => None,
            (Type::String, Value::String(text)) => return self.set_text(slot, &text),
            (Type::String, _) => None,
            (Type::Bool, value) => value.as_bool().map(u64::from),
            (Type::Byte | Type::Short | Type::Int | Type::Long | Type::Timestamp, value) => {
                value.as_long().map(|value| value as u64)
            }
            (Type::Float, value) => value.as_double().map(|value| f64::from(value as f32).to_bits()),
            (Type::Double, value) => value.as_double().map(f64::to_bits),
            (ty, value) => {
                self.objects.push(if matches!(ty, Type::Decimal) { value.as_decimal().into() } else { value });
                Some(self.objects.len() as u64 - 1)
            }
        };
        match word {
            Some(word) => self.set_word(slot, word),
            None => self.set_null(slot),
        }
    }

    /// Sets a slot to that of a row of the same type.
    #[doc(hidden)]
    #[inline]
    pub fn copy(&mut self, slot: usize, row: &Row) {
        use Type::{Bool, Byte, Double, Float, Int, Long, Short, String, Timestamp};
        let Some(word) = row.long(slot) else { return };
        match row.schema().fields[slot].ty {
            Bool | Byte | Short | Int | Long | Timestamp | Float | Double => self.set_long(slot, word),
            String => self.set_text(slot, row.text(slot).unwrap_or_default()),
            _ => self.set(slot, row.value(slot)),
        }
    }

    /// Sets slots to those of another row: numbers and booleans, then texts. Each pair is a slot there and one here.
    /// The slots here must still be null.
    #[doc(hidden)]
    #[inline]
    pub fn copy_plain(&mut self, row: &Row, words: &[(u16, u16)], texts: &[(u16, u16)]) {
        let (present, source, text) = row.parts();
        if source.len().max(self.slots) > 64 {
            let pairs = words.iter().map(|&(from, to)| (to.into(), row.long(from.into())));
            pairs.for_each(|(to, word)| word.into_iter().for_each(|word| self.set_long(to, word)));
            return self.copy_texts(row, texts);
        }
        let mut copy = |pairs: &[(u16, u16)], offset: u64| {
            for &(from, to) in pairs {
                self.words[..self.slots][usize::from(to)] =
                    source.get(usize::from(from)).map_or(0, |word| word.wrapping_add(offset));
                self.present |= (present.checked_shr(from.into()).unwrap_or(0) & 1) << to;
            }
        };
        copy(words, 0);
        // One copy of a short text, parts that nobody asked for included, costs less than one for each part.
        if texts.len() > 1 && text.len() <= 48 {
            copy(texts, (self.text.len() as u64) << 32);
            self.text.push_str(text);
        } else {
            self.copy_texts(row, texts);
        }
    }

    #[inline(always)]
    fn copy_texts(&mut self, row: &Row, texts: &[(u16, u16)]) {
        for &(from, to) in texts {
            if let Some(text) = row.text(from.into()) {
                self.set_text(to.into(), text);
            }
        }
    }

    /// Ends the row. Panics if none was started.
    #[inline]
    pub fn finish(&mut self) -> Row {
        self.assemble(false)
    }

    /// Ends a row that stands for `origin`, laid out as another type. See [`Row::origin`].
    #[doc(hidden)]
    pub fn finish_for(&mut self, origin: &Row) -> Row {
        self.objects.push(Value::Row(origin.origin().clone()));
        self.assemble(true)
    }

    #[inline]
    fn assemble(&mut self, has_origin: bool) -> Row {
        let (schema, words) = (self.schema.take().expect("a row was started"), self.word_count());
        Row::assemble(
            schema,
            self.present,
            (&self.words[..words], u64::from),
            &mut self.objects,
            &self.text,
            has_origin,
        )
    }
}

/// Why [`Row::new`] refused its values.
#[derive(Clone, Debug, PartialEq)]
pub struct RowError(String);

impl fmt::Display for RowError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for RowError {}

impl Row {
    /// A row with these properties, and null for the others. Numbers are widened where needed.
    pub fn new<'a>(schema: &Rc<Schema>, values: impl IntoIterator<Item = (&'a str, Value)>) -> Result<Row, RowError> {
        if schema.fields.len() > Schema::MAX_FIELDS {
            return Err(RowError(format!("{} has more than {} properties", schema.name, Schema::MAX_FIELDS)));
        }
        let mut builder = RowBuilder::new();
        builder.start(schema);
        for (name, value) in values {
            let Some(slot) = schema.slot(name) else {
                let known: Vec<&str> = schema.fields.iter().map(|field| field.name.as_str()).collect();
                return Err(RowError(format!(
                    "no property `{name}` in {}, which has {}",
                    schema.name,
                    known.join(", ")
                )));
            };
            let ty = &schema.fields[slot].ty;
            let Some(value) = fit(&value, ty) else {
                return Err(RowError(format!("`{name}` of {} is of type {ty} and cannot hold {value:?}", schema.name)));
            };
            builder.set(slot, value);
        }
        Ok(builder.finish())
    }
}

/// The value as a property of this type holds it, if it can.
fn fit(value: &Value, ty: &Type) -> Option<Value> {
    match (ty, value) {
        (Type::Any, _)
        | (_, Value::Null)
        | (Type::Bool, Value::Bool(_))
        | (Type::String, Value::String(_))
        | (Type::Map, Value::Map(_)) => Some(value.clone()),
        (Type::Byte, _) => Some(Value::Int(i8::try_from(value.as_long()?).ok()?.into())),
        (Type::Short, _) => Some(Value::Int(i16::try_from(value.as_long()?).ok()?.into())),
        (Type::Int, _) => Some(Value::Int(value.as_long()?.try_into().ok()?)),
        (Type::Long, _) => value.as_long().map(Value::Long),
        (Type::Timestamp, _) => value.as_long().map(Value::Timestamp),
        (Type::Float, _) => value.as_double().map(|value| Value::Float(value as f32)),
        (Type::Double, _) => value.as_double().map(Value::Double),
        (Type::Decimal, _) => value.as_decimal().map(Value::Decimal),
        (Type::Row(schema), Value::Row(row)) => row.schema().fields.starts_with(&schema.fields).then(|| value.clone()),
        (Type::Array(item), Value::Array(items)) => items.iter().map(|value| fit(value, item)).collect(),
        _ => None,
    }
}
