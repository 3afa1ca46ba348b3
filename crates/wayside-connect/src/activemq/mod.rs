//! ActiveMQ, over STOMP 1.2.
//!
//! Each batch, of messages or of acknowledgements, is a transaction, which the broker writes to disk once.

pub mod frame;
mod sink;
mod source;

use std::time::Duration;

use self::frame::{Frame, Parser};
pub(crate) use self::sink::sink;
pub(crate) use self::source::source;
use crate::address::{Address, CONNECT_LIMIT, Scheme};
use crate::link::Link;
use crate::settings::{Given, Login, missing};
use crate::{Context, Failure, Result};

const SCHEMES: &[Scheme] = &[("stomp", 61613, false), ("stomp+ssl", 61614, true)];
/// The time between heart-beats that we offer and ask for.
const BEAT_MS: u64 = 15_000;

/// The settings that both directions have.
struct Broker {
    address: Address,
    login: Option<Login>,
    destination: String,
    virtual_host: Option<String>,
    most_bytes: usize,
}

struct Connection {
    link: Link,
    parser: Parser,
}

impl Broker {
    fn read(context: &Context, given: &mut Given) -> Result<Broker> {
        let (address, login) = (Address::of_broker(given, SCHEMES)?, given.login()?);
        let destination = match (given.text("queue")?, given.text("topic")?) {
            (Some(queue), None) => format!("/queue/{queue}"),
            (None, Some(topic)) => format!("/topic/{topic}"),
            (None, None) => return Err(missing("queue", "events")),
            _ => return Err(Failure("there is both a `queue` and a `topic`; keep one".into())),
        };
        let virtual_host = given.text("virtual_host")?;
        Ok(Broker { address, login, destination, virtual_host, most_bytes: context.most_bytes })
    }

    async fn test(&self) -> Result<String> {
        let (mut connection, server) = self.connect(None).await?;
        connection.write("DISCONNECT", &[], b"");
        connection.link.flush_now();
        Ok(format!("connected to {server} at {}", self.address))
    }

    /// Also gives the broker's name for itself.
    async fn connect(&self, client_id: Option<&str>) -> Result<(Connection, String)> {
        self.address.within(CONNECT_LIMIT, self.greet(client_id)).await
    }

    async fn greet(&self, client_id: Option<&str>) -> Result<(Connection, String)> {
        let link = Link::open(&self.address).await?;
        let (mut connection, beats) =
            (Connection { link, parser: Parser::new(self.most_bytes) }, format!("{BEAT_MS},{BEAT_MS}"));
        let host = self.virtual_host.as_deref().unwrap_or("/");
        let mut headers = vec![("accept-version", "1.2"), ("host", host), ("heart-beat", &beats)];
        headers.extend(client_id.map(|id| ("client-id", id)));
        if let Some(Login { user, password }) = &self.login {
            headers.extend([("login", user.as_str()), ("passcode", password.as_deref().unwrap_or_default())]);
        }
        connection.write("CONNECT", &headers, b"");
        let advised = |failure| Failure(format!("{failure}; check the port, `user` and `password`"));
        let answer = connection.next().await.map_err(advised)?;
        if answer.command != "CONNECTED" || answer.header("version") != Some("1.2") {
            let advice = "name the port of the broker's `stomp` transport connector, usually 61613";
            return Err(self.address.failure(format_args!("this is no STOMP 1.2; {advice}")));
        }
        let (sends, wants) = answer.header("heart-beat").and_then(|beats| beats.split_once(',')).unwrap_or_default();
        let agreed = |ms: &str| {
            let ms = ms.trim().parse::<u32>().ok().filter(|ms| *ms > 0)?;
            Some(Duration::from_millis(BEAT_MS.max(ms.into())))
        };
        // ActiveMQ allows a late beat no grace. Unasked beats do no harm, and let TCP find a dead peer.
        connection.link.beat = Some((b"\n", agreed(wants).unwrap_or(Duration::from_millis(BEAT_MS)) / 3));
        connection.link.patience = agreed(sends).map(|every| every * 3);
        Ok((connection, answer.header("server").unwrap_or("a STOMP broker").to_owned()))
    }
}

impl Connection {
    fn write(&mut self, command: &str, headers: &[(&str, &str)], body: &[u8]) {
        frame::write(&mut self.link.output, command, headers, body);
    }

    /// A frame that has already arrived.
    fn take(&mut self) -> Result<Option<Frame>> {
        match self.parser.next(&mut self.link.input).map_err(|why| self.link.address.failure(why))? {
            // Its body is a stack trace, or quotes our frame with the password.
            Some(frame) if frame.command == "ERROR" => {
                let said = frame.header("message").unwrap_or("error");
                Err(self.link.address.failure(format_args!("the broker says \"{said:.300}\"")))
            }
            frame => Ok(frame),
        }
    }

    async fn next(&mut self) -> Result<Frame> {
        loop {
            match self.take()? {
                Some(frame) => return Ok(frame),
                None => self.link.fill().await?,
            }
        }
    }

    /// Waits for a receipt, and hands over the other frames that come before it.
    async fn receipt(&mut self, id: &str, mut other: impl FnMut(Frame)) -> Result<()> {
        let address = self.link.address.clone();
        let wait = async {
            loop {
                match self.next().await? {
                    frame if frame.command != "RECEIPT" => other(frame),
                    frame if frame.header("receipt-id") == Some(id) => return Ok(()),
                    _ => {}
                }
            }
        };
        address.within(crate::address::ANSWER_LIMIT, wait).await
    }

    /// Commits the frames that name the transaction `batch`.
    async fn commit(&mut self, other: impl FnMut(Frame)) -> Result<()> {
        self.write("COMMIT", &[("transaction", "batch"), ("receipt", "commit")], b"");
        self.receipt("commit", other).await
    }
}
