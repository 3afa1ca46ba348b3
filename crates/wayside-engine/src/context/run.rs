//! Starting and ending partitions as events arrive and timers fire.

use wayside_event::{Row, Value};

use super::{Boundary, ContextPlan, ContextState, Controller, Kind, Level, Lifecycle, Node, Route};
use crate::data::key::KeyBuf;
use crate::expr::Scope;
use crate::pattern::{Match, PatternState, Tags};
use crate::select::Hit;
use crate::time::NEVER;
use crate::world::PartitionId;

pub struct Run<'a> {
    pub plan: &'a ContextPlan,
    pub state: &'a mut ContextState,
    pub scope: &'a Scope<'a>,
    /// Whether a statement of the context takes the event at hand.
    pub is_wanted: bool,
    pub lifecycle: &'a mut Vec<Lifecycle>,
}

/// How a partition comes about.
#[derive(Clone, Copy, Default)]
struct Cause<'a> {
    /// Whether it must not see the event at hand.
    skips: bool,
    replay: &'a [Row],
}

impl ContextState {
    /// Brings a node's entry among the timers up to date.
    pub(super) fn schedule(&mut self, id: usize) {
        let node = &mut self.nodes[id];
        let children =
            node.controller.as_ref().map_or(NEVER, |controller| controller.start.due().min(controller.ends.due()));
        let due = node.own_end.as_ref().map_or(NEVER, |end| end.due()).min(children);
        if due != node.scheduled {
            self.timers.remove(&(std::mem::replace(&mut node.scheduled, due), node.number, id));
            self.timers.extend((due != NEVER).then_some((due, node.number, id)));
        }
    }

    pub(super) fn add(&mut self, parent: Option<usize>, key: &[u8], properties: Row, levels: usize) -> usize {
        self.made += 1;
        let (depth, id) = (parent.map_or(0, |parent| self.nodes[parent].depth + 1), self.nodes.vacant_key());
        let entry = parent.map_or(0, |parent| self.controller(parent).children.insert(key, id));
        let controller = (depth < levels).then(Box::default);
        let (number, skips, scheduled) = (self.made, 0, NEVER);
        self.nodes.insert(Node {
            parent,
            depth,
            entry,
            number,
            context: properties.clone(),
            properties,
            skips,
            distinct: None,
            own_end: None,
            end_root: None,
            controller,
            scheduled,
        })
    }

    /// The value of `context` in a leaf.
    pub(super) fn context(&self, plan: &ContextPlan, leaf: usize, scope: &Scope) -> Row {
        let (nodes, Some(nested)) = (&self.nodes, &plan.nested) else { return self.nodes[leaf].properties.clone() };
        scope.world().build(|row| {
            row.start(nested);
            row.set_text(0, &plan.name);
            row.set(1, nodes[leaf].properties.value(1));
            for node in std::iter::successors(Some(&nodes[leaf]), |node| Some(&nodes[node.parent?]))
                .filter(|node| node.depth > 0)
            {
                row.set(1 + node.depth, node.properties.clone().into());
            }
            row.finish()
        })
    }

    #[inline]
    pub(super) fn controller(&mut self, id: usize) -> &mut Controller {
        self.nodes[id].controller.as_mut().expect("only a node above the last level has children")
    }
}

impl<'a> Run<'a> {
    fn level(&self, parent: usize) -> &'a Level {
        &self.plan.levels[self.state.nodes[parent].depth]
    }

    pub fn activate(&mut self) {
        if self.state.root.is_none() {
            let root = self.state.add(None, &[], self.scope.world().absent.clone(), self.plan.levels.len());
            self.state.root = Some(root);
            self.open(root, Cause::default());
        }
    }

    /// Sets a new node going: it is a partition, or it starts the next level.
    fn open(&mut self, id: usize, cause: Cause) {
        if self.state.nodes[id].controller.is_none() {
            let properties = self.state.context(self.plan, id, self.scope);
            let (node, partition) = (&mut self.state.nodes[id], PartitionId(id as u32));
            node.context = properties.clone();
            if cause.skips {
                (node.skips, self.state.last_skipped) = (self.scope.world().event, self.scope.world().event);
            }
            self.state.leaves.insert(node.number, partition);
            self.lifecycle.push(Lifecycle::Started { partition, properties, replay: cause.replay.to_vec() });
            return self.state.next_id = self.state.next_id.wrapping_add(1);
        }
        match &self.level(id).kind {
            Kind::Keyed | Kind::Hash { preallocate: false, .. } => {}
            Kind::Hash { granularity, .. } => (0..*granularity)
                .for_each(|bucket| _ = self.begin(id, &bucket.to_le_bytes(), Vec::new(), Tags::new(), cause)),
            Kind::Category(groups) => {
                for (at, (label, _)) in (0u32..).zip(groups) {
                    self.begin(id, &at.to_le_bytes(), vec![label.as_str().into()], Tags::new(), cause);
                }
            }
            Kind::Span { .. } => self.await_start(id, cause),
        }
    }

    fn await_start(&mut self, id: usize, cause: Cause) {
        let Level { kind: Kind::Span { overlapping, now, start, .. }, end, .. } = self.level(id) else { return };
        let time = |boundary: &Option<Boundary>| boundary.as_ref()?.time(&Tags::new(), self.scope);
        // Between two crontabs, a context that is deployed after its start and before its end is under way.
        let is_under_way = !overlapping
            && self.level(id).is_daily
            && time(end).zip(time(start)).is_some_and(|(end, start)| end < start);
        if *now || is_under_way {
            self.begin_span(id, Tags::new(), cause);
        }
        if let Some(start) = start.as_ref().filter(|_| *overlapping || !(*now || is_under_way)) {
            let mut matches = Vec::new();
            start.pattern.start(&mut self.state.controller(id).start, 0, Tags::new(), self.scope, &mut matches);
            self.started(id, matches);
        }
        self.state.schedule(id);
    }

    fn started(&mut self, id: usize, matches: Vec<Match>) {
        let Kind::Span { overlapping, start: Some(start), .. } = &self.level(id).kind else { return };
        for found in matches.into_iter().take(if *overlapping { usize::MAX } else { 1 }) {
            if !overlapping {
                self.state.controller(id).start = PatternState::default();
            }
            let replay = if start.replays { start.pattern.events(&found.tags) } else { Vec::new() };
            self.begin_span(id, found.tags, Cause { skips: !start.is_filter, replay: &replay });
        }
    }

    fn begin_span(&mut self, parent: usize, tags: Tags, cause: Cause) {
        let Level { kind: Kind::Span { distinct, .. }, end, .. } = self.level(parent) else { return };
        let (controller, mut buffer) = (self.state.controller(parent), KeyBuf::new());
        let distinct = match distinct.as_ref().map(|key| key.get(&self.scope.with(&tags), &mut buffer)) {
            Some(key) if controller.distinct.find(key).is_some() => return,
            key => key.map(|key| controller.distinct.insert(key, ())),
        };
        controller.started = controller.started.wrapping_add(1);
        let (owner, ends) = (controller.started, end.as_ref().and_then(|end| end.time(&tags, self.scope)));
        let id =
            self.begin(parent, &owner.to_le_bytes(), vec![self.scope.now().into(), ends.into()], tags.clone(), cause);
        self.state.nodes[id].distinct = distinct;
        if let Some(end) = end {
            let mut matches = Vec::new();
            let root =
                end.pattern.start(&mut self.state.controller(parent).ends, owner, tags, self.scope, &mut matches);
            self.state.nodes[id].end_root = Some(root);
            // A partition that ends as it starts is not started again, or that would never stop.
            if let Some(found) = matches.first() {
                self.end(id, &found.tags);
            }
        }
    }

    fn begin(&mut self, parent: usize, key: &[u8], values: Vec<Value>, tags: Tags, cause: Cause) -> usize {
        let level = self.level(parent);
        let properties = self.scope.world().build(|row| {
            row.start(&level.properties);
            let built_in = [level.name.as_str().into(), self.state.next_id.into()];
            built_in
                .into_iter()
                .chain(values)
                .chain(level.tag_values(&tags))
                .enumerate()
                .for_each(|(slot, value)| row.set(slot, value));
            row.finish()
        });
        let id = self.state.add(Some(parent), key, properties, self.plan.levels.len());
        if let (Kind::Keyed, Some(end)) = (&level.kind, &level.end) {
            end.pattern.start(
                self.state.nodes[id].own_end.insert(Box::default()),
                0,
                tags,
                self.scope,
                &mut Vec::new(),
            );
            self.state.schedule(id);
        }
        self.open(id, cause);
        id
    }

    /// Ends a node, whose end has matched with these tags, and all below it.
    fn end(&mut self, id: usize, tags: &[Row]) {
        let Some(parent) = self.state.nodes[id].parent else { return };
        let (level, node) = (self.level(parent), &mut self.state.nodes[id]);
        node.properties = self.scope.world().build(|row| {
            row.start(&level.properties);
            let values = node.properties.values().take(level.first_tag).chain(level.tag_values(tags));
            values.enumerate().for_each(|(slot, value)| row.set(slot, value));
            row.finish()
        });
        let Node { entry, distinct, end_root, .. } = *node;
        let controller = self.state.controller(parent);
        controller.children.remove(entry);
        distinct.into_iter().for_each(|key| controller.distinct.remove(key));
        end_root.into_iter().for_each(|root| controller.ends.remove(root));
        self.retire(id);
    }

    fn retire(&mut self, id: usize) {
        match self.state.nodes[id].controller.take() {
            Some(controller) => controller.children.values().for_each(|child| self.retire(*child)),
            None => {
                self.state.leaves.remove(&self.state.nodes[id].number);
                self.lifecycle.push(Lifecycle::Ended {
                    partition: PartitionId(id as u32),
                    properties: self.state.context(self.plan, id, self.scope),
                });
            }
        }
        self.state.nodes[id].own_end = None;
        self.state.schedule(id);
        self.state.retired.push(id);
    }

    /// Ends the children of a span whose ends have matched.
    fn ended(&mut self, id: usize, matches: Vec<Match>) {
        let mut any = false;
        for found in matches {
            if let Some(&child) = self.state.controller(id).children.get(&found.owner.to_le_bytes()) {
                self.end(child, &found.tags);
                any = true;
            }
        }
        if any && matches!(self.level(id).kind, Kind::Span { overlapping: false, .. }) {
            self.await_start(id, Cause::default());
        }
    }

    /// Fires the first timer: a node's own end, else an end of one of its children, else its start.
    pub fn timer(&mut self) {
        let Some(&(_, _, id)) = self.state.timers.first() else { return };
        let (levels, scope, mut matches) = (&self.plan.levels, self.scope, Vec::new());
        let Node { depth, own_end, controller, .. } = &mut self.state.nodes[id];
        let mut expire = |boundary: &Option<Boundary>, state: &mut PatternState| {
            let boundary = boundary.as_ref().filter(|_| state.due() <= scope.now());
            boundary.map(|boundary| boundary.pattern.expire(state, scope, &mut matches)).is_some()
        };
        if own_end.as_mut().is_some_and(|state| expire(&levels[*depth - 1].end, state)) {
            matches.iter().take(1).for_each(|found| self.end(id, &found.tags));
        } else if let (Some(controller), Some(Level { kind: Kind::Span { start, .. }, end, .. })) =
            (controller, levels.get(*depth))
        {
            if expire(end, &mut controller.ends) {
                self.ended(id, matches);
            } else if expire(start, &mut controller.start) {
                self.started(id, matches);
            }
        }
        self.state.schedule(id);
    }

    pub fn event(&mut self, hits: &[Hit]) {
        let Some(root) = self.state.root else { return };
        self.state.routed.1.clear();
        if self.plan.routes {
            self.state.routed.0 = self.scope.world().event;
        }
        let before = self.state.made;
        self.descend(root, hits);
        if self.state.made != before {
            self.state.last_start = (self.scope.world().event, before);
        }
    }

    /// Offers an event to a node and those below it that it concerns.
    fn descend(&mut self, id: usize, hits: &[Hit]) {
        if self.state.nodes[id].controller.is_none() {
            return self.state.routed.1.push(PartitionId(id as u32));
        }
        let level = self.level(id);
        let mut routes = level
            .routes
            .iter()
            .filter_map(|route| Some((route, &hits.iter().find(|hit| hit.port == route.port)?.row)))
            .peekable();
        if routes.peek().is_some() {
            if let Some((route, event)) = routes.find(|(route, event)| route.filter.holds(&self.scope.of(event))) {
                self.sort(id, route, event, hits);
            }
            return;
        }
        if let Kind::Span { overlapping, start, .. } = &level.kind {
            let (controller, mut ends, mut starts) = (self.state.controller(id), Vec::new(), Vec::new());
            if let Some(start) = start.as_ref().filter(|_| *overlapping || controller.children.is_empty()) {
                start.pattern.offer(&mut controller.start, hits, self.scope, &mut starts);
            }
            level.end.iter().for_each(|end| end.pattern.offer(&mut controller.ends, hits, self.scope, &mut ends));
            let has_ended = !ends.is_empty();
            self.ended(id, ends);
            // As in Esper, the event that ends a partition can start the next only if a statement takes it.
            if let Some(start) = start.as_ref().filter(|_| has_ended && !overlapping && self.is_wanted) {
                start.pattern.offer(&mut self.state.controller(id).start, hits, self.scope, &mut starts);
            }
            self.started(id, starts);
            self.state.schedule(id);
        }
        if self.plan.routes || self.state.nodes[id].depth + 1 < self.plan.levels.len() {
            let children: Vec<usize> = self.state.controller(id).children.values().copied().collect();
            children.into_iter().for_each(|child| self.visit(level, child, hits));
        }
    }

    /// Finds or starts the children for an event that has a key, a hash or categories.
    #[inline]
    fn sort(&mut self, id: usize, route: &Route, event: &Row, hits: &[Hit]) {
        let (level, scope, mut buffer) = (self.level(id), &self.scope.of(event), KeyBuf::new());
        let key = match (&level.kind, &route.hash) {
            (Kind::Category(groups), _) => {
                for (at, _) in (0u32..).zip(groups).filter(|(_, (_, condition))| condition.holds(scope)) {
                    if let Some(&child) = self.state.controller(id).children.get(&at.to_le_bytes()) {
                        self.descend(child, hits);
                    }
                }
                return;
            }
            (&Kind::Hash { granularity, .. }, Some(hash)) => {
                let bucket = hash.get(scope).unwrap_or(0).unsigned_abs() % u64::from(granularity);
                buffer.extend_from_slice(&(bucket as u32).to_le_bytes());
                &buffer[..]
            }
            _ => route.key.get(scope, &mut buffer),
        };
        if let Some(&child) = self.state.controller(id).children.get(key) {
            return self.visit(level, child, hits);
        }
        if let Some((_, tag)) = route.starts.iter().find(|(condition, _)| condition.holds(scope)) {
            let absent = || self.scope.world().absent.clone();
            let tags = tag.iter().flat_map(|tag| (0..*tag).map(|_| absent()).chain([event.clone()])).collect();
            let child = self.begin(
                id,
                key,
                route.values.iter().map(|value| value.value(scope)).collect(),
                tags,
                Cause::default(),
            );
            self.descend(child, hits);
        }
    }

    /// Lets an event end a child that has its own end, or else go on down.
    #[inline]
    fn visit(&mut self, level: &Level, child: usize, hits: &[Hit]) {
        if let Some(end) = &level.end
            && let Some(state) = &mut self.state.nodes[child].own_end
        {
            let mut matches = Vec::new();
            end.pattern.offer(state, hits, self.scope, &mut matches);
            if let Some(found) = matches.first() {
                return self.end(child, &found.tags);
            }
            self.state.schedule(child);
        }
        self.descend(child, hits);
    }
}

impl Level {
    /// The values of the tags of its start and end.
    fn tag_values<'a>(&'a self, tags: &'a [Row]) -> Vec<Value> {
        let start = if let Kind::Span { start, .. } = &self.kind { start.as_ref() } else { None };
        match self.end.as_ref().or(start) {
            Some(boundary) => boundary.pattern.values(tags).collect(),
            None => tags.iter().map(|tag| Some(tag.clone()).filter(|tag| !tag.is_absent()).into()).collect(),
        }
    }
}
