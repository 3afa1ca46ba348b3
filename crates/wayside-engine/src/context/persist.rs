//! Saving and loading the tree of a context.

use super::{ContextPlan, ContextState, Kind};
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::expr::Scope;
use crate::pattern::PatternState;
use crate::world::PartitionId;

impl ContextState {
    pub(super) fn save(&self, out: &mut Writer) {
        (self.made, self.next_id).save(out);
        self.root.is_some().save(out);
        self.root.into_iter().for_each(|root| self.save_node(root, out));
    }

    /// A node, then its children, each after its key.
    fn save_node(&self, id: usize, out: &mut Writer) {
        let node = &self.nodes[id];
        (node.number, node.properties.clone()).save(out);
        node.own_end.iter().for_each(|end| end.save(out));
        let Some(controller) = &node.controller else { return };
        controller.started.save(out);
        controller.start.save(out);
        controller.ends.save(out);
        controller.children.save_with(out, |entry, out| {
            let child = controller.children[entry];
            out.bytes(self.nodes[child].distinct.map_or(&[], |key| controller.distinct.key(key)));
            self.save_node(child, out);
        });
    }

    pub(super) fn load(plan: &ContextPlan, input: &mut Reader, scope: &Scope) -> Loaded<ContextState> {
        let mut state = ContextState::default();
        let (made, next_id) = Persist::load(input)?;
        state.root = bool::load(input)?.then(|| state.load_node(plan, None, &[], input, scope)).transpose()?;
        Ok(ContextState { made, next_id, ..state })
    }

    fn load_node(
        &mut self,
        plan: &ContextPlan,
        parent: Option<usize>,
        key: &[u8],
        input: &mut Reader,
        scope: &Scope,
    ) -> Loaded<usize> {
        let (number, properties) = Persist::load(input)?;
        let id = self.add(parent, key, properties, plan.levels.len());
        let depth = self.nodes[id].depth;
        self.nodes[id].number = number;
        let above =
            depth.checked_sub(1).map(|depth| &plan.levels[depth]).filter(|level| matches!(level.kind, Kind::Keyed));
        if let Some(end) = above.and_then(|level| level.end.as_ref()) {
            self.nodes[id].own_end = Some(Box::new(PatternState::load(&end.pattern, input, scope)?));
        }
        if let Some(level) = plan.levels.get(depth) {
            let (start, is_distinct) = match &level.kind {
                Kind::Span { start, distinct, .. } => (start.as_ref(), distinct.is_some()),
                _ => (None, false),
            };
            self.controller(id).started = u32::load(input)?;
            let mut pattern = |boundary: Option<&super::Boundary>| match boundary {
                Some(boundary) => PatternState::load(&boundary.pattern, input, scope),
                None => (input.count()? == 0).then(PatternState::default).ok_or(Damaged),
            };
            (self.controller(id).start, self.controller(id).ends) = (pattern(start)?, pattern(level.end.as_ref())?);
            for _ in 0..input.count()? {
                // The numbers of the nodes order them, so their stamps as children are not needed.
                let (key, _stamp) = (input.bytes()?, input.has_stamps.then(|| u64::load(input)).transpose()?);
                let distinct = input.bytes()?;
                let child = self.load_node(plan, Some(id), key, input, scope)?;
                self.nodes[child].distinct = is_distinct.then(|| self.controller(id).distinct.insert(distinct, ()));
            }
            for (root, owner) in self.controller(id).ends.roots().collect::<Vec<_>>() {
                let child = *self.controller(id).children.get(&owner.to_le_bytes()).ok_or(Damaged)?;
                self.nodes[child].end_root = Some(root);
            }
        } else {
            self.nodes[id].context = self.context(plan, id, scope);
            self.leaves.insert(number, PartitionId(id as u32));
        }
        self.schedule(id);
        Ok(id)
    }
}
