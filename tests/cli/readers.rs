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

/// A kernel with the DWARF of `k(float *out)` and `__shared__ float tile[4][33]`.
const WITH_DEBUG_INFO: &str = ".version 8.0\n.target sm_90\n.address_size 64
.visible .entry k(.param .u64 k_param_0) {
.reg .b32 t; .reg .b64 at; .shared .align 4 .b8 tile[528];
mov.u32 t, %tid.x; ld.param.u64 at, [k_param_0];
st.shared.u32 [tile+464], t;
st.global.u32 [at], t;
}
.section .debug_abbrev {
.b8 1,17,1,0,0, 2,1,1,0,0, 3,33,0,55,11,0,0, 4,52,0,73,19,2,10,0,0
.b8 5,46,1,17,1,3,8,0,0, 6,5,0,3,8,0,0, 0
}
.section .debug_info {
.b32 47 .b8 2,0 .b32 .debug_abbrev .b8 8, 1
.b8 2, 3,4, 3,33, 0 // the array's type, at 12
.b8 4 .b32 12 .b8 9,3 .b64 tile
.b8 5 .b64 begin .b8 107,0, 6,111,117,116,0, 0, 0
}
";

#[test]
fn debug_information_names_elements_and_buffers() {
    let scratch = Scratch::new();
    let names = |input: &str| {
        let report = scratch.json(&[input], 1);
        let all = Vec::from_iter(findings(&report).iter().map(|it| it["bytes"].clone()));
        let shared = all.iter().find(|it| it["memory"] == "shared memory").unwrap();
        let buffer = all.iter().find(|it| it["memory"] != "shared memory").unwrap();
        json!([shared["variables"], shared["elements"], buffer["memory"]])
    };
    scratch.write("k.ptx", WITH_DEBUG_INFO).write("k.launch.json", r#"{"block": [64]}"#);
    scratch.run(&["k.ptx"]).prints("from `tile[3][17]`");
    scratch.run(&["simulate", "k.ptx", "-o", "k.trace.zst"]).exits(0);
    scratch.run(&["dump", "k.trace.zst", "-o", "k.trace.txt"]).exits(0);
    for input in ["k.ptx", "k.trace.zst", "k.trace.txt"] {
        assert_eq!(names(input), json!([["tile+0x1d0"], ["tile[3][17]"], "out"]), "{input}");
    }
    for name in ["out", "k_param_0"] {
        let launch = json!({"block": [64], "args": {name: {"type": "ptr", "bytes": 2}}});
        scratch.write("small.json", launch.to_string());
        scratch.run(&["k.ptx", "--launch", "small.json"]).exits(1).prints("2 bytes of out");
    }
    // Damage, or extents that do not fit the size, only lose names.
    for (old, new, buffer) in
        [(".b32 47", ".b32 4700", "arg0"), ("3,33, 0 ", "3,0, 0 ", "out"), ("3,4,", "3,5,", "out")]
    {
        scratch.write("k.ptx", WITH_DEBUG_INFO.replace(old, new));
        assert_eq!(names("k.ptx"), json!([["tile+0x1d0"], null, buffer]), "{new}");
    }
}

#[test]
fn help_for_tensix_names_the_calls_of_the_llk() {
    for (name, call) in [
        ("fpu_sfpu", "fpu_sfpu.c:15 `t6_semaphore_post<p_stall::MATH | p_stall::WAIT_SFPU>()`"),
        ("dest_overwrite", "(`llk_pack_dest_section_done`) after dest_overwrite.c:22"),
        ("dest_overwrite", "`t6_semaphore_wait_on_max()` before dest_overwrite.c:15"),
        ("config_overtaken", "`TTI_STALLWAIT(p_stall::STALL_THREAD, p_stall::TRISC_CFG)` before"),
        ("missing_post", "each wait at missing_post.c:22 takes one `t6_semaphore_post()`"),
    ] {
        Scratch::new().run(&[&sample(&format!("tensix/{name}.launch.json"))]).exits(1).prints(call);
    }
}

/// The pictures of one class on a page.
fn pictures<'a>(page: &'a str, class: &str) -> Vec<&'a str> {
    let figures = page.split("<figure class=\"").filter(|it| it.starts_with(class));
    figures.map(|it| &it[..it.find("</figure>").unwrap()]).collect()
}

/// The number in the first attribute of a name.
fn attribute(markup: &str, name: &str) -> f64 {
    let (_, rest) = markup.split_once(&format!(" {name}=\"")).unwrap();
    rest[..rest.find('"').unwrap()].parse().unwrap()
}

#[test]
fn an_observed_split_is_drawn_in_an_order_that_gives_it() {
    let kernel = sample("nvidia/cluster_rounds.ptx");
    let page = Scratch::new().run(&[&kernel, "--format", "html"]).exits(1).stdout;
    let picture = pictures(&page, "lanes")[1];
    // The corners of the boxes of a class.
    let boxes = |class: &str| {
        let start = format!("<g class=\"{class}");
        let groups = picture.split(&start).skip(1);
        Vec::from_iter(groups.map(|it| (attribute(it, "x"), attribute(it, "y"))))
    };
    let (store, writer) = boxes("write marked")[0];
    let later_lanes = Vec::from_iter(boxes("read").into_iter().filter(|&(_, y)| y > writer));
    assert_eq!(later_lanes.len(), 2);
    assert!(later_lanes.iter().all(|&(x, _)| x > store), "{later_lanes:?} {store}");
    assert_eq!(picture.matches(">round 0<").count(), 3);
    // No band of one block's barrier is as high as two lanes.
    let bands = Vec::from_iter(picture.split("class=\"band\"").skip(1));
    assert!(!bands.is_empty() && bands.iter().all(|it| attribute(it, "height") < 100.0));
}

#[test]
fn a_narrow_window_keeps_the_stuck_waits_the_names_and_the_figures_in_view() {
    let scratch = Scratch::new();
    let kernel = sample("nvidia/cluster_rounds.ptx");
    let page = scratch.run(&[&kernel, "--format", "html"]).exits(1).stdout;
    let hang = *pictures(&page, "narrow").last().unwrap();
    // The margins of the page and of a card leave 620 of 720 pixels.
    for picture in [pictures(&page, "narrow"), pictures(&page, "wait-for")].concat() {
        let least = picture.split("min-width:").nth(1).unwrap().split("px").next().unwrap();
        assert!(least.parse::<u32>().unwrap() <= 620, "{least}");
    }
    assert!(hang.contains(">stuck<") && hang.contains(">warp 1 of CTA 1<"));
    // Pictures shrink, notes wrap, and a row of stalls puts its figures under its name.
    let (always, narrow) = page.split_once("@media (max-width: 960px)").unwrap();
    assert!(always.contains("figure svg { display: block; max-width: 100% }"));
    assert!(always.contains("white-space: pre-wrap"));
    assert!(narrow.contains("figure.narrow { display: block }"));
    assert!(narrow.contains(".stalls .scroll tr { display: flex; flex-wrap: wrap }"));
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
