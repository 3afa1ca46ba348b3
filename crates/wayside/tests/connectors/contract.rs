//! What every connector promises. Numbered readings go from a server into Wayside, and back out to it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::wayside::{MOST_BYTES, Wayside};
use crate::{SECRET, readings, until, with};

/// So many readings are on their way at each kill.
const STREAM: u64 = 2500;

/// A message as its receiver has it.
#[derive(Clone)]
pub struct Received {
    pub id: Option<String>,
    pub body: String,
}

#[derive(Clone, Copy, Default)]
pub struct Promises {
    pub reads_once: bool,
    pub writes_once: bool,
    pub passes_ids: bool,
    /// It polls one document, which must be readable as a whole.
    pub is_picture: bool,
}

/// The other end, reached through clients that are not Wayside's.
pub trait Peer {
    fn promises(&self) -> Promises;

    /// The kind and its settings.
    fn source(&self) -> Json;

    fn sink(&self) -> Option<Json> {
        None
    }

    /// Returns once the server has taken them.
    fn feed(&mut self, messages: &[Vec<u8>]);

    /// All that the sink has delivered so far.
    fn received(&mut self) -> Vec<Received> {
        Vec::new()
    }

    fn kill(&mut self);

    fn start(&mut self);

    fn source_definition(&self) -> Json {
        with(self.source(), json!({ "direction": "source", "type": "Reading" }))
    }

    fn sink_definition(&self) -> Option<Json> {
        self.sink().map(|sink| with(sink, json!({ "direction": "sink", "statement": "all" })))
    }
}

struct Trial<'a> {
    peer: &'a mut dyn Peer,
    wayside: Wayside,
    /// By name; `in` is first.
    connectors: Vec<(&'static str, Json)>,
    /// The readings below this number have been sent.
    sent: u64,
}

pub fn hold(peer: &mut dyn Peer) {
    let connectors = [("in", Some(peer.source_definition())), ("out", peer.sink_definition())];
    let connectors = connectors.into_iter().filter_map(|(name, definition)| Some((name, definition?))).collect();
    let mut trial = Trial { peer, wayside: Wayside::start(), connectors, sent: 0 };
    trial.connection_test();
    trial.round_trip();
    trial.bad_messages();
    trial.server_killed();
    trial.wayside_killed();
    for (name, _) in &trial.connectors {
        trial.wayside.ok("DELETE", &format!("/connectors/{name}"), "");
    }
}

impl Trial<'_> {
    fn next(&mut self, count: u64) -> std::ops::Range<u64> {
        self.sent += count;
        self.sent - count..self.sent
    }

    fn feed(&mut self, count: u64) {
        let numbers = self.next(count);
        self.peer.feed(&readings(numbers));
    }

    fn connection_test(&self) {
        for (_, definition) in &self.connectors {
            assert_ne!(self.wayside.test(definition, 200), "");
            if definition.to_string().contains(SECRET) {
                let wrong = definition.to_string().replace(SECRET, &format!("{SECRET}-wrong"));
                let said = self.wayside.test(&wrong.parse().unwrap(), 502);
                assert!(said.contains("127.0.0.1") && said.contains("; check"), "{said}");
            }
            let said = self.wayside.test(&with(definition.clone(), json!({ "pasword": SECRET })), 400);
            assert!(said.contains("`pasword` is no setting here; there are"), "{said}");
            if let Some(url) = definition["url"].as_str() {
                let url = url.replace("://", &format!("://me:{SECRET}@"));
                let said = self.wayside.test(&with(definition.clone(), json!({ "url": url })), 400);
                assert!(said.contains("`url` must not hold credentials"), "{said}");
            }
        }
    }

    fn round_trip(&mut self) {
        self.connectors.iter().for_each(|(name, definition)| self.wayside.connect(name, definition));
        self.feed(10);
        assert_eq!(self.check("at first"), self.sent);
        // A test disturbs nothing.
        for (name, _) in &self.connectors {
            self.wayside.ok("POST", &format!("/connectors/{name}/test"), "");
        }
    }

    fn bad_messages(&mut self) {
        let mut bad = vec![(br#"{"n":"many"}"#.to_vec(), "many")];
        if !self.peer.promises().is_picture {
            bad.push((b"{\"n\": torn\xff".into(), "torn"));
            bad.push((vec![b'x'; 2 * MOST_BYTES], "it has more than 200000 bytes"));
        }
        let mut messages = Vec::new();
        for (message, _) in &bad {
            messages.push(message.clone());
            messages.extend(readings(self.next(2)));
        }
        self.peer.feed(&messages);
        assert_eq!(self.check("among bad messages"), self.sent);
        let refused = self.wayside.refused();
        assert!(bad.iter().all(|(_, sign)| refused.contains(sign)), "{refused:.3000}");
        for (name, _) in &self.connectors {
            assert_eq!(self.wayside.health(name)["failures"], 0);
        }
    }

    /// Lets a backlog loose in both directions, and returns when the first of it has moved.
    fn stream(&mut self) {
        self.connectors.iter().for_each(|(name, definition)| self.wayside.pause(name, definition));
        self.feed(STREAM);
        let numbers = self.next(STREAM);
        self.wayside.publish(numbers);
        for (name, definition) in &self.connectors {
            self.wayside.ok("PUT", &format!("/connectors/{name}"), definition);
        }
        let has_moved = || self.connectors.iter().any(|(name, _)| self.wayside.health(name)["messages"] != 0);
        until("the stream flows", || has_moved().then_some(()));
    }

    fn server_killed(&mut self) {
        self.stream();
        self.peer.kill();
        let numbers = self.next(10);
        self.wayside.publish(numbers);
        assert_ne!(self.wayside.await_state("in", "failing")["error"].as_str().unwrap(), "");
        self.wayside.test(&self.connectors[0].1, 502);
        self.peer.start();
        self.feed(10);
        self.check("after the server was killed");
    }

    fn wayside_killed(&mut self) {
        self.stream();
        self.wayside.kill();
        self.feed(STREAM);
        self.wayside.run("");
        until("the stream flows again", || (self.wayside.health("in")["messages"] != 0).then_some(()));
        self.wayside.kill();
        self.wayside.run("");
        self.feed(10);
        self.check("after Wayside was killed");
    }

    /// Waits until nothing is missing at either end, and tells how many readings Wayside has stored.
    fn check(&mut self, when: &str) -> u64 {
        let (stored, promises) = (self.wayside.await_readings(self.sent), self.peer.promises());
        assert!(stored == self.sent || !promises.reads_once, "{when}, {} readings are stored as {stored}", self.sent);
        if self.connectors.len() == 1 {
            return stored;
        }
        let number = |message: &Received| message.body.parse::<Json>().unwrap()["n"].as_u64().unwrap();
        until("the sink's queue is empty", || self.wayside.queue("out", "messages").is_empty().then_some(()));
        let received = until(&format!("all is delivered {when}"), || {
            let received = self.peer.received();
            received.iter().map(number).collect::<BTreeSet<_>>().into_iter().eq(0..self.sent).then_some(received)
        });
        assert!(received.len() as u64 == stored || !promises.writes_once, "{when}, {stored} are {}", received.len());
        if promises.passes_ids {
            let mut ids = BTreeMap::new();
            for message in &received {
                assert_eq!(*ids.entry(message.id.clone().unwrap()).or_insert(number(message)), number(message));
            }
            assert!(ids.len() as u64 == stored || !promises.reads_once, "{when}, {stored} have {} ids", ids.len());
        }
        stored
    }
}

/// A row with a `note` of so many bytes, which the receiver refuses, becomes a dead letter between two good ones.
pub fn rejects(peer: &mut dyn Peer, sink: Json, note_bytes: usize, reason: &str) {
    let wayside = Wayside::start();
    let text = format!("case when n = 1 then '{}' else '' end", "x".repeat(note_bytes));
    wayside.connect(
        "out",
        &with(sink, json!({ "direction": "sink", "epl": format!("select n, {text} as note from Reading") })),
    );
    wayside.publish(0..3);
    let numbers = |received: Vec<Received>| {
        BTreeSet::from_iter(received.iter().filter_map(|message| message.body.parse::<Json>().unwrap()["n"].as_u64()))
    };
    until("the good messages are delivered", || (numbers(peer.received()) == [0, 2].into()).then_some(()));
    let dead = until("there is a dead letter", || Some(wayside.queue("out", "dead")).filter(|dead| !dead.is_empty()));
    assert!(dead.len() == 1 && dead[0]["row"]["n"] == 1, "{dead:?}");
    assert!(dead[0]["error"].as_str().unwrap().contains(reason), "{}", dead[0]["error"]);
}
