//! Channels: their types, what is on offer in them, and what is wanted of them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::Condition;
use wayside_event::Schema;
use wayside_frame::{Subject, Watch};

use super::Machine;
use super::accounts::{ADMIN, Account, Role};
use super::input::{Input, Turn};
use super::intake::Settings;
use super::modules::{Module, put};
use super::subscriptions::{Delivery, Subscription};
use crate::channel::definition::{Definition, EXCEPTION, Flow, Kind};
use crate::channel::filter::Filter;
use crate::channel::interest::wanted_by;
use crate::channel::qualities::Qualities;
use crate::problem::{Problem, Result, check_name, to_json};
use crate::shape::{literal, quoted};
use crate::units::Time;

/// The table that counts the exceptions that have been raised here.
pub const COUNTS: &str = "ChannelExceptionCount";

const MOST_CHANNELS: usize = 2000;
const MOST_FILTERS: usize = 1000;
const MOST_OFFERS: usize = 10_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Channel {
    pub definition: Definition,
    /// The link from which it has been learnt.
    pub learnt_from: Option<String>,
    /// What it has been bound to on its segment, counted from 2.
    pub number: Option<u16>,
    pub offers: BTreeMap<String, Offer>,
}

/// What a publisher will send.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub user: String,
    /// Each of its events passes one of them. None stands for any event.
    pub filters: Vec<String>,
}

/// What is offered in a channel, and what is wanted of it, by this server's own clients and rules.
#[derive(Clone, Default)]
pub struct Market {
    pub offered: Filter,
    pub wanted: Filter,
}

/// That of a channel's type, and the id of the subscription that fills a queue channel.
pub fn module_of(channel: &str) -> String {
    format!("channel:{channel}")
}

/// The condition that holds if any of these does, or there are none.
pub fn any_of(filters: &[String]) -> String {
    let each: Vec<_> = filters.iter().map(|filter| format!("({filter}\n)")).collect();
    if each.is_empty() { "true".into() } else { each.join(" or ") }
}

/// The statements that raise an exception when a source of events that meet the condition falls silent.
pub fn watchdog(channel: &str, consumer: Option<&str>, condition: &str, qualities: &Qualities) -> Option<String> {
    let (period, omissions) = (qualities.period?, qualities.omissions.unwrap_or(0));
    let (patience_ms, name) = (Watch::patience_ms(period.0 as u64, omissions).min(1 << 50), quoted(channel));
    let detail = literal(&format!("nothing has come for {} periods of {period}", omissions as u64 + 1));
    let (channel, consumer) = (literal(channel), consumer.map_or("null".into(), literal));
    let statement = |(first, next): (&str, &str)| {
        format!(
            "insert into {EXCEPTION} select {channel} as channel, 'period' as kind, {consumer} as consumer, \
             last_heard_.header.source as source, {detail} as detail, 1L as times\n\
             from pattern [every last_heard_={name}(header.source {first}, {condition})\n    \
             -> (timer:interval({patience_ms}L msec) and not {name}(header.source {next}, {condition}))];\n"
        )
    };
    Some([("is not null", "= last_heard_.header.source"), ("is null", "is null")].map(statement).concat())
}

impl Machine {
    /// A channel, and the type of its events.
    pub fn channel(&self, name: &str) -> Result<(&Arc<Channel>, Rc<Schema>)> {
        self.state
            .channels
            .get(name)
            .zip(self.shared.engine.schema(name))
            .ok_or_else(|| Problem::not_found("channel", name))
    }

    /// One that an account may read or publish. To others it does not exist.
    pub fn channel_for(&self, account: &Account, name: &str) -> Result<(&Arc<Channel>, Rc<Schema>)> {
        let ((channel, schema), options) = (self.channel(name)?, self.options());
        let may_publish = account.has(Role::Publisher) && account.publish_gate(&schema, &options).is_ajar();
        let is_open = may_publish || account.read_gate(&schema, &options).is_ajar();
        is_open.then_some((channel, schema)).ok_or_else(|| Problem::not_found("channel", name))
    }

    pub(super) fn check_filters(&self, schema: &Rc<Schema>, filters: &[String]) -> Result<()> {
        if filters.len() > MOST_FILTERS {
            return Err(Problem::too_large(format_args!("there can be {MOST_FILTERS} filters; join some with `in`")));
        }
        let check = |filter: &String| {
            Condition::new(schema, filter, self.options())
                .map_err(|error| Problem::epl(error, filter).with("filter", filter))
        };
        filters.iter().try_for_each(|filter| check(filter).map(drop))
    }

    /// The subscriptions by which the server itself fills a queue channel, or feeds a segment.
    fn own_subscriptions(name: &str, definition: &Definition) -> Vec<Subscription> {
        let subscription = |id, delivery| Subscription {
            id,
            user: ADMIN.into(),
            channel: Some(name.into()),
            delivery,
            ..Subscription::default()
        };
        let outlet = definition.segment.iter().filter(|_| definition.flow != Some(Flow::In)).map(|segment| {
            let queue = format!("segment:{segment}");
            subscription(format!("{queue}:{name}"), Delivery::Link { peer: queue.clone(), queue, zone: None })
        });
        outlet.chain((definition.kind == Kind::Queue).then(|| subscription(module_of(name), Delivery::Queue))).collect()
    }

    fn declare_channel(&mut self, name: &str, definition: &Definition, turn: &mut Turn) -> Result<()> {
        let (module, mut epl) = (module_of(name), definition.declaration(name)?);
        // What a link brings has been filtered on the way, and is watched where it was published.
        epl.extend(watchdog(name, None, "header.sent is null", &definition.qualities));
        if name == EXCEPTION {
            epl += &format!(
                "create table {COUNTS}(channel string primary key, kind string primary key, times sum(long));\n\
                 into table {COUNTS} select sum(times) as times from {EXCEPTION}(header.sent is null) group by channel, kind;\n"
            );
        }
        put(self.shared.engine.whole(), &module, &epl, self.state.channels.contains_key(name), false).map_err(|problem| {
            let types = "a type is boolean, byte, short, int, long, float, double, decimal, string, timestamp or another's name";
            let what = problem.detail.split(';').next().unwrap_or_default();
            if problem.code == "unknown-type" { Problem::invalid(format_args!("{what}; {types}")) } else { problem }
        })?;
        let (author, time, repository) = (turn.actor.into(), Time(turn.wall_ms), &mut self.shared.repository);
        repository.modules.insert(
            module,
            Module { epl, instance: None, version: 1, author, time, paused: false, from_folder: false },
        );
        // Otherwise an expiry could pass for the event's time.
        repository
            .settings
            .entry(name.into())
            .or_insert_with(|| Settings { time: Some("@time".into()), ..Settings::default() });
        Ok(())
    }

    fn check_channel(&self, name: &str, definition: &Definition) -> Result<()> {
        check_name("a channel", name).and(definition.qualities.check())?;
        let why = match self.state.channels.get(name).map(|old| &old.definition) {
            _ if name == EXCEPTION => "that channel is the server's own",
            Some(old) if old.kind != definition.kind => "a channel keeps its `kind`; remove it first",
            Some(old)
                if !to_json(&definition.attributes).starts_with(to_json(&old.attributes).trim_end_matches(']')) =>
            {
                "a channel keeps its attributes as they are and in their order; add new ones at the end, or use another name"
            }
            None if self.shared.engine.schema(name).is_some() => "there is a type of this name that is no channel",
            None if self.state.channels.len() >= MOST_CHANNELS => "the server has as many channels as it can have",
            _ if definition.flow.is_some() && definition.segment.is_none() => "`flow` needs a `segment`",
            _ => return Ok(()),
        };
        Err(Problem::conflict(why))
    }

    /// A number is never used again, since a device may still go by it.
    fn bind(&mut self, segment: &str, name: &str) -> u16 {
        let (bound, subject) = (self.state.bindings.entry(segment.into()).or_default(), Subject::of(name).0);
        let index = bound.iter().position(|known| *known == subject).unwrap_or(bound.len());
        bound.resize(bound.len().max(index + 1), subject);
        index as u16 + 2
    }

    fn enter_channel(&mut self, name: &str, definition: Definition, link: Option<&str>, turn: &mut Turn) -> Result<()> {
        self.declare_channel(name, &definition, turn)?;
        let (number, old) =
            (definition.segment.as_ref().map(|segment| self.bind(segment, name)), self.state.channels.get(name));
        let learnt_from = link.and_then(|link| old.map_or(Some(link.into()), |old| old.learnt_from.clone()));
        let offers = old.map(|old| old.offers.clone()).unwrap_or_default();
        self.state.channels.insert(name.into(), Arc::new(Channel { definition, learnt_from, number, offers }));
        Ok(())
    }

    /// Declares the channel of exceptions, unless it is there. [`rewire`](Machine::rewire) must follow.
    pub(super) fn provide_exceptions(&mut self, turn: &mut Turn) -> Result<()> {
        match self.state.channels.contains_key(EXCEPTION) {
            true => Ok(()),
            false => self.enter_channel(EXCEPTION, Definition::of_exceptions(), None, turn),
        }
    }

    pub(super) fn put_channel(
        &mut self,
        name: &str,
        definition: &Definition,
        link: Option<&str>,
        turn: &mut Turn,
    ) -> Result<()> {
        self.check_channel(name, definition)?;
        let is_first = self.state.channels.is_empty();
        self.provide_exceptions(turn)?;
        if let Err(problem) = self.enter_channel(name, definition.clone(), link, turn) {
            if is_first {
                self.undeclare_channel(EXCEPTION, turn);
            }
            return Err(problem);
        }
        self.rewire(turn);
        let own = Machine::own_subscriptions(name, definition);
        let is_stale = |old: &Subscription| old.id.starts_with("segment:") && own.iter().all(|new| new.id != old.id);
        self.consumers(name).iter().filter(|old| is_stale(old)).for_each(|old| self.unsubscribe(old, turn));
        for new in own {
            if !self.state.subscriptions.contains_key(&new.id) {
                let subscribed = self.subscribe(new, turn);
                turn.must(subscribed);
            }
        }
        // Their watchdogs and their filters follow from the channel.
        self.consumers(name).iter().for_each(|consumer| self.watch(consumer, turn));
        self.route_links(turn);
        turn.audit("channel.put", name, &to_json(definition));
        Ok(())
    }

    fn undeclare_channel(&mut self, name: &str, turn: &mut Turn) {
        turn.must(self.shared.engine.whole().undeploy(&module_of(name)));
        self.shared.repository.modules.remove(&module_of(name));
        self.shared.repository.settings.remove(name);
        self.state.channels.remove(name);
    }

    /// The server's own subscriptions too.
    pub fn consumers(&self, channel: &str) -> Vec<Arc<Subscription>> {
        self.state.subscriptions.values().filter(|one| one.channel.as_deref() == Some(channel)).cloned().collect()
    }

    /// By channel. It is worked out again after each change of the rules or the subscriptions.
    pub fn markets(&mut self) -> Rc<BTreeMap<String, Market>> {
        let markets = self.markets.take().unwrap_or_else(|| self.survey().into());
        self.markets.insert(markets).clone()
    }

    fn survey(&self) -> BTreeMap<String, Market> {
        let mut parts: BTreeMap<&str, (Vec<Filter>, Vec<Filter>)> = BTreeMap::new();
        for (name, channel, schema) in
            self.state.channels.keys().filter_map(|name| self.channel(name).ok().map(|found| (name, found.0, found.1)))
        {
            let (offered, Definition { segment, flow, .. }) =
                (&mut parts.entry(name).or_default().0, &channel.definition);
            offered.extend(channel.offers.values().map(|offer| Filter::given(&offer.filters, &schema)));
            let is_fed =
                self.state.connectors.values().any(|source| source.definition.type_name.as_ref() == Some(name));
            offered.extend(
                (is_fed || name == EXCEPTION || (segment.is_some() && *flow != Some(Flow::Out)))
                    .then(Filter::everything),
            );
        }
        for one in self.state.subscriptions.values().filter(|one| !one.is_internal() || one.id.starts_with("segment:"))
        {
            if let Some((wanted, (_, schema))) =
                one.channel.as_ref().and_then(|name| parts.get_mut(&**name).zip(self.channel(name).ok()))
            {
                wanted.1.push(Filter::given(&one.filters, &schema));
            }
        }
        for space in self.spaces() {
            let mut parsed = BTreeMap::new();
            for statement in space.engine.statements() {
                let subscription =
                    statement.module.strip_prefix("subscription:").and_then(|id| self.state.subscriptions.get(id));
                let template = subscription.and_then(|one| space.repository.templates.get(one.template.as_ref()?));
                let text = subscription.and_then(|one| one.epl.as_deref()).or(template.map(|template| &*template.epl));
                let Some(text) = text.or(space.text(&statement.module).filter(|_| !statement.module.contains(':')))
                else {
                    continue;
                };
                for (name, (_, schema)) in
                    space.engine.types_used(statement.id).filter_map(|name| Some((name, self.channel(name).ok()?)))
                {
                    let all = parsed.entry(text).or_insert_with(|| wayside_epl::parse_module(text).unwrap_or_default());
                    let syntax = all.iter().find(|syntax| syntax.span == statement.span);
                    let writes = space.name.is_empty()
                        && space.engine.explain(statement.id).is_ok_and(|plan| plan.writes.contains(name));
                    if let Some((offered, wanted)) = parts.get_mut(name) {
                        wanted.push(syntax.map_or_else(Filter::everything, |syntax| wanted_by(syntax, text, &schema)));
                        offered.extend(writes.then(Filter::everything));
                    }
                }
            }
        }
        let market = |(offered, wanted): (Vec<_>, Vec<_>)| Market {
            offered: offered.into_iter().collect(),
            wanted: wanted.into_iter().collect(),
        };
        parts.into_iter().map(|(name, part)| (name.into(), market(part))).collect()
    }
}

/// Declares a channel, or changes its qualities or adds attributes.
#[derive(Serialize, Deserialize)]
pub struct PutChannel {
    pub name: String,
    pub definition: Definition,
}

fn check_shares(machine: &Machine, turn: &Turn) -> Result<()> {
    match machine.space(turn.actor).name.is_empty() {
        true => Ok(()),
        false => Err(Problem::forbidden("channels are shared with others, so a confined user cannot change them")),
    }
}

impl Input for PutChannel {
    const KIND: &str = "put-channel";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        check_shares(machine, turn)?;
        turn.is_change = machine.state.channels.get(&self.name).is_none_or(|old| old.definition != self.definition);
        if turn.is_change { machine.put_channel(&self.name, &self.definition, None, turn) } else { Ok(()) }
    }
}

/// Removes a channel that has no consumers, with the messages that wait in it.
#[derive(Serialize, Deserialize)]
pub struct RemoveChannel {
    pub name: String,
}

impl Input for RemoveChannel {
    const KIND: &str = "remove-channel";
    const ROLES: &[Role] = &[Role::Author];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let (name, module) = (&self.name, module_of(&self.name));
        check_shares(machine, turn).and(machine.channel(name))?;
        if name == EXCEPTION {
            return Err(Problem::conflict("that channel is the server's own"));
        }
        let (own, others): (Vec<_>, Vec<_>) = machine.consumers(name).into_iter().partition(|one| one.is_internal());
        let is_own = |user: &String| {
            *user == module || own.iter().any(|one| *user == one.module() || *user == format!("user:{}", one.user))
        };
        let mut users: Vec<_> =
            machine.users_of(&machine.shared, name).into_iter().filter(|user| !is_own(user)).collect();
        users.extend(others.iter().map(|one| one.module()));
        users.sort();
        users.dedup();
        if !users.is_empty() {
            let detail = format!("`{name}` is used by {}; remove those first", crate::problem::listed(&users));
            return Err(Problem::new(409, "in-use", detail).with("users", users));
        }
        // What can still be in the way is a template, or a use of the header's type.
        machine.shared.blueprint().build(machine.options())?.undeploy(&module)?;
        own.iter().for_each(|one| machine.unsubscribe(one, turn));
        machine.undeclare_channel(name, turn);
        machine.rewire(turn);
        turn.audit("channel.remove", name, "");
        Ok(())
    }
}

/// Advertises what a publisher will send, or with no `filters` withdraws that.
#[derive(Serialize, Deserialize)]
pub struct PutOffer {
    pub channel: String,
    pub name: String,
    pub filters: Option<Vec<String>>,
}

impl Input for PutOffer {
    const KIND: &str = "put-offer";
    const ROLES: &[Role] = &[Role::Publisher];
    const SHAPES_ENGINES: bool = true;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let (account, name) = (machine.account(turn.actor)?, &self.name);
        let (channel, schema) = machine.channel_for(&account, &self.channel)?;
        check_name("an offer", name)
            .and(machine.check_filters(&schema, self.filters.as_deref().unwrap_or_default()))?;
        if !account.publish_gate(&schema, &machine.options()).is_ajar() {
            return Err(Problem::forbidden(format_args!("you may not publish `{}`", self.channel)));
        }
        match channel.offers.get(name) {
            Some(old) => account
                .may_act_for(&old.user)
                .map_err(|_| Problem::conflict("another user has an offer of this name"))?,
            None if self.filters.is_none() => return Err(Problem::not_found("offer", name)),
            None if channel.offers.len() >= MOST_OFFERS => {
                return Err(Problem::too_large(format_args!("a channel can have {MOST_OFFERS} offers")));
            }
            None => {}
        }
        let offers =
            &mut Arc::make_mut(machine.state.channels.get_mut(&self.channel).expect("it has been found")).offers;
        offers.remove(name);
        offers
            .extend(self.filters.clone().map(|filters| (name.clone(), Offer { user: account.name.clone(), filters })));
        Ok(())
    }
}
