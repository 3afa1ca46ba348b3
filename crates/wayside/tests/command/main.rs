//! The real binary, run as a user would.

mod bolt;
mod files;
mod inspect;
#[cfg(target_os = "linux")]
mod limits;
mod rules;
mod run;
mod scenarios;
#[cfg(unix)]
mod terminal;
mod workers;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tempfile::TempDir;

/// Prints every event.
const ECHO: &str = "create schema Gps(bus string, speed double); @name('out') select bus, speed from Gps;";

/// 2026-03-02T08:00:00Z, in epoch seconds.
const EIGHT: i64 = 1_772_438_400;

/// A folder to work in.
struct Folder(TempDir);

#[derive(Debug)]
struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Folder {
    fn with(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn with_examples() -> Folder {
        let folder = Folder::with(&[]);
        for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wayside"));
        command.args(line.split(' ')).current_dir(&self.0).env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, line: &str) -> Ran {
        self.pipe("", line)
    }

    fn pipe(&self, input: &str, line: &str) -> Ran {
        finish(self.command(line), input)
    }
}

fn finish(mut command: Command, input: &str) -> Ran {
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The command may rightly stop before it has read everything.
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { status: output.status.code(), out, err }
}

impl Ran {
    /// The output of a run that had nothing to complain of.
    #[track_caller]
    fn clean(self) -> Ran {
        assert_eq!((self.status, &*self.err), (Some(0), ""), "{}", self.out);
        self
    }

    /// One key of every row, separated by spaces.
    fn column(&self, key: &str) -> String {
        let value = |line| serde_json::from_str::<Json>(line).unwrap()[key].to_string().replace('"', "");
        self.out.lines().map(value).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn assert(&self, status: i32, messages: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:?}");
        messages.iter().for_each(|message| assert!(self.err.contains(message), "no {message:?} in:\n{}", self.err));
    }
}

/// A CSV file of `Gps` events, each a bus and its seconds after eight.
fn csv(events: &[(&str, i64)]) -> String {
    let rows = events.iter().map(|(bus, seconds)| format!("{},{bus},1.0\n", EIGHT + seconds));
    format!("time,bus,speed\n{}", rows.collect::<String>())
}

#[test]
fn the_example_gives_its_three_alerts() {
    let folder = Folder::with_examples();
    assert_eq!(
        folder.run("run rules.epl --input positions.csv").clean().out,
        r#"{"@type":"overspeed","@time":"2026-03-02T08:03:20Z","bus":"B31","route":"Airport","speed":67.5}
{"@type":"silent","@time":"2026-03-02T08:07:40Z","bus":"B47","route":"Old Town"}
{"@type":"overspeed","@time":"2026-03-02T08:09:20Z","bus":"B31","route":"Airport","speed":63.0}
"#
    );
    assert_eq!(folder.run("test rules.scenario").clean().out, "2 passed, 0 failed\n");
    let (rules, scenario) = (folder.read("rules.epl"), folder.read("rules.scenario"));
    for line in rules.lines().filter(|line| !line.starts_with("//")) {
        assert!(scenario.contains(line), "the scenario does not test `{line}`");
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Folder::with(&[]).run(&format!("completions {shell}")).clean().out.contains("sort-memory"), "{shell}");
    }
}

#[test]
fn help_shows_examples() {
    for command in ["run", "check", "test"] {
        let help = Folder::with(&[]).run(&format!("{command} --help")).clean().out;
        assert!(help.split("Examples:").nth(1).unwrap().contains(&format!("wayside {command} ")), "{help}");
    }
}
