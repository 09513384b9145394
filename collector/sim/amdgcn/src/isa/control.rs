//! Branches, calls and the end of a wave.

use trace_device::flow::Pc;
use trace_formats::{Event, Op as EventOp};

use super::next::{Executed, Next, Stop};
use super::operands::{Implicit, Operands};
use crate::arch::registers::{EXEC, Input, RegisterRange, SCC, VCC};
use crate::state::register_file::RegisterFile;
use crate::state::tracer::Tracer;
use crate::state::value::Scalar64;
use crate::state::wave::{Direction, Status, Wave};

pub enum Control {
    End,
    Trap,
    Jump(Pc),
    Branch(Branch),
    GetAddress(RegisterRange),
    /// A call if it has a `link`; a long branch if it has a `label`; otherwise a return.
    Indirect {
        address: Input,
        link: Option<RegisterRange>,
        label: Option<Pc>,
    },
}

/// A conditional branch.
#[derive(Clone, Copy)]
pub struct Branch {
    /// `scc`, or the start of a lane mask.
    pub register: u16,
    /// The way that it goes if that is other than 0.
    pub if_set: Direction,
    pub target: Pc,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<Control> {
    // A number of 16 bits has a sign. One that came from a label has 32.
    let address = |index| {
        let words = operands.integer(index)?;
        let words: i64 =
            if words >> 16 == 0 { (words as i16).into() } else { (words as i32).into() };
        Some(operands.end.wrapping_add_signed(4 * words))
    };
    let label = || (operands.pc_at)(address(0)?);
    let branch =
        |register, if_set| Some(Control::Branch(Branch { register, if_set, target: label()? }));
    Some(match name {
        "endpgm" => Control::End,
        "trap" | "sethalt" => Control::Trap,
        "branch" => Control::Jump(label()?),
        "cbranch_scc0" => branch(SCC, Direction::NotTaken)?,
        "cbranch_scc1" => branch(SCC, Direction::Taken)?,
        "cbranch_vccz" => branch(VCC, Direction::NotTaken)?,
        "cbranch_vccnz" => branch(VCC, Direction::Taken)?,
        "cbranch_execz" => branch(EXEC, Direction::NotTaken)?,
        "cbranch_execnz" => branch(EXEC, Direction::Taken)?,
        "getpc_b64" => Control::GetAddress(operands.scalar_result(0)?),
        "setpc_b64" => {
            let address = Input::Scalars(operands.scalars(0)?);
            Control::Indirect { address, link: None, label: None }
        }
        "add_pc_i64" => {
            let bytes = operands.integer(0)?;
            let bytes = if bytes >> 32 == 0 { (bytes as i32).into() } else { bytes };
            Control::Jump((operands.pc_at)(operands.end.wrapping_add_signed(bytes))?)
        }
        "swappc_b64" | "call_b64" => {
            let address = if name == "call_b64" {
                Input::Constant(address(1)?)
            } else {
                Input::Scalars(operands.scalars(1)?)
            };
            Control::Indirect { address, link: Some(operands.scalar_result(0)?), label: None }
        }
        _ => return None,
    })
}

impl Branch {
    /// One bit: whether its register is other than 0.
    #[inline]
    pub fn condition(self, registers: &RegisterFile) -> Scalar64 {
        if self.register == SCC { registers.scc() } else { registers.lanes(self.register) }.any()
    }

    /// The way that it goes for a condition, or for its stand-in.
    #[inline]
    pub fn direction(self, condition: Scalar64) -> Direction {
        if condition.bits == 1 { self.if_set } else { self.if_set.opposite() }
    }

    #[inline]
    pub fn follow(self, wave: &mut Wave, direction: Direction) {
        if direction == Direction::Taken {
            wave.jump(self.target);
        }
    }
}

impl Control {
    pub fn note_implicit(&self, implicit: &mut Implicit) {
        match *self {
            Self::Branch(Branch { register: SCC, .. }) => implicit.read_scalar(SCC),
            Self::Branch(Branch { register, .. }) => implicit.read_lane_mask(register),
            _ => {}
        }
    }

    #[inline]
    pub fn execute(&self, wave: &mut Wave, tracer: &mut Tracer) -> Executed {
        let listing = tracer.listing;
        let return_address = |wave: &Wave| Scalar64::known(listing.instructions[wave.here()].end());
        match *self {
            Self::End => {
                exit(wave, tracer);
                return Ok(Next::Yield);
            }
            Self::Trap => {
                let is_sure = wave.unknown_branches.is_empty();
                if let Some(mut console) = tracer.recorder.global.console().filter(|_| is_sure) {
                    console.has_trapped = true;
                }
                return Err(Stop::Because("the wave traps, as after a failed assertion"));
            }
            Self::Jump(target) => wave.jump(target),
            Self::Branch(branch) => {
                let condition = branch.condition(&wave.registers);
                if condition.unknown != 0 {
                    return Ok(Next::ChooseBranch);
                }
                branch.follow(wave, branch.direction(condition));
            }
            Self::GetAddress(result) => wave.registers.set_scalars(result, return_address(wave)),
            Self::Indirect { address, link, .. } => {
                let address = wave.registers.number(address);
                if address.unknown != 0 {
                    return Err(Stop::Unknown("the target of this jump", address.taint));
                }
                let target =
                    listing.pc_at(address.bits).filter(|&pc| pc < listing.instructions.len());
                let target =
                    target.ok_or(Stop::Because("the target of this jump is not in the file"))?;
                if let Some(link) = link {
                    wave.registers.set_scalars(link, return_address(wave));
                }
                wave.jump(target);
            }
        }
        Ok(Next::Continue)
    }
}

/// Ends `wave`, which waits for all its counters.
fn exit(wave: &mut Wave, tracer: &mut Tracer) {
    let here = wave.here();
    wave.counters.wait_for_all(here);
    super::barrier::check_exit(wave, tracer);
    tracer.drain_all(wave);
    let site = tracer.site(here);
    tracer.event(wave.agent, &Event::new(site, EventOp::Exit));
    wave.status = Status::Exited;
}
