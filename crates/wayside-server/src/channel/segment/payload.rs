//! A channel's attributes as the payload of a frame. Of the header only the node and the priority travel, and no body.

use std::rc::Rc;

use serde_json::Value as Json;
use wayside_event::{Row, RowBuilder, Schema, Type, Value};
use wayside_frame::{Error, PayloadReader, PayloadWriter};

use super::Packet;
use crate::machine::types::Attribute;
use crate::units::Time;

/// How a type is spelled, and its size; a text's is that of its length.
const SIZES: [(&str, usize); 9] = [
    ("boolean", 1),
    ("byte", 1),
    ("short", 2),
    ("int", 4),
    ("long", 8),
    ("float", 4),
    ("double", 8),
    ("timestamp", 8),
    ("string", 1),
];

/// Or the name of an attribute that no frame can carry.
pub fn least_bytes(attributes: &[Attribute]) -> Result<usize, &str> {
    let size = |attribute: &Attribute| {
        SIZES.iter().find(|(ty, _)| attribute.ty.as_deref() == Some(ty) && attribute.attributes.is_none())
    };
    attributes.iter().map(|attribute| size(attribute).map(|(_, size)| *size).ok_or(&*attribute.name)).sum()
}

/// Attributes that a device does not know yet are null, and those that only it knows are left out.
pub fn read(schema: &Rc<Schema>, packet: &Packet, via: &str) -> Result<Row, Error> {
    let (input, mut row) = (&mut PayloadReader::new(&packet.payload), RowBuilder::new());
    row.start(schema);
    for (slot, field) in schema.fields.iter().enumerate().take(schema.fields.len() - 1) {
        let value = match &field.ty {
            Type::Row(header) => {
                let priority = packet.priority.map(i32::from).into();
                let values = [("source", packet.node.to_string().into()), ("priority", priority), ("via", via.into())];
                Row::new(header, values).map_or(Value::Null, Value::Row)
            }
            _ if input.rest().is_empty() => break,
            Type::Bool => Value::Bool(input.get()?),
            Type::Byte => Value::Int(input.get::<i8>()?.into()),
            Type::Short => Value::Int(input.get::<i16>()?.into()),
            Type::Int => Value::Int(input.get()?),
            Type::Long => Value::Long(input.get()?),
            Type::Timestamp => Value::Timestamp(input.get()?),
            Type::Float => Value::Float(input.get()?),
            Type::Double => Value::Double(input.get()?),
            _ => input.get_text()?.into(),
        };
        row.set(slot, value);
    }
    Ok(row.finish())
}

/// A frame has no null. It becomes NaN, 0, false or an empty text.
pub fn write(attributes: &[Attribute], event: &Json, most_bytes: usize) -> Result<Vec<u8>, Error> {
    let mut buffer = vec![0; most_bytes];
    let written = attributes.iter().try_fold(PayloadWriter::new(&mut buffer), |out, Attribute { name, ty, .. }| {
        let (value, text) = (&event[name], event[name].as_str().unwrap_or_default());
        let (whole, real) = (value.as_i64().unwrap_or(0), value.as_f64().or(text.parse().ok()).unwrap_or(f64::NAN));
        match ty.as_deref().unwrap_or_default() {
            "boolean" => out.put(value == true),
            "byte" => out.put(whole as i8),
            "short" => out.put(whole as i16),
            "int" => out.put(whole as i32),
            "long" => out.put(whole),
            "timestamp" => out.put(text.parse().map_or(whole, |time: Time| time.0)),
            "float" => out.put(real as f32),
            "double" => out.put(real),
            _ => out.put_text(text),
        }
    });
    Ok(written?.finish().into())
}
