//! Random trees of servers, whose links lose frames and break, against what one server would deliver.
//!
//! The servers are real, with their writers and stores. Only the sockets are left out, so one seed is one run.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use serde_json::{Value as Json, json};
use wayside_store::{State, Store};

use super::definition::{Definition, attribute};
use super::filter::twin::condition;
use super::link::{Frame, SEVERED, Session};
use super::qualities::{Order, Qualities};
use crate::config::Config;
use crate::machine::accounts::{ADMIN, PutAccount, Rights, Role};
use crate::machine::channels::{PutChannel, PutOffer};
use crate::machine::clock::Start;
use crate::machine::links::{PutLink, Settings};
use crate::machine::subscriptions::{Subscribe, Subscription, Unsubscribe};
use crate::problem::Problem;
use crate::queues::Follower;
use crate::secret::uuid;
use crate::service::Service;

const CHANNELS: [&str; 2] = ["A", "B"];

struct Node {
    service: Service,
    _folder: tempfile::TempDir,
}

/// A link, and while it is up each end's session with the frames on their way to it.
struct Wire {
    ends: [usize; 2],
    sessions: Option<[(Session, VecDeque<Frame>); 2]>,
}

#[derive(Default)]
struct Network {
    nodes: Vec<Node>,
    wires: Vec<Wire>,
}

impl Node {
    async fn start() -> Node {
        // Syncing is not what is tried here.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let config = Config::parse("[limits]\nmin_free_disk = 0", folder.path()).unwrap();
        let start = Start { timing: config.time.clone(), limits: config.engine, has_folder: false, id: uuid() };
        let (service, _) = Service::start(config, Store::open(folder.path()).unwrap()).unwrap();
        service.submit("", start).await.unwrap();
        let rights = Rights { roles: vec![Role::Admin], ..Rights::default() };
        service.submit("", PutAccount { name: ADMIN.into(), rights, password_hash: None }).await.unwrap();
        for (name, order) in CHANNELS.into_iter().zip([Order::Fifo, Order::Priority]) {
            let attributes =
                [("id", "int"), ("n", "int"), ("x", "double"), ("s", "string"), ("b", "boolean")].map(attribute).into();
            let qualities = Qualities { order: Some(order), batch: Some(7), ..Qualities::default() };
            let definition = Definition { attributes, qualities, ..Definition::default() };
            service.submit("", PutChannel { name: name.into(), definition }).await.unwrap();
        }
        Node { service, _folder: folder }
    }

    async fn publish(&self, event: &Json) {
        let admin = self.service.caller_for(ADMIN).unwrap();
        assert_eq!(
            self.service.publish(&admin, Default::default(), None, event.to_string().into()).await.unwrap().accepted,
            1
        );
    }

    async fn subscribe(&self, new: &Subscription) -> bool {
        self.service.submit(ADMIN, Subscribe { subscription: new.clone(), most: 100 }).await.is_ok()
    }

    /// The ids of all the events that a subscription has got.
    async fn got(&self, id: &str) -> Vec<i64> {
        let (mut follower, mut ids, mut after) = (Follower::new(&self.service, id), Vec::new(), 0);
        while let messages @ [.., last] = &follower.read(State::Pending, after, 1000).await.unwrap()[..] {
            ids.extend(
                messages
                    .iter()
                    .map(|one| serde_json::from_str::<Json>(&one.body).unwrap()["row"]["id"].as_i64().unwrap()),
            );
            after = last.id;
        }
        ids.sort_unstable();
        ids
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.service.stop_writer();
    }
}

impl Network {
    async fn link(&mut self, ends: [usize; 2]) {
        for (own, other) in [(ends[0], ends[1]), (ends[1], ends[0])] {
            let settings = Some(Settings { account: Some(ADMIN.into()), ..Settings::default() });
            self.nodes[own]
                .service
                .submit("", PutLink { name: other.to_string(), settings, epoch: uuid() })
                .await
                .unwrap();
        }
        self.wires.push(Wire { ends, sessions: None });
    }

    /// Connects a wire if need be, and lets one end hear a frame and speak. Tells whether anything has happened.
    async fn step(&mut self, wire: usize, end: usize) -> Result<bool, Problem> {
        let Wire { ends: [a, b], sessions } = &mut self.wires[wire];
        if sessions.is_none() {
            let (first, to_second) = Session::open(&self.nodes[*a].service, &b.to_string()).await?;
            let (second, to_first) = Session::open(&self.nodes[*b].service, &a.to_string()).await?;
            *sessions = Some([(first, [to_first].into()), (second, [to_second].into())]);
        }
        let both = sessions.as_mut().unwrap();
        let (session, frames) = &mut both[end];
        let (is_busy, mut said) = (!frames.is_empty(), Vec::new());
        if let Some(frame) = frames.pop_front() {
            said.extend(session.hear(frame).await?);
        }
        said.extend(session.speak().await?.0);
        let is_busy = is_busy || !said.is_empty();
        both[1 - end].1.extend(said);
        Ok(is_busy)
    }

    /// A few steps here and there. A wire that breaks loses what is on it.
    async fn stir(&mut self, random: &mut Rng) {
        for _ in 0..random.usize(..8) {
            let wire = random.usize(..self.wires.len());
            match random.u8(..7) {
                0 => self.wires[wire].sessions = None,
                _ => _ = self.step(wire, random.usize(..2)).await.unwrap(),
            }
        }
    }

    async fn settle(&mut self) {
        let mut is_busy = true;
        while std::mem::take(&mut is_busy) {
            for step in 0..2 * self.wires.len() {
                is_busy |= self.step(step / 2, step % 2).await.unwrap();
            }
        }
    }

    /// How many events each end of each wire has received.
    async fn crossings(&self) -> Vec<u64> {
        let mut counts = Vec::new();
        for (own, other) in self.wires.iter().flat_map(|Wire { ends: [a, b], .. }| [(*a, *b), (*b, *a)]) {
            let count =
                self.nodes[own].service.ask(move |machine| Ok(machine.link_named(&other.to_string())?.received));
            counts.push(count.await.unwrap());
        }
        counts
    }
}

fn subscription(random: &mut Rng, channel: &str) -> Subscription {
    let filters: Vec<_> = (0..random.usize(1..3))
        .map(|_| format!("({}) and ({})", condition(random, 1, false), condition(random, 0, true)))
        .collect();
    let new = Subscription { id: uuid(), user: ADMIN.into(), ..Subscription::default() };
    match random.u8(..3) {
        0 => Subscription {
            epl: Some(format!("select e.id as id from pattern [every e={channel}({})]", filters[0])),
            ..new
        },
        _ => Subscription { channel: Some(channel.into()), filters, ..new },
    }
}

/// Tells how many events have been delivered, how many have crossed a link, and how many would have in a flood.
async fn run(seed: u64) -> [usize; 3] {
    let (random, mut network, single) = (&mut Rng::with_seed(seed), Network::default(), Node::start().await);
    for node in 0..random.usize(2..7) {
        network.nodes.push(Node::start().await);
        if node > 0 {
            network.link([random.usize(..node), node]).await;
        }
    }
    let (mut subscriptions, mut offers, mut published, mut delivered) = (Vec::new(), BTreeMap::new(), 0, 0);
    for _ in 0..4 {
        for _ in 0..8 {
            let (node, channel) = (random.usize(..network.nodes.len()), CHANNELS[random.usize(..2)]);
            let (new, service) = (subscription(random, channel), &network.nodes[node].service);
            match random.u8(..6) {
                0 if !subscriptions.is_empty() => {
                    let (node, id): (usize, String) = subscriptions.swap_remove(random.usize(..subscriptions.len()));
                    network.nodes[node].service.submit(ADMIN, Unsubscribe { id }).await.unwrap();
                }
                0..3 => {
                    let n =
                        Some(random.i32(0..3)).filter(|_| random.u8(..5) > 0 || !offers.contains_key(&(node, channel)));
                    let offer = PutOffer {
                        channel: channel.into(),
                        name: "own".into(),
                        filters: n.map(|n| vec![format!("n between {n} and {}", n + 1)]),
                    };
                    service.submit(ADMIN, offer).await.unwrap();
                    offers.remove(&(node, channel));
                    offers.extend(n.map(|n| ((node, channel), n)));
                }
                _ if single.subscribe(&new).await => {
                    assert!(network.nodes[node].subscribe(&new).await);
                    subscriptions.push((node, new.id));
                }
                _ => {}
            }
            network.stir(random).await;
        }
        network.settle().await;
        let (before, first) = (network.crossings().await, published);
        for _ in 0..if offers.is_empty() { 0 } else { 30 } {
            let (&(node, channel), n) = random.choice(&offers).unwrap();
            let (x, s) = (
                f64::from(random.i8(-1..6)) / 2.0,
                random.choice([None, Some("a"), Some("b"), Some("ab"), Some("ba")]),
            );
            let event = json!({
                "@type": channel, "header": { "priority": random.u8(..5) },
                "id": published, "n": n + random.i32(0..2), "x": x, "s": s, "b": random.bool(),
            });
            published += 1;
            single.publish(&event).await;
            network.nodes[node].publish(&event).await;
            network.stir(random).await;
        }
        network.settle().await;
        for (after, before) in network.crossings().await.chunks(2).zip(before.chunks(2)) {
            assert!(
                after.iter().sum::<u64>() - before.iter().sum::<u64>() <= published - first,
                "seed {seed}: an event has crossed twice"
            );
        }
    }
    for (node, id) in &subscriptions {
        let expected = single.got(id).await;
        assert_eq!(network.nodes[*node].got(id).await, expected, "seed {seed}");
        delivered += expected.len();
    }
    [delivered, network.crossings().await.iter().sum::<u64>() as usize, published as usize * network.wires.len()]
}

#[tokio::test]
async fn a_tree_of_servers_delivers_exactly_what_one_would() {
    let mut totals = [0; 3];
    for seed in 0..16 {
        totals.iter_mut().zip(run(seed).await).for_each(|(total, count)| *total += count);
    }
    let [delivered, crossed, flooded] = totals;
    assert!(delivered > 1000 && crossed > 500 && crossed < flooded / 2, "{totals:?}");
}

#[tokio::test]
async fn links_that_close_a_cycle_at_the_same_moment_are_found_out() {
    for seed in 0..5 {
        let (random, mut network) = (&mut Rng::with_seed(seed), Network::default());
        for _ in 0..4 {
            network.nodes.push(Node::start().await);
        }
        for node in 0..4 {
            network.link([node, (node + 1) % 4]).await;
        }
        let mut refusal = None;
        for _ in 0..1000 {
            refusal = refusal.or(network.step(random.usize(..4), random.usize(..2)).await.err());
        }
        assert_eq!(refusal.unwrap().code, SEVERED);
    }
}
