//! Atomics, and words that order memory.
//!
//! A word becomes a flag of the trace when a release, or a strong write after a fence, first
//! touches it, and only in a memory that some thread polls. Other atomics are plain accesses with a
//! strength.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use trace_formats::{Object, ObjectId, ObjectKind, Op as Record, Order, Until};
use trace_sim::{Taint, mix, ones};

use super::memory::{Addresses, Target};
use super::polling::Subject;
use super::record::Manner;
use super::registers::Doubt;
use super::warp::Strand;
use super::{At, Flow, Lost, Machine, Mask, latency, partition};
use crate::analysis::{Demand, Reach, spin};
use crate::arithmetic::LANES;
use crate::program::{Atomic, MemoryOp};

pub(super) type Flags = FxHashMap<Target, ObjectId>;

/// The lanes of a step that touch one word, and what that held before.
struct Word {
    target: Target,
    lanes: Mask,
    before: Option<u64>,
}

impl<'k> Machine<'k> {
    /// The flag at `target`, which starts with `value` if it is new.
    pub(super) fn flag(&mut self, target: Target, value: Option<u64>) -> ObjectId {
        if let Some(&flag) = self.flags.get(&target) {
            return flag;
        }
        let kind = ObjectKind::Flag { value };
        let flag = match target {
            Target::Shared(spot) => {
                self.add_object(format!("shared word {:#x}", spot.offset), spot.cta, kind)
            }
            _ => self.recorder.writer.add_object(Object::new(self.global_name(target), kind)),
        };
        self.flags.insert(target, flag);
        flag
    }

    fn global_name(&self, target: Target) -> String {
        let (launch, Target::Global(address)) = (&self.kernel.launch, target) else {
            return "a private word".into();
        };
        match launch.locate(address) {
            Some((argument, offset)) => format!("global word {}+{offset:#x}", argument.name),
            None => format!("global word {address:#x}"),
        }
    }

    fn known_word(&mut self, target: Target, memory: &MemoryOp) -> Option<u64> {
        let (value, taint) = self.read_number(target, memory.bytes().min(8));
        taint.is_known().then_some(value)
    }

    /// The words that a step touches, if any of them can be a flag or is polled.
    fn words(&mut self, at: At, addresses: &Addresses, memory: &MemoryOp) -> SmallVec<[Word; 2]> {
        let lanes = if at.step.reach.meets(self.program.facts.polled) {
            at.lanes & !addresses.doubt.lanes
        } else {
            0
        };
        let word = |(_, lanes): (u64, Mask)| {
            let target = self.lane_target(at, addresses, lanes.trailing_zeros() as usize);
            Word { target, lanes, before: self.known_word(target, memory) }
        };
        partition(lanes, |lane| addresses.row[lane]).map(word).collect()
    }

    fn flag_event(&mut self, at: At, flag: ObjectId, memory: &MemoryOp, op: Record, order: Order) {
        let mut event = self.event_on(at, flag, op);
        event.order = order;
        event.scope = memory.scope;
        self.record_in_order(at, &event);
    }

    fn read_flag(&mut self, at: At, word: &Word, memory: &MemoryOp, seen: Option<u64>) {
        if let Some(&flag) = self.flags.get(&word.target) {
            let order = if memory.order.acquires() { Order::Acquire } else { Order::Relaxed };
            self.flag_event(
                at.with(word.lanes),
                flag,
                memory,
                Record::Wait { until: Until::Any, seen },
                order,
            );
        }
    }

    fn publishes(&self, at: At, memory: &MemoryOp) -> bool {
        memory.order.releases() || memory.is_strong() && self.warps[at.warp].has_fenced
    }

    fn write_flag(&mut self, at: At, word: &Word, memory: &MemoryOp, op: Record) {
        if self.publishes(at, memory) || self.flags.contains_key(&word.target) {
            let flag = self.flag(word.target, word.before);
            self.flag_event(
                at,
                flag,
                memory,
                op,
                if memory.order.releases() { Order::Release } else { Order::Relaxed },
            );
        }
    }

    /// Call it before the store's values are written.
    pub(super) fn signal_by_store(&mut self, at: At, addresses: &Addresses, store: &MemoryOp) {
        let is_flag = |lane| self.flags.contains_key(&self.lane_target(at, addresses, lane));
        if !self.publishes(at, store) && (self.flags.is_empty() || !ones(at.lanes).any(is_flag)) {
            return;
        }
        for word in self.words(at, addresses, store) {
            let value = self.stored_word(at, store, word.lanes.ilog2() as usize);
            self.write_flag(at.with(word.lanes), &word, store, Record::Store { value });
        }
    }

    /// Finishes a load that may be a poll or an acquire.
    pub(super) fn strong_load(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        addresses: &Addresses,
        load: &MemoryOp,
    ) -> Flow {
        let words = self.words(at, addresses, load);
        if !self.is_futile(at, signature(&words)) {
            words.iter().for_each(|word| self.read_flag(at, word, load, word.before));
            self.record_lanes(
                at,
                addresses,
                load.bytes(),
                Manner { strength: load.strength, ..Manner::READ },
            );
        }
        self.poll_words(at, strand, &words)
    }

    fn poll_words(&mut self, at: At, strand: &mut Strand, words: &[Word]) -> Flow {
        self.schedule_mattered |= spin::is_memory_poll(at.step);
        match words.first() {
            Some(&Word { target, before: Some(value), .. }) if spin::is_memory_poll(at.step) => {
                let is_atomic = !at.step.data.is_empty();
                self.poll_failed(
                    at,
                    strand,
                    signature(words),
                    Subject::Word { target, value, is_atomic },
                )
            }
            _ => Flow::Yield,
        }
    }

    pub(super) fn atomic(
        &mut self,
        at: At<'k>,
        strand: &mut Strand,
        memory: &MemoryOp,
        atomic: &Atomic,
    ) -> Result<Flow, Lost> {
        if !at.step.reach.meets(self.kept_buffers | Reach::SHARED) {
            self.warps[at.warp].effects += 1;
            return Ok(Flow::Go);
        }
        let addresses = self.addresses(at, memory.address)?;
        let is_poll = spin::is_memory_poll(at.step);
        let may_order = is_poll
            || memory.order != Order::Relaxed
            || self.publishes(at, memory)
            || !self.flags.is_empty();
        let words = if may_order { self.words(at, &addresses, memory) } else { SmallVec::new() };
        let (wrote, changed) = self.update_values(at, &addresses, memory, atomic);
        if addresses.shared == 0 && atomic.reads {
            self.warps[at.warp].clock.advance(latency::GLOBAL_READ);
        }
        if changed || !is_poll || !self.is_futile(at, signature(&words)) {
            let acquires = atomic.reads && (is_poll || memory.order.acquires());
            words
                .iter()
                .filter(|_| acquires)
                .for_each(|word| self.read_flag(at, word, memory, word.before));
            self.record_lanes(
                at,
                &addresses,
                memory.bytes(),
                Manner { strength: memory.strength, ..Manner::WRITE },
            );
            for word in words.iter().filter(|word| word.lanes & wrote != 0) {
                let value = self.known_word(word.target, memory);
                self.write_flag(
                    at.with(word.lanes & wrote),
                    word,
                    memory,
                    Record::Update { value },
                );
                // Later lanes have read what earlier ones wrote.
                if acquires && !word.lanes.is_power_of_two() {
                    self.read_flag(at, word, memory, value);
                }
            }
        }
        if !changed {
            return Ok(self.poll_words(at, strand, &words));
        }
        self.schedule_mattered |= is_poll;
        self.warps[at.warp].effects += 1;
        self.forget_poll(at);
        Ok(Flow::Yield)
    }

    /// Applies an atomic lane by lane. Returns the lanes that wrote, and whether memory changed.
    pub(super) fn update_values(
        &mut self,
        at: At,
        addresses: &Addresses,
        memory: &MemoryOp,
        atomic: &Atomic,
    ) -> (Mask, bool) {
        let count = memory.elements as usize;
        let size = memory.element_bytes;
        let mut results: SmallVec<[_; 1]> =
            smallvec::smallvec![([0; LANES], addresses.doubt); count];
        let mut wrote = 0;
        let mut changed = addresses.doubt.lanes != 0;
        for lane in ones(at.lanes & !addresses.doubt.lanes) {
            let target = self.lane_target(at, addresses, lane);
            let registers = &self.warps[at.warp].registers;
            let operands: SmallVec<[u64; 4]> =
                at.step.data.iter().map(|&input| registers.lane(input, lane)).collect();
            let mut taint = registers.doubts(&at.step.data).of(lane);
            for (index, (values, doubt)) in (0..).zip(&mut results) {
                let (old, old_taint) = self.read_number(target.plus(index * size), size);
                values[lane] = old;
                doubt.add(lane, old_taint);
                taint = taint.join(if atomic.overwrites { Taint::KNOWN } else { old_taint });
            }
            let differs = |(index, (values, _)): (usize, &([u64; LANES], Doubt))| {
                values[lane] != operands[index]
            };
            if atomic.compares && taint.is_known() && results.iter().enumerate().any(differs) {
                continue;
            }
            wrote |= 1 << lane;
            for (index, (values, _)) in results.iter().enumerate() {
                let new = atomic.function.one([
                    values[lane],
                    operands[index],
                    operands[(count + index) % operands.len()],
                    0,
                ]);
                changed |= self.write(
                    target.plus(index as u32 * size),
                    &new.to_le_bytes()[..size as usize],
                    taint,
                );
            }
        }
        if addresses.doubt.lanes != 0 {
            self.forget_memory(at.warp, at.step.reach, addresses.doubt);
        }
        for (&output, (values, doubt)) in
            at.step.outputs.iter().zip(&results).filter(|_| at.step.demand != Demand::NONE)
        {
            self.warps[at.warp].registers.set(output, at.lanes, values, *doubt);
        }
        (wrote, changed)
    }
}

fn signature(words: &[Word]) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    words.iter().for_each(|word| std::hash::Hash::hash(&word.target, &mut hasher));
    words.iter().fold(std::hash::Hasher::finish(&hasher), |state, word| {
        mix(state, word.before.unwrap_or(u64::MAX))
    })
}
