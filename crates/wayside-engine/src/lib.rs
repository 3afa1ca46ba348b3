//! A complex event processing engine for EPL, the language of Esper.
//!
//! An [`Engine`] is a function of its inputs: modules, events and clock times go in, and rows come out. It reads no
//! clock, opens nothing and starts no thread, so the same inputs always give the same rows.
//!
//! ```
//! use wayside_engine::{Engine, Options, Row};
//!
//! let mut engine = Engine::new(Options::default());
//! engine.deploy("rules", "
//!     create schema Gps(bus string, speed double);
//!     @name('silent') select a.bus as bus
//!     from pattern [every a=Gps -> (timer:interval(10 sec) and not Gps(bus = a.bus))];
//! ")?;
//!
//! let gps = engine.schema("Gps").expect("the module declares it");
//! engine.send(&Row::new(&gps, [("bus", "b1".into()), ("speed", 42.0.into())])?)?;
//! engine.advance_to(60_000);
//!
//! let alert = engine.outputs().next().expect("b1 has fallen silent");
//! assert_eq!((alert.statement.name.as_str(), alert.time_ms), ("silent", 10_000));
//! assert_eq!(alert.row.get("bus").as_str(), Some("b1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aggregate;
mod api;
mod catalog;
mod condition;
mod context;
mod data;
mod edit;
mod engine;
mod expr;
mod inspect;
mod options;
mod pattern;
mod recognize;
mod select;
mod space;
mod statement;
mod store;
mod time;
mod timetable;
mod window;
mod world;

pub use api::{Change, Deployment, Error, Fault, Outcome, Output, Replacement, Statement, StatementId, Template};
pub use condition::Condition;
#[doc(hidden)]
pub use engine::shard;
pub use engine::{Declared, Engine, Inserted, Kind, Usage};
pub use expr::Function;
pub use inspect::{Explanation, Trace};
pub use options::{Limits, Options};
pub use wayside_epl::{Diagnostic, Span};
pub use wayside_event::{Field, Row, Schema, Type, Value};
