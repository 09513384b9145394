//! `tcgen05`: tensor memory, and the products and copies that one thread starts. Its values are
//! unknown unless they are evaluated.

use trace_device::{Misuse, Taint};

use super::{Context, Executed};
use crate::footprint::{self, Touch};
use crate::machine::tensor_columns::Granule;
use crate::machine::{At, Cta, Stop, latency};
use crate::program::{Queue, TensorOp};

/// Any but an allocation or its release.
pub(super) fn operation(cx: &mut Context, ctas: &[Cta], at: At, op: &TensorOp) -> Executed<()> {
    cx.warp.handoffs.note_use(cx.trace, at);
    match *op {
        TensorOp::Move { stores, .. } => {
            cx.warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
            record_touches(cx, ctas, at, op)?;
            let queue = if stores { Queue::TensorStore } else { Queue::TensorLoad };
            let queue = &mut cx.warp.queues[queue];
            queue.occupy(cx.warp.clock.now(), latency::TENSOR_MOVE);
            if !stores {
                queue.users.push_back((queue.ledger.mark(), 0));
                queue.scoreboard.reserve(at, queue.ledger.mark(), cx.plan.program.registers.len());
            }
        }
        _ => at.each_lane().try_for_each(|at| issue(cx, ctas, at, op))?,
    }
    Ok(())
}

fn record_touches(cx: &mut Context, ctas: &[Cta], at: At, op: &TensorOp) -> Executed<()> {
    let touches = footprint::tensor(op, cx.warp.issuer(), |register| cx.warp.first(at, register));
    let touches = touches.map_err(Stop::unsupported)?;
    touches.iter().for_each(|touch| check_allocated(cx, &ctas[touch.cta], at, touch));
    cx.trace.record_touches(cx.warp, at, touches);
    Ok(())
}

fn check_allocated(cx: &mut Context, cta: &Cta, at: At, touch: &Touch) {
    // The analyzer reports what leaves tensor memory altogether.
    for columns in touch.area.columns().filter(|columns| columns.end <= cta.tensor_columns.total) {
        let Some(gap) = cta.tensor_columns.first_gap(&columns) else { continue };
        let what =
            format!("uses columns {columns:?} of tensor memory, which are not all allocated");
        let misuse = match gap {
            Granule::Freed(pc) => {
                Misuse::undefined(what, "free them only after a barrier that follows every use")
                    .with(cx.trace.site_of(pc), "they are freed here")
            }
            _ => {
                Misuse::undefined(what, "allocate every column that is used, with `tcgen05.alloc`")
            }
        };
        cx.trace.misuse(at, misuse);
    }
}

/// Starts one thread's copy, shift or product.
fn issue(cx: &mut Context, ctas: &[Cta], at: At, op: &TensorOp) -> Executed<()> {
    cx.warp.effects += 1;
    record_touches(cx, ctas, at, op)?;
    if let TensorOp::Mma(mma) = op {
        let (_, n) = footprint::product_size(cx.warp.first(at, mma.instruction) as u32);
        cx.warp.queues[Queue::Tensor].occupy(cx.warp.clock.now(), latency::product(n));
    }
    Ok(())
}
