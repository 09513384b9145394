//! Finds the pairs of operations that touch the same bytes with nothing to order them.
//!
//! Invariant: an operation is kept until the host has waited for it. One that is dropped sooner,
//! for lack of room, is named as not checked once something is unordered with it.

use std::collections::VecDeque;
use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use trace_device::DeviceMemory;
use trace_device::compute::{Class, Effect, Footprint, Touch};

use super::clock::Clock;
use super::fault::{self, Relation};
use super::queue::Place;
use super::{Device, Function, State};
use crate::KernelCode;

const MOST_OPERATIONS: usize = 1 << 10;
const MOST_TOUCHES: usize = 1 << 22;

/// Who does an operation.
#[derive(Clone)]
pub(crate) enum Actor {
    /// With the number of the launch.
    Launch(Function, u64),
    /// The host's function of this name.
    Call(Arc<str>),
}

impl Actor {
    pub fn code(&self) -> Option<&Arc<KernelCode>> {
        if let Self::Launch(function, _) = self { Some(&function.code) } else { None }
    }

    /// The same for every launch of one kernel.
    fn identity(&self) -> &str {
        match self {
            Self::Launch(function, _) => &function.code.symbol,
            Self::Call(name) => name,
        }
    }
}

impl Display for Actor {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Launch(function, number) => {
                write!(f, "launch {number} (`{}`)", function.code.name)
            }
            Self::Call(name) => f.write_str(name),
        }
    }
}

pub(super) struct Operation {
    pub actor: Actor,
    pub place: Place,
    pub footprint: Footprint,
}

impl Operation {
    fn touches(&self) -> usize {
        self.footprint.iter().map(|(_, touches)| touches.len()).sum()
    }

    /// How it stands to an operation that was done before it, unless it follows all of that.
    fn relation_to(&self, earlier: &Self) -> Option<Relation> {
        match earlier.place.stamp {
            stamp if self.place.primary == Some(stamp) => Some(Relation::Dependent),
            stamp if self.place.after.has(stamp) => None,
            _ => Some(Relation::Unordered),
        }
    }
}

/// One side of a conflict.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub operation: &'a Operation,
    pub class: Class,
    pub instruction: u32,
}

/// Bytes that two operations touch, the earlier first.
pub(super) struct Conflict<'a> {
    pub sides: [Side<'a>; 2],
    pub bytes: Range<u64>,
}

impl Conflict<'_> {
    fn effects(&self) -> [Effect; 2] {
        self.sides.map(|side| side.class.effect)
    }

    /// Whether one side may wait for the other through these bytes.
    fn may_synchronise(&self) -> bool {
        let [a, b] = self.sides.map(|side| side.class);
        a.observes && b.effect != Effect::Read || b.observes && a.effect != Effect::Read
    }
}

/// Whether accesses of these classes, the earlier first, are unordered and one of them writes.
fn may_conflict(relation: Relation, earlier: Class, later: Class) -> bool {
    // A dependent launch starts only once each block has triggered it, and so has made the reads
    // before that. No write is visible until its own wait.
    let has_been_made = earlier.effect == Effect::Read && !earlier.stage.has_triggered;
    let is_ordered = relation == Relation::Dependent && (later.stage.has_waited || has_been_made);
    !is_ordered && (earlier.effect != Effect::Read || later.effect != Effect::Read)
}

/// The bytes that lie in both, each time with the two instructions.
fn overlaps<'a>(a: &'a [Touch], b: &'a [Touch]) -> impl Iterator<Item = (Range<u64>, [u32; 2])> {
    let is_swapped = a.len() > b.len();
    let (few, many) = if is_swapped { (b, a) } else { (a, b) };
    few.iter().flat_map(move |own| {
        let first = many.partition_point(|other| other.bytes.end <= own.bytes.start);
        many[first..].iter().take_while(|other| other.bytes.start < own.bytes.end).map(
            move |other| {
                let bytes =
                    own.bytes.start.max(other.bytes.start)..own.bytes.end.min(other.bytes.end);
                let [a, b] = if is_swapped { [other, own] } else { [own, other] };
                (bytes, [a.instruction, b.instruction])
            },
        )
    })
}

fn conflicts<'a>(
    earlier: &'a Operation,
    later: &'a Operation,
    relation: Relation,
) -> impl Iterator<Item = Conflict<'a>> {
    let pairs = earlier.footprint.iter().flat_map(|a| later.footprint.iter().map(move |b| (a, b)));
    let mut pairs = Vec::from_iter(pairs.filter(|(a, b)| may_conflict(relation, a.0, b.0)));
    // A read of the earlier one's results says most about what was meant, and two writes least.
    pairs.sort_by_key(|(a, b)| (b.0.effect != Effect::Read, a.0.effect != Effect::Read));
    pairs.into_iter().flat_map(move |(a, b)| {
        overlaps(&a.1, &b.1).map(move |(bytes, [first, second])| {
            let first = Side { operation: earlier, class: a.0, instruction: first };
            let second = Side { operation: later, class: b.0, instruction: second };
            Conflict { sides: [first, second], bytes }
        })
    })
}

#[derive(Default)]
pub(super) struct History {
    kept: VecDeque<Operation>,
    touches: usize,
    dropped: Clock,
    /// The pairs of instructions that have been reported.
    reported: FxHashSet<[(String, u32); 2]>,
}

impl History {
    /// Forgets all that every later operation will follow.
    pub fn retire(&mut self, host: &Clock) {
        self.kept.retain(|operation| !host.has(operation.place.stamp));
        self.touches = self.kept.iter().map(Operation::touches).sum();
    }

    fn rivals<'a>(
        &'a self,
        operation: &'a Operation,
    ) -> impl Iterator<Item = (&'a Operation, Relation)> {
        self.kept.iter().filter_map(|earlier| Some((earlier, operation.relation_to(earlier)?)))
    }

    pub fn has_rival_writes(&self, operation: &Operation) -> bool {
        let mut all =
            self.rivals(operation).flat_map(|(earlier, it)| conflicts(earlier, operation, it));
        all.any(|conflict| conflict.effects() == [Effect::Write; 2])
    }

    fn keep(&mut self, operation: Operation) {
        self.touches += operation.touches();
        self.kept.push_back(operation);
        while self.kept.len() > MOST_OPERATIONS || self.touches > MOST_TOUCHES {
            let oldest = self.kept.pop_front().expect("the touches are those of the kept");
            self.touches -= oldest.touches();
            self.dropped.add(oldest.place.stamp);
        }
    }
}

/// Whether `bytes` are known to hold what they did. Those of the host cannot be read again.
fn is_unchanged(before: &DeviceMemory, after: &DeviceMemory, bytes: &Range<u64>) -> bool {
    let is_on_device = before.locate(bytes.start).is_some_and(|(it, _)| !it.is_on_host());
    is_on_device
        && bytes.clone().step_by(4096).all(|start| {
            let count = (bytes.end - start).min(4096) as usize;
            let [old, new] = [before, after].map(|memory| {
                let mut data = vec![0; count];
                memory.read(start, &mut data).is_known().then_some(data)
            });
            old.is_some() && old == new
        })
}

impl Device {
    /// Reports the races of an operation that has just been done on the memory `before`.
    pub(super) fn add_to_history(
        &self,
        state: &mut State,
        operation: Operation,
        before: Option<&DeviceMemory>,
    ) {
        let memory = &state.allocations.memory;
        let mut reported = std::mem::take(&mut state.history.reported);
        for (earlier, relation) in state.history.rivals(&operation) {
            if conflicts(earlier, &operation, relation).any(|conflict| conflict.may_synchronise()) {
                self.unchecked(
                    "races between operations that may wait for each other through memory",
                );
                continue;
            }
            // One missing order is one finding for each allocation.
            let mut seen = FxHashSet::default();
            for conflict in conflicts(earlier, &operation, relation) {
                let allocation = memory.locate(conflict.bytes.start).map(|(it, _)| it.start);
                let is_harmless = || match conflict.effects() {
                    [Effect::Update, Effect::Update] => true,
                    // Stores of equal values end alike in either order.
                    [Effect::Write, Effect::Write] => {
                        before.is_some_and(|before| is_unchanged(before, memory, &conflict.bytes))
                    }
                    _ => false,
                };
                if seen.contains(&allocation) || is_harmless() {
                    continue;
                }
                seen.insert(allocation);
                let mut key =
                    conflict.sides.map(|it| (it.operation.actor.identity().into(), it.instruction));
                key.sort();
                if reported.insert(key) {
                    let fault = fault::race(&conflict, relation, memory);
                    fault.into_iter().for_each(|fault| self.observer.fault(&self.program, fault));
                }
            }
        }
        state.history.reported = reported;
        if !operation.place.after.covers(&state.history.dropped) {
            self.unchecked(
                "races with operations that were queued long before, and never waited for",
            );
        }
        state.history.keep(operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_agree_with_a_table_of_every_byte() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let [a, b] = [0, 1].map(|_| {
                let mut end = 0;
                let count = random.u32(..8);
                Vec::from_iter((0..count).map(|instruction| {
                    let start = end + random.u64(..6);
                    end = start + random.u64(1..9);
                    Touch { bytes: start..end, instruction }
                }))
            });
            let at = |all: &[Touch], byte| {
                all.iter().find(|it| it.bytes.contains(&byte)).map(|it| it.instruction)
            };
            let plain = (0..120).filter_map(|byte| Some((byte, [at(&a, byte)?, at(&b, byte)?])));
            let fast =
                overlaps(&a, &b).flat_map(|(bytes, pair)| bytes.map(move |byte| (byte, pair)));
            assert_eq!(Vec::from_iter(fast), Vec::from_iter(plain));
        }
    }
}
