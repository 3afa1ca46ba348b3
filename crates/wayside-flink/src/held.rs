//! The events that wait for the watermark: by time, and within one time in the order of arrival.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::Put;

/// So much room for lines is kept when they have gone.
const SPARE_BYTES: usize = 2 << 20;

struct Instant {
    time_ms: i64,
    count: i32,
    bytes: usize,
}

#[derive(Default)]
pub struct Held {
    /// Those that came in order, which cost no allocation. Their lines follow each other from `start` on.
    run: VecDeque<Instant>,
    lines: Vec<u8>,
    start: usize,
    /// The others, which came after those of their time in the run: how many they are, and their lines.
    stragglers: BTreeMap<i64, (i32, Vec<u8>)>,
}

impl Held {
    /// Adds so many events of one time, whose lines `write` appends.
    pub fn add(&mut self, time_ms: i64, count: i32, write: impl FnOnce(&mut Vec<u8>)) {
        if self.run.back().is_some_and(|last| time_ms < last.time_ms) {
            let (own, lines) = self.stragglers.entry(time_ms).or_default();
            *own += count;
            return write(lines);
        }
        let before = self.lines.len();
        write(&mut self.lines);
        let bytes = self.lines.len() - before;
        match self.run.back_mut().filter(|last| last.time_ms == time_ms) {
            Some(last) => (last.count, last.bytes) = (last.count + count, last.bytes + bytes),
            None => self.run.push_back(Instant { time_ms, count, bytes }),
        }
    }

    /// The earliest time, unless it is after the watermark.
    pub fn first_due(&self, watermark_ms: i64) -> Option<i64> {
        let first_ms = self.run.front()?.time_ms;
        let first_ms = self.stragglers.first_key_value().map_or(first_ms, |(time_ms, _)| first_ms.min(*time_ms));
        (first_ms <= watermark_ms).then_some(first_ms)
    }

    /// Moves the events of the earliest time to `out`: the time, their number and their lines. Gives that number.
    pub fn move_first(&mut self, time_ms: i64, out: &mut Vec<u8>) -> i32 {
        let (count, bytes) =
            self.run.pop_front_if(|first| first.time_ms == time_ms).map_or((0, 0), |first| (first.count, first.bytes));
        let (more, late_lines) = self.stragglers.remove(&time_ms).unwrap_or_default();
        out.long(time_ms).int(count + more).sized(|out| {
            out.extend_from_slice(&self.lines[self.start..][..bytes]);
            out.extend_from_slice(&late_lines);
        });
        self.start += bytes;
        if self.start > self.lines.len() / 4 * 3 {
            self.lines.drain(..std::mem::take(&mut self.start));
            self.lines.shrink_to(SPARE_BYTES.max(2 * self.lines.len()));
        }
        count + more
    }

    /// In the same form, and in an order in which they can be added again.
    pub fn save(&self, out: &mut Vec<u8>) {
        let mut lines = &self.lines[self.start..];
        for Instant { time_ms, count, bytes } in &self.run {
            out.long(*time_ms).int(*count).bytes(lines.split_off(..*bytes).unwrap_or_default());
        }
        self.stragglers.iter().for_each(|(time_ms, (count, lines))| _ = out.long(*time_ms).int(*count).bytes(lines));
    }
}
