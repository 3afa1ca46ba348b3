//! A segment of CAN: a SocketCAN interface, or log files as `candump -L` writes and `canplayer` reads them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use wayside_connect::async_trait;
use wayside_frame::{Can, CanFrame};

use super::{Bound, Medium, Packet, Segment};
use crate::problem::{Problem, Result};
use crate::units::now_ms;

/// How often a log that has been read to its end is looked at again.
const POLL: Duration = Duration::from_millis(100);

/// So much of it is read at once.
const PART_BYTES: u64 = 64 << 10;

/// Each with its time, if that is not now.
type Frames = Vec<(Option<i64>, CanFrame)>;

#[async_trait]
trait Bus: Send {
    /// It can be cancelled.
    async fn read(&mut self) -> io::Result<Frames>;

    /// It does not wait.
    fn write(&mut self, frame: CanFrame) -> io::Result<()>;

    fn position(&self) -> Option<String> {
        None
    }
}

struct Logs {
    input: Option<PathBuf>,
    output: Option<PathBuf>,
    offset: u64,
}

/// `(1436509052.249713) can0 1F334455#1122`. Other lines, and frames of other kinds, are passed over.
fn parse(line: &str) -> Option<(Option<i64>, CanFrame)> {
    let [time, _, frame, ..] = line.trim_start_matches('\u{feff}').split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let seconds: f64 = time.strip_prefix('(')?.strip_suffix(')')?.parse().ok()?;
    Some((Some((seconds * 1e3).round() as i64).filter(|time_ms| *time_ms > 0), frame.parse().ok()?))
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}

impl Logs {
    /// `None` at the end. A file that has shrunk is read from its start.
    fn read_part(&mut self, path: &Path) -> io::Result<Option<Frames>> {
        let mut file = File::open(path)?;
        let start = if file.metadata()?.len() < self.offset { 0 } else { self.offset };
        self.offset = file.seek(SeekFrom::Start(start))?;
        let (mut input, mut line, mut frames) =
            (BufReader::new(io::Read::take(file, PART_BYTES)), Vec::new(), Vec::new());
        while input.read_until(b'\n', &mut line)? > 0 && (line.ends_with(b"\n") || line.len() as u64 == PART_BYTES) {
            frames.extend(parse(&String::from_utf8_lossy(&line)));
            self.offset += std::mem::take(&mut line).len() as u64;
        }
        Ok((self.offset > start).then_some(frames))
    }
}

#[async_trait]
impl Bus for Logs {
    async fn read(&mut self) -> io::Result<Frames> {
        let Some(path) = self.input.clone() else { return std::future::pending().await };
        loop {
            match self.read_part(&path).map_err(naming(&path))? {
                Some(frames) => return Ok(frames),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    fn write(&mut self, frame: CanFrame) -> io::Result<()> {
        let (Some(path), now_ms) = (&self.output, now_ms()) else { return Ok(()) };
        let line = format!("({}.{:03}000) can0 {frame}\n", now_ms / 1000, now_ms % 1000);
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .map_err(naming(path))
    }

    fn position(&self) -> Option<String> {
        Some(self.offset.to_string())
    }
}

#[cfg(all(feature = "socketcan", target_os = "linux"))]
#[async_trait]
impl Bus for socketcan::tokio::CanSocket {
    async fn read(&mut self) -> io::Result<Frames> {
        use socketcan::{EmbeddedFrame, Id};
        let first = self.read_frame().await?;
        let frames = [first].into_iter().chain(std::iter::from_fn(|| self.try_read_frame().ok()).take(1000));
        let ours = frames.filter_map(|frame| match (frame, frame.id()) {
            (socketcan::CanFrame::Data(frame), Id::Extended(id)) => CanFrame::new(id.as_raw(), frame.data()).ok(),
            _ => None,
        });
        Ok(ours.map(|frame| (None, frame)).collect())
    }

    fn write(&mut self, frame: CanFrame) -> io::Result<()> {
        use socketcan::{CanDataFrame, EmbeddedFrame, ExtendedId};
        let frame = ExtendedId::new(frame.id()).and_then(|id| CanDataFrame::new(id, frame.data()));
        self.try_write_frame(frame.ok_or(io::ErrorKind::InvalidInput)?.into())
    }
}

fn interface(_name: &str) -> io::Result<Box<dyn Bus>> {
    #[cfg(all(feature = "socketcan", target_os = "linux"))]
    return Ok(Box::new(socketcan::tokio::CanSocket::open(_name)?));
    #[cfg(not(all(feature = "socketcan", target_os = "linux")))]
    Err(io::ErrorKind::Unsupported.into())
}

struct Controller {
    bus: Box<dyn Bus>,
    node: u8,
    channels: Vec<Bound>,
}

fn failed(error: impl std::fmt::Display) -> Problem {
    Problem::new(502, "unreachable", format_args!("CAN has failed: {error}"))
}

pub fn open(segment: &Segment, channels: &[Bound], position: Option<String>) -> Result<Box<dyn Medium>> {
    let offset = position.and_then(|position| position.parse().ok()).unwrap_or(0);
    let logs = || {
        segment.candump_in.iter().try_for_each(|path| File::open(path).map(drop).map_err(naming(path)))?;
        Ok(Box::new(Logs { input: segment.candump_in.clone(), output: segment.candump_out.clone(), offset }) as _)
    };
    let bus = segment.can.as_deref().map_or_else(logs, interface).map_err(failed)?;
    Ok(Box::new(Controller { bus, node: segment.node, channels: channels.into() }))
}

#[async_trait]
impl Medium for Controller {
    async fn receive(&mut self) -> Result<Vec<Packet>> {
        // A log is left unread until there is a channel that its frames may belong to.
        if self.channels.is_empty() {
            return std::future::pending().await;
        }
        let mut packets = Vec::new();
        for (time_ms, frame) in self.bus.read().await.map_err(failed)? {
            match Can::read(&frame) {
                Ok(Can::Event { priority, node, short, sequence, payload }) => {
                    packets.push(Packet {
                        number: short,
                        node: node.into(),
                        sequence,
                        priority: Some(priority),
                        time_ms,
                        payload: payload.into(),
                    });
                }
                Ok(Can::Ask { subject, .. })
                    if let Some(channel) = self.channels.iter().find(|channel| channel.subject() == subject) =>
                {
                    let answer = Can::Bound { node: self.node, tail: Can::tail(subject), short: channel.number };
                    self.bus.write(answer.write().map_err(failed)?).map_err(failed)?;
                }
                _ => {}
            }
        }
        Ok(packets)
    }

    async fn send(&mut self, Packet { number, sequence, priority, payload, .. }: &Packet) -> Result<()> {
        let event = Can::Event {
            priority: priority.unwrap_or(0),
            node: self.node,
            short: *number,
            sequence: *sequence,
            payload,
        };
        self.bus.write(event.write().map_err(failed)?).map_err(failed)
    }

    fn position(&self) -> Option<String> {
        self.bus.position()
    }
}
