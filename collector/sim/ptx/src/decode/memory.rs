//! Loads, stores, atomics and fences.

use trace_formats::{Order, Promise, Route, Scope, Strength};

use super::arithmetic::opaque;
use super::call::{read_parameter, write_parameter};
use super::copy::copy;
use super::names::Binding;
use super::operands::{operand, space};
use super::{Decoded, Decoder, Fault, unknown_form};
use crate::arithmetic::types::{Type, low_bits};
use crate::arithmetic::{self, Formula};
use crate::program::{
    Address, Atomic, FenceKind, Initial, LaunchValue, MemoryOp, Notice, Op, Reach, Regs, Space,
};
use crate::syntax::{Instruction, Operand};

pub(super) fn plain_access(address: Address, element_bytes: u32) -> MemoryOp {
    MemoryOp {
        address,
        element_bytes,
        elements: 1,
        signed: false,
        strength: Strength::Plain,
        order: Order::Relaxed,
        scope: Scope::Group,
        global_scope: Scope::Device,
        route: Route::Cached,
    }
}

pub(super) fn order(instruction: &Instruction) -> Option<Order> {
    Some(match instruction.one_of(&["relaxed", "acquire", "release", "acq_rel", "sc"])? {
        "relaxed" => Order::Relaxed,
        "acquire" => Order::Acquire,
        "release" => Order::Release,
        _ => Order::AcquireRelease,
    })
}

pub(super) fn scope(instruction: &Instruction) -> Option<Scope> {
    let scope = instruction.one_of(&["cta", "cluster", "gpu", "gl", "sys"])?;
    Some(if scope == "cta" { Scope::Domain } else { Scope::Group })
}

fn global_scope(instruction: &Instruction) -> Scope {
    match instruction.one_of(&["cta", "cluster", "sys"]) {
        Some("cta") => Scope::Domain,
        Some("cluster") => Scope::Cluster,
        Some(_) => Scope::System,
        None => Scope::Device,
    }
}

pub(super) fn route(instruction: &Instruction) -> Route {
    if instruction.has("nc") || instruction.opcode == "ldu" {
        Route::Incoherent
    } else if instruction.one_of(&["cg", "cv", "wt"]).is_some() {
        Route::Bypassing
    } else {
        Route::Cached
    }
}

fn access(instruction: &Instruction, address: Address) -> Decoded<(MemoryOp, Type)> {
    let ty = Type::all(instruction).last().filter(|ty| ty.bits >= 8).ok_or_else(unknown_form)?;
    let vector = Some(instruction.number_after("v").unwrap_or(1))
        .filter(|&count| (1..=8 * MemoryOp::MOST_BYTES / ty.bits).contains(&count));
    let mut access = plain_access(address, ty.bits.min(64) / 8);
    access.elements = vector.ok_or_else(unknown_form)? * ty.bits.div_ceil(64);
    access.signed = ty.is_signed();
    access.scope = scope(instruction).unwrap_or(Scope::Group);
    access.global_scope = global_scope(instruction);
    access.route = route(instruction);
    access.order = order(instruction).unwrap_or(Order::Relaxed);
    if order(instruction).is_some() || matches!(instruction.opcode, "atom" | "red") {
        access.strength = Strength::Atomic(access.scope);
    } else if instruction.has("volatile") {
        access.strength = Strength::Volatile;
    }
    Ok((access, ty))
}

fn exactly(count: u32, registers: Regs) -> Decoded<Regs> {
    if registers.len() == count as usize { Ok(registers) } else { Err(unknown_form()) }
}

/// The parameter that an address names, and the offset in it.
fn parameter_at<'m, 'a>(
    decoder: &Decoder<'m, 'a>,
    address: &Operand,
) -> Option<(Binding<'m, 'a>, u32)> {
    let Operand::Address(items) = address else { return None };
    let &[Operand::Name(name, offset)] = items.as_slice() else { return None };
    let binding = decoder.find(name)?;
    matches!(binding, Binding::CallParameter(_) | Binding::KernelParameter(_))
        .then_some((binding, offset as u32))
}

pub(super) fn load<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let outputs = decoder.outputs(operand(instruction, 0)?)?;
    let source = operand(instruction, 1)?;
    if let Some((binding, offset)) = parameter_at(decoder, source) {
        return load_parameter(decoder, instruction, outputs, binding, offset);
    }
    let (load, _) = access(instruction, decoder.pointer(source, space(instruction))?)?;
    decoder.emit_with(Op::Load(load), exactly(load.elements, outputs)?, Regs::new());
    Ok(())
}

fn load_parameter(
    decoder: &mut Decoder,
    instruction: &Instruction,
    outputs: Regs,
    binding: Binding,
    start: u32,
) -> Decoded {
    let ty = Type::all(instruction).last().filter(|ty| ty.bits >= 8).ok_or_else(unknown_form)?;
    let bytes = ty.bits.min(64) / 8;
    let widener = ty.widener();
    for (index, output) in (0..).zip(outputs) {
        let offset = start.wrapping_add(index * bytes);
        let value = match binding {
            Binding::CallParameter(declared) => read_parameter(decoder, declared, offset, bytes),
            Binding::KernelParameter(argument) => {
                let start = decoder.storage.parameters[argument].start;
                let pointer_offset = decoder.storage.is_pointer[argument].then_some(start);
                let offset = u64::from(start) + u64::from(offset);
                let value = LaunchValue::Parameter { offset, bytes, pointer_offset };
                decoder.fixed(Initial::OfLaunch(value), Reach::NONE)
            }
            _ => return Err(unknown_form()),
        };
        let mask = low_bits(decoder.bits(output));
        decoder.compute(
            &Formula::new(&[], move |[value, ..]| widener.widen(value) & mask),
            output,
            &[value],
        );
    }
    Ok(())
}

pub(super) fn store<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let target = operand(instruction, 0)?;
    let value = operand(instruction, 1)?;
    if instruction.has("bulk") {
        let op = Op::ZeroFill {
            address: decoder.address(target, space(instruction))?,
            bytes: decoder.control(value)?,
        };
        return decoder.plain(op);
    }
    let ty = Type::all(instruction).last().ok_or_else(unknown_form)?;
    let data = decoder.inputs(value, ty)?;
    if let Some((Binding::CallParameter(declared), start)) = parameter_at(decoder, target) {
        let bytes = ty.bits.min(64) / 8;
        (0..).zip(data).for_each(|(index, value)| {
            write_parameter(decoder, declared, start.wrapping_add(index * bytes), bytes, value)
        });
        return Ok(());
    }
    let (store, _) = access(instruction, decoder.pointer(target, space(instruction))?)?;
    decoder.emit_with(Op::Store(store), Regs::new(), exactly(store.elements, data)?);
    Ok(())
}

pub(super) fn atomic<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let reads = instruction.opcode == "atom";
    let first = usize::from(reads);
    let (memory, ty) =
        access(instruction, decoder.pointer(operand(instruction, first)?, space(instruction))?)?;
    let atomic = update(instruction, ty)?;
    let mut data = exactly(memory.elements, decoder.inputs(operand(instruction, first + 1)?, ty)?)?;
    if atomic.compares {
        data.extend(exactly(
            memory.elements,
            decoder.inputs(operand(instruction, first + 2)?, ty)?,
        )?);
    }
    let outputs = if reads { decoder.outputs(operand(instruction, 0)?)? } else { Regs::new() };
    decoder.emit_with(
        Op::Atomic(memory, atomic),
        outputs.into_iter().take(memory.elements as usize).collect(),
        data,
    );
    Ok(())
}

pub(super) fn async_store<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let is_reduction = instruction.opcode == "red";
    let [target, value, barrier] = instruction.operands.as_slice() else {
        // With no barrier it is a release of global memory.
        return if is_reduction {
            atomic(decoder, instruction)
        } else {
            store(decoder, instruction)
        };
    };
    let space = space(instruction);
    let (mut store, ty) = access(instruction, decoder.address(target, space)?)?;
    store.strength = if is_reduction { Strength::Atomic(Scope::Group) } else { Strength::Plain };
    let update = is_reduction.then(|| update(instruction, ty)).transpose()?;
    let data = exactly(store.elements, decoder.inputs(value, ty)?)?;
    let barrier = decoder.address(barrier, space)?;
    decoder.emit_with(Op::AsyncStore { store, update, barrier }, Regs::new(), data);
    Ok(())
}

/// `multimem`, as this device sees it. What the others add is unknown.
pub(super) fn multimem<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let action = *instruction.qualifiers.first().ok_or_else(unknown_form)?;
    if action == "cp" {
        return copy(decoder, instruction);
    }
    match multimem_access(decoder, instruction, action) {
        Err(Fault::Unsupported(_)) => {
            decoder.storage.unchecked.insert("what `multimem` touches with this type");
            decoder.emit(Op::Nothing);
        }
        decoded => decoded?,
    }
    if action == "ld_reduce" { opaque(decoder, instruction) } else { Ok(()) }
}

fn multimem_access<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    action: &str,
) -> Decoded {
    let address = operand(instruction, usize::from(action == "ld_reduce"))?;
    let (mut memory, ty) = access(instruction, decoder.pointer(address, Space::Global)?)?;
    if scope(instruction).is_none() {
        memory.global_scope = Scope::System;
    }
    if !instruction.has("weak") {
        memory.strength = Strength::Atomic(memory.scope);
    }
    let elements = 0..memory.elements;
    let (op, outputs, data) = match action {
        "ld_reduce" => {
            (Op::Load(memory), elements.map(|_| decoder.temporary(64)).collect(), Regs::new())
        }
        "st" => {
            let data = exactly(memory.elements, decoder.inputs(operand(instruction, 1)?, ty)?)?;
            (Op::Store(memory), Regs::new(), data)
        }
        _ => {
            let unknown = decoder.fixed(Initial::Unknown, Reach::NONE);
            (
                Op::Atomic(memory, update(instruction, ty)?),
                Regs::new(),
                elements.map(|_| unknown).collect(),
            )
        }
    };
    decoder.emit_with(op, outputs, data);
    Ok(())
}

fn proxy_fence<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let is_of_maps = instruction.after("tensormap").is_some();
    if is_of_maps && instruction.has("acquire") {
        let map = decoder.pointer(operand(instruction, 0)?, Space::Generic)?;
        let op = Op::Notice(Notice::AcquireMap { offset: map.offset });
        decoder.emit_with(op, Regs::new(), Regs::from_slice(&[map.base]));
        return Ok(());
    }
    decoder.plain(match (instruction.after("async"), space(instruction)) {
        (None, _) if is_of_maps => Op::Notice(Notice::ReleaseMaps),
        (None, _) if instruction.has("alias") => Op::Nothing,
        (None, _) => return Err(unknown_form()),
        (Some(_), Space::Global) => Op::GlobalProxyFence,
        (Some(_), Space::Shared) => Op::ProxyFence(Promise::OwnMemory),
        (Some(_), _) => Op::ProxyFence(Promise::All),
    })
}

pub(super) fn fence<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    if instruction.has("proxy") {
        return proxy_fence(decoder, instruction);
    }
    let kind = if instruction.has("mbarrier_init") {
        FenceKind::Inits
    } else if instruction.has("sync_restrict::shared::cta") {
        FenceKind::OwnMemory
    } else {
        FenceKind::Memory
    };
    let order = order(instruction).unwrap_or(Order::AcquireRelease);
    let scope = scope(instruction).ok_or_else(unknown_form)?;
    decoder.plain(Op::Fence { order, scope, global_scope: global_scope(instruction), kind })
}

fn update(instruction: &Instruction, ty: Type) -> Decoded<Atomic> {
    let formula = arithmetic::update(instruction, Type { bits: ty.bits.min(64), ..ty })
        .ok_or_else(unknown_form)?;
    Ok(Atomic {
        function: formula.function,
        compares: instruction.has("cas"),
        overwrites: instruction.has("exch"),
        is_sum: instruction.has("add"),
        reads: instruction.opcode == "atom",
    })
}
