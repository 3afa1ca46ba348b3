//! Webhooks and e-mail. Each such subscription has a task that is the consumer of its queue.
//!
//! Messages go in order, and one is acknowledged only after it has been taken, so a crash in between sends it again with
//! the same id. After a failure the task waits twice as long as the time before, until the message is a dead letter.

mod email;
mod webhook;

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::sleep;
use wayside_store::Message;

use crate::machine::accounts::Role;
use crate::machine::queues::{Action, Ids, Settle};
use crate::machine::subscriptions::{Delivery, Subscription, Unsubscribe};
use crate::problem::{Problem, Result};
use crate::queues::Follower;
use crate::service::{Caller, Service, blocking};
use crate::unicorn::notification::forward;

/// So many messages are read, and acknowledged, at once.
const BATCH: u32 = 100;

/// Each delivery takes a thread while it lasts.
static SENDING: Semaphore = Semaphore::const_new(128);

/// Why a message has not been taken.
pub struct Failure {
    reason: String,
    /// Whether the receiver has said that it will never take this one.
    is_final: bool,
}

/// Checks a new subscription's delivery, and fills in what it has left out.
pub async fn prepare(service: &Service, caller: &Caller, user: &str, delivery: Delivery) -> Result<Delivery> {
    match delivery {
        Delivery::Webhook { url, secret } => {
            let (settings, checked) = (service.config.webhooks.clone(), url.clone());
            blocking(move || webhook::check(&settings, &checked)).await?;
            Ok(Delivery::Webhook { url, secret: Some(webhook::secret(secret)?) })
        }
        Delivery::Email { to } => {
            if service.config.smtp.is_none() {
                return Err(Problem::conflict("this server sends no e-mail; its settings have no [smtp] table"));
            }
            let own = service.view().accounts.get(user).and_then(|account| account.rights.email.clone());
            if to.is_some() && to != own && !caller.has(Role::Admin) {
                return Err(Problem::forbidden(
                    "only an admin can have mail sent to other than the user's own address",
                ));
            }
            let missing = || Problem::invalid(format_args!("`{user}` has no `email`; an admin can give it one"));
            let to = to.or(own).ok_or_else(missing)?;
            email::mailbox(&to).map(|_| Delivery::Email { to: Some(to) }).map_err(Problem::invalid)
        }
        Delivery::Connector { .. } => Err(Problem::invalid("a sink subscribes by itself; see PUT /connectors/NAME")),
        Delivery::Jms => Err(Problem::invalid("to send to ActiveMQ, make a sink; see PUT /connectors/NAME")),
        Delivery::Link { .. } => Err(Problem::invalid("a link subscribes by itself; see PUT /links/NAME")),
        other => Ok(other),
    }
}

pub use email::mailbox;

/// Starts a task for each subscription that needs one.
pub async fn supervise(service: Service) {
    loop {
        for subscription in service.queues.take_begun() {
            match subscription.idle_expiry {
                Some(period) => tokio::spawn(expire(service.clone(), subscription.id.clone(), period.duration())),
                None if subscription.delivery == Delivery::Jms => tokio::spawn(forward(service.clone(), subscription)),
                None => tokio::spawn(push(service.clone(), subscription)),
            };
        }
        service.queues.has_begun.notified().await;
    }
}

async fn expire(service: Service, id: String, period: Duration) {
    let began = Instant::now();
    while service.queues.subscription(&id).is_some() {
        let unread = service.queues.unread_since(&id).unwrap_or(began).elapsed();
        if unread >= period {
            let _ = service.submit("", Unsubscribe { id: id.clone() }).await;
        }
        sleep(period.saturating_sub(unread).clamp(Duration::from_millis(50), Duration::from_secs(60))).await;
    }
}

fn is_wanted(service: &Service, subscription: &Subscription) -> bool {
    let is_enabled = service.view().accounts.get(&subscription.user).is_some_and(|account| !account.rights.disabled);
    is_enabled && service.queues.subscription(&subscription.id).is_some() && !*service.stopping.borrow()
}

/// Tells how many of the messages have been taken, and why the next has not. It blocks.
fn send(service: &Service, subscription: &Subscription, messages: &[Message]) -> (usize, Option<Failure>) {
    match &subscription.delivery {
        Delivery::Webhook { url, secret } => {
            let caller = webhook::Caller::new(&service.config.webhooks, url, secret.as_deref().unwrap_or_default());
            for (sent, message) in messages.iter().enumerate() {
                if !is_wanted(service, subscription) {
                    return (sent, None);
                }
                if let Err(failure) = caller.post(subscription, message) {
                    return (sent, Some(failure));
                }
            }
            (messages.len(), None)
        }
        _ => match email::send(&service.config, subscription, messages) {
            Ok(()) => (messages.len(), None),
            Err(failure) => (0, Some(failure)),
        },
    }
}

/// Tells how long to wait before the next round, or `None` if there is none.
async fn round(
    service: &Service,
    subscription: &Arc<Subscription>,
    follower: &mut Follower,
) -> Result<Option<Duration>> {
    let messages = Arc::new(follower.next(0, BATCH).await?);
    if messages.is_empty() {
        return Ok(None);
    }
    if !is_wanted(service, subscription) {
        return Ok(Some(Duration::from_secs(1)));
    }
    let (own, turn) = ((service.clone(), subscription.clone(), messages.clone()), SENDING.acquire().await);
    let (sent, failure) = blocking(move || Ok(send(&own.0, &own.1, &own.2))).await?;
    drop(turn);
    let settle =
        |action| service.submit(&subscription.user, Settle { subscription: Some(subscription.id.clone()), action });
    if sent > 0 {
        settle(Action::Acknowledge(Ids { ids: messages[..sent].iter().map(|sent| sent.id).collect(), through: 0 }))
            .await?;
    }
    let Some(Failure { reason, is_final }) = failure else { return Ok(Some(Duration::ZERO)) };
    let (Message { id, attempts, .. }, settings) = (&messages[sent], &service.config.webhooks);
    let is_last = is_final || attempts + 1 >= settings.attempts;
    tracing::warn!(
        subscription = subscription.id,
        id,
        attempt = attempts + 1,
        dead = is_last,
        reason,
        "a push has failed"
    );
    settle(Action::Fail { id: *id, error: reason, is_last }).await?;
    let pause = settings.first_retry.duration().saturating_mul(1 << (*attempts).min(30));
    Ok(Some(if is_last { Duration::ZERO } else { pause.min(settings.longest_retry.duration()) }))
}

async fn push(service: Service, subscription: Arc<Subscription>) {
    let mut follower = Follower::new(&service, &subscription.id);
    // While the disk takes no acknowledgement, the same messages would go again and again.
    let after_failure = || service.queues.subscription(&subscription.id).map(|_| Duration::from_secs(10));
    while let Some(pause) = round(&service, &subscription, &mut follower).await.unwrap_or_else(|_| after_failure()) {
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }
}
