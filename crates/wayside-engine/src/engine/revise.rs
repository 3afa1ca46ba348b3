//! Working out an edit: compiling the new text and all that depends on it, and finding what each statement keeps.
//!
//! This changes the catalog and nothing else, and [`abandon`](Engine::abandon) puts that back.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use wayside_epl::{Diagnostic, ast};
use wayside_event::Schema;

use super::deploy::{Compiled, Unit, describe};
use super::{Engine, Source};
use crate::catalog::{Declaration, EventType, Symbol, TypeKind};
use crate::edit::{Account, Comparison, Definitions, Upheaval, Version, misfit, pairing, spanless};
use crate::statement::{Plan, Recipe};
use crate::{Change, Error, Outcome, Replacement, StatementId};

/// What becomes of a statement, with the position of its old version.
pub enum Fate {
    /// Its text is the same, and so is all that it uses: the old plan goes on.
    Reused(usize),
    /// Without a recipe, it starts empty.
    Revised(usize, Option<Recipe>),
    Added,
}

impl Fate {
    pub fn from(&self) -> Option<usize> {
        if let Fate::Reused(from) | Fate::Revised(from, _) = self { Some(*from) } else { None }
    }
}

/// A module or a template that is compiled again.
#[derive(Default)]
pub struct Revised {
    /// The module itself, or the template's instances.
    pub modules: Vec<String>,
    /// The template's name and parameters.
    pub template: Option<(String, Rc<Schema>)>,
    text: Rc<str>,
    pub old_plans: Vec<Rc<Plan>>,
    pub plans: Vec<Rc<Plan>>,
    pub fates: Vec<Fate>,
    /// The positions of the statements that were suspended, and have been edited.
    pub resumed: Vec<usize>,
}

pub struct Edit {
    /// The edited module, then what depends on it, each after what it needs.
    pub units: Vec<Revised>,
    /// What their old plans declare.
    pub withdrawn: HashMap<Symbol, Declaration>,
    pub report: Replacement,
    pub next_id: u64,
}

/// What is known of the statements that have been compiled so far.
struct Progress<'a> {
    withdrawn: &'a HashMap<Symbol, Declaration>,
    /// Those of them that a reused plan has declared again.
    restored: HashSet<Symbol>,
    definitions: Definitions,
    upheaval: Upheaval,
    report: Replacement,
    next_id: u64,
}

fn symbols(plan: &Plan) -> impl Iterator<Item = Symbol> {
    plan.declares.iter().map(Declaration::symbol)
}

/// All of a statement but its annotations, of which only hints can change what it keeps.
fn meaning(syntax: &ast::Statement) -> String {
    let hints: Vec<_> = syntax.annotations.iter().filter(|each| each.name.text.eq_ignore_ascii_case("hint")).collect();
    spanless(&(hints, &syntax.expressions, &syntax.context, &syntax.kind))
}

impl Progress<'_> {
    /// Whether two plans of one text do the same.
    fn is_same(&self, old: &Plan, new: &Plan) -> bool {
        let stands = |symbol| !self.withdrawn.contains_key(symbol) || self.restored.contains(symbol);
        old.uses == new.uses && symbols(old).eq(symbols(new)) && new.uses.iter().all(stands)
    }

    /// Takes the worst for granted of what a new plan declares. Its recipe may then know better.
    fn note(&mut self, plan: &Plan) {
        for declaration in &plan.declares {
            match declaration {
                Declaration::Type(EventType { schema, kind }) => {
                    let old = self.withdrawn.get(&declaration.symbol()).and_then(Declaration::schema);
                    self.upheaval.misfits.extend(old.and_then(|old| misfit(old, schema)).map(|_| schema.name.clone()));
                    let ty = |name: &str| Some(schema.fields[schema.slot(name)?].ty.to_string());
                    let mut fields = old.iter().flat_map(|old| &old.fields);
                    self.upheaval.retypes |= fields.any(|old| ty(&old.name).is_some_and(|ty| ty != old.ty.to_string()));
                    self.upheaval.disturbed.extend(matches!(kind, TypeKind::Store(_)).then(|| schema.name.clone()));
                }
                Declaration::Context(context) => _ = self.upheaval.restarted.insert(context.name.clone()),
                _ => {}
            }
        }
    }
}

impl Engine {
    /// Leaves the catalog as it will be after the edit or, on an error, as it was.
    pub(super) fn revise(&mut self, module: &str, epl: &str) -> Result<Edit, Error> {
        let (mut units, withdrawn) = self.affected(module)?;
        let mut progress = Progress {
            withdrawn: &withdrawn,
            restored: HashSet::default(),
            definitions: Definitions::of(&self.catalog),
            upheaval: Upheaval::default(),
            report: Replacement { statements: Vec::new(), changes: Vec::new(), warnings: Vec::new() },
            next_id: self.next_id,
        };
        withdrawn.keys().for_each(|symbol| self.catalog.remove(symbol));
        for at in 0..units.len() {
            if let Err(error) = self.revise_unit(&mut units[at], (at == 0).then_some(epl), &mut progress) {
                self.abandon(&units, &withdrawn);
                return Err(if at == 0 { circular(error, epl, &units) } else { broken(&error, &units[at]) });
            }
        }
        let Progress { report, next_id, .. } = progress;
        Ok(Edit { units, withdrawn, report, next_id })
    }

    /// Puts the catalog back as it was before an edit.
    pub(super) fn abandon(&mut self, units: &[Revised], withdrawn: &HashMap<Symbol, Declaration>) {
        for unit in units {
            let old: HashSet<_> = unit.old_plans.iter().map(Rc::as_ptr).collect();
            unit.plans.iter().rev().filter(|plan| !old.contains(&Rc::as_ptr(plan))).for_each(|plan| self.retract(plan));
        }
        withdrawn.values().for_each(|declaration| self.catalog.add(declaration));
    }

    /// The module and all that uses its declarations, directly or not; and what they declare.
    fn affected(&self, module: &str) -> Result<(Vec<Revised>, HashMap<Symbol, Declaration>), Error> {
        if let Source::Instance(template, _) = &self.module(module)?.source {
            return Err(Error::Invalid(format!(
                "`{module}` is an instance of the template `{template}`, and has no text of its own; undeploy it"
            )));
        }
        let (mut units, mut withdrawn) = (Vec::<Revised>::new(), HashMap::default());
        let mut templates = HashMap::<&str, usize>::default();
        let others = std::iter::once_with(|| self.by_sequence()).flatten();
        let others = others.skip_while(|unit| *unit != (Unit::Module, module)).skip(1);
        for (kind, name) in [(Unit::Module, module)].into_iter().chain(others) {
            let unit = match (kind, self.modules.get(name).map(|module| (&module.source, &module.statements))) {
                (Unit::Module, Some((Source::Instance(template, _), _))) => {
                    templates.get(&**template).into_iter().for_each(|at| units[*at].modules.push(name.into()));
                    continue;
                }
                (Unit::Module, Some((Source::Text(text), slots))) => {
                    let old_plans = slots.iter().map(|slot| self.statements[*slot as usize].plan.clone()).collect();
                    Revised { modules: vec![name.into()], text: text.clone(), old_plans, ..Revised::default() }
                }
                _ => {
                    let defined = &self.templates[name];
                    let template = Some((name.into(), defined.parameters.clone()));
                    Revised {
                        template,
                        text: defined.text.clone(),
                        old_plans: defined.plans.clone(),
                        ..Revised::default()
                    }
                }
            };
            if units.is_empty()
                || unit.old_plans.iter().flat_map(|plan| &plan.uses).any(|used| withdrawn.contains_key(used))
            {
                let declared = unit.old_plans.iter().flat_map(|plan| &plan.declares);
                withdrawn.extend(declared.map(|declaration| (declaration.symbol(), declaration.clone())));
                templates.extend(unit.template.as_ref().map(|_| (name, units.len())));
                units.push(unit);
            }
            if withdrawn.is_empty() {
                break;
            }
        }
        Ok((units, withdrawn))
    }

    /// Compiles a unit again, with a new text if it is the edited one.
    fn revise_unit(
        &mut self,
        unit: &mut Revised,
        epl: Option<&str>,
        progress: &mut Progress,
    ) -> Result<(), Diagnostic> {
        let (old_syntax, edited) = (self.parse(&unit.text)?, epl.map(|epl| self.parse(epl)).transpose()?);
        let (syntax, text) = (edited.as_ref().unwrap_or(&old_syntax), epl.unwrap_or(&unit.text));
        let partners = match &edited {
            Some(syntax) => pairing::pair(&old_syntax, syntax),
            None => (0..syntax.len()).map(Some).collect(),
        };
        let (kind, mut compiled) =
            (unit.template.as_ref().map_or(Unit::Module, |_| Unit::Template), Compiled::default());
        let outcome = self.compile_into(&mut compiled, syntax, kind, |position, plan| {
            let from = partners[position].filter(|at| old_syntax[*at].span.of(&unit.text) == plan.span.of(text))?;
            let old = Some(&unit.old_plans[from]).filter(|old| kind == Unit::Module && progress.is_same(old, plan))?;
            progress.restored.extend(symbols(old));
            Some(old.clone())
        });
        unit.plans = compiled.plans;
        outcome?;
        // The statements of a template share the types of their parameters, so they are reused together or not at all.
        if let Some((_, parameters)) = &mut unit.template {
            match unit.old_plans.iter().zip(&unit.plans).all(|(old, new)| progress.is_same(old, new)) {
                true => unit.plans = unit.old_plans.clone(),
                false => *parameters = Schema::new("", compiled.parameters),
            }
        }

        let (mut definitions, mut outcomes) = (None, Vec::new());
        for (position, (plan, from)) in unit.plans.iter().zip(&partners).enumerate() {
            if let Some(from) = from.filter(|from| Rc::ptr_eq(plan, &unit.old_plans[*from])) {
                unit.fates.push(Fate::Reused(from));
                outcomes.push((Outcome::Unchanged, "It is unchanged.".into()));
                continue;
            }
            progress.note(plan);
            let Some(from) = *from else {
                unit.fates.push(Fate::Added);
                outcomes.push((Outcome::Added, "It is new.".into()));
                continue;
            };
            let definitions = definitions.get_or_insert_with(|| Definitions::of(&self.catalog));
            let old =
                Version { syntax: &old_syntax[from], plan: &unit.old_plans[from], definitions: &progress.definitions };
            let new = Version { syntax: &syntax[position], plan, definitions };
            let is_edited = epl.is_some() && meaning(old.syntax) != meaning(new.syntax);
            let resumes =
                is_edited && self.statements[self.modules[&unit.modules[0]].statements[from] as usize].suspended;
            let (recipe, (outcome, detail)) = compare(old, new, resumes, &mut progress.upheaval);
            unit.resumed.extend(resumes.then_some(position));
            unit.fates.push(Fate::Revised(from, recipe));
            outcomes.push((if outcome == Outcome::Kept && !is_edited { Outcome::Unchanged } else { outcome }, detail));
        }
        match epl {
            Some(_) => {
                progress.report.warnings = compiled.warnings;
                self.report_edited(unit, syntax, outcomes, progress);
            }
            None => self.report_losses(unit, &outcomes, &mut progress.report),
        }
        Ok(())
    }

    fn report_edited(
        &self,
        unit: &Revised,
        syntax: &[ast::Statement],
        outcomes: Vec<(Outcome, String)>,
        progress: &mut Progress,
    ) {
        let (module, report) = (&unit.modules[0], &mut progress.report);
        let old = self.modules[module].statements.iter().map(|slot| Some(&self.statements[*slot as usize].info));
        let mut old: Vec<_> = old.collect();
        for (position, ((plan, fate), (outcome, detail))) in
            unit.plans.iter().zip(&unit.fates).zip(outcomes).enumerate()
        {
            let id = fate.from().and_then(|from| old[from].take()).map_or(StatementId(progress.next_id), |old| old.id);
            progress.next_id += u64::from(fate.from().is_none());
            let statement = describe(plan, id, module, position, syntax[position].span);
            report.statements.push(statement.clone());
            report.changes.push(Change { statement, outcome, detail });
        }
        let removed = |statement| Change {
            statement,
            outcome: Outcome::Removed,
            detail: "It is removed, with its state.".into(),
        };
        report.changes.extend(old.into_iter().flatten().cloned().map(removed));
    }

    fn report_losses(&self, unit: &Revised, outcomes: &[(Outcome, String)], report: &mut Replacement) {
        for module in &unit.modules {
            for (slot, (outcome, detail)) in self.modules[module].statements.iter().zip(outcomes) {
                let statement = || self.statements[*slot as usize].info.clone();
                let change = || Change { statement: statement(), outcome: *outcome, detail: detail.clone() };
                report.changes.extend((*outcome != Outcome::Unchanged).then(change));
            }
        }
    }
}

/// A statement that `resumes` has missed inputs, so only a store or a variable goes on from where it stood.
fn compare(old: Version, new: Version, resumes: bool, upheaval: &mut Upheaval) -> (Option<Recipe>, (Outcome, String)) {
    let context = |version: Version| version.plan.context.as_ref().map(|context| context.name.clone());
    let obstacle = match context(new) {
        name if name != context(old) => Some("it has another context"),
        Some(name) if upheaval.restarted.contains(&name) => Some("its context starts again"),
        _ => (resumes && !new.plan.holds_data()).then_some("it was suspended"),
    };
    let mut edit = Comparison { old, new, upheaval, account: Account::default() };
    obstacle.inspect(|obstacle| edit.account.lose(format!("It starts empty: {obstacle}.")));
    (obstacle.is_none().then(|| Recipe::new(&mut edit)), edit.account.close())
}

/// Tells the user if what the new text lacks is declared by a module that depends on it.
fn circular(error: Diagnostic, epl: &str, units: &[Revised]) -> Error {
    let name = error.span.of(epl);
    let declares =
        |unit: &&Revised| unit.old_plans.iter().flat_map(|plan| symbols(plan)).any(|symbol| symbol.name() == name);
    match units[1..].iter().find(declares).filter(|_| error.code.starts_with("unknown")) {
        Some(unit) => {
            let help = format!(
                "`{}` declares it, but depends on this module; move it to a module of its own",
                unit.modules[0]
            );
            error.help(help).into()
        }
        None => error.into(),
    }
}

fn broken(error: &Diagnostic, unit: &Revised) -> Error {
    let line = unit.text.bytes().take(error.span.start as usize).filter(|byte| *byte == b'\n').count() + 1;
    let (kind, name) =
        unit.template.as_ref().map_or_else(|| ("module", &unit.modules[0]), |(name, _)| ("template", name));
    Error::Conflict(format!(
        "the {kind} `{name}` would no longer compile: {} (its line {line}); change or remove it first",
        error.message
    ))
}
