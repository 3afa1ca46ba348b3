//! A stage of the plan, and its saved form.

use std::collections::BTreeMap;
use std::fmt;

use super::needs::Keys;
use crate::data::persist::{Damaged, Loaded, Persist, Reader, Writer, record};
use crate::{Error, StatementId};

const VERSION: u32 = 1;

/// Where the shards run. A timer that counts from the first event of any key can be shared out only after that event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hosting {
    /// On threads, once the first events have been played on one.
    Threads,
    /// On threads, from the state that the engine has now.
    AtOnce,
    /// Apart from the start.
    Cluster,
}

/// Over how many shards a stage can be spread.
#[derive(Clone, Debug, PartialEq)]
pub enum Spread {
    /// Any number, since it keeps nothing.
    Stateless,
    /// Any number, each with some of the keys.
    Keyed,
    /// One, for this reason.
    Single(String),
}

/// How the events of one type reach the shards of a stage.
#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    /// Each goes to any one.
    Any,
    /// By this property.
    Key(String),
    /// Each goes to all, since it changes a table or a variable that they all have a copy of.
    All,
}

/// Statements that run together. They take outside events, and those that their own and earlier stages insert.
#[derive(Clone, Debug, PartialEq)]
pub struct Stage {
    /// Over how many shards.
    pub spread: Spread,
    /// In the order of deployment. What only declares something that never changes is in no stage.
    pub statements: Vec<StatementId>,
    /// By type.
    pub inputs: BTreeMap<String, Route>,
    /// Statements of another stage that each shard of this one runs too, in silence, for its copy of what they change.
    pub replicas: Vec<StatementId>,
    /// The statements that cannot be split, and why.
    pub reasons: Vec<(StatementId, String)>,
    /// Those of its tables too.
    pub(super) keys: Keys,
    /// Those that keep anything.
    pub(super) stateful: Vec<StatementId>,
}

impl Stage {
    /// An earlier plan's stage, for a host that has sorted its events by these properties already. A type whose property
    /// is empty comes in no order that a key could use.
    pub fn keyed_by(keys: BTreeMap<String, String>) -> Stage {
        let (statements, inputs, replicas, reasons, stateful) = Default::default();
        Stage { spread: Spread::Keyed, statements, inputs, replicas, reasons, keys, stateful }
    }

    /// Whether it must run as one shard.
    pub fn is_single(&self) -> bool {
        matches!(self.spread, Spread::Single(_))
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = |(ty, route): (&String, &Route)| {
            if let Route::Key(key) = route { Some(format!("{ty}.{key}")) } else { None }
        };
        match &self.spread {
            Spread::Stateless => f.write_str("stateless"),
            Spread::Keyed => {
                write!(f, "keyed by {}", self.inputs.iter().filter_map(key).collect::<Vec<_>>().join(", "))
            }
            Spread::Single(_) => f.write_str("single"),
        }
    }
}

record!(Stage { spread, statements, inputs, replicas, reasons, keys, stateful });

impl Persist for StatementId {
    fn save(&self, out: &mut Writer) {
        self.0.save(out);
    }

    fn load(input: &mut Reader) -> Loaded<StatementId> {
        u64::load(input).map(StatementId)
    }
}

/// Saves an enum of two plain variants and one with a text.
macro_rules! three_ways {
    ($name:ident { $first:ident, $second:ident, $text:ident }) => {
        impl Persist for $name {
            fn save(&self, out: &mut Writer) {
                match self {
                    $name::$first => 0u8.save(out),
                    $name::$second => 1u8.save(out),
                    $name::$text(text) => (2u8, text.clone()).save(out),
                }
            }

            fn load(input: &mut Reader) -> Loaded<$name> {
                match u8::load(input)? {
                    0 => Ok($name::$first),
                    1 => Ok($name::$second),
                    2 => String::load(input).map($name::$text),
                    _ => Err(Damaged),
                }
            }
        }
    };
}

three_ways!(Spread { Stateless, Keyed, Single });
three_ways!(Route { Any, All, Key });

/// A plan as bytes, to be kept with the state of its shards.
pub fn save_stages(stages: &[Stage]) -> Vec<u8> {
    let mut out = Writer::default();
    VERSION.save(&mut out);
    out.all(stages.iter());
    out.data
}

/// The plan that [`save_stages`] has saved.
pub fn load_stages(saved: &[u8]) -> Result<Vec<Stage>, Error> {
    let input = &mut Reader::new(saved);
    match u32::load(input)? {
        VERSION => Ok(Persist::load(input)?),
        version => Err(Error::Snapshot(format!(
            "the plan has format {version}, and this release reads up to {VERSION}; upgrade Wayside"
        ))),
    }
}
