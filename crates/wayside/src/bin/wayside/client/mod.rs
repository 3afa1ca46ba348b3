//! The verbs that talk to a server.

mod consume;
mod modules;
mod parts;
mod publish;
mod server;
mod users;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;

pub use self::server::{Connection, Server};
use crate::Stop;

#[derive(Subcommand)]
pub enum Verb {
    Deploy(modules::Deploy),
    Publish(publish::Publish),
    Subscribe(consume::Subscribe),
    Query(consume::Query),
    Backtest(modules::Backtest),
    Users(users::Users),
    Tokens(users::Tokens),
    Backup(Backup),
    Promote(Promote),
}

/// Make a standby the primary, and fence the old one
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside promote --server http://standby.example:8470")]
pub struct Promote {
    #[command(flatten)]
    connection: Connection,
}

/// Save a consistent copy of a running server's data
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside backup monday.backup")]
pub struct Backup {
    /// Where to save it. It is written whole or not at all
    file: PathBuf,

    #[command(flatten)]
    connection: Connection,
}

pub fn run(verb: Verb) -> Result<bool, Stop> {
    match verb {
        Verb::Deploy(args) => modules::deploy(&args),
        Verb::Publish(args) => publish::publish(&args),
        Verb::Subscribe(args) => consume::subscribe(&args),
        Verb::Query(args) => consume::query(&args),
        Verb::Backtest(args) => modules::backtest(&args),
        Verb::Users(args) => users::users(args),
        Verb::Tokens(args) => users::tokens(args),
        Verb::Backup(args) => back_up(&args),
        Verb::Promote(Promote { connection }) => {
            connection.open()?.request("POST", "/standby/promote").json(&[])?;
            print("It is the primary, and takes events.").map(|()| true)
        }
    }
}

/// Writes a line to standard output.
pub fn print(line: impl Display) -> Result<(), Stop> {
    writeln!(io::stdout(), "{line}").map_err(Stop::of_output)
}

/// Prints rows of cells, each column as wide as its widest.
fn print_table(rows: &[Vec<String>]) -> Result<(), Stop> {
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{:width$}  ", crate::text::printable(cell)));
        print(cells.collect::<String>().trim_end())
    })
}

/// A JSON value for people: text without its quotes, and null as nothing.
fn shown(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        serde_json::Value::Array(items) => items.iter().map(shown).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn items(list: &serde_json::Value) -> &[serde_json::Value] {
    list.as_array().map_or(&[], |items| items)
}

fn back_up(Backup { file, connection }: &Backup) -> Result<bool, Stop> {
    let failed = |error: io::Error| Stop::failed(format!("cannot save {}: {error}", file.display()));
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut part = tempfile::NamedTempFile::new_in(folder).map_err(failed)?;
    let mut body = connection.open()?.request("GET", "/backup").send(&[])?;
    let bytes = io::copy(&mut body, &mut part).map_err(failed)?;
    part.as_file().sync_all().and_then(|()| Ok(part.persist(file)?)).map_err(failed)?;
    print(format_args!("Saved {} in {}", indicatif::HumanBytes(bytes), file.display())).map(|()| true)
}
