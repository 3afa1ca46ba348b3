//! Batches of events, sorted by the stage and the worker that each goes to.

use std::borrow::Cow;
use std::iter::once_with;
use std::ops::Range;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use wayside_engine::shard::{Course, Packer, Place, Router, Stage, Target, owner};
use wayside_engine::{Engine, Row, Schema};

/// Events without a key go to one worker so many at a time.
const RUN: u64 = 64;

/// So many lanes are kept for use again, unless they have grown past this.
const SPARE_LANES: usize = 64;
const SPARE_BYTES: usize = 1 << 20;

/// A [`Place`], in a quarter of the room if it is that of an event from outside.
#[derive(Clone)]
pub enum Whence {
    /// Its time, and its position in its batch.
    Outside(i64, u32),
    Inserted(Box<Place>),
}

impl Whence {
    #[inline]
    pub fn place(&self) -> Cow<'_, Place> {
        match self {
            &Whence::Outside(time_ms, position) => Cow::Owned(Place::of_event(time_ms, position.into())),
            Whence::Inserted(place) => Cow::Borrowed(place),
        }
    }

    /// The same without a copy.
    #[inline(always)]
    pub fn with_place(&self, take: impl FnOnce(&Place)) {
        let outside;
        take(match self {
            &Whence::Outside(time_ms, position) => {
                outside = Place::of_event(time_ms, position.into());
                &outside
            }
            Whence::Inserted(place) => place,
        });
    }
}

pub struct Event {
    pub whence: Whence,
    /// Its position among those of its stage.
    pub number: u64,
    pub packed: Range<usize>,
}

/// The events of a batch for one shard.
#[derive(Default)]
pub struct Lane {
    pub events: Vec<Event>,
    pub bytes: Vec<u8>,
}

impl Lane {
    /// The packed row is given in parts.
    #[inline(always)]
    fn push<const N: usize>(&mut self, whence: &Whence, number: u64, packed: [&[u8]; N]) {
        let start = self.bytes.len();
        packed.into_iter().for_each(|part| self.bytes.extend_from_slice(part));
        let packed = start..self.bytes.len();
        self.events.extend(once_with(|| Event { whence: whence.clone(), number, packed }));
    }
}

/// The events of a batch for one stage.
#[derive(Default)]
pub struct Load {
    pub lanes: Vec<Lane>,
    /// Above the numbers of them all.
    pub count: u64,
}

impl Load {
    /// `earlier` is how many events came before its batch.
    #[inline(always)]
    fn add<const N: usize>(&mut self, target: Target, whence: &Whence, earlier: u64, packed: [&[u8]; N]) {
        let (width, only) = (self.lanes.len(), |lane| lane..lane + 1);
        let lanes = match target {
            Target::None => return,
            Target::All => 0..width,
            Target::Key(hash) => only(owner(hash, width)),
            Target::Any => only(((earlier + self.count) / RUN) as usize % width),
        };
        for lane in &mut self.lanes[lanes] {
            lane.push(whence, self.count, packed);
        }
        self.count += 1;
    }

    /// Puts the events that earlier stages have inserted in their places.
    pub fn sort(&mut self) {
        let order = |a: &Event, b: &Event| a.whence.place().cmp(&b.whence.place());
        self.lanes.iter_mut().for_each(|lane| lane.events.sort_by(order));
        let mut all: Vec<&mut Event> = self.lanes.iter_mut().flat_map(|lane| &mut lane.events).collect();
        all.sort_by(|a, b| order(a, b));
        self.count = all.len() as u64;
        all.into_iter().zip(0..).for_each(|(event, number)| event.number = number);
    }
}

/// Events in the order of their times, which any thread can collect for a [`Crew`](crate::Crew).
pub struct Batch {
    plan: Arc<Plan>,
    pub(crate) loads: Vec<Load>,
    /// How many events it has been given, also those that no stage reads, and their bytes.
    pub(crate) events: u64,
    pub(crate) bytes: usize,
    /// How many events the batches before it have had, so that small ones do not all go to the first worker.
    earlier: u64,
}

/// Which worker gets which event.
pub(crate) struct Plan {
    router: Router,
    /// By stage: the workers that have a shard of it.
    pub hands: Vec<Range<usize>>,
    /// Memory that is freed on another thread than took it is slow to come back.
    spare: Mutex<Vec<Lane>>,
}

impl Plan {
    pub fn recycle(&self, mut lane: Lane) {
        let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
        if spare.len() < SPARE_LANES && lane.bytes.capacity() <= SPARE_BYTES {
            lane.events.clear();
            lane.bytes.clear();
            spare.push(lane);
        }
    }
}

impl Batch {
    pub(crate) fn first(engine: &Engine, stages: &[Stage], count: usize) -> Batch {
        let hands =
            |(at, stage): (usize, &Stage)| if stage.is_single() { at % count..at % count + 1 } else { 0..count };
        let hands = stages.iter().enumerate().map(hands).collect();
        let plan = Plan { router: Router::new(engine, stages), hands, spare: Mutex::default() };
        let load = |hands: &Range<usize>| Load { lanes: hands.clone().map(|_| Lane::default()).collect(), count: 0 };
        Batch { loads: plan.hands.iter().map(load).collect(), plan: Arc::new(plan), events: 0, bytes: 0, earlier: 0 }
    }

    pub(crate) fn plan(&self) -> Arc<Plan> {
        self.plan.clone()
    }

    /// An empty one for the same crew.
    pub fn next(&self) -> Batch {
        let mut spare = self.plan.spare.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lanes = |hands: &Range<usize>| hands.clone().map(|_| spare.pop().unwrap_or_default()).collect();
        let loads = self.plan.hands.iter().map(|hands| Load { lanes: lanes(hands), count: 0 });
        Batch { plan: self.plan(), loads: loads.collect(), events: 0, bytes: 0, earlier: self.earlier + self.events }
    }

    /// How many events it has been given.
    pub fn events(&self) -> u64 {
        self.events
    }

    /// Adds a packed event, which is not earlier than the last. The row saves unpacking it where its key is not plain.
    #[inline]
    pub fn add(&mut self, time_ms: i64, packed: &[u8], row: Option<&Row>, packer: &mut Packer) {
        self.route(0, &Whence::Outside(time_ms, self.events as u32), packed, row, packer);
        (self.events, self.bytes) = (self.events + 1, self.bytes + packed.len());
    }

    /// What [`add_flat`](Batch::add_flat) needs, if that can take events of this type. It holds for all batches of a crew.
    pub fn course(&self, schema: &Rc<Schema>) -> Option<Course> {
        self.plan.router.course(schema)
    }

    /// As [`add`](Batch::add), for an event that is given as the bytes of its row.
    #[inline]
    pub fn add_flat(&mut self, time_ms: i64, course: &Course, flat: &[u8]) {
        let whence = Whence::Outside(time_ms, self.events as u32);
        for (stage, load) in self.loads.iter_mut().enumerate() {
            load.add(course.target(stage, flat), &whence, self.earlier, [&course.head, flat]);
        }
        (self.events, self.bytes) = (self.events + 1, self.bytes + flat.len());
    }

    /// Adds an event to the loads of the stages that read it, from the `first` on.
    #[inline]
    pub(crate) fn route(
        &mut self,
        first: usize,
        place: &Whence,
        packed: &[u8],
        row: Option<&Row>,
        packer: &mut Packer,
    ) {
        let mut row = row.cloned();
        for (stage, load) in self.loads.iter_mut().enumerate().skip(first) {
            load.add(self.plan.router.target_of_packed(stage, packed, &mut row, packer), place, self.earlier, [packed]);
        }
    }

    /// Takes out its events up to this time.
    pub(crate) fn take_until(&mut self, time_ms: i64) -> Batch {
        let mut early = self.next();
        for (own, taken) in self.loads.iter_mut().zip(&mut early.loads) {
            taken.count = own.count;
            for (Lane { events, bytes }, lane) in own.lanes.iter_mut().zip(&mut taken.lanes) {
                let due = events.partition_point(|event| event.whence.place().time_ms() <= time_ms);
                events.drain(..due).for_each(|event| lane.push(&event.whence, event.number, [&bytes[event.packed]]));
                early.events += due as u64;
            }
        }
        early
    }
}

#[inline]
pub fn unpack(packer: &mut Packer, packed: &[u8]) -> Row {
    packer.unpack(packed).expect("all shards have the same types")
}
