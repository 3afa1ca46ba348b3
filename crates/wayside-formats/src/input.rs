//! One way in for every format: open an input, perhaps look at it, then bind it to event types and read.

use std::cell::Cell;
use std::io::{self, Read};
use std::rc::Rc;

use encoding_rs::Encoding;

use crate::archive::Archive;
use crate::bytes::{Bytes, Pass, Shared};
use crate::csv::{Marked, Table};
use crate::error::Notes;
use crate::format::{Format, Text};
use crate::geojson::Features;
use crate::habits::{self, Habits};
use crate::json::{Document, Feed};
use crate::lines::Lines;
use crate::reader::Decoder;
use crate::realtime::{Entities, realtime_types};
use crate::scalar::Notation;
use crate::workbook::Workbook;
use crate::{Binding, Error, Options, Reader, Setting, Survey, Times, csv, json, xml};

/// How much of a live input a preview may hold.
const PREVIEW_BYTES: usize = 16 << 20;

/// How many times a file may be packed.
const MAX_WRAPPINGS: usize = 3;

/// A file or a stream whose format is known.
#[derive(Clone)]
pub struct Input {
    pub(crate) origin: Rc<Origin>,
    pub(crate) content: Content,
    /// Whether `25:10:00` is a number of seconds.
    pub(crate) counts_seconds: bool,
}

/// What all passes over an input share.
pub(crate) struct Origin {
    pub bytes: Bytes,
    pub options: Options,
    /// As it was found out.
    pub encoding: Cell<Option<&'static Encoding>>,
    pub notes: Notes,
}

#[derive(Clone)]
pub(crate) enum Content {
    Text(Rc<Text>),
    Workbook(Rc<Workbook>),
    Realtime(Shared),
    Gtfs(Archive),
}

/// One pass over the records.
enum Body {
    Table(Box<Table>),
    Feed(Box<dyn Feed>),
}

impl Input {
    /// Opens a stream with the default options. Its start tells the format; where that leaves doubt, `hint` decides.
    pub fn open(input: impl Read + 'static, hint: Option<Format>) -> Result<Input, Error> {
        Input::of_stream(input, &Options { format: hint, ..Options::default() })
    }

    /// Opens what can be read only once, and may keep its reader waiting. A value that can be read in two ways is
    /// settled by what has arrived before it, so prefer [`Input::of_bytes`] or [`Input::of_file`].
    pub fn of_stream(input: impl Read + 'static, options: &Options) -> Result<Input, Error> {
        Input::unwrap(Bytes::live(input), options.clone(), 0)
    }

    /// Opens bytes in memory, such as the body of a request.
    pub fn of_bytes(bytes: impl AsRef<[u8]> + 'static, options: &Options) -> Result<Input, Error> {
        Input::unwrap(Bytes::held(bytes), options.clone(), 0)
    }

    /// Opens what `open` gives from its start as often as it is called. Several of its readers may be in use at once.
    pub fn of_file<R: Read + 'static>(
        open: impl Fn() -> io::Result<R> + 'static,
        options: &Options,
    ) -> Result<Input, Error> {
        Input::unwrap(Bytes::Whole(Rc::new(move || Ok(Box::new(open()?)))), options.clone(), 0)
    }

    fn unwrap(bytes: Bytes, mut options: Options, wrappings: usize) -> Result<Input, Error> {
        if wrappings > MAX_WRAPPINGS {
            return Err(Error::new(format!("this is packed more than the limit of {MAX_WRAPPINGS} times")).fatal());
        }
        let limit = options.max_unpacked_bytes;
        let content = match bytes.magic()?[..] {
            [0x1f, 0x8b, ..] => return Input::unwrap(Bytes::Gzip(Box::new(bytes), limit), options, wrappings + 1),
            [0xd0, 0xcf, 0x11, 0xe0] => Some(Content::Workbook(Workbook::open(bytes.all(limit)?, None, &options)?)),
            [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6] => {
                let all = bytes.all(limit)?;
                match Archive::open(all.clone(), limit)? {
                    zip if zip.is_workbook() => Some(Content::Workbook(Workbook::open(all, Some(zip), &options)?)),
                    zip if zip.is_gtfs() && options.sheet.is_none() => Some(Content::Gtfs(zip)),
                    zip => return Input::unwrap(zip.choose(&mut options)?, options, wrappings + 1),
                }
            }
            // A header that starts with its version.
            [b'\n', _, b'\n', 1..=8] => Some(Content::Realtime(bytes.all(limit)?)),
            [b'\n' | 0x12, ..] if options.format == Some(Format::GtfsRealtime) => {
                Some(Content::Realtime(bytes.all(limit)?))
            }
            _ => None,
        };
        let origin = Rc::new(Origin { bytes, options, encoding: Cell::new(None), notes: Notes::default() });
        let content = content.map_or_else(|| Text::of(&origin).map(|text| Content::Text(Rc::new(text))), Ok)?;
        Ok(Input { origin, content, counts_seconds: false })
    }

    /// The format.
    pub fn format(&self) -> Format {
        match &self.content {
            Content::Text(text) => text.format,
            Content::Workbook(_) => Format::Workbook,
            Content::Realtime(_) => Format::GtfsRealtime,
            Content::Gtfs(_) => Format::Gtfs,
        }
    }

    /// For GTFS-Realtime: the [lines](crate::Event::line) of the events whose `timestamp` is only that of the feed.
    #[doc(hidden)]
    pub fn undated(&self) -> Vec<u64> {
        if let Content::Realtime(bytes) = &self.content { crate::realtime::undated(bytes.as_ref()) } else { Vec::new() }
    }

    /// Whether its records may say which type they are of. If not, a survey finds no named type.
    pub fn may_name_types(&self) -> bool {
        match &self.content {
            Content::Text(text) => text.format != Format::Csv || text.is_marked,
            Content::Workbook(workbook) => workbook.is_marked(),
            Content::Realtime(_) => true,
            Content::Gtfs(_) => false,
        }
    }

    /// Reads everything, to learn which types it holds.
    pub fn survey(self, times: &Times) -> Result<Survey, Error> {
        self.look(Pass::Last, None, self.notation(times, None), |_, _| false)
    }

    /// Surveys the start of a stream and leaves it to be read again. Waits for records until `is_enough`, and then
    /// takes only those that have arrived. Gives up at 16 MiB.
    pub fn preview(&mut self, times: &Times, is_enough: impl Fn(&Survey) -> bool) -> Result<Survey, Error> {
        self.look(Pass::Ahead, None, self.notation(times, None), |survey, has_more| {
            self.origin.bytes.taped() > PREVIEW_BYTES || (!has_more && is_enough(survey))
        })
    }

    /// Reads everything, to learn how it writes dates and numbers: any of `day-first`, `month-first`, `point` and `comma`.
    /// With these as the option `shown`, a part of the input is read as it would be within the whole.
    pub fn shown(&self, times: &Times) -> Vec<&'static str> {
        let bits = self.notation(times, None).habits.search();
        (0..).zip(habits::NAMES).filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, name)| name).collect()
    }

    /// Starts to read events. Fails if a header does not fit the type.
    pub fn bind(self, binding: Binding) -> Result<Reader, Error> {
        let (mut notation, options) = (self.notation(&binding.times, Some(&binding)), &self.origin.options);
        let decoder: Box<dyn Decoder> = match self.body(Pass::Last, Some(&binding), &mut notation)? {
            Body::Table(table) => Box::new(csv::Rows::open(*table, notation, &binding, options)?),
            Body::Feed(feed) => Box::new(json::Records::new(feed, notation, binding, options)),
        };
        Ok(Reader::new(decoder, self.origin.clone()))
    }

    fn notation(&self, times: &Times, binding: Option<&Binding>) -> Notation {
        let plain = Notation {
            decimal: self.origin.options.decimal,
            counts_seconds: self.counts_seconds,
            notes: self.origin.notes.clone(),
            ..Notation::new(times)
        };
        let (input, binding, notation) = (self.clone(), binding.cloned(), plain.clone());
        let search = move |habits: &Rc<Habits>| {
            // What stops this pass will stop the reader too, which reports it.
            let notation = Notation { habits: habits.clone(), ..notation };
            let _ = input.look(Pass::Arrived, binding.as_ref(), notation, |_, _| false);
        };
        Notation { habits: Rc::new(Habits::new(self.is_whole(), self.origin.options.shown, search)), ..plain }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.origin.bytes.is_whole() || !matches!(self.content, Content::Text(_))
    }

    /// `is_done` is told whether a further record has arrived.
    fn look(
        &self,
        pass: Pass,
        binding: Option<&Binding>,
        mut notation: Notation,
        is_done: impl Fn(&Survey, bool) -> bool,
    ) -> Result<Survey, Error> {
        let (mut survey, options) = (Survey::default(), &self.origin.options);
        let mut body = self.body(pass, binding, &mut notation)?;
        let names = if let Body::Table(table) = &body { table.names(options) } else { Vec::new() };
        loop {
            let (noted, has_more, line) = match &mut body {
                Body::Table(t) => (t.note_next(&mut survey, &notation, &names), t.lines.has_line(), t.lines.number()),
                Body::Feed(f) => (json::note_next(&mut **f, &mut survey, &notation, options), f.has_more(), f.line()),
            };
            match noted {
                Err(error) if error.is_fatal() => return Err(error.on_line(line)),
                // A bad record is reported when it is read as an event.
                Ok(true) | Err(_) if !is_done(&survey, has_more) => {}
                _ => break,
            }
        }
        if self.format() == Format::GtfsRealtime {
            realtime_types().iter().for_each(|schema| survey.know(schema));
        }
        if matches!(&body, Body::Feed(feed) if feed.takes_any_type()) {
            survey.allow_renaming();
        }
        survey.warnings = self.origin.notes.all();
        if let Body::Feed(feed) = &body
            && let Some(path) = feed.likely_records()
        {
            let note = Error::new("the whole document is taken to be one record");
            survey.warnings.push(note.suggests(Setting::Records, path));
        }
        Ok(survey)
    }

    /// Tells `notation` what the format means for it.
    fn body(&self, pass: Pass, binding: Option<&Binding>, notation: &mut Notation) -> Result<Body, Error> {
        let Origin { options, notes, .. } = &*self.origin;
        let schema = binding.and_then(|binding| binding.default_type.as_deref());
        let mut tables = match &self.content {
            Content::Text(text) if text.format == Format::Csv => {
                let is_whole = self.is_whole() || pass == Pass::Arrived;
                vec![Table::open(Lines::new(self.origin.text(pass)?), options, notes, is_whole)?]
            }
            Content::Text(text) if text.format == Format::Xml => {
                (notation.is_untyped, notation.is_xml) = (true, true);
                return Ok(Body::Feed(Box::new(xml::Elements::open(&self.origin, pass, binding)?)));
            }
            Content::Text(text) => {
                let input = self.origin.text(pass)?;
                let Some((path, likely_records)) = text.records(options, schema) else {
                    return Ok(Body::Feed(Box::new(Lines::new(input))));
                };
                let mut document = Box::new(Document::new(input, path));
                document.likely_records = likely_records;
                let is_geo = text.format == Format::GeoJson;
                return Ok(Body::Feed(if is_geo { Box::new(Features::new(document)) } else { document }));
            }
            Content::Workbook(workbook) => workbook.tables(schema, options, notes)?,
            Content::Realtime(bytes) => {
                return Ok(Body::Feed(Box::new(Entities::open(bytes.as_ref(), binding, notes)?)));
            }
            Content::Gtfs(archive) => return Err(archive.asks_for_a_file("a GTFS timetable, which loads as tables")),
        };
        notation.is_untyped = true;
        if Marked::fits(&tables[0]) {
            notation.doubts_points = tables[0].doubts_points && !tables[0].lines.counts_rows;
            return Ok(Body::Feed(Box::new(Marked::new(tables))));
        }
        (notation.doubts_points, notation.is_sheet) = (tables[0].doubts_points, tables[0].lines.counts_rows);
        Ok(Body::Table(Box::new(tables.swap_remove(0))))
    }
}
