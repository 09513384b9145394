//! `cp.async` (9.7.9.25.3), `st.async` (9.7.9.12) and `red.async` (9.7.13.7).

use trace_formats::Op;

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, WAIT, copy_out, expect_bytes, input, run, strided};

const ADDRESSES: &str = "mad.lo.u32 a, t, 16, smem; mad.wide.u32 d, t, 16, in";

#[test]
fn a_copy_writes_its_size_through_the_generic_proxy() {
    for (level, bytes) in [("ca", 4), ("ca", 8), ("ca", 16), ("cg", 16)] {
        let ran = run(&format!(
            "{ADDRESSES}; cp.async.{level}.shared.global [a], [d], {bytes}; cp.async.wait_all;
            ld.shared.u32 r, [a+{}]",
            bytes - 4
        ));
        assert_eq!(ran.writes(0, "shared.global", Shared(0)), strided(0, 32, 16, bytes));
        assert!(!ran.access("shared.global").async_proxy);
        ran.expect_results(|t| input(4 * t + bytes / 4 - 1));
    }
}

#[test]
fn what_lies_past_the_source_size_is_zero() {
    for (source, words) in [("8", 2), ("0", 0), ("p", 0), ("q", 4)] {
        let ran = run(&format!(
            "{ADDRESSES}; setp.eq.u32 p, t, t; setp.ne.u32 q, t, t;
            cp.async.cg.shared.global [a], [d], 16, {source};
            cp.async.wait_all; bar.warp.sync -1; {}",
            copy_out(128)
        ));
        assert_eq!(ran.writes(0, "cp.async.cg", Shared(0)), [0..512], "{source}");
        ran.expect_out((0..128).map(|word| if word % 4 < words { input(word) } else { 0 }));
    }
}

#[test]
fn a_wait_leaves_the_newest_groups_and_what_is_not_committed() {
    let copy = |offset: u32| format!("cp.async.ca.shared.global [a+{offset}], [d], 4");
    let commit = "cp.async.commit_group";
    // The groups hold one copy, two and none. A fourth copy is in no group.
    let issue = [&copy(0), commit, &copy(4), &copy(8), commit, commit, &copy(12)].join("; ");
    for (wait, pending) in
        [("wait_group 2", 3), ("wait_group 1", 1), ("wait_group 0", 1), ("wait_all", 0)]
    {
        let ran = run(&format!("{ADDRESSES}; {issue}; cp.async.{wait}"));
        let queue = ran.access("cp.async.ca").queue.unwrap();
        assert_eq!(ran.ops(0, wait), [Op::Drain { queue, pending }], "{wait}");
    }
}

#[test]
fn an_arrival_after_copies_counts_only_with_noinc() {
    for (qualifier, count) in [(".noinc", 32), ("", 0)] {
        let ran = run(&format!(
            "@first mbarrier.init.shared.b64 [bar], 32; bar.sync 0; {ADDRESSES};
            cp.async.ca.shared.global [a], [d], 4;
            cp.async.mbarrier.arrive{qualifier}.shared.b64 [bar]"
        ));
        let arrival = ran.event(0, "cp.async.mbarrier");
        assert_eq!(arrival.op, Op::Signal { count, bytes: 0, leave: false });
        assert_eq!(arrival.carries, ran.access("cp.async.ca").queue);
    }
}

/// Puts in `a` and `b` the other CTA's word at offset 16, and its mbarrier.
const PEER: &str = "xor.b32 c, rank, 1; mapa.shared::cluster.u32 a, smem, c; add.u32 a, a, 16;
    mapa.shared::cluster.u32 b, bar, c";
const COMPLETION: &str = "shared::cluster.mbarrier::complete_tx::bytes";

#[test]
fn st_async_writes_to_another_cta_and_counts_its_bytes_there() {
    for (form, data, bytes) in
        [("b32", "x0", 4), ("v2.b32", "{t, x0}", 8), ("v4.b32", "{t, t, t, x0}", 16)]
    {
        let ran = Launch::warps(1).ctas(2).run(&format!(
            "{}; {PEER}; add.u32 x0, rank, 50;
            @first st.async.weak.{COMPLETION}.{form} [a], {data}, [b];
            {WAIT}; ld.shared.u32 r, [smem+{}]; {CLUSTER_SYNC}",
            expect_bytes(bytes),
            12 + bytes
        ));
        assert_eq!(ran.writes(0, "st.async", Shared(1)), [16..16 + bytes]);
        assert_eq!(ran.transfers(0, "st.async"), [(1, bytes)]);
        ran.expect_results(|thread| 51 - thread / 32);
    }
}

#[test]
fn red_async_combines_in_another_cta_and_counts_each_lane() {
    // The word starts as 40, and the lanes give 0 to 31.
    for (operation, expected) in
        [("add.u32", 536), ("min.u32", 0), ("max.u32", 40), ("or.b32", 63), ("xor.b32", 40)]
    {
        let ran = Launch::warps(1).ctas(2).run(&format!(
            "@first st.shared.u32 [smem+16], 40; {}; {PEER};
            red.async.relaxed.cluster.{COMPLETION}.{operation} [a], t, [b];
            {WAIT}; ld.shared.u32 r, [smem+16]; {CLUSTER_SYNC}",
            expect_bytes(128)
        ));
        assert_eq!(ran.writes(1, "red.async", Shared(0)), [16..20]);
        let transfers = ran.transfers(1, "red.async");
        assert!(transfers.iter().all(|&(cta, _)| cta == 0));
        assert_eq!(transfers.iter().map(|&(_, bytes)| bytes).sum::<u32>(), 128);
        ran.expect_results(|_| expected);
    }
}
