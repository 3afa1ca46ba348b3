//! Event types: advertising them apart from any module, their settings, and who uses them.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::{Declared, Engine, Kind};
use wayside_epl::ast::StatementKind;
use wayside_event::{Field, Type};

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::intake::{Intake, Settings};
use super::modules::{Deployed, Edit, put};
use super::space::{Counts, MIRROR, Space};
use crate::problem::{Problem, Result, to_json};
use crate::shape::{Declarations, quoted};

/// The kind of document that [`KeepXsd`] leaves, under `SPACE/TYPE`.
pub const XSD: &str = "xsd";

/// An attribute of an event type.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attribute {
    pub name: String,
    /// As in EPL: `string`, `double`, `timestamp`, `int[]`, the name of another type. With `attributes`, leave it out,
    /// or write `event[]` for an array of nested events.
    #[serde(rename = "type")]
    pub ty: Option<String>,
    /// Those of a nested event.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub attributes: Option<Vec<Attribute>>,
}

#[derive(Serialize, ToSchema)]
pub struct TypeInfo {
    pub name: String,
    /// `stream`, `window` or `table`.
    pub kind: &'static str,
    pub attributes: Vec<Attribute>,
    /// Its `create schema`, after those of its nested types.
    pub epl: String,
    /// The module that declares it; null if it has been advertised, or is not yours to see.
    pub module: Option<String>,
    /// Who has advertised it.
    pub advertised_by: Option<String>,
    pub settings: Settings,
    /// Null for a type that others share with you.
    pub counts: Option<Counts>,
}

impl Attribute {
    pub fn all(fields: &[Field]) -> Vec<Attribute> {
        let attribute = |Field { name, ty }: &Field| {
            let mut item = ty;
            while let Type::Array(inner) = item {
                item = inner;
            }
            let attributes = if let Type::Row(schema) = item { Some(Attribute::all(&schema.fields)) } else { None };
            Attribute { name: name.clone(), ty: Some(ty.to_string()), attributes }
        };
        fields.iter().map(attribute).collect()
    }
}

/// Appends the EPL for a type. A nested event gets the type `Outer_attribute`.
pub fn declare(epl: &mut String, name: &str, attributes: &[Attribute]) -> Result<()> {
    let mut columns = Vec::new();
    for attribute in attributes {
        let spelled = attribute.ty.as_deref().unwrap_or_default().trim();
        let (mut item, brackets) = spelled.split_at(spelled.trim_end_matches("[]").len());
        let nested = format!("{name}_{}", attribute.name);
        if let Some(attributes) = &attribute.attributes {
            declare(epl, &nested, attributes)?;
            item = &nested;
        }
        if item.is_empty() {
            return Err(Problem::invalid(format_args!("`{}` needs a `type` or `attributes`", attribute.name)));
        }
        if attribute.name.is_empty() || attribute.name.contains(['`', '\n', '\r']) {
            return Err(Problem::invalid("the name of an attribute is not empty, and has no backtick or line break"));
        }
        columns.push(format!("{} {}{brackets}", quoted(&attribute.name), quoted(item)));
    }
    let _ = writeln!(epl, "create schema {}({});", quoted(name), columns.join(", "));
    Ok(())
}

fn module_of(name: &str) -> String {
    format!("type:{name}")
}

impl Machine {
    /// What uses a type: `MODULE/STATEMENT`, `subscription:ID`, `type:NAME`, or `user:NAME` for a confined account.
    pub fn users_of(&self, space: &Space, name: &str) -> Vec<String> {
        let concerned = self
            .spaces()
            .filter(|other| other.name == space.name || (space.name.is_empty() && other.gates.contains_key(name)));
        let mut users = Vec::new();
        for other in concerned {
            let engine = &other.engine;
            let statements = engine.statements().filter(|statement| statement.module != MIRROR);
            for statement in statements.filter(|statement| engine.types_used(statement.id).any(|used| used == name)) {
                users.push(match statement.module.contains(':') {
                    _ if other.name != space.name => format!("user:{}", other.name),
                    true => statement.module.clone(),
                    false => format!("{}/{}", statement.module, statement.name),
                });
            }
        }
        users.dedup();
        users
    }

    fn type_info(&self, space: &Space, Declared { schema, kind, statement, .. }: &Declared, is_own: bool) -> TypeInfo {
        let (repository, mut declarations) = (&space.repository, Declarations::default());
        declarations.add(schema);
        let advertiser = statement.module.strip_prefix("type:").and_then(|name| repository.advertisers.get(name));
        TypeInfo {
            name: schema.name.clone(),
            kind: match kind {
                Kind::Window => "window",
                Kind::Table => "table",
                _ => "stream",
            },
            attributes: Attribute::all(&schema.fields),
            epl: declarations.epl,
            module: Some(statement.module.clone()).filter(|_| is_own && advertiser.is_none()),
            advertised_by: advertiser.filter(|_| is_own).cloned(),
            settings: repository.settings.get(&schema.name).cloned().unwrap_or_default(),
            counts: is_own.then(|| repository.counts.get(&schema.name).copied().unwrap_or_default()),
        }
    }

    /// The types that an account may read or publish, by name.
    pub fn types(&self, account: &str) -> Result<Vec<TypeInfo>> {
        let (account, space, options) = (self.account(account)?, self.space(account), self.options());
        let mut types: Vec<_> = space.declared().map(|declared| self.type_info(space, &declared, true)).collect();
        for declared in self.shared.declared().filter(|_| account.is_confined()) {
            let may_publish =
                account.has(Role::Publisher) && account.publish_gate(&declared.schema, &options).is_ajar();
            if (may_publish || account.read_gate(&declared.schema, &options).is_ajar())
                && types.iter().all(|own| own.name != declared.schema.name)
            {
                types.push(self.type_info(&self.shared, &declared, false));
            }
        }
        types.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(types)
    }

    /// An author may change any type of its space; a publisher those that it has advertised, and new ones.
    fn check_may_change(&self, name: &str, turn: &Turn) -> Result<Option<Declared>> {
        let (account, space) = (self.account(turn.actor)?, self.space(turn.actor));
        let declared = space.engine.declared().into_iter().find(|declared| declared.schema.name == name);
        let module = declared.as_ref().map(|declared| &declared.statement.module);
        if module.is_some_and(|module| module == MIRROR) {
            return Err(Problem::forbidden(format_args!("`{name}` is shared with others, so you cannot change it")));
        }
        let is_its = |module: &String| {
            *module == module_of(name) && space.repository.advertisers.get(name) == Some(&account.name)
        };
        match account.has(Role::Author) || (account.may_publish(name) && module.is_none_or(is_its)) {
            true => Ok(declared),
            false if !account.may_publish(name) => {
                Err(Problem::forbidden(format_args!("`{name}` is not among the types that you may publish")))
            }
            false => {
                Err(Problem::forbidden(format_args!("only an author, or whoever advertised it, may change `{name}`")))
            }
        }
    }

    fn check_advertised(&self, name: &str, turn: &Turn) -> Result<bool> {
        match self.check_may_change(name, turn)? {
            Some(Declared { statement, .. }) if statement.module != module_of(name) => Err(Problem::conflict(
                format_args!("`{name}` is declared by `{}`; change or remove it there", statement.module),
            )),
            declared => Ok(declared.is_some()),
        }
    }

    fn xsd_key(&self, name: &str, turn: &Turn) -> String {
        format!("{}/{name}", self.space(turn.actor).name)
    }

    fn set_settings(&mut self, name: &str, settings: &Settings, turn: &mut Turn) {
        let all = &mut self.space_mut(turn.actor).repository.settings;
        if all.get(name).unwrap_or(&Settings::default()) != settings {
            turn.is_change = true;
            match *settings == Settings::default() {
                true => all.remove(name),
                false => all.insert(name.into(), settings.clone()),
            };
        }
    }
}

/// Declares a type or evolves it.
#[derive(Serialize, Deserialize)]
pub struct Advertise {
    pub name: String,
    /// Its `create schema`, and those of the types that belong to it.
    pub epl: String,
    /// `None` leaves them as they are.
    pub settings: Option<Settings>,
    #[serde(skip)]
    pub dry_run: bool,
}

impl Input for Advertise {
    const KIND: &str = "advertise";
    const ROLES: &[Role] = &[Role::Publisher, Role::Author];
    const SHAPES_ENGINES: bool = true;
    type Answer = (Deployed, Vec<Attribute>);

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Self::Answer> {
        let Advertise { name, epl, settings, dry_run } = self;
        let mut is_declared = false;
        for statement in wayside_epl::parse_module(epl).map_err(|error| Problem::epl(error, epl))? {
            let StatementKind::CreateSchema(schema) = statement.kind else {
                return Err(Problem::invalid(
                    "a type is advertised with `create schema` alone; deploy rules as a module",
                ));
            };
            is_declared |= schema.name.text == *name;
        }
        if !is_declared {
            return Err(Problem::invalid(format_args!("the text has no `create schema {}`", quoted(name))));
        }
        let exists = machine.check_advertised(name, turn)?;
        let new_settings = settings.as_ref().map(|settings| (&**name, settings));
        let edit = Edit { name: &module_of(name), epl, comment: None, settings: new_settings, dry_run: *dry_run };
        let report = machine.edit(edit, turn)?;
        if let Some(settings) = settings.as_ref().filter(|_| !dry_run) {
            machine.set_settings(name, settings, turn);
        }
        if turn.is_change {
            if !exists {
                machine.space_mut(turn.actor).repository.advertisers.insert(name.clone(), turn.actor.into());
            }
            let key = machine.xsd_key(name, turn);
            turn.db(|db| db.remove(XSD, &key));
            machine.rewire(turn);
            turn.audit("type.advertise", name, &format!("version {}", report.version));
        }
        let attributes = |engine: &Engine| engine.schema(name).map(|schema| Attribute::all(&schema.fields));
        let attributes = match *dry_run {
            true => machine
                .rehearse(turn.actor, None, |engine| {
                    put(engine, &module_of(name), epl, exists, false).map(|_| attributes(engine))
                })
                .unwrap_or_default(),
            false => attributes(&machine.space(turn.actor).engine),
        };
        let changed = report.changed || turn.is_change;
        Ok((Deployed { name: name.clone(), changed, ..report }, attributes.unwrap_or_default()))
    }
}

/// Removes an advertised type. Its history stays, and can be read again if the type comes back.
#[derive(Serialize, Deserialize)]
pub struct Unadvertise {
    pub name: String,
}

impl Input for Unadvertise {
    const KIND: &str = "unadvertise";
    const ROLES: &[Role] = &[Role::Publisher, Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        if let Some(declared) = machine.check_may_change(&self.name, turn)? {
            machine.check_unused(turn.actor, &declared.statement.module)?;
        }
        if !machine.check_advertised(&self.name, turn)? {
            return Err(Problem::not_found("type", &self.name));
        }
        machine.remove_module(&module_of(&self.name), turn)?;
        machine.space_mut(turn.actor).repository.advertisers.remove(&self.name);
        let key = machine.xsd_key(&self.name, turn);
        turn.db(|db| db.remove(XSD, &key));
        turn.audit("type.remove", &self.name, "");
        Ok(())
    }
}

/// Keeps the XSD that a type has been made from, until the type is changed or removed.
#[derive(Serialize, Deserialize)]
pub struct KeepXsd {
    pub name: String,
    pub xsd: String,
}

impl Input for KeepXsd {
    const KIND: &str = "keep-xsd";
    const ROLES: &[Role] = Advertise::ROLES;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let key = machine.xsd_key(&self.name, turn);
        turn.db(|db| db.put(XSD, &key, &self.xsd));
        Ok(())
    }
}

/// Drops the stored events of a type.
#[derive(Serialize, Deserialize)]
pub struct Forget {
    pub name: String,
}

impl Input for Forget {
    const KIND: &str = "forget";
    const ROLES: &[Role] = &[Role::Author];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let space = &machine.space(turn.actor).name;
        turn.db(|db| db.drop_history(space, Some(&self.name)));
        turn.audit("type.forget", &self.name, "");
        Ok(())
    }
}

/// Replaces the settings of a type, however it was declared.
#[derive(Serialize, Deserialize)]
pub struct Configure {
    pub name: String,
    pub settings: Settings,
}

impl Input for Configure {
    const KIND: &str = "configure";
    const ROLES: &[Role] = &[Role::Author, Role::Publisher];
    const SHAPES_ENGINES: bool = true;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let Configure { name, settings } = self;
        let declared = machine.check_may_change(name, turn)?.filter(|declared| declared.kind == Kind::Stream);
        let schema = declared.ok_or_else(|| Problem::not_found("stream", name))?.schema;
        Intake::new(&machine.space(turn.actor).engine, &schema, settings)?;
        machine.set_settings(name, settings, turn);
        machine.rewire(turn);
        turn.audit("type.configure", name, &to_json(settings));
        Ok(())
    }
}
