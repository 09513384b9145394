//! Which of a program's instructions on semaphores and mutexes have run.

mod scan;

use rustc_hash::{FxHashMap, FxHashSet};
use trace_formats::{Site, Unreached};

pub use self::scan::Listing;
use self::scan::SyncInstruction;
use crate::input::images::Images;
use crate::riscv::Cpu;
use crate::trace::{Code, Location, Sites};

#[derive(Clone, Debug, Default)]
pub struct Coverage {
    found: FxHashMap<Code, Vec<SyncInstruction>>,
    /// By their addresses.
    pub reached: FxHashSet<(Code, u32)>,
}

impl Coverage {
    /// Looks for such instructions in code that `cpu` is about to run.
    pub fn scan(&mut self, code: Code, listing: &Listing, cpu: Cpu) {
        self.found.entry(code).or_insert_with(|| listing.sync_instructions(cpu));
    }

    pub fn reach(&mut self, code: &Code, pc: u32) {
        self.reached.insert((code.clone(), pc));
    }

    /// Adds another run of the same program.
    pub fn merge(&mut self, other: Self) {
        self.found.extend(other.found);
        self.reached.extend(other.reached);
    }

    /// Those that never ran. The copies of a source line are one, and ran if any did.
    pub fn unreached(&self, images: &Images) -> Vec<Unreached> {
        let mut sites = Sites::new(images);
        let mut ran = FxHashMap::<(Site, Option<String>), bool>::default();
        for (code, instructions) in &self.found {
            let has_run = |it: &SyncInstruction| self.reached.contains(&(code.clone(), it.pc));
            let id = sites.code(code.clone());
            for instruction in instructions {
                let location =
                    Location { code: id, callers: None, pc: instruction.pc, in_kernel: true };
                let site = sites.site(location, instruction.name);
                *ran.entry((site, instruction.object.clone())).or_default() |= has_run(instruction);
            }
        }
        let never_ran = ran.into_iter().filter(|(_, has_run)| !has_run);
        let mut unreached: Vec<_> =
            never_ran.map(|((site, object), _)| listed(site, object)).collect();
        unreached.sort();
        unreached.dedup();
        unreached
    }
}

fn listed(site: Site, object: Option<String>) -> Unreached {
    match (site.source.first(), site.text.split_once(" at ")) {
        (Some(frame), _) => {
            Unreached::new(&site.text, object, format!("{}:{}", frame.file, frame.line))
        }
        (None, parts) => {
            let (name, address) = parts.unwrap_or((&site.text, ""));
            Unreached::new(name, object, address.into())
        }
    }
}
