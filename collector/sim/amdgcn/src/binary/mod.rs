//! Reads code objects, and the bundles and host programs that hold them.

mod bundle;
mod debug;
mod descriptor;
mod functions;
mod image;
mod object;

pub use self::bundle::{Packed, parts, unpack};
pub use self::object::{CodeObject, Contents};

use trace_sim::Error;

/// A fault at a byte of the file.
fn fault(offset: u64, problem: impl std::fmt::Display) -> Error {
    Error::new(format!("byte {offset:#x}: {problem}"))
}
