//! Offload bundles, plain and compressed, and the section of a host program that holds them.
//!
//! The formats are those of clang's "Clang Offload Bundler" page.

use std::io::Read;

use bytes::Bytes;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};
use trace_sim::Error;

use super::fault;

const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
const ELF: &[u8] = b"\x7fELF";
const AMDGPU_MACHINE: u64 = 224;
/// What one compressed bundle may hold.
const MOST_BYTES: u64 = 1 << 30;

/// A code object or a bundle, and where it lies.
#[derive(Clone)]
#[expect(clippy::exhaustive_structs, reason = "it is no part of the stable API")]
pub struct Packed {
    /// Its contents.
    pub bytes: Bytes,
    /// Its first byte in the file, or that of the compressed bundle around it.
    pub offset: u64,
}

impl Packed {
    /// The little-endian number of `size` bytes at `at`.
    fn number(&self, at: u64, size: u64) -> Result<u64, Error> {
        let bytes = self.slice(at, size, "the file ends inside this header")?.bytes;
        Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn slice(&self, at: u64, size: u64, problem: &str) -> Result<Self, Error> {
        let end = at.checked_add(size).filter(|&end| end <= self.bytes.len() as u64);
        let offset = self.offset.saturating_add(at);
        let end = end.ok_or_else(|| fault(offset, problem))?;
        Ok(Self { bytes: self.bytes.slice(at as usize..end as usize), offset })
    }

    fn is_code_object(&self) -> bool {
        self.bytes.starts_with(ELF) && self.number(18, 2) == Ok(AMDGPU_MACHINE)
    }

    fn is_bundle(&self) -> bool {
        self.bytes.starts_with(BUNDLE) || self.bytes.starts_with(COMPRESSED)
    }

    /// The entries of a plain bundle, and its length.
    fn entries(&self) -> Result<(Vec<Self>, u64), Error> {
        let mut entries = Vec::new();
        let mut at = BUNDLE.len() as u64 + 8;
        let mut end = at;
        for _ in 0..self.number(at - 8, 8)? {
            let [start, size, id] =
                [0, 8, 16].map(|field| self.number(at.saturating_add(field), 8));
            let (start, size) = (start?, size?);
            let entry = self.slice(start, size, "").map_err(|_| {
                fault(self.offset + at, "this entry of the bundle lies past the end of the file")
            });
            entries.push(entry?);
            at = (at + 24).saturating_add(id?);
            end = end.max(at).max(start + size);
        }
        // Entries that overlap would make a small file stand for any amount of work.
        if entries.iter().map(|it| it.bytes.len() as u64).sum::<u64>() > end {
            return Err(fault(self.offset, "the entries of this bundle overlap"));
        }
        Ok((entries, end))
    }

    /// The length of a compressed bundle's header, of all of it, and of what it holds.
    fn compressed_sizes(&self) -> Result<[u64; 3], Error> {
        Ok(match self.number(4, 2)? {
            1 => [20, self.bytes.len() as u64, self.number(8, 4)?],
            2 => [24, self.number(8, 4)?, self.number(12, 4)?],
            3 => [32, self.number(8, 8)?, self.number(16, 8)?],
            version => {
                let problem = format!("compressed bundles of version {version} are not supported");
                return Err(fault(self.offset + 4, problem));
            }
        })
    }

    fn decompress(&self) -> Result<Self, Error> {
        let [header, total, size] = self.compressed_sizes()?;
        if size > MOST_BYTES {
            return Err(fault(self.offset, "a compressed bundle may hold 1 GiB at most"));
        }
        let stream =
            self.slice(header, total.saturating_sub(header), "the file ends inside this bundle")?;
        let is_zlib = self.number(6, 2)? == 0;
        let mut bytes = Vec::new();
        let mut read = || {
            let reader: Box<dyn Read> = match is_zlib {
                true => Box::new(flate2::bufread::ZlibDecoder::new(&stream.bytes[..])),
                false => Box::new(zstd::Decoder::with_buffer(&stream.bytes[..])?.single_frame()),
            };
            reader.take(size + 1).read_to_end(&mut bytes)
        };
        match read() {
            Ok(length) if length as u64 == size => Ok(Self { bytes: bytes.into(), offset: 0 }),
            Ok(_) => Err(fault(stream.offset, "this bundle does not hold the size that it states")),
            Err(error) => Err(fault(stream.offset, format!("this bundle is damaged: {error}"))),
        }
    }

    /// The section of a host program that holds its bundles.
    fn fat_binary(&self) -> Result<Option<Self>, Error> {
        // A program of 32 bits, or with the other order of bytes, has no GPU code.
        if !self.bytes.starts_with(b"\x7fELF\x02\x01") {
            return Ok(None);
        }
        let file = ElfFile64::<LittleEndian>::parse(&self.bytes[..])
            .map_err(|error| fault(self.offset, format!("this ELF file is damaged: {error}")))?;
        let range = file.section_by_name(".hip_fatbin").and_then(|section| section.file_range());
        range
            .map(|(at, size)| self.slice(at, size, "the file ends inside its GPU code"))
            .transpose()
    }
}

/// The code object or the bundles that a file holds. Nothing is decompressed.
pub fn parts(bytes: Bytes) -> Result<Vec<Packed>, Error> {
    let file = Packed { bytes, offset: 0 };
    if file.is_code_object() {
        return Ok(vec![file]);
    }
    let Some(mut rest) = (if file.is_bundle() { Some(file) } else { file.fat_binary()? }) else {
        return Ok(Vec::new());
    };
    let mut parts = Vec::new();
    // Zeros pad each bundle.
    while let Some(padding) = rest.bytes.iter().position(|&byte| byte != 0) {
        rest = rest.slice(padding as u64, (rest.bytes.len() - padding) as u64, "")?;
        let length = match rest.is_bundle() {
            true if rest.bytes.starts_with(BUNDLE) => rest.entries()?.1,
            true => rest.compressed_sizes()?[1].max(COMPRESSED.len() as u64),
            false => return Err(fault(rest.offset, "expected an offload bundle")),
        };
        parts.push(rest.slice(0, length, "the file ends inside this bundle")?);
        rest = rest.slice(length, rest.bytes.len() as u64 - length, "")?;
    }
    Ok(parts)
}

/// The code objects in one of the [`parts`].
pub fn unpack(part: &Packed) -> Result<Vec<Packed>, Error> {
    if part.bytes.starts_with(COMPRESSED) {
        let plain = part.decompress()?;
        if !plain.bytes.starts_with(BUNDLE) {
            return Err(fault(part.offset, "this compressed bundle holds no bundle"));
        }
        let inside =
            |error: Error| fault(part.offset, format!("in this bundle, {}", error.message));
        let objects = unpack(&plain).map_err(inside)?.into_iter();
        return Ok(objects.map(|object| Packed { offset: part.offset, ..object }).collect());
    } else if part.is_code_object() {
        return Ok(vec![part.clone()]);
    }
    let mut entries = part.entries()?.0;
    // The host's entry is empty, or is an object of its own. One of bitcode stays, to be named.
    entries.retain(|it| it.is_code_object() || !it.bytes.is_empty() && !it.bytes.starts_with(ELF));
    Ok(entries)
}
