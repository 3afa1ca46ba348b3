//! The nodes of running patterns, and the lists that thread through them.
//!
//! A node is in up to three circular lists: its parent's children, the nodes that wait for one key at one atom, and
//! the timers of its step. All are in order of creation, but for renewed siblings, and a node leaves each in O(1), so nothing that was cancelled
//! lingers. Timers of one step are nearly always set in the order they are due; the others go to a sorted set.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hasher};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use wayside_event::Row;

use super::{Atom, StepId, Tags};
use crate::data::Keyed;
use crate::data::key::KeyBuf;
use crate::data::persist::record;
use crate::expr::{KeyFn, Scope};
use crate::time::{NEVER, Progress};

mod persist;

pub type NodeId = u32;

pub const NONE: NodeId = NodeId::MAX;

const SIBLINGS: usize = 0;
const WAITING: usize = 1;
const TIMERS: usize = 2;

#[derive(Clone, Copy)]
struct Link {
    previous: NodeId,
    next: NodeId,
}

const UNLINKED: Link = Link { previous: NONE, next: NONE };

/// 80 bytes, and no allocation of its own for up to two tags.
pub struct Node {
    pub step: StepId,
    has_extra: bool,
    pub parent: NodeId,
    first_child: NodeId,
    links: [Link; 3],
    /// The hash of a waiting node's key, the owner of a root, or what the step counts.
    pub word: u32,
    due: i64,
    /// Rises with each node made; 0 in a free one.
    pub sequence: u64,
    pub tags: Tags,
}

/// What few nodes need.
#[derive(Default)]
pub struct Extra {
    /// For `and`, the matches of each child. For a repeat, the first has those of its body.
    pub matches: Vec<Vec<Tags>>,
    /// For `every-distinct`, the keys seen, and when each expires in the order they do.
    pub keys: Keyed<i64>,
    pub expiring: std::collections::VecDeque<u32>,
    pub progress: Option<Progress>,
}

record!(Extra { matches, keys, progress; expiring });

/// Any number of running instances of one pattern.
#[derive(Default)]
pub struct PatternState {
    nodes: Vec<Node>,
    free: Vec<NodeId>,
    made: u64,
    /// The first node of each list of those that wait at one step with one hash.
    waiting: HashTable<NodeId>,
    hasher: RandomState,
    /// The first timer of each step that has had one.
    timers: Vec<(StepId, NodeId)>,
    unordered_timers: BTreeSet<(i64, u64, NodeId)>,
    extras: HashMap<NodeId, Extra>,
}

fn spread(hash: u32, step: StepId) -> u64 {
    (u64::from(hash) << 16 | u64::from(step)).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(26)
}

/// Appends a node to the list that starts at `first`.
#[inline]
fn link(nodes: &mut [Node], list: usize, first: &mut NodeId, id: NodeId) {
    if *first == NONE {
        *first = id;
        nodes[id as usize].links[list] = Link { previous: id, next: id };
        return;
    }
    let last = std::mem::replace(&mut nodes[*first as usize].links[list].previous, id);
    nodes[last as usize].links[list].next = id;
    nodes[id as usize].links[list] = Link { previous: last, next: *first };
}

#[inline]
fn unlink(nodes: &mut [Node], list: usize, first: &mut NodeId, id: NodeId) {
    let Link { previous, next } = nodes[id as usize].links[list];
    nodes[previous as usize].links[list].next = next;
    nodes[next as usize].links[list].previous = previous;
    if *first == id {
        *first = if next == id { NONE } else { next };
    }
}

impl std::ops::Index<NodeId> for PatternState {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }
}

impl std::ops::IndexMut<NodeId> for PatternState {
    #[inline]
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}

impl PatternState {
    /// The keys and matches that `every-distinct`, `and` and repeats remember. It costs a pass over those nodes.
    pub fn remembered(&self) -> usize {
        self.extras.values().map(|extra| extra.keys.len() + extra.matches.iter().map(Vec::len).sum::<usize>()).sum()
    }

    /// The number of live nodes.
    pub fn size(&self) -> usize {
        self.nodes.len() - self.free.len()
    }

    #[inline]
    fn list(&self, list: usize, first: NodeId) -> impl Iterator<Item = NodeId> {
        let mut next = first;
        std::iter::from_fn(move || {
            let (id, after) = (next, self.nodes.get(next as usize)?.links[list].next);
            next = if after == first { NONE } else { after };
            Some(id)
        })
    }

    #[inline]
    pub(super) fn children(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.list(SIBLINGS, self[id].first_child)
    }

    #[inline]
    pub(super) fn last_child(&self, id: NodeId) -> Option<NodeId> {
        let first = self[id].first_child;
        (first != NONE).then(|| self[first].links[SIBLINGS].previous)
    }

    pub(super) fn extra(&mut self, id: NodeId) -> &mut Extra {
        self[id].has_extra = true;
        self.extras.entry(id).or_default()
    }

    #[inline]
    pub(super) fn add(&mut self, step: StepId, parent: NodeId, tags: Tags) -> NodeId {
        self.made += 1;
        let (id, sequence) = (self.free.pop().unwrap_or_else(|| self.grow()), self.made);
        // A free node has no children, tags or timer.
        let node = &mut self[id];
        (node.step, node.has_extra, node.parent, node.links) = (step, false, parent, [UNLINKED; 3]);
        (node.word, node.sequence) = (0, sequence);
        if !tags.is_empty() {
            node.tags = tags;
        }
        if parent != NONE {
            let mut first = self[parent].first_child;
            link(&mut self.nodes, SIBLINGS, &mut first, id);
            self[parent].first_child = first;
        }
        id
    }

    /// Makes a free node.
    #[cold]
    fn grow(&mut self) -> NodeId {
        let (parent, links, tags) = (NONE, [UNLINKED; 3], Tags::new());
        let node = Node {
            step: 0,
            has_extra: false,
            parent,
            first_child: NONE,
            links,
            word: 0,
            due: NEVER,
            sequence: 0,
            tags,
        };
        self.nodes.push(node);
        (self.nodes.len() - 1) as NodeId
    }

    /// Removes a node and all below it.
    pub fn remove(&mut self, id: NodeId) {
        while self[id].first_child != NONE {
            self.remove(self[id].first_child);
        }
        let Node { parent, step, word, links, has_extra, .. } = self[id];
        if parent != NONE {
            let mut first = self[parent].first_child;
            unlink(&mut self.nodes, SIBLINGS, &mut first, id);
            self[parent].first_child = first;
        }
        if links[WAITING].next != NONE {
            let mut first = id;
            unlink(&mut self.nodes, WAITING, &mut first, id);
            match self.waiting.find_entry(spread(word, step), |first| *first == id) {
                Ok(list) if first == NONE => _ = list.remove(),
                Ok(list) => *list.into_mut() = first,
                Err(_) => {}
            }
        }
        self.clear_timer(id);
        if has_extra {
            self.extras.remove(&id);
        }
        self.free.push(id);
        let node = &mut self[id];
        node.sequence = 0;
        if !node.tags.is_empty() {
            node.tags = Tags::new();
        }
    }

    #[inline(always)]
    fn hash(&self, key: &KeyFn, scope: &Scope) -> u32 {
        if key.is_empty() {
            return 0;
        }
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key.get(scope, &mut KeyBuf::new()));
        hasher.finish() as u32
    }

    /// Makes a node wait at its atom.
    pub(super) fn wait(&mut self, id: NodeId, atom: &Atom, scope: &Scope) {
        let step = self[id].step;
        let hash = self.hash(&atom.tags_key, &scope.with(&self[id].tags).inner(&[]));
        self[id].word = hash;
        let key = |first: &NodeId| (self.nodes[*first as usize].word, self.nodes[*first as usize].step);
        let rehash = |first: &NodeId| spread(key(first).0, key(first).1);
        let list = self.waiting.entry(spread(hash, step), |first| key(first) == (hash, step), rehash);
        link(&mut self.nodes, WAITING, list.or_insert(NONE).into_mut(), id);
    }

    /// The oldest of the nodes at an atom that may accept an event, or [`NONE`].
    #[inline(never)]
    pub(super) fn first_waiting(&self, step: StepId, atom: &Atom, event: &Row, scope: &Scope) -> NodeId {
        let hash = self.hash(&atom.event_key, &scope.of(event));
        let first =
            self.waiting.find(spread(hash, step), |first| (self[*first].word, self[*first].step) == (hash, step));
        first.copied().unwrap_or(NONE)
    }

    /// That node and the others, the oldest first.
    #[inline(always)]
    pub(super) fn waiting_from(&self, first: NodeId) -> impl Iterator<Item = NodeId> {
        self.list(WAITING, first)
    }

    #[inline(always)]
    pub(super) fn waits_alone(&self, id: NodeId) -> bool {
        self[id].links[WAITING].next == id
    }

    /// Makes a node with one tag the newest, with another event and time, but leaves it where it is among its siblings.
    /// False, and nothing is done, if it has other tags.
    #[inline(always)]
    pub(super) fn renew(&mut self, id: NodeId, event: &Row, due: i64) -> bool {
        let node = &mut self.nodes[id as usize];
        let ([tag], next) = (&mut node.tags[..], node.links[TIMERS].next) else { return false };
        *tag = event.clone();
        // Whoever reports at a steady pace is mostly the one that has been silent longest.
        self.nodes.get(next as usize).and_then(|next| next.tags.first()).into_iter().for_each(Row::prefetch);
        self.clear_timer(id);
        self.made += 1;
        self[id].sequence = self.made;
        self.set_timer(id, due);
        true
    }

    /// All live nodes, the oldest first.
    fn all(&self) -> Vec<NodeId> {
        let mut all: Vec<NodeId> = (0..self.nodes.len() as NodeId).filter(|id| self[*id].sequence != 0).collect();
        all.sort_by_key(|id| self[*id].sequence);
        all
    }

    /// The nodes below the roots that hold such tags, as their own or from a child's match; the oldest first.
    pub(super) fn holding(&self, test: impl Fn(&Tags) -> bool) -> Vec<NodeId> {
        let remembers = |id| self.extras.get(id).is_some_and(|extra| extra.matches.iter().flatten().any(&test));
        let all = self.all();
        all.iter().filter(|&id| self[*id].parent != NONE && (test(&self[*id].tags) || remembers(id))).copied().collect()
    }

    pub(super) fn set_timer(&mut self, id: NodeId, due: i64) {
        self[id].due = due;
        if due == NEVER {
            return;
        }
        let Node { step, sequence, .. } = self[id];
        let at = self.timers.iter().position(|(own, _)| *own == step).unwrap_or_else(|| {
            self.timers.push((step, NONE));
            self.timers.len() - 1
        });
        let first = self.timers[at].1;
        let last = (first != NONE).then(|| &self[self[first].links[TIMERS].previous]);
        if last.is_none_or(|last| (last.due, last.sequence) <= (due, sequence)) {
            link(&mut self.nodes, TIMERS, &mut self.timers[at].1, id);
        } else {
            self.unordered_timers.insert((due, sequence, id));
        }
    }

    #[inline]
    pub(super) fn clear_timer(&mut self, id: NodeId) {
        let Node { step, due, sequence, links, .. } = self[id];
        if due == NEVER {
            return;
        }
        if links[TIMERS].next == NONE {
            self.unordered_timers.remove(&(due, sequence, id));
        } else if let Some((_, first)) = self.timers.iter_mut().find(|(own, _)| *own == step) {
            unlink(&mut self.nodes, TIMERS, first, id);
        }
        (self[id].due, self[id].links[TIMERS]) = (NEVER, UNLINKED);
    }

    /// The timer that fires next. Of two that are due together, that of the older node is first.
    #[inline]
    pub(super) fn first_timer(&self) -> Option<(i64, u64, NodeId)> {
        let firsts =
            self.timers.iter().filter(|(_, id)| *id != NONE).map(|&(_, id)| (self[id].due, self[id].sequence, id));
        firsts.chain(self.unordered_timers.first().copied()).min()
    }

    #[inline]
    pub fn due(&self) -> i64 {
        let mut due = if self.unordered_timers.is_empty() { NEVER } else { self.first_unordered() };
        for (_, id) in &self.timers {
            due = self.nodes.get(*id as usize).map_or(due, |first| first.due.min(due));
        }
        due
    }

    #[inline(never)]
    fn first_unordered(&self) -> i64 {
        self.unordered_timers.first().map_or(NEVER, |(due, ..)| *due)
    }

    /// Each root with its owner.
    pub fn roots(&self) -> impl Iterator<Item = (NodeId, u32)> {
        let nodes = (0..).zip(&self.nodes);
        nodes.filter(|(_, node)| node.sequence != 0 && node.parent == NONE).map(|(id, node)| (id, node.word))
    }
}
