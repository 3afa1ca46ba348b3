//! Storm's multi-lang protocol: JSON on standard input and output, each message followed by a line `end`.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use serde_json::{Value as Json, json};

use crate::Stop;

const MOST_BYTES: u64 = 16 << 20;

/// `None` at the end of the input.
fn read() -> Result<Option<Json>, Stop> {
    let (mut input, mut text) = (io::stdin().lock().take(MOST_BYTES), Vec::new());
    loop {
        let start = text.len();
        let length = input
            .read_until(b'\n', &mut text)
            .map_err(|error| Stop::failed(format!("cannot read from Storm: {error}")))?;
        if text[start..].trim_ascii() == b"end" {
            let wrong =
                |error| Stop::failed(format!("a message from Storm is not JSON ({error}); use its default serializer"));
            return serde_json::from_slice(&text[..start]).map_err(wrong);
        }
        match (length, input.limit()) {
            (_, 0) => {
                return Err(Stop::failed(format!(
                    "a message from Storm is longer than the limit of {} MiB",
                    MOST_BYTES >> 20
                )));
            }
            (0, _) => return Ok(None),
            _ => {}
        }
    }
}

/// Hands over each message, for as long as they are wanted.
pub fn listen(take: impl Fn(Json) -> bool) -> Result<(), Stop> {
    while read()?.is_some_and(&take) {}
    Ok(())
}

pub fn say(message: &Json) -> Result<(), Stop> {
    io::stdout().write_all(format!("{message}\nend\n").as_bytes()).map_err(Stop::of_output)
}

/// `command` is `log` or `error`.
pub fn tell(command: &str, text: &str) -> Result<(), Stop> {
    say(&json!({ "command": command, "msg": text }))
}

/// Answers Storm's first message, and returns it.
pub fn shake_hands() -> Result<Json, Stop> {
    let (handshake, pid) = (read()?.unwrap_or_default(), std::process::id());
    let folder = handshake["pidDir"].as_str().ok_or_else(|| {
        Stop::failed("expected Storm's handshake, with a `pidDir`; start this command from a ShellBolt")
    })?;
    let file = Path::new(folder).join(pid.to_string());
    std::fs::write(&file, "").map_err(|error| Stop::failed(format!("cannot write {}: {error}", file.display())))?;
    say(&json!({ "pid": pid })).map(|()| handshake)
}
