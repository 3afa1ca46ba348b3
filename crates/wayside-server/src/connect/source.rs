//! A source's task: read, commit with the position, and only then acknowledge.
//!
//! What is wrong with one message is kept among the refused records. What is wrong with the server (a full disk, a type
//! or an account that is missing) ends the connection unacknowledged, so the messages wait at their broker.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Bytes;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use foldhash::HashSet;
use wayside_connect::{Batch, Incoming};
use wayside_formats::{Format, declaration, realtime_types};

use super::definition::{Definition, UNICORN, context};
use super::health::{Monitor, State};
use crate::ingest::{Gathering, Picture};
use crate::machine::accounts::{Account, Role};
use crate::machine::connectors::{Mark, PICTURE, POSITION};
use crate::machine::publish::Publish;
use crate::machine::types::Advertise;
use crate::problem::{Problem, Result};
use crate::reading::Reading;
use crate::service::{Service, blocking};
use crate::shape::quoted;

const MOST_FILES: usize = 10_000;

/// The hashes of the records of a picture.
type Hashes = HashSet<[u8; 8]>;

/// Whether a message means the same as a line among others of its like. Reading many at once is far quicker.
fn is_plain_json(Incoming { body, fault, lines_before, .. }: &Incoming) -> bool {
    let text = body.trim_ascii();
    matches!(text, [b'{', .., b'}'])
        && (fault.is_none() && *lines_before == 0)
        && !text.iter().any(|byte| matches!(byte, b'\n' | b'\r' | b'['))
        && str::from_utf8(text).is_ok()
}

/// By file: how its parts so far write dates and numbers, which a later part may leave open.
type Habits = BTreeMap<String, BTreeSet<&'static str>>;

fn add_one(gathering: &mut Gathering, reading: &Reading, habits: &mut Habits, message: &Incoming) {
    let mut reading = reading.clone();
    reading.expect(message.media_type.as_deref().and_then(Format::of_media_type));
    reading.expect(Format::of_path(message.origin.as_ref()));
    if Format::of_path(message.origin.as_ref()) == Some(Format::Csv) {
        if habits.len() > MOST_FILES {
            habits.clear();
        }
        let (shown, times) =
            (habits.entry(message.origin.clone()).or_default(), reading.times(&Default::default(), gathering.view));
        shown.retain(|_| message.lines_before > 0);
        shown.iter().for_each(|habit| reading.show(habit));
        shown.extend(
            reading
                .open(&message.body)
                .ok()
                .zip(times.ok())
                .map(|(input, times)| input.shown(&times))
                .unwrap_or_default(),
        );
    }
    let place = |line| (line + message.lines_before, &*message.origin);
    let added = message
        .fault
        .clone()
        .map_or_else(|| gathering.add(&reading, &message.body, place).map_err(|problem| problem.detail), Err);
    if let Err(reason) = added {
        gathering.refuse(&reading, &message.origin, reason.trim_start_matches("nothing was accepted; "), &message.body);
    }
}

fn gather(gathering: &mut Gathering, reading: &Reading, habits: &mut Habits, messages: &[Incoming]) {
    for run in messages.chunk_by(|_, next| is_plain_json(next)) {
        let (first, mut joined) = run.split_at(usize::from(!is_plain_json(&run[0]) || run.len() == 1));
        first.iter().for_each(|message| add_one(gathering, reading, habits, message));
        let lines: Vec<_> = joined.iter().map(|message| message.body.trim_ascii()).collect();
        let place = |line: u64| (1, &*joined[(line as usize).clamp(1, joined.len()) - 1].origin);
        if !lines.is_empty() && gathering.add(reading, &Bytes::from(lines.join(&b'\n')), place).is_ok() {
            joined = &[];
        }
        joined.iter().for_each(|message| add_one(gathering, reading, habits, message));
    }
}

/// The input and its payload, and the hashes of the batch if it is a picture.
fn read(
    (service, account): (&Service, &Account),
    definition: &Definition,
    reading: &Reading,
    batch: &Batch,
    (last, habits): (&Hashes, &mut Habits),
) -> Result<(Publish, Vec<u8>, Option<Hashes>)> {
    let (view, repeated) = (service.view(), service.config.unicorn.repeated);
    let mut gathering = Gathering::new(&view, account, reading)?;
    gathering.picture = batch.is_picture.then(|| Picture { last, now: Hashes::default(), events: 0 });
    match definition.format.as_deref() {
        Some(UNICORN) => {
            batch.messages.iter().for_each(|message| crate::unicorn::gather(&mut gathering, message, repeated))
        }
        _ => gather(&mut gathering, reading, habits, &batch.messages),
    }
    // An error page, or an answer with nothing in it, says nothing about what is still there. No rows do.
    let says_nothing = |message: &Incoming| message.body.trim_ascii().is_empty() && definition.kind != "postgres";
    let is_void = batch.messages.iter().all(says_nothing)
        || gathering.picture.as_ref().is_some_and(|picture| picture.events == 0 && !picture.now.is_empty());
    let hashes = gathering.picture.map(|picture| picture.now).filter(|_| !is_void);
    Ok((gathering.publish, gathering.payload, hashes))
}

/// Declares the types of GTFS-Realtime when the first such feed comes for a source that names no type of its own.
async fn declare_realtime(service: &Service, definition: &Definition, reading: &Reading, batch: &Batch) -> Result<()> {
    let (caller, view) = (service.caller_for(definition.account())?, service.view());
    let is_realtime = |message: &Incoming| {
        message.body.starts_with(b"\n")
            && reading.open(&message.body).is_ok_and(|input| input.format() == Format::GtfsRealtime)
    };
    if reading.type_name.is_none() && batch.messages.first().is_some_and(is_realtime) {
        let is_missing =
            |name: &str| caller.may_publish(name) && view.nameable(&caller).all(|ty| ty.shape.name != name);
        let missing: Vec<_> = realtime_types()
            .iter()
            .filter(|ty| is_missing(&ty.name))
            .map(|ty| (ty.name.clone(), declaration(ty)))
            .collect();
        for (name, epl) in missing {
            service.submit(&caller.name, Advertise { name, epl, settings: None, dry_run: false }).await?;
        }
    }
    Ok(())
}

/// A load can be repeated without harm, so it need not share a transaction with the position.
async fn load(service: &Service, definition: &Definition, table: &str, batch: &mut Batch) -> Result<()> {
    let caller = service.caller_for(definition.account())?;
    let Some(message) = std::mem::take(&mut batch.messages).pop() else { return Ok(()) };
    if !batch.is_picture {
        return Err(Problem::invalid("only a source that polls can fill a `table`; use a `type` and `on … merge`"));
    }
    message.fault.map_or(Ok(()), |fault| Err(Problem::invalid(fault)))?;
    if !message.body.trim_ascii().is_empty() {
        let mut reading = definition.reading(&service.config)?;
        reading.expect(message.media_type.as_deref().and_then(Format::of_media_type));
        service.load(&caller, table.into(), reading, message.body).await?;
    } else if service.view().readable_type(&caller, table).is_ok() {
        service.query(&caller, format!("delete from {}", quoted(table)), 0..=0).await?;
    }
    Ok(())
}

/// Returns only when something has failed.
pub async fn run(
    service: &Service,
    name: &str,
    id: &str,
    definition: &Arc<Definition>,
    monitor: &Monitor,
) -> Result<Infallible> {
    let (source, reading) =
        (definition.source(&context(name, id, &service.config))?, definition.reading(&service.config)?);
    let caller = service.caller_for(definition.account())?;
    caller.require(&[if definition.table.is_some() { Role::Author } else { Role::Publisher }])?;
    Gathering::new(&service.view(), &caller, &reading)?;
    // The last batch of the task before this one may still be on its way to the disk.
    service.ask(|_| Ok(())).await?;
    let key = id.to_owned();
    let (position, picture) = service.read(move |db| Ok((db.get(POSITION, &key)?, db.get(PICTURE, &key)?))).await?;
    let picture = STANDARD_NO_PAD.decode(picture.unwrap_or_default()).unwrap_or_default();
    let mut last = Arc::new(picture.as_chunks().0.iter().copied().collect::<Hashes>());

    let (mut reader, mut habits) = (source.connect(position.as_deref()).await?, Habits::new());
    monitor.set(State::Connected, None);
    let mut batch = reader.read().await?;
    loop {
        let (last, habits, reading) = (&mut last, &mut habits, &reading);
        let store = async move {
            let messages = batch.messages.len();
            if let Some(table) = &definition.table {
                load(service, definition, table, &mut batch).await?;
            }
            declare_realtime(service, definition, reading, &batch).await?;
            if batch.position.is_some() || !batch.messages.is_empty() {
                let (caller, position) = (service.caller_for(definition.account())?, batch.position.take());
                let own = (service.clone(), caller.account.clone(), definition.clone(), reading.clone(), last.clone());
                let mut known = std::mem::take(habits);
                let work = move || Ok((read((&own.0, &own.1), &own.2, &own.3, &batch, (&own.4, &mut known))?, known));
                let (publish, payload, hashes);
                ((publish, payload, hashes), *habits) = blocking(work).await?;
                let picture = hashes
                    .as_ref()
                    .map(|hashes| STANDARD_NO_PAD.encode(Vec::from_iter(hashes.iter().flatten().copied())));
                let mark = Some(Mark { source: name.into(), id: id.into(), position, picture });
                let mut answer = service.submit_with(&caller.name, Publish { mark, ..publish }, payload).await?;
                hashes.into_iter().for_each(|hashes| *last = Arc::new(hashes));
                let mut health = monitor.lock();
                health.accepted += answer.accepted;
                health.refused += answer.refused.len() as u64;
                health.warning = answer.warnings.pop().or(health.warning.take());
            }
            monitor.count(messages);
            Ok::<_, Problem>(())
        };
        batch = if reader.reads_ahead() {
            tokio::try_join!(store, async { Ok(reader.read().await?) })?.1
        } else {
            store.await?;
            reader.acknowledge().await?;
            reader.read().await?
        };
    }
}
