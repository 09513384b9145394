//! Compares the summaries of groups that ran alone, and names the cohorts that must run.
//!
//! An overlap of groups that ran alone is never a finding: each of them drew the first ticket. It
//! is a reason to run them together.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use rustc_hash::FxHashSet;
use trace_formats::{Header, Sink};

use super::fit::Tile;
use super::overlap::Overlaps;
use super::summary::{Summary, Unplaced};
use super::{Facts, Port, Tracking, sample};
use crate::cohort::members::is_any_new;
use crate::cohort::{AFFORDABLE_STEPS, Cohort, FEW_GROUPS, START_STEPS, Together};
use crate::run::{Company, RunOptions, RunSummary};
use crate::{DeviceMemory, Discard, Launch};

/// The most cohorts of one or two groups that run whatever they cost.
const MOST_SMALL_COHORTS: usize = 16;
/// A launch with no more groups than this runs together if two of them overlap, and it is cheap.
/// A team has no more either.
const SMALL_LAUNCH_GROUPS: u64 = 64;
/// The lines that one sentence of a report lists.
const LISTED_LINES: usize = 6;

/// What one run showed, beyond its trace.
#[derive(Debug)]
pub struct Observed {
    /// How it went.
    pub run: RunSummary,
    pub(crate) seen: Seen,
}

#[derive(Debug)]
pub(crate) enum Seen {
    Alone(u64, Summary),
    Together(Together),
}

impl Launch {
    /// Runs group `index` from `memory`, or under a cohort's schedule that cohort, and keeps what a
    /// [`Survey`] needs.
    pub fn observe(
        &self,
        index: u64,
        options: &RunOptions,
        memory: &DeviceMemory,
        sink: &mut dyn Sink,
    ) -> io::Result<Observed> {
        if let Some(cohort) = Cohort::new(self, index, options, memory) {
            return cohort.run(sink);
        }
        if self.takes_over_groups() {
            // With the work that it takes over, every group would seem to overlap others.
            let checked = self.run_group(index, options, &mut memory.clone(), sink)?;
            let own = self.summarise(index, options, memory, &mut Discard)?;
            let steps = checked.steps + own.run.steps;
            return Ok(Observed { run: RunSummary { steps, ..checked }, ..own });
        }
        self.summarise(index, options, memory, sink)
    }

    fn summarise(
        &self,
        index: u64,
        options: &RunOptions,
        memory: &DeviceMemory,
        sink: &mut dyn Sink,
    ) -> io::Result<Observed> {
        let options = RunOptions { tracking: Tracking::Summary, ..options.clone() };
        let mut memory = memory.clone();
        let mut group = self.start(index, &options, &memory, sink);
        if let Some(port) = group.global_port() {
            *port = Port::open(self.config().checks_bounds);
        }
        group.resume(&mut memory);
        let summary = group.global_port().map(Port::take_summary).unwrap_or_default();
        Ok(Observed { run: group.finish(&memory)?, seen: Seen::Alone(index, summary) })
    }
}

struct Alone {
    summary: Summary,
    run: RunSummary,
    /// Its trace was wanted too, and not its summary alone.
    is_checked: bool,
}

/// What is known so far about the global memory of one launch.
pub struct Survey<'a> {
    launch: &'a Launch,
    facts: &'a Facts,
    memory: &'a DeviceMemory,
    options: RunOptions,
    /// The instructions that may go into each of further groups and further cohorts.
    budget: u64,
    alone: BTreeMap<u64, Alone>,
    together: Vec<Together>,
}

impl<'a> Survey<'a> {
    /// There is none if the simulator does not check global memory.
    pub fn new(
        launch: &'a Launch,
        memory: &'a DeviceMemory,
        options: RunOptions,
        budget: u64,
    ) -> Option<Self> {
        let facts = launch.global_facts()?;
        let (alone, together) = Default::default();
        Some(Self { launch, facts, memory, options, budget, alone, together })
    }

    /// Whether a group that has run alone has waited for another.
    pub fn waits(&self, group: u64) -> bool {
        self.alone.get(&group).is_some_and(|it| it.run.waits_for_others)
    }

    /// Takes in a run whose trace is checked.
    pub fn add(&mut self, observed: Observed) {
        self.add_run(observed, true);
    }

    fn add_run(&mut self, Observed { run, seen }: Observed, is_checked: bool) {
        match seen {
            Seen::Alone(group, summary) => {
                let first = self.alone.entry(group).or_insert(Alone { summary, run, is_checked });
                first.run.waits_for_others |= run.waits_for_others;
            }
            Seen::Together(together) => self.together.push(together),
        }
    }

    fn group_count(&self) -> u64 {
        self.launch.config().group_count()
    }

    /// What one group costs, on average.
    fn group_steps(&self) -> u64 {
        let steps: u64 = self.alone.values().map(|it| it.run.steps).sum();
        START_STEPS + steps / self.alone.len().max(1) as u64
    }

    /// Whether a group has reached the step limit alone. The verdict is then `incomplete` at best,
    /// and each further run would take as long.
    fn is_given_up(&self) -> bool {
        self.alone.values().any(|it| it.run.step_limit_reached)
    }

    /// Compares further groups, which run for their summaries alone.
    pub fn widen(&mut self) -> io::Result<()> {
        let has_accesses =
            !self.facts.lines.is_empty() || self.summaries().any(|it| !it.reached.is_empty());
        if self.is_given_up() || !has_accesses {
            return Ok(());
        }
        let config = self.launch.config();
        for group in sample::neighbours(config) {
            self.compare(group)?;
        }
        self.compare_other_neighbour()?;
        let group_steps = self.group_steps();
        let mut left = self.budget;
        for group in sample::others(config) {
            if left < group_steps {
                break;
            }
            left = left.saturating_sub(self.compare(group)?);
        }
        Ok(())
    }

    /// In a flat grid of tiles, compares the first group's neighbour along the axis that the second
    /// group does not lie on.
    fn compare_other_neighbour(&mut self) -> io::Result<()> {
        let count = self.group_count();
        let is_flat = u64::from(self.launch.config().group_grid()[0]) == count;
        let first = self.alone.get(&0).filter(|_| is_flat);
        let Some(tile) = first.and_then(|it| Tile::of(&it.summary)) else { return Ok(()) };
        let column = |survey: &Self, group| tile.columns_to(&survey.alone.get(&group)?.summary);
        // The last group lies in the last column, even if the rows are padded.
        let columns = column(self, count - 1).map_or(tile.columns(), |last| last + 1);
        let goes_along_rows = column(self, 1) != Some(0);
        let guess = if goes_along_rows { columns } else { count / columns };
        if guess >= count {
            return Ok(());
        }
        self.compare(guess)?;
        // Groups may go down a few tiles at a time, and then the guess lies several columns on.
        if let Some(far @ 2..) = column(self, guess).filter(|_| !goes_along_rows) {
            self.compare(guess / far)?;
        }
        Ok(())
    }

    /// Returns what it has cost.
    fn compare(&mut self, group: u64) -> io::Result<u64> {
        if self.alone.contains_key(&group) {
            return Ok(0);
        }
        let observed = self.launch.summarise(group, &self.options, self.memory, &mut Discard)?;
        let cost = START_STEPS + observed.run.steps;
        self.add_run(observed, false);
        Ok(cost)
    }

    /// The cohorts to run, each as the group to ask for and its company.
    pub fn cohorts(&self) -> io::Result<Vec<(u64, Company)>> {
        if self.is_given_up() {
            return Ok(Vec::new());
        }
        let later = (2..=self.launch.config().repeat).map(|number| (0, Company::Relaunch(number)));
        Ok(self.cohorts_of_first_launch()?.into_iter().chain(later).collect())
    }

    fn reads_workspace(&self) -> bool {
        self.alone.values().any(|it| it.summary.reads_workspace)
    }

    fn cohorts_of_first_launch(&self) -> io::Result<Vec<(u64, Company)>> {
        let between = Overlaps::between(self.alone.iter().map(|(&group, it)| (group, &it.summary)));
        let count = self.group_count();
        let whole_steps = self.group_steps().saturating_mul(count);
        let is_small = count <= SMALL_LAUNCH_GROUPS && whole_steps <= self.budget;
        // Only all groups together show that a read follows no write.
        let shows_early_reads = self.reads_workspace() && whole_steps <= AFFORDABLE_STEPS;
        let must_cooperate = self.must_cooperate(&between) || shows_early_reads;
        if is_small && (must_cooperate || !between.conflicts.is_empty()) {
            let last = if count <= FEW_GROUPS { 0 } else { count - 1 };
            return Ok(vec![(last, Company::Launch)]);
        }
        let mut cohorts = Vec::new();
        if must_cooperate {
            // A group that waits can show that it leaves a buffer only in the launch's cohort.
            let strays = |it: &Alone| it.run.waits_for_others && !it.summary.strays.is_empty();
            let stray = self.alone.iter().find(|(_, it)| strays(it)).map(|(&group, _)| group);
            let needs_team = whole_steps > AFFORDABLE_STEPS && stray.is_none();
            let team = if needs_team { self.team(&between)? } else { None };
            cohorts.push(team.unwrap_or((stray.unwrap_or(0), Company::Launch)));
        }
        cohorts.extend(self.small_cohorts(&between));
        Ok(cohorts)
    }

    /// Whether what a group does alone is not what it does among the others.
    fn must_cooperate(&self, between: &Overlaps) -> bool {
        let waits = self.alone.values().any(|it| it.run.waits_for_others);
        let steers = between.conflicts.values().any(|conflict| conflict.steers);
        let misses_tail = !self.reaches_tails(None);
        self.group_count() > 1 && (waits || steers || misses_tail)
    }

    fn reaches_tails(&self, more: Option<&Summary>) -> bool {
        let summaries = self.alone.values().map(|it| &it.summary).chain(more);
        self.facts.tails.iter().all(|tail| summaries.clone().any(|summary| summary.reaches(tail)))
    }

    /// Evenly spaced groups that need no others, as those of one tile of a split product do. They
    /// stand for a launch that is too long to run whole.
    fn team(&self, between: &Overlaps) -> io::Result<Option<(u64, Company)>> {
        let steering = between.conflicts.values().filter(|conflict| conflict.steers);
        let Some([first, second]) = steering.map(|conflict| conflict.first).min() else {
            return Ok(None);
        };
        let step = second - first;
        let count = self.group_count().div_ceil(step);
        if step == 1 || count > SMALL_LAUNCH_GROUPS {
            return Ok(None);
        }
        let team = (first % step, Company::Spaced { count: count as u32, step });
        let schedule = self.options.schedule.together(team.1);
        let options = RunOptions { schedule, ..self.options.clone() };
        let Some(cohort) = Cohort::new(self.launch, team.0, &options, self.memory) else {
            return Ok(None);
        };
        let Observed { run, seen: Seen::Together(together) } = cohort.rehearse()? else {
            return Ok(None);
        };
        let needs_no_others = !run.waits_for_others && self.reaches_tails(Some(&together.summary));
        Ok(needs_no_others.then_some(team))
    }

    /// Single groups and pairs: first one for each thing to judge, and more within the budget.
    fn small_cohorts(&self, between: &Overlaps) -> Vec<(u64, Company)> {
        let mut needed = Vec::new();
        let mut wanted = Vec::new();
        let mut strays = FxHashSet::default();
        let mut conflicts = FxHashSet::default();
        for (&group, Alone { summary, .. }) in &self.alone {
            let within = Overlaps::within(group, summary).conflicts;
            let has_new_stray = is_any_new(&mut strays, summary.strays.iter().copied());
            if is_any_new(&mut conflicts, within.keys().copied()) || has_new_stray {
                needed.push([group; 2]);
            } else if !within.is_empty() || !summary.strays.is_empty() {
                wanted.push([group; 2]);
            }
        }
        // The last groups have the ragged edges.
        wanted.reverse();
        let plain = between.conflicts.values().filter(|conflict| !conflict.steers);
        needed.extend(plain.clone().map(|conflict| conflict.first));
        wanted.splice(..0, plain.map(|conflict| conflict.last));
        let mut seen = FxHashSet::default();
        for pairs in [&mut needed, &mut wanted] {
            pairs.retain(|pair| !pair.iter().any(|&group| self.waits(group)) && seen.insert(*pair));
        }
        // Each runs twice.
        let affordable = (self.budget / (4 * self.group_steps())) as usize;
        let count = needed.len().min(MOST_SMALL_COHORTS).max(affordable.min(MOST_SMALL_COHORTS));
        let cohort = |[first, second]: [u64; 2]| match second - first {
            0 => (first, Company::ITSELF),
            step => (first, Company::Spaced { count: 2, step }),
        };
        needed.into_iter().chain(wanted).take(count).map(cohort).collect()
    }

    /// Says in a header how many groups were checked and compared, what could not be placed, and
    /// what the kernel needs of the device.
    pub fn describe(&self, header: &mut Header) {
        if self.is_given_up() {
            return header.unchecked.insert(0, "global memory".into());
        }
        let is_whole = |it: &Alone| it.is_checked && !it.run.waits_for_others;
        let alone = self.alone.iter().filter(|(_, it)| is_whole(it)).map(|(&group, _)| group);
        let recorded = self.together.iter().flat_map(|it| it.recorded.iter().copied());
        let checked: BTreeSet<u64> = alone.chain(recorded).collect();
        let prefix = self.together.iter().map(|it| it.prefix).max().unwrap_or(0);
        let later: BTreeSet<_> =
            self.alone.keys().chain(&checked).filter(|it| **it >= prefix).collect();
        header.checked_groups = Some(checked.len() as u64);
        header.compared_groups = Some(prefix + later.len() as u64);
        header.checked_global_sites = Some(self.checked_sites());
        if self.reads_workspace() && !self.together.iter().any(|it| it.knows_all_writes) {
            let reads = "reads of global memory that nothing wrote, since not all writes were seen";
            header.unchecked.insert(0, reads.into());
        }
        header.unchecked.splice(..0, self.unplaced().into_iter().chain(self.unreached()));
        header.assumptions.extend(self.residency());
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        let alone = self.alone.values().map(|it| &it.summary);
        alone.chain(self.together.iter().map(|it| &it.summary))
    }

    fn checked_sites(&self) -> u64 {
        let reached: FxHashSet<_> = self.summaries().flat_map(|it| &it.reached).collect();
        let unplaced: FxHashSet<_> = self.summaries().flat_map(|it| it.unplaced.keys()).collect();
        let is_checked =
            |(instruction, line): &&_| reached.contains(instruction) && !unplaced.contains(line);
        BTreeSet::from_iter(self.facts.lines.iter().filter(is_checked)).len() as u64
    }

    fn unreached(&self) -> Option<String> {
        let reached: FxHashSet<_> = self.summaries().flat_map(|it| &it.reached).collect();
        let unreached = self.facts.lines.iter().filter(|it| !reached.contains(&it.0));
        let lines = Vec::from_iter(BTreeSet::from_iter(unreached.map(|&(_, line)| line)));
        let sentence = || format!("global memory at {}, where no run touched it", listed(&lines));
        (!lines.is_empty()).then(sentence)
    }

    fn unplaced(&self) -> Vec<String> {
        let reasons: BTreeMap<_, _> = self.summaries().flat_map(|it| &it.unplaced).collect();
        let mut lines = BTreeMap::<String, Vec<u32>>::new();
        for (&line, &reason) in reasons {
            let why = match reason {
                Unplaced::Unknown(taint) => self.memory.explain(taint, "what is touched"),
                Unplaced::NoBuffer => "the address lies in no buffer of a stated size".into(),
            };
            lines.entry(why).or_default().push(line);
        }
        let sentence =
            |(why, lines): (_, Vec<_>)| format!("global memory at {}, where {why}", listed(&lines));
        lines.into_iter().map(sentence).collect()
    }

    fn residency(&self) -> Option<String> {
        let config = self.launch.config();
        let needed = self.together.iter().filter_map(|it| it.resident).max()?;
        let waits = self.alone.values().any(|it| it.run.waits_for_others);
        match needed {
            _ if config.is_cooperative => None,
            1 => waits.then(|| "groups start in the order of their numbers".into()),
            _ if config.resident.is_some() => None,
            _ => Some(format!("{needed} groups are resident at once")),
        }
    }
}

fn listed(lines: &[u32]) -> String {
    let spell = |&line: &u32| {
        trace_formats::Site::address_of(line).map_or(line.to_string(), |it| format!("{it:#x}"))
    };
    let shown: Vec<_> = lines.iter().take(LISTED_LINES).map(spell).collect();
    let noun = if lines.iter().any(|&it| trace_formats::Site::address_of(it).is_some()) {
        "addresses"
    } else {
        "lines"
    };
    match lines.len() {
        1 => trace_formats::Site::name_position(lines[0]),
        count if count > LISTED_LINES => {
            format!("{noun} {} and {} more", shown.join(", "), count - LISTED_LINES)
        }
        _ => format!("{noun} {}", shown.join(", ")),
    }
}
