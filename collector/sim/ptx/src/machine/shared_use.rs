//! What is wrong with an access to shared memory whatever other threads do: it is misaligned,
//! leaves its variable, or needs bytes that nothing wrote.
//!
//! Each footprint is looked at once, when it is defined, so a loop pays nothing.

use std::collections::BTreeMap;
use std::ops::Range;

use trace_device::Misuse;
use trace_formats::{AccessKind, Misused, Span};

use super::At;
use super::address::SharedAddress;
use super::mbarriers::MBARRIER_BYTES;
use super::trace::Trace;
use crate::program::{Direction, Extent, Op, Pc, SharedBase};

/// What has become of one CTA's shared memory.
#[derive(Clone)]
pub(super) struct SharedUse {
    /// For each byte, whether anything has written it.
    is_written: Vec<bool>,
    /// The mbarriers that are valid, by their offsets, each with a step that has overwritten it.
    barriers: BTreeMap<u32, Option<Pc>>,
}

impl SharedUse {
    pub fn new(bytes: u32, reserved: &Range<u64>) -> Self {
        let mut is_written = vec![false; bytes as usize];
        is_written[reserved.start as usize..reserved.end as usize].fill(true);
        Self { is_written, barriers: BTreeMap::new() }
    }

    /// Bytes past the end count as written, since the analyzer reports an access to them.
    #[inline]
    fn is_unwritten(&self, offset: u32, bytes: u32) -> bool {
        let bytes = self.is_written.get(offset as usize..offset as usize + bytes as usize);
        bytes.is_some_and(|bytes| !bytes.contains(&true))
    }

    fn write(&mut self, span: &Span, pc: Pc) {
        let end = span.offset.saturating_add(span.bytes);
        if let Some(bytes) = self.is_written.get_mut(span.offset as usize..end as usize) {
            bytes.fill(true);
        }
        if !self.barriers.is_empty() {
            let touched = span.offset.saturating_sub(MBARRIER_BYTES - 1)..end;
            self.barriers.range_mut(touched).for_each(|(_, writer)| *writer = Some(pc));
        }
    }
}

impl Trace<'_> {
    /// Whether nothing has written any of these bytes.
    #[inline]
    pub fn is_unwritten(&self, start: SharedAddress, bytes: u32) -> bool {
        self.shared_uses[start.cta].is_unwritten(start.offset, bytes)
    }

    /// Notes that an mbarrier's life starts or ends.
    pub fn note_mbarrier(&mut self, address: SharedAddress, is_valid: bool) {
        let barriers = &mut self.shared_uses[address.cta].barriers;
        if is_valid {
            barriers.insert(address.offset, None);
        } else {
            barriers.remove(&address.offset);
        }
    }

    /// Records it if an mbarrier that is being used has been overwritten. A kernel may reuse the
    /// bytes of one that it is done with.
    #[inline]
    pub fn check_mbarrier(&mut self, at: At, address: SharedAddress) {
        self.check_alignment(at, address.offset, MBARRIER_BYTES);
        let barriers = &mut self.shared_uses[address.cta].barriers;
        if let Some(writer) = barriers.get_mut(&address.offset).and_then(Option::take) {
            let what = format!("uses mbarrier {:#x} after it has been overwritten", address.offset);
            let misuse = Misuse::undefined(what, "give the mbarrier bytes of its own");
            let misuse = misuse.with(self.site_of(writer), "this writes its bytes");
            self.misuse(at, misuse);
        }
    }

    /// Records it if `offset` is no multiple of `alignment`, which is a power of two.
    #[inline]
    pub fn check_alignment(&mut self, at: At, offset: u32, alignment: u32) {
        if offset & (alignment - 1) != 0 {
            self.record_misalignment(at, offset, alignment);
        }
    }

    #[cold]
    fn record_misalignment(&mut self, at: At, offset: u32, alignment: u32) {
        let variables = &self.plan.program.shared_variables;
        let variable = variables.iter().find(|it| it.bytes.contains(&offset));
        let on_device = variable.map_or(offset, |it| offset - it.bytes.start + it.start_on_device);
        let past = on_device % alignment;
        if past == 0 || offset >= self.plan.dynamic_shared.end {
            return;
        }
        let what = format!("uses a shared address that is {past} past a multiple of {alignment}");
        let declared = variable.map_or(self.plan.program.dynamic_alignment, |it| it.alignment);
        let remedy = match variable {
            _ if declared >= alignment => {
                format!("use an offset that is a multiple of {alignment}")
            }
            Some(variable) => {
                format!("align {} and the offset to {alignment}", format_name(&variable.name))
            }
            None => format!("align the dynamic shared array and the offset to {alignment}"),
        };
        let misuse = Misuse::undefined(what, remedy);
        let rests_on_layout = variable.is_some() && declared < alignment && variables.len() > 1;
        self.misuse(at, if rests_on_layout { misuse.tolerated() } else { misuse });
    }

    pub(super) fn note_new_footprint(
        &mut self,
        at: At,
        cta: usize,
        kind: AccessKind,
        spans: &[Span],
    ) {
        let (is_far_end, needs_contents) = match &at.step.op {
            Op::BulkCopy(copy) if matches!(copy.direction, Direction::In { .. }) => {
                (kind == AccessKind::Read, false)
            }
            // A tensor store leaves out what lies outside its tensor.
            Op::BulkCopy(copy) => (false, matches!(copy.extent, Extent::Bytes { .. })),
            Op::Atomic(_, update) => (false, !update.overwrites),
            _ => (false, false),
        };
        if let Some(base) = at.step.base.filter(|_| !is_far_end) {
            self.check_variable(at, base, kind, spans);
        }
        let own = &mut self.shared_uses[cta];
        let is_unwritten = |span: &&Span| own.is_unwritten(span.offset, span.bytes);
        let unwritten = spans.iter().filter(|_| needs_contents).find(is_unwritten);
        if kind == AccessKind::Write {
            spans.iter().for_each(|span| own.write(span, at.pc));
        }
        if let Some(span) = unwritten {
            let what = format!("uses shared memory at {:#x} that nothing wrote", span.offset);
            self.misuse(at, Misuse::new(Misused::Value, what, "write those bytes first"));
        }
    }

    fn check_variable(&mut self, at: At, base: SharedBase, kind: AccessKind, spans: &[Span]) {
        let plan = self.plan;
        let (name, bytes) = match base {
            SharedBase::Dynamic => (None, &plan.dynamic_shared),
            SharedBase::Variable(number) => {
                let variable = &plan.program.shared_variables[number as usize];
                (Some(&*variable.name), &variable.bytes)
            }
        };
        let end = |span: &Span| span.offset.saturating_add(span.bytes);
        // The analyzer reports what leaves shared memory altogether.
        if spans.iter().any(|span| end(span) > self.plan.dynamic_shared.end) {
            return;
        }
        let strays = |span: &&Span| span.offset < bytes.start || end(span) > bytes.end;
        let Some(span) = spans.iter().find(strays) else { return };
        let name = name.map_or("dynamic shared memory".into(), format_name);
        let verb = if kind == AccessKind::Write { "writes" } else { "reads" };
        let first = i64::from(span.offset) - i64::from(bytes.start);
        let what = format!(
            "{verb} bytes {first}..{} of {name}, which has {}",
            first + i64::from(span.bytes),
            bytes.len()
        );
        let remedy = format!("guard the access, or make {name} larger");
        self.misuse(at, Misuse::new(Misused::Variable, what, remedy));
    }
}

/// A variable's name in the source. That of one in a function ends a mangled name, after its
/// length.
fn format_name(name: &str) -> String {
    let own = |(position, _): (usize, &str)| {
        let rest = &name[position + 1..];
        let own = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest[..rest.len() - own.len()].parse() == Ok(own.len())).then_some(own)
    };
    let own = name.match_indices('E').find_map(own).filter(|_| name.starts_with("_ZZ"));
    format!("`{}`", own.unwrap_or(name))
}
