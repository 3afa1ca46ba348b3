//! Connectors to the systems around Wayside. Each is a folder and one line of [`KINDS`].
//!
//! This crate serves `wayside-server`. The connectors' settings are stable; these functions are not.

mod contract;

pub use async_trait::async_trait;

pub use self::contract::{Batch, Context, Failure, Incoming, Outgoing, Reader, Rejected, Result, Sink, Source, Writer};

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
pub const KINDS: &[Kind] = &[];
