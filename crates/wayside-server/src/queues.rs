//! The consumers' side of the queues: who waits for which, and reading messages as they come.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::{Notify, watch};
use wayside_store::{Message, Selection, State};

use crate::machine::consumers::Take;
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};

/// The subscriptions as of the last commit, and a bell for each queue that is read.
#[derive(Default)]
pub struct Queues {
    inner: Mutex<Inner>,
    /// Rung when there are subscriptions for [`take_begun`](Queues::take_begun).
    pub has_begun: Notify,
}

#[derive(Default)]
struct Inner {
    subscriptions: HashMap<String, Arc<Subscription>>,
    /// By queue, with the time at which a reader last left.
    bells: HashMap<String, (watch::Sender<()>, Instant)>,
    begun: Vec<Arc<Subscription>>,
}

impl Queues {
    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn announce(&self, begun: &[Arc<Subscription>], woken: &[String], ended: &[String]) {
        let mut inner = self.lock();
        for subscription in begun {
            let is_new = inner.subscriptions.insert(subscription.id.clone(), subscription.clone()).is_none();
            if is_new && (subscription.is_pushed() || subscription.idle_expiry.is_some()) {
                inner.begun.push(subscription.clone());
                self.has_begun.notify_one();
            }
        }
        for id in ended {
            inner.subscriptions.remove(id);
            inner.bells.remove(id);
        }
        woken.iter().filter_map(|queue| inner.bells.get(queue)).for_each(|(bell, _)| bell.send_replace(()));
    }

    /// The new subscriptions that need a task of their own.
    pub fn take_begun(&self) -> Vec<Arc<Subscription>> {
        std::mem::take(&mut self.lock().begun)
    }

    pub fn subscription(&self, id: &str) -> Option<Arc<Subscription>> {
        self.lock().subscriptions.get(id).cloned()
    }

    /// Since when nobody has read a queue, if anyone ever has.
    pub fn unread_since(&self, queue: &str) -> Option<Instant> {
        self.lock().bells.get(queue).map(|(bell, left)| if bell.is_closed() { *left } else { Instant::now() })
    }

    /// It falls silent when its subscription is removed. The names of the other queues have a colon.
    fn bell(&self, queue: &str) -> watch::Receiver<()> {
        let mut inner = self.lock();
        if !queue.contains(':') && !inner.subscriptions.contains_key(queue) {
            return watch::channel(()).1;
        }
        inner.bells.entry(queue.into()).or_insert_with(|| (watch::Sender::new(()), Instant::now())).0.subscribe()
    }
}

/// Reads the pending messages of a queue.
pub struct Follower {
    service: Service,
    queue: String,
    bell: watch::Receiver<()>,
    /// If the queue is a channel's, whose messages are not read but handed out.
    consumer: Option<Arc<Subscription>>,
    /// After a try that gave none: in how many milliseconds there may be some without the bell ringing.
    again_ms: Option<i64>,
    /// Keeps a consumer that shares its queue from counting as idle.
    _own_bell: watch::Receiver<()>,
}

impl Follower {
    pub fn new(service: &Service, queue: &str) -> Follower {
        let consumer = service.queues.subscription(queue).filter(|one| one.channel.is_some());
        let (bell, _own_bell) =
            (service.queues.bell(consumer.as_ref().map_or(queue, |one| one.queue())), service.queues.bell(queue));
        Follower { service: service.clone(), queue: queue.into(), bell, consumer, again_ms: None, _own_bell }
    }

    /// For the user of a subscription. To all but an admin, that of another does not exist.
    pub fn of(service: &Service, caller: &Caller, id: &str) -> Result<Follower> {
        let found = service
            .queues
            .subscription(id)
            .filter(|found| caller.may_act_for(&found.user).is_ok() && !found.is_internal());
        found.ok_or_else(|| Problem::not_found("subscription", id))?.check_reader(caller)?;
        Ok(Follower::new(service, id))
    }

    pub fn mark_seen(&mut self) {
        self.bell.mark_unchanged();
    }

    pub async fn read(&mut self, state: State, after: i64, limit: u32) -> Result<Vec<Message>> {
        self.mark_seen();
        if let Some(consumer) = self.consumer.as_ref().filter(|_| state == State::Pending) {
            let take = Take { consumer: consumer.id.clone(), most: limit, most_bytes: 4 << 20, repeats: after == 0 };
            let messages;
            (messages, self.again_ms) = self.service.submit(&consumer.user, take).await?;
            return Ok(messages);
        }
        let (queue, consumer) = (self.queue.clone(), self.consumer.clone());
        let selection = Selection { state: Some(state), after: Some(after), backward: false, limit };
        let read = self.service.read(move |db| {
            Ok(db.messages(consumer.as_ref().map_or((&queue, None), |one| (one.queue(), one.holder())), selection)?)
        });
        read.await
    }

    /// Waits for the bell, or so many milliseconds of the rules' time. It is false if the queue has gone or the server
    /// stops. The event clock can leap, so a long wait is cut short.
    pub async fn wait(&mut self, again_ms: Option<i64>) -> bool {
        let pause = Duration::from_millis(again_ms.unwrap_or(0).clamp(0, 1000) as u64);
        tokio::select! {
            rung = self.bell.changed() => rung.is_ok(),
            () = tokio::time::sleep(pause), if again_ms.is_some() => true,
            () = self.service.stopped() => false,
        }
    }

    pub async fn is_empty(&mut self) -> bool {
        self.read(State::Pending, 0, 1).await.is_ok_and(|messages| messages.is_empty())
    }

    /// Waits until there are any. It gives none if the queue has gone or the server stops, and can be cancelled.
    pub async fn next(&mut self, after: i64, limit: u32) -> Result<Vec<Message>> {
        loop {
            let messages = self.read(State::Pending, after, limit).await?;
            if !messages.is_empty() || !self.wait(self.again_ms).await {
                return Ok(messages);
            }
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.service.queues.lock().bells.get_mut(&self.queue).into_iter().for_each(|(_, left)| *left = Instant::now());
    }
}

/// A message as consumers get it.
pub fn message_json(Message { id, state, attempts, error, body }: &Message) -> String {
    let failure =
        error.as_ref().map(|error| format!("\"attempts\":{attempts},\"error\":{},", crate::problem::to_json(error)));
    let read = if *state == State::Read { "\"read\":true," } else { "" };
    format!("{{\"id\":{id},{}{read}{}", failure.unwrap_or_default(), &body[1..])
}
