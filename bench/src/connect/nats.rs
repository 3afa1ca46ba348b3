//! nats-server, and the least of its protocol that fills and reads a stream.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value as Json, json};

use super::{Broker, Process, event};

/// The source's.
const PULL: u64 = 16_384;

pub struct Nats {
    _process: Process,
    port: u16,
}

struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    line: String,
    body: Vec<u8>,
}

impl Client {
    fn connect(port: u16) -> Result<Client> {
        let (input, mut output) = super::connect(port)?;
        output.write_all(b"CONNECT {\"verbose\":false}\r\nSUB reply 1\r\n")?;
        Ok(Client { input, output, line: String::new(), body: Vec::new() })
    }

    /// `to` is a subject, and perhaps that of the reply.
    fn publish(&mut self, to: &str, body: &str) -> Result<()> {
        Ok(write!(self.output, "PUB {to} {}\r\n{body}\r\n", body.len())?)
    }

    fn read(&mut self) -> Result<&[u8]> {
        self.line.clear();
        while !self.line.starts_with("MSG") {
            if self.line.starts_with("PING") {
                self.output.write_all(b"PONG\r\n")?;
            }
            self.output.flush()?;
            self.line.clear();
            ensure!(self.input.read_line(&mut self.line)? > 0, "nats-server has hung up");
        }
        self.body.resize(self.line.trim_end().rsplit(' ').next().unwrap_or_default().parse::<usize>()? + 2, 0);
        self.input.read_exact(&mut self.body)?;
        Ok(&self.body)
    }

    fn ask(&mut self, subject: &str, body: &str) -> Result<Json> {
        self.publish(&format!("{subject} reply"), body)?;
        let answer: Json = serde_json::from_slice(self.read()?)?;
        ensure!(answer["error"].is_null(), "nats-server says {answer}");
        Ok(answer)
    }
}

impl Nats {
    pub fn start(folder: &Path) -> Result<Nats> {
        let port = super::free_port()?;
        let process = super::start("nats-server", &format!("-a 127.0.0.1 -p {port} -js -sd ."), folder, port)?;
        Client::connect(port)?.ask("$JS.API.STREAM.CREATE.FLEET", r#"{"name":"FLEET","subjects":["gps"]}"#)?;
        Ok(Nats { _process: process, port })
    }
}

impl Broker for Nats {
    fn source(&self) -> Json {
        json!({ "kind": "nats", "url": format!("nats://127.0.0.1:{}", self.port), "stream": "FLEET", "type": "Gps" })
    }

    fn fill(&self, events: u64) -> Result<()> {
        let mut client = Client::connect(self.port)?;
        for number in 1..=events {
            match number % 5000 == 0 || number == events {
                true => ensure!(client.ask("gps", &event(number))?["seq"] == number, "the stream has lost messages"),
                false => client.publish("gps", &event(number))?,
            }
        }
        Ok(())
    }

    fn drain(&self, events: u64) -> Result<()> {
        let mut client = Client::connect(self.port)?;
        let config = json!({ "stream_name": "FLEET", "config": { "ack_policy": "none", "mem_storage": true } });
        let made = client.ask("$JS.API.CONSUMER.CREATE.FLEET", &config.to_string())?;
        let pulls = format!("$JS.API.CONSUMER.MSG.NEXT.FLEET.{} reply", made["name"].as_str().unwrap_or_default());
        for number in 0..events {
            if number % PULL == 0 {
                client.publish(&pulls, &json!({ "batch": PULL }).to_string())?;
            }
            ensure!(client.read()?.starts_with(b"{\"ts\""), "nats-server has stopped delivering");
        }
        Ok(())
    }
}
