//! A fatbin: a container with an entry for each architecture.

use zerocopy::FromBytes;

use super::Ptx;
use crate::host::MOST_BYTES;

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
const PTX: u16 = 1;
const CUBIN: u16 = 2;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

fn field<T: FromBytes>(bytes: &[u8], offset: usize) -> Option<T> {
    T::read_from_prefix(bytes.get(offset..)?).ok().map(|(value, _)| value)
}

/// The bytes of a container that starts with `header`.
pub(super) fn size(header: &[u8]) -> Option<u64> {
    field::<u64>(header, 8)?.checked_add(field::<u16>(header, 6)?.into())
}

pub(super) fn all_ptx(container: &[u8]) -> Result<Vec<Ptx>, String> {
    let mut offset = field::<u16>(container, 6).map_or(0, usize::from).max(16);
    let mut all = Vec::new();
    while offset < container.len() {
        let damaged = || format!("byte {offset:#x} of a fatbin starts no entry that can be read");
        let (bytes, ptx) = entry(&container[offset..]).ok_or_else(damaged)?;
        all.extend(ptx);
        offset += bytes;
    }
    Ok(all)
}

/// The size of the first of `entries`, and its PTX if it has any.
fn entry(entries: &[u8]) -> Option<(usize, Option<Ptx>)> {
    let kind: u16 = field(entries, 0)?;
    let header_bytes = field::<u32>(entries, 4).filter(|&bytes| bytes >= 64)? as usize;
    let end = header_bytes.checked_add(field::<u64>(entries, 8)?.try_into().ok()?)?;
    let stored = entries.get(header_bytes..end)?;
    if kind != PTX && kind != CUBIN {
        return Some((end, None));
    }
    let compressed = || stored.get(..field::<u32>(entries, 16)? as usize);
    let plain_bytes =
        || field::<u64>(entries, 56).filter(|&it| it <= MOST_BYTES).map(|it| it as usize);
    let plain = match field::<u64>(entries, 40)? & (LZ4 | ZSTD) {
        0 => stored.into(),
        LZ4 => lz4_flex::block::decompress(compressed()?, plain_bytes()?).ok()?,
        _ => zstd::bulk::decompress(compressed()?, plain_bytes()?).ok()?,
    };
    let ptx = match kind {
        PTX => Ptx::new(String::from_utf8_lossy(&plain).trim_end_matches('\0').into(), false),
        _ => Ptx::of_cubin(&plain),
    };
    Some((end, ptx))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Each entry is its kind, its flags and its plain bytes.
    pub fn container(entries: &[(u16, u64, Vec<u8>)]) -> Vec<u8> {
        let mut body = Vec::new();
        for (kind, flags, plain) in entries {
            let mut stored = match *flags {
                LZ4 => lz4_flex::block::compress(plain),
                ZSTD => zstd::bulk::compress(plain, 1).unwrap(),
                _ => plain.clone(),
            };
            let compressed = stored.len() as u64;
            stored.resize(stored.len().next_multiple_of(8), 0);
            let first = u64::from(*kind) | 64 << 32;
            let header =
                [first, stored.len() as u64, compressed, 0, 0, *flags, 0, plain.len() as u64];
            body.extend(header.into_iter().flat_map(u64::to_le_bytes).chain(stored));
        }
        [&MAGIC[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    fn sample() -> Vec<u8> {
        let text = b".version 8.0\n.target sm_80\n";
        container(&[0, LZ4, ZSTD].map(|flags| (PTX, flags, text.into())))
    }

    #[test]
    fn entries_are_read_under_each_compression() {
        let all = all_ptx(&sample()).unwrap();
        assert_eq!(Vec::from_iter(all.iter().map(|ptx| ptx.text.len())), [27; 3]);
        assert_eq!(size(&sample()), Some(sample().len() as u64));
    }

    #[test]
    fn damage_is_an_error_with_its_position() {
        assert!(all_ptx(&sample()[..100]).unwrap_err().contains("byte 0x10"));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut damaged = sample();
            let at = random.usize(..damaged.len());
            damaged[at] = random.u8(..);
            match all_ptx(&damaged) {
                Ok(all) => assert!(all.len() <= 3),
                Err(problem) => assert!(problem.starts_with("byte 0x")),
            }
        }
    }
}
