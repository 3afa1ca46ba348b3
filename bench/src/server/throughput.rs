//! Publishing as fast as the server answers, and what it is like afterwards.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::fleet::Fleet;
use super::process::{Server, on_threads, while_draining};
use super::{Args, Report};

pub const BATCH: u64 = 1000;
pub const CONNECTIONS: usize = 8;

/// Batches on different connections overtake each other. One spans 1.6 s, and the lateness puts them in order again.
pub const OPTIONS: &str = "--clock event --lateness 20s --idle-timeout 0";

/// The allocator gives memory back after a pause.
const SETTLE: Duration = Duration::from_secs(3);

fn publish(server: &Server, fleet: &Mutex<Fleet>, events: u64) -> Result<()> {
    let next = || {
        let mut fleet = fleet.lock().expect("no thread panics");
        (fleet.events < events).then(|| (fleet.events, fleet.batch(BATCH)))
    };
    on_threads(CONNECTIONS, |_| {
        std::iter::from_fn(next).try_for_each(|(key, batch)| server.publish(key, &batch, BATCH))
    })
    .map(drop)
}

fn count(server: &Server, path: &str, pointer: &str) -> Result<u64> {
    Ok(server.json("GET", path, &[])?.pointer(pointer).and_then(|count| count.as_u64()).unwrap_or(0))
}

/// How many events its history has.
pub fn stored(server: &Server) -> Result<u64> {
    let of_type = |name| -> Result<u64> {
        let counted = server.json("POST", "/query", format!("select count(*) as n from {name}").as_bytes())?;
        Ok(counted["rows"][0]["n"].as_u64().unwrap_or(0))
    };
    Ok(of_type("Gps")? + of_type("Tap")?)
}

pub fn alone(args: &Args, report: &mut Report) -> Result<()> {
    let (mut server, fleet) = (Server::start(args, OPTIONS)?, Mutex::new(Fleet::new()));
    std::thread::sleep(SETTLE);
    let idle_mb = server.resident_mb()?;
    report.judge("Memory when idle, with the workloads deployed", idle_mb, "MB", (idle_mb < 30.0, "under 30"));

    let started = Instant::now();
    publish(&server, &fleet, args.events)?;
    let events = fleet.lock().expect("no thread panics").events;
    let rate = events as f64 / started.elapsed().as_secs_f64();
    report.judge(
        &format!("{events} durable events in batches of {BATCH}"),
        rate,
        "events/s",
        (rate >= 300e3, "300,000"),
    );
    let state = |server: &Server| count(server, "/statements/sliding/out", "/inside/state_rows");
    let held = state(&server)?;

    let started = Instant::now();
    server.restart()?;
    server.json("GET", "/clock", &[])?;
    let seconds = started.elapsed().as_secs_f64();
    report.judge("Restart after SIGKILL, to the first answer", seconds, "s", (seconds < 3.0, "under 3"));
    ensure!(held > 0 && state(&server)? == held, "the window has not come back with its {held} rows");
    std::thread::sleep(SETTLE);
    report.tell(&format!("Memory when idle, with {held} rows of window state"), server.resident_mb()?, "MB");

    let bytes: u64 =
        server.folder.path().read_dir()?.flatten().flat_map(|file| file.metadata()).map(|file| file.len()).sum();
    report.tell("Disk space", bytes as f64 / events as f64, "bytes an event");
    let (started, stored) = (Instant::now(), stored(&server)?);
    ensure!(stored == events, "{stored} of {events} events are in the history");
    report.tell("Counting them all with POST /query", started.elapsed().as_secs_f64(), "s");
    Ok(())
}

pub fn subscribed(args: &Args, report: &Report) -> Result<()> {
    let (server, fleet) = (Server::start(args, OPTIONS)?, Mutex::new(Fleet::new()));
    let (queues, events, started) = (server.subscribe_to_workloads()?, args.events / 4 / BATCH * BATCH, Instant::now());
    let taken = while_draining(&server, &queues, || publish(&server, &fleet, events))?;
    let rate = events as f64 / started.elapsed().as_secs_f64();
    let given = |module| count(&server, &format!("/statements/{module}/out"), "/inside/rows_out");
    ensure!(taken > 0 && taken as u64 == given("sliding")? + given("absence")?, "{taken} messages are not all rows");
    report.tell(&format!("{events} events, and their {taken} messages acknowledged"), rate, "events/s");
    Ok(())
}
