//! Tables and named windows in expressions (`Totals[station].people`), and `into table`.

use std::cell::RefCell;
use std::rc::Rc;

use wayside_epl::ast::{self, ExprKind, Grouping, Name};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Type, Value};

use super::table::TableRow;
use super::{Store, StorePlan, TablePlan};
use crate::aggregate::{self, AggregatePlan, Reader, is_aggregate};
use crate::catalog::{EventType, TypeKind};
use crate::data::Delta;
use crate::data::key::KeyBuf;
use crate::expr::{
    Binder, Checked, Code, Expr, Frame, KeyFn, Native, Operand, Reads, Scope, Shape, natively, types, unknown_property,
};
use crate::select::{Feed, Projection};
use crate::window::Removal;

/// Reads the table's row that has this key.
fn read<T: Native>(
    store: Rc<StorePlan>,
    key: KeyFn,
    read: impl Fn(&TablePlan, &TableRow, &Scope) -> Option<T> + 'static,
) -> Operand<T> {
    Operand::new(move |scope| {
        let rows = &store.slot.store(scope.env)?.borrow().table;
        read(store.table.as_ref()?, rows.get(key.get(scope, &mut KeyBuf::new()))?, scope)
    })
}

fn read_column(store: Rc<StorePlan>, key: KeyFn, slot: usize) -> Expr {
    let ty = store.schema.fields[slot].ty.clone();
    let aggregate =
        store.table.as_ref().and_then(|table| table.aggregate_at(slot).map(|at| (at, &table.aggregates[at])));
    match aggregate.map(|(at, column)| (at, column.bound.reader.clone())) {
        Some((at, Reader::Double(get))) if ty == Type::Double => {
            let value =
                read(store, key, move |_, entry, scope| get(entry.accumulators.get(at)?.inner(), &scope.with(&[])));
            Expr::new(ty, Shape::Code(Code::Double(value)))
        }
        Some((at, _)) => {
            natively!(ty, read(store, key, move |table, entry, scope| Native::of(&table.aggregate(entry, at, scope))))
        }
        None => natively!(ty, read(store, key, move |_, entry, _| Native::read(&entry.row, slot))),
    }
}

/// Feeds the aggregates of a select into a table's accumulators.
pub struct IntoTable {
    pub store: Rc<StorePlan>,
    key: KeyFn,
    /// Makes a new row, which has just its key.
    start: Projection,
    /// Each with its position among the table's aggregates.
    feeds: Vec<(usize, AggregatePlan)>,
    reads_only_columns: bool,
}

impl IntoTable {
    pub fn apply(&self, delta: &Delta, width: usize, scope: &Scope) {
        delta.each(width, |rows, leaving| self.apply_one(&scope.with(rows), !leaving));
    }

    /// Counts the tuple in `scope` in or out.
    #[inline(never)]
    pub fn apply_one(&self, scope: &Scope, entering: bool) {
        let (Some(store), mut buffer) = (self.store.slot.store(scope.env), KeyBuf::new()) else { return };
        let key = self.key.get(scope, &mut buffer);
        if let ([row], true) = (scope.rows, self.reads_only_columns)
            && let table = &mut store.borrow_mut().table
            && let Some(id) = table.find(key)
        {
            let accumulators = &mut table[id].accumulators[..];
            return self
                .feeds
                .iter()
                .for_each(|(at, plan)| _ = plan.apply_row(&mut accumulators[*at], row, scope, entering));
        }
        self.evaluate(store, key, scope, entering);
    }

    /// An argument may read this very table, so the table is not borrowed while one is evaluated.
    #[inline(never)]
    fn evaluate(&self, store: &RefCell<Store>, key: &[u8], scope: &Scope, entering: bool) -> Option<()> {
        let found = store.borrow().table.find(key);
        let id = found.or_else(|| self.add(store, self.store.table.as_ref()?, key, scope))?;
        let mut accumulators = std::mem::take(&mut store.borrow_mut().table[id].accumulators);
        for (at, plan) in &self.feeds {
            plan.apply(&mut accumulators[*at], scope, entering);
        }
        std::mem::swap(&mut store.borrow_mut().table[id].accumulators, &mut accumulators);
        Some(())
    }

    #[cold]
    fn add(&self, store: &RefCell<Store>, table: &TablePlan, key: &[u8], scope: &Scope) -> Option<u32> {
        let (row, mut store) = (self.start.row(scope)?, store.borrow_mut());
        store.indexes.update(std::slice::from_ref(&row), &[]);
        Some(store.table.insert(key, TableRow { row, accumulators: table.fresh() }))
    }
}

impl Binder<'_> {
    pub fn is_table(&self, name: &str) -> bool {
        matches!(self.catalog.types.get(name), Some(EventType { kind: TypeKind::Store(store), .. }) if store.table.is_some())
    }

    /// The named window or table of this name.
    pub fn store(&mut self, name: &Name) -> Checked<Rc<StorePlan>> {
        let TypeKind::Store(store) = self.any_type(name)?.kind else {
            return Err(Diagnostic::new(
                "misplaced",
                name.span,
                format!("`{}` is a stream, not a named window or a table", name.text),
            )
            .help(format!("keep its events first: create window Name#keepall as {}", name.text)));
        };
        self.check_context(store.context.as_ref(), &name.text, name.span)?;
        self.footprint.accesses.push((name.text.clone(), Vec::new()));
        self.depends(Reads::VOLATILE | if store.slot.scoped { Reads::PARTITION } else { 0 });
        Ok(store)
    }

    /// Notes how an expression finds the rows of a store, to explain it.
    pub fn note_lookup(&mut self, store: &StorePlan, how: &str) {
        let lookup = (store.schema.name.clone(), how.to_owned());
        if !self.lookups.contains(&lookup) {
            self.lookups.push(lookup);
        }
    }

    /// Binds the values of the primary key of the table that has just been [named](Binder::store).
    fn primary_key<'e>(
        &mut self,
        store: &StorePlan,
        keys: impl IntoIterator<Item = &'e ast::Expr>,
        span: Span,
    ) -> Checked<Vec<Expr>> {
        let keys: Vec<&ast::Expr> = keys.into_iter().collect();
        let fields: Vec<_> =
            store.table.iter().flat_map(|table| &table.key).map(|path| &store.schema.fields[path.slot]).collect();
        if keys.len() != fields.len() {
            let names: Vec<&str> = fields.iter().map(|field| field.name.as_str()).collect();
            let message = format!(
                "the primary key of {} is ({}), but {} values are given",
                store.schema.name,
                names.join(", "),
                keys.len()
            );
            return Err(Diagnostic::new("bad-argument", span, message));
        }
        let access = self.footprint.accesses.len() - 1;
        let part = |(key, field): (&ast::Expr, &wayside_event::Field)| {
            let value = self.bind(key)?;
            let mut streams = self.frame().streams.iter().enumerate();
            let property = streams.find_map(|(at, stream)| Some((stream.schema.clone(), value.path_in(at)?.clone())));
            self.footprint.accesses[access].1.push(property);
            types::assign(value, &field.ty, &field.name, key.span)
        };
        keys.into_iter().zip(fields).map(part).collect()
    }

    /// `Table[keys]`, or `Table` for one without a key.
    fn table_access(&mut self, syntax: &ast::Expr) -> Checked<Option<(Rc<StorePlan>, KeyFn)>> {
        let (table, keys) =
            if let ExprKind::Index(table, keys) = &syntax.kind { (&**table, &keys[..]) } else { (syntax, &[][..]) };
        match &table.kind {
            ExprKind::Name(name) if self.is_table(name) && !self.is_stream_name(name) => {
                let store = self.store(&Name { text: name.clone(), span: table.span })?;
                let key = KeyFn::new(&self.primary_key(&store, keys, syntax.span)?);
                self.note_lookup(&store, "its primary key");
                Ok(Some((store, key)))
            }
            _ => Ok(None),
        }
    }

    pub fn table_row(&mut self, name: &str, keys: &[ast::Expr], span: Span) -> Checked<Expr> {
        let store = self.store(&Name { text: name.into(), span })?;
        let (key, ty) = (KeyFn::new(&self.primary_key(&store, keys, span)?), Type::Row(store.schema.clone()));
        self.note_lookup(&store, "its primary key");
        let row = read(store, key, |table, entry, scope| Some(table.show(entry, scope).into()));
        Ok(Expr::new(ty, Shape::Code(Code::Value(row))))
    }

    /// For `Table[keys]`: true if there is such a row, and otherwise null.
    pub fn table_has(&mut self, row: &ast::Expr) -> Checked<Option<crate::expr::BoolFn>> {
        Ok(self.table_access(row)?.map(|(store, key)| read(store, key, |_, _, _| Some(true))))
    }

    pub fn table_column(&mut self, row: &ast::Expr, column: &Name) -> Checked<Option<Expr>> {
        let Some((store, key)) = self.table_access(row)? else { return Ok(None) };
        let slot = store
            .schema
            .slot(&column.text)
            .ok_or_else(|| unknown_property(&column.text, column.span, &store.schema))?;
        Ok(Some(read_column(store, key, slot)))
    }

    /// `Table.keys()`, and the aggregates that read a column of events again: `Trail[id].readings.last(celsius)`.
    pub fn table_method(&mut self, target: &ast::Expr, call: &ast::Call, span: Span) -> Checked<Option<Expr>> {
        let method = call.name.text.to_lowercase();
        match &target.kind {
            ExprKind::Name(name) if self.is_table(name) && method == "keys" => {
                let store = self.store(&Name { text: name.clone(), span: target.span })?;
                self.note_lookup(&store, "a scan");
                let key = store.table.as_ref().map(|table| table.key.clone()).unwrap_or_default();
                let ty =
                    if let [part] = &key[..] { store.schema.fields[part.slot].ty.clone() } else { Type::Any.array() };
                let key_of = move |row: &Row| {
                    if let [part] = &key[..] {
                        part.value(row)
                    } else {
                        key.iter().map(|part| part.value(row)).collect()
                    }
                };
                Ok(Some(Expr::of_value(ty.array(), move |scope| Some(store.rows(scope).iter().map(&key_of).collect()))))
            }
            ExprKind::Member(..) | ExprKind::Name(_)
                if matches!(method.as_str(), "first" | "last" | "window") && self.class_name(target).is_none() =>
            {
                let events = self.bind(target)?;
                let Type::Array(item) = &events.ty else { return Ok(None) };
                let Type::Row(schema) = &**item else { return Ok(None) };
                let call = ast::Call { target: None, ..call.clone() };
                let bound = self
                    .inside(Frame::single(None, schema), |binder| binder.bind_aggregate(&call, span, Removal::Any))?;
                let events = events.value();
                Ok(Some(Expr::of_value(bound.ty.clone(), move |scope| {
                    let (events, mut accumulator) = (events.get(scope)?, bound.plan.start());
                    for event in events.as_array()?.iter().filter_map(Value::as_row) {
                        bound.plan.apply(&mut accumulator, &scope.inner(std::slice::from_ref(event)), true);
                    }
                    Some(bound.value(&accumulator, &scope.inner(&[])))
                })))
            }
            _ => Ok(None),
        }
    }

    /// A named window or table by its bare name, perhaps with conditions: its rows as an array. A table without a key
    /// is its one row.
    pub fn store_value(&mut self, name: &str, conditions: &[&ast::Expr], span: Span) -> Checked<Option<Expr>> {
        let Some(EventType { kind: TypeKind::Store(store), .. }) = self.catalog.types.get(name) else {
            return Ok(None);
        };
        if store.table.as_ref().is_some_and(|table| table.key.is_empty()) {
            return self.table_row(name, &[], span).map(Some);
        }
        let store = self.store(&Name { text: name.into(), span })?;
        let condition = Expr::all(
            self.inside(Frame::single(None, &store.schema), |binder| binder.conditions(conditions.iter().copied()))?,
        );
        let (lookup, condition) =
            (self.lookup(&condition, 0, |reads| reads.streams == 0, Some(&store)), condition.bool());
        self.note_lookup(&store, &lookup.explain(&store.schema));
        Ok(Some(Expr::of_value(Type::Row(store.schema.clone()).array(), move |scope| {
            let (scope, mut rows) = (&scope.inner(&[]), Vec::new());
            store.find(&lookup, scope, &mut rows);
            rows.retain(|row| condition.holds(&scope.of(row)));
            (!rows.is_empty()).then(|| rows.into_iter().map(Value::Row).collect())
        })))
    }

    /// Matches the aggregates of a select list with a table's columns, and makes the list read those.
    pub fn table_feed(&mut self, name: &Name, select: &ast::Select, feed: &mut Feed) -> Checked<IntoTable> {
        let store = self.store(name)?;
        let Some(table) = &store.table else {
            return Err(Diagnostic::new(
                "misplaced",
                name.span,
                format!("`{}` is a named window, not a table", name.text),
            )
            .help("use `insert into`"));
        };
        let groups = select.group_by.iter().map(|grouping| match grouping {
            Grouping::Key(key) => Ok(key),
            _ => Err(Diagnostic::new("unsupported", select.span, "`into table` cannot take a rollup")
                .help("use one table for each level")),
        });
        let keys = self.primary_key(&store, groups.collect::<Checked<Vec<_>>>()?, name.span);
        let keys =
            keys.map_err(
                |error| if error.help.is_none() { error.help("group by the table's primary key") } else { error },
            )?;
        let mut feeds = Vec::new();
        for item in &select.items {
            let (ExprKind::Call(call), span) = (&item.value.kind, item.value.span) else { continue };
            if !is_aggregate(call) {
                continue;
            }
            let column = item.alias.clone().unwrap_or_else(|| Name { text: item.value.to_string(), span });
            let slot = store
                .schema
                .slot(&column.text)
                .ok_or_else(|| unknown_property(&column.text, column.span, &store.schema))?;
            let mismatch = || {
                Diagnostic::new(
                    "type-mismatch",
                    span,
                    format!("`{}` is not what the column `{}` of {} aggregates", item.value, column.text, name.text),
                )
                .help("use the function and the type that `create table` names")
            };
            let at = table.aggregate_at(slot).ok_or_else(mismatch)?;
            let declared = &table.aggregates[at];
            let plan = match &declared.event {
                // `sorted()` and `maxbyever()` take their order from the table.
                Some(event) if call.args.is_empty() => {
                    let fits = matches!(&self.frame().streams[..], [stream] if stream.schema.fields.starts_with(&event.fields));
                    Some(declared.bound.plan.clone()).filter(|_| fits).ok_or_else(mismatch)?
                }
                _ => {
                    // Where nothing leaves, `min` is `minever`.
                    let mut call = (**call).clone();
                    if feed.removal == Removal::Never && declared.bound.name == call.name.text.to_lowercase() + "ever" {
                        call.name.text = declared.bound.name.clone();
                    }
                    let (own, declared) = (self.bind_aggregate(&call, span, Removal::Any)?, &declared.bound);
                    let agrees =
                        (own.plan.function, own.plan.distinct) == (declared.plan.function, declared.plan.distinct);
                    Some(own.plan)
                        .filter(|_| agrees && own.name == declared.name && types::assignable(&own.ty, &declared.ty))
                        .ok_or_else(mismatch)?
                }
            };
            feeds.push((at, plan));
            feed.substitutes.push((span, read_column(store.clone(), KeyFn::new(&keys), slot)));
        }
        if feeds.is_empty() {
            return Err(Diagnostic::new("misplaced", name.span, "`into table` needs an aggregate to select")
                .help("for plain columns use `insert into` or `on ... merge`"));
        }
        let start = Projection::columns(&store.schema, table.key.iter().map(|path| path.slot).zip(&keys));
        let reads_only_columns = feeds.iter().all(|(_, plan)| plan.feed != aggregate::Feed::Any);
        Ok(IntoTable { key: KeyFn::new(&keys), start, feeds, reads_only_columns, store })
    }
}
