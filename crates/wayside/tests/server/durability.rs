//! What outlives a restart, a full disk and a release.

use super::*;

const WEEK: i64 = 7 * 86_400;

const SHIPMENTS: &str = "create schema Shipped(id string, customer string); create schema Delivered(id string);
    @name('overdue') select s.id as id
    from pattern [every s=Shipped -> (timer:interval(21 days) and not Delivered(id = s.id))]";

fn shipment(ty: &str, seconds: i64, id: &str) -> Json {
    json!({ "@type": ty, "@time": EIGHT + seconds, "id": id, "customer": "Kiel" })
}

#[test]
fn a_three_week_timer_survives_a_restart_and_an_edit_of_its_rule() {
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("shipments", SHIPMENTS);
    let queue = server.subscribe("overdue");
    server.publish([shipment("Shipped", 0, "lost"), shipment("Shipped", 60, "slow")]);
    server.advance(WEEK);
    server.restart();
    let edit = server.deploy("shipments", &SHIPMENTS.replace("s.id as id", "s.id as id, s.customer as customer"));
    assert_eq!(each(&edit["statements"], "/outcome"), "unchanged unchanged kept");
    server.restart();
    server.advance(2 * WEEK);
    server.publish([shipment("Delivered", 2 * WEEK, "slow")]);
    server.advance(3 * WEEK - 1);
    assert_eq!(each(&server.take(&queue), "/notice/kind"), "columns_changed");
    server.advance(4 * WEEK);
    let overdue = json!({ "id": 2, "time": "2026-03-23T08:00:00Z", "row": { "id": "lost", "customer": "Kiel" } });
    assert_eq!(server.take(&queue), json!([overdue]));
}

#[test]
fn a_second_server_on_the_same_folder_is_refused() {
    let server = Server::start("");
    assert!(server.refusal().contains("another server is using data"));
    server.deploy("types", GPS);
}

#[test]
fn a_disk_that_is_nearly_full_takes_no_events_but_lets_queues_drain() {
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    let queue = server.subscribe("select bus from Gps");
    server.publish([gps(0, "a", 1.0)]);
    server.write("wayside.toml", "[limits]\nmin_free_disk = '1000000TB'");
    server.restart();
    server.post("/events", gps(1, "b", 1.0)).problem(507, "make room");
    server.get("//readyz").problem(503, "disk is full");
    server.get("//healthz").ok();
    assert_eq!(
        (server.column(&queue, "bus"), each(&server.query("select bus from Gps"), "/bus")),
        ("a".into(), "a".into())
    );
}

/// A limit on the size of its files makes the server's writes fail as a full disk does.
#[test]
#[cfg(target_os = "linux")]
fn a_write_that_fails_is_refused_and_nothing_is_lost() {
    use rustix::process::{Resource, Rlimit, prlimit};
    let mut server = Server::start(EVENT_CLOCK);
    server.deploy("types", GPS);
    let queue = server.subscribe("select count(*) as n from Gps#keepall");
    let limit = |bytes| prlimit(Some(server.pid()), Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    let send = |batch: i64| server.post("/events", lines((0..100).map(|_| gps(batch, "a", 1.0))));
    limit(Some(1 << 20));
    let accepted = (0..1000).find(|batch| send(*batch).status != 200).unwrap();
    send(accepted).problem(507, "is the disk full?");
    server.get("//readyz").problem(503, "disk is full");
    assert_eq!(server.get(&queue).ok()["pending"], accepted * 100);

    limit(None);
    until("it is ready again", || (server.get("//readyz").status == 200).then_some(()));
    until("it takes events again", || (send(accepted).status == 200).then_some(()));
    server.restart();
    let counts: Vec<_> = (1..=(accepted + 1) * 100).map(|n| n.to_string()).collect();
    assert_eq!(server.column(&queue, "n"), counts.join(" "));
    assert_eq!(server.query("select count(*) as n from Gps")[0]["n"], counts.len());
}

const FOR_EVER: &str = "[retention]\nage = '36500d'\naudit = '36500d'\nidempotency = '36500d'\nreplay = '1h'";
const FIXTURE_OPTIONS: &str = "--clock event --idle-timeout 0 --lateness 5s";

fn fixtures() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/server/formats")
}

/// Makes every kind of input, with `era` in the names.
fn make_an_era(server: &Server, era: &str, start: i64) {
    let rights = json!({ "roles": ["author"], "condition": "carrier = 'acme'", "password": "the first password" });
    let (user, gone) = (server.user(era, rights), server.user("gone", json!({})));
    user.put("/me/password", json!({ "old": "the first password", "new": "a fixture's password" })).ok();
    server.delete(&format!("/tokens/{}", gone.get("/tokens").ok()["items"][0]["id"].as_str().unwrap())).ok();
    server.delete("/users/gone").ok();
    user.deploy("own", "@name('own') select count(*) as n from Gps#keepall");
    user.subscribe("own");
    server.put("/types/Gone", "create schema Gone()").ok();
    server.put("/templates/gone", "select * from Gone").ok();
    server.deploy("gone", "select * from Gone");
    server.post("/modules/gone/pause", "").ok();
    server.delete(&server.subscribe("select * from Gone")).ok();
    ["/modules/gone", "/templates/gone", "/types/Gone"].map(|path| server.delete(path).ok()).iter().for_each(drop);
    server.put(&format!("/templates/watch/instances/{era}"), json!({ "bus": era })).ok();
    server.query(&format!("insert into Eras select '{era}' as name"));
    server
        .put(
            "/types/Gps/settings",
            json!({ "duplicates": { "key": ["bus"], "within": "1h" }, "late_after": format!("{start}s") }),
        )
        .ok();
    server.advance(start);
    let events = [gps(start, &format!("acme-{era}"), 1.0), shipment("Shipped", start, era), gps(start + 2, era, 2.0)];
    server.header("idempotency-key", era).publish(events);
    server.post("/inbox/read", json!({ "through": 1 })).ok();
}

/// Makes the inputs that format 2 has added, and leaves a message that has been handed out and two that have not.
fn make_channels(server: &Server, era: &str, start: i64) {
    let channel = format!("C{era}");
    let qualities = json!({ "order": "priority", "max_length": 3, "validity": "1000d" });
    server
        .put(
            &format!("/channels/{channel}"),
            json!({ "attributes": [{ "name": "n", "type": "int" }], "qualities": qualities }),
        )
        .ok();
    server.put(&format!("/channels/{channel}/offers/{era}"), json!({ "filters": ["n > 0"] })).ok();
    let queue = server.subscribe_as(json!({ "channel": channel, "name": channel }));
    server.put(&format!("{queue}/filters"), json!({ "filters": ["n > 1"] })).ok();
    server.publish((1..6).map(|n| json!({ "@type": channel, "n": n, "header": { "priority": n } })));
    server.advance(start + 2);
    assert_eq!(each(&server.get(&format!("{queue}/messages?max=1")).ok()["messages"], "/row/n"), "5");
    server.put(&format!("/links/{era}"), json!({ "account": "admin" })).ok();
    server.put(&format!("/connectors/{era}"), json!({ "kind": "folder", "path": "in", "paused": true })).ok();
    server.put("/channels/Gone", "{}").ok();
    server.put("/connectors/gone", json!({ "kind": "folder", "path": "in", "paused": true })).ok();
    ["/channels/Gone", "/connectors/gone"].iter().for_each(|path| _ = server.delete(path).ok());
}

fn check_channels(server: &Server, era: &str) {
    let (channel, all) = (format!("C{era}"), server.get("/subscriptions").ok());
    let queue = items(&all["items"]).iter().find(|one| one["name"] == channel).unwrap()["id"].as_str().unwrap();
    server.publish([1, 9].map(|n| json!({ "@type": channel, "n": n })));
    server.advance(5 * WEEK);
    assert_eq!(server.column(&format!("/subscriptions/{queue}"), "n"), "5 4 3 9");
    let found = server.get(&format!("/channels/{channel}")).ok();
    assert_eq!((&found["offered"], &found["exceptions"]), (&json!(["n > 0"]), &json!({ "overflow": 1 })));
    server.get(&format!("/links/{era}")).ok();
    assert_eq!(server.get(&format!("/connectors/{era}")).ok()["definition"]["path"], "in");
}

/// Writes the fixture of the present format. It has a snapshot, and a log after that.
#[test]
#[ignore = "run it once for each new format"]
fn record_a_fixture() {
    let mut server = Server::with(FIXTURE_OPTIONS, FOR_EVER);
    server.put("/types/Gps", GPS).ok();
    server.deploy("rules", &format!("{SHIPMENTS}; create table Eras(name string primary key)"));
    server.put("/templates/watch", "@name('seen') select count(*) as n from Gps(bus = ?:bus:string)").ok();
    server.subscribe_as(json!({ "epl": "select bus from Gps", "delivery": { "kind": "inbox" } }));
    server.subscribe("overdue");
    make_an_era(&server, "saved", 0);
    make_channels(&server, "saved", 0);
    server.stop();
    server.run();
    make_an_era(&server, "logged", 60);
    make_channels(&server, "logged", 60);
    let path = fixtures().join(format!("{}.backup", fs::read_dir(fixtures()).unwrap().count() + 1));
    assert!(server.wayside().arg("backup").arg(path).status().unwrap().success());
}

#[test]
fn the_data_of_every_release_opens_and_goes_on() {
    for format in 1..=wayside_store::FORMAT {
        let mut server = Server::new(FIXTURE_OPTIONS, FOR_EVER);
        server.write("data/wayside.db", fs::read(fixtures().join(format!("{format}.backup"))).unwrap());
        server.run();
        assert_eq!(each(&server.get("/modules").ok()["items"], "/name"), "logged rules saved");
        assert_eq!(each(&server.query("select name from Eras order by name"), "/name"), "logged saved");
        assert_eq!(each(&server.query("select bus from Gps"), "/bus"), "acme-saved saved acme-logged logged");
        assert_eq!(
            each(&server.publish([gps(61, "saved", 1.0), gps(63, "acme-now", 1.0)])["refused"], "/code"),
            "duplicate"
        );
        server.header("idempotency-key", "saved").post("/events", gps(0, "a", 1.0)).problem(422, "another batch");

        server.advance(4 * WEEK);
        let inbox = server.get("/inbox?unread=true").ok()["items"].take();
        assert_eq!(each(&inbox, "/row/bus"), "acme-now logged acme-logged saved");
        let overdue =
            format!("/subscriptions/{}", server.get("/subscriptions").ok()["items"][1]["id"].as_str().unwrap());
        assert_eq!(server.column(&overdue, "id"), "saved logged");
        for (era, counts) in [("saved", "1 2 3"), ("logged", "1 2")] {
            let session = server.post("/login", json!({ "user": era, "password": "a fixture's password" })).ok();
            let user = server.bearer(session["token"].as_str().unwrap());
            let queue =
                format!("/subscriptions/{}", user.get("/subscriptions").ok()["items"][0]["id"].as_str().unwrap());
            assert_eq!(user.column(&queue, "n"), counts);
            assert_eq!(server.get(&format!("/statements/{era}/seen/rows")).ok()["rows"], json!([{ "n": 1 }]));
            if format >= 2 {
                check_channels(&server, era);
            }
        }
    }
}
