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
use crate::machine::registers::{Bits, Doubt, M0, Registers, Row, Scalar, VECTORS};
use crate::machine::{Mask, Next, Step, Wave, Workgroup};

/// What an operation computes, and what that needs to be known.
#[derive(Clone, Copy)]
struct Rule {
    /// The result from the sources and the instruction's truth table.
    apply: fn([&Bits; 3], u32, &mut Bits),
    flow: Flow,
}

/// How unknown halves of the sources reach the result. Compilers leave junk in halves that they do
/// not need.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Anywhere,
    /// The low half depends on low halves alone.
    Upward,
    /// Each bit only rises with the bits of the sources, other than those in this mask, which steer
    /// them.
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
                    let read = |source: usize| <$kind>::from_ne_bytes(sources[source][lane].to_ne_bytes());
                    let $a = read(0);
                    let $b = read(1);
                    let $c = read(2);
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
    /// The operands that are `m0` registers further on: the sources in bits 0 to 2, the result in
    /// bit 3.
    indexed: u8,
}

/// The lanes that a computed result goes to, or the origin of one that is wholly unknown.
type Outcome = Result<Mask, Taint>;

impl Alu {
    #[inline]
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) -> Step {
        if self.indexed | wave.indexed_operands != 0 {
            return self.execute_indexed(group, wave);
        }
        let mut result = Row::ZERO;
        let outcome = self.compute(group, wave, &mut result);
        self.destination.write(wave, &mut result, outcome);
        Ok(Next::Continue)
    }

    #[cold]
    fn execute_indexed(&self, group: &Workgroup, wave: &mut Wave) -> Step {
        let operands = self.indexed | wave.indexed_operands;
        let index = wave.scalar(M0);
        let mut moved = self.clone();
        if index.unknown != 0 && operands & 8 != 0 {
            return Err(group.unknown("the register index", index.taint));
        }
        let sources = moved.sources.iter_mut().map(|source| &mut source.input).zip(0..);
        for (input, bit) in sources.chain([(&mut moved.destination.registers, 3)]) {
            if let (Input::Vectors(registers), 1) = (input, operands >> bit & 1) {
                registers.first = (u64::from(registers.first) + u64::from(index.bits))
                    .min(VECTORS as u64 - 1) as u16;
                registers.count = 1;
            }
        }
        let mut result = Row::ZERO;
        let outcome = if index.unknown == 0 {
            moved.compute(group, wave, &mut result)
        } else {
            Err(index.taint)
        };
        moved.destination.write(wave, &mut result, outcome);
        Ok(Next::Continue)
    }

    #[inline]
    fn compute(&self, group: &Workgroup, wave: &Wave, result: &mut Row) -> Outcome {
        let mut lanes = wave.exec();
        let mut doubts = [Doubt::default(); 3];
        for (doubt, source) in doubts.iter_mut().zip(&self.sources) {
            *doubt = source.doubt(wave, 0);
        }
        if !group.stand_ins {
            self.require_some_known(
                &doubts,
                if self.shuffle.is_some() { wave.all_lanes } else { lanes.possible() },
            )?;
        }
        let mut spares = [None, None, None];
        let mut sources = [&Row::ZERO.bits; 3];
        for ((bits, spare), source) in sources.iter_mut().zip(&mut spares).zip(&self.sources) {
            *bits = source.borrow(wave, spare);
        }
        let moved;
        if let Some(shuffle) = &self.shuffle {
            (moved, lanes) = shuffle.apply(&Row { bits: *sources[0], doubt: doubts[0] }, lanes);
            sources[0] = &moved.bits;
            doubts[0] = moved.doubt;
        }
        (self.rule.apply)(sources, self.table, &mut result.bits);
        result.doubt = self.doubt(sources, doubts, wave.all_lanes);
        Ok(lanes)
    }

    #[inline]
    fn require_some_known(&self, doubts @ [a, b, _]: &[Doubt; 3], lanes: u64) -> Result<(), Taint> {
        let unknown = match self.rule.flow {
            Flow::Chosen => (a.covers(lanes) && b.covers(lanes)).then(|| a.or(*b)),
            _ => doubts.iter().copied().find(|doubt| doubt.covers(lanes)),
        };
        unknown.map_or(Ok(()), |doubt| Err(doubt.taint))
    }

    #[inline]
    fn doubt(&self, sources: [&Bits; 3], doubts @ [a, b, c]: [Doubt; 3], all_lanes: u64) -> Doubt {
        let all = a.or(b).or(c);
        match self.rule.flow {
            Flow::Unmodelled => all.or(Doubt::new(all_lanes, Taint::UNMODELLED)),
            _ if all.lanes() == 0 => all,
            Flow::Chosen => {
                let second =
                    sources[2].iter().rev().fold(0, |lanes, &bit| lanes << 1 | u64::from(bit));
                a.within(!second | c.lanes()).or(b.within(second | c.lanes())).or(c)
            }
            Flow::Upward => Doubt { halves: [all.halves[0], all.lanes()], ..all },
            Flow::Routed(steering)
                if doubts.iter().any(|doubt| doubt.halves[0] != doubt.halves[1]) =>
            {
                let rows =
                    [0, 1, 2].map(|source| Row { bits: *sources[source], doubt: doubts[source] });
                let steering =
                    doubts.into_iter().zip(0..).filter(|(_, source)| steering >> source & 1 == 1);
                steering.fold(self.probe(&rows, all.taint), |doubt, (source, _)| {
                    doubt.or(source.spread())
                })
            }
            Flow::Routed(_) | Flow::Anywhere => all.spread(),
        }
    }

    /// The halves of the result that differ when all unknown bits are 0 and when they are 1.
    #[cold]
    fn probe(&self, sources: &[Row; 3], taint: Taint) -> Doubt {
        let [low, high] = [0, u32::MAX].map(|fill| {
            let filled = |value: Scalar| value.bits & !value.unknown | fill & value.unknown;
            let sources = sources.map(|row| std::array::from_fn(|lane| filled(row.lane(lane))));
            let mut result = [0; 64];
            (self.rule.apply)(sources.each_ref(), self.table, &mut result);
            result
        });
        let mut doubt = Doubt::default();
        for (lane, differing) in low.iter().zip(high).map(|(low, high)| low ^ high).enumerate() {
            doubt.add(
                lane,
                [0xffff, 0xffff_0000]
                    .map(|half| if differing & half == 0 { Taint::KNOWN } else { taint }),
            );
        }
        doubt
    }
}

pub fn execute_pair([first, second]: &[Alu; 2], group: &Workgroup, wave: &mut Wave) {
    let [mut a, mut b] = [Row::ZERO; 2];
    let outcomes = (first.compute(group, wave, &mut a), second.compute(group, wave, &mut b));
    first.destination.write(wave, &mut a, outcomes.0);
    second.destination.write(wave, &mut b, outcomes.1);
}

impl Destination {
    fn whole(registers: Input) -> Self {
        Self { registers, field: Field::WHOLE, rest: Rest::Zero, clamp: false, to_half: false }
    }

    #[inline]
    fn write(&self, wave: &mut Wave, row: &mut Row, outcome: Outcome) {
        let lanes = match (outcome, self.registers) {
            (Ok(lanes), _) => lanes,
            (Err(taint), Input::Vectors(registers)) if self.field == Field::WHOLE => {
                return wave.forget(registers, taint, wave.exec().possible());
            }
            (Err(taint), _) => {
                row.doubt = Doubt::new(wave.all_lanes, taint.without_bits());
                wave.exec()
            }
        };
        if self.clamp {
            row.bits = row
                .bits
                .map(|bits| if f32::from_bits(bits) > 0.0 { bits.min(1f32.to_bits()) } else { 0 });
        }
        if self.to_half {
            row.bits = row.bits.map(|bits| f16::from_f32(f32::from_bits(bits)).to_bits().into());
        }
        if self.field != Field::WHOLE {
            *row = self.insert(row, wave.row(self.registers, 0));
        }
        match self.registers {
            Input::Vectors(registers) => wave.set_vector(registers.first, row, lanes),
            Input::Scalars(Registers { first, .. }) => wave.set_scalar(first, row.lane(0)),
            Input::Constant(_) => {}
        }
    }

    fn insert(&self, result: &Row, mut old: Row) -> Row {
        let Field { shift, bits } = self.field;
        let mask = (u32::MAX >> (32 - bits)) << shift;
        let half = usize::from(shift / 16);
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
