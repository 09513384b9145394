//! `tcgen05` (9.7.16). Each thread fills its own lane of tensor memory, and reads it back.

use crate::harness::*;

const NARROW: [&str; 5] = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"];
/// The columns of A, of its metadata, of the two sets of scales, and of D.
const A: usize = 0;
const METADATA: usize = 12;
const SCALES: [usize; 2] = [16, 24];
const D: usize = 32;
pub const MEET: &str =
    "tcgen05.wait::st.sync.aligned; barrier.cluster.arrive; barrier.cluster.wait";
pub const OWN_LANES: &str = "and.b32 a, t, 96; shl.b32 a, a, 16";

#[derive(Clone, Copy)]
struct Form<'a> {
    kind: &'a str,
    /// Of D, A and B.
    types: [&'a str; 3],
    m: usize,
    n: usize,
    ctas: usize,
    is_stationary: bool,
    is_sparse: bool,
    /// With none, A lies in tensor memory.
    a: Option<Tiling>,
    b: Tiling,
    /// The qualifier for the scales of a row, their count, and whether they are `ue8m0`.
    scales: Option<(&'a str, usize, bool)>,
    /// The bits of a row of A.
    depth_bits: usize,
    /// A zero-column mask descriptor, and the mask that it stands for in each piece.
    column_mask: Option<(u64, &'a [u64])>,
    /// `.ashift`, or nothing.
    shift_of_a: &'a str,
}

fn form<'a>(kind: &'a str, types: [&'a str; 3]) -> Form<'a> {
    let b = Tiling::PLAIN;
    let a = Some(b);
    Form {
        kind,
        types,
        m: 128,
        n: 16,
        ctas: 1,
        is_stationary: false,
        is_sparse: false,
        a,
        b,
        scales: None,
        depth_bits: 256,
        column_mask: None,
        shift_of_a: "",
    }
}

fn power(row: usize, block: usize) -> i32 {
    ((row + 2 * block) % 3) as i32 - 1
}

impl Form<'_> {
    fn descriptor(&self) -> u32 {
        let code = |ty| match ty {
            "e2m1" if self.kind.starts_with("mxf4") => 1,
            "bf16" | "s8" | "e5m2" | "f32" => 1,
            "tf32" | "s32" => 2,
            "e2m3" => 3,
            "e3m2" => 4,
            "e2m1" => 5,
            _ => 0,
        };
        let [d, a, b] = self.types.map(code);
        let of_sums = self.scales.map_or(d << 4, |(_, _, is_power)| u32::from(is_power) << 23);
        let majors =
            [self.a.is_some_and(|it| it.is_transposed), self.b.is_transposed].map(u32::from);
        let sizes = (self.n as u32 / 8) << 17 | (self.m as u32 / 16) << 24;
        u32::from(self.is_sparse) << 2
            | of_sums
            | a << 7
            | b << 10
            | majors[0] << 15
            | majors[1] << 16
            | sizes
            | u32::from(self.depth_bits > 256) << 31
    }

    /// The row in a lane of one CTA, and which piece of that row, as the data paths are drawn.
    fn row_in(&self, lane: usize) -> Option<(usize, usize)> {
        let rows = self.m / self.ctas;
        let folds = self.is_stationary || self.ctas == 2 && !self.is_sparse;
        match rows {
            64 if !folds => (lane % 32 < 16).then_some((lane / 32 * 16 + lane % 16, 0)),
            _ => Some((lane % rows, lane / rows)),
        }
    }

    fn check(&self) {
        let Self { kind, types: [d_type, a_type, b_type], m, n, ctas, is_sparse, .. } = *self;
        let slot = if kind.ends_with("f8f6f4") { 8 } else { bits(a_type) };
        let k = self.depth_bits / slot * (1 + usize::from(is_sparse));
        let stored = random(a_type, m, self.depth_bits / slot, 1);
        let shift = self.column_mask.map_or(0, |(descriptor, _)| descriptor as usize >> 56);
        let [b, c] = [random(b_type, shift + n, k, 2), random(d_type, m, n, 3)];
        let (a, metadata) =
            if is_sparse { densified(&stored, slot) } else { (stored.clone(), vec![]) };
        let factor =
            |row, depth| self.scales.map_or(1.0, |it| 2f64.powi(power(row, depth / (k / it.1))));
        let is_kept = |column: usize| {
            self.column_mask.is_none_or(|(_, masks)| {
                masks[column * masks.len() / n] >> (column % (n / masks.len())) & 1 == 0
            })
        };
        let used = scaled(&b[shift..].into(), |column, _| is_kept(column).into());
        let d = product(&scaled(&a, factor), &scaled(&used, factor), &c);
        let d: Matrix = d.iter().map(|row| row.iter().map(|it| it + 0.0).collect()).collect();

        let rows = m / ctas;
        let mut shared = vec![vec![0; 48 << 10]; ctas];
        let mut describe = |tiling: Tiling, start, ty, all: &Matrix| {
            let parts = shared.iter_mut().zip(all.chunks(all.len() / ctas));
            let fields = parts.map(|(shared, rows)| tiling.place(shared, start, ty, slot, rows));
            let mode = [0, 6, 4, 2][tiling.width.ilog2() as usize - 4];
            format!("{:#x}", fields.fold(0, |_, it| it) | 1 << 46 | mode << 61)
        };
        let a_operand = self.a.map_or(format!("[x1+{A}]"), |it| describe(it, 0, a_type, &stored));
        let b_operand = describe(self.b, 16 << 10, b_type, &b);
        let pieces = self.row_in(127).map_or(1, |(_, piece)| piece + 1);
        let width = n / pieces;
        let cells = |thread: usize, sums: &Matrix| {
            let mut cells = vec![0; D + width];
            let Some((row, piece)) = self.row_in(thread % 128) else { return cells };
            let row = thread / 128 * rows + row;
            for (cell, values) in cells[A..].iter_mut().zip(stored[row].chunks(32 / slot)) {
                *cell = register(a_type, slot, values);
            }
            if is_sparse {
                // The lanes of a quad, as `mma.sp` has them, lie 8 apart or in the next column.
                let tile = &metadata[row / 16 * 16..][..16];
                let ranks = (row / 8 % 2..tile[0].len() / 4).step_by(2);
                for (cell, rank) in cells[METADATA..].iter_mut().zip(ranks) {
                    *cell = metadata_register(tile, slot, row % 8 * 4, rank);
                }
            }
            for (start, first_row) in SCALES.into_iter().zip([thread / 128 * rows, piece * width]) {
                let Some((_, count, is_power)) = self.scales else { break };
                for column in 0..4 {
                    let byte = |block| match power(first_row + 32 * column + thread % 32, block) {
                        power if is_power => (127 + power) as u64,
                        power => encode("e4m3", 2f64.powi(power)),
                    };
                    cells[start + column] = packed((0..count.min(4)).map(byte), 8);
                    cells[start + column + 4] = packed((4..count).map(byte), 8);
                }
            }
            for (cell, &value) in cells[D..].iter_mut().zip(&sums[row][piece * width..]) {
                *cell = encode(d_type, value);
            }
            cells
        };
        let inputs = (0..128 * ctas).map(|thread| cells(thread, &c)).collect();
        let expected = (0..128 * ctas).map(|thread| cells(thread, &d).split_off(D)).collect();

        let each = |count, line: &dyn Fn(usize) -> String| String::from_iter((0..count).map(line));
        let fill = each(D + width, &|at| {
            format!("tcgen05.st.sync.aligned.32x32b.x1.b32 [a+{at}], {{i{at}}};")
        });
        let read = each(width, &|at| {
            format!("tcgen05.ld.sync.aligned.32x32b.x1.b32 {{o{at}}}, [a+{}];", D + at)
        });
        let stationary = if self.is_stationary { ".ws" } else { "" };
        let (sparse, metadata) =
            if is_sparse { (".sp", format!("[x1+{METADATA}], ")) } else { Default::default() };
        let (scaling, scales) = self.scales.map_or_else(Default::default, |(qualifier, ..)| {
            (
                format!(".block_scale{qualifier}"),
                format!("[x1+{}], [x1+{}], ", SCALES[0], SCALES[1]),
            )
        });
        let mask = self.column_mask.map_or(String::new(), |(it, _)| format!(", {it:#x}"));
        Run { shared, ..Run::new(inputs, expected) }.check(&format!(
            "{OWN_LANES}; {fill} {MEET}; mov.u32 x1, 0; setp.eq.u32 p, 0, 0;
            @leader tcgen05.mma{stationary}{sparse}.cta_group::{ctas}.kind::{kind}{scaling}{}
                [x1+{D}], {a_operand}, {b_operand}, {metadata}{}, {scales}p{mask};
            {MEET}; {read} tcgen05.wait::ld.sync.aligned",
            self.shift_of_a,
            self.descriptor()
        ));
    }

    /// Dense and sparse, with A in either memory.
    fn check_each_source(&self) {
        for (a, is_sparse) in [None, self.a].into_iter().flat_map(|a| [(a, false), (a, true)]) {
            Form { a, is_sparse, ..*self }.check();
        }
    }
}

#[test]
fn every_kind_and_type() {
    for types in [["f16"; 3], ["f32", "f16", "f16"], ["f32", "bf16", "bf16"]] {
        form("f16", types).check_each_source();
    }
    form("tf32", ["f32", "tf32", "tf32"]).check_each_source();
    for [a, b] in [["s8", "s8"], ["s8", "u8"], ["u8", "s8"], ["u8", "u8"]] {
        form("i8", ["s32", a, b]).check_each_source();
    }
    for (a, b) in NARROW.into_iter().flat_map(|a| NARROW.map(|b| (a, b))) {
        form("f8f6f4", ["f16", a, b]).check();
        form("f8f6f4", ["f32", a, b]).check_each_source();
    }
}

#[test]
fn scaled_blocks() {
    for (a, b) in NARROW.into_iter().flat_map(|a| NARROW.map(|b| (a, b))) {
        Form { scales: Some(("", 1, true)), ..form("mxf8f6f4", ["f32", a, b]) }.check();
    }
    for (kind, scales) in [
        ("mxf8f6f4", (".scale_vec::1X", 1, true)),
        ("mxf4", (".block32", 2, true)),
        ("mxf4nvf4", (".scale_vec::2X", 2, true)),
        ("mxf4nvf4", (".scale_vec::4X", 4, false)),
        ("mxf4nvf4", (".block16", 4, false)),
    ] {
        let scaled = Form { scales: Some(scales), n: 128, ..form(kind, ["f32", "e2m1", "e2m1"]) };
        scaled.check_each_source();
        Form { m: 256, ctas: 2, ..scaled }.check();
        Form { m: 128, ctas: 2, ..scaled }.check();
    }
    for scales in [(".block32", 3, true), (".block16", 6, false)] {
        let plain = form("mxf4nvf4", ["f32", "e2m1", "e2m1"]);
        Form { scales: Some(scales), n: 128, depth_bits: 384, ..plain }.check();
    }
}

#[test]
fn every_data_path_and_width() {
    let plain = form("f16", ["f32", "f16", "f16"]);
    for (m, ctas) in [(64, 1), (128, 1), (128, 2), (256, 2)] {
        Form { m, ctas, n: 64, ..plain }.check_each_source();
    }
    for m in [32, 64, 128] {
        Form { m, n: 64, is_stationary: true, ..plain }.check_each_source();
    }
    (8..=256).step_by(8).for_each(|n| Form { m: 64, n, ..plain }.check());
}

/// The manual's examples, with a shift of 8 for the last.
#[test]
fn a_product_takes_a_as_it_was_before_its_shift() {
    Form { a: None, shift_of_a: ".ashift", ..form("f16", ["f32", "f16", "f16"]) }.check();
}

#[test]
fn a_mask_gives_columns_of_zeros() {
    let spans = 3 << 48 | 2 << 40 | 1 << 39;
    let pattern: u64 = (0..9).map(|period| 0b111_0000 << (7 * period)).sum();
    for (m, descriptor, masks) in [
        (128, 3 << 48 | 4 << 40, &[0][..]),
        (128, spans, &[pattern]),
        (64, spans | 1 << 32, &[pattern >> 4, pattern]),
        (32, 8 << 56 | spans | 3 << 32 | 0x0102_0100, &[4, 5, 2, 1].map(|it| pattern >> it)),
    ] {
        let plain = Form { m, n: 64, is_stationary: true, ..form("f16", ["f32", "f16", "f16"]) };
        Form { column_mask: Some((descriptor, masks)), ..plain }.check();
    }
}

#[test]
fn every_swizzle_in_both_majors() {
    for (kind, ty) in [("f16", "bf16"), ("f8f6f4", "e4m3")] {
        for (width, is_transposed) in
            [16, 32, 64, 128].into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let b = Tiling { width, is_transposed };
            Form { a: Some(b), b, n: 128, ..form(kind, ["f32", ty, ty]) }.check();
        }
    }
}
