//! What a thread does first: it finds its ring, and one thread of each CTA writes the control
//! block.

use std::ops::RangeInclusive;

use trace_formats::buffer::code::kind;
use trace_formats::buffer::{CONTROL_BYTES, RECORD_BYTES};

use super::code::{Code, Term, compute, emit};
use super::ring::{Event, Ring};

/// The word of the control block that counts the launch's groups.
const LAUNCHED_GROUPS: usize = 18;

/// The launch that a kernel is instrumented for.
pub(super) struct LaunchShape {
    pub threads: u32,
    /// The target has clusters, and so their special registers.
    pub has_clusters: bool,
    /// The groups that record, in rising order.
    pub groups: Vec<RangeInclusive<u32>>,
}

/// Where a thread stands in its launch.
pub(super) struct Position {
    thread: Term,
    group: Term,
    /// Its group is one that records, and the buffer is there.
    is_chosen: Term,
    /// The launch has the block and the cluster that the rings were laid out for.
    fits: Term,
}

/// The linear index of the position `%name` within `%nname`.
pub(super) fn linear(code: &mut Code, name: &str) -> Term {
    let outermost = code.special(&format!("%{name}.z"));
    ["y", "x"].iter().fold(outermost, |outer, axis| {
        let [size, at] = ["n", ""].map(|size| code.special(&format!("%{size}{name}.{axis}")));
        compute!(code, Word, "mad.lo.u32", outer, size, at)
    })
}

fn volume(code: &mut Code, name: &str) -> Term {
    ["x", "y", "z"].iter().fold(Term::ONE, |volume, axis| {
        let size = code.special(&format!("%n{name}.{axis}"));
        code.product(volume, size)
    })
}

impl Ring {
    fn group_name(&self) -> &'static str {
        if self.layout.domains > 1 { "clusterid" } else { "ctaid" }
    }

    /// Sets the ring's registers, given the buffer's address. A launch that does not fit gets the
    /// first ring.
    pub fn find(&mut self, buffer: Term, shape: &LaunchShape) -> Position {
        let name = self.group_name();
        let layout = self.layout;
        let code = &mut self.code;
        let thread = linear(code, "tid");
        let group = linear(code, name);
        let mut slot = Term::Number(u32::MAX);
        let mut before = 0;
        for range in &shape.groups {
            let within = compute!(code, Word, "sub.u32", group, range.start());
            let is_within =
                compute!(code, Truth, "setp.le.u32", within, range.end() - range.start());
            slot = compute!(
                code,
                Word,
                "selp.b32",
                compute!(code, Word, "add.u32", within, before),
                slot,
                is_within
            );
            before += range.end() - range.start() + 1;
        }
        let has_buffer = compute!(code, Truth, "setp.ne.u64", buffer, 0);
        let is_chosen =
            compute!(code, Truth, "setp.ne.and.u32", slot, Term::Number(u32::MAX), has_buffer);
        let mut fits = compute!(code, Truth, "setp.eq.u32", volume(code, "tid"), shape.threads);
        let mut ring = compute!(code, Word, "shr.u32", thread, 5);
        if shape.has_clusters {
            fits = compute!(
                code,
                Truth,
                "setp.eq.and.u32",
                code.special("%cluster_nctarank"),
                layout.domains,
                fits
            );
            ring = compute!(
                code,
                Word,
                "mad.lo.u32",
                code.special("%cluster_ctarank"),
                layout.agents,
                ring
            );
        }
        let ring = compute!(code, Word, "selp.b32", ring, 0, fits);
        let first = compute!(code, Wide, "add.u64", buffer, layout.group_offset(0));
        let slot = compute!(code, Wide, "cvt.u64.u32", slot);
        emit!(
            code,
            "mad.lo.u64 {}, {slot}, {}, {first}",
            self.group,
            layout.group_offset(1) - layout.group_offset(0)
        );
        let rings = compute!(code, Wide, "add.u64", self.group, RECORD_BYTES);
        emit!(code, "mad.wide.u32 {}, {ring}, {}, {rings}", self.head, layout.ring_bytes());
        emit!(code, "and.pred {}, {is_chosen}, {fits}", self.is_on);
        Position { thread, group, is_chosen, fits }
    }

    /// Starts the kernel's recording. `misfit` is the site that explains a launch of another shape.
    pub fn start(&mut self, buffer: Term, position: &Position, site: u32, misfit: u32) {
        let describes =
            compute!(self.code, Truth, "setp.eq.and.u32", position.thread, 0, position.is_chosen);
        self.when(describes, |ring| {
            let number = compute!(ring.code, Word, "add.u32", position.group, 1);
            emit!(ring.code, "st.volatile.global.b32 [{}+4], {number}", ring.group);
            ring.write_control_block(buffer);
            let misfits = compute!(ring.code, Truth, "not.pred", position.fits);
            ring.when(misfits, |ring| ring.event(misfit, Event::new(kind::UNKNOWN)));
        });
        self.when(self.is_on, |ring| ring.event(site, Event::new(kind::START)));
    }

    fn write_control_block(&mut self, buffer: Term) {
        let bytes: [u8; CONTROL_BYTES] = self.layout.to_bytes();
        let mut words: Vec<Term> =
            bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word).into()).collect();
        let name = self.group_name();
        words[LAUNCHED_GROUPS] = volume(&mut self.code, name);
        // The magic is in the first record. The kernel has done nothing yet that the fence could
        // order.
        for (index, [a, b, c, d]) in words.as_chunks().0.iter().enumerate().rev() {
            if index == 0 {
                emit!(self.code, "fence.acq_rel.sys");
            }
            emit!(
                self.code,
                "st.volatile.global.v4.b32 [{buffer}+{}], {{{a}, {b}, {c}, {d}}}",
                index * RECORD_BYTES
            );
        }
    }
}
