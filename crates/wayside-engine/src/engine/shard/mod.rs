//! Running one set of rules as many engines, with the rows of one.
//!
//! [`Engine::stages`](crate::Engine::stages) divides the statements into a pipeline of [`Stage`]s. A stage runs as any number
//! of [`Shard`]s, and a [`Router`] tells which of them gets an event. The hosts (threads, Flink, Storm) move the bytes.
//!
//! **Why the rows are the same.** Within a stage, everything that a statement keeps belongs to one key, and an event
//! touches only what belongs to its own. So a shard that gets the events of its keys, in order, and every time of the
//! clock, does for those keys just what one engine does. **Why their order is.** One engine handles an event or a round
//! of timers, then what that has inserted, generation by generation, and within each the statements by rank. A [`Place`]
//! spells that out. Only timers make one statement give rows in several shards at once, and one engine gives those in the
//! order in which their causes came. So a shard stamps what it keeps with the number of the event that it came with.
//!
//! This module serves Wayside's own hosts, and is no stable interface.

mod needs;
mod pack;
mod place;
mod plan;
mod route;
mod run;
mod stage;
mod transfer;

pub use pack::{Packer, Types};
pub use place::Place;
pub use route::{Course, Router, Target};
pub(super) use run::Order;
pub use run::{Given, Shard};
pub use stage::{Hosting, Route, Spread, Stage, load_stages, save_stages};
pub use transfer::{Part, Returned};

pub use crate::data::share::owner;
