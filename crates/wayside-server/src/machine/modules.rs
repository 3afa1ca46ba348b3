//! The statement repository: modules, their versions, and edits that keep state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::{Engine, Outcome, Statement};

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::intake::{Intake, Settings};
use super::templates::Instance;
use crate::problem::{Problem, Result, Warning, check_name, listed, to_json};
use crate::units::Time;

/// A module as it is deployed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Module {
    /// Empty for an instance of a template.
    pub epl: String,
    pub instance: Option<Instance>,
    pub version: u32,
    pub author: String,
    pub time: Time,
    pub paused: bool,
    /// Whether the rules folder keeps it deployed.
    pub from_folder: bool,
}

/// A text that a module has had.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub version: u32,
    /// The user who deployed it; empty for the rules folder.
    pub author: String,
    pub time: Time,
    pub comment: Option<String>,
    pub epl: String,
}

/// What a deployment has done, or would do.
#[derive(Default, Serialize, ToSchema)]
pub struct Deployed {
    pub name: String,
    pub version: u32,
    /// False if the module had this text already.
    pub changed: bool,
    pub dry_run: bool,
    /// Its statements, then those that are removed, then those of other modules that lose state.
    pub statements: Vec<Kept>,
    pub warnings: Vec<Warning>,
}

/// What a statement keeps.
#[derive(Serialize, ToSchema)]
pub struct Kept {
    pub module: String,
    pub name: String,
    /// `unchanged`, `kept`, `partly_kept`, `starts_empty`, `added` or `removed`.
    pub outcome: String,
    pub detail: String,
    /// How many subscriptions take its rows.
    pub subscribers: usize,
}

pub fn version_key(space: &str, module: &str, version: u32) -> String {
    format!("{space}/{module}/{version:010}")
}

impl Kept {
    pub fn new(statement: &Statement, outcome: Outcome, detail: &str) -> Kept {
        let (module, name) = (statement.module.clone(), statement.name.clone());
        Kept { module, name, outcome: outcome.to_string().replace(' ', "_"), detail: detail.into(), subscribers: 0 }
    }
}

/// Deploys a module or replaces it. Only a replacement can be a dry run.
pub fn put(engine: &mut Engine, name: &str, epl: &str, exists: bool, dry_run: bool) -> Result<Deployed> {
    let refuse = |error| Problem::epl(error, epl);
    let (statements, warnings) = if exists {
        let done =
            if dry_run { engine.preview_replace(name, epl) } else { engine.replace(name, epl) }.map_err(refuse)?;
        let changes = done.changes.iter().map(|change| Kept::new(&change.statement, change.outcome, &change.detail));
        (changes.collect(), done.warnings)
    } else {
        let done = engine.deploy(name, epl).map_err(refuse)?;
        let added = done.statements.iter().map(|statement| Kept::new(statement, Outcome::Added, "It is new."));
        (added.collect(), done.warnings)
    };
    Ok(Deployed { statements, warnings: Warning::all(warnings, epl), ..Deployed::default() })
}

/// A new text for a module of the acting account's space.
pub struct Edit<'a> {
    pub name: &'a str,
    pub epl: &'a str,
    pub comment: Option<&'a str>,
    /// A type, and the settings that it gets with this edit.
    pub settings: Option<(&'a str, &'a Settings)>,
    pub dry_run: bool,
}

impl Machine {
    /// Whether a change in this space concerns anything that its engine does not know of.
    fn needs_rehearsal(&self, space: &str) -> bool {
        let space = self.space(space);
        !space.repository.settings.is_empty() || (space.name.is_empty() && !self.own.is_empty())
    }

    /// Makes a change on a copy without state, and checks that the types' settings and the confined accounts can live
    /// with the result. The real change then cannot fail half-way.
    pub(super) fn rehearse<T>(
        &mut self,
        space: &str,
        new_settings: Option<(&str, &Settings)>,
        change: impl FnOnce(&mut Engine) -> Result<T>,
    ) -> Result<T> {
        let (options, space) = (self.options(), self.space(space));
        let mut engine = space.blueprint().build(options.clone())?;
        let done = change(&mut engine)?;
        let mut settings: BTreeMap<&str, _> = space.repository.settings.iter().map(|(ty, all)| (&**ty, all)).collect();
        settings.extend(new_settings);
        for (name, settings) in settings {
            let checked = engine.schema(name).map(|schema| Intake::new(&engine, &schema, settings));
            checked.transpose().map_err(|problem| match new_settings {
                Some((new, _)) if new == name => problem,
                _ => Problem::conflict(format_args!("the settings of `{name}` would no longer fit: {problem}")),
            })?;
        }
        if space.name.is_empty() {
            let shared = engine.declared();
            for (name, space) in &mut self.own {
                let mirror = space.mirror(&shared, &self.state.accounts[name], &options);
                space.set_mirror(mirror, true)?;
            }
        }
        Ok(done)
    }

    pub(super) fn edit(&mut self, edit: Edit, turn: &mut Turn) -> Result<Deployed> {
        let (Edit { name, epl, comment, settings, dry_run }, actor) = (edit, turn.actor);
        let space = self.space(actor);
        let old = space.repository.modules.get(name);
        if let Some(instance) = old.and_then(|old| old.instance.as_ref()) {
            let template = &instance.template;
            return Err(Problem::conflict(format_args!("`{name}` is an instance of `{template}`; remove it first")));
        }
        let is_suspended = space.repository.faults.get(name).is_some_and(|all| all.values().any(|one| one.suspended));
        let is_other = |old: &Module| old.epl != epl || (actor.is_empty() && !old.from_folder);
        let (exists, changed) = (old.is_some(), is_suspended || old.is_none_or(is_other));
        let version = space.repository.versions.get(name).copied().unwrap_or(0) + u32::from(changed);
        let paused = old.is_some_and(|old| old.paused);

        let mut report = None;
        if exists {
            report = Some(put(self.space_mut(actor).engine.whole(), name, epl, true, true)?);
        }
        if self.needs_rehearsal(actor) || settings.is_some() || (dry_run && !exists) {
            report = report.or(Some(self.rehearse(actor, settings, |engine| put(engine, name, epl, exists, false))?));
        }
        let space = self.space_mut(actor);
        if changed && !dry_run {
            report = Some(put(space.engine.whole(), name, epl, exists, false)?);
            let (author, time) = (actor.to_owned(), Time(turn.wall_ms));
            let kept =
                Version { version, author: author.clone(), time, comment: comment.map(Into::into), epl: epl.into() };
            turn.db(|db| db.put("version", &version_key(&space.name, name, version), &to_json(&kept)));
            let from_folder = actor.is_empty();
            let module = Module { epl: epl.into(), instance: None, version, author, time, paused, from_folder };
            space.repository.modules.insert(name.into(), module);
            space.repository.versions.insert(name.into(), version);
            space.repository.faults.remove(name);
        }
        turn.is_change = changed && !dry_run;
        let mut report = Deployed { name: name.into(), version, changed, dry_run, ..report.unwrap_or_default() };
        let subscribers = self.subscriber_counts(actor);
        for kept in &mut report.statements {
            kept.subscribers = subscribers.get(&(&*kept.module, &*kept.name)).copied().unwrap_or(0);
        }
        Ok(report)
    }

    /// Fails, with their names, if statements of other modules use a type of this one.
    pub(super) fn check_unused(&self, space: &str, module: &str) -> Result<()> {
        let space = self.space(space);
        for declared in space.declared().filter(|declared| declared.statement.module == module) {
            let name = &declared.schema.name;
            let mut users = self.users_of(space, name);
            users.retain(|user| user.split('/').next() != Some(module));
            if !users.is_empty() {
                let is_foreign = users.iter().any(|user| user.starts_with("user:"));
                let hint =
                    if is_foreign { " (`user:` stands for that user's own modules and subscriptions)" } else { "" };
                let detail = format!("the type `{name}` is used by {}; remove those first{hint}", listed(&users));
                return Err(Problem::new(409, "in-use", detail).with("users", users));
            }
        }
        Ok(())
    }

    pub(super) fn remove_module(&mut self, name: &str, turn: &mut Turn) -> Result<()> {
        self.check_unused(turn.actor, name)?;
        if self.needs_rehearsal(turn.actor) {
            self.rehearse(turn.actor, None, |engine| Ok(engine.undeploy(name)?))?;
        }
        let space = self.space_mut(turn.actor);
        space.engine.whole().undeploy(name)?;
        space.repository.modules.remove(name);
        space.repository.faults.remove(name);
        self.rewire(turn);
        Ok(())
    }

    /// Only the rules folder changes its modules, as long as it holds their files.
    pub(super) fn check_not_from_folder(&self, name: &str, turn: &Turn) -> Result<()> {
        match self.space(turn.actor).repository.modules.get(name) {
            Some(module) if module.from_folder && !turn.actor.is_empty() && self.state.has_folder => {
                Err(Problem::conflict(format_args!("`{name}` comes from the server's rules folder; change its file")))
            }
            _ => Ok(()),
        }
    }
}

/// Deploys a module, or gives it a new text.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Deploy {
    pub name: String,
    pub epl: String,
    pub comment: Option<String>,
    /// The version that the author has edited; 0 for a new module.
    pub base_version: Option<u32>,
    #[serde(skip)]
    pub dry_run: bool,
}

impl Input for Deploy {
    const KIND: &str = "deploy";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    type Answer = Deployed;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Deployed> {
        let Deploy { name, epl, comment, base_version, dry_run } = self;
        check_name("a module", name)?;
        let old = machine.space(turn.actor).repository.modules.get(name);
        let version = old.map_or(0, |old| old.version);
        if old.is_none_or(|old| old.epl != *epl) && !dry_run {
            if base_version.is_some_and(|base| base != version) {
                let detail = format!("`{name}` has changed meanwhile, and is at version {version}");
                return Err(Problem::new(409, "stale", detail));
            }
            machine.check_not_from_folder(name, turn)?;
        }
        let edit = Edit { name, epl, comment: comment.as_deref(), settings: None, dry_run: *dry_run };
        let report = machine.edit(edit, turn)?;
        if turn.is_change {
            machine.rewire(turn);
            turn.audit("module.deploy", name, &format!("version {}", report.version));
        }
        Ok(report)
    }
}

/// Removes a module and its state. Its versions stay.
#[derive(Serialize, Deserialize)]
pub struct Undeploy {
    pub name: String,
}

impl Input for Undeploy {
    const KIND: &str = "undeploy";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        machine.space(turn.actor).module(&self.name)?;
        machine.check_not_from_folder(&self.name, turn)?;
        machine.remove_module(&self.name, turn)?;
        turn.audit("module.remove", &self.name, "");
        Ok(())
    }
}

/// A paused module gives no rows and inserts no events, but goes on keeping its state.
#[derive(Serialize, Deserialize)]
pub struct Pause {
    pub name: String,
    pub paused: bool,
}

impl Input for Pause {
    const KIND: &str = "pause";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let space = machine.space_mut(turn.actor);
        let module = Module { paused: self.paused, ..space.module(&self.name)?.clone() };
        space.repository.modules.insert(self.name.clone(), module);
        machine.rewire(turn);
        turn.audit(if self.paused { "module.pause" } else { "module.resume" }, &self.name, "");
        Ok(())
    }
}
