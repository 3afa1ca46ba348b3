//! A shape, laid flat on a map of longitude and latitude.
//!
//! Each part is unwrapped: its longitudes run on past 180 instead of jumping, so flat geometry is right for it. A
//! question is then asked once for each turn of 360 degrees that brings the two sides together.

use std::cell::OnceCell;

use geo::indexed::IntervalTreeMultiPolygon;
use geo::{BoundingRect, Coord, Intersects, LineString, MapCoords, Orient, Point, Polygon, Rect};
use smallvec::SmallVec;

use super::Area;
use super::edges::Edges;
use super::read::{self, Piece};
use super::sphere;

/// A longer edge is cut into steps, within which a great circle and a straight line on the map are a metre apart at
/// most, short of the polar regions.
const STEP_DEGREES: f64 = 0.05;

/// The steps grow where a shape would need more than this many.
const MOST_STEPS: f64 = 8192.0;

/// Up to this many corners, trying each edge of a polygon is cheaper than an index of them.
const FEW_CORNERS: usize = 128;

enum Figure {
    Point(Point),
    Line(LineString),
    Polygon(Polygon),
}

/// Evaluates an expression for whichever kind of figure it is.
macro_rules! each_kind {
    ($figure:expr, $name:ident => $body:expr) => {
        match $figure {
            Figure::Point($name) => $body,
            Figure::Line($name) => $body,
            Figure::Polygon($name) => $body,
        }
    };
}

struct Part {
    bounds: Rect,
    figure: Figure,
    /// The edges of a large polygon by latitude, made when it is first asked for a position.
    bands: OnceCell<Box<IntervalTreeMultiPolygon<f64>>>,
}

impl Part {
    #[inline]
    fn contains(&self, at: Point) -> bool {
        match &self.figure {
            Figure::Polygon(area) if area.exterior().0.len() > FEW_CORNERS => {
                // It tells a hole by the way that its ring runs.
                let oriented = || area.orient(geo::orient::Direction::Default);
                self.bands.get_or_init(|| Box::new(IntervalTreeMultiPolygon::new(&oriented().into()))).intersects(&at)
            }
            Figure::Polygon(area) if let Some(is_inside) = plainly_contains(area, at.0) => is_inside,
            figure => each_kind!(figure, figure => figure.intersects(&at)),
        }
    }
}

/// `None` if the position is so near an edge that it takes exact arithmetic to tell.
fn plainly_contains(area: &Polygon, at: Coord) -> Option<bool> {
    let encloses = |ring: &LineString| {
        let mut windings = 0;
        for edge in ring.0.windows(2).filter(|edge| (edge[0].y - at.y) * (edge[1].y - at.y) <= 0.0) {
            let (a, b) = (edge[0] - at, edge[1] - at);
            let (left, right) = (a.x * b.y, a.y * b.x);
            if (left - right).abs() <= 1e-15 * (left.abs() + right.abs()) {
                return None;
            }
            let rise = i32::from(b.y > 0.0) - i32::from(a.y > 0.0);
            windings += rise * i32::from((left > right) == (rise > 0));
        }
        Some(windings != 0)
    };
    area.interiors().iter().try_fold(encloses(area.exterior())?, |is_inside, hole| Some(is_inside && !encloses(hole)?))
}

pub struct Geometry {
    parts: SmallVec<[Part; 1]>,
    area: Option<Area>,
    step_degrees: f64,
    /// Made when a distance is first asked for.
    edges: OnceCell<Box<Edges>>,
}

/// What can be added to the longitudes of `b` so that they overlap those of `a`.
#[inline]
fn turns(a: Rect, b: Rect) -> impl Iterator<Item = f64> {
    let (least, most) = (a.min().x - b.max().x, a.max().x - b.min().x);
    ((least / 360.0) as i32..=(most / 360.0) as i32)
        .map(|turn| f64::from(turn) * 360.0)
        .filter(move |shift| (least..=most).contains(shift))
}

fn checked(at: Coord) -> Result<Coord, String> {
    sphere::position(at.y, at.x).map(|_| at).ok_or_else(|| {
        format!("there is no longitude {} with latitude {}; a shape is in degrees, the longitude first", at.x, at.y)
    })
}

/// Makes each edge take the shorter way. An edge that runs from one side of the map to the other stays as it is, if the
/// outline goes on along that side: so are the whole world and the polar caps drawn.
fn unwrap(coords: &mut [Coord]) {
    let (written, mut shift) = (coords.to_vec(), 0.0);
    let is_at_side = |at: usize| written.get(at).is_some_and(|at| at.x.abs() == 180.0);
    for at in 1..written.len() {
        let east = written[at].x - written[at - 1].x;
        if !(is_at_side(at - 1) && is_at_side(at) && (is_at_side(at + 1) || is_at_side(at.wrapping_sub(2)))) {
            shift += ((sphere::wrap(east) - east) / 360.0).round() * 360.0;
        }
        coords[at].x += shift;
    }
}

fn span_degrees(a: Coord, b: Coord) -> f64 {
    (b.x - a.x).abs().max((b.y - a.y).abs())
}

/// Adds the positions that `between` gives for fractions of each long edge.
fn in_steps(coords: &[Coord], step_degrees: f64, between: impl Fn(Coord, Coord, f64) -> Coord) -> Vec<Coord> {
    let mut all: Vec<Coord> = coords.first().copied().into_iter().collect();
    for edge in coords.windows(2) {
        let steps = (span_degrees(edge[0], edge[1]) / step_degrees).ceil() as usize;
        all.extend((1..steps).map(|step| between(edge[0], edge[1], step as f64 / steps as f64)));
        all.push(edge[1]);
    }
    all
}

fn on_great_circle(a: Coord, b: Coord, fraction: f64) -> Coord {
    sphere::coord(sphere::towards(sphere::vector(a), sphere::vector(b), sphere::distance_m(a, b) * fraction))
}

/// A ring that goes round the Earth holds the nearer pole.
fn ring(mut coords: Vec<Coord>) -> Result<LineString, String> {
    if coords.first() != coords.last() {
        coords.push(coords[0]);
    }
    if coords.len() < 4 {
        return Err("a ring of a polygon needs three corners or more".into());
    }
    unwrap(&mut coords);
    let (first, last) = (coords[0], coords[coords.len() - 1]);
    if (last.x - first.x).abs() > 180.0 {
        let pole = 90f64.copysign(coords.iter().map(|at| at.y).sum());
        coords.extend([Coord { y: pole, ..last }, Coord { y: pole, ..first }, first]);
    }
    coords.shrink_to_fit();
    Ok(LineString(coords))
}

fn polygon(rings: Vec<Vec<Coord>>) -> Result<Polygon, String> {
    let mut rings = rings.into_iter().map(ring);
    let (outer, mut holes) = (rings.next().unwrap_or(Ok(LineString(Vec::new())))?, Vec::new());
    for hole in rings {
        let hole = hole?;
        let Some((outer, inner)) = outer.bounding_rect().zip(hole.bounding_rect()) else { continue };
        holes.extend(turns(outer, inner).take(2).map(|shift| hole.map_coords(|at| Coord { x: at.x + shift, ..at })));
    }
    Ok(Polygon::new(outer, holes))
}

/// The box around all parts, with room for the arcs of their edges to bulge towards a pole.
fn area(parts: &[Part], step_degrees: f64) -> Option<Area> {
    let both = |a: Rect, b: Rect| {
        let least = (a.min().x.min(b.min().x), a.min().y.min(b.min().y));
        Rect::new(least, (a.max().x.max(b.max().x), a.max().y.max(b.max().y)))
    };
    let widest_step = |part: &Part| match &part.figure {
        Figure::Point(_) => 0.0,
        Figure::Line(line) => line.lines().map(|edge| edge.dx().abs()).fold(0.0, f64::max),
        Figure::Polygon(_) => part.bounds.width().min(step_degrees),
    };
    let bulge = parts.iter().map(widest_step).fold(0.0, f64::max).to_radians().powi(2) / 4.0;
    Some(Area::around(parts.iter().map(|part| part.bounds).reduce(both)?, Coord { x: 0.0, y: bulge.to_degrees() }))
}

impl Geometry {
    pub fn parse(text: &str) -> Result<Geometry, String> {
        read::pieces(text).and_then(Geometry::new).map_err(|reason| {
            let more = if text.chars().nth(40).is_some() { "..." } else { "" };
            format!("'{text:.40}{more}' is not a shape in GeoJSON or WKT: {reason}")
        })
    }

    fn new(pieces: Vec<Piece>) -> Result<Geometry, String> {
        let mut degrees = 0.0;
        for coords in pieces.iter().flat_map(|piece| match piece {
            Piece::Point(at) => vec![std::slice::from_ref(at)],
            Piece::Line(coords) => vec![&coords[..]],
            Piece::Polygon(rings) => rings.iter().map(Vec::as_slice).collect(),
        }) {
            coords.iter().try_for_each(|at| checked(*at).map(drop))?;
            degrees += coords.windows(2).map(|edge| span_degrees(edge[0], edge[1])).sum::<f64>();
        }
        let (step_degrees, mut parts) = (STEP_DEGREES.max(degrees / MOST_STEPS), SmallVec::new());
        for piece in pieces {
            let figure = match piece {
                Piece::Point(at) => Figure::Point(at.into()),
                Piece::Line(coords) if coords.len() == 1 => Figure::Point(coords[0].into()),
                Piece::Line(mut coords) => {
                    unwrap(&mut coords);
                    let mut coords = in_steps(&coords, step_degrees, on_great_circle);
                    unwrap(&mut coords);
                    Figure::Line(LineString(coords))
                }
                Piece::Polygon(rings) if rings.iter().all(Vec::is_empty) => continue,
                Piece::Polygon(rings) => Figure::Polygon(polygon(rings)?),
            };
            let bounds = match &figure {
                Figure::Point(at) => Some(at.bounding_rect()),
                Figure::Line(line) => line.bounding_rect(),
                Figure::Polygon(area) => area.bounding_rect(),
            };
            parts.extend(bounds.map(|bounds| Part { bounds, figure, bands: OnceCell::new() }));
        }
        Ok(Geometry { area: area(&parts, step_degrees), parts, step_degrees, edges: OnceCell::new() })
    }

    /// `None` for an empty shape.
    pub fn area(&self) -> Option<Area> {
        self.area
    }

    /// The outline belongs to the shape.
    #[inline]
    pub fn contains(&self, at: Coord) -> bool {
        self.parts.iter().any(|part| {
            (part.bounds.min().y..=part.bounds.max().y).contains(&at.y)
                && turns(part.bounds, Rect::new(at, at)).any(|shift| part.contains(Point::new(at.x + shift, at.y)))
        })
    }

    pub fn intersects(&self, other: &Geometry) -> bool {
        let meet = |a: &Part, b: &Part| {
            a.bounds.min().y <= b.bounds.max().y
                && b.bounds.min().y <= a.bounds.max().y
                && turns(a.bounds, b.bounds).any(|shift| {
                    let moved = |at: Coord| Coord { x: at.x + shift, ..at };
                    each_kind!(&a.figure, a => each_kind!(&b.figure, b => {
                        if shift == 0.0 { a.intersects(b) } else { a.intersects(&b.map_coords(moved)) }
                    }))
                })
        };
        self.parts.iter().any(|a| other.parts.iter().any(|b| meet(a, b)))
    }

    /// Its points, lines and outlines, in the order in which they were written.
    pub fn edges(&self) -> &Edges {
        self.edges.get_or_init(|| {
            let straight = |ring: &LineString| in_steps(&ring.0, self.step_degrees, |a, b, part| a + (b - a) * part);
            Box::new(Edges::new(self.parts.iter().flat_map(|part| match &part.figure {
                Figure::Point(at) => vec![vec![at.0; 2]],
                Figure::Line(line) => vec![line.0.clone()],
                Figure::Polygon(area) => [area.exterior()].into_iter().chain(area.interiors()).map(straight).collect(),
            })))
        })
    }

    /// `None` for an empty shape.
    pub fn distance_m(&self, at: Coord) -> Option<f64> {
        if self.contains(at) { Some(0.0) } else { self.edges().distance_m(sphere::vector(at)) }
    }

    pub fn distance_between_m(&self, other: &Geometry) -> Option<f64> {
        if self.intersects(other) {
            return Some(0.0);
        }
        // Edges that do not cross are nearest at an end of one of them.
        let one_way = |a: &Edges, b: &Edges| a.ends().filter_map(|end| b.distance_m(end)).reduce(f64::min);
        Some(one_way(self.edges(), other.edges())?.min(one_way(other.edges(), self.edges())?))
    }
}
