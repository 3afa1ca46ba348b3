//! Parcels, and how the operators behind the sequencer gather them into epochs.
//!
//! A parcel is one record to Flink. It starts with its key group, by which Java sends it on, and its epoch.

use std::collections::BTreeMap;
use std::rc::Rc;

use wayside_engine::shard::{Packer, Place, Router, Target};
use wayside_engine::{Row, Schema};

use crate::Result;
use crate::host::{Operator, Verb};
use crate::job::Job;
use crate::rulebook::Rules;
use crate::wire::{Frames, Kind, Put, Take};

/// In place of a key group, marks the parcel that has an epoch's clock and rules.
const CONTROL: i32 = -1;

/// In place of a key group, marks a parcel of [extras](crate::numbering).
pub const EXTRAS: usize = i32::MAX as usize;

/// What every operator is told of an epoch.
pub struct Control {
    pub epoch: i64,
    /// The number of its first event among all of the job's.
    pub first_number: u64,
    /// If there are several stages: each time of its events, and the number that follows theirs.
    pub instants: Vec<(i64, u64)>,
    /// The clock's time after its events.
    pub clock_ms: i64,
    /// An epoch that has these has no events.
    pub rules: Option<Rules>,
}

/// The parcels of an epoch, each with its key group.
pub type Parcels<'a> = Vec<(usize, Take<'a>)>;

impl Control {
    pub fn send(&self, out: &mut Frames) {
        out.add(Kind::Control, self.epoch, |out| {
            out.int(CONTROL).long(self.epoch).long(self.first_number as i64).long(self.clock_ms);
            out.sized(|out| self.instants.iter().for_each(|(time_ms, next)| _ = out.long(*time_ms).long(*next as i64)));
            self.rules.iter().for_each(|rules| rules.write(out));
        });
    }

    fn read(epoch: i64, mut input: Take) -> Result<Control> {
        let (first_number, clock_ms) = (input.long()? as u64, input.long()?);
        let (mut pairs, mut instants) = (Take(input.bytes()?), Vec::new());
        while pairs.has_more() {
            instants.push((pairs.long()?, pairs.long()? as u64));
        }
        let rules = input.has_more().then(|| Rules::read(input)).transpose()?;
        Ok(Control { epoch, first_number, instants, clock_ms, rules })
    }

    /// How many of the job's events are earlier than this time of the epoch.
    pub fn events_before(&self, time_ms: i64) -> u64 {
        let earlier = &self.instants[..self.instants.partition_point(|(other_ms, _)| *other_ms < time_ms)];
        earlier.last().map_or(self.first_number, |(_, next)| *next)
    }

    /// Sends a parcel of this epoch.
    pub fn parcel(&self, to: Kind, group: usize, out: &mut Frames, write: impl FnOnce(&mut Vec<u8>)) {
        out.add(to, 0, |out| write(out.int(group as i32).long(self.epoch)));
    }
}

/// An operator that works off one whole epoch after another.
pub trait Step {
    fn run(&mut self, control: &Control, parcels: Parcels, out: &mut Frames) -> Result<()>;

    fn save(&self, _out: &mut Frames) {}

    fn restore(&mut self, _group: usize, _state: Take) -> Result<()> {
        Ok(())
    }
}

pub struct Stepping<S> {
    step: S,
    /// By epoch.
    waiting: BTreeMap<i64, Vec<Vec<u8>>>,
}

impl<S> Stepping<S> {
    pub fn new(step: S) -> Stepping<S> {
        Stepping { step, waiting: BTreeMap::new() }
    }
}

fn open(parcel: &[u8]) -> Result<(i32, i64, Take<'_>)> {
    let mut input = Take(parcel);
    Ok((input.int()?, input.long()?, input))
}

impl<S: Step> Operator for Stepping<S> {
    fn handle(&mut self, verb: Verb, out: &mut Frames) -> Result<()> {
        match verb {
            Verb::Take(parcel) => self.waiting.entry(open(&parcel)?.1).or_default().push(parcel),
            Verb::Advance(last) => {
                while let Some(first) = self.waiting.first_entry().filter(|first| *first.key() <= last) {
                    let (all, mut control, mut parcels) = (first.remove(), None, Vec::new());
                    for parcel in &all {
                        match open(parcel)? {
                            (CONTROL, epoch, input) => control = Some(Control::read(epoch, input)?),
                            (group, _, input) => parcels.push((group as usize, input)),
                        }
                    }
                    self.step.run(&control.expect("every epoch is broadcast before its watermark"), parcels, out)?;
                }
            }
            Verb::Save => {
                assert!(self.waiting.is_empty(), "a barrier has overtaken the watermark of an epoch");
                self.step.save(out);
            }
            Verb::Restore(group, state) => self.step.restore(group, Take::state(&state)?)?,
            Verb::Offer(_) => unreachable!("only the sequencer is offered rules"),
        }
        Ok(())
    }
}

pub fn read_place(input: &mut Take) -> Result<Place> {
    Ok(Place::read(&mut input.0).ok_or("a parcel is damaged")?)
}

/// The events that an operator has for the stages behind it: each is its place and its packed row.
pub struct Outbox {
    first_stage: usize,
    /// By stage from that one on, and by key group.
    parcels: Vec<Vec<Vec<u8>>>,
    packed: Vec<u8>,
}

/// How many stages the rules have, which may be fewer than the job has, and what knows the way to each.
pub type Ways<'a> = (usize, &'a Router, &'a mut Packer);

impl Outbox {
    pub fn new(job: &Job, first_stage: usize) -> Outbox {
        let parcels = vec![vec![Vec::new(); job.groups]; job.stages.unwrap_or(0).saturating_sub(first_stage)];
        Outbox { first_stage, parcels, packed: Vec::new() }
    }

    pub fn add(&mut self, epoch: i64, place: &Place, row: Row, ways: Ways) {
        self.packed.clear();
        ways.2.pack(&row, &mut self.packed);
        self.route(epoch, place, Some(row), ways);
    }

    /// The same for a row that is given as bytes. False, and nothing is added, if the stages lack its type.
    pub fn add_flat(&mut self, epoch: i64, place: &Place, (schema, flat): (&Rc<Schema>, &[u8]), ways: Ways) -> bool {
        self.packed.clear();
        ways.2.pack_flat(schema, flat, &mut self.packed).then(|| self.route(epoch, place, None, ways)).is_some()
    }

    fn route(&mut self, epoch: i64, place: &Place, mut row: Option<Row>, (stages, router, packer): Ways) {
        for (stage, parcels) in (self.first_stage..stages).zip(&mut self.parcels) {
            let one = |choice: u64| {
                let group = (choice % parcels.len() as u64) as usize;
                group..group + 1
            };
            let groups = match router.target_of_packed(stage, &self.packed, &mut row, packer) {
                Target::None => continue,
                Target::Any => one(epoch as u64),
                Target::Key(hash) => one(hash),
                Target::All => 0..parcels.len(),
            };
            for parcel in &mut parcels[groups] {
                place.write(parcel);
                parcel.bytes(&self.packed);
            }
        }
    }

    pub fn send(&mut self, control: &Control, out: &mut Frames) {
        for (stage, parcels) in (self.first_stage..).zip(&mut self.parcels) {
            for (group, parcel) in parcels.iter_mut().enumerate().filter(|(_, parcel)| !parcel.is_empty()) {
                control.parcel(Kind::Stage(stage), group, out, |out| out.append(parcel));
            }
        }
    }
}
