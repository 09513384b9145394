//! The instruction set. Each family has a file that decodes and executes its instructions, on the
//! state that it is given; [`op`] chooses among the families.

mod addressing;
mod atomic;
pub mod barrier;
mod buffer;
mod cache;
mod compare;
pub mod control;
mod copy;
pub mod flags;
pub mod global;
mod ieee;
mod lanes;
pub mod lds;
mod lds_barrier;
pub mod load_use;
mod matrix;
pub mod memory;
pub mod mode;
mod named_barrier;
mod next;
mod op;
mod operands;
mod packed;
mod places;
mod scalar;
mod scalar_memory;
mod scalar_rules;
mod scalar_write;
mod services;
pub mod spacing;
mod tensor;
pub mod transfer;
mod transpose;
pub mod unknown_stores;
mod unmodelled;
pub mod vector;
mod wait;
mod wide;

pub use self::named_barrier::NamedBarrierOp;
pub use self::next::{Executed, Next, Stop};
pub use self::op::{Op, decode, has_free_text};
pub use self::operands::Operands;
