//! Rows as UNICORN's consumers expect them, and their way to the queue that has the subscription's id as its name.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value as Json};
use wayside_event::{Row, Value};

use crate::connect::definition::{Direction, context};
use crate::connect::health::Monitor;
use crate::connect::sink::{self, Form};
use crate::connect::tasks::persevere;
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::queues::Follower;
use crate::service::Service;

/// A queue that has had nothing to send for this long gives up its connection.
const IDLE: Duration = Duration::from_secs(60);

fn json(value: &Value, zone: &TimeZone) -> Json {
    match value {
        Value::Timestamp(time_ms) if let Ok(time) = Timestamp::from_millisecond(*time_ms) => {
            time.to_zoned(zone.clone()).strftime("%Y-%m-%dT%H:%M:%S%.3f%z").to_string().into()
        }
        Value::Row(row) if !row.is_absent() => object(row.origin(), zone),
        Value::Array(items) => items.iter().map(|item| json(item, zone)).collect(),
        _ => {
            let mut text = Vec::new();
            wayside_formats::json::write_value(&mut text, value);
            serde_json::from_slice(&text).unwrap_or_default()
        }
    }
}

/// A name keeps its dots from where a plain value stands in the way.
fn place(object: &mut Map<String, Json>, name: &str, value: Json) {
    let fits = |(head, _): &(&str, &str)| object.get(*head).is_none_or(Json::is_object);
    match name.split_once('.').filter(fits) {
        Some((head, rest)) if let Json::Object(inner) = object.entry(head).or_insert(Map::new().into()) => {
            place(inner, rest, value);
        }
        _ => _ = object.insert(name.into(), value),
    }
}

/// Dotted names become nested objects, and nulls are left out.
pub fn object(row: &Row, zone: &TimeZone) -> Json {
    let mut columns: Vec<_> = row.schema().fields.iter().map(|field| &field.name).zip(row.values()).collect();
    columns.sort_by_key(|(name, _)| name.matches('.').count());
    let mut object = Map::new();
    for (name, value) in columns.iter().filter(|(_, value)| !value.is_null()) {
        place(&mut object, name, json(value, zone));
    }
    object.into()
}

async fn send(service: &Service, subscription: &Subscription, monitor: &Monitor) -> Result<std::convert::Infallible> {
    let id = &subscription.id;
    let no_broker = || Problem::conflict("the settings have no `broker` under [unicorn]");
    let queue = service.config.unicorn.queue(Direction::Sink, id).ok_or_else(no_broker)?;
    let (sink, form) =
        (queue.sink(&context("unicorn", id, &service.config))?, Form { prefix: id.clone(), ..Form::default() });
    let mut follower = Follower::new(service, id);
    while !follower.next(0, 1).await?.is_empty() {
        let is_idle = async {
            let mut sent = None;
            while sent.replace(monitor.lock().messages) != sent || !follower.is_empty().await {
                tokio::time::sleep(IDLE).await;
            }
        };
        tokio::select! {
            failed = sink::run(service, &*sink, subscription, &form, monitor) => return failed,
            () = is_idle => {}
        }
    }
    Err(Problem::not_found("subscription", id))
}

pub async fn forward(service: Service, subscription: Arc<Subscription>) {
    let (monitor, exists) =
        (Monitor::new(&subscription.id), || service.queues.subscription(&subscription.id).is_some());
    persevere(&service, &monitor, exists, || send(&service, &subscription, &monitor)).await;
}
