//! A file's data, once it lies in device memory.

use trace_device::{Contents, DeviceMemory, Purpose, Variable};
use trace_sim::Error;

use crate::arch::addresses::{CODE, CODE_WINDOW};

/// Code starts at a multiple of this, which is more than a file of text can hold.
const SLOT_BYTES: u64 = 64 << 20;

/// What a variable holds before the host writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Initialised,
    /// Its initialiser is all zeros, which is also how a `__constant__` with none may be emitted.
    Zeros,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct FileVariable {
    pub variable: Variable,
    pub start: Start,
}

#[derive(Clone, Debug, Default)]
pub struct FileData {
    /// By their addresses.
    pub variables: Vec<FileVariable>,
    /// The addresses in its code that the data holds.
    pub functions: Vec<u64>,
    /// The start of each allocation that a kernel may write.
    pub writable: Vec<u64>,
    /// Where the code has each of [`Self::ALLOCATOR`].
    pub allocator: [Option<u64>; 2],
}

impl FileData {
    /// The functions of ROCm's device libraries behind `malloc` and `free`.
    pub const ALLOCATOR: [&str; 2] = ["__ockl_dm_alloc", "__ockl_dm_dealloc"];
}

/// Finds room for `bytes` bytes of code, with the data that lies among it. The byte before that
/// room is allocated, to mark it as taken.
pub fn place_code(memory: &mut DeviceMemory, bytes: u64) -> Result<u64, Error> {
    let slots = (CODE..CODE_WINDOW.end - bytes).step_by(SLOT_BYTES as usize);
    let is_free = |memory: &DeviceMemory, start: u64| memory.locate(start - 1).is_none();
    let mut starts = slots.map(|start| (start..start + bytes.max(1)).step_by(SLOT_BYTES as usize));
    let mut taken = starts
        .find(|starts| starts.clone().all(|start| is_free(memory, start)))
        .ok_or_else(|| Error::new("device memory has no room for the file's code"))?;
    for start in taken.clone() {
        memory.allocate_at(start - 1..start, "code", 1, Contents::unknown(), Purpose::Module);
    }
    Ok(taken.next().unwrap_or(CODE))
}
