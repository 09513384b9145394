//! `--fix`, `--redundant`, and help that is tried before it is shown.

use std::fs;

use serde_json::{Value, json};

use crate::support::{RACY_PTX, Scratch, each, findings, items, sample};

const LAUNCH: &str =
    r#"{"grid": [1], "block": [64], "args": [{"type": "ptr", "bytes": 4096, "fill": "zero"}]}"#;

/// `k.ptx`, whose body starts on line 10. `own` and `far` are words of `tile` in two warps.
fn with_body(body: &str) -> Scratch {
    let scratch = Scratch::new();
    let lines = Vec::from_iter(body.lines().map(str::trim)).join("\n");
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 data) {{
.reg .pred p, first; .reg .b32 t, own, far, near, x, n; .reg .b64 at, state;
.shared .align 16 .b8 tile[1024]; .shared .align 8 .b64 full;
mov.u32 t, %tid.x; mov.u32 own, tile; mad.lo.u32 own, t, 4, own; setp.lt.u32 first, t, 32;
xor.b32 far, own, 128; xor.b32 near, own, 4; mov.u32 n, 0;
ld.param.u64 at, [data]; mad.wide.u32 at, t, 4, at;\n{lines}\nret;\n}}\n"
    );
    scratch.write("k.ptx", text).write("k.launch.json", LAUNCH);
    scratch
}

/// The changes of each cause. The kernel that is written must be clean, and the input untouched.
#[track_caller]
fn repair(scratch: &Scratch) -> Value {
    let input = scratch.read("k.ptx");
    let report = scratch.json(&["k.ptx", "--fix", "out.ptx"], 1);
    assert_eq!(scratch.read("k.ptx"), input);
    let causes = items(&report["inputs"][0]["repair"]["causes"]);
    assert_eq!(scratch.path("out.ptx").exists(), !causes.is_empty());
    if !causes.is_empty() {
        let after = scratch.json(&["out.ptx", "--launch", "k.launch.json", "--schedules", "20"], 0);
        assert_eq!(findings(&after), [] as [Value; 0]);
    }
    causes.iter().map(|cause| cause["changes"].clone()).collect()
}

const EXCHANGE: &str = "st.shared.u32 [own], t;\nld.shared.u32 x, [far];\nst.global.u32 [at], x;";

#[test]
fn a_warp_s_barrier_goes_before_a_block_s() {
    assert_eq!(repair(&with_body(EXCHANGE)), json!([["add `bar.sync 0` before line 11"]]));
    let within_a_warp = with_body(&EXCHANGE.replace("far", "near"));
    assert_eq!(repair(&within_a_warp), json!([["add `bar.warp.sync 0xffffffff` before line 11"]]));
}

#[test]
fn a_barrier_goes_outside_a_loop_and_never_where_warps_diverge() {
    let in_a_loop = "st.shared.u32 [own], t;\nagain:\nld.shared.u32 x, [far];
        st.global.u32 [at], x; add.u32 n, n, 1; setp.lt.u32 p, n, 9;\n@p bra again;";
    assert_eq!(repair(&with_body(in_a_loop)), json!([["add `bar.sync 0` before line 11"]]));
    // One before the load would pass too, since the other warp has exited by then.
    let in_a_branch = "st.shared.u32 [own], t;\n@!first bra done;\nld.shared.u32 x, [far];
        st.global.u32 [at], x;\ndone:";
    assert_eq!(repair(&with_body(in_a_branch)), json!([["add `bar.sync 0` before line 11"]]));
}

#[test]
fn a_wait_gets_the_weakest_count() {
    let copy = |offset| {
        format!("cp.async.ca.shared.global [own+{offset}], [at], 4; cp.async.commit_group;")
    };
    let body = format!(
        "{}\ncp.async.wait_group 4;\nld.shared.u32 x, [own+256]; st.global.u32 [at+2048], x;
        cp.async.wait_all;",
        [0, 256, 512, 768].map(copy).join(" ")
    );
    let change = "change `cp.async.wait_group 4` to `cp.async.wait_group 2` on line 11";
    assert_eq!(repair(&with_body(&body)), json!([[change]]));
}

#[test]
fn a_count_a_parity_and_an_early_release_are_corrected() {
    let handshake = |count, parity| {
        with_body(&format!(
            "setp.eq.u32 p, t, 0;\n@p mbarrier.init.shared.b64 [full], {count};\nbar.sync 0;
            st.shared.u32 [own], t; mbarrier.arrive.shared.b64 state, [full];\npoll:
            mbarrier.try_wait.parity.shared.b64 p, [full], {parity};\n@!p bra poll;
            ld.shared.u32 x, [far]; st.global.u32 [at], x;"
        ))
    };
    let first_change = |scratch| repair(&scratch)[0][0].as_str().unwrap().to_owned();
    assert!(first_change(handshake(96, 0)).ends_with("[full], 64` on line 11"));
    assert!(first_change(handshake(64, 1)).ends_with("[full], 0` on line 15"));
    let early = "@!first bra take;\nbar.arrive 1, 64;\nst.shared.u32 [own], t;\nbra done;\ntake:
        bar.sync 1, 64;\nld.shared.u32 x, [far]; st.global.u32 [at], x;\ndone:";
    assert_eq!(repair(&with_body(early)), json!([["move line 11 to before line 13"]]));
}

#[test]
fn half_a_barrier_gets_its_other_half() {
    let scratch = with_body(&EXCHANGE.replace("ld.shared", "barrier.cluster.wait;\nld.shared"));
    assert_eq!(repair(&scratch), json!([["add `barrier.cluster.arrive` before line 11"]]));
}

/// Warp 0 fills the two slots of `tile` in turn, six times in all, and warp 1 drains them.
fn ring(lacks: &str) -> Scratch {
    let wait = |label: &str, barrier: &str, parity: &str| {
        format!(
            "mov.u32 far, {barrier}; add.u32 far, far, x; bfe.u32 t, n, 1, 1; \
             xor.b32 t, t, {parity};
            {label}: mbarrier.try_wait.parity.shared.b64 p, [far], t; @!p bra {label};"
        )
    };
    let arrival = |barrier: &str| {
        format!("mov.u32 far, {barrier}; add.u32 far, far, x; mbarrier.arrive.shared.b64 _, [far];")
    };
    let parts = [
        ("wait for room", wait("room", "drained", "1")),
        ("wait for data", wait("data", "filled", "0")),
        ("arrival", arrival("drained")),
    ];
    let [room, data, drained] =
        parts.map(|(name, text)| if name == lacks { String::new() } else { text });
    let filled = arrival("filled");
    let slot = "and.b32 x, n, 1; shl.b32 x, x, 3; mad.lo.u32 near, x, 16, own;";
    with_body(&format!(
        ".shared .align 8 .b64 filled[2]; .shared .align 8 .b64 drained[2]; setp.eq.u32 p, t, 0;
        @p mbarrier.init.shared.b64 [filled], 32; @p mbarrier.init.shared.b64 [filled+8], 32;
        @p mbarrier.init.shared.b64 [drained], 32; @p mbarrier.init.shared.b64 [drained+8], 32;
        bar.sync 0;\n@!first bra take;\ngive:\n{slot}\n{room}\nst.shared.u32 [near], n;\n{filled}
        add.u32 n, n, 1; setp.lt.u32 p, n, 6;\n@p bra give;\nret;\ntake:\n{slot}\n{data}
        ld.shared.u32 t, [near+-128];\nst.global.u32 [at], t;\n{drained}
        add.u32 n, n, 1; setp.lt.u32 p, n, 6;\n@p bra take;"
    ))
}

#[test]
fn a_ring_gets_the_wait_or_the_arrival_that_it_lacks() {
    ring("nothing").run(&["k.ptx"]).exits(0);
    for (lacks, added) in [
        ("wait for room", "add a loop on `mbarrier.try_wait.parity"),
        ("wait for data", "add a loop on `mbarrier.try_wait.parity"),
        ("arrival", "add `mbarrier.arrive.shared.b64"),
    ] {
        let changes = repair(&ring(lacks)).to_string();
        assert!(changes.contains(added), "{lacks}: {changes}");
    }
}

#[test]
fn a_role_gets_its_own_copy_of_a_barrier() {
    // The first warp meets twice, and the second once. A load between them needs both.
    let scratch = with_body(
        "@!first bra other;\nst.shared.u32 [own], t;\nbarrier.sync 1;\nbarrier.sync 1;
        st.shared.u32 [own], n;\nbarrier.sync 1;\nret;\nother:\nbarrier.sync 1;
        ld.shared.u32 x, [far];\nst.global.u32 [at], x;\nbarrier.sync 1;\nld.shared.u32 x, [far];
        st.global.u32 [at], x;",
    );
    let changes = repair(&scratch);
    assert_eq!(changes, json!([["add `barrier.sync 1` before line 22"]]));
}

#[test]
fn a_barrier_converges_in_every_group() {
    // Only in the third group does a warp skip the loads, and so a barrier beside them.
    let scratch = with_body(
        "mov.u32 n, %ctaid.x; mad.wide.u32 at, n, 256, at; setp.eq.and.u32 p, n, 2, first;
        @p bra done;\nst.shared.u32 [own], t;\nld.shared.u32 x, [far];\n\
        st.global.u32 [at], x;\ndone:",
    );
    scratch.write("k.launch.json", LAUNCH.replace("[1]", "[2]"));
    assert_eq!(repair(&scratch), json!([["add `bar.sync 0` before line 13"]]));
    fs::remove_file(scratch.path("out.ptx")).unwrap();
    scratch.write("k.launch.json", LAUNCH.replace("[1]", "[9]"));
    assert_eq!(repair(&scratch), json!([]));
}

#[test]
fn the_code_shows_who_would_end_two_first_waits() {
    let scratch = ring("nothing");
    scratch.write("k.ptx", scratch.read("k.ptx").replace("xor.b32 t, t, 1", "xor.b32 t, t, 0"));
    scratch
        .run(&["k.ptx"])
        .exits(1)
        .prints("line 20 would signal what line 27 waits for, but warp 0 is held ahead of it")
        .prints("held ahead of it, on line 18")
        .prints("the side that waits on line 18 is the one that writes");
}

#[test]
fn two_flaws_take_two_changes_and_keep_their_own_causes() {
    let scratch = with_body(&format!(
        "{EXCHANGE}\nsetp.eq.u32 p, t, 0; @p st.shared.v4.u32 [tile+512], {{n, n, n, n}};
        @p cp.async.bulk.global.shared::cta.bulk_group [at+2048], [tile+512], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
    ));
    let fence = "add `fence.proxy.async.shared::cta` before line 14";
    let causes = json!([[fence], ["add `bar.sync 0` before line 11"]]);
    assert_eq!(repair(&scratch), causes);
    scratch.run(&["k.ptx", "--fix", "out.ptx"]).exits(1).prints("with the other repairs");
}

#[test]
fn a_lost_update_is_not_repaired_by_making_all_threads_store_one_value() {
    let scratch = with_body(
        "st.shared.u32 [own], n; bar.sync 0;\nld.shared.u32 x, [tile];\nadd.u32 x, x, 1;
        st.shared.u32 [tile], x;",
    );
    assert_eq!(repair(&scratch), json!([]));
    let ran = scratch.run(&["k.ptx", "--fix", "out.ptx"]).exits(1);
    assert!(ran.prints("no repair: none of these passed the check: ").says("was not written"));
}

#[test]
fn advice_that_fails_is_not_shown() {
    // The warps take the two sides of a branch, so no barrier can lie between the accesses.
    let scratch = with_body(
        "@first bra give;\nld.shared.u32 x, [far]; st.global.u32 [at], x; ret;\ngive:
        st.shared.u32 [own], t;",
    );
    let report = scratch.json(&["k.ptx", "--fix", "out.ptx"], 1);
    assert_eq!(findings(&report)[0]["help_standing"], "refuted");
    let ran =
        scratch.run(&["k.ptx", "--fix", "out.ptx"]).prints("was tried here, and does not work");
    assert!(!ran.says("add `bar.sync"), "{}", ran.stdout);
}

#[test]
fn the_repair_of_the_ping_pong_kernel_is_a_wait_and_has_its_cost() {
    let scratch = Scratch::with_kernel();
    let ran = scratch.run(&["gemm.amdgcn", "--fix", "out.amdgcn"]).exits(1);
    ran.prints("\n+ s_waitcnt lgkmcnt(0)\n")
        .prints("the fault is the compiler's")
        .prints("That holds for this launch")
        .prints("modelled cycles of stalls");
    scratch.run(&["out.amdgcn", "--launch", "gemm.launch.json"]).exits(0);
}

#[test]
fn findings_of_one_repair_stand_under_one_cause_and_all_stay_in_every_format() {
    let scratch = Scratch::new();
    let kernel = sample("nvidia/cluster_rounds.ptx");
    let formats =
        ["--format", "json=r.json", "--format", "html=r.html", "--format", "sarif=r.sarif"];
    let ran =
        scratch.run(&[&[&kernel, "--fix", "out.ptx", "--format", "text"], &formats[..]].concat());
    let ran = ran.exits(1).prints("cause: one repair removes the 3 findings below");
    assert_eq!(ran.stdout.matches("(proved for this launch").count(), 1);
    let read = |name| serde_json::from_str::<Value>(&scratch.read(name)).unwrap();
    let causes = Vec::from_iter(findings(&read("r.json")).iter().map(|it| it["cause"].clone()));
    assert_eq!(causes, [0, 0, 0]);
    assert_eq!(scratch.read("r.html").matches("<span class=\"added\">").count(), 1);

    // SARIF's replacement makes the file that was written.
    let sarif = read("r.sarif");
    let results = items(&sarif["runs"][0]["results"]);
    assert_eq!(results.len(), 3);
    let edit = &results[2]["fixes"][0]["artifactChanges"][0]["replacements"][0];
    let text = fs::read_to_string(&kernel).unwrap();
    let mut lines = Vec::from_iter(text.split_inclusive('\n'));
    let index = |key: &str| edit["deletedRegion"][key].as_u64().unwrap() as usize - 1;
    lines.splice(index("startLine")..index("endLine"), edit["insertedContent"]["text"].as_str());
    assert!(scratch.read("out.ptx").starts_with(&lines.concat()));
}

#[test]
fn help_is_proved_for_a_kernel_and_only_suggested_for_its_trace() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", RACY_PTX).write("k.cu", "tile[t] = t;\nx = tile[t ^ 32];\n");
    let in_source = "in the source: `__syncthreads()` after k.cu:1 and before k.cu:2";
    scratch.run(&["k.ptx"]).exits(1).prints("(proved for this launch").prints(in_source);
    scratch.run(&["simulate", "k.ptx", "-o", "k.trace.zst"]).exits(0);
    scratch.run(&["k.trace.zst"]).exits(1).prints("(a suggestion").prints(in_source);
}

#[test]
fn a_repair_holds_for_every_launch_of_its_file() {
    let scratch = with_body(&EXCHANGE.replace("[far]", "[near]").replace(
        "ld.shared",
        "mov.u32 n, %ntid.x; setp.gt.u32 p, n, 32; @p mov.u32 near, far;\nld.shared",
    ));
    scratch.write("k.launch.json", format!("[{}, {LAUNCH}]", LAUNCH.replace("64", "32")));
    let report = scratch.json(&["k.ptx", "--fix", "out.ptx"], 1);
    assert_eq!(each(items(&report["inputs"]), "verdict"), ["findings", "findings"]);
    assert!(!scratch.read("out.ptx").contains("bar.warp.sync"));
    scratch.run(&["out.ptx", "--launch", "k.launch.json"]).exits(0);
}

#[test]
fn only_an_earlier_repair_is_replaced_and_only_text_is_repaired() {
    let scratch = with_body(EXCHANGE);
    scratch
        .write("k.ptx", scratch.read("k.ptx").replace('\n', "\r\n"))
        .write("other.ptx", RACY_PTX);
    for _ in 0..2 {
        scratch.run(&["k.ptx", "--fix", "out.ptx"]).exits(1);
    }
    scratch.run(&["k.ptx", "--fix", "k.ptx"]).refuses("is an input");
    scratch.run(&["k.ptx", "--fix", "other.ptx"]).refuses("must not replace");
    scratch.run(&["k.ptx", "other.ptx", "--fix", "out.ptx"]).refuses("one kernel file");
    let trace = sample("amd/pingpong.trace.zst");
    scratch.run(&[&trace, "--fix", "new.s"]).refuses("only PTX and AMDGCN assembly");
    let clean = scratch.run(&["out.ptx", "--launch", "k.launch.json", "--fix", "new.ptx"]).exits(0);
    assert!(clean.says("nothing was found to repair") && !scratch.path("new.ptx").exists());
}

#[test]
fn of_two_barriers_that_stand_in_for_each_other_one_is_redundant() {
    let body = EXCHANGE.replace("ld.shared", "bar.sync 0;\nbar.sync 0;\nld.shared");
    let scratch = with_body(&body);
    let report = scratch.json(&["k.ptx", "--redundant"], 0);
    let listed = items(&report["inputs"][0]["redundant"]["items"]);
    assert_eq!(each(listed, "change"), ["remove line 11"]);
    assert!(listed[0]["cycles_saved"].as_i64().unwrap() > 0);
    scratch.run(&["k.ptx", "--redundant", "-q"]).prints("other arguments or sizes may need them");

    let unreached = format!("{body}\nsetp.gt.u32 p, t, 99;\n@p st.shared.u32 [far], t;");
    let ran = with_body(&unreached).run(&["k.ptx", "--redundant"]).exits(0);
    ran.prints("none is offered: any of them may guard code that no run reached");
    scratch.run(&["k.ptx", "--redundant", "--no-global-memory"]).prints("none is offered");
}
