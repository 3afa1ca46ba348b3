//! The state of compiling one statement, and the way in to its expressions.

use std::mem;
use std::rc::Rc;

use wayside_epl::ast::{self, ExprKind, Literal};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Schema, Type, Value};

use super::{Checked, Env, Expr, KeyFn, Place, Reads, Root, Scope, Shape, SortFn, types};
use crate::aggregate::Aggregates;
use crate::catalog::{Catalog, ContextInfo, Declaration, Symbol};
use crate::select::{Port, SubqueryPlan};
use crate::window::WindowPlan;
use crate::world::{Slot, World};

/// A stream, as the expressions over it see it.
#[derive(Clone)]
pub struct StreamName {
    pub alias: Option<String>,
    pub schema: Rc<Schema>,
    /// Whether its properties can be named without the alias.
    pub open: bool,
    /// Whether the alias stands for the row's only slot, as the tag of a repeated pattern step does for its array.
    pub unwraps: bool,
    /// The window that `prev` looks into.
    pub window: Option<WindowPlan>,
    /// How far back `prior` has looked; `None` where it is not allowed.
    pub prior: Option<usize>,
}

impl StreamName {
    pub fn new(alias: Option<&ast::Name>, schema: &Rc<Schema>) -> StreamName {
        let alias = alias.map(|alias| alias.text.clone());
        StreamName { alias, schema: schema.clone(), open: true, unwraps: false, window: None, prior: None }
    }

    /// The name and type of a tag, as a property.
    pub fn as_field(&self) -> (String, Type) {
        let ty = if self.unwraps { self.schema.fields[0].ty.clone() } else { Type::Row(self.schema.clone()) };
        (self.alias.clone().unwrap_or_default(), ty)
    }

    /// A stream whose properties need its name before them.
    pub fn tag(name: &str, schema: &Rc<Schema>) -> StreamName {
        StreamName { alias: Some(name.into()), open: false, ..StreamName::new(None, schema) }
    }
}

/// The names of one [`Scope`].
#[derive(Default)]
pub struct Frame {
    pub streams: Vec<StreamName>,
    /// The aggregates found so far; `None` where none are allowed.
    pub aggregates: Option<Aggregates>,
    /// The properties used outside aggregates; `None` stands for a whole event.
    pub properties: Vec<Option<Place>>,
    /// The text and place of each key of a rollup.
    pub rollup: Vec<(String, Option<Place>)>,
    /// The select list's aliases, for names that are no property.
    pub aliases: Vec<(String, ast::Expr)>,
    /// Whether a name that several streams have means the first, rather than being an error.
    pub first_wins: bool,
    /// Whether a property that the context partitions by may be read from the context.
    pub shows_partition_keys: bool,
    /// The clause of `match_recognize` that is being bound.
    pub clause: Option<crate::recognize::Clause>,
    /// Above zero while the body or an argument of a declared expression is bound, which was written elsewhere.
    pub(super) hidden: i32,
}

impl Frame {
    pub fn new(streams: Vec<StreamName>) -> Frame {
        Frame { streams, ..Frame::default() }
    }

    pub fn single(alias: Option<&ast::Name>, schema: &Rc<Schema>) -> Frame {
        Frame::new(vec![StreamName::new(alias, schema)])
    }
}

/// A parameter of a declared expression, with its argument, and the number of frames and the locals at the call.
pub(super) struct Argument {
    pub name: String,
    pub value: ast::Expr,
    pub frames: usize,
    pub locals: Vec<String>,
}

pub struct Binder<'a> {
    pub catalog: &'a Catalog,
    pub world: &'a World,
    pub context: Option<Rc<ContextInfo>>,
    /// The expressions declared before the statement.
    pub declared: &'a [ast::DeclaredExpression],
    /// The parameters of a template; `None` outside one.
    pub parameters: Option<Vec<wayside_event::Field>>,
    /// The statement's inputs and subqueries, and the declarations it needs, as far as they have been found.
    pub ports: Vec<Port>,
    pub subqueries: Vec<Rc<SubqueryPlan>>,
    pub uses: Vec<Symbol>,
    /// The named windows whose changes it follows.
    pub consumes: Vec<Slot>,
    /// What it declares, and the numbers that it has taken for that.
    pub declares: Vec<Declaration>,
    pub reserved: Vec<usize>,
    pub warnings: Vec<Diagnostic>,
    /// Whether it is a query, which runs once over named windows and tables.
    pub is_on_demand: bool,
    /// The named windows and tables that its expressions read, each with how it finds their rows.
    pub lookups: Vec<(String, String)>,
    pub hints: crate::statement::Hints,
    /// Whether the arguments of an aggregate are being bound.
    pub is_in_aggregate: bool,
    /// Whether the condition of one of its windows may read a variable.
    pub has_watching_window: bool,
    /// Whether it uses `prev` or its kin.
    pub looks_into_window: bool,
    pub footprint: crate::statement::Footprint,
    pub(super) frames: Vec<Frame>,
    /// Lambda parameters, the innermost last. A hidden one has an empty name.
    pub(super) locals: Vec<(String, Type)>,
    /// The arguments of each declared expression that is being expanded.
    pub(super) calls: Vec<Vec<Argument>>,
    reads: Reads,
    depth: usize,
    bound: usize,
}

impl<'a> Binder<'a> {
    /// A stream is a bit in a `u64`.
    pub const MAX_STREAMS: usize = 64;

    pub fn new(catalog: &'a Catalog, world: &'a World) -> Binder<'a> {
        Binder {
            catalog,
            world,
            context: None,
            declared: &[],
            parameters: None,
            ports: Vec::new(),
            subqueries: Vec::new(),
            uses: Vec::new(),
            consumes: Vec::new(),
            declares: Vec::new(),
            reserved: Vec::new(),
            warnings: Vec::new(),
            is_on_demand: false,
            lookups: Vec::new(),
            hints: Default::default(),
            is_in_aggregate: false,
            has_watching_window: false,
            looks_into_window: false,
            footprint: Default::default(),
            frames: vec![Frame::default()],
            locals: Vec::new(),
            calls: Vec::new(),
            reads: Reads::default(),
            depth: 0,
            bound: 0,
        }
    }

    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("there is always a frame")
    }

    /// Binds expressions that are evaluated on these streams alone, such as a window's keys.
    pub fn apart<T>(&mut self, frame: Frame, bind: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let (frames, reads) = (mem::replace(&mut self.frames, vec![frame]), self.reads);
        let locals = mem::take(&mut self.locals);
        let result = bind(self);
        (self.frames, self.reads, self.locals) = (frames, reads, locals);
        result
    }

    /// Binds expressions that are evaluated in a scope inside the present one.
    pub fn inside<T>(&mut self, frame: Frame, bind: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let around = mem::take(&mut self.reads);
        self.frames.push(frame);
        let result = bind(self);
        self.frames.pop();
        let Reads { outer, flags, .. } = self.reads;
        let further = if self.reads.has(Reads::BEYOND) { u64::MAX } else { 0 };
        self.reads = around.join(Reads { streams: outer, outer: further, flags });
        result
    }

    /// Binds the body of a lambda. Evaluate it inside one [`Scope::with_local`] a parameter, in this order.
    pub fn lambda(&mut self, parameters: &[(&str, Type)], body: &ast::Expr) -> Checked<Expr> {
        let before = self.locals.len();
        self.locals.extend(parameters.iter().map(|(name, ty)| (name.to_string(), ty.clone())));
        let body = self.bind(body);
        self.locals.truncate(before);
        if before == 0 {
            self.reads.flags &= !Reads::LOCAL;
        }
        body
    }

    /// Notes that the expression being bound depends on what these [`Reads`] flags say.
    pub fn depends(&mut self, flags: u8) {
        self.reads.flags |= flags;
    }

    /// What the expression being bound has read up to here.
    pub fn reads_so_far(&self) -> Reads {
        self.reads
    }

    /// Whether the text being bound is the body of a declared expression.
    pub fn is_expanding(&self) -> bool {
        !self.calls.is_empty()
    }

    /// The root of a stream in the frame this many levels out, noting that it is read.
    pub fn root(&mut self, depth: usize, stream: usize) -> Root {
        match depth {
            0 => self.reads.streams |= 1 << stream,
            1 => self.reads.outer |= 1 << stream,
            _ => self.depends(Reads::BEYOND),
        }
        if depth == 0 { Root::Stream(stream) } else { Root::Outer(depth, stream) }
    }

    /// Resolves and checks an expression. One that depends on nothing becomes a constant.
    pub fn bind(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        self.check_size(syntax.span)?;
        let around = mem::take(&mut self.reads);
        let properties = self.frame().properties.len();
        self.depth += 1;
        let bound = self.bind_kind(syntax);
        self.depth -= 1;
        let reads = self.reads;
        self.reads = around.join(reads);
        let expr = Expr { reads, ..bound? };
        if let Some(key) = self.partition_key(&expr) {
            self.frame().properties.truncate(properties);
            return Ok(key);
        }
        let property = match &expr.shape {
            Shape::Place(place) if matches!(place.root, Root::Stream(_)) => Some(Some(place.clone())),
            Shape::Row(Root::Stream(_)) => Some(None),
            _ => None,
        };
        if let Some(property) = property {
            self.frame().properties.truncate(properties);
            self.frame().properties.push(property);
        }
        let span = if self.is_expanding() { Span::default() } else { syntax.span };
        Ok(Expr { span, ..if reads == Reads::default() { self.fold(expr) } else { self.roll_up(syntax, expr) } })
    }

    /// From the select list on, a property that the context partitions by is read from the context. So, as in Esper,
    /// it is the same for all rows, and is known even when there are none.
    fn partition_key(&mut self, expr: &Expr) -> Option<Expr> {
        let (Shape::Place(Place { root: Root::Stream(stream), path }), context) = (&expr.shape, self.context.clone()?)
        else {
            return None;
        };
        let frame = Some(self.frame()).filter(|frame| frame.aggregates.is_some() && frame.shows_partition_keys)?;
        let (.., path) =
            context.keys.iter().find(|(ty, key, _)| frame.streams[*stream].schema.name == *ty && key == path)?;
        self.depends(Reads::PARTITION);
        Some(Expr { shape: Shape::Place(Place { root: Root::Context, path: path.clone() }), ..expr.clone() })
    }

    /// The parser bounds the text, but declared expressions can multiply it.
    fn check_size(&mut self, span: Span) -> Checked<()> {
        self.bound += 1;
        let limits = &self.world.limits;
        if self.depth > limits.nesting * 2 || self.bound > limits.statement_bytes {
            let message = "with its declared expressions written out, this expression is too large or too deep";
            return Err(Diagnostic::new("limit", span, message).help("a declared expression must not call itself"));
        }
        Ok(())
    }

    fn fold(&self, expr: Expr) -> Expr {
        if matches!(expr.shape, Shape::Constant(_) | Shape::Period(_)) {
            return expr;
        }
        let value = expr.value().value(&Scope::new(&Env::global(self.world), &[]));
        if self.world.take_failure().is_some() { expr } else { Expr::new(expr.ty, Shape::Constant(value)) }
    }

    /// The position of an expression among the keys of the rollup.
    pub(super) fn rollup_key(&mut self, syntax: &ast::Expr, expr: &Expr) -> Option<usize> {
        self.frame().rollup.iter().position(|(text, place)| match (&expr.shape, place) {
            (Shape::Place(this), Some(place)) => this == place,
            _ => *text == format!("{syntax:#}"),
        })
    }

    /// A key of a rollup is null in the levels that leave it out.
    fn roll_up(&mut self, syntax: &ast::Expr, expr: Expr) -> Expr {
        let Some(key) = self.rollup_key(syntax, &expr) else { return expr };
        let value = expr.value();
        let kept = move |scope: &Scope| scope.group.is_none_or(|group| group.rolled_up >> key & 1 == 0);
        Expr { reads: expr.reads, ..Expr::of_value(expr.ty, move |scope| kept(scope).then(|| value.value(scope))) }
    }

    fn bind_kind(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        let span = syntax.span;
        match &syntax.kind {
            ExprKind::Literal(literal) => Ok(match literal {
                Literal::Null => Expr::constant(Value::Null),
                Literal::Bool(value) => Expr::constant(*value),
                Literal::Int(value) => Expr::constant(*value),
                Literal::Long(value) => Expr::constant(*value),
                Literal::Float(value) => Expr::constant(*value),
                Literal::Double(value) => Expr::constant(*value),
                Literal::String(value) => Expr::constant(value.as_str()),
            }),
            ExprKind::Name(name) => self.name(name, span),
            ExprKind::Member(target, name) => self.member(target, name),
            ExprKind::Index(target, indexes) => self.index(target, indexes, span),
            ExprKind::Dynamic(target) => self.dynamic(target),
            ExprKind::Parameter { name, ty } => self.parameter(name.as_ref(), ty.as_ref(), span),
            ExprKind::Call(call) => self.call(call, span),
            ExprKind::Not(operand) => {
                let operand = self.condition(operand)?.bool();
                Ok(Expr::of_bool(move |scope| Some(!operand.get(scope)?)))
            }
            ExprKind::And(parts) => Ok(Expr::new(Type::Bool, Shape::And(self.conditions(parts)?.into()))),
            ExprKind::Or(parts) => Ok(Expr::new(Type::Bool, Shape::Or(self.conditions(parts)?.into()))),
            ExprKind::Negate(operand) => self.negate(operand),
            ExprKind::Binary(operator, left, right) => self.binary(*operator, left, right, span),
            ExprKind::Range(range) => self.range(range, span),
            ExprKind::Quantified(quantified) => self.quantified(quantified, span),
            ExprKind::Like { value, pattern, escape, negated } => {
                self.like(value, pattern, escape.as_deref(), *negated)
            }
            ExprKind::Regexp { value, pattern, negated } => self.regexp(value, pattern, *negated),
            ExprKind::Case { subject, branches, otherwise } => {
                self.case(subject.as_deref(), branches, otherwise.as_deref(), span)
            }
            ExprKind::Cast { value, ty, format } => self.cast(value, ty, format.as_deref(), span),
            ExprKind::InstanceOf(value, types) => self.instance_of(value, types),
            ExprKind::Array(items) => self.array(items),
            ExprKind::Struct(fields) => self.structure(fields),
            ExprKind::NewArray { ty, sizes, items } => self.new_array(ty, sizes, items.as_deref()),
            ExprKind::New(class, args) => super::library::construct(self, class, args),
            ExprKind::Period(parts) => Ok(Expr::new(Type::Double, Shape::Period(self.period_literal(parts)?))),
            ExprKind::Subquery(select) => self.subquery_value(select),
            ExprKind::Exists(select) => self.subquery_exists(select),
            ExprKind::Wildcard(stream) => self.wildcard(stream.as_ref(), span),
            ExprKind::Lambda(..) => Err(Diagnostic::new("misplaced", span, "a lambda is not allowed here")
                .help("lambdas are arguments of enumeration methods, as in items.where(i => i.qty > 1)")),
            ExprKind::List(_) | ExprKind::Cron(_) => {
                Err(Diagnostic::new("misplaced", span, "expected a single value here"))
            }
        }
    }

    pub fn bind_all<'e>(&mut self, all: impl IntoIterator<Item = &'e ast::Expr>) -> Checked<Vec<Expr>> {
        all.into_iter().map(|syntax| self.bind(syntax)).collect()
    }

    /// Binds an expression whose type must pass `accepts`; `what` describes such a value. Null and `object` pass.
    pub fn typed(&mut self, syntax: &ast::Expr, what: &str, accepts: impl Fn(&Type) -> bool) -> Checked<Expr> {
        let expr = self.bind(syntax)?;
        if accepts(&expr.ty) || matches!(expr.ty, Type::Null | Type::Any) {
            return Ok(expr);
        }
        let message = format!("expected {what}, but `{syntax}` is of type {}", expr.ty);
        Err(Diagnostic::new("type-mismatch", syntax.span, message))
    }

    pub fn condition(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        Ok(types::convert(self.typed(syntax, "a condition", |ty| *ty == Type::Bool)?, &Type::Bool))
    }

    pub fn conditions<'e>(&mut self, all: impl IntoIterator<Item = &'e ast::Expr>) -> Checked<Vec<Expr>> {
        all.into_iter().map(|syntax| self.condition(syntax)).collect()
    }

    /// A condition that may be left out, and is then true.
    pub fn optional(&mut self, syntax: Option<&ast::Expr>) -> Checked<Expr> {
        self.conditions(syntax).map(Expr::all)
    }

    pub fn number(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        self.typed(syntax, "a number", |ty| ty.is_numeric() || *ty == Type::Timestamp)
    }

    pub fn integer(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        self.typed(syntax, "a whole number", types::is_long_like)
    }

    pub fn text(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        Ok(types::convert(self.typed(syntax, "a string", |ty| *ty == Type::String)?, &Type::String))
    }

    /// A whole number that is known now, and is at least `least`.
    pub fn count(&mut self, syntax: &ast::Expr, least: i64) -> Checked<usize> {
        let count = self.integer(syntax)?.as_constant().and_then(Value::as_long).filter(|count| *count >= least);
        let message = format!("expected a constant of {least} or more, but found `{syntax}`");
        count.map(|count| count as usize).ok_or_else(|| Diagnostic::new("bad-argument", syntax.span, message))
    }

    pub fn key<'e>(&mut self, parts: impl IntoIterator<Item = &'e ast::Expr>) -> Checked<KeyFn> {
        Ok(KeyFn::new(&self.bind_all(parts)?))
    }

    pub fn sort<'e>(&mut self, keys: impl IntoIterator<Item = &'e ast::Arg>) -> Checked<SortFn> {
        let keys = keys.into_iter().map(|key| Ok((self.bind(&key.value)?.value(), key.descending)));
        keys.collect::<Checked<_>>().map(SortFn)
    }
}
