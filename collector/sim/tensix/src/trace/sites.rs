//! Turns a program counter and its callers into a site that starts at the kernel's own line.
//!
//! A site has no `instruction` number. A program has an ELF file for each core and launch, and the
//! copies of an unrolled or inlined line are one site, so no position in a file would name it.

use std::hash::Hash;
use std::ops::Range;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use trace_formats::Site;

use crate::arch::CoreId;
use crate::input::elf::{Line, LineTable};
use crate::input::images::{ImageId, Images, Origin};

/// Calls deeper than this are followed but not shown.
const CALL_DEPTH: usize = 16;
/// Parts of the paths of the vendor's libraries.
const LIBRARIES: [&str; 5] = ["tt_metal/hw/", "tt-llk/", "tt_llk_", "sfpi/", "helpers/src/trisc"];
/// The kernels of the LLK's own tests lie among them.
const LLK_TESTS: &str = "tests/sources/";

/// What one core runs during one launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Code {
    pub core: CoreId,
    /// The addresses of its kernel. All others belong to the resident image.
    pub kernel: Range<u32>,
    pub origin: Option<Origin>,
    /// Tells apart the kernels that run from one address.
    pub digest: u64,
}

impl Code {
    /// The kernel of a core with no firmware, whose resident image is all there is.
    pub const BARE_METAL: Range<u32> = 0..u32::MAX;
}

/// An instruction and how its core got there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// From [`Sites::code`].
    pub code: u32,
    /// From [`Sites::call`].
    pub callers: Option<u32>,
    pub pc: u32,
    /// False in firmware.
    pub in_kernel: bool,
}

struct Interned<T> {
    entries: Vec<T>,
    ids: FxHashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Interned<T> {
    fn new() -> Self {
        Self { entries: Vec::new(), ids: FxHashMap::default() }
    }

    fn id(&mut self, entry: T) -> u32 {
        *self.ids.entry(entry).or_insert_with_key(|entry| {
            self.entries.push(entry.clone());
            self.entries.len() as u32 - 1
        })
    }
}

pub struct Sites<'a> {
    images: &'a Images,
    codes: Interned<Code>,
    /// A call's own callers, and its address.
    calls: Interned<(Option<u32>, u32)>,
    tables: FxHashMap<ImageId, Option<LineTable<'a>>>,
}

impl<'a> Sites<'a> {
    pub fn without_lines() -> Self {
        static NO_IMAGES: LazyLock<Images> = LazyLock::new(Images::default);
        Self::new(&NO_IMAGES)
    }

    pub fn new(images: &'a Images) -> Self {
        Self {
            images,
            codes: Interned::new(),
            calls: Interned::new(),
            tables: FxHashMap::default(),
        }
    }

    pub fn code(&mut self, code: Code) -> u32 {
        self.codes.id(code)
    }

    /// The callers of the function that `location` calls, when it is `depth` calls deep itself.
    pub fn call(&mut self, location: Location, depth: usize) -> Option<u32> {
        if depth < CALL_DEPTH {
            Some(self.calls.id((location.callers, location.pc)))
        } else {
            location.callers
        }
    }

    /// The callers after a return to `depth` calls deep.
    pub fn leave(&self, callers: Option<u32>, depth: usize) -> Option<u32> {
        if depth < CALL_DEPTH { self.calls.entries[callers? as usize].0 } else { callers }
    }

    pub fn code_at(&self, location: Location) -> &Code {
        &self.codes.entries[location.code as usize]
    }

    pub fn site(&mut self, location: Location, label: &str) -> Site {
        let code = self.code_at(location).clone();
        let caller =
            |&(callers, _): &(Option<u32>, u32)| Some(self.calls.entries[callers? as usize]);
        let stack: Vec<_> =
            std::iter::successors(Some((location.callers, location.pc)), caller).collect();
        let shown =
            stack.iter().rev().filter(|(_, pc)| code.kernel.contains(pc) || !location.in_kernel);
        let lines: Vec<_> = shown.flat_map(|&(_, pc)| self.lines(&code, pc)).collect();
        if lines.is_empty() {
            let part = if location.in_kernel { "kernel" } else { "firmware" };
            return Site::new(format!(
                "{label} at {:#x} in the {} {part}",
                location.pc,
                code.core.short_name()
            ));
        }
        let mut site = Site::new(label);
        site.source.extend(
            lines[outermost_user_line(&lines)..].iter().map(|line| self.images.frame(line)),
        );
        site
    }

    fn lines(&mut self, code: &Code, pc: u32) -> Vec<Line> {
        let origin = if code.kernel.contains(&pc) && code.kernel != Code::BARE_METAL {
            let shift = |start: Origin| Origin {
                address: start.address.wrapping_add(pc - code.kernel.start),
                ..start
            };
            code.origin.map(shift)
        } else {
            self.images.resident[code.core.index()].map(|image| Origin { image, address: pc })
        };
        let Some(origin) = origin else { return Vec::new() };
        let images = self.images;
        let look_up = || {
            let table = self
                .tables
                .entry(origin.image)
                .or_insert_with(|| images.files.get(origin.image)?.line_table());
            table.as_ref().map(|table| table.lines(origin.address)).unwrap_or_default()
        };
        images.lines(origin, look_up).to_vec()
    }
}

/// The position of the outermost line that the kernel's author wrote, past any start-up code.
///
/// A lambda's body is part of the function that holds it, so a line there comes before the call.
fn outermost_user_line(lines: &[Line]) -> usize {
    let is_own = |line: &Line| {
        let is_library = LIBRARIES.iter().any(|library| line.file.contains(library));
        (!is_library || line.file.contains(LLK_TESTS)) && line.function.as_deref() != Some("_start")
    };
    let in_header = |line: &Line| line.file.ends_with(".h") || line.file.ends_with(".hpp");
    let in_source = lines.iter().position(|line| is_own(line) && !in_header(line));
    let outermost = in_source.or_else(|| lines.iter().position(is_own)).unwrap_or(0);
    let is_lambda = |line: &&Line| {
        line.file == lines[outermost].file
            && line.function.as_deref().is_some_and(|name| name.ends_with("operator"))
    };
    outermost + lines[outermost + 1..].iter().take_while(is_lambda).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_starts_at_the_authors_line_or_in_the_lambda_that_it_calls() {
        let line = |file: &str, function: &str| Line {
            file: file.into(),
            line: 1,
            function: Some(function.into()),
        };
        let start = |callee| {
            outermost_user_line(&[
                line("tt_metal/hw/brisck.cc", "_start"),
                line("k.cpp", "kernel_main"),
                line("k.cpp", callee),
                line("tt_metal/hw/api.h", "operator"),
            ])
        };
        assert_eq!(["helper", "operator"].map(start), [1, 2]);
    }
}
