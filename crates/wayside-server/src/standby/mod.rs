//! A second server that applies the first one's log, and can take its place. See `docs/server/standby.md`.
//!
//! With a synchronous standby, nothing leaves the primary before the standby has synced it: no answer, and nothing that
//! has been read from the store. So a primary whose standby has been promoted can no longer tell anyone anything, even if
//! it never hears of that.

pub mod follow;
pub mod lead;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore, watch};
use utoipa::IntoParams;

use crate::connect::health::Monitor;
use crate::problem::{Problem, Result};
use crate::service::Shared;
use crate::units::Period;

/// Each side sends something this often, and takes the other for lost after three times as long.
const PULSE: Duration = Duration::from_secs(5);

/// The settings of a standby, and of its primary.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Standby {
    /// The address of the primary, if this server is a standby.
    pub of: Option<String>,
    /// Whether the primary is to wait for this standby.
    pub synchronous: bool,
    /// An admin's, on the primary.
    pub token: Option<String>,
    pub(crate) ca_file: Option<String>,
    /// How long a primary waits for its synchronous standby before it answers 503.
    patience: Period,
}

impl Default for Standby {
    fn default() -> Standby {
        Standby { of: None, synchronous: false, token: None, ca_file: None, patience: Period::seconds(10) }
    }
}

/// What a standby tells of itself when it calls.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
pub struct Call {
    /// The id of the server, which a standby shares. Without it, the answer is a copy of all data.
    server: String,
    /// A higher one than the server's fences it.
    term: u64,
    /// The last entry that it has, and the run in which that was made.
    after: i64,
    run: String,
    synchronous: bool,
}

pub struct Replication {
    pub is_standby: AtomicBool,
    /// Whether the server has begun to answer. What it does before needs no standby, which could not reach it.
    pub is_open: AtomicBool,
    /// The last entry that is on this disk, and the last that is on the standby's.
    pub synced: watch::Sender<i64>,
    pub confirmed: watch::Sender<i64>,
    /// The connection of the one standby.
    pub seat: Semaphore,
    pub monitor: Monitor,
    /// Rung to promote this standby.
    pub promotion: Notify,
}

impl Replication {
    pub fn new(is_standby: bool) -> Replication {
        let (is_open, synced, confirmed, promotion) = Default::default();
        let (seat, monitor) = (Semaphore::new(1), Monitor::new("standby"));
        Replication { is_standby: is_standby.into(), is_open, synced, confirmed, seat, monitor, promotion }
    }

    pub fn is_standby(&self) -> bool {
        self.is_standby.load(Ordering::Relaxed)
    }
}

pub fn fenced() -> Problem {
    Problem::new(
        503,
        "fenced",
        "this server's standby has been promoted; use that, and give this one an empty data folder",
    )
}

impl Shared {
    /// Returns once a synchronous standby has all that is on this disk.
    pub async fn replicated(&self) -> Result<()> {
        let own = &self.replication;
        if own.is_standby() || !own.is_open.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (seq, mut views, mut confirmed) = (*own.synced.borrow(), self.view.subscribe(), own.confirmed.subscribe());
        let settled = async {
            tokio::select! {
                biased;
                _ = views.wait_for(|view| !view.is_synchronous || view.is_fenced) => {}
                _ = confirmed.wait_for(|confirmed| *confirmed >= seq) => {}
            }
        };
        let detail = "the standby does not confirm, so what has been sent may or may not last; send it again later, with \
                      the same Idempotency-Key. An admin can go on without the standby by DELETE /standby";
        let waited = tokio::time::timeout(self.config.standby.patience.duration(), settled).await;
        if self.view.borrow().is_fenced {
            Err(fenced())
        } else {
            waited.map_err(|_| Problem::new(503, "no-standby", detail))
        }
    }

    /// The entries after this one must stay in the log, as long as the disk has room for them.
    pub fn log_floor(&self, has_standby: bool) -> i64 {
        let keeps = has_standby && !self.replication.is_standby() && !self.is_low.load(Ordering::Relaxed);
        if keeps { *self.replication.confirmed.borrow() } else { i64::MAX }
    }
}
