//! A NoC request, and how the words of a command buffer spell one.

use super::positions;
use crate::arch::{Arch, Xy, bit, bits};
use crate::memory::Word;
use crate::tile::address::LOCAL_RAM;
use crate::tile::agents::{Attempt, Stop, known};
use crate::trace::{Issuer, WorkQueue};

/// Offsets within a command buffer.
const TARGET: u32 = 0x00;
const RETURN: u32 = 0x0C;
const TAG: u32 = 0x18;
const CONTROL: u32 = 0x1C;
const LENGTH: u32 = 0x20;
/// The most bytes that one request may move.
const LONGEST: u32 = 2 << 20;

#[derive(Clone, Copy, Debug)]
pub enum RequestKind {
    Read,
    Write,
    /// A write of up to four bytes, which travel in the request.
    Inline(Word),
    Add(Word),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub who: Issuer,
    pub kind: RequestKind,
    pub noc: usize,
    /// One tile, or the receivers of a multicast.
    pub tiles: Vec<Xy>,
    /// It names workers of Wormhole by their physical positions.
    pub is_physical: bool,
    pub remote_address: u64,
    pub local_address: u32,
    pub bytes: u32,
    /// A posted write or add gets no response.
    pub(super) is_posted: bool,
    /// Its virtual channel, if that is static.
    channel: Option<u32>,
    pub(super) transaction: u32,
}

impl Request {
    /// The queue on which it touches the sending tile.
    pub fn local_queue(&self) -> WorkQueue {
        let Self { noc, channel, transaction, .. } = *self;
        match self.kind {
            RequestKind::Read => WorkQueue::NocReads { noc, transaction },
            _ => WorkQueue::NocSources { noc, channel },
        }
    }

    /// The queue on which it touches another.
    pub fn remote_queue(&self, to: Xy) -> WorkQueue {
        match self.kind {
            RequestKind::Read => self.local_queue(),
            _ => WorkQueue::NocArrivals { noc: self.noc, channel: self.channel, to },
        }
    }

    /// What is complete once it has arrived, besides earlier arrivals: the sending of all before
    /// it.
    pub fn follows(&self) -> Option<WorkQueue> {
        self.channel.map(|_| self.local_queue())
    }

    /// The request in a command buffer of `sender`, whose words `read` gives by their offsets.
    pub(super) fn decode(
        arch: &Arch,
        flags_end: u32,
        sender: Xy,
        noc: usize,
        who: Issuer,
        read: impl Fn(u32) -> Word,
    ) -> Attempt<Self> {
        let field = |offset| known(read(offset), "a NoC request");
        let control = field(CONTROL)?;
        let length = field(LENGTH)?;
        let data = read(arch.noc.data);
        let is_atomic = bit(control, 0);
        let is_posted = !bit(control, 4);
        let is_full_width_add = bits(length, 15, 12) == 1 && bits(length, 6, 2) == 31;
        if is_atomic && !is_full_width_add {
            return Err(Stop::not_modelled("a NoC atomic other than a 32-bit add"));
        }
        // tt-metal sends the old value to a word among the firmware's flags, which nobody reads.
        if is_atomic && !is_posted && field(RETURN)? >= flags_end {
            return Err(Stop::not_modelled("a NoC atomic that returns the old value"));
        }
        let (kind, label) = match control & 0xF {
            _ if is_atomic => (RequestKind::Add(data), "noc_semaphore_inc"),
            0b0000 => (RequestKind::Read, "noc_async_read"),
            0b0010 if !bit(control, 31) => (RequestKind::Write, "noc_async_write"),
            0b1010 => (RequestKind::Inline(data), "noc_inline_dw_write"),
            _ => return Err(Stop::not_modelled("a NoC write with byte enables or accumulation")),
        };
        let remote = if matches!(kind, RequestKind::Write) { RETURN } else { TARGET };
        let local = if matches!(kind, RequestKind::Read) { RETURN } else { TARGET };
        let low = field(remote)?;
        let middle = field(remote + 4)?;
        let high = if arch.is_blackhole { middle } else { middle & 15 };
        let coordinates = if arch.is_blackhole { field(remote + 8)? } else { middle >> 4 };
        let payload = Payload::decode(arch, kind, low, length)?;
        let (tiles, is_physical) = remote_tiles(arch, sender, noc, control, coordinates)?;
        Ok(Self {
            who: who.labelled(if bit(control, 5) { "NoC multicast" } else { label }),
            kind: payload.kind,
            noc,
            tiles,
            is_physical,
            remote_address: u64::from(high) << 32 | u64::from(payload.address),
            local_address: field(local)?,
            bytes: payload.bytes,
            is_posted,
            channel: bit(control, 7).then_some(bits(control, 15, 13)),
            transaction: bits(read(TAG).bits, 13, 10),
        })
    }
}

/// The bytes that a request moves.
struct Payload {
    kind: RequestKind,
    /// The low 32 bits of the remote address.
    address: u32,
    bytes: u32,
}

impl Payload {
    /// For an add or an inline write, the `length` field selects bytes of a 16-byte line.
    fn decode(arch: &Arch, kind: RequestKind, address: u32, length: u32) -> Attempt<Self> {
        let line = address & !15;
        match kind {
            RequestKind::Add(_) => Ok(Self { kind, address: line | (length & 3) << 2, bytes: 4 }),
            RequestKind::Inline(_) if arch.is_blackhole || address >= LOCAL_RAM => {
                Ok(Self { kind, address: address & !3, bytes: 4 })
            }
            RequestKind::Inline(data) => {
                let enables = (length | length >> 16) & 0xFFFF;
                let first = enables.trailing_zeros() % 32;
                let bytes = enables.count_ones();
                let is_one_short_run = bytes <= 4 && enables >> first == (1 << bytes) - 1;
                if !is_one_short_run {
                    return Err(Stop::not_modelled("an inline NoC write of scattered bytes"));
                }
                let data = Word { bits: data.bits.rotate_right(8 * first), ..data };
                Ok(Self { kind: RequestKind::Inline(data), address: line | first, bytes })
            }
            _ if length > LONGEST => {
                Err(Stop::not_modelled("a NoC request that is longer than L1"))
            }
            _ => Ok(Self { kind, address, bytes: length }),
        }
    }
}

/// The receivers by their translated names, and whether those stand for physical ones.
fn remote_tiles(
    arch: &Arch,
    sender: Xy,
    noc: usize,
    control: u32,
    coordinates: u32,
) -> Attempt<(Vec<Xy>, bool)> {
    let tile = Xy::unpack(coordinates);
    let is_read = control & 3 == 0;
    let is_multicast = bit(control, 5) && !is_read;
    let corner = if is_multicast { Xy::unpack(coordinates >> 12) } else { tile };
    let is_physical =
        !arch.is_blackhole && [tile, corner].into_iter().any(positions::has_physical_part);
    let physical = |named| positions::physical(named, noc).filter(|_| is_physical);
    if is_multicast {
        let mut tiles: Vec<_> = match physical(tile).zip(physical(corner)) {
            Some((tile, corner)) => {
                tile.rectangle(corner).filter_map(positions::translated).collect()
            }
            None if is_physical => {
                return Err(Stop::Abandoned(format!(
                    "its multicast from {corner} to {tile} has a corner outside the chip"
                )));
            }
            None => tile.rectangle(corner).collect(),
        };
        let includes_sender = bit(control, 17);
        tiles.retain(|&tile| arch.is_worker(tile) && (tile != sender || includes_sender));
        return Ok((tiles, is_physical));
    }
    match physical(tile).and_then(positions::translated).unwrap_or(tile) {
        core if arch.is_ethernet(core) => Err(Stop::Abandoned(format!(
            "it reaches the Ethernet core of {tile}; {}",
            crate::input::ONE_CHIP
        ))),
        worker if arch.is_worker(worker) => Ok((vec![worker], is_physical)),
        // DRAM goes by its physical position.
        _ => Ok((vec![tile], false)),
    }
}
