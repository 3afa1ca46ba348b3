//! The primary's end. It sends entries, each after its length, and is sent the number of the last that is on disk.

use std::convert::Infallible;
use std::io::Read;

use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket};
use futures_util::{SinkExt, StreamExt};
use tokio::time::timeout;
use wayside_store::wire::Put;

use super::{Call, PULSE, fenced};
use crate::connect::health::State;
use crate::machine::succession::Succeed;
use crate::problem::{Problem, Result};
use crate::service::{Service, blocking};

const PART_BYTES: usize = 1 << 20;

fn lost(why: impl std::fmt::Display) -> Problem {
    Problem::new(502, "unreachable", format_args!("the connection to the standby is lost: {why}"))
}

/// Refuses a caller that cannot follow this log, and yields to one that has taken over.
pub async fn admit(service: &Service, actor: &str, call: &Call) -> Result<()> {
    if service.replication.is_standby() {
        return Err(Problem::conflict("this server is a standby itself; follow the primary"));
    }
    let (actor, server, term, after, run) =
        (actor.to_owned(), call.server.clone(), call.term, call.after, call.run.clone());
    let judged = service.transact_here(move |writer| {
        let (state, anew) = (&writer.machine.state, "start the standby with an empty data folder");
        let why = match () {
            _ if state.succession.is_fenced => return Err(fenced()),
            _ if server.is_empty() => return Ok(()),
            _ if server != state.id => "the standby has the data of another server",
            _ if term > state.succession.term => return writer.submit(&actor, &Succeed::Fence, &[]).and(Err(fenced())),
            _ if after > state.seq || state.succession.run_of(after) != run => {
                "the standby has entries that this server has not"
            }
            _ if after < state.seq && !matches!(writer.db().entry(after + 1), Ok(Some(_))) => {
                "the log no longer reaches back so far"
            }
            _ => return Ok(()),
        };
        Err(Problem::conflict(format_args!("{why}; {anew}")))
    });
    judged.await
}

async fn attach(service: &Service, is_synchronous: bool) -> Result<()> {
    service.transact_here(move |writer| writer.submit("", &Succeed::Attach { is_synchronous }, &[])).await
}

async fn send_copy(service: &Service, socket: &mut WebSocket) -> Result<()> {
    let own = service.clone();
    let mut copy =
        blocking(move || own.with_db(|db| Ok(db.copy(&own.config.data, own.config.limits.min_free_disk.0)?))).await?;
    loop {
        let mut part = Vec::new();
        let read = move || Ok((copy.by_ref().take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)?, copy));
        (part, copy) = blocking(read).await?;
        let is_last = part.is_empty();
        socket.send(Message::Binary(part.into())).await.map_err(lost)?;
        if is_last {
            return Ok(());
        }
    }
}

async fn send_log(service: &Service, call: &Call, socket: WebSocket) -> Result<Infallible> {
    let ((mut out, mut heard), own) = (socket.split(), &service.replication);
    let (mut synced, mut sent) = (own.synced.subscribe(), call.after);
    let sending = async {
        loop {
            let (reader, last) = (service.clone(), *synced.borrow());
            let read = move |db: &wayside_store::Db| {
                let mut part = Vec::new();
                while sent < last && part.len() < PART_BYTES {
                    sent += 1;
                    part.bytes(&db.entry(sent)?.ok_or_else(|| lost("the log no longer reaches back so far"))?);
                }
                Ok((Bytes::from(part), sent))
            };
            let part;
            (part, sent) = blocking(move || reader.with_db(read)).await?;
            out.send(Message::Binary(part)).await.map_err(lost)?;
            let _ = timeout(PULSE, synced.wait_for(|synced| *synced > sent)).await;
        }
    };
    let hearing = async {
        // Answers wait for a standby only from when it has caught up, unless they have done so before.
        let mut catches_up = Some(*own.synced.borrow()).filter(|_| call.synchronous);
        loop {
            let message = timeout(PULSE * 12, heard.next()).await.map_err(lost)?.ok_or_else(|| lost("it has gone"))?;
            let seq = message
                .map_err(lost)?
                .to_text()
                .ok()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| lost("it has gone"))?;
            own.confirmed.send_replace(seq);
            if catches_up.take_if(|goal| seq >= *goal).is_some() {
                attach(service, true).await?;
            }
        }
    };
    let mut views = service.view.subscribe();
    tokio::select! {
        ended = sending => ended,
        ended = hearing => ended,
        _ = views.wait_for(|view| !view.has_standby) => Err(lost("it has been detached")),
    }
}

/// Serves a caller that has been [admitted](admit).
pub async fn serve(service: &Service, call: Call, mut socket: WebSocket) {
    let own = &service.replication;
    let Ok(_seat) = own.seat.try_acquire() else { return };
    let served = async {
        own.confirmed.send_replace(call.after);
        attach(service, call.synchronous && service.view().is_synchronous).await?;
        own.monitor.set(State::Connected, None);
        if call.server.is_empty() {
            send_copy(service, &mut socket).await
        } else {
            send_log(service, &call, socket).await.map(drop)
        }
    };
    match served.await {
        Ok(()) => own.monitor.set(State::Connecting, None),
        Err(problem) => own.monitor.set(State::Failing, Some(problem.detail)),
    }
}
