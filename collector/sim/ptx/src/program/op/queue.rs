//! The queues of asynchronous work, and how a trace describes them.

use trace_formats::QueueId;

/// The paths on which work outlives its instruction. The numbers are the trace's queue ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queue {
    Copy,
    Bulk,
    Wgmma,
    Tensor,
    TensorLoad,
    TensorStore,
    /// The writes of bulk stores, which only the trace of a cohort has.
    BulkWrite,
}

impl Queue {
    pub const COUNT: usize = 7;

    pub fn id(self) -> QueueId {
        QueueId(self as u32)
    }

    /// The entry that follows the [`table`](Self::table) in the trace of a cohort.
    pub fn of_bulk_writes() -> trace_formats::Queue {
        let mut described = trace_formats::Queue::new("the writes of cp.async.bulk");
        described.wait = Some("cp.async.bulk.wait_group 0".into());
        described
    }

    /// A trace's queues, in the order of their ids.
    pub fn table() -> [trace_formats::Queue; Self::BulkWrite as usize] {
        let describe = |(queue, name, wait): (Self, &str, &str)| {
            let mut described = trace_formats::Queue::new(name);
            described.wait = Some(wait.into());
            described.in_order = queue == Self::Tensor;
            described
        };
        [
            (Self::Copy, "cp.async", "cp.async.wait_group"),
            (Self::Bulk, "cp.async.bulk", "cp.async.bulk.wait_group.read"),
            (Self::Wgmma, "wgmma", "wgmma.wait_group"),
            (Self::Tensor, "tcgen05.mma", "tcgen05.commit"),
            (Self::TensorLoad, "tcgen05.ld", "tcgen05.wait::ld"),
            (Self::TensorStore, "tcgen05.st", "tcgen05.wait::st"),
        ]
        .map(describe)
    }
}
