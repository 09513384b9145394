//! Where code, LDS and private memory lie among the flat addresses.

use std::ops::Range;

/// The flat address of LDS. It and the next lie above every buffer.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// The flat address of a lane's private memory.
pub const PRIVATE_APERTURE: u64 = 2 << 48;
/// Private addresses from this offset on are the [hostcall buffer](crate::state::hostcall).
pub const HOSTCALL_OFFSET: u32 = 0x7f00_0000;
pub const HOSTCALL_BUFFER: u64 = PRIVATE_APERTURE + HOSTCALL_OFFSET as u64;
/// The base in the buffer descriptor through which older targets reach private memory.
pub const SCRATCH_BUFFER: u64 = 0xff << 40;
/// The bits of a buffer descriptor's first two words that hold its base.
pub const BUFFER_BASE_MASK: u64 = (1 << 48) - 1;
/// A launch file's buffers and a module's data each have a window of this many addresses to
/// themselves, so an address that strays from one still shows which it came from.
pub const WINDOW_BYTES: u64 = 1 << 40;
/// Buffers lie below this. A module's data has the windows from here up to the scratch buffer.
pub const BUFFERS_END: u64 = 0xf0 << 40;
/// Code lies here, with the data of binaries. It fits 47 bits, because gfx12 code sign-extends the
/// program counter from 48.
pub const CODE_WINDOW: Range<u64> = 0x7e << 40..0x7f << 40;
pub const CODE: u64 = CODE_WINDOW.start + (1 << 30);

#[inline]
pub fn is_hostcall(address: u64) -> bool {
    address >> 16 == HOSTCALL_BUFFER >> 16
}

/// The flat address of a byte of LDS.
#[inline]
pub fn lds_address(offset: u32) -> u64 {
    SHARED_APERTURE | u64::from(offset)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Lds,
    Private,
    Global,
}

impl Space {
    #[inline]
    pub fn of(address: u64) -> Self {
        match address & !0xffff_ffff {
            SHARED_APERTURE => Self::Lds,
            PRIVATE_APERTURE => Self::Private,
            _ => Self::Global,
        }
    }

    /// Whether every address up to this one is global.
    #[inline]
    pub fn is_below_apertures(address: u64) -> bool {
        address < SHARED_APERTURE
    }
}

/// At most 8 bytes of LDS or global memory that hold one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryWord {
    pub address: u64,
    pub bytes: usize,
}

impl MemoryWord {
    pub fn end(self) -> u64 {
        self.address.saturating_add(self.bytes as u64)
    }

    pub fn space(self) -> Space {
        Space::of(self.address)
    }
}
