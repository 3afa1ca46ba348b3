//! `prev`, `prevtail`, `prevwindow`, `prevcount` and `prior`.

use wayside_epl::ast::{self, Arg};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Type, Value};

use super::call::arity;
use super::{Binder, Checked, Expr, Operand, Reads, Scope};
use crate::window::Order;

impl Binder<'_> {
    /// Binds an expression that reads exactly one stream, and tells which.
    pub fn of_one_stream(&mut self, syntax: &ast::Expr, function: &str) -> Checked<(Expr, usize)> {
        let expr = self.bind(syntax)?;
        match (expr.reads.streams.count_ones(), self.frame().streams.len()) {
            (1, _) => Ok((expr.clone(), expr.reads.streams.trailing_zeros() as usize)),
            (0, 1) => Ok((expr, 0)),
            _ => Err(Diagnostic::new(
                "bad-argument",
                syntax.span,
                format!("`{function}` needs a property of one stream"),
            )),
        }
    }

    pub(super) fn previous(&mut self, function: &str, args: &[Arg], span: Span) -> Checked<Expr> {
        let takes_index = matches!(function, "prev" | "prevtail");
        let usage = format!("{function}({}property)", if takes_index { "[index,] " } else { "" });
        arity(args, 1..=1 + usize::from(takes_index), span, &usage)?;
        let (index, value) = match args {
            // Older rules give the constant index last.
            [value, index] if matches!(index.value.kind, ast::ExprKind::Literal(_)) => (Some(index), value),
            [index, value] => (Some(index), value),
            _ => (None, &args[0]),
        };
        let index = match index {
            Some(index) => self.integer(&index.value)?.long(),
            None => Operand::Constant(Some((function == "prev").into())),
        };
        let (value, stream) = self.of_one_stream(&value.value, function)?;
        let Some(window) = self.frame().streams[stream].window.clone() else {
            return Err(Diagnostic::new("misplaced", span, format!("`{function}` needs a data window to look into"))
                .help("give the stream a window such as #length(2) and use it outside the filter, or use `prior`"));
        };
        self.depends(Reads::STATE);
        self.looks_into_window = true;
        let (ty, value, order) = (value.ty.clone(), value.value(), window.traits().order);
        let read = move |scope: &Scope, row: &Row| scope.replacing(stream, row, |scope| value.value(scope));
        let is_in_aggregate = self.is_in_aggregate;
        // For `prior`, a batch may have passed on a copy of its row.
        let is_same = move |row: &Row, own: &Row| match order {
            Order::Batch => row.origin().identity() == own.origin().identity(),
            _ => row.identity() == own.identity(),
        };
        // The window's rows as `prev` counts them: the newest or, in a sorted window, the best first.
        let rows = move |scope: &Scope, use_rows: &mut dyn FnMut(crate::data::Rows) -> Option<Value>| {
            if scope.group.is_some_and(|group| group.leaving) {
                return None;
            }
            let (state, own) = (scope.sources.get(stream)?.window.as_ref()?, scope.rows.get(stream)?);
            let history = || window.history(state, &scope.of(own));
            // An aggregate evaluates a leaving row too. As in Esper, that has no predecessors, so nothing is taken out.
            if is_in_aggregate && !history().rev().any(|row| is_same(row, own)) {
                return None;
            }
            use_rows(if order == Order::Sorted { history() } else { Box::new(history().rev()) })
        };
        let at = move |scope: &Scope| usize::try_from(index.get(scope)?).ok();
        Ok(match function {
            "prev" => Expr::of_value(ty, move |scope| {
                rows(scope, &mut |rows| {
                    // In a batch, `prev` counts from the row at hand.
                    let mut rows = rows.skip_while(|row| order == Order::Batch && !is_same(row, &scope.rows[stream]));
                    Some(read(scope, rows.nth(at(scope)?)?))
                })
            }),
            "prevtail" => Expr::of_value(ty, move |scope| {
                rows(scope, &mut |mut rows| Some(read(scope, rows.nth_back(at(scope)?)?)))
            }),
            "prevcount" => {
                Expr::of_value(Type::Long, move |scope| rows(scope, &mut |rows| Some(Value::Long(rows.count() as i64))))
            }
            _ => Expr::of_value(ty.array(), move |scope| {
                rows(scope, &mut |rows| Some(rows.map(|row| read(scope, row)).collect()))
                    .filter(|all| all.as_array().is_some_and(|all| !all.is_empty()))
            }),
        })
    }

    /// A stream that `prior` looks back on gives each row one more slot: the rows before it, the latest first.
    pub(super) fn prior(&mut self, args: &[Arg], span: Span) -> Checked<Expr> {
        arity(args, 2..=2, span, "prior(index, property)")?;
        let back = self.count(&args[0].value, 0)?;
        let (value, stream) = self.of_one_stream(&args[1].value, "prior")?;
        let name = &mut self.frame().streams[stream];
        let Some(furthest) = &mut name.prior else {
            return Err(Diagnostic::new("misplaced", span, "`prior` is not allowed here")
                .help("use it in the select, where or having clause"));
        };
        *furthest = back.max(*furthest);
        let (slot, read) = (name.schema.fields.len(), value.value());
        self.depends(Reads::STATE);
        Ok(match back.checked_sub(1) {
            None => value,
            Some(index) => Expr::of_value(value.ty, move |scope| {
                let row = scope.rows.get(stream)?.object(slot)?.as_array()?.get(index)?.as_row()?;
                scope.replacing(stream, row, |scope| read.get(scope))
            }),
        })
    }
}
