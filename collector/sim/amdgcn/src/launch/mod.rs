//! The kernels of a file as a device's module, and the launch of one.

mod abi;
mod argument_uses;
mod descriptor;
mod dispatch;
mod lazy;
mod module;
pub mod signature;

pub use self::abi::HOST_SERVICES;
pub use self::dispatch::Entry;
pub use self::module::{File, binary_targets, load_binary, load_module};
