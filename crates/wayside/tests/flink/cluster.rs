//! The cluster, and the commands that are run against it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};
use tempfile::TempDir;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// These JVMs do little, and start in half the time without the optimizing compiler.
const JVM_OPTIONS: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

pub struct Cluster {
    script: Child,
    home: PathBuf,
    url: String,
    folder: TempDir,
}

#[track_caller]
pub fn until<T>(what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    while started.elapsed() < Duration::from_secs(300) {
        match find() {
            Some(found) => return found,
            None => std::thread::sleep(Duration::from_millis(200)),
        }
    }
    panic!("gave up waiting until {what}");
}

/// What a command prints, which must succeed.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{command:?} has failed:\n{out}\n{errors}");
    out
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

impl Cluster {
    pub fn start() -> Cluster {
        let script = || Command::new(Path::new(ROOT).join("scripts/flink"));
        let (home, folder) = (printed(script().arg("home")).trim().into(), TempDir::new().unwrap());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut start = script();
        start.arg("cluster").arg(folder.path()).arg(port.to_string()).env("JVM_ARGS", JVM_OPTIONS);
        let url = format!("http://127.0.0.1:{port}");
        let cluster = Cluster { script: start.stdout(Stdio::null()).spawn().unwrap(), home, url, folder };
        let library = env::current_exe().unwrap().with_file_name(format!("{DLL_PREFIX}wayside_flink{DLL_SUFFIX}"));
        printed(script().arg("jar").arg(library).arg(cluster.path("wayside-flink.jar")));
        until("two TaskManagers have joined", || (cluster.try_get("/overview")?["taskmanagers"] == 2).then_some(()));
        cluster
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The file is there whole or not at all.
    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path("unfinished"), text)
            .and_then(|()| fs::rename(self.path("unfinished"), self.path(name)))
            .unwrap();
    }

    /// A program in the cluster's folder, set up as its client. The arguments are separated by spaces.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(match program {
            "wayside" => env!("CARGO_BIN_EXE_wayside").into(),
            "flink" => self.home.join("bin/flink"),
            other => PathBuf::from(other),
        });
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env("JVM_ARGS", JVM_OPTIONS);
        command.env("FLINK_HOME", &self.home).env("FLINK_CONF_DIR", self.path("conf"));
        command.env("WAYSIDE_FLINK_JAR", self.path("wayside-flink.jar")).env("NO_COLOR", "1");
        command
            .env("WAYSIDE_TOKEN", crate::server::TOKEN)
            .env_remove("WAYSIDE_RULES_TOKEN")
            .env_remove("CLICOLOR_FORCE");
        command
    }

    pub fn class_path(&self) -> String {
        format!("{}:{}/lib/*", self.path("wayside-flink.jar").display(), self.home.display())
    }

    /// Returns the job's id, and all that was printed.
    #[track_caller]
    pub fn submit(&self, arguments: &str) -> (String, String) {
        let told = printed(&mut self.command("wayside", &format!("flink submit {arguments}")));
        let id = told.lines().find_map(|line| line.strip_prefix("Job has been submitted with JobID "));
        (id.unwrap_or_else(|| panic!("no job in {told}")).into(), told)
    }

    fn try_get(&self, path: &str) -> Option<Json> {
        serde_json::from_reader(agent().get(format!("{}{path}", self.url)).call().ok()?.into_body().into_reader()).ok()
    }

    pub fn get(&self, path: &str) -> Json {
        self.try_get(path).unwrap()
    }

    /// Waits for a checkpoint that begins after now.
    pub fn await_checkpoint(&self, job: &str) {
        let checkpoints = || self.get(&format!("/jobs/{job}/checkpoints"));
        let begun = checkpoints()["history"][0]["id"].as_u64();
        until("a checkpoint is complete", || {
            (checkpoints()["latest"]["completed"]["id"].as_u64() > begun).then_some(())
        });
    }

    /// Stops a job as `flink stop` does, and returns its savepoint.
    pub fn stop(&self, job: &str) -> String {
        let request = agent().post(format!("{}/jobs/{job}/stop", self.url)).send(json!({ "drain": false }).to_string());
        let request: Json = serde_json::from_reader(request.unwrap().into_body().into_reader()).unwrap();
        let path = format!("/jobs/{job}/savepoints/{}", request["request-id"].as_str().unwrap());
        let done = until("the job has stopped", || Some(self.get(&path)["operation"].take()).filter(Json::is_object));
        done["location"].as_str().unwrap_or_else(|| panic!("{done}")).into()
    }

    /// The TaskManager of each subtask of a job's first stage.
    pub fn placement(&self, job: &str) -> Vec<String> {
        let job = format!("/jobs/{job}");
        let vertices = self.get(&job)["vertices"].take();
        let stage = vertices.as_array().unwrap().iter().find(|it| it["name"].as_str().unwrap().contains("stage 1"));
        let subtasks =
            self.get(&format!("{job}/vertices/{}", stage.unwrap()["id"].as_str().unwrap()))["subtasks"].take();
        subtasks.as_array().unwrap().iter().map(|it| it["taskmanager-id"].as_str().unwrap().into()).collect()
    }

    fn log(&self, process: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(&format!("{process}.log"))).unwrap_or_default()).into()
    }

    /// Waits until a TaskManager has logged this, and returns its name and the line.
    pub fn await_log(&self, text: &str) -> (&'static str, String) {
        until(&format!("a TaskManager logs {text}"), || {
            let find = |name| Some((name, self.log(name).lines().find(|line| line.contains(text))?.into()));
            ["taskmanager-1", "taskmanager-2"].into_iter().find_map(find)
        })
    }

    pub fn kill(&self, process: &str) {
        let pid = fs::read_to_string(self.path(&format!("{process}.pid"))).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
    }

    pub fn show_problems(&self) {
        for process in ["jobmanager", "taskmanager-1", "taskmanager-2"] {
            let log = self.log(process);
            let problems = log.lines().filter(|line| ["WARN", "ERROR", "Exception"].iter().any(|it| line.contains(it)));
            problems.take(30).for_each(|line| eprintln!("{process}: {line}"));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.script), Signal::TERM);
        let _ = self.script.wait();
    }
}
