//! `wgmma` (9.7.15).

use crate::harness::*;

#[derive(Clone, Copy)]
struct Form<'a> {
    n: usize,
    /// Of D, A and B.
    types: [&'a str; 3],
    /// With none, A lies in registers.
    a: Option<Tiling>,
    b: Tiling,
    is_sparse: bool,
    adds_d: bool,
    sign: i32,
}

fn form(n: usize, types: [&str; 3]) -> Form<'_> {
    let tiling = Tiling::PLAIN;
    Form { n, types, a: Some(tiling), b: tiling, is_sparse: false, adds_d: true, sign: 1 }
}

/// Sets `of_a` and `of_b` to descriptors whose addresses count from the start of `tile`.
pub fn descriptors(a: u64, b: u64) -> String {
    format!(
        ".reg .b64 of_a, of_b; cvt.u64.u32 d, base; shr.u64 d, d, 4;
        add.u64 of_a, d, {a:#x}; add.u64 of_b, d, {b:#x};"
    )
}

impl Form<'_> {
    fn check(&self) {
        let Self { n, types: [d_type, a_type, b_type], is_sparse, adds_d, sign, .. } = *self;
        let slot = bits(a_type);
        let k = 256 / slot * (1 + usize::from(is_sparse));
        let stored = random(a_type, 64, 256 / slot, 1);
        let [b, c] = [random(b_type, n, k, 2), random(d_type, 64, n, 3)];
        let (a, metadata) =
            if is_sparse { densified(&stored, slot) } else { (stored.clone(), vec![]) };
        let kept = scaled(&c, |_, _| adds_d.into());
        // Zero times a negative number is a zero with a sign.
        let d = scaled(&product(&scaled(&a, |_, _| sign.into()), &b, &kept), |_, _| 1.0);
        let d: Matrix = d.iter().map(|row| row.iter().map(|it| it + 0.0).collect()).collect();

        let mut shared = vec![0; 48 << 10];
        let mut describe = |tiling: Tiling, start, ty, rows: &Matrix| {
            let mode = [0, 3, 2, 1][tiling.width.ilog2() as usize - 4];
            tiling.place(&mut shared, start, ty, slot, rows) | mode << 62
        };
        let of_a = self.a.map_or(0, |it| describe(it, 0, a_type, &stored));
        let descriptors = descriptors(of_a, describe(self.b, 8 << 10, b_type, &b));
        let a_operand = self.a.map_or(list('i', 1, 4), |_| "of_a".into());
        let rows = |thread: usize| thread / 32 * 16..thread / 32 * 16 + 16;
        let inputs = |thread: usize| {
            let lane = thread % 32;
            let givers = if slot < 16 { 4 } else { 2 };
            let metadata = metadata.get(rows(thread)).filter(|_| lane % 4 < givers);
            let metadata = metadata.map_or(0, |rows| metadata_register(rows, slot, lane, lane % 4));
            let a = factor_registers(a_type, slot, &stored[rows(thread)], lane);
            [vec![metadata], a, sum_registers(d_type, &c[rows(thread)], lane)].concat()
        };
        let expected = (0..128).map(|thread| sum_registers(d_type, &d[rows(thread)], thread % 32));
        let mut run = Run::new((0..128).map(inputs).collect(), expected.collect());
        run.shared = vec![shared];

        let count = run.expected[0].len();
        let moves: String = (0..count).map(|at| format!("mov.b32 o{at}, i{}; ", 5 + at)).collect();
        let (sparse, mut more) =
            if is_sparse { (".sp", "i0, 0, p".to_owned()) } else { ("", "p".into()) };
        if d_type != "s32" {
            more += &format!(", {sign}, 1");
        }
        for tiling in self.a.iter().chain([&self.b]).filter(|_| slot == 16) {
            more += &format!(", {}", u8::from(tiling.is_transposed));
        }
        run.check(&format!(
            "{descriptors} {moves} setp.ne.u32 p, {}, 0; wgmma.fence.sync.aligned;
            wgmma.mma_async{sparse}.sync.aligned.m64n{n}k{k}.{}{} {},
                {a_operand}, of_b, {more};
            wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0",
            u8::from(adds_d),
            self.types.join("."),
            if slot == 1 { ".and.popc" } else { "" },
            list('o', 0, count),
        ));
    }
}

#[test]
fn every_type_dense_and_sparse_from_registers_and_from_memory() {
    let mut all =
        vec![["f16"; 3], ["f32", "f16", "f16"], ["f32", "bf16", "bf16"], ["f32", "tf32", "tf32"]];
    for (sums, types) in
        [("f16", ["e4m3", "e5m2"]), ("f32", ["e4m3", "e5m2"]), ("s32", ["s8", "u8"])]
    {
        all.extend(types.into_iter().flat_map(|a| types.map(|b| [sums, a, b])));
    }
    for a in [None, Some(Tiling::PLAIN)] {
        for (&types, is_sparse) in all.iter().flat_map(|types| [(types, false), (types, true)]) {
            Form { a, is_sparse, ..form(24, types) }.check();
        }
        Form { a, ..form(16, ["s32", "b1", "b1"]) }.check();
    }
}

#[test]
fn every_width() {
    (8..=256).step_by(8).for_each(|n| form(n, ["f32", "f16", "f16"]).check());
}

#[test]
fn every_swizzle_in_both_majors() {
    for width in [16, 32, 64, 128] {
        for [a, b] in [[false, false], [false, true], [true, false], [true, true]] {
            let [a, b] = [a, b].map(|is_transposed| Tiling { width, is_transposed });
            Form { a: Some(a), b, ..form(128, ["f32", "bf16", "bf16"]) }.check();
        }
    }
}

#[test]
fn the_accumulator_can_be_left_out_and_a_factor_negated() {
    Form { adds_d: false, sign: -1, ..form(8, ["f32", "f16", "f16"]) }.check();
}
