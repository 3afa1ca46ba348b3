//! GTFS-Realtime: each vehicle position, trip update and alert of a feed is an event.

mod types;
mod wire;

use std::rc::Rc;

use prost::Message;
use wayside_event::Schema;

use self::types::{epoch_ms, service_alert, trip_update, vehicle_position};
use self::wire::{FeedEntity, FeedMessage};
use crate::error::Notes;
use crate::json::{Feed, write_key, write_property, write_text, write_time};
use crate::text::utf8;
use crate::{Binding, Error};

/// The types of GTFS-Realtime's events: `VehiclePosition`, `TripUpdate` and `ServiceAlert`.
pub fn realtime_types() -> Vec<Rc<Schema>> {
    vec![
        vehicle_position(&None, None, &Default::default()).schema("VehiclePosition"),
        trip_update(&None, None, &Default::default()).schema("TripUpdate"),
        service_alert(&None, None, &Default::default()).schema("ServiceAlert"),
    ]
}

/// The places of the entities that have no time of their own, and so get that of the feed.
pub(crate) fn undated(bytes: &[u8]) -> Vec<u64> {
    let is_undated = |FeedEntity { vehicle, trip_update, .. }: &FeedEntity| {
        let times = [vehicle.as_ref().and_then(|it| it.timestamp), trip_update.as_ref().and_then(|it| it.timestamp)];
        times.into_iter().flatten().all(|time| time == 0)
    };
    let entities = FeedMessage::decode(bytes).map(|feed| feed.entity).unwrap_or_default();
    (1..).zip(entities).filter(|(_, entity)| is_undated(entity)).map(|(place, _)| place).collect()
}

pub(crate) struct Entities {
    /// Each with its place in the feed, and the index of its type. One entity may have several.
    left: std::vec::IntoIter<(u64, usize, Rc<FeedEntity>)>,
    types: Vec<Rc<Schema>>,
    feed_time: Option<u64>,
    /// Whether the events are of a type of the user's own.
    is_renamed: bool,
    place: u64,
    record: Vec<u8>,
}

impl Entities {
    pub fn open(bytes: &[u8], binding: Option<&Binding>, notes: &Notes) -> Result<Entities, Error> {
        let feed = FeedMessage::decode(bytes)
            .map_err(|error| Error::new(format!("the GTFS-Realtime feed is damaged or cut short: {error}")).fatal())?;
        let (mut left, mut others) = (Vec::new(), 0);
        for (entity, place) in feed.entity.into_iter().map(Rc::new).zip(1..) {
            let kinds = [entity.vehicle.is_some(), entity.trip_update.is_some(), entity.alert.is_some()];
            others += u64::from(!kinds.contains(&true));
            left.extend((0..kinds.len()).filter(|&kind| kinds[kind]).map(|kind| (place, kind, entity.clone())));
        }
        if others > 0 {
            notes.add(Error::new(format!("skipped {others} of the entities, with no position, trip update or alert")));
        }
        let types = realtime_types();
        let is_own = |schema: &Rc<Schema>| types.iter().all(|built_in| built_in.name != schema.name);
        let is_renamed = binding.and_then(|binding| binding.default_type.as_ref()).is_some_and(is_own)
            && left.iter().all(|(_, kind, _)| *kind == left[0].1);
        let feed_time = feed.header.and_then(|header| header.timestamp);
        Ok(Entities { left: left.into_iter(), types, feed_time, is_renamed, place: 0, record: Vec::new() })
    }
}

impl Feed for Entities {
    fn next(&mut self) -> Result<Option<&str>, Error> {
        let Some((place, kind, entity)) = self.left.next() else { return Ok(None) };
        self.place = place;
        let FeedEntity { id, vehicle, trip_update: update, alert, .. } = &*entity;
        let own = [vehicle.as_ref().and_then(|it| it.timestamp), update.as_ref().and_then(|it| it.timestamp), None];
        let time = own[kind].filter(|&time| time != 0).or(self.feed_time);
        let properties = match (kind, vehicle, update, alert) {
            (0, Some(report), ..) => vehicle_position(id, time, report),
            (1, _, Some(update), _) => trip_update(id, time, update),
            _ => service_alert(id, time, &alert.clone().unwrap_or_default()),
        };
        let row = properties.row(&self.types[kind]);
        let out = &mut self.record;
        out.clear();
        out.push(b'{');
        if !self.is_renamed {
            write_key(out, "@type");
            write_text(out, &row.schema().name);
        }
        write_key(out, "@time");
        write_time(out, time.and_then(epoch_ms).ok_or_else(|| Error::new("neither it nor the feed has a time"))?);
        if entity.is_deleted == Some(true) {
            out.extend(b",\"@removed\":true");
        }
        for slot in 0..row.schema().fields.len() {
            out.push(b',');
            write_property(out, &row, slot);
        }
        out.push(b'}');
        utf8(out).map(Some)
    }

    fn line(&self) -> u64 {
        self.place
    }

    fn takes_any_type(&self) -> bool {
        true
    }
}
