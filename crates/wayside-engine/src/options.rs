//! How an engine is set up.

use jiff::tz::TimeZone;

use crate::Function;

/// The settings of an [`Engine`](crate::Engine).
///
/// ```
/// let mut options = wayside_engine::Options::default();
/// options.start_ms = 1_700_000_000_000;
/// options.limits.partial_matches = 10_000;
/// assert_eq!(wayside_engine::Engine::new(options).now(), 1_700_000_000_000);
/// ```
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where the clock starts, in epoch milliseconds. The default is 0.
    pub start_ms: i64,
    /// The zone of crontabs, date-time methods, and periods of months and years. The default is UTC.
    pub time_zone: TimeZone,
    /// What one statement may use.
    pub limits: Limits,
    /// Functions that EPL can call, beside the built-in ones.
    pub functions: Vec<Function>,
    /// Turns the fast paths off, so that tests can compare them with their plain twins.
    #[doc(hidden)]
    pub plain: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            start_ms: 0,
            time_zone: TimeZone::UTC,
            limits: Limits::default(),
            functions: Vec::new(),
            plain: false,
        }
    }
}

/// What one statement may use. Text past a limit is refused; a statement that passes one as it runs is suspended.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The length of a statement's text. The default is 1 MiB.
    pub statement_bytes: usize,
    /// How deep expressions and patterns may nest. The default is 100.
    pub nesting: usize,
    /// The length of a chain of events, each inserted because of the one before. The default is 1,000.
    pub cascade: usize,
    /// The partial matches of a pattern or of `match_recognize`, and the rows that a join gives at once. The default is 10 million.
    pub partial_matches: usize,
    /// The rows, groups and partitions that a statement holds. The default is 50 million.
    pub state_rows: usize,
    /// The bytes of a computed string and the items of a computed array; more is a run-time error. The default is
    /// 16 million.
    pub value_size: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            statement_bytes: 1 << 20,
            nesting: 100,
            cascade: 1_000,
            partial_matches: 10_000_000,
            state_rows: 50_000_000,
            value_size: 16_000_000,
        }
    }
}
