//! The server under test. Each answer, and at the end its log, is searched for the secret.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::{SECRET, lines, readings, until, with};

/// A larger message is refused.
pub const MOST_BYTES: usize = 200_000;

pub struct Wayside {
    folder: TempDir,
    process: Option<Child>,
    url: String,
    agent: ureq::Agent,
}

impl Wayside {
    /// With the type `Reading`, and the statement `all` that selects it.
    pub fn start() -> Wayside {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut wayside = Wayside { folder: TempDir::new().unwrap(), process: None, url: String::new(), agent };
        wayside.run("");
        wayside.ok("PUT", "/modules/m", "create schema Reading(n long); @name('all') select n from Reading;");
        wayside
    }

    pub fn run(&mut self, settings: &str) {
        let path = |name| self.folder.path().join(name);
        fs::write(path("wayside.toml"), format!("limits.body = {MOST_BYTES}\n{settings}")).unwrap();
        let mut command = Command::new(std::env::var_os("WAYSIDE").unwrap_or(env!("CARGO_BIN_EXE_wayside").into()));
        command.args("serve --data data --listen 127.0.0.1:0 --config wayside.toml".split(' '));
        command.current_dir(&self.folder).env("WAYSIDE_ADMIN_TOKEN", "admin-token").env("NO_PROXY", "*");
        command.stdout(Stdio::piped()).stderr(File::options().create(true).append(true).open(path("log")).unwrap());
        let printed = self.process.insert(command.spawn().unwrap()).stdout.take().unwrap();
        let mut printed = BufReader::new(printed).lines().map(Result::unwrap);
        self.url = printed.find_map(|line| Some(line.strip_prefix("Listening on ")?.into())).expect("it listens");
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    pub fn call(&self, method: &str, path: &str, body: impl ToString) -> (u16, Json) {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/api/v1{path}", self.url));
        let answer =
            self.agent.run(request.header("authorization", "Bearer admin-token").body(body.to_string()).unwrap());
        let (head, mut body) = answer.unwrap().into_parts();
        let text = body.read_to_string().unwrap();
        assert!(!text.contains(SECRET), "{path} shows the secret: {text}");
        (head.status.as_u16(), serde_json::from_str(&text).unwrap_or_default())
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: impl ToString) -> Json {
        let (status, answer) = self.call(method, path, body);
        assert!(status < 300, "{path}: {answer}");
        answer
    }

    /// Sets up a connector, and waits until it is connected.
    #[track_caller]
    pub fn connect(&self, name: &str, definition: &Json) {
        self.ok("PUT", &format!("/connectors/{name}"), definition);
        self.await_state(name, "connected");
    }

    pub fn pause(&self, name: &str, definition: &Json) {
        self.ok("PUT", &format!("/connectors/{name}"), with(definition.clone(), json!({ "paused": true })));
        self.await_state(name, "paused");
    }

    /// What the connection test says.
    #[track_caller]
    pub fn test(&self, definition: &Json, status: u16) -> String {
        let answer = self.call("POST", "/connectors/trial/test", definition);
        assert_eq!(answer.0, status, "{}", answer.1);
        answer.1["detail"].as_str().unwrap().into()
    }

    pub fn health(&self, name: &str) -> Json {
        self.ok("GET", &format!("/connectors/{name}"), "")["health"].take()
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Json {
        until(&format!("{name} is {state}"), || Some(self.health(name)).filter(|health| health["state"] == state))
    }

    pub fn publish(&self, numbers: std::ops::Range<u64>) {
        self.ok("POST", "/events?type=Reading", String::from_utf8(lines(&readings(numbers))).unwrap());
    }

    pub fn query(&self, epl: &str) -> Json {
        self.ok("POST", "/query", epl)["rows"].take()
    }

    /// Waits until so many different readings are stored, and tells how many are stored in all.
    #[track_caller]
    pub fn await_readings(&self, different: u64) -> u64 {
        until(&format!("{different} readings are stored"), || {
            let counts = &self.query("select count(*) as stored, count(distinct n) as different from Reading")[0];
            counts["stored"].as_u64().filter(|_| counts["different"].as_u64() >= Some(different))
        })
    }

    /// The list of refused records, as text.
    pub fn refused(&self) -> String {
        self.ok("GET", "/events/refused", "").to_string()
    }

    /// Of a sink: the messages that wait, or with `dead` its dead letters.
    pub fn queue(&self, name: &str, part: &str) -> Vec<Json> {
        let id = self.ok("GET", &format!("/connectors/{name}"), "")["subscription"].take();
        let answer = self.ok("GET", &format!("/subscriptions/{}/{part}", id.as_str().unwrap()), "");
        answer["messages"].as_array().or(answer["items"].as_array()).unwrap().clone()
    }
}

impl Drop for Wayside {
    fn drop(&mut self) {
        self.kill();
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        if std::thread::panicking() {
            eprintln!("Wayside's log:\n{log}");
        } else {
            assert!(!log.contains("panicked") && !log.contains(SECRET), "{log}");
        }
    }
}
