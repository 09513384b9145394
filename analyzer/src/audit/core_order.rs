//! Whether a core's own post or get is ordered after what it has queued for its thread.
//!
//! The core runs ahead of that thread. Its store takes effect at once, so it stands for the
//! thread's work only if the core has waited for the thread since it last queued something.

use rustc_hash::FxHashSet;
use trace_formats::{AgentId, Event, ObjectId, Op, ReadError, Source};

/// What a core knows of its thread at a store, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum CoreOrder {
    /// The store can overtake instructions that the core has queued.
    Unordered,
    /// The core has polled a semaphore that the thread moves.
    Polled,
    /// The thread has finished all that the core has queued.
    Drained,
}

impl CoreOrder {
    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unordered => "unordered",
            Self::Polled => "polled",
            Self::Drained => "drained",
        }
    }
}

/// Follows the events of one core.
pub struct CoreWatch {
    /// The mailboxes from which its thread receives.
    queues: FxHashSet<ObjectId>,
    /// The flags to which that thread stores.
    flags: FxHashSet<ObjectId>,
    /// The counters that it moves.
    counters: FxHashSet<ObjectId>,
    order: CoreOrder,
}

impl CoreWatch {
    pub fn new(source: &dyn Source, group: usize, thread: AgentId) -> Result<Self, ReadError> {
        let [mut queues, mut flags, mut counters] = <[FxHashSet<ObjectId>; 3]>::default();
        super::each_event(source, group, thread, |event| match event.op {
            Op::Receive => queues.extend(event.object),
            Op::Store { .. } => flags.extend(event.object),
            Op::Post { .. } | Op::Get { .. } => counters.extend(event.object),
            _ => {}
        })?;
        Ok(Self { queues, flags, counters, order: CoreOrder::Drained })
    }

    /// Takes the core's next event, and gives its order if it is a post or a get.
    pub fn follow(&mut self, event: &Event) -> Option<CoreOrder> {
        let object = event.object?;
        match event.op {
            Op::Post { .. } | Op::Get { .. } => return Some(self.order),
            Op::Send if self.queues.contains(&object) => self.order = CoreOrder::Unordered,
            Op::Wait { .. } if self.flags.contains(&object) => self.order = CoreOrder::Drained,
            Op::Wait { .. } if self.counters.contains(&object) => {
                self.order = self.order.max(CoreOrder::Polled);
            }
            _ => {}
        }
        None
    }
}
