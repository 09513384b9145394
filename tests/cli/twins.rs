//! One source, compiled for PTX and for AMDGCN, gets the same verdict and kinds of finding.
//!
//! The assembly in `twins/` is compiled ahead, so that no compiler is needed here.
//! `tools/recorder/tests/test_twins.py` compiles the source afresh, for more targets.

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/twins");
const PTX: &[&str] = &["sm_90.ptx"];
const AMDGCN: &[&str] = &["gfx942.amdgcn", "gfx1200.amdgcn"];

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
    expected().keys().for_each(|kernel| check(AMDGCN, kernel));
}
