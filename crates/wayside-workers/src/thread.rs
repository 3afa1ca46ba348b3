//! One worker: a thread with a shard of each stage, which does its jobs in the order in which they come.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use wayside_engine::shard::{Given, Packer, Part, Place, Returned, Shard, Stage};
use wayside_engine::{Output, StatementId, Usage};

use crate::batch::{Lane, unpack};

/// As much as a main thread has, which the limit on nesting counts on.
const STACK_BYTES: usize = 8 << 20;

/// Appends a row as its consumer wants it.
pub type Encode = Box<dyn FnMut(&Output, &mut Vec<u8>)>;

/// Makes an [`Encode`] on each worker's thread.
pub type Encoder = Arc<dyn Fn() -> Encode + Send + Sync>;

pub enum Kind {
    /// With whether it is removed.
    Output(StatementId, bool),
    Encoded(StatementId),
    /// With whether it suspends. Its bytes are the message.
    Fault(StatementId, bool),
    Inserted,
}

pub struct Entry {
    pub place: Place,
    pub kind: Kind,
    pub bytes: Range<usize>,
}

/// What a shard has given for a lane.
#[derive(Default)]
pub struct Yield {
    pub entries: Vec<Entry>,
    pub bytes: Vec<u8>,
    pub lane: Lane,
    pub next_timer: Option<i64>,
}

pub enum Job {
    /// The number of a lane's event counts from `number`.
    Run {
        stage: usize,
        lane: Lane,
        number: u64,
        until_ms: i64,
    },
    /// By stage.
    Return(Sender<Vec<Option<Returned>>>),
    Usage(StatementId, Sender<Usage>),
}

pub struct Worker {
    jobs: Sender<Job>,
    yields: Receiver<Yield>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// `parts` has its part of each stage, if any. It ends when it is dropped.
    pub fn start(
        index: usize,
        stages: Arc<[Stage]>,
        parts: Receiver<Vec<Option<Part>>>,
        encoder: Option<Encoder>,
    ) -> Option<Worker> {
        let ((jobs, inbox), (outbox, yields)) = (channel(), channel());
        let work = move || {
            let start = |(at, part): (usize, Option<Part>)| {
                let shard = part?.start(&stages, at).expect("a part is restored by the program that saved it");
                Some((Packer::new(shard.engine()), shard))
            };
            let mut shards: Vec<_> = parts.recv().into_iter().flatten().enumerate().map(start).collect();
            let mut encode = encoder.map(|encoder| encoder());
            for job in inbox {
                match job {
                    Job::Run { stage, lane, number, until_ms } => {
                        let (packer, shard) = shards[stage].as_mut().expect("a lane goes to those with a shard");
                        _ = outbox.send(run(shard, packer, lane, (number, until_ms), &mut encode));
                    }
                    Job::Return(answer) => {
                        _ = answer.send(shards.iter().map(|own| Some(own.as_ref()?.1.returned())).collect())
                    }
                    Job::Usage(id, answer) => {
                        let own = shards.iter().zip(&*stages).filter(|(_, stage)| stage.statements.contains(&id));
                        let usage = own.filter_map(|(own, _)| own.as_ref()?.1.engine().usage(id).ok());
                        usage.for_each(|usage| _ = answer.send(usage));
                    }
                }
            }
        };
        let thread = std::thread::Builder::new().name(format!("worker-{index}")).stack_size(STACK_BYTES).spawn(work);
        Some(Worker { jobs, yields, thread: Some(thread.ok()?) })
    }

    /// If it has panicked, that shows when its answer is waited for.
    pub fn give(&self, job: Job) {
        let _ = self.jobs.send(job);
    }

    /// That of its oldest lane. A panic on its thread goes on here.
    pub fn next_yield(&mut self) -> Yield {
        self.yields.recv().unwrap_or_else(|_| match self.thread.take().map(JoinHandle::join) {
            Some(Err(panic)) => std::panic::resume_unwind(panic),
            _ => panic!("a worker has ended before its work did"),
        })
    }
}

fn run(
    shard: &mut Shard,
    packer: &mut Packer,
    lane: Lane,
    (number, until_ms): (u64, i64),
    encode: &mut Option<Encode>,
) -> Yield {
    let mut done = Yield::default();
    for event in &lane.events {
        let row = unpack(packer, &lane.bytes[event.packed.clone()]);
        event.whence.with_place(|place| shard.take(place, number + event.number, &row));
    }
    shard.advance_to(until_ms);
    for (place, given) in shard.given() {
        let (start, out) = (done.bytes.len(), &mut done.bytes);
        let kind = match (given, &mut *encode) {
            (Given::Output(output), Some(encode)) => {
                encode(&output, out);
                Kind::Encoded(output.statement.id)
            }
            (Given::Output(output), None) => {
                packer.pack(&output.row, out);
                Kind::Output(output.statement.id, output.removed)
            }
            (Given::Fault(fault), _) => {
                out.extend_from_slice(fault.message.as_bytes());
                Kind::Fault(fault.statement.id, fault.suspended)
            }
            (Given::Inserted(row), _) => {
                packer.pack(&row, out);
                Kind::Inserted
            }
        };
        done.entries.push(Entry { place, kind, bytes: start..out.len() });
    }
    Yield { next_timer: shard.engine().next_timer(), lane, ..done }
}
