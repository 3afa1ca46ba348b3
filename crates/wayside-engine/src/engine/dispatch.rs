//! The way of an event: through the filters, to the statements in order, and on through what they insert.
//!
//! All filters see an event before any statement does. What statements insert is queued, never handled in a nested
//! call: first the changes of named windows go to their consumers, then inserts into named windows, then the rest.

use std::borrow::Cow;
use std::iter::once_with;
use std::ops::ControlFlow;
use std::rc::Rc;

use slab::Slab;
use wayside_event::{Row, Schema};

use super::filter_index::{Few, Target};
use super::{Deployed, Engine, Filed, StatementSlot};
use crate::Error;
use crate::catalog::{Declaration, TypeKind};
use crate::expr::{Env, Scope, types};
use crate::select::{Hit, Input, Residual};
use crate::statement::{Change, Phase};
use crate::world::{Failure, PartitionId, World};

/// Which statements an event may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    All,
    /// Those of the context with this index only in this partition; the others as usual.
    Partition(usize, PartitionId),
    /// Only those of that context, in that partition.
    Replay(usize, PartitionId),
}

/// A run-time error is noted in `failed`, and refuses the event.
#[inline(never)]
fn passes(
    residual: &Residual,
    event: &Row,
    target: Target,
    (world, statements): (&World, &Slab<Deployed>),
    failed: &mut Vec<(Target, Failure)>,
) -> bool {
    let parameters =
        if residual.reads_parameters { &statements[target.statement as usize].parameters } else { &world.absent };
    let env = Env { parameters, ..Env::global(world) };
    let holds = residual.condition.holds(&Scope::new(&env, std::slice::from_ref(event)));
    world.take_failure().map(|failure| failed.push((target, failure))).is_none() && holds
}

impl Engine {
    /// Sends an event, at the engine's present time. Its rows are then among the [`outputs`](Engine::outputs).
    ///
    /// The row's type should come from [`schema`](Engine::schema), of this engine or one with the same modules. Any
    /// other is matched by its name and the names of its properties, which costs a copy.
    #[inline]
    pub fn send(&mut self, row: &Row) -> Result<(), Error> {
        row.prefetch_followers();
        if self.is_own(row) {
            self.take(row);
            return Ok(());
        }
        self.take_foreign(row)
    }

    #[cold]
    #[inline(never)]
    fn take_foreign(&mut self, row: &Row) -> Result<(), Error> {
        self.naturalize(row).map(|row| self.take(&row))
    }

    #[inline(always)]
    fn take(&mut self, row: &Row) {
        self.effects.depth = 0;
        if self.dispatch(row, Reach::All) {
            self.settle();
        }
    }

    /// The event as [`send`](Engine::send) takes it.
    #[doc(hidden)]
    #[inline(always)]
    pub fn as_own<'a>(&mut self, row: &'a Row) -> Result<Cow<'a, Row>, Error> {
        if self.is_own(row) { Ok(Cow::Borrowed(row)) } else { self.naturalize(row).map(Cow::Owned) }
    }

    #[inline(always)]
    fn is_own(&self, row: &Row) -> bool {
        let is_its =
            |schema: &Option<Rc<Schema>>| schema.as_ref().is_some_and(|schema| Rc::ptr_eq(schema, row.schema()));
        self.filed.get(row.schema().route as usize).is_some_and(|filed| is_its(&filed.schema) || is_its(&filed.twin))
    }

    #[cold]
    fn naturalize(&mut self, row: &Row) -> Result<Row, Error> {
        let name = &row.schema().name;
        let ty = self
            .catalog
            .types
            .get(name)
            .ok_or_else(|| Error::NotFound(format!("no event type `{name}`; declare it with `create schema`")))?;
        if matches!(&ty.kind, TypeKind::Store(store) if store.table.is_some()) {
            return Err(Error::Invalid(format!(
                "`{name}` is a table, which takes no events; use a query to insert into it"
            )));
        }
        let (own, other) = (&ty.schema, row.schema());
        if own == other
            && (own.route, &own.parents, own.start_slot, own.end_slot)
                == (other.route, &other.parents, other.start_slot, other.end_slot)
        {
            self.filed[own.route as usize].twin = Some(other.clone());
            return Ok(row.clone());
        }
        let values = ty.schema.fields.iter().map(|field| (field.name.as_str(), row.get(&field.name)));
        Row::new(&ty.schema, values).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Works off everything that is queued.
    #[inline(always)]
    pub(super) fn settle(&mut self) {
        let queued = self.effects.changes.len() | self.to_windows.len() | self.to_streams.len();
        if queued | self.world.assigned.get_mut().len() | self.retiring.len() != 0 {
            self.work_off();
        }
    }

    #[inline(never)]
    fn work_off(&mut self) {
        // As in Esper, the first insert into a named window goes ahead of the changes that its own cause has made.
        let is_first = self.shard.as_mut().is_none_or(|order| order.turn_to_windows());
        let mut inserts_first = is_first && !self.to_windows.is_empty();
        loop {
            if !std::mem::take(&mut inserts_first)
                && let Some(change) = self.effects.next_change()
            {
                self.dispatch_change(&change);
            } else if let Some(event) = self.to_windows.pop_front().or_else(|| self.to_streams.pop_front()) {
                self.effects.depth = event.depth;
                self.dispatch(
                    &event.row,
                    event.partition.map_or(Reach::All, |(context, partition)| Reach::Partition(context, partition)),
                );
            } else if let Some((variable, partition, new, old)) = self.world.assigned.get_mut().pop_front() {
                let owner = self.filed[variable].owner;
                if self.statements[owner as usize].listened {
                    self.run(owner, partition, &Input::Assigned(&new, &old));
                }
                self.watchers.clone().into_iter().for_each(|slot| self.run_everywhere(slot, &Input::Variables));
            } else {
                break;
            }
        }
        while let Some(context) = self.retiring.pop() {
            self.context_state_mut(context).forget_retired();
        }
    }

    /// Adds the ports that an event passes, as one of the type filed under `number`, to `matched`. Tells whether that
    /// type has supertypes.
    #[inline(always)]
    fn match_filters(&mut self, number: usize, event: &Row) -> bool {
        let Filed { filters, ancestors, .. } = &self.filed[number];
        let has_ancestors = !ancestors.is_empty();
        filters.candidates(
            event,
            #[inline(always)]
            |target, residual| {
                if residual.is_none_or(|residual| {
                    passes(residual, event, target, (&self.world, &self.statements), &mut self.failed)
                }) {
                    // `push` would make it on the stack, and stall on reading its fields back as one.
                    self.matched.extend(once_with(|| target.hit(event)));
                }
            },
        );
        if !self.failed.is_empty() {
            self.report_failures();
        }
        has_ancestors
    }

    #[cold]
    fn report_failures(&mut self) {
        let mut failed = std::mem::take(&mut self.failed);
        failed.sort_by_key(|(target, _)| *target);
        failed.dedup_by_key(|(target, _)| target.statement);
        failed.into_iter().for_each(|(target, failure)| self.fault(target.statement, failure));
    }

    #[inline(always)]
    fn match_all(&mut self, event: &Row) {
        let number = event.schema().route as usize;
        if self.match_filters(number, event) {
            self.match_ancestors(number, event);
        }
    }

    #[inline(never)]
    fn match_ancestors(&mut self, number: usize, event: &Row) {
        for ancestor in self.filed[number].ancestors.clone() {
            if let Some(view) = self.filed[ancestor].schema.as_ref().map(|schema| types::view_as(event, schema)) {
                self.match_filters(ancestor, &view);
            }
        }
    }

    /// Takes one event to its statements. Tells whether there were any.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, event: &Row, reach: Reach) -> bool {
        let Filed { filters, ancestors, .. } = &self.filed[event.schema().route as usize];
        let is_usual = reach == Reach::All && ancestors.is_empty() && self.tracer.is_none() && !self.world.plain;
        match if is_usual { filters.judge_few(event) } else { Few::Unknown } {
            Few::None => return false,
            Few::One(only) if only.is_global => self.deliver_one(only.target, event),
            Few::Two(first, second) => self.deliver_two([first.target, second.target], first.is_global, event),
            _ => return self.dispatch_by_list(event, reach),
        }
        true
    }

    #[inline(never)]
    fn dispatch_by_list(&mut self, event: &Row, reach: Reach) -> bool {
        if self.tracer.is_some() {
            self.trace_filters(event);
        }
        self.match_all(event);
        let any = !self.matched.is_empty();
        if any {
            self.deliver(reach);
        }
        any
    }

    #[inline(never)]
    fn deliver_one(&mut self, target: Target, event: &Row) {
        self.world.event += 1;
        self.run_inline(target.statement, PartitionId::GLOBAL, &Input::Event(&[target.hit(event)]));
    }

    #[inline(never)]
    fn deliver_two(&mut self, [first, second]: [Target; 2], is_global: bool, event: &Row) {
        if is_global && first.statement == second.statement && first.port < second.port {
            self.world.event += 1;
            self.run_inline(
                first.statement,
                PartitionId::GLOBAL,
                &Input::Event(&[first.hit(event), second.hit(event)]),
            );
        } else {
            self.matched.extend([first, second].iter().map(|target| target.hit(event)));
            self.deliver(Reach::All);
        }
    }

    #[inline(never)]
    fn deliver(&mut self, reach: Reach) {
        self.world.event += u64::from(!matches!(reach, Reach::Replay(..)));
        let mut matched = std::mem::take(&mut self.matched);
        while let Some(changed) = self.deliver_in_order(&mut matched, reach) {
            matched = self.match_again(changed);
        }
        matched.clear();
        // Only a context that replays an event leaves another buffer here.
        let other = std::mem::replace(&mut self.matched, matched);
        if other.capacity() == 0 {
            std::mem::forget(other);
        }
    }

    /// `update istream` has changed the event: the statements that come after it judge the new one.
    #[inline(never)]
    fn match_again(&mut self, (rank, replacement): (u64, Row)) -> Vec<Hit> {
        self.match_all(&replacement);
        self.matched.retain(|hit| hit.rank > rank);
        std::mem::take(&mut self.matched)
    }

    /// Stops early if a statement changes the event, and then gives its rank and the new event.
    #[inline(always)]
    fn deliver_in_order(&mut self, matched: &mut Vec<Hit>, reach: Reach) -> Option<(u64, Row)> {
        let order = |hit: &Hit| (hit.rank, hit.statement, hit.port);
        if !matched.is_sorted_by(|a, b| order(a) < order(b)) {
            matched.sort_unstable_by_key(order);
            matched.dedup_by_key(|hit| order(hit));
        }
        for hits in matched.chunk_by(|a, b| a.statement == b.statement) {
            let plan = &self.statements[hits[0].statement as usize].plan;
            let partition = match &plan.context {
                _ if !plan.is_ordinary || !matches!(reach, Reach::All) => None,
                None => Some(PartitionId::GLOBAL),
                Some(context) => self.only_partition(context.index),
            };
            if let Some(partition) = partition {
                self.run_inline(hits[0].statement, partition, &Input::Event(hits));
            } else if let ControlFlow::Break(changed) = self.deliver_with_care(hits, matched, reach) {
                return changed;
            }
        }
        None
    }

    /// Runs the statement that has these `hits`, of all that have `matched`.
    #[inline(never)]
    fn deliver_with_care(&mut self, hits: &[Hit], matched: &[Hit], reach: Reach) -> ControlFlow<Option<(u64, Row)>> {
        let (slot, input) = (hits[0].statement, &Input::Event(hits));
        let plan = &self.statements[slot as usize].plan;
        let (drops, phase) = (plan.drops, plan.phase);
        if drops {
            self.world.is_taken.set(false);
        }
        if let (Phase::Context, [Declaration::Context(own), ..]) = (phase, &plan.declares[..]) {
            let context_of = |hit: &Hit| self.statements[hit.statement as usize].plan.context.as_ref();
            let is_inside = |hit: &Hit| context_of(hit).is_some_and(|context| context.index == own.index);
            self.effects.is_wanted = own.ends && matched.iter().any(is_inside);
        }
        match (plan.context.as_ref().map(|context| context.index), reach) {
            (None, Reach::All | Reach::Partition(..)) => self.run(slot, PartitionId::GLOBAL, input),
            (Some(own), Reach::Partition(context, partition) | Reach::Replay(context, partition)) if own == context => {
                self.run(slot, partition, input);
            }
            (_, Reach::Replay(..)) => {}
            (Some(context), _) => self.run_in_context(slot, context, hits),
        }
        match (phase, drops) {
            (Phase::Update, _) if let Some(replacement) = self.effects.replacement.take() => {
                ControlFlow::Break((!drops).then_some((hits[0].rank, replacement)))
            }
            (Phase::Context | Phase::Main, true) if self.world.is_taken.get() => ControlFlow::Break(None),
            _ => ControlFlow::Continue(()),
        }
    }

    fn dispatch_change(&mut self, change: &Change) {
        self.effects.depth = change.depth;
        let input = Input::Change(change.slot.index, &change.delta);
        let Some(filed) = self.filed.get(change.slot.index) else { return };
        // Only the window's own statement needs to hear of an empty change, to move its timer.
        let consumers: smallvec::SmallVec<[StatementSlot; 8]> =
            if change.delta.is_empty() { [filed.owner][..].into() } else { filed.users[..].into() };
        for slot in consumers {
            if change.slot.scoped {
                self.run(slot, change.partition, &input)
            } else {
                self.run_everywhere(slot, &input)
            }
            if self.statements[slot as usize].plan.drops {
                break;
            }
        }
    }
}
