//! Selective statements, as the subscribers of a transport network would write them, and events for them.
//!
//! The network grows with its subscribers: its buses, routes, area and range of thresholds are all in proportion to
//! their number. So an event is expected to match 0.8 statements, however many there are.

use std::fmt;
use std::rc::Rc;

use anyhow::Result;
use fastrand::Rng;
use wayside_event::{Row, Schema, Value};

pub const SCHEMA: &str = "create schema Report(
    bus string, route string, speed double, load int, x double, y double, odometer long, delay long, container string);";

/// How wide a range of each property is watched.
const LOAD_BAND: i32 = 8;
const FENCE_M: f64 = 200.0;
const SERVICE_M: i64 = 2_000;

/// One statement's filter. With each: its share of the statements, and the matches that those give an event.
pub enum Subscription {
    /// 40%, 0.1: an equality and a threshold.
    Speeding { bus: usize, above: i32 },
    /// 20%, 0.2: an equality that several share, and a range.
    Crowding { route: usize, from: i32 },
    /// 20%, 0.15: an `in` list and a threshold.
    Fleet { buses: [usize; 3], load: i32 },
    /// 10%, 0.2: two ranges, neither of them very selective alone.
    Fence { x: f64, y: f64 },
    /// 5%, 0.1: a range alone.
    Service { from: i64 },
    /// 5%, 0.05: a threshold alone.
    Late { above: i64 },
    /// A prefix. This and the next are only among the [`consumers`](Network::consumers).
    Series { start: String },
    /// A prefix, or an equality and a threshold.
    Either { start: String, bus: usize, above: i32 },
}

pub struct Report {
    bus: usize,
    route: usize,
    speed: f64,
    load: i32,
    x: f64,
    y: f64,
    odometer: i64,
    delay: i64,
    container: String,
}

fn container(rng: &mut Rng, size: usize) -> String {
    format!("MSKU{:09}", rng.usize(..size * 1_000))
}

/// The seeded source of both.
pub struct Network {
    rng: Rng,
    /// The number of subscriptions, and of buses.
    size: usize,
    routes: usize,
    side_m: f64,
}

impl Network {
    pub fn new(size: usize) -> Network {
        let side_m = FENCE_M * (size as f64 / 2.0).sqrt();
        Network { rng: Rng::with_seed(7), size, routes: size.div_ceil(10), side_m }
    }

    pub fn subscriptions(&mut self) -> Vec<Subscription> {
        let Network { ref mut rng, size, routes, side_m } = *self;
        let subscription = |number| match number % 20 {
            0..8 => Subscription::Speeding { bus: rng.usize(..size), above: rng.i32(40..=80) },
            8..12 => Subscription::Crowding { route: rng.usize(..routes), from: rng.i32(0..=80 - LOAD_BAND) },
            12..16 => Subscription::Fleet { buses: [(); 3].map(|()| rng.usize(..size)), load: rng.i32(40..=80) },
            16..18 => {
                let [x, y] = [(); 2].map(|()| (rng.f64() * (side_m - FENCE_M)).round());
                Subscription::Fence { x, y }
            }
            18 => Subscription::Service { from: rng.i64(0..size as i64 * 1_000 - SERVICE_M) },
            _ => Subscription::Late { above: rng.i64(0..size as i64 * 100) },
        };
        (0..size).map(subscription).collect()
    }

    /// The same mix for 70%, then 25% of prefixes of three lengths, and 5% with an `or`.
    pub fn consumers(&mut self) -> Vec<Subscription> {
        let (mut all, Network { rng, size, .. }) = (self.subscriptions(), self);
        for subscription in &mut all {
            let mut start = container(rng, *size);
            start.truncate(start.len() - rng.usize(1..=3));
            match rng.u8(..20) {
                0..5 => *subscription = Subscription::Series { start },
                5 => *subscription = Subscription::Either { start, bus: rng.usize(..*size), above: rng.i32(40..=80) },
                _ => {}
            }
        }
        all
    }

    /// Every bus and place is as likely as any other, which is the worst case for the processor's caches.
    pub fn report(&mut self) -> Report {
        let Network { ref mut rng, size, routes, side_m } = *self;
        let bus = rng.usize(..size);
        Report {
            bus,
            route: bus % routes,
            speed: rng.f64() * 80.0,
            load: rng.i32(0..80),
            x: rng.f64() * side_m,
            y: rng.f64() * side_m,
            odometer: rng.i64(0..size as i64 * 1_000),
            delay: rng.i64(0..200),
            container: container(rng, size),
        }
    }
}

impl Subscription {
    /// The plain twin of the engine's filter index.
    pub fn matches(&self, report: &Report) -> bool {
        match *self {
            Subscription::Speeding { bus, above } => report.bus == bus && report.speed > above.into(),
            Subscription::Crowding { route, from } => {
                report.route == route && (from..from + LOAD_BAND).contains(&report.load)
            }
            Subscription::Fleet { buses, load } => buses.contains(&report.bus) && report.load >= load,
            Subscription::Fence { x, y } => {
                (x..=x + FENCE_M).contains(&report.x) && (y..=y + FENCE_M).contains(&report.y)
            }
            Subscription::Service { from } => (from..from + SERVICE_M).contains(&report.odometer),
            Subscription::Late { above } => report.delay > above,
            Subscription::Series { ref start } => report.container.starts_with(start),
            Subscription::Either { ref start, bus, above } => {
                report.container.starts_with(start) || Subscription::Speeding { bus, above }.matches(report)
            }
        }
    }

    /// The filter with a parameter in place of each constant, and their values.
    pub fn shape(&self) -> (&'static str, Vec<Value>) {
        let name = |bus: usize| Value::from(format!("bus-{bus}"));
        match *self {
            Subscription::Speeding { bus, above } => {
                ("bus = ?::string, speed > ?::double", vec![name(bus), above.into()])
            }
            Subscription::Crowding { route, from } => (
                "route = ?::string, load between ?::int and ?::int",
                vec![format!("route-{route}").into(), from.into(), (from + LOAD_BAND - 1).into()],
            ),
            Subscription::Fleet { buses: [a, b, c], load } => (
                "bus in (?::string, ?::string, ?::string), load >= ?::int",
                vec![name(a), name(b), name(c), load.into()],
            ),
            Subscription::Fence { x, y } => (
                "x between ?::double and ?::double, y between ?::double and ?::double",
                [x, x + FENCE_M, y, y + FENCE_M].map(Value::from).into(),
            ),
            Subscription::Service { from } => {
                ("odometer >= ?::long, odometer < ?::long", vec![from.into(), (from + SERVICE_M).into()])
            }
            Subscription::Late { above } => ("delay > ?::long", vec![above.into()]),
            Subscription::Series { ref start } => ("container like ?::string", vec![format!("{start}%").into()]),
            Subscription::Either { ref start, bus, above } => (
                "container.startsWith(?::string) or bus = ?::string and speed > ?::double",
                vec![start.as_str().into(), name(bus), above.into()],
            ),
        }
    }
}

/// The filter in EPL.
impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Subscription::Speeding { bus, above } => write!(f, "bus = 'bus-{bus}', speed > {above}"),
            Subscription::Crowding { route, from } => {
                write!(f, "route = 'route-{route}', load between {from} and {}", from + LOAD_BAND - 1)
            }
            Subscription::Fleet { buses: [a, b, c], load } => {
                write!(f, "bus in ('bus-{a}', 'bus-{b}', 'bus-{c}'), load >= {load}")
            }
            Subscription::Fence { x, y } => {
                write!(f, "x between {x} and {}, y between {y} and {}", x + FENCE_M, y + FENCE_M)
            }
            Subscription::Service { from } => write!(f, "odometer >= {from}, odometer < {}", from + SERVICE_M),
            Subscription::Late { above } => write!(f, "delay > {above}"),
            Subscription::Series { ref start } => write!(f, "container like '{start}%'"),
            Subscription::Either { ref start, bus, above } => {
                write!(f, "container.startsWith('{start}') or bus = 'bus-{bus}' and speed > {above}")
            }
        }
    }
}

impl Report {
    pub fn row(&self, schema: &Rc<Schema>) -> Result<Row> {
        let values = [
            ("bus", format!("bus-{}", self.bus).into()),
            ("route", format!("route-{}", self.route).into()),
            ("speed", self.speed.into()),
            ("load", self.load.into()),
            ("x", self.x.into()),
            ("y", self.y.into()),
            ("odometer", self.odometer.into()),
            ("delay", self.delay.into()),
            ("container", self.container.as_str().into()),
        ];
        Ok(Row::new(schema, values)?)
    }
}
