//! The real server, used as its clients would.
#![cfg(unix)]

mod abuse;
mod access;
mod channels;
mod client;
mod connectors;
mod durability;
mod events;
mod files;
mod history;
mod kill;
mod links;
mod modules;
mod operating;
mod packs;
mod push;
mod queues;
mod roles;
mod segments;
mod standby;
mod time;
mod unicorn;
mod workers;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

const GPS: &str = "create schema Gps(bus string, carrier string, speed double);";

/// 2026-03-02T08:00:00Z, in epoch seconds.
const EIGHT: i64 = 1_772_438_400;

/// Only events and `POST /clock` move this clock.
const EVENT_CLOCK: &str = "--clock event --idle-timeout 0";

struct Server {
    folder: TempDir,
    listen: String,
    options: String,
    process: Option<Child>,
    /// What it printed before it listened.
    printed: String,
    admin: Client,
}

#[derive(Clone)]
struct Client {
    agent: ureq::Agent,
    url: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: ureq::http::HeaderMap,
    text: String,
}

impl std::ops::Deref for Server {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.admin
    }
}

impl Server {
    fn new(options: &str, settings: &str) -> Server {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let admin =
            Client { agent, url: String::new(), headers: Vec::new() }.bearer(&format!("admin-{}", fastrand::u64(..)));
        let server = Server {
            folder: TempDir::new().unwrap(),
            listen: "127.0.0.1:0".into(),
            options: options.into(),
            process: None,
            printed: String::new(),
            admin,
        };
        server.write("wayside.toml", settings);
        server
    }

    fn start(options: &str) -> Server {
        Server::with(options, "")
    }

    fn with(options: &str, settings: &str) -> Server {
        let mut server = Server::new(options, settings);
        server.run();
        server
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// The `wayside` command, in the server's folder and set up as its client.
    fn wayside(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wayside"));
        command.current_dir(&self.folder).env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE").env_remove("WAYSIDE_TOKEN");
        command.env("WAYSIDE_ADMIN_TOKEN", self.token()).env("WAYSIDE_URL", &self.url);
        command
    }

    fn command(&self) -> Command {
        let mut command = self.wayside();
        command.args(["serve", "--data", "data", "--listen", &self.listen, "--config", "wayside.toml"]);
        command.args(self.options.split_whitespace());
        command
    }

    fn spawn(&mut self, mut command: Command) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.process = Some(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
    }

    fn await_listening(&mut self) {
        self.printed.clear();
        for line in BufReader::new(self.process.as_mut().unwrap().stdout.take().unwrap()).lines().map(Result::unwrap) {
            match line.strip_prefix("Listening on ") {
                Some(url) => return self.admin.url = url.into(),
                None => self.printed += &(line + "\n"),
            }
        }
        panic!("the server has not started:\n{}", self.log());
    }

    fn run(&mut self) {
        self.spawn(self.command());
        self.await_listening();
    }

    /// What it says when it refuses to start.
    fn refusal(&self) -> String {
        let output = self.command().output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(self.process.as_ref().unwrap())
    }

    /// With SIGKILL, so that the next start replays the log.
    fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    /// With SIGTERM, so that the next start loads a snapshot.
    fn stop(&mut self) {
        kill_process(self.pid(), Signal::TERM).unwrap();
        assert!(self.process.take().unwrap().wait().unwrap().success(), "{}", self.log());
    }

    /// Goes through both ways of recovery.
    fn restart(&mut self) {
        self.kill();
        self.run();
        self.stop();
        self.run();
    }

    fn user(&self, name: &str, rights: Json) -> Client {
        self.put(&format!("/users/{name}"), rights).ok();
        self.bearer(self.post("/tokens", json!({ "user": name })).ok()["token"].as_str().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The server's log:\n{}", self.log());
        } else {
            assert!(!self.log().contains("panicked"), "{}", self.log());
        }
    }
}

impl Client {
    fn header(&self, name: &'static str, value: &str) -> Client {
        let mut client = self.without(name);
        client.headers.push((name, value.into()));
        client
    }

    fn without(&self, name: &str) -> Client {
        Client { headers: self.headers.iter().filter(|(other, _)| *other != name).cloned().collect(), ..self.clone() }
    }

    fn bearer(&self, token: &str) -> Client {
        self.header("authorization", &format!("Bearer {token}"))
    }

    fn token(&self) -> &str {
        &self.headers.iter().find(|(name, _)| *name == "authorization").unwrap().1["Bearer ".len()..]
    }

    /// A path that starts with `//` is at the root.
    fn open(&self, method: &str, path: &str, body: &[u8]) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let path = if path.starts_with("//") { path[1..].to_owned() } else { format!("/api/v1{path}") };
        let path = path.replace(' ', "%20").replace('>', "%3E").replace('<', "%3C");
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        self.agent
            .run(self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).body(body)?)
    }

    fn try_call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Result<Answer, ureq::Error> {
        let (head, body) = self.open(method, path, body.as_ref())?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            text: std::io::read_to_string(body.into_reader())?,
        })
    }

    fn get(&self, path: &str) -> Answer {
        self.try_call("GET", path, "").unwrap()
    }

    fn delete(&self, path: &str) -> Answer {
        self.try_call("DELETE", path, "").unwrap()
    }

    fn put(&self, path: &str, body: impl ToString) -> Answer {
        self.try_call("PUT", path, body.to_string()).unwrap()
    }

    fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.try_call("POST", path, body.to_string()).unwrap()
    }

    #[track_caller]
    fn deploy(&self, name: &str, epl: &str) -> Json {
        self.put(&format!("/modules/{name}"), epl).ok()
    }

    #[track_caller]
    fn publish(&self, events: impl IntoIterator<Item = Json>) -> Json {
        self.post("/events", lines(events)).ok()
    }

    /// The path of a new subscription to a statement's name, or to a select.
    #[track_caller]
    fn subscribe(&self, what: &str) -> String {
        self.subscribe_as(if what.contains(' ') { json!({ "epl": what }) } else { json!({ "statement": what }) })
    }

    #[track_caller]
    fn subscribe_as(&self, new: Json) -> String {
        format!("/subscriptions/{}", self.post("/subscriptions", new).ok()["id"].as_str().unwrap())
    }

    /// Takes and acknowledges the messages that are waiting.
    #[track_caller]
    fn take(&self, queue: &str) -> Json {
        let messages = self.get(&format!("{queue}/messages?max=10000")).ok()["messages"].take();
        let ids: Vec<_> = items(&messages).iter().map(|message| &message["id"]).collect();
        assert_eq!(self.post(&format!("{queue}/ack"), json!({ "ids": ids })).ok()["count"], ids.len());
        messages
    }

    /// One column of those, separated by spaces.
    #[track_caller]
    fn column(&self, queue: &str, name: &str) -> String {
        each(&self.take(queue), &format!("/row/{name}"))
    }

    #[track_caller]
    fn query(&self, epl: &str) -> Json {
        self.post("/query", epl).ok()["rows"].take()
    }

    #[track_caller]
    fn advance(&self, seconds: i64) {
        self.post("/clock", json!({ "time": EIGHT + seconds })).ok();
    }
}

impl Answer {
    #[track_caller]
    fn ok(self) -> Json {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        if self.text.is_empty() { Json::Null } else { serde_json::from_str(&self.text).unwrap() }
    }

    #[track_caller]
    fn problem(self, status: u16, detail: &str) -> Json {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        let problem: Json = serde_json::from_str(&self.text).unwrap();
        assert!(problem["detail"].as_str().unwrap().contains(detail) && problem["status"] == status, "{problem}");
        problem
    }
}

fn lines(events: impl IntoIterator<Item = Json>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

fn gps(seconds: i64, bus: &str, speed: f64) -> Json {
    json!({ "@type": "Gps", "@time": EIGHT + seconds, "bus": bus, "carrier": bus.split('-').next(), "speed": speed })
}

#[track_caller]
fn items(list: &Json) -> &[Json] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

/// What a JSON pointer finds in each item, separated by spaces. Times of 2026-03-02 lose their date.
#[track_caller]
fn each(list: &Json, pointer: &str) -> String {
    let found = items(list).iter().map(|item| item.pointer(pointer).map_or("-".into(), Json::to_string));
    found.collect::<Vec<_>>().join(" ").replace('"', "").replace("2026-03-02T", "")
}

#[track_caller]
fn until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(120) {
        match find() {
            Some(found) => return found,
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    panic!("gave up waiting until {what}");
}
