//! Decoding a large file of CSV or JSON Lines on other threads, ahead of its reader.
//!
//! The file is cut into pieces at line ends, and the threads take them in turn. The file's own reader stays the judge: it
//! jumps over a piece only if it stands at its start, every line of it was one good event, and the thread concluded nothing
//! that the reader has not. Any other piece it reads itself. So events, messages and line numbers are those of one reader.
//!
//! If the events go on just as they stand, the threads sort them for the workers too, and no thread sees all of them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, OnceLock};

use wayside_engine::shard::{Course, Packer, Types};
use wayside_event::{Row, Schema};
use wayside_formats::{Binding, Input, Options, Reader};
use wayside_workers::Batch;

use crate::console::Console;
use crate::order::Payload;

const PIECE_BYTES: u64 = 256 << 10;

/// How many pieces a thread may have ready.
const READY: usize = 4;

/// After so many pieces in a row that the reader had to read itself, the threads are not worth their time.
const PATIENCE: u32 = 16;

/// Those that decode one file.
#[derive(Default)]
pub struct Threads {
    pub count: usize,
    /// From when this is set, they make batches like it.
    pub batch: Arc<OnceLock<Batch>>,
    /// Whether the file's own reader may give several events at once.
    pub makes_runs: bool,
}

struct Piece {
    /// In the file.
    bytes: Range<u64>,
    /// None unless every line was an event.
    lines: u64,
    /// The time of each, and where it ends in `packed`; or else all in a batch, with the first and the last time.
    events: Vec<(i64, u32)>,
    packed: Vec<u8>,
    batch: Option<(Batch, i64, i64)>,
    lessons: BTreeSet<String>,
}

/// A file whose text is its bytes, after a byte-order mark of this length.
#[derive(Clone)]
struct PlainFile {
    path: PathBuf,
    mark: u64,
}

impl PlainFile {
    fn of(path: &Path) -> Option<PlainFile> {
        let mut head = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut head)).ok()?;
        let mark = match head {
            [0xef, 0xbb, 0xbf, _] => 3,
            [0x1f, 0x8b, ..] | [b'P', b'K', ..=8, _] | [0xfe | 0xff, ..] => return None,
            _ if head.contains(&0) => return None,
            _ => 0,
        };
        Some(PlainFile { path: path.into(), mark })
    }

    fn from(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset)).map(|_| file)
    }

    /// Where the first line starts that does so at this offset or later.
    fn line_start(&self, offset: u64) -> io::Result<u64> {
        Ok(offset - 1 + BufReader::with_capacity(1024, self.from(offset - 1)?).skip_until(b'\n')? as u64)
    }

    fn in_text(&self, offset: u64) -> usize {
        (offset - self.mark) as usize
    }
}

pub struct Ahead {
    file: PlainFile,
    threads: Vec<Receiver<Piece>>,
    /// How many pieces have been received, and the last if the reader has not come to it yet.
    received: usize,
    waiting: Option<Piece>,
    refused: u32,
    /// What is left of the piece that the reader has jumped over, and the line and the end of its last event.
    events: std::vec::IntoIter<(i64, u32)>,
    packed: Rc<Vec<u8>>,
    line: u64,
    end: u32,
}

impl Ahead {
    /// `None` for a file that is small or packed.
    pub fn start(path: &Path, size: u64, options: &Options, binding: &Binding, threads: &Threads) -> Option<Ahead> {
        let Threads { count: threads, ref batch, .. } = *threads;
        let file = PlainFile::of(path).filter(|_| size > 2 * PIECE_BYTES)?;
        let start = |index: usize| {
            let (file, options, (pieces, ready)) = (file.clone(), options.clone(), sync_channel(READY));
            let (types, default_type) =
                (Types::pack(&binding.types), binding.default_type.as_ref().map(|ty| ty.name.clone()));
            let (time_columns, times, batch) = (binding.time_columns.clone(), binding.times.clone(), batch.clone());
            let work = move || {
                let mut binding = Binding::default();
                (binding.types, binding.time_columns, binding.times) = (types.unpack(), time_columns, times);
                binding.default_type = binding.types.iter().find(|ty| Some(&ty.name) == default_type.as_ref()).cloned();
                let starts = (PIECE_BYTES..size).step_by(PIECE_BYTES as usize).skip(index).step_by(threads);
                decode(
                    &file,
                    &options,
                    binding,
                    starts.map(|start| start..size.min(start + PIECE_BYTES)),
                    &batch,
                    &pieces,
                )
            };
            std::thread::Builder::new().name(format!("decoder-{index}")).spawn(work).ok().map(|_| ready)
        };
        let (threads, (events, packed)) = ((0..threads).map(start).collect::<Option<_>>()?, Default::default());
        Some(Ahead { file, threads, received: 0, waiting: None, refused: 0, events, packed, line: 0, end: 0 })
    }

    /// The time, the line and the contents of the next event, unless that is for the reader to read.
    #[inline]
    pub fn next(&mut self, reader: &mut Reader, horizon_ms: i64, console: &Console) -> Option<(i64, u64, Payload)> {
        if self.events.len() == 0
            && let Some((batch, first_ms, last_ms)) = self.jump(reader, horizon_ms, console)
        {
            return Some((first_ms, self.line, Payload::Batch(Box::new(batch), last_ms)));
        }
        let (time_ms, end) = self.events.next()?;
        self.line += 1;
        Some((time_ms, self.line, Payload::Packed(self.packed.clone(), std::mem::replace(&mut self.end, end)..end)))
    }

    /// Takes the piece that the reader stands at, if it may. Gives its batch if it has one.
    #[inline(never)]
    fn jump(&mut self, reader: &mut Reader, horizon_ms: i64, console: &Console) -> Option<(Batch, i64, i64)> {
        if self.waiting.is_none() {
            // Whatever has ended a thread, the reader will come to it too.
            self.waiting = self.threads.get(self.received % self.threads.len().max(1))?.recv().ok();
            self.received += 1;
            if self.waiting.is_none() || self.refused >= PATIENCE {
                self.threads.clear();
            }
        }
        let start = self.file.in_text(self.waiting.as_ref()?.bytes.start);
        let (offset, line) = reader.position(start).filter(|(offset, _)| *offset >= start)?;
        let Piece { bytes, lines, events, packed, batch, lessons } = self.waiting.take()?;
        self.refused += 1;
        console.advance((bytes.end - bytes.start) as usize);
        let is_late = batch.as_ref().is_some_and(|(_, first_ms, _)| *first_ms < horizon_ms);
        if offset > start || lines == 0 || is_late || !lessons.is_subset(&reader.lessons()) {
            return None;
        }
        reader.jump(self.file.from(bytes.end).ok()?, (self.file.in_text(bytes.end), line + lines));
        (self.events, self.packed, self.line, self.end, self.refused) =
            (events.into_iter(), Rc::new(packed), line, 0, 0);
        batch
    }
}

/// What a thread has found in a piece so far.
struct Found {
    batch: Option<Batch>,
    events: Vec<(i64, u32)>,
    packed: Vec<u8>,
    is_good: bool,
    count: u64,
    /// The earliest and the last.
    times_ms: (i64, i64),
}

type Plain<'a> = (&'a Rc<Schema>, i64, &'a [u8]);

/// Those of the types that a thread has met.
type Courses = Vec<(Rc<Schema>, Option<Course>)>;

impl Found {
    /// Notes the event that has just been packed.
    #[inline]
    fn note(&mut self, time_ms: i64, row: Option<&Row>, packer: &mut Packer) {
        if let Some(batch) = &mut self.batch {
            batch.add(time_ms, &self.packed, row, packer);
            self.packed.clear();
        } else {
            self.events.push((time_ms, self.packed.len() as u32));
        }
        self.count(time_ms);
    }

    /// Takes an event as the bytes of its row, unless the engine lacks its type.
    #[inline]
    fn add_flat(&mut self, (schema, time_ms, flat): Plain, courses: &mut Courses, packer: &mut Packer) -> bool {
        if let Some(batch) = &mut self.batch {
            let at = courses.iter().position(|(known, _)| Rc::ptr_eq(known, schema)).unwrap_or_else(|| {
                courses.push((schema.clone(), batch.course(schema)));
                courses.len() - 1
            });
            if let Some(course) = &courses[at].1 {
                batch.add_flat(time_ms, course, flat);
                self.count(time_ms);
                return true;
            }
        }
        packer.pack_flat(schema, flat, &mut self.packed).then(|| self.note(time_ms, None, packer)).is_some()
    }

    #[inline]
    fn count(&mut self, time_ms: i64) {
        self.is_good &= self.batch.is_none() || self.times_ms.1 <= time_ms;
        (self.count, self.times_ms) = (self.count + 1, (self.times_ms.0.min(time_ms), time_ms));
    }
}

/// Ends at the first thing that it cannot do.
fn decode(
    file: &PlainFile,
    options: &Options,
    binding: Binding,
    spans: impl Iterator<Item = Range<u64>>,
    model: &OnceLock<Batch>,
    pieces: &SyncSender<Piece>,
) -> Option<()> {
    let (mut packer, path) = (Packer::of(&binding.types), file.path.clone());
    let mut reader = Input::of_file(move || File::open(&path), options).and_then(|input| input.bind(binding)).ok()?;
    // The start of the file settles its header and its time column.
    reader.by_ref().take(100).find(Result::is_ok)?.ok()?;
    let (mut sizes, mut next_batch, mut courses) = ((0, 0), None, Courses::new());
    for span in spans {
        let bytes = file.line_start(span.start).ok()?..file.line_start(span.end).ok()?;
        reader.position(0)?;
        reader.jump(file.from(bytes.start).ok()?.take(bytes.end - bytes.start), (0, 0));
        let mut found = Found {
            batch: next_batch.take().or_else(|| model.get().map(Batch::next)),
            events: Vec::with_capacity(sizes.0),
            packed: Vec::with_capacity(sizes.1),
            is_good: true,
            count: 0,
            times_ms: (i64::MAX, i64::MIN),
        };
        while let Some(event) = reader.next() {
            found.is_good &= event.is_ok();
            if let Ok(event) = event {
                packer.pack(&event.row, &mut found.packed);
                found.note(event.time_ms, Some(&event.row), &mut packer);
            }
            reader.take_plain(&mut |schema, time_ms, flat| {
                found.add_flat((schema, time_ms, flat), &mut courses, &mut packer)
            });
        }
        let Found { batch, events, packed, is_good, count, times_ms: (first_ms, last_ms) } = found;
        (sizes, next_batch) = ((events.len() * 9 / 8, packed.len() * 9 / 8), batch.as_ref().map(Batch::next));
        let lines = if is_good && reader.position(0)?.1 == count { count } else { 0 };
        let batch = batch.map(|batch| (batch, first_ms, last_ms));
        pieces.send(Piece { bytes, lines, events, packed, batch, lessons: reader.lessons() }).ok()?;
    }
    Some(())
}
