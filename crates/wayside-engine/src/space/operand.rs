//! Positions and shapes as arguments.
//!
//! A constant shape is read when its statement is deployed. One in a property is read once for its row, and kept as long
//! as that lives. A computed one is looked for among the texts that were read last.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use foldhash::HashMap;
use geo::Coord;
use wayside_epl::Diagnostic;
use wayside_epl::ast::{self, ExprKind};
use wayside_event::{Row, Text, Type, Value};

use super::geometry::Geometry;
use super::{Site, sphere};
use crate::expr::{Binder, Checked, DoubleFn, Expr, Place, Reads, Scope, Shape, ValueFn, cast_to, types};

/// How much text one generation of [`RecentShapes`] holds, and what each entry counts for beside its text.
const GENERATION_BYTES: usize = 2 << 20;
const ENTRY_BYTES: usize = 256;

/// The shapes that were read last, by their text, so that a copy of a text in another row is not read again.
#[derive(Default)]
pub struct RecentShapes {
    young: HashMap<Text, Rc<Geometry>>,
    old: HashMap<Text, Rc<Geometry>>,
    young_bytes: usize,
}

// Indexes read shapes too, and have no engine at hand to ask.
thread_local!(static RECENT: RefCell<Weak<RefCell<RecentShapes>>> = RefCell::default());

impl RecentShapes {
    /// Those of this thread. They are kept while an engine holds this.
    pub fn shared() -> Rc<RefCell<RecentShapes>> {
        let shared = RECENT.with_borrow(Weak::upgrade).unwrap_or_default();
        RECENT.set(Rc::downgrade(&shared));
        shared
    }

    /// The shape in a slot. For null the error is `None`.
    #[inline]
    pub(super) fn in_row(row: &Row, slot: usize) -> Result<Rc<Geometry>, Option<String>> {
        row.memo(slot, || Ok(RecentShapes::shared().borrow_mut().get(row.text(slot).ok_or(None)?)?))
    }

    pub(super) fn get(&mut self, text: &str) -> Result<Rc<Geometry>, String> {
        if let Some(known) = self.young.get(text) {
            return Ok(known.clone());
        }
        let (text, geometry) = match self.old.remove_entry(text) {
            Some(known) => known,
            None => (text.into(), Rc::new(Geometry::parse(text)?)),
        };
        if self.young_bytes > GENERATION_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += text.len() + ENTRY_BYTES;
        self.young.insert(text, geometry.clone());
        Ok(geometry)
    }
}

#[derive(Clone)]
pub struct PositionFn([DoubleFn; 2]);

impl PositionFn {
    /// `None` for null, and for numbers that are no place on Earth.
    #[inline]
    pub fn get(&self, scope: &Scope) -> Option<Coord> {
        sphere::position(self.0[0].get(scope)?, self.0[1].get(scope)?)
    }
}

#[derive(Clone)]
pub enum GeometryFn {
    Constant(Rc<Geometry>),
    Place(Place),
    /// A slot of a computed row, such as `Route[id].geometry`.
    Member(ValueFn, usize),
    /// With the last text, since one in a variable seldom changes and is then the very same.
    Computed(ValueFn, RefCell<Option<(Text, Rc<Geometry>)>>),
}

impl GeometryFn {
    /// `None` for null, and after a run-time error for a text that is no shape.
    #[inline]
    pub fn get(&self, scope: &Scope) -> Option<Rc<Geometry>> {
        let in_row = |row: &Row, slot| RecentShapes::in_row(row, slot).map_or_else(|error| scope.fail(error?), Some);
        match self {
            GeometryFn::Constant(geometry) => Some(geometry.clone()),
            GeometryFn::Place(Place { root, path }) => in_row(path.holder(root.row(scope)?)?, path.slot),
            GeometryFn::Member(row, slot) => in_row(row.get(scope)?.as_row()?, *slot),
            GeometryFn::Computed(text, last) => {
                let Value::String(text) = text.get(scope)? else { return None };
                let mut last = last.borrow_mut();
                if last.as_ref().is_none_or(|(known, _)| *known != text) {
                    let read = scope.world().shapes.borrow_mut().get(&text);
                    *last = read.map_or_else(|error| scope.fail(error), |geometry| Some((text, geometry)));
                }
                last.as_ref().map(|(_, geometry)| geometry.clone())
            }
        }
    }
}

fn position_of(parts: [Expr; 2]) -> (PositionFn, Site) {
    let position = PositionFn(parts.each_ref().map(Expr::double));
    (position.clone(), Site::Position(parts, position))
}

impl Binder<'_> {
    pub(super) fn measure(&mut self, syntax: &ast::Expr) -> Checked<Expr> {
        let number = self.typed(syntax, "a number", Type::is_numeric)?;
        Ok(if number.ty == Type::Any { types::convert(number, &Type::Double) } else { number })
    }

    pub(super) fn position(&mut self, latitude: &ast::Expr, longitude: &ast::Expr) -> Checked<(PositionFn, Site)> {
        Ok(position_of([self.measure(latitude)?, self.measure(longitude)?]))
    }

    /// A position whose numbers may also be texts.
    pub(super) fn spelt_position(
        &mut self,
        latitude: &ast::Expr,
        longitude: &ast::Expr,
    ) -> Checked<(PositionFn, Site)> {
        let mut degrees = |syntax: &ast::Expr| {
            let number = self.typed(syntax, "a number", |ty| ty.is_numeric() || *ty == Type::String)?;
            match number.ty {
                Type::String => cast_to(number, Type::Double, syntax.span),
                Type::Any => Ok(types::convert(number, &Type::Double)),
                _ => Ok(number),
            }
        };
        Ok(position_of([degrees(latitude)?, degrees(longitude)?]))
    }

    pub(super) fn geometry(&mut self, syntax: &ast::Expr) -> Checked<(GeometryFn, Site)> {
        if let Some((row, slot)) = self.geometry_in_row(syntax)? {
            let geometry = GeometryFn::Member(row.value(), slot);
            return Ok((geometry.clone(), Site::Shape(row, geometry)));
        }
        let text = self.typed(syntax, "a shape, which is a string of GeoJSON or WKT", |ty| *ty == Type::String)?;
        let text = types::convert(text, &Type::String);
        let geometry = match &text.shape {
            Shape::Constant(Value::String(text)) => GeometryFn::Constant(Rc::new(
                Geometry::parse(text).map_err(|error| Diagnostic::new("bad-argument", syntax.span, error))?,
            )),
            Shape::Place(place) => GeometryFn::Place(place.clone()),
            _ => GeometryFn::Computed(text.value(), RefCell::default()),
        };
        Ok((geometry.clone(), Site::Shape(text, geometry)))
    }

    /// A column of a table's row or of a lambda's parameter is read in place, not copied out.
    fn geometry_in_row(&mut self, syntax: &ast::Expr) -> Checked<Option<(Expr, usize)>> {
        let ExprKind::Member(target, name) = &syntax.kind else { return Ok(None) };
        let is_row = match &target.kind {
            ExprKind::Index(table, _) => matches!(&table.kind, ExprKind::Name(table) if self.is_table(table)),
            ExprKind::Name(_) => self.bind(syntax)?.reads.has(Reads::LOCAL),
            _ => false,
        };
        let Some(row) = is_row.then(|| self.bind(target)).transpose()? else { return Ok(None) };
        let Type::Row(schema) = &row.ty else { return Ok(None) };
        let slot = schema.slot(&name.text).filter(|slot| schema.fields[*slot].ty == Type::String);
        Ok(slot.map(|slot| (row, slot)))
    }
}
