//! Tensor maps. The hardware's encoding is opaque, so a map's 128 bytes hold our own.

use std::ops::Range;

use trace_device::Taint;
use trace_sim::TensorMap;

use super::{Swizzle, merge_chunks};

pub(crate) const MAP_BYTES: usize = 128;
/// Bytes that give a larger tile are no tensor map: no shared memory could hold it.
const LARGEST_TILE_BYTES: u32 = 1 << 19;

/// Where a field lies in a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Field {
    pub offset: usize,
    pub bytes: usize,
}

const ADDRESS: Field = Field { offset: 0, bytes: 8 };
const RANK: Field = Field { offset: 8, bytes: 1 };
const ELEMENT_TYPE: Field = Field { offset: 9, bytes: 1 };
const INTERLEAVE: Field = Field { offset: 10, bytes: 1 };
const SWIZZLE: Field = Field { offset: 11, bytes: 1 };
const ATOMICITY: Field = Field { offset: 12, bytes: 1 };
const FILL: Field = Field { offset: 13, bytes: 1 };
/// Set where [`ELEMENT_TYPE`] gives only the size of an element.
const IS_UNTYPED: Field = Field { offset: 14, bytes: 1 };
const HAS_CORNERS: Field = Field { offset: 15, bytes: 1 };
const SIZES: Field = Field { offset: 16, bytes: 4 };
const BOX: Field = Field { offset: 36, bytes: 2 };
const STEPS: Field = Field { offset: 46, bytes: 1 };
/// In bytes, from the second dimension on.
const STRIDES: Field = Field { offset: 56, bytes: 8 };
/// The lower and the upper corner of `im2col`, from the second dimension on.
const CORNERS: [Field; 2] = [Field { offset: 96, bytes: 2 }, Field { offset: 104, bytes: 2 }];

impl Field {
    /// The field that `tensormap.replace` calls `name`, for dimension `ordinal` if it has one for
    /// each.
    pub fn named(name: &str, ordinal: usize) -> Option<Self> {
        let first = match name {
            "global_address" => ADDRESS,
            "rank" => RANK,
            "elemtype" => ELEMENT_TYPE,
            "interleave_layout" => INTERLEAVE,
            "swizzle_mode" => SWIZZLE,
            "swizzle_atomicity" => ATOMICITY,
            "fill_mode" => FILL,
            "global_dim" => SIZES,
            "box_dim" => BOX,
            "element_stride" => STEPS,
            "global_stride" => STRIDES,
            _ => return None,
        };
        (ordinal < 5).then(|| first.at(ordinal))
    }

    fn at(self, ordinal: usize) -> Self {
        Self { offset: self.offset + ordinal * self.bytes, ..self }
    }
}

/// The bytes of a map that the host made for the buffer at `address`.
pub(crate) fn encode(map: &TensorMap, address: u64) -> Vec<u8> {
    let mut bytes = vec![0; MAP_BYTES];
    let mut put = |field: Field, value: u64| {
        bytes[field.offset..][..field.bytes].copy_from_slice(&value.to_le_bytes()[..field.bytes]);
    };
    put(ADDRESS, address);
    put(ELEMENT_TYPE, u64::from(map.element_bytes / 2));
    put(IS_UNTYPED, 1);
    put(SWIZZLE, (map.swizzle_bytes / 16).checked_ilog2().unwrap_or(0).into());
    put(HAS_CORNERS, map.corners.is_some().into());
    for (field, corner) in CORNERS.iter().zip(map.corners.iter().flatten()) {
        (0..3).zip(corner.iter().rev()).for_each(|(at, &offset)| put(field.at(at), offset as u64));
    }
    for (dimension, listed) in (0..map.shape.len()).rev().enumerate() {
        put(SIZES.at(dimension), map.shape[listed]);
        put(BOX.at(dimension), map.tile[listed].into());
        if let Some(ordinal) = dimension.checked_sub(1) {
            put(STRIDES.at(ordinal), map.strides[listed].wrapping_mul(map.element_bytes.into()));
        }
    }
    bytes
}

/// The bytes of a map with these fields. Each is given by the name, the ordinal and the value that
/// `tensormap.replace` takes for it, or is a `lower_corner` or an `upper_corner`. It is no part of
/// the stable API.
#[doc(hidden)]
pub fn tensor_map_of(fields: &[(&str, usize, u64)]) -> Option<[u8; MAP_BYTES]> {
    let mut bytes = [0; MAP_BYTES];
    for &(name, ordinal, value) in fields {
        let corner = ["lower_corner", "upper_corner"].iter().position(|&it| it == name);
        let corner = corner.filter(|_| ordinal < 3).map(|side| CORNERS[side].at(ordinal));
        bytes[HAS_CORNERS.offset] |= u8::from(corner.is_some());
        let field = corner.or_else(|| Field::named(name, ordinal))?;
        bytes[field.offset..][..field.bytes].copy_from_slice(&value.to_le_bytes()[..field.bytes]);
    }
    Some(bytes)
}

/// What one copy moves in shared memory. Dimensions are innermost first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    /// Elements along each dimension.
    pub counts: [u32; 5],
    /// The bits of an element in global memory, and in shared memory with its padding.
    pub element_bits: [u32; 2],
    pub swizzle: Swizzle,
}

/// Where a tile's elements come from.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub address: u64,
    pub rank: usize,
    pub fills_with_nan: bool,
    /// A load rounds its `f32` elements.
    pub rounds_to_tf32: bool,
    pub sizes: [u64; 5],
    pub strides: [u64; 5],
    pub steps: [u64; 5],
    /// As instructions name it, if a reduction can have it.
    pub element_type: Option<&'static str>,
    /// For `im2col`, how far the bounding box reaches past each end of the three inner pixel axes.
    pub corners: Option<[[i16; 3]; 2]>,
}

/// Reads the fields of one map, and keeps the taint of all that it has read.
pub(crate) struct Reader<F> {
    read: F,
    rank: usize,
    pub taint: Taint,
}

impl<F: FnMut(Field) -> (u64, Taint)> Reader<F> {
    pub fn new(rank: usize, read: F) -> Self {
        Self { read, rank, taint: Taint::KNOWN }
    }

    fn field(&mut self, field: Field) -> u64 {
        let (value, taint) = (self.read)(field);
        self.taint = self.taint.join(taint);
        value
    }

    fn each(&mut self, field: Field) -> [u64; 5] {
        std::array::from_fn(
            |dimension| if dimension < self.rank { self.field(field.at(dimension)) } else { 1 },
        )
    }

    /// A map that a kernel has built may leave this byte unwritten, and the one before it.
    fn has_corners(&mut self) -> bool {
        (self.read)(HAS_CORNERS) == (1, Taint::KNOWN)
    }

    pub fn tile(&mut self) -> Tile {
        let sizes = self.each(BOX);
        // The box of an `im2col` map counts pixels, however far apart they lie.
        let steps = if self.has_corners() { [1; 5] } else { self.each(STEPS) };
        let element_bits = match self.field(ELEMENT_TYPE) {
            0 => [8, 8],
            1 | 6 | 10 => [16, 16],
            4 | 5 | 9 => [64, 64],
            13 => [4, 4],
            14 => [4, 8],
            15 => [6, 8],
            _ => [32, 32],
        };
        let width = [16, 32, 64, 128, 32][self.field(SWIZZLE).min(4) as usize];
        let atom = [16, 32, 32, 64][self.field(ATOMICITY).min(3) as usize];
        let counts = std::array::from_fn(|dimension| {
            sizes[dimension].div_ceil(steps[dimension].max(1)) as u32
        });
        Tile { counts, element_bits, swizzle: Swizzle { atom, ..Swizzle::new(width) } }
    }

    pub fn buffer(&mut self) -> u64 {
        self.field(ADDRESS)
    }

    /// `None` where the values that a copy brings are not modelled.
    pub fn tensor(&mut self) -> Option<Tensor> {
        let strides = std::array::from_fn(|at| {
            if (1..self.rank).contains(&at) { self.field(STRIDES.at(at - 1)) } else { 0 }
        });
        let steps = self.each(STEPS).map(|step| step.max(1));
        let names = ["u32", "s32", "u64", "s64", "f16", "f32", "f32", "f64", "bf16", "f32", "f32"];
        let element_type = names.get((self.field(ELEMENT_TYPE) as usize).wrapping_sub(2)).copied();
        let element_type = element_type.filter(|_| (self.read)(IS_UNTYPED).0 == 0);
        let corners = self
            .has_corners()
            .then(|| CORNERS.map(|field| [0, 1, 2].map(|at| self.field(field.at(at)) as i16)));
        let tensor = Tensor {
            address: self.buffer(),
            rank: self.rank,
            fills_with_nan: self.field(FILL) != 0,
            rounds_to_tf32: matches!(self.field(ELEMENT_TYPE), 11 | 12),
            sizes: self.each(SIZES),
            strides,
            steps,
            element_type,
            corners,
        };
        (self.field(INTERLEAVE) == 0 && self.taint.is_known()).then_some(tensor)
    }
}

impl Tensor {
    /// Where a row of the tile at the coordinates `start` begins, if it lies inside.
    pub fn row(&self, tile: &Tile, start: &[i64], row: u32) -> Option<u64> {
        let mut rest = row;
        let mut address = self.address;
        for (axis, start) in start.iter().enumerate().skip(1) {
            let position = start + i64::from(rest % tile.counts[axis]) * self.steps[axis] as i64;
            rest /= tile.counts[axis];
            let inside = u64::try_from(position).ok().filter(|&it| it < self.sizes[axis])?;
            address = address.wrapping_add(inside.wrapping_mul(self.strides[axis]));
        }
        Some(address)
    }

    /// Likewise for each of `count` pixels of an `im2col` copy. `operands` has a coordinate for
    /// each dimension, and then any offsets.
    pub fn pixels(&self, operands: &[i64], count: u32) -> Option<Vec<Option<u64>>> {
        let (start, offsets) = operands.split_at(self.rank);
        let [lower, upper] = self.corners.filter(|_| start.len() > 2)?;
        let last = start.len() - 1;
        let mut base = start.to_vec();
        let mut pixels = Vec::new();
        for _ in 0..count {
            let address = (1..=last).try_fold(self.address, |address, axis| {
                let position = base[axis] + offsets.get(axis - 1).copied().unwrap_or(0);
                let inside = u64::try_from(position).ok().filter(|&it| it < self.sizes[axis])?;
                Some(address.wrapping_add(inside.wrapping_mul(self.strides[axis])))
            });
            pixels.push(address);
            // The filter's base runs through the bounding box, and then on to the next image.
            for axis in 1..=last {
                base[axis] += if axis == last { 1 } else { self.steps[axis] as i64 };
                if axis == last || base[axis] < self.sizes[axis] as i64 + i64::from(upper[axis - 1])
                {
                    break;
                }
                base[axis] = lower[axis - 1].into();
            }
        }
        Some(pixels)
    }
}

impl Tile {
    fn bytes(&self, bits: u32) -> u32 {
        self.counts.iter().fold(bits, |bits, &count| bits.saturating_mul(count)) / 8
    }

    /// What the copy counts on its barrier.
    pub fn transferred_bytes(&self) -> u32 {
        self.bytes(self.element_bits[0])
    }

    /// The bytes from one row to the next in shared memory.
    pub fn row_pitch(&self) -> u32 {
        self.counts[0] * self.element_bits[1] / 8
    }

    pub fn shared_bytes(&self) -> u32 {
        self.bytes(self.element_bits[1])
    }

    pub fn is_plausible(&self) -> bool {
        (1..=LARGEST_TILE_BYTES).contains(&self.shared_bytes())
    }

    /// The shared memory that the tile takes from `start`.
    pub fn ranges(&self, start: u32) -> Vec<Range<u32>> {
        let whole = start..start.saturating_add(self.shared_bytes());
        // A swizzle keeps whole rows of 128 bytes in place.
        if (whole.start | whole.end).is_multiple_of(128) || self.swizzle.width == 16 {
            return vec![whole];
        }
        merge_chunks(whole.step_by(16).map(|chunk| self.swizzle.apply(chunk)).collect())
    }
}
