//! UNICORN's interface, for clients that are to need nothing but a new address. See `docs/server/unicorn.md`.
//!
//! `soap` and `rest` are two spellings of the `operations`, and those are made of the server's ordinary inputs.

mod document;
pub mod fuzz;
pub mod notification;
mod operations;
mod rest;
mod rules;
mod schema;
mod soap;

use std::net::SocketAddr;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use wayside_connect::Settings;

pub use self::document::gather;
pub use self::schema::parse as parse_xml;
use crate::connect::definition::{Definition, Direction, UNICORN};
use crate::machine::accounts::{PutAccount, Rights, Role};
use crate::problem::{Problem, Result};
use crate::service::Service;

/// The settings for UNICORN's clients.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unicorn {
    /// Where to listen for them. They do not log in, so by default nowhere.
    pub listen: Option<SocketAddr>,
    account: String,
    prefix: String,
    pub(crate) repeated: Repeated,
    /// The web pages that may call it.
    origins: Vec<String>,
    /// The settings of an `activemq` connector, without its queue.
    broker: Option<Settings>,
    import_queue: Option<String>,
}

/// What becomes of an element that a document has several of.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Repeated {
    First,
    Last,
    Concat,
    Cross,
}

impl Default for Unicorn {
    fn default() -> Unicorn {
        let (listen, origins, broker, import_queue) = Default::default();
        let (account, prefix) = (UNICORN.into(), "/Unicorn".into());
        Unicorn { listen, account, prefix, repeated: Repeated::First, origins, broker, import_queue }
    }
}

impl Unicorn {
    /// A connector for one of the broker's queues.
    fn queue(&self, direction: Direction, name: &str) -> Option<Definition> {
        let mut settings = self.broker.clone()?;
        settings.insert("queue".into(), name.into());
        Some(Definition { direction, kind: "activemq".into(), settings, ..Definition::default() })
    }

    /// The source that reads the inbound queue.
    pub(crate) fn source(&self) -> Option<(String, Definition)> {
        let queue = self.queue(Direction::Source, self.import_queue.as_ref().filter(|_| self.listen.is_some())?)?;
        Some((
            UNICORN.into(),
            Definition { account: Some(self.account.clone()), format: Some(UNICORN.into()), ..queue },
        ))
    }

    pub(crate) fn check(&self, config: &crate::Config) -> std::result::Result<(), String> {
        if !self.prefix.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
            return Err("`unicorn.prefix` is a plain path, such as /Unicorn".into());
        }
        match self.queue(Direction::Source, "any") {
            Some(queue) => queue.check(UNICORN, config).map_err(|problem| format!("`unicorn.broker`: {problem}")),
            None if self.import_queue.is_some() => Err("`unicorn.import_queue` needs `unicorn.broker`".into()),
            None => Ok(()),
        }
    }

    /// Empty, or with a slash before it and none after.
    pub(crate) fn prefix(&self) -> String {
        self.prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("/{part}")).collect()
    }
}

/// Makes the default account if it is missing. Nobody can log in as that.
pub async fn admit(service: &Service) -> Result<()> {
    let name = &service.config.unicorn.account;
    if name == UNICORN && !service.view().accounts.contains_key(name) {
        let rights = Rights { roles: vec![Role::Author, Role::Publisher], ..Rights::default() };
        service.submit("", PutAccount { name: name.clone(), rights, password_hash: None }).await?;
    }
    Ok(())
}

/// Since nobody logs in, any page that a user's browser opens could otherwise act here.
async fn guard(State(service): State<Service>, request: Request, next: Next) -> Response {
    let Some(origin) = request.headers().get(header::ORIGIN).cloned() else { return next.run(request).await };
    if !service.config.unicorn.origins.iter().any(|allowed| origin == allowed) {
        return rest::refusal(Problem::forbidden("this page's origin is not among `origins` under [unicorn]"));
    }
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = if is_preflight { StatusCode::NO_CONTENT.into_response() } else { next.run(request).await };
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin),
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static("content-type, soapaction")),
        (header::VARY, HeaderValue::from_static("origin")),
    ]);
    response
}

pub fn router(service: &Service) -> Router {
    let prefix = service.config.unicorn.prefix();
    let hint =
        format!("there is no such route; SOAP is at {prefix}{}, and REST under {prefix}{}", soap::PATH, rest::PATH);
    (soap::routes(&prefix).merge(rest::routes(&prefix)))
        .fallback(async move || (StatusCode::NOT_FOUND, hint))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .with_state(service.clone())
}
