//! Works out how the values of matrix instructions and bulk copies are computed.
//!
//! Invariant: a form that is not understood gets no evaluation, so its results stay unknown.

use std::sync::Arc;

use trace_device::matrix::Element;

use super::Decoder;
use super::matrix::{packed_bits, shape};
use super::operands::immediate;
use crate::arithmetic::types::Type;
use crate::layout::fragment::{Fragment, Packing, QuadPairPart};
use crate::program::evaluation::*;
use crate::program::{Op, Reg, TensorOp};
use crate::syntax::{Instruction, Operand};

const REDUCTIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];
const REDUCED_TYPES: [&str; 10] =
    ["f16", "bf16", "b32", "u32", "s32", "b64", "u64", "s64", "f32", "f64"];

/// Gives an evaluation to the step that `instruction` has just become, if it can have one.
pub(super) fn attach<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) {
    if !matches!(instruction.opcode, "mma" | "wmma" | "wgmma" | "tcgen05" | "movmatrix" | "cp") {
        return;
    }
    let Some(index) = decoder.steps.len().checked_sub(1) else { return };
    let evaluation = match decoder.steps[index].op.clone() {
        Op::Opaque if instruction.opcode == "movmatrix" => {
            let step = &decoder.steps[index];
            (step.outputs.len() == 1 && step.data.len() == 1).then_some(Evaluation::Transpose)
        }
        Op::Opaque => mma(decoder, instruction).map(Box::new).map(Evaluation::Product),
        Op::Wgmma(op) => wgmma(decoder, instruction, &op).map(Box::new).map(Evaluation::Product),
        Op::MatrixTile(_) => tile(decoder, instruction),
        Op::Tensor(op) if !matches!(*op, TensorOp::Allocate { .. } | TensorOp::Free { .. }) => {
            let values = tensor(decoder, instruction, &op).unwrap_or(TensorValues::Lost);
            Some(Evaluation::Tensor(values))
        }
        Op::BulkCopy(copy) if copy.reduces => {
            let named =
                |names: &[&'static str]| names.iter().copied().find(|it| instruction.has(it));
            let reduction = |operation| Reduction { operation, ty: named(&REDUCED_TYPES) };
            named(&REDUCTIONS).map(|operation| Evaluation::Bulk(Some(reduction(operation))))
        }
        Op::BulkCopy(_) => Some(Evaluation::Bulk(None)),
        _ => None,
    };
    debug_assert_eq!(decoder.steps.len(), index + 1);
    decoder.steps[index].evaluation = evaluation.map(Arc::new);
}

/// Appends a step that only tells the host something.
pub(super) fn signal(decoder: &mut Decoder, signal: HostSignal) {
    decoder.emit(Op::Nothing);
    let step = decoder.steps.last_mut().expect("a step was just emitted");
    step.evaluation = Some(Arc::new(Evaluation::Signal(signal)));
}

/// `griddepcontrol`.
pub(super) fn grid_dependency(decoder: &mut Decoder, instruction: &Instruction) {
    if instruction.has("wait") {
        signal(decoder, HostSignal::WillWait);
        signal(decoder, HostSignal::HasWaited);
    } else {
        signal(decoder, HostSignal::Trigger);
    }
}

/// A register or a literal. Any other operand would need a step of its own.
fn scalar<'a>(decoder: &mut Decoder<'_, 'a>, operand: &Operand<'a>, ty: Type) -> Option<Reg> {
    match operand {
        Operand::Name(_, 0) => decoder.register(operand).ok(),
        Operand::Integer(_) | Operand::Single(_) | Operand::Double(_) => {
            decoder.input(operand, ty).ok()
        }
        _ => None,
    }
}

fn held<'a>(
    decoder: &mut Decoder<'_, 'a>,
    operand: &Operand<'a>,
    fragment: Fragment,
    packing: Packing,
) -> Option<Held> {
    let ty = Type::unsigned(packing.slot_bits.max(32));
    let items =
        if let Operand::Vector(items) = operand { items } else { std::slice::from_ref(operand) };
    let registers = items.iter().map(|item| scalar(decoder, item, ty)).collect::<Option<_>>()?;
    let held = Held { registers, fragment, packing, places: Default::default() };
    fragment.fits(held.registers.len(), packing).then_some(held)
}

fn packings(instruction: &Instruction) -> Vec<Packing> {
    let fills_byte = instruction.after("kind::").is_some_and(|kind| kind.ends_with("f8f6f4"));
    instruction.qualifiers.iter().filter_map(|name| Packing::named(name, fills_byte)).collect()
}

fn is_sparse(instruction: &Instruction) -> bool {
    instruction.has("sp") || instruction.after("sp::").is_some()
}

/// The metadata and the selector, which are the first of `operands` in a sparse product.
fn sparsity<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction,
    operands: &mut &[Operand<'a>],
) -> Option<Option<(Reg, usize)>> {
    if !is_sparse(instruction) {
        return Some(None);
    }
    let [metadata, selector] = operands.split_off(..2)? else { return None };
    Some(Some((scalar(decoder, metadata, Type::U32)?, immediate(selector).ok()? as usize % 4)))
}

/// `mma` and `wmma.mma`.
fn mma<'a>(decoder: &mut Decoder<'_, 'a>, instruction: &Instruction<'a>) -> Option<Product> {
    let [d, a, b, c, rest @ ..] = instruction.operands.as_slice() else { return None };
    let half = Packing::named("f16", false)?;
    let [d_type, a_type, b_type, c_type] = match packings(instruction)[..] {
        [d, c] => [d, half, half, c],
        [d, a, b, c] => [d, a, b, c],
        _ => return None,
    };
    let [m, n, k] = shape(instruction).ok()?.map(|size| size as usize);
    let mut rest = rest;
    let sparsity = sparsity(decoder, instruction, &mut rest)?;
    let (shape, fragments) = if [m, n, k] == [8, 8, 4] && a_type.bits == 16 {
        ([32, 32, 4], quad_pair_fragments(instruction, d_type, c_type)?)
    } else {
        let a = Fragment::of_factor(m, k >> usize::from(sparsity.is_some()), a_type);
        let sums = Fragment::of_sums(m, n);
        ([m, n, k], [sums, a, Fragment::of_factor(n, k, b_type), sums])
    };
    let is_scaled = instruction.has("block_scale");
    let needs_16_rows = sparsity.is_some() || is_scaled;
    if needs_16_rows && [m, n] != [16, 8] {
        return None;
    }
    Some(Product {
        shape,
        d: held(decoder, d, fragments[0], d_type)?,
        a: Factor::Held(held(decoder, a, fragments[1], a_type)?),
        b: Factor::Held(held(decoder, b, fragments[2], b_type)?),
        c: held(decoder, c, fragments[3], c_type)?,
        adds_c: None,
        negates: false,
        saturates: instruction.has("satfinite"),
        is_exclusive_or: instruction.has("xor"),
        sparsity,
        scaling: if is_scaled { Some(scaling(decoder, instruction, rest)?) } else { None },
    })
}

fn quad_pair_fragments(instruction: &Instruction, d: Packing, c: Packing) -> Option<[Fragment; 4]> {
    let mut layouts = instruction.qualifiers.iter().filter(|it| matches!(**it, "row" | "col"));
    let mut factor = |along_depth| match *layouts.next()? == along_depth {
        true => Some(QuadPairPart::AlongDepth),
        false => Some(QuadPairPart::AcrossDepth),
    };
    let sums = |it: Packing| match it.bits {
        16 => QuadPairPart::HalfSums,
        _ => QuadPairPart::SingleSums,
    };
    Some([sums(d), factor("row")?, factor("col")?, sums(c)].map(Fragment::OfQuadPair))
}

fn scale_count(instruction: &Instruction) -> Option<usize> {
    instruction
        .after("scale_vec::")?
        .strip_suffix('X')?
        .parse()
        .ok()
        .filter(|it| (1..=4).contains(it))
}

fn scaling<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction,
    operands: &[Operand<'a>],
) -> Option<Scaling> {
    let [of_a, Operand::Vector(a_selectors), of_b, Operand::Vector(b_selectors)] = operands else {
        return None;
    };
    let mut registers = |data, selectors: &[Operand<'a>]| {
        let [byte, lanes] = selectors else { return None };
        let [data, byte, lanes] = [data, byte, lanes].map(|it| scalar(decoder, it, Type::U32));
        Some([data?, byte?, lanes?])
    };
    let usual_count = if instruction.has("kind::mxf4") { 2 } else { 1 };
    Some(Scaling {
        operands: [registers(of_a, a_selectors)?, registers(of_b, b_selectors)?],
        count: scale_count(instruction).unwrap_or(usual_count),
        has_mantissa: instruction.has("ue4m3"),
    })
}

fn wgmma<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    op: &crate::program::Wgmma,
) -> Option<Product> {
    let [d, a, _, rest @ ..] = instruction.operands.as_slice() else { return None };
    let [d_type, a_type, b_type] = packings(instruction)[..] else { return None };
    let [_, n, k] = shape(instruction).ok()?.map(|size| size as usize);
    let mut rest = rest;
    let sparsity = sparsity(decoder, instruction, &mut rest)?;
    let a_depth = k >> usize::from(sparsity.is_some());
    if [a_type, b_type].iter().any(|it| a_depth * it.slot_bits as usize != 256) {
        return None;
    }
    let (adds_c, signs) = rest.split_first()?;
    let negations = signs.iter().take(2).filter(|it| matches!(it, Operand::Integer(-1))).count();
    let shared = |descriptor, packing, index: usize| Factor::Shared {
        descriptor,
        packing,
        is_transposed: op.transposed[index],
    };
    let a = match op.a {
        Some(descriptor) => shared(descriptor, a_type, 0),
        None => Factor::Held(held(decoder, a, Fragment::of_factor(16, a_depth, a_type), a_type)?),
    };
    Some(Product {
        shape: [16, n, k],
        a,
        b: shared(op.b, b_type, 1),
        c: held(decoder, d, Fragment::of_sums(16, n), d_type)?,
        d: held(decoder, d, Fragment::of_sums(16, n), d_type)?,
        adds_c: Some(scalar(decoder, adds_c, Type::PREDICATE)?),
        negates: negations == 1,
        saturates: instruction.has("satfinite"),
        is_exclusive_or: instruction.has("xor"),
        sparsity,
        scaling: None,
    })
}

/// `wmma.load` and `wmma.store`.
fn tile(decoder: &Decoder, instruction: &Instruction) -> Option<Evaluation> {
    let packing = *packings(instruction).last()?;
    let [m, n, k] = shape(instruction).ok()?.map(|size| size as usize);
    let matrix = instruction.one_of(&["a", "b"]);
    let fragment = match matrix {
        Some("a") => Fragment::of_factor(m, k, packing),
        Some(_) => Fragment::of_factor(n, k, packing),
        None => Fragment::of_sums(m, n),
    };
    let is_transposed = instruction.has("col") != (matrix == Some("b"));
    let step = decoder.steps.last()?;
    let is_whole_bytes = packing.slot_bits >= 8 || !is_transposed && step.data.is_empty();
    let fits = is_whole_bytes && fragment.fits(step.outputs.len() + step.data.len(), packing);
    fits.then_some(Evaluation::Tile { fragment, packing, is_transposed })
}

fn tensor<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    op: &TensorOp,
) -> Option<TensorValues> {
    match op {
        TensorOp::Move { .. } => {
            let shape =
                instruction.one_of(&["32x32b", "16x32bx2", "16x64b", "16x128b", "16x256b"])?;
            let bits = shape[3..].split('b').next()?.parse().ok()?;
            let packs = instruction.one_of(&["pack::16b", "unpack::16b"]).is_some();
            let reduction =
                if instruction.has("red") { Some(load_reduction(instruction)?) } else { None };
            Some(TensorValues::Move { bits, packs, reduction })
        }
        TensorOp::Copy { rows, .. } => {
            let rows = match (rows, instruction.after("warpx")) {
                (128, None) => [0, 32, 64, 96],
                (64, Some("2::02_13")) => [0, 32, 0, 32],
                (64, Some("2::01_23")) => [0, 0, 32, 32],
                (4, None) => [0, 1, 2, 3],
                (32, Some("4")) => [0; 4],
                _ => return None,
            };
            Some(TensorValues::Copy { rows, packed_bits: packed_bits(instruction) })
        }
        TensorOp::Shift { .. } => Some(TensorValues::Shift),
        TensorOp::Mma(mma) => tensor_product(decoder, instruction, mma).map(TensorValues::Product),
        _ => None,
    }
}

fn load_reduction(instruction: &Instruction) -> Option<Extremum> {
    Some(Extremum {
        is_max: instruction.one_of(&["min", "max"])? == "max",
        element: match instruction.one_of(&["f32", "s32", "u32"])? {
            "u32" => Element::Unsigned(32),
            name => Packing::named(name, false)?.element,
        },
        is_absolute: instruction.has("abs"),
        keeps_nan: instruction.has("NaN"),
    })
}

fn tensor_product<'a>(
    decoder: &mut Decoder<'_, 'a>,
    instruction: &Instruction<'a>,
    mma: &crate::program::TensorMma,
) -> Option<TensorProduct> {
    let kind = match instruction.after("kind::")? {
        "f16" => TensorKind::F16,
        "tf32" => TensorKind::Tf32,
        "i8" => TensorKind::I8,
        "f8f6f4" | "mxf8f6f4" => TensorKind::Narrow,
        _ => TensorKind::Packed,
    };
    let descriptor = 3 + usize::from(mma.metadata.is_some());
    let is_scalar = |it: &&Operand| !matches!(it, Operand::Address(_) | Operand::Vector(_));
    let mut rest = instruction.operands[descriptor + 1..].iter().filter(is_scalar);
    let adds_d = scalar(decoder, rest.next()?, Type::PREDICATE)?;
    let d_shift = rest.next().filter(|_| !mma.weight_stationary).map_or(Ok(0), immediate).ok()?;
    // A scale covers twice as many of the elements of a sparse product.
    let size =
        if instruction.has("block16") { 16 } else { 32 } << usize::from(mma.metadata.is_some());
    let blocks = scale_count(instruction).map_or(ScaleBlocks::Every(size), ScaleBlocks::Count);
    let blocks = mma.scales.map(|_| blocks);
    Some(TensorProduct { kind, adds_d, d_shift: (d_shift % 16) as i32, blocks })
}
