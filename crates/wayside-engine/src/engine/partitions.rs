//! Statements in contexts: one instance for each partition, started and stopped as the context says.

use std::cell::RefCell;

use wayside_event::Row;

use super::dispatch::Reach;
use super::{Engine, Instance, StatementSlot};
use crate::catalog::{Declaration, EventType, TypeKind};
use crate::context::{ContextState, Lifecycle};
use crate::data::key::KeyBuf;
use crate::expr::{Env, Scope};
use crate::select::{Hit, Input};
use crate::time::NEVER;
use crate::world::PartitionId;

impl Engine {
    #[inline(always)]
    pub(super) fn context_state(&self, context: usize) -> &ContextState {
        let instance = self.statements[self.filed[context].owner as usize].instances.get(PartitionId::GLOBAL);
        instance.expect("a context is started before its statements").state.own()
    }

    pub(super) fn context_state_mut(&mut self, context: usize) -> &mut ContextState {
        let instance = self.statements[self.filed[context].owner as usize].instances.get_mut(PartitionId::GLOBAL);
        instance.expect("a context is started before its statements").state.own_mut()
    }

    /// The partitions that a statement runs in, the oldest first.
    pub(super) fn partitions_of(&self, slot: StatementSlot) -> Vec<PartitionId> {
        match &self.statements[slot as usize].plan.context {
            Some(context) => self.context_state(context.index).partitions().collect(),
            None => vec![PartitionId::GLOBAL],
        }
    }

    #[inline]
    pub(super) fn run_everywhere(&mut self, slot: StatementSlot, input: &Input) {
        if self.statements[slot as usize].plan.context.is_none() {
            return self.run(slot, PartitionId::GLOBAL, input);
        }
        self.partitions_of(slot).into_iter().for_each(|partition| self.run(slot, partition, input));
    }

    /// The partition that the event at hand concerns, if the context has found just one.
    #[inline(always)]
    pub(super) fn only_partition(&self, context: usize) -> Option<PartitionId> {
        let (state, event) = (self.context_state(context), self.world.event);
        match state.routed(event) {
            Some(&[partition]) if !state.may_skip(event) => Some(partition),
            _ => None,
        }
    }

    pub(super) fn run_in_context(&mut self, slot: StatementSlot, context: usize, hits: &[Hit]) {
        let mut partitions = std::mem::take(&mut self.partitions);
        let (state, statement, event) =
            (self.context_state(context), &self.statements[slot as usize], self.world.event);
        let key_of = |hit: &Hit| statement.plan.ports[hit.port as usize].correlation.as_ref();
        match state.routed(event) {
            Some(routed) => partitions.extend_from_slice(routed),
            None if hits.iter().all(|hit| key_of(hit).is_some()) => {
                let env = Env { parameters: &statement.parameters, ..Env::global(&self.world) };
                for (hit, keys) in hits.iter().filter_map(|hit| Some((hit, key_of(hit)?))) {
                    let mut buffer = KeyBuf::new();
                    let key = keys.0.get(&Scope::new(&env, std::slice::from_ref(&hit.row)), &mut buffer);
                    partitions.extend(statement.correlated[hit.port as usize].get(key).into_iter().flatten());
                }
                partitions.sort_unstable_by_key(|partition| state.age(*partition));
                partitions.dedup();
            }
            None => partitions.extend(state.partitions()),
        }
        if state.may_skip(event) {
            partitions.retain(|partition| !state.skips(*partition, event));
        }
        state.newcomers_first(&mut partitions, event);
        if partitions.is_empty() && self.tracer.is_some() {
            self.trace_no_partition(slot, hits);
        }
        partitions.drain(..).for_each(|partition| self.run(slot, partition, &Input::Event(hits)));
        self.partitions = partitions;
    }

    /// Files a partition under the keys of a statement's correlated ports, or takes it out.
    pub(super) fn correlate(&mut self, slot: StatementSlot, partition: PartitionId, files: bool) {
        let statement = &mut self.statements[slot as usize];
        let Some(instance) = statement.instances.get(partition) else { return };
        let (env, mut buffer) = (instance.env(&self.world, partition, &statement.parameters), KeyBuf::new());
        for (port, by_key) in statement.plan.ports.iter().zip(&mut statement.correlated) {
            let Some(keys) = &port.correlation else { continue };
            let id = by_key.find_or_insert(keys.1.get(&Scope::new(&env, &[]), &mut buffer), Vec::new);
            if files {
                by_key[id].push(partition)
            } else {
                by_key[id].retain(|other| *other != partition)
            }
            if by_key[id].is_empty() {
                by_key.remove(id);
            }
        }
    }

    /// Makes room in the world for the variable or store that a statement declares, or clears it away.
    pub(super) fn provide(&mut self, slot: StatementSlot, partition: PartitionId, provides: bool) {
        fn set<T: Default>(
            all: &mut Vec<crate::world::PerPartition<RefCell<T>>>,
            index: usize,
            partition: PartitionId,
            provides: bool,
        ) {
            all.resize_with(all.len().max(index + 1), Default::default);
            if provides {
                _ = all[index].insert(partition, RefCell::default())
            } else {
                _ = all[index].remove(partition)
            }
        }
        for declaration in &self.statements[slot as usize].plan.declares {
            match declaration {
                Declaration::Variable(_, variable) => {
                    set(&mut self.world.variables, variable.slot.index, partition, provides)
                }
                Declaration::Type(EventType { kind: TypeKind::Store(store), .. }) => {
                    set(&mut self.world.stores, store.slot.index, partition, provides)
                }
                _ => {}
            }
        }
    }

    pub(super) fn start(&mut self, slot: StatementSlot, partition: PartitionId, context: Row) {
        self.provide(slot, partition, true);
        let statement = &self.statements[slot as usize];
        let env = Env { partition, context: &context, parameters: &statement.parameters, ..Env::global(&self.world) };
        let mut subqueries = Vec::with_capacity(statement.plan.subqueries.len());
        for subquery in &statement.plan.subqueries {
            subqueries.push(subquery.start(&Scope::new(&Env { subqueries: &subqueries, ..env }, &[])));
        }
        self.effects.listened = statement.listened;
        let state =
            statement.plan.body.start(&Scope::new(&Env { subqueries: &subqueries, ..env }, &[]), &mut self.effects);
        self.adopt(slot, partition, Instance { state, subqueries: subqueries.into(), context, scheduled: NEVER });
        self.conclude(slot);
    }

    pub(super) fn stop(&mut self, slot: StatementSlot, partition: PartitionId) {
        self.correlate(slot, partition, false);
        let statement = &mut self.statements[slot as usize];
        if let Some(instance) = statement.instances.remove(partition) {
            statement.plan.body.stop(&Scope::new(&instance.env(&self.world, partition, &statement.parameters), &[]));
            self.timers.dead += usize::from(instance.scheduled != NEVER);
        }
        self.provide(slot, partition, false);
        self.sweep_timers();
    }

    /// Starts and ends the instances of a context's statements, as the context's own statement has just asked.
    pub(super) fn follow_lifecycle(&mut self, context: StatementSlot) {
        let Some(Declaration::Context(info)) = self.statements[context as usize].plan.declares.first() else { return };
        let context = info.index;
        let mut users = self.filed[context].users.clone();
        users.sort_by_key(|slot| self.statements[*slot as usize].start_order());
        self.shard.iter_mut().for_each(|order| order.nested += 1);
        for step in std::mem::take(&mut self.effects.lifecycle) {
            match step {
                Lifecycle::Started { partition, properties, replay } => {
                    users.iter().for_each(|slot| self.start(*slot, partition, properties.clone()));
                    replay
                        .iter()
                        .for_each(|event| _ = self.dispatch(event.origin(), Reach::Replay(context, partition)));
                }
                Lifecycle::Ended { partition, properties } => {
                    for &slot in &users {
                        self.end(slot, partition, &properties);
                    }
                    users.iter().rev().for_each(|slot| self.stop(*slot, partition));
                    self.retiring.extend((!self.retiring.contains(&context)).then_some(context));
                }
            }
        }
        self.shard.iter_mut().for_each(|order| order.nested -= 1);
    }

    /// Gives an instance its last word, with what the end of the partition adds to `context`.
    fn end(&mut self, slot: StatementSlot, partition: PartitionId, properties: &Row) {
        let swap = |engine: &mut Engine, properties: Row| {
            let instance = engine.statements[slot as usize].instances.get_mut(partition)?;
            Some(std::mem::replace(&mut instance.context, properties))
        };
        // It is filed under the keys that it had at its start.
        if let Some(at_start) = swap(self, properties.clone()) {
            self.run(slot, partition, &Input::End);
            swap(self, at_start);
        }
    }
}
