//! ActiveMQ Classic, with its usual store.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::process::Signal;
use serde_json::{Value as Json, json};

use crate::contract::{self, Peer, Promises, Received};
use crate::daemon::{Daemon, free_port, program};
use crate::wayside::Wayside;
use crate::{SECRET, readings, until, with};

pub struct ActiveMq {
    daemon: Daemon,
    pub openwire_port: u16,
    has_consumer: bool,
    messages: (Sender<String>, Receiver<String>),
    received: Vec<Received>,
}

struct Stomp(BufReader<TcpStream>);

fn header<'a>(frame: &'a str, name: &str) -> Option<&'a str> {
    frame.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

impl Stomp {
    fn write(&mut self, head: &str, body: &[u8]) {
        self.0.get_mut().write_all(&[head.as_bytes(), b"\n\n", body, b"\0"].concat()).unwrap();
    }

    fn read(&mut self) -> Option<String> {
        let mut frame = Vec::new();
        self.0.read_until(0, &mut frame).ok()?;
        Some(String::from_utf8_lossy(frame.strip_suffix(b"\0")?).trim_start().into())
    }

    fn confirmed(&mut self, head: &str) {
        self.write(&format!("{head}\nreceipt:1"), b"");
        while !self.read().unwrap().starts_with("RECEIPT") {}
    }
}

impl ActiveMq {
    pub fn new() -> ActiveMq {
        let (daemon, openwire_port) = (Daemon::new(), free_port());
        let config = format!(
            r#"<beans xmlns="http://www.springframework.org/schema/beans"
              xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="
                http://www.springframework.org/schema/beans
                http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
                http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
              <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" dataDirectory="data">
                <plugins><simpleAuthenticationPlugin><users>
                  <authenticationUser username="me" password="{SECRET}" groups="all"/>
                </users></simpleAuthenticationPlugin></plugins>
                <transportConnectors>
                  <transportConnector uri="tcp://127.0.0.1:{openwire_port}"/>
                  <transportConnector uri="stomp://127.0.0.1:{}"/>
                </transportConnectors>
              </broker>
            </beans>"#,
            daemon.port
        );
        daemon.write("activemq.xml", &config);
        let mut broker =
            ActiveMq { daemon, openwire_port, has_consumer: false, messages: mpsc::channel(), received: Vec::new() };
        broker.start();
        broker
    }

    pub fn settings(&self, more: Json) -> Json {
        let url = format!("stomp://127.0.0.1:{}", self.daemon.port);
        with(json!({ "kind": "activemq", "url": url, "user": "me", "password": SECRET }), more)
    }

    fn client(&self) -> Stomp {
        until("the broker answers", || {
            let mut stomp = Stomp(BufReader::new(TcpStream::connect(("127.0.0.1", self.daemon.port)).ok()?));
            stomp.write(&format!("CONNECT\naccept-version:1.2\nhost:/\nlogin:me\npasscode:{SECRET}"), b"");
            stomp.read()?.starts_with("CONNECTED").then_some(stomp)
        })
    }

    pub fn send(&self, headers: &str, messages: &[Vec<u8>]) {
        let mut stomp = self.client();
        stomp.write("BEGIN\ntransaction:t", b"");
        for message in messages {
            let length = message.len();
            stomp.write(&format!("SEND\n{headers}\npersistent:true\ntransaction:t\ncontent-length:{length}"), message);
        }
        stomp.confirmed("COMMIT\ntransaction:t");
    }

    /// A topic's messages wait for Wayside, and a NUL in a text message derails nothing.
    fn check_topic(&self) {
        let (wayside, headers) = (Wayside::start(), "destination:/topic/news\namq-msg-type:text");
        let source = self.settings(json!({ "topic": "news", "type": "Reading" }));
        wayside.connect("in", &source);
        wayside.pause("in", &source);
        self.send(headers, &[vec![b"{\"n\":\0 hidden}".into()], readings(0..5)].concat());
        wayside.connect("in", &source);
        assert_eq!(wayside.await_readings(5), 5);
        assert!(wayside.refused().contains("hidden"), "{}", wayside.refused());
    }
}

impl Peer for ActiveMq {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, passes_ids: true, ..Promises::default() }
    }

    fn source(&self) -> Json {
        self.settings(json!({ "queue": "in" }))
    }

    fn sink(&self) -> Option<Json> {
        Some(self.settings(json!({ "queue": "out" })))
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        self.send("destination:/queue/in", messages);
    }

    /// One consumer reads for as long as the broker lives, and acknowledges whenever it has caught up.
    fn received(&mut self) -> Vec<Received> {
        if !std::mem::replace(&mut self.has_consumer, true) {
            let (mut stomp, tell) = (self.client(), self.messages.0.clone());
            stomp.write("SUBSCRIBE\nid:0\ndestination:/queue/out\nack:client", b"");
            std::thread::spawn(move || {
                while let Some(frame) = stomp.read().filter(|frame| tell.send(frame.clone()).is_ok()) {
                    if let Some(id) = header(&frame, "ack").filter(|_| !stomp.0.buffer().contains(&0)) {
                        let _ = stomp.0.get_mut().write_all(format!("ACK\nid:{id}\n\n\0").as_bytes());
                    }
                }
            });
        }
        for frame in self.messages.1.try_iter().filter(|frame| frame.starts_with("MESSAGE")) {
            // The broker gives a length only to a message of bytes.
            assert!(header(&frame, "persistent") == Some("true") && !frame.contains("content-length"), "{frame}");
            let (id, body) = (header(&frame, "wayside_id").map(String::from), frame.split_once("\n\n").unwrap().1);
            self.received.push(Received { id, body: body.into() });
        }
        self.received.clone()
    }

    fn kill(&mut self) {
        self.daemon.end(Signal::KILL);
        self.has_consumer = false;
    }

    fn start(&mut self) {
        let home = std::env::var("ACTIVEMQ_HOME").unwrap_or("/usr/share/activemq".into());
        let mut java = program("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m", "-Dactivemq.base=."]);
        java.args([format!("-Dactivemq.home={home}"), "-jar".into(), format!("{home}/bin/activemq.jar")]);
        self.daemon.start(java.args(["start", "xbean:file:activemq.xml"]));
        self.client();
    }
}

#[test]
fn keeps_the_contract_and_reads_a_topic() {
    let mut broker = ActiveMq::new();
    contract::hold(&mut broker);
    broker.check_topic();
}
