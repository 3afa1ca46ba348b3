//! Accounts, roles, and carriers that share a server.

use super::*;

fn log_in(server: &Server, user: &str, password: &str) -> Answer {
    server.without("authorization").post("/login", json!({ "user": user, "password": password }))
}

#[test]
fn the_first_start_prints_credentials_once_and_stores_neither() {
    let mut server = Server::new("", "");
    let start = |server: &mut Server| {
        let mut command = server.command();
        command.env_remove("WAYSIDE_ADMIN_TOKEN");
        server.spawn(command);
        server.await_listening();
    };
    start(&mut server);
    let printed = server.printed.clone();
    let [password, token] = ["  password", "  token"]
        .map(|label| printed.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim());
    server.stop();
    start(&mut server);
    assert_eq!(server.printed, "");
    server.get("/me").problem(401, "unknown");
    assert_eq!(server.bearer(token).get("/me").ok()["roles"], json!(["admin"]));
    log_in(&server, "admin", password).ok();
    let stored =
        String::from_utf8_lossy(&fs::read(server.path("data/wayside.db")).unwrap()).into_owned() + &server.log();
    assert!(stored.contains("$argon2id$") && !stored.contains(password) && !stored.contains(token));
}

#[test]
fn with_a_token_from_the_environment_there_is_no_password() {
    let server = Server::start("");
    assert_eq!((&*server.printed, &server.get("/me").ok()["has_password"]), ("", &json!(false)));
    log_in(&server, "admin", "").problem(401, "wrong");
    server.delete("/users/admin").problem(409, "cannot be removed");
    server.put("/users/admin", json!({ "roles": ["consumer"] })).problem(409, "stays an admin");
}

#[test]
fn every_route_but_the_probes_and_login_needs_a_token() {
    let server = Server::start("");
    let (nobody, mut open) = (server.without("authorization"), Vec::new());
    for (path, operations) in nobody.get("//openapi.json").ok()["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let answer =
                nobody.try_call(&method.to_uppercase(), &format!("/{}", path.replace(['{', '}'], "")), "").unwrap();
            open.extend((answer.status != 401).then(|| path.clone()));
        }
    }
    assert_eq!(open, ["/api/v1/login", "/healthz", "/readyz"]);
}

#[test]
fn a_session_is_a_cookie_that_other_sites_cannot_use() {
    let server = Server::start("");
    server.put("/users/ada", json!({ "roles": ["author"], "password": "short" })).problem(400, "8 to");
    server.put("/users/ada", json!({ "roles": ["author"], "password": "correct horse" })).ok();
    let set = log_in(&server, "ada", "correct horse").headers["set-cookie"].to_str().unwrap().to_owned();
    assert!(set.contains("; HttpOnly; SameSite=Strict"), "{set}");
    let browser =
        server.without("authorization").header("cookie", &format!("theme=dark; {}", set.split(';').next().unwrap()));
    assert_eq!(browser.get("/me").ok()["name"], "ada");
    browser.put("/modules/types", GPS).problem(403, "X-Requested-With");
    browser.header("upgrade", "websocket").header("origin", "http://example.org").get("/me").problem(403, "cookie");

    let (page, other) = (browser.header("x-requested-with", "fetch"), log_in(&server, "ada", "correct horse").ok());
    page.put("/me/password", json!({ "old": "wrong horse", "new": "battery staple" })).problem(403, "old password");
    page.put("/me/password", json!({ "old": "correct horse", "new": "battery staple" })).ok();
    server.bearer(other["token"].as_str().unwrap()).get("/me").problem(401, "revoked");
    page.post("/logout", "").ok();
    page.get("/me").problem(401, "revoked");
}

#[test]
fn failed_logins_are_limited_and_changes_are_audited() {
    let mut server = Server::start("");
    server.put("/users/ada", json!({ "roles": ["author"], "password": "correct horse" })).ok();
    (0..5).for_each(|_| _ = log_in(&server, "ada", "guess").problem(401, "the user or the password is wrong"));
    let refused = log_in(&server, "ada", "correct horse");
    assert!(refused.headers.contains_key("retry-after"));
    refused.problem(429, "too many failed log-ins");
    server.deploy("types", GPS);
    server.delete("/modules/types").ok();
    server.restart();
    let audit = server.get("/audit?user=admin").ok()["items"].take();
    assert_eq!(
        (each(&audit, "/action"), each(&audit, "/subject")),
        ("module.remove module.deploy user.put".into(), "types types ada".into())
    );
    assert_eq!(items(&server.get("/audit?action=login.failed").ok()["items"]).len(), 5);
    assert!(!server.get("/audit").text.contains("horse"));
}

#[test]
fn a_token_ends_when_it_expires_or_its_user_is_disabled_or_removed() {
    let server = Server::start("");
    let ada = server.user("ada", json!({ "roles": ["consumer"] }));
    let brief = server.bearer(ada.post("/tokens", json!({ "expires_in": "1ms" })).ok()["token"].as_str().unwrap());
    until("it has expired", || (brief.get("/me").status == 401).then_some(()));
    server.put("/users/ada", json!({ "roles": ["consumer"], "disabled": true })).ok();
    ada.get("/me").problem(401, "token");
    server.put("/users/ada", json!({ "roles": ["consumer"], "conditon": "false" })).problem(400, "no `conditon`");
    server.put("/users/ada", json!({ "roles": ["consumer"] })).ok();
    ada.get("/me").ok();
    server.delete("/users/ada").ok();
    server.put("/users/ada", json!({ "roles": ["consumer"] })).ok();
    ada.get("/me").problem(401, "token");
}

#[test]
fn nobody_sees_anothers_queue_though_an_admin_can_subscribe_for_a_user() {
    let server = Server::start(EVENT_CLOCK);
    server.deploy("rules", &format!("{GPS} @name('all') select bus from Gps"));
    let [ada, bo] = ["ada", "bo"].map(|name| server.user(name, json!({ "roles": ["consumer"] })));
    let queue = server.subscribe_as(json!({ "statement": "all", "user": "ada" }));
    ada.subscribe_as(json!({ "statement": "all", "delivery": { "kind": "inbox" } }));
    bo.post("/subscriptions", json!({ "statement": "all", "user": "ada" })).problem(403, "`admin`");
    server.publish([gps(0, "a", 1.0)]);
    for (client, status) in [(&bo, 404), (&server.admin, 403)] {
        for route in ["messages", "stream", "dead"] {
            assert_eq!(client.get(&format!("{queue}/{route}")).status, status);
        }
        assert_eq!(client.post(&format!("{queue}/ack"), json!({ "through": 9 })).status, status);
        assert_eq!(client.get("/inbox").ok()["items"], json!([]));
    }
    assert_eq!((bo.delete(&queue).status, &bo.get("/subscriptions").ok()["items"]), (404, &json!([])));
    assert_eq!((ada.column(&queue, "bus"), &ada.get("/inbox").ok()["unread"]), ("a".into(), &json!(1)));
}

/// Two carriers, with a rule of the operator's, a type that all may read and one that has no carrier.
fn carriers() -> (Server, Client, Client) {
    let server = Server::start(EVENT_CLOCK);
    let rules = "create schema Weather(celsius int); create schema Payroll(euros int);
        create window Last#unique(bus) as Gps; insert into Last select * from Gps;
        @name('fast') insert into Fast select bus, carrier from Gps(speed > 60);
        @name('total') select count(*) as n from Gps";
    server.deploy("shared", &format!("{GPS} {rules}"));
    let [acme, zeta] = ["acme", "zeta"].map(|name| {
        let condition = format!("carrier = '{name}'");
        server.user(name, json!({ "roles": ["publisher", "author"], "condition": condition, "exempt": ["Weather"] }))
    });
    (server, acme, zeta)
}

#[test]
fn a_confined_account_publishes_only_its_own_events() {
    let (server, acme, zeta) = carriers();
    let answer = acme.publish([gps(0, "acme-1", 1.0), gps(0, "zeta-1", 1.0), json!({ "@type": "Gps", "bus": "x" })]);
    assert_eq!((&answer["accepted"], each(&answer["refused"], "/code")), (&json!(1), "forbidden forbidden".into()));
    acme.post("/events", gps(1, "zeta-1", 1.0)).problem(403, "only publish events where carrier = 'acme'");
    acme.post("/events?type=Weather", "{}").problem(403, "may not publish `Weather`");
    acme.post("/events?type=Payroll", "{}").problem(404, "no type `Payroll`");
    acme.deploy("forge", "insert into Gps select 'zeta-9' as bus, 'zeta' as carrier, 0.0 as speed from Gps(speed > 0)");
    let queue = zeta.subscribe("select bus from Gps");
    acme.publish([gps(2, "acme-2", 1.0)]);
    assert_eq!(
        (each(&server.query("select bus from Gps"), "/bus"), zeta.column(&queue, "bus")),
        ("acme-1 acme-2".into(), "".into())
    );
    assert_eq!(
        (zeta.get("/events/refused").ok()["items"].take(), items(&acme.get("/events/refused").ok()["items"]).len()),
        (json!([]), 4)
    );
}

#[test]
fn a_confined_account_sees_only_its_own_events_however_it_asks() {
    let (mut server, acme, _) = carriers();
    let pairs = "@name('pairs') select a.bus || b.bus as buses from pattern [every a=Gps -> b=Gps]";
    acme.deploy("own", pairs);
    let queues = [
        ("pairs", "buses", "acme-1acme-2"),
        ("select count(*) as n from Gps", "n", "1 2"),
        ("select (select count(*) from Gps#keepall) as n from Weather", "n", "2"),
        ("select bus from Fast", "bus", "acme-2"),
        ("fast", "bus", "acme-2"),
    ];
    let queues = queues.map(|(what, column, expected)| (acme.subscribe(what), column, expected));
    server.publish([gps(0, "acme-1", 1.0), gps(1, "zeta-1", 90.0)]);
    server.restart();
    let acme = server.bearer(acme.token());
    server.publish([
        gps(2, "acme-2", 90.0),
        json!({ "@type": "Weather", "celsius": 3 }),
        json!({ "@type": "Payroll", "euros": 9 }),
    ]);
    queues.iter().for_each(|(queue, column, expected)| assert_eq!(acme.column(queue, column), *expected));

    for epl in ["select bus from Gps", "select bus from Last", "select bus from Gps where true or carrier = 'zeta'"] {
        assert_eq!(each(&acme.query(epl), "/bus"), "acme-1 acme-2");
    }
    assert_eq!(acme.query("select (select count(*) from Last) as n from Weather"), json!([{ "n": 2 }]));
    let report = history::backtest(&acme, json!({ "module": "new", "epl": "select bus from Fast" }));
    assert_eq!(each(&report["added"], "/row/bus"), "acme-2");
    for path in ["/events", "/events/export", "/types", "/statements", "/modules", "/statements/shared/fast/rows"] {
        let answer = acme.get(path);
        assert!(
            answer.status == 200 && !answer.text.contains("zeta") && !answer.text.contains("Payroll"),
            "{path}: {answer:?}"
        );
    }
    acme.post("/subscriptions", json!({ "statement": "total" })).problem(404, "no statement `total`");
    acme.post("/query", "select * from Payroll").problem(400, "`Payroll`");
    acme.post("/query", "delete from Last").problem(400, "`Last`");
    acme.get("/modules/shared/versions").problem(404, "`shared`");
    acme.delete("/types/Gps").problem(403, "shared with others");
}

#[test]
fn carriers_have_their_own_modules_and_types_and_follow_the_shared_ones() {
    let (server, acme, zeta) = carriers();
    for (carrier, column) in [(&acme, "a"), (&zeta, "z")] {
        carrier.put("/types/Note", format!("create schema Note({column} int)")).ok();
        carrier.deploy("own", "@name('n') select count(*) as n, max(speed) as top from Gps#keepall");
        carrier.post("/events?type=Note", json!({ column: 1 })).ok();
        assert_eq!(carrier.query("select * from Note"), json!([{ column: 1 }]));
    }
    let queue = acme.subscribe("n");
    server.publish([gps(0, "acme-1", 1.0)]);
    let shared = server.get("/modules/shared").ok()["epl"].as_str().unwrap().to_owned();
    server
        .put("/modules/shared", shared.replace("speed", "kmh"))
        .problem(409, "the user `acme` needs the types as they are");
    assert_eq!(server.delete("/modules/shared").problem(409, "is used by")["users"], json!(["user:acme", "user:zeta"]));
    server.deploy("shared", &shared.replace("speed double", "speed double, heading int"));
    server.publish([gps(1, "acme-1", 1.0)]);
    let messages = acme.take(&queue);
    assert_eq!((each(&messages, "/row/n"), each(&messages, "/notice/subject")), ("1 - 2".into(), "- Gps -".into()));

    server.put("/users/acme", json!({ "roles": ["author"] })).problem(409, "must be removed first");
    server.put("/users/acme", json!({ "roles": ["author"], "condition": "carrier = 'zeta'" })).ok();
    server.publish([gps(2, "acme-1", 1.0), gps(2, "zeta-1", 5.0)]);
    assert_eq!(acme.column(&queue, "top"), "5.0");
    server.delete("/users/zeta").ok();
    let again = server.user("zeta", json!({ "roles": ["author"], "condition": "true" }));
    again.put("/types/Note", "create schema Note(z int)").ok();
    assert_eq!((again.query("select * from Note"), again.get("/modules/own/versions").status), (json!([]), 404));
}

#[test]
fn rights_can_be_given_by_type() {
    let (server, ..) = carriers();
    let station =
        server.user("station", json!({ "roles": ["publisher", "consumer"], "publish": ["Weather"], "read": ["Fast"] }));
    let (by_name, own) = (station.subscribe("fast"), station.subscribe("select bus from Fast"));
    station.post("/events", gps(0, "a", 90.0)).problem(422, "`Gps` is not among the event types");
    station.post("/events?type=Fast", r#"{"bus":"a"}"#).problem(403, "may not publish `Fast`");
    station.post("/events?type=Weather", "{}").ok();
    server.publish([gps(0, "a", 90.0)]);
    assert_eq!((station.column(&by_name, "bus"), station.column(&own, "bus")), ("a".into(), "a".into()));
    assert_eq!(each(&station.get("/types").ok()["items"], "/name"), "Fast Weather");
    station.post("/subscriptions", json!({ "statement": "total" })).problem(404, "no statement");
    station.get("/events?type=Weather").problem(404, "no type");
}
