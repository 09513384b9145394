//! Scalar loads, and reads of the clock.

use trace_device::{Allocation, DeviceMemory, Purpose, Taint};
use trace_formats::Route;

use super::buffer::{Descriptor, Layout};
use super::cache;
use super::global::{self, Role};
use super::operands::{Operands, Type};
use super::places::Width;
use crate::arch::addresses::{BUFFER_BASE_MASK, MemoryWord, is_hostcall};
use crate::arch::caches::Coherence;
use crate::arch::registers::{Input, RegisterRange, VECTORS};
use crate::state::counters::Counter;
use crate::state::hostcall::Hostcall;
use crate::state::register_file::RegisterFile;
use crate::state::tracer::AccessMode;
use crate::state::value::{Scalar32, Scalar64};
use crate::state::workgroup::Context;

pub struct ScalarLoad {
    result: RegisterRange,
    /// `None` for the clock.
    from: Option<Address>,
    pub role: Role,
}

pub(super) struct Address {
    /// A pointer, or a buffer descriptor.
    base: RegisterRange,
    register_offset: Input,
    offset: i64,
    /// What the register offset is multiplied by.
    scale: u64,
    layout: Layout,
    width: Width,
    coherence: Coherence,
}

pub fn decode(name: &str, operands: &mut Operands) -> Option<ScalarLoad> {
    let result = operands.scalar_result(0)?;
    if matches!(name, "memtime" | "memrealtime") {
        return Some(ScalarLoad { result, from: None, role: Role::Data });
    }
    let width = Width::parse(name.strip_prefix("buffer_").unwrap_or(name).strip_prefix("load_")?)?;
    Some(ScalarLoad { result, from: Some(Address::decode(operands, width)?), role: Role::Data })
}

impl ScalarLoad {
    pub fn reads_clock(&self) -> bool {
        self.from.is_none()
    }

    /// Its base and its offset, if no register is added to that.
    pub fn constant_place(&self) -> Option<(RegisterRange, i64)> {
        let from = self.from.as_ref().filter(|from| from.register_offset == Input::Constant(0))?;
        Some((from.base, from.offset))
    }

    /// Whether it would bring to `slot` what an earlier load has, so that their order cannot
    /// matter. Unknown values count only for the same instruction.
    pub fn reloads(
        &self,
        slot: usize,
        is_same_text: bool,
        registers: &RegisterFile,
        global: &DeviceMemory,
    ) -> bool {
        let mut after = registers.clone();
        self.load(&mut after, global);
        let Some(register) = slot.checked_sub(VECTORS) else { return false };
        let [old, new] = [registers, &after].map(|it| it.scalar(register as u16));
        let is_comparable = old.taint.is_known() || is_same_text && !self.reads_clock();
        is_comparable && (old.bits, old.taint) == (new.bits, new.taint)
    }

    /// Gives the registers their result.
    pub fn load(&self, registers: &mut RegisterFile, global: &DeviceMemory) {
        match &self.from {
            None => {
                let time = Scalar64::tainted(0, Taint::UNMODELLED.without_bits());
                registers.set_scalars(self.result, time);
            }
            Some(from) => from.load(from.place(registers), registers, global, self.result),
        }
    }

    pub fn execute(&self, context: &mut Context) {
        let is_reported = context.group.tracer.recorder.global.is_open() && self.role != Role::Seed;
        let from = self.from.as_ref().filter(|_| is_reported);
        let placed = from.map(|from| (from.place(&context.wave.registers), from.coherence));
        self.load(&mut context.wave.registers, context.global);
        if let Some((place, coherence)) = placed.filter(|(place, _)| place.may_change(context)) {
            let route = match coherence {
                Coherence::Device | Coherence::System => Route::Bypassing,
                // A guard may read an old value in any case.
                _ if self.role == Role::Guard || context.group.facts.invalidates_scalar_cache => {
                    Route::Cached
                }
                _ => Route::Incoherent,
            };
            global::report_scalar(
                context,
                place.word,
                place.taint,
                self.result.scalar_slots(),
                route,
            );
        }
        context.wave.issue_scalar();
        context.wave.own(Counter::Scalar, self.result.scalar_slots(), None);
    }
}

/// The bytes of a load that are in range, and the taint of their address.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub word: MemoryWord,
    pub taint: Taint,
}

impl Place {
    /// Whether a kernel could write it. Compilers read past the end of the arguments.
    fn may_change(&self, context: &Context) -> bool {
        let writable_data = &context.group.facts.writable_data;
        let is_constant =
            |it: &Allocation| it.purpose == Purpose::Module && !writable_data.contains(&it.start);
        let allocation =
            context.global.nearest(self.word.address).filter(|_| self.taint.is_known());
        self.word.bytes > 0
            && !is_hostcall(self.word.address)
            && !allocation.is_some_and(is_constant)
    }
}

impl Address {
    pub fn decode(operands: &mut Operands, width: Width) -> Option<Self> {
        let (register_offset, offset) = match operands.integer(2) {
            Some(offset) => (Input::Constant(0), offset),
            None if operands.count() == 2 => (Input::Constant(0), 0),
            None => (operands.uniform(2, Type::WORD)?, 0),
        };
        let is_coherent = operands.has_modifier(|name| name == "glc");
        Some(Self {
            base: operands.scalars(1)?,
            register_offset,
            offset: offset.wrapping_add(operands.take_number("offset").unwrap_or(0)),
            scale: if operands.take_flag("scale_offset") { width.bytes as u64 } else { 1 },
            layout: Layout::of(operands.target),
            width,
            coherence: if is_coherent {
                Coherence::Device
            } else {
                cache::coherence(operands, AccessMode::Read)
            },
        })
    }

    pub fn place(&self, registers: &RegisterFile) -> Place {
        let mut base = registers.number(Input::Scalars(self.base));
        let register_offset = registers.number(self.register_offset);
        let start = (register_offset.bits * self.scale).wrapping_add(self.offset as u64);
        let mut bytes = self.width.bytes as u64;
        let mut taint = register_offset.taint;
        let is_buffer = self.base.count == 4;
        if is_buffer {
            let buffer = Descriptor::read(registers, self.base, self.layout, false);
            let room = buffer.stride.max(1).saturating_mul(buffer.records).saturating_sub(start);
            bytes = bytes.min(room).next_multiple_of(4).min(bytes);
            // Of the last word, only gfx1250 has anything that matters here.
            let size = registers.scalar(self.base.first + 2).taint;
            taint = taint.join(if self.layout == Layout::Cdna5 { buffer.taint } else { size });
            base = base.and(BUFFER_BASE_MASK);
        }
        let address = base.bits.wrapping_add(start) & !(self.width.bytes.min(4) as u64 - 1);
        Place { word: MemoryWord { address, bytes: bytes as usize }, taint: base.taint.join(taint) }
    }

    fn load(
        &self,
        place: Place,
        registers: &mut RegisterFile,
        global: &DeviceMemory,
        result: RegisterRange,
    ) {
        let bytes = self.width.bytes.min(4);
        for (offset, register) in (0..).step_by(4).zip(result.iter()) {
            let address = place.word.address.wrapping_add(offset as u64);
            let is_in_range = offset < place.word.bytes;
            let (value, taint) = match is_in_range {
                // Only the fields that never change are the same in all lanes.
                true if is_hostcall(address) => {
                    (Hostcall::read(None, address as u32, bytes).0.into(), Taint::KNOWN)
                }
                true => global.read_number(address, bytes),
                false => (0, Taint::KNOWN),
            };
            let value = self.width.extend(value as u32);
            registers.set_scalar(register, Scalar32::tainted(value, taint.join(place.taint)));
        }
    }
}
