//! Subscriptions, and fetching and acknowledging their messages.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wayside_store::State as Standing;

use super::channels::Filters;
use super::extract::Body;
use super::page::{Page, Paging, limit};
use super::routing::{Routes, routes};
use crate::channel::qualities::Qualities;
use crate::machine::Machine;
use crate::machine::accounts::Role;
use crate::machine::consumers::Refilter;
use crate::machine::queues::{Action, Ids, Settle};
use crate::machine::subscriptions::{Delivery, Subscribe, Subscription, Unsubscribe};
use crate::problem::{Problem, Result, from_stored};
use crate::queues::{Follower, message_json};
use crate::service::{Caller, Service};
use crate::units::{Period, Time, now_ms};

pub const LONGEST_WAIT: Duration = Duration::from_secs(300);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_subscriptions, subscribe))
        .routes(routes!(get_subscription, unsubscribe))
        .routes(routes!(put_filters))
        .routes(routes!(fetch_messages))
        .routes(routes!(acknowledge))
        .routes(routes!(list_dead_letters))
        .routes(routes!(retry_dead_letters))
}

/// It has one of `statement`, `epl`, `template` and `channel`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct NewSubscription {
    /// A statement's `@name`, or `MODULE/NAME`.
    statement: Option<String>,
    /// One `select`, which runs until the subscription is removed.
    epl: Option<String>,
    /// A template that is one `select`.
    template: Option<String>,
    parameters: Option<BTreeMap<String, serde_json::Value>>,
    /// A channel, of which it gets the events that meet any of the `filters`, or all if there are none.
    channel: Option<String>,
    filters: Vec<String>,
    qualities: Qualities,
    /// For people: in lists, in the inbox, as the subject of mails.
    name: Option<String>,
    delivery: Delivery,
    /// An admin can subscribe for another user, with that one's rights.
    user: Option<String>,
    /// Removes a queue that nobody has read for this long.
    idle_expiry: Option<Period>,
}

#[derive(Serialize, ToSchema)]
struct SubscriptionInfo {
    #[serde(flatten)]
    subscription: Subscription,
    /// False while its statement is not deployed.
    attached: bool,
    /// The messages that have not been acknowledged, and the dead letters.
    pending: i64,
    dead: i64,
    /// When the oldest pending message was stored.
    oldest: Option<Time>,
}

/// A row of a statement, or a notice.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `message_json` writes")]
pub struct Message {
    /// Counts from 1 in each queue, and stays the same however often the message comes.
    id: i64,
    /// The rules' time.
    time: Time,
    /// Empty in a notice.
    #[schema(value_type = Object)]
    row: (),
    /// True for a row of the remove stream.
    removed: Option<bool>,
    notice: Option<Notice>,
    /// After a failed push: how often it has been tried, and why the last try failed.
    attempts: Option<u32>,
    error: Option<String>,
    /// In an inbox: the id and the name of the subscription, and whether the message has been read.
    subscription: Option<String>,
    title: Option<String>,
    read: Option<bool>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `notice` writes")]
struct Notice {
    /// `type_changed`, `columns_changed`, `detached`, `attached` or `suspended`.
    kind: String,
    subject: String,
    detail: String,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `fetch_messages` writes")]
struct Messages {
    messages: Vec<Message>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Fetching {
    /// From 1; the default is 100, and no more than 10,000 are given.
    max: Option<u32>,
    /// How long to wait for the first message, up to 5 minutes.
    wait: Option<String>,
    /// Only those after this id. In a channel, any id but 0 leaves out those that you have been given already.
    after: Option<i64>,
}

/// How many messages a request has changed.
#[derive(Serialize, ToSchema)]
pub struct Count {
    pub count: i64,
}

fn shown(machine: &Machine, subscription: &Subscription) -> (Subscription, bool) {
    let mut shown = subscription.clone();
    if let Delivery::Webhook { secret, .. } = &mut shown.delivery {
        *secret = None;
    }
    (shown, machine.is_attached(&subscription.id))
}

fn info(db: &wayside_store::Db, (subscription, attached): (Subscription, bool)) -> Result<SubscriptionInfo> {
    let wayside_store::Backlog { pending, dead, oldest_ms } = db.backlog(subscription.queue())?;
    Ok(SubscriptionInfo { subscription, attached, pending, dead, oldest: oldest_ms.map(Time) })
}

/// Subscribe
#[utoipa::path(post, path = "/subscriptions", request_body = NewSubscription, responses((status = 201, body = SubscriptionInfo)))]
async fn subscribe(
    State(service): State<Service>,
    caller: Caller,
    Body(new): Body<NewSubscription>,
) -> Result<(StatusCode, Json<SubscriptionInfo>)> {
    let NewSubscription {
        statement,
        epl,
        template,
        parameters,
        channel,
        filters,
        qualities,
        name,
        delivery,
        user,
        idle_expiry,
    } = new;
    let user = user.unwrap_or_else(|| caller.name.clone());
    caller.require(&[Role::Consumer]).and(caller.may_act_for(&user))?;
    if idle_expiry.is_some() && delivery != Delivery::Queue {
        return Err(Problem::invalid("only a plain queue can have an `idle_expiry`"));
    }
    if name.as_ref().is_some_and(|name| name.len() > 200) {
        return Err(Problem::invalid("the `name` of a subscription has up to 200 bytes"));
    }
    let delivery = crate::push::prepare(&service, &caller, &user, delivery).await?;
    let (id, created, created_by) = (crate::secret::uuid(), Time(now_ms()), caller.name.clone());
    let subscription = Subscription {
        id,
        user,
        name,
        statement,
        epl,
        template,
        parameters,
        channel,
        filters,
        qualities,
        shared_queue: None,
        delivery,
        idle_expiry,
        unicorn: None,
        created,
        created_by,
    };
    let made =
        service.submit(&caller.name, Subscribe { subscription, most: service.config.limits.subscriptions }).await?;
    let subscription = Subscription::clone(&made);
    Ok((
        StatusCode::CREATED,
        Json(SubscriptionInfo { subscription, attached: true, pending: 0, dead: 0, oldest: None }),
    ))
}

/// List your subscriptions, or as an admin all
#[utoipa::path(get, path = "/subscriptions", params(Paging), responses((status = 200, body = Page<SubscriptionInfo>)))]
async fn list_subscriptions(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<SubscriptionInfo>>> {
    let page = service.ask(move |machine| {
        let own = machine
            .state
            .subscriptions
            .values()
            .filter(|one| caller.may_act_for(&one.user).is_ok() && !one.is_internal());
        paging.of(own.map(|one| (format!("{}_{}", one.created.0, one.id), one)), |one| Ok(shown(machine, one)))
    });
    let Page { items, next } = page.await?;
    let items = service.read(|db| items.into_iter().map(|one| info(db, one)).collect()).await?;
    Ok(Json(Page { items, next }))
}

/// Get a subscription, and the depth of its queue
#[utoipa::path(get, path = "/subscriptions/{id}", responses((status = 200, body = SubscriptionInfo)))]
async fn get_subscription(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<SubscriptionInfo>> {
    let found = service.ask(move |machine| Ok(shown(machine, machine.subscription(&caller, &id)?))).await?;
    service.read(|db| info(db, found)).await.map(Json)
}

/// Unsubscribe, which removes the queue and its query
#[utoipa::path(delete, path = "/subscriptions/{id}", responses((status = 204)))]
async fn unsubscribe(State(service): State<Service>, caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, Unsubscribe { id }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Change the filters of a subscription to a channel
#[utoipa::path(put, path = "/subscriptions/{id}/filters", request_body = Filters, responses((status = 200, body = SubscriptionInfo)))]
async fn put_filters(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
    Body(Filters { filters }): Body<Filters>,
) -> Result<Json<SubscriptionInfo>> {
    service.submit(&caller.name, Refilter { id: id.clone(), filters }).await?;
    get_subscription(State(service), caller, Path(id)).await
}

/// Fetch the oldest messages that have not been acknowledged
#[utoipa::path(get, path = "/subscriptions/{id}/messages", params(Fetching), responses((status = 200, body = Messages)))]
async fn fetch_messages(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
    Query(Fetching { max, wait, after }): Query<Fetching>,
) -> Result<Response> {
    let (mut follower, after) = (Follower::of(&service, &caller, &id)?, after.unwrap_or(0));
    let max = limit(max.map(|max| max.min(10_000)))?;
    let wait = wait.map(|wait| wait.parse::<Period>()).transpose().map_err(Problem::invalid)?.unwrap_or_default();
    let mut messages = follower.read(Standing::Pending, after, max).await?;
    if messages.is_empty() && wait.0 > 0 {
        let next = tokio::time::timeout(wait.duration().min(LONGEST_WAIT), follower.next(after, max)).await;
        messages = next.ok().filter(|_| service.still_knows(&caller)).transpose()?.unwrap_or_default();
    }
    Ok(super::json(format!("{{\"messages\":[{}]}}", messages.iter().map(message_json).collect::<Vec<_>>().join(","))))
}

/// Acknowledge messages or dead letters, which removes them
#[utoipa::path(post, path = "/subscriptions/{id}/ack", request_body = Ids, responses((status = 200, body = Count)))]
async fn acknowledge(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
    Body(ids): Body<Ids>,
) -> Result<Json<Count>> {
    let settle = Settle { subscription: Some(id), action: Action::Acknowledge(ids) };
    service.submit(&caller.name, settle).await.map(|count| Json(Count { count }))
}

/// List the messages that could not be pushed
#[utoipa::path(get, path = "/subscriptions/{id}/dead", params(Paging), responses((status = 200, body = Page<Message>)))]
async fn list_dead_letters(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Box<RawValue>>>> {
    let dead = Follower::of(&service, &caller, &id)?
        .read(Standing::Dead, paging.id()?.unwrap_or(0), paging.limit()? + 1)
        .await?;
    paging
        .first(dead.iter().map(|one| (one.id.to_string(), one)).collect(), |one| from_stored(&message_json(one)))
        .map(Json)
}

/// Push the dead letters again
#[utoipa::path(post, path = "/subscriptions/{id}/retry", responses((status = 200, body = Count)))]
async fn retry_dead_letters(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Count>> {
    let settle = Settle { subscription: Some(id), action: Action::Revive };
    service.submit(&caller.name, settle).await.map(|count| Json(Count { count }))
}
