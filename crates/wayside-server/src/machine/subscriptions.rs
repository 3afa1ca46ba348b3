//! Subscriptions: which rows go to which queue.

use std::collections::BTreeMap;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use utoipa::ToSchema;
use wayside_engine::{Output, Statement};
use wayside_epl::Diagnostic;
use wayside_epl::ast::StatementKind;
use wayside_event::Schema;

use super::Machine;
use super::accounts::{Account, Gate, Role};
use super::consumers::Outlet;
use super::input::{Input, Turn};
use super::space::{MIRROR, Space};
use super::templates::Instance;
use crate::channel::qualities::Qualities;
use crate::problem::{Problem, Result, listed, to_json};
use crate::shape::Shape;
use crate::units::{Period, Time};

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    pub id: String,
    /// Whose it is.
    pub user: String,
    pub name: Option<String>,
    /// It has one of `statement` (as `MODULE/NAME`), `epl`, `template` and `channel`.
    pub statement: Option<String>,
    pub epl: Option<String>,
    pub template: Option<String>,
    pub parameters: Option<BTreeMap<String, Json>>,
    #[serde(default)]
    pub channel: Option<String>,
    /// Of a channel it gets the events that meet any of these conditions, or all if there are none.
    #[serde(default)]
    pub filters: Vec<String>,
    #[serde(default)]
    pub qualities: Qualities,
    /// Set if it competes with the other consumers of its channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_queue: Option<String>,
    pub delivery: Delivery,
    /// It is removed when nobody has read it for this long.
    pub idle_expiry: Option<Period>,
    /// If it has been made through UNICORN's interface: the e-mail address that was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unicorn: Option<String>,
    pub created: Time,
    pub created_by: String,
}

/// Where the messages go.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Delivery {
    /// They wait to be fetched or streamed, and acknowledged.
    #[default]
    Queue,
    /// They go to the user's inbox.
    Inbox,
    /// Each is posted, and signed as Standard Webhooks has it.
    Webhook {
        url: String,
        /// Made by the server if it is left out, and shown only in the answer that creates the subscription.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        secret: Option<String>,
    },
    /// They are mailed to the user. Only an admin can name another address.
    Email { to: Option<String> },
    /// A sink sends them. Such a subscription comes and goes with its connector.
    Connector { name: String },
    /// They go to the broker's queue of the subscription's id. Only UNICORN's interface makes such a subscription.
    Jms,
    /// They go over a link or to a segment. The server makes these subscriptions by itself, and does not list them.
    Link { queue: String, peer: String, zone: Option<String> },
}

/// The way from a statement to a queue.
pub struct Route {
    subscription: Arc<Subscription>,
    queue: Rc<str>,
    gate: Gate,
    /// What each message says before its time: in an inbox, where it comes from.
    head: String,
    /// For a consumer of UNICORN's, which takes only new rows, and those in its own shape: the zone of their times.
    unicorn_zone: Option<TimeZone>,
    outlet: Option<Outlet>,
}

/// What a subscription was last found to depend on.
#[derive(Default)]
pub struct Link {
    pub statement: Option<Rc<Statement>>,
    uses: Vec<Rc<Schema>>,
}

/// The name of an account's inbox among the queues.
pub fn inbox(user: &str) -> String {
    format!("inbox:{user}")
}

impl Subscription {
    pub fn is_pushed(&self) -> bool {
        matches!(self.delivery, Delivery::Webhook { .. } | Delivery::Email { .. } | Delivery::Jms)
    }

    pub fn title(&self) -> &str {
        [&self.name, &self.statement, &self.template, &self.channel].into_iter().flatten().next().unwrap_or(&self.id)
    }

    /// Not even an admin may read the messages of another.
    pub fn check_reader(&self, account: &Account) -> Result<()> {
        match self.delivery {
            _ if self.user != account.name => Err(Problem::forbidden("only its user may read a queue")),
            Delivery::Inbox => Err(Problem::conflict("its messages go to GET /inbox")),
            _ => Ok(()),
        }
    }

    /// Whether the server has made it for a channel of its own accord.
    pub fn is_internal(&self) -> bool {
        self.id.contains(':')
    }

    /// The name of its queue, unless that is an inbox.
    pub fn queue(&self) -> &str {
        if let Delivery::Link { queue, .. } = &self.delivery {
            queue
        } else {
            self.shared_queue.as_ref().unwrap_or(&self.id)
        }
    }

    /// Who has the messages that have been handed out, in a queue that keeps track of that.
    pub fn holder(&self) -> Option<&str> {
        self.channel.as_ref().map(|_| &*self.id)
    }

    pub(super) fn module(&self) -> String {
        format!("subscription:{}", self.id)
    }
}

impl Route {
    fn new(subscription: &Arc<Subscription>, gate: Gate, zone: TimeZone, outlet: Option<Outlet>) -> Route {
        let (queue, head) = match subscription.delivery {
            Delivery::Inbox => {
                let head =
                    format!("{{\"subscription\":\"{}\",\"title\":{},", subscription.id, to_json(&subscription.title()));
                (inbox(&subscription.user), head)
            }
            _ => (subscription.queue().into(), "{".into()),
        };
        let unicorn_zone = (subscription.unicorn.is_some() && subscription.is_pushed()).then_some(zone);
        Route { subscription: subscription.clone(), queue: queue.into(), gate, head, unicorn_zone, outlet }
    }

    fn message(&self, output: &Output) -> String {
        let mut body = Vec::with_capacity(160);
        let _ = write!(body, "{}\"time\":\"{}\",\"row\":", self.head, Time(output.time_ms));
        match &self.unicorn_zone {
            None => wayside_formats::json::write_row(&mut body, &output.row),
            Some(zone) => _ = write!(body, "{}", crate::unicorn::notification::object(&output.row, zone)),
        }
        body.extend_from_slice(if output.removed { b",\"removed\":true}" } else { b"}" });
        String::from_utf8(body).expect("JSON is UTF-8")
    }

    pub fn deliver(&self, output: &Output, turn: &mut Turn) {
        if self.gate.admits(&output.row) && !(output.removed && self.unicorn_zone.is_some()) {
            match &self.outlet {
                None => turn.post(&self.queue, self.message(output)),
                Some(outlet) => outlet.deliver(&self.queue, output, turn, || self.message(output)),
            }
        }
    }
}

/// Tells a subscriber of something other than a row.
pub fn notice(route: &Route, turn: &mut Turn, time_ms: i64, kind: &str, subject: &str, detail: &str) {
    if route.unicorn_zone.is_some() || route.outlet.is_some() {
        return;
    }
    let notice = json!({ "kind": kind, "subject": subject, "detail": format!("`{subject}`: {detail}") });
    turn.post(&route.queue, format!("{}\"time\":\"{}\",\"row\":{{}},\"notice\":{notice}}}", route.head, Time(time_ms)));
}

fn columns(schema: &Schema) -> String {
    schema.fields.iter().map(|field| format!("{} {}", field.name, field.ty)).collect::<Vec<_>>().join(", ")
}

/// A subscriber's EPL must not change what anyone else sees: no inserts, and no `@drop` or `@priority`.
pub fn check_only_selects(epl: &str) -> Result<()> {
    let statements = wayside_epl::parse_module(epl).map_err(|error| Problem::epl(error, epl))?;
    let refuse = |span, message: &str| {
        let error = Diagnostic::new("misplaced", span, message).help("deploy rules as a module, and subscribe by name");
        Err(Problem::epl(error, epl))
    };
    let [statement] = &statements[..] else {
        return refuse(statements.last().map(|last| last.span).unwrap_or_default(), "a subscription is one statement");
    };
    let orders = |name: &str| ["drop", "priority"].iter().any(|word| name.to_lowercase().ends_with(word));
    match (&statement.kind, statement.annotations.iter().find(|annotation| orders(&annotation.name.text))) {
        (_, Some(annotation)) => refuse(annotation.name.span, "a subscription cannot go before other statements"),
        (StatementKind::Select(select), None) if select.insert.is_none() && select.into_table.is_none() => {
            let assigns = select.output.as_ref().is_some_and(|output| {
                matches!(&output.rate, Some(wayside_epl::ast::OutputRate::When(_, set)) if !set.is_empty())
                    || output.terminated.as_ref().is_some_and(|(_, set)| !set.is_empty())
            });
            if assigns { refuse(select.span, "a subscription cannot set variables") } else { Ok(()) }
        }
        _ => refuse(statement.span, "a subscription is a `select` that inserts nothing"),
    }
}

impl Space {
    /// All statements, by module and name.
    fn index(&self) -> HashMap<(&str, &str), &Rc<Statement>> {
        let own = |statement: &Statement| statement.module.starts_with("subscription:");
        let key = |statement: &'_ Rc<Statement>| if own(statement) { 0 } else { statement.name.len() };
        self.engine
            .statements()
            .map(|statement| ((&*statement.module, &statement.name[..key(statement)]), statement))
            .collect()
    }
}

impl Machine {
    /// Which rows of a statement of the shared space an account may see.
    pub fn row_gate(&self, account: &Account, statement: &Statement) -> Gate {
        let Some(schema) = &statement.schema else { return Gate::Closed };
        if !account.is_confined() {
            return Gate::Open;
        }
        let mut uses = self.shared.engine.types_used(statement.id);
        match account.may_read(&schema.name) || uses.all(|name| account.may_read(name)) {
            true if account.is_exempt(&schema.name) => Gate::Open,
            true => account.condition_gate(schema, &self.options()),
            false => Gate::Closed,
        }
    }

    /// The statements that an account can subscribe to or look into: those of its space, then the shared ones.
    pub fn visible_statements(&self, account: &Account) -> Vec<(&Space, &Rc<Statement>)> {
        let own = self.space(&account.name);
        let shared = self.shared.engine.statements().filter(|statement| {
            account.is_confined()
                && statement.named
                && !own.repository.modules.contains_key(&statement.module)
                && self.row_gate(account, statement).is_ajar()
        });
        let all = own.engine.statements().map(|one| (own, one)).chain(shared.map(|one| (&self.shared, one)));
        all.filter(|(_, statement)| !statement.module.contains(':') && statement.module != MIRROR).collect()
    }

    /// `name` is that of a statement, or `MODULE/NAME`.
    pub fn find_statement(&self, account: &Account, name: &str) -> Result<(&Space, &Rc<Statement>)> {
        let all = self.visible_statements(account);
        let full = |statement: &Statement| format!("{}/{}", statement.module, statement.name);
        let mut found: Vec<_> =
            all.iter().filter(|(_, one)| full(one) == name || (one.named && one.name == name)).collect();
        if found.iter().any(|(space, _)| *space.name == *account.space()) {
            found.retain(|(space, _)| *space.name == *account.space());
        }
        match found[..] {
            [found] => Ok(*found),
            [] => {
                let known = all.iter().filter(|(_, one)| one.named).map(|(_, one)| &one.name);
                let error = Diagnostic::new("", Default::default(), format!("there is no statement `{name}`"));
                Err(Problem::new(404, "not-found", error.suggest(name, known)))
            }
            _ => {
                let names = listed(found.iter().map(|(_, one)| full(one)));
                Err(Problem::conflict(format_args!("several statements are named `{name}`; write one of {names}")))
            }
        }
    }

    pub fn subscriber_counts(&self, account: &str) -> HashMap<(&str, &str), usize> {
        let (space, mut counts) = (&self.space(account).name, HashMap::default());
        for subscription in self.state.subscriptions.values() {
            let name = subscription.statement.as_ref().and_then(|name| name.split_once('/'));
            if let Some(name) = name.filter(|(module, _)| self.home(&subscription.user, module).name == *space) {
                *counts.entry(name).or_default() += 1;
            }
        }
        counts
    }

    /// The space in which an account finds a module.
    fn home(&self, user: &str, module: &str) -> &Space {
        let own = self.space(user);
        if module.starts_with("subscription:") || own.repository.modules.contains_key(module) {
            own
        } else {
            &self.shared
        }
    }

    /// Finds each subscription's statement again, and tells the subscribers what has changed for them.
    pub(super) fn relink(&mut self, turn: &mut Turn) {
        let indexes: HashMap<_, _> = self.spaces().map(|space| (&space.name, space.index())).collect();
        let find = |subscription: &Arc<Subscription>| {
            let own = subscription.module();
            let name = subscription.statement.as_ref().and_then(|name| name.split_once('/')).unwrap_or((&own, ""));
            let space = &self.home(&subscription.user, name.0).name;
            (subscription.clone(), space.clone(), indexes[space].get(&name).map(|statement| (*statement).clone()))
        };
        let found: Vec<_> = self.state.subscriptions.values().map(find).collect();
        drop(indexes);
        self.spaces_mut().for_each(|space| space.routes.clear());
        found
            .into_iter()
            .for_each(|(subscription, space, statement)| self.link(&subscription, &space, statement, turn));
    }

    fn link(
        &mut self,
        subscription: &Arc<Subscription>,
        space: &str,
        statement: Option<Rc<Statement>>,
        turn: &mut Turn,
    ) {
        let (account, engine) = (&self.state.accounts[&subscription.user], &self.space(space).engine);
        let gate = match &statement {
            Some(_) if space == account.space() => Gate::Open,
            Some(statement) => self.row_gate(account, statement),
            None => Gate::Closed,
        };
        let statement = statement.filter(|_| gate.is_ajar());
        let uses = statement.iter().flat_map(|statement| engine.types_used(statement.id));
        let uses =
            uses.filter(|name| account.may_read(name) || !space.is_empty()).filter_map(|name| engine.schema(name));
        let (link, route) = (
            Link { uses: uses.collect(), statement: statement.clone() },
            Route::new(subscription, gate, self.options().time_zone, self.outlet(subscription)),
        );
        if let Some(old) = self.links.get(&subscription.id) {
            let mut tell =
                |kind, subject: &str, detail: &str| notice(&route, turn, self.now_ms(), kind, subject, detail);
            let changed = link.uses.iter().filter(|new| old.uses.iter().any(|old| old.name == new.name && old != *new));
            changed.for_each(|new| tell("type_changed", &new.name, &format!("the type now has ({})", columns(new))));
            match (&old.statement, &link.statement) {
                (Some(_), None) => tell("detached", subscription.title(), "the statement is gone, or closed to you"),
                (None, Some(_)) => tell("attached", subscription.title(), "the statement is back"),
                (Some(old), Some(new)) if old.schema != new.schema => {
                    if let Some(schema) = new.schema.as_ref().filter(|schema| !link.uses.contains(schema)) {
                        tell(
                            "columns_changed",
                            subscription.title(),
                            &format!("the rows now have ({})", columns(schema)),
                        );
                    }
                }
                _ => {}
            }
        }
        self.links.insert(subscription.id.clone(), link);
        if let Some(statement) = statement {
            let space = self.space_mut(space);
            space.engine.whole().listen(statement.id, true);
            space.routes.entry(statement.id).or_default().push(route);
        }
    }

    /// A subscription that this account may manage. To others it does not exist.
    pub fn subscription(&self, account: &Account, id: &str) -> Result<&Arc<Subscription>> {
        let found = self
            .state
            .subscriptions
            .get(id)
            .filter(|found| account.may_act_for(&found.user).is_ok() && !found.is_internal());
        found.ok_or_else(|| Problem::not_found("subscription", id))
    }

    pub fn is_attached(&self, id: &str) -> bool {
        self.links.get(id).is_some_and(|link| link.statement.is_some())
            || self.state.subscriptions.get(id).is_some_and(|one| one.shared_queue.is_some())
    }

    /// The type of the rows of a subscription's statement.
    pub fn columns_of(&self, id: &str) -> Option<Shape> {
        self.links.get(id)?.statement.as_ref()?.schema.as_deref().map(Shape::of)
    }

    pub(super) fn subscribe(&mut self, mut new: Subscription, turn: &mut Turn) -> Result<Arc<Subscription>> {
        let (account, module) = (self.account(&new.user)?, new.module());
        account.require(&[Role::Consumer])?;
        let own = self.space(&new.user).name.clone();
        let (space, statement) = match (&new.statement, &new.epl, &new.template, &new.parameters) {
            (None, None, None, None) if let Some(name) = new.channel.clone() => {
                (own, self.deploy_consumer(&mut new, &account, &name)?)
            }
            _ if new.channel.is_some() || !new.filters.is_empty() || new.qualities != Qualities::default() => {
                return Err(Problem::invalid(
                    "`filters` and `qualities` go with a `channel`, and that with no `statement`, `epl` or `template`",
                ));
            }
            (Some(name), None, None, None) => {
                let (space, statement) = self.find_statement(&account, name)?;
                if statement.schema.is_none() {
                    return Err(Problem::invalid(format_args!("the statement `{name}` gives no rows")));
                }
                new.statement = Some(format!("{}/{}", statement.module, statement.name));
                (space.name.clone(), Some(statement.clone()))
            }
            (None, Some(epl), None, None) => {
                check_only_selects(epl)?;
                let deployed = self.space_mut(&own).engine.whole().deploy(&module, epl);
                (own, deployed.map_err(|error| Problem::epl(error, epl))?.statements.pop())
            }
            (None, None, Some(name), parameters) => {
                let template = self.template(&own, name)?.clone();
                check_only_selects(&template.epl)?;
                let instance = Instance { template: name.clone(), parameters: parameters.clone().unwrap_or_default() };
                let mut deployed = template.instantiate(self.space_mut(&own).engine.whole(), &module, &instance)?;
                (own, deployed.statements.pop())
            }
            _ => {
                return Err(Problem::invalid(
                    "give one of `statement`, `epl`, `channel`, or `template` with `parameters`",
                ));
            }
        };
        let new = Arc::new(new);
        self.state.subscriptions.insert(new.id.clone(), new.clone());
        self.link(&new, &space, statement, turn);
        self.watch(&new, turn);
        if !space.is_empty() && self.space(&space).gates.is_empty() {
            let (shared, options) = (self.shared.engine.declared(), self.options());
            self.space_mut(&space).open_gates(&shared, &account, &options);
        }
        turn.begun.extend(Some(new.clone()).filter(|new| !new.is_internal()));
        if !new.is_internal() {
            turn.audit("subscription.add", &new.id, &format!("for {}", new.user));
        }
        Ok(new)
    }

    /// Ends its statements, and leaves its queue.
    pub(super) fn detach(&mut self, subscription: &Subscription, turn: &mut Turn) {
        let (Subscription { id, user, .. }, module) = (subscription, subscription.module());
        if let Some(Link { statement: Some(statement), .. }) = self.links.remove(id) {
            let space = self.home(user, &statement.module).name.clone();
            let routes = &mut self.space_mut(&space).routes;
            routes.entry(statement.id).or_default().retain(|route| route.subscription.id != *id);
            if routes[&statement.id].is_empty() {
                routes.remove(&statement.id);
            }
        }
        let _ = self.space_mut(user).engine.whole().undeploy(&format!("watch:{id}"));
        if subscription.statement.is_none() && subscription.shared_queue.is_none() {
            let space = self.space_mut(user);
            turn.must(space.engine.whole().undeploy(&module));
            space.repository.faults.remove(&module);
            self.release_template(subscription, turn);
        }
        self.state.subscriptions.remove(id);
    }

    pub(super) fn unsubscribe(&mut self, subscription: &Subscription, turn: &mut Turn) {
        self.detach(subscription, turn);
        turn.db(|db| db.drop_queue(&subscription.id));
        turn.ended.push(subscription.id.clone());
        subscription.shared_queue.iter().for_each(|queue| _ = turn.db(|db| db.release(queue, &subscription.id)));
        turn.woken.extend(subscription.shared_queue.as_deref().map(Into::into));
    }
}

#[derive(Serialize, Deserialize)]
pub struct Subscribe {
    pub subscription: Subscription,
    /// How many an account may have.
    pub most: usize,
}

impl Input for Subscribe {
    const KIND: &str = "subscribe";
    const ROLES: &[Role] = &[Role::Consumer];
    const SHAPES_ENGINES: bool = true;
    type Answer = Arc<Subscription>;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Arc<Subscription>> {
        let new = &self.subscription;
        machine.account(turn.actor)?.may_act_for(&new.user)?;
        let all = &machine.state.subscriptions;
        if all.len() >= self.most && all.values().filter(|other| other.user == new.user).count() >= self.most {
            return Err(Problem::too_many(format_args!("a user can have {} subscriptions; remove one", self.most), 60));
        }
        machine.subscribe(new.clone(), turn)
    }
}

/// Removes a subscription with its queue and its statement.
#[derive(Serialize, Deserialize)]
pub struct Unsubscribe {
    pub id: String,
}

impl Input for Unsubscribe {
    const KIND: &str = "unsubscribe";
    const ROLES: &[Role] = &[];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let actor = if turn.actor.is_empty() { super::accounts::ADMIN } else { turn.actor };
        let subscription = machine.subscription(&*machine.account(actor)?, &self.id)?.clone();
        if let Delivery::Connector { name } = &subscription.delivery {
            return Err(Problem::conflict(format_args!("it belongs to the connector `{name}`; remove that")));
        }
        machine.unsubscribe(&subscription, turn);
        turn.audit("subscription.remove", &self.id, &format!("of {}", subscription.user));
        Ok(())
    }
}
