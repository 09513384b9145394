//! `tcgen05` (9.7.16). Each thread fills its own lane of tensor memory, and reads it back.

use crate::harness::*;

const NARROW: [&str; 5] = ["e4m3", "e5m2", "e2m3", "e3m2", "e2m1"];
/// The columns of A, of its metadata, of the two sets of scales, and of D.
const A: usize = 0;
const METADATA: usize = 8;
const SCALES: [usize; 2] = [12, 16];
const D: usize = 32;
const MEET: &str = "tcgen05.wait::st.sync.aligned; barrier.cluster.arrive; barrier.cluster.wait";
const OWN_LANES: &str = "and.b32 a, t, 96; shl.b32 a, a, 16";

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
        let k = 256 / slot * (1 + usize::from(is_sparse));
        let stored = random(a_type, m, 256 / slot, 1);
        let [b, c] = [random(b_type, n, k, 2), random(d_type, m, n, 3)];
        let (a, metadata) =
            if is_sparse { densified(&stored, slot) } else { (stored.clone(), vec![]) };
        let factor =
            |row, depth| self.scales.map_or(1.0, |it| 2f64.powi(power(row, depth / (k / it.1))));
        let d = product(&scaled(&a, factor), &scaled(&b, factor), &c);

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
            for (start, first_row) in SCALES.into_iter().zip([thread / 128 * rows, 0]) {
                let Some((_, count, is_power)) = self.scales else { break };
                for column in 0..4 {
                    let byte = |block| match power(first_row + 32 * column + thread % 32, block) {
                        power if is_power => (127 + power) as u64,
                        power => encode("e4m3", 2f64.powi(power)),
                    };
                    cells[start + column] = packed((0..count).map(byte), 8);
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
        Run { shared, ..Run::new(inputs, expected) }.check(&format!(
            "{OWN_LANES}; {fill} {MEET}; mov.u32 x1, 0; setp.eq.u32 p, 0, 0;
            @leader tcgen05.mma{stationary}{sparse}.cta_group::{ctas}.kind::{kind}{scaling}
                [x1+{D}], {a_operand}, {b_operand}, {metadata}{}, {scales}p;
            {MEET}; {read} tcgen05.wait::ld.sync.aligned",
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
    }
}

#[test]
fn every_data_path_and_width() {
    let plain = form("f16", ["f32", "f16", "f16"]);
    for (m, ctas) in [(64, 1), (128, 1), (128, 2), (256, 2)] {
        Form { m, ctas, n: 64, ..plain }.check_each_source();
    }
    for m in [32, 64, 128] {
        Form { m, n: 64, is_stationary: true, ..plain }.check();
    }
    (8..=256).step_by(8).for_each(|n| Form { m: 64, n, ..plain }.check());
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

/// What the tests of moves put in a cell.
fn cell(lane: usize, column: usize) -> u64 {
    (lane << 8 | column) as u64
}

#[test]
fn each_shape_of_a_load_gives_a_thread_its_own_cells() {
    type Place = fn(usize, usize) -> [usize; 2];
    let shapes: [(&str, &str, Place); 5] = [
        ("32x32b.x4", "", |thread, register| [thread, register]),
        ("16x32bx2.x4", ", 8", |thread, register| [thread % 16, thread / 16 * 8 + register]),
        ("16x64b.x4", "", |t, register| [t / 4 + t % 2 * 8, t / 2 % 2 + 2 * register]),
        ("16x128b.x2", "", |t, register| [t / 4 + register % 2 * 8, t % 4 + register / 2 * 4]),
        ("16x256b.x1", "", |t, register| [t / 4 + register / 2 * 8, t % 4 * 2 + register % 2]),
    ];
    let inputs =
        Vec::from_iter((0..128).map(|lane| Vec::from_iter((0..16).map(|at| cell(lane, at)))));
    let fill = format!(
        "{OWN_LANES}; tcgen05.st.sync.aligned.32x32b.x16.b32 [a], {}; {MEET}",
        list('i', 0, 16)
    );
    let check = |load: &str, second: &str, value: &dyn Fn(usize, usize) -> u64| {
        let expected =
            (0..128).map(|thread| (0..4).map(|at| value(thread, at)).collect()).collect();
        Run::new(inputs.clone(), expected).check(&format!(
            "{fill}; tcgen05.ld.sync.aligned.{load}.b32 {{o0, o1, o2, o3}}, [a]{second};
            tcgen05.wait::ld.sync.aligned"
        ));
    };
    for (shape, second, place) in shapes {
        check(shape, second, &|thread, register| {
            let [lane, column] = place(thread % 32, register);
            cell(thread / 32 * 32 + lane, column)
        });
    }
    check("32x32b.x4.pack::16b", "", &|lane, at| cell(lane, 2 * at) | cell(lane, 2 * at + 1) << 16);
}

#[test]
fn a_copy_gives_each_quarter_of_the_lanes_its_rows() {
    let rows: Matrix =
        (0..128).map(|row| (0..4).map(|at| cell(row, at) as f64).collect()).collect();
    let mut shared = vec![0; 4096];
    let descriptor = Tiling::PLAIN.place(&mut shared, 0, "s32", 32, &rows);
    for (shape, first_rows) in [
        ("128x128b", [0, 32, 64, 96]),
        ("64x128b.warpx2::02_13", [0, 32, 0, 32]),
        ("64x128b.warpx2::01_23", [0, 0, 32, 32]),
        ("32x128b.warpx4", [0; 4]),
    ] {
        let own =
            |lane: usize| (0..4).map(|at| cell(first_rows[lane / 32] + lane % 32, at)).collect();
        let run = Run::new(vec![vec![]; 128], (0..128).map(own).collect());
        Run { shared: vec![shared.clone()], ..run }.check(&format!(
            "{OWN_LANES}; @leader tcgen05.cp.cta_group::1.{shape} [a], {descriptor}; {MEET};
            tcgen05.ld.sync.aligned.32x32b.x4.b32 {{o0, o1, o2, o3}}, [a];
            tcgen05.wait::ld.sync.aligned"
        ));
    }
}
