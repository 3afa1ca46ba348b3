//! The files and streams named by `--input` and `--table`.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use wayside_event::{Row, Schema};
use wayside_formats::{Binding, Error, Event, Format, Input, Options, Reader, Survey, Times};

use crate::Stop;
use crate::ahead::{Ahead, Threads};
use crate::console::{Console, Level, Problem, message};
use crate::order::Payload;
use crate::reading::{Reading, help};

/// A pipe that gives more than this is kept in a temporary file.
const HELD_BYTES: u64 = 16 << 20;

/// So many rows stay in the processor's nearest cache.
const RUN_EVENTS: usize = 32;

/// An input that has not been played yet. It is opened as late as possible, since there may be thousands.
pub struct Source {
    /// As messages call it.
    pub name: String,
    /// The type of its records that name none.
    pub ty: Option<String>,
    /// `None` for a pipe or a terminal, which can be read only once and may block.
    pub size: Option<u64>,
    /// Known once it has been opened.
    pub format: Option<Format>,
    /// `None` for standard input.
    path: Option<PathBuf>,
    /// All that a pipe gave, if it had to be read twice.
    copy: Option<Kept>,
    options: Options,
    /// A pipe that has been looked into.
    opened: Option<Input>,
    survey: Option<Survey>,
    console: Rc<Console>,
}

#[derive(Clone)]
enum Kept {
    Held(Rc<[u8]>),
    Saved(Rc<File>),
}

impl Source {
    pub fn all(arguments: &[PathBuf], reading: &Reading, console: &Rc<Console>) -> Result<Vec<Source>, Stop> {
        let sources: Vec<Source> =
            arguments.iter().map(|path| Source::new(path, reading, console)).collect::<Result<_, _>>()?;
        if sources.iter().filter(|source| source.path.is_none()).count() > 1 {
            return Err(Stop::failed("standard input can be read only once, but `-` is given twice"));
        }
        Ok(sources)
    }

    fn new(argument: &Path, reading: &Reading, console: &Rc<Console>) -> Result<Source, Stop> {
        let (ty, path) = match argument.to_str().and_then(|text| text.split_once('=')) {
            Some((ty, path)) if !ty.contains(['/', '\\']) && !argument.exists() => (Some(ty.to_owned()), path.as_ref()),
            _ => (None, argument),
        };
        let path = (path != "-").then(|| path.to_owned());
        let name = path.as_ref().map_or("stdin".to_owned(), |path| path.display().to_string());
        let size = match path.as_ref().map(fs::metadata) {
            Some(Err(error)) => return Err(Stop::failed(format!("cannot read {name}: {error}"))),
            Some(Ok(found)) if found.is_dir() => {
                return Err(Stop::failed(format!(
                    "{name} is a folder; name the files in it, or pack a GTFS timetable as a zip file"
                )));
            }
            Some(Ok(found)) => found.is_file().then_some(found.len()),
            None => None,
        };
        let (options, console) = (Options::default(), console.clone());
        let mut source =
            Source { name, ty, size, format: None, path, copy: None, options, opened: None, survey: None, console };
        source.options = reading.options(|scope| source.is_within(scope))?;
        source.options.format = source.path().and_then(Format::of_path);
        Ok(source)
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The file's name up to its extension, and the one before that of `.gz`.
    fn stem(&self) -> Option<&str> {
        let stem = Path::new(self.path()?.file_stem()?);
        let is_packed = self.path()?.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        if is_packed { stem.file_stem()?.to_str() } else { stem.to_str() }
    }

    /// Whether the file is called after this type, as `gps.csv` is after `Gps`.
    pub fn is_called(&self, ty: &str) -> bool {
        self.stem().is_some_and(|stem| is_alike(stem, ty))
    }

    fn is_within(&self, scope: &str) -> bool {
        self.ty.as_deref() == Some(scope) || self.is_called(scope)
    }

    /// The type that it is given, or else one that it is called after: `BoatPositions` for `boat-positions.csv`.
    pub fn type_name(&self) -> String {
        let words = self.stem().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        let letters =
            words.flat_map(|word| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)));
        self.ty.clone().or(Some(letters.collect())).filter(|name| !name.is_empty()).unwrap_or("Event".into())
    }

    /// What gives its bytes from the start.
    fn opener(&self) -> impl Fn() -> io::Result<Watched> + use<> {
        let (copy, path, may_block) = (self.copy.clone(), self.path.clone(), self.size.is_none());
        let (console, furthest) = (self.console.clone(), Rc::new(Cell::new(0)));
        move || {
            let bytes: Box<dyn Read> = match (&copy, &path) {
                (Some(Kept::Held(bytes)), _) => Box::new(Cursor::new(bytes.clone())),
                (Some(Kept::Saved(file)), _) => Box::new(Rereading { file: file.clone(), at: 0 }),
                (None, Some(path)) => Box::new(File::open(path)?),
                (None, None) => Box::new(io::stdin()),
            };
            Ok(Watched { bytes, may_block, at: 0, furthest: furthest.clone(), console: console.clone() })
        }
    }

    pub fn open(&mut self) -> Result<Input, Stop> {
        let input = match self.opened.take() {
            Some(input) => Ok(input),
            None if self.size.is_some() => Input::of_file(self.opener(), &self.options),
            None => self.opener()().map_err(Error::from).and_then(|bytes| Input::of_stream(bytes, &self.options)),
        };
        self.format = input.as_ref().ok().map(Input::format);
        input.map_err(|error| self.stop(&error))
    }

    /// Reads a pipe to its end, after which it is as good as a file.
    pub fn keep(&mut self) -> Result<(), Stop> {
        if self.size.is_none() {
            let kept = self.opener()().and_then(|mut pipe| {
                let mut head = Vec::new();
                let size = pipe.by_ref().take(HELD_BYTES).read_to_end(&mut head)? as u64;
                if size < HELD_BYTES {
                    return Ok((size, Kept::Held(head.into())));
                }
                let mut file = tempfile::tempfile()?;
                file.write_all(&head)?;
                Ok((size + io::copy(&mut pipe, &mut file)?, Kept::Saved(Rc::new(file))))
            });
            let (size, copy) =
                kept.map_err(|e| Stop::failed(format!("cannot copy {} to a temporary file: {e}", self.name)))?;
            (self.size, self.copy) = (Some(size), Some(copy));
        }
        Ok(())
    }

    /// Learns what records there are of the type `name`, and with `unnamed`, of no stated type. A file is read whole,
    /// and a pipe as far as the first such record.
    pub fn look_for(&mut self, name: &str, unnamed: bool, times: &Times) -> Result<(), Stop> {
        let is_enough = |survey: &Survey| survey.has(Some(name)) || (unnamed && survey.has(None));
        if self.survey.as_ref().is_some_and(|survey| self.size.is_some() || is_enough(survey)) {
            return Ok(());
        }
        if self.size.is_none() {
            let text =
                format!("the rules do not declare `{name}`, so its type is inferred from the start of {}", self.name);
            self.console.tell(&message(Level::Note, &text, None));
        }
        let input = self.open()?;
        let survey = match (unnamed || input.may_name_types(), self.size) {
            (true, Some(_)) => Some(input.survey(times)),
            (false, Some(_)) => None,
            (may_have, None) => may_have.then_some(self.opened.insert(input)).map(|it| it.preview(times, is_enough)),
        };
        self.survey = survey.transpose().map_err(|error| stop(&self.name, &error))?;
        Ok(())
    }

    pub fn survey(&self) -> Option<&Survey> {
        self.survey.as_ref()
    }

    pub fn stop(&self, error: &Error) -> Stop {
        stop(&self.name, error)
    }

    pub fn warn(&self, warning: &Error) {
        warn(&self.console, &self.name, warning);
    }

    pub fn events(self, binding: Binding) -> Result<Events, Stop> {
        self.events_on(&Threads::default(), binding)
    }

    /// With several threads, those decode a large file ahead of its reader.
    pub fn events_on(mut self, threads: &Threads, binding: Binding) -> Result<Events, Stop> {
        let reader = self.open()?.bind(binding.clone()).map_err(|error| self.stop(&error))?;
        let file = self.path().zip(self.size).filter(|_| threads.count > 1 && self.copy.is_none());
        let ahead = file.and_then(|(path, size)| Ahead::start(path, size, &self.options, &binding, threads));
        let makes_runs = threads.makes_runs && self.format == Some(Format::JsonLines);
        let Source { name, size, console, .. } = self;
        Ok(Events {
            name,
            may_block: size.is_none(),
            types: binding.types,
            reader,
            ahead,
            makes_runs,
            started: false,
            console,
        })
    }
}

/// Whether two names differ only in case and punctuation.
pub fn is_alike(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    letters(one) == letters(other)
}

/// An option that is limited to a misspelt name would do nothing.
pub fn check_scopes<'a>(reading: &Reading, sources: impl IntoIterator<Item = &'a Source>) -> Result<(), Stop> {
    let sources: Vec<&Source> = sources.into_iter().collect();
    let mut scopes = reading.given().filter_map(|given| Some((given.option, given.scope?)));
    match scopes.find(|(_, scope)| !sources.iter().any(|source| source.is_within(scope))) {
        Some((option, scope)) => {
            Err(Stop::failed(format!("--{option} is limited to `{scope}`, but no file is given as {scope}=FILE")))
        }
        None => Ok(()),
    }
}

/// One of several readers of a file that has no name to be opened by.
struct Rereading {
    file: Rc<File>,
    at: u64,
}

impl Read for Rereading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self.file).seek(SeekFrom::Start(self.at))?;
        (&*self.file).read(buffer).inspect(|&length| self.at += length as u64)
    }
}

/// Shows progress, and lets no row wait in a buffer while the input is quiet.
struct Watched {
    bytes: Box<dyn Read>,
    may_block: bool,
    at: usize,
    /// Of all passes over these bytes.
    furthest: Rc<Cell<usize>>,
    console: Rc<Console>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.may_block {
            self.console.flush()?;
        }
        let length = self.bytes.read(buffer)?;
        self.at += length;
        self.console.advance(self.at.saturating_sub(self.furthest.get()));
        self.furthest.update(|furthest| furthest.max(self.at));
        Ok(length)
    }
}

/// The good records of an input, in the order of the file. The bad ones are reported on the way.
pub struct Events {
    pub name: String,
    pub may_block: bool,
    pub console: Rc<Console>,
    /// Those that its events may have.
    pub types: Vec<Rc<Schema>>,
    reader: Reader,
    ahead: Option<Ahead>,
    makes_runs: bool,
    started: bool,
}

impl Events {
    /// The time, the line and the contents of the next event, which may have been decoded on another thread. An event from
    /// before `horizon_ms` never comes in a batch or a run.
    #[inline]
    pub fn next_timed(&mut self, horizon_ms: i64) -> Result<Option<(i64, u64, Payload)>, Stop> {
        match self.ahead.as_mut().and_then(|ahead| ahead.next(&mut self.reader, horizon_ms, &self.console)) {
            None => Ok(self.next()?.map(|event| (event.time_ms, event.line, self.starting_with(event, horizon_ms)))),
            decoded => Ok(decoded),
        }
    }

    #[inline]
    fn starting_with(&mut self, Event { row, time_ms, .. }: Event, horizon_ms: i64) -> Payload {
        if !self.makes_runs || time_ms < horizon_ms {
            return Payload::Row(row);
        }
        let (mut run, mut last_ms) = (Vec::with_capacity(RUN_EVENTS), time_ms);
        run.push((time_ms, row));
        self.reader.take_plain(&mut |schema, time_ms, bytes| {
            let row = (run.len() < RUN_EVENTS && last_ms <= time_ms).then(|| Row::of_flat(schema, bytes)).flatten();
            last_ms = time_ms;
            row.map(|row| run.push((time_ms, row))).is_some()
        });
        Payload::Run(run)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Event>, Stop> {
        loop {
            match self.reader.next().transpose() {
                Ok(event) => {
                    if !self.started || event.is_none() {
                        self.started = true;
                        self.warn();
                    }
                    return Ok(event);
                }
                Err(error) if error.is_fatal() => {
                    self.warn();
                    return Err(stop(&self.name, &error));
                }
                Err(error) => {
                    self.console.problem(Problem::BadRecord, &locate(&self.name, &error), help(&error).as_deref())?
                }
            }
        }
    }

    #[cold]
    fn warn(&mut self) {
        self.reader.warnings().iter().for_each(|warning| warn(&self.console, &self.name, warning));
    }
}

fn warn(console: &Console, name: &str, warning: &Error) {
    console.tell(&message(Level::Warning, &locate(name, warning), help(warning).as_deref()));
}

fn stop(name: &str, error: &Error) -> Stop {
    Stop::Failed(message(Level::Error, &locate(name, error), help(error).as_deref()))
}

fn locate(name: &str, error: &Error) -> String {
    error.line().map_or_else(|| format!("{name}: {error}"), |line| format!("{name}:{line}: {error}"))
}
