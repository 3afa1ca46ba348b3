//! The functions, methods and constants that EPL can use, and how a call finds its function.
//!
//! Most are rows of a [`builtins!`](signature::builtins) table. Enumeration methods, whose arguments are lambdas, and
//! interval algebra, which planners look into, bind their own arguments.

mod calendar;
mod date_format;
mod date_time;
mod decimal;
mod enumeration;
mod interval;
mod like;
mod math;
mod number;
mod object;
mod planning;
mod printf;
mod regexp;
mod registered;
mod signature;
mod text;
mod unicorn;

pub use date_format::read_time;
pub use decimal::parse_decimal;
pub use enumeration::is_enumeration;
pub use number::{parse_bool, parse_double, parse_integer};
pub use object::hash_code;
pub use registered::Function;
use signature::{Arguments, Builtin};
use wayside_epl::{Diagnostic, Span, ast};
use wayside_event::{Type, Value};

use super::{Binder, Checked, Expr, Shape};

const TABLES: [&[Builtin]; 8] = [
    text::BUILTINS,
    math::BUILTINS,
    number::BUILTINS,
    decimal::BUILTINS,
    date_time::BUILTINS,
    object::BUILTINS,
    planning::BUILTINS,
    unicorn::BUILTINS,
];

const PACKAGES: [&str; 3] = ["java.lang.", "java.util.", "java.math."];

const INSTEAD_OF_JAVA: &str = "Wayside runs no Java: write the logic as a declared expression (`create expression`), \
                               or register a Rust function of this name where the engine is embedded";

/// Every function under each of its names.
fn builtins() -> impl Iterator<Item = (&'static str, &'static Builtin)> {
    TABLES.into_iter().flatten().flat_map(|builtin| builtin.names.iter().map(move |name| (*name, builtin)))
}

/// The functions of this name, in the order in which they are tried.
fn overloads(name: &str) -> Vec<(&'static str, &'static Builtin)> {
    builtins().filter(|(known, _)| known.eq_ignore_ascii_case(name)).collect()
}

fn constants() -> impl Iterator<Item = (&'static str, Value)> {
    number::constants().chain(decimal::constants())
}

/// The arguments of a call that has no use for `distinct`, names or `desc`.
fn plain_arguments(call: &ast::Call) -> Checked<Vec<&ast::Expr>> {
    let extra = match call.args.iter().find(|arg| arg.name.is_some() || arg.descending) {
        Some(arg) if arg.descending => "`desc`",
        Some(_) => "named arguments",
        None if call.distinct => "`distinct`",
        None => return Ok(call.args.iter().map(|arg| &arg.value).collect()),
    };
    Err(Diagnostic::new("bad-argument", call.name.span, format!("`{}` takes no {extra}", call.name.text)))
}

/// Compiles a call to the first of `overloads` that takes these arguments.
fn apply(
    binder: &mut Binder,
    overloads: &[(&'static str, &'static Builtin)],
    receiver: Option<Expr>,
    syntax: &[&ast::Expr],
    span: Span,
) -> Checked<Expr> {
    let is_method = receiver.is_some();
    let mut arguments: Vec<(Expr, Span)> = receiver.map(|receiver| (receiver, span)).into_iter().collect();
    for syntax in syntax {
        arguments.push((binder.bind(syntax)?, syntax.span));
    }
    let find = |leniently| overloads.iter().find(|(_, builtin)| builtin.takes(&arguments, leniently));
    if let Some((name, builtin)) = find(false).or_else(|| find(true)) {
        let prefix = builtin.names.contains(&"starts_with").then(|| [0, 1].map(|at| arguments[at].0.clone()));
        let mut arguments = Arguments::new(name, arguments);
        let mut expr = (builtin.compile)(&mut arguments)?;
        binder.depends(arguments.depends);
        if let Some(parts) = prefix {
            expr.shape = Shape::Prefix(parts.into(), expr.bool());
        }
        return Ok(expr);
    }
    let given: Vec<String> = arguments[usize::from(is_method)..].iter().map(|(expr, _)| expr.ty.to_string()).collect();
    let usages: Vec<String> = overloads.iter().map(|(name, builtin)| builtin.usage(name)).collect();
    let message = format!("`{}` cannot take ({})", overloads[0].0.trim_start_matches('.'), given.join(", "));
    Err(Diagnostic::new("bad-argument", span, message).help(format!("write {}", usages.join(" or "))))
}

/// A registered or built-in function, if there is one of this name.
fn named(binder: &mut Binder, name: &str, syntax: &[&ast::Expr], span: Span) -> Checked<Option<Expr>> {
    if let Some(expr) = registered::call(binder, name, syntax, span)? {
        return Ok(Some(expr));
    }
    if let Some(expr) = crate::space::call(binder, name, syntax, span)? {
        return Ok(Some(expr));
    }
    if let Some(expr) = unicorn::call(binder, name, syntax, span)? {
        return Ok(Some(expr));
    }
    if ["Math.random", "random", "rand", "UUID.randomUUID"].iter().any(|random| random.eq_ignore_ascii_case(name)) {
        return Err(Diagnostic::new(
            "unsupported",
            span,
            format!("`{name}` would give other rows when a log is replayed"),
        )
        .help("send the random value as a property, or derive one from a key, as in id.hashCode() % 100"));
    }
    let overloads = overloads(name);
    (!overloads.is_empty()).then(|| apply(binder, &overloads, None, syntax, span)).transpose()
}

/// `name(args)`
pub fn function(binder: &mut Binder, call: &ast::Call, span: Span) -> Checked<Expr> {
    let name = &call.name.text;
    if let Some(expr) = named(binder, name, &plain_arguments(call)?, span)? {
        return Ok(expr);
    }
    let mut error = Diagnostic::new("unknown-function", call.name.span, format!("no function `{name}`"));
    if is_enumeration(name) || !overloads(&format!(".{name}")).is_empty() {
        error = error.help(format!("`{name}` is a method: write value.{name}(...)"));
    }
    let built_in = builtins().map(|(name, _)| name).filter(|name| !name.contains(['.', ' ']));
    let built_in =
        built_in.chain(crate::space::USAGES.map(|(name, _)| name)).chain(unicorn::LOOKUPS.map(|(name, _)| name));
    let of_language = super::call::NAMES.iter().chain(crate::aggregate::NAMES.iter()).copied();
    let registered = binder.world.functions.iter().map(Function::name);
    let declared = binder.declared.iter().map(|declared| declared.name.text.as_str());
    let shared = binder.catalog.expressions.keys().map(String::as_str);
    Err(error.suggest(
        name,
        registered.chain(declared).chain(shared).chain(built_in.chain(of_language).map(|name| name as &str)),
    ))
}

/// `receiver.name(args)`
pub fn method(binder: &mut Binder, receiver: Expr, call: &ast::Call, span: Span) -> Checked<Expr> {
    let (name, syntax) = (&call.name.text, plain_arguments(call)?);
    let ty = receiver.ty.clone();
    let is_collection = matches!(ty, Type::Array(_) | Type::Any | Type::Null);
    if (is_collection || matches!(ty, Type::Row(_))) && is_enumeration(name) {
        return enumeration::call(binder, receiver, name, &syntax, span);
    }
    if let Some(relation) = interval::Relation::named(name) {
        return relation.call(binder, receiver, call, span);
    }
    if let Some(property) = getter(&receiver, name).filter(|_| syntax.is_empty()) {
        return Ok(property);
    }
    let mut overloads = overloads(&format!(".{name}"));
    let elsewhere = overloads.first().map(|(_, builtin)| builtin.receiver());
    overloads.retain(|(_, builtin)| builtin.is_method_of(&ty));
    if !overloads.is_empty() {
        return apply(binder, &overloads, Some(receiver), &syntax, span);
    }
    let error =
        Diagnostic::new("unknown-function", call.name.span, format!("a value of type {ty} has no method `{name}`"));
    if let Some(owner) = elsewhere.or(is_enumeration(name).then_some("array")) {
        return Err(error.help(format!("`{name}` is a method of: {owner}")));
    }
    let known = builtins().filter_map(|(name, builtin)| name.strip_prefix('.').filter(|_| builtin.is_method_of(&ty)));
    let relations = interval::Relation::names().filter(|_| calendar::has_time(&ty));
    Err(error.suggest(name, known.chain(relations).chain(enumeration::names().filter(|_| is_collection))))
}

/// Rules that were written for Java objects read `bus` as `getBus()`, and `late` as `isLate()`.
fn getter(event: &Expr, method: &str) -> Option<Expr> {
    let Type::Row(schema) = &event.ty else { return None };
    let name = method.strip_prefix("get").or(method.strip_prefix("is"))?;
    let slot = schema.fields.iter().position(|field| field.name.eq_ignore_ascii_case(name))?;
    Some(event.field(slot, schema.fields[slot].ty.clone()))
}

fn without_package(class: &str) -> &str {
    match PACKAGES.iter().find_map(|package| class.strip_prefix(package)).unwrap_or(class) {
        "StrictMath" => "Math",
        class => class,
    }
}

/// Whether this class has built-in static methods.
pub fn is_class(class: &str) -> bool {
    builtins().any(|(name, _)| name.split_once('.').is_some_and(|(owner, _)| owner == without_package(class)))
}

/// `Class.name(args)`
pub fn static_call(binder: &mut Binder, class: &str, call: &ast::Call, span: Span) -> Checked<Expr> {
    let name = format!("{}.{}", without_package(class), call.name.text);
    named(binder, &name, &plain_arguments(call)?, span)?.ok_or_else(|| {
        let class_span = call.target.as_ref().map_or(span, |target| target.span);
        unknown_member(binder, class, class_span, &call.name, "method")
    })
}

/// `Class.NAME`
pub fn constant(binder: &mut Binder, class: &str, name: &ast::Name, class_span: Span) -> Checked<Expr> {
    let wanted = format!("{}.{}", without_package(class), name.text);
    match constants().find(|(name, _)| *name == wanted) {
        Some((_, value)) => Ok(Expr::constant(value)),
        None => Err(unknown_member(binder, class, class_span, name, "constant")),
    }
}

/// `new Class(args)`
pub fn construct(binder: &mut Binder, class: &ast::Name, args: &[ast::Expr]) -> Checked<Expr> {
    let name = format!("new {}", without_package(&class.text));
    named(binder, &name, &args.iter().collect::<Vec<_>>(), class.span)?.ok_or_else(|| {
        Diagnostic::new("unsupported", class.span, format!("cannot make an object of the Java class `{}`", class.text))
            .help("Wayside runs no Java: make a nested value with new {name = value}, or an array with {a, b}")
    })
}

fn unknown_member(binder: &Binder, class: &str, class_span: Span, member: &ast::Name, kind: &str) -> Diagnostic {
    let mut names: Vec<&str> = builtins().map(|(name, _)| name).chain(constants().map(|(name, _)| name)).collect();
    names.extend(binder.world.functions.iter().map(Function::name));
    let statics = || names.iter().filter_map(|name| name.rsplit_once('.')).filter(|(class, _)| !class.is_empty());
    let members: Vec<&str> =
        statics().filter(|(owner, _)| *owner == without_package(class)).map(|pair| pair.1).collect();
    if !members.is_empty() {
        let message = format!("`{class}` has no built-in {kind} `{}`", member.text);
        return Diagnostic::new("unknown-function", member.span, message).suggest(&member.text, members);
    }
    if class.contains('.') {
        let message = format!("the Java class `{class}` is not built in");
        return Diagnostic::new("unsupported", class_span, message).help(INSTEAD_OF_JAVA);
    }
    let streams = binder.frames.iter().flat_map(|frame| &frame.streams);
    let in_scope = streams.flat_map(|stream| {
        stream.alias.iter().chain([&stream.schema.name]).chain(stream.schema.fields.iter().map(|field| &field.name))
    });
    let declared = binder.catalog.variables.keys().chain(in_scope).map(String::as_str);
    let message = format!("`{class}` is no stream, table, named window, variable or built-in class");
    Diagnostic::new("unknown-property", class_span, message)
        .help(format!("if it is a Java class, note that {INSTEAD_OF_JAVA}"))
        .suggest(class, declared.chain(statics().map(|(class, _)| class)))
}

#[cfg(test)]
mod tests {
    use super::signature::Kind;
    use super::*;
    use crate::{Engine, Options};

    /// Arguments at the edges of their types.
    fn extremes() -> Vec<(Type, &'static str)> {
        const LEGS: &str = "{new {origin = '', destination = 'UP', departs = 1, arrives = Long.MAX_VALUE, \
                            earliest = Long.MIN_VALUE, latest = 0, minutes = 1, week = 1}}";
        let places = ["origin", "destination"].map(|name| (name, Type::String));
        let numbers = ["departs", "arrives", "earliest", "latest", "minutes"].map(|name| (name, Type::Long));
        let leg = Type::Row(wayside_event::Schema::new("", places.into_iter().chain(numbers)));
        let groups: [(Type, &[&str]); 12] = [
            (Type::Bool, &["true", "false"]),
            (Type::Int, &["0", "1", "-1", "3", "Integer.MIN_VALUE", "Integer.MAX_VALUE"]),
            (Type::Long, &["Long.MIN_VALUE", "Long.MAX_VALUE", "253402207200000L", "-377705023201000L"]),
            (Type::Float, &["0.5f", "Float.NaN"]),
            (Type::Double, &["-0.5", "1e300", "Double.NaN", "Double.NEGATIVE_INFINITY"]),
            (Type::Decimal, &["BigDecimal.ZERO", "new BigDecimal('-1e-28')", "new BigDecimal('7.9e28')"]),
            (Type::String, &["''", "'é🚌'", "'week'", "'UP'", "'%.0g %<tc'", "'(a)|'", "'$1'", "'Y W EEE'"]),
            (Type::Int.array(), &["{1, null}"]),
            (Type::Int.array().array(), &["{{0}}", "{{0, 1}, {1, 0}}"]),
            (Type::Double.array(), &["{0.5}"]),
            (leg.array(), &[LEGS]),
            (Type::Map, &["{1}.toMap(k => k, v => v)"]),
        ];
        groups.iter().flat_map(|(ty, values)| values.iter().map(move |value| (ty.clone(), *value))).collect()
    }

    /// Deploying evaluates a call with constant arguments, so this finds overflows and slices inside a character.
    #[test]
    fn every_function_can_be_called_and_none_panics() {
        let (mut random, extremes) = (fastrand::Rng::with_seed(1), extremes());
        let mut options = Options::default();
        options.limits.value_size = 1000;
        for (name, builtin) in builtins() {
            let mut accepted = 0;
            for _ in 0..40 {
                let mut pick = |accepts: fn(&Type) -> bool| {
                    let suited: Vec<_> = extremes.iter().filter(|(ty, _)| accepts(ty)).collect();
                    suited[random.usize(..suited.len())].1
                };
                let arguments = builtin.parameters.iter().filter_map(|(_, kind)| match kind {
                    Kind::One(_, accepts) => Some(pick(*accepts)),
                    Kind::Rest => Some(pick(|_| true)),
                    Kind::Implied => None,
                });
                let arguments: Vec<&str> = arguments.collect();
                let call = match name.starts_with('.') {
                    true => format!("({}){name}({})", arguments[0], arguments[1..].join(", ")),
                    false => format!("{name}({})", arguments.join(", ")),
                };
                let epl = format!("create schema E(); select {call} as v from E");
                accepted += usize::from(Engine::new(options.clone()).deploy("test", &epl).is_ok());
            }
            assert!(accepted > 0, "no call of {} was accepted", builtin.usage(name));
        }
    }
}
