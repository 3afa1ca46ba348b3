//! Every connector, through the real `wayside` command, against a real server that the test starts.
//!
//! `contract.rs` holds all to the same promises. Each other file has one server, and tests what is peculiar to it.
#![cfg(unix)]

mod activemq;
mod contract;
mod daemon;
mod folder;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod mqtt;
mod nats;
mod postgres;
mod unicorn;
mod wayside;

use std::time::{Duration, Instant};

/// Every server asks for it, and Wayside must never show it.
const SECRET: &str = "0pen-5esame";

#[track_caller]
fn until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(120) {
        match find() {
            Some(found) => return found,
            None => std::thread::sleep(Duration::from_millis(20)),
        }
    }
    panic!("gave up waiting until {what}");
}

/// The events of these numbers, as JSON.
fn readings(numbers: std::ops::Range<u64>) -> Vec<Vec<u8>> {
    numbers.map(|n| format!("{{\"n\":{n}}}").into()).collect()
}

fn lines(messages: &[Vec<u8>]) -> Vec<u8> {
    messages.iter().flat_map(|message| message.iter().chain(b"\n")).copied().collect()
}

/// `base` with the keys of `more`.
fn with(mut base: serde_json::Value, more: serde_json::Value) -> serde_json::Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}
