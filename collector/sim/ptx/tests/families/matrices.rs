//! `ldmatrix`, `stmatrix`, `wmma` and `mma` (9.7.14).

use crate::harness::Memory::Shared;
use crate::harness::{copy_out, registers, run, strided};

/// Each lane names a row of 16 bytes. The rows are 32 bytes apart.
const ROWS: &str = "mad.lo.u32 a, t, 32, smem";

#[test]
fn eight_lanes_name_the_rows_of_each_matrix() {
    // The form, and its registers. A register of each lane holds eight rows.
    for (form, count) in [
        ("m8n8.x1.shared.b16", 1),
        ("m8n8.x2.shared.b16", 2),
        ("m8n8.x4.trans.shared.b16", 4),
        ("m16n16.x1.trans.shared.b8", 2),
        ("m16n16.x2.trans.shared.b8", 4),
        ("m8n16.x2.shared.b8x16.b6x16_p32", 2),
    ] {
        let ran = run(&format!("{ROWS}; ldmatrix.sync.aligned.{form} {}, [a]", registers(count)));
        assert_eq!(ran.reads(0, "ldmatrix", Shared(0)), strided(0, 8 * count, 32, 16), "{form}");
        assert!(ran.access("ldmatrix").collective);
    }
    for (form, count) in [
        ("m8n8.x1.shared.b16", 1),
        ("m8n8.x2.trans.shared.b16", 2),
        ("m8n8.x4.shared.b16", 4),
        ("m16n8.x2.trans.shared.b8", 2),
    ] {
        let ran = run(&format!("{ROWS}; stmatrix.sync.aligned.{form} [a], {}", registers(count)));
        assert_eq!(ran.writes(0, "stmatrix", Shared(0)), strided(0, 8 * count, 32, 16), "{form}");
    }
}

fn pair(low: u32, high: u32) -> u32 {
    low | high << 16
}

#[test]
fn four_lanes_share_a_row_and_trans_gives_them_a_column() {
    // Element `column` of row `row` holds `8 * row + column`.
    let fill = "mad.lo.u32 x0, t, 0x80008, 0x10000; add.u32 x1, x0, 0x20002;
        add.u32 x2, x1, 0x20002; add.u32 x3, x2, 0x20002; st.shared.v4.u32 [a], {x0, x1, x2, x3};
        bar.warp.sync -1";
    for matrix in 0..4 {
        let load = |transpose: &str| {
            run(&format!(
                "{ROWS}; {fill}; ldmatrix.sync.aligned.m8n8.x4{transpose}.shared.b16 {}, [a];
                mov.u32 r, x{matrix}",
                registers(4)
            ))
        };
        let element = |row, column| 64 * matrix + 8 * row + column;
        load("").expect_results(|t| pair(element(t / 4, t % 4 * 2), element(t / 4, t % 4 * 2 + 1)));
        load(".trans")
            .expect_results(|t| pair(element(t % 4 * 2, t / 4), element(t % 4 * 2 + 1, t / 4)));
    }
}

#[test]
fn stmatrix_stores_what_ldmatrix_would_load() {
    // The two registers of the lanes count from 0 to 127, in halves.
    let store = |transpose: &str| {
        run(&format!(
            "mad.lo.u32 a, t, 16, smem; mad.lo.u32 x0, t, 0x20002, 0x10000;
            add.u32 x1, x0, 0x400040;
            stmatrix.sync.aligned.m8n8.x2{transpose}.shared.b16 [a], {{x0, x1}};
            bar.warp.sync -1; {}",
            copy_out(64)
        ))
    };
    store("").expect_out((0..64).map(|word| pair(2 * word, 2 * word + 1)));
    let transposed = |half: u32| half / 64 * 64 + half % 8 * 8 + half / 8 % 8;
    store(".trans")
        .expect_out((0..64).map(|word| pair(transposed(2 * word), transposed(2 * word + 1))));
}

#[test]
fn wmma_loads_a_tile_by_its_layout_and_stride() {
    // The form, its type and registers, the bits of an element, the lines and their elements.
    for (form, element, count, bits, lines, length) in [
        ("a.sync.aligned.row.m16n16k16", "f16", 8, 16, 16, 16),
        ("a.sync.aligned.row.m32n8k16", "f16", 8, 16, 32, 16),
        ("a.sync.aligned.col.m32n8k16", "f16", 8, 16, 16, 32),
        ("b.sync.aligned.row.m8n32k16", "bf16", 8, 16, 16, 32),
        ("b.sync.aligned.col.m8n32k16", "s8", 4, 8, 32, 16),
        ("c.sync.aligned.row.m32n8k16", "f32", 8, 32, 32, 8),
        ("c.sync.aligned.col.m32n8k16", "f16", 4, 16, 8, 32),
        ("a.sync.aligned.row.m16n16k8", "tf32", 4, 32, 16, 8),
        ("a.sync.aligned.row.m8n8k32", "s4", 1, 4, 8, 32),
        ("b.sync.aligned.col.m8n8k128", "b1", 1, 1, 8, 128),
    ] {
        let load = format!("wmma.load.{form}.shared.{element} {}, [smem+256]", registers(count));
        let line_bytes = length * bits / 8;
        let packed = run(&load).reads(0, "wmma", Shared(0));
        assert_eq!(packed, [256..256 + lines * line_bytes], "{form}");
        let spread = run(&format!("{load}, 256")).reads(0, "wmma", Shared(0));
        assert_eq!(spread, strided(256, lines, 256 * bits / 8, line_bytes), "{form}");
    }
}

#[test]
fn wmma_stores_a_tile_by_its_layout_and_stride() {
    for (layout, lines, line_bytes) in [("row", 8, 128), ("col", 32, 32)] {
        let ran = run(&format!(
            "cvta.shared.u64 d, tile; wmma.store.d.sync.aligned.{layout}.m8n32k16.f32 [d], {}, 40",
            registers(8)
        ));
        assert_eq!(ran.writes(0, "wmma", Shared(0)), strided(0, lines, 160, line_bytes));
    }
}

#[test]
fn a_product_of_unknown_matrices_is_unknown() {
    let eight = registers(8);
    for product in [
        "mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {r, c}, {x0, x1}, {x2}, {r, r}".into(),
        format!(
            "wmma.mma.sync.aligned.row.col.m16n16k16.f16.f16 {{r, a, b, c}}, {eight}, {eight},
            {{r, r, r, r}}"
        ),
    ] {
        let ran = run(&format!("ld.shared.v4.u32 {}, [smem]; {product}", registers(4)));
        assert_eq!(ran.results, [None; 32], "{product}");
    }
}
