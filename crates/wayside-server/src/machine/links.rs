//! Links to other servers, and what follows from what those have told.
//!
//! A server tells each neighbour the whole of what lies on its own side: the servers, the offers, and the wants that
//! overlap that neighbour's offers, none covered by another. That is a function of its state. So nothing has to be
//! undone when a subscription goes, and a link that comes back needs only the latest [`News`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_event::Schema;

use super::Machine;
use super::accounts::Role;
use super::input::{Input, Turn};
use super::subscriptions::{Delivery, Subscription};
use crate::channel::definition::{Definition, EXCEPTION, Kind};
use crate::channel::filter::Filter;
use crate::channel::qualities::is_within;
use crate::problem::{Problem, Result, check_name};

/// A link's settings.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = LinkSettings)]
pub struct Settings {
    /// The address of the other server, if this one is to call it.
    pub url: Option<String>,
    /// That of an account there with the role `link`. Answers have `***`; sent back like that, it stays as it is.
    pub token: Option<String>,
    /// A private authority for HTTPS.
    pub ca_file: Option<String>,
    /// The user with whose rights the other server reads and publishes here. The default is `admin` if this one calls,
    /// and else the user of the link's name.
    pub account: Option<String>,
    /// The zone in which the other server is, whatever it says.
    pub zone: Option<String>,
}

/// All that lies on one side of a link.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct News {
    pub servers: BTreeSet<String>,
    /// By channel.
    pub offers: BTreeMap<String, (Definition, Vec<String>)>,
    pub wants: BTreeMap<String, Vec<String>>,
}

/// The last batch that has come over a link.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receipt {
    /// That of the sender's link, whose messages are numbered afresh when it is made anew.
    pub epoch: String,
    pub number: u64,
    pub ids: Vec<i64>,
}

/// Who a server is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub id: String,
    pub zone: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Link {
    /// With `***` for a token of the settings file.
    pub settings: Settings,
    pub epoch: String,
    pub peer: Option<Peer>,
    pub heard: Arc<News>,
    pub receipt: Receipt,
    /// The number of the other side's last receipt.
    pub confirmed: u64,
    /// Counts of events.
    pub sent: u64,
    pub received: u64,
}

pub const HIDDEN: &str = "***";

pub fn queue_of(link: &str) -> String {
    format!("link:{link}")
}

impl Settings {
    pub fn shown(&self) -> Settings {
        Settings { token: self.token.as_ref().map(|_| HIDDEN.into()), ..self.clone() }
    }

    pub fn account<'a>(&'a self, name: &'a str) -> &'a str {
        self.account.as_deref().unwrap_or(if self.url.is_some() { super::accounts::ADMIN } else { name })
    }
}

impl Link {
    pub fn zone(&self) -> &str {
        self.settings.zone.as_deref().or(self.peer.as_ref().map(|peer| &*peer.zone)).unwrap_or_default()
    }

    fn offered(&self, schema: &Schema) -> Filter {
        self.heard.offers.get(&schema.name).map(|(_, filters)| Filter::parse(filters, schema)).unwrap_or_default()
    }

    fn wanted(&self, schema: &Schema) -> Filter {
        self.heard.wants.get(&schema.name).map(|filters| Filter::parse(filters, schema)).unwrap_or_default()
    }
}

impl Machine {
    pub fn link_named(&self, name: &str) -> Result<&Link> {
        self.state.links.get(name).ok_or_else(|| Problem::not_found("link", name))
    }

    /// What is offered in a channel and what is wanted of it, here and beyond all links but one.
    pub fn market(&mut self, schema: &Schema, but: &str) -> (Filter, Filter) {
        let own = self.markets().get(&schema.name).cloned().unwrap_or_default();
        let others = || self.state.links.iter().filter(|(name, _)| *name != but).map(|(_, link)| link);
        let offered = [own.offered].into_iter().chain(others().map(|link| link.offered(schema))).collect();
        (offered, [own.wanted].into_iter().chain(others().map(|link| link.wanted(schema))).collect())
    }

    fn servers(&self, but: &str) -> BTreeSet<String> {
        let others = self.state.links.iter().filter(|(name, _)| *name != but);
        others.flat_map(|(_, link)| &link.heard.servers).chain([&self.state.id]).cloned().collect()
    }

    /// What to tell over a link. The consumers of a queue compete on one server, so such a channel is left out.
    pub fn news(&mut self, name: &str) -> Result<News> {
        let (link, options) = (self.link_named(name)?.clone(), self.options());
        let (account, mut news) =
            (self.account(link.settings.account(name))?, News { servers: self.servers(name), ..News::default() });
        for (channel, found) in
            self.state.channels.clone().into_iter().filter(|(_, found)| found.definition.kind == Kind::Topic)
        {
            let schema = self.channel(&channel)?.1;
            let (offered, wanted) = self.market(&schema, name);
            let (offered, wanted) = (offered.conditions(), wanted.towards(&link.offered(&schema)).conditions());
            let may_leave = found.definition.qualities.zone.as_ref().is_none_or(|home| is_within(link.zone(), home));
            if !offered.is_empty() && may_leave && account.read_gate(&schema, &options).is_ajar() {
                news.offers.insert(
                    channel.clone(),
                    (Definition { segment: None, flow: None, ..found.definition.clone() }, offered),
                );
            }
            if !wanted.is_empty() && account.publish_gate(&schema, &options).is_ajar() {
                news.wants.insert(channel, wanted);
            }
        }
        Ok(news)
    }

    /// Gives each link a subscription to each channel of which something is wanted beyond it, and no other.
    pub(super) fn route_links(&mut self, turn: &mut Turn) {
        let mut wanted = BTreeMap::new();
        for (name, link) in &self.state.links {
            for (channel, schema) in link.heard.wants.keys().filter_map(|channel| self.channel(channel).ok()) {
                let (queue, filters) = (queue_of(name), link.wanted(&schema).conditions());
                let (id, peer) = (format!("{queue}:{}", schema.name), link.peer.clone().unwrap_or_default().id);
                if channel.definition.kind == Kind::Topic && !filters.is_empty() {
                    let (user, delivery) = (
                        link.settings.account(name).into(),
                        Delivery::Link { queue, peer, zone: Some(link.zone().into()) },
                    );
                    wanted.insert(
                        id.clone(),
                        Subscription {
                            id,
                            user,
                            channel: Some(schema.name.clone()),
                            filters,
                            delivery,
                            ..Subscription::default()
                        },
                    );
                }
            }
        }
        let present =
            self.state.subscriptions.range("link:".to_owned().."link;".to_owned()).map(|(_, old)| old.clone());
        for old in present.collect::<Vec<_>>() {
            match wanted.get(&old.id) {
                Some(new) if (&new.user, &new.filters, &new.delivery) == (&old.user, &old.filters, &old.delivery) => {
                    _ = wanted.remove(&old.id)
                }
                _ => self.unsubscribe(&old, turn),
            }
        }
        // One that fails asks for what its account may not read.
        wanted.into_values().for_each(|new| _ = self.subscribe(new, turn));
    }

    /// Declares a channel that is on offer beyond a link, or adds the attributes that it lacks here.
    fn learn(&mut self, link: &str, name: &str, offered: &Definition, turn: &mut Turn) -> Result<()> {
        let old = self.state.channels.get(name).map(|old| old.definition.clone());
        let mut new =
            old.clone().unwrap_or(Definition { qualities: offered.qualities.clone(), ..Definition::default() });
        for attribute in &offered.attributes {
            if new.attributes.iter().all(|known| known.name != attribute.name) {
                new.attributes.push(attribute.clone());
            }
        }
        let is_allowed =
            name != EXCEPTION && self.account(self.link_named(link)?.settings.account(link))?.may_publish(name);
        if is_allowed && old.as_ref() != Some(&new) { self.put_channel(name, &new, Some(link), turn) } else { Ok(()) }
    }
}

/// Creates a link or changes its settings; without any, removes it with what waits for it.
#[derive(Serialize, Deserialize)]
pub struct PutLink {
    pub name: String,
    pub settings: Option<Settings>,
    /// For a new one.
    pub epoch: String,
}

impl Input for PutLink {
    const KIND: &str = "put-link";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let PutLink { name, settings, epoch } = self;
        check_name("a link", name)?;
        match settings {
            Some(settings) => {
                machine.provide_exceptions(turn)?;
                machine.rewire(turn);
                let new = || Link { epoch: epoch.clone(), ..Link::default() };
                machine.state.links.entry(name.clone()).or_insert_with(new).settings = settings.clone();
            }
            None => {
                machine.state.links.remove(name).ok_or_else(|| Problem::not_found("link", name))?;
                turn.db(|db| db.drop_queue(&queue_of(name)));
            }
        }
        machine.route_links(turn);
        machine.has_news = true;
        turn.audit(if settings.is_some() { "link.put" } else { "link.remove" }, name, "");
        Ok(())
    }
}

/// A neighbour has told what lies on its side.
#[derive(Serialize, Deserialize)]
pub struct Hear {
    pub link: String,
    pub peer: Peer,
    pub news: Arc<News>,
}

impl Input for Hear {
    const KIND: &str = "hear";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    /// Whether it is accepted. If it would close a cycle, the link is left as if nothing lay beyond it.
    type Answer = bool;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<bool> {
        let name = &self.link;
        let (is_accepted, old) = (self.news.servers.is_disjoint(&machine.servers(name)), machine.link_named(name)?);
        let (peer, heard) = (Some(self.peer.clone()), if is_accepted { self.news.clone() } else { Arc::default() });
        turn.is_change = (&old.peer, &old.heard) != (&peer, &heard);
        if turn.is_change {
            machine.state.links.entry(name.clone()).and_modify(|link| (link.peer, link.heard) = (peer, heard.clone()));
            for (channel, (definition, _)) in &heard.offers {
                if let Err(problem) = machine.learn(name, channel, definition, turn)
                    && turn.is_live()
                {
                    tracing::warn!(
                        link = name,
                        channel,
                        error = problem.detail,
                        "a channel on offer cannot be declared"
                    );
                }
            }
            machine.route_links(turn);
            machine.has_news = true;
        }
        Ok(is_accepted)
    }
}

/// A batch has been stored: on this side, in the transaction of its events, or on the other.
#[derive(Serialize, Deserialize)]
pub struct Tally {
    pub link: String,
    pub receipt: Receipt,
    pub is_here: bool,
}

impl Input for Tally {
    const KIND: &str = "tally";
    const ROLES: &[Role] = &[Role::Admin];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let link = machine.state.links.get_mut(&self.link).ok_or_else(|| Problem::not_found("link", &self.link))?;
        let (Receipt { number, ids, .. }, queue) = (&self.receipt, queue_of(&self.link));
        if self.is_here {
            (link.receipt, link.received) = (self.receipt.clone(), link.received + ids.len() as u64);
        } else {
            link.sent += if std::mem::replace(&mut link.confirmed, *number) == *number { 0 } else { ids.len() as u64 };
            turn.db(|db| db.acknowledge((&queue, Some(&queue)), ids, 0));
        }
        Ok(())
    }
}
