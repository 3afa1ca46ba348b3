//! From an XML document, as UNICORN's clients send it, to events.

use std::rc::Rc;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use roxmltree::Node;
use wayside_connect::Incoming;
use wayside_event::{Row, RowBuilder, Schema, Type, Value};
use wayside_formats::Times;

use super::Repeated;
use super::schema::{IMPORT_TIME, INSTANCES, cleaned, parse, type_name};
use crate::ingest::Gathering;
use crate::machine::intake::ARRIVAL;
use crate::machine::publish::UNTIMED;
use crate::problem::{Problem, Result, listed};
use crate::reading::Reading;
use crate::units::now_ms;

/// What `cross` may make of one document.
const MOST_EVENTS: usize = 10_000;

fn date(text: &str, zone: &TimeZone) -> Option<i64> {
    if let Ok(seconds) = text.parse::<i64>() {
        return jiff::Timestamp::from_second(seconds).ok().map(|time| time.as_millisecond());
    }
    // Java's `kk` counts the hours from 1 to 24.
    let patterns = ["%d-%m-%Y %H:%M:%S", "%d.%m.%Y %H:%M", "%b %d, %Y %I:%M:%S %p"];
    let written = patterns.iter().find_map(|pattern| DateTime::strptime(pattern, text.replace(" 24:", " 00:")).ok());
    let of_day = || Time::strptime("%H:%M:%S", text).ok().map(|time| time.on(1970, 1, 1));
    let mut times = Times::default();
    times.zone = Some(zone.clone());
    match times.parse(text).ok().filter(|_| written.is_none()) {
        Some(time_ms) => Some(time_ms),
        None => {
            let local = written.or_else(of_day).or_else(|| text.parse().ok())?;
            zone.to_timestamp(local).ok().map(|time| time.as_millisecond())
        }
    }
}

struct Reader {
    repeated: Repeated,
    zone: TimeZone,
}

impl Reader {
    fn scalar(&self, text: &str, ty: &Type, name: &str) -> Result<Value> {
        let trimmed = text.trim();
        let value = match ty {
            Type::String | Type::Any => Some(trimmed.into()),
            _ if trimmed.is_empty() => Some(Value::Null),
            Type::Timestamp => date(trimmed, &self.zone).map(Value::Timestamp),
            Type::Bool => trimmed.parse().ok().map(Value::Bool),
            Type::Long => trimmed.parse().ok().map(Value::Long),
            Type::Int => trimmed.parse().ok().map(Value::Int),
            Type::Short => trimmed.parse::<i16>().ok().map(|number| Value::Int(number.into())),
            Type::Byte => trimmed.parse::<i8>().ok().map(|number| Value::Int(number.into())),
            Type::Float => trimmed.parse().ok().map(Value::Float),
            Type::Double => trimmed.parse().ok().map(Value::Double),
            Type::Decimal => trimmed.parse().ok().map(Value::Decimal),
            _ => Some(Value::Null),
        };
        let shown = &trimmed[..trimmed.floor_char_boundary(80)];
        value.ok_or_else(|| Problem::invalid(format_args!("`{name}` is `{shown}`, which is no {ty}")))
    }

    /// The values that an attribute takes in the events: one, unless elements are crossed.
    fn values(&self, elements: &[Node], ty: &Type, name: &str) -> Result<Vec<Value>> {
        let text = |element: &Node| element.children().filter(Node::is_text).flat_map(|text| text.text()).collect();
        let texts: Vec<String> = elements.iter().map(text).collect();
        let texts = match (ty, self.repeated, &texts[..]) {
            (Type::Array(_), ..) if name == INSTANCES => return Ok(vec![std::iter::empty::<Value>().collect()]),
            (_, _, []) => return Ok(vec![Value::Null]),
            (Type::Row(schema), ..) => return Ok(self.rows(elements, schema)?.into_iter().map(Value::Row).collect()),
            (Type::Array(item), ..) => {
                let items = elements.iter().map(|one| Ok(self.values(&[*one], item, name)?.swap_remove(0)));
                return Ok(vec![items.collect::<Result<_>>()?]);
            }
            (_, Repeated::First, [text, ..]) | (_, Repeated::Last, [.., text]) => vec![text.clone()],
            (Type::String, Repeated::Concat, _) => {
                vec![texts.iter().map(|one| one.trim()).collect::<Vec<_>>().join(",")]
            }
            _ => texts,
        };
        texts.iter().map(|text| self.scalar(text, ty, name)).collect()
    }

    fn rows(&self, parents: &[Node], schema: &Rc<Schema>) -> Result<Vec<Row>> {
        let mut elements = vec![Vec::new(); schema.fields.len()];
        for child in parents.iter().flat_map(Node::children).filter(Node::is_element) {
            let (name, prefix) =
                (child.tag_name().name(), child.tag_name().namespace().and_then(|space| child.lookup_prefix(space)));
            // An XSD of UNICORN's may have the prefix within the name: `env:UNB` is the attribute `envUNB`.
            let fused = || schema.slot(&cleaned(&format!("{}{name}", prefix?)));
            let slot = schema.slot(name).or_else(|| schema.slot(&cleaned(name))).or_else(fused);
            slot.into_iter().for_each(|slot| elements[slot].push(child));
        }
        let columns = schema.fields.iter().zip(&elements).map(|(field, all)| self.values(all, &field.ty, &field.name));
        let (columns, mut builder) = (columns.collect::<Result<Vec<_>>>()?, RowBuilder::new());
        let count = columns.iter().fold(1usize, |count, values| count.saturating_mul(values.len()));
        if count > MOST_EVENTS {
            return Err(Problem::too_large(format_args!(
                "its repeated elements would make over {MOST_EVENTS} events; set `repeated` under [unicorn] to `first`"
            )));
        }
        let row = |mut number: usize| {
            builder.start(schema);
            for (slot, values) in columns.iter().enumerate().rev() {
                let value = values[number % values.len()].clone();
                let is_now =
                    value.is_null() && schema.fields[slot].name == IMPORT_TIME && schema.start_slot == Some(slot);
                builder.set(slot, if is_now { Value::Timestamp(now_ms()) } else { value });
                number /= values.len();
            }
            builder.finish()
        };
        Ok((0..count).map(row).collect())
    }
}

/// Adds the events of a document, or on an error none.
pub fn add(gathering: &mut Gathering, xml: &str, repeated: Repeated) -> Result<()> {
    let document = parse("the event", xml)?;
    let root = document.root_element();
    let location = root.attributes().find(|attribute| attribute.name() == "noNamespaceSchemaLocation");
    let file = location.and_then(|location| location.value().rsplit('/').next()).ok_or_else(|| {
        Problem::invalid("the root element needs xsi:noNamespaceSchemaLocation=\"TYPE.xsd\" to name its type")
    })?;
    let name = type_name(file.rsplit_once('.').map_or(file, |(stem, _)| stem))?;
    let (ty, schema) = gathering.types().iter().find(|(ty, _)| ty.shape.name == name).cloned().ok_or_else(|| {
        let known = listed(gathering.types().iter().map(|(ty, _)| &ty.shape.name));
        Problem::new(404, "not-found", format_args!("there is no type `{name}`; there are: {known}"))
    })?;
    let time = ty.settings.time.as_ref().or(schema.start_slot.map(|slot| &schema.fields[slot].name));
    let time_of = |row: &Row| {
        let Some(path) = time.filter(|time| *time != ARRIVAL) else { return Ok(UNTIMED) };
        let step = |value: Value, name| value.as_row().map_or(Value::Null, |row| row.get(name));
        match path.split('.').fold(Value::Row(row.clone()), step) {
            Value::Timestamp(time_ms) | Value::Long(time_ms) => Ok(time_ms),
            _ => Err(Problem::invalid(format_args!("the event has no `{path}`, which is the timestamp of `{name}`"))),
        }
    };
    let rows = Reader { repeated, zone: gathering.view.options().time_zone }.rows(&[root], &schema)?;
    for (row, time_ms) in rows.iter().zip(rows.iter().map(time_of).collect::<Result<Vec<_>>>()?) {
        gathering.push(row, 1, time_ms);
    }
    Ok(())
}

/// Adds a message of a source.
pub fn gather(gathering: &mut Gathering, message: &Incoming, repeated: Repeated) {
    // A broker has text as UTF-8, whatever the document's declaration says.
    let decoded = || wayside_formats::xml_text(&message.body).map_err(Problem::invalid);
    let added = match &message.fault {
        Some(fault) => Err(Problem::invalid(fault)),
        None => crate::http::text(&message.body).or_else(|_| decoded()).and_then(|xml| add(gathering, &xml, repeated)),
    };
    if let Err(problem) = added {
        gathering.refuse(&Reading::default(), &message.origin, &problem.detail, &message.body);
    }
}

#[test]
fn the_dates_of_unicorn_are_read_and_offsets_count() {
    let zone = crate::units::time_zone("Europe/Berlin").unwrap();
    let read = |text| date(text, &zone).map(|time_ms| crate::units::Time(time_ms).to_string());
    for text in [
        "2015-03-02T10:15:00+0100",
        "2015-03-02T11:15:00.000+0200",
        "2015-03-02T10:15:00.000",
        "2015-03-02T10:15:00",
        "2015-03-02 10:15:00",
        "02-03-2015 10:15:00",
        "02.03.2015 10:15",
        "Mar 2, 2015 10:15:00 AM",
        "2015-03-02T04:15:00.000-05:00",
        "2015-03-02T09:15:00Z",
        "1425287700",
    ] {
        assert_eq!(read(text).as_deref(), Some("2015-03-02T09:15:00Z"), "{text}");
    }
    assert_eq!(read("2015-03-02").as_deref(), Some("2015-03-01T23:00:00Z"));
    assert_eq!(read("02.03.2015 24:15").as_deref(), Some("2015-03-01T23:15:00Z"));
    assert_eq!(read("soon"), None);
}
