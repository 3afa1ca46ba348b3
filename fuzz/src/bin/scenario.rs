//! A scenario file, which is read, played and updated as `wayside test --update` does it.
#![no_main]

use wayside::scenario::{Mode, Outcome, Scenario};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let Ok(scenario) = Scenario::parse("fuzz.scenario", text) else { return };
    // `use` reads whichever file it names.
    if text.lines().any(|line| line.starts_with("use")) {
        return;
    }
    let mut differences = Vec::new();
    for case in scenario.cases() {
        // A case may ask for years of timers, which is slow but not wrong. The target `epl` plays those.
        let outcome = scenario.play_with(case, Mode::Straight, &mut |engine, _| match engine.next_timer() {
            Some(_) => Err("it has a timer".into()),
            None => Ok(()),
        });
        drop(outcome.to_string());
        if let Outcome::Differs(found) = outcome {
            differences.extend(found);
        }
    }
    let updated = Scenario::parse("fuzz.scenario", &scenario.updated(&differences)).expect("an update can be read");
    assert_eq!(updated.cases().len(), scenario.cases().len());
});
