//! An engine that is spread over workers while events come, and is gathered for anything else.

use std::collections::VecDeque;
use std::convert::Infallible;

use wayside_engine::shard::{Hosting, Spread};
use wayside_engine::{Engine, Error, Fault, Inserted, Output, Row, StatementId, Usage};

use crate::{Crew, Result};

/// Fewer events than this at a time are handled sooner than other threads are woken.
const LEAST_BATCH: usize = 200;

/// Moving a row of state to a worker and back costs about as much as this many events, and the plan as many as the least.
const EVENTS_PER_ROW: usize = 4;
const LEAST_EVENTS: usize = 10_000;

/// An engine and its workers. It dereferences to the engine for its types, statements and clock; for its state there are
/// the methods here, and [`whole`](Workers::whole).
pub struct Workers {
    engine: Engine,
    count: usize,
    crew: Option<Crew>,
    /// The events of large batches since the engine was last needed whole, and how many it takes to think of spreading.
    played: usize,
    patience: usize,
    outputs: VecDeque<Output>,
    faults: VecDeque<Fault>,
    inserted: VecDeque<Inserted>,
}

impl std::ops::Deref for Workers {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Workers {
    /// No thread is started until it is spread.
    pub fn new(engine: Engine, count: usize) -> Workers {
        let (outputs, faults, inserted) = Default::default();
        Workers { engine, count, crew: None, played: 0, patience: LEAST_EVENTS, outputs, faults, inserted }
    }

    /// The engine with all its state.
    #[inline]
    pub fn whole(&mut self) -> &mut Engine {
        if self.crew.is_some() {
            self.gather();
        }
        &mut self.engine
    }

    #[cold]
    fn gather(&mut self) {
        self.flush();
        self.crew.take().into_iter().for_each(|crew| crew.end(&mut self.engine));
        (self.played, self.patience) = (0, LEAST_EVENTS);
    }

    /// How many events each worker has handled since it was spread; none if it is not.
    pub fn handled(&self) -> &[u64] {
        self.crew.as_ref().map_or(&[], Crew::handled)
    }

    /// Spreads it now, if any stage allows. Tells whether it is spread.
    pub fn spread(&mut self) -> bool {
        self.spread_if(|_| true)
    }

    fn spread_if(&mut self, is_worth_it: fn(&Spread) -> bool) -> bool {
        if self.crew.is_none() && self.count > 1 {
            let stages = self.engine.stages(Hosting::AtOnce, &[]);
            if stages.iter().any(|stage| is_worth_it(&stage.spread)) {
                self.outputs.extend(self.engine.outputs());
                self.faults.extend(self.engine.faults());
                self.inserted.extend(self.engine.inserted());
                self.crew = Crew::start(&mut self.engine, stages, self.count, None);
            }
        }
        self.crew.is_some()
    }

    /// Tells it that so many events are about to be sent before the next [`flush`](Workers::flush), and over how many
    /// workers it may be spread. It is once that has gone on for long enough to pay for moving the state.
    #[inline]
    pub fn expect(&mut self, events: usize, count: usize) {
        if count < 2 {
            self.whole();
        } else if self.crew.is_none() && events >= LEAST_BATCH {
            (self.played, self.count) = (self.played + events, count);
            if self.played >= self.patience {
                let cost = self.engine.state_rows().saturating_mul(EVENTS_PER_ROW);
                self.patience = self.played.saturating_mul(2);
                let _ = self.played >= cost && self.spread_if(|spread| *spread == Spread::Keyed);
            }
        }
    }

    /// As [`Engine::send`], but while it is spread, the rows may come only with the next [`flush`](Workers::flush).
    #[inline]
    pub fn send(&mut self, row: &Row) -> std::result::Result<(), Error> {
        match &mut self.crew {
            Some(crew) => crew.send(&*self.engine.as_own(row)?),
            None => self.engine.send(row)?,
        }
        Ok(())
    }

    /// As [`Engine::advance_to`], likewise.
    #[inline]
    pub fn advance_to(&mut self, time_ms: i64) {
        // That fires the timers which events have set for their own time, and further events may follow.
        if time_ms == self.engine.now() && self.crew.is_some() {
            self.flush();
            if self.next_timer().is_some_and(|due_ms| due_ms <= time_ms) {
                self.whole();
            }
        }
        self.engine.advance_to(time_ms);
        if let Some(crew) = &mut self.crew {
            while !crew.step_to(self.engine.now()) {}
        }
    }

    /// Waits for all that has been sent.
    #[inline]
    pub fn flush(&mut self) {
        let Some(crew) = &mut self.crew else { return };
        crew.flush();
        let Ok(()) = crew.results(|result| {
            match result {
                Result::Output(output) => self.outputs.push_back(output),
                Result::Fault(fault) => self.faults.push_back(fault),
                Result::Inserted(event) => self.inserted.push_back(event),
                Result::Encoded(..) => {}
            }
            Ok::<(), Infallible>(())
        });
    }

    /// As [`Engine::outputs`].
    #[inline]
    pub fn outputs(&mut self) -> impl Iterator<Item = Output> {
        std::iter::from_fn(|| self.outputs.pop_front()).chain(self.engine.outputs())
    }

    /// As [`Engine::faults`].
    #[inline]
    pub fn faults(&mut self) -> impl Iterator<Item = Fault> {
        std::iter::from_fn(|| self.faults.pop_front()).chain(self.engine.faults())
    }

    /// As [`Engine::inserted`].
    #[inline]
    pub fn inserted(&mut self) -> impl Iterator<Item = Inserted> {
        std::iter::from_fn(|| self.inserted.pop_front()).chain(self.engine.inserted())
    }

    /// As [`Engine::next_timer`], after a [`flush`](Workers::flush).
    #[inline]
    pub fn next_timer(&self) -> Option<i64> {
        self.crew.as_ref().map_or_else(|| self.engine.next_timer(), Crew::next_timer)
    }

    /// As [`Engine::usage`].
    pub fn usage(&self, statement: StatementId) -> std::result::Result<Usage, Error> {
        let mut usage = self.engine.usage(statement)?;
        self.crew.iter().for_each(|crew| usage += crew.usage(statement));
        Ok(usage)
    }

    /// As [`Engine::save`], after a [`flush`](Workers::flush). The snapshot does not depend on the number of workers.
    pub fn save(&self) -> Vec<u8> {
        self.crew.as_ref().map_or_else(|| self.engine.save(), |crew| crew.save(&self.engine))
    }
}
