//! A file's instructions as text, with their addresses and the source that they came from.

use std::path::Path;

use trace_device::flow::Pc;
use trace_formats::{CodeAddress, Site};
use trace_sim::Sources;

use super::locations::Locations;

/// One instruction.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    /// As reports show it.
    pub text: Box<str>,
    /// With a number for each symbol, if it names any.
    pub resolved: Option<Box<str>>,
    /// Its line, or its address in a binary. See [`Site::position`].
    pub line: u32,
    pub column: u32,
    /// An entry of [`Locations`].
    pub location: usize,
    pub address: u64,
    pub bytes: u8,
    /// The function or the data whose address it takes.
    pub refers_to: Option<u64>,
}

impl Statement {
    /// What is decoded.
    pub fn code(&self) -> &str {
        self.resolved.as_deref().unwrap_or(&self.text)
    }

    pub fn end(&self) -> u64 {
        self.address + u64::from(self.bytes)
    }
}

pub struct Listing {
    /// The file's name in reports.
    pub file: String,
    /// By their addresses.
    pub instructions: Vec<Statement>,
    pub locations: Locations,
    /// The start and the name of each function of a binary, rising. Text has none.
    pub functions: Vec<(u64, String)>,
    sources: Sources,
}

impl Listing {
    pub fn new(instructions: Vec<Statement>, locations: Locations, path: &Path) -> Self {
        debug_assert!(instructions.is_sorted_by_key(|it| it.address));
        let file = path.display().to_string();
        Self {
            file,
            instructions,
            locations,
            functions: Vec::new(),
            sources: Sources::beside(path),
        }
    }

    /// The instruction that runs next if a wave jumps to `address`. It may be the one past the
    /// last.
    pub fn pc_at(&self, address: u64) -> Option<Pc> {
        let pc = self.instructions.partition_point(|it| it.address < address);
        if self.instructions.get(pc).is_some_and(|it| it.address == address) {
            return Some(pc);
        }
        // In text, what lies between instructions is padding that does nothing.
        let end = self.instructions.get(pc.checked_sub(1)?)?.end();
        let is_padding = self.functions.is_empty() && pc < self.instructions.len();
        (address == end || address > end && is_padding).then_some(pc)
    }

    /// The site of instruction `pc`, which may be the one past the last.
    pub fn site(&self, pc: Pc) -> Site {
        let mut site = Site::new("the end of the code");
        site.instruction = Some(pc as u32);
        let Some(instruction) = self.instructions.get(pc) else { return site };
        let calls = self.locations.chain(instruction.location);
        site.text = instruction.text.to_string();
        site.source = calls.iter().map(|(file, line)| self.sources.frame(file, *line)).collect();
        let functions = self.functions.partition_point(|it| it.0 <= instruction.address);
        match (Site::address_of(instruction.line), self.functions[..functions].last()) {
            (Some(address), Some((start, name))) => {
                let offset = (instruction.address - start) as u32;
                site.address = Some(CodeAddress::new(address, name, offset));
            }
            _ => site.line = Some(instruction.line),
        }
        site
    }
}
