//! `s_waitcnt` and the gfx12 waits for one counter.

use smallvec::SmallVec;
use trace_formats::Activity;

use super::operands::Operands;
use crate::arch::counts::wait_counts;
use crate::arch::registers::NULL;
use crate::arch::target::Target;
use crate::code::{number, split_outside};
use crate::state::counters::Counter;
use crate::state::tracer::Tracer;
use crate::state::wave::Wave;

#[derive(Default)]
pub struct Wait {
    /// How many operations may stay outstanding on each counter that is waited for.
    counts: SmallVec<[(Counter, u8); 4]>,
    /// A scalar register that is added to those.
    register: Option<u16>,
}

pub fn decode(name: &str, operands: &Operands) -> Option<Wait> {
    let mut wait = Wait::default();
    let target = operands.target;
    let immediate = operands.integer(operands.count().saturating_sub(1));
    match name.split_once('_').map(|(_, counters)| counters) {
        // gfx12 keeps the old instruction, but ignores its operand.
        None if target.generation >= 12 => wait.add_all(target),
        None => match number(operands.text) {
            Some(bits) => (wait_counts(bits as u32, target.generation).iter())
                .try_for_each(|&(counter, most, _)| wait.add(counter, most.into(), target))?,
            None => {
                (named_counts(operands.text)?.into_iter()).try_for_each(|(counter, most)| {
                    wait.add(counter.trim_end_matches("_sat"), most, target)
                })?
            }
        },
        Some("idle") => wait.add_all(target),
        Some(counters) => match counters.split_once('_') {
            Some((high, low)) => {
                wait.add(high, immediate? >> 8 & 63, target)?;
                wait.add(low, immediate? & 63, target)?
            }
            None => wait.add(counters, immediate?, target)?,
        },
    }
    wait.register = operands.scalars(0).map(|it| it.first).filter(|&register| register != NULL);
    Some(wait)
}

/// Reads a list such as `vmcnt(2*N) & lgkmcnt(0)`.
pub fn named_counts(text: &str) -> Option<Vec<(&str, i64)>> {
    let mut counts = Vec::new();
    let mut name = "";
    for part in split_outside(text, |_, byte| matches!(byte, b'&' | b',' | b' ')) {
        let (own, count) = part.split_at(part.find('(').unwrap_or(part.len()));
        name = if own.is_empty() { name } else { own };
        if !count.is_empty() {
            counts.push((name, number(count)?));
        }
    }
    text.ends_with(')').then_some(counts)
}

impl Wait {
    fn add(&mut self, counter: &str, most: i64, target: &Target) -> Option<()> {
        let counters: &[Counter] = match counter {
            "lgkmcnt" => &[Counter::Lds, Counter::Scalar],
            "kmcnt" => &[Counter::Scalar],
            "dscnt" => &[Counter::Lds],
            "vmcnt" | "loadcnt" => &[Counter::Load],
            "vscnt" | "storecnt" => &[Counter::Store],
            "asynccnt" if target.features.is_cdna5 => &[Counter::AsyncLoad, Counter::AsyncStore],
            "tensorcnt" if target.features.is_cdna5 => &[Counter::Tensor],
            "expcnt" => &[],
            _ => return None,
        };
        // Scalar loads return in any order, so only 0 proves one of them done.
        let proved = counters.iter().filter(|&&counter| most == 0 || counter != Counter::Scalar);
        self.counts.extend(proved.map(|&counter| (counter, most.clamp(0, 63) as u8)));
        Some(())
    }

    fn add_all(&mut self, target: &Target) {
        self.counts.extend(Counter::of(target).iter().map(|&counter| (counter, 0)));
    }

    /// How many operations it leaves outstanding on `counter`, if it names that.
    pub fn count(&self, counter: Counter) -> Option<u8> {
        self.counts.iter().find(|it| it.0 == counter).map(|it| it.1)
    }

    #[inline]
    pub fn execute(&self, wave: &mut Wave, tracer: &mut Tracer) {
        let here = wave.here();
        let mut longest = None;
        let added = self.register.map(|register| wave.registers.scalar(register));
        let added = added.map_or(0, |it| if it.unknown == 0 { it.bits & 63 } else { 63 });
        for &(counter, most) in &self.counts {
            let most = u64::from(most) + u64::from(added);
            if most > 0 && wave.counters.is_out_of_order(counter) {
                continue;
            }
            let cycle = wave.counters[counter].wait(most, here);
            // Even a wait that finds nothing of its own covers what it follows of other waves.
            if !wave.counters[Counter::Load].is_outstanding(wave.caches.write_back) {
                wave.caches.unsettled[counter as usize] = Some(here);
            }
            let Some(cycle) = cycle else { continue };
            longest = longest.filter(|&(other, _)| other > cycle).or(Some((cycle, counter)));
            if most == 0 {
                wave.scoreboard.release(counter, &wave.counters);
            }
        }
        if let Some((cycle, counter)) = longest {
            tracer.stall(wave, Activity::Drain(counter.queue()), Some(cycle));
        }
    }
}
