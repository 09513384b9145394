//! Where a vector instruction's result goes, with its modifiers.

use trace_device::Taint;
use trace_device::float::f32_to_f16;

use super::source::Field;
use crate::arch::registers::{Input, RegisterRange};
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar64, UnknownHalves, Vector};

/// What becomes of the bits of a register outside the field that is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnusedBits {
    Zero,
    Sign,
    Kept,
}

#[derive(Clone, Copy)]
pub struct Destination {
    /// A scalar register takes lane 0.
    pub register: Input,
    pub field: Field,
    pub unused: UnusedBits,
    /// The result is clamped to 0..1 as a float.
    pub clamp: bool,
    /// The result is rounded from `f32` to `f16`.
    pub to_half: bool,
}

/// The lanes that a computed result goes to, or the origin of one that is wholly unknown.
pub type Computed = Result<Scalar64, Taint>;

impl Destination {
    pub fn whole(register: Input) -> Self {
        Self {
            register,
            field: Field::WHOLE,
            unused: UnusedBits::Zero,
            clamp: false,
            to_half: false,
        }
    }

    #[inline]
    pub fn write(&self, registers: &mut RegisterFile, vector: &mut Vector, computed: Computed) {
        let lanes = match (computed, self.register) {
            (Ok(lanes), _) => lanes,
            (Err(taint), Input::Vectors(range)) if self.field == Field::WHOLE => {
                return registers.forget(range, taint, registers.exec().possible());
            }
            (Err(taint), _) => {
                vector.unknown = UnknownHalves::new(registers.all_lanes(), taint.without_bits());
                registers.exec()
            }
        };
        if self.clamp {
            vector.bits = vector
                .bits
                .map(|bits| if f32::from_bits(bits) > 0.0 { bits.min(1f32.to_bits()) } else { 0 });
        }
        if self.to_half {
            vector.bits = vector.bits.map(|bits| f32_to_f16(f32::from_bits(bits)).into());
        }
        if self.field != Field::WHOLE {
            *vector = self.insert(vector, registers.input(self.register, 0));
        }
        match self.register {
            Input::Vectors(range) => registers.set_vector(range.first, vector, lanes),
            Input::Scalars(RegisterRange { first, .. }) => {
                registers.set_scalar(first, vector.lane(0))
            }
            Input::Constant(_) => {}
        }
    }

    fn insert(&self, result: &Vector, mut old: Vector) -> Vector {
        let Field { shift, bits } = self.field;
        let mask = (u32::MAX >> (32 - bits)) << shift;
        let half = usize::from(shift / 16);
        for (old, &value) in old.bits.iter_mut().zip(&result.bits) {
            *old = match self.unused {
                UnusedBits::Zero => value << shift & mask,
                UnusedBits::Sign => {
                    (((value << (32 - bits)) as i32 >> (32 - bits)) << shift) as u32
                }
                UnusedBits::Kept => *old & !mask | value << shift & mask,
            };
        }
        let mut kept =
            if self.unused == UnusedBits::Kept { old.unknown } else { UnknownHalves::default() };
        kept.parts[half] &= if bits == 16 { 0 } else { u64::MAX };
        let mut written = UnknownHalves { parts: [0; 2], taint: result.unknown.taint };
        written.parts[half] = result.unknown.parts[0];
        written.parts[1] |=
            if self.unused == UnusedBits::Sign { result.unknown.parts[0] } else { 0 };
        Vector { bits: old.bits, unknown: kept.within(u64::MAX).or(written.within(u64::MAX)) }
    }
}
