//! From a call such as `avg(speed)` to an accumulator and the way to read it.

use std::mem;
use std::rc::Rc;

use wayside_epl::ast::{self, Arg, ExprKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Decimal, Row, Type, Value};

use super::accumulator::{ordered_bits, wide};
use super::{Accumulator, AggregatePlan, Feed, Function, Level};
use crate::data::key::KeyBuf;
use crate::expr::{
    Binder, BoolFn, Checked, Code, Expr, KeyFn, LongFn, Native, Operand, Place, Reads, Scope, Shape, SortFn, arity,
    types,
};
use crate::time::PeriodFn;
use crate::window::Removal;

pub const NAMES: [&str; 29] = [
    "avedev",
    "avg",
    "count",
    "countever",
    "first",
    "firstever",
    "fmax",
    "fmaxever",
    "fmin",
    "fminever",
    "last",
    "lastever",
    "leaving",
    "max",
    "maxby",
    "maxbyever",
    "maxever",
    "median",
    "min",
    "minby",
    "minbyever",
    "minever",
    "nth",
    "rate",
    "sorted",
    "stddev",
    "sum",
    "window",
    "variance",
];

/// The aggregates that the clauses of one select have used so far.
pub struct Aggregates {
    pub removal: Removal,
    pub plans: Vec<AggregatePlan>,
    /// Those with a `group_by:` of their own, by its text; `None` where that is not allowed.
    pub locals: Option<Vec<(String, Level)>>,
    /// The properties in those keys. Like any that is selected, they decide whether there is a row for each event.
    pub local_keys: Vec<Option<Place>>,
    /// Whether an argument reads an enclosing scope.
    pub is_correlated: bool,
    /// Whether its accumulators live on from event to event.
    pub is_running: bool,
    /// How many calls there were.
    pub calls: usize,
    /// In `into table`: the table's own accumulators, which calls read in place of new ones.
    pub substitutes: Vec<(Span, Expr)>,
}

impl Aggregates {
    pub fn new(removal: Removal) -> Aggregates {
        Aggregates { locals: Some(Vec::new()), ..Aggregates::flat(removal) }
    }

    /// Aggregates that are all over the same rows.
    pub fn flat(removal: Removal) -> Aggregates {
        let (plans, substitutes) = Default::default();
        Aggregates {
            removal,
            plans,
            locals: None,
            local_keys: Vec::new(),
            is_correlated: false,
            is_running: false,
            calls: 0,
            substitutes,
        }
    }
}

pub trait Reading<T>: Fn(&Accumulator, &Scope) -> Option<T> {
    /// Reads the accumulator at this position in the group at hand, in one call.
    fn at(self: Rc<Self>, position: usize) -> Operand<T>;
}

impl<T: Native, F: Fn(&Accumulator, &Scope) -> Option<T> + 'static> Reading<T> for F {
    fn at(self: Rc<F>, position: usize) -> Operand<T> {
        Operand::new(move |scope| self(scope.group?.accumulators.get(position)?.inner(), scope))
    }
}

type Read<T> = Rc<dyn Reading<T>>;

fn reading<T: Native>(read: impl Fn(&Accumulator, &Scope) -> Option<T> + 'static) -> Read<T> {
    Rc::new(read)
}

/// Reads a result from an accumulator.
#[derive(Clone)]
pub enum Reader {
    Long(Read<i64>),
    Double(Read<f64>),
    Value(Read<Value>),
}

/// One call, checked.
#[derive(Clone)]
pub struct Bound {
    /// The function, in lower case and without the `f` of `fmin`.
    pub name: String,
    pub plan: AggregatePlan,
    pub ty: Type,
    pub reader: Reader,
}

impl Bound {
    pub fn value(&self, accumulator: &Accumulator, scope: &Scope) -> Value {
        let accumulator = accumulator.inner();
        let value = match &self.reader {
            Reader::Long(read) => read(accumulator, scope).into(),
            Reader::Double(read) => read(accumulator, scope).into(),
            Reader::Value(read) => return read(accumulator, scope).unwrap_or_default(),
        };
        types::coerce(value, &self.ty).unwrap_or_default()
    }

    /// The expression that reads the accumulator at this position in the group at hand.
    fn expr(self, at: usize) -> Expr {
        match self.reader {
            Reader::Long(read) => Expr::new(self.ty, Shape::Code(Code::Long(read.at(at)))),
            Reader::Double(read) => Expr::new(self.ty, Shape::Code(Code::Double(read.at(at)))),
            Reader::Value(read) => {
                Expr::of_value(self.ty, move |scope| read(scope.group?.accumulators.get(at)?.inner(), scope))
            }
        }
    }
}

/// A reader for accumulators that match a pattern.
macro_rules! reads {
    ($kind:ident, $pattern:pat, $scope:pat => $result:expr) => {
        Reader::$kind(reading(move |accumulator, $scope| if let $pattern = accumulator { $result } else { None }))
    };
}

type Planned = (Function, Code, Type, Reader);

fn sum(argument: &Expr, is_average: bool) -> Planned {
    use Accumulator::*;
    let ty = if argument.ty == Type::Any { Type::Double } else { types::promoted(&argument.ty, &Type::Int) };
    let (is_int, is_float) = (ty == Type::Int, ty == Type::Float);
    match (&ty, is_average) {
        (Type::Decimal, _) => (
            Function::SumDecimal,
            Code::Value(argument.value()),
            ty,
            reads!(Value, SumDecimal(count @ 1.., sum), _ => {
                Some(if is_average { sum.checked_div(Decimal::from(*count))?.normalize() } else { *sum }.into())
            }),
        ),
        (Type::Int | Type::Long, true) => (
            Function::SumLong,
            Code::Long(argument.long()),
            Type::Double,
            reads!(Double, SumLong(count @ 1.., sum), _ => {
                Some(i64::try_from(wide(*sum)).map_or_else(|_| wide(*sum) as f64, |sum| sum as f64) / *count as f64)
            }),
        ),
        (Type::Int | Type::Long, false) => (
            Function::SumLong,
            Code::Long(argument.long()),
            ty,
            reads!(Long, SumLong(1.., [sum, _]), _ => {
                Some(if is_int { (*sum as i32).into() } else { *sum as i64 })
            }),
        ),
        (_, true) => (
            Function::SumDouble,
            Code::Double(argument.double()),
            Type::Double,
            reads!(Double, SumDouble(count @ 1.., sum), _ => {
                Some(sum / *count as f64)
            }),
        ),
        (_, false) => (
            Function::SumDouble,
            Code::Double(argument.double()),
            ty,
            reads!(Double, SumDouble(1.., sum), _ => {
                Some(if is_float { (*sum as f32).into() } else { *sum })
            }),
        ),
    }
}

fn extreme(argument: &Expr, highest: bool, removal: Removal) -> Planned {
    use Accumulator::*;
    let (ty, value) = (argument.ty.clone(), Code::Value(argument.value()));
    let first = move |candidates: &std::collections::VecDeque<i64>| {
        candidates.front().map(|first| if highest { *first } else { !first })
    };
    match (removal, argument.code()) {
        (Removal::Never, _) => {
            (Function::ExtremeEver { highest }, value, ty, reads!(Value, Kept(best), _ => best.clone()))
        }
        (Removal::Fifo, code @ Code::Long(_)) => {
            (Function::SlidingExtreme { highest }, code, ty, reads!(Long, Candidates(all), _ => first(all)))
        }
        (Removal::Fifo, code @ Code::Double(_)) => (
            Function::SlidingExtreme { highest },
            code,
            ty,
            reads!(Double, Candidates(all), _ => {
                Some(f64::from_bits(ordered_bits(first(all)?) as u64))
            }),
        ),
        _ => (
            Function::Values,
            value,
            ty,
            reads!(Value, Values(all), _ => {
                if highest { all.last_key_value() } else { all.first_key_value() }.map(|(best, _)| best.value.clone())
            }),
        ),
    }
}

fn distribution(name: &str, argument: &Expr) -> Planned {
    use Accumulator::*;
    let numbers = |all: &std::collections::BTreeMap<crate::data::Ordered, u64>| -> Vec<(f64, u64)> {
        all.iter().filter_map(|(value, count)| Some((value.value.as_double()?, *count))).collect()
    };
    let is_root = name == "stddev";
    let (function, reader) = match name {
        "median" => (
            Function::Values,
            reads!(Double, Values(all), _ => {
                let total: u64 = all.values().sum();
                let at = |index: u64| {
                    let mut seen = 0;
                    all.iter().find(|(_, count)| { seen += **count; seen > index })?.0.value.as_double()
                };
                Some((at(total.checked_sub(1)? / 2)? + at(total / 2)?) / 2.0)
            }),
        ),
        "avedev" => (
            Function::Values,
            reads!(Double, Values(all), _ => {
                let (all, total) = (numbers(all), all.values().sum::<u64>() as f64);
                let mean_of = |term: &dyn Fn(f64) -> f64| all.iter().map(|(value, count)| term(*value) * *count as f64).sum::<f64>() / total;
                let mean = mean_of(&|value| value);
                (total > 0.0).then(|| mean_of(&|value| (value - mean).abs()))
            }),
        ),
        _ => (
            Function::Moments,
            reads!(Double, Moments(count @ 2.., _, squares), _ => {
                let variance = squares.max(0.0) / (count - 1) as f64;
                Some(if is_root { variance.sqrt() } else { variance })
            }),
        ),
    };
    (function, Code::Value(argument.value()), Type::Double, reader)
}

/// Evaluates an argument on the kept row that has `index` others before it or, unless `is_first`, after it.
fn at_index<T: Native>(argument: Operand<T>, index: LongFn, is_first: bool, stream: usize) -> Read<T> {
    if let (&Operand::Column { slot, .. }, Operand::Constant(Some(0))) = (&argument, &index) {
        return reading(move |accumulator, _| {
            let Accumulator::Rows(rows) = accumulator else { return None };
            T::read(&if is_first { rows.front() } else { rows.back() }?.0, slot.into())
        });
    }
    reading(move |accumulator, scope| {
        let (Accumulator::Rows(rows), index) = (accumulator, usize::try_from(index.get(scope)?).ok()?) else {
            return None;
        };
        let row = rows.get(if is_first { index } else { rows.len().checked_sub(index + 1)? })?;
        match argument {
            Operand::Column { slot, .. } => T::read(row, slot.into()),
            _ => scope.replacing(stream, row, |scope| argument.get(scope)),
        }
    })
}

/// Whether a call is one of an aggregate function. With several values, `min` and `max` work on one row.
pub fn is_aggregate(call: &ast::Call) -> bool {
    let name = call.name.text.to_lowercase();
    let values = call.args.iter().filter(|arg| arg.name.is_none()).count();
    call.target.is_none() && NAMES.contains(&name.as_str()) && !(matches!(name.as_str(), "min" | "max") && values > 1)
}

impl Binder<'_> {
    /// Binds the call if it is one of an aggregate function.
    pub fn aggregate(&mut self, call: &ast::Call, span: Span) -> Checked<Option<Expr>> {
        if !is_aggregate(call) {
            return Ok(None);
        }
        let Some(mut aggregates) = self.frame().aggregates.take() else {
            return Err(Diagnostic::new(
                "misplaced",
                span,
                format!("the aggregate `{}` is not allowed here", call.name.text),
            )
            .help("aggregates belong in select, having and order by, and not inside one another"));
        };
        // What an aggregate reads does not count as a property that the statement shows.
        let (properties, rollup) = (self.frame().properties.len(), mem::take(&mut self.frame().rollup));
        let around = mem::replace(&mut self.is_in_aggregate, true);
        let expr = self.register(call, span, &mut aggregates);
        self.is_in_aggregate = around;
        let frame = self.frame();
        frame.properties.truncate(properties);
        (frame.aggregates, frame.rollup) = (Some(aggregates), rollup);
        self.depends(Reads::STATE);
        expr.map(Some)
    }

    fn register(&mut self, call: &ast::Call, span: Span, aggregates: &mut Aggregates) -> Checked<Expr> {
        aggregates.calls += 1;
        if let Some((_, expr)) = aggregates.substitutes.iter().find(|(at, _)| *at == span) {
            return Ok(expr.clone());
        }
        let own_keys = call
            .args
            .iter()
            .find(|arg| arg.name.as_ref().is_some_and(|name| name.text.eq_ignore_ascii_case("group_by")));
        let bound = self.bind_aggregate(call, span, aggregates.removal)?;
        let function = bound.plan.function;
        if aggregates.removal == Removal::Never
            && aggregates.is_running
            && (call.distinct || matches!(function, Function::Values | Function::Rows | Function::Ranked))
        {
            self.warn_unbounded(
                span,
                "without a window, this keeps every value",
                "give the stream a window such as #time(1 hour)",
            );
        }
        aggregates.is_correlated |= self.reads_so_far().is_correlated();
        let Some(Arg { value: keys, .. }) = own_keys else {
            let own = &bound.plan.signature;
            let shared = aggregates.plans.iter().position(|known| known.signature == *own && !own.is_empty());
            let at = shared.unwrap_or_else(|| {
                aggregates.plans.push(bound.plan.clone());
                aggregates.plans.len() - 1
            });
            return Ok(bound.expr(at));
        };
        let Some(locals) = &mut aggregates.locals else {
            return Err(Diagnostic::new("misplaced", keys.span, "`group_by:` is not allowed here"));
        };
        let before = self.frame().properties.len();
        let key = if let ExprKind::List(keys) = &keys.kind { self.key(keys)? } else { self.key([keys])? };
        aggregates.local_keys.extend(self.frame().properties.drain(before..));
        let text = format!("{keys:#}");
        let local = locals.iter().position(|(known, _)| *known == text).unwrap_or_else(|| {
            locals.push((text, Level { key: key.clone(), ..Level::default() }));
            locals.len() - 1
        });
        let level = &mut locals[local].1;
        level.aggregates.push(bound.plan.clone());
        Ok(local_expr(bound, key, local, level.aggregates.len() - 1))
    }

    /// Checks one call of an aggregate function over rows that leave in this way.
    pub fn bind_aggregate(&mut self, call: &ast::Call, span: Span, removal: Removal) -> Checked<Bound> {
        let written = call.name.text.to_lowercase();
        let name = written.strip_prefix('f').filter(|rest| rest.starts_with('m')).unwrap_or(&written);
        let (mut args, mut filter, mut keys): (Vec<Arg>, _, _) = (Vec::new(), None, String::new());
        for arg in &call.args {
            match arg.name.as_ref().map(|name| (name.text.to_lowercase(), name.span)) {
                None => args.push(arg.clone()),
                Some((name, _)) if name == "filter" => filter = Some(arg.value.clone()),
                Some((name, _)) if name == "group_by" => keys = format!("{:#}", arg.value),
                Some((name, span)) => {
                    let error = Diagnostic::new("bad-argument", span, format!("aggregates have no parameter `{name}`"));
                    return Err(error.suggest(&name, ["filter", "group_by"]));
                }
            }
        }
        let keeps_rows = matches!(name, "first" | "last" | "window" | "sorted") || name.contains("by");
        let last_is_filter = match name {
            "leaving" => args.len() == 1,
            "nth" => args.len() == 3,
            "rate" => args.len() > 1 && self.bind(&args[args.len() - 1].value)?.ty == Type::Bool,
            _ => !keeps_rows && args.len() == 2,
        };
        filter = args.pop_if(|_| last_is_filter).map(|arg| arg.value).or(filter);
        let mut plan = AggregatePlan {
            function: Function::Rows,
            argument: Code::Bool(BoolFn::TRUE),
            feed: Feed::Any,
            filter: self.optional(filter.as_ref())?.bool(),
            distinct: call.distinct,
            stream: 0,
            order: SortFn::default(),
            quantity: None,
            signature: Rc::default(),
        };
        let (function, argument, ty, reader) = match keeps_rows {
            true => self.over_rows(name, &args, span, removal, &mut plan)?,
            false => self.over_values(name, &args, span, removal, &mut plan)?,
        };
        let texts: Vec<String> = match function {
            Function::Rows => Vec::new(),
            _ => args.iter().map(|arg| format!("{:#} {}", arg.value, arg.descending)).collect(),
        };
        let filter = filter.map(|filter| format!("{filter:#}"));
        if !self.is_expanding() {
            plan.signature =
                format!("{function:?} {} {} {texts:?} {filter:?} {keys}", plan.stream, call.distinct).into();
        }
        (plan.function, plan.argument) = (function, argument);
        if !self.world.plain {
            plan.feed = Feed::of(&plan);
        }
        Ok(Bound { name: name.into(), plan, ty, reader })
    }

    fn over_values(
        &mut self,
        name: &str,
        args: &[Arg],
        span: Span,
        removal: Removal,
        plan: &mut AggregatePlan,
    ) -> Checked<Planned> {
        use Accumulator::*;
        match name {
            "leaving" => {
                arity(args, 0..=0, span, "leaving()")?;
                return Ok((
                    Function::Leaving,
                    Code::Value(Expr::constant(true).value()),
                    Type::Bool,
                    reads!(Value, Count(left), _ => Some((*left > 0).into())),
                ));
            }
            "rate" => return self.arrival_rate(args, span, plan),
            "nth" => arity(args, 2..=2, span, "nth(value, index [, filter])")?,
            _ => arity(args, 1..=1, span, &format!("{name}(value [, filter])"))?,
        }
        let syntax = &args[0].value;
        let counts_all = name.starts_with("count") && matches!(syntax.kind, ExprKind::Wildcard(None)) && !plan.distinct;
        let argument = match name {
            "sum" | "avg" | "median" | "stddev" | "variance" | "avedev" => self.number(syntax)?,
            _ if counts_all => Expr::constant(true),
            _ => self.bind(syntax)?,
        };
        let (value, ty) = (Code::Value(argument.value()), argument.ty.clone());
        Ok(match name {
            "count" | "countever" => (
                Function::Count { ever: name != "count" },
                argument.code(),
                Type::Long,
                reads!(Long, Count(count), _ => Some(*count)),
            ),
            "sum" | "avg" => sum(&argument, name == "avg"),
            "min" | "max" | "minever" | "maxever" => {
                plan.distinct = false;
                extreme(
                    &argument,
                    name.starts_with("max"),
                    if name.ends_with("ever") { Removal::Never } else { removal },
                )
            }
            "firstever" => (Function::FirstEver, value, ty, reads!(Value, Kept(value), _ => value.clone())),
            "lastever" => (Function::LastEver, value, ty, reads!(Value, Kept(value), _ => value.clone())),
            "nth" => {
                let n = self.count(&args[1].value, 0)?;
                (Function::Nth(n), value, ty, reads!(Value, Recent(_, recent), _ => recent.get(n).cloned()))
            }
            _ => distribution(name, &argument),
        })
    }

    fn arrival_rate(&mut self, args: &[Arg], span: Span, plan: &mut AggregatePlan) -> Checked<Planned> {
        use Accumulator::*;
        arity(args, 1..=2, span, "rate(period) or rate(timestamp [, quantity])")?;
        let first = self.number(&args[0].value)?;
        if first.reads.streams == 0
            && let PeriodFn::Fixed(period) = self.positive_period(&args[0].value)?
        {
            let period_ms = period.nominal_ms();
            return Ok((
                Function::RateOver(period_ms),
                Code::Value(first.value()),
                Type::Double,
                reads!(Double, Arrivals(true, times), _ => Some(times.len() as f64 * 1000.0 / period_ms as f64)),
            ));
        }
        plan.quantity =
            args.get(1).map(|quantity| self.number(&quantity.value)).transpose()?.map(|quantity| quantity.double());
        Ok((
            Function::RateBetween,
            Code::Value(first.value()),
            Type::Double,
            reads!(Double, Between(Some(left), entered, total), _ => {
                Some(total * 1000.0 / entered.wrapping_sub(*left) as f64)
            }),
        ))
    }

    /// The functions that keep whole rows, and evaluate their argument on them when they are read.
    fn over_rows(
        &mut self,
        name: &str,
        args: &[Arg],
        span: Span,
        removal: Removal,
        plan: &mut AggregatePlan,
    ) -> Checked<Planned> {
        use Accumulator::*;
        let everything = ast::Expr { kind: ExprKind::Wildcard(None), span };
        let (argument, stream) = self.of_one_stream(args.first().map_or(&everything, |arg| &arg.value), name)?;
        plan.stream = stream;
        let (ty, value, none) = (argument.ty.clone(), argument.value(), Code::Bool(BoolFn::TRUE));
        if let "first" | "last" | "window" = name {
            arity(
                args,
                ..=1 + usize::from(name != "window"),
                span,
                &format!("{name}(value{})", if name == "window" { "" } else { " [, index]" }),
            )?;
            let is_first = name == "first";
            if removal == Removal::Never && name != "window" && args.len() < 2 {
                let function = if is_first { Function::FirstEver } else { Function::LastEver };
                return Ok((function, Code::Value(value), ty, reads!(Value, Kept(value), _ => value.clone())));
            }
            let read = move |scope: &Scope, row: &Row| scope.replacing(stream, row, |scope| value.value(scope));
            if name == "window" {
                return Ok((
                    Function::Rows,
                    none,
                    ty.array(),
                    reads!(Value, Rows(rows), scope => {
                        (!rows.is_empty()).then(|| rows.iter().map(|row| read(scope, row)).collect())
                    }),
                ));
            }
            let index = args.get(1).map_or(Ok(Expr::constant(0)), |index| self.integer(&index.value))?.long();
            let reader = match argument.code() {
                Code::Long(code) => Reader::Long(at_index(code, index, is_first, stream)),
                Code::Double(code) => Reader::Double(at_index(code, index, is_first, stream)),
                _ => Reader::Value(at_index(argument.value(), index, is_first, stream)),
            };
            return Ok((Function::Rows, none, ty, reader));
        }
        arity(args, 1.., span, &format!("{name}(value [desc], ...)"))?;
        plan.order = self.sort(args)?;
        let (event, highest) = (Type::Row(self.frame().streams[stream].schema.clone()), name.starts_with("max"));
        Ok(if name == "sorted" {
            (
                Function::Ranked,
                none,
                event.array(),
                reads!(Value, Ranked(ranked), _ => {
                    (!ranked.is_empty()).then(|| ranked.values().flat_map(|rows| rows.iter().cloned().map(Value::Row)).collect())
                }),
            )
        } else if name.ends_with("ever") || removal == Removal::Never {
            (
                Function::BestEver { highest, null_yields: name.ends_with("ever") },
                none,
                event,
                reads!(Value, Best(Some((_, row))), _ => Some(row.clone().into())),
            )
        } else {
            (
                Function::Ranked,
                none,
                event,
                reads!(Value, Ranked(ranked), _ => {
                    if highest { ranked.last_key_value() } else { ranked.first_key_value() }?.1.get(0).cloned().map(Value::Row)
                }),
            )
        })
    }
}

/// Reads the accumulator `at` of the group that the tuple at hand has in a local level.
fn local_expr(bound: Bound, key: KeyFn, local: usize, at: usize) -> Expr {
    Expr::of_value(bound.ty.clone(), move |scope| {
        let groups = scope.group?.aggregation?.locals.get(local)?;
        Some(match groups.members.find(key.get(scope, &mut KeyBuf::new())) {
            Some(id) => bound.value(groups.accumulators(id).get(at)?, scope),
            None => bound.value(&bound.plan.start(), scope),
        })
    })
}
