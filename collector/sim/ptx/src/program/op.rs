//! What a step does. Values that it moves are in the step's `outputs` and `data`, in operand order.

use std::sync::Arc;

use trace_formats::{Order, Scope, Strength};

use super::{Pc, Reg};
use crate::arithmetic::{Function, Shortcut};
use crate::layout::tensor_map::Field;

pub(crate) enum Op {
    /// A hint, or a fence that concerns no checked memory.
    Nothing,
    /// Its outputs become unknown.
    Opaque,
    Compute(Compute),
    ReadClock,
    Sleep,
    ActiveLanes,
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
        kind: FenceKind,
    },
    ProxyFence,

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

    /// `cp.async`, which fills with zeros past `source_bytes`.
    Copy {
        to: Address,
        from: Address,
        bytes: u32,
        source_bytes: Reg,
    },
    BulkCopy(Box<BulkCopy>),
    /// `st.async` and `red.async`.
    AsyncStore {
        store: MemoryOp,
        update: Option<Atomic>,
        barrier: Address,
    },
    TryCancel {
        response: Address,
        barrier: Address,
        multicast: bool,
    },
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
    },

    /// `ldmatrix` and `stmatrix`.
    MatrixRows(MatrixRows),
    /// `wmma.load` and `wmma.store`.
    MatrixTile(MatrixTile),
    Wgmma(Wgmma),
    Tensor(Box<TensorOp>),
}

pub(crate) struct Compute {
    pub function: Arc<dyn Function>,
    pub operands: [Reg; 4],
    pub shortcut: Shortcut,
    /// It only renames or regroups registers, so it may leave no trace in machine code.
    pub is_move: bool,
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
    pub scope: Scope,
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
pub(crate) struct Atomic {
    pub function: Arc<dyn Function>,
    pub compares: bool,
    /// The new value does not depend on the old one.
    pub overwrites: bool,
    /// It is an `atom`, not a `red`.
    pub reads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FenceKind {
    Memory,
    /// It matters only to barriers with `.relaxed`: `fence.mbarrier_init` and `tcgen05.fence`.
    Barriers,
}

pub(crate) enum WarpOp {
    Sync,
    Shuffle(Shuffle),
    Vote(Vote),
    MatchAny,
    MatchAll,
    Reduce(Arc<dyn Function>),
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
    Wait { phase: Reg, is_parity: bool, may_time_out: bool },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signal {
    pub count: Reg,
    pub bytes: Reg,
    /// The bytes have come, rather than being expected.
    pub completes: bool,
    pub leaves: bool,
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
}

#[derive(Clone, Debug)]
pub(crate) struct BulkCopy {
    pub direction: Direction,
    /// The end in shared memory; for a copy between CTAs, the destination.
    pub shared: Address,
    pub extent: Extent,
    /// It combines with what the destination holds.
    pub reduces: bool,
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
    /// The step's data are the coordinates, innermost first.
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
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixRows {
    pub address: Address,
    /// Lanes `0..rows` each name a row of 16 bytes.
    pub rows: u32,
    pub stores: bool,
    /// For the 8 by 8 form, whose values are modelled: whether it transposes.
    pub transposes: Option<bool>,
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
    },
    Free {
        address: Reg,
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
