//! The handshake audit as text: a table for each semaphore, mutex and circular buffer.

use std::io::{self, Write};

use trace_analyzer::{Handshake, Use};
use trace_check::{Error, Outcome, Verdict};

use crate::words::{self, counted, printable};

/// Writes who does what to each of an input's objects.
pub(crate) fn write(
    input: &Outcome,
    handshakes: &Result<Vec<Handshake>, Error>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let tables = match handshakes {
        Ok(all) if all.is_empty() => "  it uses no semaphore, mutex or circular buffer\n".into(),
        Ok(all) => all.iter().map(|handshake| table(input, handshake)).collect(),
        Err(error) => format!("  none could be made: {}\n", printable(&error.to_string())),
    };
    write!(out, "\nhandshake audit of {}\n{tables}", printable(&words::title(input)))
}

fn table(input: &Outcome, handshake: &Handshake) -> String {
    let alike = match handshake.alike.as_slice() {
        [] => String::new(),
        [other] => format!(", and likewise {other}"),
        [other, more @ ..] => {
            format!(", and likewise {other} and {}", counted(more.len() as u64, "other"))
        }
    };
    let rows: Vec<_> = handshake.uses.iter().map(|used| row(input, used)).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let agents = width(0);
    let operations = width(1);
    let counts = width(2);
    let mut lines = vec![format!("{}{alike}", handshake.name)];
    lines.push(format!(
        "  at the start: {}",
        handshake.start.as_deref().unwrap_or("not initialised")
    ));
    for [agent, operation, count, place] in &rows {
        lines
            .push(format!("  {agent:agents$}  {operation:operations$}  {count:>counts$}  {place}"));
    }
    lines.push(format!("  balance: {}", handshake.balance));
    lines.push(format!("  verdict: {}", verdict(input, handshake)));
    lines.iter().fold("\n".into(), |text, line| text + &printable(line) + "\n")
}

fn row(input: &Outcome, used: &Use) -> [String; 4] {
    let place = match (used.site.source.first(), used.site.line) {
        (Some(frame), _) => format!("{}:{}", frame.file, frame.line),
        (_, Some(line)) => format!("{}:{line}", words::kernel_file(input)),
        _ => used.site.text.clone(),
    };
    [used.agent.clone(), used.operation.clone(), format!("{}x", used.count), place]
}

fn verdict(input: &Outcome, handshake: &Handshake) -> String {
    let findings = input.findings.iter().map(|reported| &reported.finding);
    let mut kinds: Vec<_> =
        findings.filter(|it| handshake.is_named_by(it)).map(|it| it.kind.name()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    match input.verdict() {
        _ if !kinds.is_empty() => kinds.join(", "),
        Verdict::Clean => "clean".into(),
        Verdict::Findings => "no finding points at it".into(),
        _ => "not settled, because the check is incomplete".into(),
    }
}
