//! Where a program's instructions stand in the PTX text, and in the source behind that.

use std::ops::Range;
use std::sync::Arc;

use trace_formats::Site;
use trace_sim::Sources;

/// A longer list of registers is cut short in a site's text.
const LISTED_REGISTERS: usize = 8;

/// What all entries of a file share.
pub(crate) struct PtxFile {
    pub text: String,
    pub path: String,
    /// Such as `sm_90a`.
    pub target: Option<String>,
    pub sources: Sources,
}

/// The instructions of one entry and of the functions that it calls, each once.
pub(crate) struct Listing {
    pub file: Arc<PtxFile>,
    pub instructions: Vec<ListedInstruction>,
    pub source_lines: Vec<SourceLine>,
}

pub(crate) struct ListedInstruction {
    /// Its position among the instructions of the whole file.
    pub id: u32,
    pub span: Range<usize>,
    pub line: u32,
    /// An entry of [`Listing::source_lines`].
    pub source: Option<usize>,
}

pub(crate) struct SourceLine {
    pub file: Arc<str>,
    pub line: u32,
    pub function: Option<String>,
    /// An earlier entry.
    pub inlined_at: Option<usize>,
}

impl Listing {
    /// An instruction as it is written.
    pub fn text(&self, index: usize) -> &str {
        &self.file.text[self.instructions[index].span.clone()]
    }

    /// An instruction as reports quote it.
    pub fn short_text(&self, index: usize) -> String {
        shorten(self.text(index))
    }

    pub fn site(&self, index: usize) -> Site {
        let instruction = &self.instructions[index];
        let mut site = Site::new(self.short_text(index));
        site.line = Some(instruction.line);
        site.instruction = Some(instruction.id);
        let mut next = instruction.source;
        while let Some(line) = next.map(|line| &self.source_lines[line]) {
            let mut frame = self.file.sources.frame(&line.file, line.line);
            frame.function.clone_from(&line.function);
            site.source.push(frame);
            next = line.inlined_at;
        }
        site.source.reverse();
        site
    }
}

/// An instruction on one line, without its semicolon and with no long list of registers.
fn shorten(instruction: &str) -> String {
    let code = instruction.lines().map(|line| line.split("//").next().unwrap_or_default());
    let text = code.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    let shorten_list = |part: &str| match part.split_once(',').zip(part.rsplit_once(',')) {
        Some(((first, _), (_, last)))
            if part.ends_with('}') && part.matches(',').count() >= LISTED_REGISTERS =>
        {
            format!("{first}, ...,{last}")
        }
        _ => part.into(),
    };
    text.trim_end_matches([';', ' ']).split_inclusive(['{', '}']).map(shorten_list).collect()
}
