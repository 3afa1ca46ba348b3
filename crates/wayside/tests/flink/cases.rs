//! What is run on the cluster. The rows are always compared with those of `wayside run`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value as Json, json};

use crate::cluster::{Cluster, ROOT, printed, until};
use crate::server::Server;

type Case = (&'static str, fn(&Cluster));

pub const ALL: [Case; 4] = [
    ("mistakes_are_told_before_a_job_starts", mistakes_are_told_before_a_job_starts),
    ("files_give_the_bytes_of_run", files_give_the_bytes_of_run),
    ("the_java_api_takes_any_stream", the_java_api_takes_any_stream),
    ("rows_are_exact_through_edits_a_rescale_and_a_kill", rows_are_exact_through_edits_a_rescale_and_a_kill),
];

const START_MS: i64 = 1_700_000_000_000;
const EVENTS: usize = 12_000;

const TYPES: &str = "
    create schema Gps(ts long, bus string, route string, speed double) starttimestamp ts;
    create schema Express() inherits Gps;
    create schema Tap(ts long, bus string, station string, riders int) starttimestamp ts;";

/// The last two statements are a pipeline whose key changes, and whose first stage inserts when a timer fires.
const RULES: &str = "
    @name('sliding') select bus, avg(speed) as mean, max(speed) as top
    from Gps#time(2 min) group by bus having avg(speed) > 55;

    @name('absence') select a.bus as bus, a.ts as last_seen
    from pattern [every a=Gps -> (timer:interval(25 sec) and not Gps(bus = a.bus))];

    @name('recognize') select * from Gps match_recognize (
        partition by bus
        measures A.bus as bus, A.speed as cruising, count(B.speed) as steps, C.speed as slowest
        pattern (A B+ C)
        define A as A.speed > 40, B as B.speed < prev(B.speed) and B.speed >= 20, C as C.speed < 20);

    insert into Stalled select a.bus as bus, a.route as route
    from pattern [every a=Gps(speed < 10) -> (timer:interval(15 sec) and not Gps(bus = a.bus, speed >= 10))];

    @name('pipeline') select route, count(*) as stalled from Stalled#time(3 min) group by route;";

/// 100 buses report every 10 seconds and miss one report in 20, with taps in between.
fn events() -> Vec<(i64, String)> {
    let (mut random, mut speeds, mut events) = (fastrand::Rng::with_seed(7), [40.0f64; 100], Vec::new());
    for tick in 0.. {
        let (bus, ts) = (tick % speeds.len(), START_MS + tick as i64 / 2 * 200);
        speeds[bus] = (speeds[bus] + f64::from(random.i32(-150..150)) / 8.0).clamp(0.0, 80.0);
        let (name, route) = (format!("bus-{bus}"), format!("route-{}", bus % 7));
        if random.usize(..20) > 0 {
            let ty = if bus % 10 == 0 { "Express" } else { "Gps" };
            events.push((ts, json!({ "@type": ty, "ts": ts, "bus": name, "route": route, "speed": speeds[bus] })));
        }
        if random.usize(..4) == 0 {
            let (station, riders) = (format!("station-{}", random.usize(..30)), random.usize(1..6));
            events.push((ts, json!({ "@type": "Tap", "ts": ts, "bus": name, "station": station, "riders": riders })));
        }
        if events.len() >= EVENTS {
            break;
        }
    }
    events.into_iter().take(EVENTS).map(|(ts, event)| (ts, format!("{event}\n"))).collect()
}

fn lines(events: &[(i64, String)]) -> String {
    events.iter().map(|(_, line)| &**line).collect()
}

fn rows_of<'a>(statement: &str, rows: &'a str) -> Vec<&'a str> {
    rows.lines().filter(|row| row.starts_with(&format!(r#"{{"@type":"{statement}""#))).collect()
}

#[track_caller]
fn assert_same(what: &str, rows: &[&str], expected: &[&str]) {
    assert!(expected.len() >= 20, "{what} should have more rows than {}", expected.len());
    assert_eq!(rows.iter().zip(expected).enumerate().find(|(_, (row, expected))| row != expected), None, "{what}");
    assert_eq!(rows.len(), expected.len(), "{what}");
}

/// The files that a job has written, in order. One subtask has written them all, and numbered them.
fn written(cluster: &Cluster, folder: &str) -> String {
    let files = fs::read_dir(cluster.path(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.collect();
    files.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    files.iter().map(|path| fs::read_to_string(path).unwrap()).collect()
}

fn mistakes_are_told_before_a_job_starts(cluster: &Cluster) {
    let server = Server::start(cluster, "empty");
    let (url, other) = (&server.url, format!("{}/other", server.url));
    cluster.write("good/fast.epl", &format!("{TYPES} select * from Gps"));
    cluster.write("bad/fast.epl", &format!("{TYPES} select sped from Gps"));
    cluster.write("none.jsonl", "");
    for (arguments, error) in [
        ("bad -i none.jsonl -o rows", "bad/fast.epl:4:"),
        ("good -i none.jsonl -o rows", "there is nothing to play"),
        ("good -i none.jsonl -o rows --jar no.jar", "there is no no.jar; build it with `scripts/flink jar`"),
        ("good -i none.jsonl -o rows --flink-home good", "set FLINK_HOME to the folder of Flink"),
        ("good bad -i none.jsonl -o rows", "a job follows one folder or one server"),
        (&format!("good -i {url} none.jsonl -o rows"), "a server is the only input"),
        (&format!("good -i {url} -o {other}"), "--input and --output name two servers"),
        (&format!("{other} -i {url} -o rows"), "set WAYSIDE_RULES_TOKEN to a token for"),
        (&format!("good -i {url} -o rows"), "error: the server has none of the types that the rules read"),
    ] {
        let output = cluster.command("wayside", &format!("flink submit {arguments}")).output().unwrap();
        let told = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && told.contains(error), "{arguments}: {told}");
    }
}

/// The rules are a server's, with a table, a variable and a global statement.
fn files_give_the_bytes_of_run(cluster: &Cluster) {
    let more = "
        create table Limits(route string primary key, kmh double);
        create variable double margin = 0;
        @name('fast') select bus, speed from Gps as g where speed > Limits[g.route].kmh + margin;
        @name('riders') select sum(riders) as riders from Tap#time(1 min) output snapshot every 10 sec;";
    let server = Server::start(cluster, "repository");
    server.text("PUT", "/modules/types", TYPES);
    server.text("PUT", "/modules/rules", &format!("{RULES}{more}"));
    cluster.write("all.epl", &format!("{TYPES}{RULES}{more}"));
    cluster.write("limits.csv", "route,kmh\nroute-1,50\nroute-2,60\n");
    let mut events = events();
    let until_ms = events[EVENTS - 1].0 + 60_000;
    events.swap(100, 5000);
    cluster.write("shuffled.jsonl", &lines(&events));

    let options = format!("--input shuffled.jsonl --table Limits=limits.csv --set margin=5 --until {until_ms}");
    let (_, told) = cluster.submit(&format!("{} {options} --output file-rows --parallelism 3 --wait", server.url));
    assert!(told.contains("keyed by") && told.contains("single"), "{told}");
    let (rows, expected) =
        (written(cluster, "file-rows"), printed(&mut cluster.command("wayside", &format!("run all.epl {options}"))));
    for statement in ["fast", "riders"] {
        assert_same(statement, &rows_of(statement, &rows), &rows_of(statement, &expected));
    }
    assert_same("the output", &Vec::from_iter(rows.lines()), &Vec::from_iter(expected.lines()));
}

fn the_java_api_takes_any_stream(cluster: &Cluster) {
    cluster.write("api.epl", &format!("{TYPES}{RULES}"));
    cluster.write("api.jsonl", &lines(&events()[..4000]));
    let sources = ["UserJob", "Panic"].map(|name| format!("{ROOT}/crates/wayside/tests/flink/{name}.java"));
    let mut compile = cluster.command("javac", "-proc:none -Xlint:all,-path -Werror -d classes -cp");
    printed(compile.arg(cluster.class_path()).args(sources));

    let mut panic = cluster.command("java", "-cp");
    let told = printed(panic.arg(format!("classes:{}", cluster.class_path())).arg("wayside.flink.Panic"));
    assert!(told.starts_with("caught: Wayside panicked, which is a bug of its own: internal error"), "{told}");

    fs::copy(cluster.path("wayside-flink.jar"), cluster.path("user.jar")).unwrap();
    printed(&mut cluster.command("jar", "--update --file user.jar -C classes UserJob.class"));
    let mut run = cluster.command("flink", "run --class UserJob user.jar api.epl api.jsonl");
    let told = printed(&mut run);
    assert!(told.contains("refused: the new text of module `rules` is refused: error"), "{told}");
    let rows: Vec<&str> = told.lines().filter(|line| line.starts_with('{')).collect();
    let expected = printed(&mut cluster.command("wayside", "run api.epl --input api.jsonl"));
    assert_same("the output", &rows, &Vec::from_iter(expected.lines()));
}

/// Events come from a server, and the rows return to it. A rule that is added sees the events from then on, so for
/// `wayside run` it has a filter on the time.
fn rows_are_exact_through_edits_a_rescale_and_a_kill(cluster: &Cluster) {
    let live = |filter: &str| {
        format!("@name('live') select bus, sum(riders) as riders from Tap({filter})#time(5 min) group by bus;")
    };
    let shuffled = |filter: &str| format!("@name('shuffled') select count(*) as taps from Tap({filter})#time(5 min);");
    let events = events();
    let cut = |at: usize| events.partition_point(|(ts, _)| *ts <= events[at].0);
    let cuts = [0, cut(3000), cut(5000), cut(7000), cut(9000), cut(10_000), EVENTS];
    let after = |part: usize| format!("ts > {}", events[cuts[part] - 1].0);
    let until_ms = events[EVENTS - 1].0 + 60_000;
    cluster.write("whole.epl", &format!("{TYPES}{RULES}{}{}", live(&after(1)), shuffled(&after(3))));
    cluster.write("events.jsonl", &lines(&events));
    let expected =
        printed(&mut cluster.command("wayside", &format!("run whole.epl -i events.jsonl --until {until_ms}")));

    let server = Server::start(cluster, "events");
    let publish = |part: usize| server.text("POST", "/events", &lines(&events[cuts[part]..cuts[part + 1]]));
    let subscription = |name: &str| {
        let all = server.json("GET", "/subscriptions", "")["items"].take();
        all.as_array().unwrap().iter().find(|subscription| subscription["name"] == name).unwrap().clone()
    };
    let await_taken = || {
        until("the job has all events in a checkpoint", || {
            (subscription("flink.cluster.feed")["pending"] == 0).then_some(())
        })
    };
    server.text("PUT", "/modules/types", TYPES);
    cluster.write("rules/types.epl", TYPES);
    cluster.write("rules/first.epl", RULES);
    let arguments = format!("rules --input {0} --output {0}", server.url);
    let (job, told) = cluster.submit(&format!("{arguments} --parallelism 2"));
    assert!(
        told.contains("stage 1: keyed by") && told.contains("stage 2: keyed by") && !told.contains("stage 3"),
        "{told}"
    );
    server.text("POST", "/subscriptions", &json!({ "statement": "absence", "name": "dispatcher" }).to_string());
    publish(0);
    await_taken();
    assert_eq!(BTreeSet::from_iter(cluster.placement(&job)).len(), 2);

    // A rule is added, with a type that the job has not read so far.
    cluster.write("rules/live.epl", &live(""));
    let at = jiff::Timestamp::from_millisecond(events[cuts[1] - 1].0).unwrap();
    cluster.await_log(&format!("the new text of module `live` takes effect at {at:.0}").replace('Z', ""));
    until("the server sends taps", || {
        server.text("GET", "/modules/flink.cluster.feed", "").contains("Tap").then_some(())
    });
    publish(1);

    // One that needs all taps in one place is refused, until the job starts again, with more subtasks.
    cluster.write("rules/shuffled.epl", &shuffled(""));
    let (_, refusal) = cluster.await_log("the new text of module `shuffled` is refused: it needs a new shuffle");
    assert!(refusal.contains("flink stop") && refusal.contains("--from SAVEPOINT"), "{refusal}");
    publish(2);
    await_taken();
    assert_eq!(cluster.get(&format!("/jobs/{job}/checkpoints"))["counts"]["restored"], 0);
    let savepoint = cluster.stop(&job);
    publish(3);
    let (job, told) = cluster.submit(&format!("{arguments} --parallelism 3 --from {savepoint}"));
    assert!(told.contains("stage 3: single"), "{told}");
    await_taken();
    assert_eq!(cluster.placement(&job).len(), 3);

    // The TaskManager with the sequencer dies, while events are under way.
    let (victim, _) = cluster.await_log("the new text of module `shuffled` takes effect");
    publish(4);
    cluster.kill(victim);
    publish(5);
    server.text("POST", "/clock", &json!({ "time": until_ms }).to_string());
    await_taken();
    let returned = |statement: &str| {
        server.text("GET", &format!("/events/export?type=cluster_{statement}"), "").replace("\"cluster_", "\"")
    };
    until("the last timer's row is back", || {
        (returned("absence").lines().count() >= rows_of("absence", &expected).len()).then_some(())
    });
    cluster.await_checkpoint(&job);
    let restored = cluster.get(&format!("/jobs/{job}/checkpoints"));
    assert!(restored["counts"]["restored"].as_u64() >= Some(2), "{restored}");
    assert_eq!(BTreeSet::from_iter(cluster.placement(&job)).len(), 1);
    cluster.stop(&job);

    for statement in ["sliding", "absence", "recognize", "pipeline", "live", "shuffled"] {
        assert_same(statement, &Vec::from_iter(returned(statement).lines()), &rows_of(statement, &expected));
    }
    let queue = format!("/subscriptions/{}/messages?max=10000", subscription("dispatcher")["id"].as_str().unwrap());
    let messages = server.json("GET", &queue, "")["messages"].take();
    let alert = |row: &Json| (row["bus"].clone(), row["last_seen"].clone());
    let alerts = messages.as_array().unwrap().iter().map(|message| alert(&message["row"]));
    assert!(alerts.eq(rows_of("absence", &expected).iter().map(|row| alert(&serde_json::from_str(row).unwrap()))));
}
