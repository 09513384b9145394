//! Global memory on AMD's targets: each generation's release and acquire, bounds, and idioms.
//!
//! The code sequences are those of the memory model in LLVM's AMDGPU guide.

use serde_json::Value;

use crate::support::{Scratch, findings};

/// A processor, with its spellings.
#[derive(Clone, Copy)]
struct Target {
    name: &'static str,
    /// The bits of a load, and of a store, of device scope.
    coherent: [&'static str; 2],
    release: &'static str,
    acquire: &'static str,
    /// A line of the kernel's descriptor.
    mode: &'static str,
}

const GFX90A: Target = Target {
    name: "gfx90a",
    coherent: ["glc", ""],
    release: "s_waitcnt vmcnt(0)",
    acquire: "buffer_wbinvl1_vol",
    mode: "",
};
const GFX942: Target = Target {
    name: "gfx942",
    coherent: ["sc1", "sc1"],
    release: "buffer_wbl2 sc1; s_waitcnt vmcnt(0)",
    acquire: "buffer_inv sc1",
    mode: "",
};
const GFX1100: Target = Target {
    name: "gfx1100",
    release: "s_waitcnt_vscnt null, 0x0",
    acquire: "buffer_gl1_inv; buffer_gl0_inv",
    ..GFX90A
};
const GFX1201: Target = Target {
    name: "gfx1201",
    coherent: ["scope:SCOPE_DEV"; 2],
    release: "s_wait_storecnt 0x0",
    acquire: "global_inv scope:SCOPE_DEV",
    mode: "",
};
const CU_MODE: &str = ".amdhsa_workgroup_processor_mode 0";
const EVERY: [Target; 7] = [
    GFX90A,
    GFX942,
    Target { name: "gfx950", ..GFX942 },
    Target { name: "gfx1030", coherent: ["glc dlc", ""], ..GFX1100 },
    GFX1100,
    Target { mode: CU_MODE, ..GFX1100 },
    GFX1201,
];

impl Target {
    /// Checks `code`, which has `; ` between its instructions and is spelt as for gfx9. It finds
    /// `box` at `s[4:5]` and `ready` at `s[6:7]`, its workgroup in `s8`, its thread in `v0`, four
    /// times that in `v1`, 0 in `v2` and 1 in `v3`.
    #[track_caller]
    fn check(self, groups: u32, waves: u32, code: &str) -> Vec<Value> {
        let Self { name, mode, .. } = self;
        let is_gfx9 = name.starts_with("gfx9");
        let id = if name == "gfx1201" { "ttmp9" } else { "s2" };
        let mut text = format!(
            ".amdgcn_target \"amdgcn-amd-amdhsa--{name}\"; test:
            s_load_dwordx4 s[4:7], s[0:1], 0x0; s_mov_b32 s8, {id}; WAIT
            v_lshlrev_b32 v1, 2, v0; v_mov_b32 v2, 0; v_mov_b32 v3, 1
            {code}; s_endpgm
            .amdhsa_kernel test; .amdhsa_user_sgpr_kernarg_segment_ptr 1; {mode}
            .end_amdhsa_kernel\n"
        );
        if name == "gfx1201" {
            text = text.replace("WAIT", "s_wait_loadcnt_dscnt 0x0; s_wait_kmcnt 0x0");
            text = text.replace("s_barrier", "s_barrier_signal -1; s_barrier_wait -1");
        }
        if !is_gfx9 {
            text = text.replace("vcc,", "vcc_lo,");
        }
        let text = text.replace("WAIT", "s_waitcnt vmcnt(0) lgkmcnt(0)").replace("; ", "\n");
        let threads = waves * if is_gfx9 { 64 } else { 32 };
        let launch = format!(
            r#"{{"grid": [{groups}], "block": [{threads}], "shared_bytes": 4, "args": [
                {{"name": "box", "type": "ptr", "element": "i32", "bytes": 2048}},
                {{"name": "ready", "type": "ptr", "bytes": 8, "fill": "zero"}}]}}"#
        );
        let scratch = Scratch::new();
        scratch.write("k.amdgcn", &text).write("k.launch.json", launch);
        let report = scratch.run(&["--format", "json", "k.amdgcn"]).json();
        assert_eq!(report["inputs"][0]["incomplete"], serde_json::json!([]), "{text}");
        findings(&report).to_vec()
    }

    /// Workgroup 0 fills the box and raises the flag, and workgroup 1 reads both.
    #[track_caller]
    fn hand_over(self, [store, release]: [&str; 2], [acquire, load]: [&str; 2]) -> Vec<Value> {
        let [poll, raise] = self.coherent;
        let code = format!(
            "s_cmp_eq_u32 s8, 0; s_cbranch_scc0 reader
            global_store_dword v1, v0, s[4:5] {store}; {release}
            global_store_dword v2, v3, s[6:7] {raise}; s_endpgm
            reader:; global_load_dword v4, v2, s[6:7] {poll}; WAIT
            v_cmp_eq_u32 vcc, 0, v4; s_cbranch_vccnz reader; {acquire}
            global_load_dword v4, v1, s[4:5] {load}; WAIT
            global_store_dword v1, v4, s[4:5] offset:1024"
        );
        self.check(2, 1, &code)
    }

    /// Each of two waves reads what the other has stored.
    #[track_caller]
    fn swap_halves(self, between: &str) -> Vec<Value> {
        let half = if self.name.starts_with("gfx9") { 256 } else { 128 };
        let code = format!(
            "global_store_dword v1, v0, s[4:5]; {between}
            v_xor_b32 v5, {half}, v1; global_load_dword v4, v5, s[4:5]; WAIT
            global_store_dword v1, v4, s[4:5] offset:1024"
        );
        self.check(1, 2, &code)
    }
}

#[track_caller]
fn assert_clean(findings: Vec<Value>) {
    assert!(findings.is_empty(), "{findings:#?}");
}

/// `head` is such as `error[read-after-write]`, and `words` stand in its message or its help.
#[track_caller]
fn assert_only(findings: Vec<Value>, head: &str, words: &str) {
    let [finding] = &findings[..] else { panic!("{findings:#?}") };
    let text = |key: &str| finding[key].as_str().unwrap();
    assert_eq!(format!("{}[{}]", text("severity"), text("kind")), head, "{finding:#}");
    assert!(text("message").contains(words) || text("help").contains(words), "{finding:#}");
}

const RACE: &str = "error[read-after-write]";
const WARNING: &str = "warning[read-after-write]";

#[test]
fn every_generation_needs_its_release_and_its_acquire() {
    for target in EVERY {
        let Target { release, acquire, coherent, .. } = target;
        assert_clean(target.hand_over(["", release], [acquire, ""]));
        assert_clean(target.hand_over(["", release], ["", coherent[0]]));
        assert_only(target.hand_over(["", ""], [acquire, ""]), RACE, release);
        assert_only(target.hand_over(["", release], ["", ""]), WARNING, acquire);
    }
}

#[test]
fn a_store_that_may_be_a_relaxed_atomic_is_only_a_warning() {
    let code = |load: &str| {
        format!(
            "s_cmp_eq_u32 s8, 0; s_cbranch_scc0 reader
            global_store_dword v1, v0, s[4:5]; s_endpgm
            reader:; global_load_dword v4, v1, s[4:5] {load}; WAIT
            global_store_dword v1, v4, s[4:5] offset:1024"
        )
    };
    assert_only(GFX90A.check(2, 1, &code("glc")), WARNING, "box[0]");
    assert_only(GFX90A.check(2, 1, &code("")), RACE, "box[0]");
    assert_only(GFX942.check(2, 1, &code("sc1")), RACE, "box[0]");
}

#[test]
fn gfx942_writes_back_unless_the_store_writes_through() {
    let wait = GFX90A.release;
    let acquire = [GFX942.acquire, ""];
    assert_clean(GFX942.hand_over(["sc1", wait], acquire));
    for release in [wait, "buffer_wbl2 sc1", "s_waitcnt vmcnt(0); buffer_wbl2 sc1"] {
        assert_only(GFX942.hand_over(["", release], acquire), RACE, "box[0]");
    }
}

#[test]
fn an_invalidation_must_reach_every_cache() {
    let cu_mode = Target { mode: CU_MODE, ..GFX1100 };
    for (target, too_little) in [
        (GFX942, "buffer_inv sc0"),
        (GFX1100, "buffer_gl0_inv"),
        (GFX1100, "buffer_gl1_inv"),
        (cu_mode, "buffer_gl1_inv"),
        (GFX1201, "global_inv scope:SCOPE_SE"),
    ] {
        assert_only(target.hand_over(["", target.release], [too_little, ""]), WARNING, "box[0]");
    }
}

#[test]
fn a_barrier_is_enough_only_on_one_compute_unit() {
    for target in [GFX90A, GFX942, Target { mode: CU_MODE, ..GFX1100 }] {
        assert_clean(target.swap_halves("s_barrier"));
        assert_only(target.swap_halves(""), RACE, "s_barrier");
    }
    let split = Target { mode: ".amdhsa_tg_split 1", release: GFX90A.release, ..GFX942 };
    for (target, invalidate) in [
        (split, "buffer_inv sc0"),
        (GFX1100, "buffer_gl0_inv"),
        (GFX1201, "global_inv scope:SCOPE_SE"),
    ] {
        let drain = target.release;
        assert_clean(target.swap_halves(&format!("{drain}; s_barrier; {invalidate}")));
        assert_only(target.swap_halves(&format!("s_barrier; {invalidate}")), RACE, drain);
        assert_only(target.swap_halves(&format!("{drain}; s_barrier")), WARNING, invalidate);
    }
}

#[test]
fn a_scalar_load_is_never_fresh() {
    let read = "s_load_dword s9, s[4:5], 0x0; WAIT; v_mov_b32 v4, s9";
    let keep = "global_store_dword v1, v4, s[4:5] offset:1024";
    let write = "global_store_dword v2, v3, s[4:5]; WAIT";
    assert_clean(GFX90A.check(1, 1, &format!("{read}; {write}; {keep}")));
    assert_only(GFX90A.check(1, 1, &format!("{write}; {read}; {keep}")), RACE, "read-only cache");
}

#[test]
fn a_range_check_keeps_lanes_in_bounds() {
    let store = |records: u32| {
        let code = format!(
            "s_mov_b32 s6, {records}; s_mov_b32 s7, 0x20000; v_lshlrev_b32 v1, 6, v0
            buffer_store_dwordx4 v[0:3], v1, s[4:7], 0 offen offset:56"
        );
        GFX942.check(1, 1, &code)
    };
    assert_clean(store(2048));
    assert_only(store(2052), "error[out-of-bounds]", "box, which has 512 elements");
}

#[test]
fn lanes_that_drop_what_they_load_do_not_race() {
    let bump = |keep: &str| {
        let code = format!(
            "v_and_b32 v5, 60, v1; global_load_dword v4, v5, s[4:5]; WAIT
            v_add_u32 v4, 1, v4; {keep}
            v_cmp_gt_u32 vcc, 16, v0; s_and_saveexec_b64 s[10:11], vcc
            global_store_dword v5, v4, s[4:5]"
        );
        GFX942.check(1, 2, &code)
    };
    assert_clean(bump(""));
    let keep = "global_store_dword v1, v4, s[4:5] offset:1024";
    assert_only(bump(keep), "error[write-after-read]", "box[0]");

    // A lane mask keeps each lane's part apart, until it is taken as a number or steers the wave.
    let test = "v_cmp_gt_u32 vcc, 9, v4; s_and_b64 s[12:13], vcc, exec; s_nop 1";
    for own in [
        "v_cndmask_b32 v4, 1, 2, s[12:13]",
        "v_addc_co_u32 v4, s[14:15], v4, v4, s[12:13]",
        "v_div_scale_f32 v4, vcc, v4, v4, v3; s_nop 3; v_div_fmas_f32 v4, v4, v3, v3",
    ] {
        assert_clean(bump(&format!("{test}; {own}")));
    }
    for shared in [
        "v_cndmask_b32 v6, 1, 2, s[12:13]",
        "v_mov_b32 v6, s13",
        "s_cselect_b32 s14, 1, 2; v_mov_b32 v6, s14",
        "s_lshr_b64 s[12:13], s[12:13], 20; v_cndmask_b32 v6, 1, 2, s[12:13]",
    ] {
        let code = format!("{test}; {shared}; {}", keep.replace("v4", "v6"));
        assert_only(bump(&code), "error[write-after-read]", "box[0]");
    }
}

#[test]
fn the_first_guess_of_a_compare_and_swap_does_not_race() {
    let code = "s_mov_b64 exec, 1; global_load_dword v5, v2, s[6:7]
        again:; WAIT; v_add_u32 v4, 3, v5; global_atomic_cmpswap v6, v2, v[4:5], s[6:7] glc; WAIT
        v_cmp_ne_u32 vcc, v6, v5; v_mov_b32 v5, v6; s_cbranch_vccnz again";
    assert_clean(GFX90A.check(3, 1, code));
    let scalar = "s_load_dword s9, s[6:7], 0x0; WAIT; v_mov_b32 v5, s9";
    assert_clean(GFX90A.check(3, 1, &code.replace("global_load_dword v5, v2, s[6:7]", scalar)));
    let afresh = code.replace("v_mov_b32 v5, v6", "global_load_dword v5, v2, s[6:7]");
    assert_clean(GFX90A.check(3, 1, &afresh));
}

#[test]
fn a_first_guess_that_outlives_a_failed_swap_races() {
    let check = |[before, within, after]: [&str; 3]| {
        let code = format!(
            "s_mov_b64 exec, 1; v_mov_b32 v8, s8; v_lshlrev_b32 v8, 2, v8
            global_load_dword v5, v2, s[6:7]; WAIT; {before}
            again:; v_add_u32 v4, 3, v5; global_atomic_cmpswap v6, v2, v[4:5], s[6:7] glc; WAIT
            v_cmp_ne_u32 vcc, v6, v5; s_cbranch_vccz done; {within}; v_mov_b32 v5, v6
            s_branch again; done:; {after}"
        );
        GFX90A.check(3, 1, &code)
    };
    let store = |value| format!("global_store_dword v8, {value}, s[4:5]");
    let copy = "v_mov_b32 v7, v5";
    assert_clean(check([copy, "", &store("v5")]));
    let choice = format!("v_cmp_eq_u32 vcc, 0, v7; s_cbranch_vccz end; {}; end:", store("v3"));
    for parts in [
        [copy, "", &store("v7")],
        ["v_mov_b32 v7, 0", copy, &store("v7")],
        ["", &store("v5"), ""],
        [copy, "", &choice],
    ] {
        let findings = check(parts);
        assert!(findings.iter().any(|it| it["severity"] == "error"), "{parts:?}: {findings:#?}");
    }
}

#[test]
fn a_first_guess_races_if_it_is_tested_where_the_swap_is_skipped() {
    let check = |skipped: &str| {
        let code = format!(
            "s_mov_b64 exec, 1; global_load_dword v5, v2, s[6:7]; WAIT
            s_cmp_eq_u32 s8, 1; s_cbranch_scc1 skip
            again:; v_add_u32 v4, 3, v5; global_atomic_cmpswap v6, v2, v[4:5], s[6:7] glc; WAIT
            v_cmp_ne_u32 vcc, v6, v5; v_mov_b32 v5, v6; s_cbranch_vccnz again; s_branch end
            skip:; {skipped}; global_store_dword v2, v3, s[4:5]; end:"
        );
        GFX90A.check(3, 1, &code)
    };
    assert_clean(check("s_nop 0"));
    let findings = check("v_cmp_eq_u32 vcc, 7, v5; s_cbranch_vccnz end");
    assert!(findings.iter().any(|it| it["severity"] == "error"), "{findings:#?}");
}

#[test]
fn a_flag_in_lds_is_found_behind_a_wait_for_another_workgroup() {
    // The second wave of workgroup 0 waits for workgroup 1, and then for its own first wave.
    let check = |retry: &str| {
        let code = format!(
            "v_readfirstlane_b32 s9, v0; s_mov_b64 exec, 1; s_cmp_eq_u32 s8, 0; s_cbranch_scc1 first
            v_mov_b32 v4, 3; global_atomic_add v2, v4, s[6:7]; s_endpgm
            first:; ds_write_b32 v2, v2; WAIT; s_barrier; s_cmp_eq_u32 s9, 0; s_cbranch_scc0 far
            ds_or_b32 v2, v3; s_endpgm
            far:; global_load_dword v4, v2, s[6:7] glc; WAIT; v_cmp_gt_u32 vcc, 6, v4
            s_cbranch_vccnz far
            near:; ds_read_b32 v4, v2; WAIT; v_cmp_eq_u32 vcc, 0, v4; {retry}"
        );
        GFX90A.check(2, 2, &code)
    };
    assert_clean(check("s_cbranch_vccnz near"));
    assert!(check("s_nop 0").iter().any(|it| it["severity"] == "error"));
}

#[test]
fn a_load_that_only_guards_an_atomic_is_a_warning() {
    let code = "s_load_dword s9, s[6:7], 0x0; WAIT; s_cmp_eq_u32 s9, 0; s_cbranch_scc0 done
        global_atomic_umax v2, v3, s[6:7]; done:";
    assert_only(GFX90A.check(2, 1, code), "warning[write-after-read]", "a relaxed atomic load");
}

#[test]
fn an_atomic_of_gfx12_has_a_scope() {
    let add = |scope| GFX1201.check(2, 1, &format!("global_atomic_add_u32 v2, v3, s[6:7] {scope}"));
    assert_clean(add("scope:SCOPE_DEV"));
    assert_only(add("scope:SCOPE_SE"), "error[write-after-write]", "scope:SCOPE_DEV");
}

#[test]
fn a_lock_that_one_wave_tries_for_its_workgroup_can_hang() {
    let code = "v_readfirstlane_b32 s9, v0; s_mov_b64 exec, 1; v_mov_b32 v4, 1; v_mov_b32 v5, 0
        again:; s_cmp_eq_u32 s9, 0; s_cbranch_scc0 told
        global_atomic_cmpswap v6, v2, v[4:5], s[6:7] glc; WAIT; ds_write_b32 v2, v6; WAIT
        told:; s_barrier; ds_read_b32 v6, v2; WAIT; s_barrier
        v_cmp_ne_u32 vcc, 0, v6; s_cbranch_vccnz again";
    assert_only(GFX90A.check(2, 2, code), "error[wait-never-fires]", "free the lock");
    let unlock =
        "s_cmp_eq_u32 s9, 0; s_cbranch_scc0 done; global_atomic_swap v2, v5, s[6:7]; done:";
    assert_clean(GFX90A.check(2, 2, &format!("{code}; {unlock}")));
}

#[test]
fn a_barrier_of_the_grid_needs_every_workgroup_resident() {
    let barrier = |groups: u32| {
        let code = format!(
            "s_mov_b64 exec, 1; global_atomic_add v2, v3, s[6:7]
            again:; global_load_dword v4, v2, s[6:7] glc; WAIT
            v_cmp_gt_u32 vcc, {groups}, v4; s_cbranch_vccnz again"
        );
        GFX90A.check(groups, 1, &code)
    };
    assert_clean(barrier(16));
    assert_only(barrier(4000), "error[wait-never-fires]", "holds more than 3520");
}
