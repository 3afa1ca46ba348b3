//! Runs an engine's statements on several threads, and gives the rows that it would give alone, in the same order.
//!
//! [`wayside_engine::shard`] has the plan and the argument; this crate has the threads. It serves Wayside's own hosts, and
//! is no stable interface.
//!
//! ```
//! use wayside_engine::{Engine, Options, Row};
//! use wayside_workers::Workers;
//!
//! let mut engine = Engine::new(Options::default());
//! engine.deploy("rules", "
//!     create schema Tap(bus string);
//!     @name('taps') select bus, count(*) as n from Tap#time(1 min) group by bus")?;
//! let (tap, mut workers) = (engine.schema("Tap").unwrap(), Workers::new(engine, 2));
//! assert!(workers.spread());
//! for bus in ["a", "b", "a"] {
//!     workers.send(&Row::new(&tap, [("bus", bus.into())])?)?;
//! }
//! workers.flush();
//! assert_eq!(workers.outputs().map(|output| output.row.long(1)).collect::<Vec<_>>(), [Some(1), Some(1), Some(2)]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod batch;
mod crew;
mod thread;
mod workers;

pub use batch::Batch;
pub use crew::{Crew, Result};
pub use thread::{Encode, Encoder};
pub use workers::Workers;
