//! Plays every scenario in `conformance/` and `examples/`, and every `scenario` block in the docs.
//!
//! Each case is played as it is, on two and on five workers, with the fast paths off, and with each of these after every step: a save and a
//! restore, and three kinds of harmless edit to every module, each followed by its own text again.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use wayside::scenario::{Mode, Outcome, Scenario};
use wayside_engine::Engine;
use wayside_engine::Outcome::{PartlyKept, StartsEmpty};
use wayside_epl::ast::StatementKind;

fn files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.into()];
    }
    let entries: BTreeSet<PathBuf> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.iter().flat_map(|entry| files(entry)).collect()
}

/// The `scenario` blocks of a page as one scenario, each line where it stands in the page.
fn examples(page: &str) -> String {
    let mut is_inside = false;
    let line = |(at, line): (usize, &str)| {
        let was_inside = is_inside;
        is_inside = if line.starts_with("```") { line == "```scenario" } else { is_inside };
        match (was_inside, is_inside) {
            (false, true) => format!("case line-{}\n", at + 1),
            (true, true) => format!("{line}\n"),
            _ => "\n".into(),
        }
    };
    page.lines().enumerate().map(line).collect()
}

/// Makes texts of a module's own, each of which replaces the one before.
type Edits = fn(&str) -> Vec<String>;

/// With an annotation before every `step`th statement, so that it is compiled again and its state has to move.
fn annotated(epl: &str, step: usize) -> String {
    let mut text = epl.to_owned();
    for statement in wayside_epl::parse_module(epl).unwrap().iter().rev().step_by(step) {
        text.insert_str(statement.span.start as usize, "@description('edited') ");
    }
    text
}

/// With one more statement before its own, so that every rank changes.
fn shifted(epl: &str) -> String {
    let start = wayside_epl::parse_module(epl).unwrap().first().map_or(0, |first| first.span.start as usize);
    format!("{}create expression unused {{ 1 }};{}", &epl[..start], &epl[start..])
}

/// With one more property before all others in each schema, so that every row is laid out anew.
fn widened(epl: &str) -> String {
    let mut text = epl.to_owned();
    for statement in wayside_epl::parse_module(epl).unwrap().iter().rev() {
        if let StatementKind::CreateSchema(schema) = &statement.kind
            && let Some((first, _)) = schema.columns.first()
        {
            text.insert_str(first.span.start as usize, "added_later string, ");
        }
    }
    text
}

fn edit(engine: &mut Engine, modules: &[(String, String)], edits: Edits) -> Result<(), String> {
    for (module, epl) in modules {
        for text in edits(epl).iter().chain([epl]) {
            let changes = match engine.replace(module, text) {
                // One more property does not suit a module that lists them all.
                Err(_) if text.contains("added_later") => continue,
                replaced => replaced.map_err(|error| format!("cannot replace: {error}"))?.changes,
            };
            if let Some(change) = changes.iter().find(|change| matches!(change.outcome, PartlyKept | StartsEmpty)) {
                return Err(format!("a harmless edit loses state: {change}"));
            }
        }
    }
    let output = engine.outputs().next();
    match (output, engine.faults().next()) {
        (None, None) => Ok(()),
        given => Err(format!("a harmless edit gave {given:?}")),
    }
}

const WAYS: [(&str, Mode, Option<Edits>); 8] = [
    ("", Mode::Straight, None),
    ("restored::", Mode::Restoring, None),
    ("two-workers::", Mode::Workers(2, usize::MAX), None),
    ("five-workers::", Mode::Workers(5, 3), None),
    ("plain::", Mode::Plain, None),
    ("replaced::", Mode::Straight, Some(|epl| vec![shifted(epl)])),
    ("edited::", Mode::Straight, Some(|epl| vec![annotated(epl, 1), annotated(epl, 2)])),
    ("widened::", Mode::Straight, Some(|epl| vec![widened(epl)])),
];

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut trials = Vec::new();
    for path in ["conformance", "examples", "docs", "packs"].iter().flat_map(|folder| files(&root.join(folder))) {
        let file = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        let text = match path.extension().and_then(|extension| extension.to_str()) {
            Some("scenario") => fs::read_to_string(&path).unwrap(),
            Some("md") => examples(&fs::read_to_string(&path).unwrap()),
            _ => continue,
        };
        if file.ends_with(".md") && text.trim().is_empty() {
            continue;
        }
        let topic = file.trim_start_matches("conformance/").trim_start_matches("cases/").trim_end_matches(".scenario");
        let scenario = Arc::new(Scenario::parse(path.to_str().unwrap(), &text).unwrap());
        for (index, case) in scenario.cases().iter().enumerate() {
            // Editing a whole pack after every step would take minutes, and show nothing new.
            for (prefix, mode, edits) in WAYS.into_iter().take(if file.starts_with("packs") { 3 } else { WAYS.len() }) {
                let (scenario, file) = (scenario.clone(), file.clone());
                let mut meddle = move |engine: &mut Engine, modules: &[_]| {
                    edits.map_or(Ok(()), |edits| edit(engine, modules, edits))
                };
                let play = move || match scenario.play_with(&scenario.cases()[index], mode, &mut meddle) {
                    Outcome::Passed => Ok(()),
                    outcome => Err(format!("{file}\n{outcome}").into()),
                };
                trials.push(Trial::test(format!("{prefix}{topic}::{}", case.name()), play));
            }
        }
    }
    let mut names = BTreeSet::new();
    trials.iter().for_each(|trial| assert!(names.insert(trial.name()), "two cases are called {}", trial.name()));
    assert!(!names.is_empty(), "there are no cases");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
