//! The vendor-neutral event model. It knows no rule and no instruction set.

mod access;
mod event;
mod footprint;
mod group;
mod header;
mod ids;
mod site;
mod timing;
mod validate;

pub use access::{Access, AccessKind, Digest, Route, Strength};
pub use event::{Event, Misused, Op, Order, Origin, Phase, Promise, Related, Scope, Until};
pub(crate) use footprint::SpanTable;
pub use footprint::{Footprint, Span};
pub use group::{Agent, Group, Memory, Object, ObjectKind, Queue, Window, Word};
pub use header::{Checkable, Header, Knows, TimeBase, Unreached, Variable, Vocabulary};
pub use ids::{AccessId, AgentId, Lanes, MemoryId, ObjectId, QueueId, SiteId, TextId};
pub use site::{CodeAddress, Frame, Site};
pub use timing::{Activity, Timing};
