//! The index: a skippable frame at the end of the file that repeats every chunk's head, so that
//! opening a file decompresses nothing. It is used only if its checksum of the whole file holds.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::catalog::{Catalog, Extent, Framing};
use super::chunk::Head;
use super::storage::Storage;
use crate::ReadError;

pub const FRAME_MAGIC: [u8; 4] = 0x184d_2a5d_u32.to_le_bytes();
pub const TAG: [u8; 4] = *b"TIDX";
/// The frame's magic and size, the tag, and the length of the preamble's frame.
const FRONT_BYTES: usize = 16;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Row {
    pub head: Head,
    pub frame_bytes: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Footer {
    rows: U32,
    tag: [u8; 4],
    /// Of every byte of the file before this field.
    file_crc: U32,
}

/// The whole frame. `crc` has seen all that stands before it in the file.
pub fn encode(preamble_frame_bytes: u32, rows: &[Row], mut crc: crc32fast::Hasher) -> Vec<u8> {
    let size = (FRONT_BYTES - 8 + size_of_val(rows) + size_of::<Footer>()) as u32;
    let mut frame =
        [FRAME_MAGIC, size.to_le_bytes(), TAG, preamble_frame_bytes.to_le_bytes()].concat();
    frame.extend(rows.as_bytes());
    frame.extend([(rows.len() as u32).to_le_bytes(), TAG].concat());
    crc.update(&frame);
    frame.extend(crc.finalize().to_le_bytes());
    frame
}

/// Whether the file ends as an index does.
pub fn is_claimed(file: &[u8]) -> bool {
    Footer::read_from_suffix(file).is_ok_and(|(_, back)| back.tag == TAG)
}

/// The catalog, if the file has an index and is exactly as it was written.
pub fn read(file: &Storage) -> Option<Result<Catalog, ReadError>> {
    let (rest, back) = Footer::read_from_suffix(file).ok().filter(|(_, back)| back.tag == TAG)?;
    let (rest, rows) = <[Row]>::ref_from_suffix_with_elems(rest, back.rows.get() as usize).ok()?;
    let (frames, [magic, _, tag, preamble]) = <[[u8; 4]; 4]>::read_from_suffix(rest).ok()?;
    let mut offset = u64::from(u32::from_le_bytes(preamble));
    let covered = offset + rows.iter().map(|row| u64::from(row.frame_bytes.get())).sum::<u64>();
    if magic != FRAME_MAGIC || tag != TAG || covered != frames.len() as u64 {
        return None;
    }
    let crc = file.checksum(file.len() - 4).ok()?;
    if crc != back.file_crc.get() || rows.iter().any(|row| row.head.check().is_err()) {
        return None;
    }
    let mut catalog = Catalog::default();
    let added = rows.iter().try_for_each(|row| {
        let extent = Extent { offset, length: row.frame_bytes.get(), framing: Framing::Compressed };
        offset += u64::from(extent.length);
        catalog.add(row.head, extent)
    });
    catalog.finish(offset);
    Some(added.map(|()| catalog))
}
