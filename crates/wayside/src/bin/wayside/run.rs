//! `wayside run`: plays ordered events through the engine.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use wayside_formats::{Export, Rfc3339};

use crate::Stop;
use crate::ahead::Threads;
use crate::args::Run;
use crate::console::{Console, Level, message};
use crate::order::{self, Moment, Timeline};
use crate::player::{Player, Staffing};
use crate::reading::help;
use crate::rules::Rules;
use crate::source::Source;

/// Inputs of this size get a progress bar.
const LONG_BYTES: u64 = 16 << 20;

/// Inputs of this size repay the start of more threads.
const SHARED_BYTES: u64 = 4 << 20;

/// When more inputs than this are read side by side, they get no threads of their own.
const MOST_READ_AHEAD: usize = 8;

pub fn run(args: &Run) -> Result<bool, Stop> {
    let started = Instant::now();
    let console = Rc::new(Console::new(args.strict));
    let played = read_and_play(args, &console);
    console.end();
    // Rows from before a failure are still good. And a closed pipe looks like a failure to whoever met it first.
    console.finish()?;
    console.summarise(played?, started.elapsed());
    Ok(console.problems() == 0)
}

/// Returns how many events were played.
fn read_and_play(args: &Run, console: &Rc<Console>) -> Result<u64, Stop> {
    let times = args.setup.reading.times();
    let until_ms = args.until.as_ref().map(|text| times.parse(text)).transpose();
    let until_ms =
        until_ms.map_err(|e| Stop::Failed(message(Level::Error, &format!("--until: {e}"), help(&e).as_deref())))?;
    let format = args.output.format(true)?;
    let mut sources = Source::all(&args.input, &args.setup.reading, console)?;
    let rules = Rules::compile(&args.rules, &mut sources, &args.setup, args.lateness.is_some(), console)?;
    if args.lateness.is_none() {
        sources.iter_mut().try_for_each(Source::keep)?;
    }
    let read = args.rules.iter().map(PathBuf::as_path).chain(rules.tables.paths());
    let read: Vec<PathBuf> = read.chain(sources.iter().filter_map(Source::path)).map(PathBuf::from).collect();

    let size = sources.iter().map(|source| source.size).sum::<Option<u64>>();
    if let Some(size @ LONG_BYTES..) = size {
        console.begin(if args.lateness.is_some() { "playing" } else { "reading" }, size);
    }
    // A pipe's rows must not wait for a batch to fill, and a trace tells of one engine.
    let workers = match (size, args.workers) {
        (Some(_), Some(workers)) if args.trace.is_none() => workers,
        (Some(SHARED_BYTES..), None) if args.trace.is_none() => {
            std::thread::available_parallelism().map_or(1, usize::from)
        }
        _ => 1,
    };
    let readers = if args.lateness.is_some() && sources.len() > MOST_READ_AHEAD { 1 } else { workers };
    let is_as_it_stands = sources.len() == 1 && args.lateness == Some(0) && until_ms.is_none();
    let readers = Threads { count: readers, makes_runs: is_as_it_stands && workers == 1, ..Threads::default() };
    let staffing = Staffing { workers, format, batch: is_as_it_stands.then(|| readers.batch.clone()) };
    let inputs = sources.into_iter().map(|source| {
        let binding = rules.binding(&source, &args.time)?;
        source.events_on(&readers, binding)
    });
    let mut timeline = match args.lateness {
        Some(lateness_ms) => order::stream(inputs, lateness_ms)?,
        None => order::sort(inputs, (args.sort_memory as usize).saturating_mul(1 << 20), console)?,
    };
    // Only now, so that an input that cannot be read leaves an earlier output as it is.
    let file = args.output.open(read.iter().map(PathBuf::as_path))?;
    console.direct(file, args.output.is_terminal(), format.map(|format| Export::of_events(format, &rules.printed)));
    play(&rules, args, &mut timeline, until_ms, staffing, console)
}

fn play(
    rules: &Rules,
    args: &Run,
    timeline: &mut Timeline,
    until_ms: Option<i64>,
    staffing: Staffing,
    console: &Console,
) -> Result<u64, Stop> {
    let warn = |text: &str| console.tell(&message(Level::Warning, text, None));
    let is_due = |moment: &Moment| until_ms.is_none_or(|until_ms| moment.time_ms <= until_ms);
    let mut next = timeline.find(|moment| !matches!(moment, Ok(Moment { event: None, .. }))).transpose()?;
    let mut player = match &next {
        Some(first) if is_due(first) => Player::start(rules, args, first.time_ms, staffing, console)?,
        Some(first) => {
            warn(&format!("nothing was played: the first event, at {}, is after --until", Rfc3339(first.time_ms)));
            return Ok(0);
        }
        None => {
            warn("nothing was played: there are no events");
            return Ok(0);
        }
    };
    while let Some(moment) = next.filter(is_due) {
        player.advance_to(moment.time_ms)?;
        moment.event.map_or(Ok(()), |event| player.send(event))?;
        // The rows of the events before one that cannot be read are still good.
        next = timeline.next().transpose().or_else(|stop| player.finish().and(Err(stop)))?;
    }
    until_ms.into_iter().try_for_each(|until_ms| player.advance_to(until_ms))?;
    player.finish()
}
