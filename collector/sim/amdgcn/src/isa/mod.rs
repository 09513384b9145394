//! The instruction set: each family decodes and executes its own instructions.
//!
//! Invariant: nothing is skipped. Arithmetic that is not modelled gives unknown results, and any
//! other instruction that is not modelled stops the wave that comes to it.

mod atomic;
pub mod barrier;
mod compare;
pub mod control;
mod lanes;
mod lds;
mod memory;
mod opaque;
mod operands;
mod scalar;
mod scalar_memory;
mod transfer;
mod vector;
mod wait;
mod wide;

use self::barrier::Barrier;
use self::control::Control;
pub use self::operands::{Input, Operands, Use};
use self::transfer::Transfer;
use self::vector::Alu;
use crate::machine::counters::Counter;
use crate::machine::{Next, Step, Wave, Workgroup};
use crate::target::Target;

/// A decoded instruction, or `None` for a form that is not modelled.
type Decoded<T = Op> = Option<T>;

pub enum Op {
    NoEffect,
    Sleep,
    /// Cache control, which only takes a place on a counter.
    Counted(Counter),
    Scalar(scalar::ScalarOp),
    Control(Control),
    Barrier(Barrier),
    Wait(wait::Wait),
    Vector(Box<Alu>),
    /// Two operations that both read before either writes.
    Pair(Box<[Alu; 2]>),
    Wide(Box<wide::Wide>),
    Compare(Box<compare::Compare>),
    Lanes(lanes::CrossLane),
    Matrix(opaque::Opaque),
    Opaque(opaque::Opaque),
    Lds(lds::LdsOp),
    Memory(Box<memory::MemoryOp>),
    ScalarLoad(scalar_memory::ScalarLoad),
    Unsupported,
}

/// Instructions that change nothing that is modelled, by how their names start.
#[rustfmt::skip]
const NO_EFFECT: [&str; 30] = [
    "s_nop", "v_nop", "s_setprio", "s_delay_alu", "s_wait_alu", "s_waitcnt_depctr", "s_waitcnt_expcnt", "s_clause",
    "s_wait_expcnt", "s_wait_samplecnt", "s_wait_bvhcnt", "s_wait_xcnt", "s_icache_inv", "s_dcache_", "s_gl1_inv",
    "buffer_gl0_inv", "buffer_gl1_inv", "s_inst_prefetch", "s_set_inst_prefetch", "s_prefetch_", "s_buffer_prefetch",
    "s_setreg_", "s_denorm_mode", "s_round_mode", "s_ttracedata", "s_incperflevel", "s_decperflevel", "s_wakeup",
    "v_pipeflush", "s_singleuse_vdst",
];

fn has_no_effect(mnemonic: &str) -> bool {
    NO_EFFECT.iter().any(|start| mnemonic.starts_with(start)) || mnemonic == "s_sendmsg"
}

/// Whether the operands have a syntax of their own.
pub fn has_free_text(mnemonic: &str) -> bool {
    has_no_effect(mnemonic) || mnemonic == "s_waitcnt"
}

/// The one name that this crate uses for an operation that the generations spell differently.
fn canonical(mnemonic: &str) -> String {
    let mut name = mnemonic;
    for encoding in ["_dpp", "_sdwa", "_e32", "_e64"] {
        name = name.strip_suffix(encoding).unwrap_or(name);
    }
    #[rustfmt::skip]
    let renames = [
        ("v_dual_", "v_"), ("_nc_", "_"), ("_num_", "_"), ("add_co_ci_", "addc_co_"), ("sub_co_ci_", "subb_co_"),
        ("subrev_co_ci_", "subbrev_co_"), ("_not1_", "n2_"), ("_not0_", "n1_"), ("ds_load", "ds_read"),
        ("ds_storexchg", "ds_wrxchg"), ("ds_store", "ds_write"), ("_2addr_stride64", "2st64"), ("_2addr", "2"),
    ];
    let name = renames.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
    if name.starts_with("s_") { name.replace("_co_", "_") } else { name }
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

fn decode_dual(first: &mut Operands, second: &mut Operands) -> Decoded {
    let half = |operands: &mut Operands| {
        let name = canonical(&operands.mnemonic);
        let name = name.strip_prefix("v_")?;
        Alu::decode(name, operands).or_else(|| Alu::unmodelled(operands))
    };
    Some(Op::Pair(Box::new([half(first)?, half(second)?])))
}

fn decode_single(operands: &mut Operands) -> Decoded {
    let name = canonical(&operands.mnemonic);
    match name.split_once('_')? {
        _ if has_no_effect(&name) => Some(Op::NoEffect),
        ("s", "sleep" | "sleep_var") => Some(Op::Sleep),
        ("s", name) if name.starts_with("wait") => wait::decode(name, operands),
        ("s", name) if name.starts_with("barrier") => barrier::decode(name, operands),
        ("s", name) if name.contains("load") || name.contains("time") => {
            scalar_memory::decode(name, operands)
        }
        ("s", name) => control::decode(name, operands)
            .or_else(|| scalar::decode(name, operands))
            .or_else(|| vector::decode_scalar_float(name, operands))
            .or_else(|| opaque::decode_scalar(name, operands)),
        ("v", name) if name.starts_with("cmp") => compare::decode(name, operands),
        ("v", name) => {
            let exact = [lanes::decode, wide::decode, vector::decode].iter().find_map(|decode| {
                let mut trial = operands.clone();
                let op = decode(name, &mut trial).filter(|_| trial.has_no_other_modifiers())?;
                Some((op, trial))
            });
            exact
                .map(|(op, trial)| (op, *operands = trial).0)
                .or_else(|| opaque::decode_vector(name, operands))
        }
        ("ds", name) => lanes::decode_lds(name, operands).or_else(|| lds::decode(name, operands)),
        (family @ ("global" | "flat" | "scratch" | "buffer"), name) => {
            memory::decode(family, name, operands)
        }
        _ => None,
    }
}

impl Op {
    #[inline]
    pub fn execute(&self, group: &mut Workgroup, wave: &mut Wave) -> Step {
        match self {
            Self::NoEffect => {}
            Self::Sleep => wave.sleeps += 1,
            Self::Counted(counter) => wave.issue(*counter, 0),
            Self::Scalar(op) => return op.execute(group, wave),
            Self::Control(op) => return op.execute(group, wave),
            Self::Barrier(op) => return op.execute(group, wave),
            Self::Wait(op) => op.execute(group, wave),
            Self::Lds(op) => return op.execute(group, wave),
            Self::Memory(op) => return op.execute(group, wave),
            Self::ScalarLoad(op) => op.execute(group, wave),
            Self::Vector(op) => return op.execute(group, wave),
            _ if wave.indexed_operands != 0 => {
                return Err("this instruction is not modelled with indexing on".into());
            }
            Self::Pair(ops) => vector::execute_pair(ops, group, wave),
            Self::Wide(op) => op.execute(group, wave),
            Self::Compare(op) => op.execute(wave),
            Self::Lanes(op) => op.execute(wave),
            Self::Matrix(op) | Self::Opaque(op) => op.execute(group, wave),
            Self::Unsupported => return Err("this instruction is not modelled".into()),
        }
        Ok(Next::Continue)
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
            Self::Memory(op) => op.writes_lds(),
            _ => matches!(self, Self::Lds(_) | Self::Barrier(_) | Self::Unsupported),
        }
    }

    /// Whether only a run shows what it touches: a flat access, a call or a return.
    pub fn may_reach_anything(&self) -> bool {
        match self {
            Self::Memory(op) => op.is_flat(),
            _ => matches!(self, Self::Control(Control::Indirect { label: None, .. })),
        }
    }

    /// Whether it reads lanes that are not active.
    pub fn crosses_lanes(&self) -> bool {
        matches!(self, Self::Matrix(_))
    }

    /// Whether its result arrives after those of the earlier operations on `counter`.
    pub fn returns_in_order_on(&self, counter: Counter) -> bool {
        match self {
            Self::Lds(_) => counter == Counter::Lds,
            Self::Lanes(op) => op.uses_lds_counter() && counter == Counter::Lds,
            Self::Memory(op) => counter == Counter::Load || op.is_flat() && counter == Counter::Lds,
            _ => false,
        }
    }
}
