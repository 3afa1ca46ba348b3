//! Other people's programs: servers in a folder of their own, and their command-line clients.

use std::fs::{self, File};
use std::io::Write;
use std::net::{TcpListener, TcpStream};

use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::until;

pub struct Daemon {
    folder: TempDir,
    pub port: u16,
    process: Option<Child>,
}

/// It is below those that the system hands out, so it stays free while its server is down.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| fastrand::u16(12_000..30_000).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// Debian keeps servers off an ordinary user's path.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin");
    command
}

fn spawn(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}; scripts/test installs it", command.get_program()))
}

/// What a command prints, or else its complaint.
pub fn output(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut child = spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()));
    _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

impl Daemon {
    /// Its folder has `cert.pem` and `key.pem`, for the address 127.0.0.1.
    pub fn new() -> Daemon {
        let daemon = Daemon { folder: TempDir::new().unwrap(), port: free_port(), process: None };
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        daemon.write("cert.pem", &made.cert.pem());
        daemon.write("key.pem", &made.signing_key.serialize_pem());
        daemon
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into()
    }

    pub fn spawn(&mut self, command: &mut Command) {
        let log = || File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.process = Some(spawn(command.current_dir(&self.folder).stdin(Stdio::null()).stdout(log()).stderr(log())));
    }

    /// Waits until it listens. A server may give up while the children of its last life are still ending.
    pub fn start(&mut self, command: &mut Command) {
        until("the server listens", || {
            if self.process.as_mut().is_none_or(|process| process.try_wait().unwrap().is_some()) {
                self.spawn(command);
            }
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    pub fn signal(&self, signal: Signal) {
        self.process.iter().for_each(|process| kill_process(Pid::from_child(process), signal).unwrap());
    }

    pub fn end(&mut self, signal: Signal) {
        self.signal(signal);
        self.process.take().map(|mut process| process.wait().unwrap());
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.process.take().map(|mut process| process.kill().and_then(|()| process.wait()));
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().map(|line| format!("{line:.300}")).collect();
            eprintln!("The end of a server's log:\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}
