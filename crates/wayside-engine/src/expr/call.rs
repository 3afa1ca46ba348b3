//! Calls: which kind of function a name is, and the functions that are part of the language itself.

use std::cmp::Ordering;

use wayside_epl::ast::{self, Arg, ExprKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Type, Value};

use super::binder::Argument;
use super::name::look_up;
use super::{Binder, Checked, Expr, Native, Operand, Reads, library, natively, types};

/// The functions of the language itself, for suggestions.
pub const NAMES: [&str; 14] = [
    "event_identity_equals",
    "cast",
    "coalesce",
    "current_timestamp",
    "exists",
    "grouping",
    "grouping_id",
    "istream",
    "prev",
    "prevcount",
    "prevtail",
    "prevwindow",
    "prior",
    "typeof",
];

/// Checks the number of arguments. `usage` shows a call, as in `nth(value, index)`.
pub fn arity(args: &[Arg], allowed: impl std::ops::RangeBounds<usize>, span: Span, usage: &str) -> Checked<()> {
    if allowed.contains(&args.len()) {
        return Ok(());
    }
    let name = usage.split('(').next().unwrap_or(usage);
    let count = if args.len() == 1 { "1 argument".to_owned() } else { format!("{} arguments", args.len()) };
    Err(Diagnostic::new("bad-argument", span, format!("`{name}` cannot take {count}")).help(format!("write {usage}")))
}

fn coalesce<T: Native>(values: &[Expr]) -> Operand<T> {
    let values: Box<[_]> = values.iter().map(T::compile).collect();
    Operand::new(move |scope| values.iter().find_map(|value| value.get(scope)))
}

/// The least or the greatest; null if any is.
fn extreme<T: Native>(values: &[Expr], better: Ordering) -> Operand<T> {
    let values: Box<[_]> = values.iter().map(T::compile).collect();
    Operand::new(move |scope| {
        values[1..].iter().try_fold(values[0].get(scope)?, |best, value| {
            value.get(scope).map(|value| if value.order(&best) == better { value } else { best })
        })
    })
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Call, span: Span) -> Checked<Expr> {
        match &call.target {
            Some(target) => self.method(target, call, span),
            None => self.function(call, span),
        }
    }

    fn method(&mut self, target: &ast::Expr, call: &ast::Call, span: Span) -> Checked<Expr> {
        if let Some(expr) = self.table_method(target, call, span)? {
            return Ok(expr);
        }
        if let Some(expr) = self.timetable_method(target, call, span)? {
            return Ok(expr);
        }
        if let Some(expr) = self.aggregate_method(target, call, span)? {
            return Ok(expr);
        }
        if let Some(class) = self.class_name(target) {
            return library::static_call(self, &class, call, span);
        }
        let receiver = match &target.kind {
            ExprKind::Subquery(select) if library::is_enumeration(&call.name.text) => {
                self.subquery_column(select, None)?
            }
            _ => self.bind(target)?,
        };
        if let (Type::Row(schema), [key]) = (&receiver.ty, &call.args[..])
            && let Some(slot) = schema.slot(&call.name.text)
        {
            return self.keyed_property(&receiver.field(slot, schema.fields[slot].ty.clone()), call, key);
        }
        library::method(self, receiver, call, span)
    }

    /// `map('key')` and `array(index)`.
    fn keyed_property(&mut self, property: &Expr, call: &ast::Call, key: &Arg) -> Checked<Expr> {
        match &property.ty {
            Type::Map | Type::Any => self.entry(property, &key.value),
            Type::Array(_) => self.item(property, &call.name.text, std::slice::from_ref(&key.value), call.name.span),
            ty => {
                let message = format!("`{}` is of type {ty}; only a map takes a key", call.name.text);
                Err(Diagnostic::new("type-mismatch", call.name.span, message))
            }
        }
    }

    fn function(&mut self, call: &ast::Call, span: Span) -> Checked<Expr> {
        let (name, args) = (&call.name.text, &call.args[..]);
        if let Some(expr) = self.expand(name, args, span)? {
            return Ok(expr);
        }
        if let Some(expr) = self.recognize_call(call, span)? {
            return Ok(expr);
        }
        if let Some(expr) = self.aggregate(call, span)? {
            return Ok(expr);
        }
        let lower = name.to_lowercase();
        match lower.as_str() {
            "prev" | "prevtail" | "prevwindow" | "prevcount" => self.previous(&lower, args, span),
            "prior" => self.prior(args, span),
            "coalesce" => {
                arity(args, 2.., span, "coalesce(value, fallback, ...)")?;
                let (ty, values) = self.alike(args, span, "the arguments of `coalesce`")?;
                Ok(natively!(ty, coalesce(&values)))
            }
            "min" | "max" => {
                let (ty, values) = self.alike(args, span, &format!("the arguments of `{lower}`"))?;
                Ok(natively!(ty, extreme(&values, if lower == "min" { Ordering::Less } else { Ordering::Greater })))
            }
            "current_timestamp" => arity(args, 0..=0, span, "current_timestamp()").map(|()| self.clock()),
            "istream" => {
                arity(args, 0..=0, span, "istream()")?;
                self.depends(Reads::STATE);
                Ok(Expr::of_bool(|scope| Some(scope.group.is_none_or(|group| !group.leaving))))
            }
            "typeof" => {
                arity(args, 1..=1, span, "typeof(value)")?;
                let value = self.bind(&args[0].value)?;
                let (ty, value) = (value.ty.clone(), value.value());
                Ok(Expr::of_value(Type::String, move |scope| {
                    Some(super::cast::type_name(&value.get(scope)?, &ty).into())
                }))
            }
            "exists" => {
                arity(args, 1..=1, span, "exists(property?)")?;
                self.exists(&args[0].value)
            }
            "event_identity_equals" => {
                arity(args, 2..=2, span, "event_identity_equals(a, b)")?;
                let mut event = |arg: &Arg| self.typed(&arg.value, "an event", |ty| matches!(ty, Type::Row(_)));
                let (a, b) = (event(&args[0])?.value(), event(&args[1])?.value());
                let identity = |event: Value| Some(event.as_row()?.origin().identity());
                Ok(Expr::of_bool(move |scope| Some(identity(a.get(scope)?)? == identity(b.get(scope)?)?)))
            }
            "current_evaluation_context" => {
                Err(Diagnostic::new("unsupported", span, "`current_evaluation_context` gives a Java object")
                    .help("write the statement's name as a text, and `context.id` for the partition"))
            }
            "grouping" | "grouping_id" => self.grouping(args, span),
            _ => {
                let conditions: Vec<&ast::Expr> = args.iter().map(|arg| &arg.value).collect();
                if let Some(rows) = self.store_value(name, &conditions, span)? {
                    return Ok(rows);
                }
                if let [key] = args
                    && let Ok(Some(property)) = self.try_name(name, call.name.span)
                    && matches!(property.ty, Type::Map | Type::Any | Type::Array(_))
                {
                    return self.keyed_property(&property, call, key);
                }
                library::function(self, call, span)
            }
        }
    }

    fn alike(&mut self, args: &[Arg], span: Span, what: &str) -> Checked<(Type, Vec<Expr>)> {
        types::unify(self.bind_all(args.iter().map(|arg| &arg.value))?, span, what)
    }

    fn exists(&mut self, property: &ast::Expr) -> Checked<Expr> {
        let value = self.bind(property)?;
        match self.dynamic_parts(property) {
            Ok((holder, name)) if value.ty == Type::Any => {
                let holder = holder.value();
                Ok(Expr::of_bool(move |scope| Some(look_up(&holder.value(scope), &name).is_some())))
            }
            Ok(_) => Ok(Expr::constant(true)),
            Err(_) => {
                let value = value.value();
                Ok(Expr::of_bool(move |scope| Some(value.get(scope).is_some())))
            }
        }
    }

    /// A bit for each argument, set in the levels of the rollup that leave it out.
    fn grouping(&mut self, args: &[Arg], span: Span) -> Checked<Expr> {
        arity(args, 1..32, span, "grouping(key)")?;
        let mut keys = Vec::new();
        for Arg { value, .. } in args {
            let rollup = std::mem::take(&mut self.frame().rollup);
            let key = self.bind(value);
            self.frame().rollup = rollup;
            keys.push(self.rollup_key(value, &key?).ok_or_else(|| {
                Diagnostic::new(
                    "misplaced",
                    value.span,
                    format!("`{value}` is no key of a rollup, cube or grouping sets"),
                )
            })?);
        }
        self.depends(Reads::STATE);
        Ok(Expr::of_long(Type::Int, move |scope| {
            let rolled_up = scope.group?.rolled_up;
            Some(keys.iter().fold(0, |id, key| id << 1 | (rolled_up >> key & 1) as i64))
        }))
    }

    /// Writes out a declared expression in place, if there is one of this name.
    pub(super) fn expand(&mut self, name: &str, args: &[Arg], span: Span) -> Checked<Option<Expr>> {
        let own = self.declared.iter().find(|declared| declared.name.text == name);
        let Some(declared) = own.or_else(|| self.shared_expression(name)) else { return Ok(None) };
        let names: Vec<&str> = declared.parameters.iter().map(|parameter| parameter.text.as_str()).collect();
        arity(args, names.len()..=names.len(), span, &format!("{name}({})", names.join(", ")))?;
        self.bind_unused(args)?;
        let body = if declared.is_alias { self.bind(&declared.body) } else { self.bind_body(declared, args) };
        // The body of a shared expression stands in the text of another module.
        body.map(Some).map_err(|mut error| {
            if own.is_none() && error.code != "limit" {
                error.message = format!("in expression `{name}`: {}", error.message);
            }
            error.span = if own.is_none() { span } else { error.span };
            error
        })
    }

    /// Binds the body of a declared expression, which sees its parameters but not the names around its call.
    fn bind_body(&mut self, declared: &ast::DeclaredExpression, args: &[Arg]) -> Checked<Expr> {
        let (frames, locals) = (self.frames.len(), self.rename_locals(&[]));
        let arguments = declared.parameters.iter().zip(args).map(|(name, arg)| Argument {
            name: name.text.clone(),
            value: arg.value.clone(),
            frames,
            locals: locals.clone(),
        });
        self.calls.push(arguments.collect());
        self.frames.iter_mut().for_each(|frame| frame.hidden += 1);
        let body = self.bind(&declared.body);
        self.frames.iter_mut().for_each(|frame| frame.hidden -= 1);
        self.calls.pop();
        self.rename_locals(&locals);
        body
    }

    /// Checks plain names among the arguments, since the body need not use them all.
    fn bind_unused(&mut self, args: &[Arg]) -> Checked<()> {
        let properties = self.frame().properties.len();
        self.bind_all(args.iter().map(|arg| &arg.value).filter(|value| matches!(value.kind, ExprKind::Name(_))))?;
        self.frame().properties.truncate(properties);
        Ok(())
    }
}
