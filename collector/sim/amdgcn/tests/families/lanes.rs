//! Data that moves between lanes: DPP, `v_permlane*`, `v_readlane` and the `ds_*` permutes.

use crate::harness::{EVERY, GFX90A, GFX942, GFX950, GFX1030, GFX1100, GFX1201, OLD, Target};

/// `source` gives the lane that a lane reads. One with none keeps its value, or with `bound_ctrl`
/// reads zero.
#[track_caller]
fn expect_dpp(target: Target, control: &str, source: impl Fn(u32) -> Option<u32>) {
    let code = format!("v_or_b32 v3, 0x100, v0 | v_mov_b32_dpp v2, v3 {control}");
    let read = |lane, otherwise| source(lane).map_or(otherwise, |source| 0x100 | source);
    target.expect(&format!("{code} row_mask:0xf bank_mask:0xf"), |lane| read(lane, OLD));
    target.expect(&format!("{code} row_mask:0xf bank_mask:0xf bound_ctrl:1"), |lane| read(lane, 0));
}

#[test]
fn dpp_moves_within_a_row() {
    for target in EVERY {
        let row = |lane: u32| lane / 16 * 16;
        expect_dpp(target, "quad_perm:[2,0,3,3]", |l| {
            Some(l / 4 * 4 + [2, 0, 3, 3][l as usize % 4])
        });
        expect_dpp(target, "row_shl:3", |l| (l % 16 < 13).then(|| l + 3));
        expect_dpp(target, "row_shr:3", |l| (l % 16 >= 3).then(|| l - 3));
        expect_dpp(target, "row_ror:3", |l| Some(row(l) + (l + 13) % 16));
        expect_dpp(target, "row_mirror", |l| Some(row(l) + 15 - l % 16));
        expect_dpp(target, "row_half_mirror", |l| Some(l / 8 * 8 + 7 - l % 8));
        if target.generation > 9 {
            expect_dpp(target, "row_share:5", |l| Some(row(l) + 5));
            expect_dpp(target, "row_xmask:5", |l| Some(l ^ 5));
        }
    }
    expect_dpp(GFX90A, "row_newbcast:5", |l| Some(l / 16 * 16 + 5));
}

#[test]
fn dpp_moves_across_the_wave_on_gfx9() {
    expect_dpp(GFX942, "wave_shl:1", |l| (l < 63).then(|| l + 1));
    expect_dpp(GFX942, "wave_shr:1", |l| l.checked_sub(1));
    expect_dpp(GFX942, "wave_rol:1", |l| Some((l + 1) % 64));
    expect_dpp(GFX942, "wave_ror:1", |l| Some((l + 63) % 64));
    GFX942.expect("v_mov_b32_dpp v2, v0 row_bcast:15 row_mask:0xa bank_mask:0xf", |l| {
        [OLD, 15, OLD, 47][l as usize / 16]
    });
    GFX942.expect("v_mov_b32_dpp v2, v0 row_bcast:31 row_mask:0xc bank_mask:0xf", |l| {
        if l < 32 { OLD } else { 31 }
    });
}

#[test]
fn dpp_masks_choose_the_rows_and_banks_that_are_written() {
    let code = "v_add_u32_dpp v2, v0, v1 quad_perm:[0,0,0,0] row_mask:0x5 bank_mask:0x6";
    GFX942.expect(code, |l| {
        if l / 16 % 2 == 0 && (4..12).contains(&(l % 16)) { l / 4 * 4 + 4 * l } else { OLD }
    });
}

#[test]
fn dpp_reads_an_inactive_lane_only_with_fi() {
    let code = "s_mov_b32 exec_lo, 2 | v_mov_b32_dpp v2, v1 row_shl:1 row_mask:0xf bank_mask:0xf";
    for (modifier, value) in [("", OLD), ("bound_ctrl:1", 0), ("fi:1", 8)] {
        GFX1100.expect(&format!("{code} {modifier}"), |l| if l == 1 { value } else { OLD });
    }
}

#[test]
fn dpp8_picks_within_eight_lanes() {
    GFX1100.expect("v_mov_b32_dpp v2, v0 dpp8:[7,0,0,1,6,2,5,3]", |l| {
        l / 8 * 8 + [7, 0, 0, 1, 6, 2, 5, 3][l as usize % 8]
    });
}

#[test]
fn permlane_picks_from_its_own_row_or_the_other() {
    let selectors = "s_mov_b32 s8, 0x89abcdef | s_mov_b32 s9, 0x01234567";
    for target in [GFX1030, GFX1100.wave64(), GFX1201] {
        target.expect(&format!("{selectors} | v_permlane16_b32 v2, v0, s8, s9"), |l| l ^ 15);
        target.expect(&format!("{selectors} | v_permlanex16_b32 v2, v0, s8, s9"), |l| l ^ 31);
    }
    GFX1100.wave64().expect("v_permlane64_b32 v2, v0", |l| l ^ 32);
}

#[test]
fn a_swap_trades_the_upper_lanes_of_one_register_for_the_lower_of_another() {
    for distance in [16, 32] {
        let code = format!(
            "v_mov_b32 v2, v0 | v_or_b32 v3, 0x100, v0 | v_permlane{distance}_swap_b32 v2, v3"
        );
        let is_upper = |lane| lane & distance != 0;
        GFX950.expect_in("v2", &code, |l| if is_upper(l) { 0x100 + l - distance } else { l });
        GFX950.expect_in("v3", &code, |l| if is_upper(l) { 0x100 + l } else { l + distance });
    }
}

#[test]
fn single_lanes_are_read_and_written_whatever_exec_is() {
    for target in EVERY {
        let exec = |mask| format!("s_mov_b{} {}, {mask}", target.lanes, target.mask("exec"));
        let read = format!("{} | s_mov_b32 s8, 101 | v_readlane_b32 s2, v1, s8", exec(0));
        target.expect_in("s2", &read, |_| 4 * (101 % target.lanes));
        target.expect_in("s2", &format!("{} | v_readfirstlane_b32 s2, v1", exec(24)), |_| 12);
        target.expect_in("s2", &format!("{} | v_readfirstlane_b32 s2, v1", exec(0)), |_| 0);
        let write = format!("{} | v_writelane_b32 v2, 9, 5", exec(0));
        target.expect(&write, |lane| if lane == 5 { 9 } else { OLD });
    }
}

#[test]
fn bpermute_pulls_and_permute_pushes() {
    for target in [GFX942, GFX1030, GFX1100, GFX1201] {
        let lanes = target.lanes;
        target.expect("ds_bpermute_b32 v2, v1, v0 offset:12", |l| (l + 3) % lanes);
        target.expect("ds_permute_b32 v2, v1, v0 offset:12", |l| (l + lanes - 3) % lanes);
        assert!(target.run("ds_bpermute_b32 v2, v1, v0").accesses(0, "permute").is_empty());
    }
}

#[test]
fn bpermute_stays_within_32_lanes_on_gfx10_and_gfx11() {
    for target in [GFX1030.wave64(), GFX1100.wave64()] {
        target.expect("ds_bpermute_b32 v2, v1, v0 offset:12", |l| l / 32 * 32 + (l + 3) % 32);
    }
}

#[test]
fn a_permute_gives_zero_where_no_active_lane_sends() {
    let code = "v_or_b32 v3, 0x100, v0 | s_mov_b64 exec, 3";
    let first_two = |values: [u32; 2]| move |l: u32| *values.get(l as usize).unwrap_or(&OLD);
    GFX942.expect(&format!("{code} | ds_bpermute_b32 v2, v1, v3 offset:4"), first_two([0x101, 0]));
    GFX942.expect(&format!("{code} | ds_permute_b32 v2, v1, v3 offset:4"), first_two([0, 0x100]));
}

#[test]
fn swizzle_follows_its_pattern_within_32_lanes() {
    let expect = |pattern: &str, source: fn(u32) -> u32| {
        GFX942.expect(&format!("ds_swizzle_b32 v2, v0 offset:{pattern}"), source);
    };
    expect("swizzle(QUAD_PERM,1,3,0,0)", |l| l / 4 * 4 + [1, 3, 0, 0][l as usize % 4]);
    expect("0x801b", |l| l ^ 3);
    expect("swizzle(SWAP,16)", |l| l ^ 16);
    expect("swizzle(REVERSE,8)", |l| l ^ 7);
    expect("swizzle(BROADCAST,8,3)", |l| l / 8 * 8 + 3);
    expect("swizzle(BITMASK_PERM,\"01pip\")", |l| (l & 0b10_0111 | 0b1000) ^ 0b10);
    // The masks for `and`, `or` and `xor` are 0x1c, 1 and 4, in five bits each.
    expect("0x103c", |l| (l & !3 | 1) ^ 4);
}
