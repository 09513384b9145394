//! How much of an input was checked.

use std::collections::BTreeSet;

use trace_analyzer::Gap;
use trace_formats::Source;

use crate::Outcome;

/// How much work the check of an input did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Coverage {
    /// Accesses and other events, over all runs.
    pub events: u64,
    /// Active lanes of those accesses, outside global memory.
    pub lane_accesses: u64,
    /// Active lanes of the accesses to global memory that were recorded and compared.
    pub global_accesses: u64,
    /// The groups that were checked.
    pub groups: u64,
    /// The most schedules that one group ran under. A trace holds one.
    pub schedules: u64,
    /// The launches that were tried with other values in place of assumed or unknown ones.
    pub trials: u64,
}

/// What became of the launches that a program made of one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launches {
    /// All of them.
    pub seen: u64,
    /// Those of which every group ran to its end, so that the program got their results.
    pub computed: u64,
    /// Those that were checked, in all their groups or in a sample.
    pub checked: u64,
}

/// How many of a kernel's checked accesses and synchronisations ran.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SiteCoverage {
    /// Those that some run reached.
    pub reached: u64,
    /// All of them.
    pub total: u64,
    /// The lines of the rest, rising.
    pub unreached_lines: Vec<u32>,
    /// Likewise their addresses, in a binary.
    pub unreached_addresses: Vec<u32>,
}

impl SiteCoverage {
    /// The share that was reached. With nothing to reach, nothing was missed.
    pub fn percent(&self) -> f64 {
        if self.total == 0 { 100.0 } else { 100.0 * self.reached as f64 / self.total as f64 }
    }
}

/// The ids of the instructions that have a site in `source`, if its header lists any to look for.
pub(crate) fn reached_instructions(source: &dyn Source) -> BTreeSet<u32> {
    let Some(checkable) = &source.header().checkable else { return BTreeSet::new() };
    let mut reached = BTreeSet::new();
    for group in (0..source.group_count()).filter_map(|index| source.group(index).ok()) {
        reached.extend(group.sites.iter().filter_map(|site| site.instruction));
    }
    checkable.iter().map(|it| it.instruction).filter(|id| reached.contains(id)).collect()
}

impl Outcome {
    /// How much of the kernel's code was reached, unless the input does not list that code.
    pub fn sites(&self) -> Option<SiteCoverage> {
        let all = self.header.checkable.as_ref()?;
        let unreached = all.iter().filter(|it| !self.reached.contains(&it.instruction));
        let mut lines: Vec<_> = unreached.map(|it| it.line).collect();
        let reached = (all.len() - lines.len()) as u64;
        lines.sort_unstable();
        lines.dedup();
        let unreached_addresses =
            lines.iter().copied().filter_map(trace_formats::Site::address_of).collect();
        lines.retain(|&line| trace_formats::Site::address_of(line).is_none());
        Some(SiteCoverage {
            reached,
            total: all.len() as u64,
            unreached_lines: lines,
            unreached_addresses,
        })
    }

    /// How many of the kernel's accesses to global memory were checked, and how many it has. There
    /// is nothing if it has none, or if the input does not say.
    pub fn global_sites(&self) -> Option<(u64, u64)> {
        let total = self.header.global_sites.filter(|&total| total > 0)?;
        Some((self.header.checked_global_sites.unwrap_or(0).min(total), total))
    }

    /// Adds a gap where too little was reached. `floor` is the user's, in percent.
    pub(crate) fn judge_coverage(&mut self, floor: Option<f64>) {
        let Some(sites) = self.sites() else { return };
        let SiteCoverage { reached, total, .. } = sites;
        let is_sampled = self.header.launched_groups.is_some_and(|all| self.coverage.groups < all);
        // A stated launch that runs whole and reaches nothing has been checked: it does nothing.
        let might_reach_more = is_sampled || !self.header.assumptions.is_empty();
        if reached == 0 && total > 0 && might_reach_more {
            let option = if is_sampled { "`--groups all`, `--arg`" } else { "`--arg`" };
            let sentence = format!(
                "no checked access or synchronisation ran; {option} or a launch file may reach one"
            );
            self.add_gap(Gap::other("nothing-reached", sentence));
        } else if let Some(floor) = floor.filter(|&floor| sites.percent() < floor) {
            let sentence = format!(
                "{reached} of {total} checked accesses and synchronisations ran, which is under \
                 the floor of {floor}%"
            );
            self.add_gap(Gap::other("under-floor", sentence));
        } else if let Some((checked, all)) = self.global_sites().filter(|_| total == 0)
            && let Some(floor) =
                floor.filter(|&floor| 100.0 * (checked as f64) < floor * all as f64)
        {
            // They are all that such a kernel has to check.
            let sentence = format!(
                "{checked} of {all} accesses to global memory were checked, which is under the \
                 floor of {floor}%"
            );
            self.add_gap(Gap::other("under-floor", sentence));
        }
    }
}
