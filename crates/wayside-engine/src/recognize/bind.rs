//! Binding `match_recognize`, and the calls that mean something else inside it: `prev` and the aggregates.

use std::cell::Cell;
use std::rc::Rc;

use wayside_epl::ast::{self, Arg, Skip};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Schema, Type};

use super::Recognize;
use super::automaton::{Automaton, Variables};
use super::matcher::{Define, Matcher, Measures};
use super::rank::Ranking;
use crate::aggregate::{Aggregates, is_aggregate};
use crate::catalog::check_names;
use crate::expr::{Binder, BoolFn, Checked, Expr, Frame, Reads, Shape, StreamName, arity};
use crate::select::{Origin, Projection, SourcePlan};
use crate::window::{self, Removal, WindowPlan};

/// The clause that a frame belongs to, and what its calls have asked for so far.
pub enum Clause {
    Define(Defining),
    Measures(Box<Measuring>),
}

pub struct Defining {
    /// The stream of the row at hand.
    at_hand: usize,
    /// Those of `prev`, in all conditions. Each has a stream, after the row at hand.
    distances: Vec<usize>,
}

pub struct Measuring {
    /// The streams as an aggregate sees them: each variable is one row.
    streams: Vec<StreamName>,
    groups: Variables,
    aggregates: Option<Aggregates>,
    /// For each aggregate, the variable over whose rows it runs.
    over: Vec<Option<usize>>,
    /// The single variables that aggregates read.
    reads: Variables,
}

/// A stream for each variable, then the row at hand, whose properties need no name before them. With `group`, a group
/// variable is an array.
fn streams(automaton: &Automaton, event: &Rc<Schema>, group: Option<&Rc<Schema>>) -> Vec<StreamName> {
    let stream = |(variable, name): (usize, &String)| match group.filter(|_| automaton.groups >> variable & 1 == 1) {
        Some(group) => StreamName { unwraps: true, ..StreamName::tag(name, group) },
        None => StreamName::tag(name, event),
    };
    automaton.names.iter().enumerate().map(stream).chain([StreamName::new(None, event)]).collect()
}

/// The variables among the streams that an expression reads.
fn variables_in(reads: Reads, at_hand: usize) -> Variables {
    reads.streams & ((1 << at_hand) - 1)
}

/// A variable without a condition that repeats while something after it, which `follows` says there is, fails to come.
fn endless<'a>(pattern: &'a ast::RowPattern, syntax: &ast::MatchRecognize, follows: bool) -> Option<&'a ast::Name> {
    match pattern {
        ast::RowPattern::Sequence(parts) => {
            parts.iter().enumerate().find_map(|(at, part)| endless(part, syntax, follows || at + 1 < parts.len()))
        }
        ast::RowPattern::Alternatives(parts) => parts.iter().find_map(|part| endless(part, syntax, follows)),
        ast::RowPattern::Quantified { body, repeats, .. } => match &**body {
            ast::RowPattern::Variable(name) => Some(name)
                .filter(|_| *repeats && follows && syntax.defines.iter().all(|(defined, _)| defined.text != name.text)),
            body => endless(body, syntax, follows),
        },
        _ => None,
    }
}

impl Binder<'_> {
    /// The operator that follows the stream's window, and the type of its rows.
    pub fn recognize(
        &mut self,
        syntax: &ast::MatchRecognize,
        source: &SourcePlan,
    ) -> Checked<(WindowPlan, Rc<Schema>)> {
        if source.store().is_some_and(|store| store.table.is_some()) {
            return Err(Diagnostic::new(
                "misplaced",
                syntax.span,
                "`match_recognize` needs rows in order, and a table has none",
            )
            .help("match on the stream or named window that fills the table"));
        }
        let (event, subqueries) = (&source.schema, self.subqueries.len());
        let group = Schema::new("", [("rows", Type::Row(event.clone()).array())]);
        let automaton = self.apart(Frame::default(), |binder| Automaton::new(&syntax.pattern, syntax.span, binder))?;
        let key = self.apart(Frame::single(None, event), |binder| binder.key(&syntax.partition_by))?;
        let interval = syntax
            .interval
            .as_ref()
            .map(|period| self.apart(Frame::default(), |binder| binder.positive_period(period)))
            .transpose()?;
        if source.window.is_none()
            && source.store().is_none()
            && interval.is_none()
            && let Some(name) = endless(&syntax.pattern, syntax, false)
        {
            let what = format!("`{}` takes any number of any events", name.text);
            self.warn_unbounded(
                name.span,
                &what,
                "define a condition for it, or give the stream a window such as #time(1 hour)",
            );
        }
        let (defines, distances) = self.defines(syntax, &automaton, event, &group)?;
        let (measures, schema) = self.measures(syntax, &automaton, event, &group)?;
        if self.subqueries.len() > subqueries {
            return Err(Diagnostic::new("misplaced", syntax.span, "`match_recognize` cannot contain a subquery").help(
                "read a table by its key, as in Limits[A.route].kmh, or put the subquery in the stream's filter",
            ));
        }
        // Two partial matches in one state complete together, if conditions see nothing of their past. When rows come
        // one by one and never leave, the earlier is then reported, and skips the later.
        let keeps_earliest = matches!(source.origin, Origin::Events(_))
            && source.contained.is_none()
            && source.window.is_none()
            && interval.is_none()
            && !syntax.all_matches
            && syntax.skip == Skip::PastLastRow
            && defines.iter().all(|define| define.reads == 0)
            && !self.world.plain;
        let keeps_one = !automaton.states.iter().any(|state| state.is_greedy);
        let window = (source.window.is_some() || source.store().is_some()).then(|| source.removal());
        let recognize = Recognize {
            narrow: super::narrow::Narrow::of(&automaton).filter(|_| keeps_earliest && !syntax.or_terminated),
            is_simple: window.is_none() && interval.is_none() && !self.hints.is_iterate_only && !self.world.plain,
            key,
            matcher: Matcher {
                automaton,
                defines,
                measures,
                group,
                terminates: syntax.or_terminated,
                keeps_earliest,
                keeps_one,
            },
            ranking: Ranking { all_matches: syntax.all_matches, skip: syntax.skip },
            interval,
            depth: distances.iter().copied().max().unwrap_or(0),
            distances,
            window,
            is_continuous: !self.hints.is_iterate_only,
            work: Cell::new(None),
        };
        Ok((window::erase(recognize), schema))
    }

    /// The condition of each variable, and the distances of `prev` in them.
    fn defines(
        &mut self,
        syntax: &ast::MatchRecognize,
        automaton: &Automaton,
        event: &Rc<Schema>,
        group: &Rc<Schema>,
    ) -> Checked<(Vec<Define>, Vec<usize>)> {
        check_names(syntax.defines.iter().map(|(name, _)| name))
            .map_err(|error| error.help("join the two conditions with `and`"))?;
        let (names, at_hand) = (&automaton.names, automaton.names.len());
        let mut defines: Vec<Define> =
            names.iter().map(|_| Define { condition: BoolFn::TRUE, checked: Expr::constant(true), reads: 0 }).collect();
        let followers: Vec<Variables> = (0..at_hand).map(|variable| automaton.followers(variable)).collect();
        let mut distances = Vec::new();
        for (name, condition) in &syntax.defines {
            let variable = names.iter().position(|known| *known == name.text).ok_or_else(|| {
                let message = format!("the pattern has no variable `{}`", name.text);
                Diagnostic::new("unknown-property", name.span, message).suggest(&name.text, names)
            })?;
            let mut frame = Frame::new(streams(automaton, event, Some(group)));
            frame.streams[at_hand].alias = frame.streams[variable].alias.take();
            frame.clause = Some(Clause::Define(Defining { at_hand, distances: distances.clone() }));
            let bound = self.apart(frame, |binder| {
                let bound = binder.condition(condition)?;
                if let Some(Clause::Define(defining)) = binder.frame().clause.take() {
                    distances = defining.distances;
                }
                Ok((bound, binder.reads_so_far()))
            })?;
            let reads = variables_in(bound.1, at_hand);
            if let Some(later) =
                (0..at_hand).find(|&other| reads >> other & 1 == 1 && followers[other] >> variable & 1 == 0)
            {
                let (own, later) = (&name.text, &names[later]);
                return Err(Diagnostic::new(
                    "misplaced",
                    condition.span,
                    format!("the condition of `{own}` reads `{later}`, which never comes before it"),
                )
                .help("compare two variables in the condition of the later one"));
            }
            defines[variable] = Define { condition: bound.0.bool(), checked: bound.0, reads };
        }
        Ok((defines, distances))
    }

    fn measures(
        &mut self,
        syntax: &ast::MatchRecognize,
        automaton: &Automaton,
        event: &Rc<Schema>,
        group: &Rc<Schema>,
    ) -> Checked<(Measures, Rc<Schema>)> {
        let name = |(value, alias): &(ast::Expr, Option<ast::Name>)| {
            alias.clone().unwrap_or_else(|| ast::Name { text: value.to_string(), span: value.span })
        };
        let names: Vec<ast::Name> = syntax.measures.iter().map(name).collect();
        check_names(&names)?;
        let mut frame = Frame::new(streams(automaton, event, Some(group)));
        frame.clause = Some(Clause::Measures(Box::new(Measuring {
            streams: streams(automaton, event, None),
            groups: automaton.groups,
            aggregates: Some(Aggregates::flat(Removal::Never)),
            over: Vec::new(),
            reads: 0,
        })));
        self.apart(frame, |binder| {
            let columns = binder.bind_all(syntax.measures.iter().map(|(value, _)| value))?;
            let schema =
                Schema::new("", names.iter().zip(&columns).map(|(name, column)| (&name.text, column.ty.clone())));
            let mut measures = Measures {
                projection: Projection::columns(&schema, columns.iter().enumerate()),
                reads: variables_in(binder.reads_so_far(), automaton.names.len()),
                aggregates: Vec::new(),
            };
            if let Some(Clause::Measures(measuring)) = binder.frame().clause.take() {
                measures.reads |= measuring.reads;
                measures.aggregates =
                    measuring.aggregates.into_iter().flat_map(|all| all.plans).zip(measuring.over).collect();
            }
            Ok((measures, schema))
        })
    }

    /// Binds the call if it is a `prev` in `define` or an aggregate in `measures`.
    pub fn recognize_call(&mut self, call: &ast::Call, span: Span) -> Checked<Option<Expr>> {
        let Some(mut clause) = self.frame().clause.take() else { return Ok(None) };
        let name = call.name.text.to_lowercase();
        let bound = match &mut clause {
            Clause::Define(defining) if name == "prev" => self.earlier_row(defining, &call.args, span).map(Some),
            Clause::Define(_) if is_aggregate(call) => {
                Err(Diagnostic::new("misplaced", span, format!("the aggregate `{name}` is not allowed in `define`"))
                    .help("use an enumeration method on an earlier variable, as in A.sumOf(a => a.kg)"))
            }
            Clause::Measures(measuring) if is_aggregate(call) => self.measure_aggregate(measuring, call, span),
            _ if matches!(name.as_str(), "prev" | "prevtail" | "prevwindow" | "prevcount" | "prior") => {
                Err(Diagnostic::new("misplaced", span, format!("`{name}` is not allowed here"))
                    .help("`define` can use prev(A.property, distance), and `measures` an index, as in A[0].property"))
            }
            _ => Ok(None),
        };
        self.frame().clause = Some(clause);
        bound
    }

    /// `prev` binds its argument with the variable's name moved to the stream of an earlier row.
    fn earlier_row(&mut self, defining: &mut Defining, args: &[Arg], span: Span) -> Checked<Expr> {
        arity(args, 1..=2, span, "prev(A.property [, distance])")?;
        let (value, distance) = match args {
            [first, second] => {
                let is_constant = self.bind(&first.value)?.as_constant().is_some();
                let (value, distance) = if is_constant { (second, first) } else { (first, second) };
                (&value.value, self.count(&distance.value, 0)?)
            }
            _ => (&args[0].value, 1),
        };
        let Defining { at_hand, distances } = defining;
        if distance > 0 && !distances.contains(&distance) {
            distances.push(distance);
        }
        let stream = *at_hand + distances.iter().position(|known| *known == distance).map_or(0, |at| at + 1);
        if stream >= Binder::MAX_STREAMS {
            let message = format!(
                "a pattern's variables and different distances of `prev` can be at most {} together",
                Binder::MAX_STREAMS - 1
            );
            return Err(Diagnostic::new("limit", span, message));
        }
        let mut streams = self.frame().streams.clone();
        let hidden = StreamName { alias: None, open: false, ..streams[*at_hand].clone() };
        streams.resize(streams.len().max(stream + 1), hidden);
        streams.swap(*at_hand, stream);
        let own = std::mem::replace(self.frame(), Frame::new(streams));
        let bound = self.bind(value);
        *self.frame() = own;
        let bound = bound?;
        if bound.reads.streams != 1 << stream {
            return Err(Diagnostic::new(
                "bad-argument",
                value.span,
                "`prev` must read the variable that is being defined, and no other",
            )
            .help("another variable can be read without `prev`"));
        }
        if matches!(bound.shape, Shape::Place(_) | Shape::Row(_)) {
            return Ok(bound);
        }
        let value = bound.value();
        Ok(Expr::of_value(bound.ty, move |scope| {
            scope.rows.get(stream).filter(|row| !row.is_absent()).and_then(|_| value.get(scope))
        }))
    }

    /// An aggregate runs over the rows of the variable that it reads, or else over all rows of the match.
    fn measure_aggregate(&mut self, measuring: &mut Measuring, call: &ast::Call, span: Span) -> Checked<Option<Expr>> {
        let mut frame = Frame::new(measuring.streams.clone());
        frame.aggregates = measuring.aggregates.take();
        let (bound, reads) = self.apart(frame, |binder| {
            let bound = binder.aggregate(call, span);
            measuring.aggregates = binder.frame().aggregates.take();
            Ok((bound?, binder.reads_so_far()))
        })?;
        self.depends(reads.flags);
        let at_hand = measuring.streams.len() - 1;
        let variables = variables_in(reads, at_hand);
        let over = match variables & measuring.groups {
            0 if reads.streams >> at_hand & 1 == 1 => 0,
            0 => variables,
            groups if groups.is_power_of_two() => groups,
            _ => {
                return Err(Diagnostic::new(
                    "bad-argument",
                    span,
                    format!("`{}` can run over the rows of only one variable", call.name.text),
                )
                .help("aggregate each on its own, as in sum(A.kg) + sum(B.kg)"));
            }
        };
        measuring.reads |= variables & !measuring.groups;
        let plans = measuring.aggregates.as_ref().map_or(0, |all| all.plans.len());
        measuring.over.resize(plans, (over != 0).then(|| over.trailing_zeros() as usize));
        Ok(bound)
    }
}
