//! The files in `tests/stored` are never written again: every later release must read them as they
//! are.

use serde_json::{Value, json};

use crate::support::{Scratch, each, findings, items};

/// Text for people, which a release may improve.
const WORDING: [&str; 5] = ["message", "help", "label", "notes", "unchecked"];

/// Asserts that `now` has every field of `stored`, with its value. It may have more.
#[track_caller]
pub fn assert_holds(now: &Value, stored: &Value, place: &str) {
    match stored {
        Value::Object(fields) => fields.iter().for_each(|(key, stored)| {
            let now = now.get(key).unwrap_or_else(|| panic!("{place}.{key} is gone"));
            match WORDING.contains(&&**key) {
                true => assert_eq!(now.is_string(), stored.is_string(), "{place}.{key}"),
                false => assert_holds(now, stored, &format!("{place}.{key}")),
            }
        }),
        Value::Array(list) => {
            assert_eq!(items(now).len(), list.len(), "{place}");
            items(now).iter().zip(list).for_each(|(now, stored)| assert_holds(now, stored, place));
        }
        _ => assert_eq!(now, stored, "{place}"),
    }
}

#[test]
fn json_reports_keep_every_field() {
    let scratch = Scratch::with_stored();
    let stalls =
        ["stalls", "run.v1.trace.txt", "--against", "run.v1.trace.txt", "--format", "json"];
    for (name, now) in [
        ("report.v1.json", scratch.json(&["run.v1.trace.txt"], 1)),
        ("stalls.v1.json", scratch.run(&stalls).exits(0).json()),
    ] {
        assert_holds(&now, &serde_json::from_str(&scratch.read(name)).unwrap(), name);
    }
}

#[test]
fn a_gpu_launch_file_passes_every_kind_of_argument() {
    let report = Scratch::with_stored().json(&["gpu.v1.ptx"], 1);
    let stated =
        json!({"kernel": "sum", "config": "every key", "assumptions": ["a stated assumption"]});
    assert_holds(&report["inputs"][0], &stated, "the input");
    // The arguments sum to 63.
    assert_eq!(findings(&report)[0]["bytes"]["ranges"], json!([[4 * 63, 4 * 64]]));
}

#[test]
fn a_tensix_launch_a_recording_and_a_dump_keep_their_findings() {
    let scratch = Scratch::with_stored();
    for (name, kind, words) in [
        ("tensix.v1.launch.json", "wait-never-fires", "MATH_PACK"),
        ("pipeline.v1.tthost.zst", "write-after-read", "L1 of tile (18,18)"),
        ("dump.v1.bin", "wait-never-fires", "producer"),
    ] {
        let report = scratch.json(&[name], 1);
        let mut errors = findings(&report).iter().filter(|it| it["severity"] == "error");
        assert!(errors.all(|error| error["kind"] == kind), "{report}");
        let messages = each(findings(&report), "message");
        assert!(messages.iter().any(|message| message.contains(words)), "{report}");
    }
}

#[test]
fn settings_and_a_baseline_accept_the_same_findings() {
    // The settings deny warnings, and the Tensix kernel has one that its baseline never saw: it
    // packs directly behind a WRCFG.
    let report = Scratch::with_stored().json(&[".", "--config", "settings.v1.toml"], 1);
    let inputs = items(&report["inputs"]);
    assert_eq!(
        each(inputs, "path"),
        ["./gpu.v1.ptx", "./run.v1.trace.txt", "./tensix.v1.launch.json"]
    );
    assert!(inputs.iter().all(|input| input["findings"][0]["accepted"].is_string()), "{report}");
    let found = inputs.iter().flat_map(|input| items(&input["findings"]));
    let new: Vec<_> = found.filter(|it| it["accepted"].is_null()).map(|it| &it["bytes"]).collect();
    assert!(matches!(new[..], [bytes] if bytes["memory"] == "configuration"), "{report}");
    assert_eq!(report["stale"], json!([]));
}
