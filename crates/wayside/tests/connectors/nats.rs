//! nats-server, with JetStream.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::contract::{self, Peer, Promises, Received};
use crate::daemon::{Daemon, free_port, program};
use crate::wayside::Wayside;
use crate::{SECRET, readings, until, with};

struct Nats {
    daemon: Daemon,
    options: String,
    received: Vec<Received>,
}

struct Client(BufReader<TcpStream>);

impl Client {
    fn request(&mut self, subject: &str, header: &[u8], body: &[u8]) -> Json {
        let headers = [b"NATS/1.0\r\nNote: ", header, b"\r\n\r\n"].concat();
        let mut line = format!("HPUB {subject} reply {} {}\r\n", headers.len(), headers.len() + body.len());
        self.0.get_mut().write_all(&[line.as_bytes(), &headers, body, b"\r\n"].concat()).unwrap();
        while !line.contains("MSG reply") {
            line.clear();
            assert_ne!(self.0.read_line(&mut line).unwrap(), 0);
        }
        let mut answer = vec![0; line.trim().rsplit(' ').next().unwrap().parse().unwrap()];
        self.0.read_exact(&mut answer).unwrap();
        serde_json::from_slice(&answer).unwrap_or_default()
    }

    fn api(&mut self, what: &str, request: Json) -> Json {
        self.request(&format!("$JS.API.{what}"), b"-", request.to_string().as_bytes())
    }

    fn create(&mut self, name: &str, more: Json) {
        let config = with(json!({ "name": name, "subjects": [format!("{}.>", name.to_lowercase())] }), more);
        let made = self.api(&format!("STREAM.CREATE.{name}"), config);
        assert_eq!(made["config"]["name"], name, "{made}");
    }
}

impl Nats {
    fn bare(options: &str) -> Nats {
        let mut nats = Nats { daemon: Daemon::new(), options: options.into(), received: Vec::new() };
        nats.start();
        nats
    }

    fn new() -> Nats {
        let nats = Nats::bare("");
        nats.client().create("IN", json!({}));
        nats.client().create("OUT", json!({ "max_msg_size": 1000, "duplicate_window": 3_600_000_000_000_u64 }));
        nats
    }

    fn settings(&self, more: Json) -> Json {
        let url = format!("nats://127.0.0.1:{}", self.daemon.port);
        with(json!({ "kind": "nats", "url": url, "user": "me", "password": SECRET }), more)
    }

    fn client(&self) -> Client {
        let mut stream = TcpStream::connect(("127.0.0.1", self.daemon.port)).unwrap();
        let options = json!({ "user": "me", "pass": SECRET, "headers": true, "no_responders": true, "verbose": false });
        stream.write_all(format!("CONNECT {options}\r\nSUB reply 1\r\n").as_bytes()).unwrap();
        Client(BufReader::new(stream))
    }
}

impl Peer for Nats {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, writes_once: true, passes_ids: true, is_picture: false }
    }

    fn source(&self) -> Json {
        self.settings(json!({ "stream": "IN", "subject": "in.bus" }))
    }

    fn sink(&self) -> Option<Json> {
        Some(self.settings(json!({ "subject": "out.all" })))
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        let mut client = self.client();
        // The server stores a header that is not UTF-8.
        messages.iter().for_each(|message| assert!(client.request("in.bus", b"\xff", message)["seq"].is_u64()));
        assert!(client.request("in.other", b"-", &readings(0..1)[0])["seq"].is_u64());
    }

    fn received(&mut self) -> Vec<Received> {
        let mut client = self.client();
        let text = |value: &Json| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        loop {
            let message = &client.api("STREAM.MSG.GET.OUT", json!({ "seq": self.received.len() + 1 }))["message"];
            let Some((headers, body)) = text(&message["hdrs"]).zip(text(&message["data"])) else { break };
            let id = headers.lines().find_map(|line| line.strip_prefix("Nats-Msg-Id: ")).map(String::from);
            self.received.push(Received { id, body });
        }
        self.received.clone()
    }

    fn kill(&mut self) {
        self.daemon.end(Signal::KILL);
    }

    fn start(&mut self) {
        let options =
            format!("-a 127.0.0.1 -p {} -js -sd . --user me --pass {SECRET} {}", self.daemon.port, self.options);
        self.daemon.start(program("nats-server").args(options.split_whitespace()));
    }
}

#[test]
fn keeps_the_contract() {
    contract::hold(&mut Nats::new());
}

#[test]
fn a_stream_that_is_made_anew_is_read_from_its_start() {
    let (mut nats, wayside) = (Nats::new(), Wayside::start());
    let source = with(nats.source_definition(), json!({ "start": "new" }));
    nats.feed(&readings(0..3));
    wayside.connect("in", &source);
    nats.feed(&readings(0..5));
    assert_eq!(wayside.await_readings(5), 5);
    // First with more messages than the old stream had, and then with fewer.
    for (numbers, is_running) in [(5..25, false), (25..27, true)] {
        if !is_running {
            wayside.pause("in", &source);
        }
        assert_eq!(nats.client().request("$JS.API.STREAM.DELETE.IN", b"-", b"")["success"], true);
        nats.client().create("IN", json!({}));
        nats.feed(&readings(numbers.clone()));
        wayside.connect("in", &source);
        assert_eq!(wayside.await_readings(numbers.end), numbers.end);
    }
    // The last message that was read is gone, and those before it are not read again.
    wayside.pause("in", &source);
    assert_eq!(nats.client().api("STREAM.MSG.DELETE.IN", json!({ "seq": 2 }))["success"], true);
    nats.feed(&readings(27..30));
    wayside.connect("in", &source);
    assert_eq!(wayside.await_readings(30), 30);
}

#[test]
fn streams_that_would_lose_messages_are_refused() {
    let (nats, wayside) = (Nats::new(), Wayside::start());
    nats.client().create("WORK", json!({ "retention": "workqueue" }));
    let said = wayside.test(&with(nats.source_definition(), json!({ "stream": "WORK" })), 502);
    assert!(said.contains("drops what it has delivered"), "{said}");
    let said = wayside.test(&with(nats.sink_definition().unwrap(), json!({ "subject": "nowhere" })), 502);
    assert!(said.contains("no stream stores the subject nowhere"), "{said}");
}

#[test]
fn a_message_that_is_too_large_for_the_stream_is_a_dead_letter() {
    let mut nats = Nats::new();
    let sink = nats.sink().unwrap();
    contract::rejects(&mut nats, sink, 2000, "max_msg_size");
}

/// The server's monitoring port serves as a feed.
#[test]
fn nats_and_feeds_can_have_tls() {
    let (port, wayside) = (free_port(), Wayside::start());
    let nats = Nats::bare(&format!("--tls --tlscert cert.pem --tlskey key.pem --https_port {port}"));
    let said = wayside.test(&nats.source_definition(), 502);
    assert!(said.contains("the server wants TLS"), "{said}");
    let ca_file = json!({ "ca_file": nats.daemon.path("cert.pem") });
    let url = json!({ "url": format!("tls://127.0.0.1:{}", nats.daemon.port) });
    let said = wayside.test(&with(with(nats.source_definition(), url), ca_file.clone()), 502);
    assert!(said.ends_with("cannot read the stream IN: stream not found"), "{said}");

    until("the monitoring port is open", || TcpStream::connect(("127.0.0.1", port)).ok());
    let feed = json!({ "kind": "http", "url": format!("https://127.0.0.1:{port}/varz") });
    assert!(wayside.test(&feed, 502).contains("certificate"));
    assert!(wayside.test(&with(feed, ca_file), 200).ends_with("bytes of application/json"));
}

/// A pull ends by its count of messages, or by its bytes.
#[test]
fn a_backlog_of_many_pulls_is_read_on_one_connection() {
    let (nats, wayside) = (Nats::new(), Wayside::start());
    let mut client = nats.client();
    for n in 0..20_000 {
        let body = format!("{{\"n\":{n}}}{}", " ".repeat(if n < 19_900 { 0 } else { 100_000 }));
        client.0.get_mut().write_all(format!("PUB in.bus {}\r\n{body}\r\n", body.len()).as_bytes()).unwrap();
    }
    assert_eq!(client.request("in.other", b"-", b"")["seq"], 20_001);
    wayside.connect("in", &nats.source_definition());
    assert_eq!(wayside.await_readings(20_000), 20_000);
    assert_eq!(wayside.health("in")["failures"], 0);
}
