//! What each step does to a cluster. Each family of instructions is a file of functions.
//!
//! Invariant: every operation takes effect when it is issued, and is recorded then. An asynchronous
//! one is marked as such in the trace, and the analyzer works out what else could have happened.
//! A warp that meets something unknown is abandoned there, and the others go on as far as they can.

mod async_copy;
mod atomic;
mod barrier;
mod bulk_copy;
mod collective;
mod control;
mod evaluate;
mod global;
mod hang;
mod hazard;
mod heap;
mod launch_control;
mod load_store;
mod log;
mod matrix;
mod mbarrier;
mod operands;
mod packed;
mod placed_tile;
mod poison;
mod poll;
mod queue;
mod resources;
mod speculate;
mod step;
mod tcgen05;
mod tensor_map;
mod turn;
mod warp_exchange;
mod wgmma;

use trace_device::DeviceMemory;
use trace_device::poll::Backoff;

use crate::analysis::LaunchPlan;
use crate::machine::memory::Memory;
use crate::machine::trace::Trace;
use crate::machine::warp::Warp;
use crate::machine::{At, Cluster, Stop};

/// What a split does after a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Next {
    Continue,
    /// It could go on, but the step may matter to other warps, so the turn ends.
    EndTurn,
    /// It waits for other lanes of its warp, or they should be looked at.
    SwitchSplit,
    /// Its poll has failed.
    BackOff(Backoff),
}

type Executed<T = Next> = Result<T, Stop>;

/// What a step that concerns one warp works on.
struct Context<'a, 'k> {
    plan: &'k LaunchPlan,
    warp: &'a mut Warp,
    memory: Memory<'a>,
    trace: &'a mut Trace<'k>,
}

/// The context of the warp of `$at`. It is a macro so that the cluster's other parts stay free to
/// be borrowed beside it.
macro_rules! context {
    ($cluster:expr, $device:expr, $at:expr) => {
        &mut $crate::execute::Context {
            plan: $cluster.plan,
            warp: &mut $cluster.warps[$at.warp],
            memory: $crate::machine::memory::Memory::new(
                $cluster.plan,
                &mut $cluster.memories,
                $device,
            ),
            trace: &mut $cluster.trace,
        }
    };
}
use context;

/// Stops following a warp, at the step of `at`.
#[cold]
fn abandon(cluster: &mut Cluster, at: At, reason: &str) {
    cluster.trace.record_unknown(at, reason);
    cluster.warps[at.warp].is_abandoned = true;
}

#[cold]
fn abandon_for(cluster: &mut Cluster, device: &DeviceMemory, at: At, stop: Stop) {
    match stop {
        Stop::Unknown { what, taint } => abandon(cluster, at, &device.explain(taint, what)),
        Stop::Unsupported(reason) => abandon(cluster, at, &reason),
    }
}
