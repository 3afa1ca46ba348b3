//! Several windows on one stream: their intersection, their union, and one feeding the next.

use foldhash::HashMap;
use smallvec::SmallVec;
use wayside_event::Row;

use super::{Order, Removal, Traits, Window, WindowPlan, WindowState};
use crate::data::persist::{Loaded, Persist, Reader, Writer};
use crate::data::share::by_position;
use crate::data::{Delta, RowList, Rows};
use crate::expr::Scope;
use crate::time::NEVER;

/// Windows side by side.
pub struct Parts(pub Vec<WindowPlan>);

impl Parts {
    fn start(&self, scope: &Scope) -> Vec<WindowState> {
        self.0.iter().map(|part| part.start(scope)).collect()
    }

    fn due(&self, states: &[WindowState]) -> i64 {
        self.0.iter().zip(states).map(|(part, state)| part.due(state)).min().unwrap_or(NEVER)
    }

    /// Fires the first timer that is due, and tells whose it was.
    fn expire(&self, states: &mut [WindowState], scope: &Scope, out: &mut Delta) -> Option<usize> {
        let at = self.0.iter().zip(&*states).position(|(part, state)| part.due(state) <= scope.now())?;
        self.0[at].expire(&mut states[at], scope, out);
        Some(at)
    }

    fn resize(&self, states: &mut [WindowState], scope: &Scope) {
        self.0.iter().zip(states).for_each(|(part, state)| part.resize(state, scope));
    }

    fn size(&self, states: &[WindowState]) -> usize {
        self.0.iter().zip(states).map(|(part, state)| part.size(state)).max().unwrap_or(0)
    }

    fn is_idle(&self, states: &[WindowState]) -> bool {
        self.0.iter().zip(states).all(|(part, state)| part.is_idle(state))
    }

    fn save(&self, states: &[WindowState], out: &mut Writer) {
        self.0.iter().zip(states).for_each(|(part, state)| part.save(state, out));
    }

    fn load(&self, input: &mut Reader) -> Loaded<Vec<WindowState>> {
        self.0.iter().map(|part| part.load(input)).collect()
    }
}

/// Implements the methods that only ask each part, for a window with a field `parts`.
macro_rules! by_parts {
    () => {
        type State = Vec<WindowState>;

        fn start(&self, scope: &Scope) -> Self::State {
            self.parts.start(scope)
        }

        fn due(&self, states: &Self::State) -> i64 {
            self.parts.due(states)
        }

        fn resize(&self, states: &mut Self::State, scope: &Scope) {
            self.parts.resize(states, scope);
        }

        fn size(&self, states: &Self::State) -> usize {
            self.parts.size(states)
        }

        fn is_idle(&self, states: &Self::State) -> bool {
            self.parts.is_idle(states)
        }

        fn save(&self, states: &Self::State, out: &mut Writer) {
            self.parts.save(states, out);
        }

        fn load(&self, input: &mut Reader) -> Loaded<Self::State> {
            self.parts.load(input)
        }
    };
}

/// A row stays while every window holds it. If one of them is a batch window, the others only thin out its open batch.
pub struct Intersection {
    parts: Parts,
    batch: Option<usize>,
    /// The parts in the order that they see a row: those that may refuse it first, the batch window last.
    order: Vec<usize>,
}

impl Intersection {
    pub fn new(parts: Vec<WindowPlan>) -> Intersection {
        let batch = parts.iter().position(|part| part.traits().order == Order::Batch);
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|&at| (batch == Some(at), !parts[at].traits().refuses));
        Intersection { parts: Parts(parts), batch, order }
    }

    /// Takes rows out of all windows but one, which has let go of them already.
    fn withdraw(&self, states: &mut [WindowState], rows: &[Row], except: usize, scope: &Scope) {
        for (at, (part, state)) in self.parts.0.iter().zip(states).enumerate() {
            if at != except && !rows.is_empty() {
                part.update(state, &[], rows, scope, &mut Delta::default());
            }
        }
    }

    /// Makes the others follow the change of the part `at`.
    fn follow(&self, states: &mut [WindowState], at: usize, change: &mut Delta, scope: &Scope, out: &mut Delta) {
        let is_batch = self.batch == Some(at);
        self.withdraw(states, if is_batch { &change.new } else { &change.old }, at, scope);
        if is_batch {
            out.new.append(&mut change.new);
            out.forced |= change.forced;
        }
        if is_batch || self.batch.is_none() {
            out.old.append(&mut change.old);
        }
        change.clear();
    }

    /// Takes in one row where no part is a batch window. As in Esper, every part takes it before any follows another,
    /// so the room that one makes does not save a row from the next.
    fn slide(&self, states: &mut [WindowState], row: &[Row], change: &mut Delta, scope: &Scope, out: &mut Delta) {
        let (mut evicted, mut is_taken) = (SmallVec::<[(usize, Row); 2]>::new(), true);
        for &at in &self.order {
            self.parts.0[at].update(&mut states[at], row, &[], scope, change);
            is_taken = !change.new.is_empty();
            let earlier = evicted.len();
            for old in change.old.drain(..) {
                if evicted[..earlier].iter().all(|(_, known)| known.identity() != old.identity()) {
                    evicted.push((at, old));
                }
            }
            change.clear();
            if !is_taken {
                self.withdraw(states, row, at, scope);
                break;
            }
        }
        for (at, old) in evicted {
            self.withdraw(states, std::slice::from_ref(&old), at, scope);
            out.old.push(old);
        }
        if is_taken {
            out.new.extend_from_slice(row);
        }
    }
}

impl Window for Intersection {
    by_parts!();

    fn traits(&self) -> Traits {
        let all = || self.parts.0.iter().map(|part| part.traits());
        Traits {
            order: if self.batch.is_some() { Order::Batch } else { self.parts.0[0].traits().order },
            removal: if all().all(|traits| traits.removal == Removal::Fifo) { Removal::Fifo } else { Removal::Any },
            refuses: all().any(|traits| traits.refuses),
            derives: false,
        }
    }

    fn update(&self, states: &mut Self::State, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        if !old.is_empty() {
            self.parts.0[self.order[0]].update(&mut states[self.order[0]], &[], old, scope, &mut change);
            self.follow(states, self.order[0], &mut change, scope, out);
        }
        if self.batch.is_none() {
            return new.chunks(1).for_each(|row| self.slide(states, row, &mut change, scope, out));
        }
        'rows: for row in new.chunks(1) {
            let mut evicted = false;
            for &at in &self.order {
                if evicted {
                    break;
                }
                self.parts.0[at].update(&mut states[at], row, &[], scope, &mut change);
                if change.new.is_empty() && self.batch != Some(at) {
                    self.withdraw(states, row, at, scope);
                    continue 'rows;
                }
                evicted = change.old.iter().any(|old| old.identity() == row[0].identity());
                self.follow(states, at, &mut change, scope, out);
            }
        }
    }

    fn expire(&self, states: &mut Self::State, scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        if let Some(at) = self.parts.expire(states, scope, &mut change) {
            self.follow(states, at, &mut change, scope, out);
        }
    }

    fn merge(&self, shares: Vec<Self::State>) -> Self::State {
        self.parts.0.iter().zip(by_position(shares)).map(|(part, shares)| part.merge(shares)).collect()
    }

    fn catch_up(&self, states: &mut Self::State, stamp: u64) {
        self.parts.0.iter().zip(states).for_each(|(part, state)| part.catch_up(state, stamp));
    }

    fn rows<'a>(&self, states: &'a Self::State) -> Rows<'a> {
        self.parts.0[0].rows(&states[0])
    }

    fn given<'a>(&self, states: &'a Self::State) -> Rows<'a> {
        let at = self.batch.unwrap_or(0);
        self.parts.0[at].given(&states[at])
    }

    fn history<'a>(&self, states: &'a Self::State, scope: &Scope) -> Rows<'a> {
        let at = self.batch.unwrap_or(0);
        self.parts.0[at].history(&states[at], scope)
    }
}

/// `retain-union`: a row stays while any window holds it.
pub struct Union(pub Parts);

pub struct UnionState {
    parts: Vec<WindowState>,
    rows: RowList,
    /// How many windows hold each row, by its identity.
    holders: HashMap<usize, u32>,
}

impl UnionState {
    fn count(&mut self, change: Delta, out: &mut Delta) {
        for row in change.new {
            let holders = self.holders.entry(row.identity()).or_default();
            *holders += 1;
            if *holders == 1 {
                self.rows.push(row.clone());
                out.new.push(row);
            }
        }
        for row in change.old {
            let Some(holders) = self.holders.get_mut(&row.identity()) else { continue };
            *holders -= 1;
            if *holders == 0 {
                self.holders.remove(&row.identity());
                self.rows.remove(&row);
                out.old.push(row);
            }
        }
    }
}

impl Window for Union {
    type State = UnionState;

    fn traits(&self) -> Traits {
        Traits { refuses: self.0.0.iter().all(|part| part.traits().refuses), ..Traits::UNORDERED }
    }

    fn start(&self, scope: &Scope) -> UnionState {
        UnionState { parts: self.0.start(scope), rows: RowList::default(), holders: HashMap::default() }
    }

    fn update(&self, state: &mut UnionState, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        self.0
            .0
            .iter()
            .zip(&mut state.parts)
            .for_each(|(part, state)| part.update(state, new, old, scope, &mut change));
        state.count(change, out);
    }

    fn due(&self, state: &UnionState) -> i64 {
        self.0.due(&state.parts)
    }

    fn expire(&self, state: &mut UnionState, scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        self.0.expire(&mut state.parts, scope, &mut change);
        state.count(change, out);
    }

    fn rows<'a>(&self, state: &'a UnionState) -> Rows<'a> {
        Box::new(state.rows.iter())
    }

    fn resize(&self, state: &mut UnionState, scope: &Scope) {
        self.0.resize(&mut state.parts, scope);
    }

    fn size(&self, state: &UnionState) -> usize {
        state.rows.len()
    }

    fn is_idle(&self, state: &UnionState) -> bool {
        self.0.is_idle(&state.parts)
    }

    fn save(&self, state: &UnionState, out: &mut Writer) {
        self.0.save(&state.parts, out);
        let counted =
            state.rows.iter().map(|row| (row.clone(), state.holders.get(&row.identity()).copied().unwrap_or(1)));
        counted.collect::<Vec<_>>().save(out);
    }

    fn load(&self, input: &mut Reader) -> Loaded<UnionState> {
        let mut state =
            UnionState { parts: self.0.load(input)?, rows: RowList::default(), holders: HashMap::default() };
        for (row, holders) in Vec::<(Row, u32)>::load(input)? {
            state.holders.insert(row.identity(), holders.max(1));
            state.rows.push(row);
        }
        Ok(state)
    }
}

/// A window whose changes are the input of another operator, such as `#uni` or `match_recognize`.
pub struct Chain {
    parts: Parts,
}

impl Chain {
    pub fn of(first: Option<WindowPlan>, second: WindowPlan) -> WindowPlan {
        match first {
            Some(first) => super::erase(Chain { parts: Parts(vec![first, second]) }),
            None => second,
        }
    }

    fn pass(&self, states: &mut [WindowState], change: &Delta, scope: &Scope, out: &mut Delta) {
        if !change.is_empty() {
            self.parts.0[1].update(&mut states[1], &change.new, &change.old, scope, out);
        }
    }
}

impl Window for Chain {
    by_parts!();

    fn traits(&self) -> Traits {
        Traits { derives: true, ..self.parts.0[1].traits() }
    }

    fn update(&self, states: &mut Self::State, new: &[Row], old: &[Row], scope: &Scope, out: &mut Delta) {
        let mut change = Delta::default();
        self.parts.0[0].update(&mut states[0], new, old, scope, &mut change);
        self.pass(states, &change, scope, out);
    }

    fn expire(&self, states: &mut Self::State, scope: &Scope, out: &mut Delta) {
        if self.parts.0[0].due(&states[0]) > scope.now() {
            return self.parts.0[1].expire(&mut states[1], scope, out);
        }
        let mut change = Delta::default();
        self.parts.0[0].expire(&mut states[0], scope, &mut change);
        self.pass(states, &change, scope, out);
    }

    fn rows<'a>(&self, states: &'a Self::State) -> Rows<'a> {
        self.parts.0[1].rows(&states[1])
    }

    fn contents(&self, states: &Self::State, input: &dyn Fn() -> Vec<Row>, scope: &Scope) -> Vec<Row> {
        self.parts.0[1].contents(&states[1], &|| self.parts.0[0].contents(&states[0], input, scope), scope)
    }
}
