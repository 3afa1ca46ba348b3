//! `wayside users` and `wayside tokens`.

use std::io::IsTerminal;

use clap::Subcommand;
use serde_json::{Value as Json, json};

use super::server::{Connection, Failure, Server, escaped};
use super::{print, print_table, shown};
use crate::Stop;

/// List, add, change and remove a server's users
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside users add dispatcher --role consumer --password
  wayside users add acme --role publisher,author --condition \"carrier = 'acme'\" --exempt Weather
  wayside users set acme --disabled true")]
pub struct Users {
    #[command(subcommand)]
    verb: Option<UserVerb>,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum UserVerb {
    /// List the users
    List,
    /// Add a user
    Add(Change),
    /// Change what the options name, and leave the rest
    Set(Change),
    /// Remove a user with its tokens and subscriptions
    Remove {
        /// The user
        name: String,
    },
}

#[derive(clap::Args)]
struct Change {
    /// The user
    name: String,

    /// What it may do
    #[arg(long, value_delimiter = ',', value_parser = ["admin", "author", "publisher", "consumer", "monitor", "link"])]
    role: Option<Vec<String>>,

    /// The types that it may publish; `*` is all [default: all]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    publish: Option<Vec<String>>,

    /// The types that it may read; `*` is all [default: all]
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    read: Option<Vec<String>>,

    /// Confine it to the events that meet this EPL condition; an empty one lifts that
    #[arg(long, value_name = "EPL")]
    condition: Option<String>,

    /// The types that it may read whatever the condition says
    #[arg(long, value_name = "TYPES", value_delimiter = ',')]
    exempt: Option<Vec<String>>,

    /// Where its e-mail goes
    #[arg(long, value_name = "ADDRESS")]
    email: Option<String>,

    /// Shut it out, or let it in again
    #[arg(long)]
    disabled: Option<bool>,

    /// Ask for a password, or read one from standard input
    #[arg(long)]
    password: bool,
}

/// List, create and revoke a server's tokens
#[derive(clap::Args)]
#[command(after_help = "Examples:
  wayside tokens create --user acme --name 'depot gateway' --expires-in 365d")]
pub struct Tokens {
    #[command(subcommand)]
    verb: Option<TokenVerb>,

    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum TokenVerb {
    /// List your tokens and sessions, or as an admin all
    List,
    /// Print a new token, which cannot be shown again
    Create {
        /// Whose it is [default: yours]
        #[arg(long)]
        user: Option<String>,
        /// What it is for
        #[arg(long, default_value = "")]
        name: String,
        /// [default: when it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<String>,
    },
    /// Revoke a token
    Revoke {
        /// Its id, from the list
        id: String,
    },
}

fn list(server: &Server, path: &str, columns: &[&str]) -> Result<(), Stop> {
    let rows = server.list(path)?.into_iter().map(|item| columns.iter().map(|column| shown(&item[column])).collect());
    print_table(
        &[columns.iter().map(|column| column.to_string()).collect()].into_iter().chain(rows).collect::<Vec<_>>(),
    )
}

fn ask_password() -> std::io::Result<String> {
    if std::io::stdin().is_terminal() {
        let terminal = console::Term::stderr();
        return terminal.write_str("Password: ").and_then(|()| terminal.read_secure_line());
    }
    std::io::stdin().lines().next().unwrap_or(Ok(String::new()))
}

fn change(server: &Server, change: Change, is_new: bool) -> Result<(), Stop> {
    let Change { name, role, publish, read, condition, exempt, email, disabled, password } = change;
    let path = format!("/users/{}", escaped(&name));
    let mut user = match server.request("GET", &path).json(&[]) {
        Ok(_) if is_new => {
            return Err(Stop::failed(format!("`{name}` exists already; change it with `wayside users set`")));
        }
        Err(Failure::Refused(problem)) if is_new && problem["status"] == 404 => json!({}),
        found => found?,
    };
    if is_new && role.is_none() {
        return Err(Stop::failed("give the user a --role: admin, author, publisher, consumer, monitor or link"));
    }
    let types = |mut names: Vec<String>| {
        names.retain(|name| !name.is_empty());
        if names == ["*"] { Json::Null } else { names.into() }
    };
    let text = |text: String| Json::from(Some(text).filter(|text| !text.is_empty()));
    let password = password.then(ask_password).transpose().map_err(|error| Stop::failed(error.to_string()))?;
    let changes = [
        ("roles", role.map(Json::from)),
        ("publish", publish.map(types)),
        ("read", read.map(types)),
        ("condition", condition.clone().map(text)),
        ("exempt", exempt.map(types)),
        ("email", email.map(text)),
        ("disabled", disabled.map(Json::from)),
        ("password", password.map(Json::from)),
    ];
    changes.into_iter().for_each(|(key, value)| value.into_iter().for_each(|value| user[key] = value));
    let put = server.request("PUT", &path).json(user.to_string().as_bytes());
    put.map_err(|failure| failure.in_text("--condition", &condition.unwrap_or_default()))?;
    match is_new {
        true => print(format_args!("Added {name}. Give it a token with: wayside tokens create --user {name}")),
        false => print(format_args!("Changed {name}")),
    }
}

pub fn users(Users { verb, connection }: Users) -> Result<bool, Stop> {
    let server = &connection.open()?;
    match verb.unwrap_or(UserVerb::List) {
        UserVerb::List => {
            list(server, "/users", &["name", "roles", "publish", "read", "condition", "email", "disabled"])?
        }
        UserVerb::Add(new) => change(server, new, true)?,
        UserVerb::Set(new) => change(server, new, false)?,
        UserVerb::Remove { name } => _ = server.request("DELETE", &format!("/users/{}", escaped(&name))).json(&[])?,
    }
    Ok(true)
}

pub fn tokens(Tokens { verb, connection }: Tokens) -> Result<bool, Stop> {
    let server = &connection.open()?;
    match verb.unwrap_or(TokenVerb::List) {
        TokenVerb::List => list(server, "/tokens", &["id", "user", "name", "session", "created", "expires"])?,
        TokenVerb::Create { user, name, expires_in } => {
            let new = json!({ "user": user, "name": name, "expires_in": expires_in }).to_string();
            print(shown(&server.request("POST", "/tokens").json(new.as_bytes())?["token"]))?;
        }
        TokenVerb::Revoke { id } => _ = server.request("DELETE", &format!("/tokens/{}", escaped(&id))).json(&[])?,
    }
    Ok(true)
}
