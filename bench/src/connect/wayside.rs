//! A server with the `sliding` and `absence` workloads, and one source.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value as Json;

use super::{Process, until};

const MODULES: [(&str, &str); 3] = [
    ("schemas", include_str!("../../schemas.epl")),
    ("sliding", include_str!("../../workloads/sliding.epl")),
    ("absence", include_str!("../../workloads/absence.epl")),
];

pub struct Wayside {
    _process: Process,
    url: String,
    agent: ureq::Agent,
}

impl Wayside {
    pub fn start(program: &Path, folder: &Path) -> Result<Wayside> {
        let mut command = Command::new(program);
        command
            .args("serve --listen 127.0.0.1:0 --clock event --idle-timeout 0 --data".split(' '))
            .arg(folder.join("data"));
        command.env("WAYSIDE_ADMIN_TOKEN", "benchmark").stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = Process(command.spawn().with_context(|| format!("cannot start {}", program.display()))?);
        let mut lines = BufReader::new(process.0.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
        let url = lines.find_map(|line| line.strip_prefix("Listening on ").map(String::from));
        let agent = ureq::Agent::config_builder().proxy(None).build().into();
        let wayside = Wayside { _process: process, url: url.context("the server has not started")?, agent };
        for (name, epl) in MODULES {
            wayside.call("PUT", &format!("/modules/{name}"), epl)?;
        }
        Ok(wayside)
    }

    fn call(&self, method: &str, path: &str, body: &str) -> Result<Json> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/api/v1{path}", self.url));
        let answer = self.agent.run(request.header("authorization", "Bearer benchmark").body(body)?);
        Ok(answer.with_context(|| format!("{method} {path}"))?.body_mut().read_to_string()?.parse()?)
    }

    fn put(&self, source: &Json, what: &str, is_so: impl Fn(&Json) -> bool) -> Result<()> {
        self.call("PUT", "/connectors/fleet", &source.to_string())?;
        until(what, || {
            let health = &self.call("GET", "/connectors/fleet", "")?["health"];
            ensure!(health["failures"] == 0 && health["refused"] == 0, "the source is in trouble: {health}");
            Ok(is_so(health))
        })
    }

    /// Leaves the source paused, with the broker keeping its messages.
    pub fn subscribe(&self, mut source: Json) -> Result<()> {
        self.put(&source, "the source is connected", |health| health["state"] == "connected")?;
        source["paused"] = true.into();
        self.put(&source, "the source is paused", |health| health["state"] == "paused")
    }

    pub fn drain(&self, source: Json, events: u64) -> Result<()> {
        self.put(&source, "all events are stored", |health| health["accepted"].as_u64() >= Some(events))
    }

    pub fn check(&self, events: u64) -> Result<()> {
        let stored = &self.call("POST", "/query", "select count(*) as n from Gps")?["rows"][0]["n"];
        ensure!(*stored == events, "{stored} of {events} events are in the history");
        Ok(())
    }
}
