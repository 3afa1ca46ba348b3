//! Each user's inbox.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use wayside_store::Selection;

use super::extract::Body;
use super::page::{Page, Paging};
use super::routing::{Routes, routes};
use super::subscriptions::{Count, Message};
use crate::machine::queues::{Action, Ids, Settle};
use crate::machine::subscriptions::inbox;
use crate::problem::{Result, from_stored};
use crate::queues::message_json;
use crate::service::{Caller, Service};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_inbox)).routes(routes!(mark_read))
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
struct InboxSearch {
    /// Only those that have not been read.
    unread: bool,
    /// Only those of the subscription with this id.
    subscription: Option<String>,
    /// Only those that have this text anywhere, in any case.
    text: Option<String>,
    limit: Option<u32>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct Inbox {
    #[schema(value_type = Vec<Message>)]
    items: Vec<Box<RawValue>>,
    /// The `cursor` of the next page; null on the last.
    next: Option<String>,
    /// In the whole inbox.
    unread: i64,
}

/// List your inbox, the newest first
#[utoipa::path(get, path = "/inbox", params(InboxSearch), responses((status = 200, body = Inbox)))]
async fn list_inbox(
    State(service): State<Service>,
    caller: Caller,
    Query(search): Query<InboxSearch>,
) -> Result<Json<Inbox>> {
    let InboxSearch { unread, subscription, text, limit, cursor } = search;
    let (paging, queue, text) = (Paging { limit, cursor }, inbox(&caller.name), text.map(|text| text.to_lowercase()));
    let head = subscription.map(|id| format!("{{\"subscription\":\"{id}\"")).unwrap_or_default();
    let is_wanted = move |body: &str| {
        body.starts_with(&head) && text.as_ref().is_none_or(|text| body.to_lowercase().contains(text))
    };
    let listed = service.read(move |db| {
        let (state, limit, mut found) =
            (unread.then_some(wayside_store::State::Pending), paging.limit()? + 1, Vec::new());
        let mut selection = Selection { state, after: paging.id()?, backward: true, limit };
        while found.len() < limit as usize
            && let messages @ [.., last] = &db.messages((&queue, None), selection)?[..]
        {
            found.extend(
                messages.iter().filter(|one| is_wanted(&one.body)).map(|one| (one.id.to_string(), message_json(one))),
            );
            (selection.after, selection.limit) = (Some(last.id), 1000);
        }
        let Page { items, next } = paging.first(found, |json| from_stored(&json))?;
        Ok(Inbox { items, next, unread: db.backlog(&queue)?.pending })
    });
    listed.await.map(Json)
}

/// Mark messages of your inbox as read
#[utoipa::path(post, path = "/inbox/read", request_body = Ids, responses((status = 200, body = Count)))]
async fn mark_read(State(service): State<Service>, caller: Caller, Body(ids): Body<Ids>) -> Result<Json<Count>> {
    let settle = Settle { subscription: None, action: Action::MarkRead(ids) };
    service.submit(&caller.name, settle).await.map(|count| Json(Count { count }))
}
