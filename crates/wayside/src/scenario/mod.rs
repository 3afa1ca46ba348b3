//! Tests for rules, written as text: statements, events, and the rows that they must give.
//!
//! ```
//! use wayside::scenario::{Mode, Outcome, Scenario};
//!
//! let text = r#"
//! case overspeed-fires-above-the-limit
//! deploy
//!     create schema Gps(bus string, speed double);
//!     @name('fast') select bus from Gps(speed > 60);
//! at 1000
//! send Gps {"bus":"b1","speed":61.5}
//! > 1000 fast + {"bus":"b1"}
//! "#;
//! let scenario = Scenario::parse("fast.scenario", text)?;
//! assert!(matches!(scenario.play(&scenario.cases()[0], Mode::Straight), Outcome::Passed));
//! # Ok::<(), String>(())
//! ```

mod compare;
mod parse;
mod play;

use std::fmt;
use std::ops::Range;

pub use self::compare::Difference;
use self::compare::Line;

/// A scenario file.
pub struct Scenario {
    file_name: String,
    text: String,
    cases: Vec<Case>,
}

/// Steps that are played on a fresh engine, whose clock stands at 0.
pub struct Case {
    name: String,
    line: usize,
    /// Or the first thing that is wrong with them.
    steps: Result<Vec<Step>, String>,
}

struct Step {
    action: Action,
    /// The step's first line and its number, to show.
    heading: String,
    line: usize,
    expected: Vec<Line>,
    /// The bytes of each expected line, with its line end.
    expected_at: Vec<Range<usize>>,
    /// The byte after the step's own lines.
    end: usize,
}

/// EPL is a range of the file's bytes, so that an error can be shown where it stands.
enum Action {
    Deploy {
        module: String,
        epl: Range<usize>,
    },
    Replace {
        module: String,
        epl: Range<usize>,
    },
    Reject {
        replaced: Option<String>,
        epl: Range<usize>,
    },
    /// A file or a folder, relative to the scenario.
    Use(String),
    Only(Vec<String>),
    Undeploy(String),
    Send {
        ty: String,
        json: String,
    },
    At(i64),
    Query(Range<usize>),
    Peek(String),
}

/// How to play a case. The rows must be the same either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// On one engine.
    Straight,
    /// After every step, the engine is saved and restored into a fresh one.
    Restoring,
    /// With the engine's fast paths turned off.
    #[doc(hidden)]
    Plain,
    /// Spread over so many workers, from which it is gathered after so many steps.
    #[doc(hidden)]
    Workers(usize, usize),
}

/// How a case fared. It prints as a report for people.
#[derive(Debug)]
pub enum Outcome {
    /// Every step gave its rows.
    Passed,
    /// It was played to the end, and these steps gave other rows.
    Differs(Vec<Difference>),
    /// It could not be played to the end, for this reason.
    Broken(String),
}

impl Case {
    /// The name after `case`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line on which it starts, counted from 1.
    pub fn line(&self) -> usize {
        self.line
    }
}

impl Scenario {
    /// Fails only if something stands before the first case. A mistake within a case breaks that case alone.
    pub fn parse(file_name: &str, text: &str) -> Result<Scenario, String> {
        let cases = parse::cases(text).map_err(|problem| format!("{file_name}: {problem}"))?;
        Ok(Scenario { file_name: file_name.to_owned(), text: text.to_owned(), cases })
    }

    /// The cases, in the order of the file.
    pub fn cases(&self) -> &[Case] {
        &self.cases
    }

    /// The file with the rows that were produced in place of those expected. Everything else stays as it was written,
    /// including the rows that match. The differences must come from playing this scenario's cases.
    pub fn updated<'a>(&self, differences: impl IntoIterator<Item = &'a Difference>) -> String {
        let line_end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut differences: Vec<&Difference> = differences.into_iter().collect();
        differences.sort_by_key(|difference| difference.line);
        let mut steps = self.cases.iter().flat_map(|case| case.steps.iter().flatten());
        let (mut text, mut copied) = (String::new(), 0);
        for difference in differences {
            let Some(step) = steps.find(|step| step.line == difference.line) else { break };
            let start = step.expected_at.first().map_or(step.end, |first| first.start);
            text += &self.text[copied..start];
            if !text.ends_with('\n') {
                text += line_end;
            }
            text.extend(difference.corrected.iter().flat_map(|line| [line, line_end]));
            copied = start;
            for old in &step.expected_at {
                text += &self.text[copied..old.start];
                copied = old.end;
            }
        }
        text + &self.text[copied..]
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        /// Later steps mostly differ because an earlier one did.
        const SHOWN: usize = 3;
        match self {
            Outcome::Passed => Ok(()),
            Outcome::Broken(reason) => writeln!(f, "{}", reason.trim_end()),
            Outcome::Differs(differences) => {
                differences.iter().take(SHOWN).try_for_each(|difference| write!(f, "{difference}"))?;
                match differences.len().saturating_sub(SHOWN) {
                    0 => Ok(()),
                    1 => writeln!(f, "and 1 later step differs"),
                    more => writeln!(f, "and {more} later steps differ"),
                }
            }
        }
    }
}
