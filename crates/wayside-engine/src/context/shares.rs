//! Moving the partitions of a context between shards. It has one level, by key, and none of its partitions ends.

use super::ContextState;
use crate::data::share::Share;
use crate::expr::Scope;
use crate::world::PartitionId;

impl ContextState {
    fn key(&self, partition: PartitionId) -> &[u8] {
        let node = &self.nodes[partition.0 as usize];
        let parent = node.parent.and_then(|parent| self.nodes[parent].controller.as_ref());
        parent.map_or(&[], |parent| parent.children.key(node.entry))
    }

    pub fn is_in(&self, partition: PartitionId, share: &Share) -> bool {
        share.has_entry(self.key(partition), &[])
    }

    /// Each shard has counted only its own partitions, so they get their `context.id` here.
    pub(super) fn merge(shares: Vec<ContextState>, scope: &Scope) -> ContextState {
        let mut merged = ContextState::default();
        merged.root = shares[0].root.map(|_| merged.add(None, &[], scope.world().absent.clone(), 1));
        let mut all: Vec<_> = shares.iter().flat_map(|share| share.partitions().map(move |id| (share, id))).collect();
        all.sort_by_key(|(share, partition)| share.age(*partition));
        for (share, partition) in all {
            let (old, id) = (share.properties(partition), merged.next_id);
            let properties = scope.world().build(|row| {
                row.start(old.schema());
                old.values().enumerate().for_each(|(slot, value)| row.set(slot, value));
                row.set(1, id.into());
                row.finish()
            });
            let node = merged.add(merged.root, share.key(partition), properties, 1);
            merged.leaves.insert(merged.made, PartitionId(node as u32));
            merged.next_id = id.wrapping_add(1);
        }
        merged
    }
}
