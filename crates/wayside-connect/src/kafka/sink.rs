//! Produces to a topic, idempotently, and waits for all replicas.

use rdkafka::error::KafkaError;
use rdkafka::error::RDKafkaErrorCode::{InvalidRecord, MessageSizeTooLarge};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use serde_json::Value;

use super::{CHECK_EVERY, Cluster, Shared};
use crate::address::ANSWER_LIMIT;
use crate::settings::Given;
use crate::{Context, Failure, ID_HEADER, Outgoing, Rejected, Result, Settings, Sink, Writer, async_trait};

#[derive(Clone)]
struct Topic {
    cluster: Cluster,
    /// The column that is the key. Without one, the key is `name`, so that one partition keeps all in order.
    key: Option<String>,
    name: String,
}

struct Sender {
    topic: Topic,
    producer: Shared<FutureProducer>,
}

pub fn sink(context: &Context, settings: &Settings) -> Result<Box<dyn Sink>> {
    let mut given = Given::new(settings);
    let topic = given.needed("topic", "alerts")?;
    let (cluster, key) = (Cluster::read(context, &mut given, vec![topic])?, given.text("key")?);
    given.finish()?;
    Ok(Box::new(Topic { cluster, key, name: context.name.clone() }))
}

#[async_trait]
impl Sink for Topic {
    async fn test(&self) -> Result<String> {
        self.cluster.test().await
    }

    async fn connect(&self) -> Result<Box<dyn Writer>> {
        self.cluster.probe().await?;
        let mut config = self.cluster.config.clone();
        config.set("enable.idempotence", "true").set("message.timeout.ms", "30000");
        // As Java's producers choose.
        config.set("partitioner", "murmur2_random");
        let producer = Shared::new(config.create().map_err(|error| self.cluster.failure(error))?);
        Ok(Box::new(Sender { topic: self.clone(), producer }))
    }
}

impl Sender {
    fn key(&self, message: &Outgoing) -> String {
        let column = self.topic.key.as_ref();
        match column.and_then(|column| Some(serde_json::from_str::<Value>(&message.row).ok()?.get_mut(column)?.take()))
        {
            Some(Value::String(key)) => key,
            None | Some(Value::Null) => self.topic.name.clone(),
            Some(key) => key.to_string(),
        }
    }

    /// Gives the first message that has failed.
    async fn produce(&self, messages: &[Outgoing]) -> Option<(usize, KafkaError)> {
        let (mut deliveries, mut failed) = (Vec::new(), None);
        for (index, message) in messages.iter().enumerate() {
            let headers = OwnedHeaders::new().insert(Header { key: ID_HEADER, value: Some(&message.id) });
            let headers = headers.insert(Header { key: "content-type", value: Some(message.media_type) });
            let (topic, key) = (&self.topic.cluster.topics[0], self.key(message));
            match self
                .producer
                .send_result(FutureRecord::to(topic).key(&key).payload(&message.body[..]).headers(headers))
            {
                Ok(delivery) => deliveries.push(delivery),
                Err((error, _)) => {
                    failed = Some((index, error));
                    break;
                }
            }
        }
        for (index, delivery) in deliveries.into_iter().enumerate() {
            if let Err(error) = delivery.await.map_or(Err(KafkaError::Canceled), |sent| sent.map_err(|it| it.0)) {
                return Some((index, error));
            }
        }
        failed
    }
}

#[async_trait]
impl Writer for Sender {
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>> {
        // A broker refuses a whole batch for one message, so after that they go one by one.
        let (cluster, mut index, mut most) = (&self.topic.cluster, 0, messages.len());
        while index < messages.len() {
            let some = &messages[index..messages.len().min(index + most)];
            match cluster.address.within(ANSWER_LIMIT, async { Ok(self.produce(some).await) }).await? {
                None => index += some.len(),
                Some((_, error))
                    if !matches!(error.rdkafka_error_code(), Some(MessageSizeTooLarge | InvalidRecord)) =>
                {
                    return Err(cluster.failure(error));
                }
                Some((_, error)) if some.len() == 1 => return Ok(Some(Rejected { index, reason: error.to_string() })),
                Some((taken, _)) => (index, most) = (index + taken, 1),
            }
        }
        Ok(None)
    }

    async fn lost(&mut self) -> Failure {
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            let cluster = self.topic.cluster.clone();
            if let Err(failure) = self.producer.blocking(move |producer| cluster.partitions(producer.client())).await {
                return failure;
            }
        }
    }
}
