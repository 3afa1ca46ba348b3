//! `groupwin`: one window for each key.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use wayside_event::Row;

use super::{Removal, Traits, Window, WindowPlan, WindowState};
use crate::data::key::KeyBuf;
use crate::data::persist::{Loaded, Reader, Writer};
use crate::data::{Delta, Keyed, Rows};
use crate::expr::{KeyFn, Scope};
use crate::time::NEVER;
use crate::world::Tie;

pub struct GroupWindow {
    pub key: KeyFn,
    pub inner: WindowPlan,
}

struct Member {
    window: WindowState,
    /// The time of its entry among the timers.
    scheduled: i64,
}

/// A key whose window has fallen idle leaves nothing behind.
#[derive(Default)]
pub struct Groups {
    members: Keyed<Member>,
    /// `(time, age of the group, its id)`. An entry is stale unless the time is the group's `scheduled`; the first
    /// never is. It may be earlier than the window is due, which costs one idle wake-up.
    timers: BinaryHeap<Reverse<(i64, u64, u32)>>,
}

impl GroupWindow {
    /// Sets the timers of members that have none.
    fn groups(&self, members: Keyed<Member>) -> Groups {
        let mut groups = Groups { members, timers: BinaryHeap::new() };
        groups.members.ids().into_iter().for_each(|id| self.settle(&mut groups, id));
        groups
    }

    fn settle(&self, groups: &mut Groups, id: u32) {
        let (age, member) = (groups.members.sequence(id), &mut groups.members[id]);
        let due = self.inner.due(&member.window);
        if due < member.scheduled {
            member.scheduled = due;
            groups.timers.push(Reverse((due, age, id)));
        } else if due == NEVER && self.inner.is_idle(&member.window) {
            groups.members.remove(id);
        }
        let members = &groups.members;
        let is_live = |&Reverse((time, age, id)): &Reverse<(i64, u64, u32)>| {
            members.contains(id) && members.sequence(id) == age && members[id].scheduled == time
        };
        if groups.timers.len() > 2 * members.len() + 16 {
            groups.timers.retain(is_live);
        }
        while groups.timers.peek().is_some_and(|first| !is_live(first)) {
            groups.timers.pop();
        }
    }
}

impl Window for GroupWindow {
    type State = Groups;

    fn traits(&self) -> Traits {
        Traits { removal: Removal::Any, ..self.inner.traits() }
    }

    fn start(&self, _: &Scope) -> Groups {
        Groups::default()
    }

    fn update(&self, groups: &mut Groups, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let mut buffer = KeyBuf::new();
        let mut id_of = |groups: &mut Groups, row| {
            let start = || Member { window: self.inner.start(scope), scheduled: NEVER };
            groups.members.find_or_insert(self.key.get(&scope.of(row), &mut buffer), start)
        };
        let mut apply = |groups: &mut Groups, id, new: &[Row], old: &[Row]| {
            self.inner.update(&mut groups.members[id].window, new, old, scope, out);
            self.settle(groups, id);
        };
        if let ([row], []) = (new, old) {
            let id = id_of(groups, row);
            return apply(groups, id, new, old);
        }
        let mut shares = Keyed::<(u32, Delta)>::default();
        for (index, row) in new.iter().chain(old).enumerate() {
            let id = id_of(groups, row);
            let share = shares.entry(&id.to_le_bytes());
            share.0 = id;
            if index < new.len() { &mut share.1.new } else { &mut share.1.old }.push(row.clone());
        }
        shares.values().for_each(|(id, share)| apply(groups, *id, &share.new, &share.old));
    }

    fn due(&self, groups: &Groups) -> i64 {
        groups.timers.peek().map_or(NEVER, |Reverse((time, ..))| *time)
    }

    fn expire(&self, groups: &mut Groups, scope: &Scope, out: &mut Delta) {
        let Some(Reverse((_, age, id))) = groups.timers.pop() else { return };
        let member = &mut groups.members[id];
        member.scheduled = NEVER;
        if self.inner.due(&member.window) <= scope.now() {
            self.inner.expire(&mut member.window, scope, out);
        }
        scope.world().note_tie(|| Tie::Age(age));
        self.settle(groups, id);
    }

    fn rows<'a>(&self, groups: &'a Groups) -> Rows<'a> {
        let inner = self.inner.clone();
        Box::new(groups.members.values().flat_map(move |member| inner.rows(&member.window)))
    }

    fn history<'a>(&self, groups: &'a Groups, scope: &Scope) -> Rows<'a> {
        match groups.members.get(self.key.get(scope, &mut KeyBuf::new())) {
            Some(member) => self.inner.history(&member.window, scope),
            None => Box::new(std::iter::empty()),
        }
    }

    fn given<'a>(&self, groups: &'a Groups) -> Rows<'a> {
        let inner = self.inner.clone();
        Box::new(groups.members.values().flat_map(move |member| inner.given(&member.window)))
    }

    /// As in Esper, the rows do not join the remove stream. A window with a timer empties itself.
    fn reclaim(&self, groups: &mut Groups, sweep: &mut crate::select::Sweep, row: &Row, scope: &Scope) {
        for id in sweep.idle(&groups.members) {
            if groups.members[id].scheduled == NEVER {
                groups.members.remove(id);
            }
        }
        sweep.touch(self.key.get(&scope.of(row), &mut KeyBuf::new()));
    }

    fn resize(&self, groups: &mut Groups, scope: &Scope) {
        for id in groups.members.ids() {
            self.inner.resize(&mut groups.members[id].window, scope);
            self.settle(groups, id);
        }
    }

    fn size(&self, groups: &Groups) -> usize {
        groups.members.unordered().map(|(_, member)| self.inner.size(&member.window).max(1)).sum()
    }

    fn is_idle(&self, groups: &Groups) -> bool {
        groups.members.is_empty()
    }

    fn merge(&self, shares: Vec<Groups>) -> Groups {
        let shares = shares.into_iter().map(|share| share.members).collect();
        self.groups(Keyed::merge(shares, |_, _, member: Member| Member { scheduled: NEVER, ..member }))
    }

    fn catch_up(&self, groups: &mut Groups, stamp: u64) {
        groups.members.catch_up(stamp);
    }

    fn save(&self, groups: &Groups, out: &mut Writer) {
        groups.members.save_with(out, |id, out| self.inner.save(&groups.members[id].window, out));
    }

    fn load(&self, input: &mut Reader) -> Loaded<Groups> {
        let load = |input: &mut Reader| Ok(Member { window: self.inner.load(input)?, scheduled: NEVER });
        Ok(self.groups(Keyed::load_with(input, load)?))
    }
}
