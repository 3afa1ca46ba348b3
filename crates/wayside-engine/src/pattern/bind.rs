//! From the syntax of a pattern to its steps.

use wayside_epl::ast::{self, Comparison, ExprKind, PatternKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Schema, Type};

use super::{Atom, Kind, PatternPlan, Step, StepId, Timer};
use crate::expr::{
    Binder, Checked, Expr, Frame, KeyFn, LongFn, Reads, Root, Shape, SortFn, StreamName, ValueFn, arity,
};

const OBSERVERS: [&str; 3] = ["timer:interval", "timer:at", "timer:schedule"];
const GUARDS: [&str; 2] = ["timer:within", "timer:withinmax"];

/// The full name of an observer or guard, which must be one of `allowed`.
fn timer_name(timer: &ast::Window, allowed: &[&'static str]) -> Checked<&'static str> {
    let name = format!("{}:{}", timer.namespace.as_ref().map_or("", |namespace| &namespace.text), timer.name.text)
        .to_lowercase();
    allowed.iter().copied().find(|known| *known == name).ok_or_else(|| {
        let error = |message: String| Diagnostic::new("unknown-timer", timer.span, message);
        match name.as_str() {
            name if GUARDS.contains(&name) => {
                error(format!("`{name}` limits another step")).help(format!("write: step where {name}(...)"))
            }
            name if OBSERVERS.contains(&name) => {
                error(format!("`{name}` is a step, not a guard")).help("after `where`, use timer:within(...)")
            }
            name => error(format!("no `{name}`")).suggest(name, allowed),
        }
    })
}

/// The type of a tag that stands for several events.
fn array_of(event: &std::rc::Rc<Schema>) -> std::rc::Rc<Schema> {
    Schema::new("", [("\0events", Type::Row(event.clone()).array())])
}

impl Binder<'_> {
    /// Binds a pattern that starts with the tags `given`.
    pub fn pattern(&mut self, syntax: &ast::PatternClause, given: Vec<StreamName>) -> Checked<PatternPlan> {
        let mut plan = PatternPlan {
            steps: Vec::new(),
            atoms: Vec::new(),
            tags: Vec::new(),
            consumes: false,
            discard_partials: syntax.discard_partials,
            suppress_overlapping: syntax.suppress_overlapping,
            renewal: None,
        };
        plan.tags = self.apart(Frame::new(given), |binder| {
            let child = binder.step(&syntax.root, &mut plan)?;
            add(&mut plan, Kind::Root, vec![child], syntax.root.span)?;
            Ok(std::mem::take(&mut binder.frame().streams))
        })?;
        let root = (plan.steps.len() - 1) as StepId;
        rank_atoms(&mut plan, root, &mut Vec::new());
        plan.renewal = plan.find_renewal();
        plan.check_growth(root, self);
        Ok(plan)
    }

    fn steps(&mut self, all: &[ast::Pattern], plan: &mut PatternPlan) -> Checked<Vec<StepId>> {
        all.iter().map(|syntax| self.step(syntax, plan)).collect()
    }

    fn step(&mut self, syntax: &ast::Pattern, plan: &mut PatternPlan) -> Checked<StepId> {
        let mut only = |binder: &mut Self, child| binder.step(child, plan).map(|child| vec![child]);
        let (kind, children) = match &syntax.kind {
            PatternKind::Atom { tag, filter, consume } => {
                (Kind::Atom(self.atom(tag.as_ref(), filter, *consume)?), Vec::new())
            }
            PatternKind::Observer(timer) => (Kind::Timer(self.observer(timer)?), Vec::new()),
            PatternKind::Every(child) => (Kind::Every(None), only(self, child)?),
            PatternKind::EveryDistinct(args, child) => {
                let children = only(self, child)?;
                let (keys, expiry) = match &args[..] {
                    [keys @ .., last]
                        if !keys.is_empty()
                            && (matches!(last.kind, ExprKind::Period(_))
                                || self.bind(last)?.as_constant().is_some()) =>
                    {
                        (keys, Some(self.positive_period(last)?))
                    }
                    keys => (keys, None),
                };
                (Kind::Every(Some((self.key(keys)?, expiry))), children)
            }
            PatternKind::Not(child) => (Kind::Not, only(self, child)?),
            PatternKind::And(parts) => match self.absence(parts)? {
                Some(absence) => (absence, Vec::new()),
                None => {
                    let positive = parts.iter().filter(|part| !matches!(part.kind, PatternKind::Not(_))).count();
                    (Kind::And(positive as u32), self.steps(parts, plan)?)
                }
            },
            PatternKind::Or(parts) => (Kind::Or, self.steps(parts, plan)?),
            PatternKind::FollowedBy { steps, limits } => {
                let limits = limits.iter().map(|limit| self.bound(limit.as_ref(), 1)).collect::<Checked<_>>()?;
                (Kind::FollowedBy(limits), self.steps(steps, plan)?)
            }
            PatternKind::Repeat { .. } => self.repeat(syntax, plan)?,
            PatternKind::Guard(child, guard) => {
                let most = usize::from(timer_name(guard, &GUARDS)? == "timer:withinmax");
                let usage = ["timer:within(period)", "timer:withinmax(period, count)"][most];
                arity(&guard.args, most + 1..=most + 1, guard.span, usage)?;
                let period = self.period(&guard.args[0].value)?;
                (Kind::Within(period, self.bound(guard.args.get(1).map(|most| &most.value), 0)?), only(self, child)?)
            }
            PatternKind::While(child, condition) => {
                let children = only(self, child)?;
                (Kind::While(self.condition(condition)?.bool()), children)
            }
        };
        add(plan, kind, children, syntax.span)
    }

    fn absence(&mut self, parts: &[ast::Pattern]) -> Checked<Option<Kind>> {
        let [a, b] = parts else { return Ok(None) };
        let ((PatternKind::Observer(timer), PatternKind::Not(not))
        | (PatternKind::Not(not), PatternKind::Observer(timer))) = (&a.kind, &b.kind)
        else {
            return Ok(None);
        };
        match (&not.kind, self.observer(timer)?) {
            (PatternKind::Atom { tag, filter, consume }, Timer::Interval(period)) if !self.world.plain => {
                Ok(Some(Kind::Absence(period, self.atom(tag.as_ref(), filter, *consume)?)))
            }
            _ => Ok(None),
        }
    }

    fn observer(&mut self, timer: &ast::Window) -> Checked<Timer> {
        Ok(match timer_name(timer, &OBSERVERS)? {
            "timer:interval" => {
                arity(&timer.args, 1..=1, timer.span, "timer:interval(period)")?;
                Timer::Interval(self.period(&timer.args[0].value)?)
            }
            "timer:at" => Timer::At(self.crontab(timer.args.iter().map(|arg| &arg.value), timer.span)?),
            _ => Timer::Schedule(self.schedule(&timer.args, timer.span)?),
        })
    }

    /// A count that, if it is known now, is at least `least`.
    fn bound(&mut self, syntax: Option<&ast::Expr>, least: i64) -> Checked<Option<LongFn>> {
        let Some(syntax) = syntax else { return Ok(None) };
        let bound = self.integer(syntax)?;
        if bound.as_constant().is_some() {
            self.count(syntax, least)?;
        }
        Ok(Some(bound.long()))
    }

    fn repeat(&mut self, syntax: &ast::Pattern, plan: &mut PatternPlan) -> Checked<(Kind, Vec<StepId>)> {
        let PatternKind::Repeat { low, high, exact, body, until } = &syntax.kind else {
            return Ok((Kind::Or, Vec::new()));
        };
        let (low, high) = (self.bound(low.as_ref(), (*exact).into())?, self.bound(high.as_ref(), 1)?);
        let error = |message| Err(Diagnostic::new("bad-argument", syntax.span, message));
        match (&low, &high) {
            (Some(LongFn::Constant(low)), Some(LongFn::Constant(high))) if low > high => {
                return error("the lower bound of this repeat is above its upper bound");
            }
            (Some(LongFn::Constant(low)), Some(LongFn::Constant(high))) if low == high => {}
            _ if until.is_none() && !exact => return error("a repeat with a range needs an `until` to end it"),
            _ => {}
        }
        let first = self.frame().streams.len();
        let mut children = vec![self.step(body, plan)?];
        let mut collects = Vec::new();
        for (at, tag) in self.frame().streams.iter_mut().enumerate().skip(first) {
            if !tag.unwraps {
                (tag.schema, tag.unwraps) = (array_of(&tag.schema), true);
            }
            collects.push((at, tag.schema.clone()));
        }
        children.extend(until.as_ref().map(|until| self.step(until, plan)).transpose()?);
        Ok((Kind::Repeat { low, high, exact: *exact, collects }, children))
    }

    fn atom(&mut self, tag: Option<&ast::Name>, filter: &ast::Filter, consume: Option<u32>) -> Checked<Atom> {
        let schema = self.event_type(&filter.name)?;
        let (conditions, kind, bounds) =
            self.inside(Frame::single(tag, &schema), |binder| binder.atom_filter(&filter.conditions))?;
        let (correlated, mut own): (Vec<Expr>, Vec<Expr>) =
            conditions.into_iter().partition(|condition| condition.reads.is_correlated());
        let contained = (!filter.contained.is_empty())
            .then(|| self.contained(&filter.contained, None, &schema))
            .transpose()?
            .map(std::rc::Rc::new);
        // As in Esper, an event without any contained ones matches too, unless the brackets have a select list.
        if let Some(contained) =
            contained.clone().filter(|_| filter.contained.iter().any(|level| !level.select.is_empty()))
        {
            let has_any = Expr::of_bool(move |scope| Some(!contained.unpack(scope.rows, scope).is_empty()));
            own.push(Expr {
                reads: Reads { streams: 1, flags: Reads::STATE, outer: 0 },
                span: filter.name.span,
                ..has_any
            });
        }
        let contained = contained.map(|contained| (array_of(&contained.schema), contained));
        let tag = tag.map(|tag| self.tag(tag, contained.as_ref().map_or(&schema, |(array, _)| array))).transpose()?;
        if let Some(tag) = tag.filter(|_| contained.is_some()) {
            self.frame().streams[tag].unwraps = true;
        }
        let of_event = |side: &Expr| side.reads == Reads { streams: 1, ..Reads::default() };
        let of_tags = |side: &Expr| side.reads.streams == 0 && side.reads.flags == 0;
        let keys: Vec<_> = correlated
            .iter()
            .flat_map(Expr::comparisons)
            .filter(|(event, comparison, tags)| {
                matches!(comparison, Comparison::Equal | Comparison::Is) && of_event(event) && of_tags(tags)
            })
            .filter(|_| !self.world.plain)
            .collect();
        let is_symmetric = |(event, _, tags): &(&Expr, _, &Expr)| matches!(&tags.shape, Shape::Place(place) if place.root == Root::Outer(1, 0) && event.path_in(0) == Some(&place.path));
        Ok(Atom {
            is_symmetric: keys.iter().all(is_symmetric),
            event_key: KeyFn::new(keys.iter().map(|(event, ..)| *event)),
            tags_key: KeyFn::new(keys.iter().map(|(.., tags)| *tags)),
            residual: Expr::all(correlated.clone()).bool(),
            residual_checked: Expr::all(correlated),
            port: self.port(&schema, own),
            tag,
            contained,
            consume: consume.unwrap_or(0),
            kind,
            precedence: u32::MAX,
            bounds,
        })
    }

    /// The conditions of a filter, its kind, and the values that order its waiting nodes. See [`Atom::precedence`].
    fn atom_filter(&mut self, conditions: &[ast::Expr]) -> Checked<(Vec<Expr>, String, SortFn)> {
        let (mut bound, mut kind, mut bounds) = (Vec::new(), String::new(), Vec::new());
        let parts = conditions.iter().flat_map(|part| {
            if let ExprKind::And(parts) = &part.kind { &parts[..] } else { std::slice::from_ref(part) }
        });
        for syntax in parts {
            let condition = self.condition(syntax)?;
            bound.extend(condition.conjuncts());
            let indexed = condition
                .comparisons()
                .into_iter()
                .find(|(side, _, other)| side.path_in(0).is_some() && other.reads.streams == 0);
            kind += &indexed.map_or("?".into(), |(side, comparison, _)| format!("{:?}{comparison:?}", side.path_in(0)));
            bounds.extend(match (&syntax.kind, &condition.shape, indexed) {
                _ if !condition.reads.is_correlated() || condition.reads.has(Reads::STATE) => None,
                (ExprKind::Range(range), ..) => Some((0, self.bind(&range.low)?.value())),
                (_, Shape::Or(branches), _) => {
                    let branches: Vec<_> = branches.iter().map(Expr::bool).collect();
                    Some((
                        0,
                        ValueFn::new(move |scope| {
                            branches.iter().position(|branch| branch.holds(scope)).map(|at| (at as i64).into())
                        }),
                    ))
                }
                (.., Some((_, comparison, bound))) => {
                    let order =
                        [Comparison::Less, Comparison::LessOrEqual, Comparison::GreaterOrEqual, Comparison::Greater];
                    order.iter().position(|known| *known == comparison).map(|at| (at + 1, bound.value()))
                }
                _ => None,
            });
        }
        bounds.sort_by_key(|(order, _)| *order);
        Ok((bound, kind, SortFn(bounds.into_iter().map(|(_, bound)| (bound, false)).collect())))
    }

    fn tag(&mut self, name: &ast::Name, schema: &std::rc::Rc<Schema>) -> Checked<usize> {
        let tags = &mut self.frame().streams;
        match tags.iter().position(|tag| tag.alias.as_ref() == Some(&name.text)) {
            Some(at) if tags[at].schema == *schema => Ok(at),
            Some(_) => Err(Diagnostic::new(
                "duplicate",
                name.span,
                format!("the tag `{}` already stands for something else", name.text),
            )
            .help("a tag can only be used again for the same event type; pick another name")),
            None if tags.len() == Binder::MAX_STREAMS => Err(Diagnostic::new(
                "limit",
                name.span,
                format!("a pattern can have at most {} tags", Binder::MAX_STREAMS),
            )),
            None => {
                tags.push(StreamName::tag(&name.text, schema));
                Ok(tags.len() - 1)
            }
        }
    }
}

/// Sets [`Atom::precedence`] from this step down, in the order in which steps start: an `until` before its body.
fn rank_atoms(plan: &mut PatternPlan, step: StepId, kinds: &mut Vec<String>) {
    let Step { kind, children, .. } = &mut plan.steps[usize::from(step)];
    let mut children = children.clone();
    match kind {
        Kind::Atom(atom) | Kind::Absence(_, atom) if !atom.kind.is_empty() => {
            atom.precedence = kinds.iter().position(|kind| *kind == atom.kind).unwrap_or(kinds.len()) as u32;
            kinds.push(atom.kind.clone());
        }
        Kind::Repeat { .. } => children.reverse(),
        _ => {}
    }
    children.into_iter().for_each(|child| rank_atoms(plan, child, kinds));
}

fn add(plan: &mut PatternPlan, kind: Kind, children: Vec<StepId>, span: Span) -> Checked<StepId> {
    const MOST: usize = 1000;
    if plan.steps.len() >= MOST {
        return Err(Diagnostic::new("limit", span, format!("a pattern can have at most {MOST} steps")));
    }
    let id = plan.steps.len() as StepId;
    children.iter().enumerate().for_each(|(position, child)| plan.steps[usize::from(*child)].position = position);
    if let Kind::Atom(atom) | Kind::Absence(_, atom) = &kind {
        plan.atoms.push((atom.port, id));
        plan.consumes |= atom.consume > 0;
    }
    plan.steps.push(Step { kind, children, position: 0, span });
    Ok(id)
}
