//! Accesses that the threads make themselves, and matrix operations.

use super::operands::may_be_shared;
use super::poll::{is_flag, load_flag, store_flag, update_flag};
use super::sync::{remember_origin, share_with_warpgroup};
use super::{Probed, Prober};
use crate::footprint::Attributes;
use crate::instrument::code::{Term, compute};
use crate::instrument::ring::Access;
use crate::layout::tensor_map::MAP_BYTES;
use crate::program::{
    Address, Atomic, Fragment, MatrixRows, MatrixTile, MemoryOp, Op, Queue, Reg, Step, TensorOp,
};

const ROW_BYTES: u32 = 16;

/// An access of each lane, with the condition under which it is one of shared memory.
pub(super) type LaneAccess = Option<(Access, Term)>;

fn lane_access(
    prober: &mut Prober,
    memory: &MemoryOp,
    attributes: Attributes,
) -> Probed<LaneAccess> {
    if !prober.plan.records_accesses || !may_be_shared(memory.address) {
        return Ok(None);
    }
    let (shared_address, touches) = prober.shared_address_if(memory.address)?;
    Ok(Some((
        Access::new(attributes.with_strength(memory.strength), shared_address, memory.bytes()),
        touches,
    )))
}

fn record_lane_access(prober: &mut Prober, access: LaneAccess, digest: Term) {
    if let Some((access, touches)) = access {
        prober.record_if(touches, |ring, site| ring.listed(site, access, digest));
    }
}

pub(super) fn load(prober: &mut Prober, step: &Step, load: &MemoryOp) -> Probed {
    let access = lane_access(prober, load, Attributes::READ)?;
    if is_flag(prober, step, load) {
        load_flag(prober, step, load, access)?;
    } else {
        record_lane_access(prober, access, Term::ZERO);
        prober.pass_instruction();
    }
    remember_origin(prober)
}

pub(super) fn store(prober: &mut Prober, step: &Step, store: &MemoryOp) -> Probed {
    let access = lane_access(prober, store, Attributes::WRITE)?;
    // The halves of a `.b128` register have no names.
    let is_hashed =
        access.is_some() && !prober.program.listing.text(prober.instruction).contains(".b128");
    let digest =
        if is_hashed { prober.digest(&step.data, store.element_bytes)? } else { Term::ZERO };
    record_lane_access(prober, access, digest);
    if is_flag(prober, step, store) { store_flag(prober, store) } else { Ok(()) }
}

pub(super) fn atomic(
    prober: &mut Prober,
    step: &Step,
    memory: &MemoryOp,
    atomic: &Atomic,
) -> Probed {
    let access = lane_access(prober, memory, Attributes::WRITE)?;
    if is_flag(prober, step, memory) {
        return update_flag(prober, step, memory, atomic, access);
    }
    record_lane_access(prober, access, Term::ZERO);
    Ok(())
}

pub(super) fn zero_fill(prober: &mut Prober, address: Address, bytes: Reg) -> Probed {
    let access =
        Access::new(Attributes::WRITE, prober.shared_address(address)?, prober.word(bytes)?);
    record_run(prober, access);
    Ok(())
}

/// Records one run of bytes, unless it is empty.
pub(super) fn record_run(prober: &mut Prober, access: Access) {
    let has_bytes =
        compute!(prober.ring.code, Truth, "setp.ne.and.u32", access.bytes, 0, prober.runs);
    prober.record_if(has_bytes, |ring, site| ring.boxed(site, access, 0, None));
}

pub(super) fn small_copy(prober: &mut Prober, to: Address, bytes: u32) -> Probed {
    let access = Access::new(Attributes::WRITE.on(Queue::Copy), prober.shared_address(to)?, bytes);
    record_lane_access(prober, Some((access, prober.runs)), Term::ZERO);
    Ok(())
}

pub(super) fn touch_map(prober: &mut Prober, map: Address, attributes: Attributes) -> Probed {
    let (shared_address, touches) = prober.shared_address_if(map)?;
    let access = Access::new(attributes.collectively(), shared_address, MAP_BYTES as u32);
    prober.record_if(touches, |ring, site| ring.boxed(site, access, 0, None));
    Ok(())
}

pub(super) fn matrix_rows(prober: &mut Prober, step: &Step, op: &MatrixRows) -> Probed {
    let access = Access::new(
        Attributes::of_move(op.stores).collectively(),
        prober.shared_address(op.address)?,
        ROW_BYTES,
    );
    let digest = if op.stores && op.fragment == Fragment::Rows {
        row_digest(prober, &step.data)?
    } else {
        Term::ZERO
    };
    let lane = prober.ring.code.special("%laneid");
    let names_row =
        compute!(prober.ring.code, Truth, "setp.lt.and.u32", lane, op.rows, prober.runs);
    record_lane_access(prober, Some((access, names_row)), digest);
    Ok(())
}

/// A hash of the row that this lane names: four lanes hold it, in the register of its matrix.
fn row_digest(prober: &mut Prober, matrices: &[Reg]) -> Probed<Term> {
    let digest = compute!(prober.ring.code, Word, "mov.u32", 0);
    let end = prober.ring.code.skip_unless(prober.runs);
    for (matrix, &register) in matrices.iter().enumerate() {
        let own = prober.digest(&[register], 4)?;
        let code = &mut prober.ring.code;
        let lane = code.special("%laneid");
        let weight =
            compute!(code, Word, "mad.lo.u32", compute!(code, Word, "and.b32", lane, 3), 2, 1);
        let mut sum = code.product(own, weight);
        for distance in [1, 2] {
            sum = compute!(
                code,
                Word,
                "add.u32",
                sum,
                compute!(code, Word, "shfl.sync.bfly.b32", sum, distance, 31, -1)
            );
        }
        let holder = compute!(code, Word, "shl.b32", compute!(code, Word, "and.b32", lane, 7), 2);
        let row = compute!(code, Word, "shfl.sync.idx.b32", sum, holder, 31, -1);
        let is_own =
            compute!(code, Truth, "setp.eq.u32", compute!(code, Word, "shr.u32", lane, 3), matrix);
        code.line(format_args!("@{is_own} max.u32 {digest}, {row}, 1"));
    }
    prober.ring.code.set_label(end);
    Ok(digest)
}

pub(super) fn matrix_tile(prober: &mut Prober, tile: &MatrixTile) -> Probed {
    let (shared_address, touches) = prober.shared_address_if(tile.address)?;
    let stride = prober.word(tile.stride)?;
    let stride_bits = prober.ring.code.product(stride, tile.element_bits.into());
    let rows = [tile.rows.into(), compute!(prober.ring.code, Word, "shr.u32", stride_bits, 3)];
    let access = Access::new(
        Attributes::of_move(tile.stores).collectively(),
        shared_address,
        tile.row_elements * tile.element_bits / 8,
    );
    prober.record_if(touches, |ring, site| ring.boxed(site, access, 0, Some(rows)));
    Ok(())
}

pub(super) fn wgmma(prober: &mut Prober, step: &Step) -> Probed {
    record_operands(prober, step)?;
    share_with_warpgroup(prober);
    Ok(())
}

pub(super) fn tensor_operation(prober: &mut Prober, step: &Step, op: &TensorOp) -> Probed {
    match *op {
        _ if op.is_exclusive() => {
            Err("a device's trace has only 512 columns of tensor memory".into())
        }
        TensorOp::Allocate { result, .. } => {
            let access =
                Access::new(Attributes::WRITE.collectively(), prober.shared_address(result)?, 4);
            record_run(prober, access);
            Ok(())
        }
        TensorOp::Free { .. } => Ok(()),
        _ => record_operands(prober, step),
    }
}

/// Records descriptors as they are. The collector works out the bytes, with the simulator's
/// code.
fn record_operands(prober: &mut Prober, step: &Step) -> Probed {
    let is_collective = match &step.op {
        Op::Tensor(op) => matches!(**op, TensorOp::Move { .. }),
        _ => true,
    };
    let mut names = Vec::new();
    let mut halves = Vec::new();
    for &control in &step.controls {
        let name = prober.program.registers[control.index()].name.to_string();
        let value = prober.halves(control)?;
        if !name.is_empty() && !names.contains(&name) {
            names.push(name);
            halves.extend(value);
        }
    }
    let number = prober.tables.instruction(prober.instruction, names);
    prober.record(|ring, site| {
        let lanes = if is_collective { ring.active() } else { ring.own_lane() };
        ring.instruction(site, number, lanes, &halves);
    });
    Ok(())
}
