//! Joins.
//!
//! Each stream keeps its rows in a [`Side`]. A row that enters or leaves is joined with the other sides, one stream at
//! a time, each found through an index on what is known by then. Rows that leave are joined before the sides change,
//! rows that enter after it. As in Esper, an outer join does not take back a padded tuple when its partner turns up.

use std::rc::Rc;

use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, JoinKind};
use wayside_event::{Row, Type};

use super::{Input, Lookup, Origin, SourcePlan, SourceState};
use crate::data::persist::record;
use crate::data::{Delta, Found, Indexes, RowList};
use crate::expr::{Binder, BoolFn, Checked, Expr, Place, Root, Scope, Shape};
use crate::store::StorePlan;
use crate::window::Removal;

#[derive(Default)]
pub struct Side {
    pub rows: RowList,
    /// They have only the rows that the plan admits.
    indexes: Indexes,
    /// What the input at hand does to the stream.
    change: Delta,
}

record!(Side { rows; indexes, change });

impl Side {
    pub fn merge(shares: Vec<Side>) -> Side {
        Side { rows: RowList::merge(shares.into_iter().map(|share| share.rows)), ..Side::default() }
    }
}

/// Finds the rows of one stream, and checks the conditions that can be checked once it is known.
struct Probe {
    stream: usize,
    lookup: Lookup,
    check: BoolFn,
}

/// How a stream is joined to those before it, in a join that is not all inner.
struct Link {
    kind: JoinKind,
    on: BoolFn,
    /// Finds this stream from those before it.
    forward: Probe,
    /// Finds one of those before it from this stream, if `on` needs that one to be present.
    backward: Option<Probe>,
}

enum Strategy {
    /// For each stream, the order in which the others are found from it.
    Inner(Vec<Vec<Probe>>),
    /// The links of the second stream and those after it.
    Outer(Vec<Link>),
}

pub struct JoinPlan {
    strategy: Strategy,
    /// For each stream, the table or named window that is read in place of a side, with its filter.
    stores: Vec<Option<(Rc<StorePlan>, BoolFn)>>,
    /// For each stream, the part of an inner join's condition that one row can fail by itself. Such a row neither looks
    /// for partners nor is found.
    admits: Vec<BoolFn>,
    /// The part of `where` that the tuples have yet to pass.
    pub unchecked: BoolFn,
    /// Whether anything depends on the tuples that leave.
    pub gives_old: bool,
    /// A bit for each `unidirectional` stream.
    unidirectional: u64,
    /// A bit for each stream whose rows no other stream will look for.
    unkept: u64,
    /// Whether its streams are the parts of one event, which only meet each other.
    is_self_join: bool,
}

type Emit<'a> = &'a mut dyn FnMut(&mut [Row]);

struct Search<'a> {
    plan: &'a JoinPlan,
    sides: &'a [Side],
    scope: &'a Scope<'a>,
}

impl Search<'_> {
    #[inline]
    fn find(&self, stream: usize, lookup: &Lookup, tuple: &[Row], found: &mut Found) {
        let scope = &self.scope.with(tuple);
        match (&self.plan.stores[stream], self.sides.get(stream)) {
            (Some((store, filter)), _) => {
                store.find(lookup, scope, found);
                if !filter.is_true() {
                    found.retain(|row| filter.holds(&scope.of(row)));
                }
            }
            (None, Some(side)) => {
                let admitted = || side.rows.iter().filter(move |row| self.plan.admits(stream, row, self.scope));
                lookup.find(&side.indexes, || Box::new(admitted()), scope, found);
            }
            (None, None) => {}
        }
    }

    /// Puts each row that a probe finds in its place in turn. Tells whether there was one.
    fn each(&self, probe: &Probe, tuple: &mut [Row], emit: Emit) -> bool {
        let (mut any, mut found) = (false, Found::new());
        self.find(probe.stream, &probe.lookup, tuple, &mut found);
        for row in &mut found {
            std::mem::swap(&mut tuple[probe.stream], row);
            if probe.check.holds(&self.scope.with(tuple)) {
                any = true;
                emit(tuple);
            }
            std::mem::swap(&mut tuple[probe.stream], row);
        }
        any
    }

    fn inner(&self, probes: &[Probe], tuple: &mut [Row], emit: Emit) {
        match probes.split_first() {
            Some((probe, [])) => _ = self.each(probe, tuple, emit),
            Some((probe, rest)) => _ = self.each(probe, tuple, &mut |tuple| self.inner(rest, tuple, emit)),
            None => emit(tuple),
        }
    }

    /// The tuples of the join of the first `end` streams that have the row which `tuple` holds for `stream`.
    fn outer(&self, links: &[Link], stream: usize, end: usize, tuple: &mut [Row], emit: Emit) {
        let mut onwards = |tuple: &mut [Row]| self.extend(links, stream + 1, end, tuple, emit);
        let Some(link) = stream.checked_sub(1).map(|at| &links[at]) else { return onwards(tuple) };
        let mut any = false;
        let mut linked = |tuple: &mut [Row]| {
            if link.on.holds(&self.scope.with(tuple)) {
                any = true;
                onwards(tuple);
            }
        };
        match &link.backward {
            Some(probe) => {
                _ = self.each(probe, tuple, &mut |tuple| self.outer(links, probe.stream, stream, tuple, &mut linked))
            }
            None => self.all(links, stream, tuple, &mut linked),
        }
        if !any && matches!(link.kind, JoinKind::Right | JoinKind::Full) {
            onwards(tuple);
        }
    }

    fn extend(&self, links: &[Link], stream: usize, end: usize, tuple: &mut [Row], emit: Emit) {
        if stream == end {
            return emit(tuple);
        }
        let link = &links[stream - 1];
        let mut onwards = |tuple: &mut [Row]| self.extend(links, stream + 1, end, tuple, emit);
        if !self.each(&link.forward, tuple, &mut onwards) && matches!(link.kind, JoinKind::Left | JoinKind::Full) {
            onwards(tuple);
        }
    }

    /// All tuples of the join of the first `end` streams, each found from the first row that it has.
    fn all(&self, links: &[Link], end: usize, tuple: &mut [Row], emit: Emit) {
        for stream in 0..end {
            let scan = Probe { stream, lookup: Lookup::default(), check: BoolFn::TRUE };
            self.each(&scan, tuple, &mut |tuple| {
                self.outer(links, stream, end, tuple, &mut |tuple| {
                    if tuple[..stream].iter().all(Row::is_absent) {
                        emit(tuple);
                    }
                });
            });
        }
    }

    fn blank(&self) -> Found {
        let mut tuple = Found::new();
        self.plan.stores.iter().for_each(|_| tuple.push(self.scope.world().absent.clone()));
        tuple
    }

    fn containing(&self, stream: usize, row: &Row, emit: Emit) {
        let mut tuple = self.blank();
        tuple[stream] = row.clone();
        match &self.plan.strategy {
            Strategy::Inner(orders) => self.inner(&orders[stream], &mut tuple, emit),
            Strategy::Outer(links) => self.outer(links, stream, tuple.len(), &mut tuple, emit),
        }
    }

    /// Appends the tuples of all the rows that `rows_of` picks from the changes, each tuple once.
    #[inline(always)]
    fn join(&self, rows_of: impl Fn(&Delta) -> &Vec<Row>, out: &mut Vec<Row>) {
        let several = self.sides.iter().filter(|side| !rows_of(&side.change).is_empty()).count() > 1;
        let mut seen = several.then(foldhash::HashSet::<Vec<usize>>::default);
        for (stream, side) in self.sides.iter().enumerate() {
            for row in rows_of(&side.change) {
                if !self.plan.triggers(stream) || !self.plan.admits(stream, row, self.scope) {
                    continue;
                }
                self.containing(stream, row, &mut |tuple| {
                    if seen.as_mut().is_none_or(|seen| seen.insert(tuple.iter().map(Row::identity).collect())) {
                        out.extend_from_slice(tuple);
                    }
                });
            }
        }
    }

    fn everything(&self) -> Vec<Row> {
        let mut out = Vec::new();
        let emit = &mut |tuple: &mut [Row]| out.extend_from_slice(tuple);
        match &self.plan.strategy {
            Strategy::Inner(_) => {
                let mut firsts = Found::new();
                self.find(0, &Lookup::default(), &[], &mut firsts);
                firsts.iter().for_each(|row| self.containing(0, row, emit));
            }
            Strategy::Outer(links) => self.all(links, links.len() + 1, &mut self.blank(), emit),
        }
        out
    }
}

impl JoinPlan {
    pub fn is_unidirectional(&self) -> bool {
        self.unidirectional != 0
    }

    pub fn explain(&self, sources: &[SourcePlan], out: &mut crate::inspect::Explainer) {
        let name = |stream: usize| format!("stream {} ({})", stream + 1, Type::Row(sources[stream].schema.clone()));
        let finds = |probe: &Probe| {
            format!("{} by {}", name(probe.stream), probe.lookup.explain(&sources[probe.stream].schema))
        };
        match &self.strategy {
            Strategy::Inner(orders) => {
                for (stream, order) in orders
                    .iter()
                    .enumerate()
                    .filter(|(stream, _)| self.triggers(*stream) && self.stores[*stream].is_none())
                {
                    out.step(format!(
                        "joins a row of {} with {}",
                        name(stream),
                        order.iter().map(finds).collect::<Vec<_>>().join(", then ")
                    ));
                }
            }
            Strategy::Outer(links) => {
                for Link { kind, forward, backward, .. } in links {
                    let back = backward.as_ref().map_or("those before it by a scan".into(), finds);
                    out.step(format!(
                        "{} join: finds {}, and from it {back}",
                        format!("{kind:?}").to_lowercase(),
                        finds(forward)
                    ));
                }
            }
        }
    }

    fn triggers(&self, stream: usize) -> bool {
        self.unidirectional == 0 || self.unidirectional >> stream & 1 == 1
    }

    #[inline(always)]
    fn admits(&self, stream: usize, row: &Row, scope: &Scope) -> bool {
        self.admits.get(stream).is_none_or(|admits| admits.holds(&scope.of(row)))
    }

    /// Feeds an input to all sources, and appends the tuples that enter and leave the join.
    #[inline(never)]
    pub fn feed(
        &self,
        sources: &[SourcePlan],
        states: &mut [SourceState],
        sides: &mut [Side],
        input: &Input,
        scope: &Scope,
        out: &mut Delta,
    ) {
        for ((source, state), side) in sources.iter().zip(states).zip(&mut *sides) {
            source.feed(state, input, scope, &mut side.change);
            // As in Esper, what the timers of all keys give at one instant is one change of the join.
            if source.has_late_timers && matches!(input, Input::Timer) && source.keeps_events() {
                while state.pattern.is_none() && state.due() <= scope.now() && !scope.world().has_failed() {
                    source.feed(state, input, scope, &mut side.change);
                }
            }
        }
        if !self.is_unidirectional() && (self.gives_old || scope.world().is_tracing()) {
            Search { plan: self, sides, scope }.join(|change| &change.old, &mut out.old);
        }
        for (stream, Side { rows, indexes, change }) in sides.iter_mut().enumerate() {
            if self.unkept >> stream & 1 == 0 {
                change.each(1, |changed, leaving| {
                    if leaving {
                        _ = rows.remove(&changed[0])
                    } else {
                        rows.push(changed[0].clone())
                    }
                    if self.admits(stream, &changed[0], scope) {
                        if leaving { indexes.update(&[], changed) } else { indexes.update(changed, &[]) }
                    }
                });
            }
        }
        Search { plan: self, sides, scope }.join(|change| &change.new, &mut out.new);
        sides.iter_mut().for_each(|side| side.change.clear());
        if self.is_self_join {
            sides.fill_with(Side::default);
        }
    }

    pub fn contents(&self, sides: &[Side], scope: &Scope) -> Option<Vec<Row>> {
        (!self.is_unidirectional()).then(|| Search { plan: self, sides, scope }.everything())
    }

    pub fn on_demand(&self, sources: &[SourcePlan], scope: &Scope) -> Vec<Row> {
        let side = |(source, store): (&SourcePlan, &Option<_>)| {
            let (mut side, rows) =
                (Side::default(), store.is_none().then(|| source.contents(&Default::default(), scope)));
            rows.into_iter().flatten().flatten().for_each(|row| side.rows.push(row));
            side
        };
        Search { plan: self, sides: &sources.iter().zip(&self.stores).map(side).collect::<Vec<_>>(), scope }
            .everything()
    }
}

impl Binder<'_> {
    pub(super) fn join(&mut self, select: &ast::Select, sources: &[SourcePlan], condition: &Expr) -> Checked<JoinPlan> {
        let streams = &select.from;
        let is_outer =
            streams.iter().any(|stream| stream.join.as_ref().is_some_and(|join| join.kind != JoinKind::Inner));
        let is_self_join = is_self_join(streams, sources);
        check_streams(streams, sources, is_self_join)?;
        let stores: Vec<_> = (sources.iter())
            .map(|source| match &source.origin {
                Origin::Store(store, filter)
                    if store.table.is_some() || (self.is_on_demand && source.contained.is_none()) =>
                {
                    Some((store.clone(), filter.clone()))
                }
                _ => None,
            })
            .collect();
        let ons = streams.iter().map(|stream| self.optional(stream.join.as_ref().and_then(|join| join.on.as_ref())));
        let ons = ons.collect::<Checked<Vec<Expr>>>()?;
        let probe = |condition: &Expr, stream: usize, known: u64| {
            let store = stores[stream].as_ref().map(|(store, _)| &**store);
            Probe {
                stream,
                lookup: self.lookup(condition, stream, |reads| reads.streams & !known == 0, store),
                check: BoolFn::TRUE,
            }
        };
        let (mut admits, mut unchecked) = (Vec::new(), condition.bool());
        let strategy = if is_outer {
            let link = |stream: usize| {
                let on = &ons[stream];
                let needs = |earlier: &usize| {
                    let parts = on.conjuncts();
                    parts.iter().filter_map(crate::space::Near::of).any(|near| near.needs(*earlier))
                        || parts.iter().flat_map(Expr::comparisons).any(|(side, comparison, _)| {
                            side.path_in(*earlier).is_some()
                                && !matches!(comparison, ast::Comparison::Is | ast::Comparison::IsNot)
                        })
                };
                let backward = (0..stream).filter(needs).map(|earlier| probe(on, earlier, 1 << stream));
                Link {
                    kind: streams[stream].join.as_ref().map_or(JoinKind::Inner, |join| join.kind),
                    on: on.bool(),
                    forward: Probe { check: on.bool(), ..probe(on, stream, (1 << stream) - 1) },
                    backward: backward.max_by_key(|probe| probe.lookup.strength()),
                }
            };
            Strategy::Outer((1..streams.len()).map(link).collect())
        } else {
            // Any part of `where` that needs no state is checked as soon as its streams are known, to cut the search.
            let is_early = |part: &Expr| !part.reads.has(crate::expr::Reads::STATE);
            let parts: Vec<Expr> = ons
                .iter()
                .flat_map(Expr::conjuncts)
                .chain(condition.conjuncts().into_iter().filter(is_early))
                .collect();
            if !self.world.plain {
                unchecked = Expr::all(condition.conjuncts().into_iter().filter(|part| !is_early(part))).bool();
            }
            let own = |part: &Expr, stream: usize| {
                own_test(part, stream).filter(|_| stores[stream].is_none() && !self.world.plain)
            };
            let all_own = |stream| Expr::all(parts.iter().filter_map(|part| own(part, stream))).bool();
            admits.extend((0..streams.len()).map(all_own));
            let is_shared = |part: &&Expr| (0..streams.len()).all(|stream| own(part, stream).is_none());
            let (all, shared) = (Expr::all(parts.clone()), Expr::all(parts.iter().filter(is_shared).cloned()));
            let best = |stream: usize, known: u64| match probe(&shared, stream, known) {
                found if found.lookup.is_scan() => probe(&all, stream, known),
                found => found,
            };
            let parts = shared.conjuncts();
            let order_from = |start: usize| {
                let (mut known, mut order) = (1u64 << start, Vec::<Probe>::new());
                let candidates = |known: u64| (0..streams.len()).rev().filter(move |stream| known >> stream & 1 == 0);
                while let Some(next) =
                    candidates(known).map(|stream| best(stream, known)).max_by_key(|probe| probe.lookup.strength())
                {
                    let before = if order.is_empty() { None } else { Some(known) };
                    known |= 1 << next.stream;
                    let is_due = |part: &&Expr| {
                        part.reads.streams & !known == 0
                            && before.is_none_or(|before| part.reads.streams & !before != 0)
                    };
                    order.push(Probe { check: Expr::all(parts.iter().filter(is_due).cloned()).bool(), ..next });
                }
                order
            };
            Strategy::Inner((0..streams.len()).map(order_from).collect())
        };
        let unidirectional: u64 =
            streams.iter().enumerate().map(|(at, stream)| u64::from(stream.unidirectional) << at).sum();
        let unbounded =
            sources.iter().enumerate().map(|(at, source)| u64::from(source.removal() == Removal::Never) << at);
        let unkept = if is_self_join { 0 } else { unbounded.sum::<u64>() | unidirectional };
        Ok(JoinPlan { strategy, stores, admits, unchecked, gives_old: true, unidirectional, unkept, is_self_join })
    }
}

/// If the condition compares a property of this stream with a constant: the same, on a row by itself.
fn own_test(condition: &Expr, stream: usize) -> Option<Expr> {
    condition.comparisons().into_iter().find_map(|(side, comparison, other)| {
        let path = side.path_in(stream).filter(|_| other.as_constant().is_some())?.clone();
        let side = Expr::new(side.ty.clone(), Shape::Place(Place { root: Root::Stream(0), path }));
        Some(Expr::new(Type::Bool, Shape::Compare(comparison, Rc::new([side, other.clone()]))))
    })
}

fn is_self_join(streams: &[ast::Stream], sources: &[SourcePlan]) -> bool {
    let type_of = |stream: &ast::Stream| match &stream.source {
        ast::Source::Filter(filter) if filter.conditions.is_empty() || !filter.contained.is_empty() => {
            Some(filter.name.text.clone())
        }
        _ => None,
    };
    sources.iter().all(|source| source.window.is_none() && source.store().is_none())
        && streams.iter().all(|stream| type_of(stream).is_some() && type_of(stream) == type_of(&streams[0]))
}

fn check_streams(streams: &[ast::Stream], sources: &[SourcePlan], is_self_join: bool) -> Checked<()> {
    let is_table = |source: &SourcePlan| source.store().is_some_and(|store| store.table.is_some());
    let marked: Vec<_> = streams.iter().filter(|stream| stream.unidirectional).collect();
    let all_full =
        streams.iter().filter_map(|stream| stream.join.as_ref()).filter(|join| join.kind == JoinKind::Full).count() + 1
            == streams.len();
    if marked.len() > 1 && !(all_full && marked.len() == streams.len()) {
        return Err(Diagnostic::new("misplaced", marked[1].span, "only one stream of a join can be unidirectional")
            .help("or all of them, in a full outer join"));
    }
    for (at, (stream, source)) in streams.iter().zip(sources).enumerate() {
        let error = |message, help| Err(Diagnostic::new("misplaced", stream.span, message).help(help));
        if stream.unidirectional && (source.window.is_some() || is_table(source)) {
            return error(
                "a unidirectional stream only triggers the join, so it cannot hold rows",
                "drop its window, or `unidirectional`",
            );
        }
        let meets_only_tables = sources.iter().enumerate().all(|(other, source)| other == at || is_table(source));
        if !stream.unidirectional
            && source.window.is_none()
            && source.store().is_none()
            && !meets_only_tables
            && !is_self_join
        {
            return error(
                "this stream needs a data window, to say how long its events can be joined",
                "add one such as #time(1 min), #unique(key) or #keepall, or mark the stream `unidirectional`",
            );
        }
    }
    Ok(())
}
