//! The event model of trace-analyze, its binary container and its text form.
//!
//! A trace is a [`Header`] and independent [`Group`]s. A group holds one stream for each agent and
//! no global order. Producers feed a [`Sink`] through a [`GroupWriter`]; consumers pull from a
//! [`Source`].
//!
//! ```
//! use trace_formats::{Access, AccessKind, Agent, Event, Footprint, Group, GroupWriter, Header};
//! use trace_formats::{Memory, MemoryTrace, Op, Site, Source};
//!
//! let mut group = Group::new("workgroup 0");
//! let wave = group.add_agent(Agent::new("wave 0", 64));
//! let lds = group.add_memory(Memory::new("LDS", 1024));
//!
//! let mut trace = MemoryTrace::new(Header::new("my tool"));
//! let mut writer = GroupWriter::new(&mut trace, group);
//! let site = writer.add_site(Site::new("ds_write_b32 v0, v1"));
//! let write = Access::new(site, AccessKind::Write, lds, 16, Footprint::range(0, 4));
//! let store = writer.define(wave, write);
//! writer.access(wave, store);
//! writer.event(wave, &Event::new(site, Op::Exit));
//! writer.finish()?;
//! assert_eq!(trace.group_count(), 1);
//! # Ok::<(), std::io::Error>(())
//! ```

mod batch;
pub mod buffer;
mod container;
mod definitions;
mod encoding;
mod group_writer;
mod input;
pub mod limits;
mod memory_trace;
mod model;
pub mod text;
mod transport;

pub use batch::{Batch, Step};
#[doc(hidden)]
pub use container::Storage;
pub use container::{AtomicFile, TraceFile, TraceWriter};
pub use encoding::decode;
pub use group_writer::GroupWriter;
pub use input::{Form, open, open_bytes, open_reader, sniff};
pub use memory_trace::MemoryTrace;
pub use model::*;
pub use transport::{ReadError, Sink, Source, Stream, copy};
