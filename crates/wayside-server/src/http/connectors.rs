//! Connectors: the sources that events come from, and the sinks that results go to.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use super::extract::{Body, Payload};
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::connect::definition::{Definition, Direction};
use crate::connect::health::Health;
use crate::machine::accounts::Role;
use crate::machine::connectors::{Connector, RemoveConnector};
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_connectors))
        .routes(routes!(get_connector, put_connector, remove_connector))
        .routes(routes!(test_connector))
}

#[derive(Serialize, ToSchema)]
struct ConnectorInfo {
    name: String,
    /// Each secret is `***`. Sent back like that, it stays as it is.
    definition: Definition,
    /// Whether it comes from the settings file, and can only be changed there.
    from_file: bool,
    health: Health,
    /// For a sink: the subscription with its queue and its dead letters.
    subscription: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Tested {
    /// What has been found at the other end.
    detail: String,
}

fn info(service: &Service, connector: &Connector) -> ConnectorInfo {
    let is_subscribed = connector.definition.direction == Direction::Sink && connector.trouble.is_none();
    ConnectorInfo {
        name: connector.name.clone(),
        definition: connector.definition.shown(),
        from_file: service.check_not_in_file(&connector.name).is_err(),
        health: service.monitors.health(&connector.name),
        subscription: is_subscribed.then(|| connector.subscription.clone()),
    }
}

/// List the connectors, with their health
#[utoipa::path(get, path = "/connectors", params(Paging), responses((status = 200, body = Page<ConnectorInfo>)))]
async fn list_connectors(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ConnectorInfo>>> {
    caller.require(&[Role::Admin])?;
    paging.of(service.view().connectors.clone(), |connector| Ok(info(&service, &connector))).map(Json)
}

/// Get a connector
#[utoipa::path(get, path = "/connectors/{name}", responses((status = 200, body = ConnectorInfo)))]
async fn get_connector(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ConnectorInfo>> {
    caller.require(&[Role::Admin])?;
    let found = service.view().connectors.get(&name).map(|connector| info(&service, connector));
    found.map(Json).ok_or_else(|| Problem::not_found("connector", &name))
}

/// Create a connector, or change it
///
/// A source keeps its position, and a sink its queue.
#[utoipa::path(put, path = "/connectors/{name}", request_body = Definition, responses((status = 200, body = ConnectorInfo)))]
async fn put_connector(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Body(definition): Body<Definition>,
) -> Result<Json<ConnectorInfo>> {
    caller.require(&[Role::Admin])?;
    service.put_connector(&caller.name, name, definition).await.map(|connector| Json(info(&service, &connector)))
}

/// Remove a connector, with its position or its queue
#[utoipa::path(delete, path = "/connectors/{name}", responses((status = 204)))]
async fn remove_connector(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    caller.require(&[Role::Admin]).and(service.check_not_in_file(&name))?;
    service.submit(&caller.name, RemoveConnector { name }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Try a connection
///
/// It is that of the definition in the body, which is not stored, or else the connector's own. A failure is 502.
#[utoipa::path(post, path = "/connectors/{name}/test", request_body = Option<Definition>, responses((status = 200, body = Tested)))]
async fn test_connector(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    body: Payload,
) -> Result<Json<Tested>> {
    caller.require(&[Role::Admin])?;
    let definition = if body.bytes.is_empty() { None } else { body.json()? };
    service.test_connector(&name, definition).await.map(|detail| Json(Tested { detail }))
}
