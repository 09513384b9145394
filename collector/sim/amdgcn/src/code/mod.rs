//! What assembly text and binaries both become: instructions with their addresses and their
//! operands as text, and what is known of the kernels and the data. It knows no opcode.

mod expression;
mod image;
mod listing;
mod locations;
pub mod metadata;
mod operand;
pub mod words;

pub use self::expression::{evaluate, number};
pub use self::image::{FileData, FileVariable, Start, place_code};
pub use self::listing::{Listing, Statement};
pub use self::locations::Locations;
pub use self::metadata::{ArgumentMetadata, KernelMetadata};
pub use self::operand::{FLAGS, Operand, OperandKind, split_operands, split_outside};
pub use self::words::split_word;
