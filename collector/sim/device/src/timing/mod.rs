//! Modelled time. It feeds stall histograms and never a verdict.

mod banks;
mod clock;

pub use self::banks::bank_conflicts;
pub use self::clock::Clock;
