//! Ports: the places at which a statement takes events, each with the filter that the engine applies for it.

use std::rc::Rc;

use wayside_epl::ast::Comparison;
use wayside_event::{Row, Schema, Type};

use crate::data::Path;
use crate::expr::{Binder, BoolFn, DoubleFn, Expr, KeyFn, Operand, Reads, Shape, ValueFn, types};
use crate::space::{Location, Near, Sought};

/// A port's position among those of its statement.
pub type PortId = u32;

/// An event that has passed a port's filter, laid out as the port's type.
#[derive(Clone)]
pub struct Hit {
    /// The rank and the slot of the port's statement.
    pub rank: u64,
    pub statement: u32,
    pub port: PortId,
    pub row: Row,
}

/// A property that is a number.
#[derive(Clone, PartialEq)]
pub struct Number {
    pub path: Path,
    pub is_long: bool,
}

/// A number must lie between two bounds, of which one may be open. Two bounds may be in either order.
pub struct Range {
    pub number: Number,
    pub low: Option<DoubleFn>,
    pub high: Option<DoubleFn>,
}

/// How the filter index finds one conjunction. The values are known when the statement is deployed.
pub struct AccessPath {
    /// The properties that must equal something, each with the values that it may have.
    pub hashed: Vec<(Path, Vec<ValueFn>)>,
    /// The texts that must start with something. The index takes the longest start.
    pub prefixes: Vec<(Path, ValueFn)>,
    pub ranges: Vec<Range>,
    /// Where an event is, and what it must be near.
    pub near: Option<Box<(Location, Sought)>>,
    /// Whether the residual holds for any event that is strictly inside the ranges.
    pub is_all_ranges: bool,
    pub residual: Option<Rc<Residual>>,
}

/// What is left to check of an event that a path has found. All instances of a template share it.
pub struct Residual {
    pub condition: BoolFn,
    pub reads_parameters: bool,
}

impl Residual {
    fn of(conditions: Vec<Expr>) -> Option<Rc<Residual>> {
        let all = Expr::all(conditions);
        let residual = Residual { condition: all.bool(), reads_parameters: all.reads.has(Reads::PARAMETER) };
        (!residual.condition.is_true()).then(|| Rc::new(residual))
    }
}

pub struct Port {
    pub schema: Rc<Schema>,
    /// The whole filter, to explain and trace.
    pub condition: Expr,
    /// An event passes if one of these admits it. There are several for a filter that is an `or`.
    pub paths: Vec<AccessPath>,
    /// The conditions that need a partition or the statement's state, and so cannot be in the index.
    pub late: BoolFn,
    /// What must be equal in the event and in a partition's `context`, so that partitions can be found by key.
    pub correlation: Option<Box<(KeyFn, KeyFn)>>,
}

/// The most keys, or branches of an `or`, that one filter puts in the index apart from a single `in` list or `or`.
const MOST_KEYS: usize = 64;

fn is_number(ty: &Type) -> bool {
    types::is_long_like(ty) || ty.is_floating()
}

/// A property and the values that a condition allows it.
fn equality(condition: &Expr) -> Option<(Path, Vec<ValueFn>)> {
    let (property, values): (&Expr, Vec<&Expr>) = match &condition.shape {
        Shape::In(list, _) => (&list[0], list[1..].iter().collect()),
        Shape::Or(parts) => {
            let (paths, values): (Vec<Path>, Vec<_>) = parts.iter().map(equality).collect::<Option<_>>()?;
            return paths.iter().all(|path| *path == paths[0]).then(|| (paths[0].clone(), values.concat()));
        }
        _ => {
            let mut both_ways = condition.comparisons().into_iter();
            let (property, _, value) = both_ways
                .find(|(side, comparison, _)| *comparison == Comparison::Equal && side.path_in(0).is_some())?;
            (property, vec![value])
        }
    };
    // A long beyond 2^53 equals a double that has another key.
    let is_exact = |value: &&Expr| value.reads.is_fixed() && !(property.ty == Type::Long && value.ty.is_floating());
    let path = property.path_in(0).filter(|_| values.iter().all(is_exact))?;
    Some((path.clone(), values.into_iter().map(Expr::value).collect()))
}

fn prefix(condition: &Expr) -> Option<(Path, ValueFn)> {
    let Shape::Prefix(parts, _) = &condition.shape else { return None };
    let ([text, start], value) = (&**parts, parts[1].value());
    let is_empty = matches!(&value, Operand::Constant(Some(start)) if start.as_str() == Some(""));
    let path = text.path_in(0).filter(|_| text.ty == Type::String && start.reads.is_fixed() && !is_empty)?;
    Some((path.clone(), value))
}

fn range(condition: &Expr) -> Option<Range> {
    let bound = |bound: &Expr| (bound.reads.is_fixed() && is_number(&bound.ty)).then(|| bound.double());
    let range = |value: &Expr, low, high| {
        let path = value.path_in(0).filter(|_| is_number(&value.ty))?.clone();
        Some(Range { number: Number { path, is_long: !value.ty.is_floating() }, low, high })
    };
    if let Shape::Between(parts, ..) = &condition.shape {
        return range(&parts[0], Some(bound(&parts[1])?), Some(bound(&parts[2])?));
    }
    condition.comparisons().into_iter().find_map(|(value, comparison, limit)| match comparison {
        Comparison::Greater | Comparison::GreaterOrEqual => range(value, Some(bound(limit)?), None),
        Comparison::Less | Comparison::LessOrEqual => range(value, None, Some(bound(limit)?)),
        _ => None,
    })
}

fn access_path(conditions: Vec<Expr>) -> AccessPath {
    let (mut hashed, mut residual) = (Vec::<(Path, Vec<ValueFn>)>::new(), Vec::new());
    for condition in conditions {
        let keys: usize = hashed.iter().map(|(_, values)| values.len()).product();
        let fits = |(path, values): &(Path, Vec<ValueFn>)| {
            (keys == 1 || keys * values.len() <= MOST_KEYS.max(keys)) && hashed.iter().all(|(other, _)| other != path)
        };
        match equality(&condition).filter(fits) {
            Some(equality) => hashed.push(equality),
            None => residual.push(condition),
        }
    }
    hashed.sort_by(|(a, _), (b, _)| (&a.through, a.slot).cmp(&(&b.through, b.slot)));
    let ranges: Vec<Range> = residual.iter().filter_map(range).collect();
    let asks_more = |condition: &Expr| matches!(condition.shape, Shape::Between(_, _, false));
    let is_all_ranges = ranges.len() == residual.len() && !residual.iter().any(asks_more);
    let split = |near: Near| near.split(|part| part.path_in(0).cloned(), |part| part.reads.is_fixed());
    let near = residual.iter().filter_map(Near::of).find_map(split).map(Box::new);
    let prefixes = residual.iter().filter_map(prefix).collect();
    AccessPath { hashed, prefixes, ranges, near, is_all_ranges, residual: Residual::of(residual) }
}

impl AccessPath {
    /// Whether it has an equality, a prefix or an area, or bounds a number on both sides.
    fn is_selective(&self) -> bool {
        let has_high =
            |number: &Number| self.ranges.iter().any(|range| range.number == *number && range.high.is_some());
        !self.hashed.is_empty()
            || !self.prefixes.is_empty()
            || self.near.is_some()
            || self.ranges.iter().any(|range| range.low.is_some() && has_high(&range.number))
    }
}

/// The conditions of which one must hold for this one to hold.
fn branches(condition: &Expr) -> Vec<&Expr> {
    if let Shape::Or(parts) = &condition.shape { parts.iter().flat_map(branches).collect() } else { vec![condition] }
}

fn access_paths(conditions: Vec<Expr>) -> Vec<AccessPath> {
    let whole = access_path(conditions.clone());
    if !whole.is_selective() {
        for (at, branches) in conditions.iter().map(branches).enumerate() {
            if branches.len() == 1 || (branches.len() > MOST_KEYS && conditions.len() > 1) {
                continue;
            }
            let others = || conditions.iter().take(at).chain(&conditions[at + 1..]).cloned();
            let paths: Vec<_> =
                branches.iter().map(|branch| access_path(others().chain(branch.conjuncts()).collect())).collect();
            if paths.iter().all(|path| path.is_selective() || !path.ranges.is_empty()) {
                return paths;
            }
        }
    }
    vec![whole]
}

impl Binder<'_> {
    /// Adds a port for the events of a type that meet these conditions, in which the event is stream 0.
    pub fn port(&mut self, schema: &Rc<Schema>, conditions: Vec<Expr>) -> PortId {
        let is_late = |condition: &Expr| condition.reads.has(Reads::PARTITION | Reads::STATE);
        let condition = Expr::all(conditions);
        let (late, early): (Vec<Expr>, _) = condition.conjuncts().into_iter().partition(is_late);
        let of_event = |side: &Expr| side.reads == Reads { streams: 1, ..Reads::default() };
        let of_context = |side: &Expr| side.reads == Reads { flags: Reads::PARTITION, ..Reads::default() };
        let keys: Vec<_> = (late.iter().flat_map(Expr::comparisons))
            .filter(|(event, comparison, context)| {
                matches!(comparison, Comparison::Equal | Comparison::Is) && of_event(event) && of_context(context)
            })
            .collect();
        let key_fns =
            (KeyFn::new(keys.iter().map(|(event, ..)| *event)), KeyFn::new(keys.iter().map(|(.., context)| *context)));
        let correlation = (!keys.is_empty() && !self.world.plain).then(|| Box::new(key_fns));
        let paths = match self.world.plain {
            true => vec![AccessPath {
                hashed: Vec::new(),
                prefixes: Vec::new(),
                ranges: Vec::new(),
                near: None,
                is_all_ranges: false,
                residual: Residual::of(early),
            }],
            false => access_paths(early),
        };
        self.ports.push(Port { schema: schema.clone(), condition, paths, late: Expr::all(late).bool(), correlation });
        (self.ports.len() - 1) as PortId
    }
}
