//! Back-tests.

use std::sync::atomic::Ordering;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;

use super::extract::Body;
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::backtest::{Backtest, Draft};
use crate::problem::Result;
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_backtests, start_backtest)).routes(routes!(get_backtest, cancel_backtest))
}

/// Start a back-test
///
/// It plays the stored events through the live rules and through the draft, apart from the live engine.
#[utoipa::path(post, path = "/backtests", request_body = Draft, responses((status = 202, body = Backtest)))]
async fn start_backtest(
    State(service): State<Service>,
    caller: Caller,
    Body(draft): Body<Draft>,
) -> Result<(StatusCode, Json<Backtest>)> {
    super::events::times_ms(draft.from, draft.to)?;
    Ok((StatusCode::ACCEPTED, Json(service.backtest(&caller, draft).await?)))
}

/// List your last ten back-tests since the server started
#[utoipa::path(get, path = "/backtests", params(Paging), responses((status = 200, body = Page<Backtest>)))]
async fn list_backtests(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Backtest>>> {
    let all = service.backtests.of(&caller.name).into_iter().enumerate();
    paging.of(all.map(|(at, run)| (format!("{at:02}"), run)), |run| Ok(run.report())).map(Json)
}

/// Get a back-test's progress, and what it has found so far
#[utoipa::path(get, path = "/backtests/{id}", responses((status = 200, body = Backtest)))]
async fn get_backtest(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Backtest>> {
    Ok(Json(service.backtests.find(&caller.name, &id)?.report()))
}

/// Cancel a back-test
///
/// What it has found so far can still be read.
#[utoipa::path(delete, path = "/backtests/{id}", responses((status = 204)))]
async fn cancel_backtest(State(service): State<Service>, caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    service.backtests.find(&caller.name, &id)?.is_cancelled.store(true, Ordering::Relaxed);
    Ok(StatusCode::NO_CONTENT)
}
