//! What all operators of a job are told.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use wayside_engine::Options;
use wayside_formats::Times;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// How many key groups there are.
    pub groups: usize,
    /// How many stages the job has operators for; `None` while it is being planned.
    pub stages: Option<usize>,
    #[serde(deserialize_with = "time_zone")]
    pub time_zone: Option<TimeZone>,
    /// In the order of the fields of [`wayside_engine::Limits`].
    pub limits: Option<[usize; 6]>,
    /// The type of events that name none.
    pub event_type: Option<String>,
    /// If there are any, only these statements give rows.
    pub only: Vec<String>,
    /// If the rows return to a server: what the names of their types start with.
    pub result_prefix: Option<String>,
    /// Whether that is the server of the rules, whose statements have their names already.
    pub returns_to_repository: bool,
}

fn time_zone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<TimeZone>, D::Error> {
    let name = Option::<String>::deserialize(input)?;
    name.map(|name| DateTimeParser::new().parse_time_zone(name).map_err(D::Error::custom)).transpose()
}

impl Job {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        options.time_zone = self.time_zone.clone().unwrap_or(TimeZone::UTC);
        if let Some(given) = self.limits {
            let it = &mut options.limits;
            [it.statement_bytes, it.nesting, it.cascade, it.partial_matches, it.state_rows, it.value_size] = given;
        }
        options
    }

    pub fn times(&self) -> Times {
        let mut times = Times::default();
        times.zone = self.time_zone.clone();
        times
    }
}
