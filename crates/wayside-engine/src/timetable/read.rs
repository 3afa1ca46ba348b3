//! From the rows of GTFS tables to a [`Timetable`]. A trip with fewer than two stops that have a place is left out.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use wayside_event::{Row, Text, Type, Value};

use super::course::Point;
use super::{Call, Itinerary, Service, Stop, StopTime, Timetable, Trip};

/// The tables, after their prefix, and the columns that each must have. The first [`REQUIRED`] must exist.
pub const TABLES: [(&str, &str); 8] = [
    ("trips", "trip_id route_id service_id"),
    ("stop_times", "trip_id stop_sequence stop_id arrival_time departure_time"),
    ("stops", "stop_id stop_lat stop_lon"),
    ("agency", "agency_timezone"),
    ("calendar", "service_id monday tuesday wednesday thursday friday saturday sunday start_date end_date"),
    ("calendar_dates", "service_id date exception_type"),
    ("shapes", "shape_id shape_pt_sequence shape_pt_lat shape_pt_lon"),
    ("frequencies", "trip_id start_time end_time headway_secs"),
];
pub const REQUIRED: usize = 3;

/// No time of a trip is further than this from the start of its service day.
const MOST_SECONDS: i32 = 30 * 86_400;

fn text(row: &Row, column: &str) -> Text {
    match row.get(column) {
        Value::String(text) => text,
        value => value.as_long().map(|number| number.to_string().into()).unwrap_or_default(),
    }
}

fn int(row: &Row, column: &str) -> Option<i32> {
    row.get(column).as_long()?.try_into().ok()
}

/// `HH:MM:SS`, in which the hours may pass 24.
pub fn seconds(text: &str) -> Option<i32> {
    let parts: Vec<u16> = text.trim().split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [hours, minutes, seconds] = <[u16; 3]>::try_from(parts).ok()?.map(i32::from);
    Some(hours * 3600 + minutes * 60 + seconds)
}

fn time(row: &Row, column: &str) -> Option<i32> {
    int(row, column).or_else(|| seconds(&text(row, column))).filter(|time| (0..MOST_SECONDS).contains(time))
}

/// `YYYYMMDD`.
pub fn date(text: &str) -> Option<Date> {
    text.trim().parse().ok()
}

fn point(row: &Row, latitude: &str, longitude: &str) -> Option<Point> {
    let point = Point { latitude: row.get(latitude).as_double()?, longitude: row.get(longitude).as_double()? };
    (point.latitude.abs() <= 90.0 && point.longitude.abs() <= 360.0).then_some(point)
}

/// What `read` makes of each row, for each id and in the order of a column. Rows of one id mostly come together.
fn grouped<T>(
    rows: &[Row],
    id: &str,
    order: &str,
    read: impl Fn(&Row) -> Option<T>,
) -> HashMap<Text, Vec<(Option<i64>, T)>> {
    let (mut groups, slot) = (HashMap::<Text, Vec<_>>::default(), rows.first().and_then(|row| row.schema().slot(id)));
    let is_text = |slot: &usize| rows[0].schema().fields[*slot].ty == Type::String;
    let slot = slot.filter(is_text);
    for rows in rows.chunk_by(|a, b| slot.is_some_and(|slot| a.bytes(slot) == b.bytes(slot))) {
        let group = groups.entry(text(&rows[0], id)).or_default();
        group.reserve(rows.len());
        group.extend(rows.iter().filter_map(|row| Some((row.get(order).as_long(), read(row)?))));
    }
    groups.values_mut().for_each(|group| group.sort_by_key(|(order, _)| *order));
    groups
}

fn services(calendar: &[Row], dates: &[Row]) -> Result<BTreeMap<Text, Service>, String> {
    let date = |row: &Row, column: &str| {
        let text = text(row, column);
        date(&text).ok_or_else(|| format!("the timetable's {column} `{text}` is not a date such as 20260302"))
    };
    let mut services = BTreeMap::<Text, Service>::new();
    for row in calendar {
        let weekdays = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
        let days = weekdays.iter().zip(0..).map(|(day, bit)| u8::from(int(row, day) == Some(1)) << bit).sum();
        let weekly = (days, date(row, "start_date")?..=date(row, "end_date")?);
        services.entry(text(row, "service_id")).or_default().weekly = Some(weekly);
    }
    for row in dates {
        let service = services.entry(text(row, "service_id")).or_default();
        service.exceptions.insert(date(row, "date")?, int(row, "exception_type") == Some(1));
    }
    Ok(services)
}

/// A row of `stop_times`: its sequence, its stop, and its arrival and departure if it states either.
type Stated<'a> = (Option<i64>, (&'a Rc<Stop>, Option<(i32, i32)>));

/// The first departure, and the times from there. A stop without a time gets one by its distance from those around it.
fn stop_times(calls: &[Stated]) -> Option<(i32, Vec<StopTime>)> {
    let (stop, stated) = (|at: usize| calls[at].1.0.point, |at: usize| calls[at].1.1);
    let along_m = LazyCell::new(|| {
        let mut along_m = vec![0.0];
        (1..calls.len()).for_each(|at| along_m.push(along_m[at - 1] + stop(at - 1).distance_m(stop(at))));
        along_m
    });
    let known = |at: usize| Some((along_m[at], stated(at)?));
    let (_, start) = (calls.len() > 1).then(|| stated(0))??;
    let mut times = Vec::with_capacity(calls.len());
    for (at, (sequence, _)) in calls.iter().enumerate() {
        let (arrival, departure) = stated(at).or_else(|| {
            let ((from_m, (_, left)), (to_m, (due, _))) =
                ((0..at).rev().find_map(known)?, (at..calls.len()).find_map(known)?);
            let time =
                left + (f64::from(due - left) * (along_m[at] - from_m) / (to_m - from_m).max(1.0)).round() as i32;
            Some((time, time))
        })?;
        let sequence = (*sequence)?.try_into().ok()?;
        times.push(StopTime { sequence, arrival: arrival - start, departure: departure - start });
    }
    Some((start, times))
}

impl Timetable {
    /// `tables` are in the order of [`TABLES`]. `zone` serves if no agency names one.
    pub(super) fn read(tables: &[Vec<Row>; 8], zone: &TimeZone, most_calls: usize) -> Result<Timetable, String> {
        let [trip_rows, time_rows, stops, agencies, calendar, dates, shapes, frequencies] = tables;
        let zone = match agencies.iter().map(|row| text(row, "agency_timezone")).find(|name| !name.is_empty()) {
            Some(name) => TimeZone::get(name.trim())
                .map_err(|_| format!("the agency_timezone `{name}` is not a time zone such as Europe/Berlin"))?,
            None => zone.clone(),
        };
        let stop = |row: &Row| Some(Stop { id: text(row, "stop_id"), point: point(row, "stop_lat", "stop_lon")? });
        let stops: HashMap<_, _> = stops.iter().filter_map(stop).map(|stop| (stop.id.clone(), Rc::new(stop))).collect();
        let shapes = grouped(shapes, "shape_id", "shape_pt_sequence", |row| point(row, "shape_pt_lat", "shape_pt_lon"));
        let shapes: HashMap<Text, Rc<[Point]>> =
            shapes.into_iter().map(|(id, points)| (id, points.into_iter().map(|(_, point)| point).collect())).collect();
        let time_rows = grouped(time_rows, "trip_id", "stop_sequence", |row| {
            let (arrival, departure) = (time(row, "arrival_time"), time(row, "departure_time"));
            Some((stops.get(&text(row, "stop_id"))?, arrival.or(departure).zip(departure.or(arrival))))
        });
        let frequencies = grouped(frequencies, "trip_id", "start_time", |row| {
            let headway = int(row, "headway_secs").filter(|headway| *headway > 0)?;
            Some((time(row, "start_time")?..time(row, "end_time")?).step_by(headway as usize))
        });
        let mut services = services(calendar, dates)?;
        trip_rows.iter().for_each(|row| _ = services.entry(text(row, "service_id")).or_default());
        let (service_ids, services): (Vec<Text>, _) = services.into_iter().unzip();

        let (mut trips, mut itineraries, mut call_count) = (Vec::new(), HashMap::default(), 0usize);
        for row in trip_rows {
            let (id, shape) = (text(row, "trip_id"), text(row, "shape_id"));
            let calls = time_rows.get(&id).map_or(&[][..], Vec::as_slice);
            let Some((start, times)) = stop_times(calls) else { continue };
            let key = (shape.clone(), calls.iter().map(|(_, (stop, _))| Rc::as_ptr(stop)).collect::<Vec<_>>());
            let itinerary: &Rc<Itinerary> = itineraries.entry(key).or_insert_with(|| {
                let stops = calls.iter().map(|(_, (stop, _))| Rc::clone(stop)).collect();
                Rc::new(Itinerary { stops, shape: shapes.get(&shape).cloned(), course: Default::default() })
            });
            let repeats =
                frequencies.get(&id).map(|all| all.iter().flat_map(|(_, series)| series.clone()).take(most_calls));
            let (is_frequent, starts) = (repeats.is_some(), repeats.map_or(vec![start], Iterator::collect));
            call_count = call_count.saturating_add(starts.len() * times.len());
            if call_count > most_calls {
                return Err(format!("the timetable has more than {most_calls} departures; check its headway_secs"));
            }
            let service = service_ids.binary_search(&text(row, "service_id")).unwrap_or_default();
            let (route, direction) = (text(row, "route_id"), int(row, "direction_id").unwrap_or(0));
            trips.push(Trip {
                id,
                route,
                direction,
                service,
                itinerary: itinerary.clone(),
                times,
                starts,
                is_frequent,
            });
        }
        Ok(Timetable::index(zone, trips, services))
    }

    fn index(zone: TimeZone, trips: Vec<Trip>, services: Vec<Service>) -> Timetable {
        let (mut starts, mut calls) = (Vec::new(), HashMap::<_, Vec<Call>>::default());
        let mut alike = HashMap::<_, Vec<(&Trip, u32)>>::default();
        for (trip, number) in trips.iter().zip(0..) {
            starts.extend(trip.starts.iter().map(|&start| Call { time: start, trip: number, start }));
            alike.entry((&trip.route, trip.direction, Rc::as_ptr(&trip.itinerary))).or_default().push((trip, number));
        }
        for ((route, direction, _), trips) in alike {
            // Nothing leaves the last stop.
            let stops = &trips[0].0.itinerary.stops;
            for (at, stop) in stops[..stops.len() - 1].iter().enumerate() {
                let calls = calls.entry((route.clone(), direction, stop.id.clone())).or_default();
                for &(Trip { starts, times, .. }, trip) in &trips {
                    calls.extend(starts.iter().map(|&start| Call { time: start + times[at].departure, trip, start }));
                }
            }
        }
        let latest = calls.values().flatten().map(|call| call.time).fold(0, i32::max);
        calls.values_mut().chain([&mut starts]).for_each(|calls| calls.sort_unstable());
        let trip_numbers = trips.iter().enumerate().map(|(number, trip)| (trip.id.clone(), number)).collect();
        Timetable { zone, trips, trip_numbers, services, starts, calls, overhang_days: i64::from(latest / 86_400) }
    }
}
