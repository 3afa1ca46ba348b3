//! Channels, and the offers in them.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use wayside_frame::Subject;

use super::extract::{Body, Payload, text};
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::channel::definition::Definition;
use crate::channel::filter::Filter;
use crate::channel::segment::{self, Binding};
use crate::config::Config;
use crate::machine::Machine;
use crate::machine::accounts::{Account, Role};
use crate::machine::channels::{COUNTS, Offer, PutChannel, PutOffer, RemoveChannel};
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};
use crate::shape::literal;
use crate::units::Period;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_channels))
        .routes(routes!(get_channel, put_channel, remove_channel))
        .routes(routes!(get_interest, put_offer, withdraw_offer))
}

#[derive(Serialize, ToSchema)]
struct ChannelInfo {
    /// Also that of its type.
    name: String,
    /// The 64-bit hash of that, in hexadecimal, by which devices know it.
    subject: String,
    definition: Definition,
    /// The link over which it has been offered, if it has not been declared here.
    learnt_from: Option<String>,
    binding: Option<Binding>,
    /// Those that have been made on this server, by name. A confined user sees only its own.
    offers: BTreeMap<String, Offer>,
    /// Conditions, of which one holds for whatever is on offer here or beyond a link. Null for a confined user.
    offered: Option<Vec<String>>,
    /// The same for what anyone wants.
    wanted: Option<Vec<String>>,
    /// How many have been raised on this server, by kind.
    exceptions: Option<BTreeMap<String, i64>>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Filters {
    /// Conditions in EPL, of which an event meets at least one. None stands for all events.
    pub filters: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Interest {
    /// Whether any consumer or rule, here or beyond a link, may want an event of this offer.
    wanted: bool,
    /// The conditions of those that may. Null for a confined user.
    filters: Option<Vec<String>>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Waiting {
    /// Wait until `wanted` is this.
    until: Option<bool>,
    /// For how long at most, up to 5 minutes, which is the default.
    wait: Option<String>,
}

fn info(machine: &mut Machine, config: &Config, account: &Account, name: &str) -> Result<ChannelInfo> {
    let (channel, schema) = machine.channel_for(account, name).map(|(channel, schema)| (channel.clone(), schema))?;
    let ((offered, wanted), sees_all) = (machine.market(&schema, ""), !account.is_confined());
    let counts = machine.rows("", &format!("select kind, times from {COUNTS} where channel = {}", literal(name)))?;
    let counts = counts.iter().filter_map(|row| Some((row.text(0)?.to_owned(), row.long(1)?)));
    let segment = channel.definition.segment.as_ref().and_then(|name| config.segments.get(name));
    Ok(ChannelInfo {
        name: name.into(),
        subject: format!("{:016x}", Subject::of(name).0),
        definition: channel.definition.clone(),
        learnt_from: channel.learnt_from.clone(),
        binding: segment.zip(channel.number).map(|(segment, number)| segment.binding(number)),
        offers: channel
            .offers
            .clone()
            .into_iter()
            .filter(|(_, offer)| sees_all || offer.user == account.name)
            .collect(),
        offered: sees_all.then(|| offered.conditions()),
        wanted: sees_all.then(|| wanted.conditions()),
        exceptions: sees_all.then(|| counts.collect()),
    })
}

fn check_not_in_file(service: &Service, name: &str) -> Result<()> {
    match service.config.channels.contains_key(name) {
        true => Err(Problem::conflict(format_args!("`{name}` comes from the settings file; change it there"))),
        false => Ok(()),
    }
}

/// List the channels that you may read or publish, with what is on offer
#[utoipa::path(get, path = "/channels", params(Paging), responses((status = 200, body = Page<ChannelInfo>)))]
async fn list_channels(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ChannelInfo>>> {
    let own = service.clone();
    let page = service.ask(move |machine| {
        let names = machine.state.channels.keys().filter(|name| machine.channel_for(&caller, name).is_ok());
        paging.of(names.map(|name| (name.clone(), name.clone())).collect::<Vec<_>>(), |name| {
            info(machine, &own.config, &caller, &name)
        })
    });
    page.await.map(Json)
}

/// Get a channel
#[utoipa::path(get, path = "/channels/{name}", responses((status = 200, body = ChannelInfo)))]
async fn get_channel(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<ChannelInfo>> {
    let own = service.clone();
    service.ask(move |machine| info(machine, &own.config, &caller, &name)).await.map(Json)
}

/// Declare a channel, or change its qualities or add attributes
///
/// The body is JSON, TOML or XML. What its segment cannot give is refused with 422.
#[utoipa::path(
    put, path = "/channels/{name}", responses((status = 200, body = ChannelInfo)),
    request_body(content((Definition = "application/json"), (String = "application/toml"), (String = "application/xml")))
)]
async fn put_channel(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    body: Payload,
) -> Result<Json<ChannelInfo>> {
    caller.require(&[Role::Author]).and(check_not_in_file(&service, &name))?;
    let definition = Definition::parse(
        &text(&body.bytes).or_else(|problem| wayside_formats::xml_text(&body.bytes).map_err(|_| problem))?,
    )?;
    segment::check(&service.config, &definition)?;
    service.submit(&caller.name, PutChannel { name: name.clone(), definition }).await?;
    get_channel(State(service), caller, Path(name)).await
}

/// Remove a channel that nothing uses
#[utoipa::path(delete, path = "/channels/{name}", responses((status = 204)))]
async fn remove_channel(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    caller.require(&[Role::Author]).and(check_not_in_file(&service, &name))?;
    service.submit(&caller.name, RemoveChannel { name }).await.map(|()| StatusCode::NO_CONTENT)
}

async fn interest(service: &Service, caller: &Caller, (channel, name): &(String, String)) -> Result<Interest> {
    let (account, channel, name) = (caller.account.clone(), channel.clone(), name.clone());
    let found = service.ask(move |machine| {
        let (channel, schema) = machine.channel_for(&account, &channel)?;
        let offer = channel.offers.get(&name).filter(|offer| account.may_act_for(&offer.user).is_ok());
        let offered = Filter::given(&offer.ok_or_else(|| Problem::not_found("offer", &name))?.filters, &schema);
        let filters = machine.market(&schema, "").1.towards(&offered).conditions();
        Ok(Interest { wanted: !filters.is_empty(), filters: (!account.is_confined()).then_some(filters) })
    });
    found.await
}

/// Advertise what you will publish
#[utoipa::path(put, path = "/channels/{name}/offers/{offer}", request_body = Filters, responses((status = 200, body = Interest)))]
async fn put_offer(
    State(service): State<Service>,
    caller: Caller,
    Path(names): Path<(String, String)>,
    Body(Filters { filters }): Body<Filters>,
) -> Result<Json<Interest>> {
    let (channel, name) = names.clone();
    service.submit(&caller.name, PutOffer { channel, name, filters: Some(filters) }).await?;
    interest(&service, &caller, &names).await.map(Json)
}

/// Learn whether anyone wants what you offer, or wait until that changes
#[utoipa::path(get, path = "/channels/{name}/offers/{offer}", params(Waiting), responses((status = 200, body = Interest)))]
async fn get_interest(
    State(service): State<Service>,
    caller: Caller,
    Path(names): Path<(String, String)>,
    Query(Waiting { until, wait }): Query<Waiting>,
) -> Result<Json<Interest>> {
    let wait = wait.map(|wait| wait.parse::<Period>()).transpose().map_err(Problem::invalid)?;
    let end = tokio::time::Instant::now()
        + wait.map_or(Duration::MAX, Period::duration).min(super::subscriptions::LONGEST_WAIT);
    let mut views = service.view.subscribe();
    loop {
        let found = interest(&service, &caller, &names).await?;
        if until.is_none_or(|until| until == found.wanted) {
            return Ok(Json(found));
        }
        tokio::select! {
            _ = views.changed() => if !service.still_knows(&caller) { return Ok(Json(found)) },
            () = tokio::time::sleep_until(end) => return Ok(Json(found)),
            () = service.stopped() => return Ok(Json(found)),
        }
    }
}

/// Withdraw an offer
#[utoipa::path(delete, path = "/channels/{name}/offers/{offer}", responses((status = 204)))]
async fn withdraw_offer(
    State(service): State<Service>,
    caller: Caller,
    Path((channel, name)): Path<(String, String)>,
) -> Result<StatusCode> {
    service.submit(&caller.name, PutOffer { channel, name, filters: None }).await.map(|()| StatusCode::NO_CONTENT)
}
