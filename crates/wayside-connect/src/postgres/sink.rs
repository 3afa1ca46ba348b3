//! Inserts each row once, by its message id.
//!
//! The rows are one bound parameter. The only other things in a statement are the quoted names of the table and of
//! columns that the database has listed.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use tokio_postgres::error::SqlState;

use super::{Connection, Database, said};
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{Context, Failure, ID_HEADER, Outgoing, Rejected, Result, Settings, Sink, Writer, async_trait};

/// By column. Values stay as they were written, so that decimals keep their digits.
type Row<'a> = BTreeMap<&'a str, Box<RawValue>>;

#[derive(Clone)]
struct Table {
    database: Database,
    /// Quoted.
    name: String,
    id_column: String,
    time_column: Option<String>,
}

struct Inserter {
    table: Table,
    connection: Connection,
    columns: Vec<String>,
}

pub fn sink(_: &Context, settings: &Settings) -> Result<Box<dyn Sink>> {
    let mut given = Given::new(settings);
    let (database, name) = (Database::read(&mut given)?, given.needed("table", "alerts")?);
    let id_column = given.text("id_column")?.unwrap_or(ID_HEADER.into());
    let time_column = given.text("time_column")?;
    given.finish()?;
    let name = name.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".");
    Ok(Box::new(Table { database, name, id_column, time_column }))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    /// Columns that the rows lack get their defaults.
    fn insert<'a>(&self, columns: impl Iterator<Item = &'a str>) -> String {
        let (table, id, columns) =
            (&self.name, quoted(&self.id_column), Vec::from_iter(columns.map(quoted)).join(", "));
        let rows = format!("json_populate_recordset(null::{table}, $1::text::json)");
        format!("insert into {table} ({columns}) select {columns} from {rows} on conflict ({id}) do nothing")
    }

    async fn open(&self) -> Result<Inserter> {
        let connection = self.database.connect().await?;
        let look = async {
            connection.client.batch_execute("set statement_timeout = '55s'").await?;
            let all = connection.client.prepare(&format!("select * from {}", self.name)).await?;
            // Planning checks the rights, the columns and the unique index.
            let ours = self.time_column.as_deref().into_iter().chain([self.id_column.as_str()]);
            connection.client.query(&format!("explain {}", self.insert(ours)), &[&"[]"]).await?;
            Ok(all.columns().iter().map(|column| column.name().to_owned()).collect())
        };
        let advised = |error| {
            let needs = format!("the table {} needs the column {} text unique", self.name, quoted(&self.id_column));
            connection.address.failure(format_args!("{}; {needs}, and the rights to insert and select", said(&error)))
        };
        let columns = connection.address.within(ANSWER_LIMIT, async { look.await.map_err(advised) }).await?;
        Ok(Inserter { table: self.clone(), connection, columns })
    }
}

#[async_trait]
impl Sink for Table {
    async fn test(&self) -> Result<String> {
        let columns = self.open().await?.columns.join(", ");
        Ok(format!("the table {} at {} has the columns {columns}", self.name, self.database.address))
    }

    async fn connect(&self) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.open().await?))
    }
}

impl Inserter {
    fn row(&self, message: &Outgoing) -> Result<Row<'_>> {
        let (address, table) = (&self.connection.address, &self.table);
        let values: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(&message.row).map_err(|error| address.failure(error))?;
        let mut row = Row::new();
        for (name, value) in values {
            // SQL folds the names that are not quoted.
            let find = |name: &str| self.columns.iter().find(|column| *column == name);
            let Some(column) = find(&name).or_else(|| find(&name.to_lowercase())) else {
                let (table, name) = (&table.name, quoted(&name));
                return Err(
                    address.failure(format!("the table {table} has no column {name}; add it, and the rows follow"))
                );
            };
            if *column == table.id_column || row.insert(column, value).is_some() {
                return Err(address.failure(format!("two values would go into the column {column}; rename one")));
            }
        }
        let time = jiff::Timestamp::from_millisecond(message.time_ms).unwrap_or_default().to_string();
        for (column, text) in [(Some(&table.id_column), &message.id), (table.time_column.as_ref(), &time)] {
            row.extend(column.map(String::as_str).zip(to_raw_value(text).ok()));
        }
        Ok(row)
    }

    /// Inserts all or none of some rows that have the same columns. It tells why, if their data is refused.
    async fn insert(&self, rows: &[Row<'_>]) -> Result<Option<String>> {
        // The classes of wrong values, broken constraints, exceeded limits, and errors that a trigger raises.
        let is_data = |state: &SqlState| ["22", "23", "44", "54", "P0"].iter().any(|it| state.code().starts_with(it));
        let (connection, sql) = (&self.connection, self.table.insert(rows[0].keys().copied()));
        let json = serde_json::to_string(rows).map_err(|error| connection.address.failure(error))?;
        let insert = async {
            match connection.client.execute(&sql, &[&json]).await {
                Ok(_) => Ok(None),
                Err(error) if error.code().is_some_and(is_data) => Ok(Some(said(&error))),
                Err(error) => Err(connection.failure(error)),
            }
        };
        connection.address.within(ANSWER_LIMIT, insert).await
    }
}

#[async_trait]
impl Writer for Inserter {
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>> {
        let rows = messages.iter().map(|message| self.row(message)).collect::<Result<Vec<_>>>()?;
        // After a refusal, halving finds the row.
        let (mut index, mut most) = (0, rows.len());
        while let Some(first) = rows.get(index) {
            let count = rows[index..].iter().take(most).take_while(|row| row.keys().eq(first.keys())).count();
            match self.insert(&rows[index..index + count]).await? {
                None => index += count,
                Some(reason) if count == 1 => return Ok(Some(Rejected { index, reason })),
                Some(_) => most = count / 2,
            }
        }
        Ok(None)
    }

    async fn lost(&mut self) -> Failure {
        self.connection.lost().await
    }
}
