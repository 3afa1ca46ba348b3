//! One timeline out of several.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Moment, Payload, Timeline};
use crate::Stop;

/// On a tie, the earlier timeline goes first.
pub fn merge(mut timelines: Vec<Timeline>) -> Timeline {
    if timelines.len() == 1 {
        return timelines.remove(0);
    }
    let heads = timelines.iter().map(|_| None).collect();
    Box::new(Merge { spent: (0..timelines.len()).rev().collect(), timelines, heads, order: BinaryHeap::new() })
}

struct Merge {
    timelines: Vec<Timeline>,
    /// The next event of each timeline.
    heads: Vec<Option<Payload>>,
    /// The time and the index of each head.
    order: BinaryHeap<Reverse<(i64, usize)>>,
    /// The timelines whose heads were taken. They are read at the next call and no sooner, since reading may block.
    spent: Vec<usize>,
}

impl Iterator for Merge {
    type Item = Result<Moment, Stop>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(index) = self.spent.pop() {
            match self.timelines[index].next() {
                Some(Ok(moment)) => {
                    self.heads[index] = moment.event;
                    self.order.push(Reverse((moment.time_ms, index)));
                }
                Some(Err(stop)) => return Some(Err(stop)),
                None => {}
            }
        }
        let Reverse((time_ms, index)) = self.order.pop()?;
        self.spent.push(index);
        Some(Ok(Moment { time_ms, event: self.heads[index].take() }))
    }
}
