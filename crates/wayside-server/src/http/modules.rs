//! Modules and their versions.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::extract::{Body, Text};
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::machine::accounts::Role;
use crate::machine::modules::{Deploy, Deployed, Pause, Undeploy, Version, version_key};
use crate::machine::statements::ModuleInfo;
use crate::problem::{Problem, Result, check_name, from_stored};
use crate::service::{Caller, Service, blocking};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_modules))
        .routes(routes!(get_repository))
        .routes(routes!(get_module, put_module, remove_module))
        .routes(routes!(list_versions))
        .routes(routes!(get_version))
        .routes(routes!(diff_versions))
        .routes(routes!(roll_back))
        .routes(routes!(pause_module))
        .routes(routes!(resume_module))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct Deploying {
    /// Only tell what would be kept.
    dry_run: bool,
    /// Kept with the version.
    comment: Option<String>,
    /// The version that you have edited, or 0 for a new module. If there is a later one, the answer is 409.
    base_version: Option<u32>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct DryRun {
    /// Only tell what would happen.
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Between {
    /// By default the version before `to`; 0 is no text.
    from: Option<u32>,
    /// By default the last version.
    to: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct Difference {
    from: u32,
    to: u32,
    /// In the unified format.
    diff: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RollBack {
    version: u32,
}

#[derive(Serialize, ToSchema)]
struct RepositoryTexts {
    /// Each comes after those whose declarations it uses.
    modules: Vec<ModuleText>,
}

#[derive(Serialize, ToSchema)]
struct ModuleText {
    /// An advertised type is `type:NAME`, and a table that a file has declared is `table:NAME`.
    name: String,
    epl: String,
    paused: bool,
}

/// Get all rules at one moment, to run them elsewhere
///
/// Instances of templates are left out.
#[utoipa::path(get, path = "/repository", responses((status = 200, body = RepositoryTexts)))]
async fn get_repository(State(service): State<Service>, caller: Caller) -> Result<Json<RepositoryTexts>> {
    caller.require(&[Role::Consumer])?;
    let modules = service.ask(move |machine| {
        let space = machine.space(&caller.name);
        let text = |name: &str| {
            let module = space.repository.modules.get(name).filter(|module| module.instance.is_none())?;
            Some(ModuleText { name: name.into(), epl: module.epl.clone(), paused: module.paused })
        };
        let is_rule = |name: &&str| name.split_once(':').is_none_or(|(kind, _)| matches!(kind, "type" | "table"));
        Ok(space.engine.modules().into_iter().filter(is_rule).filter_map(text).collect())
    });
    Ok(Json(RepositoryTexts { modules: modules.await? }))
}

/// List the modules
#[utoipa::path(get, path = "/modules", params(Paging), responses((status = 200, body = Page<ModuleInfo>)))]
async fn list_modules(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ModuleInfo>>> {
    caller.require(&[Role::Consumer])?;
    let page = service.ask(move |machine| {
        let space = machine.space(&caller.name);
        let names = space.repository.modules.keys().filter(|name| !name.contains(':'));
        paging.of(names.map(|name| (name.clone(), name)), |name| space.module_info(name))
    });
    page.await.map(Json)
}

/// Get a module
#[utoipa::path(get, path = "/modules/{name}", responses((status = 200, body = ModuleInfo)))]
async fn get_module(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ModuleInfo>> {
    caller.require(&[Role::Consumer])?;
    service.ask(move |machine| machine.space(&caller.name).module_info(&name)).await.map(Json)
}

/// Deploy a module, or replace it and keep its state
#[utoipa::path(
    put, path = "/modules/{name}", params(Deploying), request_body(content = String, content_type = "text/plain"),
    responses((status = 200, body = Deployed))
)]
async fn put_module(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(Deploying { dry_run, comment, base_version }): Query<Deploying>,
    Text(epl): Text,
) -> Result<Json<Deployed>> {
    service.submit(&caller.name, Deploy { name, epl, comment, base_version, dry_run }).await.map(Json)
}

/// Remove a module and its state
///
/// Its versions stay, so a roll-back brings it back.
#[utoipa::path(delete, path = "/modules/{name}", responses((status = 204)))]
async fn remove_module(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, Undeploy { name }).await.map(|()| StatusCode::NO_CONTENT)
}

async fn versions(service: &Service, caller: &Caller, name: &str) -> Result<Vec<Version>> {
    caller.require(&[Role::Consumer])?;
    check_name("a module", name)?;
    let prefix = format!("{}/{name}/", caller.space());
    let all: Vec<_> =
        service.read(move |db| db.list("version", &prefix)?.iter().map(|json| from_stored(json)).collect()).await?;
    if all.is_empty() { Err(Problem::not_found("module with versions", name)) } else { Ok(all) }
}

async fn version(service: &Service, caller: &Caller, name: &str, version: u32) -> Result<Version> {
    caller.require(&[Role::Consumer])?;
    check_name("a module", name)?;
    let key = version_key(caller.space(), name, version);
    let found = service.read(move |db| Ok(db.get("version", &key)?)).await?;
    from_stored(&found.ok_or_else(|| Problem::not_found(&format!("version {version} of"), name))?)
}

/// List a module's versions, the newest first
#[utoipa::path(get, path = "/modules/{name}/versions", params(Paging), responses((status = 200, body = Page<Version>)))]
async fn list_versions(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Version>>> {
    let before = paging.id()?.unwrap_or(i64::MAX);
    let earlier =
        versions(&service, &caller, &name).await?.into_iter().rev().filter(|one| i64::from(one.version) < before);
    paging.first(earlier.map(|one| (one.version.to_string(), one)).collect(), Ok).map(Json)
}

/// Get a version
#[utoipa::path(get, path = "/modules/{name}/versions/{version}", responses((status = 200, body = Version)))]
async fn get_version(
    State(service): State<Service>,
    caller: Caller,
    Path((name, number)): Path<(String, u32)>,
) -> Result<Json<Version>> {
    version(&service, &caller, &name, number).await.map(Json)
}

/// Show the difference between two versions
#[utoipa::path(get, path = "/modules/{name}/diff", params(Between), responses((status = 200, body = Difference)))]
async fn diff_versions(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(Between { from, to }): Query<Between>,
) -> Result<Json<Difference>> {
    let new = match to {
        Some(to) => version(&service, &caller, &name, to).await?,
        None => versions(&service, &caller, &name).await?.pop().expect("there is at least one"),
    };
    let (from, to) = (from.unwrap_or(new.version - 1), new.version);
    let old = if from == 0 { String::new() } else { version(&service, &caller, &name, from).await?.epl };
    let diff = blocking(move || {
        let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(&old, &new.epl);
        Ok(diff
            .unified_diff()
            .missing_newline_hint(false)
            .header(&format!("{name} {from}"), &format!("{name} {to}"))
            .to_string())
    });
    Ok(Json(Difference { from, to, diff: diff.await? }))
}

/// Deploy an earlier version's text as the next version
#[utoipa::path(
    post, path = "/modules/{name}/rollback", params(DryRun), request_body = RollBack, responses((status = 200, body = Deployed))
)]
async fn roll_back(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Query(DryRun { dry_run }): Query<DryRun>,
    Body(RollBack { version: number }): Body<RollBack>,
) -> Result<Json<Deployed>> {
    let (epl, comment) = (version(&service, &caller, &name, number).await?.epl, format!("back to version {number}"));
    service
        .submit(&caller.name, Deploy { name, epl, comment: Some(comment), base_version: None, dry_run })
        .await
        .map(Json)
}

/// Pause a module
///
/// It gives no rows and inserts no events, but goes on keeping its windows, tables and timers.
#[utoipa::path(post, path = "/modules/{name}/pause", responses((status = 204)))]
async fn pause_module(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, Pause { name, paused: true }).await.map(|()| StatusCode::NO_CONTENT)
}

/// Resume a module
#[utoipa::path(post, path = "/modules/{name}/resume", responses((status = 204)))]
async fn resume_module(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, Pause { name, paused: false }).await.map(|()| StatusCode::NO_CONTENT)
}
