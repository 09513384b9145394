//! Copies a module out of the program's memory. It comes as a pointer, so its size must be found.

use super::fatbin;
use crate::host::Host;
use crate::status::{Answer, Status, require};

pub(super) const ELF_MAGIC: &[u8] = b"\x7fELF";
const CUDA_WRAPPER: [u8; 4] = 0x4662_43b1u32.to_le_bytes();
const HIP_WRAPPER: [u8; 4] = 0x4849_5046u32.to_le_bytes();
const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_BUNDLE_MAGIC: [u8; 4] = *b"CCOB";
/// The most units that are linked into one module, and the most targets of one bundle.
const MOST_PARTS: u64 = 1 << 12;

/// A module as the program has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Image {
    /// One, unless separately compiled units were linked.
    pub parts: Vec<Vec<u8>>,
}

pub(crate) fn read_image(host: &Host, address: u64) -> Answer<Image> {
    if ![CUDA_WRAPPER, HIP_WRAPPER].contains(&host.get(address)?) {
        return Ok(Image { parts: vec![read_part(host, address)?] });
    }
    let [magic_and_version, own, units]: [u64; 3] = host.get(address)?;
    let mut parts = Vec::new();
    // After a link, only the units still have their PTX.
    if magic_and_version >> 32 == 2 && units != 0 {
        for index in 0..MOST_PARTS {
            match host.get(units.wrapping_add(8 * index))? {
                0 => break,
                unit => parts.push(read_part(host, unit)?),
            }
        }
    }
    if parts.is_empty() {
        parts.push(read_part(host, own)?);
    }
    Ok(Image { parts })
}

fn read_part(host: &Host, address: u64) -> Answer<Vec<u8>> {
    let bytes = match host.get::<[u8; 4]>(address)? {
        fatbin::MAGIC => {
            fatbin::size(&host.get::<[u8; 16]>(address)?).ok_or(Status::INVALID_VALUE)?
        }
        COMPRESSED_BUNDLE_MAGIC => match host.get::<[u16; 4]>(address)?[2] {
            ..=2 => host.get::<u32>(address + 8)?.into(),
            _ => host.get(address + 8)?,
        },
        magic if magic == ELF_MAGIC => elf_size(host, address)?,
        magic if BUNDLE_MAGIC.starts_with(&magic) => bundle_size(host, address)?,
        _ => return Ok(host.string(address)?.into_bytes()),
    };
    host.array(address, bytes)
}

/// The end of its tables or of its last section, whichever is later.
fn elf_size(host: &Host, address: u64) -> Answer<u64> {
    const NO_BITS: u32 = 8;
    const HEADER_BYTES: u64 = 64;
    const SECTION_BYTES: u64 = 64;
    let [segments, sections]: [u64; 2] = host.get(address + 32)?;
    let [segment_bytes, segment_count, _, section_count] =
        host.get::<[u16; 4]>(address + 54)?.map(u64::from);
    let table: Vec<[u64; 8]> = host.array(address.wrapping_add(sections), section_count)?;
    // Vendors' own types of section may take no room in the file either.
    let stored = table.iter().filter(|it| !matches!((it[0] >> 32) as u32, NO_BITS | 0x7000_0000..));
    let ends = stored.map(|section| section[3].saturating_add(section[4]));
    let tables = [
        segments.saturating_add(segment_bytes * segment_count),
        sections.saturating_add(SECTION_BYTES * section_count),
    ];
    Ok(ends.chain(tables).fold(HEADER_BYTES, u64::max))
}

fn bundle_size(host: &Host, address: u64) -> Answer<u64> {
    let mut next = address + BUNDLE_MAGIC.len() as u64;
    let count: u64 = host.get(next)?;
    require(count <= MOST_PARTS, Status::INVALID_VALUE)?;
    next += 8;
    let mut end = 0;
    for _ in 0..count {
        let [offset, bytes, name_bytes]: [u64; 3] = host.get(next)?;
        end = end.max(offset.saturating_add(bytes));
        next = next.saturating_add(24).saturating_add(name_bytes);
    }
    Ok(end.max(next - address))
}
