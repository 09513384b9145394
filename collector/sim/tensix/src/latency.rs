//! The latency model, in cycles. It is for comparing stalls, and has not been fitted to hardware.
//!
//! Every instruction of a core or a thread also takes one cycle.

/// The cycles for which an instruction keeps its unit busy.
pub const UNPACK: u64 = 16;
pub const PACK: u64 = 16;
pub const MATH: u64 = 1;
/// From a unit's last busy cycle to its result.
pub const UNIT_RESULT: u64 = 5;

pub const NOC_BYTES_PER_CYCLE: u32 = 32;
/// From the sending of a write to the reuse of its source.
pub const NOC_SENT: u64 = 10;
/// From the sending of a request to its answer.
pub const NOC_WORKER: u64 = 100;
pub const NOC_DRAM: u64 = 400;
