//! Types and rows in forms that can cross threads, which a `Schema` and a `Row` cannot.

use std::fmt::Write;
use std::rc::Rc;

use wayside_event::{Row, Schema, Type};
use wayside_store::rows::{RowReader, names, write_row};
use wayside_store::wire::{Put, Take};

use crate::problem::Result;

/// A [`Schema`].
#[derive(Clone, Default)]
pub struct Shape {
    pub name: String,
    fields: Vec<(String, Form)>,
    start_slot: Option<usize>,
}

#[derive(Clone)]
enum Form {
    /// An index into [`PLAIN`].
    Plain(usize),
    Row(Shape),
    Array(Box<Form>),
}

/// The types that hold no other.
pub const PLAIN: [Type; 12] = [
    Type::Any,
    Type::Bool,
    Type::Byte,
    Type::Short,
    Type::Int,
    Type::Long,
    Type::Float,
    Type::Double,
    Type::Decimal,
    Type::String,
    Type::Timestamp,
    Type::Map,
];

impl Form {
    fn of(ty: &Type) -> Form {
        match ty {
            Type::Row(schema) => Form::Row(Shape::of(schema)),
            Type::Array(item) => Form::Array(Box::new(Form::of(item))),
            _ => Form::Plain(PLAIN.iter().position(|plain| plain == ty).unwrap_or(0)),
        }
    }

    fn ty(&self) -> Type {
        match self {
            Form::Plain(index) => PLAIN[*index].clone(),
            Form::Row(shape) => Type::Row(shape.schema()),
            Form::Array(item) => item.ty().array(),
        }
    }
}

impl Shape {
    pub fn of(schema: &Schema) -> Shape {
        let fields = schema.fields.iter().map(|field| (field.name.clone(), Form::of(&field.ty))).collect();
        Shape { name: schema.name.clone(), fields, start_slot: schema.start_slot }
    }

    pub fn schema(&self) -> Rc<Schema> {
        let mut schema = Schema::new(&self.name, self.fields.iter().map(|(name, form)| (name, form.ty())));
        Rc::make_mut(&mut schema).start_slot = self.start_slot;
        schema
    }
}

/// Rows of one type.
#[derive(Clone, Default)]
pub struct Rows {
    pub shape: Shape,
    /// The values of each, after their length.
    pub data: Vec<u8>,
}

impl Rows {
    /// All are laid out as `schema`.
    pub fn of(schema: &Rc<Schema>, rows: &[Row]) -> Rows {
        let (mut data, mut values) = (Vec::new(), Vec::new());
        for row in rows {
            values.clear();
            write_row(&mut values, &if row.schema() == schema { row.clone() } else { reshape(row, schema) });
            data.bytes(&values);
        }
        Rows { shape: Shape::of(schema), data }
    }

    /// The result of a query, which has no type if it has no rows.
    pub fn found(rows: &[Row]) -> Rows {
        rows.first().map(|first| Rows::of(first.schema(), rows)).unwrap_or_default()
    }

    pub fn read_as(&self, schema: &Rc<Schema>) -> impl Iterator<Item = Result<Row>> + use<'_> {
        read_rows(&self.data, &self.shape.fields.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>(), schema)
    }
}

/// Reads [`Rows::data`] that has these columns.
pub fn read_rows<'a>(
    data: &'a [u8],
    columns: &[String],
    schema: &Rc<Schema>,
) -> impl Iterator<Item = Result<Row>> + use<'a> {
    let (mut reader, mut input) = (RowReader::new(columns, schema), Take(data));
    std::iter::from_fn(move || (!input.0.is_empty()).then(|| Ok(reader.read(input.bytes()?)?)))
}

/// The row as another type, by the names of its properties.
pub fn reshape(row: &Row, schema: &Rc<Schema>) -> Row {
    let mut values = Vec::new();
    write_row(&mut values, row);
    RowReader::new(&names(row.schema()), schema).read(&values).expect("what has just been written can be read")
}

/// A name as EPL takes it. The characters that no name can have are replaced.
pub fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && wayside_epl::parse_module(&format!("create schema {name}({name} {name})")).is_ok();
    if is_plain { name.into() } else { format!("`{}`", name.replace(['`', '\n', '\r'], "'")) }
}

/// A text as EPL takes it.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n").replace('\r', "\\r"))
}

/// Writes the `create schema` statements for some types, each after those that it needs.
#[derive(Default)]
pub struct Declarations {
    pub epl: String,
    /// Names that mean something else where the text is deployed. A nested event of such a type becomes a map.
    pub taken: Vec<String>,
    written: Vec<String>,
}

impl Declarations {
    /// Tells whether the type can be declared.
    pub fn add(&mut self, schema: &Schema) -> bool {
        if schema.name.is_empty() || self.taken.contains(&schema.name) {
            return false;
        }
        if !self.written.contains(&schema.name) {
            self.written.push(schema.name.clone());
            let parents: Vec<_> = schema.parents.iter().filter(|parent| self.add(parent)).collect();
            let mut clauses = String::new();
            for (at, parent) in parents.iter().enumerate() {
                let _ = write!(clauses, "{} {}", if at == 0 { " inherits" } else { "," }, quoted(&parent.name));
            }
            for (clause, slot) in [("starttimestamp", schema.start_slot), ("endtimestamp", schema.end_slot)] {
                clauses.extend(slot.map(|slot| format!(" {clause} {}", quoted(&schema.fields[slot].name))));
            }
            let columns = self.columns(schema);
            let _ = writeln!(self.epl, "create schema {}({columns}){clauses};", quoted(&schema.name));
        }
        true
    }

    /// What goes between the brackets. Declares the nested types.
    pub fn columns(&mut self, schema: &Schema) -> String {
        let columns = schema.fields.iter().map(|field| format!("{} {}", quoted(&field.name), self.spell(&field.ty)));
        columns.collect::<Vec<_>>().join(", ")
    }

    fn spell(&mut self, ty: &Type) -> String {
        match ty {
            Type::Row(schema) if self.add(schema) => quoted(&schema.name),
            Type::Row(_) => "map".into(),
            Type::Array(item) => self.spell(item) + "[]",
            _ if PLAIN.contains(ty) => ty.to_string(),
            _ => "object".into(),
        }
    }
}
