//! Follows undefined values through a warp's registers. See [`Poison`].

use trace_device::{Misuse, ones};
use trace_formats::Misused;

use super::Context;
use crate::arithmetic::Shortcut;
use crate::machine::address::{Addresses, Location};
use crate::machine::poison::{Poison, Source};
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, lanes_where};
use crate::program::{Demand, MemoryOp, Op, Pc, Reach, Reg};

/// A lane whose value is known has not been affected, as after an `and` with 0.
fn of(warp: &Warp, register: Reg) -> Poison {
    warp.poisons.get(register).within(warp.registers.unknown(register).lanes())
}

/// Looks at a step that is about to run.
#[inline(never)]
pub(super) fn follow(warp: &mut Warp, trace: &mut Trace, at: At) {
    let step = at.step;
    let any = |registers: &[Reg]| {
        registers.iter().fold(Poison::default(), |all, &it| all.or(of(warp, it)))
    };
    let mut result = Poison::default();
    match &step.op {
        // Its lanes may not all be there yet.
        Op::Warp { .. } => return,
        Op::Compute(_) if step.demand == Demand::NONE => return,
        Op::Compute(compute) if compute.shortcut == Shortcut::Selects => {
            let [first, second, choice, _] = compute.operands;
            let [first, second] = [first, second].map(|it| of(warp, it));
            let takes_first = warp.registers.truth(choice);
            let chosen = first.within(takes_first).or(second.within(!takes_first));
            result = chosen.within(!warp.registers.unknown(choice).lanes()).or(of(warp, choice));
        }
        // One half of a packed pair may be dropped later.
        Op::Compute(compute) if compute.is_move && step.data.len() > 1 => {}
        Op::Compute(_) => result = any(&step.data),
        _ => {
            let is_output = step.written().meets(Reach::GLOBAL);
            let stored = any(&step.data).within(at.lanes);
            // Libraries pass whole tiles through shared memory, and drop the idle part afterwards.
            let is_shared = step.written().meets(Reach::SHARED);
            if is_output && !is_shared || is_shared && stored.source.of == Misused::Lane {
                report(trace, at, stored, "the value is stored here");
            }
            let address = any(&step.controls).or(any(&step.pointers));
            report(trace, at, address, "the value makes an address or an operand here");
        }
    }
    step.outputs.iter().for_each(|&output| warp.poisons.set(output, at.lanes, result));
}

/// Looks at a step whose guard is unknown in some of its lanes.
pub(super) fn under_unknown_guard(warp: &mut Warp, trace: &mut Trace, at: At) {
    if let Some(guard) = at.step.guard
        && at.step.written() != Reach::NONE
    {
        report(trace, at, of(warp, guard.predicate), "the value decides whether this runs");
    }
    warp.poisons.clear(&at.step.outputs, at.lanes);
}

/// Looks at a branch whose way is unknown, and that leads past something other than arithmetic.
pub(super) fn at_branch(warp: &Warp, trace: &mut Trace, at: At) {
    if let Some(guard) = at.step.guard {
        report(trace, at, of(warp, guard.predicate), "the value decides this branch");
    }
}

fn report(trace: &mut Trace, at: At, poison: Poison, label: &str) {
    let Some(lane) = ones(poison.lanes & at.lanes).next() else { return };
    let (source, remedy) = match poison.source.of {
        Misused::Lane => (
            "a lane that takes no part",
            "keep every lane that is read in the shuffle, or drop what comes from the others",
        ),
        _ => ("shared memory that nothing wrote", "write those bytes first, or drop the value"),
    };
    let what = format!("reads {source}, and lane {lane} uses the value");
    let misuse = Misuse::new(poison.source.of, what, remedy).with(trace.site(at), label);
    trace.misuse(trace.elsewhere(at, poison.source.step as Pc), misuse);
}

/// Marks the elements of a load that nothing has written.
#[inline]
pub(super) fn after_load(cx: &mut Context, at: At, addresses: &Addresses, load: &MemoryOp) {
    let size = load.element_bytes;
    for (offset, &output) in (0..).step_by(size as usize).zip(&at.step.outputs) {
        let unknown = cx.warp.registers.unknown(output).lanes();
        let is_unwritten = |lane| match addresses.location(lane).plus(offset) {
            Location::Shared(start) => cx.trace.is_unwritten(start, size),
            _ => false,
        };
        let lanes =
            lanes_where(addresses.shared & unknown & !cx.trace.doubtful_lanes, is_unwritten);
        let source = Source::new(at.pc, Misused::Value);
        cx.warp.poisons.set(output, lanes, Poison { lanes, source });
    }
}
