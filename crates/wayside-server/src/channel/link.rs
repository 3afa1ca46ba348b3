//! What two linked servers say to each other, whatever carries it.
//!
//! Each batch of events names the number of the receiver's last receipt, and is stored only if that is still the last.
//! A sender learns that number only together with the ids that the receipt is for, and removes those before it goes on.
//! So however frames are lost, and in whatever order messages are picked, each is stored exactly once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::body::Bytes;
use serde::{Deserialize, Serialize};

use crate::ingest::Gathering;
use crate::machine::consumers::{Enforce, Exception, Take};
use crate::machine::links::{Hear, Link, News, Peer, Receipt, Settings, Tally, queue_of};
use crate::machine::publish::Refusal;
use crate::problem::{Problem, Result};
use crate::reading::Reading;
use crate::service::{Service, blocking};
use crate::writer::Writer;

const VERSION: u32 = 1;

/// A batch is small enough to cross a thin link within the time that its other end waits for a sign of life.
const MOST_EVENTS: u32 = 2000;
const MOST_BYTES: usize = 512 << 10;

/// The code of a problem after which a link is to be taken as gone, until it is accepted again.
pub const SEVERED: &str = "severed";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Frame {
    Hello {
        version: u32,
        peer: Peer,
        epoch: String,
        receipt: Receipt,
    },
    News(Arc<News>),
    /// `lines` are JSON, one for each of `ids`.
    Events {
        after: u64,
        ids: Vec<i64>,
        #[serde(skip)]
        lines: Bytes,
    },
    Receipt(Receipt),
    Goodbye {
        reason: String,
        is_severed: bool,
    },
}

/// One connection of a link.
pub struct Session {
    service: Service,
    guard: Arc<Guard>,
    /// Who is at the other end, and the epoch of its link.
    other: Option<(Peer, String)>,
    has_heard: bool,
    /// What has been told last, and the machine's revision when that was last found to be all.
    told: Option<(Arc<News>, u64)>,
    /// The number of the other side's last receipt, unless a batch is on its way.
    after: Option<u64>,
}

/// What a session holds to.
struct Guard {
    name: String,
    number: u64,
    epoch: String,
    settings: Settings,
}

impl Guard {
    fn link<'a>(&self, writer: &'a Writer) -> Result<&'a Link> {
        let link = writer.machine.state.links.get(&self.name).filter(|link| link.epoch == self.epoch);
        let link = link.ok_or_else(|| Problem::new(409, SEVERED, "the link has been removed"))?;
        match link.settings == self.settings && writer.machine.sessions.get(&self.name) == Some(&self.number) {
            true => Ok(link),
            false => Err(Problem::conflict("the link has been changed, or has a newer connection")),
        }
    }
}

impl Session {
    /// Ends any other session of this link. It gives the first frame to send.
    pub async fn open(service: &Service, name: &str) -> Result<(Session, Frame)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let (name, number, zone) =
            (name.to_owned(), COUNT.fetch_add(1, Ordering::Relaxed), service.config.zone.clone());
        let opened = service.ask(move |machine| {
            let Link { settings, epoch, receipt, .. } = machine.link_named(&name)?.clone();
            machine.sessions.insert(name.clone(), number);
            let hello = Frame::Hello {
                version: VERSION,
                peer: Peer { id: machine.state.id.clone(), zone },
                epoch: epoch.clone(),
                receipt,
            };
            Ok((Guard { name, number, epoch, settings }, hello))
        });
        let (guard, hello) = opened.await?;
        Ok((
            Session {
                service: service.clone(),
                guard: guard.into(),
                other: None,
                has_heard: false,
                told: None,
                after: None,
            },
            hello,
        ))
    }

    /// Whether both sides have accepted the link.
    pub fn is_up(&self) -> bool {
        self.has_heard
    }

    async fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer, &Guard) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let guard = self.guard.clone();
        self.service.caller_for(guard.settings.account(&guard.name))?;
        self.service.transact(move |writer| guard.link(writer).map(drop).and_then(|()| work(writer, &guard))).await
    }

    async fn confirm(&mut self, receipt: Receipt) -> Result<()> {
        let receipt = if receipt.epoch == self.guard.epoch { receipt } else { Receipt::default() };
        self.after = Some(receipt.number);
        self.transact(|writer, guard| {
            writer.submit("", &Tally { link: guard.name.clone(), receipt, is_here: false }, &[])
        })
        .await
    }

    /// Tells whether it is accepted.
    async fn hear_news(&self, peer: Peer, news: Arc<News>) -> Result<bool> {
        self.transact(|writer, guard| writer.submit("", &Hear { link: guard.name.clone(), peer, news }, &[])).await
    }

    async fn store(&self, epoch: String, after: u64, ids: Vec<i64>, lines: Bytes) -> Result<Receipt> {
        let (view, caller) =
            (self.service.view(), self.service.caller_for(self.guard.settings.account(&self.guard.name))?);
        let (account, origin) = (caller.account.clone(), queue_of(&self.guard.name));
        let read = blocking(move || {
            let (reading, mut gathering) = (&Reading::default(), Gathering::new(&view, &account, &Reading::default())?);
            if gathering.add(reading, &lines, |line| (line, &*origin)).is_err() {
                for line in lines.split_inclusive(|byte| *byte == b'\n') {
                    let added = gathering.add(reading, &lines.slice_ref(line), |line| (line, &*origin));
                    added.unwrap_or_else(|problem| gathering.refuse(reading, &origin, &problem.detail, line));
                }
            }
            Ok((gathering.publish, gathering.payload))
        });
        let (publish, payload) = read.await?;
        self.transact(move |writer, guard| {
            let last = Some(guard.link(writer)?.receipt.clone()).filter(|last| last.epoch == epoch);
            let last = last.unwrap_or(Receipt { epoch, ..Receipt::default() });
            if last.number != after {
                return Ok(last);
            }
            let unfit = |refusal: Refusal| Exception {
                channel: refusal.type_name.unwrap_or_default(),
                kind: "unfit".into(),
                queue: Some(queue_of(&guard.name)),
                detail: Some(refusal.reason),
                times: 1,
                ..Exception::default()
            };
            let exceptions: Vec<_> =
                writer.submit(&caller.name, &publish, &payload)?.refused.into_iter().map(unfit).collect();
            if !exceptions.is_empty() {
                writer.submit("", &Enforce { exceptions }, &[])?;
            }
            let tally =
                Tally { link: guard.name.clone(), receipt: Receipt { number: after + 1, ids, ..last }, is_here: true };
            writer.submit("", &tally, &[]).map(|()| tally.receipt)
        })
        .await
    }

    /// It gives the frame to answer with, if any. After an error, the session is over.
    pub async fn hear(&mut self, frame: Frame) -> Result<Option<Frame>> {
        match (frame, self.other.clone()) {
            (Frame::Hello { version: VERSION, peer, epoch, receipt }, None) => {
                let known = self
                    .transact(|writer, guard| {
                        guard.link(writer).map(|link| (link.peer.clone(), link.heard.servers.is_empty()))
                    })
                    .await?;
                if matches!(known, (Some(known), false) if known.id != peer.id) {
                    return Err(Problem::conflict(format_args!(
                        "the link `{}` belongs to another server; give each server an account of its own, or remove the link",
                        self.guard.name
                    )));
                }
                self.other = Some((peer, epoch));
                self.confirm(receipt).await?;
            }
            (Frame::Hello { version, .. }, None) => {
                return Err(Problem::conflict(format_args!(
                    "the two servers speak the versions {VERSION} and {version}; upgrade the older"
                )));
            }
            (Frame::News(news), Some((peer, _))) => {
                self.has_heard = self.hear_news(peer, news).await?;
                if !self.has_heard {
                    let why = "the link would close a cycle, since the two servers are linked already; remove one of the links";
                    return Err(Problem::new(409, SEVERED, why));
                }
            }
            (Frame::Events { after, ids, lines }, Some((_, epoch))) if self.has_heard => {
                return self.store(epoch, after, ids, lines).await.map(|receipt| Some(Frame::Receipt(receipt)));
            }
            (Frame::Receipt(receipt), Some(_)) => self.confirm(receipt).await?,
            (Frame::Goodbye { reason, is_severed }, other) => {
                if let Some((peer, _)) = other.filter(|_| is_severed) {
                    self.hear_news(peer, Arc::default()).await?;
                }
                return Err(Problem::conflict(format_args!("the other server says: {reason}")));
            }
            _ => return Err(Problem::invalid("a frame has come out of turn")),
        }
        Ok(None)
    }

    /// The frames that are to be sent now, and in how many milliseconds there may be more without anything happening.
    pub async fn speak(&mut self) -> Result<(Vec<Frame>, Option<i64>)> {
        let (told, is_greeted, after) =
            (self.told.clone(), self.other.is_some(), self.after.filter(|_| self.has_heard));
        let looked = self.transact(move |writer, guard| {
            let revision = writer.machine.revision;
            let is_stale = is_greeted && told.as_ref().is_none_or(|(_, seen)| *seen != revision);
            let news = is_stale.then(|| writer.machine.news(&guard.name)).transpose()?;
            let take =
                Take { consumer: queue_of(&guard.name), most: MOST_EVENTS, most_bytes: MOST_BYTES, repeats: true };
            Ok((news, revision, after.map(|_| writer.submit("", &take, &[])).transpose()?.unwrap_or_default()))
        });
        let ((news, revision, (messages, again_ms)), mut frames) = (looked.await?, Vec::new());
        if let Some(news) = news.map(Arc::new) {
            let old = self.told.replace((news.clone(), revision));
            frames.extend(old.is_none_or(|(old, _)| old != news).then_some(Frame::News(news)));
        }
        if let Some(after) = self.after.take_if(|_| !messages.is_empty()) {
            let (ids, lines): (_, String) = messages.iter().map(|message| (message.id, &*message.body)).unzip();
            frames.push(Frame::Events { after, ids, lines: lines.into() });
        }
        Ok((frames, again_ms))
    }
}
