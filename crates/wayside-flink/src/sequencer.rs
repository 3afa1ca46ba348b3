//! Gives events and changes of rules one order, and cuts that into epochs. It decodes nothing.

use wayside_formats::Rfc3339;

use crate::Result;
use crate::epoch::Control;
use crate::held::Held;
use crate::host::{Operator, Verb};
use crate::job::Job;
use crate::rulebook::{Edit, Offer, Rulebook};
use crate::wire::{Frames, Kind, Put, Take};

/// An epoch is closed at this size. Each costs a record for every key group, and is decoded by one router.
const EPOCH_BYTES: usize = 1 << 20;

/// Flink's watermark at the end of a bounded input. As in `wayside run`, the clock then stays at the last event.
const END: i64 = i64::MAX;

pub struct Sequencer {
    rulebook: Rulebook,
    held: Held,
    /// `None` before the first event, at which the clock starts.
    clock_ms: Option<i64>,
    next_number: u64,
    /// These two are not saved, since the other operators start afresh with this one.
    next_epoch: i64,
    has_announced: bool,
}

impl Sequencer {
    pub fn new(job: Job) -> Sequencer {
        let (rulebook, held) = (Rulebook::new(job), Held::default());
        Sequencer { rulebook, held, clock_ms: None, next_number: 0, next_epoch: 0, has_announced: false }
    }

    /// Each event of a page is its time and its JSON.
    fn take(&mut self, mut page: Take, out: &mut Frames) -> Result<()> {
        while page.has_more() {
            let (mut time_ms, json) = (page.long()?, page.bytes()?);
            if json.is_empty() {
                continue;
            }
            if let Some(clock_ms) = self.clock_ms.filter(|clock_ms| time_ms < *clock_ms) {
                let (time, clock) = (Rfc3339(time_ms), Rfc3339(clock_ms));
                out.tell(Kind::Late, &format!("the event at {time} is late, and reaches the rules at {clock}"));
                time_ms = clock_ms;
            }
            self.held.add(time_ms, 1, |lines| {
                lines.reserve(json.len() + 1);
                lines.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
                lines.push(b'\n');
            });
        }
        Ok(())
    }

    fn begin_epoch(&mut self, clock_ms: i64) -> Control {
        self.next_epoch += 1;
        Control { epoch: self.next_epoch, first_number: self.next_number, instants: Vec::new(), clock_ms, rules: None }
    }

    /// Tells everyone the rules, if the clock has started.
    fn announce(&mut self, edits: Vec<Edit>, out: &mut Frames) {
        if let Some(clock_ms) = self.clock_ms.filter(|_| !self.has_announced || !edits.is_empty()) {
            Control { rules: Some(self.rulebook.rules(edits)), ..self.begin_epoch(clock_ms) }.send(out);
            self.has_announced = true;
        }
    }

    /// Gives at most one epoch of events, so that Flink can push back. Java asks until there is no answer.
    fn advance(&mut self, watermark_ms: i64, out: &mut Frames) -> Result<()> {
        let first_due = |held: &Held| held.first_due(watermark_ms);
        if let (None, Some(start_ms)) = (self.clock_ms, first_due(&self.held)) {
            self.rulebook.start(start_ms)?;
            self.clock_ms = Some(start_ms);
        }
        self.announce(Vec::new(), out);
        let Some(before_ms) = self.clock_ms else { return Ok(()) };
        let has_events = first_due(&self.held).is_some();
        if !has_events && (watermark_ms == END || watermark_ms <= before_ms) {
            return Ok(());
        }
        let (mut control, mut last_ms) = (self.begin_epoch(before_ms), before_ms);
        if has_events {
            let mut instants = Vec::new();
            control.parcel(Kind::Events, 0, out, |out| {
                let full = out.len() + EPOCH_BYTES;
                while out.len() < full
                    && let Some(time_ms) = first_due(&self.held)
                {
                    let count = self.held.move_first(time_ms, out);
                    (last_ms, self.next_number) = (time_ms, self.next_number + count as u64);
                    instants.extend(self.rulebook.has_later_stages().then_some((time_ms, self.next_number)));
                }
            });
            control.instants = instants;
        }
        control.clock_ms = if watermark_ms == END || first_due(&self.held).is_some() { last_ms } else { watermark_ms };
        self.clock_ms = Some(control.clock_ms);
        control.send(out);
        Ok(())
    }

    fn offer(&mut self, offer: Offer, out: &mut Frames) -> Result<()> {
        // Restored shards need the rules that they were saved with, before any edit.
        self.announce(Vec::new(), out);
        let (edits, refusals) = self.rulebook.consider(offer, self.clock_ms)?;
        let when = self.clock_ms.map_or("before the first event".into(), |time_ms| format!("at {}", Rfc3339(time_ms)));
        edits.iter().filter_map(Edit::news).for_each(|news| out.tell(Kind::Changed, &format!("{news} {when}")));
        refusals.iter().for_each(|refusal| out.tell(Kind::Refused, refusal));
        self.announce(edits, out);
        out.tell(Kind::Plan, &self.rulebook.plan().to_string());
        Ok(())
    }

    fn save(&self, out: &mut Vec<u8>) {
        out.long(self.clock_ms.unwrap_or(i64::MIN)).long(self.next_number as i64).sized(|out| self.rulebook.save(out));
        self.held.save(out);
    }

    fn restore(&mut self, mut state: Take) -> Result<()> {
        self.clock_ms = Some(state.long()?).filter(|time_ms| *time_ms != i64::MIN);
        self.next_number = state.long()? as u64;
        self.rulebook.restore(Take(state.bytes()?))?;
        while state.has_more() {
            let (time_ms, count, lines) = (state.long()?, state.int()?, state.bytes()?);
            self.held.add(time_ms, count, |out| out.extend_from_slice(lines));
        }
        Ok(())
    }
}

impl Operator for Sequencer {
    fn handle(&mut self, verb: Verb, out: &mut Frames) -> Result<()> {
        match verb {
            Verb::Take(page) => self.take(Take(&page), out),
            Verb::Advance(watermark_ms) => self.advance(watermark_ms, out),
            Verb::Offer(offer) => self.offer(serde_json::from_slice(&offer)?, out),
            Verb::Restore(_, state) => self.restore(Take::state(&state)?),
            Verb::Save => {
                out.state(0, |out| self.save(out));
                Ok(())
            }
        }
    }
}
