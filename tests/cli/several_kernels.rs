//! Files with several kernels or launches.

use serde_json::{Value, json};

use crate::launch_keys::HEAD;
use crate::support::{Scratch, each, items};

/// Threads exchange words, with `between` for a barrier.
fn entry(name: &str, signature: &str, between: &str) -> String {
    format!(
        ".entry {name}{signature} {{
            .reg .b32 t, s; .shared .align 4 .b8 tile[1024];
            mov.u32 t, %tid.x; mov.u32 s, tile; mad.lo.u32 s, t, 4, s;
            st.shared.u32 [s], t;
            {between}
            xor.b32 s, s, 128; ld.shared.u32 t, [s];
            ret;
        }}\n"
    )
}

fn with_two() -> Scratch {
    let scratch = Scratch::new();
    let good = entry("good", "(.param .u32 n)", "bar.sync 0;");
    let racy = entry("_Z4racyILi2EEvv", "() .reqntid 128", "");
    scratch.write("k.ptx", format!("{HEAD}{good}{racy}"));
    scratch
}

const OF_GOOD: &str = r#"{"kernel": "good", "block": [64], "args": [{"type": "i32", "value": 1}]}"#;

fn verdicts(report: &Value) -> Vec<&str> {
    each(items(&report["inputs"]), "verdict")
}

#[test]
fn every_kernel_is_checked_under_a_title_of_its_own() {
    let scratch = with_two();
    let report = scratch.json(&["k.ptx"], 1);
    assert_eq!(verdicts(&report), ["clean", "findings"]);
    assert_eq!(each(items(&report["inputs"]), "launch"), ["good", "racy"]);
    let text = scratch.run(&["k.ptx"]).prints("k.ptx (good): clean").prints("k.ptx (racy): find");
    text.prints("reproduce with `--kernel racy ");
    assert_eq!(scratch.json(&["k.ptx", "-j1"], 1), report);
}

#[test]
fn a_launch_file_beside_hides_no_other_kernel() {
    let scratch = with_two();
    scratch.write("k.launch.json", OF_GOOD);
    assert_eq!(verdicts(&scratch.json(&["k.ptx"], 1)), ["clean", "findings"]);
    scratch.run(&["k.ptx"]).prints("reproduce with `--launch-number 2 ");
    for choice in [["--launch-number", "2"], ["--kernel", "racy<2>"]] {
        assert_eq!(verdicts(&scratch.json(&["k.ptx", choice[0], choice[1]], 1)), ["findings"]);
    }
    for choice in [["--kernel", "good"], ["--launch", "k.launch.json"]] {
        let ran = scratch.run(&["k.ptx", choice[0], choice[1]]);
        ran.exits(0).prints("k.ptx: clean").prints("the file's other kernel, racy");
    }
}

#[test]
fn an_option_applies_to_the_kernels_that_it_fits() {
    let scratch = with_two();
    let report = scratch.json(&["k.ptx", "--arg", "n=3", "--block", "64"], 1);
    assert_eq!(verdicts(&report), ["clean", "findings"]);
    assert_eq!(report["inputs"][0]["assumptions"], json!(["a grid of one group"]));
    let assumed = report["inputs"][1]["assumptions"].to_string();
    assert!(assumed.contains("`--arg n=3` is not") && assumed.contains("`--block 64` is not"));
    scratch.run(&["k.ptx", "--arg", "m=3"]).refuses("`--arg m=3` fits none of the kernels");
    scratch.write("k.launch.json", OF_GOOD);
    scratch.run(&["simulate", "k.ptx", "--arg", "m=3"]).refuses("no argument `m`");
}

#[test]
fn a_kernel_that_cannot_be_loaded_costs_no_other_its_verdict() {
    let scratch = with_two();
    scratch.write("k.ptx", scratch.read("k.ptx").replace("bar.sync 0;", "bra nowhere;"));
    assert_eq!(verdicts(&scratch.json(&["k.ptx"], 1)), ["unreadable", "findings"]);
}

#[test]
fn a_command_that_takes_one_kernel_asks_for_it() {
    let scratch = with_two();
    for command in ["simulate", "instrument", "dump"] {
        scratch.run(&[command, "k.ptx"]).refuses("the file holds several kernels");
    }
    scratch.write("k.launch.json", format!("[{OF_GOOD}, {OF_GOOD}]"));
    scratch.run(&["simulate", "k.ptx"]).refuses("the launch file holds several launches");
    scratch.run(&["simulate", "k.ptx", "--launch-number", "4"]).refuses("the last is 3");
    scratch.run(&["simulate", "k.ptx", "--kernel", "racy"]).exits(0);
    scratch.run(&["run.trace.zst"]).exits(1);
}

#[test]
fn pages_witnesses_and_audits_run_the_right_kernel() {
    let scratch = with_two();
    let outputs = ["--format", "text", "--format", "html=page.html", "--format", "perfetto=p.pb"];
    let more = ["k.ptx", "--audit", "--witness", "w.trace.zst"];
    let ran = scratch.run(&[&outputs[..], &more].concat()).exits(1);
    let page = scratch.read("page.html");
    assert!(page.contains("k.ptx (racy)") && page.contains("<svg"));
    assert!([&page, &ran.stdout, &ran.stderr].iter().all(|it| !it.contains("several kernels")));
    assert_eq!(scratch.json(&["w.trace.zst"], 1)["inputs"][0]["kernel"], "_Z4racyILi2EEvv");
}

#[test]
fn a_baseline_accepts_a_kernel_s_findings_in_all_its_launches() {
    let scratch = with_two();
    scratch.write("k.launch.json", r#"[{"kernel": "racy"}, {"kernel": "racy", "grid": [2]}]"#);
    let checked = ["k.ptx", "--baseline", "b.toml"];
    scratch.run(&[&checked[..], &["--accept", "known"]].concat()).exits(0);
    let report = scratch.json(&checked, 0);
    assert_eq!(each(items(&report["inputs"]), "launch"), ["racy #1", "racy #2", "good"]);
    assert_eq!(report["stale"], json!([]));
    scratch.write("k.ptx", scratch.read("k.ptx").replace("bar.sync 0;", ""));
    assert_eq!(verdicts(&scratch.json(&checked, 1)), ["clean", "clean", "findings"]);
}

#[test]
fn one_kernel_that_fails_meets_a_must_fail_entry() {
    let scratch = with_two();
    let entry = "version = 1\n[[must-fail]]\ninput = \"k.ptx\"\nreason = \"a canary\"\n";
    for (kernel, status) in [("", 0), ("kernel = \"_Z4racyILi2EEvv\"", 0), ("kernel = \"good\"", 1)]
    {
        scratch.write("b.toml", format!("{entry}{kernel}"));
        scratch.run(&["k.ptx", "--baseline", "b.toml"]).exits(status);
    }
}

#[test]
fn amdgcn_kernels_are_checked_one_by_one() {
    let kernel = |name: &str, address: &str| {
        format!(
            ".text\n{name}:\nv_mul_lo_u32 v1, v0, {address}\nds_write_b32 v1, v0\ns_endpgm\n\
             .amdhsa_kernel {name}\n.amdhsa_group_segment_fixed_size 1024\n.end_amdhsa_kernel\n"
        )
    };
    let target = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx942\"\n";
    let scratch = Scratch::new();
    scratch.write("k.s", [target, &kernel("apart", "4"), &kernel("together", "0")].concat());
    assert_eq!(verdicts(&scratch.json(&["k.s"], 1)), ["clean", "findings"]);
    let printed = scratch.run(&["launch-file", "k.s"]).exits(0).stdout;
    scratch.write("k.launch.json", printed);
    assert_eq!(verdicts(&scratch.json(&["k.s"], 1)), ["clean", "findings"]);
}
