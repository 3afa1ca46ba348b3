//! Looks at a folder, and decides which mark belongs to which file.
//!
//! A file is known by its content, since shares and copying tools keep no inode. A mark whose file has gone, or no
//! longer fits it, is an orphan for a while. A file without a mark takes an orphan that fits, which is how renaming,
//! rotation and rewriting double nothing. It starts from the beginning only after it has waited `settle` for one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::mark::{Manner, Mark, Open};
use super::{Folder, Listed, Stamp};
use crate::{BATCH_BYTES, Batch, Incoming, Result};

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
struct Position {
    files: BTreeMap<String, Mark>,
    orphans: Vec<Mark>,
}

/// What is remembered of a file only while we run.
struct Seen {
    stamp: Stamp,
    changed: Instant,
    /// Since when it has had no mark.
    unknown: Option<Instant>,
    /// There is nothing to do until it changes.
    is_done: bool,
    /// It cannot be read, and that has been said.
    is_reported: bool,
}

pub struct Watch {
    folder: Folder,
    position: Position,
    seen: HashMap<String, Seen>,
    /// When orphans were last dropped, and how many of the present ones were there then. They are the next to go.
    swept: Instant,
    old: usize,
}

impl Watch {
    pub fn new(folder: Folder, position: Option<&str>) -> Watch {
        let position = position.and_then(|position| serde_json::from_str(position).ok()).unwrap_or_default();
        Watch { folder, position, seen: HashMap::new(), swept: Instant::now(), old: 0 }
    }

    /// What is new at the time `now`, if anything.
    pub fn look(&mut self, now: Instant) -> Result<Option<Batch>> {
        let (files, before) = (self.folder.list()?, self.position.clone());
        let names: HashSet<_> = files.iter().map(|file| &file.name).collect();
        self.seen.retain(|name, _| names.contains(name));
        for name in before.files.keys().filter(|name| !names.contains(name)) {
            self.orphan(name);
        }
        // A share that is not mounted looks empty, and must not be read again when it is back.
        let mut has_seen_all = !files.is_empty();
        for file in &files {
            let fresh = || Seen { stamp: file.stamp, changed: now, unknown: None, is_done: false, is_reported: false };
            let seen = self.seen.entry(file.name.clone()).or_insert_with(fresh);
            if seen.stamp != file.stamp {
                *seen = Seen { unknown: seen.unknown, is_reported: seen.is_reported, ..fresh() };
            }
        }
        let (mut messages, mut bytes) = (Vec::new(), 0);
        for file in &files {
            if self.seen[&file.name].is_done {
                continue;
            }
            if bytes >= BATCH_BYTES {
                has_seen_all = false;
                break;
            }
            let part = match self.read(file, now) {
                Ok(part) => part,
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                Err(error) => {
                    let is_news =
                        self.seen.get_mut(&file.name).is_some_and(|it| !std::mem::replace(&mut it.is_reported, true));
                    let fault = format!("cannot read the file: {error}; it will be tried again");
                    is_news.then(|| Incoming::faulty(file.name.clone(), fault))
                }
            };
            bytes += part.as_ref().map_or(0, |part| part.body.len());
            messages.extend(part);
        }
        if !has_seen_all {
            (self.swept, self.old) = (now, 0);
        } else if now.saturating_duration_since(self.swept) > self.folder.settle * 2 {
            self.position.orphans.drain(..self.old);
            (self.swept, self.old) = (now, self.position.orphans.len());
        }
        let is_news = !messages.is_empty() || self.position != before;
        let is_one_file = self.folder.manner == Some(Manner::Whole) && !self.folder.pattern.contains('*');
        Ok(is_news.then(|| Batch {
            messages,
            position: serde_json::to_string(&self.position).ok(),
            is_picture: is_one_file,
        }))
    }

    fn orphan(&mut self, name: &str) {
        self.position.orphans.extend(self.position.files.remove(name).filter(|mark| mark.offset > 0));
    }

    fn read(&mut self, listed: &Listed, now: Instant) -> io::Result<Option<Incoming>> {
        let (name, manner, most_bytes) = (&listed.name, listed.manner, self.folder.most_bytes);
        let quiet = now.saturating_duration_since(self.seen[name].changed);
        if manner == Manner::Whole && quiet < self.folder.settle {
            return Ok(None);
        }
        let file = File::open(&listed.path)?;
        let open = Open { size: listed.stamp.0, file, name: name.clone(), manner, most_bytes };
        let has_changed = |open: &Open| open.file.metadata().map(|now| super::stamp(&now) != listed.stamp);
        if manner == Manner::Whole && has_changed(&open)? || open.file.metadata()?.len() < open.size {
            return Ok(None);
        }
        let Some(mark) = self.mark(&open, listed.is_rotated, now)? else { return Ok(None) };
        let is_final = quiet >= self.folder.last_line_after;
        let (part, next) = if mark.offset < open.size { open.read(&mark, is_final)? } else { (None, mark.clone()) };
        // What was read counts only if nothing has taken its place meanwhile.
        if next != mark && if manner == Manner::Whole { has_changed(&open)? } else { !open.fits(&mark)? } {
            return Ok(None);
        }
        if let Some(seen) = self.seen.get_mut(name) {
            (seen.is_done, seen.is_reported) = (next.offset == open.size || is_final && next == mark, false);
        }
        self.position.files.insert(name.clone(), next);
        Ok(part)
    }

    /// The file's mark, unless it must wait for one.
    fn mark(&mut self, open: &Open, is_rotated: bool, now: Instant) -> io::Result<Option<Mark>> {
        let name = &open.name;
        match self.position.files.get(name) {
            Some(mark) if mark.offset > 0 && open.fits(mark)? => return Ok(Some(mark.clone())),
            // A whole file may well be changed back.
            Some(_) if open.manner == Manner::Whole => _ = self.position.files.remove(name),
            Some(mark) if mark.offset > 0 => self.orphan(name),
            _ => {}
        }
        let Some(seen) = self.seen.get_mut(name) else { return Ok(None) };
        // A rotated file may be the copy, perhaps not yet complete, of one that is about to be emptied.
        let since = if is_rotated { seen.changed } else { *seen.unknown.get_or_insert(now) };
        let has_waited = now.saturating_duration_since(since) >= self.folder.settle;
        let Position { files, orphans } = &mut self.position;
        let mut best = None::<&Mark>;
        for mark in orphans.iter().chain(files.values().filter(|_| is_rotated && has_waited)) {
            if mark.offset > best.map_or(0, |best| best.offset) && open.fits(mark)? {
                best = Some(mark);
            }
        }
        let can_start = has_waited || open.manner == Manner::Whole || files.contains_key(name);
        let Some(mark) = best.cloned().or_else(|| can_start.then(Mark::default)) else { return Ok(None) };
        if let Some(at) = orphans.iter().position(|orphan| *orphan == mark) {
            orphans.remove(at);
            self.old -= usize::from(at < self.old);
        }
        files.insert(name.clone(), mark.clone());
        seen.unknown = None;
        Ok(Some(mark))
    }
}
