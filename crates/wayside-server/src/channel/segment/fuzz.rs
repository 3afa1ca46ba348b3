//! A gateway without its sockets.

use std::collections::BTreeMap;

use wayside_frame::Datagram;

use super::{Bound, Definition, Gateway, Packet, Segment};
use crate::problem::Result;
use crate::service::Service;

/// Takes each event for one of this channel, whatever its subject.
pub async fn hear(
    service: &Service,
    channel: &str,
    definition: Definition,
    datagrams: impl Iterator<Item = &[u8]>,
) -> Result<()> {
    let packet = |bytes| match Datagram::read(bytes) {
        Ok(Datagram::Event { node, sequence, payload, .. }) => {
            Some(Packet { number: 2, node, sequence, priority: None, time_ms: None, payload: payload.into() })
        }
        _ => None,
    };
    let (segment, channels) = (&Segment::default(), &[Bound { name: channel.into(), number: 2, definition }]);
    let (name, heard, sent) = ("segment:fuzz".into(), BTreeMap::new(), BTreeMap::new());
    let mut gateway = Gateway { service, name, segment, channels, heard, sent };
    gateway.take_in(datagrams.filter_map(packet).collect(), None).await.map(drop)
}
