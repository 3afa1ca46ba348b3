//! A server whose rules are spread over workers.

use std::process::Stdio;

use super::*;

const RULES: &str = "
    @name('silent') insert into Silent select a.bus as bus, a.carrier as carrier
    from pattern [every a=Gps -> (timer:interval(50 sec) and not Gps(bus = a.bus))];
    @name('carriers') select carrier, last(bus) as bus, count(*) as n from Silent#time(1 min) group by carrier;";

impl Server {
    fn feed(&self, batches: std::ops::Range<i64>) {
        for batch in batches {
            let mut random = fastrand::Rng::with_seed(batch as u64);
            let event = |at: i64| {
                let bus = random.u32(..300);
                json!({ "@type": "Gps", "@time": EIGHT + at / 25, "bus": format!("b{bus}"), "carrier": format!("c{}", bus % 7) })
            };
            self.publish((batch * 1000..(batch + 1) * 1000).map(event));
        }
    }

    fn busy_workers(&self) -> usize {
        let metrics = self.open("GET", "//metrics", &[]).unwrap().into_body().read_to_string().unwrap();
        metrics.lines().filter(|line| line.starts_with("wayside_worker_events_total") && !line.ends_with(" 0")).count()
    }
}

/// All messages and the usage, over an edit, a clean stop and a kill, each followed by another number of workers.
fn play(counts: [usize; 3]) -> (Vec<Json>, Json) {
    let options = |count: usize| format!("{EVENT_CLOCK} --workers {count}");
    let expected = |count: usize| if count > 1 { count } else { 0 };
    let mut server = Server::start(&options(counts[0]));
    server.deploy("types", GPS);
    server.deploy("rules", RULES);
    let queue = server.subscribe("carriers");
    server.feed(0..11);
    assert_eq!(server.busy_workers(), expected(counts[0]));
    server.deploy("rules", &RULES.replace("1 min", "2 min"));
    server.feed(11..22);
    assert_eq!(server.busy_workers(), expected(counts[0]));
    server.stop();
    server.options = options(counts[1]);
    server.run();
    server.feed(22..33);
    assert_eq!(server.busy_workers(), expected(counts[1]));
    server.kill();
    server.options = options(counts[2]);
    server.run();
    server.feed(33..44);
    let held = server.get("/statements/rules/silent").ok()["inside"]["state_rows"].take();
    let messages: Vec<_> =
        std::iter::repeat_with(|| server.take(&queue)).take_while(|some| *some != json!([])).collect();
    let message = |message: &Json| json!([message["id"], message["time"], message["row"]]);
    (
        messages.iter().flat_map(items).map(message).collect(),
        json!([held.as_u64() > Some(200), server.query("select bus from Silent")]),
    )
}

#[test]
fn messages_and_history_do_not_depend_on_the_workers_nor_does_a_restart() {
    let (alone, spread) = (play([1, 1, 1]), play([3, 2, 4]));
    assert!(alone.0.len() > 100 && alone.0[0][2]["n"] == 1 && alone.1[0] == true, "{:?}", alone.0.first());
    assert_eq!(alone, spread);
}

#[test]
fn a_bolt_follows_the_servers_modules() {
    let server = Server::start("");
    server.deploy("types", GPS);
    let mut command = server.wayside();
    let mut bolt = command
        .arg("bolt")
        .env("WAYSIDE_TOKEN", server.token())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (bolt.stdin.take().unwrap(), std::io::BufReader::new(bolt.stdout.take().unwrap()));
    let mut say =
        |message: Json| std::io::Write::write_all(&mut input, format!("{message}\nend\n").as_bytes()).unwrap();
    let mut heard =
        std::io::BufRead::lines(output).step_by(2).map(|line| serde_json::from_str::<Json>(&line.unwrap()).unwrap());
    let context = json!({
        "componentid": "rules",
        "task->component": { "1": "rules" },
        "stream->outputfields": { "default": ["bus"] },
        "source->stream->fields": { "Gps": { "default": ["bus", "speed"] } },
    });
    let tuple = json!({ "id": "1", "comp": "Gps", "stream": "default", "task": 2, "tuple": ["a", 70] });
    say(json!({ "pidDir": server.path(""), "context": context }));
    say(tuple.clone());
    assert_eq!(heard.nth(1).unwrap()["command"], "ack");
    server.deploy("fast", "select bus from Gps(speed > 60)");
    assert_eq!(heard.next().unwrap()["msg"], "the rules have changed");
    say(tuple);
    assert_eq!(heard.next().unwrap()["tuple"], json!(["a"]));
    drop(input);
    assert!(bolt.wait().unwrap().success());
}
