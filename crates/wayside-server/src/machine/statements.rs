//! What can be told of modules and statements.

use std::rc::Rc;

use serde::Serialize;
use utoipa::ToSchema;
use wayside_engine::Statement;

use super::Machine;
use super::accounts::{Account, Gate};
use super::modules::Module;
use super::space::{Faults, Space};
use super::templates::Instance;
use super::types::Attribute;
use crate::problem::{Place, Result};
use crate::shape::Rows;
use crate::units::Time;

#[derive(Serialize, ToSchema)]
pub struct ModuleInfo {
    pub name: String,
    pub version: u32,
    /// The user who deployed this version; empty for the rules folder.
    pub author: String,
    pub time: Time,
    pub paused: bool,
    pub from_folder: bool,
    /// Its text, or that of its template.
    pub epl: String,
    pub instance: Option<Instance>,
}

#[derive(Serialize, ToSchema)]
pub struct StatementInfo {
    pub module: String,
    /// Its `@name`, or else `stmt-N`.
    pub name: String,
    pub named: bool,
    /// Those of its rows; null if it gives none.
    pub columns: Option<Vec<Attribute>>,
    /// Null for a statement that others share with you.
    pub inside: Option<Inside>,
}

/// A statement's text, plan and work. The counts are those since the server started.
#[derive(Serialize, ToSchema)]
pub struct Inside {
    pub epl: String,
    pub span: Place,
    /// For people; the wording may change.
    pub plan: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    pub subscribers: usize,
    pub events_in: u64,
    pub rows_out: u64,
    pub time_ns: u64,
    pub state_rows: usize,
    pub faults: Option<Faults>,
}

impl Space {
    pub fn module_info(&self, name: &str) -> Result<ModuleInfo> {
        let Module { instance, version, author, time, paused, from_folder, .. } = self.module(name)?.clone();
        let epl = self.text(name).unwrap_or_default().into();
        Ok(ModuleInfo { name: name.into(), version, author, time, paused, from_folder, epl, instance })
    }

    pub fn faults(&self, statement: &Statement) -> Option<&Faults> {
        self.repository.faults.get(&statement.module)?.get(&statement.name)
    }

    fn inside(&self, statement: &Statement) -> Result<Inside> {
        let (plan, usage) = (self.engine.explain(statement.id)?, self.engine.usage(statement.id)?);
        let text = self.text(&statement.module).unwrap_or_default();
        Ok(Inside {
            epl: statement.span.of(text).into(),
            span: Place::of(statement.span, text),
            plan: plan.steps,
            reads: plan.reads.into_iter().collect(),
            writes: plan.writes.into_iter().collect(),
            subscribers: self.routes.get(&statement.id).map_or(0, Vec::len),
            events_in: usage.events_in,
            rows_out: usage.rows_out,
            time_ns: usage.time_ns,
            state_rows: usage.state_rows,
            faults: self.faults(statement).cloned(),
        })
    }

    pub fn statement_info(&self, statement: &Rc<Statement>, account: &Account) -> Result<StatementInfo> {
        Ok(StatementInfo {
            module: statement.module.clone(),
            name: statement.name.clone(),
            named: statement.named,
            columns: statement.schema.as_ref().map(|schema| Attribute::all(&schema.fields)),
            inside: (*self.name == *account.space()).then(|| self.inside(statement)).transpose()?,
        })
    }
}

impl Machine {
    /// A statement's present result.
    pub fn peek(&mut self, account: &Account, name: &str, most_rows: usize) -> Result<Rows> {
        let (space, statement) = self.find_statement(account, name)?;
        let gate = if *space.name == *account.space() { Gate::Open } else { self.row_gate(account, statement) };
        let (space, id) = (space.name.clone(), statement.id);
        let mut rows = self.space_mut(&space).engine.whole().peek(id)?;
        rows.retain(|row| gate.admits(row));
        if rows.len() > most_rows { Err(super::stores::too_many_rows(most_rows)) } else { Ok(Rows::found(&rows)) }
    }
}
