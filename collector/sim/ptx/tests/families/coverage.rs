//! Holds the decoder to the manual's list of instructions that can order, block or fault.

use crate::harness::Launch;

/// Each is modelled, so that it leaves its instruction among the checked ones.
const MODELLED: [&str; 42] = [
    "ld.shared.u32 a, [smem]",
    "st.shared.u32 [smem], a",
    "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [smem], a, [bar]",
    "st.bulk.weak.shared::cta [smem], 8, 0",
    "atom.shared.add.u32 a, [smem], 1",
    "red.shared.add.u32 [smem], 1",
    "red.async.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [smem], 1, [bar]",
    "cp.async.ca.shared.global [smem], [in], 4",
    "cp.async.wait_group 0",
    "cp.async.wait_all",
    "cp.async.mbarrier.arrive.shared.b64 [bar]",
    "cp.async.bulk.global.shared::cta.bulk_group [out], [smem], 16",
    "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [out], [smem], 16",
    "multimem.cp.async.bulk.global.shared::cta.bulk_group [out], [smem], 16",
    "cp.async.bulk.wait_group 0",
    "tensormap.replace.tile.rank.shared::cta.b1024.b32 [smem], 1",
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu [out], [smem], 128",
    "bar.sync 0",
    "bar.arrive 1, 32",
    "barrier.red.or.pred p, 0, first",
    "bar.warp.sync -1",
    "barrier.cluster.arrive",
    "barrier.cluster.wait",
    "membar.gl",
    "fence.sc.cta",
    "fence.release.sync_restrict::shared::cta.cluster",
    "fence.proxy.async",
    "mbarrier.init.shared.b64 [bar], 1",
    "mbarrier.inval.shared.b64 [bar]",
    "mbarrier.expect_tx.shared.b64 [bar], 4",
    "mbarrier.complete_tx.shared.b64 [bar], 4",
    "mbarrier.arrive.shared.b64 d, [bar]",
    "mbarrier.arrive_drop.shared.b64 d, [bar]",
    "mbarrier.test_wait.parity.shared.b64 p, [bar], 0",
    "mbarrier.try_wait.parity.shared.b64 p, [bar], 0",
    "clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [tile], [tile+16]",
    "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {a}, [smem]",
    "stmatrix.sync.aligned.m8n8.x1.shared.b16 [smem], {a}",
    "wgmma.wait_group.sync.aligned 0",
    "tcgen05.dealloc.cta_group::1.sync.aligned.b32 a, 32",
    "tcgen05.wait::st.sync.aligned",
    "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar]",
];

/// These may do nothing: they are hints, and the manual gives them no effect on memory.
const HINTS: [&str; 5] = [
    "prefetch.global.L2 [in]",
    "prefetchu.L1 [in]",
    "applypriority.global.L2::evict_normal [in], 128",
    "cp.async.bulk.prefetch.L2.global [in], 16",
    "pmevent 1",
];

#[test]
fn what_orders_or_blocks_is_checked() {
    for instruction in MODELLED {
        assert_eq!(Launch::warps(1).checked_instructions(instruction), 1, "{instruction}");
        assert_eq!(Launch::warps(1).try_run(instruction).stops(), [""; 0], "{instruction}");
    }
    for hint in HINTS {
        assert_eq!(Launch::warps(1).checked_instructions(hint), 0, "{hint}");
        Launch::warps(1).run(hint);
    }
}
