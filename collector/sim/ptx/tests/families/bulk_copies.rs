//! `cp.async.bulk` and `cp.reduce.async.bulk` (9.7.9.25.4).

use trace_formats::Op;

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, Ran, WAIT, expect_bytes, input, run};

const COMPLETION: &str = "mbarrier::complete_tx::bytes";
const READ_BACK: &str = "mad.lo.u32 a, t, 4, smem; ld.shared.u32 r, [a+256]";

#[test]
fn a_load_brings_its_bytes_through_the_asynchronous_proxy() {
    for space in ["shared::cta", "shared::cluster"] {
        let ran = run(&format!(
            "{}; @first cp.async.bulk.{space}.global.{COMPLETION} [smem+256], [in+64], 128, [bar];
            {WAIT}; {READ_BACK}",
            expect_bytes(128)
        ));
        assert_eq!(ran.writes(0, "cp.async.bulk", Shared(0)), [256..384]);
        assert_eq!(ran.transfers(0, "cp.async.bulk"), [(0, 128)]);
        assert!(ran.access("cp.async.bulk").async_proxy);
        ran.expect_results(|t| input(16 + t));
    }
}

#[test]
fn a_multicast_reaches_the_same_offsets_in_each_cta_of_its_mask() {
    let ran = Launch::warps(1).ctas(4).run(&format!(
        "{}; mov.b16 h, 0xa;
        @leader cp.async.bulk.shared::cluster.global.{COMPLETION}.multicast::cluster
            [smem+256], [in], 128, [bar], h;
        and.b32 a, rank, 1; setp.eq.u32 p, a, 0; @p bra over; {WAIT}; {READ_BACK};
        over: {CLUSTER_SYNC}",
        expect_bytes(128)
    ));
    let written: Vec<_> = (0..4).map(|cta| ran.writes(0, "cp.async.bulk", Shared(cta))).collect();
    assert_eq!(written, [vec![], vec![256..384], vec![], vec![256..384]]);
    assert_eq!(ran.transfers(0, "cp.async.bulk"), [(1, 128), (3, 128)]);
    ran.expect_results(|thread| if thread / 32 % 2 == 1 { input(thread % 32) } else { 0 });
}

/// Each CTA sends 128 bytes from its offset 0 to the other's offset 256.
fn exchange(copy: &str) -> Ran {
    Launch::warps(1).ctas(2).run(&format!(
        "mad.lo.u32 a, t, 4, smem; mad.lo.u32 b, rank, 100, t; st.shared.u32 [a], b;
        fence.proxy.async; {};
        xor.b32 c, rank, 1; mapa.shared::cluster.u32 a, smem, c; mapa.shared::cluster.u32 b, bar, c;
        @first {copy} [a+256], [smem], 128, [b]; {WAIT}; {READ_BACK}; {CLUSTER_SYNC}",
        expect_bytes(128)
    ))
}

#[test]
fn a_copy_between_ctas_reads_one_and_writes_the_other() {
    let spaces = format!("shared::cluster.shared::cta.{COMPLETION}");
    let copy = exchange(&format!("cp.async.bulk.{spaces}"));
    copy.expect_results(|thread| 100 * (1 - thread / 32) + thread % 32);
    for ran in [copy, exchange(&format!("cp.reduce.async.bulk.{spaces}.add.u32"))] {
        assert_eq!(ran.reads(0, "async.bulk", Shared(0)), [0..128]);
        assert_eq!(ran.writes(0, "async.bulk", Shared(1)), [256..384]);
        assert_eq!(ran.transfers(0, "async.bulk"), [(1, 128)]);
    }
}

#[test]
fn a_store_reads_until_its_group_is_waited_for() {
    for store in [
        "cp.async.bulk.global.shared::cta.bulk_group",
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32",
    ] {
        let ran = run(&format!(
            "@!first exit; {store} [out], [smem+32], 48; cp.async.bulk.commit_group;
            {store} [out+256], [smem+512], 16; cp.async.bulk.commit_group;
            cp.async.wait_all; cp.async.bulk.wait_group.read 1; cp.async.bulk.wait_group 0"
        ));
        assert_eq!(ran.reads(0, "bulk_group", Shared(0)), [32..80, 512..528]);
        let access = ran.access("bulk_group");
        assert!(access.async_proxy);
        let drain = |pending| Op::Drain { queue: access.queue.unwrap(), pending };
        assert_eq!(ran.ops(0, "wait_all"), []);
        assert_eq!(ran.ops(0, "wait_group.read 1"), [drain(1)]);
        assert!(ran.ops(0, "wait_group 0").contains(&drain(0)));
    }
}

#[test]
fn a_stored_buffer_does_not_keep_its_old_contents() {
    let ran = run("@!first exit; st.shared.v4.u32 [smem], {7, 7, 7, 7}; fence.proxy.async;
        cp.async.bulk.global.shared::cta.bulk_group [out], [smem], 16;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0");
    assert!(matches!(ran.out[3], None | Some(7)), "{:?}", ran.out[3]);
}

#[test]
fn a_prefetch_touches_no_shared_memory() {
    let ran = run("cp.async.bulk.prefetch.L2.global [in], 128");
    assert!(ran.accesses(0, "prefetch", Shared(0)).is_empty());
}
