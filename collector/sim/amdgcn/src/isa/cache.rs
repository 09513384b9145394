//! The instructions that write back or invalidate a cache, and the bits that say how coherent an
//! access is.

use trace_formats::{Event, Op as EventOp, Scope};

use super::operands::Operands;
use crate::arch::caches::{Coherence, Family};
use crate::state::caches::Emptied;
use crate::state::counters::Counter;
use crate::state::tracer::{AccessMode, Tracer};
use crate::state::wave::Wave;
use crate::state::workgroup::Workgroup;

pub struct CacheControl {
    /// Where it takes a place, if anywhere.
    counter: Option<Counter>,
    /// It starts to write back what the L2 of its die holds.
    writes_back: bool,
    empties: Emptied,
}

fn has_bit(operands: &Operands, bit: &str) -> bool {
    operands.modifier(bit).is_some()
}

fn by_scope_bits(operands: &Operands) -> Coherence {
    let has = |bit| has_bit(operands, bit);
    let has_scope = |scope: &str| operands.modifier("scope") == Some(scope);
    match (has("sc1"), has("sc0")) {
        (true, true) => Coherence::System,
        (true, false) => Coherence::Device,
        (false, true) => Coherence::Workgroup,
        _ if has_scope("SCOPE_SYS") => Coherence::System,
        _ if has_scope("SCOPE_DEV") => Coherence::Device,
        _ if has_scope("SCOPE_SE") => Coherence::Workgroup,
        _ => Coherence::Plain,
    }
}

/// That of a load, a store or an atomic.
pub fn coherence(operands: &Operands, mode: AccessMode) -> Coherence {
    let has = |bit| has_bit(operands, bit);
    match (operands.target.features.caches, mode) {
        (Family::Gfx12, _) => by_scope_bits(operands),
        // Before gfx12 an atomic of any scope is the same instruction.
        (_, AccessMode::Atomic) => Coherence::Device,
        (Family::SeveralL2s, _) => by_scope_bits(operands),
        (Family::Gfx10, AccessMode::Read) if has("glc") && !has("dlc") => Coherence::Workgroup,
        (_, AccessMode::Read) if has("glc") => Coherence::Device,
        _ => Coherence::Plain,
    }
}

/// `name` is the mnemonic without its family, such as `wbl2` or `gl0_inv`.
pub fn decode(name: &str, operands: &Operands) -> Option<CacheControl> {
    let scope = by_scope_bits(operands);
    let by_scope = Emptied { near: scope >= Coherence::Workgroup, far: scope >= Coherence::Device };
    let store_counter = Some(super::memory::store_counter(operands.target));
    let verb = name.split('_').next()?;
    let (counter, empties) = match verb {
        "gl0" => (None, Emptied { near: true, far: false }),
        "gl1" => (None, Emptied { near: false, far: true }),
        "wbinvl1" => (Some(Counter::Load), Emptied { near: true, far: true }),
        "inv" => (Some(Counter::Load), by_scope),
        "invl2" => (Some(Counter::Load), Emptied::default()),
        "wbinv" => (store_counter, by_scope),
        "wb" | "wbl2" => (store_counter, Emptied::default()),
        _ => return None,
    };
    let writes_back = verb == "wbl2" && scope >= Coherence::Device;
    Some(CacheControl { counter, writes_back, empties })
}

impl CacheControl {
    /// Whether a plain load after it can see another workgroup's write.
    pub fn acquires(&self) -> bool {
        self.empties.far
    }

    pub fn execute(&self, wave: &mut Wave, group: &mut Workgroup) {
        if group.tracer.recorder.global.is_in_cohort() {
            self.record(wave, group);
        }
        self.counter.into_iter().for_each(|counter| wave.issue(counter, 0));
        if self.writes_back {
            wave.caches.write_back = wave.counters[Counter::Load].issued();
        }
    }

    #[cold]
    fn record(&self, wave: &mut Wave, group: &mut Workgroup) {
        let tracer = &mut group.tracer;
        if self.writes_back {
            tracer.settle(wave);
            record(tracer, wave, EventOp::WriteBack, Scope::Device);
        }
        // An invalidation that overtakes a poll leaves in the cache what is loaded meanwhile.
        let is_too_early = wave.counters[Counter::Load].is_outstanding(wave.caches.observation);
        let before = wave.caches.emptied;
        let near = before.near || self.empties.near;
        let far = before.far || self.empties.far && !is_too_early;
        wave.caches.emptied = Emptied { near, far };
        // Where a workgroup shares its near cache, the trace knows the two as one.
        let is_split = group.caches.is_split;
        let acquires = |it: Emptied| it.far && (it.near || is_split);
        let has_acquired = acquires(wave.caches.emptied) && !acquires(before);
        if has_acquired {
            record(tracer, wave, EventOp::InvalidateCache, Scope::Device);
        }
        if is_split && near && (has_acquired || !before.near) {
            record(tracer, wave, EventOp::InvalidateCache, Scope::Domain);
        }
    }
}

fn record(tracer: &mut Tracer, wave: &Wave, op: EventOp, scope: Scope) {
    let mut event = Event::new(tracer.site(wave.here()), op);
    event.scope = scope;
    tracer.event(wave.agent, &event);
}
