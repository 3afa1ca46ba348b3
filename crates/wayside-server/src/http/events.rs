//! Publishing events, and finding those that are stored.

use std::ops::RangeInclusive;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wayside_engine::Condition;
use wayside_formats::Export;

use super::download::{FileFormat, download, unfit};
use super::extract::{Payload, reading};
use super::page::{Page, Paging, bad_cursor};
use super::routing::{Routes, routes};
use crate::history::{Origin, Position, Scan, Source, Stored};

use crate::machine::accounts::{Account, Gate, Role};
use crate::machine::publish::{Published, Refused, row_json};
use crate::machine::view::View;
use crate::problem::{Problem, Result};
use crate::reading::{EventOptions, FileOptions};
use crate::service::{Caller, Service};
use crate::units::Time;
use crate::upload::Preview;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(publish, search_events))
        .routes(routes!(preview_events))
        .routes(routes!(export_events))
        .routes(routes!(list_refused))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Search {
    /// One type, or several with commas between. By default all that you may read.
    #[serde(rename = "type")]
    types: Option<String>,
    from: Option<Time>,
    /// Not included.
    to: Option<Time>,
    /// An EPL condition on the event. Without `type`, it leaves out the types to which it cannot be applied.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// A search gives the newest first, and an export the oldest.
    #[param(inline)]
    order: Option<Order>,
    /// For a search: from 1 to 10,000; the default is 100.
    limit: Option<u32>,
    /// For a search: the `next` of the page before.
    cursor: Option<String>,
    /// For an export; the default is `jsonl`.
    #[param(inline)]
    format: Option<FileFormat>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    Oldest,
    Newest,
}

#[derive(Serialize, ToSchema)]
struct StoredEvent {
    /// Also a `cursor`, for the events after this one.
    id: String,
    #[serde(rename = "type")]
    type_name: String,
    time: Time,
    /// `published`; `derived` by a rule; or `diverted`, as too late, to its type's late stream.
    origin: &'static str,
    #[schema(value_type = Object)]
    row: Box<RawValue>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct RefusedSearch {
    #[serde(rename = "type")]
    type_name: Option<String>,
    limit: Option<u32>,
    cursor: Option<String>,
}

pub fn times_ms(from: Option<Time>, to: Option<Time>) -> Result<RangeInclusive<i64>> {
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Problem::invalid("`from` is after `to`"));
    }
    Ok(from.map_or(i64::MIN, |from| from.0)..=to.map_or(i64::MAX, |to| to.0.saturating_sub(1)))
}

fn position(cursor: &str) -> Result<Position> {
    match cursor.split('_').map(str::parse).collect::<std::result::Result<Vec<i64>, _>>().as_deref() {
        Ok(&[time_ms, chunk, index]) => Ok((time_ms, chunk, index)),
        _ => Err(bad_cursor()),
    }
}

impl Search {
    fn sources(&self, view: &View, account: &Account) -> Result<Vec<Source>> {
        account.require(&[Role::Consumer])?;
        let types = match &self.types {
            Some(names) => {
                names.split(',').map(|name| view.readable_type(account, name.trim())).collect::<Result<_>>()?
            }
            None => view.readable(account).collect::<Vec<_>>(),
        };
        let (mut sources, mut refusal) = (Vec::<Source>::new(), None);
        for mut source in types.into_iter().map(|ty| Source::of(ty, account, &view.options())) {
            let compile =
                |epl| Condition::new(&source.schema, epl, view.options()).map_err(|error| Problem::epl(error, epl));
            match self.condition.as_deref().map(compile).transpose() {
                Ok(condition) => source.gates.extend(condition.map(|condition| Gate::Where(Box::new(condition)))),
                Err(problem) if self.types.is_some() => return Err(problem),
                Err(problem) => {
                    refusal = Some(problem);
                    continue;
                }
            }
            if sources.iter().all(|known| known.schema.name != source.schema.name) {
                sources.push(source);
            }
        }
        refusal.filter(|_| sources.is_empty()).map_or(Ok(sources), Err)
    }
}

impl StoredEvent {
    fn of(Stored { position: (time_ms, chunk, index), origin, row }: Stored) -> StoredEvent {
        let origin = match origin {
            Origin::Published => "published",
            Origin::Derived => "derived",
            Origin::Diverted => "diverted",
        };
        let (id, type_name) = (format!("{time_ms}_{chunk}_{index}"), row.schema().name.clone());
        StoredEvent { id, type_name, time: Time(time_ms), origin, row: row_json(&row) }
    }
}

/// Publish events
///
/// The body is JSON Lines with `"@type"`, or any other file that `wayside run` reads: JSON, CSV, XML, a workbook or
/// GTFS-Realtime, packed or not. The answer comes once the accepted records are on disk.
/// If none is accepted, and some are wrong, it is 422 with the same `refused`.
#[utoipa::path(
    post, path = "/events", responses((status = 200, body = Published)),
    params(EventOptions, FileOptions, ("Idempotency-Key" = Option<String>, Header, description = "Makes a retry harmless")),
    request_body(content((String = "application/x-ndjson"), (String = "text/csv"), (String = "application/octet-stream")))
)]
async fn publish(
    State(service): State<Service>,
    caller: Caller,
    Query(parameters): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Payload,
) -> Result<Json<Published>> {
    let key = headers.get("idempotency-key").map(|key| key.to_str().ok().filter(|key| (1..=255).contains(&key.len())));
    let key = key.map(|key| key.ok_or_else(|| Problem::invalid("an Idempotency-Key has 1 to 255 characters of ASCII")));
    let reading = reading(&service, parameters, &headers, true)?;
    service.publish(&caller, reading, key.transpose()?.map(Into::into), body.file()?).await.map(Json)
}

/// Show how a file would be read, and the types that it implies
///
/// Nothing is stored.
#[utoipa::path(
    post, path = "/events/preview", params(EventOptions, FileOptions), responses((status = 200, body = Preview)),
    request_body(content = String, content_type = "application/octet-stream")
)]
async fn preview_events(
    State(service): State<Service>,
    caller: Caller,
    Query(parameters): Query<Vec<(String, String)>>,
    headers: HeaderMap,
    body: Payload,
) -> Result<Json<Preview>> {
    service.preview(&caller, reading(&service, parameters, &headers, true)?, body.file()?).await.map(Json)
}

/// Search the stored events, derived ones too
#[utoipa::path(get, path = "/events", params(Search), responses((status = 200, body = Page<StoredEvent>)))]
async fn search_events(
    State(service): State<Service>,
    caller: Caller,
    Query(search): Query<Search>,
) -> Result<Json<Page<StoredEvent>>> {
    if search.format.is_some() {
        return Err(Problem::invalid("a `format` is for GET /events/export"));
    }
    let (view, _turn) = (service.view(), service.limiters.scans.acquire().await);
    let page = service.read(move |db| {
        let (paging, mut found) = (Paging { limit: search.limit, cursor: None }, Vec::new());
        let (after, is_backward) =
            (search.cursor.as_deref().map(position).transpose()?, search.order != Some(Order::Oldest));
        let mut scan =
            Scan::new(db, search.sources(&view, &caller)?, times_ms(search.from, search.to)?, is_backward, after)?;
        while found.len() <= paging.limit()? as usize
            && let Some(event) = scan.next()?.map(StoredEvent::of)
        {
            found.push((event.id.clone(), event));
        }
        paging.first(found, Ok)
    });
    page.await.map(Json)
}

/// Export the stored events, as they could be published again
#[utoipa::path(
    get, path = "/events/export", params(Search),
    responses((status = 200, content(
        (String = "application/x-ndjson"), (String = "text/csv"), (String = "application/xml"),
        (String = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"), (Object = "application/geo+json")
    )))
)]
async fn export_events(
    State(service): State<Service>,
    caller: Caller,
    Query(search): Query<Search>,
) -> Result<Response> {
    if search.limit.is_some() || search.cursor.is_some() {
        return Err(Problem::invalid("an export has no pages; narrow it with `from`, `to` or `where`"));
    }
    let (own, (format, extension)) = (service.clone(), search.format.unwrap_or_default().named());
    let file_name = format!("{}.{extension}", search.types.as_deref().unwrap_or("events"));
    download(&service, (format.media_type(), &file_name), move |out| {
        let (sources, times_ms) = (search.sources(&own.view(), &caller)?, times_ms(search.from, search.to)?);
        let types: Vec<_> = sources.iter().map(|source| source.schema.clone()).collect();
        let (mut export, mut part) = (Export::of_events(format, &types), Vec::new());
        own.with_db(|db| {
            let mut scan = Scan::new(db, sources, times_ms, search.order == Some(Order::Newest), None)?;
            while let Some(Stored { position, row, .. }) = scan.next()? {
                export.write_event(&mut part, &row.schema().name, position.0, false, &row).map_err(unfit)?;
                out.write_all(&part)?;
                part.clear();
            }
            Ok(())
        })?;
        export.finish(&mut part).map_err(unfit)?;
        Ok(out.write_all(&part)?)
    })
    .await
}

/// List the refused records with their reasons, the newest first
///
/// An admin or an author who is not confined sees all; any other user its own.
#[utoipa::path(get, path = "/events/refused", params(RefusedSearch), responses((status = 200, body = Page<Refused>)))]
async fn list_refused(
    State(service): State<Service>,
    caller: Caller,
    Query(RefusedSearch { type_name, limit, cursor }): Query<RefusedSearch>,
) -> Result<Json<Page<Box<RawValue>>>> {
    let sees_all = caller.has(Role::Admin) || (caller.has(Role::Author) && !caller.is_confined());
    let page = service.read(move |db| {
        let user = (!sees_all).then_some(&*caller.name);
        Paging { limit, cursor }.notes(|before, limit| db.notes("refused", user, type_name.as_deref(), before, limit))
    });
    page.await.map(Json)
}
