//! Publishes to a subject that a stream stores. The stream drops a message whose id it has seen lately.

use serde_json::{Value, json};

use super::{Connection, Server, check_subject};
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{Context, Failure, Outgoing, Rejected, Result, Settings, Sink, Writer, async_trait};

/// JetStream's code for a message that is larger than its stream allows.
const TOO_LARGE: u64 = 10054;

struct Subject {
    server: Server,
    name: String,
}

struct Publisher {
    connection: Connection,
    subject: String,
}

pub fn sink(context: &Context, settings: &Settings) -> Result<Box<dyn Sink>> {
    let mut given = Given::new(settings);
    let (server, name) = (Server::read(context, &mut given)?, given.needed("subject", "fleet.alerts")?);
    given.finish()?;
    check_subject(&name, false)?;
    Ok(Box::new(Subject { server, name }))
}

fn no_stream(connection: &Connection, subject: &str) -> Failure {
    connection.link.address.failure(format_args!("no stream stores the subject {subject}; add one that does"))
}

impl Subject {
    /// Also gives the stream's name.
    async fn open(&self) -> Result<(Connection, String)> {
        let mut connection = self.server.connect().await?;
        let names = connection.ask("STREAM.NAMES", json!({ "subject": self.name })).await?;
        match connection.granted(names, "look for the stream")?["streams"][0].as_str() {
            Some(stream) => Ok((connection, stream.into())),
            None => Err(no_stream(&connection, &self.name)),
        }
    }
}

#[async_trait]
impl Sink for Subject {
    async fn test(&self) -> Result<String> {
        Ok(format!("the stream {} at {} stores {}", self.open().await?.1, self.server.address, self.name))
    }

    async fn connect(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(Publisher { connection: self.open().await?.0, subject: self.name.clone() }))
    }
}

#[async_trait]
impl Writer for Publisher {
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>> {
        let (connection, mut rejected) = (&mut self.connection, None);
        for (index, message) in messages.iter().enumerate() {
            let (id, media_type) = (&message.id, message.media_type);
            let headers = format!("NATS/1.0\r\nNats-Msg-Id: {id}\r\nContent-Type: {media_type}\r\n\r\n");
            if headers.len() + message.body.len() > connection.max_payload {
                rejected = Some(Rejected::too_large(index, connection.max_payload));
                break;
            }
            connection.publish(&self.subject, &index.to_string(), &headers, &message.body);
        }
        let mut awaited = vec![true; rejected.as_ref().map_or(messages.len(), |rejected| rejected.index)];
        for _ in 0..awaited.len() {
            let reply = connection.next(ANSWER_LIMIT).await?;
            let answer: Value =
                serde_json::from_slice(&reply.body).map_err(|_| no_stream(connection, &self.subject))?;
            let index = reply.subject.rsplit('.').next().and_then(|index| index.parse::<usize>().ok());
            let index = index.filter(|index| awaited.get_mut(*index).is_some_and(std::mem::take));
            let Some(index) = index.filter(|_| answer["stream"].is_string() || answer["error"].is_object()) else {
                return Err(connection.link.address.failure("something other than a stream answers on the subject"));
            };
            if answer["error"]["err_code"] == TOO_LARGE {
                let reason = "it is larger than the stream's `max_msg_size`; raise that".into();
                rejected = rejected.filter(|first| first.index < index).or(Some(Rejected { index, reason }));
            } else {
                connection.granted(answer, "publish")?;
            }
        }
        Ok(rejected)
    }

    async fn lost(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.connection.wait().await {
                return failure;
            }
        }
    }
}
