//! The `wayside` command.
//!
//! In `run`, an event travels one way: `source` reads it, `order` puts it in its place, `player` hands it to the
//! engine that `rules` made, and `console` prints what comes out.

mod ahead;
mod args;
mod bolt;
mod client;
mod console;
mod convert;
mod demo;
mod explain;
mod flink;
mod init;
mod order;
mod output;
mod player;
mod reading;
mod rules;
mod run;
mod schema;
mod serve;
mod source;
mod table;
mod tables;
mod test;
mod text;

use std::io;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Args, Command};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why a command ends before its work is done.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The work cannot be done. This is the message, ready to print.
    Failed(String),
    /// `--strict` met a problem, which has been reported.
    Strict,
    /// Nobody reads the output any more.
    Unread,
}

impl Stop {
    fn failed(message: impl AsRef<str>) -> Stop {
        Stop::Failed(console::message(console::Level::Error, message.as_ref(), None))
    }

    fn of_output(error: io::Error) -> Stop {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Stop::Unread,
            _ => Stop::failed(format!("cannot write the output: {error}")),
        }
    }
}

fn main() -> ExitCode {
    wayside_server::allow_huge_pages(false);
    let command = Args::parse().command;
    wayside_server::allow_huge_pages(!matches!(command, Command::Serve(_) | Command::Demo(_)));
    // Each command tells whether all went well.
    let result = match command {
        Command::Run(args) => run::run(&args),
        Command::Check(args) => rules::check(&args),
        Command::Explain(args) => explain::explain(&args),
        Command::Schema(args) => schema::schema(&args),
        Command::Convert(args) => convert::convert(&args),
        Command::Init(args) => init::init(&args),
        Command::Test(args) => test::test(&args),
        Command::Bolt(args) => bolt::bolt(args),
        Command::Demo(args) => demo::demo(args),
        Command::Serve(args) => serve::serve(args),
        Command::Flink(args) => flink::flink(&args),
        Command::Client(verb) => client::run(verb),
        Command::Restore(args) => serve::restore(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "wayside", &mut script);
            client::print(String::from_utf8_lossy(&script).trim_end()).map(|()| true)
        }
    };
    match result {
        Ok(true) | Err(Stop::Unread) => ExitCode::SUCCESS,
        Ok(false) | Err(Stop::Strict) => ExitCode::from(1),
        Err(Stop::Failed(message)) => {
            console::tell(&message);
            ExitCode::from(2)
        }
    }
}
