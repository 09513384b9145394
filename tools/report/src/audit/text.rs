//! The audit as text: a table for each object, the wait-for graph, and the totals.

use std::io::{self, Write};

use trace_analyzer::{Action, Handshake, Use};
use trace_check::exhibits::audit::{Audit, Entry, Safety, Wait};
use trace_check::{Error, Outcome};
use trace_formats::ObjectKind;

use super::{line_of, order_name, suits_its_side};
use crate::words::{self, counted, printable};

/// Writes who does what to each of an input's objects.
pub fn write(input: &Outcome, audit: &Result<Audit, Error>, out: &mut dyn Write) -> io::Result<()> {
    let lines = match audit {
        Ok(audit) if audit.entries.is_empty() => {
            vec!["  it uses no semaphore, mutex or circular buffer".into()]
        }
        Ok(audit) => {
            let tables = audit.entries.iter().flat_map(|entry| table(input, audit, entry));
            tables.chain(ending(audit)).collect()
        }
        Err(error) => vec![format!("  none could be made: {error}")],
    };
    writeln!(out, "\nhandshake audit of {}", printable(&words::title(input)))?;
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
}

fn table(input: &Outcome, audit: &Audit, entry: &Entry) -> Vec<String> {
    let mut lines = vec![String::new(), heading(audit, entry)];
    if let Some(handshake) = &entry.handshake {
        let start = handshake.start.as_deref().unwrap_or("not initialised");
        lines.push(format!("  at the start: {start}"));
        lines.extend(rows(input, handshake));
        lines.push(format!("  balance: {}", handshake.balance));
        lines.extend(initialisation(entry, handshake));
        lines.extend(directions(input, handshake));
        lines.extend(handshake.uses.iter().filter_map(|used| {
            Some(format!("  store at {}: {}", place(input, used), order_name(used.order?)))
        }));
    }
    lines.extend(entry.unreached.iter().map(|site| format!("  never ran: {site}")));
    let judgement = &entry.judgement;
    lines.push(format!("  verdict: {}", judgement.safety.name()));
    lines.push(format!("  reason: {}", judgement.reason));
    lines.extend(judgement.fix.iter().map(|fix| format!("  fix: {fix}")));
    lines
}

fn heading(audit: &Audit, entry: &Entry) -> String {
    let name = &entry.name;
    let Some(handshake) = &entry.handshake else { return name.clone() };
    let is_ambiguous = audit.entries.iter().filter(|other| other.name == *name).count() > 1;
    let name = if is_ambiguous { format!("{name} in {}", handshake.group) } else { name.clone() };
    match handshake.alike.as_slice() {
        [] => name,
        [other] => format!("{name}, and likewise {other}"),
        [other, more @ ..] => {
            format!("{name}, and likewise {other} and {}", counted(more.len() as u64, "other"))
        }
    }
}

fn rows(input: &Outcome, handshake: &Handshake) -> Vec<String> {
    let cells =
        |used: &Use| [used.agent.clone(), used.operation.clone(), format!("{}x", used.count)];
    let width = |column: usize| {
        handshake.uses.iter().map(|used| cells(used)[column].chars().count()).max().unwrap_or(0)
    };
    let [agents, operations, counts] = [0, 1, 2].map(width);
    let row = |used| {
        let [agent, operation, count] = cells(used);
        let place = place(input, used);
        format!("  {agent:agents$}  {operation:operations$}  {count:>counts$}  {place}")
    };
    handshake.uses.iter().map(row).collect()
}

fn place(input: &Outcome, used: &Use) -> String {
    line_of(input, used)
        .map_or_else(|| used.site.text.clone(), |(file, line)| format!("{file}:{line}"))
}

fn initialisation(entry: &Entry, handshake: &Handshake) -> Option<String> {
    let ObjectKind::Semaphore { max, .. } = handshake.kind else { return None };
    let inits = handshake.uses.iter().filter(|used| matches!(used.action, Action::Init { .. }));
    let mut agents: Vec<_> = inits.map(|used| used.agent.as_str()).collect();
    agents.dedup();
    let order = match entry.init_precedes_use {
        true => "in order with every post and get",
        false => "NOT in order with every post and get",
    };
    Some(match (&agents[..], max) {
        ([], None) => "  initialised: by nobody".into(),
        ([], Some(_)) => "  initialised: before the run".into(),
        _ => format!("  initialised: by {}, {order}", agents.join(" and ")),
    })
}

fn directions(input: &Outcome, handshake: &Handshake) -> Option<String> {
    let answers = handshake.uses.iter().filter_map(|it| Some((it, suits_its_side(handshake, it)?)));
    let answers: Vec<_> = answers.collect();
    let odd = answers.iter().filter(|(_, suits)| !suits).map(|(wait, _)| place(input, wait));
    match Vec::from_iter(odd).join(", ") {
        _ if answers.is_empty() => None,
        odd if odd.is_empty() => {
            Some("  directions: producers wait for room, and consumers for data".into())
        }
        odd => Some(format!("  directions: a side waits for what it makes itself, at {odd}")),
    }
}

fn ending(audit: &Audit) -> Vec<String> {
    let mut lines = Vec::new();
    if !audit.other_paths.is_empty() {
        lines.extend([String::new(), "other paths that were followed".into()]);
        lines.extend(audit.other_paths.iter().map(|condition| format!("  {condition}")));
    }
    lines.extend([String::new(), "wait-for graph".into()]);
    lines.extend(audit.waits.iter().map(edge));
    lines.extend(audit.waits.is_empty().then(|| "  nobody waits".into()));
    let totals = Safety::ALL.map(|safety| format!("{} {}", audit.total(safety), safety.name()));
    lines.extend([String::new(), format!("totals: {}", totals.join(", "))]);
    lines
}

fn edge(wait: &Wait) -> String {
    let Wait { agent, object, need, suppliers, is_stuck, .. } = wait;
    let suppliers = if suppliers.is_empty() { "nobody else".into() } else { suppliers.join(", ") };
    let stuck = if *is_stuck { ", for ever" } else { "" };
    format!("  {agent} -[{object}: {need}{stuck}]-> {suppliers}")
}
