//! The report as one page, with no script and nothing to fetch. Its markup is in `templates/`.
//!
//! Its size does not depend on the length of a trace: each part is bounded, and parts are left out,
//! with a note, once the page is full.

mod contents;
mod finding;
mod lanes;
mod markup;
mod stalls;
mod svg;
mod values;
mod wait_for;

use std::io::{self, Write};

use askama::Template;
use trace_check::exhibits::by_urgency;
use trace_check::stalls::StallReport;
use trace_check::{Exhibits, Outcome, Report, Verdict};

use self::contents::Anchors;
use self::markup::{Markup, Room, facts, shown};
use crate::stalls::figures;
use crate::words::{self, counted};
use crate::{help, text};

/// The rows of a table of stalls under an input's findings, and on a page of its own.
const ROWS_IN_A_SECTION: usize = 12;
const ROWS_ON_A_PAGE: usize = 200;

#[derive(Template)]
#[template(path = "page.html")]
struct Page {
    subject: String,
    tag: Option<Markup>,
    parts: Vec<Markup>,
}

/// Findings that one repair removes.
#[derive(Template)]
#[template(path = "cause.html")]
struct Cause {
    title: String,
    help: Markup,
    findings: Vec<Markup>,
}

/// What the page says about one input.
#[derive(Template)]
#[template(path = "section.html")]
struct Section {
    anchor: String,
    heading: Option<Heading>,
    parts: Vec<Markup>,
}

struct Heading {
    tag: Markup,
    title: String,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<span class="tag {{ name }}">{{ sign }} {{ name }}</span>"#)]
struct VerdictTag {
    name: &'static str,
    sign: char,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = "<p class=\"aside\">The page is full. \
              <code>--format json</code> lists {{ rest }}.</p>"
)]
struct LeftOut {
    rest: String,
}

pub(crate) fn write(report: &Report, exhibits: &Exhibits, out: &mut dyn Write) -> io::Result<()> {
    let order = by_urgency(report);
    let has_several = order.len() > 1;
    let mut room = Room::of_a_page();
    let mut parts = Vec::new();
    let mut anchors = Anchors::default();
    let of_inputs = anchors.of_inputs(report);
    if has_several {
        parts.push(room.take(contents::render(report, &order, &of_inputs)));
    }
    for (number, &index) in order.iter().enumerate() {
        if room.is_full() {
            parts.push(left_out(order.len() - number, "input"));
            break;
        }
        let input = &report.inputs[index];
        let heading = has_several.then(|| heading(input));
        let mut section = Section { anchor: of_inputs[index].clone(), heading, parts: Vec::new() };
        // The frame counts here, and each part as it is made.
        room.take(Markup::of(&section));
        section.parts =
            section_parts(input, (index, &section.anchor), exhibits, &mut anchors, &mut room);
        parts.push(Markup::of(&section));
    }
    parts.push(facts(text::run_lines(report)));
    let subject = match &report.inputs[..] {
        [only] => words::title(only),
        all => counted(all.len() as u64, "input"),
    };
    let tag = Some(tag(report.verdict()));
    writeln!(out, "{}", Page { subject: shown(&subject), tag, parts })
}

pub(crate) fn write_stalls(report: &StallReport, out: &mut dyn Write) -> io::Result<()> {
    let errors = report.measurements().flat_map(|it| &it.errors);
    let parts = vec![
        facts(errors.map(|error| ("error", error.clone()))),
        stalls::render(report, ROWS_ON_A_PAGE, &mut Room::of_a_page()),
    ];
    // Measuring checks nothing, so the page never says `clean`.
    let tag = Some(report.verdict()).filter(|&verdict| verdict != Verdict::Clean).map(tag);
    writeln!(out, "{}", Page { subject: shown(&figures::subject(&report.now)), tag, parts })
}

fn section_parts(
    input: &Outcome,
    (index, anchor): (usize, &str),
    exhibits: &Exhibits,
    anchors: &mut Anchors,
    room: &mut Room,
) -> Vec<Markup> {
    let mut parts = vec![room.take(facts(text::closing_lines(input)))];
    let causes = help::by_cause(input);
    let mut left: usize = causes.iter().map(Vec::len).sum();
    for cause in causes {
        let mut own_help = Some(room.take(finding::help(input, cause[0].1)));
        let shared_help = own_help.take_if(|_| cause.len() > 1);
        let mut findings = Vec::new();
        for &(number, reported) in &cause {
            if !room.is_full() {
                let anchor = anchors.add(&format!("{anchor}-{}", reported.finding.fingerprint));
                let scene = exhibits.scene(index, number);
                findings.push(room.take(finding::render(
                    input,
                    reported,
                    anchor,
                    own_help.take(),
                    scene,
                )));
                left -= 1;
            }
        }
        match shared_help {
            Some(help) => parts.push(Markup::of(&Cause {
                title: help::shared_cause(cause.len()),
                help,
                findings,
            })),
            None => parts.extend(findings),
        }
        if room.is_full() && left > 0 {
            parts.push(left_out(left, "finding"));
            return parts;
        }
    }
    if let Some(report) = exhibits.stalls(index).filter(|_| !room.is_full()) {
        let stalls = stalls::render(report, ROWS_IN_A_SECTION, &mut Room::of_a_page());
        parts.push(room.take(stalls));
    }
    parts
}

fn heading(input: &Outcome) -> Heading {
    Heading { tag: tag(input.verdict()), title: shown(&words::title(input)) }
}

fn tag(verdict: Verdict) -> Markup {
    let sign = match verdict {
        Verdict::Clean => '✓',
        Verdict::Incomplete => '?',
        _ => '✕',
    };
    Markup::of(&VerdictTag { name: verdict.name(), sign })
}

fn left_out(count: usize, noun: &str) -> Markup {
    Markup::of(&LeftOut { rest: counted(count as u64, &format!("more {noun}")) })
}
