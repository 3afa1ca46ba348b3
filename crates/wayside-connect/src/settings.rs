//! Reads a connector's settings. No error repeats a value that may be a secret.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Context, Failure, Result, Settings};

pub const HIDDEN: &str = "***";

/// Remembers the keys that were asked for, so that [`Given::finish`] can refuse the others.
pub struct Given<'a> {
    settings: &'a Settings,
    known: Vec<&'static str>,
}

pub struct Login {
    pub user: String,
    pub password: Option<String>,
}

impl Given<'_> {
    pub fn new(settings: &Settings) -> Given<'_> {
        Given { settings, known: Vec::new() }
    }

    /// `shape` completes "must be".
    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str, shape: &str) -> Result<Option<T>> {
        self.known.push(key);
        let value = self.settings.get(key).filter(|value| !value.is_null());
        value.map(|value| T::deserialize(value).map_err(|_| Failure(format!("`{key}` must be {shape}")))).transpose()
    }

    /// One line, so that it cannot end a protocol's header.
    pub fn text(&mut self, key: &'static str) -> Result<Option<String>> {
        self.get(key, "text, in quotes")?.map(|text| line(key, text)).transpose()
    }

    pub fn needed(&mut self, key: &'static str, example: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| missing(key, example))
    }

    /// A list that is not empty, or one text.
    pub fn list(&mut self, key: &'static str, example: &str) -> Result<Vec<String>> {
        let list = match self.settings.get(key) {
            Some(Value::String(_)) => Vec::from_iter(self.text(key)?),
            _ => self.get(key, &format!("a list, such as [\"{example}\"]"))?.unwrap_or_default(),
        };
        if list.is_empty() {
            return Err(missing(key, example));
        }
        list.into_iter().map(|text| line(key, text)).collect()
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let shape = names.join(" or ");
        let Some(text) = self.get::<String>(key, &shape)? else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| *name == text);
        chosen.map(|(_, value)| Some(*value)).ok_or_else(|| Failure(format!("`{key}` must be {shape}")))
    }

    pub fn period(&mut self, key: &'static str, default_s: u64) -> Result<Duration> {
        let shape = "a period from 10ms to 3650d, with its unit: \"500ms\", \"30s\", \"5min\", \"2h\", \"7d\"";
        let Some(text) = self.get::<String>(key, shape)? else { return Ok(Duration::from_secs(default_s)) };
        let period = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let period = period.ok().filter(|period| period.as_millis() >= 10 && period.as_hours() <= 3650 * 24);
        period.map(|period| period.unsigned_abs()).ok_or_else(|| Failure(format!("`{key}` must be {shape}")))
    }

    pub fn login(&mut self) -> Result<Option<Login>> {
        match (self.text("user")?, self.text("password")?) {
            (None, Some(_)) => Err(Failure("there is a `password` but no `user`; add it".into())),
            (user, password) => Ok(user.map(|user| Login { user, password })),
        }
    }

    /// `start`: whether a new source leaves out what the broker already has.
    pub fn starts_at_end(&mut self) -> Result<bool> {
        Ok(self.choice("start", &[("first", false), ("new", true)])?.unwrap_or(false))
    }

    pub fn client_id(&mut self, context: &Context) -> Result<String> {
        Ok(self.text("client_id")?.unwrap_or_else(|| context.client_id()))
    }

    pub fn finish(self) -> Result<()> {
        match self.settings.keys().find(|key| !self.known.contains(&key.as_str())) {
            Some(key) => Err(Failure(format!("`{key}` is no setting here; there are {}", self.known.join(", ")))),
            None => Ok(()),
        }
    }
}

impl Context {
    pub(crate) fn client_id(&self) -> String {
        format!("wayside-{:.8}-{}", self.instance, self.name)
    }
}

pub fn missing(key: &str, example: &str) -> Failure {
    Failure(format!("`{key}` is missing; write, for example, {key} = \"{example}\""))
}

fn line(key: &str, text: String) -> Result<String> {
    if text.is_empty() || text.len() > 60_000 || text.contains(char::is_control) {
        return Err(Failure(format!("`{key}` must be one line of 1 to 60,000 bytes")));
    }
    Ok(text)
}

/// The settings without passwords, tokens, the values of headers, and those in the query of a URL.
pub fn shown(settings: &Settings) -> Settings {
    let show = |key: &str, value: &Value| match (key, value) {
        ("headers", Value::Object(headers)) => headers.keys().map(|name| (name.clone(), HIDDEN)).collect(),
        ("password" | "token" | "headers", _) => HIDDEN.into(),
        ("url", Value::String(url)) => shown_url(url).into(),
        _ => value.clone(),
    };
    settings.iter().map(|(key, value)| (key.clone(), show(key, value))).collect()
}

fn shown_url(url: &str) -> String {
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    if place.contains('@') {
        return HIDDEN.into();
    }
    let show = |pair: &str| match pair.split_once('=') {
        Some(("sslmode", _)) => pair.into(),
        Some((name, _)) => format!("{name}={HIDDEN}"),
        None => HIDDEN.into(),
    };
    if query.is_empty() {
        url.into()
    } else {
        format!("{place}?{}", Vec::from_iter(query.split('&').map(show)).join("&"))
    }
}
