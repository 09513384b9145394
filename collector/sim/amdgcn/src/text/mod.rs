//! Reads assembly text into statements, symbols, data and kernel descriptors. It knows no opcode.

mod assembly;
mod data;
mod expression;
mod listing;
mod locations;
mod metadata;
mod operand;
mod words;

pub use self::assembly::{Assembly, KernelBlock, Statement, Symbol};
pub use self::expression::{evaluate, number};
pub use self::listing::Listing;
pub use self::metadata::{ArgumentMetadata, KernelMetadata};
pub use self::operand::{Operand, OperandKind, split_operands};
pub use self::words::split_word;
