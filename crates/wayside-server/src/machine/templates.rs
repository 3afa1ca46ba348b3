//! Templates: statements with parameters, of which modules and subscriptions are made without compiling.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;
use wayside_engine::{Deployment, Engine, Outcome};
use wayside_event::Schema;
use wayside_formats::{Times, json};

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::modules::{Deployed, Kept, Module};
use super::types::Attribute;
use crate::problem::{Problem, Result, check_name, listed, to_json};
use crate::shape::PLAIN;
use crate::units::Time;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Template {
    pub name: String,
    pub epl: String,
    pub parameters: Vec<Attribute>,
    pub author: String,
    pub time: Time,
}

/// A template, and a value for each of its parameters.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Instance {
    pub template: String,
    pub parameters: BTreeMap<String, Json>,
}

impl Template {
    fn values(&self, instance: &Instance) -> Result<wayside_event::Row> {
        let (names, given) = (self.parameters.iter().map(|parameter| &parameter.name), &instance.parameters);
        if given.len() != self.parameters.len() || !names.clone().all(|name| given.contains_key(name)) {
            let (name, names, given) = (&self.name, listed(names), listed(given.keys()));
            return Err(Problem::invalid(format_args!("`{name}` has the parameters {names}, but is given {given}")));
        }
        let field = |parameter: &Attribute| {
            let spelled = parameter.ty.as_deref().unwrap_or_default();
            let plain = PLAIN.iter().find(|plain| plain.to_string() == spelled.trim_end_matches("[]"));
            let ty = spelled.matches("[]").fold(plain.unwrap_or(&PLAIN[0]).clone(), |item, _| item.array());
            (parameter.name.clone(), ty)
        };
        let schema = Schema::new("", self.parameters.iter().map(field));
        let row = json::read_row(&schema, &to_json(&instance.parameters), &Times::default());
        row.map_err(|error| Problem::invalid(error.to_string().replacen("column", "parameter", 1)))
    }

    pub fn instantiate(&self, engine: &mut Engine, module: &str, instance: &Instance) -> Result<Deployment> {
        let row = self.values(instance)?;
        let values = row.schema().fields.iter().map(|field| &*field.name).zip(row.values());
        Ok(engine.instantiate(&self.name, module, values)?)
    }
}

impl Machine {
    pub fn template(&self, account: &str, name: &str) -> Result<&Template> {
        self.space(account).repository.templates.get(name).ok_or_else(|| Problem::not_found("template", name))
    }
}

/// Defines a template, or replaces one that has no instances.
#[derive(Serialize, Deserialize)]
pub struct Define {
    pub name: String,
    pub epl: String,
}

impl Input for Define {
    const KIND: &str = "define-template";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    type Answer = Template;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Template> {
        const TRIAL: &str = "template:trial";
        let (Define { name, epl }, space) = (self, machine.space_mut(turn.actor));
        check_name("a template", name)?;
        match space.repository.templates.get(name) {
            Some(old) if old.epl == *epl => {
                turn.is_change = false;
                return Ok(old.clone());
            }
            Some(_) => {
                space.engine.whole().define_template(TRIAL, epl).map_err(|error| Problem::epl(error, epl))?;
                space.engine.whole().remove_template(TRIAL)?;
                space.engine.whole().remove_template(name)?;
            }
            None => {}
        }
        let defined = space.engine.whole().define_template(name, epl).map_err(|error| Problem::epl(error, epl))?;
        let (parameters, author) = (Attribute::all(&defined.parameters), turn.actor.into());
        let template = Template { name: name.clone(), epl: epl.clone(), parameters, author, time: Time(turn.wall_ms) };
        space.repository.templates.insert(name.clone(), template.clone());
        turn.audit("template.define", name, "");
        Ok(template)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Undefine {
    pub name: String,
}

impl Input for Undefine {
    const KIND: &str = "remove-template";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let space = machine.space_mut(turn.actor);
        space.engine.whole().remove_template(&self.name)?;
        space.repository.templates.remove(&self.name);
        turn.audit("template.remove", &self.name, "");
        Ok(())
    }
}

/// Makes a module of a template. With other values than before, it starts afresh.
#[derive(Serialize, Deserialize)]
pub struct Instantiate {
    pub module: String,
    pub instance: Instance,
}

impl Input for Instantiate {
    const KIND: &str = "instantiate";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    type Answer = Deployed;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Deployed> {
        let Instantiate { module: name, instance } = self;
        check_name("a module", name)?;
        let template = machine.template(turn.actor, &instance.template)?.clone();
        template.values(instance)?;
        let space = machine.space_mut(turn.actor);
        let (outcome, detail, paused) = match space.repository.modules.get(name) {
            None => (Outcome::Added, "It is new.", false),
            Some(Module { instance: Some(old), version, .. }) if old == instance => {
                turn.is_change = false;
                return Ok(Deployed { name: name.clone(), version: *version, ..Deployed::default() });
            }
            Some(Module { instance: Some(_), paused, .. }) => {
                space.engine.whole().undeploy(name)?;
                (Outcome::StartsEmpty, "An instance starts afresh with new values.", *paused)
            }
            Some(_) => return Err(Problem::conflict(format_args!("there is a module `{name}` already"))),
        };
        let started = template.instantiate(space.engine.whole(), name, instance);
        let statements = started.iter().flat_map(|started| &started.statements);
        let statements = statements.map(|statement| Kept::new(statement, outcome, detail)).collect();
        match outcome {
            Outcome::Added => _ = started?,
            _ => turn.must(started),
        }
        let version = *space.repository.versions.entry(name.clone()).and_modify(|last| *last += 1).or_insert(1);
        let (author, time, instance) = (turn.actor.into(), Time(turn.wall_ms), Some(instance.clone()));
        let module = Module { epl: String::new(), instance, version, author, time, paused, from_folder: false };
        space.repository.modules.insert(name.clone(), module);
        space.repository.faults.remove(name);
        machine.rewire(turn);
        turn.audit("module.instantiate", name, &to_json(&self.instance));
        Ok(Deployed { name: name.clone(), version, changed: true, statements, ..Deployed::default() })
    }
}
