//! librdkafka's mock cluster, which speaks the protocol over TCP. To kill it is to take all its brokers down.

use std::time::Duration;

use serde_json::{Value as Json, json};
use wayside_connect::rdkafka::consumer::{BaseConsumer, Consumer};
use wayside_connect::rdkafka::message::Headers;
use wayside_connect::rdkafka::mocking::MockCluster;
use wayside_connect::rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use wayside_connect::rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use wayside_connect::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::contract::{self, Peer, Promises, Received};
use crate::wayside::Wayside;
use crate::{readings, until, with};

const BROKERS: i32 = 2;
const PARTITIONS: i32 = 3;

struct Kafka {
    consumer: BaseConsumer,
    cluster: MockCluster<'static, DefaultProducerContext>,
    received: Vec<Received>,
    compressions: std::iter::Cycle<std::array::IntoIter<&'static str, 4>>,
}

fn config(cluster: &MockCluster<DefaultProducerContext>) -> ClientConfig {
    ClientConfig::new().set("bootstrap.servers", cluster.bootstrap_servers()).clone()
}

impl Kafka {
    fn new() -> Kafka {
        let (cluster, mut partitions) = (MockCluster::new(BROKERS).unwrap(), TopicPartitionList::new());
        ["in", "out"].iter().for_each(|topic| cluster.create_topic(topic, PARTITIONS, BROKERS).unwrap());
        (0..PARTITIONS).for_each(|at| partitions.add_partition_offset("out", at, Offset::Beginning).unwrap());
        let consumer: BaseConsumer =
            config(&cluster).set("group.id", "test").set("enable.auto.commit", "false").create().unwrap();
        consumer.assign(&partitions).unwrap();
        let compressions = ["gzip", "snappy", "lz4", "zstd"].into_iter().cycle();
        Kafka { consumer, cluster, received: Vec::new(), compressions }
    }

    fn settings(&self, more: Json) -> Json {
        with(json!({ "kind": "kafka", "url": format!("kafka://{}", self.cluster.bootstrap_servers()) }), more)
    }
}

impl Peer for Kafka {
    fn promises(&self) -> Promises {
        Promises { reads_once: true, passes_ids: true, ..Promises::default() }
    }

    fn source(&self) -> Json {
        self.settings(json!({ "topics": ["in"] }))
    }

    fn sink(&self) -> Option<Json> {
        Some(self.settings(json!({ "topic": "out", "key": "n" })))
    }

    fn feed(&mut self, messages: &[Vec<u8>]) {
        let compression = self.compressions.next().unwrap();
        let producer: BaseProducer = config(&self.cluster).set("compression.type", compression).create().unwrap();
        // A few go to one partition, where a bad one would block the next.
        for (at, message) in (0..).zip(messages) {
            producer.send(BaseRecord::<(), _>::to("in").partition(at / 10 % PARTITIONS).payload(message)).unwrap();
        }
        producer.flush(Duration::from_secs(120)).unwrap();
    }

    fn received(&mut self) -> Vec<Received> {
        while let Some(message) = self.consumer.poll(Duration::from_millis(100)) {
            let Ok(message) = message else { continue };
            let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
            let id =
                message.headers().unwrap().iter().find(|header| header.key == "wayside_id").and_then(|it| it.value);
            let body = text(message.payload().unwrap());
            assert_eq!(text(message.key().unwrap()), body.parse::<Json>().unwrap()["n"].to_string());
            self.received.push(Received { id: id.map(text), body });
        }
        self.received.clone()
    }

    fn kill(&mut self) {
        (1..=BROKERS).for_each(|broker| self.cluster.broker_down(broker).unwrap());
    }

    fn start(&mut self) {
        (1..=BROKERS).for_each(|broker| self.cluster.broker_up(broker).unwrap());
    }
}

#[test]
fn keeps_the_contract() {
    contract::hold(&mut Kafka::new());
}

#[test]
fn a_source_can_start_at_the_end() {
    let (mut kafka, wayside) = (Kafka::new(), Wayside::start());
    kafka.feed(&readings(0..30));
    wayside.connect("in", &with(kafka.source_definition(), json!({ "start": "new" })));
    kafka.feed(&readings(30..60));
    assert_eq!(wayside.await_readings(30), 30);
    assert_eq!(wayside.query("select min(n) as first from Reading")[0]["first"], 30);
}

#[test]
fn a_message_that_the_broker_refuses_is_a_dead_letter() {
    let (mut kafka, wayside) = (Kafka::new(), Wayside::start());
    wayside.connect("out", &kafka.sink_definition().unwrap());
    kafka.cluster.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE]);
    wayside.publish(0..1);
    let dead = until("there is a dead letter", || wayside.queue("out", "dead").pop());
    assert!(dead["error"].as_str().unwrap().contains("too large"), "{dead}");
    wayside.publish(1..2);
    assert_eq!(until("the next has come", || kafka.received().pop()).body, r#"{"n":1}"#);
}
