//! Health, the clock, the audit trail and backups.

use axum::Json;
use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::download::download;
use super::extract::Body;
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::machine::accounts::{Audit, Role};
use crate::machine::clock::{Advance, ClockInfo};
use crate::machine::input::Audited;
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_clock, advance_clock)).routes(routes!(list_audit)).routes(routes!(back_up))
}

pub fn probes() -> Routes {
    Routes::new().routes(routes!(health)).routes(routes!(readiness))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Probe {
    status: &'static str,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct AuditSearch {
    user: Option<String>,
    /// Such as `module.deploy` or `login.failed`.
    action: Option<String>,
    limit: Option<u32>,
    cursor: Option<String>,
}

/// Tell that the server is alive
#[utoipa::path(get, path = "/healthz", responses((status = 200, body = Probe)), security(()))]
pub(super) async fn health() -> Json<Probe> {
    Json(Probe { status: "ok" })
}

/// Tell whether the server takes events
///
/// The answer is 503 while the disk is full or the server stops, on a standby, and on a primary that has been fenced.
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = Probe)), security(()))]
async fn readiness(State(service): State<Service>) -> Result<Json<Probe>> {
    let not_ready =
        || Problem::new(503, "unavailable", "the disk is full, or the server is stopping, or is not the primary");
    service.is_ready().then_some(Json(Probe { status: "ready" })).ok_or_else(not_ready)
}

/// Tell what time it is for the rules
#[utoipa::path(get, path = "/clock", responses((status = 200, body = ClockInfo)))]
async fn get_clock(State(service): State<Service>, _: Caller) -> Result<Json<ClockInfo>> {
    service.ask(|machine| Ok(machine.clock())).await.map(Json)
}

/// Move the event clock forward
#[utoipa::path(post, path = "/clock", request_body = Advance, responses((status = 200, body = ClockInfo)))]
async fn advance_clock(
    State(service): State<Service>,
    caller: Caller,
    Body(advance): Body<Advance>,
) -> Result<Json<ClockInfo>> {
    service.submit(&caller.name, advance).await.map(Json)
}

/// List the audit trail, the newest first
#[utoipa::path(get, path = "/audit", params(AuditSearch), responses((status = 200, body = Page<Audited>)))]
async fn list_audit(
    State(service): State<Service>,
    caller: Caller,
    Query(AuditSearch { user, action, limit, cursor }): Query<AuditSearch>,
) -> Result<Json<Page<Box<RawValue>>>> {
    caller.require(&[Role::Admin])?;
    let paging = Paging { limit, cursor };
    let page = service.read(move |db| {
        paging.notes(|before, limit| db.notes("audit", user.as_deref(), action.as_deref(), before, limit))
    });
    page.await.map(Json)
}

/// Download a consistent copy of everything, for `wayside restore`
#[utoipa::path(get, path = "/backup", responses((status = 200, content_type = "application/vnd.sqlite3", body = String)))]
async fn back_up(State(service): State<Service>, caller: Caller) -> Result<Response> {
    caller.require(&[Role::Admin])?;
    service
        .submit(&caller.name, Audit { action: "backup".into(), subject: String::new(), detail: String::new() })
        .await?;
    let own = service.clone();
    download(&service, ("application/vnd.sqlite3", "wayside.backup"), move |out| {
        let mut copy = own.with_db(|db| Ok(db.copy(&own.config.data, own.config.limits.min_free_disk.0)?))?;
        Ok(std::io::copy(&mut copy, out).map(drop)?)
    })
    .await
}
