//! `stalls`: its figures, groupings, comparisons, limits and formats.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use trace_formats::buffer::{Layout, code};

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
        ("a", "max=0.000001s", 0),
        ("a", "max=0.0000009s", 1),
        ("a", "mean=550", 0),
        ("a", "mean=549.5", 1),
        ("a", "share=25%", 0),
        ("a", "share=24.9%", 1),
        ("a", "all stalls:share=27%", 1),
        ("a", "all stalls:share=28%", 0),
        ("a", "share=0.25", 2),
        ("a", "max=25%", 2),
        ("a", "done:total=510", 0),
        ("a", "done:total=509", 1),
        ("a", "nowhere:max=1", 3),
        ("a", "p101=5", 2),
        (&sample("profiles/stats.csv"), "p99=5000", 3),
        (&sample("profiles/stats.csv"), "total=899", 1),
    ] {
        scratch.run(&["stalls", input, "--limit", limit]).exits(status);
    }
}

#[test]
fn waits_that_never_returned_are_counted_apart_and_rank_first() {
    let scratch = pipelines("begin=10000 cycles=500", "begin=10000");
    let row = &stalls(&scratch, &["b"], 0)["stalls"][0];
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
    output("csv").prints(r#""'=cmd(""a,b"")<script>\u{1b}[2J",semaphore,b,20,,,device,10,5500,"#);
    assert!(!output("html").prints("&#60;script&#62;").stdout.contains("<script"));
    for format in ["text", "csv", "hlog", "html", "json"] {
        assert!(!output(format).stdout.contains('\u{1b}'), "{format}");
    }
}

/// The values at some JSON pointers.
fn at<const N: usize>(value: &Value, pointers: [&str; N]) -> Value {
    json!(
        pointers
            .map(|it| value.pointer(it).unwrap_or_else(|| panic!("no {it} in {value}")))
            .to_vec()
    )
}

fn with_trace(text: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("a", text);
    scratch
}

fn slow_store() -> Scratch {
    with_trace(&fs::read_to_string(sample("profiles/slow_store.trace.txt")).unwrap())
}

#[test]
fn an_early_waker_at_the_next_barrier_is_not_blamed_and_wake_up_is_apart() {
    let scratch = with_trace(
        r#"agent slow,fast,lazy
        barrier b
        site first "barrier" line=1
        site second "barrier" line=2
        slow time meet b begin=500 cycles=2 at=first
        fast time meet b begin=0 cycles=501 at=first
        lazy time meet b begin=0 cycles=509 at=first
        fast time meet b begin=503 cycles=20 at=second
        slow time meet b begin=504 cycles=20 at=second
        lazy time meet b begin=520 cycles=1 at=second"#,
    );
    let report = stalls(&scratch, &["a"], 0);
    let row = &report["stalls"][0];
    let [ender] = items(&row["ended_by"]) else { panic!("{row}") };
    assert_eq!(at(ender, ["/agent", "/line", "/total", "/wake_up"]), json!(["slow", 1, 1012, 12]));
    assert_eq!(at(&report, ["/stalls/0/wake_up", "/all/wake_up"]), json!([12, 20]));
    assert_eq!(at(row, ["/root_causes/0/agent", "/root_causes/0/total"]), json!(["slow", 1000]));
}

#[test]
fn a_wait_is_followed_through_a_waiting_agent_to_the_root() {
    let scratch = slow_store();
    let report = stalls(&scratch, &["a", "--by", "agent"], 0);
    let load = items(&report["stalls"]).iter().find(|row| row["name"] == "load").unwrap();
    assert_eq!(at(load, ["/ended_by/0/agent", "/root_causes/0/agent"]), json!(["math", "store"]));
    let cause = ["/agent", "/total", "/causes/0/state", "/causes/0/source/line"];
    assert_eq!(at(&report["root_causes"][0], cause), json!(["store", 36000, "working", 33]));
    let path = ["/total", "/agents/0/agent", "/agents/0/total"];
    assert_eq!(at(&report["critical_path"], path), json!([19940, "store", 19910]));
    for format in ["text", "html"] {
        let ran = scratch.run(&["stalls", "a", "--format", format]).exits(0);
        ran.prints("root cause: store").prints("critical path").prints("on a_free");
    }
    scratch.run(&["stalls", "a", "--format", "csv"]).exits(0).prints(",a_free,load,store,17800\n");
}

#[test]
fn the_longest_waits_say_who_when_and_for_whom() {
    let scratch = pipelines("", "");
    let wait = &stalls(&scratch, &["a"], 0)["longest"][0];
    let keys = ["/agent", "/object", "/round", "/begin", "/cycles", "/ns", "/ended_by/agent"];
    assert_eq!(at(wait, keys), json!(["pack", "tiles", 9, 9000, 1000, 1000.0, "math"]));
    let story = "pack waited; ended by math at line 10; woke up 5 ns later";
    let text = scratch.run(&["stalls", "a", "--longest", "2"]).exits(0).stdout;
    assert_eq!(text.matches(story).count(), 2, "{text}");
}

#[test]
fn rare_long_waits_show_in_the_histogram_by_time_and_in_p99_9() {
    let scratch = with_trace(
        r#"header clock=device hertz=1000000
        agent a
        site s "wait"
        repeat 998
          a time stall begin=10*i cycles=2 at=s
        end
        a time stall begin=10000 cycles=1002 at=s
        a time stall begin=20000 cycles=1002 at=s"#,
    );
    let row = &stalls(&scratch, &["a"], 0)["stalls"][0];
    assert_eq!(at(row, ["/p99", "/p99_9", "/mean"]), json!([2, 1002, 4.0]));
    let last = json!({"least": 512, "most": 1002, "count": 2, "total": 2004});
    assert_eq!(items(&row["bins"]).last(), Some(&last));
    let text = scratch.run(&["stalls", "a"]).exits(0).stdout;
    let bin = |start: &str| {
        let line = text.lines().find(|line| line.trim_start().starts_with(start)).unwrap();
        line.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let full = "█".repeat(20);
    assert_eq!(bin("2–3"), format!("2–3 2.00 µs │{full} 998 │{full} 50% p50 p99"));
    assert_eq!(bin("512–"), format!("512–1,002 512.00 µs │█ 2 │{full} 50% p99.9"));
}

#[test]
fn stalls_are_shown_over_time_and_a_warm_up_can_be_skipped() {
    let scratch = pipelines("", "");
    let report = stalls(&scratch, &["a"], 0);
    let intervals = items(&report["over_time"]);
    let keys = ["/begin", "/cycles", "/total", "/run_cycles", "/count"];
    assert_eq!(at(&intervals[1], keys), json!([512, 512, 24, 1024, 1]));
    assert_eq!(intervals.iter().map(|it| it["total"].as_u64().unwrap()).sum::<u64>(), 6010);
    let log = scratch.run(&["stalls", "a", "--over-time", "--format", "hlog"]).exits(0).stdout;
    let untagged = log.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    assert_eq!(untagged.count(), intervals.len());
    scratch.run(&["stalls", "a", "--over-time"]).exits(0).prints("512 ns     24   2.3%      1");

    for warm_up in ["5500", "5.5us", "50%"] {
        let report = stalls(&scratch, &["a", "--skip", warm_up], 0);
        let keys = ["/skipped", "/run_cycles", "/stalls/0/total", "/longest/0/round"];
        assert_eq!(at(&report, keys), json!([6, 11000, 3400, 9]), "{warm_up}");
    }
    scratch.run(&["stalls", "a", "--skip", "1s", "--limit", "max=1"]).exits(3).prints("covers all");
    scratch.run(&["stalls", "a", "--skip", "100%"]).refuses("a warm-up is");
    let unknown_frequency = pipelines(" hertz=1000000000", "");
    unknown_frequency.run(&["stalls", "b", "--skip", "1us"]).exits(3).prints("not skipped");
    scratch.run(&["stalls", &sample("profiles/stats.csv"), "--skip", "1"]).exits(3);
}

#[test]
fn the_copies_of_an_unrolled_barrier_share_their_source_line() {
    let scratch = with_trace(
        r#"agent a
        barrier b
        queue loads
        site first "s_barrier" line=10
        source first "k.hip" line=7
        site second "s_barrier" line=20
        source second "k.hip" line=7
        site drain "s_waitcnt" line=19
        source drain "k.hip" line=7
        site bare "s_barrier" line=30
        a time meet b begin=0 cycles=10 at=first
        a time drain loads begin=20 cycles=1 at=drain
        a time meet b begin=30 cycles=20 at=second
        a time meet b begin=60 cycles=5 at=bare"#,
    );
    let rows = &stalls(&scratch, &["a", "--by", "line"], 0)["stalls"];
    assert_eq!(totals(rows), json!([["line 7", 3, 31], ["s_barrier", 1, 5]]));
    let keys = ["/source/file", "/line", "/kind", "/objects"];
    assert_eq!(at(&rows[0], keys), json!(["k.hip", null, null, ["b", "loads"]]));
}

#[test]
fn a_recorded_hang_leads_the_table() {
    let hung = sample("h200/wrong_phase.trace.zst");
    let scratch = Scratch::new();
    let report = stalls(&scratch, &[&hung], 0);
    let stuck: Vec<_> = items(&report["stalls"]).iter().map(|row| &row["never_returned"]).collect();
    assert_eq!(json!(stuck), json!([4, 3, 1, 0, 0, 0, 0, 0]));
    assert_eq!(report["longest"][0]["returned"], false);
    let ran = scratch.run(&["stalls", &hung, "--top", "1"]).exits(0);
    ran.prints("never ended for warp 0, warp 1, warp 2, warp 3").prints("warning: 8 waits never");
}

#[test]
fn shares_stay_within_the_whole_and_no_two_rows_or_enders_read_alike() {
    let launch = sample("tensix/missing_post.launch.json");
    let scratch = Scratch::new();
    for by in ["site", "agent"] {
        let report = stalls(&scratch, &[&launch, "--by", by], 0);
        for row in items(&report["stalls"]).iter().chain([&report["all"]]) {
            assert!(row["share"].as_f64().unwrap() <= 1.0, "{row}");
            let enders = items(&row["ended_by"]).iter();
            let names: BTreeSet<_> = enders
                .map(|it| at(it, ["/agent", "/instruction", "/source"]).to_string())
                .collect();
            assert_eq!(names.len(), items(&row["ended_by"]).len(), "{row}");
        }
    }
    let text = scratch.run(&["stalls", &launch, "--longest", "0", "--histograms", "0"]).stdout;
    let titles: Vec<_> = text.lines().filter_map(|line| line.split_once("  tensix_sync")).collect();
    assert_eq!(titles.iter().map(|(_, title)| title).collect::<BTreeSet<_>>().len(), 4, "{text}");
}

#[test]
fn several_inputs_and_their_waiters_are_named() {
    for format in ["text", "html"] {
        let ran = pipelines("", "").run(&["stalls", "a", "b", "--format", format]).exits(0);
        ran.prints("a, b").prints("pack waited").prints(" of b").prints("by time").prints("p99.9");
    }
}

#[test]
fn no_rows_at_the_top_is_not_no_stall() {
    let ran = pipelines("", "").run(&["stalls", "a", "--top", "0"]).exits(0);
    let text = ran.prints("leaving out 2 rows").prints("6,010").stdout;
    assert!(!text.contains("no stall"), "{text}");
}

/// A debug buffer in which one agent waits for a mutex for `cycles`, by a clock of 32 bits.
fn dump_of_one_wait(cycles: u32) -> Vec<u8> {
    let mut layout = Layout::new(1, 1, 4);
    layout.clock_bits = 32;
    let lock = u32::from(code::kind::LOCK);
    let entering = u32::from(code::event::ENTERING) << 8;
    let mutex = code::key::MUTEX;
    let words = [
        [0; 4],
        [4, 0, 0, 0],
        [lock | entering, 0, mutex, 1000],
        [lock, 0, mutex, 1000 + cycles],
        [code::kind::UNLOCK.into(), 0, mutex, 1001 + cycles],
        [code::kind::EXIT.into(), 0, 0, 1002 + cycles],
    ];
    let words = words.into_iter().flatten().flat_map(u32::to_le_bytes);
    layout.to_bytes().into_iter().chain(words).collect()
}

#[test]
fn a_clock_that_steps_back_is_reported_and_no_limit_passes_on_it() {
    let scratch = Scratch::new();
    scratch.write("short", dump_of_one_wait(900)).write("long", dump_of_one_wait(4_150_000_000));
    assert_eq!(stalls(&scratch, &["short", "--limit", "max=1000"], 0)["all"]["max"], 900);
    scratch.run(&["collect", "long", "-o", "saved"]).exits(0);
    scratch.write("text", scratch.run(&["dump", "saved"]).exits(0).stdout);
    for input in ["long", "saved", "text"] {
        let report = stalls(&scratch, &[input, "--limit", "max=1000"], 3);
        assert_eq!(report["gaps"][0]["kind"], "clock-step");
        assert_eq!(items(&report["unjudged"]).len(), 1);
    }
    scratch.run(&["stalls", "long"]).exits(3).prints("steps back by 144967296 cycles");
}
