//! A `.tthost.zst` file: everything that a host did to a device, as reads and writes of tiles.
//!
//! It knows no release of tt-metal. [`Recording`](super::recording::Recording) finds the launches.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::Path;

use trace_sim::Error;

use super::layout::{FLAGS_LIMIT, GO};
use crate::arch::{Arch, BLACKHOLE, WORMHOLE, Xy};

const MAGIC: &[u8; 8] = b"TTHOST\r\n";
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// The most bytes in all records together, decompressed.
const DATA_LIMIT: usize = 1 << 31;
const RECORD_LIMIT: usize = 1 << 24;
/// A multicast makes a step for each tile.
const STEP_LIMIT: usize = 1 << 22;

const READ: u32 = 0;
const WRITE: u32 = 1;
const REPEAT: u32 = 2;
pub const END: u32 = 3;

/// The host's address of the device's first TLB window.
const WINDOWS: u64 = 1 << 32;
/// The offsets of the registers that point each window at a tile.
const TLB_CONFIG: Range<u64> = 0x1FC0_0000..0x1FC0_1000;

/// The host's addresses from here on belong to further chips.
const OTHER_CHIPS: u64 = WINDOWS + (64 << 30);

/// What the host does to one tile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostAccess {
    pub tile: Xy,
    pub address: u64,
    /// The written bytes, as a range of [`HostLog::data`]. With none it is a read of a word whose
    /// top byte was zero, as that of a go word is once its launch has ended.
    pub data: Option<Range<usize>>,
}

#[derive(Debug)]
pub struct HostLog {
    pub arch: &'static Arch,
    pub accesses: Vec<HostAccess>,
    pub data: Vec<u8>,
    /// The host never closed the device.
    pub is_cut_short: bool,
    /// It writes what looks like a go word to another chip.
    pub drives_other_chips: bool,
}

fn decompressed<'a>(mut reader: impl BufRead + 'a) -> io::Result<BufReader<Box<dyn Read + 'a>>> {
    let inner: Box<dyn Read> = match reader.fill_buf()?.starts_with(&ZSTD_MAGIC) {
        true => Box::new(zstd::Decoder::with_buffer(reader)?),
        false => Box::new(reader),
    };
    Ok(BufReader::with_capacity(1 << 17, inner))
}

/// Refuses a recording that is past a limit, without keeping any of it. Other faults are left to
/// the parser.
fn check_size(mut reader: BufReader<impl Read>) -> Result<(), String> {
    // The file's header is as long as a record's.
    let mut head = [0; 16];
    let mut bytes = 0;
    _ = reader.read_exact(&mut head);
    for _ in 0..RECORD_LIMIT {
        if reader.read_exact(&mut head).is_err() || head[0] as u32 >= END {
            return Ok(());
        }
        let length = u32::from_le_bytes([head[4], head[5], head[6], head[7]]);
        bytes += u64::from(length);
        if bytes > DATA_LIMIT as u64 {
            return Err(format!(
                "the records declare too many bytes; the limit is {} MiB",
                DATA_LIMIT >> 20
            ));
        }
        if length > 0
            && io::copy(&mut reader.by_ref().take(length.into()), &mut io::sink()).is_err()
        {
            return Ok(());
        }
    }
    Err(format!("too many records; the limit is {RECORD_LIMIT}"))
}

fn describe(error: &io::Error, part: &str) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            format!("the recording is cut: it stops {part}, with no end record")
        }
        _ => format!("the recording is damaged {part}: {error}"),
    }
}

fn integer<const BYTES: usize>(reader: &mut dyn Read) -> io::Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    reader.read_exact(&mut bytes).map(|()| bytes)
}

/// Reads one record's bytes into `bytes`, and returns its kind and address.
pub fn read_record(reader: &mut dyn Read, bytes: &mut Vec<u8>) -> io::Result<(u32, u64)> {
    let kind = u32::from_le_bytes(integer(reader)?);
    let length = u32::from_le_bytes(integer(reader)?);
    let address = u64::from_le_bytes(integer(reader)?);
    if length as usize > DATA_LIMIT {
        return Err(io::Error::other(format!(
            "a record declares {length} bytes; the limit is {DATA_LIMIT}"
        )));
    }
    bytes.clear();
    if reader.take(length.into()).read_to_end(bytes)? < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((kind, address))
}

fn read_header(reader: &mut dyn Read) -> Result<&'static Arch, String> {
    let header: [u8; 16] =
        integer(reader).map_err(|error| describe(&error, "in its first block"))?;
    let field = |at: usize| {
        u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]])
    };
    match (header.starts_with(MAGIC), field(8), field(12)) {
        (false, ..) => Err("it is not a recording: it does not start with TTHOST".into()),
        (_, 1, 0) => Ok(&WORMHOLE),
        (_, 1, 1) => Ok(&BLACKHOLE),
        (_, 1, 2) => Err(super::QUASAR.into()),
        (_, 1, other) => {
            Err(format!("the architecture is {other}; 0 is Wormhole and 1 is Blackhole"))
        }
        (_, version, _) => {
            Err(format!("the recording has version {version}; this release reads version 1"))
        }
    }
}

impl HostLog {
    /// With an `arch`, the file's own word for it is ignored.
    pub fn read(path: &Path, arch: Option<&'static Arch>) -> Result<Self, Error> {
        let open = || File::open(path).and_then(|file| decompressed(BufReader::new(file)));
        open().map_or(Ok(()), check_size).map_err(Error::new)?;
        let mut reader = open().map_err(|error| Error::new(error.to_string()))?;
        Self::parse(&mut reader, arch).map_err(Error::new)
    }

    /// The tile, address and bytes of each write, in order.
    pub fn writes(&self) -> impl Iterator<Item = (Xy, u64, &[u8])> {
        self.accesses
            .iter()
            .filter_map(|it| Some((it.tile, it.address, &self.data[it.data.clone()?])))
    }

    fn parse(reader: &mut dyn Read, arch: Option<&'static Arch>) -> Result<Self, String> {
        let arch = arch.unwrap_or(read_header(reader)?);
        let mut log = Self {
            arch,
            accesses: Vec::new(),
            data: Vec::new(),
            is_cut_short: false,
            drives_other_chips: false,
        };
        let mut tlb_config = [0; (TLB_CONFIG.end - TLB_CONFIG.start) as usize];
        let mut bytes = Vec::new();
        for number in 0u64.. {
            let (kind, address) = read_record(reader, &mut bytes)
                .map_err(|error| describe(&error, &format!("in record {number}")))?;
            let offset = address.wrapping_sub(WINDOWS);
            match kind {
                END => {
                    log.is_cut_short = address != 0;
                    break;
                }
                WRITE if TLB_CONFIG.contains(&offset) => {
                    let rest = tlb_config[(offset - TLB_CONFIG.start) as usize..].iter_mut();
                    rest.zip(&bytes).for_each(|(entry, &byte)| *entry = byte);
                }
                WRITE if address >= OTHER_CHIPS => {
                    log.drives_other_chips |= matches!(bytes[..], [_, _, _, GO]);
                }
                READ | WRITE => log.add(kind, through_window(arch, &tlb_config, offset), &bytes)?,
                REPEAT => {}
                _ => {
                    return Err(format!(
                        "the recording is damaged: record {number} has kind {kind}"
                    ));
                }
            }
        }
        // Reading on makes zstd test its checksum.
        match reader
            .read(&mut [0])
            .map_err(|error| format!("the recording is cut or damaged at its end: {error}"))?
        {
            0 => Ok(log),
            _ => Err("the recording goes on after its end record".into()),
        }
    }

    fn add(
        &mut self,
        kind: u32,
        target: Option<(Vec<Xy>, u64)>,
        bytes: &[u8],
    ) -> Result<(), String> {
        let Some((tiles, address)) = target else { return Ok(()) };
        if self.accesses.len() + tiles.len() > STEP_LIMIT {
            return Err(format!(
                "the host writes to tiles, or waits, too often; the limit is {STEP_LIMIT} times"
            ));
        }
        if kind == READ {
            let may_be_a_wait = matches!(bytes, [_, _, _, 0]) && address < FLAGS_LIMIT.into();
            let tile = tiles.first().filter(|&&tile| may_be_a_wait && self.arch.is_worker(tile));
            self.accesses.extend(tile.map(|&tile| HostAccess { tile, address, data: None }));
            return Ok(());
        }
        let data = self.data.len()..self.data.len() + bytes.len();
        self.data.extend_from_slice(bytes);
        let write = |tile| HostAccess { tile, address, data: Some(data.clone()) };
        self.accesses.extend(tiles.into_iter().map(write));
        Ok(())
    }
}

/// The windows through which the host reaches tiles.
struct Tlbs {
    /// For each size of window, how many there are and the bits of an offset into one.
    sizes: &'static [(u64, u32)],
    entry_bytes: usize,
    address_bits: u32,
    /// Counted from the first bit of an entry's coordinates.
    multicast_bit: u32,
}

const WORMHOLE_TLBS: Tlbs = Tlbs {
    sizes: &[(156, 20), (10, 21), (20, 24)],
    entry_bytes: 8,
    address_bits: 36,
    multicast_bit: 25,
};
const BLACKHOLE_TLBS: Tlbs =
    Tlbs { sizes: &[(202, 21)], entry_bytes: 12, address_bits: 64, multicast_bit: 26 };

/// The tiles and the address that an offset into the windows reaches.
fn through_window(arch: &Arch, tlb_config: &[u8], offset: u64) -> Option<(Vec<Xy>, u64)> {
    let Tlbs { sizes, entry_bytes, address_bits, multicast_bit } =
        if arch.is_blackhole { BLACKHOLE_TLBS } else { WORMHOLE_TLBS };
    let mut first = 0;
    let mut offset = offset;
    for &(count, size_bits) in sizes {
        if offset < count << size_bits {
            let entry = &tlb_config[(first + (offset >> size_bits)) as usize * entry_bytes..]
                [..entry_bytes];
            let entry = entry.iter().rev().fold(0, |all, &byte| all << 8 | u128::from(byte));
            let base_bits = address_bits - size_bits;
            let address = (entry as u64 & ((1 << base_bits) - 1)) << size_bits
                | offset & ((1 << size_bits) - 1);
            let coordinates = (entry >> base_bits) as u32;
            let tile = Xy::unpack(coordinates);
            let corner = Xy::unpack(coordinates >> 12);
            let workers = tile.rectangle(corner).filter(|&tile| arch.is_worker(tile));
            return Some((
                if coordinates >> multicast_bit & 1 != 0 { workers.collect() } else { vec![tile] },
                address,
            ));
        }
        first += count;
        offset -= count << size_bits;
    }
    None
}
