//! Datagrams, as a gateway hears them, and lines of `candump`. What is read must be written as it was.
#![no_main]

use wayside_frame::{Can, CanFrame, Datagram};
use wayside_fuzz::BREAK;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parts = bytes.split(|byte| *byte == BREAK as u8);
    for part in parts.clone() {
        if let Ok(datagram) = Datagram::read(part)
            && let Ok(written) = datagram.write(&mut [0; 1500])
        {
            assert!(part.starts_with(written));
        }
        if let Ok(frame) = String::from_utf8_lossy(part).parse::<CanFrame>() {
            assert_eq!(frame.to_string().parse(), Ok(frame));
            if let Ok(said) = Can::read(&frame) {
                assert_eq!(Can::read(&said.write().expect("it came from a frame")), Ok(said));
            }
        }
    }
    wayside_server::fuzz::datagrams(parts);
});
