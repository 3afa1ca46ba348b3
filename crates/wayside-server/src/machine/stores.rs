//! Named windows and tables: reading and changing them on demand.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use wayside_engine::{Engine, Kind};
use wayside_epl::ast::StatementKind;
use wayside_event::{Row, Value};
use wayside_store::wire::Take;

use super::Machine;
use super::accounts::{Account, Gate, Role};
use super::input::{Input, Turn};
use super::modules::Module;
use super::space::Space;
use crate::problem::{Problem, Result};
use crate::shape::{Rows, quoted, read_rows};
use crate::units::Time;

pub fn too_many_rows(most: usize) -> Problem {
    Problem::too_large(format_args!(
        "the result has more than {most} rows; add a `limit`, or export the events instead"
    ))
}

impl Machine {
    /// Runs a query that only reads, in the account's own space.
    pub fn rows(&mut self, account: &str, epl: &str) -> Result<Vec<Row>> {
        self.space_mut(account).engine.whole().query(epl).map_err(|error| Problem::epl(error, epl))
    }

    pub fn select(&mut self, account: &str, epl: &str, most_rows: usize) -> Result<Rows> {
        let rows = self.rows(account, epl)?;
        if rows.len() > most_rows { Err(too_many_rows(most_rows)) } else { Ok(Rows::found(&rows)) }
    }

    /// Those rows of a named window or a table that the account may read.
    pub fn contents(&mut self, account: &Account, space: &str, name: &str) -> Result<Rows> {
        let (options, engine) = (self.options(), self.space_mut(space).engine.whole());
        let mut rows: Vec<Row> = engine.query(&format!("select * from {}", quoted(name)))?;
        let schema = engine.schema(name).ok_or_else(|| Problem::not_found("type", name))?;
        let gate = if space == account.space() { Gate::Open } else { account.read_gate(&schema, &options) };
        rows.retain(|row| gate.admits(row));
        Ok(Rows::of(&schema, &rows))
    }

    /// The rows of those tables and named windows of an account's space that no statement writes.
    pub fn reference_data(&mut self, account: &Account) -> Vec<Rows> {
        let space = self.space(&account.name);
        let plans = space.engine.statements().filter_map(|statement| space.engine.explain(statement.id).ok());
        let written: BTreeSet<_> = plans.flat_map(|plan| plan.writes).collect();
        let stores = space.declared().filter(|declared| declared.kind != Kind::Stream);
        let names: Vec<_> =
            stores.map(|store| store.schema.name.clone()).filter(|name| !written.contains(name)).collect();
        let all = names.iter().filter_map(|name| self.contents(account, account.space(), name).ok());
        all.filter(|rows| !rows.data.is_empty()).collect()
    }

    /// The queries that give another engine the thresholds that people have set in this one.
    pub fn thresholds(&mut self, account: &Account) -> Vec<String> {
        let Space { engine, repository, .. } = self.space_mut(&account.name);
        let setting = |name: String| {
            let value = engine.whole().query(&format!("select {name}")).ok()?.first()?.value(0);
            Some(format!("set {name} = {}", literal(&value)?))
        };
        repository.thresholds.iter().map(|name| quoted(name)).filter_map(setting).collect()
    }
}

fn literal(value: &Value) -> Option<String> {
    Some(match value {
        Value::Null => "null".into(),
        Value::Bool(value) => value.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Long(number) | Value::Timestamp(number) => format!("{number}L"),
        Value::Float(number) => format!("cast('{number}', float)"),
        Value::Double(number) => format!("cast('{number}', double)"),
        Value::Decimal(number) => format!("cast('{number}', decimal)"),
        Value::String(text) => crate::shape::literal(text),
        Value::Array(items) => format!("{{{}}}", items.iter().map(literal).collect::<Option<Vec<_>>>()?.join(", ")),
        _ => return None,
    })
}

/// An on-demand `insert`, `update` or `delete`.
#[derive(Serialize, Deserialize)]
pub struct Mutate {
    pub epl: String,
}

impl Input for Mutate {
    const KIND: &str = "mutate";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    /// A query that fails as it runs may have changed some rows, so it is logged all the same.
    type Answer = Result<Rows>;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Result<Rows>> {
        let answer = match machine.space_mut(turn.actor).engine.whole().query(&self.epl) {
            Err(error @ wayside_engine::Error::Epl(_)) => return Err(Problem::epl(error, &self.epl)),
            answer => answer.map(|rows| Rows::found(&rows)).map_err(Problem::from),
        };
        if let Ok(StatementKind::Set(assignments)) = wayside_epl::parse_query(&self.epl).map(|query| query.kind) {
            let names = assignments.iter().map(|assignment| assignment.target.to_string());
            machine.space_mut(turn.actor).repository.thresholds.extend(names);
        }
        turn.audit("query.change", "", &self.epl[..self.epl.floor_char_boundary(1000)]);
        Ok(answer)
    }
}

/// One table of a [`Load`].
#[derive(Serialize, Deserialize)]
pub struct Loading {
    pub name: String,
    /// Those of its rows in the payload.
    pub columns: Vec<String>,
    /// Its declaration, if it has none yet. That becomes the module `table:NAME`.
    pub epl: Option<String>,
}

/// Replaces the rows of some tables. The payload has those of each in turn.
#[derive(Default, Serialize, Deserialize)]
pub struct Load {
    pub tables: Vec<Loading>,
}

fn module_of(table: &str) -> String {
    format!("table:{table}")
}

impl Load {
    fn load(&self, engine: &mut Engine, payload: &[u8], declared: &mut Vec<(String, String)>) -> Result<()> {
        let (input, mut tables) = (&mut Take(payload), Vec::new());
        for Loading { name, columns, epl } in &self.tables {
            if let Some(epl) = epl.as_ref().filter(|_| engine.schema(name).is_none()) {
                engine.deploy(&module_of(name), epl)?;
                declared.push((module_of(name), epl.clone()));
            }
            let schema = engine.schema(name).ok_or_else(|| Problem::not_found("table", name))?;
            tables.push((&**name, read_rows(input.bytes()?, columns, &schema).collect::<Result<Vec<_>>>()?));
        }
        Ok(engine.load_tables(tables)?)
    }
}

impl Input for Load {
    const KIND: &str = "load-tables";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    /// As for [`Mutate`].
    type Answer = Result<()>;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Result<()>> {
        let (space, mut declared) = (machine.space_mut(turn.actor), Vec::new());
        if let Err(problem) = self.load(space.engine.whole(), turn.payload, &mut declared) {
            declared.iter().rev().for_each(|(module, _)| turn.must(space.engine.whole().undeploy(module)));
            return Ok(Err(problem));
        }
        for (name, epl) in declared {
            let (author, time) = (turn.actor.into(), Time(turn.wall_ms));
            let module = Module { epl, instance: None, version: 1, author, time, paused: false, from_folder: false };
            space.repository.modules.insert(name, module);
        }
        machine.rewire(turn);
        self.tables.iter().for_each(|table| turn.audit("table.load", &table.name, ""));
        Ok(Ok(()))
    }
}

/// Removes a table that an upload has declared.
#[derive(Serialize, Deserialize)]
pub struct RemoveTable {
    pub name: String,
}

impl Input for RemoveTable {
    const KIND: &str = "remove-table";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let module = module_of(&self.name);
        if !machine.space(turn.actor).repository.modules.contains_key(&module) {
            return Err(Problem::not_found("uploaded table", &self.name));
        }
        machine.remove_module(&module, turn)?;
        turn.audit("table.remove", &self.name, "");
        Ok(())
    }
}
