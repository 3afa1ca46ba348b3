//! Subqueries.
//!
//! A subquery on a stream keeps its window's rows with indexes; one on a named window or table reads that store,
//! unless it holds rows back in batches. One whose aggregates do not depend on the outer event keeps them up as its
//! rows change, like any select.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, Comparison, ExprKind};
use wayside_event::{Row, Type, Value};

use super::{Batch, Feed, Input, Lookup, Origin, ResultPlan, SourcePlan, SourceState};
use crate::aggregate::Aggregation;
use crate::data::persist::{Loaded, Persist, Reader, Writer};
use crate::data::{Delta, Found, Indexes, RowList};
use crate::expr::{Binder, BoolFn, Checked, Expr, Frame, Reads, Scope, Shape};
use crate::window::Removal;

pub struct SubqueryPlan {
    /// Its place among the statement's subqueries.
    index: usize,
    /// For an edit to compare.
    pub(super) syntax: ast::Select,
    pub(super) source: SourcePlan,
    pub(super) condition: BoolFn,
    lookup: Lookup,
    /// For `x in (select column ...)`: the lookups of the rows whose column is `x`, and of those where it is null.
    membership: Option<[Lookup; 2]>,
    pub(super) result: ResultPlan,
    pub(super) is_running: bool,
    /// Whether it keeps the batch that a named window has released, where the store would show the open one.
    follows_batches: bool,
}

pub struct SubqueryState {
    pub(super) source: SourceState,
    pub(super) rows: RowList,
    pub(super) indexes: Indexes,
    pub(super) aggregation: Aggregation,
}

impl SubqueryPlan {
    /// The table that it reads, if it keeps nothing of its own.
    pub fn table(&self) -> Option<&str> {
        self.source.store().filter(|store| store.table.is_some() && self.is_direct()).map(|store| &*store.schema.name)
    }

    /// Whether it reads a store when asked, and keeps nothing.
    pub(super) fn is_direct(&self) -> bool {
        !self.is_running
            && !self.follows_batches
            && self.source.store().is_some()
            && self.source.window.is_none()
            && self.source.contained.is_none()
    }

    pub fn start(&self, scope: &Scope) -> SubqueryState {
        let (rows, indexes) = Default::default();
        let mut state = SubqueryState {
            source: self.source.start(scope),
            rows,
            indexes,
            aggregation: self.result.aggregation.start(),
        };
        match self.source.store().filter(|_| self.follows_batches) {
            Some(store) => {
                let released = Delta { new: store.given(scope), ..Delta::default() };
                self.handle(&mut state, &Input::Change(store.slot.index, &released), scope);
            }
            None => self.handle(&mut state, &Input::Preload, scope),
        }
        self.handle(&mut state, &Input::Start, scope);
        state
    }

    pub fn handle(&self, state: &mut SubqueryState, input: &Input, scope: &Scope) {
        if self.is_direct() {
            return;
        }
        let mut delta = Delta::default();
        self.source.feed(&mut state.source, input, scope, &mut delta);
        if delta.is_empty() {
            return;
        }
        if self.is_running {
            let scope = &Scope { sources: std::slice::from_ref(&state.source), ..*scope };
            self.result.retain(&mut delta.new, &self.condition, scope, false);
            self.result.retain(&mut delta.old, &self.condition, scope, true);
            return self.result.visit(&mut state.aggregation, &delta, scope, |_| {});
        }
        delta.new.iter().for_each(|row| state.rows.push(row.clone()));
        delta.old.iter().for_each(|row| _ = state.rows.remove(row));
        state.indexes.update(&delta.new, &delta.old);
    }

    /// Its rows, as seen from `outer`. With `enough`, it may stop once it has that many.
    fn rows(&self, outer: &Scope, enough: usize) -> Found {
        self.rows_by(&self.lookup, outer, enough)
    }

    fn rows_by(&self, lookup: &Lookup, outer: &Scope, enough: usize) -> Found {
        let state = outer.env.subqueries.get(self.index);
        let sources = state.map_or(&[][..], |state| std::slice::from_ref(&state.source));
        let scope = &Scope { sources, ..outer.inner(&[]) };
        let mut rows = Found::new();
        match (&self.source.origin, state) {
            (_, Some(state)) if self.is_running => {
                let mut batch = Batch::default();
                self.result.snapshot(&state.aggregation, || None, scope, &mut batch);
                self.result.finish(&mut batch, scope);
                return batch.into_rows();
            }
            (Origin::Store(store, filter), _) if self.is_direct() => {
                store.find(lookup, scope, &mut rows);
                if !filter.is_true() {
                    rows.retain(|row| filter.holds(&scope.of(row)));
                }
            }
            (_, Some(state)) => lookup.find(&state.indexes, || Box::new(state.rows.iter()), scope, &mut rows),
            (_, None) => {}
        }
        let is_plain =
            self.result.aggregation.levels.is_empty() && self.result.having.is_true() && !self.result.distinct;
        let mut wanted = if is_plain { enough } else { usize::MAX };
        rows.retain(|row| {
            let passes = wanted > 0 && self.condition.holds(&scope.of(row));
            wanted -= usize::from(passes);
            passes
        });
        self.result.once(&rows, scope)
    }

    pub fn explain(&self, out: &mut crate::inspect::Explainer) {
        self.source.explain("a subquery takes", out);
        match self.is_running {
            true => out.step("the subquery keeps its aggregates up to date"),
            false => {
                let lookup = self.membership.as_ref().map_or(&self.lookup, |[equal, _]| equal);
                out.step(format!("the subquery finds its rows by {}", lookup.explain(&self.source.schema)));
            }
        }
    }

    pub fn due(&self, state: &SubqueryState) -> i64 {
        state.source.due()
    }

    pub fn size(&self, state: &SubqueryState) -> usize {
        self.source.size(&state.source) + state.aggregation.size()
    }

    pub fn save(&self, state: &SubqueryState, out: &mut Writer) {
        self.source.save(&state.source, out);
        state.rows.save(out);
        state.aggregation.save(out);
    }

    pub fn load(&self, input: &mut Reader, scope: &Scope) -> Loaded<SubqueryState> {
        let (source, rows) = (self.source.load(input, scope)?, RowList::load(input)?);
        Ok(SubqueryState {
            source,
            rows,
            indexes: Indexes::default(),
            aggregation: self.result.aggregation.load(input)?,
        })
    }
}

/// Whether a subquery stands for its one column, rather than for whole rows.
fn is_scalar(select: &ast::Select) -> bool {
    matches!(&select.items[..], [item] if !matches!(item.value.kind, ExprKind::Wildcard(_)))
}

type ItemFn = fn(Row) -> Value;

impl Binder<'_> {
    /// `member` is the value that `in` looks for.
    fn subquery(&mut self, select: &ast::Select, member: Option<&Expr>) -> Checked<Rc<SubqueryPlan>> {
        let hints = std::mem::take(&mut self.hints);
        let plan = self.plan_subquery(select, member);
        self.hints = hints;
        plan
    }

    fn plan_subquery(&mut self, select: &ast::Select, member: Option<&Expr>) -> Checked<Rc<SubqueryPlan>> {
        let [stream] = &select.from[..] else {
            return Err(Diagnostic::new(
                "misplaced",
                select.span,
                "a subquery reads exactly one stream, named window or table",
            ));
        };
        let mut source = self.source(stream, Vec::new(), false)?;
        let frame = Frame::new(vec![source.name(stream.alias.as_ref())]);
        let (condition, bound, column) = self.inside(frame, |binder| {
            let condition = binder.optional(select.condition.as_ref())?;
            let bound =
                binder.result(select, Feed { removal: source.removal(), is_polled: true, ..Feed::once(Some(0)) })?;
            source.look_back(&binder.frame().streams[0]);
            let is_property =
                |item: &&ast::SelectItem| matches!(item.value.kind, ExprKind::Name(_) | ExprKind::Member(..));
            let item = select.items.first().filter(|item| member.is_some() && is_scalar(select) && is_property(item));
            let column =
                item.and_then(|item| binder.bind(&item.value).ok()).filter(|column| column.path_in(0).is_some());
            Ok((condition, bound, column))
        })?;
        let mut result = bound.plan;
        let is_table = source.store().is_some_and(|store| store.table.is_some());
        let is_running = result.per_group
            && !(bound.is_correlated || condition.reads.is_correlated() || is_table || self.is_on_demand)
            && !(source.store().is_some() && condition.reads.has(Reads::VOLATILE));
        result.lists_groups = true;
        if source.removal() == Removal::Never && !is_running {
            return Err(Diagnostic::new(
                "misplaced",
                stream.span,
                "this subquery needs a data window, to say which events it sees",
            )
            .help("add one such as #lastevent, #unique(key) or #time(1 min)"));
        }
        let store = source.store().filter(|_| source.window.is_none() && source.contained.is_none()).cloned();
        let is_live = !is_running && !self.is_on_demand;
        let follows_batches = is_live && store.as_ref().is_some_and(|store| !store.is_indexable());
        let store = store.filter(|_| !follows_batches);
        let lookup = self.lookup(&condition, 0, |reads| reads.streams == 0, store.as_deref());
        let is_plain = result.aggregation.levels.is_empty() && result.limit.is_none();
        let membership = member.zip(column).filter(|_| is_plain).map(|(member, column)| {
            let value = member.value();
            let sought = Expr::of_value(member.ty.clone(), move |scope| value.get(scope.outer?));
            [sought, Expr::constant(Value::Null)].map(|value| {
                let is = Expr::new(Type::Bool, Shape::Compare(Comparison::Is, Rc::new([column.clone(), value])));
                self.lookup(&Expr::all([condition.clone(), is]), 0, |reads| reads.streams == 0, store.as_deref())
            })
        });
        let plan = SubqueryPlan {
            index: self.subqueries.len(),
            syntax: select.clone(),
            source,
            condition: condition.bool(),
            lookup,
            membership,
            result,
            is_running,
            follows_batches,
        };
        if let Some(store) =
            plan.source.store().filter(|store| !plan.is_direct() && !self.consumes.contains(&store.slot))
        {
            self.consumes.push(store.slot);
        }
        self.depends(if plan.is_direct() { Reads::STATE | Reads::VOLATILE } else { Reads::STATE });
        self.subqueries.push(Rc::new(plan));
        Ok(self.subqueries[self.subqueries.len() - 1].clone())
    }

    /// What one row of a subquery stands for.
    fn subquery_item(
        &mut self,
        select: &ast::Select,
        member: Option<&Expr>,
    ) -> Checked<(Rc<SubqueryPlan>, Type, ItemFn)> {
        let plan = self.subquery(select, member)?;
        let schema = plan.result.schema.clone();
        Ok(if is_scalar(select) && schema.fields.len() == 1 {
            (plan, schema.fields[0].ty.clone(), |row| row.value(0))
        } else {
            (plan, Type::Row(schema), Value::Row)
        })
    }

    /// `(select ...)` as a value: null unless there is exactly one row.
    pub fn subquery_value(&mut self, select: &ast::Select) -> Checked<Expr> {
        let (plan, ty, item) = self.subquery_item(select, None)?;
        Ok(Expr::of_value(ty, move |scope| Some(plan.rows(scope, 2)).filter(|rows| rows.len() == 1)?.pop().map(item)))
    }

    pub fn subquery_exists(&mut self, select: &ast::Select) -> Checked<Expr> {
        let plan = self.subquery(select, None)?;
        Ok(Expr::of_bool(move |scope| Some(!plan.rows(scope, 1).is_empty())))
    }

    /// All rows of a subquery as an array, for an enumeration method or to compare a value with.
    pub fn subquery_column(
        &mut self,
        select: &ast::Select,
        compared: Option<(&Expr, Comparison, bool)>,
    ) -> Checked<Expr> {
        let member = compared
            .filter(|&(_, comparison, all)| comparison == if all { Comparison::NotEqual } else { Comparison::Equal });
        let (plan, ty, item) = self.subquery_item(select, member.map(|(member, ..)| member))?;
        let member = member.map(|(member, ..)| member.value());
        // A method after `(select window(x) ...)` works on that one array.
        if matches!(ty, Type::Array(_)) && compared.is_none() && plan.result.per_group && !plan.result.is_grouped() {
            return Ok(Expr::of_value(ty, move |scope| plan.rows(scope, 1).pop().map(item)));
        }
        // An aggregate that `having` has refused is unknown, rather than absent.
        if compared.is_some() && plan.result.per_group && !plan.result.is_grouped() {
            return Ok(Expr::of_value(ty.array(), move |scope| {
                Some(vec![plan.rows(scope, 1).pop().map(item).unwrap_or_default()].into())
            }));
        }
        Ok(Expr::of_value(ty.array(), move |scope| {
            let rows = match (&plan.membership, &member) {
                // The other rows cannot change the answer.
                (Some(lookups), Some(member)) if member.get(scope).is_some() => {
                    lookups.iter().flat_map(|lookup| plan.rows_by(lookup, scope, usize::MAX)).collect()
                }
                _ => plan.rows(scope, usize::MAX),
            };
            (!rows.is_empty()).then(|| rows.into_iter().map(item).collect())
        }))
    }
}
