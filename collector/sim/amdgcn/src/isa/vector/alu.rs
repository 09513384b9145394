//! One operation on all lanes: fetches its sources, applies its rule, and works out what is known.

use smallvec::SmallVec;
use trace_device::Taint;

use super::destination::{Computed, Destination};
use super::dpp::Shuffle;
use super::rule::{Propagation, Rule};
use super::source::{Field, Source};
use crate::arch::registers::{Input, M0};
use crate::isa::next::{Executed, Next, Stop};
use crate::isa::operands::Implicit;
use crate::state::register_file::RegisterFile;
use crate::state::value::{PerLane, Scalar32, StandIns, UnknownHalves, Vector};

/// The bit of a set of indexed operands that stands for the result.
const INDEXED_RESULT: u8 = 3;

#[derive(Clone)]
pub struct Alu {
    pub(super) rule: Rule,
    pub(super) sources: SmallVec<[Source; 3]>,
    pub(super) table: u32,
    pub(super) destination: Destination,
    /// Where each lane takes the first source from.
    pub(super) shuffle: Option<Shuffle>,
    /// The operands that are `m0` registers further on: the sources in bits 0 to 2, the result in
    /// bit 3.
    pub(super) indexed: u8,
}

impl Alu {
    pub(super) fn new(
        rule: Rule,
        sources: SmallVec<[Source; 3]>,
        destination: Destination,
    ) -> Self {
        Self { rule, sources, table: 0, destination, shuffle: None, indexed: 0 }
    }

    pub fn reads(&self, slot: usize) -> bool {
        self.sources.iter().any(|source| source.input.slots().contains(&slot))
    }

    pub fn reads_as_number(&self, slot: usize) -> bool {
        self.sources.iter().any(|source| source.reads_as_number(slot))
    }

    /// The register that it writes, if each lane computes its own from its own sources.
    pub fn lane_result(&self) -> Option<u16> {
        let Input::Vectors(range) = self.destination.register else { return None };
        self.shuffle.is_none().then_some(range.first)
    }

    /// If it is a select with `slot` on just one side: its mask, and whether a 0 picks that side.
    pub fn selects(&self, slot: usize) -> Option<(Input, bool)> {
        let [if_clear, if_set, mask] = &self.sources[..] else { return None };
        let [if_clear, if_set] = [if_clear, if_set].map(|it| it.input.slots().contains(&slot));
        let is_select = self.rule.propagation == Propagation::Chosen && self.shuffle.is_none();
        (is_select && if_clear != if_set).then_some((mask.input, if_clear))
    }

    /// Whether it has DPP.
    pub fn is_shuffled(&self) -> bool {
        self.shuffle.is_some()
    }

    /// Whether its result goes to part of a register, and not from bit 0.
    pub fn shifts_result(&self) -> bool {
        self.destination.field.shift > 0
    }

    pub fn note_implicit(&self, implicit: &mut Implicit) {
        self.sources.iter().for_each(|source| implicit.read(source.input));
        implicit.writes_in_part |= self.destination.field != Field::WHOLE || self.shuffle.is_some();
        implicit.is_indexed |= self.indexed != 0;
    }

    #[inline]
    pub fn execute(&self, registers: &mut RegisterFile, stand_ins: StandIns) -> Executed {
        if self.indexed | registers.indexed_operands != 0 {
            return self.execute_indexed(registers, stand_ins);
        }
        let mut result = Vector::ZERO;
        let computed = self.compute(registers, stand_ins, &mut result);
        self.destination.write(registers, &mut result, computed);
        Ok(Next::Continue)
    }

    #[cold]
    fn execute_indexed(&self, registers: &mut RegisterFile, stand_ins: StandIns) -> Executed {
        let operands = self.indexed | registers.indexed_operands;
        let index = registers.scalar(M0);
        let mut moved = self.clone();
        if index.unknown != 0 && operands >> INDEXED_RESULT & 1 == 1 {
            return Err(Stop::Unknown("the register index", index.taint));
        }
        let sources = moved.sources.iter_mut().map(|source| &mut source.input).zip(0..);
        for (input, bit) in sources.chain([(&mut moved.destination.register, INDEXED_RESULT)]) {
            if let (Input::Vectors(range), 1) = (input, operands >> bit & 1) {
                range.first = (u64::from(range.first) + u64::from(index.bits))
                    .min(registers.vector_count() as u64 - 1) as u16;
                range.count = 1;
            }
        }
        let mut result = Vector::ZERO;
        let computed = if index.unknown == 0 {
            moved.compute(registers, stand_ins, &mut result)
        } else {
            Err(index.taint)
        };
        moved.destination.write(registers, &mut result, computed);
        Ok(Next::Continue)
    }

    #[inline]
    fn compute(
        &self,
        registers: &RegisterFile,
        stand_ins: StandIns,
        result: &mut Vector,
    ) -> Computed {
        let mut lanes = registers.exec();
        let mut unknowns = [UnknownHalves::default(); 3];
        for (unknown, source) in unknowns.iter_mut().zip(&self.sources) {
            *unknown = source.unknown(registers, 0);
        }
        if stand_ins == StandIns::Dropped {
            self.require_some_known(
                &unknowns,
                if self.shuffle.is_some() { registers.all_lanes() } else { lanes.possible() },
            )?;
        }
        let mut spares = [None, None, None];
        let mut sources = [&Vector::ZERO.bits; 3];
        for ((bits, spare), source) in sources.iter_mut().zip(&mut spares).zip(&self.sources) {
            *bits = source.borrow(registers, spare);
        }
        let moved;
        if let Some(shuffle) = &self.shuffle {
            let first = Vector { bits: *sources[0], unknown: unknowns[0] };
            let (shuffled, written) = shuffle.apply(&first, lanes);
            moved = shuffled;
            lanes = written;
            sources[0] = &moved.bits;
            unknowns[0] = moved.unknown;
        }
        (self.rule.apply)(sources, self.table, &mut result.bits);
        result.unknown = self.unknown(sources, unknowns, registers.all_lanes());
        Ok(lanes)
    }

    /// Fails with their origin if sources that the result needs are unknown in all of `lanes`.
    #[inline]
    fn require_some_known(
        &self,
        unknowns @ [a, b, _]: &[UnknownHalves; 3],
        lanes: u64,
    ) -> Result<(), Taint> {
        let unknown = match self.rule.propagation {
            Propagation::Chosen => (a.covers(lanes) && b.covers(lanes)).then(|| a.or(*b)),
            _ => unknowns.iter().copied().find(|unknown| unknown.covers(lanes)),
        };
        unknown.map_or(Ok(()), |unknown| Err(unknown.taint))
    }

    #[inline]
    fn unknown(
        &self,
        sources: [&PerLane; 3],
        unknowns @ [a, b, c]: [UnknownHalves; 3],
        all_lanes: u64,
    ) -> UnknownHalves {
        let all = a.or(b).or(c);
        match self.rule.propagation {
            Propagation::Unmodelled => all.or(UnknownHalves::new(all_lanes, Taint::UNMODELLED)),
            _ if all.lanes() == 0 => all,
            Propagation::Chosen => {
                let second =
                    sources[2].iter().rev().fold(0, |lanes, &bit| lanes << 1 | u64::from(bit));
                a.within(!second | c.lanes()).or(b.within(second | c.lanes())).or(c)
            }
            Propagation::Upward => UnknownHalves { parts: [all.parts[0], all.lanes()], ..all },
            Propagation::Routed(steering)
                if unknowns.iter().any(|unknown| unknown.parts[0] != unknown.parts[1]) =>
            {
                let vectors = [0, 1, 2]
                    .map(|source| Vector { bits: *sources[source], unknown: unknowns[source] });
                let steering =
                    unknowns.into_iter().zip(0..).filter(|(_, source)| steering >> source & 1 == 1);
                steering.fold(self.routed_unknown(&vectors, all.taint), |unknown, (source, _)| {
                    unknown.or(source.spread())
                })
            }
            Propagation::Routed(_) | Propagation::Anywhere => all.spread(),
        }
    }

    /// The halves of the result that differ when all unknown bits are 0 and when they are 1.
    #[cold]
    fn routed_unknown(&self, sources: &[Vector; 3], taint: Taint) -> UnknownHalves {
        let [low, high] = [0, u32::MAX].map(|fill| {
            let filled = |value: Scalar32| value.bits & !value.unknown | fill & value.unknown;
            let sources =
                sources.map(|vector| std::array::from_fn(|lane| filled(vector.lane(lane))));
            let mut result = [0; 64];
            (self.rule.apply)(sources.each_ref(), self.table, &mut result);
            result
        });
        let mut unknown = UnknownHalves::default();
        for (lane, differing) in low.iter().zip(high).map(|(low, high)| low ^ high).enumerate() {
            unknown.add(
                lane,
                [0xffff, 0xffff_0000]
                    .map(|half| if differing & half == 0 { Taint::KNOWN } else { taint }),
            );
        }
        unknown
    }
}

pub fn execute_pair([first, second]: &[Alu; 2], registers: &mut RegisterFile, stand_ins: StandIns) {
    let [mut a, mut b] = [Vector::ZERO; 2];
    let first_computed = first.compute(registers, stand_ins, &mut a);
    let second_computed = second.compute(registers, stand_ins, &mut b);
    first.destination.write(registers, &mut a, first_computed);
    second.destination.write(registers, &mut b, second_computed);
}
