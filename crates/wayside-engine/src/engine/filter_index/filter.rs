//! A filter as the index holds it: in one cache line, with the bounds on its numbers at hand.
//!
//! A value outside the bounds fails. One strictly inside passes, if the bounds are all that the filter asks. Only a value
//! on a bound needs the compiled condition; so `<` need not be told from `<=`, and a long may be rounded to a double.

use std::rc::Rc;

use wayside_event::Row;

use super::Target;
use crate::expr::Scope;
use crate::select::{AccessPath, Number, Range, Residual};

/// A [`Number`]. One of an event's first 64 slots is that slot, plus [`LONG`] unless it is a double. Any other is [`LISTED`] plus
/// its position among those that the filters of its type compare.
pub type Property = u16;

const LONG: usize = 64;
const LISTED: usize = 128;

/// Both ends are included; an open one is infinite.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(Rust, packed(2))]
pub struct Bounds {
    pub property: Property,
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub fn is_closed(&self) -> bool {
        { self.low }.is_finite() && { self.high }.is_finite()
    }
}

/// The numbers of an event.
#[derive(Clone, Copy)]
pub struct Numbers<'a> {
    pub properties: &'a [Number],
    pub event: &'a Row,
}

impl Numbers<'_> {
    #[inline(always)]
    pub fn get(self, property: Property) -> Option<f64> {
        match usize::from(property) {
            slot @ ..LONG => self.event.double(slot),
            at @ LONG..LISTED => self.event.long(at - LONG).map(|value| value as f64),
            at => listed(self.properties, self.event, at - LISTED),
        }
    }
}

#[inline(never)]
fn listed(properties: &[Number], event: &Row, at: usize) -> Option<f64> {
    let Number { path, is_long } = properties.get(at)?;
    let row = path.holder(event)?;
    if *is_long { row.long(path.slot).map(|value| value as f64) } else { row.double(path.slot) }
}

#[derive(Clone)]
pub struct Filter {
    pub target: Target,
    /// Whether its statement is [ordinary](crate::statement::Plan::is_ordinary), and in no context.
    pub is_global: bool,
    /// The closed ones first.
    bounds: [Bounds; 2],
    count: u8,
    /// Whether the residual asks for no more than the bounds.
    is_all_bounds: bool,
    residual: Option<Rc<Residual>>,
}

const _: () = assert!(size_of::<Filter>() <= 64);

/// `None` if a bound is null or not a number.
fn ends(range: &Range, scope: &Scope) -> Option<(f64, f64)> {
    let end = |end: &Option<crate::expr::DoubleFn>, open: f64| {
        end.as_ref().map_or(Some(open), |end| end.get(scope).filter(|end| !end.is_nan()))
    };
    let (a, b) = (end(&range.low, f64::NEG_INFINITY)?, end(&range.high, f64::INFINITY)?);
    Some((a.min(b), a.max(b)))
}

impl Filter {
    /// Adds the numbers that it compares to `properties`. `scope` has the statement's parameters.
    pub fn new(
        path: &AccessPath,
        (target, is_global): (Target, bool),
        properties: &mut Vec<Number>,
        scope: &Scope,
    ) -> Filter {
        let (mut all, mut is_all_bounds) = (Vec::<Bounds>::new(), path.is_all_ranges);
        for range in &path.ranges {
            let at = match &range.number {
                Number { path, is_long } if path.through.is_empty() && path.slot < LONG => {
                    path.slot + usize::from(*is_long) * LONG
                }
                number if let Some(at) = properties.iter().position(|known| known == number) => LISTED + at,
                number => {
                    properties.push(number.clone());
                    LISTED + properties.len() - 1
                }
            };
            let (Ok(property), Some((low, high))) = (Property::try_from(at), ends(range, scope)) else {
                is_all_bounds = false;
                continue;
            };
            match all.iter_mut().find(|known| known.property == property) {
                Some(known) => (known.low, known.high) = (low.max(known.low), high.min(known.high)),
                None => all.push(Bounds { property, low, high }),
            }
        }
        all.sort_by_key(|bounds| (!bounds.is_closed(), bounds.property));
        Filter {
            target,
            is_global,
            bounds: [0, 1].map(|at| all.get(at).copied().unwrap_or_default()),
            count: all.len().min(2) as u8,
            is_all_bounds: is_all_bounds && all.len() <= 2,
            residual: path.residual.clone(),
        }
    }

    #[inline(always)]
    pub fn bounds(&self) -> &[Bounds] {
        &self.bounds[..usize::from(self.count).min(2)]
    }

    /// `None` if the bounds refuse the event; else what is still to be checked, if anything.
    #[inline(always)]
    pub fn judge(&self, event: Numbers) -> Option<Option<&Residual>> {
        let mut is_sure = self.is_all_bounds;
        for at in 0..2 {
            if self.count <= at {
                break;
            }
            let Bounds { property, low, high } = self.bounds[usize::from(at)];
            let value = event.get(property)?;
            if !((low <= value) & (value <= high)) {
                return None;
            }
            is_sure &= (low < value) & (value < high);
        }
        Some(if is_sure { None } else { self.residual.as_deref() })
    }
}
