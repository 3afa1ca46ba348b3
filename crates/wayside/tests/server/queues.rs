//! Subscriptions, and the ways of reading their queues.

use super::*;

fn started() -> (Server, String) {
    let server = Server::start(EVENT_CLOCK);
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    let queue = server.subscribe("all");
    (server, queue)
}

#[test]
fn a_message_comes_again_with_its_id_until_it_is_acknowledged() {
    let (mut server, queue) = started();
    server.publish([gps(0, "a", 1.0), gps(1, "b", 1.0), gps(2, "c", 1.0)]);
    let first = json!({ "messages": [{ "id": 1, "time": "2026-03-02T08:00:00Z", "row": { "bus": "a" } }] });
    assert_eq!(server.get(&format!("{queue}/messages?max=1")).ok(), first);
    assert_eq!(server.post(&format!("{queue}/ack"), json!({ "ids": [2, 2, 9] })).ok()["count"], 1);
    server.restart();
    assert_eq!(server.get(&format!("{queue}/messages?max=1")).ok(), first);
    assert_eq!(each(&server.get(&format!("{queue}/messages?after=1")).ok()["messages"], "/id"), "3");
    assert_eq!(server.post(&format!("{queue}/ack"), json!({ "through": 3 })).ok()["count"], 2);
    assert_eq!(server.get(&format!("{queue}/messages?wait=10ms")).ok(), json!({ "messages": [] }));
    server.publish([gps(3, "d", 1.0)]);
    assert_eq!(each(&server.take(&queue), "/id"), "4");
}

#[test]
fn unsubscribing_removes_the_queue_and_its_query() {
    let server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    let queue = server.subscribe("select irstream bus from Gps#length(1)");
    server.publish([gps(0, "a", 1.0), gps(1, "b", 1.0)]);
    assert_eq!(each(&server.take(&queue), "/removed"), "- - true");
    server.delete("/modules/types").problem(409, "subscription:");
    server.delete(&queue).ok();
    server.get(&format!("{queue}/messages")).problem(404, "no subscription");
    server.delete("/modules/types").ok();
}

#[test]
fn a_subscription_can_change_nothing_for_others() {
    let (server, _) = started();
    server.deploy("more", "create variable int v = 0; @name('all') select 1 as one from Gps");
    let refused = |epl: &str, why| server.post("/subscriptions", json!({ "epl": epl })).problem(400, why);
    refused("insert into Gps select * from Gps", "inserts nothing");
    refused("@Drop select * from Gps", "before other statements");
    refused("select * from Gps; create schema X()", "one statement");
    refused("select * from Gps output when count_insert > 0 then set v = 1", "cannot set variables");
    assert_eq!(refused("select sped from Gps", "`speed`")["span"]["column"], 8);
    server.post("/subscriptions", json!({ "statement": "all" })).problem(409, "`rules/all`, `more/all`");
    server.post("/subscriptions", json!({ "statement": "alll" })).problem(404, "did you mean `all`");
    server.post("/subscriptions", json!({})).problem(400, "give one of");
}

#[test]
fn subscribers_are_told_when_their_statement_changes_shape_goes_or_comes_back() {
    let (mut server, queue) = started();
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps(speed > 0)"));
    server.deploy("rules", &format!("{GPS} @name('all') select bus, speed from Gps"));
    server.deploy("rules", GPS);
    server.restart();
    assert_eq!(server.get(&queue).ok()["attached"], false);
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    server.publish([gps(0, "a", 1.0)]);
    assert_eq!(each(&server.take(&queue), "/notice/kind"), "columns_changed detached attached -");
}

#[test]
fn a_queue_that_nobody_reads_can_expire() {
    let (server, kept) = started();
    let passing = server.subscribe_as(json!({ "statement": "all", "idle_expiry": "100ms" }));
    until("it has gone", || (server.get(&passing).status == 404).then_some(()));
    server.get(&kept).ok();
}

/// The ids and buses of server-sent events, as they come.
fn stream(client: &Client, path: &str) -> impl Iterator<Item = String> + use<> {
    let answer = client.open("GET", path, b"").unwrap();
    assert_eq!(answer.headers()["content-type"], "text/event-stream");
    BufReader::new(answer.into_body().into_reader()).lines().map_while(Result::ok).filter_map(|line| {
        let data = line.strip_prefix("data: ").map(|data| serde_json::from_str::<Json>(data).unwrap());
        line.strip_prefix("id: ").or(data.as_ref().and_then(|data| data["row"]["bus"].as_str())).map(String::from)
    })
}

#[test]
fn server_sent_events_resume_and_end_with_the_subscription() {
    let (mut server, queue) = started();
    let mut events = stream(&server, &format!("{queue}/stream"));
    server.publish([gps(0, "a", 1.0), gps(1, "b\n\ndata: x", 1.0)]);
    assert_eq!(events.by_ref().take(4).collect::<Vec<_>>(), ["1", "a", "2", "b\n\ndata: x"]);
    server.stop();
    assert_eq!(events.next(), None);
    server.run();
    server.publish([gps(2, "c", 1.0)]);
    let mut events = stream(&server.header("last-event-id", "2"), &format!("{queue}/stream"));
    assert_eq!(events.by_ref().take(2).collect::<Vec<_>>(), ["3", "c"]);
    server.delete(&queue).ok();
    assert_eq!(events.next(), None);
}

#[test]
fn a_stream_gives_nothing_more_once_its_token_is_revoked() {
    let (server, _) = started();
    let reader = server.user("reader", json!({ "roles": ["consumer"] }));
    let mut events = stream(&reader, &format!("{}/stream", reader.subscribe("all")));
    server.delete(&format!("/tokens/{}", reader.get("/tokens").ok()["items"][0]["id"].as_str().unwrap())).ok();
    server.publish([gps(0, "a", 1.0)]);
    assert_eq!(events.next(), None);
}

#[test]
fn a_websocket_pushes_takes_acknowledgements_and_resumes() {
    let (server, queue) = started();
    let connect = |query: &str| {
        let url = format!("{}/api/v1{queue}/socket{query}", server.url.replace("http", "ws"));
        let request = tungstenite::ClientRequestBuilder::new(url.parse().unwrap());
        tungstenite::connect(request.with_header("authorization", format!("Bearer {}", server.token()))).unwrap().0
    };
    let next = |socket: &mut tungstenite::WebSocket<_>| loop {
        if let tungstenite::Message::Text(text) = socket.read().unwrap() {
            break serde_json::from_str::<Json>(&text).unwrap();
        }
    };
    let mut socket = connect("");
    server.publish([gps(0, "a", 1.0), gps(1, "b", 1.0), gps(2, "c", 1.0)]);
    assert_eq!(next(&mut socket)["row"]["bus"], "a");
    socket.send(r#"{"ids":[1]}"#.into()).unwrap();
    until("it is acknowledged", || (server.get(&queue).ok()["pending"] == 2).then_some(()));
    assert_eq!(next(&mut connect(""))["id"], 2);
    let mut socket = connect("?after=2");
    assert_eq!(next(&mut socket)["id"], 3);
    socket.send("thanks".into()).unwrap();
    assert_eq!(next(&mut socket)["problem"]["status"], 400);
}

#[test]
fn a_consumer_that_reads_nothing_stalls_nobody() {
    let (server, queue) = started();
    let _stalled = server.open("GET", &format!("{queue}/stream"), b"").unwrap();
    // Far more than the sockets between them can hold.
    let name = "b".repeat(100_000);
    (0..30).for_each(|batch| _ = server.publish((0..10).map(|_| gps(batch, &name, 1.0))));
    let other = server.subscribe("select speed from Gps");
    server.publish([gps(30, "a", 7.0)]);
    assert!(items(&server.get(&format!("{queue}/messages?max=300")).ok()["messages"]).len() < 50);
    assert_eq!((server.column(&other, "speed"), &server.get(&queue).ok()["pending"]), ("7.0".into(), &json!(301)));
}

#[test]
fn the_inbox_is_filtered_and_marked_as_read() {
    let (mut server, _) = started();
    let inbox = json!({ "kind": "inbox" });
    server.subscribe_as(json!({ "statement": "all", "delivery": inbox }));
    let fast =
        server.subscribe_as(json!({ "epl": "select bus from Gps(speed > 60)", "name": "Too fast", "delivery": inbox }));
    server.publish([gps(0, "Alpha", 1.0), gps(1, "Beta", 70.0)]);
    assert_eq!(stream(&server, "/inbox/stream?after=2").take(2).collect::<Vec<_>>(), ["3", "Beta"]);
    assert_eq!(server.post("/inbox/read", json!([[2]])).status, 400);
    assert_eq!(server.post("/inbox/read", json!({ "ids": [2] })).ok()["count"], 1);
    server.restart();
    let all = server.get("/inbox").ok();
    assert_eq!(
        (each(&all["items"], "/title"), each(&all["items"], "/read")),
        ("Too fast rules/all rules/all".into(), "- true -".into())
    );
    let ids = |query: &str| each(&server.get(&format!("/inbox?{query}")).ok()["items"], "/id");
    assert_eq!((ids("unread=true"), ids("text=alpha"), &all["unread"]), ("3 1".into(), "1".into(), &json!(2)));
    assert_eq!(
        (ids(&format!("subscription={}", &fast["/subscriptions/".len()..])), ids("limit=1&cursor=3")),
        ("3".into(), "2".into())
    );
}
