//! The short way through the usual kinds of select.
//!
//! Most inputs bring one row in or take one out. A shortcut does for that just what the general way does, to the same
//! state, but without the lists of rows between the clauses. Anything else, and anything that is traced, goes the general way.

use std::slice::from_ref;

use wayside_event::Row;

use super::{Hit, Input, Origin, PortId, SelectPlan, SelectState, SourcePlan};
use crate::aggregate::GroupId;
use crate::data::Delta;
use crate::expr::{Group, Reads, Scope};
use crate::statement::{Body, Effects};
use crate::time::NEVER;
use crate::window::{Outline, Removal};
use crate::world::PartitionId;

#[derive(Clone, Copy, PartialEq)]
pub enum Shortcut {
    None,
    /// It keeps nothing, and gives at most a row for each event of this port.
    Direct(PortId),
    /// It aggregates the events of this port in one level of groups: all of them, or those of a `#time` or a `#length`.
    Aggregate(PortId),
    /// Its window makes rows of its own from the events of this port, and mostly none.
    Derive(PortId),
    Pattern,
    /// It joins streams that have just windows, named windows and tables.
    Join,
}

impl SelectPlan {
    pub(super) fn find_shortcut(&self, looks_into_window: bool) -> Shortcut {
        let result = &*self.result;
        let is_simple = |source: &SourcePlan| {
            let is_reshaped = source.contained.is_some() || source.prior.is_some();
            !is_reshaped && !source.has_late_timers && !matches!(source.origin, Origin::Pattern(..))
        };
        let (port, window) = match &self.sources[..] {
            _ if self.reclaim.is_some() => return Shortcut::None,
            [SourcePlan { origin: Origin::Events(port), contained: None, prior: None, window, .. }] => (*port, window),
            [SourcePlan { origin: Origin::Pattern(..), .. }] => return Shortcut::Pattern,
            all if self.join.as_ref().is_some_and(|join| join.keeps_sides()) && all.iter().all(is_simple) => {
                return Shortcut::Join;
            }
            _ => return Shortcut::None,
        };
        let gives_at_once = self.output.is_none() && !result.wants_old && !result.arranges();
        let is_steady = !self.condition_checked.reads.has(Reads::VOLATILE | Reads::STATE) && result.has_steady_keys;
        let can_aggregate = (gives_at_once || self.output.as_ref().is_some_and(|output| output.is_polled_by_clock()))
            && result.aggregation.locals.is_empty()
            && is_steady
            && !looks_into_window;
        match (window.as_ref().map(|window| window.outline()), &result.aggregation.levels[..]) {
            (None, []) if gives_at_once && self.into_table.is_none() => Shortcut::Direct(port),
            (None | Some(Outline::Time), [_]) if can_aggregate => Shortcut::Aggregate(port),
            (Some(Outline::Length), [level]) if can_aggregate && level.key.is_empty() => Shortcut::Aggregate(port),
            (Some(_), _) if self.sources[0].removal() == Removal::Never => Shortcut::Derive(port),
            _ => Shortcut::None,
        }
    }

    /// Handles an input, or one timer, and tells when the next is due.
    #[inline(always)]
    pub(super) fn by_shortcut(
        &self,
        state: &mut SelectState,
        input: &Input,
        scope: &Scope,
        effects: &mut Effects,
    ) -> i64 {
        match (self.shortcut, input) {
            _ if scope.world().is_tracing() => self.in_full(state, input, scope, effects),
            (Shortcut::Direct(port), Input::Event([.., hit])) if hit.port == port => {
                self.pass_on(&hit.row, scope, effects)
            }
            (Shortcut::Aggregate(port), Input::Event([hit])) if hit.port == port => {
                self.enter(state, hit, scope, effects)
            }
            (Shortcut::Aggregate(_), Input::Timer) => self.leave(state, scope, effects),
            (Shortcut::Derive(port), Input::Event([hit])) if hit.port == port => {
                self.derive(state, &hit.row, scope, effects)
            }
            (Shortcut::Pattern, Input::Event(hits)) => self.offer(state, hits, scope, effects),
            (Shortcut::Join, Input::Event([hit])) if let Some(stream) = self.stream_at(hit.port) => {
                self.change_side(state, stream, Some(&hit.row), scope, effects)
            }
            (Shortcut::Join, Input::Timer) if let Some(stream) = self.only_due(state, scope.now()) => {
                self.change_side(state, stream, None, scope, effects)
            }
            _ => self.in_full(state, input, scope, effects),
        }
    }

    #[inline(always)]
    fn stream_at(&self, port: PortId) -> Option<usize> {
        self.sources.iter().position(|source| matches!(source.origin, Origin::Events(own) if own == port))
    }

    /// The stream whose timer is the only one that is due.
    #[inline(always)]
    fn only_due(&self, state: &SelectState, now: i64) -> Option<usize> {
        let mut due = state.sources.iter().enumerate().filter(|(_, source)| source.due() <= now);
        due.next().filter(|_| due.next().is_none() && Self::output_due(state) > now).map(|(stream, _)| stream)
    }

    /// Gives the window of one stream of a join an event, or else fires its timer.
    #[inline(never)]
    fn change_side(
        &self,
        state: &mut SelectState,
        stream: usize,
        event: Option<&Row>,
        scope: &Scope,
        effects: &mut Effects,
    ) -> i64 {
        let change = &mut state.sides[stream].change;
        scope.world().is_taken.update(|is_taken| is_taken || event.is_some());
        match (self.sources[stream].window.as_ref().zip(state.sources[stream].window.as_mut()), event) {
            (Some((window, own)), Some(event)) => window.update(own, from_ref(event), &[], scope, change),
            (Some((window, own)), None) => window.expire(own, scope, change),
            (None, event) => change.new.extend(event.cloned()),
        }
        if let Some(delta) =
            self.join.as_ref().and_then(|join| join.follow_one(&state.sources, &mut state.sides, stream, scope))
        {
            self.take_change(state, delta, scope, effects);
        }
        self.due(state, scope)
    }

    #[inline(never)]
    fn pass_on(&self, event: &Row, scope: &Scope, effects: &mut Effects) -> i64 {
        let event = &scope.of(event);
        event.world().is_taken.set(true);
        if self.condition.holds(event) && self.is_wanted(effects) {
            self.give(event, effects);
        }
        NEVER
    }

    #[inline(always)]
    fn is_wanted(&self, effects: &Effects) -> bool {
        effects.is_listened() || self.delivery.insert.is_some()
    }

    #[inline(always)]
    fn give(&self, tuple: &Scope, effects: &mut Effects) {
        match (self.result.row(tuple), &self.delivery.insert) {
            (None, _) => {}
            (Some(row), None) => effects.reported.push((row, false)),
            (Some(row), Some((destination, _))) => {
                effects.report([row.clone()].into_iter(), false);
                destination.insert(row, tuple, effects);
            }
        }
    }

    #[inline(never)]
    fn derive(&self, state: &mut SelectState, event: &Row, scope: &Scope, effects: &mut Effects) -> i64 {
        let mut delta = Delta::default();
        scope.world().is_taken.set(true);
        if let (Some(window), Some(own)) = (&self.sources[0].window, &mut state.sources[0].window) {
            window.update(own, from_ref(event), &[], scope, &mut delta);
        }
        if delta.new.capacity() | delta.old.capacity() != 0 || delta.forced {
            self.take_change(state, delta, scope, effects);
        } else {
            // It owns nothing, and a drop would be a call.
            std::mem::forget(delta);
        }
        self.due(state, scope)
    }

    #[inline(never)]
    fn take_change(&self, state: &mut SelectState, mut delta: Delta, scope: &Scope, effects: &mut Effects) {
        if self.sift(&state.sources, &mut delta, scope) {
            self.process_apart(state, &delta, scope, effects);
        }
    }

    #[inline(never)]
    fn offer(&self, state: &mut SelectState, hits: &[Hit], scope: &Scope, effects: &mut Effects) -> i64 {
        let (source, mut matches) = (&self.sources[0], Vec::new());
        if let (Origin::Pattern(plan, _), Some(pattern)) = (&source.origin, &mut state.sources[0].pattern)
            && !plan.renew(pattern, hits, scope)
        {
            plan.offer(pattern, hits, scope, &mut matches);
        }
        if !matches.is_empty() {
            self.take_matches(state, source.rows_of(matches, scope), scope, effects);
        }
        self.due(state, scope)
    }

    #[inline(never)]
    fn enter(&self, state: &mut SelectState, hit: &Hit, scope: &Scope, effects: &mut Effects) -> i64 {
        let (row, mut left) = (&hit.row, None);
        if scope.env.partition != PartitionId::GLOBAL {
            state.aggregation.levels[0].warm();
        }
        if let Some(window) = &mut state.sources[0].window {
            let Some(leaving) = window.admit(row, scope) else {
                return self.in_full(state, &Input::Event(from_ref(hit)), scope, effects);
            };
            left = leaving;
        }
        scope.world().is_taken.set(true);
        let group = self.aggregate(state, (Some(row), left.as_ref()), None, scope, effects);
        let Some(window) = &mut state.sources[0].window else { return Self::output_due(state) };
        window.note_group(group);
        window.due().min(Self::output_due(state))
    }

    #[inline(never)]
    fn leave(&self, state: &mut SelectState, scope: &Scope, effects: &mut Effects) -> i64 {
        let Some((row, group, due)) = state.sources[0].window.as_mut().and_then(|window| window.release(scope.now()))
        else {
            return self.in_full(state, &Input::Timer, scope, effects);
        };
        self.aggregate(state, (None, Some(&row)), group, scope, effects);
        due.min(Self::output_due(state))
    }

    /// Counts a row in, or one out, or both if there are no keys. Gives their group if that is `known` for as long as they stay.
    #[inline(always)]
    fn aggregate(
        &self,
        state: &mut SelectState,
        (mut new, mut old): (Option<&Row>, Option<&Row>),
        known: Option<GroupId>,
        scope: &Scope,
        effects: &mut Effects,
    ) -> Option<GroupId> {
        if !self.condition.is_true() {
            (new, old) =
                (new.filter(|row| self.passes(row, false, scope)), old.filter(|row| self.passes(row, true, scope)));
        }
        let (first, level) = (&scope.of(new.or(old)?), &self.result.aggregation.levels[0]);
        let gives_rows = self.output.is_none() && self.is_wanted(effects);
        if let Some(table) = &self.into_table {
            new.into_iter().for_each(|_| table.apply_one(first, true));
            old.into_iter().for_each(|row| table.apply_one(&scope.of(row), false));
            if self.output.is_none() && !gives_rows && level.aggregates.is_empty() && !self.result.lists_groups {
                return None;
            }
        }
        let groups = &mut state.aggregation.levels[0];
        let id = match known {
            Some(id) if groups.members.contains(id) => id,
            _ => groups.find_or_start(level, first),
        };
        if let Some(row) = new {
            groups.apply_row(level, id, row, scope, true);
        }
        if let Some(row) = old {
            groups.apply_row(level, id, row, scope, false);
        }
        if gives_rows && (new.is_some() || self.result.per_group) {
            let (accumulators, rolled_up) = (groups.accumulators(id), level.rolled_up);
            let group = Group { accumulators, rolled_up, ..Group::default() };
            self.give(&Scope { group: Some(&group), ..*first }, effects);
        }
        if old.is_some() {
            groups.release(level, id);
        }
        if let (Some(plan), Some(output)) = (&self.output, &mut state.output) {
            plan.note_change(output, (new.is_some().into(), old.is_some().into()), scope);
        }
        (self.into_table.is_none() && !scope.world().has_failed()).then_some(id)
    }

    #[inline(never)]
    fn passes(&self, row: &Row, leaving: bool, scope: &Scope) -> bool {
        let group = Group { leaving, ..Group::default() };
        self.condition.holds(&Scope { group: Some(&group), ..scope.of(row) })
    }
}
