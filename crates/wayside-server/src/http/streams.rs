//! Messages pushed over a connection that stays open. Each reads its queue from the disk at its own pace.

use std::fmt::Write;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ws::{self, WebSocket, WebSocketUpgrade};
use axum::extract::{Extension, Path, Query, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt, stream};
use serde::Deserialize;
use tokio::time::timeout;
use utoipa::IntoParams;
use wayside_store::Message;

use super::extract::header;
use super::listen::Peer;
use super::routing::{Routes, routes};
use crate::machine::queues::{Action, Settle};
use crate::machine::subscriptions::inbox;
use crate::problem::{Problem, Result, to_json};
use crate::queues::{Follower, message_json};
use crate::service::{Caller, Service};

/// After this long without a message something else is sent, so that proxies keep the connection and its end is noticed.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const BATCH: u32 = 500;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(stream_messages)).routes(routes!(stream_inbox)).routes(routes!(open_socket))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
struct Resuming {
    /// Start after this id, rather than at the oldest message that has not been acknowledged.
    after: Option<i64>,
}

struct Feed {
    service: Service,
    caller: Caller,
    follower: Follower,
    after: i64,
}

impl Feed {
    /// None for a while is an empty batch. It can be cancelled.
    async fn next(&mut self) -> Option<Vec<Message>> {
        let messages = match timeout(KEEP_ALIVE, self.follower.next(self.after, BATCH)).await {
            Ok(messages) => messages.ok().filter(|messages| !messages.is_empty())?,
            Err(_) => Vec::new(),
        };
        self.after = messages.last().map_or(self.after, |last| last.id);
        self.service.still_knows(&self.caller).then_some(messages)
    }

    fn events(mut self, headers: &HeaderMap) -> Result<Response> {
        if let Some(last) = header(headers, "last-event-id") {
            self.after = last.parse().map_err(|_| Problem::invalid("the Last-Event-ID is not the id of a message"))?;
        }
        let parts = stream::unfold(self, async |mut feed| {
            let messages = feed.next().await?;
            let mut text = String::from(if messages.is_empty() { ":\n\n" } else { "" });
            messages.iter().for_each(|one| _ = write!(text, "id: {}\ndata: {}\n\n", one.id, message_json(one)));
            Some((text, feed))
        });
        let parts = stream::iter(["retry: 1000\n\n".to_owned()]).chain(parts).map(Ok::<_, std::convert::Infallible>);
        Ok(([("content-type", "text/event-stream"), ("x-accel-buffering", "no")], Body::from_stream(parts))
            .into_response())
    }

    /// Sending and receiving go on side by side, so a client that acknowledges as it reads never blocks on us.
    async fn converse(mut self, id: String, socket: WebSocket) {
        let (mut out, mut heard) = socket.split();
        let (service, caller) = (self.service.clone(), self.caller.clone());
        let wrong = |error| Problem::invalid(format_args!("send {{\"ids\":[...]}} or {{\"through\":ID}}: {error}"));
        let listening = async {
            while let Some(Ok(frame)) = heard.next().await {
                if let ws::Message::Text(text) = frame
                    && service.still_knows(&caller)
                {
                    let action = Action::Acknowledge(serde_json::from_str(&text).map_err(wrong)?);
                    service.submit(&caller.name, Settle { subscription: Some(id.clone()), action }).await?;
                }
            }
            Ok(())
        };
        let sending = async {
            while let Some(messages) = self.next().await {
                let frames = messages.iter().map(|one| ws::Message::text(message_json(one)));
                let frames: Vec<_> =
                    frames.chain(messages.is_empty().then(|| ws::Message::Ping(Default::default()))).collect();
                if out.send_all(&mut stream::iter(frames).map(Ok)).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let ended: Result<()> = tokio::select! {
            ended = listening => ended,
            ended = sending => ended,
        };
        let farewell = async {
            if let Err(problem) = ended {
                let _ = out.send(ws::Message::text(format!("{{\"problem\":{}}}", to_json(&problem)))).await;
            }
            out.close().await
        };
        let _ = timeout(KEEP_ALIVE, farewell).await;
    }
}

/// Stream messages as server-sent events
///
/// Each event has the message's id, and the message as its data. `Last-Event-ID` resumes. Streaming acknowledges nothing.
#[utoipa::path(
    get, path = "/subscriptions/{id}/stream", params(Resuming),
    responses((status = 200, content_type = "text/event-stream", body = String))
)]
async fn stream_messages(
    State(service): State<Service>,
    caller: Caller,
    Path(id): Path<String>,
    Query(Resuming { after }): Query<Resuming>,
    headers: HeaderMap,
) -> Result<Response> {
    Feed { follower: Follower::of(&service, &caller, &id)?, service, caller, after: after.unwrap_or(0) }
        .events(&headers)
}

/// Stream the unread messages of your inbox as server-sent events
#[utoipa::path(
    get, path = "/inbox/stream", params(Resuming), responses((status = 200, content_type = "text/event-stream", body = String))
)]
async fn stream_inbox(
    State(service): State<Service>,
    caller: Caller,
    Query(Resuming { after }): Query<Resuming>,
    headers: HeaderMap,
) -> Result<Response> {
    Feed { follower: Follower::new(&service, &inbox(&caller.name)), service, caller, after: after.unwrap_or(0) }
        .events(&headers)
}

/// Stream messages over a WebSocket
///
/// Each text frame is a message. Acknowledge by sending `{"ids":[…]}` or `{"through":ID}`.
#[utoipa::path(get, path = "/subscriptions/{id}/socket", params(Resuming), responses((status = 101)))]
async fn open_socket(
    State(service): State<Service>,
    Extension(peer): Extension<Peer>,
    caller: Caller,
    Path(id): Path<String>,
    Query(Resuming { after }): Query<Resuming>,
    upgrade: WebSocketUpgrade,
) -> Result<Response> {
    let feed = Feed { follower: Follower::of(&service, &caller, &id)?, service, caller, after: after.unwrap_or(0) };
    Ok(upgrade.read_buffer_size(8 << 10).max_message_size(1 << 20).on_upgrade(async move |socket| {
        feed.converse(id, socket).await;
        drop(peer);
    }))
}
