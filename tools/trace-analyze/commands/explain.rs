//! `explain`: what a kind of finding means.

use std::io::{self, Write};

use anyhow::Result;
use trace_analyzer::Kind;
use trace_check::{Verdict, parse_kind};

use crate::output;

const WIDTH: usize = 100;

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
    Kind::ALL
        .iter()
        .try_for_each(|&kind| writeln!(out, "{:20} {}", kind.name(), trace_report::explain(kind).summary))
}

fn describe(kind: Kind, out: &mut dyn Write) -> io::Result<()> {
    let explanation = trace_report::explain(kind);
    paragraph(&format!("{}: {}", kind.name(), explanation.summary), out)?;
    paragraph(explanation.meaning, out)?;
    paragraph(&format!("Fix: {}", explanation.fix), out)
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
