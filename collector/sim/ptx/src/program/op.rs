//! What a step does. Values that it moves are in the step's `outputs` and `data`, in operand order.

use std::sync::Arc;

use trace_device::float::Format;
use trace_formats::{Order, Promise, QueueId, Route, Scope, Strength};

use super::{Pc, Reg};
use crate::arithmetic::{BitFlow, LaneFunction, Shortcut};
use crate::layout::tensor_map::{Field, Tile};

#[derive(Clone)]
pub(crate) enum Op {
    /// A hint, or a fence that concerns no checked memory.
    Nothing,
    Notice(Notice),
    /// `setmaxnreg`.
    SetRegisters {
        count: u32,
        grows: bool,
    },
    /// Its outputs become unknown.
    Opaque,
    Compute(Compute),
    ReadClock,
    Sleep,
    ActiveLanes,
    /// `malloc`. Its data is the size, and its output the address.
    Allocate,
    /// The run cannot be followed past it, for this reason.
    Unsupported(Box<str>),

    Branch(Pc),
    Switch {
        index: Reg,
        targets: Vec<Pc>,
    },
    Trap,
    Exit,

    Load(MemoryOp),
    Store(MemoryOp),
    Atomic(MemoryOp, Atomic),
    /// `st.bulk`.
    ZeroFill {
        address: Address,
        bytes: Reg,
    },
    Fence {
        order: Order,
        scope: Scope,
        /// As in [`MemoryOp`].
        global_scope: Scope,
        kind: FenceKind,
    },
    ProxyFence(Promise),
    /// One for global memory alone. A plan makes it a `ProxyFence` in a cohort, and else `Nothing`.
    GlobalProxyFence,

    Warp {
        members: Reg,
        kind: WarpOp,
    },
    Barrier(NamedBarrier),
    ClusterArrive {
        order: Order,
        aligned: bool,
    },
    ClusterWait {
        aligned: bool,
    },
    Mbarrier(Mbarrier),

    AsyncCopy(AsyncCopy),
    BulkCopy(Box<BulkCopy>),
    /// `st.async` and `red.async`.
    AsyncStore {
        store: MemoryOp,
        update: Option<Atomic>,
        barrier: Address,
    },
    TryCancel(TryCancel),
    ReplaceInMap {
        map: Address,
        field: Field,
    },
    PublishMap {
        to: Address,
        from: Address,
    },
    Commit(Queue),
    /// Waits until only the newest `keep` commit groups are pending.
    WaitGroups {
        queue: Queue,
        keep: u32,
        /// It waits for the writes of bulk stores too, and not only for their reads.
        writes: bool,
    },

    /// `ldmatrix` and `stmatrix`.
    MatrixRows(MatrixRows),
    /// `wmma.load` and `wmma.store`.
    MatrixTile(MatrixTile),
    Wgmma(Wgmma),
    Tensor(Box<TensorOp>),
}

/// An instruction that moves nothing and orders nothing that a trace shows, but bears on whether a
/// later one is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Notice {
    WgmmaFence,
    /// `tcgen05.relinquish_alloc_permit`.
    Relinquish,
    /// `fence.proxy.tensormap` with `.release`.
    ReleaseMaps,
    /// The same with `.acquire`. Its data is the map's address.
    AcquireMap {
        offset: i64,
    },
}

impl Op {
    /// Whether it is a matrix instruction that all lanes of a warp must run together.
    pub fn is_matrix(&self) -> bool {
        match self {
            Self::MatrixRows(_) | Self::MatrixTile(_) | Self::Wgmma(_) => true,
            Self::Commit(queue) | Self::WaitGroups { queue, .. } => *queue == Queue::Wgmma,
            Self::Tensor(op) => matches!(**op, TensorOp::Move { .. }),
            _ => false,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Compute {
    pub function: Arc<dyn LaneFunction>,
    pub operands: [Reg; 4],
    pub shortcut: Shortcut,
    /// The format of its result, if it does arithmetic on floats.
    pub rounding: Option<&'static Format>,
    /// It adds or subtracts numbers of 16 or 32 bits.
    pub sums: bool,
    /// It only renames or regroups registers, so it may leave no trace in machine code.
    pub is_move: bool,
    pub bit_flow: BitFlow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Generic,
    Global,
    Local,
    Constant,
    /// `.shared::cta`.
    Shared,
    /// `.shared::cluster`.
    Cluster,
}

impl Space {
    pub fn may_be_global(self) -> bool {
        matches!(self, Self::Generic | Self::Global)
    }

    pub fn may_be_shared(self) -> bool {
        matches!(self, Self::Generic | Self::Shared | Self::Cluster)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub space: Space,
    pub base: Reg,
    pub offset: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryOp {
    pub address: Address,
    /// At most 8: a `.b128` is two elements.
    pub element_bytes: u32,
    pub elements: u32,
    pub signed: bool,
    pub strength: Strength,
    pub order: Order,
    /// Its scope within a cluster, which is its CTA or all of them.
    pub scope: Scope,
    /// Its scope as it is written.
    pub global_scope: Scope,
    /// The way of a weak load through the caches.
    pub route: Route,
}

impl MemoryOp {
    /// The most that one lane moves.
    pub const MOST_BYTES: u32 = 32;

    pub fn bytes(&self) -> u32 {
        self.element_bytes * self.elements
    }

    /// Whether it is atomic or volatile.
    pub fn is_strong(&self) -> bool {
        self.strength != Strength::Plain
    }
}

/// A read-modify-write. Its data are an operand for each element, then the new values of a `cas`.
#[derive(Clone)]
pub(crate) struct Atomic {
    pub function: Arc<dyn LaneFunction>,
    pub compares: bool,
    /// The new value does not depend on the old one.
    pub overwrites: bool,
    /// It adds to the old value.
    pub is_sum: bool,
    /// It is an `atom`, not a `red`.
    pub reads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FenceKind {
    Memory,
    /// One that is restricted to the CTA's own shared memory.
    OwnMemory,
    /// `fence.mbarrier_init`.
    Inits,
    /// `tcgen05.fence`.
    Tensor,
}

impl FenceKind {
    /// Whether it matters only to barriers with `.relaxed`.
    pub fn is_for_barriers(self) -> bool {
        matches!(self, Self::Inits | Self::Tensor)
    }

    pub fn promise(self) -> Promise {
        match self {
            Self::Memory | Self::Tensor => Promise::All,
            Self::OwnMemory => Promise::OwnMemory,
            Self::Inits => Promise::Nothing,
        }
    }
}

#[derive(Clone)]
pub(crate) enum WarpOp {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny,
    MatchAll,
    Reduce(Arc<dyn LaneFunction>),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NamedBarrier {
    pub id: Reg,
    pub threads: Option<Reg>,
    pub waits: bool,
    pub aligned: bool,
    /// What `bar.red` makes of the predicates. `Ballot` stands for their count.
    pub vote: Option<Vote>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mbarrier {
    pub address: Address,
    pub action: MbarrierAction,
    pub order: Order,
    pub scope: Scope,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum MbarrierAction {
    Init { count: Reg },
    Invalidate,
    Signal(Signal),
    Wait(PhaseWait),
}

/// `mbarrier.test_wait` and `mbarrier.try_wait`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PhaseWait {
    /// A parity, or what an arrival returned.
    pub phase: Reg,
    pub is_parity: bool,
    /// It is a `try_wait`, which may fail although the phase is complete.
    pub may_time_out: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signal {
    pub count: Reg,
    pub bytes: Reg,
    /// The bytes have come, rather than being expected.
    pub completes: bool,
    pub leaves: bool,
    /// `.noComplete`.
    pub must_not_complete: bool,
    pub carries: Option<Queue>,
    /// The ranks of the CTAs to signal, as bits.
    pub multicast: Option<Reg>,
}

/// The paths on which work outlives its instruction. The numbers are the trace's queue ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Copy,
    Bulk,
    Wgmma,
    Tensor,
    TensorLoad,
    TensorStore,
    /// The writes of bulk stores, which only the trace of a cohort has.
    BulkWrite,
}

impl Queue {
    pub const COUNT: usize = 7;

    pub fn id(self) -> QueueId {
        QueueId(self as u32)
    }

    /// The entry that follows the [`table`](Self::table) in the trace of a cohort.
    pub fn of_bulk_writes() -> trace_formats::Queue {
        let mut described = trace_formats::Queue::new("the writes of cp.async.bulk");
        described.wait = Some("cp.async.bulk.wait_group 0".into());
        described
    }

    /// A trace's queues, in the order of their ids.
    pub fn table() -> [trace_formats::Queue; Self::BulkWrite as usize] {
        let describe = |(queue, name, wait): (Self, &str, &str)| {
            let mut described = trace_formats::Queue::new(name);
            described.wait = Some(wait.into());
            described.in_order = queue == Self::Tensor;
            described
        };
        [
            (Self::Copy, "cp.async", "cp.async.wait_group"),
            (Self::Bulk, "cp.async.bulk", "cp.async.bulk.wait_group.read"),
            (Self::Wgmma, "wgmma", "wgmma.wait_group"),
            (Self::Tensor, "tcgen05.mma", "tcgen05.commit"),
            (Self::TensorLoad, "tcgen05.ld", "tcgen05.wait::ld"),
            (Self::TensorStore, "tcgen05.st", "tcgen05.wait::st"),
        ]
        .map(describe)
    }
}

/// `cp.async`, which fills with zeros past `source_bytes`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AsyncCopy {
    pub to: Address,
    pub from: Address,
    pub bytes: u32,
    pub source_bytes: Reg,
    pub route: Route,
}

/// `clusterlaunchcontrol.try_cancel`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TryCancel {
    pub response: Address,
    pub barrier: Address,
    /// Every CTA of the cluster gets the response.
    pub multicast: bool,
}

impl TryCancel {
    pub const RESPONSE_BYTES: u32 = 16;
    /// How many times it succeeds for one cluster.
    pub const SUCCESSES: u64 = 3;
}

#[derive(Clone, Debug)]
pub(crate) struct BulkCopy {
    pub direction: Direction,
    /// The end in shared memory; for a copy between CTAs, the destination.
    pub shared: Address,
    pub extent: Extent,
    /// It combines with what the destination holds.
    pub reduces: bool,
    /// With `.ignore_oob`, how many bytes at each end of the source are not read.
    pub ignored: [Reg; 2],
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Direction {
    /// With `paired`, the barrier may be in the other CTA of the destination's pair.
    In {
        barrier: Address,
        multicast: Option<Reg>,
        paired: bool,
    },
    Out,
}

#[derive(Clone, Debug)]
pub(crate) enum Extent {
    /// `other` is the source of a copy inwards, and the destination of one outwards.
    Bytes { other: Address, bytes: Reg },
    /// The step's data are the coordinates, innermost first, and then the offsets of `im2col`.
    Tensor { map: Address, rank: usize, mode: TensorMode },
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TensorMode {
    Tile,
    /// `gather4` and `scatter4`.
    FourRows,
    /// With the pixels of halo, and whether they follow every 32 of 128 pixels.
    Im2col {
        halo: Reg,
        fixed: bool,
        /// It is one of the `::w` forms.
        is_wide: bool,
    },
}

impl TensorMode {
    /// What a copy moves through a map whose box is `tile`. `halo` is that of an `im2col` copy.
    pub fn moved(self, mut tile: Tile, halo: u16) -> Tile {
        match self {
            Self::Tile => {}
            Self::FourRows => tile.counts[1] = 4,
            Self::Im2col { fixed, .. } => {
                let in_box = tile.counts[1..].iter().copied().fold(1, u32::saturating_mul);
                let halo = u32::from(halo);
                let pixels = if fixed { 128 + 4 * halo } else { in_box.saturating_add(halo) };
                tile.counts = [tile.counts[0], pixels, 1, 1, 1];
            }
        }
        tile
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixRows {
    pub address: Address,
    /// Lanes `0..rows` each name a row of 16 bytes.
    pub rows: u32,
    pub stores: bool,
    pub fragment: Fragment,
    /// The bits of each of the 16 elements in a row that a load spreads over bytes, or else 8.
    pub packed_bits: u32,
}

/// What four lanes in a row hold of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fragment {
    Rows,
    /// `.trans`, of 16-bit elements.
    Columns,
    /// `m16n16`: a column of bytes, in the first register of a pair, and the eighth after it.
    LongColumns,
    /// `m16n8`: a column of bytes and the eighth after it.
    ShortColumns,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixTile {
    pub address: Address,
    /// Elements from one row to the next.
    pub stride: Reg,
    pub rows: u32,
    pub row_elements: u32,
    pub element_bits: u32,
    pub stores: bool,
}

/// Its outputs are the accumulator, and its data the registers of `A`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wgmma {
    pub a: Option<Reg>,
    pub b: Reg,
    pub n: u32,
    pub sparse: bool,
    pub transposed: [bool; 2],
}

#[derive(Clone, Debug)]
pub(crate) enum TensorOp {
    Allocate {
        result: Address,
        columns: Reg,
        paired: bool,
        exclusive: bool,
    },
    Free {
        address: Reg,
        columns: Reg,
        paired: bool,
        exclusive: bool,
    },
    /// `tcgen05.ld` and `tcgen05.st`. `second` is the column of the other half of `.16x32bx2`.
    Move {
        address: Address,
        lanes: u32,
        columns: u32,
        second: Option<u32>,
        stores: bool,
    },
    /// `tcgen05.cp`.
    Copy {
        address: Address,
        descriptor: Reg,
        rows: u32,
        row_bytes: u32,
        paired: bool,
    },
    Shift {
        address: Address,
        paired: bool,
    },
    Mma(TensorMma),
}

impl TensorOp {
    /// Whether it allocates or frees with `.exclusive`, which can name every column.
    pub fn is_exclusive(&self) -> bool {
        matches!(self, Self::Allocate { exclusive: true, .. } | Self::Free { exclusive: true, .. })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TensorMma {
    pub accumulator: Address,
    pub a: TensorInput,
    pub b: Reg,
    pub instruction: Reg,
    pub metadata: Option<Address>,
    pub scales: Option<[Address; 2]>,
    /// Masks of the tensor memory lanes that keep their values, four for each CTA.
    pub disabled: Vec<Reg>,
    pub element_bytes: u32,
    /// Bit 31 of the instruction descriptor chooses a depth of 48 bytes.
    pub may_be_deep: bool,
    /// A scale covers 16 elements.
    pub has_short_blocks: bool,
    pub weight_stationary: bool,
    /// The zero-column mask descriptor of a `.ws` product, which may shift the columns of `B`.
    pub column_mask: Option<Reg>,
    pub shifts_a: bool,
    pub paired: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TensorInput {
    Shared { descriptor: Reg },
    Tensor(Address),
}
