//! The race rule for one pair of accesses. Both detectors find the pairs; this file judges them.
//!
//! The replay runs in an order that happens-before allows, so only the access that it met first can
//! be ordered before the other.

use trace_formats::{Scope, Strength};

use super::access::{Completion, Instance, PreparedAccess};
use crate::clocks::{AgentState, Component, HappensBefore, IssueCounter};

/// What is wrong with a pair of accesses that share a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hazard {
    /// Nothing orders them.
    Race,
    /// Nothing orders two executions of one store, and their values differ.
    UnequalStores,
    /// Nothing orders two executions of one store, and their values are not known.
    IndistinctStores,
    /// Nothing orders two executions of one store, and their values differ only by rounding.
    RoundedStores,
    /// Lanes in lockstep store different values in one execution.
    UnequalLanes,
    /// Nothing orders them, but both are volatile or atomic, or one is tolerated.
    Volatile,
    /// They are ordered, but the later one is in the asynchronous proxy and no fence lies between.
    Unfenced,
}

/// Whether the two could race if they overlapped and nothing ordered them.
#[inline]
pub fn conflict(clocks: &HappensBefore, a: &PreparedAccess, b: &PreparedAccess) -> bool {
    // Two atomics are exempt if the scope of each covers the other's agent.
    let are_atomic_together = match (a.access.strength, b.access.strength) {
        (Strength::Atomic(a), Strength::Atomic(b)) if ![a, b].contains(&Scope::Domain) => true,
        (Strength::Atomic(_), Strength::Atomic(_)) => {
            clocks.state(a.agent).place.domain == clocks.state(b.agent).place.domain
        }
        _ => false,
    };
    (a.writes() || b.writes()) && !are_atomic_together
}

/// Whether `later` needs a proxy fence after `earlier`.
#[inline]
pub fn crosses_proxy(earlier: &PreparedAccess, later: &PreparedAccess) -> bool {
    later.access.async_proxy
        && !earlier.access.async_proxy
        // Compilers reuse that word with no fence, and a kernel's author cannot add one.
        && !earlier.passes_allocation
        && matches!(earlier.completion, Completion::Category(_))
}

/// The threads behind a pair of accesses.
#[derive(Clone, Copy, Debug)]
pub struct LanePair {
    pub earlier_class: usize,
    pub later_class: usize,
    /// One lane of one agent makes both.
    pub same_lane: bool,
}

impl LanePair {
    pub fn new(
        clocks: &HappensBefore,
        earlier: &PreparedAccess,
        later: &PreparedAccess,
        lanes: [u8; 2],
    ) -> Self {
        Self {
            earlier_class: clocks.state(earlier.agent).class_of(lanes[0]),
            later_class: clocks.state(later.agent).class_of(lanes[1]),
            same_lane: lanes[0] == lanes[1],
        }
    }
}

/// Lanes in lockstep are one thread, and a collective access belongs to every lane. A scattered one
/// belongs to no lane in particular.
#[inline]
pub fn are_of_one_thread(
    clocks: &HappensBefore,
    earlier: &PreparedAccess,
    later: &PreparedAccess,
    same_lane: bool,
) -> bool {
    let share_a_lane = match earlier.access.scattered {
        true => later.access.collective,
        false => same_lane || earlier.access.collective,
    };
    earlier.agent == later.agent && (share_a_lane || !clocks.state(earlier.agent).independent)
}

/// Whether `earlier` is a read whose value has reached the later lane, so that it is over.
pub fn was_passed_on(
    clocks: &HappensBefore,
    (earlier, epoch): (&PreparedAccess, u32),
    later: &PreparedAccess,
    lanes: [u8; 2],
) -> bool {
    (earlier.agent, earlier.counter) == (later.agent, IssueCounter::IMMEDIATE)
        && !earlier.writes()
        && clocks.state(later.agent).has_exchanged(earlier.access.site, epoch, lanes)
}

/// Whether two ordered accesses need a proxy fence between them, and have none.
pub fn lacks_proxy_fence(
    clocks: &HappensBefore,
    (earlier, epoch): (&PreparedAccess, u32),
    later: &PreparedAccess,
    lanes: [u8; 2],
) -> bool {
    crosses_proxy(earlier, later)
        && Probe::new(clocks, earlier, later, LanePair::new(clocks, earlier, later, lanes), true)
            .is_some_and(|probe| !probe.covers(clocks.state(later.agent), epoch))
}

/// Where the later agent looks up how much of the earlier access's category it is ordered after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    class: u8,
    pub component: Component,
    /// The later access starts after all its lanes, so what any of them knows will do.
    any_class: bool,
    /// Both are one thread's, so its own count of this counter will do.
    own: Option<IssueCounter>,
    fenced: bool,
}

impl Probe {
    /// The probe for "complete", or for "followed by a proxy fence". With none, program order
    /// settles it.
    #[inline]
    pub fn new(
        clocks: &HappensBefore,
        earlier: &PreparedAccess,
        later: &PreparedAccess,
        lanes: LanePair,
        fenced: bool,
    ) -> Option<Self> {
        let class = lanes.later_class as u8;
        let any_class = later.access.collective;
        let category = match earlier.completion {
            Completion::Category(category) => category,
            Completion::Phase(phase) => {
                // An ordinary access needs the copied bytes to be visible to it. Anything else
                // needs only that the copy is over.
                let needs_data =
                    earlier.writes() && matches!(later.completion, Completion::Category(_));
                let component = if needs_data { phase.visible } else { phase.ended };
                return Some(Self { class, component, any_class, own: None, fenced });
            }
        };
        let state = clocks.state(earlier.agent);
        let is_one_thread = are_of_one_thread(clocks, earlier, later, lanes.same_lane);
        let one_queue = earlier.in_order && later.in_order && earlier.counter == later.counter;
        // Program order settles an access that is complete at issue, or that its queue keeps ahead.
        // It is no proxy fence.
        let cannot_be_overtaken = earlier.counter == IssueCounter::IMMEDIATE || one_queue;
        if is_one_thread && cannot_be_overtaken && !fenced {
            return None;
        }
        let components = state.classes[lanes.earlier_class].components[category];
        let component =
            if fenced { components.fenced.unwrap_or(clocks.never()) } else { components.complete };
        Some(Self {
            class,
            component,
            any_class,
            own: is_one_thread.then_some(earlier.counter),
            fenced,
        })
    }

    /// Whether the later agent is ordered after the access with this epoch.
    #[inline]
    pub fn covers(&self, later: &AgentState, epoch: u32) -> bool {
        epoch <= later.classes[usize::from(self.class)].knows.at(self.component)
            || epoch <= self.reach(later)
    }

    /// The greatest epoch that the later agent is ordered after.
    pub fn reach(&self, later: &AgentState) -> u32 {
        let class = usize::from(self.class);
        let views = if self.any_class { &later.classes[..] } else { &later.classes[class..=class] };
        let known = views.iter().map(|view| view.knows.at(self.component)).max().unwrap_or(0);
        known.max(self.own.map_or(0, |counter| later.own(class, counter, self.fenced)))
    }
}

/// Judges two conflicting accesses of these lanes, before their values are looked at.
pub fn hazard(
    clocks: &HappensBefore,
    earlier: &Instance,
    earlier_lane: u8,
    later: &PreparedAccess,
    later_lane: u8,
) -> Option<Hazard> {
    let lanes = [earlier_lane, later_lane];
    let pair = LanePair::new(clocks, earlier.prepared, later, lanes);
    let is_ordered = Probe::new(clocks, earlier.prepared, later, pair, false)
        .is_none_or(|probe| probe.covers(clocks.state(later.agent), earlier.epoch));
    let executed = (earlier.prepared, earlier.epoch);
    if is_ordered || was_passed_on(clocks, executed, later, lanes) {
        return lacks_proxy_fence(clocks, executed, later, lanes).then_some(Hazard::Unfenced);
    }
    // A volatile access has a defined result against another that is not plain. Two atomics come
    // here only if their scopes are too narrow, and then they race.
    let strengths = [earlier.prepared.access.strength, later.access.strength];
    let is_defined =
        strengths.contains(&Strength::Volatile) && !strengths.contains(&Strength::Plain);
    let is_tolerated = earlier.prepared.is_tolerated || later.is_tolerated;
    Some(if is_defined || is_tolerated { Hazard::Volatile } else { Hazard::Race })
}

/// Whether two lanes of one execution of `prepared` are different threads that can race.
pub fn lanes_can_race(clocks: &HappensBefore, prepared: &PreparedAccess) -> bool {
    prepared.writes() && clocks.state(prepared.agent).independent && !prepared.access.collective
}
