//! Binding a whole select statement.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, OutputMode, Streams};
use wayside_event::{Row, Schema};

use super::{BoundResult, Delivery, Feed, Origin, SelectPlan, Shortcut, SourcePlan};
use crate::catalog::TypeKind;
use crate::expr::{Binder, Checked, Expr, Frame, Reads, Scope};
use crate::window::{Chain, Removal};

impl SelectPlan {
    /// Runs the select once, over what its named windows and tables hold.
    pub fn tuples_on_demand(&self, lookup: Option<&super::Lookup>, scope: &Scope) -> Vec<Row> {
        let mut tuples = match (&self.join, &self.sources[0].origin, lookup) {
            (None, Origin::Store(store, filter), Some(lookup)) if self.sources[0].contained.is_none() => {
                let mut rows = Vec::new();
                store.find(lookup, scope, &mut rows);
                rows.retain(|row| filter.holds(&scope.of(row)));
                rows
            }
            (Some(join), ..) => join.on_demand(&self.sources, scope),
            _ => self.sources[0].contents(&Default::default(), scope).unwrap_or_default(),
        };
        self.result.retain(&mut tuples, &self.condition, scope, false);
        tuples
    }

    /// The named windows and tables in its `from` clause.
    pub fn stores(&self) -> impl Iterator<Item = &Rc<crate::store::StorePlan>> {
        self.sources.iter().filter_map(SourcePlan::store)
    }
}

impl Binder<'_> {
    /// Without a window, `where` may as well be part of the filter, where the index can use it. `@drop` shows that
    /// Esper does the same.
    fn narrowing(&mut self, select: &ast::Select) -> Option<Vec<Expr>> {
        let ([stream], Some(condition), None) = (&select.from[..], &select.condition, &select.match_recognize) else {
            return None;
        };
        let ast::Source::Filter(filter) = &stream.source else { return None };
        let ty = self.catalog.types.get(&filter.name.text).filter(|ty| !matches!(ty.kind, TypeKind::Store(_)))?;
        if !stream.windows.is_empty() || !filter.contained.is_empty() {
            return None;
        }
        // A scratch binder, so that a clause that turns out not to qualify leaves no trace.
        let mut trial = Binder::new(self.catalog, self.world);
        (trial.context, trial.declared, trial.parameters) =
            (self.context.clone(), self.declared, self.parameters.clone());
        let frame = || Frame::single(stream.alias.as_ref(), &ty.schema);
        trial
            .apart(frame(), |trial| trial.condition(condition))
            .ok()
            .filter(|bound| !bound.reads.has(Reads::STATE) && trial.lookups.is_empty())?;
        self.apart(frame(), |binder| binder.conditions([condition])).ok()
    }

    fn sources(&mut self, select: &ast::Select, mut narrowing: Vec<Expr>) -> Checked<Vec<SourcePlan>> {
        if select.from.len() > Binder::MAX_STREAMS {
            return Err(Diagnostic::new(
                "limit",
                select.span,
                format!("a join can have at most {} streams", Binder::MAX_STREAMS),
            ));
        }
        crate::catalog::check_names(select.from.iter().filter_map(|stream| stream.alias.as_ref()))?;
        let mut sources = Vec::new();
        for stream in &select.from {
            sources.push(self.source(stream, std::mem::take(&mut narrowing), !self.is_on_demand)?);
        }
        if let Some(syntax) = &select.match_recognize {
            let [source] = &mut sources[..] else {
                return Err(Diagnostic::new(
                    "misplaced",
                    syntax.span,
                    "`match_recognize` works on one stream, not on a join",
                )
                .help("insert the join's rows into a stream, and match on that"));
            };
            source.windows_span = Some(source.windows_span.unwrap_or(syntax.span).to(syntax.span));
            let (recognize, schema) = self.recognize(syntax, source)?;
            (source.window, source.schema) = (Some(Chain::of(source.window.take(), recognize)), schema);
        }
        Ok(sources)
    }

    /// Binds a select statement. For a query, also gives the best way to find its rows.
    pub fn select(&mut self, select: &ast::Select) -> Checked<(SelectPlan, Option<super::Lookup>)> {
        let narrowing = self.narrowing(select);
        let condition = select.condition.as_ref().filter(|_| narrowing.is_none());
        let mut sources = self.sources(select, narrowing.unwrap_or_default())?;
        let names = sources.iter().zip(&select.from).map(|(source, stream)| source.name(stream.alias.as_ref()));
        *self.frame() = Frame::new(names.collect());
        let condition = self.optional(condition)?;
        let mut join = (sources.len() > 1).then(|| self.join(select, &sources, &condition)).transpose()?.map(Box::new);
        if sources.is_empty() {
            sources.push(SourcePlan::new(Origin::Nothing, &Schema::new("", Vec::<wayside_event::Field>::new())));
        }
        let removal = match &join {
            _ if self.is_on_demand => Removal::Never,
            Some(_) => Removal::Any,
            None => sources[0].removal(),
        };
        let inserts = select.insert.as_ref().map_or(Streams::Insert, |insert| insert.streams);
        let mut feed = Feed::once(join.is_none().then_some(0).filter(|_| !select.from.is_empty()));
        (feed.removal, feed.is_running) = (removal, true);
        feed.wants_old = select.streams != Streams::Insert || inserts != Streams::Insert;
        feed.is_polled = select.output.as_ref().is_some_and(|output| output.mode == OutputMode::Snapshot);
        let into_table = select.into_table.as_ref().map(|name| self.table_feed(name, select, &mut feed)).transpose()?;
        let BoundResult { plan: result, destination, .. } = self.result(select, feed)?;
        for (source, name) in sources.iter_mut().zip(&self.frame().streams) {
            source.look_back(name);
        }
        let output = select.output.as_ref().map(|output| self.output(output, &result)).transpose()?;
        if let Some(join) = &mut join {
            let keeps_count = !result.aggregation.levels.is_empty() || output.is_some() || into_table.is_some();
            join.gives_old = result.wants_old || keeps_count || self.world.plain;
        }
        let lookup = sources[0]
            .store()
            .filter(|_| self.is_on_demand)
            .map(|store| self.lookup(&condition, 0, |reads| reads.streams == 0, Some(store)));
        let mut plan = SelectPlan {
            shortcut: Shortcut::None,
            sources,
            join,
            condition: condition.bool(),
            condition_checked: Box::new(condition),
            into_table: into_table.map(Box::new),
            result: Rc::new(result),
            output: output.map(Box::new),
            reclaim: self.hints.reclaim.clone().map(Box::new),
            delivery: Delivery {
                streams: select.streams,
                insert: destination.map(|destination| (destination, inserts)),
            },
        };
        if !self.world.plain {
            plan.shortcut = plan.find_shortcut(self.looks_into_window);
        }
        Ok((plan, lookup))
    }
}
