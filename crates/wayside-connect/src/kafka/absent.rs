//! Stands for Kafka in a build without it.

use crate::{Context, Failure, Result, Settings};

pub fn source<T: ?Sized>(_: &Context, _: &Settings) -> Result<Box<T>> {
    Err(Failure("this build of Wayside has no Kafka; build it with `cargo build --release --features kafka`".into()))
}

pub use self::source as sink;
