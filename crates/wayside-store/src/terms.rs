//! Messages that are queued on terms: with a rank, and times before which and after which they are not handed out.

use crate::{Db, Message, Result, State};

/// The terms of one message.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Where it comes from.
    pub channel: std::rc::Rc<str>,
    /// The lowest goes first, and of equals the oldest.
    pub rank: i64,
    /// The lowest is the first to be discarded by [`Victim::Priority`].
    pub priority: i32,
    /// If not, it is handed out only once.
    pub persistent: bool,
    /// At most so many are handed out together.
    pub batch: u32,
    /// Until then it waits for that many.
    pub send_by_ms: i64,
    /// It is not handed out before.
    pub ready_ms: i64,
    /// It is not handed out from then on.
    pub expiry_ms: Option<i64>,
    /// It should be gone by then.
    pub deadline_ms: Option<i64>,
}

/// A request for messages.
pub struct Claim<'a> {
    /// Of which queue.
    pub queue: &'a str,
    /// For whom.
    pub holder: &'a str,
    /// The present time.
    pub now_ms: i64,
    /// For how long they are then kept from others.
    pub lease_ms: i64,
    /// Whether those that the holder has already come again.
    pub repeats: bool,
    /// Whether those that are not persistent stay until they are acknowledged, all the same.
    pub keeps: bool,
    /// How many at most, and about how many bytes.
    pub limits: (u32, usize),
}

/// Which messages go when there are too many.
#[derive(Clone, Copy, PartialEq)]
pub enum Victim {
    /// Those that came first.
    Oldest,
    /// Those that came last.
    Newest,
    /// Those of the lowest priority, and of those the oldest.
    Priority,
    /// Those that have the least time left.
    Deadline,
}

/// A message that has broken its terms.
pub struct Breach {
    /// Its queue.
    pub queue: String,
    /// Its id there.
    pub id: i64,
    /// Its channel.
    pub channel: String,
    /// If not, it has only missed its deadline.
    pub is_expired: bool,
}

impl Db {
    /// Adds a message to a queue, which is made if need be.
    pub fn push_on(&self, queue: &str, now_ms: i64, messages: &[(String, Terms)]) -> Result<()> {
        let (queue, last_id) = self.make_room(queue, messages.len())?;
        let sql =
            "insert into messages (queue, id, stored_ms, body, channel, rank, priority, persistent, batch, send_by_ms,
            ready_ms, expiry_ms, deadline_ms, wake_ms) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        for ((body, terms), id) in messages.iter().zip(last_id + 1..) {
            let Terms { channel, rank, priority, persistent, batch, send_by_ms, ready_ms, expiry_ms, deadline_ms } =
                terms;
            let wake_ms = expiry_ms.iter().chain(deadline_ms).min();
            self.run(
                sql,
                (
                    queue,
                    id,
                    now_ms,
                    body,
                    &**channel,
                    rank,
                    priority,
                    persistent,
                    batch,
                    send_by_ms,
                    ready_ms,
                    expiry_ms,
                    deadline_ms,
                    wake_ms,
                ),
            )?;
        }
        Ok(())
    }

    /// Hands out the first messages that are ready and `wanted`. Without any, it tells when there may be some.
    pub fn claim(&self, claim: &Claim, mut wanted: impl FnMut(&str) -> bool) -> Result<(Vec<Message>, Option<i64>)> {
        let Claim { holder, now_ms, limits: (mut most, most_bytes), .. } = *claim;
        let sql = "select ready_ms, holder is ?3, batch, send_by_ms, persistent, id, attempts, error, body
            from messages indexed by messages_by_rank where queue = ?1 and channel is not null and state = 0
            and coalesce(expiry_ms > ?2, true) order by rank, id";
        let (queue, mut statement) = (self.queue_id(claim.queue)?, self.0.prepare_cached(sql)?);
        let (mut rows, mut found, mut bytes) = (statement.query((queue, now_ms, holder))?, Vec::new(), 0);
        let (mut again_ms, mut send_by_ms) = (i64::MAX, i64::MAX);
        while let Some(row) = rows.next()?.filter(|_| found.len() < most as usize && bytes < most_bytes) {
            let (ready_ms, is_own): (i64, bool) = (row.get(0)?, row.get(1)?);
            if ready_ms > now_ms && !(is_own && claim.repeats) {
                again_ms = again_ms.min(ready_ms);
            } else if let body = row.get::<_, String>(8)?
                && wanted(&body)
            {
                (most, bytes) = (most.min(row.get(2)?), bytes + body.len());
                send_by_ms = send_by_ms.min(if is_own { now_ms } else { row.get(3)? });
                let message =
                    Message { id: row.get(5)?, state: State::Pending, attempts: row.get(6)?, error: row.get(7)?, body };
                found.push((message, claim.keeps || row.get(4)?));
            }
        }
        drop(rows);
        if send_by_ms > now_ms && found.len() < most as usize && bytes < most_bytes {
            return Ok((Vec::new(), Some(again_ms.min(send_by_ms)).filter(|again_ms| *again_ms < i64::MAX)));
        }
        found.truncate(most as usize);
        for (message, stays) in &found {
            let lease = "update messages set holder = ?, ready_ms = ? where queue = ? and id = ?";
            match stays {
                true => {
                    self.run(lease, (holder, now_ms.saturating_add(claim.lease_ms), queue, message.id)).map(drop)?
                }
                false => self.discard(claim.queue, message.id)?,
            }
        }
        Ok((found.into_iter().map(|(message, _)| message).collect(), None))
    }

    /// Ends the leases of a holder that has gone, and gives its dead letters to the others.
    pub fn release(&self, queue: &str, holder: &str) -> Result<()> {
        let queue = self.queue_id(queue)?;
        let dead =
            self.number("select count(*) from messages where queue = ? and holder = ? and state = 1", (queue, holder))?;
        let sql =
            "update messages set holder = null, ready_ms = ?, state = 0, attempts = 0 where queue = ? and holder = ?";
        self.run(sql, (i64::MIN, queue, holder)).and_then(|_| self.recount(queue, dead, -dead))
    }

    /// Removes a message, whoever has it.
    pub fn discard(&self, queue: &str, id: i64) -> Result<()> {
        let (queue, sql) =
            (self.queue_id(queue)?, "delete from messages where queue = ? and id = ? returning state = 1");
        match self.first(sql, (queue, id), |row| row.get(0))? {
            Some(true) => self.recount(queue, 0, -1),
            Some(false) => self.recount(queue, -1, 0),
            None => Ok(()),
        }
    }

    /// Notes that a message has missed its deadline, so that it is not found for that again.
    pub fn excuse(&self, queue: &str, id: i64) -> Result<()> {
        self.run("update messages set wake_ms = expiry_ms where queue = ? and id = ?", (self.queue_id(queue)?, id))
            .map(drop)
    }

    /// When the next message expires or misses its deadline.
    pub fn next_breach_ms(&self) -> Result<Option<i64>> {
        self.first("select wake_ms from messages where wake_ms is not null order by wake_ms limit 1", [], |row| {
            row.get(0)
        })
    }

    /// Some of the messages that have done so by now.
    pub fn breaches(&self, now_ms: i64) -> Result<Vec<Breach>> {
        let sql = "select (select name from queues where queues.id = queue), id, channel, wake_ms is expiry_ms
            from messages indexed by messages_by_wake where wake_ms <= ? order by wake_ms limit 1000";
        self.all(sql, [now_ms], |row| {
            Ok(Breach { queue: row.get(0)?, id: row.get(1)?, channel: row.get(2)?, is_expired: row.get(3)? })
        })
    }

    /// The ids of the messages that must go, so that no more than `most` of a channel wait to be handed out.
    pub fn excess(&self, queue: &str, channel: &str, most: u32, victim: Victim) -> Result<Vec<i64>> {
        if self.number("select pending from queues where name = ?", [queue])? <= most.into() {
            return Ok(Vec::new());
        }
        let from = "from messages indexed by messages_unheld where queue = ?1 and channel = ?2 and holder is null";
        let order = match victim {
            Victim::Oldest => "id",
            Victim::Newest => "id desc",
            Victim::Priority => "priority, id",
            Victim::Deadline => "wake_ms nulls last, id",
        };
        let sql = format!("select id {from} order by {order} limit max(0, (select count(*) {from}) - ?3)");
        self.all(&sql, (self.queue_id(queue)?, channel, most), |row| row.get(0))
    }
}
