//! The latency model, in cycles. `docs/ptx.md` lists these figures; none was measured on a device.

/// Any step.
pub(crate) const ISSUE: u64 = 1;
pub(crate) const SHARED_ACCESS: u64 = 4;
/// A load's share of the latency, given that compilers issue several together.
pub(crate) const GLOBAL_READ: u64 = 50;
pub(crate) const SLEEP: u64 = 100;
/// From the last arrival at a barrier or an mbarrier to its waiters going on.
pub(crate) const BARRIER: u64 = 20;
pub(crate) const CLUSTER_BARRIER: u64 = 200;
pub(crate) const TENSOR_MOVE: u64 = 32;

/// From the issue of an asynchronous copy to its completion.
pub(crate) fn copy(bytes: u32) -> u64 {
    600 + u64::from(bytes) / 64
}

/// How long a matrix product with `n` columns keeps its queue busy.
pub(crate) fn product(n: u32) -> u64 {
    u64::from(n) / 2
}

/// The banks of shared memory.
pub(crate) const BANKS: u32 = 32;
/// Each further pass that a bank conflict makes an access take.
pub(crate) const BANK_CONFLICT: u64 = 2;
