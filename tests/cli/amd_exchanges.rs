//! Words of LDS that are exchanged: a lock orders accesses, and any other word is data.

use crate::amd_kernel::{Kernel, expect};

/// A target, with its spellings of a swap and of a compare-and-swap. Both take the word at `v4`,
/// expect 0, write `v2` and leave what they found in `v5`.
const TARGETS: [(&str, [&str; 2]); 2] = [
    ("gfx942", ["ds_wrxchg_rtn_b32 v5, v4, v2", "ds_cmpst_rtn_b32 v5, v4, v3, v2"]),
    ("gfx1100", ["ds_storexchg_rtn_b32 v5, v4, v2", "ds_cmpstore_rtn_b32 v5, v4, v2, v3"]),
];
const BARRIER: &str = "s_barrier";
const NO_BARRIER: &str = "s_nop 0";

/// Runs `code` in lane 0 of two waves, with each way to exchange in place of `EXCHANGE`. The first
/// wave has just cleared the word. `v2` is 1 more than the thread's number, and `v3` is 0.
fn verdicts(code: &str) -> Vec<String> {
    let start = "v_mov_b32 v4, 0 | v_mov_b32 v3, 0 | v_add_u32 v2, 1, v0 | \
                 v_readfirstlane_b32 s4, v0 | s_mov_b64 exec, 1 | s_cmp_eq_u32 s4, 0 | \
                 s_cbranch_scc0 9f | ds_write_b32 v4, v3 | 9: | WAIT";
    let verdict = |target: &str, exchange: &str| {
        let code = format!("{start} | {code}").replace("EXCHANGE", &format!("{exchange} | WAIT"));
        let code = code.replace("WAIT", "s_waitcnt lgkmcnt(0)");
        let code = if target == "gfx942" { code } else { code.replace("vcc,", "vcc_lo,") };
        Kernel::new(target, 2, &code).verdict()
    };
    TARGETS.iter().flat_map(|(target, ways)| ways.map(|way| verdict(target, way))).collect()
}

#[track_caller]
fn is_clean(code: &str) {
    assert_eq!(verdicts(code), ["clean"; 4], "{code}");
}

#[track_caller]
fn races(code: &str) {
    let verdicts = verdicts(code);
    assert!(verdicts.iter().all(|it| it.contains("-after-")), "{code}: {verdicts:?}");
}

#[test]
fn a_word_that_is_exchanged_once_is_checked() {
    // Whoever finds the slot free fills the one beside it.
    let insert = |before, after| {
        format!(
            "{before} | EXCHANGE | v_cmp_eq_u32 vcc, 0, v5 | s_cbranch_vccz 1f | \
             ds_write_b32 v4, v2 offset:4 | 1: | WAIT | {after} | ds_read_b32 v6, v4 | WAIT"
        )
    };
    is_clean(&insert(BARRIER, BARRIER));
    races(&insert(NO_BARRIER, BARRIER));
    races(&insert(BARRIER, NO_BARRIER));
}

#[test]
fn a_load_may_test_a_word_before_its_exchange() {
    let probe = |before, then| {
        format!(
            "{before} | ds_read_b32 v6, v4 | WAIT | {then} | v_cmp_eq_u32 vcc, 0, v6 | \
             s_cbranch_vccz 1f | EXCHANGE | 1:"
        )
    };
    is_clean(&probe(BARRIER, "s_nop 0"));
    races(&probe(NO_BARRIER, "s_nop 0"));
    races(&probe(BARRIER, "v_lshlrev_b32 v7, 2, v2 | ds_write_b32 v7, v6"));
}

#[test]
fn a_loop_may_probe_a_table_for_a_free_slot() {
    // The table starts at byte 64. Both waves start at its first slot.
    let probe = |address: &str| {
        format!(
            "v_mov_b32 v8, 0 | v_mov_b32 v9, 0 | ds_write_b64 v4, v[8:9] offset:64 | WAIT | \
             s_barrier | 1: | v_lshlrev_b32 v7, 2, v8 | ds_read_b32 v6, v7 offset:64 | WAIT | \
             {address} | v_add_u32 v8, 1, v8 | v_cmp_eq_u32 vcc, 0, v6 | \
             s_cbranch_vccz 1b | EXCHANGE | v_cmp_eq_u32 vcc, 0, v5 | s_cbranch_vccz 1b"
        )
    };
    is_clean(&probe("v_or_b32 v4, 64, v7"));
    is_clean(&probe("v_lshl_add_u32 v4, v8, 2, 64"));
    races(&probe("v_mov_b32 v4, 64"));
    is_clean(&probe("v_add_u32 v7, 64, v7").replace("v7", "v4"));
}

#[test]
fn a_lock_orders_its_sections_though_nobody_spins() {
    let section = "ds_write_b32 v4, v0 offset:4 | WAIT";
    let attempt = |then: &str| {
        format!(
            "s_barrier | v_mov_b32 v2, 1 | EXCHANGE | v_cmp_eq_u32 vcc, 0, v5 | \
             s_cbranch_vccz 1f | {then} | 1:"
        )
    };
    for unlock in ["ds_write_b32 v4, v3", "ds_and_b32 v4, v3"] {
        is_clean(&attempt(&format!("{section} | {unlock}")));
        races(&attempt(&format!("{unlock} | {section}")));
    }
}

#[test]
fn a_word_that_one_wave_spins_on_is_a_flag() {
    let hand_over = |first, second| {
        format!(
            "s_barrier | s_cmp_eq_u32 s4, 0 | s_cbranch_scc0 1f | {first} | {second} | s_endpgm | \
             1: | ds_read_b32 v6, v4 | WAIT | v_cmp_eq_u32 vcc, 0, v6 | s_cbranch_vccnz 1b | \
             ds_read_b32 v7, v4 offset:4 | WAIT"
        )
    };
    let write = "ds_write_b32 v4, v2 offset:4";
    is_clean(&hand_over(write, "EXCHANGE"));
    races(&hand_over("EXCHANGE", write));
}

#[test]
fn a_loop_may_load_what_its_swap_expects_in_each_round() {
    for (swap, load, add, compare) in [
        ("b32 v[8:8], v4, v6, v2", "b32 v6", "v_add_u32 v2, 1, v6", "u32 vcc, v8, v6"),
        (
            "b64 v[8:9], v4, v[6:7], v[2:3]",
            "b64 v[6:7]",
            "v_add_u32 v2, 1, v6 | v_add_u32 v3, 1, v7",
            "u64 vcc, v[8:9], v[6:7]",
        ),
    ] {
        let code = |barrier| {
            format!(
                "v_mov_b32 v4, 0 | v_mov_b32 v5, 0 | s_mov_b64 exec, 1 | ds_write_b64 v4, v[4:5] | \
                 s_waitcnt lgkmcnt(0) | {barrier} | 1: | ds_read_{load}, v4 | \
                 s_waitcnt lgkmcnt(0) | {add} | ds_cmpst_rtn_{swap} | s_waitcnt lgkmcnt(0) | \
                 v_cmp_ne_{compare} | s_cbranch_vccnz 1b"
            )
        };
        expect("gfx942", 3, &code(BARRIER), "clean");
        let verdict = Kernel::new("gfx942", 3, &code(NO_BARRIER)).verdict();
        assert!(verdict.contains("-after-"), "{swap}: {verdict}");
    }
}
