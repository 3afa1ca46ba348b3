//! Stored events. They are kept in chunks, as they arrived, so that a thousand events cost one insert.
//!
//! Recovery and queues have their own copies of what they need, so any chunk can be dropped at any time.

use std::ops::RangeInclusive;

use crate::log::checked;
use crate::{Db, Result};

/// Events of one type, in any order.
pub struct Chunk<'a> {
    /// Who declares the type.
    pub space: &'a str,
    /// The type.
    pub type_name: &'a str,
    /// From the earliest event's time to the latest one's.
    pub times_ms: RangeInclusive<i64>,
    /// The events.
    pub data: &'a [u8],
}

/// A chunk's place in a scan.
#[derive(Clone, Copy, Debug)]
pub struct ChunkSpan {
    /// The time at which the scan meets it: that of its earliest event or, going backward, of its latest.
    pub edge_ms: i64,
    /// Its id.
    pub id: i64,
}

impl Db {
    /// Adds a chunk.
    pub fn add_chunk(&self, chunk: &Chunk, now_ms: i64) -> Result<()> {
        let sql = "insert into history (space, type, first_ms, last_ms, stored_ms, checksum, data, total) values
            (?, ?, ?, ?, ?, ?, ?7, length(?7) + coalesce((select total from history order by id desc limit 1), 0))";
        let Chunk { space, type_name, times_ms, data } = chunk;
        self.run(sql, (space, type_name, times_ms.start(), times_ms.end(), now_ms, crc32fast::hash(data), data))
            .map(drop)
    }

    /// The next few chunks of a type that overlap these times, in the order in which a scan meets them.
    pub fn chunks(
        &self,
        (space, type_name): (&str, &str),
        times_ms: &RangeInclusive<i64>,
        backward: bool,
        after: Option<ChunkSpan>,
    ) -> Result<Vec<ChunkSpan>> {
        let (sql, start) = match backward {
            false => (
                "select first_ms, id from history indexed by history_forward where space = ? and type = ?
                 and last_ms >= ? and first_ms <= ? and (first_ms, id) > (?, ?) order by first_ms, id limit 256",
                i64::MIN,
            ),
            true => (
                "select last_ms, id from history indexed by history_backward where space = ? and type = ?
                 and last_ms >= ? and first_ms <= ? and (last_ms, id) < (?, ?) order by last_ms desc, id desc limit 256",
                i64::MAX,
            ),
        };
        let after = after.unwrap_or(ChunkSpan { edge_ms: start, id: start });
        self.all(sql, (space, type_name, times_ms.start(), times_ms.end(), after.edge_ms, after.id), |row| {
            Ok(ChunkSpan { edge_ms: row.get(0)?, id: row.get(1)? })
        })
    }

    /// A chunk's events; `None` if it has been dropped. The type is asked for since an id may be used again.
    pub fn chunk(&self, (space, type_name): (&str, &str), id: i64) -> Result<Option<Vec<u8>>> {
        let sql = "select checksum, data from history where id = ? and space = ? and type = ?";
        let found = self.first(sql, (id, space, type_name), |row| Ok((row.get(0)?, row.get(1)?)))?;
        found.map(|chunk| checked(chunk, "a chunk of the history")).transpose()
    }

    /// The size of the stored events.
    pub fn history_bytes(&self) -> Result<i64> {
        let sql = "select (select total from history order by id desc limit 1)
            - (select total - length(data) from history order by id limit 1)";
        self.number(sql, [])
    }

    /// Drops some of the oldest chunks, if they arrived before this time or the history is too large. Tells how many.
    pub fn trim_history(&self, before_ms: i64, most_bytes: i64) -> Result<usize> {
        let sql = "delete from history where id in (select id from history order by id limit 200) and (stored_ms < ?
            or (select total from history order by id desc limit 1) - total + length(data) > ?)";
        self.run(sql, (before_ms, most_bytes))
    }

    /// Drops all chunks of a space, or of one of its types.
    pub fn drop_history(&self, space: &str, type_name: Option<&str>) -> Result<()> {
        self.run("delete from history where space = ? and type = coalesce(?, type)", (space, type_name)).map(drop)
    }
}
