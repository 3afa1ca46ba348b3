//! Runs a query on a schedule, and gives each result that differs from the last as one picture.

use std::pin::pin;
use std::time::Duration;

use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep_until};

use super::{Connection, Database};
use crate::address::ANSWER_LIMIT;
use crate::settings::{Given, missing};
use crate::{Batch, Context, Incoming, Reader, Result, Settings, Source, async_trait, digest};

#[derive(Clone)]
struct Query {
    database: Database,
    /// It gives each row as one line of JSON.
    sql: String,
    every: Duration,
    most_bytes: usize,
}

struct Poller {
    query: Query,
    connection: Connection,
    due: Instant,
    /// The digest of the last result. It is no position, so a new connection fills a table that was made anew.
    last: String,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let database = Database::read(&mut given)?;
    let query = given.get::<String>("query", "text")?.ok_or_else(|| missing("query", "select * from stops"))?;
    let every = given.period("every", 300)?;
    given.finish()?;
    let query = query.trim_end().trim_end_matches(';');
    let sql = format!("select to_jsonb(result.*)::text from ({query}\n) result");
    Ok(Box::new(Query { database, sql, every, most_bytes: context.most_bytes }))
}

impl Query {
    async fn open(&self) -> Result<Connection> {
        let connection = self.database.connect().await?;
        let check = async {
            connection.client.batch_execute("set statement_timeout = '55s'").await?;
            connection.client.prepare(&self.sql).await
        };
        let checked = async { check.await.map_err(|error| connection.failure(error)) };
        connection.address.within(ANSWER_LIMIT, checked).await?;
        Ok(connection)
    }

    /// Fails on a result that is too large, since a part of it would be a wrong picture.
    async fn run(&self, connection: &Connection) -> Result<Vec<u8>> {
        let (client, failure) = (&connection.client, |error| connection.failure(error));
        let run = async {
            client.batch_execute("begin read only").await.map_err(failure)?;
            let (mut rows, mut lines) =
                (pin!(client.query_raw(&self.sql, [""; 0]).await.map_err(failure)?), Vec::new());
            while let Some(row) = rows.try_next().await.map_err(failure)? {
                lines.extend(row.try_get::<_, &str>(0).map_err(failure)?.bytes().chain([b'\n']));
                if lines.len() > self.most_bytes {
                    let advice = "select fewer rows or columns, or raise the limit";
                    return Err(connection
                        .address
                        .failure(format!("the result has over {} bytes; {advice}", self.most_bytes)));
                }
            }
            client.batch_execute("rollback").await.map_err(failure)?;
            Ok(lines)
        };
        connection.address.within(ANSWER_LIMIT, run).await
    }
}

#[async_trait]
impl Source for Query {
    async fn test(&self) -> Result<String> {
        let lines = self.run(&self.open().await?).await?;
        Ok(format!("the query gives {} rows at {}", memchr::memchr_iter(b'\n', &lines).count(), self.database.address))
    }

    async fn connect(&self, _: Option<&str>) -> Result<Box<dyn Reader>> {
        let connection = self.open().await?;
        Ok(Box::new(Poller { query: self.clone(), connection, due: Instant::now(), last: String::new() }))
    }
}

#[async_trait]
impl Reader for Poller {
    async fn read(&mut self) -> Result<Batch> {
        loop {
            tokio::select! {
                () = sleep_until(self.due) => self.due = Instant::now() + self.query.every,
                failure = self.connection.lost() => return Err(failure),
            }
            let lines = self.query.run(&self.connection).await?;
            if std::mem::replace(&mut self.last, digest(&lines)) != self.last {
                let (origin, media_type) = (self.connection.address.to_string(), Some("application/x-ndjson".into()));
                let message = Incoming { body: lines.into(), origin, media_type, ..Incoming::default() };
                return Ok(Batch { messages: vec![message], position: None, is_picture: true });
            }
        }
    }

    async fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }
}
