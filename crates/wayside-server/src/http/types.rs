//! Event types.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wayside_formats::{declaration, realtime_types, xsd};

use super::extract::{Body, Payload, text};
use super::routing::{Routes, routes};

use super::page::{Page, Paging};
use crate::machine::input::Input;
use crate::machine::intake::{ARRIVAL, Settings};
use crate::machine::modules::Deployed;
use crate::machine::types::{Advertise, Attribute, Configure, TypeInfo, Unadvertise, declare};
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service, blocking};
use crate::shape::quoted;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_types))
        .routes(routes!(get_type, advertise, unadvertise))
        .routes(routes!(put_settings))
        .routes(routes!(get_xsd))
}

/// It has `attributes` or `xsd`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Description {
    attributes: Option<Vec<Attribute>>,
    /// An XSD, and after it those that it includes or imports. No other is ever fetched.
    xsd: Option<Vec<XsdFile>>,
    /// For an XSD: the element of one event, and the attributes to keep if not all.
    element: Option<String>,
    keep: Vec<String>,
    /// The attribute with the event's time, or `@arrival`.
    time: Option<String>,
    /// If both these and `time` are left out, the type keeps those that it has. A `late_stream` is declared with it.
    settings: Option<Settings>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct XsdFile {
    name: String,
    text: String,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct Advertising {
    /// Only tell what the type would be, and what would be kept.
    dry_run: bool,
    /// For a body that is an XSD: the element of one event.
    element: Option<String>,
    /// For such a body: the attribute with the event's time.
    time: Option<String>,
    /// For such a body: the attributes to keep, with commas between.
    keep: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Advertised {
    #[serde(flatten)]
    deployed: Deployed,
    /// Its declaration.
    epl: String,
    attributes: Vec<Attribute>,
    /// What has been guessed or left out of an XSD.
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct TypeDetail {
    #[serde(flatten)]
    info: TypeInfo,
    /// `MODULE/STATEMENT`, `subscription:ID`, `type:NAME`, or `user:NAME` for a confined user.
    users: Vec<String>,
}

impl Description {
    /// The EPL for an XSD, and the notes on it.
    fn read_xsd(&mut self, name: &str, files: &[(&str, &[u8])]) -> Result<(String, Vec<String>)> {
        let mut choice = xsd::Choice::default();
        (choice.name, choice.element, choice.keep) = (Some(name.into()), self.element.take(), self.keep.clone());
        choice.time = self.time.take_if(|time| time != ARRIVAL);
        let (schema, notes) = xsd::read(files, &choice).map_err(Problem::invalid)?;
        Ok((declaration(&schema), notes.iter().map(ToString::to_string).collect()))
    }

    fn read(mut self, name: &str, body: &[u8]) -> Result<(String, Option<Settings>, Vec<String>)> {
        let (mut epl, notes) = match (self.attributes.take(), self.xsd.take()) {
            (Some(attributes), None) if self.element.is_none() && self.keep.is_empty() => {
                let mut epl = String::new();
                declare(&mut epl, name, &attributes).map(|()| (epl, Vec::new()))?
            }
            (None, Some(files)) => {
                self.read_xsd(name, &files.iter().map(|file| (&*file.name, file.text.as_bytes())).collect::<Vec<_>>())?
            }
            (None, None) if !body.is_empty() => self.read_xsd(name, &[(&format!("{name}.xsd"), body)])?,
            _ => return Err(Problem::invalid("give either `attributes`, or `xsd` with perhaps `element` and `keep`")),
        };
        if let Some(time) = self.time {
            self.settings.get_or_insert_default().time = Some(time);
        }
        let late = self.settings.iter().flat_map(|settings| &settings.late_stream);
        epl.extend(late.map(|late| format!("create schema {}() copyfrom {};\n", quoted(late), quoted(name))));
        Ok((epl, self.settings, notes))
    }
}

/// The EPL and the settings that a body stands for, and the notes on it.
fn understand(name: &str, options: Advertising, body: &Payload) -> Result<(String, Option<Settings>, Vec<String>)> {
    let Advertising { element, time, keep, .. } = options;
    let first = body.bytes.iter().find(|byte| byte.is_ascii_graphic());
    if first == Some(&b'<') {
        let keep = keep.iter().flat_map(|all| all.split(',')).map(|one| one.trim().into()).collect();
        return Description { element, time, keep, ..Description::default() }.read(name, &body.bytes);
    }
    if element.or(time).or(keep).is_some() {
        return Err(Problem::invalid("`element`, `time` and `keep` in the URL are for a body that is an XSD"));
    }
    match (first, realtime_types().iter().find(|schema| schema.name == name)) {
        (Some(b'{'), _) => body.json::<Description>()?.read(name, &[]),
        (None, Some(built_in)) => Ok((declaration(built_in), None, Vec::new())),
        _ => Ok((text(&body.bytes)?, None, Vec::new())),
    }
}

/// List the event types, named windows and tables that you may read or publish
#[utoipa::path(get, path = "/types", params(Paging), responses((status = 200, body = Page<TypeInfo>)))]
async fn list_types(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<TypeInfo>>> {
    let types = service.ask(move |machine| machine.types(&caller.name)).await?;
    paging.of(types.into_iter().map(|ty| (ty.name.clone(), ty)), Ok).map(Json)
}

/// Get a type, and what uses it
#[utoipa::path(get, path = "/types/{name}", responses((status = 200, body = TypeDetail)))]
async fn get_type(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<TypeDetail>> {
    let detail = service.ask(move |machine| {
        let info = machine.types(&caller.name)?.into_iter().find(|ty| ty.name == name);
        let info = info.ok_or_else(|| Problem::not_found("type", &name))?;
        Ok(TypeDetail { info, users: machine.users_of(machine.space(&caller.name), &name) })
    });
    detail.await.map(Json)
}

/// Advertise a type, or evolve it
///
/// The body is a JSON description, `create schema` statements, or an XSD. For `VehiclePosition`, `TripUpdate` and
/// `ServiceAlert`, an empty body stands for the type of GTFS-Realtime. The statements that use the type keep their
/// state; if one would no longer compile, the change is refused. Their subscribers are told.
#[utoipa::path(
    put, path = "/types/{name}", params(Advertising), responses((status = 200, body = Advertised)),
    request_body(content((Description = "application/json"), (String = "text/plain"), (String = "application/xml")))
)]
async fn advertise(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(options): Query<Advertising>,
    body: Payload,
) -> Result<Json<Advertised>> {
    caller.require(Advertise::ROLES)?;
    let (own_name, dry_run) = (name.clone(), options.dry_run);
    let (epl, settings, notes) = blocking(move || understand(&own_name, options, &body)).await?;
    let (deployed, attributes) =
        service.submit(&caller.name, Advertise { name, epl: epl.clone(), settings, dry_run }).await?;
    Ok(Json(Advertised { deployed, epl, attributes, notes }))
}

/// Get an XSD for a type's events, as they are exported
#[utoipa::path(get, path = "/types/{name}/xsd", responses((status = 200, content_type = "application/xml", body = String)))]
async fn get_xsd(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<impl IntoResponse> {
    let view = service.view();
    let ty = view.nameable(&caller).chain(view.readable(&caller)).find(|ty| ty.shape.name == name);
    let schema = ty.ok_or_else(|| Problem::not_found("type", &name))?.shape.schema();
    Ok(([("content-type", "application/xml")], xsd::write(&schema)))
}

/// Unadvertise a type
///
/// While it is in use the answer is 409, with its `users`.
#[utoipa::path(delete, path = "/types/{name}", responses((status = 204)))]
async fn unadvertise(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, Unadvertise { name }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Say how a type's events are timed, ordered and cleaned
#[utoipa::path(put, path = "/types/{name}/settings", request_body = Settings, responses((status = 200, body = Settings)))]
async fn put_settings(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Body(settings): Body<Settings>,
) -> Result<Json<Settings>> {
    service.submit(&caller.name, Configure { name, settings: settings.clone() }).await.map(|()| Json(settings))
}
