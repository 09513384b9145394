//! `wgmma`: its reads of shared memory, and its commit groups.
//!
//! A group belongs to the whole warpgroup, so a warp that has waited for it knows all four warps'
//! reads to be complete, and nothing else about them. The trace says so with a ring of flags: each
//! commit carries its reads to one, and each wait acquires it.

use rustc_hash::FxHashMap;
use trace_formats::{ObjectId, ObjectKind, Op as Record, Order, Until};
use trace_sim::Taint;

use super::record::queue_id;
use super::warp::Waiting;
use super::{At, Flow, Machine, latency};
use crate::footprint;
use crate::program::{Queue, Wgmma};

const WARPS: usize = 4;
/// The flags in a warpgroup's ring.
const RING: u64 = 8;

/// The flags of each warpgroup, by its first warp and their place in its ring.
pub(super) type Warpgroups = FxHashMap<(usize, u64), ObjectId>;

impl<'k> Machine<'k> {
    pub(super) fn wgmma(&mut self, at: At, op: &Wgmma) {
        self.record_touches(
            at,
            footprint::wgmma(op, self.issuer(at), |register| self.first(at, register)),
        );
        let warp = &mut self.warps[at.warp];
        let queue = &mut warp.queues[Queue::Wgmma as usize];
        queue.occupy(warp.clock.now(), latency::product(op.n));
        warp.products.issue(at, queue.accesses, self.program.registers.len());
        warp.registers.forget(&at.step.outputs, at.lanes, Taint::UNMODELLED);
    }

    /// The warps of a warp's warpgroup, if all four exist and the kernel can tell them apart.
    /// Without mbarriers, whoever passes on a completion does so at a barrier that all four have
    /// joined.
    fn warpgroup(&self, warp: usize) -> Option<std::ops::Range<usize>> {
        let first = warp - self.warps[warp].number as usize % WARPS;
        let is_whole =
            self.warps.get(first + WARPS - 1).is_some_and(|last| last.cta == self.warps[warp].cta);
        (is_whole && self.program.facts.has_mbarriers).then_some(first..first + WARPS)
    }

    fn group_flag(&mut self, first: usize, group: u64) -> ObjectId {
        self.warpgroups.get(&(first, group % RING)).copied().unwrap_or_else(|| {
            let name =
                format!("wgmma groups of warpgroup {}", self.warps[first].number as usize / WARPS);
            let flag =
                self.add_object(name, self.warps[first].cta, ObjectKind::Flag { value: None });
            *self.warpgroups.entry((first, group % RING)).or_insert(flag)
        })
    }

    pub(super) fn commit_wgmma(&mut self, at: At) {
        self.commit(at, Queue::Wgmma);
        let Some(warps) = self.warpgroup(at.warp) else { return };
        let flag =
            self.group_flag(warps.start, self.warps[at.warp].queues[Queue::Wgmma as usize].commits);
        let mut event = self.event_on(at, flag, Record::Update { value: None });
        event.order = Order::Relaxed;
        event.carries = Some(queue_id(Queue::Wgmma));
        self.record_in_order(at, &event);
        warps.for_each(|warp| self.join_warpgroup(warp));
    }

    pub(super) fn wait_wgmma(&mut self, at: At, keep: u32) -> Flow {
        let Some(group) = self.wait_groups(at, Queue::Wgmma, keep) else { return Flow::Go };

        if self.warpgroup(at.warp).is_none() {
            return Flow::Go;
        }
        self.warps[at.warp].waiting = Some(Waiting::Warpgroup { pc: at.pc, group: group.number });
        self.join_warpgroup(at.warp);
        Flow::Yield
    }

    /// Ends a warp's wait for a group, if all its warpgroup has committed that.
    fn join_warpgroup(&mut self, warp: usize) {
        let (Some(Waiting::Warpgroup { pc, group }), Some(warps)) =
            (&self.warps[warp].waiting, self.warpgroup(warp))
        else {
            return;
        };
        let at = self.at(warp, *pc, super::Mask::MAX);
        let group = *group;
        if self.warps[warps.clone()]
            .iter()
            .all(|other| other.queues[Queue::Wgmma as usize].commits >= group)
        {
            self.warps[warp].waiting = None;
            let flag = self.group_flag(warps.start, group);
            let mut event = self.event_on(at, flag, Record::Wait { until: Until::Any, seen: None });
            event.order = Order::Acquire;
            self.record_in_order(at, &event);
        }
    }
}
