//! Sends persistent messages that a JMS consumer gets as text.

use super::{Broker, Connection};
use crate::settings::Given;
use crate::{Context, Failure, ID_HEADER, Outgoing, Rejected, Result, Settings, Sink, Writer, async_trait};

struct Producer {
    connection: Connection,
    destination: String,
}

pub fn sink(context: &Context, settings: &Settings) -> Result<Box<dyn Sink>> {
    let mut given = Given::new(settings);
    let broker = Broker::read(context, &mut given)?;
    given.finish()?;
    Ok(Box::new(broker))
}

#[async_trait]
impl Sink for Broker {
    async fn test(&self) -> Result<String> {
        Broker::test(self).await
    }

    async fn connect(&self) -> Result<Box<dyn Writer>> {
        let (connection, _) = Broker::connect(self, None).await?;
        Ok(Box::new(Producer { connection, destination: self.destination.clone() }))
    }
}

#[async_trait]
impl Writer for Producer {
    async fn send(&mut self, messages: &[Outgoing]) -> Result<Option<Rejected>> {
        self.connection.write("BEGIN", &[("transaction", "batch")], b"");
        for message in messages {
            let length = message.body.len().to_string();
            let is_text = !message.body.contains(&0) && str::from_utf8(&message.body).is_ok();
            let mut headers = vec![
                ("destination", self.destination.as_str()),
                ("transaction", "batch"),
                // Without a receipt, the refusal of a message may come after the receipt of the commit.
                ("receipt", "send"),
                ("persistent", "true"),
                ("content-type", message.media_type),
                (ID_HEADER, &message.id),
            ];
            // To ActiveMQ, a message with a length is one of bytes.
            headers.extend((!is_text).then_some(("content-length", length.as_str())));
            self.connection.write("SEND", &headers, &message.body);
        }
        self.connection.commit(drop).await.map(|()| None)
    }

    async fn lost(&mut self) -> Failure {
        loop {
            if let Err(failure) = self.connection.next().await {
                return failure;
            }
        }
    }
}
