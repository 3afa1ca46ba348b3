//! Mosquitto, and its own clients.
//!
//! Mosquitto acknowledges from memory, and saves only from time to time. So Wayside reaches it through a relay, which
//! is cut in mid-stream before Mosquitto is told to save and is killed.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::contract::{self, Peer, Promises, Received};
use crate::daemon::{Daemon, free_port, output, program};
use crate::wayside::Wayside;
use crate::{SECRET, lines, readings, until, with};

/// The relayed connections; none while it is cut.
type Relayed = Arc<Mutex<Option<Vec<TcpStream>>>>;

struct Mosquitto {
    daemon: Daemon,
    subscriber: Daemon,
    relayed: Relayed,
    /// Over TLS with version 5, or else in plain with 3.1.1.
    is_5: bool,
    settings: Json,
}

/// Unless `is_5`, it refuses that version as an older broker does.
fn relay(mut near: TcpStream, port: u16, is_5: bool, relayed: &Relayed) -> io::Result<()> {
    let mut first = [0; 10];
    near.peek(&mut first)?;
    if !is_5 && first.windows(5).any(|bytes| bytes == b"MQTT\x05") {
        return near.read(&mut [0; 1000]).and_then(|_| near.write_all(&[0x20, 2, 0, 1]));
    }
    let mut relayed = relayed.lock().unwrap();
    let Some(relayed) = relayed.as_mut() else { return Ok(()) };
    let far = TcpStream::connect(("127.0.0.1", port))?;
    for (mut from, mut to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
        relayed.push(to.try_clone()?);
        thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
    }
    Ok(())
}

impl Mosquitto {
    fn new(is_5: bool, more: &str) -> Mosquitto {
        let (daemon, tls_port, listener) = (Daemon::new(), free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (port, folder) = (daemon.port, daemon.path(""));
        let config = format!(
            "user root\npassword_file passwords\npersistence true\npersistence_location {folder}\n\
             max_queued_messages 1000000\nset_tcp_nodelay true\n{more}\n\
             listener {tls_port} 127.0.0.1\ncertfile cert.pem\nkeyfile key.pem\nlistener {port} 127.0.0.1\n"
        );
        daemon.write("mosquitto.conf", &config);
        output(program("mosquitto_passwd").args(["-c", "-b", &daemon.path("passwords"), "me", SECRET]), b"").unwrap();
        let url = format!("{}://{}", if is_5 { "mqtts" } else { "mqtt" }, listener.local_addr().unwrap());
        let ca_file = is_5.then(|| daemon.path("cert.pem"));
        let settings = json!({ "kind": "mqtt", "url": url, "ca_file": ca_file, "user": "me", "password": SECRET });
        let relayed = Relayed::default();
        let mut mosquitto = Mosquitto { daemon, subscriber: Daemon::new(), relayed: relayed.clone(), is_5, settings };
        let far = if is_5 { tls_port } else { port };
        thread::spawn(move || listener.incoming().flatten().for_each(|near| _ = relay(near, far, is_5, &relayed)));
        mosquitto.start();
        let session = "-t out -c -i subscriber -x 3600";
        output(mosquitto.client("mosquitto_sub", session).arg("-E"), b"").unwrap();
        let mut subscribe = mosquitto.client("mosquitto_sub", session);
        mosquitto.subscriber.spawn(subscribe.args(["-F", "got %P %p"]));
        mosquitto
    }

    fn client(&self, name: &str, options: &str) -> Command {
        let mut command = program(name);
        command.args(format!("-h 127.0.0.1 -p {} -u me -P {SECRET} -V 5 -q 1 {options}", self.daemon.port).split(' '));
        command
    }

    fn publish(&self, options: &str, body: &[u8]) {
        output(self.client("mosquitto_pub", options).arg("-s"), body).unwrap();
    }
}

impl Peer for Mosquitto {
    fn promises(&self) -> Promises {
        Promises { passes_ids: self.is_5, ..Promises::default() }
    }

    fn source(&self) -> Json {
        with(self.settings.clone(), json!({ "topics": ["in/#"] }))
    }

    fn sink(&self) -> Option<Json> {
        Some(with(self.settings.clone(), json!({ "topic": "out" })))
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        output(&mut self.client("mosquitto_pub", "-t in/bus -l"), &lines(messages)).unwrap();
    }

    fn received(&mut self) -> Vec<Received> {
        let message = |line: &str| {
            let (properties, body) = line.strip_prefix("got ")?.strip_suffix('\n')?.split_once(' ')?;
            Some(Received { id: properties.strip_prefix("wayside_id:").map(String::from), body: body.into() })
        };
        self.subscriber.log().split_inclusive('\n').filter_map(message).collect()
    }

    fn kill(&mut self) {
        self.relayed.lock().unwrap().take().unwrap().iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        self.daemon.signal(Signal::USR1);
        until("Mosquitto has saved", || fs::metadata(self.daemon.path("mosquitto.db")).ok());
        self.daemon.end(Signal::KILL);
    }

    fn start(&mut self) {
        self.daemon.start(program("mosquitto").args(["-c", "mosquitto.conf"]));
        *self.relayed.lock().unwrap() = Some(Vec::new());
    }
}

#[test]
fn keeps_the_contract_with_version_5_over_tls() {
    contract::hold(&mut Mosquitto::new(true, ""));
}

#[test]
fn keeps_the_contract_with_a_broker_of_version_3() {
    contract::hold(&mut Mosquitto::new(false, ""));
}

#[test]
fn a_retained_message_comes_once_and_a_topic_that_is_taken_out_no_more() {
    for is_5 in [true, false] {
        let (mosquitto, wayside) = (Mosquitto::new(is_5, ""), Wayside::start());
        let source = |topics: Json| with(mosquitto.source_definition(), json!({ "topics": topics }));
        mosquitto.publish("-t a -r", &readings(0..1)[0]);
        wayside.connect("in", &source(json!(["a", "b"])));
        wayside.await_readings(1);
        // Once a later batch is stored, the first has been acknowledged. This one cannot come again.
        mosquitto.publish("-t b -q 0", &readings(1..2)[0]);
        wayside.await_readings(2);
        wayside.connect("in", &source(json!(["a", "c"])));
        mosquitto.publish("-t b", &readings(0..1)[0]);
        mosquitto.publish("-t c", &readings(2..3)[0]);
        assert_eq!(wayside.await_readings(3), 3);
    }
}

#[test]
fn a_message_that_is_too_large_for_the_broker_is_a_dead_letter() {
    for (limit, reason) in [("max_packet_size 1000", "at most 1000 bytes"), ("message_size_limit 1000", "refuses it")] {
        let mut mosquitto = Mosquitto::new(true, limit);
        let sink = mosquitto.sink().unwrap();
        contract::rejects(&mut mosquitto, sink, 2000, reason);
    }
}

#[test]
fn a_certificate_of_an_unknown_authority_is_refused() {
    let mosquitto = Mosquitto::new(true, "");
    let said = Wayside::start().test(&with(mosquitto.source_definition(), json!({ "ca_file": null })), 502);
    assert!(said.contains("TLS has failed: invalid peer certificate") && said.contains("`ca_file`"), "{said}");
}
