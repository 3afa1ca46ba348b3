//! The frames that a linked server sends, as a real server hears them.
#![no_main]

use wayside_fuzz::BREAK;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| wayside_server::fuzz::link(bytes.split(|byte| *byte == BREAK as u8)));
