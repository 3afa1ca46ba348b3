//! Event channels, and what carries them beyond one server. See `docs/server/channels.md`.
//!
//! A channel is a type, a consumer is a subscription, and a link or a segment is a queue that subscriptions fill. Their
//! state is in `machine::{channels, consumers, links}`.

pub mod definition;
pub mod filter;
pub mod interest;
pub mod link;
pub mod qualities;
pub mod segment;
#[cfg(test)]
mod simulation;
pub mod socket;
pub mod template;

use crate::machine::accounts::{ADMIN, PutAccount, Rights, Role};
use crate::machine::channels::PutChannel;
use crate::machine::links::PutLink;
use crate::problem::{Problem, Result};
use crate::service::Service;

/// Declares the channels of the settings file. Their own subscriptions are the admin's, who gets a password later.
pub async fn enter_channels(service: &Service) -> Result<()> {
    if !service.config.channels.is_empty() && !service.view().accounts.contains_key(ADMIN) {
        let rights = Rights { roles: vec![Role::Admin], ..Rights::default() };
        service.submit("", PutAccount { name: ADMIN.into(), rights, password_hash: None }).await?;
    }
    for (name, definition) in service.config.channels.clone() {
        let entered = service.submit("", PutChannel { name: name.clone(), definition }).await;
        entered.map_err(|problem| Problem::invalid(format_args!("the channel `{name}`: {problem}")))?;
    }
    Ok(())
}

pub async fn enter_links(service: &Service) -> Result<()> {
    for (name, settings) in &service.config.links {
        let put = PutLink { name: name.clone(), settings: Some(settings.shown()), epoch: crate::secret::uuid() };
        service
            .submit("", put)
            .await
            .map_err(|problem| Problem::invalid(format_args!("the link `{name}`: {problem}")))?;
    }
    Ok(())
}
