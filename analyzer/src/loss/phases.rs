//! Numbers each agent's arrivals and waits on a phase barrier, from counts alone.
//!
//! That works where the use is regular: each agent makes the same share of every phase's arrivals,
//! and a waiter waits for every phase in turn. Both are tested, and irregular use gets no numbers.

use std::collections::BTreeMap;

use trace_formats::AgentId;

use super::survey::{Counts, ObjectUse, Usage};

/// How the arrivals of one phase are shared among the agents.
#[derive(Debug)]
pub struct Shares {
    /// The arrivals that complete a phase.
    pub count: u32,
    pub of: BTreeMap<AgentId, u32>,
}

impl Shares {
    /// `count` is missing if the barrier's initialisation was lost.
    pub fn new(object: &ObjectUse, count: Option<u32>) -> Option<Self> {
        let arrivers = object.users.iter().filter(|(_, usage)| usage.known().given > 0);
        let arrivals: u64 = arrivers.clone().map(|(_, it)| u64::from(it.known().given)).sum();
        let is_alone = arrivers.clone().count() == 1;
        let share = |usage: &Usage| match (count, usage.total) {
            (Some(count), _) if is_alone => Some(count),
            (Some(count), Some(total)) => {
                let proportion = f64::from(total.given) / arrivals as f64;
                Some((proportion * f64::from(count)).round() as u32)
            }
            (None, Some(total)) => share_from_waits(object, usage, total.given),
            // Windows differ in length, so their proportions say nothing.
            (_, None) => Some(usage.least_burst.unwrap_or(1)),
        };
        let of = arrivers.map(|(&agent, usage)| Some((agent, share(usage)?)));
        let of: BTreeMap<_, _> = of.collect::<Option<_>>()?;
        let sum = of.values().try_fold(0u32, |sum, &share| sum.checked_add(share))?;
        let count = count.unwrap_or(sum);
        let is_regular =
            count > 0 && (sum == count || of.is_empty()) && of.values().all(|&share| share > 0);
        is_regular.then_some(Self { count, of })
    }
}

/// An agent's share where the count was lost with the initialisation, if only one share fits.
///
/// The waiters have seen some number of phases end. The agent has arrived for those, and perhaps
/// for one more, and it makes the arrivals between two of its waits in one phase.
fn share_from_waits(object: &ObjectUse, arriver: &Usage, given: u32) -> Option<u32> {
    let seen_to_end = |usage: &Usage| {
        let lost = usage.total?.taken.checked_sub(usage.surviving.taken)?;
        let first = first_awaited(usage, lost).filter(|_| !usage.repeats_parity)?;
        u32::try_from(first + i64::from(usage.surviving.taken)).ok()
    };
    let ended = object.users.values().filter_map(seen_to_end).max()?;
    let burst = arriver.least_burst.unwrap_or(1);
    let candidates = [ended, ended.checked_add(1)?].into_iter();
    let mut shares = candidates
        .filter(|&phases| phases > 0 && given.is_multiple_of(phases))
        .map(|phases| given / phases)
        .filter(|share| share.is_multiple_of(burst));
    shares.next().filter(|_| shares.next().is_none())
}

/// The phase that an agent's first surviving wait means, given how many it made before. A first
/// wait for parity 1 passes on a fresh barrier, and so means phase -1.
pub fn first_awaited(usage: &Usage, lost_waits: u32) -> Option<i64> {
    let is_in_step = usage.first_parity? == (lost_waits % 2 == 1);
    Some(i64::from(lost_waits) - i64::from(!is_in_step))
}

/// Totals for a barrier with no tallies, in a run in which every agent has exited.
///
/// It assumes that every phase was completed, and that the last wait was for the last phase. A
/// waiter that goes on to write was waiting for a free slot, and leaves the last phase unawaited.
pub fn assumed_totals(object: &ObjectUse, shares: &Shares) -> BTreeMap<AgentId, Counts> {
    let phases_of = |(agent, usage): (&AgentId, &Usage)| {
        let share = shares.of.get(agent).copied().unwrap_or(1);
        usage.surviving.given.div_ceil(share).max(usage.surviving.taken)
    };
    let mut phases = object.users.iter().map(phases_of).max().unwrap_or(0);
    if let Some((usage, first)) = object.users.values().find_map(|it| Some((it, it.first_parity?)))
    {
        let is_last_wait_odd = first != (usage.surviving.taken % 2 == 0);
        let is_last_phase_odd = is_last_wait_odd != usage.writes_after_wait;
        phases += u32::from(is_last_phase_odd != (phases % 2 == 0));
    }
    let totals = |(agent, usage): (&AgentId, &Usage)| {
        let given = phases.saturating_mul(shares.of.get(agent).copied().unwrap_or(0));
        let taken = if usage.first_parity.is_some() { phases } else { 0 };
        (*agent, usage.total.unwrap_or(Counts { given, taken }))
    };
    object.users.iter().map(totals).collect()
}
