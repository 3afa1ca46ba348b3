//! What the fuzz targets share. See `fuzz/README.md`.

use std::collections::BTreeMap;
use std::rc::Rc;

use wayside_engine::{Engine, Options, Row, Schema, Type, Value};

/// Between the parts of an input that stands for several texts: a form feed.
pub const BREAK: char = '\x0c';

const EVENTS: usize = 6;

/// Between two events. A rule may ask for one each millisecond, which is slow but not wrong.
const MOST_TIMERS: usize = 20;

/// With limits that a greedy rule meets at once.
pub fn options() -> Options {
    let mut options = Options::default();
    let limits = &mut options.limits;
    (limits.cascade, limits.partial_matches, limits.state_rows, limits.value_size) = (8, 200, 200, 2000);
    options
}

/// Mostly small, so that keys meet and conditions hold, and then one that is extreme.
fn value(ty: &Type, n: usize) -> Value {
    let (whole, real) = ([1, 2, 1, 70, 0, -1][n % 6], [1.0, 2.5, 1.0, 70.0, 0.0, f64::NAN][n % 6]);
    match ty {
        Type::Null => Value::Null,
        Type::Bool => Value::Bool(n.is_multiple_of(2)),
        Type::Int if whole < 0 => Value::Int(i32::MIN),
        Type::Long if whole < 0 => Value::Long(i64::MAX),
        Type::Timestamp if whole < 0 => Value::Timestamp(i64::MIN),
        Type::Byte | Type::Short | Type::Int => Value::Int(whole),
        Type::Long => Value::Long(i64::from(whole) * 1000),
        Type::Timestamp => Value::Timestamp(i64::from(whole) * 1000),
        Type::Float => Value::Float(real as f32),
        Type::Double => Value::Double(real),
        Type::Decimal => Value::Decimal(whole.into()),
        Type::String => ["b1", "b2", "b1", "r1", "", "Töölö"][n % 6].into(),
        Type::Row(schema) => Value::Row(row(schema, n)),
        Type::Array(item) => (n..n + n % 3).map(|n| value(item, n)).collect(),
        Type::Map => Value::Map(Rc::new(BTreeMap::from([("k".into(), whole.into())]))),
        _ => value(&[Type::Int, Type::String, Type::Double, Type::Map][n % 4], n),
    }
}

fn row(schema: &Rc<Schema>, n: usize) -> Row {
    let fields = schema.fields.iter().enumerate().filter(|(slot, _)| n != 4 || slot.is_multiple_of(2));
    Row::new(schema, fields.map(|(_, field)| (&*field.name, value(&field.ty, n)))).expect("each value has its type")
}

/// Sends a few events of each type while time passes, and writes what comes out as JSON.
pub fn play(engine: &mut Engine) {
    let mut schemas: Vec<_> = engine.schemas().cloned().collect();
    schemas.sort_by(|a, b| a.name.cmp(&b.name));
    for n in 0..EVENTS {
        for schema in schemas.iter().take(8) {
            let _ = engine.send(&row(schema, n));
        }
        let mut end_ms = engine.now().saturating_add(if n + 1 < EVENTS { 1500 } else { 3_600_000 });
        for round in 1..=MOST_TIMERS {
            let Some(due_ms) = engine.next_timer().filter(|due_ms| *due_ms <= end_ms) else { break };
            engine.advance_to(due_ms);
            end_ms = if round == MOST_TIMERS { due_ms } else { end_ms };
        }
        engine.advance_to(end_ms);
        engine.outputs().for_each(|output| wayside_formats::json::write_row(&mut Vec::new(), &output.row));
        engine.faults().for_each(|fault| drop(fault.to_string()));
    }
    for id in Vec::from_iter(engine.statements().map(|statement| statement.id)) {
        let _ = engine.peek(id);
    }
}
