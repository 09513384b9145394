//! The state of one wave.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};
use trace_formats::AgentId;
use trace_sim::{Bytes, Clock, Taint, ones};

use super::counters::Counters;
use super::flags::Poll;
use super::formulas::Formulas;
use super::hazards::Hazards;
use super::record::CachedAccess;
use super::registers::{
    Bits, Doubt, EXEC, Mask, NULL, Registers, Row, SCALARS, SCC, Scalar, VECTORS,
};
use crate::isa::Input;
use crate::isa::control::Guard;
use crate::target::Target;

/// Whether a wave can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    /// It waits at the barrier instruction before its program counter.
    AtBarrier,
    /// The instruction before its program counter read `flag` again with nothing changed.
    Spinning {
        flag: u64,
        changes: u64,
    },
    Exited,
    /// It cannot be followed.
    Lost,
}

#[derive(Clone, Copy, Debug, Default)]
struct VectorState {
    doubt: Doubt,
    /// The number of its last write, or 0.
    version: u64,
}

pub struct Wave {
    pub agent: AgentId,
    pub status: Status,
    /// The index of the next instruction.
    pub pc: usize,
    pub all_lanes: u64,
    scalars: [Scalar; SCALARS],
    bits: Box<[Bits]>,
    vectors: Box<[VectorState; VECTORS]>,
    writes: u64,
    /// The registers written since `exec` became uncertain, with what they held before. Until
    /// `exec` changes they hold what a lane has if it is active, so an address that is computed
    /// there is known.
    tentative: Vec<(u16, Row)>,
    /// The operands that `s_set_gpr_idx_on` makes relative to `m0`.
    pub indexed_operands: u8,
    /// Each lane's private memory.
    pub scratch: Vec<Bytes>,
    pub formulas: Formulas,
    /// The branches on unknown values that the wave is inside, innermost last.
    pub guards: Vec<Guard>,
    /// How often it has gone round a loop without knowing that any lane was active.
    pub blind_turns: u32,
    pub counters: Counters,
    pub hazards: Hazards,
    pub arrivals: u64,
    pub barriers_passed: u64,
    pub clock: Clock,
    /// The last access of each LDS instruction.
    pub accesses: Vec<CachedAccess>,
    /// The last read of each instruction that may poll.
    pub polls: FxHashMap<usize, Poll>,
    /// For each flag, how many writes it had had when the wave last read it.
    pub flags_seen: FxHashMap<u64, u64>,
    pub sleeps: u64,
}

impl Wave {
    pub fn new(agent: AgentId, target: &Target, pc: usize, cached_accesses: usize) -> Self {
        let all_lanes = target.all_lanes();
        let unset = Scalar { bits: 0, unknown: u32::MAX, taint: Taint::UNINITIALISED, identity: 0 };
        let mut wave = Self {
            agent,
            status: Status::Running,
            pc,
            all_lanes,
            scalars: [Scalar::default(); SCALARS],
            bits: vec![[0; 64]; VECTORS].into(),
            vectors: Box::new(
                [VectorState { doubt: Doubt::new(all_lanes, unset.taint), version: 0 }; VECTORS],
            ),
            writes: 0,
            tentative: Vec::new(),
            indexed_operands: 0,
            scratch: vec![Bytes::new(0); 64],
            formulas: Formulas::default(),
            guards: Vec::new(),
            counters: Counters::new(target),
            hazards: Hazards::new(),
            arrivals: 0,
            barriers_passed: 0,
            blind_turns: 0,
            clock: Clock::new(agent),
            accesses: vec![CachedAccess::default(); cached_accesses],
            polls: FxHashMap::default(),
            flags_seen: FxHashMap::default(),
            sleeps: 0,
        };
        (0..SCC).for_each(|register| wave.set_scalar(register, unset));
        wave.set_scc(Mask::tainted(0, unset.taint));
        wave
    }

    /// The index of the instruction that is running, or that the wave is blocked in.
    #[inline]
    pub fn here(&self) -> usize {
        self.pc - 1
    }

    #[inline]
    pub fn scalar(&self, register: u16) -> Scalar {
        self.scalars[usize::from(register)]
    }

    #[inline]
    pub fn set_scalar(&mut self, register: u16, mut value: Scalar) {
        if value.unknown == 0 {
            value = Scalar::known(value.bits);
        } else if value.identity == 0 {
            value.identity = self.formulas.new_identity();
        }
        if !self.tentative.is_empty() && register & !1 == EXEC {
            self.settle();
        }
        if register < NULL {
            self.scalars[usize::from(register)] = value;
        }
    }

    #[inline]
    pub fn set_scalars(&mut self, registers: Registers, value: Mask) {
        (0..registers.count)
            .for_each(|word| self.set_scalar(registers.first + word, value.word(word)));
    }

    /// Word `word` of a scalar or constant operand.
    #[inline]
    pub fn word(&self, input: Input, word: u16) -> Scalar {
        match input {
            Input::Scalars(registers) if word < registers.count => {
                self.scalar(registers.first + word)
            }
            Input::Constant(value) => Mask::known(value).word(word),
            _ => Scalar::default(),
        }
    }

    #[inline]
    pub fn number(&self, input: Input) -> Mask {
        Mask::from_words(self.word(input, 0), self.word(input, 1))
    }

    #[inline]
    pub fn scc(&self) -> Mask {
        Mask::from_words(self.scalar(SCC), Scalar::default())
    }

    #[inline]
    pub fn set_scc(&mut self, value: Mask) {
        self.set_scalar(SCC, value.and(1).word(0));
    }

    /// The lane mask that starts at a scalar register.
    #[inline]
    pub fn lanes(&self, first: u16) -> Mask {
        Mask::from_words(self.scalar(first), self.scalar(first + 1)).and(self.all_lanes)
    }

    /// Writes a mask that is `value` in the active lanes, and 0 in the others.
    #[inline]
    pub fn set_lane_mask(&mut self, registers: Registers, value: Mask) {
        for word in 0..registers.count {
            let mut part = value.and(self.all_lanes).word(word);
            part.identity = self.formulas.new_identity();
            let exec = self.scalar(EXEC + word);
            let part = match exec.unknown {
                0 => Scalar {
                    bits: part.bits & exec.bits,
                    unknown: part.unknown & exec.bits,
                    ..part
                },
                _ => self.formulas.combine(part, exec, |value, exec| value & exec),
            };
            self.set_scalar(registers.first + word, part);
        }
    }

    /// The registers of the lane mask that starts at `first`.
    pub fn lane_registers(&self, first: u16) -> Registers {
        Registers::new(first, self.all_lanes.count_ones() as u16 / 32)
    }

    #[inline]
    pub fn exec(&self) -> Mask {
        self.lanes(EXEC)
    }

    #[inline]
    pub fn bits(&self, register: u16) -> &Bits {
        &self.bits[usize::from(register)]
    }

    #[inline]
    pub fn doubt(&self, register: u16) -> Doubt {
        self.vectors[usize::from(register)].doubt
    }

    #[inline]
    pub fn version(&self, register: u16) -> u64 {
        self.vectors[usize::from(register)].version
    }

    #[inline]
    pub fn vector(&self, register: u16) -> Row {
        Row { bits: *self.bits(register), doubt: self.doubt(register) }
    }

    /// The doubt of word `word` of any operand.
    #[inline]
    pub fn input_doubt(&self, input: Input, word: u16) -> Doubt {
        match input {
            Input::Vectors(registers) if word < registers.count => {
                self.doubt(registers.first + word)
            }
            _ => {
                let scalar = self.word(input, word);
                let lanes = |half: u32| if scalar.unknown & half == 0 { 0 } else { self.all_lanes };
                Doubt { halves: [lanes(0xffff), lanes(0xffff_0000)], taint: scalar.taint }
            }
        }
    }

    /// The bits of word `word` of any operand, which are kept in `spare` unless they are a
    /// register's.
    #[inline(always)]
    pub fn borrow<'a>(&'a self, input: Input, word: u16, spare: &'a mut Option<Bits>) -> &'a Bits {
        match input {
            Input::Vectors(registers) if word < registers.count => {
                self.bits(registers.first + word)
            }
            _ => spare.insert([self.word(input, word).bits; 64]),
        }
    }

    /// Word `word` of any operand, in every lane.
    #[inline]
    pub fn row(&self, input: Input, word: u16) -> Row {
        Row { bits: *self.borrow(input, word, &mut None), doubt: self.input_doubt(input, word) }
    }

    /// Writes `lanes` of a register. A lane that may or may not be written becomes unknown.
    #[inline]
    pub fn set_vector(&mut self, register: u16, row: &Row, lanes: Mask) {
        if lanes.unknown == 0 || lanes != self.exec() {
            return self.merge(register, row, lanes);
        }
        if self.tentative.iter().all(|&(other, _)| other != register) {
            self.tentative.push((register, self.vector(register)));
        }
        self.merge(register, row, Mask::known(lanes.possible()));
    }

    /// Accounts for the lanes that may not have made the tentative writes.
    #[cold]
    fn settle(&mut self) {
        while let Some((register, old)) = self.tentative.pop() {
            let new = self.vector(register);
            self.merge(register, &old, Mask::known(self.exec().unknown));
            self.merge(register, &new, self.exec());
        }
    }

    #[inline]
    fn merge(&mut self, register: u16, row: &Row, lanes: Mask) {
        let bits = &mut self.bits[usize::from(register)];
        if lanes.bits == self.all_lanes {
            *bits = row.bits;
        } else {
            ones(lanes.bits).for_each(|lane| bits[lane] = row.bits[lane]);
        }
        self.set_doubt(register, row.doubt, lanes);
    }

    #[inline]
    fn set_doubt(&mut self, register: u16, doubt: Doubt, lanes: Mask) {
        self.writes += 1;
        let state = &mut self.vectors[usize::from(register)];
        let kept = state.doubt.within(!lanes.certain());
        state.doubt =
            kept.or(doubt.within(lanes.possible())).or(Doubt::new(lanes.unknown, lanes.taint));
        state.version = self.writes;
    }

    /// Makes `lanes` of some registers unknown, with no stand-ins.
    #[inline]
    pub fn forget(&mut self, registers: Registers, origin: Taint, lanes: u64) {
        let doubt = Doubt::new(lanes, origin.without_bits());
        self.writes += 1;
        let states = &mut self.vectors[registers.vector_slots()];
        let version = self.writes;
        if lanes == self.all_lanes {
            return states.fill(VectorState { doubt, version });
        }
        states.iter_mut().for_each(|state| {
            *state = VectorState { doubt: state.doubt.within(!lanes).or(doubt), version }
        });
    }

    /// Makes the register in `slot` unknown, and keeps its bits as the stand-in.
    pub fn distrust(&mut self, slot: usize, taint: Taint, lanes: u64) {
        self.settle();
        match slot.checked_sub(VECTORS) {
            None => self.set_doubt(
                slot as u16,
                Doubt::default(),
                Mask { bits: 0, unknown: lanes, taint },
            ),
            Some(register) => {
                let old = self.scalar(register as u16);
                self.set_scalar(
                    register as u16,
                    Mask::tainted(old.bits.into(), taint.join(old.taint)).word(0),
                );
            }
        }
    }

    /// The taint of the branches that the wave is inside, which whatever it stores takes on.
    pub fn guard_taint(&self) -> Taint {
        self.guards.iter().fold(Taint::KNOWN, |taint, guard| taint.join(guard.taint))
    }

    /// A hash of the registers and the private memory.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        self.scalars.iter().for_each(|scalar| (scalar.bits, scalar.unknown).hash(&mut hasher));
        for (bits, state) in
            self.bits.iter().zip(self.vectors.iter()).filter(|(_, state)| state.version > 0)
        {
            (bits, state.doubt).hash(&mut hasher);
        }
        self.scratch.hash(&mut hasher);
        hasher.finish()
    }
}
