//! The ways in for the targets of `fuzz/`. Each acts on a real server that opens no socket, and panics at a 500.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use axum::body::Bytes;
use tokio::runtime::{Builder, Runtime};
use wayside_store::Store;

use crate::channel::definition::{Definition, attribute};
use crate::channel::link::{Frame, Session};
use crate::channel::{segment, socket};
use crate::machine::accounts::{ADMIN, PutAccount, Rights, Role};
use crate::machine::channels::{PutChannel, PutOffer};
use crate::machine::clock::Start;
use crate::machine::links::{PutLink, Settings};
use crate::problem::Result;
use crate::service::Service;
use crate::{Config, unicorn, uuid};

const CHANNEL: &str = "Reefer";

/// One of each type that a segment carries.
const ATTRIBUTES: [(&str, &str); 9] = [
    ("id", "string"),
    ("open", "boolean"),
    ("level", "byte"),
    ("bay", "short"),
    ("n", "int"),
    ("serial", "long"),
    ("celsius", "float"),
    ("kg", "double"),
    ("seen", "timestamp"),
];

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// It serves many inputs, since a start costs more than most of them.
static SERVER: Mutex<Option<Server>> = Mutex::new(None);

struct Server {
    service: Service,
    folder: PathBuf,
}

fn definition() -> Definition {
    Definition { attributes: ATTRIBUTES.map(attribute).into(), ..Definition::default() }
}

impl Server {
    async fn start() -> Result<Server> {
        let folder = std::env::temp_dir().join(format!("wayside-fuzz-{}", uuid()));
        let config = Config::parse("workers = 1\n[limits]\nmin_free_disk = 0", &folder).unwrap();
        let start = Start { timing: config.time.clone(), limits: config.engine, has_folder: false, id: "here".into() };
        let (service, _) = Service::start(config, Store::open(&folder)?)?;
        service.submit("", start).await?;
        let rights = Rights { roles: vec![Role::Admin], ..Rights::default() };
        service.submit("", PutAccount { name: ADMIN.into(), rights, password_hash: None }).await?;
        service.submit("", PutChannel { name: CHANNEL.into(), definition: definition() }).await?;
        let filters = Some(vec!["n > 0 and id like 'r%'".into()]);
        service.submit(ADMIN, PutOffer { channel: CHANNEL.into(), name: "own".into(), filters }).await?;
        unicorn::fuzz::prepare(&service).await?;
        Ok(Server { service, folder })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.service.stop_writer();
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

fn with_server(keeps_it: bool, act: impl AsyncFnOnce(&Service) -> Result<()>) {
    let mut kept = SERVER.lock().unwrap();
    let server = kept.take().unwrap_or_else(|| RUNTIME.block_on(Server::start()).unwrap());
    if let Err(problem) = RUNTIME.block_on(act(&server.service)) {
        assert!(problem.status < 500, "{problem}");
    }
    *kept = keeps_it.then_some(server);
}

/// Reads a SOAP request.
pub fn soap(bytes: &[u8]) {
    with_server(true, async |service| unicorn::fuzz::read(service, bytes));
}

/// Hears datagrams on a segment that has the channel `Reefer`.
pub fn datagrams<'a>(datagrams: impl Iterator<Item = &'a [u8]>) {
    with_server(true, async |service| segment::fuzz::hear(service, CHANNEL, definition(), datagrams).await);
}

/// Hears frames on a new link, if all of them can be decoded.
pub fn link<'a>(frames: impl Iterator<Item = &'a [u8]>) {
    let frames: Result<Vec<_>> = frames.map(|bytes| socket::decode(Bytes::copy_from_slice(bytes))).collect();
    let Ok(frames) = frames else { return };
    // The channels that a server learns outlive their link.
    let teaches = frames.iter().any(|frame| matches!(frame, Frame::News(news) if !news.offers.is_empty()));
    with_server(!teaches, async |service| {
        let put = |settings| service.submit("", PutLink { name: "other".into(), settings, epoch: "here".into() });
        put(Some(Settings { account: Some(ADMIN.into()), ..Settings::default() })).await?;
        let heard = async {
            let (mut session, _) = Session::open(service, "other").await?;
            for frame in frames {
                session.hear(frame).await?;
            }
            session.speak().await.map(drop)
        };
        heard.await.and(put(None).await)
    });
}
