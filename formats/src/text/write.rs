//! Prints a trace. Invariant: the seal is written last, and only when nothing was damaged or
//! missing.

use std::io::{self, BufWriter, Write};

use super::VERSION;
use super::write_step::StepPrinter;
use super::write_tables::{self, Labels};
use crate::{AgentId, Source};

/// Writes the text form of `source`, which [`parse`](super::parse) reads back as the same trace.
///
/// A fault in the source ends the text at once, unsealed, and is returned as an error of kind
/// [`InvalidData`](io::ErrorKind::InvalidData). If the fault was known on opening, the intact part
/// is written first.
pub fn write(source: &dyn Source, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let outcome = write_trace(source, &mut out);
    outcome.and(out.flush())
}

pub fn invalid(problem: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

fn write_trace(source: &dyn Source, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "trace {VERSION} sealed")?;
    write_tables::header(source.header(), out)?;
    // In a trace that is known to be damaged, one stream's fault does not hide the other streams.
    let is_damaged = !source.damage().is_empty();
    let tolerate = |outcome: io::Result<()>, out: &mut dyn Write| match outcome {
        Err(error) if is_damaged && error.kind() == io::ErrorKind::InvalidData => {
            writeln!(out, "# damaged: {}", error.to_string().escape_debug())
        }
        other => other,
    };
    for index in 0..source.group_count() {
        let group = match source.group(index) {
            Ok(group) => group,
            Err(error) => {
                tolerate(Err(invalid(error)), out)?;
                continue;
            }
        };
        group.validate().map_err(invalid)?;
        let labels = Labels::new(&group);
        write_tables::group(&group, &labels, out)?;
        let mut printer = StepPrinter::new(&group, &labels);
        for agent in (0..group.agents.len() as u32).map(AgentId) {
            writeln!(out)?;
            let outcome = printer.stream(agent, &mut *source.stream(index, agent), out);
            tolerate(outcome, out)?;
        }
        let mut outcome = Ok(());
        let read = source.timings(index, &mut |timings| {
            if outcome.is_ok() {
                outcome = timings.iter().try_for_each(|timing| printer.timing(timing, out));
            }
        });
        tolerate(outcome.and(read.map_err(invalid)), out)?;
    }
    match source.damage().first() {
        Some(fault) => Err(invalid(fault.clone())),
        None => writeln!(out, "\nend trace"),
    }
}
