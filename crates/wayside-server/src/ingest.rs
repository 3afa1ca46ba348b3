//! From a request's bytes to a batch for the log. It runs beside the writer, so a slow format stalls no rule.

use std::rc::Rc;

use axum::body::Bytes;
use foldhash::HashSet;
use ring::digest::{SHA256, digest};
use wayside_event::{Row, Schema};
use wayside_formats::{Binding, Error, Event, Format, Setting};
use wayside_store::rows::{names, write_row, write_value};
use wayside_store::wire::Put;

use crate::channel::definition::HEADER_TYPE;
use crate::machine::accounts::{Account, Role};
use crate::machine::intake::{ARRIVAL, Settings};
use crate::machine::publish::{Layout, Publish, Published, Refusal, UNTIMED, nothing_accepted};
use crate::machine::view::{TypeView, View};
use crate::problem::{Problem, Result, listed};
use crate::reading::{Reading, advise, located, unreadable};
use crate::service::{Caller, Service, blocking};

/// A batch with more records than this that cannot be read is taken to be the wrong file.
const MOST_UNREADABLE: usize = 10_000;

/// So much of an unreadable record is kept.
const KEPT_BYTES: usize = 2000;

/// A body this small is read where it arrives, which takes less time than handing it to another thread.
const SMALL_BYTES: usize = 8 << 10;

/// The types that an account can name in a batch.
struct Types<'a> {
    all: Vec<(&'a TypeView, Rc<Schema>)>,
    default: Option<usize>,
}

impl<'a> Types<'a> {
    fn of(view: &'a View, account: &'a Account, name: Option<&str>) -> Result<Types<'a>> {
        let all: Vec<_> = view.nameable(account).map(|ty| (ty, ty.shape.schema())).collect();
        let find = |name: &str| {
            all.iter().position(|(ty, _)| ty.shape.name == name).ok_or_else(|| {
                let known = listed(all.iter().map(|(ty, _)| &ty.shape.name));
                let tables = "A type is declared by a module or with PUT /types/NAME; a table is loaded with PUT /tables/NAME, or `publish --table`";
                let detail = format!("there is no type `{name}` to publish; there are: {known}. {tables}");
                Problem::new(404, "not-found", detail)
            })
        };
        Ok(Types { default: name.map(find).transpose()?, all })
    }

    /// A batch is read with one way of writing times, that of `settings`.
    fn binding(&self, view: &View, reading: &Reading, settings: &Settings, guesses: bool) -> Result<Binding> {
        let mut binding = Binding::default();
        binding.types = self.all.iter().map(|(_, schema)| schema.clone()).collect();
        binding.default_type = self.default.map(|at| self.all[at].1.clone());
        (binding.absent_time_ms, binding.refuses_unknown_types) = (Some(UNTIMED), true);
        binding.times = reading.times(settings, view)?;
        if self.all.iter().any(|(_, schema)| schema.name == HEADER_TYPE) {
            binding.optional = vec!["header".into(), "body".into()];
        }
        for (ty, schema) in &self.all {
            let column = match reading.time.as_ref().or(ty.settings.time.as_ref()) {
                Some(column) if column != ARRIVAL => column,
                None if guesses || schema.start_slot.is_some() => continue,
                _ => "@time",
            };
            binding.time_columns.push((Some(schema.name.clone()), column.into()));
        }
        Ok(binding)
    }
}

/// The records of a body, in order.
struct Read {
    records: Vec<std::result::Result<Event, Error>>,
    warnings: Vec<String>,
    format: Format,
}

impl Read {
    fn of(body: &Bytes, reading: &Reading, binding: Binding) -> std::result::Result<Read, Error> {
        let input = reading.open(body)?;
        let (format, mut reader, mut records, mut errors) = (input.format(), input.bind(binding)?, Vec::new(), 0);
        for record in reader.by_ref() {
            errors += usize::from(record.as_ref().is_err_and(|error| !is_foreign(error)));
            match record {
                Err(error) if error.is_fatal() || errors > MOST_UNREADABLE => return Err(error),
                record => records.push(record),
            }
        }
        Ok(Read { records, warnings: reader.warnings().iter().map(located).collect(), format })
    }

    fn time_doubt(&self) -> Option<&Error> {
        let mut errors = self.records.iter().filter_map(|record| record.as_ref().err());
        errors.find(|error| error.setting() == Some(Setting::TimeColumn))
    }

    /// Takes each record from the reading that knows its type.
    fn merged(mut self, other: Read) -> Read {
        for (own, other) in self.records.iter_mut().zip(other.records) {
            if own.as_ref().is_err_and(is_foreign) {
                *own = other;
            }
        }
        self.warnings.extend(other.warnings);
        self
    }
}

fn is_foreign(error: &Error) -> bool {
    error.setting() == Some(Setting::Type) || error.to_string().contains("is not among the event types")
}

/// Reads a body with these settings for times. The wall clock does not need a time, so there a batch is not refused for
/// leaving open which column that is.
fn read_as(body: &Bytes, types: &Types, view: &View, reading: &Reading, settings: &Settings) -> Result<Read> {
    let first = Read::of(body, reading, types.binding(view, reading, settings, true)?);
    let doubt = first.as_ref().map_or_else(Some, Read::time_doubt);
    let doubt = doubt.filter(|error| error.setting() == Some(Setting::TimeColumn) && !view.is_on_event_clock());
    let Some(doubt) = doubt.map(advise) else { return first.map_err(unreadable) };
    let mut second = Read::of(body, reading, types.binding(view, reading, settings, false)?).map_err(unreadable)?;
    if second.time_doubt().is_none() {
        second.warnings.push(format!("the events have the time of their arrival, since {doubt}"));
    }
    Ok(second)
}

/// Types may differ in how they write times. A batch of several is then read once for each way.
fn read_all(body: &Bytes, types: &Types, view: &View, reading: &Reading) -> Result<Read> {
    let way = |ty: &TypeView| (ty.settings.timezone.clone(), ty.settings.time_format.clone());
    let settings = |(timezone, time_format)| Settings { timezone, time_format, ..Settings::default() };
    let mut used: Vec<_> = types.all.iter().map(|(ty, _)| *ty).collect();
    if used.iter().any(|ty| way(ty) != way(used[0])) {
        let survey = reading.open(body).and_then(|input| input.survey(&Default::default())).map_err(unreadable)?;
        let is_default = |ty: &TypeView| survey.has(None) && Some(&ty.shape.name) == reading.type_name.as_ref();
        used.retain(|ty| survey.has(Some(&ty.shape.name)) || is_default(ty));
    }
    let mut ways: Vec<_> = used.into_iter().map(way).collect();
    ways.sort();
    ways.dedup();
    if ways.len() <= 1 {
        return read_as(body, types, view, reading, &settings(ways.pop().unwrap_or_default()));
    }
    let readings = ways.into_iter().map(|one| {
        let all: Vec<_> = types.all.iter().filter(|(ty, _)| way(ty) == one).cloned().collect();
        let default = all.iter().position(|(ty, _)| Some(&ty.shape.name) == reading.type_name.as_ref());
        read_as(body, &Types { all, default }, view, reading, &settings(one))
    });
    readings.reduce(|all, next| Ok(all?.merged(next?))).expect("there are several ways")
}

/// For a source that gives the whole present each time: the hashes of its records, the last time and now.
pub struct Picture<'a> {
    pub last: &'a HashSet<[u8; 8]>,
    pub now: HashSet<[u8; 8]>,
    /// How many of these could be read.
    pub events: usize,
}

/// Records on their way into one batch.
pub struct Gathering<'a> {
    pub view: &'a View,
    types: Types<'a>,
    pub publish: Publish,
    pub payload: Vec<u8>,
    pub picture: Option<Picture<'a>>,
    records: u64,
    values: Vec<u8>,
}

impl<'a> Gathering<'a> {
    pub fn new(view: &'a View, account: &'a Account, reading: &Reading) -> Result<Gathering<'a>> {
        let types = Types::of(view, account, reading.type_name.as_deref())?;
        let (payload, picture, records, values) = Default::default();
        let publish = Publish { strict: reading.strict, ..Publish::default() };
        let mut gathering = Gathering { view, types, publish, payload, picture, records, values };
        reading.type_name.iter().for_each(|name| _ = gathering.layout(name));
        Ok(gathering)
    }

    /// The streams that the batch can have.
    pub fn types(&self) -> &[(&'a TypeView, Rc<Schema>)] {
        &self.types.all
    }

    #[inline]
    fn layout(&mut self, name: &str) -> Option<usize> {
        let layouts = &mut self.publish.layouts;
        layouts.iter().position(|layout| layout.name == name).or_else(|| {
            let (ty, schema) = self.types.all.iter().find(|(ty, _)| ty.shape.name == name)?;
            layouts.push(Layout { space: ty.space.clone(), name: name.into(), attributes: names(schema) });
            Some(layouts.len() - 1)
        })
    }

    /// Counts a record, unless the last picture had it too.
    #[inline]
    fn is_news(&mut self, record: impl FnOnce(&Self) -> Vec<u8>) -> bool {
        let hash = self.picture.is_some().then(|| digest(&SHA256, &record(self)).as_ref().as_chunks().0[0]);
        let is_news = self.picture.as_mut().zip(hash).is_none_or(|(picture, hash)| {
            picture.now.insert(hash);
            !picture.last.contains(&hash)
        });
        self.records += u64::from(is_news);
        is_news
    }

    /// Adds an event of one of the [`types`](Gathering::types).
    #[inline]
    pub fn push(&mut self, row: &Row, line: u64, time_ms: i64) {
        self.push_as(row, line, time_ms, false);
    }

    /// The `timestamp` of an undated event is that of its feed, so it does not tell the event from another.
    #[inline]
    fn push_as(&mut self, row: &Row, line: u64, time_ms: i64, is_undated: bool) {
        let name = &row.schema().name;
        self.values.clear();
        write_row(&mut self.values, row);
        let likeness = |own: &Self| {
            if !is_undated {
                return [name.as_bytes(), &time_ms.to_le_bytes(), &own.values].concat();
            }
            let mut bytes = name.clone().into_bytes();
            let others = row.schema().fields.iter().zip(row.values()).filter(|(field, _)| field.name != "timestamp");
            others.for_each(|(_, value)| write_value(&mut bytes, &value));
            bytes
        };
        self.picture.iter_mut().for_each(|picture| picture.events += 1);
        if self.is_news(likeness) {
            let layout = self.layout(name).expect("it was bound");
            self.payload.unsigned(layout as u64);
            self.payload.unsigned(line);
            self.payload.signed(time_ms);
            self.payload.bytes(&self.values);
        }
    }

    fn push_unreadable(&mut self, reading: &Reading, (line, origin): (u64, &str), reason: &str, text: Option<&str>) {
        if self.is_news(|_| [reason, text.unwrap_or_default()].concat().into()) {
            let text = text.map(|text| &text[..text.floor_char_boundary(KEPT_BYTES)]);
            let named = || serde_json::from_str::<serde_json::Value>(text?).ok()?["@type"].as_str().map(String::from);
            let type_name = named().filter(|name| self.layout(name).is_some()).or_else(|| reading.type_name.clone());
            let reason = if origin.is_empty() { reason.into() } else { format!("{origin}: {reason}") };
            let refusal = Refusal { position: self.records, line, type_name, code: "unreadable".into(), reason };
            self.publish.unreadable.push((refusal, text.map(String::from)));
        }
    }

    /// Adds a whole message that cannot be read.
    pub fn refuse(&mut self, reading: &Reading, origin: &str, reason: &str, body: &[u8]) {
        let text = String::from_utf8_lossy(&body[..body.len().min(KEPT_BYTES)]);
        self.push_unreadable(reading, (0, origin), reason, Some(&text));
    }

    /// Adds the records of a body, or on an error none. `place` gives for one of its lines the line and the origin.
    pub fn add<'p>(&mut self, reading: &Reading, body: &Bytes, place: impl Fn(u64) -> (u64, &'p str)) -> Result<()> {
        let Read { records, mut warnings, format } = read_all(body, &self.types, self.view, reading)?;
        let errors: Vec<_> = records.iter().filter_map(|record| record.as_ref().err()).collect();
        if errors.len() > MOST_UNREADABLE {
            return Err(unreadable(errors[0].clone()));
        }
        warnings.retain(|warning| self.publish.warnings.len() < 100 && !self.publish.warnings.contains(warning));
        self.publish.warnings.extend(warnings);
        self.payload.reserve(body.len() / 2);
        let is_text = !errors.is_empty() && matches!(format, Format::Csv | Format::JsonLines | Format::Json);
        let lines: Vec<_> =
            is_text.then(|| str::from_utf8(body).ok()).flatten().into_iter().flat_map(str::lines).collect();
        let arrives =
            |ty: &TypeView| reading.time.as_ref().or(ty.settings.time.as_ref()).is_some_and(|time| time == ARRIVAL);
        let untimed: Vec<_> =
            self.types.all.iter().filter(|(ty, _)| arrives(ty)).map(|(ty, _)| &ty.shape.name).collect();
        let is_dated_by_feed = self.picture.is_some() && format == Format::GtfsRealtime;
        let undated =
            is_dated_by_feed.then(|| reading.open(body).ok()).flatten().map_or(Vec::new(), |input| input.undated());
        for record in &records {
            match record {
                Ok(Event { row, time_ms, line, .. }) => {
                    let time_ms = if untimed.contains(&&row.schema().name) { UNTIMED } else { *time_ms };
                    self.push_as(row, place(*line).0, time_ms, undated.binary_search(line).is_ok());
                }
                Err(error) => {
                    let line = error.line().unwrap_or(0);
                    let text = lines.get((line as usize).wrapping_sub(1)).copied();
                    self.push_unreadable(reading, place(line), &advise(error), text);
                }
            }
        }
        Ok(())
    }
}

/// The input and its payload.
fn batch(view: &View, account: &Account, reading: &Reading, body: &Bytes) -> Result<(Publish, Vec<u8>)> {
    let mut gathering = Gathering::new(view, account, reading)?;
    gathering.add(reading, body, |line| (line, ""))?;
    Ok((gathering.publish, gathering.payload))
}

impl Service {
    /// Returns once the accepted events are on disk. It is an error if there are none, and records that are wrong.
    pub async fn publish(
        &self,
        caller: &Caller,
        reading: Reading,
        key: Option<String>,
        body: Bytes,
    ) -> Result<Published> {
        caller.require(&[Role::Publisher])?;
        let key = key.map(|key| {
            let mut sum = crc32fast::Hasher::new();
            sum.update(&body);
            sum.update(reading.type_name.as_deref().unwrap_or_default().as_bytes());
            (key, (body.len() as i64) << 32 | i64::from(sum.finalize()))
        });
        let (view, account, is_small) = (self.view(), caller.account.clone(), body.len() <= SMALL_BYTES);
        let is_plain = body.first() == Some(&b'{');
        let work = move || batch(&view, &account, &reading, &body);
        let (publish, payload) = match if is_small && is_plain { work() } else { blocking(work).await } {
            // A retry may no longer be readable, if the type has changed since the batch was accepted.
            Err(problem) => return self.earlier_answer(caller, key).await?.ok_or(problem),
            Ok(batch) => batch,
        };
        let answer = self.submit_with(&caller.name, Publish { key, ..publish }, payload).await?;
        let is_wrong = |refusal: &Refusal| matches!(&*refusal.code, "unreadable" | "forbidden");
        match answer.accepted == 0 && answer.refused.iter().any(is_wrong) {
            true => Err(nothing_accepted(&answer.refused)),
            false => Ok(answer),
        }
    }

    async fn earlier_answer(&self, caller: &Caller, key: Option<(String, i64)>) -> Result<Option<Published>> {
        let (Some((key, fingerprint)), name) = (key, caller.name.clone()) else { return Ok(None) };
        let receipt = self.read(move |db| Ok(db.receipt(&name, &key)?)).await?;
        let same = receipt.filter(|receipt| receipt.fingerprint == fingerprint);
        same.map(|receipt| Ok(Published { repeated: true, ..crate::problem::from_stored(&receipt.answer)? }))
            .transpose()
    }
}
