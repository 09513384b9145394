//! Correct code that must stay quiet, each beside the nearest code that must not.

use serde_json::{Value, json};

use crate::launch_keys::{HEAD, amdgcn};
use crate::support::{Scratch, findings};

/// The findings of a block of `threads`, as `error[kind]`, under either detector. `data` is the
/// launch file's description of the kernel's one buffer.
fn check(name: &str, text: &str, threads: u32, data: Option<Value>) -> Vec<String> {
    let scratch = Scratch::new();
    let launch = json!({"grid": [1], "block": [threads], "args": Vec::from_iter(data)});
    scratch.write(name, text).write("k.launch.json", launch.to_string());
    let [fast, plain] = [&[][..], &["--plain"]].map(|options| {
        let ran = scratch.run(&[&["--format", "json", name], options].concat());
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
        let head = |it: &Value| format!("{}[{}]", it["severity"], it["kind"]).replace('"', "");
        Vec::from_iter(findings(&ran.json()).iter().map(head))
    });
    assert_eq!(fast, plain);
    fast
}

fn unknown_data() -> Value {
    json!({"type": "ptr", "bytes": 4096})
}

/// `t` is the thread, `own` the address of its word of `tile`, and `cell` that of its word of data.
fn ptx_on(data: Value, threads: u32, body: &str) -> Vec<String> {
    let text = format!(
        "{HEAD}.entry k(.param .u64 data) {{
            .shared .align 16 .b8 tile[1024];
            .reg .b32 t, own, far, r<8>; .reg .f32 f<8>; .reg .b64 cell; .reg .pred p;
            mov.u32 t, %tid.x; mov.u32 own, tile; mad.lo.u32 own, t, 4, own;
            ld.param.u64 cell, [data]; mad.wide.u32 cell, t, 4, cell;
            {body}
            ret;
        }}"
    );
    check("k.ptx", &text, threads, Some(data))
}

fn ptx(threads: u32, body: &str) -> Vec<String> {
    ptx_on(unknown_data(), threads, body)
}

/// `v0` is the thread and `v1` the address of its word.
fn amd(threads: u32, code: &str) -> Vec<String> {
    let code = format!("v_lshlrev_b32 v1, 2, v0 | {code} | s_waitcnt lgkmcnt(0)");
    check("k.s", &amdgcn(&code, "", &[], ""), threads, None)
}

const QUIET: [&str; 0] = [];

#[track_caller]
fn assert_one_race(found: &[String]) {
    assert!(
        matches!(found, [it] if it.starts_with("error[") && it.contains("-after-")),
        "{found:?}"
    );
}

#[test]
fn a_lane_that_drops_what_it_loads_does_not_race() {
    // Warp 1 loads the words that warp 0 stores; warp 0 loads words that stay as they are.
    let body = |keeps: &str| {
        format!(
            "st.shared.u32 [own], 0; bar.sync 0; setp.lt.u32 p, t, 32; @p st.shared.u32 [own], t;
            xor.b32 far, own, 128; ld.shared.u32 r0, [far];
            setp.{keeps}.u32 p, t, 32; selp.u32 r1, r0, 0, p; st.global.u32 [cell], r1;"
        )
    };
    assert_eq!(ptx(64, &body("lt")), QUIET);
    assert_one_race(&ptx(64, &body("le")));
}

#[test]
fn a_use_on_another_path_of_the_same_register_is_no_use_of_the_load() {
    let body = "setp.eq.u32 p, t, 0; @p bra first; ld.shared.u32 r0, [tile]; bra join;
        first: mov.u32 r0, 7; st.shared.u32 [tile], r0;
        join: selp.u32 r1, r0, 0, p; st.global.u32 [cell], r1;";
    assert_eq!(ptx(64, body), QUIET);
    assert!(ptx(64, &body.replace("r0, 0, p", "0, r0, p")).iter().any(|it| it.contains("error[")));
}

#[test]
fn an_amd_lane_that_drops_what_it_loads_does_not_race() {
    let code = |keeps: u32| {
        format!(
            "v_cmp_gt_u32 vcc, 64, v0 | s_and_saveexec_b64 s[2:3], vcc | ds_write_b32 v1, v0 \
             | s_mov_b64 exec, s[2:3] | v_xor_b32 v2, 0x100, v1 | ds_read_b32 v3, v2 \
             | v_cmp_gt_u32 vcc, {keeps}, v0 | s_waitcnt lgkmcnt(0) | s_nop 0 \
             | v_cndmask_b32 v4, 0, v3, vcc | s_barrier | ds_write_b32 v1, v4"
        )
    };
    assert_eq!(amd(128, &code(64)), QUIET);
    assert_one_race(&amd(128, &code(65)));
}

#[test]
fn only_the_used_elements_of_a_vector_are_read() {
    let body = |uses: &str| {
        format!(
            "st.shared.u32 [own], 0; bar.sync 0;
            setp.eq.u32 p, t, 32; @p st.shared.u32 [tile+12], t;
            ld.shared.v4.u32 {{r0, r1, r2, r3}}, [tile]; {uses}"
        )
    };
    assert_eq!(ptx(64, &body("add.u32 r4, r0, r2; st.global.u32 [cell], r4;")), QUIET);
    assert_one_race(&ptx(64, &body("add.u32 r4, r0, r3; st.global.u32 [cell], r4;")));
    // A load that nothing consumes was written on purpose.
    assert_one_race(&ptx(64, &body("")));
}

#[test]
fn stores_of_equal_values_do_not_race_from_any_sites() {
    let body = |second: u32| {
        format!(
            "setp.lt.u32 p, t, 32; @p st.shared.u32 [tile], 1; @!p st.shared.u32 [tile], {second};"
        )
    };
    assert_eq!(ptx(64, &body(1)), QUIET);
    assert_eq!(ptx(64, &body(2)), ["error[write-after-write]"]);
    assert_one_race(&ptx(64, &(body(1) + "ld.shared.u32 r0, [tile];")));

    let code = |second: u32| {
        format!(
            "v_mov_b32 v1, 0 | v_readfirstlane_b32 s2, v0 | s_cmp_eq_u32 s2, 0 \
             | s_cbranch_scc1 first | v_mov_b32 v2, {second} | ds_write_b32 v1, v2 \
             | s_branch end | first: | v_mov_b32 v2, 1 | ds_write_b32 v1, v2 | end:"
        )
    };
    assert_eq!(amd(128, &code(1)), QUIET);
    assert_eq!(amd(128, &code(2)), ["error[write-after-write]"]);
}

#[test]
fn an_equal_store_does_not_hide_an_earlier_one_that_differed() {
    let text = "agent a,b\nmemory m\nrepeat 2\na write m 0:4 value=i\nend\nb write m 0:4 value=1";
    assert_eq!(check("k.trace.txt", text, 1, None), ["error[write-after-write]"]);
    // So many sites that the fast detector drops the first.
    let equal = "a write m 0:4 value=1\n".repeat(40);
    let text = format!("agent a,b\nmemory m\na write m 0:4 value=0\n{equal}b write m 0:4 value=1");
    assert_eq!(check("k.trace.txt", &text, 1, None), ["error[write-after-write]"]);
}

#[test]
fn comparisons_of_unknown_data_are_not_taken_to_agree() {
    let body = "ld.global.f32 f0, [cell]; setp.gt.f32 p, f0, 0f47000000;
        selp.u32 r0, 1, 0, p; st.shared.u32 [tile], r0;";
    assert_eq!(ptx(64, body), ["warning[write-after-write]"]);
    let data = |first: f32| {
        json!({
            "type": "ptr", "bytes": 256, "element": "fp32", "values": [first], "fill": "zero",
        })
    };
    assert_eq!(ptx_on(data(1.0), 64, body), QUIET);
    assert_eq!(ptx_on(data(1e6), 64, body), ["error[write-after-write]"]);
}

#[test]
fn lockstep_does_not_order_the_lanes_of_one_store() {
    assert_eq!(amd(64, "v_mov_b32 v1, 0 | ds_write_b32 v1, v0"), ["warning[write-after-write]"]);
    assert_eq!(amd(64, "v_mov_b32 v1, 0 | ds_write_b32 v1, v1"), QUIET);
}

#[test]
fn copies_of_a_sum_that_differ_by_rounding_are_a_warning() {
    // Odd lanes add f0 + f1 first and even lanes f1 + f2, which rounds differently.
    let body = |then: &str| {
        format!(
            "and.b32 r0, t, 1; setp.eq.u32 p, r0, 1;
            selp.f32 f0, 0f3F800000, 0f33800000, p; mov.f32 f1, 0f33800000;
            selp.f32 f2, 0f33800000, 0f3F800000, p;
            add.rn.f32 f3, f0, f1; add.rn.f32 f3, f3, f2; {then} st.shared.f32 [tile], f3;"
        )
    };
    assert_eq!(ptx(32, &body("")), ["warning[rounding-race]"]);
    let apart = "fma.rn.f32 f3, f0, 0f3A83126F, f3;";
    assert_eq!(ptx(32, &body(apart)), ["error[write-after-write]"]);
}

#[test]
fn copies_of_a_sum_in_halves_differ_by_the_rounding_of_its_terms() {
    // 1 and -1 cancel, and leave 1/256 in even lanes and `rest` in odd ones.
    let body = |rest: &str| {
        format!(
            ".reg .b16 h<4>; and.b32 r0, t, 1; setp.eq.u32 p, r0, 1;
            selp.b16 h0, 0x3C00, 0xBC00, p; selp.b16 h1, {rest}, 0x1C00, p;
            cvt.u32.u16 r1, h0; shfl.sync.bfly.b32 r2, r1, 1, 31, -1; cvt.u16.u32 h2, r2;
            add.f16 h3, h0, h2; add.f16 h3, h3, h1; st.shared.b16 [tile], h3;"
        )
    };
    assert_eq!(ptx(32, &body("0x1D00")), ["warning[rounding-race]"]);
    assert_eq!(ptx(32, &body("0x3800")), ["error[write-after-write]"]);
}

#[test]
fn a_read_whose_value_has_passed_through_a_reduction_is_over() {
    let body = |stored: &str| {
        format!(
            "st.shared.u32 [own], t; bar.sync 0;
            ld.shared.u32 r0, [own]; redux.sync.add.u32 r1, r0, -1; st.global.u32 [cell], r1;
            setp.eq.u32 p, t, 1; @p st.shared.u32 [tile], {stored};"
        )
    };
    assert_eq!(ptx(32, &body("r1")), QUIET);
    assert_eq!(ptx(32, &body("t")), ["error[write-after-read]"]);
}

#[test]
fn a_read_that_must_trail_a_matrix_instruction_to_race_is_a_warning() {
    const MMA: &str = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 \
        {f0, f1, f2, f3}, {r0, r0}, {r0}, {f0, f1, f2, f3}; st.global.f32 [cell], f0;";
    const READ: &str = "ld.shared.u32 r0, [far];";
    const WRITE: &str = "st.shared.u32 [own], t;";
    let run = |steps: [&str; 3]| ptx(32, &format!("xor.b32 far, own, 4; {}", steps.concat()));
    assert_eq!(run([READ, MMA, WRITE]), ["warning[trailing-lane]"]);
    assert_eq!(run([READ, WRITE, MMA]), ["error[write-after-read]"]);
    assert_eq!(run([WRITE, MMA, READ]), ["error[read-after-write]"]);
}

#[test]
fn only_a_read_far_past_the_end_of_lds_may_be_meant() {
    let at = |address: &str, access: &str| {
        let text = amdgcn(&format!("v_mov_b32 v1, {address} | {access}"), "", &[], "");
        let scratch = Scratch::new();
        scratch.write("k.s", text);
        let options = ["--format", "json", "k.s", "--block", "64", "--shared-bytes", "0"];
        let report = scratch.run(&options).json();
        assert_eq!(findings(&report)[0]["kind"], "out-of-bounds");
        findings(&report)[0]["severity"].clone()
    };
    assert_eq!(at("0x80000000", "ds_read_b32 v2, v1"), "warning");
    assert_eq!(at("0x80000000", "ds_write_b32 v1, v1"), "error");
    assert_eq!(at("512", "ds_read_b32 v2, v1"), "error");
    assert_eq!(at("-4", "ds_read_b32 v2, v1"), "error");
}
