//! Runs a [clause](crate::program::clauses) as a whole, where its instructions move only unknown
//! data. So does most of the inner loop of a long GEMM whose LDS addresses stay the same.
//!
//! Invariant: a clause leaves the wave and the trace as its single steps would. One that cannot be
//! sure of that leaves them for those steps.

use crate::program::clauses::{Clause, LdsClause, Work};
use crate::state::counters::Counter;
use crate::state::tracer::count_access;
use crate::state::value::{Products, StandIns};
use crate::state::wave::Wave;
use crate::state::workgroup::{CachedAccess, Workgroup};

/// Runs the clause that starts at the current instruction, and says whether it could. The wave's
/// modes must be the usual ones.
#[inline(never)]
pub fn run(clause: &Clause, wave: &mut Wave, group: &mut Workgroup) -> bool {
    // Single steps compute stand-ins, notice a join inside the clause, and report hazards.
    let is_free = group.stand_ins == StandIns::Dropped
        && wave.unknown_branches.is_empty()
        && !wave.scoreboard.confirm_any(&clause.touches, &wave.counters);
    match &clause.work {
        _ if !is_free => return false,
        Work::Products { sums, cycles } if group.products == Products::None => {
            sums.iter().for_each(|&range| wave.registers.forget_sums(range));
            wave.clock.advance(*cycles);
        }
        Work::Lds(clause) if run_lds(clause, wave, group).is_some() => {}
        _ => return false,
    }
    wave.pc += clause.instructions - 1;
    true
}

/// Each instruction must repeat its last access, to bytes of which nothing is known.
#[inline]
fn run_lds(clause: &LdsClause, wave: &mut Wave, group: &mut Workgroup) -> Option<()> {
    let Workgroup { tracer, lds, cached_accesses, facts, flags, .. } = group;
    let exec = wave.registers.exec();
    let lanes = exec.bits;
    // Only single steps handle an unknown lane, the bytes of flags and a read of unwritten ones.
    // With no lane, the key would be that of an instruction which has never run.
    if exec.unknown != 0 || lanes == 0 || !flags.is_empty() || tracer.unwritten.is_some() {
        return None;
    }
    tracer.drain_others(wave, Counter::Lds);
    let first = wave.agent.index() * facts.lds_instructions + clause.first_number;
    let cached = &cached_accesses[first..][..clause.addresses.len()];
    let era = tracer.recorder.writer.era(wave.agent);
    let repeats = |(cached, &address): (&CachedAccess, &u16)| {
        cached.key == (wave.registers.version(address), lanes, era)
            && lds.has_no_bits(&cached.range)
    };
    if !cached.iter().zip(&clause.addresses).all(repeats) {
        return None;
    }
    if clause.results.is_empty() {
        if cached.iter().any(|it| tracer.may_want_digests(wave, it.access)) {
            return None;
        }
        lds.origin = wave.registers.join_unknown(&clause.data, lds.origin, lanes)?;
    } else {
        let number = wave.counters[Counter::Lds].issued() + 1;
        wave.scoreboard.own_in_turn(Counter::Lds, number, &clause.results, &clause.data);
        clause.data.iter().for_each(|&range| wave.registers.forget(range, lds.origin, lanes));
    }
    for (pc, cached) in (wave.here()..).zip(cached) {
        wave.clock.advance(clause.pitch);
        count_access(wave, Counter::Lds, cached.access);
        wave.counters.issue(Counter::Lds, pc, lanes, wave.clock.now());
    }
    tracer.recorder.writer.accesses(wave.agent, cached.iter().map(|it| it.access.id));
    Some(())
}
