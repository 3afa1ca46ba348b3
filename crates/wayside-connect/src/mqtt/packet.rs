//! The packets of MQTT 5 and 3.1.1 that a client at QoS 1 needs, to and from bytes.

use bytes::{Buf, BufMut, Bytes, BytesMut};

pub const CONNECT: u8 = 0x10;
pub const PUBLISH: u8 = 0x30;
pub const PUBACK: u8 = 0x40;
pub const SUBSCRIBE: u8 = 0x82;
pub const UNSUBSCRIBE: u8 = 0xA2;
pub const DISCONNECT: u8 = 0xE0;
pub const PING: &[u8] = &[0xC0, 0];

pub const CONTENT_TYPE: u8 = 0x03;
pub const SESSION_EXPIRY: u8 = 0x11;
pub const RECEIVE_MAXIMUM: u8 = 0x21;
pub const USER_PROPERTY: u8 = 0x26;

/// The most that a packet's length can say.
pub const LONGEST: usize = (1 << 28) - 1;
/// What a packet may have besides its payload. It holds the longest topic and the packet id.
const HEAD_BYTES: usize = 1 << 17;

#[derive(Debug, PartialEq)]
pub enum Packet {
    Connected { code: u8, has_session: bool, properties: Properties },
    Publish(Publish),
    Acknowledged { id: u16, code: u8 },
    Subscribed { codes: Bytes },
    Disconnected { code: u8 },
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Publish {
    pub topic: String,
    /// Zero at QoS 0.
    pub id: u16,
    pub content_type: Option<String>,
    /// None if it is too large.
    pub payload: Option<Bytes>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Properties {
    pub content_type: Option<String>,
    pub keep_alive_s: Option<u16>,
    pub receive_maximum: Option<u16>,
    pub maximum_qos: Option<u8>,
    pub packet_bytes: Option<u32>,
}

pub struct Parser {
    is_5: bool,
    most_bytes: usize,
    /// What is still to come of a packet that is too large.
    skip: usize,
}

impl Parser {
    pub fn new(is_5: bool, most_bytes: usize) -> Parser {
        Parser { is_5, most_bytes, skip: 0 }
    }

    /// Takes a packet off `input`, if it has a whole one.
    pub fn next(&mut self, input: &mut BytesMut) -> Result<Option<Packet>, &'static str> {
        const WRONG: &str = "what it sends is no MQTT at QoS 0 or 1";
        let skipped = self.skip.min(input.len());
        input.advance(skipped);
        self.skip -= skipped;
        let Some((&first, mut rest)) = input.split_first() else { return Ok(None) };
        let Some(length) = number(&mut rest) else { return if input.len() < 5 { Ok(None) } else { Err(WRONG) } };
        let kept = if length.saturating_sub(HEAD_BYTES) > self.most_bytes { HEAD_BYTES } else { length };
        if rest.len() < kept {
            return Ok(None);
        }
        input.advance(input.len() - rest.len());
        self.skip = length - kept;
        self.packet(first, input.split_to(kept).freeze()).map(Some).ok_or(WRONG)
    }

    fn packet(&self, first: u8, mut body: Bytes) -> Option<Packet> {
        Some(match first {
            0x20 => {
                let (has_session, code) = (body.try_get_u8().ok()? & 1 == 1, body.try_get_u8().ok()?);
                // An older broker refuses version 5 in its own form, which has no properties.
                let properties = if code == 0 { self.properties(&mut body)? } else { Properties::default() };
                Packet::Connected { code, has_session, properties }
            }
            _ if first & 0xF4 == PUBLISH => {
                let topic = text(&mut body)?;
                let id = if first & 2 == 0 { 0 } else { body.try_get_u16().ok()? };
                let content_type = if self.skip > 0 { None } else { self.properties(&mut body)?.content_type };
                let payload = Some(body).filter(|body| self.skip == 0 && body.len() <= self.most_bytes);
                Packet::Publish(Publish { topic, id, content_type, payload })
            }
            PUBACK => Packet::Acknowledged { id: body.try_get_u16().ok()?, code: body.try_get_u8().unwrap_or(0) },
            0x90 => {
                body.try_get_u16().ok()?;
                self.properties(&mut body)?;
                Packet::Subscribed { codes: body }
            }
            DISCONNECT => Packet::Disconnected { code: body.try_get_u8().unwrap_or(0) },
            0xB0 | 0xD0 => Packet::Other,
            _ => return None,
        })
    }

    fn properties(&self, body: &mut Bytes) -> Option<Properties> {
        let mut found = Properties::default();
        let length = if self.is_5 { number(body)? } else { 0 };
        let mut rest = take(body, length)?;
        while let Ok(id) = rest.try_get_u8() {
            match id {
                CONTENT_TYPE => found.content_type = Some(text(&mut rest)?),
                0x13 => found.keep_alive_s = Some(rest.try_get_u16().ok()?),
                RECEIVE_MAXIMUM => found.receive_maximum = Some(rest.try_get_u16().ok()?),
                0x24 => found.maximum_qos = Some(rest.try_get_u8().ok()?),
                0x27 => found.packet_bytes = Some(rest.try_get_u32().ok()?),
                0x01 | 0x17 | 0x19 | 0x25 | 0x28..=0x2A => _ = take(&mut rest, 1)?,
                0x22 | 0x23 => _ = take(&mut rest, 2)?,
                0x02 | SESSION_EXPIRY | 0x18 => _ = take(&mut rest, 4)?,
                0x0B => _ = number(&mut rest)?,
                0x08 | 0x09 | 0x12 | 0x15 | 0x16 | 0x1A | 0x1C | 0x1F => _ = text(&mut rest)?,
                USER_PROPERTY => _ = (text(&mut rest)?, text(&mut rest)?),
                _ => break,
            }
        }
        Some(found)
    }
}

fn number(bytes: &mut impl Buf) -> Option<usize> {
    let mut number = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.try_get_u8().ok()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

fn text(bytes: &mut Bytes) -> Option<String> {
    let length = bytes.try_get_u16().ok()?;
    Some(String::from_utf8_lossy(&take(bytes, length.into())?).into_owned())
}

/// Appends `bytes` after their length, as a packet's body and its properties are written.
pub fn put_counted(output: &mut impl BufMut, bytes: &[u8]) {
    let mut length = bytes.len();
    while length >= 0x80 {
        output.put_u8(length as u8 | 0x80);
        length >>= 7;
    }
    output.put_u8(length as u8);
    output.put_slice(bytes);
}

/// The settings keep every text short enough.
pub fn put_text(output: &mut Vec<u8>, text: &str) {
    output.put_u16(text.len() as u16);
    output.put_slice(text.as_bytes());
}

/// What a code of either version means.
pub fn reason(code: u8) -> String {
    let reason = match code {
        0x01 | 0x84 => "it does not speak this version; leave `version` out",
        0x02 | 0x85 => "it does not take the client id; set a shorter `client_id`",
        0x03 | 0x88 | 0x89 | 0x8B => "it is busy or shutting down",
        0x04 | 0x05 | 0x86 | 0x87 => "not authorized; check `user`, `password` and the user's rights to the topic",
        0x8D => "it has not heard from us in time",
        0x8E => "another client has taken the session; give each its own `client_id`",
        0x8F | 0x90 | 0x9E | 0xA2 => "it does not take the topic",
        0x83 => "a rule of its own, such as a size limit, is broken",
        0x95 => "the message is too large",
        0x96 | 0x97 | 0x9F => "a quota is used up",
        0x99 => "the message is not of the format that it claims",
        0x9A => "it keeps no retained messages; leave `retain` out",
        _ => "see its log",
    };
    format!("{reason} (code {code:#04x})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_that_is_too_large_is_skipped_but_can_be_acknowledged() {
        let mut bytes = Vec::new();
        for (id, payload) in [(1, vec![7; 300_000]), (2, vec![7; 9]), (3, b"fits".to_vec())] {
            bytes.push(PUBLISH | 2);
            put_counted(&mut bytes, &[&[0, 1, b't', 0, id, 4, CONTENT_TYPE, 0, 1, b'c'], &payload[..]].concat());
        }
        for step in [1, 1000, bytes.len()] {
            let (mut parser, mut input, mut seen) = (Parser::new(true, 8), BytesMut::new(), Vec::new());
            for part in bytes.chunks(step) {
                input.put_slice(part);
                while let Some(Packet::Publish(publish)) = parser.next(&mut input).unwrap() {
                    seen.push((publish.id, publish.payload));
                }
                assert!(input.len() < HEAD_BYTES + 5);
            }
            assert_eq!(seen, [(1, None), (2, None), (3, Some("fits".into()))]);
        }
    }
}
