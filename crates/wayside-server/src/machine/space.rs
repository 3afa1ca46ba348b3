//! An engine and what is deployed in it.
//!
//! A confined account has a space of its own, whose engine is only ever given the events that the account may read. So
//! no join, subquery or pattern that it writes can see further, and nothing has to be proved about its EPL. The shared
//! types are declared there by a module that the server writes, the mirror.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Instant;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::{Declared, Engine, Kind, Options, StatementId};
use wayside_event::Schema;
use wayside_workers::Workers;

use super::accounts::{Account, Gate};
use super::intake::{Intake, Seen, Settings};
use super::modules::Module;
use super::subscriptions::Route;
use super::templates::{Instance, Template};
use crate::problem::{Problem, Result};
use crate::shape::Declarations;
use crate::units::Time;

pub const MIRROR: &str = "shared:types";

/// The part of a space that a snapshot holds as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Repository {
    /// An advertised type is the module `type:NAME`.
    pub modules: BTreeMap<String, Module>,
    /// The last version of every module that there has been.
    pub versions: BTreeMap<String, u32>,
    pub templates: BTreeMap<String, Template>,
    /// How many consumers of channels there are of each template that the server has made for them, by its text.
    pub shapes: BTreeMap<String, usize>,
    pub mirror: Option<String>,
    /// The variables that a query has set: thresholds, rather than the rules' own state.
    pub thresholds: BTreeSet<String>,
    /// By type.
    pub advertisers: BTreeMap<String, String>,
    pub settings: BTreeMap<String, Settings>,
    pub counts: BTreeMap<String, Counts>,
    /// By module and statement.
    pub faults: BTreeMap<String, BTreeMap<String, Faults>>,
}

/// What has become of the published events of a type.
#[derive(Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub accepted: u64,
    pub refused: u64,
    /// Those of the accepted that came late.
    pub late: u64,
}

/// A statement's run-time errors since its module was deployed.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Faults {
    pub count: u64,
    pub last: String,
    pub time: Time,
    /// Whether it has passed a limit, and takes no input until it is replaced.
    pub suspended: bool,
}

pub struct Space {
    /// That of its account; empty for the shared space.
    pub name: Rc<str>,
    pub engine: Workers,
    pub repository: Repository,
    /// By type: the keys of recent events.
    pub seen: BTreeMap<String, Seen>,
    /// By type; compiled from the settings when first needed.
    pub intakes: HashMap<String, Rc<Intake>>,
    /// By address: types that are known to be the engine's present ones.
    pub current: HashMap<*const Schema, Rc<Schema>>,
    pub routes: HashMap<StatementId, Vec<Route>>,
    /// By type: which shared events come in. Empty while nothing is deployed that could want them.
    pub gates: HashMap<String, Gate>,
}

/// The modules of a space without their state, from which any thread can build an engine.
#[derive(Clone)]
pub struct Blueprint {
    templates: BTreeMap<String, Template>,
    /// Each after those that it needs.
    modules: Vec<(String, String, Option<Instance>)>,
    pub paused: Vec<String>,
}

pub fn watched(mut engine: Engine) -> Engine {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    engine.watch(|| START.elapsed().as_nanos() as u64);
    engine
}

pub fn mute(engine: &mut Engine, is_paused: impl Fn(&str) -> bool) {
    let paused = engine.statements().filter(|statement| is_paused(&statement.module));
    let paused: Vec<_> = paused.map(|statement| statement.id).collect();
    engine.mute(paused);
}

impl Blueprint {
    pub fn has(&self, module: &str) -> bool {
        self.modules.iter().any(|(name, ..)| name == module)
    }

    pub fn build(&self, options: Options) -> Result<Engine> {
        let mut engine = Engine::new(options);
        for (name, epl, instance) in &self.modules {
            match instance {
                None => _ = engine.deploy(name, epl)?,
                Some(instance) => {
                    // It is defined already unless this is its first instance.
                    let _ = engine.define_template(&instance.template, epl);
                    self.templates[&instance.template].instantiate(&mut engine, name, instance)?;
                }
            }
        }
        for (name, template) in &self.templates {
            let _ = engine.define_template(name, &template.epl);
        }
        Ok(engine)
    }
}

impl Space {
    pub fn new(name: &str, options: Options) -> Space {
        Space::of(name, Engine::new(options), Repository::default())
    }

    pub fn of(name: &str, engine: Engine, repository: Repository) -> Space {
        let (seen, intakes, current, routes, gates) = Default::default();
        Space {
            name: name.into(),
            engine: Workers::new(watched(engine), 1),
            repository,
            seen,
            intakes,
            current,
            routes,
            gates,
        }
    }

    pub fn module(&self, name: &str) -> Result<&Module> {
        let module = self.repository.modules.get(name).filter(|_| !name.contains(':'));
        module.ok_or_else(|| Problem::not_found("module", name))
    }

    /// The types that are declared here, and not only mirrored.
    pub fn declared(&self) -> impl Iterator<Item = Declared> + use<> {
        self.engine.declared().into_iter().filter(|declared| declared.statement.module != MIRROR)
    }

    /// The text of a module, or of its template.
    pub fn text(&self, module: &str) -> Option<&str> {
        match self.repository.modules.get(module) {
            Some(Module { instance: Some(instance), .. }) => Some(&self.repository.templates[&instance.template].epl),
            Some(module) => Some(&module.epl),
            None => self.repository.mirror.as_deref().filter(|_| module == MIRROR),
        }
    }

    /// It leaves out the subscriptions' own statements.
    pub fn blueprint(&self) -> Blueprint {
        let Repository { modules, templates, .. } = &self.repository;
        let unit = |name: &str| {
            let instance = modules.get(name).and_then(|module| module.instance.clone());
            Some((name.to_owned(), self.text(name)?.to_owned(), instance))
        };
        Blueprint {
            templates: templates.clone(),
            modules: self.engine.modules().into_iter().filter_map(unit).collect(),
            paused: modules.iter().filter(|(_, module)| module.paused).map(|(name, _)| name.clone()).collect(),
        }
    }

    /// The mirror of those of the `shared` streams that the account may read. Its own types hide those of their names.
    pub fn mirror(&self, shared: &[Declared], account: &Account, options: &Options) -> String {
        let mut declarations = Declarations::default();
        declarations.taken = self.declared().map(|declared| declared.schema.name.clone()).collect();
        for declared in shared.iter().filter(|declared| declared.kind == Kind::Stream) {
            if account.read_gate(&declared.schema, options).is_ajar() {
                declarations.add(&declared.schema);
            }
        }
        declarations.epl
    }

    /// Fails if the account's statements could not live with this mirror.
    pub fn set_mirror(&mut self, epl: String, dry_run: bool) -> Result<()> {
        if self.repository.mirror.as_ref() != Some(&epl) {
            let exists = self.repository.mirror.is_some();
            super::modules::put(self.engine.whole(), MIRROR, &epl, exists, dry_run).map_err(|problem| {
                let advice = "Only that user can, or an admin with a token made for it";
                Problem::conflict(format_args!(
                    "the user `{}` needs the types as they are: {problem}. {advice}",
                    self.name
                ))
            })?;
            if !dry_run {
                self.repository.mirror = Some(epl);
            }
        }
        Ok(())
    }

    pub fn open_gates(&mut self, shared: &[Declared], account: &Account, options: &Options) {
        let own: Vec<_> = self.declared().map(|declared| declared.schema.name.clone()).collect();
        let is_used = self.engine.modules().len() > 1;
        let streams = shared.iter().filter(|declared| is_used && declared.kind == Kind::Stream);
        self.gates = (streams.filter(|declared| !own.contains(&declared.schema.name)))
            .map(|declared| (declared.schema.name.clone(), account.read_gate(&declared.schema, options)))
            .filter(|(_, gate)| gate.is_ajar())
            .collect();
    }
}
