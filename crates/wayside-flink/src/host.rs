//! Runs an operator on a thread of its own: engines must stay on one, and need more stack than a JVM's threads have.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use serde::Deserialize;

use crate::Result;
use crate::epoch::Stepping;
use crate::job::Job;
use crate::merger::Merger;
use crate::router::Decoder;
use crate::sequencer::Sequencer;
use crate::stage::Shards;
use crate::wire::Frames;

const STACK_BYTES: usize = 16 << 20;

/// What Java asks of an operator. `Native.java` has the same numbers.
pub enum Verb {
    /// A record of Flink's. It has no answer, and waits for the next verb that has.
    Take(Vec<u8>),
    /// The watermark has come this far.
    Advance(i64),
    /// What the rules should be now, as an [`Offer`](crate::rulebook::Offer).
    Offer(Vec<u8>),
    Save,
    /// What `Save` gave for this key group.
    Restore(usize, Vec<u8>),
}

pub trait Operator {
    fn handle(&mut self, verb: Verb, out: &mut Frames) -> Result<()>;
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Sequencer,
    Router,
    Stage { index: usize, first_group: usize, last_group: usize },
    Merger,
}

#[derive(Deserialize)]
struct Config {
    role: Role,
    job: Job,
}

pub struct Host {
    queued: Vec<Verb>,
    requests: Sender<Vec<Verb>>,
    answers: Receiver<Result<Vec<u8>>>,
    thread: Option<JoinHandle<()>>,
}

impl Verb {
    pub fn of(code: i32, number: i64, bytes: Vec<u8>) -> Verb {
        match code {
            0 => Verb::Take(bytes),
            1 => Verb::Advance(number),
            2 => Verb::Offer(bytes),
            3 => Verb::Save,
            4 => Verb::Restore(number as usize, bytes),
            _ => panic!("there is no verb {code}"),
        }
    }
}

impl Role {
    pub fn operator(self, job: Job) -> Box<dyn Operator> {
        match self {
            Role::Sequencer => Box::new(Sequencer::new(job)),
            Role::Router => Box::new(Stepping::new(Decoder::new(job))),
            Role::Stage { index, first_group, last_group } => {
                Box::new(Stepping::new(Shards::new(job, index, first_group..=last_group)))
            }
            Role::Merger => Box::new(Stepping::new(Merger::new(job))),
        }
    }
}

impl Host {
    pub fn start(config: &[u8]) -> Result<Host> {
        let Config { role, job } = serde_json::from_slice(config)?;
        let ((requests, requested), (answer, answers)) = (channel::<Vec<Verb>>(), channel());
        let thread = thread::Builder::new().name("wayside".into()).stack_size(STACK_BYTES).spawn(move || {
            let mut operator = role.operator(job);
            for verbs in requested {
                let mut out = Frames::default();
                let handled = verbs.into_iter().try_for_each(|verb| operator.handle(verb, &mut out));
                let _ = answer.send(handled.map(|()| out.0));
            }
        })?;
        Ok(Host { queued: Vec::new(), requests, answers, thread: Some(thread) })
    }

    /// Returns the frames that the operator has given.
    pub fn call(&mut self, verb: Verb) -> Result<Vec<u8>> {
        let has_answer = !matches!(verb, Verb::Take(_));
        self.queued.push(verb);
        if !has_answer {
            return Ok(Vec::new());
        }
        let _ = self.requests.send(std::mem::take(&mut self.queued));
        self.answers.recv().unwrap_or_else(|_| {
            let panic = self.thread.take().and_then(|thread| thread.join().err());
            let text = |panic: &(dyn std::any::Any + Send)| {
                panic.downcast_ref::<String>().cloned().or(panic.downcast_ref::<&str>().map(|text| text.to_string()))
            };
            let text = panic.as_deref().and_then(text).unwrap_or("in an earlier call".into());
            Err(format!("Wayside panicked, which is a bug of its own: {text}").into())
        })
    }
}

impl Drop for Host {
    /// Waits for the thread, since the JVM may unload this library next.
    fn drop(&mut self) {
        self.requests = channel().0;
        self.thread.take().map(JoinHandle::join);
    }
}
