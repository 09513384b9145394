//! Who ended a wait: the last signal on its object that took effect while it lasted.
//!
//! Timings come in any order, so the signals are sorted first. A long trace is taken in stretches
//! of time, which bounds memory. Clocks that disagree between agents give wrong names.

use trace_formats::{Activity, AgentId, Group, ObjectId, ObjectKind, SiteId, Source, Timing};

use super::for_each_timing;

/// About how many signals one stretch of time holds.
const SIGNALS_AT_ONCE: usize = 1 << 20;

/// An arrival, post, get, send or unlock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Signal {
    /// What it works on.
    pub object: ObjectId,
    /// The cycle at which it took effect.
    pub cycle: u64,
    /// Who gave it.
    pub agent: AgentId,
    /// Where.
    pub site: SiteId,
}

impl Signal {
    fn of(timing: &Timing) -> Option<Self> {
        let (object, cycle) = match timing.activity {
            Activity::Signal(object) => (object, timing.begin.saturating_add(timing.cycles?)),
            Activity::Meet(object) => (object, timing.begin),
            _ => return None,
        };
        Some(Self { object, cycle, agent: timing.agent, site: timing.site })
    }
}

/// Passes each wait of a group that took time to `visit`, with the signal that ended it, if one
/// did.
pub fn for_each_ended_wait(
    source: &dyn Source,
    index: usize,
    group: &Group,
    visit: impl FnMut(&Timing, Signal),
) {
    in_stretches(source, index, group, SIGNALS_AT_ONCE, visit);
}

fn in_stretches(
    source: &dyn Source,
    index: usize,
    group: &Group,
    at_once: usize,
    mut visit: impl FnMut(&Timing, Signal),
) {
    let mut next = Some(0);
    let mut signals = Vec::new();
    while let Some(first) = next {
        let (stretch, last) = earliest_signals(source, index, group, first, at_once);
        signals.extend(stretch);
        if signals.is_empty() {
            return;
        }
        signals.sort_unstable();
        // Whoever reads the timings for their own sake reports the faults among them.
        _ = for_each_timing(source, index, group, |timing| {
            if let Some((object, end)) =
                end_of_wait(timing).filter(|(_, end)| (first..=last).contains(end))
                && let Some(signal) = ender(group, &signals, timing, object, end)
            {
                visit(timing, signal);
            }
        });
        signals = signals.chunk_by(|a, b| a.object == b.object).flat_map(still_needed).collect();
        next = last.checked_add(1);
    }
}

/// The signals from cycle `first` to the cycle that is returned with them.
fn earliest_signals(
    source: &dyn Source,
    index: usize,
    group: &Group,
    first: u64,
    at_once: usize,
) -> (Vec<Signal>, u64) {
    let mut signals = Vec::new();
    let mut last = u64::MAX;
    let mut room = 2 * at_once;
    _ = for_each_timing(source, index, group, |timing| {
        signals.extend(Signal::of(timing).filter(|signal| (first..=last).contains(&signal.cycle)));
        if signals.len() >= room {
            last = signals.select_nth_unstable_by_key(at_once, |signal| signal.cycle).1.cycle;
            signals.retain(|signal| signal.cycle <= last);
            room = 2 * signals.len();
        }
    });
    (signals, last)
}

/// Of one object's signals, those that can end a later wait: the last, and the last by anyone else.
fn still_needed(signals: &[Signal]) -> impl Iterator<Item = Signal> {
    let last = signals.last();
    let other = signals.iter().rfind(|signal| last.is_some_and(|last| last.agent != signal.agent));
    other.into_iter().chain(last).copied()
}

fn end_of_wait(timing: &Timing) -> Option<(ObjectId, u64)> {
    let (Activity::Wait(object) | Activity::Meet(object)) = timing.activity else { return None };
    Some((object, timing.begin.saturating_add(timing.cycles.filter(|&cycles| cycles > 0)?)))
}

fn ender(
    group: &Group,
    signals: &[Signal],
    wait: &Timing,
    object: ObjectId,
    end: u64,
) -> Option<Signal> {
    let before = &signals
        [..signals.partition_point(|signal| (signal.object, signal.cycle) <= (object, end))];
    let mut during =
        before.iter().rev().take_while(|it| it.object == object && it.cycle >= wait.begin);
    let last = *during.next()?;
    // The waiter may be the last to reach a barrier. Elsewhere its own signals go the other way.
    let may_be_own = matches!(
        group.objects[object.index()].kind,
        ObjectKind::Barrier { .. } | ObjectKind::PhaseBarrier { .. }
    );
    if may_be_own || last.agent != wait.agent {
        return Some(last);
    }
    during.find(|signal| signal.agent != wait.agent).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_trace(random: &mut fastrand::Rng) -> String {
        let mut text = String::from("agent a0..3\nbarrier b\nsemaphore s\n");
        for _ in 0..60 {
            let activity =
                ["meet b", "wait s", "signal s", "wait b", "signal b"][random.usize(..5)];
            let agent = random.u8(..3);
            let begin = random.u8(..100);
            let cycles = random.u8(..30);
            text += &format!("a{agent} time {activity} begin={begin} cycles={cycles}\n");
        }
        text
    }

    /// Compares every wait with every signal.
    fn plain(timings: &[Timing]) -> Vec<(SiteId, Signal)> {
        let ended = |wait: &Timing| {
            let (object, end) = end_of_wait(wait)?;
            let signals = timings.iter().filter_map(Signal::of);
            let during =
                signals.filter(|it| it.object == object && (wait.begin..=end).contains(&it.cycle));
            Some((
                wait.site,
                during.filter(|it| object == ObjectId(0) || it.agent != wait.agent).max()?,
            ))
        };
        timings.iter().filter_map(ended).collect()
    }

    #[test]
    fn stretches_of_any_size_agree_with_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let trace = trace_formats::text::parse(&random_trace(&mut random)).unwrap();
            let group = trace.group(0).unwrap();
            let mut timings = Vec::new();
            for_each_timing(&trace, 0, &group, |timing| timings.push(*timing)).unwrap();
            for at_once in [1, 5, 1000] {
                let mut found = Vec::new();
                in_stretches(&trace, 0, &group, at_once, |wait, signal| {
                    found.push((wait.site, signal))
                });
                found.sort();
                assert!(!found.is_empty());
                assert_eq!(found, plain(&timings));
            }
        }
    }
}
