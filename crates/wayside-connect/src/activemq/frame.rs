//! STOMP 1.2 frames, to and from bytes.

use bytes::{Buf, BufMut, Bytes, BytesMut};

/// A frame from a broker.
#[derive(Debug, Default, PartialEq)]
pub struct Frame {
    /// Empty for bytes that are no frame, which are then the body.
    pub command: String,
    /// Unescaped, in order.
    pub headers: Vec<(String, String)>,
    /// Empty if it was too large.
    pub body: Bytes,
    /// The size of a body that was too large.
    pub dropped: usize,
}

impl Frame {
    /// Of a repeated header, the first counts.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name).map(|header| header.1.as_str())
    }
}

/// The whole frames in `bytes`, if they arrive `step` at a time. Neither the frames nor an error depend on `step`.
pub fn parse(bytes: &[u8], step: usize, most_bytes: usize) -> Result<Vec<Frame>, String> {
    let (mut parser, mut input, mut frames) = (Parser::new(most_bytes), BytesMut::new(), Vec::new());
    for part in bytes.chunks(step.max(1)) {
        input.extend_from_slice(part);
        while let Some(frame) = parser.next(&mut input)? {
            frames.push(frame);
        }
    }
    Ok(frames)
}

pub(super) struct Parser {
    most_bytes: usize,
    /// The frame whose body is arriving, and its `content-length`.
    open: Option<(Frame, usize)>,
    /// So many bytes of the input are known to end neither a head nor a body.
    searched: usize,
}

impl Parser {
    pub fn new(most_bytes: usize) -> Parser {
        Parser { most_bytes, open: None, searched: 0 }
    }

    /// Takes a frame off `input`, if it has a whole one.
    pub fn next(&mut self, input: &mut BytesMut) -> Result<Option<Frame>, String> {
        if self.open.is_none() {
            self.open = self.head(input)?;
        }
        let Some((frame, length)) = &mut self.open else { return Ok(None) };
        let from = length.saturating_sub(frame.dropped).max(self.searched).min(input.len());
        let end = memchr::memchr(0, &input[from..]).map(|at| from + at);
        self.searched = end.unwrap_or(input.len());
        if frame.dropped > 0 || self.searched > self.most_bytes {
            frame.dropped += self.searched;
            input.advance(std::mem::take(&mut self.searched));
        }
        if end.is_none() {
            return Ok(None);
        }
        frame.body = input.split_to(std::mem::take(&mut self.searched)).freeze();
        input.advance(1);
        Ok(self.open.take().map(|(frame, _)| frame))
    }

    fn head(&mut self, input: &mut BytesMut) -> Result<Option<(Frame, usize)>, String> {
        // Line ends between frames are heart-beats.
        input.advance(input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
        let ends = |at: &usize| input[*at] == 0 || input[..*at].ends_with(b"\n") || input[..*at].ends_with(b"\n\r");
        let end = memchr::memchr2_iter(b'\n', 0, &input[self.searched..]).map(|at| self.searched + at).find(ends);
        self.searched = end.unwrap_or(input.len());
        if self.searched > self.most_bytes.max(1 << 20) {
            return Err("a message has more headers than a request may have bytes; remove it at the broker".into());
        }
        let Some(end) = end else { return Ok(None) };
        self.searched = 0;
        let head = String::from_utf8_lossy(&input[..end]);
        let mut lines = head.lines();
        let command = lines.next().unwrap_or_default().to_owned();
        // ActiveMQ gives a text message no length, so what follows a NUL in it looks like the next frame.
        if input[end] == 0 || !["CONNECTED", "MESSAGE", "RECEIPT", "ERROR"].contains(&command.as_str()) {
            return Ok(Some((Frame::default(), 0)));
        }
        let pairs = lines.filter_map(|line| line.split_once(':'));
        let headers = pairs.map(|(name, value)| (unescape(name), unescape(value))).collect();
        let frame = Frame { command, headers, ..Frame::default() };
        let length = frame.header("content-length").and_then(|length| length.trim().parse().ok());
        input.advance(end + 1);
        Ok(Some((frame, length.unwrap_or(0))))
    }
}

/// An unknown escape stays as it is: to hang up, as the standard says, would let one message block its queue.
fn unescape(text: &str) -> String {
    if !text.contains('\\') {
        return text.into();
    }
    let parts = text.split("\\\\").map(|part| part.replace("\\c", ":").replace("\\n", "\n").replace("\\r", "\r"));
    parts.collect::<Vec<_>>().join("\\")
}

pub(super) fn write(output: &mut BytesMut, command: &str, headers: &[(&str, &str)], body: &[u8]) {
    output.put_slice(command.as_bytes());
    for (name, value) in headers {
        output.put_slice(format!("\n{name}:").as_bytes());
        for byte in value.bytes() {
            match byte {
                _ if command == "CONNECT" => output.put_u8(byte),
                b'\\' => output.put_slice(b"\\\\"),
                b':' => output.put_slice(b"\\c"),
                b'\n' => output.put_slice(b"\\n"),
                b'\r' => output.put_slice(b"\\r"),
                _ => output.put_u8(byte),
            }
        }
    }
    output.put_slice(b"\n\n");
    output.put_slice(body);
    output.put_u8(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_do_not_depend_on_how_they_arrive() {
        let bytes = b"\n\r\nMESSAGE\r\nid:a\\cb\\\\n\\t\r\nid:2\r\n\r\nplain\0\nMESSAGE\ncontent-length:3\n\na\0b\0\
            MESSAGE\n\nfar too large\0MESSAGE\ncontent-length:12\n\nlarge\0 again\0\
            MESSAGE\n\ncut\0off\0RECEIPT\n\n\0ERR";
        for step in 1..=bytes.len() {
            let frames = parse(bytes, step, 8).unwrap();
            let seen: Vec<_> = frames.iter().map(|it| (it.command.as_str(), &it.body[..], it.dropped)).collect();
            let message = |body: &'static [u8], dropped| ("MESSAGE", body, dropped);
            let messages = [message(b"plain", 0), message(b"a\0b", 0), message(b"", 13), message(b"", 12)];
            assert_eq!(seen[..4], messages);
            assert_eq!(seen[4..], [message(b"cut", 0), ("", b"off", 0), ("RECEIPT", b"", 0)]);
            assert_eq!(frames[0].header("id"), Some("a:b\\n\\t"));
        }
    }

    #[test]
    fn what_is_written_is_read() {
        let mut bytes = BytesMut::new();
        write(&mut bytes, "MESSAGE", &[("name", "a:b\r\n\\c")], b"body");
        assert_eq!(parse(&bytes, 1, 8).unwrap()[0].header("name"), Some("a:b\r\n\\c"));
    }
}
