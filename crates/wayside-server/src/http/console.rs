//! The console: the files that `build.rs` has made of `web/`, and its way in with a token.

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use super::extract::{COOKIE, header};
use super::routing::{Routes, routes};
use crate::problem::{Problem, Result};
use crate::secret;
use crate::service::{Caller, Service};

const PAGE: &str = include_str!(concat!(env!("OUT_DIR"), "/console.html"));

/// Each name has a hash of the content in it.
const ASSETS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The console's settings.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Console {
    tiles: Option<Tiles>,
    /// Whom the map names as the source of its tiles.
    tiles_credit: String,
}

/// The address of a tile server's images.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
struct Tiles {
    template: String,
    /// As a content security policy names it.
    origin: String,
}

impl TryFrom<String> for Tiles {
    type Error = &'static str;

    fn try_from(template: String) -> std::result::Result<Tiles, Self::Error> {
        let origin = template.splitn(4, '/').take(3).collect::<Vec<_>>().join("/").replacen("//{s}.", "//*.", 1);
        let host = origin.strip_prefix("https://").or(origin.strip_prefix("http://")).unwrap_or_default();
        let is_plain = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:*".contains(c));
        match is_plain && ["{z}", "{x}", "y}"].iter().all(|part| template.contains(part)) {
            true => Ok(Tiles { template, origin }),
            false => Err("write the address of the tiles like https://tiles.example.org/{z}/{x}/{y}.png"),
        }
    }
}

pub fn routes() -> Routes {
    Routes::new().routes(routes!(log_in_with_token))
}

/// Log in with a token
///
/// Sets the token of the `Authorization` header as the cookie, until the browser is closed.
#[utoipa::path(post, path = "/login/token", responses((status = 204)))]
async fn log_in_with_token(
    State(service): State<Service>,
    _caller: Caller,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let token = header(&headers, "authorization").and_then(|value| Some(value.split_once(' ')?.1.trim()));
    let token = token.filter(|token| !token.contains([';', ' ', '\t']));
    let token = token.ok_or_else(|| Problem::invalid("send a token that has no space or `;` as `Bearer TOKEN`"))?;
    let is_secure = service.config.tls.is_some() || header(&headers, "x-forwarded-proto") == Some("https");
    let cookie =
        format!("{COOKIE}={token}; Path=/; HttpOnly; SameSite=Strict{}", if is_secure { "; Secure" } else { "" });
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie)]))
}

fn page(Console { tiles, tiles_credit }: &Console) -> Response {
    let (template, origin) = tiles.as_ref().map_or(("", ""), |tiles| (&*tiles.template, &*tiles.origin));
    // The editor makes its style sheet as it runs.
    let nonce = secret::password();
    let policy = format!(
        "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data: {origin}; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let escaped = |text: &str| text.replace('&', "&amp;").replace('"', "&quot;");
    let page = PAGE.replace("{nonce}", &nonce).replace("{tiles}", &escaped(template));
    let headers = [
        ("content-security-policy", &*policy),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
    ];
    (headers, Html(page.replace("{credit}", &escaped(tiles_credit)))).into_response()
}

fn asset(name: &str) -> Option<Response> {
    let (_, bytes) = ASSETS.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit('.').next()? {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        "png" => "image/png",
        _ => "application/octet-stream",
    };
    let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "public, max-age=31536000, immutable")];
    Some((headers, *bytes).into_response())
}

/// Answers what no route takes. Each of the console's views has an address, so a browser gets the page for any.
pub async fn serve(State(service): State<Service>, method: Method, uri: Uri, headers: HeaderMap) -> Result<Response> {
    let (path, is_browser) = (uri.path(), header(&headers, "accept").is_some_and(|kinds| kinds.contains("text/html")));
    let found = match path.strip_prefix("/assets/") {
        _ if !matches!(method, Method::GET | Method::HEAD) || path.starts_with("/api/") => None,
        Some(name) => asset(name),
        None => (is_browser || path == "/").then(|| page(&service.config.console)),
    };
    found.ok_or_else(|| Problem::new(404, "not-found", "there is no such route; /openapi.json lists them"))
}
