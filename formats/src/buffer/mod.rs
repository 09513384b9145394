//! The layout of a debug buffer, into which a device records. `docs/debug-buffer.md` specifies it.
//!
//! This module holds the numbers that writers and the collector share. Every one of them is frozen.

pub mod code;
mod layout;
mod manifest;

pub use layout::{CONTROL_BYTES, Layout, MAGIC, RECORD_BYTES, VERSION};
pub use manifest::{Manifest, ManifestInstruction, ManifestObject};
