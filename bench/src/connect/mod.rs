//! Durable events a second from a real broker, beside what the broker gives a consumer that does nothing.
//!
//! Both take the same backlog, so that no publisher competes for the cores.

mod mqtt;
mod nats;
mod wayside;

use std::io::{BufReader, BufWriter};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use serde_json::Value as Json;
use tempfile::TempDir;

use self::wayside::Wayside;

const PATIENCE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// [default: all]
    brokers: Vec<Kind>,
    /// The command [default: the `wayside` beside this program]
    #[arg(long, value_name = "FILE")]
    wayside: Option<PathBuf>,
    /// Where to put the data. It must be on a real disk, or syncing costs nothing [default: beside this program]
    #[arg(long, value_name = "DIR")]
    folder: Option<PathBuf>,
    /// How many messages, of one event each
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    events: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// From Mosquitto, at QoS 1
    Mqtt,
    /// From a JetStream stream on disk
    Nats,
}

trait Broker {
    /// The definition of Wayside's source.
    fn source(&self) -> Json;

    /// Returns when the broker has them all.
    fn fill(&self, events: u64) -> Result<()>;

    /// Takes them as the source does, and drops them.
    fn drain(&self, events: u64) -> Result<()>;
}

/// It ends when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn until(what: &str, mut is_so: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !is_so()? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// Starts a broker, and waits until it listens.
fn start(name: &str, options: &str, folder: &Path, port: u16) -> Result<Process> {
    let mut command = Command::new(name);
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    command.args(options.split(' ')).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let mut process = Process(command.spawn().with_context(|| format!("cannot start {name}; install it"))?);
    until("the broker listens", || match process.0.try_wait()? {
        Some(status) => bail!("{name} has ended ({status})"),
        None => Ok(TcpStream::connect(("127.0.0.1", port)).is_ok()),
    })?;
    Ok(process)
}

fn connect(port: u16) -> Result<(BufReader<TcpStream>, BufWriter<TcpStream>)> {
    let stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_nodelay(true).and(stream.set_read_timeout(Some(PATIENCE)))?;
    Ok((BufReader::with_capacity(1 << 18, stream.try_clone()?), BufWriter::with_capacity(1 << 18, stream)))
}

/// A position of one of 5,000 buses, each of which reports every ten seconds.
fn event(number: u64) -> String {
    let (ts, bus, mut random) = (1_700_000_000_000 + number * 2, number % 5000, fastrand::Rng::with_seed(number));
    let place = format!(r#""lat":39.{:06},"lon":116.{:06}"#, random.u32(..1_000_000), random.u32(..1_000_000));
    let (route, speed, load) = (bus % 250, f64::from(random.u16(..800)) / 10.0, random.u8(..80));
    format!(r#"{{"ts":{ts},"bus":"bus-{bus}","route":"route-{route}",{place},"speed":{speed},"load":{load}}}"#)
}

pub fn run(args: &Args) -> Result<()> {
    let (here, mut missed) = (std::env::current_exe()?.with_file_name(""), 0);
    for kind in if args.brokers.is_empty() { Kind::value_variants() } else { &args.brokers } {
        let folder = TempDir::new_in(args.folder.as_ref().unwrap_or(&here))?;
        let (name, target, broker): (_, _, Box<dyn Broker>) = match kind {
            Kind::Mqtt => ("MQTT at QoS 1", 30_000.0, Box::new(mqtt::Mosquitto::start(folder.path())?)),
            Kind::Nats => ("NATS JetStream", 100_000.0, Box::new(nats::Nats::start(folder.path())?)),
        };
        let wayside = Wayside::start(&args.wayside.clone().unwrap_or(here.join("wayside")), folder.path())?;
        wayside.subscribe(broker.source())?;
        broker.fill(args.events)?;
        let rate = |drain: &dyn Fn() -> Result<()>| {
            let started = Instant::now();
            drain().map(|()| args.events as f64 / started.elapsed().as_secs_f64())
        };
        let ours = rate(&|| wayside.drain(broker.source(), args.events))?;
        wayside.check(args.events)?;
        drop(wayside);
        let verdict = if ours >= target { "target:" } else { "MISSED:" };
        println!("{:<58} {ours:>10.0} events/s  {verdict} {target}", format!("{name}, to durable events"));
        let bare = rate(&|| broker.drain(args.events))?;
        println!("{:<58} {bare:>10.0} events/s", format!("{name}, to a consumer that does nothing"));
        missed += usize::from(ours < target);
    }
    ensure!(missed == 0, "{missed} of the targets are missed");
    Ok(())
}
