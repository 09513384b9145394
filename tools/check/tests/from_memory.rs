//! A kernel is checked from its text and a launch, with no file.

use std::path::Path;

use trace_check::{LaunchFile, Options, Progress, Report, Verdict, check_text};

const PTX: &str = "\
.version 8.0
.target sm_80
.address_size 64
.visible .entry k() {
  .reg .b32 %r<3>;
  .shared .align 4 .b8 tile[256];
  mov.u32 %r0, %tid.x;
  shl.b32 %r1, %r0, 2;
  st.shared.u32 [%r1], %r0;
  // between
  ld.shared.u32 %r2, [tile];
  ret;
}
";

fn check(text: &str, launch: &str) -> Report {
    let launch = LaunchFile::parse(launch).unwrap();
    let name = Path::new("no/such/folder/k");
    check_text(name, text, &launch, &Options::default(), &Progress::default())
}

#[test]
fn a_repair_can_be_tried_without_a_file() {
    let racy = check(PTX, r#"{"block": [64]}"#);
    assert_eq!(racy.verdict(), Verdict::Findings);
    let lines = racy.inputs[0].findings[0].finding.sites.iter().map(|it| it.site.line);
    assert_eq!(Vec::from_iter(lines), [Some(11), Some(9)]);

    let repaired = PTX.replace("// between", "bar.sync 0;");
    assert_eq!(check(&repaired, r#"{"block": [64]}"#).verdict(), Verdict::Clean);
    assert_eq!(check(PTX, r#"{"block": [1]}"#).verdict(), Verdict::Clean);
}

#[test]
fn amdgcn_gives_what_its_file_gives() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/amd/pingpong.amdgcn");
    let launch = include_str!("../../../samples/amd/pingpong.launch.json");
    let in_memory = check(&std::fs::read_to_string(path).unwrap(), launch);
    let in_a_file = trace_check::check(&[path.into()], &Options::default(), &Progress::default());
    let summary = |report: &Report| {
        let input = &report.inputs[0];
        (input.coverage, input.findings[0].finding.fingerprint.clone())
    };
    assert_eq!(summary(&in_memory), summary(&in_a_file));
}

#[test]
fn text_that_is_no_kernel_is_that_input_s_error() {
    let error = |text: &str| check(text, "{}").inputs[0].error.clone().unwrap();
    assert_eq!(error("hello"), "no/such/folder/k: this is neither PTX nor AMDGCN assembly");
    assert!(error(&PTX.replace("ret;", "ret [;")).starts_with("no/such/folder/k: line 12"));
}
