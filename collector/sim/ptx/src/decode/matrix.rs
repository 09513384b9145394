//! `ldmatrix`, `stmatrix`, `wmma`, `wgmma` and `tcgen05`.

use trace_formats::{Order, Scope};

use super::arithmetic::product;
use super::operands::{immediate, operand, space};
use super::{Decoded, Decoder, unknown_form};
use crate::arithmetic::types::Type;
use crate::program::{
    Address, FenceKind, MatrixRows, MatrixTile, Mbarrier, MbarrierAction, Op, Queue, Regs,
};
use crate::program::{Fragment, Notice, Signal, Space, TensorInput, TensorMma, TensorOp, Wgmma};
use crate::syntax::{Instruction, Operand};

/// The sizes in a qualifier such as `m64n128k16`. One that it lacks is 0.
pub(super) fn shape(instruction: &Instruction) -> Decoded<[u32; 3]> {
    let sizes = |qualifier: &&str| {
        let (m, rest) = qualifier.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
        let sizes: [u32; 3] = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
        sizes.iter().all(|&size| size <= 512).then_some(sizes)
    };
    instruction.qualifiers.iter().find_map(sizes).ok_or_else(unknown_form)
}

/// Whether it is `stmatrix` or `wmma.store`.
fn is_store(instruction: &Instruction) -> bool {
    instruction.opcode == "stmatrix" || instruction.has("store")
}

/// The bits in shared memory of each element that becomes a byte.
pub(super) fn packed_bits(instruction: &Instruction) -> u32 {
    match instruction.one_of(&["b4x16_p64", "b6x16_p32"]) {
        Some("b4x16_p64") => 4,
        Some(_) => 6,
        None => 8,
    }
}

/// The lanes and bits in a qualifier such as `16x256b`.
fn movement_shape(instruction: &Instruction) -> Decoded<(u32, u32)> {
    let sizes = |qualifier: &&str| {
        let (lanes, rest) = qualifier.split_once('x')?;
        Some((lanes.parse().ok()?, rest.split_once('b')?.0.parse().ok()?))
    };
    instruction
        .qualifiers
        .iter()
        .find_map(sizes)
        .filter(|&(lanes, bits)| lanes <= 128 && (32..=256).contains(&bits))
        .ok_or_else(unknown_form)
}

/// The registers that a load fills or a store empties, and the operand with its address.
fn moved<'i, 'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &'i Instruction<'a>,
) -> Decoded<(Regs, Regs, &'i Operand<'a>)> {
    let first = operand(instruction, 0)?;
    let second = operand(instruction, 1)?;
    Ok(match is_store(instruction) {
        true => (Regs::new(), decoder.inputs(second, Type::U32)?, first),
        false => (decoder.outputs(first)?, Regs::new(), second),
    })
}

pub(super) fn matrix_rows<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let stores = is_store(instruction);
    let [m, n, _] = shape(instruction)?;
    let (outputs, data, address) = moved(decoder, instruction)?;
    let matrices =
        instruction.number_after("x").filter(|&count| count <= 4).ok_or_else(unknown_form)?;
    let rows = matrices * m * n * if (m, n) == (8, 8) { 2 } else { 1 } / 16;
    if !(1..=32).contains(&rows) || rows as usize != 8 * (outputs.len() + data.len()) {
        return Err(unknown_form());
    }
    let fragment = match (m, n, instruction.has("trans")) {
        (8, 8 | 16, false) => Fragment::Rows,
        (8, 8, true) => Fragment::Columns,
        (16, 16, true) if !stores => Fragment::LongColumns,
        (16, 8, true) => Fragment::ShortColumns,
        _ => return Err(unknown_form()),
    };
    let packed_bits = packed_bits(instruction);
    let address = decoder.address(address, space(instruction))?;
    // Only the lanes that name a row need a known address.
    decoder.current.pointers = std::mem::take(&mut decoder.current.controls);
    decoder.emit_with(
        Op::MatrixRows(MatrixRows { address, rows, stores, fragment, packed_bits }),
        outputs,
        data,
    );
    Ok(())
}

pub(super) fn wmma<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    if instruction.has("mma") {
        return product(decoder, instruction);
    }
    let stores = is_store(instruction);
    let [m, n, k] = shape(instruction)?;
    let (outputs, data, address) = moved(decoder, instruction)?;
    let (rows, columns) = match instruction.one_of(&["a", "b"]) {
        Some("a") => (m, k),
        Some(_) => (k, n),
        None => (m, n),
    };
    let (rows, row_elements) =
        if instruction.has("col") { (columns, rows) } else { (rows, columns) };
    let element_bits = if instruction.has("b1") {
        1
    } else {
        Type::all(instruction).last().ok_or_else(unknown_form)?.bits
    };
    let address = decoder.pointer(address, space(instruction))?;
    let stride = decoder
        .optional_control(instruction.operands.get(2))?
        .unwrap_or_else(|| decoder.constant(row_elements.into()));
    decoder.emit_with(
        Op::MatrixTile(MatrixTile { address, stride, rows, row_elements, element_bits, stores }),
        outputs,
        data,
    );
    Ok(())
}

pub(super) fn wgmma<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    match instruction.qualifiers.first().copied() {
        Some("fence") => return decoder.plain(Op::Notice(Notice::WgmmaFence)),
        Some("commit_group") => return decoder.plain(Op::Commit(Queue::Wgmma)),
        Some("wait_group") => {
            return decoder.plain(Op::WaitGroups {
                writes: false,
                queue: Queue::Wgmma,
                keep: immediate(operand(instruction, 0)?)?,
            });
        }
        Some("mma_async") => {}
        _ => return Err(unknown_form()),
    }
    let [accumulator, a, b, rest @ ..] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let sparse = instruction.has("sp");
    let [_, n, _] = shape(instruction)?;
    let (a, data) = match a {
        Operand::Vector(_) => (None, decoder.outputs(a)?),
        _ => (Some(decoder.control(a)?), Regs::new()),
    };
    // The transposes follow the metadata and its selector, and the three scales.
    let transposed = match rest.get(if sparse { 5 } else { 3 }..).unwrap_or_default() {
        [a, b] => [immediate(a)? != 0, immediate(b)? != 0],
        [b] => [false, immediate(b)? != 0],
        _ => [false; 2],
    };
    let b = decoder.control(b)?;
    let outputs = decoder.outputs(accumulator)?;
    decoder.emit_with(Op::Wgmma(Wgmma { a, b, n, sparse, transposed }), outputs, data);
    Ok(())
}

pub(super) fn tcgen05<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let paired = instruction.has("cta_group::2");
    let op = match *instruction.qualifiers.first().ok_or_else(unknown_form)? {
        "relinquish_alloc_permit" => return decoder.plain(Op::Notice(Notice::Relinquish)),
        "fence::before_thread_sync" => return tensor_fence(decoder, Order::Release),
        "fence::after_thread_sync" => return tensor_fence(decoder, Order::Acquire),
        "wait::ld" => return tensor_wait(decoder, Queue::TensorLoad),
        "wait::st" => return tensor_wait(decoder, Queue::TensorStore),
        "commit" => return tensor_commit(decoder, instruction),
        "ld" | "st" => return tensor_move(decoder, instruction),
        "alloc" => TensorOp::Allocate {
            result: decoder.address(operand(instruction, 0)?, space(instruction))?,
            columns: decoder.control(operand(instruction, 1)?)?,
            paired,
            exclusive: instruction.has("exclusive"),
        },
        "dealloc" => TensorOp::Free {
            address: decoder.control(operand(instruction, 0)?)?,
            columns: decoder.control(operand(instruction, 1)?)?,
            paired,
            exclusive: instruction.has("exclusive"),
        },
        "cp" => {
            let (rows, bits) = movement_shape(instruction)?;
            let address = tensor_address(decoder, operand(instruction, 0)?)?;
            TensorOp::Copy {
                address,
                descriptor: decoder.control(operand(instruction, 1)?)?,
                rows,
                row_bytes: bits / 8,
                paired,
            }
        }
        "shift" => {
            TensorOp::Shift { address: tensor_address(decoder, operand(instruction, 0)?)?, paired }
        }
        "mma" => TensorOp::Mma(tensor_mma(decoder, instruction)?),
        _ => return Err(unknown_form()),
    };
    decoder.plain(Op::Tensor(Box::new(op)))
}

fn tensor_address<'a>(decoder: &mut Decoder<'_, 'a>, operand: &Operand<'a>) -> Decoded<Address> {
    decoder.address(operand, Space::Generic)
}

fn tensor_fence(decoder: &mut Decoder, order: Order) -> Decoded {
    decoder.plain(Op::Fence {
        order,
        scope: Scope::Group,
        global_scope: Scope::Cluster,
        kind: FenceKind::Tensor,
    })
}

fn tensor_wait(decoder: &mut Decoder, queue: Queue) -> Decoded {
    decoder.emit(Op::Commit(queue));
    decoder.plain(Op::WaitGroups { queue, keep: 0, writes: false })
}

fn tensor_commit<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let address = decoder.address(operand(instruction, 0)?, space(instruction))?;
    let multicast = decoder.optional_control(instruction.operands.get(1))?;
    let signal = Signal {
        count: decoder.constant(1),
        carries: Some(Queue::Tensor),
        multicast,
        ..Signal::default()
    };
    let action = MbarrierAction::Signal(signal);
    decoder.plain(Op::Mbarrier(Mbarrier {
        address,
        action,
        order: Order::Release,
        scope: Scope::Group,
    }))
}

fn tensor_move<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let stores = instruction.has("st");
    let (lanes, bits) = movement_shape(instruction)?;
    let repeats = instruction
        .number_after("x")
        .filter(|&count| (1..=128).contains(&count))
        .ok_or_else(unknown_form)?;
    let columns = bits / 32
        * repeats
        * if instruction.one_of(&["pack::16b", "unpack::16b"]).is_some() { 2 } else { 1 };
    let mut address = None;
    let mut second = None;
    let mut registers = Regs::new();
    for operand in &instruction.operands {
        match operand {
            Operand::Address(_) => address = Some(tensor_address(decoder, operand)?),
            Operand::Integer(_) => second = Some(immediate(operand)?),
            _ => registers.extend(if stores {
                decoder.inputs(operand, Type::U32)?
            } else {
                decoder.outputs(operand)?
            }),
        }
    }
    let op = TensorOp::Move {
        address: address.ok_or_else(unknown_form)?,
        lanes,
        columns,
        second,
        stores,
    };
    let (outputs, data) = if stores { (Regs::new(), registers) } else { (registers, Regs::new()) };
    decoder.emit_with(Op::Tensor(Box::new(op)), outputs, data);
    Ok(())
}

fn tensor_mma<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded<TensorMma> {
    let [accumulator, a, b, rest @ ..] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let (metadata, descriptor, rest) = match rest {
        [metadata @ Operand::Address(_), descriptor, rest @ ..] => {
            (Some(tensor_address(decoder, metadata)?), descriptor, rest)
        }
        [descriptor, rest @ ..] => (None, descriptor, rest),
        [] => return Err(unknown_form()),
    };
    let (scales, disabled) = match rest {
        [a @ Operand::Address(_), b, ..] => {
            (Some([tensor_address(decoder, a)?, tensor_address(decoder, b)?]), Vec::new())
        }
        [Operand::Vector(masks), ..] => {
            (None, masks.iter().map(|mask| decoder.control(mask)).collect::<Decoded<_>>()?)
        }
        _ => (None, Vec::new()),
    };
    let kind = instruction.after("kind::").ok_or_else(unknown_form)?;
    Ok(TensorMma {
        accumulator: tensor_address(decoder, accumulator)?,
        a: match a {
            Operand::Address(_) => TensorInput::Tensor(tensor_address(decoder, a)?),
            _ => TensorInput::Shared { descriptor: decoder.control(a)? },
        },
        b: decoder.control(b)?,
        instruction: decoder.control(descriptor)?,
        metadata,
        scales,
        disabled,
        element_bytes: match kind {
            "tf32" => 4,
            "f16" => 2,
            "i8" | "f8f6f4" | "mxf8f6f4" | "mxf4" | "mxf4nvf4" => 1,
            _ => return Err(unknown_form()),
        },
        may_be_deep: kind.starts_with("mxf4"),
        has_short_blocks: instruction.has("block16"),
        weight_stationary: instruction.has("ws"),
        column_mask: decoder.optional_control(rest.get(1).filter(|_| instruction.has("ws")))?,
        shifts_a: instruction.has("ashift"),
        paired: instruction.has("cta_group::2"),
    })
}
