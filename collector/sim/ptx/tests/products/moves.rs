//! Moves of matrices between shared memory, tensor memory and registers.

use crate::harness::*;
use crate::tcgen05::{MEET, OWN_LANES};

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

const READ_BACK: &str =
    "tcgen05.ld.sync.aligned.32x32b.x4.b32 {o0, o1, o2, o3}, [a]; tcgen05.wait::ld.sync.aligned";

/// Runs `code` after each thread has filled four cells of its lane, and expects `after` of a lane.
fn check_cells(shared: Vec<u8>, code: &str, after: impl Fn(usize, usize) -> u64) {
    let all = |value: &dyn Fn(usize, usize) -> u64| {
        (0..128).map(|lane| (0..4).map(|at| value(lane, at)).collect()).collect()
    };
    Run { shared: vec![shared], ..Run::new(all(&cell), all(&after)) }.check(&format!(
        "{OWN_LANES}; tcgen05.st.sync.aligned.32x32b.x4.b32 [a], {{i0, i1, i2, i3}}; {MEET};
        mov.u32 x1, 0; {code}; {MEET}; {READ_BACK}"
    ));
}

/// A number of `bits` for each place in a row.
fn element(row: usize, column: usize, bits: usize) -> u64 {
    trace_device::mix(row as u64, column as u64) >> 8 & ((1 << bits) - 1)
}

/// Rows of 16 such elements, each padded to 16 bytes.
fn padded_rows(count: usize, bits: usize) -> Vec<u8> {
    let row = |row| (0..16).map(move |at| u128::from(element(row, at, bits)) << (at * bits));
    (0..count).flat_map(|it| row(it).sum::<u128>().to_le_bytes()).collect()
}

#[test]
fn a_copy_gives_each_narrow_element_a_byte() {
    for (format, bits) in [("b4x16_p64", 4), ("b6x16_p32", 6)] {
        let opcode = format!("tcgen05.cp.cta_group::1.128x128b.b8x16.{format}");
        check_cells(
            padded_rows(128, bits),
            &format!("@leader {opcode} [x1], 0x800000000"),
            |lane, at| {
                packed((0..4).map(|byte| element(lane, 4 * at + byte, bits) << (6 - bits)), 8)
            },
        );
    }
}

#[test]
fn a_shift_frees_the_last_lane_of_a_quarter_and_a_copy_of_four_rows_refills_it() {
    let shift = "@leader tcgen05.shift.cta_group::1.down [x1+0x200000]";
    let next = |lane| lane + usize::from((32..63).contains(&lane));
    check_cells(vec![0; 16], shift, |lane, at| cell(next(lane), at));
    let refill = "@leader tcgen05.cp.cta_group::1.4x256b [x1+0x1f0000], 0x80000";
    check_cells(padded_rows(16, 8), refill, |lane, at| match lane % 32 {
        31 => packed((0..4).map(|byte| element(lane / 32, 4 * at + byte, 8)), 8),
        _ => cell(lane, at),
    });
}

#[test]
fn a_load_can_reduce_what_it_brings() {
    let floats = |values: [f32; 2]| values.map(|it| u64::from(it.to_bits()));
    for (operation, loaded, which) in [
        ("max.u32", [7, 0xffff_fff0], 1),
        ("max.s32", [7, 0xffff_fff0], 0),
        ("min.f32", floats([1.5, -2.0]), 1),
        ("min.abs.f32", floats([1.5, -2.0]), 0),
        ("max.f32", floats([f32::NAN, -2.0]), 1),
    ] {
        let expected = vec![vec![loaded[0], loaded[1], loaded[which]]; 32];
        Run::new(vec![loaded.into(); 32], expected).check(&format!(
            "{OWN_LANES}; tcgen05.st.sync.aligned.32x32b.x2.b32 [a], {{i0, i1}}; {MEET};
            tcgen05.ld.red.sync.aligned.32x32b.x2.{operation} {{o0, o1}}, o2, [a];
            tcgen05.wait::ld.sync.aligned"
        ));
    }
}

#[test]
fn ldmatrix_deals_out_rows_and_columns_of_bytes() {
    type Place = fn(usize, usize, usize) -> [usize; 2];
    let rows: Place = |lane, register, byte| [8 * register + lane / 4, lane % 4 * 4 + byte];
    let columns: Place = |lane, register, byte| {
        [register / 2 * 16 + lane % 4 * 4 + byte, lane / 4 + register % 2 * 8]
    };
    for (form, bits, place) in [
        ("m16n16.x2.trans.shared.b8", 8, columns),
        ("m16n16.x2.trans.shared.b8x16.b6x16_p32", 6, columns),
        ("m8n16.x4.shared.b8x16.b4x16_p64", 4, rows),
        ("m8n16.x4.shared.b8x16.b6x16_p32", 6, rows),
    ] {
        let word = |lane, register| {
            let places = (0..4).map(|byte| place(lane, register, byte));
            packed(places.map(|[row, column]| element(row, column, bits)), 8)
        };
        let expected = (0..32).map(|lane| (0..4).map(|it| word(lane, it)).collect()).collect();
        Run { shared: vec![padded_rows(32, bits)], ..Run::new(vec![vec![]; 32], expected) }.check(
            &format!(
                "mad.lo.u32 a, t, 16, base; ldmatrix.sync.aligned.{form} {{o0, o1, o2, o3}}, [a]"
            ),
        );
    }
}

#[test]
fn stmatrix_makes_rows_of_the_columns_of_an_accumulator_of_bytes() {
    let held = |lane: usize| {
        packed((0..4).map(|at| element(lane % 4 * 2 + at % 2, lane / 4 + at / 2 * 8, 8)), 8)
    };
    let stored = |word: usize| packed((0..4).map(|at| element(word / 4, word % 4 * 4 + at, 8)), 8);
    let [inputs, expected] =
        [&held as &dyn Fn(_) -> _, &stored].map(|it| (0..32).map(|lane| vec![it(lane)]).collect());
    Run::new(inputs, expected).check(
        "mad.lo.u32 a, t, 16, base; stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [a], {i0};
        bar.sync 0; mad.lo.u32 a, t, 4, base; ld.shared.b32 o0, [a]",
    );
}
