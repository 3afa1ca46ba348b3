//! Reads a stream from the stored sequence number, through a consumer that lasts as long as the connection.
//!
//! The server keeps nothing for us, so there is nothing to acknowledge. A stream that was made anew, or has lost its
//! end, gives the same numbers to other messages. So the position also has the time at which its message was stored,
//! and if the stream no longer has that message, reading goes on from that time.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::operation::Message;
use super::{Connection, Server, check_subject};
use crate::settings::Given;
use crate::{BATCH_BYTES, Batch, Context, Failure, Incoming, Reader, Result, Settings, Source, async_trait};

const PULL_MESSAGES: usize = 16_384;
/// The server ends a pull after this time, which shows that the consumer lives.
const PULL_TIME: Duration = Duration::from_secs(5);

struct Stream {
    server: Server,
    name: String,
    subject: Option<String>,
    starts_at_end: bool,
    most_bytes: usize,
}

/// The last message that was read.
#[derive(Default, Deserialize, Serialize)]
struct Position {
    stream: String,
    sequence: u64,
    time_ns: i64,
}

struct Consumer {
    connection: Connection,
    /// The subject that pulls go to.
    pulls: String,
    most_bytes: usize,
    position: Position,
    is_position_new: bool,
    /// Messages up to this time have been read before.
    read_until_ns: i64,
    /// How many messages the consumer has sent.
    delivered: u64,
    /// The messages and bytes that the open pull may still bring. When either is used up, it ends without a word.
    due: (usize, usize),
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let (server, name) = (Server::read(context, &mut given)?, given.needed("stream", "FLEET")?);
    let (subject, starts_at_end) = (given.text("subject")?, given.starts_at_end()?);
    given.finish()?;
    subject.iter().try_for_each(|subject| check_subject(subject, true))?;
    if name.contains([' ', '.', '*', '>']) {
        return Err(Failure(format!("`{name}` is no name of a stream; a subject belongs in `subject`")));
    }
    Ok(Box::new(Stream { server, name, subject, starts_at_end, most_bytes: context.most_bytes }))
}

fn nanoseconds(time: &Value) -> Option<i64> {
    time.as_str()?.parse::<Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

impl Stream {
    /// Also gives the stream's state.
    async fn open(&self) -> Result<(Connection, Value)> {
        let (mut connection, name) = (self.server.connect().await?, &self.name);
        let info = connection.ask(&format!("STREAM.INFO.{name}"), json!({})).await?;
        let mut info = connection.granted(info, &format!("read the stream {name}"))?;
        if info["config"]["retention"] != "limits" {
            let advice = "read a mirror of it whose retention is `limits`";
            return Err(self
                .server
                .address
                .failure(format!("the stream {name} drops what it has delivered; {advice}")));
        }
        Ok((connection, info["state"].take()))
    }
}

#[async_trait]
impl Source for Stream {
    async fn test(&self) -> Result<String> {
        let (_, state) = self.open().await?;
        Ok(format!("the stream {} at {} has {} messages", self.name, self.server.address, state["messages"]))
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        let ((mut connection, state), name) = (self.open().await?, &self.name);
        let stored = position.and_then(|it| serde_json::from_str::<Position>(it).ok()).filter(|it| it.stream == *name);
        let is_position_new = stored.is_none();
        let mut position = stored.unwrap_or_else(|| Position { stream: name.clone(), ..Position::default() });
        if is_position_new && self.starts_at_end {
            position.sequence = state["last_seq"].as_u64().unwrap_or(0);
            position.time_ns = nanoseconds(&state["last_ts"]).unwrap_or(0);
        }
        let mut config = json!({
            "description": self.server.name, "filter_subject": self.subject, "deliver_policy": "all",
            "ack_policy": "none", "mem_storage": true, "num_replicas": 1, "inactive_threshold": 60_000_000_000_u64,
        });
        let mut read_until_ns = 0;
        if position.sequence > 0 {
            let last = connection.ask(&format!("STREAM.MSG.GET.{name}"), json!({ "seq": position.sequence })).await?;
            if nanoseconds(&last["message"]["time"]) == Some(position.time_ns) {
                config["deliver_policy"] = "by_start_sequence".into();
                config["opt_start_seq"] = position.sequence.saturating_add(1).into();
            } else {
                read_until_ns = position.time_ns;
                config["deliver_policy"] = "by_start_time".into();
                config["opt_start_time"] =
                    (Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_nanos(read_until_ns)).to_string().into();
            }
        }
        let request = json!({ "stream_name": name, "config": config });
        let made = connection.ask(&format!("CONSUMER.CREATE.{name}"), request).await?;
        let made = connection.granted(made, &format!("read the stream {name}"))?;
        let pulls = format!("$JS.API.CONSUMER.MSG.NEXT.{name}.{}", made["name"].as_str().unwrap_or_default());
        let (most_bytes, delivered, due) = (self.most_bytes, 0, (0, 0));
        Ok(Box::new(Consumer {
            connection,
            pulls,
            most_bytes,
            position,
            is_position_new,
            read_until_ns,
            delivered,
            due,
        }))
    }
}

impl Consumer {
    /// Keeps one pull open, so that the next batch comes while this one is stored.
    fn pull(&mut self) {
        if self.due.0 == 0 || self.due.1 == 0 {
            let bytes = BATCH_BYTES.max(self.connection.max_payload * 2);
            let request = json!({ "batch": PULL_MESSAGES, "max_bytes": bytes, "expires": PULL_TIME.as_nanos() as u64 });
            self.connection.publish(&self.pulls, "pull", "", request.to_string().as_bytes());
            self.connection.link.flush_now();
            self.due = (PULL_MESSAGES, bytes);
        }
    }

    fn incoming(&mut self, message: Message) -> Result<Option<Incoming>> {
        let address = &self.connection.link.address;
        if message.reply.is_empty() {
            let status = message.status();
            // Newer servers say so after the last message of a pull, when the next one is already open.
            if status.ends_with("Batch Completed") {
                return Ok(None);
            }
            if !status.starts_with("408") && !status.ends_with("Exceeds MaxBytes") {
                return Err(address.failure(format_args!("the server has stopped delivering: {status}")));
            }
            self.due = (0, 0);
            return Ok(None);
        }
        // It is `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.count.time.pending`.
        let before = if message.reply.bytes().filter(|byte| *byte == b'.').count() == 8 { 5 } else { 7 };
        let mut numbers = message.reply.split('.').skip(before).map_while(|token| token.parse::<u64>().ok());
        let bytes = message.subject.len() + message.reply.len() + message.headers.len() + message.body.len();
        self.due = (self.due.0.saturating_sub(1), self.due.1.saturating_sub(bytes));
        self.delivered += 1;
        let (sequence, time_ns) = match (numbers.next(), numbers.next(), numbers.next()) {
            (Some(sequence), Some(count), Some(time_ns)) if count == self.delivered => (sequence, time_ns as i64),
            _ => return Err(address.failure("a message has gone missing on its way, and will be read again")),
        };
        if time_ns <= self.read_until_ns {
            return Ok(None);
        }
        (self.position.sequence, self.position.time_ns) = (sequence, time_ns);
        (self.is_position_new, self.read_until_ns) = (true, 0);
        let origin = format!("{} #{sequence}", message.subject);
        if message.body.len() > self.most_bytes {
            return Ok(Some(Incoming::too_large(origin, self.most_bytes)));
        }
        let media_type = message.header("Content-Type");
        Ok(Some(Incoming { body: message.body, origin, media_type, ..Incoming::default() }))
    }
}

#[async_trait]
impl Reader for Consumer {
    async fn read(&mut self) -> Result<Batch> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES {
            self.pull();
            let message = match self.connection.take()? {
                Some(message) => message,
                None if !self.is_position_new => self.connection.next(PULL_TIME * 3).await?,
                None if self.connection.link.fill_now() => continue,
                None => break,
            };
            bytes += 64 + message.body.len();
            messages.extend(self.incoming(message)?);
        }
        self.pull();
        self.is_position_new = false;
        Ok(Batch { messages, position: serde_json::to_string(&self.position).ok(), is_picture: false })
    }

    async fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }

    fn reads_ahead(&self) -> bool {
        true
    }
}
