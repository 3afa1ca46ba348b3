//! Joins.
//!
//! Each stream keeps its rows in a [`Side`]. A row that enters or leaves is joined with the other sides, one stream at
//! a time, each found through an index on what is known by then. Rows that leave are joined before the sides change,
//! rows that enter after it. As in Esper, an outer join does not take back a padded tuple when its partner turns up.

mod bind;

use std::rc::Rc;
use std::slice::from_ref;

use wayside_epl::ast::JoinKind;
use wayside_event::{Row, Type};

use super::{Input, Lookup, SourcePlan, SourceState};
use crate::data::persist::record;
use crate::data::{Delta, Found, Indexes, RowList, Rows};
use crate::expr::{BoolFn, Scope};
use crate::store::StorePlan;
use crate::window::WindowPlan;

#[derive(Default)]
pub struct Side {
    /// Empty if the stream is mirrored.
    pub rows: RowList,
    /// They have only the rows that the plan admits.
    indexes: Indexes,
    /// What the input at hand does to the stream.
    pub change: Delta,
}

record!(Side { rows; indexes, change });

impl Side {
    fn of(rows: impl Iterator<Item = Row>) -> Side {
        let mut side = Side::default();
        rows.for_each(|row| side.rows.push(row));
        side
    }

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
    /// For each stream, its window if that is read in place of the side's rows. In a `#unique`, those would leave from anywhere.
    mirrored: Vec<Option<WindowPlan>>,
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
    sources: &'a [SourceState],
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
            (None, Some(side)) => lookup.find(&side.indexes, || self.admitted(stream), scope, found),
            (None, None) => {}
        }
    }

    fn admitted(&self, stream: usize) -> Rows<'_> {
        let all = self.plan.mirror(stream, self.sources).unwrap_or_else(|| Box::new(self.sides[stream].rows.iter()));
        Box::new(all.filter(move |row| self.plan.admits(stream, row, self.scope)))
    }

    /// Builds the indexes of the mirrored streams, which must not be left until their windows are ahead of their sides.
    #[inline(never)]
    fn index_mirrors(&self) {
        let Strategy::Inner(orders) = &self.plan.strategy else { return };
        for Probe { stream, lookup, .. } in orders.iter().flatten().filter(|probe| self.plan.is_mirrored(probe.stream))
        {
            self.sides[*stream].indexes.build(&lookup.index, || self.admitted(*stream));
        }
    }

    /// Puts each row that a probe finds in its place in turn. Tells whether there was one.
    fn each(&self, probe: &Probe, tuple: &mut [Row], emit: Emit) -> bool {
        let (mut any, mut found) = (false, Found::new());
        self.find(probe.stream, &probe.lookup, tuple, &mut found);
        for row in found.iter_mut().take_while(|_| !self.scope.world().has_exceeded()) {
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

    #[inline]
    fn give(&self, tuple: &[Row], out: &mut Vec<Row>) {
        let (world, limit) = (self.scope.world(), self.scope.world().limits.partial_matches);
        match out.len() < limit.saturating_mul(tuple.len()) {
            true => out.extend_from_slice(tuple),
            false => world.exceed(format!("its join gives more than {limit} rows at once")),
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
    #[inline(never)]
    fn join(&self, rows_of: fn(&Delta) -> &Vec<Row>, out: &mut Vec<Row>) {
        let several = self.sides.iter().filter(|side| !rows_of(&side.change).is_empty()).count() > 1;
        let mut seen = several.then(foldhash::HashSet::<Vec<usize>>::default);
        for (stream, side) in self.sides.iter().enumerate() {
            for row in rows_of(&side.change) {
                if !self.plan.triggers(stream) || !self.plan.admits(stream, row, self.scope) {
                    continue;
                }
                self.containing(stream, row, &mut |tuple| {
                    if seen.as_mut().is_none_or(|seen| seen.insert(tuple.iter().map(Row::identity).collect())) {
                        self.give(tuple, out);
                    }
                });
            }
        }
    }

    fn everything(&self) -> Vec<Row> {
        let mut out = Vec::new();
        let emit = &mut |tuple: &mut [Row]| self.give(tuple, &mut out);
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
        let joins_old = !self.is_unidirectional() && (self.gives_old || scope.world().is_tracing());
        if joins_old && matches!(input, Input::Event([_, _, ..])) {
            Search { plan: self, sources: states, sides, scope }.index_mirrors();
        }
        for ((source, state), side) in sources.iter().zip(&mut *states).zip(&mut *sides) {
            source.feed(state, input, scope, &mut side.change);
            // As in Esper, what the timers of all keys give at one instant is one change of the join.
            if source.has_late_timers && matches!(input, Input::Timer) && source.keeps_events() {
                source.expire_all(state, scope, &mut side.change);
            }
        }
        if joins_old {
            Search { plan: self, sources: states, sides, scope }.join(|change| &change.old, &mut out.old);
        }
        let mut joins_new = false;
        for (stream, side) in sides.iter_mut().enumerate().filter(|(_, side)| !side.change.is_empty()) {
            joins_new |= self.follow(stream, side, scope);
        }
        if joins_new {
            Search { plan: self, sources: states, sides, scope }.join(|change| &change.new, &mut out.new);
        }
        sides.iter_mut().filter(|side| !side.change.is_empty()).for_each(|side| side.change.clear());
        if self.is_self_join {
            sides.fill_with(Side::default);
        }
    }

    /// The rest of [`feed`](JoinPlan::feed), if just this stream has changed. `None` if no tuple can enter or leave.
    #[inline(always)]
    pub fn follow_one(
        &self,
        sources: &[SourceState],
        sides: &mut [Side],
        stream: usize,
        scope: &Scope,
    ) -> Option<Delta> {
        let mut out = None;
        if self.gives_old && !self.is_unidirectional() && !sides[stream].change.old.is_empty() {
            let Delta { old, .. } = out.get_or_insert_default();
            Search { plan: self, sources, sides, scope }.join(|change| &change.old, old);
        }
        if self.follow(stream, &mut sides[stream], scope) {
            let Delta { new, .. } = out.get_or_insert_default();
            Search { plan: self, sources, sides, scope }.join(|change| &change.new, new);
        }
        sides[stream].change.clear();
        out
    }

    /// Whether its sides last from one input to the next.
    pub fn keeps_sides(&self) -> bool {
        !self.is_self_join
    }

    /// Makes a side's change to its rows and indexes. Tells whether a row has entered that may have partners.
    #[inline(always)]
    fn follow(&self, stream: usize, Side { rows, indexes, change }: &mut Side, scope: &Scope) -> bool {
        if self.unkept >> stream & 1 == 1 {
            return true;
        }
        let (has_rows, mut any) = (!self.is_mirrored(stream), false);
        for row in &change.new {
            if has_rows {
                rows.push(row.clone());
            }
            if self.admits(stream, row, scope) {
                any = true;
                indexes.update(from_ref(row), &[]);
            }
        }
        for row in &change.old {
            if has_rows {
                rows.remove(row);
            }
            if self.admits(stream, row, scope) {
                indexes.update(&[], from_ref(row));
            }
        }
        any
    }

    #[inline(always)]
    pub fn is_mirrored(&self, stream: usize) -> bool {
        matches!(self.mirrored.get(stream), Some(Some(_)))
    }

    fn mirror<'a>(&self, stream: usize, sources: &'a [SourceState]) -> Option<Rows<'a>> {
        Some(self.mirrored.get(stream)?.as_ref()?.rows(sources.get(stream)?.window.as_ref()?))
    }

    /// For each stream that is mirrored, the side that it would have otherwise.
    pub fn mirror_images(&self, sources: &[SourceState]) -> impl Iterator<Item = Option<Side>> {
        (0..sources.len()).map(move |stream| Some(Side::of(self.mirror(stream, sources)?.cloned())))
    }

    pub fn contents(&self, sources: &[SourceState], sides: &[Side], scope: &Scope) -> Option<Vec<Row>> {
        (!self.is_unidirectional()).then(|| Search { plan: self, sources, sides, scope }.everything())
    }

    pub fn on_demand(&self, sources: &[SourcePlan], scope: &Scope) -> Vec<Row> {
        let side = |(source, store): (&SourcePlan, &Option<_>)| {
            Side::of(
                store.is_none().then(|| source.contents(&Default::default(), scope)).into_iter().flatten().flatten(),
            )
        };
        let sides: Vec<Side> = sources.iter().zip(&self.stores).map(side).collect();
        Search { plan: self, sources: &[], sides: &sides, scope }.everything()
    }
}
