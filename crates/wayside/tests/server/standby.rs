//! A primary and its standby, each a real process.

use std::sync::atomic::{AtomicU64, Ordering};

use super::*;

const RULES: &str = "create schema Sent(n long); create schema Shipped(id string);
    @name('all') select n from Sent;
    @name('overdue') select s.id as id from pattern [every s=Shipped -> timer:interval(3 weeks)]";

fn standby_of(primary: &Server, options: &str) -> Server {
    let mut standby = Server::new(&format!("--standby-of {} {options}", primary.url), "");
    standby.admin = primary.admin.clone();
    standby
}

impl Client {
    #[track_caller]
    fn await_standby(&self, pointer: &str, expected: Json) {
        until(&format!("{pointer} is {expected}"), || {
            (self.get("/standby").ok().pointer(pointer) == Some(&expected)).then_some(())
        });
    }

    fn send_batch(&self, batch: u64) -> Option<u16> {
        let events =
            lines((batch * 50..(batch + 1) * 50).map(|n| json!({ "@type": "Sent", "@time": EIGHT + 1, "n": n })));
        self.header("idempotency-key", &batch.to_string())
            .try_call("POST", "/events", events)
            .ok()
            .map(|answer| answer.status)
    }
}

#[test]
fn a_synchronous_primary_is_killed_under_load_and_its_standby_has_all_that_was_acknowledged() {
    let mut primary = Server::with(EVENT_CLOCK, "[retention]\nreplay = '20ms'");
    primary.deploy("rules", RULES);
    let (all, overdue) = (primary.subscribe("all"), primary.subscribe("overdue"));
    primary.publish([json!({ "@type": "Shipped", "@time": EIGHT, "id": "copied" })]);
    let mut standby = standby_of(&primary, &format!("{EVENT_CLOCK} --synchronous"));
    standby.run();
    primary.await_standby("/synchronous", json!(true));
    standby
        .post("/events", gps(0, "a", 1.0).to_string().replace("Gps", "Sent"))
        .problem(503, "this server is a standby");
    assert_eq!([primary.get("//readyz").status, standby.get("//readyz").status], [200, 503]);
    primary.publish([json!({ "@type": "Shipped", "@time": EIGHT, "id": "followed" })]);
    assert_eq!(primary.send_batch(0), Some(200));
    assert_eq!(items(&primary.take(&all)).len(), 50);

    // Each sender stops at its first batch that is not acknowledged.
    let (next, client) = (AtomicU64::new(1), primary.admin.clone());
    let unanswered: Vec<u64> = std::thread::scope(|scope| {
        let send = || {
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .find(|batch| client.send_batch(*batch) != Some(200))
        };
        let senders = [(); 4].map(|()| scope.spawn(send));
        until("the load has run a while", || (next.load(Ordering::Relaxed) > 60).then_some(()));
        primary.kill();
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    assert!(standby.wayside().arg("promote").env("WAYSIDE_TOKEN", standby.token()).status().unwrap().success());
    assert_eq!(standby.get("//readyz").status, 200);
    unanswered.into_iter().for_each(|batch| assert_eq!(standby.send_batch(batch), Some(200)));

    let count = next.into_inner() * 50;
    assert_eq!(
        standby.query("select count(*) as n, count(distinct n) as different from Sent"),
        json!([{ "n": count, "different": count }])
    );
    let messages: Vec<_> =
        std::iter::repeat_with(|| standby.take(&all)).take_while(|some| *some != json!([])).collect();
    let ids: Vec<_> = messages.iter().flat_map(items).map(|message| message["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, (51..=count).collect::<Vec<_>>());
    standby.advance(21 * 86_400);
    assert_eq!(standby.column(&overdue, "id"), "copied followed");

    standby.kill();
    assert!(standby.refusal().contains("has been promoted; start it without --standby-of"));
    standby.options = EVENT_CLOCK.into();
    standby.run();
    assert_eq!(standby.query("select count(*) as n from Sent"), json!([{ "n": count }]));
}

#[test]
fn a_primary_without_its_synchronous_standby_acknowledges_and_shows_nothing_until_it_is_back_or_detached() {
    let primary = Server::with(EVENT_CLOCK, "[retention]\nreplay = '1ms'\n[standby]\npatience = '2s'");
    primary.deploy("rules", RULES);
    let (all, mut standby) = (primary.subscribe("all"), standby_of(&primary, "--synchronous"));
    standby.run();
    primary.await_standby("/synchronous", json!(true));
    standby.kill();
    assert_eq!([0, 1].map(|batch| primary.send_batch(batch)), [Some(503); 2]);
    primary.get(&format!("{all}/messages")).problem(503, "the standby does not confirm");

    standby.run();
    until("it is acknowledged", || primary.send_batch(1).filter(|status| *status == 200));
    assert_eq!(standby.query("select count(*) as n from Sent"), json!([{ "n": 100 }]));
    standby.stop();
    assert_eq!(primary.delete("/standby").ok()["synchronous"], false);
    assert_eq!(primary.send_batch(2), Some(200));
}

#[test]
fn a_promotion_fences_the_old_primary_which_can_come_back_as_a_standby_with_an_empty_folder() {
    let mut old = links::start("");
    old.deploy("rules", RULES);
    let mut new = standby_of(&old, "");
    new.run();
    assert_eq!(old.send_batch(0), Some(200));
    new.await_standby("/entry", old.get("/standby").ok()["entry"].take());
    assert!(standby_of(&old, "").refusal().contains("has a standby already"));
    assert_eq!([0, 1].map(|_| new.post("/standby/promote", "").ok()["role"].take()), ["primary", "primary"]);
    old.await_standby("/role", json!("fenced"));
    old.post("/events?type=Sent", "n\n1").problem(503, "has been promoted");
    assert_eq!((old.get("//readyz").status, new.send_batch(1)), (503, Some(200)));
    old.kill();
    assert!(old.refusal().contains("has been promoted"));

    old.options = format!("--standby-of {}", new.url);
    old.run();
    until("it is refused", || {
        old.get("/standby").ok()["health"]["error"].as_str()?.contains("with an empty data folder").then_some(())
    });
    old.kill();
    fs::remove_dir_all(old.path("data")).unwrap();
    old.run();
    assert_eq!(new.send_batch(2), Some(200));
    until("it follows", || (old.query("select count(*) as n from Sent") == json!([{ "n": 150 }])).then_some(()));
}
