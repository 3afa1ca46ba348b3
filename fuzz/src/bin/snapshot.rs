//! A snapshot, which gets the checksum that it needs. An engine that is restored from it must run.
#![no_main]

use wayside_engine::Engine;
use wayside_fuzz::{options, play};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut snapshot = bytes.to_vec();
    if let Some((header, contents)) = snapshot.split_at_mut_checked(16) {
        header[12..].copy_from_slice(&crc32fast::hash(contents).to_le_bytes());
    }
    if let Ok(mut engine) = Engine::restore(&snapshot, options()) {
        play(&mut engine);
        engine.save();
    }
});
