//! `ldmatrix`, `stmatrix`, `wmma`, `wgmma` and `tcgen05`.

use trace_formats::{Order, Scope};

use super::operands::{immediate, operand, space};
use super::{Decoded, Decoder, unknown_form};
use crate::arithmetic::types::Type;
use crate::program::{
    Address, FenceKind, MatrixRows, MatrixTile, Mbarrier, MbarrierAction, Op, Queue, Regs,
};
use crate::program::{Fragment, Signal, Space, TensorInput, TensorMma, TensorOp, Wgmma};
use crate::syntax::{Instruction, Operand};

/// The sizes in a qualifier such as `m64n128k16`. One that it lacks is 0.
fn shape(instruction: &Instruction) -> Decoded<[u32; 3]> {
    let sizes = |qualifier: &&str| {
        let (m, rest) = qualifier.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k').unwrap_or((rest, "0"));
        let sizes: [u32; 3] = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
        sizes.iter().all(|&size| size <= 512).then_some(sizes)
    };
    instruction.qualifiers.iter().find_map(sizes).ok_or_else(unknown_form)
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

impl<'a> Decoder<'_, 'a> {
    /// The registers that a load fills or a store empties, and the operand with its address.
    fn moved<'i>(
        &mut self,
        instruction: &'i Instruction<'a>,
        stores: bool,
    ) -> Decoded<(Regs, Regs, &'i Operand<'a>)> {
        let first = operand(instruction, 0)?;
        let second = operand(instruction, 1)?;
        Ok(match stores {
            true => (Regs::new(), self.inputs(second, Type::U32)?, first),
            false => (self.outputs(first)?, Regs::new(), second),
        })
    }

    pub(super) fn matrix_rows(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let stores = instruction.opcode == "stmatrix";
        let [m, n, _] = shape(instruction)?;
        let (outputs, data, address) = self.moved(instruction, stores)?;
        let matrices =
            instruction.number_after("x").filter(|&count| count <= 4).ok_or_else(unknown_form)?;
        let rows = matrices * m * n * if (m, n) == (8, 8) { 2 } else { 1 } / 16;
        if !(1..=32).contains(&rows) || rows as usize != 8 * (outputs.len() + data.len()) {
            return Err(unknown_form());
        }
        let fragment = if instruction.has("trans") { Fragment::Columns } else { Fragment::Rows };
        let fragment = ((m, n) == (8, 8)).then_some(fragment);
        let address = self.address(address, space(instruction))?;
        // Only the lanes that name a row need a known address.
        self.current.pointers = std::mem::take(&mut self.current.controls);
        self.emit_with(
            Op::MatrixRows(MatrixRows { address, rows, stores, fragment }),
            outputs,
            data,
        );
        Ok(())
    }

    pub(super) fn wmma(&mut self, instruction: &Instruction<'a>) -> Decoded {
        if instruction.has("mma") {
            return self.opaque(instruction);
        }
        let stores = instruction.has("store");
        let [m, n, k] = shape(instruction)?;
        let (outputs, data, address) = self.moved(instruction, stores)?;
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
        let address = self.pointer(address, space(instruction))?;
        let stride = self
            .optional_control(instruction.operands.get(2))?
            .unwrap_or_else(|| self.constant(row_elements.into()));
        self.emit_with(
            Op::MatrixTile(MatrixTile {
                address,
                stride,
                rows,
                row_elements,
                element_bits,
                stores,
            }),
            outputs,
            data,
        );
        Ok(())
    }

    pub(super) fn wgmma(&mut self, instruction: &Instruction<'a>) -> Decoded {
        match instruction.qualifiers.first().copied() {
            Some("fence") => return self.plain(Op::Nothing),
            Some("commit_group") => return self.plain(Op::Commit(Queue::Wgmma)),
            Some("wait_group") => {
                return self.plain(Op::WaitGroups {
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
            Operand::Vector(_) => (None, self.outputs(a)?),
            _ => (Some(self.control(a)?), Regs::new()),
        };
        // The transposes follow the metadata and its selector, and the three scales.
        let transposed = match rest.get(if sparse { 5 } else { 3 }..).unwrap_or_default() {
            [a, b] => [immediate(a)? != 0, immediate(b)? != 0],
            [b] => [false, immediate(b)? != 0],
            _ => [false; 2],
        };
        let b = self.control(b)?;
        let outputs = self.outputs(accumulator)?;
        self.emit_with(Op::Wgmma(Wgmma { a, b, n, sparse, transposed }), outputs, data);
        Ok(())
    }

    pub(super) fn tcgen05(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let paired = instruction.has("cta_group::2");
        let op = match *instruction.qualifiers.first().ok_or_else(unknown_form)? {
            "relinquish_alloc_permit" => return self.plain(Op::Nothing),
            "fence::before_thread_sync" => return self.tensor_fence(Order::Release),
            "fence::after_thread_sync" => return self.tensor_fence(Order::Acquire),
            "wait::ld" => return self.tensor_wait(Queue::TensorLoad),
            "wait::st" => return self.tensor_wait(Queue::TensorStore),
            "commit" => return self.tensor_commit(instruction),
            "ld" | "st" => return self.tensor_move(instruction),
            "alloc" => TensorOp::Allocate {
                result: self.address(operand(instruction, 0)?, space(instruction))?,
                columns: self.control(operand(instruction, 1)?)?,
            },
            "dealloc" => TensorOp::Free { address: self.control(operand(instruction, 0)?)? },
            "cp" => {
                let (rows, bits) = movement_shape(instruction)?;
                let address = self.tensor_address(operand(instruction, 0)?)?;
                TensorOp::Copy {
                    address,
                    descriptor: self.control(operand(instruction, 1)?)?,
                    rows,
                    row_bytes: bits / 8,
                    paired,
                }
            }
            "shift" => {
                TensorOp::Shift { address: self.tensor_address(operand(instruction, 0)?)?, paired }
            }
            "mma" => TensorOp::Mma(self.tensor_mma(instruction, paired)?),
            _ => return Err(unknown_form()),
        };
        self.plain(Op::Tensor(Box::new(op)))
    }

    fn tensor_address(&mut self, operand: &Operand<'a>) -> Decoded<Address> {
        self.address(operand, Space::Generic)
    }

    fn tensor_fence(&mut self, order: Order) -> Decoded {
        self.plain(Op::Fence { order, scope: Scope::Group, kind: FenceKind::Barriers })
    }

    fn tensor_wait(&mut self, queue: Queue) -> Decoded {
        self.emit(Op::Commit(queue));
        self.plain(Op::WaitGroups { queue, keep: 0 })
    }

    fn tensor_commit(&mut self, instruction: &Instruction<'a>) -> Decoded {
        let address = self.address(operand(instruction, 0)?, space(instruction))?;
        let multicast = self.optional_control(instruction.operands.get(1))?;
        let signal = Signal {
            count: self.constant(1),
            carries: Some(Queue::Tensor),
            multicast,
            ..Signal::default()
        };
        let action = MbarrierAction::Signal(signal);
        self.plain(Op::Mbarrier(Mbarrier {
            address,
            action,
            order: Order::Release,
            scope: Scope::Group,
        }))
    }

    fn tensor_move(&mut self, instruction: &Instruction<'a>) -> Decoded {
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
                Operand::Address(_) => address = Some(self.tensor_address(operand)?),
                Operand::Integer(_) => second = Some(immediate(operand)?),
                _ => registers.extend(if stores {
                    self.inputs(operand, Type::U32)?
                } else {
                    self.outputs(operand)?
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
        let (outputs, data) =
            if stores { (Regs::new(), registers) } else { (registers, Regs::new()) };
        self.emit_with(Op::Tensor(Box::new(op)), outputs, data);
        Ok(())
    }

    fn tensor_mma(&mut self, instruction: &Instruction<'a>, paired: bool) -> Decoded<TensorMma> {
        let [accumulator, a, b, rest @ ..] = instruction.operands.as_slice() else {
            return Err(unknown_form());
        };
        let (metadata, descriptor, rest) = match rest {
            [metadata @ Operand::Address(_), descriptor, rest @ ..] => {
                (Some(self.tensor_address(metadata)?), descriptor, rest)
            }
            [descriptor, rest @ ..] => (None, descriptor, rest),
            [] => return Err(unknown_form()),
        };
        let (scales, disabled) = match rest {
            [a @ Operand::Address(_), b, ..] => {
                (Some([self.tensor_address(a)?, self.tensor_address(b)?]), Vec::new())
            }
            [Operand::Vector(masks), ..] => {
                (None, masks.iter().map(|mask| self.control(mask)).collect::<Decoded<_>>()?)
            }
            _ => (None, Vec::new()),
        };
        let kind = instruction.after("kind::").ok_or_else(unknown_form)?;
        Ok(TensorMma {
            accumulator: self.tensor_address(accumulator)?,
            a: match a {
                Operand::Address(_) => TensorInput::Tensor(self.tensor_address(a)?),
                _ => TensorInput::Shared { descriptor: self.control(a)? },
            },
            b: self.control(b)?,
            instruction: self.control(descriptor)?,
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
            weight_stationary: instruction.has("ws"),
            column_mask: self.optional_control(rest.get(1).filter(|_| instruction.has("ws")))?,
            shifts_a: instruction.has("ashift"),
            paired,
        })
    }
}
