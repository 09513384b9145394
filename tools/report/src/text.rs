//! The report for a terminal: each input's findings, then what was and was not checked.

use std::io::{self, Write};

use annotate_snippets::Renderer;
use anstyle::AnsiColor;
use trace_analyzer::Severity;
use trace_check::{Outcome, Report, Verdict};

use crate::words::{self, counted, grouped, printable};
use crate::{Style, diagnostic, help};

/// Every agent of every group may have its own reason for an incomplete verdict.
const GAPS_SHOWN: usize = 8;

pub(crate) fn write(report: &Report, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let is_quiet = |input: &Outcome| {
        let has_news = !open_findings(input).is_empty() || input.redundancy.is_some();
        style.quiet && input.verdict() == Verdict::Clean && !has_news
    };
    // Alone, an unreadable input has said all that there is to say on standard error.
    let is_only_an_error =
        |input: &Outcome| report.inputs.len() == 1 && input.verdict() == Verdict::Unreadable;
    let shown = report.inputs.iter().filter(|input| !is_quiet(input) && !is_only_an_error(input));
    let mut blocks: Vec<String> = shown.map(|input| input_text(input, style)).collect();
    let in_part: String =
        report.inputs.iter().filter(|it| is_quiet(it)).filter_map(brief).collect();
    if !in_part.is_empty() {
        blocks.push(in_part);
    }
    let lines = run_lines(report);
    if !lines.is_empty() {
        blocks.push(unindented(&lines));
    }
    if report.inputs.len() != 1 || report.shard.is_some() || style.quiet {
        blocks.push(summary(report, style));
    }
    out.write_all(blocks.join("\n").as_bytes())
}

/// The one line for a clean input of which something did not run.
fn brief(input: &Outcome) -> Option<String> {
    let not_run = Some(words::not_run(input)).filter(|parts| !parts.is_empty())?;
    let reached = words::reached(input).map(|it| format!("reached {it}; ")).unwrap_or_default();
    let line = format!("{}: {reached}not checked: {}", words::title(input), not_run.join("; "));
    Some(format!("{}\n", printable(&line)))
}

/// One input's findings and its closing lines.
pub(crate) fn input_text(input: &Outcome, style: &Style) -> String {
    let renderer = if style.color { Renderer::styled() } else { Renderer::plain() };
    let mut text = String::new();
    for findings in help::by_cause(input) {
        text += &diagnostic::render(input, &findings, &renderer);
    }
    let counts = open_findings(input);
    let counts =
        if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(", ")) };
    text += &format!(
        "{}: {}{counts}\n",
        printable(&words::title(input)),
        painted(input.verdict(), style)
    );
    for (label, line) in closing_lines(input) {
        text += &format!("  {label:>11}: {}\n", printable(&line));
    }
    text
}

pub(crate) fn open_findings(input: &Outcome) -> Vec<String> {
    let count = |severity: Severity| {
        let open = input
            .findings
            .iter()
            .filter(|it| it.accepted.is_none() && it.finding.severity == severity);
        Some(open.count() as u64)
            .filter(|&count| count > 0)
            .map(|count| counted(count, severity.name()))
    };
    [Severity::Error, Severity::Warning].into_iter().filter_map(count).collect()
}

pub(crate) fn closing_lines(input: &Outcome) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    lines.extend(input.unmet.iter().map(|unmet| ("must fail", unmet.clone())));
    if let Some(error) = &input.error {
        lines.push(("error", error.clone()));
        return lines;
    }
    let was_opened = input.coverage.schedules > 0 || !input.incomplete.is_empty();
    if !was_opened && input.unmet.is_some() {
        return lines;
    }
    let mut add = |label, texts: &mut dyn Iterator<Item = String>| {
        lines.extend(texts.map(|text| (label, text)))
    };
    let mut accepted = input.findings.iter().filter_map(|reported| {
        let finding = &reported.finding;
        Some(format!(
            "{} {}: {}",
            finding.kind.name(),
            finding.fingerprint,
            reported.accepted.as_ref()?
        ))
    });
    add("accepted", &mut accepted);
    add("damaged", &mut input.damage.iter().cloned());
    let hidden = input.incomplete.len().saturating_sub(GAPS_SHOWN) as u64;
    let more = (hidden > 0)
        .then(|| format!("and {}, which `--format json` lists", counted(hidden, "more reason")));
    add("incomplete", &mut input.incomplete.iter().take(GAPS_SHOWN).cloned().chain(more));
    lines.extend(help::next_steps(input));
    lines.extend(input.header.assumptions.iter().map(|it| ("assumed", it.clone())));
    lines.extend(words::withheld(input).map(|files| ("not quoted", files)));
    lines.extend(words::launches(input).map(|launches| ("launches", launches)));
    if input.launches.is_none_or(|launches| launches.checked > 0) {
        lines.push(("checked", words::checked(input)));
    }
    lines.extend(words::reached(input).map(|reached| ("reached", reached)));
    let unreached = input.header.unreached.as_deref().unwrap_or_default();
    let unreached = unreached.iter().map(|site| site.to_string().into());
    lines.extend(words::listed(unreached).map(|sites| ("never ran", sites)));
    let unchecked = words::unchecked(input);
    lines.extend((!unchecked.is_empty()).then(|| ("not checked", unchecked.join("; "))));
    lines.extend(help::of_repair(input));
    lines.extend(input.redundancy.iter().flat_map(help::of_redundancy));
    lines
}

/// What concerns the run and no one input, as labelled lines.
pub(crate) fn run_lines(report: &Report) -> Vec<(&'static str, String)> {
    let stale = report.stale.iter().map(|entry| ("stale", entry.clone()));
    stale.chain(left_out(report)).chain(rounding(report)).collect()
}

fn rounding(report: &Report) -> Option<(&'static str, String)> {
    let counts = report.inputs.iter().map(|input| input.rounding_races).filter(|&count| count > 0);
    let (kernels, races) = (counts.clone().count() as u64, counts.sum());
    let line = format!(
        "Triton's reductions store copies of a sum that differ in their last bits, at {} in {} \
         (`--warn rounding-race` shows each)",
        counted(races, "place"),
        counted(kernels, "kernel")
    );
    (races > 0).then_some(("rounding", line))
}

/// The files of the folders that were not checked.
pub(crate) fn left_out(report: &Report) -> impl Iterator<Item = (&'static str, String)> {
    let lists = [("excluded", &report.excluded), ("passed over", &report.skipped)];
    lists.into_iter().filter_map(|(label, paths)| {
        Some((label, words::listed(paths.iter().map(|path| path.to_string_lossy()))?))
    })
}

pub(crate) fn unindented(lines: &[(&str, String)]) -> String {
    lines.iter().map(|(label, text)| format!("{label}: {}\n", printable(text))).collect()
}

fn summary(report: &Report, style: &Style) -> String {
    format!("{}: {}\n", painted(report.verdict(), style), totals(report))
}

/// How many inputs have each verdict, and how much of them was reached.
pub(crate) fn totals(report: &Report) -> String {
    let verdicts = [
        (Verdict::Findings, "with findings"),
        (Verdict::Unreadable, "unreadable"),
        (Verdict::Incomplete, "incomplete"),
        (Verdict::Clean, "clean"),
    ];
    let mut parts = vec![counted(report.inputs.len() as u64, "input")];
    if let Some(shard) = report.shard {
        parts[0] += &format!(" in shard {shard}");
    }
    for (verdict, words) in verdicts {
        let count = report.inputs.iter().filter(|input| input.verdict() == verdict).count();
        parts.extend((count > 0).then(|| format!("{} {words}", grouped(count as u64))));
    }
    let others = match report.other_files {
        0 => String::new(),
        count => format!("; passed over {} of other kinds", counted(count as u64, "file")),
    };
    let sites: Vec<_> = report.inputs.iter().filter_map(Outcome::sites).collect();
    let reached = sites.iter().map(|it| it.reached).sum();
    let global = report.inputs.iter().filter_map(Outcome::global_sites);
    let global = global.reduce(|all, more| (all.0 + more.0, all.1 + more.1));
    let reached = match sites.iter().map(|it| it.total).sum() {
        0 if global.is_none() => String::new(),
        total => {
            format!("; reached {}{}", words::reached_of(reached, total), words::global_part(global))
        }
    };
    format!("{}{reached}{others}", parts.join(", "))
}

fn painted(verdict: Verdict, style: &Style) -> String {
    let color = match verdict {
        Verdict::Clean => AnsiColor::Green,
        Verdict::Incomplete => AnsiColor::Yellow,
        _ => AnsiColor::BrightRed,
    };
    let paint = if style.color { color.on_default().bold() } else { anstyle::Style::new() };
    format!("{paint}{}{paint:#}", verdict.name())
}
