//! Hands events to the engine or to its workers, and what they give to the console.

use std::sync::{Arc, OnceLock};

use wayside_engine::shard::{Hosting, Packer, Types};
use wayside_engine::{Engine, Fault, Output};
use wayside_formats::{Export, ExportFormat, Rfc3339};
use wayside_workers::{Batch, Crew, Encode, Encoder};

use crate::Stop;
use crate::args::Run;
use crate::console::{Console, Level, Problem, message};
use crate::order::Payload;
use crate::rules::Rules;

/// So many events are played on one engine first. They settle the timers that count from the first event of any key.
const FIRST_EVENTS: u64 = 2000;

pub struct Staffing {
    pub workers: usize,
    pub format: Option<ExportFormat>,
    /// Where to leave an empty batch, if the threads that decode may fill such.
    pub batch: Option<Arc<OnceLock<Batch>>>,
}

pub struct Player<'a> {
    engine: Engine,
    packer: Packer,
    staffing: Staffing,
    encoder: Option<Encoder>,
    crew: Option<Crew>,
    events: u64,
    console: &'a Console,
}

/// For the formats in which a row does not depend on those before it.
fn encoder(format: ExportFormat, types: Types) -> Option<Encoder> {
    let make = move || -> Encode {
        let mut export = Export::of_events(format, &types.unpack());
        export.start(&mut Vec::new());
        Box::new(move |Output { statement, time_ms, removed, row, .. }, out| {
            export.write_event(out, &statement.name, *time_ms, *removed, row).expect("only a workbook can be full");
        })
    };
    matches!(format, ExportFormat::JsonLines | ExportFormat::Csv | ExportFormat::Xml).then(|| Arc::new(make) as Encoder)
}

fn report(console: &Console, fault: &Fault) -> Result<(), Stop> {
    console.problem(Problem::Fault, &format!("at {}: {fault}", Rfc3339(fault.time_ms)), None)
}

impl<'a> Player<'a> {
    pub fn start(
        rules: &Rules,
        args: &Run,
        start_ms: i64,
        staffing: Staffing,
        console: &'a Console,
    ) -> Result<Player<'a>, Stop> {
        let (mut engine, statements) = rules.start(start_ms)?;
        engine.trace(args.trace.as_ref().map(|name| rules.traced(&engine, name)).transpose()?, args.key.as_deref());
        rules.tables.load(&mut engine)?;
        if statements.is_empty() {
            let help = "give a statement a name with @name('...'), or add a select";
            console.tell(&message(Level::Warning, "no statement prints its rows", Some(help)));
        }
        statements.iter().for_each(|statement| console.expect(&statement.name));
        let encoder = staffing
            .format
            .filter(|_| staffing.workers > 1)
            .and_then(|format| encoder(format, Types::pack(&rules.printed)));
        let packer = Packer::of(engine.schemas());
        let mut player = Player { engine, packer, staffing, encoder, crew: None, events: 0, console };
        player.drain()?;
        Ok(player)
    }

    #[inline]
    pub fn send(&mut self, event: Payload) -> Result<(), Stop> {
        self.events += 1;
        let failed = |error: wayside_engine::Error| Stop::failed(error.to_string());
        match (&mut self.crew, event) {
            (Some(crew), Payload::Packed(bytes, at)) => crew.send_packed(&bytes[at.start as usize..at.end as usize]),
            (Some(crew), Payload::Row(row)) => crew.send(&*self.engine.as_own(&row).map_err(failed)?),
            (_, Payload::Run(events)) => {
                self.events += events.len() as u64 - 1;
                for (time_ms, row) in events {
                    self.advance_to(time_ms)?;
                    self.engine.send(&row).map_err(failed)?;
                    self.drain()?;
                }
            }
            (Some(_), Payload::Batch(batch, last_ms)) => {
                self.events += batch.events() - 1;
                let mut rest = Some(*batch);
                while let Some((crew, batch)) = self.crew.as_mut().zip(rest) {
                    rest = crew.send_batch(batch, last_ms);
                    self.drain()?;
                }
            }
            (None, event) => self.engine.send(&event.into_row(&mut self.packer)?).map_err(failed)?,
        }
        self.drain()?;
        if self.events == FIRST_EVENTS && self.staffing.workers > 1 {
            let stages = self.engine.stages(Hosting::AtOnce, &[]);
            self.crew = Crew::start(&mut self.engine, stages, self.staffing.workers, self.encoder.take());
            self.crew.iter().zip(&self.staffing.batch).for_each(|(crew, model)| _ = model.set(crew.batch()));
        }
        Ok(())
    }

    /// Goes in steps, so that the rows of a long gap never pile up.
    #[inline(always)]
    pub fn advance_to(&mut self, time_ms: i64) -> Result<(), Stop> {
        loop {
            let is_there = match &mut self.crew {
                Some(crew) => crew.step_to(time_ms),
                None if self.engine.now() >= time_ms => return Ok(()),
                None => {
                    let next = self.engine.next_timer();
                    self.engine.advance_to(next.map_or(time_ms, |due_ms| due_ms.clamp(self.engine.now() + 1, time_ms)));
                    false
                }
            };
            if is_there {
                return Ok(());
            }
            self.drain()?;
        }
    }

    /// Waits for the last rows, and tells how many events were played.
    pub fn finish(&mut self) -> Result<u64, Stop> {
        self.crew.iter_mut().for_each(Crew::flush);
        self.drain().map(|()| self.events)
    }

    /// Passes on everything that the engine has to say.
    #[inline(always)]
    fn drain(&mut self) -> Result<(), Stop> {
        let has_any = self.crew.as_ref().map_or(self.engine.has_news(), Crew::has_results);
        if has_any { self.pass_on() } else { Ok(()) }
    }

    #[inline(never)]
    fn pass_on(&mut self) -> Result<(), Stop> {
        let console = self.console;
        match &mut self.crew {
            Some(crew) => crew.results(|result| match result {
                wayside_workers::Result::Encoded(statement, row) => console.encoded(statement, row),
                wayside_workers::Result::Output(output) => console.row(output),
                wayside_workers::Result::Fault(fault) => report(console, &fault),
                wayside_workers::Result::Inserted(_) => Ok(()),
            }),
            None => {
                for trace in self.engine.traces() {
                    console.tell(&message(Level::Trace, &format!("{} {trace}", Rfc3339(trace.time_ms)), None));
                }
                self.engine.outputs().try_for_each(|output| console.row(output))?;
                self.engine.faults().try_for_each(|fault| report(console, &fault))
            }
        }
    }
}
