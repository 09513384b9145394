//! What one group shows in Perfetto: slices, arrows, counters and the times of findings.
//!
//! Time is in cycles where the group has timings, and otherwise in steps of the logical timeline.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::ControlFlow;

use trace_analyzer::Mention;
use trace_analyzer::stalls::{for_each_ended_wait, for_each_timing};
use trace_analyzer::timeline::{Action, Interval, walk};
use trace_check::exhibits::is_at;
use trace_formats::{Activity, AgentId, Group, ObjectId, ObjectKind, Op, SiteId, Source, Timing};

use crate::steps;

/// A step of the logical timeline, in the export's nanoseconds.
pub const STEP: u64 = 1000;

pub struct Slice {
    pub agent: AgentId,
    pub site: SiteId,
    pub name: String,
    pub category: &'static str,
    pub begin: u64,
    /// Nothing for one that never ended.
    pub end: Option<u64>,
}

/// From the signal at one agent and time to the wait that it ends at another.
pub struct Arrow {
    pub object: ObjectId,
    pub from: (AgentId, u64),
    pub to: (AgentId, u64),
}

#[derive(Default)]
pub struct Chart {
    pub has_timings: bool,
    /// The group held more slices than there was room for.
    pub is_cut: bool,
    pub slices: Vec<Slice>,
    pub arrows: Vec<Arrow>,
    /// The times and values of each semaphore and buffer.
    pub counters: BTreeMap<ObjectId, Vec<(u64, i64)>>,
    /// For each mention, when its agent came to it.
    pub mentions: Vec<u64>,
}

/// One group of a trace, with the mentions to find in it.
pub struct Subject<'a> {
    pub source: &'a dyn Source,
    pub index: usize,
    pub group: &'a Group,
    pub mentions: &'a [&'a Mention],
    /// The most slices to take.
    pub room: usize,
}

/// For each agent, object and site, the times at which its events took effect.
type Times = HashMap<(AgentId, ObjectId, SiteId), VecDeque<u64>>;

impl Subject<'_> {
    /// A damaged group gives its intact part.
    pub fn chart(&self) -> Chart {
        let mut chart = Chart { mentions: vec![0; self.mentions.len()], ..Chart::default() };
        let mut times = Times::new();
        _ = for_each_timing(self.source, self.index, self.group, |it| {
            self.add_timing(it, &mut chart, &mut times)
        });
        match chart.has_timings {
            true => self.add_links(&mut chart, times),
            false => self.add_steps(&mut chart),
        }
        chart
    }

    fn add_timing(&self, timing: &Timing, chart: &mut Chart, times: &mut Times) {
        chart.has_timings = true;
        chart.is_cut |= chart.slices.len() >= self.room;
        if chart.is_cut {
            return;
        }
        let Timing { agent, site, activity, begin, cycles, .. } = *timing;
        let group = self.group;
        let end = cycles.map(|cycles| begin.saturating_add(cycles));
        if let Activity::Wait(object) | Activity::Meet(object) | Activity::Signal(object) = activity
        {
            times.entry((agent, object, site)).or_default().push_back(end.unwrap_or(begin));
        }
        let text = group.sites[site.index()].text.trim();
        let (category, name) = match activity {
            Activity::Run => ("run", "run".into()),
            Activity::Zone => ("zone", text.into()),
            Activity::Signal(object) => {
                ("signal", format!("signal {}", group.objects[object.index()].name))
            }
            Activity::Wait(object) | Activity::Meet(object) => {
                ("wait", format!("wait {}", group.objects[object.index()].name))
            }
            _ if cycles == Some(0) => return,
            Activity::Drain(queue) => {
                ("wait", format!("wait {}", group.queues[queue.index()].name))
            }
            Activity::Stall => ("wait", format!("stall {text}")),
            _ => return,
        };
        // A signal may travel while its agent goes on, so it is shown where it lands.
        let begin = if category == "signal" { end.unwrap_or(begin) } else { begin };
        chart.slices.push(Slice { agent, site, name, category, begin, end });
    }

    /// Timings hold no amounts or positions, so each event takes the time of the timing that
    /// matches it.
    fn add_links(&self, chart: &mut Chart, mut times: Times) {
        let horizon =
            chart.slices.iter().map(|slice| slice.end.unwrap_or(slice.begin)).max().unwrap_or(0);
        for_each_ended_wait(self.source, self.index, self.group, |wait, signal| {
            let to = (wait.agent, wait.begin.saturating_add(wait.cycles.unwrap_or(0)));
            if signal.agent != wait.agent && to.1 <= horizon && chart.arrows.len() < self.room {
                chart.arrows.push(Arrow {
                    object: signal.object,
                    from: (signal.agent, signal.cycle),
                    to,
                });
            }
        });
        let mut clocks = vec![0; self.group.agents.len()];
        let mut values = HashMap::new();
        self.walk(|interval| {
            let Action::Event { event, value, .. } = interval.action else { return };
            let key = event.object.map(|object| (interval.agent, object, event.site));
            let time = key.and_then(|key| times.get_mut(&key)?.pop_front());
            let clock = &mut clocks[interval.agent.index()];
            *clock = time.unwrap_or(*clock);
            self.note_mentions(chart, interval, *clock);
            if let Some((object, value)) = self.counter(event.object).zip(value)
                && (time.is_some() || !chart.is_cut)
            {
                let change = value - values.insert(object, value).unwrap_or(0);
                chart.counters.entry(object).or_default().push((*clock, change));
            }
        });
        // Time may order two changes differently from the walk, so the values are summed afresh.
        for changes in chart.counters.values_mut() {
            changes.sort_by_key(|&(time, _)| time);
            (1..changes.len()).for_each(|index| changes[index].1 += changes[index - 1].1);
        }
    }

    fn add_steps(&self, chart: &mut Chart) {
        self.walk(|interval| {
            let Interval { agent, site, begin, end, action, .. } = *interval;
            self.note_mentions(chart, interval, begin * STEP);
            chart.is_cut |= chart.slices.len() >= self.room;
            if chart.is_cut {
                return;
            }
            let (verb, noun) = steps::words(self.group, action);
            let mut category = "access";
            if let Action::Event { event, cause, value, .. } = action {
                category =
                    if event.op.can_block() && event.op != Op::Send { "wait" } else { "signal" };
                if let (Some(object), Some((from, tick)), Some(end)) = (event.object, cause, end)
                    && from != agent
                {
                    chart.arrows.push(Arrow {
                        object,
                        from: (from, tick * STEP),
                        to: (agent, end * STEP + STEP / 2),
                    });
                }
                if let Some((object, value)) = self.counter(event.object).zip(value) {
                    chart.counters.entry(object).or_default().push((begin * STEP, value));
                }
            }
            let name = format!("{verb} {noun}").trim_end().into();
            let end = end.map(|end| end * STEP + STEP * 9 / 10);
            chart.slices.push(Slice { agent, site, name, category, begin: begin * STEP, end });
        });
    }

    fn walk(&self, mut visit: impl FnMut(&Interval)) {
        _ = walk(self.source, self.index, self.group, &[], &mut |interval| {
            visit(interval);
            ControlFlow::Continue(())
        });
    }

    fn note_mentions(&self, chart: &mut Chart, interval: &Interval, time: u64) {
        for (mention, known) in self.mentions.iter().zip(&mut chart.mentions) {
            let is_there = interval.position == mention.position
                && is_at(mention, &self.group.sites[interval.site.index()]);
            if interval.agent == mention.agent && (interval.position < mention.position || is_there)
            {
                *known = time.max(*known);
            }
        }
    }

    fn counter(&self, object: Option<ObjectId>) -> Option<ObjectId> {
        object.filter(|object| {
            let kind = &self.group.objects[object.index()].kind;
            matches!(kind, ObjectKind::Semaphore { .. } | ObjectKind::CircularBuffer { .. })
        })
    }
}
