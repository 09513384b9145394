//! Warp-wide moves of matrices: `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`.

use trace_sim::{Taint, digest, ones};

use super::memory::Target;
use super::record::{Manner, shared_memory};
use super::registers::Doubt;
use super::{At, Lost, Machine, Mask};
use crate::analysis::Demand;
use crate::arithmetic::LANES;
use crate::program::{MatrixRows, MatrixTile};

const ROW_BYTES: u32 = 16;

/// The lane and the half of its register that hold an element of an 8 by 8 matrix.
fn holder(row: usize, column: usize, transposes: bool) -> (usize, usize) {
    let (row, column) = if transposes { (column, row) } else { (row, column) };
    (4 * row + column / 2, column % 2)
}

impl<'k> Machine<'k> {
    pub(super) fn matrix_rows(&mut self, at: At<'k>, op: &MatrixRows) -> Result<(), Lost> {
        let naming = at.with(at.lanes & Mask::MAX >> (LANES as u32 - op.rows));
        let addresses = self.addresses(naming, op.address)?;
        if addresses.shared != naming.lanes {
            return Err("the address is not one of shared memory".into());
        }
        if op.stores {
            self.record_stores(
                naming,
                &addresses,
                ROW_BYTES,
                Manner::WRITE.collectively(),
                |machine, lane| {
                    let (row, taint) = machine.stored_row(at, op, lane);
                    digest(&row, taint)
                },
            );
            for lane in ones(if self.program.facts.shared_demand == Demand::NONE {
                0
            } else {
                naming.lanes
            }) {
                let (row, taint) = self.stored_row(at, op, lane);
                self.write(self.lane_target(at, &addresses, lane), &row, taint);
            }
            return Ok(());
        }
        self.record_lanes(naming, &addresses, ROW_BYTES, Manner::READ.collectively());
        match op.transposes {
            _ if at.step.demand == Demand::NONE => {}
            None => {
                self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED)
            }
            Some(transposes) => {
                for (matrix, &output) in at.step.outputs.iter().enumerate() {
                    let rows = std::array::from_fn(|row| {
                        self.lane_target(at, &addresses, 8 * matrix + row)
                    });
                    let (values, doubt) = self.load_matrix(rows, transposes);
                    self.warps[at.warp].registers.set(output, at.lanes, &values, doubt);
                }
            }
        }
        Ok(())
    }

    fn load_matrix(&mut self, rows: [Target; 8], transposes: bool) -> ([u64; LANES], Doubt) {
        let mut values = [0; LANES];
        let mut doubt = Doubt::NONE;
        for (row, target) in rows.into_iter().enumerate() {
            let mut bytes = [0; ROW_BYTES as usize];
            let taint = self.read(target, &mut bytes);
            for (column, &element) in bytes.as_chunks().0.iter().enumerate() {
                let (lane, half) = holder(row, column, transposes);
                values[lane] |= u64::from(u16::from_le_bytes(element)) << (16 * half);
                doubt.add(lane, taint);
            }
        }
        (values, doubt)
    }

    /// The row whose address lane `naming` gives.
    fn stored_row(
        &self,
        at: At,
        op: &MatrixRows,
        naming: usize,
    ) -> ([u8; ROW_BYTES as usize], Taint) {
        let registers = &self.warps[at.warp].registers;
        let input = at.step.data[naming / 8];
        let doubt = registers.doubt(input);
        let mut bytes = [0; ROW_BYTES as usize];
        let mut taint = Taint::KNOWN;
        let Some(transposes) = op.transposes.filter(|_| !doubt.blanks(at.lanes)) else {
            return (bytes, doubt.cause.without_bits());
        };
        for (column, element) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            let (lane, half) = holder(naming % 8, column, transposes);
            *element = ((registers.lane(input, lane) >> (16 * half)) as u16).to_le_bytes();
            taint = taint.join(doubt.of(lane));
        }
        (bytes, taint)
    }

    /// Which lane holds which element is not specified, so the values are unknown.
    pub(super) fn matrix_tile(&mut self, at: At<'k>, tile: &MatrixTile) -> Result<(), Lost> {
        let is_shared = self.addresses(at, tile.address)?.shared != 0;
        let spot = self.spot(at, tile.address);
        let stride = self.first(at, tile.stride) as u32;
        self.warps[at.warp].registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
        if !is_shared {
            self.forget_memory(at.warp, at.step.written(), Doubt::new(at.lanes, Taint::UNMODELLED));
            return Ok(());
        }
        let [stride_bytes, row_bytes] = [stride, tile.row_elements]
            .map(|elements| elements.wrapping_mul(tile.element_bits) / 8);
        let starts =
            (0..tile.rows).map(|row| spot.offset.wrapping_add(row.wrapping_mul(stride_bytes)));
        let ranges =
            || starts.clone().map(|start| start..start.saturating_add(row_bytes)).collect();
        self.access_ranges(
            at,
            shared_memory(spot.cta),
            Manner::moving(tile.stores).collectively(),
            &[spot.offset, stride],
            ranges,
        );
        for start in starts.filter(|_| tile.stores) {
            self.ctas[spot.cta].shared.forget(start.into(), row_bytes as usize, Taint::UNMODELLED);
        }
        Ok(())
    }
}
