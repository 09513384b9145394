//! Races within a block, and between blocks that do not wait for each other.

use super::{Case, sentences};
use crate::support::findings;

const READ_BACK: &str = "st.global.u32 [%own_a], %own;
    bar.sync 0;
    xor.b32 %r0, %own, 32; mad.wide.u32 %rd0, %r0, 4, %a;
    ld.global.u32 %r1, [%rd0];
    st.global.u32 [%own_b], %r1;";

#[test]
fn another_warp_reads_a_store_back_only_after_a_barrier() {
    for blocks in [1, 5000] {
        let case = Case::new(blocks, 64, READ_BACK);
        case.is_clean();
        case.replacing("bar.sync 0;", "").races("ld.global");
    }
}

#[test]
fn an_update_in_place_needs_no_cohort() {
    let body = "ld.global.u32 %r0, [%own_a]; add.u32 %r0, %r0, 1; st.global.u32 [%own_a], %r0;";
    let scratch = Case::new(4, 64, body).written();
    scratch.run(&["simulate", "k.ptx"]).exits(0);
    let dump = scratch.run(&["dump", "run.trace.zst"]).exits(0).prints("CTA (3, 0, 0)").stdout;
    assert!(!dump.contains("st.global"), "{dump}");
}

#[test]
fn neighbours_overlap_in_a_grid_of_a_million() {
    let body = "mad.lo.u32 %r0, %block, 32, %thread; mad.wide.u32 %rd0, %r0, 4, %a;
        st.global.u32 [%rd0], %own;";
    let case = Case::new(1_000_000, 32, body);
    let compared = case.is_clean()["inputs"][0]["coverage"]["compared_groups"].as_u64().unwrap();
    assert!((1000..10_000).contains(&compared), "{compared}");
    case.replacing("%block, 32", "%block, 31").races("st.global");
}

#[test]
fn rows_of_a_flat_grid_overlap() {
    // Each block has 32 words of two rows, and a row of blocks starts one row too early.
    let body = "div.u32 %r0, %block, 300; rem.u32 %r1, %block, 300;
        mad.lo.u32 %r1, %r1, 32, %thread; mad.lo.u32 %r1, %r0, 19200, %r1;
        mad.wide.u32 %rd0, %r1, 4, %a;
        st.global.u32 [%rd0], %own;
        st.global.u32 [%rd0+38400], %own;";
    let case = Case::new(60_000, 32, body).with_key("a", "bytes", 2 * 4 * 32 * 60_000);
    case.is_clean();
    case.replacing("19200", "9600").races("st.global");
    // Groups this dear leave no budget for a sample, so their addresses must show the next row.
    let spin = "SPIN: add.u32 %r5, %r5, 1; setp.lt.u32 %p0, %r5, 100000; @%p0 bra SPIN; div.u32";
    case.replacing("19200", "9600").replacing("div.u32", spin).written().json(&["k.ptx"], 1);
}

#[test]
fn a_finding_between_blocks_can_be_reproduced() {
    let body = "mov.u32 %r0, %ctaid.y; mad.wide.u32 %rd0, %own, 4, %a; st.global.u32 [%rd0], %r0;";
    let case = Case::new(100, 32, body).with("grid", [100, 7]);
    let report = case.races("st.global");
    assert_eq!(findings(&report)[0]["schedule"], "fair+together2x100");
    let again = ["k.ptx", "--groups", "0", "--schedule", "fair+together2x100"];
    case.written().run(&again).exits(1).prints("CTA (0, 1, 0)");
}

#[test]
fn atomics_of_the_whole_device_and_equal_stores_are_quiet() {
    let case = Case::new(300, 32, "red.gpu.global.add.u32 [%a], 1; st.global.u32 [%b], 7;");
    case.is_clean();
    case.replacing("red.gpu", "red.cta").races("red.cta");
    case.replacing("[%b], 7", "[%b], %block").races("st.global");
}

#[test]
fn spare_warps_may_load_what_the_first_one_stores() {
    // Every warp sums the block's 32 words in place, and only the first stores.
    let body = "and.b32 %r0, %thread, 31; mad.lo.u32 %r0, %block, 32, %r0;
        mad.wide.u32 %rd0, %r0, 4, %a;
        ld.global.u32 %r1, [%rd0];
        shfl.sync.bfly.b32 %r2, %r1, 1, 31, -1; add.u32 %r3, %r1, %r2;
        setp.lt.u32 %p0, %thread, 32;
        @%p0 st.global.u32 [%rd0], %r3;";
    let case = Case::new(2, 128, body);
    case.is_clean();
    case.replacing("%r3;", "%r3; st.global.u32 [%own_b], %r1;").races("ld.global");
}

#[test]
fn spare_warps_may_do_so_in_a_loop_with_a_mask() {
    let body = "and.b32 %r0, %thread, 31; setp.lt.u32 %p0, %thread, 32; mov.u32 %r3, 0;
        TRIP: setp.lt.u32 %p1, %r0, 100; mad.wide.u32 %rd0, %r0, 4, %a;
        mov.u32 %r1, 0; @%p1 ld.global.u32 %r1, [%rd0];
        add.u32 %r2, %r1, 1; and.pred %p2, %p0, %p1;
        @%p2 st.global.u32 [%rd0], %r2;
        add.u32 %r0, %r0, 32; setp.lt.u32 %p3, %r0, 128; @%p3 bra TRIP;";
    let case = Case::new(1, 128, body);
    case.is_clean();
    let carried = case.replacing("%r2;", "%r2; add.u32 %r3, %r3, %r2;");
    carried.replacing("TRIP;", "TRIP; st.global.u32 [%own_b], %r3;").races("ld.global");
}

#[test]
fn a_load_that_only_guards_an_atomic_is_a_warning() {
    let body = "ld.global.u32 %r0, [%flag]; setp.lt.u32 %p0, %r0, %own;
        @%p0 red.global.max.u32 [%flag], %own;";
    assert!(!Case::new(4, 32, body).warnings().is_empty());
}

#[test]
fn assumed_arguments_leave_global_memory_unchecked() {
    let body = "mad.lo.u32 %r0, %block, %n, %thread; mad.wide.u32 %rd0, %r0, 4, %a;
        st.global.u32 [%rd0], %own;";
    let stated = Case::new(2, 512, body).with_argument("n", 256);
    stated.races("st.global");
    let mut assumed = stated.clone();
    assumed.launch["args"].as_object_mut().unwrap().remove("n");
    let lowered = stated.with("assumptions", ["n = 256 in place of 512"]);
    for case in [&assumed, &lowered] {
        let unchecked = sentences(&case.is_clean(), "unchecked");
        assert!(unchecked.contains("global memory, since the launch was partly assumed"));
    }
    lowered.with("exact", true).races("st.global");
}

#[test]
fn an_option_leaves_global_memory_unchecked() {
    let scratch = Case::new(2, 64, READ_BACK).replacing("bar.sync 0;", "").written();
    let report = scratch.json(&["k.ptx", "--no-global-memory"], 0);
    assert_eq!(sentences(&report, "unchecked"), r#"["global memory"]"#);
}

#[test]
fn a_block_that_can_take_over_others_is_compared_with_its_own_work() {
    let body = "@%is_leader mbarrier.init.shared.b64 [tile+16], 1; fence.proxy.async; bar.sync 0;
        @%is_leader mbarrier.arrive.expect_tx.shared.b64 _, [tile+16], 16;
        @%is_leader clusterlaunchcontrol.try_cancel.async.shared::cta.\
            mbarrier::complete_tx::bytes.b128 [tile], [tile+16];
        WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [tile+16], 0; @!%p0 bra WAIT;
        st.global.u32 [%own_a], %own;
        ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile]; setp.eq.u32 %p1, %r3, 0; @%p1 bra END;
        mad.lo.u32 %r0, %r0, 32, %thread; mad.wide.u32 %rd0, %r0, 4, %a; st.global.u32 [%rd0], 0;";
    let case = Case::new(4, 32, body);
    case.is_clean();
    case.replacing("[%own_a], %own", "[%a], %block").races("[%a]");
}

#[test]
fn a_tensor_map_needs_bytes_of_its_own() {
    let body = "mad.lo.u32 %r0, %thread, 4, tile; st.shared.u32 [%r0], 0; bar.warp.sync -1;
        mad.wide.u32 %rd0, %block, 128, %a;
        tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned \
            [%rd0], [tile], 128;";
    let case = Case::new(4, 32, body);
    case.is_clean();
    case.replacing("%block, 128", "%block, 256").overruns("cp_fenceproxy");
    assert_eq!(case.replacing("%block, 128", "%block, 0").warnings(), ["write-after-write"]);
}

#[test]
fn a_first_guess_races_once_it_is_used_unconfirmed() {
    let body = "ld.global.u32 %r0, [%flag];
        mov.u32 %r1, %r0; /* before */
        AGAIN: add.u32 %r2, %r1, 3; atom.global.cas.b32 %r3, [%flag], %r1, %r2;
        setp.eq.u32 %p0, %r3, %r1; @%p0 bra DONE; /* failed */
        selp.b32 %r1, %r1, %r3, %p0; bra AGAIN;
        DONE: st.global.u32 [%own_a], %r1;";
    let case = Case::new(3, 1, body);
    case.is_clean();
    case.replacing("[%own_a], %r1", "[%own_a], %r0").races("ld.global");
    for place in ["/* before */", "/* failed */"] {
        case.replacing(place, "st.global.u32 [%own_b], %r1;").races("ld.global");
    }
    case.replacing("DONE:", "DONE: setp.eq.u32 %p1, %r0, 0; @%p1").races("ld.global");
}

#[test]
fn a_first_guess_races_if_it_is_used_where_the_swap_is_skipped() {
    // Each block raises the word to 1 more than its number.
    let body = "ld.global.u32 %r0, [%flag]; add.u32 %r2, %block, 1; /* before */
        setp.ge.u32 %p1, %r0, %r2; @%p1 bra SKIP;
        AGAIN: mov.u32 %r1, %r0; atom.global.cas.b32 %r0, [%flag], %r1, %r2;
        setp.eq.u32 %p0, %r0, %r1; @%p0 bra WON;
        setp.lt.u32 %p0, %r0, %r2; @%p0 bra AGAIN; bra END;
        WON: st.global.u32 [%own_a], %r1; bra END;
        SKIP: /* skipped */";
    let case = Case::new(3, 1, body);
    case.is_clean();
    case.replacing("@%p1 bra SKIP", "@%p1 ret").is_clean();
    for usage in [
        "st.global.u32 [%own_b], %r0;",
        "st.global.u32 [%own_b], %own;",
        "mad.wide.u32 %rd0, %r0, 0, %own_b; st.global.u32 [%rd0], 1;",
    ] {
        case.replacing("/* skipped */", usage).races("ld.global");
    }
    let by_block = "setp.eq.u32 %p2, %block, 1; @!%p2 bra TRY; /* other */ ret; TRY:";
    let case = case.replacing("/* before */", by_block);
    case.is_clean();
    for usage in [
        "st.global.u32 [%own_b], %r0;",
        "setp.eq.u32 %p3, %r0, 0; @%p3 st.global.u32 [%own_b], 1;",
        "mov.u32 %r4, 7; setp.eq.u32 %p3, %r0, 0; @%p3 bra JOIN; mov.u32 %r4, 9; \
         JOIN: st.global.u32 [%own_b], %r4;",
    ] {
        case.replacing("/* other */", usage).races("ld.global");
    }
}

#[test]
fn a_predicate_can_skip_the_swap_too() {
    let body = "AGAIN: ld.global.u32 %r0, [%flag]; add.u32 %r1, %block, 1;
        setp.lt.u32 %p0, %r0, %r1; @%p0 atom.global.cas.b32 %r2, [%flag], %r0, %r1;
        @%p0 setp.ne.u32 %p0, %r2, %r0; @%p0 bra AGAIN; /* after */";
    let case = Case::new(3, 1, body);
    case.is_clean();
    case.replacing("/* after */", "st.global.u32 [%own_b], %r0;").races("ld.global");
}

#[test]
fn a_loop_may_load_the_guess_of_its_compare_and_swap_in_each_round() {
    let body = "AGAIN: ld.global.u32 %r0, [%flag]; mad.lo.u32 %r1, %r0, 3, 1;
        atom.relaxed.gpu.global.cas.b32 %r2, [%flag], %r0, %r1;
        setp.ne.u32 %p0, %r2, %r0; @%p0 bra AGAIN;";
    let case = Case::new(2, 32, body);
    case.is_clean();
    case.replacing("relaxed", "acq_rel").is_clean();
    // With no second try, a stale guess loses the update.
    case.replacing("@%p0 bra AGAIN;", "").races("ld.global");
}

#[test]
fn a_branch_that_only_computes_is_no_use_of_a_loaded_value() {
    // Both warps load the first one's words, and only that one stores.
    let body = "and.b32 %r0, %thread, 31; mad.wide.u32 %rd0, %r0, 4, %flag;
        setp.lt.u32 %p0, %thread, 32;
        ld.global.u32 %r1, [%rd0];
        mov.u32 %r2, 7; setp.gt.u32 %p1, %r1, 5; @%p1 bra JOIN;
        mov.u32 %r2, 9;
        JOIN: @%p0 st.global.u32 [%rd0], %r2;";
    let case = Case::new(1, 64, body);
    case.is_clean();
    case.replacing("[%rd0], %r2;", "[%rd0], %r2; st.global.u32 [%own_b], %r2;").races("ld.global");
    case.replacing("mov.u32 %r2, 9;", "st.global.u32 [%own_b], %own;").races("ld.global");
}

#[test]
fn a_long_formula_is_no_use_of_a_loaded_value() {
    let formula = "mad.lo.u32 %r2, %r2, 3, %r1;".repeat(600);
    let body = format!(
        "and.b32 %r0, %thread, 31; mad.wide.u32 %rd0, %r0, 4, %flag;
        setp.lt.u32 %p0, %thread, 32;
        ld.global.u32 %r1, [%rd0]; mov.u32 %r2, 1; {formula}
        @%p0 st.global.u32 [%rd0], %r2;"
    );
    let case = Case::new(1, 64, &body);
    case.is_clean();
    case.replacing("[%rd0], %r2;", "[%rd0], %r2; st.global.u32 [%own_b], %r2;").races("ld.global");
}

#[test]
fn blocks_that_each_store_one_table_may_read_it_back() {
    let body = "mad.wide.u32 %rd0, %thread, 4, %flag; st.global.u32 [%rd0], %thread;
        bar.sync 0;
        ld.global.u32 %r0, [%flag + 8]; st.global.u32 [%own_a], %r0;";
    let case = Case::new(3, 64, body);
    assert_eq!(case.warnings(), ["read-after-write"]);
    case.replacing("bar.sync 0;", "").races("ld.global");
    case.replacing("[%rd0], %thread", "[%rd0], %own").races("ld.global");
}
