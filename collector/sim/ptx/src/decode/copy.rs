//! Asynchronous copies, tensor maps and cluster launch control.

use trace_formats::{Order, Scope};

use super::memory::route;
use super::operands::{immediate, operand, space, spaces};
use super::{Decoded, Decoder, unknown_form};
use crate::arithmetic::Formula;
use crate::arithmetic::types::{Type, low_bits};
use crate::layout::tensor_map::Field;
use crate::program::{AsyncCopy, Signal, Space, TensorMode, TryCancel};
use crate::program::{BulkCopy, Direction, Extent, Mbarrier, MbarrierAction, Op, Queue, Reg, Regs};
use crate::syntax::{Instruction, Operand};

pub(super) fn copy<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let queue = if instruction.has("bulk") { Queue::Bulk } else { Queue::Copy };
    let op = match instruction.one_of(&[
        "commit_group",
        "wait_group",
        "wait_all",
        "prefetch",
        "mbarrier",
    ]) {
        Some("commit_group") => Op::Commit(queue),
        Some("wait_group") => {
            let writes = queue == Queue::Bulk && !instruction.has("read");
            Op::WaitGroups { queue, keep: immediate(operand(instruction, 0)?)?, writes }
        }
        Some("wait_all") => {
            decoder.emit(Op::Commit(queue));
            Op::WaitGroups { queue, keep: 0, writes: false }
        }
        Some("prefetch") => Op::Nothing,
        Some(_) => {
            // Without `.noinc` the arrival is first added to those pending, so it counts for
            // nothing.
            let count = decoder.constant(instruction.has("noinc").into());
            let action =
                MbarrierAction::Signal(Signal { count, carries: Some(queue), ..Signal::default() });
            let address = decoder.address(operand(instruction, 0)?, space(instruction))?;
            Op::Mbarrier(Mbarrier { address, action, order: Order::Relaxed, scope: Scope::Domain })
        }
        None if queue == Queue::Bulk => return bulk_copy(decoder, instruction),
        None => return small_copy(decoder, instruction),
    };
    decoder.plain(op)
}

fn small_copy<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let [to, from, bytes, rest @ ..] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let bytes = Some(immediate(bytes)?)
        .filter(|bytes| [4, 8, 16].contains(bytes))
        .ok_or_else(unknown_form)?;
    let source_bytes = match rest
        .first()
        .filter(|_| rest.len() > usize::from(instruction.has("L2::cache_hint")))
    {
        None => decoder.constant(bytes.into()),
        Some(size) => match decoder.input(size, Type::U32)? {
            ignore if decoder.bits(ignore) == 1 => {
                decoder.derive(&[ignore], move |[p, ..]| (p ^ 1) * u64::from(bytes))
            }
            size => size,
        },
    };
    let to = decoder.address(to, Space::Shared)?;
    let from = decoder.pointer(from, Space::Global)?;
    decoder.emit_with(
        Op::AsyncCopy(AsyncCopy { to, from, bytes, source_bytes, route: route(instruction) }),
        Regs::new(),
        Regs::from_slice(&[source_bytes]),
    );
    Ok(())
}

fn bulk_copy<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let [to_space, from_space] = spaces(instruction).collect::<Vec<_>>()[..] else {
        return Err(unknown_form());
    };
    let [to, from, rest @ ..] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let inwards = to_space != Space::Global;
    let (shared, shared_space) = if inwards { (to, to_space) } else { (from, from_space) };
    let (other, other_space) = if inwards { (from, from_space) } else { (to, to_space) };
    let mut rest = rest.iter();
    let mut next = || rest.next().ok_or_else(unknown_form);
    let bytes = if instruction.has("tensor") { None } else { Some(decoder.control(next()?)?) };
    let ignored = match instruction.has("ignore_oob") {
        true => [decoder.control(next()?)?, decoder.control(next()?)?],
        false => [Reg::ZERO; 2],
    };
    let barrier = if inwards { Some(decoder.address(next()?, to_space)?) } else { None };
    let (extent, coordinates) = match bytes {
        Some(bytes) => {
            (Extent::Bytes { other: decoder.pointer(other, other_space)?, bytes }, Regs::new())
        }
        None => {
            let has_offsets = inwards && instruction.after("im2col").is_some();
            tensor_extent(decoder, instruction, other, has_offsets.then(&mut next).transpose()?)?
        }
    };
    let direction = match barrier {
        None => Direction::Out,
        Some(barrier) => {
            let mask = instruction.after("multicast").map(|_| next()).transpose()?;
            Direction::In {
                barrier,
                multicast: decoder.optional_control(mask)?,
                paired: instruction.has("cta_group::2"),
            }
        }
    };
    let shared = decoder.address(shared, shared_space)?;
    let copy = BulkCopy { direction, shared, extent, reduces: instruction.has("reduce"), ignored };
    decoder.emit_with(Op::BulkCopy(Box::new(copy)), Regs::new(), coordinates);
    Ok(())
}

fn tensor_extent<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    tensor: &Operand<'a>,
    offsets: Option<&Operand<'a>>,
) -> Decoded<(Extent, Regs)> {
    let Operand::Address(items) = tensor else { return Err(unknown_form()) };
    let mut coordinates = decoder.inputs(items.get(1).ok_or_else(unknown_form)?, Type::U32)?;
    let rank = 1 + ["1d", "2d", "3d", "4d", "5d"]
        .iter()
        .position(|rank| instruction.has(rank))
        .ok_or_else(unknown_form)?;
    let mode = match (instruction.after("im2col"), offsets) {
        (Some(form @ ("::w" | "::w::128")), Some(Operand::Vector(offsets))) => TensorMode::Im2col {
            halo: decoder.control(offsets.first().ok_or_else(unknown_form)?)?,
            fixed: form != "::w",
            is_wide: true,
        },
        (Some("" | "_no_offs"), _) => {
            TensorMode::Im2col { halo: Reg::ZERO, fixed: false, is_wide: false }
        }
        (Some(_), _) => return Err(unknown_form()),
        (None, _) if instruction.after("tile::").is_some() => TensorMode::FourRows,
        (None, _) => TensorMode::Tile,
    };
    if coordinates.len() != if matches!(mode, TensorMode::FourRows) { 5 } else { rank } {
        return Err(unknown_form());
    }
    if let (TensorMode::Im2col { is_wide: false, .. }, Some(offsets)) = (mode, offsets) {
        coordinates.extend(decoder.inputs(offsets, Type::U32)?);
    }
    Ok((Extent::Tensor { map: decoder.address(tensor, Space::Generic)?, rank, mode }, coordinates))
}

pub(super) fn tensor_map<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    if instruction.has("cp_fenceproxy") {
        let to = decoder.address(operand(instruction, 0)?, Space::Global)?;
        let from = decoder.address(operand(instruction, 1)?, Space::Shared)?;
        return decoder.plain(Op::PublishMap { to, from });
    }
    let [map, ordinal @ .., value] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let ordinal = ordinal.first().map_or(Ok(0), immediate)? as usize;
    let field = instruction
        .qualifiers
        .iter()
        .find_map(|name| Field::named(name, ordinal))
        .ok_or_else(unknown_form)?;
    let data = Regs::from_slice(&[decoder.input(value, Type::U64)?]);
    let map = decoder.address(map, space(instruction))?;
    decoder.emit_with(Op::ReplaceInMap { map, field }, Regs::new(), data);
    Ok(())
}

/// A response is four words: the first CTA's three coordinates, and whether there is one.
pub(super) fn launch_control<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let first = operand(instruction, 0)?;
    let second = operand(instruction, 1)?;
    if instruction.has("try_cancel") {
        let response = decoder.address(first, space(instruction))?;
        let barrier = decoder.address(second, space(instruction))?;
        let multicast = instruction.after("multicast").is_some();
        return decoder.plain(Op::TryCancel(TryCancel { response, barrier, multicast }));
    }
    let first_word = match instruction.after("get_first_ctaid") {
        Some("" | "::x") => 0,
        Some("::y") => 1,
        Some(_) => 2,
        None => 3,
    };
    let outputs = decoder.outputs(first)?;
    let response = decoder.inputs(second, Type::U64)?;
    for (word, output) in (first_word..4).zip(outputs) {
        let half = *response.get(word / 2).ok_or_else(unknown_form)?;
        let mask = low_bits(decoder.bits(output).min(32));
        decoder.compute(
            &Formula::new(&[], move |[half, ..]| half >> (word % 2 * 32) & mask),
            output,
            &[half],
        );
    }
    Ok(())
}
