//! The job's rules, and which changes of them it can take.
//!
//! The rulebook has a reference engine that gets every edit and no event. An edit is tried there first, so a shard only
//! ever gets those that succeed, and all shards agree on each statement's id.

use std::collections::BTreeMap;
use std::iter::repeat;

use serde::{Deserialize, Serialize};
use wayside_engine::shard::{Hosting, Stage, load_stages, save_stages};
use wayside_engine::{Engine, Error, Statement};
use wayside_formats::json;

use crate::Result;
use crate::job::Job;
use crate::server::{self, ResultTypes};
use crate::wire::{Put, Take};

const PROCEDURE: &str = "The job goes on without it. To make the change, stop the job with a savepoint \
    (`flink stop JOB_ID`) and submit it again from there (`wayside flink submit ... --from SAVEPOINT`, or \
    `flink run --fromSavepoint SAVEPOINT ...`)";

#[derive(Clone, Deserialize)]
pub struct Module {
    name: String,
    epl: String,
    #[serde(default)]
    paused: bool,
}

/// What the rules should be.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Offer {
    /// Names the submission that these rules come with. They are taken whole or not at all, and only once: after a
    /// failure, the checkpoint's rules are newer. Without it, each module is taken if the running job can.
    submission: Option<String>,
    modules: Vec<Module>,
    /// Each is `NAME=VALUE`.
    settings: Vec<String>,
    /// The JSON of each row.
    tables: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    Put {
        module: String,
        epl: String,
    },
    Remove {
        module: String,
    },
    Set {
        setting: String,
    },
    Load {
        table: String,
        rows: Vec<String>,
    },
    /// Only the statements of these modules, with these names, give rows.
    Listen {
        statements: Vec<(String, String)>,
    },
}

impl Edit {
    fn apply(&self, engine: &mut Engine, job: &Job) -> Result<()> {
        match self {
            // That is a mistake far more often than meant, and would cost the module its state.
            Edit::Put { epl, .. } if epl.trim().is_empty() => {
                return Err("it is empty; to remove the module, remove its file".into());
            }
            Edit::Put { module, epl } => {
                let exists = engine.modules().contains(&module.as_str());
                let put =
                    if exists { engine.replace(module, epl).map(drop) } else { engine.deploy(module, epl).map(drop) };
                put.map_err(|error| match error {
                    Error::Epl(error) => error.render(module, epl, false, false),
                    other => other.to_string(),
                })?;
            }
            Edit::Remove { module } => engine.undeploy(module)?,
            Edit::Set { setting } => _ = engine.query(&format!("set {setting}"))?,
            Edit::Load { table, rows } => {
                let (schema, times) = (engine.schema(table).ok_or("there is no such table")?, job.times());
                let rows =
                    rows.iter().map(|row| json::read_row(&schema, row, &times).map_err(|e| e.to_string().into()));
                engine.load_tables([(table.as_str(), rows.collect::<Result<_>>()?)])?;
            }
            Edit::Listen { statements } => {
                for one in Vec::from_iter(engine.statements().cloned()) {
                    let found =
                        statements.binary_search_by(|(module, name)| (module, name).cmp(&(&one.module, &one.name)));
                    engine.listen(one.id, found.is_ok());
                }
            }
        }
        forget(engine);
        Ok(())
    }

    fn subject(&self) -> String {
        match self {
            Edit::Put { module, .. } => format!("the new text of module `{module}`"),
            Edit::Remove { module } => format!("the removal of module `{module}`"),
            Edit::Set { setting } => format!("the setting {setting}"),
            Edit::Load { table, .. } => format!("the new content of table `{table}`"),
            Edit::Listen { .. } => "the choice of statements".into(),
        }
    }

    pub fn news(&self) -> Option<String> {
        (!matches!(self, Edit::Listen { .. })).then(|| format!("{} takes effect", self.subject()))
    }
}

fn forget(engine: &mut Engine) {
    engine.outputs().for_each(drop);
    engine.faults().for_each(drop);
}

/// What is broadcast when the job starts, and with each change.
pub struct Rules {
    /// What brings a shard up to date.
    edits: Vec<Edit>,
    /// The reference engine after those, from which a shard starts if there was none.
    pub snapshot: Vec<u8>,
    pub stages: Vec<Stage>,
    /// The EPL that a server needs to take the rows.
    pub results: String,
}

impl Rules {
    pub fn write(&self, out: &mut Vec<u8>) {
        write_json(out, &(&self.edits, &self.results)).bytes(&self.snapshot).bytes(&save_stages(&self.stages));
    }

    pub fn read(mut input: Take) -> Result<Rules> {
        let (edits, results) = serde_json::from_slice(input.bytes()?)?;
        Ok(Rules { edits, results, snapshot: input.bytes()?.to_vec(), stages: load_stages(input.bytes()?)? })
    }

    pub fn edit(&self, mut engine: Engine, job: &Job) -> Result<Engine> {
        self.edits.iter().try_for_each(|edit| edit.apply(&mut engine, job)).map(|()| engine)
    }
}

fn write_json<'a>(out: &'a mut Vec<u8>, value: &impl Serialize) -> &'a mut Vec<u8> {
    out.sized(|out| serde_json::to_writer(out, value).expect("it has only texts for keys"))
}

/// What is saved beside the engine and the stages.
#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    submission: String,
    groups: usize,
    /// The text of each module.
    modules: BTreeMap<String, String>,
    /// The checksum of the last setting of each variable, and of the last load of each table. To submit the same again
    /// does not undo what the rules have written since.
    given: BTreeMap<String, u32>,
    listening: Vec<(String, String)>,
    results: ResultTypes,
    /// Until the clock starts: all edits so far.
    prelude: Vec<Edit>,
}

pub struct Rulebook {
    job: Job,
    ledger: Ledger,
    engine: Engine,
    stages: Vec<Stage>,
}

impl Rulebook {
    pub fn new(job: Job) -> Rulebook {
        let ledger = Ledger { groups: job.groups, ..Ledger::default() };
        Rulebook { engine: Engine::new(job.options()), job, ledger, stages: Vec::new() }
    }

    pub fn save(&self, out: &mut Vec<u8>) {
        write_json(out, &self.ledger).bytes(&self.engine.save()).bytes(&save_stages(&self.stages));
    }

    pub fn restore(&mut self, mut state: Take) -> Result<()> {
        self.ledger = serde_json::from_slice(state.bytes()?)?;
        self.engine = Engine::restore(state.bytes()?, self.job.options())?;
        self.stages = load_stages(state.bytes()?)?;
        Ok(())
    }

    /// Makes the engine anew at this time. It has stood in 1970, from where a timer that repeats would have far to go.
    pub fn start(&mut self, start_ms: i64) -> Result<()> {
        let mut options = self.job.options();
        options.start_ms = start_ms;
        self.engine = Engine::new(options);
        std::mem::take(&mut self.ledger.prelude).iter().try_for_each(|edit| edit.apply(&mut self.engine, &self.job))
    }

    pub fn rules(&self, edits: Vec<Edit>) -> Rules {
        Rules { edits, snapshot: self.engine.save(), stages: self.stages.clone(), results: self.results() }
    }

    pub fn has_later_stages(&self) -> bool {
        self.stages.len() > 1
    }

    fn results(&self) -> String {
        let module = |prefix| self.ledger.results.module(prefix, !self.job.returns_to_repository);
        self.job.result_prefix.as_deref().map(module).unwrap_or_default()
    }

    /// What Java needs to build the job, and to prepare a server.
    pub fn plan(&self) -> serde_json::Value {
        serde_json::json!({
            "stages": self.stages.iter().map(ToString::to_string).collect::<Vec<_>>(),
            "groups": self.ledger.groups,
            "inputs": server::inputs(&self.engine, &self.stages),
            "results": self.results(),
        })
    }

    /// Returns the edits that have been made, and why any others have not. `clock_ms` is `None` before the first event.
    pub fn consider(&mut self, offer: Offer, clock_ms: Option<i64>) -> Result<(Vec<Edit>, Vec<String>)> {
        let Offer { submission, modules, settings, tables } = offer;
        if submission.as_ref() == Some(&self.ledger.submission) {
            return Ok(Default::default());
        }
        clock_ms.into_iter().for_each(|clock_ms| self.catch_up(clock_ms));
        let (mut edits, refusals) = self.put_all(&modules, submission.is_none());
        self.listen(&modules, &mut edits)?;
        if let Some(submission) = submission {
            if !refusals.is_empty() {
                return Err(refusals.join("\n").into());
            }
            self.give(settings, tables, &mut edits)?;
            if let Some(name) = self.job.event_type.as_ref().filter(|name| self.engine.schema(name).is_none()) {
                return Err(format!("the rules have no event type `{name}`; declare it with `create schema`").into());
            }
            self.stages = self.engine.stages(Hosting::Cluster, &self.stages);
            if self.job.stages.is_some_and(|most| self.stages.len() > most) {
                return Err("the rules need more stages than the job was built with; submit it again".into());
            }
            self.ledger.submission = submission;
        }
        if clock_ms.is_none() {
            self.ledger.prelude.extend_from_slice(&edits);
        }
        Ok((edits, refusals))
    }

    /// Goes from timer to timer, so that rows never pile up.
    fn catch_up(&mut self, clock_ms: i64) {
        while self.engine.now() < clock_ms {
            let due_ms = self.engine.next_timer().unwrap_or(clock_ms);
            self.engine.advance_to(due_ms.clamp(self.engine.now() + 1, clock_ms));
            forget(&mut self.engine);
        }
    }

    /// Modules may need each other in any order, so those that fail are tried again as long as others succeed.
    fn put_all(&mut self, modules: &[Module], is_live: bool) -> (Vec<Edit>, Vec<String>) {
        let known = &self.ledger.modules;
        let gone = known.keys().filter(|name| modules.iter().all(|module| module.name != **name));
        let changed = modules.iter().filter(|module| known.get(&module.name) != Some(&module.epl));
        let changed = changed.map(|module| Edit::Put { module: module.name.clone(), epl: module.epl.clone() });
        let mut left: Vec<Edit> = gone.map(|name| Edit::Remove { module: name.clone() }).chain(changed).collect();
        let mut edits = Vec::new();
        loop {
            let (before, mut refusals) = (edits.len(), Vec::new());
            for edit in std::mem::take(&mut left) {
                match if is_live { self.apply_live(&edit) } else { edit.apply(&mut self.engine, &self.job) } {
                    Ok(()) => {
                        match &edit {
                            Edit::Put { module, epl } => self.ledger.modules.insert(module.clone(), epl.clone()),
                            Edit::Remove { module } => self.ledger.modules.remove(module),
                            _ => None,
                        };
                        edits.push(edit);
                    }
                    Err(why) => {
                        refusals.push(format!("{} is refused: {why}", edit.subject()));
                        left.push(edit);
                    }
                }
            }
            if edits.len() == before || left.is_empty() {
                return (edits, refusals);
            }
        }
    }

    /// Makes an edit if every event can go on to where its state is.
    fn apply_live(&mut self, edit: &Edit) -> Result<()> {
        let mut engine = Engine::restore(&self.engine.save(), self.job.options())?;
        edit.apply(&mut engine, &self.job)?;
        let stages = engine.stages(Hosting::Cluster, &self.stages);
        let homes = self.stages.iter().zip(0..).flat_map(|(stage, index)| stage.statements.iter().zip(repeat(index)));
        let homes: BTreeMap<_, usize> = homes.collect();
        for (index, stage) in stages.iter().enumerate() {
            let is_missing = self.job.stages.is_some_and(|count| index >= count);
            let moved =
                stage.statements.iter().find(|id| is_missing || homes.get(id).is_some_and(|home| *home != index));
            if let Some(statement) = moved.and_then(|id| engine.statements().find(|statement| statement.id == *id)) {
                let (name, module) = (&statement.name, &statement.module);
                let text = format!("it needs a new shuffle, for `{name}` of {module} in stage {} ({stage})", index + 1);
                return Err(format!("{text}. {PROCEDURE}").into());
            }
        }
        (self.engine, self.stages) = (engine, stages);
        Ok(())
    }

    fn give(
        &mut self,
        settings: Vec<String>,
        tables: BTreeMap<String, Vec<String>>,
        edits: &mut Vec<Edit>,
    ) -> Result<()> {
        let variable = |setting: &str| format!("set {}", setting.split('=').next().unwrap_or_default().trim());
        let settings = settings.into_iter().map(|setting| (variable(&setting), Edit::Set { setting }));
        let tables = tables.into_iter().map(|(table, rows)| (format!("load {table}"), Edit::Load { table, rows }));
        for (key, edit) in settings.chain(tables) {
            let checksum = crc32fast::hash(&serde_json::to_vec(&edit)?);
            if self.ledger.given.insert(key, checksum) != Some(checksum) {
                edit.apply(&mut self.engine, &self.job)
                    .map_err(|why| format!("{} is refused: {why}", edit.subject()))?;
                edits.push(edit);
            }
        }
        Ok(())
    }

    /// As in `wayside run`, the statements with a name give rows, or if none has one, the selects.
    fn listen(&mut self, modules: &[Module], edits: &mut Vec<Edit>) -> Result<()> {
        let any_named = self.engine.statements().any(|statement| statement.named);
        let printing = self.engine.statements().filter(|statement| {
            (if any_named { statement.named } else { statement.is_select })
                && (self.job.only.is_empty() || self.job.only.contains(&statement.name))
                && !modules.iter().any(|module| module.paused && module.name == statement.module)
        });
        let printing: Vec<&Statement> = printing.map(|statement| &**statement).collect();
        self.ledger.results.update(&printing);
        let mut statements: Vec<_> = printing.iter().map(|it| (it.module.clone(), it.name.clone())).collect();
        statements.sort();
        if !edits.is_empty() || statements != self.ledger.listening {
            self.ledger.listening.clone_from(&statements);
            let edit = Edit::Listen { statements };
            edit.apply(&mut self.engine, &self.job)?;
            edits.push(edit);
        }
        Ok(())
    }
}
