//! `wayside bolt`, with this test in Storm's part as its multi-lang protocol is documented.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout};

use serde_json::json;

use super::*;

const TYPES: &str = "create schema Gps(bus string, route string, speed double)";
const FAST: &str = "@name('fast') select bus, speed from Gps(speed > 60)";
const SILENT: &str = "@name('silent') select a.bus as bus from pattern [every a=Gps -> (timer:interval(10 sec) and not Gps(bus = a.bus))]";

struct Storm {
    bolt: Child,
    lines: Lines<BufReader<ChildStdout>>,
    sent: u32,
}

impl Drop for Storm {
    fn drop(&mut self) {
        let _ = self.bolt.kill().and_then(|()| self.bolt.wait());
    }
}

impl Storm {
    /// A bolt of so many tasks, behind a spout with this grouping.
    fn start(folder: &Folder, line: &str, tasks: usize, grouping: Json) -> Storm {
        let mut bolt = folder.command(line).spawn().unwrap();
        let mut storm = Storm { lines: BufReader::new(bolt.stdout.take().unwrap()).lines(), bolt, sent: 0 };
        let components = ["spout", "__acker"].into_iter().chain(["rules"].repeat(tasks));
        let context = json!({
            "taskid": 3,
            "componentid": "rules",
            "task->component": Json::from_iter(components.zip(1..).map(|(name, task)| (format!("{task}"), name))),
            "streams": ["default", "silent"],
            "stream->outputfields": { "default": ["@type", "@row"], "silent": ["bus", "@time"] },
            "source->stream->grouping": { "spout": { "default": grouping } },
            "source->stream->fields": { "spout": { "default": ["ts", "bus", "route", "speed"] } },
        });
        storm.say(json!({ "conf": {}, "pidDir": folder.0.path(), "context": context }));
        assert_eq!(storm.hear(), json!({ "pid": storm.bolt.id() }));
        assert_eq!(folder.read(&storm.bolt.id().to_string()), "");
        storm
    }

    fn say(&mut self, message: Json) {
        write!(self.bolt.stdin.as_ref().unwrap(), "{message:#}\nend\n").unwrap();
    }

    fn hear(&mut self) -> Json {
        let lines = self.lines.by_ref().map(Result::unwrap).take_while(|line| line != "end");
        serde_json::from_str(&lines.collect::<String>()).unwrap()
    }

    /// What is emitted for a tuple, until it is acknowledged.
    fn tuple(&mut self, seconds: i64, bus: &str, speed: f64) -> Vec<String> {
        self.sent += 1;
        let id = format!("-{}", self.sent);
        self.say(json!({ "id": id, "comp": "spout", "stream": "default", "task": 1, "tuple": [EIGHT + seconds, bus, "r1", speed] }));
        let answers: Vec<Json> = std::iter::repeat_with(|| self.hear())
            .take_while(|answer| *answer != json!({ "command": "ack", "id": id }))
            .collect();
        answers.iter().for_each(|_| self.say(json!([7])));
        answers
            .iter()
            .for_each(|answer| assert_eq!((&answer["command"], &answer["anchors"]), (&json!("emit"), &json!([id]))));
        answers.iter().map(|answer| format!("{} {}", answer["stream"], answer["tuple"]).replace('"', "")).collect()
    }

    #[track_caller]
    fn expect(&mut self, command: &str, text: &str) {
        let answer = self.hear();
        assert!(answer["command"] == command && answer["msg"].as_str().unwrap().contains(text), "{answer}");
    }
}

fn rules(modules: &[(&str, &str)]) -> Folder {
    let folder = Folder::with(&[("z-types.epl", TYPES)]);
    modules.iter().for_each(|(name, epl)| folder.write(name, epl));
    folder
}

fn by(field: &str) -> Json {
    json!({ "type": "FIELDS", "fields": [field] })
}

#[test]
fn tuples_give_emits_and_acks_and_heartbeats_are_answered() {
    let folder = rules(&[("fast.epl", FAST), ("silent.epl", SILENT)]);
    let mut storm = Storm::start(&folder, "bolt . --time ts", 3, by("bus"));
    assert_eq!(storm.tuple(0, "a", 70.0), ["default [fast,{bus:a,speed:70.0}]"]);
    storm.say(json!({ "id": "1", "comp": "1", "stream": "__heartbeat", "task": -1, "tuple": [] }));
    assert_eq!(storm.hear(), json!({ "command": "sync" }));
    assert_eq!(storm.tuple(11, "b", 5.0), ["silent [a,2026-03-02T08:00:10Z]"]);

    storm.say(
        json!({ "id": "9", "comp": "spout", "stream": "default", "task": 1, "tuple": [EIGHT, "a", "r1", "quick"] }),
    );
    storm.expect("error", "`quick`");
    assert_eq!(storm.hear(), json!({ "command": "fail", "id": "9" }));
    drop(storm.bolt.stdin.take());
    assert!(storm.bolt.wait().unwrap().success());
}

#[test]
fn on_the_wall_clock_a_timer_needs_no_tuple() {
    let folder = rules(&[("silent.epl", &SILENT.replace("10 sec", "50 msec"))]);
    let mut storm = Storm::start(&folder, "bolt .", 1, json!({ "type": "SHUFFLE" }));
    assert!(storm.tuple(0, "a", 1.0).is_empty());
    let emit = storm.hear();
    assert_eq!((&emit["stream"], &emit["tuple"][0], &emit["anchors"]), (&json!("silent"), &json!("a"), &json!([])));
}

#[test]
fn a_changed_folder_is_followed_with_the_state_kept_unless_the_grouping_does_not_suit() {
    let count = "@name('n') select bus, count(*) as n from Gps#time(1 hour) group by route, bus";
    let folder = rules(&[("count.epl", count)]);
    let mut storm = Storm::start(&folder, "bolt . --time ts", 2, by("bus"));
    assert_eq!(storm.tuple(0, "a", 70.0), ["default [n,{bus:a,n:1}]"]);
    folder.write("count.epl", count.replace("count(*)", "10 * count(*)"));
    storm.expect("log", "the rules have changed");
    assert_eq!(storm.tuple(1, "a", 70.0), ["default [n,{bus:a,n:20}]"]);

    folder.write("routes.epl", "@name('routes') select route, count(*) from Gps group by route");
    storm.expect(
        "error",
        "`routes` of ./routes.epl is keyed by Gps.route, and stream `default` of `spout` has a fields grouping on bus",
    );
    folder.write("routes.epl", "select sped from Gps");
    storm.expect("error", "did you mean `speed`?");
    assert_eq!(storm.tuple(2, "a", 70.0), ["default [n,{bus:a,n:30}]"]);
}

#[test]
fn stateful_rules_are_refused_unless_the_grouping_has_their_key() {
    let (shuffle, global) = (json!({ "type": "SHUFFLE" }), json!({ "type": "FIELDS", "fields": [] }));
    let total = "@name('total') select count(*) as n from Gps";
    let staged = "insert into Slow select route from Gps; @name('slow') select route, count(*) from Slow#unique(route) group by route";
    for (epl, tasks, grouping, refusal) in [
        (
            SILENT,
            2,
            shuffle.clone(),
            Some("is keyed by Gps.bus, and stream `default` of `spout` has a shuffle grouping"),
        ),
        (SILENT, 2, by("route"), Some("has a fields grouping on route; use a fields grouping on just that key")),
        (total, 2, by("bus"), Some("cannot be split: it aggregates the events of all keys; give it one task")),
        (staged, 2, by("bus"), Some("`slow` of ./rule.epl needs the inserts of other tasks")),
        (FAST, 2, json!({ "type": "ALL" }), Some("each would give the same rows")),
        (staged, 2, by("route"), None),
        (total, 2, global, None),
        (total, 1, shuffle.clone(), None),
        (FAST, 2, shuffle, None),
    ] {
        let folder = rules(&[("rule.epl", epl)]);
        let mut storm = Storm::start(&folder, "bolt . --time ts", tasks, grouping);
        match refusal {
            None => assert_eq!(storm.tuple(0, "a", 70.0).len(), 1, "{epl}"),
            Some(refusal) => {
                storm.expect("error", refusal);
                assert_eq!(storm.bolt.wait().unwrap().code(), Some(2));
            }
        }
    }
}

#[test]
fn what_is_not_a_handshake_is_refused() {
    rules(&[]).pipe("{}\nend\n", "bolt .").assert(2, &["start this command from a ShellBolt"]);
    rules(&[]).pipe("{\nend\n", "bolt .").assert(2, &["is not JSON"]);
}
