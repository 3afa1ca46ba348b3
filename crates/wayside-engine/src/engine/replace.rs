//! Replacing a module: carrying out an [`Edit`], which cannot fail.
//!
//! A statement whose plan is reused is not touched, unless its rank changes. Every other old statement is first taken
//! out with its state. Its variable or store stays under its old number, so the new statements, which have new
//! numbers, can be put in one by one and fill themselves from the old.

use std::collections::BTreeMap;
use std::rc::Rc;

use wayside_event::Row;

use super::deploy::{SPARE_PLACES, describe, rank};
use super::revise::{Edit, Fate, Revised};
use super::{Deployed, Engine, Instance, Module, Source, StatementSlot};
use crate::catalog::Declaration;
use crate::edit::Mover;
use crate::expr::{Env, Scope};
use crate::statement::Recipe;
use crate::time::NEVER;
use crate::world::PartitionId;
use crate::{Error, Replacement, Statement};

/// A statement that has been taken out, and its partitions, the oldest first.
type Retired = (Deployed, Vec<PartitionId>);

impl Engine {
    /// Gives a module a new text, and keeps all state that still means the same. On an error nothing has changed.
    ///
    /// Each new statement is paired with an old one: by what it creates, by its `@name`, or else by likeness. It then
    /// has that one's id. Modules and templates that use the module's declarations are compiled again and go on; if one
    /// no longer compiles, the edit is refused. Rows that a shortened time window is done with leave at once.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Row, Value};
    /// let mut engine = Engine::new(Options::default());
    /// engine.deploy("types", "create schema Gps(speed int)")?;
    /// engine.deploy("rules", "@name('fast') select count(*) as n from Gps#time(1 min) where speed > 80")?;
    /// let gps = engine.schema("Gps").unwrap();
    /// engine.send(&Row::new(&gps, [("speed", 70.into())])?)?;
    ///
    /// engine.replace("rules", "@name('fast') select count(*) as n from Gps#time(1 min) where speed > 60")?;
    /// engine.send(&Row::new(&gps, [("speed", 65.into())])?)?;
    /// assert_eq!(engine.outputs().next().unwrap().row.get("n"), Value::Long(2));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn replace(&mut self, module: &str, epl: &str) -> Result<Replacement, Error> {
        let Edit { units, report, next_id, .. } = self.revise(module, epl)?;
        (self.next_id, self.effects.depth) = (next_id, 0);
        let plans = units.iter().flat_map(|unit| unit.plans.iter().zip(&unit.fates));
        let declared = plans.filter(|(_, fate)| !matches!(fate, Fate::Reused(_))).flat_map(|(plan, _)| &plan.declares);
        let mover = &mut Mover::new(declared.filter_map(Declaration::schema).cloned());

        let was_up_to_date = self.next_timer().is_none_or(|due| due > self.now());
        let mut retired = BTreeMap::new();
        units.iter().rev().for_each(|unit| self.retire_unit(unit, &mut retired));
        self.make_room(module, &units[0]);
        for (at, unit) in units.iter().enumerate() {
            let edited = (at == 0).then_some((epl, &report.statements[..]));
            self.renew_unit(unit, edited, &retired, mover);
        }
        let mut contexts = Vec::new();
        for (Deployed { plan, .. }, _) in retired.into_values() {
            for number in &plan.reserved {
                self.world.variables.get_mut(*number).map(std::mem::take);
                self.world.stores.get_mut(*number).map(std::mem::take);
            }
            self.release(&plan);
            contexts.extend(plan.context.as_ref().map(|context| context.name.clone()));
        }
        self.settle();
        for name in contexts {
            if let Some(context) = self.catalog.contexts.get(&name) {
                self.end_if_unused(context.index);
            }
        }
        self.sweep_timers();
        // What was due before the edit waits for the clock, as it would have.
        if was_up_to_date {
            self.advance_to(self.now());
        }
        Ok(report)
    }

    /// Tells what [`replace`](Engine::replace) would do, or why it would be refused, and changes nothing. It reads no
    /// state, so the answer holds until a module is deployed, replaced or undeployed, or a statement is suspended.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Options, Outcome};
    /// let mut engine = Engine::new(Options::default());
    /// engine.deploy("types", "create schema Gps(bus string, speed int)")?;
    /// engine.deploy("rules", "@name('mean') select avg(speed) from Gps#time(1 min)")?;
    ///
    /// let preview = engine.preview_replace("rules", "@name('mean') select avg(speed) from Gps#time(5 min)")?;
    /// assert_eq!(preview.changes[0].outcome, Outcome::Kept);
    ///
    /// let preview = engine.preview_replace("rules", "@name('mean') select * from Gps#unique(bus)")?;
    /// assert_eq!(
    ///     preview.changes[0].to_string(),
    ///     "`mean` of rules: Its window on `Gps` starts empty: the window is of another kind, or has other keys.",
    /// );
    /// # Ok::<(), wayside_engine::Error>(())
    /// ```
    pub fn preview_replace(&mut self, module: &str, epl: &str) -> Result<Replacement, Error> {
        let edit = self.revise(module, epl)?;
        self.abandon(&edit.units, &edit.withdrawn);
        Ok(edit.report)
    }

    /// Takes out the statements of a unit whose plans are not reused.
    fn retire_unit(&mut self, unit: &Revised, retired: &mut BTreeMap<StatementSlot, Retired>) {
        let mut fates = vec![None; unit.old_plans.len()];
        unit.fates.iter().for_each(|fate| fate.from().into_iter().for_each(|from| fates[from] = Some(fate)));
        for module in &unit.modules {
            for (slot, fate) in self.modules[module].statements.clone().into_iter().zip(&fates).rev() {
                if matches!(fate, Some(Fate::Reused(_))) {
                    continue;
                }
                let partitions = self.partitions_of(slot);
                let mut old = self.uninstall(slot);
                for &partition in &partitions {
                    let Some(Instance { state, subqueries, context, scheduled }) = old.instances.get_mut(partition)
                    else {
                        continue;
                    };
                    let env = Env { world: &self.world, partition, context, parameters: &old.parameters, subqueries };
                    if let Some(Fate::Revised(_, Some(recipe))) = fate {
                        recipe.leave(&old.plan, state, &Scope::new(&env, &[]));
                    }
                    old.plan.body.stop(&Scope::new(&env, &[]));
                    self.timers.dead += usize::from(*scheduled != NEVER);
                }
                self.world.take_failure();
                retired.insert(slot, (old, partitions));
            }
        }
    }

    /// Gives the edited module as many places as it needs, and its reused statements their new ones. Their ranks
    /// change together, since no two that are wired up may have the same.
    fn make_room(&mut self, module: &str, unit: &Revised) {
        let Module { places, statements, .. } = &*self.modules[module];
        let (start, end) = (places.start, places.end);
        let reused = unit.fates.iter().zip(start..).filter(|(fate, _)| matches!(fate, Fate::Reused(_)));
        let mut moves: Vec<_> = reused.filter_map(|(fate, place)| Some((statements[fate.from()?], place))).collect();
        if let Some(lacking @ 1..) = (start + unit.plans.len() as u64).checked_sub(end) {
            let shift = lacking + SPARE_PLACES;
            self.next_place += shift;
            for (name, other) in self.modules.iter_mut().filter(|(_, other)| other.places.end >= end) {
                other.places.end += shift;
                other.places.start += if name == module { 0 } else { shift };
            }
            let later = self.statements.iter().filter(|(_, statement)| statement.place() >= end);
            moves.extend(later.map(|(slot, statement)| (slot as StatementSlot, statement.place() + shift)));
        }
        moves.retain(|(slot, place)| self.statements[*slot as usize].place() != *place);
        moves.iter().for_each(|(slot, _)| self.wire(*slot, false));
        for (slot, place) in moves {
            let statement = &mut self.statements[slot as usize];
            statement.rank = rank(&statement.plan, place);
            let timers = statement.instances.iter().map(|(partition, instance)| (partition, instance.scheduled));
            let timers: Vec<_> = timers.filter(|(_, due)| *due != NEVER).collect();
            self.wire(slot, true);
            timers.into_iter().for_each(|(partition, due)| self.schedule(slot, partition, due));
        }
    }

    /// Puts in the new statements of a unit. The edited module comes with its text and its statements.
    fn renew_unit(
        &mut self,
        unit: &Revised,
        edited: Option<(&str, &[Rc<Statement>])>,
        retired: &BTreeMap<StatementSlot, Retired>,
        mover: &mut Mover,
    ) {
        if let Some((name, parameters)) = &unit.template {
            unit.old_plans.iter().for_each(|plan| self.count_uses(plan, false));
            unit.plans.iter().for_each(|plan| self.count_uses(plan, true));
            let sequence = self.next_sequence();
            if let Some(template) = self.templates.get_mut(name.as_str()) {
                (template.plans, template.parameters) = (unit.plans.clone(), parameters.clone());
                template.sequence = sequence;
            }
        }
        for name in &unit.modules {
            let Some(mut module) = self.modules.remove(name) else { continue };
            match (&mut module.source, &unit.template, edited) {
                (Source::Instance(_, values), Some((_, parameters)), _) => *values = mover.row_as(values, parameters),
                (Source::Text(text), _, Some((epl, _))) => *text = epl.into(),
                _ => {}
            }
            let (parameters, old_slots) = (module.source.parameters(), std::mem::take(&mut module.statements));
            for (position, (plan, fate)) in unit.plans.iter().zip(&unit.fates).enumerate() {
                let info = edited.map(|(_, statements)| statements[position].clone());
                if let Fate::Reused(from) = fate {
                    info.into_iter().for_each(|info| self.statements[old_slots[*from] as usize].info = info);
                    module.statements.push(old_slots[*from]);
                    continue;
                }
                let old = fate.from().and_then(|from| retired.get(&old_slots[from]));
                let info = info.or_else(|| Some(describe(plan, old?.0.info.id, name, position, plan.span)));
                let info = info.expect("only the edited module has new statements");
                let slot = self.install(plan.clone(), info, module.places.start + position as u64, &parameters);
                let statement = &mut self.statements[slot as usize];
                if let Some((old, _)) = old.filter(|(old, _)| old.info.named == statement.info.named) {
                    statement.listened = old.listened;
                }
                match (fate, old) {
                    (Fate::Revised(_, Some(recipe)), Some(old)) => {
                        statement.suspended = old.0.suspended && !unit.resumed.contains(&position);
                        self.inherit(slot, old, recipe, mover);
                    }
                    _ => self.activate(slot),
                }
                module.statements.push(slot);
            }
            module.sequence = self.next_sequence();
            self.modules.insert(name.clone(), module);
        }
    }

    /// Starts a statement in each partition with what it can keep of its old version.
    fn inherit(&mut self, slot: StatementSlot, (old, partitions): &Retired, recipe: &Recipe, mover: &mut Mover) {
        for (partition, &was) in self.partitions_of(slot).into_iter().zip(partitions) {
            self.provide(slot, partition, true);
            let Deployed { plan, parameters, listened, .. } = &self.statements[slot as usize];
            let context = plan.context.as_ref().map(|context| self.context_state(context.index).properties(partition));
            let context = context.unwrap_or_else(Row::absent);
            let from = old.instances.get(was).expect("a statement runs in each partition of its context");
            let env = Env { partition, context: &context, parameters, ..Env::global(&self.world) };
            let mut subqueries = Vec::with_capacity(plan.subqueries.len());
            for (subquery, recipe) in plan.subqueries.iter().zip(&recipe.subqueries) {
                let env = Env { subqueries: &subqueries, ..env };
                let scope = &Scope::new(&env, &[]);
                let kept = recipe.as_ref().and_then(|recipe| {
                    recipe.carry(
                        (&old.plan.subqueries[recipe.from], &from.subqueries[recipe.from]),
                        subquery,
                        mover,
                        scope,
                    )
                });
                subqueries.push(kept.unwrap_or_else(|| subquery.start(scope)));
            }
            let (env, old_env) = (Env { subqueries: &subqueries, ..env }, from.env(&self.world, was, &old.parameters));
            let scope = &Scope::new(&env, &[]);
            self.effects.listened = *listened;
            let kept = recipe.carry((&old.plan, &from.state, &Scope::new(&old_env, &[])), plan, mover, scope);
            let state = kept.unwrap_or_else(|| plan.body.start(scope, &mut self.effects));
            self.adopt(slot, partition, Instance { state, subqueries: subqueries.into(), context, scheduled: NEVER });
            self.conclude(slot);
        }
    }
}
