//! The output formats. The Python tests also give SARIF and JUnit to other people's validators.

use serde_json::{Value, json};

use crate::support::{CLEAN, LOSSY, RACE, Scratch, findings, items, sample};

#[test]
fn json_has_the_promised_fields() {
    let report = Scratch::new().json(&[&sample("amd/pingpong.trace.zst")], 1);
    assert_eq!((&report["schema"], &report["verdict"]), (&json!(1), &json!("findings")));
    let finding = &findings(&report)[0];
    for (object, keys) in [
        (&report["inputs"][0], "path verdict incomplete coverage findings"),
        (&report["inputs"][0]["coverage"], "events lane_accesses groups schedules"),
        (finding, "kind severity grade message help fingerprint sites"),
        (&finding["sites"][0], "role agent file line source"),
        (&finding["sites"][0]["source"], "file line"),
    ] {
        assert!(keys.split(' ').all(|key| !object[key].is_null()), "{keys}: {object:#}");
    }
}

#[test]
fn one_run_writes_several_formats() {
    let scratch = Scratch::with_kernel();
    scratch.write("triton_kernels.py", "").write("clean", CLEAN).write("lossy", LOSSY);
    let ran = scratch.run(&[
        "gemm.amdgcn",
        "clean",
        "lossy",
        "--format=sarif=out/a.sarif",
        "--format=junit=out/a.xml",
    ]);
    ran.exits(1).prints("error[write-after-read]");

    let sarif: Value = serde_json::from_str(&scratch.read("out/a.sarif")).unwrap();
    let [result] = items(&sarif["runs"][0]["results"]) else { panic!("{sarif:#}") };
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "triton_kernels.py"
    );
    assert_eq!(sarif["runs"][0]["invocations"][0]["executionSuccessful"], false);
    let junit = scratch.read("out/a.xml");
    assert_eq!(
        ["<testcase ", "<failure ", "<error "].map(|tag| junit.matches(tag).count()),
        [3, 1, 1]
    );
}

#[test]
fn users_text_stays_text() {
    let scratch = Scratch::new();
    let evil = r#""\u001b[2J\r<b>&\u202e""#;
    let declarations = format!(
        "header kernel={evil} gap={evil}\nagent a,b\nmemory lds name={evil}\nsite s {evil} line=4000000000"
    );
    scratch.write(
        "t\x1b",
        format!(
            "{declarations}\nsource s {evil} line=1 text={evil}\na write lds 0..4 at=s\nb read lds 0..4\n"
        ),
    );
    for format in ["text", "junit", "sarif"] {
        let report = scratch.run(&["t\x1b", "--format", format]).exits(1).stdout;
        assert!(!report.contains(['\x1b', '\r', '\u{202e}']), "{report}");
        assert!(format != "junit" || !report.contains("<b>"), "{report}");
    }
    assert!(!scratch.run(&["missing\x1b"]).stderr.contains('\x1b'));
}

#[test]
fn colour_appears_only_when_asked_for() {
    let scratch = Scratch::new();
    assert!(!scratch.write("t", RACE).run(&["t"]).stdout.contains('\x1b'));
    scratch.run(&["t", "--color", "always"]).prints("\x1b[");
}
