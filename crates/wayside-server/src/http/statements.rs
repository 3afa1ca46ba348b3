//! Statements, as they run.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::response::Response;

use super::page::{Page, Paging};
use super::query::{Answer, rows_answer};
use super::routing::{Routes, routes};
use crate::machine::accounts::Role;
use crate::machine::statements::StatementInfo;
use crate::problem::Result;
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_statements)).routes(routes!(get_statement)).routes(routes!(peek_statement))
}

/// List the statements of all modules, with their streams, their work and their state
#[utoipa::path(get, path = "/statements", params(Paging), responses((status = 200, body = Page<StatementInfo>)))]
async fn list_statements(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<StatementInfo>>> {
    caller.require(&[Role::Consumer])?;
    let page = service.ask(move |machine| {
        let all = machine.visible_statements(&caller).into_iter();
        let keyed = all.map(|(space, one)| (format!("{}/{:09}", one.module, one.span.start), (space, one)));
        paging.of(keyed, |(space, statement)| space.statement_info(statement, &caller))
    });
    page.await.map(Json)
}

/// Get a statement
#[utoipa::path(get, path = "/statements/{module}/{name}", responses((status = 200, body = StatementInfo)))]
async fn get_statement(
    State(service): State<Service>,
    caller: Caller,
    Path((module, name)): Path<(String, String)>,
) -> Result<Json<StatementInfo>> {
    caller.require(&[Role::Consumer])?;
    let info = service.ask(move |machine| {
        let (space, statement) = machine.find_statement(&caller, &format!("{module}/{name}"))?;
        space.statement_info(statement, &caller)
    });
    info.await.map(Json)
}

/// Get a statement's present result: its select applied to what its windows hold
#[utoipa::path(get, path = "/statements/{module}/{name}/rows", responses((status = 200, body = Answer)))]
async fn peek_statement(
    State(service): State<Service>,
    caller: Caller,
    Path((module, name)): Path<(String, String)>,
) -> Result<Response> {
    caller.require(&[Role::Consumer])?;
    let most_rows = service.config.limits.query_rows;
    rows_answer(service.ask(move |machine| machine.peek(&caller, &format!("{module}/{name}"), most_rows)).await?).await
}
