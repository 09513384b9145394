//! Branches, calls, tables in the file, and what stops a wave.

use crate::harness::{EVERY, GFX942, GFX1100, OLD};

#[test]
fn each_branch_tests_its_own_condition() {
    for target in EVERY {
        let set = |name, value| format!("s_mov_b{} {}, {value}", target.lanes, target.mask(name));
        for value in [0, 1] {
            for (setup, if_zero, if_set) in [
                (format!("s_cmp_eq_u32 {value}, 1"), "scc0", "scc1"),
                (set("vcc", value), "vccz", "vccnz"),
                (set("exec", value), "execz", "execnz"),
            ] {
                for (branch, is_taken) in [(if_zero, value == 0), (if_set, value == 1)] {
                    let code =
                        format!("{setup} | s_cbranch_{branch} over | s_mov_b32 s2, 1 | over:");
                    target.expect_in("s2", &code, |_| if is_taken { OLD } else { 1 });
                }
            }
        }
    }
}

#[test]
fn the_high_half_of_a_mask_counts_only_in_wave64() {
    let code = "s_mov_b32 vcc_lo, 0 | s_mov_b32 vcc_hi, 1 | s_cbranch_vccz over | s_mov_b32 s2, 1
        over:";
    GFX1100.expect_in("s2", code, |_| OLD);
    GFX1100.wave64().expect_in("s2", code, |_| 1);
}

#[test]
fn lanes_leave_a_loop_one_by_one() {
    let code = "v_mov_b32 v2, 0 | v_mov_b32 v3, 0
        round: | v_add_u32 v2, v2, v3 | v_add_u32 v3, 1, v3 | v_cmp_le_u32 vcc, v3, v0
        s_and_b64 exec, exec, vcc | s_cbranch_execnz round";
    GFX942.expect(code, |lane| lane * (lane + 1) / 2);
}

#[test]
fn a_long_branch_adds_a_distance_to_the_program_counter() {
    let code = "s_getpc_b64 s[8:9] | .Lhere:
        s_add_u32 s8, s8, (.Lfar-.Lhere)&4294967295 | s_addc_u32 s9, s9, (.Lfar-.Lhere)>>32
        s_setpc_b64 s[8:9] | v_mov_b32 v2, 1 | .Lfar:";
    GFX942.expect(code, |_| OLD);
}

/// Puts the address of `symbol` in `s[8:9]`, as compilers do.
fn address_of(symbol: &str) -> String {
    format!(
        "s_getpc_b64 s[8:9] | s_add_u32 s8, s8, {symbol}@rel32@lo+4
        s_addc_u32 s9, s9, {symbol}@rel32@hi+12"
    )
}

#[test]
fn a_call_returns_to_the_instruction_after_it() {
    let code = format!(
        "v_mov_b32 v2, v0 | {} | s_swappc_b64 s[30:31], s[8:9] | s_call_b64 s[30:31], twice
        s_branch end | twice: | v_add_u32 v2, v2, v2 | s_setpc_b64 s[30:31] | end:",
        address_of("twice")
    );
    GFX942.expect(&code, |lane| 4 * lane);
}

#[test]
fn a_table_in_the_file_can_be_loaded() {
    let code = format!(
        "{} | v_and_b32 v4, 12, v1 | global_load_dword v2, v4, s[8:9]
        .section .rodata,\"a\",@progbits | numbers: | .long 5 | .long 7 | .short 1 | .short 2
        .zero 4 | .size numbers, 16 | .text",
        address_of("numbers")
    );
    GFX942.expect(&code, |lane| [5, 7, 0x2_0001, 0][lane as usize % 4]);
}

#[test]
fn hints_change_nothing() {
    let hints = "s_nop 3 | s_setprio 1 | s_sleep 1 | s_delay_alu instid0(VALU_DEP_1) | s_clause 0x1
        buffer_gl0_inv | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)";
    GFX1100.expect(hints, |_| OLD);
}

#[test]
fn what_is_not_modelled_stops_the_wave() {
    for code in ["s_trap 2", "ds_append v2", "ds_gws_barrier v2 gds", "s_setpc_b64 s[6:7]"] {
        let ran = GFX942.try_run(1, code);
        assert_eq!(ran.stop().map(|(instruction, _)| instruction), Some(code));
    }
}
