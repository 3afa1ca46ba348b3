//! Rows as files. What is written here is read back unchanged, and users' text stays text in all of them.

mod csv;
mod geojson;
mod xlsx;
mod xml;

use std::path::Path;
use std::rc::Rc;
use std::str::FromStr;

use wayside_event::{Row, Schema, Value};

pub(crate) use self::xml::is_json;
use crate::{Error, Rfc3339, json};

/// A format that rows can be written in. Parses from its usual extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// `jsonl`: an object a line.
    JsonLines,
    /// `csv`: one header for all types. Nested values are JSON.
    Csv,
    /// `xml`: an element a row, as [`xsd::write`](crate::xsd::write) describes it.
    Xml,
    /// `xlsx`: a sheet for each type. It is held in memory until it is finished.
    Xlsx,
    /// `geojson`: a feature a row, placed by its `geometry`, or its latitude and longitude.
    GeoJson,
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<ExportFormat, Error> {
        match name.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(ExportFormat::JsonLines),
            "csv" => Ok(ExportFormat::Csv),
            "xml" => Ok(ExportFormat::Xml),
            "xlsx" => Ok(ExportFormat::Xlsx),
            "geojson" => Ok(ExportFormat::GeoJson),
            _ => Err(Error::value(name, "is not jsonl, csv, xml, xlsx or geojson")),
        }
    }
}

impl ExportFormat {
    /// The format that a file's name asks for.
    pub fn of_path(path: &Path) -> Option<ExportFormat> {
        path.extension()?.to_str()?.parse().ok()
    }

    /// Its `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            ExportFormat::JsonLines => "application/x-ndjson",
            ExportFormat::Csv => "text/csv; charset=utf-8",
            ExportFormat::Xml => "application/xml",
            ExportFormat::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            ExportFormat::GeoJson => "application/geo+json",
        }
    }
}

/// One file being written. Every call appends to `out`, which the caller may empty in between.
///
/// ```
/// # use wayside_event::{Row, Schema, Type};
/// # use wayside_formats::{Export, ExportFormat};
/// let note = Schema::new("Note", [("text", Type::String)]);
/// let (mut export, mut out) = (Export::of_events(ExportFormat::Csv, &[note.clone()]), Vec::new());
/// export.write_event(&mut out, "Note", 0, false, &Row::new(&note, [("text", "=1+1".into())]).unwrap())?;
/// export.finish(&mut out)?;
/// assert_eq!(out, "\u{feff}_type,_time,_removed,text\r\nNote,1970-01-01T00:00:00Z,,'=1+1\r\n".as_bytes());
/// # Ok::<(), wayside_formats::Error>(())
/// ```
pub struct Export {
    writer: Box<dyn Writer>,
    /// The type of plain rows.
    name: String,
    is_started: bool,
}

/// What makes a row an event.
#[derive(Clone, Copy)]
struct Marks {
    time_ms: i64,
    removed: bool,
}

trait Writer {
    fn start(&mut self, _out: &mut Vec<u8>) {}

    fn write(&mut self, out: &mut Vec<u8>, type_name: &str, marks: Option<Marks>, row: &Row) -> Result<(), Error>;

    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), Error> {
        Ok(())
    }
}

impl Export {
    /// A file of events, each with its type and time. In CSV and xlsx, `types` decide the columns.
    pub fn of_events(format: ExportFormat, types: &[Rc<Schema>]) -> Export {
        Export::new(format, types, true)
    }

    /// A file of plain rows, such as those of a table or a query.
    pub fn of_rows(format: ExportFormat, schema: &Rc<Schema>) -> Export {
        Export::new(format, std::slice::from_ref(schema), false)
    }

    fn new(format: ExportFormat, types: &[Rc<Schema>], has_marks: bool) -> Export {
        let writer: Box<dyn Writer> = match format {
            ExportFormat::JsonLines => Box::new(JsonLines),
            ExportFormat::Csv => Box::new(csv::Csv::new(types, has_marks)),
            ExportFormat::Xml => Box::new(xml::Xml),
            ExportFormat::Xlsx => Box::new(xlsx::Xlsx::new(types, has_marks)),
            ExportFormat::GeoJson => Box::new(geojson::GeoJson::default()),
        };
        let name = types.first().map(|schema| schema.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("row");
        Export { writer, name: name.to_owned(), is_started: false }
    }

    /// Adds to a file [of events](Export::of_events). Fails only if a workbook has no room for a value.
    #[inline]
    pub fn write_event(
        &mut self,
        out: &mut Vec<u8>,
        type_name: &str,
        time_ms: i64,
        removed: bool,
        row: &Row,
    ) -> Result<(), Error> {
        self.start(out);
        self.writer.write(out, type_name, Some(Marks { time_ms, removed }), row)
    }

    /// Adds to a file [of rows](Export::of_rows).
    pub fn write_row(&mut self, out: &mut Vec<u8>, row: &Row) -> Result<(), Error> {
        self.start(out);
        self.writer.write(out, &self.name, None, row)
    }

    /// Ends the file.
    pub fn finish(mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        self.start(out);
        self.writer.finish(out)
    }

    /// Writes what comes before the first row, unless that has been done.
    #[doc(hidden)]
    #[inline]
    pub fn start(&mut self, out: &mut Vec<u8>) {
        if !std::mem::replace(&mut self.is_started, true) {
            self.writer.start(out);
        }
    }
}

struct JsonLines;

impl Writer for JsonLines {
    fn write(&mut self, out: &mut Vec<u8>, type_name: &str, marks: Option<Marks>, row: &Row) -> Result<(), Error> {
        match marks {
            Some(Marks { time_ms, removed }) => json::write_line(out, type_name, time_ms, removed, row),
            None => {
                json::write_row(out, row);
                out.push(b'\n');
            }
        }
        Ok(())
    }
}

/// A value where only text can stand: as in JSON, without the quotes around a string. `None` for null.
fn text_of(value: &Value) -> Option<String> {
    let mut out = Vec::new();
    match value {
        Value::String(text) => return Some(text.to_string()),
        Value::Timestamp(time_ms) => Rfc3339(*time_ms).write(&mut out),
        _ => json::write_value(&mut out, value),
    }
    (out != b"null").then(|| String::from_utf8_lossy(&out).trim_matches('"').to_owned())
}
