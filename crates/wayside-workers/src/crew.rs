//! The workers of an engine that has been scattered.
//!
//! Events are collected in batches. A batch passes through the stages in turn, and each adds what it inserts to the loads
//! of the later ones. Several batches are on their way at once, so that no worker waits for the caller or for another.

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::channel;

use wayside_engine::shard::{Packer, Returned, Stage};
use wayside_engine::{Engine, Fault, Inserted, Output, Row, Statement, StatementId, Usage};

use crate::batch::{Batch, Plan, Whence, unpack};
use crate::thread::{Encoder, Entry, Job, Kind, Worker};

/// Enough to make the cost of waking a thread small, and few enough to stay in a processor's cache.
const BATCH_EVENTS: u64 = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// How many batches may be on their way.
const FLIGHTS: usize = 6;

/// A batch also ends after some time on the engine's clock, so that the rows of a long gap never pile up. That time
/// is doubled each time that it ends a batch, and cut when a batch gives more rows than this.
const MANY_ROWS: usize = 50_000;
const LEAST_SPAN_MS: i64 = 1000;

/// Numbers start above all that an engine has counted by itself.
const FIRST_NUMBER: u64 = 1 << 20;

/// What the workers give, in the order of one engine.
pub enum Result<'a> {
    /// A row of a statement that is listened to.
    Output(Output),
    /// The same, as the [`Encoder`] has written it.
    Encoded(&'a Statement, &'a [u8]),
    /// A run-time error.
    Fault(Fault),
    /// An event that has been inserted, if the engine is watched.
    Inserted(Inserted),
}

/// A batch on its way.
struct Flight {
    batch: Batch,
    until_ms: i64,
    stage: usize,
    /// Each with the position of its bytes.
    entries: Vec<(Entry, usize)>,
    bytes: Vec<Vec<u8>>,
    next_timer: Option<i64>,
}

/// Threads that have an engine's state.
pub struct Crew {
    stages: Arc<[Stage]>,
    workers: Vec<Worker>,
    plan: Arc<Plan>,
    packer: Packer,
    statements: HashMap<StatementId, Rc<Statement>>,
    is_watched: bool,
    now_ms: i64,
    /// The batch being collected, and when it began.
    open: Batch,
    began_ms: i64,
    span_ms: i64,
    flying: VecDeque<Flight>,
    landed: VecDeque<Flight>,
    /// How many events have gone to each stage, and have been handled by each worker.
    numbers: Vec<u64>,
    handled: Vec<u64>,
    next_timer: Option<i64>,
    packed: Vec<u8>,
}

impl Crew {
    /// Scatters an engine over `count` threads, by the stages that it has [at once](wayside_engine::shard::Hosting::AtOnce).
    /// `None`, and the engine is as it was, if it cannot be scattered or no stage could use several.
    pub fn start(engine: &mut Engine, stages: Vec<Stage>, count: usize, encoder: Option<Encoder>) -> Option<Crew> {
        if count < 2 || !engine.can_scatter() || stages.iter().all(Stage::is_single) {
            return None;
        }
        let stages: Arc<[Stage]> = stages.into();
        let hire = |index| {
            let (give, parts) = channel();
            Some((Worker::start(index, stages.clone(), parts, encoder.clone())?, give))
        };
        let (workers, givers): (Vec<_>, Vec<_>) = (0..count).map(hire).collect::<Option<_>>()?;
        let open = Batch::first(engine, &stages, count);
        let crew = Crew {
            plan: open.plan(),
            packer: Packer::new(engine),
            statements: engine.statements().map(|statement| (statement.id, statement.clone())).collect(),
            is_watched: engine.is_watched(),
            now_ms: engine.now(),
            open,
            began_ms: engine.now(),
            span_ms: LEAST_SPAN_MS,
            flying: VecDeque::new(),
            landed: VecDeque::new(),
            numbers: vec![FIRST_NUMBER; stages.len()],
            handled: vec![0; count],
            next_timer: engine.next_timer(),
            packed: Vec::new(),
            stages,
            workers,
        };
        let mut parts: Vec<_> = engine.scatter(&crew.stages, count).into_iter().map(Vec::into_iter).collect();
        for (index, give) in givers.into_iter().enumerate() {
            let own = parts
                .iter_mut()
                .enumerate()
                .map(|(at, parts)| crew.plan.hands[at].contains(&index).then(|| parts.next())?);
            let _ = give.send(own.collect());
        }
        Some(crew)
    }

    /// How many events each worker has handled, as far as they have landed.
    pub fn handled(&self) -> &[u64] {
        &self.handled
    }

    /// Sends an event of one of the engine's own types.
    pub fn send(&mut self, row: &Row) {
        let mut packed = std::mem::take(&mut self.packed);
        packed.clear();
        self.packer.pack(row, &mut packed);
        self.send_as(&packed, Some(row));
        self.packed = packed;
    }

    /// The same for one that has been [packed](Packer).
    #[inline]
    pub fn send_packed(&mut self, packed: &[u8]) {
        self.send_as(packed, None);
    }

    #[inline]
    fn send_as(&mut self, packed: &[u8], row: Option<&Row>) {
        self.open.add(self.now_ms, packed, row, &mut self.packer);
        if self.open.events >= BATCH_EVENTS || self.open.bytes >= BATCH_BYTES {
            self.span_ms = self.now_ms.saturating_sub(self.began_ms).saturating_mul(2).max(LEAST_SPAN_MS);
            self.close();
        }
    }

    /// An empty batch, for another thread to fill.
    pub fn batch(&self) -> Batch {
        self.open.next()
    }

    /// Sends such a batch, whose events lie between now and this time, or as much of it as the clock may pass at once. If
    /// it gives back the rest, the results should be taken first.
    pub fn send_batch(&mut self, mut batch: Batch, until_ms: i64) -> Option<Batch> {
        if self.open.events > 0 {
            self.close();
        }
        self.now_ms = until_ms.min(self.began_ms.saturating_add(self.span_ms)).max(self.now_ms);
        if self.now_ms < until_ms {
            self.span_ms = self.span_ms.saturating_mul(2);
            self.take_off(batch.take_until(self.now_ms));
            return Some(batch);
        }
        self.take_off(batch);
        None
    }

    /// Moves the clock towards this time, and tells whether it is there. If not, the results should be taken first.
    #[inline]
    pub fn step_to(&mut self, time_ms: i64) -> bool {
        let end_ms = self.began_ms.saturating_add(self.span_ms);
        self.now_ms = self.now_ms.max(time_ms.min(end_ms));
        if time_ms > end_ms {
            self.span_ms = self.span_ms.saturating_mul(2);
            self.close();
        }
        time_ms <= end_ms
    }

    #[inline(never)]
    fn close(&mut self) {
        let next = self.open.next();
        let batch = std::mem::replace(&mut self.open, next);
        self.take_off(batch);
    }

    fn take_off(&mut self, batch: Batch) {
        // Without events, it is the rows of the last batch that must tell how far the next may go.
        let flights = if batch.events == 0 { 0 } else { FLIGHTS };
        self.began_ms = self.now_ms;
        self.fly(Flight {
            batch,
            until_ms: self.now_ms,
            stage: 0,
            entries: Vec::new(),
            bytes: Vec::new(),
            next_timer: None,
        });
        while self.flying.len() > flights {
            self.land();
        }
    }

    fn fly(&mut self, mut flight: Flight) {
        let (stage, until_ms) = (flight.stage, flight.until_ms);
        let mut load = std::mem::take(&mut flight.batch.loads[stage]);
        if stage > 0 {
            load.sort();
        }
        let number = self.numbers[stage];
        self.numbers[stage] += load.count;
        for (worker, lane) in self.workers[self.plan.hands[stage].clone()].iter().zip(load.lanes) {
            worker.give(Job::Run { stage, lane, number, until_ms });
        }
        self.flying.push_back(flight);
    }

    /// Waits for the stage that the oldest batch is in. Each worker answers in the order in which it was asked.
    fn land(&mut self) {
        let Some(mut flight) = self.flying.pop_front() else { return };
        for worker in self.plan.hands[flight.stage].clone() {
            let done = self.workers[worker].next_yield();
            self.handled[worker] += done.lane.events.len() as u64;
            self.plan.recycle(done.lane);
            flight.next_timer = flight.next_timer.into_iter().chain(done.next_timer).min();
            for entry in done.entries {
                let is_inserted = matches!(entry.kind, Kind::Inserted);
                if is_inserted {
                    let packed = &done.bytes[entry.bytes.clone()];
                    let whence = Whence::Inserted(Box::new(entry.place.clone()));
                    flight.batch.route(flight.stage + 1, &whence, packed, None, &mut self.packer);
                }
                if !is_inserted || self.is_watched {
                    flight.entries.push((entry, flight.bytes.len()));
                }
            }
            flight.bytes.push(done.bytes);
        }
        flight.stage += 1;
        if flight.stage < self.stages.len() {
            return self.fly(flight);
        }
        if flight.entries.len() > MANY_ROWS {
            self.span_ms = (self.span_ms / 4).max(LEAST_SPAN_MS);
        }
        flight.entries.sort_by(|(a, _), (b, _)| a.place.cmp(&b.place));
        self.next_timer = flight.next_timer;
        self.landed.push_back(flight);
    }

    /// Whether nothing has happened since the last [`flush`](Crew::flush) but time in which no timer is due.
    fn is_idle(&self) -> bool {
        self.open.events == 0
            && self.flying.is_empty()
            && self.next_timer.is_none_or(|due_ms| due_ms > self.now_ms || self.began_ms == self.now_ms)
    }

    /// No timer fires before this time. It is only known after a [`flush`](Crew::flush).
    pub fn next_timer(&self) -> Option<i64> {
        self.next_timer.filter(|_| self.is_idle())
    }

    /// Waits until all that has been sent is among the [`results`](Crew::results).
    pub fn flush(&mut self) {
        if !self.is_idle() {
            self.land_all();
        }
    }

    fn land_all(&mut self) {
        self.close();
        while !self.flying.is_empty() {
            self.land();
        }
    }

    /// Whether there may be any results.
    #[inline]
    pub fn has_results(&self) -> bool {
        !self.landed.is_empty()
    }

    /// Hands over what has landed, until `take` fails.
    pub fn results<E>(
        &mut self,
        mut take: impl FnMut(Result) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        while let Some(batch) = self.landed.pop_front() {
            for (Entry { place, kind, bytes }, at) in batch.entries {
                let (time_ms, bytes, statement) =
                    (place.time_ms(), &batch.bytes[at][bytes], |id| &self.statements[&id]);
                take(match kind {
                    Kind::Encoded(id) => Result::Encoded(statement(id), bytes),
                    Kind::Output(id, removed) => Result::Output(Output::new(
                        statement(id).clone(),
                        time_ms,
                        removed,
                        unpack(&mut self.packer, bytes),
                    )),
                    Kind::Fault(id, suspended) => Result::Fault(Fault::new(
                        statement(id).clone(),
                        time_ms,
                        String::from_utf8_lossy(bytes).into(),
                        suspended,
                    )),
                    Kind::Inserted => Result::Inserted(Inserted::new(time_ms, unpack(&mut self.packer, bytes))),
                })?;
            }
        }
        Ok(())
    }

    /// What a statement has done and holds in all shards.
    pub fn usage(&self, statement: StatementId) -> Usage {
        let (answer, answers) = channel();
        self.workers.iter().for_each(|worker| worker.give(Job::Usage(statement, answer.clone())));
        drop(answer);
        let mut all = Usage::default();
        answers.into_iter().for_each(|usage| all += usage);
        all
    }

    /// By stage and shard. An idle shard's clock may be behind, which its state does not show.
    fn returned(&self) -> Vec<Vec<Returned>> {
        assert!(self.is_idle(), "the workers are flushed before their state is taken");
        let ask = |worker: &Worker| {
            let (answer, answers) = channel();
            worker.give(Job::Return(answer));
            answers
        };
        let mut all: Vec<Vec<Returned>> = self.stages.iter().map(|_| Vec::new()).collect();
        for answers in Vec::from_iter(self.workers.iter().map(ask)) {
            let own = answers.recv().expect("a worker has panicked");
            all.iter_mut().zip(own).for_each(|(stage, own)| stage.extend(own));
        }
        all
    }

    /// The snapshot of the engine that it has scattered, after a [`flush`](Crew::flush).
    pub fn save(&self, engine: &Engine) -> Vec<u8> {
        engine.save_gathered(&self.stages, &self.returned()).expect("state is loaded by the program that saved it")
    }

    /// Gives the engine its state back, after a [`flush`](Crew::flush).
    pub fn end(self, engine: &mut Engine) {
        engine.advance_to(self.now_ms);
        engine.gather(&self.stages, &self.returned()).expect("state is loaded by the program that saved it");
    }
}
