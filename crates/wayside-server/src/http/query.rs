//! On-demand queries.

use axum::extract::{Query, State};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wayside_formats::Export;

use super::download::{FileFormat, download, unfit};
use super::events::times_ms;
use super::extract::Text;
use super::routing::{Routes, routes};
use crate::machine::publish::row_json;
use crate::machine::types::Attribute;
use crate::problem::{Result, to_json};
use crate::service::{Caller, Service, blocking};
use crate::shape::Rows;
use crate::units::Time;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(query))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Asking {
    /// The start of the history that is read.
    from: Option<Time>,
    /// Its end, which is not included.
    to: Option<Time>,
    /// Answer with a file of the rows.
    #[param(inline)]
    format: Option<FileFormat>,
}

#[derive(Serialize, ToSchema)]
pub struct Answer {
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Box<RawValue>>,
    /// Empty if there are no rows.
    columns: Vec<Attribute>,
}

pub async fn rows_answer(rows: Rows) -> Result<Response> {
    let json = blocking(move || {
        let schema = rows.shape.schema();
        let rows = rows.read_as(&schema).map(|row| Ok(row_json(&row?))).collect::<Result<_>>()?;
        Ok(to_json(&Answer { rows, columns: Attribute::all(&schema.fields) }))
    });
    json.await.map(super::json)
}

/// Run a query once
///
/// A named window or a table stands for its present rows, and an event type for its stored events, whose time is the
/// column `` `@time` ``. An author can also `insert`, `update` and `delete`.
#[utoipa::path(
    post, path = "/query", params(Asking), request_body(content = String, content_type = "text/plain"),
    responses((status = 200, content(
        (Answer = "application/json"),
        (String = "application/x-ndjson"), (String = "text/csv"), (String = "application/xml"),
        (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"), (Object = "application/geo+json")
    )))
)]
async fn query(
    State(service): State<Service>,
    caller: Caller,
    Query(asking): Query<Asking>,
    Text(epl): Text,
) -> Result<Response> {
    let rows = service.query(&caller, epl, times_ms(asking.from, asking.to)?).await?;
    let Some((format, extension)) = asking.format.map(FileFormat::named) else { return rows_answer(rows).await };
    download(&service, (format.media_type(), &format!("query.{extension}")), move |out| {
        let schema = rows.shape.schema();
        let (mut export, mut file) = (Export::of_rows(format, &schema), Vec::new());
        rows.read_as(&schema).try_for_each(|row| export.write_row(&mut file, &row?).map_err(unfit))?;
        export.finish(&mut file).map_err(unfit)?;
        Ok(out.write_all(&file)?)
    })
    .await
}
