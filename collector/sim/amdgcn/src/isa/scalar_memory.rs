//! Scalar loads, and reads of the clock.

use trace_device::{DeviceMemory, Taint};

use super::operands::{Operands, Type};
use super::places::Width;
use crate::arch::addresses::BUFFER_BASE_MASK;
use crate::arch::registers::{Input, RegisterRange};
use crate::state::counters::Counter;
use crate::state::register_file::RegisterFile;
use crate::state::value::{Scalar32, Scalar64};
use crate::state::wave::Wave;

pub struct ScalarLoad {
    result: RegisterRange,
    /// `None` for the clock.
    from: Option<Address>,
}

struct Address {
    /// A pointer, or a buffer descriptor.
    base: RegisterRange,
    register_offset: Input,
    offset: i64,
    width: Width,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<ScalarLoad> {
    let result = operands.scalar_result(0)?;
    if matches!(name, "memtime" | "memrealtime") {
        return Some(ScalarLoad { result, from: None });
    }
    let width = Width::parse(name.strip_prefix("buffer_").unwrap_or(name).strip_prefix("load_")?)?;
    let (register_offset, offset) = match operands.integer(2) {
        Some(offset) => (Input::Constant(0), offset),
        None if operands.count() == 2 => (Input::Constant(0), 0),
        None => (operands.uniform(2, Type::WORD)?, 0),
    };
    let offset = offset.wrapping_add(operands.take_number("offset").unwrap_or(0));
    let from = Address { base: operands.scalars(1)?, register_offset, offset, width };
    Some(ScalarLoad { result, from: Some(from) })
}

impl ScalarLoad {
    pub fn reads_clock(&self) -> bool {
        self.from.is_none()
    }

    pub fn execute(&self, wave: &mut Wave, global: &DeviceMemory) {
        match &self.from {
            None => {
                let time = Scalar64::tainted(0, Taint::UNMODELLED.without_bits());
                wave.registers.set_scalars(self.result, time);
            }
            Some(from) => from.load(&mut wave.registers, global, self.result),
        }
        wave.issue(Counter::Scalar, u64::MAX);
        wave.own(Counter::Scalar, self.result.scalar_slots(), None);
    }
}

impl Address {
    fn load(&self, registers: &mut RegisterFile, global: &DeviceMemory, result: RegisterRange) {
        let mut base = registers.number(Input::Scalars(self.base));
        let mut size = Scalar64::known(u64::MAX);
        let is_buffer = self.base.count == 4;
        if is_buffer {
            let records = registers.scalar(self.base.first + 2);
            let stride = (base.bits >> 48 & 0x3fff).max(1);
            size = Scalar64::tainted(stride * u64::from(records.bits), records.taint);
            base = base.and(BUFFER_BASE_MASK);
        }
        let register_offset = registers.number(self.register_offset);
        let address_taint = base.taint.join(register_offset.taint).join(size.taint);
        let bytes = self.width.bytes.min(4);
        let start = register_offset.bits.wrapping_add(self.offset as u64);
        for (word, register) in (0..).zip(result.iter()) {
            let offset = start.wrapping_add(4 * word);
            let address = base.bits.wrapping_add(offset) & !(bytes as u64 - 1);
            let is_in_range = !is_buffer || offset < size.bits;
            let (value, taint) =
                if is_in_range { global.read_number(address, bytes) } else { (0, Taint::KNOWN) };
            let value = self.width.extend(value as u32);
            registers.set_scalar(register, Scalar32::tainted(value, taint.join(address_taint)));
        }
    }
}
