//! Running one statement in one partition on one input, and taking over what that leaves.

use wayside_event::Row;

use super::timers::Timer;
use super::{Deployed, Engine, Instance, StatementSlot};
use crate::expr::{Env, Scope};
use crate::select::{Hit, Input};
use crate::statement::{Effects, Plan};
use crate::time::NEVER;
use crate::world::{Failure, PartitionId, Tie, World};
use crate::{Fault, Output};

/// A statement's size is checked every so many runs, or, if it is large, after as many runs as its size is. So
/// checking costs O(1) a run.
const CHECK_EVERY: usize = 256;

/// Once too many inserted events have waited, their chain may go on for so many more. A loop with two feeders has one left.
const FLOOD_GENERATIONS: usize = 4;

impl Instance {
    #[inline]
    pub fn env<'a>(&'a self, world: &'a World, partition: PartitionId, parameters: &'a Row) -> Env<'a> {
        Env { world, partition, context: &self.context, parameters, subqueries: &self.subqueries }
    }

    #[inline]
    fn due(&self, plan: &Plan, scope: &Scope) -> i64 {
        let subqueries = plan.subqueries.iter().zip(&self.subqueries).map(|(plan, state)| plan.due(state));
        subqueries.fold(plan.body.due(&self.state, scope), i64::min)
    }

    /// Subqueries see an input before the rest of the statement does, but for some timers. `env` has no subqueries yet.
    fn handle(
        &mut self,
        plan: &Plan,
        input: &Input,
        world: &World,
        (partition, parameters): (PartitionId, &Row),
        effects: &mut Effects,
    ) {
        let env = Env { world, partition, context: &self.context, parameters, subqueries: &[] };
        let is_timer = matches!(input, Input::Timer);
        let waits = is_timer && plan.body.precedes_subqueries(&self.state, &Scope::new(&env, &[]));
        for (at, subquery) in plan.subqueries.iter().enumerate().filter(|_| !waits) {
            let (inner, own) = self.subqueries.split_at_mut(at);
            subquery.handle(&mut own[0], input, &Scope::new(&Env { subqueries: inner, ..env }, &[]));
        }
        let env = Env { subqueries: &self.subqueries, ..env };
        let scope = Scope::new(&env, &[]);
        if plan.subqueries.is_empty() || !is_timer || plan.body.due(&self.state, &scope) <= world.now {
            plan.body.handle(&mut self.state, input, &scope, effects);
        }
    }

    /// As [`Body::run`](crate::statement::Body::run), for a statement that has subqueries or late filters.
    #[inline(never)]
    fn run(
        &mut self,
        plan: &Plan,
        input: &Input,
        world: &World,
        place @ (partition, parameters): (PartitionId, &Row),
        effects: &mut Effects,
    ) -> i64 {
        let due =
            |instance: &Instance| instance.due(plan, &Scope::new(&instance.env(world, partition, parameters), &[]));
        match input {
            Input::Timer => {
                while due(self) <= world.now && !world.has_failed() {
                    world.note_tie(|| Tie::Change(0));
                    self.handle(plan, input, world, place, effects);
                    effects.note_ties(world);
                }
                world.tie.set(None);
            }
            Input::Event(hits) if plan.has_late_filters => {
                let env = self.env(world, partition, parameters);
                let passes = |hit: &&Hit| {
                    let (port, scope) =
                        (&plan.ports[hit.port as usize], Scope::new(&env, std::slice::from_ref(&hit.row)));
                    let passes = port.late.holds(&scope);
                    if !passes {
                        scope.trace_refusal("the filter", &port.condition);
                    }
                    passes
                };
                let hits: smallvec::SmallVec<[Hit; 2]> = hits.iter().filter(passes).cloned().collect();
                if !hits.is_empty() {
                    self.handle(plan, &Input::Event(&hits), world, place, effects);
                }
            }
            _ => self.handle(plan, input, world, place, effects),
        }
        due(self)
    }
}

impl Deployed {
    /// The rows, groups and partial matches in all its partitions.
    pub fn size(&self, world: &World) -> usize {
        let size = |(partition, instance): (PartitionId, &Instance)| {
            let subqueries: usize =
                self.plan.subqueries.iter().zip(&instance.subqueries).map(|(plan, state)| plan.size(state)).sum();
            subqueries
                + self
                    .plan
                    .body
                    .size(&instance.state, &Scope::new(&instance.env(world, partition, &self.parameters), &[]))
        };
        self.instances.iter().map(size).sum()
    }
}

impl Engine {
    #[inline(never)]
    pub(super) fn run(&mut self, slot: StatementSlot, partition: PartitionId, input: &Input) {
        self.run_inline(slot, partition, input);
    }

    #[inline(always)]
    pub(super) fn run_inline(&mut self, slot: StatementSlot, partition: PartitionId, input: &Input) {
        if self.tracer.is_some() {
            self.begin_trace(slot);
        }
        if self.watch.is_some() {
            self.begin_watch(slot, input);
        }
        if self.shard.is_some() {
            self.begin_in_shard(slot, partition, input);
        }
        let (Deployed { plan, instances, parameters, rank, listened, runs_to_check, suspended: false, .. }, world) =
            (&mut self.statements[slot as usize], &self.world)
        else {
            return;
        };
        let Some(instance) = instances.get_mut(partition) else { return };
        self.effects.listened = *listened;
        let due = if plan.subqueries.is_empty() && !plan.has_late_filters {
            let env = Env { world, partition, context: &instance.context, parameters, subqueries: &[] };
            plan.body.run(&mut instance.state, input, &Scope::new(&env, &[]), &mut self.effects)
        } else {
            instance.run(plan, input, world, (partition, parameters), &mut self.effects)
        };
        let Effects { reported, routed, lifecycle, taken_in, depth, .. } = &self.effects;
        let is_uneventful = reported.len() | routed.len() | lifecycle.len() | taken_in == 0
            && *runs_to_check > 1
            && *depth < world.limits.cascade
            && !world.has_failed()
            && self.watch.is_none();
        *runs_to_check -= usize::from(is_uneventful);
        if due < instance.scheduled {
            if instance.scheduled == NEVER && plan.context.is_none() {
                instance.scheduled = due;
                self.timers.push(Timer { due, rank: *rank, age: 0, statement: slot, partition });
            } else {
                self.schedule(slot, partition, due);
            }
        }
        if self.world.is_tracing() {
            self.end_trace(slot);
        }
        if !is_uneventful {
            self.conclude(slot);
        }
    }

    #[inline(never)]
    pub(super) fn schedule(&mut self, slot: StatementSlot, partition: PartitionId, due: i64) {
        let Deployed { plan, rank, instances, .. } = &mut self.statements[slot as usize];
        let was =
            instances.get_mut(partition).map_or(NEVER, |instance| std::mem::replace(&mut instance.scheduled, due));
        let (rank, context) = (*rank, plan.context.as_ref().map(|context| context.index));
        let age = context.map_or(0, |context| self.context_state(context).age(partition));
        self.timers.push(Timer { due, rank, age, statement: slot, partition });
        if was != NEVER {
            self.timers.dead += 1;
            self.sweep_timers();
        }
    }

    /// Keeps an instance that has just been started or loaded.
    pub(super) fn adopt(&mut self, slot: StatementSlot, partition: PartitionId, instance: Instance) {
        let statement = &mut self.statements[slot as usize];
        let due = instance
            .due(&statement.plan, &Scope::new(&instance.env(&self.world, partition, &statement.parameters), &[]));
        statement.instances.insert(partition, instance);
        self.correlate(slot, partition, true);
        if due != NEVER {
            self.schedule(slot, partition, due);
        }
    }

    /// Passes on the rows and inserts of a run, unless it has failed.
    #[inline(never)]
    pub(super) fn conclude(&mut self, slot: StatementSlot) {
        let statement = &mut self.statements[slot as usize];
        statement.runs_to_check =
            statement.runs_to_check.saturating_sub(1 + std::mem::take(&mut self.effects.taken_in));
        if statement.runs_to_check == 0
            || self.waiting() > self.world.limits.partial_matches
            || self.effects.depth >= self.world.limits.cascade
            || self.flooded_at.is_some()
        {
            self.check_limits(slot);
        }
        if let Some(failure) = self.world.take_failure() {
            self.fault(slot, failure);
        }
        if self.watch.is_some() {
            self.end_watch(slot);
        }
        if self.shard.is_some() {
            self.conclude_in_shard(slot);
        }
        if !self.effects.reported.is_empty() {
            let (statement, time_ms) = (&self.statements[slot as usize].info, self.world.now);
            self.effects.reported.reverse();
            while let Some((row, removed)) = self.effects.reported.pop() {
                let row = if row.origin().identity() == row.identity() { row } else { row.origin().clone() };
                self.outputs.push_back(Output { statement: statement.clone(), time_ms, removed, row });
            }
        }
        if !self.effects.routed.is_empty() {
            self.enqueue();
        }
        if !self.effects.lifecycle.is_empty() {
            self.follow_lifecycle(slot);
        }
    }

    /// How many inserted events wait their turn.
    #[inline]
    fn waiting(&self) -> usize {
        self.to_streams.len() + self.to_windows.len() + self.shard.as_ref().map_or(0, |order| order.waiting())
    }

    /// Queues the inserted events: in order, except that a higher `event-precedence` goes ahead.
    pub(super) fn enqueue(&mut self) {
        for (event, to_window) in self.effects.routed.drain(..) {
            let queue = if to_window { &mut self.to_windows } else { &mut self.to_streams };
            if queue.back().is_none_or(|last| last.precedence >= event.precedence) {
                queue.push_back(event);
            } else {
                let at = queue.iter().rposition(|queued| queued.precedence >= event.precedence).map_or(0, |at| at + 1);
                queue.insert(at, event);
            }
        }
    }

    #[inline(never)]
    fn check_limits(&mut self, slot: StatementSlot) {
        let (statement, limits) = (&mut self.statements[slot as usize], self.world.limits);
        if statement.runs_to_check == 0 {
            let size = statement.size(&self.world);
            let room = limits.state_rows.saturating_sub(size);
            statement.runs_to_check = size.max(CHECK_EVERY).min(room.max(size / 16) + 1);
            if size > limits.state_rows {
                self.world.exceed(format!(
                    "it holds {size} rows, groups or partitions, and the limit is {}",
                    limits.state_rows
                ));
            }
        }
        let feeds_on = !self.effects.routed.is_empty()
            || self.effects.changes.back().is_some_and(|change| change.depth > self.effects.depth);
        self.flooded_at.take_if(|depth| self.effects.depth == 0 || self.effects.depth < *depth);
        let keeps_flood_up = self.flooded_at.is_some_and(|depth| self.effects.depth > depth + FLOOD_GENERATIONS);
        if feeds_on && self.effects.depth >= limits.cascade {
            self.world.exceed(format!(
                "it is part of a chain of more than {} inserted events; does it feed itself?",
                limits.cascade
            ));
        } else if feeds_on && (self.waiting() > limits.partial_matches || keeps_flood_up) {
            self.flooded_at.get_or_insert(self.effects.depth);
            self.world.exceed(format!(
                "more than {} inserted events are waiting; does it feed itself?",
                limits.partial_matches
            ));
        }
    }

    #[cold]
    pub(super) fn fault(&mut self, slot: StatementSlot, Failure { message, suspends }: Failure) {
        let statement = &mut self.statements[slot as usize];
        statement.suspended |= suspends;
        self.faults.push_back(Fault {
            statement: statement.info.clone(),
            time_ms: self.world.now,
            message,
            suspended: suspends,
        });
        self.effects.reported.clear();
        self.effects.routed.clear();
        self.effects.replacement = None;
    }
}
