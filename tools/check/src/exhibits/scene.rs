//! Reads what the pictures of one finding need from its trace, in bounded memory.
//!
//! A first walk finds the finding's mentions in logical time. A second keeps what lies near them.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use trace_analyzer::timeline::{Action, Interval, walk_holding};
use trace_analyzer::{Kind, Mention, Role};
use trace_formats::{AgentId, Group, ObjectId, Op, Site, SiteId};

use super::{FinalState, Series, holds};
use crate::Evidence;

/// The ticks on each side of a mention that a picture may show.
pub const REACH: u64 = 12;
/// How long after its window an access that began in it is still waited for, in ticks.
const GRACE: u64 = 256;
const MOST_MARKS: usize = 8;
const MOST_INTERVALS: usize = 4096;
/// Agents that the finding does not name fill a picture up to this many lanes.
const USUAL_LANES: usize = 4;

/// The events around one finding.
#[derive(Debug)]
#[non_exhaustive]
pub struct Scene {
    pub group: Group,
    /// Where each of the finding's first mentions is.
    pub marks: Vec<Option<Interval>>,
    /// The agents to draw, in order.
    pub lanes: Vec<AgentId>,
    /// What those agents do near the marks.
    pub intervals: Vec<Interval>,
    /// How the run ended, for a hang.
    pub final_state: FinalState,
    /// The values of the object at fault, for drift.
    pub series: Option<Series>,
}

impl Scene {
    pub(super) fn of(evidence: &Evidence) -> Result<Self, String> {
        let finding = &evidence.finding;
        let group = evidence.source.group(finding.group).map_err(|error| error.to_string())?;
        let mentions = &finding.sites[..finding.sites.len().min(MOST_MARKS)];
        let is_mentioned =
            |id: &SiteId| mentions.iter().any(|it| is_at(it, &group.sites[id.index()]));
        let sites: Vec<_> =
            (0..group.sites.len() as u32).map(SiteId).filter(is_mentioned).collect();
        let holds = holds::of(evidence, &group, &sites);
        // The finding was made from the intact part of a damaged trace, and so is the picture.
        let run = |visit: &mut dyn FnMut(&Interval) -> bool| {
            let mut visit = |it: &Interval| {
                if visit(it) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            _ = walk_holding(&*evidence.source, finding.group, &group, &sites, &holds, &mut visit);
        };

        let mut search =
            Search { group: &group, mentions, sites: &sites, best: vec![None; mentions.len()] };
        let mut final_state = FinalState::default();
        let is_hang = finding.kind == Kind::WaitNeverFires;
        run(&mut |interval| {
            if is_hang {
                final_state.add(interval);
            }
            !search.offer(interval) || is_hang
        });
        let marks: Vec<_> =
            search.best.iter().map(|best| best.map(|(_, interval)| interval)).collect();
        let anchors = anchors(&marks);
        let horizon =
            anchors.last().ok_or("the trace does not show this finding's places")? + REACH + GRACE;

        let lanes = lanes(&group, &marks);
        let drifting =
            marks.iter().flatten().find_map(object).filter(|_| finding.kind == Kind::PostGetDrift);
        let mut series = drifting.map(|object| Series::new(&group, object));
        let mut intervals = Vec::new();
        let mut unfinished = BTreeSet::from_iter(lanes.iter().copied());
        run(&mut |interval| {
            series.iter_mut().for_each(|series| series.add(interval, &marks));
            let is_near = |&anchor: &u64| {
                interval.begin <= anchor + REACH
                    && interval.end.is_none_or(|end| end + REACH >= anchor)
            };
            if lanes.contains(&interval.agent)
                && intervals.len() < MOST_INTERVALS
                && anchors.iter().any(is_near)
            {
                intervals.push(*interval);
            }
            if interval.begin > horizon {
                unfinished.remove(&interval.agent);
            }
            series.is_some() || !unfinished.is_empty()
        });
        Ok(Self { group, marks, lanes, intervals, final_state, series })
    }
}

/// The ticks at which the marks begin and end.
pub fn anchors(marks: &[Option<Interval>]) -> BTreeSet<u64> {
    marks.iter().flatten().flat_map(|mark| [Some(mark.begin), mark.end]).flatten().collect()
}

/// Whether `site` is the mention's. The mention may quote source lines that the trace does not.
pub fn is_at(mention: &Mention, site: &Site) -> bool {
    fn lines(site: &Site) -> impl Iterator<Item = (&str, u32)> {
        site.source.iter().map(|frame| (&*frame.file, frame.line))
    }
    let own = &mention.site;
    own.line == site.line && own.text == site.text && lines(own).eq(lines(site))
}

pub fn object(interval: &Interval) -> Option<ObjectId> {
    if let Action::Event { event, .. } = interval.action { event.object } else { None }
}

pub fn is_access(interval: &Interval) -> bool {
    matches!(interval.action, Action::Accesses { .. })
}

pub fn is_same(a: &Interval, b: &Interval) -> bool {
    let identity = |it: &Interval| (it.agent, it.begin, it.position, it.site, is_access(it));
    identity(a) == identity(b)
}

/// The agents of the marks, those that they waited for, and in a small group the others.
fn lanes(group: &Group, marks: &[Option<Interval>]) -> Vec<AgentId> {
    let mut lanes: BTreeSet<_> = marks.iter().flatten().map(|mark| mark.agent).collect();
    let causes = marks.iter().flatten().filter_map(|mark| match mark.action {
        Action::Event { event, cause, .. } if !matches!(event.op, Op::Meet { .. }) => {
            Some(cause?.0)
        }
        _ => None,
    });
    let others =
        (0..group.agents.len() as u32).map(AgentId).filter(|_| group.agents.len() <= USUAL_LANES);
    for agent in causes.chain(others) {
        if lanes.len() < USUAL_LANES {
            lanes.insert(agent);
        }
    }
    lanes.into_iter().collect()
}

/// Looks for the interval that fits each mention best.
struct Search<'a> {
    group: &'a Group,
    mentions: &'a [Mention],
    sites: &'a [SiteId],
    best: Vec<Option<(u64, Interval)>>,
}

impl Search<'_> {
    /// Returns whether every mention has a perfect fit.
    fn offer(&mut self, interval: &Interval) -> bool {
        if !self.sites.contains(&interval.site) {
            return false;
        }
        let is_exit =
            matches!(interval.action, Action::Event { event, .. } if event.op == Op::Exit);
        for (mention, best) in self.mentions.iter().zip(&mut self.best) {
            if mention.agent == interval.agent
                && is_at(mention, &self.group.sites[interval.site.index()])
            {
                // One instruction may be both an access and an event.
                let is_other_sort = mention.part.is_access() != is_access(interval)
                    || is_exit != (mention.part == Role::Exit);
                let misfit = 2 * u64::from(mention.position.abs_diff(interval.position))
                    + 3 * u64::from(is_other_sort);
                if best.is_none_or(|(known, _)| misfit < known) {
                    *best = Some((misfit, *interval));
                }
            }
        }
        self.best.iter().all(|best| matches!(best, Some((0, _))))
    }
}
