//! Logging in and out.

use axum::Json;
use axum::extract::{Extension, Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::{Body, COOKIE, Payload, header};
use super::listen::Peer;
use super::routing::{Routes, routes};
use super::users::User;
use crate::machine::accounts::{Audit, IssueToken, RevokeToken, SetPassword, Token};
use crate::problem::{Problem, Result};
use crate::secret;
use crate::service::{Caller, Service, blocking};
use crate::units::{Period, Time};

const SESSION: Period = Period::seconds(24 * 3600);

pub fn routes() -> Routes {
    Routes::new().routes(routes!(log_in)).routes(routes!(log_out)).routes(routes!(me)).routes(routes!(change_password))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Login {
    user: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
struct Session {
    token: String,
    expires: Option<Time>,
    user: User,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    old: String,
    new: String,
}

pub async fn hash(service: &Service, password: String) -> Result<String> {
    let _turn = service.limiters.hashing.acquire().await;
    blocking(move || secret::password_hash(&password)).await
}

/// Only failures count against the limits, but an attempt counts as one until it is known not to be.
async fn check_password(service: &Service, peer: &Peer, user: &str, password: String) -> Result<()> {
    let (user, address) = (&user[..user.floor_char_boundary(101)], peer.address.ip().to_string());
    let keys = [format!("{address} {user}"), address.clone(), user.into()];
    let limits = || service.limiters.logins.iter().zip(&keys);
    for (buckets, key) in limits() {
        buckets
            .take(key)
            .map_err(|wait_s| Problem::too_many(format_args!("too many failed log-ins; wait {wait_s} s"), wait_s))?;
    }
    let account = service.view().accounts.get(user).filter(|account| !account.rights.disabled).cloned();
    let (hash, turn) =
        (account.and_then(|account| account.password_hash.clone()), service.limiters.hashing.acquire().await);
    let matches = blocking(move || Ok(secret::password_matches(&password, hash.as_deref()))).await?;
    drop(turn);
    if matches {
        limits().for_each(|(buckets, key)| buckets.give_back(key));
        return Ok(());
    }
    let _ = service
        .submit("", Audit { action: "login.failed".into(), subject: user.into(), detail: format!("from {address}") })
        .await;
    Err(Problem::new(401, "unauthorized", "the user or the password is wrong"))
}

fn cookie(token: &str, lasts: Period, is_secure: bool) -> [(header::HeaderName, String); 1] {
    let (seconds, secure) = (lasts.0 / 1000, if is_secure { "; Secure" } else { "" });
    [(header::SET_COOKIE, format!("{COOKIE}={token}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))]
}

/// Log in
///
/// Gives a token for a day, and sets it as a cookie. A request that changes something and has only the cookie must
/// also have the header `X-Requested-With`.
#[utoipa::path(post, path = "/login", request_body = Login, responses((status = 200, body = Session)), security(()))]
async fn log_in(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<impl IntoResponse> {
    if header(request.headers(), "sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(Problem::forbidden("another site's page cannot log in here"));
    }
    let is_secure = service.config.tls.is_some() || header(request.headers(), "x-forwarded-proto") == Some("https");
    let Login { user, password } = Payload::read(request, &service, 8 << 10).await?.json()?;
    check_password(&service, &peer, &user, password).await?;
    let (secret, token) =
        (secret::token(), Token::new(&user, &format!("from {}", peer.address.ip()), true, Some(SESSION)));
    let expires = token.expires;
    service.submit(&user, IssueToken { hash: secret::token_hash(&secret), token }).await?;
    let user = User::of(&service.authenticate(&secret)?.account);
    Ok((cookie(&secret, SESSION, is_secure), Json(Session { token: secret, expires, user })))
}

/// End this session
#[utoipa::path(post, path = "/logout", responses((status = 204)))]
async fn log_out(State(service): State<Service>, caller: Caller) -> Result<impl IntoResponse> {
    if let Some(token) = caller.token.as_ref().filter(|token| token.session) {
        service.submit(&caller.name, RevokeToken { id: token.id.clone() }).await?;
    }
    Ok((StatusCode::NO_CONTENT, cookie("", Period(0), false)))
}

/// Tell who you are
#[utoipa::path(get, path = "/me", responses((status = 200, body = User)))]
async fn me(caller: Caller) -> Json<User> {
    Json(User::of(&caller.account))
}

/// Change your password
///
/// Your other sessions end.
#[utoipa::path(put, path = "/me/password", request_body = NewPassword, responses((status = 204)))]
async fn change_password(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
    caller: Caller,
    Body(NewPassword { old, new }): Body<NewPassword>,
) -> Result<StatusCode> {
    check_password(&service, &peer, &caller.name, old).await.map_err(|problem| match problem.status {
        401 => Problem::forbidden("the old password is wrong"),
        _ => problem,
    })?;
    let (password_hash, token_id) = (hash(&service, new).await?, caller.token.as_ref().map(|token| token.id.clone()));
    service.submit(&caller.name, SetPassword { password_hash, token_id }).await.map(|()| StatusCode::NO_CONTENT)
}
