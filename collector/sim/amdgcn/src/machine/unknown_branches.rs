//! Branches on unknown values.
//!
//! One is followed only if neither side writes LDS or synchronises before the two meet again, and
//! at most one reads LDS. That one runs, or else the one that the stand-ins choose. Where they
//! meet, whatever either could have written is unknown: registers, private and global memory.

use trace_device::Taint;

use crate::arch::registers::{EXEC, Input, RegisterRange, SCC};
use crate::isa::control::{Branch, Control};
use crate::isa::global::Role;
use crate::isa::unknown_stores::{MaybeRun, taint_all_global, taint_spill, taint_store};
use crate::isa::{Op, Stop};
use crate::program::{BranchRegion, BranchRegions, Program};
use crate::state::value::Scalar32;
use crate::state::wave::{Direction, UnknownBranch};
use crate::state::workgroup::Context;

/// How often a loop on unknown values goes round by its stand-ins before it is left.
const TRIPS_BY_STAND_IN: u32 = 4;
/// How often a wave may go round loops under an unknown `exec` that have no recognised way out.
const MAX_TRIPS_UNDER_UNKNOWN_EXEC: u32 = 1 << 12;
/// How far before a loop's branch its write of `exec` is looked for.
const LATCH_INSTRUCTIONS: usize = 64;

/// Takes the wave on from the branch that it is at, whose condition is unknown.
#[cold]
pub fn choose(
    program: &Program,
    regions: &BranchRegions,
    context: &mut Context,
) -> Result<(), Stop> {
    let pc = context.wave.here();
    let Op::Control(Control::Branch(branch)) = program.instructions[pc].op else {
        unreachable!("only a branch asks for its way to be chosen")
    };
    let region = regions.of(program, pc);
    let direction = if branch.register == EXEC {
        choose_by_lanes(program, &region, branch, context)?
    } else {
        choose_by_condition(&region, branch, context)?
    };
    branch.follow(context.wave, direction);
    Ok(())
}

/// Fails unless the trace would say no more if the other side of the branch had run.
fn require_unchecked(region: &BranchRegion, taint: Taint, context: &Context) -> Result<(), Stop> {
    let may_retry_for_ever = region.retries && !taint.lets_a_retry_end();
    // A read of a flag would order what it may not.
    let may_read_a_flag = region.reading_side.is_some() && !context.group.flags.is_empty();
    if region.is_checked || may_retry_for_ever || may_read_a_flag {
        return Err(Stop::Unknown("this branch", taint));
    }
    Ok(())
}

fn choose_by_condition(
    region: &BranchRegion,
    branch: Branch,
    context: &mut Context,
) -> Result<Direction, Stop> {
    let condition = branch.condition(&context.wave.registers);
    require_unchecked(region, condition.taint, context)?;
    let pc = context.wave.here();
    let lanes = context.wave.registers.exec().possible();
    let by_stand_in = branch.direction(condition);
    let branches = &mut context.wave.unknown_branches;
    let index = branches.iter().position(|open| open.pc == pc).unwrap_or_else(|| {
        let join = region.join;
        let taint = Taint::KNOWN;
        branches.push(UnknownBranch { pc, join, taint, lanes, trips: 0, direction: by_stand_in });
        branches.len() - 1
    });
    let open = &mut branches[index];
    open.trips += 1;
    open.taint = open.taint.join(condition.taint);
    let must_leave = open.trips > TRIPS_BY_STAND_IN || region.is_one_way;
    open.direction =
        region.reading_side.unwrap_or(if must_leave { region.shortest } else { by_stand_in });
    Ok(open.direction)
}

/// The way on from a branch on `exec`, when it is unknown whether any lane is active.
///
/// Code under such a mask is simply run, since it changes only lanes that may be active. A loop
/// would never end that way, so all its lanes are made to leave it.
fn choose_by_lanes(
    program: &Program,
    region: &BranchRegion,
    branch: Branch,
    context: &mut Context,
) -> Result<Direction, Stop> {
    if !region.loops {
        return Ok(branch.if_set);
    }
    let exec = context.wave.registers.exec();
    let before = program.instructions[..context.wave.here()].iter().rev().take(LATCH_INSTRUCTIONS);
    let latch = before.map(|instruction| &instruction.op).find_map(|op| match op {
        Op::Scalar(op) if op.writes_exec() => Some(op),
        _ => None,
    });
    let Some(leaving) = latch.and_then(|latch| latch.leaving_lanes()) else {
        context.wave.trips_under_unknown_exec += 1;
        if context.wave.trips_under_unknown_exec >= MAX_TRIPS_UNDER_UNKNOWN_EXEC {
            return Err(Stop::Unknown("this branch", exec.taint));
        }
        return Ok(branch.if_set);
    };
    require_unchecked(region, exec.taint, context)?;
    let registers = &mut context.wave.registers;
    let all_lanes_of_loop = [0, 1].map(|word| {
        let gone = registers.word(Input::Scalars(leaving.mask), word);
        let active = registers.scalar(EXEC + word);
        registers.truth_tables.combine(gone, active, |gone, active| gone | active)
    });
    taint_region(program, region, &Direction::BOTH, exec.taint, exec.possible(), context);
    let registers = &mut context.wave.registers;
    for (word, register) in (0..2).zip(leaving.mask.iter()) {
        if leaving.accumulates {
            registers.set_scalar(register, all_lanes_of_loop[usize::from(word)]);
        }
        registers.set_scalar(EXEC + word, Scalar32::known(0));
    }
    Ok(branch.if_set.opposite())
}

/// Closes the wave's innermost unknown branches, for as long as `has_ended` accepts them.
#[cold]
pub fn close(
    program: &Program,
    regions: &BranchRegions,
    context: &mut Context,
    has_ended: impl Fn(&UnknownBranch) -> bool,
) {
    while let Some(open) = context.wave.unknown_branches.pop_if(|open| has_ended(open)) {
        let region = regions.of(program, open.pc);
        // A store that did run has the branch's taint already, but a loop may have gone on.
        let skipped =
            if region.loops { &Direction::BOTH[..] } else { &[open.direction.opposite()] };
        taint_region(program, &region, skipped, open.taint, open.lanes, context);
    }
}

/// Makes unknown whatever `region` may write, except `exec`, which compiled code puts back.
fn taint_region(
    program: &Program,
    region: &BranchRegion,
    skipped: &[Direction],
    taint: Taint,
    lanes: u64,
    context: &mut Context,
) {
    let code = MaybeRun { taint, lanes, writes: &region.writes };
    for direction in Direction::BOTH {
        let is_skipped = skipped.contains(&direction);
        for &pc in region.global_accesses[direction as usize].iter().filter(|_| is_skipped) {
            // A retry touches what its first try did.
            if !matches!(&program.instructions[pc].op, Op::Memory(op) if op.role == Role::Retry) {
                context.group.tracer.note_unplaced(pc, taint);
            }
        }
        for &pc in region.stores(direction) {
            match &program.instructions[pc].op {
                Op::Memory(store) => {
                    taint_spill(context, &store.addressing, store.transfer.bytes(), code);
                    if is_skipped {
                        taint_store(context, &store.addressing, store.transfer.bytes(), code);
                    }
                }
                _call if is_skipped => taint_all_global(context),
                _call => {}
            }
        }
    }
    let exec = RegisterRange::new(EXEC, 2).scalar_slots();
    let written = region.writes.iter().chain(RegisterRange::new(SCC, 1).scalar_slots());
    for slot in written.filter(|slot| !exec.contains(slot)) {
        context.wave.registers.taint(slot, taint, lanes);
    }
}
