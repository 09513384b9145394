//! The address map.
//!
//! A shared address has its CTA's rank in bits 24 to 31, as Triton and CUTLASS expect. Constants,
//! local memory and global memory have addresses that never meet, so for them `cvta` changes
//! nothing. Constants lie below 2^32, because Triton passes a parameter's address through 32 bits.

pub(crate) const RANK_SHIFT: u32 = 24;
pub(crate) const OFFSET_MASK: u32 = (1 << RANK_SHIFT) - 1;

/// The start of the constant window, which is made of banks. The first holds the parameters of the
/// running kernel. Each of the others lies in device memory, and holds one module's variables.
pub(crate) const CONSTANTS: u64 = 0x4000_0000;
pub(crate) const CONSTANT_BANK_BYTES: u64 = 1 << 19;
pub(crate) const LOCAL: u64 = 0x5000_0000;
const FUNCTIONS: u64 = 0x6000_0000;
/// A generic address of shared memory is this plus the shared address.
pub(crate) const SHARED_WINDOW: u64 = 0x00ff_0000_0000_0000;

/// The address of the function that stands after `index` others in its file.
pub(crate) fn of_function(index: usize) -> u64 {
    FUNCTIONS + 16 * index as u64
}

/// The memory that a generic address points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Window {
    Constant,
    Local,
    Shared,
    Global,
}

impl Window {
    #[inline]
    pub fn of(address: u64) -> Self {
        match address {
            CONSTANTS..LOCAL => Self::Constant,
            LOCAL..FUNCTIONS => Self::Local,
            // A negative index lands just below the window, and is out of bounds in shared memory.
            _ if address.abs_diff(SHARED_WINDOW) < 1 << 36 => Self::Shared,
            _ => Self::Global,
        }
    }
}
