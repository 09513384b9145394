//! What all launches of one kernel come to.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use trace_analyzer::{Finding, Gap, Grade, Kind, Severity};
use trace_formats::Header;
use trace_runtime::{End, Fault, KernelCode, Launched};

use super::choice::{Allowance, Skipped};
use super::save;
use crate::run::Checker;
use crate::{Error, Launches, Options, Outcome, Reported, explore};

/// Launches may each have their own words for what was assumed or left out.
const MOST_SENTENCES: usize = 16;

#[derive(Default)]
pub(super) struct Ledger {
    pub found: Outcome,
    pub launches: Launches,
    pub first_launch: u64,
    allowance: Allowance,
    skipped: BTreeMap<Skipped, u64>,
    too_long: u64,
    /// What its kernel was generated from.
    origin: Option<String>,
    /// The first report of each flaw, with the description of its launch.
    firsts: Vec<(Reported, Option<String>)>,
}

impl Ledger {
    pub fn of_program(path: &Path) -> Self {
        Self { found: Outcome::new(path), ..Self::default() }
    }

    pub fn of_kernel(code: &KernelCode, first_launch: u64) -> Self {
        let mut found = Outcome::new(&code.program);
        found.launch = Some(code.name.clone());
        found.config.clone_from(&code.config);
        found.simulated = true;
        found.header.kernel = Some(code.symbol.clone());
        found.header.file = Some(code.file.display().to_string());
        Self { found, first_launch, origin: code.origin.clone(), ..Self::default() }
    }

    /// Counts a launch that has been computed, and returns the options to check it with, if any.
    pub fn admit(&mut self, launch: &Launched, options: &Options) -> Option<Options> {
        self.launches.computed += u64::from(launch.end == End::Exited);
        self.too_long += u64::from(launch.end == End::TooLong);
        let options = self.allowance.options(launch, options);
        options.inspect_err(|&why| *self.skipped.entry(why).or_default() += 1).ok()
    }

    pub fn knows(&self, finding: &Finding) -> bool {
        self.first_of(finding).is_some_and(|(first, _)| first.finding.severity <= finding.severity)
    }

    fn first_of(&self, finding: &Finding) -> Option<&(Reported, Option<String>)> {
        self.firsts.iter().rfind(|(first, _)| first.finding.is_same_flaw(finding))
    }

    /// Takes in the check of a launch, and returns the findings that are new.
    pub fn add_launch(&mut self, launch: &Launched, found: Outcome) -> Vec<Reported> {
        self.launches.checked += 1;
        let coverage = &mut self.found.coverage;
        coverage.groups += found.coverage.groups;
        coverage.schedules = coverage.schedules.max(found.coverage.schedules);
        add_header(&mut self.found.header, &found.header);
        self.add(found, Some(launch.number), Some(&launch.description))
    }

    pub fn add(
        &mut self,
        found: Outcome,
        launch: Option<u64>,
        description: Option<&str>,
    ) -> Vec<Reported> {
        let new = found.findings.iter().filter(|reported| !self.knows(&reported.finding));
        let new: Vec<_> = new.map(|reported| Reported { launch, ..reported.clone() }).collect();
        self.firsts.extend(new.iter().map(|it| (it.clone(), description.map(str::to_owned))));
        self.found.merge(found);
        new
    }

    pub fn close(mut self) -> Outcome {
        for mut reported in std::mem::take(&mut self.found.findings) {
            if let Some((first, description)) = self.first_of(&reported.finding) {
                reported.finding.group = first.finding.group;
                let number = first.launch.filter(|_| first.schedule.is_some());
                reported.values.launch_number =
                    number.and_then(|it| NonZeroUsize::new(it as usize));
                let note = first.launch.zip(description.as_ref());
                reported
                    .finding
                    .notes
                    .extend(note.map(|(it, text)| format!("first in launch {it}: {text}")));
                reported.schedule.clone_from(&first.schedule);
                reported.launch = first.launch;
                reported.trace.clone_from(&first.trace);
            }
            reported.finding.notes.extend(self.origin.clone());
            self.found.findings.push(reported);
        }
        let launches = |count| format!("{count} launch{}", if count == 1 { "" } else { "es" });
        let unchecked = &mut self.found.header.unchecked;
        unchecked.extend(self.skipped.iter().map(|(why, &count)| match why {
            Skipped::NotAskedFor => format!("{} that the options leave out", launches(count)),
            Skipped::Repeat => {
                format!("{} with the parameters and the length of one that was", launches(count))
            }
        }));
        unchecked.extend((self.too_long > 0).then(|| {
            let launches = launches(self.too_long);
            format!("the results of {launches}, too long to compute (`--step-limit` allows more)")
        }));
        let lost = self.launches.seen - self.launches.checked - self.skipped.values().sum::<u64>();
        if lost > 0 {
            let sentence =
                format!("the run ended or failed before {} could be checked", launches(lost));
            self.found.add_gap(Gap::other("launch-lost", sentence));
        }
        Outcome { launches: Some(self.launches), ..self.found }
    }
}

pub(super) fn add_new(all: &mut Vec<String>, more: impl IntoIterator<Item = String>) {
    for sentence in more {
        if !all.contains(&sentence) && all.len() < MOST_SENTENCES {
            all.push(sentence);
        }
    }
}

fn add_header(all: &mut Header, one: &Header) {
    let sum = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
    let mut header = one.clone();
    header.launched_groups = sum(all.launched_groups, one.launched_groups);
    header.checked_groups = sum(all.checked_groups, one.checked_groups);
    header.compared_groups = sum(all.compared_groups, one.compared_groups);
    header.checked_global_sites = all.checked_global_sites.max(one.checked_global_sites);
    header.unchecked = std::mem::take(&mut all.unchecked);
    header.assumptions = std::mem::take(&mut all.assumptions);
    add_new(&mut header.unchecked, one.unchecked.iter().cloned());
    add_new(&mut header.assumptions, one.assumptions.iter().cloned());
    *all = header;
}

pub(super) fn judge_fault(checker: &Checker, fault: &Fault) -> Outcome {
    let mut found = Outcome::of_trace(&fault.trace, checker.analyze(&fault.trace, 1));
    let trace = save::container(&fault.trace).ok();
    found.findings.iter_mut().for_each(|reported| reported.trace.clone_from(&trace));
    found
}

/// Checks one launch as a kernel file is checked, and holds that to what computing it has shown.
pub(super) fn check(checker: &Checker, launch: &Launched) -> Result<Outcome, Error> {
    let mut found = explore::kernel(checker, &launch.kernel)?;
    let has = |found: &Outcome, kind| found.findings.iter().any(|it| it.finding.kind == kind);
    let number = launch.number;
    found.header.assumptions.extend(launch.lowered.iter().cloned());
    if !checker.options.skip_global_memory {
        found.header.compared_groups =
            found.header.compared_groups.map(|it| it.max(launch.compared_groups));
        if !has(&found, Kind::OutOfBounds) {
            found
                .findings
                .extend(launch.overruns.iter().flat_map(|it| judge_fault(checker, it).findings));
        }
    }
    if launch.depends_on_others && has(&found, Kind::WaitNeverFires) {
        found.findings.retain(|reported| reported.finding.kind != Kind::WaitNeverFires);
        let sentence = format!(
            "launch {number} waits for the host or another launch, and cannot be checked past \
             that alone"
        );
        found.add_gap(Gap::other("waits-for-host", sentence));
    } else if launch.depends_on_others {
        found
            .header
            .assumptions
            .push("what it waits for from the host or another launch has been written".into());
    }
    let has_failed = !matches!(launch.end, End::Exited | End::TooLong);
    if has_failed && found.gaps.is_empty() && !found.findings.iter().any(Reported::fails) {
        let sentence =
            format!("launch {number} did not come to its end, and its check does not show why");
        found.add_gap(Gap::other("launch-failed", sentence));
    }
    for Reported { finding, .. } in
        found.findings.iter_mut().filter(|_| launch.follows_invented_data)
    {
        finding.grade = Grade::Suspected;
        finding.severity = Severity::Warning;
        finding.notes.push("the program had been handed results that were not computed".into());
    }
    Ok(found)
}
