//! Links to other servers, and segments.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::extract::{Extension, Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{SinkExt, StreamExt};
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::Body;
use super::listen::Peer;
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::channel::socket::{MOST_BYTES, converse};
use crate::connect::health::{self, Health};
use crate::machine::accounts::Role;
use crate::machine::links::{HIDDEN, News, PutLink, Settings, queue_of};
use crate::problem::{Problem, Result};
use crate::secret::uuid;
use crate::service::{Caller, Service};
use crate::writer::Writer;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_links))
        .routes(routes!(get_link, put_link, remove_link))
        .routes(routes!(answer_link))
        .routes(routes!(list_segments))
}

/// Conditions by channel.
type Routing = BTreeMap<String, Vec<String>>;

#[derive(Serialize, ToSchema)]
struct LinkInfo {
    name: String,
    settings: Settings,
    from_file: bool,
    health: Health,
    /// That of the other server.
    zone: String,
    /// How many servers lie beyond it, the other one included.
    servers: usize,
    /// By channel: the conditions of what is on offer beyond it.
    offered: BTreeMap<String, Vec<String>>,
    /// Of what is asked for over it, and so comes in.
    incoming: BTreeMap<String, Vec<String>>,
    /// Of what is wanted beyond it, and so goes out.
    outgoing: BTreeMap<String, Vec<String>>,
    /// The events that have crossed it since it was made, and those that wait to.
    sent: u64,
    received: u64,
    pending: i64,
}

#[derive(Serialize, ToSchema)]
struct SegmentInfo {
    name: String,
    /// Its `messages` are the frames of events that have been heard.
    health: Health,
    channels: Vec<String>,
}

fn info(service: &Service, writer: &mut Writer, name: &str) -> Result<LinkInfo> {
    let link = writer.machine.link_named(name)?.clone();
    let News { offers, wants, servers } = News::clone(&link.heard);
    Ok(LinkInfo {
        name: name.into(),
        settings: link.settings.shown(),
        from_file: service.config.links.contains_key(name),
        health: service.monitors.health(&queue_of(name)),
        zone: link.zone().into(),
        servers: servers.len(),
        offered: offers.into_iter().map(|(channel, (_, filters))| (channel, filters)).collect::<Routing>(),
        incoming: writer.machine.news(name).map(|news| news.wants).unwrap_or_default(),
        outgoing: wants,
        sent: link.sent,
        received: link.received,
        pending: writer.db().backlog(&queue_of(name))?.pending,
    })
}

fn check_may_change(service: &Service, caller: &Caller, name: &str) -> Result<()> {
    caller.require(&[Role::Admin])?;
    match service.config.links.contains_key(name) {
        true => Err(Problem::conflict(format_args!("`{name}` comes from the settings file; change it there"))),
        false => Ok(()),
    }
}

/// List the links, with their routes and their traffic
#[utoipa::path(get, path = "/links", params(Paging), responses((status = 200, body = Page<LinkInfo>)))]
async fn list_links(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<LinkInfo>>> {
    caller.require(&[Role::Admin])?;
    let own = service.clone();
    let page = service.transact(move |writer| {
        let names: Vec<_> = writer.machine.state.links.keys().map(|name| (name.clone(), name.clone())).collect();
        paging.of(names, |name| info(&own, writer, &name))
    });
    page.await.map(Json)
}

/// Get a link
#[utoipa::path(get, path = "/links/{name}", responses((status = 200, body = LinkInfo)))]
async fn get_link(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<Json<LinkInfo>> {
    caller.require(&[Role::Admin])?;
    let own = service.clone();
    service.transact(move |writer| info(&own, writer, &name)).await.map(Json)
}

/// Link to another server, or change a link
///
/// Whether the other server accepts it shows in its `health`.
#[utoipa::path(put, path = "/links/{name}", request_body = Settings, responses((status = 200, body = LinkInfo)))]
async fn put_link(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Body(mut settings): Body<Settings>,
) -> Result<Json<LinkInfo>> {
    check_may_change(&service, &caller, &name).and(settings.check())?;
    if settings.token.as_deref() == Some(HIDDEN) {
        let old = service.view().links.get(&name).map(|(_, old)| old.clone()).filter(|old| old.url == settings.url);
        let moved =
            || Problem::invalid("`***` stands for the token only while the `url` is as it was; give it in full");
        settings.token = old.ok_or_else(moved)?.token;
    }
    service.caller_for(settings.account(&name))?.require(&[Role::Link])?;
    service.submit(&caller.name, PutLink { name: name.clone(), settings: Some(settings), epoch: uuid() }).await?;
    get_link(State(service), caller, Path(name)).await
}

/// Remove a link, with the events that wait for it
#[utoipa::path(delete, path = "/links/{name}", responses((status = 204)))]
async fn remove_link(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    check_may_change(&service, &caller, &name)?;
    service.submit(&caller.name, PutLink { name, settings: None, epoch: uuid() }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Where another server calls
///
/// The link has the name of the calling account, and is made by its first call.
#[utoipa::path(get, path = "/link", responses((status = 101)))]
async fn answer_link(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
    caller: Caller,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    caller.require(&[Role::Link])?;
    let name = caller.name.clone();
    let made = service.transact(move |writer| match writer.machine.state.links.get(&name) {
        Some(link) if link.settings.url.is_none() => Ok(()),
        Some(_) => Err(Problem::conflict(format_args!(
            "this server calls `{name}` itself; only one end of a link has a `url`"
        ))),
        None => writer.submit("", &PutLink { name, settings: Some(Settings::default()), epoch: uuid() }, &[]),
    });
    made.await?;
    Ok(upgrade.max_message_size(MOST_BYTES).on_upgrade(async move |socket| {
        let ((out, input), monitor) = (socket.split(), service.monitors.begin(&queue_of(&caller.name)));
        let out = out.with(|bytes| std::future::ready(Ok::<_, axum::Error>(Message::Binary(bytes))));
        let input = input.map(|message| {
            message.map(|message| if let Message::Binary(bytes) = message { bytes } else { Bytes::new() })
        });
        let input = input.take_while(|_| std::future::ready(service.still_knows(&caller)));
        let problem = converse(&service, &caller.name, &monitor, out, input).await;
        monitor.set(health::State::Failing, Some(problem.detail));
        drop(peer);
    }))
}

/// List the multicast and CAN segments of the settings file
#[utoipa::path(get, path = "/segments", params(Paging), responses((status = 200, body = Page<SegmentInfo>)))]
async fn list_segments(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<SegmentInfo>>> {
    caller.require(&[Role::Admin])?;
    let view = service.view();
    let info = |name: &String| {
        let channels = view.bound.get(name).into_iter().flatten().map(|channel| channel.name.clone()).collect();
        Ok(SegmentInfo { name: name.clone(), health: service.monitors.health(&format!("segment:{name}")), channels })
    };
    paging.of(service.config.segments.keys().map(|name| (name.clone(), name)), info).map(Json)
}
