//! Warp operations, named and cluster barriers, and mbarriers.

use smallvec::smallvec;
use trace_formats::{Order, Scope};

use super::memory::{order, scope};
use super::operands::{operand, space};
use super::{Decoded, Decoder, unknown_form};
use crate::arithmetic::types::Type;
use crate::arithmetic::{self, Formula};
use crate::program::{
    Mbarrier, MbarrierAction, NamedBarrier, Op, PhaseWait, Regs, Shuffle, Signal, Vote, WarpOp,
};
use crate::syntax::{Instruction, Operand};

pub(super) fn warp_operation<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let outputs = decoder.outputs(operand(instruction, 0)?)?;
    if instruction.opcode == "activemask" {
        decoder.emit_with(Op::ActiveLanes, outputs, Regs::new());
        return Ok(());
    }
    let ty = Type::all(instruction).next().unwrap_or(Type::U32);
    let (kind, count) = warp_kind(instruction, ty).ok_or_else(unknown_form)?;
    let input_type = |index| if index == 1 { ty } else { Type::U32 };
    let data =
        (1..=count).map(|index| decoder.input(operand(instruction, index)?, input_type(index)));
    let data = data.collect::<Decoded<Regs>>()?;
    let members = if instruction.has("sync") {
        decoder.control(operand(instruction, count + 1)?)?
    } else {
        // Before sm_70 these took whichever lanes were there.
        let active = decoder.temporary(32);
        decoder.emit_with(Op::ActiveLanes, smallvec![active], Regs::new());
        decoder.current.controls.push(active);
        active
    };
    decoder.emit_with(Op::Warp { members, kind }, outputs, data);
    Ok(())
}

pub(super) fn barrier<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let aligned = is_aligned(instruction);
    let action = instruction.one_of(&["sync", "arrive", "wait", "red"]).ok_or_else(unknown_form)?;
    let op = match (instruction.one_of(&["warp", "cluster"]), action) {
        (Some("warp"), _) => {
            Op::Warp { members: decoder.control(operand(instruction, 0)?)?, kind: WarpOp::Sync }
        }
        (Some(_), "arrive") => {
            Op::ClusterArrive { order: order(instruction).unwrap_or(Order::Release), aligned }
        }
        (Some(_), _) => Op::ClusterWait { aligned },
        (None, "red") => return barrier_reduction(decoder, instruction),
        (None, _) => {
            let id = decoder.control(operand(instruction, 0)?)?;
            let threads = decoder.optional_control(instruction.operands.get(1))?;
            Op::Barrier(NamedBarrier { id, threads, waits: action == "sync", aligned, vote: None })
        }
    };
    decoder.plain(op)
}

fn barrier_reduction<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let aligned = is_aligned(instruction);
    let [result, id, threads @ .., predicate] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let vote = match instruction.one_of(&["and", "or", "popc"]).ok_or_else(unknown_form)? {
        "and" => Vote::All,
        "or" => Vote::Any,
        _ => Vote::Ballot,
    };
    let outputs = smallvec![decoder.register(result)?];
    let data = smallvec![decoder.input(predicate, Type::PREDICATE)?];
    let id = decoder.control(id)?;
    let threads = decoder.optional_control(threads.first())?;
    decoder.emit_with(
        Op::Barrier(NamedBarrier { id, threads, waits: true, aligned, vote: Some(vote) }),
        outputs,
        data,
    );
    Ok(())
}

pub(super) fn mbarrier<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let name = *instruction.qualifiers.first().ok_or_else(unknown_form)?;
    if name == "pending_count" {
        let output = decoder.register(operand(instruction, 0)?)?;
        let state = decoder.input(operand(instruction, 1)?, Type::U64)?;
        decoder.compute(&Formula::new(&[], |[state, ..]| state >> 32 & 0xf_ffff), output, &[state]);
        return Ok(());
    }
    let (outputs, operands) = match instruction.operands.as_slice() {
        operands @ [Operand::Address(_), ..] => (Regs::new(), operands),
        [result, operands @ ..] => (smallvec![decoder.register(result)?], operands),
        [] => return Err(unknown_form()),
    };
    let (multicast, operands) = match operands {
        [rest @ .., mask] if instruction.after("multicast").is_some() => {
            (Some(decoder.control(mask)?), rest)
        }
        _ => (None, operands),
    };
    let address =
        decoder.address(operands.first().ok_or_else(unknown_form)?, space(instruction))?;
    let (action, usual_order) = match (name, decoder.optional_control(operands.get(1))?) {
        ("init", Some(count)) => (MbarrierAction::Init { count }, Order::Relaxed),
        ("inval", None) => (MbarrierAction::Invalidate, Order::Relaxed),
        ("expect_tx" | "complete_tx", Some(bytes)) => {
            let signal =
                Signal { bytes, completes: name == "complete_tx", multicast, ..Signal::default() };
            (MbarrierAction::Signal(signal), Order::Relaxed)
        }
        ("arrive" | "arrive_drop", amount) => {
            let mut signal = Signal {
                count: decoder.constant(1),
                leaves: name == "arrive_drop",
                must_not_complete: instruction.has("noComplete"),
                multicast,
                ..Signal::default()
            };
            let slot =
                if instruction.has("expect_tx") { &mut signal.bytes } else { &mut signal.count };
            *slot = amount.unwrap_or(*slot);
            (MbarrierAction::Signal(signal), Order::Release)
        }
        ("test_wait" | "try_wait", Some(phase)) if !outputs.is_empty() => {
            let is_parity = instruction.has("parity");
            let may_time_out = name == "try_wait";
            (MbarrierAction::Wait(PhaseWait { phase, is_parity, may_time_out }), Order::Acquire)
        }
        _ => return Err(unknown_form()),
    };
    let order = order(instruction).unwrap_or(usual_order);
    let scope = scope(instruction).unwrap_or(Scope::Domain);
    decoder.emit_with(
        Op::Mbarrier(Mbarrier { address, action, order, scope }),
        outputs,
        Regs::new(),
    );
    Ok(())
}

/// `bar` is short for `barrier.aligned`.
fn is_aligned(barrier: &Instruction) -> bool {
    barrier.opcode == "bar" || barrier.has("aligned")
}

/// The operation, and how many inputs stand before its member mask.
fn warp_kind(instruction: &Instruction, ty: Type) -> Option<(WarpOp, usize)> {
    let mode = instruction.one_of(&["up", "down", "bfly", "idx", "all", "any", "uni", "ballot"]);
    Some(match (instruction.opcode, mode) {
        ("shfl", Some("up")) => (WarpOp::Shuffle(Shuffle::Up), 3),
        ("shfl", Some("down")) => (WarpOp::Shuffle(Shuffle::Down), 3),
        ("shfl", Some("bfly")) => (WarpOp::Shuffle(Shuffle::Butterfly), 3),
        ("shfl", Some("idx")) => (WarpOp::Shuffle(Shuffle::Index), 3),
        ("vote", Some("all")) => (WarpOp::Vote(Vote::All), 1),
        ("vote", Some("any")) => (WarpOp::Vote(Vote::Any), 1),
        ("vote", Some("uni")) => (WarpOp::Vote(Vote::Uniform), 1),
        ("vote", Some("ballot")) => (WarpOp::Vote(Vote::Ballot), 1),
        ("match", Some("any")) => (WarpOp::MatchAny, 1),
        ("match", Some("all")) => (WarpOp::MatchAll, 1),
        ("redux", None) => (WarpOp::Reduce(arithmetic::update(instruction, ty)?.function), 1),
        ("elect", None) => (WarpOp::Elect, 0),
        _ => return None,
    })
}
