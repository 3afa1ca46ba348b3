//! PostgreSQL. Rows cross as JSON, so that the database converts its own types.

mod sink;
mod source;

use std::error::Error as _;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, Error, NoTls};

pub use self::sink::sink;
pub use self::source::source;
use crate::address::{Address, CONNECT_LIMIT, Scheme};
use crate::settings::{Given, Login, missing};
use crate::{Failure, Result};

const SCHEMES: &[Scheme] = &[("postgres", 5432, false), ("postgresql", 5432, false)];
const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xD2, 0x16, 0x2F];

/// The settings that both directions have.
#[derive(Clone)]
struct Database {
    address: Address,
    config: Config,
}

struct Connection {
    address: Address,
    client: Client,
    /// It moves the bytes, and ends with the connection.
    task: JoinHandle<std::result::Result<(), Error>>,
}

impl Database {
    fn read(given: &mut Given) -> Result<Database> {
        let mut address = Address::read(given, SCHEMES)?;
        let (path, query) = address.rest.split_once('?').unwrap_or((&address.rest, ""));
        let name = path.trim_matches('/');
        address.is_tls = matches!(query, "sslmode=require" | "sslmode=verify-ca" | "sslmode=verify-full");
        if name.is_empty() || !(address.is_tls || matches!(query, "" | "sslmode=disable")) {
            let form = "postgres://HOST:5432/DATABASE, and for TLS end in ?sslmode=verify-full";
            return Err(Failure(format!("`url` must have the form {form}")));
        }
        let Login { user, password } = given.login()?.ok_or_else(|| missing("user", "wayside"))?;
        let mut config = Config::new();
        // The library is handed a stream that already has TLS.
        config.dbname(name).user(user).application_name("wayside").ssl_mode(SslMode::Disable);
        password.map(|password| config.password(password));
        Ok(Database { address: address.checked()?, config })
    }

    async fn connect(&self) -> Result<Connection> {
        let address = &self.address;
        let connect = async {
            let mut tcp = address.tcp().await?;
            if address.is_tls {
                tcp.write_all(&TLS_REQUEST).await.map_err(|error| address.unreachable(error))?;
                if tcp.read_u8().await.map_err(|error| address.unreachable(error))? != b'S' {
                    return Err(address.failure("the server has no TLS; turn `ssl` on there, or leave `sslmode` out"));
                }
            }
            let connected = self.config.connect_raw(address.secure(tcp).await?, NoTls).await;
            let advised = |error| address.failure(format!("{}; check `url`, `user` and `password`", said(&error)));
            let (client, connection) = connected.map_err(advised)?;
            Ok(Connection { address: address.clone(), client, task: tokio::spawn(connection) })
        };
        address.within(CONNECT_LIMIT, connect).await
    }
}

impl Connection {
    fn failure(&self, error: Error) -> Failure {
        self.address.failure(said(&error))
    }

    /// It must not be called again once it has returned.
    async fn lost(&mut self) -> Failure {
        match (&mut self.task).await {
            Ok(Err(error)) => self.address.failure(format_args!("the connection is lost: {}", said(&error))),
            _ => self.address.failure("the connection is lost"),
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Otherwise it would wait for a dead server's answer. With nothing asked, it says goodbye by itself.
        let task = self.task.abort_handle();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                task.abort();
            });
        }
    }
}

fn said(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(error), _) => format!("{} (SQLSTATE {})", error.message(), error.code().code()),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
