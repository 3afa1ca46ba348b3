//! The native half of Wayside's Flink operators. The other half, in `java/`, only moves bytes.
//!
//! ```text
//! events -> sequencer -> routers -> stage 0 -> stage 1 -> ... -> merger -> rows
//! rules  ->    (1)         (n)        (n)        (n)               (1)
//! ```
//!
//! The `sequencer` holds events until the watermark passes them, and cuts them into numbered *epochs*. An epoch has
//! events in time order and the clock's time after them, or else a change of rules. Its events go to one `router`,
//! which decodes them; its clock and rules are broadcast. A `stage` has one engine for each key group, and sends what
//! they insert on to later stages. The `merger` puts the rows of an epoch in the order that one engine would give.
//! In a small job, Java calls the only router from the sequencer's task.
//!
//! Behind the sequencer, Flink's watermark is the number of an epoch: once it has passed, all of that epoch has
//! arrived, and is worked off. A checkpoint's barrier follows a watermark on every channel, so when the barriers are
//! aligned nothing waits. The only state is that of the sequencer and of the engines.

mod bridge;
mod epoch;
mod held;
mod host;
mod job;
mod merger;
mod numbering;
mod router;
mod rulebook;
mod sequencer;
mod server;
mod stage;
#[cfg(test)]
mod tests;
mod wire;

/// The error is a message for the user.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
