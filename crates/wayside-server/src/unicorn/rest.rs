//! UNICORN's REST routes. Their answers are plain text, and what the client has done wrong is always 400.

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use serde::Deserialize;

use super::operations::Platform;
use crate::http::Payload;
use crate::problem::{Problem, Result};
use crate::service::Service;

pub const PATH: &str = "/webapi/REST";

type Answer = std::result::Result<String, Refusal>;

pub struct Refusal(Problem);

/// With the place and the advice, if it is about EPL.
pub fn told(problem: &Problem) -> String {
    let place = problem.more.get("span").map(|span| format!("line {}, column {}: ", span["line"], span["column"]));
    let help = problem.more.get("help").and_then(|help| Some(format!("; {}", help.as_str()?)));
    format!("{}{problem}{}", place.unwrap_or_default(), help.unwrap_or_default())
}

pub fn refusal(problem: Problem) -> Response {
    let status = if problem.status == 429 || problem.status >= 500 { problem.status } else { 400 };
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
    (status, [("x-content-type-options", "nosniff")], told(&problem)).into_response()
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Refusal {
        Refusal(problem)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        refusal(self.0)
    }
}

impl FromRequestParts<Service> for Platform {
    type Rejection = Refusal;

    async fn from_request_parts(_: &mut Parts, service: &Service) -> std::result::Result<Platform, Refusal> {
        Ok(Platform::of(service.clone())?)
    }
}

/// The fields of all three kinds of request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    xsd: String,
    schema_name: String,
    timestamp_name: Option<String>,
    title: Option<String>,
    query_string: String,
    #[serde(alias = "eMail")]
    email: Option<String>,
    notification_path: String,
}

/// Clients that hold a document as text send UTF-8, whatever its declaration says.
pub fn decoded(bytes: &[u8]) -> Result<String> {
    crate::http::text(bytes).or_else(|_| wayside_formats::xml_text(bytes).map_err(Problem::invalid))
}

pub fn xml(body: Result<Payload>) -> Result<String> {
    decoded(&body?.bytes)
}

async fn import(platform: Platform, body: Result<Payload>) -> Answer {
    Ok(platform.import(xml(body)?).await?.to_string())
}

async fn register_type(platform: Platform, body: Result<Payload>) -> Answer {
    let Fields { xsd, schema_name, timestamp_name, .. } = body?.json()?;
    Ok(platform.register_type(xsd, schema_name, timestamp_name.unwrap_or_default()).await.map(|()| String::new())?)
}

async fn get_type(platform: Platform, Path(name): Path<String>) -> Answer {
    Ok(platform.xsd(&name).await?)
}

async fn unregister_type(platform: Platform, Path(name): Path<String>) -> Answer {
    Ok(platform.unregister_type(&name).await?.then(String::new).ok_or_else(|| Problem::not_found("type", &name))?)
}

async fn register_for_queue(platform: Platform, body: Result<Payload>) -> Answer {
    let Fields { title, query_string, email, .. } = body?.json()?;
    Ok(platform.register_for_queue(&title.unwrap_or_default(), &query_string, &email.unwrap_or_default()).await?)
}

async fn register_for_rest(platform: Platform, body: Result<Payload>) -> Answer {
    let Fields { query_string, notification_path, .. } = body?.json()?;
    Ok(platform.register_for_rest(&query_string, &notification_path).await?)
}

async fn get_query(platform: Platform, Path(id): Path<String>) -> Answer {
    Ok(platform.query_text(&id)?)
}

async fn unregister_query(platform: Platform, Path(id): Path<String>) -> Answer {
    let unknown = Problem::not_found("query", &id);
    Ok((platform.unregister_queries(move |one| one.id == id).await? > 0).then(String::new).ok_or(unknown)?)
}

pub fn routes(prefix: &str) -> Router<Service> {
    let routes = Router::new()
        .route("/Event", post(import))
        .route("/EventType", post(register_type))
        .route("/EventType/{name}", get(get_type).delete(unregister_type))
        .route("/EventQuery/Queue", post(register_for_queue))
        .route("/EventQuery/REST", post(register_for_rest))
        .route("/EventQuery/{id}", get(get_query))
        .route("/EventQuery/Queue/{id}", delete(unregister_query))
        .route("/EventQuery/REST/{id}", delete(unregister_query));
    Router::new().nest(&format!("{prefix}{PATH}"), routes)
}
