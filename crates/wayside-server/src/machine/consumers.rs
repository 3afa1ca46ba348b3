//! The consumers of channels: their filters, the terms on which their messages are queued, and holding them to those.
//!
//! What waits in a queue is known to the store alone, and a replay has none. So the breaches that are found there come
//! back as an input of their own, [`Enforce`], and that is what the rules hear of.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use wayside_engine::{Condition, Output, Statement};
use wayside_event::{Row, Value};
use wayside_formats::{Times, json};
use wayside_store::{Claim, Db, Message, Terms, Victim};

use super::Machine;
use super::accounts::{Account, Role};
use super::channels::{any_of, module_of, watchdog};
use super::input::{Input, Turn};
use super::intake::with;
use super::space::Space;
use super::subscriptions::{Delivery, Subscription};
use crate::channel::definition::{EXCEPTION, HEADER, Kind};
use crate::channel::qualities::{Order, Qualities, is_within};
use crate::channel::template;
use crate::connect::sink::Parts;
use crate::problem::{Problem, Result, listed};
use crate::shape::Rows;

const LEASE_MS: i64 = 30_000;

/// A message that is not persistent waits no longer for a link or a segment.
const BEST_EFFORT_MS: i64 = 10_000;

/// How a channel's events become messages of one queue.
pub struct Outlet {
    channel: Rc<str>,
    qualities: Qualities,
    /// That which the channel's events may not leave.
    home: Option<String>,
    /// For a link or a segment: the `via` of the events that have come from there, and of those that go there.
    vias: Option<(String, String)>,
}

/// A queue that has just grown, and has a limit.
#[derive(PartialEq)]
pub struct Cap {
    queue: Rc<str>,
    channel: Rc<str>,
    most: (u32, Victim),
}

impl Outlet {
    fn terms(&self, header: impl Fn(&str) -> Value, now_ms: i64) -> Terms {
        let (own, sent_ms) = (&self.qualities, header("sent").as_long().unwrap_or(now_ms));
        let persistent = header("persistent").as_bool().or(own.persistent).unwrap_or(true);
        let sooner = |name, period: Option<crate::units::Period>| {
            header(name).as_long().into_iter().chain(period.map(|period| sent_ms.saturating_add(period.0))).min()
        };
        let ready_ms = header("earliest")
            .as_long()
            .filter(|_| self.vias.as_ref().is_none_or(|(from, _)| from.starts_with("segment:")));
        let ready_ms = ready_ms.unwrap_or(i64::MIN);
        let gives_up_ms =
            (self.vias.is_some() && !persistent).then(|| now_ms.max(ready_ms).saturating_add(BEST_EFFORT_MS));
        let (expiry_ms, deadline_ms) =
            (sooner("expiry", own.validity).into_iter().chain(gives_up_ms).min(), sooner("deadline", own.max_latency));
        let priority = header("priority").as_long().map_or(own.priority.unwrap_or(0), |priority| priority as i32);
        // A link's queue has messages of several orders. Those with a deadline go first there, then those with a priority.
        let rank = match own.order {
            Some(Order::Priority) => -i64::from(priority),
            Some(Order::Deadline) => {
                expiry_ms.iter().chain(&deadline_ms).min().map_or(0, |due_ms| due_ms.saturating_sub(1 << 62))
            }
            _ => 0,
        };
        let (batch, send_by_ms) = (
            own.batch.unwrap_or(u32::MAX),
            own.pace.map_or(i64::MIN, |pace| now_ms.max(ready_ms).saturating_add(pace.0)),
        );
        Terms {
            channel: self.channel.clone(),
            rank,
            priority,
            persistent,
            batch,
            send_by_ms,
            ready_ms,
            expiry_ms,
            deadline_ms,
        }
    }

    /// `message` gives the body for a consumer. That for a link is the event as a line of JSON.
    pub fn deliver(&self, queue: &Rc<str>, output: &Output, turn: &mut Turn, message: impl FnOnce() -> String) {
        let (row, header) = (&output.row, output.row.value(0));
        let header = |name: &str| header.as_row().map_or(Value::Null, |header| header.get(name));
        let (zone, here) = (header("zone"), self.qualities.zone.as_deref());
        let stays = here.is_some_and(|here| {
            zone.as_str().into_iter().chain(self.home.as_deref()).any(|home| !is_within(here, home))
        });
        // Otherwise an exception that is discarded would be followed by another, for ever.
        let is_echo = &*self.channel == EXCEPTION && row.get("channel").as_str() == Some(EXCEPTION);
        // An event that a rule has made goes anywhere, even if it has the header of one that has come over this link.
        let bytes = |row: &Row| (row.schema().name.clone(), Rows::of(row.schema(), std::slice::from_ref(row)).data);
        let has_come = self.vias.as_ref().is_some_and(|(from, _)| header("via").as_str() == Some(from))
            && turn
                .event
                .as_ref()
                .is_some_and(|event| event.identity() == row.identity() || bytes(event) == bytes(row));
        if stays || is_echo || has_come {
            return;
        }
        let body = self.vias.as_ref().map_or_else(message, |(_, via)| {
            let (sent_ms, mut line) = (header("sent").as_long().unwrap_or(output.time_ms), Vec::new());
            let set = |row: &Row, slot, value| with(Some(row), row.schema(), &[0, slot], &value);
            let row =
                set(&set(row, HEADER.len() - 2, via.as_str().into()), HEADER.len() - 1, Value::Timestamp(sent_ms));
            json::write_line(&mut line, &self.channel, sent_ms, false, &row);
            String::from_utf8(line).expect("JSON is UTF-8")
        });
        turn.post_on(queue, body, self.terms(header, output.time_ms));
        let cap = self.qualities.cap().map(|most| Cap { queue: queue.clone(), channel: self.channel.clone(), most });
        turn.caps.extend(cap.filter(|cap| !turn.caps.contains(cap)));
    }
}

impl Machine {
    fn qualities(&self, consumer: &Subscription) -> Option<Qualities> {
        let channel = &self.state.channels.get(consumer.channel.as_ref()?)?.definition.qualities;
        let zone = if let Delivery::Link { zone, .. } = &consumer.delivery { zone } else { &consumer.qualities.zone };
        Some(Qualities { zone: zone.clone(), ..consumer.qualities.or(channel) })
    }

    pub(super) fn outlet(&self, consumer: &Subscription) -> Option<Outlet> {
        let (name, qualities) = (consumer.channel.as_ref()?, self.qualities(consumer)?);
        let vias = match &consumer.delivery {
            Delivery::Link { peer, .. } => Some((format!("{peer}/{name}"), format!("{}/{name}", self.state.id))),
            _ => None,
        };
        Some(Outlet {
            channel: name.as_str().into(),
            qualities,
            home: self.state.channels[name].definition.qualities.zone.clone(),
            vias,
        })
    }

    /// Checks a consumer, and deploys its statement. One that competes has none, and `shared_queue` is set for it.
    pub(super) fn deploy_consumer(
        &mut self,
        new: &mut Subscription,
        account: &Account,
        name: &str,
    ) -> Result<Option<Rc<Statement>>> {
        let (channel, schema) = self.channel_for(account, name)?;
        if !account.read_gate(&schema, &self.options()).is_ajar() {
            return Err(Problem::forbidden(format_args!("you may not read `{name}`")));
        }
        if !new.is_internal() {
            self.check_filters(&schema, &new.filters).and(new.qualities.or(&channel.definition.qualities).check())?;
        }
        if new.delivery == Delivery::Inbox {
            return Err(Problem::invalid("an inbox keeps no qualities; subscribe to the channel's type with `epl`"));
        }
        if channel.definition.kind == Kind::Queue && !new.is_internal() {
            let mut stated: Vec<_> = new.qualities.stated().into_iter().map(|(name, _)| name).collect();
            stated.retain(|name| !["batch", "lease", "period", "omissions"].contains(name));
            if !stated.is_empty() {
                return Err(Problem::invalid(format_args!(
                    "consumers that compete share one queue, so state {} on the channel",
                    listed(stated)
                )));
            }
            new.shared_queue = Some(module_of(name));
            return Ok(None);
        }
        let (epl, values) = template::of(name, &new.filters)?;
        let (Space { engine, repository, .. }, template) = (self.space_mut(&new.user), format!("filter:{epl}"));
        if !repository.shapes.contains_key(&epl) {
            engine.whole().define_template(&template, &epl)?;
        }
        *repository.shapes.entry(epl).or_default() += 1;
        let names: Vec<_> = (0..values.len()).map(|at| format!("p{at}")).collect();
        Ok(engine
            .whole()
            .instantiate(&template, &new.module(), names.iter().map(String::as_str).zip(values))?
            .statements
            .pop())
    }

    /// Removes the template of a consumer whose statement has gone, if it was the last of its shape.
    pub(super) fn release_template(&mut self, old: &Subscription, turn: &mut Turn) {
        let Some(Ok((epl, _))) = old.channel.as_ref().map(|name| template::of(name, &old.filters)) else { return };
        let Space { engine, repository, .. } = self.space_mut(&old.user);
        if *repository.shapes.entry(epl.clone()).and_modify(|count| *count -= 1).or_default() == 0 {
            repository.shapes.remove(&epl);
            turn.must(engine.whole().remove_template(&format!("filter:{epl}")));
        }
    }

    /// Starts the watchdog of a consumer that has its own `period`, or starts it afresh.
    pub(super) fn watch(&mut self, consumer: &Subscription, turn: &mut Turn) {
        let condition = format!("({})", any_of(&consumer.filters));
        let qualities = self.qualities(consumer).filter(|_| consumer.qualities.period.is_some());
        let epl = consumer
            .channel
            .as_ref()
            .zip(qualities)
            .and_then(|(name, qualities)| watchdog(name, Some(&consumer.id), &condition, &qualities));
        let (engine, module) = (self.space_mut(&consumer.user).engine.whole(), format!("watch:{}", consumer.id));
        let _ = engine.undeploy(&module);
        if let Some(Err(error)) = epl.map(|epl| engine.deploy(&module, &epl))
            && turn.is_live()
        {
            tracing::warn!(subscription = consumer.id, error = error.to_string(), "its period cannot be watched");
        }
    }

    fn breaches(db: &Db, caps: &[Cap], now_ms: i64) -> wayside_store::Result<Vec<Exception>> {
        let exception = |queue: &str, channel: &str, id, kind: &str| Exception {
            channel: channel.into(),
            kind: kind.into(),
            queue: Some(queue.into()),
            message: Some(id),
            times: 1,
            ..Exception::default()
        };
        let late = db.breaches(now_ms)?.into_iter();
        let mut all: Vec<_> = late
            .map(|late| {
                exception(&late.queue, &late.channel, late.id, if late.is_expired { "expired" } else { "deadline" })
            })
            .collect();
        // Those that have expired make room first.
        for Cap { queue, channel, most: (most, victim) } in if all.is_empty() { caps } else { &[] } {
            all.extend(
                db.excess(queue, channel, *most, *victim)?
                    .into_iter()
                    .map(|id| exception(queue, channel, id, "overflow")),
            );
        }
        Ok(all)
    }

    /// Finds what has broken its terms, before the transaction ends and any consumer can see it.
    pub(super) fn police(&mut self, turn: &mut Turn) {
        // Rules that answer an exception with an event that causes another are left to the next turn.
        for _ in 0..if self.state.channels.is_empty() || !turn.is_live() { 0 } else { 100 } {
            let (now_ms, caps) = (self.now_ms(), std::mem::take(&mut turn.caps));
            let exceptions = turn.db(|db| Machine::breaches(db, &caps, now_ms)).unwrap_or_default();
            if exceptions.is_empty() {
                self.next_breach_ms = turn.db(Db::next_breach_ms).flatten();
                return;
            }
            turn.caps = caps;
            self.submit_own(&Enforce { exceptions }, turn);
        }
    }
}

/// A promise that has been broken.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Exception {
    pub channel: String,
    /// `expired`, `overflow`, `deadline`, `omission` or `unfit`.
    pub kind: String,
    /// Of a message that has broken its terms.
    pub queue: Option<String>,
    pub message: Option<i64>,
    pub source: Option<String>,
    pub detail: Option<String>,
    pub times: i64,
}

/// Discards messages, and raises exceptions.
#[derive(Serialize, Deserialize)]
pub struct Enforce {
    pub exceptions: Vec<Exception>,
}

impl Input for Enforce {
    const KIND: &str = "enforce";
    const ROLES: &[Role] = &[Role::Admin];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let (_, schema) = machine.channel(EXCEPTION)?;
        for Exception { channel, kind, queue, message, source, detail, times } in &self.exceptions {
            if let Some((queue, id)) = queue.as_ref().zip(*message) {
                turn.db(|db| if kind == "deadline" { db.excuse(queue, id) } else { db.discard(queue, id) });
            }
            let texts = [
                ("channel", Some(channel)),
                ("kind", Some(kind)),
                ("consumer", queue.as_ref()),
                ("source", source.as_ref()),
                ("detail", detail.as_ref()),
            ];
            let texts = texts.map(|(name, text)| (name, text.map(String::as_str).into()));
            let row = Row::new(
                &schema,
                texts.into_iter().chain([("message", (*message).into()), ("times", (*times).into())]),
            );
            machine.raise(&row.expect("they are its attributes"), turn);
        }
        Ok(())
    }
}

/// Hands out the messages that are next, of a consumer of a channel. The server itself names a link's or a segment's queue.
#[derive(Serialize, Deserialize)]
pub struct Take {
    pub consumer: String,
    pub most: u32,
    pub most_bytes: usize,
    /// Whether those that it has been given, and has not acknowledged, come again at once.
    pub repeats: bool,
}

impl Input for Take {
    const KIND: &str = "take";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    /// Without messages: in how many milliseconds there may be some.
    type Answer = (Vec<Message>, Option<i64>);

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Self::Answer> {
        let (holder, now_ms, mut selector) = (&*self.consumer, machine.now_ms(), None);
        let mut claim = Claim {
            queue: holder,
            holder,
            now_ms,
            lease_ms: LEASE_MS,
            repeats: self.repeats,
            keeps: true,
            limits: (self.most, self.most_bytes),
        };
        if !turn.actor.is_empty() {
            let account = machine.account(turn.actor)?;
            let consumer = machine.subscription(&account, holder)?;
            let (channel, qualities) =
                (consumer.channel.as_deref().unwrap_or_default(), machine.qualities(consumer).unwrap_or_default());
            consumer.check_reader(&account)?;
            (claim.queue, claim.keeps) = (consumer.queue(), consumer.is_pushed());
            claim.lease_ms = qualities.lease.map_or(LEASE_MS, |lease| lease.0);
            claim.limits.0 = self.most.min(qualities.batch.unwrap_or(u32::MAX));
            if consumer.shared_queue.is_some() && (account.is_confined() || !consumer.filters.is_empty()) {
                let (schema, options) = (machine.channel(channel)?.1, machine.options());
                let gate = account.read_gate(&schema, &options);
                selector = Some((
                    Condition::new(&schema, &any_of(&consumer.filters), options).map_err(Problem::internal)?,
                    gate,
                    schema,
                ));
            }
        }
        let wanted = |body: &str| {
            selector.as_ref().is_none_or(|(filters, gate, schema)| {
                let row = Parts::of(body)
                    .ok()
                    .and_then(|parts| json::read_row(schema, parts.row.get(), &Times::default()).ok());
                row.is_some_and(|row| gate.admits(&row) && filters.holds(&row))
            })
        };
        let (messages, again_ms) = turn.db(|db| db.claim(&claim, wanted)).unwrap_or_default();
        turn.is_change = !messages.is_empty();
        Ok((messages, again_ms.map(|again_ms| again_ms.saturating_sub(now_ms))))
    }
}

/// Gives a consumer other filters. What is in its queue stays.
#[derive(Serialize, Deserialize)]
pub struct Refilter {
    pub id: String,
    pub filters: Vec<String>,
}

impl Input for Refilter {
    const KIND: &str = "refilter";
    const ROLES: &[Role] = &[Role::Consumer];
    const SHAPES_ENGINES: bool = true;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let old = machine.subscription(&*machine.account(turn.actor)?, &self.id)?.clone();
        let name =
            old.channel.as_ref().ok_or_else(|| Problem::conflict("only a subscription to a `channel` has filters"))?;
        machine.check_filters(&machine.channel_for(&*machine.account(&old.user)?, name)?.1, &self.filters)?;
        machine.detach(&old, turn);
        let subscribed =
            machine.subscribe(Subscription { filters: self.filters.clone(), ..Subscription::clone(&old) }, turn);
        turn.must(subscribed);
        turn.woken.push(old.queue().into());
        Ok(())
    }
}
