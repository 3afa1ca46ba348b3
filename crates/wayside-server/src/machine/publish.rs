//! A batch of events, from the log to the rules.
//!
//! The payload has, for each event, the index of its layout, its line, its time and its values. It is read here in the
//! same way when it is new and when it is replayed.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use wayside_event::Row;
use wayside_formats::json;
use wayside_store::Receipt;
use wayside_store::rows::{RowReader, names};
use wayside_store::wire::{Take, malformed};

use super::Machine;
use super::accounts::{Account, Gate, Role};
use super::clock::Held;
use super::connectors::Mark;
use super::input::{Input, Turn};
use super::intake::Intake;
use super::space::Counts;
use crate::history::Origin;
use crate::problem::{Problem, Result, from_stored, to_json};
use crate::shape::reshape;
use crate::units::Time;

/// In a payload, the time of an event that has none.
pub const UNTIMED: i64 = i64::MIN;

/// On the wall clock, an event is late if it is this old and its type says nothing else.
const LATE_AFTER_MS: i64 = 60_000;

/// A type, as it was when the batch was read.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub space: String,
    pub name: String,
    pub attributes: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Publish {
    pub layouts: Vec<Layout>,
    /// The records that could not be read, each with its text if that is known.
    pub unreadable: Vec<(Refusal, Option<String>)>,
    pub warnings: Vec<String>,
    /// The idempotency key, and the fingerprint of the request.
    pub key: Option<(String, i64)>,
    /// Whether one refusal refuses the whole batch.
    pub strict: bool,
    /// If it comes from a connector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
}

/// A record that was not accepted.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    /// Its place among the records of the batch, counted from 1.
    #[serde(default)]
    pub position: u64,
    /// The line on which it starts, or its row on a sheet.
    pub line: u64,
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// `unreadable`, `forbidden`, `required`, `range` or `duplicate`.
    pub code: String,
    pub reason: String,
}

/// What has become of a batch. Every record that is not among `refused` has been accepted, and is on disk.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct Published {
    pub accepted: u64,
    /// How many of the accepted came late.
    pub late: u64,
    /// In the order of the batch.
    pub refused: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// Whether this is the answer to an earlier request with the same `Idempotency-Key`.
    pub repeated: bool,
}

/// A refusal, as it is kept.
#[derive(Serialize, ToSchema)]
pub struct Refused {
    time: Time,
    user: String,
    #[serde(flatten)]
    refusal: Refusal,
    /// The event, or the start of the text that could not be read.
    #[schema(value_type = Option<serde_json::Value>)]
    record: Option<Box<RawValue>>,
}

/// The way in for the events of one layout.
struct Door {
    space: Rc<str>,
    reader: RowReader,
    /// Whether the type is as it was when the batch was read, so that the values can be stored as they are.
    is_unchanged: bool,
    gate: Gate,
    intake: Rc<Intake>,
    counts: Counts,
}

fn next_event<'a>(input: &mut Take<'a>, doors: usize) -> wayside_store::Result<(usize, u64, i64, &'a [u8])> {
    let event = (input.unsigned()? as usize, input.unsigned()?, input.signed()?, input.bytes()?);
    if event.0 < doors { Ok(event) } else { Err(malformed()) }
}

impl Door {
    /// Why the row may not come in, whatever other events there have been.
    #[inline]
    fn judge(&self, row: &Row, account: &Account) -> Option<(&'static str, String)> {
        if self.gate.admits(row) {
            return self.intake.judge(row);
        }
        let reason = match (&self.gate, &account.rights.condition) {
            (Gate::Where(_), Some(condition)) => format!("you may only publish events where {condition}"),
            _ => format!("you may not publish `{}`", row.schema().name),
        };
        Some(("forbidden", reason))
    }
}

fn refusal((position, line): (u64, u64), row: &Row, (code, reason): (&'static str, String)) -> Refusal {
    Refusal { position, line, type_name: Some(row.schema().name.clone()), code: code.into(), reason }
}

fn keep_refused(refusal: &Refusal, record: Option<Box<RawValue>>, turn: &mut Turn) {
    let (user, now_ms) = (turn.actor, turn.wall_ms);
    let note = Refused { time: Time(now_ms), user: user.into(), refusal: refusal.clone(), record };
    turn.db(|db| db.note("refused", user, refusal.type_name.as_deref().unwrap_or(""), now_ms, &to_json(&note)));
}

pub fn row_json(row: &Row) -> Box<RawValue> {
    let mut text = Vec::new();
    json::write_row(&mut text, row);
    serde_json::from_slice(&text).unwrap_or_default()
}

impl Machine {
    fn door(&mut self, layout: &Layout, account: &Account) -> Result<Door> {
        let (options, space) = (self.options(), self.space_mut(&layout.space));
        let gone = || Problem::conflict(format_args!("the type `{}` has just been removed", layout.name));
        let schema = space.engine.schema(&layout.name).filter(|_| *space.name == layout.space).ok_or_else(gone)?;
        let intake = match space.intakes.get(&layout.name) {
            Some(intake) => intake.clone(),
            None => {
                let settings = space.repository.settings.get(&layout.name).cloned().unwrap_or_default();
                let intake = Rc::new(Intake::new(&space.engine, &schema, &settings)?);
                space.intakes.entry(layout.name.clone()).or_insert(intake).clone()
            }
        };
        Ok(Door {
            space: space.name.clone(),
            reader: RowReader::new(&layout.attributes, &schema),
            is_unchanged: names(&schema) == layout.attributes,
            gate: if layout.space.is_empty() { account.publish_gate(&schema, &options) } else { Gate::Open },
            intake,
            counts: Counts::default(),
        })
    }

    /// Stores an event that has been accepted, and puts it on its way.
    #[inline]
    fn accept(&mut self, door: &mut Door, row: Row, own_ms: i64, values: Option<&[u8]>, turn: &mut Turn) {
        let (Intake { settings, late_stream, .. }, is_timed) = (&*door.intake, own_ms != UNTIMED);
        let time_ms = if is_timed { own_ms } else { self.arrival_ms() };
        let usual_ms = if self.is_on_event_clock() { 0 } else { LATE_AFTER_MS };
        let late_after_ms = settings.late_after.map_or(usual_ms, |period| period.0);
        let is_late = self.state.progress.is_set && time_ms < self.now_ms().saturating_sub(late_after_ms);
        door.counts.accepted += 1;
        door.counts.late += u64::from(is_late);

        let burst = settings.burst.as_ref().filter(|_| is_timed);
        let burst = burst.map(|burst| (door.intake.burst_key(&door.space, &row), burst));
        let diverted = late_stream.as_ref().filter(|_| is_late).map(|schema| reshape(&row, schema));
        let origin = if diverted.is_some() { Origin::Diverted } else { Origin::Published };
        turn.keep(&door.space, origin, time_ms, &row, values);
        diverted.iter().for_each(|row| turn.keep(&door.space, Origin::Published, time_ms, row, None));

        let event = Held { time_ms, space: door.space.clone(), row: diverted.unwrap_or(row) };
        match burst {
            Some((key, burst)) => self.order.bursts.add(key, burst, event, turn.wall_ms),
            None if is_timed => self.admit(event),
            None => self.admit_untimed(event),
        }
    }

    fn find_duplicate(&mut self, door: &Door, row: &Row, own_ms: i64) -> Option<(&'static str, String)> {
        let duplicates = door.intake.settings.duplicates.as_ref()?;
        let (key, now_ms) = (door.intake.duplicate_key(row)?, self.now_ms());
        let time_ms = if own_ms == UNTIMED { self.arrival_ms() } else { own_ms };
        let seen = self.space_mut(&door.space).seen.entry(row.schema().name.clone()).or_default();
        (!seen.is_new(key, time_ms, duplicates.within.0, now_ms)).then(|| {
            let key = crate::problem::listed(&duplicates.key);
            ("duplicate", format!("an event with the same {key} is within {}", duplicates.within))
        })
    }

    fn clock_warnings(&self, disbelieved_before: u64, warnings: &mut Vec<String>) {
        let progress = &self.state.progress;
        if let count @ 1.. = progress.disbelieved - disbelieved_before {
            warnings.push(format!(
                "{count} of the events lie too far in the future to move the clock; they are stored, and reach the \
                 rules at the clock's time (see `max_ahead` and `max_jump`)"
            ));
        }
        if let Some(suspect) = self.order.suspects.first() {
            warnings.push(format!(
                "the event at {} is a jump of more than {}; it waits until another event or POST /clock confirms it",
                Time(suspect.time_ms),
                self.state.timing.max_jump
            ));
        }
        if !progress.is_set && !self.order.strays.is_empty() {
            warnings.push("the rules wait for the first event with a believable time to start the clock".into());
        }
    }
}

impl Publish {
    /// The positions of the events of the payload: all that the unreadable records leave.
    fn positions(&self) -> impl Iterator<Item = u64> {
        let mut taken = self.unreadable.iter().map(|(refusal, _)| refusal.position).peekable();
        (1..).filter(move |position| taken.next_if_eq(position).is_none())
    }

    /// The answer to an earlier request with this key.
    fn earlier_answer(&self, turn: &mut Turn) -> Result<Option<Published>> {
        let (Some((key, fingerprint)), actor) = (&self.key, turn.actor) else { return Ok(None) };
        match turn.db(|db| db.receipt(actor, key)).flatten() {
            None => Ok(None),
            Some(receipt) if receipt.fingerprint == *fingerprint => {
                Ok(Some(Published { repeated: true, ..from_stored(&receipt.answer)? }))
            }
            Some(_) => Err(Problem::new(
                422,
                "key-reused",
                "this Idempotency-Key came with another batch before; give each batch a key of its own",
            )),
        }
    }

    fn check_strictly(&self, doors: &mut [Door], account: &Account, payload: &[u8]) -> Result<()> {
        let mut refused: Vec<_> = self.unreadable.iter().map(|(refusal, _)| refusal.clone()).collect();
        let input = &mut Take(payload);
        for position in self.positions() {
            if input.0.is_empty() {
                break;
            }

            let (door, line, _, values) = next_event(input, doors.len())?;
            let mut row = doors[door].reader.read(values)?;
            doors[door].intake.fill(&mut row);
            refused.extend(doors[door].judge(&row, account).map(|why| refusal((position, line), &row, why)));
        }
        refused.sort_by_key(|refusal| refusal.position);
        if refused.is_empty() { Ok(()) } else { Err(nothing_accepted(&refused)) }
    }
}

/// `refused` is not empty.
pub fn nothing_accepted(refused: &[Refusal]) -> Problem {
    let is_forbidden = refused.iter().all(|refusal| refusal.code == "forbidden");
    let (status, code) = if is_forbidden { (403, "forbidden") } else { (422, "bad-records") };
    let detail = format!("nothing was accepted; line {}: {}", refused[0].line, refused[0].reason);
    Problem::new(status, code, detail).with("accepted", 0).with("refused", refused)
}

impl Input for Publish {
    const KIND: &str = "publish";
    const ROLES: &[Role] = &[Role::Publisher];
    type Answer = Published;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Published> {
        if let Some(answer) = self.earlier_answer(turn)? {
            turn.is_change = false;
            return Ok(answer);
        }
        let account = machine.account(turn.actor)?;
        self.mark.iter().try_for_each(|mark| mark.check(machine))?;
        let doors = self.layouts.iter().map(|layout| machine.door(layout, &account));
        let mut doors = doors.collect::<Result<Vec<_>>>()?;
        if self.strict {
            self.check_strictly(&mut doors, &account, turn.payload)?;
        }

        let mut answer = Published { warnings: self.warnings.clone(), ..Published::default() };
        for (refusal, text) in &self.unreadable {
            keep_refused(refusal, text.as_ref().and_then(|text| serde_json::value::to_raw_value(text).ok()), turn);
            answer.refused.push(refusal.clone());
            let door = self.layouts.iter().position(|layout| Some(&layout.name) == refusal.type_name.as_ref());
            door.into_iter().for_each(|door| doors[door].counts.refused += 1);
        }
        let (input, disbelieved) = (&mut Take(turn.payload), machine.state.progress.disbelieved);
        for position in self.positions() {
            if input.0.is_empty() {
                break;
            }

            let read =
                next_event(input, doors.len()).and_then(|event| Ok((event, doors[event.0].reader.read(event.3)?)));
            let Ok(((door, line, time_ms, values), mut row)) = read else {
                turn.must(read);
                break;
            };
            let door = &mut doors[door];
            let values = Some(values).filter(|_| !door.intake.fill(&mut row) && door.is_unchanged);
            match door.judge(&row, &account).or_else(|| machine.find_duplicate(door, &row, time_ms)) {
                None => machine.accept(door, row, time_ms, values, turn),
                Some(why) => {
                    door.counts.refused += 1;
                    let refusal = refusal((position, line), &row, why);
                    keep_refused(&refusal, turn.is_live().then(|| row_json(&row)), turn);
                    answer.refused.push(refusal);
                }
            }
        }
        machine.release(turn);
        self.mark.iter().for_each(|mark| mark.store(turn));

        for (Door { counts, .. }, layout) in doors.iter().zip(&self.layouts) {
            let total = machine.space_mut(&layout.space).repository.counts.entry(layout.name.clone()).or_default();
            (total.accepted, total.refused) = (total.accepted + counts.accepted, total.refused + counts.refused);
            total.late += counts.late;
            (answer.accepted, answer.late) = (answer.accepted + counts.accepted, answer.late + counts.late);
        }
        answer.refused.sort_by_key(|refusal| refusal.position);
        machine.clock_warnings(disbelieved, &mut answer.warnings);
        // A batch of which nothing is accepted leaves its key free for the mended one.
        if let Some((key, fingerprint)) = self.key.as_ref().filter(|_| answer.accepted > 0) {
            let (actor, now_ms) = (turn.actor, turn.wall_ms);
            turn.db(|db| {
                db.keep_receipt(actor, key, now_ms, &Receipt { fingerprint: *fingerprint, answer: to_json(&answer) })
            });
        }
        Ok(answer)
    }
}
