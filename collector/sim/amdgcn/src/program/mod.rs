//! A file's instructions, decoded once, and what their shape says.

mod code;
mod link;
mod lookahead;
mod polling;
mod region;
mod rounding;
mod steering;
mod usage;

pub use self::code::{Instruction, Program};
pub use self::link::Linker;
pub use self::polling::{Round, Spins, may_poll};
pub use self::region::{BranchRegion, BranchRegions};
pub use self::steering::tails;
