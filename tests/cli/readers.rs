//! Reports answer the questions of a first reader.

use serde_json::json;

use crate::support::{CLEAN, RACE, RACY_PTX, Scratch, findings, items, sample};

#[test]
fn a_wait_in_inline_assembly_is_quoted_at_the_line_of_its_block() {
    let report = Scratch::new().json(&[&sample("nvidia/cluster_rounds.ptx")], 1);
    let sites = findings(&report).iter().flat_map(|finding| items(&finding["sites"]));
    let wait = sites.into_iter().find(|site| site["line"] == 122).unwrap();
    assert_eq!(wait["source"]["line"], 12);
}

#[test]
fn of_two_first_waits_the_producer_s_is_blamed() {
    let ran = Scratch::new().run(&[&sample("h200/wrong_phase.trace.zst")]).exits(1);
    ran.prints("warp 6 waits for ever").prints("if line 312 is a producer's first wait");
}

#[test]
fn a_hang_says_first_who_has_exited_and_after_what() {
    let ran = Scratch::new().run(&[&sample("tensix/missing_post.launch.json")]).exits(1);
    let headline = ran.stdout.lines().next().unwrap();
    assert!(
        headline
            .ends_with("math thread (T1) has exited after 3 posts, the last at missing_post.c:16")
    );
    assert!(!ran.stdout.lines().any(|line| line.trim() == ":::"), "{}", ran.stdout);
}

#[test]
fn two_spin_locks_make_a_cycle_with_their_holders() {
    let lock = |name, word| {
        format!(
            "{name}: atom.acquire.cta.shared.cas.b32 x, [{word}], 0, 1;
            setp.ne.u32 p, x, 0; @p bra {name};"
        )
    };
    let kernel = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() {{
        .reg .pred p; .reg .b32 t, own, other, x; .shared .align 8 .b32 locks[2];
        mov.u32 t, %warpid; mov.u32 own, locks; mad.lo.u32 own, t, 4, own; xor.b32 other, own, 4;
        mov.u32 t, %laneid; setp.ne.u32 p, t, 0; @p ret; st.shared.u32 [own], 0;
        {} bar.sync 0; {} }}",
        lock("first", "own"),
        lock("second", "other")
    );
    let scratch = Scratch::new();
    let ran = scratch.write("k.ptx", kernel).run(&["k.ptx", "--block", "64"]).exits(1);
    ran.prints("deadlock: warp 0 and warp 1 wait for each other")
        .prints("warp 1 holds shared word 0x4, which it took at line 8")
        .prints("in the same order everywhere");
}

#[test]
fn a_run_that_stops_says_where_and_what_to_do() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", RACY_PTX.replace("ld.shared.u32", "novel.b32"));
    let ran = scratch.run(&["k.ptx"]).exits(3);
    ran.prints("stopped: at `novel.b32 %r3, [%r2]`, from k.cu:2").prints("next: ");
}

#[test]
fn bytes_are_named_by_their_variable_as_the_source_writes_it() {
    let scratch = Scratch::new();
    scratch.write("k.ptx", RACY_PTX.replace("tile", "_ZZ1kvE4tile"));
    scratch.run(&["simulate", "k.ptx", "-o", "k.trace.zst"]).exits(0);
    scratch.run(&["dump", "k.trace.zst", "-o", "k.trace.txt"]).exits(0);
    for input in ["k.ptx", "k.trace.zst", "k.trace.txt"] {
        let report = scratch.json(&[input], 1);
        assert_eq!(findings(&report)[0]["bytes"]["variables"], json!(["tile+0x0"]), "{input}");
    }
}

fn folder_page(scratch: &Scratch) -> String {
    scratch.run(&["runs", "--format", "html"]).exits(1).stdout
}

#[test]
fn the_summary_of_a_page_has_totals_kinds_and_every_input() {
    let scratch = Scratch::new();
    (0..260).for_each(|number| _ = scratch.write(&format!("runs/deep/{number}.trace.txt"), RACE));
    scratch.write("runs/deep/clean.trace.txt", CLEAN).write("runs/notes.md", "words");
    let warning = std::fs::read(sample("traces/missing-proxy-fence/refill.trace.txt")).unwrap();
    scratch.write("runs/deep/warned.trace.txt", warning);
    let page = folder_page(&scratch);
    let summary = &page[page.find("<nav").unwrap()..page.find("</nav>").unwrap()];
    assert!(summary.contains("262 inputs, 260 with findings, 2 clean; passed over 1 file"));
    assert_eq!(summary.matches("1 error: read-after-write").count(), 260);
    assert!(summary.contains("1 warning: missing-proxy-fence"));
    assert_eq!(summary.matches("runs/deep/").count(), 1);
}

#[test]
fn an_anchor_outlives_its_page() {
    let scratch = Scratch::new();
    scratch.write("runs/m.trace.txt", RACE).write("runs/z.trace.txt", CLEAN);
    let fingerprint = findings(&scratch.json(&["runs/m.trace.txt"], 1))[0]["fingerprint"].clone();
    let anchor = format!("id=\"input-runs-m-trace-txt-{}\"", fingerprint.as_str().unwrap());
    assert!(folder_page(&scratch).contains(&anchor));
    scratch.write("runs/a.trace.txt", RACE);
    let page = folder_page(&scratch);
    assert_eq!(page.matches(&anchor).count(), 1);
    assert_eq!(page.matches("href=\"#summary\"").count(), 3);
}

#[test]
fn each_failing_input_gets_a_picture_before_any_gets_two() {
    let scratch = Scratch::new();
    let two = RACE.replace("lds\na", "lds bytes=4\na") + "a read lds 8..12\n";
    (0..50).for_each(|number| _ = scratch.write(&format!("runs/{number}.trace.txt"), &two));
    let page = folder_page(&scratch);
    for section in page.split("<section").skip(1) {
        assert_eq!(section.matches("<figure class=\"lanes").count(), 1);
        assert!(section.contains("The page of this input alone has"));
    }
}
