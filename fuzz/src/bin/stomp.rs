//! What a STOMP broker sends. The frames must not depend on how the bytes arrive.
#![no_main]

use wayside_connect::activemq::frame::parse;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for most_bytes in [8, 1000] {
        let whole = parse(bytes, bytes.len(), most_bytes);
        assert!(whole.iter().flatten().all(|frame| frame.body.len() <= most_bytes));
        for step in [1, 7] {
            assert_eq!(parse(bytes, step, most_bytes), whole);
        }
    }
});
