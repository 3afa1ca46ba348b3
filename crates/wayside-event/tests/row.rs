//! The row layout is `unsafe` code. These tests hold it to a plain twin, a `Vec<Value>`, and count what it drops.
//!
//! They are most telling under a memory checker:
//!
//! ```text
//! cargo test -p wayside-event --test row --config 'target."cfg(unix)".runner = "valgrind --leak-check=full"'
//! ```

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use fastrand::Rng;
use wayside_event::{Decimal, Row, RowBuilder, Schema, Type, Value};

fn schema_of(types: impl IntoIterator<Item = Type>) -> Rc<Schema> {
    Schema::new("T", types.into_iter().enumerate().map(|(slot, ty)| (format!("p{slot}"), ty)))
}

fn any_schema(random: &mut Rng, width: usize, depth: u8) -> Rc<Schema> {
    schema_of((0..width).map(|_| any_type(random, depth)))
}

fn any_type(random: &mut Rng, depth: u8) -> Type {
    use Type::*;
    let plain = [Null, Bool, Byte, Short, Int, Long, Float, Double, Decimal, String, String, Timestamp];
    let width = random.usize(..4);
    match random.u8(..if depth == 0 { 12 } else { 16 }) {
        12 => Row(any_schema(random, width, depth - 1)),
        13 => any_type(random, depth - 1).array(),
        14 => Map,
        15 => Any,
        index => plain[usize::from(index)].clone(),
    }
}

/// Of any length modulo 8, with characters of every width, so that a wrong offset cuts one in two.
fn any_text(random: &mut Rng) -> String {
    let longest = if random.u8(..20) == 0 { 300 } else { 10 };
    (0..random.usize(..longest)).map(|_| ['a', '\0', 'é', '前', '😀'][random.usize(..5)]).collect()
}

fn any_value(random: &mut Rng, ty: &Type) -> Value {
    // Small numbers, and small pairs of numbers, pass for indices and text ranges when read as the wrong type.
    let longs =
        [0, -1, i64::MIN, i64::MAX, random.i64(..), random.i64(0..9), random.i64(0..9) << 32 | random.i64(0..9)];
    let long = longs[random.usize(..longs.len())];
    let doubles = [0.0, f64::MIN_POSITIVE, f64::MAX, f64::NEG_INFINITY, random.f64() * 1e6];
    let double = doubles[random.usize(..doubles.len())];
    match ty {
        _ if random.u8(..5) == 0 => Value::Null,
        Type::Null => Value::Null,
        Type::Bool => random.bool().into(),
        Type::Byte => Value::Int(random.i8(..).into()),
        Type::Short => Value::Int(random.i16(..).into()),
        Type::Int => Value::Int(long as i32),
        Type::Long => Value::Long(long),
        Type::Timestamp => Value::Timestamp(long),
        Type::Float => Value::Float(double as f32),
        Type::Double => Value::Double(double),
        Type::Decimal => Decimal::new(long, random.u32(..10)).into(),
        Type::String => any_text(random).into(),
        Type::Row(schema) => {
            let values = schema.fields.iter().map(|field| (field.name.as_str(), any_value(random, &field.ty)));
            Row::new(schema, values).unwrap().into()
        }
        Type::Array(item) => (0..random.usize(..4)).map(|_| any_value(random, item)).collect(),
        Type::Map => {
            let entries = (0..random.usize(..3)).map(|_| (any_text(random).into(), any_value(random, &Type::Any)));
            Value::Map(Rc::new(entries.collect()))
        }
        Type::Any => {
            let ty = any_type(random, 1);
            any_value(random, &ty)
        }
        other => panic!("no values of type {other}"),
    }
}

fn is_object(ty: &Type) -> bool {
    matches!(ty, Type::Null | Type::Decimal | Type::Row(_) | Type::Array(_) | Type::Map | Type::Any)
}

/// Sets a slot by its typed setter.
fn set_typed(builder: &mut RowBuilder, slot: usize, ty: &Type, value: &Value) {
    match value {
        Value::Null => builder.set_null(slot),
        _ if is_object(ty) => builder.set(slot, value.clone()),
        Value::Bool(value) => builder.set_bool(slot, *value),
        Value::String(text) => builder.set_text(slot, text),
        Value::Float(_) | Value::Double(_) => builder.set_double(slot, value.as_double().unwrap()),
        _ => builder.set_long(slot, value.as_long().unwrap()),
    }
}

/// Begins a row and sets slots in any order, some several times and some never. Gives the twin.
fn fill(random: &mut Rng, builder: &mut RowBuilder, schema: &Rc<Schema>) -> Vec<Value> {
    builder.start(schema);
    let mut twin = vec![Value::Null; schema.fields.len()];
    for _ in 0..random.usize(..=3 * twin.len()) {
        let slot = random.usize(..twin.len());
        let ty = &schema.fields[slot].ty;
        twin[slot] = any_value(random, ty);
        if random.bool() { builder.set(slot, twin[slot].clone()) } else { set_typed(builder, slot, ty, &twin[slot]) }
    }
    twin
}

fn assert_holds(row: &Row, twin: &[Value]) {
    assert_eq!(row.values().collect::<Vec<_>>(), twin);
    for (slot, (field, value)) in row.schema().fields.iter().zip(twin).enumerate() {
        assert_eq!(row.is_null(slot), value.is_null(), "slot {slot}");
        match &field.ty {
            ty if is_object(ty) => assert_eq!(row.object(slot), Some(value).filter(|value| !value.is_null())),
            Type::Bool => assert_eq!(row.bool(slot), value.as_bool()),
            Type::String => assert_eq!(row.text(slot), value.as_str()),
            Type::Float | Type::Double => assert_eq!(row.double(slot), value.as_double()),
            _ => assert_eq!(row.long(slot), value.as_long()),
        }
    }
    // The words after the slots hold the not-null bits of a wide row.
    for slot in (twin.len()..twin.len() + 70).chain([1 << 16, 1 << 31, usize::MAX]) {
        assert!(row.is_null(slot) && row.value(slot).is_null(), "slot {slot}");
        let reads = (row.bool(slot), row.long(slot), row.double(slot), row.text(slot), row.object(slot));
        assert_eq!(reads, (None, None, None, None, None));
    }
}

#[test]
fn rows_of_every_width_hold_what_their_twins_hold() {
    // One builder for all, so that anything left of an earlier row would show.
    let mut builder = RowBuilder::new();
    let mut kept = Vec::new();
    let mut widths: Vec<usize> = (0..=200).collect();
    Rng::with_seed(0).shuffle(&mut widths);
    for width in widths {
        let random = &mut Rng::with_seed(width as u64);
        let schema = any_schema(random, width, 2);
        fill(random, &mut builder, &schema);
        for _ in 0..2 {
            let twin = fill(random, &mut builder, &schema);
            let row = builder.finish();
            let named = schema.fields.iter().map(|field| field.name.as_str()).zip(twin.iter().cloned());
            assert_eq!(Row::new(&schema, named).unwrap(), row, "width {width}");
            kept.push((row.clone(), twin));
        }
    }
    drop(builder);
    for (row, twin) in kept {
        assert_holds(&row, &twin);
    }
}

#[test]
fn each_slot_has_a_not_null_bit_of_its_own() {
    let mut builder = RowBuilder::new();
    for width in [1, 63, 64, 65, 127, 128, 129, 192, 193] {
        let schema = schema_of(vec![Type::Long; width]);
        for only in 0..width {
            builder.start(&schema);
            builder.set_long(only, -1);
            let set = builder.finish();
            builder.start(&schema);
            (0..width).for_each(|slot| builder.set_long(slot, -1));
            builder.set_null(only);
            let cleared = builder.finish();
            assert!(
                (0..width).all(|slot| set.is_null(slot) == (slot != only) && cleared.is_null(slot) == (slot == only))
            );
        }
    }
}

#[test]
fn a_slot_written_or_read_as_the_wrong_type_stays_within_its_row() {
    let mut builder = RowBuilder::new();
    let (mut texts, mut objects) = (0, 0);
    for width in 1..=200 {
        let random = &mut Rng::with_seed(width as u64);
        let schema = any_schema(random, width, 1);
        fill(random, &mut builder, &schema);
        for _ in 0..width / 2 {
            let (slot, ty) = (random.usize(..width), any_type(random, 1));
            set_typed(&mut builder, slot, &ty, &any_value(random, &ty));
        }
        let row = builder.finish();
        let allocation = row.identity()..=row.identity() + row.size_bytes();
        let within =
            |start: usize, length: usize| allocation.contains(&start) && allocation.contains(&(start + length));
        for (slot, field) in schema.fields.iter().enumerate() {
            assert_eq!(row.long(slot), row.double(slot).map(|value| value.to_bits() as i64));
            if let Some(text) = row.text(slot) {
                assert!(within(text.as_ptr().addr(), text.len()) && str::from_utf8(text.as_bytes()).is_ok());
                texts += usize::from(field.ty != Type::String && !text.is_empty());
            }
            if let Some(object) = row.object(slot) {
                assert!(within(std::ptr::from_ref(object).addr(), size_of::<Value>()) && object.clone() == *object);
                objects += usize::from(!is_object(&field.ty));
            }
            assert!(!row.is_null(slot) || row.value(slot).is_null());
        }
    }
    assert!(texts > 100 && objects > 100, "too few wrong reads found anything: {texts}, {objects}");
}

#[test]
fn doubles_keep_their_bits() {
    let schema = schema_of([Type::Double]);
    for bits in [(-0.0f64).to_bits(), f64::NAN.to_bits() | 5, 1] {
        let row = Row::new(&schema, [("p0", f64::from_bits(bits).into())]).unwrap();
        assert_eq!(row.double(0).map(f64::to_bits), Some(bits));
    }
}

#[test]
fn the_widest_row_works_and_a_wider_one_is_refused() {
    let types = |count| [Type::String, Type::Any].into_iter().cycle().take(count);
    let mut builder = RowBuilder::new();
    builder.start(&schema_of(types(Schema::MAX_FIELDS)));
    let twin: Vec<Value> = (0..Schema::MAX_FIELDS).map(|slot| format!("{slot:>30}").into()).collect();
    twin.iter().enumerate().for_each(|(slot, value)| builder.set(slot, value.clone()));
    assert_holds(&builder.finish(), &twin);
    let error = Row::new(&schema_of(types(Schema::MAX_FIELDS + 1)), []).unwrap_err();
    assert_eq!(error.to_string(), "T has more than 10000 properties");
}

#[test]
fn new_widens_numbers_and_refuses_what_does_not_fit() {
    let schema = Schema::new("Gps", [("load", Type::Byte), ("speed", Type::Double), ("fares", Type::Decimal.array())]);
    let row = Row::new(&schema, [("speed", 3.into()), ("fares", vec![Value::from(0.1)].into())]).unwrap();
    assert_holds(&row, &[Value::Null, 3.0.into(), vec![Value::from(Decimal::new(1, 1))].into()]);
    assert_eq!([row.get("speed"), row.get("sped")], [3.0.into(), Value::Null]);
    for (name, value, message) in [
        ("load", 128.into(), "`load` of Gps is of type byte and cannot hold Int(128)"),
        ("speed", true.into(), "`speed` of Gps is of type double and cannot hold Bool(true)"),
        ("bus", Value::Null, "no property `bus` in Gps, which has load, speed, fares"),
    ] {
        assert_eq!(Row::new(&schema, [(name, value)]).unwrap_err().to_string(), message);
    }
}

/// A value whose holders can be counted.
struct Counted(Rc<[Value]>);

impl Counted {
    fn new() -> Counted {
        Counted(Rc::new([Value::Int(7)]))
    }

    fn value(&self) -> Value {
        Value::Array(self.0.clone())
    }

    fn holders(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }
}

#[test]
fn the_last_clone_drops_each_part_once() {
    let (counted, schema) = (Counted::new(), schema_of([Type::Any, Type::String, Type::Any]));
    let inner = Row::new(&schema, [("p0", counted.value()), ("p1", "odd".into()), ("p2", counted.value())]).unwrap();
    let outer = Row::new(&schema, [("p0", inner.clone().into()), ("p2", vec![Value::from(inner)].into())]).unwrap();
    let mut clones = vec![outer; 5];
    while let Some(clone) = clones.pop() {
        assert_eq!((counted.holders(), Rc::strong_count(&schema)), (2, 3));
        assert_eq!(clone.value(0).as_row().unwrap().value(2), counted.value());
        assert!(clones.iter().all(|other| other.identity() == clone.identity()));
    }
    assert_eq!((counted.holders(), Rc::strong_count(&schema)), (0, 1));
}

#[test]
fn overwritten_and_abandoned_values_are_dropped() {
    let (counted, schema) = (Counted::new(), schema_of([Type::Any, Type::Any, Type::Long]));
    let mut builder = RowBuilder::new();
    builder.start(&schema);
    [0, 0, 1, 2].into_iter().for_each(|slot| builder.set(slot, counted.value()));
    builder.set_null(1);
    assert_holds(&builder.finish(), &[counted.value(), Value::Null, Value::Null]);
    assert_eq!(counted.holders(), 0);

    builder.start(&schema);
    builder.set(0, counted.value());
    builder.start(&schema);
    assert_eq!(counted.holders(), 0);
    builder.set(0, counted.value());
    drop(builder);
    assert_eq!((counted.holders(), Rc::strong_count(&schema)), (0, 1));
}

#[test]
fn a_row_keeps_its_first_origin_alive() {
    let (counted, schema) = (Counted::new(), schema_of([Type::Any]));
    let event = Row::new(&schema, [("p0", counted.value())]).unwrap();
    let identity = event.identity();
    // Its last object is a row, and yet it stands for itself.
    let holder = Row::new(&schema, [("p0", event.clone().into())]).unwrap();
    assert_eq!(holder.origin().identity(), holder.identity());
    drop(holder);

    let (mut builder, mut row) = (RowBuilder::new(), event);
    for width in [0, 1, 64, 65, 200] {
        let random = &mut Rng::with_seed(width as u64);
        let schema = any_schema(random, width, 1);
        let twin = fill(random, &mut builder, &schema);
        row = builder.finish_for(&row);
        assert_holds(&row, &twin);
        assert_eq!((row.origin().identity(), counted.holders()), (identity, 1));
    }
    drop(row);
    assert_eq!(counted.holders(), 0);
}

#[test]
fn the_absent_row_is_no_empty_row() {
    assert!(Row::absent().is_absent() && !Row::new(&schema_of([]), []).unwrap().is_absent());
    assert_holds(&Row::absent(), &[]);
}

#[test]
fn misuse_of_a_builder_panics_and_harms_nothing() {
    let counted = Counted::new();
    let mut builder = RowBuilder::new();
    let mut panics =
        |misuse: &dyn Fn(&mut RowBuilder)| catch_unwind(AssertUnwindSafe(|| misuse(&mut builder))).is_err();
    assert!(panics(&|builder| drop(builder.finish())));
    for width in [0, 3, 64, 65, 128] {
        let schema = schema_of(vec![Type::Any; width]);
        assert!(!panics(&|builder| builder.start(&schema)));
        assert!(panics(&|builder| builder.set_long(width, -1)));
        assert!(panics(&|builder| builder.set_text(width, "text")));
        assert!(panics(&|builder| builder.set(width, counted.value())));
        assert!(!panics(&|builder| assert_holds(&builder.finish(), &vec![Value::Null; width])));
    }
    assert_eq!(counted.holders(), 0);
}

#[test]
fn counts_too_large_for_the_header_are_never_cut_short() {
    let counted = Counted::new();
    let mut builder = RowBuilder::new();
    builder.start(&schema_of(vec![Type::Long; 1 << 16]));
    assert!(catch_unwind(AssertUnwindSafe(|| builder.finish())).is_err());

    // Overwritten objects may count against the row's room. Either way, none is lost or dropped twice.
    builder.start(&schema_of([Type::Any]));
    (0..1 << 16).for_each(|_| builder.set(0, counted.value()));
    if let Ok(row) = catch_unwind(AssertUnwindSafe(|| builder.finish())) {
        assert_holds(&row, &[counted.value()]);
    }
    drop(builder);
    assert_eq!(counted.holders(), 0);
}

#[test]
fn copying_many_slots_is_as_copying_each() {
    let mut builder = RowBuilder::new();
    for (slots, letters) in [(6, 1), (6, 60), (64, 0), (70, 3)] {
        let field = |slot: u16| (format!("p{slot}"), if slot.is_multiple_of(2) { Type::Long } else { Type::String });
        let schema = Schema::new("E", (0..slots).map(field));
        let value = |slot: u16| match slot {
            2 | 3 | 65 | 66 => Value::Null,
            _ if slot.is_multiple_of(2) => i64::from(slot).into(),
            _ => format!("{}{slot}", "é".repeat(letters)).into(),
        };
        builder.start(&schema);
        (0..slots).for_each(|slot| builder.set(slot.into(), value(slot)));
        let row = builder.finish();
        assert_eq!(row.copy_as(&schema), Some(row.clone()));

        // Each moves up by two, after a text that is there already.
        let (words, texts): (Vec<_>, Vec<_>) =
            (0..slots - 2).map(|slot| (slot, slot + 2)).partition(|(slot, _)| slot.is_multiple_of(2));
        builder.start(&schema);
        builder.set_text(1, "first");
        builder.copy_plain(&row, &words, &texts);
        let expected = [Value::Null, "first".into()].into_iter().chain((0..slots - 2).map(value));
        assert!(builder.finish().values().eq(expected), "{slots} slots");
    }
}
