//! The select list, and `insert into`.

use std::rc::Rc;

use wayside_epl::ast::{self, ExprKind, Name};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Schema, Type};

use crate::catalog::{Declaration, EventType, TypeKind, check_names};
use crate::expr::{Binder, Checked, Expr, Fill, LongFn, Place, Root, Scope, Shape, ValueFn, types, unknown_property};
use crate::statement::{Effects, Routed};
use crate::store::{Edit, StorePlan};

/// Makes the row that a tuple gives.
pub enum Projection {
    /// The event of a stream, as it is.
    Stream(usize),
    /// An event that an expression gives.
    Event(ValueFn),
    /// A new row; and, if that is just another event under a new name, one of that event's properties.
    Columns(Rc<Schema>, Fill, Option<Box<Place>>),
    /// What another projection gives, as an event of a variant type.
    Variant(Box<Projection>, Rc<Schema>),
}

impl Projection {
    /// Each expression must have the type of its slot.
    pub fn columns<'a>(schema: &Rc<Schema>, columns: impl Iterator<Item = (usize, &'a Expr)>) -> Projection {
        let mut fill = Fill::default();
        columns.for_each(|(slot, column)| fill.add(slot, column.code()));
        let whole = fill.whole(schema.fields.len()).cloned().map(Box::new);
        Projection::Columns(schema.clone(), fill, whole)
    }

    /// `None` if the event to pass on is missing.
    #[inline]
    pub fn row(&self, scope: &Scope) -> Option<Row> {
        match self {
            Projection::Stream(stream) => scope.rows.get(*stream).filter(|row| !row.is_absent()).cloned(),
            Projection::Event(event) => event.get(scope)?.as_row().cloned(),
            Projection::Columns(schema, _, Some(whole))
                if let Some(copy) = whole.holder(scope).and_then(|event| event.copy_as(schema)) =>
            {
                Some(copy)
            }
            Projection::Columns(schema, columns, _) => Some(scope.world().build(|row| {
                row.start(schema);
                columns.write(scope, row);
                row.finish()
            })),
            Projection::Variant(inner, schema) => Some(types::stand_in(&inner.row(scope)?, schema)),
        }
    }
}

/// A select list, bound.
#[derive(Default)]
pub struct Columns {
    /// Each column, and whether a wildcard brought it in.
    columns: Vec<(Name, Expr, bool)>,
    /// The event that the list stands for, if it is a single wildcard.
    whole: Option<Expr>,
}

impl Columns {
    /// The columns, without those of a wildcard that another column has the name of.
    pub fn flat(self) -> Vec<(Name, Expr)> {
        let named: foldhash::HashSet<String> =
            self.columns.iter().filter(|column| !column.2).map(|column| column.0.text.clone()).collect();
        let kept = self.columns.into_iter().filter(|(name, _, is_wild)| !is_wild || !named.contains(&name.text));
        kept.map(|(name, column, _)| (name, column)).collect()
    }

    /// The projection and the type of its rows, where nothing else prescribes one.
    pub fn plain(mut self) -> Checked<(Projection, Rc<Schema>)> {
        match self.whole.take() {
            Some(Expr { ty: Type::Row(schema), shape: Shape::Row(Root::Stream(stream)), .. }) => {
                Ok((Projection::Stream(stream), schema))
            }
            Some(event @ Expr { ty: Type::Row(_), .. }) => {
                let Type::Row(schema) = event.ty.clone() else { return self.plain() };
                Ok((Projection::Event(event.value()), schema))
            }
            _ => {
                let columns = self.flat();
                check_names(columns.iter().map(|(name, _)| name))?;
                let schema = Schema::new("", columns.iter().map(|(name, column)| (&name.text, column.ty.clone())));
                Ok((Projection::columns(&schema, columns.iter().map(|(_, column)| column).enumerate()), schema))
            }
        }
    }

    fn spread(&mut self, event: &Expr, span: Span) {
        let Type::Row(schema) = &event.ty else { return };
        for (slot, field) in schema.fields.iter().enumerate() {
            self.columns.push((Name { text: field.name.clone(), span }, event.field(slot, field.ty.clone()), true));
        }
    }

    fn rename(&mut self, insert: &ast::InsertInto) -> Checked<()> {
        if insert.columns.is_empty() {
            return Ok(());
        }
        if insert.columns.len() != self.columns.len() {
            let message =
                format!("{} columns are named here, but {} are selected", insert.columns.len(), self.columns.len());
            return Err(Diagnostic::new("bad-argument", insert.target.span, message));
        }
        self.whole = None;
        self.columns
            .iter_mut()
            .zip(&insert.columns)
            .for_each(|(column, name)| (column.0, column.2) = (name.clone(), false));
        Ok(())
    }

    /// Fills the properties of `schema` that have the columns' names.
    fn fill(mut self, schema: &Rc<Schema>) -> Checked<Projection> {
        // A wildcard goes whole into a property of its own type, if none of its properties has a place.
        if let Some(event @ Expr { ty: Type::Row(own), .. }) = &self.whole
            && own.fields.iter().all(|field| schema.slot(&field.name).is_none())
            && let Some(slot) =
                schema.fields.iter().position(|field| matches!(&field.ty, Type::Row(ty) if own.is_a(&ty.name)))
        {
            let event = types::convert(event.clone(), &schema.fields[slot].ty);
            return Ok(Projection::columns(schema, [(slot, &event)].into_iter()));
        }
        // A lone event, with no property of that name to go in, gives its own properties.
        if let [(name, event @ Expr { ty: Type::Row(_), .. }, false)] = &self.columns[..]
            && schema.slot(&name.text).is_none()
        {
            let (event, span) = (event.clone(), name.span);
            self.columns.clear();
            self.spread(&event, span);
        }
        let stray =
            self.columns.first().filter(|_| self.columns.iter().all(|(name, ..)| schema.slot(&name.text).is_none()));
        if let Some((name, ..)) = stray {
            return Err(unknown_property(&name.text, name.span, schema));
        }
        self.columns.retain(|(name, _, is_wild)| !is_wild || schema.slot(&name.text).is_some());
        let columns = self.flat();
        check_names(columns.iter().map(|(name, _)| name))?;
        let mut slots = Vec::new();
        for (name, column) in columns {
            let slot = schema.slot(&name.text).ok_or_else(|| unknown_property(&name.text, name.span, schema))?;
            slots.push((slot, types::assign(column, &schema.fields[slot].ty, &name.text, name.span)?));
        }
        Ok(Projection::columns(schema, slots.iter().map(|(slot, column)| (*slot, column))))
    }
}

/// The stream, named window or table of an `insert into`.
pub struct Destination {
    pub name: String,
    store: Option<Rc<StorePlan>>,
    /// The context whose partitions each have this named window, if the statement runs in the same one.
    context: Option<usize>,
    precedence: Option<LongFn>,
}

impl Destination {
    pub fn insert(&self, row: Row, scope: &Scope, effects: &mut Effects) {
        let precedence = self.precedence.as_ref().and_then(|precedence| precedence.get(&scope.of(&row))).unwrap_or(0);
        match &self.store {
            Some(store) if store.table.is_some() => store.edit(&[Edit::new(None, Some(row))], scope, effects),
            store => {
                let partition = self.context.map(|context| (context, scope.env.partition));
                effects.route(Routed { row, partition, precedence, depth: 0 }, store.is_some());
            }
        }
    }
}

impl Binder<'_> {
    /// Binds a select list. `*` stands for the stream `wildcard`, or else for one column of each stream.
    pub fn columns(&mut self, items: &[ast::SelectItem], wildcard: Option<usize>) -> Checked<Columns> {
        self.columns_for(items, wildcard, None)
    }

    /// The same, for a list that may be inserted into a type whose properties say what a subquery stands for.
    pub fn columns_for(
        &mut self,
        items: &[ast::SelectItem],
        wildcard: Option<usize>,
        insert: Option<&ast::InsertInto>,
    ) -> Checked<Columns> {
        let target = insert.and_then(|insert| self.find_type(&insert.target.text));
        let mut columns = Columns::default();
        for ast::SelectItem { value, alias, is_events } in items {
            let span = value.span;
            let event = match (&value.kind, alias, wildcard) {
                (ExprKind::Wildcard(None), None, None) => {
                    for stream in 0..self.frame().streams.len() {
                        let text =
                            self.frame().streams[stream].alias.clone().unwrap_or_else(|| format!("stream_{stream}"));
                        columns.columns.push((Name { text, span }, self.stream(0, stream), false));
                    }
                    self.frame().properties.push(None);
                    continue;
                }
                (ExprKind::Wildcard(None), None, Some(stream)) => {
                    self.frame().properties.push(None);
                    self.stream(0, stream)
                }
                (ExprKind::Wildcard(_), None, _) => self.typed(value, "an event", |ty| matches!(ty, Type::Row(_)))?,
                (ExprKind::Call(call), None, _)
                    if call.name.text.eq_ignore_ascii_case("transpose") && call.args.len() == 1 =>
                {
                    self.typed(&call.args[0].value, "an event", |ty| matches!(ty, Type::Row(_)))?
                }
                _ => {
                    let name = alias.clone().unwrap_or_else(|| Name { text: column_name(value), span });
                    let property = insert.and_then(|insert| insert.columns.get(columns.columns.len())).unwrap_or(&name);
                    let ty = target
                        .as_ref()
                        .and_then(|target| Some(&target.schema.fields[target.schema.slot(&property.text)?].ty));
                    let column = match (&value.kind, ty) {
                        (ExprKind::Subquery(select), Some(Type::Array(item))) if matches!(**item, Type::Row(_)) => {
                            self.subquery_column(select, None)?
                        }
                        (ExprKind::Subquery(select), None) if *is_events => self.subquery_column(select, None)?,
                        (_, Some(Type::Row(_))) => self.bind(value)?,
                        _ => self.column(value)?,
                    };
                    columns.columns.push((name, column, false));
                    continue;
                }
            };
            columns.spread(&event, span);
            columns.whole = Some(event).filter(|_| items.len() == 1);
        }
        Ok(columns)
    }

    /// As in Esper, a column that is a missing row of a table or of a subquery with several columns is `{}`, not null.
    fn column(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        let column = self.bind(syntax)?;
        let is_row = match &syntax.kind {
            ExprKind::Subquery(select) => select.items.len() > 1,
            ExprKind::Index(table, _) => matches!(&table.kind, ExprKind::Name(name) if self.is_table(name)),
            _ => false,
        };
        let (true, Ok(empty)) = (is_row, Row::new(&Rc::new(Schema::default()), [])) else { return Ok(column) };
        let row = column.value();
        Ok(Expr {
            reads: column.reads,
            ..Expr::of_value(column.ty, move |scope| row.get(scope).or_else(|| Some(empty.clone().into())))
        })
    }

    /// The projection into the target of an `insert into`, which is declared here if it does not exist.
    pub fn insert_into(
        &mut self,
        insert: &ast::InsertInto,
        mut columns: Columns,
    ) -> Checked<(Projection, Rc<Schema>, Destination)> {
        columns.rename(insert)?;
        let target = &insert.target;
        let (projection, ty) = match self.find_type(&target.text) {
            Some(ty @ EventType { kind: TypeKind::Variant(_), .. }) => (variant(columns, &ty, target)?, ty),
            Some(ty) => (columns.fill(&ty.schema)?, ty),
            None => {
                let model = columns
                    .whole
                    .as_ref()
                    .and_then(|event| if let Type::Row(schema) = &event.ty { Some(schema.clone()) } else { None });
                let flat = columns.flat();
                check_names(flat.iter().map(|(name, _)| name))?;
                // Another statement may fill what this one leaves null.
                let field = |(name, column): &(Name, Expr)| {
                    (&name.text, if column.ty == Type::Null { Type::Any } else { column.ty.clone() }).into()
                };
                let mut schema = self.routed(target, flat.iter().map(field).collect())?;
                (schema.start_slot, schema.end_slot) =
                    model.map_or((None, None), |model| (model.start_slot, model.end_slot));
                let ty = EventType { schema: Rc::new(schema), kind: TypeKind::Stream };
                self.declare(Declaration::Type(ty.clone()), target.span)?;
                (Projection::columns(&ty.schema, flat.iter().map(|(_, column)| column).enumerate()), ty)
            }
        };
        let store = if let TypeKind::Store(store) = ty.kind { Some(store) } else { None };
        let owner = store.as_ref().and_then(|store| store.context.as_ref());
        // From outside its context, an event goes to the window of every partition; which is no use if they have keys.
        let broadcasts =
            owner.and_then(|owner| self.catalog.contexts.get(owner)).is_some_and(|context| context.broadcasts);
        if store.as_ref().is_some_and(|store| store.table.is_some() || !(broadcasts || store.is_keyed)) {
            self.check_context(owner, &target.text, target.span)?;
        }
        let context = self.context.as_ref().filter(|context| Some(&context.name) == owner).map(|context| context.index);
        let frame = crate::expr::Frame::single(None, &ty.schema);
        self.footprint.has_precedence |= insert.precedence.is_some();
        let precedence =
            self.apart(frame, |binder| insert.precedence.as_ref().map(|value| binder.integer(value)).transpose())?;
        Ok((
            projection,
            ty.schema,
            Destination { name: target.text.clone(), store, context, precedence: precedence.map(|value| value.long()) },
        ))
    }
}

fn column_name(value: &ast::Expr) -> String {
    match &value.kind {
        ExprKind::Name(name) if !name.eq_ignore_ascii_case("current_timestamp") => name.clone(),
        _ => value.to_string(),
    }
}

fn variant(columns: Columns, ty: &EventType, target: &Name) -> Checked<Projection> {
    let (projection, schema) = columns.plain()?;
    match &ty.kind {
        TypeKind::Variant(members)
            if !members.is_empty() && !members.iter().any(|member| schema.is_a(&member.name)) =>
        {
            let members: Vec<&str> = members.iter().map(|member| member.name.as_str()).collect();
            Err(Diagnostic::new(
                "type-mismatch",
                target.span,
                format!("`{}` only takes events of {}", target.text, members.join(", ")),
            )
            .help("insert with `select *` from one of those"))
        }
        _ => Ok(Projection::Variant(Box::new(projection), ty.schema.clone())),
    }
}
