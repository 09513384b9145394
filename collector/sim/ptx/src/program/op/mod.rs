//! What a step does. Values that it moves are in the step's `outputs` and `data`, in operand order.

mod copy;
mod matrix;
mod memory;
mod queue;
mod sync;

use std::sync::Arc;

use trace_device::float::Format;
use trace_formats::{Order, Promise, Scope};

pub(crate) use self::copy::*;
pub(crate) use self::matrix::*;
pub(crate) use self::memory::*;
pub(crate) use self::queue::*;
pub(crate) use self::sync::*;
use super::{Pc, Reg};
use crate::arithmetic::{BitFlow, LaneFunction, Shortcut};
use crate::layout::tensor_map::Field;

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
