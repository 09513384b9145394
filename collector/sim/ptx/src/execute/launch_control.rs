//! `clusterlaunchcontrol.try_cancel`. A cluster is given the next few of the grid, and then none.

use trace_device::{LaunchConfig, Taint};

use super::mbarrier::{Transfer, start_transfer};
use super::{Context, Next};
use crate::footprint::Attributes;
use crate::machine::At;
use crate::machine::address::{Location, SharedAddress};
use crate::machine::mbarriers::Mbarriers;
use crate::program::TryCancel;

/// The coordinates of the first CTA that is taken over, and whether there is one.
fn response(config: &LaunchConfig, cluster: u64, attempt: u64) -> [u32; 4] {
    let cancelled = cluster + attempt;
    if attempt > TryCancel::SUCCESSES || cancelled >= config.group_count() {
        return [0; 4];
    }
    let first_cta = |axis: usize| config.group_position(cancelled)[axis] * config.cluster[axis];
    [first_cta(0), first_cta(1), first_cta(2), 1]
}

/// `cluster` is the index of the running cluster, and `attempts` counts its requests.
pub(super) fn try_cancel(
    cx: &mut Context,
    mbarriers: &mut Mbarriers,
    cluster: u64,
    attempts: &mut u64,
    at: At,
    op: &TryCancel,
) -> Next {
    let bytes = TryCancel::RESPONSE_BYTES;
    for at in at.each_lane() {
        *attempts += 1;
        let attempt = if cx.plan.may_cancel { *attempts } else { TryCancel::SUCCESSES + 1 };
        let words = response(&cx.plan.config, cluster, attempt).map(u32::to_le_bytes);
        let to = cx.warp.shared_address(at, op.response);
        let barrier = cx.warp.shared_address(at, op.barrier);
        let receivers = if op.multicast { 0..cx.plan.ctas() } else { to.cta..to.cta + 1 };
        for cta in receivers {
            let to = SharedAddress { cta, ..to };
            let barrier = SharedAddress { cta, ..barrier };
            let write = cx.trace.define_range(at, to, bytes, Attributes::WRITE.through_proxy()).id;
            cx.memory.write(Location::Shared(to), words.as_flattened(), Taint::KNOWN);
            start_transfer(cx, mbarriers, at, Transfer { barrier, bytes, write, read: None });
        }
    }
    Next::EndTurn
}
