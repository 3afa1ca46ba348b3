//! What UNICORN's clients can ask for. Each operation is one transaction.

use std::sync::Arc;

use wayside_engine::Kind;
use wayside_event::{Schema, Type};

use super::rules::{self, OWN, without_sparql};
use super::schema::{INSTANCES, advertisement, type_name};
use crate::ingest::Gathering;
use crate::machine::accounts::{Account, Role};
use crate::machine::modules::{Deploy, Undeploy};
use crate::machine::publish::nothing_accepted;
use crate::machine::subscriptions::{Delivery, Subscribe, Subscription, Unsubscribe};
use crate::machine::types::{Forget, KeepXsd, Unadvertise, XSD};
use crate::problem::{Problem, Result};
use crate::reading::Reading;
use crate::service::{Caller, Service, blocking};
use crate::units::{Time, now_ms};
use crate::writer::Writer;

const RULE: &str = "Registration of event aggregation rule";

/// The service, as the configured account.
pub struct Platform {
    service: Service,
    caller: Caller,
}

fn dotted(schema: &Schema, prefix: &str, names: &mut Vec<String>) {
    for field in schema.fields.iter().filter(|field| field.name != INSTANCES) {
        match &field.ty {
            Type::Row(inner) => dotted(inner, &format!("{prefix}{}.", field.name), names),
            _ => names.push(format!("{prefix}{}", field.name)),
        }
    }
}

/// The subscriptions that have been made through this interface.
fn queries(writer: &Writer, account: &Account) -> Vec<Arc<Subscription>> {
    let all = writer.machine.state.subscriptions.values();
    all.filter(|one| one.unicorn.is_some() && one.user == account.name).cloned().collect()
}

/// Those of the adapter's modules and subscriptions that use a type, each before those that it needs.
fn users(writer: &Writer, account: &Account, name: &str) -> Result<Vec<String>> {
    let (machine, queries) = (&writer.machine, queries(writer, account));
    let space = machine.space(&account.name);
    let users = [machine.users_of(space, &format!("{name}Window")), machine.users_of(space, name)].concat();
    let modules: Vec<_> = users.iter().filter_map(|user| user.split('/').next()).collect();
    let is_query = |module: &str| queries.iter().any(|one| module.strip_prefix("subscription:") == Some(&one.id));
    let is_other = |module: &&&str| !module.starts_with(OWN) && !is_query(module) && **module != format!("type:{name}");
    if let Some(other) = modules.iter().find(is_other) {
        return Err(Problem::conflict(format_args!(
            "`{name}` is used by `{other}`; remove that through Wayside first"
        )));
    }
    let ordered = space.engine.modules().into_iter().rev().filter(|module| modules.contains(module));
    Ok(ordered.filter(|module| !module.starts_with("type:")).map(String::from).collect())
}

impl Platform {
    pub fn of(service: Service) -> Result<Platform> {
        let caller = service.caller_for(&service.config.unicorn.account)?;
        let busy = |wait_s| Problem::too_many("there are too many requests; try again", wait_s);
        service.limiters.requests.take(&caller.name).map_err(busy)?;
        Ok(Platform { service, caller })
    }

    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer, &Account) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let account = self.caller.account.clone();
        self.service.transact(move |writer| work(writer, &account)).await
    }

    /// Gives the number of the document's entry in the log.
    pub async fn import(&self, xml: String) -> Result<i64> {
        let (view, account, repeated) =
            (self.service.view(), self.caller.account.clone(), self.service.config.unicorn.repeated);
        let read = blocking(move || {
            let mut gathering = Gathering::new(&view, &account, &Reading::default())?;
            super::document::add(&mut gathering, &xml, repeated).map(|()| (gathering.publish, gathering.payload))
        });
        let (publish, payload) = read.await?;
        let imported = self.transact(move |writer, account| {
            Ok((writer.submit(&account.name, &publish, &payload)?, writer.machine.state.seq))
        });
        match imported.await? {
            (answer, _) if answer.accepted == 0 => Err(nothing_accepted(&answer.refused)),
            (_, number) => Ok(number),
        }
    }

    pub async fn register_type(&self, xsd: String, schema_name: String, timestamp: String) -> Result<()> {
        let read = blocking(move || Ok((advertisement(&xsd, &schema_name, &timestamp)?, xsd)));
        let (advertise, xsd) = read.await?;
        self.transact(move |writer, account| {
            let name = advertise.name.clone();
            let space = writer.machine.space(&account.name);
            if space.repository.advertisers.contains_key(&name) {
                return Err(Problem::conflict(format_args!("there is a type `{name}` already; unregister it first")));
            }
            if space.engine.schema(&name).is_some() {
                return Err(Problem::conflict(format_args!(
                    "a module or a pack declares `{name}`; choose another name, or remove it there"
                )));
            }
            writer.submit(&account.name, &advertise, &[])?;
            writer.submit(&account.name, &KeepXsd { name, xsd }, &[])
        })
        .await
    }

    /// Not those that only stand for a nested group, or hold a rule's rows.
    pub fn types(&self) -> Vec<String> {
        let view = self.service.view();
        let streams: Vec<_> =
            view.readable(&self.caller).filter(|ty| ty.kind == Kind::Stream).map(|ty| ty.shape.schema()).collect();
        let is_group = |name: &str| {
            streams.iter().any(|outer| {
                outer
                    .fields
                    .iter()
                    .any(|field| format!("{}_{}", outer.name, field.name) == name && matches!(field.ty, Type::Row(_)))
            })
        };
        streams
            .iter()
            .map(|schema| schema.name.clone())
            .filter(|name| !name.starts_with(OWN) && !is_group(name))
            .collect()
    }

    pub fn attributes(&self, schema_name: &str) -> Result<Vec<String>> {
        let (view, mut names) = (self.service.view(), Vec::new());
        let ty = view.readable_type(&self.caller, &type_name(schema_name)?)?;
        let schema = ty.shape.schema();
        dotted(&schema, "", &mut names);
        let time = schema.start_slot.map(|slot| &schema.fields[slot].name).or(ty.settings.time.as_ref());
        names.sort_by_key(|name| Some(name) == time);
        Ok(names)
    }

    /// As it was registered, or else written from the type.
    pub async fn xsd(&self, schema_name: &str) -> Result<String> {
        let view = self.service.view();
        let ty = view.readable_type(&self.caller, &type_name(schema_name)?)?;
        let key = format!("{}/{}", ty.space, ty.shape.name);
        let kept = self.service.read(move |db| Ok(db.get(XSD, &key)?)).await?;
        Ok(kept.unwrap_or_else(|| wayside_formats::xsd::write(&ty.shape.schema())))
    }

    /// With its events, and the queries and rules that use it.
    pub async fn unregister_type(&self, schema_name: &str) -> Result<bool> {
        let Ok(name) = type_name(schema_name) else { return Ok(false) };
        self.transact(move |writer, account| {
            account.require(&[Role::Author])?;
            let space = writer.machine.space(&account.name);
            if !space.repository.advertisers.contains_key(&name) {
                let elsewhere = Problem::conflict(format_args!("`{name}` is declared by a module; remove it there"));
                return space.engine.schema(&name).map_or(Ok(false), |_| Err(elsewhere));
            }
            for module in users(writer, account, &name)? {
                match module.strip_prefix("subscription:") {
                    Some(id) => writer.submit(&account.name, &Unsubscribe { id: id.into() }, &[])?,
                    None => writer.submit(&account.name, &Undeploy { name: module }, &[])?,
                }
            }
            writer.submit(&account.name, &Unadvertise { name: name.clone() }, &[])?;
            writer.submit(&account.name, &Forget { name }, &[]).map(|()| true)
        })
        .await
    }

    async fn subscribe(&self, title: &str, epl: &str, email: &str, delivery: Delivery) -> Result<String> {
        let (user, most) = (&self.caller.name, self.service.config.limits.subscriptions);
        let subscription = Subscription {
            id: crate::secret::uuid(),
            user: user.clone(),
            name: Some(title[..title.floor_char_boundary(200)].into()),
            epl: Some(without_sparql(epl).into()),
            delivery,
            unicorn: Some(email.trim().into()),
            created: Time(now_ms()),
            created_by: user.clone(),
            ..Subscription::default()
        };
        self.transact(move |writer, account| {
            rules::provide_windows(writer, account, subscription.epl.as_deref().unwrap_or_default())?;
            Ok(writer.submit(&account.name, &Subscribe { subscription, most }, &[])?.id.clone())
        })
        .await
    }

    pub async fn register_for_queue(&self, title: &str, epl: &str, email: &str) -> Result<String> {
        let has_broker = self.service.config.unicorn.broker.is_some();
        self.subscribe(title, epl, email, if has_broker { Delivery::Jms } else { Delivery::Queue }).await
    }

    pub async fn register_for_rest(&self, epl: &str, url: &str) -> Result<String> {
        let webhook = Delivery::Webhook { url: url.trim().into(), secret: None };
        let webhook = crate::push::prepare(&self.service, &self.caller, &self.caller.name, webhook).await?;
        self.subscribe("Automatic", epl, "", webhook).await
    }

    pub fn query_text(&self, id: &str) -> Result<String> {
        let found =
            self.service.queues.subscription(id).filter(|one| one.unicorn.is_some() && one.user == self.caller.name);
        found.and_then(|one| one.epl.clone()).ok_or_else(|| Problem::not_found("query", id))
    }

    /// Tells how many there were.
    pub async fn unregister_queries(&self, is_meant: impl Fn(&Subscription) -> bool + Send + 'static) -> Result<usize> {
        self.transact(move |writer, account| {
            let meant = queries(writer, account).into_iter().filter(|one| is_meant(one));
            meant.map(|one| writer.submit(&account.name, &Unsubscribe { id: one.id.clone() }, &[]).map(|()| 1)).sum()
        })
        .await
    }

    /// The outcome is told in words that clients look for.
    pub async fn register_rule(&self, rule: String, target: String, epl: String) -> String {
        let registered = self.transact(move |writer, account| {
            if [&rule, &target, &epl].iter().any(|given| given.trim().is_empty()) {
                return Err(Problem::invalid("the rule's name, its event type and its text must all be given"));
            }
            let (target, epl) = (type_name(&target)?, without_sparql(&epl));
            let name = rules::module_of(&rule, &target);
            if writer.machine.space(&account.name).repository.modules.contains_key(&name) {
                return Err(Problem::conflict(format_args!("`{target}` has a rule `{rule}` already")));
            }
            rules::provide_windows(writer, account, epl)?;
            let epl = rules::module(writer, account, &name, &target, epl)?;
            writer.submit(&account.name, &Deploy { name, epl, comment: Some(rule), ..Deploy::default() }, &[]).map(drop)
        });
        match registered.await {
            Ok(()) => format!("{RULE} was successful."),
            Err(problem) if problem.more.contains_key("span") => {
                format!("{RULE} failed. {}", super::rest::told(&problem))
            }
            Err(problem) => format!("{RULE} failed - {problem}"),
        }
    }

    pub async fn unregister_rule(&self, rule: &str, target: &str) -> Result<bool> {
        let name = rules::module_of(rule, &type_name(target).unwrap_or_default());
        match self.service.submit(&self.caller.name, Undeploy { name }).await {
            Err(problem) if problem.status == 404 => Ok(false),
            removed => removed.map(|()| true),
        }
    }
}
