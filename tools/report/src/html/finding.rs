//! One finding: its code, its pictures and its fix. A mention has the same number in the code and
//! in the pictures.

use askama::Template;
use trace_analyzer::{Finding, Kind, Mention};
use trace_check::exhibits::Scene;
use trace_check::{Outcome, Reported};
use trace_formats::Frame;

use super::markup::{MOST_LISTED, Markup, prose, shown};
use super::{lanes, values, wait_for};
use crate::stalls::figures::file_name;
use crate::{help, words};

const MOST_FRAMES: usize = 3;

#[derive(Template)]
#[template(path = "finding.html")]
struct Article {
    anchor: String,
    severity: &'static str,
    kind: &'static str,
    message: Markup,
    mentions: Vec<MentionView>,
    help: Option<Markup>,
    pictures: Pictures,
    /// Preformatted lines under their titles.
    listings: [(&'static str, Vec<String>); 2],
    facts: Vec<Markup>,
}

struct MentionView {
    instruction: String,
    location: String,
    label: Markup,
    round: Option<u64>,
    frames: Vec<FrameView>,
}

struct FrameView {
    location: String,
    text: Option<String>,
}

enum Pictures {
    Drawn(Vec<Markup>),
    Failed(String),
    LeftOut,
}

#[derive(Template)]
#[template(path = "help.html")]
struct Help {
    lines: Vec<Markup>,
    /// Each line with its class.
    diff: Vec<(&'static str, String)>,
}

/// What to do about a finding, with the diff of a repair that was proved.
pub fn help(input: &Outcome, reported: &Reported) -> Markup {
    let class = |line: &str| match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        _ => "where",
    };
    let diff = help::cause(input, reported).into_iter().flat_map(|cause| cause.diff.lines());
    Markup::of(&Help {
        lines: help::lines(input, reported).iter().map(|line| prose(line)).collect(),
        diff: diff.take(8 * MOST_LISTED).map(|line| (class(line), shown(line))).collect(),
    })
}

/// A finding that shares its cause with others has no `help` of its own.
pub fn render(
    input: &Outcome,
    reported: &Reported,
    anchor: String,
    help: Option<Markup>,
    scene: Option<&Result<Scene, String>>,
) -> Markup {
    let finding = &reported.finding;
    let pictures = match scene {
        Some(Ok(scene)) => Pictures::Drawn(figures(finding, scene)),
        Some(Err(problem)) => Pictures::Failed(shown(problem)),
        None => Pictures::LeftOut,
    };
    let witness = finding.witness.as_ref().map_or(&[][..], |it| &it.summary);
    let mut facts = vec![words::occurrence(input, reported)];
    facts.extend(finding.slack.map(words::slack));
    facts.extend(finding.bytes.as_ref().map(|bytes| words::bytes(input, bytes)));
    facts.extend(
        words::reproduction(input, reported)
            .map(|options| words::how_to_reproduce(finding, &options)),
    );
    Markup::of(&Article {
        severity: finding.severity.name(),
        kind: finding.kind.name(),
        message: prose(&finding.message),
        mentions: finding.sites.iter().take(MOST_LISTED).map(|it| mention(input, it)).collect(),
        anchor,
        help,
        pictures,
        listings: [
            ("Notes", listing(&finding.notes)),
            ("A schedule that shows it", listing(witness)),
        ],
        facts: facts.iter().map(|fact| prose(fact)).collect(),
    })
}

fn mention(input: &Outcome, Mention { site, label, when, .. }: &Mention) -> MentionView {
    let location = site.line.map(|line| location(&words::kernel_file(input), line));
    let location = location.or_else(|| Some(shown(&site.address.as_ref()?.to_string())));
    MentionView {
        instruction: shown(site.text.trim()),
        location: location.unwrap_or_default(),
        label: prose(label),
        round: when.map(|when| when.round),
        frames: site.source.iter().take(MOST_FRAMES).map(frame).collect(),
    }
}

fn frame(frame: &Frame) -> FrameView {
    let text = frame.text.as_ref().or(frame.function.as_ref());
    FrameView { location: location(&frame.file, frame.line), text: text.map(|it| shown(it.trim())) }
}

fn location(file: &str, line: u32) -> String {
    format!("{}:{line}", shown(file_name(file)))
}

fn listing(lines: &[String]) -> Vec<String> {
    lines.iter().take(2 * MOST_LISTED).map(|line| shown(line)).collect()
}

fn figures(finding: &Finding, scene: &Scene) -> Vec<Markup> {
    let of_its_kind = match finding.kind {
        Kind::WaitNeverFires => wait_for::draw(finding, scene),
        Kind::PostGetDrift => values::draw(scene),
        _ => None,
    };
    of_its_kind.into_iter().chain(lanes::draw(finding, scene)).collect()
}
