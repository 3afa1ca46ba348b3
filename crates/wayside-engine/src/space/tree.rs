//! An R-tree of items by their [`Area`], which keeps the order in which they came.
//!
//! A node holds the frames of its children side by side, so a search tests them all at once without visiting any. Single
//! changes take the obvious place and never reshuffle. When they outnumber the items, or many items come at once, the whole
//! tree is packed anew; so it stays tight, and a change costs O(log n), amortised.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use slab::Slab;
use smallvec::SmallVec;

use super::Area;

const FANOUT: usize = 16;

/// West, south, and east and north negated: so every side is the lower the further out it is. Single precision, rounded
/// outwards, is good to a metre or two and lets more nodes into the processor's cache.
#[derive(Clone, Copy)]
struct Frame([f32; 4]);

impl Frame {
    const EMPTY: Frame = Frame([f32::INFINITY; 4]);

    #[inline]
    fn of(area: Area, shift: f64) -> Frame {
        Frame([area.west + shift, area.south, -(area.east + shift), -area.north].map(|side| (side as f32).next_down()))
    }

    fn area(self) -> Area {
        let [west, south, east, north] = self.0.map(f64::from);
        Area { west, south, east: -east, north: -north }
    }

    fn with(self, other: Frame) -> Frame {
        Frame([0, 1, 2, 3].map(|side| if self.0[side] < other.0[side] { self.0[side] } else { other.0[side] }))
    }

    /// Along the longitudes (axis 0) or the latitudes.
    fn extent(self, axis: usize) -> f32 {
        -self.0[axis + 2] - self.0[axis]
    }

    fn size(self) -> f32 {
        self.extent(0) * self.extent(1)
    }

    /// What the sides of another frame may be at most, if it meets this one.
    #[inline]
    fn reach(self) -> Frame {
        Frame([2, 3, 0, 1].map(|side| -self.0[side]))
    }
}

/// A frame, and the number of a node or, at height 0, of an entry.
type Child = (Frame, u32);

struct Node {
    /// The frames past `len` are empty.
    sides: [[f32; FANOUT]; 4],
    children: [u32; FANOUT],
    len: usize,
}

impl Node {
    fn of(children: &[Child]) -> Node {
        let mut node = Node { sides: [[f32::INFINITY; FANOUT]; 4], children: [0; FANOUT], len: children.len() };
        children.iter().enumerate().for_each(|(at, child)| node.set(at, *child));
        node
    }

    fn get(&self, at: usize) -> Child {
        (Frame([0, 1, 2, 3].map(|side| self.sides[side][at])), self.children[at])
    }

    fn set(&mut self, at: usize, (frame, child): Child) {
        (0..4).for_each(|side| self.sides[side][at] = frame.0[side]);
        self.children[at] = child;
    }

    fn all(&self) -> impl Iterator<Item = Child> {
        (0..self.len).map(|at| self.get(at))
    }

    fn frame(&self) -> Frame {
        self.all().fold(Frame::EMPTY, |all, (frame, _)| all.with(frame))
    }

    /// The positions of the children whose sides are at most these. No processor could predict a branch for each.
    #[inline(always)]
    fn within(&self, Frame(most): Frame) -> impl Iterator<Item = usize> + use<> {
        let mut hits = 0u32;
        for at in 0..FANOUT {
            let passes = |side: usize| self.sides[side][at] <= most[side];
            hits |= u32::from(passes(0) & passes(1) & passes(2) & passes(3)) << at;
        }
        std::iter::from_fn(move || {
            let at = (hits != 0).then_some(hits.trailing_zeros() as usize % FANOUT)?;
            hits &= hits - 1;
            Some(at)
        })
    }
}

/// Halves the children across their longer extent, again and again, into groups of `most`. One may have fewer.
fn divide(children: &mut [Child], most: usize, each: &mut dyn FnMut(&mut [Child])) {
    if children.len() <= most {
        return each(children);
    }
    let all = children.iter().fold(Frame::EMPTY, |all, (frame, _)| all.with(*frame));
    let (axis, half) = (usize::from(all.extent(1) > all.extent(0)), children.len().div_ceil(most) / 2 * most);
    let middle = |(frame, _): &Child| frame.0[axis] - frame.0[axis + 2];
    children.select_nth_unstable_by(half, |a, b| middle(a).total_cmp(&middle(b)));
    let (lower, upper) = children.split_at_mut(half);
    divide(lower, most, each);
    divide(upper, most, each);
}

struct Entry<T> {
    /// Rises with each item.
    number: u64,
    item: T,
}

pub struct Tree<T> {
    nodes: Slab<Node>,
    entries: Slab<Entry<T>>,
    /// Its frame may be wider than it need be. It is no node until something has settled.
    root: Child,
    height: u32,
    /// Entries that are in no node yet.
    waiting: Vec<Child>,
    inserted: u64,
    /// The single changes since it was packed.
    changes: usize,
}

impl<T> Default for Tree<T> {
    fn default() -> Self {
        let (nodes, entries, waiting) = Default::default();
        Tree { nodes, entries, root: (Frame::EMPTY, 0), height: 0, waiting, inserted: 0, changes: 0 }
    }
}

/// Entries, by their numbers in the slab.
type Found = SmallVec<[u32; 16]>;

impl<T> Tree<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn insert(&mut self, area: Area, item: T) {
        self.inserted += 1;
        self.waiting.push((Frame::of(area, 0.0), self.entries.insert(Entry { number: self.inserted, item }) as u32));
    }

    /// Takes out the oldest item that `is_it`, which came with this area.
    pub fn remove(&mut self, area: Area, is_it: impl Fn(&T) -> bool) {
        self.settle();
        let (frame, mut found) = (Frame::of(area, 0.0), Found::new());
        // Those that cover its frame are far fewer than those that meet it.
        self.search(frame, &mut found);
        let entry = |id: &u32| &self.entries[*id as usize];
        if let Some(id) = found.into_iter().filter(|id| is_it(&entry(id).item)).min_by_key(|id| entry(id).number) {
            self.take(self.root.1, self.height, (frame, id));
            self.entries.remove(id as usize);
            self.changes += 1;
        }
    }

    #[inline]
    fn settle(&mut self) {
        if !self.waiting.is_empty() {
            self.take_in_waiting();
        }
    }

    #[inline(never)]
    fn take_in_waiting(&mut self) {
        self.changes += self.waiting.len();
        if self.waiting.len() * 2 > self.entries.len() || self.changes > self.entries.len() * 4 {
            let mut all = std::mem::take(&mut self.waiting);
            if !self.nodes.is_empty() {
                self.gather(self.root.1, self.height, &mut all);
            }
            self.nodes = Slab::with_capacity(all.len().div_ceil(FANOUT - 2));
            (self.height, self.changes) = ((all.len() - 1).checked_ilog(FANOUT).unwrap_or(0), 0);
            self.root = self.pack(&mut all, self.height);
        }
        while let Some(entry) = self.waiting.pop() {
            self.root.0 = self.root.0.with(entry.0);
            if let Some(sibling) = self.add(self.root.1, self.height, entry) {
                self.root = self.keep(&[self.framed(self.root.1), sibling]);
                self.height += 1;
            }
        }
    }

    fn framed(&self, node: u32) -> Child {
        (self.nodes[node as usize].frame(), node)
    }

    fn keep(&mut self, children: &[Child]) -> Child {
        let node = self.nodes.insert(Node::of(children));
        self.framed(node as u32)
    }

    fn gather(&self, node: u32, height: u32, entries: &mut Vec<Child>) {
        for child in self.nodes[node as usize].all() {
            if height == 0 { entries.push(child) } else { self.gather(child.1, height - 1, entries) }
        }
    }

    fn pack(&mut self, entries: &mut [Child], height: u32) -> Child {
        if height == 0 {
            return self.keep(entries);
        }
        let mut children = Vec::new();
        divide(entries, FANOUT.pow(height), &mut |group| children.push(self.pack(group, height - 1)));
        self.keep(&children)
    }

    /// Adds an entry where it widens frames least. Gives the node's new sibling, if it was full.
    fn add(&mut self, id: u32, height: u32, mut new: Child) -> Option<Child> {
        if height > 0 {
            let cost = |(frame, _): Child| (frame.with(new.0).size() - frame.size(), frame.size());
            let costs = self.nodes[id as usize].all().map(cost).enumerate();
            let (at, _) = costs.reduce(|best, other| if other.1 < best.1 { other } else { best })?;
            let (frame, child) = self.nodes[id as usize].get(at);
            let sibling = self.add(child, height - 1, new);
            let changed = if sibling.is_some() { self.framed(child) } else { (frame.with(new.0), child) };
            self.nodes[id as usize].set(at, changed);
            new = sibling?;
        }
        let node = &mut self.nodes[id as usize];
        if node.len < FANOUT {
            node.len += 1;
            node.set(node.len - 1, new);
            return None;
        }
        let mut all: Vec<Child> = node.all().chain([new]).collect();
        divide(&mut all, FANOUT / 2 + 1, &mut |_| {});
        let (lower, upper) = all.split_at(FANOUT / 2 + 1);
        *node = Node::of(lower);
        Some(self.keep(upper))
    }

    /// Takes an entry out of the nodes, and drops those that this leaves empty. Tells whether it was there.
    fn take(&mut self, id: u32, height: u32, entry: Child) -> bool {
        for at in self.nodes[id as usize].within(entry.0) {
            let child = self.nodes[id as usize].children[at];
            if if height == 0 { child != entry.1 } else { !self.take(child, height - 1, entry) } {
                continue;
            }
            if height > 0 && self.nodes[child as usize].len > 0 {
                let narrowed = self.framed(child);
                self.nodes[id as usize].set(at, narrowed);
                return true;
            }
            if height > 0 {
                self.nodes.remove(child as usize);
            }
            let node = &mut self.nodes[id as usize];
            node.len -= 1;
            node.set(at, node.get(node.len));
            node.set(node.len, (Frame::EMPTY, 0));
            return true;
        }
        false
    }

    /// Appends the entries whose sides are at most these. It goes level by level, so that the processor waits for the
    /// memory of a level's nodes at once.
    fn search(&self, most: Frame, found: &mut Found) {
        if !(0..4).all(|side| self.root.0.0[side] <= most.0[side]) {
            return;
        }
        let (start, mut next) = (found.len(), found.len());
        found.push(self.root.1);
        for _ in 0..=self.height {
            for at in std::mem::replace(&mut next, found.len())..next {
                let node = &self.nodes[found[at] as usize];
                node.within(most).for_each(|hit| found.push(node.children[hit]));
            }
        }
        found.copy_within(next.., start);
        found.truncate(found.len() - (next - start));
    }

    fn in_order(&self, mut found: Found, mut each: impl FnMut(&T)) {
        found.sort_unstable_by_key(|id| self.entries[*id as usize].number);
        found.dedup();
        found.iter().for_each(|id| each(&self.entries[*id as usize].item));
    }

    /// Shows the items whose areas may meet this one, the oldest first.
    pub fn meeting(&mut self, area: Area, each: impl FnMut(&T)) {
        self.settle();
        let (all, mut found) = (self.root.0.area(), Found::new());
        for shift in [0.0, 360.0, -360.0] {
            if area.west + shift <= all.east && all.west <= area.east + shift {
                self.search(Frame::of(area, shift).reach(), &mut found);
            }
        }
        self.in_order(found, each);
    }

    /// Shows the `count` items whose areas are nearest, the oldest first. Gives a distance that no other is within.
    pub fn nearest(&mut self, to: Area, count: usize, each: impl FnMut(&T)) -> f64 {
        self.settle();
        // The heap has the bits of a distance, which sort as it does, the height of a node's parent, and the child.
        let (mut heap, mut found) = (BinaryHeap::new(), Found::new());
        let mut opened = self.nodes.get(self.root.1 as usize).map(|root| (root, self.height));
        let beyond_m = loop {
            if let Some((node, height)) = opened.take() {
                for (frame, child) in node.all() {
                    let metres = to.least_distance_m(frame.area());
                    heap.push(Reverse((if metres > 0.0 { metres.to_bits() } else { 0 }, height, child)));
                }
            }
            match heap.pop() {
                None => break f64::INFINITY,
                Some(Reverse((bits, ..))) if found.len() >= count => break f64::from_bits(bits),
                Some(Reverse((_, 0, entry))) => found.push(entry),
                Some(Reverse((_, height, node))) => opened = Some((&self.nodes[node as usize], height - 1)),
            }
        };
        self.in_order(found, each);
        beyond_m
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Corners are whole degrees and sides half ones, so that rounding never decides.
    #[test]
    fn agrees_with_a_list() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut tree, mut twin) = (Tree::default(), Vec::<(Area, usize)>::new());
        for step in 0..20_000 {
            let (west, south) = (f64::from(random.i32(-40..40)), f64::from(random.i32(-40..40)));
            let [east, north] = [west, south].map(|side| side + f64::from(random.u8(..4)) + 0.5);
            let area = Area { west, south, east, north };
            if twin.is_empty() || random.u8(..10) < [7, 5, 2, 6][step / 1500 % 4] {
                tree.insert(area, step);
                twin.push((area, step));
            } else {
                let (area, item) = twin.remove(random.usize(..twin.len()));
                tree.remove(area, |other| *other == item);
            }
            let meets =
                |other: &Area| other.west < east && west < other.east && other.south < north && south < other.north;
            let mut found = Vec::new();
            tree.meeting(area, |item| found.push(*item));
            assert!(twin.iter().filter(|(other, _)| meets(other)).map(|(_, item)| item).eq(&found), "step {step}");
            assert_eq!(tree.is_empty(), twin.is_empty());
        }
    }
}
