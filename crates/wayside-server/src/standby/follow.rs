//! The standby's end: getting a first copy, applying the log, and after a promotion fencing the old primary.

use std::convert::Infallible;
use std::io::Write;

use futures_util::{SinkExt, StreamExt};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use wayside_store::Store;
use wayside_store::wire::Take;

use super::{Call, PULSE};
use crate::config::Config;
use crate::connect::health::{Monitor, State};
use crate::connect::tasks::persevere;
use crate::dial::{Socket, dial};
use crate::problem::{Problem, Result};
use crate::service::Service;

fn lost(why: impl std::fmt::Display) -> Problem {
    Problem::new(502, "unreachable", format_args!("the connection to the primary is lost: {why}"))
}

async fn call(config: &Config, Call { server, term, after, run, synchronous }: Call) -> Result<Socket> {
    let settings = &config.standby;
    let token = settings.token.as_ref().or(config.admin_token.as_ref());
    let missing = || {
        Problem::invalid(
            "a standby needs an admin's token of the primary, in WAYSIDE_TOKEN or as `token` under [standby]",
        )
    };
    let path = format!("/standby/log?server={server}&term={term}&after={after}&run={run}&synchronous={synchronous}");
    dial(settings.of.as_deref().unwrap_or_default(), &path, token.ok_or_else(missing)?, settings.ca_file.clone(), None)
        .await
}

async fn introduction(service: &Service) -> Result<Call> {
    let synchronous = service.config.standby.synchronous;
    let told = service.transact_here(move |writer| {
        let (state, succession) = (&writer.machine.state, &writer.machine.state.succession);
        let run = succession.run_of(state.seq).into();
        Ok(Call { server: state.id.clone(), term: succession.term, after: state.seq, run, synchronous })
    });
    told.await
}

/// A file of this name marks a data folder as promoted. The log cannot, since the next standby gets that too.
const PROMOTED: &str = "promoted";

pub fn note_promotion(config: &Config) -> Result<()> {
    Ok(std::fs::write(config.data.join(PROMOTED), "")?)
}

/// Fills a data folder that is empty, and refuses one that is a standby's no more.
pub async fn copy(config: &Config) -> Result<()> {
    if config.data.join(PROMOTED).exists() {
        return Err(Problem::conflict(format_args!(
            "the server in {} has been promoted; start it without --standby-of. A new standby needs an empty data folder",
            config.data.display()
        )));
    }
    if Store::exists(&config.data) {
        return Ok(());
    }
    let mut socket = call(config, Call { synchronous: config.standby.synchronous, ..Call::default() }).await?;
    let mut file = Store::incoming(&config.data)?;
    tracing::info!("copying the primary's data");
    while let part = socket.next().await.ok_or_else(|| lost("does it have a standby already?"))?.map_err(lost)?
        && !matches!(&part, Message::Binary(bytes) if bytes.is_empty())
    {
        file.write_all(&part.into_data())?;
    }
    Ok(Store::restore(file.as_ref(), &config.data)?)
}

async fn apply(service: &Service, monitor: &Monitor) -> Result<Infallible> {
    let mut socket = call(&service.config, introduction(service).await?).await?;
    loop {
        let next = timeout(PULSE * 3, socket.next()).await.map_err(|_| lost("it has fallen silent"))?;
        let Some(Message::Binary(part)) = next.transpose().map_err(lost)? else { return Err(lost("it has closed it")) };
        monitor.set(State::Connected, None);
        let applied = service.transact_here(move |writer| {
            let input = &mut Take(&part);
            while !input.0.is_empty() {
                writer.follow(input.bytes()?)?;
            }
            Ok(writer.machine.state.seq)
        });
        let seq = applied.await?;
        monitor.count(1);
        socket.send(Message::text(seq.to_string())).await.map_err(lost)?;
    }
}

/// Returns when this server is to be promoted.
pub async fn follow(service: &Service) {
    let monitor = &service.replication.monitor;
    tokio::select! {
        () = persevere(service, monitor, || true, || apply(service, monitor)) => std::future::pending().await,
        () = service.replication.promotion.notified() => {}
    }
}

/// Calls the old primary until it knows that it is one no more.
pub async fn fence(service: Service) {
    let tell = async || call(&service.config, introduction(&service).await?).await.map(drop);
    while !tell()
        .await
        .is_err_and(|problem| problem.more.get("answer").is_some_and(|status| *status == 409 || *status == 503))
    {
        sleep(PULSE / 5).await;
    }
    tracing::info!("the old primary takes no more events");
}
