//! Polls a feed. Each answer that differs from the last is one picture.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use ureq::Agent;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::address::{ANSWER_LIMIT, Address, CONNECT_LIMIT, Scheme};
use crate::settings::{Given, Login};
use crate::{Batch, Context, Failure, Incoming, Reader, Result, Settings, Source, async_trait, blocking, digest};

const SCHEMES: &[Scheme] = &[("https", 443, true), ("http", 80, false)];

#[derive(Clone)]
struct Feed {
    address: Address,
    /// Its query may hold a key, so it is never shown.
    url: Uri,
    headers: HeaderMap,
    every: Duration,
    most_bytes: usize,
}

/// What is known of the last answer.
#[derive(Clone, Default, Deserialize, Serialize)]
struct Position {
    /// A digest, like `body`.
    url: String,
    body: String,
    etag: Option<String>,
    last_modified: Option<String>,
}

struct Poller {
    feed: Feed,
    agent: Agent,
    position: Position,
    due: Instant,
    news: Option<Batch>,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let (address, login) = (Address::read(&mut given, SCHEMES)?.checked()?, given.login()?);
    let written =
        given.get::<BTreeMap<String, String>>("headers", "a table of texts, such as { x-api-key = \"…\" }")?;
    let (mut written, every) = (written.unwrap_or_default(), given.period("every", 30)?);
    given.finish()?;
    let url = settings["url"].as_str().and_then(|url| url.parse().ok());
    let url = url.ok_or_else(|| Failure("`url` has a character that must be encoded, as a space is by %20".into()))?;
    if let Some(Login { user, password }) = login {
        let pair = BASE64_STANDARD.encode(format!("{user}:{}", password.unwrap_or_default()));
        written.insert("authorization".into(), format!("Basic {pair}"));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) else {
            return Err(Failure("in `headers`, a name must be one word without a colon, and a value one line".into()));
        };
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(|_| Failure("there are too many `headers`".into()))?;
    }

    Ok(Box::new(Feed { address, url, headers, every, most_bytes: context.most_bytes }))
}

/// By URL, the times to come that `Retry-After` has named. They outlast a source, which is made anew for each try.
fn not_before() -> MutexGuard<'static, BTreeMap<String, Instant>> {
    static TIMES: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let mut times = TIMES.lock().unwrap_or_else(PoisonError::into_inner);
    times.retain(|_, time| *time > Instant::now());
    times
}

/// Seconds or a date, and at most a day.
fn retry_after(text: &str) -> Option<Duration> {
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds = text.parse().ok().or_else(|| Some(until()?.duration_since(jiff::Timestamp::now()).as_secs() + 1))?;
    Some(Duration::from_secs(seconds.clamp(0, 86_400) as u64))
}

impl Feed {
    fn agent(&self) -> Result<Agent> {
        let own: Vec<_> = self.address.authorities()?.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let roots = if own.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&own) };
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .https_only(self.address.is_tls)
            // A redirection would take secret headers to another host.
            .max_redirects(if self.headers.is_empty() { 5 } else { 0 })
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_LIMIT))
            .timeout_global(Some(ANSWER_LIMIT))
            .accept_encoding("gzip")
            .user_agent(concat!("wayside/", env!("CARGO_PKG_VERSION")));
        Ok(config.build().into())
    }

    /// Gives nothing if the feed says that it has not changed since `last`.
    fn get(&self, agent: &Agent, last: &Position) -> Result<Option<(Incoming, Position)>> {
        if let Some(wait) = not_before().get(&self.url.to_string()).map(|time| *time - Instant::now()) {
            return Err(self
                .address
                .failure(format!("the feed has asked us to wait, for {} s more", wait.as_secs() + 1)));
        }
        let mut request = agent.get(&self.url);
        let conditions = [(header::IF_NONE_MATCH, &last.etag), (header::IF_MODIFIED_SINCE, &last.last_modified)];
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        for (name, value) in conditions.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            request = request.header(name, value);
        }
        let (head, body) = request.call().map_err(|error| self.failure(error))?.into_parts();
        let text = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).map(String::from);
        if !head.status.is_success() {
            let wait = text("retry-after").and_then(|it| retry_after(&it));
            not_before().extend(wait.map(|wait| (self.url.to_string(), Instant::now() + wait)));
            let advice = match head.status.as_u16() {
                304 => return Ok(None),
                300..400 => "with `headers` or `user`, no redirection is followed, so give its target as `url`",
                401 | 403 => "check the key in `headers` or `url`, or `user` and `password`",
                429 => "make `every` longer",
                400..500 => "check `url`",
                _ => "it will be asked again",
            };
            return Err(self.address.failure(format_args!("the feed answers {}; {advice}", head.status)));
        }
        let mut bytes = self.limited(body.into_reader())?;
        let is_gzip = text("content-encoding").is_some_and(|it| it.to_ascii_lowercase().ends_with("gzip"));
        if is_gzip && (1..=self.most_bytes).contains(&bytes.len()) {
            bytes = self.limited(flate2::read::MultiGzDecoder::new(&bytes[..]))?;
        }
        let (etag, last_modified) = (text("etag"), text("last-modified"));
        let position = Position { url: last.url.clone(), body: digest(&bytes), etag, last_modified };
        let origin = format!("{}{}", self.address, self.url.path());
        if bytes.len() > self.most_bytes {
            return Ok(Some((Incoming::too_large(origin, self.most_bytes), position)));
        }
        Ok(Some((
            Incoming { body: bytes.into(), origin, media_type: text("content-type"), ..Incoming::default() },
            position,
        )))
    }

    /// Stops one byte past the limit.
    fn limited(&self, reader: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = reader.take((self.most_bytes as u64).saturating_add(1)).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| self.address.failure(format_args!("the answer is broken: {error}")))
    }

    /// Some of the library's errors quote a URL.
    fn failure(&self, error: ureq::Error) -> Failure {
        match error {
            ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) | ureq::Error::Protocol(_) => {
                self.address.failure("the answer is no HTTP, or leads to an address that is wrong or has no TLS")
            }
            error => self.address.unreachable(error),
        }
    }
}

#[async_trait]
impl Source for Feed {
    async fn test(&self) -> Result<String> {
        let feed = self.clone();
        let (message, _) = blocking(move || feed.get(&feed.agent()?, &Position::default())).await?.unwrap_or_default();
        if let Some(fault) = message.fault {
            return Err(self.address.failure(fault));
        }
        let media_type = message.media_type.as_deref().unwrap_or("no stated type");
        Ok(format!("{} gives {} bytes of {media_type}", message.origin, message.body.len()))
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        let url = digest(self.url.to_string().as_bytes());
        let stored = position.and_then(|it| serde_json::from_str::<Position>(it).ok()).filter(|it| it.url == url);
        let position = stored.unwrap_or(Position { url, ..Position::default() });
        let mut poller = Poller { feed: self.clone(), agent: self.agent()?, position, due: Instant::now(), news: None };
        // Only an answer shows that the feed is there.
        poller.poll().await?;
        Ok(Box::new(poller))
    }
}

impl Poller {
    async fn poll(&mut self) -> Result<()> {
        self.due = Instant::now() + self.feed.every;
        let (feed, agent, last) = (self.feed.clone(), self.agent.clone(), self.position.clone());
        let Some((message, position)) = blocking(move || feed.get(&agent, &last)).await? else { return Ok(()) };
        if std::mem::replace(&mut self.position, position).body != self.position.body {
            let (position, is_picture) = (serde_json::to_string(&self.position).ok(), message.fault.is_none());
            self.news = Some(Batch { messages: vec![message], position, is_picture });
        }
        Ok(())
    }
}

#[async_trait]
impl Reader for Poller {
    async fn read(&mut self) -> Result<Batch> {
        loop {
            if let Some(news) = self.news.take() {
                return Ok(news);
            }
            sleep_until(self.due).await;
            self.poll().await?;
        }
    }

    async fn acknowledge(&mut self) -> Result<()> {
        Ok(())
    }
}
