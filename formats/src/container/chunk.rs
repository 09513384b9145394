//! The head that every chunk starts with.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::limits;

pub const CHUNK_MAGIC: [u8; 4] = *b"CHNK";
pub const HEAD_BYTES: usize = size_of::<Head>();

/// The values of [`Head::kind`].
pub mod kind {
    pub const HEADER: u16 = 1;
    pub const TABLES: u16 = 2;
    pub const STEPS: u16 = 3;
    pub const TIMINGS: u16 = 4;
    pub const GROUP_END: u16 = 5;
    pub const END: u16 = 6;
    /// A reader skips the kinds from here on that it does not know, and refuses the others.
    pub const FIRST_OPTIONAL: u16 = 0x8000;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Head {
    magic: [u8; 4],
    pub kind: U16,
    pub agent: U16,
    /// How many chunks come before it in the file.
    pub sequence: U32,
    pub group: U32,
    /// How many chunks of its kind, group and agent come before it.
    pub ordinal: U32,
    /// How many table chunks of its group come before it.
    pub tables: U32,
    pub length: U32,
    payload_crc: U32,
    pub head_crc: U32,
}

impl Head {
    /// Fills in what follows from the other fields and the payload.
    pub fn seal(&mut self, payload: &[u8]) {
        self.magic = CHUNK_MAGIC;
        self.length.set(payload.len().try_into().unwrap_or(u32::MAX));
        self.payload_crc.set(crc32fast::hash(payload));
        self.head_crc.set(self.own_crc());
    }

    fn own_crc(&self) -> u32 {
        crc32fast::hash(&self.as_bytes()[..HEAD_BYTES - 4])
    }

    /// Says what is wrong with the head alone, if anything.
    pub fn check(&self) -> Result<(), String> {
        if self.magic != CHUNK_MAGIC || self.head_crc.get() != self.own_crc() {
            return Err("the head of a chunk is corrupt".into());
        }
        let is_json = matches!(self.kind.get(), kind::HEADER | kind::TABLES);
        let limit = if is_json { limits::JSON_CHUNK_BYTES } else { limits::CHUNK_BYTES };
        if self.length.get() as usize > limit {
            return Err(format!(
                "chunk {} declares {} bytes; the limit is {limit}",
                self.sequence, self.length
            ));
        }
        Ok(())
    }

    pub fn check_payload(&self, payload: &[u8]) -> Result<(), String> {
        let stored = self.payload_crc.get();
        let computed = crc32fast::hash(payload);
        if stored == computed {
            return Ok(());
        }
        Err(format!(
            "chunk {} is corrupt: its checksum is {computed:#010x}, not {stored:#010x}",
            self.sequence
        ))
    }
}
