//! The rows that groups gave in the last `output snapshot`. In the next, most groups are the same.

use wayside_event::Row;

use super::GroupId;

/// It is no part of a saved state: without it, every group counts as changed.
#[derive(Default)]
pub struct Shown {
    /// By rank.
    rows: Vec<(u64, GroupId, Row)>,
    /// The groups that have changed since, each once; and the same by id.
    changed: Vec<GroupId>,
    is_changed: Vec<bool>,
}

impl Shown {
    #[inline]
    pub fn note_change(&mut self, id: GroupId) {
        if self.is_changed.len() <= id as usize {
            self.is_changed.resize(id as usize + 1, false);
        }
        if !std::mem::replace(&mut self.is_changed[id as usize], true) {
            self.changed.push(id);
        }
    }

    /// All rows, in order. `make` gives the rank and the row of a group that has changed, if it has one.
    pub fn rows(&mut self, make: impl Fn(GroupId) -> Option<(u64, Row)>) -> impl Iterator<Item = &Row> {
        self.rows.retain(|(_, id, _)| !self.is_changed[*id as usize]);
        for id in self.changed.drain(..) {
            self.is_changed[id as usize] = false;
            let made = make(id).inspect(|(rank, row)| row.stamp().set(*rank));
            self.rows.extend(made.map(|(rank, row)| (rank, id, row)));
        }
        // A stable sort finds that most of them are in order.
        self.rows.sort_by_key(|(rank, ..)| *rank);
        self.rows.iter().map(|(.., row)| row)
    }
}
