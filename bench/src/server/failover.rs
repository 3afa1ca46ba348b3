//! Killing a synchronous primary while it takes events as fast as it can, and promoting its standby.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::fleet::Fleet;
use super::process::{Server, on_threads};
use super::throughput::{BATCH, CONNECTIONS, OPTIONS, stored};
use super::{Args, Report};

pub fn run(args: &Args, report: &mut Report) -> Result<()> {
    let primary = Server::start(args, OPTIONS)?;
    let standby = Server::empty(args, &format!("{OPTIONS} --standby-of {} --synchronous", primary.url))?;
    let began = Instant::now();
    while primary.json("GET", "/standby", &[])?["synchronous"] != true {
        ensure!(began.elapsed() < Duration::from_secs(30), "the standby does not follow");
        std::thread::sleep(Duration::from_millis(20));
    }
    let (fleet, killed, began) = (Mutex::new((Fleet::new(), 0)), Mutex::new(None), Instant::now());
    // Each publisher ends with its first batch that is not acknowledged.
    let unanswered = on_threads(CONNECTIONS, |_| {
        loop {
            let (key, batch) = {
                let (fleet, batches) = &mut *fleet.lock().expect("no thread panics");
                *batches += 1;
                (*batches, fleet.batch(BATCH))
            };
            if key == (args.events / 10 / BATCH).max(1) {
                *killed.lock().expect("no thread panics") = Some(Instant::now());
                primary.kill()?;
            }
            if primary.publish(key, &batch, BATCH).is_err() {
                return Ok((key, batch));
            }
        }
    })?;
    let killed = killed.into_inner()?.ok_or_else(|| anyhow::anyhow!("the primary has failed before it was killed"))?;
    standby.json("POST", "/standby/promote", &[])?;
    unanswered.iter().try_for_each(|(key, batch)| standby.publish(*key, batch, BATCH))?;
    let (seconds, events) = (killed.elapsed().as_secs_f64(), fleet.into_inner()?.0.events);
    report.tell("Durable events on both servers", events as f64 / (killed - began).as_secs_f64(), "events/s");
    report.judge("From SIGKILL until the standby has taken the open batches", seconds, "s", (seconds < 2.0, "under 2"));
    let stored = stored(&standby)?;
    ensure!(stored == events, "{stored} of {events} events are in the standby's history");
    Ok(())
}
