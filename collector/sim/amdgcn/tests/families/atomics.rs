//! Atomics in LDS and in global memory.

use trace_formats::Strength;

use crate::harness::{GFX90A, GFX942, GFX1100, GFX1201, input, strided};
use crate::table::check;

/// The operation in LDS, that in global memory before gfx11 and from it on, the old value, the
/// operand and the new value.
const WORDS: &[([&str; 3], &str, &str, &str)] = &[
    (["add_u32", "add", "add_u32"], "-2", "5", "3"),
    (["sub_u32", "sub", "sub_u32"], "2", "5", "-3"),
    (["min_i32", "smin", "min_i32"], "5", "-1", "-1"),
    (["min_u32", "umin", "min_u32"], "5", "-1", "5"),
    (["max_i32", "smax", "max_i32"], "5", "-1", "5"),
    (["max_u32", "umax", "max_u32"], "5", "-1", "-1"),
    (["and_b32", "and", "and_b32"], "12", "10", "8"),
    (["or_b32", "or", "or_b32"], "12", "10", "14"),
    (["xor_b32", "xor", "xor_b32"], "12", "10", "6"),
    (["inc_u32", "inc", "inc_u32"], "4", "5", "5"),
    (["inc_u32", "inc", "inc_u32"], "5", "5", "0"),
    (["dec_u32", "dec", "dec_u32"], "5", "5", "4"),
    (["dec_u32", "dec", "dec_u32"], "0", "5", "5"),
    (["dec_u32", "dec", "dec_u32"], "9", "5", "5"),
    (["add_f32", "add_f32", "add_f32"], "1.5", "2.0", "3.5"),
];

#[test]
fn lds_atomics_store_the_new_value_and_may_return_the_old() {
    for ([operation, ..], old, operand, new) in WORDS {
        let returning = operation.replace('_', "_rtn_");
        let store = format!("ds_write_b32 v1, v({old}) offset:8");
        let load = "ds_read_b32 v2, v1 offset:8";
        check(&format!(
            "[gfx942 gfx1100]
            {store} | ds_{operation} v1, v({operand}) offset:8 | {load} => {new}
            {store} | ds_{returning} v3, v1, v({operand}) offset:8 | {load} => {new} v3={old}"
        ));
    }
}

#[test]
fn global_atomics_store_the_new_value_and_may_return_the_old() {
    for (target, returns) in
        [(GFX90A, "glc"), (GFX942, "sc0"), (GFX1100, "glc"), (GFX1201, "th:TH_ATOMIC_RETURN")]
    {
        let word = target.spell("dword", "b32");
        for ([_, older, newer], old, operand, new) in WORDS {
            let store = format!("global_store_{word} v1, v({old}), s[6:7]");
            let atomic = format!("global_atomic_{}", target.spell(older, newer));
            let operands = format!("v1, v({operand}), s[6:7]");
            let load = format!("global_load_{word} v2, v1, s[6:7]");
            check(&format!(
                "[{}]
                {store} | {atomic} {operands} | {load} => {new}
                {store} | {atomic} v3, {operands} {returns} | {load} => {new} v3={old}",
                target.name
            ));
        }
    }
}

/// `ds_cmpst` takes the expected value first. `ds_cmpstore` and `cmpswap` take the new one first.
#[test]
fn exchanges_and_the_rarer_lds_operations() {
    let rows = |target: &str, rows: &[(&str, &str)]| {
        for (atomic, results) in rows {
            // An exchanged word is a flag, whose reads are not recorded. It must not lie at an
            // address that is also a result.
            let start = "v_or_b32 v1, 0x400, v1 | ds_write_b32 v1, v(12)";
            let code = format!("{start} | {atomic} | ds_read_b32 v2, v1");
            check(&format!("[{target}]\n{code} => {results}"));
        }
    };
    rows(
        "gfx942",
        &[
            ("ds_wrxchg_rtn_b32 v3, v1, v(9)", "9 v3=12"),
            ("ds_cmpst_rtn_b32 v3, v1, v(12), v(9)", "9 v3=12"),
            ("ds_cmpst_rtn_b32 v3, v1, v(9), v(12)", "12 v3=12"),
            ("ds_cmpst_b32 v1, v(12), v(9)", "9"),
            ("ds_rsub_u32 v1, v(20)", "8"),
            ("ds_mskor_b32 v1, v(6), v(3)", "11"),
            ("ds_min_f32 v1, v(-1.0)", "-1.0"),
            ("ds_max_f32 v1, v(2.0)", "2.0"),
        ],
    );
    rows(
        "gfx1100",
        &[
            ("ds_storexchg_rtn_b32 v3, v1, v(9)", "9 v3=12"),
            ("ds_cmpstore_rtn_b32 v3, v1, v(9), v(12)", "9 v3=12"),
            ("ds_cmpstore_rtn_b32 v3, v1, v(7), v(9)", "12 v3=12"),
        ],
    );
}

#[test]
fn global_exchanges() {
    for (atomic, new) in [
        ("swap v3, v1, v(9)", 9),
        ("cmpswap v3, v1, vv(0xc00000009)", 9),
        ("cmpswap v3, v1, vv(0x900000007)", 12),
    ] {
        check(&format!(
            "[gfx942]
            global_store_dword v1, v(12), s[6:7] | global_atomic_{atomic}, s[6:7] sc0 | \
            global_load_dword v2, v1, s[6:7] => {new} v3=12"
        ));
    }
}

#[test]
fn a_wide_atomic_works_on_all_64_bits() {
    for (lds, global, operand, new) in [
        ("add_u64", "add_x2", "1", "0x200000000"),
        ("min_i64", "smin_x2", "-4294967296", "-4294967296"),
        ("max_i64", "smax_x2", "0x200000000", "0x200000000"),
        ("min_u64", "umin_x2", "0x200000000", "0x1ffffffff"),
    ] {
        check(&format!(
            "[gfx942]
            v_lshlrev_b32 v1, 3, v0 | ds_write_b64 v1, vv(0x1ffffffff) | \
            ds_{lds} v1, vv({operand}) | ds_read_b64 v[2:3], v1 => {new}
            v_lshlrev_b32 v1, 3, v0 | global_store_dwordx2 v1, vv(0x1ffffffff), s[6:7] | \
            global_atomic_{global} v1, vv({operand}), s[6:7] | \
            global_load_dwordx2 v[2:3], v1, s[6:7] => {new}"
        ));
    }
}

#[test]
fn flat_and_buffer_atomics_reach_their_memory() {
    let flat = "ds_write_b32 v1, v0 | s_mov_b64 s[8:9], src_shared_base | v_mov_b32 v4, v1
        v_mov_b32 v5, s9 | flat_atomic_add v[4:5], v1 | s_waitcnt vmcnt(0) lgkmcnt(0)
        ds_read_b32 v2, v1";
    assert_eq!(GFX942.run(flat).writes("flat_atomic"), [0..256]);
    GFX942.expect(flat, |lane| 5 * lane);
    let buffer = "s_mov_b64 s[8:9], s[4:5] | s_mov_b32 s10, 16 | s_mov_b32 s11, 0x20000
        buffer_atomic_add v1, v1, s[8:11], 0 offen | global_load_dword v2, v1, s[4:5]";
    GFX942.expect(buffer, |lane| input(lane) + if lane < 4 { 4 * lane } else { 0 });
}

#[test]
fn every_thread_draws_another_ticket() {
    let code = "v_mov_b32 v4, 0 | v_mov_b32 v5, 1 | ds_write_b32 v4, v4 | s_waitcnt lgkmcnt(0)
        s_barrier | ds_add_rtn_u32 v2, v4, v5";
    let mut tickets = GFX942.values(2, code, "v2").unwrap().unwrap();
    tickets.sort_unstable();
    assert_eq!(tickets, (0..128).collect::<Vec<_>>());
}

#[test]
fn an_lds_atomic_is_an_atomic_write_of_its_width() {
    for (atomic, bytes) in [
        ("ds_add_u32 v4, v2", 4),
        ("ds_pk_add_f16 v4, v2", 4),
        ("ds_add_u64 v4, v[2:3]", 8),
        ("ds_add_f64 v4, v[2:3]", 8),
    ] {
        let ran = GFX942.run(&format!("v_lshlrev_b32 v4, 4, v0 | {atomic} offset:32"));
        assert_eq!(ran.writes(atomic), strided(32, 64, 16, bytes), "{atomic}");
        assert!(matches!(ran.accesses(0, atomic)[0].strength, Strength::Atomic(_)), "{atomic}");
    }
}
