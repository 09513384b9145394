//! One finding drawn as a compiler would draw it.
//!
//! Only the finding's own sites are used, so a trace explains itself when its kernel is long gone.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Renderer, Snippet};
use trace_analyzer::{Finding, Mention, Role, Severity};
use trace_check::{Outcome, Reported};
use trace_formats::{Frame, Site};

use crate::words::{self, printable};
use crate::{help, machine_code};

/// Lines further apart than this go in separate snippets, since a snippet holds the lines between.
const LONGEST_GAP: u32 = 10_000;
/// How many pairs of lines a note lists.
const PAIRS_SHOWN: usize = 8;
/// Stands for a line whose text the trace does not hold.
const ABSENT_LINE: &str = "...";

/// The lines of one file that a finding marks. Sites with no position have no file.
struct Excerpt {
    file: Option<String>,
    lines: BTreeMap<u32, Line>,
}

struct Line {
    text: String,
    labels: Vec<(AnnotationKind, String)>,
}

#[derive(Default)]
struct Excerpts(Vec<Excerpt>);

/// Findings that one repair removes. The last ends with the help of the first.
pub(crate) fn render(
    input: &Outcome,
    findings: &[(usize, &Reported)],
    renderer: &Renderer,
) -> String {
    let mut text = String::new();
    if findings.len() > 1 {
        let title =
            Level::NOTE.with_name("cause").primary_title(help::shared_cause(findings.len()));
        text += &renderer.render(&[Group::with_title(title)]);
        text += "\n\n";
    }
    let first = findings[0].1;
    for (index, &(_, reported)) in findings.iter().enumerate() {
        let help = if index + 1 == findings.len() { help::lines(input, first) } else { Vec::new() };
        text += &one(input, reported, &help, renderer);
        text += "\n\n";
    }
    let was_asked_for = input.repair.as_ref().is_some_and(|repair| repair.was_asked_for);
    if let Some(cause) = help::cause(input, first).filter(|_| was_asked_for) {
        let file = words::kernel_file(input);
        let diff = format!("--- {file}\n+++ {file}\n{}", cause.diff);
        text.extend(diff.lines().map(|line| format!("{}\n", printable(line))));
        text += "\n";
    }
    text
}

fn one(input: &Outcome, reported: &Reported, help: &[String], renderer: &Renderer) -> String {
    let finding = &reported.finding;
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(printable(&finding.message)).id(finding.kind.name());
    let mut excerpts = excerpts(input, &finding.sites).0;
    // Below a file, an excerpt without one would be headed by an empty path.
    let has_file = excerpts.first().is_some_and(|first| first.file.is_some());
    let unplaced = Vec::from_iter(excerpts.extract_if(.., |it| has_file && it.file.is_none()));
    let snippets = excerpts.into_iter().flat_map(Excerpt::snippets);
    let snippets = machine_code::snippet(input, reported).into_iter().chain(snippets);
    let notes = unplaced.into_iter().flat_map(Excerpt::sentences).chain(notes(input, reported));
    let notes = notes.map(|note| Level::NOTE.message(note));
    let help = help.iter().map(|line| Level::HELP.message(printable(line)));
    renderer.render(&[Group::with_title(title).elements(snippets).elements(notes).elements(help)])
}

/// The instructions first, then the source lines that they came from.
fn excerpts(input: &Outcome, mentions: &[Mention]) -> Excerpts {
    let mut excerpts = Excerpts::default();
    let kernel_file = words::kernel_file(input);
    for (index, Mention { site, label, .. }) in mentions.iter().enumerate() {
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        match (site.line, site.source.first()) {
            (Some(line), _) => excerpts.mark(Some(&kernel_file), line, &site.text, kind, label),
            (None, _) if site.address.is_some() => {}
            (None, Some(Frame { file, line, text, .. })) => {
                excerpts.mark(Some(file), *line, text.as_ref().unwrap_or(&site.text), kind, label);
            }
            (None, None) => excerpts.mark(None, index as u32 + 1, &site.text, kind, label),
        }
    }
    for frame in mentions
        .iter()
        .filter(|it| it.site.position().is_some())
        .filter_map(|it| it.site.source.first())
    {
        if let Some(text) = &frame.text {
            let label = compiled_from(frame, mentions);
            excerpts.mark(Some(&frame.file), frame.line, text, AnnotationKind::Context, &label);
        }
    }
    excerpts
}

/// Such as `on line 7`, or `at +0x1a4c`.
fn at(site: &Site) -> Option<String> {
    let address = || Some(format!("at +{:#x}", site.address.as_ref()?.offset));
    site.line.map(|line| format!("on line {line}")).or_else(address)
}

/// What a site is called in a sentence.
fn noun(mention: &Mention) -> &'static str {
    match mention.part {
        Role::Blocked | Role::WeakWait => "wait",
        Role::Elsewhere | Role::Owner | Role::Misuse | Role::Related => "instruction",
        role => role.name(),
    }
}

/// The marked instructions that come from one source line, such as
/// `the read on line 7, the write on line 9`.
fn compiled_from(frame: &Frame, mentions: &[Mention]) -> String {
    let own = mentions.iter().filter(|mention| mention.site.source.first() == Some(frame));
    let places: BTreeSet<_> =
        own.map(|mention| (mention.site.position(), noun(mention), at(&mention.site))).collect();
    places
        .iter()
        .filter_map(|(_, role, place)| Some(format!("the {role} {}", place.as_ref()?)))
        .collect::<Vec<_>>()
        .join(", ")
}

impl Excerpts {
    fn mark(
        &mut self,
        file: Option<&str>,
        line: u32,
        text: &str,
        kind: AnnotationKind,
        label: &str,
    ) {
        let file = file.map(|file| printable(file).into_owned());
        let index = self.0.iter().position(|excerpt| excerpt.file == file).unwrap_or_else(|| {
            self.0.push(Excerpt { file, lines: BTreeMap::new() });
            self.0.len() - 1
        });
        let text =
            printable(Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(ABSENT_LINE));
        let line = self.0[index]
            .lines
            .entry(line)
            .or_insert_with(|| Line { text: text.into(), labels: vec![] });
        let label = printable(label).into_owned();
        if line.labels.iter().all(|(_, known)| *known != label) {
            line.labels.push((kind, label));
        }
    }
}

impl Excerpt {
    fn sentences(self) -> impl Iterator<Item = String> {
        self.lines.into_values().flat_map(|Line { text, labels }| {
            labels.into_iter().map(move |(_, label)| format!("{label}, at `{text}`"))
        })
    }

    fn snippets<'a>(self) -> Vec<Element<'a>> {
        let lines = Vec::from_iter(self.lines);
        let stretches = lines.chunk_by(|(above, _), (below, _)| below - above <= LONGEST_GAP);
        stretches.map(|stretch| snippet(self.file.clone(), stretch)).collect()
    }
}

fn snippet<'a>(file: Option<String>, lines: &[(u32, Line)]) -> Element<'a> {
    let first = lines[0].0;
    let mut source = String::new();
    let mut annotations = Vec::new();
    let mut previous = first;
    for (number, line) in lines {
        for _ in previous.saturating_add(1)..*number {
            source.extend([ABSENT_LINE, "\n"]);
        }
        let span = source.len()..source.len() + line.text.len();
        annotations.extend(
            line.labels.iter().map(|(kind, label)| kind.span(span.clone()).label(label.clone())),
        );
        source.extend([&line.text, "\n"]);
        previous = *number;
    }
    let snippet = Snippet::source(source).line_start(first as usize).line_numbering(file.is_some());
    snippet.path(file).annotations(annotations).into()
}

/// The notes under the code, already safe to print.
fn notes(input: &Outcome, reported: &Reported) -> Vec<String> {
    let finding = &reported.finding;
    let mut notes = Vec::new();
    let mut add = |lines: Vec<String>| {
        let note = lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n");
        if !note.is_empty() && !notes.contains(&note) {
            notes.push(note);
        }
    };
    add(input.launch.iter().map(|name| format!("kernel: {name}")).collect());
    add(input.config.iter().map(|config| format!("config: {config}")).collect());
    for mention in &finding.sites {
        add(origin(mention));
    }
    add(finding.bytes.iter().map(|bytes| words::bytes(input, bytes)).collect());
    add(when(input, finding));
    add(pairs(finding));
    add(finding.notes.clone());
    add(finding.slack.iter().map(|&slack| words::slack(slack)).collect());
    if let Some(witness) = finding.witness.as_ref().filter(|witness| !witness.summary.is_empty()) {
        let steps = witness.summary.iter().map(|step| format!("  {step}"));
        add(["a schedule that shows it:".into()].into_iter().chain(steps).collect());
    }
    add(vec![words::occurrence(input, reported)]);
    add(words::reproduction(input, reported)
        .iter()
        .map(|options| words::how_to_reproduce(finding, options))
        .collect());
    notes
}

/// When the finding's first site ran, and for a race its other access.
fn when(input: &Outcome, finding: &Finding) -> Vec<String> {
    let line = |mention: &Mention| {
        let when = mention.when?;
        let time = match (seconds(input, mention), when.cycle) {
            (Some(seconds), _) => format!(", at {:.3} ms", seconds * 1e3),
            (None, Some(cycle)) => format!(", at cycle {}", words::grouped(cycle)),
            (None, None) => String::new(),
        };
        let origin = if when.is_after_loss { " of those that survive" } else { "" };
        Some(format!(
            "the {} of {} is in round {}{origin}: its event {}{time}",
            noun(mention),
            mention.agent_name,
            words::grouped(when.round),
            words::grouped(when.event)
        ))
    };
    let shown = if finding.pairs.is_empty() { 1 } else { 2 };
    finding.sites.iter().take(shown).filter_map(line).collect()
}

/// When a site ran, if the trace has a clock of known rate.
pub(crate) fn seconds(input: &Outcome, mention: &Mention) -> Option<f64> {
    let hertz = input.header.time?.hertz.filter(|&hertz| hertz > 0)?;
    Some(mention.when?.cycle? as f64 / hertz as f64)
}

/// The lines that race, where the finding stands for more than the pair that it shows.
fn pairs(finding: &Finding) -> Vec<String> {
    let position = |site: &Site| match (site.source.first(), site.line) {
        (Some(frame), _) => format!("{}:{}", frame.file, frame.line),
        (None, Some(line)) => format!("line {line}"),
        (None, None) if let Some(address) = &site.address => format!("+{:#x}", address.offset),
        (None, None) => format!("`{}`", site.text.trim()),
    };
    let mut seen = BTreeSet::new();
    let all = finding
        .pairs
        .iter()
        .map(|pair| format!("  {} and {}", position(&pair.first), position(&pair.second)));
    let all: Vec<_> = all.filter(|pair| seen.insert(pair.clone())).collect();
    let mut lines = Vec::new();
    if all.len() > 1 {
        lines.push(format!("it stands for {} pairs of lines:", all.len()));
        lines.extend(all.iter().take(PAIRS_SHOWN).cloned());
    }
    if all.len() > PAIRS_SHOWN {
        lines.push(format!("  and {} more, which the JSON report lists", all.len() - PAIRS_SHOWN));
    }
    if finding.overflowed {
        lines.push("a limit was reached: it also stands for flaws that are not listed".into());
    }
    lines
}

/// The source frames of a site that no excerpt shows.
fn origin(mention: &Mention) -> Vec<String> {
    let site = &mention.site;
    let role = noun(mention);
    let place = |frame: &Frame| match &frame.function {
        Some(function) => format!("{}:{} in {function}", frame.file, frame.line),
        None => format!("{}:{}", frame.file, frame.line),
    };
    let Some((own, inlined)) = site.source.split_first() else { return Vec::new() };
    if inlined.is_empty() && (own.text.is_some() || site.position().is_none()) {
        return Vec::new();
    }
    let head = match at(site) {
        Some(at) => format!("the {role} {at} comes from {}", place(own)),
        None => format!("the {role} is `{}`, from {}", site.text.trim(), place(own)),
    };
    [head]
        .into_iter()
        .chain(inlined.iter().map(|frame| format!("  through {}", place(frame))))
        .collect()
}
