//! Values that are not known: where they came from, and in which lanes.

mod lanes;
mod taint;

pub use self::lanes::{LaneMask, UnknownLanes};
pub use self::taint::{Taint, digest, mix, stand_in};
