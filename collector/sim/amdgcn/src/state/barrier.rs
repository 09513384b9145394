//! The state of the workgroup's barrier.

use trace_formats::ObjectId;

/// The barrier in the trace.
pub const BARRIER: ObjectId = ObjectId(0);

/// A wave's `n`th arrival belongs to generation `n`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Barrier {
    /// The modelled cycle of the latest arrival, for even and odd generations.
    arrival_cycles: [u64; 2],
    /// The latest generation that has an arrival.
    generation: u64,
}

impl Barrier {
    /// Notes an arrival, and returns whether it is the first of its generation.
    pub fn arrive(&mut self, generation: u64, cycle: u64) -> bool {
        let latest = &mut self.arrival_cycles[generation as usize % 2];
        *latest = cycle.max(*latest);
        let is_first = generation > self.generation;
        self.generation = self.generation.max(generation);
        is_first
    }

    /// The modelled cycle at which a complete generation became so.
    pub fn completion_cycle(&self, generation: u64) -> u64 {
        self.arrival_cycles[generation as usize % 2]
    }
}
