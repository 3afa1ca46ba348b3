//! What time it is for the rules, and the order in which events reach them.
//!
//! On the wall clock an event reaches the rules when it arrives. On the event clock it waits until the newest time that
//! is believed is `lateness` ahead of it. A time is believed unless it is ahead of the wall clock, or is a jump that no
//! second time confirms. An event that is not believed still reaches the rules; it only does not move the clock.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::Engine;
use wayside_event::Row;

use super::accounts::Role;
use super::bursts::Bursts;
use super::input::{Input, Turn};
use super::space::{Space, watched};
use super::waiting::Waiting;
use super::{Machine, State};
use crate::config::{Clock, EngineLimits, Timing};
use crate::problem::{Problem, Result};
use crate::units::Time;

/// When more events than this wait, the earliest go on.
pub const MOST_HELD: usize = 1_000_000;

/// How often time passes while its next effect is not known to the millisecond.
const POLL_MS: i64 = 20;

const YEAR_MS: i64 = 365 * 86_400_000;

/// An event that has not reached the rules yet.
pub struct Held {
    pub time_ms: i64,
    pub space: Rc<str>,
    pub row: Row,
}

/// How far the event clock has come.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Whether the engines have been given a time to start from.
    pub is_set: bool,
    /// The newest time that is believed.
    pub newest_ms: Option<i64>,
    /// The wall clock when that last grew, and when the server last started.
    grown_ms: i64,
    started_ms: i64,
    /// The least by which a believed time has been behind the wall clock. A pause of the feed is then no jump.
    lag_ms: Option<i64>,
    /// The time of a jump that waits to be confirmed.
    doubt_ms: Option<i64>,
    /// How many events have not been believed.
    pub disbelieved: u64,
}

#[derive(Default)]
pub struct Order {
    pub waiting: Waiting,
    /// The events of [`Progress::doubt_ms`].
    pub suspects: Vec<Held>,
    /// Those that go to the rules at whatever time it is, as soon as it is any.
    pub strays: Vec<Held>,
    pub bursts: Bursts,
    /// Of the batch at hand: those that are believed, and the jumps that a later event has belied.
    ready: Vec<Held>,
    belied: Vec<Held>,
}

impl Order {
    pub fn len(&self) -> usize {
        self.waiting.len() + self.strays.len() + self.suspects.len() + self.bursts.len()
    }
}

/// What time it is for the rules.
#[derive(Serialize, ToSchema)]
pub struct ClockInfo {
    pub clock: Clock,
    /// Null on the event clock until the first event.
    pub time: Option<Time>,
    /// The events that wait to be put in order.
    pub held: usize,
    /// The events whose time has not been allowed to move the clock.
    pub disbelieved: u64,
}

impl Machine {
    #[inline]
    pub fn is_on_event_clock(&self) -> bool {
        self.state.timing.clock == Some(Clock::Event)
    }

    pub fn clock(&self) -> ClockInfo {
        let Progress { is_set, disbelieved, .. } = self.state.progress;
        let (clock, time) = (self.state.timing.clock.unwrap_or(Clock::Wall), is_set.then_some(Time(self.now_ms())));
        ClockInfo { clock, time, held: self.order.len(), disbelieved }
    }

    /// Starts the engines at this time. Until now they have stood in 1970, and a timer that repeats would fire for each
    /// of the decades between. So they are made anew, from the entries that shaped them.
    fn set_clock(&mut self, start_ms: i64, turn: &mut Turn) {
        let (mut fresh, mut options) = (Machine::default(), self.options());
        options.start_ms = start_ms;
        fresh.shared = Space::new("", options);
        fresh.state.timing = Timing { clock: Some(Clock::Event), ..self.state.timing.clone() };
        (fresh.state.limits, fresh.state.progress.is_set) = (self.state.limits, true);
        fresh.state.id.clone_from(&self.state.id);
        for entry in std::mem::take(&mut self.prelude) {
            turn.must(fresh.replay(&entry, None));
        }
        for (space, fresh) in self.spaces_mut().zip(fresh.spaces_mut()) {
            std::mem::swap(&mut space.engine, &mut fresh.engine);
        }
        self.state.progress.is_set = true;
        self.rewire(turn);
    }

    fn is_plausible(&self, time_ms: i64) -> bool {
        let State { progress, timing, wall_ms, .. } = &self.state;
        let Some(newest_ms) = progress.newest_ms else { return true };
        let expected_ms = progress.lag_ms.map_or(newest_ms, |lag_ms| wall_ms.saturating_sub(lag_ms));
        time_ms <= newest_ms.max(expected_ms).max(self.now_ms()).saturating_add(timing.max_jump.0)
    }

    #[inline]
    fn believe(&mut self, time_ms: i64) {
        let State { progress, wall_ms, .. } = &mut self.state;
        if progress.newest_ms < Some(time_ms) {
            (progress.newest_ms, progress.grown_ms) = (Some(time_ms), *wall_ms);
            progress.lag_ms = Some(progress.lag_ms.unwrap_or(i64::MAX).min(wall_ms.saturating_sub(time_ms)));
        }
    }

    fn disbelieve(&mut self, event: Held) {
        self.state.progress.disbelieved += 1;
        self.order.strays.push(event);
    }

    /// Takes an event that has just been read. [`release`](Machine::release) must follow.
    #[inline]
    pub(super) fn admit(&mut self, event: Held) {
        if !self.is_on_event_clock() {
            self.order.strays.push(event);
        } else if event.time_ms > self.state.wall_ms.saturating_add(self.state.timing.max_ahead.0) {
            self.disbelieve(event);
        } else if self.is_plausible(event.time_ms) {
            if self.state.progress.newest_ms < Some(event.time_ms) && self.state.progress.doubt_ms.take().is_some() {
                self.order.belied.append(&mut self.order.suspects);
            }
            self.believe(event.time_ms);
            self.order.ready.push(event);
        } else if let Some(doubt_ms) = self.state.progress.doubt_ms.take_if(|doubt_ms| *doubt_ms != event.time_ms) {
            // The two confirm the earlier of their times. The later one may be a further jump.
            self.believe(doubt_ms.min(event.time_ms));
            let mut both: Vec<_> = self.order.suspects.drain(..).chain([event]).collect();
            both.sort_by_key(|event| event.time_ms);
            both.into_iter().for_each(|event| self.admit(event));
        } else if self.order.suspects.len() < MOST_HELD {
            // The same time again may be a retry, or a clock that is stuck.
            self.state.progress.doubt_ms = Some(event.time_ms);
            self.order.suspects.push(event);
        } else {
            self.disbelieve(event);
        }
    }

    /// The time of an event that has none of its own.
    pub(super) fn arrival_ms(&self) -> i64 {
        match self.state.progress.newest_ms.filter(|_| self.is_on_event_clock()) {
            Some(newest_ms) => newest_ms.max(self.now_ms()),
            None => self.state.wall_ms,
        }
    }

    /// Like [`admit`](Machine::admit), for an event whose time says nothing about the clock.
    pub(super) fn admit_untimed(&mut self, event: Held) {
        match self.is_on_event_clock() && self.state.progress.newest_ms.is_some() {
            true => self.order.ready.push(event),
            false => self.order.strays.push(event),
        }
    }

    /// Stores an event of the server's own, and gives it to the rules at once.
    pub(super) fn raise(&mut self, row: &Row, turn: &mut Turn) {
        let time_ms = if self.state.progress.is_set { self.now_ms() } else { turn.wall_ms };
        turn.keep("", crate::history::Origin::Published, time_ms, row, None);
        self.order.strays.push(Held { time_ms, space: self.shared.name.clone(), row: row.clone() });
        self.release(turn);
    }

    /// Gives the rules the events whose time has come.
    pub(super) fn release(&mut self, turn: &mut Turn) {
        for event in std::mem::take(&mut self.order.belied) {
            match self.is_plausible(event.time_ms) {
                true => self.admit(event),
                false => self.disbelieve(event),
            }
        }
        let until_ms = self.state.progress.newest_ms.map(|newest| newest.saturating_sub(self.state.timing.lateness.0));
        self.release_until(until_ms.unwrap_or(i64::MIN), turn);
    }

    fn release_until(&mut self, until_ms: i64, turn: &mut Turn) {
        let mut ready = std::mem::take(&mut self.order.ready);
        ready.sort_by_key(|event| event.time_ms);
        if !self.state.progress.is_set {
            if self.state.progress.newest_ms.is_none() {
                return self.order.strays.truncate(MOST_HELD);
            }
            // A receiver without a fix says 1970. Such a time is late, rather than where the clock starts.
            let after_gap =
                ready.windows(2).rposition(|pair| pair[1].time_ms.saturating_sub(pair[0].time_ms) > YEAR_MS);
            let first = ready.get(after_gap.map_or(0, |at| at + 1));
            self.set_clock(first.map_or(until_ms, |first| first.time_ms.min(until_ms)), turn);
            self.release_strays(turn);
        }
        let until_ms = until_ms.max(self.now_ms());
        self.expect(ready.len() + self.order.strays.len());
        let is_direct = self.order.waiting.len() == 0;
        for event in ready {
            match is_direct && event.time_ms <= until_ms {
                true => self.hand_over(&event, turn),
                false => self.order.waiting.hold(event),
            }
        }
        while let Some(event) =
            self.order.waiting.take(if self.order.waiting.len() > MOST_HELD { i64::MAX } else { until_ms })
        {
            self.hand_over(&event, turn);
        }
        self.advance_to(until_ms, turn);
        self.release_strays(turn);
        self.flush(turn);
    }

    #[inline]
    fn hand_over(&mut self, event: &Held, turn: &mut Turn) {
        turn.is_change = true;
        self.advance_to(event.time_ms, turn);
        self.send(&event.space, &event.row, turn);
    }

    fn release_strays(&mut self, turn: &mut Turn) {
        for event in std::mem::take(&mut self.order.strays) {
            self.hand_over(&Held { time_ms: i64::MIN, ..event }, turn);
        }
    }

    /// From when on the event clock runs by itself. After a start the sources get that long to come back.
    fn idle_from_ms(&self) -> Option<i64> {
        let (progress, timeout_ms) = (&self.state.progress, self.state.timing.idle_timeout.0);
        (timeout_ms > 0 && progress.newest_ms.is_some())
            .then(|| progress.grown_ms.max(progress.started_ms) + timeout_ms)
    }

    pub(super) fn pass_time(&mut self, turn: &mut Turn) {
        self.state.wall_ms = self.state.wall_ms.max(turn.wall_ms);
        turn.wall_ms = self.state.wall_ms;
        if self.state.timing.clock == Some(Clock::Wall) {
            self.advance_to(turn.wall_ms, turn);
        }
        let ended = self.order.bursts.take_ended(turn.wall_ms);
        if !ended.is_empty() {
            turn.is_change = true;
            ended.into_iter().for_each(|event| self.admit(event));
            self.release(turn);
        }
        if self.is_on_event_clock()
            && self.idle_from_ms().is_some_and(|idle_ms| idle_ms <= turn.wall_ms)
            && let Progress { newest_ms: Some(newest_ms), grown_ms, .. } = self.state.progress
        {
            std::mem::take(&mut self.order.suspects).into_iter().for_each(|event| self.disbelieve(event));
            let run_on_ms = (turn.wall_ms - grown_ms - self.state.timing.lateness.0).max(0);
            self.release_until(newest_ms.saturating_add(run_on_ms), turn);
        }
    }

    /// The wall clock at which time should next pass.
    pub fn due_ms(&self) -> Option<i64> {
        let next_ms = self.next_timer().into_iter().chain(self.next_breach_ms).min();
        let timer_ms = match self.is_on_event_clock() {
            true if next_ms.is_none() && self.order.len() == 0 => None,
            true => self.idle_from_ms().map(|idle_ms| idle_ms.max(self.state.wall_ms + POLL_MS)),
            false => next_ms,
        };
        timer_ms.into_iter().chain(self.order.bursts.next_end_ms()).min()
    }
}

/// The server has started, with these settings.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub timing: Timing,
    pub limits: EngineLimits,
    pub has_folder: bool,
    /// That of this run, and the server's unless it has one.
    #[serde(default)]
    pub id: String,
}

impl Input for Start {
    const KIND: &str = "start";
    const ROLES: &[Role] = &[Role::Admin];
    const NEEDS_ROOM: bool = false;
    const PASSES_TIME: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        if (&self.timing.timezone, self.limits) != (&machine.state.timing.timezone, machine.state.limits) {
            let options = self.limits.options(&self.timing);
            let engines = machine.spaces().map(|space| Engine::restore(&space.engine.save(), options.clone()));
            let engines = engines.collect::<std::result::Result<Vec<_>, _>>()?;
            machine.spaces_mut().zip(engines).for_each(|(space, engine)| *space.engine.whole() = watched(engine));
        }
        let (now_ms, state) = (machine.now_ms(), &mut machine.state);
        let (before, clock) = (state.timing.clock, self.timing.clock.or(state.timing.clock).unwrap_or(Clock::Wall));
        (state.timing, state.limits) = (Timing { clock: Some(clock), ..self.timing.clone() }, self.limits);
        state.succession.start(state.seq + 1, &self.id);
        if state.id.is_empty() {
            state.id.clone_from(&self.id);
        }
        state.wall_ms = state.wall_ms.max(turn.wall_ms);
        (state.progress.started_ms, state.has_folder) = (state.wall_ms, self.has_folder);
        match (before, clock) {
            (Some(Clock::Wall), Clock::Event) => machine.believe(now_ms),
            (None | Some(Clock::Event), Clock::Wall) => {
                if !state.progress.is_set {
                    machine.set_clock(turn.wall_ms, turn);
                }
                machine.order.strays.append(&mut machine.order.suspects);
                machine.release_until(turn.wall_ms, turn);
                machine.state.progress = Progress { is_set: true, ..Progress::default() };
            }
            _ => {}
        }
        machine.rewire(turn);
        Ok(())
    }
}

/// Time has passed, and something came of it.
#[derive(Serialize, Deserialize)]
pub struct Tick {}

impl Input for Tick {
    const KIND: &str = "tick";
    const ROLES: &[Role] = &[];
    type Answer = ();

    fn apply(&self, _: &mut Machine, _: &mut Turn) -> Result<()> {
        Ok(())
    }
}

/// Moves the event clock forward, to close a replay or to vouch for a jump.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Advance {
    pub time: Time,
}

impl Input for Advance {
    const KIND: &str = "advance";
    const ROLES: &[Role] = &[Role::Admin];
    type Answer = ClockInfo;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<ClockInfo> {
        if !machine.is_on_event_clock() {
            return Err(Problem::conflict("the wall clock cannot be set; start the server with `--clock event`"));
        }
        let ended = machine.order.bursts.take_ended(i64::MAX);
        machine.believe(self.time.0);
        machine.state.progress.doubt_ms = None;
        let suspects = std::mem::take(&mut machine.order.suspects);
        for event in ended.into_iter().chain(suspects) {
            match event.time_ms <= self.time.0 {
                true => machine.order.ready.push(event),
                false => machine.admit(event),
            }
        }
        machine.release_until(self.time.0, turn);
        machine.release(turn);
        turn.audit("clock.advance", &self.time.to_string(), "");
        Ok(machine.clock())
    }
}
