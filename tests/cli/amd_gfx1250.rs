//! What gfx1250 adds, from the CDNA5 guide.

use crate::amd_kernel::{Kernel, expect, expect_repaired};

const TARGET: &str = "gfx1250";
/// `s[4:5]` is `data`, `s[6:7]` `table` and `s2` the wave. `v1` is the lane's word of LDS, and `v2`
/// that of the other wave's lane.
const START: &str = "s_load_b128 s[4:7], s[0:1], 0 | s_bfe_u32 s2, ttmp8, 0x50019 | \
                     v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 128, v1 | s_wait_kmcnt 0";
const MEET: &str = "s_barrier_signal -1 | s_barrier_wait -1";
const RACE: &str = "read-after-write";

/// The instructions that set these scalar registers, from `first` on.
fn words(first: u32, values: &[u32]) -> String {
    let moves =
        (first..).zip(values).map(|(register, value)| format!("s_mov_b32 s{register}, {value}"));
    Vec::from_iter(moves).join(" | ")
}

/// A descriptor in `s[8:11]` and `s[12:19]` for `rows` rows of 8 words of `table`, 16 words apart.
fn tile(lds: u32, rows: u32, flags: u32, barrier: u32) -> String {
    let second = [2 << 16 | flags, (16 << 16) + barrier / 8, 8 << 16, 8 << 16, rows, 16, 0, 0];
    format!("{} | s_mov_b64 s[10:11], s[6:7] | {}", words(8, &[1, lds]), words(12, &second))
}

const LOAD_TILE: &str = "tensor_load_to_lds s[8:11], s[12:19]";

#[test]
fn high_bits_choose_among_1024_registers() {
    let code = format!("{START} | ds_load_b32 v4, v1 | <> | v_mov_b32 v5, v4");
    expect_repaired(TARGET, 1, &code, "s_set_vgpr_msb 1", "register-hazard");
    expect_repaired(
        TARGET,
        1,
        &code,
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 14, 2), 3",
        "register-hazard",
    );
    expect(TARGET, 1, &code.replace("<>", "s_set_vgpr_msb 0xfc"), "register-hazard");
    let either = "s_cmp_eq_u32 s2, 0 | s_cbranch_scc1 1 | s_set_vgpr_msb 1";
    expect(TARGET, 1, &code.replace("<>", either), "incomplete");
}

#[test]
fn asynchronous_copies_count_on_their_own_counter() {
    let load = "global_load_async_to_lds_b32 v1, v0, s[4:5] scale_offset";
    let code = format!(
        "{START} | {load} | {load} offset:512 | s_wait_loadcnt_dscnt 0 | <> | {MEET} | \
         ds_load_b32 v3, v2"
    );
    expect_repaired(TARGET, 2, &code, "s_wait_asynccnt 1", RACE);
    let store = "global_store_async_from_lds_b32 v1, v1, s[6:7] offset:512";
    let code = format!("{START} | {load} | {store} | s_wait_asynccnt 1 | <> | ds_load_b32 v3, v1");
    expect_repaired(TARGET, 1, &code, "s_wait_asynccnt 0", RACE);
    let code = format!("{START} | {store} | <> | ds_store_b32 v1, v0 offset:512");
    expect_repaired(TARGET, 1, &code, "s_wait_asynccnt 0", "write-after-read");
}

#[test]
fn the_tensor_mover_fills_a_padded_tile() {
    // After every 8 words come 2 of padding, so two rows are bytes 0..32 and 40..72.
    let padded = tile(0, 2, 1 << 20 | 2 << 22 | 1 << 25, 0);
    let read = |at: u32| {
        format!("{START} | {padded} | {LOAD_TILE} | v_mov_b32 v3, {at} | <> | ds_load_b32 v4, v3")
    };
    expect_repaired(TARGET, 1, &read(68), "s_wait_tensorcnt 0", RACE);
    expect(TARGET, 1, &read(36).replace("<>", ""), "clean");
    expect(TARGET, 1, &read(72).replace("<>", ""), "clean");
    let is_eight = "s_wait_dscnt 0 | v_readfirstlane_b32 s3, v4 | s_cmp_eq_u32 s3, 8 | \
        s_cbranch_scc1 1 | s_trap 2";
    expect(
        TARGET,
        1,
        &format!("{} | {is_eight}", read(8).replace("<>", "s_wait_tensorcnt 0")),
        "clean",
    );

    let code = format!(
        "{START} | {} | tensor_store_from_lds s[8:11], s[12:19] | <> | ds_store_b32 v1, v0",
        tile(0, 2, 0, 0)
    );
    expect_repaired(TARGET, 1, &code, "s_wait_tensorcnt 0", "write-after-read");
    // An empty transfer takes a place on the counter.
    let code = format!(
        "{START} | {padded} | {LOAD_TILE} | s_mov_b32 s8, 0 | <> | s_wait_tensorcnt 1 | \
         ds_load_b32 v3, v1"
    );
    expect_repaired(TARGET, 1, &code, LOAD_TILE, RACE);
}

#[test]
fn a_poll_of_a_barrier_in_lds_acquires_the_copies_of_its_phase() {
    let code = |arrivals: u32, branch: &str| {
        format!(
            "{START} | v_mov_b32 v3, 4096 | v_mov_b32 v4, {arrivals} - 1 | v_mov_b32 v5, v4 | \
             ds_store_b64 v3, v[4:5] | \
             s_wait_dscnt 0 | {MEET} | s_cmp_eq_u32 s2, 0 | s_cbranch_scc0 poll | {} | \
             {LOAD_TILE} | \
             poll: | ds_load_b32 v4, v3 | s_wait_dscnt 0 | v_readfirstlane_b32 s3, v4 | \
             s_bitcmp0_b32 s3, 29 | {branch} | \
             ds_load_b32 v5, v1",
            tile(0, 8, 1 << 18, 4096)
        )
    };
    expect(TARGET, 2, &code(1, "s_cbranch_scc1 poll"), "clean");
    assert!(Kernel::new(TARGET, 2, &code(1, "")).verdict().contains("-after-"));
    expect(TARGET, 2, &code(2, "s_cbranch_scc1 poll"), "wait-never-fires");
}

#[test]
fn a_named_barrier_counts_signals() {
    let code = |members: u32| {
        format!(
            "{START} | s_mov_b32 m0, {members} << 16 | 1 | s_barrier_init m0 | s_barrier_join 1 | \
             {MEET} | \
             ds_store_b32 v1, v0 | <> | s_barrier_signal 1 | s_barrier_wait 1 | ds_load_b32 v3, v2"
        )
        .replace("16 | 1", "16|1")
    };
    expect_repaired(TARGET, 2, &code(2), "s_wait_dscnt 0", RACE);
    expect(TARGET, 2, &code(3).replace("<>", "s_wait_dscnt 0"), "wait-never-fires");
    // Only the first four are allocated.
    let unallocated = code(2)
        .replace("<>", "s_wait_dscnt 0")
        .replace("join 1", "join 5")
        .replace("signal 1", "signal 5");
    assert!(Kernel::new(TARGET, 2, &unallocated).verdict().contains("-after-"));
}

#[test]
fn the_workgroups_of_a_cluster_have_their_own_lds_and_meet_at_its_barrier() {
    let cluster = ["--grid", "2", "--cluster", "2"];
    let code = |signaller| {
        format!(
            "{START} | s_and_b32 s3, ttmp6, 15 | v_mov_b32 v3, s3 | ds_store_b32 v1, v3 | \
             s_wait_dscnt 0 | {MEET} | \
             s_cmp_eq_u32 {signaller}, 0 | s_cbranch_scc0 1 | s_barrier_signal -3 | \
             s_barrier_wait -3 | \
             ds_load_b32 v4, v2 | s_wait_dscnt 0 | v_readfirstlane_b32 s8, v4 | \
             s_cmp_eq_u32 s8, s3 | s_cbranch_scc1 1 | s_trap 2"
        )
    };
    assert_eq!(Kernel::new(TARGET, 2, &code("s2")).verdict_with(&cluster), "clean");
    assert_eq!(Kernel::new(TARGET, 2, &code("1")).verdict_with(&cluster), "wait-never-fires");
    assert_eq!(Kernel::new(TARGET, 2, &code("1")).verdict(), "clean");
}

#[test]
fn in_scheduling_mode_2_software_orders_registers() {
    let mode = |number| format!("s_setreg_imm32_b32 hwreg(26, 0, 2), {number}");
    let result = "v_lshlrev_b32 v1, 2, v0 | v_mov_b32 v2, 0 | <> | ds_store_b32 v1, v0";
    expect_repaired(
        TARGET,
        1,
        &format!("{} | {result}", mode(2)),
        "s_wait_alu depctr_va_vdst(1)",
        "register-hazard",
    );
    expect(TARGET, 1, &format!("{} | {result}", mode(0)).replace("<>", ""), "clean");
    let source = format!("{START} | {} | ds_store_b32 v1, v0 | <> | v_mov_b32 v1, 0", mode(2));
    expect_repaired(TARGET, 1, &source, "s_wait_alu depctr_vm_vsrc(0)", "register-hazard");
    expect(TARGET, 1, &source.replace("<>", "s_wait_dscnt 0"), "clean");
}
