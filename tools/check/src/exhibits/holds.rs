//! Puts the loads of a counter behind the store whose value they saw.
//!
//! No event orders a load and a store that race, so a picture may have them either way round. A
//! wait that takes its barrier from the counter records the value, and so which came first.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use trace_analyzer::timeline::{Action, Hold, Interval, walk};
use trace_analyzer::{Grade, Kind, Mention, Role};
use trace_formats::{Group, Op, SiteId};

use super::scene::{is_access, is_at};
use crate::Evidence;

/// What one agent does up to the round in which the agents disagree.
#[derive(Default)]
struct Rounds {
    waits: u64,
    load: Option<Interval>,
    /// The counter in the round before, and in that round.
    earlier: Option<u64>,
    counter: Option<u64>,
    /// The tick of its first store after that.
    store: Option<u64>,
}

/// There are none unless agents were seen to wait for different generations.
pub(super) fn of(evidence: &Evidence, group: &Group, apart: &[SiteId]) -> Vec<Hold> {
    let finding = &evidence.finding;
    let is_seen = finding.kind == Kind::SplitGeneration && finding.grade == Grade::Observed;
    let part = |role| finding.sites.iter().find(|it| it.part == role).filter(|_| is_seen);
    let [Some(load), Some(store), Some(wait)] = [Role::Read, Role::Write, Role::Wait].map(part)
    else {
        return Vec::new();
    };
    let Some(round) = wait.when.map(|when| when.round) else { return Vec::new() };
    let mut agents = BTreeMap::<_, Rounds>::new();
    let visit = &mut |interval: &Interval| {
        let is = |mention: &Mention| is_at(mention, &group.sites[interval.site.index()]);
        let own = agents.entry(interval.agent).or_default();
        match interval.action {
            Action::Event { event, .. } if is(wait) && own.counter.is_none() => {
                if let Op::WaitPhase { origin: Some(origin), .. } = event.op {
                    let slot = if own.waits < round { &mut own.earlier } else { &mut own.counter };
                    *slot = Some(origin.value);
                    own.waits += 1;
                }
            }
            _ if !is_access(interval) => {}
            _ if is(load) && own.counter.is_none() => own.load = Some(*interval),
            _ if is(store) && own.counter.is_some() => _ = own.store.get_or_insert(interval.begin),
            _ => {}
        }
        ControlFlow::Continue(())
    };
    _ = walk(&*evidence.source, finding.group, group, apart, visit);
    let Some(writer) = agents.get(&store.agent) else { return Vec::new() };
    let domain = |agent: &trace_formats::AgentId| group.agents[agent.index()].domain;
    let peers = agents.iter().filter(|(agent, _)| domain(agent) == domain(&store.agent));
    // The writer has loaded the other two values itself, so they were stored before.
    let is_newer = |it: &&Rounds| {
        it.counter.is_some() && ![writer.counter, writer.earlier].contains(&it.counter)
    };
    let late = peers.map(|(_, rounds)| rounds).filter(is_newer);
    late.filter_map(|it| Some(Hold::new(&it.load?, writer.store? + 1))).collect()
}
