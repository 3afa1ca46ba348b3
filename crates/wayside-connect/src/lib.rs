//! Connectors to the systems around Wayside. Each is a folder and one line of [`KINDS`].
//!
//! This crate serves `wayside-server`. The connectors' settings are stable; these functions are not.

pub mod activemq;
mod address;
mod contract;
mod dialer;
mod folder;
mod http;
#[cfg_attr(not(feature = "kafka"), path = "kafka/absent.rs")]
mod kafka;
mod link;
mod mqtt;
mod nats;
mod postgres;
mod settings;

pub use async_trait::async_trait;
/// For tests, which use its mock cluster.
#[cfg(feature = "kafka")]
#[doc(hidden)]
pub use rdkafka;

pub use self::contract::{Batch, Context, Failure, Incoming, Outgoing, Reader, Rejected, Result, Sink, Source, Writer};
pub use self::dialer::Dialer;
use self::settings::shown;

/// The header or property in which a sink passes on [`Outgoing::id`]. It is a name that JMS selectors can use.
pub const ID_HEADER: &str = "wayside_id";

/// A batch ends with the message that takes it past this size.
const BATCH_BYTES: usize = 4 << 20;

/// A connector's own settings, from the TOML file or the API.
pub type Settings = serde_json::Map<String, serde_json::Value>;

/// Checks the settings, refusing unknown keys, and connects to nothing.
pub type Make<T> = fn(&Context, &Settings) -> Result<Box<T>>;

/// A kind of connector.
pub struct Kind {
    /// As `kind` spells it.
    pub name: &'static str,
    /// If it can be a source.
    pub source: Option<Make<dyn Source>>,
    /// If it can be a sink.
    pub sink: Option<Make<dyn Sink>>,
    /// The settings as answers may show them: each secret, or the part of a value that may be one, is `***`.
    pub shown: fn(&Settings) -> Settings,
}

/// All kinds.
pub const KINDS: &[Kind] = &[
    Kind { name: "activemq", source: Some(activemq::source), sink: Some(activemq::sink), shown },
    Kind { name: "folder", source: Some(folder::source), sink: None, shown },
    Kind { name: "http", source: Some(http::source), sink: None, shown },
    Kind { name: "kafka", source: Some(kafka::source), sink: Some(kafka::sink), shown },
    Kind { name: "mqtt", source: Some(mqtt::source), sink: Some(mqtt::sink), shown },
    Kind { name: "nats", source: Some(nats::source), sink: Some(nats::sink), shown },
    Kind { name: "postgres", source: Some(postgres::source), sink: Some(postgres::sink), shown },
];

/// Tells contents apart, in few enough bytes for a position.
fn digest(bytes: &[u8]) -> String {
    use base64::Engine;
    base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..12])
}

/// Does work that blocks on a thread that is there for it.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Failure(format!("the connector has stopped: {error}")))?
}
