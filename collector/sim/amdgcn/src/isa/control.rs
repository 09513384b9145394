//! Branches, calls and the end of a wave.
//!
//! A branch on an unknown value is followed only if neither side writes LDS or synchronises before
//! the two meet again, and at most one reads LDS. That one runs, or else the one that the stand-ins
//! choose. Where they meet, whatever either could have written is unknown.

use std::sync::Arc;

use trace_sim::Taint;

use super::{Decoded, Input, Op, Operands};
use crate::flow::Region;
use crate::machine::registers::{EXEC, Registers, SCC, Scalar, VCC};
use crate::machine::{Mask, Next, Step, Wave, Workgroup};
use crate::program::{code_address, code_index};

/// How often a loop on unknown values goes round by its stand-ins before it is left.
const GUARDED_TURNS: u32 = 4;
/// How often a wave may go round loops under an unknown `exec` that have no recognised way out.
const BLIND_TURNS: u32 = 1 << 12;

pub enum Control {
    End,
    Trap,
    Jump(usize),
    /// Taken if `register`, a lane mask or `scc`, being other than 0 is `nonzero`.
    Branch {
        register: u16,
        nonzero: bool,
        target: usize,
    },
    GetAddress(Registers),
    /// A call if it has a `link`; a long branch if it has a `label`; otherwise a return.
    Indirect {
        address: Input,
        link: Option<Registers>,
        label: Option<usize>,
    },
}

/// A branch on an unknown value whose sides have not met yet.
pub struct Guard {
    pub region: Arc<Region>,
    pub taint: Taint,
    lanes: u64,
    turns: u32,
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let label = |index| {
        operands.integer(index).map(|address| code_index(address as u64)).filter(|&i| i < 1 << 24)
    };
    let branch = |register, nonzero| Some(Control::Branch { register, nonzero, target: label(0)? });
    Some(Op::Control(match name {
        "endpgm" => Control::End,
        "trap" | "sethalt" => Control::Trap,
        "branch" => Control::Jump(label(0)?),
        "cbranch_scc0" | "cbranch_scc1" => branch(SCC, name.ends_with('1'))?,
        "cbranch_vccz" | "cbranch_vccnz" => branch(VCC, name.ends_with("nz"))?,
        "cbranch_execz" | "cbranch_execnz" => branch(EXEC, name.ends_with("nz"))?,
        "getpc_b64" | "get_pc_i64" => Control::GetAddress(operands.scalar_result(0)?),
        "setpc_b64" | "set_pc_i64" => Control::Indirect {
            address: Input::Scalars(operands.scalars(0)?),
            link: None,
            label: None,
        },
        "swappc_b64" | "swap_pc_i64" | "call_b64" => {
            let address = operands.uniform(1, super::operands::Type::parse("b64")?)?;
            Control::Indirect { address, link: Some(operands.scalar_result(0)?), label: None }
        }
        _ => return None,
    }))
}

impl Control {
    #[inline]
    pub fn execute(&self, group: &mut Workgroup, wave: &mut Wave) -> Step {
        match *self {
            Self::End => {
                group.exit(wave);
                return Ok(Next::Yield);
            }
            Self::Trap => return Err("the wave traps, as after a failed assertion".into()),
            Self::Jump(target) => wave.pc = target,
            Self::Branch { register, nonzero, target } => {
                let value = if register == SCC { wave.scc() } else { wave.lanes(register) }.any();
                let taken = match (value.unknown, register) {
                    (0, _) => (value.bits == 1) == nonzero,
                    (_, EXEC) => follow_unknown_lanes(group, wave)? == nonzero,
                    _ => follow_unknown_condition(
                        group,
                        wave,
                        (value.bits == 1) == nonzero,
                        value.taint,
                    )?,
                };
                wave.pc = if taken { target } else { wave.pc };
            }
            Self::GetAddress(result) => {
                wave.set_scalars(result, Mask::known(code_address(wave.pc)))
            }
            Self::Indirect { address, link, .. } => {
                let address = wave.number(address);
                if address.unknown != 0 {
                    return Err(group.unknown("the target of this jump", address.taint));
                } else if code_index(address.bits) >= group.kernel.program.instructions.len() {
                    return Err("the target of this jump is not in the file".into());
                }
                link.into_iter()
                    .for_each(|link| wave.set_scalars(link, Mask::known(code_address(wave.pc))));
                wave.pc = code_index(address.bits);
            }
        }
        Ok(Next::Continue)
    }
}

fn require_unchecked(group: &Workgroup, region: &Region, taint: Taint) -> Result<(), Box<str>> {
    // A retry on unknown data succeeds in the end, but one on a lock that was never set up may not.
    let blind_lock = region.retries && taint.without_bits() == Taint::UNINITIALISED.without_bits();
    let may_poll = region.reads_if_taken.is_some() && !group.flags.is_empty();
    if region.is_checked || blind_lock || may_poll {
        Err(group.unknown("this branch", taint))
    } else {
        Ok(())
    }
}

/// Whether to take a branch whose condition is unknown, and whose stand-in says `taken`.
#[cold]
fn follow_unknown_condition(
    group: &Workgroup,
    wave: &mut Wave,
    taken: bool,
    taint: Taint,
) -> Result<bool, Box<str>> {
    let region = group.kernel.regions.of(&group.kernel.program, wave.here());
    require_unchecked(group, &region, taint)?;
    let index =
        wave.guards.iter().position(|guard| Arc::ptr_eq(&guard.region, &region)).unwrap_or_else(
            || {
                wave.guards.push(Guard {
                    region: region.clone(),
                    taint,
                    lanes: wave.exec().possible(),
                    turns: 0,
                });
                wave.guards.len() - 1
            },
        );
    let guard = &mut wave.guards[index];
    guard.turns = guard.turns + 1;
    guard.taint = guard.taint.join(taint);
    let must_leave = guard.turns > GUARDED_TURNS || region.one_way;
    Ok(region.reads_if_taken.unwrap_or(if must_leave { region.taken_is_shorter } else { taken }))
}

/// Ends the guards whose sides meet at the next instruction.
#[cold]
pub fn leave_guards(group: &mut Workgroup, wave: &mut Wave) {
    while let Some(guard) = wave.guards.pop_if(|guard| guard.region.join == wave.pc) {
        distrust_region(group, wave, &guard.region, guard.taint, guard.lanes);
    }
}

/// Makes unknown whatever `region` may write, except `exec`, which compiled code puts back.
fn distrust_region(
    group: &mut Workgroup,
    wave: &mut Wave,
    region: &Region,
    taint: Taint,
    lanes: u64,
) {
    for &index in &region.spills {
        if let Op::Memory(store) = &group.kernel.program.instructions[index].op {
            store.distrust_spill(group, wave, taint, lanes);
        }
    }
    let exec = Registers::new(EXEC, 2).scalar_slots();
    let written = region.writes.iter().chain(Registers::new(SCC, 1).scalar_slots());
    written.filter(|slot| !exec.contains(slot)).for_each(|slot| wave.distrust(slot, taint, lanes));
}

/// Whether to go on as if some lane were active, when that is unknown.
///
/// Code under such a mask is simply run, since it changes only lanes that may be active. A loop
/// would never end that way, so all its lanes are made to leave it.
#[cold]
fn follow_unknown_lanes(group: &mut Workgroup, wave: &mut Wave) -> Result<bool, Box<str>> {
    let program = &group.kernel.program;
    let exec = wave.exec();
    let region = group.kernel.regions.of(program, wave.here());
    if !region.loops {
        return Ok(true);
    }
    let scalar_ops = program.instructions[..wave.here()].iter().rev().take(64).filter_map(
        |before| match &before.op {
            Op::Scalar(op) => Some(op),
            _ => None,
        },
    );
    let Some((gone, accumulates)) =
        { scalar_ops }.find(|op| op.writes_exec()).and_then(|op| op.removed_lanes())
    else {
        wave.blind_turns += 1;
        return if wave.blind_turns < BLIND_TURNS {
            Ok(true)
        } else {
            Err(group.unknown("this branch", exec.taint))
        };
    };
    require_unchecked(group, &region, exec.taint)?;
    let all_gone = [0, 1].map(|word| {
        let gone = wave.word(Input::Scalars(gone), word);
        let left = wave.scalar(EXEC + word);
        wave.formulas.combine(gone, left, |gone, left| gone | left)
    });
    distrust_region(group, wave, &region, exec.taint, exec.possible());
    for (word, register) in (0..2).zip(gone.iter()) {
        if accumulates {
            wave.set_scalar(register, all_gone[usize::from(word)]);
        }
        wave.set_scalar(EXEC + word, Scalar::known(0));
    }
    Ok(false)
}
