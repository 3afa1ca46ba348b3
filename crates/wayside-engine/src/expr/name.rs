//! What names mean: lambda parameters, streams, properties, variables, tables, and the parts of nested values.

use std::mem;

use wayside_epl::ast::{self, ExprKind};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Field, Schema, Type, Value};

use super::{Binder, Checked, Expr, Native, Operand, Place, Reads, Root, Shape, library, natively};
use crate::data::Path;

/// A property of an event or an entry of a map, found by name when it is needed. `None` if there is no such name.
pub fn look_up(value: &Value, name: &str) -> Option<Value> {
    match value {
        Value::Row(row) => row.origin().schema().slot(name).map(|slot| row.origin().value(slot)),
        Value::Map(map) => map.get(name).cloned(),
        _ => None,
    }
}

pub fn unknown_property(name: &str, span: Span, schema: &Schema) -> Diagnostic {
    let owner = if schema.name.is_empty() { "this event" } else { &schema.name };
    Diagnostic::new("unknown-property", span, format!("no property `{name}` in {owner}"))
        .suggest(name, schema.fields.iter().map(|field| &field.name))
}

impl Expr {
    /// A property of this nested event.
    pub fn field(&self, slot: usize, ty: Type) -> Expr {
        let shape = match &self.shape {
            &Shape::Row(root) => Shape::Place(Place { root, path: Path::slot(slot) }),
            Shape::Place(Place { root, path }) => {
                let through = path.through.iter().copied().chain([path.slot as u16]).collect();
                Shape::Place(Place { root: *root, path: Path { through, slot } })
            }
            _ => {
                let event = self.value();
                natively!(ty.clone(), Operand::new(move |scope| Native::read(event.get(scope)?.as_row()?, slot))).shape
            }
        };
        Expr { ty, shape, reads: self.reads, span: self.span }
    }

    fn dynamic_field(&self, name: &str) -> Expr {
        let (target, name) = (self.value(), name.to_owned());
        Expr::of_value(Type::Any, move |scope| look_up(&target.get(scope)?, &name))
    }
}

impl Binder<'_> {
    pub(super) fn name(&mut self, name: &str, span: Span) -> Checked<Expr> {
        self.try_name(name, span)?.ok_or_else(|| self.unknown_name(name, span))
    }

    pub(super) fn try_name(&mut self, name: &str, span: Span) -> Checked<Option<Expr>> {
        if let Some(hops) = self.locals.iter().rev().position(|(local, _)| local == name) {
            return Ok(Some(self.local(hops)));
        }
        if let Some(expr) = self.argument(name)? {
            return Ok(Some(expr));
        }
        for depth in 0..self.frames.len() {
            if let Some(expr) = self.in_frame(depth, name, span)? {
                return Ok(Some(expr));
            }
        }
        if let Some(expr) = self.property_of_local(name) {
            return Ok(Some(expr));
        }
        if let Some(at) = self.frame().aliases.iter().position(|(alias, _)| alias == name) {
            let aliases = mem::take(&mut self.frame().aliases);
            let expr = self.bind(&aliases[at].1);
            self.frame().aliases = aliases;
            return expr.map(Some);
        }
        self.global(name, span)
    }

    /// The lambda parameter this many places out from the innermost.
    fn local(&mut self, hops: usize) -> Expr {
        self.depends(Reads::LOCAL);
        let ty = self.locals[self.locals.len() - 1 - hops].1.clone();
        Expr::of_value(ty, move |scope| Some((0..hops).try_fold(scope.locals?, |local, _| local.outer)?.value.clone()))
    }

    /// Binds the argument for a parameter of a declared expression, seeing only the names that its caller saw.
    fn argument(&mut self, name: &str) -> Checked<Option<Expr>> {
        let Some(at) = self.calls.last().and_then(|call| call.iter().position(|argument| argument.name == name)) else {
            return Ok(None);
        };
        let call = self.calls.pop().unwrap_or_default();
        let argument = &call[at];
        let frames = argument.frames.min(self.frames.len());
        let swap_sight = |binder: &mut Self, step: i32| {
            let (callers, own) = binder.frames.split_at_mut(frames);
            callers.iter_mut().for_each(|frame| frame.hidden -= step);
            own.iter_mut().for_each(|frame| frame.hidden += step);
        };
        swap_sight(self, 1);
        let names = self.rename_locals(&argument.locals);
        let expr = self.bind(&argument.value);
        self.rename_locals(&names);
        swap_sight(self, -1);
        self.calls.push(call);
        expr.map(Some)
    }

    /// Gives the lambda parameters these names, hides the rest, and returns the names that they had.
    pub(super) fn rename_locals(&mut self, names: &[String]) -> Vec<String> {
        let names = names.iter().cloned().chain(std::iter::repeat(String::new()));
        self.locals.iter_mut().zip(names).map(|(local, name)| mem::replace(&mut local.0, name)).collect()
    }

    /// Inside `items.where(i => ...)`, `qty` is short for `i.qty`.
    fn property_of_local(&mut self, name: &str) -> Option<Expr> {
        let (hops, slot, ty) = self.locals.iter().rev().enumerate().find_map(|(hops, (local, ty))| match ty {
            Type::Row(schema) if !local.is_empty() => {
                schema.slot(name).map(|slot| (hops, slot, schema.fields[slot].ty.clone()))
            }
            _ => None,
        })?;
        Some(self.local(hops).field(slot, ty))
    }

    fn in_frame(&mut self, depth: usize, name: &str, span: Span) -> Checked<Option<Expr>> {
        let frame = &self.frames[self.frames.len() - 1 - depth];
        if frame.hidden > 0 {
            return Ok(None);
        }
        let streams = &frame.streams;
        if let Some(stream) = streams.iter().position(|stream| stream.alias.as_deref() == Some(name)) {
            return Ok(Some(self.stream(depth, stream)));
        }
        let open = || streams.iter().enumerate().filter(|(_, stream)| stream.open);
        let mut owners = open().filter_map(|(index, stream)| Some((index, stream.schema.slot(name)?)));
        let Some((stream, slot)) = owners.next() else {
            let by_type = open().find(|(_, stream)| stream.schema.name == name).map(|(index, _)| index);
            return Ok(by_type.map(|stream| self.stream(depth, stream)));
        };
        let label = |stream: usize| streams[stream].alias.as_ref().unwrap_or(&streams[stream].schema.name);
        if let Some((other, _)) = owners.next().filter(|_| !frame.first_wins) {
            let (first, second) = (label(stream), label(other));
            return Err(Diagnostic::new("ambiguous", span, format!("both `{first}` and `{second}` have a `{name}`"))
                .help(format!("write {first}.{name} or {second}.{name}")));
        }
        let ty = streams[stream].schema.fields[slot].ty.clone();
        Ok(Some(Expr::column(self.root(depth, stream), slot, ty)))
    }

    /// Whether a stream in sight goes by this name.
    pub fn is_stream_name(&self, name: &str) -> bool {
        let mut streams = self.frames.iter().flat_map(|frame| &frame.streams);
        streams.any(|stream| stream.alias.as_deref().unwrap_or(&stream.schema.name) == name)
    }

    /// The whole event of a stream.
    pub fn stream(&mut self, depth: usize, stream: usize) -> Expr {
        let root = self.root(depth, stream);
        let stream = &self.frames[self.frames.len() - 1 - depth].streams[stream];
        let event = Expr::new(Type::Row(stream.schema.clone()), Shape::Row(root));
        if stream.unwraps { event.field(0, stream.schema.fields[0].ty.clone()) } else { event }
    }

    /// `*` or `stream.*` as an argument.
    pub(super) fn wildcard(&mut self, stream: Option<&ast::Name>, span: Span) -> Checked<Expr> {
        match stream {
            Some(stream) => self.name(&stream.text, stream.span),
            None if self.frame().streams.len() == 1 => Ok(self.stream(0, 0)),
            None => Err(Diagnostic::new("ambiguous", span, "`*` needs exactly one stream here")
                .help("name the stream, as in s.*")),
        }
    }

    fn global(&mut self, name: &str, span: Span) -> Checked<Option<Expr>> {
        if let Some(variable) = self.variable(name, span)? {
            if let Some(value) = &variable.constant {
                return Ok(Some(Expr::new(variable.ty.clone(), Shape::Constant(value.clone()))));
            }
            self.depends(Reads::VOLATILE | if variable.slot.scoped { Reads::PARTITION } else { 0 });
            let slot = variable.slot;
            return Ok(Some(natively!(variable.ty.clone(), Operand::new(move |scope| slot.read(scope.env)))));
        }
        if let Some(context) = self.context.clone().filter(|_| name == "context") {
            self.depends(Reads::PARTITION);
            self.footprint.reads_partition_id = true;
            return Ok(Some(Expr::new(Type::Row(context.properties.clone()), Shape::Row(Root::Context))));
        }
        if name.eq_ignore_ascii_case("current_timestamp") {
            return Ok(Some(self.clock()));
        }
        if let Some(expr) = self.expand(name, &[], span)? {
            return Ok(Some(expr));
        }
        if let Some(expr) = self.store_value(name, &[], span)? {
            return Ok(Some(expr));
        }
        // Any name is a dynamic property of a stream that takes events of any type.
        let catalog = self.catalog;
        let open = self.frame().streams.iter().position(|stream| stream.open && catalog.takes_any(&stream.schema));
        Ok(open.map(|stream| self.stream(0, stream).dynamic_field(name)))
    }

    pub(super) fn clock(&mut self) -> Expr {
        self.depends(Reads::VOLATILE);
        Expr::of_long(Type::Long, |scope| Some(scope.now()))
    }

    fn unknown_name(&self, name: &str, span: Span) -> Diagnostic {
        let streams_where = |hidden| {
            self.frames.iter().rev().filter(move |frame| (frame.hidden > 0) == hidden).flat_map(|frame| &frame.streams)
        };
        let streams = || streams_where(false);
        if !self.calls.is_empty() && streams_where(true).any(|stream| stream.schema.slot(name).is_some()) {
            return Diagnostic::new("unknown-property", span, format!("a declared expression cannot see `{name}`"))
                .help(format!(
                    "pass the event, as in {{e => e.{name}}}, or write `expression name alias for {{...}}`"
                ));
        }
        let owners: Vec<&str> = streams()
            .filter(|stream| stream.open && !stream.schema.name.is_empty())
            .map(|stream| stream.schema.name.as_str())
            .collect();
        let mut error = match (name, &owners[..]) {
            ("context", _) => {
                return Diagnostic::new("unknown-property", span, "this statement runs in no context")
                    .help("put `context Name` before it");
            }
            (_, []) => {
                Diagnostic::new("unknown-property", span, format!("no property, stream or variable `{name}` here"))
            }
            _ => Diagnostic::new("unknown-property", span, format!("no property `{name}` in {}", owners.join(" or "))),
        };
        // The property may belong to a tag, or to an event that the stream holds.
        let tags = streams().filter_map(|stream| Some((stream.alias.as_ref()?, &stream.schema)));
        let nested = streams().flat_map(|stream| &stream.schema.fields).filter_map(|field| match &field.ty {
            Type::Row(schema) => Some((&field.name, schema)),
            _ => None,
        });
        if let Some((owner, _)) = tags.chain(nested).find(|(_, schema)| schema.slot(name).is_some()) {
            error.message += &format!("; did you mean `{owner}.{name}`?");
            return error;
        }
        let properties = streams().filter(|stream| stream.open).flat_map(|stream| &stream.schema.fields);
        let aliases = streams().filter_map(|stream| stream.alias.as_ref());
        error.suggest(name, properties.map(|field| &field.name).chain(aliases).chain(self.catalog.variables.keys()))
    }

    /// The class that an expression may name, as in `Math` or `com.example.Geo`: its first part means nothing here.
    pub fn class_name(&mut self, syntax: &ast::Expr) -> Option<String> {
        let (mut first, mut parts) = (syntax, Vec::new());
        while let ExprKind::Member(target, name) = &first.kind {
            parts.insert(0, name.text.as_str());
            first = target;
        }
        let ExprKind::Name(name) = &first.kind else { return None };
        parts.insert(0, name);
        let (class, package) = parts.split_last()?;
        let is_taken = self.is_table(name)
            || self.declared.iter().any(|declared| declared.name.text == *name)
            || self.catalog.expressions.contains_key(name)
            || self.calls.last().is_some_and(|call| call.iter().any(|argument| argument.name == *name));
        if is_taken
            || !class.starts_with(char::is_uppercase)
            || package.iter().any(|part| part.starts_with(char::is_uppercase))
        {
            return None;
        }
        let dotted = parts.join(".");
        // Every name is a property of a stream that takes events of any type, but `Math` is still the class.
        let meaning = self.try_name(name, first.span).ok()?;
        meaning.is_none_or(|meaning| meaning.ty == Type::Any && library::is_class(&dotted)).then_some(dotted)
    }

    pub(super) fn member(&mut self, target: &ast::Expr, name: &ast::Name) -> Checked<Expr> {
        let read_id = self.footprint.reads_partition_id;
        if let Some(column) = self.table_column(target, name)? {
            return Ok(column);
        }
        if let Some(class) = self.class_name(target) {
            return library::constant(self, &class, name, target.span);
        }
        let event = self.bind(target)?;
        if matches!(event.shape, Shape::Row(Root::Context)) && name.text != "id" {
            self.footprint.reads_partition_id = read_id;
        }
        match &event.ty {
            Type::Row(schema) => match schema.slot(&name.text) {
                Some(slot) => Ok(event.field(slot, schema.fields[slot].ty.clone())),
                None if event.reads.has(Reads::PARTITION)
                    && self.context.as_ref().is_some_and(|context| context.pattern_names.contains(&name.text)) =>
                {
                    Ok(event)
                }
                None if self.catalog.takes_any(schema) => Ok(event.dynamic_field(&name.text)),
                None => Err(unknown_property(&name.text, name.span, schema)),
            },
            Type::Map | Type::Any => Ok(event.dynamic_field(&name.text)),
            Type::Array(_) if name.text == "length" => {
                let array = event.value();
                Ok(Expr::of_long(Type::Int, move |scope| Some(array.get(scope)?.as_array()?.len() as i64)))
            }
            ty => {
                let error = Diagnostic::new(
                    "unknown-property",
                    name.span,
                    format!("`{target}` is of type {ty}, which has no property `{}`", name.text),
                );
                Err(if matches!(ty, Type::Array(_)) {
                    error.help(format!("pick an item, as in {target}[0].{}", name.text))
                } else {
                    error
                })
            }
        }
    }

    pub(super) fn index(&mut self, target: &ast::Expr, indexes: &[ast::Expr], span: Span) -> Checked<Expr> {
        if let ExprKind::Name(name) = &target.kind
            && self.is_table(name)
        {
            return self.table_row(name, indexes, span);
        }
        let array = self.bind(target)?;
        self.item(&array, target, indexes, span)
    }

    pub(super) fn item(
        &mut self,
        array: &Expr,
        target: &dyn std::fmt::Display,
        indexes: &[ast::Expr],
        span: Span,
    ) -> Checked<Expr> {
        let ty = match (&array.ty, indexes) {
            (Type::Array(item), [_]) => (**item).clone(),
            (Type::Any, [_]) => Type::Any,
            (ty, _) => {
                let message = format!("`{target}` is of type {ty}; only an array takes an index, and it takes one");
                return Err(Diagnostic::new("type-mismatch", span, message));
            }
        };
        let (array, index) = (array.value(), self.integer(&indexes[0])?.long());
        Ok(Expr::of_value(ty, move |scope| {
            array.get(scope)?.as_array()?.get(usize::try_from(index.get(scope)?).ok()?).cloned()
        }))
    }

    /// `name?`, `a.name?`, `name[0]?` and `name('key')?`: null, not an error, where there is no such property.
    pub(super) fn dynamic(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        match &syntax.kind {
            ExprKind::Index(target, indexes) => {
                let array = self.dynamic(target)?;
                self.item(&array, target, indexes, syntax.span)
            }
            ExprKind::Call(call) if call.args.len() == 1 => {
                let holder = self.dynamic_holder(call.target.as_ref(), syntax.span)?;
                self.entry(&holder.dynamic_field(&call.name.text), &call.args[0].value)
            }
            _ => {
                let (holder, name) = self.dynamic_parts(syntax)?;
                Ok(holder.dynamic_field(&name))
            }
        }
    }

    /// What holds a dynamic property, and the property's name.
    pub(super) fn dynamic_parts(&mut self, syntax: &ast::Expr) -> Checked<(Expr, String)> {
        match &syntax.kind {
            ExprKind::Name(name) => Ok((self.dynamic_holder(None, syntax.span)?, name.clone())),
            ExprKind::Member(target, name) => Ok((self.dynamic_holder(Some(target), syntax.span)?, name.text.clone())),
            ExprKind::Dynamic(inner) => self.dynamic_parts(inner),
            _ => Err(Diagnostic::new("misplaced", syntax.span, format!("`{syntax}` is not a property"))),
        }
    }

    fn dynamic_holder(&mut self, target: Option<&ast::Expr>, span: Span) -> Checked<Expr> {
        match target {
            Some(target) => self.bind(target).or_else(|_| self.dynamic(target)),
            None if self.frame().first_wins => Ok(self.stream(0, 0)),
            None => self.wildcard(None, span).map_err(|error| {
                Diagnostic::new(error.code, span, "a dynamic property needs the name of its stream here")
            }),
        }
    }

    /// `map('key')`
    pub(super) fn entry(&mut self, map: &Expr, key: &ast::Expr) -> Checked<Expr> {
        let (map, key) = (map.value(), self.text(key)?.value());
        Ok(Expr::of_value(Type::Any, move |scope| look_up(&map.get(scope)?, key.text(scope, &mut None)?)))
    }

    /// `?:name:type`. The type is needed at the first use only.
    pub(super) fn parameter(
        &mut self,
        name: Option<&ast::Name>,
        ty: Option<&ast::TypeName>,
        span: Span,
    ) -> Checked<Expr> {
        let ty = ty.map(|ty| self.type_named(ty)).transpose()?;
        self.depends(Reads::PARAMETER);
        let Some(parameters) = &mut self.parameters else {
            return Err(Diagnostic::new("misplaced", span, "only a template can have parameters")
                .help("put a value here, or define the module as a template and instantiate it"));
        };
        // One without a name goes by where it stands, until the template numbers them.
        let name = name.map_or_else(|| format!("\0{:010}", span.start), |name| name.text.clone());
        let slot = parameters.iter().position(|parameter| parameter.name == name).unwrap_or_else(|| {
            parameters.push(Field { name: name.clone(), ty: ty.clone().unwrap_or(Type::Any) });
            parameters.len() - 1
        });
        let known = &mut parameters[slot].ty;
        if let Some(ty) = ty.as_ref().filter(|_| *known == Type::Any) {
            *known = ty.clone();
        }
        if let Some(ty) = ty.filter(|ty| ty != known) {
            return Err(Diagnostic::new(
                "type-mismatch",
                span,
                format!("parameter `{name}` is {ty} here but {known} before"),
            ));
        }
        Ok(Expr::column(Root::Parameters, slot, known.clone()))
    }
}
