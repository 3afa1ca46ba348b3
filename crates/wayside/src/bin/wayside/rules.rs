//! Rule files, compiled, with the types that they leave undeclared inferred from the inputs.

use std::path::PathBuf;
use std::rc::Rc;

use console::colors_enabled_stderr;
use wayside_engine::{Engine, Error, Options, Statement, StatementId};
use wayside_epl::ast::StatementKind;
use wayside_epl::{Diagnostic, Span};
use wayside_event::Schema;
use wayside_formats::{Binding, Format, Survey, Times, declaration, realtime_types};
use wayside_transport::Pack;

use crate::args::{Check, Setup};
use crate::console::{Console, Level, message, tell};
use crate::reading::Reading;
use crate::source::{self, Source};
use crate::tables::Tables;
use crate::{Stop, schema, text};

/// `wayside check`.
pub fn check(args: &Check) -> Result<bool, Stop> {
    let console = Rc::new(Console::new(false));
    let rules = Rules::compile(
        &args.rules,
        &mut Source::all(&args.input, &args.setup.reading, &console)?,
        &args.setup,
        false,
        &console,
    )?;
    rules.tables.load(&mut rules.start(0)?.0)?;
    rules.inferred.iter().for_each(|module| tell(&module.as_note()));
    let counts = [(rules.statements, "statement"), (rules.warnings, "warning")];
    let [statements, warnings] = counts.map(|(number, noun)| text::count(number as u64, noun));
    tell(&format!("ok: {statements}, {warnings}"));
    Ok(true)
}

struct Module {
    name: String,
    epl: String,
}

/// Rules that are known to compile.
pub struct Rules {
    files: Vec<Module>,
    /// One for each inferred type, deployed before the files.
    inferred: Vec<Module>,
    /// The names of the types that were declared with `create schema` or inferred.
    input_types: Vec<String>,
    /// The types to read events as.
    schemas: Vec<Rc<Schema>>,
    /// The rows of the statements that print theirs, each under its statement's name.
    pub printed: Vec<Rc<Schema>>,
    pub tables: Tables,
    times: Times,
    options: Options,
    /// What `--set` and `--only` say.
    settings: Vec<String>,
    only: Vec<String>,
    statements: usize,
    warnings: usize,
}

impl Rules {
    /// Prints the warnings, and gives each source its type if that is plain. With `is_streaming`, a pipe is not read to
    /// its end to infer a type.
    pub fn compile(
        paths: &[PathBuf],
        sources: &mut [Source],
        setup: &Setup,
        is_streaming: bool,
        console: &Rc<Console>,
    ) -> Result<Rules, Stop> {
        let (times, options) = (setup.reading.times(), setup.options());
        let tables = Tables::open(&setup.table, &setup.reading, console)?;
        source::check_scopes(&setup.reading, sources.iter().chain(tables.sources()))?;
        let limits =
            wayside_epl::Limits { statement_bytes: options.limits.statement_bytes, nesting: options.limits.nesting };
        let (mut files, mut input_types) = (Vec::new(), Vec::new());
        let mut note_types = |file: &Module| {
            let statements = wayside_epl::parse_module_with(&file.epl, limits);
            for statement in statements.map_err(|error| Stop::Failed(file.render(&error, false)))? {
                if let StatementKind::CreateSchema(schema) = statement.kind {
                    input_types.push(schema.name.text);
                }
            }
            Ok::<(), Stop>(())
        };
        for (name, epl) in Pack::modules(&setup.pack) {
            files.push(Module { name: format!("{name}.epl"), epl: epl.into() });
            files.last().map(&mut note_types).transpose()?;
        }
        let mut xsd_types = Vec::new();
        for path in paths {
            if schema::is_xsd(path) {
                let others: Vec<PathBuf> = paths.iter().filter(|other| schema::is_xsd(other)).cloned().collect();
                let schema = schema::of_xsd(path, &others, &Default::default())?;
                files.push(Module { name: path.display().to_string(), epl: declaration(&schema) });
                xsd_types.push(schema.name.clone());
                continue;
            }
            let file = Module { name: path.display().to_string(), epl: text::read(path).map_err(Stop::failed)? };
            note_types(&file)?;
            files.push(file);
        }
        input_types.append(&mut xsd_types);
        let mut rules = Rules {
            files,
            inferred: Vec::new(),
            input_types,
            schemas: Vec::new(),
            printed: Vec::new(),
            tables,
            times,
            options,
            settings: setup.set.clone(),
            only: setup.only.clone(),
            statements: 0,
            warnings: 0,
        };
        // Each round either succeeds or learns one more type.
        loop {
            let mut engine = Engine::new(rules.options(0));
            let (module, error) = match rules.deploy(&mut engine) {
                Ok((statements, warnings)) => {
                    warnings.iter().for_each(|warning| tell(warning));
                    (rules.statements, rules.warnings) = (statements.len(), warnings.len());
                    rules.schemas = engine.schemas().cloned().collect();
                    let rows = |it: &Rc<Statement>| Some(Schema::new(&it.name, it.schema.as_ref()?.fields.clone()));
                    rules.printed = rules.printing(statements)?.iter().filter_map(rows).collect();
                    break;
                }
                Err(failure) => failure,
            };
            if let Error::Epl(Diagnostic { code: "unknown-type", span, .. }) = &error
                && let name = span.of(&module.epl).trim_matches('`').to_owned()
                && let place = format!("the inferred type {name}")
                && !rules.input_types.contains(&name)
                && rules.inferred.iter().all(|module| module.name != place)
                && let Some(epl) = rules.supply(&name, sources, is_streaming)?
            {
                rules.inferred.push(Module { name: place, epl });
                if rules.tables.names().all(|table| table != name) {
                    rules.input_types.push(name);
                }
                continue;
            }
            return Err(rules.refusal(module, error));
        }
        rules.check_mappings(&setup.reading)?;
        // A type that is part of another is not what a file holds.
        let is_nested = |name: &String| {
            rules
                .schemas
                .iter()
                .flat_map(|schema| &schema.fields)
                .any(|field| field.ty.to_string().trim_end_matches("[]") == name)
        };
        let outer: Vec<&String> = rules.input_types.iter().filter(|name| !is_nested(name)).collect();
        let only = rules
            .input_types
            .first()
            .filter(|_| rules.input_types.len() == 1)
            .or(outer.first().copied().filter(|_| outer.len() == 1));
        for source in sources {
            if source.ty.is_none() {
                source.ty = rules.input_types.iter().find(|name| source.is_called(name)).or(only).cloned();
            }
            source.ty.iter().try_for_each(|name| rules.schema(name, "--input").map(drop))?;
        }
        Ok(rules)
    }

    /// An engine whose clock stands at `start_ms`, and the statements whose rows it puts out.
    pub fn start(&self, start_ms: i64) -> Result<(Engine, Vec<Rc<Statement>>), Stop> {
        let mut engine = Engine::new(self.options(start_ms));
        let all = self.deploy(&mut engine).map_err(|(module, error)| self.refusal(module, error))?.0;
        all.iter().for_each(|statement| engine.listen(statement.id, false));
        let statements = self.printing(all)?;
        statements.iter().for_each(|statement| engine.listen(statement.id, true));
        for setting in &self.settings {
            let query = Module { name: "--set".into(), epl: format!("set {setting}") };
            engine.query(&query.epl).map_err(|error| self.refusal(&query, error))?;
        }
        Ok((engine, statements))
    }

    /// The name and the text of each module, in the order of deployment.
    pub fn modules(&self) -> impl Iterator<Item = (&str, &str)> {
        self.inferred.iter().chain(&self.files).map(|module| (&*module.name, &*module.epl))
    }

    /// Those that `--only` names; else those with a name; else, if none has one, the selects.
    fn printing(&self, mut statements: Vec<Rc<Statement>>) -> Result<Vec<Rc<Statement>>, Stop> {
        let any_named = statements.iter().any(|statement| statement.named);
        statements.retain(|statement| if any_named { statement.named } else { statement.is_select });
        let known = || statements.iter().map(|statement| &statement.name);
        if let Some(name) = self.only.iter().find(|name| known().all(|known| known != *name)) {
            let error = Diagnostic::new("unknown-statement", Span::default(), format!("--only: no statement `{name}`"));
            let error = error.suggest(name, known());
            return Err(Stop::Failed(message(Level::Error, &error.message, error.help.as_deref())));
        }
        statements.retain(|statement| self.only.is_empty() || self.only.contains(&statement.name));
        Ok(statements)
    }

    /// `FILE:LINE` of a statement.
    pub fn place(&self, statement: &Statement) -> String {
        let text = self.files.iter().find(|file| file.name == statement.module).map_or("", |file| &file.epl);
        let line = Span { start: 0, end: statement.span.start }.of(text).matches('\n').count() + 1;
        format!("{}:{line}", statement.module)
    }

    /// The statement that `--trace` means.
    pub fn traced(&self, engine: &Engine, name: &str) -> Result<StatementId, Stop> {
        let is_meant = |statement: &&Rc<Statement>| {
            (statement.named && statement.name == name) || (name.contains(':') && self.place(statement) == name)
        };
        engine.statements().filter(is_meant).last().map(|statement| statement.id).ok_or_else(|| {
            let known = engine.statements().filter(|statement| statement.named).map(|statement| &statement.name);
            let error =
                Diagnostic::new("unknown-statement", Span::default(), format!("--trace: no statement `{name}`"))
                    .suggest(name, known);
            Stop::Failed(message(
                Level::Error,
                &error.message,
                error.help.as_deref().or(Some("give its @name, or the FILE:LINE where it starts")),
            ))
        })
    }

    /// How to read a source. Each of `time_columns` is `[TYPE=]FIELD`.
    pub fn binding(&self, source: &Source, time_columns: &[String]) -> Result<Binding, Stop> {
        let mut binding = Binding::default();
        binding.types = self.schemas.clone();
        binding.default_type = source.ty.as_ref().map(|name| self.schema(name, "--input")).transpose()?;
        binding.times = self.times.clone();
        for argument in time_columns {
            binding.time_columns.push(match argument.split_once('=') {
                Some((name, column)) => (Some(self.schema(name, "--time")?.name.clone()), column.to_owned()),
                None => (None, argument.clone()),
            });
        }
        Ok(binding)
    }

    fn schema(&self, name: &str, option: &str) -> Result<Rc<Schema>, Stop> {
        self.schemas.iter().find(|schema| schema.name == name).cloned().ok_or_else(|| {
            let text = format!("{option} names the type `{name}`, which the rules neither declare nor use");
            let known = self.schemas.iter().map(|schema| &schema.name);
            let error = Diagnostic::new("unknown-type", Span::default(), text).suggest(name, known);
            Stop::Failed(message(Level::Error, &error.message, error.help.as_deref()))
        })
    }

    fn options(&self, start_ms: i64) -> Options {
        let mut options = self.options.clone();
        options.start_ms = start_ms;
        options
    }

    /// Returns the statements of the files, and the warnings about them.
    fn deploy(&self, engine: &mut Engine) -> Result<Deployed, (&Module, Error)> {
        for module in &self.inferred {
            engine.deploy(&module.name, &module.epl).map_err(|error| (module, error))?;
        }
        let (mut statements, mut warnings) = (Vec::new(), Vec::new());
        for file in &self.files {
            let deployment = engine.deploy(&file.name, &file.epl).map_err(|error| (file, error))?;
            statements.extend(deployment.statements);
            warnings.extend(deployment.warnings.iter().map(|warning| file.render(warning, true)));
        }
        Ok((statements, warnings))
    }

    /// The inferred types are shown too, since the mistake may be in them.
    fn refusal(&self, module: &Module, error: Error) -> Stop {
        let mut text = match error {
            Error::Epl(error) if error.code == "unknown-type" && error.message.starts_with("no event type") => {
                let help = "declare it with `create schema`, or have it inferred with --input TYPE=FILE";
                let tables: Vec<&str> = self.tables.names().collect();
                let tables =
                    if tables.is_empty() { String::new() } else { format!("; --table gives {}", tables.join(", ")) };
                module.render(&error.help(format!("{help}{tables}")), false)
            }
            Error::Epl(error) => module.render(&error, false),
            other => message(Level::Error, &format!("{}: {other}", module.name), None),
        };
        self.inferred.iter().for_each(|module| text = format!("{}\n{}", text.trim_end(), module.as_note()));
        Stop::Failed(text)
    }

    /// The declaration of a name that the rules only use: a table's, an input's, or one of GTFS-Realtime.
    fn supply(&self, name: &str, sources: &mut [Source], is_streaming: bool) -> Result<Option<String>, Stop> {
        if let Some(epl) = self.tables.declaration(name)? {
            return Ok(Some(epl));
        }
        let built_in = realtime_types().into_iter().find(|schema| schema.name == name);
        let inferred = self.infer(name, sources, is_streaming)?;
        let has_feed = sources.iter().any(|source| source.format == Some(Format::GtfsRealtime));
        let schema = if has_feed { built_in.or(inferred) } else { inferred.or(built_in) };
        Ok(schema.as_deref().map(declaration))
    }

    /// A misspelt property would leave its column unread.
    fn check_mappings(&self, reading: &Reading) -> Result<(), Stop> {
        let known = || self.schemas.iter().flat_map(|schema| &schema.fields).map(|field| &field.name);
        let mapped = reading.given().filter(|given| given.option == "map").filter_map(|it| it.value.split('=').next());
        match mapped.into_iter().find(|property| !known().any(|name| source::is_alike(name, property))) {
            Some(property) => {
                let text = format!("--map PROPERTY=COLUMN names the property `{property}`, which no type has");
                let error = Diagnostic::new("unknown-property", Span::default(), text).suggest(property, known());
                Err(Stop::Failed(message(Level::Error, &error.message, error.help.as_deref())))
            }
            None => Ok(()),
        }
    }

    /// Infers a type from the records that name it and the sources that are said or called to be of it. If the rules
    /// know no type at all yet, sources of no stated type are taken to be of it too.
    fn infer(&self, name: &str, sources: &mut [Source], is_streaming: bool) -> Result<Option<Rc<Schema>>, Stop> {
        let is_given = |source: &Source| source.ty.as_ref().map_or_else(|| source.is_called(name), |ty| ty == name);
        let mut is_found = sources.iter().any(is_given);
        let may_guess = !is_found && self.input_types.is_empty();
        let owns = |source: &Source| is_given(source) || (may_guess && source.ty.is_none());
        // Files first: there is no need to wait for a pipe that may never have such a record if a file has one.
        for is_file in [true, false] {
            for source in sources.iter_mut().filter(|source| source.size.is_some() == is_file) {
                if !is_streaming {
                    source.keep()?;
                }
                if source.size.is_some() || !is_found || owns(source) {
                    source.look_for(name, owns(source), &self.times)?;
                    is_found |= source.survey().is_some_and(|survey| survey.has(Some(name)));
                }
            }
        }
        let may_guess = may_guess && !is_found;
        for source in sources.iter_mut().filter(|source| source.ty.is_none() && (may_guess || source.is_called(name))) {
            source.ty = source.survey().is_some_and(|survey| survey.has(None)).then(|| name.to_owned());
        }
        let surveys = sources.iter().filter_map(|source| Some((source.survey()?, source.ty.as_deref() == Some(name))));
        Ok(Survey::infer(name, surveys))
    }
}

type Deployed = (Vec<Rc<Statement>>, Vec<String>);

impl Module {
    fn render(&self, diagnostic: &Diagnostic, is_warning: bool) -> String {
        diagnostic.render(&self.name, &self.epl, is_warning, colors_enabled_stderr())
    }

    fn as_note(&self) -> String {
        let line = self.epl.replace(",\n    ", ", ").replace("\n    ", "").replace("\n)", ")").replace('\n', " ");
        message(Level::Note, &format!("inferred from the input: {}", line.trim_end()), None)
    }
}
