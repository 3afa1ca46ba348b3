//! A link over a WebSocket. Each binary message is a frame as a line of JSON, then any events; gzip if it is long.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::link::{Frame, SEVERED, Session};
use crate::connect::health::{Monitor, State};
use crate::machine::links::{Settings, queue_of};
use crate::problem::{Problem, Result, to_json};
use crate::queues::Follower;
use crate::service::Service;

pub const MOST_BYTES: usize = 16 << 20;

/// An idle link sends an empty message this often, and one that has been silent for `PATIENCE` is lost.
const PULSE: Duration = Duration::from_secs(25);
const PATIENCE: Duration = Duration::from_secs(90);

fn encode(frame: &Frame) -> Bytes {
    let lines = if let Frame::Events { lines, .. } = frame { &lines[..] } else { &[] };
    let plain = [to_json(frame).as_bytes(), b"\n", lines].concat();
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    let packed = (plain.len() > 300).then(|| packer.write_all(&plain).and_then(|()| packer.finish()).ok());
    packed.flatten().unwrap_or(plain).into()
}

pub fn decode(mut bytes: Bytes) -> Result<Frame> {
    let wrong = |why: &dyn std::fmt::Display| Problem::invalid(format_args!("a frame cannot be read: {why}"));
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&bytes[..])
            .take(MOST_BYTES as u64 + 1)
            .read_to_end(&mut plain)
            .map_err(|why| wrong(&why))?;
        bytes = Some(plain.into())
            .filter(|plain: &Bytes| plain.len() <= MOST_BYTES)
            .ok_or_else(|| wrong(&"it is too large"))?;
    }
    let head = bytes.split_to(bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    Ok(match serde_json::from_slice(&head).map_err(|why| wrong(&why))? {
        Frame::Events { after, ids, .. } => Frame::Events { after, ids, lines: bytes },
        other => other,
    })
}

fn lost(why: impl std::fmt::Display) -> Problem {
    Problem::new(502, "unreachable", format_args!("the connection is lost: {why}"))
}

async fn talk(
    service: &Service,
    name: &str,
    monitor: &Monitor,
    heard: &mut mpsc::Receiver<Result<Bytes>>,
    out: &mpsc::UnboundedSender<Bytes>,
) -> Result<Infallible> {
    let (mut views, mut follower) = (service.view.subscribe(), Follower::new(service, &queue_of(name)));
    let (mut session, hello) = Session::open(service, name).await?;
    let (mut frames, mut pulse) = (vec![hello], Instant::now() + PULSE);
    loop {
        views.mark_unchanged();
        follower.mark_seen();
        let (more, again_ms) = session.speak().await?;
        let is_due = frames.is_empty() && more.is_empty() && Instant::now() >= pulse;
        for bytes in frames.drain(..).chain(more).map(|frame| encode(&frame)).chain(is_due.then(Bytes::new)) {
            monitor.lock().bytes_sent += bytes.len() as u64;
            pulse = Instant::now() + PULSE;
            let _ = out.send(bytes);
        }
        tokio::select! {
            bytes = heard.recv() => {
                let bytes = bytes.unwrap_or_else(|| Err(lost("the other server has closed it")))?;
                monitor.lock().bytes_received += bytes.len() as u64;
                frames.extend(if bytes.is_empty() { None } else { session.hear(decode(bytes)?).await? });
                if session.is_up() {
                    monitor.set(State::Connected, None);
                }
            }
            _ = views.changed() => {}
            is_open = follower.wait(again_ms) => if !is_open { return Err(lost("the server is stopping")) },
            () = sleep_until(pulse) => {}
        }
    }
}

/// Reading, writing and thinking go on side by side, so that two servers that both send much never block each other.
/// Each waits for a receipt before its next batch, which bounds what waits to be written.
pub async fn converse<E: std::fmt::Display>(
    service: &Service,
    name: &str,
    monitor: &Monitor,
    out: impl Sink<Bytes, Error = E>,
    input: impl Stream<Item = std::result::Result<Bytes, E>>,
) -> Problem {
    let ((tell, mut heard), (say, mut said)) = (mpsc::channel(4), mpsc::unbounded_channel());
    let reading = async move {
        let mut input = std::pin::pin!(input);
        while let Some(bytes) = timeout(PATIENCE, input.next())
            .await
            .map_or_else(|_| Some(Err(lost("it has fallen silent"))), |next| next.map(|bytes| bytes.map_err(lost)))
        {
            let is_last = bytes.is_err();
            if tell.send(bytes).await.is_err() || is_last {
                break;
            }
        }
        drop(tell);
        std::future::pending().await
    };
    let writing = async move {
        let mut out = std::pin::pin!(out);
        while let Some(bytes) = said.recv().await
            && timeout(PATIENCE, out.send(bytes)).await.is_ok_and(|sent| sent.is_ok())
        {}
        let _ = timeout(Duration::from_secs(1), out.close()).await;
    };
    let talking = async move {
        let Err(problem) = talk(service, name, monitor, &mut heard, &say).await;
        let _ =
            say.send(encode(&Frame::Goodbye { reason: problem.detail.clone(), is_severed: problem.code == SEVERED }));
        problem
    };
    tokio::select! {
        (problem, ()) = futures_util::future::join(talking, writing) => problem,
        never = reading => never,
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        match (&self.url, &self.token) {
            (Some(url), Some(_)) => {
                wayside_connect::Dialer::new(url, self.ca_file.clone()).map(drop).map_err(Problem::invalid)
            }
            (None, None) if self.ca_file.is_none() => Ok(()),
            _ => Err(Problem::invalid(
                "a link that calls has both a `url` and a `token`, and one that is called has neither",
            )),
        }
    }
}

/// Calls the other server, and returns when the connection has ended.
pub async fn dial(service: &Service, name: &str, settings: &Settings, monitor: &Monitor) -> Result<Infallible> {
    let [url, token] = [&settings.url, &settings.token].map(|given| given.as_deref().unwrap_or_default());
    let socket = crate::dial::dial(url, "/link", token, settings.ca_file.clone(), Some(MOST_BYTES)).await?;
    let (out, input) = socket.split();
    let out = out.with(|bytes| std::future::ready(Ok::<_, Error>(Message::Binary(bytes))));
    let input = input
        .map(|message| message.map(|message| if let Message::Binary(bytes) = message { bytes } else { Bytes::new() }));
    // If the link is removed, this task is dropped; the conversation goes on to tell the other side.
    let own = (service.clone(), name.to_owned(), monitor.clone());
    Err(tokio::spawn(async move { converse(&own.0, &own.1, &own.2, out, input).await })
        .await
        .unwrap_or_else(|_| Problem::bug()))
}
