//! `mma`, `mma.sp` and `movmatrix` (9.7.14.5 and 9.7.14.6).

use crate::harness::*;

const NARROW: [&str; 5] = ["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"];

#[derive(Clone, Copy)]
struct Form<'a> {
    shape: [usize; 3],
    /// Of D, A, B and C.
    types: [&'a str; 4],
    /// What stands before the types, and after them.
    kind: &'a str,
    suffix: &'a str,
    /// The selector of a sparse product.
    selector: Option<usize>,
    /// How many scales a row has.
    scales: usize,
}

fn form<'a>(shape: [usize; 3], types: [&'a str; 4]) -> Form<'a> {
    Form { shape, types, kind: "", suffix: "", selector: None, scales: 0 }
}

impl Form<'_> {
    fn slot(&self, ty: &str) -> usize {
        if self.kind.contains("f8f6f4") { 8 } else { bits(ty) }
    }

    /// The power of two that scales a block of a row.
    fn power(row: usize, block: usize) -> i32 {
        ((row + 2 * block) % 3) as i32 - 1
    }

    fn scale_register(&self, row: usize) -> u64 {
        let byte = |block| match Self::power(row, block) {
            power if self.suffix == ".ue4m3" => encode("e4m3", 2f64.powi(power)),
            power => (127 + power) as u64,
        };
        packed((0..self.scales).map(byte), 8) << (8 * (4 - self.scales))
    }

    fn check(&self) {
        let Self {
            shape: [m, n, k], types: [d_type, a_type, b_type, c_type], kind, suffix, ..
        } = *self;
        let slot = self.slot(a_type);
        let stored = random(a_type, m, if self.selector.is_some() { k / 2 } else { k }, 1);
        let [b, c] = [random(b_type, n, k, 2), random(c_type, m, n, 3)];
        let sparse = self.selector.map(|_| densified(&stored, slot));
        let a = sparse.as_ref().map_or(&stored, |(dense, _)| dense);
        let factor = |row, depth| match self.scales {
            0 => 1.0,
            count => 2f64.powi(Self::power(row, depth / (k / count))),
        };
        let d = match suffix {
            ".xor.popc" => combined(a, &b, &c, |a, b| f64::from(a != b)),
            _ => product(&scaled(a, factor), &scaled(&b, factor), &c),
        };
        let parts = |lane: usize| {
            let of_sparse =
                sparse.as_ref().zip(self.selector).map_or(0, |((_, rows), selector)| {
                    let givers = rows[0].len() / 4;
                    let gives = lane % 4 / givers == selector;
                    if gives { metadata_register(rows, slot, lane, lane % givers) } else { 0 }
                });
            // The upper pair of a quad gives the scales of A, and its last lane those of B.
            let of_a = (self.scales > 0 && lane % 4 >= 2).then(|| lane / 4 + lane % 2 * 8);
            let of_b = (self.scales > 0 && lane % 4 == 3).then_some(lane / 4);
            let [of_a, of_b] = [of_a, of_b].map(|row| row.map_or(0, |it| self.scale_register(it)));
            [
                vec![of_sparse, of_a, of_b],
                factor_registers(a_type, slot, &stored, lane),
                factor_registers(b_type, self.slot(b_type), &b, lane),
                sum_registers(c_type, &c, lane),
            ]
        };
        let inputs = (0..32).map(|lane| parts(lane).concat()).collect();
        let mut run =
            Run::new(inputs, (0..32).map(|lane| sum_registers(d_type, &d, lane)).collect());
        run.register_bits = bits(d_type).max(32);
        let [_, a, b, c] = parts(0).map(|part| part.len());
        let d = list('o', 0, run.expected[0].len());
        let lists = [d, list('i', 3, a), list('i', 3 + a, b), list('i', 3 + a + b, c)].join(", ");
        let (sparse, mut more) = match self.selector {
            Some(selector) => (".sp::ordered_metadata", format!(", i0, {selector}")),
            None => ("", String::new()),
        };
        if self.scales > 0 {
            more += &format!(", i1, {{{0}, 1}}, i2, {{{0}, 3}}", 4 - self.scales);
        }
        let types = self.types.join(".");
        run.check(&format!(
            "mma{sparse}.sync.aligned.m{m}n{n}k{k}.row.col{kind}.{types}{suffix} {lists}{more}"
        ));
    }

    /// The form itself, and its sparse one of twice the depth under each selector.
    fn check_with_sparse(&self) {
        self.check();
        let [m, n, k] = self.shape;
        let selectors = match (self.slot(self.types[1]), k * self.slot(self.types[1])) {
            (16.., 128) => 4,
            (16.., _) | (_, 128) => 2,
            _ => 1,
        };
        for selector in 0..selectors {
            Form { shape: [m, n, 2 * k], selector: Some(selector), ..*self }.check();
        }
    }
}

fn pairs<const N: usize>(types: [&str; N]) -> impl Iterator<Item = [&str; 2]> {
    types.into_iter().flat_map(move |a| types.map(|b| [a, b]))
}

#[test]
fn floats_of_16_bits_and_more() {
    for (ty, sums, depths) in [
        ("f16", "f16", [8, 16]),
        ("f16", "f32", [8, 16]),
        ("bf16", "f32", [8, 16]),
        ("tf32", "f32", [4, 8]),
    ] {
        depths.iter().for_each(|&k| form([16, 8, k], [sums, ty, ty, sums]).check_with_sparse());
    }
    for shape in [[8, 8, 4], [16, 8, 4], [16, 8, 8], [16, 8, 16]] {
        form(shape, ["f64"; 4]).check();
    }
}

#[test]
fn narrow_floats() {
    for sums in ["f16", "f32"] {
        for [a, b] in pairs(["e4m3", "e5m2"]) {
            form([16, 8, 16], [sums, a, b, sums]).check();
            form([16, 8, 32], [sums, a, b, sums]).check_with_sparse();
        }
        for [a, b] in pairs(NARROW) {
            Form { kind: ".kind::f8f6f4", ..form([16, 8, 32], [sums, a, b, sums]) }
                .check_with_sparse();
        }
    }
}

#[test]
fn scaled_blocks() {
    for [a, b] in pairs(NARROW) {
        let kind = ".kind::mxf8f6f4.block_scale.scale_vec::1X";
        let plain = form([16, 8, 32], ["f32", a, b, "f32"]);
        Form { kind, suffix: ".ue8m0", scales: 1, ..plain }.check_with_sparse();
    }
    for (kind, suffix, scales) in [
        (".kind::mxf4.block_scale", ".ue8m0", 2),
        (".kind::mxf4nvf4.block_scale.scale_vec::2X", ".ue8m0", 2),
        (".kind::mxf4nvf4.block_scale.scale_vec::4X", ".ue4m3", 4),
    ] {
        let plain = form([16, 8, 64], ["f32", "e2m1", "e2m1", "f32"]);
        Form { kind, suffix, scales, ..plain }.check_with_sparse();
    }
}

#[test]
fn integers_and_single_bits() {
    for (types, k) in [(["s8", "u8"], 16), (["s4", "u4"], 32)] {
        for [a, b] in pairs(types) {
            let types = ["s32", a, b, "s32"];
            form([8, 8, k], types).check();
            form([16, 8, k], types).check_with_sparse();
            Form { kind: ".satfinite", ..form([16, 8, 2 * k], types) }.check_with_sparse();
        }
    }
    for shape in [[8, 8, 128], [16, 8, 128], [16, 8, 256]] {
        for suffix in [".xor.popc", ".and.popc"] {
            Form { suffix, ..form(shape, ["s32", "b1", "b1", "s32"]) }.check();
        }
    }
}

#[test]
fn each_pair_of_quads_makes_its_own_product_of_halves() {
    let matrices =
        |ty, columns, seed: u64| [0, 1, 2, 3].map(|pair| random(ty, 8, columns, seed + pair));
    let [a, b, c] = [matrices("f16", 4, 10), matrices("f16", 4, 20), matrices("f16", 8, 30)];
    let d = [0, 1, 2, 3].map(|pair| product(&a[pair], &b[pair], &c[pair]));
    let registers =
        |ty, all: &[Matrix; 4], lane: usize, count, place: &dyn Fn(usize) -> [usize; 2]| {
            let value = |[row, column]: [usize; 2]| all[lane / 4 % 4][row + lane / 16 * 4][column];
            let values: Vec<_> = (0..count).map(place).map(value).collect();
            Vec::from_iter(values.chunks(32 / bits(ty)).map(|run| register(ty, bits(ty), run)))
        };
    let factor = |all, lane, lies_along: bool| {
        registers("f16", all, lane, 4, &|i| if lies_along { [lane % 4, i] } else { [i, lane % 4] })
    };
    let sums = |ty, all, lane| match ty {
        "f16" => registers(ty, all, lane, 8, &|i| [lane % 4, i]),
        _ => {
            registers(ty, all, lane, 8, &|i| [(lane & 1) + (i & 2), (i & 4) + (lane & 2) + (i & 1)])
        }
    };
    for [a_layout, b_layout] in pairs(["row", "col"]) {
        for [d_type, c_type] in [["f16", "f16"], ["f32", "f16"], ["f32", "f32"]] {
            let inputs = |lane| {
                let factors =
                    [factor(&a, lane, a_layout == "row"), factor(&b, lane, b_layout == "col")];
                [factors.concat(), sums(c_type, &c, lane)].concat()
            };
            let expected = (0..32).map(|lane| sums(d_type, &d, lane)).collect();
            Run::new((0..32).map(inputs).collect(), expected).check(&format!(
                "mma.sync.aligned.m8n8k4.{a_layout}.{b_layout}.{d_type}.f16.f16.{c_type} {}, \
                 {{i0, i1}}, {{i2, i3}}, {}",
                list('o', 0, bits(d_type) / 4),
                list('i', 4, bits(c_type) / 4)
            ));
        }
    }
}

#[test]
fn movmatrix_transposes() {
    let matrix = random("f16", 8, 8, 1);
    let transposed: Matrix = (0..8).map(|k| matrix.iter().map(|row| row[k]).collect()).collect();
    let [inputs, expected] = [matrix, transposed]
        .map(|it| (0..32).map(|lane| sum_registers("f16", &it, lane)).collect());
    Run::new(inputs, expected).check("movmatrix.sync.aligned.m8n8.trans.b16 o0, i0");
}

#[test]
fn scales_convert_to_and_from_wider_floats() {
    let inputs = vec![vec![5f32.to_bits().into(), 0.5f32.to_bits().into()]; 32];
    Run::new(inputs, vec![vec![130 << 8 | 126, 0x4100_3f00]; 32]).check(
        ".reg .b16 h; cvt.rp.satfinite.ue8m0x2.f32 h, i0, i1; cvt.u32.u16 o0, h;
        cvt.rn.bf16x2.ue8m0x2 o1, h",
    );
}
