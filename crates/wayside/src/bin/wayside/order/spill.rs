//! Sorted runs of events in one temporary file, which the system removes however the process ends.
//!
//! An event is its time, its length and its packed row. Only this process reads the file, so nothing is versioned.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use wayside_engine::shard::Packer;
use wayside_event::Schema;

use super::{Moment, Payload, Timeline};
use crate::Stop;

/// What each run costs in memory while the runs are merged.
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Spill {
    file: Option<Rc<File>>,
    runs: Vec<Range<u64>>,
}

fn failed(error: io::Error) -> Stop {
    let folder = std::env::temp_dir();
    Stop::failed(format!(
        "cannot sort in {}: {error}; set TMPDIR to another folder, or pass --lateness",
        folder.display()
    ))
}

impl Spill {
    pub fn write_run(
        &mut self,
        events: impl Iterator<Item = (i64, Payload)>,
        types: &[Rc<Schema>],
    ) -> Result<(), Stop> {
        let mut file: &File = match &mut self.file {
            Some(file) => file,
            none => none.insert(Rc::new(tempfile::tempfile().map_err(failed)?)),
        };
        let (mut out, mut packer, mut packed) =
            (BufWriter::with_capacity(BUFFER_BYTES, file), Packer::of(types), Vec::new());
        for (time_ms, event) in events {
            packed.clear();
            event.pack(&mut packer, &mut packed);
            let parts = [&time_ms.to_le_bytes()[..], &(packed.len() as u32).to_le_bytes(), &packed];
            parts.into_iter().try_for_each(|part| out.write_all(part)).map_err(failed)?;
        }
        let end = out.flush().and_then(|()| file.stream_position()).map_err(failed)?;
        self.runs.push(self.runs.last().map_or(0, |last| last.end)..end);
        Ok(())
    }

    pub fn into_runs(self) -> Vec<Timeline> {
        let Some(file) = self.file else { return Vec::new() };
        let open = |range| -> Timeline {
            let mut input = BufReader::with_capacity(BUFFER_BYTES, Part { file: file.clone(), range });
            Box::new(std::iter::from_fn(move || read(&mut input).map_err(failed).transpose()))
        };
        self.runs.into_iter().map(open).collect()
    }
}

fn read(input: &mut impl BufRead) -> io::Result<Option<Moment>> {
    if input.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let (mut time_ms, mut length) = ([0; 8], [0; 4]);
    input.read_exact(&mut time_ms).and_then(|()| input.read_exact(&mut length))?;
    let length = u32::from_le_bytes(length);
    let mut packed = vec![0; length as usize];
    input.read_exact(&mut packed)?;
    Ok(Some(Moment { time_ms: i64::from_le_bytes(time_ms), event: Some(Payload::Packed(Rc::new(packed), 0..length)) }))
}

/// One run's bytes. The runs share a file, so that their number is not bound by that of open files.
struct Part {
    file: Rc<File>,
    range: Range<u64>,
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.range.start))?;
        let length = file.take(self.range.end - self.range.start).read(buffer)?;
        self.range.start += length as u64;
        Ok(length)
    }
}
