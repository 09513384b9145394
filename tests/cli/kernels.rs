//! Simulating and checking kernels, on Triton's ping-pong matmul.

use std::fs;

use serde_json::json;

use crate::support::{Scratch, each, findings, items, sample};

#[test]
fn a_saved_trace_points_at_the_barrier_without_its_kernel() {
    let scratch = Scratch::with_kernel();
    scratch.run(&["simulate", "gemm.amdgcn", "-o", "run.trace.zst"]).exits(0);
    let mut direct = scratch.json(&["gemm.amdgcn", "--schedule", "fair"], 1);
    // Slack takes another run of the kernel.
    direct["inputs"][0]["findings"][0].as_object_mut().unwrap().remove("slack").unwrap();
    fs::remove_file(scratch.path("gemm.amdgcn")).unwrap();
    let saved = scratch.json(&["run.trace.zst"], 1);
    assert_eq!(findings(&saved), findings(&direct));
    assert_eq!(saved["inputs"][0]["coverage"]["lane_accesses"], 131_072);

    let [race] = findings(&saved) else { panic!("{saved:#}") };
    assert_eq!(race["kind"], "write-after-read");
    let barrier = items(&race["sites"]).iter().find(|site| site["role"] == "barrier").unwrap();
    assert_eq!((&barrier["file"], &barrier["line"]), (&json!("gemm.amdgcn"), &json!(484)));
    assert_eq!(barrier["source"]["line"], 24);
    scratch
        .run(&["run.trace.zst"])
        .prints("484 | s_barrier")
        .prints("s_waitcnt lgkmcnt(0)")
        .prints("the global footprints of 1 group");
}

#[test]
fn the_recorded_traces_keep_their_verdicts() {
    let scratch = Scratch::new();
    scratch.run(&[&sample("amd/pingpong.trace.zst")]).exits(1).prints("tl.dot(left, right");
    scratch.run(&[&sample("amd/pingpong.fixed.trace.zst")]).exits(0);
}

#[test]
fn the_wait_that_the_help_names_repairs_the_kernel() {
    let scratch = Scratch::with_kernel();
    let kernel = scratch.read("gemm.amdgcn");
    let mut lines = Vec::from_iter(kernel.lines());
    lines.insert(483, "\ts_waitcnt lgkmcnt(0)");
    scratch.write("gemm.amdgcn", lines.join("\n")).run(&["gemm.amdgcn"]).exits(0);
}

#[test]
fn schedules_are_skipped_only_where_they_cannot_differ() {
    let scratch = Scratch::new();
    let count = |arguments: &[&str], status| {
        scratch.json(arguments, status)["inputs"][0]["coverage"]["schedules"].clone()
    };
    let racy = sample("amd/pingpong.amdgcn");
    let fixed = sample("amd/pingpong.fixed.amdgcn");
    assert_eq!(count(&[&fixed], 0), 1);
    assert_eq!(count(&[&fixed, "--schedules", "7"], 0), 7);
    // The default four, then each side of the race held back.
    assert_eq!(count(&[&racy], 1), 6);
    assert_eq!(count(&[&racy, "--schedule", "last+late"], 1), 1);
}

#[test]
fn a_finding_names_the_options_that_reproduce_it() {
    let scratch = Scratch::with_kernel();
    let text = scratch
        .run(&["gemm.amdgcn", "--grid", "40", "--groups", "3,30"])
        .exits(1)
        .prints("2 of 40 groups")
        .stdout;
    let options = text.split_once("reproduce with `").unwrap().1.split_once('`').unwrap().0;
    let arguments: Vec<&str> =
        ["gemm.amdgcn", "--grid", "40"].into_iter().chain(options.split(' ')).collect();
    let again = scratch.json(&arguments, 1);
    assert_eq!(
        (each(findings(&again), "kind"), &findings(&again)[0]["group"]),
        (vec!["write-after-read"], &json!(3))
    );
}

#[test]
fn a_large_grid_is_sampled_and_jobs_change_nothing() {
    let scratch = Scratch::with_kernel();
    let run = |jobs| {
        scratch
            .run(&["gemm.amdgcn", "--grid=100", "--schedule=fair", "--budget=0", "--jobs", jobs])
            .exits(1)
    };
    assert_eq!(
        run("1").prints("5 of 100 groups").prints("95 other groups").stdout,
        run("3").stdout
    );
}

#[test]
fn the_step_limit_is_never_clean() {
    let scratch = Scratch::new();
    scratch
        .run(&[&sample("amd/pingpong.fixed.amdgcn"), "--step-limit", "500"])
        .exits(3)
        .prints("--step-limit");
}

#[test]
fn a_witness_of_a_kernel_is_a_trace_with_the_same_finding() {
    let scratch = Scratch::with_kernel();
    let launch = ["gemm.amdgcn", "--grid", "4", "--groups", "2"];
    let direct = scratch.json(&[&launch[..], &["--witness", "w.trace.zst"]].concat(), 1);
    let replayed = scratch.json(&["w.trace.zst"], 1);
    assert_eq!(each(findings(&replayed), "fingerprint"), each(findings(&direct), "fingerprint"));
}

#[test]
fn a_kernel_with_no_launch_file_lists_what_it_assumes() {
    let scratch = Scratch::with_kernel();
    fs::remove_file(scratch.path("gemm.launch.json")).unwrap();
    scratch
        .run(&["gemm.amdgcn"])
        .exits(1)
        .prints("assumed: a grid of one group")
        .prints("argument 5 = 256");
    let overridden = scratch.run(&["gemm.amdgcn", "--grid", "1", "--arg", "5=512"]).exits(1).stdout;
    assert!(
        !overridden.contains("a grid of") && !overridden.contains("argument 5"),
        "{overridden}"
    );
}

#[test]
fn a_triton_cache_is_launched_from_its_metadata() {
    let scratch = Scratch::new();
    let metadata = json!({
        "name": "gemm", "target": {"backend": "hip", "arch": "gfx942", "warp_size": 64},
        "num_warps": 8,
        "num_stages": 2, "shared": 65536, "triton_version": "3.8.0", "profile_scratch_size": 0,
    });
    let ir = "tt.func public @gemm(%a: !tt.ptr<f32>, %b: !tt.ptr<f32>, %c: !tt.ptr<f32>, %m: \
        i32, %n: i32, %k: i32) {";
    scratch.write("cache/X/gemm.amdgcn", fs::read(sample("amd/pingpong.amdgcn")).unwrap());
    scratch.write("cache/X/gemm.json", metadata.to_string()).write("cache/X/gemm.ttir", ir);
    scratch
        .run(&["cache"])
        .exits(1)
        .prints("[num_warps=8, num_stages=2]")
        .prints("m = 1024, n = 1024, k = 1024");
    // With one tile there is no loop, and so no race.
    scratch.run(&["cache", "--arg", "k=64"]).exits(0).prints("assumed: m = 1024, n = 1024\n");
}

#[test]
fn the_way_files_are_saved_changes_nothing() {
    let scratch = Scratch::with_kernel();
    let wanted = scratch.json(&["gemm.amdgcn", "--schedule", "fair"], 1);
    let windows = |name| format!("\u{feff}{}", scratch.read(name).trim_end().replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows("gemm.amdgcn").encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.write("größe 1/K.S", windows("gemm.amdgcn")).write("größe 1/k.amdgcn.txt", utf16);
    scratch.write("größe 1/k.LAUNCH.json", windows("gemm.launch.json"));
    for name in ["größe 1/K.S", "größe 1/k.amdgcn.txt"] {
        let got = scratch.json(&[name, "--schedule", "fair"], 1);
        assert_eq!(each(findings(&got), "fingerprint"), each(findings(&wanted), "fingerprint"));
        assert_eq!(got["inputs"][0]["assumptions"], json!([]));
    }
}

#[test]
fn simulate_logs_each_instruction_with_its_results() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", crate::support::RACY_PTX);
    scratch.run(&["simulate", "k.ptx", "--block", "64", "--log-instructions", "log.txt"]).exits(0);
    let log = scratch.read("log.txt");
    let line = log.lines().find(|line| line.starts_with("agent 1  line 10 ")).unwrap();
    assert!(line.contains("mov.u32 %r0, %tid.x") && line.contains("[0x20 0x21 "), "{line}");
    scratch.run(&["simulate", "k.ptx", "--log-instructions", "k.ptx"]).exits(2);
}
