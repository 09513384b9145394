//! `tcgen05`: tensor memory, and the products and copies that one thread starts. Its values are
//! unknown unless they are evaluated.

use trace_device::Taint;

use super::{Context, Executed};
use crate::footprint::{self, Attributes};
use crate::machine::address::Location;
use crate::machine::tensor_columns::TensorColumns;
use crate::machine::{At, Stop, latency};
use crate::program::{Queue, TensorOp};

pub(super) fn operation(
    cx: &mut Context,
    allocated: &mut TensorColumns,
    at: At,
    op: &TensorOp,
) -> Executed<()> {
    match *op {
        TensorOp::Allocate { result, columns } => {
            let count = cx.warp.first(at, columns) as u32;
            let start = allocated.allocate(count).ok_or_else(|| no_room(count))?;
            let result = cx.warp.shared_address(at, result);
            cx.trace.record_range(cx.warp, at, result, 4, Attributes::WRITE.collectively());
            cx.memory.write(Location::Shared(result), &start.to_le_bytes(), Taint::KNOWN);
        }
        TensorOp::Free { address } => allocated.free(cx.warp.first(at, address) as u32 & 0xffff),
        TensorOp::Move { stores, .. } => {
            cx.warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
            record_touches(cx, at, op)?;
            let queue = if stores { Queue::TensorStore } else { Queue::TensorLoad };
            let queue = &mut cx.warp.queues[queue];
            queue.occupy(cx.warp.clock.now(), latency::TENSOR_MOVE);
            if !stores {
                queue.scoreboard.reserve(at, queue.ledger.mark(), cx.plan.program.registers.len());
            }
        }
        _ => at.each_lane().try_for_each(|at| issue(cx, at, op))?,
    }
    Ok(())
}

fn no_room(count: u32) -> Stop {
    Stop::unsupported(format!(
        "tensor memory has no {count} free columns, and waiting for them is not modelled"
    ))
}

fn record_touches(cx: &mut Context, at: At, op: &TensorOp) -> Executed<()> {
    let touches = footprint::tensor(op, cx.warp.issuer(), |register| cx.warp.first(at, register));
    cx.trace.record_touches(cx.warp, at, touches.map_err(Stop::unsupported)?);
    Ok(())
}

/// Starts one thread's copy, shift or product.
fn issue(cx: &mut Context, at: At, op: &TensorOp) -> Executed<()> {
    cx.warp.effects += 1;
    record_touches(cx, at, op)?;
    if let TensorOp::Mma(mma) = op {
        let (_, n) = footprint::product_size(cx.warp.first(at, mma.instruction) as u32);
        cx.warp.queues[Queue::Tensor].occupy(cx.warp.clock.now(), latency::product(n));
    }
    Ok(())
}
