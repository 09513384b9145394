//! Assembles text as LLVM's assembler does, as far as giving each instruction its address.

mod assembly;
mod data;
mod expansion;
mod layout;
mod lines;
mod macros;
mod symbols;

pub use self::assembly::Assembly;
pub use self::layout::Placed;
