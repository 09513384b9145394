//! What `wgmma` and `tcgen05` instructions touch, given the values of their operands.
//!
//! The machine uses this as it runs, and the collector on operands that a device recorded.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use trace_formats::{AccessKind, Strength};

use crate::layout::descriptor::{Descriptor, Shape};
use crate::layout::tensor_memory::{DataPath, TensorMemory};
use crate::program::{Address, Queue, Reg, TensorInput, TensorMma, TensorOp, Wgmma};

/// Everything about an access but its addresses.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attributes {
    pub kind: AccessKind,
    pub strength: Strength,
    pub queue: Option<Queue>,
    pub async_proxy: bool,
    pub collective: bool,
    /// Nothing says which lane touches which bytes.
    pub scattered: bool,
}

impl Attributes {
    pub const READ: Self = Self {
        kind: AccessKind::Read,
        strength: Strength::Plain,
        queue: None,
        async_proxy: false,
        collective: false,
        scattered: false,
    };
    pub const WRITE: Self = Self { kind: AccessKind::Write, ..Self::READ };

    /// Those of an instruction that has a form which loads and one which `stores`.
    pub fn of_move(stores: bool) -> Self {
        if stores { Self::WRITE } else { Self::READ }
    }

    pub fn with_strength(self, strength: Strength) -> Self {
        Self { strength, ..self }
    }

    /// For an access that `lanes` all issue alike, and that counts as one.
    pub fn by_lanes_as_one(self, lanes: u32) -> Self {
        Self { collective: !lanes.is_power_of_two(), ..self }
    }

    pub fn on(self, queue: Queue) -> Self {
        Self { queue: Some(queue), ..self }
    }

    pub fn through_proxy(self) -> Self {
        Self { async_proxy: true, ..self }
    }

    pub fn collectively(self) -> Self {
        Self { collective: true, ..self }
    }
}

/// Who runs an instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Issuer {
    /// The warp's number in its CTA.
    pub warp: u32,
    pub cta: usize,
    /// The CTAs of the cluster.
    pub ctas: usize,
}

/// One access of an instruction.
pub(crate) struct Touch {
    pub cta: usize,
    /// Which of the instruction's accesses of this kind to this memory it is.
    pub operand: u32,
    pub attributes: Attributes,
    pub area: Area,
}

pub(crate) type Touches = SmallVec<[Touch; 3]>;

/// Bytes that have not been listed yet, because most have been seen before.
pub(crate) enum Area {
    /// The part of a matrix in shared memory, with the bits of its descriptor.
    Matrix { bits: u64, is_wgmma: bool, shape: Shape },
    /// A rectangle of tensor memory, less the lanes in the masks `skipped`.
    Cells { address: u32, path: DataPath, columns: u32, skipped: [u32; 4] },
    /// What one warp loads or stores. `second` is the column of another half.
    Moved { address: u32, lanes: u32, columns: u32, second: Option<u32> },
}

impl Area {
    pub fn is_tensor_memory(&self) -> bool {
        !matches!(self, Self::Matrix { .. })
    }

    /// The columns of tensor memory that it takes.
    pub fn columns(&self) -> impl Iterator<Item = Range<u32>> {
        let (first, second, columns) = match *self {
            Self::Matrix { .. } => (None, None, 0),
            Self::Cells { address, columns, .. } => (Some(address), None, columns),
            Self::Moved { address, columns, second, .. } => {
                (Some(address), second.map(|half| address.wrapping_add(half)), columns)
            }
        };
        first
            .into_iter()
            .chain(second)
            .map(move |address| address & 0xffff..(address & 0xffff) + columns)
    }

    /// Numbers that decide the bytes, for one operand of one instruction.
    pub fn key(&self) -> [u32; 7] {
        match *self {
            Self::Matrix { bits, ref shape, .. } => [
                bits as u32,
                (bits >> 32) as u32,
                shape.rows.end,
                shape.depth_bytes,
                shape.transposed.unwrap_or(0),
                shape.rows.start,
                0,
            ],
            Self::Cells { address, path, columns, skipped: [a, b, c, d] } => {
                [address, path.key(), columns, a, b, c, d]
            }
            Self::Moved { address, .. } => [address, 0, 0, 0, 0, 0, 0],
        }
    }

    pub fn ranges(&self, tensor: TensorMemory) -> Vec<Range<u32>> {
        match *self {
            Self::Matrix { bits, is_wgmma: true, ref shape } => {
                Descriptor::wgmma(bits).ranges(shape)
            }
            Self::Matrix { bits, ref shape, .. } => Descriptor::tcgen05(bits).ranges(shape),
            Self::Cells { address, path, columns, skipped } => {
                tensor.cells(address, kept_lanes(address, path, skipped), columns)
            }
            Self::Moved { address, lanes, columns, second } => {
                let halves = std::iter::once(0).chain(second);
                halves
                    .flat_map(|half| tensor.cells(address.wrapping_add(half), 0..lanes, columns))
                    .collect()
            }
        }
    }
}

fn kept_lanes(address: u32, path: DataPath, skipped: [u32; 4]) -> impl Iterator<Item = u32> {
    path.lanes().filter(move |lane| {
        let lane = lane + (address >> 16);
        skipped[lane as usize / 32 % 4] >> (lane % 32) & 1 == 0
    })
}

/// Each warp reads its own 16 rows of `A`, and all of `B`.
pub(crate) fn wgmma(op: &Wgmma, issuer: Issuer, value: impl Fn(Reg) -> u64) -> Touches {
    let first_row = issuer.warp % 4 * 16;
    let inputs = [
        (op.a, first_row..first_row + 16, 32),
        (Some(op.b), 0..op.n.max(8), if op.sparse { 64 } else { 32 }),
    ];
    let attributes = Attributes::READ.on(Queue::Wgmma).through_proxy().collectively();
    let touch = |(operand, (descriptor, rows, depth_bytes)): (u32, (Option<Reg>, _, _))| {
        let shape =
            Shape { rows, depth_bytes, transposed: op.transposed[operand as usize].then_some(2) };
        let area = Area::Matrix { bits: value(descriptor?), is_wgmma: true, shape };
        Some(Touch { cta: issuer.cta, operand, attributes, area })
    };
    (0..).zip(inputs).filter_map(touch).collect()
}

/// The accesses of one warp's load or store, or of one thread's copy, shift or product.
pub(crate) fn tensor(
    op: &TensorOp,
    issuer: Issuer,
    value: impl Fn(Reg) -> u64,
) -> Result<Touches, String> {
    let mut list = TouchList { value, touches: Touches::new() };
    match *op {
        TensorOp::Allocate { .. } | TensorOp::Free { .. } => {}
        TensorOp::Move { address, lanes, columns, second, stores } => {
            // A warp reaches only its own quarter of the lanes, whichever quarter the address
            // names.
            let address = list.address(address) & 0x001f_ffff | (issuer.warp % 4) << 21;
            let queue = if stores { Queue::TensorStore } else { Queue::TensorLoad };
            let attributes = Attributes::of_move(stores).on(queue).collectively();
            let area = Area::Moved { address, lanes, columns, second };
            return Ok(smallvec![Touch { cta: issuer.cta, operand: 0, attributes, area }]);
        }
        TensorOp::Copy { address, descriptor, rows, row_bytes, paired } => {
            let path = if rows == 4 { DataPath::ONE_IN_EACH_QUARTER } else { DataPath::FULL };
            for cta in pair(issuer, paired)? {
                list.matrix(
                    cta,
                    0,
                    descriptor,
                    Shape { rows: 0..rows, depth_bytes: row_bytes, transposed: None },
                );
                list.cells(
                    cta,
                    0,
                    Attributes::WRITE,
                    list.area(address, path, row_bytes / 4, [0; 4]),
                );
            }
        }
        TensorOp::Shift { address, paired } => {
            for cta in pair(issuer, paired)? {
                list.cells(
                    cta,
                    0,
                    Attributes::WRITE,
                    list.area(address, DataPath::ONE_QUARTER, 8, [0; 4]),
                );
            }
        }
        TensorOp::Mma(ref mma) => list.product(mma, pair(issuer, mma.paired)?)?,
    }
    Ok(list.touches)
}

/// The M and N in the instruction descriptor of a product.
pub(crate) fn product_size(descriptor: u32) -> (u32, u32) {
    ((descriptor >> 24 & 31) * 16, (descriptor >> 17 & 63) * 8)
}

/// The CTAs that an operation works on: the thread's own, or its pair.
pub(crate) fn pair(Issuer { cta, ctas, .. }: Issuer, paired: bool) -> Result<Range<usize>, String> {
    let pair = if paired { cta & !1..(cta | 1) + 1 } else { cta..cta + 1 };
    if pair.end <= ctas {
        Ok(pair)
    } else {
        Err("`.cta_group::2` needs a cluster of CTA pairs".into())
    }
}

struct TouchList<F> {
    value: F,
    touches: Touches,
}

impl<F: Fn(Reg) -> u64> TouchList<F> {
    fn address(&self, address: Address) -> u32 {
        (self.value)(address.base).wrapping_add_signed(address.offset) as u32
    }

    fn product(&mut self, mma: &TensorMma, ctas: Range<usize>) -> Result<(), String> {
        let bits = (self.value)(mma.instruction) as u32;
        let is_sparse = mma.metadata.is_some();
        let (m, n) = product_size(bits);
        let rows = m / ctas.len() as u32;
        let b_rows = n / ctas.len() as u32;
        let path = DataPath::new(rows, mma.weight_stationary || mma.paired && !is_sparse)
            .filter(|_| n > 0);
        let path = path.ok_or_else(|| {
            format!("the instruction descriptor gives M = {m} and N = {n}, which is no shape")
        })?;
        let depth_bytes = if mma.may_be_deep && bits >> 31 == 1 { 48 } else { 32 };
        let transposed = |bit: u32| (bits >> bit & 1 == 1).then_some(mma.element_bytes);
        let shift = mma.column_mask.map_or(0, |mask| ((self.value)(mask) >> 56 & 63) as u32);
        for cta in ctas {
            match mma.a {
                TensorInput::Shared { descriptor } => {
                    self.matrix(
                        cta,
                        0,
                        descriptor,
                        Shape { rows: 0..rows, depth_bytes, transposed: transposed(15) },
                    );
                }
                TensorInput::Tensor(a) => self.cells(
                    cta,
                    1,
                    Attributes::of_move(mma.shifts_a),
                    self.area(a, path, depth_bytes / 4, [0; 4]),
                ),
            }
            let b_bytes = depth_bytes << u32::from(is_sparse);
            self.matrix(
                cta,
                1,
                mma.b,
                Shape {
                    rows: shift..shift + b_rows,
                    depth_bytes: b_bytes,
                    transposed: transposed(16),
                },
            );
            if let Some(metadata) = mma.metadata {
                let columns = if mma.element_bytes == 1 { 2 } else { 1 };
                self.cells(cta, 2, Attributes::READ, self.area(metadata, path, columns, [0; 4]));
            }
            for (index, scales) in mma.scales.into_iter().flatten().enumerate() {
                let (rows, first_byte) = [(rows, bits >> 29), (n / path.pieces, bits >> 4)][index];
                let spills = depth_bytes > 32 && (mma.has_short_blocks || first_byte & 3 >= 2);
                self.scales(cta, 3 + index as u32, scales, rows, spills);
            }
            let first_mask = if mma.paired { 4 * (cta & 1) } else { 0 };
            let skipped = std::array::from_fn(|at| {
                mma.disabled.get(first_mask + at).map_or(0, |&mask| (self.value)(mask) as u32)
            });
            self.cells(
                cta,
                0,
                Attributes::WRITE,
                self.area(mma.accumulator, path, n / path.pieces, skipped),
            );
        }
        Ok(())
    }

    /// The scales of 32 rows share a column, and every quarter of the lanes has a copy. Those that
    /// pass the end of their cell `spill` into the next set of columns.
    fn scales(&mut self, cta: usize, operand: u32, first: Address, rows: u32, spill: bool) {
        for set in 0..=u32::from(spill) {
            let offset = first.offset + i64::from(set * rows.next_multiple_of(128) / 32);
            let area =
                self.area(Address { offset, ..first }, DataPath::FULL, rows.div_ceil(32), [0; 4]);
            self.cells(cta, operand + 2 * set, Attributes::READ, area);
        }
    }

    fn matrix(&mut self, cta: usize, operand: u32, descriptor: Reg, shape: Shape) {
        let area = Area::Matrix { bits: (self.value)(descriptor), is_wgmma: false, shape };
        self.touches.push(Touch {
            cta,
            operand,
            attributes: Attributes::READ.on(Queue::Tensor).through_proxy(),
            area,
        });
    }

    /// A rectangle of tensor memory, unless all its lanes are skipped.
    fn area(
        &self,
        address: Address,
        path: DataPath,
        columns: u32,
        skipped: [u32; 4],
    ) -> Option<Area> {
        // The top bits of a scale's address choose a byte in each cell.
        let address = self.address(address) & 0x3fff_ffff;
        kept_lanes(address, path, skipped).next().map(|_| Area::Cells {
            address,
            path,
            columns,
            skipped,
        })
    }

    fn cells(&mut self, cta: usize, operand: u32, attributes: Attributes, area: Option<Area>) {
        self.touches.extend(area.map(|area| Touch {
            cta,
            operand,
            attributes: attributes.on(Queue::Tensor),
            area,
        }));
    }
}
