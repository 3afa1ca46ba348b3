//! A sink's task: the consumer of a subscription's queue. A message is acknowledged once the receiver has taken it.

use std::convert::Infallible;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use wayside_connect::{Outgoing, Rejected, Sink};
use wayside_formats::{Export, ExportFormat, Times, json};
use wayside_store::Message;

use super::health::{Monitor, State};
use crate::machine::queues::{Action, Ids, Settle};
use crate::machine::subscriptions::Subscription;
use crate::problem::{Problem, Result};
use crate::queues::{Follower, message_json};
use crate::service::{Service, blocking};
use crate::shape::Shape;
use crate::units::Time;

/// So many messages are sent, and acknowledged, at once.
const BATCH: u32 = 1000;

/// How a queue's messages are written.
#[derive(Clone, Default)]
pub struct Form {
    /// What the ids start with.
    pub prefix: String,
    /// The type of the rows, in the formats that name one.
    pub name: String,
    /// `None` for JSON.
    pub format: Option<ExportFormat>,
    pub envelope: bool,
}

/// A message of a queue, taken apart.
#[derive(Deserialize)]
pub struct Parts<'a> {
    time: Time,
    #[serde(borrow)]
    pub row: &'a RawValue,
    #[serde(default)]
    removed: bool,
    notice: Option<serde::de::IgnoredAny>,
}

impl Parts<'_> {
    pub fn of(body: &str) -> Result<Parts<'_>> {
        serde_json::from_str(body).map_err(Problem::internal)
    }
}

impl Form {
    fn export(&self, format: ExportFormat, shape: Option<&Shape>, parts: &Parts) -> Result<Vec<u8>> {
        let shape = shape.ok_or_else(|| Problem::conflict("the statement is gone, so its columns are not known"))?;
        let (mut schema, mut out) = (shape.schema(), Vec::new());
        std::rc::Rc::make_mut(&mut schema).name.clone_from(&self.name);
        let row = json::read_row(&schema, parts.row.get(), &Times::default()).map_err(Problem::invalid)?;
        let mut export =
            if self.envelope { Export::of_events(format, &[schema]) } else { Export::of_rows(format, &schema) };
        let written = match self.envelope {
            true => export.write_event(&mut out, &self.name, parts.time.0, parts.removed, &row),
            false => export.write_row(&mut out, &row),
        };
        written.and_then(|()| export.finish(&mut out)).map_err(Problem::invalid)?;
        Ok(out)
    }

    /// `None` for a message that this form leaves out.
    fn write(&self, shape: Option<&Shape>, message: &Message) -> Result<Option<Outgoing>> {
        let parts = Parts::of(&message.body)?;
        if parts.notice.is_some() || (parts.removed && !self.envelope) {
            return Ok(None);
        }
        let body = match self.format {
            Some(format) => self.export(format, shape, &parts)?,
            None if self.envelope => {
                message_json(&Message { error: None, body: message.body.clone(), ..*message }).into()
            }
            None => parts.row.get().into(),
        };
        Ok(Some(Outgoing {
            id: format!("{}_{}", self.prefix, message.id),
            time_ms: parts.time.0,
            row: parts.row.get().into(),
            body: body.into(),
            media_type: self.format.map_or("application/json", ExportFormat::media_type),
        }))
    }

    /// What to send, with the index of each among `messages`, up to the first that cannot be written.
    fn write_all(&self, shape: Option<&Shape>, messages: &[Message]) -> (Vec<usize>, Vec<Outgoing>, Option<Rejected>) {
        let (mut indexes, mut outgoing) = (Vec::new(), Vec::new());
        for (index, message) in messages.iter().enumerate() {
            match self.write(shape, message) {
                Ok(None) => {}
                Ok(Some(written)) => {
                    indexes.push(index);
                    outgoing.push(written);
                }
                Err(problem) => return (indexes, outgoing, Some(Rejected { index, reason: problem.detail })),
            }
        }
        (indexes, outgoing, None)
    }
}

/// Returns only when something has failed, or the queue has gone.
pub async fn run(
    service: &Service,
    sink: &dyn Sink,
    subscription: &Subscription,
    form: &Form,
    monitor: &Monitor,
) -> Result<Infallible> {
    service.caller_for(&subscription.user)?;
    let (mut writer, mut follower) = (sink.connect().await?, Follower::new(service, &subscription.id));
    let settle =
        |action| service.submit(&subscription.user, Settle { subscription: Some(subscription.id.clone()), action });
    monitor.set(State::Connected, None);
    loop {
        let messages = tokio::select! {
            messages = follower.next(0, BATCH) => Arc::new(messages?),
            failure = writer.lost() => return Err(failure.into()),
        };
        if messages.is_empty() {
            return Err(Problem::not_found("subscription", &subscription.id));
        }
        service.caller_for(&subscription.user)?;
        let id = subscription.id.clone();
        let shape = match form.format {
            Some(_) => service.ask(move |machine| Ok(machine.columns_of(&id))).await?,
            None => None,
        };
        let own = (form.clone(), messages.clone());
        let (indexes, outgoing, unwritten) = blocking(move || Ok(own.0.write_all(shape.as_ref(), &own.1))).await?;
        let rejected = if outgoing.is_empty() { None } else { writer.send(&outgoing).await? };
        monitor.count(rejected.as_ref().map_or(outgoing.len(), |rejected| rejected.index));
        let rejected = rejected.map(|rejected| Rejected { index: indexes[rejected.index], ..rejected }).or(unwritten);
        let taken = &messages[..rejected.as_ref().map_or(messages.len(), |rejected| rejected.index)];
        if !taken.is_empty() {
            settle(Action::Acknowledge(Ids { ids: taken.iter().map(|taken| taken.id).collect(), through: 0 })).await?;
        }
        if let Some(Rejected { index, reason }) = rejected {
            tracing::warn!(
                subscription = subscription.id,
                id = messages[index].id,
                reason,
                "a message is a dead letter"
            );
            settle(Action::Fail { id: messages[index].id, error: reason, is_last: true }).await?;
        }
    }
}
