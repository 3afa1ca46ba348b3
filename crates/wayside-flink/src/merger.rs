//! Puts the rows of all shards in the order in which one engine would give them. It has no state.

use crate::Result;
use crate::epoch::{Control, Parcels, Step, read_place};
use crate::job::Job;
use crate::wire::{Frames, Kind};

pub struct Merger {
    returns_to_server: bool,
}

impl Merger {
    pub fn new(job: Job) -> Merger {
        Merger { returns_to_server: job.result_prefix.is_some() }
    }
}

impl Step for Merger {
    fn run(&mut self, control: &Control, parcels: Parcels, out: &mut Frames) -> Result<()> {
        // A server must have the types before their rows, so their declaration travels among those.
        if let Some(rules) = control.rules.as_ref().filter(|_| self.returns_to_server) {
            out.add(Kind::Row, control.clock_ms, |out| out.extend_from_slice(rules.results.as_bytes()));
        }
        let mut rows = Vec::new();
        for (_, mut parcel) in parcels {
            while parcel.has_more() {
                rows.push((read_place(&mut parcel)?, parcel.long()?, parcel.bytes()?));
            }
        }
        rows.sort_by(|(one, ..), (other, ..)| one.cmp(other));
        rows.into_iter().for_each(|(_, time_ms, line)| out.add(Kind::Row, time_ms, |out| out.extend_from_slice(line)));
        out.add(Kind::Clock, control.clock_ms, |_| {});
        Ok(())
    }
}
