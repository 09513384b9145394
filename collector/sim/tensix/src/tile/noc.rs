//! A tile's side of the NoC: command buffers that send requests, and the counters that barriers
//! poll.
//!
//! A load of a counter proves complete the core's own requests that it counts, and nobody else's.

use std::collections::BTreeMap;

use super::address::{NOC, PRIVATE};
use super::{Attempt, Stop, Tile, Turn, latency};
use crate::arch::{CoreId, Xy, bit, bits};
use crate::memory::Word;
use crate::trace::{Actor, Path, Serial};

/// Offsets within a command buffer.
const TARGET: u32 = 0x00;
const RETURN: u32 = 0x0C;
const TAG: u32 = 0x18;
const CONTROL: u32 = 0x1C;
const LENGTH: u32 = 0x20;
const COMMAND_BUFFERS: u32 = 4;
/// The most bytes that one request may move.
const LONGEST: u32 = 2 << 20;

/// Offsets of counters.
const ATOMICS_DONE: u32 = 0x200;
const WRITES_ACKNOWLEDGED: u32 = 0x204;
const READS_DONE: u32 = 0x208;
const READS_SENT: u32 = 0x214;
const ATOMICS_SENT: u32 = 0x218;
const POSTED_ATOMICS_SENT: u32 = 0x21C;
const WRITES_SENT: u32 = 0x228;
const POSTED_WRITES_SENT: u32 = 0x22C;
const WRITES_STARTED: u32 = 0x230;
const POSTED_WRITES_STARTED: u32 = 0x234;
const READS_STARTED: u32 = 0x238;
const ATOMICS_STARTED: u32 = 0x23C;
/// Sixteen each, by transaction id. They count down, and are always 0 here.
const UNANSWERED: u32 = 0x240;
const UNSENT: u32 = 0x280;

pub fn is_counted(offset: u32) -> bool {
    matches!(offset, ATOMICS_DONE..=READS_DONE | READS_SENT..=POSTED_ATOMICS_SENT | WRITES_SENT..0x2C0)
}

/// For each NoC and counter, a core's newest work on each path that a load of the counter would
/// prove.
pub type Unproved = BTreeMap<(usize, u32), Vec<(Path, Serial)>>;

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
    pub who: Actor,
    pub kind: RequestKind,
    pub noc: usize,
    /// One tile, or the receivers of a multicast.
    pub tiles: Vec<Xy>,
    pub remote_address: u64,
    pub local_address: u32,
    pub bytes: u32,
    channel: Option<u32>,
    transaction: u32,
}

impl Request {
    /// The path on which it touches the sending tile.
    pub fn local_path(&self) -> Path {
        match self.kind {
            RequestKind::Read => Path::NocReads { noc: self.noc, transaction: self.transaction },
            _ => Path::NocSources { noc: self.noc, channel: self.channel },
        }
    }

    /// The path on which it touches another.
    pub fn remote_path(&self, to: Xy) -> Path {
        match self.kind {
            RequestKind::Read => self.local_path(),
            _ => Path::NocArrivals { noc: self.noc, channel: self.channel, to },
        }
    }

    /// What is complete once it has arrived, besides earlier arrivals: the sending of all before
    /// it.
    pub fn follows(&self) -> Option<Path> {
        self.channel.map(|_| self.local_path())
    }
}

/// The first of 16 bytes that a mask of byte enables selects and how many, if they are at most four
/// in a row.
fn enabled_bytes(mask: u32) -> Option<(u32, u32)> {
    let mask = (mask | mask >> 16) & 0xFFFF;
    let first = mask.trailing_zeros() % 32;
    let count = mask.count_ones();
    (count <= 4 && mask >> first == (1 << count) - 1).then_some((first, count))
}

impl Tile {
    fn decode(&self, who: Actor, noc: usize, buffer: u32) -> Attempt<(Request, u32)> {
        let word = |offset| self.register(NOC[noc] + buffer + offset);
        let known = |offset| word(offset).get().ok_or_else(|| Stop::depends("a NoC request"));
        let not_modelled = |what| Err(Stop::Lost(format!("{what} is not modelled")));
        let control = known(CONTROL)?;
        let length = known(LENGTH)?;
        let data = word(self.arch.noc.data);
        let (kind, what, remote, local) = match control & 0xF {
            _ if bit(control, 0) && (bits(length, 15, 12), bits(length, 6, 2)) != (1, 31) => {
                return not_modelled("a NoC atomic other than a 32-bit add");
            }
            _ if bit(control, 0) && bit(control, 4) && known(RETURN)? >= self.flags_end() => {
                return not_modelled("a NoC atomic that returns the old value");
            }
            _ if bit(control, 0) => (RequestKind::Add(data), "noc_semaphore_inc", TARGET, TARGET),
            0b0000 => (RequestKind::Read, "noc_async_read", TARGET, RETURN),
            0b0010 if !bit(control, 31) => (RequestKind::Write, "noc_async_write", RETURN, TARGET),
            0b1010 => (RequestKind::Inline(data), "noc_inline_dw_write", TARGET, TARGET),
            _ => return not_modelled("a NoC write with byte enables or accumulation"),
        };
        let low = known(remote)?;
        let middle = known(remote + 4)?;
        let (high, place) = if self.arch.is_blackhole {
            (middle, known(remote + 8)?)
        } else {
            (middle & 15, middle >> 4)
        };
        let (kind, low, bytes) = match kind {
            RequestKind::Add(_) => (kind, low & !15 | (length & 3) << 2, 4),
            RequestKind::Inline(_) if self.arch.is_blackhole || low >= PRIVATE => {
                (kind, low & !3, 4)
            }
            RequestKind::Inline(data) => {
                let Some((first, bytes)) = enabled_bytes(length) else {
                    return not_modelled("an inline NoC write of scattered bytes");
                };
                let data = Word { bits: data.bits.rotate_right(8 * first), ..data };
                (RequestKind::Inline(data), low & !15 | first, bytes)
            }
            _ if length > LONGEST => return not_modelled("a NoC request that is longer than L1"),
            _ => (kind, low, length),
        };
        let tiles = match (Xy::unpack(place), bit(control, 5) && control & 3 != 0) {
            (tile, false) => vec![tile],
            (tile, true) => {
                let receives =
                    |&tile: &Xy| self.arch.is_worker(tile) && (tile != self.xy || bit(control, 17));
                tile.rectangle(Xy::unpack(place >> 12)).filter(receives).collect()
            }
        };
        let request = Request {
            who: who.doing(if bit(control, 5) { "NoC multicast" } else { what }),
            kind,
            noc,
            tiles,
            remote_address: u64::from(high) << 32 | u64::from(low),
            local_address: known(local)?,
            bytes,
            channel: bit(control, 7).then_some(bits(control, 15, 13)),
            transaction: bits(word(TAG).bits, 13, 10),
        };
        Ok((request, control))
    }

    fn count(&mut self, noc: usize, counter: u32, by: usize) {
        let value = self.registers.entry(NOC[noc] + counter).or_insert(Word::new(0));
        value.bits = value.bits.wrapping_add(by as u32);
    }
}

impl Turn<'_, '_> {
    pub(super) fn write_noc(
        &mut self,
        id: CoreId,
        noc: usize,
        offset: u32,
        value: Word,
    ) -> Attempt {
        let registers = &self.tile.arch.noc;
        let buffer = offset / registers.command_stride;
        let field = offset % registers.command_stride;
        if buffer >= COMMAND_BUFFERS || field != registers.send {
            return self.write_register(self.core_actor(id), NOC[noc] + offset, value);
        }
        if value.bits & 1 != 0 {
            let (request, control) = self.tile.decode(self.core_actor(id), noc, offset - field)?;
            self.start_request(id, &request, bit(control, 4));
            self.request = Some(request);
        }
        Ok(())
    }

    /// Starts a request's work on its paths, and counts it as if it had finished.
    fn start_request(&mut self, id: CoreId, request: &Request, is_answered: bool) {
        let noc = request.noc;
        let receivers = request.tiles.len();
        let unanswered = UNANSWERED + 4 * request.transaction;
        let unsent = UNSENT + 4 * request.transaction;
        let (once, sent_by, answer): (&[u32], &[u32], _) = match (request.kind, is_answered) {
            (RequestKind::Read, _) => (&[READS_SENT, READS_STARTED], &[], Some(READS_DONE)),
            (RequestKind::Add(_), true) => {
                (&[ATOMICS_SENT, ATOMICS_STARTED], &[], Some(ATOMICS_DONE))
            }
            (RequestKind::Add(_), false) => (&[POSTED_ATOMICS_SENT], &[], None),
            (_, true) => {
                (&[WRITES_SENT, WRITES_STARTED], &[WRITES_SENT, unsent], Some(WRITES_ACKNOWLEDGED))
            }
            (_, false) => {
                (&[POSTED_WRITES_SENT, POSTED_WRITES_STARTED], &[POSTED_WRITES_SENT, unsent], None)
            }
        };
        let packets = request.bytes.div_ceil(self.tile.arch.noc.packet_bytes).max(1) as usize;
        once.iter().for_each(|&counter| self.tile.count(noc, counter, packets));
        answer.into_iter().for_each(|counter| self.tile.count(noc, counter, packets * receivers));
        let answered_by: Vec<_> =
            answer.into_iter().flat_map(|counter| [counter, unanswered]).collect();
        let agent = request.who.agent;
        let cycles = request.bytes.div_ceil(latency::NOC_BYTES_PER_CYCLE).into();
        let mut start = |path, latency, counters: &[u32]| {
            let serial = self.trace.start(agent, path, cycles, latency);
            for &counter in counters {
                let unproved =
                    self.tile.cores[id.index()].unproved.entry((noc, counter)).or_default();
                unproved.retain(|&(other, _)| other != path);
                unproved.push((path, serial));
            }
        };
        if matches!(request.kind, RequestKind::Write) {
            start(request.local_path(), latency::NOC_SENT, &[sent_by, &answered_by].concat());
        }
        for &tile in &request.tiles {
            let latency = if self.tile.arch.is_worker(tile) {
                latency::NOC_WORKER
            } else {
                latency::NOC_DRAM
            };
            start(request.remote_path(tile), latency, &answered_by);
        }
    }

    pub(super) fn read_noc_counter(&mut self, id: CoreId, noc: usize, offset: u32) {
        let who = self.core_actor(id).doing(match offset {
            ATOMICS_DONE => "noc_async_atomic_barrier",
            READS_DONE => "noc_async_read_barrier",
            WRITES_ACKNOWLEDGED => "noc_async_write_barrier",
            WRITES_SENT | POSTED_WRITES_SENT => "noc_async_writes_flushed",
            _ => "NoC barrier",
        });
        for (path, serial) in
            self.tile.cores[id.index()].unproved.remove(&(noc, offset)).unwrap_or_default()
        {
            self.trace.drain(who, path, serial);
        }
    }
}
