//! Users and tokens.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::Body;
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use crate::machine::accounts::{Account, IssueToken, PutAccount, RemoveAccount, RevokeToken, Rights, Role, Token};
use crate::problem::{Problem, Result};
use crate::secret;
use crate::service::{Caller, Service};
use crate::units::{Period, Time, now_ms};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_users))
        .routes(routes!(get_user, put_user, remove_user))
        .routes(routes!(list_tokens, issue_token))
        .routes(routes!(revoke_token))
}

#[derive(Serialize, ToSchema)]
pub struct User {
    name: String,
    #[serde(flatten)]
    rights: Rights,
    has_password: bool,
    created: Time,
}

#[derive(Deserialize, ToSchema)]
struct UserChange {
    #[serde(flatten)]
    rights: Rights,
    /// If it is left out, the user keeps the one that it has. A user without one works with tokens alone.
    password: Option<String>,
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    unknown: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// What it is for.
    #[serde(default)]
    name: String,
    /// By default you. Only an admin can name another.
    user: Option<String>,
    /// By default it lasts until it is revoked.
    expires_in: Option<Period>,
}

#[derive(Serialize, ToSchema)]
struct IssuedToken {
    /// It cannot be shown again.
    token: String,
    #[serde(flatten)]
    about: Token,
}

impl User {
    pub fn of(Account { name, rights, password_hash, created }: &Account) -> User {
        User { name: name.clone(), rights: rights.clone(), has_password: password_hash.is_some(), created: *created }
    }
}

/// List the users
#[utoipa::path(get, path = "/users", params(Paging), responses((status = 200, body = Page<User>)))]
async fn list_users(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<User>>> {
    caller.require(&[Role::Admin])?;
    paging.of(service.view().accounts.clone(), |account| Ok(User::of(&account))).map(Json)
}

/// Get a user
#[utoipa::path(get, path = "/users/{name}", responses((status = 200, body = User)))]
async fn get_user(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<Json<User>> {
    caller.may_act_for(&name)?;
    service
        .view()
        .accounts
        .get(&name)
        .map(|account| Json(User::of(account)))
        .ok_or_else(|| Problem::not_found("user", &name))
}

/// Create a user, or replace its rights
#[utoipa::path(put, path = "/users/{name}", request_body = UserChange, responses((status = 200, body = User)))]
async fn put_user(
    State(service): State<Service>,
    caller: Caller,
    Path(name): Path<String>,
    Body(UserChange { rights, password, unknown }): Body<UserChange>,
) -> Result<Json<User>> {
    caller.require(&[Role::Admin])?;
    // What GET gives can be sent back. A misspelt right must not pass for none.
    if let Some(key) = unknown.keys().find(|key| !["name", "has_password", "created"].contains(&key.as_str())) {
        return Err(Problem::invalid(format_args!(
            "a user has no `{key}`, but `roles`, `publish`, `read`, `condition`, `exempt`, `email`, `disabled` and `password`"
        )));
    }
    rights.email.iter().try_for_each(|email| crate::push::mailbox(email).map(drop)).map_err(Problem::invalid)?;
    let password_hash = match password {
        Some(password) => Some(super::session::hash(&service, password).await?),
        None => None,
    };
    let account = service.submit(&caller.name, PutAccount { name, rights, password_hash }).await?;
    Ok(Json(User::of(&account)))
}

/// Remove a user
///
/// Its tokens, subscriptions and inbox go with it; if it is confined, so do its modules and its own types' events.
#[utoipa::path(delete, path = "/users/{name}", responses((status = 204)))]
async fn remove_user(State(service): State<Service>, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, RemoveAccount { name: name.clone() }).await?;
    service.backtests.forget(|user, _| user == name);
    Ok(StatusCode::NO_CONTENT)
}

/// List your tokens and sessions, or as an admin all
#[utoipa::path(get, path = "/tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
async fn list_tokens(
    State(service): State<Service>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    let (view, now) = (service.view(), Time(now_ms()));
    let live = view.tokens.values().filter(|token| token.expires.is_none_or(|end| end > now));
    let own = live.filter(|token| caller.may_act_for(&token.user).is_ok());
    paging
        .of(own.map(|token| (format!("{}_{}", token.created.0, token.id), token)), |token| Ok(Token::clone(token)))
        .map(Json)
}

/// Issue a token
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = 201, body = IssuedToken)))]
async fn issue_token(
    State(service): State<Service>,
    caller: Caller,
    Body(NewToken { name, user, expires_in }): Body<NewToken>,
) -> Result<(StatusCode, Json<IssuedToken>)> {
    if name.len() > 200 {
        return Err(Problem::invalid("the `name` of a token has up to 200 bytes"));
    }
    let (token, about) = (secret::token(), Token::new(user.as_ref().unwrap_or(&caller.name), &name, false, expires_in));
    service.submit(&caller.name, IssueToken { hash: secret::token_hash(&token), token: about.clone() }).await?;
    Ok((StatusCode::CREATED, Json(IssuedToken { token, about })))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{id}", responses((status = 204)))]
async fn revoke_token(State(service): State<Service>, caller: Caller, Path(id): Path<String>) -> Result<StatusCode> {
    service.submit(&caller.name, RevokeToken { id }).await.map(|()| StatusCode::NO_CONTENT)
}
