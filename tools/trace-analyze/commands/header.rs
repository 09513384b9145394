//! `header`: a recorder for hand-written kernels or for a host program, as one file.

use anyhow::Result;
use trace_check::Verdict;

use crate::output;

/// The files that the headers include.
const PARTS: [(&str, &str); 3] = [
    ("#include \"entries.h\"", include_str!("../../recorder/include/entries.h")),
    ("#include \"notes.h\"", include_str!("../../recorder/include/notes.h")),
    ("#include \"gpu.h\"", include_str!("../../recorder/include/gpu.h")),
];

#[derive(clap::Args)]
pub struct Header {
    #[arg(value_name = "TARGET")]
    target: Target,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// trace_analyze_cuda.h
    Cuda,
    /// trace_analyze_hip.h
    Hip,
    /// trace_analyze_tensix.h
    Tensix,
    /// trace_analyze.h, for host threads and simulators
    C,
    /// read_rings.py, which fetches the Tensix recorder's buffers through tt-exalens
    Exalens,
}

impl Header {
    pub fn run(self) -> Result<Verdict> {
        let text = match self.target {
            Target::Cuda => include_str!("../../recorder/include/trace_analyze_cuda.h"),
            Target::Hip => include_str!("../../recorder/include/trace_analyze_hip.h"),
            Target::Tensix => include_str!("../../recorder/include/trace_analyze_tensix.h"),
            Target::C => include_str!("../../recorder/include/trace_analyze.h"),
            Target::Exalens => include_str!("../../recorder/read_rings.py"),
        };
        output::print(|out| out.write_all(with_parts(text).as_bytes()))?;
        Ok(Verdict::Clean)
    }
}

/// `text`, with each part in place of the line that includes it. No part is included twice.
fn with_parts(text: &str) -> String {
    let expand = |line: &str| match PARTS.iter().find(|(include, _)| *include == line) {
        Some((_, part)) => with_parts(part).replace("#pragma once\n", ""),
        None => format!("{line}\n"),
    };
    text.lines().map(expand).collect()
}
