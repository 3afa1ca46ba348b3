//! What each pattern operator does when it starts, and when a child turns true or false.
//!
//! A node that will say nothing more removes itself before it tells its parent. Any call that starts a node or tells
//! a parent may remove other nodes, so whoever goes on afterwards first checks that its own is alive.

use smallvec::SmallVec;
use wayside_event::{Row, Value};

use super::nodes::{NONE, NodeId};
use super::{Atom, Kind, Match, PatternPlan, PatternState, Step, StepId, Tags, Timer};
use crate::data::key::KeyBuf;
use crate::expr::{LongFn, Scope};
use crate::select::Hit;
use crate::time::NEVER;

/// The `word` of an `every` while it starts its child, and once that child has answered at once. Starting it again
/// would never end, so such a child is dropped.
const SPAWNING: u32 = 1;
const ANSWERED: u32 = 2;

/// A node that accepts an event: the precedence of its atom, its sequence, itself and the event.
type Accepted<'a> = (u32, u64, NodeId, &'a Row);

impl Atom {
    /// Whether the conditions that read tags hold.
    #[inline]
    pub(super) fn admits(&self, tags: &[Row], event: &Row, scope: &Scope) -> bool {
        let tags = scope.with(tags);
        let candidate = tags.inner(std::slice::from_ref(event));
        let admits = self.residual.holds(&candidate);
        if !admits {
            candidate.trace_refusal("a partial match waits on, as", &self.residual_checked);
        }
        admits
    }
}

struct Run<'a> {
    plan: &'a PatternPlan,
    state: &'a mut PatternState,
    scope: &'a Scope<'a>,
    matches: &'a mut Vec<Match>,
    /// How many repeats are starting their bodies again, one inside another.
    repeating: usize,
}

impl PatternPlan {
    /// Starts one more instance of the pattern, with some tags given. It runs until its root is removed.
    pub fn start(
        &self,
        state: &mut PatternState,
        owner: u32,
        tags: Tags,
        scope: &Scope,
        matches: &mut Vec<Match>,
    ) -> NodeId {
        let step = self.steps.len() - 1;
        let root = state.add(step as StepId, NONE, Tags::new());
        state[root].word = owner;
        Run { plan: self, state, scope, matches, repeating: 0 }.start(self.steps[step].children[0], root, tags);
        root
    }

    /// Offers an event to the nodes that wait at this moment: it never matches a node that it has itself started.
    #[inline(always)]
    pub fn offer(&self, state: &mut PatternState, mut hits: &[Hit], scope: &Scope, matches: &mut Vec<Match>) {
        while let [earlier @ .., hit] = hits {
            if let Some(waiting) = self.waiting_for(state, hit, scope) {
                return self.offer_to(state, hits, waiting, scope, matches);
            }
            hits = earlier;
        }
    }

    /// The atom of a hit and the first node that waits there for such an event, if any does.
    #[inline(always)]
    fn waiting_for(&self, state: &PatternState, hit: &Hit, scope: &Scope) -> Option<(&Atom, NodeId)> {
        let &(_, step) = self.atoms.iter().find(|(port, _)| *port == hit.port)?;
        let atom = self.steps[usize::from(step)].atom()?;
        Some((atom, state.first_waiting(step, atom, &hit.row, scope))).filter(|(_, first)| *first != NONE)
    }

    /// `waiting` is for the last hit.
    #[inline(never)]
    fn offer_to(
        &self,
        state: &mut PatternState,
        hits: &[Hit],
        waiting: (&Atom, NodeId),
        scope: &Scope,
        matches: &mut Vec<Match>,
    ) {
        let (mut known, before) = (Some(waiting), matches.len());
        if let ([hit], (atom, id)) = (hits, waiting)
            && state.waits_alone(id)
        {
            if atom.residual.is_true() || atom.admits(&state[id].tags, &hit.row, scope) {
                let mut run = Run { plan: self, state, scope, matches, repeating: 0 };
                run.accept(id, &hit.row);
                run.finish(before);
            }
            return;
        }
        let mut accepted = SmallVec::<[Accepted; 4]>::new();
        let (mut last, mut is_in_order) = ((0, 0), !self.consumes);
        // Later steps mostly go first, having the filters that compare something.
        for hit in hits.iter().rev() {
            let Some((atom, first)) = known.take().or_else(|| self.waiting_for(state, hit, scope)) else { continue };
            for id in state.waiting_from(first) {
                if atom.residual.is_true() || atom.admits(&state[id].tags, &hit.row, scope) {
                    let order = (atom.precedence, state[id].sequence);
                    is_in_order &= last < order && atom.bounds.0.is_empty();
                    last = order;
                    accepted.push((order.0, order.1, id, &hit.row));
                }
            }
        }
        if accepted.is_empty() {
            return;
        }
        if !is_in_order {
            self.arrange(&mut accepted, state, scope);
        }
        let mut run = Run { plan: self, state, scope, matches, repeating: 0 };
        for &(_, sequence, id, event) in &accepted {
            if run.is_alive(id, sequence) {
                run.accept(id, event);
            }
        }
        run.finish(before);
    }

    /// Puts the nodes that accept an event in their order, and leaves out those that another `@consume`s it from.
    #[inline(never)]
    fn arrange(&self, accepted: &mut SmallVec<[Accepted; 4]>, state: &PatternState, scope: &Scope) {
        let atom = |id: NodeId| self.steps[usize::from(state[id].step)].atom();
        match &mut accepted[..] {
            all if all.len() > 1
                && all.iter().filter_map(|node| atom(node.2)).any(|atom| !atom.bounds.0.is_empty()) =>
            {
                all.sort_by_cached_key(|&(precedence, sequence, id, event)| {
                    let (tags, event) = (scope.with(&state[id].tags), std::slice::from_ref(event));
                    (precedence, atom(id).map(|atom| atom.bounds.get(&tags.inner(event))), sequence)
                });
            }
            all => all.sort_unstable_by_key(|&(precedence, sequence, ..)| (precedence, sequence)),
        }

        if self.consumes {
            let level = |id: NodeId| atom(id).map(|atom| atom.consume);
            let highest = accepted.iter().map(|(_, _, id, _)| level(*id)).max().flatten();
            accepted.retain(|(_, _, id, _)| level(*id) == highest);
        }
    }

    /// Fires the first timer, if it is due; or, if matches are judged together, all that are, as Esper does.
    pub fn expire(&self, state: &mut PatternState, scope: &Scope, matches: &mut Vec<Match>) {
        let before = matches.len();
        let mut run = Run { plan: self, state, scope, matches, repeating: 0 };
        while let Some((_, age, id)) = run.state.first_timer().filter(|(due, ..)| *due <= scope.now()) {
            scope.world().note_tie(|| crate::world::Tie::Age(age));
            run.fire(id);
            if !self.gives_batches() || run.state.size() > scope.world().limits.partial_matches {
                break;
            }
        }
        run.finish(before);
    }
}

impl<'a> Run<'a> {
    #[inline]
    fn step(&self, id: NodeId) -> &'a Step {
        &self.plan.steps[usize::from(self.state[id].step)]
    }

    #[inline]
    fn is_alive(&self, id: NodeId, sequence: u64) -> bool {
        self.state[id].sequence == sequence
    }

    /// An atom or a schedule directly under `every` is not started anew: it goes on.
    #[inline]
    fn stays(&self, id: NodeId) -> bool {
        matches!(self.step(self.state[id].parent).kind, Kind::Every(_))
    }

    #[inline]
    fn set_tag(&self, tags: &mut Tags, tag: usize, row: Row) {
        while tags.len() < tag {
            tags.push(self.scope.world().absent.clone());
        }
        if tag == tags.len() { tags.push(row) } else { tags[tag] = row }
    }

    fn count(&self, count: Option<&LongFn>, tags: &Tags) -> Option<i64> {
        count?.get(&self.scope.with(tags))
    }

    fn start(&mut self, step: StepId, parent: NodeId, tags: Tags) {
        let (Step { kind, children, .. }, scope) = (&self.plan.steps[usize::from(step)], self.scope);
        let after = |period: &crate::time::PeriodFn, tags: &Tags| period.after(scope.now(), &scope.with(tags));
        match kind {
            Kind::Atom(atom) => {
                let id = self.state.add(step, parent, tags);
                self.state.wait(id, atom, scope);
            }
            Kind::Absence(period, _) | Kind::Timer(Timer::Interval(period)) => {
                let due = after(period, &tags);
                if due <= scope.now() {
                    return self.child_true(parent, step, tags, true);
                }
                let id = self.state.add(step, parent, tags);
                self.state.set_timer(id, due);
                if let Kind::Absence(_, atom) = kind {
                    self.state.wait(id, atom, scope);
                }
            }
            Kind::Timer(Timer::At(crontab)) => {
                let due = crontab.next(scope.now(), &scope.with(&tags));
                let id = self.state.add(step, parent, tags);
                self.state.set_timer(id, due);
            }
            Kind::Timer(Timer::Schedule(schedule)) => {
                let progress = schedule.begin(&scope.with(&tags)).map_or_else(|message| scope.fail(message), Some);
                let due = progress.map_or(NEVER, |progress| progress.next(scope.now(), &scope.world().time_zone));
                if due == NEVER {
                    return self.child_false(parent, false);
                }
                let id = self.state.add(step, parent, tags);
                self.state.extra(id).progress = progress;
                self.state.set_timer(id, due);
            }
            Kind::Every(_) => {
                let id = self.state.add(step, parent, tags);
                self.spawn(id);
            }
            Kind::Root | Kind::FollowedBy(_) | Kind::While(_) => {
                let id = self.state.add(step, parent, Tags::new());
                self.start(children[0], id, tags);
            }
            Kind::Within(period, most) => {
                let id = self.state.add(step, parent, Tags::new());
                self.state[id].word =
                    self.count(most.as_ref(), &tags).map_or(u32::MAX, |most| most.clamp(0, u32::MAX.into()) as u32);
                self.state.set_timer(id, after(period, &tags));
                self.start(children[0], id, tags);
            }
            Kind::Not | Kind::And(_) | Kind::Or | Kind::Repeat { .. } => self.start_children(step, parent, tags),
        }
    }

    #[inline(never)]
    fn start_children(&mut self, step: StepId, parent: NodeId, tags: Tags) {
        let Step { kind, children, .. } = &self.plan.steps[usize::from(step)];
        let is_repeat = matches!(kind, Kind::Repeat { .. });
        let id = self.state.add(step, parent, if is_repeat { tags.clone() } else { Tags::new() });
        let sequence = self.state[id].sequence;
        // `and` counts the children that may still turn true, `or` those that are not yet false, a repeat its matches.
        self.state[id].word = match kind {
            Kind::And(positive) => *positive,
            Kind::Or => children.len() as u32,
            _ => 0,
        };
        for at in 0..children.len() {
            // An `until` starts before its body, so that an event which suits both ends the repeat.
            self.start(children[if is_repeat { children.len() - 1 - at } else { at }], id, tags.clone());
            if !self.is_alive(id, sequence) {
                return;
            }
        }
        if matches!(kind, Kind::Not | Kind::And(0)) {
            self.succeed(id, tags, false);
        }
    }

    #[inline(never)]
    fn spawn(&mut self, every: NodeId) {
        self.state[every].word = SPAWNING;
        let before = self.state.last_child(every).map_or(0, |child| self.state[child].sequence);
        self.start(self.step(every).children[0], every, self.state[every].tags.clone());
        if std::mem::take(&mut self.state[every].word) == ANSWERED
            && let Some(child) = self.state.last_child(every).filter(|child| self.state[*child].sequence > before)
        {
            self.state.remove(child);
        }
    }

    #[cold]
    fn trace_timer(&self, id: NodeId) {
        // A guard has no tags of its own; the step that it waits for has.
        let leaf = std::iter::successors(Some(id), |id| self.state.last_child(*id)).last().unwrap_or(id);
        let what = if matches!(self.step(id).kind, Kind::Within(..)) {
            "a partial match timed out at {}"
        } else {
            "the time is up at {}"
        };
        self.scope.with(&self.state[leaf].tags).trace(what, self.step(id).span);
    }

    #[cold]
    fn trace_event(&self, id: NodeId, event: &Row) {
        let (step, tags) = (self.step(id), &self.state[id].tags);
        let is_negated = |id: NodeId| matches!(self.step(id).kind, Kind::Not | Kind::Absence(..));
        let what = match () {
            () if is_negated(id) || is_negated(self.state[id].parent) => "an event ended a partial match at {}",
            () if tags.is_empty() => "a partial match started at {}",
            () => "a partial match advanced at {}",
        };
        self.scope.with(tags).inner(std::slice::from_ref(event)).trace(what, step.span);
    }

    #[inline]
    fn fire(&mut self, id: NodeId) {
        let scope = self.scope;
        if scope.world().is_tracing() {
            self.trace_timer(id);
        }
        match &self.step(id).kind {
            Kind::Within(..) => self.fail(id, true),
            Kind::Timer(Timer::Schedule(_)) if self.stays(id) => {
                self.state.clear_timer(id);
                let next =
                    self.state.extra(id).progress.map(|progress| progress.next(scope.now(), &scope.world().time_zone));
                self.state.set_timer(id, next.unwrap_or(NEVER));
                self.succeed(id, self.state[id].tags.clone(), false);
            }
            _ => {
                let tags = std::mem::take(&mut self.state[id].tags);
                self.succeed(id, tags, true);
            }
        }
    }

    fn accept(&mut self, id: NodeId, event: &Row) {
        self.scope.world().is_taken.set(true);
        if self.scope.world().is_tracing() {
            self.trace_event(id, event);
        }
        let Kind::Atom(atom) = &self.step(id).kind else { return self.fail(id, true) };
        let stays = self.stays(id);
        let own = &mut self.state[id].tags;
        let mut tags = if stays && !own.is_empty() { own.clone() } else { std::mem::take(own) };
        if let Some(tag) = atom.tag {
            let event = atom
                .contained
                .as_ref()
                .map_or_else(|| event.clone(), |(array, contained)| contained.as_array(array, event, self.scope));
            self.set_tag(&mut tags, tag, event);
        }
        self.succeed(id, tags, !stays);
    }

    /// The node turns true; for the last time, if it is `done`.
    #[inline]
    fn succeed(&mut self, id: NodeId, tags: Tags, done: bool) {
        let (parent, step) = (self.state[id].parent, self.state[id].step);
        if done {
            self.state.remove(id);
        }
        self.child_true(parent, step, tags, done);
    }

    /// The node turns false for good. An `every` above it starts it again if it `restarts`.
    fn fail(&mut self, id: NodeId, restarts: bool) {
        let parent = self.state[id].parent;
        self.state.remove(id);
        self.child_false(parent, restarts);
    }

    fn child_true(&mut self, id: NodeId, child: StepId, tags: Tags, done: bool) {
        let (Step { kind, children, .. }, child) = (self.step(id), &self.plan.steps[usize::from(child)]);
        match kind {
            Kind::Root => self.matches.push(Match { owner: self.state[id].word, tags }),
            Kind::Every(_) if self.state[id].word != 0 => self.state[id].word = ANSWERED,
            Kind::Every(distinct) => {
                let is_new = distinct.as_ref().is_none_or(|(key, expiry)| {
                    let (scope, extra) = (self.scope.with(&tags), self.state.extra(id));
                    while let Some(oldest) = extra.expiring.pop_front_if(|oldest| extra.keys[*oldest] <= scope.now()) {
                        extra.keys.remove(oldest);
                    }
                    let mut buffer = KeyBuf::new();
                    let key = key.get(&scope, &mut buffer);
                    let is_new = extra.keys.find(key).is_none();
                    if is_new {
                        let added = extra
                            .keys
                            .insert(key, expiry.as_ref().map_or(NEVER, |expiry| expiry.after(scope.now(), &scope)));
                        extra.expiring.extend(expiry.as_ref().map(|_| added));
                    }
                    is_new
                });
                if !matches!(child.kind, Kind::Atom(_) | Kind::Timer(Timer::Schedule(_))) {
                    self.spawn(id);
                }
                if is_new {
                    self.succeed(id, tags, false);
                }
            }
            Kind::Not => self.fail(id, true),
            Kind::Or => self.succeed(id, tags, done),
            Kind::FollowedBy(limits) => match children.get(child.position + 1) {
                Some(&next) => {
                    let is_full = self.count(limits[child.position].as_ref(), &tags).is_some_and(|limit| {
                        self.state.children(id).filter(|child| self.state[*child].step == next).count() as i64 >= limit
                    });
                    if !is_full {
                        self.start(next, id, tags);
                    }
                }
                None => {
                    let done = self.state.last_child(id).is_none();
                    self.succeed(id, tags, done);
                }
            },
            Kind::And(_) if matches!(child.kind, Kind::Not) => {}
            Kind::And(_) => self.and_true(id, child.position, tags, done),
            Kind::Repeat { .. } => self.repeat_true(id, child.position == 0, tags, done),
            Kind::Within(..) => match self.state[id].word {
                0 => self.fail(id, true),
                u32::MAX => self.succeed(id, tags, done),
                left => {
                    self.state[id].word = left - 1;
                    self.succeed(id, tags, done || left == 1);
                }
            },
            Kind::While(condition) => match condition.get(&self.scope.with(&tags)) {
                Some(true) => self.succeed(id, tags, done),
                None if !done => {}
                _ => self.fail(id, true),
            },
            Kind::Atom(_) | Kind::Timer(_) | Kind::Absence(..) => {}
        }
    }

    /// Reports each combination of this match with those that the other children have had.
    #[inline(never)]
    fn and_true(&mut self, id: NodeId, position: usize, tags: Tags, done: bool) {
        let Step { kind, children, .. } = self.step(id);
        self.state[id].word = self.state[id].word.saturating_sub(done.into());
        let (running, sequence) = (self.state[id].word, self.state[id].sequence);
        if matches!(kind, Kind::And(1)) {
            return self.succeed(id, tags, done);
        }
        let earlier = &mut self.state.extra(id).matches;
        earlier.resize_with(children.len(), Vec::new);
        if running > u32::from(!done) {
            earlier[position].push(tags.clone());
        }
        let earlier = std::mem::take(earlier);
        let mut combinations = vec![tags];
        for (at, child) in children.iter().enumerate() {
            if at != position && !matches!(self.plan.steps[usize::from(*child)].kind, Kind::Not) {
                let pairs = combinations.iter().flat_map(|tags| earlier[at].iter().map(move |other| (tags, other)));
                combinations = pairs.map(|(tags, other)| self.merged(tags.clone(), other)).collect();
            }
        }
        self.state.extra(id).matches = earlier;
        let count = combinations.len();
        for (at, tags) in combinations.into_iter().enumerate() {
            if self.is_alive(id, sequence) {
                self.succeed(id, tags, running == 0 && at + 1 == count);
            }
        }
    }

    fn merged(&self, mut tags: Tags, other: &Tags) -> Tags {
        for (tag, row) in other.iter().enumerate().filter(|(_, row)| !row.is_absent()) {
            if tags.get(tag).is_none_or(Row::is_absent) {
                self.set_tag(&mut tags, tag, row.clone());
            }
        }
        tags
    }

    #[inline(never)]
    fn repeat_true(&mut self, id: NodeId, is_body: bool, mut tags: Tags, done: bool) {
        let Step { kind: Kind::Repeat { low, high, exact, collects }, children, .. } = self.step(id) else { return };
        let (low, high) =
            (self.count(low.as_ref(), &self.state[id].tags), self.count(high.as_ref(), &self.state[id].tags));
        self.state[id].word = self.state[id].word.saturating_add(is_body.into());
        let count = i64::from(self.state[id].word);
        let collected = &mut self.state.extra(id).matches;
        collected.resize_with(1, Vec::new);
        if is_body && high.is_none_or(|high| count <= high) && !collects.is_empty() {
            collected[0].push(tags.clone());
        }
        if is_body && !((*exact || low == high) && low.is_some_and(|low| count >= low)) {
            // A body that is true as soon as it starts would repeat for ever.
            if done && self.repeating < self.scope.world().limits.nesting {
                self.repeating += 1;
                self.start(children[0], id, self.state[id].tags.clone());
                self.repeating -= 1;
            }
            return;
        }
        if low.is_some_and(|low| count < low) {
            return self.fail(id, true);
        }
        let collected = std::mem::take(&mut self.state.extra(id).matches[0]);
        for (tag, schema) in collects {
            let rows = collected.iter().filter_map(|tags| tags.get(*tag)).filter(|row| !row.is_absent());
            // A repeat inside this one has made an array already.
            let events: Vec<Value> = rows
                .flat_map(|row| {
                    match row.object(0).and_then(Value::as_array).filter(|_| row.schema().fields == schema.fields) {
                        Some(events) => events.to_vec(),
                        None => vec![row.clone().into()],
                    }
                })
                .collect();
            let array = self.scope.world().build(|row| {
                row.start(schema);
                row.set(0, if events.is_empty() { Value::Null } else { events.into() });
                row.finish()
            });
            self.set_tag(&mut tags, *tag, array);
        }
        self.succeed(id, tags, true);
    }

    fn child_false(&mut self, id: NodeId, restarts: bool) {
        match &self.step(id).kind {
            Kind::Root | Kind::Not => {}
            Kind::Every(_) if self.state[id].word != 0 => self.state[id].word = ANSWERED,
            Kind::Every(_) if !restarts => self.fail(id, false),
            Kind::Every(distinct) => {
                if distinct.is_some() {
                    *self.state.extra(id) = Default::default();
                }
                self.spawn(id);
            }
            Kind::FollowedBy(_) if self.state.last_child(id).is_some() => {}
            Kind::Or if self.state[id].word > 1 => self.state[id].word -= 1,
            _ => self.fail(id, true),
        }
    }

    /// Applies the pattern's annotations to the matches from `first` on, and checks the limit.
    #[inline]
    fn finish(&mut self, first: usize) {
        if self.matches.len() > first && self.plan.gives_batches() {
            self.consume(first);
        }
        let world = self.scope.world();
        if self.state.size() > world.limits.partial_matches {
            world.exceed(format!("its pattern has more than {} partial matches", world.limits.partial_matches));
        }
    }

    #[inline(never)]
    fn consume(&mut self, first: usize) {
        let plan = self.plan;
        let mut used = foldhash::HashSet::default();
        for found in self.matches.split_off(first) {
            let events = plan.events(&found.tags);
            let overlaps = events.iter().any(|event| used.contains(&event.origin().identity()));
            if !(overlaps && plan.suppress_overlapping) {
                used.extend(events.iter().map(|event| event.origin().identity()));
                self.matches.push(found);
            }
        }
        if plan.discard_partials {
            let is_used = |row: &Row| used.contains(&row.origin().identity());
            let has_used = |tags: &Tags| tags.iter().any(is_used) || plan.events(tags).iter().any(is_used);
            // Parents are older than their children, so an `every` is gone before it could start one again.
            let stale: Vec<_> =
                self.state.holding(has_used).into_iter().map(|id| (id, self.state[id].sequence)).collect();
            for (id, sequence) in stale {
                if self.is_alive(id, sequence) {
                    self.fail(id, true);
                }
            }
        }
    }
}
