//! Bytes to events and back. CSV, JSON, XML, workbooks, GeoJSON and GTFS are read into rows, and rows are exported.
//!
//! ```
//! use wayside_event::{Schema, Type};
//! use wayside_formats::{Binding, Input, Options, json};
//!
//! let gps = Schema::new("Gps", [("bus", Type::String), ("speed", Type::Double)]);
//! let file = "Time;Bus;Speed\r\n2026-03-02T08:00:00+01:00;b1;61,5\r\n";
//! let mut reader = Input::of_bytes(file, &Options::default())?.bind(Binding::to(&gps))?;
//! let event = reader.next().unwrap()?;
//!
//! let mut line = Vec::new();
//! json::write_line(&mut line, "Gps", event.time_ms, false, &event.row);
//! assert_eq!(line, b"{\"@type\":\"Gps\",\"@time\":\"2026-03-02T07:00:00Z\",\"bus\":\"b1\",\"speed\":61.5}\n");
//! # Ok::<(), wayside_formats::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read events | [`Input::bind`] |
//! | Learn a file's type | [`Input::survey`] and [`declaration`] |
//! | Read reference data | [`Input::tables`] |
//! | Turn an XSD into a type, or back | [`xsd`] |
//! | Write rows | [`Export`] |
//!
//! A format only finds records and their named values. What those mean is settled in one place for all formats:
//! `layout` matches names to properties and finds the time, `scalar` and `time` read values, and `survey` infers types.

mod archive;
mod bytes;
mod csv;
mod dates;
mod declaration;
mod error;
mod event;
mod export;
mod format;
mod geojson;
mod gtfs;
mod habits;
mod input;
pub mod json;
mod layout;
mod lines;
mod numbers;
mod options;
mod quick;
mod reader;
mod realtime;
mod scalar;
mod survey;
mod table;
mod text;
mod time;
mod workbook;
mod xml;
pub mod xsd;

pub use declaration::declaration;
pub use error::{Error, Setting};
pub use export::{Export, ExportFormat};
pub use format::Format;
pub use input::Input;
pub use options::Options;
pub use reader::{Binding, Event, Reader};
pub use realtime::realtime_types;
pub use survey::Survey;
pub use table::Table;
pub use time::{Rfc3339, TimeFormat, Times};
#[doc(hidden)]
pub use {xml::check_depth as check_xml_depth, xsd::files::text as xml_text};

/// The size of the largest record that is read.
pub const MAX_RECORD_BYTES: usize = 4 << 20;

/// How deep arrays, objects and elements may nest in a record.
pub const MAX_DEPTH: usize = 64;
