//! Publishes to a topic, with as many messages in flight as the broker allows.

use std::collections::BTreeMap;

use bytes::BufMut;

use super::packet::{self, Packet, put_text, reason};
use super::{Broker, Connection};
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{Context, Failure, ID_HEADER, Outgoing, Rejected, Result, Settings, Sink, Writer, async_trait};

struct Topic {
    broker: Broker,
    name: String,
    retain: bool,
}

struct Publisher {
    connection: Connection,
    topic: String,
    retain: bool,
}

pub fn sink(context: &Context, settings: &Settings) -> Result<Box<dyn Sink>> {
    let mut given = Given::new(settings);
    let (broker, name) = (Broker::read(context, &mut given)?, given.needed("topic", "fleet/alerts")?);
    let retain = given.get("retain", "true or false")?.unwrap_or(false);
    given.finish()?;
    if name.contains(['+', '#']) {
        return Err(Failure(format!("`{name}` is a filter; a sink needs a topic without + and #")));
    }
    Ok(Box::new(Topic { broker, name, retain }))
}

#[async_trait]
impl Sink for Topic {
    async fn test(&self) -> Result<String> {
        self.broker.test().await
    }

    async fn connect(&self) -> Result<Box<dyn Writer>> {
        let connection = self.broker.connect(&self.broker.client_id, None).await?;
        Ok(Box::new(Publisher { connection, topic: self.name.clone(), retain: self.retain }))
    }
}

impl Publisher {
    /// Fails with the size that the broker takes.
    fn publish(&mut self, id: u16, message: &Outgoing) -> std::result::Result<(), usize> {
        let mut properties = vec![packet::CONTENT_TYPE];
        put_text(&mut properties, message.media_type);
        properties.push(packet::USER_PROPERTY);
        put_text(&mut properties, ID_HEADER);
        put_text(&mut properties, &message.id);
        let mut body = Vec::new();
        put_text(&mut body, &self.topic);
        body.put_u16(id);
        self.connection.put_properties(&mut body, &properties);
        body.put_slice(&message.body);
        let most =
            self.connection.limits.packet_bytes.map_or(packet::LONGEST, |most| packet::LONGEST.min(most as usize));
        if body.len() + 5 > most {
            return Err(most);
        }
        self.connection.write(packet::PUBLISH | 2 | u8::from(self.retain), &body);
        Ok(())
    }
}

#[async_trait]
impl Writer for Publisher {
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>> {
        // Version 3.1.1 cannot tell its limit, and 5 implies the largest.
        let window = self.connection.limits.receive_maximum.unwrap_or(if self.connection.is_5 { 1000 } else { 20 });
        let address = self.connection.link.address.clone();
        let (mut next, mut flying, mut rejected) = (0, BTreeMap::new(), None::<Rejected>);
        loop {
            while next < messages.len() && rejected.is_none() && flying.len() < window.max(1).into() {
                let id = (next % 0xFFFF) as u16 + 1;
                match self.publish(id, &messages[next]) {
                    Ok(()) => _ = flying.insert(id, next),
                    Err(most) => rejected = Some(Rejected::too_large(next, most)),
                }
                next += 1;
            }
            if flying.is_empty() {
                return Ok(rejected);
            }
            let acknowledged = async {
                loop {
                    if let Packet::Acknowledged { id, code } = self.connection.next().await? {
                        return Ok((id, code));
                    }
                }
            };
            let (id, code) = address.within(ANSWER_LIMIT, acknowledged).await?;
            match (flying.remove(&id), code) {
                (None, _) | (_, ..0x80) => {}
                (Some(index), 0x83 | 0x95 | 0x99) => {
                    let reason = format!("the broker refuses it: {}", reason(code));
                    rejected = rejected.filter(|first| first.index < index).or(Some(Rejected { index, reason }));
                }
                _ => {
                    return Err(address.failure(format_args!("the broker refuses `{}`: {}", self.topic, reason(code))));
                }
            }
        }
    }

    async fn lost(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.connection.next().await {
                return failure;
            }
        }
    }
}
