//! Wayside's benchmarks. `bench/run` calls `memory` and `process`, which report in JSON; the others stand alone.

mod connect;
mod decode;
mod host;
mod memory;
mod process;
mod scale;
mod server;
mod space;
mod transit;

use std::process::ExitCode;

use clap::Parser;

/// The allocator of the `wayside` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Wayside's benchmarks. To compare with Esper, use bench/run
#[derive(Parser)]
enum Benchmark {
    /// Time workloads on events that are already parsed
    Memory(memory::Args),
    /// Measure events a second from MQTT and NATS, beside each broker's own limit
    Connect(connect::Args),
    /// Measure how fast CSV and JSON Lines are read, and that XML streams in constant memory
    Decode(decode::Args),
    /// Time a whole process, and take its peak memory
    Process(process::Args),
    /// Measure many statements, many deployments and many waiting patterns against their targets
    Scale(scale::Args),
    /// Measure the server's throughput, latency, restart and memory against their targets
    Server(server::Args),
    /// Time positions against a table of 100,000 polygons
    Space(space::Args),
    /// Time the whole transit pack on 5,000 simulated buses
    Transit(transit::Args),
}

fn main() -> ExitCode {
    let outcome = match Benchmark::parse() {
        Benchmark::Memory(args) => memory::run(&args),
        Benchmark::Connect(args) => connect::run(&args),
        Benchmark::Decode(args) => decode::run(&args),
        Benchmark::Process(args) => process::run(&args),
        Benchmark::Scale(args) => scale::run(&args),
        Benchmark::Server(args) => server::run(&args),
        Benchmark::Space(args) => space::run(&args),
        Benchmark::Transit(args) => transit::run(&args),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
