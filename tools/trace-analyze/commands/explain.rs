//! `explain`: what a kind of finding means.

use std::io::{self, Write};

use anyhow::Result;
use trace_analyzer::Kind;
use trace_check::{Verdict, parse_kind};

use crate::output;

const WIDTH: usize = 100;

macro_rules! examples {
    ($($kind:literal)*) => {[$((
        $kind,
        include_str!(concat!("../../../samples/traces/", $kind, "/example.trace.txt")),
        include_str!(concat!("../../../samples/traces/", $kind, "/example.fixed.trace.txt")),
    )),*]};
}

/// Each kind with its flawed sample and the repaired twin, which the tests keep true.
const EXAMPLES: &[(&str, &str, &str)] = &examples![
    "post-get-drift" "wait-never-fires" "split-generation" "write-after-read" "read-after-write"
    "write-after-write" "bad-init" "mutex-misuse" "barrier-misuse" "missing-proxy-fence"
    "access-after-exit" "register-hazard" "out-of-bounds" "rounding-race" "trailing-lane"
    "uninit-read" "undefined-use" "warp-sync-misuse" "missing-fence"
];

#[derive(clap::Args)]
pub struct Explain {
    /// A kind, such as write-after-read [default: list them]
    #[arg(value_parser = parse_kind)]
    kind: Option<Kind>,
}

impl Explain {
    pub fn run(self) -> Result<Verdict> {
        output::print(|out| match self.kind {
            Some(kind) => describe(kind, out),
            None => list(out),
        })?;
        Ok(Verdict::Clean)
    }
}

fn list(out: &mut dyn Write) -> io::Result<()> {
    Kind::ALL.iter().try_for_each(|&kind| {
        writeln!(out, "{:20} {}", kind.name(), trace_report::explain(kind).summary)
    })
}

fn describe(kind: Kind, out: &mut dyn Write) -> io::Result<()> {
    let explanation = trace_report::explain(kind);
    paragraph(&format!("{}: {}", kind.name(), explanation.summary), out)?;
    paragraph(explanation.meaning, out)?;
    paragraph(&format!("Fix: {}", explanation.fix), out)?;
    let Some((_, flawed, fixed)) = EXAMPLES.iter().find(|(name, ..)| *name == kind.name()) else {
        return Ok(());
    };
    paragraph(
        "Both examples are traces in the text form. \
         Save one to a file and check it to see the report.",
        out,
    )?;
    writeln!(out, "Flawed:\n{}\nFixed:\n{}", indented(flawed), indented(fixed).trim_end())
}

/// A sample without the lines that only its test reads.
fn indented(sample: &str) -> String {
    let lines = sample.lines().filter(|line| !line.starts_with("#@"));
    lines
        .map(|line| format!("    {}", line.replace("#~", "#")).trim_end().to_owned() + "\n")
        .collect()
}

fn paragraph(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let mut line = String::new();
    for word in text.split(' ') {
        if line.len() + word.len() > WIDTH {
            writeln!(out, "{}", std::mem::take(&mut line).trim_end())?;
        }
        line.extend([word, " "]);
    }
    writeln!(out, "{}\n", line.trim_end())
}
