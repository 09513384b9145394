//! A file's instructions, decoded once, and what their shape says.

mod code;
mod link;
mod polling;
mod region;
mod rounding;
mod usage;

pub use self::code::{Instruction, Program};
pub use self::link::Linker;
pub use self::polling::{Round, may_poll};
pub use self::region::{BranchRegion, BranchRegions};
