//! Vector arithmetic on values of at most 32 bits, in every encoding.
//!
//! Each operation is written once, on 32-bit lanes. The 16-bit, packed, mixed, SDWA and DPP forms
//! differ only in how sources are fetched and how the result is put away.

mod decode;
mod dpp;
mod float;
mod integer;
mod source;

use half::f16;
use smallvec::SmallVec;
use trace_sim::Taint;

pub use self::decode::{decode, decode_scalar_float};
pub use self::dpp::Shuffle;
pub use self::float::{exponent, scale};
pub use self::source::{Field, Source};
use super::Input;
use crate::machine::registers::{Bits, Doubt, M0, Registers, Row, VECTORS};
use crate::machine::{Mask, Next, Step, Wave, Workgroup};

/// What an operation computes, and what that needs to be known.
#[derive(Clone, Copy)]
struct Rule {
    /// The result from the sources and the instruction's truth table.
    apply: fn(&[Row; 3], u32, &mut Bits),
    flow: Flow,
}

/// How unknown halves of the sources reach the result. Compilers leave junk in halves that they do not need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Anywhere,
    /// The low half depends on low halves alone.
    Upward,
    /// Each bit only rises with the bits of the sources, other than those in this mask, which steer them.
    Routed(u8),
    /// The third source chooses between the others.
    Chosen,
    /// The bits are only a hash of the sources.
    Unmodelled,
}

/// Makes a [`Rule`] from what one lane does with its three sources, read as `$kind`.
macro_rules! rule {
    ($flow:expr, $kind:ty, |$a:pat_param, $b:pat_param, $c:pat_param $(, $table:ident)?| $value:expr) => {
        Rule {
            apply: |sources, _table, result| {
                $(let $table = _table;)?
                for (lane, result) in result.iter_mut().enumerate() {
                    let read = |source: usize| <$kind>::from_ne_bytes(sources[source].bits[lane].to_ne_bytes());
                    let ($a, $b, $c) = (read(0), read(1), read(2));
                    *result = u32::from_ne_bytes($value.to_ne_bytes());
                }
            },
            flow: $flow,
        }
    };
}
use rule;

/// What becomes of the bits of a register outside the field that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rest {
    Zero,
    Sign,
    Kept,
}

#[derive(Clone, Copy)]
struct Destination {
    /// A scalar register takes lane 0.
    registers: Input,
    field: Field,
    rest: Rest,
    /// The result is clamped to 0..1 as a float.
    clamp: bool,
    /// The result is rounded from `f32` to `f16`.
    to_half: bool,
}

#[derive(Clone)]
pub struct Alu {
    rule: Rule,
    sources: SmallVec<[Source; 3]>,
    table: u32,
    destination: Destination,
    /// Where each lane takes the first source from.
    shuffle: Option<Shuffle>,
    /// The operands that are `m0` registers further on: the sources in bits 0 to 2, the result in bit 3.
    indexed: u8,
}

/// A result, and the lanes to write it to.
enum Outcome {
    Computed(Row, Mask),
    Unknown(Taint),
}

impl Alu {
    #[inline]
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) -> Step {
        if self.indexed | wave.indexed_operands != 0 {
            return self.execute_indexed(group, wave);
        }
        let outcome = self.compute(group, wave);
        self.destination.write(wave, outcome);
        Ok(Next::Continue)
    }

    #[cold]
    fn execute_indexed(&self, group: &Workgroup, wave: &mut Wave) -> Step {
        let (operands, index, mut moved) =
            (self.indexed | wave.indexed_operands, wave.scalar(M0), self.clone());
        if index.unknown != 0 && operands & 8 != 0 {
            return Err(group.unknown("the register index", index.taint));
        }
        let sources = moved.sources.iter_mut().map(|source| &mut source.input).zip(0..);
        for (input, bit) in sources.chain([(&mut moved.destination.registers, 3)]) {
            if let (Input::Vectors(registers), 1) = (input, operands >> bit & 1) {
                registers.first =
                    (u64::from(registers.first) + u64::from(index.bits)).min(VECTORS as u64 - 1) as u16;
                registers.count = 1;
            }
        }
        let outcome =
            if index.unknown == 0 { moved.compute(group, wave) } else { Outcome::Unknown(index.taint) };
        moved.destination.write(wave, outcome);
        Ok(Next::Continue)
    }

    #[inline]
    fn compute(&self, group: &Workgroup, wave: &Wave) -> Outcome {
        let mut lanes = wave.exec();
        if !group.stand_ins
            && let Some(taint) = self.wholly_unknown(wave, lanes.possible())
        {
            return Outcome::Unknown(taint);
        }
        let mut sources = [Row::ZERO; 3];
        for (row, source) in sources.iter_mut().zip(&self.sources) {
            *row = source.fetch(wave, 0);
        }
        if let Some(shuffle) = &self.shuffle {
            (sources[0], lanes) = shuffle.apply(&sources[0], lanes);
        }
        let mut result = Row::ZERO;
        (self.rule.apply)(&sources, self.table, &mut result.bits);
        result.doubt = self.doubt(&sources, wave.all_lanes);
        Outcome::Computed(result, lanes)
    }

    fn wholly_unknown(&self, wave: &Wave, lanes: u64) -> Option<Taint> {
        let lanes = if self.shuffle.is_some() { wave.all_lanes } else { lanes };
        let mut doubts = self.sources.iter().map(|source| source.doubt(wave, 0));
        if self.rule.flow == Flow::Chosen {
            let (a, b) = (doubts.next()?, doubts.next()?);
            return (a.covers(lanes) && b.covers(lanes)).then_some(a.taint.join(b.taint));
        }
        doubts.find(|doubt| doubt.covers(lanes)).map(|doubt| doubt.taint)
    }

    fn doubt(&self, sources: &[Row; 3], all_lanes: u64) -> Doubt {
        let [a, b, c] = [sources[0].doubt, sources[1].doubt, sources[2].doubt];
        let all = a.or(b).or(c);
        match self.rule.flow {
            Flow::Unmodelled => all.or(Doubt::new(all_lanes, Taint::UNMODELLED)),
            _ if all.lanes() == 0 => all,
            Flow::Chosen => {
                let second = sources[2].bits.iter().rev().fold(0, |lanes, &bit| lanes << 1 | u64::from(bit));
                a.within(!second | c.lanes()).or(b.within(second | c.lanes())).or(c)
            }
            Flow::Upward => Doubt { halves: [all.halves[0], all.lanes()], ..all },
            Flow::Routed(steering) if [a, b, c].iter().any(|doubt| doubt.halves[0] != doubt.halves[1]) => {
                let steering =
                    [a, b, c].into_iter().zip(0..).filter(|(_, source)| steering >> source & 1 == 1);
                steering.fold(self.probe(sources, all.taint), |doubt, (source, _)| doubt.or(source.spread()))
            }
            Flow::Routed(_) | Flow::Anywhere => all.spread(),
        }
    }

    /// The halves of the result that differ when all unknown bits are 0 and when they are 1.
    #[cold]
    fn probe(&self, sources: &[Row; 3], taint: Taint) -> Doubt {
        let [low, high] = [0, u32::MAX].map(|fill| {
            let (mut sources, mut result) = (*sources, [0; 64]);
            for row in &mut sources {
                for lane in 0..64 {
                    let unknown = row.lane(lane).unknown;
                    row.bits[lane] = row.bits[lane] & !unknown | fill & unknown;
                }
            }
            (self.rule.apply)(&sources, self.table, &mut result);
            result
        });
        let mut doubt = Doubt::default();
        for lane in 0..64 {
            let differs = |half: u32| if (low[lane] ^ high[lane]) & half == 0 { Taint::KNOWN } else { taint };
            doubt.add(lane, [differs(0xffff), differs(0xffff_0000)]);
        }
        doubt
    }
}

pub fn execute_pair([first, second]: &[Alu; 2], group: &Workgroup, wave: &mut Wave) {
    let outcomes = (first.compute(group, wave), second.compute(group, wave));
    first.destination.write(wave, outcomes.0);
    second.destination.write(wave, outcomes.1);
}

impl Destination {
    fn whole(registers: Input) -> Self {
        Self { registers, field: Field::WHOLE, rest: Rest::Zero, clamp: false, to_half: false }
    }

    #[inline]
    fn write(&self, wave: &mut Wave, outcome: Outcome) {
        let (mut row, lanes) = match (outcome, self.registers) {
            (Outcome::Computed(row, lanes), _) => (row, lanes),
            (Outcome::Unknown(taint), Input::Vectors(registers)) if self.field == Field::WHOLE => {
                return wave.forget(registers, taint, wave.exec().possible());
            }
            (Outcome::Unknown(taint), _) => {
                (Row { doubt: Doubt::new(wave.all_lanes, taint.without_bits()), ..Row::ZERO }, wave.exec())
            }
        };
        if self.clamp {
            row.bits = row.bits.map(|bits| f32::from_bits(bits).max(0.0).min(1.0).to_bits());
        }
        if self.to_half {
            row.bits = row.bits.map(|bits| f16::from_f32(f32::from_bits(bits)).to_bits().into());
        }
        if self.field != Field::WHOLE {
            row = self.insert(&row, wave.row(self.registers, 0));
        }
        match self.registers {
            Input::Vectors(registers) => wave.set_vector(registers.first, &row, lanes),
            Input::Scalars(Registers { first, .. }) => wave.set_scalar(first, row.lane(0)),
            Input::Constant(_) => {}
        }
    }

    fn insert(&self, result: &Row, mut old: Row) -> Row {
        let Field { shift, bits } = self.field;
        let (mask, half) = ((u32::MAX >> (32 - bits)) << shift, usize::from(shift / 16));
        for (old, &value) in old.bits.iter_mut().zip(&result.bits) {
            *old = match self.rest {
                Rest::Zero => value << shift & mask,
                Rest::Sign => (((value << (32 - bits)) as i32 >> (32 - bits)) << shift) as u32,
                Rest::Kept => *old & !mask | value << shift & mask,
            };
        }
        let mut kept = if self.rest == Rest::Kept { old.doubt } else { Doubt::default() };
        kept.halves[half] &= if bits == 16 { 0 } else { u64::MAX };
        let mut written = Doubt { halves: [0; 2], taint: result.doubt.taint };
        written.halves[half] = result.doubt.halves[0];
        written.halves[1] |= if self.rest == Rest::Sign { result.doubt.halves[0] } else { 0 };
        Row { bits: old.bits, doubt: kept.within(u64::MAX).or(written.within(u64::MAX)) }
    }
}
