//! On-demand queries.
//!
//! One that names only the caller's own windows and tables runs in the live engine. Any other runs in an engine of its
//! own, where each type that it names is a window filled with what the caller may read of it. So the engine's whole
//! query language works on history, and it cannot see past the caller's rights.

use std::ops::RangeInclusive;

use wayside_engine::{Condition, Engine, Kind, Options};
use wayside_epl::ast::{self, Select, Source as From, StatementKind};
use wayside_event::{Row, RowBuilder, Schema, Type, Value};
use wayside_store::Db;

use crate::history::{Scan, Source};
use crate::machine::accounts::{Account, Gate, Role};
use crate::machine::stores::{Mutate, too_many_rows};
use crate::machine::view::{TypeView, View};
use crate::problem::{Problem, Result};
use crate::service::{Caller, Service};
use crate::shape::{Declarations, Rows, quoted};

/// A query over history can name this column for an event's time.
const TIME: &str = "@time";

/// What a window takes for a row, beside the row.
const ROW_OVERHEAD: usize = 48;

/// About what an aggregate takes for a group.
const GROUP_BYTES: usize = 200;

fn too_much() -> Problem {
    Problem::too_large("the query needs too much memory; narrow it with ?from= and ?to=, or with a condition")
}

/// All that may be a name in EPL, leaving out text in quotes.
pub fn words(epl: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), epl);
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let mut is_escaped = false;
        let closes = |c: char| {
            !std::mem::replace(&mut is_escaped, false)
                && (c == first || {
                    is_escaped = c == '\\';
                    false
                })
        };
        let past = |end: &str| rest[2..].split_once(end).map_or("", |(_, rest)| rest);
        rest = match first {
            '\'' | '"' => after.split_once(closes).map_or("", |(_, rest)| rest),
            '/' if after.starts_with('/') => past("\n"),
            '/' if after.starts_with('*') => past("*/"),
            '`' => after.split_once('`').map_or("", |(word, rest)| {
                words.push(word);
                rest
            }),
            _ if is_word(first) => {
                let (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
                words.push(word);
                rest
            }
            _ => after,
        };
    }
    words
}

/// UNICORN calls the stored events of a type `TYPEWindow`. Where nothing else has that name, this puts the type's in its
/// place, and leaves all the rest of the text where it was.
fn without_windows(epl: String, view: &View, account: &Account) -> String {
    let (words, mut text) = (words(&epl), epl.clone());
    let Ok(StatementKind::Select(select)) = wayside_epl::parse_query(&epl).map(|query| query.kind) else { return text };
    let joined = select
        .from
        .iter()
        .filter_map(|one| if let From::Filter(filter) = &one.source { Some(&*filter.name.text) } else { None });
    let named = words.windows(2).filter(|pair| pair[0].eq_ignore_ascii_case("from")).map(|pair| pair[1]).chain(joined);
    for window in named.filter(|name| view.readable_type(account, name).is_err()) {
        let Some(name) = window.strip_suffix("Window").filter(|name| view.readable_type(account, name).is_ok()) else {
            continue;
        };
        for word in words.iter().filter(|word| **word == window) {
            let start = word.as_ptr().addr() - epl.as_ptr().addr();
            let tick = if epl[..start].ends_with('`') { "`" } else { "" };
            text.replace_range(start - tick.len()..start + word.len(), &format!("      {tick}{name}"));
        }
    }
    text
}

/// The conditions that each event of a type must meet by itself, which keeps the others out of memory.
fn early_conditions<'a>(select: &'a Select, name: &str, words: &[&str]) -> Vec<&'a ast::Expr> {
    let [ast::Stream { source: From::Filter(filter), .. }] = &select.from[..] else { return Vec::new() };
    if filter.name.text != name
        || !filter.contained.is_empty()
        || words.iter().filter(|word| **word == name).count() > 1
    {
        return Vec::new();
    }
    let parts = |condition: &'a ast::Expr| match &condition.kind {
        ast::ExprKind::And(parts) => parts.iter().collect(),
        _ => vec![condition],
    };
    filter.conditions.iter().chain(&select.condition).flat_map(parts).collect()
}

/// Whether a query only sums up one type, in all or by groups. It can then run as a statement over the events as they
/// are read, and needs no memory for them. When in doubt the answer is no.
fn only_sums_up(select: &Select, epl: &str, words: &[&str]) -> bool {
    let text = |expression: &ast::Expr| expression.span.of(epl);
    let keys = select.group_by.iter().map(|key| if let ast::Grouping::Key(key) = key { Some(text(key)) } else { None });
    let Some(keys) = keys.collect::<Option<Vec<_>>>() else { return false };
    let is_sum = |expression: &ast::Expr| {
        matches!(&expression.kind, ast::ExprKind::Call(call) if call.target.is_none() && call.args.len() == 1
            && ["count", "sum", "avg", "min", "max", "stddev"].contains(&&*call.name.text.to_lowercase()))
    };
    let is_column = |expression: &ast::Expr| is_sum(expression) || keys.contains(&text(expression));
    let is_alias = |name| select.items.iter().any(|item| item.alias.as_ref().is_some_and(|alias| alias.text == name));
    let is_plain = |filter: &ast::Filter| filter.contained.is_empty();
    matches!(&select.from[..], [ast::Stream { source: From::Filter(filter), windows, .. }] if is_plain(filter) && windows.is_empty())
        && words.iter().filter(|word| word.eq_ignore_ascii_case("select")).count() == 1
        && (select.having.is_none() && select.output.is_none() && select.match_recognize.is_none())
        && select.items.iter().any(|item| is_sum(&item.value))
        && select.items.iter().all(|item| is_column(&item.value))
        && select.order_by.iter().all(|key| is_column(&key.value) || is_alias(text(&key.value)))
}

/// A query that runs apart from the live engine.
struct Apart<'a> {
    epl: &'a str,
    select: &'a Select,
    words: Vec<&'a str>,
    account: &'a Account,
    options: Options,
    times_ms: RangeInclusive<i64>,
    /// `None` if the rows are not kept.
    bytes_left: Option<usize>,
}

impl Apart<'_> {
    /// The type of the window that stands for a stored one. A narrow one has only the columns that the query can name.
    fn window(&self, ty: &TypeView, is_narrow: bool) -> std::rc::Rc<Schema> {
        let schema = ty.shape.schema();
        let wants_all = !is_narrow
            || self.epl.replace(' ', "").to_lowercase().replace("count(*)", "").contains('*')
            || self.select.from.iter().any(|stream| stream.alias.is_some())
            || self.words.iter().filter(|word| **word == schema.name).count() > 1
            || self.words.iter().filter(|word| word.eq_ignore_ascii_case("from")).count() > 1;
        let fields = schema.fields.iter().filter(|field| wants_all || self.words.contains(&&*field.name)).cloned();
        let time = (ty.kind == Kind::Stream && self.words.contains(&TIME)).then(|| (TIME, Type::Timestamp).into());
        Schema::new(&schema.name, fields.chain(time).collect::<Vec<_>>())
    }

    fn fill(&mut self, db: &Db, engine: &mut Engine, ty: &TypeView) -> Result<()> {
        let (name, mut source) = (&ty.shape.name, Source::of(ty, self.account, &self.options));
        for condition in early_conditions(self.select, name, &self.words) {
            let compiled = Condition::new(&source.schema, condition.span.of(self.epl), self.options.clone());
            source.gates.extend(compiled.ok().map(|condition| Gate::Where(Box::new(condition))));
        }
        let (window, mut builder) = (engine.schema(name).expect("it has been declared"), RowBuilder::new());
        let slots: Vec<_> = window.fields.iter().map(|field| source.schema.slot(&field.name)).collect();
        let mut scan = Scan::new(db, vec![source], self.times_ms.clone(), false, None)?;
        while let Some(event) = scan.next()? {
            builder.start(&window);
            for (slot, from) in slots.iter().enumerate() {
                builder.set(slot, from.map_or(Value::Timestamp(event.position.0), |from| event.row.value(from)));
            }
            self.insert(engine, &builder.finish())?;
        }
        Ok(())
    }

    fn insert(&mut self, engine: &mut Engine, row: &Row) -> Result<()> {
        if let Some(left) = &mut self.bytes_left {
            *left = left.checked_sub(row.size_bytes() + ROW_OVERHEAD).ok_or_else(too_much)?;
        }
        engine.send(row)?;
        match engine.faults().next() {
            Some(fault) if fault.suspended => Err(too_much()),
            Some(fault) => Err(Problem::invalid(fault.message)),
            None => Ok(()),
        }
    }

    /// Runs a query that [only sums up](only_sums_up) a stream.
    fn sum_up(mut self, db: &Db, ty: &TypeView) -> Result<Vec<Row>> {
        let (mut declarations, mut options) = (Declarations::default(), self.options.clone());
        declarations.add(&self.window(ty, true));
        options.limits.state_rows = self.bytes_left.take().unwrap_or(0) / GROUP_BYTES + 1;
        let mut engine = Engine::new(options);
        engine.deploy("types", &declarations.epl)?;
        let statement = engine.deploy("query", self.epl)?.statements[0].id;
        engine.listen(statement, false);
        self.fill(db, &mut engine, ty)?;
        Ok(engine.peek(statement)?)
    }

    /// An engine with empty windows, on which the query has compiled.
    fn engine(&self, types: &[(&TypeView, Option<Rows>)], is_narrow: bool) -> Result<Engine> {
        let (mut declarations, mut windows) = (Declarations::default(), String::new());
        declarations.taken = types.iter().map(|(ty, _)| ty.shape.name.clone()).collect();
        for (ty, _) in types {
            let columns = declarations.columns(&self.window(ty, is_narrow));
            let columns = if columns.is_empty() { "`@none` timestamp" } else { &columns };
            windows += &format!("create window {}#keepall as ({columns});\n", quoted(&ty.shape.name));
        }
        let mut engine = Engine::new(self.options.clone());
        engine.deploy("query", &(declarations.epl + &windows))?;
        engine.query(self.epl).map_err(|error| match Problem::epl(error, self.epl) {
            problem
                if self
                    .select
                    .from
                    .iter()
                    .any(|one| !one.windows.is_empty() || matches!(one.source, From::Pattern(_))) =>
            {
                problem.with(
                    "help",
                    "limit history with `from` and `to`; to run windows and patterns on it, use a back-test",
                )
            }
            problem => problem,
        })?;
        Ok(engine)
    }

    fn run(mut self, db: &Db, types: &[(&TypeView, Option<Rows>)]) -> Result<Vec<Row>> {
        // A mistake is best told with all columns at hand.
        let mut engine = self.engine(types, true).or_else(|_| self.engine(types, false))?;
        if let [(ty, None)] = types
            && only_sums_up(self.select, self.epl, &self.words)
        {
            return self.sum_up(db, ty);
        }
        for (ty, contents) in types {
            match contents.as_ref().zip(engine.schema(&ty.shape.name)) {
                Some((rows, window)) => rows.read_as(&window).try_for_each(|row| self.insert(&mut engine, &row?))?,
                None => self.fill(db, &mut engine, ty)?,
            }
        }
        Ok(engine.query(self.epl)?)
    }
}

impl Service {
    /// `times_ms` limits the history that is read.
    pub async fn query(&self, caller: &Caller, epl: String, times_ms: RangeInclusive<i64>) -> Result<Rows> {
        caller.require(&[Role::Consumer])?;
        let (view, account, most_rows) = (self.view(), caller.account.clone(), self.config.limits.query_rows);
        let epl = without_windows(epl, &view, &account);
        let statement = wayside_epl::parse_query(&epl).map_err(|error| Problem::epl(error, &epl))?;
        let select = match statement.kind {
            StatementKind::Select(select) if select.insert.is_none() && select.into_table.is_none() => select,
            _ => return self.submit(&caller.name, Mutate { epl }).await?,
        };
        let named: Vec<_> = {
            let words = words(&epl);
            let named = view.readable(&account).filter(|ty| words.contains(&&*ty.shape.name));
            named.map(|ty| (ty.space.clone(), ty.shape.name.clone(), ty.kind)).collect()
        };
        if named.iter().all(|(space, _, kind)| space == account.space() && *kind != Kind::Stream) {
            return self.ask(move |machine| machine.select(&account.name, &epl, most_rows)).await;
        }
        let _turn = self.limiters.scans.acquire().await;
        let (reader, memory) = (account.clone(), self.config.limits.query_memory.0 as usize);
        let copy = move |machine: &mut crate::machine::Machine| {
            let copies = named.into_iter().map(|(space, name, kind)| {
                let rows = (kind != Kind::Stream).then(|| machine.contents(&reader, &space, &name)).transpose()?;
                Ok((name, rows))
            });
            Ok((copies.collect::<Result<Vec<_>>>()?, machine.now_ms()))
        };
        let (copies, now_ms) = self.ask(copy).await?;
        self.read(move |db| {
            let types = copies.into_iter().map(|(name, rows)| Ok((view.readable_type(&account, &name)?, rows)));
            let (types, mut options) = (types.collect::<Result<Vec<_>>>()?, view.options());
            options.start_ms = now_ms;
            let (epl, select, words) = (&epl, &select, words(&epl));
            let rows = Apart { epl, select, words, account: &account, options, times_ms, bytes_left: Some(memory) }
                .run(db, &types)?;
            if rows.len() > most_rows { Err(too_many_rows(most_rows)) } else { Ok(Rows::found(&rows)) }
        })
        .await
    }
}
