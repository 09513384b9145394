//! A tile's interface to the two NoCs: command buffers that send requests, and the counters that
//! barriers poll.
//!
//! A load of a counter proves complete the core's own requests that it counts, and nobody else's.

mod positions;
mod request;

use rustc_hash::FxHashMap;
use trace_formats::{ObjectId, ObjectKind};

pub use self::request::{Request, RequestKind};
use super::agents::Attempt;
use crate::arch::{Arch, CoreId, Xy};
use crate::latency;
use crate::memory::Word;
use crate::trace::{Issuer, Sequence, SyncObject, TileName, Tracer, WorkQueue};

const COMMAND_BUFFERS: u32 = 4;
/// The offset of the register that holds a tile's physical position on Wormhole.
const NODE_ID: u32 = 0x2C;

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
const OUTSTANDING_BY_ID: u32 = 0x240;
const OUTGOING_BY_ID: u32 = 0x280;
const COUNTERS_END: u32 = 0x2C0;

/// Whether the model keeps the counter at `offset`.
pub fn is_counter(offset: u32) -> bool {
    matches!(
        offset,
        ATOMICS_DONE..=READS_DONE | READS_SENT..=POSTED_ATOMICS_SENT | WRITES_SENT..COUNTERS_END
    )
}

/// The counters that one kind of request moves.
struct Counters {
    /// Each counts its packets.
    issued: &'static [u32],
    /// It proves that the source has been read.
    sent: Option<u32>,
    /// It counts the packets of each receiver, and proves that they have arrived.
    responses: Option<u32>,
}

impl Counters {
    fn of(request: &Request) -> Self {
        match request.kind {
            RequestKind::Read => Self {
                issued: &[READS_SENT, READS_STARTED],
                sent: None,
                responses: Some(READS_DONE),
            },
            RequestKind::Add(_) if request.is_posted => {
                Self { issued: &[POSTED_ATOMICS_SENT], sent: None, responses: None }
            }
            RequestKind::Add(_) => Self {
                issued: &[ATOMICS_SENT, ATOMICS_STARTED],
                sent: None,
                responses: Some(ATOMICS_DONE),
            },
            _ if request.is_posted => Self {
                issued: &[POSTED_WRITES_SENT, POSTED_WRITES_STARTED],
                sent: Some(POSTED_WRITES_SENT),
                responses: None,
            },
            _ => Self {
                issued: &[WRITES_SENT, WRITES_STARTED],
                sent: Some(WRITES_SENT),
                responses: Some(WRITES_ACKNOWLEDGED),
            },
        }
    }
}

/// What a kernel must have waited for when it ends, as tt-metal's watcher asserts: the counter,
/// what is then unknown, and the wait. Writes need not have arrived.
const DUE_AT_EXIT: [(u32, &str, &str); 4] = [
    (READS_DONE, "read has arrived", "noc_async_read_barrier()"),
    (WRITES_SENT, "write has been sent", "noc_async_writes_flushed()"),
    (POSTED_WRITES_SENT, "write has been sent", "noc_async_posted_writes_flushed()"),
    (ATOMICS_DONE, "atomic has been answered", "noc_async_atomic_barrier()"),
];

/// A core's newest request on one queue.
struct Outstanding {
    queue: WorkQueue,
    sequence: Sequence,
    /// The kernel's instruction that made it, until that kernel has ended.
    who: Option<Issuer>,
}

pub struct NocInterface {
    tile: TileName,
    xy: Xy,
    arch: &'static Arch,
    flags_end: u32,
    /// By NoC and offset.
    registers: FxHashMap<(usize, u32), Word>,
    /// By core, NoC and counter: the newest work on each queue that a load would prove complete.
    outstanding: FxHashMap<(CoreId, usize, u32), Vec<Outstanding>>,
    /// What a core has just sent. It ends the turn, and the machine delivers it.
    pub outgoing: Option<Request>,
}

impl NocInterface {
    pub fn new(tile: TileName, xy: Xy, arch: &'static Arch, flags_end: u32) -> Self {
        Self {
            tile,
            xy,
            arch,
            flags_end,
            registers: FxHashMap::default(),
            outstanding: FxHashMap::default(),
            outgoing: None,
        }
    }

    pub fn read(&self, noc: usize, offset: u32) -> Word {
        if offset == self.arch.noc.own_position {
            return Word::new(self.xy.pack());
        }
        if offset == NODE_ID && !self.arch.is_blackhole && self.arch.is_worker(self.xy) {
            return positions::node_id(self.xy, noc).map_or(Word::UNKNOWN, Word::new);
        }
        self.registers.get(&(noc, offset)).copied().unwrap_or(Word::new(0))
    }

    pub fn write(&mut self, noc: usize, offset: u32, value: Word) {
        self.registers.insert((noc, offset), value);
    }

    /// Whether a core's store to `offset` sends the request in a command buffer.
    pub fn is_send_register(&self, offset: u32) -> bool {
        let layout = &self.arch.noc;
        offset / layout.command_stride < COMMAND_BUFFERS
            && offset % layout.command_stride == layout.send
    }

    /// Sends the request whose send register lies at `offset`.
    pub fn send(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        core: CoreId,
        noc: usize,
        offset: u32,
    ) -> Attempt {
        debug_assert!(self.is_send_register(offset) && self.outgoing.is_none());
        let buffer = offset - self.arch.noc.send;
        let read = |field| self.read(noc, buffer + field);
        let request = Request::decode(self.arch, self.flags_end, self.xy, noc, who, read)?;
        self.count(&request);
        self.start(tracer, core, &request);
        self.outgoing = Some(request);
        Ok(())
    }

    /// Counts a request as if it had finished.
    fn count(&mut self, request: &Request) {
        let counters = Counters::of(request);
        let packets = request.bytes.div_ceil(self.arch.noc.packet_bytes).max(1);
        let mut add = |counter, count: u32| {
            let value = self.registers.entry((request.noc, counter)).or_insert(Word::new(0));
            value.bits = value.bits.wrapping_add(count);
        };
        counters.issued.iter().for_each(|&counter| add(counter, packets));
        if let Some(counter) = counters.responses {
            add(counter, packets * request.tiles.len() as u32);
        }
    }

    /// Starts a request's work on its queues.
    fn start(&mut self, tracer: &mut Tracer, core: CoreId, request: &Request) {
        let counters = Counters::of(request);
        let by_id = 4 * request.transaction;
        let prove_sending = counters.sent.map(|counter| [counter, OUTGOING_BY_ID + by_id]);
        let prove_arrival = counters.responses.map(|counter| [counter, OUTSTANDING_BY_ID + by_id]);
        let cycles = request.bytes.div_ceil(latency::NOC_BYTES_PER_CYCLE).into();
        let mut start = |queue, latency, proofs: &[Option<[u32; 2]>]| {
            let sequence = tracer.start(request.who.agent, queue, cycles, latency);
            for &counter in proofs.iter().flatten().flatten() {
                let work = self.outstanding.entry((core, request.noc, counter)).or_default();
                work.retain(|other| other.queue != queue);
                let who = Some(request.who).filter(|who| who.in_kernel());
                work.push(Outstanding { queue, sequence, who });
            }
        };
        if matches!(request.kind, RequestKind::Write) {
            start(request.local_queue(), latency::NOC_SENT, &[prove_sending, prove_arrival]);
        }
        for &tile in &request.tiles {
            let latency =
                if self.arch.is_worker(tile) { latency::NOC_WORKER } else { latency::NOC_DRAM };
            start(request.remote_queue(tile), latency, &[prove_arrival]);
        }
    }

    /// Records what a core proves by getting past its load of a counter.
    pub fn record_barrier(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        core: CoreId,
        noc: usize,
        offset: u32,
    ) {
        let who = who.labelled(match offset {
            ATOMICS_DONE => "noc_async_atomic_barrier",
            READS_DONE => "noc_async_read_barrier",
            WRITES_ACKNOWLEDGED => "noc_async_write_barrier",
            WRITES_SENT | POSTED_WRITES_SENT => "noc_async_writes_flushed",
            _ => "NoC barrier",
        });
        for work in self.outstanding.remove(&(core, noc, offset)).unwrap_or_default() {
            tracer.drain(who, work.queue, work.sequence);
        }
    }

    /// Records the requests that a core's kernel has left behind.
    pub fn end_kernel(&mut self, tracer: &mut Tracer, core: CoreId) {
        for (noc, (counter, proof, wait)) in (0..2).flat_map(|noc| DUE_AT_EXIT.map(|it| (noc, it)))
        {
            for work in self.outstanding.get_mut(&(core, noc, counter)).into_iter().flatten() {
                if let Some(who) = work.who.take()
                    && !tracer.is_drained(who.agent, work.queue, work.sequence)
                {
                    let what = format!("ends its kernel before it knows that this {proof}");
                    tracer.leave_request(
                        who,
                        &what,
                        &format!("call `{wait}` before the kernel ends"),
                    );
                }
            }
        }
    }

    pub fn counter_object(&self, tracer: &mut Tracer, noc: usize, offset: u32) -> ObjectId {
        let state = || ObjectKind::Flag { value: Some(self.read(noc, offset).bits.into()) };
        tracer.object_in_state(self.tile, SyncObject::NocCounter { noc, offset }, state)
    }
}
