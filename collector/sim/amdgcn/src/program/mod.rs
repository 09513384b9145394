//! A file's instructions, decoded once, and what their shape says.

pub mod addresses;
pub mod clauses;
mod code;
mod derivation;
mod guesses;
mod high_registers;
mod lds_probes;
mod lds_retries;
mod link;
mod lookahead;
mod parse;
mod polling;
mod region;
mod rounding;
mod steering;
mod usage;
mod wait_states;

pub use self::code::{Instruction, Program};
pub use self::link::link;
pub use self::polling::{Round, Spins, may_poll};
pub use self::region::{BranchRegion, BranchRegions};
pub use self::steering::{products_decide, tails};
pub use self::wait_states::TooSoon;
