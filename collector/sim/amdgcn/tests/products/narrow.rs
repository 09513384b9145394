//! What feeds a product or takes its results: narrow floats, atomic sums and transposing loads.

use crate::harness::{Registers, run};
use crate::{GFX942, GFX950, GFX1200};

const ONE: u64 = 0x3f80_0000;

#[test]
fn narrow_floats_are_converted() {
    let single = |value: f32| u64::from(value.to_bits());
    // `v4` and `v5` are the sources, `v6` holds 4.5, and `v[8:9]` starts as all ones.
    for (target, code, sources, expected) in [
        // The bias is 8 on gfx942 and 7 elsewhere, and 0x80 is no number there.
        (GFX942, "v_cvt_f32_fp8_e32 v8, v4", [0x40, 0], ONE),
        (GFX950, "v_cvt_f32_fp8_e32 v8, v4", [0x38, 0], ONE),
        (GFX942, "v_cvt_f32_fp8_e32 v8, v4", [0x7f, 0], single(240.0)),
        (GFX942, "v_cvt_f32_fp8_e32 v8, v4", [0x80, 0], 0x7fff_ffff),
        (GFX942, "v_cvt_f32_bf8_sdwa v8, v4 src0_sel:BYTE_2", [0xc0_0000, 0], single(-1.0)),
        (GFX1200, "v_cvt_f32_bf8_e64 v8, v4 byte_sel:1", [0x3c00, 0], ONE),
        (GFX942, "v_cvt_pk_f32_fp8_sdwa v[7:8], v4 src0_sel:WORD_1", [0x4840_0000, 0], single(2.0)),
        (GFX1200, "v_cvt_pk_f32_fp8_e64 v[8:9], v4 op_sel:[1,0]", [0x4038_0000, 0], ONE),
        (GFX942, "v_cvt_pk_fp8_f32 v8, v4, -v5", [ONE, 0], 0xffff_0040),
        (GFX942, "v_cvt_pk_fp8_f32 v8, v4, v5", [single(1e3), single(-1.0625)], 0xffff_c080),
        (GFX950, "v_cvt_pk_bf8_f32 v8, v4, v5 op_sel:[0,0,1]", [ONE, single(1e9)], 0x7c3c_ffff),
        (
            GFX950,
            "v_cvt_scalef32_pk_f16_fp8 v8, v4, v6 op_sel:[1,0,0]",
            [0x3038_0000, 0],
            0x4000_4400,
        ),
        (GFX950, "v_cvt_scalef32_pk_bf16_fp4 v8, v4, 1.0", [0x72, 0], 0x40c0_3f80),
        (GFX950, "v_cvt_scalef32_pk_fp8_f32 v8, v4, v5, v6", [single(4.0), ONE], 0xffff_2838),
        (
            GFX950,
            "v_cvt_scalef32_pk_fp4_f32 v8, v4, v5, 1.0 op_sel:[0,0,1,0]",
            [ONE, ONE],
            0xffff_22ff,
        ),
        (GFX942, "v_dot2_f32_f16 v8, v4, v5, v6", [0x4000_3c00, 0x4200_c000], single(8.5)),
        (
            GFX950,
            "v_mov_b32 v8, v6\nv_dot2c_f32_bf16_e32 v8, v4, v5",
            [0x4000_3f80; 2],
            single(9.5),
        ),
    ] {
        let mut given = Registers::new(target);
        for (register, value) in (4..).zip([sources[0], sources[1], single(4.5), 0, !0, !0]) {
            given.set(3, register, 0, 32, value);
        }
        let result = run(target, code, &given).map(|after| after.get(3, 8, 0, 32));
        assert_eq!(result, Some(expected), "{target:?}: {code}");
    }
}

#[test]
fn atomics_add_doubles_and_pairs() {
    let double = |value: f64| value.to_bits();
    for (atomic, operand, sum) in [
        ("ds_add_f64 v2, v[4:5]", double(1.25), double(2.5)),
        ("ds_pk_add_f16 v2, v4", 0x4000_3c00, 0x4400_4000),
        ("ds_pk_add_bf16 v2, v4", 0x4000_3f80, 0x4080_4000),
    ] {
        let mut given = Registers::new(GFX942);
        given.set(3, 4, 0, 64, operand);
        let code = format!(
            "v_lshlrev_b32 v2, 3, v0\nds_write_b64 v2, v[4:5]\n{atomic}\nds_read_b64 v[8:9], v2"
        );
        assert_eq!(run(GFX942, &code, &given).unwrap().get(3, 8, 0, 64), sum, "{atomic}");
    }
}

#[test]
fn a_transposing_load_leaves_each_lane_a_column() {
    for bits in [4, 8, 16] {
        let rows = 64 / bits;
        let element = |tile: usize, row: usize, column: usize| {
            trace_device::mix(tile as u64, (16 * row + column) as u64) % (1 << bits)
        };
        let mut given = Registers::new(GFX950);
        for (lane, item) in (0..64).flat_map(|lane| (0..rows).map(move |item| (lane, item))) {
            let index = lane % 16 * rows + item;
            given.set(lane, 4, item, bits, element(lane / 16, index / 16, index % 16));
        }
        let code = format!(
            "v_lshlrev_b32 v2, 3, v0\nds_write_b64 v2, v[4:5]\nds_read_b64_tr_b{bits} v[8:9], v2"
        );
        let after = run(GFX950, &code, &given).unwrap();
        for (lane, row) in (0..64).flat_map(|lane| (0..rows).map(move |row| (lane, row))) {
            assert_eq!(after.get(lane, 8, row, bits), element(lane / 16, row, lane % 16));
        }
    }
}
