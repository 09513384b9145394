//! Facts about the architecture, which every other layer uses.

pub mod addresses;
pub mod caches;
pub mod counts;
pub mod opcodes;
pub mod processors;
pub mod registers;
pub mod target;
