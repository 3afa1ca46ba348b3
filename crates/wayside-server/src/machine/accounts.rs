//! Accounts, their rights, and their tokens.

use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wayside_engine::{Condition, Options};
use wayside_event::{Row, Schema};

use super::Machine;
use super::input::{Input, Turn};
use super::space::Space;
use super::subscriptions::inbox;
use crate::problem::{Problem, Result, check_name, listed, to_json};
use crate::units::{Period, Time};

/// The account that always exists.
pub const ADMIN: &str = "admin";

/// An account's oldest sessions end when it has more than this.
const MOST_SESSIONS: usize = 100;
const MOST_TOKENS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// All that the others may, and users, backups and the audit trail.
    Admin,
    /// Modules, templates, types and back-tests, and all that a consumer may.
    Author,
    /// Publishing events and advertising types.
    Publisher,
    /// Subscribing and querying.
    Consumer,
    /// Reading the metrics.
    Monitor,
    /// Being another server at the end of a link, and all that a publisher and a consumer may.
    Link,
}

/// What an account may do.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Rights {
    pub roles: Vec<Role>,
    /// The types that it may publish; null for all.
    pub publish: Option<Vec<String>>,
    /// The types that it may read; null for all.
    pub read: Option<Vec<String>>,
    /// An EPL condition that every event must meet which it publishes or reads. Types to which the condition cannot be
    /// applied are closed to it.
    pub condition: Option<String>,
    /// The types that it may read whatever the condition says, such as the weather.
    pub exempt: Vec<String>,
    /// Where its e-mail goes.
    pub email: Option<String>,
    /// It can do nothing, and nothing is pushed to it. Its queues go on filling.
    pub disabled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub rights: Rights,
    pub password_hash: Option<String>,
    pub created: Time,
}

/// Which events of a type may pass.
pub enum Gate {
    Closed,
    Open,
    Where(Box<Condition>),
}

/// A token, without its secret.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    pub id: String,
    pub user: String,
    /// What it is for.
    pub name: String,
    /// Whether it comes from a log-in.
    pub session: bool,
    pub created: Time,
    pub expires: Option<Time>,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Token {
    /// It reads the clock, so it is not for the machine.
    pub fn new(user: &str, name: &str, session: bool, lasts: Option<Period>) -> Token {
        let (id, now_ms) = (crate::secret::uuid(), crate::units::now_ms());
        let expires = lasts.map(|period| Time(now_ms + period.0));
        Token { id, user: user.into(), name: name.into(), session, created: Time(now_ms), expires }
    }
}

impl Gate {
    #[inline]
    pub fn admits(&self, row: &Row) -> bool {
        match self {
            Gate::Closed => false,
            Gate::Open => true,
            Gate::Where(condition) => condition.holds(row),
        }
    }

    /// Whether any event may pass.
    pub fn is_ajar(&self) -> bool {
        !matches!(self, Gate::Closed)
    }
}

fn allows(types: &Option<Vec<String>>, name: &str) -> bool {
    types.as_ref().is_none_or(|types| types.iter().any(|listed| listed == name))
}

impl Account {
    pub fn has(&self, role: Role) -> bool {
        let grants = |own: &Role| {
            *own == role
                || matches!(
                    (own, role),
                    (Role::Admin, _) | (Role::Author | Role::Link, Role::Consumer) | (Role::Link, Role::Publisher)
                )
        };
        self.rights.roles.iter().any(grants)
    }

    /// Fails unless it has one of these roles, or there are none.
    pub fn require(&self, roles: &[Role]) -> Result<()> {
        match roles {
            [first, ..] if !roles.iter().any(|role| self.has(*role)) => {
                Err(Problem::forbidden(format_args!("this needs the role `{first}`, which `{}` lacks", self.name)))
            }
            _ => Ok(()),
        }
    }

    /// Fails unless it is that account, or an admin.
    pub fn may_act_for(&self, user: &str) -> Result<()> {
        if self.name == user { Ok(()) } else { self.require(&[Role::Admin]) }
    }

    pub fn is_confined(&self) -> bool {
        self.rights.condition.is_some() || self.rights.read.is_some()
    }

    /// The name of the space in which it works.
    pub fn space(&self) -> &str {
        if self.is_confined() { &self.name } else { "" }
    }

    pub fn may_publish(&self, name: &str) -> bool {
        allows(&self.rights.publish, name)
    }

    pub fn may_read(&self, name: &str) -> bool {
        allows(&self.rights.read, name) || self.is_exempt(name)
    }

    pub fn is_exempt(&self, name: &str) -> bool {
        self.rights.exempt.iter().any(|exempt| exempt == name)
    }

    pub fn condition_gate(&self, schema: &Rc<Schema>, options: &Options) -> Gate {
        let Some(condition) = &self.rights.condition else { return Gate::Open };
        Condition::new(schema, condition, options.clone()).map_or(Gate::Closed, |test| Gate::Where(Box::new(test)))
    }

    /// For a shared type.
    pub fn read_gate(&self, schema: &Rc<Schema>, options: &Options) -> Gate {
        match self.may_read(&schema.name) {
            true if self.is_exempt(&schema.name) => Gate::Open,
            true => self.condition_gate(schema, options),
            false => Gate::Closed,
        }
    }

    /// For a shared type.
    pub fn publish_gate(&self, schema: &Rc<Schema>, options: &Options) -> Gate {
        if self.may_publish(&schema.name) { self.condition_gate(schema, options) } else { Gate::Closed }
    }
}

/// Creates an account or replaces its rights.
#[derive(Serialize, Deserialize)]
pub struct PutAccount {
    pub name: String,
    pub rights: Rights,
    pub password_hash: Option<String>,
}

impl PutAccount {
    fn check(&self, account: &Account) -> Result<()> {
        check_name("a user", &self.name)?;
        if let Some(condition) = &self.rights.condition {
            wayside_epl::parse_expression(condition).map_err(|error| Problem::epl(error, condition))?;
        }
        if account.has(Role::Admin) && (account.is_confined() || self.rights.publish.is_some()) {
            return Err(Problem::invalid("an admin cannot be confined, since it could lift that itself"));
        }
        if self.name == ADMIN && (self.rights.disabled || !account.has(Role::Admin)) {
            return Err(Problem::conflict("`admin` stays an admin, so that there always is one"));
        }
        Ok(())
    }
}

impl Machine {
    /// What an account would leave behind if it moved to another space.
    fn belongings(&self, account: &Account) -> Vec<String> {
        let subscriptions =
            self.state.subscriptions.values().filter(|one| one.user == account.name && !one.is_internal());
        let subscriptions = subscriptions.map(|subscription| format!("subscription:{}", subscription.id));
        let own = self.own.get(&account.name).into_iter().map(|space| &space.repository);
        own.flat_map(|own| own.modules.keys().chain(own.templates.keys())).cloned().chain(subscriptions).collect()
    }

    fn unsubscribe_all(&mut self, user: &str, turn: &mut Turn) {
        let own = self.state.subscriptions.values().filter(|subscription| subscription.user == user);
        own.cloned().collect::<Vec<_>>().iter().for_each(|subscription| self.unsubscribe(subscription, turn));
    }

    fn drop_space(&mut self, name: &str, turn: &mut Turn) {
        if self.own.remove(name).is_some() {
            turn.db(|db| db.drop_history(name, None).and_then(|()| db.remove_all("version", &format!("{name}/"))));
        }
    }

    fn end_sessions(&mut self, user: &str, but: Option<&str>) {
        self.state.tokens.retain(|_, token| token.user != user || !token.session || Some(&*token.id) == but);
    }
}

impl Input for PutAccount {
    const KIND: &str = "put-account";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = Arc<Account>;

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<Arc<Account>> {
        let old = machine.state.accounts.get(&self.name).cloned();
        let account = Arc::new(Account {
            name: self.name.clone(),
            rights: self.rights.clone(),
            password_hash: self.password_hash.clone().or_else(|| old.as_ref()?.password_hash.clone()),
            created: old.as_ref().map_or(Time(turn.wall_ms), |old| old.created),
        });
        self.check(&account)?;
        let moves = old.filter(|old| old.is_confined() != account.is_confined());
        let has_moved = moves.is_some();
        if let Some(belongings) = moves.map(|old| machine.belongings(&old)).filter(|all| !all.is_empty()) {
            return Err(Problem::conflict(format_args!(
                "a confined user's statements run apart from the others, so these must be removed first: {}",
                listed(belongings)
            )));
        }
        if has_moved {
            machine.unsubscribe_all(&self.name, turn);
        }
        let (shared, mut options) = (machine.shared.engine.declared(), machine.options());
        options.start_ms = machine.now_ms();
        if account.is_confined() {
            let space = machine.own.entry(self.name.clone()).or_insert_with(|| Space::new(&self.name, options.clone()));
            let mirror = space.mirror(&shared, &account, &options);
            space.set_mirror(mirror, false)?;
        } else {
            machine.drop_space(&self.name, turn);
        }
        if self.password_hash.is_some() {
            machine.end_sessions(&self.name, None);
        }
        machine.state.accounts.insert(self.name.clone(), account.clone());
        machine.rewire(turn);
        machine.route_links(turn);
        let password = if self.password_hash.is_some() { ", and a new password" } else { "" };
        turn.audit("user.put", &self.name, &format!("{}{password}", to_json(&self.rights)));
        Ok(account)
    }
}

/// Removes an account with its tokens, its subscriptions and its space.
#[derive(Serialize, Deserialize)]
pub struct RemoveAccount {
    pub name: String,
}

impl Input for RemoveAccount {
    const KIND: &str = "remove-account";
    const ROLES: &[Role] = &[Role::Admin];
    const SHAPES_ENGINES: bool = true;
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let name = &machine.account(&self.name)?.name;
        if name == ADMIN {
            return Err(Problem::conflict("`admin` cannot be removed, so that there always is an admin"));
        }
        machine.unsubscribe_all(name, turn);
        for channel in machine.state.channels.values_mut() {
            Arc::make_mut(channel).offers.retain(|_, offer| offer.user != *name);
        }
        machine.drop_space(name, turn);
        machine.state.tokens.retain(|_, token| token.user != *name);
        machine.state.accounts.remove(name);
        machine.has_news = true;
        turn.db(|db| db.drop_queue(&inbox(name)).and(db.drop_receipts(name)).and(db.drop_notes("refused", name)));
        turn.audit("user.remove", name, "");
        Ok(())
    }
}

/// Changes the acting account's password, and ends its other sessions.
#[derive(Serialize, Deserialize)]
pub struct SetPassword {
    pub password_hash: String,
    pub token_id: Option<String>,
}

impl Input for SetPassword {
    const KIND: &str = "set-password";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let mut account = machine.account(turn.actor)?;
        Arc::make_mut(&mut account).password_hash = Some(self.password_hash.clone());
        machine.state.accounts.insert(turn.actor.into(), account);
        machine.end_sessions(turn.actor, self.token_id.as_deref());
        machine.has_news = true;
        turn.audit("user.password", turn.actor, "");
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct IssueToken {
    pub hash: String,
    pub token: Token,
}

impl Input for IssueToken {
    const KIND: &str = "issue-token";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let (Token { user, name, session, id, .. }, now) = (&self.token, Time(turn.wall_ms));
        machine.account(turn.actor)?.may_act_for(user)?;
        machine.account(user)?;
        let (tokens, is_live) = (&mut machine.state.tokens, |token: &Token| token.expires.is_none_or(|end| end > now));
        let alike =
            tokens.iter().filter(|(_, token)| token.user == *user && token.session == *session && is_live(token));
        let mut alike: Vec<_> = alike.map(|(hash, token)| (token.created, hash.clone())).collect();
        if !session && alike.len() >= MOST_TOKENS {
            return Err(Problem::conflict(format_args!("`{user}` has {MOST_TOKENS} tokens; revoke one first")));
        }
        alike.sort();
        let ended = alike.iter().rev().skip(MOST_SESSIONS - 1).filter(|_| *session);
        ended.for_each(|(_, hash)| _ = tokens.remove(hash));
        tokens.retain(|_, token| is_live(token));
        tokens.insert(self.hash.clone(), Arc::new(self.token.clone()));
        machine.has_news = true;
        turn.audit(if *session { "login" } else { "token.issue" }, user, &format!("{id} {name}"));
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct RevokeToken {
    pub id: String,
}

impl Input for RevokeToken {
    const KIND: &str = "revoke-token";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, machine: &mut Machine, turn: &mut Turn) -> Result<()> {
        let account = machine.account(turn.actor)?;
        let mut tokens = machine.state.tokens.iter();
        let found = tokens.find(|(_, token)| token.id == self.id && account.may_act_for(&token.user).is_ok());
        let (hash, token) = found.ok_or_else(|| Problem::not_found("token", &self.id))?;
        turn.audit(if token.session { "logout" } else { "token.revoke" }, &token.user, &self.id);
        machine.state.tokens.remove(&hash.clone());
        machine.has_news = true;
        Ok(())
    }
}

/// Notes something in the audit trail that changes nothing.
#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub action: String,
    pub subject: String,
    pub detail: String,
}

impl Input for Audit {
    const KIND: &str = "audit";
    const ROLES: &[Role] = &[];
    const NEEDS_ROOM: bool = false;
    type Answer = ();

    fn apply(&self, _: &mut Machine, turn: &mut Turn) -> Result<()> {
        turn.audit(&self.action, &self.subject, &self.detail);
        Ok(())
    }
}
