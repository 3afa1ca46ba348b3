//! Schemas, rows and values: what an event is made of.
//!
//! ```
//! use wayside_event::{Row, Schema, Type, Value};
//!
//! let gps = Schema::new("Gps", [("bus", Type::String), ("speed", Type::Double)]);
//! let row = Row::new(&gps, [("bus", "b1".into()), ("speed", 61.5.into())])?;
//! assert_eq!(row.text(0), Some("b1"));
//! assert_eq!(row.get("speed"), Value::Double(61.5));
//! # Ok::<(), wayside_event::RowError>(())
//! ```

mod builder;
mod flat;
mod memo;
mod row;
mod schema;
mod value;

pub use builder::{RowBuilder, RowError};
pub use flat::Flat;
pub use row::Row;
pub use rust_decimal::Decimal;
pub use schema::{Field, Schema, Type};
pub use smol_str::SmolStr as Text;
pub use value::Value;
