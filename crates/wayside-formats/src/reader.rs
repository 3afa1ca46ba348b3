//! The events of an input.

use std::collections::BTreeSet;
use std::io::Read;
use std::rc::Rc;

use wayside_event::{Row, Schema};

use crate::event::EventBuilder;
use crate::input::Origin;
use crate::lines::Lines;
use crate::{Error, Setting, Times};

/// After this many records that all lack their type or time, and no good one, the rest are taken to lack it too.
const PATIENCE: u32 = 10;

/// Which events an input's records become.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Binding {
    /// The types that a record may name in `@type`. Records that name another are counted and skipped.
    pub types: Vec<Rc<Schema>>,
    /// The type of records that name none.
    pub default_type: Option<Rc<Schema>>,
    /// The column with the time, for the type of this name or for all. It need not be a property. The default is the
    /// type's `starttimestamp`, else `@time`, else the one column that is plainly a time. `a.b` is a nested value, and
    /// `date+time` joins two columns.
    pub time_columns: Vec<(Option<String>, String)>,
    /// How to read times.
    pub times: Times,
    /// The time of records that have no `@time`, and no other column that is named or plainly a time. Without it, they
    /// are refused.
    pub absent_time_ms: Option<i64>,
    /// Whether a record that names an unknown type is a bad record, rather than skipped.
    pub refuses_unknown_types: bool,
    /// Whether only the rows are wanted. No time is looked for, and that of every event is 0.
    pub ignores_time: bool,
    /// The properties that may lack a column without a warning.
    #[doc(hidden)]
    pub optional: Vec<String>,
}

impl Binding {
    /// Reads every record as this type.
    pub fn to(schema: &Rc<Schema>) -> Binding {
        Binding { types: vec![schema.clone()], default_type: Some(schema.clone()), ..Binding::default() }
    }
}

/// A record that was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its properties.
    pub row: Row,
    /// Its time, in epoch milliseconds.
    pub time_ms: i64,
    /// The line on which it starts, its row on a sheet or its place in a feed, counted from 1.
    pub line: u64,
}

/// Is shown the type, the time and the [bytes](wayside_event::Flat) of an event, and tells whether it takes that.
pub(crate) type Take<'a> = &'a mut dyn FnMut(&Rc<Schema>, i64, &[u8]) -> bool;

/// A format's part in reading events.
pub(crate) trait Decoder {
    /// The next event. After an error that is not fatal, it goes on with the following record.
    fn next(&mut self) -> Result<Option<Event>, Error>;

    /// See [`Reader::take_plain`].
    fn take_plain(&mut self, _: Take) -> u64 {
        0
    }

    /// Where the last record starts.
    fn line(&self) -> u64;

    fn builder(&self) -> &EventBuilder;

    /// What has become certain, and was not told before.
    fn warnings(&mut self, ended: bool) -> Vec<Error>;

    /// Its text, if its records are lines and it holds none back.
    fn lines(&mut self) -> Option<&mut Lines>;

    /// Adds its part of [`Reader::lessons`].
    fn lessons(&self, _: &mut BTreeSet<String>) {}
}

/// The events of an input, and an error for each bad record. It ends after a fatal error.
pub struct Reader {
    decoder: Box<dyn Decoder>,
    origin: Rc<Origin>,
    any_good: bool,
    /// How many records asked for a setting before any was good.
    unsettled: u32,
    ended: bool,
}

impl Reader {
    pub(crate) fn new(decoder: Box<dyn Decoder>, origin: Rc<Origin>) -> Reader {
        Reader { decoder, origin, any_good: false, unsettled: 0, ended: false }
    }

    /// Takes what the user should know although no record was bad: properties without a column, skipped records,
    /// a guess. Most arise at the first event and at the end.
    pub fn warnings(&mut self) -> Vec<Error> {
        let mut warnings = self.decoder.warnings(self.ended);
        warnings.extend(self.origin.notes.take());
        warnings
    }

    /// Offers the next events for as long as they are taken, have arrived and are of the usual kind. Tells how many were.
    #[doc(hidden)]
    pub fn take_plain(&mut self, take: Take) -> u64 {
        if self.any_good && !self.ended { self.decoder.take_plain(take) } else { 0 }
    }

    /// One message about a missing setting serves better than the same for every record.
    #[cold]
    fn judge(&mut self, mut error: Error) -> Error {
        if let Some(setting) = error.setting().filter(|_| !self.any_good) {
            self.unsettled += 1;
            let is_general = matches!(setting, Setting::TimeZone | Setting::TimeFormat | Setting::Records);
            error = error.fatal_if(is_general || self.unsettled == PATIENCE);
        }
        self.ended = error.is_fatal();
        error.on_line(self.decoder.line())
    }
}

/// For reading a plain file of CSV or JSON Lines on several threads. Each has a reader that jumps from piece to piece, and
/// one more reads whatever is in any way unusual. A position is an offset in the text and the number of lines before it.
#[doc(hidden)]
impl Reader {
    /// That of the next record, if it could jump now. It will have one again when it comes to the offset `fence`.
    pub fn position(&mut self, fence: usize) -> Option<(usize, u64)> {
        self.decoder.lines().filter(|_| self.any_good && self.origin.is_utf8_so_far())?.position(fence)
    }

    /// Goes on with these bytes, which start at this position.
    pub fn jump(&mut self, input: impl Read + 'static, position: (usize, u64)) {
        if let Some(lines) = self.decoder.lines() {
            lines.jump(self.origin.rest(Box::new(input)), position);
            self.ended = false;
        }
    }

    /// What it has concluded from its records. One that has concluded all this would read them the same, and warn the same.
    pub fn lessons(&self) -> BTreeSet<String> {
        let mut lessons: BTreeSet<String> = self.origin.notes.all().iter().map(Error::to_string).collect();
        lessons.extend(self.origin.encoding.get().map(|encoding| encoding.name().to_owned()));
        self.decoder.lessons(&mut lessons);
        lessons
    }
}

impl Iterator for Reader {
    type Item = Result<Event, Error>;

    #[inline]
    fn next(&mut self) -> Option<Result<Event, Error>> {
        if self.ended {
            return None;
        }
        match self.decoder.next() {
            Ok(Some(event)) => {
                if !self.any_good {
                    self.any_good = true;
                    match self.decoder.builder().doubt(event.time_ms) {
                        Some(doubt) if doubt.is_fatal() => return Some(Err(self.judge(doubt))),
                        doubt => doubt.into_iter().for_each(|doubt| self.origin.notes.add(doubt.on_line(event.line))),
                    }
                }
                Some(Ok(event))
            }
            Ok(None) => {
                self.ended = true;
                None
            }
            Err(error) => Some(Err(self.judge(error))),
        }
    }
}
