//! Puts the events of all inputs in time order. Ties keep the order of the inputs, and within one that of its lines.

mod merge;
mod reorder;
mod spill;

use std::ops::Range;
use std::rc::Rc;

use wayside_engine::shard::Packer;
use wayside_event::{Row, Type, Value};
use wayside_workers::Batch;

use self::merge::merge;
use self::reorder::Reorder;
use self::spill::Spill;
use crate::Stop;
use crate::console::Console;
use crate::source::Events;

/// This many sorted events get a progress bar.
const LONG_EVENTS: u64 = 200_000;

/// An event, as a row of this thread or as one that another has packed.
pub enum Payload {
    Row(Row),
    Packed(Rc<Vec<u8>>, Range<u32>),
    /// Many events, already sorted for the workers, and the time of the last. The moment has that of the first.
    Batch(Box<Batch>, i64),
    /// Some events in order, each with its time. The moment has that of the first.
    Run(Vec<(i64, Row)>),
}

impl Payload {
    #[inline]
    pub fn into_row(self, packer: &mut Packer) -> Result<Row, Stop> {
        match self {
            Payload::Row(row) => Ok(row),
            Payload::Packed(bytes, at) => packer
                .unpack(&bytes[at.start as usize..at.end as usize])
                .map_err(|error| Stop::failed(error.to_string())),
            Payload::Batch(..) | Payload::Run(_) => unreachable!("only a player asks for several events at once"),
        }
    }

    /// Appends it, packed.
    pub fn pack(&self, packer: &mut Packer, out: &mut Vec<u8>) {
        match self {
            Payload::Row(row) => packer.pack(row, out),
            Payload::Packed(bytes, at) => out.extend_from_slice(&bytes[at.start as usize..at.end as usize]),
            Payload::Batch(..) | Payload::Run(_) => unreachable!("batches and runs are only made of a stream"),
        }
    }

    fn size_bytes(&self) -> usize {
        match self {
            Payload::Row(row) => row_bytes(row),
            Payload::Packed(_, at) => at.len(),
            Payload::Batch(..) | Payload::Run(_) => 0,
        }
    }
}

/// An event, or only the news that none will come before this time.
pub struct Moment {
    pub time_ms: i64,
    pub event: Option<Payload>,
}

/// Moments whose times never go back.
pub type Timeline = Box<dyn Iterator<Item = Result<Moment, Stop>>>;

/// Reads no further ahead than it must, and holds only the events of the last `lateness_ms`.
pub fn stream(inputs: impl Iterator<Item = Result<Events, Stop>>, lateness_ms: i64) -> Result<Timeline, Stop> {
    let timelines = inputs.map(|events| Ok(Box::new(Reorder::new(events?, lateness_ms)) as Timeline));
    Ok(merge(timelines.collect::<Result<_, Stop>>()?))
}

/// Reads everything first. Whenever the events take `most_bytes`, they go to a temporary file as one sorted run.
pub fn sort(
    inputs: impl Iterator<Item = Result<Events, Stop>>,
    most_bytes: usize,
    console: &Console,
) -> Result<Timeline, Stop> {
    let (mut held, mut held_bytes, mut count) = (Vec::new(), 0, 0);
    let mut spill = Spill::default();
    for events in inputs {
        let mut events = events?;
        while let Some((time_ms, _, event)) = events.next_timed(i64::MIN)? {
            if held_bytes >= most_bytes {
                held.sort_by_key(|(time_ms, _)| *time_ms);
                spill.write_run(held.drain(..), &events.types)?;
                held_bytes = 0;
            }
            // The entry counts twice, for the room that the vector and the sort keep spare.
            held_bytes += event.size_bytes() + 2 * size_of::<(i64, Payload)>();
            held.push((time_ms, event));
            count += 1;
        }
    }
    held.sort_by_key(|(time_ms, _)| *time_ms);
    let mut runs = spill.into_runs();
    runs.push(Box::new(held.into_iter().map(|(time_ms, event)| Ok(Moment { time_ms, event: Some(event) }))));
    console.end();
    Ok(match (count >= LONG_EVENTS).then(|| console.begin("playing", count)).flatten() {
        Some(bar) => Box::new(merge(runs).zip(1..).map(move |(moment, played)| {
            if played % 4096 == 0 {
                bar.set_position(played);
            }
            moment
        })),
        None => merge(runs),
    })
}

/// Roughly the memory that a row takes, with all that it points to.
fn row_bytes(row: &Row) -> usize {
    fn value_bytes(value: &Value) -> usize {
        const MAP_NODE_BYTES: usize = 550;
        let item_bytes = |value| size_of::<Value>() + value_bytes(value);
        match value {
            Value::String(text) => text.len(),
            Value::Row(row) => row_bytes(row),
            Value::Array(items) => items.iter().map(item_bytes).sum(),
            Value::Map(map) => {
                MAP_NODE_BYTES
                    + map.iter().map(|(key, v)| key.len() + 3 * size_of::<Value>() + value_bytes(v)).sum::<usize>()
            }
            _ => 0,
        }
    }
    let is_nested = |ty: &Type| matches!(ty, Type::Row(_) | Type::Array(_) | Type::Map | Type::Any);
    let nested = row.schema().fields.iter().enumerate().filter(|(_, field)| is_nested(&field.ty));
    row.size_bytes() + nested.filter_map(|(slot, _)| row.object(slot)).map(value_bytes).sum::<usize>()
}
