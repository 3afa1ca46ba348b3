//! The subcommands and their options.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};
use wayside_engine::{Limits, Options};
use wayside_transport::Pack;

use crate::output::Output;
use crate::reading::Reading;

/// Finds situations in streams of events, with rules in Esper's EPL
#[derive(Parser)]
#[command(name = "wayside", version, max_term_width = 110)]
#[command(after_help = "Examples:
  wayside demo
  wayside run rules.epl --input positions.csv
  wayside check rules.epl
  wayside schema positions.csv
  wayside test rules.scenario")]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Play events through rules, and print the rows that they give
    #[command(override_usage = "wayside run <RULES>... --input <[TYPE=]FILE>... [OPTIONS]")]
    #[command(after_help = "Examples:
  Play a file, in the order of its column `timestamp`:
    wayside run rules.epl --input Position=positions.csv --time timestamp

  Watch buses against their timetable, with the built-in rules:
    wayside run --pack transit --table gtfs=gtfs.zip --input Position=positions.csv --only incident

  Merge two files whose times have no offset:
    wayside run rules.epl --input Gps=gps.csv Tap=taps.csv --timezone Asia/Shanghai

  Look up speed limits in a workbook, and save the rows as one:
    wayside run rules.epl --input positions.csv --table Limits=limits.xlsx --output alerts.xlsx

  Follow a growing file, whose events may be 30 seconds out of order:
    tail -f events.jsonl | wayside run rules.epl --input - --lateness 30s

  See why the rule `silent` did or did not fire for bus B12:
    wayside run rules.epl --input positions.csv --trace silent --key B12

  Feed the rows of one run to the next:
    wayside run detect.epl --input positions.csv | wayside run escalate.epl --input -

Exit status: 0 if all went well, 1 after bad records, late events or run-time errors, 2 if the run cannot be done.")]
    Run(Run),

    /// Compile rules without running them, and show errors and warnings
    #[command(after_help = "Examples:
  wayside check schemas.epl rules.epl
  wayside check rules.epl --input Position=positions.csv")]
    Check(Check),

    /// Show each statement's plan, indexes and output, the streams between statements, and their stages
    #[command(after_help = "Examples:
  wayside explain rules.epl
  wayside explain rules.epl --input Position=positions.csv")]
    Explain(Check),

    /// Print the `create schema` that a data file or an XSD implies, or the XSD of a type
    Schema(crate::schema::Args),

    /// Print a file's records as they are read, or save them in another format
    Convert(crate::convert::Args),

    /// Copy a built-in pack of rules into a folder, to edit
    Init(crate::init::Args),

    /// Play scenario files, and show where the rows differ from those expected
    #[command(after_help = r#"Examples:
  wayside test rules.scenario
  wayside test --update rules.scenario

A scenario file:
  case overspeed-fires-above-the-limit
  deploy
      create schema Gps(bus string, speed double);
      @name('fast') select bus from Gps(speed > 60);
  at 1000
  send Gps {"bus":"b1","speed":61.5}
  > 1000 fast + {"bus":"b1"}"#)]
    Test(Test),

    Serve(crate::serve::Serve),

    Demo(crate::demo::Demo),

    Bolt(crate::bolt::Bolt),

    Flink(crate::flink::Flink),

    #[command(flatten)]
    Client(crate::client::Verb),

    Restore(crate::serve::Restore),

    /// Print the script that lets a shell complete this command
    #[command(after_help = "Examples:
  wayside completions bash > ~/.local/share/bash-completion/completions/wayside")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn workers(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|count| (1..=256).contains(count)).ok_or("write a whole number from 1 to 256")
}

#[derive(clap::Args)]
pub struct Run {
    /// EPL files, deployed in this order. An XSD declares a type that is named after it
    #[arg(required_unless_present = "pack")]
    pub rules: Vec<PathBuf>,

    /// CSV, JSON, XML, workbook, GeoJSON or GTFS-Realtime files, perhaps packed; `-` is standard input. TYPE is the type of records without "@type"
    #[arg(short, long, required = true, num_args = 1.., value_name = "[TYPE=]FILE")]
    pub input: Vec<PathBuf>,

    /// The column that the clock follows, for all types or for one [default: the schema's starttimestamp, else
    /// "@time", else the one obvious time column]
    #[arg(short, long, value_name = "[TYPE=]FIELD")]
    pub time: Vec<String>,

    /// Run the clock to this time and stop there [default: the last event]
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,

    /// Stream instead of sorting, and reorder events that are up to this late: 0, 30s, 5min
    #[arg(long, value_name = "DURATION", value_parser = duration_ms)]
    pub lateness: Option<i64>,

    /// Sort in temporary files once the events take more memory than this
    #[arg(long, value_name = "MIB", default_value_t = 256, conflicts_with = "lateness")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub sort_memory: u32,

    /// Use this many threads to decode, and as many for the rules [default: the cores, if the inputs are large]
    #[arg(long, value_name = "N", value_parser = workers)]
    pub workers: Option<usize>,

    /// Stop at the first bad record, late event or run-time error
    #[arg(long)]
    pub strict: bool,

    /// Tell on standard error why this statement did or did not fire: its @name, or FILE:LINE
    #[arg(long, value_name = "STATEMENT")]
    pub trace: Option<String>,

    /// Trace only the events in which some property has this value
    #[arg(long, value_name = "VALUE", requires = "trace")]
    pub key: Option<String>,

    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub setup: Setup,
}

#[derive(clap::Args)]
pub struct Setup {
    /// Deploy built-in rules before the files: transit, logistics, incidents or fences
    #[arg(long, value_name = "NAME")]
    pub pack: Vec<Pack>,

    /// Give a variable a value, written in EPL, before the first event
    #[arg(long, value_name = "NAME=VALUE")]
    pub set: Vec<String>,

    /// Print only the rows of these statements
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub only: Vec<String>,

    /// Fill a table from a file before the first event. A GTFS zip file fills NAME_stops, NAME_trips and so on
    #[arg(long, value_name = "NAME=FILE")]
    pub table: Vec<PathBuf>,

    /// Change a limit on one statement: statement-bytes, nesting, cascade, partial-matches, state-rows or value-size
    #[arg(long, value_name = "NAME=NUMBER", value_parser = limit)]
    limit: Vec<(Limit, usize)>,

    #[command(flatten)]
    pub reading: Reading,
}

type Limit = fn(&mut Limits) -> &mut usize;

fn limit(text: &str) -> Result<(Limit, usize), &'static str> {
    let (name, number) = text.split_once('=').ok_or("write a name, = and a number, such as cascade=5000")?;
    let limit: Limit = match name {
        "statement-bytes" => |limits| &mut limits.statement_bytes,
        "nesting" => |limits| &mut limits.nesting,
        "cascade" => |limits| &mut limits.cascade,
        "partial-matches" => |limits| &mut limits.partial_matches,
        "state-rows" => |limits| &mut limits.state_rows,
        "value-size" => |limits| &mut limits.value_size,
        _ => {
            return Err("the limits are statement-bytes, nesting, cascade, partial-matches, state-rows and value-size");
        }
    };
    match number.parse() {
        Ok(251..) if name == "nesting" => Err("nesting can be at most 250, which is what the stack has room for"),
        Ok(number @ 1..) => Ok((limit, number)),
        _ => Err("a limit is a whole number, 1 or more"),
    }
}

impl Setup {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.time_zone = self.reading.timezone.clone().unwrap_or(TimeZone::UTC);
        self.limit.iter().for_each(|(limit, number)| *limit(&mut options.limits) = *number);
        options
    }
}

#[derive(clap::Args)]
pub struct Check {
    /// EPL files, deployed in this order. An XSD declares a type that is named after it
    #[arg(required_unless_present = "pack")]
    pub rules: Vec<PathBuf>,

    /// Files from which to infer the types that the rules do not declare
    #[arg(short, long, num_args = 1.., value_name = "[TYPE=]FILE")]
    pub input: Vec<PathBuf>,

    #[command(flatten)]
    pub setup: Setup,
}

#[derive(clap::Args)]
pub struct Test {
    /// Scenario files, or folders of them
    #[arg(required = true)]
    pub files: Vec<PathBuf>,

    /// Play only the cases with this in their name
    #[arg(long, value_name = "SUBSTRING")]
    pub case: Option<String>,

    /// Rewrite the expected rows in place, with those that the rules give
    #[arg(long)]
    pub update: bool,

    /// Save the engine and restore it into a fresh one after every step
    #[arg(long, conflicts_with = "update")]
    pub restore: bool,
}

fn duration_ms(text: &str) -> Result<i64, &'static str> {
    let span: Option<Span> = if text == "0" { Some(Span::new()) } else { text.parse().ok() };
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|duration| !duration.is_negative())
        .and_then(|duration| duration.as_millis().try_into().ok())
        .ok_or("write 0, or a number and a unit, such as 500ms, 30s, 5min, 2h or 1d")
}
