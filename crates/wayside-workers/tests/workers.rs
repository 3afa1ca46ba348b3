//! Seeded events through one engine and through workers, which must give the same rows in the same order.

use wayside_engine::shard::Hosting;
use wayside_engine::{Engine, Options, Row, Value};
use wayside_workers::Workers;

const SCHEMAS: &str = include_str!("../../../bench/schemas.epl");

fn engine(epl: &str) -> Engine {
    let mut engine = Engine::new(Options::default());
    engine.watch(|| 0);
    engine.deploy("schemas", SCHEMAS).unwrap();
    engine.deploy("rules", epl).unwrap_or_else(|error| panic!("{error}"));
    engine
}

/// Few keys and coarse times, so that many timers of different keys are due together.
fn event(engine: &Engine, random: &mut fastrand::Rng) -> Row {
    let mut pick =
        |name: &str, count: u32| Value::from((random.u8(..50) > 0).then(|| format!("{name}{}", random.u32(..count))));
    let (bus, route, station) = (pick("b", 24), pick("r", 5), pick("s", 7));
    let (ty, values) = match random.u8(..4) {
        0 => ("Tap", vec![("bus", bus), ("station", station), ("riders", random.i32(..).rem_euclid(30).into())]),
        _ => (
            "Gps",
            vec![
                ("bus", bus),
                ("route", route),
                ("speed", (random.f64() * 120.0).into()),
                ("load", random.i32(0..100).into()),
            ],
        ),
    };
    Row::new(&engine.schema(ty).unwrap(), values.into_iter().chain([("ts", engine.now().into())])).unwrap()
}

fn take(workers: &mut Workers, lines: &mut Vec<String>) {
    workers.flush();
    lines.extend(
        workers.outputs().map(|it| format!("{} {} {} {:?}", it.time_ms, it.statement.name, it.removed, it.row)),
    );
    lines.extend(workers.inserted().map(|it| format!("{} {:?}", it.time_ms, it.row)));
    lines.extend(workers.faults().map(|it| format!("{} {it}", it.time_ms)));
}

/// All that the rules give, and what each worker has handled in the last round. A round has its own number of workers,
/// and begins from a snapshot or with a look at every statement's result.
fn play(epl: &str, counts: [usize; 4]) -> (Vec<String>, Vec<u64>) {
    let (mut random, mut lines) = (fastrand::Rng::with_seed(7), Vec::new());
    let mut workers = Workers::new(engine(epl), 1);
    for count in counts {
        let mut restored = Engine::restore(&workers.save(), Options::default()).unwrap();
        restored.watch(|| 0);
        workers = Workers::new(restored, count);
        for step in 0..900 {
            if step % 300 == 20 {
                for id in workers.statements().map(|statement| statement.id).collect::<Vec<_>>() {
                    lines.push(format!("{:?}", workers.whole().peek(id)));
                }
                workers.spread();
            }
            if random.u8(..3) == 0 {
                workers.advance_to(workers.now() + 1000 * random.i64(1..4));
            }
            workers.send(&event(&workers, &mut random)).unwrap();
            if random.u8(..60) == 0 || step % 300 == 19 {
                take(&mut workers, &mut lines);
            }
        }
        take(&mut workers, &mut lines);
    }
    (lines, workers.handled().to_vec())
}

fn check(epl: &str, plan: &str) {
    let stages = engine(epl).stages(Hosting::Threads, &[]);
    let reasons: Vec<_> = stages.iter().flat_map(|stage| &stage.reasons).collect();
    assert_eq!(stages.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "), plan, "{reasons:?}");
    let ((alone, _), (spread, handled)) = (play(epl, [1; 4]), play(epl, [2, 5, 1, 3]));
    assert!(
        alone.iter().filter(|line| line.starts_with(char::is_numeric)).count() > 20,
        "the rules give too few rows to tell"
    );
    if let Some(at) = (0..alone.len().max(spread.len())).find(|at| alone.get(*at) != spread.get(*at)) {
        panic!("line {at}: one engine gives {:#?}, and workers {:#?}", alone.get(at..at + 3), spread.get(at..at + 3));
    }
    let is_spread = stages.iter().any(|stage| !stage.is_single());
    assert_eq!(handled.iter().filter(|events| **events > 0).count(), if is_spread { 3 } else { 0 }, "{handled:?}");
}

macro_rules! cases {
    ($($name:ident: $plan:literal, $epl:expr;)*) => {$(
        #[test]
        fn $name() {
            check($epl, $plan);
        }
    )*};
}

macro_rules! workload {
    ($name:literal) => {
        include_str!(concat!("../../../bench/workloads/", $name, ".epl"))
    };
}

cases! {
    filter_workload: "stateless", workload!("filter");
    sliding_workload: "keyed by Gps.bus", workload!("sliding");
    hopping_workload: "keyed by Tap.station", workload!("hopping");
    absence_workload: "keyed by Gps.bus", workload!("absence");
    sequence_workload: "keyed by Gps.bus, Tap.bus", workload!("sequence");
    recognize_workload: "keyed by Gps.bus", workload!("recognize");
    join_workload: "keyed by Gps.bus, Tap.bus", workload!("join");
    partitioned_workload: "keyed by Gps.bus", workload!("partitioned");
    table_workload: "keyed by Gps.route", workload!("table");

    both_streams_of_windows: "keyed by Gps.bus", "
        @name('rows') select irstream * from Gps#time(5 sec);
        @name('sums') select irstream bus, route, sum(load) as load from Gps#time(9 sec) group by route, bus;
        @name('last') select irstream bus, speed, count(*) as n from Gps#unique(bus)#time(20 sec) group by bus;
        @name('own') select irstream bus, prev(1, speed) as before from Gps#groupwin(bus)#time(7 sec);
        @name('trips') select bus, count(*) as n from Gps#groupwin(bus)#session(12 sec) group by bus";
    batches: "keyed by Gps.bus", "
        @name('groups') select irstream bus, count(*) as n from Gps#time_batch(6 sec) group by bus;
        @name('rows') select irstream bus, speed from Gps(load > 70)#time_batch(10 sec, 0L)";
    output_clauses: "keyed by Gps.bus", "
        @name('first') select bus, count(*) as n from Gps#time(20 sec) group by bus output first every 30 sec;
        @name('ever') select bus, max(speed) as top from Gps group by bus output snapshot every 40 sec;
        @name('last') select bus, speed from Gps#unique(bus) output snapshot every 50 sec;
        insert into Sums select bus, sum(load) as load from Gps#time(30 sec) group by bus output snapshot every 45 sec";
    timers_in_partitions: "keyed by Gps.bus, Tap.bus", "
        create context PerBus partition by bus from Gps, bus from Tap;
        context PerBus create variable int taps = 0;
        context PerBus on Tap set taps = taps + 1;
        @name('batch') context PerBus select context.key1 as bus, count(*) as n, taps from Gps#time_batch(10 sec)";
    patterns: "keyed by Gps.bus, Tap.bus", "
        @name('either') select a.ts as ts, a.bus as bus, t.station as station
        from pattern [every a=Gps(load > 50) -> (t=Tap(bus = a.bus) or timer:interval(a.load / 10))];
        @name('counted') select a.bus as bus, count(*) as n
        from pattern [every a=Tap -> [2] Gps(bus = a.bus) where timer:within(1 min)] group by a.bus";
    outer_join: "keyed by Gps.bus, Tap.bus", "
        @name('out') select t.ts as tapped, g.ts as seen
        from Tap#time(6 sec) t full outer join Gps#time(4 sec) g on t.bus = g.bus";
    merged_table: "keyed by Gps.bus, Tap.bus", "
        create table Last(bus string primary key, speed double);
        on Gps g merge Last l where l.bus = g.bus
            when matched then update set l.speed = g.speed when not matched then insert select bus, speed;
        @name('gone') on Tap(riders > 25) t delete from Last l where l.bus = t.bus;
        @name('read') select bus, Last[bus].speed as speed from Tap;
        @name('joined') select t.station as station, l.speed as speed from Tap t, Last l where t.bus = l.bus";
    inserts_into_a_table: "keyed by Gps.bus, Tap.bus", "
        create table Taps(ts long primary key, vehicle string primary key, riders int);
        insert into Taps select ts, bus as vehicle, riders from Tap;
        @name('out') select g.bus as bus, t.riders as riders from Gps g, Taps t where g.bus = t.vehicle and t.ts = g.ts";
    a_key_that_is_passed_on: "keyed by Gps.bus, Slow.vehicle", "
        insert into Slow select bus as vehicle, speed from Gps(speed < 60);
        @name('out') select irstream vehicle, count(*) as n from Slow#time(10 sec) group by vehicle";
    a_key_that_changes: "keyed by Gps.bus | keyed by Gps.route, Silent.route | single", "
        @name('silent') insert into Silent select a.bus as bus, a.route as route
        from pattern [every a=Gps -> (timer:interval(15 sec) and not Gps(bus = a.bus))];
        @name('routes') insert into Bad select route, last(bus) as bus, count(*) as n from Silent#time(30 sec) group by route;
        @name('mixed') select s.bus as bus, g.ts as ts from pattern [every s=Silent -> g=Gps(route = s.route)];
        @name('all') select route, n, count(*) as total from Bad#length(5)";
    a_variable_in_every_shard: "single | keyed by Gps.bus", "
        create variable int least = 0;
        @name('set') on Tap set least = riders;
        @name('out') select bus, count(*) as n from Gps(load > least)#time(20 sec) group by bus";
    named_windows_beside_keys: "single | keyed by Gps.bus, Left.bus", "
        @name('window') create window Recent#time(5 sec) as Tap;
        insert into Recent select * from Tap;
        @name('left') insert rstream into Left select bus from Recent;
        @name('out') select l.bus as bus, g.ts as ts from pattern [every l=Left -> g=Gps(bus = l.bus)]";
    faults: "stateless", "@name('out') select bus, bus.substring(3) as rest from Gps";

    a_length_window_is_single: "single", "@name('out') select bus, count(*) as n from Gps#length(9) group by bus";
    every_over_a_sequence_is_single: "single", "@name('out') select a.ts as ts from pattern [every (a=Gps -> Tap(bus = a.bus) where timer:within(5 sec))]";
    an_uncorrelated_step_is_single: "single", "@name('out') select a.ts as ts from pattern [every a=Gps -> Tap]";
    a_table_under_two_keys_is_single: "single", "
        create table Seen(name string primary key, n count(*));
        into table Seen select count(*) as n from Gps group by bus;
        @name('out') select Seen[route].n as n from Gps";
}
