//! The log of inputs, and the snapshot that it goes on from.

use crate::{Db, Error, Result};

/// So much takes a few milliseconds to write, which is how long an input may have to wait for it.
const STEP_BYTES: usize = 256 << 10;

/// A snapshot that is being written.
pub struct Draft {
    generation: i64,
    seq: i64,
    state: Vec<u8>,
    written: usize,
}

/// SQLite checks its own structures but not our bytes, so each blob has a checksum beside it.
pub(crate) fn checked((checksum, data): (u32, Vec<u8>), what: &str) -> Result<Vec<u8>> {
    match crc32fast::hash(&data) == checksum {
        true => Ok(data),
        false => Err(Error::Damaged(format!("{what} has a wrong checksum"))),
    }
}

impl Db {
    /// Adds an input to the log.
    pub fn append(&self, seq: i64, entry: &[u8]) -> Result<()> {
        self.run("insert into log values (?, ?, ?)", (seq, crc32fast::hash(entry), entry)).map(drop)
    }

    /// The input with this number, if it is in the log.
    pub fn entry(&self, seq: i64) -> Result<Option<Vec<u8>>> {
        let found = self.first("select seq, checksum, entry from log where seq >= ? limit 1", [seq], |row| {
            Ok((row.get::<_, i64>(0)?, (row.get(1)?, row.get(2)?)))
        })?;
        match found {
            Some((next, _)) if next != seq => Err(Error::Damaged(format!("entry {seq} of the log is missing"))),
            found => found.map(|(_, entry)| checked(entry, "an entry of the log")).transpose(),
        }
    }

    /// Begins a snapshot of the state after input `seq`. The earlier one counts until it has been written whole.
    pub fn draft(&self, seq: i64, state: Vec<u8>) -> Result<Draft> {
        let generation = self.number("select generation from snapshot order by part desc limit 1", [])? + 1;
        Ok(Draft { generation, seq, state, written: 0 })
    }

    /// Writes a little more of it, and tells whether that was all. If this is not committed, the draft must be dropped.
    pub fn write_part(&self, draft: &mut Draft) -> Result<bool> {
        let part = draft.state[draft.written..].chunks(STEP_BYTES).next().unwrap_or_default();
        draft.written += part.len();
        let seq = (draft.written == draft.state.len()).then_some(draft.seq);
        let sql = "insert into snapshot (generation, seq, checksum, data) values (?, ?, ?, ?)";
        self.run(sql, (draft.generation, seq, crc32fast::hash(part), part)).map(|_| seq.is_some())
    }

    /// The generation and the `seq` of the snapshot that counts.
    fn latest(&self) -> Result<(i64, i64)> {
        let sql = "select generation, seq from snapshot where seq is not null order by generation desc limit 1";
        Ok(self.first(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default())
    }

    /// Drops a little of what a recovery no longer reads, and tells whether there was any. No draft may be under way.
    /// The entries after `floor` stay.
    pub fn trim_recovery(&self, floor: i64) -> Result<bool> {
        let (generation, seq) = self.latest()?;
        let sql = "select seq, length(entry) from log where seq <= ? order by seq limit 1000";
        let (entries, mut bytes) =
            (self.all(sql, [seq.min(floor)], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, u32>(1)?)))?, 0);
        let ends_step = |(_, length): &&(i64, u32)| {
            bytes += *length as usize;
            bytes >= 4 * STEP_BYTES
        };
        let dropped = match entries.iter().find(ends_step).or(entries.last()) {
            Some((last, _)) => self.run("delete from log where seq <= ?", [last])?,
            None => {
                let sql =
                    "delete from snapshot where part in (select part from snapshot where generation != ? limit 4)";
                self.run(sql, [generation])?
            }
        };
        Ok(dropped > 0)
    }

    /// The snapshot, if one has been written whole.
    pub fn snapshot(&self) -> Result<Option<Vec<u8>>> {
        let sql = "select checksum, data from snapshot where generation = ? order by part";
        let mut parts = self.all(sql, [self.latest()?.0], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter();
        parts.try_fold(None, |whole: Option<Vec<u8>>, part| {
            let mut whole = whole.unwrap_or_default();
            whole.append(&mut checked(part, "the snapshot")?);
            Ok(Some(whole))
        })
    }
}
