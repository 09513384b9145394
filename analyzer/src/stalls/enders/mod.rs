//! Pairs each wait with the signal that ended it.
//!
//! An agent notices a signal some time after it, and others go on meanwhile, so the last signal
//! before a return may belong to a later generation. Calls come in the order of time, and at one
//! cycle signals come first. Clocks that disagree between agents give wrong names.

mod barrier;
mod counter;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_formats::{AgentId, Group, ObjectId, ObjectKind, SiteId, Timing};

use self::barrier::Barrier;
pub use self::barrier::Entry;
use self::counter::Counter;
use super::operands::{Effect, Operands};
use super::path::Path;
use super::survey::{Input, end_of};

/// An arrival, post, get, send or unlock, or an exit that completes a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Signal {
    /// What it works on.
    pub object: ObjectId,
    /// The cycle at which it took effect.
    pub cycle: u64,
    /// Who gave it.
    pub agent: AgentId,
    /// Where.
    pub site: SiteId,
}

/// A signal that has been given.
pub struct Sent {
    pub signal: Signal,
    /// Its agent's path at that moment. It is set before time moves on.
    pub path: RefCell<Option<Path>>,
}

impl Sent {
    pub fn new(signal: Signal) -> Rc<Self> {
        Rc::new(Self { signal, path: RefCell::default() })
    }
}

/// What let a wait go.
#[derive(Clone)]
pub struct Release {
    pub by: Rc<Sent>,
    /// From this cycle on, the waiter could have run.
    pub cycle: u64,
}

impl Release {
    fn at_once(by: &Rc<Sent>) -> Self {
        Self { by: by.clone(), cycle: by.signal.cycle }
    }

    fn is_during(&self, wait: &Timing) -> bool {
        self.by.signal.cycle >= wait.begin
    }
}

pub struct Enders<'a> {
    group: &'a Group,
    operands: &'a Operands,
    is_modelled: bool,
    barriers: FxHashMap<ObjectId, Barrier>,
    counters: FxHashMap<ObjectId, Counter>,
}

impl<'a> Enders<'a> {
    pub fn new(input: Input<'a>, operands: &'a Operands) -> Self {
        Self {
            group: input.group,
            operands,
            is_modelled: input.source.header().time.is_some_and(|time| time.modelled),
            barriers: FxHashMap::default(),
            counters: FxHashMap::default(),
        }
    }

    fn barrier(&mut self, object: ObjectId) -> Option<&mut Barrier> {
        let new = match self.group.objects[object.index()].kind {
            ObjectKind::Barrier { .. } => Barrier::of_agents,
            // A device records when a copy starts, and not when it lands.
            ObjectKind::PhaseBarrier { .. }
                if !self.is_modelled && self.operands.has_copies.contains(&object) =>
            {
                Barrier::with_untimed_copies
            }
            ObjectKind::PhaseBarrier { .. } => Barrier::default,
            _ => return None,
        };
        Some(self.barriers.entry(object).or_insert_with(new))
    }

    fn counter(&mut self, object: ObjectId) -> &mut Counter {
        self.counters.entry(object).or_insert_with(|| {
            // A value can be followed only if every change to it is seen. A model needs none,
            // since its waits return at the very signal that ends them.
            let is_followed = !self.is_modelled
                && self.operands.survives_from.is_none()
                && !self.operands.has_untimed_signals.contains(&object);
            let kind = &self.group.objects[object.index()].kind;
            match is_followed {
                true => Counter::following(kind, self.operands.inits.get(&object).copied()),
                false => Counter::default(),
            }
        })
    }

    /// A signal takes effect. At a barrier, returns the entry of an agent that waits there at once.
    pub fn signal(&mut self, sent: Rc<Sent>) -> Option<Entry> {
        let Signal { object, agent, site, .. } = sent.signal;
        let effect = self.operands.effect(agent, object, site);
        let lanes = self.group.agents[agent.index()].lanes;
        if let Some(barrier) = self.barrier(object) {
            return Some(barrier.arrive(sent, lanes, effect));
        }
        let change = match effect {
            Some(Effect::Add(change)) => Some(change),
            _ => None,
        };
        self.counter(object).signal(&sent, change);
        None
    }

    /// A wait begins.
    pub fn enter(&mut self, wait: &Timing, object: ObjectId) -> Option<Entry> {
        if let Some(barrier) = self.barrier(object) {
            return Some(barrier.enter(wait.agent));
        }
        if let Some(until) = self.operands.condition(wait, object) {
            self.counter(object).watch(until);
        }
        None
    }

    /// A wait returns, with the entry that it got.
    pub fn leave(
        &mut self,
        wait: &Timing,
        object: ObjectId,
        entry: Option<Entry>,
    ) -> Option<Release> {
        let release = match entry {
            Some(entry) => self.barrier(object)?.leave(wait, &entry),
            None => {
                let until = self.operands.condition(wait, object);
                self.counter(object).leave(wait, until)
            }
        };
        // Where one ring has been overwritten and another has not, the true ender may be lost.
        let is_all_recorded =
            |release: &Release| Some(release.cycle) >= self.operands.survives_from;
        let release = release.filter(is_all_recorded).filter(|release| release.is_during(wait))?;
        debug_assert!((wait.begin..=end_of(wait)).contains(&release.cycle));
        Some(release)
    }

    /// An agent exits, which counts as arriving at the barriers that were waiting for it.
    pub fn exit(&mut self, agent: AgentId, cycle: u64, signals: &mut Vec<Rc<Sent>>) {
        let Some(&site) = self.operands.exits.get(&agent) else { return };
        for (&object, barrier) in self.barriers.iter_mut().filter(|(_, it)| it.awaits(agent)) {
            let ObjectKind::Barrier { members } = &self.group.objects[object.index()].kind else {
                continue;
            };
            if members.is_empty() || members.contains(&agent) {
                let sent = Sent::new(Signal { object, cycle, agent, site });
                barrier.arrive(sent.clone(), 0, Some(Effect::Arrive { expected: None }));
                signals.push(sent);
            }
        }
    }
}
