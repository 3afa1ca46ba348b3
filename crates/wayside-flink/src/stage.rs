//! One subtask of a stage. It has an engine for each of its key groups, so to rescale is only to move engines.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use wayside_engine::shard::{Given, Packer, Router, Shard};
use wayside_engine::{Engine, Output};
use wayside_formats::{Rfc3339, json};

use crate::Result;
use crate::epoch::{Control, EXTRAS, Outbox, Parcels, Step, read_place};
use crate::job::Job;
use crate::numbering::{Numbering, is_extra};
use crate::rulebook::Rules;
use crate::wire::{Frames, Kind, Put, Take};

pub struct Shards {
    job: Job,
    index: usize,
    groups: RangeInclusive<usize>,
    /// How many stages the rules have.
    stages: usize,
    workers: BTreeMap<usize, Worker>,
    /// Restored state, until the rules arrive.
    saved: BTreeMap<usize, Vec<u8>>,
    numbering: Numbering,
    outbox: Outbox,
}

struct Worker {
    shard: Shard,
    router: Router,
    packer: Packer,
}

impl Shards {
    pub fn new(job: Job, index: usize, groups: RangeInclusive<usize>) -> Shards {
        let (outbox, workers, saved) = (Outbox::new(&job, index + 1), BTreeMap::new(), BTreeMap::new());
        Shards { job, index, groups, stages: 0, workers, saved, numbering: Numbering::default(), outbox }
    }

    fn follow(&mut self, rules: &Rules) -> Result<()> {
        let (mut workers, mut saved) = (std::mem::take(&mut self.workers), std::mem::take(&mut self.saved));
        self.stages = rules.stages.len();
        let Some(stage) = rules.stages.get(self.index) else { return Ok(()) };
        for group in self.groups.clone().filter(|group| !stage.is_single() || *group == 0) {
            let shard = match saved.remove(&group) {
                Some(state) => Some(Shard::restore(&state, self.job.options(), &rules.stages, self.index)?),
                None => workers.remove(&group).map(|worker| worker.shard),
            };
            let engine = match shard {
                Some(shard) => rules.edit(shard.into_engine(), &self.job)?,
                None => Engine::restore(&rules.snapshot, self.job.options())?,
            };
            let (router, packer) = (Router::new(&engine, &rules.stages), Packer::new(&engine));
            self.workers.insert(group, Worker { shard: Shard::new(engine, &rules.stages, self.index), router, packer });
        }
        Ok(())
    }
}

fn write_line(out: &mut Vec<u8>, job: &Job, Output { statement, time_ms, removed, row, .. }: &Output) {
    match &job.result_prefix {
        Some(prefix) => json::write_line(out, &crate::server::type_name(prefix, &statement.name), *time_ms, false, row),
        None => json::write_line(out, &statement.name, *time_ms, *removed, row),
    }
    out.pop();
}

impl Step for Shards {
    fn run(&mut self, control: &Control, mut parcels: Parcels, out: &mut Frames) -> Result<()> {
        control.rules.iter().try_for_each(|rules| self.follow(rules))?;
        self.numbering.begin_epoch(parcels.extract_if(.., |(group, _)| *group == EXTRAS).map(|(_, parcel)| parcel))?;
        let (mut events, mut results, mut extras) = (Vec::new(), Vec::new(), Vec::new());
        for (group, Worker { shard, router, packer }) in &mut self.workers {
            for (_, mut parcel) in parcels.extract_if(.., |(other, _)| other == group) {
                while parcel.has_more() {
                    events.push((read_place(&mut parcel)?, packer.unpack(parcel.bytes()?)?));
                }
            }
            events.sort_by(|(one, _), (other, _)| one.cmp(other));
            for (place, row) in events.drain(..) {
                shard.take(&place, self.numbering.number(&place, control), &row);
            }
            // A timer of no delay waits for the clock to move, since more events of this instant may follow.
            if shard.engine().now() < control.clock_ms {
                shard.advance_to(control.clock_ms);
            }
            let mut last_insert = None;
            for (place, given) in shard.given() {
                match given {
                    Given::Inserted(row) => {
                        if is_extra(&place, &mut last_insert) {
                            place.write(&mut extras);
                        }
                        self.outbox.add(control.epoch, &place, row, (self.stages, router, packer));
                    }
                    Given::Fault(fault) => out.tell(Kind::Fault, &format!("at {}: {fault}", Rfc3339(fault.time_ms))),
                    // A server has no way to take a row back.
                    Given::Output(output) if output.removed && self.job.result_prefix.is_some() => {}
                    Given::Output(output) => {
                        place.write(&mut results);
                        results.long(output.time_ms).sized(|out| write_line(out, &self.job, &output));
                    }
                }
            }
        }
        self.outbox.send(control, out);
        if !extras.is_empty() {
            control.parcel(Kind::Extras, EXTRAS, out, |out| out.append(&mut extras));
        }
        if !results.is_empty() {
            control.parcel(Kind::Results, *self.groups.start(), out, |out| out.append(&mut results));
        }
        Ok(())
    }

    fn save(&self, out: &mut Frames) {
        let mut save = |group: usize, shard: &[u8]| {
            out.state(group, |out| out.long(self.numbering.total() as i64).extend_from_slice(shard));
        };
        self.saved.iter().for_each(|(group, shard)| save(*group, shard));
        self.workers.iter().for_each(|(group, worker)| save(*group, &worker.shard.save()));
    }

    fn restore(&mut self, group: usize, mut state: Take) -> Result<()> {
        self.numbering.earlier = state.long()? as u64;
        self.saved.insert(group, state.0.to_vec());
        Ok(())
    }
}
