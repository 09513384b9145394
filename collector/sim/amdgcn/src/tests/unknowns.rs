use super::*;

/// Runs `code` with unknown data in `v3`, and `v1` the lane's number.
fn after_load(code: &str) -> Result<Vec<u32>, String> {
    v1(
        "gfx942",
        &format!(
            "{POINTERS} | global_load_dword v3, v2, s[4:5] | v_mov_b32 v1, v0 | \
             s_waitcnt vmcnt(0) | {code}"
        ),
    )
}

const IF: &str = "v_cmp_lt_f32 vcc, 0, v3 | s_and_saveexec_b64 s[8:9], vcc";
const END: &str = "end: s_or_b64 exec, exec, s[8:9]";

#[test]
fn an_unknown_that_matters_names_its_buffer() {
    for code in [
        "v_and_b32 v1, 63, v3".into(),
        format!("{IF} | ds_write_b32 v2, v2 | {END}"),
        format!("{IF} | s_cbranch_execz end | s_barrier | {END}"),
        format!("{IF} | v_mov_b32 v1, 0 | {END}"),
        "v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccz end | ds_write_b32 v2, v2 | end:".into(),
        "v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccz end | v_mov_b32 v1, 0 | end:".into(),
        "v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccnz end | v_mov_b32 v1, 0 | end:".into(),
        "v_mov_b32 v4, v3 | flat_load_dword v5, v[3:4]".into(),
    ] {
        assert!(after_load(&code).is_err_and(|reason| reason.contains("`data`")), "{code}");
    }
}

#[test]
fn a_branch_over_nothing_checked_is_followed() {
    let otherwise = "s_xor_b64 s[8:9], exec, s[8:9] | v_mov_b32 v4, 1 | \
                     s_or_saveexec_b64 s[8:9], s[8:9] | s_xor_b64 exec, exec, s[8:9]";
    let again = "v_cmp_lt_f32 vcc, 0, v3 | s_or_b64 s[8:9], vcc, s[8:9] | \
                 s_andn2_b64 exec, exec, s[8:9] | s_cbranch_execnz top";
    for code in [
        format!(
            "{IF} | s_cbranch_execz end | v_sqrt_f32 v3, v3 | \
             global_store_dword v2, v3, s[4:5] | {END}"
        ),
        format!("{IF} | {otherwise} | v_mov_b32 v4, 2 | {END}"),
        format!("s_mov_b64 s[8:9], 0 | top: v_mul_f32 v3, v3, v3 | {again} | {END}"),
        "top: v_mul_f32 v3, v3, v3 | v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccnz top".into(),
    ] {
        assert_eq!(after_load(&code), Ok((0..64).collect()), "{code}");
    }
}

/// Whether word `index` of `table` is known after `body` has or has not run, whichever way the
/// stand-ins go. Its address is in `v[6:7]`, and `v5` is 0.
fn is_known_after(body: &str, index: u32) -> [bool; 2] {
    ["s_cbranch_vccz", "s_cbranch_vccnz"].map(|branch| {
        let code = format!(
            "v_mov_b32 v5, 0 | v_mov_b64 v[6:7], s[6:7] | v_cmp_lt_f32 vcc, 0, v3 | \
             {branch} end | {body} | end: v_mov_b32 v5, {index} * 4 | \
             global_load_dword v1, v5, s[6:7] | s_waitcnt 0"
        );
        after_load(&code).is_ok()
    })
}

#[test]
fn what_a_skipped_store_could_have_written_is_unknown() {
    for store in [
        "global_store_dword v5, v5, s[6:7]",
        "global_store_byte v[6:7], v5, off offset:1",
        "global_atomic_add v5, v0, s[6:7]",
        "v_mov_b32 v4, 0 | global_store_dword v4, v5, s[6:7]",
        "v_mov_b64 v[8:9], s[6:7] | global_store_dword v[8:9], v5, off",
        "s_mov_b64 s[8:9], s[6:7] | s_mov_b64 s[10:11], 64 | \
         buffer_store_dword v5, off, s[8:11], 0",
    ] {
        assert_eq!(is_known_after(store, 0), [false; 2], "{store}");
    }
}

#[test]
fn what_it_could_not_have_written_stays_known() {
    assert_eq!(is_known_after("global_store_dword v5, v5, s[6:7]", 1), [true; 2]);
    assert_eq!(is_known_after("v_mov_b32 v4, 0 | global_store_dword v4, v5, s[4:5]", 0), [true; 2]);
}

#[test]
fn a_loop_that_is_left_early_could_have_stored_further() {
    let body = "global_store_dword v5, v5, s[6:7] | v_add_u32 v5, 4, v5 | v_cmp_lt_f32 vcc, 0, v3";
    for latch in [
        "s_cbranch_vccnz top".into(),
        format!(
            "s_or_b64 s[8:9], vcc, s[8:9] | s_andn2_b64 exec, exec, s[8:9] | \
                 s_cbranch_execnz top | {END}"
        ),
    ] {
        let code = format!(
            "v_mov_b32 v5, 0 | s_mov_b64 s[8:9], 0 | top: {body} | {latch} | \
             global_load_dword v1, v2, s[6:7] offset:400 | s_waitcnt 0"
        );
        assert!(after_load(&code).is_err_and(|reason| reason.contains("`table`")), "{latch}");
    }
}

#[test]
fn a_read_that_unknown_data_decides_is_recorded_in_every_lane() {
    let load = format!("{POINTERS} | global_load_dword v3, v2, s[4:5] | s_waitcnt vmcnt(0)");
    let read = "v_add_u32 v4, 8, v2 | ds_read_b32 v5, v4";
    for code in [
        format!("{IF} | s_cbranch_execz end | {read} | {END}"),
        format!("v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccz end | {read} | end:"),
        format!("v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccnz end | {read} | end:"),
    ] {
        let trace = Trace::wave("gfx942", &format!("{load} | {code}"));
        assert_eq!(trace.stop(), None, "{code}");
        assert_eq!(
            addresses(trace.accesses(0)[0]),
            (0..64).map(|lane| 4 * lane + 8).collect::<Vec<_>>()
        );
    }
    let both = format!(
        "v_cmp_lt_f32 vcc, 0, v3 | s_cbranch_vccz other | {read} | s_branch end | \
         other: {read} | end:"
    );
    assert!(after_load(&both).is_err());
}

#[test]
fn a_compare_and_swap_that_may_not_run_is_followed_unless_it_takes_a_lock() {
    let swap = |new| {
        after_load(&format!("{IF} | v_mov_b32 v4, 0 | ds_cmpst_rtn_b32 v5, v4, v4, {new} | {END}"))
    };
    assert!(swap("v3").is_ok());
    assert!(swap("v0").is_err());
}

#[test]
fn what_is_not_modelled_is_never_skipped() {
    assert!(after_load("v_sat_pk_u8_i16 v1, v0").unwrap_err().contains("does not compute"));
    assert!(after_load("v_add_u32 v1, v0, v0 future:1").unwrap_err().contains("does not compute"));
    assert!(after_load("v_sat_pk_u8_i16 v5, v0").is_ok());
    for code in [
        "v_future_b32 v5, v0",
        "ds_future_b32 v2, v2",
        "s_barrier_signal 3",
        "ds_write_b32 v2, v2 gds",
        ".long 0xffffffff",
    ] {
        assert_eq!(after_load(code).unwrap_err(), "this instruction is not modelled", "{code}");
    }
}

#[test]
fn digests_tell_a_replicated_store_from_a_race() {
    let digests = |address: &str| {
        let store = "s_waitcnt vmcnt(0) | v_exp_f32 v3, v3 | v_mov_b32 v1, 0 | ds_write_b32 v1, v3";
        Trace::new(
            "gfx942",
            128,
            &format!(
                "{POINTERS} | v_mov_b32 v2, {address} | global_load_dword v3, v2, s[4:5] | {store}"
            ),
        )
        .digests
    };
    let same = digests("8");
    let different = digests("v2");
    assert!(same[0] == same[1] && same[0][0] != 0);
    assert_ne!(different[0], different[1]);
}
