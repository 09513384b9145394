//! `stalls`: its figures, groupings, comparisons, limits and formats.

use std::fs;

use serde_json::{Value, json};

use crate::support::{CLEAN, Scratch, each, items, sample};

#[track_caller]
pub fn stalls(scratch: &Scratch, arguments: &[&str], status: i32) -> Value {
    scratch.run(&[&["stalls", "--format", "json"], arguments].concat()).exits(status).json()
}

/// The name, count and total of each row.
pub fn totals(rows: &Value) -> Value {
    items(rows).iter().map(|row| json!([row["name"], row["count"], row["total"]])).collect()
}

/// A folder with the sample pipeline as `a`, and with `from` replaced by `to` in it as `b`.
fn pipelines(from: &str, to: &str) -> Scratch {
    let scratch = Scratch::new();
    let text = fs::read_to_string(sample("profiles/pipeline.trace.txt")).unwrap();
    assert!(text.contains(from));
    scratch.write("a", &text).write("b", text.replace(from, to));
    scratch
}

#[test]
fn a_site_has_its_figures_and_who_ended_its_waits() {
    let scratch = pipelines("", "");
    let report = stalls(&scratch, &["a"], 0);
    let [wait, barrier] = items(&report["stalls"]) else { panic!("{report}") };
    let figures = ["line", "count", "total", "total_ns", "share", "p50", "p90", "p99", "max"]
        .map(|key| &wait[key]);
    assert_eq!(json!(figures), json!([20, 10, 5500, 5500.0, 0.25, 500, 900, 1000, 1000]));
    let ender = |row: &Value| {
        json!([
            row["ended_by"][0]["agent"],
            row["ended_by"][0]["line"],
            row["ended_by"][0]["count"]
        ])
    };
    assert_eq!((ender(wait), ender(barrier)), (json!(["math", 10, 10]), json!(["pack", 30, 2])));
    scratch
        .run(&["stalls", "a"])
        .exits(0)
        .prints("5.50 µs")
        .prints("ended by math at line 10 (100%)")
        .prints("│█");
}

#[test]
fn rows_can_stand_for_objects_agents_or_kinds() {
    let scratch = pipelines("", "");
    let by = |grouping| stalls(&scratch, &["a", "--by", grouping], 0)["stalls"].clone();
    assert_eq!(totals(&by("object")), json!([["tiles", 10, 5500], ["done", 2, 510]]));
    assert_eq!(totals(&by("kind")), json!([["semaphore", 10, 5500], ["barrier", 2, 510]]));
    assert_eq!(totals(&by("agent")), json!([["pack", 11, 5510], ["math", 1, 500]]));
    assert_eq!(by("agent")[1]["share"], 500.0 / 11000.0);
}

#[test]
fn traces_merge_unless_their_clocks_are_of_different_sorts() {
    let report = stalls(&pipelines("hertz=1000000000", "hertz=5"), &["a", "b"], 0);
    assert_eq!(totals(&report["stalls"]), json!([["wait tiles", 20, 11000], ["barrier", 4, 1020]]));
    assert_eq!((&report["hertz"], &report["stalls"][0]["share"]), (&Value::Null, &json!(0.25)));
    pipelines("clock=device", "clock=modelled")
        .run(&["stalls", "a", "b"])
        .refuses("b: its cycles are modelled");
}

#[test]
fn a_comparison_follows_a_site_whose_line_and_operands_changed() {
    let scratch = pipelines("\"wait tiles\" line=20", "\"wait r7\" line=25");
    scratch.write("b", scratch.read("b").replace("cycles=100*i+100", "cycles=200*i+200"));
    let row = &stalls(&scratch, &["b", "--against", "a"], 0)["stalls"][0];
    assert_eq!(
        json!([row["line"], row["total"], row["before"]["total"]]),
        json!([25, 11000, 5500])
    );
    scratch
        .run(&["stalls", "b", "--against", "a", "--limit", "p99=+100%"])
        .exits(0)
        .prints("+100.0%");
    scratch
        .run(&["stalls", "b", "--against", "a", "--limit", "p99=+99%"])
        .exits(1)
        .prints("1990 are allowed");
    scratch.run(&["stalls", "b", "--limit", "p99=+99%"]).refuses("--against");
}

#[test]
fn a_limit_fails_the_run_and_never_passes_unjudged() {
    let scratch = pipelines(" hertz=1000000000", "");
    for (input, limit, status) in [
        ("a", "p90=900", 0),
        ("a", "p90=899", 1),
        ("a", "max=1us", 0),
        ("a", "max=0.9us", 1),
        ("b", "max=1us", 3),
        ("a", "barrier:total=510", 0),
        ("a", "a:30:total=509", 1),
        ("a", "nowhere:max=1", 3),
        ("a", "p101=5", 2),
        (&sample("profiles/stats.csv"), "p99=5000", 3),
        (&sample("profiles/stats.csv"), "total=899", 1),
    ] {
        scratch.run(&["stalls", input, "--limit", limit]).exits(status);
    }
}

#[test]
fn waits_that_never_returned_are_counted_apart() {
    let scratch = pipelines("begin=10000 cycles=500", "begin=10000");
    let row = &stalls(&scratch, &["b"], 0)["stalls"][1];
    assert_eq!(json!([row["count"], row["max"], row["never_returned"]]), json!([1, 10, 1]));
    scratch.run(&["stalls", "b", "--limit", "p50=99999"]).exits(1).prints("never returned");
}

#[test]
fn missing_timings_are_incomplete() {
    let scratch = pipelines("all time run", "pack lost\nall time run");
    scratch.run(&["stalls", "b"]).exits(3).prints("records were lost").prints("5,500");
    scratch
        .write("c", CLEAN)
        .run(&["stalls", "c"])
        .exits(3)
        .prints("c: the trace holds no timings");
    assert!(
        scratch.run(&["stalls", "c", "--format", "csv"]).exits(3).stderr.contains("no timings")
    );
}

#[test]
fn a_kernel_s_time_is_marked_as_modelled_everywhere_and_never_hostile() {
    let scratch = Scratch::with_kernel();
    for format in ["text", "csv", "hlog", "html", "perfetto"] {
        scratch.run(&["stalls", "gemm.amdgcn", "--format", format]).exits(0).prints("modelled");
    }
    let direct = stalls(&scratch, &["gemm.amdgcn"], 0);
    assert!(
        direct["modelled"] == true && each(items(&direct["stalls"]), "kind").contains(&"barrier")
    );
    scratch.run(&["simulate", "gemm.amdgcn"]).exits(0);
    assert_eq!(stalls(&scratch, &["run.trace.zst"], 0)["stalls"], direct["stalls"]);
    scratch
        .run(&["stalls", "gemm.amdgcn", "--schedule", "last"])
        .exits(3)
        .prints("`last` is hostile");
}

#[test]
fn names_stay_text() {
    let scratch = pipelines("\"wait tiles\"", r#""=cmd(\"a,b\")<script>\u001b[2J""#);
    let output = |format| scratch.run(&["stalls", "b", "--format", format]).exits(0);
    output("csv").prints(
        r#""'=cmd(""a,b"")<script>\u{1b}[2J",semaphore,b,20,,,device,10,5500,5500.0,0.250000,500,"#,
    );
    assert!(!output("html").prints("&#60;script&#62;").stdout.contains("<script"));
    for format in ["text", "csv", "hlog", "html", "json"] {
        assert!(!output(format).stdout.contains('\u{1b}'), "{format}");
    }
}
