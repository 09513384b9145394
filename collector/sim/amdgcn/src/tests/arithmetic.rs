//! Expected values follow the pseudocode of AMD's instruction set manuals.

use super::assert_lanes;

#[test]
fn scalar_results() {
    for (code, expected) in [
        ("s_add_u32 s2, -1, 2 | s_addc_u32 s2, s2, 5", 7),
        ("s_sub_u32 s2, 0, 1 | s_subb_u32 s2, 9, 2", 6),
        ("s_movk_i32 s2, 0xfff0 | s_addk_i32 s2, 0x20", 16),
        ("s_bfe_i32 s2, 0xf00, 0x40008", u32::MAX),
        ("s_mov_b64 s[2:3], -1 | s_lshr_b64 s[2:3], s[2:3], 60", 15),
        ("s_mul_hi_i32 s2, -2, 3", u32::MAX),
        ("s_max_u32 s2, 3, 3 | s_cselect_b32 s2, 1, 2", 1),
        ("s_wqm_b32 s2, 0x408", 0xf0f),
        ("s_ff1_i32_b64 s2, 0", u32::MAX),
        ("s_flbit_i32 s2, -16", 28),
        ("s_mov_b32 s2, -1 | s_cmpk_lt_u32 s2, 0xffff | s_cselect_b32 s2, 1, 2", 2),
        ("s_mov_b32 s2, 8 | s_bitset1_b32 s2, 33", 10),
        ("s_pack_ll_b32_b16 s2, s90, 3 | s_lshr_b32 s2, s2, 16", 3),
        ("s_mov_b32 s9, 42 | s_mov_b32 m0, 1 | s_movrels_b32 s2, s8", 42),
        ("s_cvt_f32_u32 s2, 6 | s_mul_f32 s2, s2, 0.5 | s_cvt_u32_f32 s2, s2", 3),
    ] {
        assert_lanes("gfx942", &format!("{code} | v_mov_b32 v1, s2"), |_| expected);
    }
}

#[test]
fn vector_results() {
    assert_lanes("gfx942", "v_bfe_i32 v1, v0, 1, 2", |lane| ((lane << 29) as i32 >> 30) as u32);
    assert_lanes("gfx942", "v_mov_b32 v2, 0x0c0d0400 | v_perm_b32 v1, 7, v0, v2", |lane| {
        0xff_0700 | lane
    });
    assert_lanes("gfx950", "v_bitop3_b32 v1, v0, 12, 6 bitop3:0x6c", |lane| lane & 6 ^ 12);
    assert_lanes("gfx942", "v_sub_u32_e64 v1, v0, 9 clamp", |lane| lane.saturating_sub(9));
    assert_lanes(
        "gfx942",
        "v_mbcnt_lo_u32_b32 v1, -1, 0 | v_mbcnt_hi_u32_b32 v1, -1, v1",
        |lane| lane,
    );
    assert_lanes(
        "gfx942",
        "v_add_co_u32 v2, vcc, -8, v0 | v_addc_co_u32 v1, vcc, 0, 0, vcc",
        |lane| (lane >= 8).into(),
    );
    assert_lanes("gfx942", "v_cmp_gt_i16 vcc, 5, v0 | v_cndmask_b32 v1, 1, 2, vcc", |lane| {
        1 + u32::from(lane < 5)
    });
    assert_lanes(
        "gfx1100",
        "v_mov_b32 v2, 3 | v_dual_mov_b32 v2, v0 :: v_dual_add_nc_u32 v1, v2, v0",
        |lane| lane + 3,
    );
}

#[test]
fn swizzles_rotate_each_half_of_the_wave() {
    let rotate = |pattern| format!("ds_swizzle_b32 v1, v0 offset:{pattern} | s_waitcnt lgkmcnt(0)");
    assert_lanes("gfx942", &rotate("0xc020"), |lane| lane & 32 | (lane + 1) & 31);
    assert_lanes("gfx942", &rotate("swizzle(ROTATE,1,3)"), |lane| lane & 32 | (lane + 29) & 31);
}

#[test]
fn special_floats() {
    let nan = "v_mov_b32 v2, 0x7fc00000";
    assert_lanes("gfx1201", &format!("{nan} | v_max_num_f32 v1, v2, 1.0"), |_| 0x3f80_0000);
    assert_lanes("gfx1201", &format!("{nan} | v_maximum_f32 v1, v2, 1.0"), |_| 0x7fc0_0000);
    assert_lanes("gfx942", &format!("{nan} | v_med3_f32 v1, 2.0, 1.0, v2"), |_| 0x3f80_0000);
    let is_subnormal =
        "v_mov_b32 v2, 0x80 | v_cmp_class_f16 vcc, v0, v2 | v_cndmask_b32 v1, 0, 1, vcc";
    assert_lanes("gfx942", is_subnormal, |lane| (lane > 0).into());
}

#[test]
fn every_fused_multiply_add_rounds_once() {
    // The exact results lie just below a tie that a wider type would round them to.
    let singles = "v_mov_b32 v2, 0x3f800001 | v_mov_b32 v4, 0x337ffffe | v_mov_b32 v1, v2";
    for fused in [
        "v_fmac_f32 v1, v2, v4",
        "v_fmaak_f32 v1, v2, v4, 0x3f800001",
        "v_fma_mix_f32 v1, v2, v4, v2",
        "v_mov_b32 v3, v2 | v_mov_b32 v5, v4 | v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[2:3]",
        "s_mov_b32 s2, 0x3f800001 | s_fmac_f32 s2, s2, 0x337ffffe | v_mov_b32 v1, s2",
    ] {
        assert_lanes("gfx942", &format!("{singles} | {fused}"), |_| 0x3f80_0001);
    }
    let halves = "v_mov_b32 v2, 0x3e003e00 | v_mov_b32 v3, 0x3c013c01 | v_mov_b32 v1, 0x80018001";
    for (fused, expected) in [
        ("v_fmac_f16 v1, v2, v3", 0x8001_3e01),
        ("v_fmaak_f16 v1, v2, v3, 0x8001", 0x8001_3e01),
        ("v_pk_fma_f16 v1, v2, v3, v1", 0x3e01_3e01),
    ] {
        assert_lanes("gfx1100", &format!("{halves} | {fused}"), |_| expected);
    }
    let doubles = "v_mov_b32 v2, 1 | v_mov_b32 v3, 0x3ff00000 | v_mov_b32 v4, -2 | \
                   v_mov_b32 v5, 0x3c9fffff";
    let fused = "v_fma_f64 v[6:7], v[2:3], v[4:5], v[2:3] | v_mov_b32 v1, v6";
    assert_lanes("gfx942", &format!("{doubles} | {fused}"), |_| 1);
}

#[test]
fn parts_of_registers() {
    let sdwa = "v_add_u32_sdwa v1, v0, v2 dst_sel:BYTE_1 dst_unused:UNUSED_PAD src0_sel:DWORD \
                src1_sel:WORD_1";
    assert_lanes("gfx900", &format!("v_mov_b32 v2, 0xf00000 | {sdwa}"), |lane| {
        (lane + 0xf0) % 256 * 256
    });
    assert_lanes("gfx1201", "v_add_nc_u16 v1.h, v0.l, 1 | v_mov_b16 v1.l, 2", |lane| {
        (lane + 1) << 16 | 2
    });
    assert_lanes("gfx942", "v_pk_add_u16 v1, v0, 1 op_sel_hi:[0,0]", |lane| (lane + 1) * 0x1_0001);
    assert_lanes("gfx942", "v_mov_b32 v1, -1 | v_add_u16 v1, v0, v0", |lane| 2 * lane);
    assert_lanes("gfx1030", "v_mov_b32 v1, -1 | v_add_nc_u16 v1, v0, v0", |lane| {
        0xffff_0000 | (2 * lane)
    });
}

#[test]
fn junk_that_the_result_does_not_need_is_harmless() {
    assert_lanes(
        "gfx942",
        "v_mov_b32 v4, 1 | v_mad_u64_u32 v[1:2], s[2:3], v0, 3, v[4:5]",
        |lane| 3 * lane + 1,
    );
    assert_lanes(
        "gfx1100",
        "v_add_nc_u16 v2, v0, 1 | v_add_nc_u32 v2, 1, v2 | v_and_b32 v1, 0xffff, v2",
        |lane| lane + 2,
    );
}

#[test]
fn moves_between_lanes() {
    let dpp = |control: &str| format!("v_mov_b32 v1, 99 | v_mov_b32_dpp v1, v0 {control}");
    assert_lanes("gfx942", &dpp("row_shr:2 row_mask:0xf bank_mask:0xf"), |lane| {
        if lane % 16 < 2 { 99 } else { lane - 2 }
    });
    assert_lanes("gfx942", &dpp("row_shl:1 bound_ctrl:1"), |lane| {
        if lane % 16 == 15 { 0 } else { lane + 1 }
    });
    assert_lanes("gfx942", &dpp("row_bcast:15 row_mask:0xa"), |lane| {
        if lane & 16 == 0 { 99 } else { lane / 16 * 16 - 1 }
    });
    assert_lanes("gfx1100", &dpp("dpp8:[7,6,5,4,3,2,1,0]"), |lane| lane ^ 7);
    assert_lanes(
        "gfx1100",
        "s_mov_b32 s2, 0x76543210 | v_permlanex16_b32 v1, v0, s2, 0xfedcba98",
        |lane| lane ^ 16,
    );
    assert_lanes("gfx950", "v_mov_b32 v1, 99 | v_permlane32_swap_b32 v0, v1", |lane| {
        if lane < 32 { lane + 32 } else { 99 }
    });
    assert_lanes(
        "gfx942",
        "ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,4) | s_waitcnt lgkmcnt(0)",
        |lane| lane ^ 4,
    );
    assert_lanes(
        "gfx942",
        "v_lshlrev_b32 v2, 2, v0 | ds_bpermute_b32 v1, v2, v0 offset:4 | s_waitcnt 0",
        |lane| (lane + 1) % 64,
    );
    assert_lanes(
        "gfx942",
        "v_writelane_b32 v2, 5, 9 | v_readlane_b32 s2, v2, 9 | v_mov_b32 v1, s2",
        |_| 5,
    );
}

#[test]
fn indexed_registers() {
    let on = "v_mov_b32 v6, v0 | s_set_gpr_idx_on 2, gpr_idx(SRC0) | v_mov_b32 v1, v4 | \
              s_set_gpr_idx_off";
    assert_lanes("gfx942", on, |lane| lane);
    assert_lanes("gfx1100", "s_mov_b32 m0, 1 | v_movreld_b32 v0, 7", |_| 7);
}

#[test]
fn calls_and_tables() {
    let address = |symbol: &str| {
        format!(
            "s_getpc_b64 s[2:3] | s_sext_i32_i16 s3, s3 | \
             s_add_co_u32 s2, s2, {symbol}@rel32@lo+8 | \
             s_add_co_ci_u32 s3, s3, {symbol}@rel32@hi+16"
        )
    };
    let call = format!(
        "s_branch go | f: v_mov_b32 v1, 4 | s_setpc_b64 s[30:31] | go: {} | \
         s_swappc_b64 s[30:31], s[2:3]",
        address("f")
    );
    assert_lanes("gfx1201", &call, |_| 4);
    let table = ".section .rodata | .long 0 | t: .ascii \"\\001\\n\" | .short 3 | .text";
    let read = format!(
        "{table} | {} | s_load_b32 s2, s[2:3], 0x0 | s_wait_kmcnt 0x0 | v_mov_b32 v1, s2",
        address("t")
    );
    assert_lanes("gfx1201", &read, |_| 0x3_0a01);
}
