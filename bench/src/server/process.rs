//! The server's process, and requests to it.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use super::Args;

const TOKEN: &str = "benchmark";

const MODULES: [(&str, &str); 3] = [
    ("schemas", include_str!("../../schemas.epl")),
    ("sliding", include_str!("../../workloads/sliding.epl")),
    ("absence", include_str!("../../workloads/absence.epl")),
];

pub struct Server {
    command: Command,
    process: Child,
    pub url: String,
    agent: ureq::Agent,
    pub folder: TempDir,
}

fn spawn(command: &mut Command) -> Result<(Child, String)> {
    let mut process = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    let mut lines = BufReader::new(process.stdout.take().expect("it is piped")).lines().map_while(Result::ok);
    let url = lines.find_map(|line| line.strip_prefix("Listening on ").map(String::from));
    Ok((process, url.context("the server has not started")?))
}

impl Server {
    /// With the `sliding` and `absence` workloads deployed.
    pub fn start(args: &Args, options: &str) -> Result<Server> {
        let server = Server::empty(args, options)?;
        for (name, epl) in MODULES {
            server.json("PUT", &format!("/modules/{name}"), epl.as_bytes())?;
        }
        Ok(server)
    }

    pub fn empty(args: &Args, options: &str) -> Result<Server> {
        let here = std::env::current_exe()?.with_file_name("");
        let folder = TempDir::new_in(args.folder.as_ref().unwrap_or(&here))?;
        let mut command = Command::new(args.wayside.clone().unwrap_or(here.join("wayside")));
        command.args(["serve", "--listen", "127.0.0.1:0", "--data"]).arg(folder.path()).args(options.split(' '));
        command.args(args.config.iter().flat_map(|config| ["--config".as_ref(), config.as_os_str()]));
        command
            .env("WAYSIDE_ADMIN_TOKEN", TOKEN)
            .env("WAYSIDE_TOKEN", TOKEN)
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let (process, url) = spawn(&mut command)?;
        let agent =
            ureq::Agent::config_builder().proxy(None).max_idle_connections(32).max_idle_connections_per_host(32);
        Ok(Server { command, process, url, agent: agent.build().into(), folder })
    }

    /// With SIGKILL, also while other threads use it.
    pub fn kill(&self) -> Result<()> {
        ensure!(Command::new("kill").args(["-9", &self.process.id().to_string()]).status()?.success(), "cannot kill");
        Ok(())
    }

    /// Kills it, so that it must replay its log.
    pub fn restart(&mut self) -> Result<()> {
        self.process.kill().and_then(|()| self.process.wait())?;
        (self.process, self.url) = spawn(&mut self.command)?;
        Ok(())
    }

    pub fn resident_mb(&self) -> Result<f64> {
        let told = Command::new("ps").args(["-o", "rss=", "-p", &self.process.id().to_string()]).output()?.stdout;
        Ok(String::from_utf8(told)?.trim().parse::<f64>()? * 1024.0 / 1e6)
    }

    pub fn open(&self, method: &str, path: &str, key: Option<u64>, body: &[u8]) -> Result<impl Read + use<>> {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}/api/v1{path}", self.url));
        let request = key.into_iter().fold(request, |request, key| request.header("idempotency-key", key));
        let answer = self.agent.run(request.header("authorization", format!("Bearer {TOKEN}")).body(body)?);
        Ok(answer.with_context(|| format!("{method} {path}"))?.into_body().into_reader())
    }

    pub fn json(&self, method: &str, path: &str, body: &[u8]) -> Result<Json> {
        let text = std::io::read_to_string(self.open(method, path, None, body)?)?;
        Ok(if text.is_empty() { Json::Null } else { serde_json::from_str(&text)? })
    }

    pub fn publish(&self, key: u64, batch: &[u8], count: u64) -> Result<()> {
        let answer: Json = serde_json::from_reader(BufReader::new(self.open("POST", "/events", Some(key), batch)?))?;
        ensure!(answer["accepted"] == count, "of {count} events: {answer}");
        Ok(())
    }

    /// The path of a new subscription.
    pub fn subscribe(&self, new: &Json) -> Result<String> {
        let made = self.json("POST", "/subscriptions", new.to_string().as_bytes())?;
        Ok(format!("/subscriptions/{}", made["id"].as_str().context("it has no id")?))
    }

    pub fn subscribe_to_workloads(&self) -> Result<Vec<String>> {
        ["sliding/out", "absence/out"].iter().map(|name| self.subscribe(&json!({ "statement": name }))).collect()
    }

    /// Takes and acknowledges messages until the publishers are done and none is left. Tells how many there were.
    pub fn drain(&self, queue: &str, is_published: &AtomicBool) -> Result<usize> {
        let mut taken = 0;
        loop {
            let is_last = is_published.load(Ordering::Relaxed);
            let answer = self.open("GET", &format!("{queue}/messages?max=10000&wait=20ms"), None, &[])?;
            match std::io::read_to_string(answer)?.matches("{\"id\":").count() {
                0 if is_last => return Ok(taken),
                0 => continue,
                count => taken += count,
            }
            self.json("POST", &format!("{queue}/ack"), json!({ "through": taken }).to_string().as_bytes())?;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Runs `work` on so many threads.
pub fn on_threads<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|at| scope.spawn(move || work(at))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no thread panics")).collect()
    })
}

/// Runs `publish` while consumers drain these queues. Tells how many messages those have taken.
pub fn while_draining(server: &Server, queues: &[String], publish: impl FnOnce() -> Result<()>) -> Result<usize> {
    let is_published = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let consumers = scope.spawn(|| on_threads(queues.len(), |at| server.drain(&queues[at], &is_published)));
        let published = publish();
        is_published.store(true, Ordering::Relaxed);
        published.and(consumers.join().expect("no thread panics")).map(|taken| taken.iter().sum())
    })
}
