//! Limits and run-time errors: one statement's trouble stops no other.

use wayside_engine::{Engine, Error, Fault, Limits, Options, Row, Value};

const EVENTS: usize = 1000;

fn engine(set: fn(&mut Limits)) -> Engine {
    let mut options = Options::default();
    set(&mut options.limits);
    let mut engine = Engine::new(options);
    engine.deploy("types", "create schema Gps(bus string, n int); @name('witness') select n from Gps").unwrap();
    engine
}

/// Sends events from as many buses. Gives the faults, and the `n` of each row of the statement `out`.
fn play(engine: &mut Engine) -> (Vec<Fault>, Vec<Value>) {
    let gps = engine.schema("Gps").unwrap();
    for n in 0..EVENTS as i32 {
        engine.send(&Row::new(&gps, [("bus", format!("b{n}").into()), ("n", n.into())]).unwrap()).unwrap();
    }
    let (seen, others): (Vec<_>, Vec<_>) = engine.outputs().partition(|output| output.statement.name == "witness");
    assert_eq!(seen.len(), EVENTS, "the other statement goes on");
    let rows = others.iter().filter(|output| output.statement.name == "out").map(|output| output.row.get("n"));
    (engine.faults().collect(), rows.collect())
}

#[track_caller]
fn assert_suspended(set: fn(&mut Limits), epl: &str, reason: &str) {
    let mut engine = engine(set);
    engine.deploy("rules", epl).unwrap();
    let (faults, _) = play(&mut engine);
    let [fault] = &faults[..] else { panic!("{epl}: {faults:#?}") };
    assert_eq!((fault.statement.name.as_str(), fault.suspended), ("greedy", true), "{epl}");
    assert!(fault.message.contains(reason), "{epl}: {fault}");
}

#[test]
fn every_kind_of_state_is_limited() {
    for epl in [
        "@name('greedy') select count(*) from Gps#keepall",
        "@name('greedy') select count(*) from Gps group by bus",
        "@name('greedy') select * from Gps output every 1 hour",
        "@name('greedy') select window(n).countOf() from Gps",
        "@name('greedy') select count(distinct bus) from Gps",
        "@name('greedy') select median(n) from Gps",
        "@name('greedy') select (select count(*) from Gps#keepall) from Gps",
        "@name('greedy') select * from pattern [every-distinct(g.bus) g=Gps]",
        "@name('greedy') select * from pattern [g=Gps until Gps(n < 0)]",
        "@name('greedy') create window All_#keepall as Gps; insert into All_ select * from Gps",
        "create table Buses(bus string primary key); @name('greedy') insert into Buses select bus from Gps",
        "create table Buses(bus string primary key); @name('greedy') on Gps merge Buses insert select bus",
        "create table Kept(all_ window(*) @type('Gps')); @name('greedy') into table Kept select window(*) as all_ from Gps",
    ] {
        assert_suspended(|limits| limits.state_rows = 100, epl, "the limit is 100");
    }
}

#[test]
fn partial_matches_are_limited() {
    for epl in [
        "@name('greedy') select * from pattern [every g=Gps -> Gps(bus = g.bus)]",
        "@name('greedy') select * from Gps match_recognize (partition by bus measures A.n as n pattern (A B))",
    ] {
        assert_suspended(|limits| limits.partial_matches = 100, epl, "more than 100 partial matches");
    }
}

#[test]
fn a_statement_that_feeds_itself_is_stopped() {
    for epl in [
        "insert into Loop select n from Gps; @name('greedy') insert into Loop select n from Loop",
        "create window W#lastevent as Gps; insert into W select * from Gps; @name('greedy') on W update W set n = 1",
    ] {
        assert_suspended(|limits| limits.cascade = 10, epl, "more than 10 inserted events");
    }
}

#[test]
fn state_that_grows_by_many_rows_at_once_is_stopped_in_time() {
    let mut engine = engine(|limits| limits.state_rows = 2000);
    let pattern = "pattern [every a=Gps -> every b=Gps -> every c=Gps]#keepall";
    engine.deploy("rules", &format!("@name('out') select c.n as n from {pattern}")).unwrap();
    let (faults, rows) = play(&mut engine);
    assert!(matches!(&faults[..], [fault] if fault.suspended) && rows.len() < 3000, "{} rows", rows.len());
}

#[test]
fn a_join_that_multiplies_is_stopped() {
    let streams = (0..8).map(|at| format!("Gps#keepall s{at}")).collect::<Vec<_>>().join(", ");
    let epl = format!("@name('greedy') select 1 as n from Gps(n = 200) u unidirectional, {streams}");
    assert_suspended(|limits| limits.partial_matches = 100, &epl, "more than 100 rows at once");
}

#[test]
fn a_loop_with_two_feeders_loses_both() {
    let mut engine = engine(|limits| (limits.partial_matches, limits.cascade) = (100, 100_000));
    let feeder = "insert into Loop select n from Loop";
    engine.deploy("rules", &format!("insert into Loop select n from Gps(n = 0); {feeder}; {feeder}")).unwrap();
    let (faults, _) = play(&mut engine);
    assert_eq!(faults.len(), 2, "{faults:#?}");
    assert!(faults.iter().all(|fault| fault.suspended && fault.message.contains("are waiting")), "{faults:#?}");
}

#[test]
fn a_chain_within_the_limit_runs_to_its_end() {
    let mut engine = engine(|limits| limits.cascade = 10);
    let epl = "insert into Loop select n from Gps(n = 1);
        insert into Loop select n + 1 as n from Loop(n < 10);
        @name('out') select n from Loop(n >= 10)";
    engine.deploy("rules", epl).unwrap();
    let (faults, rows) = play(&mut engine);
    assert_eq!((faults.len(), rows), (0, vec![10.into()]));
}

#[test]
fn text_past_a_limit_is_refused() {
    let mut engine = engine(|limits| (limits.statement_bytes, limits.nesting) = (60, 8));
    let long = format!("select '{}' from Gps", "x".repeat(60));
    for (epl, code) in [(long.as_str(), "too-long"), ("select (((((((((n))))))))) from Gps", "too-deep")] {
        let Err(Error::Epl(error)) = engine.deploy("rules", epl) else { panic!("{epl} was accepted") };
        assert_eq!(error.code, code);
    }
    engine.deploy("rules", "select ((n)) from Gps").unwrap();
}

#[test]
fn an_error_costs_one_statement_one_event() {
    for (epl, reason) in [
        ("@name('out') select n, 1 % (n - 1) as m from Gps(n < 3)", "1 % 0"),
        ("@name('out') select n from Gps(n < 3, 1 % (n - 1) < 9)", "1 % 0"),
        ("@name('out') select n from Gps(n < 3)#length(9) where 1 % (n - 1) < 9", "1 % 0"),
        ("@name('out') select n, cast(case n when 1 then 'x' else '5' end, int) as m from Gps(n < 3)", "\"x\""),
        ("@name('out') select n, bus.repeat(n % 2 * 99) as m from Gps(n < 3)", "limit"),
        ("insert into X select n, 1 % (n - 1) as m from Gps(n < 3); @name('out') select n from X", "1 % 0"),
    ] {
        let mut engine = engine(|limits| limits.value_size = 50);
        engine.deploy("rules", epl).unwrap();
        let (faults, rows) = play(&mut engine);
        assert_eq!(rows, [0.into(), 2.into()], "{epl}");
        let [fault] = &faults[..] else { panic!("{epl}: {faults:#?}") };
        assert!(!fault.suspended && fault.message.contains(reason), "{epl}: {fault}");
    }
}
