//! The server's settings, as the TOML file spells them.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::channel::{self, segment};
use crate::connect::definition::{Definition, Direction};
use crate::machine::links;
use crate::units::{self, Period, Size};

const DAY_S: i64 = 86_400;

/// All settings. See `docs/server/operating.md`.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The data folder.
    pub data: PathBuf,
    /// Where to listen.
    pub listen: SocketAddr,
    /// A folder of EPL files to keep deployed.
    pub rules: Option<PathBuf>,
    /// Built-in modules to deploy with those: the name and the EPL of each.
    #[serde(skip)]
    pub packs: Vec<(&'static str, &'static str)>,
    /// Over how many threads keyed rules may be spread. The default leaves two cores to the writer and the requests.
    pub workers: Option<usize>,
    /// Whether to log JSON.
    pub log_json: bool,
    /// A token that acts as `admin`. It is never stored.
    #[serde(skip)]
    pub admin_token: Option<String>,
    /// What time it is for the rules.
    pub time: Timing,
    /// Whom the server may call.
    pub webhooks: Webhooks,
    /// For a standby, and for its primary.
    pub standby: crate::Standby,
    /// For UNICORN's clients.
    pub unicorn: crate::Unicorn,
    pub(crate) engine: EngineLimits,
    pub(crate) limits: Limits,
    pub(crate) retention: Retention,
    pub(crate) tls: Option<Tls>,
    pub(crate) smtp: Option<Smtp>,
    pub(crate) console: crate::http::Console,
    /// Where this server is, for events that may not leave their zone.
    pub(crate) zone: String,
    pub(crate) channels: BTreeMap<String, channel::definition::Definition>,
    pub(crate) links: BTreeMap<String, links::Settings>,
    pub(crate) segments: BTreeMap<String, segment::Segment>,
    sources: BTreeMap<String, Definition>,
    sinks: BTreeMap<String, Definition>,
}

/// What moves the rules' clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// The time of day.
    Wall,
    /// The times of the events.
    Event,
}

/// What time it is for the rules. It is part of the log, since a replay must use what was in force.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// By default that of the last start, and at first the wall clock.
    pub clock: Option<Clock>,
    /// How long the event clock waits for stragglers.
    pub lateness: Period,
    /// After this long without a newer event, the event clock runs on by itself. 0 is never.
    pub idle_timeout: Period,
    /// A longer step of the event clock needs a second event to confirm it.
    pub max_jump: Period,
    /// An event further ahead of the wall clock never moves the event clock.
    pub max_ahead: Period,
    /// The zone of calendar functions, and of times without an offset.
    pub timezone: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EngineLimits {
    cascade: Option<usize>,
    partial_matches: Option<usize>,
    state_rows: Option<usize>,
    value_size: Option<usize>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body: Size,
    /// What a packed body may unpack to.
    pub unpacked: Size,
    pub connections: usize,
    /// For each account.
    pub requests_per_second: u32,
    /// For each account.
    pub subscriptions: usize,
    pub query_memory: Size,
    pub query_rows: usize,
    pub min_free_disk: Size,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub age: Period,
    pub size: Size,
    pub audit: Period,
    pub idempotency: Period,
    /// A snapshot is taken when a replay of the log would take about this long.
    pub replay: Period,
}

/// Whom the server may call, and how patiently.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Webhooks {
    /// The addresses that are not public and may be called all the same.
    pub allow: Vec<Network>,
    pub(crate) timeout: Period,
    pub(crate) attempts: u32,
    pub(crate) first_retry: Period,
    pub(crate) longest_retry: Period,
}

/// An address, or a range of them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub(crate) IpNet);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smtp {
    pub host: String,
    pub port: Option<u16>,
    #[serde(default)]
    pub security: Security,
    pub from: String,
    pub user: Option<String>,
    pub password: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    #[default]
    Starttls,
    Tls,
    None,
}

impl Config {
    pub(crate) fn workers(&self) -> usize {
        let spare = || std::thread::available_parallelism().map_or(1, usize::from).saturating_sub(2);
        self.workers.unwrap_or_else(spare).clamp(1, 256)
    }
}

impl Default for Config {
    fn default() -> Config {
        Config {
            data: "wayside-data".into(),
            listen: ([127, 0, 0, 1], 8470).into(),
            rules: None,
            packs: Vec::new(),
            workers: None,
            log_json: false,
            admin_token: None,
            time: Timing::default(),
            webhooks: Webhooks::default(),
            standby: Default::default(),
            unicorn: Default::default(),
            engine: EngineLimits::default(),
            limits: Limits::default(),
            retention: Retention::default(),
            tls: None,
            smtp: None,
            console: Default::default(),
            zone: String::new(),
            channels: BTreeMap::new(),
            links: BTreeMap::new(),
            segments: BTreeMap::new(),
            sources: BTreeMap::new(),
            sinks: BTreeMap::new(),
        }
    }
}

impl Default for Timing {
    fn default() -> Timing {
        Timing {
            clock: None,
            lateness: Period(0),
            idle_timeout: Period::seconds(60),
            max_jump: Period::seconds(3600),
            max_ahead: Period::seconds(60),
            timezone: None,
        }
    }
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            body: Size(16 << 20),
            unpacked: Size(256 << 20),
            connections: 1000,
            requests_per_second: 10_000,
            subscriptions: 10_000,
            query_memory: Size(512 << 20),
            query_rows: 100_000,
            min_free_disk: Size(128 << 20),
        }
    }
}

impl Default for Retention {
    fn default() -> Retention {
        Retention {
            age: Period::seconds(90 * DAY_S),
            size: Size(20 << 30),
            audit: Period::seconds(400 * DAY_S),
            idempotency: Period::seconds(DAY_S),
            replay: Period::seconds(2),
        }
    }
}

impl Default for Webhooks {
    fn default() -> Webhooks {
        Webhooks {
            allow: Vec::new(),
            timeout: Period::seconds(10),
            attempts: 15,
            first_retry: Period::seconds(1),
            longest_retry: Period::seconds(600),
        }
    }
}

impl std::str::FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Network, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.map(Network).map_err(|_| format!("`{text}` is neither an address nor a range such as 10.0.0.0/8"))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Network, String> {
        text.parse()
    }
}

impl EngineLimits {
    pub fn options(self, timing: &Timing) -> wayside_engine::Options {
        let mut options = wayside_engine::Options::default();
        if let Some(zone) = timing.timezone.as_ref().and_then(|zone| units::time_zone(zone).ok()) {
            options.time_zone = zone;
        }
        let limits = &mut options.limits;
        limits.cascade = self.cascade.unwrap_or(limits.cascade);
        limits.partial_matches = self.partial_matches.unwrap_or(limits.partial_matches);
        limits.state_rows = self.state_rows.unwrap_or(limits.state_rows);
        limits.value_size = self.value_size.unwrap_or(limits.value_size);
        options
    }
}

pub fn toml_fault(text: &str, error: &toml::de::Error) -> String {
    let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
    format!("line {line}: {}", error.message())
}

impl Config {
    /// Reads the text of a TOML file. Its paths count from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Config, String> {
        let mut config: Config = toml::from_str(text).map_err(|error| toml_fault(text, &error))?;
        let tls = config.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
        let logs = config.segments.values_mut().flat_map(|segment| [&mut segment.candump_in, &mut segment.candump_out]);
        for path in tls.chain(logs.flatten()).chain(&mut config.rules).chain([&mut config.data]) {
            *path = folder.join(&path);
        }
        for Definition { settings, .. } in config.sources.values_mut().chain(config.sinks.values_mut()) {
            for (_, path) in settings.iter_mut().filter(|(key, _)| *key == "path" || key.ends_with("_file")) {
                if let serde_json::Value::String(path) = path {
                    *path = folder.join(&path).to_string_lossy().into();
                }
            }
        }
        for path in config.links.values_mut().flat_map(|link| &mut link.ca_file).chain(&mut config.standby.ca_file) {
            *path = folder.join(&path).to_string_lossy().into();
        }
        config.sources.values_mut().for_each(|source| source.direction = Direction::Source);
        config.sinks.values_mut().for_each(|sink| sink.direction = Direction::Sink);
        Ok(config)
    }

    /// The sources and the sinks, by name.
    pub(crate) fn connectors(&self) -> BTreeMap<String, Definition> {
        self.sources.clone().into_iter().chain(self.sinks.clone()).chain(self.unicorn.source()).collect()
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let positive = [
            ("limits.body", self.limits.body.0),
            ("limits.connections", self.limits.connections as u64),
            ("limits.requests_per_second", self.limits.requests_per_second.into()),
            ("retention.age", self.retention.age.0 as u64),
            ("retention.size", self.retention.size.0),
            ("retention.audit", self.retention.audit.0 as u64),
            ("retention.idempotency", self.retention.idempotency.0 as u64),
            ("webhooks.attempts", self.webhooks.attempts.into()),
            ("webhooks.timeout", self.webhooks.timeout.0 as u64),
        ];
        if let Some((key, _)) = positive.iter().find(|(_, value)| *value == 0) {
            return Err(format!("`{key}` must be more than 0; for no limit, write a large one"));
        }
        if self.limits.body.0 > 512 << 20 {
            return Err("`limits.body` can be at most 512MiB; send larger files in parts".into());
        }
        if let Some(name) = self.sources.keys().find(|name| self.sinks.contains_key(*name)) {
            return Err(format!("`{name}` is both a source and a sink; give each a name of its own"));
        }
        self.unicorn.check(self)?;
        if self.standby.synchronous && self.standby.of.is_none() {
            return Err("it is the standby that is `synchronous`; give it --standby-of".into());
        }
        for (name, segment) in &self.segments {
            segment.check().map_err(|why| format!("the segment `{name}`: {why}"))?;
        }
        for (name, channel) in &self.channels {
            segment::check(self, channel).map_err(|problem| format!("the channel `{name}`: {problem}"))?;
        }
        for (name, link) in &self.links {
            link.check().map_err(|problem| format!("the link `{name}`: {problem}"))?;
        }
        for (name, definition) in self.connectors() {
            let checked = crate::problem::check_name("a connector", &name).and(definition.check(&name, self));
            checked.map_err(|problem| format!("the connector `{name}`: {problem}"))?;
        }
        self.time.timezone.iter().try_for_each(|zone| units::time_zone(zone).map(drop))
    }
}
