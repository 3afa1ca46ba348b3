//! Making the machine again from the disk, and keeping that quick with snapshots.
//!
//! To copy a large state stops the writer for a while. So a server that has time to spare leaves it to a second machine
//! on another thread, which recovers just as a new process would, and is saved. That does the rules' work twice. A server
//! that is busy, or has little state, stops instead. Either way the snapshot is written in small steps between groups.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use wayside_store::{Db, Draft, Store};

use crate::machine::Machine;
use crate::problem::{Problem, Result};
use crate::service::{STACK_BYTES, Shared};

/// A snapshot is taken when the log is long, unless snapshots would then take more than a tenth of the time.
const MOST_LOG_BYTES: usize = 256 << 20;
const MOST_LOG_ENTRIES: i64 = 50_000;

/// Nobody notices a stop this short.
const SHORT_STOP: Duration = Duration::from_millis(3);

/// What a recovery would have to replay.
#[derive(Clone, Copy)]
pub struct Backlog {
    from_seq: i64,
    since: Instant,
    pub work: Duration,
    pub bytes: usize,
}

/// The state after an entry of the log, and how long it took to copy.
type Saved = (i64, Vec<u8>, Duration);

/// What is left to do of a snapshot.
enum Step {
    /// With the work that the backlog had at its start.
    Rebuilding(JoinHandle<Result<Saved>>, Duration),
    Writing(Draft),
    Trimming,
    Done,
}

pub struct Snapshots {
    pub backlog: Backlog,
    /// To copy the state, the last time.
    pub took: Option<Duration>,
    step: Step,
}

impl Backlog {
    fn from(from_seq: i64) -> Backlog {
        Backlog { from_seq, since: Instant::now(), work: Duration::ZERO, bytes: 0 }
    }
}

/// The machine after the entry `last_seq`, or after the last that there is.
pub fn load(db: &Db, last_seq: i64) -> Result<(Machine, Backlog)> {
    let mut machine = db.snapshot()?.map_or_else(|| Ok(Machine::default()), |bytes| Machine::load(&bytes))?;
    let mut backlog = Backlog::from(machine.state.seq);
    while let seq = machine.state.seq + 1
        && seq <= last_seq
        && let Some(entry) = db.entry(seq)?
    {
        backlog.bytes += entry.len();
        machine.replay(&entry, None).map_err(|why| Problem::internal(format_args!("entry {seq} of the log: {why}")))?;
    }
    backlog.work = backlog.since.elapsed();
    machine.has_news = true;
    Ok((machine, backlog))
}

fn save(machine: &Machine) -> Saved {
    let started = Instant::now();
    (machine.state.seq, machine.save(), started.elapsed())
}

fn rebuild(shared: &Shared, seq: i64) -> Result<Saved> {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19);
    shared.with_db(|db| load(db, seq)).map(|(machine, _)| save(&machine))
}

/// Writes something that the machine does not depend on.
pub fn aside<T>(store: &Store, what: &str, write: impl FnOnce(&Store) -> wayside_store::Result<T>) -> Option<T> {
    let written = store.begin().and_then(|()| write(store));
    let committed = written.and_then(|answer| store.commit().map(|()| answer));
    store.roll_back();
    committed.inspect_err(|error| tracing::warn!(error = error.to_string(), "cannot {what}")).ok()
}

impl Snapshots {
    pub fn new(backlog: Backlog) -> Snapshots {
        Snapshots { backlog, took: None, step: Step::Done }
    }

    /// How soon the next step can be taken.
    pub fn patience(&self) -> Option<Duration> {
        match self.step {
            Step::Done => None,
            Step::Rebuilding(..) => Some(Duration::from_millis(50)),
            _ => Some(Duration::from_millis(1)),
        }
    }

    fn draft(&mut self, store: &Store, (seq, state, took): Saved) -> Step {
        self.took = Some(took);
        aside(store, "save a snapshot", |store| store.draft(seq, state)).map_or(Step::Done, Step::Writing)
    }

    fn stop_for(&mut self, store: &Store, machine: &Machine) -> Step {
        self.backlog = Backlog::from(machine.state.seq);
        self.draft(store, save(machine))
    }

    fn begin(&mut self, store: &Store, machine: &Machine, shared: &Arc<Shared>) -> Step {
        let (Backlog { work, since, .. }, seq, shared) = (&self.backlog, machine.state.seq, shared.clone());
        if self.took.is_none_or(|took| took > SHORT_STOP) && *work * 3 < since.elapsed() {
            let thread = std::thread::Builder::new().name("snapshot".into()).stack_size(STACK_BYTES);
            if let Ok(thread) = thread.spawn(move || rebuild(&shared, seq)) {
                return Step::Rebuilding(thread, std::mem::replace(&mut self.backlog, Backlog::from(seq)).work);
            }
        }
        self.stop_for(store, machine)
    }

    /// Takes one step. All that the machine has done is committed.
    pub fn keep_up(&mut self, store: &Store, machine: &Machine, shared: &Arc<Shared>) {
        let (Backlog { from_seq, work, bytes, .. }, replay) = (self.backlog, shared.config.retention.replay.duration());
        let is_long = work > replay || bytes > MOST_LOG_BYTES || machine.state.seq - from_seq > MOST_LOG_ENTRIES;
        let is_due = is_long && machine.state.seq > from_seq && work > self.took.unwrap_or_default() * 9;
        self.step = match std::mem::replace(&mut self.step, Step::Done) {
            Step::Done if is_due => self.begin(store, machine, shared),
            Step::Rebuilding(thread, _) if thread.is_finished() => match thread.join() {
                Ok(Ok(saved)) => self.draft(store, saved),
                _ => self.stop_for(store, machine),
            },
            // The server has become busy, and the other thread is left behind.
            Step::Rebuilding(_, earlier) if work > earlier.max(replay) / 2 => self.stop_for(store, machine),
            step => self.write(store, step, shared.log_floor(machine.state.succession.has_standby)),
        };
    }

    fn write(&mut self, store: &Store, step: Step, floor: i64) -> Step {
        match step {
            Step::Writing(mut draft) => match aside(store, "save a snapshot", |store| store.write_part(&mut draft)) {
                Some(false) => Step::Writing(draft),
                _ => Step::Trimming,
            },
            Step::Trimming if aside(store, "trim the log", |store| store.trim_recovery(floor)) != Some(true) => {
                Step::Done
            }
            step => step,
        }
    }

    /// Leaves nothing to replay.
    pub fn close(mut self, store: &Store, machine: &Machine, shared: &Shared) {
        let mut step = std::mem::replace(&mut self.step, Step::Done);
        if machine.state.seq > self.backlog.from_seq || matches!(step, Step::Rebuilding(..)) {
            step = self.stop_for(store, machine);
        }
        while !matches!(step, Step::Done) {
            step = self.write(store, step, shared.log_floor(machine.state.succession.has_standby));
        }
    }
}
