//! A million subscriptions, each a module of its own that is an instance of the template for its shape of filter.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use wayside_engine::Engine;

use super::footprint::resident_mb;
use super::statements::play;
use super::subscription::{Network, SCHEMA, Subscription};
use super::{Figure, Size};
use crate::host;

const SUBSCRIPTIONS: usize = 1_000_000;
const EVENTS: usize = 500_000;
const PASSES: usize = 4;

/// How many events are also tried against every subscription in turn.
const CHECKED_EVENTS: usize = 200;

pub fn measure(size: Size) -> Result<Vec<Figure>> {
    let (count, mut engine) = (size.of(SUBSCRIPTIONS), host::start(0, SCHEMA)?);
    let mut network = Network::new(count);
    let (subscriptions, mut shapes) = (network.consumers(), HashSet::new());
    let each_us = |started: Instant, count: usize| started.elapsed().as_secs_f64() * 1e6 / count as f64;

    let (empty_mb, started) = (resident_mb()?, Instant::now());
    for (number, subscription) in subscriptions.iter().enumerate() {
        let (shape, values) = subscription.shape();
        if shapes.insert(shape) {
            engine.define_template(shape, &format!("@name('match') select * from Report({shape})"))?;
        }
        engine.instantiate(shape, &module(number), ["1", "2", "3", "4"].into_iter().zip(values))?;
    }
    let (deploy_us, full_mb) = (each_us(started, count), resident_mb()?);
    check(&mut engine, &mut network, &subscriptions, 1)?;

    let schema = host::schema(&engine, "Report")?;
    let events = (0..size.of(EVENTS)).map(|_| network.report().row(&schema)).collect::<Result<Vec<_>>>()?;
    let (mut event_us, mut matches) = (f64::INFINITY, 0);
    for _ in 0..PASSES {
        let started = Instant::now();
        matches = play(&mut engine, &events)?;
        event_us = event_us.min(each_us(started, events.len()));
    }

    let started = Instant::now();
    (0..count).filter(|number| number % 3 != 0).try_for_each(|number| engine.undeploy(&module(number)))?;
    let undeploy_us = each_us(started, count * 2 / 3);
    check(&mut engine, &mut network, &subscriptions, 3)?;
    Ok(vec![
        Figure::new("deploying one", deploy_us, "µs"),
        Figure::new("undeploying one", undeploy_us, "µs"),
        Figure::new("matches of an event", matches as f64 / events.len() as f64, ""),
        Figure::new(format!("cost of an event with {count} subscriptions"), event_us, "µs").at_most(5.0),
        Figure::new(format!("growth of resident memory with {count} of them"), full_mb - empty_mb, "MB")
            .at_most(1000.0),
    ])
}

fn module(number: usize) -> String {
    format!("consumer-{number}")
}

/// Each `step`th subscription is deployed.
fn check(engine: &mut Engine, network: &mut Network, subscriptions: &[Subscription], step: usize) -> Result<()> {
    let schema = host::schema(engine, "Report")?;
    for _ in 0..CHECKED_EVENTS {
        let report = network.report();
        let matching = subscriptions.iter().enumerate().step_by(step).filter(|(_, filter)| filter.matches(&report));
        let (expected, row) = (matching.map(|(number, _)| module(number)).collect::<Vec<_>>(), report.row(&schema)?);
        engine.send(&row)?;
        let found: Vec<String> = engine.outputs().map(|output| output.statement.module.clone()).collect();
        ensure!(found == expected, "{row:?} should match {expected:?}, but matched {found:?}");
    }
    host::refuse_faults(engine)
}
