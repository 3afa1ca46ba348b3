//! Many filters, found by the ranges that they ask for.
//!
//! A range that is open at one end is filed by its threshold. One or two closed ranges are filed in a grid whose cells
//! are at least as wide as they are, so that each lies in two cells at most and an event needs one look a grid.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::entry;
use super::filter::{Bounds, Filter, Numbers, Property};
use super::list::List;
use crate::aggregate::ordered_bits;

/// A property, and the inverse of the width of its cells. A scale of 0 makes one cell of all.
type Axis = (Property, f64);

type Grid = HashMap<[i64; 2], List>;

#[derive(Default)]
pub struct Ranges {
    /// For each property, by lower bounds (sign 1) and by upper bounds negated (sign -1): either way, those that admit
    /// a value come first.
    thresholds: Vec<(Axis, BTreeMap<i64, List>)>,
    grids: Vec<([Axis; 2], Grid)>,
}

fn threshold_key(bound: f64) -> i64 {
    // Adding zero turns -0.0 into 0.0.
    ordered_bits((bound + 0.0).to_bits() as i64)
}

/// Any function that never falls will do, and truncating is cheaper than rounding down.
fn cell(value: f64, scale: f64) -> i64 {
    (value * scale) as i64
}

enum Place {
    Threshold(Axis, i64),
    Cells([Axis; 2], Vec<[i64; 2]>),
}

fn place(bounds: &[Bounds]) -> Option<Place> {
    // Widths go up by fours, to keep the grids few.
    let axis = |&Bounds { property, low, high }: &Bounds| {
        let scale = (-(((high - low).max(0.0).log2() / 2.0).ceil() * 2.0).clamp(-20.0, 1022.0)).exp2();
        ((property, scale), cell(low, scale)..=cell(high, scale))
    };
    let first = bounds.first()?;
    Some(match bounds.iter().filter(|bounds| bounds.is_closed()).map(axis).collect::<Vec<_>>().as_slice() {
        [] if first.low.is_finite() => Place::Threshold((first.property, 1.0), threshold_key(first.low)),
        [] => Place::Threshold((first.property, -1.0), threshold_key(-first.high)),
        [(x, columns)] => Place::Cells([*x, (x.0, 0.0)], columns.clone().map(|column| [column, 0]).collect()),
        [(x, columns), (y, rows), ..] => {
            let cells = columns.clone().flat_map(|column| rows.clone().map(move |row| [column, row]));
            Place::Cells([*x, *y], cells.collect())
        }
    })
}

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.thresholds.is_empty() && self.grids.is_empty()
    }

    /// The filter must have bounds.
    pub fn insert(&mut self, filter: &Filter) {
        match place(filter.bounds()) {
            Some(Place::Threshold(axis, key)) => {
                entry(&mut self.thresholds, &axis).entry(key).or_default().push(filter);
            }
            Some(Place::Cells(axes, cells)) => {
                let grid = entry(&mut self.grids, &axes);
                cells.into_iter().for_each(|cell| grid.entry(cell).or_default().push(filter));
            }
            None => {}
        }
    }

    /// Takes out a filter that has the same target and bounds, if there is one.
    pub fn remove(&mut self, filter: &Filter) {
        match place(filter.bounds()) {
            Some(Place::Threshold(axis, key)) => {
                let thresholds = entry(&mut self.thresholds, &axis);
                let filters = thresholds.entry(key).or_default();
                filters.remove(filter);
                if filters.all().is_empty() {
                    thresholds.remove(&key);
                }
                self.thresholds.retain(|(_, thresholds)| !thresholds.is_empty());
            }
            Some(Place::Cells(axes, cells)) => {
                let grid = entry(&mut self.grids, &axes);
                for cell in cells {
                    let filters = grid.entry(cell).or_default();
                    filters.remove(filter);
                    if filters.all().is_empty() {
                        grid.remove(&cell);
                    }
                }
                self.grids.retain(|(_, grid)| !grid.is_empty());
            }
            None => {}
        }
    }

    /// Shows the filters that may admit an event, some at a time.
    #[inline(never)]
    pub fn candidates(&self, event: Numbers, each: &mut dyn FnMut(&[Filter])) {
        for ((property, sign), thresholds) in &self.thresholds {
            let Some(key) = event.get(*property).map(|value| threshold_key(value * sign)) else { continue };
            thresholds.iter().take_while(|(bound, _)| **bound <= key).for_each(|(_, filters)| each(filters.all()));
        }
        for (axes, grid) in &self.grids {
            if let [Some(x), Some(y)] = axes.map(|(property, scale)| Some(cell(event.get(property)?, scale)))
                && let Some(filters) = grid.get(&[x, y])
            {
                each(filters.all());
            }
        }
    }
}
