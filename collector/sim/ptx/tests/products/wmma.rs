//! `wmma` (9.7.14.4). Its fragments are opaque, so each product goes from memory to memory.

use crate::harness::*;

/// Elements from one line of a matrix to the next.
const STRIDE: usize = 256;
const STARTS: [usize; 4] = [0, 1 << 14, 2 << 14, 3 << 14];

/// Writes the lines of a matrix, which are its columns if it `is_transposed`.
fn place(shared: &mut [u8], ty: &str, matrix: &Matrix, is_transposed: bool, stride: usize) {
    for (row, values) in matrix.iter().enumerate() {
        for (column, &value) in values.iter().enumerate() {
            let index = if is_transposed { column * stride + row } else { row * stride + column };
            let bit = index * bits(ty);
            let bytes = (encode(ty, value) << (bit % 8)).to_le_bytes();
            (0..bits(ty).div_ceil(8)).for_each(|byte| shared[bit / 8 + byte] |= bytes[byte]);
        }
    }
}

fn check([m, n, k]: [usize; 3], ty: &str, sums: &str, layouts: [&str; 3], operation: &str) {
    let [a, b, c] = [random(ty, m, k, 1), random(ty, n, k, 2), random(sums, m, n, 3)];
    let d = match operation {
        ".xor.popc" => combined(&a, &b, &c, |a, b| f64::from(a != b)),
        _ => product(&a, &b, &c),
    };
    let stride = if bits(ty) < 8 { STRIDE } else { 40 };
    let mut shared = vec![0; SHARED_BYTES];
    let [a_layout, b_layout, c_layout] = layouts;
    place(&mut shared[STARTS[0]..], ty, &a, a_layout == "col", stride);
    place(&mut shared[STARTS[1]..], ty, &b, b_layout == "row", stride);
    place(&mut shared[STARTS[2]..], sums, &c, c_layout == "col", 40);
    let mut result = vec![0; m * n * bits(sums) / 8];
    place(&mut result, sums, &d, c_layout == "col", if c_layout == "col" { m } else { n });

    let width = bits(sums).max(32);
    let words = result.chunks(width / 8).map(|bytes| packed(bytes.iter().map(|&it| it.into()), 8));
    let words: Vec<_> = words.collect();
    let count = words.len() / 32;
    let expected = words.chunks(count).map(Vec::from).collect();
    let run =
        Run { shared: vec![shared], register_bits: width, ..Run::new(vec![vec![]; 32], expected) };
    let factor = |rows: usize| if ty == "f16" { 8 } else { rows * k * bits(ty) / 32 / width };
    let [a, b, c] = [list('r', 0, factor(m)), list('r', 8, factor(n)), list('r', 16, count)];
    let shape = format!("m{m}n{n}k{k}");
    let types =
        if ty == "f16" { format!("{sums}.{sums}") } else { format!("{sums}.{ty}.{ty}.{sums}") };
    let read = |at| format!("ld.shared.b{width} o{at}, [a+{}]", STARTS[3] + at * width / 8);
    run.check(&format!(
        ".reg .b{width} r<24>;
        wmma.load.a.sync.aligned.{a_layout}.{shape}.global.{ty} {a}, [image], {stride};
        wmma.load.b.sync.aligned.{b_layout}.{shape}.shared.{ty} {b}, [tile+{}], {stride};
        wmma.load.c.sync.aligned.{c_layout}.{shape}.{sums} {c}, [image+{}], 40;
        wmma.mma{operation}.sync.aligned.{a_layout}.{b_layout}.{shape}.{types} {c}, {a}, {b}, {c};
        wmma.store.d.sync.aligned.{c_layout}.{shape}.shared.{sums} [tile+{}], {c};
        bar.sync 0; mad.lo.u32 a, t, {}, base; {}",
        STARTS[1],
        STARTS[2],
        STARTS[3],
        count * width / 8,
        Vec::from_iter((0..count).map(read)).join("; ")
    ));
}

#[test]
fn every_shape_type_and_layout() {
    let types = [("f16", "f16"), ("f16", "f32"), ("bf16", "f32"), ("s8", "s32"), ("u8", "s32")];
    let shapes = [[16, 16, 16], [32, 8, 16], [8, 32, 16]];
    let usual = shapes.into_iter().flat_map(|shape| types.map(|(ty, sums)| (shape, ty, sums)));
    for (shape, ty, sums) in usual.chain([([16, 16, 8], "tf32", "f32"), ([8, 8, 4], "f64", "f64")])
    {
        for choice in 0..8 {
            check(shape, ty, sums, [0, 1, 2].map(|bit| ["row", "col"][choice >> bit & 1]), "");
        }
    }
}

#[test]
fn elements_of_under_a_byte() {
    for (k, ty, operation) in
        [(32, "s4", ""), (32, "u4", ""), (128, "b1", ".xor.popc"), (128, "b1", ".and.popc")]
    {
        check([8, 8, k], ty, "s32", ["row", "col", "row"], operation);
    }
}
