//! The operators, wired together as Flink would, against one engine. `crates/wayside/tests/flink` has the real cluster.

use std::collections::BTreeMap;

use serde_json::json;
use wayside_engine::{Engine, Options};
use wayside_formats::{Times, json as lines};

use crate::host::{Operator, Role, Verb};
use crate::job::Job;
use crate::wire::{Frames, Kind, Put, Take};

const GROUPS: usize = 6;

const TYPES: &str = "create schema Gps(bus string, route string, speed int); create schema Limit(kmh int)";

/// Each is run by itself.
const RULES: [&str; 6] = [
    "create variable int most = 50;
    @name('limit') on Limit set most = kmh;
    @name('fast') select bus, speed, most from Gps(speed > most);
    @name('mean') select irstream bus, avg(speed) as mean from Gps#time(2 sec) group by bus;",
    // Timers of several keys insert at one instant, and the events leave the next stage's window at one instant.
    "insert into Silent select a.bus as bus, a.route as route
    from pattern [every a=Gps -> (timer:interval(1 sec) and not Gps(bus = a.bus))];
    @name('route') select route, count(*) as silent from Silent#time(5 sec) group by route;
    @name('all') select count(*) as silent from Silent output last every 3 sec;",
    // One event inserts several.
    "insert into Pair select a.bus as bus from Gps#time(1 sec) as a, Gps as b unidirectional where a.route = b.route;
    @name('pairs') select bus, count(*) as pairs from Pair#time(1 sec) group by bus;",
    "insert into Batch select route, max(speed) as top from Gps#time_batch(1 sec, 0L) group by route;
    @name('tops') select top, count(*) as routes from Batch#time(3 sec) group by top;",
    "create context PerBus partition by bus from Gps;
    @name('last') context PerBus select bus, sum(speed) as speeds from Gps#length(3) output last every 1 sec;
    @name('tick') select current_timestamp as at from pattern [every timer:interval(900 msec)];",
    "create window Last#unique(bus) as Gps; insert into Last select * from Gps;
    @name('over') on Limit select count(*) as buses from Last where speed > kmh;",
];

/// A job, with a number of subtasks for each stage.
struct Pipeline {
    sequencer: Box<dyn Operator>,
    /// In the order in which they run, each with the kind of its parcels and its key groups.
    steps: Vec<(i32, std::ops::Range<usize>, Box<dyn Operator>)>,
    /// What has left the job, by kind.
    told: BTreeMap<i32, Vec<String>>,
}

/// By the kind of an operator's parcels, and by key group.
type Savepoint = Vec<(Option<i32>, usize, Vec<u8>)>;

fn call(operator: &mut Box<dyn Operator>, verb: Verb) -> Vec<(i32, i64, Vec<u8>)> {
    let (mut out, mut frames) = (Frames::default(), Vec::new());
    operator.handle(verb, &mut out).unwrap();
    let mut input = Take(&out.0);
    while input.has_more() {
        frames.push((input.int().unwrap(), input.long().unwrap(), input.bytes().unwrap().to_vec()));
    }
    frames
}

fn offer(submission: Option<&str>, modules: &[(&str, &str)]) -> Verb {
    let modules: Vec<_> = modules.iter().map(|(name, epl)| json!({ "name": name, "epl": epl })).collect();
    Verb::Offer(json!({ "submission": submission, "modules": modules }).to_string().into())
}

impl Pipeline {
    fn submit(id: &str, modules: &[(&str, &str)], subtasks: usize, savepoint: &Savepoint) -> Pipeline {
        let start = |role: Role, job: &Job, kind: Option<i32>, groups: &std::ops::Range<usize>| {
            let mut operator = role.operator(job.clone());
            for (_, group, state) in savepoint.iter().filter(|(of, group, _)| *of == kind && groups.contains(group)) {
                call(&mut operator, Verb::Restore(*group, state.clone()));
            }
            operator
        };
        let (mut job, all) = (Job { groups: GROUPS, ..Job::default() }, 0..GROUPS);
        let plan = call(&mut start(Role::Sequencer, &job, None, &all), offer(Some(id), modules)).pop().unwrap().2;
        let stages = serde_json::from_slice::<serde_json::Value>(&plan).unwrap()["stages"].as_array().unwrap().len();
        job.stages = Some(stages);
        let mut roles = vec![(Kind::Events, all.clone(), Role::Router)];
        for (index, subtask) in (0..stages).flat_map(|index| (0..subtasks).map(move |subtask| (index, subtask))) {
            let groups = subtask * GROUPS / subtasks..(subtask + 1) * GROUPS / subtasks;
            let role = Role::Stage { index, first_group: groups.start, last_group: groups.end - 1 };
            roles.push((Kind::Stage(index), groups, role));
        }
        roles.push((Kind::Results, all.clone(), Role::Merger));
        let steps = roles
            .into_iter()
            .map(|(kind, groups, role)| (kind.code(), groups.clone(), start(role, &job, Some(kind.code()), &groups)));
        let sequencer = start(Role::Sequencer, &job, None, &all);
        let mut pipeline = Pipeline { sequencer, steps: steps.collect(), told: BTreeMap::new() };
        pipeline.drive(offer(Some(id), modules));
        pipeline
    }

    /// Tells whether the sequencer had anything to say.
    fn drive(&mut self, verb: Verb) -> bool {
        let mut frames = call(&mut self.sequencer, verb);
        let has_answered = !frames.is_empty();
        let mut from_earlier = 0;
        for (kind, groups, step) in &mut self.steps {
            from_earlier = if groups.start == 0 { frames.len() } else { from_earlier };
            for (to, _, parcel) in &frames[..from_earlier] {
                let is_meant = to == kind && groups.contains(&(Take(parcel).int().unwrap() as usize));
                if is_meant || *to == Kind::Control.code() || (*to == Kind::Extras.code() && *kind >= 0) {
                    call(step, Verb::Take(parcel.clone()));
                }
            }
            frames.extend(call(step, Verb::Advance(i64::MAX)));
        }
        for (kind, _, bytes) in frames {
            self.told.entry(kind).or_default().push(String::from_utf8_lossy(&bytes).into());
        }
        has_answered
    }

    fn play(&mut self, events: &[(i64, String)], watermark_ms: i64) {
        let mut page = Vec::new();
        events.iter().for_each(|(time_ms, json)| _ = page.long(*time_ms).bytes(json.as_bytes()));
        self.drive(Verb::Take(page));
        while self.drive(Verb::Advance(watermark_ms)) {}
    }

    fn save(&mut self) -> Savepoint {
        let steps = self.steps.iter_mut().map(|(kind, _, step)| (Some(*kind), step));
        let states = steps.chain([(None, &mut self.sequencer)]).flat_map(|(kind, operator)| {
            call(operator, Verb::Save).into_iter().map(move |(_, group, state)| (kind, group as usize, state))
        });
        states.collect()
    }

    fn told(&mut self, kind: Kind) -> Vec<String> {
        self.told.remove(&kind.code()).unwrap_or_default()
    }
}

fn gps(time_ms: i64, bus: i64, speed: i64) -> (i64, String) {
    let (route, bus) = (format!("r{}", bus % 4), format!("b{bus}"));
    (time_ms, json!({ "@type": "Gps", "bus": bus, "route": route, "speed": speed }).to_string())
}

/// Three events share each time.
fn events() -> Vec<(i64, String)> {
    let event = |n: i64| match (1_000_000 + n / 3 * 70, n * n * 7919 % 1009) {
        (time_ms, chance) if n % 100 == 99 => (time_ms, json!({ "@type": "Limit", "kmh": chance % 80 }).to_string()),
        (time_ms, chance) => gps(time_ms, chance % 23, chance % 80),
    };
    (0..900).map(event).collect()
}

fn rows_of_one_engine(rules: &str, events: &[(i64, String)]) -> Vec<String> {
    let mut options = Options::default();
    options.start_ms = events[0].0;
    let (mut engine, mut text) = (Engine::new(options), Vec::new());
    engine.deploy("types", TYPES).and_then(|_| engine.deploy("rules", rules)).unwrap();
    for (time_ms, json) in events {
        engine.advance_to(*time_ms);
        let schema = engine.schema(if json.contains("Gps") { "Gps" } else { "Limit" }).unwrap();
        engine.send(&lines::read_row(&schema, json, &Times::default()).unwrap()).unwrap();
    }
    engine.outputs().for_each(|it| lines::write_line(&mut text, &it.statement.name, it.time_ms, it.removed, &it.row));
    String::from_utf8(text).unwrap().lines().map(Into::into).collect()
}

#[test]
fn rescaled_again_and_again_it_gives_the_rows_of_one_engine() {
    for rules in RULES {
        let (events, mut savepoint, mut rows) = (events(), Savepoint::new(), Vec::new());
        for (part, subtasks) in events.chunks(100).zip([1, 3, 2, 6].into_iter().cycle()) {
            let mut pipeline = Pipeline::submit("first", &[("rules", rules), ("types", TYPES)], subtasks, &savepoint);
            // The watermark mostly lags, so that events are in savepoints. Else it cuts through an instant.
            part.chunks(7).for_each(|page| pipeline.play(page, page[page.len() - 1].0 - page[0].0 % 3 * 100));
            if part.last() == events.last() {
                pipeline.play(&[], i64::MAX);
            }
            savepoint = pipeline.save();
            rows.append(&mut pipeline.told(Kind::Row));
        }
        let expected = rows_of_one_engine(rules, &events);
        assert_eq!(rows.iter().zip(&expected).find(|(row, expected)| row != expected), None, "{rules}");
        assert!(rows.len() == expected.len() && rows.len() >= 9, "{rules}");
    }
}

#[test]
fn events_out_of_order_are_played_by_time_and_then_by_arrival() {
    let (mut events, mut savepoint, mut rows) = (events(), Savepoint::new(), Vec::new());
    events.chunks_mut(10).for_each(|some| some.rotate_left(5));
    for part in events.chunks(115) {
        let mut pipeline = Pipeline::submit("first", &[("rules", RULES[0]), ("types", TYPES)], 2, &savepoint);
        part.chunks(7).for_each(|page| pipeline.play(page, page[0].0 - 700));
        if part.last() == events.last() {
            pipeline.play(&[], i64::MAX);
        }
        savepoint = pipeline.save();
        rows.append(&mut pipeline.told(Kind::Row));
    }
    events.sort_by_key(|(time_ms, _)| *time_ms);
    assert_eq!(rows, rows_of_one_engine(RULES[0], &events));
}

/// The properties of each row, without its statement and time.
fn values(rows: Vec<String>) -> String {
    rows.iter().map(|row| row.split_once("Z\",").unwrap().1.replace(['"', '}'], "")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_live_edit_keeps_state_and_outlives_a_failure() {
    let count = |column| format!("@name('count') select bus, count(*) as {column} from Gps#time(1 min) group by bus");
    let (old, new) = (count("n"), count("m"));
    let submitted = [("types", TYPES), ("count", &old)];
    let mut pipeline = Pipeline::submit("first", &submitted, 2, &Savepoint::new());
    pipeline.play(&[gps(1000, 1, 0), gps(1000, 2, 0), gps(3000, 1, 0)], 2000);
    pipeline.told(Kind::Changed);
    pipeline.drive(offer(None, &[("types", TYPES), ("count", &new), ("broken", "select * from Nothing")]));
    assert_eq!(pipeline.told(Kind::Changed), ["the new text of module `count` takes effect at 1970-01-01T00:00:02Z"]);
    assert!(pipeline.told(Kind::Refused)[0].starts_with("the new text of module `broken` is refused: error"));
    assert_eq!(values(pipeline.told(Kind::Row)), "bus:b1,n:1 bus:b2,n:1");

    let mut pipeline = Pipeline::submit("first", &submitted, 3, &pipeline.save());
    pipeline.drive(offer(None, &[("types", TYPES), ("count", "\n")]));
    assert!(pipeline.told(Kind::Refused)[0].contains("it is empty"));
    pipeline.play(&[gps(4000, 2, 0)], 4000);
    pipeline.drive(offer(None, &[("types", TYPES)]));
    pipeline.play(&[gps(5000, 2, 0)], 5000);
    assert_eq!(values(pipeline.told(Kind::Row)), "bus:b1,m:2 bus:b2,m:2");
}

#[test]
fn a_new_key_is_refused_until_the_job_is_submitted_again() {
    let count = |key| format!("@name('{key}') select {key}, count(*) as n from Gps#time(1 min) group by {key}");
    let (by_bus, by_route) = (count("bus"), count("route"));
    let all = [("types", TYPES), ("bus", &by_bus), ("route", &by_route)];
    let mut pipeline = Pipeline::submit("first", &all[..2], 2, &Savepoint::new());
    pipeline.play(&[gps(1000, 1, 0)], 1000);
    pipeline.drive(offer(None, &all));
    let refusal = pipeline.told(Kind::Refused).remove(0);
    assert!(refusal.contains("needs a new shuffle, for `route` of route") && refusal.contains("--from"), "{refusal}");
    pipeline.play(&[gps(2000, 1, 0)], 2000);
    assert_eq!(values(pipeline.told(Kind::Row)), "bus:b1,n:1 bus:b1,n:2");

    let mut pipeline = Pipeline::submit("second", &all, 3, &pipeline.save());
    pipeline.play(&[gps(3000, 1, 0), gps(3000, 5, 0)], 3000);
    assert_eq!(values(pipeline.told(Kind::Row)), "bus:b1,n:3 route:r1,n:1 bus:b5,n:1 route:r1,n:2");
}

#[test]
fn bad_and_late_events_are_told_and_cost_no_other() {
    let rules = [("types", TYPES), ("all", "select speed, current_timestamp as at from Gps")];
    let mut pipeline = Pipeline::submit("first", &rules, 1, &Savepoint::new());
    // So many records without a type make a reader give up.
    let mut events = vec![(1000, "a,b".to_owned()), (1000, r#"{"@type":"Gps","speed":"#.into()), (1000, " ".into())];
    events.extend(std::iter::repeat_n((1000, r#"{"speed":1}"#.to_owned()), 25));
    events.extend([(2000, "{\n\"@type\":\"Gps\",\r\n\"speed\":7}".into()), (2500, r#"{"@type":"Other"}"#.into())]);
    events.push(gps(2600, 1, 8));
    pipeline.play(&events, 3000);
    pipeline.play(&[gps(1500, 1, 9)], 3001);
    assert_eq!(values(pipeline.told(Kind::Row)), "speed:7,at:2000 speed:8,at:2600 speed:9,at:3000");
    assert_eq!(pipeline.told(Kind::BadRecord).len(), 27);
    assert_eq!(pipeline.told(Kind::Late).len(), 1);
}

#[test]
fn a_savepoint_of_a_later_format_is_refused() {
    let state = Vec::new().int(2).clone();
    let refusal = Role::Sequencer.operator(Job::default()).handle(Verb::Restore(0, state), &mut Frames::default());
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "the savepoint has format 2, and this release reads 1; upgrade Wayside"
    );
}
