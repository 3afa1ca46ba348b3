//! Channels on one server: filters, each quality, and discovery.

use super::push::{next_call, receiver};
use super::*;

pub fn reefer(qualities: Json) -> Json {
    let attributes = json!([{ "name": "id", "type": "string" }, { "name": "temp", "type": "double" }, { "name": "carrier", "type": "string" }]);
    json!({ "attributes": attributes, "qualities": qualities })
}

/// On the event clock, at eight, with the channel `Reefer`.
fn start(definition: Json) -> Server {
    let server = Server::start(EVENT_CLOCK);
    server.advance(0);
    server.put("/channels/Reefer", definition).ok();
    server
}

pub fn reading(id: &str, temp: f64, header: Json) -> Json {
    json!({ "@type": "Reefer", "header": header, "id": id, "temp": temp, "carrier": id.split('-').next() })
}

impl Client {
    #[track_caller]
    pub(super) fn consume(&self, filters: &[&str], qualities: Json) -> String {
        self.subscribe_as(json!({ "channel": "Reefer", "filters": filters, "qualities": qualities }))
    }

    #[track_caller]
    pub(super) fn send(&self, ids: &str) {
        self.publish(ids.split(' ').map(|id| reading(id, 0.0, json!(null))));
    }

    /// The ids of the events that a fetch gives. It acknowledges nothing.
    #[track_caller]
    fn fetch(&self, queue: &str, options: &str) -> String {
        each(&self.get(&format!("{queue}/messages?{options}")).ok()["messages"], "/row/id")
    }

    #[track_caller]
    pub(super) fn exceptions(&self) -> Json {
        self.get("/channels/Reefer").ok()["exceptions"].take()
    }
}

#[test]
fn a_channel_is_described_in_json_toml_or_xml_and_can_only_grow() {
    let mut server = Server::with("", "[channels.Filed]\nattributes = [{ name = 'n', type = 'int' }]");
    let expected = json!({ "kind": "queue", "attributes": [{ "name": "temp", "type": "double" }], "qualities": { "max_length": 5, "validity": "30s" } });
    let toml = "\u{feff}kind = 'queue'\r\n[[attributes]]\r\nname = 'temp'\r\ntype = 'double'\r\n[qualities]\r\nmax_length = 5\r\nvalidity = '30s'";
    let xml = r#"<?xml version="1.0"?><channel kind="queue"><attribute name="temp" type="double"/>
        <qualities max_length="5"><validity>30s</validity></qualities></channel>"#;
    for (name, text) in [("A", &*expected.to_string()), ("B", toml), ("fleet.c", xml)] {
        assert_eq!(server.put(&format!("/channels/{name}"), text).ok()["definition"], expected);
    }
    server.put("/channels/D", "kind = 'topic'\nlength = 3").problem(400, "in the TOML: line 2: unknown field `length`");
    server.put("/channels/D", "<channel><qualities batch='x'/></channel>").problem(400, "in the XML");
    server
        .put("/channels/D", reefer(json!({ "pace": "5s", "max_latency": "1s" })))
        .problem(400, "while it waits for the `pace`");
    server
        .put("/channels/D", json!({ "attributes": [{ "name": "n", "type": "number" }] }))
        .problem(400, "`number`; a type is boolean");
    server.put("/channels/D", "# all on one line kind = 'queue'").problem(400, "--data-binary");
    server.put("/channels/A", json!({ "kind": "queue" })).problem(409, "keeps its attributes");
    server.put("/channels/Filed", "").problem(409, "settings file");

    let queue = server.subscribe_as(json!({ "channel": "A", "filters": ["temp > 1"] }));
    server
        .put("/channels/A", toml.replace("[qualities]", "[[attributes]]\nname = 'id'\ntype = 'string'\n[qualities]"))
        .ok();
    server.restart();
    server.publish([
        json!({ "@type": "A", "temp": 2, "id": "new", "body": "AAEC", "header": { "domain": "cold", "mode": "test" } }),
    ]);
    let row = server.take(&queue)[0]["row"].take();
    assert_eq!(json!([row["id"], row["body"], row["header"]["domain"]]), json!(["new", "AAEC", "cold"]));
    server.delete("/channels/A").problem(409, "is used by `subscription:");
    server.delete(&queue).ok();
    server.delete("/channels/A").ok();
    assert_eq!(each(&server.get("/channels").ok()["items"], "/name"), "B ChannelException Filed fleet.c");
    assert_eq!(server.get("/subscriptions").ok()["items"], json!([]));
}

#[test]
fn a_consumer_gets_what_passes_any_of_its_filters_once_and_can_change_them() {
    let mut server = start(reefer(json!({})));
    let queue = server.consume(
        &["temp between 5 and 8", "id like 'acme%' // ours", "id like '%x' and header.mode is not null"],
        json!({}),
    );
    let (twin, all) = (
        server.consume(
            &["temp between 9 and 9", "id like 'b%' // ours", "id like '%y' and header.mode is not null"],
            json!({}),
        ),
        server.consume(&[], json!({})),
    );
    let events =
        [("acme-1", 6.0, None), ("b-1", 9.0, None), ("c-x", 0.0, None), ("d-x", 0.0, Some("test")), ("e", 8.0, None)];
    let events = events.map(|(id, temp, mode)| reading(id, temp, json!({ "mode": mode })));
    server.publish(events.clone());
    server.put(&format!("{queue}/filters"), json!({ "filters": ["tmp > 8"] })).problem(400, "did you mean `temp`");
    server.put(&format!("{queue}/filters"), json!({ "filters": ["temp > 8"] })).ok();
    server.restart();
    server.publish(events);
    assert_eq!(server.column(&queue, "id"), "acme-1 d-x e b-1");
    assert_eq!((server.column(&twin, "id"), items(&server.take(&all)).len()), ("b-1 b-1".into(), 10));
    [queue, twin, all].iter().for_each(|queue| _ = server.delete(queue).ok());
    server.delete("/channels/Reefer").ok();
}

#[test]
fn consumers_of_a_queue_compete_and_take_over_when_a_lease_ends() {
    let mut definition = reefer(json!({ "lease": "10s" }));
    definition["kind"] = "queue".into();
    let mut server = start(definition);
    assert_eq!(server.publish([reading("a", 0.0, json!(null))])["warnings"], json!([]));
    let gone = server.consume(&[], json!({}));
    assert_eq!(server.fetch(&gone, ""), "a");
    server.delete(&gone).ok();
    server.send("b c acme-d");
    let acme = server.user("acme", json!({ "roles": ["consumer"], "condition": "carrier = 'acme'" }));
    let (first, second) = (server.consume(&[], json!({ "batch": 2 })), server.consume(&["id != 'a'"], json!({})));
    assert_eq!(acme.column(&acme.consume(&[], json!({})), "id"), "acme-d");
    assert_eq!([server.fetch(&first, ""), server.fetch(&second, ""), server.fetch(&first, "")], ["a b", "c", "a b"]);
    assert_eq!(server.post(&format!("{second}/ack"), json!({ "through": 9 })).ok()["count"], 1);
    server.restart();
    assert_eq!(server.fetch(&second, ""), "");
    server.advance(10);
    assert_eq!([server.column(&second, "id"), server.column(&first, "id")], ["b", "a"]);
    let asked = json!({ "channel": "Reefer", "qualities": { "order": "priority" } });
    server.post("/subscriptions", asked).problem(400, "state `order` on the channel");
}

#[test]
fn a_rule_passes_events_from_a_topic_to_a_queue_with_their_headers() {
    let server = start(reefer(json!({})));
    let mut work = reefer(json!({ "order": "priority" }));
    work["kind"] = "queue".into();
    server.put("/channels/Work", work).ok();
    server.deploy("rules", "insert into Work select * from Reefer(temp > 8)");
    server.publish(
        [("a", 9.0, 1), ("b", 0.0, 5), ("c", 9.0, 3)]
            .map(|(id, temp, rank)| reading(id, temp, json!({ "priority": rank }))),
    );
    assert_eq!(server.column(&server.subscribe_as(json!({ "channel": "Work" })), "id"), "c a");
}

#[test]
fn messages_come_in_the_order_that_is_asked_for() {
    let server = start(reefer(json!({ "order": "priority", "priority": 2 })));
    let queues = [json!({ "order": "fifo" }), json!({}), json!({ "order": "deadline" })]
        .map(|qualities| server.consume(&[], qualities));
    server.publish([
        reading("a", 0.0, json!({ "priority": 1, "deadline": EIGHT + 50 })),
        reading("b", 0.0, json!(null)),
        reading("c", 0.0, json!({ "priority": 9, "expiry": EIGHT + 70 })),
        reading("d", 0.0, json!({ "priority": 2, "deadline": EIGHT + 20 })),
    ]);
    assert_eq!(queues.map(|queue| server.column(&queue, "id")), ["a b c d", "c b d a", "d a c b"]);
}

#[test]
fn a_full_queue_discards_by_its_policy_and_tells_the_rules_and_a_handler() {
    let mut server = start(reefer(json!({ "max_length": 2 })));
    server.deploy("rules", "@name('lost') select count(*) as n from ChannelException(kind = 'overflow')");
    let handler = server.subscribe_as(json!({ "channel": "ChannelException", "qualities": { "max_length": 3 } }));
    let queues =
        ["oldest", "newest", "priority", "deadline"].map(|policy| server.consume(&[], json!({ "discard": policy })));
    let events = [("a", 5, 90), ("b", 1, 80), ("c", 6, 10), ("d", 2, 20)];
    server.publish(
        events.map(|(id, priority, due)| reading(id, 0.0, json!({ "priority": priority, "deadline": EIGHT + due }))),
    );
    server.restart();
    assert_eq!(queues.clone().map(|queue| server.column(&queue, "id")), ["c d", "a b", "a c", "a b"]);
    assert_eq!(server.exceptions(), json!({ "overflow": 8 }));
    assert_eq!(server.get("/statements/rules/lost/rows").ok()["rows"], json!([{ "n": 13 }]));
    let last = server.take(&handler)[2]["row"].take();
    assert!(
        last["kind"] == "overflow"
            && last["channel"] == "Reefer"
            && queues.iter().any(|queue| queue.ends_with(last["consumer"].as_str().unwrap())),
        "{last}"
    );
}

#[test]
fn a_batch_goes_when_it_is_full_or_has_waited_for_its_pace() {
    let server = start(reefer(json!({ "batch": 3, "pace": "10s" })));
    let (queue, unpaced) = (server.consume(&[], json!({})), server.consume(&[], json!({ "pace": 0 })));
    server.send("a b");
    assert_eq!([server.column(&queue, "id"), server.column(&unpaced, "id")], ["", "a b"]);
    server.send("c d");
    assert_eq!([server.column(&queue, "id"), server.column(&queue, "id")], ["a b c", ""]);
    let waiting = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| server.admin.fetch(&queue, "wait=2min"));
        server.advance(10);
        waiting.join().unwrap()
    });
    assert_eq!(waiting, "d");
}

#[test]
fn a_message_is_not_handed_out_before_its_time_nor_after_its_validity() {
    let server = start(reefer(json!({ "validity": "60s" })));
    let queue = server.consume(&[], json!({}));
    server.publish([
        reading("short", 0.0, json!({ "expiry": EIGHT + 5 })),
        reading("later", 0.0, json!({ "earliest": EIGHT + 30 })),
        reading("plain", 0.0, json!(null)),
        reading("past", 0.0, json!({ "expiry": EIGHT - 1 })),
    ]);
    for (seconds, ids, expired) in [(0, "short plain", 1), (5, "plain", 2), (30, "later plain", 2), (60, "", 4)] {
        server.advance(seconds);
        assert_eq!((&*server.fetch(&queue, ""), server.exceptions()), (ids, json!({ "expired": expired })));
    }
    assert_eq!(server.get(&queue).ok()["pending"], 0);
}

#[test]
fn a_missed_deadline_is_told_once_and_the_message_stays() {
    let server = start(reefer(json!({ "max_latency": "10s" })));
    let (slow, quick) = (server.consume(&[], json!({})), server.consume(&[], json!({})));
    server.send("a");
    server.take(&quick);
    server.advance(9);
    assert_eq!(server.exceptions(), json!({}));
    [10, 500].into_iter().for_each(|seconds| server.advance(seconds));
    assert_eq!((server.exceptions(), &*server.column(&slow, "id")), (json!({ "deadline": 1 }), "a"));
}

#[test]
fn on_the_wall_clock_a_message_expires_with_nothing_else_happening() {
    let server = Server::start("");
    server.put("/channels/Reefer", reefer(json!({ "validity": "50ms" }))).ok();
    let (_, handler) = (server.consume(&[], json!({})), server.subscribe("select kind from ChannelException"));
    server.send("a");
    assert_eq!(each(&server.get(&format!("{handler}/messages?wait=2min")).ok()["messages"], "/row/kind"), "expired");
}

#[test]
fn a_best_effort_message_is_handed_out_once() {
    let (server, (receiver, port)) = (Server::start(&format!("{EVENT_CLOCK} --allow-webhook 127.0.0.1")), receiver());
    server.advance(0);
    server.put("/channels/Reefer", reefer(json!({ "persistent": false }))).ok();
    let queue = server.consume(&[], json!({}));
    server.subscribe_as(
        json!({ "channel": "Reefer", "delivery": { "kind": "webhook", "url": format!("http://127.0.0.1:{port}/") } }),
    );
    server.publish([reading("a", 0.0, json!(null)), reading("kept", 0.0, json!({ "persistent": true }))]);
    assert_eq!([server.fetch(&queue, ""), server.fetch(&queue, "")], ["a kept", "kept"]);
    assert_eq!(
        ["503 Busy", "200 OK"].map(|status| next_call(&receiver).reply(status)["row"]["id"].take()),
        ["a", "kept"]
    );
    assert_eq!(server.exceptions(), json!({ "expired": 1 }));
}

#[test]
fn an_event_does_not_reach_a_consumer_outside_its_zone() {
    let server = start(reefer(json!({ "zone": "de" })));
    let queues = ["de/berlin/depot", "de/bonn", "deep", "fr"].map(|zone| server.consume(&[], json!({ "zone": zone })));
    server.publish([reading("any", 0.0, json!(null)), reading("local", 0.0, json!({ "zone": "de/berlin" }))]);
    assert_eq!(queues.map(|queue| server.column(&queue, "id")), ["any local", "any", "", ""]);
}

#[test]
fn a_source_that_misses_more_periods_than_are_tolerated_raises_an_exception() {
    let mut server = start(reefer(json!({ "period": "10s", "omissions": 1 })));
    let (strict, handler) = (
        server.consume(&["temp > 0"], json!({ "period": "4s", "omissions": 0 })),
        server.subscribe("select * from ChannelException"),
    );
    let beat =
        |server: &Server, source: Option<&str>, temp| server.publish([reading("a", temp, json!({ "source": source }))]);
    [(Some("x"), 0.0), (Some("y"), 1.0), (None, 0.0)]
        .into_iter()
        .for_each(|(source, temp)| _ = beat(&server, source, temp));
    server.advance(20);
    beat(&server, Some("x"), 0.0);
    server.restart();
    server.advance(44);
    let raised = server.take(&handler);
    assert_eq!([each(&raised, "/row/source"), each(&raised, "/time")], ["y y null", "08:00:06Z 08:00:25Z 08:00:25Z"]);
    assert!(strict.ends_with(raised[0]["row"]["consumer"].as_str().unwrap()));
    assert_eq!(server.exceptions(), json!({ "period": 3 }));
}

#[test]
fn a_stream_pushes_by_priority_and_each_message_once() {
    let server = start(reefer(json!({ "order": "priority" })));
    let queue = server.consume(&[], json!({}));
    server.publish([reading("low", 0.0, json!({ "priority": 1 })), reading("high", 0.0, json!({ "priority": 2 }))]);
    let lines =
        BufReader::new(server.open("GET", &format!("{queue}/stream"), b"").unwrap().into_body().into_reader()).lines();
    let mut ids = lines
        .filter_map(|line| serde_json::from_str::<Json>(line.unwrap().strip_prefix("data: ")?).ok())
        .map(|message| message["row"]["id"].clone());
    assert_eq!([ids.next().unwrap(), ids.next().unwrap()], ["high", "low"]);
    server.send("next");
    assert_eq!(ids.next().unwrap(), "next");
}

#[test]
fn a_publisher_is_told_when_somebody_wants_what_it_offers() {
    let server = start(reefer(json!({})));
    let (truck, other) = (
        server.user("truck", json!({ "roles": ["publisher"] })),
        server.user("other", json!({ "roles": ["publisher"] })),
    );
    let offer = "/channels/Reefer/offers/t1";
    assert_eq!(truck.put(offer, json!({ "filters": ["id like 'acme-%' and temp < 20"] })).ok()["wanted"], false);
    other.put(offer, json!({})).problem(409, "another user has an offer");
    assert_eq!(server.get("/channels/Reefer").ok()["offered"], json!(["id like 'acme-%' and temp < 20.0"]));
    server.consume(&["temp > 30", "id = 'other-1'"], json!({}));
    assert_eq!(truck.get(offer).ok()["wanted"], false);

    let told = std::thread::scope(|scope| {
        let told = scope.spawn(|| truck.get(&format!("{offer}?until=true")).ok());
        server.deploy("rules", "select * from pattern [every a=Reefer(temp > 8) -> Reefer(id = a.id, temp > 40)]");
        told.join().unwrap()
    });
    assert_eq!(told, json!({ "wanted": true, "filters": ["temp > 8.0"] }));
    server.delete("/modules/rules").ok();
    assert_eq!(truck.get(&format!("{offer}?until=false")).ok()["wanted"], false);
    truck.delete(offer).ok();
    assert_eq!(server.get("/channels/Reefer").ok()["offered"], json!([]));
}
