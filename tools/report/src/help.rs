//! What reports say of a finding's help, of repairs that were tried, and of what to do next.

use trace_analyzer::Gap;
use trace_check::repair::{Cause, Cycles, Redundancy, Repair, Standing};
use trace_check::{Outcome, Reported};

use crate::words::{self, counted, grouped};
use crate::{llk, source_language};

/// The proved repair that removes a finding.
pub(crate) fn cause<'a>(input: &'a Outcome, reported: &Reported) -> Option<&'a Cause> {
    let Standing::Proved(index) = reported.standing else { return None };
    input.repair.as_ref()?.causes.get(index)
}

/// The open findings with their indices. Those that one repair removes stand together.
pub(crate) fn by_cause(input: &Outcome) -> Vec<Vec<(usize, &Reported)>> {
    let mut groups: Vec<Vec<(usize, &Reported)>> = Vec::new();
    for (index, reported) in input.findings.iter().enumerate() {
        let is_proved = matches!(reported.standing, Standing::Proved(_));
        match groups.iter_mut().find(|it| is_proved && it[0].1.standing == reported.standing) {
            _ if reported.accepted.is_some() => {}
            Some(group) => group.push((index, reported)),
            None => groups.push(vec![(index, reported)]),
        }
    }
    groups
}

/// Heads the findings of one cause.
pub(crate) fn shared_cause(count: usize) -> String {
    format!("one repair removes the {count} findings below")
}

/// A finding's help: for its instructions with its standing, and then for its source.
pub(crate) fn lines(input: &Outcome, reported: &Reported) -> Vec<String> {
    let signallers = Some(reported.signallers.join("; ")).filter(|it| !it.is_empty());
    let mut lines = advice(input, reported);
    lines.extend(signallers.map(|it| format!("in the code: {it}")));
    lines
}

fn advice(input: &Outcome, reported: &Reported) -> Vec<String> {
    let finding = &reported.finding;
    let cause = cause(input, reported);
    let (advice, standing) = match cause {
        Some(cause) if input.repair.as_ref().is_some_and(|it| it.causes.len() > 1) => {
            (cause.changes.join(", and "), "proved for this launch, with the other repairs")
        }
        Some(cause) => (cause.changes.join(", and "), "proved for this launch"),
        None if reported.standing == Standing::Refuted => {
            return vec!["none: what the rule suggests was tried here, and does not work".into()];
        }
        None if finding.help.is_empty() => return Vec::new(),
        None => (finding.help.clone(), "a suggestion"),
    };
    let sites = || finding.sites.iter().map(|mention| &mention.site);
    let shows_two_files = sites().any(|site| site.line.is_some() && !site.source.is_empty());
    let file = words::kernel_file(input);
    let file = crate::stalls::figures::file_name(&file);
    let counted_in =
        if shows_two_files { format!("; lines count in {file}") } else { String::new() };
    let is_tensix = matches!(input.header.target.as_deref(), Some("wormhole" | "blackhole"));
    let in_source = if is_tensix { llk::advice(finding) } else { source_language::advice(finding) };
    let in_source = in_source.filter(|_| cause.is_none_or(|it| it.is_advised));
    [format!("{advice} ({standing}{counted_in})")].into_iter().chain(in_source).collect()
}

/// The closing lines of a search that the user asked for.
pub(crate) fn of_repair(input: &Outcome) -> Vec<(&'static str, String)> {
    let Some(repair) = input.repair.as_ref().filter(|it| it.was_asked_for) else {
        return Vec::new();
    };
    if repair.causes.is_empty() {
        return vec![("no repair", tried(repair))];
    }
    let changes = repair.causes.iter().map(|cause| cause.changes.len() as u64).sum();
    let proof = format!(
        "with {} the check finds nothing, and reaches all that it did. That holds for this launch; \
         others were not tried",
        counted(changes, "change")
    );
    let cost = match (repair.before, repair.after) {
        (Some(before), Some(after)) => Some(difference(before, after)),
        (None, Some(Cycles { run, stalled, .. })) => Some(format!(
            "a group now ends after {} modelled cycles, and its agents stall for {}",
            grouped(run),
            grouped(stalled)
        )),
        _ => None,
    };
    [("repaired", proof)].into_iter().chain(cost.map(|cost| ("cost", cost))).collect()
}

fn tried(repair: &Repair) -> String {
    let sorts =
        Vec::from_iter(repair.tried.iter().map(|(count, sort)| format!("{sort} ({count})")));
    match sorts.is_empty() {
        true => "no change to the kernel's synchronisation could be tried".into(),
        false => format!("none of these passed the check: {}", sorts.join(", ")),
    }
}

fn difference(before: Cycles, after: Cycles) -> String {
    format!(
        "{:+} modelled cycles of stalls over a group's agents; it runs for {} in place of {}",
        after.stalled as i64 - before.stalled as i64,
        grouped(after.run),
        grouped(before.run)
    )
}

/// The closing lines of `--redundant`.
pub(crate) fn of_redundancy(redundancy: &Redundancy) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    for item in &redundancy.items {
        let saved = item.cycles_saved.map(|cycles| format!("; saves {cycles} modelled cycles"));
        let saved = saved.unwrap_or_default();
        lines.push(("redundant", format!("`{}`: {}{saved}", item.instruction, item.change)));
    }
    if !lines.is_empty() {
        let times = redundancy.before.zip(redundancy.after);
        lines.extend(times.map(|(before, after)| ("together", difference(before, after))));
        let caution = "this launch does without them all; other arguments or sizes may need them";
        lines.push(("caution", caution.into()));
    }
    match &redundancy.withheld {
        Some(reason) if lines.is_empty() => {
            lines.push(("redundant", format!("none is offered: {reason}")))
        }
        Some(reason) => lines.push(("redundant", format!("there may be more: {reason}"))),
        None if lines.is_empty() => lines.push(("redundant", "none was found".into())),
        None => {}
    }
    lines
}

/// Where a run stopped, and what would let the next one go further.
pub(crate) fn next_steps(input: &Outcome) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    for gap in &input.gaps {
        if let Gap::Stopped { site: Some(site), .. } = gap {
            let source = site.source.first().map(|it| format!(", from {}:{}", it.file, it.line));
            let place = format!("`{}`{}", site.text.trim(), source.unwrap_or_default());
            lines.push(("stopped", format!("at {place}; that agent's later work is not checked")));
            break;
        }
    }
    for step in input.gaps.iter().filter_map(|gap| next_step(input, gap)) {
        if !lines.contains(&("next", step.into())) {
            lines.push(("next", step.into()));
        }
    }
    lines
}

/// The sentences of the other gaps name their own remedy, or have none.
fn next_step(input: &Outcome, gap: &Gap) -> Option<&'static str> {
    Some(match gap {
        Gap::Stopped { .. } if input.step_limit_reached => {
            "raise `--step-limit`, or give the kernel less work"
        }
        Gap::Stopped { .. } if input.simulated && input.launches.is_none() => {
            "state an unknown value in a launch file, which `trace-analyze launch-file` starts; \
             report an instruction that is not modelled"
        }
        Gap::Lost { .. } | Gap::UnalignedWindows => "record again with more records for each agent",
        Gap::Unfinished { .. } | Gap::PendingWait { .. } if !input.simulated => {
            "collect the buffer again when the kernel has ended or hangs"
        }
        Gap::NoAccesses | Gap::NoSynchronisation => {
            "record accesses and synchronisation too, or check the kernel itself"
        }
        _ => return None,
    })
}
