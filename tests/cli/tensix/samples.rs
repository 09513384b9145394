//! Each sample is reported at its marked line, and its twin is clean.

use std::fs;

use crate::support::{Scratch, findings, items, sample};

#[test]
fn flaws_are_reported_at_their_own_lines_and_twins_are_clean() {
    let scratch = Scratch::new();
    for (name, expected) in [
        ("config_overtaken", "race"),
        ("dest_overwrite", "post-get-drift race"),
        ("missing_post", "wait-never-fires"),
        ("unpack_to_dest", "race"),
        ("fpu_sfpu", "race"),
    ] {
        let file = |ending| sample(&format!("tensix/{name}.{ending}"));
        assert_eq!(super::outcome(&scratch, &file("fixed.launch.json")), "clean", "{name}");
        assert_eq!(super::outcome(&scratch, &file("launch.json")), expected, "{name}");

        let source = fs::read_to_string(file("c")).unwrap();
        let marked = source.lines().position(|line| line.ends_with("// reported")).unwrap() + 1;
        let report = scratch.json(&[&file("launch.json")], 1);
        let mut sources =
            findings(&report).iter().flat_map(|it| items(&it["sites"])).map(|site| &site["source"]);
        assert!(
            sources.any(|it| it["file"] == format!("{name}.c") && it["line"] == marked),
            "{report:#}"
        );
    }
}

#[test]
fn a_race_says_when_a_block_mask_lets_it_through() {
    let hint = "not blocked by the SEMWAIT before it";
    let run =
        |name: &str| Scratch::new().run(&[&sample(&format!("tensix/{name}.launch.json"))]).exits(1);
    run("unpack_to_dest").prints(&format!("`UNPACR, {hint}`"));
    assert!(!run("dest_overwrite").stdout.contains(hint));
}

#[test]
fn the_fair_schedule_has_modelled_stalls() {
    let scratch = Scratch::new();
    let input = sample("tensix/missing_post.fixed.launch.json");
    scratch.run(&["simulate", &input, "-o", "k.trace.zst"]).exits(0);
    let trace = trace_formats::open(scratch.path("k.trace.zst")).unwrap();
    assert!(trace.header().time.unwrap().modelled);
    let group = trace.group(0).unwrap();
    let mut timings = Vec::new();
    trace.timings(0, &mut |more| timings.extend_from_slice(more)).unwrap();
    timings.retain(|timing| group.agents[timing.agent.index()].name == "pack thread (T2)");
    let cycles = |text: &str| {
        let here = timings.iter().filter(|it| group.sites[it.site.index()].text == text);
        Vec::from_iter(
            here.filter(|it| it.activity != trace_formats::Activity::Run)
                .map(|it| it.cycles.unwrap()),
        )
    };
    // A pack takes 16 cycles and its result 5 more. The PACR and the STALLWAIT use up two of them.
    assert_eq!(cycles("STALLWAIT"), [19; 4]);
    assert!(cycles("SEMWAIT").len() == 4 && cycles("SEMWAIT")[0] > 0, "{:?}", cycles("SEMWAIT"));
}
