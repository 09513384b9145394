//! The kernels of a file as a device's module, and the launch of one.

mod abi;
mod descriptor;
mod dispatch;
mod float_arguments;
mod module;
pub mod signature;

pub use self::descriptor::Descriptor;
pub use self::dispatch::Entry;
pub use self::module::{Loader, load_module, parse};
