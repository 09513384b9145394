//! A kernel as the machine runs it: one flat list of instructions, with every call inlined.
//!
//! Invariant: every operand is a register. Literals, special registers and the addresses of
//! variables are registers that start with a value, so the machine has one kind of operand.

mod annotations;
pub(crate) mod evaluation;
mod listing;
mod op;
mod step;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::layout::tensor_memory::TensorMemory;
pub(crate) use annotations::{Demand, Idiom, Reach};
pub(crate) use listing::{ListedInstruction, Listing, PtxFile, SourceLine};
pub(crate) use op::*;
use smallvec::SmallVec;
pub(crate) use step::{Guard, Step};
use trace_device::Taint;
pub(crate) use trace_device::flow::Pc;
use trace_device::flow::{Code, EXIT, Successors};
use trace_device::poll::{Dataflow, Effect};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reg(pub u32);

impl Reg {
    /// Always 0.
    pub const ZERO: Self = Self(0);
    /// Takes results that nobody wants.
    pub const SINK: Self = Self(1);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Regs = SmallVec<[Reg; 4]>;

/// One entry, for any launch.
#[derive(Clone)]
pub(crate) struct Program {
    /// The last is the only [`Op::Exit`].
    pub steps: Vec<Step>,
    pub registers: Vec<Register>,
    pub listing: Arc<Listing>,
    /// Where each parameter lies among the parameter bytes.
    pub parameters: Vec<Range<u32>>,
    pub static_shared_bytes: u32,
    /// The shared memory that the driver keeps for libraries, which starts as zeros.
    pub reserved_shared: Range<u64>,
    /// The bytes of `.local` memory that each thread has.
    pub local_bytes: u32,
    /// The shared variables that it names, which [`Initial::Shared`] numbers.
    pub shared_variables: Vec<SharedVariable>,
    /// What its dynamic shared memory is declared to be aligned to.
    pub dynamic_alignment: u32,
    pub bounds: LaunchBounds,
    /// What its instructions do that is not modelled, for reports to list.
    pub unchecked: BTreeSet<&'static str>,
}

/// A static variable in shared memory.
#[derive(Clone, Debug)]
pub(crate) struct SharedVariable {
    pub name: Box<str>,
    pub bytes: Range<u32>,
    pub alignment: u32,
    /// Where `ptxas` starts it. That goes by the order of declaration, and we by that of first use.
    pub start_on_device: u32,
    /// If debug information gives them.
    pub dimensions: Vec<u32>,
}

/// The shared memory that an address was derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SharedBase {
    Variable(u32),
    Dynamic,
}

/// The directives of an entry that bound its registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LaunchBounds {
    /// `.maxnreg`.
    pub registers: Option<u32>,
    /// `.maxntid` or `.reqntid`.
    pub threads: Option<u32>,
    /// `.minnctapersm`.
    pub ctas: Option<u32>,
}

impl LaunchBounds {
    /// The registers of a multiprocessor are in four equal parts, each with whole warps.
    pub const REGISTERS_IN_QUARTER: u32 = 16384;

    /// The most registers that a thread may be given.
    pub fn most_registers(self) -> Option<u32> {
        let by_room = self.threads.zip(self.ctas).map(|(threads, ctas)| {
            let warps = threads.div_ceil(32).saturating_mul(ctas).div_ceil(4).max(1);
            Self::REGISTERS_IN_QUARTER / warps / 32 / 8 * 8
        });
        self.registers.into_iter().chain(by_room).min()
    }
}

impl Program {
    pub fn tensor_memory(&self) -> TensorMemory {
        TensorMemory::of(self.listing.file.target.as_deref())
    }

    /// The entry of `unchecked` that a run of the whole application does check.
    pub const ORDER_OF_LAUNCHES: &str = "the order that `griddepcontrol` gives between launches";

    /// The registers that each thread starts with, where `setmaxnreg` makes `ptxas` fix them.
    pub fn entry_registers(&self) -> Option<u32> {
        let counts = self.steps.iter().filter_map(|step| match step.op {
            Op::SetRegisters { count, .. } => Some(count),
            _ => None,
        });
        Some(counts.max()?.min(self.bounds.most_registers()?).next_multiple_of(8))
    }

    pub fn exit(&self) -> Pc {
        debug_assert!(matches!(self.steps.last(), Some(Step { op: Op::Exit, .. })));
        self.steps.len() - 1
    }

    /// Whether a thread at `pc` does nothing more before it exits.
    pub fn only_exits(&self, mut pc: Pc) -> bool {
        while let Step { op: Op::Branch(target), guard: None, .. } = self.steps[pc]
            && target > pc
        {
            pc = target;
        }
        pc == self.exit()
    }

    pub fn register(&self, register: Reg) -> &Register {
        &self.registers[register.index()]
    }
}

impl Code for Program {
    fn instruction_count(&self) -> usize {
        self.steps.len()
    }

    fn successors(&self, pc: Pc) -> Successors {
        if pc == self.exit() { smallvec::smallvec![EXIT] } else { self.steps[pc].successors(pc) }
    }
}

impl Dataflow for Program {
    type Register = Reg;

    fn inputs(&self, pc: Pc) -> impl Iterator<Item = Reg> {
        self.steps[pc].inputs()
    }

    fn outputs(&self, pc: Pc) -> impl Iterator<Item = Reg> {
        self.steps[pc].outputs.iter().copied()
    }

    fn is_conditional(&self, pc: Pc) -> bool {
        self.steps[pc].guard.is_some()
    }

    fn effect(&self, pc: Pc) -> Effect {
        match self.steps[pc].op {
            Op::Nothing | Op::Opaque | Op::Compute(_) | Op::Sleep | Op::Trap => Effect::None,
            Op::Notice(_) => Effect::None,
            Op::Branch(_) | Op::Switch { .. } => Effect::Branch,
            Op::ReadClock => Effect::ReadsClock,
            _ => Effect::Other,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Register {
    /// Empty for one that the text does not name.
    pub name: Box<str>,
    pub bits: u32,
    pub initial: Initial,
    /// No step writes it.
    pub is_fixed: bool,
    /// The memories that its initial value points into.
    pub reach: Reach,
}

impl Register {
    /// The value that it always has, if that is one number for all threads.
    pub fn constant(&self) -> Option<u64> {
        match self.initial {
            Initial::Constant(value) if self.is_fixed => Some(value),
            _ => None,
        }
    }
}

/// What a register holds when a thread starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Initial {
    Constant(u64),
    /// An offset in the thread's own shared memory, and the variable that it is counted from.
    Shared(i64, u32),
    /// An offset in its dynamic part.
    DynamicShared(i64),
    Special(Special),
    Unknown,
    /// Unknown parameter bytes, with their stand-in.
    StandIn(u64, Taint),
    /// It becomes a constant or a stand-in when the kernel is launched.
    OfLaunch(LaunchValue),
}

/// A value that one launch fixes for all its threads. The numbers are axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LaunchValue {
    /// Up to 8 of the parameter bytes. If they belong to a parameter that is declared as a pointer,
    /// `pointer_offset` is where that starts.
    Parameter {
        offset: u64,
        bytes: u32,
        pointer_offset: Option<u32>,
    },
    /// An address in the `.global` variable at `start`, to which an argument may point too.
    Variable {
        start: u64,
        offset: i64,
    },
    BlockSize(usize),
    GridSize(usize),
    Clusters(usize),
    ClusterSize(usize),
    CtasInCluster,
    HasClusters,
    DynamicSharedBytes,
    /// The 32 bits from `shift` on of the address of the words that `grid.sync()` counts in.
    GridWorkspace {
        shift: u32,
    },
}

/// How many multiprocessors the simulated device has.
pub(crate) const MULTIPROCESSORS: u32 = 132;

/// The special registers whose values differ within a launch. The numbers are axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Special {
    Thread(usize),
    Lane,
    /// Which lanes a `%lanemask` holds.
    LaneMask {
        below: bool,
        own: bool,
        above: bool,
    },
    Warp,
    Cta(usize),
    Cluster(usize),
    CtaInCluster(usize),
    Rank,
    Multiprocessor,
    SharedBytes,
}
