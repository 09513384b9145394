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
        let phases = match count {
            Some(count) => arrivals as f64 / f64::from(count),
            None => object.users.values().map(|usage| usage.known().taken).max()?.into(),
        };
        let is_alone = arrivers.clone().count() == 1;
        let share = |usage: &Usage| match (count, usage.total) {
            (Some(count), _) if is_alone => count,
            (_, Some(total)) => (f64::from(total.given) / phases).round() as u32,
            // Windows differ in length, so their proportions say nothing.
            (_, None) => usage.first.map_or(1, |it| super::survey::counts_of(&it.event).given),
        };
        let of: BTreeMap<_, _> = arrivers.map(|(&agent, usage)| (agent, share(usage))).collect();
        let sum = of.values().try_fold(0u32, |sum, &share| sum.checked_add(share))?;
        let count = count.unwrap_or(sum);
        let is_regular =
            count > 0 && (sum == count || of.is_empty()) && of.values().all(|&share| share > 0);
        is_regular.then_some(Self { count, of })
    }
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
