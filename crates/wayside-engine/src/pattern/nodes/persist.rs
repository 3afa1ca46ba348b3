//! Saving and loading the nodes of a pattern, and moving them between shards.
//!
//! A pattern that is split by key is `every atom -> ...`. Each shard has its trunk, the nodes from the root to that atom.
//! Each branch off the trunk was started by one event, and belongs to the shard of that event's key.

use super::{Extra, NONE, NodeId, PatternState, WAITING};
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer};
use crate::data::share::Share;
use crate::expr::Scope;
use crate::pattern::{PatternPlan, StepId, Tags};
use crate::time::NEVER;

impl PatternState {
    /// As [`Body::catch_up`](crate::statement::Body::catch_up).
    #[inline]
    pub fn catch_up(&mut self, stamp: u64) {
        self.made = self.made.max(stamp);
    }

    fn trunk(&self) -> Vec<NodeId> {
        std::iter::successors(self.roots().next().map(|(root, _)| root), |id| self.children(*id).next()).collect()
    }

    /// By id: whether the node belongs to this shard. `ids` has parents before their children.
    fn owned(&self, ids: &[NodeId], share: &Share) -> Vec<bool> {
        let (trunk, mut branch) = (self.trunk(), vec![NONE; self.nodes.len()]);
        // A branch without any event can never match.
        let mut is_own = vec![share.index == 0; self.nodes.len()];
        for &id in ids.iter().filter(|id| !trunk.contains(id)) {
            let top = Some(branch[self[id].parent as usize]).filter(|top| *top != NONE).unwrap_or(id);
            branch[id as usize] = top;
            self[id].tags.iter().take(1).for_each(|event| is_own[top as usize] = share.has(event));
        }
        branch.iter().map(|top| is_own.get(*top as usize).is_none_or(|is_own| *is_own)).collect()
    }

    /// The nodes in the order they were made, which puts parents first; each names its parent by that order.
    pub fn save(&self, out: &mut Writer) {
        out.whole(|out, share| {
            let (mut ids, mut numbers) = (self.all(), vec![0; self.nodes.len()]);
            if let Some(is_own) = share.map(|share| self.owned(&ids, share)) {
                ids.retain(|id| is_own[*id as usize]);
            }
            ids.len().save(out);
            for (number, id) in ids.into_iter().enumerate() {
                let node = &self[id];
                numbers[id as usize] = number;
                (u32::from(node.step), numbers.get(node.parent as usize).copied()).save(out);
                (if node.links[WAITING].next == NONE { node.word } else { 0 }).save(out);
                Some(node.due).filter(|due| *due != NEVER).save(out);
                if out.has_stamps {
                    node.sequence.save(out);
                }
                node.tags.save(out);
                out.all(self.extras.get(&id).into_iter());
            }
        });
    }

    pub fn load(plan: &PatternPlan, input: &mut Reader, scope: &Scope) -> Loaded<PatternState> {
        let mut state = PatternState::default();
        for _ in 0..input.count()? {
            let (step, parent) = <(usize, Option<NodeId>)>::load(input)?;
            let belongs = match parent {
                Some(parent) => state.nodes.get(parent as usize).is_some_and(|parent| {
                    plan.steps[usize::from(parent.step)].children.iter().any(|child| usize::from(*child) == step)
                }),
                None => step + 1 == plan.steps.len(),
            };
            if !belongs {
                return Err(Damaged);
            }
            let progress = Persist::load(input)?;
            if input.has_stamps {
                state.catch_up(u64::load(input)?.saturating_sub(1));
            }
            let id = state.add(step as StepId, parent.unwrap_or(NONE), Tags::load(input)?);
            state.resume(id, plan, progress, Persist::load(input)?, scope);
        }
        Ok(state)
    }

    /// Gives a new node what it had counted and what it waited for.
    fn resume(
        &mut self,
        id: NodeId,
        plan: &PatternPlan,
        (word, due): (u32, Option<i64>),
        extra: Option<Extra>,
        scope: &Scope,
    ) {
        self[id].word = word;
        self.set_timer(id, due.unwrap_or(NEVER));
        if let Some(atom) = plan.steps[usize::from(self[id].step)].atom() {
            self.wait(id, atom, scope);
        }
        if let Some(mut extra) = extra {
            extra.expiring = extra.keys.ids().into_iter().filter(|key| extra.keys[*key] != NEVER).collect();
            *self.extra(id) = extra;
        }
    }

    /// One state of those of several shards, which have just been loaded: so they have their trunks under the same ids.
    pub fn merge(plan: &PatternPlan, mut shares: Vec<PatternState>, scope: &Scope) -> PatternState {
        let (trunk, mut merged) = (shares[0].trunk(), PatternState::default());
        let mut all: Vec<(u64, usize, NodeId)> = Vec::new();
        for (at, share) in shares.iter().enumerate() {
            let own = share.all().into_iter().filter(|id| at == 0 || !trunk.contains(id));
            all.extend(own.map(|id| (share[id].sequence, at, id)));
        }
        all.sort_unstable();
        let mut moved: Vec<Vec<NodeId>> = shares.iter().map(|share| vec![NONE; share.nodes.len()]).collect();
        for (_, at, id) in all {
            let (extra, node) = (shares[at].extras.remove(&id), &mut shares[at][id]);
            let parent = moved[if trunk.contains(&node.parent) { 0 } else { at }].get(node.parent as usize);
            let new = merged.add(node.step, parent.copied().unwrap_or(NONE), std::mem::take(&mut node.tags));
            merged.resume(new, plan, (node.word, Some(node.due)), extra, scope);
            moved[at][id as usize] = new;
        }
        merged
    }
}
