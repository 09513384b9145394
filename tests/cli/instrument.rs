//! Instrumented kernels go round the loop: simulator, debug buffer, collector, analyzer.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, each, findings, sample};

/// A folder with `rally.ptx` and its launch file.
pub fn with_rally() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("rally.ptx", include_str!("kernels/rally.ptx"));
    scratch.write("rally.launch.json", include_str!("kernels/rally.launch.json"));
    scratch
}

/// Instruments with `options`, and simulates with `launch`, which leaves the dump in `traced.bin`.
pub fn dump(scratch: &Scratch, kernel: &str, options: &[&str], launch: &[&str]) {
    scratch.run(&[&["instrument", kernel], options].concat()).exits(0);
    scratch
        .run(&[&["simulate", "traced.ptx", "--save-buffer", "traced.bin"], launch].concat())
        .exits(0);
}

/// The kinds that a device's trace can show, with the three races as one. One run that did not hang
/// gives a split as a warning.
fn kinds(report: &Value) -> BTreeSet<&str> {
    let counts =
        |finding: &&Value| finding["severity"] == "error" || finding["kind"] == "split-generation";
    let kinds =
        findings(report).iter().filter(counts).map(|finding| finding["kind"].as_str().unwrap());
    let kinds = kinds.map(|kind| {
        if kind.contains("-after-") && kind != "access-after-exit" { "race" } else { kind }
    });
    kinds
        .filter(|kind| {
            ["race", "post-get-drift", "split-generation", "missing-proxy-fence"].contains(kind)
        })
        .collect()
}

#[test]
fn each_sample_shows_in_its_buffer_what_it_shows_in_the_simulator() {
    let mut flawed = 0;
    for entry in fs::read_dir(sample("nvidia")).unwrap() {
        let path = entry.unwrap().path();
        let (Some(kernel), scratch) =
            (path.to_str().filter(|path| path.ends_with(".ptx")), Scratch::new())
        else {
            continue;
        };
        dump(&scratch, kernel, &["--groups", "0"], &["--groups", "0"]);
        let [plain, traced] = [&[kernel, "--groups", "0"][..], &["traced.bin"]]
            .map(|input| scratch.run(&[&["--format", "json"], input].concat()).json());
        assert_eq!(
            (kinds(&traced), &traced["verdict"]),
            (kinds(&plain), &plain["verdict"]),
            "{}",
            Path::new(kernel).display()
        );
        flawed += kinds(&traced).len();
    }
    assert!(flawed > 0);
}

#[test]
fn a_race_in_a_called_function_points_at_the_original_line() {
    let scratch = with_rally();
    let relaxed = scratch.read("rally.ptx").replace("arrive.shared", "arrive.relaxed.cta.shared");
    scratch.write("rally.ptx", &relaxed);
    dump(&scratch, "rally.ptx", &["--records", "1024"], &[]);
    let report = scratch.json(&["traced.bin"], 1);
    let site = &findings(&report)[0]["sites"][0];
    assert_eq!(each(findings(&report), "kind"), ["write-after-write"]);
    assert_eq!(site["file"], "rally.ptx");
    assert!(
        relaxed
            .lines()
            .nth(site["line"].as_u64().unwrap() as usize - 1)
            .unwrap()
            .contains("st.u32")
    );
}

#[test]
fn a_wrapped_ring_gives_the_hang_and_its_cycle_and_is_never_clean() {
    let scratch = with_rally();
    for (records, fault, status) in [
        ("1024", "fault=99", 0),
        ("64", "fault=99", 3),
        ("1024", "fault=30", 1),
        ("64", "fault=30", 1),
    ] {
        dump(
            &scratch,
            "rally.ptx",
            &["--records", records, "--groups", "0"],
            &["--arg", fault, "--groups", "0"],
        );
        let report = scratch.json(&["traced.bin"], status);
        let messages = each(findings(&report), "message");
        assert_eq!(messages.len(), usize::from(status == 1), "{messages:?}");
        assert!(messages.iter().all(|message| message.starts_with("deadlock: ")), "{messages:?}");
    }
}

#[test]
fn synchronisation_alone_finds_the_hang_and_is_never_clean() {
    let scratch = with_rally();
    for (fault, status) in [("fault=99", 3), ("fault=30", 1)] {
        dump(&scratch, "rally.ptx", &["--sync-only", "--records", "1024"], &["--arg", fault]);
        assert_eq!(
            scratch.json(&["traced.bin"], status)["inputs"][0]["coverage"]["lane_accesses"],
            0
        );
    }
}

#[test]
fn only_the_chosen_groups_record() {
    let scratch = with_rally();
    dump(
        &scratch,
        "rally.ptx",
        &["--groups", "3,7-8", "--records", "1024", "--parameter", "2"],
        &["--groups", "all"],
    );
    assert!(!scratch.read("traced.ptx").contains(".param .u64 trace_analyze_buffer"));
    let text = scratch.run(&["dump", "traced.bin"]).exits(0).stdout;
    let recorded: Vec<_> =
        (0..12).filter(|group| text.contains(&format!("\"CTA {group}\""))).collect();
    assert_eq!(recorded, [3, 7, 8]);
    scratch.json(&["traced.bin"], 0);
}

#[test]
fn a_launch_of_another_shape_records_why_it_cannot() {
    let scratch = with_rally();
    dump(&scratch, "rally.ptx", &["--block", "64", "--records", "64"], &["--block", "32"]);
    scratch.run(&["traced.bin"]).exits(3).prints("blocks of 64 threads");
    // The bound keeps the probes' registers within what such a block can have.
    assert!(scratch.read("traced.ptx").contains(".maxntid 64"));
}

#[test]
fn an_instruction_that_cannot_be_recorded_makes_the_trace_incomplete() {
    let scratch = with_rally();
    scratch.write(
        "rally.ptx",
        scratch.read("rally.ptx").replace("bar.sync 0;", "mbarrier.novel [turns];"),
    );
    assert!(scratch.run(&["instrument", "rally.ptx"]).exits(0).stderr.contains("line 33: "));
    dump(&scratch, "rally.ptx", &["--records", "64"], &[]);
    scratch.json(&["traced.bin"], 3);
}

#[test]
fn wrong_calls_are_refused() {
    let scratch = with_rally();
    scratch
        .write("old.ptx", ".version 6.0\n.target sm_60\n.address_size 64\n.entry old() { ret; }");
    scratch.run(&["instrument", "rally.ptx"]).exits(0);
    let amd = sample("amd/pingpong.amdgcn");
    for (arguments, words) in [
        (&["rally.ptx", "-o", "rally.ptx"][..], "is an input"),
        (&["rally.ptx", "-o", "rally.s"], "is an input"),
        (&["rally.ptx", "-o", "-"], "name a file"),
        (&["rally.ptx", "--records", "100"], "a power of two"),
        (&["rally.ptx", "--parameter", "0"], "not a pointer"),
        (&["rally.ptx", "--groups", "12"], "no group 12"),
        (&["traced.ptx", "-o", "twice.ptx"], "instrumented already"),
        (&["old.ptx"], "sm_70"),
        (&[&amd], "only PTX"),
    ] {
        scratch.run(&[&["instrument"], arguments].concat()).refuses(words);
    }
    scratch.run(&["simulate", "rally.ptx", "--save-buffer", "dump.bin"]).refuses("no debug buffer");
}

#[test]
fn each_header_is_printed_whole() {
    for target in ["cuda", "hip", "tensix"] {
        let text = Scratch::new()
            .run(&["header", target])
            .exits(0)
            .prints("struct Control")
            .prints("using Recorder")
            .stdout;
        assert!(!text.contains("#include"), "{target}");
    }
}
