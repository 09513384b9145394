//! Accesses that the threads make themselves, and matrix operations.

use super::operands::may_be_shared;
use super::{Probed, Prober};
use crate::footprint::Attributes;
use crate::instrument::code::{Term, compute};
use crate::instrument::ring::Access;
use crate::layout::tensor_map::MAP_BYTES;
use crate::program::{
    Address, Atomic, Fragment, MatrixRows, MatrixTile, MemoryOp, Queue, Reg, Step, TensorOp,
};

const ROW_BYTES: u32 = 16;

/// An access of each lane, with the condition under which it is one of shared memory.
pub(super) type LaneAccess = Option<(Access, Term)>;

impl<'k> Prober<'_, 'k> {
    fn lane_access(&mut self, memory: &MemoryOp, attributes: Attributes) -> Probed<LaneAccess> {
        if !self.plan.records_accesses || !may_be_shared(memory.address) {
            return Ok(None);
        }
        let (shared_address, touches) = self.touched(memory.address)?;
        Ok(Some((
            Access::new(
                Attributes { strength: memory.strength, ..attributes },
                shared_address,
                memory.bytes(),
            ),
            touches,
        )))
    }

    fn record_lanes(&mut self, access: LaneAccess, digest: Term) {
        if let Some((access, touches)) = access {
            self.record_if(touches, |ring, site| ring.listed(site, access, digest));
        }
    }

    pub(super) fn load(&mut self, step: &Step, load: &MemoryOp) -> Probed {
        let access = self.lane_access(load, Attributes::READ)?;
        if self.is_flag(step, load) {
            self.load_flag(step, load, access)?;
        } else {
            self.record_lanes(access, Term::ZERO);
            self.pass_instruction();
        }
        self.remember_origin()
    }

    pub(super) fn store(&mut self, step: &Step, store: &MemoryOp) -> Probed {
        let access = self.lane_access(store, Attributes::WRITE)?;
        // The halves of a `.b128` register have no names.
        let is_hashed =
            access.is_some() && !self.program.listing.text(self.instruction).contains(".b128");
        let digest =
            if is_hashed { self.digest(&step.data, store.element_bytes)? } else { Term::ZERO };
        self.record_lanes(access, digest);
        if self.is_flag(step, store) { self.store_flag(store) } else { Ok(()) }
    }

    pub(super) fn atomic(&mut self, step: &Step, memory: &MemoryOp, atomic: &Atomic) -> Probed {
        let access = self.lane_access(memory, Attributes::WRITE)?;
        if self.is_flag(step, memory) {
            return self.update_flag(step, memory, atomic, access);
        }
        self.record_lanes(access, Term::ZERO);
        Ok(())
    }

    pub(super) fn zero_fill(&mut self, address: Address, bytes: Reg) -> Probed {
        let access =
            Access::new(Attributes::WRITE, self.shared_address(address)?, self.word(bytes)?);
        self.record_run(access);
        Ok(())
    }

    /// Records one run of bytes, unless it is empty.
    pub(super) fn record_run(&mut self, access: Access) {
        let has_bytes =
            compute!(self.ring.code, Truth, "setp.ne.and.u32", access.bytes, 0, self.runs);
        self.record_if(has_bytes, |ring, site| ring.boxed(site, access, 0, None));
    }

    pub(super) fn small_copy(&mut self, to: Address, bytes: u32) -> Probed {
        let access =
            Access::new(Attributes::WRITE.on(Queue::Copy), self.shared_address(to)?, bytes);
        self.record_lanes(Some((access, self.runs)), Term::ZERO);
        Ok(())
    }

    pub(super) fn touch_map(&mut self, map: Address, attributes: Attributes) -> Probed {
        let (shared_address, touches) = self.touched(map)?;
        let access = Access::new(attributes.collectively(), shared_address, MAP_BYTES as u32);
        self.record_if(touches, |ring, site| ring.boxed(site, access, 0, None));
        Ok(())
    }

    pub(super) fn matrix_rows(&mut self, step: &Step, op: &MatrixRows) -> Probed {
        let access = Access::new(
            Attributes::of_move(op.stores).collectively(),
            self.shared_address(op.address)?,
            ROW_BYTES,
        );
        let digest = if op.stores && op.fragment == Some(Fragment::Rows) {
            self.row_digest(&step.data)?
        } else {
            Term::ZERO
        };
        let lane = self.ring.code.special("%laneid");
        let names_row =
            compute!(self.ring.code, Truth, "setp.lt.and.u32", lane, op.rows, self.runs);
        self.record_lanes(Some((access, names_row)), digest);
        Ok(())
    }

    /// A hash of the row that this lane names: four lanes hold it, in the register of its matrix.
    fn row_digest(&mut self, matrices: &[Reg]) -> Probed<Term> {
        let digest = compute!(self.ring.code, Word, "mov.u32", 0);
        let end = self.ring.code.skip_unless(self.runs);
        for (matrix, &register) in matrices.iter().enumerate() {
            let own = self.digest(&[register], 4)?;
            let code = &mut self.ring.code;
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
            let holder =
                compute!(code, Word, "shl.b32", compute!(code, Word, "and.b32", lane, 7), 2);
            let row = compute!(code, Word, "shfl.sync.idx.b32", sum, holder, 31, -1);
            let is_own = compute!(
                code,
                Truth,
                "setp.eq.u32",
                compute!(code, Word, "shr.u32", lane, 3),
                matrix
            );
            code.line(format_args!("@{is_own} max.u32 {digest}, {row}, 1"));
        }
        self.ring.code.set_label(end);
        Ok(digest)
    }

    pub(super) fn matrix_tile(&mut self, tile: &MatrixTile) -> Probed {
        let (shared_address, touches) = self.touched(tile.address)?;
        let stride = self.word(tile.stride)?;
        let stride_bits = self.ring.code.product(stride, tile.element_bits.into());
        let rows = [tile.rows.into(), compute!(self.ring.code, Word, "shr.u32", stride_bits, 3)];
        let access = Access::new(
            Attributes::of_move(tile.stores).collectively(),
            shared_address,
            tile.row_elements * tile.element_bits / 8,
        );
        self.record_if(touches, |ring, site| ring.boxed(site, access, 0, Some(rows)));
        Ok(())
    }

    pub(super) fn wgmma(&mut self, step: &Step) -> Probed {
        self.record_operands(step, true)?;
        self.share_with_warpgroup();
        Ok(())
    }

    pub(super) fn tensor_operation(&mut self, step: &Step, op: &TensorOp) -> Probed {
        match *op {
            TensorOp::Allocate { result, .. } => {
                let access =
                    Access::new(Attributes::WRITE.collectively(), self.shared_address(result)?, 4);
                self.record_run(access);
                Ok(())
            }
            TensorOp::Free { .. } => Ok(()),
            _ => self.record_operands(step, matches!(op, TensorOp::Move { .. })),
        }
    }

    /// Records descriptors as they are. The collector works out the bytes, with the simulator's
    /// code.
    fn record_operands(&mut self, step: &Step, is_collective: bool) -> Probed {
        let mut names = Vec::new();
        let mut halves = Vec::new();
        for &control in &step.controls {
            let name = self.program.registers[control.index()].name.to_string();
            let value = self.halves(control)?;
            if !name.is_empty() && !names.contains(&name) {
                names.push(name);
                halves.extend(value);
            }
        }
        let number = self.tables.instruction(self.instruction, names);
        self.record(|ring, site| ring.instruction(site, number, is_collective, &halves));
        Ok(())
    }
}
