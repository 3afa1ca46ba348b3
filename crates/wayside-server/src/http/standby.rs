//! The standby: its state, its log, and its promotion.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{Extension, Query, State};
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::listen::Peer;
use super::routing::{Routes, routes};
use crate::connect::health::Health;
use crate::machine::accounts::Role;
use crate::machine::succession::Succeed;
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};
use crate::standby::{Call, lead};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_standby, detach_standby)).routes(routes!(promote)).routes(routes!(send_log))
}

#[derive(Serialize, ToSchema)]
struct StandbyInfo {
    /// `primary`, `standby` or `fenced`.
    role: &'static str,
    /// Whether the primary waits for its standby, so that a promotion loses nothing.
    synchronous: bool,
    /// The number of the last entry of this server's log.
    entry: i64,
    /// On a primary with a standby: that of the last entry that the standby has.
    confirmed: Option<i64>,
    /// Of the connection between the two, if there is a standby.
    health: Option<Health>,
}

/// Tell this server's role, and how far its standby is
#[utoipa::path(get, path = "/standby", responses((status = 200, body = StandbyInfo)))]
async fn get_standby(State(service): State<Service>, caller: Caller) -> Result<Json<StandbyInfo>> {
    caller.require(&[Role::Monitor])?;
    let (view, own) = (service.view(), &service.replication);
    Ok(Json(StandbyInfo {
        role: if view.is_fenced { "fenced" } else { ["primary", "standby"][usize::from(own.is_standby())] },
        synchronous: view.is_synchronous,
        entry: *own.synced.borrow(),
        confirmed: (view.has_standby && !own.is_standby()).then(|| *own.confirmed.borrow()),
        health: (view.has_standby || own.is_standby()).then(|| own.monitor.lock().clone()),
    }))
}

/// Go on without the standby
///
/// Do this only once it has stopped and will not be promoted. It is taken on again when it next calls.
#[utoipa::path(delete, path = "/standby", responses((status = 200, body = StandbyInfo)))]
async fn detach_standby(State(service): State<Service>, caller: Caller) -> Result<Json<StandbyInfo>> {
    let actor = caller.name.clone();
    service.transact_here(move |writer| writer.submit(&actor, &Succeed::Detach, &[])).await?;
    get_standby(State(service), caller).await
}

/// Make this standby the primary
///
/// The answer comes when it takes events. On a primary it changes nothing, so it can be sent again.
#[utoipa::path(post, path = "/standby/promote", responses((status = 200, body = StandbyInfo)))]
async fn promote(State(service): State<Service>, caller: Caller) -> Result<Json<StandbyInfo>> {
    caller.require(&[Role::Admin])?;
    let mut views = service.view.subscribe();
    if views.borrow().is_fenced {
        return Err(crate::standby::fenced());
    }
    service.replication.promotion.notify_one();
    tokio::select! {
        _ = views.wait_for(|_| service.replication.is_open.load(Ordering::Relaxed)) => {}
        () = service.stopped() => return Err(Problem::new(503, "unavailable", "the server is stopping; see its log")),
    }
    get_standby(State(service), caller).await
}

/// Where a standby calls
#[utoipa::path(get, path = "/standby/log", params(Call), responses((status = 101)))]
async fn send_log(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
    caller: Caller,
    Query(call): Query<Call>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    caller.require(&[Role::Admin])?;
    lead::admit(&service, &caller.name, &call).await?;
    if service.replication.seat.available_permits() == 0 {
        return Err(Problem::too_many("this server has a standby already, and takes only one", 1));
    }
    Ok(upgrade.on_upgrade(async move |socket| {
        lead::serve(&service, call, socket).await;
        drop(peer);
    }))
}
