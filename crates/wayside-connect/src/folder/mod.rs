//! A watched folder. Files of lines are followed as they grow, and others are taken whole once they have settled.

mod mark;
mod records;
#[cfg(test)]
mod tests;
mod watch;

use std::fs::Metadata;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use self::mark::Manner;
use self::watch::Watch;
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{Batch, Context, Failure, Reader, Result, Settings, Source, async_trait, blocking};

const TEMPORARY: [&str; 9] = [".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".swp", ".lock", "~"];

#[derive(Clone)]
struct Folder {
    path: PathBuf,
    pattern: String,
    /// None to go by a file's extension.
    manner: Option<Manner>,
    header_lines: Option<u64>,
    every: Duration,
    settle: Duration,
    last_line_after: Duration,
    most_bytes: usize,
}

/// A file's size, and when it was written.
type Stamp = (u64, Option<SystemTime>);

struct Listed {
    name: String,
    path: PathBuf,
    stamp: Stamp,
    manner: Manner,
    /// Whether a number or a date follows its extension.
    is_rotated: bool,
}

struct Watcher {
    every: Duration,
    /// A thread has it during a look.
    watch: Option<Watch>,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    Ok(Box::new(Folder::read(context, settings)?))
}

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    inner.and_then(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

fn by_extension(name: &str) -> Manner {
    match name.rsplit_once('.').unwrap_or_default().1 {
        "csv" | "tsv" => Manner::Csv(None),
        "jsonl" | "ndjson" | "log" => Manner::Lines,
        _ => Manner::Whole,
    }
}

/// `gps.csv` for `gps.csv.1` and `gps.csv-20260302`.
fn before_rotation(name: &str) -> Option<&str> {
    let plain = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    (plain != name && by_extension(plain) != Manner::Whole).then_some(plain)
}

impl Folder {
    fn read(context: &Context, settings: &Settings) -> Result<Folder> {
        let mut given = Given::new(settings);
        let manners = [("csv", Manner::Csv(None)), ("lines", Manner::Lines), ("none", Manner::Whole)];
        let folder = Folder {
            path: given.needed("path", "/srv/inbox")?.into(),
            pattern: given.text("pattern")?.unwrap_or("*".into()).to_lowercase(),
            manner: given.choice("follow", &manners)?,
            header_lines: given.get("header_lines", "a whole number")?,
            every: given.period("every", 1)?,
            settle: given.period("settle", 2)?,
            last_line_after: given.period("last_line_after", 60)?,
            most_bytes: context.most_bytes,
        };
        given.finish()?;
        if folder.pattern.contains(['/', '\\']) {
            return Err(Failure("`pattern` is for the names of files, such as \"*.csv\"; the folder is `path`".into()));
        }
        Ok(folder)
    }

    /// The oldest first.
    fn list(&self) -> Result<Vec<Listed>> {
        let failed = |error| Failure(format!("cannot read the folder {}: {error}; check `path`", self.path.display()));
        let mut files = Vec::new();
        for entry in std::fs::read_dir(&self.path).map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let lower = name.to_lowercase();
            let is_packed_copy = lower.strip_suffix(".gz").and_then(before_rotation).is_some();
            let is_hidden = lower.starts_with(['.', '~']) || ["thumbs.db", "desktop.ini"].contains(&lower.as_str());
            let plain = before_rotation(&lower).unwrap_or(&lower);
            let is_wanted = matches(&self.pattern, plain) || matches(&self.pattern, &lower);
            if !is_wanted || is_packed_copy || is_hidden || TEMPORARY.iter().any(|end| lower.ends_with(end)) {
                continue;
            }
            let manner = match self.manner.unwrap_or_else(|| by_extension(plain)) {
                Manner::Csv(_) => Manner::Csv(self.header_lines),
                manner => manner,
            };
            match std::fs::metadata(&path) {
                Ok(metadata) if !metadata.is_file() => {}
                Ok(it) => files.push(Listed { name, path, stamp: stamp(&it), manner, is_rotated: plain != lower }),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound || path.is_symlink() => {}
                Err(error) => return Err(failed(error)),
            }
        }
        files.sort_by(|a, b| (a.stamp.1, &a.name).cmp(&(b.stamp.1, &b.name)));
        Ok(files)
    }
}

/// A share can hang.
async fn on_disk<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let hangs = |_| Err(Failure("the folder does not answer; check its disk or share".into()));
    tokio::time::timeout(ANSWER_LIMIT, blocking(work)).await.unwrap_or_else(hangs)
}

#[async_trait]
impl Source for Folder {
    async fn test(&self) -> Result<String> {
        let folder = self.clone();
        Ok(format!(
            "the folder {} has {} files to read",
            self.path.display(),
            on_disk(move || folder.list()).await?.len()
        ))
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        self.test().await?;
        Ok(Box::new(Watcher { every: self.every, watch: Some(Watch::new(self.clone(), position)) }))
    }
}

#[async_trait]
impl Reader for Watcher {
    async fn read(&mut self) -> Result<Batch> {
        loop {
            let mut watch =
                self.watch.take().ok_or_else(|| Failure("the last look at the folder has failed".into()))?;
            let (news, watch) = on_disk(move || Ok((watch.look(Instant::now())?, watch))).await?;
            self.watch = Some(watch);
            match news {
                Some(batch) => return Ok(batch),
                None => tokio::time::sleep(self.every).await,
            }
        }
    }

    async fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }
}
