//! The thread that waits for the disk, while the writer goes on with the next group.
//!
//! Nothing of a group leaves the server before it is synced: not its answers, not the news for consumers, and nothing
//! that a reader has seen of it in the database. Groups that are committed during one sync share the next.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use wayside_store::Disk;

use crate::problem::{Problem, Result};
use crate::service::Shared;

/// What is to be done once a group is on disk, or is known not to be.
type Then = Box<dyn FnOnce(Result<()>) + Send>;

/// How many of the groups that write have begun to commit, and how many of those are on disk.
#[derive(Default)]
pub struct Durability {
    counts: Mutex<Counts>,
    has_grown: Condvar,
}

#[derive(Default)]
struct Counts {
    committed: u64,
    synced: u64,
    /// After a sync that has failed, nobody knows what the disk holds. Only a restart finds out.
    failure: Option<Problem>,
}

pub struct Syncer {
    groups: Sender<(u64, Then)>,
    thread: JoinHandle<()>,
}

impl Durability {
    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a group just before it commits, since a reader may see it from then on.
    pub fn count(&self, writes: bool) -> u64 {
        let mut counts = self.lock();
        counts.committed += u64::from(writes);
        counts.committed
    }

    pub fn check(&self) -> Result<()> {
        self.lock().failure.clone().map_or(Ok(()), Err)
    }

    /// Returns once all that can have been read so far is on disk.
    pub fn wait(&self) -> Result<()> {
        let counts = self.lock();
        let committed = counts.committed;
        drop(self.has_grown.wait_while(counts, |counts| counts.synced < committed));
        self.check()
    }
}

fn run(disk: &Disk, groups: &Receiver<(u64, Then)>, durability: &Durability) {
    while let Ok(first) = groups.recv() {
        let waiting: Vec<_> = [first].into_iter().chain(groups.try_iter()).collect();
        let last = waiting.last().map_or(0, |(number, _)| *number);
        if durability.lock().synced < last {
            let failure = disk.sync().err().map(Problem::internal);
            let mut counts = durability.lock();
            counts.failure = counts.failure.take().or(failure);
        }
        let outcome = durability.check();
        waiting.into_iter().for_each(|(_, then)| then(outcome.clone()));
        // Readers go on only now, so that they find the news of these groups told.
        durability.lock().synced = last;
        durability.has_grown.notify_all();
    }
}

impl Syncer {
    pub fn start(disk: Disk, shared: Arc<Shared>) -> Result<Syncer> {
        let (groups, waiting) = mpsc::channel();
        let thread =
            std::thread::Builder::new().name("sync".into()).spawn(move || run(&disk, &waiting, &shared.durability));
        Ok(Syncer { groups, thread: thread.map_err(Problem::internal)? })
    }

    /// `number` is what [`Durability::count`] has given.
    pub fn then(&self, number: u64, then: impl FnOnce(Result<()>) + Send + 'static) {
        let _ = self.groups.send((number, Box::new(then)));
    }

    /// Lets it finish.
    pub fn stop(self) {
        drop(self.groups);
        let _ = self.thread.join();
    }
}
