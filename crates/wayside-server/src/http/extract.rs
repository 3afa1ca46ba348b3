//! What a request brings: its caller and its body.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::problem::{Problem, Result, check_has_statements};
use crate::reading::Reading;
use crate::service::{Caller, Service};

pub const COOKIE: &str = "wayside_session";

/// For each part of a body.
const PATIENCE: Duration = Duration::from_secs(60);

/// Up to so much of a body that is too large is read and dropped, since many clients see no answer while they send.
const DRAINED_BYTES: usize = 64 << 20;

const DROPS_BREAKS: &str = "`curl -d` drops line breaks, so send a file with `--data-binary @FILE`";

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn reading(
    service: &Service,
    parameters: Vec<(String, String)>,
    headers: &HeaderMap,
    for_events: bool,
) -> Result<Reading> {
    Reading::new(
        parameters,
        header(headers, "content-type").unwrap_or_default(),
        service.config.limits.unpacked.0,
        for_events,
    )
}

/// A browser sends the cookie whichever page asks. But another site's page cannot add a header, and cannot hide its
/// origin from a WebSocket.
fn session(parts: &Parts) -> Result<Option<&str>> {
    let cookies = parts.headers.get_all(header::COOKIE).into_iter().flat_map(|all| all.to_str());
    let token =
        cookies.flat_map(|all| all.split(';')).find_map(|one| one.trim().strip_prefix(COOKIE)?.strip_prefix('='));
    let get = |name| header(&parts.headers, name);
    let is_own = match get("upgrade") {
        Some(_) => get("origin").and_then(|origin| origin.split_once("://")).map(|(_, host)| host) == get("host"),
        None => parts.method.is_safe() || get("x-requested-with").is_some(),
    };
    match token {
        Some(_) if !is_own => Err(Problem::forbidden("with the session cookie, send the header X-Requested-With")),
        _ => Ok(token),
    }
}

impl FromRequestParts<Service> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Caller> {
        let token = match header(&parts.headers, "authorization").and_then(|value| value.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim()),
            _ => session(parts)?,
        };
        let missing = || Problem::new(401, "unauthorized", "send a token, as `Authorization: Bearer TOKEN`");
        let caller = service.authenticate(token.ok_or_else(missing)?)?;
        service.limiters.requests.take(&caller.name).map_err(|wait_s| {
            let most = service.config.limits.requests_per_second;
            Problem::too_many(format_args!("a user can make {most} requests a second; send larger batches"), wait_s)
        })?;
        Ok(caller)
    }
}

/// A body, which counts against the memory for bodies while this lives.
pub struct Payload {
    pub bytes: Bytes,
    /// Whether it is what `curl -d @FILE` makes of a file: labelled as a form, and without line breaks.
    is_joined: bool,
    _room: Vec<OwnedSemaphorePermit>,
}

impl Payload {
    pub async fn read(request: Request, service: &Service, most: usize) -> Result<Payload> {
        let too_large = || Problem::too_large(format_args!("a body can have {most} bytes; send it in parts"));
        if header(request.headers(), "content-type").is_some_and(|kind| kind.starts_with("multipart/")) {
            return Err(Problem::new(415, "invalid", "send the file itself as the body, not a form that holds it"));
        }
        let is_form = header(request.headers(), "content-type") == Some("application/x-www-form-urlencoded");
        let declared = header(request.headers(), "content-length").and_then(|length| length.parse().ok()).unwrap_or(0);
        if declared > most && (declared > most + DRAINED_BYTES || request.headers().contains_key(header::EXPECT)) {
            return Err(too_large());
        }
        let (mut parts, mut room, mut length) = (Vec::new(), Vec::new(), 0);
        let mut body = request.into_body().into_data_stream();
        let stalled = |_| Problem::new(408, "timeout", "the body has stopped coming");
        while let Some(part) =
            timeout(PATIENCE, body.next()).await.map_err(stalled)?.filter(|_| length <= most + DRAINED_BYTES)
        {
            let part = part.map_err(|error| Problem::invalid(format_args!("the body is cut short: {error}")))?;
            length += part.len();
            if length.max(declared) <= most {
                let permit = service.limiters.bodies.clone().try_acquire_many_owned((part.len() >> 10) as u32);
                room.push(permit.map_err(|_| Problem::too_many("too many large requests are under way", 1))?);
                parts.push(part);
            }
        }
        if length > most {
            return Err(too_large());
        }
        let bytes = if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() };
        Ok(Payload {
            is_joined: is_form && bytes.iter().all(|byte| *byte >= b' ' || *byte == b'\t'),
            bytes,
            _room: room,
        })
    }

    /// The bytes of a file of records. Joined into one line, CSV would pass for a header without rows.
    pub fn file(&self) -> Result<Bytes> {
        let start = self.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.bytes).trim_ascii_start().first();
        match self.is_joined && start.is_some_and(|start| !b"{[<".contains(start)) {
            true => Err(Problem::invalid(format_args!("the body is a single line; {DROPS_BREAKS}"))),
            false => Ok(self.bytes.clone()),
        }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        let json = text(&self.bytes)?;
        // serde would take its items for the properties, in their order.
        if json.trim_start().starts_with('[') {
            return Err(Problem::invalid("the JSON body is an array; send an object"));
        }
        serde_json::from_str(&json).map_err(|error| Problem::invalid(format_args!("in the JSON body: {error}")))
    }
}

impl FromRequest<Service> for Payload {
    type Rejection = Problem;

    async fn from_request(request: Request, service: &Service) -> Result<Payload> {
        Payload::read(request, service, service.config.limits.body.0 as usize).await
    }
}

/// UTF-8, or UTF-16 with a byte-order mark.
pub fn text(bytes: &[u8]) -> Result<String> {
    let (encoding, mark) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.map(Into::into).ok_or_else(|| Problem::invalid("the text is not UTF-8; save it as that"))
}

/// A body of EPL.
pub struct Text(pub String);

impl FromRequest<Service> for Text {
    type Rejection = Problem;

    async fn from_request(request: Request, service: &Service) -> Result<Text> {
        let payload = Payload::from_request(request, service).await?;
        let epl = text(&payload.bytes)?;
        if epl.trim_start().starts_with('{') {
            return Err(Problem::invalid("the body is the EPL itself, not JSON"));
        }
        let is_open = || wayside_epl::parse_module(&format!("{epl} )")).is_ok();
        if payload.is_joined && epl.contains("//") && is_open() {
            return Err(Problem::invalid(format_args!("the text is one line that ends in a comment; {DROPS_BREAKS}")));
        }
        check_has_statements(&epl).map(|()| Text(epl))
    }
}

/// A JSON body, whatever its `Content-Type` says.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Service> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, service: &Service) -> Result<Body<T>> {
        Payload::from_request(request, service).await?.json().map(Body)
    }
}
