//! Reads topics in a session that the broker keeps. The position lists the topics that the session has.

use std::time::Duration;

use super::packet::{self, Packet, Publish, put_text, reason};
use super::{Broker, Connection};
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{BATCH_BYTES, Batch, Context, Failure, Incoming, Reader, Result, Settings, Source, async_trait};

struct Subscription {
    broker: Broker,
    topics: Vec<String>,
    expiry: Duration,
}

struct Subscriber {
    connection: Connection,
    most_bytes: usize,
    /// The next batch, and the bytes in it.
    batch: Batch,
    bytes: usize,
    unacknowledged: Vec<u16>,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let (broker, topics) = (Broker::read(context, &mut given)?, given.list("topics", "fleet/#")?);
    let expiry = given.period("session_expiry", 30 * 86_400)?;
    given.finish()?;
    let is_wrong = |topic: &&String| {
        topic.split('/').any(|level| level.len() > 1 && level.contains(['+', '#'])) || topic.contains("#/")
    };
    if let Some(topic) = topics.iter().find(is_wrong) {
        return Err(Failure(format!("`{topic}` is no topic filter; + stands for a whole level, and # for the last")));
    }
    Ok(Box::new(Subscription { broker, topics, expiry }))
}

#[async_trait]
impl Source for Subscription {
    async fn test(&self) -> Result<String> {
        self.broker.test().await
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        let connection = self.broker.connect(&self.broker.client_id, Some(self.expiry)).await?;
        let before = position.filter(|_| connection.has_session).and_then(|it| serde_json::from_str(it).ok());
        let before: Vec<String> = before.unwrap_or_default();
        let position = serde_json::to_string(&self.topics).ok().filter(|now| Some(now.as_str()) != position);
        let (most_bytes, batch) = (self.broker.most_bytes, Batch { position, ..Batch::default() });
        let mut subscriber = Subscriber { connection, most_bytes, batch, bytes: 0, unacknowledged: Vec::new() };
        self.broker.address.within(ANSWER_LIMIT, subscriber.subscribe(&self.topics, &before)).await?;
        Ok(Box::new(subscriber))
    }
}

impl Subscriber {
    async fn subscribe(&mut self, topics: &[String], before: &[String]) -> Result<()> {
        // Retained messages must come only with a new subscription. Version 5 has an option for that.
        let is_5 = self.connection.is_5;
        let new: Vec<_> = topics.iter().filter(|topic| is_5 || !before.contains(topic)).collect();
        let old: Vec<_> = before.iter().filter(|topic| !topics.contains(topic)).collect();
        self.request(packet::UNSUBSCRIBE, &old, None);
        self.request(packet::SUBSCRIBE, &new, Some(if is_5 { 0x11 } else { 0x01 }));
        if new.is_empty() {
            return Ok(());
        }
        let codes = loop {
            match self.connection.next().await? {
                Packet::Subscribed { codes } => break codes,
                packet => self.add(packet),
            }
        };
        let Some((topic, code)) = new.iter().zip(codes).find(|(_, code)| *code != 1) else { return Ok(()) };
        let why = if code == 0 { "it offers only QoS 0, which loses messages".into() } else { reason(code) };
        Err(self.connection.link.address.failure(format_args!("the broker refuses `{topic}`: {why}")))
    }

    fn request(&mut self, first: u8, topics: &[&String], options: Option<u8>) {
        // Each kind is sent once, so it can be its own packet id.
        let mut body = vec![0, first];
        self.connection.put_properties(&mut body, &[]);
        for topic in topics {
            put_text(&mut body, topic);
            body.extend(options);
        }
        if !topics.is_empty() {
            self.connection.write(first, &body);
        }
    }

    fn add(&mut self, packet: Packet) {
        let Packet::Publish(Publish { topic: origin, id, content_type: media_type, payload }) = packet else { return };
        self.unacknowledged.extend((id != 0).then_some(id));
        self.bytes += 64 + origin.len() + payload.as_ref().map_or(0, |payload| payload.len());
        match payload {
            // It clears a retained message.
            Some(body) if body.is_empty() => {}
            Some(body) => self.batch.messages.push(Incoming { body, origin, media_type, ..Incoming::default() }),
            None => self.batch.messages.push(Incoming::too_large(origin, self.most_bytes)),
        }
    }
}

#[async_trait]
impl Reader for Subscriber {
    async fn read(&mut self) -> Result<Batch> {
        while self.bytes < BATCH_BYTES {
            match self.connection.take()? {
                Some(packet) => self.add(packet),
                None if self.bytes == 0 && self.batch.position.is_none() => self.connection.link.fill().await?,
                None if self.connection.link.fill_now() => {}
                None => break,
            }
        }
        self.bytes = 0;
        Ok(std::mem::take(&mut self.batch))
    }

    async fn acknowledge(&mut self) -> Result<()> {
        for id in self.unacknowledged.drain(..) {
            self.connection.write(packet::PUBACK, &id.to_be_bytes());
        }
        self.connection.link.flush_now();
        Ok(())
    }
}
