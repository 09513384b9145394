//! The last events of a run: the waits that never returned.
//!
//! If any warp was lost, none are recorded, because that warp might have ended them.

use trace_formats::{Activity, Event, Op as Record, Until};

use super::gather::is_aligned;
use super::memory::Target;
use super::polling::{OTHER_GROUP, Subject};
use super::warp::{State, Waiting};
use super::{At, Machine};

impl<'k> Machine<'k> {
    pub(super) fn end(&mut self) {
        if self.kernel.launch.group_count() > 1 {
            (0..self.warps.len()).for_each(|warp| self.give_up_on_other_groups(warp));
        }
        let is_whole = !self.warps.iter().any(|warp| warp.is_lost);
        for warp in 0..self.warps.len() {
            if is_whole {
                self.record_stuck(warp);
            }
            if self.run.timings {
                let site = self.site(self.at(warp, self.program.exit(), 0));
                self.time(self.warps[warp].clock.run(site, self.warps[warp].has_exited()));
            }
        }
    }

    /// The polls at which a warp's strands sleep.
    fn stuck_polls(&self, warp: usize) -> Vec<At<'k>> {
        let asleep = self.warps[warp]
            .strands
            .iter()
            .filter(|strand| matches!(strand.state, State::Asleep { .. }));
        asleep.map(|strand| self.at(warp, strand.pc - 1, strand.lanes)).collect()
    }

    fn give_up_on_other_groups(&mut self, warp: usize) {
        let is_global = |at: &At| {
            self.find_poll(*at).is_some_and(|poll| {
                matches!(poll.subject, Subject::Word { target: Target::Global(_), .. })
            })
        };
        if let Some(at) =
            self.stuck_polls(warp).into_iter().find(is_global).filter(|_| !self.warps[warp].is_lost)
        {
            self.lose(at, OTHER_GROUP);
        }
    }

    fn record_stuck(&mut self, warp: usize) {
        if let Some(Waiting::Barrier(event, activity)) = self.warps[warp].waiting.take() {
            return self.never_returns(self.at(warp, 0, 0), event, activity);
        }
        let polls = self.stuck_polls(warp);
        if polls.is_empty() {
            return self.record_stuck_lanes(warp);
        }
        for at in polls {
            let events = match self.find_poll(at).map(|poll| &poll.subject) {
                Some(Subject::Phases(events)) => events.to_vec(),
                Some(&Subject::Word { target, value, .. }) => {
                    let flag = self.flag(target, Some(value));
                    vec![self.event_on(
                        at,
                        flag,
                        Record::Wait { until: Until::Not(value), seen: Some(value) },
                    )]
                }
                None => {
                    return self
                        .lose(at, "the warp is stuck in more polls than the simulator keeps");
                }
            };
            for event in events {
                self.never_returns(at, event, event.object.map_or(Activity::Stall, Activity::Wait));
            }
        }
    }

    /// Lanes that wait for each other at different instructions.
    fn record_stuck_lanes(&mut self, warp: usize) {
        let strands: Vec<_> = self.warps[warp]
            .strands
            .iter()
            .map(|strand| self.at(warp, strand.pc, strand.lanes))
            .collect();
        let Some(&at) = strands.iter().find(|at| is_aligned(&at.step.op)).or(strands.first())
        else {
            return;
        };
        if let Some(&other) =
            strands.iter().find(|other| other.pc != at.pc).filter(|_| is_aligned(&at.step.op))
        {
            self.diverge(at, other);
        }
        for at in strands {
            let event = self.event(at, Record::SyncLanes);
            self.never_returns(at, event, Activity::Stall);
        }
    }

    fn never_returns(&mut self, at: At, mut event: Event, activity: Activity) {
        // Under another schedule the wait might pass, and lead to other events.
        self.schedule_mattered = true;
        event.returned = false;
        self.record(at, &event);
        self.time(self.warps[at.warp].clock.stuck(event.site, activity));
    }
}
