//! The one thread that changes the machine and the store.
//!
//! It takes the jobs that are waiting, applies them in one transaction, and answers them all once that is on disk. It
//! never waits to fill a group, and never for a consumer. If a write fails, the machine is ahead of the disk: it is
//! thrown away and loaded again, and every job of the group is refused.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use wayside_store::{Db, Draft, Store};

use crate::machine::Machine;
use crate::machine::input::{Input, Turn};
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::service::Shared;
use crate::units::now_ms;

/// A group is closed after this much work, so that its first job is answered soon.
const GROUP: Duration = Duration::from_millis(10);

/// Timers are looked at no more often than this while no input comes.
const LEAST_TICK_MS: i64 = 2;

/// A snapshot is taken when the log is long, unless snapshots would then take more than a tenth of the time.
const MOST_LOG_BYTES: usize = 256 << 20;
const MOST_LOG_ENTRIES: i64 = 50_000;

const CHORES: Duration = Duration::from_secs(1);

/// With a log this long, the server is no longer idle.
const BUSY_BYTES: usize = 1 << 20;

/// Huge pages speed up rules with much state, but would be a third of an idle server's memory. A host turns them off
/// before it allocates, and the server turns them on when it gets busy.
#[doc(hidden)]
pub fn allow_huge_pages(_allowed: bool) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(!_allowed);
}

/// Tells a job's sender whether its group is on disk.
pub type Reply = Box<dyn FnOnce(Result<()>)>;

pub enum Job {
    Run(Box<dyn FnOnce(&mut Writer) -> Reply + Send>),
    Stop,
}

/// What others are told once the group is on disk.
#[derive(Default)]
struct News {
    woken: Vec<std::rc::Rc<str>>,
    begun: Vec<Arc<Subscription>>,
    ended: Vec<String>,
}

/// What a recovery would have to replay.
#[derive(Default)]
struct Backlog {
    from_seq: i64,
    work: Duration,
    bytes: usize,
}

/// What is left to do of a snapshot. A step of it is taken after each group.
#[derive(Default)]
enum Upkeep {
    Writing(Draft),
    #[default]
    Trimming,
    Done,
}

pub struct Writer {
    pub machine: Machine,
    store: Store,
    shared: Arc<Shared>,
    news: News,
    failure: Option<Problem>,
    /// After a failed write: why, and until when nothing is tried.
    blocked: Option<(Problem, Instant)>,
    is_low: bool,
    backlog: Backlog,
    snapshot_took: Duration,
    upkeep: Upkeep,
    next_chores: Instant,
}

fn load(store: &Store) -> Result<(Machine, Backlog)> {
    let mut machine = store.snapshot()?.map_or_else(|| Ok(Machine::default()), |bytes| Machine::load(&bytes))?;
    let (mut backlog, started) = (Backlog { from_seq: machine.state.seq, ..Backlog::default() }, Instant::now());
    while let Some(entry) = store.entry(machine.state.seq + 1)? {
        let seq = machine.state.seq + 1;
        backlog.bytes += entry.len();
        machine.replay(&entry, None).map_err(|why| Problem::internal(format_args!("entry {seq} of the log: {why}")))?;
    }
    backlog.work = started.elapsed();
    machine.has_news = true;
    Ok((machine, backlog))
}

impl Writer {
    pub fn recover(store: Store, shared: Arc<Shared>) -> Result<Writer> {
        let (machine, backlog) = load(&store)?;
        let begun = machine.state.subscriptions.values().cloned().collect();
        let (news, next_chores) = (News { begun, ..News::default() }, Instant::now());
        let (failure, blocked, is_low, snapshot_took, upkeep) = Default::default();
        Ok(Writer {
            machine,
            store,
            shared,
            news,
            failure,
            blocked,
            is_low,
            backlog,
            snapshot_took,
            upkeep,
            next_chores,
        })
    }

    fn turn<T>(&mut self, actor: &str, payload: &[u8], work: impl FnOnce(&mut Machine, &mut Turn) -> T) -> T {
        let (mut turn, started) = (Turn::new(Some(&self.store), now_ms(), actor, payload), Instant::now());
        let answer = work(&mut self.machine, &mut turn);
        self.backlog.work += started.elapsed().saturating_sub(turn.db_time);
        self.backlog.bytes += payload.len();
        self.news.woken.append(&mut turn.woken);
        self.news.begun.append(&mut turn.begun);
        self.news.ended.append(&mut turn.ended);
        self.failure = self.failure.take().or(turn.failure);
        answer
    }

    /// It shows what the group has written so far.
    pub fn db(&self) -> &Db {
        &self.store
    }

    /// The answer holds only if the group is committed.
    pub fn submit<I: Input>(&mut self, actor: &str, input: &I, payload: &[u8]) -> Result<I::Answer> {
        if let Some((problem, _)) = &self.blocked {
            return Err(problem.clone());
        }
        if I::NEEDS_ROOM && self.is_low {
            let least = self.shared.config.limits.min_free_disk;
            let detail =
                format!("the disk has less than {least} free; make room, or acknowledge messages, and try again");
            return Err(Problem::new(507, "disk-full", detail));
        }
        self.turn(actor, payload, |machine, turn| machine.submit(input, turn))
    }

    /// Returns when it is told to stop, or if the store can no longer be read.
    pub fn run(mut self, jobs: &Receiver<Job>) -> Result<()> {
        self.look_at_disk();
        let busy = std::sync::Once::new();
        loop {
            let first = match jobs.recv_timeout(self.patience()) {
                Ok(job) => Some(job),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => Some(Job::Stop),
            };
            if self.group(first.into_iter().chain(jobs.try_iter()))? {
                self.finish_upkeep();
                self.snapshot();
                self.finish_upkeep();
                return Ok(());
            }
            let Backlog { from_seq, work, bytes } = self.backlog;
            let is_long = work > self.shared.config.retention.replay.duration()
                || bytes > MOST_LOG_BYTES
                || self.machine.state.seq - from_seq > MOST_LOG_ENTRIES;
            if is_long && work > self.snapshot_took * 9 && matches!(self.upkeep, Upkeep::Done) {
                self.snapshot();
            } else {
                self.keep_up();
            }
            if bytes > BUSY_BYTES {
                busy.call_once(|| allow_huge_pages(true));
            }
            if Instant::now() >= self.next_chores {
                self.chores();
            }
        }
    }

    fn patience(&self) -> Duration {
        let chores = match self.upkeep {
            Upkeep::Done => self.next_chores.saturating_duration_since(Instant::now()),
            _ => Duration::from_millis(1),
        };
        let due_ms = self.machine.due_ms().filter(|_| self.blocked.is_none());
        let wait_ms = due_ms.map(|due_ms| due_ms.saturating_sub(now_ms()).max(LEAST_TICK_MS));
        wait_ms.map_or(chores, |wait_ms| chores.min(Duration::from_millis(wait_ms as u64)))
    }

    /// Tells whether it is time to stop.
    fn group(&mut self, jobs: impl Iterator<Item = Job>) -> Result<bool> {
        let (started, seq, mut replies, mut stops) = (Instant::now(), self.machine.state.seq, Vec::new(), false);
        self.blocked.take_if(|(_, until)| *until <= started);
        self.store.begin()?;
        let worked = catch_unwind(AssertUnwindSafe(|| {
            if self.blocked.is_none() && self.machine.state.timing.clock.is_some() && self.shared.has_started() {
                self.turn("", &[], |machine, turn| machine.tick(turn));
            }
            for job in jobs {
                match job {
                    Job::Run(run) => replies.push(run(self)),
                    Job::Stop => stops = true,
                }
                if stops || self.failure.is_some() || started.elapsed() > GROUP {
                    break;
                }
            }
        }));
        let panicked = worked.err().map(|_| Problem::bug());
        let outcome = self.failure.take().or(panicked).map_or_else(|| Ok(self.store.commit()?), Err);
        match &outcome {
            Ok(()) => self.announce(seq, started),
            Err(problem) => self.start_over(problem)?,
        }
        replies.into_iter().for_each(|reply| reply(outcome.clone()));
        Ok(stops)
    }

    fn announce(&mut self, seq_before: i64, started: Instant) {
        if std::mem::take(&mut self.machine.has_news) {
            self.shared.view.send_replace(Arc::new(self.machine.view()));
        }
        let News { woken, begun, ended } = std::mem::take(&mut self.news);
        self.shared.queues.announce(&begun, &woken, &ended);
        if self.machine.state.seq > seq_before {
            self.shared.meters.commits.fetch_add(1, Ordering::Relaxed);
            self.shared.meters.commit_ns.fetch_add(started.elapsed().as_nanos() as u64, Ordering::Relaxed);
        }
    }

    fn start_over(&mut self, problem: &Problem) -> Result<()> {
        tracing::error!(error = problem.detail, "a write has failed; loading the last committed state");
        let started = Instant::now();
        self.store.roll_back();
        (self.machine, self.news) = (Machine::default(), News::default());
        (self.machine, self.backlog) = load(&self.store)?;
        let pause = (started.elapsed() * 4).max(Duration::from_millis(200));
        self.blocked = Some((problem.clone(), Instant::now() + pause));
        self.shared.has_failed.store(problem.status == 507, Ordering::Relaxed);
        Ok(())
    }

    /// Writes something that the machine does not depend on.
    fn aside<T>(&self, what: &str, write: impl FnOnce(&Store) -> wayside_store::Result<T>) -> Option<T> {
        let written = self.store.begin().and_then(|()| write(&self.store));
        let committed = written.and_then(|answer| self.store.commit().map(|()| answer));
        self.store.roll_back();
        committed.inspect_err(|error| tracing::warn!(error = error.to_string(), "cannot {what}")).ok()
    }

    fn snapshot(&mut self) {
        let (started, seq) = (Instant::now(), self.machine.state.seq);
        if seq > self.backlog.from_seq {
            let draft = self.aside("save a snapshot", |store| store.draft(seq, self.machine.save()));
            self.upkeep = draft.map_or(Upkeep::Done, Upkeep::Writing);
            self.snapshot_took = started.elapsed();
            self.shared.meters.snapshot_ns.store(self.snapshot_took.as_nanos() as u64, Ordering::Relaxed);
        }
        self.backlog = Backlog { from_seq: seq, ..Backlog::default() };
    }

    fn keep_up(&mut self) {
        self.upkeep = match std::mem::replace(&mut self.upkeep, Upkeep::Done) {
            Upkeep::Writing(mut draft) => match self.aside("save a snapshot", |store| store.write_part(&mut draft)) {
                Some(false) => Upkeep::Writing(draft),
                _ => Upkeep::Trimming,
            },
            Upkeep::Trimming if self.aside("trim the log", |store| store.trim_recovery()) == Some(true) => {
                Upkeep::Trimming
            }
            _ => Upkeep::Done,
        };
    }

    fn finish_upkeep(&mut self) {
        while !matches!(self.upkeep, Upkeep::Done) {
            self.keep_up();
        }
    }

    fn look_at_disk(&mut self) {
        let Ok((free, freed)) = self.store.room() else { return };
        let is_low = free + freed < self.shared.config.limits.min_free_disk.0;
        if is_low != std::mem::replace(&mut self.is_low, is_low) {
            tracing::warn!(
                free_bytes = free,
                "{}",
                if is_low { "the disk is full" } else { "the disk has room again" }
            );
        }
        self.shared.is_low.store(is_low, Ordering::Relaxed);
        self.shared.meters.free_bytes.store(free, Ordering::Relaxed);
    }

    /// Drops a little of what has outlived its retention, and comes back soon if there may be more.
    fn chores(&mut self) {
        let (retention, now_ms) = (&self.shared.config.retention, now_ms());
        let dropped = self.aside("drop old data", |store| {
            Ok(store.trim_history(now_ms - retention.age.0, retention.size.0 as i64)?
                + store.trim_notes("refused", now_ms - retention.age.0)?
                + store.trim_notes("audit", now_ms - retention.audit.0)?
                + store.trim_read(now_ms - retention.age.0)?
                + store.trim_receipts(now_ms - retention.idempotency.0)?)
        });
        // No event may come to find out that the disk works again, if a balancer goes by our readiness.
        if self.shared.has_failed.load(Ordering::Relaxed) && self.aside("write", Store::probe).is_some() {
            self.shared.has_failed.store(false, Ordering::Relaxed);
        }
        self.look_at_disk();
        self.next_chores = Instant::now() + if dropped >= Some(100) { CHORES / 20 } else { CHORES };
    }
}
