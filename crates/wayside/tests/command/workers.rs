//! `--workers`: whatever the file and the rules, all that is printed is that of one worker.

use super::*;

const RULES: &str = "create schema Gps(bus string, route string, speed double, note string);
    create schema Tap(bus string, riders int);
    @name('silent') insert into Silent select a.bus as bus, a.route as route, a.note as note
    from pattern [every a=Gps -> (timer:interval(40 sec) and not Gps(bus = a.bus))];
    @name('routes') insert into Bad select route, count(*) as n from Silent#time(1 min) group by route;
    @name('worst') select max(n) as n from Bad#length(20) output last every 30 events";

/// Large enough to be decoded in several pieces. Each is given the number of its event, and may spoil its record.
fn records(write: impl Fn(i64, i64, &str, &str) -> String) -> String {
    let mut random = fastrand::Rng::with_seed(3);
    let record = |at: i64| {
        let bus = random.u32(..400);
        write(at, EIGHT + at / 20, &format!("bus-{bus}"), &format!("route-{}", bus % 9)) + "\n"
    };
    (0..32_000).map(record).collect()
}

fn json_lines() -> String {
    records(|at, time, bus, route| match at {
        7000 => "{\"@type\":\"Gps\",".into(),
        9000 => format!(r#"{{"@type":"Tap","@time":{time},"bus":"{bus}","ridrs":1}}"#),
        28_000 => format!(r#"{{"@type":"Gps","@time":{},"bus":"late","route":"{route}"}}"#, time - 1),
        11_000 => format!(r#"{{"@type":"Door","@time":{time}}}"#),
        13_000 => format!(r#"{{"@type":"Gps","@time":{},"bus":"late","route":"{route}"}}"#, time - 100),
        _ => format!(
            r#"{{"@type":"Gps","@time":{time},"bus":"{bus}","route":"{route}","speed":{at}.5,"note":"Zürich"}}"#
        ),
    })
}

fn table(odd_note: &str) -> String {
    let rows = records(|at, time, bus, route| match at {
        5000 => format!("{time},{bus},{route},fast,"),
        9000..9040 => format!("{time},{bus},{route},1.0,{odd_note}"),
        _ => format!("{time},{bus},{route},{at}.5,a note that makes the file large enough for many pieces"),
    });
    format!("time,bus,route,speed,note\n{rows}")
}

#[track_caller]
fn compare(name: &str, bytes: impl AsRef<[u8]>, options: &[&str], message: &str) {
    let folder = Folder::with(&[("rules.epl", RULES)]);
    folder.write(name, bytes);
    for options in options {
        let run = |workers: u32| folder.run(&format!("run rules.epl --input Gps={name} --workers {workers} {options}"));
        let (one, three) = (run(1), run(3));
        assert!(one.out.lines().count() > 500 && one.err.contains(message), "{options}: {}", one.err);
        assert_eq!((one.status, one.err), (three.status, three.err), "{options}");
        assert!(one.out == three.out, "{options}: {:?}", one.out.lines().zip(three.out.lines()).find(|(a, b)| a != b));
    }
}

#[test]
fn json_lines_give_the_same_rows_and_messages() {
    let options = ["--lateness 0", "--sort-memory 1 --format csv", "--lateness 5s --strict --format xml"];
    compare("in.jsonl", json_lines(), &options, "in.jsonl:7001");
    compare("in.jsonl", json_lines(), &["--until 2026-03-03T00:00:00Z --format table"], "no column for `riders`");
}

#[test]
fn tables_as_people_save_them_do() {
    let lines_in_a_cell = format!("\"{}\"", format!("{EIGHT},inside,a,1.0,cell\n").repeat(400));
    compare("in.csv", table(&lines_in_a_cell), &["--lateness 0"], "in.csv:5002");
    compare("in.csv", format!("\u{feff}{}", table("Zürich").replace('\n', "\r\n")), &["--lateness 0"], "in.csv:5002");
    compare("in.csv", encoding_rs::WINDOWS_1252.encode(&table("Zürich")).0, &["--lateness 0"], "is not UTF-8");
}

#[test]
fn explain_shows_the_stages_and_why_one_is_single() {
    let hourly = "@name('hourly') select bus, count(*) from Gps#time_batch(1 hour) group by bus";
    let out = Folder::with(&[("rules.epl", RULES), ("more.epl", hourly)]).run("explain rules.epl more.epl").clean().out;
    assert_eq!(
        out.split_once("\nstages\n").unwrap().1,
        "  1. keyed by Gps.bus: silent, hourly
  2. keyed by Silent.route: routes
  3. single: worst
     worst: its output clause holds back the rows of all keys together
  on a cluster, hourly is single: its batches or snapshots count from the first event of any key; `#time_batch(period, 0L)` counts from 1970
"
    );
}
