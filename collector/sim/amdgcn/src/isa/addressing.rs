//! How the global, flat, scratch and buffer instructions compute their addresses.

use trace_device::{DeviceMemory, Taint, ones};

use super::buffer::{Descriptor, Layout};
use super::places::Places;
use crate::arch::addresses::{BUFFER_BASE_MASK, PRIVATE_APERTURE, SCRATCH_BUFFER, WINDOW_BYTES};
use crate::arch::registers::{Input, RegisterRange};
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar64, UnknownHalves};

/// An operand that is `off`.
pub const OFF: Input = Input::Constant(0);
const LOW_WORD: u64 = 0xffff_ffff;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Global,
    Flat,
    Scratch,
    Buffer { descriptor: RegisterRange, is_indexed: bool, layout: Layout },
}

/// The address is the sum of its three parts, and of a buffer's base.
pub struct Addressing {
    pub family: Family,
    pub vector: Input,
    pub scalar: Input,
    pub offset: i64,
    /// What the vector part is multiplied by.
    pub scale: u8,
    /// The vector part is a word whose sign is extended.
    pub is_signed: bool,
}

impl Addressing {
    /// The operand that holds the pointer which all lanes share, if there is one.
    #[inline]
    pub fn base_operand(&self) -> Option<Input> {
        match self.family {
            Family::Buffer { descriptor, .. } => Some(Input::Scalars(descriptor)),
            Family::Global if self.scalar != OFF => Some(self.scalar),
            _ => None,
        }
    }

    pub fn is_buffer(&self) -> bool {
        matches!(self.family, Family::Buffer { .. })
    }

    /// The slots of the registers that the address is computed from.
    pub fn slots(&self) -> impl Iterator<Item = usize> {
        [self.vector, self.scalar].into_iter().chain(self.base_operand()).flat_map(Input::slots)
    }

    /// Whether it has the form in which older targets spill: a buffer, and a constant offset.
    pub fn may_be_spill(&self) -> bool {
        self.is_buffer() && self.vector == OFF
    }

    #[inline]
    fn base(&self, registers: &RegisterFile) -> Option<Scalar64> {
        let mask = if self.family == Family::Global { u64::MAX } else { BUFFER_BASE_MASK };
        Some(registers.number(self.base_operand()?).and(mask))
    }

    #[inline]
    pub fn known_base(&self, registers: &RegisterFile) -> Option<u64> {
        self.base(registers).filter(|base| base.unknown == 0).map(|base| base.bits)
    }

    #[inline]
    pub fn is_private(&self, registers: &RegisterFile) -> bool {
        let is_scratch = |base| base / WINDOW_BYTES == SCRATCH_BUFFER / WINDOW_BYTES;
        self.family == Family::Scratch || self.known_base(registers).is_some_and(is_scratch)
    }

    pub fn places(&self, registers: &RegisterFile, lanes: u64) -> Places {
        trace_device::vectorised(
            #[inline(always)]
            || self.compute_places(registers, lanes),
        )
    }

    #[inline(always)]
    fn compute_places(&self, registers: &RegisterFile, lanes: u64) -> Places {
        let mut addresses = [0; 64];
        let mut unknown = UnknownHalves::NONE;
        for word in 0..self.vector.slots().len().min(2) as u16 {
            let spare = &mut None;
            let bits = registers.borrow(self.vector, word, spare);
            for lane in 0..64 {
                addresses[lane] |= u64::from(bits[lane]) << (32 * word);
            }
            unknown = unknown.or(registers.input_unknown(self.vector, word).spread());
        }
        let is_private = self.is_private(registers);
        let scalar = registers.number(self.scalar);
        let offset = self.offset as u64;
        let mut in_range = lanes;
        let mut taint = scalar.taint;
        let mut end = u64::MAX;
        let mut start = scalar.bits;
        if self.is_signed {
            addresses.iter_mut().for_each(|address| *address = *address as i32 as u64);
        }
        if self.scale > 1 {
            addresses.iter_mut().for_each(|it| *it = it.wrapping_mul(self.scale.into()));
        }
        match self.family {
            Family::Buffer { descriptor, .. } if is_private => {
                let base = registers.number(Input::Scalars(descriptor));
                taint = taint.join(base.taint);
                // The scalar offsets count the bytes of a whole wave.
                let wave_bytes = (base.bits & LOW_WORD) + (scalar.bits & LOW_WORD);
                start = wave_bytes / u64::from(registers.all_lanes().count_ones());
            }
            Family::Buffer { descriptor, is_indexed, layout } => {
                let buffer = Descriptor::read(registers, descriptor, layout, is_indexed);
                taint = taint.join(buffer.taint);
                start = start.wrapping_add(buffer.base);
                end = buffer.end();
                in_range &= buffer.locate(&mut addresses, is_indexed, offset, scalar.bits);
            }
            _ => {}
        }
        start = start.wrapping_add(offset);
        let (kept, aperture) =
            if is_private { (LOW_WORD, PRIVATE_APERTURE) } else { (u64::MAX, 0) };
        for address in &mut addresses {
            *address = address.wrapping_add(start) & kept | aperture;
        }
        let unknown = unknown.or(UnknownHalves::new(lanes, taint)).within(lanes);
        Places { addresses, lanes: in_range | unknown.lanes(), unknown, end }
    }

    /// The taint of the allocation that all of `lanes` are aimed at, if nothing in it is known.
    #[inline]
    pub fn unknown_allocation(
        &self,
        registers: &RegisterFile,
        global: &DeviceMemory,
        lanes: u64,
    ) -> Option<Taint> {
        let pair = match (self.base(registers), self.vector) {
            (Some(base), _) if base.unknown == 0 => return global.wholly_unknown(base.bits),
            (None, Input::Vectors(pair)) if pair.count == 2 => pair.first,
            _ => return None,
        };
        let is_known = |register| registers.unknown(register).lanes() & lanes == 0;
        let highs = registers.bits(pair + 1);
        let high = highs[ones(lanes).next()?];
        if !is_known(pair + 1) || ones(lanes).any(|lane| highs[lane] != high) {
            return None;
        }
        let between = |first: u32, last: u32| {
            let [first, last] = [first, last].map(|low| u64::from(high) << 32 | u64::from(low));
            let is_one_allocation = global.locate(first)?.0.start == global.locate(last)?.0.start;
            is_one_allocation.then(|| global.wholly_unknown(first))
        };
        // The high word alone names an allocation that has a window to itself.
        let lows = || ones(lanes).map(|lane| registers.bits(pair)[lane]);
        between(0, u32::MAX)
            .or_else(|| between(lows().min()?, lows().max()?).filter(|_| is_known(pair)))?
    }
}
