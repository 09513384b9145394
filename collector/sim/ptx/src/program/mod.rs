//! A kernel as the machine runs it: one flat list of instructions, with every call inlined.
//!
//! Invariant: every operand is a register. Literals, special registers and the addresses of
//! variables are registers that start with a value, so the machine has one kind of operand.

mod op;

use std::ops::Range;

pub(crate) use op::*;
use smallvec::SmallVec;
use trace_sim::{Bytes, Global};

use crate::analysis::{Demand, Facts, Idiom, Reach};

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

/// A position in [`Program::steps`].
pub(crate) type Pc = usize;

pub(crate) struct Program {
    /// The last is the only [`Op::Exit`].
    pub steps: Vec<Step>,
    pub registers: Vec<Register>,
    pub places: Vec<Place>,
    pub source_lines: Vec<SourceLine>,
    /// The parameters and `.const` variables.
    pub constants: Bytes,
    /// The launch's buffers and the `.global` variables.
    pub global: Global,
    /// Where dynamic shared memory starts, and where it ends.
    pub dynamic_shared: Range<u32>,
    /// The shared memory that the driver keeps for libraries, which starts as zeros.
    pub reserved_shared: Range<u64>,
    /// The bytes of `.local` memory that each thread has.
    pub local_bytes: u32,
    pub facts: Facts,
}

impl Program {
    pub fn exit(&self) -> Pc {
        self.steps.len() - 1
    }
}

/// One operation. An instruction of the text becomes one step or several.
pub(crate) struct Step {
    pub op: Op,
    pub guard: Option<Guard>,
    /// The entry of [`Program::places`] that it came from.
    pub place: usize,
    pub outputs: Regs,
    /// The inputs that may be unknown.
    pub data: Regs,
    /// The inputs that decide a checked address or a synchronisation, and so must be known.
    pub controls: Regs,
    /// The addresses that need be known only if they point into shared memory.
    pub pointers: Regs,
    /// What later steps need of its results.
    pub demand: Demand,
    /// The memories that its `pointers` may point into.
    pub reach: Reach,
    /// For a branch, the first step that all its paths come to.
    pub join: Pc,
    /// It is the `join` of some branch.
    pub is_join: bool,
    /// It is a poll whose failure leads straight back to it.
    pub is_bare_retry: bool,
    pub idiom: Option<Idiom>,
}

impl Step {
    pub fn inputs(&self) -> impl Iterator<Item = Reg> {
        self.data
            .iter()
            .chain(&self.controls)
            .chain(&self.pointers)
            .copied()
            .chain(self.guard.map(|guard| guard.predicate))
    }

    /// Where a thread may go from this step, which stands at `pc`.
    pub fn successors(&self, pc: Pc) -> SmallVec<[Pc; 2]> {
        let mut next: SmallVec<_> = match &self.op {
            Op::Branch(target) => SmallVec::from_slice(&[*target]),
            Op::Switch { targets, .. } => SmallVec::from_slice(targets),
            Op::Exit | Op::Trap => SmallVec::new(),
            _ => return SmallVec::from_slice(&[pc + 1]),
        };
        next.extend(self.guard.map(|_| pc + 1));
        next
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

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

/// What a register holds when a thread starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Initial {
    Constant(u64),
    /// An offset in the thread's own shared memory.
    Shared(i64),
    /// An offset in its dynamic part.
    DynamicShared(i64),
    Special(Special),
    Unknown,
}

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

/// An instruction in the text.
pub(crate) struct Place {
    pub span: Range<usize>,
    pub line: u32,
    /// An entry of [`Program::source_lines`].
    pub source: Option<usize>,
}

pub(crate) struct SourceLine {
    pub file: std::sync::Arc<str>,
    pub line: u32,
    pub function: Option<String>,
    /// An earlier entry.
    pub inlined_at: Option<usize>,
}
