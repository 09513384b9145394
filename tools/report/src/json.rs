//! The JSON report. These types are its schema: fields may be added, and none may change or go.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use trace_analyzer::{Mention, Primitive};
use trace_check::repair::Standing;
use trace_check::{Exhibits, Outcome, Report, Reported};
use trace_formats::CodeAddress;
use trace_formats::Frame;

use crate::audit::json::Audit;
use crate::{repair_json as repair, words};

const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Run<'a> {
    schema: u32,
    verdict: &'a str,
    inputs: Vec<Input<'a>>,
    other_files: usize,
    skipped: Vec<Cow<'a, str>>,
    excluded: Vec<Cow<'a, str>>,
    shard: Option<String>,
    stale: &'a [String],
}

#[derive(Serialize)]
struct Input<'a> {
    path: Cow<'a, str>,
    verdict: &'a str,
    kernel: Option<&'a str>,
    target: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<&'a str>,
    config: Option<&'a str>,
    error: Option<&'a str>,
    unmet: Option<&'a str>,
    incomplete: Vec<&'a String>,
    gaps: Vec<Gap>,
    assumptions: &'a [String],
    unchecked: Vec<String>,
    withheld: &'a [String],
    coverage: Coverage,
    #[serde(skip_serializing_if = "Option::is_none")]
    launches: Option<Launches>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rounding_races: Option<u64>,
    findings: Vec<Finding<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repair: Option<repair::Repair<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    redundant: Option<repair::Redundancy<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unreached: Option<&'a [trace_formats::Unreached]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit: Option<Audit<'a>>,
}

#[derive(Serialize)]
struct Launches {
    seen: u64,
    computed: u64,
    checked: u64,
}

#[derive(Serialize)]
struct Gap {
    name: &'static str,
    message: String,
}

#[derive(Serialize)]
struct Coverage {
    events: u64,
    lane_accesses: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    global_accesses: Option<u64>,
    groups: u64,
    launched_groups: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    compared_groups: Option<u64>,
    schedules: u64,
    trials: u64,
    sites: Option<Sites>,
    #[serde(skip_serializing_if = "Option::is_none")]
    global_sites: Option<GlobalSites>,
}

/// A kernel's accesses to global memory.
#[derive(Serialize)]
struct GlobalSites {
    checked: u64,
    total: u64,
}

/// A kernel's checked accesses and synchronisations.
#[derive(Serialize)]
struct Sites {
    reached: u64,
    total: u64,
    unreached_lines: Vec<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreached_addresses: Vec<u32>,
}

#[derive(Serialize)]
struct Finding<'a> {
    kind: &'a str,
    severity: &'a str,
    grade: &'a str,
    message: &'a str,
    help: &'a str,
    help_standing: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_help: Option<String>,
    /// Its index among the `causes` of the input's `repair`.
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<usize>,
    fingerprint: &'a str,
    accepted: Option<&'a str>,
    notes: &'a [String],
    count: u64,
    group: usize,
    group_name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_launch: Option<u64>,
    schedule: Option<&'a str>,
    values: Option<String>,
    settled_by: Option<&'a str>,
    bytes: Option<Bytes<'a>>,
    witness: Option<&'a [String]>,
    sites: Vec<Site<'a>>,
    edits: Vec<Edit>,
    pairs: Vec<[Position; 2]>,
    overflowed: bool,
    former_kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slack: Option<i64>,
    round: Option<u64>,
}

/// One step of a fix. Its action says which of the other fields are not null.
#[derive(Default, Serialize)]
struct Edit {
    action: &'static str,
    what: Option<&'static str>,
    queue: Option<String>,
    text: Option<String>,
    site: Option<Position>,
    after: Option<Position>,
    before: Option<Position>,
    change: Option<i64>,
}

/// An instruction, in brief.
#[derive(Serialize)]
struct Position {
    instruction: Option<u32>,
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<CodeAddress>,
    text: String,
    source_file: Option<String>,
    source_line: Option<u32>,
}

#[derive(Serialize)]
struct Bytes<'a> {
    memory: &'a str,
    ranges: Vec<[u64; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    variables: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    elements: Vec<String>,
}

#[derive(Serialize)]
struct Site<'a> {
    role: &'a str,
    agent: &'a str,
    file: Cow<'a, str>,
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<&'a CodeAddress>,
    text: &'a str,
    label: &'a str,
    source: Option<Source<'a>>,
    inlined: Vec<Source<'a>>,
    instruction: Option<u32>,
    round: Option<u64>,
    event: Option<u64>,
    cycle: Option<u64>,
    seconds: Option<f64>,
    after_loss: bool,
}

#[derive(Serialize)]
struct Source<'a> {
    file: &'a str,
    line: u32,
    function: Option<&'a str>,
    text: Option<&'a str>,
}

pub(crate) fn write(report: &Report, exhibits: &Exhibits, out: &mut dyn Write) -> io::Result<()> {
    let mut inputs: Vec<_> = report.inputs.iter().map(input).collect();
    for (index, audit) in exhibits.audits() {
        inputs[index].audit = Some(Audit::new(&report.inputs[index], audit));
    }
    let run = Run {
        schema: SCHEMA,
        verdict: report.verdict().name(),
        inputs,
        other_files: report.other_files,
        skipped: report.skipped.iter().map(|path| path.to_string_lossy()).collect(),
        excluded: report.excluded.iter().map(|path| path.to_string_lossy()).collect(),
        shard: report.shard.map(|shard| shard.to_string()),
        stale: &report.stale,
    };
    serde_json::to_writer_pretty(&mut *out, &run)?;
    writeln!(out)
}

fn input(input: &Outcome) -> Input<'_> {
    Input {
        unreached: input.header.unreached.as_deref(),
        audit: None,
        path: input.path.to_string_lossy(),
        verdict: input.verdict().name(),
        kernel: input.header.kernel.as_deref(),
        target: input.header.target.as_deref(),
        launch: input.launch.as_deref(),
        config: input.config.as_deref(),
        error: input.error.as_deref(),
        unmet: input.unmet.as_deref(),
        incomplete: words::missing_evidence(input).collect(),
        gaps: input
            .gaps
            .iter()
            .map(|it| Gap { name: it.name(), message: it.to_string() })
            .collect(),
        assumptions: &input.header.assumptions,
        unchecked: words::unchecked(input),
        withheld: &input.withheld,
        launches: input.launches.map(|it| Launches {
            seen: it.seen,
            computed: it.computed,
            checked: it.checked,
        }),
        rounding_races: Some(input.rounding_races).filter(|&count| count > 0),
        coverage: Coverage {
            events: input.coverage.events,
            lane_accesses: input.coverage.lane_accesses,
            global_accesses: Some(input.coverage.global_accesses).filter(|&count| count > 0),
            compared_groups: input.header.compared_groups,
            groups: input.coverage.groups,
            launched_groups: input.header.launched_groups,
            schedules: input.coverage.schedules,
            trials: input.coverage.trials,
            global_sites: input
                .global_sites()
                .map(|(checked, total)| GlobalSites { checked, total }),
            sites: input.sites().map(|sites| Sites {
                reached: sites.reached,
                total: sites.total,
                unreached_lines: sites.unreached_lines,
                unreached_addresses: sites.unreached_addresses,
            }),
        },
        findings: input.findings.iter().map(|reported| finding(input, reported)).collect(),
        repair: input.repair.as_ref().map(Into::into),
        redundant: input.redundancy.as_ref().map(Into::into),
    }
}

fn finding<'a>(input: &'a Outcome, reported: &'a Reported) -> Finding<'a> {
    let finding = &reported.finding;
    Finding {
        kind: finding.kind.name(),
        severity: finding.severity.name(),
        grade: finding.grade.name(),
        message: &finding.message,
        help: &finding.help,
        help_standing: reported.standing.name(),
        source_help: crate::help::lines(input, reported).into_iter().nth(1),
        cause: match reported.standing {
            Standing::Proved(index) => Some(index),
            _ => None,
        },
        fingerprint: &finding.fingerprint,
        accepted: reported.accepted.as_deref(),
        notes: &finding.notes,
        count: finding.count,
        group: finding.group,
        group_name: &finding.group_name,
        first_launch: reported.launch,
        schedule: reported.schedule.as_deref(),
        values: Some(reported.values.flags()).filter(|flags| !flags.is_empty()),
        settled_by: reported.settled_by.as_deref(),
        bytes: finding.bytes.as_ref().map(|bytes| Bytes {
            memory: &bytes.memory,
            ranges: bytes.ranges.iter().map(|range| [range.start, range.end]).collect(),
            variables: words::variables(input, bytes).iter().map(words::with_offset).collect(),
            elements: words::variables(input, bytes).iter().filter_map(words::element).collect(),
        }),
        witness: finding.witness.as_ref().map(|witness| &witness.summary[..]),
        sites: finding.sites.iter().map(|mention| site(input, mention)).collect(),
        edits: finding.fix.edits().iter().filter_map(edit).collect(),
        pairs: finding
            .pairs
            .iter()
            .map(|pair| [position(&pair.first), position(&pair.second)])
            .collect(),
        overflowed: finding.overflowed,
        former_kind: finding.former_kind.map(|kind| kind.name()),
        slack: finding.slack,
        round: finding.sites.first().and_then(|mention| Some(mention.when?.round)),
    }
}

fn edit(edit: &trace_analyzer::Edit) -> Option<Edit> {
    use trace_analyzer::Edit::*;
    let at = |action, site| Edit { action, site: Some(position(site)), ..Edit::default() };
    Some(match edit {
        Insert { primitive, instruction, after, before, .. } => Edit {
            action: "insert",
            what: Some(primitive.name()),
            queue: match primitive {
                Primitive::QueueWait(queue) => Some(queue.clone()),
                _ => None,
            },
            text: instruction.clone(),
            after: after.as_ref().map(position),
            before: before.as_ref().map(position),
            ..Edit::default()
        },
        MoveAfter { site, after, .. } => Edit { after: Some(position(after)), ..at("move", site) },
        MoveBefore { site, before, .. } => {
            Edit { before: Some(position(before)), ..at("move", site) }
        }
        Remove(site) => at("remove", site),
        MakeRelease(site) => at("make-release", site),
        WidenScope(site) => at("widen-scope", site),
        FlipParity(site) => at("flip-parity", site),
        CorrectCount { site, quantity, change, .. } => {
            Edit { what: Some(quantity.name()), change: *change, ..at("correct-count", site) }
        }
        _ => return None,
    })
}

fn position(site: &trace_formats::Site) -> Position {
    let frame = site.source.first();
    Position {
        instruction: site.instruction,
        line: site.line,
        address: site.address.clone(),
        text: site.text.clone(),
        source_file: frame.map(|frame| frame.file.clone()),
        source_line: frame.map(|frame| frame.line),
    }
}

fn site<'a>(input: &'a Outcome, mention: &'a Mention) -> Site<'a> {
    let mut frames = mention.site.source.iter().map(source);
    Site {
        role: mention.role,
        agent: &mention.agent_name,
        file: words::kernel_file(input),
        line: mention.site.line,
        address: mention.site.address.as_ref(),
        text: &mention.site.text,
        label: &mention.label,
        source: frames.next(),
        inlined: frames.collect(),
        instruction: mention.site.instruction,
        round: mention.when.map(|when| when.round),
        event: mention.when.map(|when| when.event),
        cycle: mention.when.and_then(|when| when.cycle),
        seconds: crate::diagnostic::seconds(input, mention),
        after_loss: mention.when.is_some_and(|when| when.is_after_loss),
    }
}

fn source(frame: &Frame) -> Source<'_> {
    Source {
        file: &frame.file,
        line: frame.line,
        function: frame.function.as_deref(),
        text: frame.text.as_deref(),
    }
}
