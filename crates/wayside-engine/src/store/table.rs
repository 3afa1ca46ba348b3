//! A table's rows: plain columns, and accumulators for the columns that aggregate.

use std::rc::Rc;

use wayside_event::{Row, Schema, Value};

use super::{Edit, Store};
use crate::aggregate::{Accumulator, Bound};
use crate::data::Path;
use crate::data::key::{self, KeyBuf};
use crate::data::persist::record;
use crate::expr::Scope;

pub struct AggregateColumn {
    pub slot: usize,
    pub bound: Bound,
    /// The type of the events that it keeps, if it keeps any.
    pub event: Option<Rc<Schema>>,
    /// The arguments of `sorted`.
    pub sorted_by: Vec<wayside_epl::ast::Arg>,
}

pub struct TablePlan {
    /// The primary key; empty in a table of one row.
    pub key: Vec<Path>,
    pub aggregates: Vec<AggregateColumn>,
}

pub struct TableRow {
    /// Its aggregate columns mean nothing.
    pub row: Row,
    pub accumulators: Vec<Accumulator>,
}

record!(TableRow { row, accumulators }, |entry| std::slice::from_ref(&entry.row));

impl TablePlan {
    /// The position among the aggregates of the column in this slot.
    pub fn aggregate_at(&self, slot: usize) -> Option<usize> {
        self.aggregates.iter().position(|column| column.slot == slot)
    }

    pub fn is_aggregate(&self, slot: usize) -> bool {
        self.aggregate_at(slot).is_some()
    }

    pub fn fresh(&self) -> Vec<Accumulator> {
        self.aggregates.iter().map(|column| column.bound.plan.start()).collect()
    }

    pub fn aggregate(&self, entry: &TableRow, at: usize, scope: &Scope) -> Value {
        entry
            .accumulators
            .get(at)
            .map_or(Value::Null, |accumulator| self.aggregates[at].bound.value(accumulator, &scope.with(&[])))
    }

    /// The row with the present values of its aggregates.
    #[inline]
    pub fn show(&self, entry: &TableRow, scope: &Scope) -> Row {
        if self.aggregates.is_empty() { entry.row.clone() } else { self.with_aggregates(entry, scope) }
    }

    fn with_aggregates(&self, entry: &TableRow, scope: &Scope) -> Row {
        scope.world().build(|row| {
            row.start(entry.row.schema());
            for (slot, value) in entry.row.values().enumerate() {
                row.set(slot, self.aggregate_at(slot).map_or(value, |at| self.aggregate(entry, at, scope)));
            }
            row.finish()
        })
    }

    /// The edits must not repeat a key.
    pub fn edit(&self, store: &mut Store, edits: &[Edit]) {
        let (mut arriving, mut buffer) = (Vec::new(), KeyBuf::new());
        store.derived = Default::default();
        for Edit { old, new, resets } in edits {
            let id = old.as_ref().and_then(|old| store.table.find(Path::key(&self.key, old, &mut buffer)));
            if let Some(id) = id {
                let entry = &mut store.table[id];
                store.indexes.update(&[], std::slice::from_ref(&entry.row));
                for at in resets.iter().filter_map(|slot| self.aggregate_at(*slot)) {
                    entry.accumulators[at] = self.aggregates[at].bound.plan.start();
                }
            }
            match (id, new) {
                (Some(id), Some(new)) if key::same(store.table.key(id), Path::key(&self.key, new, &mut buffer)) => {
                    store.table.renew(id).row = new.clone()
                }
                _ => {
                    let accumulators = id.map_or_else(|| self.fresh(), |id| store.table.remove(id).accumulators);
                    arriving.extend(new.clone().map(|row| TableRow { row, accumulators }));
                }
            }
            store.indexes.update(new.as_slice(), &[]);
        }
        for entry in arriving {
            store.table.insert(Path::key(&self.key, &entry.row.clone(), &mut buffer), entry);
        }
    }
}
