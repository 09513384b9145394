//! Instructions that only compute: arithmetic, moves and address conversions.

use super::operands::{operand, space};
use super::{Decoded, Decoder, Fault, unknown_form};
use crate::arithmetic::types::{Type, low_bits};
use crate::arithmetic::{self, Formula, compare};
use crate::layout::address::{RANK_SHIFT, SHARED_WINDOW, Window};
use crate::program::{Initial, Op, Reach, Reg, Regs, Space, Special};
use crate::syntax::{Instruction, Operand};

/// Opcodes that touch nothing but their first operand, so that a form with no formula is harmless.
const ONLY_COMPUTE: &str = "abs add and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy \
    cvt div dp2a dp4a ex2 fma fns istypep lg2 lop3 mad mad24 max min mma movmatrix mul mul24 neg \
    not or popc prmt rcp rem rsqrt sad selp set setp shf shl shr sin slct sqrt sub suld suq szext \
    tanh testp tex tld4 txq xor vadd vsub vabsdiff vmin vmax vshl vshr vmad vset vadd2 vsub2 \
    vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4";

pub(super) fn arithmetic<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let decoded = match instruction.opcode {
        "mov" => return mov(decoder, instruction),
        "addc" | "subc" | "madc" => return extended(decoder, instruction),
        _ if instruction.has("cc") => return extended(decoder, instruction),
        "setp" => setp(decoder, instruction),
        "lop3" if instruction.operands.len() == 6 => logic_with_test(decoder, instruction),
        "mma" => return product(decoder, instruction),
        _ => simple(decoder, instruction),
    };
    match decoded {
        Err(Fault::Unsupported(_))
            if ONLY_COMPUTE.split(' ').any(|known| known == instruction.opcode) =>
        {
            opaque(decoder, instruction)
        }
        Err(Fault::Unsupported(_)) => {
            Err(Fault::Unsupported(format!("`{}` is not modelled", instruction.opcode)))
        }
        decoded => decoded,
    }
}

/// Makes the first operand unknown. The registers that the others name count as read.
pub(super) fn opaque<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let outputs = match operand(instruction, 0)? {
        // A video instruction may write a part of its result's register.
        Operand::Name(name, 0) if let Some((whole, _)) = name.split_once('.') => {
            decoder.outputs(&Operand::Name(whole, 0))?
        }
        result => decoder.outputs(result)?,
    };
    let data = instruction.operands[1..]
        .iter()
        .filter_map(|input| decoder.outputs(input).ok())
        .flatten()
        .collect();
    decoder.emit_with(Op::Opaque, outputs, data);
    Ok(())
}

/// `mma` and `wmma.mma`. Only their evaluation computes their results.
pub(super) fn product<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    opaque(decoder, instruction)?;
    decoder.steps.last_mut().expect("a step was just emitted").is_matrix = true;
    Ok(())
}

fn simple<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let Some(Ok(output)) = instruction.operands.first().map(|result| decoder.register(result))
    else {
        return Err(unknown_form());
    };
    let formula =
        arithmetic::formula(instruction, decoder.bits(output)).ok_or_else(unknown_form)?;
    let inputs = formula_inputs(decoder, instruction, &formula)?;
    decoder.compute(&formula, output, &inputs);
    Ok(())
}

fn formula_inputs<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    formula: &Formula,
) -> Decoded<Regs> {
    if instruction.operands.len() != 1 + formula.operands.len() {
        return Err(unknown_form());
    }
    instruction.operands[1..]
        .iter()
        .zip(&formula.operands)
        .map(|(input, &ty)| decoder.input(input, ty))
        .collect()
}

/// Computes several results from the same inputs, although a result may be one of those.
fn compute_together(decoder: &mut Decoder, results: &[(Formula, Reg)], inputs: &[Reg]) {
    let guard = decoder.current.guard.map(|guard| guard.predicate);
    let mut results = results.iter();
    let mut delayed = Vec::new();
    while let Some((formula, output)) = results.next() {
        if results.len() > 0 && (inputs.contains(output) || guard == Some(*output)) {
            let temporary = decoder.temporary(decoder.bits(*output));
            decoder.compute(formula, temporary, inputs);
            delayed.push((*output, temporary));
        } else {
            decoder.compute(formula, *output, inputs);
        }
    }
    delayed.into_iter().for_each(|(output, temporary)| decoder.copy_register(output, temporary));
}

fn setp<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let outputs = decoder.outputs(operand(instruction, 0)?)?;
    let results = outputs
        .iter()
        .enumerate()
        .map(|(index, &output)| Some((compare::setp(instruction, index > 0)?, output)));
    let results: Vec<_> = results.collect::<Option<_>>().ok_or_else(unknown_form)?;
    let inputs =
        formula_inputs(decoder, instruction, &results.first().ok_or_else(unknown_form)?.0)?;
    compute_together(decoder, &results, &inputs);
    Ok(())
}

/// `lop3.and` and `lop3.or`, which also test their result.
fn logic_with_test<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let [results, inputs @ .., other] = instruction.operands.as_slice() else {
        return Err(unknown_form());
    };
    let [result, test] = decoder.outputs(results)?[..] else { return Err(unknown_form()) };
    let formula = arithmetic::formula(instruction, 32).ok_or_else(unknown_form)?;
    let inputs =
        inputs.iter().map(|input| decoder.input(input, Type::U32)).collect::<Decoded<Regs>>()?;
    let other = decoder.input(other, Type::PREDICATE)?;
    let value = decoder.temporary(32);
    let needed = 1 + u64::from(instruction.has("and"));
    decoder.compute(&formula, value, &inputs);
    decoder.copy_register(result, value);
    let combine =
        move |[value, other, ..]: [u64; 4]| (u64::from(value != 0) + other >= needed).into();
    decoder.compute(&Formula::new(&[], combine), test, &[value, other]);
    Ok(())
}

fn extended<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let [result, carry_out] = arithmetic::with_carry(instruction).ok_or_else(unknown_form)?;
    let mut inputs = formula_inputs(decoder, instruction, &result)?;
    let carry = decoder.carry();
    if instruction.opcode.ends_with('c') {
        inputs.resize(3, Reg::ZERO);
        inputs.push(carry);
    }
    let results = [(result, decoder.register(operand(instruction, 0)?)?), (carry_out, carry)];
    compute_together(decoder, &results[..1 + usize::from(instruction.has("cc"))], &inputs);
    Ok(())
}

/// A copy, or the packing or unpacking of a vector.
fn mov<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Decoded {
    let ty = Type::all(instruction).next().ok_or_else(unknown_form)?;
    let result = operand(instruction, 0)?;
    let source = operand(instruction, 1)?;
    let part_type = match source {
        Operand::Vector(parts) if parts.len() > 1 && instruction.number_after("v").is_none() => {
            Type::unsigned(ty.bits / parts.len() as u32)
        }
        _ => ty,
    };
    let outputs = decoder.outputs(result)?;
    let inputs = decoder.inputs(source, part_type)?;
    let more = outputs.len().max(inputs.len());
    let fewer = outputs.len().min(inputs.len());
    if fewer == 0 || more > 4 || !more.is_multiple_of(fewer) || ty.bits < more as u32 {
        return Err(unknown_form());
    }
    let parts = more / fewer;
    let bits = ty.bits / more as u32;
    for (index, &output) in outputs.iter().enumerate() {
        if parts == 1 {
            decoder.copy_register(output, inputs[index]);
        } else if outputs.len() == fewer {
            let pack = move |parts: [u64; 4]| {
                parts.iter().rfold(0, |all: u64, part| all << bits | part & low_bits(bits))
            };
            decoder.rename(&Formula::new(&[], pack), output, &inputs[index * parts..][..parts]);
        } else {
            let shift = (index % parts) as u32 * bits;
            let unpack = Formula::new(&[], move |[all, ..]| all >> shift & low_bits(bits));
            decoder.rename(&unpack, output, &[inputs[index / parts]]);
        }
    }
    Ok(())
}

pub(super) fn address_arithmetic<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
) -> Decoded {
    let output = decoder.register(operand(instruction, 0)?)?;
    let address = decoder.input(operand(instruction, 1)?, Type::U64)?;
    let space = space(instruction);
    let mask = low_bits(decoder.bits(output));
    let is_shared = matches!(space, Space::Shared | Space::Cluster);
    let (formula, second) = match instruction.opcode {
        "cvta" if !is_shared => (Formula::new(&[], move |[a, ..]| a & mask), Reg::ZERO),
        "cvta" if instruction.has("to") => {
            (Formula::new(&[], |[a, ..]| a & low_bits(32)), Reg::ZERO)
        }
        "cvta" => {
            let window = decoder.fixed(Initial::Constant(SHARED_WINDOW), Reach::SHARED);
            (Formula::new(&[], |[a, window, ..]| a & low_bits(32) | window), window)
        }
        "mapa" => {
            let moved = move |[a, rank, ..]: [u64; 4]| {
                (a & !(0xff << RANK_SHIFT) | (rank & 0xff) << RANK_SHIFT) & mask
            };
            (Formula::new(&[], moved), decoder.input(operand(instruction, 2)?, Type::U32)?)
        }
        "getctarank" => (Formula::new(&[], |[a, ..]| a >> RANK_SHIFT & 0xff), Reg::ZERO),
        _ => (is_in_space(space), decoder.fixed(Initial::Special(Special::Rank), Reach::NONE)),
    };
    decoder.compute(&formula, output, &[address, second]);
    Ok(())
}

fn is_in_space(space: Space) -> Formula {
    Formula::new(&[], move |[address, rank, ..]| {
        u64::from(match Window::of(address) {
            Window::Shared => {
                space == Space::Cluster
                    || space == Space::Shared && address >> RANK_SHIFT & 0xff == rank
            }
            Window::Local => space == Space::Local,
            Window::Global => space == Space::Global,
            Window::Constant => matches!(space, Space::Constant | Space::Generic),
        })
    })
}
