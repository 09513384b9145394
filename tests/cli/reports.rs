//! The output formats. The Python tests also give SARIF and JUnit to other people's validators.

use serde_json::{Value, json};

use crate::support::{CLEAN, LOSSY, RACE, RACY_PTX, Scratch, findings, items, sample};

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
    let trace = format!(
        "header kernel={evil} gap={evil}\nagent a,b\nmemory lds name={evil}\n\
         site s {evil} line=4000000000\nsource s {evil} line=1 text={evil}\n\
         a write lds 0..4 at=s\nb read lds 0..4\n"
    );
    scratch.write("t\x1b", trace);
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

#[test]
fn sarif_can_leave_out_accepted_findings() {
    let scratch = Scratch::new();
    scratch.write("old", RACE).write("new", RACE);
    scratch.run(&["old", "--baseline", "b.toml", "--accept", "known"]).exits(0);
    let results = |more: &[&str]| {
        let arguments = [&["old", "new", "--baseline", "b.toml", "--format=sarif"], more].concat();
        items(&scratch.run(&arguments).exits(1).json()["runs"][0]["results"]).to_vec()
    };
    let all = results(&[]);
    assert_eq!(all[0]["suppressions"][0]["justification"], "known");
    assert_eq!(results(&["--omit-accepted"]), all[1..]);
    let alert = |result: &Value| result["partialFingerprints"]["primaryLocationLineHash"].clone();
    assert_ne!(alert(&all[0]), alert(&all[1]));
}

#[test]
fn a_sarif_result_names_the_kernel_links_its_sites_and_has_a_whole_region() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", RACY_PTX).write("k.cu", "tile[t] = t;\n  sum = tile[0];\n");
    let sarif = scratch.run(&["k.ptx", "--block", "64", "--format=sarif"]).exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    let message = result["message"]["text"].as_str().unwrap();
    assert!(message.contains("Line numbers are those of k.ptx."), "{message}");
    for related in items(&result["relatedLocations"]) {
        assert!(message.contains(&format!("]({})", related["id"])), "{message}");
    }
    let region = json!({"startLine": 2, "startColumn": 1, "endLine": 2, "endColumn": 17});
    assert_eq!(result["locations"][0]["physicalLocation"]["region"], region);
}
