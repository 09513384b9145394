//! A decoded instruction, of any family.
//!
//! Invariant: nothing is skipped. Arithmetic that is not modelled gives unknown results, and any
//! other instruction that is not modelled stops the wave that comes to it.

use trace_device::DeviceMemory;

use super::barrier::{self, BarrierOp};
use super::cache::{self, CacheControl};
use super::compare::{self, Compare};
use super::control::{self, Control};
use super::global::Role;
use super::lanes::{self, CrossLane};
use super::lds::{self, LdsOp};
use super::lds_barrier::{self, LdsBarrierOp};
use super::matrix::{self, Product};
use super::memory::{self, MemoryOp};
use super::mode::{self, ModeOp};
use super::named_barrier::{self, NamedBarrierOp};
use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use super::scalar::{self, ScalarOp};
use super::scalar_memory::{self, ScalarLoad};
use super::scalar_write::{self, ScalarWrite};
use super::services;
use super::tensor::{self, TensorOp};
use super::transfer::Transfer;
use super::unmodelled::{self, Unmodelled};
use super::vector::{self, Alu, Issued};
use super::wait::{self, Wait};
use super::wide::{self, Wide};
use crate::arch::opcodes::{Family, Opcode};
use crate::arch::registers::{EXEC, M0};
use crate::arch::target::Target;
use crate::state::counters::Counter;
use crate::state::wave::Wave;
use crate::state::workgroup::{Context, Workgroup};

pub enum Op {
    NoEffect,
    Sleep,
    CacheControl(CacheControl),
    Scalar(ScalarOp),
    Control(Control),
    Barrier(BarrierOp),
    NamedBarrier(NamedBarrierOp),
    LdsBarrier(LdsBarrierOp),
    Wait(Wait),
    Mode(ModeOp),
    Vector(Box<Alu>),
    /// Two operations that both read before either writes.
    Pair(Box<[Alu; 2]>),
    Wide(Box<Wide>),
    Compare(Box<Compare>),
    Lanes(CrossLane),
    Matrix(Box<Product>),
    /// Arithmetic whose result is not computed.
    Unmodelled(Unmodelled),
    UnmodelledPair(Box<[Unmodelled; 2]>),
    Lds(LdsOp),
    Tensor(Box<TensorOp>),
    Memory(Box<MemoryOp>),
    ScalarLoad(ScalarLoad),
    ScalarWrite(Box<ScalarWrite>),
    /// The whole of `malloc`. It is no instruction, but takes the place of one.
    Allocate,
    /// It may touch memory or control, so it stops the wave that comes to it.
    Unsupported,
}

/// Whether the operands have a syntax of their own, or are never read.
pub fn has_free_text(opcode: &Opcode) -> bool {
    matches!(opcode.family, Family::NoEffect | Family::Unsupported)
        || matches!(opcode.operation, "waitcnt" | "wait_alu")
}

/// Decodes an instruction, which has two halves if it is a dual one.
pub fn decode(halves: &mut [Operands]) -> Op {
    let decoded = match halves {
        [only] => decode_single(only),
        [first, second] => decode_dual(first, second),
        _ => None,
    };
    decoded.unwrap_or(Op::Unsupported)
}

fn decode_dual(first: &mut Operands, second: &mut Operands) -> Option<Op> {
    let half = |operands: &mut Operands| {
        let name = Some(operands.opcode).filter(|it| it.family == Family::Vector)?.operation;
        vector::decode_single(name, operands).or_else(|| vector::decode_unmodelled(operands))
    };
    match (half(first), half(second)) {
        (Some(first), Some(second)) => Some(Op::Pair(Box::new([first, second]))),
        _ => unmodelled::decode_dual(first, second).map(Box::new).map(Op::UnmodelledPair),
    }
}

fn decode_single(operands: &mut Operands) -> Option<Op> {
    let Opcode { family, unit, operation: name, .. } = *operands.opcode;
    let unmodelled =
        |operands: &mut Operands| unmodelled::decode_scalar(operands).map(Op::Unmodelled);
    match family {
        Family::Unsupported => None,
        Family::NoEffect => Some(Op::NoEffect),
        Family::Sleep => Some(Op::Sleep),
        Family::Wait if name == "wait_alu" => mode::decode_wait(operands).map(Op::Mode),
        Family::Wait => wait::decode(name, operands).map(Op::Wait),
        Family::Barrier => (barrier::decode(name, operands).map(Op::Barrier))
            .or_else(|| named_barrier::decode(name, operands).map(Op::NamedBarrier)),
        Family::Control => control::decode(name, operands).map(Op::Control),
        Family::Mode if name == "getreg_b32" => {
            mode::decode_read(operands).map(Op::Mode).or_else(|| unmodelled(operands))
        }
        Family::Mode => Some(mode::decode_write(name, operands)?.map_or(Op::NoEffect, Op::Mode)),
        Family::ScalarLoad | Family::Clock => {
            scalar_memory::decode(name, operands).map(Op::ScalarLoad)
        }
        Family::ScalarWrite => {
            scalar_write::decode(name, operands).map(Box::new).map(Op::ScalarWrite)
        }
        Family::Query => unmodelled(operands),
        Family::Compare if unit == "s" => {
            compare::decode_scalar(name, operands).map(Box::new).map(Op::Compare)
        }
        Family::ScalarFloat => {
            (vector::decode_scalar_float(name, operands).map(Box::new).map(Op::Vector))
                .or_else(|| unmodelled(operands))
        }
        Family::Scalar => {
            scalar::decode(name, operands).map(Op::Scalar).or_else(|| unmodelled(operands))
        }
        Family::Lanes if unit == "ds" => lanes::decode_lds(name, operands).map(Op::Lanes),
        Family::Compare | Family::Lanes | Family::Vector => decode_vector(name, operands),
        Family::Matrix => matrix::decode(operands).map(Box::new).map(Op::Matrix),
        Family::LdsBarrier => lds_barrier::decode(operands).map(Op::LdsBarrier),
        Family::Lds => lds::decode(name, operands).map(Op::Lds),
        Family::Tensor => tensor::decode(name, operands).map(Box::new).map(Op::Tensor),
        Family::Cache => cache::decode(name, operands).map(Op::CacheControl),
        Family::Copy => memory::decode_copy(name, operands).map(Box::new).map(Op::Memory),
        Family::Memory => memory::decode(unit, name, operands).map(Box::new).map(Op::Memory),
    }
}

fn decode_vector(name: &str, operands: &mut Operands) -> Option<Op> {
    let mut trial = operands.clone();
    let op = match operands.opcode.family {
        Family::Compare => compare::decode(name, &mut trial).map(Box::new).map(Op::Compare),
        Family::Lanes => lanes::decode(name, &mut trial).map(Op::Lanes),
        _ if wide::has_rule(name) => wide::decode(name, &mut trial).map(Box::new).map(Op::Wide),
        _ => vector::decode(name, &mut trial).map(|issued| match issued {
            Issued::Single(alu) => Op::Vector(alu),
            Issued::Pair(halves) => Op::Pair(halves),
        }),
    };
    // A modifier that the family did not take may change the result.
    if op.is_some() && trial.has_no_other_modifiers() {
        *operands = trial;
        return op;
    }
    unmodelled::decode_vector(operands).map(Op::Unmodelled)
}

impl Op {
    #[inline(always)]
    pub fn execute(
        &self,
        wave: &mut Wave,
        group: &mut Workgroup,
        global: &mut DeviceMemory,
    ) -> Executed {
        let stand_ins = group.stand_ins;
        match self {
            Self::NoEffect => {}
            Self::Sleep => wave.backoffs += 1,
            Self::CacheControl(op) => op.execute(wave, group),
            Self::Scalar(op) => return op.execute(&mut wave.registers),
            Self::Control(op) => return op.execute(wave, &mut group.tracer),
            Self::Barrier(op) => return op.execute(wave, group),
            Self::NamedBarrier(op) => return op.execute(wave, group),
            Self::LdsBarrier(op) => return op.execute(&mut Context { wave, group, global }),
            Self::Tensor(op) => return op.execute(&mut Context { wave, group, global }),
            Self::ScalarWrite(op) => op.execute(&mut Context { wave, group, global }),
            Self::Mode(op) => return op.execute(wave),
            Self::Wait(op) => op.execute(wave, &mut group.tracer),
            Self::Lds(op) => return op.execute(wave, group, global),
            Self::Memory(op) => return op.execute(&mut Context { wave, group, global }),
            Self::ScalarLoad(op) => op.execute(&mut Context { wave, group, global }),
            Self::Allocate => return services::allocate(&mut Context { wave, group, global }),
            Self::Vector(op) => return op.execute(&mut wave.registers, stand_ins),
            Self::Unsupported => return Err(Stop::Because("this instruction is not modelled")),
            Self::Lanes(op) if op.uses_lds_counter() => op.execute(wave),
            // Under a known index, the machine has moved the registers and turned indexing off.
            _ if wave.registers.indexed_operands != 0 => {
                return Err(Stop::Unknown("the register index", wave.registers.scalar(M0).taint));
            }
            Self::Pair(ops) => vector::execute_pair(ops, &mut wave.registers, stand_ins),
            Self::Wide(op) => op.execute(&mut wave.registers, stand_ins),
            Self::Compare(op) => op.execute(&mut wave.registers),
            Self::Lanes(op) => op.execute(wave),
            Self::Matrix(op) => op.execute(wave, group),
            Self::Unmodelled(op) => op.execute(wave.here(), &mut wave.registers, stand_ins),
            Self::UnmodelledPair(ops) => {
                ops.iter().for_each(|op| op.execute(wave.here(), &mut wave.registers, stand_ins))
            }
        }
        Ok(Next::Continue)
    }

    /// What it reads and writes beyond what its operands show.
    pub fn implicit(&self, target: &Target) -> Implicit {
        let mut implicit = Implicit::new(target);
        match self {
            Self::Scalar(op) => op.note_implicit(&mut implicit),
            Self::Control(op) => op.note_implicit(&mut implicit),
            Self::Barrier(op) => op.note_implicit(&mut implicit),
            Self::Vector(op) => op.note_implicit(&mut implicit),
            Self::Pair(ops) => ops.iter().for_each(|op| op.note_implicit(&mut implicit)),
            Self::Wide(op) => op.note_implicit(&mut implicit),
            Self::Compare(op) => op.note_implicit(&mut implicit),
            Self::Lanes(op) => op.note_implicit(&mut implicit),
            Self::Matrix(op) => op.note_implicit(&mut implicit),
            Self::Unmodelled(op) => op.note_implicit(&mut implicit),
            Self::Lds(op) => op.note_implicit(&mut implicit),
            Self::Memory(op) => op.note_implicit(&mut implicit),
            Self::UnmodelledPair(ops) => ops.iter().for_each(|op| op.note_implicit(&mut implicit)),
            Self::NamedBarrier(op) => op.note_implicit(&mut implicit),
            Self::Mode(op) => op.note_implicit(&mut implicit),
            Self::ScalarWrite(op) => op.note_implicit(&mut implicit),
            Self::Allocate => services::note_allocation(&mut implicit),
            Self::ScalarLoad(_)
            | Self::Wait(_)
            | Self::Unsupported
            | Self::LdsBarrier(_)
            | Self::Tensor(_) => {}
            Self::NoEffect | Self::Sleep | Self::CacheControl(_) => {}
        }
        if self.runs_in_lanes() {
            implicit.read_lane_mask(EXEC);
        }
        implicit
    }

    /// Whether `exec` decides what it does.
    pub fn runs_in_lanes(&self) -> bool {
        let is_alu =
            matches!(self, Self::Vector(_) | Self::Pair(_) | Self::Wide(_) | Self::Compare(_));
        is_alu
            || matches!(
                self,
                Self::Lanes(_)
                    | Self::Unmodelled(_)
                    | Self::UnmodelledPair(_)
                    | Self::Lds(_)
                    | Self::LdsBarrier(_)
                    | Self::Memory(_)
                    | Self::Allocate
            )
    }

    pub fn is_flat(&self) -> bool {
        matches!(self, Self::Memory(op) if op.is_flat())
    }

    /// Whether it is reported as an access to global memory whenever a lane runs it.
    pub fn is_surely_global(&self) -> bool {
        let Self::Memory(op) = self else {
            return matches!(self, Self::Tensor(_) | Self::ScalarWrite(_));
        };
        !op.is_flat() && !op.is_scratch() && !op.addressing.may_be_spill() && op.role != Role::Seed
    }

    /// Whether it is a call.
    pub fn calls(&self) -> bool {
        matches!(self, Self::Control(Control::Indirect { link: Some(_), .. }))
    }

    /// The latency model: cycles from this instruction's issue to the next one's.
    pub fn cycles(&self, target: &Target) -> u32 {
        match self {
            Self::Matrix(_) => 32,
            Self::Sleep => 64,
            _ if target.generation == 9 => 4,
            _ => target.lanes / 32,
        }
    }

    pub fn transfer(&self) -> Option<&Transfer> {
        match self {
            Self::Lds(op) => Some(&op.transfer),
            Self::Memory(op) => Some(&op.transfer),
            _ => None,
        }
    }

    /// Whether it certainly touches LDS or synchronises, or cannot be followed.
    pub fn is_checked(&self) -> bool {
        match self {
            Self::Memory(op) => op.touches_lds(),
            Self::Barrier(_) | Self::NamedBarrier(_) | Self::LdsBarrier(_) => true,
            _ => matches!(self, Self::Lds(_) | Self::Tensor(_) | Self::Unsupported),
        }
    }

    /// Whether only a run shows what it touches: a flat access, a call or a return.
    pub fn may_reach_anything(&self) -> bool {
        self.is_flat() || matches!(self, Self::Control(Control::Indirect { label: None, .. }))
    }

    /// Whether it reads lanes that are not active.
    pub fn crosses_lanes(&self) -> bool {
        matches!(self, Self::Matrix(_))
    }

    /// Whether its result arrives after those of the earlier operations on `counter`.
    pub fn returns_in_order_on(&self, counter: Counter, target: &Target) -> bool {
        match self {
            Self::Lds(_) => counter == Counter::Lds,
            Self::Lanes(op) => op.uses_lds_counter() && counter == Counter::Lds,
            // From gfx12 on, loads only count in order. Their data comes in any.
            Self::Memory(op) => counter == Counter::Load && !op.is_flat() && target.generation < 12,
            _ => false,
        }
    }
}
