//! The bytes of an input: mapped from a file, or held in memory.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

use memmap2::Mmap;

/// What the system may map around a page that is touched.
const FAULT_AROUND_BYTES: usize = 1 << 16;
const PIECE_BYTES: usize = 1 << 17;
/// The least and the most that may have been touched before the pages are given back.
const RESIDENT_BYTES: (usize, usize) = (1 << 20, 1 << 24);

/// Bytes that take little memory however many they are, if the reader says what it has read.
#[allow(missing_docs, clippy::exhaustive_enums, reason = "it is internal")]
pub enum Storage {
    Held(Vec<u8>),
    Mapped { map: Mmap, touched: AtomicUsize, file: File },
}

impl Storage {
    /// Maps a file, which must not change while this lives.
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: the map is sound while nobody changes the file in place. Our writers never do:
        // they finish by renaming. All that is read from it is copied first, and then checked: a
        // chunk against its checksum, and a debug buffer's record against its lap.
        let map = unsafe { Mmap::map(file) }?;
        Ok(Self::Mapped { map, touched: AtomicUsize::new(0), file: file.try_clone()? })
    }

    /// Notes that `bytes` have been read, and now and then releases all pages, so that a long file
    /// takes no more memory than a short one.
    pub fn note_read(&self, bytes: usize) {
        let Self::Mapped { map, touched, .. } = self else { return };
        // A release walks the page tables of the whole map, so a longer one is released less often.
        let resident = (map.len() / 256).clamp(RESIDENT_BYTES.0, RESIDENT_BYTES.1);
        if touched.fetch_add(bytes + FAULT_AROUND_BYTES, Ordering::Relaxed) + bytes >= resident {
            touched.store(0, Ordering::Relaxed);
            release(map);
        }
    }

    /// The bytes of `range`, which may have been copied to `buffer`. For bytes that are read once,
    /// that costs less than mapping their pages and releasing them.
    pub(crate) fn read<'a>(
        &'a self,
        range: Range<usize>,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<&'a [u8]> {
        #[cfg(unix)]
        if let Self::Mapped { file, .. } = self {
            buffer.resize(buffer.len().max(range.len()), 0);
            let bytes = &mut buffer[..range.len()];
            std::os::unix::fs::FileExt::read_exact_at(file, bytes, range.start as u64)?;
            return Ok(bytes);
        }
        Ok(&self[range])
    }

    /// The CRC-32 of the first `length` bytes.
    pub(crate) fn checksum(&self, length: usize) -> io::Result<u32> {
        let mut crc = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        for start in (0..length).step_by(PIECE_BYTES) {
            crc.update(self.read(start..length.min(start + PIECE_BYTES), &mut buffer)?);
        }
        Ok(crc.finalize())
    }

    /// The bytes of `range` in pieces, with the pages released behind them.
    pub fn pieces(&self, range: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self[range].chunks(PIECE_BYTES).inspect(|piece| self.note_read(piece.len()))
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn release(map: &Mmap) {
    // SAFETY: the map is shared and read-only, so a released page comes back with the same bytes.
    // A refusal only leaves the pages resident.
    let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
}

#[cfg(not(unix))]
fn release(_: &Mmap) {}

impl Deref for Storage {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Held(bytes) => bytes,
            Self::Mapped { map, .. } => map,
        }
    }
}
