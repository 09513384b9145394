//! `run` on a C program that calls CUDA's runtime and driver, and needs no toolkit to build.
#![cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, each, items};

/// A folder with the program `host`. Building it under `run` finds the libraries to link against.
fn built() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("host.c", include_str!("host.c"));
    scratch.write("kernels.ptx", include_str!("kernels.ptx"));
    let build = ["run", "--", "cc", "host.c", "-o", "host", "-pthread", "-lcudart", "-lcuda"];
    let ran = scratch.run(&build).exits(3).prints("no kernel was launched");
    assert!(scratch.path("host").exists(), "{ran:?}");
    scratch
}

/// `way` holds the program's arguments.
fn run(scratch: &Scratch, options: &[&str], way: &str) -> Ran {
    let program = Vec::from_iter(["--", "./host"].into_iter().chain(way.split(' ')));
    scratch.run(&[&["run"], options, &program].concat())
}

#[track_caller]
fn report(scratch: &Scratch, way: &str, status: i32) -> Value {
    run(scratch, &["--format", "json"], way).exits(status).json()
}

/// The items of one list of every input.
fn all(report: &Value, list: &str) -> Vec<Value> {
    items(&report["inputs"]).iter().flat_map(|input| items(&input[list])).cloned().collect()
}

#[test]
fn launches_compute_what_the_program_expects_and_are_counted() {
    let scratch = built();
    let report = report(&scratch, "values", 0);
    let inputs = items(&report["inputs"]);
    assert_eq!(each(inputs, "kernel"), ["add", "reverse"]);
    assert_eq!(inputs[1]["launches"], json!({"seen": 3, "computed": 3, "checked": 3}));
    assert_eq!(inputs[1]["coverage"]["groups"], 120);
    for way in ["registered", "callback", "mistakes"] {
        run(&scratch, &[], way).exits(0);
    }
}

#[test]
fn a_race_in_one_group_of_one_launch_is_found_there() {
    let findings = all(&report(&built(), "values flaw", 1), "findings");
    let [race] = &findings[..] else { panic!("{findings:?}") };
    assert_eq!([&race["first_launch"], &race["group"]], [3, 23]);
}

#[test]
fn each_flaw_between_operations_is_reported_and_its_twin_is_clean() {
    let scratch = built();
    for (way, kind, words) in [
        ("streams", "-after-", "in stream 2"),
        ("graph", "-after-", "a graph in stream 1"),
        ("dependent", "-after-", "griddepcontrol.wait"),
        ("flag", "error[wait-never-fires]", "await"),
        ("overrun", "error[out-of-bounds]", "allocation#1"),
        ("freed", "error[out-of-bounds]", "freed allocation#1"),
        ("pageable", "error[out-of-bounds]", "memory that the device can reach"),
        ("copy", "error[out-of-bounds]", "`cudaMemcpy`"),
        ("low_stack", "error[out-of-bounds]", "0x1fff000000"),
        ("same_address", "error[out-of-bounds]", "allocation#1"),
    ] {
        run(&scratch, &[], way).exits(0);
        let ran = run(&scratch, &[], &format!("{way} flaw")).exits(1);
        ran.prints(kind).prints(words);
    }
}

#[test]
fn a_hang_is_announced_and_the_program_gets_an_error() {
    let ran = run(&built(), &[], "flag flaw").exits(1);
    assert!(ran.stderr.contains("launch 1 (`await`) hangs\nline "), "{ran:?}");
}

#[test]
fn a_kernel_prints_and_asserts() {
    let scratch = built();
    assert_eq!(run(&scratch, &[], "say").exits(0).stderr, "got -42!\n");
    let ran = run(&scratch, &[], "say flaw").exits(3).prints("k.cu:7");
    assert!(ran.stderr.contains("`n>0` failed") && !ran.stderr.contains("line "), "{ran:?}");
}

#[test]
fn what_could_not_be_done_is_named_and_never_clean() {
    let scratch = built();
    for (way, gap, words) in [
        ("unsupported", "unsupported-call", "`cuMemCreate`"),
        ("machine_code", "no-code", "-lineinfo"),
        ("crash", "program-failed", "SIGKILL"),
        ("no_such_way", "program-failed", "11"),
        ("workers flaw", "forked", "forked after"),
    ] {
        let gaps = all(&report(&scratch, way, 3), "gaps");
        let found = gaps.iter().find(|it| it["name"] == gap);
        assert!(found.is_some_and(|it| it["message"].to_string().contains(words)), "{gaps:?}");
    }
}

#[test]
fn results_past_the_step_limit_are_unknown() {
    let ran = run(&built(), &["--step-limit", "200"], "values").exits(3);
    ran.prints("too long to compute").prints("the program's own checks prove nothing");
}

#[test]
fn threads_and_processes_join_one_report() {
    let report = report(&built(), "workers", 0);
    let [add] = items(&report["inputs"]) else { panic!("{report}") };
    assert_eq!([&add["launches"]["seen"], &add["launches"]["computed"]], [4, 4]);
}

#[test]
fn findings_outlive_a_crash() {
    run(&built(), &[], "crash flaw").exits(1).prints("-after-").prints("the program failed");
}

#[test]
fn an_interrupted_run_reports_and_leaves_no_process_or_file() {
    let scratch = built();
    let mut command = scratch.command(&["run", "--", "./host", "linger", "flaw"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (grandchild, folder) = line.split_once(' ').unwrap();
    let left = [&format!("/proc/{grandchild}"), folder];
    assert!(left.iter().all(|path| Path::new(path).exists()));
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let ran = Ran::from(child.wait_with_output().unwrap()).exits(1);
    ran.prints("-after-").prints("the run was interrupted");
    assert!(!left.iter().any(|path| Path::new(path).exists()));
}

#[test]
fn a_program_that_is_killed_in_mid_launch_is_not_clean() {
    run(&built(), &[], "killed").exits(3).prints("the program failed (signal: 9");
}

#[test]
fn a_command_that_is_killed_in_mid_launch_takes_the_program_along_and_keeps_the_old_report() {
    let scratch = built();
    scratch.write("report", "an earlier report");
    let mut command = scratch.command(&["run", "-o", "report", "--", "./host", "killed", "both"]);
    // The output is at its end only once the program has gone, since that holds the pipe too.
    let ran = Ran::from(command.env("TMPDIR", scratch.path("")).output().unwrap());
    assert!(ran.status.is_none() && ran.stderr.trim().parse::<u32>().is_ok(), "{ran:?}");
    assert_eq!(scratch.read("report"), "an earlier report");
}

#[test]
fn saved_traces_give_the_same_findings() {
    let scratch = built();
    let fingerprints = |report: &Value| {
        let findings = all(report, "findings");
        std::collections::BTreeSet::from_iter(
            each(&findings, "fingerprint").into_iter().map(str::to_owned),
        )
    };
    for (way, status) in [("values", 0), ("values flaw", 1), ("streams flaw", 1), ("freed flaw", 1)]
    {
        let first = run(&scratch, &["--format", "json", "--save", way], way).exits(status).json();
        assert_eq!(fingerprints(&scratch.json(&[way], status)), fingerprints(&first), "{way}");
    }
}

#[test]
fn a_page_draws_a_finding_of_a_program() {
    let scratch = built();
    run(&scratch, &["--format", "html=page.html"], "values flaw").exits(1);
    assert!(scratch.read("page.html").contains("st.shared.u32"));
}

#[test]
fn a_wrong_call_is_refused() {
    let scratch = Scratch::new();
    scratch.run(&["run", "--", "./absent"]).refuses("cannot run ./absent");
    scratch.run(&["run", "--grid", "2", "--", "true"]).refuses("its own launches");
    scratch.write("run", crate::support::CLEAN).run(&["run"]).exits(0);
}

#[test]
fn tensor_copies_of_boxes_and_of_pixels_move_what_a_plain_copy_moves() {
    let scratch = Scratch::new();
    scratch.write("copies.c", include_str!("tensor_copies.c"));
    let ran = scratch.run(&["run", "--", "sh", "-c", "cc copies.c -o copies -lcuda && ./copies"]);
    let ran = ran.exits(0);
    assert_eq!(ran.stderr.matches(" agrees\n").count(), 20, "{}", ran.stderr);
}
