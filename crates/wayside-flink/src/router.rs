//! Decodes the events of an epoch, and sends each to the key groups that need it. It has no state.

use wayside_engine::Engine;
use wayside_engine::shard::{Packer, Place, Router};
use wayside_formats::{Binding, Input, Options, Rfc3339};

use crate::Result;
use crate::epoch::{Control, Outbox, Parcels, Step};
use crate::job::Job;
use crate::rulebook::Rules;
use crate::wire::{Frames, Kind, Take};

/// Goes before the events, so that a bad first one cannot make them look like another format.
const FIRST_LINE: &[u8] = b"{}\n";

pub struct Decoder {
    job: Job,
    outbox: Outbox,
    types: Option<Types>,
}

/// All that follows from the rules.
struct Types {
    binding: Binding,
    stages: usize,
    router: Router,
    packer: Packer,
}

impl Decoder {
    pub fn new(job: Job) -> Decoder {
        Decoder { outbox: Outbox::new(&job, 0), job, types: None }
    }

    fn learn(&mut self, rules: &Rules) -> Result<()> {
        let (engine, mut binding) = (Engine::restore(&rules.snapshot, self.job.options())?, Binding::default());
        binding.types = engine.schemas().cloned().collect();
        binding.default_type = self.job.event_type.as_ref().and_then(|name| engine.schema(name));
        (binding.times, binding.ignores_time) = (self.job.times(), true);
        let (router, packer) = (Router::new(&engine, &rules.stages), Packer::new(&engine));
        self.types = Some(Types { binding, stages: rules.stages.len(), router, packer });
        Ok(())
    }

    /// The parcel has, for each time, the number of its events and their lines.
    fn decode(&mut self, control: &Control, mut parcel: Take, out: &mut Frames) -> Result<()> {
        let Types { binding, stages, router, packer } = self.types.as_mut().expect("the rules come before any event");
        let (mut times_ms, mut text) = (Vec::new(), Vec::with_capacity(parcel.0.len()));
        text.extend_from_slice(FIRST_LINE);
        while parcel.has_more() {
            times_ms.extend(std::iter::repeat_n(parcel.long()?, parcel.int()? as usize));
            text.extend_from_slice(parcel.bytes()?);
        }
        let (mut text, mut skipped) = (std::rc::Rc::<[u8]>::from(text), 0);
        // A reader gives up after some errors, and the next one then goes on behind that line.
        loop {
            let index = |line: u64| Some(skipped + (line as usize).checked_sub(2)?).filter(|at| *at < times_ms.len());
            let mut given_up = None;
            let mut reader = Input::of_bytes(text.clone(), &Options::default())?.bind(binding.clone())?;
            while let Some(event) = reader.next() {
                match event {
                    Ok(event) => {
                        let Some(mut at) = index(event.line) else { continue };
                        let place = |at: usize| Place::of_event(times_ms[at], control.first_number + at as u64);
                        self.outbox.add(control.epoch, &place(at), event.row, (*stages, router, packer));
                        reader.take_plain(&mut |schema, _, flat| {
                            at += 1;
                            let ways = (*stages, &*router, &mut *packer);
                            at < times_ms.len() && self.outbox.add_flat(control.epoch, &place(at), (schema, flat), ways)
                        });
                    }
                    Err(error) => {
                        if let Some(at) = error.line().and_then(index) {
                            let text = format!("the event at {} is skipped: {error}", Rfc3339(times_ms[at]));
                            out.tell(Kind::BadRecord, &text);
                        }
                        given_up = error.is_fatal().then(|| error.line().unwrap_or(0).max(2) as usize);
                    }
                }
            }
            let Some(lines) = given_up.filter(|lines| skipped + lines - 1 < times_ms.len()) else { return Ok(()) };
            let read: usize = text.split_inclusive(|byte| *byte == b'\n').take(lines).map(<[u8]>::len).sum();
            (text, skipped) = ([FIRST_LINE, &text[read..]].concat().into(), skipped + lines - 1);
        }
    }
}

impl Step for Decoder {
    fn run(&mut self, control: &Control, parcels: Parcels, out: &mut Frames) -> Result<()> {
        control.rules.iter().try_for_each(|rules| self.learn(rules))?;
        parcels.into_iter().try_for_each(|(_, parcel)| self.decode(control, parcel, out))?;
        self.outbox.send(control, out);
        Ok(())
    }
}
