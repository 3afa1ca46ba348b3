//! Plays a case on an engine.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::rc::Rc;

use wayside_engine::{Change, Engine, Error, Options, Statement, StatementId};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Schema, Type};
use wayside_formats::{TimeFormat, Times, json};
use wayside_workers::Workers;

use super::compare::{Line, compare};
use super::{Action, Case, Mode, Outcome, Scenario, Step};

type Meddle = dyn FnMut(&mut Engine, &[(String, String)]) -> Result<(), String>;

impl Scenario {
    /// Plays one of this scenario's cases. An error, a run-time fault or a panic breaks the case and nothing else.
    pub fn play(&self, case: &Case, mode: Mode) -> Outcome {
        self.play_with(case, mode, &mut |_, _| Ok(()))
    }

    /// The same, but after each step `meddle` gets the engine, and the name and text of each module.
    #[doc(hidden)]
    pub fn play_with(&self, case: &Case, mode: Mode, meddle: &mut Meddle) -> Outcome {
        let steps = match &case.steps {
            Ok(steps) => steps,
            Err(problem) => return Outcome::Broken(problem.clone()),
        };
        let mut options = Options::default();
        options.plain = mode == Mode::Plain;
        let engine = Workers::new(Engine::new(options), if let Mode::Workers(count, _) = mode { count } else { 1 });
        let mut player = Player { scenario: self, engine, named: HashMap::new(), modules: Vec::new(), streak: 0 };
        let mut differences = Vec::new();
        for step in steps {
            let problem = match panic::catch_unwind(AssertUnwindSafe(|| player.step(step, mode, meddle))) {
                Ok(Ok(produced)) => {
                    differences.extend(compare(step, &produced));
                    continue;
                }
                Ok(Err(problem)) => problem,
                Err(panic) => {
                    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
                    format!("a panic, which is a bug in Wayside: {}", text.unwrap_or("no message"))
                }
            };
            let problem: String = problem.lines().flat_map(|line| ["  ", line, "\n"]).collect();
            return Outcome::Broken(format!("line {}: {}\n{problem}", step.line, step.heading));
        }
        if differences.is_empty() { Outcome::Passed } else { Outcome::Differs(differences) }
    }
}

struct Player<'a> {
    scenario: &'a Scenario,
    engine: Workers,
    named: HashMap<String, StatementId>,
    modules: Vec<(String, String)>,
    /// The steps in a row that have only sent an event or moved the clock.
    streak: usize,
}

impl Player<'_> {
    fn step(&mut self, step: &Step, mode: Mode, meddle: &mut Meddle) -> Result<Vec<Line>, String> {
        self.streak = if matches!(step.action, Action::Send { .. } | Action::At(_)) { self.streak + 1 } else { 0 };
        if let (Mode::Workers(_, steps), Some(before)) = (mode, self.streak.checked_sub(1))
            && before.is_multiple_of(steps)
        {
            self.engine.whole();
            self.engine.spread();
        }
        let answer = self.act(&step.action)?;
        self.engine.flush();
        if let Some(fault) = self.engine.faults().next() {
            return Err(format!("run-time error: {fault}"));
        }
        let mut lines = Vec::new();
        for output in self.engine.outputs() {
            let sign = if output.removed { '-' } else { '+' };
            lines.push(Line::produced(output.time_ms, &output.statement.name, sign, &output.row)?);
        }
        for (name, row) in answer {
            lines.push(Line::produced(self.engine.now(), &name, '=', &row)?);
        }
        if !matches!(mode, Mode::Workers(..)) {
            meddle(self.engine.whole(), &self.modules)?;
        }
        if mode == Mode::Restoring {
            let restored = Engine::restore(&self.engine.save(), Options::default());
            *self.engine.whole() =
                restored.map_err(|error| format!("cannot restore what was saved after this step: {error}"))?;
        }
        Ok(lines)
    }

    /// Returns the rows that a `query`, a `peek` or a `replace` answers with, each with the name that it goes under.
    fn act(&mut self, action: &Action) -> Result<Vec<(String, Row)>, String> {
        let under = |name: &str, rows: Vec<Row>| rows.into_iter().map(|row| (name.to_owned(), row)).collect();
        let text = match action {
            Action::Deploy { epl, .. }
            | Action::Replace { epl, .. }
            | Action::Reject { epl, .. }
            | Action::Query(epl) => self.epl(epl)?,
            _ => String::new(),
        };
        match action {
            Action::Deploy { module, epl } => {
                let deployed = self.engine.whole().deploy(module, &text).map_err(|error| self.show(error, epl))?;
                self.note(module, text, &deployed.statements);
            }
            Action::Replace { module, epl } => {
                let replaced = self.engine.whole().replace(module, &text).map_err(|error| self.show(error, epl))?;
                self.note(module, text, &replaced.statements);
                let schema = Schema::new("", [("state", Type::String)]);
                let row = |change: &Change| Row::new(&schema, [("state", change.outcome.to_string().into())]);
                let changes =
                    replaced.changes.iter().filter(|change| change.outcome != wayside_engine::Outcome::Unchanged);
                let rows = changes.map(|change| row(change).map(|row| (change.statement.name.clone(), row)));
                return rows.collect::<Result<_, _>>().map_err(|error| error.to_string());
            }
            Action::Reject { replaced: Some(module), .. } => {
                let before = self.engine.save();
                match self.engine.whole().replace(module, &text) {
                    Ok(_) => return Err("this EPL was accepted".into()),
                    Err(Error::NotFound(message)) => return Err(message),
                    Err(_) if self.engine.save() != before => {
                        return Err("this EPL was refused, but it changed the engine".into());
                    }
                    Err(_) => {}
                }
            }
            Action::Reject { replaced: None, .. } => {
                let types = |engine: &Engine| engine.schemas().map(|ty| ty.name.clone()).collect::<BTreeSet<_>>();
                let before = types(&self.engine);
                if self.engine.whole().deploy("(to be refused)", &text).is_ok() {
                    return Err("this EPL was accepted".into());
                }
                if let Some(name) = types(&self.engine).symmetric_difference(&before).next() {
                    return Err(format!("this EPL was refused, but it added or removed the type `{name}`"));
                }
            }
            Action::Use(path) => self.deploy_files(path)?,
            Action::Only(names) => {
                if let Some(name) = names.iter().find(|name| !self.named.contains_key(*name)) {
                    return Err(unknown("statement", name, self.named.keys()));
                }
                self.named.iter().for_each(|(name, id)| self.engine.whole().listen(*id, names.contains(name)));
            }
            Action::Undeploy(module) => {
                self.engine.whole().undeploy(module).map_err(|error| error.to_string())?;
                self.modules.retain(|(name, _)| name != module);
            }
            Action::Send { ty, json } => {
                let known = || self.engine.schemas().map(|schema| &schema.name);
                let schema = self.engine.schema(ty).ok_or_else(|| unknown("event type", ty, known()))?;
                let mut times = Times::default();
                times.format = TimeFormat::Milliseconds;
                let row = json::read_row(&schema, json, &times).map_err(|error| error.to_string())?;
                self.engine.send(&row).map_err(|error| error.to_string())?;
            }
            Action::At(time_ms) if *time_ms < self.engine.now() => {
                return Err(format!("the clock stands at {} and cannot go back", self.engine.now()));
            }
            Action::At(time_ms) => self.engine.advance_to(*time_ms),
            Action::Query(epl) => {
                return Ok(under("query", self.engine.whole().query(&text).map_err(|error| self.show(error, epl))?));
            }
            Action::Peek(name) => {
                let id = self.named.get(name).ok_or_else(|| unknown("statement", name, self.named.keys()))?;
                return Ok(under(name, self.engine.whole().peek(*id).map_err(|error| error.to_string())?));
            }
        }
        Ok(Vec::new())
    }

    /// Remembers a module that has been deployed or replaced.
    fn note(&mut self, module: &str, epl: String, statements: &[Rc<Statement>]) {
        let named = statements.iter().filter(|statement| statement.named);
        self.named.extend(named.map(|statement| (statement.name.clone(), statement.id)));
        self.modules.retain(|(name, _)| name != module);
        self.modules.push((module.to_owned(), epl));
    }

    /// Deploys a file, or the `.epl` files of a folder in the order of their names.
    fn deploy_files(&mut self, path: &str) -> Result<(), String> {
        let path = Path::new(&self.scenario.file_name).with_file_name(path);
        let unreadable = |path: &Path, error| format!("cannot read {}: {error}", path.display());
        let mut files = vec![path.clone()];
        if path.is_dir() {
            let entries = fs::read_dir(&path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            files = entries.map_err(|error| unreadable(&path, error))?;
            files.retain(|file| file.extension().is_some_and(|extension| extension == "epl"));
            files.sort();
        }
        if files.is_empty() {
            return Err(format!("{} has no .epl file", path.display()));
        }
        for file in files {
            let epl = crate::text_file::read(&file)?;
            let module = file.file_stem().unwrap_or_default().to_string_lossy();
            let deployed = self.engine.whole().deploy(&module, &epl).map_err(|error| match error {
                Error::Epl(diagnostic) => diagnostic.render(&file.display().to_string(), &epl, false, false),
                other => other.to_string(),
            })?;
            self.note(&module, epl, &deployed.statements);
        }
        Ok(())
    }

    /// The text in this range, with the scenario's own comments blanked so that no offset changes.
    fn epl(&self, range: &Range<usize>) -> Result<String, String> {
        if range.is_empty() {
            return Err("there is no EPL; it goes on indented lines below".into());
        }
        let blanked = |line: &str| " ".repeat(line.len() - 1) + "\n";
        let lines = self.scenario.text[range.clone()].split_inclusive('\n');
        Ok(lines.map(|line| if line.starts_with('#') { blanked(line) } else { line.to_owned() }).collect())
    }

    fn show(&self, error: Error, epl: &Range<usize>) -> String {
        let Error::Epl(mut diagnostic) = error else { return error.to_string() };
        diagnostic.span.start += epl.start as u32;
        diagnostic.span.end += epl.start as u32;
        diagnostic.render(&self.scenario.file_name, &self.scenario.text, false, false)
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a String>) -> String {
    Diagnostic::new("unknown-name", Span::default(), format!("no {what} `{name}`")).suggest(name, known).to_string()
}
