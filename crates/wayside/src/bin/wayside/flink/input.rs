//! Input files, read and sorted as by `wayside run`, in the one form that the job reads.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::{Value as Json, json};
use wayside_engine::shard::Packer;
use wayside_formats::Rfc3339;

use super::{Submit, cannot_write};
use crate::Stop;
use crate::console::Console;
use crate::order::{self, Moment};
use crate::rules::Rules;
use crate::source::Source;

const SORT_BYTES: usize = 256 << 20;

/// As `FileLog.java` reads it. Without JSON, it only moves the clock.
fn write_entry(file: &mut impl Write, time_ms: i64, json: &[u8]) -> io::Result<usize> {
    let (time, length) = (time_ms.to_be_bytes(), (json.len() as u32).to_be_bytes());
    [&time[..], &length, json].iter().map(|part| file.write_all(part).map(|()| part.len())).sum()
}

/// Returns the input's description.
pub fn stage(args: &Submit, rules: &Rules, sources: Vec<Source>, path: &Path, console: &Console) -> Result<Json, Stop> {
    let until_ms = args.until.as_ref().map(|text| args.setup.reading.times().parse(text)).transpose();
    let until_ms = until_ms.map_err(|error| Stop::failed(format!("--until: {error}")))?;
    let inputs = sources.into_iter().map(|mut source| {
        source.keep()?;
        let binding = rules.binding(&source, &args.time)?;
        source.events(binding)
    });
    let mut packer = Packer::new(&rules.start(0)?.0);
    let mut file = BufWriter::new(File::create(path).map_err(cannot_write)?);
    let (mut line, mut count, mut bytes, mut last_ms) = (Vec::new(), 0u64, 0, 0);
    for moment in order::sort(inputs, SORT_BYTES, console)? {
        let Moment { time_ms, event: Some(event) } = moment? else { continue };
        if until_ms.is_some_and(|until_ms| time_ms > until_ms) {
            break;
        }
        let row = event.into_row(&mut packer)?;
        line.clear();
        wayside_formats::json::write_line(&mut line, &row.schema().name, time_ms, false, &row);
        bytes += write_entry(&mut file, time_ms, line.trim_ascii_end()).map_err(cannot_write)?;
        (count, last_ms) = (count + 1, time_ms);
    }
    if count == 0 {
        return Err(Stop::failed("there is nothing to play: the input has no events, or none before --until"));
    }
    write_entry(&mut file, until_ms.unwrap_or(last_ms), &[]).and_then(|_| file.flush()).map_err(cannot_write)?;
    Ok(json!({ "file": path, "name": format!("{count} events in {bytes} bytes up to {}", Rfc3339(last_ms)) }))
}
