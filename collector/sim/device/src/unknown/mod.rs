//! Values that are not known: where they came from, and in which lanes.

mod lanes;
mod poison;
mod taint;

pub use self::lanes::{LaneMask, UnknownLanes};
pub use self::poison::Poison;
pub use self::taint::{Taint, digest, mix, stand_in};
