//! Resident memory, as the operating system counts it for the whole process.

use anyhow::{Context, Result, ensure};
use wayside_engine::Engine;
use wayside_event::Row;

use super::{Figure, Size};
use crate::host;

const SCHEMAS: &str = include_str!("../../schemas.epl");
const ABSENCE: &str = include_str!("../../workloads/absence.epl");
/// How long the absence workload waits.
const SILENCE_MS: i64 = 25_000;

const CYCLES: usize = 100_000;
const WAITING: usize = 1_000_000;

/// Outlives the cycles with an earlier timer of the same length as theirs, behind which cancelled ones could pile up.
const STANDING: &str = "select * from pattern [timer:interval(365 days)];";

/// Its names and constants are new in each cycle, so that anything interned and never freed shows.
fn churned_module(cycle: usize) -> String {
    format!(
        "create schema Leg{cycle}(bus string);
         @name('mean-{cycle}') select bus, avg(speed) as mean from Gps(bus = 'bus-{cycle}')#time(1 hour) group by bus;
         @name('began-{cycle}') select leg.bus as bus from pattern [every leg=Leg{cycle} -> Gps(bus = leg.bus)];
         @name('overdue-{cycle}') select leg.bus as bus
         from pattern [every leg=Leg{cycle} -> (timer:interval(365 days) and not Tap(bus = leg.bus))];"
    )
}

pub fn churn(size: Size) -> Result<Vec<Figure>> {
    let mut engine = host::start(0, SCHEMAS)?;
    host::deploy(&mut engine, "standing", STANDING)?;
    let cycles = size.of(CYCLES);
    let mut readings_mb = Vec::new();
    for cycle in 1..=cycles {
        let module = format!("trip-{cycle}");
        host::deploy(&mut engine, &module, &churned_module(cycle))?;
        let leg = host::schema(&engine, &format!("Leg{cycle}"))?;
        engine.send(&Row::new(&leg, [("bus", format!("bus-{cycle}").into())])?)?;
        for _ in 0..3 {
            engine.advance_to(engine.now() + 1);
            send_gps(&mut engine, cycle)?;
        }
        engine.undeploy(&module)?;
        send_gps(&mut engine, cycle)?;

        let rows = host::drain(&mut engine, |_| {});
        host::refuse_faults(&mut engine)?;
        ensure!(rows == 4, "cycle {cycle} gave {rows} rows, not three means and one beginning");
        if cycle % (cycles / 10) == 0 {
            readings_mb.push((cycle, resident_mb()?));
        }
    }
    // The first tenth lets tables and the allocator reach their working size.
    let (settled, settled_mb) = readings_mb[0];
    let growth_mb = readings_mb.iter().map(|(_, mb)| mb - settled_mb).fold(0.0, f64::max);
    let reading = |&(cycle, mb)| Figure::new(format!("resident after {cycle} cycles"), mb, "MB");
    let growth = Figure::new(format!("highest growth after the first {settled}"), growth_mb, "MB").at_most(1.0);
    Ok(readings_mb.iter().step_by(3).map(reading).chain([growth]).collect())
}

pub fn waiting(size: Size) -> Result<Vec<Figure>> {
    let mut engine = host::start(0, SCHEMAS)?;
    host::deploy(&mut engine, "absence", ABSENCE)?;
    let (buses, empty_mb) = (size.of(WAITING), resident_mb()?);
    for bus in 0..buses {
        // All have reported before the first falls silent.
        engine.advance_to(bus as i64 * SILENCE_MS / buses as i64);
        send_gps(&mut engine, bus)?;
    }
    let full_mb = resident_mb()?;

    let early = host::drain(&mut engine, |_| {});
    engine.advance_to(2 * SILENCE_MS);
    let fired = host::drain(&mut engine, |_| {});
    host::refuse_faults(&mut engine)?;
    ensure!((early, fired) == (0, buses as u64), "of {buses} patterns, {early} fired early and {fired} in time");
    Ok(vec![
        Figure::new(format!("resident with {buses} waiting patterns"), full_mb, "MB").at_most(250.0),
        Figure::new("growth for each, with its event", (full_mb - empty_mb) * 1e6 / buses as f64, "B"),
    ])
}

fn send_gps(engine: &mut Engine, bus: usize) -> Result<()> {
    let values = [
        ("ts", engine.now().into()),
        ("bus", format!("bus-{bus}").into()),
        ("route", format!("route-{}", bus % 250).into()),
        ("lat", 39.9.into()),
        ("lon", 116.4.into()),
        ("speed", 42.5.into()),
        ("load", 30.into()),
    ];
    let row = Row::new(&host::schema(engine, "Gps")?, values)?;
    Ok(engine.send(&row)?)
}

pub fn resident_mb() -> Result<f64> {
    let usage = memory_stats::memory_stats().context("this system does not tell a process's resident memory")?;
    Ok(usage.physical_mem as f64 / 1e6)
}
