//! Named windows and tables: rows that many statements read and change.

mod access;
mod carry;
mod create;
mod derived;
mod table;

use std::rc::Rc;

pub use access::IntoTable;
pub use carry::StoreRecipe;
pub use create::CreateStore;
pub use table::TablePlan;
use wayside_event::{Row, Schema};

pub use self::derived::derived;
use self::table::TableRow;
use crate::data::key::KeyBuf;
use crate::data::{Delta, IndexPlan, Indexes, Keyed, Path, Probe, Rows};
use crate::expr::Scope;
use crate::select::Lookup;
use crate::statement::Effects;
use crate::window::{Order, WindowPlan, WindowState};
use crate::world::Slot;

/// Has either a window or a table.
pub struct StorePlan {
    pub schema: Rc<Schema>,
    pub slot: Slot,
    /// The context in which each partition has a store of its own.
    pub context: Option<String>,
    /// Whether its rows have the keys of that context, by which one from outside finds its partition.
    pub is_keyed: bool,
    pub window: Option<WindowPlan>,
    pub table: Option<TablePlan>,
}

#[derive(Default)]
pub struct Store {
    window: Option<WindowState>,
    /// By primary key.
    table: Keyed<TableRow>,
    pub indexes: Indexes,
    derived: derived::Derived,
    /// Each `create unique index`, by name.
    unique: Vec<(String, Rc<IndexPlan>)>,
}

impl Store {
    /// As [`Body::catch_up`](crate::statement::Body::catch_up).
    pub fn catch_up(&mut self, stamp: u64) {
        self.table.catch_up(stamp);
    }
}

/// An insertion, a deletion or, with both rows, an update.
pub struct Edit {
    pub old: Option<Row>,
    pub new: Option<Row>,
    /// The slots of the aggregates that start afresh.
    pub resets: Vec<usize>,
}

impl Edit {
    pub fn new(old: Option<Row>, new: Option<Row>) -> Edit {
        Edit { old, new, resets: Vec::new() }
    }
}

impl StorePlan {
    /// A batch window shows queries the rows that its consumers have not had yet, so no index can follow it.
    pub fn is_indexable(&self) -> bool {
        self.window.as_ref().is_none_or(|window| window.traits().order != Order::Batch)
    }

    /// The rows as they are kept: in a table, without their aggregates.
    fn kept<'a>(&self, store: &'a Store) -> Rows<'a> {
        match (&self.window, &store.window) {
            (Some(window), Some(state)) => window.rows(state),
            _ => Box::new(store.table.values().map(|entry| &entry.row)),
        }
    }

    pub fn rows(&self, scope: &Scope) -> Vec<Row> {
        let mut rows = Vec::new();
        self.find(&Lookup::default(), scope, &mut rows);
        rows
    }

    /// The rows of a table, and the values that its aggregates keep. It costs a pass over the rows.
    pub fn table_size(&self, scope: &Scope) -> usize {
        let size =
            |entry: &TableRow| 1 + entry.accumulators.iter().map(crate::aggregate::Accumulator::size).sum::<usize>();
        self.slot.store(scope.env).map_or(0, |store| store.borrow().table.values().map(size).sum())
    }

    /// Appends the candidates of a lookup.
    pub fn find(&self, lookup: &Lookup, scope: &Scope, found: &mut impl Extend<Row>) {
        let Some(store) = self.slot.store(scope.env).map(|store| store.borrow()) else { return };
        match &self.table {
            Some(table) if lookup.by_primary_key => {
                lookup.each_key(scope, |key| found.extend(store.table.get(key).map(|entry| table.show(entry, scope))));
            }
            Some(table) if !table.aggregates.is_empty() => {
                let mut kept = Vec::new();
                lookup.find(&store.indexes, || self.kept(&store), scope, &mut kept);
                let entry = |row: &Row| store.table.get(Path::key(&table.key, row, &mut KeyBuf::new()));
                found.extend(kept.iter().filter_map(entry).map(|entry| table.show(entry, scope)));
            }
            _ => lookup.find(&store.indexes, || self.kept(&store), scope, found),
        }
    }

    /// Makes all the edits, or, if one would repeat a unique key, none; which is a run-time error.
    pub fn edit(&self, edits: &[Edit], scope: &Scope, effects: &mut Effects) {
        let Some(store) = self.slot.store(scope.env).filter(|_| !edits.is_empty()) else { return };
        if let Err(message) = self.check_unique(&store.borrow(), edits) {
            return scope.fail(message);
        }
        let mut store = store.borrow_mut();
        if let Some(table) = &self.table {
            let (added, limit) =
                (edits.iter().filter(|edit| edit.old.is_none()).count(), scope.world().limits.state_rows);
            if added > 0 && store.table.len() + added > limit {
                return scope.world().exceed(format!(
                    "it would add to the {} rows of {}, and the limit is {limit}",
                    store.table.len(),
                    self.schema.name
                ));
            }
            return table.edit(&mut store, edits);
        }
        let new: Vec<Row> = edits.iter().filter_map(|edit| edit.new.clone()).collect();
        let old: Vec<Row> = edits.iter().filter_map(|edit| edit.old.clone()).collect();
        self.move_window(&mut store, scope, effects, |window, state, out| window.update(state, &new, &old, scope, out));
    }

    /// Lets the window act, and tells its indexes and consumers what has changed.
    fn move_window(
        &self,
        store: &mut Store,
        scope: &Scope,
        effects: &mut Effects,
        act: impl FnOnce(&WindowPlan, &mut WindowState, &mut Delta),
    ) {
        let (Some(window), Some(state)) = (&self.window, &mut store.window) else { return };
        let mut change = Delta::default();
        act(window, state, &mut change);
        if self.is_indexable() {
            store.indexes.update(&change.new, &change.old);
        } else {
            store.indexes.clear();
        }
        effects.announce(self.slot, self.slot.partition(scope.env), change);
    }

    pub fn check_unique(&self, store: &Store, edits: &[Edit]) -> Result<(), String> {
        let check = |name: &str, paths: &[Path], is_held: &dyn Fn(&[u8]) -> bool| {
            // For each key that the edits touch, whether it is taken at this point.
            let (mut taken, mut buffer) = (Keyed::<bool>::default(), KeyBuf::new());
            for old in edits.iter().filter_map(|edit| edit.old.as_ref()) {
                *taken.entry(Path::key(paths, old, &mut buffer)) = false;
            }
            for new in edits.iter().filter_map(|edit| edit.new.as_ref()) {
                let key = Path::key(paths, new, &mut buffer);
                let id = taken.find_or_insert(key, || is_held(key));
                if std::mem::replace(&mut taken[id], true) {
                    let values: Vec<String> = paths.iter().map(|path| crate::expr::text_of(&path.value(new))).collect();
                    return Err(format!(
                        "{} already has a row with the {name} ({}); use `on ... merge`",
                        self.schema.name,
                        values.join(", ")
                    ));
                }
            }
            Ok(())
        };
        let keeps_key = |table: &TablePlan| match edits {
            [Edit { old: Some(old), new: Some(new), .. }] => {
                Path::key(&table.key, old, &mut KeyBuf::new()) == Path::key(&table.key, new, &mut KeyBuf::new())
            }
            _ => false,
        };
        if let Some(table) = self.table.as_ref().filter(|table| !keeps_key(table)) {
            check("primary key", &table.key, &|key| store.table.find(key).is_some())?;
        }
        store.unique.iter().try_for_each(|(name, index)| {
            check(&format!("same key in the unique index {name}"), &index.hashed, &|key| {
                let (mut is_found, probe) = (false, Probe::key(key));
                store.indexes.find(index, &probe, || self.kept(store), &mut |_| is_found = true);
                is_found
            })
        })
    }
}
