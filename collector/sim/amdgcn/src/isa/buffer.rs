//! A buffer's descriptor: where its bytes lie, and which of them are in range.

use trace_device::Taint;

use crate::arch::addresses::BUFFER_BASE_MASK;
use crate::arch::registers::{Input, RegisterRange};
use crate::arch::target::Target;
use crate::state::register_file::RegisterFile;

const LOW_WORD: u64 = 0xffff_ffff;

/// Which generations lay a descriptor out alike.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Gfx9,
    /// It chooses its range check itself.
    Rdna,
    /// Its size has 45 bits.
    Cdna5,
}

impl Layout {
    pub fn of(target: &Target) -> Self {
        match target.generation {
            9 => Self::Gfx9,
            _ if target.features.is_cdna5 => Self::Cdna5,
            _ => Self::Rdna,
        }
    }
}

/// What is compared with the size.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    /// The index, and the offset with the stride too.
    IndexAndOffset,
    Index,
    /// Only a size of 0 is out of range.
    Nothing,
    Bytes,
}

pub struct Descriptor {
    pub base: u64,
    pub stride: u64,
    pub records: u64,
    /// Each lane's number is added to its index.
    adds_lane: bool,
    check: Check,
    pub taint: Taint,
}

impl Descriptor {
    #[inline(always)]
    pub fn read(
        registers: &RegisterFile,
        range: RegisterRange,
        layout: Layout,
        is_indexed: bool,
    ) -> Self {
        let low = registers.number(Input::Scalars(range));
        let [size, flags] = [2, 3].map(|word| registers.scalar(range.first + word));
        let field = |first: u32, count: u32| u64::from(flags.bits) >> first & ((1 << count) - 1);
        let by_form = if is_indexed { Check::Index } else { Check::Bytes };
        let mut descriptor = Self {
            base: low.bits & BUFFER_BASE_MASK,
            stride: low.bits >> 48 & 0x3fff,
            records: size.bits.into(),
            adds_lane: layout != Layout::Cdna5 && field(23, 1) == 1,
            check: by_form,
            taint: low.taint.join(size.taint).join(flags.taint),
        };
        match layout {
            Layout::Gfx9 if descriptor.adds_lane => {
                // The bits of the data's format then extend the stride.
                descriptor.stride |= field(15, 4) << 14;
                descriptor.check = if is_indexed { Check::Index } else { Check::Nothing };
            }
            Layout::Gfx9 => {}
            Layout::Rdna => {
                let checks = [Check::IndexAndOffset, Check::Index, Check::Nothing, Check::Bytes];
                descriptor.check = checks[field(28, 2) as usize];
            }
            Layout::Cdna5 => {
                descriptor.records = low.bits >> 57 | descriptor.records << 7 | field(0, 6) << 39;
                descriptor.stride = field(12, 14);
            }
        }
        // A swizzled buffer deals each lane's words out among those of others, which is not
        // modelled.
        let is_swizzled =
            layout != Layout::Cdna5 && low.bits >> (63 - u32::from(layout == Layout::Rdna)) != 0;
        if is_swizzled && (is_indexed || descriptor.adds_lane || descriptor.stride != 0) {
            descriptor.taint = descriptor.taint.join(Taint::UNMODELLED.without_bits());
        }
        descriptor
    }

    /// Where it ends, if each word of a lane is checked against that.
    pub fn end(&self) -> u64 {
        if self.check == Check::Bytes { self.base.saturating_add(self.records) } else { u64::MAX }
    }

    /// Turns each lane's operand into its distance from the base, less `offset` and `scalar`, and
    /// returns the lanes that are in range. An index has its offset in the word above it.
    #[inline(always)]
    pub fn locate(
        &self,
        operands: &mut [u64; 64],
        is_indexed: bool,
        offset: u64,
        scalar: u64,
    ) -> u64 {
        let mut in_range = 0;
        let room = self.records.saturating_sub(scalar);
        if self.check == Check::Bytes && !is_indexed && !self.adds_lane {
            for (lane, operand) in operands.iter_mut().enumerate() {
                // The sum of the two offsets wraps at 32 bits.
                let sum = operand.wrapping_add(offset) & LOW_WORD;
                *operand = sum.wrapping_sub(offset);
                in_range |= u64::from(sum < room) << lane;
            }
            return in_range;
        }
        for (lane, operand) in operands.iter_mut().enumerate() {
            let (index, own) =
                if is_indexed { (*operand & LOW_WORD, *operand >> 32) } else { (0, *operand) };
            let index = index + if self.adds_lane { lane as u64 } else { 0 };
            let sum = own.wrapping_add(offset) & LOW_WORD;
            *operand = (index * self.stride + sum).wrapping_sub(offset);
            let fits = match self.check {
                Check::IndexAndOffset => index < self.records && sum < self.stride,
                Check::Index => index < self.records,
                Check::Nothing => self.records != 0,
                Check::Bytes => index * self.stride + sum < room,
            };
            in_range |= u64::from(fits) << lane;
        }
        in_range
    }
}
