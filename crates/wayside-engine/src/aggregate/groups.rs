//! Groups: the accumulators of each `group by` key.

use std::cell::Cell;
use std::collections::VecDeque;

use smallvec::SmallVec;
use wayside_event::Row;

use super::shown::Shown;
use super::{Accumulator, AggregatePlan};
use crate::data::Keyed;
use crate::data::key::KeyBuf;
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer, record};
use crate::data::share::by_position;
use crate::expr::{KeyFn, Scope};

pub type GroupId = u32;

/// One way of grouping: the `group by` clause, a level of its rollup, or an aggregate's own `group_by:`.
#[derive(Clone, Default)]
pub struct Level {
    pub key: KeyFn,
    /// A bit for each key of the `group by` clause that is left out.
    pub rolled_up: u64,
    pub aggregates: Vec<AggregatePlan>,
    /// Whether each group remembers when its rows came, so that groups can be listed in the order of the window
    /// without a pass over it. Rows must leave in the order they came.
    pub tracks_arrivals: bool,
    /// Whether a group stays when its last tuple has left.
    pub keeps_empty: bool,
}

#[derive(Default)]
pub struct AggregationPlan {
    /// Those that give rows; none if the statement neither groups nor aggregates.
    pub levels: Vec<Level>,
    pub locals: Vec<Level>,
}

pub struct Member {
    /// How many tuples have entered and not left.
    pub live: u64,
    /// One of its tuples, from which the keys can be read.
    pub tuple: SmallVec<[Row; 2]>,
    #[expect(clippy::box_collection, reason = "most groups have none, and stay small")]
    arrivals: Option<Box<VecDeque<u64>>>,
    /// Set while the group is on the list of those that a change touches.
    pub touched: bool,
}

record!(Member { live, tuple, arrivals; touched });

/// The groups of one level. A group whose last tuple has left is dropped, and with it what its `...ever` functions
/// knew, as in Esper; the one group of a level without keys stays.
pub struct Groups {
    pub members: Keyed<Member>,
    /// Those of group `id` are at `id * width`.
    accumulators: Vec<Accumulator>,
    entered: u64,
    width: usize,
    shown: Cell<Option<Box<Shown>>>,
}

impl Groups {
    fn new(level: &Level) -> Groups {
        Groups {
            members: Keyed::default(),
            accumulators: Vec::new(),
            entered: 0,
            width: level.aggregates.len(),
            shown: Cell::default(),
        }
    }

    #[inline]
    pub fn accumulators(&self, id: GroupId) -> &[Accumulator] {
        &self.accumulators[id as usize * self.width..][..self.width]
    }

    /// Has the processor start on the loads that lead to the first group, so that they overlap with others.
    #[inline(always)]
    pub fn warm(&self) {
        let live = self.members.contains(0).then(|| self.members[0].live);
        std::hint::black_box((live, self.accumulators.first().map(std::mem::discriminant)));
    }

    /// The group of the tuple in `scope`, which is made if there is none.
    #[inline(always)]
    pub fn find_or_start(&mut self, level: &Level, scope: &Scope) -> GroupId {
        if level.key.is_empty() && !self.members.is_empty() { 0 } else { self.find_or_start_by_key(level, scope) }
    }

    #[inline(always)]
    fn find_or_start_by_key(&mut self, level: &Level, scope: &Scope) -> GroupId {
        let mut buffer = KeyBuf::new();
        let key = level.key.get(scope, &mut buffer);
        self.members.find(key).unwrap_or_else(|| self.start(level, key, scope.rows))
    }

    #[cold]
    fn start(&mut self, level: &Level, key: &[u8], tuple: &[Row]) -> GroupId {
        let tuple = if level.key.is_empty() { SmallVec::new() } else { tuple.into() };
        let arrivals = level.tracks_arrivals.then(Box::default);
        let id = self.members.insert(key, Member { live: 0, tuple, arrivals, touched: false });
        if self.accumulators.len() <= id as usize * level.aggregates.len() {
            if id == 0 {
                self.accumulators.reserve_exact(level.aggregates.len());
            }
            self.accumulators.extend(level.aggregates.iter().map(AggregatePlan::start));
        }
        id
    }

    #[inline]
    pub fn apply(&mut self, level: &Level, id: GroupId, scope: &Scope, entering: bool) {
        AggregatePlan::apply_all(&level.aggregates, self.count(id, entering), scope, entering);
    }

    /// The same for a tuple of one row.
    #[inline(always)]
    pub fn apply_row(&mut self, level: &Level, id: GroupId, row: &Row, scope: &Scope, entering: bool) {
        for (plan, accumulator) in level.aggregates.iter().zip(self.count(id, entering)) {
            plan.apply_row(accumulator, row, scope, entering);
        }
    }

    /// Counts a tuple in or out of a group, and gives the accumulators from the group's on.
    #[inline(always)]
    fn count(&mut self, id: GroupId, entering: bool) -> &mut [Accumulator] {
        self.shown.get_mut().iter_mut().for_each(|shown| shown.note_change(id));
        let member = &mut self.members[id];
        member.live = if entering { member.live + 1 } else { member.live.saturating_sub(1) };
        if let Some(arrivals) = &mut member.arrivals {
            self.entered += u64::from(entering);
            if entering { arrivals.push_back(self.entered) } else { _ = arrivals.pop_front() }
        }
        &mut self.accumulators[id as usize * self.width..]
    }

    /// Drops the group if it is still there and has no tuples.
    #[inline(always)]
    pub fn release(&mut self, level: &Level, id: GroupId) {
        if !level.key.is_empty() && !level.keeps_empty && self.members.contains(id) && self.members[id].live == 0 {
            self.remove(level, id);
        }
    }

    #[inline(never)]
    pub fn remove(&mut self, level: &Level, id: GroupId) {
        self.shown.get_mut().iter_mut().for_each(|shown| shown.note_change(id));
        self.members.remove(id);
        let own = &mut self.accumulators[id as usize * level.aggregates.len()..];
        own.iter_mut().zip(&level.aggregates).for_each(|(accumulator, plan)| *accumulator = plan.start());
    }

    /// Orders groups by their oldest tuples where those are tracked, and else by their own age.
    pub fn rank(&self, id: GroupId) -> u64 {
        let oldest = self.members[id].arrivals.as_ref().and_then(|arrivals| arrivals.front().copied());
        oldest.unwrap_or_else(|| self.members.sequence(id))
    }

    /// Shows the row of each group that has tuples, by rank. It asks `row` only for those that have changed since it last did.
    pub fn show(&self, scope: &Scope, row: impl Fn(GroupId) -> Option<Row>, each: impl FnMut(&Row)) {
        let mut shown = self.shown.take().unwrap_or_else(|| {
            let mut shown = Box::<Shown>::default();
            self.members.unordered().for_each(|(id, _)| shown.note_change(id));
            shown
        });
        let is_live = |id: GroupId| self.members.contains(id) && self.members[id].live > 0;
        shown.rows(|id| is_live(id).then(|| Some((self.rank(id), row(id)?)))?).for_each(each);
        self.shown.set(Some(shown).filter(|_| !scope.world().has_failed()));
    }

    fn save(&self, out: &mut Writer) {
        self.entered.save(out);
        self.members.save_by(
            out,
            |member| &member.tuple,
            |id, out| {
                self.members[id].save(out);
                out.all(self.accumulators(id).iter());
            },
        );
    }

    fn merge(level: &Level, shares: Vec<Groups>) -> Groups {
        let members = shares.iter().flat_map(|share| share.members.unordered());
        let mut arrivals: Vec<u64> =
            members.flat_map(|(_, member)| &member.arrivals).flat_map(|own| own.iter().copied()).collect();
        arrivals.sort_unstable();
        let (members, mut held): (_, Vec<_>) = shares.into_iter().map(|own| (own.members, own.accumulators)).unzip();
        let mut merged = Groups { entered: arrivals.len() as u64, ..Groups::new(level) };
        merged.members = Keyed::merge(members, |at, id, mut member: Member| {
            let own = held[at][id as usize * merged.width..].iter_mut().zip(&level.aggregates);
            merged.accumulators.extend(own.map(|(accumulator, plan)| std::mem::replace(accumulator, plan.start())));
            for arrival in member.arrivals.iter_mut().flat_map(|own| own.iter_mut()) {
                *arrival = arrivals.partition_point(|other| other <= arrival) as u64;
            }
            member
        });
        merged
    }

    fn load(level: &Level, input: &mut Reader) -> Loaded<Groups> {
        let (entered, mut accumulators) = (u64::load(input)?, Vec::new());
        let members = Keyed::load_with(input, |input| {
            let (member, own) = <(Member, Vec<Accumulator>)>::load(input)?;
            let fits = own.len() == level.aggregates.len();
            accumulators.extend(own);
            if fits { Ok(member) } else { Err(Damaged) }
        })?;
        Ok(Groups { members, accumulators, entered, width: level.aggregates.len(), shown: Cell::default() })
    }
}

/// The state of an [`AggregationPlan`], level by level.
#[derive(Default)]
pub struct Aggregation {
    pub levels: Box<[Groups]>,
    pub locals: Box<[Groups]>,
}

impl AggregationPlan {
    pub fn start(&self) -> Aggregation {
        let start = |levels: &[Level]| levels.iter().map(Groups::new).collect();
        Aggregation { levels: start(&self.levels), locals: start(&self.locals) }
    }

    /// One state of those of several shards, which have no local groups.
    pub fn merge(&self, shares: Vec<Aggregation>) -> Aggregation {
        let levels = self.levels.iter().zip(by_position(shares.into_iter().map(|share| share.levels)));
        Aggregation { levels: levels.map(|(level, shares)| Groups::merge(level, shares)).collect(), locals: [].into() }
    }

    pub fn load(&self, input: &mut Reader) -> Loaded<Aggregation> {
        let mut load = |levels: &[Level]| levels.iter().map(|level| Groups::load(level, input)).collect::<Loaded<_>>();
        Ok(Aggregation { levels: load(&self.levels)?, locals: load(&self.locals)? })
    }
}

impl Aggregation {
    #[inline]
    pub fn catch_up(&mut self, stamp: u64) {
        for groups in &mut self.levels {
            groups.members.catch_up(stamp);
            groups.entered = groups.entered.max(stamp);
        }
    }

    pub fn save(&self, out: &mut Writer) {
        self.levels.iter().chain(&self.locals).for_each(|groups| groups.save(out));
    }

    /// How many values and events its accumulators keep.
    pub fn values_kept(&self) -> usize {
        self.levels.iter().chain(&self.locals).flat_map(|groups| &groups.accumulators).map(Accumulator::size).sum()
    }

    /// The number of groups.
    pub fn size(&self) -> usize {
        self.levels.iter().chain(&self.locals).map(|groups| groups.members.len()).sum()
    }
}
