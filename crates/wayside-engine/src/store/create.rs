//! `create window`, `create table` and `create index`.

use std::rc::Rc;

use wayside_epl::ast::{self, ExprKind, Name, TableColumnKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Field, Row, Schema, Type};

use super::table::AggregateColumn;
use super::{Edit, StorePlan, TablePlan};
use crate::aggregate::is_aggregate;
use crate::catalog::{Declaration, EventType, TypeKind, check_names};
use crate::data::persist::{Loaded, Persist, Reader, Writer};
use crate::data::{IndexPlan, Path};
use crate::expr::{Binder, BoolFn, Checked, Expr, Frame, Place, Reads, Root, Scope, Shape, StreamName, types};
use crate::inspect::{Explainer, path_name};
use crate::select::Input;
use crate::statement::{Body, Effects};
use crate::time::NEVER;
use crate::window::Removal;

/// The statement that owns a store: it fills a named window, fires its timers, and saves it.
pub struct CreateStore {
    pub store: Rc<StorePlan>,
    /// The named window whose rows it starts with, and the condition on them.
    copies: Option<(Rc<StorePlan>, BoolFn)>,
    watches_variables: bool,
    windows_span: Span,
}

impl CreateStore {
    fn with_window<T>(
        &self,
        scope: &Scope,
        read: impl FnOnce(&crate::window::WindowPlan, &crate::window::WindowState) -> T,
    ) -> Option<T> {
        Some(read(self.store.window.as_ref()?, self.store.slot.store(scope.env)?.borrow().window.as_ref()?))
    }
}

impl Body for CreateStore {
    type State = ();

    fn start(&self, scope: &Scope, effects: &mut Effects) {
        if let (Some(store), Some(window)) = (self.store.slot.store(scope.env), &self.store.window) {
            store.borrow_mut().window = Some(window.start(scope));
        }
        if let Some((model, condition)) = &self.copies {
            let rows = model.rows(scope).into_iter().filter(|row| condition.holds(&scope.of(row)));
            let copy = |row: Row| {
                scope.world().build(|copy| {
                    copy.start(&self.store.schema);
                    self.store
                        .schema
                        .fields
                        .iter()
                        .enumerate()
                        .for_each(|(slot, field)| copy.set(slot, row.get(&field.name)));
                    copy.finish()
                })
            };
            self.store.edit(&rows.map(|row| Edit::new(None, Some(copy(row)))).collect::<Vec<_>>(), scope, effects);
            effects.changes.pop_back();
        }
    }

    fn handle(&self, (): &mut (), input: &Input, scope: &Scope, effects: &mut Effects) {
        match (input, self.store.slot.store(scope.env)) {
            (Input::Event([hit, ..]), _) => self.store.edit(&[Edit::new(None, Some(hit.row.clone()))], scope, effects),
            (Input::Timer, Some(store)) => {
                self.store.move_window(&mut store.borrow_mut(), scope, effects, |window, state, out| {
                    window.expire(state, scope, out)
                });
            }
            (Input::Variables, Some(store)) => {
                self.store.move_window(&mut store.borrow_mut(), scope, effects, |window, state, out| {
                    window.update(state, &[], &[], scope, out)
                });
            }
            (Input::Change(_, change), _) => {
                effects.report(change.new.iter().cloned(), false);
                effects.report(change.old.iter().cloned(), true);
            }
            _ => {}
        }
    }

    fn due(&self, (): &(), scope: &Scope) -> i64 {
        self.with_window(scope, |window, state| window.due(state)).unwrap_or(NEVER)
    }

    fn explain(&self, out: &mut Explainer) {
        let schema = &self.store.schema;
        let keeps = match self.store.table.as_ref().map(|table| &table.key[..]) {
            None => format!("its rows in {}", out.quote(self.windows_span)),
            Some([]) => "one row".into(),
            Some(key) => format!(
                "a row for each {}",
                key.iter().map(|path| path_name(schema, path)).collect::<Vec<_>>().join(" and ")
            ),
        };
        out.step(format!("{} keeps {keeps}", schema.name));
        if let Some((model, _)) = &self.copies {
            out.explanation.reads.insert(model.schema.name.clone());
            out.explanation.writes.insert(schema.name.clone());
            out.step(format!("starts with rows of {}", model.schema.name));
        }
    }

    fn watches_variables(&self) -> bool {
        self.watches_variables
    }

    fn peek(&self, (): &(), scope: &Scope) -> Vec<Row> {
        self.store.rows(scope)
    }

    fn size(&self, (): &(), scope: &Scope) -> usize {
        let table = || self.store.slot.store(scope.env).map_or(0, |store| store.borrow().table.len());
        self.with_window(scope, |window, state| window.size(state)).unwrap_or_else(table)
    }

    fn save(&self, (): &(), scope: &Scope, out: &mut Writer) {
        if self.with_window(scope, |window, state| window.save(state, out)).is_none() {
            self.store.slot.store(scope.env).iter().for_each(|store| store.borrow().table.save(out));
        }
    }

    fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<()> {
        let mut store = self.store.slot.store(scope.env).ok_or(crate::data::persist::Damaged)?.borrow_mut();
        match &self.store.window {
            Some(window) => store.window = Some(window.load(input)?),
            None if store.table.is_empty() => store.table = Persist::load(input)?,
            // The share of another shard.
            None => {
                let shares = vec![std::mem::take(&mut store.table), Persist::load(input)?];
                store.table = crate::data::Keyed::merge(shares, |_, _, entry| entry);
            }
        }
        Ok(())
    }
}

/// Indexes are built when they are first needed, so `create index` only matters if it is unique.
pub struct CreateIndex {
    store: Rc<StorePlan>,
    unique: Option<(String, Rc<IndexPlan>)>,
}

impl CreateIndex {
    fn enforce(&self, scope: &Scope) {
        self.store.slot.store(scope.env).iter().for_each(|store| store.borrow_mut().unique.extend(self.unique.clone()));
    }
}

impl Body for CreateIndex {
    type State = ();

    fn start(&self, scope: &Scope, _: &mut Effects) {
        self.enforce(scope);
    }

    fn handle(&self, (): &mut (), _: &Input, _: &Scope, _: &mut Effects) {}

    fn stop(&self, scope: &Scope) {
        if let Some(store) = self.store.slot.store(scope.env) {
            store.borrow_mut().unique.retain(|index| Some(index) != self.unique.as_ref());
        }
    }

    fn save(&self, (): &(), _: &Scope, _: &mut Writer) {}

    fn load(&self, _: &mut Reader, scope: &Scope) -> Loaded<()> {
        self.enforce(scope);
        Ok(())
    }
}

impl Binder<'_> {
    fn declare_store(&mut self, name: &Name, plan: StorePlan) -> Checked<Rc<StorePlan>> {
        let store = Rc::new(plan);
        let ty = EventType { schema: store.schema.clone(), kind: TypeKind::Store(store.clone()) };
        self.declare(Declaration::Type(ty), name.span).map(|()| store)
    }

    pub fn create_window(&mut self, syntax: &ast::CreateWindow) -> Checked<CreateStore> {
        let model = syntax.model.as_ref().map(|model| self.any_type(model)).transpose()?;
        let fields = match &model {
            Some(model) if syntax.select.is_empty() => model.schema.fields.clone(),
            Some(model) => {
                let columns =
                    self.apart(Frame::single(None, &model.schema), |binder| binder.columns(&syntax.select, Some(0)))?;
                columns.plain()?.1.fields.clone()
            }
            None => self.fields(&syntax.columns)?,
        };
        let mut schema = self.routed(&syntax.name, fields)?;
        if let Some(model) = model.as_ref().filter(|model| schema.fields.starts_with(&model.schema.fields)) {
            (schema.start_slot, schema.end_slot) = (model.schema.start_slot, model.schema.end_slot);
        }
        let schema = Rc::new(schema);
        let (window, _) = self.windows(&syntax.windows, syntax.union, None, &schema)?;
        if window.as_ref().is_none_or(|window| window.traits().derives) {
            return Err(Diagnostic::new(
                "misplaced",
                syntax.name.span,
                "a named window needs a data window, to say which events it keeps",
            )
            .help(format!("write create window {}#keepall ..., or #time(1 hour), or #unique(key)", syntax.name.text)));
        }
        let copies = match (&syntax.insert, &syntax.model) {
            (Some(condition), Some(model)) => {
                let model = self.store(model)?;
                let condition =
                    self.apart(Frame::single(None, &model.schema), |binder| binder.optional(condition.as_ref()))?;
                Some((model, condition.bool()))
            }
            _ => None,
        };
        let (slot, context) = self.own_slot();
        let keys = model.as_ref().map(|model| self.partition_keys(&model.schema, &schema)).unwrap_or_default();
        let is_keyed = !keys.is_empty();
        self.port(&schema, keys);
        self.consumes.push(slot);
        let store =
            self.declare_store(&syntax.name, StorePlan { schema, slot, context, is_keyed, window, table: None })?;
        let windows_span = syntax.windows.iter().map(|window| window.span).reduce(Span::to).unwrap_or_default();
        Ok(CreateStore { store, copies, watches_variables: self.has_watching_window, windows_span })
    }

    /// The conditions that a row of a window like `model` belongs to the partition at hand.
    fn partition_keys(&self, model: &Schema, own: &Rc<Schema>) -> Vec<Expr> {
        let keys = self
            .context
            .iter()
            .flat_map(|context| &context.keys)
            .filter(|(ty, ..)| model.name == *ty && own.fields.starts_with(&model.fields));
        let side = |root, path: &Path, reads| Expr {
            reads,
            ..Expr::new(Type::Any, Shape::Place(Place { root, path: path.clone() }))
        };
        let (of_row, of_context) =
            (Reads { streams: 1, ..Reads::default() }, Reads { flags: Reads::PARTITION, ..Reads::default() });
        keys.map(|(_, property, key)| {
            let sides = [side(Root::Stream(0), property, of_row), side(Root::Context, key, of_context)];
            Expr {
                reads: of_row.join(of_context),
                ..Expr::new(Type::Bool, Shape::Compare(ast::Comparison::Is, Rc::new(sides)))
            }
        })
        .collect()
    }

    pub fn create_table(&mut self, name: &Name, columns: &[ast::TableColumn]) -> Checked<CreateStore> {
        check_names(columns.iter().map(|column| &column.name))?;
        let (mut fields, mut table) = (Vec::new(), TablePlan { key: Vec::new(), aggregates: Vec::new() });
        for (slot, column) in columns.iter().enumerate() {
            let ty = match &column.kind {
                TableColumnKind::Plain(ty) => self.type_named(ty)?,
                TableColumnKind::Aggregate(call) => {
                    let aggregate = self.aggregate_column(slot, call, column)?;
                    table.aggregates.push(aggregate);
                    table.aggregates[table.aggregates.len() - 1].bound.ty.clone()
                }
            };
            table.key.extend(column.primary_key.then(|| Path::slot(slot)));
            fields.push(Field { name: column.name.text.clone(), ty });
        }
        let (schema, (slot, context)) = (Rc::new(self.routed(name, fields)?), self.own_slot());
        let store = self.declare_store(
            name,
            StorePlan { schema, slot, context, is_keyed: false, window: None, table: Some(table) },
        )?;
        Ok(CreateStore { store, copies: None, watches_variables: false, windows_span: Span::default() })
    }

    /// In `sum(int)`, the name of a type stands for a value of that type.
    fn aggregate_column(
        &mut self,
        slot: usize,
        syntax: &ast::Expr,
        column: &ast::TableColumn,
    ) -> Checked<AggregateColumn> {
        let call = match &syntax.kind {
            ExprKind::Call(call) if call.name.text.eq_ignore_ascii_case("countMinSketch") => {
                return Err(Diagnostic::new("unsupported", call.name.span, "`countMinSketch` is not supported")
                    .help("count exactly: create table Seen(word string primary key, n count(*))"));
            }
            ExprKind::Call(call) if is_aggregate(call) && !column.primary_key => call,
            _ => {
                return Err(Diagnostic::new(
                    "misplaced",
                    syntax.span,
                    "expected a type, or, outside the primary key, an aggregate such as sum(int)",
                ));
            }
        };
        let event = column.event_type.as_ref().map(|name| self.event_type(name)).transpose()?;
        let mut call = (**call).clone();
        let mut stand_ins = Vec::new();
        for arg in &mut call.args {
            if let Some(ty) = types::builtin(&arg.value.to_string()).filter(|_| event.is_none()) {
                arg.value.kind = ExprKind::Name(stand_ins.len().to_string());
                stand_ins.push((stand_ins.len().to_string(), ty));
            }
        }
        let stream = StreamName::new(None, &event.clone().unwrap_or_else(|| Schema::new("", stand_ins)));
        let bound =
            self.apart(Frame::new(vec![stream]), |binder| binder.bind_aggregate(&call, syntax.span, Removal::Any))?;
        if event.is_none() && bound.plan.function.keeps_rows() {
            return Err(Diagnostic::new(
                "bad-argument",
                syntax.span,
                "this aggregate keeps whole events, so it needs their type",
            )
            .help("write, for example, window(*) @type('Gps')"));
        }
        let sorted_by = if bound.name == "sorted" { call.args } else { Vec::new() };
        Ok(AggregateColumn { slot, bound, event, sorted_by })
    }

    pub fn create_index(
        &mut self,
        name: &Name,
        on: &Name,
        unique: bool,
        columns: &[(ast::Expr, bool)],
    ) -> Checked<CreateIndex> {
        // The index of a store in a context belongs to that context, whether the statement says so or not.
        if let Some(EventType { kind: TypeKind::Store(store), .. }) = self.catalog.types.get(&on.text)
            && let Some(context) = store.context.clone().filter(|_| self.context.is_none())
        {
            self.enter_context(&Name { text: context, span: on.span })?;
        }
        let store = self.store(on)?;
        let hashed = self.apart(Frame::single(None, &store.schema), |binder| {
            let path = |(column, _): &(ast::Expr, bool)| {
                let path = binder.bind(column)?.path_in(0).cloned();
                path.ok_or_else(|| Diagnostic::new("bad-argument", column.span, "an index is made of properties"))
            };
            columns.iter().map(path).collect::<Checked<_>>()
        })?;
        Ok(CreateIndex {
            store,
            unique: unique.then(|| (name.text.clone(), Rc::new(IndexPlan { hashed, ..IndexPlan::default() }))),
        })
    }
}
