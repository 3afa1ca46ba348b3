//! How a connector, a link or a segment is doing, and its waits between tries.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use crate::problem::Problem;
use crate::units::{Time, now_ms};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// A connection that has lasted this long was no failed try.
const LASTING_MS: i64 = 30_000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = ConnectionState)]
pub enum State {
    #[default]
    Connecting,
    Connected,
    /// It tries again by itself.
    Failing,
    Paused,
}

/// The counts are those since the server started or the connector was changed.
#[derive(Clone, Default, Serialize, ToSchema)]
pub struct Health {
    pub state: State,
    /// When that began.
    pub since: Time,
    /// Why it is failing.
    pub error: Option<String>,
    /// How often it has had to connect again.
    pub failures: u64,
    pub messages: u64,
    pub last_message: Option<Time>,
    /// For a source: the events that have been accepted, and the records that have been refused.
    pub accepted: u64,
    pub refused: u64,
    /// For a link: what has crossed it, as it was packed.
    pub bytes_sent: u64,
    pub bytes_received: u64,
    /// The last thing that a person should know of how the messages are read.
    pub warning: Option<String>,
    #[serde(skip)]
    failed_tries: u32,
}

/// Shared by a connector's task and those who ask about it.
#[derive(Clone)]
pub struct Monitor {
    name: Arc<str>,
    health: Arc<Mutex<Health>>,
}

impl Monitor {
    pub fn new(name: &str) -> Monitor {
        let health = Health { since: Time(now_ms()), ..Health::default() };
        Monitor { name: name.into(), health: Arc::new(health.into()) }
    }

    pub fn lock(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, state: State, error: Option<String>) {
        let mut health = self.lock();
        if let Some(error) = error.as_ref().filter(|_| error != health.error) {
            tracing::warn!(name = &*self.name, error, "a connection is failing");
        } else if state == State::Connected && health.state != state {
            tracing::info!(name = &*self.name, "connected");
        }
        if health.state != state {
            health.since = Time(now_ms());
        }
        (health.state, health.error) = (state, error);
    }

    pub fn count(&self, messages: usize) {
        let mut health = self.lock();
        (health.messages, health.failed_tries) = (health.messages + messages as u64, 0);
        health.last_message = (messages > 0).then(|| Time(now_ms())).or(health.last_message);
    }

    /// Notes a failure, and waits about twice as long as after the one before.
    pub async fn back_off(&self, problem: Problem) {
        let tries = {
            let mut health = self.lock();
            let has_lasted = health.state == State::Connected && now_ms() - health.since.0 > LASTING_MS;
            health.failed_tries = if has_lasted { 1 } else { health.failed_tries.saturating_add(1) };
            health.failures += 1;
            health.failed_tries
        };
        self.set(State::Failing, Some(problem.detail));
        // By chance, so that many servers do not return to one broker at once.
        let share = 0.5 + f64::from(crate::secret::random::<1>()[0]) / 512.0;
        tokio::time::sleep((FIRST_PAUSE * (1 << tries.min(16))).min(LONGEST_PAUSE).mul_f64(share)).await;
    }
}
