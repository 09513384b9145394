//! The shared configuration as checked memory, by bit.
//!
//! A write that leaves a bit as it was is no access to it, and neither is anything that firmware
//! does. An instruction reads its fields twice: at the gate, where a race is an error, and until
//! its unit is proved done, where it is a warning.
//!
//! A thread that has *confirmed* a bit, by writing the value that another has given it, reads that
//! value whichever write is first. So it reads the bit in a second memory, which only the next
//! change writes.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use trace_formats::AccessKind::{Read, Write};
use trace_formats::{Footprint, MemoryId};

use super::config::{Config, ThreadConfig, Written};
use super::config_fields::{Bits, Reader};
use crate::trace::{Issuer, RangeAccess, Sequence, Tracer, WorkQueue, footprint_of};

/// Masks of bits, by the positions of their words.
pub type BitSet = BTreeMap<usize, u32>;

fn footprint(bits: impl IntoIterator<Item = Bits>) -> Footprint {
    footprint_of(bits.into_iter().map(|(word, mask)| (word as u32 * u32::BITS, mask.into())))
}

/// The bits of `set` that `other` has, or with `has` false, those that it lacks.
fn part<'s>(set: &'s BitSet, other: &'s BitSet, has: bool) -> impl Iterator<Item = Bits> + 's {
    let masked = move |(word, mask): (&usize, &u32)| {
        let theirs = other.get(word).copied().unwrap_or(0);
        (*word, mask & if has { theirs } else { !theirs })
    };
    set.iter().map(masked).filter(|&(_, mask)| mask != 0)
}

/// What one sort of instruction reads: at the gate, and until it has finished.
struct Reads {
    bits: [BitSet; 2],
    footprints: [Footprint; 2],
}

/// An instruction that has just started on a unit.
#[derive(Clone, Copy)]
pub struct Started {
    pub who: Issuer,
    pub thread: usize,
    pub reader: Reader,
    pub unit: WorkQueue,
}

pub struct ConfigAccesses {
    memory: MemoryId,
    confirmed_memory: MemoryId,
    /// By the state that is read.
    reads: FxHashMap<(Reader, usize), Reads>,
    /// For each thread, the bits that another thread or its core has changed last.
    foreign: [BitSet; 3],
    confirmed: [BitSet; 3],
    /// For each thread, what its last instruction has changed, if that was a WRCFG.
    pub fresh: [Option<(Issuer, BitSet)>; 3],
}

impl ConfigAccesses {
    pub fn new([memory, confirmed_memory]: [MemoryId; 2]) -> Self {
        Self {
            memory,
            confirmed_memory,
            reads: FxHashMap::default(),
            foreign: Default::default(),
            confirmed: Default::default(),
            fresh: Default::default(),
        }
    }

    /// Records a write by `thread` or its core. With a queue, it belongs to the newest work on
    /// that, and may land too late to confirm anything.
    pub fn write(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        thread: Option<usize>,
        Written { position, changed, kept }: Written,
        queue: Option<WorkQueue>,
    ) {
        let mut were_confirmed = 0;
        for (index, confirmed) in self.confirmed.iter_mut().enumerate() {
            let is_writer = thread == Some(index);
            let foreign = self.foreign[index].entry(position).or_default();
            let is_news = who.in_kernel() && !is_writer;
            *foreign = if is_news { *foreign | changed } else { *foreign & !changed };
            let before = confirmed.remove(&position).unwrap_or(0);
            were_confirmed |= before & changed;
            let new = if is_writer && queue.is_none() { *foreign & kept } else { 0 };
            confirmed.extend(Some((position, before & !changed | new)).filter(|it| it.1 != 0));
        }
        for (memory, mask) in [(self.memory, changed), (self.confirmed_memory, were_confirmed)] {
            if mask != 0 && who.in_kernel() {
                let access = RangeAccess { queue, ..RangeAccess::within(Write, memory) };
                tracer.access_to(who, access, footprint([(position, mask)]));
            }
        }
    }

    /// Records a core's read of some bits.
    pub fn load(&self, tracer: &mut Tracer, who: Issuer, bits: Bits) {
        tracer.access_to(who, RangeAccess::within(Read, self.memory), footprint([bits]));
    }

    /// Records the fields that an instruction reads.
    pub fn read(
        &mut self,
        tracer: &mut Tracer,
        started: Started,
        config: &Config,
        own: &ThreadConfig,
    ) {
        let Started { who, thread, reader, unit } = started;
        let reads = self.reads.entry((reader, own.state_id()));
        let reads = reads.or_insert_with(|| Reads::new(reader, config, own));
        if let Some((writer, changed)) = &self.fresh[thread] {
            let too_soon = footprint(part(changed, &reads.bits[0], true));
            read_too_soon(tracer, [*writer, who], self.memory, too_soon);
        }
        let confirmed = &self.confirmed[thread];
        let has_confirmed = part(confirmed, &reads.bits[0], true).next().is_some();
        for (stage, bits) in reads.bits.iter().enumerate() {
            let mut record = |memory, footprint| {
                let read = RangeAccess::within(Read, memory);
                tracer.access_to(
                    who,
                    if stage == 0 { read } else { read.on(unit).tolerated() },
                    footprint,
                );
            };
            if has_confirmed {
                record(self.memory, footprint(part(bits, confirmed, false)));
                record(self.confirmed_memory, footprint(part(bits, confirmed, true)));
            } else {
                record(self.memory, reads.footprints[stage].clone());
            }
        }
    }
}

/// A WRCFG takes a second cycle. Only the instruction directly behind it can tell, so that is
/// recorded only with such a reader.
fn read_too_soon(
    tracer: &mut Tracer,
    [writer, reader]: [Issuer; 2],
    memory: MemoryId,
    bits: Footprint,
) {
    if bits.spans().is_empty() {
        return;
    }
    let queue = WorkQueue::ConfigUnit;
    tracer.start(reader.agent, queue, 0, 0);
    tracer.access_to(writer, RangeAccess::within(Write, memory).on(queue), bits.clone());
    tracer.access_to(reader, RangeAccess::within(Read, memory).on(queue).tolerated(), bits);
    tracer.drain(reader, queue, Sequence::MAX);
}

impl Reads {
    fn new(reader: Reader, config: &Config, own: &ThreadConfig) -> Self {
        let fields = reader.fields(config.arch);
        let add = |mut set: BitSet, &(index, mask): &Bits| {
            *set.entry(config.position_for(own, index)).or_default() |= mask;
            set
        };
        let throughout = fields.throughout.iter().fold(BitSet::new(), add);
        let bits = [fields.at_start.iter().fold(throughout.clone(), add), throughout];
        Self { footprints: bits.clone().map(footprint), bits }
    }
}
