//! Reads a queue, or a durable subscription to a topic.
//!
//! No batch is given before the broker has confirmed the acknowledgement of the last, so only one batch can be both
//! stored and delivered again. The position lists its ids. The broker takes one connection for each client id, so it
//! has taken back what an earlier one held before it sends anything newer.

use std::collections::{BTreeSet, VecDeque};

use super::frame::Frame;
use super::{Broker, Connection};
use crate::settings::Given;
use crate::{BATCH_BYTES, Batch, Context, Incoming, Reader, Result, Settings, Source, async_trait};

struct Subscription {
    broker: Broker,
    client_id: String,
}

struct Consumer {
    connection: Connection,
    destination: String,
    most_bytes: usize,
    /// Frames that came while a receipt was awaited.
    early: VecDeque<Frame>,
    /// The ids in the position at which this connection began.
    stored: BTreeSet<String>,
    /// Whether a message has come that is not among them, so that no more of them are due.
    is_past_stored: bool,
    /// Acknowledging this message acknowledges all before it.
    last: Option<String>,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let subscription =
        Subscription { broker: Broker::read(context, &mut given)?, client_id: given.client_id(context)? };
    given.finish()?;
    Ok(Box::new(subscription))
}

#[async_trait]
impl Source for Subscription {
    async fn test(&self) -> Result<String> {
        self.broker.test().await
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        let (mut connection, _) = self.broker.connect(Some(&self.client_id)).await?;
        let destination = self.broker.destination.clone();
        let mut headers = vec![("id", "0"), ("destination", &destination), ("ack", "client"), ("receipt", "subscribe")];
        headers.push(("activemq.prefetchSize", "1000"));
        if destination.starts_with("/topic/") {
            headers.push(("activemq.subscriptionName", &self.client_id));
        }
        connection.write("SUBSCRIBE", &headers, b"");
        let mut early = VecDeque::new();
        connection.receipt("subscribe", |frame| early.push_back(frame)).await?;
        let stored = position.and_then(|position| serde_json::from_str(position).ok()).unwrap_or_default();
        let (most_bytes, is_past_stored) = (self.broker.most_bytes, false);
        Ok(Box::new(Consumer { connection, destination, most_bytes, early, stored, is_past_stored, last: None }))
    }
}

impl Consumer {
    fn incoming(&self, frame: Frame) -> Incoming {
        let destination = frame.header("destination").unwrap_or(&self.destination);
        let origin = format!("{destination} {}", frame.header("message-id").unwrap_or_default()).trim_end().to_owned();
        if frame.dropped > 0 {
            return Incoming::too_large(origin, self.most_bytes);
        }
        if frame.command.is_empty() {
            let rest = String::from_utf8_lossy(&frame.body);
            return Incoming::faulty(origin, format!("a NUL ended a text message before \"{rest:.1000}\"; send bytes"));
        }
        let media_type = frame.header("content-type").map(String::from);
        Incoming { body: frame.body, origin, media_type, ..Incoming::default() }
    }
}

#[async_trait]
impl Reader for Consumer {
    async fn read(&mut self) -> Result<Batch> {
        if self.early.is_empty() {
            self.early.push_back(self.connection.next().await?);
        }
        let (mut messages, mut ids, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
        while bytes < BATCH_BYTES {
            let frame = if self.early.is_empty() { self.connection.take()? } else { self.early.pop_front() };
            let frame = match frame {
                Some(frame) => frame,
                None if self.connection.link.fill_now() => continue,
                None => break,
            };
            if let Some(id) = frame.header("message-id") {
                self.last = Some(frame.header("ack").unwrap_or(id).to_owned());
                ids.insert(id.to_owned());
                if self.stored.contains(id) {
                    continue;
                }
                self.is_past_stored = true;
            }
            bytes += frame.body.len();
            messages.push(self.incoming(frame));
        }
        if !self.is_past_stored {
            ids.extend(self.stored.iter().cloned());
        }
        Ok(Batch { messages, position: serde_json::to_string(&ids).ok(), is_picture: false })
    }

    async fn acknowledge(&mut self) -> Result<()> {
        let Some(last) = self.last.take() else { return Ok(()) };
        self.connection.write("BEGIN", &[("transaction", "batch")], b"");
        self.connection.write("ACK", &[("id", &last), ("transaction", "batch")], b"");
        self.connection.commit(|frame| self.early.push_back(frame)).await
    }
}
