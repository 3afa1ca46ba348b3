//! From tuples to rows: aggregates, `having`, the select list, `distinct`, `order by` and `limit`.
//!
//! A statement gives either a row for each tuple, or, if it shows nothing but keys and aggregates, a row for each
//! group that a change touches. In the first case a leaving row has the aggregates from after the change; in the
//! second, from before it.

use std::rc::Rc;

use smallvec::SmallVec;
use wayside_event::{Row, Schema};

use super::Projection;
use crate::aggregate::{Accumulator, AggregatePlan, Aggregation, AggregationPlan, GroupId, Member};
use crate::data::key::{self, KeyBuf};
use crate::data::persist::record;
use crate::data::{Delta, Found, Keyed, SortKey};
use crate::expr::{BoolFn, Expr, Group, LongFn, Scope, SortFn};

#[derive(Clone)]
pub struct Item {
    pub row: Row,
    order: SortKey,
}

record!(Item { row, order });

/// Rows that are delivered together.
#[derive(Default)]
pub struct Batch {
    pub new: Vec<Item>,
    pub old: Vec<Item>,
}

record!(Batch { new, old });

impl Batch {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.new.is_empty() && self.old.is_empty()
    }

    #[inline]
    pub fn clear(&mut self) {
        self.new.clear();
        self.old.clear();
    }

    #[inline]
    pub fn push(&mut self, item: Option<Item>, leaving: bool) {
        if let Some(item) = item {
            if leaving { self.old.push(item) } else { self.new.push(item) }
        }
    }

    pub fn into_rows<C: FromIterator<Row>>(self) -> C {
        self.new.into_iter().map(|item| item.row).collect()
    }
}

/// A row that a change gives, before `having` is asked.
pub struct Candidate<'a> {
    pub scope: &'a Scope<'a>,
    pub leaving: bool,
    pub level: usize,
    group: Option<(&'a Keyed<Member>, GroupId)>,
}

impl<'a> Candidate<'a> {
    /// The key of its group in its level.
    pub fn key(&self) -> &'a [u8] {
        self.group.map_or(&[], |(members, id)| members.key(id))
    }
}

pub struct ResultPlan {
    /// The number of rows in a tuple.
    pub width: usize,
    pub aggregation: AggregationPlan,
    pub per_group: bool,
    /// As in its [`Feed`](super::Feed).
    pub is_running: bool,
    /// Whether anything wants the remove stream.
    pub wants_old: bool,
    /// Whether the groups can be listed without the tuples.
    pub lists_groups: bool,
    /// Whether a group's row stays the same while the group does, and is wanted again and again.
    pub reuses_rows: bool,
    /// Whether a tuple has the same keys whenever it is asked.
    pub has_steady_keys: bool,
    pub having: BoolFn,
    /// The same, to explain and trace.
    pub having_checked: Box<Expr>,
    pub projection: Projection,
    pub schema: Rc<Schema>,
    pub distinct: bool,
    pub order: SortFn,
    pub limit: Option<LongFn>,
    pub offset: Option<LongFn>,
}

impl ResultPlan {
    pub fn is_grouped(&self) -> bool {
        self.aggregation.levels.iter().any(|level| !level.key.is_empty())
    }

    /// Keeps the tuples for which a condition holds.
    pub fn retain(&self, tuples: &mut Vec<Row>, condition: &BoolFn, scope: &Scope, leaving: bool) {
        if condition.is_true() {
            return;
        }
        let (width, group, mut kept) = (self.width, Group { leaving, ..Group::default() }, 0);
        for start in (0..tuples.len()).step_by(width) {
            if condition.holds(&Scope { rows: &tuples[start..start + width], group: Some(&group), ..*scope }) {
                (0..width).for_each(|stream| tuples.swap(kept + stream, start + stream));
                kept += width;
            }
        }
        tuples.truncate(kept);
    }

    /// The row of the tuple and group in `scope`, if `having` lets it through.
    #[inline(always)]
    pub fn row(&self, scope: &Scope) -> Option<Row> {
        if !self.having.holds(scope) {
            scope.trace_refusal("having", &self.having_checked);
            return None;
        }
        self.project(scope)
    }

    #[inline(never)]
    fn project(&self, scope: &Scope) -> Option<Row> {
        let row = self.projection.row(scope)?;
        if let (Some(_), [tuple], true) = (scope.world().tie.get(), scope.rows, row.is_unique()) {
            row.stamp().set(tuple.stamp().get());
        }
        Some(row)
    }

    /// The same, with its place in the order.
    #[inline]
    pub fn item(&self, scope: &Scope) -> Option<Item> {
        Some(Item { row: self.row(scope)?, order: self.order.get(scope) })
    }

    /// Whether the rows of a change are sorted, made distinct or limited.
    #[inline]
    pub fn arranges(&self) -> bool {
        !self.order.0.is_empty() || self.distinct || self.limit.is_some()
    }

    /// Applies a change, and appends the rows that it gives.
    pub fn produce(&self, state: &mut Aggregation, delta: &Delta, scope: &Scope, batch: &mut Batch) {
        self.visit(state, delta, scope, |candidate| {
            if self.wants_old || !candidate.leaving {
                batch.push(self.item(candidate.scope), candidate.leaving);
            }
        });
    }

    /// Applies a change, and shows each candidate for a row.
    #[inline(always)]
    pub fn visit(&self, state: &mut Aggregation, delta: &Delta, scope: &Scope, mut each: impl FnMut(Candidate)) {
        let (width, AggregationPlan { levels, locals }) = (self.width, &self.aggregation);
        match (&levels[..], &mut state.levels[..]) {
            ([], _) => delta.each(width, |rows, leaving| {
                let group = Group { leaving, ..Group::default() };
                let scope = &Scope { rows, group: Some(&group), ..*scope };
                each(Candidate { scope, leaving, level: 0, group: None });
            }),
            // Most changes concern one group, and need no list of the groups touched.
            ([level], [groups])
                if locals.is_empty() && (level.key.is_empty() || delta.new.len() + delta.old.len() == width) =>
            {
                let first = &scope.with(delta.new.get(..width).or(delta.old.get(..width)).unwrap_or_default());
                let id = groups.find_or_start(level, first);
                if self.per_group && self.wants_old {
                    self.show(state, 0, id, first, true, &mut each);
                }
                let groups = &mut state.levels[0];
                delta.each(width, |rows, leaving| groups.apply(level, id, &scope.with(rows), !leaving));
                if self.per_group {
                    self.show(state, 0, id, first, false, &mut each);
                } else {
                    delta.each(width, |rows, leaving| self.show(state, 0, id, &scope.with(rows), leaving, &mut each));
                }
                if !delta.old.is_empty() {
                    state.levels[0].release(level, id);
                }
            }
            _ => self.visit_many(state, delta, scope, &mut each),
        }
    }

    #[inline(never)]
    fn visit_many(&self, state: &mut Aggregation, delta: &Delta, scope: &Scope, each: &mut dyn FnMut(Candidate)) {
        let (mut each, mut tuples) = (each, SmallVec::<[(&[Row], bool); 4]>::new());
        let each = &mut each;
        delta.each(self.width, |rows, leaving| tuples.push((rows, leaving)));
        let tuples = &tuples[..];
        let AggregationPlan { levels, locals } = &self.aggregation;
        // The group of each tuple, level by level; and each group once, with its first tuple.
        let mut ids = SmallVec::<[GroupId; 8]>::new();
        let mut touched = SmallVec::<[(usize, GroupId, &[Row]); 4]>::new();
        for (at, (level, groups)) in levels.iter().zip(&mut state.levels).enumerate() {
            // As in Esper, an empty batch gives a rollup no total.
            let is_forced = tuples.is_empty() && level.key.is_empty() && !(self.is_running && self.is_grouped());
            let forced = is_forced.then_some((&[][..], false));
            for &(rows, _) in tuples.iter().chain(&forced) {
                let id = groups.find_or_start(level, &scope.with(rows));
                ids.push(id);
                if !std::mem::replace(&mut groups.members[id].touched, true) {
                    touched.push((at, id, rows));
                }
            }
        }
        if self.per_group && self.wants_old {
            touched.iter().for_each(|&(at, id, rows)| self.show(state, at, id, &scope.with(rows), true, each));
        }
        let mut local_ids = Vec::new();
        for (index, &(rows, leaving)) in tuples.iter().enumerate() {
            let tuple = &scope.with(rows);
            for (at, (level, groups)) in levels.iter().zip(&mut state.levels).enumerate() {
                groups.apply(level, ids[at * tuples.len() + index], tuple, !leaving);
            }
            for (at, (level, groups)) in locals.iter().zip(&mut state.locals).enumerate() {
                let id = groups.find_or_start(level, tuple);
                groups.apply(level, id, tuple, !leaving);
                local_ids.push((at, id));
            }
        }
        if self.per_group {
            touched.iter().for_each(|&(at, id, rows)| self.show(state, at, id, &scope.with(rows), false, each));
        } else {
            tuples
                .iter()
                .zip(&ids)
                .for_each(|(&(rows, leaving), &id)| self.show(state, 0, id, &scope.with(rows), leaving, each));
        }
        for &(at, id, _) in &touched {
            state.levels[at].members[id].touched = false;
            state.levels[at].release(&levels[at], id);
        }
        local_ids.into_iter().for_each(|(at, id)| state.locals[at].release(&locals[at], id));
    }

    #[inline(always)]
    fn show(
        &self,
        state: &Aggregation,
        level: usize,
        id: GroupId,
        tuple: &Scope,
        leaving: bool,
        each: &mut impl FnMut(Candidate),
    ) {
        let groups = &state.levels[level];
        let group = self.group(state, level, groups.accumulators(id), leaving);
        each(Candidate {
            scope: &Scope { group: Some(&group), ..*tuple },
            leaving,
            level,
            group: Some((&groups.members, id)),
        });
    }

    #[inline]
    fn group<'a>(
        &self,
        state: &'a Aggregation,
        level: usize,
        accumulators: &'a [Accumulator],
        leaving: bool,
    ) -> Group<'a> {
        let rolled_up = self.aggregation.levels.get(level).map_or(0, |level| level.rolled_up);
        Group { accumulators, aggregation: Some(state), rolled_up, leaving }
    }

    /// The row that a tuple gives with the present aggregates of its group, which may have been dropped.
    pub fn current(&self, state: &Aggregation, level: usize, tuple: &Scope, leaving: bool) -> Option<Item> {
        let fresh: Vec<Accumulator>;
        let accumulators = match self.aggregation.levels.get(level) {
            None => &[],
            Some(plan) => match state.levels[level].members.find(plan.key.get(tuple, &mut KeyBuf::new())) {
                Some(id) => state.levels[level].accumulators(id),
                None => {
                    fresh = plan.aggregates.iter().map(AggregatePlan::start).collect();
                    &fresh[..]
                }
            },
        };
        self.item(&Scope { group: Some(&self.group(state, level, accumulators, leaving)), ..*tuple })
    }

    /// Appends the statement's present result. `contents` gives its tuples, if it holds on to them.
    pub fn snapshot(
        &self,
        state: &Aggregation,
        contents: impl FnOnce() -> Option<Vec<Row>>,
        scope: &Scope,
        batch: &mut Batch,
    ) {
        let needs_tuples = !self.per_group || (self.is_grouped() && !self.lists_groups);
        let tuples = if needs_tuples { contents() } else { None };
        for (at, level) in self.aggregation.levels.iter().enumerate().filter(|_| self.per_group) {
            match &tuples {
                _ if !self.is_grouped() => batch.push(self.current(state, at, &scope.with(&[]), false), false),
                Some(tuples) => {
                    let (groups, mut seen, mut dropped) = (&state.levels[at], Vec::new(), Keyed::<bool>::default());
                    for tuple in tuples.chunks(self.width).map(|rows| scope.with(rows)) {
                        let mut buffer = KeyBuf::new();
                        let key = level.key.get(&tuple, &mut buffer);
                        match groups.members.find(key) {
                            Some(id) => {
                                seen.resize(seen.len().max(id as usize + 1), false);
                                if !std::mem::replace(&mut seen[id as usize], true) {
                                    let group = self.group(state, at, groups.accumulators(id), false);
                                    batch.push(self.item(&Scope { group: Some(&group), ..tuple }), false);
                                }
                            }
                            None if std::mem::replace(dropped.entry(key), true) => {}
                            None => batch.push(self.current(state, at, &tuple, false), false),
                        }
                    }
                }
                None if self.reuses_rows && !scope.world().is_tracing() => {
                    let groups = &state.levels[at];
                    let row = |id: GroupId| {
                        let group = self.group(state, at, groups.accumulators(id), false);
                        self.row(&Scope { rows: &groups.members[id].tuple, group: Some(&group), ..*scope })
                    };
                    groups.show(scope, row, |row| batch.new.push(Item { row: row.clone(), order: SortKey::new() }));
                }
                None => {
                    let groups = &state.levels[at];
                    let row = |(id, member): (GroupId, &Member)| {
                        let group = self.group(state, at, groups.accumulators(id), false);
                        Some((
                            self.item(&Scope { rows: &member.tuple, group: Some(&group), ..*scope })?,
                            groups.rank(id),
                        ))
                    };
                    let mut rows: Vec<(Item, u64)> =
                        groups.members.unordered().filter(|(_, member)| member.live > 0).filter_map(row).collect();
                    rows.sort_unstable_by_key(|(_, rank)| *rank);
                    rows.iter().for_each(|(item, rank)| item.row.stamp().set(*rank));
                    batch.new.extend(rows.into_iter().map(|(item, _)| item));
                }
            }
        }
        for rows in tuples.iter().flat_map(|tuples| tuples.chunks(self.width)).filter(|_| !self.per_group) {
            batch.push(self.current(state, 0, &scope.with(rows), false), false);
        }
    }

    /// The rows that these tuples give on their own, as in a query.
    pub fn once(&self, tuples: &[Row], scope: &Scope) -> Found {
        let each = || tuples.chunks(self.width).map(|rows| scope.with(rows));
        let is_simple = !self.arranges() && self.aggregation.locals.is_empty() && !scope.world().plain;
        match &self.aggregation.levels[..] {
            [] if is_simple => each().filter_map(|tuple| self.row(&Scope { group: None, ..tuple })).collect(),
            [level] if is_simple && self.per_group && level.key.is_empty() => {
                let mut accumulators: SmallVec<[_; 2]> = level.aggregates.iter().map(AggregatePlan::start).collect();
                each().for_each(|tuple| AggregatePlan::apply_all(&level.aggregates, &mut accumulators, &tuple, true));
                let group = Group { accumulators: &accumulators, rolled_up: level.rolled_up, ..Group::default() };
                let rows = tuples.get(..self.width).unwrap_or_default();
                self.row(&Scope { rows, group: Some(&group), ..*scope }).into_iter().collect()
            }
            _ => {
                let (mut state, mut batch) = (self.aggregation.start(), Batch::default());
                self.produce(
                    &mut state,
                    &Delta { new: tuples.into(), old: Vec::new(), forced: true },
                    scope,
                    &mut batch,
                );
                self.finish(&mut batch, scope);
                batch.into_rows()
            }
        }
    }

    /// Applies `order by`, `distinct` and `limit`.
    #[inline]
    pub fn finish(&self, batch: &mut Batch, scope: &Scope) {
        if self.arranges() {
            self.arrange(&mut batch.new, scope);
            self.arrange(&mut batch.old, scope);
        }
    }

    #[inline(never)]
    fn arrange(&self, items: &mut Vec<Item>, scope: &Scope) {
        items.sort_by(|a, b| a.order.cmp(&b.order));
        if self.distinct {
            let mut seen = Keyed::<bool>::default();
            items.retain(|item| !std::mem::replace(seen.entry(&key::of_row(&item.row)), true));
        }
        // A null or negative amount means that there is none.
        let amount = |amount: &Option<LongFn>| usize::try_from(amount.as_ref()?.get(scope)?).ok();
        items.drain(..amount(&self.offset).unwrap_or(0).min(items.len()));
        items.truncate(amount(&self.limit).unwrap_or(usize::MAX));
    }
}
