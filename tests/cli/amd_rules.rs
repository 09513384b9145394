//! Counters, descriptors, modes and wait states, each as its ISA guide has it.

use crate::amd_kernel::{Kernel, expect, expect_repaired};

const HAZARD: &str = "register-hazard";
/// Puts `data` in `s[4:5]` and in `v[2:3]`, `table` in `s[6:7]`, and `4 * lane` in `v1`.
const POINTERS: &str = "s_load_dwordx4 s[4:7], s[0:1], 0 | v_lshlrev_b32 v1, 2, v0 | \
                        s_waitcnt lgkmcnt(0) | v_mov_b32 v2, s4 | v_mov_b32 v3, s5";

#[test]
fn a_flat_access_counts_as_its_generation_has_it() {
    let after_lds = format!(
        "{POINTERS} | ds_read_b32 v4, v1 | flat_load_dword v5, v[2:3] | s_waitcnt lgkmcnt(1) | \
         v_mov_b32 v6, v4"
    );
    expect("gfx1100", 1, &after_lds, "clean");
    expect("gfx942", 1, &after_lds, HAZARD);
    let partial = |second| {
        format!(
            "{POINTERS} | global_load_dword v4, v[2:3], off | {second} | s_waitcnt vmcnt(1) | \
             v_mov_b32 v6, v4"
        )
    };
    expect("gfx942", 1, &partial("flat_load_dword v5, v[2:3]"), HAZARD);
    expect("gfx942", 1, &partial("global_load_dword v5, v[2:3], off"), "clean");
}

#[test]
fn two_loads_into_one_register_are_ordered_only_before_gfx12() {
    let twice = |load| format!("{POINTERS} | {load} | {load}");
    expect("gfx1100", 1, &twice("global_load_dword v4, v[2:3], off"), "clean");
    expect("gfx1201", 1, &twice("global_load_dword v4, v[2:3], off"), HAZARD);
    expect("gfx1100", 1, &twice("flat_load_dword v4, v[2:3]"), HAZARD);
    expect("gfx942", 1, "s_load_dword s4, s[0:1], 4 | s_load_dword s4, s[0:1], 4", "clean");
    expect("gfx942", 1, "s_load_dword s4, s[0:1], 4 | s_load_dword s4, s[0:1], 12", HAZARD);
}

#[test]
fn waits_count_as_the_guides_say() {
    let read = |wait| format!("s_mov_b32 s4, 1 | ds_read_b32 v1, v0 | {wait} | v_mov_b32 v2, v1");
    expect("gfx1030", 1, &read("s_waitcnt_lgkmcnt s4, 0"), HAZARD);
    expect("gfx1030", 1, &read("s_waitcnt_lgkmcnt null, 0"), "clean");
    expect("gfx1201", 1, &read("s_waitcnt vmcnt(3)"), "clean");
    let full = ".rept 14 | ds_read_b32 v3, v0 | .endr | <>";
    expect_repaired("gfx942", 1, &read(full), "s_load_dword s5, s[0:1], 0", HAZARD);
    let half = "ds_read_u16_d16_hi v1, v0 | v_add_u16 v2, v1, v1";
    expect("gfx942", 1, half, HAZARD);
    expect("gfx942:sramecc-", 1, half, "clean");
    expect_repaired(
        "gfx1201",
        2,
        "s_barrier_signal -1 | <>",
        "s_barrier_wait -1",
        "barrier-misuse",
    );
}

#[test]
fn a_buffers_descriptor_decides_what_its_lanes_load() {
    // Lane 1 loads 4 if it is in range, and else 0. The wave traps unless it gets `wanted`.
    let loads = |target, words: &str, operands, wanted: u32| {
        let code = format!(
            "{POINTERS} | s_mov_b64 s[8:9], s[6:7] | {words} | buffer_load_dword v4, {operands} | \
             s_waitcnt vmcnt(0) | \
             v_readlane_b32 s12, v4, 1 | s_cmp_eq_u32 s12, {wanted} | s_cbranch_scc1 1 | s_trap 2"
        );
        expect(target, 1, &code, "clean");
    };
    let sized = |size: u32, flags: u32| format!("s_mov_b32 s10, {size} | s_mov_b32 s11, {flags}");
    loads("gfx942", &sized(12, 0x20000), "v1, s[8:11], 4 offen", 8);
    loads("gfx942", &sized(8, 0x20000), "v1, s[8:11], 4 offen", 0);
    loads(
        "gfx942",
        &format!("s_bitset1_b32 s9, 19 | {}", sized(64, 1 << 23)),
        "off, s[8:11], 0",
        8,
    );
    loads("gfx1100", &sized(1, 2 << 28), "v1, s[8:11], 0 offen", 4);
    loads("gfx1100", &sized(1, 3 << 28), "v1, s[8:11], 0 offen", 0);
    loads(
        "gfx1250",
        &format!("s_bitset1_b32 s9, 28 | {}", sized(0, 0)),
        "v1, s[8:11], null offen",
        4,
    );
}

#[test]
fn modes_change_what_later_instructions_do() {
    let write = "v_and_b32 v1, 63, v0 | v_lshlrev_b32 v1, 2, v1 | <> | ds_write_b32 v1, v0 | \
        s_setvskip 0, 0";
    expect_repaired("gfx942", 2, write, "s_setvskip 2, 1", "write-after-write");
    let indexed = |index| {
        format!(
            "ds_read_b32 v6, v0 | s_mov_b32 s4, {index} | s_set_gpr_idx_on s4, gpr_idx(SRC0) | \
             v_pk_mul_f32 v[8:9], v[2:3], v[0:1] | s_set_gpr_idx_off"
        )
    };
    expect("gfx942", 1, &indexed(2), "clean");
    expect("gfx942", 1, &indexed(4), HAZARD);
}

#[test]
fn a_scalar_atomic_returns_the_old_word() {
    let code = format!(
        "{POINTERS} | s_mov_b32 s8, 5 | s_store_dword s8, s[6:7], 0 | s_waitcnt lgkmcnt(0) | \
         s_atomic_inc s8, s[6:7], 0 glc | <> | s_cmp_eq_u32 s8, 5 | s_cbranch_scc1 1 | s_trap 2"
    );
    expect_repaired("gfx942", 1, &code, "s_waitcnt lgkmcnt(0)", HAZARD);
}

/// `later` needs exactly `states` wait states after `earlier`.
#[track_caller]
fn needs(target: &str, earlier: &str, states: u32, later: &str) {
    let filler = if target.starts_with("gfx9") { "s_nop 0" } else { "v_nop" };
    let code = format!(
        "{POINTERS} | s_nop 7 | {earlier} | .rept {states} - 1 | {filler} | .endr | <> | {later}"
    );
    expect_repaired(target, 1, &code, filler, HAZARD);
}

#[test]
fn a_product_needs_the_wait_states_of_its_passes() {
    let product = "v_mfma_f32_16x16x16_f16 v[8:11], v[2:3], v[2:3], v[12:15]";
    needs("gfx942", product, 7, "v_mov_b32 v4, v9");
    needs("gfx950", product, 8, "ds_write_b32 v1, v9");
    needs("gfx942", product, 5, "v_mfma_f32_16x16x16_f16 v[16:19], v[2:3], v[2:3], v[10:13]");
    needs("gfx942", product, 3, "v_mov_b32 v12, 0");
    needs("gfx942", "v_mov_b32 v2, 0", 2, product);
    needs(
        "gfx90a",
        "v_mfma_f32_32x32x8f16 a[0:15], v[2:3], v[2:3], 0",
        19,
        "v_accvgpr_read_b32 v4, a3",
    );
    needs("gfx942", "v_mfma_f64_16x16x4_f64 v[8:15], v[2:3], v[2:3], 0", 11, "v_mov_b32 v4, v9");
    let accumulates = "v_mfma_f32_16x16x16_f16 v[8:11], v[2:3], v[2:3], v[8:11]";
    expect("gfx942", 1, &format!("{accumulates} | {accumulates}"), "clean");
    let wmma = |to, from| {
        format!("v_wmma_f32_16x16x16_f16 v[{to}:{to}+7], v[{from}:{from}+7], v[8:15], 0")
    };
    needs("gfx1100", &wmma(16, 8), 1, &wmma(24, 16));
    needs(
        "gfx1250",
        "v_wmma_f32_16x16x32_f16 v[16:23], v[8:15], v[8:15], 0",
        4,
        "v_mov_b32 v4, v16",
    );
}

#[test]
fn other_instructions_need_theirs() {
    needs("gfx900", "v_readfirstlane_b32 s4, v2", 5, "global_load_dword v4, v1, s[4:5]");
    needs("gfx900", "v_mov_b32 v4, v0", 2, "v_mov_b32 v5, v4 row_shl:1");
    needs("gfx900", "v_readfirstlane_b32 s8, v0", 4, "v_readlane_b32 s9, v0, s8");
    needs("gfx900", "v_cmp_eq_u32 vcc, v0, v0", 4, "v_div_fmas_f32 v4, v0, v0, v0");
}

#[test]
fn a_swap_of_lanes_is_taken_to_last_a_wait_state_more() {
    let severity = |between| {
        let code =
            format!("v_permlane32_swap_b32 v4, v6 | {between} | v_permlane16_swap_b32 v8, v4");
        Kernel::new("gfx950", 1, &code).report(&[])["findings"][0]["severity"].clone()
    };
    assert_eq!(severity("s_nop 0"), "error");
    assert_eq!(severity("v_permlane32_swap_b32 v5, v7"), "warning");
    assert!(severity("s_nop 1").is_null());
}

#[test]
fn more_lds_than_the_target_has_is_refused() {
    for bytes in [65_537_u64, 1 << 32] {
        let mut kernel = Kernel::new("gfx942", 1, "s_nop 0");
        let field = format!(".amdhsa_group_segment_fixed_size {bytes}\n.end_amdhsa_kernel");
        kernel.text = kernel.text.replace(".end_amdhsa_kernel", &field);
        assert!(kernel.error().contains("more LDS than the 65536 bytes"), "{bytes}");
    }
}

#[test]
fn wait_states_are_counted_on_the_way_that_a_wave_takes() {
    let code = |taken| {
        format!(
            "s_cmp_eq_u32 {taken}, 1 | v_mfma_f32_32x32x8_f16 v[8:23], v[2:3], v[2:3], 0 | \
             s_cbranch_scc1 1f | s_nop 9 | 1: | v_mov_b32 v4, v9"
        )
    };
    expect("gfx942", 1, &code(0), "clean");
    expect("gfx942", 1, &code(1), HAZARD);
}

#[test]
fn the_help_names_the_wait_and_the_weakest_count() {
    let code = |count: u32| {
        format!(
            "{POINTERS} | v_readfirstlane_b32 s8, v1 | s_mov_b32 m0, s8 | v_xor_b32 v4, 256, v1 | \
             s_nop 0 | \
             global_load_lds_dword v1, s[4:5] | .irp at, 1024, 2048 | \
             global_load_lds_dword v1, s[4:5] offset:\\at | .endr | \
             s_waitcnt vmcnt({count}) | s_barrier | ds_read_b32 v5, v4"
        )
    };
    expect("gfx942", 2, &code(2), "clean");
    let finding = &Kernel::new("gfx942", 2, &code(3)).report(&[])["findings"][0];
    assert_eq!(
        finding["help"],
        "`s_waitcnt vmcnt(3)` at line 16 is too weak; `s_waitcnt vmcnt(2)` there suffices"
    );
    assert!(finding["slack"].as_i64().unwrap() < 0);
}

#[test]
fn findings_are_ranked_by_slack_and_a_threshold_softens_them() {
    let code = "ds_read_b32 v1, v0 | ds_read_b32 v2, v0 | .rept 30 | s_nop 0 | .endr | \
        v_mov_b32 v3, v1 | \
                s_waitcnt lgkmcnt(0) | s_barrier | ds_read_b32 v4, v0 | v_mov_b32 v3, v4";
    let kernel = Kernel::new("gfx942", 1, code);
    let summary = |options| {
        let report = kernel.report(options);
        let each = |it: &serde_json::Value| {
            format!("{} {} {}", it["severity"], it["grade"], it["slack"]).replace('"', "")
        };
        Vec::from_iter(report["findings"].as_array().unwrap().iter().map(each))
    };
    assert_eq!(summary(&[]), ["error observed -64", "error possible 60"]);
    assert_eq!(summary(&["--warn-slack", "60"]), ["error observed -64", "warning possible 60"]);
    assert_eq!(
        kernel.report(&[])["findings"][1]["help"],
        "add `s_waitcnt lgkmcnt(1)` before line 8"
    );
}

#[test]
fn a_value_that_nothing_wrote_is_reported_where_it_is_used() {
    // Only the first 32 lanes find their word written.
    let warns = |uses: &str| {
        let code = format!(
            "{POINTERS} | v_and_b32 v4, 127, v1 | v_mov_b32 v6, 0 | ds_write_b32 v4, v6 | \
             ds_read_b32 v5, v1 | s_waitcnt lgkmcnt(0) | v_cmp_gt_u32 vcc, 32, v0 | {uses}"
        );
        let report = Kernel::new("gfx942", 1, &code).report(&[]);
        report["findings"].as_array().unwrap().iter().any(|it| it["kind"] == "uninit-read")
    };
    let store = "global_store_dword v1, v5, s[4:5]";
    assert!(warns(store));
    assert!(warns(&format!("v_add_f32 v5, 1.0, v5 | {store}")));
    assert!(warns("global_load_dword v7, v5, s[4:5]"));
    assert!(warns("v_cmp_eq_u32 vcc, 1, v5 | s_cbranch_vccz 1 | s_nop 0"));
    assert!(warns(&format!("v_cmpx_eq_u32 vcc, 1, v5 | v_mov_b32 v5, 0 | {store}")));
    assert!(warns("ds_add_u32 v1, v0"));
    assert!(!warns("ds_add_u32 v4, v0"));
    assert!(!warns("v_add_f32 v5, 1.0, v5"));
    assert!(!warns(&format!("v_mov_b32 v5, 0 | {store}")));
    assert!(!warns(&format!("s_mov_b64 exec, vcc | {store}")));
    assert!(!warns(&format!("v_cndmask_b32 v5, 0, v5, vcc | {store}")));
    assert!(warns(&format!("v_cndmask_b32 v5, v5, v6, vcc | {store}")));
    let buffer = |bytes| {
        format!(
            "s_mov_b32 s6, {bytes} | s_mov_b32 s7, 0x20000 | \
             buffer_store_dword v5, v1, s[4:7], 0 offen"
        )
    };
    assert!(warns(&buffer(256)) && !warns(&buffer(128)));
}

#[test]
fn a_load_seeds_a_compare_and_swap_though_half_of_a_register_keeps_it() {
    let add = "s_load_dwordx4 s[4:7], s[0:1], 0 | v_mov_b32 v4, 0 | s_waitcnt lgkmcnt(0) | \
               global_load_dword v3, v4, s[6:7] | \
               1: | s_waitcnt vmcnt(0) | v_add_u32 v2, 1, v3 | \
               global_atomic_cmpswap v5, v4, v[2:3], s[6:7] sc0 | s_waitcnt vmcnt(0) | \
               v_cmp_ne_u32 vcc, v5, v3 | v_mov_b32 v3, v5 | s_mov_b64 exec, vcc | \
               s_cbranch_execnz 1b | s_mov_b64 exec, -1 | v_lshlrev_b32 v1, 2, v0 | \
               v_mov_b32_sdwa v2, v0 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE src0_sel:WORD_0 | \
               s_nop 0 | global_store_short v1, v2, s[4:5]";
    let report = Kernel::new("gfx942", 2, add).report(&[]);
    assert!(report["verdict"] == "clean" && report["findings"][0].is_null(), "{report:#}");
}

#[test]
fn a_word_of_lds_that_a_loop_of_swaps_computes_is_checked() {
    let swaps = [
        ("gfx942", "ds_cmpst_rtn_b32 v5, v4, v3, v2", "vcc"),
        ("gfx1100", "ds_cmpstore_rtn_b32 v5, v4, v2, v3", "vcc_lo"),
    ];
    for (target, swap, vcc) in swaps {
        let code = |[before, after]: [&str; 2]| {
            format!(
                "v_mov_b32 v4, 0 | v_readfirstlane_b32 s4, v0 | s_mov_b64 exec, 1 | \
                 s_cmp_eq_u32 s4, 0 | s_cbranch_scc0 1f | ds_write_b32 v4, v4 | \
                 1: | s_waitcnt lgkmcnt(0) | {before} | ds_read_b32 v3, v4 | \
                 2: | s_waitcnt lgkmcnt(0) | v_add_f32 v2, 1.0, v3 | {swap} | \
                 s_waitcnt lgkmcnt(0) | v_cmp_ne_u32 {vcc}, v5, v3 | v_mov_b32 v3, v5 | \
                 s_cbranch_vccnz 2b | {after} | ds_read_b32 v6, v4 | s_waitcnt lgkmcnt(0)"
            )
        };
        expect(target, 2, &code(["s_barrier"; 2]), "clean");
        for barriers in [["s_nop 0", "s_barrier"], ["s_barrier", "s_nop 0"]] {
            let verdict = Kernel::new(target, 2, &code(barriers)).verdict();
            assert!(verdict.contains("-after-"), "{target} {barriers:?}: {verdict}");
        }
    }
}
