//! The scalar and vector registers of one wave.
//!
//! Invariant: there are speculative writes only while some lane of `exec` is unknown.

use std::hash::{Hash, Hasher};

use trace_device::{Taint, ones};

use super::truth_tables::TruthTables;
use super::value::{PerLane, Scalar32, Scalar64, UnknownHalves, Vector};
use crate::arch::registers::{
    EXEC, Input, NULL, RegisterRange, RegisterSet, SCALARS, SCC, VECTORS,
};

#[derive(Clone, Copy, Debug, Default)]
struct VectorState {
    unknown: UnknownHalves,
    /// The number of its last write, or 0.
    version: u64,
}

#[derive(Clone)]
pub struct RegisterFile {
    all_lanes: u64,
    scalars: [Scalar32; SCALARS],
    bits: Box<[PerLane]>,
    vectors: Box<[VectorState]>,
    writes: u64,
    /// A bit for each vector register whose last write was [`forget_sums`](Self::forget_sums).
    forgotten_sums: [u64; VECTORS / 64 + 1],
    /// The registers written since `exec` became uncertain, with what they held before. Until
    /// `exec` changes they hold what a lane has if it is active, so an address that is computed
    /// there is known.
    speculative: Vec<(u16, Vector)>,
    /// The operands that `s_set_gpr_idx_on` makes relative to `m0`.
    pub indexed_operands: u8,
    pub truth_tables: TruthTables,
}

impl RegisterFile {
    /// Registers that nothing has written. It has only the first `vectors` vector registers.
    pub fn new(all_lanes: u64, vectors: usize) -> Self {
        let unset = Scalar32::tainted(0, Taint::UNINITIALISED);
        let unknown = UnknownHalves::new(all_lanes, unset.taint);
        let mut file = Self {
            all_lanes,
            scalars: [Scalar32::default(); SCALARS],
            bits: vec![[0; 64]; vectors].into(),
            vectors: vec![VectorState { unknown, version: 0 }; vectors].into(),
            writes: 0,
            forgotten_sums: [0; _],
            speculative: Vec::new(),
            indexed_operands: 0,
            truth_tables: TruthTables::default(),
        };
        (0..SCC).for_each(|register| file.set_scalar(register, unset));
        file.set_scc(Scalar64::tainted(0, unset.taint));
        file
    }

    pub fn vector_count(&self) -> usize {
        self.bits.len()
    }

    /// Makes the scalar registers of `slots` unknown.
    pub fn forget_scalars(&mut self, slots: RegisterSet) {
        slots
            .iter()
            .filter(|&slot| slot >= VECTORS)
            .for_each(|slot| self.taint(slot, Taint::UNMODELLED, u64::MAX));
    }

    /// Every lane that the wave has.
    #[inline]
    pub fn all_lanes(&self) -> u64 {
        self.all_lanes
    }

    #[inline]
    pub fn scalar(&self, register: u16) -> Scalar32 {
        self.scalars[usize::from(register)]
    }

    #[inline]
    pub fn set_scalar(&mut self, register: u16, mut value: Scalar32) {
        if value.unknown == 0 {
            value = Scalar32::known(value.bits);
        } else if value.value_number == 0 {
            value.value_number = self.truth_tables.new_value_number();
        }
        debug_assert_eq!(value.unknown == 0, value.taint.is_known());
        if !self.speculative.is_empty() && register & !1 == EXEC {
            self.commit_speculative();
        }
        if register < NULL {
            self.scalars[usize::from(register)] = value;
        }
    }

    #[inline]
    pub fn set_scalars(&mut self, range: RegisterRange, value: Scalar64) {
        (0..range.count).for_each(|word| self.set_scalar(range.first + word, value.word(word)));
    }

    /// Word `word` of a scalar or constant operand.
    #[inline]
    pub fn word(&self, input: Input, word: u16) -> Scalar32 {
        match input {
            Input::Scalars(range) if word < range.count => self.scalar(range.first + word),
            Input::Constant(value) => Scalar64::known(value).word(word),
            _ => Scalar32::default(),
        }
    }

    #[inline]
    pub fn number(&self, input: Input) -> Scalar64 {
        Scalar64::from_words(self.word(input, 0), self.word(input, 1))
    }

    #[inline]
    pub fn scc(&self) -> Scalar64 {
        Scalar64::from_words(self.scalar(SCC), Scalar32::default())
    }

    #[inline]
    pub fn set_scc(&mut self, value: Scalar64) {
        self.set_scalar(SCC, value.and(1).word(0));
    }

    /// The lane mask that starts at a scalar register.
    #[inline]
    pub fn lanes(&self, first: u16) -> Scalar64 {
        Scalar64::from_words(self.scalar(first), self.scalar(first + 1)).and(self.all_lanes)
    }

    /// Writes a mask that is `value` in the active lanes, and 0 in the others.
    #[inline]
    pub fn set_lane_mask(&mut self, range: RegisterRange, value: Scalar64) {
        for word in 0..range.count {
            let mut part = value.and(self.all_lanes).word(word);
            part.value_number = self.truth_tables.new_value_number();
            let exec = self.scalar(EXEC + word);
            let part = match exec.unknown {
                0 => Scalar32 {
                    bits: part.bits & exec.bits,
                    unknown: part.unknown & exec.bits,
                    ..part
                },
                _ => self.truth_tables.combine(part, exec, |value, exec| value & exec),
            };
            self.set_scalar(range.first + word, part);
        }
    }

    /// The registers of the lane mask that starts at `first`.
    pub fn lane_registers(&self, first: u16) -> RegisterRange {
        RegisterRange::new(first, self.all_lanes.count_ones() as u16 / 32)
    }

    #[inline]
    pub fn exec(&self) -> Scalar64 {
        self.lanes(EXEC)
    }

    #[inline]
    pub fn bits(&self, register: u16) -> &PerLane {
        &self.bits[usize::from(register)]
    }

    #[inline]
    pub fn unknown(&self, register: u16) -> UnknownHalves {
        self.vectors[usize::from(register)].unknown
    }

    /// `origin`, joined with the taints of `ranges`, if those are wholly unknown in `lanes`.
    #[inline(always)]
    pub fn join_unknown(
        &self,
        ranges: &[RegisterRange],
        origin: Taint,
        lanes: u64,
    ) -> Option<Taint> {
        let mut all = origin;
        for range in ranges {
            for VectorState { unknown, .. } in &self.vectors[range.vector_slots()] {
                all = unknown.covers(lanes).then(|| all.join(unknown.taint))?;
            }
        }
        Some(all)
    }

    #[inline]
    pub fn version(&self, register: u16) -> u64 {
        self.vectors[usize::from(register)].version
    }

    #[inline]
    pub fn vector(&self, register: u16) -> Vector {
        Vector { bits: *self.bits(register), unknown: self.unknown(register) }
    }

    /// What is unknown in word `word` of any operand.
    #[inline]
    pub fn input_unknown(&self, input: Input, word: u16) -> UnknownHalves {
        match input {
            Input::Vectors(range) if word < range.count => self.unknown(range.first + word),
            _ => {
                let scalar = self.word(input, word);
                let lanes = |half: u32| if scalar.unknown & half == 0 { 0 } else { self.all_lanes };
                let parts = [lanes(0xffff), lanes(0xffff_0000)];
                UnknownHalves { parts, taint: scalar.taint.fine() }
            }
        }
    }

    /// The bits of word `word` of any operand, which are kept in `spare` unless they are a
    /// register's.
    #[inline(always)]
    pub fn borrow<'a>(
        &'a self,
        input: Input,
        word: u16,
        spare: &'a mut Option<PerLane>,
    ) -> &'a PerLane {
        match input {
            Input::Vectors(range) if word < range.count => self.bits(range.first + word),
            _ => spare.insert([self.word(input, word).bits; 64]),
        }
    }

    /// Word `word` of any operand, in every lane.
    #[inline]
    pub fn input(&self, input: Input, word: u16) -> Vector {
        Vector {
            bits: *self.borrow(input, word, &mut None),
            unknown: self.input_unknown(input, word),
        }
    }

    /// Writes `lanes` of a register. A lane that may or may not be written becomes unknown.
    #[inline]
    pub fn set_vector(&mut self, register: u16, vector: &Vector, lanes: Scalar64) {
        if lanes.unknown == 0 || lanes != self.exec() {
            return self.merge(register, vector, lanes);
        }
        if self.speculative.iter().all(|&(other, _)| other != register) {
            self.speculative.push((register, self.vector(register)));
        }
        self.merge(register, vector, Scalar64::known(lanes.possible()));
    }

    /// Accounts for the lanes that may not have made the speculative writes.
    #[cold]
    fn commit_speculative(&mut self) {
        debug_assert!(self.speculative.is_empty() || self.exec().unknown != 0);
        while let Some((register, old)) = self.speculative.pop() {
            let new = self.vector(register);
            self.merge(register, &old, Scalar64::known(self.exec().unknown));
            self.merge(register, &new, self.exec());
        }
    }

    #[inline]
    fn merge(&mut self, register: u16, vector: &Vector, lanes: Scalar64) {
        let bits = &mut self.bits[usize::from(register)];
        if lanes.bits == self.all_lanes {
            *bits = vector.bits;
        } else {
            ones(lanes.bits).for_each(|lane| bits[lane] = vector.bits[lane]);
        }
        self.set_unknown(register, vector.unknown, lanes);
    }

    #[inline]
    fn set_unknown(&mut self, register: u16, unknown: UnknownHalves, lanes: Scalar64) {
        self.writes += 1;
        self.forgotten_sums[usize::from(register / 64)] &= !(1 << (register % 64));
        let state = &mut self.vectors[usize::from(register)];
        let kept = state.unknown.within(!lanes.certain());
        state.unknown = kept
            .or(unknown.within(lanes.possible()))
            .or(UnknownHalves::new(lanes.unknown, lanes.taint));
        state.version = self.writes;
    }

    /// Makes `lanes` of some registers unknown, with no stand-ins.
    #[inline(always)]
    pub fn forget(&mut self, range: RegisterRange, origin: Taint, lanes: u64) {
        for_each_word(range, |word, bits| self.forgotten_sums[word] &= !bits);
        let taint = origin.without_bits();
        self.writes += 1;
        let states = &mut self.vectors[range.vector_slots()];
        let version = self.writes;
        if lanes == self.all_lanes {
            // Field by field, since a copy of a whole state must wait for its one-byte store.
            for state in states {
                state.unknown.parts = [lanes; 2];
                state.unknown.taint = taint;
                state.version = version;
            }
            return;
        }
        let unknown = UnknownHalves::new(lanes, taint);
        states.iter_mut().for_each(|state| {
            *state = VectorState { unknown: state.unknown.within(!lanes).or(unknown), version }
        });
    }

    /// Likewise for all lanes of a product that is not computed. Most add to the sums of the last.
    #[inline(always)]
    pub fn forget_sums(&mut self, range: RegisterRange) {
        let mut others = 0;
        for_each_word(range, |word, bits| others |= bits & !self.forgotten_sums[word]);
        if others != 0 {
            self.forget(range, Taint::UNMODELLED, self.all_lanes);
            for_each_word(range, |word, bits| self.forgotten_sums[word] |= bits);
        }
        debug_assert!(range.iter().all(|it| self.unknown(it).leaves_no_bits(self.all_lanes)));
    }

    /// Makes `lanes` of the register in `slot` unknown, and keeps its bits as the stand-in.
    pub fn taint(&mut self, slot: usize, taint: Taint, lanes: u64) {
        self.commit_speculative();
        match slot.checked_sub(VECTORS) {
            None => {
                let maybe_written = Scalar64 { bits: 0, unknown: lanes, taint };
                self.set_unknown(slot as u16, UnknownHalves::NONE, maybe_written);
            }
            Some(register) => {
                let old = self.scalars[register];
                self.set_scalar(
                    register as u16,
                    Scalar32::tainted(old.bits, taint.join(old.taint)),
                );
            }
        }
    }
}

/// Calls `visit` with each word of a set of vector registers, and the bits of `range` in it.
#[inline(always)]
fn for_each_word(range: RegisterRange, mut visit: impl FnMut(usize, u64)) {
    RegisterSet::words_of(range.vector_slots()).for_each(|(word, bits)| visit(word, bits));
}

/// Equal contents give equal hashes, whatever writes led to them.
impl Hash for RegisterFile {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.scalars.iter().for_each(|scalar| (scalar.bits, scalar.unknown).hash(hasher));
        let written = self.bits.iter().zip(&*self.vectors).filter(|(_, state)| state.version > 0);
        written.for_each(|(bits, state)| (bits, state.unknown).hash(hasher));
    }
}
