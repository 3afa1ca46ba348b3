//! Durable queues. A message gets its id, the next of its queue, in the transaction of the input that caused it, and
//! stays until it is acknowledged.

use crate::{Db, Result};

/// A consumer is given fewer pending messages than it asks for once they are this large together.
const READ_BYTES: usize = 4 << 20;

/// Where a message stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It waits for its consumer.
    Pending = 0,
    /// It could not be delivered, and waits for a retry.
    Dead = 1,
    /// It has been read in an inbox.
    Read = 2,
}

/// A message of a queue.
#[derive(Debug)]
pub struct Message {
    /// The first of a queue has 1.
    pub id: i64,
    /// Where it stands.
    pub state: State,
    /// How many deliveries have failed.
    pub attempts: u32,
    /// Why the last one did.
    pub error: Option<String>,
    /// What it says.
    pub body: String,
}

/// Which messages to read.
#[derive(Clone, Copy)]
pub struct Selection {
    /// Only those in this state.
    pub state: Option<State>,
    /// Only those that come after this id, in the order of reading.
    pub after: Option<i64>,
    /// Whether to start with the newest.
    pub backward: bool,
    /// How many at most.
    pub limit: u32,
}

/// How far behind a queue's consumer is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// The pending messages.
    pub pending: i64,
    /// The dead ones.
    pub dead: i64,
    /// When the oldest pending one was stored.
    pub oldest_ms: Option<i64>,
}

impl Db {
    pub(crate) fn queue_id(&self, queue: &str) -> Result<i64> {
        self.number("select id from queues where name = ?", [queue])
    }

    pub(crate) fn recount(&self, queue_id: i64, pending: i64, dead: i64) -> Result<()> {
        if (pending, dead) != (0, 0) {
            self.run(
                "update queues set pending = pending + ?, dead = dead + ? where id = ?",
                (pending, dead, queue_id),
            )?;
        }
        Ok(())
    }

    /// Counts so many more messages, and gives the queue's id and that of its last message before them.
    pub(crate) fn make_room(&self, queue: &str, count: usize) -> Result<(i64, i64)> {
        let sql = "insert into queues (name, last_id, pending) values (?1, ?2, ?2) on conflict (name)
            do update set last_id = last_id + ?2, pending = pending + ?2 returning id, last_id - ?2";
        let ids = self.first(sql, (queue, count as i64), |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(ids.expect("an upsert returns its row"))
    }

    /// Adds messages to a queue, which is made if need be.
    pub fn push(&self, queue: &str, now_ms: i64, bodies: &[String]) -> Result<()> {
        let (queue, last_id) = self.make_room(queue, bodies.len())?;
        let mut insert =
            self.0.prepare_cached("insert into messages (queue, id, stored_ms, body) values (?, ?, ?, ?)")?;
        for (body, id) in bodies.iter().zip(last_id + 1..) {
            insert.execute((queue, id, now_ms, body))?;
        }
        Ok(())
    }

    /// Reads messages, and leaves them where they are. The `holder` is whoever has [claimed](Db::claim) them.
    pub fn messages(
        &self,
        (queue, holder): (&str, Option<&str>),
        Selection { state, after, backward, limit }: Selection,
    ) -> Result<Vec<Message>> {
        let (order, start) = if backward { ("id < ? order by id desc", i64::MAX) } else { ("id > ? order by id", 0) };
        let sql = format!(
            "select id, state, attempts, error, body from messages
             where queue = (select id from queues where name = ?) and holder is ? and state = coalesce(?, state) and {order} limit ?"
        );
        let (mut statement, mut messages, mut bytes) = (self.0.prepare_cached(&sql)?, Vec::new(), 0);
        let mut rows =
            statement.query((queue, holder, state.map(|state| state as u8), after.unwrap_or(start), limit))?;
        while let Some(row) = rows.next()?.filter(|_| bytes < READ_BYTES || backward || state != Some(State::Pending)) {
            let state = match row.get(1)? {
                0 => State::Pending,
                1 => State::Dead,
                _ => State::Read,
            };
            let body: String = row.get(4)?;
            bytes += body.len();
            messages.push(Message { id: row.get(0)?, state, attempts: row.get(2)?, error: row.get(3)?, body });
        }
        Ok(messages)
    }

    /// Removes these messages, and the pending ones up to the id `through`. Tells how many there were.
    pub fn acknowledge(&self, (queue, holder): (&str, Option<&str>), ids: &[i64], through: i64) -> Result<i64> {
        let queue = self.queue_id(queue)?;
        let delete = |sql, id, state: State| self.run(sql, (queue, id, state as u8, holder)).map(|count| count as i64);
        let one = "delete from messages where queue = ? and id = ? and state = ? and holder is ?";
        let mut pending = delete(
            "delete from messages where queue = ? and id <= ? and state = ? and holder is ?",
            through,
            State::Pending,
        )?;
        let mut dead = 0;
        for &id in ids {
            match delete(one, id, State::Pending)? {
                0 => dead += delete(one, id, State::Dead)?,
                count => pending += count,
            }
        }
        self.recount(queue, -pending, -dead).map(|()| pending + dead)
    }

    /// Marks these pending messages, and those up to the id `through`, as read. Tells how many there were.
    pub fn mark_read(&self, queue: &str, ids: &[i64], through: i64) -> Result<i64> {
        let (queue, mut count) = (self.queue_id(queue)?, 0);
        for (low, high) in ids.iter().map(|id| (*id, *id)).chain([(1, through)]) {
            let sql = "update messages set state = 2 where queue = ? and id between ? and ? and state = 0";
            count += self.run(sql, (queue, low, high))? as i64;
        }
        self.recount(queue, -count, 0).map(|()| count)
    }

    /// Notes that a delivery has failed, perhaps for the last time. A message that is not persistent then expires.
    pub fn note_failure(&self, queue: &str, id: i64, error: &str, is_last: bool) -> Result<()> {
        let sql = "update messages set attempts = attempts + 1, error = ?, state = ? where queue = ? and id = ? and state = 0";
        let queue = self.queue_id(queue)?;
        let died = self.run(sql, (error, is_last, queue, id))? as i64 * i64::from(is_last);
        let once = "update messages set expiry_ms = ?1, wake_ms = ?1 where queue = ?2 and id = ?3 and not persistent";
        self.run(once, (i64::MIN, queue, id))?;
        self.recount(queue, -died, died)
    }

    /// Makes the dead messages pending again. Tells how many there were.
    pub fn revive(&self, queue: &str) -> Result<i64> {
        let queue = self.queue_id(queue)?;
        let count =
            self.run("update messages set state = 0, attempts = 0 where queue = ? and state = 1", [queue])? as i64;
        self.recount(queue, count, -count).map(|()| count)
    }

    /// How much waits in a queue.
    pub fn backlog(&self, queue: &str) -> Result<Backlog> {
        let sql = "select pending, dead, case when pending > 0 then
            (select stored_ms from messages where queue = queues.id and state = 0 order by id limit 1) end
            from queues where name = ?";
        let read =
            |row: &rusqlite::Row| Ok(Backlog { pending: row.get(0)?, dead: row.get(1)?, oldest_ms: row.get(2)? });
        Ok(self.first(sql, [queue], read)?.unwrap_or_default())
    }

    /// Gives a queue a name that no other has.
    pub fn rename_queue(&self, queue: &str, name: &str) -> Result<()> {
        self.run("update queues set name = ? where name = ?", [name, queue]).map(drop)
    }

    /// Removes a queue and all its messages.
    pub fn drop_queue(&self, queue: &str) -> Result<()> {
        let queue = self.queue_id(queue)?;
        self.run("delete from messages where queue = ?", [queue])?;
        self.run("delete from queues where id = ?", [queue]).map(drop)
    }

    /// Drops some messages that have been read and are from before this time. Tells how many.
    pub fn trim_read(&self, before_ms: i64) -> Result<usize> {
        let sql = "delete from messages where (queue, id) in
            (select queue, id from messages where state = 2 and stored_ms < ? limit 1000)";
        self.run(sql, [before_ms])
    }
}
