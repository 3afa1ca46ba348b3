//! What one statement needs of the plan: the streams and the state that link it to others, and by which keys it can
//! be split.

mod pattern;
mod property;
mod select;
mod trigger;

use std::collections::BTreeMap;

use foldhash::HashSet;
use wayside_epl::ast::{self, ContextKind, StatementKind};

pub use self::property::path_of;
use self::property::{Class, Streams};
use crate::catalog::{Catalog, Declaration, Symbol, TypeKind};
use crate::inspect::{Explainer, path_name};
use crate::select::SelectPlan;
use crate::statement::Plan;

/// By event type or table: the property that is its key.
pub type Keys = BTreeMap<String, String>;

/// How many ways to split a statement or a stage are kept in mind.
pub const MOST_CHOICES: usize = 16;

/// All ways to be split by one of `some` and one of `others`.
pub fn combine(some: &[Keys], others: &[Keys]) -> Vec<Keys> {
    let both = |(one, other): (&Keys, &Keys)| {
        let agree = other.iter().all(|(ty, key)| one.get(ty).is_none_or(|own| own == key));
        agree.then(|| one.iter().chain(other).map(|(ty, key)| (ty.clone(), key.clone())).collect())
    };
    some.iter()
        .flat_map(|one| others.iter().map(move |other| (one, other)))
        .filter_map(both)
        .take(MOST_CHOICES)
        .collect()
}

/// What links a statement to others.
pub struct Links {
    /// The types of the events that it takes, with their subtypes.
    pub reads: Vec<String>,
    /// The streams that it inserts into.
    pub inserts: Vec<String>,
    /// The numbers of the tables, named windows, variables and contexts that it uses or declares; and those that it changes.
    pub shares: Vec<usize>,
    pub changes: Vec<usize>,
    pub has_named_window: bool,
}

impl Links {
    pub fn of(plan: &Plan, catalog: &Catalog) -> Links {
        let store = |name: &str| match &catalog.types.get(name)?.kind {
            TypeKind::Store(store) => Some(store),
            _ => None,
        };
        let symbols: Vec<Symbol> =
            plan.uses.iter().cloned().chain(plan.declares.iter().map(Declaration::symbol)).collect();
        let number = |symbol: &Symbol| match symbol {
            Symbol::Type(name) => Some(store(name)?.slot.index),
            Symbol::Variable(name) => Some(catalog.variables.get(name)?.slot.index),
            Symbol::Context(name) => Some(catalog.contexts.get(name)?.index),
            Symbol::Expression(_) => None,
        };
        let (written, inserts): (Vec<String>, _) =
            Explainer::explain(plan, "").writes.into_iter().partition(|name| store(name).is_some());
        let is_window =
            |symbol: &Symbol| matches!(symbol, Symbol::Type(name) if store(name).is_some_and(|it| it.table.is_none()));
        // Partitions come and named windows change with no statement that says so.
        let lively = symbols.iter().filter(|symbol| is_window(symbol) || matches!(symbol, Symbol::Context(_)));
        let written = written.iter().filter_map(|name| Some(store(name)?.slot.index));
        let is_read =
            |name: &&String| plan.ports.iter().any(|port| catalog.types[*name].schema.is_a(&port.schema.name));
        Links {
            reads: catalog.types.keys().filter(is_read).cloned().collect(),
            inserts,
            shares: symbols.iter().filter_map(number).chain(plan.context.iter().map(|context| context.index)).collect(),
            changes: lively.filter_map(number).chain(written).chain(plan.footprint.assigned.iter().copied()).collect(),
            has_named_window: symbols.iter().any(is_window),
        }
    }
}

/// How a statement can be split.
#[derive(Default)]
pub struct Split {
    /// The ways, the best first; none if it keeps nothing.
    pub choices: Vec<Keys>,
    /// Whether it keeps anything, or only needs its events to come where the state of others is.
    pub is_stateful: bool,
    /// Whether it has timers.
    pub is_timed: bool,
    /// Whether its timers count from the first event of any key.
    pub needs_priming: bool,
    /// The columns of its inserts that are just a property of the event: each with that type and property.
    pub passes: Vec<(String, String, String)>,
}

/// The reason why it cannot be split.
pub type Judged<T> = Result<T, String>;

pub struct Judge<'a> {
    pub catalog: &'a Catalog,
    pub plan: &'a Plan,
    pub links: &'a Links,
    /// The numbers of what changes as events come, and is not copied to every shard.
    pub changing: &'a HashSet<usize>,
}

impl Judge<'_> {
    /// In a context, `Split` has only what the statement adds to the keys of that context.
    pub fn split(&self, syntax: &ast::Statement) -> Judged<Split> {
        if self.links.has_named_window {
            return Err("it uses a named window, whose consumers hear of the changes of all keys".into());
        }
        let changing_variable = |symbol: &&Symbol| {
            let variable = self.catalog.variables.get(symbol.name()).filter(|_| matches!(symbol, Symbol::Variable(_)));
            variable.is_some_and(|variable| !variable.slot.scoped && self.changing.contains(&variable.slot.index))
        };
        if let Some(variable) = self.plan.uses.iter().find(changing_variable) {
            return Err(format!("it uses {variable}, which events of any key may set"));
        }
        if let Some(context) = &self.plan.context {
            return self.in_context(context);
        }
        if !self.plan.subqueries.iter().all(|subquery| subquery.table().is_some_and(|table| self.is_reference(table))) {
            return Err("a subquery reads the events or rows of all keys".into());
        }
        match &syntax.kind {
            StatementKind::Select(select) if let Some(plan) = self.plan.body::<SelectPlan>() => {
                self.select(select, plan)
            }
            StatementKind::On(trigger, action) => self.trigger(trigger, action),
            StatementKind::CreateContext { levels, .. } => self.context(levels),
            StatementKind::CreateTable { .. } => self.table(),
            StatementKind::CreateIndex { unique: true, .. } => {
                Err("a unique index compares the rows of all keys".into())
            }
            _ => Ok(Split { is_stateful: true, ..Split::default() }),
        }
    }

    /// Whether this is a table of which every shard has all rows.
    fn is_reference(&self, name: &str) -> bool {
        let kind = self.catalog.types.get(name).map(|ty| &ty.kind);
        matches!(kind, Some(TypeKind::Store(store)) if store.table.is_some() && !self.changing.contains(&store.slot.index))
    }

    fn in_context(&self, context: &crate::catalog::ContextInfo) -> Judged<Split> {
        let is_keyed = |name: &str| context.keyed_types.iter().flatten().any(|ty| ty.name == name);
        if let Some(port) = self.plan.ports.iter().find(|port| !is_keyed(&port.schema.name)) {
            return Err(format!("every {} goes to all partitions of `{}`", port.schema.name, context.name));
        }
        let is_shared = |symbol: &&Symbol| match self.catalog.types.get(symbol.name()).map(|ty| &ty.kind) {
            Some(TypeKind::Store(store)) => !store.slot.scoped && self.changing.contains(&store.slot.index),
            _ => false,
        };
        match self.plan.uses.iter().find(is_shared) {
            Some(table) => Err(format!("the partitions of `{}` share the table `{}`", context.name, table.name())),
            None if self.plan.footprint.reads_partition_id => {
                Err("`context.id` counts the partitions of all keys".into())
            }
            None => Ok(Split { is_stateful: true, is_timed: true, ..Split::default() }),
        }
    }

    fn context(&self, levels: &[(ast::Name, ContextKind)]) -> Judged<Split> {
        let [(_, ContextKind::Keyed { streams, initiated, terminated: None })] = levels else {
            return Err("only a context that is just `partition by`, with no end, is split".into());
        };
        let (mut names, mut class) = (Streams::default(), Class::new());
        for stream in streams {
            let own = Streams::of(self.catalog, [(&stream.filter.name, None)]);
            let key = stream.keys.first().and_then(|key| own.property(key)).filter(|_| initiated.is_empty());
            class.push(Some(key.ok_or("its first key is not a text or an integer, or it has `initiated by`")?.1));
            names.list.extend(own.list);
        }
        Ok(Split { choices: self.choices(&names, vec![class], 0)?, is_stateful: true, ..Split::default() })
    }

    fn table(&self) -> Judged<Split> {
        let Some((store, table)) = self.plan.store().and_then(|store| Some((store, store.table.as_ref()?))) else {
            return Ok(Split::default());
        };
        if table.aggregates.iter().any(|column| column.event.is_some()) {
            return Err("a column of the table keeps whole events".into());
        }
        let keys = table
            .key
            .iter()
            .map(|path| path_name(&store.schema, path))
            .filter(|key| path_of(&store.schema, key).is_some());
        // A time or a count would spread the events less evenly than a name.
        let mut keys: Vec<String> = keys.collect();
        keys.sort_by_key(|key| path_of(&store.schema, key).is_some_and(|(_, ty)| *ty != wayside_event::Type::String));
        let choices: Vec<Keys> = keys.into_iter().map(|key| Keys::from([(store.schema.name.clone(), key)])).collect();
        match choices.is_empty() {
            true => Err("the table has no text or integer in its primary key".into()),
            false => Ok(Split { choices, is_stateful: true, ..Split::default() }),
        }
    }

    /// Whether an expression finds rows of a table that is not copied to every shard.
    fn has_lookups(&self) -> bool {
        self.plan.footprint.accesses.iter().any(|(table, _)| !self.is_reference(table))
    }

    /// The keys that these classes stand for, as far as they suit the tables that its expressions look into. The first
    /// `skipped` accesses have been accounted for.
    fn choices(&self, streams: &Streams, classes: Vec<Class>, skipped: usize) -> Judged<Vec<Keys>> {
        let of_class = |class: Class| {
            let mut choices = vec![Keys::new()];
            for (stream, key) in
                streams.list.iter().zip(class).filter(|(stream, _)| !self.is_reference(&stream.schema.name))
            {
                let kin = self.catalog.types.values().filter(|ty| ty.schema.is_a(&stream.schema.name));
                let key = key?;
                choices = combine(&choices, &[kin.map(|ty| (ty.schema.name.clone(), key.clone())).collect()]);
            }
            choices.pop()
        };
        let mut choices: Vec<Keys> = classes.into_iter().filter_map(of_class).collect();
        if choices.is_empty() {
            return Err("it needs one type of event by two different keys".into());
        }
        for (name, parts) in
            self.plan.footprint.accesses.iter().skip(skipped).filter(|(name, _)| !self.is_reference(name))
        {
            let Some(TypeKind::Store(store)) = self.catalog.types.get(name).map(|ty| &ty.kind) else { continue };
            let columns = store.table.iter().flat_map(|table| &table.key).map(|path| path_name(&store.schema, path));
            let way = |(column, part): (String, &Option<crate::statement::Property>)| {
                let (schema, path) = part.as_ref()?;
                let (ty, key) = streams.named(schema, path_name(schema, path))?;
                Some(Keys::from([(name.clone(), column), (ty, key)]))
            };
            let ways: Vec<Keys> = columns.zip(parts).filter_map(way).collect();
            choices = combine(&choices, &ways);
            if choices.is_empty() {
                return Err(format!("it uses rows of the table `{name}` that other keys change"));
            }
        }
        Ok(choices)
    }
}
