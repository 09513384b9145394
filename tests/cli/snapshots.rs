//! The text and JSON reports of some samples, word for word, against the files in `snapshots/`.
//!
//! After a change that is meant to alter reports, rewrite the files and read their diff:
//!
//! ```sh
//! INSTA_UPDATE=always cargo test --test cli snapshots
//! ```

use trace_analyzer::Kind;

use crate::support::{Ran, Scratch};

/// Runs in `samples/` on relative paths, so that no report depends on where the checkout lies.
#[track_caller]
fn assert_reports(name: &str, arguments: &[&str], status: i32) {
    let samples = crate::support::sample("");
    let scratch = Scratch::new();
    let json = format!("--format=json={}", scratch.path("report.json").display());
    let mut command = scratch.command(&[&["--no-config", &json], arguments].concat());
    let ran = Ran::from(command.current_dir(&samples).output().unwrap()).exits(status);
    for (format, report) in
        [("text", ran.stderr + &ran.stdout), ("json", scratch.read("report.json"))]
    {
        assert!(!report.contains(&samples), "{report}");
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("{name}.{format}"), report);
        });
    }
}

#[test]
fn each_kind_of_finding() {
    for kind in Kind::ALL {
        use Kind::*;
        let is_error = !matches!(kind, RoundingRace | TrailingLane | UninitRead | MissingFence);
        let path = format!("traces/{}/example.trace.txt", kind.name());
        assert_reports(kind.name(), &[&path, "--warn", "missing-fence"], is_error.into());
    }
}

#[test]
fn a_warning() {
    assert_reports("warning", &["traces/write-after-write/unknown-values.trace.txt"], 0);
}

#[test]
fn amdgcn() {
    assert_reports("amdgcn", &["amd/pingpong.amdgcn"], 1);
    assert_reports("amdgcn-clean", &["amd/pingpong.fixed.amdgcn"], 0);
}

#[test]
fn ptx() {
    assert_reports("ptx", &["nvidia/ring_sum.ptx"], 1);
    assert_reports("ptx-cluster", &["nvidia/cluster_rounds.ptx"], 1);
    assert_reports("ptx-clean", &["nvidia/ring_sum.fixed.ptx"], 0);
}

#[test]
fn tensix() {
    assert_reports("tensix-race", &["tensix/dest_overwrite.launch.json"], 1);
    assert_reports("tensix-hang", &["tensix/missing_post.launch.json"], 1);
    assert_reports("tensix-clean", &["tensix/missing_post.fixed.launch.json"], 0);
}

#[test]
fn records_of_a_device() {
    assert_reports("dump", &["h200/handoff.bin"], 1);
    assert_reports("recorded-hang", &["h200/wrong_phase.trace.zst"], 1);
}

#[test]
fn missing_evidence() {
    assert_reports("step-limit", &["amd/pingpong.fixed.amdgcn", "--step-limit", "50"], 3);
    assert_reports("profile", &["profiles/profile_log_device.csv"], 3);
}

#[test]
fn an_unreadable_input_among_others() {
    let inputs = ["recorder/handoff.cu", "traces/bad-init/example.fixed.trace.txt"];
    assert_reports("unreadable", &inputs, 2);
}
