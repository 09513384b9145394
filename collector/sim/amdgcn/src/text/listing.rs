//! What reports show of each instruction: its text, its line and the source that it came from.

use std::path::Path;

use trace_device::flow::Pc;
use trace_formats::Site;
use trace_sim::Sources;

use super::assembly::{Assembly, Statement};
use super::locations::Locations;

pub struct Listing {
    /// The file's name in reports.
    pub file: String,
    pub instructions: Vec<ListedInstruction>,
    locations: Locations,
    sources: Sources,
}

pub struct ListedInstruction {
    pub text: Box<str>,
    pub line: u32,
    location: usize,
}

impl Listing {
    pub fn new(assembly: &Assembly, path: &Path) -> Self {
        let list = |statement: &Statement| ListedInstruction {
            text: statement.text.split_whitespace().collect::<Vec<_>>().join(" ").into(),
            line: statement.line,
            location: statement.location,
        };
        Self {
            file: path.display().to_string(),
            instructions: assembly.statements.iter().map(list).collect(),
            locations: assembly.locations.clone(),
            sources: Sources::beside(path),
        }
    }

    /// The site of instruction `pc`, which may be the one past the last.
    pub fn site(&self, pc: Pc) -> Site {
        let mut site = Site::new("the end of the code");
        site.instruction = Some(pc as u32);
        if let Some(instruction) = self.instructions.get(pc) {
            let calls = self.locations.chain(instruction.location);
            site.text = instruction.text.to_string();
            site.line = Some(instruction.line);
            site.source =
                calls.iter().map(|(file, line)| self.sources.frame(file, *line)).collect();
        }
        site
    }
}
