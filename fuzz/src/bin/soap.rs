//! A SOAP request of UNICORN's clients, with the XSD or the event in it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| wayside_server::fuzz::soap(bytes));
