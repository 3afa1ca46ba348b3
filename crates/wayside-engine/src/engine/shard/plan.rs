//! Dividing the statements into stages.
//!
//! Statements that share something that changes form a unit, which must have one key. The units are taken so that each
//! comes after those that insert what it reads, and each joins the first stage that suits it or else starts one.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use wayside_epl::ast::{self, Action, Source, StatementKind};

use super::needs::{Judge, Judged, Keys, Links, Split, combine};
use super::{Hosting, Route, Spread, Stage};
use crate::engine::{Deployed, Source as Text};
use crate::statement::Phase;
use crate::world::PartitionId;
use crate::{Engine, StatementId};

struct Member<'a> {
    statement: &'a Deployed,
    syntax: &'a ast::Statement,
    links: Rc<Links>,
}

/// Members that must run together, by their positions.
#[derive(Default)]
struct Unit {
    members: Vec<usize>,
    /// The ways to split it; none if it keeps nothing.
    choices: Vec<Keys>,
    reasons: Vec<(StatementId, String)>,
}

/// A stage in the making.
#[derive(Default)]
struct Draft {
    is_single: bool,
    choices: Vec<Keys>,
    members: Vec<usize>,
    reasons: Vec<(StatementId, String)>,
}

struct Planner<'a> {
    engine: &'a Engine,
    members: &'a [Member<'a>],
    /// By member: whether every shard runs it.
    is_replica: Vec<bool>,
    splits: Vec<Rc<Split>>,
    /// By stream: the members that insert into it.
    writers: HashMap<&'a str, Vec<usize>>,
    /// By member, once it has one.
    stage_of: Vec<Option<usize>>,
    drafts: Vec<Draft>,
}

impl Engine {
    /// The stages of the statements, each after those whose inserts it reads. Those of an `earlier` plan keep their
    /// positions and keys, and their statements wherever that is possible.
    #[doc(hidden)]
    pub fn stages(&self, hosting: Hosting, earlier: &[Stage]) -> Vec<Stage> {
        let mut parsed = HashMap::<*const u8, Vec<ast::Statement>>::default();
        let mut places = Vec::new();
        for module in self.modules.values() {
            let text = match &module.source {
                Text::Text(text) => text,
                Text::Instance(template, _) => &self.templates[template].text,
            };
            parsed.entry(text.as_ptr()).or_insert_with(|| self.parse(text).expect("it has been deployed"));
            places.extend(module.statements.iter().enumerate().map(|(at, slot)| (*slot, text.as_ptr(), at)));
        }
        let mut links = HashMap::default();
        let member = |(slot, text, at): (u32, _, usize)| {
            let statement = &self.statements[slot as usize];
            let links = links
                .entry(Rc::as_ptr(&statement.plan))
                .or_insert_with(|| Rc::new(Links::of(&statement.plan, &self.catalog)));
            Member { statement, syntax: &parsed[&text][at], links: links.clone() }
        };
        let mut members: Vec<Member> = places.into_iter().map(member).collect();
        members.sort_by_key(|member| member.statement.place());

        let plain = Planner::new(self, &members, vec![false; members.len()]).plan(hosting, earlier);
        let singles = |stages: &[Stage]| -> HashSet<StatementId> {
            stages.iter().filter(|stage| stage.is_single()).flat_map(|stage| &stage.statements).copied().collect()
        };
        let is_replica = replicas(&members, &singles(&plain));
        if !is_replica.contains(&true) {
            return plain;
        }
        let replicated = Planner::new(self, &members, is_replica).plan(hosting, earlier);
        if singles(&replicated).len() < singles(&plain).len() { replicated } else { plain }
    }
}

/// By member: whether it only changes tables and variables, from events that nothing else reads and nothing inserts. Then
/// every shard can get those events, and keep a copy.
fn replicas(members: &[Member], singles: &HashSet<StatementId>) -> Vec<bool> {
    let inserted: HashSet<&String> = members.iter().flat_map(|member| &member.links.inserts).collect();
    let could_be = |Member { statement, syntax, links }: &Member| {
        let is_plain = |stream: &ast::Stream| matches!(stream.source, Source::Filter(_)) && stream.windows.is_empty();
        let is_simple = match &syntax.kind {
            StatementKind::On(trigger, action) => is_plain(trigger) && !matches!(**action, Action::Select { .. }),
            StatementKind::Select(select) => select.from.iter().all(is_plain) && select.output.is_none(),
            _ => false,
        };
        is_simple
            && singles.contains(&statement.info.id)
            && statement.plan.context.is_none()
            && statement.plan.subqueries.iter().all(|subquery| subquery.table().is_some())
            && !(links.has_named_window || links.changes.is_empty())
            && links.inserts.is_empty()
            && !links.reads.iter().any(|ty| inserted.contains(ty))
    };
    let mut is_replica: Vec<bool> = members.iter().map(could_be).collect();
    loop {
        let others =
            || members.iter().zip(&is_replica).filter(|(_, is_replica)| !**is_replica).map(|(other, _)| &other.links);
        let read: HashSet<&String> = others().flat_map(|links| &links.reads).collect();
        let changed: HashSet<&usize> = others().flat_map(|links| &links.changes).collect();
        let stays = |(Member { links, .. }, is_replica): (&Member, &bool)| {
            *is_replica
                && !links.reads.iter().any(|ty| read.contains(ty))
                && !links.shares.iter().any(|it| changed.contains(it))
        };
        let fewer: Vec<bool> = members.iter().zip(&is_replica).map(stays).collect();
        if fewer == is_replica {
            return fewer;
        }
        is_replica = fewer;
    }
}

impl<'a> Planner<'a> {
    fn new(engine: &'a Engine, members: &'a [Member<'a>], is_replica: Vec<bool>) -> Planner<'a> {
        let mut writers = HashMap::<&str, Vec<usize>>::default();
        for (at, member) in members.iter().enumerate() {
            member.links.inserts.iter().for_each(|stream| writers.entry(stream).or_default().push(at));
        }
        let (splits, stage_of) = (vec![Rc::default(); members.len()], vec![None; members.len()]);
        Planner { engine, members, is_replica, splits, writers, stage_of, drafts: Vec::new() }
    }

    fn plan(mut self, hosting: Hosting, earlier: &[Stage]) -> Vec<Stage> {
        let draft = |stage: &Stage| Draft {
            is_single: stage.is_single(),
            choices: vec![stage.keys.clone()],
            ..Draft::default()
        };
        self.drafts = earlier.iter().map(draft).collect();
        let homes: HashMap<StatementId, usize> = earlier
            .iter()
            .enumerate()
            .flat_map(|(at, stage)| stage.statements.iter().map(move |id| (*id, at)))
            .collect();
        let mut units = self.units(hosting);
        while !units.is_empty() {
            let mut waiting = Vec::new();
            let count = units.len();
            for unit in units {
                let own: HashSet<usize> = unit.members.iter().copied().collect();
                let is_ready = self.feeders(&unit.members).all(|at| self.stage_of[at].is_some() || own.contains(&at));
                match is_ready {
                    true => self.place(unit, &homes),
                    false => waiting.push(unit),
                }
            }
            units = if waiting.len() == count { vec![self.loop_of(waiting)] } else { waiting };
        }
        self.stages()
    }

    /// The members that insert what these read.
    fn feeders(&self, members: &[usize]) -> impl Iterator<Item = usize> {
        let reads = members.iter().flat_map(|member| &self.members[*member].links.reads);
        reads.filter_map(|ty| self.writers.get(ty.as_str())).flatten().copied()
    }

    fn loop_of(&self, units: Vec<Unit>) -> Unit {
        let mut all = Unit::default();
        for mut unit in units {
            all.members.append(&mut unit.members);
            all.reasons.append(&mut unit.reasons);
        }
        all
    }

    /// Why all statements must run as one, if one of them has a say in what the others see.
    fn obstacle(&self, Member { statement, .. }: &Member) -> Option<&'static str> {
        let is_heard = |index: &usize| {
            !self.engine.watchers.is_empty()
                || self.engine.statements[self.engine.filed[*index].owner as usize].listened
        };
        match &statement.plan {
            plan if plan.drops => Some("`@drop` keeps events from other statements"),
            plan if plan.phase == Phase::Update => Some("`update istream` changes what other statements see"),
            plan if plan.footprint.has_precedence => Some("`event-precedence` orders the inserts of all statements"),
            plan if plan.footprint.assigned.iter().any(is_heard) => {
                Some("it sets a variable, and something waits for that")
            }
            _ => None,
        }
    }

    fn units(&mut self, hosting: Hosting) -> Vec<Unit> {
        let members = self.members;
        let changed_by = |is_replica: bool| -> HashSet<usize> {
            let writers = members.iter().zip(&self.is_replica).filter(|(_, own)| **own == is_replica);
            writers.flat_map(|(member, _)| &member.links.changes).copied().collect()
        };
        let (changing, copied) = (changed_by(false), changed_by(true));
        let is_one = members.iter().any(|member| self.obstacle(member).is_some());
        // Each member points to an earlier one of its unit, or to itself.
        let (mut parent, mut first) = (Vec::from_iter(0..members.len()), HashMap::<usize, usize>::default());
        let root = |parent: &[usize], at: usize| {
            std::iter::successors(Some(at), |at| Some(parent[*at]).filter(|up| up != at)).last().unwrap_or(at)
        };
        let (all, windows, replicas) = (usize::MAX, usize::MAX - 1, usize::MAX - 2);
        let mut is_staged = vec![false; members.len()];
        for (at, Member { statement, links, .. }) in members.iter().enumerate() {
            let plan = &statement.plan;
            let is_declaration = plan.ports.is_empty()
                && plan.body::<crate::select::SelectPlan>().is_none()
                && !matches!(members[at].syntax.kind, StatementKind::On(..));
            self.is_replica[at] |=
                is_declaration && links.shares.iter().any(|it| copied.contains(it) && plan.reserved.contains(it));
            let shared = links.shares.iter().copied().filter(|number| changing.contains(number));
            let mut ties: Vec<usize> = shared.chain(links.has_named_window.then_some(windows)).collect();
            ties.extend(self.is_replica[at].then_some(replicas));
            is_staged[at] = !is_declaration || !ties.is_empty();
            for tie in ties.into_iter().chain((is_one && is_staged[at]).then_some(all)) {
                let (own, other) = (root(&parent, at), root(&parent, *first.entry(tie).or_insert(at)));
                parent[own.max(other)] = own.min(other);
            }
        }
        let (mut units, mut judged) = (BTreeMap::<usize, Unit>::new(), HashMap::<_, Judged<Rc<Split>>>::default());
        for (at, member) in members.iter().enumerate().filter(|(at, _)| is_staged[*at]) {
            let Member { statement, syntax, links } = member;
            let judge = Judge { catalog: &self.engine.catalog, plan: &statement.plan, links, changing: &changing };
            let split = judged.entry(Rc::as_ptr(&statement.plan)).or_insert_with(|| judge.split(syntax).map(Rc::new));
            let split = match self.obstacle(member) {
                Some(reason) => Err(reason.into()),
                None if self.is_replica[at] => {
                    Err("it keeps a table or a variable that every other stage has a copy of".into())
                }
                None => split.clone().and_then(|split| primed(statement, split, hosting)),
            };
            let unit = units.entry(root(&parent, at)).or_default();
            unit.members.push(at);
            match split {
                Err(reason) => unit.reasons.push((statement.info.id, reason)),
                Ok(split) => {
                    let both = combine(&unit.choices, &split.choices);
                    match (unit.choices.is_empty(), split.choices.is_empty()) {
                        (true, _) => unit.choices.clone_from(&split.choices),
                        (_, true) => {}
                        _ if both.is_empty() => unit
                            .reasons
                            .push((statement.info.id, "it shares state with a statement that has another key".into())),
                        _ => unit.choices = both,
                    }
                    self.splits[at] = split;
                }
            }
        }
        units.into_values().collect()
    }

    fn place(&mut self, mut unit: Unit, homes: &HashMap<StatementId, usize>) {
        let id = |member: &usize| self.members[*member].statement.info.id;
        let looping = self.feeders(&unit.members).find(|feeder| self.stage_of[*feeder].is_none());
        if let Some(feeder) = looping.filter(|_| unit.reasons.is_empty()) {
            unit.reasons.push((id(&feeder), "what it inserts comes back to it, or to state that it shares".into()));
        }
        let (is_single, last) =
            (!unit.reasons.is_empty(), self.feeders(&unit.members).filter_map(|at| self.stage_of[at]).max());
        let fits = |at: usize, is_home: bool| {
            let draft = self.drafts.get(at).filter(|_| Some(at) >= last)?;
            match (draft.is_single, is_single, unit.choices.is_empty()) {
                (true, _, is_stateless) if is_single || is_home || (is_stateless && Some(at) == last) => {
                    Some((at, Vec::new()))
                }
                (false, false, true) => Some((at, draft.choices.clone())),
                (false, false, false) => {
                    let mut choices = combine(&draft.choices, &unit.choices);
                    choices.retain_mut(|keys| unit.members.iter().all(|member| self.can_follow(*member, at, keys)));
                    (!choices.is_empty()).then_some((at, choices))
                }
                _ => None,
            }
        };
        let home = unit.members.iter().find_map(|member| fits(*homes.get(&id(member))?, true));
        let (at, choices) =
            home.or_else(|| (0..self.drafts.len()).find_map(|at| fits(at, false))).unwrap_or_else(|| {
                (self.drafts.len(), if unit.choices.is_empty() { vec![Keys::new()] } else { unit.choices.clone() })
            });
        if at == self.drafts.len() {
            self.drafts.push(Draft { is_single, ..Draft::default() });
        }
        unit.members.iter().for_each(|member| self.stage_of[*member] = Some(at));
        let draft = &mut self.drafts[at];
        draft.choices = choices;
        draft.members.append(&mut unit.members);
        draft.reasons.append(&mut unit.reasons);
    }

    /// Whether all that this stage inserts for a member has the key of the event that caused it, and a stamp that orders
    /// it. Adds what that asks of the keys of those events.
    fn can_follow(&self, member: usize, stage: usize, keys: &mut Keys) -> bool {
        let reads = &self.members[member].links.reads;
        reads.iter().all(|ty| keys.get(ty).cloned().is_none_or(|key| self.carries(ty, &key, stage, keys)))
    }

    fn carries(&self, stream: &str, key: &str, stage: usize, keys: &mut Keys) -> bool {
        let mut writers =
            self.writers.get(stream).into_iter().flatten().filter(|at| self.stage_of[**at] == Some(stage));
        writers.all(|&writer| {
            let split = &self.splits[writer];
            let Some((_, _, source)) = split.passes.iter().find(|(column, ..)| column == key) else { return false };
            let passed_from = split.passes.iter().filter(|(column, ..)| column == key).map(|(_, ty, _)| ty);
            let catalog = &self.engine.catalog;
            let kin = |ty: &&String| passed_from.clone().any(|from| catalog.types[*ty].schema.is_a(from));
            let sources: Vec<&String> = self.members[writer].links.reads.iter().filter(kin).collect();
            let is_local = self.feeders(&[writer]).all(|feeder| self.stage_of[feeder] == Some(stage));
            let is_key = |ty: &String| super::needs::path_of(&catalog.types[ty].schema, source).is_some();
            !split.is_timed
                && is_local
                && sources.into_iter().all(|ty| {
                    is_key(ty)
                        && keys.entry(ty.clone()).or_insert_with(|| source.clone()) == source
                        && self.carries(ty, source, stage, keys)
                })
        })
    }

    fn stages(self) -> Vec<Stage> {
        let Planner { members, is_replica, splits, drafts, .. } = self;
        let id = |member: &usize| members[*member].statement.info.id;
        let stage = |Draft { is_single, choices, members: mut own, reasons }: Draft| {
            own.sort_unstable();
            let keys = choices.into_iter().next().filter(|_| !is_single).unwrap_or_default();
            let replicas: Vec<usize> =
                (0..members.len()).filter(|at| is_replica[*at] && own.binary_search(at).is_err()).collect();
            let reads = |members_of: &[usize]| {
                Vec::from_iter(members_of.iter().flat_map(|at| members[*at].links.reads.iter().cloned()))
            };
            let routed = reads(&own).into_iter().map(|ty| (keys.get(&ty).cloned().map_or(Route::Any, Route::Key), ty));
            let inputs: BTreeMap<String, Route> = routed
                .chain(reads(&replicas).into_iter().map(|ty| (Route::All, ty)))
                .map(|(route, ty)| (ty, route))
                .collect();
            Stage {
                spread: match inputs.values().any(|route| matches!(route, Route::Key(_))) {
                    _ if is_single => {
                        Spread::Single(reasons.first().map_or("it was single before".into(), |(_, why)| why.clone()))
                    }
                    true => Spread::Keyed,
                    false => Spread::Stateless,
                },
                statements: own.iter().map(id).collect(),
                stateful: own.iter().filter(|at| is_single || splits[**at].is_stateful).map(id).collect(),
                replicas: replicas.iter().map(id).collect(),
                inputs,
                reasons,
                keys,
            }
        };
        drafts.into_iter().map(stage).collect()
    }
}

fn primed(statement: &Deployed, split: Rc<Split>, hosting: Hosting) -> Judged<Rc<Split>> {
    let is_primed = match (hosting, statement.instances.get(PartitionId::GLOBAL)) {
        _ if !split.needs_priming => true,
        (Hosting::AtOnce, Some(instance)) => statement.plan.body.is_primed(&instance.state),
        (hosting, _) => hosting == Hosting::Threads,
    };
    let reason =
        "its batches or snapshots count from the first event of any key; `#time_batch(period, 0L)` counts from 1970";
    if is_primed { Ok(split) } else { Err(reason.into()) }
}
