//! The Sync Unit's semaphores and mutexes.
//!
//! Invariant: a semaphore's Value and Max have four bits.

use trace_formats::{ObjectId, ObjectKind, Op, Until};

use super::agents::{Attempt, Stop};
use crate::arch::{Arch, bit};
use crate::trace::{Issuer, SyncObject, TileName, Tracer};

/// Where posts saturate.
pub const SEMAPHORE_CEILING: u32 = 15;

#[derive(Clone, Copy, Debug, Default)]
struct Semaphore {
    value: u32,
    /// Until it is set, a wait for room never ends.
    max: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub enum SemaphoreOp {
    Init { value: u32, max: u32 },
    Post,
    Get,
}

pub struct Semaphores {
    tile: TileName,
    states: [Semaphore; 8],
}

impl Semaphores {
    pub fn new(tile: TileName) -> Self {
        Self { tile, states: Default::default() }
    }

    /// Sets one with no event, as a boot that lies before the trace has done.
    pub fn preset(&mut self, index: usize, value: u32, max: u32) {
        debug_assert!(value <= SEMAPHORE_CEILING && max <= SEMAPHORE_CEILING);
        self.states[index] = Semaphore { value, max: Some(max) };
    }

    pub fn value(&self, index: usize) -> u32 {
        self.states[index].value
    }

    pub fn max(&self, index: usize) -> Option<u32> {
        self.states[index].max
    }

    /// Whether one of a SEMWAIT's two conditions holds.
    pub fn satisfies(&self, index: usize, until: Until) -> bool {
        debug_assert!(matches!(until, Until::Room(1) | Until::AtLeast(1)));
        let Semaphore { value, max } = self.states[index];
        if until == Until::Room(1) { value < max.unwrap_or(0) } else { value > 0 }
    }

    pub fn object(&self, tracer: &mut Tracer, index: usize) -> ObjectId {
        let Semaphore { value, max } = self.states[index];
        let state = || ObjectKind::Semaphore { value, max, ceiling: SEMAPHORE_CEILING };
        tracer.object_in_state(self.tile, SyncObject::Semaphore(index), state)
    }

    pub fn apply(&mut self, tracer: &mut Tracer, who: Issuer, index: usize, op: SemaphoreOp) {
        let object = self.object(tracer, index);
        let old = self.value(index);
        let recorded = match op {
            SemaphoreOp::Init { value, max } => {
                self.preset(index, value, max);
                Op::Init { value, depth: max }
            }
            SemaphoreOp::Post => {
                self.states[index].value = SEMAPHORE_CEILING.min(old + 1);
                Op::Post { count: 1 }
            }
            SemaphoreOp::Get => {
                self.states[index].value = old.saturating_sub(1);
                Op::Get { count: 1 }
            }
        };
        tracer.signal(who, object, recorded, None);
    }

    /// Records a wait that has ended at the present value.
    pub fn record_wait(&self, tracer: &mut Tracer, who: Issuer, index: usize, until: Until) {
        let object = self.object(tracer, index);
        tracer.wait(who, object, Op::Wait { until, seen: Some(self.value(index).into()) });
    }
}

pub struct Mutexes {
    tile: TileName,
    /// Those that the chip has, as a mask.
    existing: u32,
    /// The thread that holds each.
    holders: [Option<usize>; 8],
}

impl Mutexes {
    pub fn new(tile: TileName, arch: &Arch) -> Self {
        Self { tile, existing: arch.mutexes, holders: Default::default() }
    }

    fn holder(&mut self, index: u32) -> Attempt<&mut Option<usize>> {
        let holder = self.holders.get_mut(index as usize).filter(|_| bit(self.existing, index));
        holder.ok_or(Stop::Wait(SyncObject::MissingMutex(index), None))
    }

    pub fn lock(&mut self, tracer: &mut Tracer, who: Issuer, thread: usize, index: u32) -> Attempt {
        if *self.holder(index)?.get_or_insert(thread) != thread {
            return Err(Stop::Wait(SyncObject::Mutex(index), Some(Op::Lock)));
        }
        let object = tracer.object(self.tile, SyncObject::Mutex(index));
        tracer.wait(who, object, Op::Lock);
        Ok(())
    }

    /// A thread that does not hold the mutex changes nothing, and the analyzer reports it.
    pub fn unlock(
        &mut self,
        tracer: &mut Tracer,
        who: Issuer,
        thread: usize,
        index: u32,
    ) -> Attempt {
        self.holder(index)?.take_if(|holder| *holder == thread);
        let object = tracer.object(self.tile, SyncObject::Mutex(index));
        tracer.signal(who, object, Op::Unlock, None);
        Ok(())
    }
}
