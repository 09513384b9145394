//! Accesses outside a buffer.

use serde_json::json;

use super::{Case, sentences};

const COPY: &str = "setp.lt.u32 %p0, %own, %n;
    @%p0 ld.global.u32 %r0, [%own_a];
    @%p0 st.global.u32 [%own_b], %r0;";

fn ragged_copy() -> Case {
    let count = 1000 * 64 - 5;
    let case = Case::new(1000, 64, COPY).with_argument("n", count);
    case.with_key("a", "bytes", 4 * count).with_key("b", "bytes", 4 * count)
}

#[test]
fn the_last_block_must_mask_its_ragged_end() {
    ragged_copy().is_clean();
    ragged_copy().replacing("@%p0 st", "st").overruns("st.global");
}

#[test]
fn an_option_that_asks_for_more_than_the_file_leaves_bounds_unchecked() {
    let scratch = ragged_copy().replacing("@%p0 st", "st").written();
    scratch.json(&["k.ptx", "--arg", "n=7"], 1);
    for option in ["--arg=n=70000", "--grid=1001", "--block=96"] {
        let report = scratch.json(&["k.ptx", option], 0);
        assert!(sentences(&report, "unchecked").contains("the bounds of global memory"));
    }
}

#[test]
fn a_read_outside_counts_only_if_its_value_is_used() {
    let unmasked = ragged_copy().replacing("@%p0 ld", "ld");
    unmasked.is_clean();
    unmasked.with_argument("n", 64_000).with_key("b", "bytes", 256_000).overruns("ld.global");
}

#[test]
fn a_negative_index_is_named_after_its_own_buffer() {
    let case = Case::new(2, 32, "st.global.u32 [%own_b+-4], %own;");
    assert!(case.overruns("st.global").to_string().contains("b[-1]"));
}

#[test]
fn an_asynchronous_copy_reads_only_its_source_bytes() {
    let body = "mov.u32 %r0, tile; mad.lo.u32 %r0, %thread, 16, %r0;
        mad.wide.u32 %rd0, %thread, 16, %a;
        setp.lt.u32 %p0, %thread, 8; selp.u32 %r1, 16, %n, %p0;
        cp.async.cg.shared.global [%r0], [%rd0], 16, %r1;
        cp.async.wait_all;";
    Case::new(1, 32, body).is_clean();
    Case::new(1, 32, body).with_argument("n", 4).overruns("cp.async.cg");
}

#[test]
fn a_tensor_map_clips_a_tile_to_its_own_shape() {
    let text = ".version 8.0 .target sm_90 .address_size 64
        .visible .entry k(.param .align 64 .b8 map[128]) {
        .reg .b64 %map; .reg .b32 %x, %y; .shared .align 128 .b8 tile[1024];
        mov.b64 %map, map; cvta.param.u64 %map, %map;
        mov.u32 %x, %ctaid.x; shl.b32 %x, %x, 4; mov.u32 %y, %ctaid.y; shl.b32 %y, %y, SHIFT;
        cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {%x, %y}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ret; }";
    let kinds = |shift: &str, bytes: u64, status| {
        let map = json!({"type": "tensormap", "shape": [20, 24], "strides": [24, 1],
            "box": [16, 16], "element_bytes": 4, "bytes": bytes});
        let scratch = crate::support::Scratch::new();
        scratch.write("k.ptx", text.replace("SHIFT", shift));
        let launch = json!({"grid": [2, 2], "block": [1], "args": [map]});
        scratch.write("k.launch.json", launch.to_string());
        let report = scratch.json(&["k.ptx", "--deny", "write-after-write"], status);
        crate::support::each(crate::support::findings(&report), "kind").join(" ")
    };
    assert_eq!(kinds("4", 20 * 24 * 4, 0), "");
    assert_eq!(kinds("4", 20 * 24 * 4 - 4, 1), "out-of-bounds");
    assert_eq!(kinds("3", 20 * 24 * 4, 1), "write-after-write");
}

#[test]
fn an_unknown_address_is_listed_with_its_line_and_its_buffer() {
    let body = "ld.global.u32 %r0, [%own_a];
        mad.wide.u32 %rd0, %r0, 4, %b;
        st.global.u32 [%rd0], %own;";
    let case = Case::new(4, 64, body);
    let unchecked = sentences(&case.is_clean(), "unchecked");
    assert!(unchecked.contains(&format!("line {}", case.line("st.global"))), "{unchecked}");
    assert!(unchecked.contains("the contents of `a`"), "{unchecked}");
    case.with_key("a", "fill", 256).overruns("st.global");
}

#[test]
fn an_access_that_unknown_data_may_skip_is_no_evidence() {
    let test = "ld.global.u32 %r0, [%own_a]; setp.ne.u32 %p0, %r0, 0;\n";
    for store in ["@%p0 st.global.u32 [%b+4096], %own;", "@%p0 bra END; st.global.u32 [%b], %own;"]
    {
        let case = Case::new(4, 64, &format!("{test}{store}"));
        let unchecked = sentences(&case.is_clean(), "unchecked");
        assert!(unchecked.contains(&format!("line {}", case.line("st.global"))), "{unchecked}");
    }
}

#[test]
fn an_access_that_never_ran_is_listed() {
    let case = Case::new(2, 32, COPY);
    let unchecked = sentences(&case.is_clean(), "unchecked");
    assert!(unchecked.contains("where no run touched it"), "{unchecked}");
    assert_eq!(sentences(&case.with_argument("n", 64).is_clean(), "unchecked"), "[]");
}

#[test]
fn an_im2col_copy_reads_the_pixels_of_its_bounding_box() {
    let text = ".version 8.0 .target sm_90 .address_size 64
        .visible .entry k(.param .align 64 .b8 map[128]) {
        .reg .b64 %map; .reg .pred %p; .reg .b16 %h;
        .shared .align 128 .b8 tile[1024]; .shared .align 8 .b8 bar[8];
        mov.b64 %map, map; cvta.param.u64 %map, %map; mov.b16 %h, 1;
        mbarrier.init.shared.b64 [bar], 1; fence.proxy.async;
        mbarrier.arrive.expect_tx.shared.b64 _, [bar], 128;
        cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes
            [tile], [%map, {0, 2, 0}], [bar], {%h};
        W: mbarrier.try_wait.parity.shared.b64 %p, [bar], 0; @!%p bra W; }";
    // The filter's base runs from -1 to 4, so 8 pixels from 2 end at 3 of the second image.
    let check = |pixels: u64, status| {
        let map = json!({"type": "tensormap", "shape": [2, 6, 4], "strides": [24, 4, 1],
            "box": [1, 8, 4], "corners": [[-1], [-1]], "element_bytes": 4, "bytes": 16 * pixels});
        let launch = json!({"grid": [1], "block": [1], "args": [map]});
        let scratch = crate::support::Scratch::new();
        scratch.write("k.ptx", text).write("k.launch.json", launch.to_string());
        scratch.json(&["k.ptx"], status);
    };
    check(6 + 5, 0);
    check(6 + 4, 1);
}

#[test]
fn global_accesses_are_counted_among_those_reached() {
    let case = Case::new(4, 64, "ld.global.u32 %r0, [%own_a];\nst.global.u32 [%own_b], %r0;");
    let sites = |report: serde_json::Value| report["inputs"][0]["coverage"]["global_sites"].clone();
    assert_eq!(sites(case.is_clean()), json!({"checked": 2, "total": 2}));
    let scratch = case.written();
    scratch.run(&["k.ptx", "--min-coverage", "100"]).exits(0);
    scratch.write("k.launch.json", "{}");
    assert_eq!(sites(scratch.json(&["k.ptx"], 0)), json!({"checked": 0, "total": 2}));
    scratch.run(&["k.ptx", "--min-coverage", "100"]).exits(3);
}
