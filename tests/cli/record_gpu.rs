//! `record KERNEL` against a stand-in for the CUDA driver, which hands back a dump that the
//! simulator made.
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::instrument::{dump, with_rally};
use crate::support::{Ran, Scratch};

const SMALL: [&str; 4] = ["--records", "1024", "--groups", "0"];
const NOT_READY: (&str, &str) = ("STATUS", "600");
const DUMP: (&str, &str) = ("DUMP", "traced.bin");

fn with_driver() -> Scratch {
    let scratch = with_rally();
    scratch.write("driver.c", include_str!("kernels/driver.c"));
    let build = ["-shared", "-fPIC", "driver.c", "-o", "libcuda.so"];
    assert!(
        Command::new("cc").args(build).current_dir(scratch.path("")).status().unwrap().success()
    );
    scratch
}

fn record(scratch: &Scratch, arguments: &[&str], settings: &[(&str, &str)]) -> Ran {
    let mut command =
        scratch.command(&[&["record", "--timeout", "0.01"], &SMALL[..], arguments].concat());
    command
        .env("LD_LIBRARY_PATH", scratch.path(""))
        .envs(settings.iter().copied())
        .output()
        .unwrap()
        .into()
}

#[test]
fn a_launch_gets_its_arguments_and_its_trace_is_saved() {
    let scratch = with_driver();
    let filled = r#""bytes": 1200004, "element": "u32", "values": [5], "fill": 9"#;
    scratch.write(
        "rally.launch.json",
        scratch.read("rally.launch.json").replace(r#""bytes": 0"#, filled),
    );
    dump(&scratch, "rally.ptx", &[&SMALL[..], &["--cluster", "2"]].concat(), &["--groups", "0"]);
    let ran = record(&scratch, &["rally.ptx", "--cluster", "2"], &[DUMP]).exits(0);
    assert!(
        ran.stderr
            .contains("entry rally\ngrid 12 block 64 cluster 2 first 40\nthird 5,9,9\nreleased\n"),
        "{ran:?}"
    );
    scratch.run(&["run.trace.zst"]).exits(0);
}

#[test]
fn a_tensor_map_is_encoded_innermost_first() {
    let scratch = with_driver();
    let entry =
        ".entry tiles(.param .u32 n, .param .align 64 .b8 map[128], .param .u64 out) { ret; }";
    scratch.write("tiles.ptx", format!(".version 8.0\n.target sm_90\n.address_size 64\n{entry}"));
    let map = r#"{"type": "tensormap", "bytes": 9000, "shape": [30, 128], "strides":
        [136, 1], "box": [8, 32],
        "element_bytes": 2, "swizzle_bytes": 64}"#;
    let arguments =
        format!(r#"[{{"type": "i32", "value": 1}}, {map}, {{"type": "ptr", "bytes": 0}}]"#);
    scratch.write("tiles.launch.json", format!(r#"{{"block": [32], "args": {arguments}}}"#));
    let ran = record(&scratch, &["tiles.ptx"], &[]);
    assert!(
        ran.stderr.contains("map type 1 rank 2 sizes 128,30 stride 272 box 32,8 swizzle 2\n"),
        "{ran:?}"
    );
    ran.refuses("none of the chosen groups has recorded anything");
}

#[test]
fn waits_are_stuck_only_in_a_kernel_that_has_stopped_recording() {
    let scratch = with_driver();
    dump(&scratch, "rally.ptx", &SMALL, &["--arg", "fault=30", "--groups", "0"]);
    let hung = record(&scratch, &["rally.ptx"], &[DUMP, NOT_READY]).exits(1).prints("deadlock");
    assert!(!hung.stderr.contains("released"), "that would wait for the kernel");
    record(&scratch, &["rally.ptx"], &[DUMP, NOT_READY, ("BUSY", "1")])
        .exits(3)
        .prints("still running");
    record(&scratch, &["rally.ptx"], &[DUMP, ("STATUS", "700")])
        .exits(3)
        .prints("CUDA_ERROR_ILLEGAL_ADDRESS");
}

#[test]
fn a_hang_in_a_group_that_does_not_record_is_not_clean() {
    let scratch = with_driver();
    dump(&scratch, "rally.ptx", &SMALL, &["--groups", "0"]);
    record(&scratch, &["rally.ptx"], &[DUMP, NOT_READY]).exits(3).prints("has not ended");
}

#[test]
fn a_driver_that_cannot_run_it_says_why() {
    let scratch = with_driver();
    record(&scratch, &["rally.ptx"], &[("INIT", "100")])
        .refuses("CUDA_ERROR_NO_DEVICE; `trace-analyze KERNEL` checks");
    record(&scratch, &["rally.ptx"], &[("VERSION", "11080")]).refuses("CUDA 11.8");
    record(&scratch, &["rally.ptx"], &[("LOAD", "218")]).refuses("line 7: not today");
}

#[test]
fn with_no_gpu_it_suggests_the_simulator() {
    record(&with_rally(), &["rally.ptx"], &[("CUDA_VISIBLE_DEVICES", "")])
        .refuses("in the simulator");
}

#[test]
fn a_version_that_the_driver_does_not_know_is_lowered() {
    let scratch = with_driver();
    scratch
        .write("rally.ptx", scratch.read("rally.ptx").replace(".version ", ".version 9.9 // not "));
    dump(&scratch, "rally.ptx", &SMALL, &["--groups", "0"]);
    record(&scratch, &["rally.ptx"], &[DUMP]).exits(0);
    record(&scratch, &["rally.ptx"], &[DUMP, ("ONLY_PTX", ".version 8.3")]).exits(0);
}

#[test]
fn the_driver_is_not_told_to_block_in_a_launch() {
    let scratch = with_driver();
    dump(&scratch, "rally.ptx", &SMALL, &["--groups", "0"]);
    record(&scratch, &["rally.ptx"], &[DUMP, ("CUDA_LAUNCH_BLOCKING", "1")]).exits(0);
}

#[test]
fn only_an_assumed_size_of_shared_memory_is_lowered_to_fit() {
    let scratch = with_driver();
    let text = scratch.read("rally.ptx");
    let text =
        text.replacen(".address_size 64", ".address_size 64\n.extern .shared .b8 more[];", 1);
    scratch
        .write("rally.ptx", text.replacen("bar.sync 0;", "st.shared.u8 [more], 0; bar.sync 0;", 1));
    let refuses =
        |options: &[&str]| record(&scratch, options, &[]).stderr.contains("bytes of shared memory");
    assert!(refuses(&["rally.ptx", "--shared-bytes", "150000"]));
    let mut launch: serde_json::Value =
        serde_json::from_str(&scratch.read("rally.launch.json")).unwrap();
    launch.as_object_mut().unwrap().remove("shared_bytes");
    scratch.write("rally.launch.json", launch.to_string());
    assert!(!refuses(&["rally.ptx"]));
}
