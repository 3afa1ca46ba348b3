//! All that a run shows: rows on standard output or in a file; problems, progress and the summary on standard error.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use console::{Term, style};
use indexmap::IndexMap;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use jiff::SignedDuration;
use wayside_engine::{Output, Statement};
use wayside_formats::Export;

use crate::Stop;
use crate::table::Table;
use crate::text::{count, printable};

const BUFFER_BYTES: usize = 64 << 10;

/// A terminal shows this many problems, so that they do not drown the rows. A file or a pipe gets them all.
const PROBLEMS_SHOWN: u64 = 20;

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
    Note,
    Trace,
}

/// Something that costs the run an event, and not more.
#[derive(Clone, Copy)]
pub enum Problem {
    BadRecord,
    Late { by_ms: i64 },
    Fault,
}

/// A message for standard error.
pub fn message(level: Level, text: &str, help: Option<&str>) -> String {
    let label = match level {
        Level::Error => style("error").red(),
        Level::Warning => style("warning").yellow(),
        Level::Note => style("note").cyan(),
        Level::Trace => style("trace").dim(),
    };
    let help = help.map(|help| format!("\n  {}: {}", style("help").cyan().bold().for_stderr(), printable(help)));
    format!("{}: {}{}", label.bold().for_stderr(), printable(text), help.unwrap_or_default())
}

/// Writes to standard error. If that fails, there is nowhere to say so.
pub fn tell(message: &str) {
    let _ = io::stderr().write_all(format!("{}\n", message.trim_end()).as_bytes());
}

/// A duration as `--lateness` takes it.
pub fn duration(milliseconds: i64) -> String {
    format!("{:#}", SignedDuration::from_millis(milliseconds)).replace(' ', "")
}

/// Shared by the loop that plays events and the readers that feed it.
pub struct Console {
    rows: RefCell<Rows>,
    bar: RefCell<Option<ProgressBar>>,
    /// Whether standard error is a terminal.
    is_watched: bool,
    is_strict: bool,
    bad_records: Cell<u64>,
    late_events: Cell<u64>,
    latest_ms: Cell<i64>,
    faults: Cell<u64>,
}

struct Rows {
    table: Option<Table>,
    export: Option<Export>,
    file: Box<dyn Write>,
    /// Whether that is the terminal.
    is_shown: bool,
    unwritten: Vec<u8>,
    /// By statement; only kept for the summary.
    counts: IndexMap<String, u64>,
}

impl Console {
    pub fn new(is_strict: bool) -> Console {
        let (file, counts) = (Box::new(io::stdout()), IndexMap::new());
        let rows = Rows { table: None, export: None, file, is_shown: false, unwritten: Vec::new(), counts };
        Console {
            rows: RefCell::new(rows),
            bar: RefCell::new(None),
            is_watched: io::stderr().is_terminal(),
            is_strict,
            bad_records: Cell::new(0),
            late_events: Cell::new(0),
            latest_ms: Cell::new(0),
            faults: Cell::new(0),
        }
    }

    /// From now on, rows go to this file: as an export, or else as a table.
    pub fn direct(&self, file: Box<dyn Write>, is_shown: bool, export: Option<Export>) {
        let width =
            Term::stdout().size_checked().filter(|_| is_shown).map_or(usize::MAX, |(_, columns)| columns.into());
        let rows = &mut *self.rows.borrow_mut();
        rows.table = export.is_none().then(|| Table::new(width));
        (rows.file, rows.is_shown, rows.export) = (file, is_shown, export);
    }

    /// Writes all that is left, and ends the file.
    pub fn finish(&self) -> Result<(), Stop> {
        let export = self.rows.borrow_mut().export.take();
        let finished = export.map_or(Ok(()), |export| export.finish(&mut self.rows.borrow_mut().unwritten));
        self.flush().map_err(Stop::of_output)?;
        finished.map_err(|error| Stop::failed(error.to_string()))
    }

    /// Lists a statement in the summary even if it gives no row.
    pub fn expect(&self, statement: &str) {
        self.rows.borrow_mut().counts.insert(statement.to_owned(), 0);
    }

    #[inline]
    pub fn row(&self, output: Output) -> Result<(), Stop> {
        let is_full = {
            let Rows { table, export, unwritten, counts, .. } = &mut *self.rows.borrow_mut();
            if self.is_watched {
                *counts.entry(output.statement.name.clone()).or_default() += 1;
            }
            if let Some(export) = export {
                let written =
                    export.write_event(unwritten, &output.statement.name, output.time_ms, output.removed, &output.row);
                written.map_err(|error| Stop::failed(error.to_string()))?;
            }
            table.as_mut().is_some_and(|table| table.push(output)) || unwritten.len() >= BUFFER_BYTES
        };
        if is_full { self.flush().map_err(Stop::of_output) } else { Ok(()) }
    }

    /// The same for a row that a worker has written in the format of the export.
    #[inline]
    pub fn encoded(&self, statement: &Statement, row: &[u8]) -> Result<(), Stop> {
        let is_full = {
            let Rows { export, unwritten, counts, .. } = &mut *self.rows.borrow_mut();
            if self.is_watched {
                *counts.entry(statement.name.clone()).or_default() += 1;
            }
            export.iter_mut().for_each(|export| export.start(unwritten));
            unwritten.extend_from_slice(row);
            unwritten.len() >= BUFFER_BYTES
        };
        if is_full { self.flush().map_err(Stop::of_output) } else { Ok(()) }
    }

    /// What cannot be written is kept, so that the next call fails in the same way.
    pub fn flush(&self) -> io::Result<()> {
        let Rows { table, file, is_shown, unwritten, .. } = &mut *self.rows.borrow_mut();
        if let Some(table) = table {
            table.write(unwritten);
        }
        if !unwritten.is_empty() {
            let mut write = || file.write_all(unwritten).and_then(|()| file.flush());
            if self.is_watched && *is_shown { self.without_bar(write) } else { write() }?;
            unwritten.clear();
        }
        Ok(())
    }

    /// Writes to standard error; on a terminal, below the rows so far.
    pub fn tell(&self, message: &str) {
        if self.is_watched {
            // A failure shows again at the next flush.
            let _ = self.flush();
        }
        self.without_bar(|| tell(message));
    }

    /// Counts and reports a problem. Fails if the run is strict.
    pub fn problem(&self, problem: Problem, text: &str, help: Option<&str>) -> Result<(), Stop> {
        let counter = match problem {
            Problem::BadRecord => &self.bad_records,
            Problem::Fault => &self.faults,
            Problem::Late { by_ms } => {
                self.latest_ms.update(|latest_ms| latest_ms.max(by_ms));
                &self.late_events
            }
        };
        counter.update(|count| count + 1);
        if !self.is_watched || self.problems() <= PROBLEMS_SHOWN {
            self.tell(&message(Level::Error, text, help));
        } else if self.problems() == PROBLEMS_SHOWN + 1 {
            let text = "further problems are only counted; to see them all, send standard error to a file";
            self.tell(&message(Level::Note, text, None));
        }
        if self.is_strict { Err(Stop::Strict) } else { Ok(()) }
    }

    pub fn problems(&self) -> u64 {
        self.bad_records.get() + self.late_events.get() + self.faults.get()
    }

    /// Begins a phase that is long enough for a progress bar, if anybody would see one.
    pub fn begin(&self, phase: &'static str, length: u64) -> Option<ProgressBar> {
        self.end();
        let look = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta} left").ok()?;
        let bar = self.is_watched.then(|| ProgressBar::new(length).with_style(look).with_message(phase));
        self.bar.replace(bar.clone());
        bar
    }

    /// Removes the progress bar.
    pub fn end(&self) {
        self.bar.take().inspect(ProgressBar::finish_and_clear);
    }

    /// Tells of input that was read.
    pub fn advance(&self, bytes: usize) {
        self.bar.borrow().iter().for_each(|bar| bar.inc(bytes as u64));
    }

    fn without_bar<T>(&self, write: impl FnOnce() -> T) -> T {
        match &*self.bar.borrow() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// On a terminal, what was played and what came of it. Anywhere, what was lost.
    pub fn summarise(&self, events: u64, elapsed: Duration) {
        const STATEMENTS_SHOWN: usize = 20;
        if self.is_watched {
            let counts = &self.rows.borrow().counts;
            let (events, rows) = (count(events, "event"), count(counts.values().sum(), "row"));
            let mut summary = format!("\n{events} gave {rows} in {:.2} s", elapsed.as_secs_f64());
            let mut shown: Vec<(&String, &u64)> = counts.iter().collect();
            if shown.len() > STATEMENTS_SHOWN {
                shown.sort_by_key(|(_, rows)| std::cmp::Reverse(**rows));
            }
            for (name, rows) in shown.iter().take(STATEMENTS_SHOWN) {
                summary += &format!("\n{:>11}  {}", HumanCount(**rows).to_string(), printable(name));
            }
            if let more @ 1.. = shown.len().saturating_sub(STATEMENTS_SHOWN) {
                summary += &format!("\n{:>11}  and {}", "", count(more as u64, "more statement"));
            }
            tell(&summary);
        }
        self.tell_losses();
    }

    pub fn tell_losses(&self) {
        let wider = format!(
            "--lateness {} takes them all; so does leaving it out, which sorts",
            duration(self.latest_ms.get())
        );
        for (counter, noun, fate, help) in [
            (&self.bad_records, "bad record", " skipped", None),
            (&self.late_events, "late event", " skipped", Some(&*wider)),
            (&self.faults, "run-time error", "", None),
        ] {
            if counter.get() > 0 {
                tell(&message(Level::Error, &(count(counter.get(), noun) + fate), help));
            }
        }
    }
}
