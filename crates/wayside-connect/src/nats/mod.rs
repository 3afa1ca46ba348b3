//! NATS JetStream, whose API is JSON in requests and replies.
//!
//! The client is our own, since `async-nats` hangs up on a subject or header that is not UTF-8. The server stores such
//! a message, and it would block its stream.

mod operation;
mod sink;
mod source;

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use bytes::BufMut;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use self::operation::{Message, Operation};
pub use self::sink::sink;
pub use self::source::source;
use crate::address::{Address, CONNECT_LIMIT, Scheme};
use crate::link::Link;
use crate::settings::{Given, Login};
use crate::{Context, Failure, Result};

const SCHEMES: &[Scheme] = &[("nats", 4222, false), ("tls", 4222, true)];

/// The settings that both directions have.
struct Server {
    address: Address,
    login: Option<Login>,
    token: Option<String>,
    name: String,
}

struct Connection {
    link: Link,
    /// Replies come to the subjects one token below it.
    inbox: String,
    max_payload: usize,
}

/// A subject goes into the protocol's lines as it is.
fn check_subject(subject: &str, has_wildcards: bool) -> Result<()> {
    let is_wrong =
        |token: &str| token.is_empty() || token.contains(' ') || !has_wildcards && ["*", ">"].contains(&token);
    if subject.split('.').any(is_wrong) {
        let advice = "write words with dots between them, such as fleet.gps; only a source can have * and >";
        return Err(Failure(format!("`{subject}` is no subject; {advice}")));
    }
    Ok(())
}

impl Server {
    fn read(context: &Context, given: &mut Given) -> Result<Server> {
        let (address, login) = (Address::of_broker(given, SCHEMES)?, given.login()?);
        Ok(Server { address, login, token: given.text("token")?, name: context.client_id() })
    }

    async fn connect(&self) -> Result<Connection> {
        self.address.within(CONNECT_LIMIT, self.greet()).await
    }

    async fn greet(&self) -> Result<Connection> {
        // The server speaks first, before TLS, and then waits.
        let (mut tcp, mut line) = (self.address.tcp().await?, Vec::new());
        let mut first = BufReader::new((&mut tcp).take(1 << 20));
        first.read_until(b'\n', &mut line).await.map_err(|error| self.address.unreachable(error))?;
        let info = line.strip_prefix(b"INFO ").and_then(|info| serde_json::from_slice::<Value>(info).ok());
        let info = info.ok_or_else(|| self.address.failure("this is no NATS; check the port"))?;
        if info["tls_required"] == true && !self.address.is_tls {
            return Err(self.address.failure("the server wants TLS; begin `url` with tls://"));
        }
        let mut link = Link::over(&self.address, self.address.secure(tcp).await?);
        link.beat = Some((b"PING\r\n", Duration::from_secs(10)));
        link.patience = Some(Duration::from_secs(45));
        let options = json!({
            "verbose": false, "pedantic": false, "headers": true, "no_responders": true,
            "name": self.name, "lang": "rust", "version": env!("CARGO_PKG_VERSION"),
            "user": self.login.as_ref().map(|login| &login.user),
            "pass": self.login.as_ref().map(|login| &login.password),
            "auth_token": self.token,
        });
        let inbox = format!("_INBOX.{:x}{:x}", RandomState::new().hash_one(0), RandomState::new().hash_one(1));
        link.output.put_slice(format!("CONNECT {options}\r\nSUB {inbox}.* 1\r\n").as_bytes());
        Ok(Connection { link, inbox, max_payload: info["max_payload"].as_u64().unwrap_or(1 << 20) as usize })
    }
}

impl Connection {
    /// The answer comes to the inbox's token `reply`.
    fn publish(&mut self, subject: &str, reply: &str, headers: &str, body: &[u8]) {
        let (inbox, bytes) = (&self.inbox, headers.len() + body.len());
        let head = match headers.len() {
            0 => format!("PUB {subject} {inbox}.{reply} {bytes}\r\n"),
            header_bytes => format!("HPUB {subject} {inbox}.{reply} {header_bytes} {bytes}\r\n{headers}"),
        };
        [head.as_bytes(), body, b"\r\n"].into_iter().for_each(|part| self.link.output.put_slice(part));
    }

    /// A message that has already arrived.
    fn take(&mut self) -> Result<Option<Message>> {
        loop {
            match operation::next(&mut self.link.input).map_err(|why| self.link.address.failure(why))? {
                None => return Ok(None),
                Some(Operation::Message(message)) => return Ok(Some(message)),
                Some(Operation::Ping) => self.link.output.put_slice(b"PONG\r\n"),
                Some(Operation::Error(said)) => {
                    let advice =
                        if said.contains("Violation") { "; check the credentials and their rights" } else { "" };
                    return Err(self.link.address.failure(format_args!("the server says \"{said:.300}\"{advice}")));
                }
                Some(Operation::Pong | Operation::Other) => {}
            }
        }
    }

    async fn next(&mut self, limit: Duration) -> Result<Message> {
        if let Some(message) = self.take()? {
            return Ok(message);
        }
        let address = self.link.address.clone();
        address.within(limit, self.wait()).await
    }

    async fn wait(&mut self) -> Result<Message> {
        loop {
            match self.take()? {
                Some(message) => return Ok(message),
                None => self.link.fill().await?,
            }
        }
    }

    /// Calls JetStream's API while nothing else is awaited. A refusal is the answer's `error`.
    async fn ask(&mut self, what: &str, request: Value) -> Result<Value> {
        self.publish(&format!("$JS.API.{what}"), "api", "", request.to_string().as_bytes());
        let answer = self.next(CONNECT_LIMIT).await?;
        let advice = "start the server with --jetstream, and enable it for the account";
        serde_json::from_slice(&answer.body).map_err(|_| self.link.address.failure(format!("no JetStream; {advice}")))
    }

    /// Passes an answer on unless it is a refusal.
    fn granted(&self, answer: Value, wish: &str) -> Result<Value> {
        match answer["error"]["description"].as_str() {
            Some(said) => Err(self.link.address.failure(format_args!("cannot {wish}: {said}"))),
            None => Ok(answer),
        }
    }
}
