//! One source, compiled for PTX and for AMDGCN, gets the same verdict and kinds of finding.
//!
//! The assembly in `twins/` is compiled ahead, so that no compiler is needed here.
//! `tools/recorder/tests/test_twins.py` compiles the source afresh, for more targets.

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/twins");
const PTX: &[&str] = &["sm_90.ptx"];
const AMDGCN: &[&str] = &["gfx942.amdgcn", "gfx1200.amdgcn"];

/// The kernels that have an ignored test of their own for AMDGCN.
const WRONG_ON_AMDGCN: [&str; 4] =
    ["store_if_zero", "store_unless_zero", "handoff_in_second_group", "fused_address"];

/// What each kernel must get on every target.
fn expected() -> serde_json::Map<String, Value> {
    serde_json::from_str(include_str!("twins/expected.json")).unwrap()
}

#[track_caller]
fn check(files: &[&str], kernel: &str) {
    let launch = format!("{FOLDER}/twins.launch.json");
    for file in files {
        let path = format!("{FOLDER}/{file}");
        let options = ["--format", "json", "--step-limit", "100000", "--launch", &launch];
        let report =
            Scratch::new().run(&[&options[..], &["--kernel", kernel, &path]].concat()).json();
        let mut kinds = each(findings(&report), "kind");
        kinds.sort_unstable();
        kinds.dedup();
        let found = json!({"verdict": report["verdict"], "kinds": kinds});
        assert_eq!(found, expected()[kernel], "{kernel} in {file}");
    }
}

#[test]
fn ptx_gets_the_expected_verdicts() {
    expected().keys().for_each(|kernel| check(PTX, kernel));
}

#[test]
fn amdgcn_gets_the_same_verdicts() {
    for kernel in expected().keys().filter(|kernel| !WRONG_ON_AMDGCN.contains(&kernel.as_str())) {
        check(AMDGCN, kernel);
    }
}

#[test]
#[ignore = "a global store on the side of an unknown branch that did not run is forgotten"]
fn amdgcn_distrusts_what_a_skipped_store_could_have_written() {
    check(AMDGCN, "store_if_zero");
    check(AMDGCN, "store_unless_zero");
}

#[test]
#[ignore = "flags are looked for only if workgroup 0 polls"]
fn amdgcn_finds_a_flag_that_only_a_later_group_uses() {
    check(AMDGCN, "handoff_in_second_group");
}

#[test]
#[ignore = "v_fma_f32 rounds twice"]
fn amdgcn_rounds_a_fused_address_once() {
    check(AMDGCN, "fused_address");
}
