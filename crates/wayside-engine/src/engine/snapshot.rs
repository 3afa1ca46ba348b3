//! Saving the whole engine, and restoring it.
//!
//! A snapshot is the magic bytes, the format's version and a CRC-32 of the rest (both 32 bits, little-endian), then
//! the clock, then the modules, templates and instances in the order in which they were compiled, so that each comes
//! after those whose declarations it uses. Each has its text or its values, and the state of each statement in each
//! partition. Plans, indexes and timer queues are not saved: restoring compiles the text again and rebuilds them.
//!
//! State is read back by position, so the format includes what the compiler chooses: the steps of a pattern, the states
//! of an automaton, the kinds and order of accumulators. To change one for text that already compiles takes a new
//! version, and a way to read the old.

use std::rc::Rc;

use wayside_event::Row;

use super::deploy::{PLACES, Unit, describe};
use super::{Deployed, Engine, Instance, Module, Source, StatementSlot};
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::expr::{Env, Scope};
use crate::statement::Plan;
use crate::time::NEVER;
use crate::world::PartitionId;
use crate::{Error, Options, StatementId};

const MAGIC: &[u8; 8] = b"WAYSIDES";
/// That of a shard, which also has the stamps of its state, and may leave statements without any.
const SHARD_MAGIC: &[u8; 8] = b"WAYSIDEK";
const VERSION: u32 = 1;

type SaveState<'a> = &'a dyn Fn(StatementSlot, &mut Writer);

const MODULE: u8 = 0;
const TEMPLATE: u8 = 1;
const INSTANCE: u8 = 2;

impl From<Damaged> for Error {
    fn from(_: Damaged) -> Error {
        Error::Snapshot("the snapshot is damaged: its state does not fit its statements; restore an earlier one".into())
    }
}

/// What follows the header, once that has been checked.
fn contents<'a>(snapshot: &'a [u8], magic: &[u8]) -> Result<&'a [u8], Error> {
    let refuse = |message: String| Err(Error::Snapshot(message));
    let Some(rest) = snapshot.strip_prefix(magic) else { return refuse("this is not a Wayside snapshot".into()) };
    let damaged = "the snapshot is damaged: it is cut short or its checksum is wrong; restore an earlier one";
    let Some((&[a, b, c, d, ref checksum @ ..], contents)) = rest.split_first_chunk::<8>() else {
        return refuse(damaged.into());
    };
    match u32::from_le_bytes([a, b, c, d]) {
        VERSION if *checksum == crc32fast::hash(contents).to_le_bytes() => Ok(contents),
        0..=VERSION => refuse(damaged.into()),
        version => refuse(format!(
            "the snapshot has format {version}, and this release reads up to {VERSION}; upgrade Wayside"
        )),
    }
}

impl Engine {
    /// The engine's modules, templates, clock and state, as bytes that every later release can [`restore`](Engine::restore).
    /// Outputs and faults that have not been taken are not part of it.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Row, Value};
    /// let mut engine = Engine::new(Options::default());
    /// engine.deploy("rules", "create schema Tap(); @name('taps') select count(*) as n from Tap#time(1 hour)")?;
    /// engine.send(&Row::new(&engine.schema("Tap").unwrap(), [])?)?;
    ///
    /// let mut engine = Engine::restore(&engine.save(), Options::default())?;
    /// engine.send(&Row::new(&engine.schema("Tap").unwrap(), [])?)?;
    /// assert_eq!(engine.outputs().next().unwrap().row.get("n"), Value::Long(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn save(&self) -> Vec<u8> {
        self.save_with(false, &|slot, out| self.save_state(slot, out))
    }

    pub(super) fn save_with(&self, is_shard: bool, save_state: SaveState) -> Vec<u8> {
        let mut out = Writer::default();
        out.has_stamps = is_shard;
        out.data.extend(if is_shard { SHARD_MAGIC } else { MAGIC }.iter().chain(&VERSION.to_le_bytes()).chain(&[0; 4]));
        let start = out.data.len();
        (self.world.now, self.next_id).save(&mut out);
        let units = self.by_sequence();
        units.len().save(&mut out);
        for (unit, name) in units {
            out.bytes(name.as_bytes());
            match unit {
                Unit::Module => self.save_module(&self.modules[name], save_state, &mut out),
                Unit::Template => (TEMPLATE, self.templates[name].text.to_string()).save(&mut out),
            }
        }
        let checksum = crc32fast::hash(&out.data[start..]);
        out.data[start - 4..start].copy_from_slice(&checksum.to_le_bytes());
        out.data
    }

    /// The names of all modules and templates, each after those that it needs.
    pub(super) fn by_sequence(&self) -> Vec<(Unit, &str)> {
        let modules = self.modules.iter().map(|(name, module)| (module.sequence, Unit::Module, &**name));
        let templates = self.templates.iter().map(|(name, template)| (template.sequence, Unit::Template, &**name));
        let mut all: Vec<_> = modules.chain(templates).collect();
        all.sort_unstable_by_key(|(sequence, ..)| *sequence);
        all.into_iter().map(|(_, unit, name)| (unit, name)).collect()
    }

    fn save_module(&self, module: &Module, save_state: SaveState, out: &mut Writer) {
        match &module.source {
            Source::Text(text) => (MODULE, text.to_string()).save(out),
            Source::Instance(template, values) => ((INSTANCE, template.to_string()), values.clone()).save(out),
        }
        (module.places.start, module.places.end).save(out);
        for &slot in &module.statements {
            let statement = &self.statements[slot as usize];
            (statement.info.id.0, (statement.listened, statement.suspended)).save(out);
            save_state(slot, out);
        }
    }

    pub(super) fn save_state(&self, slot: StatementSlot, out: &mut Writer) {
        self.partitions_of(slot).into_iter().for_each(|partition| self.save_instance(slot, partition, out));
    }

    pub(super) fn save_instance(&self, slot: StatementSlot, partition: PartitionId, out: &mut Writer) {
        let statement = &self.statements[slot as usize];
        let instance = statement.instances.get(partition).expect("a statement runs in each partition of its context");
        statement.plan.subqueries.iter().zip(&instance.subqueries).for_each(|(plan, state)| plan.save(state, out));
        let env = instance.env(&self.world, partition, &statement.parameters);
        statement.plan.body.save(&instance.state, &Scope::new(&env, &[]), out);
    }

    /// An engine that goes on exactly where the saved one stood. The clock comes from the snapshot; the other options
    /// should be those that the saved engine had.
    pub fn restore(snapshot: &[u8], options: Options) -> Result<Engine, Error> {
        Engine::restore_with(false, snapshot, options)
    }

    pub(super) fn restore_with(is_shard: bool, snapshot: &[u8], options: Options) -> Result<Engine, Error> {
        let input = &mut Reader::new(contents(snapshot, if is_shard { SHARD_MAGIC } else { MAGIC })?);
        input.has_stamps = is_shard;
        let mut engine = Engine::new(options);
        (engine.world.now, engine.next_id) = Persist::load(input)?;
        if engine.world.now == NEVER || engine.next_id > i64::MAX as u64 {
            return Err(Damaged.into());
        }
        for _ in 0..input.count()? {
            let (name, (kind, text)): (String, (u8, String)) = Persist::load(input)?;
            engine.load_unit(&name, kind, text, input).map_err(|error| match error {
                Error::Epl(error) => Error::Snapshot(format!(
                    "`{name}` in the snapshot does not compile: {error}; are the options those it was saved with?"
                )),
                _ => Damaged.into(),
            })?;
        }
        engine.world.take_failure();
        let mut places: Vec<_> =
            engine.modules.values().map(|module| (module.places.start, module.places.end)).collect();
        places.sort_unstable();
        engine.next_place = places.last().map_or(0, |(_, end)| *end);
        let are_apart = places.windows(2).all(|pair| pair[0].1 <= pair[1].0);
        if input.is_at_end() && are_apart { Ok(engine) } else { Err(Damaged.into()) }
    }

    /// For an instance, `text` is the name of its template.
    fn load_unit(&mut self, name: &str, kind: u8, text: String, input: &mut Reader) -> Result<(), Error> {
        let (plans, source) = match kind {
            MODULE => (self.compile(&text, Unit::Module)?.plans, Source::Text(text.into())),
            TEMPLATE => return self.define_template(name, &text).map(drop),
            INSTANCE => {
                let (template, values) = (self.template(&text)?, Row::load(input)?);
                if values.schema().fields != template.parameters.fields {
                    return Err(Damaged.into());
                }
                template.instances += 1;
                (template.plans.clone(), self.instance_of(&text, values))
            }
            _ => return Err(Damaged.into()),
        };
        self.check_free(name)?;
        Ok(self.load_module(name, source, plans, input)?)
    }

    fn load_module(&mut self, name: &str, source: Source, plans: Vec<Rc<Plan>>, input: &mut Reader) -> Loaded<()> {
        let (start, end): (u64, u64) = Persist::load(input)?;
        if end > PLACES / 2 || end.checked_sub(start).is_none_or(|room| room < plans.len() as u64) {
            return Err(Damaged);
        }
        let (parameters, mut statements) = (source.parameters(), smallvec::SmallVec::new());
        for ((position, plan), place) in plans.into_iter().enumerate().zip(start..) {
            let (id, (listened, suspended)) = Persist::load(input)?;
            if id >= self.next_id || self.slots.contains_key(&StatementId(id)) {
                return Err(Damaged);
            }
            let declared = plan.declares.iter().filter_map(|declaration| declaration.schema());
            input.declared.extend(declared.map(|schema| (schema.name.clone(), schema.clone())));
            let info = describe(&plan, StatementId(id), name, position, plan.span);
            let slot = self.install(plan, info, place, &parameters);
            let statement = &mut self.statements[slot as usize];
            (statement.listened, statement.suspended) = (listened, suspended);
            if !input.has_stamps || bool::load(input)? {
                for partition in self.partitions_of(slot) {
                    let instance = self.load_instance(slot, partition, std::slice::from_mut(input))?;
                    self.adopt(slot, partition, instance);
                }
            }
            statements.push(slot);
        }
        let sequence = self.next_sequence();
        self.modules.insert(name.into(), Box::new(Module { source, sequence, places: start..end, statements }));
        Ok(())
    }

    /// From several inputs, each has the share of one shard.
    pub(super) fn load_instance(
        &mut self,
        slot: StatementSlot,
        partition: PartitionId,
        inputs: &mut [Reader],
    ) -> Loaded<Instance> {
        self.provide(slot, partition, true);
        let Deployed { plan, parameters, .. } = &self.statements[slot as usize];
        let context = (plan.context.as_ref())
            .map_or_else(Row::absent, |context| self.context_state(context.index).properties(partition));
        let env = Env { partition, context: &context, parameters, ..Env::global(&self.world) };
        let (scope, mut subqueries, mut shares) = (&Scope::new(&env, &[]), Box::default(), Vec::new());
        for input in inputs {
            subqueries = plan.subqueries.iter().map(|plan| plan.load(input, scope)).collect::<Loaded<_>>()?;
            shares.push(plan.body.load(input, scope)?);
        }
        let state = if shares.len() == 1 { shares.remove(0) } else { plan.body.merge(shares, scope) };
        Ok(Instance { state, subqueries, context, scheduled: NEVER })
    }
}
