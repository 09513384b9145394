//! Adds up one group's timings by their ids, and names the sums when the group is done.

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_formats::{Activity, AgentId, SiteId, Timing};

use super::path::{Label, Path};
use super::rows::{Causes, Names, ZONE};
use super::survey::{Survey, end_of};
use super::sweep::{Ending, Observer};
use super::{CriticalPath, Ender, FxIndexMap, Gap, LongWait, Row, Tally, Waiter, add, kind_of};

pub struct GroupTally<'a> {
    tally: &'a mut Tally,
    names: Names<'a>,
    survey: &'a Survey,
    /// The first cycle after the warm-up.
    from: u64,
    agents: Vec<Agent>,
    /// The row of each agent's stalls at a site on an object, and its part in that row.
    slots: FxIndexMap<(AgentId, SiteId, Activity), (usize, Waiter)>,
    rounds: FxHashMap<(AgentId, SiteId), u64>,
    /// By row, and the agent and site of the signal.
    enders: FxIndexMap<(usize, AgentId, SiteId), EnderSums>,
    causes: FxIndexMap<(usize, Label), u64>,
    clock_step: Option<Gap>,
}

#[derive(Clone, Default)]
struct Agent {
    /// Its running time has been counted up to this cycle.
    counted_to: u64,
    run_cycles: u64,
    stalled: u64,
}

#[derive(Clone, Copy, Default)]
struct EnderSums {
    count: u64,
    cycles: u64,
    wake_up: u64,
}

impl<'a> GroupTally<'a> {
    pub fn new(tally: &'a mut Tally, names: Names<'a>, survey: &'a Survey, from: u64) -> Self {
        let agent = Agent { counted_to: from, ..Agent::default() };
        let mut group = Self {
            tally,
            names,
            survey,
            from,
            agents: vec![agent; survey.lives.len()],
            slots: FxIndexMap::default(),
            rounds: FxHashMap::default(),
            enders: FxIndexMap::default(),
            causes: FxIndexMap::default(),
            clock_step: None,
        };
        for (life, agent) in survey.lives.iter().zip((0..).map(AgentId)) {
            if let (Some(span), None) = (life.span.clone(), life.exit) {
                group.count_as_running(agent, span);
            }
        }
        group
    }

    fn since_start(&self, span: Range<u64>) -> Range<u64> {
        span.start - self.survey.span.start..span.end - self.survey.span.start
    }

    /// An agent's running time is the union of its runs and its stalls, since a producer may begin
    /// a run after the first stall. Spans come in the order in which they start.
    fn count_as_running(&mut self, agent: AgentId, span: Range<u64>) {
        let agent = &mut self.agents[agent.index()];
        let new = span.start.max(agent.counted_to)..span.end;
        if !new.is_empty() {
            agent.counted_to = new.end;
            agent.run_cycles += new.end - new.start;
            let new = self.since_start(new);
            self.tally.table.course.add_run(new);
        }
    }

    /// Adds a stall or a zone to its row, and returns the row's number.
    fn record(&mut self, timing: &Timing) -> usize {
        let Tally { table, rows, all, .. } = &mut *self.tally;
        let new = || {
            let kind = kind_of(self.names.group, timing.activity).unwrap_or(ZONE);
            (rows.find(self.names, table.grouping, timing, kind), Waiter::default())
        };
        let ids = (timing.agent, timing.site, timing.activity);
        let (row, waiter) = self.slots.entry(ids).or_insert_with(new);
        match (timing.activity, timing.cycles) {
            (_, None) => waiter.never_returned += 1,
            (Activity::Total { count }, Some(_)) => waiter.count += u64::from(count),
            (_, Some(_)) => waiter.count += 1,
        }
        let cycles = timing.cycles.unwrap_or(0);
        add(&mut waiter.cycles, cycles);
        record(&mut rows.get(*row).row, timing);
        if timing.activity != Activity::Zone {
            record(&mut all.row, timing);
            add(&mut self.agents[timing.agent.index()].stalled, cycles);
        }
        *row
    }

    fn next_round(&mut self, wait: &Timing) -> u64 {
        let rounds = self.rounds.entry((wait.agent, wait.site)).or_default();
        *rounds += 1;
        *rounds - 1
    }

    fn keep_if_long(&mut self, wait: &Timing, round: u64, ending: Option<Ending>) {
        let names = self.names;
        let span = &self.survey.span;
        let has_returned = wait.cycles.is_some();
        let cycles = wait.cycles.unwrap_or(span.end - wait.begin);
        let ended_by = |Ending { signal, wake_up, .. }| {
            ender(names, signal.agent, signal.site, EnderSums { count: 1, cycles, wake_up })
        };
        let root_cause = |ending: Ending| {
            Causes::of(names, ending.causes.iter().copied()).finish().into_iter().next()
        };
        self.tally.keep_if_long(has_returned, cycles, || LongWait {
            input: names.input.into(),
            group: names.group.name.clone(),
            agent: names.agent(wait.agent).into(),
            location: names.locate(wait.site),
            object: names.object(wait.activity).map(String::from),
            round,
            begin: wait.begin - span.start,
            cycles,
            has_returned,
            ended_by: ending.map(ended_by),
            root_cause: ending.and_then(root_cause),
        });
    }

    fn add_ending(&mut self, row: usize, cycles: u64, ending: Ending) {
        let Ending { signal, wake_up, causes } = ending;
        let sums = self.enders.entry((row, signal.agent, signal.site)).or_default();
        sums.count += 1;
        add(&mut sums.cycles, cycles);
        add(&mut sums.wake_up, wake_up);
        for &(label, cycles) in causes {
            add(self.causes.entry((row, label)).or_default(), cycles);
        }
    }

    /// Adds the sums to the tally, with the group's critical path. Returns a step of a clock.
    pub fn finish(mut self, path: &Path) -> Option<Gap> {
        // Agents with equal figures then stand in the order of their ids.
        self.slots.sort_by(|(one, ..), _, (other, ..), _| one.cmp(other));
        self.enders.sort_keys();
        let names = self.names;
        let Tally { table, rows, all, runs, .. } = self.tally;
        for (agent, id) in self.agents.iter().zip((0..).map(AgentId)) {
            // Lanes that wait side by side, and totals, can add up to more than the time passed.
            let cycles = agent.run_cycles.max(agent.stalled);
            add(runs.entry(names.agent(id).into()).or_default(), cycles);
            add(&mut table.run_cycles, cycles);
        }
        for (&(agent, _, activity), (row, waiter)) in &self.slots {
            rows.get(*row).add_waiter(names.agent(agent), waiter);
            if activity != Activity::Zone {
                all.add_waiter(names.agent(agent), waiter);
            }
        }
        for (&(row, agent, site), &sums) in &self.enders {
            let row = rows.get(row);
            row.add_ender(ender(names, agent, site, sums));
            add(&mut row.row.wake_up, sums.wake_up);
            add(&mut all.row.wake_up, sums.wake_up);
        }
        for (&(row, label), &cycles) in &self.causes {
            rows.get(row).causes.add(names, label, cycles);
            all.causes.add(names, label, cycles);
        }
        let cycles = path.end().saturating_sub(self.from);
        let longest = table.critical_path.as_ref().map_or(0, |path| path.cycles);
        if cycles > longest && !self.enders.is_empty() {
            table.critical_path = Some(CriticalPath {
                input: names.input.into(),
                group: names.group.name.clone(),
                cycles,
                agents: Causes::of(names, path.since(self.from)).finish(),
            });
        }
        self.clock_step
    }
}

impl Observer for GroupTally<'_> {
    fn begin(&mut self, timing: &Timing) {
        use Activity::{ClockStep, Drain, Meet, Run, Stall, Total, Wait, Zone};
        let span = timing.begin..end_of(timing);
        match (timing.activity, timing.cycles) {
            (Run | Wait(_) | Meet(_) | Drain(_) | Stall, Some(_)) => {
                self.count_as_running(timing.agent, span);
            }
            // What never ended outlasts any warm-up.
            (Wait(_) | Meet(_) | Drain(_) | Stall, None) => {
                self.record(timing);
                let round = self.next_round(timing);
                self.keep_if_long(timing, round, None);
            }
            (Zone, Some(_)) if timing.begin < self.from => {}
            (Zone | Total { .. }, _) => _ = self.record(timing),
            (ClockStep, cycles) => {
                self.clock_step.get_or_insert_with(|| Gap::ClockStep {
                    agent: self.names.agent(timing.agent).into(),
                    group: self.names.group.name.clone(),
                    cycles: cycles.unwrap_or(0),
                });
            }
            _ => {}
        }
    }

    fn returned(&mut self, wait: &Timing, ending: Option<Ending>) {
        let round = self.next_round(wait);
        if wait.begin < self.from {
            self.tally.table.skipped += 1;
            return;
        }
        let row = self.record(wait);
        let span = self.since_start(wait.begin..end_of(wait));
        let Tally { table, rows, .. } = &mut *self.tally;
        table.course.add_wait(span, &mut rows.get(row).row.over_time);
        let Some(cycles @ 1..) = wait.cycles else { return };
        self.keep_if_long(wait, round, ending);
        if let Some(ending) = ending {
            self.add_ending(row, cycles, ending);
        }
    }
}

fn record(row: &mut Row, timing: &Timing) {
    match (timing.activity, timing.cycles) {
        (_, None) => row.never_returned += 1,
        (Activity::Total { count }, Some(cycles)) => row.cycles.record_total(count, cycles),
        (_, Some(cycles)) => row.cycles.record(cycles),
    }
}

fn ender(names: Names, agent: AgentId, site: SiteId, sums: EnderSums) -> Ender {
    let EnderSums { count, cycles, wake_up } = sums;
    Ender { agent: names.agent(agent).into(), location: names.locate(site), count, cycles, wake_up }
}
