//! Mutexes.
//!
//! A lock acquires the memory that the last unlock published, in the order of this run.
//! [`super::lockset`] finds the races that this order hides. A lock acquires no execution: another
//! schedule may take it in another order, so the protocol rules must not rely on this one.

use trace_formats::{AgentId, Event, ObjectId, Op};

use super::{Context, Obstacle, Operation, Readiness, Rules};
use crate::clocks::Clock;
use crate::draft::{Names, Point};
use crate::fix::Advice;
use crate::{Grade, Kind, Role};

#[derive(Clone, Debug, Default, Hash)]
pub struct State {
    holder: Option<AgentId>,
}

impl State {
    pub fn allows(&self, agent: AgentId, op: &Op) -> bool {
        !matches!(op, Op::Lock) || self.holder.is_none_or(|holder| holder == agent)
    }

    pub fn step(&mut self, agent: AgentId, op: &Op) {
        self.holder = if matches!(op, Op::Lock) {
            Some(agent)
        } else {
            self.holder.filter(|&holder| holder != agent)
        };
    }

    pub fn describe(&self, names: Names) -> String {
        self.holder.map_or("free".into(), |holder| format!("held by {}", names.agent(holder)))
    }
}

pub struct Mutex {
    id: ObjectId,
    state: State,
    taken: Option<Point>,
    published: Clock,
}

impl Mutex {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self { id, state, taken: None, published: Clock::default() }
    }

    #[cold]
    fn judge_foreign_unlock(&self, point: Point, context: &mut Context) {
        let names = context.names;
        context.conclusions.report(("foreign unlock", point.site), || {
            let message = format!(
                "{} frees {}, which it does not hold",
                names.agent(point.agent),
                names.object(self.id)
            );
            names
                .draft(Kind::MutexMisuse, Grade::Observed, message)
                .at(
                    Role::Unlock,
                    point,
                    format!("this does nothing: the mutex is {}", self.state.describe(names)),
                )
                .maybe_at(Role::Lock, self.taken, |taken| {
                    format!("{} takes it here", names.agent(taken.agent))
                })
                .about(self.id)
                .fix(Advice::UnlockOnce)
        });
    }
}

impl Rules for Mutex {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness {
        if self.state.allows(agent, &event.op) { Readiness::Ready } else { Readiness::Blocked }
    }

    fn apply(
        &mut self,
        &Operation { point, ref event, .. }: &Operation,
        context: &mut Context,
    ) -> bool {
        let holds = self.state.holder == Some(point.agent);
        match event.op {
            Op::Lock if holds => {}
            Op::Lock => {
                context.locks.take(self.id, point, context.clocks.progress(point.agent));
                context.races.note_mutex(point.agent, self.id, event);
                let mut acquires = true;
                if let Some(locksets) = &mut context.races.log.locksets {
                    context.clocks.state_mut(point.agent).now.lockset =
                        locksets.take(point.agent, self.id, point.site);
                    acquires = locksets.acquires(point.site);
                }
                if acquires {
                    context.clocks.learn_as(point.agent, event, &self.published);
                }
                self.taken = Some(point);
            }
            _ if holds => {
                context.clocks.release_memory(point.agent, event, &mut self.published);
                context.locks.free(self.id, point.agent);
                context.races.note_mutex(point.agent, self.id, event);
                if let Some(locksets) = &mut context.races.log.locksets {
                    context.clocks.state_mut(point.agent).now.lockset =
                        locksets.free(point.agent, self.id);
                }
                self.taken = None;
            }
            _ => self.judge_foreign_unlock(point, context),
        }
        self.state.step(point.agent, &event.op);
        self.taken.is_none()
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        let names = context.names;
        let taken = self.taken.filter(|taken| taken.agent != wait.point.agent)?;
        Some(Obstacle {
            supplied: None,
            expected: "it to be freed".into(),
            found: format!("{} since {}", self.state.describe(names), names.locate(taken.site)),
            suppliers: vec![taken.agent],
            hint: Some(Advice::UnlockBeforeWaiting {
                agent: names.agent(taken.agent).into(),
                mutex: names.object(self.id).into(),
                lock: names.site_at(taken),
            }),
        })
    }

    fn finish(&mut self, _: bool, context: &mut Context) {
        let names = context.names;
        if let Some(taken) = self
            .taken
            .filter(|taken| context.conclusions.exits.iter().any(|exit| exit.agent == taken.agent))
        {
            let message = format!(
                "{} ends while it holds {}",
                names.agent(taken.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::MutexMisuse, Grade::Observed, message).at(
                Role::Lock,
                taken,
                "this is never freed",
            );
            context.conclusions.add(draft.about(self.id).fix(Advice::UnlockOnEveryPath));
        }
    }
}
