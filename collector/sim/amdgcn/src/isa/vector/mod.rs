//! Vector arithmetic on values of at most 32 bits, in every encoding.
//!
//! Each operation is written once, on 32-bit lanes. The 16-bit, packed, mixed, SDWA and DPP forms
//! differ only in how sources are fetched and how the result is put away.

mod alu;
mod decode;
mod destination;
mod dpp;
mod float;
mod integer;
mod narrow;
mod rule;
mod source;

pub use self::alu::{Alu, execute_pair};
pub use self::decode::{Issued, decode, decode_scalar_float, decode_single, decode_unmodelled};
pub use self::dpp::Shuffle;
pub use self::source::Source;
