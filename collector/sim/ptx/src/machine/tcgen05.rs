//! `tcgen05`: tensor memory, and the products and copies that one thread starts. Its values are
//! unknown.

use std::ops::Range;

use trace_sim::{Taint, ones};

use super::memory::Target;
use super::record::{Manner, shared_memory};
use super::{At, Lost, Machine, latency};
use crate::footprint;
use crate::layout::tensor_memory::COLUMNS;
use crate::program::{Address, Queue, TensorOp};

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
            TensorOp::Move { stores, .. } => {
                let queue = if stores { Queue::TensorStore } else { Queue::TensorLoad };
                let warp = &mut self.warps[at.warp];
                warp.queues[queue as usize].occupy(warp.clock.now(), latency::TENSOR_MOVE);
                warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
                self.touch(at, op)?;
                if !stores {
                    let warp = &mut self.warps[at.warp];
                    warp.loads.issue(
                        at,
                        warp.queues[queue as usize].accesses,
                        self.program.registers.len(),
                    );
                }
            }
            _ => return ones(at.lanes).try_for_each(|lane| self.issue(at.with(1 << lane), op)),
        }
        Ok(())
    }

    fn allocate(&mut self, at: At, result: Address, count: u32) -> Result<(), Lost> {
        let spot = self.spot(at, result);
        let taken = &mut self.ctas[self.warps[at.warp].cta].columns;
        let is_free = |new: &Range<u32>| {
            new.end <= COLUMNS
                && taken.iter().all(|old| old.end <= new.start || new.end <= old.start)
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

    fn touch(&mut self, at: At, op: &TensorOp) -> Result<(), Lost> {
        let touches = footprint::tensor(op, self.issuer(at), |register| self.first(at, register))?;
        self.record_touches(at, touches);
        Ok(())
    }

    /// Starts one thread's operation.
    fn issue(&mut self, at: At, op: &TensorOp) -> Result<(), Lost> {
        self.warps[at.warp].effects += 1;
        self.touch(at, op)?;
        if let TensorOp::Mma(mma) = op {
            let (_, n) = footprint::product_size(self.first(at, mma.instruction) as u32);
            let warp = &mut self.warps[at.warp];
            warp.queues[Queue::Tensor as usize].occupy(warp.clock.now(), latency::product(n));
        }
        Ok(())
    }
}
