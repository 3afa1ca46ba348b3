//! The engine with very many statements, deployments, waiting patterns, events and keys.
//!
//! Each benchmark also checks the engine's rows, so that no figure comes from work left undone.

mod consumers;
mod footprint;
mod growth;
mod statements;
mod subscription;

use std::fmt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Args {
    /// [default: all]
    benchmarks: Vec<Benchmark>,
    /// Run at this share of the full size, for a quick look. The targets hold only at 100
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: u8,
    /// Run the one benchmark in this process
    #[arg(long, hide = true)]
    here: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// The time to compile and deploy 2,000 and 200,000 statements
    Deploy,
    /// The cost of an event with 200,000 selective statements, against that with 2,000
    Selective,
    /// The cost of an event and the memory, with a million subscriptions made from templates
    Subscriptions,
    /// Resident memory across 100,000 cycles of deploy and undeploy
    Churn,
    /// Resident memory with a million waiting absence patterns
    Waiting,
    /// The time for an event of each workload, with ten times the events and with ten times the keys
    Growth,
    /// Resident memory across 20 million events of all workloads
    Lasting,
    /// The same with keys that never return
    Passing,
}

/// A share of a benchmark's full size.
#[derive(Clone, Copy)]
struct Size {
    percent: usize,
}

impl Size {
    fn of(self, full: usize) -> usize {
        full * self.percent / 100
    }
}

struct Figure {
    what: String,
    value: f64,
    unit: &'static str,
    /// The most that the value may be.
    target: Option<f64>,
}

impl Figure {
    fn new(what: impl Into<String>, value: f64, unit: &'static str) -> Figure {
        Figure { what: what.into(), value, unit, target: None }
    }

    fn at_most(self, target: f64) -> Figure {
        Figure { target: Some(target), ..self }
    }

    fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.value > target)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Figure { what, value, unit, target } = self;
        write!(f, "  {what:<52} {value:>9.3} {unit:<2}")?;
        let verdict = if self.is_missed() { "MISSED" } else { "met" };
        target.map_or(Ok(()), |target| write!(f, "   target {target} {unit}: {verdict}"))
    }
}

impl Benchmark {
    fn name(self) -> String {
        self.to_possible_value().expect("none is skipped").get_name().to_owned()
    }

    fn measure(self, size: Size) -> Result<Vec<Figure>> {
        match self {
            Benchmark::Deploy => statements::deploy(size),
            Benchmark::Selective => statements::selective(size),
            Benchmark::Subscriptions => consumers::measure(size),
            Benchmark::Churn => footprint::churn(size),
            Benchmark::Waiting => footprint::waiting(size),
            Benchmark::Growth => growth::time(size),
            Benchmark::Lasting => growth::memory(size, false),
            Benchmark::Passing => growth::memory(size, true),
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    match args.benchmarks[..] {
        [] => run_apart(Benchmark::value_variants(), args.percent),
        [benchmark] if args.here => run_here(benchmark, args.percent),
        _ => run_apart(&args.benchmarks, args.percent),
    }
}

fn run_here(benchmark: Benchmark, percent: u8) -> Result<()> {
    println!("{}", benchmark.name());
    let mut figures = benchmark.measure(Size { percent: percent.into() })?;
    for figure in &mut figures {
        figure.target = figure.target.filter(|_| percent == 100);
        println!("{}", figure.to_string().trim_end());
    }
    ensure!(!figures.iter().any(Figure::is_missed), "a target was missed");
    Ok(())
}

/// A process for each, or one would reuse the memory that another has freed.
fn run_apart(benchmarks: &[Benchmark], percent: u8) -> Result<()> {
    let program = std::env::current_exe()?;
    let mut failed = Vec::new();
    for benchmark in benchmarks {
        let (name, mut command) = (benchmark.name(), Command::new(&program));
        if matches!(benchmark, Benchmark::Churn) {
            // Huge pages move resident memory in steps of 2 MB, which is more than the growth that it looks for.
            command.env("MIMALLOC_ALLOW_THP", "0");
        }
        let status = command.args(["scale", &name, "--here", "--percent", &percent.to_string()]).status();
        if !status.with_context(|| format!("cannot start {}", program.display()))?.success() {
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "failed or missed a target: {}", failed.join(", "));
    Ok(())
}

#[test]
fn every_benchmark_gets_the_rows_it_expects() {
    for benchmark in Benchmark::value_variants() {
        if let Err(error) = benchmark.measure(Size { percent: 1 }) {
            panic!("{}: {error:#}", benchmark.name());
        }
    }
}
