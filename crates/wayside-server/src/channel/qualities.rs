//! What a channel promises, or a consumer asks for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_store::Victim;

use crate::problem::{Problem, Result, to_json};
use crate::units::Period;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Order {
    Fifo,
    /// The highest first.
    Priority,
    /// The earliest first, whether it is a deadline or an expiry.
    Deadline,
}

/// Which messages go when a queue is full.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Discard {
    Oldest,
    Newest,
    /// The lowest.
    Priority,
    /// Those that have the least time left.
    Deadline,
}

macro_rules! qualities {
    ($($(#[$doc:meta])* $name:ident: $ty:ident,)*) => {
        /// What a subscription leaves out is as its channel has it.
        #[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Qualities {
            $($(#[$doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$ty>,)*
        }

        impl Qualities {
            pub fn or(&self, other: &Qualities) -> Qualities {
                Qualities { $($name: self.$name.as_ref().or(other.$name.as_ref()).cloned(),)* }
            }

            /// The name of each that is stated, and its value.
            pub fn stated(&self) -> Vec<(&'static str, String)> {
                [$(self.$name.as_ref().map(|value| (stringify!($name), to_json(value))),)*].into_iter().flatten().collect()
            }
        }
    };
}

qualities! {
    /// If false, a message is handed out at most once, and needs no acknowledgement. The default is true.
    persistent: bool,
    order: Order,
    /// That of events that state none. The default is 0.
    priority: i32,
    /// How many messages may wait to be handed out.
    max_length: u32,
    /// The default is `oldest`.
    discard: Discard,
    /// At most so many messages are handed out together.
    batch: u32,
    /// A batch that is not full waits this long for more.
    pace: Period,
    /// After this long, a message that has not been acknowledged is discarded.
    validity: Period,
    /// After this long, such a message raises an exception, and stays.
    max_latency: Period,
    /// For a channel, the zone that its events may not leave. For a subscription, that in which its consumer is.
    zone: String,
    /// How often each source is expected to publish.
    period: Period,
    /// How many periods in a row it may leave out.
    omissions: u32,
    /// A message that has been handed out comes again after this long without an acknowledgement. The default is 30s.
    lease: Period,
}

/// Whether a zone, such as `de/berlin/depot-1`, lies within another, such as `de/berlin`.
pub fn is_within(zone: &str, outer: &str) -> bool {
    zone.strip_prefix(outer.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Qualities {
    pub fn check(&self) -> Result<()> {
        let periods =
            [self.validity, self.max_latency, self.period, self.lease].map(|period| period.map(|period| period.0));
        let counts = [self.max_length, self.batch].map(|count| count.map(i64::from));
        let why = if periods.iter().chain(&counts).any(|given| *given == Some(0)) {
            "`max_length`, `batch`, `validity`, `max_latency`, `period` and `lease` are more than 0; for none, leave it out"
        } else if self.discard.is_some() && self.max_length.is_none() {
            "`discard` needs a `max_length`"
        } else if self.omissions.is_some() && self.period.is_none() {
            "`omissions` needs a `period`"
        } else if self
            .pace
            .is_some_and(|pace| [self.validity, self.max_latency].iter().flatten().any(|limit| pace.0 >= limit.0))
        {
            "a message could not keep its `validity` or `max_latency` while it waits for the `pace`; shorten that"
        } else {
            return Ok(());
        };
        Err(Problem::invalid(why))
    }

    pub fn cap(&self) -> Option<(u32, Victim)> {
        let victim = match self.discard {
            None | Some(Discard::Oldest) => Victim::Oldest,
            Some(Discard::Newest) => Victim::Newest,
            Some(Discard::Priority) => Victim::Priority,
            Some(Discard::Deadline) => Victim::Deadline,
        };
        self.max_length.map(|most| (most, victim))
    }
}
