//! Steady events for a long time, while rules and subscriptions come and go. Memory must not grow.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::fleet::Fleet;
use super::process::{Server, while_draining};
use super::throughput::{BATCH, OPTIONS};
use super::{Args, Report};

const PERIOD: Duration = Duration::from_millis(200);

/// Each round has names and keys that never return.
fn rules(round: u64, seconds: u32) -> String {
    format!(
        "insert into Trip{round} select bus || ts as trip, speed from Gps(load > 70);
        create table Tops{round}(route string primary key, top max(double));
        into table Tops{round} select max(speed) as top from Gps#time({seconds} sec) group by route;
        @name('trips') select trip, count(*) as n from Trip{round}#time({seconds} sec) group by trip;
        select a.trip from pattern [every a=Trip{round} -> Trip{round}(trip = a.trip) where timer:within(1 year)]"
    )
}

pub fn run(args: &Args, report: &mut Report) -> Result<()> {
    let (server, mut fleet, mut sizes_mb) = (Server::start(args, OPTIONS)?, Fleet::new(), Vec::new());
    let (queues, began, mut subscription) = (server.subscribe_to_workloads()?, Instant::now(), String::new());
    while_draining(&server, &queues, || {
        for step in 0..args.minutes * 60_000 / PERIOD.as_millis() as u64 {
            let (round, module) = (step / 10, format!("/modules/passing-{}", step / 10));
            match step % 10 {
                0 => _ = server.json("PUT", &module, rules(round, 5).as_bytes())?,
                2 => {
                    subscription =
                        server.subscribe(&json!({ "epl": format!("select * from Gps(bus = 'bus-{round}')") }))?
                }
                4 => _ = server.json("PUT", &module, rules(round, 8).as_bytes())?,
                6 => _ = server.json("DELETE", &subscription, &[])?,
                8 => _ = server.json("DELETE", &module, &[])?,
                9 => sizes_mb.push(server.resident_mb()?),
                _ => {}
            }
            server.publish(step, &fleet.batch(BATCH), BATCH)?;
            std::thread::sleep((began + PERIOD * (step + 1) as u32).saturating_duration_since(Instant::now()));
        }
        Ok(())
    })?;
    // A snapshot has the state twice for a moment, so it is medians that are compared. The first quarter fills the windows.
    let quarter = sizes_mb.len() / 4;
    let [early_mb, late_mb] = [1, 3].map(|at| {
        let own = &mut sizes_mb[at * quarter..][..quarter];
        own.sort_by(f64::total_cmp);
        own[quarter / 2]
    });
    report.tell(&format!("Memory in the second quarter of {} events", fleet.events), early_mb, "MB");
    report.judge("Memory in the last quarter", late_mb, "MB", (late_mb < early_mb * 1.1, "under 10% more"));
    Ok(())
}
