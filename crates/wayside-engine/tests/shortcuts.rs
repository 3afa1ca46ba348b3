//! The shortcuts through the usual statements give what the general way gives.

use wayside_engine::{Engine, Options, Row, Value};

const TYPES: &str = "create schema Gps(bus string, route string, speed double, load int);
    create schema Tap(bus string, riders int);";

const RULES: [&str; 24] = [
    "select bus, avg(speed), max(speed), min(load), sum(load), count(*) from Gps#time(20 msec) group by bus",
    "select bus, load, sum(speed), first(load), last(speed) from Gps#time(9 msec) where load > 2 group by route",
    "select sum(load * 2), count(distinct bus), max(speed, filter: load > 4) from Gps#time(9 msec) having count(*) > 1",
    "select load % 3, count(*) from Gps#time(9 msec) group by load % 3",
    "select 6 % load, count(*) from Gps#time(9 msec) group by 6 % load",
    "select bus, sum(load) from Gps group by bus having sum(load) % 2 = 0",
    "select bus, sum(riders) from Tap#time(15 msec) group by bus having sum(riders) > 3 output snapshot every 7 msec",
    "select bus, last(speed) - first(speed), avg(speed) from Gps#length(3) where load != 1",
    "insert into Sums select bus, sum(load) as n from Gps#time(9 msec) group by bus; @name('next') select * from Sums",
    "context Each select bus, min(speed), window(load) from Gps#length(2)",
    "context Each select bus, count(*) from Gps#time(30 msec)",
    "into table Means select avg(speed) as mean, count(*) as n from Gps#time(9 msec) group by route;
        @name('next') select Means[route].mean, Means[route].n from Gps",
    "select t.riders, g.load from Tap#time(9 msec) t, Gps#unique(bus) g where t.bus = g.bus and g.load > 2",
    "select irstream t.bus, count(*) from Tap#length(3) t, Gps#unique(route) g where t.bus = g.bus group by t.bus",
    "select irstream a.load, b.load from Gps#unique(bus) a, Gps#firstunique(load) b where a.route = b.route",
    "select irstream t.riders, g.load from Tap#time(5 msec) t left outer join Gps#time(5 msec) g on t.bus = g.bus",
    "select sum(g.load) from Tap t unidirectional, Gps#unique(bus, route) g where t.bus = g.bus",
    "select a.bus, a.load from pattern [every a=Gps -> (timer:interval(9 msec) and not Gps(bus = a.bus))]",
    "select a.load from pattern [every a=Gps(load > 1) -> (timer:interval(9 msec) and not Gps(bus = a.bus, load > a.load))]",
    "select a.load from pattern [every a=Gps -> (timer:interval(5 msec) and not Gps(route = a.bus))]",
    "select a.load, b.load from pattern [every a=Gps -> (Tap(bus = a.bus) -> b=Gps(bus = a.bus)) where timer:within(30 msec)]",
    "select * from Gps match_recognize (partition by bus measures A.load as a, count(B.load) as b, C.load as c
        pattern (A B+ C) define A as A.load > 4, B as B.speed < prev(B.speed), C as C.load < 3)",
    "select * from Gps match_recognize (partition by route measures first(A.load) as a, D.load as d
        pattern (A{2} (B | C)*? D) define A as A.load > 1, B as B.load < 5, C as C.speed > 3, D as 9 % D.load = 1)",
    "select * from Gps match_recognize (partition by bus measures A.load as a, B.load as b all matches
        after match skip to next row pattern (A B) define B as B.load > A.load and prev(B.load, 2) > 1)",
];

fn options(plain: bool) -> Options {
    let mut options = Options::default();
    options.plain = plain;
    options
}

/// The same steps for each seed. Tracing and restoring send the engine along the general way and back.
fn play(rule: &str, seed: u64, plain: bool) -> Vec<String> {
    let (mut engine, mut random, mut seen) = (Engine::new(options(plain)), fastrand::Rng::with_seed(seed), Vec::new());
    let more = "create context Each partition by bus from Gps;
        create table Means(route string primary key, mean avg(double), n count(*));";
    engine.deploy("types", &format!("{TYPES} {more}")).unwrap();
    engine.deploy("rule", &format!("@name('out') {rule}")).unwrap_or_else(|error| panic!("{rule}: {error}"));
    let id = engine.statements().find(|statement| statement.name == "out").unwrap().id;
    for _ in 0..1500 {
        engine.advance_to(engine.now() + random.choice([0, 1, 1, 1, 2, 11]).unwrap());
        match random.u8(..200) {
            0 => engine = Engine::restore(&engine.save(), options(plain)).unwrap(),
            1 => engine.trace(Some(id), None),
            2..20 => engine.trace(None, None),
            20 => engine.listen(id, false),
            21..30 => engine.listen(id, true),
            _ => {}
        }
        let [bus, route] = [(); 2].map(|()| Value::from(format!("key-{}", random.u8(..4))));
        let (number, speed) = (Value::from(random.i32(0..8)), Value::from(f64::from(random.u8(..16)) / 2.0));
        let (name, mut values) = match random.u8(..3) {
            0 => ("Tap", vec![("bus", bus), ("riders", number)]),
            _ => ("Gps", vec![("bus", bus), ("route", route), ("speed", speed), ("load", number)]),
        };

        values.retain(|_| random.u8(..20) > 0);
        engine.send(&Row::new(&engine.schema(name).unwrap(), values).unwrap()).unwrap();
        seen.extend(engine.outputs().map(|it| format!("{} {} {:?}", it.time_ms, it.removed, it.row)));
        seen.extend(engine.faults().map(|fault| fault.to_string()));
        engine.traces().for_each(drop);
    }
    seen
}

#[test]
fn every_shortcut_gives_the_rows_of_the_general_way() {
    for (rule, seed) in RULES.into_iter().flat_map(|rule| (0..4).map(move |seed| (rule, seed))) {
        let (general, short) = (play(rule, seed, true), play(rule, seed, false));
        assert!(general.len() > 10, "{rule} gives {} rows", general.len());
        let first = general.iter().zip(&short).find(|(general, short)| general != short);
        assert_eq!((first, general.len()), (None, short.len()), "{rule}, with seed {seed}");
    }
}
