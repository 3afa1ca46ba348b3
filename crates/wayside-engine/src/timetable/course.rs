//! The line that a trip follows, where its stops lie on it, and where a vehicle is.
//!
//! A line may pass a place several times, so the nearest point is not enough: stops are matched in their order, and a
//! vehicle is looked for where it can have got to since it was last seen.

const METRES_PER_DEGREE: f64 = 6_371_000.0 * std::f64::consts::PI / 180.0;

/// A vehicle is on its course within this distance, and may seem to move back by as much.
const ON_COURSE_M: f64 = 100.0;
const TOP_SPEED_M_S: f64 = 40.0;

#[derive(Clone, Copy)]
pub struct Point {
    pub latitude: f64,
    pub longitude: f64,
}

/// A flat map around a point, which is exact enough between neighbouring points of a shape.
struct Plane {
    centre: Point,
    metres_per_degree_east: f64,
}

impl Plane {
    fn around(centre: Point) -> Plane {
        Plane { centre, metres_per_degree_east: METRES_PER_DEGREE * centre.latitude.to_radians().cos() }
    }

    fn place(&self, point: Point) -> (f64, f64) {
        let east = point.longitude - self.centre.longitude;
        let east = if east.abs() > 180.0 { east - 360f64.copysign(east) } else { east };
        (east * self.metres_per_degree_east, (point.latitude - self.centre.latitude) * METRES_PER_DEGREE)
    }
}

impl Point {
    pub fn distance_m(self, other: Point) -> f64 {
        let (x, y) = Plane::around(self).place(other);
        x.hypot(y)
    }
}

#[derive(Clone, Copy)]
pub struct Place {
    /// From the first stop.
    pub along_m: f64,
    /// From the line.
    pub off_m: f64,
}

/// A point of a line, and how far it is from the first stop. That never falls.
#[derive(Clone, Copy)]
struct Corner {
    point: Point,
    along_m: f64,
}

const MARKS: usize = 15;

pub struct Course {
    corners: Vec<Corner>,
    /// The distances of corners at even steps. A search that starts with these waits for memory once, not for each halving.
    marks_m: [f64; MARKS],
    pub stops_m: Vec<f64>,
    pub length_m: f64,
}

/// The point of each segment that is nearest to the centre of the plane.
fn project<'a>(plane: &'a Plane, line: &'a [Corner]) -> impl Iterator<Item = Place> + 'a {
    line.windows(2).map(|ends| {
        let ((x, y), (end_x, end_y)) = (plane.place(ends[0].point), plane.place(ends[1].point));
        let (dx, dy) = (end_x - x, end_y - y);
        let share = (-(x * dx + y * dy) / (dx * dx + dy * dy).max(1e-9)).clamp(0.0, 1.0);
        let (x, y) = (x + share * dx, y + share * dy);
        Place { along_m: ends[0].along_m + share * (ends[1].along_m - ends[0].along_m), off_m: (x * x + y * y).sqrt() }
    })
}

/// The same line. Order is only kept between segments, so a stop that comes twice must not fit twice on one.
fn in_short_segments(line: &[Corner]) -> Vec<Corner> {
    let mut short = vec![line[0]];
    for (from, to) in line.iter().zip(&line[1..]) {
        let pieces = ((to.along_m - from.along_m) / 50.0).ceil().clamp(1.0, 100.0) as u32;
        let east = (to.point.longitude - from.point.longitude + 540.0).rem_euclid(360.0) - 180.0;
        for share in (1..=pieces).map(|piece| f64::from(piece) / f64::from(pieces)) {
            let latitude = from.point.latitude + share * (to.point.latitude - from.point.latitude);
            let point = Point { latitude, longitude: from.point.longitude + share * east };
            short.push(Corner { point, along_m: from.along_m + share * (to.along_m - from.along_m) });
        }
    }
    short
}

/// Puts the stops on the line in their order, with the least sum of distances. Costs stops times segments.
fn match_in_order(line: &[Corner], stops: &[Point]) -> Vec<f64> {
    let segments = line.len() - 1;
    // For each stop and segment: whether, up to that segment, it is the best one for the stop.
    let (mut costs, mut is_best) = (vec![0.0; segments], Vec::with_capacity(stops.len() * segments));
    for stop in stops {
        let mut least = f64::INFINITY;
        for (cost, place) in costs.iter_mut().zip(project(&Plane::around(*stop), line)) {
            is_best.push(*cost + place.off_m < least);
            least = least.min(*cost + place.off_m);
            *cost = least;
        }
    }
    let (mut stops_m, mut segment, mut later_m) = (vec![0.0; stops.len()], segments - 1, f64::INFINITY);
    for (at, stop) in stops.iter().enumerate().rev() {
        segment = is_best[at * segments..][..=segment].iter().rposition(|is_best| *is_best).unwrap_or(0);
        let plane = Plane::around(*stop);
        later_m = project(&plane, &line[segment..][..2]).fold(later_m, |later_m, it| later_m.min(it.along_m));
        stops_m[at] = later_m;
    }
    stops_m
}

/// Of places that are about equally near, the one with the least `penalty_m` is taken.
fn best(line: &[Corner], point: Point, penalty_m: impl Fn(f64) -> f64) -> Option<Place> {
    let (plane, mut best) = (Plane::around(point), (f64::INFINITY, None));
    for place in project(&plane, line) {
        if place.off_m < best.0 && place.off_m + penalty_m(place.along_m) < best.0 {
            best = (place.off_m + penalty_m(place.along_m), Some(place));
        }
    }
    best.1
}

impl Course {
    /// Without a shape, the line goes straight from stop to stop. There must be two stops or more.
    pub fn new(stops: &[Point], shape: Option<&[Point]>) -> Course {
        let shape = shape.filter(|shape| shape.len() > 1);
        let mut corners: Vec<_> = shape.unwrap_or(stops).iter().map(|&point| Corner { point, along_m: 0.0 }).collect();
        for at in 1..corners.len() {
            corners[at].along_m = corners[at - 1].along_m + corners[at - 1].point.distance_m(corners[at].point);
        }
        let mut stops_m: Vec<f64> = match shape {
            Some(_) => match_in_order(&in_short_segments(&corners), stops),
            None => corners.iter().map(|corner| corner.along_m).collect(),
        };
        let first_m = stops_m[0];
        corners
            .iter_mut()
            .map(|corner| &mut corner.along_m)
            .chain(&mut stops_m)
            .for_each(|along_m| *along_m -= first_m);
        let marks_m = std::array::from_fn(|mark| corners[(mark + 1) * corners.len() / (MARKS + 1)].along_m);
        Course { length_m: stops_m[stops_m.len() - 1], corners, marks_m, stops_m }
    }

    /// How many corners lie before this distance.
    fn corners_before(&self, along_m: f64) -> usize {
        let marks = self.marks_m.iter().filter(|mark_m| **mark_m < along_m).count();
        let [from, to] = [marks, marks + 1].map(|mark| mark * self.corners.len() / (MARKS + 1));
        match &self.corners[from..to] {
            few if few.len() <= 32 => from + few.iter().filter(|corner| corner.along_m < along_m).count(),
            many => from + many.partition_point(|corner| corner.along_m < along_m),
        }
    }

    /// Where a vehicle is, if it is on the part that it can have reached from `last_m` in so many seconds.
    pub fn follow(&self, point: Point, last_m: f64, seconds: f64) -> Option<Place> {
        let reach = last_m - ON_COURSE_M..=last_m + ON_COURSE_M + TOP_SPEED_M_S * seconds;
        let [first, last] = [reach.start(), reach.end()].map(|end_m| self.corners_before(*end_m));
        let line = &self.corners[first.saturating_sub(1)..=last.min(self.corners.len() - 1)];
        let place = best(line, point, |along_m| (along_m - last_m).abs() * 0.02)?;
        Some(place).filter(|place| place.off_m <= ON_COURSE_M && reach.contains(&place.along_m))
    }

    /// Where a vehicle is that could be anywhere. `doubt_m` decides between places that are about equally near.
    pub fn find(&self, point: Point, doubt_m: impl Fn(f64) -> f64) -> Option<Place> {
        best(&self.corners, point, |along_m| doubt_m(along_m).min(ON_COURSE_M / 2.0))
    }
}
