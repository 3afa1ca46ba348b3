//! A real `wayside serve`, under load from this process on the same machine.
//!
//! Each benchmark also checks what the server has stored or pushed, so that no figure comes from work left undone.

mod failover;
mod fleet;
mod latency;
mod process;
mod soak;
mod throughput;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Args {
    /// [default: all but the soak]
    benchmarks: Vec<Benchmark>,
    /// The command [default: the `wayside` beside this program]
    #[arg(long, value_name = "FILE")]
    wayside: Option<PathBuf>,
    /// Where to put the data. It must be on a real disk, or syncing costs nothing [default: beside this program]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// A TOML file of settings for the server
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How many events to publish at full speed
    #[arg(long, default_value_t = 10_000_000)]
    events: u64,
    /// For how long to measure latency
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// For how long to soak
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    minutes: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Benchmark {
    /// Durable events a second; then the time to restart, and idle memory
    Throughput,
    /// Durable events a second, while consumers take every row of both workloads
    Subscribed,
    /// From publishing to the pushed message, at 20,000 events a second on the event clock
    Latency,
    /// The same on the wall clock, where the five-minute window grows throughout
    WallLatency,
    /// From killing a synchronous primary under load to its standby's first acknowledgement
    Failover,
    /// Memory over a long time, while rules come and go
    Soak,
}

/// Prints figures, and counts the targets that they miss.
#[derive(Default)]
struct Report {
    missed: usize,
}

impl Report {
    fn tell(&self, what: &str, value: f64, unit: &str) {
        println!("{what:<58} {value:>10.*} {unit}", if value < 1000.0 { 2 } else { 0 });
    }

    fn judge(&mut self, what: &str, value: f64, unit: &str, (is_met, target): (bool, &str)) {
        self.tell(what, value, &format!("{unit:<9} {} {target}", if is_met { "target:" } else { "MISSED:" }));
        self.missed += usize::from(!is_met);
    }
}

pub fn run(args: &Args) -> Result<()> {
    let mut report = Report::default();
    for benchmark in if args.benchmarks.is_empty() { Benchmark::value_variants() } else { &args.benchmarks } {
        match benchmark {
            Benchmark::Throughput => throughput::alone(args, &mut report)?,
            Benchmark::Subscribed => throughput::subscribed(args, &report)?,
            Benchmark::Latency => latency::run(args, "event", &mut report)?,
            Benchmark::WallLatency => latency::run(args, "wall", &mut report)?,
            Benchmark::Soak if args.benchmarks.is_empty() => {}
            Benchmark::Soak => soak::run(args, &mut report)?,
            Benchmark::Failover => failover::run(args, &mut report)?,
        }
    }
    ensure!(report.missed == 0, "{} of the targets are missed", report.missed);
    Ok(())
}
