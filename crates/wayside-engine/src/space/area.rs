//! Boxes of longitude and latitude: all that an index knows of a position or a shape.

use geo::{Coord, Rect};

use super::sphere::{self, RADIUS_M};

/// Covers the rounding of any sum here: a tenth of a millimetre.
const SLACK_DEGREES: f64 = 1e-9;

/// Its west side is within ±180, and its east side at most 360 further.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub west: f64,
    pub east: f64,
    pub south: f64,
    pub north: f64,
}

impl Area {
    pub const WORLD: Area = Area { west: -180.0, east: 180.0, south: -90.0, north: 90.0 };

    #[inline]
    pub fn at(at: Coord) -> Area {
        Area { west: at.x, east: at.x, south: at.y, north: at.y }
    }

    /// A box with any longitudes, and so many degrees around it.
    pub fn around(bounds: Rect, margin: Coord) -> Area {
        let margin = margin + Coord { x: SLACK_DEGREES, y: SLACK_DEGREES };
        let (least, most) = (bounds.min() - margin, bounds.max() + margin);
        let (south, north, west) = (least.y.max(-90.0), most.y.min(90.0), sphere::wrap(least.x));
        match most.x - least.x {
            width if width < 360.0 => Area { west, east: west + width, south, north },
            _ => Area { south, north, ..Area::WORLD },
        }
    }

    /// How long a degree of longitude is here at the least, against one of latitude.
    fn narrowest(self) -> f64 {
        self.north.max(-self.south).min(90.0).to_radians().cos()
    }

    /// With all places within so many metres. `None` if no distance is that small.
    pub fn widened(self, metres: f64) -> Option<Area> {
        let angle = (metres >= 0.0).then(|| (metres / RADIUS_M).min(std::f64::consts::PI))?;
        let reaches_pole = self.north.max(-self.south) + angle.to_degrees() > 89.999;
        let x = match angle / self.narrowest() {
            _ if reaches_pole => 180.0,
            // Up to here the arcsine of a number exceeds it by less than this, and no sine exceeds its angle.
            ratio @ ..0.01 => (ratio * 1.0001).to_degrees(),
            _ => (angle.sin() / self.narrowest()).asin().to_degrees(),
        };
        Some(Area::around(
            Rect::new((self.west, self.south), (self.east, self.north)),
            Coord { x, y: angle.to_degrees() },
        ))
    }

    /// No place in one is nearer than this to a place in the other.
    pub fn least_distance_m(self, other: Area) -> f64 {
        let north = (other.south - self.north).max(self.south - other.north).max(0.0);
        let between_middles = sphere::wrap((other.west + other.east - self.west - self.east) / 2.0).abs();
        let east = (between_middles - (self.east - self.west + other.east - other.west) / 2.0).max(0.0);
        let sum = sphere::haversine(north) + self.narrowest() * other.narrowest() * sphere::haversine(east);
        // Less the rounding of the arcsine, which is worst at the far side of the Earth.
        sphere::arc_m(4.0 * sum) * (1.0 - 1e-7) - 0.001
    }
}
