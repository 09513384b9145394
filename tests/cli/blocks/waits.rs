//! Blocks that wait for each other.

use super::{Case, sentences};

/// Each block reads what the one before it wrote, once that one has raised its flag.
const CHAIN: &str = "mad.wide.u32 %rd0, %block, 4, %flag; mad.wide.u32 %rd1, %block, 4, %a;
    @!%is_leader bra END;
    mov.u32 %r1, 0; setp.eq.u32 %p0, %block, 0; @%p0 bra PUBLISH;
    WAIT: ld.acquire.gpu.global.u32 %r0, [%rd0+-4]; setp.eq.u32 %p1, %r0, 0; @%p1 bra WAIT;
    ld.global.u32 %r1, [%rd1+-4];
    PUBLISH: add.u32 %r1, %r1, 1;
    st.global.u32 [%rd1], %r1;
    st.release.gpu.global.u32 [%rd0], 1;";

/// The last block to arrive reads the first one's word.
const LAST_BLOCK: &str = "@!%is_leader bra END;
    st.global.u32 [%own_a], %own;
    atom.acq_rel.gpu.global.add.u32 %r0, [%flag], 1;
    add.u32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, %blocks; @%p0 bra END;
    ld.global.u32 %r1, [%a];
    st.global.u32 [%b], %r1;";

/// All blocks write, meet at a counter, and read the first one's word.
const BARRIER: &str = "st.global.u32 [%own_a], %own;
    bar.sync 0;
    @!%is_leader bra MET;
    red.release.gpu.global.add.u32 [%flag], 1;
    WAIT: ld.acquire.gpu.global.u32 %r0, [%flag]; setp.lt.u32 %p0, %r0, %blocks; @%p0 bra WAIT;
    MET: bar.sync 0;
    ld.global.u32 %r1, [%a];
    st.global.u32 [%own_b], %r1;";

#[test]
fn a_chain_needs_a_release_that_reaches_the_next_block() {
    for blocks in [3, 100_000] {
        let case = Case::new(blocks, 32, CHAIN);
        assert!(sentences(&case.is_clean(), "assumptions").contains("start in the order"));
        for weaker in ["st.relaxed.gpu", "st.release.cta", "st.release.cluster"] {
            case.replacing("st.release.gpu", weaker).races("ld.global");
        }
    }
}

#[test]
fn a_late_block_that_waits_is_still_held_to_its_bounds() {
    let case = Case::new(20_000, 32, &format!("st.global.u32 [%own_b+4], 1;\n{CHAIN}"));
    case.overruns("[%own_b+4]");
}

#[test]
fn volatile_data_is_no_flag_although_it_is_stored_to_one() {
    let case = Case::new(2, 32, CHAIN).replacing("[%rd0], 1;", "[%rd0], %r1;");
    let case = case.with_key("a", "fill", "zero").replacing(".global.u32 %r1", ".volatile.u32 %r1");
    let case = case.replacing("st.global", "st.volatile");
    case.is_clean();
    assert_eq!(case.replacing("st.release", "st.relaxed").warnings(), ["read-after-write"]);
}

#[test]
fn a_store_past_the_cache_raises_a_flag_and_releases_nothing() {
    let chain = Case::new(3, 32, CHAIN);
    let flag_alone = chain.replacing("ld.global.u32 %r1, [%rd1+-4];", "");
    flag_alone.replacing("st.release.gpu.global", "st.global").races("ld.acquire");
    for store in ["st.global.cg", "st.global.wt"] {
        flag_alone.replacing("st.release.gpu.global", store).is_clean();
        chain.replacing("st.release.gpu.global", store).races("ld.global");
        chain.replacing("st.release.gpu.global", &format!("membar.gl; {store}")).is_clean();
    }
}

#[test]
fn blocks_of_one_cluster_need_only_its_scope() {
    let case = Case::new(2, 32, &CHAIN.replace(".gpu", ".cluster")).with("cluster", [2]);
    case.is_clean();
    case.with("grid", [4]).races("ld.global");
}

#[test]
fn the_tail_of_the_last_block_is_checked() {
    for blocks in [4, 5000] {
        let case = Case::new(blocks, 32, LAST_BLOCK);
        case.is_clean();
        case.replacing("acq_rel", "relaxed").races("ld.global");
    }
}

#[test]
fn a_tail_past_the_step_limit_is_incomplete() {
    let report = Case::new(5_000_000, 32, LAST_BLOCK).exits(3);
    assert!(sentences(&report, "incomplete").contains("once other groups have arrived"));
}

#[test]
fn blocks_that_draw_tickets_do_not_all_draw_the_first() {
    let body = "@!%is_leader bra END;
        atom.global.add.u32 %r0, [%flag], 1; mad.wide.u32 %rd0, %r0, 4, %a;
        st.global.u32 [%rd0], %own;";
    let case = Case::new(20, 32, body);
    case.is_clean();
    case.replacing("%r0, 4, %a;", "%r0, 2, %a; and.b64 %rd0, %rd0, -4;").races("st.global");
}

#[test]
fn a_lock_that_one_block_keeps_never_opens() {
    let body = "@!%is_leader bra END;
        LOCK: atom.acquire.gpu.global.cas.b32 %r0, [%flag], 0, 1; setp.ne.u32 %p0, %r0, 0;
        @%p0 bra LOCK;
        ld.global.u32 %r1, [%a]; add.u32 %r1, %r1, 1; st.global.u32 [%a], %r1;
        setp.eq.u32 %p1, %block, %n; @%p1 bra END;
        st.release.gpu.global.u32 [%flag], 0;";
    let case = Case::new(4, 32, body);
    case.clone().with_argument("n", 9).is_clean();
    // Only an order that does not start with the first block shows it for the last one.
    [0, 3].into_iter().for_each(|n| _ = case.clone().with_argument("n", n).hangs("LOCK:"));
}

#[test]
fn a_barrier_needs_all_its_blocks_resident() {
    let report = Case::new(132, 32, BARRIER).is_clean();
    assert!(sentences(&report, "assumptions").contains("132 groups are resident at once"));
    // An sm_90 device has at most 132 multiprocessors, with 228 KiB of shared memory each.
    let crowded = Case::new(140, 32, BARRIER).with("shared_bytes", 100_000);
    assert_eq!(crowded.warnings(), ["wait-never-fires"]);
    crowded.clone().with("cooperative", true).is_clean();
    crowded.clone().with("resident", 140).is_clean();
    crowded.with("resident", 139).hangs("WAIT:");
    Case::new(265, 32, BARRIER).with("shared_bytes", 100_000).hangs("WAIT:");
}

#[test]
fn the_grid_barrier_of_cooperative_groups_has_a_workspace() {
    let workspace = "mov.u32 %r8, %envreg1; mov.u32 %r9, %envreg2; mov.b64 %rd7, {%r9, %r8};\n";
    let body = format!("{workspace}{}", BARRIER.replace("[%flag]", "[%rd7+4]"));
    let case = Case::new(6, 64, &body).with("cooperative", true);
    case.is_clean();
    case.replacing("MET: bar.sync 0;", "MET:").races("ld.global");
}

#[test]
fn a_poll_through_a_barrier_reduction_waits() {
    let body = "mov.u32 %r0, -1;
        WAIT: setp.ne.u32 %p0, %r0, %block; bar.red.and.pred %p1, 0, %p0; @!%p1 bra OWN;
        @%is_leader ld.acquire.gpu.global.u32 %r0, [%flag];
        bra WAIT;
        OWN: mad.wide.u32 %rd0, %thread, 4, %a;
        ld.global.u32 %r1, [%rd0]; add.u32 %r1, %r1, 1; st.global.u32 [%rd0], %r1;
        bar.sync 0;
        add.u32 %r2, %block, 1; @%is_leader st.release.gpu.global.u32 [%flag], %r2;";
    let case = Case::new(3, 64, body);
    case.is_clean();
    case.replacing("%r2, %block, 1", "%r2, %block, 0").hangs("ld.acquire");
}

#[test]
fn a_flag_stays_known_beside_unknown_data() {
    let body = "@!%is_leader bra END;
        mad.wide.u32 %rd0, %block, 8, %flag; ld.global.u32 %r1, [%own_a];
        setp.eq.u32 %p0, %block, 0; @%p0 bra PUBLISH;
        WAIT: ld.relaxed.gpu.global.u64 %rd1, [%rd0+-8]; cvt.u32.u64 %r0, %rd1;
        setp.eq.u32 %p1, %r0, 0; @%p1 bra WAIT;
        PUBLISH: cvt.u64.u32 %rd2, %r1; shl.b64 %rd3, %rd2, 32; or.b64 %rd4, %rd3, 1;
        st.relaxed.gpu.global.u64 [%rd0], %rd4;";
    let case = Case::new(4, 32, body);
    case.is_clean();
    let store = "st.relaxed.gpu.global.u64 [%rd0], %rd4";
    let exchanged = case.replacing(store, "atom.global.exch.b64 %rd5, [%rd0], %rd4");
    let load = "ld.relaxed.gpu.global.u64 %rd1, [%rd0+-8]";
    exchanged.replacing(load, "atom.global.add.u64 %rd1, [%rd0+-8], 0").is_clean();
    case.replacing("%rd2, 32", "%rd2, 8").exits(3);
}

#[test]
fn a_flag_follows_the_writes_of_a_bulk_store_and_not_only_its_reads() {
    let body = "@!%is_leader bra END;
        setp.eq.u32 %p0, %block, 0; @%p0 bra SEND;
        WAIT: ld.acquire.gpu.global.u32 %r0, [%flag]; setp.eq.u32 %p1, %r0, 0; @%p1 bra WAIT;
        ld.global.u32 %r1, [%a+64]; st.global.u32 [%b], %r1; bra END;
        SEND: st.bulk [tile], 128, 0; fence.proxy.async;
        cp.async.bulk.global.shared::cta.bulk_group [%a], [tile], 128;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        st.release.gpu.global.u32 [%flag], 1;";
    let case = Case::new(2, 32, body);
    case.is_clean();
    case.replacing("wait_group 0", "wait_group.read 0").races("bulk_group");
}

#[test]
fn one_team_stands_for_a_long_launch_of_split_sums() {
    // The blocks along y take turns at one word. All of them would pass the step limit.
    let body = "mov.u32 %r5, 0;
        WORK: add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, 20000; @%p2 bra WORK;
        mov.u32 %r2, %ctaid.y; mad.wide.u32 %rd0, %block, 4, %flag;
        @!%is_leader bra END;
        WAIT: ld.acquire.gpu.global.u32 %r0, [%rd0]; setp.ne.u32 %p0, %r0, %r2; @%p0 bra WAIT;
        ld.global.u32 %r1, [%own_a]; add.u32 %r1, %r1, 1; st.global.u32 [%own_a], %r1;
        add.u32 %r3, %r2, 1; st.release.gpu.global.u32 [%rd0], %r3;";
    let case = Case::new(4000, 32, body).with("grid", [4000, 3]);
    case.is_clean();
    case.replacing("st.release", "st.relaxed").races("ld.global");
}

#[test]
fn a_lock_that_is_kept_is_not_blamed_on_a_large_grid() {
    let body = "@!%is_leader bra END;
        LOCK: atom.acquire.gpu.global.cas.b32 %r0, [%flag], 0, 1; setp.ne.u32 %p0, %r0, 0;
        @%p0 bra LOCK;";
    let report = Case::new(300, 32, body).with("shared_bytes", 100_000).hangs("LOCK:").to_string();
    assert!(!report.contains("blocks resident"), "{report}");
}

#[test]
fn a_counter_that_does_harm_has_drifted() {
    let drifts = |case: Case| _ = case.fails(&["post-get-drift"], "red.release");
    let case = Case::new(4, 32, BARRIER);
    drifts(case.replacing(
        "@!%is_leader bra MET;",
        "setp.eq.u32 %p1, %block, 3; @%p1 bra END; @!%is_leader bra MET;",
    ));
    drifts(case.clone().with("repeat", 2).replacing("[%own_a], %own", "[%own_a], %n"));
}

#[test]
fn a_ticket_that_is_not_reset_drifts_in_the_next_launch() {
    let case = Case::new(4, 32, LAST_BLOCK).with("repeat", 2);
    assert_eq!(case.warnings(), ["post-get-drift"]);
    case.replacing("[%b], %r1;", "[%b], %r1; st.global.u32 [%flag], 0;").is_clean();
    case.replacing(
        "%r0, %r0, 1;",
        "%r0, %r0, 1; rem.u32 %r0, %r0, %blocks; add.u32 %r0, %r0, %blocks;",
    )
    .is_clean();
}

#[test]
fn a_barrier_whose_word_moves_on_under_a_poll_splits_its_generation() {
    let body = "@!%is_leader bra END;
        mov.u32 %r2, 0;
        ROUND: add.u32 %r2, %r2, %blocks;
        red.release.gpu.global.add.u32 [%flag], 1;
        WAIT: ld.acquire.gpu.global.u32 %r0, [%flag]; setp.ne.u32 %p0, %r0, %r2; @%p0 bra WAIT;
        setp.lt.u32 %p1, %r2, 6; @%p1 bra ROUND;";
    let case = Case::new(3, 32, body);
    case.fails(&["split-generation", "wait-never-fires"], "WAIT:");
    case.replacing("setp.ne.u32 %p0", "setp.lt.u32 %p0").is_clean();
}
