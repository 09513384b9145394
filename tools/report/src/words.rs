//! The phrases that several formats share.

use std::borrow::Cow;

use trace_analyzer::{Bytes, Grade};
use trace_check::{Outcome, Reported};
use trace_formats::Variable;

/// How many ranges of bytes a sentence lists.
const RANGES_SHOWN: usize = 4;
/// How many files a sentence names.
const FILES_SHOWN: usize = 8;
/// How many runs of lines a sentence lists.
const LINE_RUNS_SHOWN: usize = 16;

/// Escapes the characters that could move a terminal's cursor or reorder a line. Tabs become
/// spaces.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            _ if is_active(c) => shown.extend(c.escape_default()),
            _ => shown.push(c),
        }
    }
    shown.into()
}

/// At most `most` characters of `text`, the last an ellipsis if it was cut.
pub(crate) fn clipped(text: &str, most: usize) -> Cow<'_, str> {
    match text.chars().nth(most) {
        None => text.into(),
        Some(_) => {
            text.chars().take(most.saturating_sub(1)).chain(['…']).collect::<String>().into()
        }
    }
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A number with its noun, such as `1 error` or `2,048 lane accesses`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(number))
}

/// The first of some files, and how many more there are. Nothing if there are none.
pub(crate) fn listed<'a>(files: impl ExactSizeIterator<Item = Cow<'a, str>>) -> Option<String> {
    let count = files.len();
    let mut list = files.take(FILES_SHOWN).collect::<Vec<_>>().join(", ");
    if count > FILES_SHOWN {
        let more = grouped((count - FILES_SHOWN) as u64);
        list += &format!(" and {more} more, which `--format json` lists");
    }
    (count > 0).then_some(list)
}

/// The source files that an input's findings do not quote, and how to have them quoted.
pub(crate) fn withheld(input: &Outcome) -> Option<String> {
    let files = listed(input.withheld.iter().map(Cow::from))?;
    Some(format!("{files}: withheld, as outside every source root (`--source-root` adds one)"))
}

/// The file in which an input's sites count their lines.
pub(crate) fn kernel_file(input: &Outcome) -> Cow<'_, str> {
    match &input.header.file {
        Some(file) if !input.simulated || input.launches.is_some() => file.into(),
        _ => input.path.to_string_lossy(),
    }
}

/// What a report calls an input.
pub(crate) fn title(input: &Outcome) -> String {
    let launch = input.launch.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let config = input.config.as_ref().map(|config| format!(" [{config}]")).unwrap_or_default();
    format!("{}{launch}{config}", input.path.display())
}

/// The variables that hold some bytes, each with the offset of the first.
pub(crate) fn variables<'a>(input: &'a Outcome, bytes: &Bytes) -> Vec<(&'a Variable, u64)> {
    let own = input.header.variables.iter().filter(|it| bytes.memory.starts_with(&it.memory));
    let first_in = |variable: &'a Variable| {
        let start = u64::from(variable.start);
        let range = bytes.ranges.iter().find(|range| range.end > start)?;
        let offset = range.start.saturating_sub(start);
        (offset < variable.bytes.into()).then_some((variable, offset))
    };
    own.filter(|_| !bytes.is_global).filter_map(first_in).collect()
}

/// `tile+0x80`.
pub(crate) fn with_offset(&(variable, offset): &(&Variable, u64)) -> String {
    format!("{}+{offset:#x}", variable.name)
}

/// `tile[3][17]`, if the array's dimensions are known and fit its size.
pub(crate) fn element(&(variable, offset): &(&Variable, u64)) -> Option<String> {
    let mut name = variable.name.clone();
    let mut size = u64::from(variable.bytes);
    let mut rest = offset;
    for extent in variable.dimensions.iter().copied().map(u64::from) {
        size = size.checked_div(extent).filter(|part| part * extent == size)?;
        name += &format!("[{}]", rest.checked_div(size)?);
        rest %= size;
    }
    let within = if rest == 0 { String::new() } else { format!("+{rest:#x}") };
    (!variable.dimensions.is_empty()).then(|| name + &within)
}

pub(crate) fn bytes(input: &Outcome, bytes: &Bytes) -> String {
    let total = bytes.ranges.iter().map(|range| range.end - range.start).sum();
    let in_hex = bytes.ranges.iter().map(|range| format!("{:#x}..{:#x}", range.start, range.end));
    let shown = bytes.described.iter().cloned().chain(in_hex.skip(bytes.described.len()));
    let shown = shown.take(RANGES_SHOWN);
    let mut ranges = shown.collect::<Vec<_>>().join(", ");
    if bytes.ranges.len() > RANGES_SHOWN {
        ranges +=
            &format!(" and {}", counted((bytes.ranges.len() - RANGES_SHOWN) as u64, "more range"));
    }
    let name = |it| format!("`{}`", element(&it).unwrap_or_else(|| with_offset(&it))).into();
    let variables = variables(input, bytes).into_iter().map(name);
    let named = listed(variables).map(|list| format!(", from {list}")).unwrap_or_default();
    match bytes.described.is_empty() {
        true => format!("{} of {}{named}: {ranges}", counted(total, "byte"), bytes.memory),
        false => format!("{}: {ranges}", bytes.memory),
    }
}

/// How often and where a finding occurred, and how sure it is.
pub(crate) fn occurrence(input: &Outcome, reported: &Reported) -> String {
    let finding = &reported.finding;
    let grade = match finding.grade {
        Grade::Observed => "observed: it happened in this run",
        Grade::Possible => {
            "possible: nothing forbids an order that goes wrong, though this run may not take it"
        }
        _ => "suspected: neither proved nor ruled out",
    };
    let noun = if finding.kind.is_race() { "racing pair" } else { "time" };
    let has_several = input.header.launched_groups.unwrap_or(0).max(input.coverage.groups) > 1;
    let count = (finding.count > 1).then(|| counted(finding.count, noun));
    let group = has_several.then(|| format!("first in {}", finding.group_name));
    [grade.into()].into_iter().chain(count).chain(group).collect::<Vec<_>>().join("; ")
}

/// The run behind a finding that is only possible is not one that goes wrong.
pub(crate) fn how_to_reproduce(finding: &trace_analyzer::Finding, options: &str) -> String {
    let which = if finding.grade == Grade::Possible { ", the run that proves it" } else { "" };
    format!("reproduce with `{options}`{which}")
}

/// The options that make a kernel show a finding again.
pub(crate) fn reproduction(input: &Outcome, reported: &Reported) -> Option<String> {
    let schedule = reported.schedule.as_deref()?;
    let is_plain = schedule.chars().all(|c| c.is_ascii_alphanumeric() || "+,-./:=@_".contains(c));
    let quoted =
        if is_plain { schedule.into() } else { format!("'{}'", schedule.replace('\'', r"'\''")) };
    let mut options =
        vec![input.choice.with(&reported.values).flags(), format!("--schedule {quoted}")];
    if input.simulated && input.header.launched_groups > Some(1) {
        options.push(format!("--groups {}", reported.finding.group));
    }
    Some(options.join(" ").trim_start().into())
}

/// What became of a kernel's launches in a program.
pub(crate) fn launches(input: &Outcome) -> Option<String> {
    let launches = input.launches.filter(|it| it.seen > 0)?;
    let [seen, computed, checked] =
        [launches.seen, launches.computed, launches.checked].map(grouped);
    Some(format!("{seen} seen, {computed} computed, {checked} checked"))
}

/// What was checked, in one line.
pub(crate) fn checked(input: &Outcome) -> String {
    let header = &input.header;
    let coverage = input.coverage;
    let mut parts = Vec::new();
    // The symbols of a program's kernels can fill a screen.
    let kernel = input.launches.and(input.launch.as_ref()).or(header.kernel.as_ref());
    parts.extend(match (kernel, &header.target) {
        (Some(kernel), Some(target)) => Some(format!("{kernel} on {target}")),
        (kernel, target) => kernel.cloned().or_else(|| target.clone()),
    });
    parts.push(match header.launched_groups {
        Some(launched) => format!("{} of {}", grouped(coverage.groups), counted(launched, "group")),
        None => counted(coverage.groups, "group"),
    });
    if input.simulated {
        parts.push(counted(coverage.schedules, "schedule"));
    }
    if coverage.trials > 0 {
        let ending = if coverage.trials == 1 { "" } else { "es" };
        parts.push(format!("{} other launch{ending}", grouped(coverage.trials)));
    }
    parts.push(counted(coverage.events, "event"));
    parts.push(counted(coverage.lane_accesses, "lane access"));
    if coverage.global_accesses > 0 {
        parts.push(format!("{} more in global memory", grouped(coverage.global_accesses)));
    }
    if let Some(compared) = header.compared_groups {
        parts.push(format!("the global footprints of {}", counted(compared, "group")));
    }
    parts.join(", ")
}

/// How much of the kernel's code was reached, unless the input does not list that code.
pub(crate) fn reached(input: &Outcome) -> Option<String> {
    let sites = input.sites()?;
    Some(reached_of(sites.reached, sites.total) + &global_part(input.global_sites()))
}

/// Continues a sentence of [`reached_of`] with how many global accesses were checked, of how many.
pub(crate) fn global_part(sites: Option<(u64, u64)>) -> String {
    let part = |(checked, total)| {
        format!(", and {} of {} in global memory", grouped(checked), grouped(total))
    };
    sites.map(part).unwrap_or_default()
}

pub(crate) fn reached_of(reached: u64, total: u64) -> String {
    format!("{} of {} checked accesses and synchronisations", grouped(reached), grouped(total))
}

/// Rising line numbers, such as `lines 4, 7-9`.
fn lines(numbers: &[u32]) -> String {
    let runs: Vec<_> = numbers.chunk_by(|a, b| a + 1 == *b).collect();
    let run = |run: &&[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let shown: Vec<_> = runs.iter().take(LINE_RUNS_SHOWN).map(run).collect();
    let hidden: usize = runs.iter().skip(LINE_RUNS_SHOWN).map(|run| run.len()).sum();
    let more = match hidden {
        0 => String::new(),
        _ => format!(" and {} more, which `--format json` lists", grouped(hidden as u64)),
    };
    format!("{} {}{more}", if numbers.len() == 1 { "line" } else { "lines" }, shown.join(", "))
}

/// What a finding's slack means.
pub(crate) fn slack(cycles: i64) -> String {
    let state = if cycles < 0 { "still in flight at" } else { "done before" };
    format!(
        "slack: {cycles} cycles; with modelled latencies the operation is {state} the access \
         that conflicts"
    )
}

fn addresses(all: &[u32]) -> String {
    let shown = Vec::from_iter(all.iter().take(LINE_RUNS_SHOWN).map(|it| format!("{it:#x}")));
    let more = match all.len() - shown.len() {
        0 => String::new(),
        hidden => format!(" and {} more, which `--format json` lists", grouped(hidden as u64)),
    };
    format!("{} {}{more}", if all.len() == 1 { "address" } else { "addresses" }, shown.join(", "))
}

/// What was left out that another run could check: groups, and code.
pub(crate) fn not_run(input: &Outcome) -> Vec<String> {
    let mut parts = Vec::new();
    let others =
        input.header.launched_groups.map_or(0, |all| all.saturating_sub(input.coverage.groups));
    if others > 0 {
        let hint = if input.simulated { " (`--groups all` runs them)" } else { "" };
        parts.push(format!("{}{hint}", counted(others, "other group")));
    }
    if let Some(sites) = input.sites().filter(|sites| sites.reached < sites.total) {
        let places = if sites.unreached_addresses.is_empty() {
            lines(&sites.unreached_lines)
        } else {
            addresses(&sites.unreached_addresses)
        };
        parts.push(format!("{places}, which no run reached"));
    }
    parts
}

/// What lies outside the check.
pub(crate) fn unchecked(input: &Outcome) -> Vec<String> {
    let mut parts = input.header.unchecked.clone();
    parts.extend(not_run(input));
    if input.header.unreached.is_some() {
        parts.push("any code that did not run, of which only the handshakes are listed".into());
    } else if input.header.checkable.is_none() && input.launches.is_none() {
        parts.push("any code that did not run, which this input does not list".into());
    }
    parts
}

/// Every reason for which an input cannot be called clean, other than its findings.
pub(crate) fn missing_evidence(input: &Outcome) -> impl Iterator<Item = &String> {
    input.error.iter().chain(&input.damage).chain(&input.incomplete)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\u{1b}[2J\r\n\tb\u{202e}é"), r"a\u{1b}[2J\r\n b\u{202e}é");
    }

    #[test]
    fn numbers_are_grouped_and_nouns_agree() {
        assert_eq!(counted(1, "error"), "1 error");
        assert_eq!(counted(1_002_048, "lane access"), "1,002,048 lane accesses");
    }
}
