//! `clusterlaunchcontrol` (9.7.13.17, 9.7.13.18). Which cluster is cancelled is the simulator's
//! choice: the next of the grid.

use crate::harness::Memory::Shared;
use crate::harness::{CLUSTER_SYNC, Launch, Ran, WAIT, expect_bytes};

/// Leaves in `r` the first CTA of the cancelled cluster, or 99 if there is none.
fn cancel(launch: Launch, multicast: &str) -> Ran {
    launch.run(&format!(
        "{}; @leader clusterlaunchcontrol.try_cancel.async.shared::cta.\
            mbarrier::complete_tx::bytes{multicast}.b128 [smem+32], [bar];
        {WAIT}; .reg .b128 response; ld.shared.v2.b64 {{d, e}}, [smem+32];
        mov.b128 response, {{d, e}}; mov.u32 r, 99;
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, response;
        @p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 r, response;
        @p clusterlaunchcontrol.query_cancel.get_first_ctaid.v4.b32.b128 {{a, b, c, _}}, response;
        @p st.global.v4.u32 [out], {{a, b, c, c}}; {CLUSTER_SYNC}",
        expect_bytes(16)
    ))
}

#[test]
fn a_response_is_sixteen_bytes_that_name_a_cluster() {
    let ran = cancel(Launch::warps(1).clusters(5), "");
    assert_eq!(ran.writes(0, "try_cancel", Shared(0)), [32..48]);
    assert_eq!(ran.transfers(0, "try_cancel"), [(0, 16)]);
    ran.expect_results(|_| 1);
    ran.expect_out([1, 0, 0]);
}

#[test]
fn nothing_is_cancelled_in_a_grid_of_one_cluster() {
    cancel(Launch::warps(1), "").expect_results(|_| 99);
}

#[test]
fn a_multicast_response_reaches_every_cta() {
    let ran = cancel(Launch::warps(1).ctas(2).clusters(5), ".multicast::cluster::all");
    assert_eq!(ran.writes(0, "try_cancel", Shared(1)), [32..48]);
    assert_eq!(ran.transfers(0, "try_cancel"), [(0, 16), (1, 16)]);
    ran.expect_results(|_| 2);
}
