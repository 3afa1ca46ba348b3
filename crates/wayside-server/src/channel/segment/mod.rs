//! The gateway between ordinary channels and a segment, on which small devices talk without a broker.

mod can;
pub mod fuzz;
mod multicast;
mod payload;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_connect::async_trait;
use wayside_frame::{Arrival, Can, Datagram, Sequence, Subject};

use super::definition::{Definition, Flow, Kind};
use super::qualities::is_within;
use crate::config::Config;
use crate::connect::health::{Monitor, State};
use crate::ingest::Gathering;
use crate::machine::accounts::ADMIN;
use crate::machine::connectors::{Mark, POSITION};
use crate::machine::consumers::{Enforce, Exception, Take};
use crate::machine::publish::{Publish, UNTIMED};
use crate::machine::queues::Sent;
use crate::machine::view::View;
use crate::problem::{Problem, Result, listed};
use crate::queues::Follower;
use crate::reading::Reading;
use crate::service::Service;

/// It has `interface`, `can`, or one or both of the candump files.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Segment {
    /// The address that this machine has on the network.
    interface: Option<Ipv4Addr>,
    /// Where devices ask. The channels get the groups that follow it, with the same port.
    group: SocketAddrV4,
    /// A SocketCAN interface.
    can: Option<String>,
    pub candump_in: Option<PathBuf>,
    pub candump_out: Option<PathBuf>,
    /// The gateway's own.
    node: u8,
}

/// What a channel has been bound to.
#[derive(Serialize, ToSchema)]
pub struct Binding {
    /// For multicast: the group and its port.
    #[schema(value_type = Option<String>)]
    group: Option<SocketAddrV4>,
    /// For CAN: the lowest 14 bits of the identifier.
    short_subject: Option<u16>,
}

/// A channel on a segment.
#[derive(Clone, PartialEq)]
pub struct Bound {
    pub name: String,
    pub number: u16,
    pub definition: Definition,
}

/// An event as it is on the segment.
struct Packet {
    number: u16,
    node: u16,
    sequence: u8,
    priority: Option<u8>,
    time_ms: Option<i64>,
    payload: Vec<u8>,
}

#[async_trait]
trait Medium: Send {
    /// Waits for events, and answers questions meanwhile. It can be cancelled.
    async fn receive(&mut self) -> Result<Vec<Packet>>;

    async fn send(&mut self, packet: &Packet) -> Result<()>;

    /// How far a file has been read.
    fn position(&self) -> Option<String> {
        None
    }
}

impl Default for Segment {
    fn default() -> Segment {
        let (interface, can, candump_in, candump_out, node) = Default::default();
        Segment {
            interface,
            group: SocketAddrV4::new(Ipv4Addr::new(239, 255, 87, 0), 8471),
            can,
            candump_in,
            candump_out,
            node,
        }
    }
}

impl Bound {
    fn subject(&self) -> Subject {
        Subject::of(&self.name)
    }
}

impl Segment {
    pub fn check(&self) -> std::result::Result<(), &'static str> {
        let media =
            [self.interface.is_some(), self.can.is_some(), self.candump_in.is_some() || self.candump_out.is_some()];
        match media.into_iter().filter(|is_given| *is_given).count() {
            0 | 2.. => Err("it has one of `interface`, `can`, and `candump_in` or `candump_out`"),
            _ if self.interface.is_some_and(|address| address.is_unspecified()) => {
                Err("`interface` is the address of one interface")
            }
            _ if !self.group.ip().is_multicast()
                || self.group.ip().octets()[..2] == [239, 255] && self.group.ip().octets()[2] > 190 =>
            {
                Err("`group` is a multicast address with room after it, and a port, such as 239.255.87.0:8471")
            }
            _ if self.can.is_some() && !cfg!(feature = "socketcan") => {
                Err("this build has no SocketCAN; build with `--features socketcan`")
            }
            _ if self.node > 127 => Err("`node` is from 0 to 127"),
            _ => Ok(()),
        }
    }

    fn group_of(&self, number: u16) -> SocketAddrV4 {
        SocketAddrV4::new(Ipv4Addr::from_bits(self.group.ip().to_bits() + u32::from(number)), self.group.port())
    }

    pub fn binding(&self, number: u16) -> Binding {
        Binding {
            group: self.interface.map(|_| self.group_of(number)),
            short_subject: self.interface.is_none().then_some(number),
        }
    }

    fn most_payload(&self) -> usize {
        if self.interface.is_some() { Datagram::MOST_PAYLOAD } else { Can::MOST_PAYLOAD }
    }

    /// Why it cannot give what the channel states, if it cannot.
    fn objection(&self, definition: &Definition, zone: &str) -> Option<String> {
        let (is_can, qualities) = (self.interface.is_none(), &definition.qualities);
        let cannot = qualities.stated().into_iter().find_map(|(name, value)| {
            Some(match (name, &*value) {
                ("order", "\"priority\"") if !is_can => {
                    "give an `order` by priority, since multicast knows none".into()
                }
                ("order", "\"deadline\"") => {
                    "give an `order` by deadline, since no device knows those of the others".into()
                }
                ("max_length" | "batch" | "pace" | "lease", _) => {
                    format!("give a `{name}`, since the devices have no queue between them")
                }
                ("max_latency", _) => {
                    "watch a `max_latency`, since its frames have no time and no acknowledgement".into()
                }
                _ => return None,
            })
        });
        Some(match payload::least_bytes(&definition.attributes) {
            _ if definition.kind == Kind::Queue => "make consumers compete, since each gets every frame".into(),
            _ if qualities.persistent != Some(false) => {
                "keep events, since nothing stands between the devices; state `persistent = false`".into()
            }
            _ if qualities.zone.as_ref().is_some_and(|home| !is_within(zone, home)) => {
                format!("keep events in their zone, since this server's `zone` is `{zone}`")
            }
            Err(name) => {
                format!("carry `{name}`; it knows boolean, byte, short, int, long, float, double, timestamp and string")
            }
            Ok(bytes) if bytes > self.most_payload() => {
                format!("carry attributes of {bytes} bytes, since a frame has room for {}", self.most_payload())
            }
            Ok(_) => cannot?,
        })
    }
}

/// Refuses to bind a channel to a segment that cannot give what the channel states.
pub fn check(config: &Config, definition: &Definition) -> Result<()> {
    let Some(name) = &definition.segment else { return Ok(()) };
    let unknown = || {
        Problem::invalid(format_args!(
            "the settings file has no segment `{name}`, but: {}",
            listed(config.segments.keys())
        ))
    };
    match config.segments.get(name).ok_or_else(unknown)?.objection(definition, &config.zone) {
        Some(why) => Err(Problem::new(422, "unfit", format_args!("the segment `{name}` cannot {why}"))),
        None => Ok(()),
    }
}

struct Gateway<'a> {
    service: &'a Service,
    /// That of its queue.
    name: String,
    segment: &'a Segment,
    channels: &'a [Bound],
    /// By number and node.
    heard: BTreeMap<(u16, u16), Sequence>,
    /// By number.
    sent: BTreeMap<u16, u8>,
}

fn exception(channel: &str, kind: &str, source: Option<u16>, times: u8, detail: String) -> Exception {
    let (channel, kind, source) = (channel.to_owned(), kind.to_owned(), source.map(|node| node.to_string()));
    Exception { channel, kind, source, times: i64::from(times), detail: Some(detail), ..Exception::default() }
}

impl Gateway<'_> {
    fn read(&mut self, view: &View, packets: &[Packet], exceptions: &mut Vec<Exception>) -> Result<(Publish, Vec<u8>)> {
        let admin = self.service.caller_for(ADMIN)?;
        let mut gathering = Gathering::new(view, &admin, &Reading::default())?;
        for packet in packets.iter().filter(|packet| packet.node != u16::from(self.segment.node)) {
            let is_its =
                |channel: &&Bound| channel.number == packet.number && channel.definition.flow != Some(Flow::Out);
            let Some(Bound { name, .. }) = self.channels.iter().find(is_its) else { continue };
            let Arrival::New { omitted } =
                self.heard.entry((packet.number, packet.node)).or_default().note(packet.sequence)
            else {
                continue;
            };
            let before = format!("the frames before the number {} have not come", packet.sequence);
            exceptions.extend((omitted > 0).then(|| exception(name, "omission", Some(packet.node), omitted, before)));
            let schema =
                gathering.types().iter().find(|(_, schema)| schema.name == *name).map(|(_, schema)| schema.clone());
            match schema.map(|schema| payload::read(&schema, packet, &format!("{}/{name}", self.name))) {
                Some(Ok(row)) => gathering.push(&row, 1, packet.time_ms.unwrap_or(UNTIMED)),
                Some(Err(why)) => exceptions.push(exception(
                    name,
                    "unfit",
                    Some(packet.node),
                    1,
                    format!("a frame cannot be read: {why}"),
                )),
                None => {}
            }
        }
        Ok((gathering.publish, gathering.payload))
    }

    /// Tells how many events have been accepted.
    async fn take_in(&mut self, packets: Vec<Packet>, position: Option<String>) -> Result<u64> {
        let mut exceptions = Vec::new();
        let (publish, payload) = self.read(&self.service.view(), &packets, &mut exceptions)?;
        let mark = position.map(|position| Mark {
            source: String::new(),
            id: self.name.clone(),
            position: Some(position),
            picture: None,
        });
        let stored = self.service.transact(move |writer| {
            let has_news = !payload.is_empty() || mark.is_some();
            let published =
                has_news.then(|| writer.submit(ADMIN, &Publish { mark, ..publish }, &payload)).transpose()?;
            if !exceptions.is_empty() {
                writer.submit("", &Enforce { exceptions }, &[])?;
            }
            Ok(published.map_or(0, |published| published.accepted))
        });
        stored.await
    }

    /// Tells when to look again.
    async fn send_out(&mut self, medium: &mut dyn Medium) -> Result<Option<i64>> {
        let take = Take { consumer: self.name.clone(), most: 100, most_bytes: 1 << 20, repeats: true };
        let ((messages, again_ms), mut exceptions) = (self.service.submit("", take).await?, Vec::new());
        for message in &messages {
            let event: serde_json::Value = serde_json::from_str(&message.body).map_err(Problem::internal)?;
            let Some(Bound { name, number, definition }) =
                self.channels.iter().find(|channel| event["@type"] == *channel.name)
            else {
                continue;
            };
            let priority =
                event["header"]["priority"].as_i64().or(definition.qualities.priority.map(i64::from)).unwrap_or(0);
            match payload::write(&definition.attributes, &event, self.segment.most_payload()) {
                Ok(payload) => {
                    let next = self.sent.entry(*number).or_default();
                    let (sequence, priority) =
                        (std::mem::replace(next, next.wrapping_add(1)), Some(priority.clamp(0, 255) as u8));
                    medium
                        .send(&Packet {
                            number: *number,
                            node: self.segment.node.into(),
                            sequence,
                            priority,
                            time_ms: None,
                            payload,
                        })
                        .await?;
                }
                Err(why) => {
                    exceptions.push(exception(name, "unfit", None, 1, format!("an event cannot be a frame: {why}")))
                }
            }
        }
        if !messages.is_empty() {
            self.service
                .submit("", Sent { queue: self.name.clone(), ids: messages.iter().map(|message| message.id).collect() })
                .await?;
        }
        if !exceptions.is_empty() {
            self.service.submit("", Enforce { exceptions }).await?;
        }
        Ok(if messages.is_empty() { again_ms } else { Some(0) })
    }
}

/// Returns only when something has failed.
pub async fn run(service: &Service, name: &str, channels: &[Bound], monitor: &Monitor) -> Result<Infallible> {
    let (segment, name) = (&service.config.segments[name], format!("segment:{name}"));
    let (mut follower, key) = (Follower::new(service, &name), name.clone());
    service.ask(|_| Ok(())).await?;
    let mut medium = match segment.interface {
        Some(interface) => multicast::open(segment, interface, channels)?,
        None => can::open(segment, channels, service.read(move |db| Ok(db.get(POSITION, &key)?)).await?)?,
    };
    let (mut gateway, mut again_ms) =
        (Gateway { service, name, segment, channels, heard: BTreeMap::new(), sent: BTreeMap::new() }, Some(0));
    monitor.set(State::Connected, None);
    loop {
        tokio::select! {
            packets = medium.receive() => {
                let packets = packets?;
                monitor.count(packets.len());
                let accepted = gateway.take_in(packets, medium.position()).await?;
                monitor.lock().accepted += accepted;
            }
            is_open = follower.wait(again_ms) => {
                is_open.then_some(()).ok_or_else(|| Problem::conflict("the server is stopping"))?;
                again_ms = gateway.send_out(&mut *medium).await?;
            }
        }
    }
}
