//! A segment of UDP multicast. Its datagrams have a time to live of 1, so they stay on their network.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};
use std::task::Poll;

use socket2::{Domain, Socket, Type};
use tokio::io::ReadBuf;
use tokio::net::UdpSocket;
use wayside_connect::async_trait;
use wayside_frame::Datagram;

use super::{Bound, Medium, Packet, Segment};
use crate::problem::{Problem, Result};

/// So many datagrams of one group are stored together.
const BATCH: usize = 1000;

struct Multicast {
    segment: Segment,
    channels: Vec<Bound>,
    /// One for each group, since a socket can only join a few.
    sockets: Vec<UdpSocket>,
    out: UdpSocket,
}

/// Bound to a group it joins that, and hears nothing else. Bound to the interface it sends.
fn socket(interface: Ipv4Addr, address: SocketAddrV4) -> std::io::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.set_multicast_if_v4(&interface)?;
    socket.bind(&address.into())?;
    if address.ip().is_multicast() {
        socket.set_recv_buffer_size(4 << 20)?;
        socket.join_multicast_v4(address.ip(), &interface)?;
    }
    UdpSocket::from_std(socket.into())
}

fn failed(error: std::io::Error) -> Problem {
    Problem::new(
        502,
        "unreachable",
        format_args!("multicast has failed: {error}; is `interface` an address of this machine, and up?"),
    )
}

pub fn open(segment: &Segment, interface: Ipv4Addr, channels: &[Bound]) -> Result<Box<dyn Medium>> {
    let groups = channels.iter().map(|channel| segment.group_of(channel.number)).chain([segment.group]);
    let sockets = groups.map(|group| socket(interface, group)).collect::<std::io::Result<_>>().map_err(failed)?;
    let out = socket(interface, SocketAddrV4::new(interface, 0)).map_err(failed)?;
    Ok(Box::new(Multicast { segment: segment.clone(), channels: channels.into(), sockets, out }))
}

impl Multicast {
    /// What is not ours, or not bound here, is passed over: a network is shared.
    fn hear(&self, bytes: &[u8], sender: SocketAddr) -> Option<Packet> {
        let number_of =
            |subject| self.channels.iter().find(|channel| channel.subject() == subject).map(|channel| channel.number);
        match Datagram::read(bytes).ok()? {
            Datagram::Event { subject, node, sequence, payload } => Some(Packet {
                number: number_of(subject)?,
                node,
                sequence,
                priority: None,
                time_ms: None,
                payload: payload.into(),
            }),
            Datagram::Ask { subject } => {
                let answer = Datagram::Bound { subject, group: self.segment.group_of(number_of(subject)?) };
                self.out.try_send_to(answer.write(&mut [0; 16]).ok()?, sender).ok().and(None)
            }
            Datagram::Bound { .. } => None,
        }
    }
}

#[async_trait]
impl Medium for Multicast {
    async fn receive(&mut self) -> Result<Vec<Packet>> {
        self.out.writable().await.map_err(failed)?;
        let heard = std::future::poll_fn(|context| {
            let (mut packets, mut bytes) = (Vec::new(), [0; 1500]);
            for socket in &self.sockets {
                for count in 1..=BATCH {
                    let mut buffer = ReadBuf::new(&mut bytes);
                    let Poll::Ready(sender) = socket.poll_recv_from(context, &mut buffer)? else { break };
                    packets.extend(self.hear(buffer.filled(), sender));
                    if count == BATCH {
                        context.waker().wake_by_ref();
                    }
                }
            }
            if packets.is_empty() { Poll::Pending } else { Poll::Ready(Ok(packets)) }
        });
        heard.await.map_err(failed)
    }

    async fn send(&mut self, Packet { number, node, sequence, payload, .. }: &Packet) -> Result<()> {
        let subject =
            self.channels.iter().find(|channel| channel.number == *number).ok_or_else(Problem::bug)?.subject();
        let mut buffer = [0; 1500];
        let bytes = Datagram::Event { subject, node: *node, sequence: *sequence, payload }
            .write(&mut buffer)
            .map_err(Problem::internal)?;
        self.out.send_to(bytes, self.segment.group_of(*number)).await.map(drop).map_err(failed)
    }
}
