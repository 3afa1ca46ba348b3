//! A module, then queries and edits of it. What runs must be saved and restored.
#![no_main]

use wayside_engine::{Engine, Error};
use wayside_fuzz::{BREAK, options, play};

fn show(error: Error, epl: &str) {
    if let Error::Epl(diagnostic) = error {
        diagnostic.render("rules.epl", epl, false, false);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let (mut engine, mut parts) = (Engine::new(options()), text.split(BREAK));
    let module = parts.next().unwrap_or_default();
    match engine.deploy("rules", module) {
        Ok(deployed) => deployed.statements.iter().for_each(|statement| drop(engine.explain(statement.id))),
        Err(error) => return show(error, module),
    }
    play(&mut engine);
    for part in parts.take(4) {
        match engine.query(part).map(drop).or_else(|_| engine.replace("rules", part).map(|_| play(&mut engine))) {
            Ok(()) => {}
            Err(error) => show(error, part),
        }
    }
    let snapshot = engine.save();
    Engine::restore(&snapshot, options()).expect("what was saved is restored");
    engine.undeploy("rules").expect("nothing else needs it");
    // The seeds of the target `snapshot`.
    if let Some(folder) = std::env::var_os("WAYSIDE_FUZZ_SNAPSHOTS") {
        let name = format!("{:08x}", crc32fast::hash(&snapshot));
        std::fs::write(std::path::Path::new(&folder).join(name), snapshot).expect("the folder is there");
    }
});
