//! The files of vendors' profilers, as they are written and as people save them again.

use std::fs;

use serde_json::{Value, json};

use crate::stalls::{stalls, totals};
use crate::support::{Scratch, sample};

const DEVICE_LOG: &str = "profile_log_device.csv";

fn text(name: &str) -> String {
    fs::read_to_string(sample(&format!("profiles/{name}"))).unwrap()
}

fn of_sample(name: &str, by: &str) -> Value {
    stalls(&Scratch::new(), &[&sample(&format!("profiles/{name}")), "--by", by], 0)
}

fn of_text(content: impl AsRef<[u8]>) -> Value {
    stalls(Scratch::new().write("profile", content), &["profile"], 0)
}

#[test]
fn a_device_log_gives_zones_noc_barriers_and_linked_waits() {
    let report = of_sample(DEVICE_LOG, "site");
    assert_eq!(
        totals(&report["stalls"]),
        json!([
            ["SYNC-SEM-WAIT semaphore 0x100", 1, 1400],
            ["READ_BARRIER", 2, 700],
            ["SYNC-CB-WAIT cb 0", 2, 700]
        ])
    );
    assert_eq!(totals(&report["zones"])[0], json!(["BRISC-KERNEL", 2, 4000]));
    assert_eq!(
        json!([report["hertz"], report["run_cycles"], report["modelled"]]),
        json!([1_250_000_000, 6000, false])
    );
    let enders = [0, 2].map(|row| &report["stalls"][row]["ended_by"][0]["agent"]);
    assert_eq!(enders, ["(1, 2) BRISC", "(1, 2) NCRISC"]);
}

#[test]
fn a_last_key_with_no_zone_is_a_stuck_wait_and_a_lone_end_is_reported() {
    let rows =
        "0,3,2,BRISC,1008,900,5,7,,,,TS_DATA,0,,\n0,4,2,BRISC,1,900,0,7,,,LOST,ZONE_END,0,,\n";
    let report = of_text(text(DEVICE_LOG) + rows);
    let stuck = &report["stalls"][0];
    assert_eq!(
        json!([stuck["name"], stuck["count"], stuck["never_returned"]]),
        json!(["SYNC wait on cb 5", 0, 1])
    );
    assert!(report["notes"][0].as_str().unwrap().contains("no partner were left out (1)"));
}

#[test]
fn noc_events_give_barriers_and_only_a_bound_for_a_wait_with_no_end() {
    let report = of_sample("noc_trace_dev0_ID7.json", "object");
    assert_eq!(totals(&report["stalls"]), json!([["NoC writes", 2, 600]]));
    assert_eq!(
        totals(&report["zones"])[1],
        json!(["SEMAPHORE_WAIT, up to the next marker", 1, 130])
    );
}

#[test]
fn totals_get_no_percentiles_and_agree_with_the_wave_files() {
    let waves = of_sample("thread-trace", "site");
    assert_eq!(totals(&waves["stalls"])[0], json!(["s_waitcnt vmcnt(0) ; 0x1008", 2, 900]));
    assert_eq!(
        json!([waves["stalls"][0]["p50"], waves["stalls"][0]["source"]["line"]]),
        json!([404, 4])
    );
    for report in [of_sample("stats.csv", "site"), of_text(text("thread-trace/code.json"))] {
        assert_eq!(totals(&report["stalls"])[0], totals(&waves["stalls"])[0]);
        assert_eq!(report["all"]["total"], waves["all"]["total"]);
        assert!(
            ["p50", "p90", "p99", "max"].iter().all(|figure| report["stalls"][0][figure].is_null())
        );
    }
    let one = of_sample("thread-trace/se0_sm0_sl0_wv0.json", "object");
    assert_eq!(totals(&one["stalls"]), json!([["vmcnt", 1, 404], ["workgroup barrier", 1, 100]]));
}

#[test]
fn a_profile_survives_collect_and_is_never_clean() {
    let scratch = Scratch::new();
    for name in [DEVICE_LOG, "noc_trace_dev0_ID7.json", "stats.csv", "thread-trace/code.json"] {
        let path = sample(&format!("profiles/{name}"));
        scratch.run(&["collect", &path]).exits(0);
        assert_eq!(
            stalls(&scratch, &["run.trace.zst"], 0)["stalls"],
            of_sample(name, "site")["stalls"]
        );
        for input in [&path, "run.trace.zst"] {
            scratch.run(&[input]).exits(3).prints("none of the addresses");
        }
    }
}

#[test]
fn a_csv_that_was_saved_again_gives_the_same_result() {
    let clean = text(DEVICE_LOG);
    let (title, table) = clean.split_once('\n').unwrap();
    let each_row = |change: fn(Vec<&str>) -> String| {
        let rows: Vec<_> = table.lines().map(|row| change(row.split(',').collect())).collect();
        format!("{title}\n{}", rows.join("\n"))
    };
    let variants = [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}{clean}"),
        format!("sep=;\n{}", clean.replace(',', ";")),
        clean.replace(',', "\t"),
        clean.replace('\n', "\n\n,,,,\n"),
        clean.replace(",1100,", ",\"1,100\","),
        each_row(|cells| cells.into_iter().rev().collect::<Vec<_>>().join(",")),
        each_row(|cells| format!("\"{}\"", cells.join("\",\""))),
        each_row(|cells| cells.join(" , ")),
    ];
    let expected = of_text(&clean);
    for variant in variants {
        assert_eq!(of_text(&variant), expected, "{variant}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(of_text(utf16), expected);
    assert_eq!(of_text(clean.clone() + &clean.replace(",7,,,", ",8,,,"))["all"]["total"], 5600);
}

#[test]
fn a_fault_is_named_with_its_place() {
    let log = text(DEVICE_LOG).replace('\n', "\r\n");
    for (content, message) in [
        (
            log.replace(",1100,", ",1.1E+03,"),
            "line 5: `time[cycles since reset]` holds `1.1E+03`; a spreadsheet",
        ),
        (log.replacen("\n0,", "\n#REF!,", 1), "line 3: `PCIe slot` holds `#REF!`"),
        (log.replace(",1100,", ",,"), "line 5: `time[cycles since reset]` is empty"),
        (
            log.replace("zone name", "zone nam"),
            "line 2: the header has no column `zone name`; the nearest is `zone nam`",
        ),
        (log.replacen("reader.cpp", "\"reader.cpp", 1), "line 3: a quote opens here"),
        (log.clone() + "0,1,2,BRISC,5,90", "the row ends before `data`"),
        (text("stats.csv").replace(",100,", ",-1,"), "line 5: `Stall` holds `-1`"),
        (text("noc_trace_dev0_ID7.json").replace("1020", "\"soon\""), "line 3, column"),
        (text("thread-trace/code.json").replace(", 900, 900, 0", ""), "row 3 of `code`"),
        (text("thread-trace/se0_sm0_sl0_wv0.json"), "needs code.json beside it"),
    ] {
        Scratch::new().write("profile", content).run(&["stalls", "profile"]).refuses(message);
    }
}

/// A core's NoC events, each with its cycle and its data.
fn of_noc_events(events: &[(u64, u64)]) -> Value {
    let head: String = text(DEVICE_LOG).split_inclusive('\n').take(2).collect();
    let row =
        |(cycle, data): &(u64, u64)| format!("0,1,1,BRISC,12345,{cycle},{data},7,,,,TS_DATA,0,,\n");
    of_text(head + &events.iter().map(row).collect::<String>())
}

#[test]
fn a_wait_by_transaction_id_is_listed() {
    let report = of_noc_events(&[(10, 8), (510, 22), (610, 24), (620, 1)]);
    assert_eq!(
        totals(&report["zones"])[0],
        json!(["READ_BARRIER_WITH_TRID, up to the next marker", 1, 500])
    );
    assert_eq!(report["zones"].as_array().unwrap().len(), 3);
}

#[test]
fn noc_events_in_the_earlier_layout_are_left_out() {
    let report = of_noc_events(&[(10, 20), (510, 21), (600, 0x10_ffff), (650, 0x11_ffff)]);
    assert_eq!(report["stalls"], json!([]));
    assert!(report["notes"].to_string().contains("earlier tt-metal"), "{report}");
}

#[test]
fn a_wave_may_have_unresolved_instructions_or_none() {
    let wave = |instructions: Value| {
        json!({"wave": {"begin": 0, "end": 100, "instructions": instructions}}).to_string()
    };
    let code = json!({"code": [["; k", 0, 0, "", 1, 0, 0, 0, 0, 0],
        ["s_endpgm", 0, 1, "", 1, 4, 1, 4, 0, 0]]});
    let scratch = Scratch::new();
    scratch.write("code.json", code.to_string());
    scratch.write("se0_sm0_sl0_wv0.json", wave(json!([[0, 9, 90, 90, 0], [90, 9, 0, 4, 1]])));
    scratch.write("se0_sm0_sl0_wv1.json", wave(Value::Null));
    let report = stalls(&scratch, &["code.json"], 0);
    assert_eq!(report["stalls"][0]["name"], "instructions that the decoder could not resolve");
    assert!(report["notes"].to_string().contains("1 of the waves"), "{report}");
}
