//! Events and time on their way through the engines, and rows on their way to the queues.

use std::rc::Rc;

use wayside_engine::{Fault, Inserted};
use wayside_event::Row;

use super::Machine;
use super::input::Turn;
use super::space::{Faults, Space, mute};
use super::subscriptions::notice;
use crate::history::Origin;
use crate::shape::reshape;
use crate::units::Time;

/// A longer step of the clock is taken timer by timer, so that the rows of a long downtime are not all held at once.
const LONG_STEP_MS: i64 = 10_000;

impl Space {
    /// Sends an event whose type may have changed or gone since it was read, or be that of another engine.
    #[inline]
    fn send(&mut self, row: &Row) {
        if self.current.contains_key(&Rc::as_ptr(row.schema())) {
            let _ = self.engine.send(row);
            return;
        }
        let _ = match self.engine.schema(&row.schema().name) {
            Some(schema) if Rc::ptr_eq(&schema, row.schema()) => {
                self.current.insert(Rc::as_ptr(&schema), schema);
                self.engine.send(row)
            }
            Some(schema) => self.engine.send(&reshape(row, &schema)),
            None => Ok(()),
        };
    }

    fn offer(&mut self, time_ms: i64, row: &Row) {
        if self.gates.get(&row.schema().name).is_some_and(|gate| gate.admits(row)) {
            self.engine.advance_to(time_ms);
            self.send(row);
        }
    }

    /// Takes the engine's rows and faults.
    #[inline]
    fn deliver(&mut self, turn: &mut Turn) {
        for output in self.engine.outputs() {
            if turn.is_live()
                && let Some(routes) = self.routes.get(&output.statement.id)
            {
                routes.iter().for_each(|route| route.deliver(&output, turn));
            }
        }
        for fault in self.engine.faults() {
            let Fault { statement, time_ms, message, suspended, .. } = &fault;
            let faults = self.repository.faults.entry(statement.module.clone()).or_default();
            let count = faults.get(&statement.name).map_or(1, |faults| faults.count + 1);
            let (last, time) = (message.clone(), Time(*time_ms));
            faults.insert(statement.name.clone(), Faults { count, last, time, suspended: *suspended });
            if turn.is_live() && (count.is_power_of_two() || *suspended) {
                tracing::warn!(space = &*self.name, count, fault = fault.to_string(), "run-time error");
            }
            for route in self.routes.get(&statement.id).into_iter().flatten().filter(|_| *suspended) {
                notice(route, turn, *time_ms, "suspended", &statement.name, "it has passed a limit, and gives no rows");
            }
        }
    }
}

impl Machine {
    /// Gives an event to the rules, now.
    #[inline]
    pub(super) fn send(&mut self, space: &str, row: &Row, turn: &mut Turn) {
        if !space.is_empty() {
            self.own.get_mut(space).into_iter().for_each(|space| space.send(row));
        } else {
            self.shared.send(row);
            let now_ms = self.now_ms();
            self.own.values_mut().for_each(|space| space.offer(now_ms, row));
        }
        turn.event = (!self.state.channels.is_empty()).then(|| row.clone());
        self.collect(turn);
        turn.event = None;
    }

    /// Moves the rules' clock forward.
    #[inline]
    pub(super) fn advance_to(&mut self, time_ms: i64, turn: &mut Turn) {
        while time_ms.saturating_sub(self.now_ms()) > LONG_STEP_MS
            && let Some(due_ms) = self.next_timer().filter(|due_ms| *due_ms < time_ms)
        {
            self.shared.engine.advance_to(due_ms);
            self.collect(turn);
        }
        if time_ms > self.now_ms() {
            self.shared.engine.advance_to(time_ms);
            self.collect(turn);
        }
    }

    pub(super) fn next_timer(&self) -> Option<i64> {
        self.spaces().filter_map(|space| space.engine.next_timer()).min()
    }

    /// Says how many events are about to be sent. Channels and confined accounts need the rows of each before the next.
    pub(super) fn expect(&mut self, events: usize) {
        let is_free = self.own.is_empty() && self.state.channels.is_empty();
        self.shared.engine.expect(events, if is_free { self.workers } else { 1 });
    }

    /// Waits for the workers, and takes what all engines have given.
    pub(super) fn flush(&mut self, turn: &mut Turn) {
        self.shared.engine.flush();
        self.collect(turn);
    }

    /// Takes what the engines have given, and brings the confined ones up to the time of the shared one.
    #[inline]
    fn collect(&mut self, turn: &mut Turn) {
        for Inserted { time_ms, row, .. } in self.shared.engine.inserted() {
            turn.keep("", Origin::Derived, time_ms, &row, None);
            self.own.values_mut().for_each(|space| space.offer(time_ms, &row));
        }
        self.shared.deliver(turn);
        for space in self.own.values_mut() {
            space.engine.advance_to(self.shared.engine.now());
            for Inserted { time_ms, row, .. } in space.engine.inserted() {
                turn.keep(&space.name, Origin::Derived, time_ms, &row, None);
            }
            space.deliver(turn);
        }
    }

    /// Makes again all that follows from what is deployed and from the accounts' rights.
    pub(super) fn rewire(&mut self, turn: &mut Turn) {
        let (shared, options) = (self.shared.engine.declared(), self.options());
        for (name, space) in &mut self.own {
            let account = &self.state.accounts[name];
            let mirror = space.mirror(&shared, account, &options);
            turn.must(space.set_mirror(mirror, false));
            space.open_gates(&shared, account, &options);
        }
        for space in self.spaces_mut() {
            let Space { engine, repository, seen, intakes, current, .. } = space;
            mute(engine.whole(), |module| repository.modules.get(module).is_some_and(|module| module.paused));
            repository.settings.retain(|name, _| engine.schema(name).is_some());
            repository.counts.retain(|name, _| engine.schema(name).is_some());
            seen.retain(|name, _| repository.settings.get(name).is_some_and(|settings| settings.duplicates.is_some()));
            intakes.clear();
            current.clear();
        }
        self.relink(turn);
        self.subscribe_sinks(turn);
        self.has_news = true;
    }
}
