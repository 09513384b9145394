//! How a step's values are computed, where its [`Op`](super::Op) says only what it touches.
//!
//! Most checks need none of these values, so a launch's plan keeps only the evaluations that its
//! run calls for. Without one, the step's results are unknown.

use std::sync::OnceLock;

use trace_device::matrix::{Element, Places};

use super::{Reg, Regs};
use crate::layout::fragment::{Fragment, Packing};

pub(crate) enum Evaluation {
    /// `mma`, `wmma.mma`, or one warp's part of a `wgmma`.
    Product(Box<Product>),
    /// `wmma.load` and `wmma.store`. `is_transposed` says that a row in memory is a column of the
    /// fragment.
    Tile {
        fragment: Fragment,
        packing: Packing,
        is_transposed: bool,
    },
    /// `movmatrix`.
    Transpose,
    Tensor(TensorValues),
    /// A bulk copy that stores or reduces.
    Bulk(Option<Reduction>),
    Signal(HostSignal),
}

/// What a thread tells the host or the scheduler of launches.
pub(crate) enum HostSignal {
    /// The addresses of a format and of its arguments.
    Print([Reg; 2]),
    /// The addresses of its text, file and function, its line, and the ids of its block and thread.
    FailedAssertion([Reg; 10]),
    /// Comes before `HasWaited`, and lets other warps do all that they can without that wait.
    WillWait,
    HasWaited,
    Trigger,
}

pub(crate) struct Product {
    /// M for one warp, N, and K of the dense factors.
    pub shape: [usize; 3],
    pub a: Factor,
    pub b: Factor,
    pub c: Held,
    /// Its registers are the step's outputs.
    pub d: Held,
    /// The predicate under which `c` is added.
    pub adds_c: Option<Reg>,
    pub negates: bool,
    pub saturates: bool,
    pub is_exclusive_or: bool,
    /// The metadata of a sparse `A`, and the selector of the lanes that give it.
    pub sparsity: Option<(Reg, usize)>,
    pub scaling: Option<Scaling>,
}

/// A matrix in registers.
pub(crate) struct Held {
    pub registers: Regs,
    pub fragment: Fragment,
    pub packing: Packing,
    /// The table that takes its elements from lanes or to them. It is made when first needed.
    pub places: OnceLock<Places>,
}

pub(crate) enum Factor {
    Held(Held),
    Shared { descriptor: Reg, packing: Packing, is_transposed: bool },
}

impl Factor {
    pub fn packing(&self) -> Packing {
        match self {
            Self::Held(Held { packing, .. }) | Self::Shared { packing, .. } => *packing,
        }
    }
}

/// `.block_scale`.
pub(crate) struct Scaling {
    /// For `A` and `B`: the register with the scales, the first byte, and the selector of lanes.
    pub operands: [[Reg; 3]; 2],
    /// How many scales a row has.
    pub count: usize,
    /// They are `ue4m3`, and not `ue8m0`.
    pub has_mantissa: bool,
}

/// The operation of a `cp.reduce.async.bulk`, and its type unless a tensor map gives that.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    pub operation: &'static str,
    pub ty: Option<&'static str>,
}

/// What a `tcgen05` operation does to the values in tensor memory.
pub(crate) enum TensorValues {
    /// With the bits of its shape, and whether two cells share a register.
    Move {
        bits: u32,
        packs: bool,
        /// The last output of `tcgen05.ld.red` is this of the others.
        reduction: Option<Extremum>,
    },
    /// Lane `l` gets row `rows[l / 32] + l % 32`, with a byte for each `packed_bits`.
    Copy {
        rows: [u32; 4],
        packed_bits: u32,
    },
    Shift,
    Product(TensorProduct),
    /// What it writes is not computed.
    Lost,
}

#[derive(Clone, Copy)]
pub(crate) struct Extremum {
    pub is_max: bool,
    pub element: Element,
    pub is_absolute: bool,
    /// One NaN makes the result a NaN.
    pub keeps_nan: bool,
}

pub(crate) struct TensorProduct {
    pub kind: TensorKind,
    pub adds_d: Reg,
    /// `D` is first divided by 2 to this power.
    pub d_shift: i32,
    pub blocks: Option<ScaleBlocks>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TensorKind {
    F16,
    Tf32,
    I8,
    /// Floats of up to 8 bits, each in a byte.
    Narrow,
    /// Floats of 4 bits, two in a byte.
    Packed,
}

/// How many scales a row has.
#[derive(Clone, Copy)]
pub(crate) enum ScaleBlocks {
    Count(usize),
    /// One for each so many elements.
    Every(usize),
}

impl Evaluation {
    /// The registers that it reads, beyond those that its step names.
    pub fn inputs(&self) -> Vec<Reg> {
        match self {
            Self::Product(product) => {
                let scales =
                    product.scaling.iter().flat_map(|it| it.operands.into_iter().flatten());
                let metadata = product.sparsity.map(|(metadata, _)| metadata);
                let sums = product.c.registers.iter().copied();
                sums.chain(product.adds_c).chain(metadata).chain(scales).collect()
            }
            Self::Tensor(TensorValues::Product(product)) => vec![product.adds_d],
            Self::Signal(HostSignal::Print(registers)) => registers.into(),
            Self::Signal(HostSignal::FailedAssertion(registers)) => registers.into(),
            _ => Vec::new(),
        }
    }
}
