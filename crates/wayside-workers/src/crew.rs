//! The workers of an engine that has been scattered.
//!
//! Events are collected in batches. A batch passes through the stages in turn, and each adds what it inserts to the loads
//! of the later ones. Several batches are on their way at once, so that no worker waits for the caller or for another.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::channel;

use wayside_engine::shard::{Packer, Place, Returned, Router, Stage, Target, owner};
use wayside_engine::{Engine, Fault, Inserted, Output, Row, Statement, StatementId, Usage};

use crate::thread::{ALL, Encoder, Entry, Event, Job, Kind, Load, Worker};

/// Enough to make the cost of waking a thread small, and few enough to stay in a processor's cache.
const BATCH_EVENTS: u64 = 4096;
const BATCH_BYTES: usize = 4 << 20;

/// How many batches may be on their way.
const FLIGHTS: usize = 6;

/// A batch also ends after some time on the engine's clock, so that the rows of a long gap never pile up. That time
/// is halved when a batch gives more rows than this, and otherwise doubled.
const MANY_ROWS: usize = 50_000;
const LEAST_SPAN_MS: i64 = 1000;

/// Events without a key go to one worker so many at a time.
const RUN: u64 = 64;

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

struct Batch {
    /// For each stage that it has not reached yet.
    loads: Vec<Load>,
    stage: usize,
    /// Each with the position of its bytes.
    entries: Vec<(Entry, usize)>,
    bytes: Vec<Vec<u8>>,
    next_timer: Option<i64>,
}

impl Batch {
    fn new(stages: usize) -> Batch {
        let loads = (0..stages).map(|_| Load::default()).collect();
        Batch { loads, stage: 0, entries: Vec::new(), bytes: Vec::new(), next_timer: None }
    }
}

/// Threads that have an engine's state.
pub struct Crew {
    stages: Arc<[Stage]>,
    workers: Vec<Worker>,
    router: Router,
    packer: Packer,
    statements: HashMap<StatementId, Rc<Statement>>,
    is_watched: bool,
    now_ms: i64,
    /// The batch being collected: its events, their bytes, and when it began.
    open: Batch,
    count: u64,
    size: usize,
    began_ms: i64,
    span_ms: i64,
    flying: VecDeque<Batch>,
    landed: VecDeque<Batch>,
    /// How many events have been sent, have gone to each stage, and have been handled by each worker.
    sent: u64,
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
        let crew = Crew {
            router: Router::new(engine, &stages),
            packer: Packer::new(engine),
            statements: engine.statements().map(|statement| (statement.id, statement.clone())).collect(),
            is_watched: engine.is_watched(),
            now_ms: engine.now(),
            open: Batch::new(stages.len()),
            count: 0,
            size: 0,
            began_ms: engine.now(),
            span_ms: LEAST_SPAN_MS,
            flying: VecDeque::new(),
            landed: VecDeque::new(),
            sent: 0,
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
                .map(|(at, parts)| crew.hands(at).contains(&index).then(|| parts.next())?);
            let _ = give.send(own.collect());
        }
        Some(crew)
    }

    /// The workers that have a shard of this stage.
    fn hands(&self, stage: usize) -> Range<usize> {
        let count = self.workers.len();
        if self.stages[stage].is_single() { stage % count..stage % count + 1 } else { 0..count }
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
        let mut loads = std::mem::take(&mut self.open.loads);
        self.route(&mut loads, 0, &Place::of_event(self.now_ms, self.sent), packed, row);
        (self.open.loads, self.sent, self.count, self.size) =
            (loads, self.sent + 1, self.count + 1, self.size + packed.len());
        if self.count >= BATCH_EVENTS || self.size >= BATCH_BYTES {
            self.span_ms = self.now_ms.saturating_sub(self.began_ms).saturating_mul(2).max(LEAST_SPAN_MS);
            self.take_off();
        }
    }

    /// Adds an event to the loads of the stages that read it, from the `first` on.
    #[inline]
    fn route(&mut self, loads: &mut [Load], first: usize, place: &Place, packed: &[u8], row: Option<&Row>) {
        let mut unpacked = None;
        for (stage, load) in loads.iter_mut().enumerate().skip(first) {
            let target = self.router.target_of_packed(stage, packed).unwrap_or_else(|| {
                self.router.target(
                    stage,
                    row.unwrap_or_else(|| unpacked.get_or_insert_with(|| unpack(&mut self.packer, packed))),
                )
            });
            let hands = self.hands(stage);
            let worker = match target {
                Target::None => continue,
                Target::All => ALL,
                Target::Key(hash) => (hands.start + owner(hash, hands.len())) as u32,
                Target::Any => ((self.numbers[stage] + load.events.len() as u64) / RUN % hands.len() as u64) as u32,
            };
            let start = load.bytes.len();
            load.bytes.extend_from_slice(packed);
            load.events.push(Event { place: place.clone(), worker, packed: start..load.bytes.len() });
        }
    }

    /// Moves the clock towards this time, and tells whether it is there. If not, the results should be taken first.
    #[inline]
    pub fn step_to(&mut self, time_ms: i64) -> bool {
        let end_ms = self.began_ms.saturating_add(self.span_ms);
        self.now_ms = self.now_ms.max(time_ms.min(end_ms));
        if time_ms > end_ms {
            self.span_ms = self.span_ms.saturating_mul(2);
            self.take_off();
        }
        time_ms <= end_ms
    }

    #[inline(never)]
    fn take_off(&mut self) {
        let mut batch = std::mem::replace(&mut self.open, Batch::new(self.stages.len()));
        for (load, next) in batch.loads.iter_mut().zip(&mut self.open.loads) {
            load.until_ms = self.now_ms;
            next.events.reserve(load.events.len());
            next.bytes.reserve(load.bytes.len());
        }
        // Without events, it is the rows of the last batch that must tell how far the next may go.
        let flights = if self.count == 0 { 0 } else { FLIGHTS };
        (self.count, self.size, self.began_ms) = (0, 0, self.now_ms);
        self.fly(batch);
        while self.flying.len() > flights {
            self.land();
        }
    }

    fn fly(&mut self, mut batch: Batch) {
        let (stage, mut load) = (batch.stage, std::mem::take(&mut batch.loads[batch.stage]));
        if stage > 0 {
            load.events.sort_by(|a, b| a.place.cmp(&b.place));
        }
        load.number = self.numbers[stage];
        self.numbers[stage] += load.events.len() as u64;
        let load = Arc::new(load);
        self.hands(stage).for_each(|worker| self.workers[worker].give(Job::Run(stage, load.clone())));
        self.flying.push_back(batch);
    }

    /// Waits for the stage that the oldest batch is in. Each worker answers in the order in which it was asked.
    fn land(&mut self) {
        let Some(mut batch) = self.flying.pop_front() else { return };
        for worker in self.hands(batch.stage) {
            let done = self.workers[worker].next_yield();
            self.handled[worker] += done.events;
            batch.next_timer = batch.next_timer.into_iter().chain(done.next_timer).min();
            for entry in done.entries {
                let is_inserted = matches!(entry.kind, Kind::Inserted);
                if is_inserted {
                    self.route(&mut batch.loads, batch.stage + 1, &entry.place, &done.bytes[entry.bytes.clone()], None);
                }
                if !is_inserted || self.is_watched {
                    batch.entries.push((entry, batch.bytes.len()));
                }
            }
            batch.bytes.push(done.bytes);
        }
        batch.stage += 1;
        if batch.stage < self.stages.len() {
            return self.fly(batch);
        }
        if batch.entries.len() > MANY_ROWS {
            self.span_ms = (self.span_ms / 4).max(LEAST_SPAN_MS);
        }
        batch.entries.sort_by(|(a, _), (b, _)| a.place.cmp(&b.place));
        self.next_timer = batch.next_timer;
        self.landed.push_back(batch);
    }

    /// Whether nothing has happened since the last [`flush`](Crew::flush) but time in which no timer is due.
    fn is_idle(&self) -> bool {
        self.count == 0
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
        self.take_off();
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

#[inline]
fn unpack(packer: &mut Packer, packed: &[u8]) -> Row {
    packer.unpack(packed).expect("all shards have the same types")
}
