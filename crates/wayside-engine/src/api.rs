//! What an engine gives back.

use std::fmt;
use std::rc::Rc;

use wayside_epl::{Diagnostic, Span};
use wayside_event::{Field, Row, Schema};

/// Names a statement for as long as it is deployed, also across a snapshot. An engine never uses one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StatementId(pub(crate) u64);

/// A deployed statement.
#[derive(Debug)]
#[non_exhaustive]
pub struct Statement {
    /// Its id.
    pub id: StatementId,
    /// Its `@name`, or else `stmt-N` for the Nth statement of its module.
    pub name: String,
    /// Whether it has a `@name`.
    pub named: bool,
    /// The name of its module.
    pub module: String,
    /// Whether it is a select with neither `insert into` nor `into table`.
    pub is_select: bool,
    /// Where it stands in its module's text.
    pub span: Span,
    /// The type of its rows, if it gives any. An event that it passes on may be of a subtype.
    pub schema: Option<Rc<Schema>>,
}

/// A module that has been deployed.
#[derive(Debug)]
#[non_exhaustive]
pub struct Deployment {
    /// Its statements, in the order of its text.
    pub statements: Vec<Rc<Statement>>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<Diagnostic>,
}

/// What [`replace`](crate::Engine::replace) has done, or would do.
#[derive(Debug)]
#[non_exhaustive]
pub struct Replacement {
    /// The module's statements, in the order of its new text.
    pub statements: Vec<Rc<Statement>>,
    /// One for each of those; then one for each statement that is removed; then one for each statement of another
    /// module that loses state.
    pub changes: Vec<Change>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<Diagnostic>,
}

/// What an edit does to one statement.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The statement. One that is removed, or belongs to another module, is as it was before the edit.
    pub statement: Rc<Statement>,
    /// What becomes of its state.
    pub outcome: Outcome,
    /// The same for people, part by part, in sentences whose wording may change.
    pub detail: String,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}` of {}: {}", self.statement.name, self.statement.module, self.detail)
    }
}

/// What becomes of a statement's state in an edit. It prints as its name in lower-case words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is the same but for layout and annotations, and keeps all its state.
    Unchanged,
    /// It is changed, and all the state that it needs is kept or rebuilt.
    Kept,
    /// Some of its state is kept, and some starts empty.
    PartlyKept,
    /// None of its state is kept.
    StartsEmpty,
    /// It is new.
    Added,
    /// It is gone, with its state.
    Removed,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Outcome::Unchanged => "unchanged",
            Outcome::Kept => "kept",
            Outcome::PartlyKept => "partly kept",
            Outcome::StartsEmpty => "starts empty",
            Outcome::Added => "added",
            Outcome::Removed => "removed",
        })
    }
}

/// A template that has been [defined](crate::Engine::define_template).
#[derive(Debug)]
#[non_exhaustive]
pub struct Template {
    /// Its parameters. Those without a name are called `1`, `2` and so on, in the order of the text. One that has a
    /// type at none of its uses is an `object`.
    pub parameters: Vec<Field>,
    /// What is allowed, but probably not meant.
    pub warnings: Vec<Diagnostic>,
}

/// A row of a statement that is listened to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// The statement.
    pub statement: Rc<Statement>,
    /// The engine's time when it was given.
    pub time_ms: i64,
    /// Whether it belongs to the remove stream.
    pub removed: bool,
    /// The row.
    pub row: Row,
}

impl Output {
    #[doc(hidden)]
    pub fn new(statement: Rc<Statement>, time_ms: i64, removed: bool, row: Row) -> Output {
        Output { statement, time_ms, removed, row }
    }
}

/// A run-time error. The statement gave no rows for the input at hand; other statements are not affected.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The statement.
    pub statement: Rc<Statement>,
    /// The engine's time.
    pub time_ms: i64,
    /// What went wrong.
    pub message: String,
    /// Whether the statement has passed a [limit](crate::Limits), and takes no more input until it is
    /// [edited](crate::Engine::replace).
    pub suspended: bool,
}

impl Fault {
    #[doc(hidden)]
    pub fn new(statement: Rc<Statement>, time_ms: i64, message: String, suspended: bool) -> Fault {
        Fault { statement, time_ms, message, suspended }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcome = if self.suspended { "is suspended" } else { "skipped an input" };
        write!(f, "statement `{}` of {} {outcome}: {}", self.statement.name, self.statement.module, self.message)
    }
}

/// Why an engine refused something. It has then changed nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// The EPL is wrong. [`Diagnostic::render`] shows where.
    Epl(Diagnostic),
    /// There is no such module, statement, template or event type.
    NotFound(String),
    /// A name is taken, or something else depends on what would go.
    Conflict(String),
    /// A value does not fit, or a query failed as it ran.
    Invalid(String),
    /// A snapshot is damaged, or of a newer format.
    Snapshot(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Epl(diagnostic) => diagnostic.fmt(f),
            Error::NotFound(message)
            | Error::Conflict(message)
            | Error::Invalid(message)
            | Error::Snapshot(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error::Epl(diagnostic)
    }
}
