//! An XSD, then files that it may include. Its type must deploy, and its own XSD must be read again.
#![no_main]

use wayside_engine::{Engine, Options};
use wayside_formats::declaration;
use wayside_formats::xsd::{self, Choice};
use wayside_fuzz::BREAK;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let parts = bytes.split(|byte| *byte == BREAK as u8);
    let files: Vec<_> = ["T.xsd", "a.xsd", "b/c.xsd"].into_iter().zip(parts).collect();
    let schema = match xsd::read(&files, &Choice::default()) {
        Ok((schema, _)) => schema,
        Err(error) => return drop(error.to_string()),
    };
    let (epl, written) = (declaration(&schema), xsd::write(&schema));
    if let Err(error) = Engine::new(Options::default()).deploy("types", &epl) {
        panic!("{error}, in {epl}");
    }
    if let Err(error) = xsd::read(&[("T.xsd", written.as_bytes())], &Choice::default()) {
        panic!("{error}, in {written}");
    }
});
