//! What a NATS server sends, from bytes.

use bytes::{Buf, Bytes, BytesMut};

#[derive(Debug, PartialEq)]
pub enum Operation {
    Message(Message),
    Ping,
    Pong,
    Error(String),
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Message {
    pub subject: String,
    pub reply: String,
    /// As the sender wrote them, which the server has not checked.
    pub headers: Bytes,
    pub body: Bytes,
}

impl Message {
    /// Of a message from the server itself, such as `408 Request Timeout`.
    pub fn status(&self) -> String {
        let headers = String::from_utf8_lossy(&self.headers);
        headers.lines().next().unwrap_or_default().trim_start_matches("NATS/1.0").trim().into()
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let headers = String::from_utf8_lossy(&self.headers);
        let mut pairs = headers.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|pair| pair.0.eq_ignore_ascii_case(name)).map(|pair| pair.1.trim().into())
    }
}

/// Takes an operation off `input`, if it has a whole one.
pub fn next(input: &mut BytesMut) -> Result<Option<Operation>, &'static str> {
    const WRONG: &str = "this is no NATS; check the port and the scheme of `url`";
    let Some(end) = memchr::memchr(b'\n', input) else {
        return if input.len() < 1 << 20 { Ok(None) } else { Err(WRONG) };
    };
    let line = String::from_utf8_lossy(&input[..end]);
    let (verb, rest) = line.trim_end_matches('\r').split_once(' ').unwrap_or((line.trim_end(), ""));
    let operation = match verb {
        "MSG" | "HMSG" => {
            let mut words = rest.split(' ').filter(|word| !word.is_empty());
            let mut size =
                || words.next_back().and_then(|word| word.parse().ok()).filter(|n| *n < 1 << 30).ok_or(WRONG);
            let (bytes, header_bytes): (usize, usize) = (size()?, if verb == "HMSG" { size()? } else { 0 });
            if input.len() < end + 1 + bytes + 2 {
                return Ok(None);
            }
            let (subject, reply) = (words.next().ok_or(WRONG)?.into(), words.nth(1).unwrap_or_default().into());
            input.advance(end + 1);
            let mut body = input.split_to(bytes).freeze();
            input.advance(2);
            let headers = body.split_to(header_bytes.min(bytes));
            return Ok(Some(Operation::Message(Message { subject, reply, headers, body })));
        }
        "PING" => Operation::Ping,
        "PONG" => Operation::Pong,
        "-ERR" => Operation::Error(rest.trim_matches('\'').into()),
        "INFO" | "+OK" => Operation::Other,
        _ => return Err(WRONG),
    };
    input.advance(end + 1);
    Ok(Some(operation))
}
