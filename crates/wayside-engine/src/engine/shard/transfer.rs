//! Sharing an engine's state out among shards, and gathering it again.
//!
//! Whatever is not an event or the clock (a deploy, a query, a snapshot) is done on the gathered engine. So it needs no
//! twin for shards, and a snapshot does not depend on their number.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;

use super::needs::path_of;
use super::{Shard, Stage};
use crate::catalog::Declaration;
use crate::data::persist::{Loaded, Persist, Reader, Writer};
use crate::data::share::Share;
use crate::engine::StatementSlot;
use crate::select::SelectPlan;
use crate::world::PartitionId;
use crate::{Engine, Error, Limits, Options, StatementId, Usage};

/// All that makes one shard, on its way to another thread.
pub struct Part {
    snapshot: Vec<u8>,
    time_zone: TimeZone,
    limits: Limits,
    plain: bool,
    /// Those of a watched engine.
    clock_ns: Option<fn() -> u64>,
    muted: Vec<StatementId>,
}

/// The state of one shard, on its way back.
pub struct Returned {
    states: Vec<u8>,
    /// For each of the stage's statements, with whether it is suspended.
    usage: Vec<(Usage, bool)>,
    /// By context: the ages of its partitions.
    ages: HashMap<StatementId, Vec<u64>>,
}

impl Part {
    /// The shard of the stage that it was made for.
    pub fn start(self, stages: &[Stage], index: usize) -> Result<Shard, Error> {
        let Part { snapshot, time_zone, limits, plain, clock_ns, muted } = self;
        let mut engine =
            Engine::restore_with(true, &snapshot, Options { time_zone, limits, plain, ..Options::default() })?;
        if let Some(clock_ns) = clock_ns {
            engine.watch(clock_ns);
            engine.mute(muted);
        }
        Ok(Shard::new(engine, stages, index))
    }
}

impl Shard {
    /// A copy of its state, for [`Engine::gather`].
    pub fn returned(&self) -> Returned {
        let (engine, mut out, mut ages) = (&self.engine, Writer::default(), HashMap::default());
        out.has_stamps = true;
        for slot in engine.stateful(&self.stage) {
            engine.save_state(slot, &mut out);
            if let Some(context) = engine.declared_context(slot).map(|context| engine.context_state(context)) {
                let id = engine.statements[slot as usize].info.id;
                ages.insert(id, context.partitions().map(|partition| context.age(partition)).collect());
            }
        }
        let usage = |id: &StatementId| {
            let is_suspended = engine.slot(*id).is_ok_and(|slot| engine.statements[slot as usize].suspended);
            (engine.usage(*id).unwrap_or_default(), is_suspended)
        };
        Returned { states: out.data, usage: self.stage.statements.iter().map(usage).collect(), ages }
    }
}

impl Engine {
    /// Those of a stage that keep anything, each after those whose declarations it uses.
    fn stateful(&self, stage: &Stage) -> Vec<StatementSlot> {
        let ids: HashSet<&StatementId> = stage.stateful.iter().collect();
        let modules = self.modules().into_iter().flat_map(|name| &self.modules[name].statements);
        modules.filter(|slot| ids.contains(&self.statements[**slot as usize].info.id)).copied().collect()
    }

    fn declared_context(&self, slot: StatementSlot) -> Option<usize> {
        match self.statements[slot as usize].plan.declares.first()? {
            Declaration::Context(context) => Some(context.index),
            _ => None,
        }
    }

    /// Whether it can be [scattered](Engine::scatter): its host's functions and its traces stay on their thread.
    #[doc(hidden)]
    pub fn can_scatter(&self) -> bool {
        self.world.functions.is_empty() && self.tracer.is_none()
    }

    /// The rows, groups and partial matches of all statements, to which the cost of moving them is proportional.
    #[doc(hidden)]
    pub fn state_rows(&self) -> usize {
        self.statements.iter().map(|(_, statement)| statement.size(&self.world) + 1).sum()
    }

    /// For each stage, the parts of `count` shards or of its only one. Until the engine has [gathered](Engine::gather)
    /// them, it has no state, and is only good for its types, its statements and its clock.
    #[doc(hidden)]
    pub fn scatter(&mut self, stages: &[Stage], count: usize) -> Vec<Vec<Part>> {
        let staged: HashSet<StatementId> = stages.iter().flat_map(|stage| &stage.statements).copied().collect();
        let parts = |stage: &Stage| {
            let count = if stage.is_single() { 1 } else { count };
            (0..count).map(|index| self.part(stage, &staged, index, count)).collect()
        };
        let parts = stages.iter().map(parts).collect();
        stages.iter().for_each(|stage| self.drop_state(stage));
        parts
    }

    fn drop_state(&mut self, stage: &Stage) {
        for slot in self.stateful(stage) {
            let statement = &mut self.statements[slot as usize];
            statement.correlated.fill_with(Default::default);
            for (partition, _) in std::mem::take(&mut statement.instances).iter() {
                self.provide(slot, partition, false);
            }
        }
        self.timers = Default::default();
    }

    fn part(&self, stage: &Stage, staged: &HashSet<StatementId>, index: usize, count: usize) -> Part {
        let key = |(ty, key): (&String, &String)| Some((ty.clone(), path_of(&*self.schema(ty)?, key)?.0));
        let share = Rc::new(Share { keys: stage.keys.iter().filter_map(key).collect(), index, count });
        let own: HashSet<&StatementId> = stage.statements.iter().chain(&stage.replicas).collect();
        let split: HashSet<&StatementId> = stage.stateful.iter().filter(|_| !stage.is_single()).collect();
        let snapshot = self.save_with(true, &|slot, out| {
            let id = &self.statements[slot as usize].info.id;
            let is_here = own.contains(id) || !staged.contains(id);
            is_here.save(out);
            if split.contains(id) {
                self.save_share(slot, &share, out);
            } else if is_here {
                self.save_state(slot, out);
            }
        });
        Part {
            snapshot,
            time_zone: self.world.time_zone.clone(),
            limits: self.world.limits,
            plain: self.world.plain,
            clock_ns: self.watch.as_ref().map(|watch| watch.clock_ns),
            muted: self.watch.iter().flat_map(|watch| &watch.muted).copied().collect(),
        }
    }

    fn save_share(&self, slot: StatementSlot, share: &Rc<Share>, out: &mut Writer) {
        let statement = &self.statements[slot as usize];
        if let Some(context) = statement.plan.context.as_ref().map(|context| self.context_state(context.index)) {
            let own = context.partitions().filter(|partition| context.is_in(*partition, share));
            return own.for_each(|partition| self.save_instance(slot, partition, out));
        }
        if let Some((select, instance)) =
            statement.plan.body::<SelectPlan>().zip(statement.instances.get(PartitionId::GLOBAL))
        {
            select.stamp_rows(instance.state.own());
        }
        out.share = Some(share.clone());
        out.apart(|out| self.save_state(slot, out));
        out.share = None;
    }

    /// Takes back what the shards of each stage have returned. They must all stand at the engine's time.
    #[doc(hidden)]
    pub fn gather(&mut self, stages: &[Stage], returned: &[Vec<Returned>]) -> Result<(), Error> {
        for (stage, shards) in stages.iter().zip(returned) {
            self.gather_stage(stage, shards)?;
            for (id, (usage, is_suspended)) in shards.iter().flat_map(|shard| stage.statements.iter().zip(&shard.usage))
            {
                let slot = self.slot(*id)?;
                self.statements[slot as usize].suspended |= is_suspended;
                self.watch.iter_mut().for_each(|watch| watch.credit(slot, *id, *usage));
            }
        }
        self.world.take_failure();
        Ok(())
    }

    /// The snapshot that it would give if it had gathered these.
    #[doc(hidden)]
    pub fn save_gathered(&self, stages: &[Stage], returned: &[Vec<Returned>]) -> Result<Vec<u8>, Error> {
        let stateful: HashSet<&StatementId> = stages.iter().flat_map(|stage| &stage.stateful).collect();
        let bare = self.save_with(true, &|slot, out| {
            let is_here = !stateful.contains(&self.statements[slot as usize].info.id);
            is_here.save(out);
            if is_here {
                self.save_state(slot, out);
            }
        });
        let (time_zone, limits, plain) = (self.world.time_zone.clone(), self.world.limits, self.world.plain);
        let mut twin = Engine::restore_with(true, &bare, Options { time_zone, limits, plain, ..Options::default() })?;
        twin.gather(stages, returned)?;
        Ok(twin.save())
    }

    fn gather_stage(&mut self, stage: &Stage, shards: &[Returned]) -> Loaded<()> {
        let mut inputs: Vec<Reader> = shards.iter().map(|shard| Reader::new(&shard.states)).collect();
        for input in &mut inputs {
            input.declared = self.schemas().map(|schema| (schema.name.clone(), schema.clone())).collect();
            input.has_stamps = true;
        }
        // By context: the shard of each partition, the oldest first.
        let mut homes = HashMap::<usize, Vec<usize>>::default();
        for slot in self.stateful(stage) {
            let statement = &self.statements[slot as usize];
            if let Some(context) = self.declared_context(slot) {
                let ages = |(at, shard): (usize, &Returned)| {
                    Vec::from_iter(shard.ages.get(&statement.info.id).into_iter().flatten().map(|age| (*age, at)))
                };
                let mut ages: Vec<(u64, usize)> = shards.iter().enumerate().flat_map(ages).collect();
                ages.sort_unstable();
                homes.insert(context, ages.into_iter().map(|(_, at)| at).collect());
            }
            let homes = statement.plan.context.as_ref().and_then(|context| homes.get(&context.index));
            for (position, partition) in self.partitions_of(slot).into_iter().enumerate() {
                let from = homes.map_or(0..inputs.len(), |homes| homes[position]..homes[position] + 1);
                let instance = self.load_instance(slot, partition, &mut inputs[from])?;
                self.adopt(slot, partition, instance);
            }
        }
        Ok(())
    }
}
