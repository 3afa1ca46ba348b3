//! Mosquitto, and the least of MQTT 5 that publishes and consumes at QoS 1.

use std::io::{BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value as Json, json};

use super::{Broker, Process, event};

/// With its length.
const TOPIC: &[u8] = b"\0\x03gps";

pub struct Mosquitto {
    _process: Process,
    port: u16,
}

struct Client {
    input: BufReader<TcpStream>,
    output: BufWriter<TcpStream>,
    /// That of the last packet.
    body: Vec<u8>,
}

impl Client {
    /// Its session lasts for hours, and has the source's receive maximum.
    fn connect(port: u16, id: u8) -> Result<Client> {
        let (input, output) = super::connect(port)?;
        let mut client = Client { input, output, body: Vec::new() };
        client.write(0x10, &[b"\0\x04MQTT\x05\0\xFF\xFF", &[8, 0x21, 0x40, 0, 0x11, 0, 1, 0, 0], &[0, 1, id]])?;
        ensure!(client.read()? == 0x20 && client.body[1] == 0, "Mosquitto refuses to connect");
        Ok(client)
    }

    fn write(&mut self, first: u8, parts: &[&[u8]]) -> Result<()> {
        match parts.iter().map(|part| part.len()).sum::<usize>() {
            length @ ..0x80 => self.output.write_all(&[first, length as u8])?,
            length => self.output.write_all(&[first, length as u8 | 0x80, (length >> 7) as u8])?,
        }
        Ok(parts.iter().try_for_each(|part| self.output.write_all(part))?)
    }

    /// Gives the packet's kind.
    fn read(&mut self) -> Result<u8> {
        if self.input.buffer().len() < 200 {
            self.output.flush()?;
        }
        let mut head = [0; 3];
        self.input.read_exact(&mut head[..2])?;
        if head[1] >= 0x80 {
            self.input.read_exact(&mut head[2..])?;
        }
        self.body.resize(usize::from(head[1] & 0x7F) | usize::from(head[2]) << 7, 0);
        self.input.read_exact(&mut self.body)?;
        Ok(head[0] & 0xF0)
    }
}

impl Mosquitto {
    pub fn start(folder: &Path) -> Result<Mosquitto> {
        let port = super::free_port()?;
        let tuning = "max_queued_messages 1000000000\nset_tcp_nodelay true";
        let config = format!("listener {port} 127.0.0.1\nallow_anonymous true\n{tuning}\n");
        std::fs::write(folder.join("mosquitto.conf"), config)?;
        let mosquitto = Mosquitto { _process: super::start("mosquitto", "-c mosquitto.conf", folder, port)?, port };
        let mut consumer = Client::connect(port, b'c')?;
        consumer.write(0x82, &[&[0, 1, 0], TOPIC, &[1]])?;
        ensure!(consumer.read()? == 0x90, "Mosquitto refuses to subscribe");
        Ok(mosquitto)
    }
}

impl Broker for Mosquitto {
    fn source(&self) -> Json {
        json!({ "kind": "mqtt", "url": format!("mqtt://127.0.0.1:{}", self.port), "topics": ["gps"], "type": "Gps" })
    }

    fn fill(&self, events: u64) -> Result<()> {
        // Mosquitto allows a publisher twenty in flight.
        let mut client = Client::connect(self.port, b'p')?;
        for first in (0..events).step_by(20) {
            let numbers = first..events.min(first + 20);
            for (id, number) in (1..).zip(numbers.clone()) {
                client.write(0x32, &[TOPIC, &[0, id, 0], event(number).as_bytes()])?;
            }
            for _ in numbers {
                ensure!(client.read()? == 0x40, "Mosquitto refuses a message");
            }
        }
        Ok(())
    }

    fn drain(&self, events: u64) -> Result<()> {
        let mut client = Client::connect(self.port, b'c')?;
        for _ in 0..events {
            ensure!(client.read()? == 0x30, "Mosquitto has stopped delivering");
            client.write(0x40, &[&[client.body[TOPIC.len()], client.body[TOPIC.len() + 1]]])?;
        }
        Ok(())
    }
}
