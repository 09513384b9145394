//! The report as one page, with no script and nothing to fetch.
//!
//! Its size does not depend on the length of a trace: each part is bounded, and parts are left out,
//! with a note, once the page is full. Text from an input reaches the page only through [`Text`].

mod finding;
mod lanes;
mod scene;
mod stalls;
mod values;
mod wait_for;

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use trace_analyzer::stalls::Grouping;
use trace_check::stalls::{StallReport, measure};
use trace_check::{Outcome, Report, Verdict};

use crate::stalls::figures;
use crate::words::{self, clipped, counted, printable};

/// No part is added to a page of this size. The largest part is well below the rest of 5 MB.
const FULL_BYTES: usize = 3_500_000;
/// Each of these reads a trace again, or runs a kernel again.
const MOST_PICTURES: usize = 40;
const MOST_HISTOGRAMS: usize = 12;
const MOST_LISTED: usize = 24;
const LONGEST_TEXT: usize = 600;

/// Appends formatted markup to a string.
macro_rules! put {
    ($page:expr, $($markup:tt)*) => { $page.push_str(&format!($($markup)*)) };
}
use put;

/// Text from outside, cut to a length and escaped for an element or a quoted attribute.
struct Text<T>(T);

impl<T: AsRef<str>> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        clipped(&printable(self.0.as_ref()), LONGEST_TEXT).chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(c),
        })
    }
}

/// What is left of the work that one page may cause.
struct Allowance {
    pictures: usize,
    histograms: usize,
}

pub(crate) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let subject = match &report.inputs[..] {
        [only] => words::title(only),
        all => counted(all.len() as u64, "input"),
    };
    let mut page = opening(&subject, report.verdict());
    let mut inputs: Vec<_> = report.inputs.iter().collect();
    inputs.sort_by_key(|input| (input.verdict(), input.findings.is_empty()));
    if inputs.len() > 1 {
        contents(&mut page, &inputs);
    }
    let mut allowance = Allowance { pictures: MOST_PICTURES, histograms: MOST_HISTOGRAMS };
    for (number, input) in inputs.iter().enumerate() {
        if page.len() >= FULL_BYTES {
            left_out(&mut page, inputs.len() - number, "input");
            break;
        }
        put!(page, "<section id=\"input-{number}\">");
        if inputs.len() > 1 {
            put!(page, "<h2>{} {}</h2>", verdict(input.verdict()), Text(words::title(input)));
        }
        section(&mut page, report, input, &mut allowance);
        page += "</section>\n";
    }
    facts(&mut page, report.stale.iter().map(|entry| ("stale", entry.clone())));
    close(page, out)
}

pub(crate) fn write_stalls(report: &StallReport, out: &mut dyn Write) -> io::Result<()> {
    let mut page = opening(&figures::subject(&report.now), report.verdict())
        .replace(&verdict(Verdict::Clean), "");
    facts(
        &mut page,
        report.measurements().flat_map(|it| &it.errors).map(|error| ("error", error.clone())),
    );
    stalls::write(&mut page, report, 200);
    close(page, out)
}

fn opening(subject: &str, outcome: Verdict) -> String {
    let style = include_str!("style.css");
    let shapes = include_str!("shapes.svg");
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <link rel=\"icon\" href=\"data:,\"><title>{0} · trace-analyze</title>\n<style>\n{style}</style></head>\n\
         <body>{shapes}<main><header><p class=\"product\">trace-analyze</p><h1>{1} {0}</h1></header>\n",
        Text(subject),
        verdict(outcome)
    )
}

fn close(page: String, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{page}</main></body></html>")
}

fn verdict(verdict: Verdict) -> String {
    let sign = match verdict {
        Verdict::Clean => "✓",
        Verdict::Incomplete => "?",
        _ => "✕",
    };
    format!("<span class=\"tag {0}\">{sign} {0}</span>", verdict.name())
}

fn contents(page: &mut String, inputs: &[&Outcome]) {
    *page += "<nav><ul>";
    for (number, input) in inputs.iter().enumerate().take(10 * MOST_LISTED) {
        let title = Text(words::title(input));
        put!(page, "<li>{} <a href=\"#input-{number}\">{title}</a></li>", verdict(input.verdict()));
    }
    *page += "</ul></nav>\n";
}

fn section(page: &mut String, report: &Report, input: &Outcome, allowance: &mut Allowance) {
    facts(page, crate::text::closing_lines(input).into_iter());
    let open: Vec<_> =
        input.findings.iter().filter(|reported| reported.accepted.is_none()).collect();
    for (number, reported) in open.iter().enumerate() {
        if page.len() >= FULL_BYTES {
            return left_out(page, open.len() - number, "finding");
        }
        finding::write(page, input, reported, (allowance.pictures > 0).then_some(&report.options));
        allowance.pictures = allowance.pictures.saturating_sub(1);
    }
    if allowance.histograms > 0
        && page.len() < FULL_BYTES
        && input.error.is_none()
        && input.path.is_file()
    {
        let now = measure(std::slice::from_ref(&input.path), &report.options, Grouping::Site);
        if !now.table.stalls.is_empty() || !now.table.zones.is_empty() {
            allowance.histograms -= 1;
            stalls::write(page, &StallReport::new(now, None, &[]), 12);
        }
    }
}

fn facts(page: &mut String, facts: impl Iterator<Item = (&'static str, String)>) {
    let mut facts = facts.peekable();
    if facts.peek().is_none() {
        return;
    }
    *page += "<dl>";
    let mut previous = "";
    let mut run = 0;
    for (label, text) in facts {
        run = if label == previous { run + 1 } else { 0 };
        previous = label;
        match run {
            0 => put!(page, "<dt>{label}</dt><dd>{}</dd>", Text(text)),
            1..MOST_LISTED => put!(page, "<dd>{}</dd>", Text(text)),
            MOST_LISTED => *page += "<dd>and more, which <code>--format json</code> lists</dd>",
            _ => {}
        }
    }
    *page += "</dl>\n";
}

fn left_out(page: &mut String, count: usize, noun: &str) {
    let count = counted(count as u64, &format!("more {noun}"));
    put!(
        page,
        "<p class=\"aside\">The page is full. <code>--format json</code> lists {count}.</p>"
    );
}

/// A sentence in which backquotes mark code.
fn prose(text: &str) -> String {
    let text = Text(text).to_string();
    if text.matches('`').count() % 2 == 1 {
        return text;
    }
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 1 { format!("<code>{part}</code>") } else { part.into() }
    };
    text.split('`').enumerate().map(part).collect()
}
