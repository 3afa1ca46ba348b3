//! Plans, and warnings of state that grows without bound.

use wayside_engine::{Engine, Explanation, Options};

const TYPES: &str = "
    create schema Gps(bus string, route string, speed double);
    create schema Door(bus string, open boolean);
    create window Fleet#unique(bus) as Gps;
    create table Limits(route string primary key, kmh double);
    create context Slot start @now end after 1 hour;";

fn engine() -> Engine {
    let mut engine = Engine::new(Options::default());
    engine.deploy("types", TYPES).unwrap();
    engine
}

fn explain(epl: &str) -> Explanation {
    let mut engine = engine();
    let rules = engine.deploy("rules", epl).unwrap();
    engine.explain(rules.statements[0].id).unwrap()
}

#[test]
fn a_plan_names_its_indexes() {
    for (epl, step) in [
        ("select * from Gps(bus in ('b1', 'b2'), speed > 60)", "(filter index: hash on bus, then range on speed)"),
        ("select * from Gps where bus = 'b1'", "(filter index: hash on bus)"),
        ("select * from Gps(bus like 'b%')", "(filter index: prefix of bus)"),
        ("select * from Gps(bus like '%b')", "(filter index: none, each event is checked)"),
        ("select * from Door d unidirectional, Gps#time(9) g where g.bus = d.bus", "(Gps) by a hash index on bus"),
        ("select * from Gps g, Limits l where l.route = g.route", "(Limits) by the primary key route"),
        ("select (select max(kmh) from Limits where kmh < g.speed) from Gps g", "by a range index on kmh"),
        ("select * from Door where bus in (select bus from Fleet)", "finds its rows by a hash index on bus"),
        ("select * from Door where bus not in (select bus from Gps#time(9))", "finds its rows by a hash index on bus"),
        ("select * from Gps where speed > all (select kmh from Limits)", "finds its rows by a scan"),
        ("select Fleet(bus = d.bus).countOf() from Door d", "finds rows of Fleet by a hash index on bus"),
        ("on Door d delete from Fleet f where f.bus = d.bus", "finds rows of Fleet by a hash index on bus"),
        ("select * from pattern [every g=Gps -> Door(bus = g.bus)]", "its partial matches are found by hash"),
        ("select * from pattern [every g=Gps -> Gps(speed > g.speed)]", "each of its partial matches is checked"),
        ("create table Trips(bus string primary key, day int primary key)", "Trips keeps a row for each bus and day"),
        ("create window Recent#time(1 min) as Gps", "Recent keeps its rows in `time(1 min)`"),
    ] {
        let steps = explain(epl).steps;
        assert!(steps.iter().any(|own| own.contains(step)), "{epl}: no {step:?} in {steps:#?}");
    }
}

#[test]
fn a_plan_lists_what_it_reads_and_writes() {
    for (epl, reads, writes) in [
        ("insert into Fast select * from Gps(speed > Limits[route].kmh)", "Gps Limits", "Fast"),
        ("select Limits[route], Fleet.countOf() from Gps", "Fleet Gps Limits", ""),
        ("select Limits.keys() from Door", "Door Limits", ""),
        ("select (select count(*) from Fleet) from pattern [Door -> Gps]", "Door Fleet Gps", ""),
        ("on Door d update Fleet f set speed = Limits[f.route].kmh", "Door Limits", "Fleet"),
        ("on Gps insert into A select * where speed > 9 insert into B select *", "Gps", "A B"),
        ("create window Copy#keepall as Fleet insert", "Fleet", "Copy"),
        ("create window Like_it#keepall as Fleet", "", ""),
        ("create context Open start Door(open) end Gps", "Door Gps", ""),
    ] {
        let explanation = explain(epl);
        let names = [explanation.reads, explanation.writes].map(|names| Vec::from_iter(names).join(" "));
        assert_eq!(names, [reads, writes], "{epl}");
    }
}

/// The text that each warning points at.
fn warnings(epl: &str) -> Vec<&str> {
    let warnings = engine().deploy("rules", epl).unwrap().warnings;
    warnings
        .iter()
        .inspect(|warning| assert_eq!(warning.code, "unbounded"))
        .map(|warning| warning.span.of(epl))
        .collect()
}

#[test]
fn state_that_grows_with_the_events_is_warned_of() {
    for (epl, culprit) in [
        ("select count(*) from Gps#keepall", "keepall"),
        ("select median(speed) from Gps", "median(speed)"),
        ("select count(distinct bus) from Gps", "count(distinct bus)"),
        ("select * from pattern [every g=Gps -> Door(bus = g.bus)]", "Door(bus = g.bus)"),
        ("select * from pattern [every-distinct(g.bus) g=Gps]", "every-distinct(g.bus) g=Gps"),
        ("select * from pattern [every Gps and every Door]", "every Gps and every Door"),
        (
            "select * from Gps match_recognize (measures A.bus as bus pattern (A Any_* C) define C as C.speed > 99)",
            "Any_",
        ),
        ("create context Trip initiated by Door(open)", "Trip"),
    ] {
        assert_eq!(warnings(epl), [culprit], "{epl}");
    }
}

#[test]
fn bounded_state_is_not() {
    for epl in [
        "select bus, max(speed) from Gps group by bus",
        "select median(speed) from Gps#time(1 hour)",
        "select * from Gps#keepall#unique(bus)",
        "context Slot select median(speed) from Gps#keepall",
        "select * from pattern [every g=Gps -> Door(bus = g.bus) where timer:within(1 min)]",
        "select * from pattern [every g=Gps -> timer:interval(1 min) and not Gps(bus = g.bus)]",
        "select * from pattern [every (g=Gps -> Door(bus = g.bus))]",
        "select * from pattern [(every Gps and every Door) where timer:within(1 min)]",
        "select * from Gps#time(60) match_recognize (measures A.bus as bus pattern (A B* C) define C as C.speed > 99)",
        "select * from Gps match_recognize (measures A.bus as bus pattern (A B+))",
        "create context Trip initiated by Door(open) terminated after 1 hour",
    ] {
        assert_eq!(warnings(epl), [""; 0], "{epl}");
    }
}
