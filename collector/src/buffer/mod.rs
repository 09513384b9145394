//! Turns debug buffers into events. `docs/debug-buffer.md` gives their layout.
//!
//! Invariant: every record that a ring's cursor counts is either read or counted in an
//! [`Op::Lost`], and a wait is stuck only if nothing shows that its agent went on. Nothing in a
//! buffer is written to but its read cursors, by a follower.
//!
//! [`Op::Lost`]: trace_formats::Op::Lost

mod access;
mod agent;
mod clock;
mod dumps;
mod entry;
mod event;
mod feed;
mod follow;
mod group;
mod hex;
mod instruction;
mod live;
mod manifest;
mod previous;
mod queues;
mod snapshot;
mod tables;
mod waits;

pub use dumps::Dumps;
pub use follow::Follower;
pub use previous::PreviousRun;

use trace_formats::buffer::{Layout, MAGIC};

/// What came of collecting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The records that were read.
    pub records: u64,
    /// The records that were overwritten, torn or cut off.
    pub lost: u64,
    /// Why some agents could not be followed to their end. The trace says so too.
    pub problems: Vec<String>,
}

/// Whether a file that begins with `head` is a dump, raw or as hex text.
pub(crate) fn recognises(head: &[u8]) -> bool {
    head.starts_with(&MAGIC) || hex::recognises(&trace_formats::decode(head))
}

/// The domain and the agent of each ring of a group, counted within the buffer.
fn rings_of_group(layout: &Layout) -> impl Iterator<Item = (u32, u32)> + use<> {
    let agents = layout.agents;
    (0..layout.domains).flat_map(move |domain| (0..agents).map(move |agent| (domain, agent)))
}
