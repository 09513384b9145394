//! Mutexes.
//!
//! A lock acquires the memory that the last unlock published, in the order of this run, which can
//! hide a race that another order has. It acquires no execution: another schedule may take the lock
//! in another order, so the protocol rules must not rely on this one.

use trace_formats::{AgentId, Event, ObjectId, Op};

use super::{Context, Obstacle, Operation, Readiness, Rules};
use crate::draft::{Names, Place};
use crate::order::{Clock, Facet};
use crate::{Grade, Kind};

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
    taken: Option<Place>,
    published: Clock,
}

impl Mutex {
    pub fn new(id: ObjectId, state: State) -> Self {
        Self { id, state, taken: None, published: Clock::default() }
    }

    #[cold]
    fn judge_foreign_unlock(&self, place: Place, context: &mut Context) {
        let names = context.names;
        context.verdicts.report(("foreign unlock", place.site), || {
            let message = format!("{} frees {}, which it does not hold", names.agent(place.agent), names.object(self.id));
            names
                .draft(Kind::MutexMisuse, Grade::Observed, message)
                .at("unlock", place, format!("this does nothing: the mutex is {}", self.state.describe(names)))
                .maybe_at("lock", self.taken, |taken| format!("{} takes it here", names.agent(taken.agent)))
                .about(self.id)
                .help("free a mutex once, in the agent that took it; taking it again while holding it is not counted")
        });
    }
}

impl Rules for Mutex {
    fn readiness(&self, agent: AgentId, event: &Event) -> Readiness {
        if self.state.allows(agent, &event.op) { Readiness::Ready } else { Readiness::Blocked }
    }

    fn apply(
        &mut self,
        &Operation { place, ref event, .. }: &Operation,
        context: &mut Context,
    ) -> bool {
        let holds = self.state.holder == Some(place.agent);
        match event.op {
            Op::Lock if holds => {}
            Op::Lock => {
                context.locks.take(self.id, place, context.order.progress(place.agent));
                context.order.learn_as(place.agent, event, &self.published);
                self.taken = Some(place);
            }
            _ if holds => {
                let mut clock = Clock::default();
                context.order.release_clock(place.agent, event, &mut clock);
                self.published
                    .join_facets(&context.order.layout, &clock, |facet| facet != Facet::Execution);
                context.locks.free(self.id, place.agent);
                self.taken = None;
            }
            _ => self.judge_foreign_unlock(place, context),
        }
        self.state.step(place.agent, &event.op);
        self.taken.is_none()
    }

    fn obstacle(&self, wait: &Operation, context: &mut Context) -> Option<Obstacle> {
        let names = context.names;
        let taken = self.taken.filter(|taken| taken.agent != wait.place.agent)?;
        Some(Obstacle {
            expected: "it to be freed".into(),
            found: format!("{} since {}", self.state.describe(names), names.locate(taken.site)),
            suppliers: vec![taken.agent],
            hint: Some(format!(
                "make {} free {} before it waits or ends, and take mutexes in one order",
                names.agent(taken.agent),
                names.object(self.id)
            )),
        })
    }

    fn finish(&mut self, _: bool, context: &mut Context) {
        let names = context.names;
        if let Some(taken) = self
            .taken
            .filter(|taken| context.verdicts.exits.iter().any(|exit| exit.agent == taken.agent))
        {
            let message = format!(
                "{} ends while it holds {}",
                names.agent(taken.agent),
                names.object(self.id)
            );
            let draft = names.draft(Kind::MutexMisuse, Grade::Observed, message).at(
                "lock",
                taken,
                "this is never freed",
            );
            context.verdicts.add(
                draft.about(self.id).help("free the mutex on every path, early returns included"),
            );
        }
    }
}
