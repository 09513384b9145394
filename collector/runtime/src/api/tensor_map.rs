//! Tensor maps. They are written in the simulator's own layout, so they work wherever they are put.

use super::{Call, Handler};
use crate::library::Api;
use crate::status::{Answer, Status, require};

/// For each `CUtensorMapDataType`, its number in PTX and its bits in shared memory.
const TYPES: [(u64, u64); 16] = [
    (0, 8),
    (1, 16),
    (2, 32),
    (3, 32),
    (4, 64),
    (5, 64),
    (6, 16),
    (7, 32),
    (9, 64),
    (10, 16),
    (8, 32),
    (11, 32),
    (12, 32),
    (13, 4),
    (14, 8),
    (15, 8),
];
/// For each `CUtensorMapSwizzle`, its mode and its atomicity in PTX.
const SWIZZLES: [(u64, u64); 7] = [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2), (3, 3)];

pub(super) fn handler(stem: &str, _: Api) -> Option<Handler> {
    Some(match stem {
        "TensorMapEncodeTiled" => |call| encode(call, tiled_box),
        "TensorMapEncodeIm2col" => |call| encode(call, pixel_box),
        "TensorMapReplaceAddress" => |call| {
            let [map, address] = call.words()?;
            call.host.put(map, address)
        },
        _ => return None,
    })
}

/// A name, an ordinal and a value.
type Field = (&'static str, usize, u64);
/// Takes the arguments that describe the box of a tensor of some rank. It returns the sizes of the
/// box, and any other fields.
type TakeBox = fn(&mut Call, u64) -> Answer<(Vec<u32>, Vec<Field>)>;

fn tiled_box(call: &mut Call, rank: u64) -> Answer<(Vec<u32>, Vec<Field>)> {
    let sizes = call.word()?;
    let sizes = call.host.array::<u32>(sizes, rank)?;
    require(sizes.iter().all(|size| (1..=256).contains(size)), Status::INVALID_VALUE)?;
    Ok((sizes, Vec::new()))
}

fn pixel_box(call: &mut Call, rank: u64) -> Answer<(Vec<u32>, Vec<Field>)> {
    let ([lower, upper], channels, pixels) = (call.words()?, call.int()?, call.int()?);
    let is_valid = rank > 2 && (1..=256).contains(&channels) && (1..=1024).contains(&pixels);
    require(is_valid, Status::INVALID_VALUE)?;
    let limit = 1 << (16 / (rank - 2) - 1);
    let mut fields = Vec::new();
    for (name, corner) in [("lower_corner", lower), ("upper_corner", upper)] {
        for (axis, offset) in call.host.array::<i32>(corner, rank - 2)?.into_iter().enumerate() {
            require((-limit..limit).contains(&offset), Status::INVALID_VALUE)?;
            fields.push((name, axis, offset as u64));
        }
    }
    Ok((vec![channels, pixels, 1, 1, 1], fields))
}

/// It refuses what the driver's manual rules out.
fn encode(call: &mut Call, take_box: TakeBox) -> Answer {
    let (result, ty, rank) = (call.word()?, call.int()?, u64::from(call.int()?));
    let [address, sizes, strides] = call.words()?;
    require((1..=5).contains(&rank) && address % 16 == 0, Status::INVALID_VALUE)?;
    let (box_sizes, mut fields) = take_box(call, rank)?;
    let steps = call.word()?;
    let [interleave, swizzle, _, fill] = call.words()?.map(|word| u64::from(word as u32));
    let &(element_type, bits) = TYPES.get(ty as usize).ok_or(Status::INVALID_VALUE)?;
    let &(mode, atomicity) = SWIZZLES.get(swizzle as usize).ok_or(Status::INVALID_VALUE)?;
    let sizes = call.host.array::<u64>(sizes, rank)?;
    let strides = call.host.array::<u64>(strides, rank - 1)?;
    let mut steps = call.host.array::<u32>(steps, rank)?;
    let row_bytes = u64::from(box_sizes[0]) * bits / 8;
    let rows_fit = interleave != 0 || row_bytes % 16 == 0 && (mode == 0 || row_bytes <= 16 << mode);
    let is_valid = rows_fit
        && sizes.iter().all(|size| (1..=1 << 32).contains(size))
        && strides.iter().all(|&stride| stride % 16 == 0 && stride < 1 << 40)
        && steps.iter().all(|step| (1..=8).contains(step));
    require(is_valid, Status::INVALID_VALUE)?;
    // The hardware has no step along the innermost dimension, unless that is interleaved.
    if interleave == 0 {
        steps[0] = 1;
    }
    fields.extend([
        ("global_address", 0, address),
        ("rank", 0, rank - 1),
        ("elemtype", 0, element_type),
        ("interleave_layout", 0, interleave),
        ("swizzle_mode", 0, mode),
        ("swizzle_atomicity", 0, atomicity),
        ("fill_mode", 0, fill),
    ]);
    for dimension in 0..rank as usize {
        fields.push(("global_dim", dimension, sizes[dimension].min(u32::MAX.into())));
        fields.push(("box_dim", dimension, box_sizes[dimension].into()));
        fields.push(("element_stride", dimension, steps[dimension].into()));
        fields.extend(strides.get(dimension).map(|&stride| ("global_stride", dimension, stride)));
    }
    call.host.put(result, trace_sim_ptx::tensor_map_of(&fields).ok_or(Status::INVALID_VALUE)?)
}
