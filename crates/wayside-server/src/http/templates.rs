//! Templates and their instances.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;

use super::extract::{Body, Text};
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::machine::accounts::Role;
use crate::machine::modules::Deployed;
use crate::machine::templates::{Define, Instance, Instantiate, Template, Undefine};
use crate::problem::Result;
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_templates))
        .routes(routes!(get_template, put_template, remove_template))
        .routes(routes!(instantiate))
}

/// List the templates
#[utoipa::path(get, path = "/templates", params(Paging), responses((status = 200, body = Page<Template>)))]
async fn list_templates(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Template>>> {
    caller.require(&[Role::Consumer])?;
    service.ask(move |machine| paging.of(machine.space(&caller.name).repository.templates.clone(), Ok)).await.map(Json)
}

/// Get a template
#[utoipa::path(get, path = "/templates/{name}", responses((status = 200, body = Template)))]
async fn get_template(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Template>> {
    caller.require(&[Role::Consumer])?;
    service.ask(move |machine| machine.template(&caller.name, &name).cloned()).await.map(Json)
}

/// Define a template
///
/// Its statements have parameters, written `?:name:type`. One that has instances cannot be replaced.
#[utoipa::path(
    put, path = "/templates/{name}", request_body(content = String, content_type = "text/plain"),
    responses((status = 200, body = Template))
)]
async fn put_template(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Text(epl): Text,
) -> Result<Json<Template>> {
    service.submit(&caller.name, Define { name, epl }).await.map(Json)
}

/// Remove a template that has no instances
#[utoipa::path(delete, path = "/templates/{name}", responses((status = 204)))]
async fn remove_template(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    service.submit(&caller.name, Undefine { name }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Make a module of a template
///
/// The body has a value for each parameter. The instance is paused and removed like any module.
#[utoipa::path(
    put, path = "/templates/{name}/instances/{module}", request_body = BTreeMap<String, serde_json::Value>,
    responses((status = 200, body = Deployed))
)]
async fn instantiate(
    State(service): State<Service>,
    caller: Caller,
    Path((template, module)): Path<(String, String)>,
    Body(parameters): Body<BTreeMap<String, serde_json::Value>>,
) -> Result<Json<Deployed>> {
    service.submit(&caller.name, Instantiate { module, instance: Instance { template, parameters } }).await.map(Json)
}
