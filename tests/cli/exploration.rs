//! How much of a kernel is reached, what the budget adds, and what a guess may not decide.

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings, items};

/// A kernel with the parameters `data` and `n`, and 256 words of shared memory. `%t` is the
/// thread, `%own` the address of its word, and `%far` that of word 255 - `%t`. The body starts on
/// line 20.
fn kernel(body: &str) -> Scratch {
    let text = format!(
        ".version 8.0
.target sm_80
.address_size 64
.visible .entry k(.param .u64 data, .param .u32 n)
{{
.reg .b32 %t, %n, %b, %i, %v, %s, %own, %far;
.reg .b64 %data;
.reg .pred %p;
.shared .align 4 .b32 count;
.shared .align 4 .b32 tile[256];
ld.param.u64 %data, [data];
ld.param.u32 %n, [n];
mov.u32 %t, %tid.x;
mov.u32 %b, %ctaid.x;
mov.u32 %s, tile;
mad.lo.u32 %own, %t, 4, %s;
mad.lo.s32 %far, %t, -4, %s;
add.u32 %far, %far, 1020;
mov.u32 %i, 0;
{}
ret;
}}",
        body.trim()
    );
    let scratch = Scratch::new();
    scratch.write("k.ptx", text);
    scratch
}

/// Threads swap words. The barrier between is skipped where `skip` sets `%p`.
fn swap_unless(skip: &str) -> Scratch {
    kernel(&format!(
        "st.shared.u32 [%own], %t;\n{skip}\n@%p bra read;\nbar.sync 0;\nread:\n\
         ld.shared.u32 %v, [%far];"
    ))
}

fn coverage(report: &Value) -> &Value {
    &report["inputs"][0]["coverage"]
}

fn gaps(report: &Value) -> Vec<&str> {
    each(items(&report["inputs"][0]["gaps"]), "name")
}

/// A swap that only a large `n` runs.
const ONLY_WHEN_LARGE: &str = "
setp.lt.u32 %p, %n, 1000;
@%p ret;
st.shared.u32 [%own], %t;
ld.shared.u32 %v, [%far];";

const HALF_REACHED: &str = "
st.shared.u32 [%own], %t;
setp.ne.u32 %p, %n, 12345;
@%p ret;
ld.shared.u32 %v, [%own];";

#[test]
fn every_format_says_how_much_was_reached() {
    let scratch = kernel(HALF_REACHED);
    let report = scratch.json(&["k.ptx"], 0);
    let sites = json!({"reached": 1, "total": 2, "unreached_lines": [23]});
    assert_eq!(coverage(&report)["sites"], sites);
    let formats = ["text", "sarif", "junit", "html"].map(|format| vec!["--format", format]);
    for options in formats.into_iter().chain([vec!["--quiet"]]) {
        scratch
            .run(&[&["k.ptx"], &options[..]].concat())
            .exits(0)
            .prints("1 of 2 checked accesses and synchronisations")
            .prints("line 23, which no run reached");
    }
    scratch.run(&["simulate", "k.ptx", "-o", "k.trace.zst"]).exits(0);
    assert_eq!(coverage(&scratch.json(&["k.trace.zst"], 0))["sites"], sites);
}

#[test]
fn a_floor_on_coverage_makes_a_kernel_incomplete() {
    let scratch = kernel(HALF_REACHED);
    scratch.json(&["k.ptx", "--min-coverage", "50"], 0);
    assert_eq!(gaps(&scratch.json(&["k.ptx", "--min-coverage", "51"], 3)), ["under-floor"]);
    scratch.run(&["k.ptx", "--min-coverage", "101"]).refuses("from 0 to 100");
    scratch.write("trace-analyze.toml", "min-coverage = 90\n");
    scratch.json(&["k.ptx"], 3);
    scratch.json(&["k.ptx", "--arg", "n=12345"], 0);
}

#[test]
fn reaching_nothing_on_assumed_values_is_incomplete() {
    let scratch = kernel(ONLY_WHEN_LARGE);
    assert_eq!(gaps(&scratch.json(&["k.ptx", "--budget", "0"], 3)), ["nothing-reached"]);
    let stated = json!({
        "grid": [1], "block": [256],
        "args": [{"type": "ptr", "bytes": 4}, {"type": "i32", "value": 1}],
    });
    scratch.write("k.launch.json", stated.to_string());
    assert_eq!(coverage(&scratch.json(&["k.ptx"], 0))["sites"]["reached"], 0);
}

#[test]
fn a_race_that_shows_whenever_its_code_runs_is_an_error_and_names_its_values() {
    let scratch = kernel(ONLY_WHEN_LARGE);
    let report = scratch.json(&["k.ptx"], 1);
    assert_eq!(findings(&report)[0]["values"], "--arg n=4096");
    scratch.run(&["k.ptx"]).prints("reproduce with `--arg n=4096 --schedule fair`");
    scratch.run(&["k.ptx", "--arg", "n=4096", "--schedule", "fair"]).exits(1);
    scratch.run(&["k.ptx", "--witness", "w.trace.zst"]).exits(1);
    scratch.run(&["w.trace.zst"]).exits(1);
}

#[test]
fn the_pingpong_race_needs_no_launch_file() {
    let scratch = Scratch::with_kernel();
    std::fs::remove_file(scratch.path("gemm.launch.json")).unwrap();
    let report = scratch.json(&["gemm.amdgcn", "--budget", "0"], 1);
    assert_eq!(findings(&report)[0]["severity"], "error");
}

#[test]
fn cheap_groups_all_run_on_any_number_of_threads() {
    let scratch = swap_unless("setp.eq.u32 %p, %b, 5;");
    let launch = ["k.ptx", "--grid", "40", "--block", "256", "--arg", "n=1"];
    let on = |jobs| scratch.json(&[&launch[..], &["--jobs", jobs]].concat(), 1);
    let report = on("1");
    assert_eq!(findings(&report)[0]["group"], 5);
    assert_eq!(coverage(&report)["groups"], 40);
    assert_eq!(report, on("3"));
    let sampled = scratch.json(&[&launch[..], &["--budget", "0"]].concat(), 0);
    assert_eq!(coverage(&sampled)["groups"], 5);
}

#[test]
fn schedules_go_on_while_they_are_cheap() {
    // The barrier is skipped if warp 3 of 8 is the first to draw a ticket.
    let scratch = swap_unless(
        "st.shared.u32 [count], 0;
         bar.sync 0;
         atom.shared.cas.b32 %v, [count], 0, %own;
         bar.sync 0;
         st.shared.u32 [%own], %t;
         ld.shared.u32 %v, [count];
         sub.u32 %v, %v, %s;
         setp.eq.u32 %p, %v, 384;",
    );
    let launch = ["k.ptx", "--block", "256"];
    assert_eq!(
        coverage(&scratch.json(&[&launch[..], &["--budget", "0"]].concat(), 0))["schedules"],
        4
    );
    let report = scratch.json(&launch, 1);
    assert!(findings(&report)[0]["schedule"].as_str().unwrap().starts_with("random"));
}

#[test]
fn a_race_of_a_late_trip_is_not_refuted_by_a_short_loop() {
    // Round 300 lacks its second barrier.
    let scratch = kernel(
        "again:
         st.shared.u32 [%own], %i;
         bar.sync 0;
         ld.shared.u32 %v, [%far];
         setp.ne.u32 %p, %i, 300;
         @%p bar.sync 0;
         add.u32 %i, %i, 10;
         setp.lt.u32 %p, %i, %n;
         @%p bra again;",
    );
    let report = scratch.json(&["k.ptx", "--block", "256"], 1);
    assert_eq!(findings(&report)[0]["values"], "--arg n=4096");
}

#[test]
fn an_error_that_another_block_refutes_is_suspected() {
    // It is written for 128 threads of two words each.
    let scratch = kernel(
        "mad.lo.u32 %own, %t, 8, %s;
         st.shared.u32 [%own], %t;
         st.shared.u32 [%own+4], %t;",
    );
    let report = scratch.json(&["k.ptx"], 3);
    assert_eq!(gaps(&report), ["guess"]);
    for finding in findings(&report) {
        assert_eq!([&finding["grade"], &finding["settled_by"]], ["suspected", "`--block`"]);
    }
    scratch.json(&["k.ptx", "--block", "128"], 0);
    scratch.json(&["k.ptx", "--block", "256"], 1);
    scratch.json(&["k.ptx", "--allow", "out-of-bounds"], 0);
    scratch.run(&["k.ptx", "--block", "256", "--baseline", "b.toml", "--accept", "known"]).exits(0);
    scratch.json(&["k.ptx", "--baseline", "b.toml"], 0);
}

#[test]
fn a_block_that_lacks_the_writers_refutes_nothing() {
    swap_unless("setp.eq.u32 %p, %t, %t;").json(&["k.ptx"], 1);
}

#[test]
fn a_race_that_an_argument_decides_names_that_argument() {
    let scratch = swap_unless("setp.eq.u32 %p, %n, 0;");
    let report = scratch.json(&["k.ptx"], 3);
    assert_eq!(findings(&report)[0]["values"], "--arg n=0");
    scratch.run(&["k.ptx"]).prints("give `--arg n=VALUE`");
    scratch.json(&["k.ptx", "--arg", "n=0"], 1);
    scratch.json(&["k.ptx", "--arg", "n=7"], 0);
}

#[test]
fn a_count_beyond_the_kernels_capacity_is_no_evidence() {
    let scratch = kernel(
        "mov.u32 %i, %t;
         again:
         setp.ge.u32 %p, %i, %n;
         @%p ret;
         mad.lo.u32 %own, %i, 4, %s;
         st.shared.u32 [%own], %i;
         add.u32 %i, %i, 256;
         bra again;",
    );
    assert!(findings(&scratch.json(&["k.ptx", "--block", "256"], 0)).is_empty());
}

#[test]
fn an_overrun_that_only_a_tried_argument_reaches_is_suspected() {
    let scratch = kernel(
        "st.shared.u32 [%own], %t;
         setp.ne.u32 %p, %n, 1;
         @%p ret;
         st.shared.u32 [%own+2048], %t;",
    );
    let report = scratch.json(&["k.ptx", "--block", "256"], 3);
    assert_eq!(findings(&report)[0]["settled_by"], "`--arg n=VALUE`");
    scratch.json(&["k.ptx", "--block", "256", "--arg", "n=1"], 1);
}

#[test]
fn a_hang_is_refuted_by_a_block_that_passes_any_poll_of_the_word() {
    // A latch for `threads`, with one poll before its loop.
    let latch = |threads: u32| {
        kernel(&format!(
            "st.shared.u32 [count], 0;
             bar.sync 0;
             red.shared.add.u32 [count], 1;
             bar.sync 0;
             ld.acquire.cta.shared.u32 %v, [count];
             setp.eq.u32 %p, %v, {threads};
             @%p ret;
             again:
             ld.acquire.cta.shared.u32 %v, [count];
             setp.ne.u32 %p, %v, {threads};
             @%p bra again;"
        ))
    };
    assert_eq!(gaps(&latch(64).json(&["k.ptx"], 3)), ["guess"]);
    latch(2000).json(&["k.ptx"], 1);
}

#[test]
fn invented_data_gives_a_suspect_and_never_an_error() {
    let scratch = kernel(
        "mad.wide.u32 %data, %t, 4, %data;
         ld.global.u32 %v, [%data];
         mad.lo.u32 %own, %v, 4, %s;
         st.shared.u32 [%own], %t;",
    );
    let launch = ["k.ptx", "--block", "256"];
    let report = scratch.json(&launch, 3);
    assert_eq!(
        [&findings(&report)[0]["grade"], &findings(&report)[0]["values"]],
        ["suspected", "--fill zero"]
    );
    scratch.json(&[&launch[..], &["--fill", "zero"]].concat(), 1);
    scratch.json(&[&launch[..], &["--fill", "distinct"]].concat(), 0);
}
