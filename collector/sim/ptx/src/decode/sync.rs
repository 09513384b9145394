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

impl<'a> Decoder<'_, 'a> {
    pub(super) fn warp_operation(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let outputs = self.outputs(operand(instruction, 0)?)?;
        if instruction.opcode == "activemask" {
            self.emit_with(Op::ActiveLanes, outputs, Regs::new());
            return Ok(());
        }
        let ty = Type::all(instruction).next().unwrap_or(Type::U32);
        let (kind, count) = warp_kind(instruction, ty).ok_or_else(unknown_form)?;
        let input_type = |index| if index == 1 { ty } else { Type::U32 };
        let data =
            (1..=count).map(|index| self.input(operand(instruction, index)?, input_type(index)));
        let data = data.collect::<Decoded<Regs>>()?;
        let members = if instruction.has("sync") {
            self.control(operand(instruction, count + 1)?)?
        } else {
            // Before sm_70 these took whichever lanes were there.
            let active = self.temporary(32);
            self.emit_with(Op::ActiveLanes, smallvec![active], Regs::new());
            self.current.controls.push(active);
            active
        };
        self.emit_with(Op::Warp { members, kind }, outputs, data);
        Ok(())
    }

    pub(super) fn barrier(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let aligned = instruction.opcode == "bar" || instruction.has("aligned");
        let action =
            instruction.one_of(&["sync", "arrive", "wait", "red"]).ok_or_else(unknown_form)?;
        let op = match (instruction.one_of(&["warp", "cluster"]), action) {
            (Some("warp"), _) => {
                Op::Warp { members: self.control(operand(instruction, 0)?)?, kind: WarpOp::Sync }
            }
            (Some(_), "arrive") => {
                Op::ClusterArrive { order: order(instruction).unwrap_or(Order::Release), aligned }
            }
            (Some(_), _) => Op::ClusterWait { aligned },
            (None, "red") => return self.barrier_reduction(instruction, aligned),
            (None, _) => {
                let id = self.control(operand(instruction, 0)?)?;
                let threads = self.optional_control(instruction.operands.get(1))?;
                Op::Barrier(NamedBarrier {
                    id,
                    threads,
                    waits: action == "sync",
                    aligned,
                    vote: None,
                })
            }
        };
        self.plain(op)
    }

    fn barrier_reduction(&mut self, instruction: &Instruction<'a>, aligned: bool) -> Decoded {
        let [result, id, threads @ .., predicate] = instruction.operands.as_slice() else {
            return Err(unknown_form());
        };
        let vote = match instruction.one_of(&["and", "or", "popc"]).ok_or_else(unknown_form)? {
            "and" => Vote::All,
            "or" => Vote::Any,
            _ => Vote::Ballot,
        };
        let outputs = smallvec![self.register(result)?];
        let data = smallvec![self.input(predicate, Type::PREDICATE)?];
        let id = self.control(id)?;
        let threads = self.optional_control(threads.first())?;
        self.emit_with(
            Op::Barrier(NamedBarrier { id, threads, waits: true, aligned, vote: Some(vote) }),
            outputs,
            data,
        );
        Ok(())
    }

    pub(super) fn mbarrier(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let name = *instruction.qualifiers.first().ok_or_else(unknown_form)?;
        if name == "pending_count" {
            let output = self.register(operand(instruction, 0)?)?;
            let state = self.input(operand(instruction, 1)?, Type::U64)?;
            self.compute(
                &Formula::new(&[], |[state, ..]| state >> 32 & 0xf_ffff),
                output,
                &[state],
            );
            return Ok(());
        }
        let (outputs, operands) = match instruction.operands.as_slice() {
            operands @ [Operand::Address(_), ..] => (Regs::new(), operands),
            [result, operands @ ..] => (smallvec![self.register(result)?], operands),
            [] => return Err(unknown_form()),
        };
        let (multicast, operands) = match operands {
            [rest @ .., mask] if instruction.after("multicast").is_some() => {
                (Some(self.control(mask)?), rest)
            }
            _ => (None, operands),
        };
        let address =
            self.address(operands.first().ok_or_else(unknown_form)?, space(instruction))?;
        let (action, usual_order) = match (name, self.optional_control(operands.get(1))?) {
            ("init", Some(count)) => (MbarrierAction::Init { count }, Order::Relaxed),
            ("inval", None) => (MbarrierAction::Invalidate, Order::Relaxed),
            ("expect_tx" | "complete_tx", Some(bytes)) => {
                let signal = Signal {
                    bytes,
                    completes: name == "complete_tx",
                    multicast,
                    ..Signal::default()
                };
                (MbarrierAction::Signal(signal), Order::Relaxed)
            }
            ("arrive" | "arrive_drop", amount) => {
                let mut signal = Signal {
                    count: self.constant(1),
                    leaves: name == "arrive_drop",
                    multicast,
                    ..Signal::default()
                };
                let slot = if instruction.has("expect_tx") {
                    &mut signal.bytes
                } else {
                    &mut signal.count
                };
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
        self.emit_with(
            Op::Mbarrier(Mbarrier { address, action, order, scope }),
            outputs,
            Regs::new(),
        );
        Ok(())
    }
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
