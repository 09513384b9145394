//! Measures where inputs wait, compares two runs, and judges limits.
//!
//! A kernel runs once, under the fair schedule. Modelled cycles and a device's are never added up.

mod amount;
mod limit;
mod pairs;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use trace_analyzer::stalls::{Gap, Grouping, Table, Tally, WarmUp};
use trace_collector::Schedule;
use trace_formats::{Header, TimeBase};

pub use self::amount::parse_warm_up;
pub use self::limit::{Breach, Limit};
pub use self::pairs::Pair;
use crate::inputs::{self, Found};
use crate::{Options, Verdict, trace_of};

/// The stalls of some inputs, merged.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Measurement {
    /// The files that were read.
    pub inputs: Vec<PathBuf>,
    /// Their stalls.
    pub table: Table,
    /// Their clock. It has a frequency only if they all state the same one.
    pub time: TimeBase,
    /// What a reader should know about the figures, a sentence each.
    pub notes: Vec<String>,
    /// What is missing from the figures, a sentence each.
    pub incomplete: Vec<String>,
    /// Why inputs were left out, each starting with its path.
    pub errors: Vec<String>,
    /// The part of [`incomplete`](Self::incomplete) that lies in the traces, by input.
    pub gaps: Vec<(PathBuf, Gap)>,
}

impl Measurement {
    /// Whether a clock steps back in one of the inputs.
    pub fn has_clock_step(&self) -> bool {
        self.gaps.iter().any(|(_, gap)| matches!(gap, Gap::ClockStep { .. }))
    }
}

/// Measures traces, kernels, profiles and folders of them.
pub fn measure(paths: &[PathBuf], options: &Options, grouping: Grouping) -> Measurement {
    measure_after(None, paths, options, grouping)
}

/// As [`measure`], without the warm-up of each group.
pub fn measure_after(
    warm_up: Option<WarmUp>,
    paths: &[PathBuf],
    options: &Options,
    grouping: Grouping,
) -> Measurement {
    let mut merger = Merger { tally: Tally::new(grouping), ..Merger::default() };
    if let Some(warm_up) = warm_up {
        merger.tally.skip(warm_up);
    }
    for found in inputs::find(paths, options).found {
        match found {
            Found::File(path) => merger.add(&path, options),
            Found::Settled(outcome) => {
                merger.whole.errors.extend(outcome.error);
                merger.lack(&outcome.path, outcome.incomplete);
            }
        }
    }
    let Merger { mut whole, tally, time, producers } = merger;
    if producers.len() > 1 {
        let producers = Vec::from_iter(producers).join(" and ");
        whole.notes.push(format!(
            "the inputs come from {producers}; a run that several describe counts twice"
        ));
    }
    Measurement { table: tally.finish(), time: time.unwrap_or_default(), ..whole }
}

#[derive(Default)]
struct Merger {
    whole: Measurement,
    tally: Tally,
    time: Option<TimeBase>,
    producers: BTreeSet<String>,
}

impl Merger {
    fn add(&mut self, path: &Path, options: &Options) {
        let source = match trace_of(path, options) {
            Ok(source) => source,
            Err(error) => return self.whole.errors.push(error.to_string()),
        };
        let header = source.header();
        if let Some(schedule) = hostile_schedule(header) {
            let reason = format!(
                "the schedule `{schedule}` is hostile and distorts time; run it under `fair`"
            );
            return self.lack(path, [reason]);
        }
        if let Err(problem) = self.set_clock(header) {
            return self.whole.errors.push(format!("{}: {problem}", path.display()));
        }
        let name = path.to_string_lossy();
        let gaps = self.tally.add_named(&*source, &name, header.file.as_deref().unwrap_or(&name));
        self.lack(path, gaps.iter().map(Gap::to_string));
        self.whole.gaps.extend(gaps.into_iter().map(|gap| (path.into(), gap)));
        self.whole.inputs.push(path.into());
        self.producers.extend((!header.knows.synchronisation).then(|| header.producer.clone()));
        for assumption in &header.assumptions {
            if !self.whole.notes.contains(assumption) {
                self.whole.notes.push(assumption.clone());
            }
        }
    }

    fn set_clock(&mut self, header: &Header) -> Result<(), &'static str> {
        let Some(own) = header.time else { return Ok(()) };
        let common = self.time.get_or_insert(own);
        match (common.modelled, own.modelled) {
            (false, true) => {
                Err("its cycles are modelled, and cannot be added to those of a device")
            }
            (true, false) => {
                Err("its cycles come from a device, and cannot be added to modelled ones")
            }
            _ => {
                common.hertz.take_if(|&mut hertz| own.hertz != Some(hertz));
                Ok(())
            }
        }
    }

    fn lack(&mut self, path: &Path, reasons: impl IntoIterator<Item = String>) {
        self.whole
            .incomplete
            .extend(reasons.into_iter().map(|reason| format!("{}: {reason}", path.display())));
    }
}

fn hostile_schedule(header: &Header) -> Option<Schedule> {
    header.schedule.as_ref()?.parse().ok().filter(|schedule: &Schedule| !schedule.is_fair())
}

/// A measurement, with the earlier one that it is compared against and the limits that it breaks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StallReport {
    /// This run.
    pub now: Measurement,
    /// The earlier run.
    pub before: Option<Measurement>,
    /// Each breach of a limit, as a sentence.
    pub exceeded: Vec<String>,
    /// Each limit that the figures cannot settle, as a sentence.
    pub unjudged: Vec<String>,
    /// What [`exceeded`](Self::exceeded) says, as data.
    pub breaches: Vec<Breach>,
}

impl StallReport {
    /// Judges `now` by `limits`.
    pub fn new(now: Measurement, before: Option<Measurement>, limits: &[Limit]) -> Self {
        let mut report = Self { now, before, ..Self::default() };
        for limit in limits {
            let (breaches, unjudged) = limit.judge(&report);
            report.exceeded.extend(breaches.iter().map(Breach::to_string));
            report.breaches.extend(breaches);
            report.unjudged.extend(unjudged);
        }
        report
    }

    /// This run's rows of stalls in their order, each with its earlier self, and then the rows that
    /// have gone.
    pub fn stalls(&self) -> Vec<Pair<'_>> {
        pairs::of(&self.now.table.stalls, self.before.as_ref().map_or(&[], |it| &it.table.stalls))
    }

    /// As [`stalls`](Self::stalls), for zones.
    pub fn zones(&self) -> Vec<Pair<'_>> {
        pairs::of(&self.now.table.zones, self.before.as_ref().map_or(&[], |it| &it.table.zones))
    }

    /// All stalls together.
    pub fn all(&self) -> Pair<'_> {
        let now = &self.now.table.all;
        Pair { row: now, now: Some(now), before: self.before.as_ref().map(|it| &it.table.all) }
    }

    /// Both measurements.
    pub fn measurements(&self) -> impl Iterator<Item = &Measurement> {
        [&self.now].into_iter().chain(&self.before)
    }

    /// [`Verdict::Findings`] stands for a broken limit.
    pub fn verdict(&self) -> Verdict {
        // What was measured can prove a breach, whatever else is missing.
        let breaks_a_limit = !self.exceeded.is_empty();
        let left_out_an_input = self.measurements().any(|it| !it.errors.is_empty());
        let lacks_evidence =
            !self.unjudged.is_empty() || self.measurements().any(|it| !it.incomplete.is_empty());
        if breaks_a_limit {
            Verdict::Findings
        } else if left_out_an_input {
            Verdict::Unreadable
        } else if lacks_evidence {
            Verdict::Incomplete
        } else {
            Verdict::Clean
        }
    }
}
