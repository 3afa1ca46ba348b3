//! MQTT 5, or 3.1.1, at QoS 1.
//!
//! The client is our own, so that a batch is acknowledged in one write, and a packet that is too large is skipped and
//! does not end every connection on which it comes.

mod packet;
mod sink;
mod source;

use std::time::Duration;

use bytes::BufMut;

use self::packet::{Packet, Parser, Properties, put_counted, put_text, reason};
pub use self::sink::sink;
pub use self::source::source;
use crate::address::{Address, CONNECT_LIMIT, Scheme};
use crate::link::Link;
use crate::settings::{Given, Login};
use crate::{Context, Failure, Result};

const SCHEMES: &[Scheme] = &[("mqtt", 1883, false), ("mqtts", 8883, true)];
const KEEP_ALIVE_S: u16 = 30;
/// So many messages may wait for our acknowledgement, which bounds a batch.
const WINDOW: u16 = 16_384;

/// The settings that both directions have.
struct Broker {
    address: Address,
    login: Option<Login>,
    client_id: String,
    /// None to try 5 first.
    is_5: Option<bool>,
    most_bytes: usize,
}

struct Connection {
    link: Link,
    parser: Parser,
    is_5: bool,
    has_session: bool,
    limits: Properties,
}

impl Broker {
    fn read(context: &Context, given: &mut Given) -> Result<Broker> {
        Ok(Broker {
            address: Address::of_broker(given, SCHEMES)?,
            login: given.login()?,
            client_id: given.client_id(context)?,
            is_5: given.choice("version", &[("5", true), ("3.1.1", false)])?,
            most_bytes: context.most_bytes,
        })
    }

    async fn test(&self) -> Result<String> {
        // The connector's own id would end its session.
        let mut connection = self.connect(&format!("{}-test", self.client_id), None).await?;
        connection.write(packet::DISCONNECT, &[]);
        connection.link.flush_now();
        Ok(format!("connected to {} with MQTT {}", self.address, if connection.is_5 { "5" } else { "3.1.1" }))
    }

    /// With an `expiry`, the broker keeps the session.
    async fn connect(&self, client_id: &str, expiry: Option<Duration>) -> Result<Connection> {
        let greet = |is_5| self.address.within(CONNECT_LIMIT, self.greet(is_5, client_id, expiry));
        let (connection, code) = match greet(self.is_5.unwrap_or(true)).await? {
            (refused, 0x01 | 0x84) if self.is_5.is_none() => {
                drop(refused);
                greet(false).await?
            }
            answer => answer,
        };
        if code != 0 {
            return Err(self.address.failure(format_args!("the broker refuses to connect: {}", reason(code))));
        }
        if connection.limits.maximum_qos == Some(0) {
            return Err(self.address.failure("the broker offers only QoS 0, which loses messages; allow QoS 1"));
        }
        Ok(connection)
    }

    async fn greet(&self, is_5: bool, client_id: &str, expiry: Option<Duration>) -> Result<(Connection, u8)> {
        let (link, parser) = (Link::open(&self.address).await?, Parser::new(is_5, self.most_bytes));
        let mut connection = Connection { link, parser, is_5, has_session: false, limits: Properties::default() };
        let user = self.login.as_ref().map(|login| login.user.as_str());
        let password = self.login.as_ref().and_then(|login| login.password.as_deref());
        let flags = u8::from(user.is_some()) << 7 | u8::from(password.is_some()) << 6 | u8::from(expiry.is_none()) << 1;
        let mut body = Vec::new();
        put_text(&mut body, "MQTT");
        body.extend([if is_5 { 5 } else { 4 }, flags]);
        body.put_u16(KEEP_ALIVE_S);
        // No maximum packet size is named, since the broker would drop larger messages without a word.
        let mut properties = vec![packet::RECEIVE_MAXIMUM];
        properties.put_u16(WINDOW);
        properties.push(packet::SESSION_EXPIRY);
        properties.put_u32(expiry.map_or(0, |expiry| expiry.as_secs() as u32));
        connection.put_properties(&mut body, &properties);
        [Some(client_id), user, password].into_iter().flatten().for_each(|text| put_text(&mut body, text));
        connection.write(packet::CONNECT, &body);

        let advice = "check the port and the scheme of `url`, or try version = \"3.1.1\"";
        let answer = connection.next().await.map_err(|failure| Failure(format!("{failure}; {advice}")))?;
        let Packet::Connected { code, has_session, properties } = answer else {
            return Err(self.address.failure(format_args!("this is no MQTT; {advice}")));
        };
        let keep_alive_s = properties.keep_alive_s.unwrap_or(KEEP_ALIVE_S).clamp(1, KEEP_ALIVE_S);
        connection.link.beat = Some((packet::PING, Duration::from_secs(keep_alive_s.into()) / 3));
        connection.link.patience = Some(Duration::from_secs(KEEP_ALIVE_S.into()) * 3 / 2);
        Ok((Connection { has_session, limits: properties, ..connection }, code))
    }
}

impl Connection {
    fn write(&mut self, first: u8, body: &[u8]) {
        self.link.output.put_u8(first);
        put_counted(&mut self.link.output, body);
    }

    fn put_properties(&self, body: &mut Vec<u8>, properties: &[u8]) {
        if self.is_5 {
            put_counted(body, properties);
        }
    }

    /// A packet that has already arrived.
    fn take(&mut self) -> Result<Option<Packet>> {
        match self.parser.next(&mut self.link.input).map_err(|why| self.link.address.failure(why))? {
            Some(Packet::Disconnected { code }) => {
                Err(self.link.address.failure(format_args!("the broker has hung up: {}", reason(code))))
            }
            packet => Ok(packet),
        }
    }

    async fn next(&mut self) -> Result<Packet> {
        loop {
            match self.take()? {
                Some(packet) => return Ok(packet),
                None => self.link.fill().await?,
            }
        }
    }
}
