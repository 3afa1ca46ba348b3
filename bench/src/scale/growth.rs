//! The ten workloads with ten times the events and ten times the keys, and with keys that never return.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use wayside_engine::Engine;
use wayside_event::{Row, RowBuilder, Schema};

use super::footprint::resident_mb;
use super::{Figure, Size};
use crate::host;

const BUSES: usize = 5000;
const EVENTS: usize = 2_000_000;

macro_rules! workloads {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../workloads/", $name, ".epl")))),*]
    };
}

/// Those that keep nothing of a key for good, and those that keep its last reports.
const FORGETTING: [(&str, &str); 6] = workloads!("filter", "sliding", "hopping", "absence", "sequence", "table");
const REMEMBERING: [(&str, &str); 3] = workloads!("recognize", "join", "partitioned");

/// The other usual ways of keeping something for each key, in the forms that let it go.
const OTHERS: &str = "select bus, count(*) from Gps#groupwin(bus)#time(1 min) group by bus;
    select t.station from Tap#time(30 sec) t, Gps#unique(bus)#time(1 min) g where t.bus = g.bus;
    create context Leg partition by bus from Gps terminated after 1 min;
    context Leg select avg(speed) from Gps#length(6);";

fn all_workloads() -> Vec<(&'static str, String)> {
    let rule = |n| format!("@name('watch-{n}') select bus, speed from Gps(bus = 'bus-{n}', speed > {});", 70 + n % 10);
    let written = FORGETTING.into_iter().chain(REMEMBERING).map(|(name, epl)| (name, epl.to_owned()));
    written.chain([("many-rules", (0..2000).map(rule).collect())]).collect()
}

/// An engine, and events like those of `generate.py`: each bus reports every 10 s, on 1 in 20 as many routes.
struct Fleet {
    engine: Engine,
    types: [Rc<Schema>; 2],
    random: fastrand::Rng,
    speeds: Vec<f64>,
    /// After so many reports, a bus gives way to one of another name.
    life: usize,
    tick: usize,
    events: usize,
    rows: u64,
    spent: Duration,
}

impl Fleet {
    fn new(epl: &str, buses: usize, life: usize) -> Result<Fleet> {
        let (mut engine, mut random) =
            (host::start(0, include_str!("../../schemas.epl"))?, fastrand::Rng::with_seed(7));
        host::deploy(&mut engine, "workload", epl)?;
        let types = [host::schema(&engine, "Gps")?, host::schema(&engine, "Tap")?];
        let speeds = (0..buses).map(|_| random.f64() * 80.0).collect();
        Ok(Fleet { engine, types, random, speeds, life, tick: 0, events: 0, rows: 0, spent: Duration::ZERO })
    }

    fn make(&mut self, row: &mut RowBuilder, out: &mut Vec<(i64, Row)>) {
        let (buses, random) = (self.speeds.len(), &mut self.random);
        let (number, ts) = (self.tick % buses, (self.tick * 10_000 / buses) as i64);
        let name = |number: usize| format!("bus-{}", number + self.tick / buses / self.life * buses);
        self.speeds[number] = (self.speeds[number] + random.f64() * 30.0 - 15.0).clamp(0.0, 80.0);
        if random.u8(..100) > 0 {
            row.start(&self.types[0]);
            row.set_long(0, ts);
            row.set_text(1, &name(number));
            row.set_text(2, &format!("route-{}", number % (buses / 20)));
            row.set_double(5, self.speeds[number]);
            row.set_long(6, random.i64(0..80));
            out.push((ts, row.finish()));
        }
        if random.u8(..4) == 0 {
            row.start(&self.types[1]);
            row.set_long(0, ts);
            row.set_text(1, &name(random.usize(..buses)));
            row.set_text(2, &format!("station-{}", random.usize(..buses / 10)));
            row.set_long(3, random.i64(1..6));
            out.push((ts, row.finish()));
        }
        self.tick += 1;
    }

    /// Plays about so many more events. Making them is not timed.
    fn play(&mut self, count: usize) -> Result<()> {
        let (end, mut row, mut events) = (self.events + count, RowBuilder::new(), Vec::new());
        while self.events < end {
            (0..200).for_each(|_| self.make(&mut row, &mut events));
            self.events += events.len();
            let started = Instant::now();
            for (time_ms, event) in events.drain(..) {
                self.engine.advance_to(time_ms);
                self.engine.send(&event)?;
                self.rows += host::drain(&mut self.engine, |_| {});
            }
            self.spent += started.elapsed();
        }
        host::refuse_faults(&mut self.engine)
    }
}

pub fn time(size: Size) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (name, epl) in all_workloads() {
        // The wide fleet takes twice the events, since its windows take longer to fill.
        let fleet = |buses, times| Fleet::new(&epl, size.of(buses), usize::MAX).map(|fleet| (fleet, times));
        let mut fleets = [fleet(BUSES, 1)?, fleet(BUSES, 10)?, fleet(10 * BUSES, 2)?];
        // In turn, since the speed of a shared machine drifts.
        for _ in 0..10 {
            fleets.iter_mut().try_for_each(|(fleet, times)| fleet.play(size.of(EVENTS) * *times / 10))?;
        }
        ensure!(fleets[1].0.rows > 0, "{name} gave no rows");
        let [usual, long, wide] = fleets.map(|(fleet, _)| fleet.spent.as_secs_f64() / fleet.events as f64);
        figures.push(Figure::new(format!("{name}: an event"), usual * 1e9, "ns"));
        figures.push(Figure::new(format!("{name}: with ten times the events"), long / usual, "x").at_most(2.0));
        figures.push(Figure::new(format!("{name}: with ten times the keys"), wide / usual, "x").at_most(2.0));
    }
    Ok(figures)
}

/// With `keys_leave`, each bus is gone for good after two minutes.
pub fn memory(size: Size, keys_leave: bool) -> Result<Vec<Figure>> {
    let workloads = all_workloads().into_iter().take(if keys_leave { FORGETTING.len() } else { usize::MAX });
    let epl: String = workloads.map(|(name, epl)| epl.replace("'out'", &format!("'{name}'")) + "\n").collect();
    let mut fleet = Fleet::new(&(epl + OTHERS), size.of(BUSES), if keys_leave { 12 } else { usize::MAX })?;
    let readings_mb = (0..10).map(|_| fleet.play(size.of(EVENTS)).and_then(|()| resident_mb()));
    let readings_mb = readings_mb.collect::<Result<Vec<f64>>>()?;
    ensure!(fleet.rows > 0, "there were no rows");
    let highest_mb = readings_mb.iter().copied().fold(0.0, f64::max);
    Ok(vec![
        Figure::new(format!("resident after {} events", size.of(EVENTS)), readings_mb[0], "MB"),
        Figure::new("the highest up to ten times as many, against that", highest_mb / readings_mb[0], "x")
            .at_most(1.25),
    ])
}
