//! The `output` clause: which rows are held back, and which of them go out when the [`Rate`] allows.

use smallvec::SmallVec;
use wayside_epl::ast::{self, OutputMode, OutputRate, Streams};
use wayside_event::Row;

use super::join::Side;
use super::rate::{Meter, Rate, When};
use super::result::{Candidate, Item};
use super::{Batch, Delivery, ResultPlan, SelectPlan, SourceState};
use crate::aggregate::{Aggregation, Function};
use crate::data::key::KeyBuf;
use crate::data::persist::record;
use crate::data::{Delta, Keyed};
use crate::expr::{Binder, Checked, Frame, Group, Scope};
use crate::statement::Effects;
use crate::time::NEVER;

/// What is kept between two outputs. The mode and the kind of statement decide.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keeps {
    /// The changes, which are only aggregated and selected when they go out.
    Changes,
    /// The rows of those changes, for aggregates that read the clock when a row enters.
    Rows,
    /// The last row of each group, in and out.
    LastRows,
    /// Which groups changed, and their rows from before that; with `all`, every group there has been.
    Groups { all: bool },
    /// All rows, and the latest tuple of every group there has been, for when it gives none.
    RowsAndGroups,
    /// Whether a row has gone out in this interval.
    First,
    /// When each group last gave a row.
    FirstByGroup,
    /// Nothing: the present result goes out.
    Snapshot,
}

pub struct OutputPlan {
    pub span: wayside_epl::Span,
    mode: OutputMode,
    pub(super) keeps: Keeps,
    /// The warm-up, during which nothing goes out.
    after: Option<Rate>,
    pub(super) rate: Option<Rate>,
    terminated: Option<When>,
}

#[derive(Default)]
struct Held {
    level: usize,
    tuple: SmallVec<[Row; 2]>,
    /// Whether the group has changed in this interval.
    changed: bool,
    new: Option<Item>,
    old: Option<Item>,
    meter: Option<Box<Meter>>,
}

record!(Held { level, tuple, changed, new, old, meter }, |held| &held.tuple);

#[derive(Default)]
pub struct OutputState {
    /// `None` once the warm-up is over; until then, when it ends or how many events it still takes.
    pub(super) warming: Option<i64>,
    pub(super) meter: Meter,
    pub(super) changes: Vec<Delta>,
    rows: Batch,
    groups: Keyed<Held>,
    has_given_first: bool,
    /// How many groups were left when those whose quiet time is over were last swept out.
    swept_to: usize,
}

record!(OutputState { warming, meter, changes, rows, groups, has_given_first; swept_to });

impl OutputState {
    /// One state of those of several shards, which all have the same timer.
    pub fn merge(mut shares: Vec<OutputState>) -> OutputState {
        let groups = shares.iter_mut().map(|share| std::mem::take(&mut share.groups)).collect();
        OutputState { groups: Keyed::merge(groups, |_, _, held| held), ..shares.swap_remove(0) }
    }

    pub fn due(&self) -> i64 {
        self.meter.due
    }

    pub fn size(&self) -> usize {
        self.changes.len() + self.rows.new.len() + self.groups.len()
    }

    /// What is kept for a candidate's group. The leaving rows may be kept `apart`, so that they have their own order.
    fn held(&mut self, candidate: &Candidate, apart: bool) -> &mut Held {
        let mut key = KeyBuf::from_slice(&[candidate.level as u8, u8::from(apart && candidate.leaving)]);
        key.extend_from_slice(candidate.key());
        let start = || Held { level: candidate.level, tuple: candidate.scope.rows.into(), ..Held::default() };
        let id = self.groups.find_or_insert(&key, start);
        &mut self.groups[id]
    }
}

/// The parts of a running select that its output clause works with.
pub struct Flow<'a> {
    pub select: &'a SelectPlan,
    pub sources: &'a [SourceState],
    pub sides: &'a [Side],
    pub aggregation: &'a mut Aggregation,
    pub scope: &'a Scope<'a>,
    pub effects: &'a mut Effects,
    pub batch: &'a mut Batch,
}

impl Flow<'_> {
    fn deliver(&mut self) {
        self.select.result.finish(self.batch, self.scope);
        self.select.delivery.deliver(self.batch, self.scope, self.effects);
    }
}

impl OutputPlan {
    pub fn start(&self, scope: &Scope) -> OutputState {
        let mut state = OutputState::default();
        state.meter.last_output = scope.now();
        state.warming = match &self.after {
            Some(Rate::Period(period)) => Some(period.after(scope.now(), scope)),
            Some(Rate::Events(count)) => count.get(scope),
            _ => None,
        };
        state
    }

    pub fn watches_variables(&self) -> bool {
        matches!(&self.rate, Some(Rate::When(when)) if when.reads_variables)
    }

    /// Whether it is `snapshot` by the clock, and so needs to know no more of a change than [`note_change`](Self::note_change).
    pub fn is_polled_by_clock(&self) -> bool {
        self.keeps == Keeps::Snapshot
            && self.after.is_none()
            && matches!(self.rate, Some(Rate::Period(_) | Rate::Crontab(_)))
    }

    /// Counts the tuples that enter and leave, and tells whether rows go out now.
    #[inline(always)]
    pub fn note_change(&self, state: &mut OutputState, (new, old): (usize, usize), scope: &Scope) -> bool {
        state.meter.count(new, old);
        self.rate.as_ref().map_or(self.terminated.is_none(), |rate| rate.is_reached(&mut state.meter, scope))
    }

    fn is_warming(&self, state: &mut OutputState, arrivals: usize, scope: &Scope) -> bool {
        state.warming = match (state.warming, &self.after) {
            (Some(left), Some(Rate::Events(_))) => Some(left - arrivals as i64).filter(|left| *left >= 0),
            (ends, _) => ends.filter(|ends| scope.now() < *ends),
        };
        state.warming.is_some()
    }

    pub fn on_change(&self, state: &mut OutputState, delta: &Delta, flow: &mut Flow) {
        let (result, scope) = (&*flow.select.result, flow.scope);
        if state.warming.is_some() && self.is_warming(state, delta.new.len() / result.width, scope) {
            return result.visit(flow.aggregation, delta, scope, |_| {});
        }
        match self.keeps {
            Keeps::Changes => state.changes.push(delta.clone()),
            Keeps::Rows => result.produce(flow.aggregation, delta, scope, &mut state.rows),
            Keeps::Snapshot => result.visit(flow.aggregation, delta, scope, |_| {}),
            Keeps::First => {
                result.produce(flow.aggregation, delta, scope, flow.batch);
                // A row that goes nowhere neither starts the interval nor uses it up.
                let Delivery { streams, insert } = &flow.select.delivery;
                let hides_new = *streams == Streams::Remove && insert.is_none();
                if hides_new {
                    flow.batch.new.clear();
                }
                // Events are counted from the first row on.
                let counts_events = matches!(self.rate, Some(Rate::Events(_)));
                let is_idle = hides_new || !result.having.is_true() || (delta.new.is_empty() && delta.old.is_empty());
                if flow.batch.is_empty() && if counts_events { !state.has_given_first } else { is_idle } {
                    return;
                }
                if !flow.batch.is_empty() && !std::mem::replace(&mut state.has_given_first, true) {
                    flow.deliver();
                }
                flow.batch.clear();
            }
            Keeps::FirstByGroup => return self.first_by_group(state, delta, flow),
            _ => self.hold(state, delta, flow),
        }
        if self.note_change(state, (delta.new.len() / result.width, delta.old.len() / result.width), scope) {
            self.flush(state, &delta.new, flow);
        }
    }

    fn hold(&self, state: &mut OutputState, delta: &Delta, flow: &mut Flow) {
        let (result, is_unidirectional) = (&*flow.select.result, flow.select.is_unidirectional());
        // Where `having` refuses a group's first leaving row, Esper takes a later one in these statements only.
        let is_all_or_rollup = self.mode == OutputMode::All || result.aggregation.levels.len() > 1;
        let tries_again = !result.is_grouped() || (is_all_or_rollup && result.order.0.is_empty());
        let mut left = Keyed::<bool>::default();
        result.visit(flow.aggregation, delta, flow.scope, |candidate| {
            let item = || (result.wants_old || !candidate.leaving).then(|| result.item(candidate.scope)).flatten();
            let held = state.held(&candidate, self.keeps == Keeps::LastRows);
            let is_first = !std::mem::replace(&mut held.changed, true);
            // The aggregates of a unidirectional join are gone with its next event.
            if is_unidirectional && !candidate.leaving && self.keeps != Keeps::LastRows {
                held.new = item();
            }
            match (self.keeps, candidate.leaving) {
                (Keeps::Groups { .. }, true) if is_first || (held.old.is_none() && tries_again) => held.old = item(),
                (Keeps::Groups { .. }, _) => {}
                (Keeps::LastRows, leaving) => {
                    if let Some(item) = item() {
                        held.tuple = candidate.scope.rows.into();
                        *(if leaving { &mut held.old } else { &mut held.new }) = Some(item);
                    }
                }
                (_, false) => {
                    held.tuple = candidate.scope.rows.into();

                    state.rows.push(item(), false);
                }
                (_, true) if !result.order.0.is_empty() => {
                    held.changed = !is_first;
                    state.rows.push(item(), true);
                }
                (_, true) => {
                    // A group that loses rows shows its latest tuple again, with the new aggregates.
                    if !std::mem::replace(left.entry(candidate.key()), true) {
                        let group = candidate.scope.group.map(|group| Group { leaving: false, ..*group });
                        let again =
                            result.item(&Scope { rows: &held.tuple, group: group.as_ref(), ..*candidate.scope });
                        state.rows.push(again, false);
                    }
                    state.rows.push(item(), true);
                }
            }
        });
    }

    fn first_by_group(&self, state: &mut OutputState, delta: &Delta, flow: &mut Flow) {
        let (result, Some(rate)) = (&*flow.select.result, &self.rate) else { return };
        let counts_tuples = result.per_group && matches!(rate, Rate::Events(_) | Rate::When(_));
        if counts_tuples && result.having.is_true() && delta.new.len() + delta.old.len() > result.width {
            return self.first_by_tuple(state, rate, delta, flow);
        }
        result.visit(flow.aggregation, delta, flow.scope, |candidate| {
            if result.per_group && candidate.leaving {
                return state.held(&candidate, false).old = result.item(candidate.scope);
            }
            let (item, held) = (result.item(candidate.scope), state.held(&candidate, false));
            let (mut old, mut opens) = (held.old.take(), false);
            if item.is_none() {
                return;
            }
            let mut ask = |leaving| opens |= rate.opens(held.meter.get_or_insert_default(), leaving, flow.scope);
            if counts_tuples {
                let (key, mut buffer) = (&result.aggregation.levels[candidate.level].key, KeyBuf::new());
                delta.each(result.width, |rows, leaving| {
                    if key.get(&flow.scope.with(rows), &mut buffer) == candidate.key() {
                        ask(leaving);
                    }
                });
            } else {
                ask(candidate.leaving);
            }
            if opens {
                // With `having`, Esper reads the leaving row after the change too.
                if result.per_group && result.wants_old && !result.having.is_true() {
                    old = result.item(candidate.scope);
                }
                flow.batch.push(item, false);
                flow.batch.push(old, true);
            }
        });
        if matches!(rate, Rate::Period(_) | Rate::Crontab(_)) && state.groups.len() > 2 * state.swept_to + 64 {
            let is_over = |held: &Held| held.meter.as_ref().is_none_or(|meter| meter.due <= flow.scope.now());
            let over: Vec<u32> = state.groups.unordered().filter(|(_, held)| is_over(held)).map(|(id, _)| id).collect();
            over.into_iter().for_each(|id| _ = state.groups.remove(id));
            state.swept_to = state.groups.len();
        }
        flow.deliver();
    }

    /// As in Esper, a group counts the tuples of a change one by one. Its leaving row is from just before the tuple
    /// that completes the count, and its new row from after the last.
    fn first_by_tuple(&self, state: &mut OutputState, rate: &Rate, delta: &Delta, flow: &mut Flow) {
        let result = &*flow.select.result;
        let mut touched = OutputState::default();
        delta.each(result.width, |rows, leaving| {
            let mut part = Delta::default();
            if leaving { &mut part.old } else { &mut part.new }.extend_from_slice(rows);
            result.visit(flow.aggregation, &part, flow.scope, |candidate| {
                let own = touched.held(&candidate, false);
                // The first tuple gives a row its place among those of other shards.
                let item = result.item(&Scope { rows: &own.tuple, ..*candidate.scope });
                if !candidate.leaving {
                    let meter = state.held(&candidate, false).meter.get_or_insert_default();
                    own.changed |= rate.opens(meter, leaving, flow.scope);
                    own.new = item;
                } else if !own.changed {
                    own.old = item;
                }
            });
        });
        let mut opened: Vec<&Held> = touched.groups.values().filter(|own| own.changed).collect();
        opened.sort_by_key(|own| own.level);
        for own in opened {
            flow.batch.push(own.new.clone(), false);
            flow.batch.push(own.old.clone(), true);
        }
        flow.deliver();
    }

    pub fn on_timer(&self, state: &mut OutputState, flow: &mut Flow) {
        if let Some(rate) = self.rate.as_ref().filter(|_| state.meter.due <= flow.scope.now()) {
            rate.schedule(&mut state.meter, flow.scope);
            flow.scope.world().note_tie(|| crate::world::Tie::Output);
            self.flush(state, &[], flow);
        }
    }

    /// As in Esper, the rows go out when the clock next moves.
    pub fn on_variables(&self, state: &mut OutputState, flow: &mut Flow) {
        if let Some(rate @ Rate::When(_)) = &self.rate
            && state.meter.due == NEVER
            && self.keeps != Keeps::FirstByGroup
            && rate.is_reached(&mut state.meter, flow.scope)
        {
            state.meter.due = flow.scope.now();
        }
    }

    pub fn on_end(&self, state: &mut OutputState, flow: &mut Flow) {
        let counts = state.meter.clone();
        if let Some(when) = &self.terminated {
            if when.fires(&mut state.meter, flow.scope) {
                self.flush(state, &[], flow);
            }
            when.then(&counts, flow.scope);
        }
        state.meter.due = NEVER;
    }

    /// `entered` has the tuples of the change that sets this off.
    fn flush(&self, state: &mut OutputState, entered: &[Row], flow: &mut Flow) {
        let Flow { select, scope, .. } = *flow;
        let result = &*select.result;
        let is_unchanged = state.changes.is_empty();
        let current = |level: usize, tuple: &[Row], leaving: bool| {
            (result.wants_old || !leaving)
                .then(|| result.current(flow.aggregation, level, &scope.with(tuple), leaving))
                .flatten()
        };
        match self.keeps {
            Keeps::First | Keeps::FirstByGroup => return state.has_given_first = false,
            Keeps::Snapshot => {
                let contents = || {
                    let mut tuples = select.contents(flow.sources, flow.sides, scope)?;
                    if let [source] = &select.sources[..]
                        && source.shows_released
                        && source.keeps_events()
                    {
                        tuples.splice(..0, entered.iter().cloned());
                    }
                    Some(tuples)
                };
                result.snapshot(flow.aggregation, contents, scope, flow.batch);
            }
            Keeps::Changes | Keeps::Rows => {
                std::mem::swap(flow.batch, &mut state.rows);
                for delta in state.changes.drain(..) {
                    if select.is_unidirectional() {
                        *flow.aggregation = result.aggregation.start();
                    }
                    result.produce(flow.aggregation, &delta, scope, flow.batch);
                }
            }
            keeps => {
                std::mem::swap(flow.batch, &mut state.rows);
                let mut ids = state.groups.ids();
                ids.sort_by_key(|id| state.groups[*id].level);
                for id in ids {
                    let held = &mut state.groups[id];
                    let changed = std::mem::take(&mut held.changed);
                    let (new, old) = match keeps {
                        Keeps::Groups { .. } if select.is_unidirectional() => {
                            let again = held.new.clone().filter(|_| result.wants_old);
                            (held.new.clone(), if changed { held.old.take() } else { again })
                        }
                        Keeps::RowsAndGroups if select.is_unidirectional() => {
                            (held.new.clone().filter(|_| !changed), None)
                        }
                        Keeps::Groups { .. } if changed => (current(held.level, &held.tuple, false), held.old.take()),
                        Keeps::Groups { .. } => {
                            (current(held.level, &held.tuple, false), current(held.level, &held.tuple, true))
                        }
                        Keeps::RowsAndGroups if !changed => (current(0, &held.tuple, false), None),
                        // Without aggregates, the select list is read when the row goes out.
                        Keeps::LastRows
                            if result.aggregation.levels.is_empty() && !matches!(self.rate, Some(Rate::When(_))) =>
                        {
                            let late = |item: Option<Item>, leaving| {
                                item.map(|item| current(0, &held.tuple, leaving).unwrap_or(item))
                            };
                            (late(held.new.take(), false), late(held.old.take(), true))
                        }
                        _ => (held.new.take(), held.old.take()),
                    };
                    flow.batch.push(new, false);
                    flow.batch.push(old, true);
                }
                if matches!(keeps, Keeps::LastRows | Keeps::Groups { all: false }) {
                    state.groups = Keyed::default();
                }
            }
        }
        // A statement that gives one row for all events repeats it when nothing has changed. As in Esper, `all` and
        // `last` also do so in a stream that `having` has left empty.
        let repeats = is_unchanged || matches!(self.mode, OutputMode::All | OutputMode::Last);
        if result.per_group && !result.is_grouped() && self.keeps != Keeps::Snapshot && repeats {
            for (is_empty, leaving) in [(flow.batch.old.is_empty(), true), (flow.batch.new.is_empty(), false)] {
                if is_empty && (result.wants_old || !leaving) {
                    flow.batch.push(result.current(flow.aggregation, 0, &scope.with(&[]), leaving), leaving);
                }
            }
        }
        flow.deliver();
    }
}

impl Binder<'_> {
    pub(super) fn output(&mut self, syntax: &ast::Output, result: &ResultPlan) -> Checked<OutputPlan> {
        let mut aggregates = result.aggregation.levels.iter().flat_map(|level| &level.aggregates);
        let reads_clock = aggregates.any(|aggregate| matches!(aggregate.function, Function::RateOver(_)));
        let keeps = match (syntax.mode, result.is_grouped(), result.per_group) {
            (OutputMode::Snapshot, ..) => Keeps::Snapshot,
            (OutputMode::First, true, _) if syntax.rate.is_some() => Keeps::FirstByGroup,
            (OutputMode::First, ..) => Keeps::First,
            (OutputMode::Last, _, true) => Keeps::Groups { all: false },
            (OutputMode::Last, _, false) => Keeps::LastRows,
            (OutputMode::All, true, true) => Keeps::Groups { all: true },
            (OutputMode::All, true, false) => Keeps::RowsAndGroups,
            // In the other cases Esper too aggregates late, by the clock of the output.
            (OutputMode::All, ..) if reads_clock && result.order.0.is_empty() => Keeps::Rows,
            (OutputMode::All | OutputMode::Default, ..) => Keeps::Changes,
        };
        if syntax.terminated.is_some() && self.context.is_none() {
            return Err(wayside_epl::Diagnostic::new(
                "misplaced",
                syntax.span,
                "`when terminated` needs a context whose partitions end",
            )
            .help("put `context Name` before the statement"));
        }
        let after = match &syntax.after {
            Some(OutputRate::Period(period)) => {
                Some(Rate::Period(self.apart(Frame::default(), |binder| binder.period(period))?))
            }
            after => after.as_ref().map(|after| self.rate(after, syntax.span)).transpose()?,
        };
        Ok(OutputPlan {
            span: syntax.span,
            mode: syntax.mode,
            keeps,
            after,
            rate: syntax.rate.as_ref().map(|rate| self.rate(rate, syntax.span)).transpose()?,
            terminated: syntax
                .terminated
                .as_ref()
                .map(|(condition, then)| self.when(condition.as_ref(), then))
                .transpose()?,
        })
    }
}
