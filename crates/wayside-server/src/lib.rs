//! The Wayside server: a durable log in front of the engine, and durable queues behind it.
//!
//! | Module | Its job |
//! |---|---|
//! | `machine` | All state, as a function of the log; each kind of change is an `Input` |
//! | `writer`, `syncer` | The threads that apply inputs and commit them in groups, and that wait for the disk |
//! | `recovery` | Loading the machine from the disk, and taking snapshots |
//! | `standby` | Sending the log to a second server, and being that |
//! | `service` | What other threads ask of it; `ingest`, `query`, `backtest` and `queues` add to that |
//! | `http`, `folder`, `push`, `connect`, `channel`, `unicorn` | The clients of the service |
//!
//! This crate serves the `wayside` command. Its HTTP API and its settings are stable; these functions are not.

mod backtest;
mod channel;
mod config;
mod connect;
mod dial;
mod folder;
#[doc(hidden)]
pub mod fuzz;
mod history;
mod http;
mod ingest;
mod limits;
mod machine;
mod problem;
mod push;
mod query;
mod queues;
mod reading;
mod recovery;
mod secret;
mod service;
mod shape;
mod standby;
mod syncer;
mod unicorn;
mod units;
mod upload;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

pub use self::config::{Clock, Config, Network, Timing, Webhooks};
use self::machine::accounts::{ADMIN, IssueToken, PutAccount, Rights, Role, Token};
use self::machine::clock::Start;
use self::machine::succession::Succeed;
use self::problem::{Problem, Result};
pub use self::secret::uuid;
use self::service::{STACK_BYTES, Service};
pub use self::standby::Standby;
pub use self::unicorn::Unicorn;
pub use self::units::Period;
pub use self::writer::allow_huge_pages;

/// A server that has begun to answer.
pub struct Started {
    /// Where.
    pub url: String,
    /// Where UNICORN's clients are answered.
    pub unicorn_url: Option<String>,
    /// The admin's password and token, if they have just been made. They cannot be shown again.
    pub credentials: Option<(String, String)>,
}

/// Runs a server until it is interrupted or terminated.
pub fn serve(config: Config, tell: impl FnOnce(Started)) -> std::result::Result<(), String> {
    config.check()?;
    prepare_tls();
    config.smtp.iter().try_for_each(|smtp| push::mailbox(&smtp.from).map(drop))?;
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    let _ = if config.log_json { log.json().flatten_event(true).try_init() } else { log.try_init() };
    // The writer has a core of its own.
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).clamp(1, 8));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(workers).thread_stack_size(STACK_BYTES).enable_all().build();
    let runtime = runtime.map_err(|error| error.to_string())?;
    let ended = runtime.block_on(run(config, tell));
    runtime.shutdown_background();
    ended.map_err(|problem| problem.detail)
}

/// Chooses the cryptography for all TLS of this process.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but it builds in a fraction of the time")]
pub fn prepare_tls() -> Arc<CryptoProvider> {
    let provider = ring::default_provider();
    let _ = provider.clone().install_default();
    provider.into()
}

/// Checks a backup, and makes it the data of a folder that has none.
pub fn restore(backup: &Path, data: &Path) -> std::result::Result<(), String> {
    wayside_store::Store::restore(backup, data).map_err(|error| error.to_string())
}

/// Makes sure that there is an admin, and a way to be it.
async fn admit_admin(service: &Service) -> Result<Option<(String, String)>> {
    let view = service.view();
    let admin = view.accounts.get(ADMIN);
    let has_way = service.config.admin_token.is_some()
        || admin.is_some_and(|admin| admin.password_hash.is_some())
        || view.tokens.values().any(|token| token.user == ADMIN && token.expires.is_none());
    let credentials = (!has_way).then(|| (secret::password(), secret::token()));
    if admin.is_none() || !has_way {
        let rights =
            admin.map_or_else(|| Rights { roles: vec![Role::Admin], ..Rights::default() }, |old| old.rights.clone());
        let password_hash = credentials.as_ref().map(|(password, _)| secret::password_hash(password)).transpose()?;
        service.submit("", PutAccount { name: ADMIN.into(), rights, password_hash }).await?;
    }
    if let Some((_, secret)) = &credentials {
        let token = Token::new(ADMIN, "first start", false, None);
        service.submit(ADMIN, IssueToken { hash: secret::token_hash(secret), token }).await?;
    }
    Ok(credentials)
}

#[cfg(unix)]
fn interruption() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    // Once it is listened for, passing the limit on a file's size is a failed write rather than the end.
    const FILE_TOO_LARGE: i32 = 25;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::from_raw(FILE_TOO_LARGE)];
    let [interrupt, terminate, _] = kinds.map(|kind| signal(kind).map_err(Problem::internal));
    let (mut interrupt, mut terminate) = (interrupt?, terminate?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn interruption() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// Takes up the work of a primary.
async fn lead(service: &Service) -> Result<Option<(String, String)>> {
    let Config { time, engine, rules, .. } = &service.config;
    service
        .submit("", Start { timing: time.clone(), limits: *engine, has_folder: rules.is_some(), id: uuid() })
        .await?;
    service.started.store(true, Ordering::Relaxed);
    channel::enter_channels(service).await?;
    match rules {
        Some(folder) => folder::keep_deployed(service, folder.clone()).await?,
        None => folder::deploy_packs(service).await?,
    }
    let credentials = admit_admin(service).await?;
    if service.config.unicorn.listen.is_some() {
        unicorn::admit(service).await?;
    }
    channel::enter_links(service).await?;
    connect::enter(service).await?;
    service.replication.is_open.store(true, Ordering::Relaxed);
    service.view.send_modify(|_| {});
    tokio::spawn(connect::tasks::supervise(service.clone()));
    tokio::spawn(push::supervise(service.clone()));
    Ok(credentials)
}

/// Follows the primary, and takes its place when it is told to.
async fn stand_by(service: &Service) -> Result<()> {
    standby::follow::follow(service).await;
    standby::follow::note_promotion(&service.config)?;
    let own = service.clone();
    let promoted = service.transact_here(move |writer| {
        own.replication.is_standby.store(false, Ordering::Relaxed);
        writer.submit("", &Succeed::Promote, &[])
    });
    promoted.await?;
    tokio::spawn(standby::follow::fence(service.clone()));
    lead(service).await.map(|_| tracing::info!("this server is now the primary"))
}

async fn run(config: Config, tell: impl FnOnce(Started)) -> Result<()> {
    let (mut interrupted, is_standby) = (std::pin::pin!(interruption()?), config.standby.of.is_some());
    if is_standby {
        tokio::select! {
            copied = standby::follow::copy(&config) => copied?,
            () = &mut interrupted => return Ok(()),
        }
    }
    let store = wayside_store::Store::open(&config.data)?;
    let listener = http::Listener::bind(config.listen, config.tls.as_ref(), "--listen").await?;
    let mut unicorn = None;
    if let Some(address) = config.unicorn.listen {
        unicorn = Some(http::Listener::bind(address, None, "--unicorn").await?);
    }
    let (service, mut writer) = Service::start(config, store)?;
    let begun = if is_standby { service.ask(|_| Ok(None)).await } else { lead(&service).await };
    let Ok(credentials) = begun else {
        // If it is the recovery that has failed, the writer knows why.
        service.stop_writer();
        return writer.await.unwrap_or(Ok(())).and(begun.map(drop));
    };
    let (url, clock) = (listener.url(), service.view().timing.clock);
    tracing::info!(url, data = %service.config.data.display(), event_clock = clock == Some(Clock::Event), "listening");
    if service.config.tls.is_none() && !service.config.listen.ip().is_loopback() {
        tracing::warn!("passwords and tokens cross the network in the clear; set [tls], or use a proxy that does");
    }
    if service.config.unicorn.listen.is_some_and(|address| !address.ip().is_loopback()) {
        tracing::warn!("whoever reaches the address of --unicorn acts as its account; let only its clients through");
    }
    let unicorn_url = unicorn.as_ref().map(|listener| listener.url() + &service.config.unicorn.prefix());
    let unicorn = unicorn.map(|listener| listener.serve(service.clone(), unicorn::router(&service)));
    let answering = [Some(listener.serve(service.clone(), http::router(&service))), unicorn];
    let answering: Vec<_> = answering.into_iter().flatten().map(tokio::spawn).collect();
    tell(Started { url, unicorn_url, credentials });

    let stopped = tokio::select! {
        () = interrupted => Ok(()),
        Err(problem) = stand_by(&service), if is_standby => Err(problem),
        ended = &mut writer => return ended.unwrap_or_else(|_| Err(Problem::bug())),
    };
    tracing::info!("stopping");
    service.stopping.send_replace(true);
    futures_util::future::join_all(answering).await;
    service.stop_writer();
    writer.await.unwrap_or_else(|_| Err(Problem::bug())).and(stopped)
}
