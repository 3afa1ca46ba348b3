//! `wayside bolt`: rules as a bolt of Apache Storm, through its multi-lang protocol.

mod protocol;
mod repository;
mod topology;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::{Map, Value as Json, json};
use wayside_engine::{Engine, Options, Output};
use wayside_formats::{Rfc3339, Times};

use self::protocol::{say, tell};
use self::repository::{Modules, Repository};
use self::topology::Topology;
use crate::Stop;
use crate::client::Connection;

/// Be a bolt of an Apache Storm topology, which starts this command and talks to it on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  As the command of a ShellBolt, with the files of a folder or the modules of a server:
    wayside bolt /etc/wayside/rules --time ts
    wayside bolt --server https://wayside.example:8470")]
pub struct Bolt {
    /// A folder of EPL files, or one file. Without it, the rules are the modules of the server
    rules: Option<PathBuf>,

    /// The field of each tuple that the clock follows [default: the time of day]
    #[arg(short, long, value_name = "FIELD")]
    time: Option<String>,

    /// The zone of times without an offset, and of calendar functions in rules
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = crate::reading::time_zone)]
    timezone: Option<TimeZone>,

    #[command(flatten)]
    connection: Connection,
}

/// What the bolt waits for.
enum News {
    Message(Json),
    Rules(Result<Modules, String>),
    End(Result<(), Stop>),
}

struct Task {
    topology: Topology,
    time_field: Option<String>,
    times: Times,
    options: Options,
    /// With `--time`, the engine starts again at the first tuple. From 1970, a timer that repeats would have far to go.
    has_clock: bool,
    engine: Engine,
    modules: Modules,
}

pub fn bolt(args: Bolt) -> Result<bool, Stop> {
    let handshake = protocol::shake_hands()?;
    let done = work(args, &handshake);
    if let Err(Stop::Failed(message)) = &done {
        // Storm shows this in its UI. Standard error has it too.
        let _ = tell("error", &console::strip_ansi_codes(message));
    }
    done.map(|()| true)
}

fn wall_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

fn work(Bolt { rules, time, timezone, connection }: Bolt, handshake: &Json) -> Result<(), Stop> {
    let (mut options, mut times) = (Options::default(), Times::default());
    (options.time_zone, times.zone) = (timezone.clone().unwrap_or(TimeZone::UTC), timezone);
    options.start_ms = if time.is_none() { wall_ms() } else { 0 };
    let repository =
        rules.map_or_else(|| connection.open().map(Repository::Server), |path| Ok(Repository::Files(path)))?;
    let modules = repository.read().map_err(Stop::failed)?;
    let mut task = Task {
        topology: Topology::of(&handshake["context"])?,
        has_clock: time.is_none(),
        time_field: time,
        engine: Engine::new(options.clone()),
        modules: BTreeMap::new(),
        times,
        options,
    };
    task.change(modules.clone()).map_err(Stop::failed)?;
    let (messages, inbox) = sync_channel(1024);
    let changes = messages.clone();
    std::thread::spawn(move || repository.follow(modules, |rules| changes.send(News::Rules(rules)).is_ok()));
    std::thread::spawn(move || {
        messages.send(News::End(protocol::listen(|message| messages.send(News::Message(message)).is_ok())))
    });
    loop {
        let due_ms = task.engine.next_timer().filter(|_| task.time_field.is_none());
        let wait_ms = due_ms.map_or(60_000, |due_ms| due_ms.saturating_sub(wall_ms()).clamp(1, 60_000));
        let news = inbox.recv_timeout(Duration::from_millis(wait_ms as u64));
        if task.time_field.is_none() {
            task.engine.advance_to(wall_ms());
            task.emit(None)?;
        }
        match news {
            Ok(News::Message(message)) => task.take(&message)?,
            Ok(News::Rules(rules)) => match rules.and_then(|rules| task.change(rules)) {
                Ok(()) => tell("log", "the rules have changed").and_then(|()| task.emit(None))?,
                Err(why) => tell("error", &format!("the rules stay as they were: {why}"))?,
            },
            Ok(News::End(end)) => return end,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

impl Task {
    /// All of the change or none. It is tried on an engine without state first.
    fn change(&mut self, modules: Modules) -> Result<(), String> {
        let mut trial = Engine::new(self.options.clone());
        repository::apply(&mut trial, &BTreeMap::new(), &self.modules)?;
        repository::apply(&mut trial, &self.modules, &modules)?;
        self.topology.check(&trial)?;
        repository::apply(&mut self.engine, &self.modules, &modules)?;
        self.modules = modules;
        Ok(())
    }

    fn take(&mut self, message: &Json) -> Result<(), Stop> {
        let id = &message["id"];
        match message["stream"].as_str() {
            // The tasks that an emit went to.
            None if message.is_array() => Ok(()),
            Some("__heartbeat") => say(&json!({ "command": "sync" })),
            Some(stream) if stream.starts_with("__") => say(&json!({ "command": "ack", "id": id })),
            _ => {
                let sent = self.send(message);
                self.emit(Some(id))?;
                sent.as_ref().err().map_or(Ok(()), |why| {
                    tell("error", &format!("the tuple {} has failed: {why}", message["tuple"]))
                })?;
                say(&json!({ "command": if sent.is_ok() { "ack" } else { "fail" }, "id": id }))
            }
        }
    }

    fn send(&mut self, message: &Json) -> Result<(), String> {
        let input = self
            .topology
            .input(&message["comp"], &message["stream"])
            .ok_or("the handshake has not named its stream")?;
        let Some(type_name) = input.type_in(&self.engine) else {
            return Err(format!(
                "the rules have no type `{}` or `{}`; name the stream or its component after one",
                input.stream, input.component
            ));
        };
        let values = message["tuple"].as_array().into_iter().flatten().cloned();
        let record: Map<String, Json> = input.fields.iter().cloned().zip(values).collect();
        if let Some(field) = &self.time_field {
            let time = record.get(field).ok_or_else(|| format!("it has no field `{field}` for the time"))?;
            let time = time.as_str().map_or_else(|| time.to_string(), String::from);
            let time_ms = self.times.parse(&time).map_err(|error| format!("in `{field}`: {error}"))?;
            if !std::mem::replace(&mut self.has_clock, true) {
                self.options.start_ms = time_ms;
                self.engine = Engine::new(self.options.clone());
                repository::apply(&mut self.engine, &BTreeMap::new(), &self.modules)?;
            }
            self.engine.advance_to(time_ms);
        }
        let schema = self.engine.schema(&type_name).unwrap_or_default();
        let row = wayside_formats::json::read_row(&schema, &Json::Object(record).to_string(), &self.times);
        self.engine.send(&row.map_err(|error| error.to_string())?).map_err(|error| error.to_string())
    }

    fn emit(&mut self, anchor: Option<&Json>) -> Result<(), Stop> {
        for Output { statement, time_ms, removed, row, .. } in self.engine.outputs() {
            let Some((stream, fields)) = self.topology.output(&statement.name) else { continue };
            let mut text = Vec::new();
            wayside_formats::json::write_row(&mut text, &row);
            let row: Json = serde_json::from_slice(&text).unwrap_or_default();
            let value = |field: &String| match field.as_str() {
                "@type" => statement.name.as_str().into(),
                "@time" => Rfc3339(time_ms).to_string().into(),
                "@removed" => removed.into(),
                "@row" => row.clone(),
                property => row[property].clone(),
            };
            let (tuple, anchors) = (Vec::from_iter(fields.iter().map(value)), Vec::from_iter(anchor));
            say(
                &json!({ "command": "emit", "stream": stream, "anchors": anchors, "tuple": tuple, "need_task_ids": false }),
            )?;
        }
        self.engine.faults().try_for_each(|fault| tell("error", &format!("at {}: {fault}", Rfc3339(fault.time_ms))))
    }
}
