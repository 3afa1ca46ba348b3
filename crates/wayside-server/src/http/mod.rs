//! The HTTP API. Each file has the routes of one resource, and their part of the OpenAPI document.

mod backtests;
mod channels;
mod connectors;
mod console;
mod download;
mod events;
mod extract;
mod inbox;
mod links;
mod listen;
mod metrics;
mod modules;
mod operations;
mod page;
mod query;
mod routing;
mod session;
mod standby;
mod statements;
mod streams;
mod subscriptions;
mod tables;
mod templates;
mod types;
mod users;

use std::panic::AssertUnwindSafe;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::FutureExt;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};

pub use self::console::Console;
pub use self::extract::{Payload, header, text};
pub use self::listen::Listener;
use self::routing::Routes;
use crate::problem::{Problem, to_json};
use crate::service::Service;

const PROBLEM: &str = "application/problem+json";

#[derive(OpenApi)]
#[openapi(
    info(title = "Wayside", description = "A durable event aggregation server, with rules in EPL."),
    components(schemas(Described)),
    security(("token" = []))
)]
struct Api;

/// An error, sent as `application/problem+json`.
#[derive(utoipa::ToSchema)]
#[schema(as = Problem)]
#[expect(dead_code, reason = "it describes what a `Problem` can have")]
struct Described {
    status: u16,
    title: String,
    /// A stable name for the kind of problem.
    code: String,
    /// What is wrong, and what to try.
    detail: String,
    /// For EPL: where, and what to try.
    span: Option<crate::problem::Place>,
    help: Option<String>,
    /// For a batch of which nothing is accepted.
    accepted: Option<u64>,
    refused: Option<Vec<crate::machine::publish::Refusal>>,
    line: Option<u64>,
    /// For a type that is in use.
    users: Option<Vec<String>>,
    /// With 429.
    retry_after_s: Option<u64>,
}

fn routes() -> Routes {
    let resources = [
        session::routes(),
        console::routes(),
        users::routes(),
        modules::routes(),
        templates::routes(),
        statements::routes(),
        types::routes(),
        tables::routes(),
        events::routes(),
        subscriptions::routes(),
        streams::routes(),
        inbox::routes(),
        connectors::routes(),
        channels::routes(),
        links::routes(),
        query::routes(),
        backtests::routes(),
        operations::routes(),
        standby::routes(),
    ];
    let api = resources.into_iter().fold(Routes::new(), Routes::routes);
    api.under("/api/v1").routes(operations::probes()).routes(metrics::routes())
}

/// It is made when it is first asked for.
async fn document() -> Response {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
        let mut api = routes().describe(Api::openapi());
        let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components.get_or_insert_default().add_security_scheme("token", token);
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let problem = ResponseBuilder::new().description("What is wrong").content(PROBLEM, problem).build();
        for path in api.paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten() {
                for (status, response) in &mut operation.responses.responses {
                    if let (RefOr::T(response), Ok(status)) = (response, status.parse::<StatusCode>()) {
                        response.description = status.canonical_reason().unwrap_or_default().into();
                    }
                }
                operation.responses.responses.insert("default".into(), problem.clone().into());
            }
        }
        // utoipa spells these formats otherwise than OpenAPI's registry does.
        to_json(&api).replace(r#""format":"u-int"#, r#""format":"uint"#)
    });
    json(DOCUMENT.as_str())
}

pub fn router(service: &Service) -> Router {
    routes()
        .router
        .route("/openapi.json", get(document))
        .route("/api/v1/openapi.json", get(document))
        .fallback(console::serve)
        .layer(middleware::from_fn_with_state(service.clone(), finish))
        .with_state(service.clone())
}

/// An answer that is JSON already.
fn json(body: impl Into<axum::body::Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

/// Turns the framework's own refusals into problems, and counts and logs the answer.
async fn finish(State(service): State<Service>, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let answered = AssertUnwindSafe(next.run(request)).catch_unwind().await;
    let mut response = answered.unwrap_or_else(|_| Problem::bug().into_response());
    let status = response.status();
    if status.as_u16() >= 400 && response.headers().get(header::CONTENT_TYPE).is_none_or(|kind| kind != PROBLEM) {
        let (mut parts, body) = response.into_parts();
        let said = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
        let detail = match said.is_empty() {
            true => format!("{} does not take {method}", uri.path()),
            false => String::from_utf8_lossy(&said).replace("Failed to deserialize query string: ", "in the URL: "),
        };
        response = Problem::new(status.as_u16(), "invalid", detail).into_response();
        response.headers_mut().extend(parts.headers.remove(header::ALLOW).map(|allowed| (header::ALLOW, allowed)));
    }
    if status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::error!(%method, path = uri.path(), "a request has failed");
    }
    service.meters.answers[usize::from(status.as_u16() / 100).min(5)].fetch_add(1, Ordering::Relaxed);
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let wait_s = self.more.get("retry_after_s").and_then(serde_json::Value::as_u64);
        let body = to_json(&self.with("type", "about:blank").with("title", status.canonical_reason()));
        let mut response = (status, [(header::CONTENT_TYPE, PROBLEM)], body).into_response();
        response.headers_mut().extend(wait_s.map(|seconds| (header::RETRY_AFTER, HeaderValue::from(seconds))));
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
