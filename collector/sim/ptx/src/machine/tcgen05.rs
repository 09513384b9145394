//! `tcgen05`: tensor memory, and the products and copies that one thread starts. Its values are unknown.

use std::ops::Range;

use trace_sim::Taint;

use super::memory::Target;
use super::record::{Manner, shared_memory};
use super::{At, Lost, Machine, lanes_of, latency};
use crate::layout::descriptor::{Descriptor, Shape};
use crate::layout::tensor_memory::{COLUMNS, DataPath, cells};
use crate::program::{Address, Queue, TensorInput, TensorMma, TensorOp};

/// A rectangle of tensor memory, with the operand's number in its instruction.
struct Cells {
    operand: u32,
    address: u32,
    path: DataPath,
    columns: u32,
    /// Masks of the lanes to leave out.
    skipped: [u32; 4],
}

impl<'k> Machine<'k> {
    pub(super) fn tensor_operation(&mut self, at: At<'k>, op: &TensorOp) -> Result<(), Lost> {
        let cta = self.warps[at.warp].cta;
        match *op {
            TensorOp::Allocate { result, columns } => {
                return self.allocate(at, result, self.first(at, columns) as u32);
            }
            TensorOp::Free { address } => {
                let start = self.first(at, address) as u32 & 0xffff;
                self.ctas[cta].columns.retain(|columns| columns.start != start);
            }
            TensorOp::Move { address, lanes, columns, second, stores } => {
                let queue = if stores { Queue::TensorStore } else { Queue::TensorLoad };
                let warp = &mut self.warps[at.warp];
                warp.queues[queue as usize].occupy(warp.clock.now(), latency::TENSOR_MOVE);
                warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
                // A warp reaches only its own quarter of the lanes, whichever quarter the address names.
                let quarter = warp.number % 4;
                let address = self.first_address(at, address) as u32 & 0x001f_ffff | quarter << 21;
                let halves = std::iter::once(0).chain(second);
                let ranges =
                    || halves.flat_map(|half| cells(address.wrapping_add(half), 0..lanes, columns)).collect();
                self.access_ranges(
                    at,
                    self.tensor_memory(cta),
                    Manner::moving(stores).on(queue).collectively(),
                    &[address],
                    ranges,
                );
                if !stores {
                    let warp = &mut self.warps[at.warp];
                    warp.loads.issue(at, warp.queues[queue as usize].accesses, self.program.registers.len());
                }
            }
            _ => return lanes_of(at.lanes).try_for_each(|lane| self.issue(at.with(1 << lane), op)),
        }
        Ok(())
    }

    fn allocate(&mut self, at: At, result: Address, count: u32) -> Result<(), Lost> {
        let (spot, taken) = (self.spot(at, result), &mut self.ctas[self.warps[at.warp].cta].columns);
        let is_free = |new: &Range<u32>| {
            new.end <= COLUMNS && taken.iter().all(|old| old.end <= new.start || new.end <= old.start)
        };
        let Some(columns) =
            (0..COLUMNS).step_by(32).map(|start| start..start.saturating_add(count)).find(is_free)
        else {
            return Err(format!(
                "tensor memory has no {count} free columns, and waiting for them is not modelled"
            ));
        };
        taken.push(columns.clone());
        self.access_run(at, shared_memory(spot.cta), Manner::WRITE.collectively(), spot.offset, 4);
        self.write(Target::Shared(spot), &columns.start.to_le_bytes(), Taint::KNOWN);
        Ok(())
    }

    /// The CTAs that an operation works on: the thread's own, or its pair.
    fn pair(&self, at: At, paired: bool) -> Result<Range<usize>, Lost> {
        let cta = self.warps[at.warp].cta;
        let ctas = if paired { cta & !1..(cta | 1) + 1 } else { cta..cta + 1 };
        if ctas.end <= self.ctas.len() {
            Ok(ctas)
        } else {
            Err("`.cta_group::2` needs a cluster of CTA pairs".into())
        }
    }

    /// Starts one thread's operation.
    fn issue(&mut self, at: At, op: &TensorOp) -> Result<(), Lost> {
        self.warps[at.warp].effects += 1;
        match *op {
            TensorOp::Copy { address, descriptor, rows, row_bytes, paired } => {
                let path = if rows == 4 { DataPath::ONE_IN_EACH_QUARTER } else { DataPath::FULL };
                for cta in self.pair(at, paired)? {
                    let shape = Shape { rows: 0..rows, depth_bytes: row_bytes, transposed: None };
                    self.read_matrix(at, cta, 0, self.first(at, descriptor), &shape);
                    self.touch_cells(at, cta, Manner::WRITE, self.cells(at, 0, address, path, row_bytes / 4));
                }
            }
            TensorOp::Shift { address, paired } => {
                for cta in self.pair(at, paired)? {
                    self.touch_cells(
                        at,
                        cta,
                        Manner::WRITE,
                        self.cells(at, 0, address, DataPath::ONE_QUARTER, 8),
                    );
                }
            }
            TensorOp::Mma(ref mma) => self.product(at, mma)?,
            _ => unreachable!("a whole warp runs the other operations"),
        }
        Ok(())
    }

    fn product(&mut self, at: At, mma: &TensorMma) -> Result<(), Lost> {
        let (ctas, bits) = (self.pair(at, mma.paired)?, self.first(at, mma.instruction) as u32);
        let (m, n) = ((bits >> 24 & 31) * 16, (bits >> 17 & 63) * 8);
        let (rows, b_rows, is_sparse) =
            (m / ctas.len() as u32, n / ctas.len() as u32, mma.metadata.is_some());
        let path = DataPath::new(rows, mma.weight_stationary || mma.paired && !is_sparse).filter(|_| n > 0);
        let path = path.ok_or_else(|| {
            format!("the instruction descriptor gives M = {m} and N = {n}, which is no shape")
        })?;
        let depth_bytes = if mma.may_be_deep && bits >> 31 == 1 { 48 } else { 32 };
        let transposed = |bit: u32| (bits >> bit & 1 == 1).then_some(mma.element_bytes);
        for cta in ctas {
            match mma.a {
                TensorInput::Shared { descriptor } => {
                    let shape = Shape { rows: 0..rows, depth_bytes, transposed: transposed(15) };
                    self.read_matrix(at, cta, 0, self.first(at, descriptor), &shape);
                }
                TensorInput::Tensor(a) => self.touch_cells(
                    at,
                    cta,
                    Manner::moving(mma.shifts_a),
                    self.cells(at, 1, a, path, depth_bytes / 4),
                ),
            }
            let shape = Shape {
                rows: 0..b_rows,
                depth_bytes: depth_bytes << u32::from(is_sparse),
                transposed: transposed(16),
            };
            self.read_matrix(at, cta, 1, self.first(at, mma.b), &shape);
            if let Some(metadata) = mma.metadata {
                let columns = if mma.element_bytes == 1 { 2 } else { 1 };
                self.touch_cells(at, cta, Manner::READ, self.cells(at, 2, metadata, path, columns));
            }
            // The scales of 32 rows share a column, and every quarter of the lanes has a copy.
            for (operand, (scales, rows)) in
                (3..).zip(mma.scales.into_iter().flatten().zip([rows, n / path.pieces]))
            {
                self.touch_cells(
                    at,
                    cta,
                    Manner::READ,
                    self.cells(at, operand, scales, DataPath::FULL, rows.div_ceil(32)),
                );
            }
            let mut result = self.cells(at, 0, mma.accumulator, path, n / path.pieces);
            let masks = mma.disabled.iter().skip(if mma.paired { 4 * (cta & 1) } else { 0 });
            result
                .skipped
                .iter_mut()
                .zip(masks)
                .for_each(|(skipped, &mask)| *skipped = self.first(at, mask) as u32);
            self.touch_cells(at, cta, Manner::WRITE, result);
        }
        let warp = &mut self.warps[at.warp];
        warp.queues[Queue::Tensor as usize].occupy(warp.clock.now(), latency::product(n));
        Ok(())
    }

    fn read_matrix(&mut self, at: At, cta: usize, operand: u32, bits: u64, shape: &Shape) {
        let key = [
            operand,
            bits as u32,
            (bits >> 32) as u32,
            shape.rows.end,
            shape.depth_bytes,
            shape.transposed.unwrap_or(0),
        ];
        let manner = Manner::READ.on(Queue::Tensor).through_proxy();
        self.access_ranges(at, shared_memory(cta), manner, &key, || Descriptor::tcgen05(bits).ranges(shape));
    }

    fn cells(&self, at: At, operand: u32, address: Address, path: DataPath, columns: u32) -> Cells {
        // The top bits of a scale's address choose a byte in each cell.
        Cells {
            operand,
            address: self.first_address(at, address) as u32 & 0x3fff_ffff,
            path,
            columns,
            skipped: [0; 4],
        }
    }

    fn touch_cells(
        &mut self,
        at: At,
        cta: usize,
        manner: Manner,
        Cells { operand, address, path, columns, skipped }: Cells,
    ) {
        let lanes = move || {
            path.lanes().filter(move |lane| {
                skipped[(lane + (address >> 16)) as usize / 32 % 4] >> ((lane + (address >> 16)) % 32) & 1
                    == 0
            })
        };
        if skipped == [0; 4] || lanes().next().is_some() {
            let key = [operand, address, path.key(), columns, skipped[0], skipped[1], skipped[2], skipped[3]];
            self.access_ranges(at, self.tensor_memory(cta), manner.on(Queue::Tensor), &key, || {
                cells(address, lanes(), columns)
            });
        }
    }
}
