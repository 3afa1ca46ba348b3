//! What a hundred times as many statements cost: to deploy, and for each event.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wayside_engine::Engine;
use wayside_event::Row;

use super::subscription::{Network, SCHEMA, Subscription};
use super::{Figure, Size};
use crate::host;

const FEW: usize = 2_000;
const MANY: usize = 200_000;
const EVENTS: usize = 500_000;
const PASSES: usize = 4;

/// How many events are also tried against every subscription in turn.
const CHECKED_EVENTS: usize = 500;

pub fn deploy(size: Size) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (count, target_s) in [(size.of(FEW), 0.3), (size.of(MANY), 20.0)] {
        for (layout, per_module) in [("in one module", count), ("in a module each", 1)] {
            let mut fixture = Fixture::new(count, per_module)?;
            let what = format!("{count} statements {layout}");
            figures.push(Figure::new(what, fixture.deployed_in.as_secs_f64(), "s").at_most(target_s));
            fixture.check()?;
        }
    }
    Ok(figures)
}

pub fn selective(size: Size) -> Result<Vec<Figure>> {
    let counts = [size.of(FEW), size.of(MANY)];
    let mut sides = Vec::new();
    for count in counts {
        let mut fixture = Fixture::new(count, count)?;
        fixture.check()?;
        let schema = host::schema(&fixture.engine, "Report")?;
        let events = (0..size.of(EVENTS)).map(|_| fixture.network.report().row(&schema));
        sides.push((events.collect::<Result<Vec<_>>>()?, fixture.engine));
    }
    // The two take turns, so that a change in the machine's load falls on both.
    let (mut best_ns, mut matches) = ([f64::INFINITY; 2], [0.0; 2]);
    for _ in 0..PASSES {
        for (side, (events, engine)) in sides.iter_mut().enumerate() {
            let started = Instant::now();
            matches[side] = play(engine, events)? as f64 / events.len() as f64;
            best_ns[side] = best_ns[side].min(started.elapsed().as_nanos() as f64 / events.len() as f64);
        }
    }
    let mut figures = Vec::new();
    for (side, count) in counts.into_iter().enumerate() {
        figures.push(Figure::new(format!("matches of an event with {count} statements"), matches[side], ""));
        figures.push(Figure::new(format!("cost of an event with {count} statements"), best_ns[side], "ns"));
    }
    figures.push(Figure::new("ratio of the costs", best_ns[1] / best_ns[0], "x").at_most(3.0));
    Ok(figures)
}

#[inline(never)]
pub fn play(engine: &mut Engine, events: &[Row]) -> Result<u64> {
    let mut rows = 0;
    for event in events {
        engine.send(event)?;
        rows += host::drain(engine, |_| {});
    }
    host::refuse_faults(engine)?;
    Ok(rows)
}

/// An engine with a network's subscriptions, each named by its number.
struct Fixture {
    network: Network,
    subscriptions: Vec<Subscription>,
    engine: Engine,
    /// From EPL text to the end of a first event, which pays for any indexing that was put off.
    deployed_in: Duration,
}

impl Fixture {
    fn new(count: usize, per_module: usize) -> Result<Fixture> {
        let mut network = Network::new(count);
        let subscriptions = network.subscriptions();
        let statement = |(number, filter)| format!("@name('{number}') select bus, speed from Report({filter});\n");
        let statements: Vec<String> = subscriptions.iter().enumerate().map(statement).collect();
        let modules: Vec<String> = statements.chunks(per_module).map(<[String]>::concat).collect();

        let mut engine = host::start(0, SCHEMA)?;
        let first = network.report().row(&host::schema(&engine, "Report")?)?;
        let started = Instant::now();
        for (number, epl) in modules.iter().enumerate() {
            host::deploy(&mut engine, &format!("subscriptions-{number}"), epl)?;
        }
        play(&mut engine, &[first])?;
        Ok(Fixture { deployed_in: started.elapsed(), network, subscriptions, engine })
    }

    fn check(&mut self) -> Result<()> {
        let schema = host::schema(&self.engine, "Report")?;
        for _ in 0..CHECKED_EVENTS {
            let report = self.network.report();
            let matching = self.subscriptions.iter().enumerate().filter(|(_, filter)| filter.matches(&report));
            let expected: Vec<String> = matching.map(|(number, _)| number.to_string()).collect();
            let row = report.row(&schema)?;
            self.engine.send(&row)?;
            let found: Vec<String> = self.engine.outputs().map(|output| output.statement.name.clone()).collect();
            ensure!(found == expected, "{row:?} should match statements {expected:?}, but matched {found:?}");
        }
        host::refuse_faults(&mut self.engine)
    }
}
