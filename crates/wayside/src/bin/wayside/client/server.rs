//! Requests to a server, and its problems as messages.

use std::fmt::Write;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value as Json;
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use wayside_epl::{Diagnostic, Span};

use super::shown;
use crate::Stop;
use crate::console::{self, Level};

/// A request that is safe to repeat is tried so often, with pauses that add up to half a minute.
const TRIES: u32 = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The server
    #[arg(long, value_name = "URL", env = "WAYSIDE_URL", default_value = "http://127.0.0.1:8470", global = true)]
    server: String,

    /// Your token. Other users of this machine can read an option, so prefer the variable
    #[arg(long, env = "WAYSIDE_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,

    /// Trust the certificates of this PEM file, in place of the public authorities
    #[arg(long, value_name = "FILE", env = "WAYSIDE_CA", global = true)]
    ca: Option<PathBuf>,
}

pub struct Server {
    agent: ureq::Agent,
    url: String,
    token: String,
    /// Until it has answered once, a server that cannot be reached is not waited for.
    has_answered: std::cell::Cell<bool>,
}

pub struct Request<'a> {
    server: &'a Server,
    method: &'static str,
    path: String,
    key: Option<String>,
    is_repeatable: bool,
}

pub enum Failure {
    /// The server's problem.
    Refused(Json),
    Broken(String),
}

impl Connection {
    pub fn to(url: &str, token: &str) -> Connection {
        Connection { server: url.into(), token: Some(token.into()), ca: None }
    }

    pub fn open(&self) -> Result<Server, Stop> {
        let token = self.token.clone().or_else(|| std::env::var("WAYSIDE_ADMIN_TOKEN").ok());
        let token =
            token.ok_or_else(|| Stop::failed("set WAYSIDE_TOKEN to a token; the server's first start printed one"))?;
        let mut tls = TlsConfig::builder();
        if let Some(path) = &self.ca {
            let pem = crate::text::read(path).map_err(Stop::failed)?;
            let certificate =
                |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
            tls =
                tls.root_certs(RootCerts::from(ureq::tls::parse_pem(pem.as_bytes()).flatten().filter_map(certificate)));
        }
        wayside_server::prepare_tls();
        let url = if self.server.contains("://") { self.server.clone() } else { format!("http://{}", self.server) };
        let mut config = ureq::Agent::config_builder().tls_config(tls.build()).http_status_as_error(false);
        if ["://127.", "://localhost", "://[::1]"].iter().any(|local| url.contains(local)) {
            config = config.proxy(None);
        }
        let agent = config.max_redirects(0).timeout_connect(Some(Duration::from_secs(10))).build().into();
        let url = url.trim_end_matches('/').trim_end_matches("/api/v1").into();
        Ok(Server { agent, url, token: token.trim().into(), has_answered: false.into() })
    }
}

/// Text as a part of a URL.
pub fn escaped(text: &str) -> String {
    text.bytes().fold(String::new(), |mut escaped, byte| {
        let is_plain = byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let _ = if is_plain { write!(escaped, "{}", char::from(byte)) } else { write!(escaped, "%{byte:02X}") };
        escaped
    })
}

impl Server {
    pub fn request(&self, method: &'static str, path: &str) -> Request<'_> {
        Request { server: self, method, path: path.into(), key: None, is_repeatable: method == "GET" }
    }

    /// The items of all pages.
    pub fn list(&self, path: &str) -> Result<Vec<Json>, Failure> {
        let (mut all, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.request("GET", path).with("cursor", cursor).json(&[])?;
            all.extend_from_slice(super::items(&page["items"]));
            cursor = page["next"].as_str().map(String::from);
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }
}

impl Request<'_> {
    /// Adds a parameter, if it has a value.
    pub fn with(mut self, name: &str, value: Option<impl ToString>) -> Self {
        let mark = if self.path.contains('?') { '&' } else { '?' };
        self.path.extend(value.map(|value| format!("{mark}{name}={}", escaped(&value.to_string()))));
        self
    }

    /// Lets it be sent again after a failure, with this idempotency key if it needs one.
    pub fn repeatable(self, key: Option<String>) -> Self {
        Request { key, is_repeatable: true, ..self }
    }

    fn try_once(&self, body: &[u8]) -> Result<impl Read + use<>, Failure> {
        let Server { agent, url, token, has_answered } = self.server;
        let request = ureq::http::Request::builder().method(self.method).uri(format!("{url}/api/v1{}", self.path));
        let request = self.key.iter().fold(request, |request, key| request.header("idempotency-key", key));
        let request = request.header("authorization", format!("Bearer {token}")).body(body);
        let request =
            request.map_err(|error| Failure::Broken(format!("the server's URL or the token is wrong: {error}")))?;
        let unreachable = |error: ureq::Error| {
            let advice = match error.to_string() {
                text if text.contains("CaUsedAsEndEntity") => "make the server's certificate with `CA:FALSE`",
                text if text.contains("certificate") => "name its authority with --ca, and the host as it is certified",
                _ if matches!(error, ureq::Error::Protocol(_)) => "if the server has TLS, write https://",
                _ => "is `wayside serve` running there?",
            };
            Failure::Broken(format!("cannot reach {url} ({error}); {advice}"))
        };
        let answer = agent.run(request).map_err(unreachable)?;
        has_answered.set(true);
        let (status, body) = (answer.status(), answer.into_body().into_reader());
        if status.is_success() {
            return Ok(body);
        }
        let problem = serde_json::from_reader::<_, Json>(body).ok().filter(|problem| problem["detail"].is_string());
        Err(problem.map_or_else(
            || Failure::Broken(format!("{url} answers {status}; is it a Wayside server?")),
            Failure::Refused,
        ))
    }

    pub fn send(&self, body: &[u8]) -> Result<impl Read + use<>, Failure> {
        for tried in 1..TRIES {
            match self.try_once(body) {
                Err(Failure::Broken(_)) if self.is_repeatable && self.server.has_answered.get() => {}
                Err(Failure::Refused(problem))
                    if self.is_repeatable && matches!(problem["status"].as_u64(), Some(429 | 503)) =>
                {
                    if let (3, Some(why)) = (tried, problem["detail"].as_str()) {
                        console::tell(&console::message(Level::Note, &format!("{why}; trying again"), None));
                    }
                }
                answer => return answer,
            }
            std::thread::sleep(Duration::from_millis(50 << tried).min(Duration::from_secs(8)));
        }
        self.try_once(body)
    }

    pub fn text(&self, body: &[u8]) -> Result<String, Failure> {
        std::io::read_to_string(self.send(body)?)
            .map_err(|error| Failure::Broken(format!("the answer is cut short: {error}")))
    }

    /// Null for an answer without a body.
    pub fn json(&self, body: &[u8]) -> Result<Json, Failure> {
        let text = self.text(body)?;
        let wrong = |_| Failure::Broken(format!("{} does not answer as a Wayside server does", self.server.url));
        if text.is_empty() { Ok(Json::Null) } else { serde_json::from_str(&text).map_err(wrong) }
    }
}

/// An error or a warning of the server, shown in the EPL text that it is about.
pub fn diagnostic(told: &Json, file_name: &str, epl: &str, is_warning: bool) -> Option<String> {
    let [start, end] = ["start", "end"].map(|key| told["span"][key].as_u64());
    let span = Span { start: start? as u32, end: end? as u32 };
    let mut diagnostic = Diagnostic::new(shown(&told["code"]).leak(), span, shown(&told["detail"]));
    diagnostic.help = told["help"].as_str().map(String::from);
    Some(diagnostic.render(file_name, epl, is_warning, ::console::colors_enabled_stderr()))
}

impl Failure {
    pub fn in_text(self, file_name: &str, epl: &str) -> Stop {
        match &self {
            Failure::Refused(problem) if let Some(shown) = diagnostic(problem, file_name, epl, false) => {
                Stop::Failed(shown)
            }
            _ => self.into(),
        }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Stop {
        match failure {
            Failure::Refused(told) => {
                Stop::Failed(console::message(Level::Error, &shown(&told["detail"]), told["help"].as_str()))
            }
            Failure::Broken(why) => Stop::failed(why),
        }
    }
}
