//! Modelled time. It feeds stall histograms and never a verdict.

mod banks;
mod clock;
mod margin;

pub use self::banks::bank_conflicts;
pub use self::clock::Clock;
pub use self::margin::{Exposure, Margin};
