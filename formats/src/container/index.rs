//! The index: a skippable frame at the end of the file that repeats every chunk's head, so that
//! opening a file decompresses nothing. It is used only if its checksum of the whole file holds.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use tempfile::SpooledTempFile;
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout};

use super::catalog::{Catalog, Extent, Framing};
use super::chunk::Head;
use super::storage::Storage;
use crate::ReadError;

pub const FRAME_MAGIC: [u8; 4] = 0x184d_2a5d_u32.to_le_bytes();
pub const TAG: [u8; 4] = *b"TIDX";
/// The frame's magic and size, the tag, and the length of the preamble's frame.
const FRONT_BYTES: usize = 16;
const HELD_ROW_BYTES: usize = 1 << 24;
const ROWS_AT_ONCE: usize = 1 << 12;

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

/// The rows of a file that is being written. Those of a very long one wait in a temporary file.
pub struct Rows {
    spool: SpooledTempFile,
    pub count: u32,
}

impl Rows {
    pub fn new() -> Self {
        Self { spool: SpooledTempFile::new(HELD_ROW_BYTES), count: 0 }
    }

    pub fn push(&mut self, row: &Row) -> io::Result<()> {
        self.count += 1;
        self.spool.write_all(row.as_bytes())
    }

    pub fn read_back(mut self) -> io::Result<impl Iterator<Item = io::Result<Row>>> {
        self.spool.rewind()?;
        let mut spool = BufReader::new(self.spool);
        Ok((0..self.count).map(move |_| {
            let mut row = Row::new_zeroed();
            spool.read_exact(row.as_mut_bytes()).map(|()| row)
        }))
    }

    /// Writes the whole frame. `crc` has seen all that stands before it in the file.
    pub fn write_frame(
        self,
        preamble_frame_bytes: u32,
        mut crc: crc32fast::Hasher,
        out: impl Write,
    ) -> io::Result<()> {
        let count = self.count;
        let size = FRONT_BYTES - 8 + count as usize * size_of::<Row>() + size_of::<Footer>();
        let mut out = BufWriter::new(out);
        let mut write = |bytes: &[u8]| {
            crc.update(bytes);
            out.write_all(bytes)
        };
        let size = (size as u32).to_le_bytes();
        write([FRAME_MAGIC, size, TAG, preamble_frame_bytes.to_le_bytes()].as_flattened())?;
        self.read_back()?.try_for_each(|row| write(row?.as_bytes()))?;
        write([count.to_le_bytes(), TAG].as_flattened())?;
        out.write_all(&crc.finalize().to_le_bytes())?;
        out.flush()
    }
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
    let each_row =
        || rows.chunks(ROWS_AT_ONCE).inspect(|some| file.note_read(size_of_val(*some))).flatten();
    let covered = offset + each_row().map(|row| u64::from(row.frame_bytes.get())).sum::<u64>();
    if magic != FRAME_MAGIC || tag != TAG || covered != frames.len() as u64 {
        return None;
    }
    let crc = file.checksum(file.len() - 4).ok()?;
    if crc != back.file_crc.get() || each_row().any(|row| row.head.check().is_err()) {
        return None;
    }
    let mut catalog = Catalog::with_room_for(rows.len());
    let added = each_row().try_for_each(|row| {
        let extent = Extent {
            offset,
            start: offset,
            length: row.frame_bytes.get(),
            framing: Framing::Compressed,
        };
        offset += u64::from(extent.length);
        catalog.add(row.head, extent)
    });
    catalog.finish(offset);
    Some(added.map(|()| catalog))
}
