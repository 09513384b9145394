//! Scalar loads, and reads of the clock.

use trace_sim::Taint;

use super::operands::Type;
use super::transfer::Width;
use super::{Decoded, Input, Op, Operands};
use crate::machine::counters::Counter;
use crate::machine::registers::Registers;
use crate::machine::{Mask, Wave, Workgroup};

pub struct ScalarLoad {
    result: Registers,
    /// `None` for the clock.
    from: Option<Address>,
}

struct Address {
    /// A pointer, or a buffer descriptor.
    base: Registers,
    register_offset: Input,
    offset: i64,
    width: Width,
}

pub fn decode(name: &str, operands: &mut Operands) -> Decoded {
    let result = operands.scalar_result(0)?;
    if matches!(name, "memtime" | "memrealtime") {
        return Some(Op::ScalarLoad(ScalarLoad { result, from: None }));
    }
    let width = Width::parse(name.strip_prefix("buffer_").unwrap_or(name).strip_prefix("load_")?)?;
    let (register_offset, offset) = match operands.integer(2) {
        Some(offset) => (Input::Constant(0), offset),
        None if operands.count() == 2 => (Input::Constant(0), 0),
        None => (operands.uniform(2, Type::WORD)?, 0),
    };
    let offset = offset.wrapping_add(operands.take_number("offset").unwrap_or(0));
    let from = Address { base: operands.scalars(1)?, register_offset, offset, width };
    Some(Op::ScalarLoad(ScalarLoad { result, from: Some(from) }))
}

impl ScalarLoad {
    pub fn execute(&self, group: &Workgroup, wave: &mut Wave) {
        match &self.from {
            None => wave.set_scalars(self.result, Mask::tainted(0, Taint::KNOWN.without_bits())),
            Some(from) => from.load(group, wave, self.result),
        }
        wave.issue(Counter::Scalar, u64::MAX);
        wave.own(Counter::Scalar, self.result.scalar_slots(), None);
    }
}

impl Address {
    fn load(&self, group: &Workgroup, wave: &mut Wave, result: Registers) {
        let is_buffer = self.base.count == 4;
        let base = wave.number(Input::Scalars(self.base)).and(if is_buffer {
            (1 << 48) - 1
        } else {
            u64::MAX
        });
        let register_offset = wave.number(self.register_offset);
        let bytes = self.width.bytes.min(4);
        let offset = register_offset.bits.wrapping_add(self.offset as u64);
        let start = base.bits.wrapping_add(offset) & !(bytes as u64 - 1);
        for (word, register) in (0..).zip(result.iter()) {
            let (value, taint) = group.global.read_number(start.wrapping_add(4 * word), bytes);
            let taint = taint.join(base.taint).join(register_offset.taint);
            let word = self.width.extend(value as u32);
            wave.set_scalar(register, Mask::tainted(word.into(), taint).word(0));
        }
    }
}
