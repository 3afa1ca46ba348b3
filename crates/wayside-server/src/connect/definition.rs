//! A connector, as the TOML file and the API spell it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use utoipa::ToSchema;
use wayside_connect::{Context, KINDS, Kind, Make, Settings, Sink, Source};
use wayside_formats::{ExportFormat, Format};

use crate::config::Config;
use crate::machine::accounts::ADMIN;
use crate::problem::{Problem, Result, listed};
use crate::reading::Reading;

/// As a source's `format`: documents as UNICORN's clients send them.
pub const UNICORN: &str = "unicorn";

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    #[default]
    Source,
    Sink,
}

/// Its further keys are the settings of its kind.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Definition {
    pub direction: Direction,
    /// `mqtt`, `activemq`, `nats`, `kafka`, `postgres`, `http` or `folder`.
    pub kind: String,
    /// The user with whose rights it publishes or subscribes. The default is `admin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// A paused sink's queue goes on filling.
    pub paused: bool,
    /// A source tells it from the content, and a sink writes `json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
    /// For a source: the type of records that name none.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    /// For a source: the table whose rows it replaces. For a sink it is a setting of the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// For a source: the parameters of `POST /events`, such as `timezone` and `map`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub read: BTreeMap<String, Json>,
    /// A sink has this or `epl`, as a subscription does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epl: Option<String>,
    /// For a sink: send each row with its time, and send removed rows too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub envelope: bool,
    #[serde(flatten)]
    #[schema(value_type = BTreeMap<String, Json>)]
    pub settings: Settings,
}

impl Definition {
    pub fn account(&self) -> &str {
        self.account.as_deref().unwrap_or(ADMIN)
    }

    fn kind(&self) -> Result<&'static Kind> {
        KINDS.iter().find(|kind| kind.name == self.kind).ok_or_else(|| {
            Problem::invalid(format_args!("`kind` is one of {}", listed(KINDS.iter().map(|kind| kind.name))))
        })
    }

    /// Without its secrets.
    pub fn shown(&self) -> Definition {
        Definition {
            settings: self.kind().map(|kind| (kind.shown)(&self.settings)).unwrap_or_default(),
            ..self.clone()
        }
    }

    /// Lets a setting that is sent back as it was shown stand for the secret, unless that would go to another server.
    pub fn keep_secrets(&mut self, old: Option<&Definition>) -> Result<()> {
        let server = |of: &Definition| {
            let url = of.settings.get("url").and_then(Json::as_str).unwrap_or_default();
            url.split(['/', '?']).take(3).collect::<String>()
        };
        let hidden = self.shown().settings;
        let old = old.filter(|old| server(old) == server(self)).map(|old| (old.shown().settings, &old.settings));
        for (key, value) in self.settings.iter_mut().filter(|(_, value)| value.to_string().contains("***")) {
            match &old {
                Some((shown, secrets)) if shown.get(key) == Some(value) => value.clone_from(&secrets[key]),
                _ if hidden.get(key) == Some(value) => {
                    return Err(Problem::invalid(format_args!(
                        "`***` stands for a secret only while `{key}` and the server are as they were; give it in full"
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn make<T: ?Sized>(&self, make: Option<Make<T>>, context: &Context, settings: &Settings) -> Result<Box<T>> {
        let never = || Problem::invalid(format_args!("`{}` can be a source, but not a sink", self.kind));
        make.ok_or_else(never)?(context, settings).map_err(Problem::invalid)
    }

    pub fn source(&self, context: &Context) -> Result<Box<dyn Source>> {
        self.make(self.kind()?.source, context, &self.settings)
    }

    pub fn sink(&self, context: &Context) -> Result<Box<dyn Sink>> {
        let mut settings = self.settings.clone();
        settings.extend(self.table.clone().map(|table| ("table".into(), table.into())));
        self.make(self.kind()?.sink, context, &settings)
    }

    /// How a source's messages are read, unless they say what they are.
    pub fn reading(&self, config: &Config) -> Result<Reading> {
        let values = |(name, value): (&String, &Json)| {
            let text = |value: &Json| (name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from));
            value.as_array().map_or_else(|| vec![text(value)], |values| values.iter().map(text).collect())
        };
        let parameters = self.read.iter().flat_map(values).collect();
        let mut reading = Reading::new(parameters, "", config.limits.unpacked.0, self.table.is_none())
            .map_err(|problem| Problem::invalid(problem.detail.replacen("in the URL", "in `read`", 1)))?;
        if reading.strict {
            return Err(Problem::invalid("in `read`: a source cannot be `strict`, since a bad record would block it"));
        }
        let times = reading.times(&Default::default(), &Default::default());
        times.map_err(|problem| Problem::invalid(format_args!("in `read`: {problem}")))?;
        reading.type_name = self.type_name.clone().or(reading.type_name);
        if let Some(format) = self.format.as_deref().filter(|format| *format != UNICORN) {
            let file = format!("message.{}", if format == "gtfs-realtime" { "pb" } else { format });
            let wrong = || Problem::invalid("a source's `format` is csv, json, xml, xlsx, geojson or gtfs-realtime");
            reading.expect(Some(Format::of_path(file.as_ref()).ok_or_else(wrong)?));
        }
        Ok(reading)
    }

    /// That of a sink's messages; `None` for JSON.
    pub fn export(&self) -> Result<Option<ExportFormat>> {
        let wrong = |_| Problem::invalid("a sink's `format` is json, jsonl, csv, xml, xlsx or geojson");
        self.format
            .as_deref()
            .filter(|format| *format != "json")
            .map(|format| format.parse().map_err(wrong))
            .transpose()
    }

    /// Finds what is wrong without connecting.
    pub fn check(&self, name: &str, config: &Config) -> Result<()> {
        let (context, refuse) = (&context(name, "", config), |why: &str| Err(Problem::invalid(why)));
        match self.direction {
            Direction::Source if self.statement.is_some() || self.epl.is_some() || self.envelope => {
                refuse("`statement`, `epl` and `envelope` are for a sink")
            }
            Direction::Source if self.type_name.is_some() && self.table.is_some() => {
                refuse("a source gives events of a `type` or the rows of a `table`, not both")
            }
            Direction::Source => self.source(context).and(self.reading(config)).map(drop),
            Direction::Sink if self.type_name.is_some() || !self.read.is_empty() => {
                refuse("`type` and `read` are for a source")
            }
            Direction::Sink if self.statement.is_some() == self.epl.is_some() => {
                refuse("a sink has either `statement`, with a statement's name, or `epl`, with one `select`")
            }
            Direction::Sink => self.sink(context).and(self.export()).map(drop),
        }
    }
}

pub fn context(name: &str, id: &str, config: &Config) -> Context {
    Context { name: name.into(), instance: id.into(), most_bytes: config.limits.body.0 as usize }
}
