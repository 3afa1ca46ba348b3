//! Orders one input whose events are never very late.
//!
//! The horizon lies the allowed lateness behind the newest event. An event from before it is refused, so those at or
//! before it can be let go: nothing earlier will follow.

use std::collections::BTreeMap;

use wayside_formats::Rfc3339;

use super::{Moment, Payload};
use crate::Stop;
use crate::console::{Problem, duration};
use crate::source::Events;

pub(super) struct Reorder {
    events: Events,
    lateness_ms: i64,
    horizon_ms: i64,
    /// The time of the last moment given.
    given_ms: i64,
    /// By time and line.
    held: BTreeMap<(i64, u64), Payload>,
    ended: bool,
}

impl Reorder {
    pub fn new(events: Events, lateness_ms: i64) -> Reorder {
        Reorder { events, lateness_ms, horizon_ms: i64::MIN, given_ms: i64::MIN, held: BTreeMap::new(), ended: false }
    }

    #[inline]
    fn read(&mut self) -> Result<Option<Moment>, Stop> {
        let (time_ms, event) = loop {
            if let Some(first) = self.held.first_entry().filter(|first| self.ended || first.key().0 <= self.horizon_ms)
            {
                break (first.key().0, Some(first.remove()));
            }
            if self.ended {
                return Ok(None);
            }
            // Timers that are due by the horizon need not wait for the next event.
            if self.events.may_block && self.given_ms < self.horizon_ms {
                break (self.horizon_ms, None);
            }
            match self.events.next_timed(self.horizon_ms)? {
                None => self.ended = true,
                Some((time_ms, line, _)) if time_ms < self.horizon_ms => self.refuse(time_ms, line)?,
                Some((time_ms, line, event)) => {
                    let newest_ms = match &event {
                        Payload::Batch(_, last_ms) => *last_ms,
                        Payload::Run(events) => events.last().map_or(time_ms, |(last_ms, _)| *last_ms),
                        _ => time_ms,
                    };
                    self.horizon_ms = self.horizon_ms.max(newest_ms.saturating_sub(self.lateness_ms));
                    if self.lateness_ms == 0 {
                        break (time_ms, Some(event));
                    }
                    self.held.insert((time_ms, line), event);
                }
            }
        };
        self.given_ms = time_ms;
        Ok(Some(Moment { time_ms, event }))
    }

    #[cold]
    fn refuse(&self, time_ms: i64, line: u64) -> Result<(), Stop> {
        let by_ms = self.horizon_ms + self.lateness_ms - time_ms;
        let (name, time) = (&self.events.name, Rfc3339(time_ms));
        let (by, allowed) = (duration(by_ms), duration(self.lateness_ms));
        let text = format!("{name}:{line}: the event at {time} is {by} late, and --lateness allows {allowed}");
        self.events.console.problem(Problem::Late { by_ms }, &text, None)
    }
}

impl Iterator for Reorder {
    type Item = Result<Moment, Stop>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
