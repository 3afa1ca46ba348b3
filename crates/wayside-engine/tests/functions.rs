//! What scenarios cannot say about functions: time zones, errors, limits, and functions written in Rust.

use jiff::tz::TimeZone;
use wayside_engine::{Engine, Error, Function, Options};
use wayside_event::{Row, Type, Value};

const SCHEMA: &str = "create schema Ping(bus string, ts long, n int, loads int[]);";

/// The value of an expression for one event, or its run-time error.
fn evaluate(options: &Options, expression: &str, ts: &str) -> Result<Value, String> {
    let mut engine = Engine::new(options.clone());
    engine.deploy("test", &format!("{SCHEMA} @name('out') select {expression} as v from Ping")).unwrap();
    let ts = ts.parse::<jiff::Timestamp>().unwrap().as_millisecond();
    let values = [("bus", "b12".into()), ("ts", ts.into()), ("n", 7.into()), ("loads", vec![Value::Int(1); 8].into())];
    engine.send(&Row::new(&engine.schema("Ping").unwrap(), values).unwrap()).unwrap();
    let output = engine.outputs().next();
    match (output, engine.faults().next()) {
        (Some(output), None) => Ok(output.row.get("v")),
        (None, Some(fault)) => Err(fault.message),
        _ => panic!("`{expression}` must give either a row or an error"),
    }
}

const ANY_TIME: &str = "2024-02-29T13:47:29Z";

fn refusal(options: &Options, expression: &str) -> String {
    match Engine::new(options.clone()).deploy("test", &format!("{SCHEMA} select {expression} from Ping as p")) {
        Err(Error::Epl(error)) => error.to_string(),
        _ => panic!("`{expression}` must be refused"),
    }
}

#[test]
fn times_follow_the_zone_through_its_changes() {
    let mut options = Options::default();
    options.time_zone = TimeZone::get("Europe/Copenhagen").unwrap();
    // In 2024 its clocks went from 02:00 to 03:00 on 31 March, and from 03:00 back to 02:00 on 27 October.
    for (ts, time, expected) in [
        ("2024-01-31T23:30:00Z", "ts", "2024-02-01T00:30:00.000+01:00"),
        ("2024-03-31T12:00:00Z", "ts.roundFloor('day')", "2024-03-31T00:00:00.000+01:00"),
        ("2024-03-31T12:00:00Z", "ts.withTime(2, 30, 0, 0)", "2024-03-31T03:30:00.000+02:00"),
        ("2024-03-15T11:00:00Z", "ts.plus(1 month)", "2024-04-15T12:00:00.000+02:00"),
        ("2024-10-27T00:30:00Z", "ts.roundCeiling('hour')", "2024-10-27T02:00:00.000+01:00"),
        ("2024-10-27T00:30:00Z", "ts.set('minute', 5)", "2024-10-27T02:05:00.000+02:00"),
        ("2024-10-27T01:30:00Z", "ts.set('minute', 5)", "2024-10-27T02:05:00.000+01:00"),
        (ANY_TIME, "cast('2024-07-01 08:00', long, dateformat: 'yyyy-MM-dd HH:mm')", "2024-07-01T08:00:00.000+02:00"),
        (ANY_TIME, "cast('2024-07-01T08:00:00Z', timestamp)", "2024-07-01T10:00:00.000+02:00"),
    ] {
        assert_eq!(evaluate(&options, &format!("{time}.format('iso')"), ts), Ok(expected.into()), "{time} at {ts}");
    }
}

#[test]
fn a_function_that_fails_says_why() {
    let mut options = Options::default();
    options.limits.value_size = 12;
    let too_long = "a string would be longer than the limit of 12 bytes";
    for (expression, expected) in [
        ("bus.substring(n)", "substring: position 7 is outside a text of length 3"),
        ("cast(bus, int)", "\"b12\" is not a whole number of at most 32 bits"),
        ("cast(bus, long, dateformat: 'yyyy')", "\"b12\" is no time in the format \"yyyy\""),
        ("mod(n, n - 7)", "mod: division by zero"),
        ("(ts * ts).set('hour', 1)", "the time is outside the years -9999 to 9999"),
        ("bus.replaceAll('b', '$1')", "replaceAll: a `$` in \"$1\" names no group; write \\$ for the sign itself"),
        ("bus.repeat(Long.MAX_VALUE)", too_long),
        ("lpad(bus, ts)", too_long),
        ("String.format('%2000000000d', n)", too_long),
        ("loads.union(loads)", "union: the result would have more than the limit of 12 items"),
    ] {
        assert_eq!(evaluate(&options, expression, ANY_TIME), Err(expected.into()), "{expression}");
    }
}

#[test]
fn a_bad_call_is_refused_with_advice() {
    for (expression, expected) in [
        ("uper(bus)", "no function `uper`; did you mean `upper`?"),
        ("coalese(n, 1)", "no function `coalese`; did you mean `coalesce`?"),
        ("bus.toUperCase()", "a value of type string has no method `toUperCase`; did you mean `toUpperCase`?"),
        ("n.trim()", "a value of type int has no method `trim` (`trim` is a method of: string)"),
        ("loads.sumOff()", "a value of type int[] has no method `sumOff`; did you mean `sumOf`?"),
        ("Math.sqr(n)", "`Math` has no built-in method `sqr`; did you mean `sqrt`?"),
        ("Math.sqrt(bus)", "`Math.sqrt` cannot take (string) (write Math.sqrt(x: double))"),
        ("loads.where(n > 1)", "expected a lambda, but found `n>1` (write where(item => condition))"),
        ("loads.where(p => p > 1)", "`p` already names a stream (give the parameter another name)"),
        ("ts.meets(ts, 1, 2)", "`meets` cannot take 3 arguments (write meets(other [, tolerance]))"),
        ("bus regexp 'a)'", "\"a)\" is not a valid regular expression"),
        ("Maths.abs(n)", "`Maths` is no stream, table, named window, variable or built-in class; did you mean `Math`?"),
        ("com.example.Geo.km(n)", "the Java class `com.example.Geo` is not built in (Wayside runs no Java"),
        ("Math.random()", "`Math.random` would give other rows when a log is replayed"),
    ] {
        let message = refusal(&Options::default(), expression);
        assert!(message.starts_with(expected), "{expression}: {message}");
    }
}

#[test]
fn registered_functions_are_checked_on_both_sides() {
    let mut options = Options::default();
    options.functions = vec![
        Function::new("Geo.half", [Type::Double], Type::Double, |values| match values[0] {
            Value::Double(number) => Ok((number / 2.0).into()),
            Value::Null => Ok(0.into()),
            _ => Err("the argument was not converted".into()),
        }),
        Function::new("upper", [Type::String], Type::String, |_| Ok("mine".into())),
        Function::new("broken", [Type::Int], Type::Int, |_| Err("no such stop".into())),
        Function::new("broken", [Type::String], Type::Int, |values| Ok(values[0].clone())),
    ];
    for (expression, expected) in [
        ("Geo.half(n)", Ok(3.5.into())),
        ("Geo.half(loads[99])", Ok(0.0.into())),
        ("UPPER(bus)", Ok("mine".into())),
        ("broken(n)", Err("broken: no such stop".into())),
        ("broken(bus)", Err("broken: the text \"b12\" is not of type int".into())),
    ] {
        assert_eq!(evaluate(&options, expression, ANY_TIME), expected, "{expression}");
    }
    assert_eq!(refusal(&options, "broken(ts)"), "`broken` cannot take (long) (write broken(int) or broken(string))");
    assert_eq!(refusal(&options, "Geo.halve(n)"), "`Geo` has no built-in method `halve`; did you mean `half`?");
}

#[test]
fn a_value_from_an_event_needs_its_window_and_finds_it_by_index() {
    let mut engine = Engine::new(Options::default());
    engine.deploy("types", SCHEMA).unwrap();
    let rule = "select integerValueFromEvent('Ping', 'n', {'bus', bus}) from Ping";
    let Err(Error::Epl(error)) = engine.deploy("rule", rule) else { panic!("there is no window yet") };
    assert_eq!(error.message, "no named window or table `PingWindow` keeps the events of Ping");
    let declaration = "create window PingWindow#keepall as Ping; insert into PingWindow select * from Ping";
    assert_eq!(error.help, Some(format!("write {declaration}")));

    engine.deploy("window", declaration).unwrap();
    let id = engine.deploy("rule", rule).unwrap().statements[0].id;
    let steps = engine.explain(id).unwrap().steps.join("\n");
    assert!(steps.contains("PingWindow by a hash index on bus"), "{steps}");
    assert!(matches!(engine.undeploy("window"), Err(Error::Conflict(_))));
}

#[test]
fn unicorns_functions_at_their_edges() {
    let options = Options::default();
    for (expression, expected) in [
        ("inBetween(1, 1, 3, 3, 1, 3)", Ok(false.into())),
        ("inBetween(3, 1, 1, 3, 2, n)", Ok(true.into())),
        ("isIntersectionNotEmpty()", Ok(false.into())),
        ("isIntersectionNotEmpty(loads, null)", Ok(false.into())),
        ("isIntersectionNotEmpty(loads, {1L})", Ok(true.into())),
        ("sumFromEventList({new {v = '2'}, new {v = 'x'}, new {v = '3'}}, 'v')", Ok(5i64.into())),
        ("getIntersection(loads, n)", Err("getIntersection: the int 7 is not an array")),
        ("parseDate(bus, 'yyyy')", Err("parseDate: \"b12\" does not match the pattern")),
        ("distance(bus, '0', 0, 0)", Err("\"b12\" is not a number")),
    ] {
        assert_eq!(evaluate(&options, expression, ANY_TIME), expected.map_err(String::from), "{expression}");
    }
    let computed = refusal(&options, "stringValueFromEvent(bus, 'bus', {'n', 1})");
    assert!(computed.contains("expected a name in quotes, but found `bus`"), "{computed}");
}
