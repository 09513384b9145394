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
use super::memory::{self, MemoryOp};
use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use super::scalar::{self, ScalarOp};
use super::scalar_memory::{self, ScalarLoad};
use super::transfer::Transfer;
use super::unmodelled::{self, Unmodelled};
use super::vector::{self, Alu, Issued};
use super::wait::{self, Wait};
use super::wide::{self, Wide};
use crate::arch::registers::EXEC;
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
    Wait(Wait),
    Vector(Box<Alu>),
    /// Two operations that both read before either writes.
    Pair(Box<[Alu; 2]>),
    Wide(Box<Wide>),
    Compare(Box<Compare>),
    Lanes(CrossLane),
    Matrix(Unmodelled),
    /// Arithmetic whose result is not computed.
    Unmodelled(Unmodelled),
    Lds(LdsOp),
    Memory(Box<MemoryOp>),
    ScalarLoad(ScalarLoad),
    /// It may touch memory or control, so it stops the wave that comes to it.
    Unsupported,
}

/// Instructions that change nothing that is modelled, by how their names start.
const NO_EFFECT: [&str; 29] = [
    "s_nop",
    "v_nop",
    "s_setprio",
    "s_delay_alu",
    "s_wait_alu",
    "s_waitcnt_depctr",
    "s_waitcnt_expcnt",
    "s_clause",
    "s_wait_expcnt",
    "s_wait_samplecnt",
    "s_wait_bvhcnt",
    "s_wait_xcnt",
    "s_icache_inv",
    "s_dcache_",
    "s_gl1_inv",
    "s_inst_prefetch",
    "s_set_inst_prefetch",
    "s_prefetch_",
    "s_buffer_prefetch",
    "s_setreg_",
    "s_denorm_mode",
    "s_round_mode",
    "s_ttracedata",
    "s_incperflevel",
    "s_decperflevel",
    "s_wakeup",
    "v_pipeflush",
    "s_singleuse_vdst",
    "ds_nop",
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
    let renames = [
        ("v_dual_", "v_"),
        ("_nc_", "_"),
        ("_num_", "_"),
        ("add_co_ci_", "addc_co_"),
        ("sub_co_ci_", "subb_co_"),
        ("subrev_co_ci_", "subbrev_co_"),
        ("_not1_", "n2_"),
        ("_not0_", "n1_"),
        ("ds_load", "ds_read"),
        ("ds_storexchg", "ds_wrxchg"),
        ("ds_store", "ds_write"),
        ("_2addr_stride64", "2st64"),
        ("_2addr", "2"),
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

fn decode_dual(first: &mut Operands, second: &mut Operands) -> Option<Op> {
    let half = |operands: &mut Operands| {
        let name = canonical(&operands.mnemonic);
        let name = name.strip_prefix("v_")?;
        vector::decode_single(name, operands).or_else(|| vector::decode_unmodelled(operands))
    };
    Some(Op::Pair(Box::new([half(first)?, half(second)?])))
}

fn decode_single(operands: &mut Operands) -> Option<Op> {
    let name = canonical(&operands.mnemonic);
    match name.split_once('_')? {
        _ if has_no_effect(&name) => Some(Op::NoEffect),
        ("s", name) => decode_scalar(name, operands),
        ("v", name) => decode_vector(name, operands),
        ("ds", name) => lanes::decode_lds(name, operands)
            .map(Op::Lanes)
            .or_else(|| lds::decode(name, operands).map(Op::Lds)),
        (family @ ("global" | "flat" | "scratch" | "buffer"), name) => {
            match cache::decode(name, operands) {
                Some(control) => Some(Op::CacheControl(control)),
                None => memory::decode(family, name, operands).map(Box::new).map(Op::Memory),
            }
        }
        _ => None,
    }
}

fn decode_scalar(name: &str, operands: &mut Operands) -> Option<Op> {
    if matches!(name, "sleep" | "sleep_var") {
        Some(Op::Sleep)
    } else if name.starts_with("wait") {
        wait::decode(name, operands).map(Op::Wait)
    } else if name.starts_with("barrier") {
        barrier::decode(name, operands).map(Op::Barrier)
    } else if name.contains("load") || name.contains("time") {
        scalar_memory::decode(name, operands).map(Op::ScalarLoad)
    } else {
        control::decode(name, operands)
            .map(Op::Control)
            .or_else(|| scalar::decode(name, operands).map(Op::Scalar))
            .or_else(|| compare::decode_scalar(name, operands).map(Box::new).map(Op::Compare))
            .or_else(|| vector::decode_scalar_float(name, operands).map(Box::new).map(Op::Vector))
            .or_else(|| unmodelled::decode_scalar(name, operands).map(Op::Unmodelled))
    }
}

fn decode_vector(name: &str, operands: &mut Operands) -> Option<Op> {
    const FAMILIES: [fn(&str, &mut Operands) -> Option<Op>; 4] = [
        |name, operands| compare::decode(name, operands).map(Box::new).map(Op::Compare),
        |name, operands| lanes::decode(name, operands).map(Op::Lanes),
        |name, operands| wide::decode(name, operands).map(Box::new).map(Op::Wide),
        |name, operands| match vector::decode(name, operands)? {
            Issued::Single(alu) => Some(Op::Vector(alu)),
            Issued::Pair(halves) => Some(Op::Pair(halves)),
        },
    ];
    for family in FAMILIES {
        let mut trial = operands.clone();
        // A modifier that no family took may change the result.
        if let Some(op) = family(name, &mut trial).filter(|_| trial.has_no_other_modifiers()) {
            *operands = trial;
            return Some(op);
        }
    }
    let op = unmodelled::decode_vector(name, operands)?;
    Some(if op.is_matrix { Op::Matrix(op) } else { Op::Unmodelled(op) })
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
            Self::Wait(op) => op.execute(wave, &mut group.tracer),
            Self::Lds(op) => return op.execute(wave, group, global),
            Self::Memory(op) => return op.execute(&mut Context { wave, group, global }),
            Self::ScalarLoad(op) => op.execute(&mut Context { wave, group, global }),
            Self::Vector(op) => return op.execute(&mut wave.registers, stand_ins),
            _ if wave.registers.indexed_operands != 0 => {
                return Err(Stop::Because("this instruction is not modelled with indexing on"));
            }
            Self::Pair(ops) => vector::execute_pair(ops, &mut wave.registers, stand_ins),
            Self::Wide(op) => op.execute(&mut wave.registers, stand_ins),
            Self::Compare(op) => op.execute(&mut wave.registers),
            Self::Lanes(op) => op.execute(wave),
            Self::Matrix(op) | Self::Unmodelled(op) => {
                op.execute(wave.here(), &mut wave.registers, stand_ins)
            }
            Self::Unsupported => return Err(Stop::Because("this instruction is not modelled")),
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
            Self::Matrix(op) | Self::Unmodelled(op) => op.note_implicit(&mut implicit),
            Self::Lds(op) => op.note_implicit(&mut implicit),
            Self::Memory(op) => op.note_implicit(&mut implicit),
            Self::ScalarLoad(_) | Self::Wait(_) | Self::Unsupported => {}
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
            || matches!(self, Self::Lanes(_) | Self::Unmodelled(_) | Self::Lds(_) | Self::Memory(_))
    }

    pub fn is_flat(&self) -> bool {
        matches!(self, Self::Memory(op) if op.is_flat())
    }

    /// Whether it is reported as an access to global memory whenever a lane runs it.
    pub fn is_surely_global(&self) -> bool {
        let Self::Memory(op) = self else { return false };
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
            Self::Memory(op) => op.writes_lds(),
            _ => matches!(self, Self::Lds(_) | Self::Barrier(_) | Self::Unsupported),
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
    pub fn returns_in_order_on(&self, counter: Counter) -> bool {
        match self {
            Self::Lds(_) => counter == Counter::Lds,
            Self::Lanes(op) => op.uses_lds_counter() && counter == Counter::Lds,
            Self::Memory(op) => counter == Counter::Load || op.is_flat() && counter == Counter::Lds,
            _ => false,
        }
    }
}
