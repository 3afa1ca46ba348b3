//! On-demand queries, which run once over named windows and tables.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, MergeAction, StatementKind};
use wayside_event::Row;

use super::mutation::{Mutation, nothing};
use super::{Assignments, Effects};
use crate::expr::{Binder, Checked, Env, Scope};
use crate::select::{Lookup, SelectPlan};
use crate::store::StorePlan;

pub enum Query {
    Select(Box<SelectPlan>, Option<Lookup>),
    Mutate(Mutation),
    Set(Assignments),
}

impl Query {
    /// The context in which a store that it reads has its rows.
    pub fn context(&self) -> Option<&String> {
        let stores: Vec<&Rc<StorePlan>> = match self {
            Query::Select(select, _) => select.stores().collect(),
            Query::Mutate(mutation) => vec![&mutation.store],
            Query::Set(_) => Vec::new(),
        };
        stores.into_iter().find_map(|store| store.context.as_ref())
    }

    /// Runs over these partitions together. A change of a named window gives the rows that it touched.
    pub fn run(&self, partitions: &[Env], effects: &mut Effects) -> Vec<Row> {
        let scopes = partitions.iter().map(|env| Scope::new(env, &[]));
        match self {
            Query::Select(select, lookup) => {
                let tuples: Vec<Row> =
                    scopes.flat_map(|scope| select.tuples_on_demand(lookup.as_ref(), &scope)).collect();
                partitions
                    .first()
                    .map(|env| select.result.once(&tuples, &Scope::new(env, &[])).into_vec())
                    .unwrap_or_default()
            }
            Query::Set(assignments) => {
                scopes.for_each(|scope| assignments.set_variables(&scope));
                Vec::new()
            }
            Query::Mutate(mutation) => {
                let edits: Vec<_> =
                    scopes.flat_map(|scope| mutation.apply(&scope.world().absent, &scope, effects)).collect();
                edits
                    .into_iter()
                    .filter(|_| mutation.store.table.is_none())
                    .filter_map(|edit| edit.new.or(edit.old))
                    .collect()
            }
        }
    }
}

impl<'a> Binder<'a> {
    pub fn query(&mut self, syntax: &'a ast::Statement) -> Checked<Query> {
        (self.is_on_demand, self.declared) = (true, &syntax.expressions);
        syntax.context.iter().try_for_each(|context| self.enter_context(context))?;
        let misplaced =
            |message| Err(Diagnostic::new("misplaced", syntax.span, message).help("deploy it in a module instead"));
        Ok(Query::Mutate(match &syntax.kind {
            StatementKind::Select(select)
                if select.output.is_some() || select.into_table.is_some() || select.match_recognize.is_some() =>
            {
                return misplaced("a query runs once, so it cannot have `output`, `into table` or `match_recognize`");
            }
            StatementKind::Select(select) => match &select.insert {
                Some(insert) if select.from.is_empty() => self.insert_rows(insert, vec![select.items.clone()])?,
                Some(_) => return misplaced("a query can insert values, but not the rows of another select"),
                None => return self.select(select).map(|(select, lookup)| Query::Select(Box::new(select), lookup)),
            },
            StatementKind::InsertValues(insert, rows) => {
                // Without a list of columns, the values fill the properties in order.
                let schema = self.store(&insert.target)?.schema.clone();
                let item = |(at, value): (usize, &ast::Expr)| {
                    let text =
                        schema.fields.get(at).map_or_else(|| format!("value {}", at + 1), |field| field.name.clone());
                    ast::SelectItem {
                        value: value.clone(),
                        alias: Some(ast::Name { text, span: value.span }),
                        is_events: false,
                    }
                };
                self.insert_rows(insert, rows.iter().map(|row| row.iter().enumerate().map(item).collect()).collect())?
            }
            StatementKind::Update(target, set) => {
                self.change_matches(target, MergeAction::Update(set.clone(), None), &nothing())?
            }
            StatementKind::Delete(target) => self.change_matches(target, MergeAction::Delete(None), &nothing())?,
            StatementKind::Set(set) => return self.assignments(set, None).map(Query::Set),
            _ => return misplaced("a query is a select, insert, update, delete or set"),
        }))
    }

    fn insert_rows(&mut self, insert: &ast::InsertInto, rows: Vec<Vec<ast::SelectItem>>) -> Checked<Mutation> {
        let action = |items| {
            MergeAction::Insert(Box::new(ast::Select { insert: Some(insert.clone()), items, ..Default::default() }))
        };
        let target = ast::Target { name: insert.target.clone(), alias: None, condition: None };
        self.always_insert(&target, rows.into_iter().map(action).collect(), &nothing())
    }
}
