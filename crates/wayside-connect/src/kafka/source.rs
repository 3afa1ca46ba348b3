//! Reads every partition of some topics from the offsets in the position.
//!
//! It joins no group. It does commit the offsets under its client id, for tools that show the lag.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures_util::FutureExt;
use rdkafka::consumer::{CommitMode, Consumer, StreamConsumer};
use rdkafka::error::RDKafkaErrorCode::{AllBrokersDown, BrokerTransportFailure, OperationTimedOut, Resolve};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::time::{Instant, timeout_at};

use super::{CHECK_EVERY, Cluster, Complaint, METADATA_LIMIT, Partition, Shared};
use crate::settings::Given;
use crate::{BATCH_BYTES, Batch, Context, Incoming, Reader, Result, Settings, Source, async_trait};

/// The next offset to read, by topic and partition.
type Offsets = BTreeMap<String, BTreeMap<i32, i64>>;

#[derive(Clone)]
struct Topics {
    cluster: Cluster,
    starts_at_end: bool,
    most_bytes: usize,
}

struct Fetcher {
    topics: Topics,
    consumer: Shared<StreamConsumer<Complaint>>,
    assigned: Vec<Partition>,
    offsets: Offsets,
    has_moved: bool,
    check: Instant,
}

pub fn source(context: &Context, settings: &Settings) -> Result<Box<dyn Source>> {
    let mut given = Given::new(settings);
    let topics = given.list("topics", "gps")?;
    let (cluster, starts_at_end) = (Cluster::read(context, &mut given, topics)?, given.starts_at_end()?);
    given.finish()?;
    Ok(Box::new(Topics { cluster, starts_at_end, most_bytes: context.most_bytes }))
}

#[async_trait]
impl Source for Topics {
    async fn test(&self) -> Result<String> {
        self.cluster.test().await
    }

    async fn connect(&self, position: Option<&str>) -> Result<Box<dyn Reader>> {
        let (partitions, mut config) = (self.cluster.probe().await?, self.cluster.config.clone());
        config.set("group.id", self.cluster.config.get("client.id").unwrap_or("wayside"));
        config.set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
        config.set("queued.max.messages.kbytes", "16384").set("fetch.queue.backoff.ms", "10");
        let consumer = config.create_with_context(Complaint::default()).map_err(|error| self.cluster.failure(error))?;
        let consumer: Shared<StreamConsumer<Complaint>> = Shared::new(consumer);
        let mut offsets: Offsets = position.and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let is_new = |(topic, _): &&Partition| self.starts_at_end && !offsets.contains_key(topic);
        let new: Vec<_> = partitions.iter().filter(is_new).cloned().collect();
        let has_moved = !new.is_empty();
        for (topic, partition) in new {
            let name = topic.clone();
            let ends = consumer.blocking(move |it| Ok(it.fetch_watermarks(&name, partition, METADATA_LIMIT))).await?;
            offsets.entry(topic).or_default().insert(partition, ends.map_err(|error| self.cluster.failure(error))?.1);
        }
        let (topics, check) = (self.clone(), Instant::now() + CHECK_EVERY);
        let mut fetcher = Fetcher { topics, consumer, assigned: Vec::new(), offsets, has_moved, check };
        fetcher.assign(partitions).await?;
        Ok(Box::new(fetcher))
    }
}

impl Fetcher {
    fn list(&self, partitions: &[Partition], otherwise: Option<Offset>) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (topic, partition) in partitions {
            let next = self.offsets.get(topic).and_then(|offsets| offsets.get(partition));
            if let Some(offset) = next.map(|next| Offset::Offset(*next)).or(otherwise) {
                list.add_partition_offset(topic, *partition, offset).map_err(|it| self.topics.cluster.failure(it))?;
            }
        }
        Ok(list)
    }

    /// Starts on those that are not read yet.
    async fn assign(&mut self, mut partitions: Vec<Partition>) -> Result<()> {
        partitions.retain(|partition| !self.assigned.contains(partition));
        if !partitions.is_empty() {
            let list = self.list(&partitions, Some(Offset::Beginning))?;
            let assigned = self.consumer.blocking(move |consumer| Ok(consumer.incremental_assign(&list))).await?;
            assigned.map_err(|error| self.topics.cluster.failure(error))?;
            self.assigned.extend(partitions);
        }
        Ok(())
    }

    /// A message without a value deletes its key, and is no event.
    fn incoming(&self, message: &BorrowedMessage) -> Option<Incoming> {
        let origin = format!("{}/{} #{}", message.topic(), message.partition(), message.offset());
        message.payload().map(|payload| match self.topics.most_bytes {
            most_bytes if payload.len() > most_bytes => Incoming::too_large(origin, most_bytes),
            _ => Incoming { body: Bytes::copy_from_slice(payload), origin, ..Incoming::default() },
        })
    }
}

#[async_trait]
impl Reader for Fetcher {
    async fn read(&mut self) -> Result<Batch> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while bytes < BATCH_BYTES {
            if !self.has_moved && self.check <= Instant::now() {
                let cluster = self.topics.cluster.clone();
                let partitions = self.consumer.blocking(move |consumer| cluster.partitions(consumer.client())).await?;
                self.assign(partitions).await?;
                self.check = Instant::now() + CHECK_EVERY;
            }
            let next = self.consumer.recv();
            match if self.has_moved { next.now_or_never() } else { timeout_at(self.check, next).await.ok() } {
                None if self.has_moved => break,
                None => {}
                Some(Ok(message)) => {
                    messages.extend(self.incoming(&message));
                    let offsets = self.offsets.entry(message.topic().into()).or_default();
                    offsets.insert(message.partition(), message.offset() + 1);
                    (bytes, self.has_moved) = (bytes + 64 + message.payload_len(), true);
                }
                // The cluster may well do without one broker.
                Some(Err(error)) => match error.rdkafka_error_code() {
                    Some(AllBrokersDown | BrokerTransportFailure | OperationTimedOut | Resolve) => {
                        self.check = Instant::now()
                    }
                    _ => return Err(self.topics.cluster.failure(error)),
                },
            }
        }
        self.has_moved = false;
        Ok(Batch { messages, position: serde_json::to_string(&self.offsets).ok(), is_picture: false })
    }

    async fn acknowledge(&mut self) -> Result<()> {
        // Nothing depends on it.
        _ = self.consumer.commit(&self.list(&self.assigned, None)?, CommitMode::Async);
        Ok(())
    }
}
