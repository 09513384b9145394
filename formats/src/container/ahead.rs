//! A thread that decodes batches before they are asked for.
//!
//! Whoever comes first takes a request: a reader never waits behind other streams' requests, so
//! many readers are no slower for sharing one decoder.

use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam::channel::{self, Receiver, Sender};

use super::catalog::ChunkEntry;
use super::file::Chunks;
use crate::{Batch, ReadError};

type DecodedBatch = Result<Batch, ReadError>;

struct Job {
    entry: ChunkEntry,
    /// Holds one spare batch. Taking it claims the job.
    claim: Receiver<Batch>,
    reply: Sender<DecodedBatch>,
}

pub struct Decoder {
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

pub struct Request {
    claim: Receiver<Batch>,
    reply: Receiver<DecodedBatch>,
}

impl Decoder {
    /// None if the system has no thread to give.
    pub fn start(chunks: Arc<Chunks>) -> Option<Self> {
        let (jobs, queue) = channel::unbounded::<Job>();
        let work = move || {
            for job in queue {
                let Ok(mut batch) = job.claim.try_recv() else { continue };
                // The stream may have been dropped meanwhile.
                let _ = job.reply.send(chunks.batch(&job.entry, &mut batch).map(|()| batch));
            }
        };
        let thread = std::thread::Builder::new().name("decode ahead".into()).spawn(work).ok()?;
        Some(Self { jobs: Some(jobs), thread: Some(thread) })
    }

    /// Asks for `entry` to be decoded into `spare`.
    pub fn request(&self, entry: ChunkEntry, spare: Batch) -> Request {
        let (offer, claim) = channel::bounded(1);
        let (answer, reply) = channel::bounded(1);
        // If either send fails, the reader finds the request unanswered and decodes for itself.
        let _ = offer.send(spare);
        let _ = self
            .jobs
            .as_ref()
            .map(|jobs| jobs.send(Job { entry, claim: claim.clone(), reply: answer }));
        Request { claim, reply }
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Request {
    /// The decoded batch, or none if the decoder has not started on it and now never will.
    pub fn redeem(self) -> Option<DecodedBatch> {
        if self.claim.try_recv().is_ok() { None } else { self.reply.recv().ok() }
    }
}
