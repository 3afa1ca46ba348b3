//! The methods of a timetable. A null argument gives null, unless the parameter ends in `?`.

use std::rc::Rc;

use wayside_epl::ast::{self, ExprKind, Name};
use wayside_epl::{Diagnostic, Span};
use wayside_event::{Row, Schema, Type, Value};

use super::course::Point;
use super::read::{self, REQUIRED, TABLES};
use super::{DAY_MS, Timetable, Trip, Visit, after};
use crate::expr::{Binder, Checked, Code, Expr, Scope, arity, types};
use crate::store::{self, StorePlan};

/// How far `visits` looks.
const HORIZON_MS: i64 = 3 * 3_600_000;

struct Method {
    name: &'static str,
    parameters: &'static str,
    /// The type of a plain result, or the properties of an event; after `[]`, of each event of an array.
    result: &'static str,
    body: fn(&Timetable, &Arguments) -> Option<Value>,
}

const VISITS: &str = "[] trip_id:string route_id:string direction_id:int start:timestamp time:timestamp latitude:double \
                      longitude:double";

const METHODS: [Method; 7] = [
    Method {
        name: "locate",
        parameters: "trip_id:string latitude:double longitude:double time:timestamp last_along:double? last_time:timestamp?",
        result: "along:double off:double length:double follows:boolean",
        body: locate,
    },
    Method {
        name: "start_of",
        parameters: "trip_id:string along:double time:timestamp start_date:string? start_time:string?",
        result: ":timestamp",
        body: |timetable, it| {
            let (date, start) = (it.text(3, read::date), it.text(4, read::seconds));
            timetable.start_of(it.trip(timetable)?, it.double(1)?, it.long(2)?, date, start).map(Value::Timestamp)
        },
    },
    Method {
        name: "deviation",
        parameters: "trip_id:string start:timestamp along:double time:timestamp",
        result: ":double",
        body: |timetable, it| Some(it.trip(timetable)?.deviation(it.long(1)?, it.double(2)?, it.long(3)?).into()),
    },
    Method {
        name: "passages",
        parameters: "trip_id:string start:timestamp? from_along:double from_time:timestamp to_along:double \
                     to_time:timestamp radius:double",
        result: "[] departs:boolean stop_id:string stop_sequence:int time:timestamp scheduled:timestamp latitude:double \
                 longitude:double is_terminal:boolean next_stop_id:string next_scheduled:timestamp",
        body: passages,
    },
    Method {
        name: "stops",
        parameters: "trip_id:string start:timestamp?",
        result: "[] stop_id:string stop_sequence:int along:double arrival:timestamp departure:timestamp latitude:double \
                 longitude:double",
        body: stops,
    },
    Method {
        name: "runs",
        parameters: "after:timestamp until:timestamp",
        result: VISITS,
        body: |timetable, it| {
            let times = (it.long(0)?, it.long(1)?);
            if times.1.saturating_sub(times.0) > 7 * DAY_MS {
                return it.scope.fail("runs: ask for seven days at most");
            }
            Some(it.visits(timetable.visits(&timetable.starts, times, usize::MAX, false)))
        },
    },
    Method {
        name: "visits",
        parameters: "route_id:string direction_id:int stop_id:string time:timestamp count:int",
        result: VISITS,
        body: |timetable, it| {
            let id = |at| it.text(at, |id| Some(id.into()));
            let (key, time, count) = ((id(0)?, it.long(1)? as i32, id(2)?), it.long(3)?, it.long(4)?);
            let times = match count < 0 {
                true => (time.saturating_sub(HORIZON_MS), time.saturating_sub(1)),
                false => (time, time.saturating_add(HORIZON_MS)),
            };
            let calls = timetable.calls.get(&key).map_or(&[][..], Vec::as_slice);
            Some(it.visits(timetable.visits(calls, times, count.unsigned_abs() as usize, count < 0)))
        },
    },
];

/// They are evaluated when they are asked for.
struct Arguments<'a> {
    codes: &'a [Code],
    schema: &'a Rc<Schema>,
    scope: &'a Scope<'a>,
}

impl Arguments<'_> {
    fn text<T>(&self, at: usize, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let Code::Text(code) = self.codes.get(at)? else { return None };
        read(code.text(self.scope, &mut None)?)
    }

    fn long(&self, at: usize) -> Option<i64> {
        let Code::Long(code) = self.codes.get(at)? else { return None };
        code.get(self.scope)
    }

    fn double(&self, at: usize) -> Option<f64> {
        let Code::Double(code) = self.codes.get(at)? else { return None };
        code.get(self.scope).filter(|value| value.is_finite())
    }

    /// The first argument.
    fn trip<'t>(&self, timetable: &'t Timetable) -> Option<&'t Trip> {
        self.text(0, |id| timetable.trip(id))
    }

    /// An event of the result.
    fn event(&self, values: impl IntoIterator<Item = Value>) -> Value {
        Value::Row(self.scope.world().build(|row| {
            row.start(self.schema);
            values.into_iter().enumerate().for_each(|(slot, value)| row.set(slot, value));
            row.finish()
        }))
    }

    fn visits(&self, visits: Vec<Visit>) -> Value {
        let event = |Visit { trip, time_ms, start_ms }| {
            let (ids, origin) = ([trip.id.clone().into(), trip.route.clone().into()], trip.itinerary.stops[0].point);
            let numbers = [trip.direction.into(), start_ms.into(), time_ms.into()];
            self.event(ids.into_iter().chain(numbers).chain([origin.latitude.into(), origin.longitude.into()]))
        };
        visits.into_iter().map(event).collect()
    }
}

fn locate(timetable: &Timetable, it: &Arguments) -> Option<Value> {
    let (trip, time_ms) = (it.trip(timetable)?, it.long(3)?);
    let (course, point) = (trip.course(), Point { latitude: it.double(1)?, longitude: it.double(2)? });
    let last = it.double(4).zip(it.long(5).map(|last_ms| time_ms.saturating_sub(last_ms).max(0) as f64 / 1000.0));
    let followed = last.and_then(|(last_m, seconds)| course.follow(point, last_m, seconds));
    let place = followed.or_else(|| {
        // The timetable says which end of a loop is meant. A frequency-based trip is likelier to be starting.
        let start_ms = timetable.start_of(trip, 0.0, time_ms, None, None).filter(|_| !trip.is_frequent);
        let doubt_m =
            |along_m| start_ms.map_or(along_m * 0.005, |start| trip.deviation(start, along_m, time_ms).abs() * 0.02);
        course.find(point, doubt_m)
    })?;
    Some(Value::Row(it.scope.world().build(|row| {
        row.start(it.schema);
        [place.along_m, place.off_m, course.length_m]
            .into_iter()
            .enumerate()
            .for_each(|(slot, m)| row.set_double(slot, m));
        row.set_bool(3, followed.is_some());
        row.finish()
    })))
}

fn passages(timetable: &Timetable, it: &Arguments) -> Option<Value> {
    let (trip, start_ms, radius_m) = (it.trip(timetable)?, it.long(1), it.double(6)?);
    let ((from_m, from_ms), (to_m, to_ms)) = ((it.double(2)?, it.long(3)?), (it.double(4)?, it.long(5)?));
    let (stops_m, stops) = (&trip.course().stops_m, &trip.itinerary.stops);
    let (last, scheduled) = (stops.len() - 1, |seconds| Value::from(start_ms.map(|start_ms| after(start_ms, seconds))));
    let near = stops_m.partition_point(|at_m| at_m + radius_m <= from_m)
        ..stops_m.partition_point(|at_m| at_m - radius_m <= to_m);
    let crossings = near.flat_map(|at| [(at, false), (at, true)]).filter_map(|(at, departs)| {
        // Where stops are close together, a vehicle still leaves one before it comes to the next.
        let neighbour_m = *stops_m.get(if departs { at + 1 } else { at.checked_sub(1)? })?;
        let edge_m = stops_m[at] + ((neighbour_m - stops_m[at]) / 2.0).max(-radius_m).min(radius_m);
        let share = Some((edge_m - from_m) / (to_m - from_m)).filter(|_| from_m < edge_m && edge_m <= to_m)?;
        let (stop, time) = (&stops[at], &trip.times[at]);
        Some(it.event([
            departs.into(),
            stop.id.clone().into(),
            time.sequence.into(),
            from_ms.saturating_add((share * to_ms.saturating_sub(from_ms) as f64).round() as i64).into(),
            scheduled(if departs { time.departure } else { time.arrival }),
            stop.point.latitude.into(),
            stop.point.longitude.into(),
            (at == 0 || at == last).into(),
            stops.get(at + 1).map(|next| next.id.clone()).into(),
            trip.times.get(at + 1).map_or(Value::Null, |next| scheduled(next.arrival)),
        ]))
    });
    Some(crossings.collect())
}

fn stops(timetable: &Timetable, it: &Arguments) -> Option<Value> {
    let (trip, start_ms) = (it.trip(timetable)?, it.long(1));
    let all =
        trip.itinerary.stops.iter().zip(&trip.times).zip(&trip.course().stops_m).map(|((stop, time), along_m)| {
            let [arrival, departure] =
                [time.arrival, time.departure].map(|time| start_ms.map(|start| after(start, time)).into());
            let (latitude, longitude) = (stop.point.latitude.into(), stop.point.longitude.into());
            it.event([
                stop.id.clone().into(),
                time.sequence.into(),
                (*along_m).into(),
                arrival,
                departure,
                latitude,
                longitude,
            ])
        });
    Some(all.collect())
}

/// The names and types in a list such as a method's parameters.
fn typed(list: &str) -> impl Iterator<Item = (&str, Type)> {
    list.split(' ').filter_map(|item| item.split_once(':')).map(|(name, ty)| match ty.trim_end_matches('?') {
        "string" => (name, Type::String),
        "int" => (name, Type::Int),
        "timestamp" => (name, Type::Timestamp),
        "boolean" => (name, Type::Bool),
        _ => (name, Type::Double),
    })
}

fn timetable(stores: &[Option<Rc<StorePlan>>; 8], scope: &Scope) -> Result<Rc<Timetable>, String> {
    let (world, rows) = (scope.world(), |store: &Option<Rc<StorePlan>>| store.as_ref().map(|store| store.rows(scope)));
    let read = || {
        let tables: [Vec<Row>; 8] = stores.each_ref().map(|store| rows(store).unwrap_or_default());
        Timetable::read(&tables, &world.time_zone, world.limits.state_rows.saturating_mul(4)).map(Rc::new)
    };
    store::derived(stores, scope, read)
}

impl Binder<'_> {
    /// Binds the call if its target is the prefix of a timetable's tables.
    pub fn timetable_method(&mut self, target: &ast::Expr, call: &ast::Call, span: Span) -> Checked<Option<Expr>> {
        let ExprKind::Name(prefix) = &target.kind else { return Ok(None) };
        if !self.is_table(&format!("{prefix}_stop_times")) || self.is_stream_name(prefix) {
            return Ok(None);
        }
        let Some(method) = METHODS.iter().find(|method| method.name.eq_ignore_ascii_case(&call.name.text)) else {
            let message = format!("a timetable has no method `{}`", call.name.text);
            let error = Diagnostic::new("unknown-function", call.name.span, message);
            return Err(error.suggest(&call.name.text, METHODS.iter().map(|method| method.name)));
        };
        let mut stores = [const { None }; 8];
        for (at, (table, columns)) in TABLES.into_iter().enumerate() {
            let name = Name { text: format!("{prefix}_{table}"), span: target.span };
            if at >= REQUIRED && !self.is_table(&name.text) {
                continue;
            }
            let store = self.store(&name)?;
            if let Some(column) = columns.split(' ').find(|column| store.schema.slot(column).is_none()) {
                let message = format!("{} has no column `{column}`", name.text);
                return Err(
                    Diagnostic::new("unknown-property", target.span, message).help(format!("it needs {columns}"))
                );
            }
            stores[at] = Some(store);
        }
        let (names, types): (Vec<&str>, Vec<Type>) = typed(method.parameters).unzip();
        let required = method.parameters.split(' ').collect::<Vec<_>>().iter().rposition(|it| !it.ends_with('?'));
        let usage = format!("{prefix}.{}({})", method.name, names.join(", "));
        arity(&call.args, required.map_or(0, |last| last + 1)..=names.len(), span, &usage)?;
        let mut arguments = Vec::new();
        for ((arg, name), ty) in call.args.iter().zip(&names).zip(&types) {
            arguments.push(types::assign(self.bind(&arg.value)?, ty, name, arg.value.span)?.code());
        }
        let schema = Schema::new("", typed(method.result));
        let ty = match method.result.as_bytes()[0] {
            b':' => schema.fields[0].ty.clone(),
            b'[' => Type::Row(schema.clone()).array(),
            _ => Type::Row(schema.clone()),
        };
        Ok(Some(Expr::of_value(ty, move |scope| {
            let timetable = timetable(&stores, scope).map_or_else(|message| scope.fail(message), Some)?;
            (method.body)(&timetable, &Arguments { codes: &arguments, schema: &schema, scope })
        })))
    }
}
