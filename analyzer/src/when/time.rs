//! Finds the timing of an operation. The n-th execution of an instruction has its n-th timing.

use rustc_hash::FxHashMap;
use trace_formats::{Activity, AgentId, SiteId, Timing};

use super::{Located, Query};
use crate::cursor::Streams;

pub fn add_cycles(streams: Streams, queries: &[Query], located: &mut [Option<Located>]) {
    // A modelled time says nothing of when a flaw showed.
    if queries.is_empty() || streams.names.header.time.is_none_or(|time| time.modelled) {
        return;
    }
    let mut totals = FxHashMap::<(AgentId, SiteId), u64>::default();
    if located.iter().flatten().any(|it| it.when.is_after_loss) {
        each_timing(streams, |timing| *totals.entry((timing.agent, timing.site)).or_default() += 1);
    }
    let mut wanted = FxHashMap::<(AgentId, SiteId), (u64, Vec<(u64, usize)>)>::default();
    for (index, (query, answer)) in queries.iter().zip(&*located).enumerate() {
        let Some(Located { timed: Some(timed), when, .. }) = answer else { continue };
        let key = (query.point.agent, timed.site);
        // A wait whose start was lost has no timing, so after a loss the two are paired from the
        // end.
        let number = match when.is_after_loss {
            true => {
                totals.get(&key).and_then(|all| all.checked_sub(timed.executions - timed.round))
            }
            false => Some(timed.round),
        };
        wanted.entry(key).or_default().1.extend(number.map(|number| (number, index)));
    }
    each_timing(streams, |timing| {
        let Some((seen, numbers)) = wanted.get_mut(&(timing.agent, timing.site)) else { return };
        for &(_, index) in numbers.iter().filter(|(number, _)| number == seen) {
            if let Some(Located { timed: Some(timed), when, .. }) = &mut located[index] {
                let elapsed = if timed.is_own { 0 } else { timing.cycles.unwrap_or(0) };
                when.cycle = Some(timing.begin.saturating_add(elapsed));
            }
        }
        *seen += 1;
    });
}

/// Visits the timings of operations on objects.
fn each_timing(streams: Streams, mut visit: impl FnMut(&Timing)) {
    let is_of_an_operation = |timing: &&Timing| {
        matches!(timing.activity, Activity::Wait(_) | Activity::Signal(_) | Activity::Meet(_))
    };
    // Timings decide no verdict, so damaged ones only leave findings with no time.
    _ = streams.source.timings(streams.index, &mut |timings| {
        timings.iter().filter(is_of_an_operation).for_each(&mut visit)
    });
}
