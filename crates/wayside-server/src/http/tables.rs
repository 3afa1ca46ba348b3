//! Reference data.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};

use super::extract::{Payload, reading};
use super::routing::{Routes, routes};
use crate::machine::stores::RemoveTable;
use crate::problem::Result;
use crate::reading::FileOptions;
use crate::service::{Caller, Service};
use crate::upload::Loaded;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(load_table, remove_table))
}

/// Replace the rows of a table with those of a file
///
/// It is all or nothing, and no event sees some rows old and others new. A table that no module declares is declared as
/// the file implies. A GTFS timetable fills `NAME_stops`, `NAME_trips` and so on.
#[utoipa::path(
    put, path = "/tables/{name}", params(FileOptions), responses((status = 200, body = Loaded)),
    request_body(content = String, content_type = "application/octet-stream")
)]
async fn load_table(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(parameters): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Payload,
) -> Result<Json<Loaded>> {
    service.load(&caller, name, reading(&service, parameters, &headers, false)?, body.file()?).await.map(Json)
}

/// Remove a table that an upload has declared
#[utoipa::path(delete, path = "/tables/{name}", responses((status = 204)))]
async fn remove_table(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, RemoveTable { name }).await.map(|()| StatusCode::NO_CONTENT)
}
