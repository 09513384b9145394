//! `s_waitcnt` and the gfx12 waits for one counter.

use smallvec::SmallVec;
use trace_formats::Activity;

use super::operands::Operands;
use crate::state::counters::Counter;
use crate::state::tracer::Tracer;
use crate::state::wave::Wave;
use crate::text::number;

/// How many operations may stay outstanding on each counter that is waited for.
#[derive(Default)]
pub struct Wait(SmallVec<[(Counter, u8); 4]>);

pub fn decode(name: &str, operands: &Operands) -> Option<Wait> {
    let mut wait = Wait::default();
    let immediate = operands.integer(operands.count().saturating_sub(1));
    match name.split_once('_').map(|(_, counters)| counters) {
        None => match number(operands.text) {
            Some(bits) => wait.add_encoded(bits, operands.target.generation)?,
            None => wait.add_named(operands.text)?,
        },
        Some("idle") => Counter::ALL.into_iter().for_each(|counter| wait.0.push((counter, 0))),
        Some(counters) => match counters.split_once('_') {
            Some((high, low)) => {
                wait.add(high, immediate? >> 8 & 63).and(wait.add(low, immediate? & 63))?
            }
            None => wait.add(counters, immediate?)?,
        },
    }
    Some(wait)
}

impl Wait {
    fn add(&mut self, counter: &str, most: i64) -> Option<()> {
        let most = most.clamp(0, 63) as u8;
        // Scalar loads return in any order, so only 0 proves one of them done.
        let scalar = (most == 0).then_some((Counter::Scalar, 0));
        match counter {
            "lgkmcnt" => self.0.extend([(Counter::Lds, most)].into_iter().chain(scalar)),
            "kmcnt" => self.0.extend(scalar),
            "dscnt" => self.0.push((Counter::Lds, most)),
            "vmcnt" | "loadcnt" => self.0.push((Counter::Load, most)),
            "vscnt" | "storecnt" => self.0.push((Counter::Store, most)),
            "expcnt" => {}
            _ => return None,
        }
        Some(())
    }

    fn add_named(&mut self, text: &str) -> Option<()> {
        text.strip_suffix(')')?.split(')').try_for_each(|part| {
            let (counter, most) = part.trim_start_matches([' ', '\t', '&', ',']).split_once('(')?;
            self.add(counter.trim().trim_end_matches("_sat"), number(most)?)
        })
    }

    fn add_encoded(&mut self, bits: i64, generation: u32) -> Option<()> {
        let (vector, lgkm) = match generation {
            9 => (bits & 15 | bits >> 10 & 48, bits >> 8 & 15),
            10 => (bits & 15 | bits >> 10 & 48, bits >> 8 & 63),
            _ => (bits >> 10 & 63, bits >> 4 & 63),
        };
        self.add("vmcnt", vector).and(self.add("lgkmcnt", lgkm))
    }

    #[inline]
    pub fn execute(&self, wave: &mut Wave, tracer: &mut Tracer) {
        let here = wave.here();
        let mut longest = None;
        for &(counter, most) in &self.0 {
            let cycle = wave.counters[counter].wait(most.into(), here);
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
