//! The spatial functions of EPL.

use wayside_epl::{Diagnostic, Span, ast};
use wayside_event::{Schema, Type};

use super::{Site, sphere};
use crate::expr::{Binder, Checked, DoubleFn, Expr, Scope, Shape};

/// Each function's name and parameters.
pub const USAGES: [(&str, &str); 13] = [
    ("bearing", "latitude1, longitude1, latitude2, longitude2"),
    ("contains", "shape, latitude, longitude"),
    ("distance", "latitude1, longitude1, latitude2, longitude2"),
    ("distance_along", "line, latitude, longitude"),
    ("distance_between", "shape1, shape2"),
    ("distance_to", "shape, latitude, longitude"),
    ("geohash", "latitude, longitude [, length]"),
    ("intersects", "shape1, shape2"),
    ("is_shape", "text"),
    ("line_length", "line"),
    ("line_part", "line, from_metres, to_metres"),
    ("nearest", "table, distance [, count]"),
    ("point_along", "line, metres"),
];

fn double(evaluate: impl Fn(&Scope) -> Option<f64> + 'static) -> Expr {
    Expr::of_double(Type::Double, evaluate)
}

/// Shows planners the two sites whose distance an expression gives, or which touch if it is true.
fn between(sites: [Site; 2], expr: Expr) -> Expr {
    Expr { shape: Shape::Spatial(sites.into(), expr.code()), ..expr }
}

fn metres(binder: &mut Binder, syntax: &ast::Expr) -> Checked<DoubleFn> {
    Ok(binder.measure(syntax)?.double().map(|metres| Some(metres).filter(|metres| !metres.is_nan())))
}

/// Compiles a call, if this is the name of a spatial function.
pub fn call(binder: &mut Binder, name: &str, arguments: &[&ast::Expr], span: Span) -> Checked<Option<Expr>> {
    let Some(&(name, usage)) = USAGES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        return Ok(None);
    };
    Ok(Some(match (name, arguments) {
        ("distance", [latitude1, longitude1, latitude2, longitude2]) => {
            let ((a, one), (b, other)) =
                (binder.spelt_position(latitude1, longitude1)?, binder.spelt_position(latitude2, longitude2)?);
            between([one, other], double(move |scope| Some(sphere::distance_m(a.get(scope)?, b.get(scope)?))))
        }
        ("bearing", [latitude1, longitude1, latitude2, longitude2]) => {
            let (a, b) = (binder.position(latitude1, longitude1)?.0, binder.position(latitude2, longitude2)?.0);
            double(move |scope| Some(sphere::bearing(a.get(scope)?, b.get(scope)?)))
        }
        ("contains", [shape, latitude, longitude]) => {
            let ((shape, one), (at, other)) = (binder.geometry(shape)?, binder.position(latitude, longitude)?);
            let contains = move |scope: &Scope| at.get(scope).and_then(|at| Some(shape.get(scope)?.contains(at)));
            between([one, other], Expr::of_bool(contains))
        }
        ("distance_to", [shape, latitude, longitude]) => {
            let ((shape, one), (at, other)) = (binder.geometry(shape)?, binder.position(latitude, longitude)?);
            between([one, other], double(move |scope| at.get(scope).and_then(|at| shape.get(scope)?.distance_m(at))))
        }
        ("distance_along", [line, latitude, longitude]) => {
            let (line, at) = (binder.geometry(line)?.0, binder.position(latitude, longitude)?.0);
            double(move |scope| at.get(scope).and_then(|at| line.get(scope)?.edges().along_m(sphere::vector(at))))
        }
        ("intersects", [a, b]) => {
            let ((a, one), (b, other)) = (binder.geometry(a)?, binder.geometry(b)?);
            between([one, other], Expr::of_bool(move |scope| Some(a.get(scope)?.intersects(&*b.get(scope)?))))
        }
        ("distance_between", [a, b]) => {
            let ((a, one), (b, other)) = (binder.geometry(a)?, binder.geometry(b)?);
            between([one, other], double(move |scope| a.get(scope)?.distance_between_m(&*b.get(scope)?)))
        }
        ("nearest", [rows, distance, count @ ..]) if count.len() < 2 => {
            binder.nearest(rows, distance, count.first().copied())?
        }
        ("is_shape", [text]) => {
            let text = binder.typed(text, "a string", |ty| *ty == Type::String)?.value();
            Expr::of_bool(move |scope| Some(scope.world().shapes.borrow_mut().get(text.get(scope)?.as_str()?).is_ok()))
        }
        ("line_length", [line]) => {
            let line = binder.geometry(line)?.0;
            double(move |scope| Some(line.get(scope)?.edges().length_m()))
        }
        ("line_part", [line, from, to]) => {
            let (line, from, to) = (binder.geometry(line)?.0, metres(binder, from)?, metres(binder, to)?);
            Expr::of_value(Type::String, move |scope| {
                let (from, to) = (from.get(scope)?, to.get(scope)?);
                scope.world().bounded_text(line.get(scope)?.edges().part(from.min(to), from.max(to))?)
            })
        }
        ("point_along", [line, along]) => {
            let (line, along) = (binder.geometry(line)?.0, metres(binder, along)?);
            let schema = Schema::new("", [("latitude", Type::Double), ("longitude", Type::Double)]);
            Expr::of_value(Type::Row(schema.clone()), move |scope| {
                let at = line.get(scope)?.edges().point_at(along.get(scope)?)?;
                let row = scope.world().build(|row| {
                    row.start(&schema);
                    row.set_double(0, at.y);
                    row.set_double(1, at.x);
                    row.finish()
                });
                Some(row.into())
            })
        }
        ("geohash", [latitude, longitude, length @ ..]) if length.len() < 2 => {
            let at = binder.position(latitude, longitude)?.0;
            let length = length.first().map_or(Ok(Expr::constant(12)), |length| binder.integer(length))?;
            let checked = |length: i64| match length {
                1..=12 => Ok(length as usize),
                _ => Err(format!("a geohash has 1 to 12 letters, not {length}")),
            };
            if let Some(Err(message)) = length.as_constant().and_then(|length| length.as_long()).map(checked) {
                return Err(Diagnostic::new("bad-argument", span, message));
            }
            let length = length.long();
            Expr::of_value(Type::String, move |scope| {
                let length = checked(length.get(scope)?).map_err(|message| scope.fail::<()>(message)).ok()?;
                Some(sphere::geohash(at.get(scope)?, length).into())
            })
        }
        _ => {
            let plural = if arguments.len() == 1 { "" } else { "s" };
            let message = format!("`{name}` cannot take {} argument{plural}", arguments.len());
            return Err(Diagnostic::new("bad-argument", span, message).help(format!("write {name}({usage})")));
        }
    }))
}
