//! What a type asks of its events before any rule sees them: their time, their order, and cleaning.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;
use wayside_engine::Engine;
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, RowBuilder, Schema, Type, Value};
use wayside_formats::{TimeFormat, Times, json};
use wayside_store::rows::write_value;

use crate::problem::{Problem, Result};
use crate::shape::quoted;
use crate::units::{self, Period};

/// As a type's time: the moment at which the event arrives.
pub const ARRIVAL: &str = "@arrival";

/// How a type's events are timed, ordered and cleaned. Nested attributes are written with dots.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The attribute or column with the event's time, or `@arrival`. By default the type's `starttimestamp`, else
    /// `@time`, else the one column that is plainly a time, else the arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The zone of times without an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timezone: Option<String>,
    /// `seconds`, `milliseconds`, or a pattern such as `%d/%m/%Y %H:%M`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_format: Option<String>,
    /// An event is late if it is further behind the clock. The default is 0 on the event clock, and else a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_after: Option<Period>,
    /// Late events reach the rules only as this type. Without it, they reach them like any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_stream: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<Burst>,
    /// The values of attributes that are null.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub defaults: BTreeMap<String, Json>,
    /// The attributes that must not be null.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ranges: BTreeMap<String, Range>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicates: Option<Duplicates>,
}

/// Holds the events of each key until it falls quiet, and then hands them on in the order of their times.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Burst {
    pub key: Vec<String>,
    /// The pause in arrivals that ends a burst. The default is a second.
    #[serde(default = "seconds::<1>")]
    pub quiet: Period,
    /// The longest that an event is held. The default is 30 seconds.
    #[serde(default = "seconds::<30>")]
    pub longest: Period,
}

fn seconds<const N: i64>() -> Period {
    Period::seconds(N)
}

/// The valid values of a number. Both ends belong to it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

/// Refuses an event if an accepted one has the same key, and a time no further from its own than `within`.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Duplicates {
    pub key: Vec<String>,
    pub within: Period,
}

impl Settings {
    pub fn times(&self, default_zone: Option<&String>) -> Result<Times> {
        let mut times = Times::default();
        let zone = self.timezone.as_ref().or(default_zone).map(|zone| units::time_zone(zone));
        times.zone = zone.transpose().map_err(Problem::invalid)?;
        let format = self.time_format.as_ref().map(|format| format.parse::<TimeFormat>());
        times.format = format.transpose().map_err(Problem::invalid)?.unwrap_or_default();
        Ok(times)
    }
}

/// An attribute, perhaps nested.
struct Path {
    name: String,
    slots: Vec<usize>,
    ty: Type,
}

impl Path {
    fn find(schema: &Rc<Schema>, name: &str) -> Result<Path> {
        let (mut slots, mut ty) = (Vec::new(), Type::Row(schema.clone()));
        for step in if schema.slot(name).is_some() { vec![name] } else { name.split('.').collect() } {
            let fields = if let Type::Row(schema) = &ty { &schema.fields[..] } else { &[] };
            let Some(slot) = fields.iter().position(|field| field.name == step) else {
                let error = Diagnostic::new("", Span::default(), format!("{} has no attribute `{name}`", schema.name));
                return Err(Problem::invalid(error.suggest(step, fields.iter().map(|field| &field.name))));
            };
            ty = fields[slot].ty.clone();
            slots.push(slot);
        }
        Ok(Path { name: name.into(), slots, ty })
    }

    fn all(schema: &Rc<Schema>, names: &[String]) -> Result<Vec<Path>> {
        names.iter().map(|name| Path::find(schema, name)).collect()
    }

    fn get(&self, row: &Row) -> Value {
        let step = |value: Value, slot: &usize| value.as_row().map_or(Value::Null, |row| row.value(*slot));
        self.slots[1..].iter().fold(row.value(self.slots[0]), step)
    }
}

/// The row, or an empty one, with a value at these slots.
pub fn with(row: Option<&Row>, schema: &Rc<Schema>, slots: &[usize], value: &Value) -> Row {
    let mut builder = RowBuilder::new();
    builder.start(schema);
    for (slot, field) in schema.fields.iter().enumerate() {
        let old = row.map_or(Value::Null, |row| row.value(slot));
        match (slots, &field.ty) {
            ([last], _) if *last == slot => builder.set(slot, value.clone()),
            ([first, rest @ ..], Type::Row(inner)) if *first == slot => {
                builder.set(slot, with(old.as_row(), inner, rest, value).into());
            }
            _ => builder.set(slot, old),
        }
    }
    builder.finish()
}

/// A type's settings, compiled.
pub struct Intake {
    pub settings: Settings,
    pub late_stream: Option<Rc<Schema>>,
    defaults: Vec<(Path, Value)>,
    required: Vec<Path>,
    ranges: Vec<(Path, Range)>,
    duplicate_key: Vec<Path>,
    burst_key: Vec<Path>,
}

impl Intake {
    pub fn new(engine: &Engine, schema: &Rc<Schema>, settings: &Settings) -> Result<Intake> {
        let times = settings.times(None)?;
        let default = |(name, value): (&String, &Json)| {
            let path = Path::find(schema, name)?;
            let object = serde_json::json!({ name: value }).to_string();
            let row = json::read_row(&Schema::new("", [(name, path.ty.clone())]), &object, &times);
            Ok((path, row.map_err(|error| Problem::invalid(format_args!("the default for {error}")))?.value(0)))
        };
        let range = |(name, range): (&String, &Range)| match Path::find(schema, name)? {
            path if !path.ty.is_numeric() => {
                Err(Problem::invalid(format_args!("`{name}` is of type {}, and only numbers have a range", path.ty)))
            }
            _ if range.min.zip(range.max).is_some_and(|(min, max)| min > max) => {
                Err(Problem::invalid(format_args!("the range of `{name}` has a `min` above its `max`")))
            }
            path => Ok((path, *range)),
        };
        let key = |names: Option<&Vec<String>>| match names {
            Some(names) if names.is_empty() => Err(Problem::invalid("a `key` needs at least one attribute")),
            names => Path::all(schema, names.map_or(&[], |names| names)),
        };
        let late_stream = |name: &String| {
            let is_stream = |ty: &wayside_engine::Declared| {
                ty.kind == wayside_engine::Kind::Stream && ty.statement.module != super::space::MIRROR
            };
            let found = engine.declared().into_iter().filter(is_stream).find(|ty| ty.schema.name == *name);
            found.map(|ty| ty.schema).filter(|_| *name != schema.name).ok_or_else(|| {
                let (name, own) = (quoted(name), quoted(&schema.name));
                Problem::invalid(format_args!("declare the late stream first: create schema {name}() copyfrom {own}"))
            })
        };
        Ok(Intake {
            late_stream: settings.late_stream.as_ref().map(late_stream).transpose()?,
            defaults: settings.defaults.iter().map(default).collect::<Result<_>>()?,
            required: Path::all(schema, &settings.required)?,
            ranges: settings.ranges.iter().map(range).collect::<Result<_>>()?,
            duplicate_key: key(settings.duplicates.as_ref().map(|duplicates| &duplicates.key))?,
            burst_key: key(settings.burst.as_ref().map(|burst| &burst.key))?,
            settings: settings.clone(),
        })
    }

    /// Tells whether the row has changed.
    #[inline]
    pub fn fill(&self, row: &mut Row) -> bool {
        let mut has_changed = false;
        for (path, value) in &self.defaults {
            if path.get(row).is_null() {
                (*row, has_changed) = (with(Some(row), row.schema(), &path.slots, value), true);
            }
        }
        has_changed
    }

    /// The code and the reason for which a row is refused.
    #[inline]
    pub fn judge(&self, row: &Row) -> Option<(&'static str, String)> {
        if let Some(path) = self.required.iter().find(|path| path.get(row).is_null()) {
            return Some(("required", format!("`{}` is required", path.name)));
        }
        self.ranges.iter().find_map(|(path, Range { min, max })| {
            let (name, value) = (&path.name, path.get(row).as_double()?);
            let reason = match (min, max) {
                _ if value.is_nan() => format!("`{name}` is not a number"),
                (Some(min), _) if value < *min => format!("`{name}` is {value}, below the least valid value, {min}"),
                (_, Some(max)) if value > *max => format!("`{name}` is {value}, above the greatest valid value, {max}"),
                _ => return None,
            };
            Some(("range", reason))
        })
    }

    /// `None` if a part of the key is null: such events are not known to be the same.
    pub fn duplicate_key(&self, row: &Row) -> Option<Vec<u8>> {
        let mut key = Vec::new();
        for value in self.duplicate_key.iter().map(|path| path.get(row)) {
            write_value(&mut key, Some(&value).filter(|value| !value.is_null())?);
        }
        Some(key)
    }

    pub fn burst_key(&self, space: &str, row: &Row) -> Vec<u8> {
        let mut key = format!("{space}/{}/", row.schema().name).into_bytes();
        self.burst_key.iter().for_each(|path| write_value(&mut key, &path.get(row)));
        key
    }
}

/// The keys of a type's recent events. An entry counts until the clock passes its expiry, whenever it is swept out, so
/// the answers do not depend on the sweeps.
#[derive(Default)]
pub struct Seen {
    /// The time and the expiry of each accepted event, by time.
    pub keys: HashMap<Vec<u8>, Vec<(i64, i64)>>,
    added_since_sweep: usize,
    left_by_sweep: usize,
}

impl Seen {
    /// Notes an event, unless it is a duplicate.
    pub fn is_new(&mut self, key: Vec<u8>, time_ms: i64, within_ms: i64, now_ms: i64) -> bool {
        if self.added_since_sweep > self.left_by_sweep + 1024 {
            self.keys.retain(|_, events| {
                events.retain(|(_, expiry_ms)| now_ms <= *expiry_ms);
                !events.is_empty()
            });
            (self.added_since_sweep, self.left_by_sweep) = (0, self.keys.values().map(Vec::len).sum());
        }
        let events = self.keys.entry(key).or_default();
        let first = events.partition_point(|(other_ms, _)| *other_ms < time_ms.saturating_sub(within_ms));
        let mut near =
            events[first..].iter().take_while(|(other_ms, _)| *other_ms <= time_ms.saturating_add(within_ms));
        if near.any(|(_, expiry_ms)| now_ms <= *expiry_ms) {
            return false;
        }
        let at = events.partition_point(|(other_ms, _)| *other_ms < time_ms);
        events.insert(at, (time_ms, now_ms.max(time_ms).saturating_add(within_ms)));
        self.added_since_sweep += 1;
        true
    }
}
