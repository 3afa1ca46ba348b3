//! Kafka, through librdkafka, which finds the brokers and keeps the connections to them.

mod sink;
mod source;

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

pub use self::sink::sink;
pub use self::source::source;
use crate::address::{Address, Scheme};
use crate::settings::{Given, Login};
use crate::{Context, Failure, Result, blocking};

const SCHEMES: &[Scheme] = &[("kafka", 9092, false)];
const METADATA_LIMIT: Duration = Duration::from_secs(5);
/// The library hides a dead cluster and new partitions, so we ask this often.
const CHECK_EVERY: Duration = Duration::from_secs(15);

/// A topic and a number.
type Partition = (String, i32);

/// The settings that both directions have.
#[derive(Clone)]
struct Cluster {
    /// That of the first broker.
    address: Address,
    config: ClientConfig,
    topics: Vec<String>,
}

/// Keeps the library's last complaint, which says more than its error codes.
#[derive(Default)]
struct Complaint(Mutex<String>);

/// Shares a client, and closes it on a thread of its own, since that blocks.
struct Shared<T: Send + Sync + 'static>(Option<Arc<T>>);

impl Cluster {
    fn read(context: &Context, given: &mut Given, topics: Vec<String>) -> Result<Cluster> {
        let url = given.needed("url", "kafka://localhost:9092")?;
        let mut brokers = url.split(',');
        let address = Address::parse(brokers.next().filter(|_| !url.contains('@')).unwrap_or(&url), SCHEMES)?;
        let servers = url.replace("kafka://", "");
        if servers.trim_end_matches('/').contains(['/', '?']) {
            return Err(Failure("`url` must have the form kafka://HOST:9092,HOST:9092".into()));
        }
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if let Some(topic) = topics.iter().find(|topic| !topic.chars().all(is_legal)) {
            return Err(Failure(format!("`{topic}` is no topic; a name has only letters, digits, and . _ -")));
        }
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", servers.trim_end_matches('/')).set("client.id", given.client_id(context)?);
        config.set("allow.auto.create.topics", "false").set("socket.keepalive.enable", "true");
        config.set("enable.metrics.push", "false");
        if let Some(Login { user, password }) = given.login()? {
            config.set("security.protocol", "sasl_plaintext").set("sasl.mechanism", "PLAIN");
            config.set("sasl.username", user).set("sasl.password", password.unwrap_or_default());
        }
        Ok(Cluster { address, config, topics })
    }

    /// It blocks.
    fn partitions<C: ClientContext>(&self, client: &Client<C>) -> Result<Vec<Partition>> {
        let mut partitions = Vec::new();
        for name in &self.topics {
            let metadata = client.fetch_metadata(Some(name), METADATA_LIMIT);
            for topic in metadata.map_err(|error| self.address.unreachable(error))?.topics() {
                if let Some(error) = topic.error().map(RDKafkaErrorCode::from) {
                    return Err(self
                        .address
                        .failure(format!("the topic {name}: {error}; make it, and check the rights")));
                }
                partitions.extend(topic.partitions().iter().map(|partition| (name.clone(), partition.id())));
            }
        }
        partitions.sort();
        partitions.dedup();
        Ok(partitions)
    }

    /// Lists the partitions through a client that joins, reads and writes nothing.
    async fn probe(&self) -> Result<Vec<Partition>> {
        let cluster = self.clone();
        blocking(move || {
            let client: BaseConsumer<Complaint> =
                cluster.config.create_with_context(Complaint::default()).map_err(|error| cluster.failure(error))?;
            cluster.partitions(client.client()).map_err(|failure| {
                (0..100).for_each(|_| _ = client.poll(Duration::ZERO));
                let complaint = client.context().0.lock().ok().filter(|complaint| !complaint.is_empty());
                complaint.map_or(failure, |complaint| cluster.address.unreachable(complaint))
            })
        })
        .await
    }

    async fn test(&self) -> Result<String> {
        Ok(format!("{} at {} has {} partitions", self.topics.join(", "), self.address, self.probe().await?.len()))
    }

    fn failure(&self, error: KafkaError) -> Failure {
        match error {
            // In full, it would show the value.
            KafkaError::ClientConfig(_, _, key, _) => self.address.failure(format_args!("librdkafka refuses {key}")),
            error => self.address.failure(error),
        }
    }
}

impl ClientContext for Complaint {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown)
            && let Ok(mut complaint) = self.0.lock()
        {
            *complaint = reason.into();
        }
    }
}

impl ConsumerContext for Complaint {}

impl<T: Send + Sync> Shared<T> {
    fn new(client: T) -> Shared<T> {
        Shared(Some(Arc::new(client)))
    }

    async fn blocking<R: Send + 'static>(&self, work: impl FnOnce(&T) -> Result<R> + Send + 'static) -> Result<R> {
        let client = Arc::clone(self);
        blocking(move || work(&client)).await
    }
}

impl<T: Send + Sync> Deref for Shared<T> {
    type Target = Arc<T>;

    fn deref(&self) -> &Arc<T> {
        self.0.as_ref().expect("it is taken only when dropped")
    }
}

impl<T: Send + Sync> Drop for Shared<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        _ = std::thread::Builder::new().spawn(move || drop(client));
    }
}
