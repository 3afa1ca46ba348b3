//! `wayside flink submit`: checks the rules, describes the job, and has Flink's own client run `wayside.flink.Submit`.

mod input;
mod repository;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::{env, fs};

use jiff::fmt::temporal::DateTimePrinter;
use serde_json::{Value as Json, json};
use wayside_engine::Limits;

use self::repository::Repository;
use crate::Stop;
use crate::args::Setup;
use crate::console::{Console, Level, message};
use crate::rules::Rules;
use crate::source::Source;

const JAR: &str = "wayside-flink.jar";

/// Run rules on an Apache Flink cluster
#[derive(clap::Args)]
pub struct Flink {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    Submit(Box<Submit>),
}

/// Build a job from the rules' plan, and submit it
#[derive(clap::Args)]
#[command(
    override_usage = "wayside flink submit <RULES>... --input <[TYPE=]FILE|URL>... --output <FOLDER|URL> [OPTIONS]"
)]
#[command(after_help = "Examples:
  Play a file, and wait for the rows:
    wayside flink submit rules.epl --input positions.csv --output rows --parallelism 4 --wait

  Take a server's events and return the rows to it, with a folder of rules that is followed:
    wayside flink submit rules/ --input http://127.0.0.1:8470 --output http://127.0.0.1:8470

A server's token is WAYSIDE_TOKEN. That of a second server, with the rules, is WAYSIDE_RULES_TOKEN.")]
struct Submit {
    /// EPL files; and at most one folder of them or URL of a server, whose changes the job follows
    #[arg(required_unless_present = "pack")]
    rules: Vec<PathBuf>,

    /// Files as for `wayside run`, or the URL of a server
    #[arg(short, long, required = true, num_args = 1.., value_name = "[TYPE=]FILE|URL")]
    input: Vec<PathBuf>,

    /// A folder for JSON Lines on any of Flink's file systems, or the URL of a server
    #[arg(short, long, value_name = "FOLDER|URL")]
    output: PathBuf,

    /// For files, the column that the clock follows, as for `wayside run`
    #[arg(short, long, value_name = "[TYPE=]FIELD")]
    time: Vec<String>,

    /// For files, run the clock to this time and stop there [default: the last event]
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// The job's name. On a server, the types of its rows are called NAME_STATEMENT
    #[arg(long, default_value = "cluster", value_parser = name)]
    name: String,

    /// How many subtasks each stage has [default: Flink's]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: Option<u16>,

    /// Go on from this savepoint, perhaps with other rules or another parallelism
    #[arg(long, value_name = "SAVEPOINT")]
    from: Option<PathBuf>,

    /// Return only when the job has ended
    #[arg(long)]
    wait: bool,

    /// A setting of Flink's, such as rest.address=HOST for the JobManager
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,

    /// The folder of Flink's distribution
    #[arg(long, value_name = "FOLDER", env = "FLINK_HOME")]
    flink_home: Option<PathBuf>,

    /// Wayside's jar [default: wayside-flink.jar beside this program]
    #[arg(long, value_name = "FILE", env = "WAYSIDE_FLINK_JAR")]
    jar: Option<PathBuf>,

    #[command(flatten)]
    setup: Setup,
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_word && text.len() <= 60 {
        Ok(text.into())
    } else {
        Err("write a letter, then up to 59 letters, digits and _")
    }
}

/// The server that an argument names, if it does.
fn url(argument: &Path) -> Option<&str> {
    let url = argument.to_str().filter(|text| text.starts_with("http://") || text.starts_with("https://"))?;
    Some(url.trim_end_matches('/').trim_end_matches("/api/v1"))
}

fn token(variables: &[&str], url: &str) -> Result<String, Stop> {
    let found = variables.iter().find_map(|variable| env::var(variable).ok());
    found.ok_or_else(|| Stop::failed(format!("set {} to a token for {url}", variables[0])))
}

const TOKEN: &[&str] = &["WAYSIDE_TOKEN", "WAYSIDE_ADMIN_TOKEN"];

/// A path as the cluster's nodes can take it, which do not share this process's folder.
fn location(path: &Path) -> Result<String, Stop> {
    match path.to_str() {
        Some(uri) if uri.contains(":/") => Ok(uri.into()),
        _ => std::path::absolute(path)
            .map(|path| path.display().to_string())
            .map_err(|error| Stop::failed(format!("{}: {error}", path.display()))),
    }
}

fn cannot_write(error: std::io::Error) -> Stop {
    Stop::failed(format!("cannot write a temporary file: {error}"))
}

pub fn flink(Flink { verb: Verb::Submit(args) }: &Flink) -> Result<bool, Stop> {
    let mut command = args.command()?;
    // Only its owner can read it, and the description has tokens.
    let mut private = tempfile::Builder::new();
    #[cfg(unix)]
    private.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let (scratch, console) = (private.tempdir().map_err(cannot_write)?, Rc::new(Console::new(false)));
    let description = args.describe(scratch.path(), &console);
    console.end();
    let path = scratch.path().join("job.json");
    fs::write(&path, description?.to_string()).map_err(cannot_write)?;
    console.tell_losses();
    match command.arg(path).status() {
        Ok(status) if status.success() => Ok(console.problems() == 0),
        Ok(_) => Err(Stop::failed("the job has not been submitted, or has failed; Flink's client has logged why")),
        Err(error) => Err(Stop::failed(format!("cannot run {}: {error}", command.get_program().display()))),
    }
}

impl Submit {
    /// `flink run`, but for the job's description.
    fn command(&self) -> Result<Command, Stop> {
        let flink = self.flink_home.as_ref().map(|home| home.join("bin/flink")).filter(|flink| flink.is_file());
        let flink = flink.ok_or_else(|| {
            Stop::failed(
                "set FLINK_HOME to the folder of Flink 2.3, which has bin/flink; `scripts/flink cluster` has one",
            )
        })?;
        let jar = self.jar.clone().unwrap_or_else(|| env::current_exe().unwrap_or_default().with_file_name(JAR));
        if !jar.is_file() {
            let jar = jar.display();
            return Err(Stop::failed(format!("there is no {jar}; build it with `scripts/flink jar`, or pass --jar")));
        }
        let mut command = Command::new(flink);
        command.arg("run").args(self.settings.iter().map(|setting| format!("-D{setting}")));
        command.args(self.parallelism.map(|count| format!("-Dparallelism.default={count}")));
        if let Some(savepoint) = &self.from {
            command.args(["--fromSavepoint", &location(savepoint)?]);
        }
        command.args(["--class", "wayside.flink.Submit"]).arg(jar);
        Ok(command)
    }

    /// What `Submit.java` reads.
    fn describe(&self, scratch: &Path, console: &Rc<Console>) -> Result<Json, Stop> {
        let (input_url, output_url) = (self.input.iter().find_map(|input| url(input)), url(&self.output));
        if input_url.is_some() && (self.input.len() > 1 || !self.time.is_empty() || self.until.is_some()) {
            return Err(Stop::failed(
                "a server is the only input, and has its own clock; leave out files, --time and --until",
            ));
        }
        if input_url.zip(output_url).is_some_and(|(input, output)| input != output) {
            return Err(Stop::failed("--input and --output name two servers; return the rows to that of the events"));
        }
        let server = |url| Ok::<_, Stop>(json!({ "url": url, "token": token(TOKEN, url)? }));
        let repository = Repository::open(&self.rules, input_url.or(output_url), scratch)?;
        let is_repository = |url: Option<&str>| url.is_some() && url == repository.followed["url"].as_str();
        if is_repository(input_url) {
            let help = "to take that work off it, keep the rules in a folder, or on a server that gets no events";
            console.tell(&message(Level::Note, "the server goes on running its modules too", Some(help)));
        }
        let files = if input_url.is_some() { &[][..] } else { &self.input };
        let mut sources = Source::all(files, &self.setup.reading, console)?;
        let rules = Rules::compile(&repository.paths, &mut sources, &self.setup, false, console)?;
        let options = self.setup.options();
        let Limits { statement_bytes, nesting, cascade, partial_matches, state_rows, value_size, .. } = options.limits;
        let zone = self.setup.reading.timezone.as_ref().map(|zone| DateTimePrinter::new().time_zone_to_string(zone));
        Ok(json!({
            "name": self.name,
            "wait": self.wait,
            "modules": repository.fixed(&rules)?,
            "rules": repository.followed,
            "offer": { "settings": self.setup.set, "tables": tables(&rules)? },
            "job": {
                "time_zone": zone.transpose().map_err(|error| Stop::failed(format!("--timezone: {error}")))?,
                "limits": [statement_bytes, nesting, cascade, partial_matches, state_rows, value_size],
                "only": self.setup.only,
                "result_prefix": output_url.map(|_| format!("{}_", self.name)),
                "returns_to_repository": is_repository(output_url),
            },
            "output": match output_url {
                Some(url) => server(url)?,
                None => json!({ "folder": location(&self.output)? }),
            },
            "input": match input_url {
                Some(url) => server(url)?,
                None => input::stage(self, &rules, sources, &scratch.join("input"), console)?,
            },
        }))
    }
}

/// The JSON of the rows of each table that `--table` fills.
fn tables(rules: &Rules) -> Result<BTreeMap<&str, Vec<String>>, Stop> {
    let (mut engine, mut tables) = (rules.start(0)?.0, BTreeMap::new());
    rules.tables.load(&mut engine)?;
    for name in rules.tables.names() {
        if engine.schema(name).is_some() {
            let rows = engine.query(&format!("select * from `{name}`"));
            let rows = rows.map_err(|error| Stop::failed(format!("--table {name}: {error}")))?;
            let write = |row| {
                let mut text = Vec::new();
                wayside_formats::json::write_row(&mut text, row);
                String::from_utf8_lossy(&text).into_owned()
            };
            tables.insert(name, rows.iter().map(write).collect());
        }
    }
    Ok(tables)
}
