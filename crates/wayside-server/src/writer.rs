//! The one thread that changes the machine and the store.
//!
//! It takes the jobs that are waiting, applies them in one transaction, and has them answered once that is on disk. It
//! never waits to fill a group, nor for the disk, nor for a consumer. If a write fails, the machine is ahead of the disk: it is
//! thrown away and loaded again, and every job of the group is refused.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use wayside_store::{Db, Store};

use crate::machine::Machine;
use crate::machine::input::{Input, Turn};
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::recovery::{Backlog, Snapshots, aside, load};
use crate::service::Shared;
use crate::syncer::Syncer;
use crate::units::now_ms;

/// A group is closed after this much work, so that its first job is answered soon.
const GROUP: Duration = Duration::from_millis(10);

/// Timers are looked at no more often than this while no input comes.
const LEAST_TICK_MS: i64 = 2;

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
pub type Reply = Box<dyn FnOnce(Result<()>) + Send>;

pub enum Job {
    Run(Box<dyn FnOnce(&mut Writer) -> Reply + Send>),
    Stop,
}

/// What others are told once the group is on disk.
#[derive(Default)]
struct News {
    woken: Vec<String>,
    begun: Vec<Arc<Subscription>>,
    ended: Vec<String>,
}

pub struct Writer {
    pub machine: Machine,
    store: Store,
    syncer: Syncer,
    shared: Arc<Shared>,
    news: News,
    failure: Option<Problem>,
    /// After a failed write: why, and until when nothing is tried.
    blocked: Option<(Problem, Instant)>,
    is_low: bool,
    snapshots: Snapshots,
    next_chores: Instant,
}

impl News {
    fn take_from(&mut self, mut turn: Turn, started: Instant, backlog: &mut Backlog) {
        backlog.work += started.elapsed().saturating_sub(turn.db_time);
        backlog.bytes += turn.payload.len();
        self.woken.extend(turn.woken.iter().map(|queue| queue.to_string()));
        self.begun.append(&mut turn.begun);
        self.ended.append(&mut turn.ended);
    }
}

impl Writer {
    pub fn recover(store: Store, shared: Arc<Shared>) -> Result<Writer> {
        let (mut machine, backlog) = load(&store, i64::MAX)?;
        machine.workers = shared.config.workers();
        let begun = machine.state.subscriptions.values().cloned().collect();
        let (news, next_chores) = (News { begun, ..News::default() }, Instant::now());
        let (failure, blocked, is_low) = Default::default();
        Ok(Writer {
            machine,
            syncer: Syncer::start(store.disk()?, shared.clone())?,
            store,
            shared,
            news,
            failure,
            blocked,
            is_low,
            snapshots: Snapshots::new(backlog),
            next_chores,
        })
    }

    fn turn<T>(&mut self, actor: &str, payload: &[u8], work: impl FnOnce(&mut Machine, &mut Turn) -> T) -> T {
        let (mut turn, started) = (Turn::new(Some(&self.store), now_ms(), actor, payload), Instant::now());
        let answer = work(&mut self.machine, &mut turn);
        self.failure = self.failure.take().or(turn.failure.take());
        self.news.take_from(turn, started, &mut self.snapshots.backlog);
        answer
    }

    /// Applies an entry of the primary's log.
    pub fn follow(&mut self, entry: &[u8]) -> Result<()> {
        if let Some((problem, _)) = &self.blocked {
            return Err(problem.clone());
        }
        let started = Instant::now();
        let turn = self
            .machine
            .replay(entry, Some(&self.store))
            .inspect_err(|problem| self.failure = Some(problem.clone()))?;
        self.news.take_from(turn, started, &mut self.snapshots.backlog);
        Ok(())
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
        if self.shared.replication.is_standby() {
            return Err(Problem::new(503, "standby", "this server is a standby; use the primary, or promote this one"));
        }
        if self.machine.state.succession.is_fenced {
            return Err(crate::standby::fenced());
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
                self.syncer.stop();
                self.shared.durability.check()?;
                self.snapshots.close(&self.store, &self.machine, &self.shared);
                return Ok(());
            }
            self.shared.durability.check()?;
            self.snapshots.keep_up(&self.store, &self.machine, &self.shared);
            if self.snapshots.backlog.bytes > BUSY_BYTES {
                busy.call_once(|| allow_huge_pages(true));
            }
            if Instant::now() >= self.next_chores {
                self.chores();
            }
        }
    }

    fn time_passes(&self) -> bool {
        let state = &self.machine.state;
        self.blocked.is_none()
            && state.timing.clock.is_some()
            && self.shared.has_started()
            && !state.succession.is_fenced
    }

    fn patience(&self) -> Duration {
        let chores = self.snapshots.patience().unwrap_or(self.next_chores.saturating_duration_since(Instant::now()));
        let due_ms = self.machine.due_ms().filter(|_| self.time_passes());
        let wait_ms = due_ms.map(|due_ms| due_ms.saturating_sub(now_ms()).max(LEAST_TICK_MS));
        wait_ms.map_or(chores, |wait_ms| chores.min(Duration::from_millis(wait_ms as u64)))
    }

    /// Tells whether it is time to stop.
    fn group(&mut self, jobs: impl Iterator<Item = Job>) -> Result<bool> {
        let (started, seq, mut replies, mut stops) = (Instant::now(), self.machine.state.seq, Vec::new(), false);
        self.blocked.take_if(|(_, until)| *until <= started);
        self.store.begin()?;
        let worked = catch_unwind(AssertUnwindSafe(|| {
            if self.time_passes() {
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
        let (has_written, shared) = (self.machine.state.seq > seq, self.shared.clone());
        let (number, last_seq) = (shared.durability.count(has_written), self.machine.state.seq);
        let outcome = self.failure.take().or(panicked).map_or_else(|| Ok(self.store.commit()?), Err);
        let view = (outcome.is_ok() && std::mem::take(&mut self.machine.has_news)).then(|| self.machine.view());
        let (News { woken, begun, ended }, failure) = (std::mem::take(&mut self.news), outcome.clone().err());
        // A failure is told only once the server shows it.
        let reloaded = failure.map_or(Ok(()), |problem| self.start_over(&problem));
        self.syncer.then(number, move |synced| {
            let outcome = outcome.and(synced);
            if outcome.is_ok() {
                shared.replication.synced.send_if_modified(|seq| std::mem::replace(seq, last_seq) != last_seq);
                shared.queues.announce(&begun, &woken, &ended);
                view.into_iter().for_each(|view| _ = shared.view.send_replace(Arc::new(view)));
                shared.meters.commits.fetch_add(has_written.into(), Ordering::Relaxed);
                let took_ns = if has_written { started.elapsed().as_nanos() as u64 } else { 0 };
                shared.meters.commit_ns.fetch_add(took_ns, Ordering::Relaxed);
            }
            replies.into_iter().for_each(|reply| reply(outcome.clone()));
        });
        reloaded.map(|()| stops)
    }

    fn start_over(&mut self, problem: &Problem) -> Result<()> {
        tracing::error!(error = problem.detail, "a write has failed; loading the last committed state");
        let started = Instant::now();
        self.store.roll_back();
        self.machine = Machine::default();
        (self.machine, self.snapshots.backlog) = load(&self.store, i64::MAX)?;
        self.machine.workers = self.shared.config.workers();
        let pause = (started.elapsed() * 4).max(Duration::from_millis(200));
        self.blocked = Some((problem.clone(), Instant::now() + pause));
        self.shared.has_failed.store(problem.status == 507, Ordering::Relaxed);
        Ok(())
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
        let dropped = aside(&self.store, "drop old data", |store| {
            Ok(store.trim_history(now_ms - retention.age.0, retention.size.0 as i64)?
                + store.trim_notes("refused", now_ms - retention.age.0)?
                + store.trim_notes("audit", now_ms - retention.audit.0)?
                + store.trim_read(now_ms - retention.age.0)?
                + store.trim_receipts(now_ms - retention.idempotency.0)?)
        });
        // No event may come to find out that the disk works again, if a balancer goes by our readiness.
        if self.shared.has_failed.load(Ordering::Relaxed) && aside(&self.store, "write", Store::probe).is_some() {
            self.shared.has_failed.store(false, Ordering::Relaxed);
        }
        self.shared
            .meters
            .snapshot_ns
            .store(self.snapshots.took.unwrap_or_default().as_nanos() as u64, Ordering::Relaxed);
        self.look_at_disk();
        self.next_chores = Instant::now() + if dropped >= Some(100) { CHORES / 20 } else { CHORES };
    }
}
