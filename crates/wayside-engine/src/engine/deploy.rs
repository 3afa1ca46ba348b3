//! Compiling modules, and putting their statements in and taking them out.

use std::collections::BTreeSet;
use std::rc::Rc;

use wayside_epl::{Diagnostic, Span, ast};
use wayside_event::{Field, Row, Schema};

use super::filter_index::Target;
use super::{Deployed, Engine, Filed, Module, Source, StatementSlot};
use crate::catalog::{Declaration, EventType, Symbol, TypeKind};
use crate::expr::{Binder, Env, Scope};
use crate::select::Input;
use crate::statement::{Phase, Plan};
use crate::world::PartitionId;
use crate::{Deployment, Error, Statement, StatementId};

/// The number of places in the order of deployment.
pub const PLACES: u64 = 1 << 40;

/// How many statements an edit can add to a module before later modules must move up.
pub const SPARE_PLACES: u64 = 64;

/// What a text is compiled as.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Module,
    Template,
}

/// The statements of a module or template, whose declarations are in the catalog.
#[derive(Default)]
pub struct Compiled {
    pub plans: Vec<Rc<Plan>>,
    pub parameters: Vec<Field>,
    pub warnings: Vec<Diagnostic>,
}

/// Orders statements by phase, priority and place. Updates go from the lowest priority up, so that the highest has the
/// last word.
pub fn rank(plan: &Plan, place: u64) -> u64 {
    const HALF: i32 = 1 << 20;
    let priority = plan.priority.clamp(1 - HALF, HALF - 1);
    let urgency = HALF + if plan.phase == Phase::Update { priority } else { -priority };
    (plan.phase as u64) << 62 | (urgency as u64 * PLACES + place)
}

impl Deployed {
    /// Its place in the order of deployment.
    pub fn place(&self) -> u64 {
        self.rank % PLACES
    }

    /// The order in which a new partition starts its statements: variables and stores before whatever may use them.
    pub fn start_order(&self) -> (bool, u64) {
        let provides = |declaration: &Declaration| {
            matches!(
                declaration,
                Declaration::Variable(..) | Declaration::Type(EventType { kind: TypeKind::Store(_), .. })
            )
        };
        if self.plan.declares.iter().any(provides) { (false, self.sequence) } else { (true, self.place()) }
    }
}

impl Source {
    pub fn parameters(&self) -> Row {
        if let Source::Instance(_, values) = self { values.clone() } else { Row::absent() }
    }
}

/// What the engine's user learns of the statement at this position of a module.
pub fn describe(plan: &Plan, id: StatementId, module: &str, position: usize, span: Span) -> Rc<Statement> {
    Rc::new(Statement {
        id,
        name: plan.name.clone().unwrap_or_else(|| format!("stmt-{}", position + 1)),
        named: plan.name.is_some(),
        module: module.into(),
        is_select: plan.is_select,
        span,
        schema: plan.schema.clone(),
    })
}

/// The first few of these names, for a message.
pub fn some_of<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 10;
    let names: BTreeSet<&str> = names.collect();
    let shown = names.iter().take(SHOWN).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

fn ancestors(schema: &Schema, all: &mut Vec<usize>) {
    for parent in &schema.parents {
        if !all.contains(&(parent.route as usize)) {
            all.push(parent.route as usize);
            ancestors(parent, all);
        }
    }
}

impl Engine {
    /// Compiles a module and starts its statements: all of them or, on an error, none.
    ///
    /// ```
    /// # use wayside_engine::{Engine, Error, Options};
    /// let mut engine = Engine::new(Options::default());
    /// engine.deploy("types", "create schema Gps(bus string, speed double)")?;
    ///
    /// let Err(Error::Epl(error)) = engine.deploy("rules", "select * from Gps(sped > 60)") else { panic!() };
    /// assert_eq!(error.message, "no property `sped` in Gps; did you mean `speed`?");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn deploy(&mut self, module: &str, epl: &str) -> Result<Deployment, Error> {
        self.check_free(module)?;
        let Compiled { plans, warnings, .. } = self.compile(epl, Unit::Module)?;
        let statements = self.launch(module, Source::Text(epl.into()), plans);
        Ok(Deployment { statements, warnings })
    }

    /// Removes a module and the state of its statements. It is refused while another module or a template uses what it
    /// declares.
    pub fn undeploy(&mut self, module: &str) -> Result<(), Error> {
        self.check_unused(module, &self.module(module)?.statements)?;
        let Some(Module { source, statements, .. }) = self.modules.remove(module).map(|module| *module) else {
            return Ok(());
        };
        for slot in statements.into_iter().rev() {
            self.partitions_of(slot).into_iter().for_each(|partition| self.stop(slot, partition));
            let plan = self.uninstall(slot).plan;
            plan.context.iter().for_each(|context| self.end_if_unused(context.index));
            self.retract(&plan);
        }
        if let Source::Instance(template, _) = source {
            self.template(&template)?.instances -= 1;
        }
        Ok(())
    }

    /// A context ends with the last of its statements.
    pub(super) fn end_if_unused(&mut self, context: usize) {
        if self.filed[context].users.is_empty() {
            self.run(self.filed[context].owner, PartitionId::GLOBAL, &Input::End);
        }
    }

    pub(super) fn module(&self, name: &str) -> Result<&Module, Error> {
        self.modules
            .get(name)
            .map(Box::as_ref)
            .ok_or_else(|| Error::NotFound(format!("no module `{name}` is deployed")))
    }

    pub(super) fn check_free(&self, module: &str) -> Result<(), Error> {
        match self.modules.contains_key(module) {
            true => Err(Error::Conflict(format!(
                "a module `{module}` is deployed already; replace it, or pick another name"
            ))),
            false => Ok(()),
        }
    }

    fn check_unused(&self, module: &str, slots: &[StatementSlot]) -> Result<(), Error> {
        let plans = || slots.iter().map(|slot| &self.statements[*slot as usize].plan);
        let mut outside: foldhash::HashMap<Symbol, usize> =
            (plans().flat_map(|plan| &plan.declares).map(Declaration::symbol))
                .map(|symbol| (symbol.clone(), self.use_counts.get(&symbol).copied().unwrap_or(0)))
                .collect();
        for symbol in plans().flat_map(|plan| &plan.uses) {
            outside.entry(symbol.clone()).and_modify(|count| *count -= 1);
        }
        let Some(symbol) = outside.into_iter().filter(|(_, count)| *count > 0).map(|(symbol, _)| symbol).min() else {
            return Ok(());
        };
        let users =
            self.statements.iter().filter(|(_, user)| user.info.module != module && user.plan.uses.contains(&symbol));
        let modules = some_of(users.map(|(_, user)| user.info.module.as_str()));
        let users = self.templates.iter().filter(|(_, user)| user.plans.iter().any(|plan| plan.uses.contains(&symbol)));
        Err(Error::Conflict(match modules.is_empty() {
            false => format!("{symbol} of `{module}` is used by {modules}; undeploy those first"),
            true => format!(
                "{symbol} of `{module}` is used by the template {}; remove that first",
                some_of(users.map(|(name, _)| &**name))
            ),
        }))
    }

    pub(super) fn parser_limits(&self) -> wayside_epl::Limits {
        wayside_epl::Limits { statement_bytes: self.world.limits.statement_bytes, nesting: self.world.limits.nesting }
    }

    pub(super) fn parse(&self, epl: &str) -> Result<Vec<ast::Statement>, Diagnostic> {
        wayside_epl::parse_module_with(epl, self.parser_limits())
    }

    /// On an error the catalog is left as it was.
    pub(super) fn compile(&mut self, epl: &str, unit: Unit) -> Result<Compiled, Diagnostic> {
        let (syntax, mut compiled) = (self.parse(epl)?, Compiled::default());
        let outcome = self.compile_into(&mut compiled, &syntax, unit, |_, _| None);
        if outcome.is_err() {
            compiled.plans.iter().for_each(|plan| self.retract(plan));
        }
        outcome.map(|()| compiled)
    }

    /// Each statement sees what those before it declare, and those declarations stay in the catalog after an error.
    /// `reuse` sees each new plan with its position, and may give an earlier one to take in its place.
    pub(super) fn compile_into(
        &mut self,
        compiled: &mut Compiled,
        statements: &[ast::Statement],
        unit: Unit,
        mut reuse: impl FnMut(usize, &Plan) -> Option<Rc<Plan>>,
    ) -> Result<(), Diagnostic> {
        // A parameter needs its type at only one of its uses, so a first pass collects the types.
        if unit == Unit::Template {
            let plans = statements.iter().map(|syntax| self.compile_statement(syntax, unit, compiled));
            plans.flatten().for_each(|plan| self.release(&plan));
            compiled.warnings.clear();
        }
        let mut names = foldhash::HashSet::default();
        for (position, syntax) in statements.iter().enumerate() {
            let plan = self.compile_statement(syntax, unit, compiled)?;
            let plan = match reuse(position, &plan) {
                Some(earlier) => {
                    self.release(&plan);
                    earlier
                }
                None => Rc::new(plan),
            };
            plan.declares.iter().for_each(|declaration| self.catalog.add(declaration));
            compiled.plans.push(plan.clone());
            if let Some(name) = plan.name.as_ref().filter(|name| !names.insert(name.to_string())) {
                let message = format!("two statements are named `{name}`");
                return Err(Diagnostic::new("duplicate", syntax.annotations[0].name.span, message).help("rename one"));
            }
            if let Some(declaration) = plan.declares.first().filter(|_| unit == Unit::Template) {
                let message = format!("a template can declare nothing, but this declares {}", declaration.symbol());
                return Err(Diagnostic::new("misplaced", syntax.span, message).help("declare it in a module first"));
            }
        }
        let mut unnamed: Vec<_> = compiled.parameters.iter_mut().filter(|field| field.name.starts_with('\0')).collect();
        unnamed.sort_by(|a, b| a.name.cmp(&b.name));
        unnamed.into_iter().zip(1..).for_each(|(field, number)| field.name = number.to_string());
        Ok(())
    }

    fn compile_statement(
        &self,
        syntax: &ast::Statement,
        unit: Unit,
        so_far: &mut Compiled,
    ) -> Result<Plan, Diagnostic> {
        let mut binder = Binder::new(&self.catalog, &self.world);
        binder.parameters = (unit == Unit::Template).then(|| std::mem::take(&mut so_far.parameters));
        let plan = binder.statement(syntax);
        binder.reserved.iter().for_each(|number| self.catalog.numbers.give_back(*number));
        so_far.warnings.append(&mut binder.warnings);
        so_far.parameters = binder.parameters.unwrap_or_default();
        if so_far.parameters.len() > Schema::MAX_FIELDS {
            plan.iter().for_each(|plan| self.release(plan));
            let message = format!("a template can have at most {} parameters", Schema::MAX_FIELDS);
            return Err(Diagnostic::new("limit", syntax.span, message));
        }
        plan
    }

    /// Takes a statement's declarations out of the catalog.
    pub(super) fn retract(&mut self, plan: &Plan) {
        plan.declares.iter().for_each(|declaration| self.catalog.remove(&declaration.symbol()));
        self.release(plan);
    }

    /// Gives back the numbers of a plan that is done with.
    pub(super) fn release(&self, plan: &Plan) {
        plan.reserved.iter().for_each(|number| self.catalog.numbers.give_back(*number));
    }

    pub(super) fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    /// Installs and starts the statements of a new module.
    pub(super) fn launch(&mut self, module: &str, source: Source, plans: Vec<Rc<Plan>>) -> Vec<Rc<Statement>> {
        let spare = if matches!(source, Source::Text(_)) { SPARE_PLACES } else { 0 };
        let places = self.next_place..self.next_place + plans.len() as u64 + spare;
        let (parameters, mut slots) = (source.parameters(), smallvec::SmallVec::with_capacity(plans.len()));
        (self.next_place, self.effects.depth) = (places.end, 0);
        for ((position, plan), place) in plans.into_iter().enumerate().zip(places.clone()) {
            let info = describe(&plan, StatementId(self.next_id), module, position, plan.span);
            let slot = self.install(plan, info, place, &parameters);
            self.next_id += 1;
            self.activate(slot);
            slots.push(slot);
        }
        self.settle();
        let statements =
            slots.iter().map(|slot: &StatementSlot| self.statements[*slot as usize].info.clone()).collect();
        let sequence = self.next_sequence();
        self.modules.insert(module.into(), Box::new(Module { source, sequence, places, statements: slots }));
        statements
    }

    /// Starts a statement in each partition that it has. A context starts with its first statement.
    pub(super) fn activate(&mut self, slot: StatementSlot) {
        let Some(context) = self.statements[slot as usize].plan.context.as_ref().map(|context| context.index) else {
            return self.start(slot, PartitionId::GLOBAL, self.world.absent.clone());
        };
        for partition in self.partitions_of(slot) {
            self.start(slot, partition, self.context_state(context).properties(partition));
        }
        self.run(self.filed[context].owner, PartitionId::GLOBAL, &Input::Start);
    }

    /// Wires a statement up, without any state.
    pub(super) fn install(
        &mut self,
        plan: Rc<Plan>,
        info: Rc<Statement>,
        place: u64,
        parameters: &Row,
    ) -> StatementSlot {
        let (id, sequence) = (info.id, self.next_sequence());
        let is_correlated = plan.ports.iter().any(|port| port.correlation.is_some());
        let slot = self.statements.insert(Deployed {
            instances: Default::default(),
            parameters: parameters.clone(),
            rank: rank(&plan, place),
            sequence,
            listened: info.named,
            suspended: false,
            runs_to_check: self.world.limits.state_rows.min(256) + 1,
            correlated: plan.ports.iter().filter(|_| is_correlated).map(|_| Default::default()).collect(),
            info,
            plan: plan.clone(),
        }) as StatementSlot;
        self.slots.insert(id, slot);
        for &number in &plan.reserved {
            self.filed.resize_with(self.filed.len().max(number + 1), Filed::default);
            self.filed[number].owner = slot;
        }
        for declaration in &plan.declares {
            match declaration {
                Declaration::Type(ty) if !matches!(&ty.kind, TypeKind::Store(store) if store.table.is_some()) => {
                    let filed = &mut self.filed[ty.schema.route as usize];
                    filed.schema = Some(ty.schema.clone());
                    ancestors(&ty.schema, &mut filed.ancestors);
                }
                _ => {}
            }
        }
        self.count_uses(&plan, true);
        self.wire(slot, true);
        slot
    }

    /// Notes that one more, or one fewer, statement uses what this plan uses.
    pub(super) fn count_uses(&mut self, plan: &Plan, adds: bool) {
        for symbol in &plan.uses {
            match self.use_counts.get_mut(symbol) {
                Some(count) if adds => *count += 1,
                None if adds => _ = self.use_counts.insert(symbol.clone(), 1),
                Some(count @ 2..) => *count -= 1,
                _ => _ = self.use_counts.remove(symbol),
            }
        }
    }

    /// Undoes [`install`](Engine::install). The statement's declarations stay in the catalog.
    pub(super) fn uninstall(&mut self, slot: StatementSlot) -> Deployed {
        self.wire(slot, false);
        let deployed = self.statements.remove(slot as usize);
        let plan = &deployed.plan;
        self.slots.remove(&deployed.info.id);
        self.count_uses(plan, false);
        for symbol in &plan.uses {
            // Nobody may need the indexes that it asked for; those that are needed come back by themselves.
            if let Symbol::Type(name) = symbol
                && let Some(TypeKind::Store(store)) = self.catalog.types.get(name).map(|ty| &ty.kind)
                && self.use_counts.get(symbol).is_none_or(|count| count.is_power_of_two())
            {
                self.world
                    .stores
                    .get(store.slot.index)
                    .iter()
                    .flat_map(|all| all.iter())
                    .for_each(|(_, store)| store.borrow_mut().indexes.clear());
            }
        }
        plan.reserved.iter().for_each(|number| self.filed[*number] = Filed::default());
        deployed
    }

    /// Adds a statement to, or takes it out of, the filter indexes and the lists of those that hear of changes.
    pub(super) fn wire(&mut self, slot: StatementSlot, adds: bool) {
        let Deployed { plan, parameters, rank, .. } = &self.statements[slot as usize];
        let env = Env { parameters, ..Env::global(&self.world) };
        for (port, id) in plan.ports.iter().zip(0..) {
            let target =
                (Target { rank: *rank, statement: slot, port: id }, plan.is_ordinary && plan.context.is_none());
            for path in &port.paths {
                self.filed[port.schema.route as usize].filters.change(path, target, adds, &Scope::new(&env, &[]));
            }
        }
        let change = |list: &mut Vec<StatementSlot>| {
            let at = list.partition_point(|other| self.statements[*other as usize].rank < *rank);
            if adds { list.insert(at, slot) } else { _ = list.remove(at) }
        };
        let numbers =
            plan.consumes.iter().map(|window| window.index).chain(plan.context.iter().map(|context| context.index));
        numbers.for_each(|number| change(&mut self.filed[number].users));
        if plan.body.watches_variables() {
            change(&mut self.watchers);
        }
    }
}
