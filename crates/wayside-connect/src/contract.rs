//! What every source and every sink promises.
//!
//! A connector only moves bytes over one connection. Its host reads and writes the formats, stores positions, and
//! connects again, with back-off, after any [`Failure`]. Each future may be dropped at any moment, and the connection
//! is then dropped too. No call but [`Reader::read`] waits without a limit, and that one finds a dead peer by itself.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;

/// Why a connection cannot be made or kept: what, where and what to try. It never holds a secret.
#[derive(Debug)]
pub struct Failure(pub String);

/// A result of a connector.
pub type Result<T> = std::result::Result<T, Failure>;

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What the host tells a connector of itself.
#[derive(Clone, Debug)]
pub struct Context {
    /// The connector's name.
    pub name: String,
    /// Random, and the same for as long as the data folder lasts. With the name, it makes a default client id.
    pub instance: String,
    /// A larger message is passed on as [`Incoming::fault`], and never held whole if that can be avoided.
    pub most_bytes: usize,
}

/// One message, file or part of a file. It can hold any number of events.
#[derive(Debug, Default)]
pub struct Incoming {
    /// In any format that Wayside reads.
    pub body: Bytes,
    /// Where a person would find it: a topic, a subject and a sequence number, a file.
    pub origin: String,
    /// What the sender says it is.
    pub media_type: Option<String>,
    /// For a part of a file: what to add to a line of `body` to get that of the file.
    pub lines_before: u64,
    /// Why there is no body. The host keeps it among the refused records.
    pub fault: Option<String>,
}

impl Incoming {
    pub(crate) fn faulty(origin: String, fault: String) -> Incoming {
        Incoming { origin, fault: Some(fault), ..Incoming::default() }
    }

    pub(crate) fn too_large(origin: String, most_bytes: usize) -> Incoming {
        Incoming::faulty(origin, format!("it has more than {most_bytes} bytes; send it in parts, or raise the limit"))
    }
}

/// What is stored in one transaction.
#[derive(Debug, Default)]
pub struct Batch {
    /// In order. There may be none, if only the position has moved.
    pub messages: Vec<Incoming>,
    /// Stored with the events, and given to the next [`Source::connect`].
    pub position: Option<String>,
    /// Whether it is a whole picture of the present, so that a record that the last one had too is no news.
    pub is_picture: bool,
}

/// Where events come from.
#[async_trait]
pub trait Source: Send + Sync {
    /// Tries the address and the credentials, and leaves nothing changed or consumed. It tells what it has found.
    async fn test(&self) -> Result<String>;

    /// Returns once nothing that is sent from now on can be missed.
    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>>;
}

/// A source's connection.
#[async_trait]
pub trait Reader: Send {
    /// Waits for something, and gives all that has come, up to a few megabytes. It never waits to fill a batch.
    async fn read(&mut self) -> Result<Batch>;

    /// The last batch is on disk. Only now may the broker be told. It is called before each further `read`.
    async fn acknowledge(&mut self) -> Result<()>;

    /// Whether the position says all, so that nothing is acknowledged and the next batch is read while one is stored.
    fn reads_ahead(&self) -> bool {
        false
    }
}

/// One row for a sink.
#[derive(Debug)]
pub struct Outgoing {
    /// `SUBSCRIPTION_NUMBER`: the same whenever this message is sent again, and never that of another.
    pub id: String,
    /// The rules' time, in milliseconds since 1970.
    pub time_ms: i64,
    /// The row as a JSON object, for a sink that takes it apart.
    pub row: String,
    /// The message in the chosen format.
    pub body: Bytes,
    /// That of `body`.
    pub media_type: &'static str,
}

/// A message that the receiver will never take. It becomes a dead letter.
#[derive(Debug)]
pub struct Rejected {
    /// Its index among those that were to be sent. All before it have been taken; those after it are sent again.
    pub index: usize,
    /// What the receiver has said.
    pub reason: String,
}

impl Rejected {
    pub(crate) fn too_large(index: usize, most_bytes: usize) -> Rejected {
        Rejected { index, reason: format!("the broker takes at most {most_bytes} bytes in a message; raise its limit") }
    }
}

/// Where results go.
#[async_trait]
pub trait Sink: Send + Sync {
    /// As [`Source::test`].
    async fn test(&self) -> Result<String>;

    /// Connects.
    async fn connect(&self) -> Result<Box<dyn Writer>>;
}

/// A sink's connection. It must bear being left alone for days.
#[async_trait]
pub trait Writer: Send {
    /// Sends in order, and returns once the receiver has made itself responsible for them.
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>>;

    /// Returns when the idle connection is found to be lost. Unlike the other calls, it can be dropped without harm.
    async fn lost(&mut self) -> Failure;
}
