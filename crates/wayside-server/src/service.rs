//! What any thread can ask of the server. HTTP is one client of this; the rules folder and the pushers are others.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use tokio::sync::{oneshot, watch};
use wayside_store::{Db, Readers, Store};

use crate::backtest::Backtests;
use crate::config::Config;
use crate::connect::tasks::Monitors;
use crate::limits::Limiters;
use crate::machine::Machine;
use crate::machine::accounts::{ADMIN, Account, Token};
use crate::machine::input::Input;
use crate::machine::view::View;
use crate::problem::{Problem, Result};
use crate::queues::Queues;
use crate::secret::token_hash;
use crate::standby::Replication;
use crate::syncer::Durability;
use crate::units::{Time, now_ms};
use crate::writer::{Job, Writer};

/// EPL is compiled and run by recursion.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Meters {
    pub commits: AtomicU64,
    pub commit_ns: AtomicU64,
    pub snapshot_ns: AtomicU64,
    pub free_bytes: AtomicU64,
    /// By the first digit of their status.
    pub answers: [AtomicU64; 6],
}

/// What the writer and the other threads share.
pub struct Shared {
    pub config: Config,
    pub view: watch::Sender<Arc<View>>,
    pub queues: Queues,
    pub meters: Meters,
    pub durability: Durability,
    pub replication: Replication,
    pub limiters: Limiters,
    pub backtests: Backtests,
    pub monitors: Monitors,
    pub is_low: AtomicBool,
    /// Whether the last write found the disk full.
    pub has_failed: AtomicBool,
    /// Whether this run's settings are in the log. No time passes before.
    pub started: AtomicBool,
    pub stopping: watch::Sender<bool>,
    readers: Readers,
}

#[derive(Clone)]
pub struct Service {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
}

/// An account that has shown a token.
#[derive(Clone)]
pub struct Caller {
    pub account: Arc<Account>,
    /// `None` for the admin's token from the environment.
    pub token: Option<Arc<Token>>,
    hash: String,
}

impl std::ops::Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

impl std::ops::Deref for Caller {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.account
    }
}

impl Shared {
    pub fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    pub fn has_started(&self) -> bool {
        self.started.load(Ordering::Relaxed)
    }

    /// Whether it takes events.
    pub fn is_ready(&self) -> bool {
        self.replication.is_open.load(Ordering::Relaxed)
            && !self.view.borrow().is_fenced
            && !self.is_low.load(Ordering::Relaxed)
            && !self.has_failed.load(Ordering::Relaxed)
            && !*self.stopping.borrow()
    }

    pub async fn stopped(&self) {
        let _ = self.stopping.subscribe().wait_for(|is_stopping| *is_stopping).await;
    }

    /// Reads what has been committed, and returns once that is on disk. It blocks.
    pub fn with_db<T>(&self, read: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        let found = self.readers.with(read);
        self.durability.wait().and(found)
    }

    pub fn authenticate(&self, token: &str) -> Result<Caller> {
        self.caller(token_hash(token))
    }

    /// Whether the caller of a long request still may do what it may at first.
    pub fn still_knows(&self, caller: &Caller) -> bool {
        self.caller(caller.hash.clone()).is_ok_and(|now| now.rights == caller.rights)
    }

    /// For a part of the server that acts as an account.
    pub fn caller_for(&self, name: &str) -> Result<Caller> {
        match self.view.borrow().accounts.get(name) {
            Some(account) if account.rights.disabled => Err(Problem::forbidden(format_args!("`{name}` is disabled"))),
            Some(account) => Ok(Caller { account: account.clone(), token: None, hash: String::new() }),
            None => Err(Problem::not_found("user", name)),
        }
    }

    fn caller(&self, hash: String) -> Result<Caller> {
        let view = self.view.borrow();
        let token = view.tokens.get(&hash).filter(|token| token.expires.is_none_or(|end| end > Time(now_ms())));
        let is_admins = || self.config.admin_token.as_ref().is_some_and(|token| token_hash(token) == hash);
        let user = token.map(|token| &*token.user).or_else(|| is_admins().then_some(ADMIN));
        match user.and_then(|user| view.accounts.get(user)).filter(|account| !account.rights.disabled) {
            Some(account) => Ok(Caller { account: account.clone(), token: token.cloned(), hash }),
            None => Err(Problem::new(401, "unauthorized", "the token is unknown, revoked or expired")),
        }
    }
}

fn gone() -> Problem {
    Problem::new(503, "unavailable", "the server could not finish the request, and has changed nothing; try again")
}

/// Runs something that computes or blocks.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Problem::bug())?
}

impl Service {
    /// Starts the writer, which first recovers. The receiver hears how it ends.
    pub fn start(config: Config, store: Store) -> Result<(Service, oneshot::Receiver<Result<()>>)> {
        let (view, queues, meters, backtests, is_low, has_failed, started, stopping) = Default::default();
        let (readers, limiters) = (store.readers(), Limiters::new(&config.limits));
        let shared = Arc::new(Shared {
            replication: Replication::new(config.standby.of.is_some()),
            config,
            view,
            queues,
            meters,
            durability: Durability::default(),
            limiters,
            backtests,
            monitors: Monitors::default(),
            is_low,
            has_failed,
            started,
            stopping,
            readers,
        });
        let ((jobs, waiting), (tell_end, end), own) = (mpsc::channel(), oneshot::channel(), shared.clone());
        let work = move || _ = tell_end.send(Writer::recover(store, own).and_then(|writer| writer.run(&waiting)));
        std::thread::Builder::new()
            .name("writer".into())
            .stack_size(STACK_BYTES)
            .spawn(work)
            .map_err(Problem::internal)?;
        Ok((Service { shared, jobs }, end))
    }

    /// Lets the writer finish its jobs and save a snapshot.
    pub fn stop_writer(&self) {
        let _ = self.jobs.send(Job::Stop);
    }

    /// Does something that no other input comes between. It returns once what that has submitted is on disk.
    pub async fn transact<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let answer = self.transact_here(job).await?;
        self.replicated().await.map(|()| answer)
    }

    /// The same without waiting for a standby.
    ///
    /// Each job stands for a request or a task that waits for it, so their number is bounded by those.
    pub async fn transact_here<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, answer) = oneshot::channel();
        let job = Job::Run(Box::new(move |writer| {
            let result = job(writer);
            Box::new(move |committed| _ = reply.send(committed.and(result)))
        }));
        self.jobs.send(job).map_err(|_| gone())?;
        answer.await.map_err(|_| gone())?
    }

    /// Applies an input as this account, or with an empty name as the server. Returns once it is on disk.
    pub async fn submit<I: Input>(&self, actor: &str, input: I) -> Result<I::Answer> {
        self.submit_with(actor, input, Vec::new()).await
    }

    pub async fn submit_with<I: Input>(&self, actor: &str, input: I, payload: Vec<u8>) -> Result<I::Answer> {
        let actor = actor.to_owned();
        self.transact(move |writer| writer.submit(&actor, &input, &payload)).await
    }

    /// Looks at the machine, which does nothing else meanwhile. `read` must leave it as it was.
    pub async fn ask<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Machine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(|writer| read(&mut writer.machine)).await
    }

    /// Reads what has been committed.
    pub async fn read<T: Send + 'static>(&self, read: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let (shared, turn) = (self.shared.clone(), self.limiters.reads.acquire().await);
        let found = blocking(move || shared.with_db(read)).await?;
        drop(turn);
        self.replicated().await.map(|()| found)
    }
}
