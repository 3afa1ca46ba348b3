//! The store by itself. What a crash or a full disk does to it is tested on the real server.

use std::rc::Rc;

use wayside_event::{Decimal, Row, Schema, Type, Value};
use wayside_store::rows::{RowReader, names, write_row};
use wayside_store::{Chunk, Error, Selection, State, Store};

fn read_as(row: &Row, schema: &Rc<Schema>) -> Row {
    let mut bytes = Vec::new();
    write_row(&mut bytes, row);
    let mut reader = RowReader::new(&names(row.schema()), schema);
    assert!((0..bytes.len()).all(|cut| reader.read(&bytes[..cut]).is_err()));
    reader.read(&bytes).unwrap()
}

#[test]
fn a_row_of_every_kind_of_value_comes_back() {
    let place = Schema::new("Place", [("lat", Type::Double)]);
    let here = Value::Row(Row::new(&place, [("lat", 52.5.into())]).unwrap());
    let columns = [
        (Type::Bool, true.into()),
        (Type::Byte, (-128).into()),
        (Type::Int, i32::MIN.into()),
        (Type::Long, i64::MIN.into()),
        (Type::Float, 0.1f32.into()),
        (Type::Double, f64::INFINITY.into()),
        (Type::Decimal, Decimal::new(110, 2).into()),
        (Type::String, "Zoë".into()),
        (Type::String, Value::Null),
        (Type::Timestamp, Value::Timestamp(-1)),
        (Type::Row(place.clone()).array(), vec![here, Value::Null].into()),
        (Type::Map, Value::Map(Rc::new([("door".into(), vec![1.into()].into())].into()))),
        (Type::Any, 7i64.into()),
    ];
    let schema = Schema::new("All", columns.iter().enumerate().map(|(at, (ty, _))| (at.to_string(), ty.clone())));
    let values = schema.fields.iter().zip(columns).map(|(field, (_, value))| (field.name.as_str(), value));
    let row = Row::new(&schema, values).unwrap();
    assert_eq!(read_as(&row, &schema), row);
}

#[test]
fn a_row_is_read_as_a_later_version_of_its_type() {
    let old = Schema::new("T", ["gone", "wider", "text", "narrow"].map(|name| (name, Type::Int)));
    let row = Row::new(&old, [("gone", 1), ("wider", 2), ("text", 3), ("narrow", 300)].map(|(k, v)| (k, v.into())));
    let new = [("added", Type::Int), ("narrow", Type::Byte), ("text", Type::String), ("wider", Type::Double)];
    let values: Vec<Value> = read_as(&row.unwrap(), &Schema::new("T", new)).values().collect();
    assert_eq!(values, [Value::Null, Value::Null, "3".into(), 2.0.into()]);
}

#[test]
fn message_ids_are_never_used_again_and_counts_follow() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let ids = |state| -> Vec<i64> {
        let selection = Selection { state: Some(state), after: None, backward: false, limit: 10 };
        store.messages(("q", None), selection).unwrap().iter().map(|message| message.id).collect()
    };
    store.push("q", 5, &["a".into(), "b".into()]).unwrap();
    assert_eq!(store.acknowledge(("q", None), &[2, 2, 9], 1).unwrap(), 2);
    store.push("q", 6, &["c".into(), "d".into()]).unwrap();
    store.note_failure("q", 3, "refused", true).unwrap();
    assert_eq!((ids(State::Pending), ids(State::Dead)), (vec![4], vec![3]));
    let backlog = store.backlog("q").unwrap();
    assert_eq!((backlog.pending, backlog.dead, backlog.oldest_ms), (1, 1, Some(6)));
    assert_eq!((store.revive("q").unwrap(), ids(State::Pending)), (1, vec![3, 4]));
}

#[test]
fn history_is_trimmed_from_the_oldest_by_age_and_by_size() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    for at in 0..10 {
        store.add_chunk(&Chunk { space: "", type_name: "T", times_ms: at..=at, data: &[0; 100] }, at).unwrap();
    }
    assert_eq!((store.trim_history(2, i64::MAX).unwrap(), store.history_bytes().unwrap()), (2, 800));
    assert_eq!((store.trim_history(0, 350).unwrap(), store.history_bytes().unwrap()), (5, 300));
    let left = store.chunks(("", "T"), &(0..=8), true, None).unwrap();
    assert_eq!(left.iter().map(|chunk| chunk.edge_ms).collect::<Vec<_>>(), [8, 7]);
}

#[test]
fn a_newer_format_and_damaged_bytes_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    store.append(1, b"one").unwrap();
    store.append(3, b"three").unwrap();
    let raw = rusqlite::Connection::open(folder.path().join("wayside.db")).unwrap();
    raw.execute_batch("update log set entry = x'00' where seq = 1; pragma user_version = 999").unwrap();
    assert!(matches!(store.entry(1), Err(Error::Damaged(cause)) if cause.contains("checksum")));
    assert!(matches!(store.entry(2), Err(Error::Damaged(cause)) if cause.contains("missing")));
    drop(store);
    assert!(matches!(Store::open(folder.path()), Err(Error::Refused(why)) if why.contains("format 999")));
}

#[test]
fn a_snapshot_counts_only_once_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let trim = || while store.trim_recovery(i64::MAX).unwrap() {};
    let save = |seq, state: &[u8]| {
        let mut draft = store.draft(seq, state.to_vec()).unwrap();
        while !store.write_part(&mut draft).unwrap() {}
    };
    (1..=3).for_each(|seq| store.append(seq, b"entry").unwrap());
    let [first, second] = [1, 2].map(|byte| vec![byte; 600_000]);
    save(1, &first);
    assert!(!store.write_part(&mut store.draft(2, vec![9; 600_000]).unwrap()).unwrap());
    trim();
    assert!(store.snapshot().unwrap() == Some(first) && store.entry(2).unwrap().is_some());

    assert!(!store.write_part(&mut store.draft(2, vec![9; 600_000]).unwrap()).unwrap());
    save(2, &second);
    trim();
    assert!(store.snapshot().unwrap() == Some(second) && store.entry(3).unwrap().is_some());
    assert!(store.entry(2).is_err());
}
