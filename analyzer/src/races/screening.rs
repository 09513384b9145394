//! Takes accesses through the [lock discipline](super::discipline) or the [screen](super::screen),
//! and past the detector that explains the screen's suspects. Those two still owe them the rules
//! about bounds and lifetimes.

use std::rc::Rc;

use trace_formats::{AgentId, Event, ObjectId};

use super::access::{Instance, PhaseComponents};
use super::screen::{Execution, Full, Plan, Spans};
use super::table::AccessTable;
use super::{Detector, Method, Races};
use crate::Abandonment;
use crate::clocks::HappensBefore;

const NO_SCREEN: &str = "accesses come here only in a replay with a screen";

impl Races<'_> {
    /// Gives the replay up if the other method would be far cheaper.
    pub(super) fn weigh_methods(&mut self, agent: AgentId) -> Result<(), Abandonment> {
        let streams = self.streams;
        match &self.detector {
            Detector::Fast(_) if self.may_screen && self.meter.favours_screen(streams, agent) => {
                Err(self.give_way(Method::first_screen(self.names.group)))
            }
            Detector::Screen(screen) if self.meter.favours_patterns(screen.visits) => {
                Err(self.give_way(Method::Patterns))
            }
            _ => Ok(()),
        }
    }

    /// Ends the replay. Nobody sees the cause, since the next replay takes its place.
    #[cold]
    pub(super) fn give_way(&mut self, method: Method) -> Abandonment {
        self.successor = Some(method);
        Abandonment::TooManyAccesses
    }

    /// The method of the replay that must follow this one, unless this one has found all races.
    pub fn next_method(&mut self) -> Option<Method> {
        self.successor.take().or_else(|| match &self.detector {
            Detector::Screen(screen) => Some(screen.suspects())
                .filter(|suspects| !suspects.is_empty())
                .map(|suspects| Method::Explain(Rc::new(suspects))),
            _ => None,
        })
    }

    /// Notes that an agent has taken a mutex, or freed one that it held.
    #[inline]
    pub fn note_mutex(&mut self, agent: AgentId, mutex: ObjectId, event: &Event) {
        if let Detector::Discipline(discipline) = &mut self.detector {
            discipline.note_mutex(agent, mutex, event);
        }
    }

    /// Tests consecutive accesses against the lock discipline.
    #[inline(never)]
    pub(super) fn discipline_run(
        &mut self,
        agent: AgentId,
        ids: &[u32],
    ) -> Result<(), Abandonment> {
        let Detector::Discipline(discipline) = &mut self.detector else {
            unreachable!("{NO_SCREEN}")
        };
        let touches = &self.tables[agent.index()].touches;
        self.lane_accesses += ids.len() as u64;
        for &id in ids {
            let touch = *touches.get(id as usize).ok_or(Abandonment::UndefinedAccess)?;
            if !discipline.admits(agent, touch) {
                return Err(self.give_way(Method::Screen));
            }
        }
        Ok(())
    }

    /// Screens consecutive accesses.
    #[inline(never)]
    pub(super) fn screen_run(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        ids: &[u32],
    ) -> Result<(), Abandonment> {
        let table = &self.tables[agent.index()];
        let mut is_unusual = table.has_remote_access;
        let mut lanes = 0;
        // In a loop of their own, the plans' cache misses overlap.
        for &id in ids {
            let plan = table.plans.get(id as usize).ok_or(Abandonment::UndefinedAccess)?;
            lanes += u64::from(plan.active_lanes);
            is_unusual |= plan.is_async;
        }
        self.lane_accesses += lanes;
        for &id in ids {
            let overruns = self.screen(clocks, agent, id, None)?;
            if overruns || is_unusual {
                self.note_lifetime(clocks, agent, id)?;
            }
        }
        Ok(())
    }

    /// Fetches the plans that an agent may need next, while the others run. A word that is no id
    /// only wastes a fetch.
    #[inline(always)]
    pub fn anticipate(&self, agent: AgentId, words: &[u32]) {
        const WORDS: usize = 12;
        if matches!(self.detector, Detector::Screen(_)) {
            let plans = &self.tables[agent.index()].plans;
            words.iter().take(WORDS).filter_map(|&id| plans.get(id as usize)).for_each(prefetch);
        }
    }

    /// Screens an access that is complete when `phase` reaches `epoch`.
    #[inline(never)]
    pub(super) fn screen_transfer(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        phase: PhaseComponents,
        epoch: u32,
    ) -> Result<(), Abandonment> {
        let Detector::Screen(screen) = &mut self.detector else { unreachable!("{NO_SCREEN}") };
        let access = &self.tables[agent.index()].accesses[id as usize];
        let plan = screen.plan(self.names.group, clocks, agent, access, Some(phase));
        let plan = plan.map_err(|Full| self.give_way(Method::Patterns))?;
        self.screen(clocks, agent, id, Some((&plan, epoch))).map(drop)
    }

    /// Makes the plans of an agent's new definitions, if there is a screen.
    pub(super) fn plan(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
    ) -> Result<(), Abandonment> {
        let AccessTable { accesses, definitions, plans, touches, .. } =
            &mut self.tables[agent.index()];
        if let Detector::Discipline(discipline) = &self.detector {
            let new = accesses[touches.len()..].iter();
            touches.extend(new.map(|it| discipline.touch(self.names.group, agent, it)));
        }
        let Detector::Screen(screen) = &mut self.detector else { return Ok(()) };
        for (access, definition) in accesses[plans.len()..].iter().zip(&definitions[plans.len()..])
        {
            if definition.is_global {
                plans.push(Plan::UNUSED);
                continue;
            }
            match screen.plan(self.names.group, clocks, agent, access, None) {
                Ok(plan) => plans.push(plan),
                Err(Full) => return Err(self.give_way(Method::Patterns)),
            }
        }
        Ok(())
    }

    /// Notes that all agents have met at a barrier, and know the same.
    #[inline(always)]
    pub fn note_meeting(&mut self, clocks: &HappensBefore) {
        // With a proxy, an access is settled only once a fence has followed it.
        if let Detector::Screen(screen) = &mut self.detector
            && !self.has_proxy
        {
            screen.end_interval(clocks);
        }
    }

    /// Says whether the access passes the end of its memory.
    #[inline(always)]
    fn screen(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
        transfer: Option<(&Plan, u32)>,
    ) -> Result<bool, Abandonment> {
        let Detector::Screen(screen) = &mut self.detector else { unreachable!("{NO_SCREEN}") };
        let table = &self.tables[agent.index()];
        let plan = transfer.map_or_else(|| &table.plans[id as usize], |(plan, _)| plan);
        let epoch = transfer.map(|(_, epoch)| epoch);
        let (base, spans) = match plan.only_span() {
            Some(span) => (0, Spans::One(span)),
            None => {
                let access = &table.accesses[id as usize];
                (access.base, Spans::Of(&access.footprint))
            }
        };
        self.has_dropped = true;
        let execution = Execution { agent, plan, base, spans, epoch, has_proxy: self.has_proxy };
        let overruns = screen.check(clocks, self.log.locksets.as_mut(), &execution);
        overruns.map_err(|Full| self.give_way(Method::Patterns))
    }

    /// Counts an access that the screen has cleared.
    pub(super) fn pass(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
    ) -> Result<(), Abandonment> {
        let prepared = self.prepared(clocks, agent, id)?;
        self.lane_accesses += prepared.lane_count(self.names.group);
        clocks.state_mut(agent).issue(prepared.counter, 1);
        self.note_lifetime(clocks, agent, id)
    }

    /// Tells the rule about lifetimes of the access that was just issued. Preparing it tests its
    /// bounds.
    #[inline(never)]
    pub(super) fn note_lifetime(
        &mut self,
        clocks: &mut HappensBefore,
        agent: AgentId,
        id: u32,
    ) -> Result<(), Abandonment> {
        let prepared = self.prepared(clocks, agent, id)?;
        let state = clocks.state_mut(agent);
        let epoch = state.issue(prepared.counter, 0);
        let instance = Instance { prepared: &prepared, epoch, moment: state.now };
        self.lifetimes.access(self.names.group, &instance);
        Ok(())
    }
}

#[inline(always)]
#[allow(unsafe_code, reason = "stable Rust has no safe prefetch")]
fn prefetch(_plan: &Plan) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program sees.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_plan).cast());
    }
}
