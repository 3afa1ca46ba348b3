//! Servers that are linked, each a real process.

use super::channels::{reading, reefer};
use super::*;

/// One that keeps its address through a restart.
pub fn start(zone: &str) -> Server {
    let port = std::iter::repeat_with(|| fastrand::u16(10_000..12_000))
        .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok());
    let mut server = Server::new("", &format!("zone = '{zone}'"));
    server.listen = format!("127.0.0.1:{}", port.unwrap());
    server.run();
    server
}

/// The link is `to` on the server that calls, and `from` on the other.
fn link((from, caller): (&str, &Server), (to, called): (&str, &Server)) {
    let token = called.user(from, json!({ "roles": ["link"] })).token().to_owned();
    let made = caller.put(&format!("/links/{to}"), json!({ "url": called.url, "token": token })).ok();
    assert_eq!(made["settings"]["token"], "***");
}

impl Client {
    #[track_caller]
    fn await_link(&self, name: &str, pointer: &str, expected: Json) -> Json {
        let link = || Some(self.get(&format!("/links/{name}"))).filter(|answer| answer.status == 200).map(Answer::ok);
        until(&format!("{pointer} of {name} is {expected}"), || {
            link().filter(|link| link.pointer(pointer).unwrap_or(&Json::Null) == &expected)
        })
    }

    #[track_caller]
    fn await_failure(&self, name: &str, reason: &str) {
        until(reason, || {
            self.get(&format!("/links/{name}")).ok()["health"]["error"].as_str()?.contains(reason).then_some(())
        });
    }

    /// Takes messages until there have been so many.
    #[track_caller]
    fn await_ids(&self, queue: &str, count: usize) -> String {
        let mut ids = Vec::new();
        until("the events have come", || {
            ids.extend(self.column(queue, "id").split_whitespace().map(String::from));
            (ids.len() >= count).then(|| ids.join(" "))
        })
    }
}

#[test]
fn only_wanted_events_leave_the_vehicle_and_none_is_lost_or_doubled_when_the_depot_is_killed() {
    let (vehicle, mut depot, centre) = (start(""), start(""), start(""));
    link(("vehicle", &vehicle), ("depot", &depot));
    link(("depot", &depot), ("centre", &centre));
    vehicle.put("/channels/Reefer", reefer(json!({ "batch": 20 }))).ok();
    vehicle.put("/channels/Reefer/offers/own", json!({ "filters": ["temp < 100"] })).ok();
    centre.await_link("depot", "/offered/Reefer", json!(["temp < 100.0"]));
    assert_eq!(centre.get("/channels/Reefer").ok()["learnt_from"], "depot");
    vehicle.send("unheard");

    // The first covers the second and the third, and the last is not on offer.
    let queues =
        [(&centre, "temp > 8"), (&centre, "temp > 9"), (&depot, "temp between 9 and 20"), (&centre, "temp > 200")];
    let queues = queues.map(|(server, filter)| server.consume(&[filter], json!({})));
    centre.deploy("rules", "@name('thaw') select b.id as id from pattern [every a=Reefer(temp < -20) -> b=Reefer(temp > 8, carrier = a.carrier)]");
    let thaw = centre.subscribe("thaw");
    vehicle.await_link("depot", "/outgoing/Reefer", json!(["temp < -20.0", "temp > 8.0"]));
    assert_eq!(vehicle.get("/channels/Reefer/offers/own").ok()["wanted"], true);

    let round = |number: usize| {
        let events = (0..200).map(|at| {
            reading(&format!("r{number}-{at}"), if at == 0 { -30.0 } else { [0.0, 10.0][at % 2] }, json!(null))
        });
        vehicle.publish(events);
    };
    for number in 0..6 {
        round(2 * number);
        until("some have crossed", || {
            (depot.get("/links/vehicle").ok()["received"].as_u64()? > 202 * number as u64).then_some(())
        });
        depot.kill();
        round(2 * number + 1);
        depot.run();
    }
    let expected: Vec<_> =
        (0..12).flat_map(|number| (1..200).step_by(2).map(move |at| format!("r{number}-{at}"))).collect();
    for (server, queue) in [(&centre, &queues[0]), (&centre, &queues[1]), (&depot, &queues[2])] {
        assert_eq!(server.await_ids(queue, 1200), expected.join(" "));
    }
    assert_eq!(centre.await_ids(&thaw, 12), (0..12).map(|number| format!("r{number}-1")).collect::<Vec<_>>().join(" "));
    assert_eq!(vehicle.await_link("depot", "/pending", json!(0))["sent"], 1212);
    assert_eq!(depot.await_link("centre", "/pending", json!(0))["sent"], 1212);
    assert_eq!(centre.get("/links/depot").ok()["received"], 1212);
    assert_eq!(depot.query("select count(*) as n from Reefer where temp = 0"), json!([{ "n": 0 }]));
    assert_eq!(vehicle.get("/links/depot").ok()["received"], 0);

    centre.delete(&queues[0]).ok();
    vehicle.await_link("depot", "/outgoing/Reefer", json!(["temp < -20.0", "temp > 8.0"]));
    centre.delete(&thaw).ok();
    centre.delete("/modules/rules").ok();
    vehicle.await_link("depot", "/outgoing/Reefer", json!(["temp > 9.0", "temp >= 9.0 and temp <= 20.0"]));
}

#[test]
fn a_link_that_would_close_a_cycle_is_refused_until_another_goes() {
    let (a, b, c) = (start(""), start(""), start(""));
    link(("a", &a), ("b", &b));
    link(("b", &b), ("c", &c));
    a.await_link("b", "/servers", json!(2));
    c.await_link("b", "/servers", json!(2));
    link(("c", &c), ("a", &a));
    c.await_failure("a", "would close a cycle");
    assert_eq!([a.get("/links/c"), c.get("/links/a")].map(|link| link.ok()["servers"].take()), [0, 0]);
    a.delete("/links/b").ok();
    c.await_link("a", "/health/state", json!("connected"));
    b.await_link("c", "/servers", json!(2));
}

#[test]
fn a_link_needs_an_account_of_its_own_and_has_only_its_rights() {
    let (centre, partner, other) = (start(""), start(""), start(""));
    let consumer = centre.user("reader", json!({ "roles": ["consumer"] }));
    partner.put("/links/centre", json!({ "url": centre.url, "token": consumer.token() })).ok();
    partner.await_failure("centre", "403 Forbidden: this needs the role `link`");
    partner.put("/links/centre", json!({ "url": centre.url })).problem(400, "both a `url` and a `token`");
    consumer.get("/links").problem(403, "admin");

    let acme = centre.user("acme", json!({ "roles": ["link"] }));
    for server in [&centre, &partner] {
        server.put("/channels/Reefer", reefer(json!({}))).ok();
        server.put("/channels/Reefer/offers/own", json!({})).ok();
    }
    let queues = [&centre, &partner].map(|server| server.consume(&[], json!({})));
    let settings = json!({ "url": centre.url, "token": acme.token() });
    partner.put("/links/centre", &settings).ok();
    centre.await_link("acme", "/outgoing/Reefer", json!(["true"]));
    partner.await_link("centre", "/outgoing/Reefer", json!(["true"]));
    centre.put("/users/acme", json!({ "roles": ["link"], "condition": "carrier = 'acme'" })).ok();
    centre.send("rival-1 acme-1");
    assert_eq!(partner.await_ids(&queues[1], 1), "acme-1");
    partner.send("rival-2 acme-2");
    assert_eq!(centre.await_ids(&queues[0], 3), "rival-1 acme-1 acme-2");
    assert_eq!(each(&centre.get("/events/refused").ok()["items"], "/record/id"), "rival-2");
    assert_eq!(centre.exceptions(), json!({ "unfit": 1 }));

    centre.deploy("answers", "insert into Reefer select header, id || '!' as id, carrier from Reefer(id = 'acme-3')");
    partner.send("acme-3");
    assert_eq!(partner.await_ids(&queues[1], 4), "rival-2 acme-2 acme-3 acme-3!");

    other.put("/links/centre", &settings).ok();
    other.await_failure("centre", "belongs to another server");
    assert!(![centre.log(), partner.log(), partner.get("/audit").text].concat().contains(acme.token()));
}

#[test]
fn qualities_hold_on_a_link() {
    let (vehicle, mut depot) = (start("de/berlin/bus-1"), start("de/bonn"));
    link(("vehicle", &vehicle), ("depot", &depot));
    vehicle
        .put("/channels/Reefer", reefer(json!({ "order": "priority", "max_length": 3, "discard": "priority" })))
        .ok();
    vehicle.put("/channels/Private", reefer(json!({ "zone": "de/berlin" }))).ok();
    ["Private", "Reefer"]
        .iter()
        .for_each(|name| _ = vehicle.put(&format!("/channels/{name}/offers/own"), json!({})).ok());
    assert_eq!(depot.await_link("vehicle", "/offered/Reefer", json!(["true"]))["offered"].get("Private"), None);
    let (queue, handler) =
        (depot.subscribe("select id from Reefer"), depot.subscribe("select kind as id from ChannelException"));
    vehicle.await_link("depot", "/outgoing", json!({ "ChannelException": ["true"], "Reefer": ["true"] }));

    depot.kill();
    vehicle.await_link("depot", "/health/state", json!("failing"));
    let headers = [
        json!({ "priority": 2 }),
        json!({ "priority": 9, "zone": "de/berlin" }),
        json!({ "priority": 1 }),
        json!({ "priority": 3, "zone": "de" }),
        json!({ "priority": 4 }),
    ];
    vehicle.publish(
        ["two", "stays", "one", "three", "four"].into_iter().zip(headers).map(|(id, header)| reading(id, 0.0, header)),
    );
    depot.run();
    assert_eq!([depot.await_ids(&queue, 3), depot.await_ids(&handler, 1)], ["four three two", "overflow"]);
    assert_eq!((vehicle.exceptions(), depot.exceptions()), (json!({ "overflow": 1 }), json!({})));
}
